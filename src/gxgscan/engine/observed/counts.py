"""Counts the carriers of one feature, by cell of the prefix before it, in every column of a tile.

A *split* of the samples is all of them (split 0) or the training set of a fold (split f + 1).
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.counting import NOTHING, WHOLE_KEY, Target, empty_list, look_up, pick, sum_bit_rows
from gxgscan.engine.jit import Array, inline, pasted, routine
from gxgscan.engine.observed.quantized import HALF_WORD, QuantizedResiduals, words_per_sheet
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import LANES, ROW_BITS, ROW_BYTES, load, lowest_bit, store

TOTAL = ROW_BITS
"""The place in a row of sums for the sum over all samples of the list."""
SUM_ROW = ROW_BITS + LANES


class Counter(NamedTuple):
    bits: Array
    sums: Array
    """Flat: a `SUM_ROW` for each list, then split, then word of the sheets."""
    n_splits: int
    n_words: int
    weights: Array
    """As in `QuantizedResiduals`. The rest is scratch for them."""
    keys: Array
    picked: Array


class Dealer(NamedTuple):
    """Deals a feature's carriers out by cell."""

    cell_of: Array
    """Depths x samples: each sample's cell in the prefix's first features."""
    keys: Array
    rows: Array
    starts: Array
    """Lists x (strata + 1): where each starts in `rows`."""


def empty_counter(bits: Array, sums: Array, samples: Residuals, quantized: QuantizedResiduals) -> Counter:
    n_words, n_weighed = quantized.n_sheets * words_per_sheet(samples), quantized.weights.shape[1]
    keys, picked = empty_list(n_weighed, np.int32), empty_list(n_weighed)
    return Counter(bits, sums, samples.n_folds + 1, n_words, quantized.weights, keys, picked)


def empty_dealer(n_depths: int, n_lists: int, samples: Residuals) -> Dealer:
    n_samples = len(samples.response) * (n_depths > 1)
    return Dealer(
        np.zeros((n_depths, n_samples), np.int16),
        empty_list(n_samples, np.int16),
        empty_list(n_samples),
        np.zeros((n_lists, len(samples.stratum_starts)), np.int64),
    )


@routine
def deal(dealer: Dealer, rows: Array, starts: Array, depth: int, first_cell: int, stop_cell: int) -> None:
    """Make one list for each state of a feature and cell in a range. `starts` is states x strata."""
    first, end, number = starts[0, 0], 0, 0
    look_up(dealer.cell_of[depth], rows[first : starts[-1, -1]], dealer.keys)
    for strata in starts:
        for cell in range(first_cell, stop_cell):
            dealer.starts[number, 0] = end
            for stratum in range(1, len(strata)):
                start, stop = strata[stratum - 1] - first, strata[stratum] - first
                end = pick(rows[first:], dealer.keys, start, stop, int64(WHOLE_KEY), cell, dealer.rows, end)
                dealer.starts[number, stratum] = end
            number += 1


@inline
def _add(counter: Counter, rows: Array, start: int, stop: int, target: Target) -> None:
    sum_bit_rows(counter.bits, rows, start, stop, counter.sums, target)
    before = 0 if target.onto == NOTHING else counter.sums[target.onto + TOTAL]
    store(counter.sums, target.at + TOTAL, before + target.weight * (stop - start))


@routine
def _weigh(counter: Counter, rows: Array, start: int, middle: int, stop: int, at: int, parts: int) -> None:
    """Count the samples that have each binary digit of a weight. The negative ones start at `middle`."""
    keys, listed = counter.keys, rows[start:]
    for measure in range(counter.n_words):
        row, onto = at + measure * SUM_ROW, int64(NOTHING)
        look_up(counter.weights[measure], rows[start:stop], keys)
        sides = (0, middle - start if measure == 0 else stop - start, stop - start)
        for side in range(2):
            digits = 0
            for place in range(np.uint64(sides[side]), np.uint64(sides[side + 1])):
                digits |= keys[place]
            while digits:
                digit, digits = 1 << lowest_bit(digits), digits & (digits - 1)
                end = pick(listed, keys, sides[side], sides[side + 1], digit, digit, counter.picked, int64(0))
                _add(counter, counter.picked, int64(0), end, Target(row, onto, digit * (1 - 2 * side), parts))
                onto = row
        if onto == NOTHING:
            counter.sums[row : row + SUM_ROW] = 0


@pasted
def _folds_to_splits(counter: Counter, first: int, parts: int) -> None:
    """Each fold is counted once; its training set is the total less the fold."""
    sums, step = counter.sums, counter.n_words * SUM_ROW
    for whole in range(first, first + step, LANES):
        column = (whole - first) % SUM_ROW
        if column == TOTAL or parts >> column // ROW_BYTES & 1:
            total = load(sums, whole + step)
            for split in range(2, counter.n_splits):
                total += load(sums, whole + split * step)
            store(sums, whole, total)
            for split in range(1, counter.n_splits):
                store(sums, whole + split * step, total - load(sums, whole + split * step))


@routine
def count_lists(counter: Counter, rows: Array, starts: Array, parts: int) -> None:
    """`starts` is lists x (strata + 1)."""
    step, shares_word = counter.n_words * SUM_ROW, counter.n_words == 1
    # A case adds to both counts of a shared word. Otherwise the row of sizes builds on that of cases.
    per_case, per_control, to_size = (
        ((1 << HALF_WORD) + 1, 1 << HALF_WORD, 0) if shares_word else (1, 1, SUM_ROW)
    )
    for number in range(len(starts)):
        first = number * counter.n_splits * step
        for fold in range(starts.shape[1] // 2):
            at = first + min(fold + 1, counter.n_splits - 1) * step
            strata = starts[number, 2 * fold :]
            start, middle, stop = strata[0], strata[1], strata[2]
            if len(counter.weights):
                _weigh(counter, rows, start, middle, stop, at, parts)
            else:
                _add(counter, rows, start, middle, Target(at, int64(NOTHING), per_case, parts))
                _add(counter, rows, middle, stop, Target(at + to_size, at, per_control, parts))
        if counter.n_splits > 1:
            _folds_to_splits(counter, first, parts)
