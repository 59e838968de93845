"""The permuted scan's contingency table, with one draw in each lane, and its coarse bound.

Only the *inner* cells are counted, which are those outside state 0 of both the prefix and the suffix. The
rest follow from the margins by subtraction. The coarse bound is `slack` plus a term in each cell's residual
x. For D the term is a multiple of x^2. For balanced accuracy it is |x|, whose sum is the score's numerator.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import boolean

from gxgscan.engine.bounds import MANY_ROUNDINGS, SAFETY, magnitude
from gxgscan.engine.jit import Array, inline, pasted, unrolled, zeros
from gxgscan.engine.packing import column_of
from gxgscan.engine.permuted.margins import MARGIN_STRIDE, DoubleCarriers, DrawMargins
from gxgscan.engine.permuted.matrix import DrawMatrix, sum_draws
from gxgscan.engine.scores import CellLayout, Residuals
from gxgscan.engine.simd import LANES, ROW_BITS, Vector, at_least, convert, larger, load, lowest_bit, store
from gxgscan.engine.statistics import ACCURACY

CELL_STRIDE = ROW_BITS + 16
"""The draws of one cell, padded as `MARGIN_STRIDE` is."""
GROUPS_PER_ROW = ROW_BITS // LANES
"""The groups of draws in one row of a bit matrix, which are counted together."""
_QUANTITATIVE_SAFETY = 1.01
"""The 1 + m of (a + b)^2 <= (1 + m)a^2 + (1 + 1/m)b^2, where b is the `rounding` of quantitative draws."""
_SKEWED = 0.3
"""With a smaller share of cases or of controls, a separate factor for each sign of x repays its cost."""


class DrawTable(NamedTuple):
    """One combination's table in `ROW_BITS` draws.

    A cell's number is the prefix's cell x `n_states` + the suffix's state.
    """

    n_states: int
    n_prefix_cells: int
    width: int
    """The suffixes in the tile."""
    sums: Array
    """Cells x `CELL_STRIDE` of int32, flattened: the sum of the drawn responses in each draw."""
    moments: Array
    """Cells x 3: each cell's `Moments`."""
    scales: Array
    """For each cell, what turns x^2/V into the bound's units; 0 under accuracy or for a missing call."""
    slope: float
    """What turns |x| into the bound's units under accuracy, and otherwise 0."""
    largest: float
    """As in `DrawMatrix`."""
    is_skewed: bool
    """Whether each sign of x has its own line."""
    lines: Array
    """Cells x 2 signs x 2 of float32, flattened: a slope a and an intercept b.

    If a cell's drawn responses sum to S, then aS - b is the root of its term. Under accuracy it is the term
    itself, up to its sign.
    """
    slack: float


def empty_table(layout: CellLayout, width: int, residuals: Residuals, matrix: DrawMatrix) -> DrawTable:
    """Allocate the table for a tile of `width`, and set the constants of its coarse bound."""
    n_cells, n_samples = layout.n_states**layout.order, len(residuals.response)
    scales = np.zeros(n_cells)
    slope, slack = 0.0, residuals.slack + matrix.rounding**2 * (1 + 1 / (_QUANTITATIVE_SAFETY - 1))
    if residuals.statistic == ACCURACY:
        slope = SAFETY * matrix.unit
        slack = matrix.rounding * math.sqrt(n_samples) + MANY_ROUNDINGS * n_samples
    else:
        scales[layout.called] = SAFETY * (1 if residuals.binary else _QUANTITATIVE_SAFETY * matrix.unit**2)
    is_balanced = _SKEWED < matrix.total / n_samples < 1 - _SKEWED
    return DrawTable(
        layout.n_states,
        n_cells // layout.n_states,
        width,
        zeros((n_cells * CELL_STRIDE,), np.int32),
        np.zeros((n_cells, 3)),
        scales,
        slope,
        float(matrix.largest),
        residuals.binary and not (is_balanced or residuals.statistic == ACCURACY),
        np.zeros(n_cells * 4, np.float32),
        slack,
    )


@inline
def pair_states(table: DrawTable) -> int:
    """Return what to unroll loops by: the states of a pair, or 0 for other orders and for accuracy."""
    return table.n_states if table.n_prefix_cells == table.n_states and not table.slope else 0


