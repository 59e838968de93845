"""The tables of one stem with a whole panel of tips, one tip in each lane.

Each feature of the stem splits the table before it. Only that feature's carriers are counted;
its state 0 is what they leave of the table before. A *split* of the samples is all of them
(split 0) or the training set of a fold (split f + 1).
"""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.counting import sum_bit_rows
from gxgscan.engine.jit import Array, inline, routine, zeros
from gxgscan.engine.packing import Carriers, label_cells
from gxgscan.engine.panels import Neighbours, column_of, columns_of, panel_bits, panel_neighbours
from gxgscan.engine.samples import NEGATIVES, RESIDUAL, Samples
from gxgscan.engine.vectors import LANES, ROW_BITS, convert, load, store


class Tables(NamedTuple):
    """A panel, its tables at every depth of the stem, and the room to count them in."""

    slots: Array
    """Lane groups x slots x `LANES`. Slots run over depths, cells, splits, then measures."""
    n_states: int
    n_splits: int
    n_measures: int
    bits: Array
    neighbours: Neighbours
    weights: Array
    counts: Array
    weighed: Array
    cell_of: Array
    """Depths x samples: each sample's cell in the stem's first features."""
    dealt: Array
    """Cells x samples: a list of carriers, dealt out by cell."""
    dealt_starts: Array


def count_slots(order: int, n_states: int, samples: Samples) -> int:
    n_cells = sum(n_states**depth for depth in range(1, order + 1))
    return int(n_cells * (samples.n_folds + 1) * samples.scoring.n_measures)


def slot_type(samples: Samples) -> type[np.float32 | np.float64]:
    """Counts are exact in float32; sums of weights need float64."""
    return np.float32 if samples.scoring.n_measures == NEGATIVES + 1 else np.float64


