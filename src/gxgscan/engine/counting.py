"""The counting primitive, which sums chosen rows of a matrix in every column at once.

A *bit matrix* has a row for each sample and `ROW_BITS` columns, so that a row is one cache line. It is
stored as a flat array of uint64. `locate_column` says where a column's bit must stand for the sums to come
out in sequence. A *list* is a range `rows[start:stop]` of sample numbers.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean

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
    load_if,
    prefetch,
    spread_bytes,
    store,
)

BYTE_ROWS = 255
"""The rows in one pass, which are the most that a byte can count."""
_AHEAD = 32
"""Rows are fetched this far ahead, also from the next list, which usually follows in memory."""
_LIST_AHEAD = 512
"""The list itself is fetched this many entries ahead."""
N_SEGMENTS = 8
"""A row has this many *segments* of `ROW_BYTES` columns."""
ALL_SEGMENTS = 0xFF
"""It asks for the sums of every segment."""
NOTHING = -1
"""Stands for no place in an array."""
WHOLE_KEY = -1
"""The mask with which `pick` compares every bit of a key."""


class SumTarget(NamedTuple):
    """Where counts go: sums[at + column] becomes sums[onto + column] + weight x count."""

    at: int
    onto: int
    """It is `NOTHING` to start from zero."""
    weight: int
    segments: int
    """One bit for each segment whose sums are wanted."""


@inline
def locate_column(column: int) -> tuple[int, int]:
    """Return a column's byte in a row, and its bit in that byte."""
    return column % 16 * 4 + column % ROW_BYTES // 16, column // ROW_BYTES


