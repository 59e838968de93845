"""How a table is completed from few counts and smaller tables.

Each feature of a stem splits the table before it, its *parent*: the feature's state 0 is what its
other states leave of the parent. The *sibling* has this feature in place of the parent's last, and
in the same way gives the cells with state 0 of that one. So only double carriers are counted.

Counts and tables all stand in one *pool*. A table runs over groups of lanes, then *layers* (each
sheet of each split), then cells.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array
from gxgscan.engine.partner_counts import SUM_ROW, TOTAL
from gxgscan.engine.vectors import LANES


class Shape(NamedTuple):
    tip_size: int
    n_states: int
    n_levels: int
    width: int
    n_layers: int
    gap: int
    """From a cell's first measure to its second: `LANES`, or 0 if the two share a word."""

    def n_cells(self, depth: int) -> int:
        """Of the table that has the tip and `depth` features of the stem."""
        return int(self.n_states ** (self.tip_size + depth))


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
    """Whether `whole` counts from the start of the sibling, which differs from stem to stem."""


STEP = np.dtype([(name, np.int64) for name in _Step._fields])


@lru_cache(maxsize=32)
def recipe(shape: Shape, depth: int, parent: int, *, has_sibling: bool) -> Array:
    """The steps to a table of `depth`, from the counts at pool[0] and its parent at pool[parent]."""
    cell_size, n_parts = LANES + shape.gap, shape.n_states - 1
    per_state = shape.n_cells(depth - 1) if depth else shape.n_cells(0)
    n_derived = per_state // shape.n_states if has_sibling else 0
    states = range(1, shape.n_states) if depth else range(1)
    in_table = (shape.n_layers * per_state * cell_size, per_state * cell_size, shape.gap)

    stem_cells = range(n_derived, per_state, shape.n_cells(0))
    steps = list(_from_counts(shape, [state * per_state + cell for state in states for cell in stem_cells]))
    for state in states:
        for cell in range(n_derived):
            target, whole = (state * per_state + cell) * cell_size, (state * n_derived + cell) * cell_size
            steps.append(_Step(target, n_parts, n_derived * cell_size, whole, *in_table, in_sibling=True))
    for target in range(0, per_state * cell_size if depth else 0, cell_size):
        steps.append(_Step(target, n_parts, per_state * cell_size, parent + target, *in_table))
    return np.array(steps, STEP)


def _from_counts(shape: Shape, firsts: list[int]) -> Iterator[_Step]:
    """Each list's columns give the tip's cells from one of `firsts` on, and its total gives the first."""
    cell_size, n_columns, gap = LANES + shape.gap, shape.n_cells(0) - 1, SUM_ROW if shape.gap else 0
    for number, first in enumerate(firsts):
        row = number * shape.n_layers * (SUM_ROW + gap)
        for column in range(n_columns):
            target = (first + 1 + column) * cell_size
            yield _Step(target, 0, 0, row + column * shape.width, LANES, SUM_ROW + gap, gap)
        yield _Step(first * cell_size, n_columns, cell_size, row + TOTAL, 0, SUM_ROW + gap, gap)
