"""The plan of a search: what is combined, by which statistic, and in which tasks.

It follows from the data and the settings alone, so every process that plans a search gets the same tasks.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gxgscan import __version__
from gxgscan.caching import digest_of
from gxgscan.data import Features, Integers, Trait
from gxgscan.engine import (
    Residuals,
    carrier_counts,
    count_states,
    tile_width,
    trait_dependent_cycles,
)
from gxgscan.errors import InputError
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.result.words import counted
from gxgscan.search.interactions import InteractionSearch, prepare_interactions
from gxgscan.search.sampled import N_SUBSAMPLES, Sample, SampleSchedule, draw_sample, uses_sampled_draws
from gxgscan.search.schedule import Schedule
from gxgscan.search.selection import SearchData
from gxgscan.search.tasks import Stage, scan_batch, scan_draw, scan_fold, scan_trait
from gxgscan.search.topk import KeepRule, PartialResult
from gxgscan.settings import SearchSettings

TESTABLE_CARRIERS = 5
"""A pair counts as testable if chance alone would give it this many double carriers."""


@dataclass(frozen=True, eq=False)
class SearchPlan:
    features: Features
    trait: Trait
    """Both are on the analysed samples."""
    settings: SearchSettings
    data: SearchData
    rule: KeepRule
    orders: tuple[int, ...]
    """The orders that were asked for, and the lower ones that the verdicts need."""
    stages: tuple[Stage, ...]
    is_sampled: bool
    """Whether the run has sampled draws, and so takes its p-values from fitted tails."""
    samples: dict[int, Sample]
    """By order, the combinations that such draws scan. An order that is too small is scanned whole."""
    interactions: InteractionSearch | None = None
    """Set by `plan_interactions`."""

    @property
    def n_tasks(self) -> int:
        return sum(stage.n_tasks for stage in self.stages)

    @property
    def cycles(self) -> float:
        """The modelled cost of all tasks."""
        return sum(stage.cycles for stage in self.stages)

    def nothing_found(self) -> PartialResult:
        n_draws = self.settings.n_permutations
        sizes = {order: n_draws * (N_SUBSAMPLES if order in self.samples else 1) for order in self.orders}
        return PartialResult(maxima={order: np.full(size, -np.inf) for order, size in sizes.items() if size})

    @property
    def is_targeted(self) -> bool:
        """Whether the user chose the combinations, as opposed to searching all or a screen's."""
        return self.features.pairs is not None or bool(set(self.settings.restrictions) - {"screen"})

    @property
    def fold_winners(self) -> str | None:
        """Where the highest order's fold winners are sought: among `all` combinations, or the `kept` rows."""
        if not self.rule.n_folds:
            return None
        return "all" if self.data.seeks_fold_winners(max(self.orders)) else "kept"

    @property
    def null_method(self) -> str | None:
        return ("sampled" if self.is_sampled else "complete") if self.settings.n_permutations else None

    @property
    def sampled_shares(self) -> dict[int, float]:
        """In a run with sampled draws, the share of each order's combinations that they scan."""
        shares = {order: sample.share for order, sample in self.samples.items()}
        return {order: shares.get(order, 1.0) for order in self.orders if self.is_sampled}

    @cached_property
    def n_combinations(self) -> dict[int, int]:
        """The number of combinations of each order that was asked for."""
        return {order: self.data.planned_space(order).size(order) for order in self.settings.orders}

    @cached_property
    def testable_pairs(self) -> int:
        data = self.data
        count = data.space.count_pairs_sharing(
            carrier_counts(data.given_levels), data.n_samples, TESTABLE_CARRIERS
        )
        if data.screen_size:  # Which pairs pass is not known yet, so they are taken to be typical.
            count = round(count * data.planned_space(2).size(2) / max(data.space.size(2), 1))
        return count

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that decides the result, by which saved work is recognised."""
        features, trait = self.features, self.trait
        labels = trait.name, trait.case_label, list(trait.covariates), features.levels
        how = self.settings, trait.family.name, features.settings.get("bins"), self.n_tasks
        structure = trait.structure.digest if trait.structure else ""
        tables = features.table, features.variants, trait.covariates
        arrays: list[Any] = [pd.util.hash_pandas_object(table).to_numpy() for table in tables]
        arrays += [trait.values, 0 if trait.offset is None else trait.offset, self.data.residuals.fold]
        arrays += [] if features.exposure is None else [features.exposure]
        # A saved task is known by its number alone, so its blocks must be cut in the same way.
        for schedule in (each for stage in self.stages for each in stage.schedules):
            arrays += schedule.layout
        for matrix in [features.codes, *([features.selector.minor_counts] if features.selector else [])]:
            arrays += (
                [matrix] if isinstance(matrix, np.ndarray) else [matrix.indptr, matrix.indices, matrix.data]
            )
        return digest_of(repr((__version__, how, labels, structure)), *arrays)


def plan_search(
    features: Features,
    trait: Trait,
    model: NullModel,
    folds: Integers | None,
    settings: SearchSettings,
    threads: int,
) -> SearchPlan:
    """Plan the search of `features`. `folds` holds each sample's fold, from 0, or is None for no folds."""
    settings = replace(settings, folds=0 if folds is None else int(folds.max()) + 1)
    data = SearchData(features, model, folds, settings, threads)
    for order in settings.orders:
        if not data.planned_space(order).size(order):
            raise InputError(
                f"There is no combination of order {order} to search among "
                f"{counted(len(data.space.members), 'feature')}. Lower `order` or give more features; "
                "`order=1` tests each alone, and for genes `within_gene=True` combines the variants of each."
            )
    # A verdict needs to know which smaller combinations are significant.
    lower = range(1, max(settings.orders)) if settings.follow_up and settings.n_permutations else [1]
    orders, rule = (
        tuple(sorted({*lower, *settings.orders})),
        KeepRule(settings.top, settings.folds, data.statistic),
    )
    is_sampled = uses_sampled_draws(data)
    samples = {order: sample for order in orders if is_sampled and (sample := draw_sample(data, order))}
    stages = tuple(each for each in _stages(data, rule, orders, samples) if each.n_blocks * each.n_repeats)
    return SearchPlan(features, trait, settings, data, rule, orders, stages, is_sampled, samples)


