"""The interaction statistics of one table: how far its cells lie from the best fit of all lower orders.

A fit gives each cell a shift m from what the null model expects: of its mean, or of its log odds. It is of
lower order if its highest-order contrasts are zero. There is one contrast for each cell that has no feature
in state 0. In a pair's table, that of cell (i, j) is m[i, j] - m[i, 0] - m[0, j] + m[0, 0], and those four
cells are its *corners*. docs/engine.md has the model, and the bound that spares most tables this work.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import boolean

from gxgscan.engine.jit import Array, inline, kernel, routine
from gxgscan.engine.packing import Carriers
from gxgscan.engine.scores import (
    NEGATIVES,
    POSITIVES,
    RESIDUAL,
    VARIANCE,
    CellLayout,
    Residuals,
    cell_deviance,
    cell_layout,
    deviance,
)
from gxgscan.engine.simd import bit_count
from gxgscan.engine.tabulation import ExactTables, empty_exact_tables, tabulate

MAX_CONTRASTS = 1024
"""A table with more, which takes many features of many levels, is not fitted. Its statistics are infinite."""
_EMPTY_VARIANCE = 1e6
"""An empty cell gets this many times the largest variance of any other, so that it can take any shift."""
_ESTIMABLE_VARIANCE = 3e3
"""A contrast whose variance, given those before it, is more times that largest one rests on an empty cell."""
_LEAST_WEIGHT = 1e-4
"""A cell that is fitted with no cases or no controls keeps this weight, which keeps the algebra accurate."""
_LONGEST_STEP = 3.0
"""In log odds. Far from the best fit the likelihood is nearly flat, and Newton's step overshoots."""
_MAX_STEPS = 30
_CONVERGED = 0.01
"""Fitting stops when a step gains less deviance than this."""
_SHIFT, _STEP, _WEIGHT = range(3)


class InteractionFit(NamedTuple):
    """Room for fitting the tables of one order, as `empty_interaction_fit` makes it."""

    layout: CellLayout
    binary: bool
    n_samples: int
    levels: Array
    """Features x called states: the level that each state stands for."""
    corners: Array
    """Contrasts x 2^order cell numbers. Corner b has the contrast's own state at the set bits of b."""
    products: Array
    """The value of each contrast in the pattern that is the product of the levels."""
    cells: Array
    """The cells that are a corner of any contrast."""
    per_cell: Array
    """3 x cells: each one's shift, the change that the next step makes to it, and its weight."""
    covariance: Array
    """Contrasts x contrasts, and then its Cholesky factor."""
    solved: Array
    """2 x contrasts: the contrasts and `products`, as they are multiplied by the inverse covariance."""


def empty_interaction_fit(layout: CellLayout, levels: Array, residuals: Residuals) -> InteractionFit:
    n_samples, n_cells = len(residuals.response), layout.n_states**layout.order
    most = min((layout.n_levels - 1) ** layout.order, MAX_CONTRASTS)
    per_contrast = np.empty((most, 2**layout.order), np.int64), np.empty(most)
    per_cell = np.empty(n_cells, np.int64), np.empty((3, n_cells))
    algebra = np.empty((most, most)), np.empty((2, most))
    return InteractionFit(layout, residuals.binary, n_samples, levels, *per_contrast, *per_cell, *algebra)


@routine
def _list_contrasts(fit: InteractionFit, table: Array, features: Array) -> tuple[int, int]:
    """Fill `corners`, `products` and `cells`, and return how many contrasts and cells there are.

    A contrast whose own cell is empty is left out, since that cell is in no other and can always zero it.
    """
    n_states, n_contrasts, n_cells, weights = fit.layout.n_states, 0, 0, fit.per_cell[_WEIGHT]
    weights[:] = 0
    for cell in fit.layout.called:
        has_contrast, stride = table[cell, POSITIVES] + table[cell, NEGATIVES] > 0, 1
        for _ in features:
            has_contrast, stride = has_contrast and cell // stride % n_states > 0, stride * n_states
        if not has_contrast:
            continue
        if n_contrasts == len(fit.corners):
            return n_contrasts + 1, 0
        corners, value, stride = fit.corners[n_contrasts], 1.0, 1
        corners[0] = 0
        for digit in range(len(features)):
            state, levels = cell // stride % n_states, fit.levels[features[digit]]
            for lower in range(1 << digit):
                corners[(1 << digit) + lower] = corners[lower] + state * stride
            value, stride = value * (levels[state] - levels[0]), stride * n_states
        for corner in corners:
            if not weights[corner]:
                fit.cells[n_cells], weights[corner], fit.per_cell[_SHIFT, corner] = corner, 1, 0
                n_cells += 1
        fit.products[n_contrasts], n_contrasts = value, n_contrasts + 1
    return n_contrasts, n_cells


