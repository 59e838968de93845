"""What can pass for an interaction, beside the covariates themselves, and the terms that allow for it.

A feature whose effect differs with a covariate seems to interact with any feature that this covariate
predicts. So does a feature that tags a variant with a main effect, together with another tag of it. A
covariate's curved effect does the same to two features that are both related to that covariate.

Which terms a combination gets follows from the genotypes and the covariates alone, never from the trait. A
combination whose features are related to nothing gets none.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from gxgscan.data import Flags, Floats, Integers
from gxgscan.models import NullModel
from gxgscan.models.cells import (
    LEFT_OUT,
    Cells,
    degrees_of_freedom,
    highest_order_contrasts,
    padding,
    reciprocal,
)

if TYPE_CHECKING:
    from gxgscan.models.mixed import Covariance

RELATED_P = 0.01
RELATED_SHARE = 0.0005
"""A feature is related to other variables if they explain more than chance would at this p, and at least
this share of its variance. An effect of z standard errors biases its tests by z times that share's root."""
REPEATED = 1 - 1e-6
"""A variable that explains this share of a feature's variance is that feature."""
CURVED_P = 0.001
KNOTS = (0.01, 0.25, 0.5, 0.75, 0.99)
"""The quantiles at which a covariate's spline bends."""
MOST_PREDICTIONS = 2
"""The most predictions in one product, which bounds the number of terms at high orders."""


@dataclass(frozen=True)
class Nuisance:
    """The variables that may confound a combination. Both arrays are samples x variables, with mean 0."""

    covariates: Floats
    """Orthogonal columns of variance 1, from which features are predicted."""
    leads: Floats
    """The lead variants' `dosages`."""
    relatives: Covariance | None = None
    n_within_genes: int = 0
    """The last so many leads belong to a gene, whose noise they lessen even if they mimic no interaction."""

    def is_related_to(self, features: Cells) -> Flags:
        """Return whether each of some single features is related to the covariates or to a lead variant."""
        by_covariates = np.logical_or(*_is_predicted(features.counts, features.totals(self.covariates)))
        return by_covariates | self._related_leads(features, features.totals(self.leads)).any(axis=1)

    def terms(self, cells: Cells) -> Terms:
        """Return the terms that a batch of combinations needs."""
        sums, order = cells.totals(self.covariates), len(cells.shape)
        by_level = [(cells.by_level(cells.counts, k), cells.by_level(sums, k)) for k in range(order)]
        predicted = np.array([_is_predicted(*each) for each in by_level]).transpose(2, 0, 1)
        lead_sums = cells.totals(self.leads)
        is_within = np.arange(self.leads.shape[1])[::-1] < self.n_within_genes
        leads = self._related_leads(cells, lead_sums)
        leads &= is_within | _mimics_interaction(cells, lead_sums)[:, None]
        return Terms(self, cells, by_level, predicted & (order > 1), leads & (order > 1))

    def _related_leads(self, cells: Cells, sums: Floats) -> Flags:
        """Return combinations x leads: whether the lead differs between the cells, yet is no feature."""
        n_called = cells.counts.sum(axis=1, keepdims=True)
        df = (cells.counts > 0).sum(axis=1, keepdims=True) - 1
        is_related = _is_related(_between(cells.counts, sums), df, n_called)
        for k in range(len(cells.shape)):
            explained = _between(cells.by_level(cells.counts, k), cells.by_level(sums, k))
            is_related &= explained < REPEATED * len(self.leads)
        return is_related


@dataclass(frozen=True)
class Terms:
    """The nuisance terms of a batch of combinations. The columns are made only when asked for."""

    nuisance: Nuisance
    cells: Cells
    by_level: Sequence[tuple[Floats, Floats]]
    """For each feature: its levels' counts, and their sums of the covariates."""
    predicted: Flags
    """Combinations x features x 2: whether the covariates predict the feature's trend, and the rest of it."""
    leads: Flags
    """Combinations x leads: those to adjust for."""

    @cached_property
    def any(self) -> Flags:
        """Whether each combination has any term."""
        return np.asarray(self.predicted.any(axis=(1, 2)) | self.leads.any(axis=1))

    def columns(self, row: int) -> list[Floats]:
        """Return one combination's terms: the feature x covariate products, and the lead variants.

        With A' and B' for the covariates' predictions of two features, the products are A B', B A' and A' B'.
        They do the work of the products with every covariate, at the cost of three terms.
        """
        products: list[Floats] = []
        if self.predicted[row].any():
            levels = self.cells.levels[self.cells.cell[row].clip(min=0)].T
            factors = [self._factors(row, feature, each) for feature, each in enumerate(levels)]
            for chosen in product(*factors):
                columns = [column for column, _ in chosen if column is not None]
                if (
                    len(columns) > 1
                    and 0 < sum(is_predicted for _, is_predicted in chosen) <= MOST_PREDICTIONS
                ):
                    products.append(math.prod(columns[1:], start=columns[0]))
        return [*products, *self.nuisance.leads[:, self.leads[row]].T]

    def _factors(self, row: int, feature: int, levels: Integers) -> list[tuple[Floats | None, bool]]:
        """Return what a feature can bring to a product: nothing, itself, or its prediction (marked True)."""
        counts, sums = (each[row] for each in self.by_level[feature])
        occupied = np.flatnonzero(counts)[1:]
        in_trend, beyond_trend = self.predicted[row, feature]
        own: list[Any] = (
            [1.0 * (levels == level) for level in occupied] if len(self.cells.shape) == 2 else [1.0 * levels]
        )
        predictions = np.empty((0, len(levels)))
        if in_trend or beyond_trend:
            centred = _centred(counts, sums)
            slopes = np.linalg.lstsq(self._scatter(row, sums.sum(axis=0)), centred.T, rcond=1e-10)[0].T
            shares = np.linalg.eigvals(slopes @ centred.T * reciprocal(counts)).real
            # A feature that is itself a covariate gets no prediction, since its products are what is tested.
            if shares.max() < REPEATED:
                slopes = slopes[occupied] if beyond_trend else np.arange(len(counts))[None] @ slopes
                predictions = slopes @ self.nuisance.covariates.T
        return [(None, False), *((each, False) for each in own), *((each, True) for each in predictions)]

    def _scatter(self, row: int, sums: Floats) -> Floats:
        """Return the covariates' centred cross-products among a row's samples, whose `sums` are given."""
        covariates = self.nuisance.covariates
        others = covariates[self.cells.cell[row] == LEFT_OUT]
        products = len(covariates) * np.eye(len(sums)) - others.T @ others
        return np.asarray(products - np.outer(sums, sums) / (len(covariates) - len(others)))


