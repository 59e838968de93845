"""The table of one combination in a batch of draws, one draw in each lane, and its rough bound.

Only the *inner* cells are counted, those outside state 0 of both the stem and the tip. The rest
follow from the margins. The bound is `slack` plus a term in each cell's residual x: a factor times
x^2 bounds D, and |x| gives the numerator of balanced accuracy.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.bounds import MARGIN, looseness, magnitude
from gxgscan.engine.draw_matrix import DrawMatrix, sum_draws
from gxgscan.engine.jit import Array, inline, pasted, unrolled, zeros
from gxgscan.engine.null_margins import ROW, Join, Margins, Size, get_size, join_tip, less, set_size, size_of
from gxgscan.engine.panels import column_of
from gxgscan.engine.samples import Samples
from gxgscan.engine.scores import Layout
from gxgscan.engine.vectors import LANES, ROW_BITS, Vector, at_least, convert, load, lowest_bit, store

TILE_ROW = ROW_BITS + 16
TILE_GROUPS = ROW_BITS // LANES
_ROUNDED_MARGIN = 1.01
"""Quantitative draws are rounded to int16, so they trade a wider margin for a smaller slack."""


class Table(NamedTuple):
    n_states: int
    n_stem_cells: int
    width: int
    sums: Array
    """Flat: for each cell, a `TILE_ROW` with one tile's draws."""
    sizes: Array
    scales: Array
    """By cell: what turns x^2 into the bound's units, or 0 if it has a missing call."""
    slope: float
    """What turns |x| into the bound's units. Only one of the two is in use."""
    roots: Array
    shifts: Array
    """By cell: sum x root - shift is x in the bound's units, before it is squared."""
    slack: float
    survivors: Array
    """By group of the tile: one bit for each draw whose bound reaches its target."""


def empty_table(layout: Layout, width: int, samples: Samples, matrix: DrawMatrix) -> Table:
    n_cells = layout.n_states**layout.order
    scales = np.zeros(n_cells)
    slope, slack = 0.0, samples.scoring.slack + 101 * matrix.rounding**2
    if samples.scoring.by_accuracy:
        n_samples = len(samples.response)
        slope, slack = MARGIN * matrix.unit, matrix.rounding * math.sqrt(n_samples) + 1e-6 * n_samples
    else:
        scales[layout.called] = MARGIN * (1 if samples.scoring.binary else _ROUNDED_MARGIN * matrix.unit**2)
    roots, shifts = np.zeros((2, n_cells), np.float32)
    return Table(
        layout.n_states,
        n_cells // layout.n_states,
        width,
        zeros((n_cells * TILE_ROW,), np.int32),
        np.zeros((n_cells, 3)),
        scales,
        slope,
        roots,
        shifts,
        slack,
        np.zeros(TILE_GROUPS, np.int64),
    )


@inline
def pair_states(table: Table) -> int:
    """What to unroll by: the states of a pair's features, or 0 for any other order or for accuracy."""
    return table.n_states if table.n_stem_cells == table.n_states and not table.slope else 0


@inline
def _shape(table: Table, states: int) -> tuple[int, int]:
    return (states, states) if states else (table.n_stem_cells, table.n_states)


@inline
def _fit_cell(table: Table, cell: int, size: Size, binary: bool) -> float:
    count, expected, variance = size
    scale = table.scales[np.uint64(cell)] * (looseness(expected / count) if binary else 1.0)
    factor = scale / variance if count > 0 else 0.0
    set_size(table.sizes, cell, size)
    root = np.sqrt(np.float32(factor)) + np.float32(table.slope)
    table.roots[np.uint64(cell)], table.shifts[np.uint64(cell)] = root, root * expected
    return factor


@inline
def _at_reach(table: Table, residual: Vector, factor: float) -> Vector:
    return (residual * factor + table.slope) * residual


@inline
def _inner_reach(size: Size, binary: bool) -> float:
    return max(size[1], size[0] - size[1]) if binary else size[0] * 2**15


