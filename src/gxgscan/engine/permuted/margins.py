"""What a prefix and a tile of suffixes give in a batch of draws, before any combination is formed.

A cell's *size* is what no draw changes: its samples, expected cases and variance. Its *reach* is
how far its residual goes up and down in each group of `LANES` draws: two vectors for a whole batch.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import WHOLE_KEY, empty_list, look_up, pick
from gxgscan.engine.jit import Array, inline, pasted, routine, zeros
from gxgscan.engine.packing import Carriers, column_of, in_state, label_cells
from gxgscan.engine.permuted.matrix import DRAWS_PER_BATCH, DrawMatrix, sum_draws
from gxgscan.engine.scores import VARIANCE, Residuals
from gxgscan.engine.simd import LANES, ROW_BITS, Vector, convert, largest, load, store

Size = tuple[float, float, float]
Reach = tuple[Vector, Vector]
ROW = DRAWS_PER_BATCH + 16
"""Padded, so that one lane of many cells does not crowd one set of the cache."""
_WORD = 32


class Margins(NamedTuple):
    sums: Array
    """Flat: a `ROW` of draws for each cell."""
    sizes: Array
    reach: Array


class Join(NamedTuple):
    """Lists the samples that carry both a prefix and a suffix."""

    columns: Array
    """Words x samples: one bit for each column that the sample is in."""
    cell_of: Array
    """Scratch, left at zero."""
    keys: Array
    prefix_rows: Array
    prefix_ends: Array
    """By prefix cell, of which 0 is not listed."""
    prefix_columns: Array
    """`columns` of the `prefix_rows`."""
    rows: Array
    ends: Array
    """For one suffix: 0, then where each list ends, by state and then prefix cell."""


def empty_margins(n_cells: int) -> Margins:
    return Margins(
        zeros((n_cells * ROW,), np.int32), np.zeros((n_cells, 3)), zeros((n_cells * 2 * LANES,), np.float32)
    )


def empty_join(n_suffixes: int, order: int, n_states: int, n_samples: int) -> Join:
    n_prefix_cells, n_words = n_states ** (order - 1), -(-n_suffixes * (n_states - 1) // _WORD) * (order > 1)
    return Join(
        np.zeros((n_words, n_samples), np.int32),
        np.zeros(n_samples, np.int32),
        empty_list(n_samples, np.int32),
        empty_list(n_samples),
        np.zeros(n_prefix_cells, np.int64),
        np.empty((n_words, n_samples + LANES), np.int32),
        empty_list(n_samples),
        np.zeros((n_prefix_cells - 1) * (n_states - 1) + 1, np.int64),
    )


@inline
def size_of(rows: Array, start: int, stop: int, samples: Residuals) -> Size:
    count, expected, variance = float(stop - start), 0.0, 0.0
    if samples.scoring.counted:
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


@inline
def get_reach(margins: Margins, cell: int) -> Reach:
    return load(margins.reach, 2 * cell * LANES), load(margins.reach, (2 * cell + 1) * LANES)


@routine
def _find_reach(margins: Margins, cell: int, n_draws: int) -> None:
    """Lanes past the last draw are first set to that draw's sum, so that they reach no further."""
    expected, n_groups = get_size(margins.sizes, cell)[1], (n_draws + LANES - 1) // LANES
    margins.sums[cell * ROW + n_draws : cell * ROW + n_groups * LANES] = margins.sums[
        cell * ROW + n_draws - 1
    ]
    for group in range(n_groups):
        residual = convert(load(margins.sums, cell * ROW + group * LANES), np.float32) - expected
        margins.reach[2 * cell * LANES + group] = largest(residual)
        margins.reach[(2 * cell + 1) * LANES + group] = largest(residual * -1)


@routine
def _fill_margin(margins: Margins, cell: int, rows: Array, samples: Residuals, matrix: DrawMatrix) -> None:
    set_size(margins.sizes, cell, size_of(rows, int64(0), len(rows), samples))
    for first in range(0, matrix.n_draws, ROW_BITS):
        sum_draws(matrix, first, rows, int64(0), len(rows), margins.sums, cell * ROW + first)
    _find_reach(margins, cell, matrix.n_draws)


@pasted
def count_suffixes(
    margins: Margins, join: Join, suffixes: Array, carriers: Carriers, samples: Residuals, matrix: DrawMatrix
) -> None:
    """The suffixes' margins are by column."""
    for lane in range(len(suffixes)):
        for state in range(1, carriers.n_states):
            rows, column = in_state(carriers, suffixes[lane, 0], state), column_of(lane, state, len(suffixes))
            _fill_margin(margins, column, rows, samples, matrix)
            if len(join.columns):
                for sample in rows:
                    join.columns[column // _WORD, sample] |= 1 << column % _WORD


@routine
def join_prefix(join: Join, prefix: Array, carriers: Carriers) -> None:
    """List each prefix cell but 0, in time that follows the carriers."""
    end = count = int64(0)
    for digit in range(len(prefix)):
        label_cells(carriers, prefix[digit], carriers.n_states**digit, join.cell_of)
    for feature in prefix:
        for sample in carriers.rows[carriers.starts[feature, 0, 0] : carriers.starts[feature, -1, -1]]:
            cell, join.cell_of[sample] = join.cell_of[sample], 0
            join.rows[np.uint64(count)], join.keys[np.uint64(count)] = sample, cell
            count += cell != 0
    for cell in range(1, len(join.prefix_ends)):
        end = pick(join.rows, join.keys, int64(0), count, int64(WHOLE_KEY), cell, join.prefix_rows, end)
        join.prefix_ends[cell] = end
    for word in range(len(join.columns)):
        look_up(join.columns[word], join.prefix_rows[:count], join.prefix_columns[word])


@inline
def join_suffix(join: Join, suffix: int, n_prefix_cells: int, n_states: int, width: int) -> None:
    end, number = int64(0), 0
    for state in range(1, n_states if n_prefix_cells > 1 else 0):
        column = np.uint64(column_of(suffix, state, width))
        keys, bit = join.prefix_columns[column // np.uint64(_WORD)], 1 << int64(column % np.uint64(_WORD))
        for cell in range(1, n_prefix_cells):
            start, stop = join.prefix_ends[cell - 1], join.prefix_ends[cell]
            end, number = pick(join.prefix_rows, keys, start, stop, bit, bit, join.rows, end), number + 1
            join.ends[number] = end


@pasted
def count_prefix(margins: Margins, join: Join, total: Size, samples: Residuals, matrix: DrawMatrix) -> None:
    """The prefix's margins are by prefix cell. Cell 0 is what the others leave of all samples."""
    margins.sums[:DRAWS_PER_BATCH] = matrix.total
    for cell in range(1, len(join.prefix_ends)):
        rows = join.prefix_rows[join.prefix_ends[cell - 1] : join.prefix_ends[cell]]
        _fill_margin(margins, cell, rows, samples, matrix)
        total = less(total, get_size(margins.sizes, cell))
        for lane in range(0, matrix.n_draws, LANES):
            store(margins.sums, lane, load(margins.sums, lane) - load(margins.sums, cell * ROW + lane))
    set_size(margins.sizes, int64(0), total)
    _find_reach(margins, int64(0), matrix.n_draws)
