"""The null scan: every combination of a block, in a whole batch of draws."""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from gxgscan.engine.jit import Array, inline, kernel, routine, zeros
from gxgscan.engine.packing import Block, Carriers, in_state, label_cells
from gxgscan.engine.permuted.bounds import accuracy_may_reach, deviance_may_reach, fit_table
from gxgscan.engine.permuted.margins import (
    Join,
    Margins,
    Size,
    count_prefix,
    count_suffixes,
    empty_join,
    empty_margins,
    get_size,
    join_prefix,
)
from gxgscan.engine.permuted.matrix import DRAWS_PER_BATCH, DrawMatrix, drawn_response
from gxgscan.engine.permuted.tables import (
    TILE_GROUPS,
    TILE_ROW,
    Table,
    bound_groups,
    complete_group,
    count_inner_cells,
    empty_table,
    pair_states,
)
from gxgscan.engine.scores import (
    NEGATIVES,
    POSITIVES,
    RESIDUAL,
    VARIANCE,
    Layout,
    Residuals,
    cell_layout,
    deviance,
    empty_tables,
    tally,
    whole_score,
)
from gxgscan.engine.simd import LANES, ROW_BITS, at_least, convert, largest, load, lowest_bit, store

PERMUTED_TILE_WIDTH = 64
"""Narrow, so that the suffixes' margins in a batch of draws stay in the cache."""


class _Scan(NamedTuple):
    total: Size
    suffixes: Margins
    prefix: Margins
    join: Join
    table: Table
    targets: Array
    """By draw: what the rough bound must reach."""
    group_targets: Array
    """The lowest target in each group of draws."""


class _Judge(NamedTuple):
    """What is needed to score single draws exactly."""

    layout: Layout
    thresholds: Array
    """By draw, in float32; infinite past the last draw."""
    thresholds_rise: bool
    scores: Array
    """Suffixes x draws: the best score so far of those that reached the threshold."""
    uncalled_mass: Array
    """Suffixes, then the prefix, x draws: the sum of |y - mu| over the missing calls."""
    cells: Array
    cell_of: Array
    """Scratch that it shares with `Join`, left at zero."""


def scan_permuted(
    block: Block,
    carriers: Carriers,
    samples: Residuals,
    matrix: DrawMatrix,
    thresholds: Array,
    *,
    thresholds_rise: bool,
) -> Array:
    """Suffixes x draws: each suffix's best score over the prefixes, exact if it reaches the draw's threshold.

    With `thresholds_rise`, each score found becomes its draw's threshold, and only the largest is sure.
    """
    order, width, n_samples = block.order, len(block.suffixes), len(samples.response)
    layout = cell_layout(order, carriers.n_states, carriers.n_levels)
    scan = _Scan(
        (float(n_samples), float(samples.fitted.sum()), float(samples.weights[VARIANCE].sum())),
        empty_margins(width * (carriers.n_states - 1)),
        empty_margins(carriers.n_states ** (order - 1)),
        empty_join(width, order, carriers.n_states, n_samples),
        empty_table(layout, width, samples, matrix),
        zeros((DRAWS_PER_BATCH,), np.float32),
        zeros((LANES,), np.float32),
    )
    padded_thresholds = np.full(DRAWS_PER_BATCH, np.inf, np.float32)
    padded_thresholds[: len(thresholds)] = thresholds
    scores, mass = (
        np.full((width, matrix.n_draws), -np.inf),
        np.zeros((width + 1, DRAWS_PER_BATCH), np.float32),
    )
    judge = _Judge(
        layout,
        padded_thresholds,
        thresholds_rise,
        scores,
        mass,
        empty_tables(1, layout)[0],
        scan.join.cell_of,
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
    judge: _Judge,
    prefix: Array,
    suffix: int,
    carriers: Carriers,
    samples: Residuals,
    matrix: DrawMatrix,
    draw: int,
) -> float:
    """Any score of a draw, sample by sample."""
    judge.cells[:] = 0
    for digit in range(len(prefix) + 1):
        label_cells(carriers, prefix[digit - 1] if digit else suffix, carriers.n_states**digit, judge.cell_of)
    for sample in range(len(judge.cell_of)):
        residual = drawn_response(matrix, samples.response, draw, sample) - samples.fitted[sample]
        tally(judge.cells[judge.cell_of[sample]], residual, samples.weights[VARIANCE, sample])
    judge.cell_of[:] = 0
    return whole_score(judge.cells, judge.layout.called, samples.scoring.binary, samples.scoring.by_accuracy)


@routine
def _sum_uncalled(
    mass: Array, features: Array, carriers: Carriers, samples: Residuals, matrix: DrawMatrix
) -> None:
    for draw in range(matrix.n_draws):
        total = 0.0
        for feature in features:
            for sample in in_state(carriers, feature, carriers.n_levels):
                total += abs(drawn_response(matrix, samples.response, draw, sample) - samples.fitted[sample])
        mass[draw] = total


