"""Sizes a combination's cells, sets its rough bound, and bounds that in turn before any counting.

The reach of a difference follows from the reaches of its terms, and an inner cell reaches no further
than its size allows. For rare features that rules out most groups of draws.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.bounds import MARGIN, TINY, factor_at_end, g_above, magnitude, quartic_above
from gxgscan.engine.jit import Array, inline, routine, unrolled
from gxgscan.engine.packing import column_of
from gxgscan.engine.permuted.margins import (
    Join,
    Margins,
    Reach,
    Size,
    get_reach,
    get_size,
    join_suffix,
    less,
    set_size,
    size_of,
)
from gxgscan.engine.permuted.matrix import DrawMatrix
from gxgscan.engine.permuted.tables import Table, cell_sums, shape_of
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import Vector, at_least, convert, larger, smaller


class _Side(NamedTuple):
    """For one sign of x, which is at most `end`, a cell's term is at most x^2 min(a + bx + cx^2, cap)."""

    end: float
    a: float
    b: float
    c: float
    cap: float


@inline
def _binary_side(table: Table, end: float, due: float, risk: float, a: float, per_variance: float) -> _Side:
    """The side of more cases than are `due`; or the same for controls."""
    # The tangent to `factor_at_end` at a risk of 0.7 lies above it, and needs no root.
    factor, skew = max(0.837 + 1.195 * risk, 1.0), (risk - 0.5) * (2 / 3)
    if table.is_skewed:
        # The ratio is at most 2q/(1 + sqrt(cases/due)) + 2p, and this side has at least one whole case.
        factor = min(factor, 2 - 2 * (1 - risk) / (1 + math.sqrt(np.float32(min(due, 1.0)))))
    return _Side(
        end, a, a * max(skew, 0.0) * per_variance, a * quartic_above(abs(skew)) * per_variance**2, a * factor
    )


@inline
def _fit_cell(table: Table, cell: int, size: Size, binary: bool) -> tuple[_Side, _Side]:
    count, expected, variance = size
    set_size(table.sizes, cell, size)
    # One division gives both reciprocals, and an empty cell takes no branch.
    both = min(count, 1.0) / max(count * variance, TINY)
    risk, per_variance = expected * variance * both, count * both
    a = table.scales[np.uint64(cell)] * per_variance
    if binary:
        up = _binary_side(table, count - expected, expected, risk, a, per_variance)
        down = _binary_side(table, expected, count - expected, 1 - risk, a, per_variance)
    else:
        up = down = _Side(count * table.largest, a, 0.0, 0.0, a)
    line = table.lines[np.uint64(4 * cell) :]
    rising = math.sqrt(np.float32(up.cap if table.is_skewed else max(up.cap, down.cap))) + table.slope
    line[0], line[1] = rising, rising * expected
    if table.is_skewed:
        falling = -math.sqrt(np.float32(down.cap))
        line[2], line[3] = falling, falling * expected
    return up, down


@inline
def _at_reach(table: Table, side: _Side, reach: Vector) -> Vector:
    x = smaller(reach, side.end)
    return x * (x * smaller((x * side.c + side.b) * x + side.a, side.cap) + table.slope)


@inline
def _most(table: Table, cell: int, size: Size, reach: Reach, binary: bool) -> Vector:
    up, down = _fit_cell(table, cell, size, binary)
    return larger(_at_reach(table, up, reach[0]), _at_reach(table, down, reach[1]))


@inline
def _most_inner(table: Table, cell: int, size: Size, binary: bool) -> float:
    up, down = _fit_cell(table, cell, size, binary)
    rising, falling = up.cap, down.cap
    if table.is_skewed:
        risk = size[1] / max(size[0], 1.0)
        rising, falling = up.a * factor_at_end(risk), down.a * factor_at_end(1 - risk)
    return max((up.end * rising + table.slope) * up.end, (down.end * falling + table.slope) * down.end)


@inline
def _without(table: Table, reach: Reach, inner: Size, binary: bool) -> Reach:
    """The reach of a margin less its inner cells."""
    if binary:
        return reach[0] + inner[1], reach[1] + (inner[0] - inner[1])
    return reach[0] + inner[0] * table.largest, reach[1] + inner[0] * table.largest


