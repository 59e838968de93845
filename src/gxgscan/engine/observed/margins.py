"""Keeps the tables that lead up to a prefix, so that a prefix makes only those that the last one lacked.

The tables stand on *shelves*: one for each depth of the prefix, from the suffix alone at depth 0, and
then up to `SIBLINGS` for the siblings that were used last.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from gxgscan.engine.counting import NOTHING, empty_list
from gxgscan.engine.jit import Array, inline, pasted, routine, zeros
from gxgscan.engine.observed.bounds import least_deviance
from gxgscan.engine.observed.counts import (
    SUM_ROW,
    Counter,
    Dealer,
    count_lists,
    deal,
    empty_counter,
    empty_dealer,
)
from gxgscan.engine.observed.quantized import QuantizedResiduals, words_per_sheet
from gxgscan.engine.observed.tables import STEP, Shape, Table, complete, recipe
from gxgscan.engine.packing import Block, Carriers, column_of, label_cells, tile_bits
from gxgscan.engine.scores import Layout, Residuals
from gxgscan.engine.simd import LANES, ROW_BYTES, prefetch, store

SIBLINGS = 32
_SIBLING_BYTES = 2**26

Groups = tuple[int, int]
"""A range of groups of `LANES` lanes."""


class Shelves(NamedTuple):
    shape: Shape
    pool: Array
    """The counts, then the whole combination's table for one group of lanes, then the shelves."""
    table: int
    starts: Array
    """Where each shelf starts in the pool."""
    recipes: Array
    """Depths x steps, padded. The last is for the whole combination."""
    least: Array
    """Shelves x lanes: at most the D of the table."""
    held: Array
    """The last feature of each sibling."""
    n_made: Array
    called: Array
    everyone: tuple[Array, Array]
    """All samples, in the form of one feature's carriers."""
    counter: Counter
    dealer: Dealer
    quantized: QuantizedResiduals


def count_lists_of(prefix_size: int, n_states: int) -> int:
    """The cells of a prefix that are counted: those outside state 0 of its last two features."""
    return int((n_states - 1) ** min(prefix_size, 2) * n_states ** max(prefix_size - 2, 0))


