"""A search as numbered tasks. Any task can run anywhere, in any sequence, any number of times."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gxgscan.engine import (
    DRAWS_PER_BATCH,
    Residuals,
    carrier_counts,
    count_states,
    rebuilding_cycles,
    tile_width,
)
from gxgscan.search.packed import samples_for
from gxgscan.search.problem import Problem
from gxgscan.search.schedule import Schedule
from gxgscan.search.stages import Batches, Findings, Observed, RebuiltDraws, RebuiltFolds, Stage, Thresholds


@dataclass(frozen=True)
class Task:
    number: int
    thresholds: Thresholds


@dataclass(frozen=True)
class Answer:
    number: int
    findings: Findings
    cycles: float


class Job:
    def __init__(self, problem: Problem, orders: tuple[int, ...]) -> None:
        self.problem, self.orders = problem, orders
        self.stages = [stage for stage in self._plan() if stage.n_blocks * stage.n_repeats]
        self.n_tasks = sum(stage.n_tasks for stage in self.stages)
        self.cycles = sum(stage.cycles for stage in self.stages)

    def _plan(self) -> list[Stage]:
        problem, samples, n_draws = self.problem, self.problem.samples, self.problem.settings.n_permutations
        # Every single feature's score is reported, so order 1 has no list to merge.
        stages: list[Stage] = [
            Observed(problem, [self._schedule(order, samples)], 1) for order in self.orders if order > 1
        ]
        if rebuilt := [order for order in self.orders if problem.is_rebuilt(order)]:
            n_variants = len(problem.effects.candidates.variant_starts) if problem.effects else 0
            n_features = len(problem.scope_shape(rebuilt[0]).members)
            setup = rebuilding_cycles(n_features, n_variants, len(samples.response))
            unfolded = samples_for(problem.model, problem.by_accuracy)
            for kind, scanned, n_repeats in [
                (RebuiltFolds, samples, samples.n_folds),
                (RebuiltDraws, unfolded, n_draws),
            ]:
                stages.append(
                    kind(problem, [self._schedule(order, scanned) for order in rebuilt], n_repeats, setup)
                )
        if n_draws:
            fixed = [
                self._schedule(order, samples, min(n_draws, DRAWS_PER_BATCH))
                for order in self.orders
                if order not in rebuilt
            ]
            stages.append(Batches(problem, fixed, -(-n_draws // DRAWS_PER_BATCH)))
        return stages

    def _schedule(self, order: int, samples: Residuals, n_draws: int = 0) -> Schedule:
        scope, levels = self.problem.scope_shape(order), self.problem.stored_levels
        # Which features pass a screen is not known yet, so an even spread of them stands in.
        sizes = carrier_counts(
            levels[np.linspace(0, len(levels) - 1, len(scope.members)).round().astype(int)]
        )
        sizes, n_states, ways = sizes[scope.ranking(sizes)], count_states(levels)[0], [scope.family(order)]
        if not n_draws and tile_width(2, n_states):
            ways += scope.paired_family(order)
        schedules = [Schedule.of(family, sizes, n_states, samples, n_draws) for family in ways]
        return min(schedules, key=lambda schedule: schedule.cycles)

    def nothing_found(self) -> Findings:
        n_draws = self.problem.settings.n_permutations
        return Findings(maxima={order: np.full(n_draws, -np.inf) for order in self.orders if n_draws})

    def _locate(self, number: int) -> tuple[Stage, int]:
        for stage in self.stages:
            if number < stage.n_tasks:
                return stage, number
            number -= stage.n_tasks
        raise IndexError(number)

    def task(self, number: int, known: Findings) -> Task:
        stage, task = self._locate(number)
        return Task(number, stage.thresholds(task, known))

    def __call__(self, task: Task) -> Answer:
        stage, number = self._locate(task.number)
        pieces = list(stage.pieces(number))
        return Answer(task.number, stage.scan(pieces, task.thresholds), sum(piece.cycles for piece in pieces))
