"""Features as lists of their carriers, and blocks of combinations of them.

A feature's codes are its *levels*. Its *states* are the levels from the commonest to the rarest, and then
the missing call, if any feature has one. State 0 is never listed, since its cells follow from the rest by
subtraction. The samples in the other states are the feature's *carriers*.

A combination is a *prefix* of its first features and a *suffix* of its last one or two. A *tile* is a run
of suffixes that are scanned together, and a *block* combines many prefixes with one tile.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import empty_list, locate_column
from gxgscan.engine.jit import Array, Map, inline, kernel, pasted, routine, zeros
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import LANES, ROW_WORDS, append_chosen, at_least, bit_count, load

MAX_LEVELS = 8
_MISSING = -1
_CHUNK_BYTES = 2**19
_MULTIPLIER = 0x2545F4914F6CDD1D
"""An odd number with well-mixed bits, for the digest by which identical features are recognised."""

ReadCodes = Callable[[slice], Array]
"""Returns the int8 codes of a range of features, as features x samples, with -1 for a missing call."""


class Carriers(NamedTuple):
    """The carriers of every feature, as `pack` makes them."""

    rows: Array
    """Sample numbers (uint32), by feature, then state, then sublist: see `Residuals`.

    It is padded so that a vector can be read from any of them.
    """
    starts: Array
    """Features x (states - 1) x (sublists + 1): where each list starts in `rows`, and the last ends."""
    n_states: int
    n_levels: int
    """The states that are calls: `n_states`, or one fewer if any call is missing."""
    copy_numbers: Array
    """For each feature, 1 plus the number before it that have the same carriers and are of its kind."""


class _Scratch(NamedTuple):
    """Room for listing one feature's carriers. A *word* has one bit for each of `LANES` samples."""

    padded: Array
    """The feature's codes, from `_read`."""
    words: Array
    """The numbers of the words that hold a sample of one state."""
    flags: Array
    """The bits of each of those words."""
    rows: Array
    """The feature's lists. They are made here, since appending writes past their end."""
    lanes: Array
    """The numbers from 0 to `LANES` - 1."""


@inline
def _from_level(codes: Array, word: int, level: int) -> int:
    """Return one bit for each sample of a word, set where the code is at least `level`."""
    return at_least(load(codes, LANES * word), level)


