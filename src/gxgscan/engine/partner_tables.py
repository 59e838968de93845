"""The tables of one stem with a whole panel of tips, one tip in each lane.

Each feature of the stem splits the table before it. Only that feature's carriers are counted;
its state 0 is what they leave of the table before. A *split* of the samples is all of them
(split 0) or the training set of a fold (split f + 1).
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import sum_bit_rows
from gxgscan.engine.jit import Array, inline, pasted, routine, unrolled, zeros
from gxgscan.engine.packing import Carriers, label_cells
from gxgscan.engine.panels import Neighbours, column_of, columns_of, panel_bits, panel_neighbours
from gxgscan.engine.samples import NEGATIVES, RESIDUAL, Samples
from gxgscan.engine.vectors import LANES, ROW_BITS, ROW_BYTES, convert, load, store

Groups = tuple[int, int]
"""A range of groups of `LANES` lanes."""


class Slots(NamedTuple):
    """A slot is one vector. They run over lane groups, depths, cells, splits, then measures."""

    values: Array
    per_group: int
    width: int
    n_states: int
    n_splits: int
    n_measures: int


class Weigher(NamedTuple):
    neighbours: Neighbours
    weights: Array
    sums: Array


class Dealer(NamedTuple):
    """Deals a list of carriers out by stem cell."""

    cell_of: Array
    """Depths x samples: each sample's cell in the stem's first features."""
    places: Array
    rows: Array
    starts: Array
    """Cells x (strata + 1): where each list starts in `rows`."""
    cursors: Array


class Tables(NamedTuple):
    """A panel, its tables at every depth of the stem, and the room to count them in."""

    slots: Slots
    bits: Array
    counts: Array
    weigher: Weigher
    dealer: Dealer


def count_slots(order: int, n_states: int, samples: Samples) -> int:
    n_cells = sum(n_states**depth for depth in range(1, order + 1))
    return int(n_cells * (samples.n_folds + 1) * samples.scoring.n_measures)


def slot_type(samples: Samples) -> type[np.float32 | np.float64]:
    """Counts are exact in float32; sums of weights need float64."""
    return np.float32 if samples.scoring.n_measures == NEGATIVES + 1 else np.float64


def empty_tables_for(tips: Array, order: int, carriers: Carriers, samples: Samples) -> Tables:
    n_samples, n_states, width = len(samples.response), carriers.n_states, -(-len(tips) // LANES) * LANES
    per_group, dtype = count_slots(order, n_states, samples), slot_type(samples)
    values = zeros((per_group * width,), dtype)
    neighbours = panel_neighbours(carriers, tips[:0] if dtype is np.float32 else tips, width, n_samples)
    n_cells = n_states ** max(order - 2, 0)
    dealer = Dealer(
        np.zeros((max(order - 1, 1), n_samples), np.uint16),
        np.empty(n_samples, np.uint64),
        np.empty(n_cells * n_samples, np.uint32),
        np.add.outer(np.arange(n_cells) * n_samples, 0 * samples.stratum_starts),
        np.empty(n_cells, np.int64),
    )
    return Tables(
        Slots(values, per_group, width, n_states, samples.n_folds + 1, samples.scoring.n_measures),
        panel_bits(carriers, tips if order > 1 else tips[:0], width, n_samples),
        zeros((ROW_BITS,), np.float32),
        Weigher(neighbours, samples.weights, zeros((ROW_BITS,), np.float64)),
        dealer,
    )


@inline
def slots_per_cell(slots: Slots) -> int:
    return slots.n_splits * slots.n_measures


@inline
def first_slot(slots: Slots, depth: int) -> int:
    """Where the table starts that has `depth` features of the stem, and the tip."""
    n_cells = 0
    for _ in range(depth):
        n_cells = (n_cells + 1) * slots.n_states
    return n_cells * slots_per_cell(slots)


@inline
def _slot_of(slots: Slots, fold: int) -> int:
    """Where in a cell a fold is counted. Without cross-validation the one fold is the whole."""
    return min(fold + 1, slots.n_splits - 1) * slots.n_measures


@inline
def _place(slots: Slots, group: int, slot: int) -> int:
    return (group * slots.per_group + slot) * LANES


@unrolled
def _spread(n_states: int, slots: Slots, sums: Array, total: float, slot: int, groups: Groups) -> None:
    """Move column sums to the cells of the tips' states; state 0 gets what is left of `total`."""
    for group in range(groups[0], groups[1]):
        rest = convert(total, sums.dtype.type)
        for state in range(1, n_states):
            part = load(sums, column_of(group * LANES, state, slots.width))
            store(slots.values, _place(slots, group, slot + state * slots_per_cell(slots)), part)
            rest -= part
        store(slots.values, _place(slots, group, slot), rest)


