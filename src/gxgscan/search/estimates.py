"""What a search will take in time and memory, and the limits on both."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

import numpy as np

from gxgscan.engine import (
    CYCLES_PER_SECOND,
    DRAWS_PER_BATCH,
    HIT,
    N_MEASURES,
    Block,
    carrier_counts,
    count_states,
    observed_bytes,
)
from gxgscan.errors import LimitError
from gxgscan.execution import duration, memory_limit_gb
from gxgscan.models import covariate_bytes
from gxgscan.result import account
from gxgscan.result.words import counted, listed, order_noun
from gxgscan.search.plan import SearchPlan
from gxgscan.search.tasks import Piece, Stage
from gxgscan.settings import Execution

_SAMPLED_TASKS = 8
_SAMPLED_CYCLES = 1e8
_WAYS_OUT = "Narrow it with `screen` or `anchor`, lower `order` or `n_permutations`, "


@dataclass(frozen=True, repr=False)
class Estimate:
    """What a dry run foretells. Printing it gives the same in words.

    Attributes
    ----------
    combinations : dict
        The number of combinations of each order.
    testable_pairs : int
        The pairs that chance alone would give five double carriers.
    seconds : float
        The time of the run, or of one part of it, on `threads` threads here. NaN if memory is too short.
    memory_gb : float
        The memory of the search itself.
    refusal : str or None
        Why the run would be refused, if it is past a limit.
    """

    combinations: dict[int, int]
    testable_pairs: int
    seconds: float
    memory_gb: float
    threads: int
    n_parts: int
    refusal: str | None

    def __repr__(self) -> str:
        sizes = [counted(count, order_noun(order, "feature")) for order, count in self.combinations.items()]
        lines = [("Search", listed(sizes, 6)), *account_of_pairs(self.combinations, self.testable_pairs)]
        if not math.isnan(self.seconds):
            each = "" if self.n_parts == 1 else f", for each of {self.n_parts:,} parts"
            lines.append(
                ("Time", f"about {duration(self.seconds)} on {counted(self.threads, 'thread')} here{each}")
            )
            lines.append(("Memory", f"about {max(self.memory_gb, 0.1):,.1f} GB"))
        if self.refusal:
            lines.append(("Limit", f"This run would be refused. {self.refusal}"))
        return account.as_text(lines)


def account_of_pairs(combinations: dict[int, int], testable: int) -> list[tuple[str, str]]:
    """Return the line of the opening account that counts the testable pairs, if pairs are searched."""
    if 2 not in combinations:
        return []
    share = f"{testable:,} of {counted(combinations[2], 'pair')}"
    return [("Testable", f"{share} with enough double carriers for an interaction test")]


def estimate(plan: SearchPlan, execution: Execution, seconds_so_far: float) -> Estimate:
    """Estimate a run by timing short pieces of it. `seconds_so_far` were spent on reading and planning."""
    seconds, threads = math.nan, plan.data.threads
    if not (too_large := past_memory_limit(plan, execution)):
        started = time.perf_counter()
        plan.data.packed(max(plan.orders))
        seconds = seconds_so_far + time.perf_counter() - started
        seconds += (
            sum(s.cycles * _seconds_per_cycle(plan, s) for s in plan.stages) / threads / execution.n_parts
        )
    refusal = too_large or _past_time_limit(plan, execution)
    return Estimate(
        plan.n_combinations,
        plan.testable_pairs,
        seconds,
        memory_gb(plan),
        threads,
        execution.n_parts,
        refusal,
    )


def check_limits(plan: SearchPlan, execution: Execution) -> None:
    """Refuse a search that is past a limit. Only the cost model is used, so a refusal comes at once."""
    if refusal := _past_time_limit(plan, execution) or past_memory_limit(plan, execution):
        raise LimitError(refusal)


def _past_time_limit(plan: SearchPlan, execution: Execution) -> str | None:
    threads = plan.data.threads
    workers = max(sum(execution.client.nthreads().values()), 1) if execution.client else threads  # type: ignore[no-untyped-call]
    pointwise = 20.0 * plan.settings.pointwise * plan.data.n_samples
    hours = (plan.cycles / workers / execution.n_parts + pointwise / threads) / CYCLES_PER_SECOND / 3600
    if hours <= execution.max_hours:
        return None
    return (
        f"This search would take about {hours:,.3g} hours on {workers} threads, and the limit is "
        f"{execution.max_hours:g}. {_WAYS_OUT}spread it with `part` or `client`, or raise `max_hours`."
    )


def past_memory_limit(plan: SearchPlan, execution: Execution) -> str | None:
    """Return why the search needs too much memory, or None if it does not."""
    needed = memory_gb(plan)
    limit = memory_limit_gb(execution.max_memory_gb)
    if needed <= limit:
        return None
    return (
        f"This search would need about {needed:,.3g} GB, and the limit is {limit:.3g}. "
        f"{_WAYS_OUT}use fewer `threads` or `folds`, or raise `max_memory_gb`."
    )


def memory_gb(plan: SearchPlan) -> float:
    """Return the size of the search's own arrays. The features that it is given are not counted."""
    data, order, n_folds, n_draws = (
        plan.data,
        max(plan.orders),
        plan.rule.n_folds,
        plan.settings.n_permutations,
    )
    n_states, batch = count_states(data.given_levels)[0], min(n_draws, DRAWS_PER_BATCH)
    carriers = 4.0 * carrier_counts(data.given_levels).sum()
    carriers += 8.0 * len(data.given_levels) * (n_states - 1) * (2 * max(n_folds, 1) + 1)
    has_cases = plan.trait.n_cases is not None
    draws = data.n_samples * batch * (1.5 if has_cases else 6) * (1 + (n_draws > batch))
    draws += n_draws * (8 * len(plan.orders) * (data.threads + 2) + 8 * (data.screen_size or 0))
    per_cell = 8 * N_MEASURES * (n_folds + 2) + 8 * batch
    each_thread = observed_bytes(order, n_states, data.residuals) + n_states**order * per_cell
    each_thread += data.n_samples * (100 + 8 * order) + (carriers if data.candidates else 0)
    n_rows = min(2 * plan.rule.top, max(plan.n_combinations.values()))
    rows = n_rows * (HIT.itemsize * (data.threads + 2) + 24 * n_folds + 1000) * len(plan.orders)
    carriers *= 1 + any(stage.is_adjusted for stage in plan.stages)
    covariates = covariate_bytes(*data.model.design.shape)
    return float(covariates + carriers + draws + each_thread * data.threads + rows) / 1e9


