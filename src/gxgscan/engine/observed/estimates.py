"""Estimates of the interaction chi-squares of a complete `SuffixTable`, in all its lanes at once.

From order 4, the bound of bounds.py rules out few tables. Their highest-order terms have so many degrees of
freedom that chance alone takes them past the product test's critical value. So both chi-squares are estimated
by least squares, and a table is fitted exactly unless both estimates fall well short.

The lower orders are fitted by backfitting. A *sweep* takes each feature in turn, and subtracts its weighted
mean from every row of cells along that feature. The same sweeps remove the lower orders from the product.
"""

import numpy as np

from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.observed.contingency import SuffixTable, read
from gxgscan.engine.observed.quantized import MAIN_CHANNEL, QuantizedResiduals
from gxgscan.engine.scores import CellLayout
from gxgscan.engine.simd import LANES, Vector, at_least, convert, larger, load, root, smaller, store

ESTIMATED_FROM_ORDER = 4
ROOM_PER_CELL = 3 * LANES
"""Each called cell has three vectors in the scratch array `room`."""
_MEAN, _WEIGHT, _PRODUCT = 0, LANES, 2 * LANES
"""Where those vectors start: the cell's mean residual, its variance and its product of levels."""
_EMPTY_WEIGHT = 1e-6
_MOST_SWEEPS = 12
_SETTLED = 0.8
"""The product is clear of the lower orders once a sweep leaves this share of its sum of squares."""
_PRODUCT_ALLOWANCE, _CELLS_ALLOWANCE = 1.6, 1.4
"""An estimate is multiplied by its allowance before it is compared with the critical value.

Least squares can fall short of the likelihood: a cell of one sample gives 1 instead of 2 ln 2 = 1.39.
"""


@routine
def may_interact(
    table: SuffixTable,
    layout: CellLayout,
    quantized: QuantizedResiduals,
    levels: Array,
    room: Array,
    critical: Vector,
    rise: Vector,
    lanes: int,
) -> int:
    """Return those of `lanes` whose estimates come near their critical values.

    `levels` (float32) is digits x states x lanes: the level that each state stands for. `critical` is for
    1 df, and each further df adds at least `rise`. `room` holds `ROOM_PER_CELL` numbers for each called cell.
    """
    size = ROOM_PER_CELL * len(layout.called)
    for_cells = critical + larger(_least_df(table, layout, room) - 1, 0) * rise
    _fill(table, layout, quantized, levels, room)
    before = convert(np.inf, np.float32)
    for _ in range(_MOST_SWEEPS):
        _sweep(layout, room)
        of_cells = along = squares = convert(0, np.float32)
        for at in range(0, size, ROOM_PER_CELL):
            mean, weight, product = load(room, at), load(room, at + _WEIGHT), load(room, at + _PRODUCT)
            of_cells += weight * mean * mean
            along += weight * mean * product
            squares += weight * product * product
        of_cells = of_cells * _CELLS_ALLOWANCE
        is_settled = at_least(squares, before * _SETTLED)
        # The product's chi-square is along^2 / squares. Until its sweeps settle, it rules nothing out.
        product_may = at_least(along * along * _PRODUCT_ALLOWANCE, critical * squares) | ~is_settled
        lanes &= at_least(of_cells, for_cells) | (at_least(of_cells, critical) & product_may)
        if not lanes:
            break
        before = squares
    return lanes


@inline
def is_nearly_linear(
    table: SuffixTable, layout: CellLayout, quantized: QuantizedResiduals, above: Vector
) -> int:
    """Return a bit for each lane in which least squares can stand in for a binary trait's likelihood.

    Lower orders with a chi-square X bend the log odds into an interaction of about X^2 / 4V, where V is the
    total variance. `above` bounds D, of which chance gives less than 2 for each cell.
    """
    total = convert(0, np.float32)
    for cell in layout.called:
        total += read(table, MAIN_CHANNEL, cell)[1]
    return at_least(root(total * quantized.variance_step) * 2 + 2 * len(layout.called), above)


@inline
def _least_df(table: SuffixTable, layout: CellLayout, room: Array) -> Vector:
    """Count the contrasts that have no empty corner, which are all estimable."""
    for at in range(len(layout.called)):
        store(room, LANES * at, smaller(read(table, MAIN_CHANNEL, layout.called[at])[1], 1))
    n_rows, others = len(layout.called), layout.n_levels - 1
    for _ in range(layout.order):
        # Each row along the lowest digit loses state 0, and what is left of that digit becomes the highest.
        n_rows //= layout.n_levels
        spare = LANES * len(layout.called)
        for row in range(n_rows):
            first = LANES * row * layout.n_levels
            for state in range(others):
                both = smaller(load(room, first), load(room, first + LANES * (state + 1)))
                store(room, spare + LANES * (state * n_rows + row), both)
        n_rows *= others
        for at in range(0, LANES * n_rows, LANES):
            store(room, at, load(room, spare + at))
    total = convert(0, np.float32)
    for at in range(0, LANES * n_rows, LANES):
        total += load(room, at)
    return total


@inline
def _fill(
    table: SuffixTable, layout: CellLayout, quantized: QuantizedResiduals, levels: Array, room: Array
) -> None:
    """Put each called cell's mean residual, variance and product of levels in `room`."""
    for at in range(len(layout.called)):
        first, second = read(table, MAIN_CHANNEL, layout.called[at])
        residual = (first - second * quantized.upper.centre) * quantized.residual_step
        weight = second * quantized.variance_step + _EMPTY_WEIGHT
        store(room, ROOM_PER_CELL * at + _MEAN, residual / weight)
        store(room, ROOM_PER_CELL * at + _WEIGHT, weight)
    store(room, _PRODUCT, 1)
    done = ROOM_PER_CELL
    for digit in range(layout.order):
        for state in range(layout.n_levels - 1, -1, -1):
            level = load(levels, (digit, state, 0))
            for at in range(_PRODUCT, done, ROOM_PER_CELL):
                store(room, at + state * done, load(room, at) * level)
        done *= layout.n_levels


@inline
def _sweep(layout: CellLayout, room: Array) -> None:
    """Centre the mean residuals and the products in `room` along each feature in turn."""
    stride = ROOM_PER_CELL
    for _ in range(layout.order):
        length = stride * layout.n_levels
        for outer in range(0, ROOM_PER_CELL * len(layout.called), length):
            for start in range(outer, outer + stride, ROOM_PER_CELL):
                total = mean = product = convert(0, np.float32)
                for at in range(start, start + length, stride):
                    weight = load(room, at + _WEIGHT)
                    mean += weight * load(room, at)
                    product += weight * load(room, at + _PRODUCT)
                    total += weight
                share = convert(1, np.float32) / total
                mean, product = mean * share, product * share
                for at in range(start, start + length, stride):
                    store(room, at, load(room, at) - mean)
                    store(room, at + _PRODUCT, load(room, at + _PRODUCT) - product)
        stride = length
