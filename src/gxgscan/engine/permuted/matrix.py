"""A batch of null phenotypes as a matrix with one row per sample and one lane per draw."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import (
    ALL_PARTS,
    NOTHING,
    VALUE_COLUMNS,
    Target,
    locate_column,
    sum_bit_rows,
    sum_value_rows,
)
from gxgscan.engine.draws import NullDraws
from gxgscan.engine.jit import Array, inline, zeros
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import LANES, ROW_BITS, ROW_BYTES, ROW_WORDS

DRAWS_PER_BATCH = LANES * LANES
"""The most draws in a matrix: as many groups of lanes as a vector has lanes."""
_DRAW_ROOT_ERROR = 0.03
"""About what rounding quantitative draws may add to the root of D. Coarser values add up faster."""
_INT16 = np.iinfo(np.int16).max


class DrawMatrix(NamedTuple):
    """Binary draws are bits. Quantitative ones are rounded to int16, which serves the bounds alone."""

    n_draws: int
    bits: Array
    """One tile for each `ROW_BITS` draws, or empty."""
    rounded: Array
    """One tile for each `VALUE_COLUMNS` draws, or empty."""
    donors: Array
    """Draws x samples: whose exact response each sample has; or empty."""
    unit: float
    """The response that a 1 in the matrix stands for."""
    largest: int
    """No entry is further from zero."""
    total: int
    """The sum of any one lane."""
    rounding: float
    """The length of the error in any one lane, in units of the response."""
    mass: Array
    """The sum of |y - mu| in each draw."""


def draw_matrix(draws: NullDraws, first: int, count: int, samples: Residuals) -> DrawMatrix:
    picks = draws.picks(first, count)
    n_samples, n_tiles = picks.shape[1], -(-count // ROW_BITS)
    binary, response = samples.scoring.binary, samples.response
    bits = zeros((n_tiles * binary, n_samples * ROW_WORDS), np.uint64)
    rounded = zeros((n_tiles * ROW_BITS // VALUE_COLUMNS * (not binary), n_samples * VALUE_COLUMNS), np.int16)
    mass = np.ones(DRAWS_PER_BATCH, np.float32)
    if binary:
        _pack_bits(picks, bits.view(np.uint8))
        if samples.scoring.by_accuracy:
            mass[:count] = np.einsum("ds,s->d", picks, 1 - 2 * samples.fitted) + samples.fitted.sum()
        return DrawMatrix(
            count, bits, rounded, np.empty((0, 0), np.int32), 1.0, 1, int(response.sum()), 0.0, mass
        )
    # Each value must also fit an int16, and any sum an int32.
    sizes = np.abs(response)
    unit = max(_DRAW_ROOT_ERROR * np.sqrt(12 / n_samples), sizes.max() / _INT16, sizes.sum() / 2**30)
    steps = np.round(response / unit).astype(np.int16)
    for tile, lane in zip(rounded, range(0, count, VALUE_COLUMNS), strict=False):
        tile.reshape(n_samples, -1)[:, : count - lane] = steps[picks[lane : lane + VALUE_COLUMNS]].T
    mass[:count] = sizes.sum()
    # The second term is for float32, in which no sum is larger than the number of samples.
    rounding = np.sqrt(((steps * unit - response) ** 2).sum()) + 2e-7 * n_samples
    return DrawMatrix(
        count, bits, rounded, picks, unit, max(int(np.abs(steps).max()), 1), int(steps.sum()), rounding, mass
    )


def _pack_bits(cases: Array, tiles: Array) -> None:
    for tile, first in zip(tiles, range(0, len(cases), ROW_BITS), strict=True):
        packed = np.zeros((ROW_BYTES, cases.shape[1]), np.uint8)
        for bit in range(8):
            lanes = cases[first + bit * ROW_BYTES : first + (bit + 1) * ROW_BYTES]
            packed[: len(lanes)] |= lanes * np.uint8(1 << bit)
        # From the sequence of the columns to that of `locate_column`.
        tile.reshape(-1, 16, 4)[...] = packed.reshape(4, 16, -1).T


@inline
def sum_draws(
    matrix: DrawMatrix, first: int, rows: Array, start: int, stop: int, sums: Array, at: int
) -> None:
    """Sum the samples `rows[start:stop]` in each of the `ROW_BITS` draws from `first`, to sums[at:]."""
    if len(matrix.bits):
        target = Target(at, int64(NOTHING), int64(1), int64(ALL_PARTS))
        sum_bit_rows(matrix.bits[first // ROW_BITS], rows, start, stop, sums, target)
    else:
        for lane in range(0, min(matrix.n_draws - first, ROW_BITS), VALUE_COLUMNS):
            tile = matrix.rounded[(first + lane) // VALUE_COLUMNS]
            sum_value_rows(tile, rows, start, stop, sums, at + lane, _INT16 // matrix.largest)


@inline
def drawn_response(matrix: DrawMatrix, response: Array, draw: int, sample: int) -> float:
    if len(matrix.bits):
        byte, bit = locate_column(draw % ROW_BITS)
        word = np.int64(matrix.bits[draw // ROW_BITS, sample * ROW_WORDS + byte // 8])
        return float(word >> (byte % 8 * 8 + bit) & 1)
    return float(response[matrix.donors[draw, sample]])
