"""The permuted scan: every combination of a block, in a whole batch of draws from the null hypothesis.

Each lane of a vector holds one draw, and a *group* is the `LANES` draws that fill a vector. A combination
passes four tests in turn, and most stop at the first or second: a bound from its margins alone (margins.py,
bounds.py), a coarse bound once its inner cells are counted (contingency.py), a close bound (bounds.py), and
the exact score, which is found here.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from gxgscan.engine.bounds import FEW_ROUNDINGS
from gxgscan.engine.jit import Array, inline, kernel, routine, zeros
from gxgscan.engine.packing import Block, Carriers, in_state, label_cells
from gxgscan.engine.permuted.bounds import (
    accuracy_may_reach,
    bound_from_margins,
    deviance_may_reach,
    quantitative_range,
)
from gxgscan.engine.permuted.contingency import (
    CELL_STRIDE,
    GROUPS_PER_ROW,
    DrawTable,
    bound_groups,
    complete_group,
    count_inner_cells,
    empty_table,
    pair_states,
)
from gxgscan.engine.permuted.margins import (
    DoubleCarriers,
    DrawMargins,
    Moments,
    empty_double_carriers,
    empty_margins,
    fill_prefix_margins,
    fill_suffix_margins,
    get_moments,
    list_prefix_carriers,
)
from gxgscan.engine.permuted.matrix import (
    DRAWS_PER_BATCH,
    VALUE_COLUMNS,
    DrawMatrix,
    drawn_residual,
    some_draws,
)
from gxgscan.engine.scores import (
    NEGATIVES,
    POSITIVES,
    RESIDUAL,
    VARIANCE,
    CellLayout,
    Residuals,
    add_sample,
    cell_layout,
    deviance,
    empty_tables,
    whole_score,
)
from gxgscan.engine.simd import LANES, ROW_BITS, at_least, convert, largest, load, lowest_bit, store
from gxgscan.engine.statistics import ACCURACY, DEVIANCE

PERMUTED_TILE_WIDTH = 64
"""The most suffixes in a tile. They are few, so that their margins stay in the CPU's cache."""
_MANY_ROWS = 400
"""It affects speed alone. See `_draws_at_a_time`."""


class _DrawScan(NamedTuple):
    """The working arrays for counting and bounding one block."""

    total: Moments
    """The moments of all samples."""
    suffixes: DrawMargins
    prefix: DrawMargins
    doubles: DoubleCarriers
    table: DrawTable
    cutoffs: Array
    """For each draw, what the coarse bound must reach."""
    group_cutoffs: Array
    """The lowest cutoff in each group."""


_LEADER = np.dtype([("prefix", np.int64), ("suffix", np.int64), ("at_most", np.float64)])
"""A combination that may be a draw's best and is not scored yet, with an upper bound on its score."""


class _DrawScorer(NamedTuple):
    """What is needed to score single draws exactly. The first fields are from `scan_permuted`."""

    carriers: Carriers
    residuals: Residuals
    matrix: DrawMatrix
    layout: CellLayout
    thresholds: Array
    """One for each draw, in float32, padded with infinity to `DRAWS_PER_BATCH`."""
    thresholds_rise: bool
    scores: Array
    """Suffixes x draws: the best score so far of those that reached the threshold."""
    leaders: Array
    """A `_LEADER` for each draw. Its bound is minus infinity while there is none."""
    uncalled_mass: Array
    """(Suffixes, then the prefix) x draws: the sum of |y - mu| over the missing calls."""
    cells: Array
    """Scratch: cells x measures."""
    cell_of: Array
    """Scratch that it shares with `DoubleCarriers`: one number for each sample, left at zero."""


def scan_permuted(
    block: Block,
    carriers: Carriers,
    residuals: Residuals,
    matrix: DrawMatrix,
    thresholds: Array,
    *,
    thresholds_rise: bool,
) -> Array:
    """Return suffixes x draws: each suffix's best score over the prefixes, in each draw of `matrix`.

    Each suffix is one feature. `thresholds` has one score for each draw. A result is exact if it reaches
    its draw's threshold, and otherwise it may be too low, down to minus infinity. With `thresholds_rise`,
    each score that is found becomes its draw's threshold, so only the largest score of each draw is sure.
    """
    order, width, n_samples = block.order, len(block.suffixes), len(residuals.response)
    layout = cell_layout(order, carriers.n_states, carriers.n_levels)
    scan = _DrawScan(
        (float(n_samples), float(residuals.fitted.sum()), float(residuals.weights[VARIANCE].sum())),
        empty_margins(width * (carriers.n_states - 1)),
        empty_margins(carriers.n_states ** (order - 1)),
        empty_double_carriers(width, order, carriers.n_states, n_samples),
        empty_table(layout, width, residuals, matrix),
        zeros((DRAWS_PER_BATCH,), np.float32),
        zeros((LANES,), np.float32),
    )
    mass = np.zeros((width + 1, DRAWS_PER_BATCH), np.float32)
    leaders = np.full(DRAWS_PER_BATCH, np.array((0, 0, -np.inf), _LEADER))
    scratch, scores = (leaders, mass, empty_tables(1, layout)[0], scan.doubles.cell_of), []
    step = _draws_at_a_time(block, carriers, residuals)
    for first in range(0, matrix.n_draws, step):
        part = slice(first, min(first + step, matrix.n_draws))
        draws, padded = some_draws(matrix, part), np.full(DRAWS_PER_BATCH, np.inf, np.float32)
        padded[: draws.n_draws] = thresholds[part]
        scores.append(np.full((width, draws.n_draws), -np.inf))
        scorer = _DrawScorer(
            carriers, residuals, draws, layout, padded, thresholds_rise, scores[-1], *scratch
        )
        _scan(block, scan, scorer)
    return np.hstack(scores)


