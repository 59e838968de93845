"""One scan in its steps, for callers that estimate it, split it into parts or resume it."""

from __future__ import annotations

import hashlib
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Features, Integers, Trait
from gxgscan.engine import carrier_counts, compile_clock
from gxgscan.errors import InputError
from gxgscan.execution import thread_count
from gxgscan.features.arrays import column_for, on_samples, with_exposure
from gxgscan.models.null import fit_null_model
from gxgscan.pipeline.assembly import Assembly
from gxgscan.result import Result
from gxgscan.result.folder import FORMAT_VERSION
from gxgscan.result.words import counted
from gxgscan.search import estimates
from gxgscan.search.job import Job
from gxgscan.search.mdr import check_fold_count, stratified_folds
from gxgscan.search.problem import Problem
from gxgscan.search.progress import Progress, merge_parts
from gxgscan.search.running import run_job
from gxgscan.settings import Execution, ScanSettings

TESTABLE_CARRIERS = 5
"""A pair counts as testable if chance alone would give it this many double carriers."""


@dataclass(frozen=True)
class Estimate:
    combinations: dict[int, int]
    testable_pairs: int
    seconds: float
    memory_gb: float


class Study:
    """Features and a trait, matched by sample ID. `fold_labels` and `exposure` are indexed by it too."""

    def __init__(
        self,
        features: Features,
        trait: Trait,
        settings: ScanSettings,
        fold_labels: pd.Series[Any] | None = None,
        exposure: pd.Series[Any] | None = None,
    ) -> None:
        self._seconds = {"compile": 0.0, "search": 0.0, "follow_up": 0.0}
        self._planned: Job | None = None
        self._levels: dict[str, list[str]] = {}
        with self._timed("search"):
            self.features, self.trait = _match(features, trait)
            if exposure is not None:
                if settings.restrictions:
                    raise InputError(
                        "--exposure already restricts the search; give no other restriction with it."
                    )
                self.features, labels = with_exposure(self.features, exposure)
                self._levels[self.features.names[-1]] = labels
                settings = replace(settings, anchor=tuple(self._levels))
            if settings.combinations:
                settings = replace(
                    settings, orders=tuple(sorted({len(each) for each in settings.combinations}))
                )
            self.model = fit_null_model(self.trait)
            self.folds = self._choose_folds(settings, fold_labels)
            self.settings = replace(settings, folds=0 if self.folds is None else int(self.folds.max()) + 1)

    def _choose_folds(self, settings: ScanSettings, labels: pd.Series[Any] | None) -> Integers | None:
        if labels is None:
            return stratified_folds(self.model.response, settings.folds, settings.seed)
        folds, names = pd.factorize(column_for(labels, self.trait.samples), sort=True)
        if (folds < 0).any():
            raise InputError(
                f"Sample {self.trait.samples[folds < 0][0]!r} has no fold. Give every sample one."
            )
        check_fold_count(len(names), len(folds))
        return folds.astype(np.int64)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        with compile_clock() as compiling:
            yield
        self._seconds["compile"] += compiling()
        self._seconds[stage] += time.perf_counter() - started - compiling()

    def _job(self, execution: Execution | None) -> Job:
        if not self._planned:
            with self._timed("search"):
                self._planned = self._plan(thread_count(execution.threads if execution else None))
        if execution:
            self._planned.problem.threads = thread_count(execution.threads)
        return self._planned

    def _plan(self, threads: int) -> Job:
        settings = self.settings
        problem = Problem(self.features, self.model, self.folds, settings, threads)
        for order in settings.orders:
            if not problem.scope_shape(order).family(order).size:
                raise InputError(
                    f"There is no combination of order {order} to search among "
                    f"{counted(len(problem.scope.members), 'feature')}. Lower --order or give more features; "
                    "--order 1 tests each alone, and for genes --within-gene combines the variants of each."
                )
        # A verdict needs to know which smaller combinations are significant.
        judged = settings.follow_up and settings.n_permutations
        lower = range(1, max(settings.orders)) if judged else [1]
        return Job(problem, tuple(sorted({*lower, *settings.orders})))

    @cached_property
    def fingerprint(self) -> str:
        job, digest = self._job(None), hashlib.sha256()
        made = self.trait.binary, self.features.settings.get("bins"), self.features.names
        digest.update(repr((_versions()["gxgscan"], self.settings, made, job.n_tasks)).encode())
        covariates = pd.util.hash_pandas_object(self.trait.covariates).to_numpy()
        arrays: list[Any] = [
            self.trait.values,
            covariates,
            job.problem.samples.fold,
            job.problem.scope.sections,
        ]
        # A saved task is known by its number alone, so its blocks must be cut in the same way.
        for schedule in (each for stage in job.stages for each in stage.schedules):
            arrays += [schedule.tiles, schedule.n_blocks]
        for matrix in (self.features.codes, self.features.candidates):
            if matrix is not None:
                arrays += (
                    [matrix]
                    if isinstance(matrix, np.ndarray)
                    else [matrix.indptr, matrix.indices, matrix.data]
                )
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def combinations(self) -> dict[int, int]:
        problem = self._job(None).problem
        return {order: problem.scope_shape(order).family(order).size for order in self.settings.orders}

    def testable_pairs(self) -> int:
        problem = self._job(None).problem
        sizes = carrier_counts(problem.stored_levels)
        count = problem.scope.count_pairs_sharing(sizes, len(self.trait.values), TESTABLE_CARRIERS)
        if problem.screen_size:  # Which pairs pass is not known yet, so take them to be typical.
            count = round(count * problem.scope_shape(2).family(2).size / problem.scope.family(2).size)
        return count

    def check_limits(self, execution: Execution) -> None:
        estimates.check_limits(self._job(execution), execution)

    def estimate(self, execution: Execution) -> Estimate:
        """Times short pieces of the search on this machine."""
        job = self._job(execution)
        memory = estimates.memory_gb(job, job.problem.threads)
        estimates.check_limits(job, replace(execution, max_hours=np.inf))
        with self._timed("search"):
            job.problem.prepare_screen()
            job.problem.everything  # noqa: B018
        set_up = self._seconds["search"]
        seconds = set_up + estimates.measured_seconds(job) / job.problem.threads / execution.part[1]
        return Estimate(self.combinations(), self.testable_pairs(), seconds, memory)

    def run_part(self, execution: Execution) -> None:
        """Search one part, which stays in the execution's checkpoint."""
        self._search(execution, always_save=True)

    def _search(self, execution: Execution, *, always_save: bool) -> Progress:
        self.check_limits(execution)
        job = self._job(execution)
        with self._timed("search"):
            return run_job(job, execution, lambda: self.fingerprint, always_save=always_save)

    def run(self, execution: Execution) -> Result:
        return self._finish(self._search(replace(execution, part=(1, 1)), always_save=False), execution)

    def merge(self, checkpoints: list[Path], execution: Execution) -> Result:
        job = self._job(execution)
        return self._finish(
            merge_parts(checkpoints, self.fingerprint, job.n_tasks, job.problem.lists), execution
        )

    def _finish(self, progress: Progress, execution: Execution) -> Result:
        problem, report = self._job(execution).problem, execution.progress or (lambda *_: None)
        with self._timed("search"):
            problem.prepare_screen()
            assembly = Assembly(
                problem, progress.findings, self._observed_features(problem), self.settings.orders
            )
        cells = effects = pairs = pd.DataFrame()
        with self._timed("follow_up"):
            if self.settings.follow_up:
                report("follow-up", 0.0)
                cells, effects = assembly.follow_up(self.trait)
                pairs = assembly.pair_table()
                report("follow-up", 1.0)
            if self.settings.pointwise:
                report("pointwise", 0.0)
                assembly.add_pointwise(self.settings.pointwise)
                report("pointwise", 1.0)
            tables = assembly.table, assembly.feature_table(), assembly.null_table(), cells, effects, pairs
            excluded = pd.concat([self.features.excluded, self.model.excluded], ignore_index=True)
            run = self._describe() | {"best_models": assembly.best_models(), "hubs": assembly.hubs()}
        seconds = self._seconds | {"search": self._seconds["search"] + progress.seconds}
        run["seconds"] = {"read": 0.0, **seconds, "total": sum(seconds.values())}
        return Result(*tables, assembly.variant_table(), excluded, run)

    def _observed_features(self, problem: Problem) -> Features:
        """Under effect-based collapsing, the burdens of the variants that the observed trait chose."""
        if not problem.effects:
            return self.features
        from scipy.sparse import csr_array, vstack

        step = max(2**24 // len(self.trait.values), 1)
        chunks = [
            csr_array(problem.source(slice(at, at + step))) for at in range(0, len(self.features), step)
        ]
        return replace(self.features, codes=vstack(chunks, format="csr"))

    def _describe(self) -> dict[str, Any]:
        trait, n_samples = self.trait, len(self.trait.values)
        n_cases = int(trait.values.sum()) if trait.binary else None
        counts = {
            "samples": n_samples,
            "cases": n_cases,
            "controls": None if n_cases is None else n_samples - n_cases,
            "features": len(self._job(None).problem.scope.members),
            "combinations": {str(order): count for order, count in self.combinations().items()},
            "testable_pairs": self.testable_pairs(),
        }
        settings = {name: _as_lists(value) for name, value in asdict(self.settings).items()}
        settings |= {
            "trait": trait.name,
            "covariates": list(map(str, trait.covariates)),
            "exposure": next(iter(self._levels), None),
        }
        return {
            "format_version": FORMAT_VERSION,
            "versions": dict(_versions()),
            "command": None,
            "inputs": [],
            "settings": self.features.settings | settings,
            "trait": {
                name: getattr(trait, name) for name in ("name", "binary", "case_label", "control_label")
            },
            "levels": self._levels,
            "counts": self.features.counts | counts,
        }


def _as_lists(value: Any) -> Any:
    return [_as_lists(each) for each in value] if isinstance(value, tuple) else value


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("gxgscan", "numpy", "numba", "pandas", "scipy")}
    return packages | {"python": platform.python_version()}


def _match(features: Features, trait: Trait) -> tuple[Features, Trait]:
    """Both on the samples that they share, in the features' order."""
    has_trait = features.samples.isin(trait.samples)
    if not has_trait.any():
        raise InputError(
            f"The features and the trait share no sample ID. The features have "
            f"{list(features.samples[:3])} and the trait has {list(trait.samples[:3])}."
        )
    dropped = pd.DataFrame(
        {"kind": "sample", "id": features.samples[~has_trait], "reason": "no trait or covariate value"}
    )
    if len(dropped):
        features = replace(features, excluded=pd.concat([features.excluded, dropped], ignore_index=True))
    return on_samples(features, features.samples[has_trait]), trait.for_samples(features.samples[has_trait])
