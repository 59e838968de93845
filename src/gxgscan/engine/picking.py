"""Lists of samples: who is outside cell 0 of some features, and who among them has a given key."""

from typing import Any, NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.packing import Carriers, in_state, label_cells
from gxgscan.engine.vectors import LANES, append_chosen, equal, load

WHOLE_KEY = -1


class Roll(NamedTuple):
    cell_of: Array
    """Scratch, left at zero."""
    rows: Array
    cells: Array


def empty_list(length: int, dtype: type[np.integer[Any]] = np.uint32) -> Array:
    """With room for the vectors that `pick` reads and writes past the end."""
    return np.zeros(length + LANES, dtype)


def empty_roll(n_samples: int) -> Roll:
    return Roll(np.zeros(n_samples, np.int32), empty_list(n_samples), empty_list(n_samples, np.int32))


@routine
def call_roll(roll: Roll, features: Array, carriers: Carriers) -> int:
    """List the samples outside cell 0, in time that follows the carriers. Returns how many there are."""
    count = 0
    if len(features) == 1:
        for state in range(1, carriers.n_states):
            listed = in_state(carriers, features[0], state)
            for at in range(len(listed)):
                roll.rows[np.uint64(count + at)], roll.cells[np.uint64(count + at)] = listed[at], state
            count += len(listed)
        return count
    for digit in range(1, len(features)):
        label_cells(carriers, features[digit], carriers.n_states**digit, roll.cell_of)
    for digit in range(len(features)):
        for state in range(1, carriers.n_states):
            for sample in in_state(carriers, features[digit], state):
                cell, roll.cell_of[sample] = roll.cell_of[sample] + (0 if digit else state), 0
                roll.rows[np.uint64(count)], roll.cells[np.uint64(count)] = sample, cell
                count += cell != 0
    return count


@inline
def look_up(key_of: Array, rows: Array, keys: Array) -> None:
    for at in range(len(rows)):
        keys[at] = key_of[rows[at]]


@inline
def pick(
    rows: Array, keys: Array, start: int, stop: int, mask: int, wanted: int, picked: Array, end: int
) -> int:
    """Append to `picked[:end]` those of `rows[start:stop]` whose masked key is `wanted`."""
    for at in range(start, stop, LANES):
        chosen = equal(load(keys, at) & mask, wanted) & (1 << min(stop - at, LANES)) - 1
        end = append_chosen(picked, end, load(rows, at), chosen)
    return end
