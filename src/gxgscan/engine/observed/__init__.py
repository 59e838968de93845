"""The exact scores of the single lanes that no bound rules out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.jit import Array, inline, kernel, pasted, routine
from gxgscan.engine.observed.bounds import accuracy_may_reach, deviance_may_reach, least_deviance, rough_bound
from gxgscan.engine.observed.margins import Shelves, complete_sheet, count_prefix, empty_shelves, table_of
from gxgscan.engine.observed.quantized import FIRST_SHEET, QuantizedResiduals
from gxgscan.engine.observed.tables import Table, read_counts
from gxgscan.engine.packing import Block, Carriers
from gxgscan.engine.scores import (
    NEGATIVES,
    POSITIVES,
    Layout,
    Residuals,
    accuracy_score,
    cell_layout,
    deviance,
    empty_tables,
    explained_by_parts,
    fill_from_counts,
    mean_residual,
    pooled,
)
from gxgscan.engine.simd import LANES, Vector, at_least, convert, larger, load, lowest_bit, smaller
from gxgscan.engine.tabulation import Tally, empty_tally, leave_out, tabulate

GAIN = -1
"""The place of the threshold for `gain`, after those for the score of each split."""
NEAR_TIE = 2e-6
"""Room for rounding. A fold's threshold stays this far below its best, so that the caller sees all ties."""

HIT = np.dtype(
    [
        ("prefix", np.int64),
        ("lane", np.int64),
        ("split", np.int64),
        ("score", np.float64),
        ("deviance", np.float64),
        ("gain", np.float64),
        ("positives", np.float64),
        ("negatives", np.float64),
    ]
)
"""A combination that reached a threshold. Where only the best is wanted, only the score is filled in."""


class Scratch(NamedTuple):
    features: Array
    """The combination in hand: its suffix, then its prefix."""
    tally: Tally
    training: Array
    subset: Array


class Judge(NamedTuple):
    block: Block
    carriers: Carriers
    samples: Residuals
    layout: Layout
    thresholds: Array
    best_only: bool
    scratch: Scratch
    hits: Array
    n_hits: Array


def empty_scratch(layout: Layout, samples: Residuals) -> Scratch:
    return Scratch(np.empty(layout.order, np.int64), empty_tally(layout, samples), *empty_tables(2, layout))


@routine
def _copy_counts(table: Table, lane: int, case_rate: float, cells: Array) -> None:
    for cell in range(len(cells)):
        cells[cell, POSITIVES], cells[cell, NEGATIVES] = read_counts(table, cell, lane % LANES)
        fill_from_counts(cells[cell], case_rate)


@pasted
def _exact_cells(judge: Judge, table: Table, whole: Table, prefix: int, lane: int, split: int) -> Array:
    """Counts are exact in the lanes. Weights are rounded there, and so are summed afresh."""
    (features, tally, training, _), scoring = judge.scratch, judge.samples.scoring
    if scoring.counted:
        if split:
            _copy_counts(table, lane, scoring.case_rate, training)
        if scoring.by_accuracy or not split:
            _copy_counts(whole, lane, scoring.case_rate, tally.whole)
    else:
        suffix, rest = judge.block.suffixes[lane], judge.block.prefixes[prefix]
        for digit in range(len(features)):
            features[digit] = suffix[digit] if digit < len(suffix) else rest[digit - len(suffix)]
        tabulate(tally, features, judge.carriers, judge.samples)
        if split:
            leave_out(tally, split - 1, training)
    return training if split else tally.whole


@inline
def _new_find(hits: Array, n_hits: Array, prefix: int, lane: int, split: int, score: float) -> int:
    number: int = n_hits[0]
    find, n_hits[0] = hits[number], number + 1
    find.prefix, find.lane, find.split, find.score = prefix, lane, split, score
    return number


@routine
def judge_lane(judge: Judge, table: Table, whole: Table, prefix: int, lane: int, split: int) -> None:
    """`table` is that of the split, and `whole` that of all samples."""
    scoring, called, thresholds = judge.samples.scoring, judge.layout.called, judge.thresholds
    cells, is_listed = _exact_cells(judge, table, whole, prefix, lane, split), not (split or judge.best_only)
    score = total = deviance(cells, called, scoring.binary) if is_listed or not scoring.by_accuracy else 0.0
    if scoring.by_accuracy:
        score = accuracy_score(cells, called, mean_residual(judge.scratch.tally.whole, called))
    if not is_listed:
        if score >= thresholds[split]:
            thresholds[split] = max(thresholds[split], score - NEAR_TIE)
            _new_find(judge.hits, judge.n_hits, prefix, lane, split, score)
        return
    enough = np.inf if score >= thresholds[0] else total - thresholds[GAIN] + NEAR_TIE
    gain = total - explained_by_parts(cells, judge.layout, scoring.binary, judge.scratch.subset, enough)
    if score >= thresholds[0] or gain >= thresholds[GAIN]:
        find = judge.hits[_new_find(judge.hits, judge.n_hits, prefix, lane, split, score)]
        find.deviance, find.gain = total, gain
        find.positives, find.negatives = pooled(cells, called, POSITIVES), pooled(cells, called, NEGATIVES)


