"""The search for interactions within the observed scan.

It has no list and no rising threshold. It reports every combination whose interaction statistics reach fixed
critical values, so what it finds does not depend on what else there is to find.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.interaction import InteractionFit, empty_interaction_fit, interaction_statistics
from gxgscan.engine.jit import Array, inline, pasted, routine, zeros
from gxgscan.engine.observed.bounds import deviance_may_reach, lower_orders_below
from gxgscan.engine.observed.contingency import SuffixTable
from gxgscan.engine.observed.estimates import (
    ESTIMATED_FROM_ORDER,
    ROOM_PER_CELL,
    is_nearly_linear,
    may_interact,
)
from gxgscan.engine.observed.exact import ExactScorer, exact_table, list_features, new_hit
from gxgscan.engine.observed.margins import MarginalTables, complete_channel, table_of
from gxgscan.engine.packing import Block
from gxgscan.engine.scores import CellLayout, Residuals
from gxgscan.engine.simd import LANES, Vector, at_least, larger, load, lowest_bit, smaller, store

INTERACTION = -1
"""The `split` of a hit that reached a critical value. Its `score` is the statistic over that value."""


class CriticalValues(NamedTuple):
    """What a combination's interaction statistics must reach for it to be reported."""

    by_df: Array
    """2 x (df + 1): the chi-square for each df, rising, in a combination without and with a marked feature.

    The product term has 1 df. A table with more df than there are columns takes the last.
    """
    is_marked: Array
    """A 0 or 1 (int64) for each feature of the `Carriers`."""
    levels: Array
    """From `state_levels`."""


class InteractionScreen(NamedTuple):
    """What the search for interactions needs in one block. `by_df` is empty if there is no such search."""

    by_df: Array
    is_marked: Array
    least_in_lane: Array
    """For each suffix, the critical value at 1 df that its own features call for (float32, padded)."""
    rise: float
    """The least that each further df adds to a critical value."""
    levels: Array
    """Scratch: digits x states x lanes, the level that each state stands for."""
    room: Array
    """Scratch for `lower_orders_below` and `may_interact`."""
    fit: InteractionFit


def interaction_screen(
    block: Block, layout: CellLayout, residuals: Residuals, critical: CriticalValues | None
) -> InteractionScreen:
    """Prepare a block's search for interactions, or without `critical`, a screen that is never used."""
    least_in_lane, rise = zeros((len(block.suffixes) + LANES,), np.float32), 0.0
    if critical:
        by_df, is_marked, levels = critical
        least_in_lane[: len(block.suffixes)] = by_df[is_marked[block.suffixes].max(axis=1), 1]
        most_df = (layout.n_levels - 1) ** layout.order
        # The values rise ever more slowly, so their chord lies below them.
        rise = float((by_df[:, min(most_df, by_df.shape[1] - 1)] - by_df[:, 1]).min()) / max(most_df - 1, 1)
    else:
        by_df, is_marked, levels = np.empty((0, 0)), np.empty(0, np.int64), np.empty((0, 0), np.int64)
    in_lanes = zeros((layout.order, layout.n_levels, LANES), np.float32)
    room = zeros((ROOM_PER_CELL * len(layout.called) * bool(critical),), np.float32)
    fit = empty_interaction_fit(layout, levels, residuals)
    return InteractionScreen(by_df, is_marked, least_in_lane, rise, in_lanes, room, fit)


@routine
def _screen_suffix(
    scorer: ExactScorer, screen: InteractionScreen, whole: SuffixTable, prefix: int, suffix: int
) -> None:
    """Work out one combination's interaction statistics, and append a hit if either is critical."""
    cells, marked = exact_table(scorer, whole, whole, prefix, suffix, int64(0)), 0
    list_features(scorer.block, prefix, suffix, scorer.features)
    for feature in scorer.features:
        marked |= screen.is_marked[feature]
    critical = screen.by_df[marked]
    of_cells, df, of_product = interaction_statistics(screen.fit, cells, scorer.features, critical[1])
    ratio = max(of_product / critical[1], of_cells / critical[min(df, len(critical) - 1)])
    if df and not ratio < 1:
        new_hit(scorer.hits, scorer.n_hits, prefix, suffix, int64(INTERACTION), ratio)


@inline
def _list_levels(block: Block, screen: InteractionScreen, prefix: int, first: int) -> None:
    """Fill `screen.levels` for the group of suffixes from `first`."""
    levels, in_suffix = screen.fit.levels, block.suffixes.shape[1]
    for state in range(screen.levels.shape[1]):
        for digit in range(in_suffix):
            for lane in range(min(LANES, len(block.suffixes) - first)):
                screen.levels[digit, state, lane] = levels[block.suffixes[first + lane, digit], state]
        for digit in range(in_suffix, len(screen.levels)):
            store(screen.levels, (digit, state, 0), levels[block.prefixes[prefix, digit - in_suffix], state])


@pasted
def screen_group(
    margins: MarginalTables,
    scorer: ExactScorer,
    screen: InteractionScreen,
    prefix: int,
    second_margin: int,
    group: int,
    lanes: int,
    above: Vector,
    least: float,
) -> None:
    """Search the `lanes` of one group of suffixes for interactions.

    `above` bounds their D, and `least` is the critical value that the prefix calls for. The interaction is
    at most D, which rules out nearly all groups of pairs, and at most D less what lower orders explain.
    """
    first, layout, quantized, binary = (
        group * LANES,
        scorer.layout,
        margins.quantized,
        scorer.residuals.binary,
    )
    critical = smaller(load(screen.least_in_lane, first), least)
    # A quantitative trait's statistic is divided by 1 - D/n, which is the same as lowering its target.
    shrunk = above * ((binary - 1) / screen.fit.n_samples) + 1
    critical = critical * shrunk
    lanes &= at_least(above, critical)
    if not lanes:
        return
    whole = table_of(margins, int64(0))
    if layout.order >= ESTIMATED_FROM_ORDER:
        _list_levels(scorer.block, screen, prefix, first)
        estimable = lanes & is_nearly_linear(whole, layout, quantized, above) if binary else lanes
        rise = shrunk * screen.rise
        lanes &= ~estimable | may_interact(
            whole, layout, quantized, screen.levels, screen.room, critical, rise, estimable
        )
    if lanes:
        needed = critical + larger(lower_orders_below(whole, layout, quantized, binary, screen.room), 0)
        lanes &= at_least(above, needed)
        if lanes and binary:
            for channel in range(1, quantized.n_channels):
                complete_channel(margins, second_margin, group, int64(0), channel)
            lanes &= deviance_may_reach(whole, layout.called, quantized, needed)
    while lanes:
        suffix, lanes = first + lowest_bit(lanes), lanes & (lanes - 1)
        _screen_suffix(scorer, screen, whole, prefix, suffix)
