"""Features as lists of carriers.

A feature's commonest level becomes state 0 and is never listed, since its cells follow from the
rest by subtraction. A missing call is one more state, the last.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import locate_column
from gxgscan.engine.jit import Array, inline, kernel, pasted, routine, zeros
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import LANES, ROW_WORDS, at_least, bit_count, load, lowest_bit

MAX_LEVELS = 8
_MISSING = -1
_CHUNK_BYTES = 2**19

ReadCodes = Callable[[slice], Array]
"""Gives the int8 codes of a range of features, as features x samples."""
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Carriers(NamedTuple):
    rows: Array
    """Samples, by feature, then state, then stratum. A vector can be read from any of them."""
    starts: Array
    """Features x states from 1 x (strata + 1): where each list starts in `rows`."""
    n_states: int
    n_levels: int


@inline
def _from_level(codes: Array, word: int, level: int) -> int:
    """One bit for each of 64 samples whose code is at least `level`."""
    return at_least(load(codes, 64 * word), level) | at_least(load(codes, 64 * word + LANES), level) << LANES


@inline
def _copy(source: Array, target: Array) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def _count_levels(codes: Array, padded: Array, counts: Array) -> None:
    """Column 0 of `counts` is for missing calls, and the last for codes past `MAX_LEVELS`."""
    for feature in range(len(codes)):
        _copy(codes[feature], padded)
        from_level = codes.shape[1]
        for level in range(MAX_LEVELS + 1):
            from_next = 0
            for word in range(len(padded) // 64 if from_level else 0):
                from_next += bit_count(_from_level(padded, word, level))
            counts[feature, level], from_level = from_level - from_next, from_next
        counts[feature, MAX_LEVELS + 1] = from_level


@kernel
def _list_carriers(
    codes: Array, levels: Array, strata: Array, padded: Array, flags: Array, starts: Array, rows: Array
) -> None:
    """Continues from `starts[feature, 0, 0]`, and fills in the feature's other starts."""
    for feature in range(len(codes)):
        _copy(codes[feature], padded)
        at = starts[feature, 0, 0]
        for state in range(levels.shape[1]):
            level = levels[feature, state]
            for word in range(len(flags)):
                flags[word] = _from_level(padded, word, level) ^ _from_level(padded, word, level + 1)
            for stratum in range(len(strata)):
                starts[feature, state, stratum] = at
                for word in range(len(flags)):
                    members = flags[word] & strata[stratum, word]
                    while members:
                        rows[np.uint64(at)] = 64 * word + lowest_bit(members)
                        at, members = at + 1, members & (members - 1)
            starts[feature, state, len(strata)] = at


