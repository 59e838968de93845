"""The sample size at which a planned study has 80% power."""

from __future__ import annotations

import math
from dataclasses import replace

import pandas as pd

from gxgscan.power.running import Runner
from gxgscan.power.scenario import INTERACTION, MAX_SAMPLES, Scenario

TARGET_POWER = 0.8
_SCOUTING_REPLICATES = 10
_PRECISION = 1.15
"""The search stops when its bounds are within this factor; replicates' noise hides anything finer."""


def size_for_power(runner: Runner, scenario: Scenario, replicates: int) -> pd.DataFrame:
    """The row of the smallest size found whose power to reach the interaction verdict is 80% or more.

    If no size up to `MAX_SAMPLES` has that power, the row is for `MAX_SAMPLES`.
    """

    def measure(n_samples: int) -> pd.DataFrame:
        trial = [replace(scenario, n_samples=n_samples, methods=(INTERACTION,))]
        stage = f"Trying {n_samples:,} samples"
        # Large studies are slow to simulate, and a few replicates are enough to reject a hopeless size.
        scouted = runner.run(trial, min(_SCOUTING_REPLICATES, replicates), stage)
        return scouted if scouted["rate"].iloc[0] < 0.3 else runner.run(trial, replicates, stage)

    rarer = min(scenario.design.case_fraction, 1 - scenario.design.case_fraction)
    low = min(_two_digits(10 / rarer), MAX_SAMPLES)
    high = min(10 * low, MAX_SAMPLES)
    while (enough := measure(high))["rate"].iloc[0] < TARGET_POWER:
        if high == MAX_SAMPLES:
            return enough
        low, high = high, min(2 * high, MAX_SAMPLES)
    while high > _PRECISION * low:
        middle = _two_digits(math.sqrt(low * high))
        if middle in (low, high):
            break
        if (row := measure(middle))["rate"].iloc[0] >= TARGET_POWER:
            high, enough = middle, row
        else:
            low = middle
    return enough


def _two_digits(number: float) -> int:
    return int(float(f"{number:.2g}"))
