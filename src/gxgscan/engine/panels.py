"""Blocks of combinations, and their last features turned sample by sample.

A combination is a *stem* of its first features, and a *tip* of the last one or two. A block pairs
many stems with one *panel* of tips, each in its own lane. A *column* is one cell of one tip.
"""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.counting import locate_column
from gxgscan.engine.jit import Array, inline, kernel, zeros
from gxgscan.engine.packing import Carriers
from gxgscan.engine.picking import Roll, call_roll
from gxgscan.engine.vectors import ROW_BYTES, ROW_WORDS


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


@kernel
def _set_bits(carriers: Carriers, tips: Array, width: int, roll: Roll, places: Array, tile: Array) -> None:
    for lane in range(len(tips)):
        for cell in range(1, len(places)):
            byte, bit = locate_column(column_of(lane, cell, width))
            places[cell, 0], places[cell, 1] = byte, 1 << bit
        for at in range(call_roll(roll, tips[lane], carriers)):
            place = places[np.uint64(roll.cells[at])]
            tile[np.uint64(roll.rows[at] * ROW_BYTES + place[0])] |= place[1]


def panel_bits(carriers: Carriers, tips: Array, width: int, roll: Roll) -> Array:
    """A tile with one row per sample and one bit per column."""
    tile = zeros((len(roll.cell_of) * ROW_WORDS,), np.uint64)
    places = np.empty((carriers.n_states ** tips.shape[1], 2), np.uint8)
    _set_bits(carriers, tips, width, roll, places, tile.view(np.uint8))
    return tile
