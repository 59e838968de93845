"""Other scales for the cells' means, and how far a table is from adding up on each.

Two main effects that add on one scale look like an interaction on any other. A link takes a cell's linear
predictor, such as its log odds, to another scale, such as its risk.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import boxcox, expit, ndtri

from gxgscan.data import Floats
from gxgscan.models.cells import padding

Link = Callable[[Floats], tuple[Floats, Floats]]
"""It takes linear predictors, and returns their values on the other scale and the slopes there."""

POWERS = np.linspace(0.05, 1, 20)
_MOST_STEPS, _CONVERGED = 25, 1e-2
_FURTHEST_LOG = 15.0
_SMALLEST_MEAN = 1e-3
_ADDED_TO_DIAGONAL = 1e-12


def _power_of_exponential(power: float, logs: Floats) -> tuple[Floats, Floats]:
    scaled = power * logs.clip(-_FURTHEST_LOG, _FURTHEST_LOG)
    return np.expm1(scaled) / power, np.exp(scaled)


def _power(power: float, means: Floats) -> tuple[Floats, Floats]:
    means = means.clip(min=_SMALLEST_MEAN)
    return np.asarray(boxcox(means, power), np.float64), means ** (power - 1)


def _risk(log_odds: Floats) -> tuple[Floats, Floats]:
    risks = expit(log_odds.clip(-_FURTHEST_LOG, _FURTHEST_LOG))
    return risks, risks * (1 - risks)


def _probit(log_odds: Floats) -> tuple[Floats, Floats]:
    risks, slopes = _risk(log_odds)
    scores = ndtri(risks)
    return scores, slopes * np.sqrt(2 * np.pi) * np.exp(scores**2 / 2)


RISK: Link = _risk
PROBIT: Link = _probit


def powers_of_exponential() -> list[Link]:
    """Return the links from log odds, or log hazards, to their powers from just above 0 to 1."""
    return [partial(_power_of_exponential, power) for power in POWERS]


def powers() -> list[Link]:
    """Return the links from a positive mean to its powers from just below 1 to 0, the logarithm."""
    return [partial(_power, 1 - power) for power in POWERS]


def misfits(predictors: Floats, variances: Floats, zeroed: Floats, links: Sequence[Link]) -> Floats:
    """Return links x combinations: the chi-square of the hypothesis that `zeroed` are 0 on that scale.

    It is the squared distance, in standard errors, from the cells' `predictors` to the nearest table that
    fulfils the hypothesis. `variances` are those of the predictors. Gauss and Newton's method finds that
    table, starting from the one of the link before, so a range of links should be given in order.
    """
    nearest, found = predictors, []
    longest_steps = np.maximum(np.sqrt(variances), np.abs(predictors).max(axis=1, keepdims=True) / 2)
    for link in links:
        distance = np.full(len(predictors), np.inf)
        moving = np.ones(len(predictors), dtype=bool)
        for _ in range(_MOST_STEPS):
            values, slopes = link(nearest)
            gradients = zeroed * slopes[:, :, None]
            gaps = np.vecmat(values + slopes * (predictors - nearest), zeroed)
            covariance = gradients.mT @ (gradients * variances[:, :, None])
            # A link is flat where a risk is 0 or 1, which can leave the contrasts dependent.
            covariance += (
                _ADDED_TO_DIAGONAL * covariance.max(axis=(1, 2), keepdims=True) * np.eye(zeroed.shape[2])
            )
            pulls = np.linalg.solve(covariance + padding(zeroed), gaps[:, :, None])[:, :, 0]
            step = predictors - variances * np.matvec(gradients, pulls) - nearest
            nearest = nearest + moving[:, None] * step.clip(-longest_steps, longest_steps)
            earlier, distance = distance, np.where(moving, np.vecdot(gaps, pulls), distance)
            # Each row stops by itself, so that its result does not depend on the rest of the batch.
            moving &= np.abs(distance - earlier) > _CONVERGED * (1 + distance / 10)
            if not moving.any():
                break
        found.append(distance)
    return np.array(found)
