"""Bounds on the scores of a complete table, in all its lanes at once."""

import numpy as np
from numba import int64

from gxgscan.engine.bounds import MARGIN, TINY, g_above, magnitude
from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.observed.quantized import (
    COUNT_SHEET,
    FIRST_SHEET,
    MASS_SHEET,
    STEEPEST,
    QuantizedResiduals,
    Rough,
)
from gxgscan.engine.observed.tables import Pair, Table, read, read_merged
from gxgscan.engine.simd import Vector, at_least, convert, larger, root, smaller


@inline
def _rough_term(cell: Pair, rough: Rough) -> Vector:
    residual = cell[0] - cell[1] * rough.centre
    excess = residual / (cell[1] + TINY)
    return residual * excess * smaller((excess * rough.c + rough.b) * excess + rough.a, rough.cap)


@inline
def rough_bound(table: Table, called: Array, rough: Rough) -> Vector:
    total = convert(rough.slack, np.float32)
    for cell in called:
        total += _rough_term(read(table, FIRST_SHEET, cell), rough)
    return total


@routine
def least_deviance(table: Table, called: Array, run: int, quantized: QuantizedResiduals) -> Vector:
    """At most D, with each `run` of cells taken as one."""
    total, (stretch, skew, lost, root_error) = convert(0, np.float32), quantized.least
    for at in range(len(called)):
        counted, spread = read_merged(table, FIRST_SHEET, called[at : at + 1], run)
        residual = counted - spread * quantized.rough.centre
        total += residual * residual / (spread * stretch + magnitude(residual) * skew + lost)
    cells = larger(root(total) - root_error, 0)
    pooled = root(_rough_term(read_merged(table, FIRST_SHEET, called, run), quantized.rough))
    pooled += STEEPEST * root_error
    return cells * cells - pooled * pooled


@inline
def _g_at(cases: Vector, size: Vector, due: Vector, due_controls: Vector, variance: Vector) -> Vector:
    """Neither expected count can be below the variance. If they then exceed the size, G gains by that."""
    due, due_controls = larger(due, variance), larger(due_controls, variance)
    return g_above(cases, size - cases, due, due_controls) + (due + due_controls - size) * 2


@routine
def deviance_may_reach(table: Table, called: Array, quantized: QuantizedResiduals, threshold: Vector) -> int:
    """For a binary trait. G is convex in the expected cases, so it is largest at one end of their doubt."""
    total, is_rounded = convert(0, np.float32), quantized.is_rounded
    for cell in called:
        residual, spread = read(table, FIRST_SHEET, cell)
        if is_rounded:
            (cases, size), residual = read(table, COUNT_SHEET, cell), residual * quantized.residual_step
            due, due_controls = cases - residual, size - cases + residual
            doubt = size * (quantized.residual_step * 0.5001 + 4e-7)
        else:
            cases, size, doubt = residual, spread, convert(0, np.float32)
            due, due_controls = size * quantized.rough.centre, size * (1 - quantized.rough.centre)
        variance = spread * quantized.variance_step
        g_statistic = _g_at(cases, size, due + doubt, due_controls - doubt, variance)
        if is_rounded:
            g_statistic = larger(g_statistic, _g_at(cases, size, due - doubt, due_controls + doubt, variance))
        total += g_statistic * (due + doubt) * (due_controls + doubt) / larger(size * variance, TINY)
    return at_least(total * MARGIN, threshold)


@inline
def _sides(counts: Pair, residual: Vector, mass: Vector, centre: Vector) -> Pair:
    """As `scores.centred_sides`, in steps."""
    positives, size = counts
    return (mass + residual) * 0.5 - centre * positives, (mass - residual) * 0.5 + centre * (size - positives)


@inline
def accuracy_may_reach(
    table: Table, whole: Table, called: Array, quantized: QuantizedResiduals, threshold: float
) -> int:
    """No risk map does better than the one that is best for this very table."""
    is_rounded, one, singly = quantized.is_rounded, convert(1, np.float32), int64(1)
    first, second = read_merged(table, FIRST_SHEET, called, singly)
    # Without covariates the counts serve as the sides, since each side's scale cancels.
    sides, slack = (first, second - first), one * (1e-6 + 2e-7 * len(called))
    centre = excess = convert(0, np.float32)
    if is_rounded:
        pooled = read_merged(whole, FIRST_SHEET, called, singly)[0]
        mass = read_merged(table, MASS_SHEET, called, singly)[0]
        centre = pooled / larger(read_merged(whole, COUNT_SHEET, called, singly)[1], 1)
        sides = _sides(read_merged(table, COUNT_SHEET, called, singly), first, mass, centre)
        # Errors go with the sums before they cancel, and matter most to the smaller side.
        # Rounded residuals put theirs into the sides twice, the second time through the centre.
        error, shift = 2 * quantized.total_error / quantized.residual_step, magnitude(pooled)
        per_smaller = one / larger(smaller(sides[0], sides[1]) - error, TINY)
        slack += (slack * (mass + shift) + (shift * per_smaller + 1) * error) * per_smaller
    per_positive, per_negative = one / larger(sides[0], TINY), one / larger(sides[1], TINY)
    for cell in called:
        first, second = read(table, FIRST_SHEET, cell)
        sides = first, second - first
        if is_rounded:
            sides = _sides(read(table, COUNT_SHEET, cell), first, read(table, MASS_SHEET, cell)[0], centre)
        excess += larger(sides[0] * per_positive - sides[1] * per_negative, 0)
    return at_least(excess + slack, 2 * threshold - 1)
