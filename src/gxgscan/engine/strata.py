"""Strata of nearly equal residual, by which a large search counts each carrier once.

Each sample's residual is rounded to a coarse grid, and the samples at one grid point form a *stratum*. A
cell's residual is then its count in each stratum times that stratum's value. The scan bounds the scores of
this rounded trait, and scores exactly whatever comes within a *margin* of a threshold.

The rounding is up or down at random, with the chances that leave its mean unchanged. So the errors are
independent of each other and of the genotypes, whatever the data. docs/engine.md derives the margins.
"""

import math

import numpy as np

from gxgscan.engine.jit import Array, inline
from gxgscan.engine.scores import VARIANCE, Residuals, Strata, sort_into_sublists

MARGIN_PER_GAP = 3.0
"""Rounding errors have a standard deviation of 1/sqrt(6) gaps, so this is 7.3 standard deviations."""
_FOLD_DEVIATIONS = 5.0
"""The least margin for a fold, in standard deviations. Only one row of each fold is at stake."""
_SMALL_CELL = 100.0
"""Small cells give a fold's effect long tails, so the margin grows by this over the joint carriers."""
_LOG_ODDS_PER_GAP = 2.0
"""A unit of log odds moves a risk by at most half its standard deviation."""


def stratified(residuals: Residuals, gap: float, joint_carriers: float = math.inf) -> Residuals:
    """Return the residuals with `Strata` whose values lie `gap` standard deviations apart, or less.

    `joint_carriers` is how many samples carry all of a rather rare combination. It sets the folds' margin.
    """
    response, fitted = residuals.response, residuals.fitted
    if residuals.counts_only:  # Cases and controls are two strata already.
        places, values, gap = 1 - response.astype(np.int64), np.empty((2, 0)), 0.0
    elif residuals.binary:
        log_odds, step = _grid(np.log(fitted / (1 - fitted)), gap * _LOG_ODDS_PER_GAP)
        risks, gap = 1 / (1 + np.exp(-log_odds)), step / _LOG_ODDS_PER_GAP
        places = _round_at_random(fitted, risks) + len(risks) * response.astype(np.int64)
        values = np.array([np.repeat([0.0, 1.0], len(risks)), np.tile(risks, 2)])
    else:
        grid, gap = _grid(response, gap)
        places, values = _round_at_random(response, grid), np.array([grid, np.zeros_like(grid)])
    occupied, stratum_of = np.unique(places, return_inverse=True)
    if values.size:
        values = values[:, occupied]
    variances = np.bincount(residuals.fold, residuals.weights[VARIANCE])
    fold_share = float(variances.max() / variances.sum()) if residuals.n_folds else 0.0
    # A binary trait's sample counts in full only if its risk is one half.
    weight = variances.sum() / len(response) * (4 if residuals.binary else 1)
    deviations = _FOLD_DEVIATIONS + _SMALL_CELL / max(joint_carriers * weight, 1e-3)
    fold_margins = (deviations * math.sqrt(fold_share + each**2 / 6) for each in (0.0, gap))
    strata = Strata(np.ascontiguousarray(values), MARGIN_PER_GAP * gap, fold_share, *fold_margins)
    by_sublist, sublist_starts = sort_into_sublists(stratum_of, len(occupied))
    return residuals._replace(
        is_stratified=True, strata=strata, by_sublist=by_sublist, sublist_starts=sublist_starts
    )


def _grid(values: Array, longest_step: float) -> tuple[Array, float]:
    """Return evenly spaced points from the smallest value to the largest, and their distance."""
    low, high = values.min(), values.max()
    n_steps = max(math.ceil((high - low) / longest_step), 1)
    return np.linspace(low, high, n_steps + 1), float(high - low) / n_steps


def _round_at_random(values: Array, grid: Array) -> Array:
    """Return the place in `grid` of the point below or above each value, the nearer one more often."""
    between = np.interp(values, grid, np.arange(len(grid)))
    # The seed is fixed, since the strata decide only how much is scored exactly.
    rounded = between + np.random.default_rng(0x57A7A).random(len(values))
    return np.asarray(np.minimum(rounded.astype(np.int64), len(grid) - 1))


@inline
def less_margin(threshold: float, margin: float) -> float:
    """Return the chi-square whose root lies `margin` below that of `threshold`, or -inf if there is none."""
    root = math.sqrt(max(threshold, 0.0)) - margin
    return root * root if root > 0 else -np.inf
