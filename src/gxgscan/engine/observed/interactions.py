"""The search for interactions within the observed scan.

It has no list and no rising threshold. It reports every combination whose interaction statistics reach fixed
critical values, so what it finds does not depend on what else there is to find.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.interaction import InteractionFit, empty_interaction_fit, interaction_statistics
from gxgscan.engine.jit import Array, pasted, routine, zeros
from gxgscan.engine.observed.bounds import (
    lower_orders_below,
)
from gxgscan.engine.observed.contingency import SuffixTable
from gxgscan.engine.observed.exact import ExactScorer, exact_table, list_features, new_hit
from gxgscan.engine.observed.margins import (
    MarginalTables,
    table_of,
)
from gxgscan.engine.packing import Block
from gxgscan.engine.scores import (
    CellLayout,
    Residuals,
)
from gxgscan.engine.simd import LANES, Vector, at_least, larger, load, lowest_bit, smaller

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
    room: Array
    """Scratch for `lower_orders_below`."""
    fit: InteractionFit


def interaction_screen(
    block: Block, layout: CellLayout, residuals: Residuals, critical: CriticalValues | None
) -> InteractionScreen:
    """Prepare a block's search for interactions, or without `critical`, a screen that is never used."""
    least_in_lane = zeros((len(block.suffixes) + LANES,), np.float32)
    if critical:
        by_df, is_marked, levels = critical
        least_in_lane[: len(block.suffixes)] = by_df[is_marked[block.suffixes].max(axis=1), 1]
    else:
        by_df, is_marked, levels = np.empty((0, 0)), np.empty(0, np.int64), np.empty((0, 0), np.int64)
    room = zeros((3 * LANES * len(layout.called) * bool(critical),), np.float32)
    fit = empty_interaction_fit(layout, levels, residuals)
    return InteractionScreen(by_df, is_marked, least_in_lane, room, fit)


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


@pasted
def screen_group(
    margins: MarginalTables,
    scorer: ExactScorer,
    screen: InteractionScreen,
    prefix: int,
    first: int,
    lanes: int,
    above: Vector,
    least: float,
) -> None:
    """Search the `lanes` of the group of suffixes from `first` for interactions.

    `above` bounds their D, and `least` is the critical value that the prefix calls for. The interaction is
    at most D, which rules out nearly all groups of pairs, and at most D less what lower orders explain.
    """
    critical, binary = smaller(load(screen.least_in_lane, first), least), scorer.residuals.binary
    # A quantitative trait's statistic is divided by 1 - D/n, which is the same as lowering its target.
    critical -= critical * above * ((1 - binary) / screen.fit.n_samples)
    if lanes & at_least(above, critical):
        whole = table_of(margins, int64(0))
        explained = lower_orders_below(whole, scorer.layout, margins.quantized, binary, screen.room)
        survivors = lanes & at_least(above - larger(explained, 0), critical)
        while survivors:
            suffix, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
            _screen_suffix(scorer, screen, whole, prefix, suffix)
