"""Least squares on the cells of a batch of combinations, from the cells' sums alone.

The residual variance may differ between the levels of a feature, as in a gene of which only some carriers
are affected. A cell's mean is then weighted by the product of its levels' variances over the pooled one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import fdtrc

from gxgscan.data import Floats, Integers
from gxgscan.models.cells import LEFT_OUT, Cells, degrees_of_freedom, reciprocal
from gxgscan.models.regression import Fit, Information, NestedFits, Regression, estimable, inverse

if TYPE_CHECKING:
    from gxgscan.models.null import NullModel

EQUAL_VARIANCE = 2.7
"""A level keeps the commonest level's variance up to this chi-square for their difference, which is p = 0.1.

Beyond it, the difference is shrunk by the factor 1 - `EQUAL_VARIANCE` / chi-square. Trusting every estimate
would cost a rare gene much of its power where the variances are equal.
"""
CLEARLY_UNEQUAL = 10.83
"""Effect sizes are those of ordinary least squares unless some level passes this, which is p = 0.001."""
SMALLEST_VARIANCE_RATIO = 0.25
"""A level whose values nearly all lie on the trait's floor would otherwise have a mean without error."""
ROUNDING = 1e-12


@dataclass(frozen=True)
class Variables:
    """The covariates, and the trait on one or more scales, in the form in which cells sum them."""

    columns: Floats
    """Samples x variables, each with mean 0: the covariates, each scale's residuals from the covariates, and
    the squares of those residuals."""
    n_covariates: int
    scales: list[str]
    means: Floats
    slopes: Floats
    """The mean of each scale, and covariates x scales: the slopes that were taken out of it."""
    products: Floats
    """The cross-products of the covariates and the residuals, over all samples."""
    rounding: Floats
    """For each scale, the residual variance that rounding leaves of an exact fit."""
    variances: Floats
    variances_of_squares: Floats
    """The variance of each scale's residuals, and that of their squares over its square: 2 if normal."""
    tail_factors: dict[str, Floats]
    """For a skewed scale, two rows: a grid of a cell's centred mean, and how much to widen its variance."""

    @classmethod
    def of(
        cls, design: Floats, scales: dict[str, Floats], tail_factors: dict[str, Floats] | None = None
    ) -> Variables:
        """`design` is that of a `NullModel`, and `scales` holds the trait's values by the scale's name."""
        values = np.column_stack(list(scales.values()))
        coefficients = design.T @ values / len(design)
        residuals = values - design @ coefficients
        variances = (residuals**2).mean(axis=0)
        columns = np.hstack([design[:, 1:], residuals, residuals**2 - variances])
        linear = columns[:, : -len(scales)]
        return cls(
            columns=np.ascontiguousarray(columns),
            n_covariates=design.shape[1] - 1,
            scales=list(scales),
            means=coefficients[0],
            slopes=coefficients[1:],
            products=linear.T @ linear,
            rounding=ROUNDING * values.var(axis=0),
            variances=variances,
            variances_of_squares=columns[:, -len(scales) :].var(axis=0) * reciprocal(variances**2),
            tail_factors=tail_factors or {},
        )

    @cached_property
    def without_covariates(self) -> Variables:
        """The residuals alone, whose regression on cells leaves the covariates' slopes as they are."""
        q = self.n_covariates
        columns, products = np.ascontiguousarray(self.columns[:, q:]), self.products[q:, q:]
        return replace(self, columns=columns, n_covariates=0, slopes=self.slopes[:0], products=products)


class Moments:
    """The cells' means of `Variables`, and their cross-products within cells. All scales share them."""

    def __init__(self, variables: Variables, cells: Cells) -> None:
        self.variables, self.cells = variables, cells
        width, q = len(variables.products), variables.n_covariates
        sums = cells.totals(variables.columns)
        self.means = sums * reciprocal(cells.counts)[:, :, None]
        self.scatter = variables.products - self.means[:, :, :width].mT @ sums[:, :, :width]
        for row in np.flatnonzero(cells.counts.sum(axis=1) < len(variables.columns)):
            left_out = variables.columns[cells.cell[row] == LEFT_OUT, :width]
            self.scatter[row] -= left_out.T @ left_out
        means, scatter = self.means[:, :, :q], self.scatter[:, :q, :q]
        self.contrasts, aliased = estimable(cells, means, scatter)
        self.information = Information(reciprocal(cells.counts), means, inverse(scatter + aliased))
        n_slopes = np.rint(np.einsum("rij,rji->r", self.information.slope_covariance, scatter))
        self.residual_df = cells.counts.sum(axis=1) - (cells.counts > 0).sum(axis=1) - n_slopes


