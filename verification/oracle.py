"""An interaction test that is told the true nuisance model, as the yardstick of gxgscan's power.

It shares no code with gxgscan. Like gxgscan it tries the product of the levels and all cells, doubles the
smaller p, and corrects by Bonferroni's method with a quarter of the error rate set aside for main effects.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.sparse import csr_array
from scipy.special import chdtrc, expit, log_ndtr

Array = NDArray[Any]
Likelihood = Literal["normal", "logit", "probit", "poisson", "floor"]

ERROR_RATE = 0.05
MAIN_EFFECT_SHARE = 0.25


@dataclass(frozen=True)
class TrueModel:
    """How a trait was made, apart from the planted pair. The coefficients are left to be estimated."""

    values: Array
    """The trait, on the scale on which effects add."""
    likelihood: Likelihood = "normal"
    """`floor` is a normal trait of variance 1 whose negative values are seen as 0."""
    covariates: Sequence[Array] = ()
    genetic_terms: Sequence[Array] = ()
    whiten: Callable[[Array], Array] = np.asarray
    """Makes the rows of a samples x columns array independent and of equal variance, for `normal`."""


def with_spread(deviations: Array) -> Callable[[Array], Array]:
    """Return the whitening of independent samples with these standard deviations."""
    return lambda columns: columns / deviations[:, None]


def with_families(family: Array, shared: Array | float, own: Array | float) -> Callable[[Array], Array]:
    """Return the whitening of samples with a variance that a `family` shares, and one of their own."""
    weights = np.broadcast_to(1 / np.sqrt(own), family.shape)
    members = csr_array((weights, (family, np.arange(len(family)))))
    totals = members @ weights
    shrinkage = (1 - 1 / np.sqrt(1 + shared * totals[family])) / totals[family] * weights

    def whiten(columns: Array) -> Array:
        scaled = columns * weights[:, None]
        return np.asarray(scaled - shrinkage[:, None] * (members @ scaled)[family])

    return whiten


def oracle_finds(model: TrueModel, codes: Array, searched: Array, pair: Sequence[int]) -> bool:
    """Return whether a pair of rows of `codes` passes the correction for the `searched` pairs (n x 2)."""
    is_main_effect = _single_p(model, codes) <= ERROR_RATE / len(codes)
    n_with_main_effect = is_main_effect[searched].any(axis=1).sum()
    share = (1 - MAIN_EFFECT_SHARE * (n_with_main_effect > 0)) / len(searched)
    if is_main_effect[list(pair)].any():
        share += MAIN_EFFECT_SHARE / n_with_main_effect
    return bool(interaction_p(model, codes[pair[0]], codes[pair[1]]) <= ERROR_RATE * share)


def interaction_p(model: TrueModel, first: Array, second: Array) -> float:
    """Return the p of two features' interaction, by likelihood ratios on the samples that have both calls."""
    of_first, of_second = ([each == level for level in (1, 2)] for each in (first, second))
    lower = [np.ones(len(first)), *model.covariates, *model.genetic_terms, *of_first, *of_second]
    called = (first >= 0) & (second >= 0)
    null, product, cells = (
        _fit(model, np.column_stack([*lower, *terms]), called)
        for terms in ([], [first * second], [a & b for a in of_first for b in of_second])
    )
    df = cells[1] - null[1]
    if df == 0:
        return 1.0
    p_product, p_cells = chdtrc([1, df], np.maximum([null[0] - product[0], null[0] - cells[0]], 0))
    return float(p_cells if df == 1 else min(2 * p_product, 2 * p_cells, 1))


def _fit(model: TrueModel, design: Array, called: Array) -> tuple[float, int]:
    """Return minus twice the largest log likelihood, up to a constant, and the design's rank."""
    whitened = model.whiten(np.column_stack([model.values, design]))[called]
    values, basis = whitened[:, 0], orth(whitened[:, 1:], rcond=1e-9)
    if model.likelihood == "normal":
        residuals = values - basis @ (basis.T @ values)
        return len(values) * np.log(residuals @ residuals), basis.shape[1]
    predictor = np.full(len(values), np.log(values.mean()) if model.likelihood == "poisson" else 0.0)
    previous = -np.inf
    for _ in range(50):  # Newton's method
        each, slope, curvature = _log_likelihood(model.likelihood, values, predictor)
        if abs(each.sum() - previous) < 1e-4:
            break
        previous = each.sum()
        predictor += basis @ np.linalg.lstsq((basis.T * curvature) @ basis, basis.T @ slope)[0]
    return -2 * each.sum(), basis.shape[1]


def _log_likelihood(likelihood: Likelihood, values: Array, predictor: Array) -> tuple[Array, Array, Array]:
    """Return each sample's log likelihood, its slope in the predictor, and minus its second derivative."""
    if likelihood == "logit":
        risk = expit(predictor)
        return values * predictor - np.logaddexp(0, predictor), values - risk, risk * (1 - risk)
    if likelihood == "poisson":
        mean = np.exp(predictor)
        return values * predictor - mean, values - mean, mean
    signs = np.where(values > 0, 1, -1)
    log_chance = log_ndtr(signs * predictor)
    ratio = np.exp(-(predictor**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
    is_seen, residuals = (values > 0) & (likelihood == "floor"), values - predictor
    return (
        np.where(is_seen, -(residuals**2) / 2, log_chance),
        np.where(is_seen, residuals, signs * ratio),
        np.where(is_seen, 1, ratio * (ratio + signs * predictor)),
    )


def _single_p(model: TrueModel, codes: Array) -> Array:
    """Return the p of each feature's linear trend, given the covariates."""
    basis = orth(model.whiten(np.column_stack([np.ones(len(model.values)), *model.covariates])))
    filled = np.ma.masked_less(codes, 0).astype(float).T
    columns = model.whiten(np.column_stack([model.values, (filled - filled.mean(axis=0)).filled(0)]))
    columns -= basis @ (basis.T @ columns)
    squares = np.einsum("ij,ij->j", columns, columns).clip(min=1e-12)
    return np.asarray(
        chdtrc(1, len(columns) * (columns[:, 0] @ columns[:, 1:]) ** 2 / squares[0] / squares[1:])
    )