@routine
def _count(
    slots: Slots, bits: Array, sums: Array, rows: Array, starts: Array, slot: int, groups: Groups
) -> None:
    parts = 0
    for state in range(1, slots.n_states):
        first, last = (
            column_of(groups[0] * LANES, state, slots.width),
            column_of(groups[1] * LANES - 1, state, slots.width),
        )
        parts |= (2 << last // ROW_BYTES) - (1 << first // ROW_BYTES)
    for stratum in range(len(starts) - 1):
        start, stop = starts[stratum], starts[stratum + 1]
        sum_bit_rows(bits, rows, start, stop, sums, parts)
        _spread(
            slots.n_states,
            slots,
            sums,
            stop - start,
            slot + _slot_of(slots, stratum // 2) + stratum % 2,
            groups,
        )


@routine
def _weigh(slots: Slots, weigher: Weigher, rows: Array, starts: Array, slot: int, groups: Groups) -> None:
    """Sum each weight by column, touching only the columns that each sample is in."""
    for fold in range(len(starts) // 2):
        for measure in range(RESIDUAL, slots.n_measures):
            for column in range(0, slots.width * (slots.n_states - 1), LANES):
                store(weigher.sums, column, 0.0)
            total = 0.0
            for sample in rows[starts[2 * fold] : starts[2 * fold + 2]]:
                weight = weigher.weights[measure, sample]
                total += weight
                for column in columns_of(weigher.neighbours, sample):
                    weigher.sums[column] += weight
            _spread(
                slots.n_states, slots, weigher.sums, total, slot + _slot_of(slots, fold) + measure, groups
            )


@routine
def _folds_to_splits(slots: Slots, slot: int, groups: Groups) -> None:
    """Each fold is counted once; its training set is the total less the fold."""
    values, step, per_cell = slots.values, slots.n_measures * LANES, slots_per_cell(slots)
    for group in range(groups[0], groups[1]):
        for state in range(slots.n_states):
            for measure in range(slots.n_measures):
                whole = _place(slots, group, slot + state * per_cell + measure)
                total = load(values, whole + step)
                for split in range(2, slots.n_splits):
                    total += load(values, whole + split * step)
                store(values, whole, total)
                for split in range(1, slots.n_splits):
                    store(values, whole + split * step, total - load(values, whole + split * step))


@pasted
def _finish_cell(tables: Tables, rows: Array, starts: Array, slot: int, groups: Groups) -> None:
    """Add to a stem cell's counts the weights of its samples, which `starts` cuts into strata."""
    if tables.slots.n_measures > RESIDUAL:
        _weigh(tables.slots, tables.weigher, rows, starts, slot, groups)
    if tables.slots.n_splits > 1:
        _folds_to_splits(tables.slots, slot, groups)


@pasted
def count_tips(tables: Tables, tips: Array, carriers: Carriers, samples: Samples) -> None:
    """Make the tables at depth 0, whose counts are the lengths of the tips' lists."""
    slots, starts, groups = tables.slots, samples.stratum_starts, (int64(0), tables.slots.width // LANES)
    for stratum in range(len(starts) - 1):
        for lane in range(len(tips)):
            for state in range(1, slots.n_states):
                ends = carriers.starts[tips[lane], state - 1]
                tables.counts[column_of(lane, state, slots.width)] = ends[stratum + 1] - ends[stratum]
        size = starts[stratum + 1] - starts[stratum]
        _spread(
            slots.n_states, slots, tables.counts, size, _slot_of(slots, stratum // 2) + stratum % 2, groups
        )
    _finish_cell(tables, samples.by_stratum, starts, int64(0), groups)


@routine
def _deal(dealer: Dealer, rows: Array, starts: Array, depth: int, n_cells: int) -> None:
    """Keeps the strata. Finding all places before filling them spares each load a wait for a store."""
    cell_of, cursors, listed = dealer.cell_of[depth], dealer.cursors, rows[starts[0] : starts[-1]]
    for cell in range(n_cells):
        cursors[cell] = dealer.starts[cell, 0]
    for stratum in range(1, len(starts)):
        for at in range(np.uint64(starts[stratum - 1] - starts[0]), np.uint64(starts[stratum] - starts[0])):
            own = cell_of[listed[at]]
            place = cursors[own]
            dealer.places[at], cursors[own] = place, place + 1
        for cell in range(n_cells):
            dealer.starts[cell, stratum] = cursors[cell]
    for at in range(len(listed)):
        dealer.rows[dealer.places[at]] = listed[at]


@unrolled
def _subtract_states(n_states: int, slots: Slots, before: int, after: int, groups: Groups) -> None:
    size = (after - before) * LANES
    for group in range(groups[0], groups[1]):
        for place in range(_place(slots, group, before), _place(slots, group, after), LANES):
            rest = load(slots.values, place)
            for state in range(1, n_states):
                rest -= load(slots.values, place + (1 + state) * size)
            store(slots.values, place + size, rest)


@routine
def split_tables(tables: Tables, carriers: Carriers, feature: int, depth: int, groups: Groups) -> None:
    """Make the tables at `depth + 1` from those at `depth`, and the stem's next feature."""
    slots, dealer = tables.slots, tables.dealer
    before, after, n_cells = first_slot(slots, depth), first_slot(slots, depth + 1), slots.n_states**depth
    for state in range(1, slots.n_states):
        starts = carriers.starts[feature, state - 1]
        if depth:
            _deal(dealer, carriers.rows, starts, depth, n_cells)
        for cell in range(n_cells):
            rows, strata = (dealer.rows, dealer.starts[cell]) if depth else (carriers.rows, starts)
            slot = after + (state * n_cells + cell) * slots.n_states * slots_per_cell(slots)
            _count(slots, tables.bits, tables.counts, rows, strata, slot, groups)
            _finish_cell(tables, rows, strata, slot, groups)
    _subtract_states(slots.n_states, slots, before, after, groups)
    if depth + 1 < len(dealer.cell_of):
        for sample in range(dealer.cell_of.shape[1]):
            dealer.cell_of[depth + 1, sample] = dealer.cell_of[depth, sample]
        label_cells(carriers, feature, n_cells, dealer.cell_of[depth + 1])
