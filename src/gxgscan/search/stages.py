"""The four kinds of work in a search. A stage is the blocks of some orders, scanned once per *repeat*."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gxgscan.data import Floats
from gxgscan.engine import DRAWS_PER_BATCH, Block, scan_permuted
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.problem import Problem
from gxgscan.search.schedule import SHORTEST_BLOCK, Schedule
from gxgscan.search.selection import Resample
from gxgscan.search.topk import Lists, TopK

_SETUP_SHARE = 1 / 30
"""A repeat is not shared among tasks if its set-up is more than this share of it."""


@dataclass
class Findings:
    """By order: the leaders so far, and the largest score so far of each draw from `first_draw` on."""

    leaders: dict[int, TopK] = field(default_factory=dict)
    maxima: dict[int, Floats] = field(default_factory=dict)
    first_draw: int = 0

    def leaders_of(self, order: int) -> TopK:
        return self.leaders[order] if order in self.leaders else TopK.empty(order)

    def absorb(self, other: Findings, lists: Lists) -> None:
        for order, leaders in other.leaders.items():
            if len(leaders):
                self.leaders[order] = TopK.join([self.leaders_of(order), leaders]).kept(lists)
        for order, maxima in other.maxima.items():
            known = self.maxima[order][other.first_draw - self.first_draw :][: len(maxima)]
            np.maximum(known, maxima, out=known)


class Piece(NamedTuple):
    repeat: int
    block: Block
    cycles: float


@dataclass(frozen=True)
class Thresholds:
    """What is known to be reached elsewhere. It spares work and changes no result."""

    by_order: dict[int, Floats]
    first_draw: int = 0


@dataclass(frozen=True, eq=False)
class Stage(ABC):
    problem: Problem
    schedules: list[Schedule]
    n_repeats: int
    setup_cycles: float = 0.0
    """For rebuilding the features, once a repeat."""

    @cached_property
    def n_blocks(self) -> int:
        return sum(map(len, self.schedules))

    @cached_property
    def cycles(self) -> float:
        return self.n_repeats * (self.setup_cycles + sum(each.cycles for each in self.schedules))

    @cached_property
    def blocks_per_task(self) -> int:
        """A short repeat stays whole, so that no two tasks rebuild the same features."""
        per_repeat = self.cycles / self.n_repeats
        if per_repeat * _SETUP_SHARE < self.setup_cycles < SHORTEST_BLOCK * 5:
            return self.n_blocks * max(int(2 * SHORTEST_BLOCK / per_repeat), 1)
        return 1

    @cached_property
    def n_tasks(self) -> int:
        return -(-self.n_blocks * self.n_repeats // self.blocks_per_task)

    def _numbers(self, task: int) -> range:
        return range(self.n_blocks * self.n_repeats)[task * self.blocks_per_task :][: self.blocks_per_task]

    def pieces(self, task: int) -> Iterator[Piece]:
        for repeat, number in (divmod(each, self.n_blocks) for each in self._numbers(task)):
            for schedule in self.schedules:
                if 0 <= number < len(schedule):
                    block, cycles = schedule.block(number)
                    yield Piece(repeat, block, cycles + self.setup_cycles / self.n_blocks)
                number -= len(schedule)

    def _views(self, pieces: list[Piece]) -> Iterator[tuple[PackedFeatures, int, Block]]:
        for repeat, group in groupby(pieces, lambda piece: piece.repeat):
            view = self.problem.view(self.schedules[0].family.order, self._learning(repeat))
            yield from ((view, repeat, piece.block) for piece in group)

    def _learning(self, repeat: int) -> Resample:
        return Resample()

    @abstractmethod
    def thresholds(self, task: int, known: Findings) -> Thresholds: ...

    @abstractmethod
    def scan(self, pieces: list[Piece], thresholds: Thresholds) -> Findings: ...


class Observed(Stage):
    """The observed trait, and with fixed features also its folds."""

    def thresholds(self, task: int, known: Findings) -> Thresholds:
        orders = [schedule.family.order for schedule in self.schedules]
        return Thresholds({order: known.leaders_of(order).thresholds(self.problem.lists) for order in orders})

    def scan(self, pieces: list[Piece], thresholds: Thresholds) -> Findings:
        findings, lists = Findings(), self.problem.lists
        for view, repeat, block in self._views(pieces):
            leaders = self._find(view, repeat, block, thresholds.by_order[block.order].copy())
            findings.absorb(Findings({block.order: leaders}), lists)
        return findings

    def _find(self, view: PackedFeatures, repeat: int, block: Block, thresholds: Floats) -> TopK:
        if self.problem.is_rebuilt(block.order):
            thresholds[1:-1] = np.inf
        return view.find_leaders(block, self.problem.lists, thresholds)


class RebuiltFolds(Observed):
    """Each fold's best, among features that its training set builds."""

    def _learning(self, repeat: int) -> Resample:
        return Resample(fold=repeat)

    def _find(self, view: PackedFeatures, repeat: int, block: Block, thresholds: Floats) -> TopK:
        only_this_fold = np.where(np.arange(len(thresholds)) == repeat + 1, thresholds, np.inf)
        return TopK.join([TopK.empty(block.order), *view.scan(block, only_this_fold, best_only=True)])


class Batches(Stage):
    """The null maxima of fixed features, a batch of draws to a repeat."""

    draws_per_repeat = DRAWS_PER_BATCH

    def thresholds(self, task: int, known: Findings) -> Thresholds:
        numbers = self._numbers(task)
        first = numbers[0] // self.n_blocks * self.draws_per_repeat
        stop = (numbers[-1] // self.n_blocks + 1) * self.draws_per_repeat
        orders = [schedule.family.order for schedule in self.schedules]
        return Thresholds({order: known.maxima[order][first:stop].copy() for order in orders}, first)

    def scan(self, pieces: list[Piece], thresholds: Thresholds) -> Findings:
        maxima = {order: each.copy() for order, each in thresholds.by_order.items()}
        for view, repeat, block in self._views(pieces):
            first = repeat * self.draws_per_repeat - thresholds.first_draw
            known = maxima[block.order][first : first + self.draws_per_repeat]
            np.maximum(known, self._largest(view, repeat, block, known), out=known)
        return Findings(maxima=maxima, first_draw=thresholds.first_draw)

    def _largest(self, view: PackedFeatures, repeat: int, block: Block, thresholds: Floats) -> Floats:
        matrix = self.problem.draw_batch(repeat)
        scores = scan_permuted(
            view.packed(block), view.carriers, view.samples, matrix, thresholds, thresholds_rise=True
        )
        return np.asarray(scores.max(axis=0))


class RebuiltDraws(Batches):
    """The null maxima of features that each draw builds anew: an observed scan of its own."""

    draws_per_repeat = 1

    def _learning(self, repeat: int) -> Resample:
        return Resample(draw=repeat)

    def _largest(self, view: PackedFeatures, repeat: int, block: Block, thresholds: Floats) -> Floats:
        found = view.scan(block, np.array([thresholds[0], np.inf]), best_only=True)
        return np.array([max((each.hits["score"].max() for each in found), default=-np.inf)])
