"""The summation of partition approach, SPA (Fan and Lo 2013)."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gxgscan.data import Floats, Integers, SparseCodes
from gxgscan.engine import NullDraws
from gxgscan.models.null import NullModel

Copies: TypeAlias = "csr_array[Any, tuple[int, int]]"

_CHUNK_VALUES = 1 << 22


class SpaResult(NamedTuple):
    i1: float
    """From single variants."""
    i2: float
    """From pairs of variants."""
    p_i1: float
    p_i2: float
    p: float
    """Of the smaller of the two p-values, ranked among the draws' own."""


def null_residuals(model: NullModel, draws: NullDraws, n_permutations: int) -> NDArray[np.float32]:
    """Samples x (1 + draws): the observed residuals, and then those of each null draw."""
    residuals = np.empty((len(model.response), 1 + n_permutations), dtype=np.float32)
    residuals[:, 0] = model.response - model.fitted
    values, fitted = draws.values.astype(np.float32), model.fitted.astype(np.float32)[:, None]
    step = max(_CHUNK_VALUES // len(fitted), 16)
    for first in range(0, n_permutations, step):
        picks = np.ascontiguousarray(draws.picks(first, min(step, n_permutations - first)).T)
        drawn = picks if model.binary else values[picks]
        np.subtract(drawn, fitted, out=residuals[:, 1 + first : 1 + first + step])
    return residuals


def spa_test(counts: SparseCodes, residuals: NDArray[np.float32], *, binary: bool) -> SpaResult:
    """Test a set of variants x samples, given `null_residuals`."""
    statistics = spa_statistics(counts, residuals, binary=binary)
    n_columns = residuals.shape[1]
    ranks = np.array([_at_least(each) for each in statistics])
    best = ranks.min(axis=0)
    (i1, i2), (p_i1, p_i2) = statistics[:, 0], ranks[:, 0] / n_columns
    return SpaResult(i1, i2, p_i1, p_i2, float((best <= best[0]).mean()))


def spa_statistics(counts: SparseCodes, residuals: NDArray[np.float32], *, binary: bool) -> Floats:
    """I1 and I2 for each column of `residuals`. `counts` stores carriers alone, and each variant has one.

    Both are weighted sums of squared mean residuals over groups of carriers. Most pairs of rare variants
    share no carrier, so their groups are the variants' own, and only the other pairs need sums of their own.
    """
    copies = (counts.data if binary else np.ones(counts.nnz)).astype(np.float32)
    carriers: Copies = csr_array((copies, counts.indices, counts.indptr), shape=counts.shape)
    sizes = np.add.reduceat(copies, counts.indptr[:-1], dtype=np.float64)
    alleles = np.add.reduceat(counts.data, counts.indptr[:-1], dtype=np.float64)
    first, second, shared = _shared_carriers(carriers)
    shared_sizes = shared.sum(axis=1).reshape(2, -1).astype(np.float64)

    pair_sizes = np.triu(np.add.outer(sizes, sizes), 1)
    if not binary:
        pair_sizes[first, second] -= shared_sizes[0]
    scales = np.array([sizes.sum(), max(pair_sizes.sum(), 1)]) if binary else np.ones(2)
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
    """The pairs of variants that share carriers, and those carriers' copies of the first and of the second.

    The matrix has a row per pair for the first variants, and then a row per pair for the second.
    """
    n_variants, n_samples = carriers.shape
    by_sample = np.argsort(carriers.indices, kind="stable")
    sample, copies = carriers.indices[by_sample], carriers.data[by_sample]
    variant = np.repeat(np.arange(n_variants), np.diff(carriers.indptr))[by_sample]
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
    """How many values are at least each value, with ties counted despite rounding."""
    below = np.searchsorted(np.sort(values), values - 1e-5 * (values + values.mean()))
    return np.asarray(len(values) - below)
