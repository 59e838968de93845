"""Counting for the observed scan: sums over lists of samples, in every column of a tile's bit matrix.

A list holds the samples in one cell of a prefix, sorted by fold side or stratum. Summing its rows of the
bit matrix gives, for every suffix at once, how the list's samples fall into the suffix's cells.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, int64

from gxgscan.engine.counting import (
    BYTE_ROWS,
    N_SEGMENTS,
    NOTHING,
    WHOLE_KEY,
    SumTarget,
    count_in_bytes,
    empty_list,
    look_up,
    pick,
    sum_bit_rows,
)
from gxgscan.engine.jit import Array, inline, pasted, routine, zeros
from gxgscan.engine.observed.quantized import HALF_WORD, QuantizedResiduals, words_per_channel
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import (
    LANES,
    ROW_BITS,
    ROW_BYTES,
    ROW_WORDS,
    Vector,
    convert,
    load,
    lowest_bit,
    spread_pairs,
    store,
    weigh_halves,
)

TOTAL = ROW_BITS
"""The place in a row of sums for the sum over the whole list, which fills one vector."""
SUM_ROW = ROW_BITS + LANES
"""The length of a row of sums: the columns, and then the total."""
_PASS_WORDS = N_SEGMENTS * ROW_WORDS
_FEWER_THAN_DIGITS = 3
"""Up to so many samples are weighed one at a time, since a weight has more binary digits than that."""


class Passes(NamedTuple):
    """The counts of lists with strata, before they are weighted. The arrays are empty without strata.

    A *pass* is up to `BYTE_ROWS` samples of one list and one stratum. Passes are weighted two at a time, so
    each list has an even number, of which the last may have the weight 0.
    """

    counts: Array
    """Passes x segments x `ROW_WORDS`, flattened: a byte for each column."""
    weights: Array
    """Words x passes, in int16: the weights of each pass's stratum."""
    paired_weights: Array
    """The same memory as int32, which holds those of two passes in each number."""
    stops: Array
    """Where each pass's samples end in the list of rows."""
    strata: Array
    """The stratum of each pass."""
    ends: Array
    """A zero, and then where the pairs of each list end."""
    n_lists: Array
    """One number: how many lists were counted last."""


class ListSums(NamedTuple):
    """The bit matrix of a tile, and the sums of the lists that were counted last."""

    bits: Array
    sums: Array
    """Lists x splits x `n_words` x `SUM_ROW` of int32, flattened."""
    n_splits: int
    n_words: int
    """The words that one cell takes over all channels."""
    weights: Array
    """As in `QuantizedResiduals`. `keys` and `picked` are scratch lists for summing them."""
    keys: Array
    picked: Array
    passes: Passes


class Partition(NamedTuple):
    """The carriers of one feature, divided into lists by their cell in the features before it."""

    cell_of: Array
    """Depths x samples: each sample's cell in the prefix's first 0, 1, 2, ... features."""
    keys: Array
    """Scratch: the cell of each carrier."""
    rows: Array
    """The samples of the lists."""
    starts: Array
    """Lists x (sublists + 1): where each list's sublists start in `rows`, and where the last ends."""


def empty_list_sums(
    bits: Array, sums: Array, n_lists: int, residuals: Residuals, quantized: QuantizedResiduals
) -> ListSums:
    n_words, n_weighed = quantized.n_channels * words_per_channel(residuals), quantized.weights.shape[1]
    keys, picked = empty_list(n_weighed, np.int32), empty_list(n_weighed)
    n_passes = most_passes(n_lists, residuals)
    weights = zeros((n_words, n_passes), np.int16)
    passes = Passes(
        counts=zeros((n_passes * _PASS_WORDS,), np.uint64),
        weights=weights,
        paired_weights=weights.view(np.int32),
        stops=np.zeros(n_passes, np.int64),
        strata=np.zeros(n_passes, np.uint64),
        ends=np.zeros(n_lists + 1, np.int64),
        n_lists=np.zeros(1, np.int64),
    )
    return ListSums(bits, sums, residuals.n_splits, n_words, quantized.weights, keys, picked, passes)


