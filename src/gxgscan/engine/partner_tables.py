"""Tables with one tip in each lane, and how one is completed from few counts and smaller tables.

Each feature of a stem splits the table before it, its *parent*: the feature's state 0 is what its
other states leave of the parent. The *sibling* has this feature in place of the parent's last, and
in the same way gives the cells with state 0 of that one. So only double carriers are counted.

Counts and tables all stand in one *pool*. A table runs over groups of lanes, then *layers* (each
sheet of each split), then cells.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, inline
from gxgscan.engine.partner_counts import SUM_ROW, TOTAL
from gxgscan.engine.vectors import LANES, Vector, load, store

Pair = tuple[Vector, Vector]

STEP = np.dtype(
    [
        (name, np.uint32)
        for name in ("target", "whole", "per_group", "per_layer", "in_sibling", "gap", "stride", "n_parts")
    ]
)
"""One cell of a table: a `whole` from elsewhere in the pool, less `n_parts` cells of the table itself."""


class Shape(NamedTuple):
    stem_size: int
    tip_size: int
    n_states: int
    n_levels: int
    width: int
    n_layers: int
    gap: int
    """From a cell's first measure to its second: `LANES`, or 0 if the two share a word."""

    def n_cells(self, depth: int) -> int:
        """Of the table that has `depth` features of the stem, and the tip."""
        return int(self.n_states ** (self.tip_size + depth))


@cache
def recipe(shape: Shape, depth: int, parent: int, *, has_sibling: bool) -> Array:
    """The steps that complete a table of `depth` from the counts at pool[0] and its parent at pool[parent]."""
    cell_size, n_tip_cells, size = LANES + shape.gap, shape.n_cells(0), shape.n_cells(max(depth - 1, 0))
    n_derived, list_size = size // shape.n_states * has_sibling, SUM_ROW * cell_size // LANES

    def steps(cells: Array, whole: Array, source: tuple[int, ...], stride: int, n_parts: int) -> Array:
        fields = (cells * cell_size, whole, *source, stride * cell_size, n_parts)
        return np.column_stack([each.ravel() for each in np.broadcast_arrays(*fields)])

    firsts = np.arange(size if depth else 0, shape.n_cells(depth), size)[:, None]
    counted, tips = (
        (firsts + np.arange(n_derived, size, n_tip_cells)).reshape(-1, 1),
        np.arange(1, n_tip_cells),
    )
    lists, in_counts = (
        np.arange(len(counted))[:, None] * shape.n_layers * list_size,
        (list_size, 0, list_size - SUM_ROW),
    )
    derived, rest, n_parts = np.arange(n_derived), np.arange(size if depth else 0), shape.n_states - 1
    in_table = (shape.n_layers * size * cell_size, size * cell_size)
    parts = [
        steps(counted + tips, lists + (tips - 1) * shape.width, (LANES, *in_counts), 0, 0),
        steps(counted, lists + TOTAL, (0, *in_counts), 1, n_tip_cells - 1),
        steps(
            firsts + derived,
            (firsts // shape.n_states + derived) * cell_size,
            (*in_table, 1, shape.gap),
            n_derived,
            n_parts,
        ),
        steps(rest, parent + rest * cell_size, (*in_table, 0, shape.gap), size, n_parts),
    ]
    return np.vstack(parts).astype(np.uint32).view(STEP).ravel()


@inline
def read(pool: Array, place: int, gap: int) -> Pair:
    return load(pool, place), load(pool, place + gap)


@inline
def _follow(gap: int, pool: Array, steps: Array, group: int, layer: int, sibling: int, table: int) -> None:
    for step in steps:
        whole = step.whole + group * step.per_group + layer * step.per_layer + sibling * step.in_sibling
        first, second = read(pool, whole, step.gap if gap else 0)
        target = place = table + step.target
        for _ in range(step.n_parts):
            place += step.stride
            part = read(pool, place, gap)
            first, second = first - part[0], second - part[1]
        store(pool, target, first)
        store(pool, target + gap, second)


@inline
def complete(pool: Array, gap: int, steps: Array, group: int, layer: int, sibling: int, table: int) -> None:
    """Write one layer of a group at pool[table]."""
    # With a gap of 0 that the compiler knows of, half of the work drops out.
    if gap:
        _follow(np.int64(LANES), pool, steps, group, layer, sibling, table)
    else:
        _follow(np.int64(0), pool, steps, group, layer, sibling, table)
