"""Fitting many combinations, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from gxgscan.data import Codes, Combination, Features, Flags, Floats, Integers
from gxgscan.execution import map_in_order
from gxgscan.followup.cells import Cells
from gxgscan.followup.interaction import Outcome

T = TypeVar("T")

CODES_PER_BATCH = 2**20
NUMBERS_PER_BATCH = 50_000
"""Enough to spread NumPy's cost per call, and few enough to stay in the cache."""


@dataclass(frozen=True)
class Batches:
    """The batches do not depend on `threads`, so neither does any bit of a result."""

    combinations: Sequence[Combination]
    features: Features
    outcome: Outcome
    threads: int

    def map(self, function: Callable[[Outcome, Codes], T], rows: Integers) -> list[T]:
        """Call `function` on the codes (combinations x features x samples) of each batch of `rows`."""
        batches = []
        for order, run in groupby((self.combinations[row] for row in rows), len):
            chosen, size = list(run), self._size(order)
            batches += [chosen[start : start + size] for start in range(0, len(chosen), size)]

        def call(batch: list[Combination]) -> T:
            codes = self.features.dense([feature for combination in batch for feature in combination])
            return function(self.outcome, codes.reshape(len(batch), len(batch[0]), -1))

        return map_in_order(call, batches, self.threads)

    def p_values(self, test: Callable[[Outcome, Cells], Floats], wanted: Flags) -> Floats:
        """One p-value per combination; NaN for those that are not wanted."""
        found = self.map(lambda outcome, codes: test(outcome, Cells.of(codes)), np.flatnonzero(wanted))
        p = np.full(len(wanted), np.nan)
        p[wanted] = np.concatenate([np.empty(0), *found])
        return p

    def _size(self, order: int) -> int:
        n_samples = len(self.features.samples)
        n_covariates, n_groups = self.outcome.covariates.shape
        n_cells, n_contrasts = 3**order, 2**order
        numbers = min(n_groups * n_cells, n_samples) * (n_covariates + 1) + n_cells * n_contrasts
        return int(max(1, min(CODES_PER_BATCH // n_samples, NUMBERS_PER_BATCH // numbers)))