def _draws_at_a_time(block: Block, carriers: Carriers, residuals: Residuals) -> int:
    """Return the size of the parts of a batch that are scanned in turn.

    A quantitative batch takes 2 kB for each sample, so a common feature's rows leave the CPU's cache before
    the next suffix needs them. A part stays there, but each part lists the double carriers again.
    """
    if residuals.binary:
        return DRAWS_PER_BATCH
    n_samples = n_rows = len(residuals.response)
    for features in block[:2]:
        if features.size:
            n_rows *= (carriers.starts[features, -1, -1] - carriers.starts[features, 0, 0]).mean() / n_samples
    return VALUE_COLUMNS if n_rows > _MANY_ROWS else DRAWS_PER_BATCH


@inline
def _score_lane(scorer: _DrawScorer, table: DrawTable, lane: int) -> float:
    """Return D of one draw of a binary trait, from its lane of the table, where the counts are exact."""
    for cell in scorer.layout.called:
        row, cases = scorer.cells[cell], table.sums[cell * CELL_STRIDE + lane]
        count, expected, row[VARIANCE] = get_moments(table.moments, cell)
        row[POSITIVES], row[NEGATIVES], row[RESIDUAL] = cases, count - cases, cases - expected
    return deviance(scorer.cells, scorer.layout.called, boolean(True))


@routine
def _score_afresh(scorer: _DrawScorer, prefix: Array, suffix: Array, draw: int) -> float:
    """Return the score in one draw of the features `prefix` and `suffix`, summed sample by sample."""
    carriers, residuals = scorer.carriers, scorer.residuals
    scorer.cells[:] = 0
    label_cells(carriers, suffix, int64(1), scorer.cell_of)
    label_cells(carriers, prefix, carriers.n_states, scorer.cell_of)
    for sample in range(len(scorer.cell_of)):
        residual = drawn_residual(scorer.matrix, residuals, draw, sample)
        variance = residuals.weights[VARIANCE, sample] if residuals.binary else 1.0
        add_sample(scorer.cells[np.uint32(scorer.cell_of[sample])], residual, variance)
    scorer.cell_of[:] = 0
    return whole_score(scorer.cells, scorer.layout.called, residuals.binary, residuals.statistic)


@routine
def _sum_uncalled(scorer: _DrawScorer, row: int, features: Array) -> None:
    """Fill one row of `uncalled_mass`. A sample counts once for each of `features` that it lacks."""
    for draw in range(scorer.matrix.n_draws):
        total = 0.0
        for feature in features:
            for sample in in_state(scorer.carriers, feature, scorer.carriers.n_levels):
                total += abs(drawn_residual(scorer.matrix, scorer.residuals, draw, sample))
        scorer.uncalled_mass[row, draw] = total


@inline
def _survivors(scorer: _DrawScorer, scan: _DrawScan, suffix: int, draw: int) -> int:
    """Complete the group from `draw` on. Return a bit for each of its draws that no bound rules out."""
    residuals, matrix, called = scorer.residuals, scorer.matrix, scorer.layout.called
    table, threshold, lane = scan.table, load(scorer.thresholds, draw), draw % ROW_BITS
    bound = complete_group(
        int64(0), table.is_skewed, table, scan.prefix, scan.suffixes, suffix, draw, boolean(True)
    )
    # A threshold of D may have risen since the cutoffs were set.
    cutoff = load(scan.cutoffs, draw) if residuals.statistic == ACCURACY else threshold
    survivors = at_least(bound, cutoff) & (1 << min(matrix.n_draws - draw, LANES)) - 1
    if residuals.statistic == ACCURACY:
        uncalled = load(scorer.uncalled_mass, (suffix, draw))
        uncalled += load(scorer.uncalled_mass, (table.width, draw))
        # Both sums were rounded to float32, and little may be left between them.
        least_mass = load(matrix.mass, draw) * (1 - 2 * FEW_ROUNDINGS) - uncalled
        return survivors & accuracy_may_reach(table, called, lane, threshold, least_mass, matrix)
    if residuals.binary:
        return survivors & deviance_may_reach(table, called, lane, threshold)
    return survivors


@inline
def _keep(scorer: _DrawScorer, suffix: int, draw: int, score: float) -> None:
    scorer.scores[suffix, draw] = max(scorer.scores[suffix, draw], score)
    if scorer.thresholds_rise:
        scorer.thresholds[draw] = max(scorer.thresholds[draw], score)


