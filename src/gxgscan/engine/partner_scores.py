"""The exact scores of the single lanes that no bound rules out."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, inline, pasted, routine
from gxgscan.engine.packing import Carriers
from gxgscan.engine.panels import Block
from gxgscan.engine.partner_tables import Table, read_counts
from gxgscan.engine.samples import NEGATIVES, POSITIVES, Samples
from gxgscan.engine.scores import (
    Layout,
    accuracy_score,
    deviance,
    empty_tables,
    explained_by_parts,
    fill_from_counts,
    mean_residual,
    pooled,
)
from gxgscan.engine.tabulation import Tally, empty_tally, leave_out, tabulate
from gxgscan.engine.vectors import LANES

GAIN = -1
"""The place of the floor for `gain`, after those for the score of each split."""
NEAR_TIE = 2e-6
"""Room for rounding. A fold's floor stays this far below its best, so that the caller sees all ties."""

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


class Scratch(NamedTuple):
    features: Array
    """The combination in hand: its tip, then its stem."""
    tally: Tally
    training: Array
    subset: Array


class Judge(NamedTuple):
    block: Block
    carriers: Carriers
    samples: Samples
    layout: Layout
    floors: Array
    best_only: bool
    scratch: Scratch
    finds: Array
    n_finds: Array


def empty_scratch(layout: Layout, samples: Samples) -> Scratch:
    return Scratch(np.empty(layout.order, np.int64), empty_tally(layout, samples), *empty_tables(2, layout))


@routine
def _copy_counts(table: Table, lane: int, case_rate: float, cells: Array) -> None:
    for cell in range(len(cells)):
        cells[cell, POSITIVES], cells[cell, NEGATIVES] = read_counts(table, cell, lane % LANES)
        fill_from_counts(cells[cell], case_rate)


@pasted
def _exact_cells(judge: Judge, table: Table, whole: Table, stem: int, lane: int, split: int) -> Array:
    """Counts are exact in the lanes. Weights are rounded there, and so are summed afresh."""
    (features, tally, training, _), scoring = judge.scratch, judge.samples.scoring
    if scoring.counted:
        if split:
            _copy_counts(table, lane, scoring.case_rate, training)
        if scoring.by_accuracy or not split:
            _copy_counts(whole, lane, scoring.case_rate, tally.whole)
    else:
        tip, rest = judge.block.tips[lane], judge.block.stems[stem]
        for digit in range(len(features)):
            features[digit] = tip[digit] if digit < len(tip) else rest[digit - len(tip)]
        tabulate(tally, features, judge.carriers, judge.samples)
        if split:
            leave_out(tally, split - 1, training)
    return training if split else tally.whole


@inline
def _new_find(finds: Array, n_finds: Array, stem: int, lane: int, split: int, score: float) -> int:
    number: int = n_finds[0]
    find, n_finds[0] = finds[number], number + 1
    find.stem, find.lane, find.split, find.score = stem, lane, split, score
    return number


@routine
def judge_lane(judge: Judge, table: Table, whole: Table, stem: int, lane: int, split: int) -> None:
    """`table` is that of the split, and `whole` that of all samples."""
    scoring, called, floors = judge.samples.scoring, judge.layout.called, judge.floors
    cells, is_listed = _exact_cells(judge, table, whole, stem, lane, split), not (split or judge.best_only)
    score = total = deviance(cells, called, scoring.binary) if is_listed or not scoring.by_accuracy else 0.0
    if scoring.by_accuracy:
        score = accuracy_score(cells, called, mean_residual(judge.scratch.tally.whole, called))
    if not is_listed:
        if score >= floors[split]:
            floors[split] = max(floors[split], score - NEAR_TIE)
            _new_find(judge.finds, judge.n_finds, stem, lane, split, score)
        return
    enough = np.inf if score >= floors[0] else total - floors[GAIN] + NEAR_TIE
    gain = total - explained_by_parts(cells, judge.layout, scoring.binary, judge.scratch.subset, enough)
    if score >= floors[0] or gain >= floors[GAIN]:
        find = judge.finds[_new_find(judge.finds, judge.n_finds, stem, lane, split, score)]
        find.deviance, find.gain = total, gain
        find.positives, find.negatives = pooled(cells, called, POSITIVES), pooled(cells, called, NEGATIVES)
