"""The null scan: every combination of a block, in a whole batch of draws."""

from typing import NamedTuple

import numpy as np
from numba import boolean

from gxgscan.engine.draw_matrix import DrawMatrix, count_tiles, drawn_response
from gxgscan.engine.jit import Array, inline, kernel, routine
from gxgscan.engine.null_bounds import (
    Quadratic,
    accuracy_may_reach,
    deviance_may_reach,
    empty_quadratic,
    fit_quadratic,
    quadratic_may_reach,
)
from gxgscan.engine.null_tables import (
    CELL_VARIANCE,
    COUNT,
    EXPECTED,
    NullTables,
    complete_cells,
    count_inner_cells,
    count_stem,
    count_tips,
    empty_null_tables,
    size_cells,
)
from gxgscan.engine.packing import Carriers, in_state, label_cells
from gxgscan.engine.panels import Block
from gxgscan.engine.samples import NEGATIVES, POSITIVES, RESIDUAL, VARIANCE, Samples
from gxgscan.engine.scores import Layout, cell_layout, deviance, empty_tables, tally, whole_score
from gxgscan.engine.vectors import LANES, ROW_BITS, load, lowest_bit, smaller, store

PANEL_WIDTH = 64
"""Narrow, so that the tips' margins in a batch of draws stay in the cache."""


class _Judge(NamedTuple):
    layout: Layout
    quadratic: Quadratic
    floors: Array
    """By draw, in float32; infinite past the last draw."""
    floors_rise: bool
    scores: Array
    """Tips x draws: the best score so far of those that reached the floor."""
    uncalled_mass: Array
    """Tips, then the stem, x draws: the sum of |y - mu| over the missing calls."""
    table: Array


