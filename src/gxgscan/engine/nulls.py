"""The null scan: every combination of a block, in a whole batch of draws."""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from gxgscan.engine.draw_matrix import BATCH, DrawMatrix, drawn_response
from gxgscan.engine.jit import Array, inline, kernel, routine, zeros
from gxgscan.engine.null_bounds import accuracy_may_reach, deviance_may_reach
from gxgscan.engine.null_margins import (
    Join,
    Margins,
    Size,
    count_stem,
    count_tips,
    empty_join,
    empty_margins,
    get_size,
    join_stem,
)
from gxgscan.engine.null_reach import fit_table
from gxgscan.engine.null_tables import (
    TILE_GROUPS,
    TILE_ROW,
    Table,
    bound_groups,
    complete_group,
    count_inner_cells,
    empty_table,
    pair_states,
)
from gxgscan.engine.packing import Carriers, in_state, label_cells
from gxgscan.engine.panels import Block
from gxgscan.engine.samples import NEGATIVES, POSITIVES, RESIDUAL, VARIANCE, Samples
from gxgscan.engine.scores import Layout, cell_layout, deviance, empty_tables, tally, whole_score
from gxgscan.engine.vectors import LANES, ROW_BITS, at_least, convert, largest, load, lowest_bit, store

PANEL_WIDTH = 64
"""Narrow, so that the tips' margins in a batch of draws stay in the cache."""


class _Scan(NamedTuple):
    total: Size
    tips: Margins
    stem: Margins
    join: Join
    table: Table
    targets: Array
    """By draw: what the rough bound must reach."""
    group_targets: Array
    """The lowest target in each group of draws."""


class _Judge(NamedTuple):
    """What is needed to score single draws exactly."""

    layout: Layout
    floors: Array
    """By draw, in float32; infinite past the last draw."""
    floors_rise: bool
    scores: Array
    """Tips x draws: the best score so far of those that reached the floor."""
    uncalled_mass: Array
    """Tips, then the stem, x draws: the sum of |y - mu| over the missing calls."""
    cells: Array
    cell_of: Array
    """Scratch that it shares with `Join`, left at zero."""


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
    order, width, n_samples = block.order, len(block.tips), len(samples.response)
    layout = cell_layout(order, carriers.n_states, carriers.n_levels)
    scan = _Scan(
        (float(n_samples), float(samples.fitted.sum()), float(samples.weights[VARIANCE].sum())),
        empty_margins(width * (carriers.n_states - 1)),
        empty_margins(carriers.n_states ** (order - 1)),
        empty_join(width, order, carriers.n_states, n_samples),
        empty_table(layout, width, samples, matrix),
        zeros((BATCH,), np.float32),
        zeros((LANES,), np.float32),
    )
    padded_floors = np.full(BATCH, np.inf, np.float32)
    padded_floors[: len(floors)] = floors
    scores, mass = np.full((width, matrix.n_draws), -np.inf), np.zeros((width + 1, BATCH), np.float32)
    judge = _Judge(
        layout, padded_floors, floors_rise, scores, mass, empty_tables(1, layout)[0], scan.join.cell_of
    )
    _scan(block, carriers, samples, matrix, scan, judge)
    return scores


@inline
def _score_lane(judge: _Judge, table: Table, lane: int) -> float:
    """D of a binary draw, whose table is exact in the lanes."""
    for cell in judge.layout.called:
        row, cases = judge.cells[cell], table.sums[cell * TILE_ROW + lane]
        count, expected, row[VARIANCE] = get_size(table.sizes, cell)
        row[POSITIVES], row[NEGATIVES], row[RESIDUAL] = cases, count - cases, cases - expected
    return deviance(judge.cells, judge.layout.called, boolean(True))


@routine
def _score_afresh(
    judge: _Judge, stem: Array, tip: int, carriers: Carriers, samples: Samples, matrix: DrawMatrix, draw: int
) -> float:
    """Any score of a draw, sample by sample."""
    judge.cells[:] = 0
    for digit in range(len(stem) + 1):
        label_cells(carriers, stem[digit - 1] if digit else tip, carriers.n_states**digit, judge.cell_of)
    for sample in range(len(judge.cell_of)):
        residual = drawn_response(matrix, samples.response, draw, sample) - samples.fitted[sample]
        tally(judge.cells[judge.cell_of[sample]], residual, samples.weights[VARIANCE, sample])
    judge.cell_of[:] = 0
    return whole_score(judge.cells, judge.layout.called, samples.scoring.binary, samples.scoring.by_accuracy)


@routine
def _sum_uncalled(
    mass: Array, features: Array, carriers: Carriers, samples: Samples, matrix: DrawMatrix
) -> None:
    for draw in range(matrix.n_draws):
        total = 0.0
        for feature in features:
            for sample in in_state(carriers, feature, carriers.n_levels):
                total += abs(drawn_response(matrix, samples.response, draw, sample) - samples.fitted[sample])
        mass[draw] = total


