"""The observed scan: every combination of a block, on all samples and on each training set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, inline, kernel, pasted, routine
from gxgscan.engine.packing import Carriers
from gxgscan.engine.panels import Block
from gxgscan.engine.partner_bounds import Group, accuracy_may_reach, deviance_may_reach, least_stem_deviance
from gxgscan.engine.partner_tables import (
    Tables,
    count_tips,
    empty_tables_for,
    first_slot,
    slots_per_cell,
    split_tables,
)
from gxgscan.engine.samples import NEGATIVES, POSITIVES, Samples, Scoring, is_counted
from gxgscan.engine.scores import (
    Layout,
    accuracy_score,
    cell_layout,
    deviance,
    empty_tables,
    explained_by_parts,
    fill_from_counts,
    mean_residual,
    pooled,
)
from gxgscan.engine.vectors import LANES, convert, larger, load, lowest_bit, smaller

_BATCH = 2048
"""Finds between two chances for the caller to raise the floors."""
GAIN = -1
"""The place of the floor for `gain`, after those for the score of each split."""
NEAR_TIE = 2e-6
"""A fold's floor stays this far below its best score, so that the caller sees all ties."""

FIND = np.dtype(
    [
        ("stem", np.int64),
        ("lane", np.int64),
        ("split", np.int64),
        ("score", np.float64),
        ("deviance", np.float64),
        ("gain", np.float64),
        ("positives", np.float64),
        ("negatives", np.float64),
    ]
)
"""A combination that reached a floor. Where only the best is wanted, only the score is filled in."""


class _Judge(NamedTuple):
    """What is needed to score single lanes exactly."""

    scoring: Scoring
    layout: Layout
    floors: Array
    best_only: bool
    tip_deviance: Array
    table: Array
    spare: Array
    finds: Array
    n_finds: Array


def scan_partners(
    block: Block, carriers: Carriers, samples: Samples, floors: Array, *, best_only: bool = False
) -> Iterator[Array]:
    """Batches of `FIND`: every combination whose score or gain reaches its floor.

    The caller may raise `floors` in place between batches. An infinite floor turns a list off.
    Of a training set only the best is wanted, so its floor rises with each find; `best_only`
    treats the whole sample likewise.
    """
    order = block.stems.shape[1] + 1
    tables = empty_tables_for(block.tips, order, carriers, samples)
    layout = cell_layout(order, carriers.n_states, carriers.n_levels)
    finds, n_finds = np.empty(_BATCH + len(block.tips) * tables.slots.n_splits, FIND), np.zeros(1, np.int64)
    tip_deviance = np.full(tables.slots.width, -np.inf)
    table, spare = empty_tables(2, layout)
    judge = _Judge(samples.scoring, layout, floors, best_only, tip_deviance, table, spare, finds, n_finds)
    stem = 0
    while stem < len(block.stems):
        n_finds[0] = 0
        stem = _scan(block, stem, carriers, samples, tables, judge)
        yield finds.take(np.arange(n_finds[0]))


@routine
def _gather(group: Group, lane: int, n_cells: int, scoring: Scoring, table: Array) -> None:
    for cell in range(n_cells):
        for measure in range(scoring.n_measures):
            table[cell, measure] = group.slots[(group.first + cell * group.step + measure) * LANES + lane]
        if is_counted(scoring):
            fill_from_counts(table[cell], scoring.case_rate)


@routine
def _judge_whole(judge: _Judge, whole: Group, stem: int, lane: int, least_explained: float) -> None:
    scoring, table, called, floors = judge.scoring, judge.table, judge.layout.called, judge.floors
    _gather(whole, lane % LANES, len(table), scoring, table)
    score = total = deviance(table, called, scoring.binary)
    if scoring.by_accuracy:
        score = accuracy_score(table, called, mean_residual(table, called))
    if score < floors[0] and total - least_explained < floors[GAIN]:
        return
    gain = total - explained_by_parts(table, judge.layout, scoring.binary, judge.spare)
    if score >= floors[0] or gain >= floors[GAIN]:
        find = judge.finds[judge.n_finds[0]]
        find.stem, find.lane, find.split = stem, lane, 0
        find.score, find.deviance, find.gain = score, total, gain
        find.positives, find.negatives = pooled(table, called, POSITIVES), pooled(table, called, NEGATIVES)
        judge.n_finds[0] += 1


@routine
def _judge_for_best(judge: _Judge, training: Group, whole: Group, stem: int, lane: int, split: int) -> None:
    scoring, table, called = judge.scoring, judge.table, judge.layout.called
    _gather(training, lane % LANES, len(table), scoring, table)
    if scoring.by_accuracy:
        _gather(whole, lane % LANES, len(table), scoring, judge.spare)
        score = accuracy_score(table, called, mean_residual(judge.spare, called))
    else:
        score = deviance(table, called, scoring.binary)
    if score >= judge.floors[split]:
        judge.floors[split] = max(judge.floors[split], score - NEAR_TIE)
        find = judge.finds[judge.n_finds[0]]
        find.stem, find.lane, find.split, find.score = stem, lane, split, score
        judge.n_finds[0] += 1


