"""Quantitative traits: normalised residuals, least squares on cells, and the cells' means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.models.cells import Cells, degrees_of_freedom, reciprocal
from gxgscan.models.family import Family
from gxgscan.models.null import NullModel, minimise, project, rank_shares
from gxgscan.models.regression import (
    UPPER_QUANTILE,
    Columns,
    Comparison,
    Fit,
    Information,
    Regression,
    estimable,
    inverse,
)

SHUFFLE_STRATA = 10
CLIPPED_AT = 5
"""The tests on the trait's own scale clip its residuals at this many robust standard deviations."""
_TILTS = np.concatenate([-np.geomspace(10, 0.01, 100), np.geomspace(0.01, 10, 100)])
"""The points at which the cumulant generating function of the ranks is evaluated."""
ROUNDING = 1e-10
"""Computed values of about 1 that differ by less than this are ties."""


@dataclass(frozen=True)
class Quantitative(Family):
    """The family of measured traits. An offset is subtracted before the trait is ranked or fitted."""

    name = "quantitative"
    sparse_cell = 10

    def fit(self, values: Floats, design: Floats, offset: Floats | None) -> NullModel:
        rest = _less_offset(values, offset)
        if np.ptp(rest) <= ROUNDING * np.ptp(values):
            raise InputError("The offset repeats the trait, so nothing is left for genotypes to explain.")
        response, strata = inverse_normal(rest), np.zeros(len(values), dtype=np.int64)
        if design.shape[1] > 1:
            response, strata = _normalise_residuals(response, design)
        response = (response - response.mean()) / response.std()
        fitted, variances = np.zeros(len(values)), np.ones(len(values))
        return NullModel(self, values, design, offset, response, fitted, variances, strata)

    def score_residuals(self, model: NullModel) -> list[Floats]:
        """Return the residuals of the trait and of its normalised response, each scaled to variance 1."""
        scales = [_less_offset(model.values, model.offset), model.response]
        residuals = [scale - project(scale, model.design) for scale in scales]
        residual_df = len(model.design) - model.design.shape[1]
        return [each / np.sqrt(each @ each / residual_df) for each in residuals]

    def prepare_regression(self, model: NullModel) -> Callable[[NullModel, Cells], Regression]:
        rest, covariates = _less_offset(model.values, model.offset), model.design[:, 1:].T
        ranks = inverse_normal(rest)
        scales = [rest, _clipped(rest, model.design), *([model.response] if len(covariates) else []), ranks]
        columns = np.ascontiguousarray(np.vstack([covariates, *(scale - scale.mean() for scale in scales)]))
        products, tail_factors = columns @ columns.T, _tail_factors(ranks)
        return partial(LinearRegression, columns=columns, products=products, tail_factors=tail_factors)

    def estimates(
        self, model: NullModel, regression: Regression, test: Comparison
    ) -> tuple[Columns, Columns]:
        """Return the cells' means and the product term, with t intervals."""
        cells = regression.cells
        mean = cells.means(model.values)
        spread = np.sqrt(cells.means((model.values - cells.spread(mean)) ** 2))
        # One person, or several with the same value, say nothing about the spread.
        df = np.where(spread > ROUNDING * model.values.std(), cells.counts - 1, np.nan)
        margin = stdtrit(df, UPPER_QUANTILE) * spread / np.sqrt(df)
        predicted = cells.means(regression.predict(test.reduced))
        per_cell = {"estimate": mean, "lower": mean - margin, "upper": mean + margin, "predicted": predicted}
        beta, se = regression.product_effect(test)
        product_df = test.full.residual_df + degrees_of_freedom(regression.contrasts) - 1
        margin = stdtrit(product_df, UPPER_QUANTILE) * se
        return per_cell, {"beta": beta, "se": se, "beta_lower": beta - margin, "beta_upper": beta + margin}


QUANTITATIVE = Quantitative()


def inverse_normal(values: Floats, tolerance: float = 0.0) -> Floats:
    """Return the rank inverse-normal transform. Values within `tolerance` share their mean rank."""
    return np.asarray(ndtri(rank_shares(values, tolerance)))


