"""Least squares on the cells of a batch of combinations, from their sums alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from gxgscan.data import Floats
from gxgscan.models.cells import Cells, degrees_of_freedom, reciprocal
from gxgscan.models.null import NullModel, inverse_normal
from gxgscan.models.regression import Comparison, Fit, Information, estimable, inverse


@dataclass(frozen=True)
class QuantitativeTrait:
    """A quantitative trait on each scale that it is tested on, laid out for many regressions."""

    values: Floats
    columns: Floats
    """One row per covariate, then one per scale with the trait's own first. Each has mean 0."""
    n_covariates: int
    products: Floats
    """The cross-products of `columns` over all samples."""

    @classmethod
    def of(cls, values: Floats, model: NullModel) -> QuantitativeTrait:
        scales = [values, inverse_normal(values), *([model.response] if model.adjusted else [])]
        columns = np.vstack([model.design[:, 1:].T, *(scale - scale.mean() for scale in scales)])
        columns = np.ascontiguousarray(columns)
        return cls(values, columns, model.design.shape[1] - 1, columns @ columns.T)

    @property
    def covariates(self) -> Floats:
        return self.columns[: self.n_covariates]

    def misfit(self, predicted: Floats) -> Floats:
        """Each sample's squared residual."""
        return np.asarray((self.columns[self.n_covariates] - predicted) ** 2)

    def regression(self, cells: Cells) -> LinearRegression:
        return LinearRegression(cells, self)


class LinearRegression:
    """Fits are of the trait's own scale, less its mean. A test gives the largest p of all scales."""

    def __init__(self, cells: Cells, trait: QuantitativeTrait) -> None:
        q = self._first_scale = trait.n_covariates
        self._means, self._scatter = _moments(cells, trait)
        self._totals = np.diag(trait.products)
        means, scatter = self._means[:, :, :q], self._scatter[:, :q, :q]
        self.contrasts, aliased = estimable(cells, means, scatter)
        self._information = Information(reciprocal(cells.counts), means, inverse(scatter + aliased))
        n_slopes = np.rint(np.einsum("rij,rji->r", self._information.slope_covariance, scatter))
        self._residual_df = cells.counts.sum(axis=1) - (cells.counts > 0).sum(axis=1) - n_slopes

    def compare(self, zeroed: Floats, start: Fit | None = None) -> Comparison:
        df = degrees_of_freedom(zeroed)
        residual_df = np.where((df > 0) & (self._residual_df > 0), self._residual_df, np.nan)
        ratios = []
        for column in range(self._first_scale, len(self._totals)):
            full, reduced = self._fit(column, None), self._fit(column, zeroed)
            ratios.append(np.maximum(reduced.deviance - full.deviance, 0) / full.deviance)
        statistic = np.min(ratios, axis=0) * residual_df / np.maximum(df, 1)
        p = np.asarray(fdtrc(np.maximum(df, 1), residual_df, statistic), dtype=np.float64)
        return Comparison(self.fit(None), self.fit(zeroed), statistic, p)

    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        fit = self._fit(self._first_scale, zeroed)
        residual_df = self._residual_df + (0 if zeroed is None else degrees_of_freedom(zeroed))
        variance = (fit.deviance / np.maximum(residual_df, 1))[:, None]
        information = Information(
            fit.information.cell_variances * variance,
            fit.information.covariate_means,
            fit.information.slope_covariance * variance[:, :, None],
        )
        return replace(fit, information=information)

    def _fit(self, column: int, zeroed: Floats | None) -> Fit:
        information, means = self._information, self._means[:, :, column]
        cross = self._scatter[:, : self._first_scale, column]
        slopes = np.matvec(information.slope_covariance, cross)
        effects = means - np.matvec(information.covariate_means, slopes)
        # The floor stands for rounding, where the cells fit the trait exactly.
        squares = self._scatter[:, column, column] - np.vecdot(slopes, cross)
        squares = np.maximum(squares, 1e-12 * self._totals[column])
        if zeroed is None:
            return Fit(effects, slopes, information, squares)
        effect_step, slope_step, added = information.step(effects, 0 * effects, 0 * slopes, zeroed)
        return Fit(effects + effect_step, slopes + slope_step, information, squares + added)


def _moments(cells: Cells, trait: QuantitativeTrait) -> tuple[Floats, Floats]:
    """Each cell's means of the trait's columns, and their cross-products within cells.

    The first cell holds nearly everyone where carriers are rare, so its sums come by subtraction.
    """
    sums = np.zeros((len(cells), cells.n_cells, len(trait.columns)))
    products = np.empty((len(cells), *trait.products.shape))
    for row, (index, sizes) in enumerate(zip(cells.index, cells.sizes, strict=True)):
        first_cell = row * cells.n_cells
        others = np.flatnonzero((index != first_cell) & (sizes > 0))
        cell = index[others] - first_cell
        for position, column in enumerate(trait.columns):
            sums[row, :, position] = np.bincount(cell, column[others], cells.n_cells)
        left_out = trait.columns[:, sizes == 0]
        sums[row, 0] = -left_out.sum(axis=1) - sums[row].sum(axis=0)
        products[row] = trait.products - left_out @ left_out.T
    means = sums * reciprocal(cells.counts)[:, :, None]
    return means, products - means.mT @ sums
