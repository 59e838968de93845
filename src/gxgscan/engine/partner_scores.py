"""The exact scores of the single lanes that no bound rules out."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.gauge import HALF_WORD
from gxgscan.engine.jit import Array, inline, routine
from gxgscan.engine.packing import Carriers
from gxgscan.engine.partner_bounds import Group, place_of
from gxgscan.engine.samples import NEGATIVES, POSITIVES, Samples
from gxgscan.engine.scores import (
    Layout,
    accuracy_score,
    deviance,
    explained_by_parts,
    fill_from_counts,
    mean_residual,
    pooled,
)
from gxgscan.engine.tabulation import Tally, leave_out, tabulate
from gxgscan.engine.vectors import LANES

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


class Judge(NamedTuple):
    layout: Layout
    floors: Array
    best_only: bool
    features: Array
    """The combination in hand: its tip, then its stem."""
    tally: Tally
    training: Array
    spare: Array
    finds: Array
    n_finds: Array


@routine
def _copy_counts(group: Group, lane: int, case_rate: float, table: Array) -> None:
    for cell in range(len(table)):
        place = place_of(group, cell) + lane % LANES
        cases, size = group.pool[place], group.pool[place + group.gap]
        if not group.gap:
            size, cases = divmod(np.int64(np.uint32(size)), 1 << HALF_WORD)
        table[cell, POSITIVES], table[cell, NEGATIVES] = cases, size - cases
        fill_from_counts(table[cell], case_rate)


@inline
def _new_find(judge: Judge, stem: int, lane: int, split: int, score: float) -> int:
    number: int = judge.n_finds[0]
    find, judge.n_finds[0] = judge.finds[number], number + 1
    find.stem, find.lane, find.split, find.score = stem, lane, split, score
    return number


@routine
def judge_lane(
    judge: Judge,
    group: Group,
    whole: Group,
    stem: int,
    lane: int,
    split: int,
    carriers: Carriers,
    samples: Samples,
) -> None:
    scoring, tally, called, floors = samples.scoring, judge.tally, judge.layout.called, judge.floors
    table, is_listed = judge.training if split else tally.whole, split == 0 and not judge.best_only
    # Counts are exact in the lanes. Weights are rounded there, and so are summed afresh.
    if scoring.counted:
        _copy_counts(group, lane, scoring.case_rate, table)
        if split and scoring.by_accuracy:
            _copy_counts(whole, lane, scoring.case_rate, tally.whole)
    else:
        tabulate(tally, judge.features, carriers, samples)
        if split:
            leave_out(tally, split - 1, table)
    score = total = deviance(table, called, scoring.binary) if is_listed or not scoring.by_accuracy else 0.0
    if scoring.by_accuracy:
        score = accuracy_score(table, called, mean_residual(tally.whole, called))
    if not is_listed:
        if score >= floors[split]:
            floors[split] = max(floors[split], score - NEAR_TIE)
            _new_find(judge, stem, lane, split, score)
        return
    enough = np.inf if score >= floors[0] else total - floors[GAIN] + NEAR_TIE
    gain = total - explained_by_parts(table, judge.layout, scoring.binary, judge.spare, enough)
    if score >= floors[0] or gain >= floors[GAIN]:
        find = judge.finds[_new_find(judge, stem, lane, split, score)]
        find.deviance, find.gain = total, gain
        find.positives, find.negatives = pooled(table, called, POSITIVES), pooled(table, called, NEGATIVES)
