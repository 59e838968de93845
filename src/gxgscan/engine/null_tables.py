"""The table of one combination in many draws, one draw in each lane.

Only the *inner* cells are counted, those outside state 0 of both the stem and the tip. The rest
follow from the margins. A cell's *size* is what no draw changes: its samples, expected cases and
variance, and with them its *reach*, a limit on its residual over all the draws.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.draw_matrix import DrawMatrix, count_tiles, sum_draws
from gxgscan.engine.jit import Array, inline, routine, zeros
from gxgscan.engine.packing import Carriers, in_state, label_cells
from gxgscan.engine.panels import Neighbours, column_of, columns_of, panel_neighbours
from gxgscan.engine.samples import VARIANCE, Samples, is_counted
from gxgscan.engine.vectors import LANES, ROW_BITS, convert, larger, load, store

COUNT, EXPECTED, CELL_VARIANCE, REACH = range(4)
_ROW = ROW_BITS + 16
"""Padded, so that one lane of many cells does not crowd one set of the cache."""


class Margins(NamedTuple):
    sums: Array
    """Cells x tiles x lanes."""
    sizes: Array


class NullTables(NamedTuple):
    n_states: int
    width: int
    total: Array
    """The size of all samples."""
    neighbours: Neighbours
    tips: Margins
    """By column."""
    stem: Margins
    stem_rows: Array
    """Stem cells x samples."""
    stem_ends: Array
    inner_rows: Array
    """The samples of the inner cells, by column, then stem cell."""
    inner_ends: Array
    """Stem cells x columns. Row 0 is where each column starts."""
    cell_of: Array
    """Scratch, left at zero."""
    sums: Array
    """Cells x lanes of one tile."""
    sizes: Array
    peaks: Array


def empty_null_tables(
    tips: Array, order: int, carriers: Carriers, samples: Samples, n_tiles: int
) -> NullTables:
    n_states, n_samples = carriers.n_states, len(samples.response)
    n_stem_cells, n_columns = n_states ** (order - 1), len(tips) * (n_states - 1)
    neighbours = panel_neighbours(carriers, tips[: len(tips) * (order > 1)], len(tips), n_samples)
    column_sizes = (carriers.starts[tips, :, -1] - carriers.starts[tips, :, 0]).T.ravel()
    inner_ends = np.zeros((n_stem_cells, n_columns), np.int64)
    inner_ends[0] = np.cumsum(column_sizes) - column_sizes
    return NullTables(
        n_states,
        len(tips),
        np.array([n_samples, samples.fitted.sum(), samples.weights[VARIANCE].sum()]),
        neighbours,
        Margins(zeros((n_columns, n_tiles, _ROW), np.float32), np.zeros((n_columns, 4))),
        Margins(zeros((n_stem_cells, n_tiles, _ROW), np.float32), np.zeros((n_stem_cells, 4))),
        np.empty((n_stem_cells, n_samples), np.uint32),
        np.zeros(n_stem_cells, np.int64),
        np.empty(len(neighbours.columns), np.uint32),
        inner_ends,
        np.zeros(n_samples, np.uint32),
        zeros((n_stem_cells * n_states, _ROW), np.float32),
        np.zeros((n_stem_cells * n_states, 4)),
        zeros((LANES,), np.float32),
    )


@inline
def _measure(rows: Array, samples: Samples, size: Array) -> None:
    expected = variance = 0.0
    if is_counted(samples.scoring):
        expected = len(rows) * samples.scoring.case_rate
        variance = expected * (1 - samples.scoring.case_rate)
    elif samples.scoring.binary:
        for sample in rows:
            expected += samples.fitted[sample]
            variance += samples.weights[VARIANCE, sample]
    else:
        variance = len(rows)
    size[COUNT], size[EXPECTED], size[CELL_VARIANCE] = len(rows), expected, variance


@routine
def _find_reach(margins: Margins, cell: int, matrix: DrawMatrix, peaks: Array) -> None:
    """Lanes past the last draw are first set to the expected sum, where they reach nothing."""
    sums, expected = margins.sums[cell], margins.sizes[cell, EXPECTED]
    for draw in range(matrix.n_draws, len(sums) * ROW_BITS):
        sums[draw // ROW_BITS, draw % ROW_BITS] = expected
    peak = convert(0, np.float32)
    for tile in range(len(sums)):
        for lane in range(0, ROW_BITS, LANES):
            residual = load(sums, (tile, lane)) - expected
            peak = larger(peak, residual * residual)
    store(peaks, 0, peak)
    highest = 0.0
    for value in peaks:
        highest = max(highest, value)
    margins.sizes[cell, REACH] = np.sqrt(highest)


@routine
def _fill_margin(
    margins: Margins, cell: int, rows: Array, samples: Samples, matrix: DrawMatrix, peaks: Array
) -> None:
    _measure(rows, samples, margins.sizes[cell])
    for tile in range(count_tiles(matrix)):
        sum_draws(matrix, tile, rows, int64(0), len(rows), margins.sums[cell, tile])
    _find_reach(margins, cell, matrix, peaks)


@inline
def count_tips(
    tables: NullTables, tips: Array, carriers: Carriers, samples: Samples, matrix: DrawMatrix
) -> None:
    for lane in range(len(tips)):
        for state in range(1, tables.n_states):
            rows = in_state(carriers, tips[lane], state)
            _fill_margin(
                tables.tips, column_of(lane, state, tables.width), rows, samples, matrix, tables.peaks
            )


@inline
def _deal_stem(tables: NullTables, stem: Array, carriers: Carriers) -> None:
    """List the samples of each stem cell but 0, in time that follows the carriers."""
    tables.stem_ends[:] = 0
    for digit in range(len(stem)):
        label_cells(carriers, stem[digit], tables.n_states**digit, tables.cell_of)
    for feature in stem:
        for sample in carriers.rows[carriers.starts[feature, 0, 0] : carriers.starts[feature, -1, -1]]:
            cell, tables.cell_of[sample] = tables.cell_of[sample], 0
            if cell:
                tables.stem_rows[cell, np.uint64(tables.stem_ends[cell])] = sample
                tables.stem_ends[cell] += 1


@routine
def count_stem(
    tables: NullTables, stem: Array, carriers: Carriers, samples: Samples, matrix: DrawMatrix
) -> None:
    """Fill the stem's margins, and join its carriers with the whole panel's to list the inner cells."""
    _deal_stem(tables, stem, carriers)
    sums, sizes, ends = tables.stem.sums, tables.stem.sizes, tables.inner_ends
    sums[0] = matrix.total
    for part in range(REACH):
        sizes[0, part] = tables.total[part]
    for cell in range(1, len(sizes)):
        rows, cursors = tables.stem_rows[cell, : tables.stem_ends[cell]], ends[cell]
        _fill_margin(tables.stem, cell, rows, samples, matrix, tables.peaks)
        for part in range(REACH):
            sizes[0, part] -= sizes[cell, part]
        for tile in range(count_tiles(matrix)):
            for lane in range(0, ROW_BITS, LANES):
                store(sums, (0, tile, lane), load(sums, (0, tile, lane)) - load(sums, (cell, tile, lane)))
        for column in range(len(cursors)):
            cursors[column] = ends[cell - 1, column]
        for sample in rows:
            for column in columns_of(tables.neighbours, sample):
                tables.inner_rows[np.uint64(cursors[column])] = sample
                cursors[column] += 1
    _find_reach(tables.stem, int64(0), matrix, tables.peaks)


@inline
def _take_off(size: Array, part: Array) -> None:
    """Sizes subtract, but the reach of a difference is the sum of the reaches."""
    size[COUNT] -= part[COUNT]
    size[EXPECTED] -= part[EXPECTED]
    size[CELL_VARIANCE] -= part[CELL_VARIANCE]
    size[REACH] += part[REACH]


@inline
def _start_from(size: Array, margin: Array) -> None:
    for part in range(REACH + 1):
        size[part] = margin[part]


@inline
def size_cells(tables: NullTables, tip: int, samples: Samples) -> None:
    n_states, sizes, ends = tables.n_states, tables.sizes, tables.inner_ends
    for stem_cell in range(len(ends)):
        _start_from(sizes[stem_cell * n_states], tables.stem.sizes[stem_cell])
    for state in range(1, n_states):
        column = column_of(tip, state, tables.width)
        _start_from(sizes[state], tables.tips.sizes[column])
        for stem_cell in range(1, len(ends)):
            inner = sizes[stem_cell * n_states + state]
            _measure(tables.inner_rows[ends[stem_cell - 1, column] : ends[stem_cell, column]], samples, inner)
            if samples.scoring.binary:
                inner[REACH] = max(inner[EXPECTED], inner[COUNT] - inner[EXPECTED])
            else:
                inner[REACH] = inner[COUNT] * 2**15
            _take_off(sizes[state], inner)
            _take_off(sizes[stem_cell * n_states], inner)
        _take_off(sizes[0], sizes[state])


@inline
def count_inner_cells(tables: NullTables, tip: int, tile: int, matrix: DrawMatrix) -> None:
    ends = tables.inner_ends
    for state in range(1, tables.n_states):
        column = column_of(tip, state, tables.width)
        for stem_cell in range(1, len(ends)):
            sums = tables.sums[stem_cell * tables.n_states + state]
            sum_draws(
                matrix, tile, tables.inner_rows, ends[stem_cell - 1, column], ends[stem_cell, column], sums
            )


@inline
def complete_cells(tables: NullTables, tip: int, tile: int, lane: int) -> None:
    """Find the other cells from the inner ones and the margins, in `LANES` draws."""
    n_states, sums = tables.n_states, tables.sums
    corner = load(tables.stem.sums, (0, tile, lane))
    for state in range(1, n_states):
        rest = load(tables.tips.sums, (column_of(tip, state, tables.width), tile, lane))
        for stem_cell in range(1, len(tables.inner_ends)):
            rest -= load(sums, (stem_cell * n_states + state, lane))
        store(sums, (state, lane), rest)
        corner -= rest
    store(sums, (0, lane), corner)
    for stem_cell in range(1, len(tables.inner_ends)):
        rest = load(tables.stem.sums, (stem_cell, tile, lane))
        for state in range(1, n_states):
            rest -= load(sums, (stem_cell * n_states + state, lane))
        store(sums, (stem_cell * n_states, lane), rest)
