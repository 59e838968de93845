"""The marginal tables of a prefix and of a tile in a batch of draws, and their double carriers."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import WHOLE_KEY, empty_list, look_up, pick
from gxgscan.engine.jit import Array, inline, pasted, routine, zeros
from gxgscan.engine.packing import Carriers, carriers_of, column_of, in_state, label_cells
from gxgscan.engine.permuted.matrix import DRAWS_PER_BATCH, DrawMatrix, sum_draws
from gxgscan.engine.scores import VARIANCE, Residuals
from gxgscan.engine.simd import LANES, ROW_BITS, Vector, convert, largest, load, store

Moments = tuple[float, float, float]
"""What no draw changes in a cell: its number of samples, its expected cases and its variance."""
ResidualRange = tuple[Vector, Vector]
"""The largest x and the largest -x, for a cell's residual x. Each lane covers one group of the batch."""
MARGIN_STRIDE = DRAWS_PER_BATCH + 16
"""The draws of one cell, padded so that one lane of many cells does not crowd one set of the CPU's cache."""
_WORD_BITS = 32


class DrawMargins(NamedTuple):
    """The cells of a prefix, or of all suffixes of a tile, in a batch of draws."""

    sums: Array
    """Cells x `MARGIN_STRIDE` of int32, flattened: the sum of the drawn responses in each draw."""
    moments: Array
    """Cells x 3: each cell's `Moments`."""
    ranges: Array
    """Cells x 2 x `LANES` of float32, flattened: each cell's `ResidualRange`."""


class DoubleCarriers(NamedTuple):
    """The lists of the samples that carry both a prefix and a suffix, and what they are made from."""

    columns: Array
    """Words x samples, of int32: one bit for each column of the tile that the sample is in."""
    cell_of: Array
    """Scratch: one number for each sample, left at zero."""
    keys: Array
    """Scratch: the cell of each of the prefix's carriers."""
    prefix_rows: Array
    """The prefix's carriers, sorted by cell."""
    prefix_ends: Array
    """Where each cell of the prefix ends in `prefix_rows`. Cell 0 is not listed, so it ends at 0."""
    prefix_columns: Array
    """The `columns` of the samples in `prefix_rows`, in their sequence."""
    rows: Array
    """The double carriers for one suffix, by the suffix's state and then the prefix's cell."""
    ends: Array
    """A zero, and then where each of those lists ends in `rows`."""


def empty_margins(n_cells: int) -> DrawMargins:
    sums, ranges = zeros((n_cells * MARGIN_STRIDE,), np.int32), zeros((n_cells * 2 * LANES,), np.float32)
    return DrawMargins(sums, np.zeros((n_cells, 3)), ranges)


