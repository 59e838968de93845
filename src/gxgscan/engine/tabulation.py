"""The exact tables of one combination, summed sample by sample, and the figures of the kept rows."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import NOTHING
from gxgscan.engine.jit import Array, inline, kernel, pasted, routine, zeros
from gxgscan.engine.packing import Carriers, carriers_of, in_state, label_cells
from gxgscan.engine.scores import (
    MASS,
    N_MEASURES,
    NEGATIVES,
    POSITIVES,
    RESIDUAL,
    SQUARES,
    VARIANCE,
    CellLayout,
    Residuals,
    accuracy,
    accuracy_score,
    cell_layout,
    centred_sides,
    deviance,
    empty_tables,
    fill_from_counts,
    is_high_risk,
    mean_residual,
)
from gxgscan.engine.simd import TERMS, Vector, load, store
from gxgscan.engine.statistics import DEVIANCE

_CELL_SIZE = 2 * TERMS
"""A cell has two sums of `Residuals.terms`.

Samples take turns, so that no addition waits for the one before.
"""


class FoldScores(NamedTuple):
    """The scores of some combinations in cross-validation. Each array is combinations x folds."""

    training_score: Array
    training_accuracy: Array
    testing_accuracy: Array


class ExactTables(NamedTuple):
    """The exact tables of one combination, which `tabulate` fills."""

    whole: Array
    """Cells x measures, for all samples."""
    folds: Array
    """Folds x cells x measures, for the samples that each fold tests on."""
    fold_sides: Array
    """Scratch: fold sides x cells x `_CELL_SIZE`, flattened."""
    cell_of: Array
    """Scratch: one number for each sample, left at zero."""
    margins: Array
    """Slots x fold sides x states x `TERMS`: the sums of single features that are kept for later tables."""
    in_slots: Array
    """The feature that each slot holds, or `NOTHING`."""


def empty_exact_tables(layout: CellLayout, residuals: Residuals, n_slots: int = 1) -> ExactTables:
    tables, n_sides = empty_tables(max(residuals.n_folds, 1) + 1, layout), len(residuals.totals)
    return ExactTables(
        whole=tables[0],
        folds=tables[1:],
        fold_sides=zeros((n_sides * tables.shape[1] * _CELL_SIZE,), np.float64),
        cell_of=np.zeros(len(residuals.fold), np.int32),
        margins=np.empty((n_slots, n_sides, layout.n_states, TERMS)),
        in_slots=np.full(n_slots, NOTHING),
    )


@inline
def _add_terms(tables: ExactTables, samples: Array, offset: int, residuals: Residuals) -> None:
    """Add each sample's terms to the sums at its label plus `offset`, and clear that label."""
    sums, cell_of, size = tables.fold_sides, tables.cell_of, len(tables.whole) * _CELL_SIZE
    for at in range(len(samples)):
        sample = samples[at]
        place = residuals.fold_side[sample] * size + cell_of[sample] + offset + (at & 1) * TERMS
        cell_of[sample] = 0
        store(sums, place, load(sums, place) + load(residuals.terms, sample * TERMS))


@inline
def _both_sums(tables: ExactTables, place: int) -> Vector:
    return load(tables.fold_sides, place) + load(tables.fold_sides, place + TERMS)


@pasted
def _keep_margin(
    tables: ExactTables, slot: int, feature: int, carriers: Carriers, residuals: Residuals
) -> None:
    """Sum `Residuals.terms` by fold side and by the state of one feature, into a slot."""
    for state in range(1, carriers.n_states):
        _add_terms(tables, in_state(carriers, feature, state), state * _CELL_SIZE, residuals)
    for fold_side in range(len(residuals.totals)):
        rest = load(residuals.totals, (fold_side, 0))
        for state in range(1, carriers.n_states):
            both = _both_sums(tables, (fold_side * len(tables.whole) + state) * _CELL_SIZE)
            store(tables.margins, (slot, fold_side, state, 0), both)
            rest -= both
        store(tables.margins, (slot, fold_side, 0, 0), rest)
    tables.in_slots[slot] = feature


@pasted
def _sum_fold_sides(
    tables: ExactTables, slot: int, features: Array, carriers: Carriers, residuals: Residuals
) -> None:
    """Sum `Residuals.terms` by fold side and cell, in time that is proportional to the carriers.

    Only the carriers of the features after the first are added. The cells of those who carry none of them
    are what the others leave of the first feature's margin. A sample's label is cleared when it is first
    added. If it carries a further feature it is then added to cell 0, which is overwritten.
    """
    sums, size, stride = tables.fold_sides, len(tables.whole) * _CELL_SIZE, carriers.n_states * _CELL_SIZE
    sums[:] = 0
    if tables.in_slots[slot] != features[0]:
        _keep_margin(tables, slot, features[0], carriers, residuals)
    # The last feature needs no labels, since its state is known from its list.
    label_cells(carriers, features[:-1], int64(_CELL_SIZE), tables.cell_of)
    for state in range(1, carriers.n_states if len(features) > 1 else 0):
        offset = state * size // carriers.n_states
        _add_terms(tables, in_state(carriers, features[-1], state), offset, residuals)
    for feature in features[1:-1]:
        _add_terms(tables, carriers_of(carriers, feature), int64(0), residuals)
    for sample in carriers_of(carriers, features[0]):
        tables.cell_of[sample] = 0
    for fold_side in range(len(residuals.totals)):
        for state in range(carriers.n_states):
            first, rest = (
                fold_side * size + state * _CELL_SIZE,
                load(tables.margins, (slot, fold_side, state, 0)),
            )
            for place in range(first + stride, (fold_side + 1) * size, stride):
                both = _both_sums(tables, place)
                store(sums, place, both)
                rest -= both
            store(sums, first, rest)


