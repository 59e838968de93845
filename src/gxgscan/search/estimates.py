"""What a search will take in time and memory. `analysis/estimate.py` adds the rest of a run."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gxgscan.engine import (
    CYCLES_PER_SECOND,
    HIT,
    N_MEASURES,
    Block,
    carrier_counts,
    compile_clock,
    count_states,
    observed_bytes,
)
from gxgscan.execution import duration
from gxgscan.models import covariate_bytes
from gxgscan.result import overview
from gxgscan.result.words import counted, listed, order_noun
from gxgscan.search.plan import SearchPlan
from gxgscan.search.tasks import Piece, Stage, scan_batch

_SAMPLED_TASKS = 8
_SAMPLED_CYCLES = 1e8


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
        The time of the whole run, or of one part of it, on `threads` threads here. NaN if memory is short.
    memory_gb : float
        The peak memory, with the libraries and the features.
    refusal : str or None
        Why the run would be refused, if it is past a limit.
    null : str or None
        Whether the null draws would be `complete` or `sampled`. None if there are none.
    """

    combinations: dict[int, int]
    testable_pairs: int
    seconds: float
    memory_gb: float
    threads: int
    n_parts: int
    refusal: str | None
    null: str | None

    def __repr__(self) -> str:
        sizes = [counted(count, order_noun(order, "feature")) for order, count in self.combinations.items()]
        lines = [("Search", listed(sizes, 6)), *overview_of_pairs(self.combinations, self.testable_pairs)]
        if self.null == "sampled":
            lines.append(("Draws", "sampled, with a fitted tail"))
        if not math.isnan(self.seconds):
            each = "" if self.n_parts == 1 else f", for each of {self.n_parts:,} parts"
            lines.append(
                ("Time", f"about {duration(self.seconds)} on {counted(self.threads, 'thread')} here{each}")
            )
        lines.append(("Memory", f"about {max(self.memory_gb, 0.1):,.1f} GB"))
        if self.refusal:
            lines.append(("Limit", f"This run would be refused. {self.refusal}"))
        return overview.as_text(lines)


def overview_of_pairs(combinations: dict[int, int], testable: int) -> list[tuple[str, str]]:
    """Return the line of the opening overview that counts the testable pairs, if pairs are searched."""
    if 2 not in combinations:
        return []
    share = f"{testable:,} of {counted(combinations[2], 'pair')}"
    return [("Testable", f"{share} with enough double carriers for an interaction test")]


def search_bytes(plan: SearchPlan) -> float:
    """Return the size of the search's own arrays. The features that it is given are not counted."""
    data, order, n_folds, n_draws = (
        plan.data,
        max(plan.orders),
        plan.rule.n_folds,
        plan.settings.n_permutations,
    )
    n_states, batch = count_states(data.given_levels)[0], data.batch_size
    carriers = 4.0 * carrier_counts(data.given_levels).sum()
    carriers += 8.0 * len(data.given_levels) * (n_states - 1) * len(data.residuals.sublist_starts)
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
    return float(covariates + carriers + draws + each_thread * data.threads + rows)


def search_seconds(plan: SearchPlan) -> tuple[float, float]:
    """Time short pieces. Return the seconds that every process spends first, and those of all the tasks."""
    data = plan.data
    once = timed(lambda: data.packed(max(plan.orders)))
    if (search := plan.interactions) and len(search.adjusted_for):
        once += timed(lambda: data.packed_for(search.model))
    if batched := [stage for stage in plan.stages if stage.scan_block is scan_batch]:
        once += timed(lambda: data.draw_batch(0)) * batched[0].n_repeats
    shared = rate = 0.0
    for stage in plan.stages:
        rate = rate if stage.subsample else _seconds_per_cycle(plan, stage)  # The subsamples are alike.
        shared += rate * stage.cycles
    return once, shared


def timed(work: Callable[[], object]) -> float:
    """Return the seconds that `work` takes, without compiling, which a later run is spared."""
    started = time.perf_counter()
    with compile_clock() as compiling:
        work()
    return time.perf_counter() - started - compiling()


def _seconds_per_cycle(plan: SearchPlan, stage: Stage) -> float:
    """Time a spread of short pieces of a stage on one thread."""
    tasks = np.unique(((np.arange(_SAMPLED_TASKS) + 0.5) * stage.n_tasks / _SAMPLED_TASKS).astype(int))
    pieces = [_shortened(next(stage.pieces(int(task)))) for task in tasks]
    # A first round loads the kernels and raises the thresholds, as the start of a real run does.
    known = plan.nothing_found()
    known = known.merged(stage.scan(pieces, *stage.thresholds(0, known)), plan.rule)
    sampled, (thresholds, first_draw) = sum(piece.cycles for piece in pieces), stage.thresholds(0, known)
    if plan.rule.statistic.is_deviance:
        # The best chi-squares grow by 2 for each factor of e in the combinations.
        rise = 2 * max(math.log(stage.cycles / stage.n_repeats / sampled) - 1, 0)
        thresholds = {order: each + rise for order, each in thresholds.items()}
    scanning = timed(lambda: stage.scan(pieces, thresholds, first_draw)) / sampled
    return max(scanning, stage.setup_cycles * stage.n_repeats / stage.cycles / CYCLES_PER_SECOND)


def _shortened(piece: Piece) -> Piece:
    """Return the middle of a piece, in the first repeat, whose features or draws are then made only once."""
    prefixes, suffixes, lanes = piece.block
    count = min(math.ceil(len(prefixes) * _SAMPLED_CYCLES / piece.cycles), len(prefixes))
    middle = slice((len(prefixes) - count) // 2, (len(prefixes) + count) // 2)
    return Piece(0, Block(prefixes[middle], suffixes, lanes[middle]), piece.cycles * count / len(prefixes))
