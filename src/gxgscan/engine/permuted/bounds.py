"""The permuted scan's upper bounds: one from the margins alone, and close ones from a complete table.

The *outer* cells are those with state 0 of the prefix or of the suffix. Each is a margin less some inner
cells, so the range of its residual x follows from theirs. An inner cell's range is limited by its number of
samples. For rare features that rules out most groups of draws before anything is counted. docs/engine.md
derives the inequalities.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.bounds import (
    MANY_ROUNDINGS,
    SAFETY,
    TINY,
    factor_at_end,
    g_above,
    magnitude,
    quartic_above,
)
from gxgscan.engine.jit import Array, inline, routine, unrolled
from gxgscan.engine.packing import column_of
from gxgscan.engine.permuted.contingency import CELL_STRIDE, DrawTable, cell_sums, shape_of
from gxgscan.engine.permuted.margins import (
    DoubleCarriers,
    DrawMargins,
    Moments,
    ResidualRange,
    get_moments,
    get_range,
    list_double_carriers,
    minus,
    moments_of,
    set_moments,
)
from gxgscan.engine.permuted.matrix import DrawMatrix
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import Vector, at_least, convert, larger, smaller

_TANGENT_AT_ZERO, _TANGENT_SLOPE = 0.837, 1.195
"""The tangent to `factor_at_end`, 2 sqrt(p), at p = 0.7. It lies above it, since 0.837 x 1.195 >= 1."""


class _OneSidedBound(NamedTuple):
    """A cell's term is at most x^2 min(a + bx + cx^2, cap), for x of one sign and of size up to `end`."""

    end: float
    a: float
    b: float
    c: float
    cap: float


@inline
def _binary_bound(
    table: DrawTable, end: float, expected: float, risk: float, a: float, per_variance: float
) -> _OneSidedBound:
    """Return the bound for more cases than are `expected`, or the same for controls."""
    factor, skew = max(_TANGENT_AT_ZERO + _TANGENT_SLOPE * risk, 1.0), (risk - 0.5) * (2 / 3)
    if table.is_skewed:
        # The ratio is at most 2(1 - p)/(1 + sqrt(O/E)) + 2p, and x > 0 takes at least one case.
        factor = min(factor, 2 - 2 * (1 - risk) / (1 + math.sqrt(np.float32(min(expected, 1.0)))))
    b, c = a * max(skew, 0.0) * per_variance, a * quartic_above(abs(skew)) * per_variance**2
    return _OneSidedBound(end, a, b, c, a * factor)


@inline
def _cell_bounds(
    table: DrawTable, cell: int, moments: Moments, binary: bool
) -> tuple[_OneSidedBound, _OneSidedBound]:
    """Return a cell's bounds for x > 0 and for x < 0, and store its moments and its `lines` in the table."""
    count, expected, variance = moments
    set_moments(table.moments, cell, moments)
    # One division gives both reciprocals, and an empty cell takes no branch.
    both = min(count, 1.0) / max(count * variance, TINY)
    risk, per_variance = expected * variance * both, count * both
    a = table.scales[np.uint64(cell)] * per_variance
    if binary:
        up = _binary_bound(table, count - expected, expected, risk, a, per_variance)
        down = _binary_bound(table, expected, count - expected, 1 - risk, a, per_variance)
    else:
        up = down = _OneSidedBound(count * table.largest, a, 0.0, 0.0, a)
    line = table.lines[np.uint64(4 * cell) :]
    rising = math.sqrt(np.float32(up.cap if table.is_skewed else max(up.cap, down.cap))) + table.slope
    line[0], line[1] = rising, rising * expected
    if table.is_skewed:
        falling = -math.sqrt(np.float32(down.cap))
        line[2], line[3] = falling, falling * expected
    return up, down


@inline
def _term_at(table: DrawTable, bound: _OneSidedBound, extent: Vector) -> Vector:
    """Return the most that a cell's term can be in each group, where the size of x is at most `extent`."""
    x = smaller(extent, bound.end)
    return x * (x * smaller((x * bound.c + bound.b) * x + bound.a, bound.cap) + table.slope)


@inline
def _outer_term(table: DrawTable, cell: int, moments: Moments, extent: ResidualRange, binary: bool) -> Vector:
    """Return the most that an outer cell's term can be in each group, from the range of its residual."""
    up, down = _cell_bounds(table, cell, moments, binary)
    return larger(_term_at(table, up, extent[0]), _term_at(table, down, extent[1]))


@inline
def _inner_term(table: DrawTable, cell: int, moments: Moments, binary: bool) -> float:
    """Return the most that an inner cell's term can be in any draw, which is at one end of its range."""
    up, down = _cell_bounds(table, cell, moments, binary)
    rising, falling = up.cap, down.cap
    if table.is_skewed:
        risk = moments[1] / max(moments[0], 1.0)
        rising, falling = up.a * factor_at_end(risk), down.a * factor_at_end(1 - risk)
    return max((up.end * rising + table.slope) * up.end, (down.end * falling + table.slope) * down.end)


@inline
def _range_without(table: DrawTable, extent: ResidualRange, inner: Moments, binary: bool) -> ResidualRange:
    """Return the residual range of a margin less its inner cells, whose moments together are `inner`."""
    if binary:
        return extent[0] + inner[1], extent[1] + (inner[0] - inner[1])
    return extent[0] + inner[0] * table.largest, extent[1] + inner[0] * table.largest


