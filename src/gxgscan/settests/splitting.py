"""Tail probabilities of set statistics for an unbalanced trait, by simulating the carriers.

With few cases, a rare variant's score is far from normal, and large-sample p-values are too small by
orders of magnitude. Plain resampling cannot reach the p-values of an exome study, so this uses multilevel
splitting (Au and Beck 2001): keep the most extreme draws, let copies of them wander above that level, and
multiply the shares kept. The cost grows with log(1/p), and with the carriers rather than the samples.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from gxgscan.data import Flags, Floats
from gxgscan.models import SURVIVAL, NullModel
from gxgscan.models.survival import event_coins
from gxgscan.settests.scores import Scores, VariantSet

SMALLEST_SIMULATED_P = 1e-20
"""Further out, the simulation gives values that are far too small, so this is given as an upper bound."""
N_DRAWS = 1000
_KEPT_SHARE = 0.2
_SWEEPS = 2
_COINS = 8
_DENSE_VARIANTS = 300


class SimulatedScores:
    """Null score vectors as sums over independent sources, each of which is on or off.

    A carrier is a source that is on with their fitted risk. Everyone else touches the scores only through
    the covariates; their sum is close to normal, and a few fair coins per direction stand in for it.
    """

    def __init__(self, variants: VariantSet, scores: Scores, model: NullModel, seed: list[int]) -> None:
        carriers = np.unique(variants.counts.indices).astype(np.int64)
        rest, chances, size = model.variances.copy(), model.fitted[carriers], 1.0
        rest[carriers] = 0
        if model.family == SURVIVAL:  # A carrier's events are a Poisson count, for which several coins stand.
            owners, chances, size = event_coins(model, carriers)
            carriers = carriers[owners]
        # The others' covariance, in the few directions of the covariates.
        span, triangle = np.linalg.qr(scores.explained)
        others = triangle @ (model.weighted_basis.T * rest) @ model.weighted_basis @ triangle.T
        variances, directions = np.linalg.eigh(others)
        real = variances > scores.noise
        coins = np.repeat((directions[:, real] * np.sqrt(4 * variances[real] / _COINS)).T, _COINS, axis=0)
        self.rng = np.random.default_rng(seed)
        order = self.rng.permutation(len(carriers) + len(coins))
        self.chances = np.concatenate([chances, np.full(len(coins), 0.5)], dtype=np.float32)[order]
        # A source's effect on the scores is its own few variants, plus a part along `span`.
        own = vstack([size * variants.weighted[:, carriers].T, csr_array((len(coins), len(variants)))], "csr")
        along = np.concatenate([-size * model.weighted_basis[carriers] @ triangle.T, coins])[order]
        self._own, self._along, self._span = own[order].astype(np.float32), along, span.T
        self._effects = None
        if len(variants) <= _DENSE_VARIANTS:
            self._effects = (self._own.toarray() + along @ span.T).astype(np.float32)
        self.states = self._draw(slice(None))
        self.scores = self._sum(self.states, slice(None)) - self._sum(self.chances[None], slice(None))

    def tail(self, statistic: Callable[[Floats], Floats], observed: float) -> tuple[float, bool]:
        """Return the chance of a statistic of at least `observed`, and whether it is only an upper bound."""
        states, scores, share = self.states, self.scores, 1.0
        values = statistic(scores)
        observed -= 1e-5 * abs(observed)  # The sums are in single precision, and a tie must count.
        while share > SMALLEST_SIMULATED_P:
            level = np.sort(values)[-round(_KEPT_SHARE * N_DRAWS) - 1]
            kept = np.flatnonzero(values > level + 1e-5 * abs(level))
            if level >= observed or len(kept) <= (values >= observed).sum():
                reached = int((values >= observed).sum())
                p = share * (max(reached, 1) / N_DRAWS)
                return max(p, SMALLEST_SIMULATED_P), not reached or p <= SMALLEST_SIMULATED_P
            share *= len(kept) / N_DRAWS
            copies = np.resize(self.rng.permutation(kept), N_DRAWS)
            states, scores = states[copies], scores[copies]
            self._wander(states, scores, statistic, level + 1e-5 * abs(level), share)
            values = statistic(scores)
        return SMALLEST_SIMULATED_P, True

    def _wander(
        self, states: Flags, scores: Floats, statistic: Callable[[Floats], Floats], level: float, share: float
    ) -> None:
        """Redraw one block of sources at a time, keeping each change that stays above `level`."""
        # The further out, the more of a draw's sources must stay as they are, so the smaller the blocks.
        size = math.ceil(len(self.chances) / (3 - 1.5 * math.log(share)))
        for _ in range(_SWEEPS):
            for first in range(-int(self.rng.integers(size)), len(self.chances), size):
                block = slice(max(first, 0), first + size)
                redrawn = self._draw(block)
                proposed = scores + self._sum(redrawn.view(np.int8) - states[:, block].view(np.int8), block)
                accepted = statistic(proposed) > level
                states[accepted, block], scores[accepted] = redrawn[accepted], proposed[accepted]

    def _draw(self, block: slice) -> Flags:
        chances = self.chances[block]
        return self.rng.random((N_DRAWS, len(chances)), dtype=np.float32) < chances

    def _sum(self, states: NDArray[Any], block: slice) -> Floats:
        states = states.astype(np.float32)
        if self._effects is not None:
            return np.asarray(states @ self._effects[block], dtype=np.float64)
        return np.asarray(states @ self._along[block] @ self._span + states @ self._own[block])