@inline
def _full_adder(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """Return the carry and the sum of three bits.

    This form reads `c` once, and changes `a` in one step.
    """
    differ = b ^ c
    return b ^ ((a ^ b) & differ), a ^ differ


@inline
def _row(matrix: Array, rows: Array, at: int) -> Vector:
    """Return the row of the sample `rows[at]`."""
    return load(matrix, rows[np.uint64(at)] * ROW_WORDS)


@inline
def _add_four(
    matrix: Array, rows: Array, at: int, ones: Vector, twos: Vector
) -> tuple[Vector, Vector, Vector]:
    """Add the four rows from `rows[at]` to two bit planes. Return the carry, worth four, and the planes."""
    low, ones = _full_adder(ones, _row(matrix, rows, at), _row(matrix, rows, at + 1))
    high, ones = _full_adder(ones, _row(matrix, rows, at + 2), _row(matrix, rows, at + 3))
    carry, twos = _full_adder(twos, low, high)
    return carry, ones, twos


@inline
def _add_eight(
    matrix: Array, rows: Array, at: int, ones: Vector, twos: Vector, fours: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """Add the eight rows from `rows[at]` to three bit planes. Return the carry and the planes."""
    low, ones, twos = _add_four(matrix, rows, at, ones, twos)
    high, ones, twos = _add_four(matrix, rows, at + 4, ones, twos)
    carry, fours = _full_adder(fours, low, high)
    return carry, ones, twos, fours


@inline
def _swap(low: Vector, high: Vector, distance: int, mask: int) -> tuple[Vector, Vector]:
    """Exchange the bits of `high` under `mask` with those of `low` that stand `distance` above."""
    return low ^ ((high << distance) ^ low) & mask << distance, high ^ ((low >> distance) ^ high) & mask


@inline
def _to_nibbles(p0: Vector, p1: Vector, p2: Vector, p3: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Transpose four bit planes, so that the four bits of each column's count stand together."""
    pairs, bits = 0x3333333333333333, 0x5555555555555555
    (p0, p2), (p1, p3) = _swap(p0, p2, 2, pairs), _swap(p1, p3, 2, pairs)
    (p0, p1), (p2, p3) = _swap(p0, p1, 1, bits), _swap(p2, p3, 1, bits)
    return p0, p1, p2, p3


@inline
def _to_bytes(planes: tuple[Vector, ...], is_long: bool) -> tuple[Vector, ...]:
    """Transpose eight bit planes into one byte for each column. The upper four are zero unless `is_long`."""
    p0, p1, p2, p3, p4, p5, p6, p7 = planes
    p0, p1, p2, p3 = _to_nibbles(p0, p1, p2, p3)
    if is_long:
        p4, p5, p6, p7 = _to_nibbles(p4, p5, p6, p7)
    nibbles = 0x0F0F0F0F0F0F0F0F
    (p0, p4), (p1, p5) = _swap(p0, p4, 4, nibbles), _swap(p1, p5, 4, nibbles)
    (p2, p6), (p3, p7) = _swap(p2, p6, 4, nibbles), _swap(p3, p7, 4, nibbles)
    return p0, p1, p2, p3, p4, p5, p6, p7


@inline
def _row_before(matrix: Array, rows: Array, at: int, stop: int) -> Vector:
    """Return the row of the sample `rows[at]`, or zeros unless `at` is below `stop`."""
    return load_if(at < stop, matrix, rows[np.uint64(at)] * ROW_WORDS)


@inline
def _add_two_before(matrix: Array, rows: Array, at: int, stop: int, ones: Vector) -> tuple[Vector, Vector]:
    """Add two such rows to a bit plane. Return the carry, worth two, and the plane."""
    return _full_adder(ones, _row_before(matrix, rows, at, stop), _row_before(matrix, rows, at + 1, stop))


@inline
def _count_three(matrix: Array, rows: Array, at: int, stop: int) -> tuple[Vector, Vector]:
    """Return the carry and the sum of up to three rows. It always adds three, and so takes no branch."""
    return _add_two_before(matrix, rows, at + 1, stop, _row_before(matrix, rows, at, stop))


@inline
def _count_seven(matrix: Array, rows: Array, at: int, stop: int) -> tuple[Vector, Vector, Vector]:
    """Return the three bit planes of up to seven rows, in the same way."""
    a, ones = _count_three(matrix, rows, at, stop)
    b, ones = _add_two_before(matrix, rows, at + 3, stop, ones)
    c, ones = _add_two_before(matrix, rows, at + 5, stop, ones)
    fours, twos = _full_adder(a, b, c)
    return ones, twos, fours


@inline
def count_in_bytes(matrix: Array, rows: Array, start: int, stop: int) -> tuple[Vector, ...]:
    """Count the set bits in each column, over at most `BYTE_ROWS` rows. Return each segment's bytes.

    A carry-save adder keeps the counts in *bit planes*: p0 holds the ones digit of every column's count, p1
    the twos, and so on. `rows` must be padded, as by `empty_list`.
    """
    p2 = p3 = p4 = p5 = p6 = p7 = convert(0, np.uint64)
    if stop - start <= 3:  # Most of the transposition drops out, since the compiler knows the zeros.
        p1, p0 = _count_three(matrix, rows, start, stop)
        return _to_bytes((p0, p1, p2, p3, p4, p5, p6, p7), boolean(False))
    first = start + ((stop - start) & 7)
    p0, p1, p2 = _count_seven(matrix, rows, start, first)
    if (stop - start) & 8:
        p3, p0, p1, p2 = _add_eight(matrix, rows, first, p0, p1, p2)
        first += 8
    for at in range(first, stop, 16):
        prefetch(rows, at + _LIST_AHEAD)
        ahead = min(at + _AHEAD, len(rows) - 16)
        for step in range(16):
            prefetch(matrix, rows[np.uint64(ahead + step)] * ROW_WORDS)
        low, p0, p1, p2 = _add_eight(matrix, rows, at, p0, p1, p2)
        high, p0, p1, p2 = _add_eight(matrix, rows, at + 8, p0, p1, p2)
        carry, p3 = _full_adder(p3, low, high)
        p4, carry = p4 ^ carry, p4 & carry
        p5, carry = p5 ^ carry, p5 & carry
        p6, carry = p6 ^ carry, p6 & carry
        p7 = p7 ^ carry
    return _to_bytes((p0, p1, p2, p3, p4, p5, p6, p7), first < stop)


@routine
def sum_bit_rows(matrix: Array, rows: Array, start: int, stop: int, sums: Array, target: SumTarget) -> None:
    """Count the set bits in each column of a bit matrix, over the rows `rows[start:stop]`.

    The `ROW_BITS` counts go to the flat int32 array `sums`, as `target` says. `rows` must be padded.
    """
    onto = target.onto
    while True:
        counts = count_in_bytes(matrix, rows, start, min(start + BYTE_ROWS, stop))
        for segment in range(N_SEGMENTS):
            if target.segments >> segment & 1:
                column = segment * ROW_BYTES
                low, high = spread_bytes(counts[segment], 0), spread_bytes(counts[segment], 1)
                if target.weight != 1:
                    low, high = low * target.weight, high * target.weight
                if onto != NOTHING:
                    low, high = low + load(sums, onto + column), high + load(sums, onto + column + LANES)
                store(sums, target.at + column, low)
                store(sums, target.at + column + LANES, high)
        start, onto = start + BYTE_ROWS, target.at
        if start >= stop:
            return


def empty_list(length: int, dtype: type[np.integer[Any]] = np.uint32) -> Array:
    """Return zeros for a list, with room for what `pick` and counting read or write past its end."""
    return np.zeros(length + LANES, dtype)


@inline
def look_up(key_of: Array, rows: Array, keys: Array) -> None:
    """Set `keys[i]` to `key_of[rows[i]]`, where `key_of` has one value for each sample."""
    for at in range(len(rows)):
        keys[at] = key_of[rows[at]]


@inline
def pick(
    rows: Array, keys: Array, start: int, stop: int, mask: int, wanted: int, picked: Array, end: int
) -> int:
    """Append to `picked[:end]` those of `rows[start:stop]` whose masked key is `wanted`.

    It returns the new end. `keys[i]` belongs to `rows[i]`. The samples keep their sequence.
    """
    for at in range(start, stop, LANES):
        chosen = equal(load(keys, at) & mask, wanted) & (1 << min(stop - at, LANES)) - 1
        end = append_chosen(picked, end, load(rows, at), chosen)
    return end