@inline
def _survivors(
    judge: _Judge, scan: _Scan, samples: Residuals, matrix: DrawMatrix, suffix: int, draw: int
) -> int:
    """Those of the group from `draw` that the closest bound cannot rule out."""
    table, called, threshold, lane = (
        scan.table,
        judge.layout.called,
        load(judge.thresholds, draw),
        draw % ROW_BITS,
    )
    bound = complete_group(
        int64(0), table.is_skewed, table, scan.prefix, scan.suffixes, suffix, draw, boolean(True)
    )
    # A threshold of D may have risen since the targets were set.
    target = load(scan.targets, draw) if samples.scoring.by_accuracy else threshold
    survivors = at_least(bound, target) & (1 << min(matrix.n_draws - draw, LANES)) - 1
    if samples.scoring.by_accuracy:
        uncalled = load(judge.uncalled_mass, (suffix, draw)) + load(judge.uncalled_mass, (table.width, draw))
        # Both sums were rounded to float32, and little may be left between them.
        least_mass = load(matrix.mass, draw) * (1 - 4e-7) - uncalled
        return survivors & accuracy_may_reach(table, called, lane, threshold, least_mass, matrix)
    if samples.scoring.binary:
        return survivors & deviance_may_reach(table, called, lane, threshold)
    return survivors


@routine
def _judge(
    judge: _Judge,
    table: Table,
    prefix: Array,
    suffixes: Array,
    suffix: int,
    draw: int,
    carriers: Carriers,
    samples: Residuals,
    matrix: DrawMatrix,
) -> None:
    if samples.scoring.binary and not samples.scoring.by_accuracy:
        score = _score_lane(judge, table, draw % ROW_BITS)
    else:
        score = _score_afresh(judge, prefix, suffixes[suffix, 0], carriers, samples, matrix, draw)
    judge.scores[suffix, draw] = max(judge.scores[suffix, draw], score)
    if judge.thresholds_rise:
        judge.thresholds[draw] = max(judge.thresholds[draw], score)


@inline
def _set_targets(
    scan: _Scan, thresholds: Array, matrix: DrawMatrix, by_accuracy: bool, has_missing: bool
) -> None:
    """Missing calls change the denominator of accuracy, so then the rough bound rules nothing out."""
    for first in range(0, matrix.n_draws, LANES):
        target = load(thresholds, first)
        if by_accuracy:
            target = (
                convert(-np.inf, np.float32) if has_missing else (target * 2 - 1) * load(matrix.mass, first)
            )
        store(scan.targets, first, target)
        scan.group_targets[first // LANES] = -largest(target * -1)


@kernel
def _scan(
    block: Block, carriers: Carriers, samples: Residuals, matrix: DrawMatrix, scan: _Scan, judge: _Judge
) -> None:
    table, states, has_missing = scan.table, pair_states(scan.table), carriers.n_states > carriers.n_levels
    weighs_uncalled = samples.scoring.by_accuracy and has_missing
    all_groups = (1 << (matrix.n_draws + LANES - 1) // LANES) - 1
    count_suffixes(scan.suffixes, scan.join, block.suffixes, carriers, samples, matrix)
    for suffix in range(table.width if weighs_uncalled else 0):
        _sum_uncalled(judge.uncalled_mass[suffix], block.suffixes[suffix], carriers, samples, matrix)
    for row in range(len(block.prefixes)):
        prefix = block.prefixes[row]
        join_prefix(scan.join, prefix, carriers)
        count_prefix(scan.prefix, scan.join, scan.total, samples, matrix)
        if weighs_uncalled:
            _sum_uncalled(judge.uncalled_mass[table.width], prefix, carriers, samples, matrix)
        _set_targets(scan, judge.thresholds, matrix, samples.scoring.by_accuracy, has_missing)
        for suffix in range(block.lanes[row, 0], block.lanes[row, 1]):
            most = fit_table(states, table, scan.prefix, scan.suffixes, scan.join, suffix, samples)
            open_groups = at_least(most, load(scan.group_targets, 0)) & all_groups
            for first in range(0, matrix.n_draws, ROW_BITS):
                groups = open_groups >> first // LANES & (1 << TILE_GROUPS) - 1
                if groups:
                    count_inner_cells(table, scan.join, first, matrix)
                    groups = bound_groups(
                        states, table, scan.prefix, scan.suffixes, suffix, first, groups, scan.targets
                    )
                while groups:
                    start, groups = first + lowest_bit(groups) * LANES, groups & (groups - 1)
                    survivors = _survivors(judge, scan, samples, matrix, suffix, start)
                    while survivors:
                        draw, survivors = start + lowest_bit(survivors), survivors & (survivors - 1)
                        _judge(judge, table, prefix, block.suffixes, suffix, draw, carriers, samples, matrix)
