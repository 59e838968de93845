"""How a table is completed from few counts and smaller tables.

Each feature of a prefix splits the table before it, its *parent*: the feature's state 0 is what its
other states leave of the parent. The *sibling* has this feature in place of the parent's last, and
in the same way gives the cells with state 0 of that one. So only double carriers are counted.

Counts and tables all stand in one *pool*. A table runs over groups of lanes, then *layers* (each
sheet of each split), then cells.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.jit import Array, inline
from gxgscan.engine.observed.counts import SUM_ROW, TOTAL
from gxgscan.engine.observed.quantized import HALF_WORD
from gxgscan.engine.simd import LANES, Vector, convert, load, store


class Shape(NamedTuple):
    suffix_size: int
    n_states: int
    n_levels: int
    width: int
    n_layers: int
    gap: int
    """From a cell's first measure to its second: `LANES`, or 0 if the two share a word."""

    def n_cells(self, depth: int) -> int:
        """Of the table that has the suffix and `depth` features of the prefix."""
        return int(self.n_states ** (self.suffix_size + depth))


class _Step(NamedTuple):
    """One cell: a whole from elsewhere in the pool, less `n_parts` later cells of its own table."""

    target: int
    n_parts: int
    stride: int
    whole: int
    per_group: int
    per_layer: int
    gap: int
    in_sibling: bool = False
    """Whether `whole` counts from the start of the sibling, which differs from prefix to prefix."""


STEP = np.dtype([(name, np.int64) for name in _Step._fields])


@lru_cache(maxsize=32)
def recipe(shape: Shape, depth: int, parent: int, *, has_sibling: bool) -> Array:
    """The steps to a table of `depth`, from the counts at pool[0] and its parent at pool[parent]."""
    cell_size, n_parts = LANES + shape.gap, shape.n_states - 1
    per_state = shape.n_cells(depth - 1) if depth else shape.n_cells(0)
    n_derived = per_state // shape.n_states if has_sibling else 0
    states = range(1, shape.n_states) if depth else range(1)
    in_table = (shape.n_layers * per_state * cell_size, per_state * cell_size, shape.gap)

    prefix_cells = range(n_derived, per_state, shape.n_cells(0))
    steps = list(_from_counts(shape, [state * per_state + cell for state in states for cell in prefix_cells]))
    for state in states:
        for cell in range(n_derived):
            target, whole = (state * per_state + cell) * cell_size, (state * n_derived + cell) * cell_size
            steps.append(_Step(target, n_parts, n_derived * cell_size, whole, *in_table, in_sibling=True))
    for target in range(0, per_state * cell_size if depth else 0, cell_size):
        steps.append(_Step(target, n_parts, per_state * cell_size, parent + target, *in_table))
    return np.array(steps, STEP)


def _from_counts(shape: Shape, firsts: list[int]) -> Iterator[_Step]:
    """Each list's columns give the suffix's cells from one of `firsts` on, and its total gives the first."""
    cell_size, n_columns, gap = LANES + shape.gap, shape.n_cells(0) - 1, SUM_ROW if shape.gap else 0
    for number, first in enumerate(firsts):
        row = number * shape.n_layers * (SUM_ROW + gap)
        for column in range(n_columns):
            target = (first + 1 + column) * cell_size
            yield _Step(target, 0, 0, row + column * shape.width, LANES, SUM_ROW + gap, gap)
        yield _Step(first * cell_size, n_columns, cell_size, row + TOTAL, 0, SUM_ROW + gap, gap)


# Writes and reads a table that has one suffix in each lane.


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