@inline
def _survivors(judge: _Judge, scan: _Scan, samples: Samples, matrix: DrawMatrix, tip: int, draw: int) -> int:
    """Those of the group from `draw` that the closest bound cannot rule out."""
    table, called, floor, lane = scan.table, judge.layout.called, load(judge.floors, draw), draw % ROW_BITS
    bound = complete_group(int64(0), table.is_skewed, table, scan.stem, scan.tips, tip, draw, boolean(True))
    # A floor of D may have risen since the targets were set.
    target = load(scan.targets, draw) if samples.scoring.by_accuracy else floor
    survivors = at_least(bound, target) & (1 << min(matrix.n_draws - draw, LANES)) - 1
    if samples.scoring.by_accuracy:
        uncalled = load(judge.uncalled_mass, (tip, draw)) + load(judge.uncalled_mass, (table.width, draw))
        # Both sums were rounded to float32, and little may be left between them.
        least_mass = load(matrix.mass, draw) * (1 - 4e-7) - uncalled
        return survivors & accuracy_may_reach(table, called, lane, floor, least_mass, matrix)
    if samples.scoring.binary:
        return survivors & deviance_may_reach(table, called, lane, floor)
    return survivors


@routine
def _judge(
    judge: _Judge,
    table: Table,
    stem: Array,
    tips: Array,
    tip: int,
    draw: int,
    carriers: Carriers,
    samples: Samples,
    matrix: DrawMatrix,
) -> None:
    if samples.scoring.binary and not samples.scoring.by_accuracy:
        score = _score_lane(judge, table, draw % ROW_BITS)
    else:
        score = _score_afresh(judge, stem, tips[tip, 0], carriers, samples, matrix, draw)
    judge.scores[tip, draw] = max(judge.scores[tip, draw], score)
    if judge.floors_rise:
        judge.floors[draw] = max(judge.floors[draw], score)


@inline
def _set_targets(
    scan: _Scan, floors: Array, matrix: DrawMatrix, by_accuracy: bool, has_missing: bool
) -> None:
    """Missing calls change the denominator of accuracy, so then the rough bound rules nothing out."""
    for first in range(0, matrix.n_draws, LANES):
        target = load(floors, first)
        if by_accuracy:
            target = (
                convert(-np.inf, np.float32) if has_missing else (target * 2 - 1) * load(matrix.mass, first)
            )
        store(scan.targets, first, target)
        scan.group_targets[first // LANES] = -largest(target * -1)


@kernel
def _scan(
    block: Block, carriers: Carriers, samples: Samples, matrix: DrawMatrix, scan: _Scan, judge: _Judge
) -> None:
    table, states, has_missing = scan.table, pair_states(scan.table), carriers.n_states > carriers.n_levels
    weighs_uncalled = samples.scoring.by_accuracy and has_missing
    all_groups = (1 << (matrix.n_draws + LANES - 1) // LANES) - 1
    count_tips(scan.tips, scan.join, block.tips, carriers, samples, matrix)
    for tip in range(table.width if weighs_uncalled else 0):
        _sum_uncalled(judge.uncalled_mass[tip], block.tips[tip], carriers, samples, matrix)
    for row in range(len(block.stems)):
        stem = block.stems[row]
        join_stem(scan.join, stem, carriers)
        count_stem(scan.stem, scan.join, scan.total, samples, matrix)
        if weighs_uncalled:
            _sum_uncalled(judge.uncalled_mass[table.width], stem, carriers, samples, matrix)
        _set_targets(scan, judge.floors, matrix, samples.scoring.by_accuracy, has_missing)
        for tip in range(block.lanes[row, 0], block.lanes[row, 1]):
            most = fit_table(states, table, scan.stem, scan.tips, scan.join, tip, samples)
            open_groups = at_least(most, load(scan.group_targets, 0)) & all_groups
            for first in range(0, matrix.n_draws, ROW_BITS):
                groups = open_groups >> first // LANES & (1 << TILE_GROUPS) - 1
                if groups:
                    count_inner_cells(table, scan.join, first, matrix)
                    groups = bound_groups(
                        states, table, scan.stem, scan.tips, tip, first, groups, scan.targets
                    )
                while groups:
                    start, groups = first + lowest_bit(groups) * LANES, groups & (groups - 1)
                    survivors = _survivors(judge, scan, samples, matrix, tip, start)
                    while survivors:
                        draw, survivors = start + lowest_bit(survivors), survivors & (survivors - 1)
                        _judge(judge, table, stem, block.tips, tip, draw, carriers, samples, matrix)