@routine
def tabulate(
    tables: ExactTables, slot: int, features: Array, carriers: Carriers, residuals: Residuals
) -> None:
    """Fill `tables.whole` and `tables.folds` for `features`, the first of which is the lowest digit.

    It is faster if the last table that was made with this `slot` had the same first feature.
    """
    _sum_fold_sides(tables, slot, features, carriers, residuals)
    for fold in range(len(tables.folds)):
        for cell in range(len(tables.whole)):
            positive = tables.fold_sides[(2 * fold * len(tables.whole) + cell) * _CELL_SIZE :]
            negative = positive[len(tables.whole) * _CELL_SIZE :]
            row = tables.folds[fold, cell]
            row[POSITIVES], row[NEGATIVES] = positive[0], negative[0]
            row[RESIDUAL], row[MASS] = positive[1] + negative[1], positive[1] - negative[1]
            row[VARIANCE], row[SQUARES] = positive[2] + negative[2], positive[3] + negative[3]
            if residuals.counts_only:
                fill_from_counts(row, residuals.case_rate)
            for measure in range(N_MEASURES):
                tables.whole[cell, measure] = row[measure] + (tables.whole[cell, measure] if fold else 0.0)


@routine
def leave_out(tables: ExactTables, fold: int, training: Array) -> None:
    """Fill `training` (cells x measures) with the table of all samples outside one fold."""
    for cell in range(len(training)):
        for measure in range(N_MEASURES):
            training[cell, measure] = tables.whole[cell, measure] - tables.folds[fold, cell, measure]


def score_folds(combinations: Array, carriers: Carriers, residuals: Residuals) -> FoldScores:
    """Return the `FoldScores` of `combinations`, which is combinations x features."""
    layout = cell_layout(combinations.shape[1], carriers.n_states, carriers.n_levels)
    scores = FoldScores(*np.empty((3, len(combinations), residuals.n_folds)))
    tables, training = empty_exact_tables(layout, residuals), empty_tables(1, layout)[0]
    combinations = np.array(combinations, np.int64, order="C")
    _score_folds(combinations, carriers, residuals, layout.called, tables, training, scores)
    return scores


@kernel
def _score_folds(
    combinations: Array,
    carriers: Carriers,
    residuals: Residuals,
    called: Array,
    tables: ExactTables,
    training: Array,
    scores: FoldScores,
) -> None:
    """Fill `scores` for `score_folds`. `tables` and the table `training` are scratch."""
    for row in range(len(combinations)):
        tabulate(tables, int64(0), combinations[row], carriers, residuals)
        centre = mean_residual(tables.whole, called)
        for fold in range(residuals.n_folds):
            leave_out(tables, fold, training)
            score = scores.training_accuracy[row, fold] = accuracy_score(training, called, centre)
            if residuals.statistic == DEVIANCE:
                score = deviance(training, called, residuals.binary)
            scores.training_score[row, fold] = score
            scores.testing_accuracy[row, fold] = accuracy(training, tables.folds[fold], called, centre)


def classify_cells(cell_of: Array, n_cells: int, residuals: Residuals) -> Array:
    """Return cells x 4: the number of samples, the two `centred_sides`, and 1 if the cell is high risk.

    `cell_of` holds each sample's cell, or -1 to leave the sample out.
    """
    called = cell_of >= 0
    sums = [np.bincount(cell_of[called], weights[called], n_cells) for weights in residuals.weights]
    grid = np.empty((n_cells, 4))
    _classify(np.column_stack(sums).astype(np.float64), np.arange(n_cells), grid)
    return grid


@kernel
def _classify(table: Array, called: Array, grid: Array) -> None:
    """Fill `grid` (cells x 4) for `classify_cells`, from a `table` of cells x measures."""
    centre = mean_residual(table, called)
    for cell in called:
        grid[cell, 0] = table[cell, POSITIVES] + table[cell, NEGATIVES]
        grid[cell, 1], grid[cell, 2] = centred_sides(table[cell], centre)
        grid[cell, 3] = grid[cell, 0] > 0 and is_high_risk(table[cell], centre)
