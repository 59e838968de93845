"""The observed scan's contingency tables: how they are stored, completed by subtraction, and read.

The cells with state 0 of the prefix's last feature are the first margin less that feature's other states.
In the same way the second margin gives the cells with state 0 of the feature before it, and a list's total
gives cell 0 of the suffix. So only the samples that carry the prefix's last two features are counted.

Sums and tables all stand in one int32 `buffer`. A table runs over groups, then *layers*, then cells, then
lanes. There is a layer for each channel of each split.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.jit import Array, inline, routine, unrolled
from gxgscan.engine.observed.counts import SUM_ROW, TOTAL
from gxgscan.engine.observed.quantized import HALF_WORD, LOW_HALF
from gxgscan.engine.packing import column_of
from gxgscan.engine.simd import LANES, Vector, convert, load, store


class TableShape(NamedTuple):
    """What decides where things stand in a block's tables."""

    suffix_size: int
    suffix_cells: int
    """The cells of a suffix alone."""
    n_states: int
    n_levels: int
    width: int
    """The suffixes of the tile, rounded up to whole groups."""
    n_layers: int
    gap: int
    """The distance from a cell's first sum to its second: `LANES`, or 0 if the two share a word."""

    def n_cells(self, depth: int) -> int:
        """Return the cells of the table that has the suffix and `depth` features of the prefix."""
        return int(self.suffix_cells * self.n_states**depth)


Pair = tuple[Vector, Vector]
"""The two sums that one cell has in one channel."""
Layers = tuple[int, int, int]
"""The start, stop and step of a range of layers."""


class SuffixTable(NamedTuple):
    """The contingency tables of one prefix with a group of suffixes, one in each lane, on one split."""

    buffer: Array
    first: int
    """Where it starts in `buffer`. From there it is channels x cells x (`LANES` + `gap`)."""
    n_cells: int
    gap: int


@inline
def place_of(table: SuffixTable, channel: int, cell: int) -> int:
    """Return where a cell's first sum starts in the buffer."""
    return table.first + (channel * table.n_cells + cell) * (LANES + table.gap)


class Sources(NamedTuple):
    """What a table is made from. The lists' sums start at buffer[0]."""

    group: int
    first_margin: int
    """Where that cached table starts in the buffer."""
    first_cells: int
    """Its number of cells, or 0 if the table is that of the suffix alone and so has no margin."""
    second_margin: int
    """Where that cached table starts, or 0 if all cells of the first margin were counted."""


@inline
def _subtract_states(n_states: int, gap: int, buffer: Array, target: int, whole: int, stride: int) -> None:
    """Make the cell of a feature's state 0: the `whole` less its other states, which are `stride` apart."""
    for word in range(2 if gap else 1):
        rest = load(buffer, whole + word * gap)
        for state in range(1, n_states):
            rest -= load(buffer, target + word * gap + state * stride)
        store(buffer, target + word * gap, rest)


@inline
def _from_list(n_cells: int, gap: int, buffer: Array, target: int, row: int, lane: int, width: int) -> None:
    """Make the suffix's cells from a list's `row` of sums. Cell 0 is what the columns leave of the total."""
    for word in range(2 if gap else 1):
        rest = load(buffer, row + word * SUM_ROW + TOTAL)
        for cell in range(1, n_cells):
            part = load(buffer, row + word * SUM_ROW + column_of(lane, cell, width))
            store(buffer, target + word * gap + cell * (LANES + gap), part)
            rest -= part
        store(buffer, target + word * gap, rest)


@inline
def _write_layer(
    n_states: int, gap: int, table: SuffixTable, layer: int, shape: TableShape, sources: Sources
) -> None:
    """Write one layer of a table. Lengths here are in places of the buffer.

    Each state of the prefix's last feature has a run of `per_state`. Its first part, `derived`, has state 0
    of the feature before, and the rest comes from the lists.
    """
    group, first_margin, first_cells, second_margin = sources
    buffer, first = table.buffer, place_of(table, layer, int64(0))
    size, row_size = LANES + gap, SUM_ROW * (2 if gap else 1)
    row, lane = layer * row_size, group * LANES
    per_state = (first_cells or shape.suffix_cells) * size
    in_margin, derived = (group * shape.n_layers + layer) * per_state, 0
    if second_margin:
        derived = first_cells // n_states * size
    for state in range(1 if first_cells else 0, n_states if first_cells else 1):
        start, cell = first + state * per_state, derived
        while cell < per_state:
            if shape.suffix_size == 1:  # The compiler can then unroll the loop.
                _from_list(n_states, gap, buffer, start + cell, row, lane, shape.width)
                cell += n_states * size
            else:
                _from_list(shape.suffix_cells, gap, buffer, start + cell, row, lane, shape.width)
                cell += shape.suffix_cells * size
            row += shape.n_layers * row_size
        for cell in range(0, derived, size):
            whole = second_margin + in_margin + state * derived + cell
            _subtract_states(n_states, gap, buffer, start + cell, whole, derived)
    for cell in range(0, first_cells * size, size):
        _subtract_states(n_states, gap, buffer, first + cell, first_margin + in_margin + cell, per_state)


@unrolled
def _complete(
    n_states: int, gap: int, table: SuffixTable, layers: Layers, shape: TableShape, sources: Sources
) -> None:
    """Write each layer. A pair's sizes are spelt out, so that the compiler removes the loops within it."""
    layer, stop, step = layers
    while layer < stop:
        if shape.suffix_size == 1 and sources.first_cells == n_states:
            of_pair = Sources(sources.group, sources.first_margin, n_states, int64(0))
            _write_layer(n_states, gap, table, layer, shape, of_pair)
        else:
            _write_layer(n_states, gap, table, layer, shape, sources)
        layer += step


@routine
def complete(table: SuffixTable, layers: Layers, shape: TableShape, sources: Sources) -> None:
    """Write some layers of a table, given as that of split 0."""
    # With a gap of 0 that the compiler knows of, half of the work drops out.
    if table.gap:
        _complete(shape.n_states, int64(LANES), table, layers, shape, sources)
    else:
        _complete(shape.n_states, int64(0), table, layers, shape, sources)


@inline
def _as_floats(one: Vector, other: Vector, gap: int) -> Pair:
    """Return a cell's two sums in float32, taking them apart if they share a word."""
    if not gap:
        one, other = one & LOW_HALF, one >> HALF_WORD
    return convert(one, np.float32), convert(other, np.float32)


@inline
def read(table: SuffixTable, channel: int, cell: int) -> Pair:
    """Return a cell's two sums in one channel."""
    place = place_of(table, channel, cell)
    return _as_floats(load(table.buffer, place), load(table.buffer, place + table.gap), table.gap)


@inline
def read_merged(table: SuffixTable, channel: int, cells: Array, run: int) -> Pair:
    """Return the two sums of some `cells` together.

    Cell c stands for the table's `run` cells from number c x run on.
    """
    one = other = convert(0, np.int32)
    for cell in cells:
        for part in range(cell * run, (cell + 1) * run):
            place = place_of(table, channel, part)
            one, other = one + load(table.buffer, place), other + load(table.buffer, place + table.gap)
    return _as_floats(one, other, table.gap)


@inline
def read_counts(table: SuffixTable, cell: int, lane: int) -> tuple[int, int]:
    """Return a cell's cases and controls in one lane, for a binary trait without covariates."""
    place = place_of(table, int64(0), cell) + lane
    cases, size = int64(table.buffer[place]), int64(table.buffer[place + table.gap])
    if not table.gap:
        cases, size = cases & LOW_HALF, size >> HALF_WORD & LOW_HALF
    return cases, size - cases