def _seconds_per_cycle(plan: SearchPlan, stage: Stage) -> float:
    """Time a spread of short pieces of a stage on one thread."""
    tasks = np.unique(((np.arange(_SAMPLED_TASKS) + 0.5) * stage.n_tasks / _SAMPLED_TASKS).astype(int))
    pieces = [_shortened(next(stage.pieces(int(task)))) for task in tasks]
    # A first round loads the kernels and raises the thresholds, as the start of a real run does.
    known = plan.nothing_found()
    known = known.merged(stage.scan(pieces, *stage.thresholds(0, known)), plan.rule)
    sampled = sum(piece.cycles for piece in pieces)
    if plan.rule.statistic.is_deviance:
        # A chi-square's maximum grows by 2 for each factor of e in the combinations.
        for maxima in known.maxima.values():
            maxima += 2 * max(math.log(stage.cycles / stage.n_repeats / sampled) - 1, 0)
    started = time.perf_counter()
    stage.scan(pieces, *stage.thresholds(0, known))
    scanning = (time.perf_counter() - started) / sampled
    return max(scanning, stage.setup_cycles * stage.n_repeats / stage.cycles / CYCLES_PER_SECOND)


def _shortened(piece: Piece) -> Piece:
    """Return the middle of a piece, in the first repeat, whose features or draws are then made only once."""
    prefixes, suffixes, lanes = piece.block
    count = min(math.ceil(len(prefixes) * _SAMPLED_CYCLES / piece.cycles), len(prefixes))
    middle = slice((len(prefixes) - count) // 2, (len(prefixes) + count) // 2)
    return Piece(0, Block(prefixes[middle], suffixes, lanes[middle]), piece.cycles * count / len(prefixes))