@unrolled
def fit_table(
    states: int, table: Table, prefix: Margins, suffixes: Margins, join: Join, suffix: int, samples: Residuals
) -> Vector:
    """Returns the most that the bound can be in each group of draws."""
    (n_prefix_cells, n_states), binary = shape_of(table, states), samples.scoring.binary
    join_suffix(join, suffix, n_prefix_cells, n_states, table.width)
    inner_most, most, number = table.slack, convert(0, np.float32), 0
    corner, (corner_up, corner_down) = get_size(prefix.sizes, 0), get_reach(prefix, int64(0))
    for state in range(1, n_states):
        column = column_of(suffix, state, table.width)
        whole = rest = get_size(suffixes.sizes, column)
        for cell in range(1, n_prefix_cells):
            inner = size_of(join.rows, join.ends[number], join.ends[number + 1], samples)
            inner_most += _most_inner(table, cell * n_states + state, inner, binary)
            rest, number = less(rest, inner), number + 1
        reach = _without(table, get_reach(suffixes, column), less(whole, rest), binary)
        most += _most(table, state, rest, reach, binary)
        corner, corner_up, corner_down = less(corner, rest), corner_up + reach[1], corner_down + reach[0]
    for cell in range(1, n_prefix_cells):
        whole = rest = get_size(prefix.sizes, cell)
        for state in range(1, n_states):
            rest = less(rest, get_size(table.sizes, cell * n_states + state))
        most += _most(
            table,
            cell * n_states,
            rest,
            _without(table, get_reach(prefix, cell), less(whole, rest), binary),
            binary,
        )
    return most + _most(table, int64(0), corner, (corner_up, corner_down), binary) + inner_most


# Which draws of a complete table may reach their threshold. Each function answers with one bit per lane.


@inline
def _rational_bound(table: Table, called: Array, lane: int) -> Vector:
    """From t ln t - t + 1 <= (t - 1)^2/(1 + min(t, 1)). It spares an unbalanced trait most logarithms."""
    total = convert(table.slack, np.float32)
    for cell in called:
        count, expected, variance = get_size(table.sizes, cell)
        if count > 0:
            residual = cell_sums(table, cell, lane) - expected
            cases = smaller(residual, 0) + 2 * expected
            controls = smaller(residual * -1, 0) + 2 * (count - expected)
            weight = 2 * MARGIN * expected * (count - expected) / (count * variance)
            total += residual * residual * (cases + controls) * weight / (cases * controls)
    return total


@routine
def deviance_may_reach(table: Table, called: Array, lane: int, threshold: Vector) -> int:
    if not at_least(_rational_bound(table, called, lane), threshold):
        return 0
    total = convert(0, np.float32)
    for cell in called:
        count, expected, variance = get_size(table.sizes, cell)
        if count > 0:
            cases = cell_sums(table, cell, lane)
            due, due_controls = convert(expected, np.float32), convert(count - expected, np.float32)
            controls = convert(count, np.float32) - cases
            weight = expected * (count - expected) / (count * variance)
            total += g_above(cases, controls, due, due_controls) * weight
    return at_least(total * MARGIN, threshold)


@inline
def accuracy_may_reach(
    table: Table, called: Array, lane: int, threshold: Vector, least_mass: Vector, matrix: DrawMatrix
) -> int:
    """On centred residuals, accuracy is 1/2 + the cells' total |residual| over twice the samples'."""
    n_called = 0.0
    pooled = spread = convert(0, np.float32)
    for cell in called:
        n_called += get_size(table.sizes, cell)[0]
        pooled += cell_sums(table, cell, lane) - get_size(table.sizes, cell)[1]
    centre = pooled * (1 / max(n_called, 1.0))
    for cell in called:
        residual = cell_sums(table, cell, lane) - get_size(table.sizes, cell)[1]
        residual -= centre * get_size(table.sizes, cell)[0]
        spread += magnitude(residual)
    error = 2 * matrix.rounding * np.sqrt(n_called) + 1e-6 * (n_called + 1)
    mass = least_mass - magnitude(pooled) * matrix.unit - error
    return at_least((spread * matrix.unit + error) * MARGIN / larger(mass, TINY), threshold * 2 - 1)
