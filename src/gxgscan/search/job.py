"""A search as numbered tasks. Any task can run anywhere, in any sequence, any number of times."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from gxgscan.data import Floats
from gxgscan.engine.draw_matrix import BATCH
from gxgscan.engine.nulls import scan_draws
from gxgscan.engine.packing import carrier_counts, count_states
from gxgscan.engine.panels import Block
from gxgscan.search.leaders import Leaders, Lists
from gxgscan.search.problem import Problem
from gxgscan.search.rebuilding import Learning
from gxgscan.search.schedule import SHORTEST_BLOCK, Schedule
from gxgscan.search.views import samples_for

Kind = Literal["observed", "batch", "fold", "draw"]
"""The observed trait and its folds; a batch of draws; or one fold or draw, with features rebuilt."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The blocks of some orders, once for each batch, fold or draw."""

    kind: Kind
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
        """Small repeats are bundled whole, so that no two tasks rebuild the same features."""
        repeats = int(2 * SHORTEST_BLOCK * self.n_repeats / self.cycles)
        few = self.cycles / self.n_repeats < 30 * self.setup_cycles and self.setup_cycles < SHORTEST_BLOCK
        return max(self.n_blocks * max(repeats, few) if self.kind in ("fold", "draw") else 1, 1)

    @cached_property
    def n_tasks(self) -> int:
        return -(-self.n_blocks * self.n_repeats // self.blocks_per_task)

    def blocks(self, task: int) -> Iterator[tuple[int, Block, float]]:
        """The repeat, block and cycles of each part of a task."""
        first = task * self.blocks_per_task
        for number in range(first, min(first + self.blocks_per_task, self.n_blocks * self.n_repeats)):
            repeat, number = divmod(number, self.n_blocks)
            for schedule in self.schedules:
                if 0 <= number < len(schedule):
                    block, cycles = schedule.block(number)
                    yield repeat, block, cycles + self.setup_cycles / self.n_blocks
                number -= len(schedule)


@dataclass
class Findings:
    """By order: the leaders so far, and each draw's largest score so far."""

    leaders: dict[int, Leaders] = field(default_factory=dict)
    maxima: dict[int, Floats] = field(default_factory=dict)

    def absorb(self, other: Findings, lists: Lists) -> None:
        for order, leaders in other.leaders.items():
            if len(leaders):
                self.leaders[order] = Leaders.join(
                    [self.leaders.get(order, Leaders.empty(order)), leaders]
                ).kept(lists)
        for order, maxima in other.maxima.items():
            self.maxima[order] = np.maximum(self.maxima.get(order, -np.inf), maxima)


@dataclass(frozen=True)
class Task:
    number: int
    floors: dict[int, Floats]
    """By order: what is known to be reached elsewhere. It spares work and changes no result."""


@dataclass(frozen=True)
class Answer:
    number: int
    findings: Findings
    cycles: float


class Job:
    def __init__(self, problem: Problem, orders: tuple[int, ...]) -> None:
        self.problem, self.orders = problem, orders
        n_draws, n_folds = problem.settings.n_permutations, problem.samples.n_folds
        fixed = [order for order in orders if not problem.is_rebuilt(order)]
        rebuilt = [order for order in orders if problem.is_rebuilt(order)]
        # Every single feature's score is reported, so those are no list to be merged.
        stages = [self._stage("observed", [order], 1) for order in orders if order > 1]
        stages += [self._stage("fold", rebuilt, n_folds), self._stage("draw", rebuilt, n_draws)]
        stages.append(self._stage("batch", fixed, -(-n_draws // BATCH)))
        self.stages = [stage for stage in stages if stage.n_blocks * stage.n_repeats]
        self.n_tasks = sum(stage.n_tasks for stage in self.stages)
        self.cycles = sum(stage.cycles for stage in self.stages)

    def _stage(self, kind: Kind, orders: list[int], n_repeats: int) -> Stage:
        problem = self.problem
        if not orders or not n_repeats:
            return Stage(kind, [], 0)
        samples = samples_for(problem.model, problem.by_accuracy) if kind == "draw" else problem.samples
        n_draws = min(problem.settings.n_permutations, BATCH) if kind == "batch" else 0
        n_states, schedules = count_states(problem.stored_levels)[0], []
        for order in orders:
            scope, sizes = problem.scope_shape(order), carrier_counts(problem.stored_levels)
            sizes = sizes[np.linspace(0, len(sizes) - 1, len(scope.members)).round().astype(int)]
            schedules.append(
                Schedule.of(scope.family(order), sizes[scope.ranking(sizes)], n_states, samples, n_draws)
            )
        if kind in ("observed", "batch"):
            return Stage(kind, schedules, n_repeats)
        choosing = 400 * len(problem.effects.candidates.variant_starts) if problem.effects else 0
        return Stage(
            kind, schedules, n_repeats, 2e6 + choosing + len(samples.response) * (len(sizes) + 200.0)
        )

    def locate(self, number: int) -> tuple[Stage, int]:
        for stage in self.stages:
            if number < stage.n_tasks:
                return stage, number
            number -= stage.n_tasks
        raise IndexError(number)

    def task(self, number: int, known: Findings) -> Task:
        stage, floors = self.locate(number)[0], {}
        for order in (schedule.family.order for schedule in stage.schedules):
            if stage.kind in ("batch", "draw"):
                floors[order] = known.maxima.get(
                    order, np.full(self.problem.settings.n_permutations, -np.inf)
                )
            else:
                floors[order] = known.leaders.get(order, Leaders.empty(order)).floors(self.problem.lists)
        return Task(number, floors)

    def __call__(self, task: Task) -> Answer:
        stage, number = self.locate(task.number)
        floors, findings, total = {order: each.copy() for order, each in task.floors.items()}, Findings(), 0.0
        for repeat, block, cycles in stage.blocks(number):
            self.scan(stage.kind, repeat, block, floors[block.stems.shape[1] + 1], findings)
            total += cycles
        return Answer(task.number, findings, total)

    def scan(self, kind: Kind, repeat: int, block: Block, floors: Floats, findings: Findings) -> None:
        order = block.stems.shape[1] + 1
        if kind == "batch":
            self._scan_batch(repeat, block, floors)
        elif kind == "draw":
            self._scan_draw(repeat, block, floors)
        else:
            leaders = (
                self._scan_fold(repeat, block, floors)
                if kind == "fold"
                else self._scan_observed(block, floors)
            )
            findings.absorb(Findings({order: leaders}), self.problem.lists)
            return
        findings.maxima[order] = floors

    def _scan_observed(self, block: Block, floors: Floats) -> Leaders:
        order = block.stems.shape[1] + 1
        if self.problem.is_rebuilt(order):
            floors[1:-1] = np.inf
        return self.problem.view(order, Learning()).find_leaders(block, self.problem.lists, floors)

    def _scan_fold(self, fold: int, block: Block, floors: Floats) -> Leaders:
        view = self.problem.view(block.stems.shape[1] + 1, Learning(fold=fold))
        only_this = np.where(np.arange(len(floors)) == fold + 1, floors, np.inf)
        return view.find_leaders(block, self.problem.lists, only_this, best_only=True)

    def _scan_draw(self, draw: int, block: Block, maxima: Floats) -> None:
        view = self.problem.view(block.stems.shape[1] + 1, Learning(draw=draw))
        for found in view.scan(block, np.array([maxima[draw], np.inf]), best_only=True):
            maxima[draw] = max(maxima[draw], found.finds["score"].max())

    def _scan_batch(self, batch: int, block: Block, maxima: Floats) -> None:
        view, matrix = self.problem.everything, self.problem.draw_batch(batch)
        floors = maxima[batch * BATCH : (batch + 1) * BATCH]
        scores = scan_draws(view.packed(block), view.carriers, view.samples, matrix, floors, floors_rise=True)
        np.maximum(floors, scores.max(axis=0), out=floors)
