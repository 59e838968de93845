"""The table of one combination in a batch of draws, one draw in each lane, and its rough bound.

Only the *inner* cells are counted, those outside state 0 of both the prefix and the suffix. The rest
follow from the margins. The bound is `slack` plus a term in each cell's residual x: a factor times
x^2 bounds D, and |x| gives the numerator of balanced accuracy.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import boolean

from gxgscan.engine.bounds import MARGIN, magnitude
from gxgscan.engine.jit import Array, inline, pasted, unrolled, zeros
from gxgscan.engine.packing import column_of
from gxgscan.engine.permuted.margins import ROW, Join, Margins
from gxgscan.engine.permuted.matrix import DrawMatrix, sum_draws
from gxgscan.engine.scores import Layout, Residuals
from gxgscan.engine.simd import LANES, ROW_BITS, Vector, at_least, convert, larger, load, lowest_bit, store

TILE_ROW = ROW_BITS + 16
TILE_GROUPS = ROW_BITS // LANES
_QUANTITATIVE_MARGIN = 1.01
"""Quantitative draws are rounded to int16, so they trade a wider margin for a smaller slack."""
_SKEWED = 0.3
"""With a smaller share of cases or controls, a factor for each sign of x repays its cost."""


class Table(NamedTuple):
    n_states: int
    n_prefix_cells: int
    width: int
    sums: Array
    """Flat: for each cell, a `TILE_ROW` with one tile's draws."""
    sizes: Array
    scales: Array
    """By cell: what turns x^2 into the bound's units, or 0 if it has a missing call."""
    slope: float
    """What turns |x| into the bound's units. Only one of the two is in use."""
    largest: float
    """As in `DrawMatrix`."""
    is_skewed: bool
    lines: Array
    """Flat: for each cell and sign of x, the a and b that make a x sum - b the root of its term."""
    slack: float


def empty_table(layout: Layout, width: int, samples: Residuals, matrix: DrawMatrix) -> Table:
    n_cells, scoring = layout.n_states**layout.order, samples.scoring
    scales = np.zeros(n_cells)
    slope, slack = 0.0, scoring.slack + matrix.rounding**2 * (1 + 1 / (_QUANTITATIVE_MARGIN - 1))
    if scoring.by_accuracy:
        n_samples = len(samples.response)
        slope, slack = MARGIN * matrix.unit, matrix.rounding * math.sqrt(n_samples) + 1e-6 * n_samples
    else:
        scales[layout.called] = MARGIN * (1 if scoring.binary else _QUANTITATIVE_MARGIN * matrix.unit**2)
    is_balanced = _SKEWED < matrix.total / len(samples.response) < 1 - _SKEWED
    return Table(
        layout.n_states,
        n_cells // layout.n_states,
        width,
        zeros((n_cells * TILE_ROW,), np.int32),
        np.zeros((n_cells, 3)),
        scales,
        slope,
        float(matrix.largest),
        scoring.binary and not (is_balanced or scoring.by_accuracy),
        np.zeros(n_cells * 4, np.float32),
        slack,
    )


@inline
def pair_states(table: Table) -> int:
    """What to unroll by: the states of a pair's features, or 0 for any other order or for accuracy."""
    return table.n_states if table.n_prefix_cells == table.n_states and not table.slope else 0


@inline
def shape_of(table: Table, states: int) -> tuple[int, int]:
    return (states, states) if states else (table.n_prefix_cells, table.n_states)


@pasted
def count_inner_cells(table: Table, join: Join, first: int, matrix: DrawMatrix) -> None:
    number = 0
    for state in range(1, table.n_states):
        for cell in range(1, table.n_prefix_cells):
            at, number = (cell * table.n_states + state) * TILE_ROW, number + 1
            sum_draws(matrix, first, join.rows, join.ends[number - 1], join.ends[number], table.sums, at)


@inline
def cell_sums(table: Table, cell: int, lane: int) -> Vector:
    return convert(load(table.sums, cell * TILE_ROW + lane), np.float32)


@inline
def _add_term(states: int, is_skewed: bool, table: Table, cell: int, sums: Vector, bound: Vector) -> Vector:
    values, line = convert(sums, np.float32), table.lines[np.uint64(4 * cell) :]
    scaled = values * line[0] - line[1]
    if is_skewed:
        scaled = larger(scaled, values * line[2] - line[3])
    return bound + magnitude(scaled) if not states and table.slope else bound + scaled * scaled


@inline
def complete_group(
    states: int,
    is_skewed: bool,
    table: Table,
    prefix: Margins,
    suffixes: Margins,
    suffix: int,
    draw: int,
    is_kept: bool,
) -> Vector:
    """The rough bound of the group from `draw`. Only a table that `is_kept` gets its other cells."""
    (n_prefix_cells, n_states), sums, lane = shape_of(table, states), table.sums, draw & ROW_BITS - 1
    bound, corner = convert(table.slack, np.float32), load(prefix.sums, draw)
    for state in range(1, n_states):
        rest = load(suffixes.sums, column_of(suffix, state, table.width) * ROW + draw)
        for cell in range(1, n_prefix_cells):
            rest -= load(sums, (cell * n_states + state) * TILE_ROW + lane)
        if is_kept:
            store(sums, state * TILE_ROW + lane, rest)
        bound, corner = _add_term(states, is_skewed, table, state, rest, bound), corner - rest
    for cell in range(n_prefix_cells):
        rest = load(prefix.sums, cell * ROW + draw) if cell else corner
        for state in range(1, n_states if cell else 0):
            inner = load(sums, (cell * n_states + state) * TILE_ROW + lane)
            bound, rest = (
                _add_term(states, is_skewed, table, cell * n_states + state, inner, bound),
                rest - inner,
            )
        if is_kept:
            store(sums, cell * n_states * TILE_ROW + lane, rest)
        bound = _add_term(states, is_skewed, table, cell * n_states, rest, bound)
    return bound


@unrolled
def bound_groups(
    states: int,
    table: Table,
    prefix: Margins,
    suffixes: Margins,
    suffix: int,
    first: int,
    groups: int,
    targets: Array,
) -> int:
    """Of some groups of the tile of draws from `first`, those in which a rough bound reaches its target."""
    surviving, yes, no = 0, boolean(True), boolean(False)
    while groups:
        group, groups = lowest_bit(groups), groups & (groups - 1)
        draw = first + group * LANES
        if table.is_skewed:
            bound = complete_group(states, yes, table, prefix, suffixes, suffix, draw, no)
        else:
            bound = complete_group(states, no, table, prefix, suffixes, suffix, draw, no)
        surviving |= (at_least(bound, load(targets, draw)) != 0) << group
    return surviving
