"""Run replicates on several processes, and count the successes."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gxgscan.data import Integers
from gxgscan.errors import InputError
from gxgscan.models import single_threaded_algebra, wilson_interval
from gxgscan.power.replicates import run_replicate
from gxgscan.power.scenario import Scenario
from gxgscan.settings import Progress

MAX_REPLICATES = 1_000_000


class Batch(NamedTuple):
    """Some replicates of one scenario, which a worker runs together."""

    scenario: Scenario
    seed: int
    replicates: range


class Runner(NamedTuple):
    """Counts each method's successes over the replicates of scenarios."""

    map_batches: Callable[[Callable[[Batch], Integers], list[Batch]], Iterable[Integers]]
    seed: int
    progress: Progress | None

    def run(self, scenarios: Sequence[Scenario], replicates: int, stage: str = "Replicates") -> pd.DataFrame:
        """Run the replicates, and return a row for each scenario and method."""
        if not 1 <= replicates <= MAX_REPLICATES:
            raise InputError(f"`replicates` must be from 1 to {MAX_REPLICATES:,}; got {replicates:,}.")
        work = [
            (number, Batch(scenario, self.seed, range(first, min(first + _batch_size(scenario), replicates))))
            for number, scenario in enumerate(scenarios)
            for first in range(0, replicates, _batch_size(scenario))
        ]
        # Cheap and costly batches are mixed, so that the share done is a fair guide to the time left.
        work = [work[place] for place in np.random.default_rng(0).permutation(len(work))]
        hits = [np.zeros(len(scenario.methods), dtype=np.int64) for scenario in scenarios]
        for done, counts in enumerate(self.map_batches(_run_batch, [batch for _, batch in work])):
            hits[work[done][0]] += counts
            if self.progress:
                self.progress(stage, (done + 1) / len(work))
        rows = [
            scenario.labels() | {"method": method, "replicates": replicates, "hits": count}
            for scenario, counts in zip(scenarios, hits, strict=True)
            for method, count in zip(scenario.methods, counts, strict=True)
        ]
        types: dict[str, Any] = {
            "form": "str",
            "odds_ratio": "float64",
            "effective_ratio": "float64",
            "features": "Int64",
        }
        return with_rates(pd.DataFrame(rows).astype(types))


@contextmanager
def runner(workers: int, seed: int, progress: Progress | None) -> Iterator[Runner]:
    """Yield a `Runner` with this many worker processes.

    Threads would not help: a replicate is many short Python calls, which only one thread can make at a time.
    """
    if workers < 1 or seed < 0:
        raise InputError(f"The workers must be at least 1 and the seed at least 0; got {workers} and {seed}.")
    if workers == 1:
        yield Runner(map, seed, progress)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, initializer=_leave_interrupts_to_parent)
    try:
        yield Runner(pool.map, seed, progress)
    finally:
        pool.shutdown(cancel_futures=True)


def with_rates(table: pd.DataFrame) -> pd.DataFrame:
    """Add `rate`, and `lower` and `upper` of Wilson's 95% interval."""
    lower, upper = wilson_interval(table["hits"], table["replicates"])
    return table.assign(rate=table["hits"] / table["replicates"], lower=lower, upper=upper)


def pooled(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Pool the replicates of a power study over some of its scenarios.

    Parameters
    ----------
    table
        `PowerResult.table`.
    by
        The columns to keep. Rows that agree in these and in the method are pooled.

    Returns
    -------
    pandas.DataFrame
        Each method's hits, rate and interval.
    """
    groups = table.groupby([*by, "method"], sort=False, dropna=False)
    return with_rates(groups[["replicates", "hits"]].sum().reset_index())


def _batch_size(scenario: Scenario) -> int:
    """Return how many replicates take a fraction of a second, so that progress and Ctrl-C stay prompt."""
    snps = (scenario.n_features or 0) if scenario.searches else 0
    return max(1, min(25, int(5e4 / (scenario.n_samples * (1 + snps**2 / 1e5)))))


def _run_batch(batch: Batch) -> Integers:
    with single_threaded_algebra():
        hits = [run_replicate(batch.scenario, batch.seed, number) for number in batch.replicates]
    return np.asarray(np.sum(hits, axis=0, dtype=np.int64))


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
