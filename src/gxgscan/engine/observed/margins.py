"""The cache of lower-order contingency tables, from which the observed scan completes its tables.

Write S for a suffix. The table of the prefix (3, 7, 9) with S needs two marginal tables. Its *first margin*
is the table of (3, 7, S), and its *second margin* is that of (3, 9, S). Consecutive prefixes, such as (3,
7, 9) and (3, 7, 10), share their first margin, and (3, 7, 9) and (3, 8, 9) share their second, so each is
counted once and kept.

Each cached table covers the whole tile, and has a numbered *slot*. A table's *depth* is how many features
of the prefix it has. Slot d holds the table of the first d features, from the suffix alone in slot 0 to the
first margin. The slots after those hold the second margins that were made last.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from gxgscan.engine.counting import NOTHING, empty_list
from gxgscan.engine.jit import CACHE_LINE, Array, inline, pasted, routine, zeros
from gxgscan.engine.observed.bounds import deviance_below
from gxgscan.engine.observed.contingency import Layers, Sources, SuffixTable, TableShape, complete
from gxgscan.engine.observed.counts import (
    SUM_ROW,
    ListSums,
    Partition,
    count_lists,
    empty_list_sums,
    empty_partition,
    partition_by_cell,
    weigh_columns,
)
from gxgscan.engine.observed.quantized import MAIN_CHANNEL, QuantizedResiduals, words_per_channel
from gxgscan.engine.packing import Block, Carriers, column_of, label_cells, tile_bit_matrix
from gxgscan.engine.scores import CellLayout, Residuals
from gxgscan.engine.simd import LANES, ROW_BYTES, prefetch, store

CACHED_MARGINS = 32
"""The most second margins that are kept.

A block is fastest if its prefixes come in runs that have at most this many different last features.
"""
_CACHED_MARGIN_BYTES = 2**26
"""Fewer are kept if they would take more than this."""

Groups = tuple[int, int]
"""The start and stop of a range of groups. A *group* is the `LANES` suffixes that fill one vector."""


class MarginalTables(NamedTuple):
    """The cached tables of one block, with all that is needed to count more of them."""

    shape: TableShape
    buffer: Array
    """Flat int32: the sums of `lists`, then the whole combination's table for one group, then the slots."""
    table: int
    """Where the whole combination's table starts in the buffer."""
    starts: Array
    """Where each slot starts in the buffer."""
    n_cells: Array
    """A 0, and then the cells of a table of each depth. The last is the whole combination's."""
    lower_bounds: Array
    """Slots x suffixes, in float32: a lower bound on each cached table's D, on all samples."""
    cached_features: Array
    """The last prefix feature of each cached second margin, or `NOTHING`."""
    n_made: Array
    """One number: how many second margins have been made, which tells which is the oldest."""
    called: Array
    everyone: tuple[Array, Array]
    """The `rows` and `starts` of all samples, as if they were one feature's carriers."""
    lists: ListSums
    partition: Partition
    quantized: QuantizedResiduals


def count_lists_of(prefix_size: int, n_states: int) -> int:
    """Return how many cells of a prefix are counted: those outside state 0 of its last two features."""
    return int((n_states - 1) ** min(prefix_size, 2) * n_states ** max(prefix_size - 2, 0))


