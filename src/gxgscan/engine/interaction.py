"""The interaction statistics of one table: how far its cells lie from the best fit of all lower orders.

A fit gives each cell a shift m from what the null model expects: of its mean, or of its log odds. It is of
lower order if its highest-order contrasts are zero. There is one contrast for each cell that has no feature
in state 0. In a pair's table, that of cell (i, j) is m[i, j] - m[i, 0] - m[0, j] + m[0, 0], and those four
cells are its *corners*. docs/engine.md has the model, and the bound that spares most tables this work.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import boolean, int64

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
    dispersion,
)
from gxgscan.engine.simd import bit_count
from gxgscan.engine.tabulation import ExactTables, empty_exact_tables, tabulate

MAX_CONTRASTS = 1024
"""A table with more, which takes many features of many levels, is not fitted. Its statistics are infinite."""
_EMPTY_VARIANCE = 1e6
"""An empty cell gets this many times the largest variance of any other, so that it can take any shift."""
_ESTIMABLE_VARIANCE = 3e3
"""A contrast adds no df if its variance, given the contrasts before it, is over this many times the largest
variance of an occupied cell. Only an empty cell can make it so large."""
_LEAST_WEIGHT = 1e-4
"""A cell that is fitted with no cases or no controls keeps this weight, which keeps the algebra accurate."""
_LONGEST_STEP = 3.0
"""In log odds. Far from the best fit the likelihood is nearly flat, and Newton's step overshoots."""
_MAX_STEPS = 30
_CONVERGED = 0.01
"""Fitting stops when a step gains less deviance than this."""
_SHIFT, _STEP, _WEIGHT = range(3)
"""The rows of `InteractionFit.per_cell`."""


class InteractionFit(NamedTuple):
    """Scratch arrays for fitting the tables of one order, as `empty_interaction_fit` makes it."""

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
    """Allocate the arrays for fitting tables of this layout. `levels` is from `state_levels`."""
    n_cells = layout.n_states**layout.order
    most_contrasts = min((layout.n_levels - 1) ** layout.order, MAX_CONTRASTS)
    return InteractionFit(
        layout=layout,
        binary=residuals.binary,
        n_samples=len(residuals.response),
        levels=levels,
        corners=np.empty((most_contrasts, 2**layout.order), np.int64),
        products=np.empty(most_contrasts),
        cells=np.empty(n_cells, np.int64),
        per_cell=np.empty((3, n_cells)),
        covariance=np.empty((most_contrasts, most_contrasts)),
        solved=np.empty((2, most_contrasts)),
    )


@routine
def _list_contrasts(fit: InteractionFit, table: Array, features: Array) -> tuple[int, int]:
    """Fill `corners`, `products` and `cells`, and return how many contrasts and cells there are.

    A contrast whose own cell is empty is left out, since that cell is in no other and can always zero it.
    If there are more than `MAX_CONTRASTS`, the number of cells is returned as 0.
    """
    n_states = fit.layout.n_states
    n_contrasts = n_cells = 0
    is_listed = fit.per_cell[_WEIGHT]  # The weights are not needed until the first step.
    is_listed[:] = 0
    for cell in fit.layout.called:
        has_contrast = table[cell, POSITIVES] + table[cell, NEGATIVES] > 0
        stride = 1
        for _ in features:
            has_contrast = has_contrast and cell // stride % n_states > 0
            stride *= n_states
        if not has_contrast:
            continue
        if n_contrasts == len(fit.corners):
            return n_contrasts + 1, 0
        corners = fit.corners[n_contrasts]
        corners[0] = 0
        product, stride = 1.0, 1
        for digit in range(len(features)):
            state = cell // stride % n_states
            levels = fit.levels[features[digit]]
            for lower in range(1 << digit):
                corners[(1 << digit) + lower] = corners[lower] + state * stride
            product *= levels[state] - levels[0]
            stride *= n_states
        for corner in corners:
            if not is_listed[corner]:
                is_listed[corner] = 1
                fit.cells[n_cells] = corner
                fit.per_cell[_SHIFT, corner] = 0
                n_cells += 1
        fit.products[n_contrasts] = product
        n_contrasts += 1
    return n_contrasts, n_cells


