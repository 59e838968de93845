"""Counting a scenario's events, and judging the count."""

import os
from dataclasses import dataclass
from zlib import crc32

from scipy.stats import binom, binomtest

from verification.cohorts import DATA_VARIABLE
from verification.scenarios import Scenario

FALSE_ALARM = 0.002
"""The chance that a scenario fails although its true rate is on its limit."""


@dataclass(frozen=True)
class Measurement:
    scenario: Scenario
    events: int
    replicates: int

    @property
    def allowed(self) -> tuple[int, int]:
        """The fewest and the most events that sampling error explains."""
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
        cells = [
            self.scenario.group,
            self.scenario.name,
            f"{self.events} of {self.replicates}",
            f"{self.events / self.replicates:.1%} ({low:.1%} to {high:.1%})",
            "{} to {}".format(*self.allowed),
            "pass" if self.passed else "FAIL",
        ]
        return "| " + " | ".join(cells) + " |"


def why_skipped(scenario: Scenario, replicates: int) -> str | None:
    if scenario.needs_public_data and not os.environ.get(DATA_VARIABLE):
        return f"set {DATA_VARIABLE} to the folder of public test files"
    return "too few replicates were asked for" if _share(scenario, replicates) == 0 else None


def measure(scenario: Scenario, replicates: int, seed: int = 1) -> Measurement:
    """Each scenario has seeds of its own, so no two share their luck and none depends on the others."""
    first = crc32(f"{scenario.group} {scenario.name} {seed}".encode())
    count = _share(scenario, replicates)
    return Measurement(scenario, sum(map(scenario.happens, range(first, first + count))), count)


def _share(scenario: Scenario, replicates: int) -> int:
    return round(replicates * scenario.replicate_share)