# The observed scan: every combination of a block, on all samples and on each training set.


_FIRST_BATCH = 320
_LARGEST_BATCH = 4096
"""Finds between two chances for the caller to raise the thresholds, which rise fastest at first."""


def scan_observed(
    block: Block,
    carriers: Carriers,
    samples: Residuals,
    quantized: QuantizedResiduals,
    thresholds: Array,
    *,
    best_only: bool = False,
) -> Iterator[Array]:
    """Batches of `HIT`: every combination whose score or gain reaches its threshold.

    The caller may raise `thresholds` in place between batches. An infinite threshold turns a list off.
    Of a training set only the best is wanted, so its threshold rises with each find; `best_only`
    treats the whole sample likewise.
    """
    layout = cell_layout(block.order, carriers.n_states, carriers.n_levels)
    shelves = empty_shelves(block, layout, carriers, samples, quantized)
    hits = np.empty(_LARGEST_BATCH + len(block.suffixes) * (samples.n_folds + 1), HIT)
    scratch, n_hits = empty_scratch(layout, samples), np.zeros(1, np.int64)
    judge = Judge(block, carriers, samples, layout, thresholds, best_only, scratch, hits, n_hits)
    prefix, batch = 0, _FIRST_BATCH
    while prefix < len(block.prefixes):
        n_hits[0] = 0
        prefix = _scan(shelves, judge, prefix, batch)
        batch = min(batch * 3 // 2, _LARGEST_BATCH)
        yield hits.take(np.arange(n_hits[0]))


@pasted
def _survivors(
    shelves: Shelves, judge: Judge, sibling: int, group: int, split: int, threshold: Vector
) -> int:
    """The lanes whose D may reach `threshold`, or whose accuracy may reach that of the split."""
    scoring, quantized, called = judge.samples.scoring, shelves.quantized, shelves.called
    table, whole, survivors = table_of(shelves, split), table_of(shelves, int64(0)), 0
    if not (split and scoring.by_accuracy):
        survivors = at_least(rough_bound(table, called, quantized.rough), threshold)
    for sheet in range(1, quantized.n_sheets if survivors or scoring.by_accuracy else 0):
        complete_sheet(shelves, sibling, group, split, sheet)
    if survivors and scoring.binary:
        survivors &= deviance_may_reach(table, called, quantized, threshold)
    if scoring.by_accuracy:
        survivors |= accuracy_may_reach(table, whole, called, quantized, judge.thresholds[split])
    return survivors


@pasted
def _scan_prefix(shelves: Shelves, judge: Judge, prefix: int) -> None:
    (start, stop), thresholds, whole = (
        judge.block.lanes[prefix],
        judge.thresholds,
        table_of(shelves, int64(0)),
    )
    groups, parent = (start // LANES, (stop + LANES - 1) // LANES), judge.block.prefixes.shape[1] - 1
    sibling, of_prefix = (
        count_prefix(shelves, judge.block, prefix, judge.carriers, groups),
        convert(0, np.float32),
    )
    for group in range(groups[0], groups[1]):
        first = group * LANES
        lanes = (1 << min(stop - first, LANES)) - (1 << max(start - first, 0))
        for split in range(judge.samples.n_folds + 1):
            if split and thresholds[split] == np.inf:
                continue
            complete_sheet(shelves, sibling, group, split, FIRST_SHEET)
            threshold = convert(
                np.inf if judge.samples.scoring.by_accuracy else thresholds[split], np.float32
            )
            if split == 0 and thresholds[GAIN] < np.inf and parent >= 0:
                # No gain can be more than D less what its parts are known to explain.
                if parent == 0 and group == groups[0]:
                    levels = shelves.called[: judge.layout.n_levels]
                    of_prefix = least_deviance(whole, levels, judge.layout.n_states, shelves.quantized)
                known = load(shelves.least, (parent, first))
                known = larger(known, load(shelves.least, (sibling, first))) if parent else known + of_prefix
                threshold = smaller(threshold, known + thresholds[GAIN])
            survivors = lanes & _survivors(shelves, judge, sibling, group, split, threshold)
            while survivors:
                lane, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
                judge_lane(judge, table_of(shelves, split), whole, prefix, lane, split)


@kernel
def _scan(shelves: Shelves, judge: Judge, resume: int, batch: int) -> int:
    """Scan from prefix `resume` until a batch is full. Returns the prefix to go on from."""
    for prefix in range(resume, len(judge.block.prefixes)):
        if judge.n_hits[0] >= batch:
            return prefix
        _scan_prefix(shelves, judge, prefix)
    return len(judge.block.prefixes)
