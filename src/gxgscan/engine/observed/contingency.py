"""The observed scan's contingency tables: how they are stored, completed by subtraction, and read.

The cells with state 0 of the prefix's last feature are the first margin less that feature's other states.
In the same way the second margin gives the cells with state 0 of the feature before it, and a list's total
gives cell 0 of the suffix. So only the samples that carry the prefix's last two features are counted. A
*subtraction plan* lists these steps for one shape of table.

Sums and tables all stand in one int32 `buffer`. A table runs over groups, then *layers*, then cells, then
lanes. There is a layer for each channel of each split.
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


class TableShape(NamedTuple):
    """What decides where things stand in a block's tables."""

    suffix_size: int
    n_states: int
    n_levels: int
    width: int
    """The suffixes of the tile, rounded up to whole groups."""
    n_layers: int
    gap: int
    """The distance from a cell's first sum to its second: `LANES`, or 0 if the two share a word."""

    def n_cells(self, depth: int) -> int:
        """Return the cells of the table that has the suffix and `depth` features of the prefix."""
        return int(self.n_states ** (self.suffix_size + depth))


class _PlanStep(NamedTuple):
    """How to make one cell: take a whole from elsewhere, and subtract later cells of the same table."""

    target: int
    """Where the cell stands, from the start of its layer."""
    n_subtracted: int
    stride: int
    """The distance from the cell to the first that is subtracted, and on to each next one."""
    whole: int
    """Where the whole stands for group 0 and layer 0. It moves by `per_group` and `per_layer`."""
    per_group: int
    per_layer: int
    gap: int
    """The distance from the whole's first sum to its second."""
    in_second_margin: bool = False
    """Whether `whole` counts from the start of the second margin, whose slot varies by prefix."""


PLAN_STEP = np.dtype([(name, np.int64) for name in _PlanStep._fields])


@lru_cache(maxsize=32)
def subtraction_plan(shape: TableShape, depth: int, first_margin: int, *, has_second_margin: bool) -> Array:
    """Return one `PLAN_STEP` for each cell of a table of `depth`, in a sequence in which they can be done.

    The lists' sums stand at buffer[0], and the first margin at buffer[first_margin].
    """
    cell_size, n_subtracted = LANES + shape.gap, shape.n_states - 1
    per_state = shape.n_cells(depth - 1) if depth else shape.n_cells(0)
    n_derived = per_state // shape.n_states if has_second_margin else 0
    states = range(1, shape.n_states) if depth else range(1)
    in_table = (shape.n_layers * per_state * cell_size, per_state * cell_size, shape.gap)

    prefix_cells = range(n_derived, per_state, shape.n_cells(0))
    steps = list(_from_counts(shape, [state * per_state + cell for state in states for cell in prefix_cells]))
    stride = n_derived * cell_size
    for state in states:
        for cell in range(n_derived):
            target, whole = (state * per_state + cell) * cell_size, (state * n_derived + cell) * cell_size
            steps.append(_PlanStep(target, n_subtracted, stride, whole, *in_table, in_second_margin=True))
    for target in range(0, per_state * cell_size if depth else 0, cell_size):
        steps.append(_PlanStep(target, n_subtracted, per_state * cell_size, first_margin + target, *in_table))
    return np.array(steps, PLAN_STEP)


def _from_counts(shape: TableShape, firsts: list[int]) -> Iterator[_PlanStep]:
    """Yield the steps that read the lists' sums. List i has the suffix's cells from number `firsts[i]` on.

    Its columns give all of those but the first, which is what they leave of its total.
    """
    cell_size, n_columns, gap = LANES + shape.gap, shape.n_cells(0) - 1, SUM_ROW if shape.gap else 0
    for number, first in enumerate(firsts):
        row = number * shape.n_layers * (SUM_ROW + gap)
        for column in range(n_columns):
            target = (first + 1 + column) * cell_size
            yield _PlanStep(target, 0, 0, row + column * shape.width, LANES, SUM_ROW + gap, gap)
        yield _PlanStep(first * cell_size, n_columns, cell_size, row + TOTAL, 0, SUM_ROW + gap, gap)


Pair = tuple[Vector, Vector]
"""The two sums that one cell has in one channel."""
_LOW_HALF = (1 << HALF_WORD) - 1


class SuffixTable(NamedTuple):
    """The contingency tables of one prefix with a group of suffixes, one in each lane, on one split."""

    buffer: Array
    first: int
    """Where it starts in `buffer`. From there it is channels x cells x (`LANES` + `gap`)."""
    n_cells: int
    gap: int


@inline
def place_of(table: SuffixTable, channel: int, cell: int) -> int:
    """Return where a cell's first sum starts in the buffer."""
    return table.first + (channel * table.n_cells + cell) * (LANES + table.gap)


@inline
def _follow(
    gap: int, buffer: Array, first: int, steps: Array, group: int, layer: int, second_margin: int
) -> None:
    """Do the `steps` of a plan, for the layer that starts at buffer[first]."""
    for step in steps:
        whole = step.whole + group * step.per_group + layer * step.per_layer
        whole += second_margin * step.in_second_margin
        one, other = load(buffer, whole), load(buffer, whole + step.gap if gap else whole)
        target = part = first + step.target
        for _ in range(step.n_subtracted):
            part += step.stride
            one, other = one - load(buffer, part), other - load(buffer, part + gap)
        store(buffer, target, one)
        store(buffer, target + gap, other)


@inline
def complete(
    table: SuffixTable, channel: int, steps: Array, group: int, layer: int, second_margin: int
) -> None:
    """Write one channel of a table by a plan. The second margin starts at buffer[second_margin]."""
    first = place_of(table, channel, int64(0))
    # With a gap of 0 that the compiler knows of, half of the work drops out.
    if table.gap:
        _follow(int64(LANES), table.buffer, first, steps, group, layer, second_margin)
    else:
        _follow(int64(0), table.buffer, first, steps, group, layer, second_margin)


@inline
def _as_floats(one: Vector, other: Vector, gap: int) -> Pair:
    """Return a cell's two sums in float32, taking them apart if they share a word."""
    if not gap:
        one, other = one & _LOW_HALF, one >> HALF_WORD
    return convert(one, np.float32), convert(other, np.float32)


@inline
def read(table: SuffixTable, channel: int, cell: int) -> Pair:
    """Return a cell's two sums in one channel."""
    place = place_of(table, channel, cell)
    return _as_floats(load(table.buffer, place), load(table.buffer, place + table.gap), table.gap)


@inline
def read_merged(table: SuffixTable, channel: int, cells: Array, run: int) -> Pair:
    """Return the two sums of some `cells` together.

    Cell c stands for the table's `run` cells from number c x run on.
    """
    one = other = convert(0, np.int32)
    for cell in cells:
        for part in range(cell * run, (cell + 1) * run):
            place = place_of(table, channel, part)
            one, other = one + load(table.buffer, place), other + load(table.buffer, place + table.gap)
    return _as_floats(one, other, table.gap)


@inline
def read_counts(table: SuffixTable, cell: int, lane: int) -> tuple[int, int]:
    """Return a cell's cases and controls in one lane, for a binary trait without covariates."""
    place = place_of(table, int64(0), cell) + lane
    cases, size = int64(table.buffer[place]), int64(table.buffer[place + table.gap])
    if not table.gap:
        cases, size = cases & _LOW_HALF, size >> HALF_WORD & _LOW_HALF
    return cases, size - cases
