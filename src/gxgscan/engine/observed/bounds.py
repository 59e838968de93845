"""Bounds on the scores of a complete `SuffixTable`, in all its lanes at once. docs/engine.md derives them.

`called` holds the numbers of the cells to score. Each vector is float32, with one suffix in each lane.
"""

import numpy as np
from numba import int64

from gxgscan.engine.bounds import (
    FEW_ROUNDINGS,
    MANY_ROUNDINGS,
    SAFETY,
    TINY,
    g_above,
    magnitude,
    with_sign_of,
)
from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.observed.contingency import Pair, SuffixTable, read, read_merged
from gxgscan.engine.observed.quantized import (
    COUNT_CHANNEL,
    MAIN_CHANNEL,
    MASS_CHANNEL,
    STEEPEST,
    QuantizedResiduals,
    UpperBound,
)
from gxgscan.engine.scores import CellLayout
from gxgscan.engine.simd import LANES, Vector, at_least, convert, larger, load, root, smaller, store

_LONGEST_SHIFT = 3.0
"""Up to this shift a of the log odds, 2(e^a - 1 - a)/a^2 is at most 1 + a/3 + a^2/5."""
_HALF_STEP = 0.5001
"""The most that rounding to the nearest step changes a residual, in steps, with room for float32."""


@inline
def _term_above(cell: Pair, upper: UpperBound) -> Vector:
    """Return a cell's term of the `UpperBound`, from its two sums in the main channel."""
    residual = cell[0] - cell[1] * upper.centre
    excess = residual / (cell[1] + TINY)
    return residual * excess * smaller((excess * upper.c + upper.b) * excess + upper.a, upper.cap)


@inline
def deviance_above(table: SuffixTable, called: Array, upper: UpperBound) -> Vector:
    """Return the coarse upper bound on D, which takes one division for each cell and no logarithm."""
    total = convert(upper.slack, np.float32)
    for cell in called:
        total += _term_above(read(table, MAIN_CHANNEL, cell), upper)
    return total


@routine
def deviance_below(table: SuffixTable, called: Array, run: int, quantized: QuantizedResiduals) -> Vector:
    """Return a lower bound on D: the `LowerBound` of the cells, less an upper bound on the pooled term.

    Each `run` of consecutive cells is merged into one, which sums the table over its lowest digits.
    """
    stretch, skew, lost, root_error = quantized.lower
    total = convert(0, np.float32)
    for at in range(len(called)):
        first, second = read_merged(table, MAIN_CHANNEL, called[at : at + 1], run)
        residual = first - second * quantized.upper.centre
        total += residual * residual / (second * stretch + magnitude(residual) * skew + lost)
    cells = larger(root(total) - root_error, 0)
    of_called = read_merged(table, MAIN_CHANNEL, called, run)
    pooled = root(_term_above(of_called, quantized.upper)) + STEEPEST * root_error
    lowest = cells * cells - pooled * pooled
    if not quantized.is_rounded:
        return lowest
    # The `dispersion` that divides D is at most 1 over the called samples' share of the variance.
    whole = read_merged(table, MAIN_CHANNEL, called[:1], table.n_cells)[1]
    uncalled = (whole - of_called[1]) * stretch + lost
    share = uncalled / whole * (-(quantized.residual_step**2) / quantized.variance_step) + 1
    return smaller(lowest, lowest * larger(share, 0))


@inline
def _g_at(cases: Vector, size: Vector, expected: Pair, variance: Vector) -> Vector:
    """Return an upper bound on G at the given expected cases and controls.

    Neither expected count can be below the variance, so both are raised to it. They may then exceed the
    size, and the last term, as in the Poisson deviance, allows for that.
    """
    of_cases, of_controls = larger(expected[0], variance), larger(expected[1], variance)
    return g_above(cases, size - cases, of_cases, of_controls) + (of_cases + of_controls - size) * 2


@routine
def close_bound(table: SuffixTable, called: Array, quantized: QuantizedResiduals) -> Vector:
    """Return the close upper bound on D, for a binary trait.

    Quantized residuals give a cell's expected cases only within `error`. G is convex in the expected cases,
    so it is largest at the end of that interval that is further from the cases. If they lie within it, the
    residual is at most twice the error, and the cap of 2 gives a bound.
    """
    total, is_rounded = convert(0, np.float32), quantized.is_rounded
    for cell in called:
        residual, second = read(table, MAIN_CHANNEL, cell)
        if is_rounded:
            cases, size = read(table, COUNT_CHANNEL, cell)
            residual = residual * quantized.residual_step
            expected, expected_controls = cases - residual, size - cases + residual
            error = size * (quantized.residual_step * _HALF_STEP + 2 * FEW_ROUNDINGS)
        else:
            cases, size, error = residual, second, convert(0, np.float32)
            expected, expected_controls = size * quantized.upper.centre, size * (1 - quantized.upper.centre)
        variance = second * quantized.variance_step
        away = with_sign_of(residual, error)
        g_statistic = _g_at(cases, size, (expected - away, expected_controls + away), variance)
        per_variance = convert(1, np.float32) / larger(variance, TINY)
        term = g_statistic * (expected + error) * (expected_controls + error) / larger(size, 1)
        total += larger(term, error * error * 8) * per_variance
    return total * SAFETY