def scan_draws(
    block: Block,
    carriers: Carriers,
    samples: Samples,
    matrix: DrawMatrix,
    floors: Array,
    *,
    floors_rise: bool,
) -> Array:
    """Tips x draws: each tip's best score over the stems, exact if it reaches the draw's floor.

    With `floors_rise`, each score found becomes its draw's floor, and only the largest is sure.
    """
    order, n_lanes = block.stems.shape[1] + 1, len(matrix.mass)
    layout = cell_layout(order, carriers.n_states, carriers.n_levels)
    padded_floors = np.full(n_lanes, np.inf, np.float32)
    padded_floors[: len(floors)] = floors
    judge = _Judge(
        layout,
        empty_quadratic(len(layout.called), samples.scoring, matrix),
        padded_floors,
        floors_rise,
        np.full((len(block.tips), matrix.n_draws), -np.inf),
        np.zeros((len(block.tips) + 1, n_lanes), np.float32),
        empty_tables(1, layout)[0],
    )
    tables = empty_null_tables(block.tips, order, carriers, samples, n_lanes // ROW_BITS)
    _scan(block, carriers, samples, matrix, tables, judge)
    return judge.scores


@routine
def _score_lane(judge: _Judge, tables: NullTables, lane: int) -> float:
    """D of a binary draw, whose table is exact in the lanes."""
    for cell in judge.layout.called:
        row, size, cases = judge.table[cell], tables.sizes[cell], tables.sums[cell, lane]
        row[POSITIVES], row[NEGATIVES] = cases, size[COUNT] - cases
        row[RESIDUAL], row[VARIANCE] = cases - size[EXPECTED], size[CELL_VARIANCE]
    return deviance(judge.table, judge.layout.called, boolean(True))


@routine
def _score_afresh(judge: _Judge, cell_of: Array, samples: Samples, matrix: DrawMatrix, draw: int) -> float:
    """Any score of a draw, sample by sample."""
    judge.table[:] = 0
    for sample in range(len(cell_of)):
        residual = drawn_response(matrix, samples.response, draw, sample) - samples.fitted[sample]
        tally(judge.table[cell_of[sample]], residual, samples.weights[VARIANCE, sample])
    return whole_score(judge.table, judge.layout.called, samples.scoring.binary, samples.scoring.by_accuracy)


@routine
def _add_uncalled_mass(
    mass: Array, feature: int, carriers: Carriers, samples: Samples, matrix: DrawMatrix
) -> None:
    if samples.scoring.by_accuracy and carriers.n_states > carriers.n_levels:
        for sample in in_state(carriers, feature, carriers.n_levels):
            for draw in range(matrix.n_draws):
                mass[draw] += abs(
                    drawn_response(matrix, samples.response, draw, sample) - samples.fitted[sample]
                )


@inline
def _survivors(
    judge: _Judge, tables: NullTables, samples: Samples, matrix: DrawMatrix, tip: int, draw: int
) -> int:
    called, floor, lane = judge.layout.called, load(judge.floors, draw), draw % ROW_BITS
    if samples.scoring.by_accuracy:
        uncalled = load(judge.uncalled_mass, (tip, draw)) + load(judge.uncalled_mass, (tables.width, draw))
        least_mass = load(matrix.mass, draw) - uncalled
        return accuracy_may_reach(tables.sums, tables.sizes, called, lane, floor, least_mass, matrix)
    survivors = quadratic_may_reach(judge.quadratic, tables.sums, called, lane, floor)
    if survivors and samples.scoring.binary:
        survivors &= deviance_may_reach(tables.sums, tables.sizes, called, lane, floor)
    return survivors


@inline
def _scan_combination(
    judge: _Judge,
    tables: NullTables,
    carriers: Carriers,
    samples: Samples,
    matrix: DrawMatrix,
    stem: Array,
    tips: Array,
    tip: int,
) -> None:
    in_lanes, labelled = samples.scoring.binary and not samples.scoring.by_accuracy, False
    for tile in range(count_tiles(matrix)):
        count_inner_cells(tables, tip, tile, matrix)
        for first in range(tile * ROW_BITS, min((tile + 1) * ROW_BITS, matrix.n_draws), LANES):
            complete_cells(tables, tip, tile, first % ROW_BITS)
            survivors = _survivors(judge, tables, samples, matrix, tip, first)
            while survivors:
                draw, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
                if draw >= matrix.n_draws:
                    break
                if in_lanes:
                    score = _score_lane(judge, tables, draw % ROW_BITS)
                else:
                    for digit in range(0 if labelled else len(stem) + 1):
                        feature = stem[digit - 1] if digit else tips[tip]
                        label_cells(carriers, feature, tables.n_states**digit, tables.cell_of)
                    score, labelled = _score_afresh(judge, tables.cell_of, samples, matrix, draw), True
                judge.scores[tip, draw] = max(judge.scores[tip, draw], score)
                if judge.floors_rise:
                    judge.floors[draw] = max(judge.floors[draw], score)
    if labelled:
        tables.cell_of[:] = 0


@kernel
def _scan(
    block: Block, carriers: Carriers, samples: Samples, matrix: DrawMatrix, tables: NullTables, judge: _Judge
) -> None:
    count_tips(tables, block.tips, carriers, samples, matrix)
    for tip in range(len(block.tips)):
        _add_uncalled_mass(judge.uncalled_mass[tip], block.tips[tip], carriers, samples, matrix)
    for row in range(len(block.stems)):
        stem = block.stems[row]
        count_stem(tables, stem, carriers, samples, matrix)
        lowest_floor = -np.inf
        if samples.scoring.by_accuracy:
            judge.uncalled_mass[-1] = 0
            for feature in stem:
                _add_uncalled_mass(judge.uncalled_mass[-1], feature, carriers, samples, matrix)
        else:
            lowest_floor = smallest(judge.floors, tables.peaks)
        for tip in range(block.lanes[row, 0], block.lanes[row, 1]):
            size_cells(tables, tip, samples)
            most = fit_quadratic(
                judge.quadratic, tables.sizes, judge.layout.called, samples.scoring.binary, matrix.unit
            )
            if most >= lowest_floor:
                _scan_combination(judge, tables, carriers, samples, matrix, stem, block.tips, tip)


@inline
def smallest(values: Array, lanes: Array) -> float:
    least = load(values, 0)
    for first in range(LANES, len(values), LANES):
        least = smaller(least, load(values, first))
    store(lanes, 0, least)
    lowest = np.inf
    for value in lanes:
        lowest = min(lowest, value)
    return lowest
