"""Bounds from one split's complete table for a group of lanes, whose sheets start at `first`."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.bounds import MARGIN, TINY, g_above, magnitude
from gxgscan.engine.gauge import COUNT_SHEET, FIRST_SHEET, HALF_WORD, MASS_SHEET, STEEPEST, Gauge, Rough
from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.partner_tables import Pair, read
from gxgscan.engine.vectors import LANES, Vector, at_least, convert, larger, root, smaller


class Group(NamedTuple):
    pool: Array
    first: int
    n_cells: int
    gap: int


@inline
def place_of(group: Group, cell: int) -> int:
    return group.first + cell * (LANES + group.gap)


@inline
def _as_floats(cell: Pair, gap: int) -> Pair:
    first, second = cell if gap else (cell[0] & (1 << HALF_WORD) - 1, cell[0] >> HALF_WORD)
    return convert(first, np.float32), convert(second, np.float32)


@inline
def _sheet(group: Group, sheet: int, cell: int) -> Pair:
    return _as_floats(read(group.pool, place_of(group, sheet * group.n_cells + cell), group.gap), group.gap)


@inline
def _merged(group: Group, sheet: int, cells: Array, n_merged: int) -> Pair:
    """Some cells as one. Each stands for a run of `n_merged`."""
    first = second = convert(0, np.int32)
    for cell in cells:
        for part in range(cell * n_merged, (cell + 1) * n_merged):
            sums = read(group.pool, place_of(group, sheet * group.n_cells + part), group.gap)
            first, second = first + sums[0], second + sums[1]
    return _as_floats((first, second), group.gap)


@inline
def _rough_term(cell: Pair, rough: Rough) -> Vector:
    residual = cell[0] - cell[1] * rough.centre
    excess = residual / (cell[1] + TINY)
    return residual * excess * smaller((excess * rough.c + rough.b) * excess + rough.a, rough.cap)


@inline
def rough_bound(group: Group, called: Array, rough: Rough) -> Vector:
    total = convert(rough.slack, np.float32)
    for cell in called:
        total += _rough_term(_sheet(group, FIRST_SHEET, cell), rough)
    return total


@routine
def least_deviance(group: Group, called: Array, n_merged: int, gauge: Gauge) -> Vector:
    """At most D, with each run of `n_merged` cells as one, by Massart's bound on a binomial's deviance."""
    total, least = convert(0, np.float32), gauge.least
    for at in range(len(called)):
        counted, spread = _merged(group, FIRST_SHEET, called[at : at + 1], n_merged)
        residual = counted - spread * gauge.rough.centre
        total += (
            residual * residual / (spread * least.stretch + magnitude(residual) * least.skew + least.lost)
        )
    cells = larger(root(total) - least.root_error, 0)
    as_one = (
        root(_rough_term(_merged(group, FIRST_SHEET, called, n_merged), gauge.rough))
        + STEEPEST * least.root_error
    )
    return cells * cells - as_one * as_one


@routine
def deviance_may_reach(group: Group, called: Array, gauge: Gauge, floor: Vector) -> int:
    """For a binary trait. G is convex in the expected cases, so it is largest at one end of their doubt."""
    total, is_rounded = convert(0, np.float32), len(gauge.weights) > 0
    for cell in called:
        residual, spread = _sheet(group, FIRST_SHEET, cell)
        cases, size = _sheet(group, COUNT_SHEET, cell) if is_rounded else (residual, spread)
        controls, variance = size - cases, spread * gauge.variance_step
        doubt = size * (gauge.residual_step * 0.5001 + 4e-7 if is_rounded else 0.0)
        if is_rounded:
            due, due_controls = (
                cases - residual * gauge.residual_step,
                controls + residual * gauge.residual_step,
            )
        else:
            due, due_controls = size * gauge.rough.centre, size * (1 - gauge.rough.centre)
        g_statistic = convert(0, np.float32)
        for _ in range(1 + is_rounded):
            # Neither expected count can be below the variance.
            ends = larger(due + doubt, variance), larger(due_controls - doubt, variance)
            g_statistic = larger(g_statistic, g_above(cases, controls, ends[0], ends[1]) + _cut(ends, size))
            doubt = doubt * -1
        doubt = magnitude(doubt)
        total += g_statistic * (due + doubt) * (due_controls + doubt) / larger(size * variance, TINY)
    return at_least(total * MARGIN, floor)


@inline
def _cut(ends: Pair, size: Vector) -> Vector:
    """What G gains if the expected counts add up to more than the size."""
    return (ends[0] + ends[1] - size) * 2


@inline
def _sides(counts: Pair, residual: Vector, mass: Vector, centre: Vector) -> Pair:
    """As `scores.centred_sides`, in steps."""
    positives, size = counts
    return (mass + residual) * 0.5 - centre * positives, (mass - residual) * 0.5 + centre * (size - positives)


@inline
def accuracy_may_reach(group: Group, whole: Group, called: Array, gauge: Gauge, floor: float) -> int:
    """No risk map does better than the one that is best for this very table."""
    is_rounded, one, single = len(gauge.weights) > 0, convert(1, np.float32), int64(1)
    first, second = _merged(group, FIRST_SHEET, called, single)
    # Without covariates the counts serve as the sides, since each side's scale cancels.
    sides, pooled, centre, mass = (first, second - first), one * 0, one * 0, one * 0
    if is_rounded:
        pooled, mass = (
            _merged(whole, FIRST_SHEET, called, single)[0],
            _merged(group, MASS_SHEET, called, single)[0],
        )
        centre = pooled / larger(_merged(whole, COUNT_SHEET, called, single)[1], 1)
        sides = _sides(_merged(group, COUNT_SHEET, called, single), first, mass, centre)
    per_positive, per_negative, excess = one / larger(sides[0], TINY), one / larger(sides[1], TINY), one * 0
    for cell in called:
        first, second = _sheet(group, FIRST_SHEET, cell)
        positive, negative = first, second - first
        if is_rounded:
            positive, negative = _sides(
                _sheet(group, COUNT_SHEET, cell), first, _sheet(group, MASS_SHEET, cell)[0], centre
            )
        excess += larger(positive * per_positive - negative * per_negative, 0)
    slack = one * (1e-6 + 2e-7 * len(called))
    if is_rounded:
        # Errors go with the sums before they cancel, and matter most to the smaller side.
        # Rounded residuals put theirs into the sides twice, the second time through the centre.
        error = 2 * gauge.total_error / gauge.residual_step
        per_smaller, shift = one / larger(smaller(sides[0], sides[1]) - error, TINY), magnitude(pooled)
        slack += (slack * (mass + shift) + (shift * per_smaller + 1) * error) * per_smaller
    return at_least(excess + slack, 2 * floor - 1)