@unrolled
def bound_from_margins(
    states: int,
    table: DrawTable,
    prefix: DrawMargins,
    suffixes: DrawMargins,
    doubles: DoubleCarriers,
    suffix: int,
    residuals: Residuals,
) -> Vector:
    """Return an upper bound for each group of the batch, one in each lane, without counting any draw.

    The bound is in the units of the coarse bound. This also lists the combination's double carriers, and
    fills the table's `moments` and `lines`. `states` is from `pair_states`.
    """
    (n_prefix_cells, n_states), binary = shape_of(table, states), residuals.binary
    list_double_carriers(doubles, suffix, n_prefix_cells, n_states, table.width)
    inner_terms, outer_terms, number = table.slack, convert(0, np.float32), 0
    corner, (corner_up, corner_down) = get_moments(prefix.moments, 0), get_range(prefix, int64(0))
    for state in range(1, n_states):
        column = column_of(suffix, state, table.width)
        whole = rest = get_moments(suffixes.moments, column)
        for cell in range(1, n_prefix_cells):
            inner = moments_of(doubles.rows, doubles.ends[number], doubles.ends[number + 1], residuals)
            inner_terms += _inner_term(table, cell * n_states + state, inner, binary)
            rest, number = minus(rest, inner), number + 1
        extent = _range_without(table, get_range(suffixes, column), minus(whole, rest), binary)
        outer_terms += _outer_term(table, state, rest, extent, binary)
        corner, corner_up, corner_down = minus(corner, rest), corner_up + extent[1], corner_down + extent[0]
    for cell in range(1, n_prefix_cells):
        whole = rest = get_moments(prefix.moments, cell)
        for state in range(1, n_states):
            rest = minus(rest, get_moments(table.moments, cell * n_states + state))
        extent = _range_without(table, get_range(prefix, cell), minus(whole, rest), binary)
        outer_terms += _outer_term(table, cell * n_states, rest, extent, binary)
    outer_terms += _outer_term(table, int64(0), corner, (corner_up, corner_down), binary)
    return outer_terms + inner_terms


@inline
def _rational_bound(table: DrawTable, called: Array, lane: int) -> Vector:
    """Return an upper bound on D for each draw of the group from `lane`.

    It uses t ln t - t + 1 <= (t - 1)^2/(1 + min(t, 1)). Here t is a count over its expectation. The bound
    spares an unbalanced trait most logarithms.
    """
    total = convert(table.slack, np.float32)
    for cell in called:
        count, expected, variance = get_moments(table.moments, cell)
        if count > 0:
            residual = cell_sums(table, cell, lane) - expected
            cases = smaller(residual, 0) + 2 * expected
            controls = smaller(residual * -1, 0) + 2 * (count - expected)
            weight = 2 * SAFETY * expected * (count - expected) / (count * variance)
            total += residual * residual * (cases + controls) * weight / (cases * controls)
    return total


@routine
def deviance_may_reach(table: DrawTable, called: Array, lane: int, threshold: Vector) -> int:
    """Return a bit for each draw of the group from `lane` whose binary D may reach its `threshold`."""
    if not at_least(_rational_bound(table, called, lane), threshold):
        return 0
    total = convert(0, np.float32)
    for cell in called:
        count, expected, variance = get_moments(table.moments, cell)
        if count > 0:
            cases = cell_sums(table, cell, lane)
            of_cases, of_controls = convert(expected, np.float32), convert(count - expected, np.float32)
            controls = convert(count, np.float32) - cases
            weight = expected * (count - expected) / (count * variance)
            total += g_above(cases, controls, of_cases, of_controls) * weight
    return at_least(total * SAFETY, threshold)


@inline
def quantitative_range(table: DrawTable, called: Array, lane: int, matrix: DrawMatrix) -> tuple[float, float]:
    """Return a lower and an upper bound on one draw's quantitative D, from its rounded sums.

    The root of D is the length of a projection of the responses, so rounding moves it by at most the length
    of the errors. The `dispersion` that divides D is at most 1 over the called samples' share.
    """
    of_cells = pooled = n_called = 0.0
    for cell in called:
        count, total = get_moments(table.moments, cell)[0], float(table.sums[cell * CELL_STRIDE + lane])
        of_cells, pooled, n_called = of_cells + total**2 / max(count, 1.0), pooled + total, n_called + count
    root = math.sqrt(max(of_cells - pooled**2 / max(n_called, 1.0), 0.0)) * matrix.unit
    lowest = max(root - matrix.rounding, 0.0) ** 2 * n_called / matrix.donors.shape[1]
    return lowest / SAFETY - MANY_ROUNDINGS, (root + matrix.rounding) ** 2 * SAFETY


@inline
def accuracy_may_reach(
    table: DrawTable, called: Array, lane: int, threshold: Vector, least_mass: Vector, matrix: DrawMatrix
) -> int:
    """Return a bit for each draw of the group from `lane` whose accuracy may reach its `threshold`.

    On centred residuals, the accuracy is 1/2 plus the cells' total |residual| over twice the samples' total
    |residual|. `least_mass` is a lower bound on the latter before centring.
    """
    n_called = 0.0
    pooled = total = convert(0, np.float32)
    for cell in called:
        n_called += get_moments(table.moments, cell)[0]
        pooled += cell_sums(table, cell, lane) - get_moments(table.moments, cell)[1]
    centre = pooled * (1 / max(n_called, 1.0))
    for cell in called:
        residual = cell_sums(table, cell, lane) - get_moments(table.moments, cell)[1]
        residual -= centre * get_moments(table.moments, cell)[0]
        total += magnitude(residual)
    error = 2 * matrix.rounding * np.sqrt(n_called) + MANY_ROUNDINGS * (n_called + 1)
    mass = least_mass - magnitude(pooled) * matrix.unit - error
    return at_least((total * matrix.unit + error) * SAFETY / larger(mass, TINY), threshold * 2 - 1)
