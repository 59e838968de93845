"""The observed scan: every combination of a block, on all samples and on each training set."""

from collections.abc import Iterator

import numpy as np

from gxgscan.engine.gauge import Gauge
from gxgscan.engine.jit import Array, inline, kernel, pasted
from gxgscan.engine.packing import Carriers
from gxgscan.engine.panels import Block
from gxgscan.engine.partner_bounds import (
    Group,
    accuracy_may_reach,
    deviance_may_reach,
    least_deviance,
    rough_bound,
)
from gxgscan.engine.partner_scores import FIND, GAIN, Judge, judge_lane
from gxgscan.engine.partner_stems import Shelves, count_stem, empty_shelves
from gxgscan.engine.partner_tables import complete
from gxgscan.engine.samples import Samples
from gxgscan.engine.scores import cell_layout, empty_tables
from gxgscan.engine.tabulation import empty_tally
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
    finds, n_finds = (
        np.empty(_LARGEST_BATCH + len(block.tips) * (samples.n_folds + 1), FIND),
        np.zeros(1, np.int64),
    )
    features, (training, spare) = np.empty(block.order, np.int64), empty_tables(2, layout)
    judge = Judge(
        layout, floors, best_only, features, empty_tally(layout, samples), training, spare, finds, n_finds
    )
    stem, batch = 0, _FIRST_BATCH
    while stem < len(block.stems):
        n_finds[0] = 0
        stem, batch = (
            _scan(block, stem, batch, carriers, samples, shelves, judge),
            min(batch * 3 // 2, _LARGEST_BATCH),
        )
        yield finds.take(np.arange(n_finds[0]))


@pasted
def _table(shelves: Shelves, layer: int) -> Group:
    n_cells, gap = shelves.recipes.shape[1], shelves.shape.gap
    return Group(shelves.pool, shelves.table + layer * n_cells * (LANES + gap), n_cells, gap)


@inline
def _complete(shelves: Shelves, sibling: int, group: int, layer: int) -> None:
    table = _table(shelves, layer)
    complete(table.pool, table.gap, shelves.recipes[-1], group, layer, shelves.starts[sibling], table.first)


@pasted
def _survivors(
    shelves: Shelves,
    sibling: int,
    group: int,
    split: int,
    lanes: int,
    floor: Vector,
    samples: Samples,
    judge: Judge,
) -> int:
    """The lanes whose D may reach `floor`, or whose accuracy may reach that of the split."""
    scoring, gauge, first_layer = samples.scoring, shelves.gauge, split * shelves.gauge.n_sheets
    table, survivors = _table(shelves, first_layer), 0
    if not (split and scoring.by_accuracy):
        survivors = lanes & at_least(rough_bound(table, shelves.called, gauge.rough), floor)
    for sheet in range(1, gauge.n_sheets if survivors or scoring.by_accuracy else 0):
        _complete(shelves, sibling, group, first_layer + sheet)
    if survivors and scoring.binary:
        survivors &= deviance_may_reach(table, shelves.called, gauge, floor)
    if scoring.by_accuracy:
        survivors |= lanes & accuracy_may_reach(
            table, _table(shelves, 0), shelves.called, gauge, judge.floors[split]
        )
    return survivors


@pasted
def _judge_lanes(
    block: Block,
    stem: int,
    first: int,
    lanes: int,
    split: int,
    carriers: Carriers,
    samples: Samples,
    shelves: Shelves,
    judge: Judge,
) -> None:
    table, whole, tip_size = (
        _table(shelves, split * shelves.gauge.n_sheets),
        _table(shelves, 0),
        block.tips.shape[1],
    )
    while lanes:
        lane, lanes = first + lowest_bit(lanes), lanes & (lanes - 1)
        for digit in range(len(judge.features)):
            judge.features[digit] = (
                block.tips[lane, digit] if digit < tip_size else block.stems[stem, digit - tip_size]
            )
        judge_lane(judge, table, whole, stem, lane, split, carriers, samples)


@pasted
def _scan_stem(
    block: Block, stem: int, carriers: Carriers, samples: Samples, shelves: Shelves, judge: Judge
) -> None:
    (start, stop), floors, by_accuracy = block.lanes[stem], judge.floors, samples.scoring.by_accuracy
    groups, parent = (start // LANES, (stop + LANES - 1) // LANES), block.stems.shape[1] - 1
    sibling, of_stem = count_stem(shelves, block, stem, carriers, groups), convert(0, np.float32)
    for group in range(groups[0], groups[1]):
        first = group * LANES
        lanes = (1 << min(stop - first, LANES)) - (1 << max(start - first, 0))
        for split in range(samples.n_folds + 1):
            if split and floors[split] == np.inf:
                continue
            _complete(shelves, sibling, group, split * shelves.gauge.n_sheets)
            floor = convert(np.inf if by_accuracy else floors[split], np.float32)
            if split == 0 and floors[GAIN] < np.inf and parent >= 0:
                # No gain can be more than D less what its parts are known to explain.
                if parent == 0 and group == groups[0]:
                    levels = shelves.called[: carriers.n_levels]
                    of_stem = least_deviance(_table(shelves, 0), levels, carriers.n_states, shelves.gauge)
                known = load(shelves.least, (parent, first))
                known = larger(known, load(shelves.least, (sibling, first))) if parent else known + of_stem
                floor = smaller(floor, known + floors[GAIN])
            survivors = _survivors(shelves, sibling, group, split, lanes, floor, samples, judge)
            _judge_lanes(block, stem, first, survivors, split, carriers, samples, shelves, judge)


@kernel
def _scan(
    block: Block,
    resume: int,
    batch: int,
    carriers: Carriers,
    samples: Samples,
    shelves: Shelves,
    judge: Judge,
) -> int:
    """Scan from stem `resume` until a batch is full. Returns the stem to go on from."""
    for stem in range(resume, len(block.stems)):
        if judge.n_finds[0] >= batch:
            return stem
        _scan_stem(block, stem, carriers, samples, shelves, judge)
    return len(block.stems)