def plan_interactions(plan: SearchPlan) -> SearchPlan:
    """Return the plan with the search for interactions added, if it has a follow-up and an order above 1.

    This packs the features and scores each alone. If the main effects are too small to adjust for, the scan
    of the trait serves both searches. Otherwise the combinations are scanned a second time.
    """
    if not plan.settings.follow_up or max(plan.settings.orders) == 1:
        return plan
    with single_threaded_algebra():
        search = prepare_interactions(plan.data, plan.features)
    data, stages = plan.data, list(plan.stages)
    for number, stage in enumerate(plan.stages):
        if stage.scan_block is scan_trait and (order := stage.schedules[0].order) in search.testing:
            if len(search.adjusted_for):
                schedule = _schedule(data, order, data.residuals_of(search.model))
                stages.append(
                    replace(
                        stage, rule=plan.rule._replace(n_folds=0), schedules=[schedule], interactions=search
                    )
                )
            else:
                stages[number] = replace(stage, interactions=search)
    return replace(plan, stages=tuple(stages), interactions=search)


def _stages(
    data: SearchData, rule: KeepRule, orders: tuple[int, ...], samples: dict[int, Sample]
) -> list[Stage]:
    residuals, n_draws = data.residuals, data.settings.n_permutations
    # Every single feature's score is reported, so order 1 has no list to merge.
    stages = [Stage(data, rule, scan_trait, [_schedule(data, k, residuals)], 1) for k in orders if k > 1]
    dependent = [order for order in orders if data.is_trait_dependent(order)]
    if dependent and (rule.n_folds or n_draws):
        n_variants = len(data.candidates.variant_starts) if data.candidates else 0
        setup = trait_dependent_cycles(
            len(data.planned_space(dependent[0]).members), n_variants, data.n_samples
        )
        for scan, scanned, n_repeats in [
            (scan_fold, residuals, rule.n_folds),
            (scan_draw, data.model.residuals(data.statistic), n_draws),
        ]:
            stages.append(
                Stage(data, rule, scan, [_schedule(data, k, scanned) for k in dependent], n_repeats, setup)
            )
    if n_draws:
        n_batches, whole = (
            -(-n_draws // data.batch_size),
            [k for k in orders if k not in [*dependent, *samples]],
        )
        fixed = [_schedule(data, k, residuals, data.batch_size) for k in whole]
        stages.append(Stage(data, rule, scan_batch, fixed, n_batches))
        for number in range(N_SUBSAMPLES if samples else 0):
            boxes = [SampleSchedule.of(each.subsamples[number], data) for each in samples.values()]
            stages.append(Stage(data, rule, scan_batch, boxes, n_batches, subsample=number))
    return stages


def _schedule(data: SearchData, order: int, residuals: Residuals, n_draws: int = 0) -> Schedule:
    """Return the cheapest way to cut one order into blocks."""
    space, levels = data.planned_space(order), data.given_levels
    # Which features pass a screen is not known yet, so an even spread of them stands in.
    sizes = carrier_counts(levels[np.linspace(0, len(levels) - 1, len(space.members)).round().astype(int)])
    sizes, n_states, indexes = sizes[space.ranking(sizes)], count_states(levels)[0], [space.index(order)]
    if not n_draws and tile_width(2, n_states):
        indexes += space.paired_indexes(order)
    schedules = [Schedule.of(index, sizes, n_states, residuals, n_draws) for index in indexes]
    return min(schedules, key=lambda schedule: schedule.cycles)
