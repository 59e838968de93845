"""A batch of draws, as matrices with one row for each sample and one column for each draw."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.bounds import FEW_ROUNDINGS
from gxgscan.engine.counting import (
    ALL_SEGMENTS,
    NOTHING,
    SumTarget,
    locate_column,
    sum_bit_rows,
)
from gxgscan.engine.draws import NullDraws
from gxgscan.engine.jit import Array, Map, inline, kernel, routine, zeros
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import LANES, ROW_BITS, ROW_BYTES, ROW_WORDS, convert, load, prefetch, store
from gxgscan.engine.statistics import ACCURACY

DRAWS_PER_BATCH = LANES * LANES
"""The most draws in a batch.

It has as many groups as a vector has lanes, so one vector can bound them all.
"""
_DRAW_ROOT_ERROR = 0.08
"""About what rounding quantitative draws may add to the root of D. Coarser values add up faster."""
_INT16 = np.iinfo(np.int16).max
VALUE_COLUMNS = 4 * LANES
"""The columns of a matrix of int16, which takes the place of a bit matrix for quantitative draws."""
_ROWS_AT_A_TIME, _ROWS_AHEAD = 128, 24


class DrawMatrix(NamedTuple):
    """A batch of draws.

    Binary draws are bits. Quantitative ones are rounded to int16, which only the bounds use.
    """

    n_draws: int
    bits: Array
    """One flat bit matrix for each `ROW_BITS` draws. It is empty for a quantitative trait."""
    rounded: Array
    """One flat int16 matrix for each `VALUE_COLUMNS` draws. It is empty for a binary trait."""
    donors: Array
    """Draws x samples: the sample whose exact response each sample takes. It is empty for a binary trait."""
    unit: float
    """The response that a 1 in the matrix stands for."""
    largest: int
    """No entry is further from zero."""
    run: int
    """This many entries can be summed in int16."""
    total: int
    """The sum of the entries of a draw, which is the same in every draw."""
    rounding: float
    """The Euclidean length of one draw's rounding errors, in units of the response."""
    mass: Array
    """The sum of |y - mu| in each draw (float32), for balanced accuracy."""