def count_siblings(table_bytes: int, n_prefixes: int) -> int:
    return max(min(SIBLINGS, _SIBLING_BYTES // table_bytes, n_prefixes), 1)


def empty_shelves(
    block: Block, layout: Layout, carriers: Carriers, samples: Residuals, quantized: QuantizedResiduals
) -> Shelves:
    (n_prefixes, prefix_size), n_words = block.prefixes.shape, words_per_sheet(samples)
    width, n_layers = -(-len(block.suffixes) // LANES) * LANES, (samples.n_folds + 1) * quantized.n_sheets
    gap, n_lists = LANES * (n_words - 1), count_lists_of(prefix_size, layout.n_states)
    shape = Shape(block.suffixes.shape[1], layout.n_states, layout.n_levels, width, n_layers, gap)
    sizes = [width * shape.n_cells(depth) for depth in range(prefix_size)]
    n_siblings = count_siblings(4 * n_words * n_layers * sizes[-1], n_prefixes) if prefix_size > 1 else 0
    sizes = [n_lists * SUM_ROW, LANES * shape.n_cells(prefix_size), *sizes, *sizes[-1:] * n_siblings]
    starts = n_words * n_layers * np.cumsum(sizes)
    pool, recipes = (
        zeros((starts[-1],), np.int32),
        np.empty((prefix_size + 1, shape.n_cells(prefix_size)), STEP),
    )
    for depth in range(prefix_size + 1):
        steps = recipe(shape, depth, int(starts[depth]), has_sibling=depth == prefix_size > 1)
        recipes[depth, : len(steps)] = steps
    return Shelves(
        shape,
        pool,
        int(starts[0]),
        starts[1:],
        recipes,
        np.zeros((prefix_size + n_siblings, width), np.float32),
        np.full(n_siblings, NOTHING),
        np.zeros(1, np.int64),
        layout.called,
        (np.concatenate([samples.by_stratum, empty_list(0)]), samples.stratum_starts[None]),
        empty_counter(
            tile_bits(carriers, block.suffixes, width, len(samples.fold)), pool, samples, quantized
        ),
        empty_dealer(prefix_size, n_lists, samples),
        quantized,
    )


@inline
def _parts(shape: Shape, groups: Groups) -> int:
    parts = 0
    for cell in range(1, shape.n_states**shape.suffix_size):
        first = column_of(groups[0] * LANES, cell, shape.width)
        last = column_of(groups[1] * LANES - 1, cell, shape.width)
        parts |= (2 << last // ROW_BYTES) - (1 << first // ROW_BYTES)
    return parts


@inline
def _count(
    shelves: Shelves, carriers: Carriers, feature: int, depth: int, has_sibling: bool, groups: Groups
) -> None:
    """Count what a table of `depth` needs, whose last feature this is."""
    rows, starts = (carriers.rows, carriers.starts[feature]) if depth else shelves.everyone
    if depth > 1:
        dealer, n_states = shelves.dealer, carriers.n_states
        first_cell, stop_cell = n_states ** (depth - 2) * has_sibling, n_states ** (depth - 1)
        deal(dealer, rows, starts, depth - 1, first_cell, stop_cell)
        rows, starts = dealer.rows, dealer.starts[: (n_states - 1) * (stop_cell - first_cell)]
    count_lists(shelves.counter, rows, starts, _parts(shelves.shape, groups))


@routine
def _shelve(
    shelves: Shelves, carriers: Carriers, shelf: int, feature: int, depth: int, groups: Groups
) -> None:
    _count(shelves, carriers, feature, depth, boolean(False), groups)
    shape, size = shelves.shape, shelves.shape.suffix_size + depth
    steps, called = shelves.recipes[depth, : shape.n_states**size], shelves.called[: shape.n_levels**size]
    per_group = shape.n_layers * len(steps) * (LANES + shape.gap)
    for group in range(groups[0], groups[1]):
        table = Table(shelves.pool, shelves.starts[shelf] + group * per_group, len(steps), shape.gap)
        for layer in range(shape.n_layers):
            complete(table, layer, steps, group, layer, int64(0))
        store(
            shelves.least, (shelf, group * LANES), least_deviance(table, called, int64(1), shelves.quantized)
        )


@inline
def _shared_depth(block: Block, prefix: int) -> int:
    """The deepest table that a prefix can take over from the one before it; -1 if they differ in lanes."""
    if (
        block.lanes[prefix, 0] < block.lanes[prefix - 1, 0]
        or block.lanes[prefix, 1] > block.lanes[prefix - 1, 1]
    ):
        return -1
    depth = 0
    while (
        depth < block.prefixes.shape[1] and block.prefixes[prefix, depth] == block.prefixes[prefix - 1, depth]
    ):
        depth += 1
    return depth


@pasted
def _descend(shelves: Shelves, carriers: Carriers, feature: int, depth: int, groups: Groups) -> None:
    """Fill the shelf of `depth` from the one before it."""
    _shelve(shelves, carriers, depth, feature, depth, groups)
    cell_of = shelves.dealer.cell_of
    for sample in range(cell_of.shape[1]):
        cell_of[depth, sample] = cell_of[depth - 1, sample]
    label_cells(carriers, feature, carriers.n_states ** (depth - 1), cell_of[depth])


@pasted
def _find_sibling(shelves: Shelves, carriers: Carriers, feature: int, depth: int, groups: Groups) -> int:
    """Its shelf. If it is not there, it replaces the oldest."""
    place: int = 0
    while place < len(shelves.held) and shelves.held[place] != feature:
        place += 1
    if place == len(shelves.held):
        place = shelves.n_made[0] % len(shelves.held)
        shelves.held[place], shelves.n_made[0] = feature, shelves.n_made[0] + 1
        _shelve(shelves, carriers, depth + 1 + place, feature, depth, groups)
    return depth + 1 + place


@pasted
def count_prefix(shelves: Shelves, block: Block, prefix: int, carriers: Carriers, groups: Groups) -> int:
    """Count what the prefix's tables need. Returns the shelf of their sibling, if they have one."""
    features, last, sibling = block.prefixes[prefix], len(block.prefixes[prefix]) - 1, 0
    shared = _shared_depth(block, prefix) if prefix else -1
    if prefix == 0 and last >= 0:
        _shelve(shelves, carriers, int64(0), int64(0), int64(0), (int64(0), shelves.shape.width // LANES))
    for depth in range(max(shared, 0) + 1, last + 1):
        _descend(shelves, carriers, features[depth - 1], depth, groups)
    if last > 0:
        if shared < last - 1:
            shelves.held[:] = NOTHING
        sibling = _find_sibling(shelves, carriers, features[last], last, groups)
    if last >= 0 and prefix + 1 < len(block.prefixes):
        # The features' lists stand in the sequence of the prefixes, but their starts do not.
        prefetch(carriers.starts, block.prefixes[prefix + 1, last] * carriers.starts[0].size)
    _count(shelves, carriers, features[last] if last >= 0 else 0, last + 1, last > 0, groups)
    return sibling


@pasted
def table_of(shelves: Shelves, split: int) -> Table:
    """The whole combination's table, for the group of lanes that was completed last."""
    n_cells, gap = shelves.recipes.shape[1], shelves.shape.gap
    first = shelves.table + split * shelves.quantized.n_sheets * n_cells * (LANES + gap)
    return Table(shelves.pool, first, n_cells, gap)


@inline
def complete_sheet(shelves: Shelves, sibling: int, group: int, split: int, sheet: int) -> None:
    layer = split * shelves.quantized.n_sheets + sheet
    complete(table_of(shelves, split), sheet, shelves.recipes[-1], group, layer, shelves.starts[sibling])
