"""Single combinations, tabulated sample by sample: the figures reported for kept rows."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, kernel, pasted
from gxgscan.engine.packing import Carriers, label_cells
from gxgscan.engine.samples import N_MEASURES, NEGATIVES, POSITIVES, RESIDUAL, Samples
from gxgscan.engine.scores import (
    Layout,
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


class FoldScores(NamedTuple):
    """Each is combinations x folds."""

    training_score: Array
    training_accuracy: Array
    testing_accuracy: Array


def score_folds(combinations: Array, carriers: Carriers, samples: Samples) -> FoldScores:
    layout = cell_layout(combinations.shape[1], carriers.n_states, carriers.n_levels)
    scores = FoldScores(*np.empty((3, len(combinations), samples.n_folds)))
    cell_of = np.zeros(len(samples.response), np.uint32)
    tables = empty_tables(samples.n_folds + 2, layout)
    _score_folds(
        np.array(combinations, np.int64, order="C"), carriers, samples, layout, cell_of, tables, scores
    )
    return scores


@pasted
def _tabulate_folds(samples: Samples, cell_of: Array, folds: Array, whole: Array) -> None:
    """Also clears `cell_of` for the next combination."""
    folds[:], whole[:] = 0, 0
    for stratum in range(len(samples.stratum_starts) - 1):
        table, side = folds[stratum // 2], np.uint64(stratum % 2)
        members = samples.by_stratum[samples.stratum_starts[stratum] : samples.stratum_starts[stratum + 1]]
        for sample in members:
            table[cell_of[sample], side] += 1
        for measure in range(RESIDUAL, RESIDUAL if samples.scoring.counted else N_MEASURES):
            for sample in members:
                table[cell_of[sample], measure] += samples.weights[measure, sample]
    cell_of[:] = 0
    for fold in range(len(folds)):
        for cell in range(len(whole)):
            if samples.scoring.counted:
                fill_from_counts(folds[fold, cell], samples.scoring.case_rate)
            for measure in range(N_MEASURES):
                whole[cell, measure] += folds[fold, cell, measure]


@kernel
def _score_folds(
    combinations: Array,
    carriers: Carriers,
    samples: Samples,
    layout: Layout,
    cell_of: Array,
    tables: Array,
    scores: FoldScores,
) -> None:
    whole, training, folds, called = tables[0], tables[1], tables[2:], layout.called
    for row in range(len(combinations)):
        for digit in range(layout.order):
            label_cells(carriers, combinations[row, digit], layout.n_states**digit, cell_of)
        _tabulate_folds(samples, cell_of, folds, whole)
        centre = mean_residual(whole, called)
        for fold in range(len(folds)):
            for cell in called:
                for measure in range(N_MEASURES):
                    training[cell, measure] = whole[cell, measure] - folds[fold, cell, measure]
            score = scores.training_accuracy[row, fold] = accuracy_score(training, called, centre)
            if not samples.scoring.by_accuracy:
                score = deviance(training, called, samples.scoring.binary)
            scores.training_score[row, fold] = score
            scores.testing_accuracy[row, fold] = accuracy(training, folds[fold], called, centre)


def classify_cells(cell_of: Array, n_cells: int, samples: Samples) -> Array:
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
