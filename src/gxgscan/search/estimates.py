"""What a job will take, in time and memory, before it runs."""

import math
import os
import time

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
from gxgscan.search.job import Job
from gxgscan.search.stages import Piece, Stage
from gxgscan.settings import Execution

_SAMPLED_TASKS = 8
_SAMPLED_CYCLES = 1e8
_WAYS_OUT = "Narrow it with --screen or --anchor, lower --order or --permutations, "


def memory_gb(job: Job, threads: int) -> float:
    """The search's own arrays; the features that it is given are not counted."""
    problem, order = job.problem, max(job.orders)
    n_samples, n_draws = len(problem.model.response), problem.settings.n_permutations
    n_states = count_states(problem.stored_levels)[0]
    carriers = 4.0 * carrier_counts(problem.stored_levels).sum()
    carriers += 8.0 * len(problem.stored_levels) * (n_states - 1) * len(problem.samples.stratum_starts)
    draws = (
        n_samples
        * min(n_draws, DRAWS_PER_BATCH)
        * (1.5 if problem.model.binary else 6)
        * (1 + (n_draws > DRAWS_PER_BATCH))
    )
    draws += n_draws * (8 * len(job.orders) * (threads + 2) + 8 * (problem.screen_size or 0))
    observed = observed_bytes(order, n_states, problem.samples)
    per_cell = 8 * N_MEASURES * (problem.samples.n_folds + 2) + 8 * min(n_draws, DRAWS_PER_BATCH)
    each_thread = observed + n_states**order * per_cell + n_samples * (100 + 8 * order)
    each_thread += carriers if problem.effects else 0
    n_rows = min(
        2 * problem.lists.top,
        max(stage.schedules[-1].family.size for stage in job.stages) if job.stages else 0,
    )
    rows = n_rows * (HIT.itemsize * (threads + 2) + 24 * problem.samples.n_folds + 1000) * len(job.orders)
    return float(carriers + draws + each_thread * threads + rows) / 1e9


def check_limits(job: Job, execution: Execution) -> None:
    """Uses the cost model alone, so that a refusal comes at once."""
    threads = job.problem.threads
    workers = max(sum(execution.client.nthreads().values()), 1) if execution.client else threads  # type: ignore[no-untyped-call]
    hours = (
        (job.cycles / workers / execution.part[1] + _pointwise_cycles(job) / threads)
        / CYCLES_PER_SECOND
        / 3600
    )
    if hours > execution.max_hours:
        raise LimitError(
            f"This search would take about {hours:,.3g} hours on {workers} threads, and the limit is "
            f"{execution.max_hours:g}. {_WAYS_OUT}spread it with --part or --scheduler, or raise --max-hours."
        )
    needed = memory_gb(job, threads)
    limit = execution.max_memory_gb or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    if needed > limit:
        raise LimitError(
            f"This search would need about {needed:,.3g} GB, and the limit is {limit:.3g}. "
            f"{_WAYS_OUT}use fewer --threads or --folds, or raise --max-memory."
        )


def _pointwise_cycles(job: Job) -> float:
    return 20.0 * job.problem.settings.pointwise * len(job.problem.model.response)


def measured_seconds(job: Job) -> float:
    """The time of all tasks on one thread, from timing a spread of short pieces of them."""
    return sum(stage.cycles * _seconds_per_cycle(job, stage) for stage in job.stages)


def _seconds_per_cycle(job: Job, stage: Stage) -> float:
    tasks = np.unique(((np.arange(_SAMPLED_TASKS) + 0.5) * stage.n_tasks / _SAMPLED_TASKS).astype(int))
    pieces = [_shortened(next(stage.pieces(int(task)))) for task in tasks]
    # A first round loads the kernels and raises the thresholds, as the start of a real run does.
    known = job.nothing_found()
    known.absorb(stage.scan(pieces, stage.thresholds(0, known)), job.problem.lists)
    sampled = sum(piece.cycles for piece in pieces)
    if not job.problem.by_accuracy:
        # D has a chi-square tail, so its maximum grows by 2 for each factor of e in the combinations.
        for maxima in known.maxima.values():
            maxima += 2 * max(math.log(stage.cycles / stage.n_repeats / sampled) - 1, 0)
    started = time.perf_counter()
    stage.scan(pieces, stage.thresholds(0, known))
    scanning = (time.perf_counter() - started) / sampled
    return max(scanning, stage.setup_cycles * stage.n_repeats / stage.cycles / CYCLES_PER_SECOND)


def _shortened(piece: Piece) -> Piece:
    """The middle of a piece, in the first repeat, whose features or draws are then made only once."""
    prefixes, suffixes, lanes = piece.block
    count = min(math.ceil(len(prefixes) * _SAMPLED_CYCLES / piece.cycles), len(prefixes))
    middle = slice((len(prefixes) - count) // 2, (len(prefixes) + count) // 2)
    return Piece(0, Block(prefixes[middle], suffixes, lanes[middle]), piece.cycles * count / len(prefixes))