@routine
def _score_leader(scorer: _DrawScorer, block: Block, draw: int) -> None:
    """Score a draw's leader exactly if it can still be the best, and clear it."""
    leader = scorer.leaders[draw]
    if leader.at_most > scorer.thresholds[draw]:
        score = _score_afresh(scorer, block.prefixes[leader.prefix], block.suffixes[leader.suffix], draw)
        _keep(scorer, leader.suffix, draw, score)
    leader.at_most = -np.inf


@routine
def _score_draws(
    scorer: _DrawScorer, table: DrawTable, block: Block, prefix: int, suffix: int, first: int, lanes: int
) -> None:
    """Score one combination exactly in some `lanes` of the group from `first`, and keep the suffix's best.

    A quantitative trait's exact score takes a pass over all samples, and a draw's best is soon beaten again.
    So where only the best is wanted, the combination waits as that draw's *leader*, and a lower bound on its
    score raises the threshold.
    """
    residuals = scorer.residuals
    while lanes:
        draw, lanes = first + lowest_bit(lanes), lanes & (lanes - 1)
        if residuals.statistic == DEVIANCE and residuals.binary:
            _keep(scorer, suffix, draw, _score_lane(scorer, table, draw % ROW_BITS))
        elif residuals.statistic == DEVIANCE and scorer.thresholds_rise:
            lowest, highest = quantitative_range(table, scorer.layout.called, draw % ROW_BITS, scorer.matrix)
            if highest > scorer.thresholds[draw]:
                scorer.thresholds[draw] = max(scorer.thresholds[draw], lowest)
                _score_leader(scorer, block, draw)
                leader = scorer.leaders[draw]
                leader.prefix, leader.suffix, leader.at_most = prefix, suffix, highest
        else:
            _keep(
                scorer,
                suffix,
                draw,
                _score_afresh(scorer, block.prefixes[prefix], block.suffixes[suffix], draw),
            )


@inline
def _set_cutoffs(scan: _DrawScan, scorer: _DrawScorer, has_missing: bool) -> None:
    """Turn the thresholds into cutoffs for the coarse bound.

    Under accuracy, that bound is on the cells' total |residual|. Missing calls change the denominator of
    accuracy, so with them the coarse bound rules nothing out.
    """
    for first in range(0, scorer.matrix.n_draws, LANES):
        cutoff = load(scorer.thresholds, first)
        if scorer.residuals.statistic == ACCURACY:
            mass = load(scorer.matrix.mass, first)
            cutoff = convert(-np.inf, np.float32) if has_missing else (cutoff * 2 - 1) * mass
        store(scan.cutoffs, first, cutoff)
        scan.group_cutoffs[first // LANES] = -largest(cutoff * -1)


@kernel
def _scan(block: Block, scan: _DrawScan, scorer: _DrawScorer) -> None:
    """Fill `scorer.scores` for a block."""
    carriers, residuals, matrix = scorer.carriers, scorer.residuals, scorer.matrix
    table, states, has_missing = scan.table, pair_states(scan.table), carriers.n_states > carriers.n_levels
    weighs_uncalled = residuals.statistic == ACCURACY and has_missing
    all_groups = (1 << (matrix.n_draws + LANES - 1) // LANES) - 1
    fill_suffix_margins(scan.suffixes, scan.doubles, block.suffixes, carriers, residuals, matrix)
    for suffix in range(table.width if weighs_uncalled else 0):
        _sum_uncalled(scorer, suffix, block.suffixes[suffix])
    for row in range(len(block.prefixes)):
        prefix = block.prefixes[row]
        list_prefix_carriers(scan.doubles, prefix, carriers)
        fill_prefix_margins(scan.prefix, scan.doubles, scan.total, residuals, matrix)
        if weighs_uncalled:
            _sum_uncalled(scorer, table.width, prefix)
        _set_cutoffs(scan, scorer, has_missing)
        for suffix in range(block.suffix_ranges[row, 0], block.suffix_ranges[row, 1]):
            bound = bound_from_margins(
                states, table, scan.prefix, scan.suffixes, scan.doubles, suffix, residuals
            )
            open_groups = at_least(bound, load(scan.group_cutoffs, 0)) & all_groups
            for first in range(0, matrix.n_draws, ROW_BITS):
                groups = open_groups >> first // LANES & (1 << GROUPS_PER_ROW) - 1
                if groups:
                    count_inner_cells(table, scan.doubles, first, matrix)
                    groups = bound_groups(
                        states, table, scan.prefix, scan.suffixes, suffix, first, groups, scan.cutoffs
                    )
                while groups:
                    start, groups = first + lowest_bit(groups) * LANES, groups & (groups - 1)
                    survivors = _survivors(scorer, scan, suffix, start)
                    if survivors:
                        _score_draws(scorer, table, block, row, suffix, start, survivors)
    for draw in range(matrix.n_draws):
        _score_leader(scorer, block, draw)