@inline
def shape_of(table: DrawTable, states: int) -> tuple[int, int]:
    """Return the prefix's cells and the suffix's states, as constants if `states` is a constant."""
    return (states, states) if states else (table.n_prefix_cells, table.n_states)


@pasted
def count_inner_cells(table: DrawTable, doubles: DoubleCarriers, first: int, matrix: DrawMatrix) -> None:
    """Sum each list of double carriers into its cell, for the `ROW_BITS` draws from `first` on."""
    number = 0
    for state in range(1, table.n_states):
        for cell in range(1, table.n_prefix_cells):
            at, number = (cell * table.n_states + state) * CELL_STRIDE, number + 1
            start, stop = doubles.ends[number - 1], doubles.ends[number]
            sum_draws(matrix, first, doubles.rows, start, stop, table.sums, at)


@inline
def cell_sums(table: DrawTable, cell: int, lane: int) -> Vector:
    """Return a cell's sums in the group that starts at `lane`, in float32."""
    return convert(load(table.sums, cell * CELL_STRIDE + lane), np.float32)


@inline
def _add_term(
    states: int, is_skewed: bool, table: DrawTable, cell: int, sums: Vector, bound: Vector
) -> Vector:
    """Return `bound` plus the term of a cell that has these `sums`."""
    if states == 4 and not table.scales[np.uint64(cell)]:  # Seven cells of two SNPs have a missing call.
        return bound
    # A slice of `lines` would cost a register for each cell, which the innermost loop cannot spare.
    values, lines, at = convert(sums, np.float32), table.lines, 4 * cell
    scaled = values * lines[np.uint64(at)] - lines[np.uint64(at + 1)]
    if is_skewed:
        scaled = larger(scaled, values * lines[np.uint64(at + 2)] - lines[np.uint64(at + 3)])
    return bound + magnitude(scaled) if not states and table.slope else bound + scaled * scaled


@inline
def complete_group(
    states: int,
    is_skewed: bool,
    table: DrawTable,
    prefix: DrawMargins,
    suffixes: DrawMargins,
    suffix: int,
    draw: int,
    is_kept: bool,
) -> Vector:
    """Find the outer cells by subtraction, and return the coarse bounds of the group from `draw` on.

    The outer cells are written to the table only if it `is_kept`.
    """
    (n_prefix_cells, n_states), sums, lane = shape_of(table, states), table.sums, draw & ROW_BITS - 1
    bound, corner = convert(table.slack, np.float32), load(prefix.sums, draw)
    for state in range(1, n_states):
        rest = load(suffixes.sums, column_of(suffix, state, table.width) * MARGIN_STRIDE + draw)
        for cell in range(1, n_prefix_cells):
            rest -= load(sums, (cell * n_states + state) * CELL_STRIDE + lane)
        if is_kept:
            store(sums, state * CELL_STRIDE + lane, rest)
        bound, corner = _add_term(states, is_skewed, table, state, rest, bound), corner - rest
    for cell in range(n_prefix_cells):
        rest = load(prefix.sums, cell * MARGIN_STRIDE + draw) if cell else corner
        for state in range(1, n_states if cell else 0):
            inner = load(sums, (cell * n_states + state) * CELL_STRIDE + lane)
            bound = _add_term(states, is_skewed, table, cell * n_states + state, inner, bound)
            rest -= inner
        if is_kept:
            store(sums, cell * n_states * CELL_STRIDE + lane, rest)
        bound = _add_term(states, is_skewed, table, cell * n_states, rest, bound)
    return bound


@unrolled
def bound_groups(
    states: int,
    table: DrawTable,
    prefix: DrawMargins,
    suffixes: DrawMargins,
    suffix: int,
    first: int,
    groups: int,
    cutoffs: Array,
) -> int:
    """Return those of `groups` in which any draw's coarse bound reaches its cutoff.

    `groups` and the result have one bit for each group of the `ROW_BITS` draws from `first` on. `cutoffs`
    has one value for each draw of the batch.
    """
    surviving, yes, no = 0, boolean(True), boolean(False)
    while groups:
        group, groups = lowest_bit(groups), groups & (groups - 1)
        draw = first + group * LANES
        if table.is_skewed:
            bound = complete_group(states, yes, table, prefix, suffixes, suffix, draw, no)
        else:
            bound = complete_group(states, no, table, prefix, suffixes, suffix, draw, no)
        surviving |= (at_least(bound, load(cutoffs, draw)) != 0) << group
    return surviving