@routine
def _shifted_cell(row: Array, shift: float, binary: bool) -> tuple[float, float, float]:
    """Return an occupied cell's deviance, residual and weight once its expectation is shifted.

    If the samples' risks differ, a shift of their log odds moves that of their mean risk by less. The ratio
    is `spread`, the variance of equal risks over the true one, which also weights the deviance.
    """
    size, residual, variance = row[POSITIVES] + row[NEGATIVES], row[RESIDUAL], row[VARIANCE]
    if not binary:
        residual -= size * shift
        return residual * residual / size, residual, size
    cases, controls = row[POSITIVES] - residual, row[NEGATIVES] + residual
    spread = cases * controls / (size * variance)
    odds = cases / controls * math.exp(min(max(shift / spread, -25.0), 25.0))
    residual, weight = row[POSITIVES] - size * odds / (1 + odds), size * odds / (1 + odds) ** 2 / spread
    return cell_deviance(row[POSITIVES], row[NEGATIVES], residual, weight, binary), residual, weight


@routine
def _deviance_after(fit: InteractionFit, table: Array, n_cells: int, share: float) -> float:
    """Return the deviance of the fit after this share of the next step."""
    total = 0.0
    for cell in fit.cells[:n_cells]:
        if table[cell, POSITIVES] + table[cell, NEGATIVES] > 0:
            shift = fit.per_cell[_SHIFT, cell] + share * fit.per_cell[_STEP, cell]
            total += _shifted_cell(table[cell], shift, fit.binary)[0]
    return total


@inline
def _sign(corner: int) -> int:
    """Return the weight of a corner in its contrast, up to a sign that all contrasts share."""
    return 1 - 2 * (bit_count(corner) & 1)


@routine
def _factor_covariance(fit: InteractionFit, n_contrasts: int, estimable: float) -> int:
    """Put the Cholesky factor of the contrasts' covariance in place, and count the estimable contrasts."""
    matrix, weights, df = fit.covariance, fit.per_cell[_WEIGHT], 0
    for row in range(n_contrasts):
        for column in range(row + 1):
            # Two contrasts share the corners that use only features at which their states agree.
            agree, total = 0, 0.0
            for digit in range(fit.layout.order):
                agree |= (fit.corners[row, 1 << digit] == fit.corners[column, 1 << digit]) << digit
            corner = agree
            while corner:
                total, corner = total + 1 / weights[fit.corners[row, corner]], corner - 1 & agree
            total += 1 / weights[0]
            for before in range(column):
                total -= matrix[row, before] * matrix[column, before]
            if column < row:
                matrix[row, column] = total / matrix[column, column]
            else:
                matrix[row, row], df = math.sqrt(max(total, 1e-300)), df + (total < estimable)
    return df


@routine
def _propose_step(
    fit: InteractionFit, table: Array, n_contrasts: int, n_cells: int, with_product: bool
) -> int:
    """Set Newton's step towards the best lower-order fit, and return the degrees of freedom that it leaves.

    `with_product` lets the fit also hold a multiple of the product of the levels.
    """
    shifts, steps, weights, lightest = (
        fit.per_cell[_SHIFT],
        fit.per_cell[_STEP],
        fit.per_cell[_WEIGHT],
        np.inf,
    )
    for cell in fit.cells[:n_cells]:
        steps[cell] = weights[cell] = 0
        if table[cell, POSITIVES] + table[cell, NEGATIVES] > 0:
            _, residual, weight = _shifted_cell(table[cell], shifts[cell], fit.binary)
            weights[cell] = max(weight, _LEAST_WEIGHT)
            steps[cell], lightest = residual / weights[cell], min(lightest, weights[cell])
    for cell in fit.cells[:n_cells]:
        weights[cell] = weights[cell] or lightest / _EMPTY_VARIANCE
    df = _factor_covariance(fit, n_contrasts, _ESTIMABLE_VARIANCE / lightest)
    # The free step fits every cell exactly. Lagrange's multipliers then bring the contrasts back to zero.
    matrix, pull, pattern, along, length = fit.covariance, fit.solved[0], fit.solved[1], 0.0, 1e-300
    for row in range(n_contrasts):
        value, product = 0.0, fit.products[row]
        for corner in range(fit.corners.shape[1]):
            value += _sign(corner) * (shifts[fit.corners[row, corner]] + steps[fit.corners[row, corner]])
        for before in range(row):
            value, product = (
                value - matrix[row, before] * pull[before],
                product - matrix[row, before] * pattern[before],
            )
        pull[row], pattern[row] = value / matrix[row, row], product / matrix[row, row]
        along, length = along + pull[row] * pattern[row], length + pattern[row] ** 2
    for row in range(n_contrasts - 1, -1, -1):
        value = pull[row] - with_product * along / length * pattern[row]
        for after in range(row + 1, n_contrasts):
            value -= matrix[after, row] * pull[after]
        pull[row] = value / matrix[row, row]
        for corner in range(fit.corners.shape[1]):
            steps[fit.corners[row, corner]] -= _sign(corner) * pull[row] / weights[fit.corners[row, corner]]
    return df