@pasted
def _scan_whole(judge: _Judge, whole: Group, stem: int, first: int, lanes: int, stem_deviance: float) -> None:
    """No gain can be more than D less what the stem and the tip are known to explain."""
    scoring, called, is_pair = judge.scoring, judge.layout.called, judge.layout.order == 2
    tips = load(judge.tip_deviance, first)
    floor = (tips + stem_deviance if is_pair else larger(tips, stem_deviance)) + judge.floors[GAIN]
    if not scoring.by_accuracy:
        floor = smaller(floor, judge.floors[0])
    survivors = deviance_may_reach(whole, called, scoring, convert(floor, np.float32), lanes)
    if scoring.by_accuracy:
        survivors |= lanes & accuracy_may_reach(whole, whole, called, scoring, judge.floors[0])
    while survivors:
        lane, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
        tip = judge.tip_deviance[lane]
        _judge_whole(judge, whole, stem, lane, tip + stem_deviance if is_pair else max(tip, stem_deviance))


@pasted
def _scan_for_best(judge: _Judge, whole: Group, stem: int, first: int, lanes: int, split: int) -> None:
    scoring, called, floor = judge.scoring, judge.layout.called, judge.floors[split]
    training = Group(whole.slots, whole.first + split * scoring.n_measures, whole.step)
    if scoring.by_accuracy:
        survivors = lanes & accuracy_may_reach(training, whole, called, scoring, floor)
    else:
        survivors = deviance_may_reach(training, called, scoring, convert(floor, np.float32), lanes)
    while survivors:
        lane, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
        _judge_for_best(judge, training, whole, stem, lane, split)


@inline
def _group(tables: Tables, lane: int, depth: int) -> Group:
    return Group(
        tables.slots.values,
        lane // LANES * tables.slots.per_group + first_slot(tables.slots, depth),
        slots_per_cell(tables.slots),
    )


@pasted
def _scan_stem(judge: _Judge, tables: Tables, stem: int, start: int, stop: int) -> None:
    depth, stem_deviance = judge.layout.order - 1, 0.0
    if judge.floors[GAIN] < np.inf:
        stem_deviance = least_stem_deviance(
            _group(tables, start, depth), start % LANES, judge.layout, judge.scoring
        )
    for first in range(start - start % LANES, stop, LANES):
        lanes = (1 << min(stop - first, LANES)) - (1 << max(start - first, 0))
        whole = _group(tables, first, depth)
        if not judge.best_only:
            _scan_whole(judge, whole, stem, first, lanes, stem_deviance)
        for split in range(0 if judge.best_only else 1, tables.slots.n_splits):
            if judge.floors[split] < np.inf:
                _scan_for_best(judge, whole, stem, first, lanes, split)


@inline
def _shared_depth(block: Block, stem: int) -> int:
    """How many of its tables a stem can take over from the stem before it."""
    if block.lanes[stem, 0] < block.lanes[stem - 1, 0] or block.lanes[stem, 1] > block.lanes[stem - 1, 1]:
        return 0
    depth = 0
    while depth < block.stems.shape[1] and block.stems[stem, depth] == block.stems[stem - 1, depth]:
        depth += 1
    return depth


@kernel
def _scan(
    block: Block, resume: int, carriers: Carriers, samples: Samples, tables: Tables, judge: _Judge
) -> int:
    """Scan from stem `resume` until a batch is full. Returns the stem to go on from."""
    if resume == 0:
        count_tips(tables, block.tips, carriers, samples)
        # Without missing calls or covariates, a tip alone scores no more than a subset that holds it.
        is_nested = carriers.n_states == carriers.n_levels and (
            is_counted(judge.scoring) or not judge.scoring.binary
        )
        for lane in range(len(block.tips) if judge.layout.order == 2 or is_nested else 0):
            _gather(_group(tables, lane, 0), lane % LANES, carriers.n_states, judge.scoring, judge.table)
            levels = judge.layout.called[: judge.layout.n_levels]
            judge.tip_deviance[lane] = deviance(judge.table, levels, judge.scoring.binary)
    for stem in range(resume, len(block.stems)):
        if judge.n_finds[0] >= _BATCH:
            return stem
        start, stop = block.lanes[stem, 0], block.lanes[stem, 1]
        groups = (start // LANES, (stop + LANES - 1) // LANES)
        for depth in range(_shared_depth(block, stem) if stem else 0, block.stems.shape[1]):
            split_tables(tables, carriers, block.stems[stem, depth], depth, groups)
        _scan_stem(judge, tables, stem, start, stop)
    return len(block.stems)
