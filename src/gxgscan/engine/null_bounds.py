"""Which draws of a combination may reach their floor. Each function answers with one bit per lane."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.bounds import MARGIN, TINY, close_bound, looseness
from gxgscan.engine.draw_matrix import DrawMatrix
from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.null_tables import CELL_VARIANCE, COUNT, EXPECTED, REACH
from gxgscan.engine.samples import Scoring
from gxgscan.engine.vectors import Vector, at_least, convert, larger, load

_ROUNDED_MARGIN = 1.01
"""Quantitative draws are rounded to int16, so they trade a wider margin for a smaller slack."""


class Quadratic(NamedTuple):
    """The bound of one combination: `slack` plus, over its called cells, factor x (sum - centre)^2."""

    factors: Array
    centres: Array
    slack: float


def empty_quadratic(n_called: int, scoring: Scoring, matrix: DrawMatrix) -> Quadratic:
    factors, centres = np.zeros((2, n_called), np.float32)
    return Quadratic(factors, centres, scoring.slack + 101 * matrix.rounding**2)


@inline
def fit_quadratic(quadratic: Quadratic, sizes: Array, called: Array, binary: bool, unit: float) -> float:
    """Set the bound for a combination's sizes. Returns the most that it can be in any draw."""
    most = quadratic.slack
    for at in range(len(called)):
        size, factor = sizes[called[at]], 0.0
        if size[COUNT] > 0:
            scale = looseness(size[EXPECTED] / size[COUNT]) if binary else _ROUNDED_MARGIN * unit * unit
            factor = MARGIN * scale / size[CELL_VARIANCE]
        quadratic.factors[at], quadratic.centres[at] = factor, size[EXPECTED]
        most += factor * size[REACH] ** 2
    return most


@inline
def quadratic_may_reach(quadratic: Quadratic, sums: Array, called: Array, lane: int, floor: Vector) -> int:
    total = convert(quadratic.slack, np.float32)
    for at in range(len(called)):
        residual = load(sums, (called[at], lane)) - quadratic.centres[at]
        total += residual * residual * quadratic.factors[at]
    return at_least(total, floor)


@routine
def deviance_may_reach(sums: Array, sizes: Array, called: Array, lane: int, floor: Vector) -> int:
    total = convert(0, np.float32)
    for cell in called:
        count, expected = sizes[cell, COUNT], sizes[cell, EXPECTED]
        if count > 0:
            cases = load(sums, (cell, lane))
            due, due_controls = convert(expected, np.float32), convert(count - expected, np.float32)
            variance = convert(sizes[cell, CELL_VARIANCE], np.float32)
            total += close_bound(cases, convert(count, np.float32) - cases, due, due_controls, variance)
    return at_least(total * MARGIN, floor)


@inline
def accuracy_may_reach(
    sums: Array, sizes: Array, called: Array, lane: int, floor: Vector, least_mass: Vector, matrix: DrawMatrix
) -> int:
    """On centred residuals, accuracy is 1/2 + the cells' total |residual| over twice the samples'."""
    count = expected = 0.0
    pooled = spread = convert(0, np.float32)
    for cell in called:
        count, expected = count + sizes[cell, COUNT], expected + sizes[cell, EXPECTED]
        pooled += load(sums, (cell, lane))
    pooled -= expected
    centre = pooled * (1 / max(count, 1.0))
    for cell in called:
        residual = load(sums, (cell, lane)) - sizes[cell, EXPECTED] - centre * sizes[cell, COUNT]
        spread += larger(residual, residual * -1)
    error = 2 * matrix.rounding * np.sqrt(count) + 1e-6 * (count + 1)
    mass = least_mass - larger(pooled, pooled * -1) * matrix.unit - error
    return at_least((spread * matrix.unit + error) * MARGIN / larger(mass, TINY), floor * 2 - 1)