class LinearRegression(Regression):
    """Least squares on one scale of the trait.

    The levels of a combination get their own variances if any differs by a chi-square above `unequal_from`.
    """

    def __init__(self, model: NullModel, moments: Moments, scale: str, unequal_from: float) -> None:
        self.cells, self.contrasts, self.residual_df = moments.cells, moments.contrasts, moments.residual_df
        self._model, self._moments, self._scale, self._unequal_from = model, moments, scale, unequal_from
        variables, information = moments.variables, moments.information
        self._place = variables.scales.index(scale)
        self._column = column = variables.n_covariates + self._place
        cross = moments.scatter[:, : variables.n_covariates, column]
        slopes = np.matvec(information.slope_covariance, cross)
        self._effects = moments.means[:, :, column] - np.matvec(information.covariate_means, slopes)
        self._slopes = slopes + variables.slopes[:, self._place]
        squares = moments.scatter[:, column, column] - np.vecdot(slopes, cross)
        self._squares = np.maximum(squares, variables.rounding[self._place] * len(variables.columns))

    def with_one_variance(self) -> Regression:
        return LinearRegression(self._model, self._moments, self._scale, unequal_from=np.inf)

    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        effects, slopes, squares = self._effects, self._slopes, self._squares
        information = self._moments.information
        information = replace(information, cell_variances=information.cell_variances * self._cell_factors)
        if zeroed is not None:
            effect_step, slope_step, added = information.step(effects, 0 * effects, 0 * slopes, zeroed)
            effects, slopes, squares = effects + effect_step, slopes + slope_step, squares + added
        residual_df = self._moments.residual_df + degrees_of_freedom(zeroed)
        variance = (squares / np.maximum(residual_df, 1))[:, None]
        information = Information(
            information.cell_variances * variance,
            information.covariate_means,
            information.slope_covariance * variance[:, :, None],
        )
        return Fit(effects, slopes, information, squares, self._satterthwaite(residual_df))

    def compare(self, zeroed: Floats, start: Fit | None = None, assumed: Floats | None = None) -> NestedFits:
        """Test by the F test."""
        full, reduced = self.fit(assumed), self.fit(zeroed)
        df = degrees_of_freedom(zeroed) - degrees_of_freedom(assumed)
        residual_df = self._moments.residual_df + degrees_of_freedom(assumed)
        residual_df = np.where((df > 0) & (residual_df > 0), residual_df, np.nan)
        statistic = np.maximum(reduced.deviance - full.deviance, 0) / full.deviance * residual_df
        return NestedFits(full, reduced, statistic, _f_tail(statistic, df, full.residual_df))

    def tail(self, statistic: Floats, df: Integers) -> Floats:
        return _f_tail(statistic, df, self._satterthwaite(self._moments.residual_df))

    def predict(self, fit: Fit) -> Floats:
        offset = self._model.offset
        baseline = self._moments.variables.means[self._place] + (0 if offset is None else offset)
        return np.asarray(fit.predictor(self.cells, self._model.design[:, 1:].T) + baseline)

    def loss(self, fit: Fit) -> Floats:
        """Return each sample's squared residual."""
        return self._residuals(fit) ** 2

    def working(self, fit: Fit) -> tuple[Floats, Floats]:
        variances = fit.information.cell_variances * self.cells.counts
        weights = self.cells.spread(reciprocal(variances)) * self.cells.sizes
        return weights, weights * self._residuals(fit)

    def has_unequal_variances(self, row: int) -> bool:
        return bool(np.ptp(self._level_variances[0][row]))

    def reweighted(self, row: int, residuals: Floats) -> Floats:
        """A level may have varied more only because of a term that the `residuals` no longer hold."""
        cells = self.cells.take([row])
        factors = self._with_tails(self._by_levels(cells, cells.means(residuals**2))[0], self._effects[[row]])
        return np.asarray((cells.spread(1 / factors) * cells.sizes)[0])

    def cell_predictors(self, fit: Fit) -> tuple[Floats, Floats]:
        means, variances = super().cell_predictors(fit)
        return means + self._model.values.mean(), variances

    def _residuals(self, fit: Fit) -> Floats:
        variables = self._moments.variables
        rest = replace(fit, slopes=fit.slopes - variables.slopes[:, self._place])
        covariates = variables.columns[:, : variables.n_covariates].T
        return np.asarray(variables.columns[:, self._column] - rest.predictor(self.cells, covariates))

    @cached_property
    def _cell_factors(self) -> Floats:
        """Combinations x cells: the variance of one sample in the cell, over the pooled variance."""
        return self._with_tails(self._level_variances[0], self._effects)

    def _with_tails(self, factors: Floats, effects: Floats) -> Floats:
        if (grid := self._moments.variables.tail_factors.get(self._scale)) is None:
            return factors
        widened = np.interp(effects, *grid)
        # Both factors grow with the mean of a trait that is mostly zeros, so only the larger one counts.
        return np.asarray(np.where(factors > 1, np.maximum(factors, widened), factors * widened))

    def _satterthwaite(self, residual_df: Floats) -> Floats:
        """Return the degrees of freedom that are left once the levels' variances have been estimated too."""
        return reciprocal(reciprocal(residual_df) + self._level_variances[1])

    @cached_property
    def _level_variances(self) -> tuple[Floats, Floats]:
        if self._unequal_from == np.inf:
            return np.ones_like(self.cells.counts), np.zeros(len(self.cells))
        variables, means = self._moments.variables, self._moments.means
        mean_squares = means[:, :, self._column + len(variables.scales)] + variables.variances[self._place]
        return self._by_levels(self.cells, mean_squares - means[:, :, self._column] ** 2)

    def _by_levels(self, cells: Cells, within: Floats) -> tuple[Floats, Floats]:
        """Return each cell's variance over the pooled one, and one over those ratios' degrees of freedom.

        `within` holds each cell's mean squared residual about its own mean.
        """
        variables = self._moments.variables
        factors, noise, differs = np.ones_like(cells.counts), np.zeros(len(cells)), np.zeros(len(cells), bool)
        within = within.clip(min=variables.rounding[self._place])
        for feature, levels in enumerate(cells.levels.T):
            counts = cells.by_level(cells.counts, feature)
            df = cells.by_level((cells.counts - 1).clip(min=0), feature)
            variances = cells.by_level(within * cells.counts * (cells.counts > 1), feature) * reciprocal(df)
            ratios, trust = _variance_ratios(variances, df, variables.variances_of_squares[self._place])
            differs |= trust.max(axis=1) > 1 - EQUAL_VARIANCE / self._unequal_from
            factors *= ratios[:, levels]
            noise += np.vecdot((_shares_of_test(counts) * trust) ** 2, reciprocal(df))
        factors[~differs], noise[~differs] = 1, 0
        pooled = np.vecdot(factors, cells.counts) * reciprocal(cells.counts.sum(axis=1))
        return factors * reciprocal(pooled)[:, None], noise


