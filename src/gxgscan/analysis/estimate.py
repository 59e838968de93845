"""One estimate of a whole run's time and memory. A dry run prints it, and the limits are held against it.

What has been done already is measured. The search and the tests of the follow-up are timed on small samples
of their work. Only starting, writing and the report are taken from constants.
"""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gxgscan import followup
from gxgscan.analysis.burdens import most_features
from gxgscan.assembly.judging import CALIBRATION_ROWS, MOST_STATISTICS
from gxgscan.assembly.tables import observed_features
from gxgscan.data import Codes, SparseCodes
from gxgscan.engine import CYCLES_PER_SECOND
from gxgscan.errors import LimitError
from gxgscan.execution import Tasks, available_threads, memory_limit_gb
from gxgscan.followup.batches import Batches
from gxgscan.followup.effort import FOR_CALIBRATION, FOR_ROWS, FOR_STATISTICS, Allowance, Effort, test_rows
from gxgscan.followup.gene_pairs import count_regressions
from gxgscan.inputs import Inputs
from gxgscan.models import single_threaded_algebra
from gxgscan.search import Estimate, SearchPlan
from gxgscan.search.estimates import search_bytes, search_seconds, timed
from gxgscan.settings import Execution

START_SECONDS, WRITING_SECONDS, REPORT_SECONDS = 1.5, 0.3, 2.0
"""The time to import the libraries, to write a small run's tables, and to draw its report."""
_SECONDS_PER_ROW, _SECONDS_PER_CALL = 3e-5, 2e-7
"""The time to write one row of a long table, and one call of `burdens.tsv`."""
_LIBRARY_BYTES = 0.3e9
_FOLLOW_UP_BYTES_PER_SAMPLE, _BYTES_PER_STATISTIC = 1000, 600
_KEPT_ROWS_TESTED, _ROWS_DESCRIBED, _FITS_PER_DESCRIPTION = 100, 25, 4
"""A run without main effects tests about so many kept rows. It describes fewer, with several fits each."""
_LONG_ENOUGH = 0.1
"""The seconds for which a sample of tests must run."""
_SURELY_WITHIN = 30
"""A run is not timed if its limit is this many times what the engine's cost model gives, plus ten minutes."""
_HOPELESS_SECONDS = 365 * 86400
"""A search that the cost model puts above this is not timed, so that it is refused at once."""
_WAYS_OUT = "Narrow it with `screen` or `anchor`, lower `order` or `n_permutations`, "


def estimate_run(plan: SearchPlan, inputs: Inputs, execution: Execution, spent: float) -> Estimate:
    """Estimate the whole run, and say whether it would be refused. It has `spent` seconds so far."""
    seconds = math.nan
    if not (refusal := past_memory_limit(plan, inputs, execution)):
        seconds = _seconds(plan, inputs, execution, spent)
        refusal = _past_time_limit(seconds, plan, execution) or past_memory_limit(plan, inputs, execution)
    return Estimate(
        combinations=plan.n_combinations,
        testable_pairs=plan.testable_pairs,
        seconds=seconds,
        memory_gb=_memory_gb(plan, inputs),
        threads=_search_threads(plan, execution),
        n_parts=execution.n_parts,
        refusal=refusal,
        null=plan.null_method,
    )


def for_all_traits(estimates: Sequence[Estimate], inputs: Inputs) -> Estimate:
    """Return the estimate for several traits in one process, with the counts of the largest search."""
    repeated_starts = START_SECONDS * _is_command(inputs) * (len(estimates) - 1)
    return replace(
        max(estimates, key=lambda each: sum(each.combinations.values())),
        seconds=sum(each.seconds for each in estimates) - repeated_starts,
        memory_gb=max(each.memory_gb for each in estimates),
        refusal=next((each.refusal for each in estimates if each.refusal), None),
    )


