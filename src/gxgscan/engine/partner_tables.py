"""Writes and reads a table that has one tip in each lane."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.gauge import HALF_WORD
from gxgscan.engine.jit import Array, inline
from gxgscan.engine.vectors import LANES, Vector, convert, load, store

Pair = tuple[Vector, Vector]
_LOW_HALF = (1 << HALF_WORD) - 1


class Table(NamedTuple):
    """The sheets of one split, for one group of lanes."""

    pool: Array
    first: int
    n_cells: int
    gap: int


@inline
def place_of(table: Table, sheet: int, cell: int) -> int:
    return table.first + (sheet * table.n_cells + cell) * (LANES + table.gap)


@inline
def _follow(gap: int, pool: Array, first: int, steps: Array, group: int, layer: int, sibling: int) -> None:
    for step in steps:
        whole = step.whole + group * step.per_group + layer * step.per_layer + sibling * step.in_sibling
        one, other = load(pool, whole), load(pool, whole + step.gap if gap else whole)
        target = part = first + step.target
        for _ in range(step.n_parts):
            part += step.stride
            one, other = one - load(pool, part), other - load(pool, part + gap)
        store(pool, target, one)
        store(pool, target + gap, other)


@inline
def complete(table: Table, sheet: int, steps: Array, group: int, layer: int, sibling: int) -> None:
    """Write one sheet by a recipe. `sibling` is where that table starts in the pool."""
    first = place_of(table, sheet, int64(0))
    # With a gap of 0 that the compiler knows of, half of the work drops out.
    if table.gap:
        _follow(int64(LANES), table.pool, first, steps, group, layer, sibling)
    else:
        _follow(int64(0), table.pool, first, steps, group, layer, sibling)


@inline
def _as_floats(one: Vector, other: Vector, gap: int) -> Pair:
    if not gap:
        one, other = one & _LOW_HALF, one >> HALF_WORD
    return convert(one, np.float32), convert(other, np.float32)


@inline
def read(table: Table, sheet: int, cell: int) -> Pair:
    place = place_of(table, sheet, cell)
    return _as_floats(load(table.pool, place), load(table.pool, place + table.gap), table.gap)


@inline
def read_merged(table: Table, sheet: int, cells: Array, run: int) -> Pair:
    """Some cells as one. Each stands for a `run` of the table's cells."""
    one = other = convert(0, np.int32)
    for cell in cells:
        for part in range(cell * run, (cell + 1) * run):
            place = place_of(table, sheet, part)
            one, other = one + load(table.pool, place), other + load(table.pool, place + table.gap)
    return _as_floats(one, other, table.gap)


@inline
def read_counts(table: Table, cell: int, lane: int) -> tuple[int, int]:
    """The cases and controls in one lane, for a trait without covariates."""
    place = place_of(table, int64(0), cell) + lane
    cases, size = int64(table.pool[place]), int64(table.pool[place + table.gap])
    if not table.gap:
        cases, size = cases & _LOW_HALF, size >> HALF_WORD & _LOW_HALF
    return cases, size - cases
