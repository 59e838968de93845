"""The search for interactions within the observed scan.

It has no list and no rising threshold. It reports every combination whose interaction statistics reach fixed
critical values, so what it finds does not depend on what else there is to find.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.interaction import InteractionFit, empty_interaction_fit, interaction_statistics
from gxgscan.engine.jit import Array, inline, pasted, routine, zeros
from gxgscan.engine.observed.bounds import close_bound, lower_orders_below
from gxgscan.engine.observed.contingency import SuffixTable
from gxgscan.engine.observed.estimates import (
    ESTIMATED_FROM_ORDER,
    ROOM_PER_CELL,
    is_nearly_linear,
    may_interact,
)
from gxgscan.engine.observed.exact import ExactScorer, exact_table, list_features, new_hit
from gxgscan.engine.observed.margins import MarginalTables, complete_other_channels, table_of
from gxgscan.engine.packing import Block
from gxgscan.engine.scores import CellLayout, Residuals
from gxgscan.engine.simd import LANES, Vector, at_least, larger, load, lowest_bit, smaller, store

INTERACTION = -1
"""The `split` of a hit that reached a critical value. Its `score` is the statistic divided by that value."""


class CriticalValues(NamedTuple):
    """What a combination's interaction statistics must reach for it to be reported."""

    by_df: Array
    """2 x (df + 1): the chi-square for each df. Row 1 is for a combination that holds a main effect.

    The product term has 1 df. A table with more df than there are columns takes the last.
    """
    is_main_effect: Array
    """A 0 or 1 (int64) for each feature of the `Carriers`."""
    levels: Array
    """From `state_levels`."""


class InteractionFinder(NamedTuple):
    """What the search for interactions needs in one block. `by_df` is empty if there is no such search."""

    by_df: Array
    is_main_effect: Array
    prefix_critical: Array
    """For each prefix, the critical value at 1 df that its features call for, less any margin of the strata.

    It is infinite if there is no such search.
    """
    suffix_critical: Array
    """The same for each suffix (float32, padded). A combination's bounds must reach the lower of the two."""
    rise: float
    """The least that each further df adds to a critical value."""
    levels: Array
    """Scratch: digits x states x lanes, the level that each state stands for."""
    room: Array
    """Scratch for `lower_orders_below` and `may_interact`."""
    fit: InteractionFit


def interaction_finder(
    block: Block, layout: CellLayout, residuals: Residuals, critical: CriticalValues | None
) -> InteractionFinder:
    """Prepare a block's search for interactions, or without `critical`, a placeholder for one."""
    suffix_critical = zeros((len(block.suffixes) + LANES,), np.float32)
    prefix_critical, rise = np.full(len(block.prefixes), np.inf), 0.0
    if critical:
        by_df, is_main_effect, levels = critical
        lowered = np.maximum(np.sqrt(by_df) - residuals.strata.margin, 0) ** 2
        least_critical = lowered[:, 1]
        prefix_critical = least_critical[is_main_effect[block.prefixes].max(axis=1, initial=0)]
        suffix_critical[: len(block.suffixes)] = least_critical[is_main_effect[block.suffixes].max(axis=1)]
        most_df = (layout.n_levels - 1) ** layout.order
        # The values rise ever more slowly, so their chord lies below them.
        rise = float((lowered[:, min(most_df, by_df.shape[1] - 1)] - least_critical).min()) / max(
            most_df - 1, 1
        )
    else:
        by_df, is_main_effect, levels = np.empty((0, 0)), np.empty(0, np.int64), np.empty((0, 0), np.int64)
    in_lanes = zeros((layout.order, layout.n_levels, LANES), np.float32)
    room = zeros((ROOM_PER_CELL * len(layout.called) * bool(critical),), np.float32)
    fit = empty_interaction_fit(layout, levels, residuals)
    return InteractionFinder(
        by_df, is_main_effect, prefix_critical, suffix_critical, rise, in_lanes, room, fit
    )


@routine
def _check_suffix(
    scorer: ExactScorer, finder: InteractionFinder, whole: SuffixTable, prefix: int, suffix: int
) -> None:
    """Work out one combination's interaction statistics, and append a hit if either is large enough."""
    cells = exact_table(scorer, whole, whole, prefix, suffix, int64(0))
    list_features(scorer.block, prefix, suffix, scorer.features)
    has_main_effect = 0
    for feature in scorer.features:
        has_main_effect |= finder.is_main_effect[feature]
    critical = finder.by_df[has_main_effect]
    of_cells, df, of_product = interaction_statistics(finder.fit, cells, scorer.features, critical[1])
    ratio = max(of_product / critical[1], of_cells / critical[min(df, len(critical) - 1)])
    if df and not ratio < 1:  # NaN counts as reaching the critical value.
        new_hit(scorer.hits, scorer.n_hits, prefix, suffix, int64(INTERACTION), ratio)


@inline
def _list_levels(block: Block, finder: InteractionFinder, prefix: int, first: int) -> None:
    """Fill `finder.levels` for the group of suffixes from `first`."""
    levels, in_suffix = finder.fit.levels, block.suffixes.shape[1]
    for state in range(finder.levels.shape[1]):
        for digit in range(in_suffix):
            for lane in range(min(LANES, len(block.suffixes) - first)):
                finder.levels[digit, state, lane] = levels[block.suffixes[first + lane, digit], state]
        for digit in range(in_suffix, len(finder.levels)):
            store(finder.levels, (digit, state, 0), levels[block.prefixes[prefix, digit - in_suffix], state])


@inline
def variance_left(finder: InteractionFinder, above: Vector) -> Vector:
    """Return a lower bound on 1 - D/n, which divides a quantitative trait's statistics; or else 1."""
    return above * ((finder.fit.binary - 1) / finder.fit.n_samples) + 1


@inline
def critical_in_lanes(finder: InteractionFinder, group: int, above: Vector, of_prefix: float) -> Vector:
    """Return what each lane's interaction must reach at 1 df, given the value that the prefix calls for."""
    return smaller(load(finder.suffix_critical, group * LANES), of_prefix) * variance_left(finder, above)


@pasted
def find_in_group(
    margins: MarginalTables,
    scorer: ExactScorer,
    finder: InteractionFinder,
    prefix: int,
    second_margin: int,
    group: int,
    lanes: int,
    above: Vector,
    critical: Vector,
) -> None:
    """Search the `lanes` of one group of suffixes for interactions.

    `lanes` has a bit for each suffix whose bound on D, `above`, reaches `critical`. The interaction is at
    most D less what lower orders explain. The lanes that this leaves are fitted exactly.
    """
    first = group * LANES
    layout, quantized, binary = scorer.layout, margins.quantized, scorer.residuals.binary
    whole = table_of(margins, int64(0))
    if layout.order >= ESTIMATED_FROM_ORDER:
        _list_levels(scorer.block, finder, prefix, first)
        estimable = lanes & is_nearly_linear(whole, layout, quantized, above) if binary else lanes
        rise = variance_left(finder, above) * finder.rise
        lanes &= ~estimable | may_interact(
            whole, layout, quantized, finder.levels, finder.room, critical, rise, estimable
        )
    if lanes:
        needed = critical + larger(lower_orders_below(whole, layout, quantized, binary, finder.room), 0)
        lanes &= at_least(above, needed)
        if lanes and binary:
            complete_other_channels(margins, second_margin, group, int64(0))
            lanes &= at_least(close_bound(whole, layout.called, quantized), needed)
    while lanes:
        suffix = first + lowest_bit(lanes)
        lanes &= lanes - 1
        _check_suffix(scorer, finder, whole, prefix, suffix)