def empty_tables_for(tips: Array, order: int, carriers: Carriers, samples: Samples) -> Tables:
    n_samples, n_states, n_groups = len(samples.response), carriers.n_states, -(-len(tips) // LANES)
    width, n_dealt = n_groups * LANES, n_states ** max(order - 2, 0)
    weighed_tips = tips[:0] if slot_type(samples) is np.float32 else tips
    return Tables(
        zeros((n_groups, count_slots(order, n_states, samples), LANES), slot_type(samples)),
        n_states,
        samples.n_folds + 1,
        samples.scoring.n_measures,
        panel_bits(carriers, tips, width, n_samples),
        panel_neighbours(carriers, weighed_tips, width, n_samples),
        samples.weights,
        zeros((ROW_BITS,), np.float32),
        zeros((ROW_BITS,), np.float64),
        np.zeros((max(order - 1, 1), n_samples), np.uint16),
        np.empty((n_dealt, n_samples), np.uint32),
        np.zeros((n_dealt, len(samples.stratum_starts)), np.int64),
    )


@inline
def slots_per_cell(tables: Tables) -> int:
    return tables.n_splits * tables.n_measures


@inline
def first_slot(tables: Tables, depth: int) -> int:
    """Where the table starts that has `depth` features of the stem, and the tip."""
    n_cells = 0
    for _ in range(depth):
        n_cells = (n_cells + 1) * tables.n_states
    return n_cells * slots_per_cell(tables)


@inline
def _spread(tables: Tables, sums: Array, total: float, slot: int, groups: tuple[int, int]) -> None:
    """Move column sums to the cells of the tips' states; state 0 gets what is left of `total`."""
    width = len(tables.slots) * LANES
    for group in range(groups[0], groups[1]):
        rest = convert(total, sums.dtype.type)
        for state in range(1, tables.n_states):
            part = load(sums, column_of(group * LANES, state, width))
            store(tables.slots, (group, slot + state * slots_per_cell(tables), 0), part)
            rest -= part
        store(tables.slots, (group, slot, 0), rest)


@inline
def _weigh(tables: Tables, rows: Array, measure: int) -> float:
    """Sum a weight by column, which touches only the columns that each sample is in."""
    for column in range(0, len(tables.slots) * (tables.n_states - 1) * LANES, LANES):
        store(tables.weighed, column, 0.0)
    total = 0.0
    for sample in rows:
        weight = tables.weights[measure, sample]
        total += weight
        for column in columns_of(tables.neighbours, sample):
            tables.weighed[column] += weight
    return total


@inline
def _folds_to_splits(tables: Tables, slot: int, groups: tuple[int, int]) -> None:
    """Each fold is counted once; its training set is the total less the fold."""
    slots, step, per_cell = tables.slots, tables.n_measures, slots_per_cell(tables)
    for group in range(groups[0], groups[1]):
        for cell in range(slot, slot + tables.n_states * per_cell, per_cell):
            for whole in range(cell, cell + step):
                total = load(slots, (group, whole + step, 0))
                for split in range(2, tables.n_splits):
                    total += load(slots, (group, whole + split * step, 0))
                store(slots, (group, whole, 0), total)
                for split in range(1, tables.n_splits):
                    place = (group, whole + split * step, 0)
                    store(slots, place, total - load(slots, place))


@routine
def count_cell(tables: Tables, rows: Array, starts: Array, slot: int, groups: tuple[int, int]) -> None:
    """Fill one stem cell's slots from its samples, which `starts` cuts into strata."""
    for fold in range(len(starts) // 2):
        at = slot + min(fold + 1, tables.n_splits - 1) * tables.n_measures
        for side in range(2):
            start, stop = starts[2 * fold + side], starts[2 * fold + side + 1]
            sum_bit_rows(tables.bits, rows, start, stop, tables.counts)
            _spread(tables, tables.counts, stop - start, at + side, groups)
        for measure in range(RESIDUAL, tables.n_measures):
            total = _weigh(tables, rows[starts[2 * fold] : starts[2 * fold + 2]], measure)
            _spread(tables, tables.weighed, total, at + measure, groups)
    if tables.n_splits > 1:
        _folds_to_splits(tables, slot, groups)


@inline
def _deal(tables: Tables, rows: Array, starts: Array, depth: int, n_cells: int) -> None:
    """Deal a list out by the cells of the stem's first `depth` features, keeping its strata."""
    cell_of, ends = tables.cell_of[depth], tables.dealt_starts
    for stratum in range(1, len(starts)):
        for cell in range(n_cells):
            ends[cell, stratum] = ends[cell, stratum - 1]
        for sample in rows[starts[stratum - 1] : starts[stratum]]:
            cell = cell_of[sample]
            tables.dealt[cell, np.uint64(ends[cell, stratum])] = sample
            ends[cell, stratum] += 1


@routine
def split_tables(
    tables: Tables, carriers: Carriers, feature: int, depth: int, groups: tuple[int, int]
) -> None:
    """Make the tables at `depth + 1` from those at `depth`, and the stem's next feature."""
    before, after = first_slot(tables, depth), first_slot(tables, depth + 1)
    size, n_cells = after - before, tables.n_states**depth
    for state in range(1, tables.n_states):
        starts = carriers.starts[feature, state - 1]
        if depth > 0:
            _deal(tables, carriers.rows, starts, depth, n_cells)
        for cell in range(n_cells):
            slot = after + state * size + cell * tables.n_states * slots_per_cell(tables)
            if depth > 0:
                count_cell(tables, tables.dealt[cell], tables.dealt_starts[cell], slot, groups)
            else:
                count_cell(tables, carriers.rows, starts, slot, groups)
    for group in range(groups[0], groups[1]):
        for slot in range(size):
            rest = load(tables.slots, (group, before + slot, 0))
            for state in range(1, tables.n_states):
                rest -= load(tables.slots, (group, after + state * size + slot, 0))
            store(tables.slots, (group, after + slot, 0), rest)
    if depth + 1 < len(tables.cell_of):
        for sample in range(tables.cell_of.shape[1]):
            tables.cell_of[depth + 1, sample] = tables.cell_of[depth, sample]
        label_cells(carriers, feature, n_cells, tables.cell_of[depth + 1])
