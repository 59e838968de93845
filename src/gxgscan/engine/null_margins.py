"""What a stem and a panel of tips give in a batch of draws, before any combination is formed.

A cell's *size* is what no draw changes: its samples, expected cases and variance. Its *reach* is
the largest residual in each group of `LANES` draws, so a whole batch's reach is one vector.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.draw_matrix import BATCH, DrawMatrix, sum_draws
from gxgscan.engine.jit import Array, inline, pasted, routine, zeros
from gxgscan.engine.packing import Carriers, in_state, label_cells
from gxgscan.engine.panels import Neighbours, column_of, columns_of, panel_neighbours
from gxgscan.engine.samples import VARIANCE, Samples, is_counted
from gxgscan.engine.vectors import LANES, ROW_BITS, largest, load, store

Size = tuple[float, float, float]
ROW = BATCH + 16
"""Padded, so that one lane of many cells does not crowd one set of the cache."""


class Margins(NamedTuple):
    sums: Array
    """Flat: a `ROW` of draws for each cell."""
    sizes: Array
    reach: Array


class Join(NamedTuple):
    """Lists the samples that carry both a stem and a tip."""

    neighbours: Neighbours
    cell_of: Array
    """Scratch, left at zero."""
    stem_rows: Array
    """Stem cells x samples."""
    stem_ends: Array
    rows: Array
    """By column, then stem cell."""
    ends: Array
    """Stem cells x columns. Row 0 is where each column starts."""


def empty_margins(n_cells: int) -> Margins:
    return Margins(
        zeros((n_cells * ROW,), np.float32), np.zeros((n_cells, 3)), zeros((n_cells * LANES,), np.float32)
    )


def empty_join(tips: Array, order: int, carriers: Carriers, n_samples: int) -> Join:
    n_stem_cells = carriers.n_states ** (order - 1)
    neighbours = panel_neighbours(carriers, tips if order > 1 else tips[:0], len(tips), n_samples)
    column_sizes = (carriers.starts[tips, :, -1] - carriers.starts[tips, :, 0]).T.ravel()
    ends = np.zeros((n_stem_cells, len(column_sizes)), np.int64)
    ends[0] = np.cumsum(column_sizes) - column_sizes
    return Join(
        neighbours,
        np.zeros(n_samples, np.uint32),
        np.empty((n_stem_cells, n_samples), np.uint32),
        np.zeros(n_stem_cells, np.int64),
        np.empty(len(neighbours.columns), np.uint32),
        ends,
    )


@inline
def size_of(rows: Array, start: int, stop: int, samples: Samples) -> Size:
    count, expected, variance = float(stop - start), 0.0, 0.0
    if is_counted(samples.scoring):
        expected = count * samples.scoring.case_rate
        return count, expected, expected * (1 - samples.scoring.case_rate)
    if not samples.scoring.binary:
        return count, 0.0, count
    for at in range(start, stop):
        expected += samples.fitted[rows[np.uint64(at)]]
        variance += samples.weights[VARIANCE, rows[np.uint64(at)]]
    return count, expected, variance


@inline
def get_size(sizes: Array, cell: int) -> Size:
    row = sizes[np.uint64(cell)]
    return row[0], row[1], row[2]


@inline
def set_size(sizes: Array, cell: int, size: Size) -> None:
    row = sizes[np.uint64(cell)]
    row[0], row[1], row[2] = size


@inline
def less(size: Size, part: Size) -> Size:
    return size[0] - part[0], size[1] - part[1], size[2] - part[2]


@routine
def _find_reach(margins: Margins, cell: int, n_draws: int) -> None:
    """Lanes past the last draw are first set to the expected sum, where they reach nothing."""
    expected, n_groups = get_size(margins.sizes, cell)[1], (n_draws + LANES - 1) // LANES
    margins.sums[cell * ROW + n_draws : cell * ROW + n_groups * LANES] = expected
    for group in range(n_groups):
        residual = load(margins.sums, cell * ROW + group * LANES) - expected
        margins.reach[cell * LANES + group] = np.sqrt(largest(residual * residual))


@routine
def _fill_margin(margins: Margins, cell: int, rows: Array, samples: Samples, matrix: DrawMatrix) -> None:
    set_size(margins.sizes, cell, size_of(rows, int64(0), len(rows), samples))
    for first in range(0, matrix.n_draws, ROW_BITS):
        sum_draws(matrix, first, rows, int64(0), len(rows), margins.sums[cell * ROW + first :])
    _find_reach(margins, cell, matrix.n_draws)


@pasted
def count_tips(
    margins: Margins, tips: Array, carriers: Carriers, samples: Samples, matrix: DrawMatrix
) -> None:
    """The tips' margins are by column."""
    for lane in range(len(tips)):
        for state in range(1, carriers.n_states):
            rows = in_state(carriers, tips[lane], state)
            _fill_margin(margins, column_of(lane, state, len(tips)), rows, samples, matrix)


@routine
def join_stem(join: Join, stem: Array, carriers: Carriers) -> None:
    """List each stem cell but 0, then its part in each column, in time that follows the carriers."""
    join.stem_ends[:] = 0
    for digit in range(len(stem)):
        label_cells(carriers, stem[digit], carriers.n_states**digit, join.cell_of)
    for feature in stem:
        for sample in carriers.rows[carriers.starts[feature, 0, 0] : carriers.starts[feature, -1, -1]]:
            cell, join.cell_of[sample] = join.cell_of[sample], 0
            if cell:
                join.stem_rows[cell, np.uint64(join.stem_ends[cell])] = sample
                join.stem_ends[cell] += 1
    for cell in range(1, len(join.ends)):
        cursors = join.ends[cell]
        for column in range(len(cursors)):
            cursors[column] = join.ends[cell - 1, column]
        for sample in join.stem_rows[cell, : join.stem_ends[cell]]:
            for column in columns_of(join.neighbours, sample):
                join.rows[np.uint64(cursors[column])] = sample
                cursors[column] += 1


@pasted
def count_stem(margins: Margins, join: Join, total: Size, samples: Samples, matrix: DrawMatrix) -> None:
    """The stem's margins are by stem cell. Cell 0 is what the others leave of all samples."""
    margins.sums[:BATCH] = matrix.total
    for cell in range(1, len(join.ends)):
        _fill_margin(margins, cell, join.stem_rows[cell, : join.stem_ends[cell]], samples, matrix)
        total = less(total, get_size(margins.sizes, cell))
        for lane in range(0, matrix.n_draws, LANES):
            store(margins.sums, lane, load(margins.sums, lane) - load(margins.sums, cell * ROW + lane))
    set_size(margins.sizes, int64(0), total)
    _find_reach(margins, int64(0), matrix.n_draws)
