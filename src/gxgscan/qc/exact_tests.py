"""The exact test of Hardy-Weinberg equilibrium and Fisher's, fast enough for every variant of a file."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gxgscan.data import Floats, Integers

_OUTCOMES_AT_A_TIME = 50_000
_TIE = 1e-7
"""Two outcomes whose log probabilities differ by less than this are equally likely."""


def hardy_weinberg_p(hom1: ArrayLike, het: ArrayLike, hom2: ArrayLike, midp: bool = False) -> Any:
    """Return the p of the two-sided exact test of Hardy-Weinberg equilibrium, for counts or arrays of them.

    The sum runs over the numbers of rare homozygotes. Those far beyond the observed one add nothing.
    """
    homs, het = np.minimum(hom1, hom2).ravel(), np.ravel(het)
    size, rare = np.ravel(hom1) + het + np.ravel(hom2), 2 * homs + het
    expected = rare**2 // (4 * size.clip(min=1))
    spread = np.sqrt(expected) * (1 - rare / (2 * size.clip(min=1)))
    reach = 2 * np.abs(homs - expected) + (8 * spread).astype(np.int64) + 16
    lowest, highest = (expected - reach).clip(min=0), np.minimum(expected + reach, rare // 2)
    # Tests with about as many outcomes are summed together: each width is rounded up to a power of √2.
    steps = np.ceil(np.sqrt(2) ** np.arange(64)).astype(np.int64)
    p, widths = np.ones(len(homs)), steps[np.searchsorted(steps, highest - lowest + 1)]
    for width in np.unique(widths).tolist():
        alike = np.flatnonzero(widths == width)
        for rows in np.array_split(alike, len(alike) * width // _OUTCOMES_AT_A_TIME + 1):
            outcomes = lowest[rows, None] + np.arange(width - 1.0)
            hets = (rare[rows, None] - 2 * outcomes).clip(min=1)
            common = (size - rare)[rows, None] + outcomes
            ratios = hets * (hets - 1) / (4 * (outcomes + 1) * (common + 1))
            p[rows] = _two_sided(ratios, (homs - lowest)[rows], midp)
    return p.reshape(np.shape(hom1))[()]


@lru_cache(maxsize=65536)  # Rare variants share their counts.
def fisher_p(hits1: int, size1: int, hits2: int, size2: int) -> float:
    """Return the p of Fisher's two-sided exact test that two groups have the same rate."""
    hits = hits1 + hits2
    least = max(0, hits - size2)
    first = np.arange(least, min(hits, size1), dtype=np.float64)
    ratios = (size1 - first) * (hits - first) / ((first + 1) * (size2 - hits + first + 1))
    return float(_two_sided(ratios[None], np.array([hits1 - least]), midp=False)[0])


def _two_sided(ratios: Floats, observed: Integers, midp: bool) -> Floats:
    """Return, for each row, the chance of an outcome no likelier than the observed one.

    `ratios[:, i]` is the probability of outcome i + 1 over that of outcome i.
    """
    logs = np.zeros((len(ratios), ratios.shape[1] + 1))
    with np.errstate(divide="ignore"):
        np.cumsum(np.log(ratios), axis=1, out=logs[:, 1:])
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    logs -= logs[np.arange(len(logs)), observed, None]
    tail = (weights * (logs <= _TIE)).sum(axis=1)
    if midp:
        tail -= (weights * (np.abs(logs) <= _TIE)).sum(axis=1) / 2
    return np.asarray(np.minimum(tail / weights.sum(axis=1), 1))
