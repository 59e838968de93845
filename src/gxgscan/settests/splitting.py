"""Tail probabilities of set statistics for an unbalanced trait, by simulating the carriers.

With few cases, a rare variant's score is far from normal, and large-sample p-values are too small by
orders of magnitude. Plain resampling cannot reach the p-values of an exome study, so this uses multilevel
splitting (Au and Beck 2001): keep the most extreme draws, move copies of them by Metropolis steps that stay
above that level, and repeat. The p-value is the product of the shares kept. The cost grows with log(1/p), and
with the carriers rather than the samples.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

from gxgscan.data import Flags, Floats
from gxgscan.models import SURVIVAL, NullModel
from gxgscan.models.survival import bernoulli_trials
from gxgscan.settests.scores import Scores, VariantSet

SMALLEST_SIMULATED_P = 1e-20
"""Further out, the simulation gives values that are far too small, so this is given as an upper bound."""
N_DRAWS = 1000
_KEPT_SHARE = 0.2
_SWEEPS = 2
_TRIALS_PER_DIRECTION = 8
_DENSE_VARIANTS = 100

SetStatistic: TypeAlias = Callable[[Floats, Floats], Floats]


class _Draws(NamedTuple):
    """Score vectors u = w + S a, where S spans the covariates' part. A carrier changes only a few of w."""

    states: Flags
    """Draws x Bernoulli trials: their outcomes."""
    parts: Floats
    """Variants x draws: w."""
    linear: Floats
    """For each draw: the sum of u, then a, then a + 2 S'w."""
    squares: Floats
    """The sum of the squares of each w."""


class SimulatedScores:
    """Null score vectors as sums over independent Bernoulli trials.

    Each carrier is a trial whose chance is their fitted risk. Everyone else touches the scores only through
    the covariates. Their sum is close to normal, so a few trials of chance 1/2 per direction stand in for it.
    """

    def __init__(self, variants: VariantSet, scores: Scores, model: NullModel, seed: list[int]) -> None:
        carriers = np.unique(variants.counts.indices).astype(np.int64)
        rest, chances, size = model.variances.copy(), model.fitted[carriers], 1.0
        rest[carriers] = 0
        if model.family == SURVIVAL:  # A carrier's events are a Poisson count, which takes several trials.
            owners, chances, size = bernoulli_trials(model, carriers)
            carriers = carriers[owners]
        # The others' covariance, in the few directions of the covariates.
        span, triangle = np.linalg.qr(scores.explained)
        others = triangle @ (model.weighted_basis.T * rest) @ model.weighted_basis @ triangle.T
        variances, directions = np.linalg.eigh(others)
        real = variances > scores.noise
        stand_ins = np.repeat(
            (directions[:, real] * np.sqrt(4 * variances[real] / _TRIALS_PER_DIRECTION)).T,
            _TRIALS_PER_DIRECTION,
            axis=0,
        )
        self.rng = np.random.default_rng(seed)
        order = self.rng.permutation(len(carriers) + len(stand_ins))
        self.chances = np.concatenate([chances, np.full(len(stand_ins), 0.5)], dtype=np.float32)[order]
        # A trial's effect on the scores is its own few variants, plus a part along `span`.
        own = vstack(
            [size * variants.weighted[:, carriers].T, csr_array((len(stand_ins), len(variants)))], "csr"
        )
        along = np.concatenate([-size * model.weighted_basis[carriers] @ triangle.T, stand_ins])[order]
        self._own: Any = own[order]
        if len(variants) <= _DENSE_VARIANTS:
            self._own, along, span = self._own.toarray() + along @ span.T, along[:, :0], span[:, :0]
        totals = self._own.sum(axis=1) + along @ span.sum(axis=0)
        self._linear = np.column_stack([totals, along, along + 2 * (self._own @ span)])
        states = self._draw(slice(None))
        centred: Floats = states - self.chances.astype(np.float64)
        parts = np.ascontiguousarray(self._own.T @ centred.T)
        self._draws = _Draws(states, parts, centred @ self._linear, np.einsum("ij,ij->j", parts, parts))

    def tail(self, statistic: SetStatistic, observed: float) -> tuple[float, bool]:
        """Return the chance of a statistic of at least `observed`, and whether it is only an upper bound."""
        draws, share = self._draws, 1.0
        values = statistic(*_sums(draws.linear, draws.squares))
        observed -= 1e-5 * abs(observed)  # The risks are in single precision, and a tie must count.
        while share > SMALLEST_SIMULATED_P:
            level = np.sort(values)[-round(_KEPT_SHARE * N_DRAWS) - 1]
            kept = np.flatnonzero(values > level + 1e-5 * abs(level))
            if level >= observed or len(kept) <= (values >= observed).sum():
                reached = int((values >= observed).sum())
                p = share * (max(reached, 1) / N_DRAWS)
                return max(p, SMALLEST_SIMULATED_P), not reached or p <= SMALLEST_SIMULATED_P
            share *= len(kept) / N_DRAWS
            copies = np.resize(self.rng.permutation(kept), N_DRAWS)
            parts = draws.parts.take(copies, axis=1)
            draws = _Draws(draws.states[copies], parts, draws.linear[copies], draws.squares[copies])
            self._metropolis_steps(draws, statistic, level + 1e-5 * abs(level), share)
            values = statistic(*_sums(draws.linear, draws.squares))
        return SMALLEST_SIMULATED_P, True

    def _metropolis_steps(self, draws: _Draws, statistic: SetStatistic, level: float, share: float) -> None:
        """Redraw one block of trials at a time, keeping each change that stays above `level`."""
        # The further out, the more of a draw's trials must stay as they are, so the smaller the blocks.
        size = math.ceil(len(self.chances) / (3 - 1.5 * math.log(share)))
        for _ in range(_SWEEPS):
            for first in range(-int(self.rng.integers(size)), len(self.chances), size):
                block = slice(max(first, 0), first + size)
                redrawn, own = self._draw(block), self._own[block]
                touched: Any = slice(None)
                if not isinstance(own, np.ndarray):
                    own = own[:, touched := np.unique(own.indices)]
                changes = np.subtract(redrawn, draws.states[:, block], dtype=np.float64)
                steps, parts = own.T @ changes.T, draws.parts[touched]
                linear = draws.linear + changes @ self._linear[block]
                squares = draws.squares + np.einsum("ij,ij->j", steps, 2 * parts + steps)
                accepted = statistic(*_sums(linear, squares)) > level
                draws.parts[touched] = parts + steps * accepted
                draws.states[accepted, block] = redrawn[accepted]
                draws.linear[accepted], draws.squares[accepted] = linear[accepted], squares[accepted]

    def _draw(self, block: slice) -> Flags:
        chances = self.chances[block]
        return self.rng.random((N_DRAWS, len(chances)), dtype=np.float32) < chances


def _sums(linear: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """Return each draw's sum of scores and sum of squared scores, from the fields of `_Draws`."""
    width = linear.shape[1] // 2
    return linear[:, 0], squares + np.vecdot(linear[:, 1 : 1 + width], linear[:, 1 + width :])