@routine
def _shifted_cell(row: Array, shift: float, binary: bool) -> tuple[float, float, float]:
    """Return an occupied cell's deviance, residual and weight once its expectation is shifted.

    If the samples' risks differ, a shift of their log odds moves that of their mean risk by less. The ratio
    is `spread`, the variance of equal risks over the true one, which also weights the deviance.
    """
    size = row[POSITIVES] + row[NEGATIVES]
    residual, variance = row[RESIDUAL], row[VARIANCE]
    if not binary:
        residual -= size * shift
        return residual * residual / size, residual, size
    expected_cases = row[POSITIVES] - residual
    expected_controls = row[NEGATIVES] + residual
    spread = expected_cases * expected_controls / (size * variance)
    odds = expected_cases / expected_controls * math.exp(min(max(shift / spread, -25.0), 25.0))
    residual = row[POSITIVES] - size * odds / (1 + odds)
    weight = size * odds / (1 + odds) ** 2 / spread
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
    matrix, weights = fit.covariance, fit.per_cell[_WEIGHT]
    df = 0
    for row in range(n_contrasts):
        for column in range(row + 1):
            # Two contrasts share the corners that use only features at which their states agree.
            agree, total = 0, 0.0
            for digit in range(fit.layout.order):
                agree |= (fit.corners[row, 1 << digit] == fit.corners[column, 1 << digit]) << digit
            corner = agree
            while corner:
                total += 1 / weights[fit.corners[row, corner]]
                corner = (corner - 1) & agree  # The next smaller subset of the bits of `agree`.
            total += 1 / weights[0]
            for before in range(column):
                total -= matrix[row, before] * matrix[column, before]
            if column < row:
                matrix[row, column] = total / matrix[column, column]
            else:
                matrix[row, row] = math.sqrt(max(total, 1e-300))
                df += total < estimable
    return df


@routine
def _set_free_step(fit: InteractionFit, table: Array, n_cells: int) -> float:
    """Set the cells' weights, and Newton's step towards fitting every cell exactly.

    Return the smallest weight of an occupied cell.
    """
    shifts, steps, weights = fit.per_cell[_SHIFT], fit.per_cell[_STEP], fit.per_cell[_WEIGHT]
    lightest = np.inf
    for cell in fit.cells[:n_cells]:
        steps[cell] = weights[cell] = 0
        if table[cell, POSITIVES] + table[cell, NEGATIVES] > 0:
            _, residual, weight = _shifted_cell(table[cell], shifts[cell], fit.binary)
            weights[cell] = max(weight, _LEAST_WEIGHT)
            steps[cell] = residual / weights[cell]
            lightest = min(lightest, weights[cell])
    for cell in fit.cells[:n_cells]:
        weights[cell] = weights[cell] or lightest / _EMPTY_VARIANCE
    return lightest


@routine
def _constrain_step(fit: InteractionFit, n_contrasts: int, with_product: bool) -> None:
    """Change the free step, by Lagrange's multipliers, so that it leaves the contrasts at zero.

    With `with_product`, it leaves them at the best multiple of `products` instead.
    """
    shifts, steps, weights = fit.per_cell[_SHIFT], fit.per_cell[_STEP], fit.per_cell[_WEIGHT]
    factor, solved, pattern = fit.covariance, fit.solved[0], fit.solved[1]
    # Forward substitution, of the contrasts after the free step and of the product's pattern.
    along, length = 0.0, 1e-300
    for row in range(n_contrasts):
        value, product = 0.0, fit.products[row]
        for corner in range(fit.corners.shape[1]):
            cell = fit.corners[row, corner]
            value += _sign(corner) * (shifts[cell] + steps[cell])
        for before in range(row):
            value -= factor[row, before] * solved[before]
            product -= factor[row, before] * pattern[before]
        solved[row] = value / factor[row, row]
        pattern[row] = product / factor[row, row]
        along += solved[row] * pattern[row]
        length += pattern[row] ** 2
    # Back substitution turns `solved` into the multipliers. The product's coefficient is along / length.
    for row in range(n_contrasts - 1, -1, -1):
        value = solved[row] - with_product * along / length * pattern[row]
        for after in range(row + 1, n_contrasts):
            value -= factor[after, row] * solved[after]
        solved[row] = value / factor[row, row]
        for corner in range(fit.corners.shape[1]):
            cell = fit.corners[row, corner]
            steps[cell] -= _sign(corner) * solved[row] / weights[cell]


