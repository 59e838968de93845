"""Bounds from one split's complete table for a group of lanes, whose sheets start at `first`."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.bounds import MARGIN, TINY, g_above, magnitude
from gxgscan.engine.gauge import COUNT_SHEET, HALF_WORD, MASS_SHEET, STEEPEST, Gauge, Rough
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
def _counts(group: Group, cell: int, gauge: Gauge) -> Pair:
    """The positive and the negative samples."""
    positives, size = _sheet(group, COUNT_SHEET if len(gauge.weights) else 0, cell)
    return positives, size - positives


@inline
def _rough_term(cell: Pair, rough: Rough) -> Vector:
    residual = cell[0] - cell[1] * rough.centre
    excess = residual / (cell[1] + TINY)
    return residual * excess * smaller((excess * rough.c + rough.b) * excess + rough.a, rough.cap)


@inline
def rough_bound(group: Group, called: Array, rough: Rough) -> Vector:
    total = convert(rough.slack, np.float32)
    for cell in called:
        total += _rough_term(_sheet(group, 0, cell), rough)
    return total


@routine
def least_deviance(group: Group, called: Array, n_merged: int, gauge: Gauge) -> Vector:
    """At most D, with each run of `n_merged` cells as one, by Massart's bound on a binomial's deviance."""
    total, least = convert(0, np.float32), gauge.least
    pooled = nothing = convert(0, np.int32), convert(0, np.int32)
    for cell in called:
        merged = nothing
        for part in range(cell * n_merged, (cell + 1) * n_merged):
            first, second = read(group.pool, place_of(group, part), group.gap)
            merged = merged[0] + first, merged[1] + second
        pooled = pooled[0] + merged[0], pooled[1] + merged[1]
        counted, spread = _as_floats(merged, group.gap)
        residual = counted - spread * gauge.rough.centre
        total += residual * residual / (spread * least.stretch + magnitude(residual) * least.skew + least.lost)
    cells = larger(root(total) - least.root_error, 0)
    as_one = root(_rough_term(_as_floats(pooled, group.gap), gauge.rough)) + STEEPEST * least.root_error
    return cells * cells - as_one * as_one


@routine
def deviance_may_reach(group: Group, called: Array, gauge: Gauge, floor: Vector) -> int:
    """For a binary trait. G is convex in the expected cases, so it is largest at one end of their doubt."""
    total, is_rounded = convert(0, np.float32), len(gauge.weights) > 0
    for cell in called:
        (cases, controls), (residual, spread) = _counts(group, cell, gauge), _sheet(group, 0, cell)
        size, variance = cases + controls, spread * gauge.variance_step
        doubt = size * (gauge.residual_step * 0.5001 + 4e-7 if is_rounded else 0.0)
        if is_rounded:
            due, due_controls = cases - residual * gauge.residual_step, controls + residual * gauge.residual_step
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
def _sides(group: Group, cell: int, gauge: Gauge, centre: Vector) -> Pair:
    """As `scores.centred_sides`, in steps. Without covariates the counts serve: each side's scale cancels."""
    positives, negatives = _counts(group, cell, gauge)
    if not len(gauge.weights):
        return positives, negatives
    mass, residual = _sheet(group, MASS_SHEET, cell)[0], _sheet(group, 0, cell)[0]
    return (mass + residual) * 0.5 - centre * positives, (mass - residual) * 0.5 + centre * negatives


@routine
def accuracy_may_reach(group: Group, whole: Group, called: Array, gauge: Gauge, floor: float) -> int:
    """No risk map does better than the one that is best for this very table."""
    pooled = centre = size = mass = all_positive = all_negative = excess = convert(0, np.float32)
    if len(gauge.weights):
        for cell in called:
            size += _sheet(whole, COUNT_SHEET, cell)[1]
            pooled += _sheet(whole, 0, cell)[0]
            mass += _sheet(whole, MASS_SHEET, cell)[0]
        centre = pooled / larger(size, 1)
    for cell in called:
        positive, negative = _sides(group, cell, gauge, centre)
        all_positive, all_negative = all_positive + positive, all_negative + negative
    # Rounded residuals put this much error into the sides, half of it through the centre.
    error = 2 * gauge.total_error / gauge.residual_step
    all_positive, all_negative = larger(all_positive, TINY), larger(all_negative, TINY)
    one = convert(1, np.float32)
    per_positive, per_negative = one / all_positive, one / all_negative
    for cell in called:
        positive, negative = _sides(group, cell, gauge, centre)
        excess += larger(positive * per_positive - negative * per_negative, 0)
    # Errors go with the sums before they cancel, and matter most to the smaller side.
    per_smaller = one / larger(smaller(all_positive, all_negative) - error, TINY)
    slack = (mass * per_smaller + 1) * (1e-6 + 2e-7 * len(called))
    slack += (magnitude(pooled) * per_smaller + 1) * per_smaller * error
    return at_least(excess + slack, 2 * floor - 1)