@unrolled
def fit_table(
    states: int, table: Table, stem: Margins, tips: Margins, join: Join, tip: int, samples: Samples
) -> Vector:
    """Size the cells and set the bound. Returns the most that it can be in each group of draws.

    The reach of a difference is at most the sum of the reaches, so that needs no counting.
    """
    (n_stem_cells, n_states), binary = _shape(table, states), samples.scoring.binary
    join_tip(join, tip, n_stem_cells, n_states, table.width)
    inner_most, most = table.slack, convert(0, np.float32)
    corner, corner_reach = get_size(stem.sizes, 0), load(stem.reach, 0)
    for state in range(1, n_states):
        column = column_of(tip, state, table.width)
        rest, added = get_size(tips.sizes, column), 0.0
        for cell in range(1, n_stem_cells):
            number = (state - 1) * (n_stem_cells - 1) + cell
            inner = size_of(join.rows, join.ends[number - 1], join.ends[number], samples)
            far, factor = (
                _inner_reach(inner, binary),
                _fit_cell(table, cell * n_states + state, inner, binary),
            )
            inner_most += (far * factor + table.slope) * far
            rest, added = less(rest, inner), added + far
        reach = load(tips.reach, column * LANES) + added
        most += _at_reach(table, reach, _fit_cell(table, state, rest, binary))
        corner, corner_reach = less(corner, rest), corner_reach + reach
    for cell in range(1, n_stem_cells):
        rest, added = get_size(stem.sizes, cell), 0.0
        for state in range(1, n_states):
            inner = get_size(table.sizes, cell * n_states + state)
            rest, added = less(rest, inner), added + _inner_reach(inner, binary)
        reach = load(stem.reach, cell * LANES) + added
        most += _at_reach(table, reach, _fit_cell(table, cell * n_states, rest, binary))
    return most + _at_reach(table, corner_reach, _fit_cell(table, 0, corner, binary)) + inner_most


@pasted
def count_inner_cells(table: Table, join: Join, first: int, matrix: DrawMatrix) -> None:
    number = 0
    for state in range(1, table.n_states):
        for cell in range(1, table.n_stem_cells):
            at, number = (cell * table.n_states + state) * TILE_ROW, number + 1
            sum_draws(matrix, first, join.rows, join.ends[number - 1], join.ends[number], table.sums, at)


@inline
def cell_sums(table: Table, cell: int, lane: int) -> Vector:
    return convert(load(table.sums, cell * TILE_ROW + lane), np.float32)


@inline
def _add_term(states: int, table: Table, cell: int, sums: Vector, bound: Vector) -> Vector:
    scaled = convert(sums, np.float32) * table.roots[np.uint64(cell)] - table.shifts[np.uint64(cell)]
    return bound + magnitude(scaled) if not states and table.slope else bound + scaled * scaled


@unrolled
def complete_table(
    states: int, table: Table, stem: Margins, tips: Margins, tip: int, first: int, groups: int, targets: Array
) -> int:
    """Find the other cells, and the bound, in some groups of the tile of draws from `first`.

    Returns the groups that have survivors.
    """
    (n_stem_cells, n_states), sums, surviving = _shape(table, states), table.sums, 0
    while groups:
        group, groups = lowest_bit(groups), groups & (groups - 1)
        lane, bound = group * LANES, convert(table.slack, np.float32)
        corner = load(stem.sums, first + lane)
        for state in range(1, n_states):
            rest = load(tips.sums, column_of(tip, state, table.width) * ROW + first + lane)
            for cell in range(1, n_stem_cells):
                rest -= load(sums, (cell * n_states + state) * TILE_ROW + lane)
            store(sums, state * TILE_ROW + lane, rest)
            bound, corner = _add_term(states, table, state, rest, bound), corner - rest
        store(sums, lane, corner)
        bound = _add_term(states, table, int64(0), corner, bound)
        for cell in range(1, n_stem_cells):
            rest = load(stem.sums, cell * ROW + first + lane)
            for state in range(1, n_states):
                inner = load(sums, (cell * n_states + state) * TILE_ROW + lane)
                bound, rest = _add_term(states, table, cell * n_states + state, inner, bound), rest - inner
            store(sums, cell * n_states * TILE_ROW + lane, rest)
            bound = _add_term(states, table, cell * n_states, rest, bound)
        survivors = table.survivors[np.uint64(group)] = at_least(bound, load(targets, first + lane))
        surviving |= (survivors != 0) << group
    return surviving
