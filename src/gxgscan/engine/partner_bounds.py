"""Which lanes of a group may reach a floor. Each function answers with one bit per lane."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.bounds import MARGIN, TINY, close_bound, least_deviance, looseness
from gxgscan.engine.jit import Array, inline, routine, unrolled
from gxgscan.engine.samples import MASS, NEGATIVES, POSITIVES, RESIDUAL, VARIANCE, Scoring, is_counted
from gxgscan.engine.scores import TIE, Layout, cell_deviance
from gxgscan.engine.vectors import LANES, Vector, at_least, convert, larger, load, smaller


class Group(NamedTuple):
    """One split's table for a group of lanes."""

    slots: Array
    first: int
    step: int
    """Cell c starts at slot `first + c * step`."""


@inline
def _exact(group: Group, cell: int, measure: int) -> Vector:
    return load(group.slots, (group.first + cell * group.step + measure) * LANES)


@inline
def _measure(group: Group, cell: int, measure: int) -> Vector:
    return convert(_exact(group, cell, measure), np.float32)


@inline
def _rough_bound(group: Group, called: Array, scoring: Scoring) -> Vector:
    total = convert(0, np.float32)
    factor = looseness(scoring.lowest_risk) if scoring.binary else 1.0
    if is_counted(scoring):
        a, b, c = scoring.quartic
        for cell in called:
            cases = _measure(group, cell, POSITIVES)
            size = cases + _measure(group, cell, NEGATIVES)
            residual = cases - size * scoring.case_rate
            excess = residual / larger(size, 1)
            total += residual * excess * smaller((excess * c + b) * excess + a, factor * a)
    else:
        for cell in called:
            residual = _measure(group, cell, RESIDUAL)
            total += residual * residual / larger(_measure(group, cell, VARIANCE), TINY)
        total = total * factor
    return total * MARGIN + scoring.slack


@routine
def _close_to(group: Group, called: Array, scoring: Scoring, floor: Vector) -> int:
    total = convert(0, np.float32)
    for cell in called:
        cases, controls = _measure(group, cell, POSITIVES), _measure(group, cell, NEGATIVES)
        if is_counted(scoring):
            due, due_controls = (
                (cases + controls) * scoring.case_rate,
                (cases + controls) * (1 - scoring.case_rate),
            )
            variance = due * (1 - scoring.case_rate)
        else:
            residual = _exact(group, cell, RESIDUAL)
            due = convert(_exact(group, cell, POSITIVES) - residual, np.float32)
            due_controls = convert(_exact(group, cell, NEGATIVES) + residual, np.float32)
            variance = _measure(group, cell, VARIANCE)
        total += close_bound(cases, controls, due, due_controls, variance)
    return at_least(total * MARGIN, floor)


@inline
def deviance_may_reach(group: Group, called: Array, scoring: Scoring, floor: Vector, lanes: int) -> int:
    lanes &= at_least(_rough_bound(group, called, scoring), floor)
    return lanes & _close_to(group, called, scoring, floor) if lanes and scoring.binary else lanes


@inline
def _sides(group: Group, cell: int, scoring: Scoring, centre: Vector) -> tuple[Vector, Vector]:
    """As `scores.centred_sides`. Without covariates the counts serve, since each side's scale cancels."""
    positives, negatives = _measure(group, cell, POSITIVES), _measure(group, cell, NEGATIVES)
    if is_counted(scoring):
        return positives, negatives
    mass, residual = _measure(group, cell, MASS), _measure(group, cell, RESIDUAL)
    return (mass + residual) * 0.5 - centre * positives, (mass - residual) * 0.5 + centre * negatives


@routine
def accuracy_may_reach(group: Group, whole: Group, called: Array, scoring: Scoring, floor: float) -> int:
    """No risk map does better than the one that is best for this very table."""
    centre = size = mass = all_positive = all_negative = excess = convert(0, np.float32)
    if not is_counted(scoring):
        for cell in called:
            size += _measure(whole, cell, POSITIVES) + _measure(whole, cell, NEGATIVES)
            centre += _measure(whole, cell, RESIDUAL)
            mass += _measure(whole, cell, MASS)
        centre = centre / larger(size, 1)
    for cell in called:
        positive, negative = _sides(group, cell, scoring, centre)
        all_positive, all_negative = all_positive + positive, all_negative + negative
    all_positive, all_negative = larger(all_positive, TINY), larger(all_negative, TINY)
    one = convert(1, np.float32)
    per_positive, per_negative = one / all_positive, one / all_negative
    for cell in called:
        positive, negative = _sides(group, cell, scoring, centre)
        excess += larger(positive * per_positive - negative * per_negative, 0)
    # Rounding errors go with the sums before they cancel, and matter most to the smaller side.
    slack = (mass / smaller(all_positive, all_negative) + 1) * (1e-6 + 2e-7 * len(called))
    return at_least(excess + slack, 2 * floor - 1)


@inline
def _over_tip(group: Group, lane: int, stem_cell: int, n_states: int, measure: int) -> float:
    total = 0.0
    for cell in range(stem_cell * n_states, (stem_cell + 1) * n_states):
        total += group.slots[np.uint64((group.first + cell * group.step + measure) * LANES + lane)]
    return total


@unrolled
def _least_stem_deviance(
    n_states: int, group: Group, lane: int, stem_cells: Array, scoring: Scoring
) -> float:
    total = all_positives = all_negatives = all_residual = all_variance = 0.0
    for cell in stem_cells:
        positives = _over_tip(group, lane, cell, n_states, POSITIVES)
        negatives = _over_tip(group, lane, cell, n_states, NEGATIVES)
        if is_counted(scoring):
            due = (positives + negatives) * scoring.case_rate
            residual, variance = positives - due, due * (1 - scoring.case_rate)
        else:
            residual = _over_tip(group, lane, cell, n_states, RESIDUAL)
            variance = _over_tip(group, lane, cell, n_states, VARIANCE)
        if scoring.binary:
            total += least_deviance(positives, negatives, residual, variance)
        else:
            total += cell_deviance(positives, negatives, residual, variance, scoring.binary) / MARGIN
        all_positives, all_negatives = all_positives + positives, all_negatives + negatives
        all_residual, all_variance = all_residual + residual, all_variance + variance
    return (
        total - cell_deviance(all_positives, all_negatives, all_residual, all_variance, scoring.binary) - TIE
    )


@inline
def least_stem_deviance(group: Group, lane: int, layout: Layout, scoring: Scoring) -> float:
    """At most the stem's own D, from any lane's table summed over the tip."""
    stem_cells = layout.called[: len(layout.called) // layout.n_levels]
    return _least_stem_deviance(layout.n_states, group, lane, stem_cells, scoring)
