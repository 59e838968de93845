"""Blocks of combinations, and their last features turned sample by sample.

A combination is a *stem* of all its features but one, and a *tip*. A block pairs many stems with
one *panel* of tips, each in its own lane. A *column* is one state of one tip.
"""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.counting import locate_column
from gxgscan.engine.jit import Array, inline, kernel, pasted, zeros
from gxgscan.engine.packing import Carriers, in_state
from gxgscan.engine.vectors import ROW_BYTES, ROW_WORDS


class Block(NamedTuple):
    stems: Array
    """Stems x (order - 1) features. Neighbours that share their first features share that work."""
    tips: Array
    lanes: Array
    """Stems x 2: the range of `tips` that each stem is combined with."""


class Neighbours(NamedTuple):
    """The columns that each sample is in."""

    columns: Array
    starts: Array


@inline
def column_of(lane: int, state: int, width: int) -> int:
    return (state - 1) * width + lane


@pasted
def columns_of(neighbours: Neighbours, sample: int) -> Array:
    return neighbours.columns[neighbours.starts[sample] : neighbours.starts[sample + 1]]


@kernel
def _set_bits(carriers: Carriers, tips: Array, width: int, tile: Array) -> None:
    for lane in range(len(tips)):
        for state in range(1, carriers.n_states):
            byte, bit = locate_column(column_of(lane, state, width))
            for sample in in_state(carriers, tips[lane], state):
                tile[np.uint64(sample * ROW_BYTES + byte)] |= 1 << bit


def panel_bits(carriers: Carriers, tips: Array, width: int, n_samples: int) -> Array:
    """A tile with one row per sample and one bit per column."""
    tile = zeros((n_samples * ROW_WORDS,), np.uint64)
    _set_bits(carriers, tips, width, tile.view(np.uint8))
    return tile


@kernel
def _list_neighbours(carriers: Carriers, tips: Array, width: int, neighbours: Neighbours) -> None:
    """A counting sort, which fills each sample's list from its end."""
    starts = neighbours.starts
    for tip in tips:
        for state in range(1, carriers.n_states):
            for sample in in_state(carriers, tip, state):
                starts[sample] += 1
    for sample in range(1, len(starts)):
        starts[sample] += starts[sample - 1]
    for lane in range(len(tips)):
        for state in range(1, carriers.n_states):
            for sample in in_state(carriers, tips[lane], state):
                starts[sample] -= 1
                neighbours.columns[starts[sample]] = column_of(lane, state, width)


def panel_neighbours(carriers: Carriers, tips: Array, width: int, n_samples: int) -> Neighbours:
    size = (carriers.starts[tips, -1, -1] - carriers.starts[tips, 0, 0]).sum()
    neighbours = Neighbours(np.empty(size, np.uint16), np.zeros(n_samples + 1, np.int64))
    _list_neighbours(carriers, tips, width, neighbours)
    return neighbours