def check_limits(plan: SearchPlan, inputs: Inputs, execution: Execution, spent: float) -> None:
    """Refuse a run whose estimate is past a limit. One that is far within its time is spared the timing."""
    generous = _SURELY_WITHIN * (_modelled_seconds(plan, execution) + _pointwise_seconds(plan) + 600)
    if spent + generous < 3600 * execution.max_hours:
        refusal = past_memory_limit(plan, inputs, execution)
    else:
        refusal = estimate_run(plan, inputs, execution, spent).refusal
    if refusal:
        raise LimitError(refusal)


def past_memory_limit(plan: SearchPlan, inputs: Inputs, execution: Execution) -> str | None:
    """Return why the run needs too much memory, or None if it does not."""
    needed, limit = _memory_gb(plan, inputs), memory_limit_gb(execution.max_memory_gb)
    if needed <= limit:
        return None
    return (
        f"This search would need about {needed:,.3g} GB, and the limit is {limit:.3g}. "
        f"{_WAYS_OUT}use fewer `threads` or `folds`, or raise `max_memory_gb`."
    )


def _past_time_limit(seconds: float, plan: SearchPlan, execution: Execution) -> str | None:
    if (hours := seconds / 3600) <= execution.max_hours:
        return None
    in_draws = sum(stage.cycles for stage in plan.stages if stage.draws_per_repeat) > plan.cycles / 2
    can_sample = in_draws and not plan.is_sampled and not plan.data.is_trait_dependent(max(plan.orders))
    sampling = 'give `null="sampled"`, ' * can_sample
    return (
        f"This search would take about {hours:,.3g} hours on {_search_threads(plan, execution)} threads, "
        f"and the limit is {execution.max_hours:g}. {_WAYS_OUT}{sampling}spread it with `part` or `client`, "
        "or raise `max_hours`."
    )


def _is_command(inputs: Inputs) -> bool:
    """In Python, unlike in a command, the start-up and the process's other memory do not count."""
    return bool(inputs.origin.get("command"))


def _search_threads(plan: SearchPlan, execution: Execution) -> int:
    """Return the threads that really work at once. A cluster that has no worker yet is taken to get one."""
    if execution.client:
        return max(sum(execution.client.nthreads().values()), 1)  # type: ignore[no-untyped-call]
    return min(plan.data.threads, available_threads())


def _seconds(plan: SearchPlan, inputs: Inputs, execution: Execution, spent: float) -> float:
    if (modelled := _modelled_seconds(plan, execution)) > _HOPELESS_SECONDS:
        return modelled
    once, shared = search_seconds(plan)
    seconds = START_SECONDS * _is_command(inputs) + spent + once
    seconds += shared / _search_threads(plan, execution) / execution.n_parts
    if execution.part:  # The merge does the rest.
        return seconds
    follow_up = _follow_up_seconds(plan) if plan.settings.follow_up else 0.0
    seconds += (follow_up + _pointwise_seconds(plan)) / min(plan.data.threads, available_threads())
    if execution.out or _is_command(inputs):
        n_rows = len(plan.features) + len(plan.features.variants) + _count_statistics(plan)
        seconds += WRITING_SECONDS + _SECONDS_PER_ROW * n_rows + REPORT_SECONDS * execution.report
        n_calls = min(len(plan.features), most_features(plan.data.n_samples)) * plan.data.n_samples
        seconds += _SECONDS_PER_CALL * n_calls * execution.save_burdens
    return seconds


def _modelled_seconds(plan: SearchPlan, execution: Execution) -> float:
    return plan.cycles / CYCLES_PER_SECOND / _search_threads(plan, execution) / execution.n_parts


def _pointwise_seconds(plan: SearchPlan) -> float:
    return 20.0 * plan.settings.pointwise * plan.data.n_samples / CYCLES_PER_SECOND


def _count_statistics(plan: SearchPlan) -> int:
    """Return the number of rows of `statistics.tsv.gz`."""
    n_combinations = sum(count for order, count in plan.n_combinations.items() if order > 1)
    return n_combinations * (
        plan.settings.follow_up and plan.is_targeted and n_combinations <= MOST_STATISTICS
    )