def empty_double_carriers(n_suffixes: int, order: int, n_states: int, n_samples: int) -> DoubleCarriers:
    """Allocate the lists for a tile of `n_suffixes`. At order 1 there is no prefix, so they stay empty."""
    n_prefix_cells, n_words = (
        n_states ** (order - 1),
        -(-n_suffixes * (n_states - 1) // _WORD_BITS) * (order > 1),
    )
    return DoubleCarriers(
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
def moments_of(rows: Array, start: int, stop: int, residuals: Residuals) -> Moments:
    """Return the moments of the samples `rows[start:stop]`."""
    count, expected, variance = float(stop - start), 0.0, 0.0
    if residuals.counts_only:
        expected = count * residuals.case_rate
        return count, expected, expected * (1 - residuals.case_rate)
    if not residuals.binary:
        return count, 0.0, count
    # The sums are exact in any order, so samples take turns, and an addition need not wait for the last.
    fitted, variances, odd_expected, odd_variance = residuals.fitted, residuals.weights[VARIANCE], 0.0, 0.0
    for at in range(start, stop):
        sample = rows[np.uint64(at)]
        expected, odd_expected = odd_expected, expected + fitted[sample]
        variance, odd_variance = odd_variance, variance + variances[sample]
    return count, expected + odd_expected, variance + odd_variance


@inline
def get_moments(cells: Array, cell: int) -> Moments:
    """Return one cell's moments from an array of cells x 3."""
    row = cells[np.uint64(cell)]
    return row[0], row[1], row[2]


@inline
def set_moments(cells: Array, cell: int, moments: Moments) -> None:
    """Store one cell's moments in an array of cells x 3."""
    row = cells[np.uint64(cell)]
    row[0], row[1], row[2] = moments


@inline
def minus(moments: Moments, part: Moments) -> Moments:
    """Return the moments of a cell without a part of it."""
    return moments[0] - part[0], moments[1] - part[1], moments[2] - part[2]


@inline
def get_range(margins: DrawMargins, cell: int) -> ResidualRange:
    """Return one cell's residual range."""
    return load(margins.ranges, 2 * cell * LANES), load(margins.ranges, (2 * cell + 1) * LANES)


@routine
def _find_range(margins: DrawMargins, cell: int, n_draws: int) -> None:
    """Store a cell's residual range.

    Lanes past the last draw first get that draw's sum, so as not to widen it.
    """
    expected, n_groups = get_moments(margins.moments, cell)[1], (n_draws + LANES - 1) // LANES
    first = cell * MARGIN_STRIDE
    margins.sums[first + n_draws : first + n_groups * LANES] = margins.sums[first + n_draws - 1]
    for group in range(n_groups):
        residual = convert(load(margins.sums, first + group * LANES), np.float32) - expected
        margins.ranges[2 * cell * LANES + group] = largest(residual)
        margins.ranges[(2 * cell + 1) * LANES + group] = largest(residual * -1)


@routine
def _fill_margin(
    margins: DrawMargins,
    cell: int,
    rows: Array,
    start: int,
    stop: int,
    residuals: Residuals,
    matrix: DrawMatrix,
) -> None:
    """Fill one cell of `margins` from its samples, `rows[start:stop]`."""
    set_moments(margins.moments, cell, moments_of(rows, start, stop, residuals))
    for first in range(0, matrix.n_draws, ROW_BITS):
        sum_draws(matrix, first, rows, start, stop, margins.sums, cell * MARGIN_STRIDE + first)
    _find_range(margins, cell, matrix.n_draws)


@pasted
def fill_suffix_margins(
    margins: DrawMargins,
    doubles: DoubleCarriers,
    suffixes: Array,
    carriers: Carriers,
    residuals: Residuals,
    matrix: DrawMatrix,
) -> None:
    """Fill `margins` with one cell for each column of the tile `suffixes`, and set `doubles.columns`."""
    for lane in range(len(suffixes)):
        for state in range(1, carriers.n_states):
            rows, column = in_state(carriers, suffixes[lane, 0], state), column_of(lane, state, len(suffixes))
            starts = carriers.starts[suffixes[lane, 0], state - 1]
            _fill_margin(margins, column, carriers.rows, starts[0], starts[-1], residuals, matrix)
            if len(doubles.columns):
                for sample in rows:
                    doubles.columns[column // _WORD_BITS, sample] |= 1 << column % _WORD_BITS


@routine
def list_prefix_carriers(doubles: DoubleCarriers, prefix: Array, carriers: Carriers) -> None:
    """Fill the `prefix_` arrays of `doubles` for the features `prefix`, reading only their carriers."""
    rows, keys = doubles.rows, doubles.keys
    end = count = int64(0)
    label_cells(carriers, prefix, int64(1), doubles.cell_of)
    for feature in prefix:
        for sample in carriers_of(carriers, feature):
            cell, doubles.cell_of[sample] = doubles.cell_of[sample], 0
            rows[np.uint64(count)], keys[np.uint64(count)] = sample, cell
            count += cell != 0
    for cell in range(1, len(doubles.prefix_ends)):
        end = pick(rows, keys, int64(0), count, int64(WHOLE_KEY), cell, doubles.prefix_rows, end)
        doubles.prefix_ends[cell] = end
    for word in range(len(doubles.columns)):
        look_up(doubles.columns[word], doubles.prefix_rows[:count], doubles.prefix_columns[word])


@inline
def list_double_carriers(
    doubles: DoubleCarriers, suffix: int, n_prefix_cells: int, n_states: int, width: int
) -> None:
    """Fill `doubles.rows` and `doubles.ends` for one suffix of a tile of `width`."""
    end, number = int64(0), 0
    for state in range(1, n_states if n_prefix_cells > 1 else 0):
        column = np.uint64(column_of(suffix, state, width))
        keys = doubles.prefix_columns[column // np.uint64(_WORD_BITS)]
        bit = 1 << int64(column % np.uint64(_WORD_BITS))
        for cell in range(1, n_prefix_cells):
            start, stop = doubles.prefix_ends[cell - 1], doubles.prefix_ends[cell]
            end = pick(doubles.prefix_rows, keys, start, stop, bit, bit, doubles.rows, end)
            number += 1
            doubles.ends[number] = end


@pasted
def fill_prefix_margins(
    margins: DrawMargins, doubles: DoubleCarriers, total: Moments, residuals: Residuals, matrix: DrawMatrix
) -> None:
    """Fill `margins` with the cells of the listed prefix. Cell 0 is what the others leave of all samples."""
    margins.sums[:DRAWS_PER_BATCH] = matrix.total
    for cell in range(1, len(doubles.prefix_ends)):
        start, stop = doubles.prefix_ends[cell - 1], doubles.prefix_ends[cell]
        _fill_margin(margins, cell, doubles.prefix_rows, start, stop, residuals, matrix)
        total = minus(total, get_moments(margins.moments, cell))
        for lane in range(0, matrix.n_draws, LANES):
            in_cell = load(margins.sums, cell * MARGIN_STRIDE + lane)
            store(margins.sums, lane, load(margins.sums, lane) - in_cell)
    set_moments(margins.moments, int64(0), total)
    _find_range(margins, int64(0), matrix.n_draws)
