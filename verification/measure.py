"""Counting a scenario's events, and judging the count."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count, islice
from math import ceil, log
from zlib import crc32

from scipy.stats import binom, binomtest

from verification.cohorts import DATA_VARIABLE
from verification.scenarios import Scenario

FALSE_ALARM = 0.002
"""The chance that a scenario fails although its true rate is on its limit."""
POOLED_FALSE_ALARM = 0.0001
"""The largest chance that pooled scenarios fail although their mean rate is within the limit."""
POOLED_MISS = 0.002
"""The largest chance that pooled scenarios pass although their mean rate is twice the limit."""


@dataclass(frozen=True)
class Measurement:
    """How often a scenario's event happened. Printing it gives its row of the table."""

    scenario: Scenario
    events: int
    replicates: int
    reference_events: int | None = None
    cpu_seconds: float = 0.0
    detail: str | None = None

    @property
    def allowed(self) -> tuple[int, int]:
        """The fewest and the most events that sampling error explains, or that the reference calls for."""
        if self.reference_events is not None:
            return ceil(round(self.scenario.at_least * self.reference_events, 6)), self.replicates
        fewest = binom.ppf(FALSE_ALARM, self.replicates, self.scenario.at_least)
        return int(fewest), int(binom.isf(FALSE_ALARM, self.replicates, self.scenario.at_most))

    @property
    def passed(self) -> bool:
        return self.allowed[0] <= self.events <= self.allowed[1]

    @property
    def interval(self) -> tuple[float, float]:
        """The rate's exact 95% interval."""
        low, high = binomtest(self.events, self.replicates).proportion_ci()
        return low, high

    def __str__(self) -> str:
        low, high = self.interval
        compared = "" if self.reference_events is None else f" (reference: {self.reference_events})"
        cells = [
            self.scenario.group,
            self.scenario.name,
            f"{self.events} of {self.replicates}",
            self.detail or f"{self.events / self.replicates:.1%} ({low:.1%} to {high:.1%})",
            "{} to {}".format(*self.allowed) + compared,
            "pass" if self.passed else "FAIL",
            f"{self.cpu_seconds / self.replicates:.3f}",
        ]
        return "| " + " | ".join(cells) + " |"


def why_skipped(scenario: Scenario, replicates: int) -> str | None:
    if scenario.needs_public_data and not os.environ.get(DATA_VARIABLE):
        return f"set {DATA_VARIABLE} to the folder of public test files"
    if scenario.needs and (reason := scenario.needs()):
        return reason
    return "too few replicates were asked for" if _share(scenario, replicates) == 0 else None


def measure(scenario: Scenario, replicates: int, seed: int = 1) -> Measurement:
    started, seeds = time.process_time(), list(islice(_seeds(scenario, seed), _share(scenario, replicates)))
    events = sum(map(scenario.happens, seeds))
    reference_events = sum(map(scenario.reference, seeds)) if scenario.reference else None
    detail = scenario.detail(seeds[0]) if scenario.detail else None
    return Measurement(scenario, events, len(seeds), reference_events, time.process_time() - started, detail)


def judge_pooled(found: Sequence[Measurement], seed: int = 1) -> tuple[bool, int, int]:
    """Decide whether scenarios that share a limit keep it on average, or have twice that rate.

    This is Wald's sequential probability ratio test. Starting from the runs in `found`, it adds one run
    of each scenario until the likelihood ratio of the two rates is decisive. Under either rate, the chance
    that the other ever becomes k times as likely is at most 1/k, which gives the two bounds.

    Returns whether the limit is kept, and the events and runs that it took to decide.
    """
    (limit,) = {each.scenario.at_most for each in found}
    events, runs = sum(each.events for each in found), sum(each.replicates for each in found)
    further = [
        map(each.scenario.happens, islice(_seeds(each.scenario, seed), each.replicates, None))
        for each in found
    ]
    while True:
        log_ratio = events * log(2) + (runs - events) * log((1 - 2 * limit) / (1 - limit))
        if not log(POOLED_MISS) < log_ratio < -log(POOLED_FALSE_ALARM):
            return log_ratio < 0, events, runs
        events, runs = events + sum(map(next, further)), runs + len(further)


def first_seed(name: str, seed: int) -> int:
    """Each scenario has seeds of its own, so no two share their luck and none depends on the others."""
    return crc32(f"{name} {seed}".encode())


def runs_of(scenario: Scenario) -> str:
    """Return the name from which a scenario's seeds are made."""
    return scenario.same_runs_as or f"{scenario.group} {scenario.name}"


def _seeds(scenario: Scenario, seed: int) -> Iterable[int]:
    return scenario.seeds or count(first_seed(runs_of(scenario), seed))


def _share(scenario: Scenario, replicates: int) -> int:
    return round(replicates * scenario.replicate_share)
