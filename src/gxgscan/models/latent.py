"""The latent scale: the increasing transformation of a trait on which its errors are normal.

Ranking makes the trait itself normal, which is not the same where main effects are large. And ranking
cannot spread out ties, such as the zeros of a trait with a floor. In both cases two main effects look like an
interaction. Here the trait is taken to be an increasing function of the main effects plus a normal error, as
in ordinal probit regression. A tied value then says only that its latent value lies within an interval.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from gxgscan.data import Codes, Floats

WORTH_FITTING = 0.01
"""The scale is fitted if this share of the samples have one value, or if main effects explain this much."""
MOST_MAIN_EFFECTS = 20
_MOST_STEPS, _CONVERGED = 30, 1e-3
_BINS, _GRID = 128, 400
_FURTHEST = 8.0
"""In standard deviations. Further out, the normal distribution's tail is lost in rounding."""


def latent_residuals(values: Floats, predicted: Floats, main_effects: Sequence[Codes]) -> Floats | None:
    """Return each sample's expected latent error, or None if the trait's ranks already serve.

    `predicted` is the covariates' prediction of the trait's normal scores, and `main_effects` holds the
    levels of the lead variants, strongest first.
    """
    if not len(main_effects):
        return None
    _, tie, counts = np.unique(values, return_inverse=True, return_counts=True)
    indicators = [
        codes == level for codes in main_effects[:MOST_MAIN_EFFECTS] for level in np.unique(codes)[1:]
    ]
    design = np.column_stack([np.ones(len(values)), predicted, *indicators])
    scores = ndtri(np.cumsum(counts)[:-1] / len(values))
    predictor = np.zeros(len(values))
    for step in range(_MOST_STEPS):
        cuts = np.concatenate([[-np.inf], _cut_points(scores, predictor), [np.inf]])
        residuals, information = _truncated_moments(cuts[tie] - predictor, cuts[tie + 1] - predictor)
        gram = design.T @ (design * information[:, None])
        change = design @ np.linalg.lstsq(gram, design.T @ residuals)[0]
        if step == 0 and max(counts.max() / len(values), change.var() - predicted.var()) < WORTH_FITTING:
            return None
        if change.std() < _CONVERGED:
            break
        predictor += change.clip(-2, 2)  # A level that lies wholly on the floor would run off in one step.
    return residuals


def _cut_points(scores: Floats, predictor: Floats) -> Floats:
    """Return the latent values below which lie the same shares of samples as lie below normal `scores`."""
    sizes, edges = np.histogram(predictor, _BINS)
    centres = np.histogram(predictor, edges, weights=predictor)[0] / sizes.clip(min=1)
    grid = np.linspace(predictor.min() - _FURTHEST, predictor.max() + _FURTHEST, _GRID)
    shares = ndtr(grid[:, None] - centres) @ sizes / len(predictor)
    return np.asarray(np.interp(scores, ndtri(shares.clip(1e-300, 1 - 1e-15)), grid))


def _truncated_moments(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return the mean of a standard normal value that lies between two limits, and 1 less its variance."""
    # Intervals above 0 are mirrored, since the distribution function is precise only in its lower tail.
    signs = np.where(lower > -upper, -1.0, 1.0)
    low, high = np.minimum(signs * lower, signs * upper), np.maximum(signs * lower, signs * upper)
    high = high.clip(-_FURTHEST, 2 * _FURTHEST)
    low = low.clip(-2 * _FURTHEST, high - 1e-5)
    mass = (ndtr(high) - ndtr(low)) * np.sqrt(2 * np.pi)
    at_low, at_high = np.exp(-(low**2) / 2) / mass, np.exp(-(high**2) / 2) / mass
    mean = at_low - at_high
    return signs * mean, (mean**2 + high * at_high - low * at_low).clip(1e-3, 1)
