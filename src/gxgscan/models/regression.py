"""Regression on the cells of a batch of combinations: the algebra that all trait families share.

The full model has an effect for each cell and a slope for each covariate. A reduced model holds some
contrasts among the cells' effects at zero (see `cells`). With the covariates centred within cells, the
information matrix is a diagonal for the cells and one small block for the slopes, so no matrix as large as
the table is ever inverted. The first axis of every array is the combination.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from gxgscan.data import Flags, Floats, Integers
from gxgscan.models.cells import (
    Cells,
    degrees_of_freedom,
    highest_order_contrasts,
    orthogonal_to,
    padding,
    product_term,
    reciprocal,
)

Columns: TypeAlias = dict[str, NDArray[Any]]

ALIASED = 1e-10
"""A mixture of covariates with less variance than this within cells is a function of the cell."""


@dataclass(frozen=True)
class Information:
    """The inverse of a model's information matrix, held in three small parts."""

    cell_variances: Floats
    """Combinations x cells: one over the cell's total weight, or 0 for an empty cell."""
    covariate_means: Floats
    """Combinations x cells x covariates: the weighted means."""
    slope_covariance: Floats
    """Combinations x covariates x covariates."""

    def covariance(self, contrasts: Floats) -> Floats:
        """Return the covariance matrices of contrasts among the cells' effects."""
        imbalance = self.covariate_means.mT @ contrasts
        from_cells = contrasts.mT @ (contrasts * self.cell_variances[:, :, None])
        return from_cells + imbalance.mT @ self.slope_covariance @ imbalance

    def variances_against(self, reference: Flags) -> Floats:
        """Return the variance of the difference between each cell and the one marked in `reference`."""
        imbalance = self.covariate_means - reference[:, None, :] @ self.covariate_means
        from_slopes = (imbalance @ self.slope_covariance * imbalance).sum(axis=2)
        of_reference = (self.cell_variances * reference).sum(axis=1, keepdims=True)
        return np.asarray(self.cell_variances + of_reference + from_slopes)

    def solve(self, contrasts: Floats, values: Floats) -> Floats:
        """Multiply `values` (combinations x contrasts) by the inverse covariance of `contrasts`."""
        covariance = self.covariance(contrasts) + padding(contrasts)
        return np.asarray(np.linalg.solve(covariance, values[:, :, None])[:, :, 0], dtype=np.float64)

    def step(
        self, effects: Floats, cell_scores: Floats, slope_scores: Floats, zeroed: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Take one step of Newton's method towards the best model in which the contrasts `zeroed` are zero.

        The scores are the gradient of the log likelihood, with the covariates centred within cells. Returns
        the change in the effects, the change in the slopes, and the step's squared length in standard errors.
        """
        effect_step, slope_step, length = self._free_step(cell_scores, slope_scores)
        if zeroed is None:
            return effect_step, slope_step, length
        # Lagrange's multipliers: the change in the scores that brings the contrasts back to zero.
        pull = np.matvec(zeroed, self.solve(zeroed, np.vecmat(effects + effect_step, zeroed)))
        return self._free_step(cell_scores - pull, slope_scores + np.vecmat(pull, self.covariate_means))

    def _free_step(self, cell_scores: Floats, slope_scores: Floats) -> tuple[Floats, Floats, Floats]:
        centred_step = cell_scores * self.cell_variances
        slope_step = np.matvec(self.slope_covariance, slope_scores)
        length = np.vecdot(centred_step, cell_scores) + np.vecdot(slope_step, slope_scores)
        return centred_step - np.matvec(self.covariate_means, slope_step), slope_step, length


@dataclass(frozen=True)
class Fit:
    """A fitted model of each combination, on the log-odds scale or the trait's own."""

    effects: Floats
    """Combinations x cells."""
    slopes: Floats
    """Combinations x covariates."""
    information: Information
    deviance: Floats
    """Minus twice the penalised log likelihood, or the residual sum of squares."""
    residual_df: Floats | float = np.inf
    """The degrees of freedom of the residual variance; infinite where that is known, not estimated."""

    def predictor(self, cells: Cells, covariates: Floats) -> Floats:
        """Return each unit's linear predictor without the offset, given covariates x units."""
        return cells.spread(self.effects) + self.slopes @ covariates


@dataclass(frozen=True)
class NestedFits:
    """The test of the full model against one in which some contrasts are zero."""

    full: Fit
    reduced: Fit
    statistic: Floats
    """A chi-square, or F times its degrees of freedom."""
    p: Floats
    """NaN where there is no contrast to test."""


class Regression(ABC):
    """The models of one batch of combinations. `NullModel.regression` makes the one of its family."""

    cells: Cells
    contrasts: Floats
    """The highest-order contrasts that these samples can tell apart from the covariates."""
    residual_df: Floats | None = None
    """The full model's residual degrees of freedom, if the variance is estimated."""

    @abstractmethod
    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        """Fit with the contrasts `zeroed` held at zero, or with None, the full model.

        `start` is a first guess, in which those contrasts must already be zero.
        """

    def compare(self, zeroed: Floats, start: Fit | None = None, assumed: Floats | None = None) -> NestedFits:
        """Test whether the contrasts `zeroed` are zero. `start` is a first guess at the reduced model.

        `assumed` are some mixtures of them that are zero in the full model too, and so are not tested.
        The test is by the likelihood ratio, since Wald's fails in a cell with few cases or events.
        """
        reduced = self.fit(zeroed, start)
        full = self.fit(assumed, reduced)
        df = degrees_of_freedom(zeroed) - degrees_of_freedom(assumed)
        statistic = np.where(df > 0, np.maximum(reduced.deviance - full.deviance, 0), np.nan)
        return NestedFits(full, reduced, statistic, self.tail(statistic, df))

    @abstractmethod
    def predict(self, fit: Fit) -> Floats:
        """Return each sample's expected value of the trait, as combinations x samples."""

    @abstractmethod
    def loss(self, fit: Fit) -> Floats:
        """Return how badly each sample is fitted, as combinations x samples."""

    @abstractmethod
    def working(self, fit: Fit) -> tuple[Floats, Floats]:
        """Return each sample's weight and residual, as combinations x samples, with 0 if it is left out.

        At this fit, a further term t has the score t @ residuals and the information (t * weights) @ t.
        """

    def tail(self, statistic: Floats, df: Integers) -> Floats:
        """Return the p-value of a statistic like that of `compare`."""
        return np.asarray(chdtrc(np.maximum(df, 1), statistic))

    def chance_of_no_outcome(self, fit: Fit) -> Floats:
        """Return the chance under `fit` that no joint carrier is a case, where none is; and elsewhere 0.

        The same holds for controls and for events. A measurement has no such outcome.
        """
        return np.zeros(len(self.cells))

    def with_one_variance(self) -> Regression:
        """Return the regression that takes the variance to be the same at every level of a feature."""
        return self

    def has_unequal_variances(self, row: int) -> bool:
        """Return whether one combination's levels were given variances of their own."""
        return False

    def reweighted(self, row: int, residuals: Floats) -> Floats:
        """Return such a combination's weights, up to a factor, as smaller `residuals` would make them."""
        raise NotImplementedError

    def cell_predictors(self, fit: Fit) -> tuple[Floats, Floats]:
        """Return each cell's mean linear predictor, covariates included, and the variance of that mean."""
        information = fit.information
        return fit.effects + np.matvec(information.covariate_means, fit.slopes), information.cell_variances

    def product_effect(self, test: NestedFits, fit: Fit | None = None) -> tuple[Floats, Floats]:
        """Return the coefficient of the levels' product beside all lower-order terms, and its standard error.

        Both are NaN where the cells cannot show the product. `test` is the comparison of `self.contrasts`,
        and `fit` is the model with the product, if that has been fitted already.
        """
        contrasts, product = self.contrasts, product_term(self.cells)
        others = orthogonal_to(contrasts, product)
        fit = fit or (self.fit(others, test.reduced) if others.any() else test.full)
        # Of the product's pattern, this is the part that no lower-order term can make.
        pattern = contrasts @ (contrasts.mT @ product)
        weights = pattern * reciprocal((pattern**2).sum(axis=1, keepdims=True))
        # One unit of the coefficient moves the contrasts by this much, which gives its information.
        shift = (contrasts.mT @ product)[:, :, 0]
        precision = np.vecdot(shift, fit.information.solve(contrasts, shift))
        known = degrees_of_freedom(others) < degrees_of_freedom(contrasts)
        beta = np.where(known, np.vecdot(weights[:, :, 0], fit.effects), np.nan)
        return beta, np.where(known, np.sqrt(reciprocal(precision)), np.nan)

    def product_weights(self, full: Fit) -> tuple[Floats, Floats]:
        """Return the weights that sum the cells' effects to nearly the product term, and its variance."""
        pattern = (self.contrasts.mT @ product_term(self.cells))[:, :, 0]
        solved = full.information.solve(self.contrasts, pattern)
        variance = reciprocal(np.vecdot(pattern, solved))
        return np.matvec(self.contrasts, solved) * variance[:, None], variance


def inverse(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), dtype=np.float64)


def estimable(cells: Cells, covariate_means: Floats, scatter: Floats) -> tuple[Floats, Floats]:
    """Return the interaction contrasts that no covariate repeats, and a matrix to add to `scatter`.

    `scatter` holds the covariates' cross-products within cells. It is singular if a covariate is a function
    of the cell, such as the exposure itself, a SNP that is conditioned on, or a site with no called sample.
    Adding the matrix makes it invertible, and keeps that covariate's slope from moving.
    """
    scale = cells.counts.sum(axis=1)[:, None] + 1
    spreads, directions = np.linalg.eigh(scatter)
    aliased = directions * (spreads < ALIASED * scale)[:, None, :]
    contrasts = orthogonal_to(highest_order_contrasts(cells), covariate_means @ aliased)
    return contrasts, aliased @ aliased.mT * scale[:, :, None]
