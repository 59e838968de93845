"""The observed scan: every combination of a block, on all samples and on each training set."""

from collections.abc import Iterator

import numpy as np
from numba import int64

from gxgscan.engine.gauge import FIRST_SHEET, Gauge
from gxgscan.engine.jit import Array, kernel, pasted
from gxgscan.engine.packing import Carriers
from gxgscan.engine.panels import Block
from gxgscan.engine.partner_bounds import accuracy_may_reach, deviance_may_reach, least_deviance, rough_bound
from gxgscan.engine.partner_scores import FIND, GAIN, Judge, empty_scratch, judge_lane
from gxgscan.engine.partner_stems import Shelves, complete_sheet, count_stem, empty_shelves, table_of
from gxgscan.engine.samples import Samples
from gxgscan.engine.scores import cell_layout
from gxgscan.engine.vectors import LANES, Vector, at_least, convert, larger, load, lowest_bit, smaller

_FIRST_BATCH = 320
_LARGEST_BATCH = 4096
"""Finds between two chances for the caller to raise the floors, which rise fastest at first."""


def scan_partners(
    block: Block,
    carriers: Carriers,
    samples: Samples,
    gauge: Gauge,
    floors: Array,
    *,
    best_only: bool = False,
) -> Iterator[Array]:
    """Batches of `FIND`: every combination whose score or gain reaches its floor.

    The caller may raise `floors` in place between batches. An infinite floor turns a list off.
    Of a training set only the best is wanted, so its floor rises with each find; `best_only`
    treats the whole sample likewise.
    """
    layout = cell_layout(block.order, carriers.n_states, carriers.n_levels)
    shelves = empty_shelves(block, layout, carriers, samples, gauge)
    finds = np.empty(_LARGEST_BATCH + len(block.tips) * (samples.n_folds + 1), FIND)
    scratch, n_finds = empty_scratch(layout, samples), np.zeros(1, np.int64)
    judge = Judge(block, carriers, samples, layout, floors, best_only, scratch, finds, n_finds)
    stem, batch = 0, _FIRST_BATCH
    while stem < len(block.stems):
        n_finds[0] = 0
        stem = _scan(shelves, judge, stem, batch)
        batch = min(batch * 3 // 2, _LARGEST_BATCH)
        yield finds.take(np.arange(n_finds[0]))


@pasted
def _survivors(shelves: Shelves, judge: Judge, sibling: int, group: int, split: int, floor: Vector) -> int:
    """The lanes whose D may reach `floor`, or whose accuracy may reach that of the split."""
    scoring, gauge, called = judge.samples.scoring, shelves.gauge, shelves.called
    table, whole, survivors = table_of(shelves, split), table_of(shelves, int64(0)), 0
    if not (split and scoring.by_accuracy):
        survivors = at_least(rough_bound(table, called, gauge.rough), floor)
    for sheet in range(1, gauge.n_sheets if survivors or scoring.by_accuracy else 0):
        complete_sheet(shelves, sibling, group, split, sheet)
    if survivors and scoring.binary:
        survivors &= deviance_may_reach(table, called, gauge, floor)
    if scoring.by_accuracy:
        survivors |= accuracy_may_reach(table, whole, called, gauge, judge.floors[split])
    return survivors


@pasted
def _scan_stem(shelves: Shelves, judge: Judge, stem: int) -> None:
    (start, stop), floors, whole = judge.block.lanes[stem], judge.floors, table_of(shelves, int64(0))
    groups, parent = (start // LANES, (stop + LANES - 1) // LANES), judge.block.stems.shape[1] - 1
    sibling, of_stem = count_stem(shelves, judge.block, stem, judge.carriers, groups), convert(0, np.float32)
    for group in range(groups[0], groups[1]):
        first = group * LANES
        lanes = (1 << min(stop - first, LANES)) - (1 << max(start - first, 0))
        for split in range(judge.samples.n_folds + 1):
            if split and floors[split] == np.inf:
                continue
            complete_sheet(shelves, sibling, group, split, FIRST_SHEET)
            floor = convert(np.inf if judge.samples.scoring.by_accuracy else floors[split], np.float32)
            if split == 0 and floors[GAIN] < np.inf and parent >= 0:
                # No gain can be more than D less what its parts are known to explain.
                if parent == 0 and group == groups[0]:
                    levels = shelves.called[: judge.layout.n_levels]
                    of_stem = least_deviance(whole, levels, judge.layout.n_states, shelves.gauge)
                known = load(shelves.least, (parent, first))
                known = larger(known, load(shelves.least, (sibling, first))) if parent else known + of_stem
                floor = smaller(floor, known + floors[GAIN])
            survivors = lanes & _survivors(shelves, judge, sibling, group, split, floor)
            while survivors:
                lane, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
                judge_lane(judge, table_of(shelves, split), whole, stem, lane, split)


@kernel
def _scan(shelves: Shelves, judge: Judge, resume: int, batch: int) -> int:
    """Scan from stem `resume` until a batch is full. Returns the stem to go on from."""
    for stem in range(resume, len(judge.block.stems)):
        if judge.n_finds[0] >= batch:
            return stem
        _scan_stem(shelves, judge, stem)
    return len(judge.block.stems)