@routine
def _minimise(
    fit: InteractionFit, table: Array, n_contrasts: int, n_cells: int, with_product: bool, enough: float
) -> tuple[float, int]:
    """Improve the shifts by Newton's method until the deviance is least, or below `enough`.

    Return that deviance, and the df of the highest-order terms. `with_product` lets the fit also hold a
    multiple of the product of the levels. A quantitative trait needs only one step.
    """
    steps = fit.per_cell[_STEP]
    best = _deviance_after(fit, table, n_cells, 0.0)
    df = 0
    for number in range(_MAX_STEPS if fit.binary else 1):
        lightest = _set_free_step(fit, table, n_cells)
        n_estimable = _factor_covariance(fit, n_contrasts, _ESTIMABLE_VARIANCE / lightest)
        _constrain_step(fit, n_contrasts, with_product)
        if number == 0:
            df = n_estimable
        if not df:
            return 0.0, 0
        longest = _LONGEST_STEP
        if fit.binary:
            for cell in fit.cells[:n_cells]:
                is_occupied = table[cell, POSITIVES] + table[cell, NEGATIVES] > 0
                longest = max(longest, abs(steps[cell]) * is_occupied)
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
    scale = dispersion(table, fit.layout.called, fit.binary)
    if not fit.binary:  # Its chi-squares are in units of the variance that is left within the cells.
        scale *= max(1 - deviance(table, fit.layout.called, fit.binary) / fit.n_samples, 1e-9)
    of_cells, df = _minimise(fit, table, n_contrasts, n_cells, boolean(False), enough * scale)
    of_product = of_cells
    if df > 1 and of_cells >= enough * scale:
        of_product -= _minimise(fit, table, n_contrasts, n_cells, boolean(True), 0.0)[0]
    return of_cells / scale, df, max(of_product, 0.0) / scale


class InteractionScores(NamedTuple):
    """The table statistics of some combinations. Each array has one value for each."""

    deviance: Array
    """D, which holds the terms of every order."""
    of_cells: Array
    """The chi-square of all the highest-order terms."""
    df: Array
    """The degrees of freedom of `of_cells`."""
    of_product: Array
    """The chi-square of the product of the levels, which has 1 df."""


def score_interactions(
    combinations: Array, carriers: Carriers, levels: Array, residuals: Residuals
) -> InteractionScores:
    """Return the `InteractionScores` of combinations x features. `levels` is from `state_levels`."""
    layout = cell_layout(combinations.shape[1], carriers.n_states, carriers.n_levels)
    scores = InteractionScores(*np.empty((4, len(combinations))))
    tables = empty_exact_tables(layout, residuals)
    fit = empty_interaction_fit(layout, levels, residuals)
    _score_interactions(np.array(combinations, np.int64, order="C"), carriers, residuals, tables, fit, scores)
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
        tabulate(tables, int64(0), combinations[row], carriers, residuals)
        scores.deviance[row] = deviance(tables.whole, fit.layout.called, residuals.binary)
        of_cells, df, of_product = interaction_statistics(fit, tables.whole, combinations[row], 0.0)
        scores.of_cells[row], scores.df[row], scores.of_product[row] = of_cells, df, of_product
