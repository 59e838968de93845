"""Score tests of single features, by generalised least squares if the samples include relatives."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from gxgscan.data import Codes, Floats
from gxgscan.models.cells import Cells, reciprocal
from gxgscan.models.mixed import LowRank, response_sd, standardised

if TYPE_CHECKING:
    from gxgscan.models.null import NullModel

LARGEST_ERROR = 0.05
"""`SingleTests.approximate_fits` gives no answer whose z it expects to be further than this from a fit's."""
_LEAST_INFORMATION = 1e-4


class _Response(NamedTuple):
    """One form of the trait, as the columns that a feature's levels add up."""

    columns: Floats
    """Samples x variables: the score, its weight, its square, `NullModel.variances`, and the covariates."""
    totals: Floats
    variance: float
    """That of the standardised residuals. It is 1 for a binary trait, and is otherwise estimated."""


class SingleTests:
    """Tests of single features, as in GEMMA.

    Each method takes features x samples codes. A missing call takes the mean of each term.
    """

    def __init__(self, model: NullModel) -> None:
        self._covariance = model.relatedness.covariance if model.relatedness else None
        self._model = model.independent
        self._sd, design = response_sd(self._model), standardised(self._model)[1]
        self._basis = np.linalg.inv(np.linalg.cholesky(self._weigh(design.T) @ design)) @ design.T

    def deviances(self, codes: Codes) -> Floats:
        """Return each feature's chi-square, from a score test with a term for each level but one."""
        cells, response = Cells.of(codes[:, None]), self._searched
        totals = cells.totals(response.columns, response.totals)
        scores, information = self._scores(cells, totals, np.eye(cells.n_cells)[:, 1:])
        variances, directions = np.linalg.eigh(information)
        variances[variances <= _LEAST_INFORMATION] = np.inf
        chi_squares = (np.vecmat(scores, directions) ** 2 / variances).sum(axis=1) / response.variance
        if self._model.n_cases is None:
            return np.asarray(chi_squares)
        return np.asarray(chi_squares * _skew_ratios(self._model, cells))

    def effects(self, codes: Codes) -> Floats:
        """Return features x 2: the effect of one level more, and its standard error.

        It is in a quantitative trait's units. Log odds and log hazards are one step from the null model.
        """
        cells = Cells.of(codes[:, None])
        return np.column_stack(self._trend(cells, cells.totals(*self._on_own_scale[:2])))

    def approximate_fits(self, codes: Codes) -> Floats:
        """Return `effects`, brought close to those of a regression; or NaN where they would not be close.

        One step takes the log likelihood to be quadratic. Its cubic term and Firth's penalty are added here.
        The fourth-order term says how much is still amiss, as does the residuals' variance in the carriers.
        """
        cells, response, family = Cells.of(codes[:, None]), self._on_own_scale, self._model.family
        totals = cells.totals(response.columns, response.totals)
        beta, se = self._trend(cells, totals)
        levels = _centred(cells, cells.levels)[:, :, 0]
        second, third, fourth = (np.vecdot(cells.counts, levels**power) for power in (2, 3, 4))
        weighed, observed, expected = (np.vecdot(totals[:, :, column], levels**2) for column in (1, 2, 3))
        # Martingale residuals are weighed alike, although their variances differ.
        ratios = weighed / np.where((weighed > 0) & (expected > 0), expected, np.nan)
        beta, se = beta * ratios, se * np.sqrt(ratios)
        z, per_second = beta * reciprocal(se), reciprocal(second)
        error = np.abs(z * (np.sqrt(observed.clip(min=0) * reciprocal(expected * response.variance)) - 1))
        if (slope := self._weight_slope) is not None:
            error = np.maximum(error, fourth * per_second * se**2 * (1 + np.abs(z) ** 3) / 4)
            cubic = slope * third * per_second
            penalty = family.penalty * slope * np.vecdot(levels, cells.counts > 0)
            beta = beta + (penalty * se**2 - cubic * beta**2) / 2
            se = se * np.exp(-(cubic * beta).clip(-1, 1) / 2)
        return np.where(error[:, None] <= LARGEST_ERROR, np.column_stack([beta, se]), np.nan)

    def weighted(self, residuals: Floats) -> Floats:
        """Return the values whose sum over a variant's carriers is its score, from `score_residuals`."""
        scores, variance = self._sample_scores(residuals)
        return np.asarray(scores / np.sqrt(variance))

    def products(self, variants: Any) -> tuple[Floats, Floats]:
        """Return the weighted cross-products of sparse variants x samples: with themselves, and the basis."""
        inverse, carriers = self._inverse, np.unique(variants.indices)
        scaled = csr_array(variants[:, carriers] * self._sd[carriers])
        rotated = scaled @ inverse.vectors[carriers]
        whole = inverse.base * (scaled @ scaled.T).toarray() + (rotated * inverse.weights) @ rotated.T
        return np.asarray(whole), np.asarray(scaled @ self._weighted_basis[:, carriers].T)

    @cached_property
    def _inverse(self) -> LowRank:
        assert self._covariance
        return self._covariance.power(-1)

    @cached_property
    def _weighted_basis(self) -> Floats:
        return self._weigh(self._basis)

    @cached_property
    def _weight_slope(self) -> float | None:
        return self._model.family.weight_slope(self._model)

    @cached_property
    def _searched(self) -> _Response:
        return self._response(self._model.response - self._model.fitted)

    @cached_property
    def _on_own_scale(self) -> _Response:
        return self._response(self._model.family.effect_response(self._model))

    def _response(self, values: Floats) -> _Response:
        scores, variance = self._sample_scores(values)
        columns = np.empty((len(values), 4 + len(self._basis)))
        columns.T[:4] = scores, self._sd**2, scores**2, self._model.variances
        np.multiply(self._weighted_basis, self._sd, out=columns.T[4:])
        return _Response(columns, columns.sum(axis=0), variance)

    def _weigh(self, rows: Floats) -> Floats:
        return np.asarray(rows @ self._covariance.precision) if self._covariance else rows

    def _sample_scores(self, values: Floats) -> tuple[Floats, float]:
        """Return each sample's part of a score, given the covariates, and `_Response.variance`."""
        values = values / self._sd
        residuals = values - self._basis.T @ (self._weighted_basis @ values)
        weighted = self._weigh(residuals)
        variance = float(weighted @ residuals) / (len(values) - len(self._basis))
        return weighted * self._sd, variance if self._model.n_cases is None else 1.0

    def _trend(self, cells: Cells, totals: Floats) -> tuple[Floats, Floats]:
        scores, information = (each.ravel() for each in self._scores(cells, totals, cells.levels))
        information[information <= _LEAST_INFORMATION] = np.nan
        variance: Any = self._on_own_scale.variance
        if self._model.n_cases is None:
            df = len(self._sd) - len(self._basis)
            variance = ((variance * df - scores**2 / information) / (df - 1)).clip(min=0)
        return scores / information, np.sqrt(variance / information)

    def _scores(self, cells: Cells, totals: Floats, terms: Any) -> tuple[Floats, Floats]:
        """Return each feature's scores for some terms (levels x terms), and their covariance."""
        centred = _centred(cells, terms)
        sums = centred.mT @ totals
        if self._covariance:
            by_sample = np.stack([cells.spread(each) for each in np.moveaxis(centred, 2, 0)], axis=1)
            by_sample *= (cells.sizes * self._sd)[:, None]
            weighted = self._weigh(by_sample.reshape(-1, len(self._sd))).reshape(by_sample.shape)
            products = weighted @ by_sample.mT
        else:
            products = centred.mT @ (centred * totals[:, :, 1:2])
        return sums[:, :, 0], products - sums[:, :, 4:] @ sums[:, :, 4:].mT


def _centred(cells: Cells, terms: Any) -> Floats:
    """Return features x levels x terms: the terms less their means among the feature's called samples."""
    shares = cells.counts * reciprocal(cells.counts.sum(axis=1, keepdims=True))
    return np.asarray(terms - (shares @ terms)[:, None])


def _skew_ratios(model: NullModel, cells: Cells) -> Floats:
    """Return each table's binomial deviance over its Pearson's chi-square, which a rare level inflates."""
    outcomes = np.column_stack([model.response, model.fitted])
    cases, expected = np.moveaxis(cells.totals(outcomes, outcomes.sum(axis=0)), 2, 0)
    observed, expected = (
        np.stack([cases, cells.counts - cases]),
        np.stack([expected, cells.counts - expected]),
    )
    expected = expected.clip(min=1e-12)
    deviance = 2 * (xlogy(observed, observed / expected) - observed + expected).sum(axis=(0, 2))
    pearson = ((observed - expected) ** 2 / expected).sum(axis=(0, 2))
    return np.asarray((deviance + 1e-6) / (pearson + 1e-6))
