"""Counting for the observed scan: sums over lists of samples, in every column of a tile's bit matrix.

A list holds the samples in one cell of a prefix, sorted by fold side or stratum. Summing its rows of the
bit matrix gives, for every suffix at once, how the list's samples fall into the suffix's cells.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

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
from gxgscan.engine.observed.quantized import HALF_WORD, LOW_HALF, QuantizedResiduals, words_per_channel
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
    spread_bytes,
    store,
    weigh_halves,
)

TOTAL = ROW_BITS
"""The place in a row of sums for the sum over the whole list, which fills one vector."""
SUM_ROW = ROW_BITS + LANES
"""The length of a row of sums: the columns, and then the total."""
_FEWER_THAN_DIGITS = 3
"""Up to so many samples are weighed one at a time, since a weight has more binary digits than that."""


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
    pass_counts: Array
    """Scratch for one list's strata: passes x segments x `ROW_WORDS`. It is empty without strata."""
    stratum_weights: Array
    """Strata x `LANES`: the `weights` of each stratum as one vector, with a lane for each word."""
    paired_weights: Array
    """Scratch: a vector for every two passes. Each lane has their weights in its two halves."""
    totals: Array
    """Scratch: one vector, for the list's total in each word."""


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
    bits: Array, sums: Array, residuals: Residuals, quantized: QuantizedResiduals
) -> ListSums:
    n_words, n_weighed = quantized.n_channels * words_per_channel(residuals), quantized.weights.shape[1]
    keys, picked = empty_list(n_weighed, np.int32), empty_list(n_weighed)
    n_strata = residuals.strata.values.shape[1]
    n_passes = (n_strata + len(residuals.response) // BYTE_ROWS + 2) // 2 * 2 if n_strata else 0
    stratum_weights = zeros((n_strata, LANES), np.int32)
    if n_strata:
        stratum_weights[:, :n_words] = quantized.weights.T
    return ListSums(
        bits=bits,
        sums=sums,
        n_splits=residuals.n_splits,
        n_words=n_words,
        weights=quantized.weights,
        keys=keys,
        picked=picked,
        pass_counts=zeros((n_passes, N_SEGMENTS, ROW_WORDS), np.uint64),
        stratum_weights=stratum_weights,
        paired_weights=zeros((n_passes // 2, LANES), np.int32),
        totals=zeros((LANES,), np.int32),
    )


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
def _two_passes(lists: ListSums, pair: int, segment: int) -> tuple[Vector, Vector]:
    """Return a segment's counts in two passes. They share each lane, which halves the multiplications."""
    one = load(lists.pass_counts, (2 * pair, segment, 0))
    other = load(lists.pass_counts, (2 * pair + 1, segment, 0))
    low = spread_bytes(one, 0) | spread_bytes(other, 0) << HALF_WORD
    return low, spread_bytes(one, 1) | spread_bytes(other, 1) << HALF_WORD


@inline
def _weigh_passes(lists: ListSums, n_passes: int, word: int, segment: int, at: int) -> None:
    """Sum one segment's counts over the passes, weighted for `word` and the next, into two rows of sums."""
    a_low = a_high = b_low = b_high = convert(0, np.int32)
    for pair in range((n_passes + 1) // 2):
        low, high = _two_passes(lists, pair, segment)
        a, b = lists.paired_weights[pair, word], lists.paired_weights[pair, word + 1]
        a_low, a_high = a_low + weigh_halves(low, a), a_high + weigh_halves(high, a)
        b_low, b_high = b_low + weigh_halves(low, b), b_high + weigh_halves(high, b)
    first = at + word * SUM_ROW + segment * ROW_BYTES
    store(lists.sums, first, a_low)
    store(lists.sums, first + LANES, a_high)
    store(lists.sums, first + SUM_ROW, b_low)
    store(lists.sums, first + SUM_ROW + LANES, b_high)


@inline
def _sum_strata(lists: ListSums, rows: Array, starts: Array, at: int, segments: int) -> None:
    """Sum each weight over one list, whose strata `starts` marks out, into the rows of sums from `at` on.

    Each sample is counted once, in a *pass* of samples from one stratum. The passes' counts are kept as
    bytes, and are multiplied by their weights at the end.
    """
    n_passes, start = 0, starts[0]
    totals = paired = convert(0, np.int32)
    for stratum in range(len(starts) - 1):
        weights = load(lists.stratum_weights, (stratum, 0))
        totals += weights * (starts[stratum + 1] - start)
        while start < starts[stratum + 1]:
            stop = min(start + BYTE_ROWS, starts[stratum + 1])
            counts = count_in_bytes(lists.bits, rows, start, stop)
            for segment in range(N_SEGMENTS):
                store(lists.pass_counts, (n_passes, segment, 0), counts[segment])
            is_second = n_passes & 1
            paired = paired & -is_second | (weights & LOW_HALF) << HALF_WORD * is_second
            store(lists.paired_weights, (n_passes >> 1, 0), paired)
            start, n_passes = stop, n_passes + 1
    store(lists.totals, 0, totals)
    for word in range(lists.n_words):
        store(lists.sums, at + word * SUM_ROW + TOTAL, lists.totals[word])
    for word in range(0, lists.n_words, 2):
        for segment in range(N_SEGMENTS):
            if segments >> segment & 1:
                _weigh_passes(lists, n_passes, word, segment, at)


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

    Only the columns in `segments` are filled, as in `SumTarget`.
    """
    step, shares_word = lists.n_words * SUM_ROW, lists.n_words == 1
    # A case adds to both counts of a shared word. Otherwise the row of sizes builds on that of cases.
    per_control, to_size = (1 << HALF_WORD, 0) if shares_word else (1, SUM_ROW)
    per_case = per_control + 1 if shares_word else 1
    for number in range(len(starts)):
        first = number * lists.n_splits * step
        if len(lists.pass_counts):
            _sum_strata(lists, rows, starts[number], first, segments)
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