def most_passes(n_lists: int, residuals: Residuals) -> int:
    """Return an even number of passes that is enough, with one to spare, for lists that share no sample."""
    n_strata = residuals.strata.values.shape[1]
    return (n_lists * (n_strata + 1) + len(residuals.response) // BYTE_ROWS + 2) // 2 * 2 if n_strata else 0


def empty_partition(n_depths: int, n_lists: int, residuals: Residuals) -> Partition:
    n_samples = len(residuals.response) * (n_depths > 1)
    return Partition(
        np.zeros((n_depths, n_samples), np.int16),
        empty_list(n_samples, np.int16),
        empty_list(n_samples),
        np.zeros((n_lists, len(residuals.sublist_starts)), np.int64),
    )


@routine
def partition_by_cell(
    partition: Partition, rows: Array, starts: Array, depth: int, first_cell: int, stop_cell: int
) -> None:
    """Fill `partition` with one list for each state of a feature and each cell in a range.

    `rows` and `starts` (states x (sublists + 1)) are the feature's part of `Carriers`. The cells are
    those of the prefix's first `depth` features.
    """
    first, end, number = starts[0, 0], 0, 0
    keys = partition.keys
    look_up(partition.cell_of[depth], rows[first : starts[-1, -1]], keys)
    for sublists in starts:
        for cell in range(first_cell, stop_cell):
            partition.starts[number, 0] = end
            for sublist in range(1, len(sublists)):
                start, stop = sublists[sublist - 1] - first, sublists[sublist] - first
                end = pick(rows[first:], keys, start, stop, int64(WHOLE_KEY), cell, partition.rows, end)
                partition.starts[number, sublist] = end
            number += 1


@inline
def _add(lists: ListSums, rows: Array, start: int, stop: int, target: SumTarget) -> None:
    """Count the samples `rows[start:stop]` into one row of sums, with its total."""
    sum_bit_rows(lists.bits, rows, start, stop, lists.sums, target)
    before = 0 if target.onto == NOTHING else lists.sums[target.onto + TOTAL]
    store(lists.sums, target.at + TOTAL, before + target.weight * (stop - start))


@routine
def _sum_weights(
    lists: ListSums, rows: Array, start: int, middle: int, stop: int, at: int, segments: int
) -> None:
    """Sum each weight over the samples `rows[start:stop]`, into the rows of sums from `at` on.

    For each binary digit of the weight, the samples that have it are counted, and the count is multiplied
    by the digit's value. The samples from `middle` on are negative, so their residuals are subtracted.
    """
    keys, listed = lists.keys, rows[start:]
    for measure in range(lists.n_words):
        row, onto = at + measure * SUM_ROW, int64(NOTHING)
        if 0 < stop - start <= _FEWER_THAN_DIGITS:
            for place in range(start, stop):
                sign = -1 if measure == 0 and place >= middle else 1
                weight = sign * lists.weights[measure, rows[place]]
                _add(lists, rows, place, place + 1, SumTarget(row, onto, weight, segments))
                onto = row
            continue
        look_up(lists.weights[measure], rows[start:stop], keys)
        cuts = (0, middle - start if measure == 0 else stop - start, stop - start)
        for side in range(2):
            digits = 0
            for place in range(np.uint64(cuts[side]), np.uint64(cuts[side + 1])):
                digits |= keys[place]
            while digits:
                digit, digits = 1 << lowest_bit(digits), digits & (digits - 1)
                end = pick(listed, keys, cuts[side], cuts[side + 1], digit, digit, lists.picked, int64(0))
                target = SumTarget(row, onto, digit * (1 - 2 * side), segments)
                _add(lists, lists.picked, int64(0), end, target)
                onto = row
        if onto == NOTHING:
            lists.sums[row : row + SUM_ROW] = 0


@inline
def _cut_into_passes(lists: ListSums, starts: Array, number: int) -> tuple[int, int]:
    """Fill the `stops` and `strata` of one list's passes. Return its first pass and the one after its last.

    An empty stratum's pass is written and then overwritten, since a branch here would often be mispredicted.
    """
    passes, first = lists.passes, 2 * lists.passes.ends[number]
    end = first
    for stratum in range(len(starts) - 1):
        start, stop = starts[stratum], starts[stratum + 1]
        while True:
            passes.stops[np.uint64(end)] = min(start + BYTE_ROWS, stop)
            passes.strata[np.uint64(end)] = stratum
            end, start = end + (start < stop), start + BYTE_ROWS
            if start >= stop:
                break
    passes.ends[number + 1], passes.n_lists[0] = (end + 1) >> 1, number + 1
    return first, end


@routine
def _count_strata(lists: ListSums, rows: Array, starts: Array, number: int) -> None:
    """Count one list, whose strata `starts` marks out, into `lists.passes`, and store its totals."""
    passes, start = lists.passes, starts[0]
    first, end = _cut_into_passes(lists, starts, number)
    for at in range(first, end):
        stop = passes.stops[np.uint64(at)]
        counts = count_in_bytes(lists.bits, rows, start, stop)
        for segment in range(N_SEGMENTS):
            store(passes.counts, at * _PASS_WORDS + segment * ROW_WORDS, counts[segment])
        start = stop
    for word in range(lists.n_words):
        total, start = 0, starts[0]
        for at in range(np.uint64(first), np.uint64(end)):
            weight = passes.weights[word, at] = lists.weights[word, passes.strata[at]]
            total, start = total + weight * (passes.stops[at] - start), passes.stops[at]
        store(lists.sums, (number * lists.n_words + word) * SUM_ROW + TOTAL, total)
        passes.weights[word, np.uint64(end)] = 0


@inline
def _weigh_passes(
    passes: Passes, number: int, word: int, segment: int, is_upper: bool
) -> tuple[Vector, Vector]:
    """Return one list's sums of `word` and the next, in one half of a segment."""
    first = second = convert(0, np.int32)
    for pair in range(passes.ends[number], passes.ends[number + 1]):
        at = 2 * pair * _PASS_WORDS + segment * ROW_WORDS
        one, other = load(passes.counts, at), load(passes.counts, at + _PASS_WORDS)
        both = spread_pairs(one, other, 1) if is_upper else spread_pairs(one, other, 0)
        first += weigh_halves(both, passes.paired_weights[np.uint64(word), np.uint64(pair)])
        second += weigh_halves(both, passes.paired_weights[np.uint64(word + 1), np.uint64(pair)])
    return first, second


@routine
def weigh_columns(lists: ListSums, channel: int, column: int) -> None:
    """With strata, fill one channel of each list's sums, in the `LANES` columns from `column` on."""
    word, segment = 2 * channel, column // ROW_BYTES
    for number in range(lists.passes.n_lists[0]):
        if column & LANES:
            first, second = _weigh_passes(lists.passes, number, word, segment, boolean(True))
        else:
            first, second = _weigh_passes(lists.passes, number, word, segment, boolean(False))
        at = (number * lists.n_words + word) * SUM_ROW + column
        store(lists.sums, at, first)
        store(lists.sums, at + SUM_ROW, second)


@pasted
def _folds_to_splits(lists: ListSums, first: int, segments: int) -> None:
    """Turn one list's sums by fold, from `first` on, into sums by split."""
    sums, step = lists.sums, lists.n_words * SUM_ROW
    for whole in range(first, first + step, LANES):
        column = (whole - first) % SUM_ROW
        if column == TOTAL or segments >> column // ROW_BYTES & 1:
            total = load(sums, whole + step)
            for split in range(2, lists.n_splits):
                total += load(sums, whole + split * step)
            store(sums, whole, total)
            for split in range(1, lists.n_splits):
                store(sums, whole + split * step, total - load(sums, whole + split * step))


@routine
def count_lists(lists: ListSums, rows: Array, starts: Array, segments: int) -> None:
    """Fill `lists.sums` for the lists of `rows` that `starts` (lists x (sublists + 1)) marks out.

    Only the columns in `segments` are filled, as in `SumTarget`. With strata, that is left to
    `weigh_columns`, since few groups of suffixes need every channel.
    """
    step, shares_word = lists.n_words * SUM_ROW, lists.n_words == 1
    # A case adds to both counts of a shared word. Otherwise the row of sizes builds on that of cases.
    per_control, to_size = (1 << HALF_WORD, 0) if shares_word else (1, SUM_ROW)
    per_case = per_control + 1 if shares_word else 1
    for number in range(len(starts)):
        first = number * lists.n_splits * step
        if len(lists.passes.counts):
            _count_strata(lists, rows, starts[number], number)
            continue
        for fold in range(starts.shape[1] // 2):
            at = first + min(fold + 1, lists.n_splits - 1) * step
            fold_sides = starts[number, 2 * fold :]
            start, middle, stop = fold_sides[0], fold_sides[1], fold_sides[2]
            if len(lists.weights):
                _sum_weights(lists, rows, start, middle, stop, at, segments)
            else:
                _add(lists, rows, start, middle, SumTarget(at, int64(NOTHING), per_case, segments))
                _add(lists, rows, middle, stop, SumTarget(at + to_size, at, per_control, segments))
        if lists.n_splits > 1:
            _folds_to_splits(lists, first, segments)