def curved_terms(covariates: pd.DataFrame, model: NullModel) -> dict[str, Floats]:
    """Return spline terms (samples x terms) for each numeric covariate whose effect is curved."""
    curved, residuals = {}, None
    for name, column in covariates.select_dtypes("number").items():
        terms = natural_spline(column.to_numpy(np.float64))
        if not terms.size:
            continue
        if residuals is None:
            residuals = model.family.score_residuals(model)
        if score_test(model, terms, residuals) < CURVED_P:
            curved[str(name)] = terms
    return curved


def score_test(model: NullModel, terms: Floats, residuals: list[Floats]) -> float:
    """Return the p of adding samples x terms to a model: the least on some of its `score_residuals`."""
    weighted = terms * model.variances[:, None]
    along = model.whitening @ (model.design.T @ weighted)
    spreads, directions = np.linalg.eigh(terms.T @ weighted - along.T @ along)
    new = spreads > 1e-8 * np.vdot(terms, weighted)
    chi_squares = (np.array(residuals) @ terms @ directions[:, new]) ** 2 @ (1 / spreads[new])
    return float(chdtrc(new.sum(), chi_squares.max())) if new.any() else 1.0


def natural_spline(values: Floats, quantiles: Sequence[float] = KNOTS) -> Floats:
    """Return samples x terms: what a natural cubic spline adds to a straight line in `values`."""
    knots = np.unique(np.quantile(values, quantiles, method="nearest"))
    if len(knots) < 3:
        return np.empty((len(values), 0))
    values, knots = ((each - knots[0]) / np.ptp(knots) for each in (values, knots))
    beyond = (values[:, None] - knots).clip(min=0)
    cubes = beyond * beyond * beyond
    pieces = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    terms = pieces[:, :-1] - pieces[:, -1:]
    return np.asarray(terms - terms.mean(axis=0))


def _centred(counts: Floats, sums: Floats) -> Floats:
    """Take from each group's `sums` (groups x variables) what its `counts` would give at the common mean."""
    shares = counts * reciprocal(counts.sum(axis=-1, keepdims=True))
    return np.asarray(sums - shares[..., None] * sums.sum(axis=-2, keepdims=True))


def _between(counts: Floats, sums: Floats) -> Floats:
    """Return combinations x variables: the sum of squares between groups, a chi-square at variance 1."""
    return np.asarray(np.vecmat(reciprocal(counts), _centred(counts, sums) ** 2))


def _is_related(chi_square: Floats, df: Floats | Integers, n_called: Floats) -> Flags:
    is_large = (df > 0) & (chi_square - df >= RELATED_SHARE * n_called)
    return np.asarray(is_large & (chdtrc(np.maximum(df, 1), chi_square.clip(min=0)) < RELATED_P))


def _is_predicted(counts: Floats, sums: Floats) -> tuple[Flags, Flags]:
    """Return whether the covariates predict a feature's trend, and whether they predict the rest of it.

    Sex predicts nothing of the trend on chrX, where a male has 0 or 2, but it predicts who is heterozygous.
    """
    n_called, levels = counts.sum(axis=1), np.arange(counts.shape[1], dtype=np.float64)
    spread = counts @ levels**2 - (counts @ levels) ** 2 * reciprocal(n_called)
    of_trend = ((levels @ _centred(counts, sums)) ** 2).sum(axis=1) * reciprocal(spread)
    of_rest = _between(counts, sums).sum(axis=1) - of_trend
    n_levels, n_covariates = (counts > 0).sum(axis=1), sums.shape[2]
    return (
        _is_related(of_trend, (n_levels > 1) * n_covariates, n_called),
        _is_related(of_rest, (n_levels - 2) * n_covariates, n_called),
    )


def _mimics_interaction(cells: Cells, sums: Floats) -> Flags:
    """Return whether any variable's cell means hold an interaction. Only then can its effect pass for one."""
    if not sums.shape[2]:
        return np.zeros(len(cells), dtype=bool)
    contrasts, variances = highest_order_contrasts(cells), reciprocal(cells.counts)[:, :, None]
    values = contrasts.mT @ (sums * variances)
    solved = np.linalg.solve(contrasts.mT @ (contrasts * variances) + padding(contrasts), values)
    largest = (values * solved).sum(axis=1).max(axis=1)
    return _is_related(largest, degrees_of_freedom(contrasts), cells.counts.sum(axis=1))