def draw_matrix(
    draws: NullDraws, first: int, count: int, residuals: Residuals, map_parts: Map = map
) -> DrawMatrix:
    """Return the `DrawMatrix` of `count` draws from number `first` on.

    `count` is at most `DRAWS_PER_BATCH`.
    """
    picks = draws.picks(first, count, map_parts)
    n_samples, n_matrices = picks.shape[1], -(-count // ROW_BITS)
    binary, response = residuals.binary, residuals.response
    bits = zeros((n_matrices * binary, n_samples * ROW_WORDS), np.uint64)
    n_rounded = 0 if binary else -(-count // VALUE_COLUMNS)
    rounded = zeros((n_rounded, n_samples * VALUE_COLUMNS), np.int16)
    mass = np.ones(DRAWS_PER_BATCH, np.float32)
    if binary:
        _pack_bits(picks, bits.view(np.uint8))
        if residuals.statistic == ACCURACY:
            mass[:count] = np.einsum("ds,s->d", picks, 1 - 2 * residuals.fitted) + residuals.fitted.sum()
        no_donors = np.empty((0, 0), np.int32)
        return DrawMatrix(count, bits, rounded, no_donors, 1.0, 1, _INT16, int(response.sum()), 0.0, mass)
    # Each value must also fit an int16, and any sum an int32.
    sizes = np.abs(response)
    unit = max(_DRAW_ROOT_ERROR * np.sqrt(12 / n_samples), sizes.max() / _INT16, sizes.sum() / 2**30)
    steps = np.round(response / unit).astype(np.int16)

    def fill(lane: int) -> None:
        _fill_values(
            steps, picks[lane:][:VALUE_COLUMNS], rounded[lane // VALUE_COLUMNS].reshape(n_samples, -1)
        )

    list(map_parts(fill, range(0, count, VALUE_COLUMNS)))
    mass[:count] = sizes.sum()
    # The second term is for float32, in which no sum is larger than the number of samples.
    rounding = np.sqrt(((steps * unit - response) ** 2).sum()) + FEW_ROUNDINGS * n_samples
    largest = max(int(np.abs(steps).max()), 1)
    return DrawMatrix(
        count, bits, rounded, picks, unit, largest, _INT16 // largest, int(steps.sum()), rounding, mass
    )


@kernel
def _fill_values(steps: Array, donors: Array, matrix: Array) -> None:
    """Write the `steps` of `donors` (draws x samples) into `matrix` (samples x draws), in bands of rows."""
    for first in range(0, len(matrix), _ROWS_AT_A_TIME):
        for draw in range(len(donors)):
            for sample in range(first, min(first + _ROWS_AT_A_TIME, len(matrix))):
                matrix[sample, draw] = steps[donors[draw, sample]]


def some_draws(matrix: DrawMatrix, part: slice) -> DrawMatrix:
    """Return a whole batch, or a part of a quantitative one that starts at a multiple of `VALUE_COLUMNS`."""
    return matrix._replace(
        n_draws=part.stop - part.start,
        rounded=matrix.rounded[part.start // VALUE_COLUMNS :],
        donors=matrix.donors[part],
        mass=matrix.mass[part.start :],
    )


def _pack_bits(cases: Array, matrices: Array) -> None:
    """Write `cases` (draws x samples, 0 or 1) into `matrices` (bit matrices x their bytes)."""
    for matrix, first in zip(matrices, range(0, len(cases), ROW_BITS), strict=True):
        packed = np.zeros((ROW_BYTES, cases.shape[1]), np.uint8)
        for bit in range(8):
            lanes = cases[first + bit * ROW_BYTES : first + (bit + 1) * ROW_BYTES]
            packed[: len(lanes)] |= lanes * np.uint8(1 << bit)
        # From the sequence of the columns to that of `locate_column`.
        matrix.reshape(-1, 16, 4)[...] = packed.reshape(4, 16, -1).T


@routine
def _sum_value_rows(
    values: Array, rows: Array, start: int, stop: int, run: int, sums: Array, at: int
) -> None:
    """Sum each column of a flat int16 matrix over the rows `rows[start:stop]`, into the int32 `sums[at:]`.

    Each `run` of rows is first summed in int16, which takes half the additions and no widening. `rows`
    must be padded.
    """
    a = b = c = d = convert(0, np.int32)
    while start < stop:
        e = f = g = h = convert(0, np.int16)
        for place in range(start, min(start + run, stop)):
            row = rows[np.uint64(place)] * VALUE_COLUMNS
            for part in range(0, VALUE_COLUMNS, LANES):
                prefetch(values, rows[np.uint64(place + _ROWS_AHEAD)] * VALUE_COLUMNS + part)
            e, f = e + load(values, row), f + load(values, row + LANES)
            g, h = g + load(values, row + 2 * LANES), h + load(values, row + 3 * LANES)
        a, b, c, d, start = a + e, b + f, c + g, d + h, start + run
    for part, total in enumerate((a, b, c, d)):
        store(sums, at + part * LANES, total)


@inline
def sum_draws(
    matrix: DrawMatrix, first: int, rows: Array, start: int, stop: int, sums: Array, at: int
) -> None:
    """Sum the samples `rows[start:stop]` in the `ROW_BITS` draws from `first` on, into `sums[at:]`."""
    if len(matrix.bits):
        target = SumTarget(at, int64(NOTHING), int64(1), int64(ALL_SEGMENTS))
        sum_bit_rows(matrix.bits[first // ROW_BITS], rows, start, stop, sums, target)
    else:
        for lane in range(0, min(matrix.n_draws - first, ROW_BITS), VALUE_COLUMNS):
            values = matrix.rounded[(first + lane) // VALUE_COLUMNS]
            _sum_value_rows(values, rows, start, stop, matrix.run, sums, at + lane)


@inline
def drawn_residual(matrix: DrawMatrix, residuals: Residuals, draw: int, sample: int) -> float:
    """Return one sample's exact y - mu in one draw."""
    if not len(matrix.bits):  # A quantitative trait's mu is zero.
        return float(residuals.response[np.uint32(matrix.donors[draw, sample])])
    byte, bit = locate_column(draw % ROW_BITS)
    word = np.int64(matrix.bits[draw // ROW_BITS, sample * ROW_WORDS + byte // 8])
    return float((word >> (byte % 8 * 8 + bit) & 1) - residuals.fitted[sample])