def _variance_ratios(variances: Floats, df: Floats, variance_of_squares: float) -> tuple[Floats, Floats]:
    """Return each level's shrunken variance over the commonest level's, and the share of its estimate kept.

    The arrays are combinations x levels.
    """
    commonest = df.argmax(axis=1, keepdims=True)
    of_commonest, its_df = (np.take_along_axis(each, commonest, axis=1) for each in (variances, df))
    excess = (variances * reciprocal(of_commonest) - 1) * (df > 0)
    chi_square = excess**2 * reciprocal(max(variance_of_squares, 1) * (reciprocal(df) + reciprocal(its_df)))
    trust = 1 - EQUAL_VARIANCE / np.maximum(chi_square, EQUAL_VARIANCE)
    return np.maximum(1 + trust * excess, SMALLEST_VARIANCE_RATIO), trust


def _shares_of_test(counts: Floats) -> Floats:
    """Return the share of a test's variance that each level supplies: the larger of the two tests' shares."""
    shares, levels = counts * reciprocal(counts.sum(axis=1, keepdims=True)), np.arange(counts.shape[1])
    squares = shares * (levels - (shares @ levels)[:, None]) ** 2
    of_product = squares * reciprocal(squares.sum(axis=1, keepdims=True))
    of_cells = (1 - shares) / np.maximum((counts > 0).sum(axis=1, keepdims=True) - 1, 1)
    return np.asarray(np.maximum(of_product, of_cells))


def _f_tail(statistic: Floats, df: Integers, residual_df: Floats | float) -> Floats:
    df = np.maximum(df, 1)
    return np.asarray(fdtrc(df, residual_df, statistic / df), dtype=np.float64)