def _follow_up_seconds(plan: SearchPlan) -> float:
    """Time the follow-up's tests on one thread. How many signals it will find cannot be known."""
    features, settings, order = observed_features(plan), plan.settings, max(plan.settings.orders)
    space, members = plan.data.packed(order).space, plan.data.space.members

    def estimate_singles(count: int) -> None:
        some = members[np.linspace(0, len(members) - 1, count).astype(np.int64)]
        test = run.sizes.affordable(len(members), 1)
        followup.single_effects(some, features, replace(run, sizes=Effort(test, test, test)), Tasks(1))

    def testing(n_rows: int, allowance: Allowance, *, with_sizes: bool = False) -> float:
        """Return the time of `n_rows` tests. A sample gets its share of the allowance."""

        def test(count: int) -> None:
            rows = [tuple(each) for each in space.sample(order, count, settings.seed).tolist()]
            wanted, nothing = np.ones(len(rows), bool), np.zeros(len(rows))
            test_rows(
                Batches(rows, features, Tasks(1)),
                run.tests,
                wanted,
                always_exact=~wanted,
                thresholds=nothing,
                matters=nothing,
                allowance=Allowance(*(each * count / n_rows for each in allowance)),
                sizes=run.sizes if with_sizes else None,
            )

        return _time_for(n_rows, test)

    with single_threaded_algebra():
        started = time.perf_counter()
        run = followup.RunTests.of(
            features,
            plan.trait,
            plan.data.model,
            plan.interactions,
            candidates=[],
            scale=settings.scale,
            alpha=settings.alpha,
        )
        seconds = time.perf_counter() - started + _time_for(len(members), estimate_singles)
        if not plan.interactions:
            return seconds
        n_searched, n_associated = space.size(order), plan.interactions.testing[order].with_main_effect
        if n_statistics := _count_statistics(plan):
            seconds += testing(n_statistics, FOR_STATISTICS, with_sizes=True)
        else:
            seconds += testing(
                min(CALIBRATION_ROWS, n_searched) * bool(settings.n_permutations), FOR_CALIBRATION
            )
            seconds += testing(min(_KEPT_ROWS_TESTED + min(n_associated, settings.top), n_searched), FOR_ROWS)
            seconds += testing(count_regressions(features) * (order == 2), FOR_CALIBRATION)
        n_described = min(_ROWS_DESCRIBED * (1 + bool(n_associated)), n_searched)
        return seconds + _FITS_PER_DESCRIPTION * testing(n_described, Allowance(math.inf, math.inf))


def _time_for(n_rows: int, work: Callable[[int], None]) -> float:
    """Return the time of `work` for `n_rows`. It is called with a smaller number, for long enough."""
    count = 2
    while count := min(count, n_rows):
        seconds = timed(partial(work, count))
        # The first call also fits what all rows share.
        if count == n_rows or (seconds >= _LONG_ENOUGH and count > 2):
            return seconds * n_rows / count
        count *= 4 if seconds < _LONG_ENOUGH else 2
    return 0.0


def _memory_gb(plan: SearchPlan, inputs: Inputs) -> float:
    """Return the peak of the search and the follow-up, or that of a command's reading if it was higher."""
    features, related, n_samples = plan.features, plan.data.model.relatedness, plan.data.n_samples
    held = _LIBRARY_BYTES + _bytes(features.codes) + _bytes(features.minor_counts) + search_bytes(plan)
    if related and not related.covariance.kinship.is_sparse:
        held += 3 * 8 * n_samples**2
    if plan.settings.follow_up:
        held += _FOLLOW_UP_BYTES_PER_SAMPLE * n_samples * plan.data.threads
        held += _BYTES_PER_STATISTIC * _count_statistics(plan)
    return max(held, _peak_bytes() * _is_command(inputs)) / 1e9


def _bytes(matrix: Codes | SparseCodes | None) -> int:
    if matrix is None:
        return 0
    return matrix.nbytes if isinstance(matrix, np.ndarray) else matrix.data.nbytes + matrix.indices.nbytes


def _peak_bytes() -> int:
    """Return the most memory that this process has held, or 0 if the system does not say.

    `resource.getrusage` would count the peak of the program that started this one too.
    """
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return 1024 * int(found[1])
    return 0
