"""The summation of partition approach, SPA (Fan and Lo 2013).

The paper has two forms. That for case-control studies counts alleles and scales its statistics by their
total, and that for quantitative traits counts carriers.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gxgscan.data import Floats, Integers, SparseCodes
from gxgscan.io.genotypes.calls import entry_rows
from gxgscan.models import NullModel

Copies: TypeAlias = "csr_array[Any, tuple[int, int]]"

SPA_COLUMNS = ("p_spa", "spa_i1", "spa_i2", "p_spa_i1", "p_spa_i2")
_CHUNK_VALUES = 1 << 22


def null_residuals(model: NullModel, n_permutations: int, seed: int) -> NDArray[np.float32]:
    """Return samples x (1 + draws): the observed residuals, and then those of each null draw."""
    draws = model.draws(seed)
    residuals = np.empty((len(model.response), 1 + n_permutations), dtype=np.float32)
    residuals[:, 0] = model.response - model.fitted
    values, fitted = draws.values.astype(np.float32), model.fitted.astype(np.float32)[:, None]
    step = max(_CHUNK_VALUES // len(fitted), 16)
    for first in range(0, n_permutations, step):
        picks = np.ascontiguousarray(draws.picks(first, min(step, n_permutations - first)).T)
        drawn = values[picks] if model.n_cases is None else picks  # A drawn case is already a 1.
        np.subtract(drawn, fitted, out=residuals[:, 1 + first : 1 + first + step])
    return residuals


def spa_test(counts: SparseCodes, residuals: NDArray[np.float32], *, by_allele: bool) -> dict[str, float]:
    """Test a set's minor-allele counts (variants x samples) against `null_residuals`.

    Returns `SPA_COLUMNS`. I1 is from single variants and I2 from pairs of variants. `p_spa` ranks the
    smaller of their two p-values among the draws' own.
    """
    statistics = spa_statistics(counts, residuals, by_allele=by_allele)
    n_columns = residuals.shape[1]
    ranks = np.array([_at_least(each) for each in statistics])
    best = ranks.min(axis=0)
    (i1, i2), (p_i1, p_i2) = statistics[:, 0], ranks[:, 0] / n_columns
    return dict(zip(SPA_COLUMNS, [float((best <= best[0]).mean()), i1, i2, p_i1, p_i2], strict=True))


def spa_statistics(counts: SparseCodes, residuals: NDArray[np.float32], *, by_allele: bool) -> Floats:
    """Return I1 and I2 (the two rows) for each column of `residuals`.

    `counts` must store no zero and no missing call, and each variant must have a carrier.

    Both are weighted sums of squared mean residuals over groups of carriers. Most pairs of rare variants
    share no carrier, so their groups are the variants' own, and only the other pairs need sums of their own.
    """
    copies = (counts.data if by_allele else np.ones(counts.nnz)).astype(np.float32)
    carriers: Copies = csr_array((copies, counts.indices, counts.indptr), shape=counts.shape)
    sizes = np.add.reduceat(copies, counts.indptr[:-1], dtype=np.float64)
    alleles = np.add.reduceat(counts.data, counts.indptr[:-1], dtype=np.float64)
    first, second, shared = _shared_carriers(carriers)
    shared_sizes = shared.sum(axis=1).reshape(2, -1).astype(np.float64)

    pair_sizes = np.triu(np.add.outer(sizes, sizes), 1)
    if not by_allele:
        pair_sizes[first, second] -= shared_sizes[0]
    scales = np.array([sizes.sum(), max(pair_sizes.sum(), 1)]) if by_allele else np.ones(2)
    alone = np.stack([sizes[first], sizes[second]]) - shared_sizes
    group_sizes = np.stack([*alone, shared_sizes.sum(axis=0)])
    group_weights = (group_sizes > 0) * (pair_sizes[first, second] / np.maximum(group_sizes, 1)) ** 2
    pair_sizes[first, second] = 0
    own_weights = ((pair_sizes + pair_sizes.T) ** 2).sum(axis=1) / sizes**2

    statistics = np.empty((2, residuals.shape[1]))
    sums, step = np.asarray(carriers @ residuals), max(1, _CHUNK_VALUES // residuals.shape[1])
    squares = np.square(sums, dtype=np.float64)
    statistics[0], statistics[1] = (alleles / sizes) ** 2 @ squares, own_weights @ squares
    for start in range(0, len(first), step):
        pairs = np.arange(start, min(start + step, len(first)))
        rows = shared if len(pairs) == len(first) else shared[np.concatenate([pairs, len(first) + pairs])]
        of_first, of_second = np.asarray(rows @ residuals).reshape(2, len(pairs), -1)
        groups = [sums[first[pairs]] - of_first, sums[second[pairs]] - of_second, of_first + of_second]
        for weights, group in zip(group_weights[:, pairs], groups, strict=True):
            statistics[1] += weights @ np.square(group, dtype=np.float64)
    return statistics / scales[:, None]


def _shared_carriers(carriers: Copies) -> tuple[Integers, Integers, Copies]:
    """Return the first and the second variant of each pair that shares carriers, and those carriers' copies.

    The matrix has a column per sample. It has a row per pair for the first variants, and then one per pair
    for the second.
    """
    n_variants, n_samples = carriers.shape
    by_sample = np.argsort(carriers.indices, kind="stable")
    sample, copies = carriers.indices[by_sample], carriers.data[by_sample]
    variant = entry_rows(carriers)[by_sample]
    later = np.searchsorted(sample, sample, side="right") - np.arange(len(sample)) - 1
    left = np.repeat(np.arange(len(sample)), later)
    right = left + 1 + np.arange(len(left)) - np.repeat(np.cumsum(later) - later, later)
    keys = variant[left] * n_variants + variant[right]
    by_pair = np.argsort(keys, kind="stable")
    entries = np.concatenate([left[by_pair], right[by_pair]])
    starts = np.flatnonzero(np.diff(keys[by_pair], prepend=-1))
    indptr = np.concatenate([starts, len(keys) + starts, [len(entries)]])
    shared = csr_array((copies[entries], sample[entries], indptr), shape=(2 * len(starts), n_samples))
    first, second = np.divmod(keys[by_pair][starts], n_variants)
    return first, second, shared


def _at_least(values: Floats) -> Integers:
    """For each value, count those that are at least as large. Values that differ by rounding are ties."""
    below = np.searchsorted(np.sort(values), values - 1e-5 * (values + values.mean()))
    return np.asarray(len(values) - below)