class LinearRegression(Regression):
    """Least squares from the cells' sums alone. A test gives the largest p-value among the trait's scales.

    Parameters
    ----------
    columns
        Variables x samples, each with mean 0: the covariates, then the trait itself, which `fit` is of, and
        then the trait on each scale that it is tested on. The last is that of its ranks.
    products
        The cross-products of `columns` over all samples.
    tail_factors
        From `_tail_factors`, for the scale of the ranks.
    """

    def __init__(
        self, model: NullModel, cells: Cells, *, columns: Floats, products: Floats, tail_factors: Floats
    ) -> None:
        self.cells, self._model, self._columns, self._tail_factors = cells, model, columns, tail_factors
        q = self._first_scale = model.design.shape[1] - 1
        self._means, self._scatter = _moments(cells, columns, products)
        self._totals = np.diag(products)
        means, scatter = self._means[:, :, :q], self._scatter[:, :q, :q]
        self.contrasts, aliased = estimable(cells, means, scatter)
        self._information = Information(reciprocal(cells.counts), means, inverse(scatter + aliased))
        n_slopes = np.rint(np.einsum("rij,rji->r", self._information.slope_covariance, scatter))
        self._residual_df = cells.counts.sum(axis=1) - (cells.counts > 0).sum(axis=1) - n_slopes

    def compare(self, zeroed: Floats, start: Fit | None = None, assumed: Floats | None = None) -> Comparison:
        df = degrees_of_freedom(zeroed) - degrees_of_freedom(assumed)
        residual_df = self._residual_df + degrees_of_freedom(assumed)
        residual_df = np.where((df > 0) & (residual_df > 0), residual_df, np.nan)
        ratios = []
        for column in range(self._first_scale + 1, len(self._totals)):
            full, reduced = self._fit(column, assumed), self._fit(column, zeroed)
            ratios.append(np.maximum(reduced.deviance - full.deviance, 0) / full.deviance)
        statistic = np.min(ratios, axis=0) * residual_df / np.maximum(df, 1)
        p = np.asarray(fdtrc(np.maximum(df, 1), residual_df, statistic), dtype=np.float64)
        return Comparison(self.fit(assumed), self.fit(zeroed), statistic, p)

    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        fit = self._fit(self._first_scale, zeroed)
        residual_df = self._residual_df + degrees_of_freedom(zeroed)
        variance = (fit.deviance / np.maximum(residual_df, 1))[:, None]
        information = Information(
            fit.information.cell_variances * variance,
            fit.information.covariate_means,
            fit.information.slope_covariance * variance[:, :, None],
        )
        return replace(fit, information=information, residual_df=residual_df)

    def predict(self, fit: Fit) -> Floats:
        values, offset = self._model.values, self._model.offset
        baseline = _less_offset(values, offset).mean() + (0 if offset is None else offset)
        return np.asarray(self._centred_prediction(fit) + baseline)

    def loss(self, fit: Fit) -> Floats:
        """Return each sample's squared residual."""
        return np.asarray((self._columns[self._first_scale] - self._centred_prediction(fit)) ** 2)

    def _centred_prediction(self, fit: Fit) -> Floats:
        return fit.predictor(self.cells, self._columns[: self._first_scale])

    def _fit(self, column: int, zeroed: Floats | None) -> Fit:
        """Fit one scale. The information in the result is that for a residual variance of 1."""
        information, means = self._information, self._means[:, :, column]
        cross = self._scatter[:, : self._first_scale, column]
        slopes = np.matvec(information.slope_covariance, cross)
        effects = means - np.matvec(information.covariate_means, slopes)
        # The floor stands for rounding, where the cells fit the trait exactly.
        squares = self._scatter[:, column, column] - np.vecdot(slopes, cross)
        squares = np.maximum(squares, 1e-12 * self._totals[column])
        if zeroed is None:
            return Fit(effects, slopes, information, squares)
        if column == len(self._columns) - 1:
            widened = information.cell_variances * np.interp(effects, *self._tail_factors)
            information = replace(information, cell_variances=widened)
        effect_step, slope_step, added = information.step(effects, 0 * effects, 0 * slopes, zeroed)
        return Fit(effects + effect_step, slopes + slope_step, information, squares + added)


