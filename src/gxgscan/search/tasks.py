"""A search as numbered tasks. Any task can run anywhere, in any order, any number of times.

A stage scans the blocks of some orders once for each of its repeats. There are four kinds:

| Stage | A repeat is | It finds |
|---|---|---|
| `scan_trait` | the observed trait, with any folds of fixed features | top lists and candidate interactions |
| `scan_trait` | the trait less its main effects, if those are large | the candidates instead |
| `scan_fold` | one fold, with trait-dependent features | that fold's winner |
| `scan_batch` | a batch of draws, with fixed features | null maxima, of all or of one subsample |
| `scan_draw` | one draw, with trait-dependent features | one null maximum |
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gxgscan.data import Floats
from gxgscan.engine import Block, scan_permuted
from gxgscan.search.interactions import InteractionSearch
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.sampled import SampleSchedule
from gxgscan.search.schedule import SHORTEST_BLOCK, Schedule
from gxgscan.search.selection import Resample, SearchData
from gxgscan.search.topk import KeepRule, PartialResult, TopK

_SETUP_SHARE = 1 / 30
"""A repeat is not shared among tasks if its set-up is more than this share of it."""


class Piece(NamedTuple):
    """One block in one repeat, with its modelled cost."""

    repeat: int
    block: Block
    cycles: float


class Task(NamedTuple):
    number: int
    thresholds: dict[int, Floats]
    """By order, what is known to be reached elsewhere. It spares work and changes no result."""
    first_draw: int
    """The draw that the first threshold is for, in a stage of draws."""


@dataclass(frozen=True, eq=False)
class Stage:
    data: SearchData
    rule: KeepRule
    scan_block: Callable[[Stage, PackedFeatures, Piece, Floats], PartialResult]
    schedules: Sequence[Schedule | SampleSchedule]
    n_repeats: int
    setup_cycles: float = 0.0
    """The cost of choosing and packing trait-dependent features, once for each repeat."""
    interactions: InteractionSearch | None = None
    """Set if this stage searches for interactions."""
    subsample: int = 0
    """Under sampled draws, each subsample's maxima follow those of the one before in `PartialResult`."""

    @property
    def is_adjusted(self) -> bool:
        """Whether this stage scans the trait less its main effects, for interactions alone."""
        return self.interactions is not None and len(self.interactions.adjusted_for) > 0

    @cached_property
    def skips_folds(self) -> bool:
        """Whether `scan_trait` leaves the folds to the kept rows, or to stages with features of their own."""
        order = self.schedules[0].order
        return self.data.is_trait_dependent(order) or not self.data.seeks_fold_winners(order)

    @property
    def draws_per_repeat(self) -> int:
        return self.data.batch_size if self.scan_block is scan_batch else int(self.scan_block is scan_draw)

    def draws_of(self, repeat: int) -> range:
        """Return where the maxima of a repeat's draws stand in `PartialResult.maxima`."""
        n_draws, step = self.data.settings.n_permutations, self.draws_per_repeat
        return range(self.subsample * n_draws, (self.subsample + 1) * n_draws)[repeat * step :][:step]

    @cached_property
    def n_blocks(self) -> int:
        return sum(map(len, self.schedules))

    @cached_property
    def cycles(self) -> float:
        return self.n_repeats * (self.setup_cycles + sum(each.cycles for each in self.schedules))

    @cached_property
    def blocks_per_task(self) -> int:
        """A short repeat stays whole, so that no two tasks choose the same features."""
        per_repeat = self.cycles / self.n_repeats
        if per_repeat * _SETUP_SHARE < self.setup_cycles < SHORTEST_BLOCK * 5:
            return self.n_blocks * max(int(2 * SHORTEST_BLOCK / per_repeat), 1)
        return 1

    @cached_property
    def n_tasks(self) -> int:
        return -(-self.n_blocks * self.n_repeats // self.blocks_per_task)

    def _block_numbers(self, task: int) -> range:
        return range(self.n_blocks * self.n_repeats)[task * self.blocks_per_task :][: self.blocks_per_task]

    def pieces(self, task: int) -> Iterator[Piece]:
        """Yield the blocks of one of this stage's tasks, which are numbered from 0."""
        for repeat, number in (divmod(each, self.n_blocks) for each in self._block_numbers(task)):
            for schedule in self.schedules:
                if 0 <= number < len(schedule):
                    block, cycles = schedule.block(number)
                    yield Piece(repeat, block, cycles + self.setup_cycles / self.n_blocks)
                number -= len(schedule)

    def thresholds(self, task: int, known: PartialResult) -> tuple[dict[int, Floats], int]:
        """Return `Task.thresholds` and `Task.first_draw` for one of this stage's tasks."""
        orders = [schedule.order for schedule in self.schedules]
        if self.is_adjusted:
            return dict.fromkeys(orders, np.full(2, np.inf)), 0  # It keeps no top lists.
        if not self.draws_per_repeat:
            return {order: known.top_of(order).thresholds(self.rule) for order in orders}, 0
        blocks = self._block_numbers(task)
        first = self.draws_of(blocks[0] // self.n_blocks).start
        stop = self.draws_of(blocks[-1] // self.n_blocks).stop
        return {order: known.maxima[order][first:stop].copy() for order in orders}, first

    def scan(self, pieces: list[Piece], thresholds: dict[int, Floats], first_draw: int) -> PartialResult:
        """Scan some pieces, and return what they add to what is known."""
        step = self.draws_per_repeat
        found = PartialResult({}, {k: each.copy() for k, each in thresholds.items() if step}, first_draw)
        for repeat, group in groupby(pieces, lambda piece: piece.repeat):
            resample = Resample(
                fold=repeat if self.scan_block is scan_fold else None,
                draw=repeat if self.scan_block is scan_draw else None,
            )
            if self.interactions and self.is_adjusted:
                packed = self.data.packed_for(self.interactions.model)
            else:
                packed = self.data.packed(self.schedules[0].order, resample)
            for piece in group:
                block = packed.space.without_overlaps(piece.block, packed.ranking)
                if not len(block.prefixes):
                    continue
                order = block.order
                first = self.draws_of(repeat).start - first_draw
                known = found.maxima[order][first : first + step] if step else thresholds[order]
                added = self.scan_block(self, packed, piece._replace(block=block), known.copy())
                found = found.merged(added, self.rule)
        return found


def scan_trait(stage: Stage, packed: PackedFeatures, piece: Piece, thresholds: Floats) -> PartialResult:
    order = piece.block.order
    if stage.skips_folds:
        thresholds[1 : 1 + stage.rule.n_folds] = np.inf
    critical = stage.interactions.critical_values(order, packed) if stage.interactions else None
    best, candidates = packed.find_best(piece.block, stage.rule, thresholds, critical)
    return PartialResult({order: best}, candidates={order: candidates})


def scan_fold(stage: Stage, packed: PackedFeatures, piece: Piece, thresholds: Floats) -> PartialResult:
    only_this_fold = np.where(np.arange(len(thresholds)) == piece.repeat + 1, thresholds, np.inf)
    found = packed.scan(piece.block, only_this_fold, best_only=True)
    return PartialResult({piece.block.order: TopK.join([TopK.empty(piece.block.order), *found])})


def scan_batch(stage: Stage, packed: PackedFeatures, piece: Piece, thresholds: Floats) -> PartialResult:
    block, matrix = packed.for_engine(piece.block), stage.data.draw_batch(piece.repeat)
    scores = scan_permuted(block, packed.carriers, packed.residuals, matrix, thresholds, thresholds_rise=True)
    return PartialResult({}, {block.order: scores.max(axis=0)}, stage.draws_of(piece.repeat).start)


def scan_draw(stage: Stage, packed: PackedFeatures, piece: Piece, thresholds: Floats) -> PartialResult:
    found = packed.scan(piece.block, np.array([thresholds[0], np.inf]), best_only=True)
    largest = max((each.hits["score"].max() for each in found), default=-np.inf)
    return PartialResult({}, {piece.block.order: np.array([largest])}, piece.repeat)


def make_task(stages: Sequence[Stage], number: int, known: PartialResult) -> Task:
    """Return the task of this number, with the thresholds that `known` gives."""
    stage, own_number = _locate(stages, number)
    return Task(number, *stage.thresholds(own_number, known))


def run_task(stages: Sequence[Stage], task: Task) -> tuple[int, PartialResult, float]:
    """Return the task's number, what it found, and its modelled cost."""
    stage, own_number = _locate(stages, task.number)
    pieces = list(stage.pieces(own_number))
    return (
        task.number,
        stage.scan(pieces, task.thresholds, task.first_draw),
        sum(piece.cycles for piece in pieces),
    )


def _locate(stages: Sequence[Stage], number: int) -> tuple[Stage, int]:
    for stage in stages:
        if number < stage.n_tasks:
            return stage, number
        number -= stage.n_tasks
    raise IndexError(number)
