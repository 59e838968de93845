"""Exact tests on a variant's counts. Rare variants share their counts, so answers are remembered."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from gxgscan.data import Floats

_TIE = 1e-7


@lru_cache(maxsize=65536)
def hardy_weinberg_p(hom1: int, het: int, hom2: int, midp: bool = False) -> float:
    """The two-sided exact test of Hardy-Weinberg equilibrium, given the allele counts."""
    rare = 2 * min(hom1, hom2) + het
    hets = np.arange(rare % 2, rare - 1, 2, dtype=np.float64)
    rare_homs = (rare - hets) / 2
    common_homs = hom1 + het + hom2 - hets - rare_homs
    return _two_sided(4 * rare_homs * common_homs / ((hets + 1) * (hets + 2)), het // 2, midp)


@lru_cache(maxsize=65536)
def fisher_p(hits1: int, size1: int, hits2: int, size2: int) -> float:
    """Fisher's two-sided exact test that two groups have the same rate."""
    hits = hits1 + hits2
    least = max(0, hits - size2)
    first = np.arange(least, min(hits, size1), dtype=np.float64)
    ratios = (size1 - first) * (hits - first) / ((first + 1) * (size2 - hits + first + 1))
    return _two_sided(ratios, hits1 - least, midp=False)


def _two_sided(ratios: Floats, observed: int, midp: bool) -> float:
    """The chance of an outcome no likelier than the observed, from each outcome's ratio to the one before."""
    logs = np.concatenate([[0.0], np.cumsum(np.log(ratios))])
    weights = np.exp(logs - logs.max())
    tail = weights[logs <= logs[observed] + _TIE].sum()
    if midp:
        tail -= weights[np.abs(logs - logs[observed]) <= _TIE].sum() / 2
    return min(1.0, float(tail / weights.sum()))
