"""Picks from a list of samples those that have a given key, a vector at a time."""

from typing import Any

import numpy as np

from gxgscan.engine.jit import Array, inline
from gxgscan.engine.vectors import LANES, append_chosen, equal, load

WHOLE_KEY = -1


def empty_list(length: int, dtype: type[np.integer[Any]] = np.uint32) -> Array:
    """With room for the vectors that `pick` reads and writes past the end."""
    return np.zeros(length + LANES, dtype)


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