def count_cached_margins(table_bytes: int, n_prefixes: int) -> int:
    """Return how many second margins to keep, if each takes `table_bytes`."""
    return max(min(CACHED_MARGINS, _CACHED_MARGIN_BYTES // table_bytes, n_prefixes), 1)


def empty_marginal_tables(
    block: Block, layout: CellLayout, carriers: Carriers, residuals: Residuals, quantized: QuantizedResiduals
) -> MarginalTables:
    """Allocate the cache for a block, and make its tile's bit matrix."""
    (n_prefixes, prefix_size), n_words = block.prefixes.shape, words_per_channel(residuals)
    width = -(-len(block.suffixes) // LANES) * LANES
    n_layers = residuals.n_splits * quantized.n_channels
    gap, n_lists = LANES * (n_words - 1), count_lists_of(prefix_size, layout.n_states)
    in_suffix, n_states = block.suffixes.shape[1], layout.n_states
    shape = TableShape(in_suffix, n_states**in_suffix, n_states, layout.n_levels, width, n_layers, gap)
    sizes = [width * shape.n_cells(depth) for depth in range(prefix_size)]
    n_cached = count_cached_margins(4 * n_words * n_layers * sizes[-1], n_prefixes) if prefix_size > 1 else 0
    sizes = [n_lists * SUM_ROW, LANES * shape.n_cells(prefix_size), *sizes, *sizes[-1:] * n_cached]
    starts = n_words * n_layers * np.cumsum(sizes)
    buffer = zeros((starts[-1],), np.int32)
    bits = tile_bit_matrix(carriers, block.suffixes, width, len(residuals.fold))
    return MarginalTables(
        shape=shape,
        buffer=buffer,
        table=int(starts[0]),
        starts=starts[1:],
        n_cells=np.array([0, *map(shape.n_cells, range(prefix_size + 1))]),
        lower_bounds=np.zeros((prefix_size + n_cached, width), np.float32),
        cached_features=np.full(n_cached, NOTHING),
        n_made=np.zeros(1, np.int64),
        called=layout.called,
        everyone=(np.concatenate([residuals.by_sublist, empty_list(0)]), residuals.sublist_starts[None]),
        lists=empty_list_sums(bits, buffer, n_lists, residuals, quantized),
        partition=empty_partition(prefix_size, n_lists, residuals),
        quantized=quantized,
    )


@inline
def _segments(shape: TableShape, groups: Groups) -> int:
    """Return a bit for each segment of the bit matrix that holds a column of these groups."""
    segments = 0
    for cell in range(1, shape.suffix_cells):
        first = column_of(groups[0] * LANES, cell, shape.width)
        last = column_of(groups[1] * LANES - 1, cell, shape.width)
        segments |= (2 << last // ROW_BYTES) - (1 << first // ROW_BYTES)
    return segments


@inline
def _count(
    margins: MarginalTables,
    carriers: Carriers,
    feature: int,
    depth: int,
    has_second_margin: bool,
    groups: Groups,
) -> None:
    """Fill `margins.lists` for a table of `depth`, whose last prefix feature is `feature`."""
    rows, starts = (carriers.rows, carriers.starts[feature]) if depth else margins.everyone
    if depth > 1:
        partition, n_states = margins.partition, carriers.n_states
        first_cell, stop_cell = n_states ** (depth - 2) * has_second_margin, n_states ** (depth - 1)
        partition_by_cell(partition, rows, starts, depth - 1, first_cell, stop_cell)
        rows, starts = partition.rows, partition.starts[: (n_states - 1) * (stop_cell - first_cell)]
    count_lists(margins.lists, rows, starts, _segments(margins.shape, groups))


@inline
def _complete(margins: MarginalTables, table: SuffixTable, layers: Layers, sources: Sources) -> None:
    """Write some layers of a group's table from the lists that were counted last."""
    shape = margins.shape
    if len(margins.lists.passes.counts):  # With strata there is one split, so a layer is a channel.
        for channel in range(*layers):
            for cell in range(1, shape.suffix_cells):
                weigh_columns(margins.lists, channel, column_of(sources.group * LANES, cell, shape.width))
    complete(table, layers, shape, sources)


@routine
def _fill_slot(
    margins: MarginalTables, carriers: Carriers, slot: int, feature: int, depth: int, groups: Groups
) -> None:
    """Make, in `slot`, the table that adds `feature` to that of the depth before, and bound its D."""
    _count(margins, carriers, feature, depth, boolean(False), groups)
    shape, first_cells, n_cells = margins.shape, margins.n_cells[depth], margins.n_cells[depth + 1]
    called = margins.called[: shape.n_levels ** (shape.suffix_size + depth)]
    per_group, first_margin = (
        shape.n_layers * n_cells * (LANES + shape.gap),
        margins.starts[max(depth - 1, 0)],
    )
    for group in range(groups[0], groups[1]):
        table = SuffixTable(margins.buffer, margins.starts[slot] + group * per_group, n_cells, shape.gap)
        every_layer = int64(0), shape.n_layers, int64(1)
        _complete(margins, table, every_layer, Sources(group, first_margin, first_cells, int64(0)))
        lower_bound = deviance_below(table, called, int64(1), margins.quantized)
        store(margins.lower_bounds, (slot, group * LANES), lower_bound)


@inline
def _shared_depth(block: Block, prefix: int) -> int:
    """Return the depth of the deepest table that a prefix can take over from the one before it.

    It is -1 if that prefix was not combined with all of this one's suffixes.
    """
    ranges, prefixes = block.suffix_ranges, block.prefixes
    if ranges[prefix, 0] < ranges[prefix - 1, 0] or ranges[prefix, 1] > ranges[prefix - 1, 1]:
        return -1
    depth = 0
    while depth < prefixes.shape[1] and prefixes[prefix, depth] == prefixes[prefix - 1, depth]:
        depth += 1
    return depth


@pasted
def _extend_prefix(
    margins: MarginalTables, carriers: Carriers, features: Array, depth: int, groups: Groups
) -> None:
    """Fill the slot of `depth` for the prefix `features`, and label each sample's cell at that depth."""
    _fill_slot(margins, carriers, depth, features[depth - 1], depth, groups)
    cell_of = margins.partition.cell_of
    for sample in range(cell_of.shape[1]):
        cell_of[depth, sample] = cell_of[depth - 1, sample]
    label_cells(carriers, features[depth - 1 : depth], carriers.n_states ** (depth - 1), cell_of[depth])


@pasted
def _find_second_margin(
    margins: MarginalTables, carriers: Carriers, feature: int, depth: int, groups: Groups
) -> int:
    """Return the slot of the second margin that ends in `feature`. A new one replaces the oldest."""
    place: int = 0
    while place < len(margins.cached_features) and margins.cached_features[place] != feature:
        place += 1
    if place == len(margins.cached_features):
        place = margins.n_made[0] % len(margins.cached_features)
        margins.cached_features[place], margins.n_made[0] = feature, margins.n_made[0] + 1
        _fill_slot(margins, carriers, depth + 1 + place, feature, depth, groups)
    return depth + 1 + place


@pasted
def count_prefix(
    margins: MarginalTables, block: Block, prefix: int, carriers: Carriers, groups: Groups
) -> int:
    """Bring both margins of a prefix up to date, and count its lists.

    It returns the slot of the second margin, or 0 if the prefix is too short to have one.
    """
    features, last, second_margin = block.prefixes[prefix], len(block.prefixes[prefix]) - 1, 0
    shared = _shared_depth(block, prefix) if prefix else -1
    if prefix == 0 and last >= 0:
        _fill_slot(margins, carriers, int64(0), int64(0), int64(0), (int64(0), margins.shape.width // LANES))
    for depth in range(max(shared, 0) + 1, last + 1):
        _extend_prefix(margins, carriers, features, depth, groups)
    if last > 0:
        if shared < last - 1:
            margins.cached_features[:] = NOTHING
        second_margin = _find_second_margin(margins, carriers, features[last], last, groups)
    if last >= 0 and prefix + 1 < len(block.prefixes):
        # The features' lists stand in the sequence of the prefixes, but their starts do not.
        size = carriers.starts[0].size
        for at in range(0, size, CACHE_LINE // carriers.starts.itemsize):
            prefetch(carriers.starts, block.prefixes[prefix + 1, last] * size + at)
    _count(margins, carriers, features[last] if last >= 0 else 0, last + 1, last > 0, groups)
    return second_margin


@pasted
def table_of(margins: MarginalTables, split: int) -> SuffixTable:
    """Return the whole combination's table on one split, for the group that was completed last."""
    n_cells, gap = margins.n_cells[-1], margins.shape.gap
    first = margins.table + split * margins.quantized.n_channels * n_cells * (LANES + gap)
    return SuffixTable(margins.buffer, first, n_cells, gap)


@inline
def _complete_layers(margins: MarginalTables, second_margin: int, group: int, layers: Layers) -> None:
    """Write some layers of that table for a group, from the sums of `count_prefix` and the two margins."""
    first_margin = margins.starts[max(len(margins.n_cells) - 3, 0)]
    second = margins.starts[second_margin] if second_margin else 0
    sources = Sources(group, first_margin, margins.n_cells[-2], second)
    _complete(margins, table_of(margins, int64(0)), layers, sources)


@inline
def complete_main_channel(margins: MarginalTables, second_margin: int, group: int) -> None:
    """Write what the coarse bound reads, on every split."""
    layers = int64(MAIN_CHANNEL), margins.shape.n_layers, margins.quantized.n_channels
    _complete_layers(margins, second_margin, group, layers)


@inline
def complete_other_channels(margins: MarginalTables, second_margin: int, group: int, split: int) -> None:
    """Write the rest of one split's table, which few groups need."""
    n_channels = margins.quantized.n_channels
    if n_channels > 1:
        layers = split * n_channels + 1, (split + 1) * n_channels, int64(1)
        _complete_layers(margins, second_margin, group, layers)
