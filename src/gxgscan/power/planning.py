"""The sample size at which a planned study has 80% power."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from gxgscan.models import logistic_log_odds
from gxgscan.power.running import Runner
from gxgscan.power.scenario import INTERACTION, MAX_SAMPLES, Scenario
from gxgscan.result.detectable import TARGET_POWER

_PILOT_REPLICATES = 12
_SIZE_FACTORS = (0.6, 0.8, 1.0, 1.3)
"""The power curve is fitted at these multiples of the size that is thought to be enough."""
_MOST_ROUNDS = 4


def size_for_power(runner: Runner, scenario: Scenario, replicates: int) -> pd.DataFrame:
    """Return one row: the size with 80% power for the interaction verdict, and the power measured there.

    The size comes from a curve through several sizes, because the first single size that seems enough
    is often only lucky. If `MAX_SAMPLES` is too few, the row is for that size, and `enough` is false.
    """
    smallest = math.ceil(10 / min(scenario.design.case_fraction, 1 - scenario.design.case_fraction))

    def allowed(size: float) -> int:
        return min(int(float(f"{max(size, smallest):.2g}")), MAX_SAMPLES)

    def measure(sizes: Iterable[int], count: int) -> pd.DataFrame:
        trials = [replace(scenario, n_samples=size, methods=(INTERACTION,)) for size in sizes]
        return runner.run(trials, count, f"Trying {trials[-1].n_samples:,} samples")

    size = allowed(10 * smallest)
    while (pilot := measure([size], _PILOT_REPLICATES))["rate"].iloc[0] < 0.6 and size < MAX_SAMPLES:
        size = allowed(2 * size)
    if pilot["upper"].iloc[0] < TARGET_POWER:
        return pilot.assign(enough=False)
    for _ in range(_MOST_ROUNDS):
        sizes = sorted({allowed(size * factor) for factor in _SIZE_FACTORS})
        crossing = _crossing(measure(sizes, replicates))
        size = allowed(crossing)
        if sizes[0] <= size <= sizes[-1]:
            break
    return measure([size], replicates).assign(enough=crossing <= MAX_SAMPLES)


def _crossing(table: pd.DataFrame) -> float:
    """Return the size at which a logistic curve reaches the target, within a factor of 2 of those tried."""
    middle = np.log(table["samples"]).mean()
    # One success and one failure more at each size keep the fit finite when all replicates agree.
    outcomes = [np.arange(n + 2) <= hits for n, hits in zip(table["replicates"], table["hits"], strict=True)]
    x = np.repeat(np.log(table["samples"].to_numpy()) - middle, table["replicates"] + 2)
    fitted = logistic_log_odds(np.column_stack([np.ones(len(x)), x]), np.concatenate(outcomes).astype(float))
    slope = max((fitted[-1] - fitted[0]) / max(x[-1] - x[0], 1e-9), 1e-3)
    margin = math.log(2)
    return math.exp(
        middle + np.clip(x[0] + (logit(TARGET_POWER) - fitted[0]) / slope, x[0] - margin, x[-1] + margin)
    )