@routine
def _minimise(
    fit: InteractionFit, table: Array, n_contrasts: int, n_cells: int, with_product: bool, enough: float
) -> tuple[float, int]:
    """Improve the shifts until the deviance is least, or below `enough`. Return it, and its df."""
    best, df, steps = _deviance_after(fit, table, n_cells, 0.0), 0, fit.per_cell[_STEP]
    for number in range(_MAX_STEPS if fit.binary else 1):
        estimable, longest = _propose_step(fit, table, n_contrasts, n_cells, with_product), _LONGEST_STEP
        df = df if number else estimable
        if not df:
            return 0.0, 0
        for cell in fit.cells[: n_cells * fit.binary]:
            longest = max(longest, abs(steps[cell]) * (table[cell, POSITIVES] + table[cell, NEGATIVES] > 0))
        share = _LONGEST_STEP / longest
        trial = _deviance_after(fit, table, n_cells, share)
        while not trial <= best and share > 1e-6:
            share /= 2
            trial = _deviance_after(fit, table, n_cells, share)
        for cell in fit.cells[:n_cells]:
            fit.per_cell[_SHIFT, cell] += share * steps[cell]
        gained, best = best - trial, trial
        if gained < _CONVERGED * share or best < enough:
            break
    return best, df


@routine
def interaction_statistics(
    fit: InteractionFit, table: Array, features: Array, enough: float
) -> tuple[float, int, float]:
    """Return the chi-square of all the highest-order terms of a table, its df, and that of the product term.

    `table` is cells x measures, and `features` are its features, the lowest digit first. If the first
    chi-square is below `enough`, both may be overstated, up to `enough`.
    """
    n_contrasts, n_cells = _list_contrasts(fit, table, features)
    if not n_cells:
        return (np.inf, n_contrasts, np.inf) if n_contrasts else (0.0, 0, 0.0)
    fit.per_cell[_STEP, :] = 0
    # A quantitative trait's chi-squares are in units of the variance that is left within the cells.
    left = (
        1.0 if fit.binary else max(1 - deviance(table, fit.layout.called, fit.binary) / fit.n_samples, 1e-9)
    )
    of_cells, df = _minimise(fit, table, n_contrasts, n_cells, boolean(False), enough * left)
    of_product = of_cells
    if df > 1 and of_cells >= enough * left:
        of_product -= _minimise(fit, table, n_contrasts, n_cells, boolean(True), 0.0)[0]
    return of_cells / left, df, max(of_product, 0.0) / left


class InteractionScores(NamedTuple):
    """The table statistics of some combinations. Each array has one value for each."""

    deviance: Array
    """D, which holds the terms of every order."""
    of_cells: Array
    df: Array
    of_product: Array


def score_interactions(
    combinations: Array, carriers: Carriers, levels: Array, residuals: Residuals
) -> InteractionScores:
    """Return the `InteractionScores` of combinations x features. `levels` is from `state_levels`."""
    layout = cell_layout(combinations.shape[1], carriers.n_states, carriers.n_levels)
    scores = InteractionScores(*np.empty((4, len(combinations))))
    room = empty_exact_tables(layout, residuals), empty_interaction_fit(layout, levels, residuals)
    _score_interactions(np.array(combinations, np.int64, order="C"), carriers, residuals, *room, scores)
    return scores


@kernel
def _score_interactions(
    combinations: Array,
    carriers: Carriers,
    residuals: Residuals,
    tables: ExactTables,
    fit: InteractionFit,
    scores: InteractionScores,
) -> None:
    """Fill `scores` for `score_interactions`. `tables` and `fit` are scratch."""
    for row in range(len(combinations)):
        tabulate(tables, combinations[row], carriers, residuals)
        scores.deviance[row] = deviance(tables.whole, fit.layout.called, residuals.binary)
        of_cells, df, of_product = interaction_statistics(fit, tables.whole, combinations[row], 0.0)
        scores.of_cells[row], scores.df[row], scores.of_product[row] = of_cells, df, of_product
