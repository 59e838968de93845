"""Blocks of combinations, and their last features turned sample by sample.

A combination is a *stem* of its first features, and a *tip* of the last one or two. A block pairs
many stems with one *panel* of tips, each in its own lane. A *column* is one cell of one tip.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import locate_column
from gxgscan.engine.jit import Array, inline, kernel, routine, zeros
from gxgscan.engine.packing import Carriers, in_state
from gxgscan.engine.vectors import ROW_WORDS


class Block(NamedTuple):
    stems: Array
    """Stems x features. Neighbours that share their first features share that work."""
    tips: Array
    """Tips x features."""
    lanes: Array
    """Stems x 2: the range of `tips` that each stem is combined with."""

    @property
    def order(self) -> int:
        return int(self.stems.shape[1] + self.tips.shape[1])


@inline
def column_of(lane: int, cell: int, width: int) -> int:
    """Cell 0 has no column."""
    return (cell - 1) * width + lane


@routine
def _columns_with(lane: int, digit: int, state: int, tips: Array, n_states: int, width: int) -> int:
    """The bits, in their word of a row, of the cells in which one feature of a tip has `state`."""
    bits = 0
    for cell in range(1, n_states ** tips.shape[1]):
        byte, bit = locate_column(column_of(lane, cell, width))
        bits |= (cell // n_states**digit % n_states == state) << byte % 4 * 8 + bit
    return bits


@kernel
def _set_bits(carriers: Carriers, tips: Array, width: int, flips: Array, tile: Array) -> None:
    """A word of each row at a time, which keeps the scattered writes in the first-level cache."""
    for word in range(tile.shape[1]):
        for digit in range(tips.shape[1]):
            usual = 0
            for lane in range(word, len(tips), tile.shape[1]):
                in_state_0 = _columns_with(lane, digit, int64(0), tips, carriers.n_states, width)
                usual |= in_state_0
                for state in range(1, carriers.n_states):
                    flip = in_state_0 | _columns_with(lane, digit, state, tips, carriers.n_states, width)
                    for sample in in_state(carriers, tips[lane, digit], state):
                        flips[sample] ^= flip
            for sample in range(len(tile)):
                tile[sample, word] = (usual ^ flips[sample]) & (tile[sample, word] if digit else -1)
                flips[sample] = 0


def panel_bits(carriers: Carriers, tips: Array, width: int, n_samples: int) -> Array:
    """A tile with one row per sample and one bit per column."""
    tile = zeros((n_samples * ROW_WORDS,), np.uint64)
    _set_bits(
        carriers, tips, width, np.zeros(n_samples, np.int32), tile.view(np.int32).reshape(n_samples, -1)
    )
    return tile