def _chunks(n_features: int, n_samples: int) -> list[slice]:
    step = max(_CHUNK_BYTES // n_samples, 1)
    return [slice(first, min(first + step, n_features)) for first in range(0, n_features, step)]


def _read(read: ReadCodes, chunk: slice) -> tuple[Array, Array]:
    """A chunk's codes in the one form that the kernels take, and room for a row in whole words."""
    codes = np.ascontiguousarray(read(chunk), np.int8).view()
    codes.flags.writeable = False
    return codes, np.full(-(-codes.shape[1] // 64) * 64, _MISSING, np.int8)


def count_levels(read: ReadCodes, n_features: int, n_samples: int, map_chunks: Map = map) -> Array:
    """Features x (missing, then each level up to the highest seen): the number of samples."""
    counts = np.empty((n_features, MAX_LEVELS + 2), np.int64)

    def count(chunk: slice) -> None:
        _count_levels(*_read(read, chunk), counts[chunk])

    list(map_chunks(count, _chunks(n_features, n_samples)))
    if counts[:, -1].any():
        raise ValueError(f"a feature has more than {MAX_LEVELS} levels")
    return counts[:, : max(np.flatnonzero(counts.any(axis=0)).max() + 1, 3)]


def carrier_counts(level_counts: Array) -> Array:
    """How many samples each feature lists."""
    return np.asarray(level_counts.sum(axis=1) - level_counts[:, 1:].max(axis=1))


def count_states(level_counts: Array) -> tuple[int, int]:
    """`Carriers.n_states` and `Carriers.n_levels`."""
    n_levels = level_counts.shape[1] - 1
    return n_levels + int(level_counts[:, 0].any()), n_levels


def pack(
    read: ReadCodes, level_counts: Array, ranking: Array, samples: Residuals, map_chunks: Map = map
) -> Carriers:
    """The lists stand in the sequence of `ranking`, so that a scan reads them as one stream."""
    n_features, n_samples = len(level_counts), len(samples.response)
    n_states, n_levels = count_states(level_counts)
    levels = np.full((n_features, n_states - 1), _MISSING)
    levels[:, : n_levels - 1] = np.argsort(-level_counts[:, 1:], axis=1, kind="stable")[:, 1:]
    strata = _stratum_flags(samples)
    sizes = carrier_counts(level_counts)
    starts = np.empty((n_features, n_states - 1, len(strata) + 1), np.int64)
    starts[ranking, 0, 0] = np.cumsum(sizes[ranking]) - sizes[ranking]
    rows = np.empty(sizes.sum() + LANES, np.uint32)

    def fill(chunk: slice) -> None:
        codes, padded = _read(read, chunk)
        _list_carriers(codes, levels[chunk], strata, padded, np.empty_like(strata[0]), starts[chunk], rows)

    list(map_chunks(fill, _chunks(n_features, n_samples)))
    return Carriers(rows, starts, n_states, n_levels)


def _stratum_flags(samples: Residuals) -> Array:
    """Strata x words: one bit per sample."""
    sizes = np.diff(samples.stratum_starts)
    flags = np.zeros((len(sizes), -(-len(samples.response) // 64) * 64), bool)
    flags[np.repeat(np.arange(len(sizes)), sizes), samples.by_stratum] = True
    return np.packbits(flags, axis=1, bitorder="little").view(np.int64)


@pasted
def in_state(carriers: Carriers, feature: int, state: int) -> Array:
    """The samples in one state of a feature, from state 1."""
    starts = carriers.starts[feature, state - 1]
    return carriers.rows[starts[0] : starts[-1]]


@inline
def label_cells(carriers: Carriers, feature: int, stride: int, cell_of: Array) -> None:
    """Add a feature's state, as the digit worth `stride`, to each sample's cell number."""
    for state in range(1, carriers.n_states):
        for sample in in_state(carriers, feature, state):
            cell_of[sample] += state * stride


# Blocks of combinations, and their last features turned sample by sample.
#
# A combination is a *prefix* of its first features, and a *suffix* of the last one or two. A block pairs
# many prefixes with one *tile* of suffixes, each in its own lane. A *column* is one cell of one suffix.


class Block(NamedTuple):
    prefixes: Array
    """Prefixes x features. Neighbours that share their first features share that work."""
    suffixes: Array
    """Suffixes x features."""
    lanes: Array
    """Prefixes x 2: the range of `suffixes` that each prefix is combined with."""

    @property
    def order(self) -> int:
        return int(self.prefixes.shape[1] + self.suffixes.shape[1])


@inline
def column_of(lane: int, cell: int, width: int) -> int:
    """Cell 0 has no column."""
    return (cell - 1) * width + lane


@routine
def _columns_with(lane: int, digit: int, state: int, suffixes: Array, n_states: int, width: int) -> int:
    """The bits, in their word of a row, of the cells in which one feature of a suffix has `state`."""
    bits = 0
    for cell in range(1, n_states ** suffixes.shape[1]):
        byte, bit = locate_column(column_of(lane, cell, width))
        bits |= (cell // n_states**digit % n_states == state) << byte % 4 * 8 + bit
    return bits


@kernel
def _set_bits(carriers: Carriers, suffixes: Array, width: int, flips: Array, tile: Array) -> None:
    """A word of each row at a time, which keeps the scattered writes in the first-level cache."""
    for word in range(tile.shape[1]):
        for digit in range(suffixes.shape[1]):
            usual = 0
            for lane in range(word, len(suffixes), tile.shape[1]):
                in_state_0 = _columns_with(lane, digit, int64(0), suffixes, carriers.n_states, width)
                usual |= in_state_0
                for state in range(1, carriers.n_states):
                    flip = in_state_0 | _columns_with(lane, digit, state, suffixes, carriers.n_states, width)
                    for sample in in_state(carriers, suffixes[lane, digit], state):
                        flips[sample] ^= flip
            for sample in range(len(tile)):
                tile[sample, word] = (usual ^ flips[sample]) & (tile[sample, word] if digit else -1)
                flips[sample] = 0


def tile_bits(carriers: Carriers, suffixes: Array, width: int, n_samples: int) -> Array:
    """A tile with one row per sample and one bit per column."""
    tile = zeros((n_samples * ROW_WORDS,), np.uint64)
    _set_bits(
        carriers, suffixes, width, np.zeros(n_samples, np.int32), tile.view(np.int32).reshape(n_samples, -1)
    )
    return tile
