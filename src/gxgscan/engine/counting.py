"""The counting primitive: sum chosen rows of a matrix, in every column at once.

A bit matrix is cut into tiles of `ROW_BITS` columns, so that a tile's row is one cache line. A tile
is flat, and `locate_column` says where a column must stand for its sum to come out in sequence.
"""

from typing import Any, NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.simd import (
    LANES,
    ROW_BYTES,
    ROW_WORDS,
    Vector,
    append_chosen,
    convert,
    equal,
    load,
    prefetch,
    spread_bytes,
    store,
)

_BYTE_ROWS = 240
"""With up to 15 odd rows, the most that eight bit planes can count."""
_AHEAD = 32
"""Rows are fetched this far ahead, also from the next list, which usually follows in memory."""
_LIST_AHEAD = 512
ALL_PARTS = 0xFF
"""One bit for each `ROW_BYTES` columns whose sums are wanted."""
NOTHING = -1
VALUE_COLUMNS = 4 * LANES


class Target(NamedTuple):
    """sums[at + column] becomes sums[onto + column] + weight x count."""

    at: int
    onto: int
    """Or `NOTHING`."""
    weight: int
    parts: int


@inline
def locate_column(column: int) -> tuple[int, int]:
    """Its byte in a row, and its bit in that byte."""
    return column % 16 * 4 + column % ROW_BYTES // 16, column // ROW_BYTES


@inline
def _full_adder(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """The carry and the sum, in a form that reads `c` once and changes `a` in one step."""
    differ = b ^ c
    return b ^ ((a ^ b) & differ), a ^ differ


@inline
def _row(tile: Array, rows: Array, at: int) -> Vector:
    return load(tile, rows[np.uint64(at)] * ROW_WORDS)


@inline
def _add_four(tile: Array, rows: Array, at: int, ones: Vector, twos: Vector) -> tuple[Vector, Vector, Vector]:
    low, ones = _full_adder(ones, _row(tile, rows, at), _row(tile, rows, at + 1))
    high, ones = _full_adder(ones, _row(tile, rows, at + 2), _row(tile, rows, at + 3))
    carry, twos = _full_adder(twos, low, high)
    return carry, ones, twos


@inline
def _add_eight(
    tile: Array, rows: Array, at: int, ones: Vector, twos: Vector, fours: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    low, ones, twos = _add_four(tile, rows, at, ones, twos)
    high, ones, twos = _add_four(tile, rows, at + 4, ones, twos)
    carry, fours = _full_adder(fours, low, high)
    return carry, ones, twos, fours


@inline
def _swap(low: Vector, high: Vector, distance: int, mask: int) -> tuple[Vector, Vector]:
    """Exchange the bits of `high` under `mask` with those of `low` that stand `distance` above."""
    moved = ((low >> distance) ^ high) & mask
    return low ^ (moved << distance), high ^ moved


@inline
def _to_nibbles(p0: Vector, p1: Vector, p2: Vector, p3: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    pairs, bits = 0x3333333333333333, 0x5555555555555555
    (p0, p2), (p1, p3) = _swap(p0, p2, 2, pairs), _swap(p1, p3, 2, pairs)
    (p0, p1), (p2, p3) = _swap(p0, p1, 1, bits), _swap(p2, p3, 1, bits)
    return p0, p1, p2, p3


@inline
def _write_counts(planes: tuple[Vector, ...], is_long: bool, sums: Array, target: Target, onto: int) -> None:
    """Transpose eight bit planes into one byte per column, and write those to `sums`."""
    p0, p1, p2, p3, p4, p5, p6, p7 = planes
    p0, p1, p2, p3 = _to_nibbles(p0, p1, p2, p3)
    if is_long:
        p4, p5, p6, p7 = _to_nibbles(p4, p5, p6, p7)
    nibbles = 0x0F0F0F0F0F0F0F0F
    (p0, p4), (p1, p5) = _swap(p0, p4, 4, nibbles), _swap(p1, p5, 4, nibbles)
    (p2, p6), (p3, p7) = _swap(p2, p6, 4, nibbles), _swap(p3, p7, 4, nibbles)
    counts = (p0, p1, p2, p3, p4, p5, p6, p7)
    for part in range(8):
        if target.parts >> part & 1:
            column = part * ROW_BYTES
            low, high = spread_bytes(counts[part], 0), spread_bytes(counts[part], 1)
            if target.weight != 1:
                low, high = low * target.weight, high * target.weight
            if onto != NOTHING:
                low, high = low + load(sums, onto + column), high + load(sums, onto + column + LANES)
            store(sums, target.at + column, low)
            store(sums, target.at + column + LANES, high)


@routine
def sum_bit_rows(tile: Array, rows: Array, start: int, stop: int, sums: Array, target: Target) -> None:
    """Count the `ROW_BITS` columns of the tile's rows `rows[start:stop]`, into int32 `sums`.

    A carry-save adder keeps each column's count in bit planes: p0 holds the ones, p1 the twos.
    """
    nothing = convert(0, np.uint64)
    p0 = p1 = p2 = p3 = nothing
    first = start + (stop - start) % 16
    for at in range(start, first):
        carry = _row(tile, rows, at)
        p0, carry = p0 ^ carry, p0 & carry
        p1, carry = p1 ^ carry, p1 & carry
        p2, carry = p2 ^ carry, p2 & carry
        p3 = p3 ^ carry
    onto = target.onto
    while True:
        p4 = p5 = p6 = p7 = nothing
        for at in range(first, min(first + _BYTE_ROWS, stop), 16):
            prefetch(rows, at + _LIST_AHEAD)
            ahead = min(at + _AHEAD, len(rows) - 16)
            for step in range(16):
                prefetch(tile, rows[np.uint64(ahead + step)] * ROW_WORDS)
            low, p0, p1, p2 = _add_eight(tile, rows, at, p0, p1, p2)
            high, p0, p1, p2 = _add_eight(tile, rows, at + 8, p0, p1, p2)
            carry, p3 = _full_adder(p3, low, high)
            p4, carry = p4 ^ carry, p4 & carry
            p5, carry = p5 ^ carry, p5 & carry
            p6, carry = p6 ^ carry, p6 & carry
            p7 = p7 ^ carry
        _write_counts((p0, p1, p2, p3, p4, p5, p6, p7), first < stop, sums, target, onto)
        p0 = p1 = p2 = p3 = nothing
        first, onto = first + _BYTE_ROWS, target.at
        if first >= stop:
            return


@inline
def _widen(values: Vector, sums: Array, at: int, is_first: bool) -> None:
    store(sums, at, convert(values, np.int32) if is_first else load(sums, at) + values)


@routine
def sum_value_rows(tile: Array, rows: Array, start: int, stop: int, sums: Array, at: int, run: int) -> None:
    """The same sums for a flat tile of int16 with `VALUE_COLUMNS`. Any `run` of rows must fit an int16."""
    first = start
    while first == start or first < stop:
        a = b = c = d = convert(0, np.int16)
        for place in range(first, min(first + run, stop)):
            row = rows[np.uint64(place)] * VALUE_COLUMNS
            a, b = a + load(tile, row), b + load(tile, row + LANES)
            c, d = c + load(tile, row + 2 * LANES), d + load(tile, row + 3 * LANES)
        for part, values in enumerate((a, b, c, d)):
            _widen(values, sums, at + part * LANES, first == start)
        first += run


# Picks from a list of samples those that have a given key, a vector at a time.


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
