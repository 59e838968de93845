"""Which draws of a complete table may reach their floor. Each function answers with one bit per lane."""

import numpy as np

from gxgscan.engine.bounds import MARGIN, TINY, g_above, magnitude
from gxgscan.engine.draw_matrix import DrawMatrix
from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.null_margins import get_size
from gxgscan.engine.null_tables import Table, cell_sums
from gxgscan.engine.vectors import Vector, at_least, convert, larger, smaller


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
def deviance_may_reach(table: Table, called: Array, lane: int, floor: Vector) -> int:
    if not at_least(_rational_bound(table, called, lane), floor):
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
    return at_least(total * MARGIN, floor)


@inline
def accuracy_may_reach(
    table: Table, called: Array, lane: int, floor: Vector, least_mass: Vector, matrix: DrawMatrix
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
    return at_least((spread * matrix.unit + error) * MARGIN / larger(mass, TINY), floor * 2 - 1)
