"""The main effects of a run, which its interaction tests adjust for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np
from scipy.special import chdtrc

from gxgscan.data import MISSING, Codes, Floats, Integers
from gxgscan.models import NullModel
from gxgscan.models.cells import dosages, reciprocal
from gxgscan.search.selection import SearchData
from gxgscan.settings import FEWEST_PEOPLE

MODIFIED_P = 0.001
"""The chance of taking any lead's effect to differ with the covariates when none does."""
_MOST_MODIFIED = 100
_CODES_SAMPLED = 10**7


def find_main_effects(data: SearchData) -> tuple[Integers, float]:
    """Return the features that are significant alone, strongest first, and the p that they had to reach."""
    singles = data.singles.on_all_samples()
    features, deviances = singles.combinations[:, 0], singles.hits["deviance"]
    counts = data.observed_levels[data.all_features.locate(features), 1:]
    df = np.count_nonzero(counts, axis=1) - 1
    if data.candidates:  # Effect-based collapsing spends a df on each variant that it could have chosen.
        df = np.maximum(df, np.diff(data.candidates.gene_starts)[features])
    alpha = data.settings.alpha / len(features)
    p = chdtrc(df.clip(min=1), deviances.clip(min=0))
    # If one or two people made a main effect, every p-value in the report would move with their trait.
    p[counts.sum(axis=1) - counts.max(axis=1) < FEWEST_PEOPLE] = 1
    strongest_first = features[np.lexsort([features, -deviances])]
    return strongest_first[np.isin(strongest_first, features[p <= alpha])], alpha


def select_forwards(
    features: Iterable[tuple[int, Codes]], model: NullModel, alpha: float
) -> tuple[dict[int, Codes], float]:
    """Select among some features, each a number and its levels. Return those chosen, and the share explained.

    They come strongest first. One is chosen if its p is at most `alpha` on the residuals of those before it,
    so the LD partners of a main effect are not.
    """
    chosen = {}
    residuals = model.response - model.fitted
    total = residuals @ residuals
    for feature, codes in features:
        sums = _sum_by_level(codes, residuals)
        variances = _sum_by_level(codes, model.variances)
        # This is a score test, whose variances shrink with the residuals' sum of squares.
        chi_square = sums**2 @ reciprocal(variances) * total / max(residuals @ residuals, 1e-9 * total)
        if chdtrc(np.count_nonzero(variances) - 1, chi_square) <= alpha:
            residuals = residuals - _level_means(codes, residuals)
            chosen[feature] = codes
    return chosen, float(1 - residuals @ residuals / total)


def summed_effects(features: list[Codes], model: NullModel) -> Floats:
    """Return each sample's sum of some features' effects, on the trait's own scale."""
    if not features:
        return np.zeros(0)
    residuals = start = model.family.score_residuals(model)[0]
    for codes in features * 2:  # Fitting each in turn, twice, lets them settle.
        residuals = residuals - _level_means(codes, residuals)
    return np.asarray(start - residuals)


def modified_effects(leads: Mapping[int, Codes], data: SearchData, model: NullModel) -> dict[int, Floats]:
    """Return, for each lead whose effect differs with the covariates, that part of each sample's effect.

    Such a lead seems to interact with every feature that those covariates predict. That can also cancel a
    true interaction, which no table would then show. `model` should hold the leads' main effects.
    """
    if not leads or not (modifiers := _predictors_of_features(data)).size:
        return {}
    found, residuals = {}, model.response - model.fitted
    n_lower = modifiers.shape[1] + 2
    for feature, codes in islice(leads.items(), _MOST_MODIFIED):
        dosage = dosages([codes], len(codes))
        columns = np.hstack([np.ones_like(dosage), modifiers, dosage, dosage * modifiers])
        scores, information = residuals @ columns, columns.T @ (columns * model.variances[:, None])
        slopes = np.linalg.lstsq(information, scores)[0]
        of_lower = scores[:n_lower] @ np.linalg.lstsq(information[:n_lower, :n_lower], scores[:n_lower])[0]
        if chdtrc(modifiers.shape[1], max(scores @ slopes - of_lower, 0)) < MODIFIED_P / len(leads):
            found[feature] = columns[:, n_lower:] @ slopes[n_lower:]
    return found


def _predictors_of_features(data: SearchData) -> Floats:
    """Return samples x mixtures: those mixtures of the covariates that predict a sample of the features."""
    covariates = data.model.independent.design[:, 1:]
    if not covariates.size:
        return covariates
    members, n_samples = data.space.members, data.n_samples
    sampled = members[:: -(-len(members) // np.clip(_CODES_SAMPLED // n_samples, 20, 200))]
    scores = covariates.T @ dosages(data.observed_codes(sampled), n_samples) / np.sqrt(n_samples)
    directions, strengths, _ = np.linalg.svd(scores, full_matrices=False)
    # The singular values of pure noise stay below the sum of the roots of the matrix's sides.
    return np.asarray(covariates @ directions[:, strengths > np.sqrt(scores.shape).sum() + 2])


def _sum_by_level(codes: Codes, values: Floats) -> Floats:
    """Sum a value for each sample by the feature's level, without the missing calls."""
    return np.asarray(np.bincount(codes - MISSING, values, minlength=2)[1:], dtype=np.float64)


def _level_means(codes: Codes, values: Floats) -> Floats:
    """Return, for each sample, the mean of `values` at its level; 0 for a missing call."""
    means = _sum_by_level(codes, values) * reciprocal(_sum_by_level(codes, np.ones(len(values))))
    return np.append(means, 0)[codes]