@inline
def _copy(source: Array, target: Array) -> None:
    """Copy with a loop, since assigning one array to another may allocate, which kernels cannot."""
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def _count_levels(codes: Array, padded: Array, counts: Array) -> None:
    """Fill `counts` (features x (`MAX_LEVELS` + 2)) from `codes` (features x samples).

    Column 0 counts missing calls, and the last counts codes that are too high. `padded` is scratch from
    `_read`.
    """
    for feature in range(len(codes)):
        _copy(codes[feature], padded)
        from_level = codes.shape[1]
        for level in range(MAX_LEVELS + 1):
            from_next = 0
            for word in range(len(padded) // LANES if from_level else 0):
                from_next += bit_count(_from_level(padded, word, level))
            counts[feature, level], from_level = from_level - from_next, from_next
        counts[feature, MAX_LEVELS + 1] = from_level


@inline
def _find_words(scratch: _Scratch, level: int) -> int:
    """Fill `scratch.words` and `scratch.flags` for the samples at one level. Return the number of words."""
    n_words = 0
    for word in range(len(scratch.words)):
        flags = _from_level(scratch.padded, word, level) ^ _from_level(scratch.padded, word, level + 1)
        scratch.words[np.uint64(n_words)], scratch.flags[np.uint64(n_words)] = word, flags
        n_words += flags != 0
    return n_words


@kernel
def _list_carriers(
    codes: Array,
    levels: Array,
    sublists: Array,
    scratch: _Scratch,
    starts: Array,
    rows: Array,
    digests: Array,
) -> None:
    """Write the carriers of `codes` (features x samples) to `rows`, from `starts[feature, 0, 0]` on.

    It also fills in each feature's other `starts`. `levels` (features x (states - 1)) is the code of each
    listed state, and `sublists` is from `_sublist_flags`. Each feature's carriers are mixed into its entry
    of `digests`.
    """
    words, flags, lanes = scratch.words, scratch.flags, load(scratch.lanes, 0)
    for feature in range(len(codes)):
        _copy(codes[feature], scratch.padded)
        first, end, digest = starts[feature, 0, 0], int64(0), digests[feature]
        for state in range(levels.shape[1]):
            n_words = _find_words(scratch, levels[feature, state])
            for at in range(n_words):
                digest = (digest ^ flags[at] ^ (state * len(words) + words[at]) << LANES) * _MULTIPLIER
                digest ^= digest >> 29 & 0x7FFFFFFFF
            for sublist in range(len(sublists)):
                starts[feature, state, sublist] = first + end
                for at in range(n_words):
                    members = flags[at] & int64(sublists[sublist, words[at]])
                    end = append_chosen(scratch.rows, end, lanes + LANES * words[at], members)
            starts[feature, state, len(sublists)] = first + end
        _copy(scratch.rows[:end], rows[first:])
        digests[feature] = digest


def _chunks(n_features: int, n_samples: int) -> list[slice]:
    step = max(_CHUNK_BYTES // n_samples, 1)
    return [slice(first, min(first + step, n_features)) for first in range(0, n_features, step)]


def _read(read: ReadCodes, chunk: slice) -> tuple[Array, Array]:
    """Return a chunk's codes in the form that the kernels take, and a row padded to whole words."""
    codes = np.ascontiguousarray(read(chunk), np.int8).view()
    codes.flags.writeable = False
    return codes, np.full(-(-codes.shape[1] // LANES) * LANES, _MISSING, np.int8)


def count_levels(read: ReadCodes, n_features: int, n_samples: int, map_chunks: Map = map) -> Array:
    """Return features x (1 + levels): the number of missing calls, then of samples at each level."""
    counts = np.empty((n_features, MAX_LEVELS + 2), np.int64)

    def count(chunk: slice) -> None:
        _count_levels(*_read(read, chunk), counts[chunk])

    list(map_chunks(count, _chunks(n_features, n_samples)))
    if counts[:, -1].any():
        raise ValueError(f"a feature has more than {MAX_LEVELS} levels")
    return counts[:, : max(np.flatnonzero(counts.any(axis=0)).max() + 1, 3)]


def carrier_counts(level_counts: Array) -> Array:
    """Return each feature's number of carriers, from the result of `count_levels`."""
    return np.asarray(level_counts.sum(axis=1) - level_counts[:, 1:].max(axis=1))


def count_states(level_counts: Array) -> tuple[int, int]:
    """Return the `n_states` and `n_levels` of `Carriers`, from the result of `count_levels`."""
    n_levels = level_counts.shape[1] - 1
    return n_levels + int(level_counts[:, 0].any()), n_levels


def state_levels(level_counts: Array) -> Array:
    """Return features x called states: the level of each state, from the result of `count_levels`."""
    return np.argsort(-level_counts[:, 1:], axis=1, kind="stable")


def pack(
    read: ReadCodes,
    level_counts: Array,
    ranking: Array,
    residuals: Residuals,
    map_chunks: Map = map,
    kinds: Array | int = 0,
) -> Carriers:
    """Return the `Carriers` of the features that `read` gives. `level_counts` is from `count_levels`.

    `ranking` lists the features in the sequence in which a scan takes them. Their lists are stored in that
    sequence, so that the scan reads memory as one stream. Features that share a number in `kinds` can stand
    in for each other in any combination.
    """
    n_features, n_samples = len(level_counts), len(residuals.response)
    n_states, n_levels = count_states(level_counts)
    levels = np.full((n_features, n_states - 1), _MISSING)
    levels[:, : n_levels - 1] = state_levels(level_counts)[:, 1:]
    sublists = _sublist_flags(residuals)
    sizes = carrier_counts(level_counts)
    starts = np.empty((n_features, n_states - 1, len(sublists) + 1), np.int64)
    starts[ranking, 0, 0] = np.cumsum(sizes[ranking]) - sizes[ranking]
    rows, digests = empty_list(sizes.sum()), (np.zeros(n_features, np.int64) + kinds) * _MULTIPLIER

    def fill(chunk: slice) -> None:
        codes, padded = _read(read, chunk)
        words, flags = np.empty((2, sublists.shape[1]), np.int64)
        scratch = _Scratch(padded, words, flags, empty_list(n_samples), np.arange(LANES, dtype=np.uint32))
        _list_carriers(codes, levels[chunk], sublists, scratch, starts[chunk], rows, digests[chunk])

    list(map_chunks(fill, _chunks(n_features, n_samples)))
    return Carriers(rows, starts, n_states, n_levels, _number_copies(digests))


def _number_copies(digests: Array) -> Array:
    """Return, for each digest, 1 plus the number of equal ones before it."""
    sequence, numbers = np.argsort(digests, kind="stable"), np.empty(len(digests))
    rising = digests[sequence]
    numbers[sequence] = np.arange(1, len(digests) + 1) - np.searchsorted(rising, rising)
    return numbers


def _sublist_flags(residuals: Residuals) -> Array:
    """Return sublists x words, with one bit for each sample that is in the sublist."""
    sizes = np.diff(residuals.sublist_starts)
    flags = np.zeros((len(sizes), -(-len(residuals.response) // LANES) * LANES), bool)
    flags[np.repeat(np.arange(len(sizes)), sizes), residuals.by_sublist] = True
    return np.packbits(flags, axis=1, bitorder="little").view(np.uint32)


@pasted
def in_state(carriers: Carriers, feature: int, state: int) -> Array:
    """Return the samples in one state of a feature, other than state 0."""
    starts = carriers.starts[feature, state - 1]
    return carriers.rows[starts[0] : starts[-1]]


@pasted
def carriers_of(carriers: Carriers, feature: int) -> Array:
    """Return the samples in all listed states of a feature."""
    return carriers.rows[carriers.starts[feature, 0, 0] : carriers.starts[feature, -1, -1]]


@inline
def label_cells(carriers: Carriers, features: Array, stride: int, cell_of: Array) -> None:
    """Add each sample's cell in `features` to `cell_of`, which has one number for each sample.

    The first feature's state is the digit worth `stride`, and each further digit is worth `n_states` times
    as much.
    """
    for feature in features:
        for state in range(1, carriers.n_states):
            for sample in in_state(carriers, feature, state):
                cell_of[sample] += state * stride
        stride *= carriers.n_states


class Block(NamedTuple):
    """A set of combinations. The arrays are int64, and features are numbered as in `Carriers`."""

    prefixes: Array
    """Prefixes x features. Consecutive prefixes that start with the same features share the work on those."""
    suffixes: Array
    """Suffixes x features: one tile."""
    suffix_ranges: Array
    """Prefixes x 2: the start and stop of the `suffixes` that each prefix is combined with."""

    @property
    def order(self) -> int:
        return int(self.prefixes.shape[1] + self.suffixes.shape[1])


@inline
def column_of(lane: int, cell: int, width: int) -> int:
    """Return the *column* that stands for one cell of one suffix, in a tile of `width`. Cell 0 has none."""
    return (cell - 1) * width + lane


@routine
def _columns_with(lane: int, digit: int, state: int, suffixes: Array, n_states: int, width: int) -> int:
    """Return, as bits of one 32-bit word, a suffix's columns in which its feature `digit` has `state`."""
    columns = 0
    for cell in range(1, n_states ** suffixes.shape[1]):
        byte, bit = locate_column(column_of(lane, cell, width))
        columns |= (cell // n_states**digit % n_states == state) << byte % 4 * 8 + bit
    return columns


@kernel
def _set_bits(carriers: Carriers, suffixes: Array, width: int, flips: Array, bits: Array) -> None:
    """Fill `bits` (samples x 16 words of int32) for `tile_bit_matrix`. `flips` is a zero for each sample.

    It makes one word of every row at a time, which keeps the scattered writes in the first-level cache.
    """
    for word in range(bits.shape[1]):
        for digit in range(suffixes.shape[1]):
            usual = 0
            for lane in range(word, len(suffixes), bits.shape[1]):
                in_state_0 = _columns_with(lane, digit, int64(0), suffixes, carriers.n_states, width)
                usual |= in_state_0
                for state in range(1, carriers.n_states):
                    flip = in_state_0 | _columns_with(lane, digit, state, suffixes, carriers.n_states, width)
                    for sample in in_state(carriers, suffixes[lane, digit], state):
                        flips[sample] ^= flip
            for sample in range(len(bits)):
                bits[sample, word] = (usual ^ flips[sample]) & (bits[sample, word] if digit else -1)
                flips[sample] = 0


def tile_bit_matrix(carriers: Carriers, suffixes: Array, width: int, n_samples: int) -> Array:
    """Return the bit matrix of a tile: a row for each sample, with a bit set in each column that it is in."""
    bits = zeros((n_samples * ROW_WORDS,), np.uint64)
    words = bits.view(np.int32).reshape(n_samples, -1)
    _set_bits(carriers, suffixes, width, np.zeros(n_samples, np.int32), words)
    return bits
