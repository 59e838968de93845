"""Sum each gene's variants, and bin the sums."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from gxgscan.data import Codes, Flags, Floats, Integers, SparseCodes

_ROUNDING = 1e-6
"""bigWig and BCF hold single precision, in which 0.9 is a little under 0.9."""
_CALLS_AT_A_TIME = 2_000_000


def reaches(values: Floats, bound: float) -> Flags:
    return values >= bound - _ROUNDING * abs(bound)


def called_copies(minor_counts: SparseCodes) -> SparseCodes:
    """The counts with every missing call as no variant."""
    copies = minor_counts.copy()
    copies.data[copies.data < 0] = 0
    copies.eliminate_zeros()
    return copies


def burden_codes(
    minor_counts: SparseCodes | Codes,
    starts: Integers,
    weights: Floats | None = None,
    bins: int | Sequence[float] = 2,
    *,
    rows: Integers | None = None,
) -> SparseCodes:
    """Genes x samples: the bin of each person's weighted sum of minor alleles.

    Parameters
    ----------
    minor_counts
        Variants x samples. A missing call counts as no variant.
    starts
        Gene g has the variants from `starts[g]` up to `starts[g + 1]`; one longer than the genes.
    weights
        One per variant; 1 by default.
    bins
        2 for {0, >0}, 3 for {0, 1, >=2}, or rising positive cut points that each raise the bin by one.
    rows
        The row of `minor_counts` for each variant, where genes share them.
    """
    counts, starts = csr_array(minor_counts), np.asarray(starts, dtype=np.int64)
    rows = np.arange(counts.shape[0]) if rows is None else rows
    if starts[-1] != len(rows):
        raise ValueError(f"starts must end with the number of variants, {len(rows)}")
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, dtype=np.float64)
    cuts = [np.finfo(float).tiny, 2.0][: bins - 1] if isinstance(bins, int | np.integer) else bins
    # The sums take eight times the codes' memory, so only a few genes' are held at once.
    batch = np.append(0, np.diff(counts.indptr)[rows].cumsum())[starts[:-1]] // _CALLS_AT_A_TIME
    edges = [0, *(np.flatnonzero(np.diff(batch)) + 1), len(batch)]
    parts = []
    for first, last in pairwise(edges):
        span = slice(starts[first], starts[last])
        size = span.stop - span.start
        genes = csr_array(
            (weights[span], np.arange(size), starts[first : last + 1] - span.start),
            shape=(last - first, size),
        )
        parts.append(_binned(genes @ called_copies(counts[rows[span]]), cuts))
    return vstack(parts, format="csr")


def _binned(sums: csr_array[np.float64, tuple[int, int]], cuts: Sequence[float]) -> SparseCodes:
    levels = np.zeros(sums.nnz, dtype=np.int8)
    for cut in cuts:
        levels += reaches(sums.data, cut)
    codes = csr_array((levels, sums.indices.astype(np.int32), sums.indptr.astype(np.int32)), shape=sums.shape)
    codes.eliminate_zeros()
    codes.sort_indices()
    return codes