@inline
def _sides(counts: Pair, residual: Vector, mass: Vector, centre: Vector) -> Pair:
    """Return `scores.centred_sides` in steps, from a cell's positives and size, its residual and its mass."""
    positives, size = counts
    return (mass + residual) * 0.5 - centre * positives, (mass - residual) * 0.5 + centre * (size - positives)


@inline
def accuracy_may_reach(
    table: SuffixTable, whole: SuffixTable, called: Array, quantized: QuantizedResiduals, threshold: float
) -> int:
    """Return a bit for each lane whose balanced accuracy may reach `threshold`.

    No choice of high-risk cells does better than taking those that hold a larger share of the positive side
    than of the negative. `whole` is the table of all samples, which gives the mean residual.
    """
    is_rounded, one, singly = quantized.is_rounded, convert(1, np.float32), int64(1)
    first, second = read_merged(table, MAIN_CHANNEL, called, singly)
    # Without covariates the counts serve as the sides, since each side's scale cancels.
    sides, slack = (first, second - first), one * (MANY_ROUNDINGS + FEW_ROUNDINGS * len(called))
    centre = excess = convert(0, np.float32)
    if is_rounded:
        pooled = read_merged(whole, MAIN_CHANNEL, called, singly)[0]
        mass = read_merged(table, MASS_CHANNEL, called, singly)[0]
        centre = pooled / larger(read_merged(whole, COUNT_CHANNEL, called, singly)[1], 1)
        sides = _sides(read_merged(table, COUNT_CHANNEL, called, singly), first, mass, centre)
        # Rounding errors scale with the sums before they cancel, and matter most to the smaller side.
        # Those of quantizing enter the sides twice, the second time through the centre.
        error, shift = 2 * quantized.total_error / quantized.residual_step, magnitude(pooled)
        per_smaller = one / larger(smaller(sides[0], sides[1]) - error, TINY)
        slack += (slack * (mass + shift) + (shift * per_smaller + 1) * error) * per_smaller
    per_positive, per_negative = one / larger(sides[0], TINY), one / larger(sides[1], TINY)
    for cell in called:
        first, second = read(table, MAIN_CHANNEL, cell)
        sides = first, second - first
        if is_rounded:
            cell_mass = read(table, MASS_CHANNEL, cell)[0]
            sides = _sides(read(table, COUNT_CHANNEL, cell), first, cell_mass, centre)
        excess += larger(sides[0] * per_positive - sides[1] * per_negative, 0)
    return at_least(excess + slack, 2 * threshold - 1)


@routine
def lower_orders_below(
    table: SuffixTable, layout: CellLayout, quantized: QuantizedResiduals, binary: bool, room: Array
) -> Vector:
    """Return a lower bound on the deviance that the best fit of all lower orders takes off D.

    Any lower-order fit gives one. This one takes each feature in turn, and shifts every row of cells along
    that feature by its mean residual. `room` (float32) holds three vectors for each called cell: its
    residual x, an upper bound on its variance V, and its shift m.
    """
    stretch, _, lost, root_error = quantized.lower
    step = quantized.residual_step
    n_cells, n_levels = len(layout.called), layout.n_levels
    for at in range(n_cells):
        first, second = read(table, MAIN_CHANNEL, layout.called[at])
        store(room, 3 * LANES * at, first - second * quantized.upper.centre)
        store(room, 3 * LANES * at + LANES, second * stretch + lost)
        store(room, 3 * LANES * at + 2 * LANES, 0)
    longest = step * (_LONGEST_SHIFT / layout.order if binary else np.inf)
    ridge = (1 if binary else TINY) / (step * step)
    stride = 3 * LANES
    for _ in range(layout.order):
        for outer in range(0, 3 * LANES * n_cells, stride * n_levels):
            for start in range(outer, outer + stride, 3 * LANES):
                left, weight = convert(0, np.float32), convert(ridge, np.float32)
                for level in range(n_levels):
                    at = start + level * stride
                    left += load(room, at) - load(room, at + LANES) * load(room, at + 2 * LANES)
                    weight += load(room, at + LANES)
                shift = larger(smaller(left / weight, longest), -longest)
                for level in range(n_levels):
                    at = start + level * stride + 2 * LANES
                    store(room, at, load(room, at) + shift)
        stride *= n_levels
    # Each shift takes at least 2xm - Vm^2 (1 + |m|/3 + m^2/5) off its cell's deviance.
    gained = moved = convert(0, np.float32)
    for at in range(0, 3 * LANES * n_cells, 3 * LANES):
        shift = load(room, at + 2 * LANES)
        square = load(room, at + LANES) * shift * shift
        log_odds = magnitude(shift) * (binary / step)  # 0 for a quantitative trait
        gained += load(room, at) * shift * 2 - square * ((log_odds * (1 / 5) + 1 / 3) * log_odds + 1)
        moved += square
    return gained - root(moved) * (2 * root_error)