def _moments(cells: Cells, columns: Floats, all_products: Floats) -> tuple[Floats, Floats]:
    """Return each cell's means of `columns`, and their cross-products within cells.

    The first cell holds nearly everyone where carriers are rare, so its sums come by subtraction.
    """
    sums = np.zeros((len(cells), cells.n_cells, len(columns)))
    products = np.empty((len(cells), *all_products.shape))
    for row, (index, sizes) in enumerate(zip(cells.index, cells.sizes, strict=True)):
        first_cell = row * cells.n_cells
        others = np.flatnonzero((index != first_cell) & (sizes > 0))
        cell = index[others] - first_cell
        for position, column in enumerate(columns):
            sums[row, :, position] = np.bincount(cell, column[others], cells.n_cells)
        left_out = columns[:, sizes == 0]
        sums[row, 0] = -left_out.sum(axis=1) - sums[row].sum(axis=0)
        products[row] = all_products - left_out @ left_out.T
    means = sums * reciprocal(cells.counts)[:, :, None]
    return means, products - means.mT @ sums


def _clipped(values: Floats, design: Floats) -> Floats:
    """Return the values with their residuals clipped, so that one slip of the pen cannot hide an effect.

    The standard deviation is estimated from the central 95% of the residuals, as if they were normal. The
    covariates are then fitted again, since the outliers swayed the first fit.
    """
    clipped = values
    for _ in range(2):
        fitted = project(clipped, design)
        low, middle, high = np.quantile(values - fitted, [1 - UPPER_QUANTILE, 0.5, UPPER_QUANTILE])
        limit = CLIPPED_AT * (high - low) / (2 * ndtri(UPPER_QUANTILE)) or np.inf
        clipped = fitted + np.clip(values - fitted, middle - limit, middle + limit)
    return clipped


def _tail_factors(ranks: Floats) -> Floats:
    """Return two rows: a grid of a cell's centred mean, and how much to widen its variance there.

    Ties keep a trait that is mostly zeros skewed after ranking, and a small cell's mean then reaches far more
    often than a normal one would. Cramér's rate function I of the ranks gives that chance. The factor makes
    the chi-square of a mean m among n people 2n I(m), where that is less. Without ties it is 1.
    """
    values, counts = np.unique(ranks.round(2), return_counts=True)
    shares = counts / len(ranks)
    values = values - shares @ values
    tilted = shares * np.exp(_TILTS[:, None] * values)
    means = tilted @ values / tilted.sum(axis=1)
    rates = _TILTS * means - np.log(tilted.sum(axis=1))
    factors = np.maximum(means**2 / (2 * rates * (shares @ values**2)), 1)
    return np.array([means, factors])


def _less_offset(values: Floats, offset: Floats | None) -> Floats:
    return values if offset is None else values - offset


def _normalise_residuals(normal: Floats, design: Floats) -> tuple[Floats, Integers]:
    """Remove the covariates' effect on the mean and on the variance of a rank-normalised trait.

    Returns the residuals, normalised again, and each sample's stratum: the decile of its fitted mean.
    """
    means = project(normal, design)
    residuals = normal - means
    if residuals.std() < 1e-6:
        raise InputError(
            "The covariates predict the trait perfectly, so nothing is left for genotypes to explain. "
            "Leave out the covariate that repeats the trait."
        )
    # A category of one sample has a residual of zero, which has no log variance.
    squares = np.maximum(residuals**2, 1e-8 * residuals.var())

    def gamma_loss(log_variance: Floats) -> tuple[float, Floats, Floats]:
        ratio = squares * np.exp(-log_variance)
        return (ratio + log_variance).sum(), 1 - ratio, ratio

    log_variance = minimise(gamma_loss, design, np.full(len(normal), np.log(squares.mean())))
    renormalised = inverse_normal(residuals * np.exp(-log_variance / 2), ROUNDING)
    deciles = (rank_shares(means, ROUNDING) * SHUFFLE_STRATA).astype(np.int64)
    return renormalised - project(renormalised, design), np.unique(deciles, return_inverse=True)[1]
