"""Single combinations, tabulated sample by sample: exact sums, and the figures reported for kept rows."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, kernel, pasted, routine, zeros
from gxgscan.engine.packing import Carriers, label_cells
from gxgscan.engine.scores import (
    MASS,
    N_MEASURES,
    NEGATIVES,
    POSITIVES,
    RESIDUAL,
    VARIANCE,
    Layout,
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
from gxgscan.engine.simd import TERMS, load, store

_CELL = 2 * TERMS
"""Two sums of `Residuals.terms`. Samples take turns, so that one need not wait for the last."""


class FoldScores(NamedTuple):
    """Each is combinations x folds."""

    training_score: Array
    training_accuracy: Array
    testing_accuracy: Array


class Tally(NamedTuple):
    """One combination's tables."""

    whole: Array
    folds: Array
    strata: Array
    """For each stratum, a `_CELL` for each cell."""
    cell_of: Array
    """Scratch, left at zero."""


def empty_tally(layout: Layout, samples: Residuals) -> Tally:
    tables, cell_of = empty_tables(max(samples.n_folds, 1) + 1, layout), np.zeros(len(samples.fold), np.int32)
    return Tally(
        tables[0], tables[1:], zeros((len(samples.totals), tables.shape[1] * _CELL), np.float64), cell_of
    )


@pasted
def _sum_strata(tally: Tally, features: Array, carriers: Carriers, samples: Residuals) -> None:
    """Takes time that follows the carriers. One who comes up again goes to cell 0, which is set last."""
    cell_of, size = tally.cell_of, tally.strata.shape[1]
    tally.strata[:] = 0
    for digit in range(len(features)):
        label_cells(carriers, features[digit], _CELL * carriers.n_states**digit, cell_of)
    for stratum in range(len(tally.strata)):
        sums = tally.strata[stratum]
        for feature in features:
            for starts in carriers.starts[feature]:
                for at in range(starts[stratum], starts[stratum + 1]):
                    sample = carriers.rows[np.uint64(at)]
                    place, cell_of[sample] = cell_of[sample] + (at & 1) * TERMS, 0
                    store(sums, place, load(sums, place) + load(samples.terms, sample * TERMS))
        rest = load(samples.totals, (stratum, 0))
        for place in range(_CELL, size, _CELL):
            both = load(sums, place) + load(sums, place + TERMS)
            store(sums, place, both)
            rest -= both
        store(sums, 0, rest)


@routine
def tabulate(tally: Tally, features: Array, carriers: Carriers, samples: Residuals) -> None:
    _sum_strata(tally, features, carriers, samples)
    for fold in range(len(tally.folds)):
        for cell in range(len(tally.whole)):
            row, up, down = (
                tally.folds[fold, cell],
                tally.strata[2 * fold, cell * _CELL :],
                tally.strata[2 * fold + 1, cell * _CELL :],
            )
            row[POSITIVES], row[NEGATIVES] = up[0], down[0]
            row[RESIDUAL], row[VARIANCE], row[MASS] = up[1] + down[1], up[2] + down[2], up[1] - down[1]
            if samples.scoring.counted:
                fill_from_counts(row, samples.scoring.case_rate)
            for measure in range(N_MEASURES):
                tally.whole[cell, measure] = row[measure] + (tally.whole[cell, measure] if fold else 0.0)


@routine
def leave_out(tally: Tally, fold: int, training: Array) -> None:
    for cell in range(len(training)):
        for measure in range(N_MEASURES):
            training[cell, measure] = tally.whole[cell, measure] - tally.folds[fold, cell, measure]


def score_folds(combinations: Array, carriers: Carriers, samples: Residuals) -> FoldScores:
    layout = cell_layout(combinations.shape[1], carriers.n_states, carriers.n_levels)
    scores = FoldScores(*np.empty((3, len(combinations), samples.n_folds)))
    tally, training = empty_tally(layout, samples), empty_tables(1, layout)[0]
    _score_folds(
        np.array(combinations, np.int64, order="C"), carriers, samples, layout.called, tally, training, scores
    )
    return scores


@kernel
def _score_folds(
    combinations: Array,
    carriers: Carriers,
    samples: Residuals,
    called: Array,
    tally: Tally,
    training: Array,
    scores: FoldScores,
) -> None:
    for row in range(len(combinations)):
        tabulate(tally, combinations[row], carriers, samples)
        centre = mean_residual(tally.whole, called)
        for fold in range(samples.n_folds):
            leave_out(tally, fold, training)
            score = scores.training_accuracy[row, fold] = accuracy_score(training, called, centre)
            if not samples.scoring.by_accuracy:
                score = deviance(training, called, samples.scoring.binary)
            scores.training_score[row, fold] = score
            scores.testing_accuracy[row, fold] = accuracy(training, tally.folds[fold], called, centre)


def classify_cells(cell_of: Array, n_cells: int, samples: Residuals) -> Array:
    """Cells x (size, positive, negative, high risk), from each sample's cell; -1 leaves a sample out."""
    called = cell_of >= 0
    sums = [np.bincount(cell_of[called], weights[called], n_cells) for weights in samples.weights]
    grid = np.empty((n_cells, 4))
    _classify(np.column_stack(sums).astype(np.float64), np.arange(n_cells), grid)
    return grid


@kernel
def _classify(table: Array, called: Array, grid: Array) -> None:
    centre = mean_residual(table, called)
    for cell in called:
        grid[cell, 0] = table[cell, POSITIVES] + table[cell, NEGATIVES]
        grid[cell, 1], grid[cell, 2] = centred_sides(table[cell], centre)
        grid[cell, 3] = grid[cell, 0] > 0 and is_high_risk(table[cell], centre)
