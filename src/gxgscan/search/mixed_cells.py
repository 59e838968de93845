"""The part of the null tail that comes from cells of two people with opposite risks.

A cell's deviance is its G statistic times npq/V. If covariates give one of its two people a risk of 1% and
the other 99%, that factor is 25, and the cell scores 70 whenever either has the unexpected status. Such
cells can decide the maximum of a large search, yet so few combinations have one that a sample misses them.
So their chance is calculated. docs/draws.md has the formula.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from gxgscan.data import Floats, Integers

_ORDINARY_FACTOR = 4
"""Cells whose npq/V is below this are so many that a sample holds enough of them."""
_COMBINATIONS_TRIED = 2000
_RISK_GROUPS = 50
_GRID = np.geomspace(1, 1e6, 700)


@dataclass(frozen=True)
class MixedCells:
    """For each score of a grid, the logarithm of how many people lift a combination above it in one draw."""

    log_expected: Floats

    def expected(self, scores: Floats) -> Floats:
        """Return the number of people, on average, whose unexpected status takes a draw past each score."""
        return np.asarray(np.exp(np.interp(scores, _GRID, self.log_expected, right=-np.inf)))


def mixed_cells(
    risks: Floats, levels: Integers, order: int, n_combinations: int, df: int
) -> MixedCells | None:
    """Return the `MixedCells` of a search, or None if no two risks lie far enough apart.

    `levels` is features x levels: the number of samples. `df` is that of a combination's score.
    """
    risks, n_samples = np.sort(risks), len(risks)
    if max(risks[0], 1 - risks[-1]) > 1 / _ORDINARY_FACTOR / 2:
        return None
    shared = n_combinations * _cells_of_two(levels, order, n_samples) / (n_samples * (n_samples - 1) / 2)
    # People are grouped by rank: one by one at the extremes, and in growing groups towards the middle.
    edges = np.unique(np.geomspace(1, n_samples // 2 + 1, _RISK_GROUPS).astype(int) - 1)
    sizes, ranks = np.diff(edges), (edges[:-1] + edges[1:]) // 2
    expected = np.zeros(len(_GRID))
    for rising in (risks, 1 - risks[::-1]):  # First both people are cases, and then both are controls.
        low, high = rising[ranks, None], rising[::-1][ranks]
        mean = (low + high) / 2
        factor = 2 * mean * (1 - mean) / (low * (1 - low) + high * (1 - high))
        deviances = -4 * np.log(mean) * factor
        for person in np.flatnonzero((factor > _ORDINARY_FACTOR).any(axis=1)):
            partners = factor[person] > _ORDINARY_FACTOR
            # The combination's other cells must supply the rest of the score.
            passes = chdtrc(df - 1, (_GRID[:, None] - deviances[person, partners]).clip(min=0))
            n_passing = shared * (passes * (sizes * high)[partners]).sum(axis=1)
            expected += sizes[person] * low[person] * -np.expm1(-n_passing)
    return MixedCells(np.log(expected.clip(min=np.finfo(float).tiny)))


def _cells_of_two(levels: Integers, order: int, n_samples: int) -> float:
    """Return how many cells of just two people a combination has on average. A cell's size is Poisson."""
    sizes = np.full((_COMBINATIONS_TRIED, 1), float(n_samples))
    for features in np.random.default_rng(0).integers(len(levels), size=(order, _COMBINATIONS_TRIED)):
        sizes = (sizes[:, :, None] * levels[features, None] / n_samples).reshape(_COMBINATIONS_TRIED, -1)
    return float((sizes**2 / 2 * np.exp(-sizes)).sum(axis=1).mean())
