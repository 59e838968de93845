"""The algebra that the logistic and the linear model share: an effect per cell and a slope per covariate.

With the covariates centred within cells, the information matrix is a diagonal for the cells and one small
block for the slopes, so no matrix as large as the table is ever inverted.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gxgscan.data import Floats
from gxgscan.models.cells import Cells, highest_order_contrasts, orthogonal_to, padding

ALIASED = 1e-10
"""A mix of covariates with less variance than this within cells is a function of the cell."""


@dataclass(frozen=True)
class Information:
    """Arrays have a row per combination."""

    cell_variances: Floats
    """One over each cell's weight; 0 for an empty cell."""
    covariate_means: Floats
    """Cells x covariates, weighted."""
    slope_covariance: Floats

    def covariance(self, contrasts: Floats) -> Floats:
        """The covariance of contrasts among the cells' effects."""
        imbalance = self.covariate_means.mT @ contrasts
        from_cells = contrasts.mT @ (contrasts * self.cell_variances[:, :, None])
        return from_cells + imbalance.mT @ self.slope_covariance @ imbalance

    def variances_against(self, reference: Floats) -> Floats:
        """The variance of each cell's effect minus that of the cell marked 1 in `reference`."""
        imbalance = self.covariate_means - reference[:, None, :] @ self.covariate_means
        from_slopes = (imbalance @ self.slope_covariance * imbalance).sum(axis=2)
        of_reference = (self.cell_variances * reference).sum(axis=1, keepdims=True)
        return np.asarray(self.cell_variances + of_reference + from_slopes)

    def solve(self, contrasts: Floats, values: Floats) -> Floats:
        """The inverse covariance of `contrasts` times `values`."""
        covariance = self.covariance(contrasts) + padding(contrasts)
        return np.asarray(np.linalg.solve(covariance, values[:, :, None])[:, :, 0], dtype=np.float64)

    def step(
        self, effects: Floats, cell_scores: Floats, slope_scores: Floats, zeroed: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Newton's step for the effects and the slopes, to where the contrasts `zeroed` vanish.

        `slope_scores` are for covariates centred within cells. The third result is the step's squared
        length in standard errors.
        """
        effect_step, slope_step, length = self._free_step(cell_scores, slope_scores)
        if zeroed is None:
            return effect_step, slope_step, length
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
    slopes: Floats
    information: Information
    deviance: Floats
    """Minus twice the penalised log likelihood, or the residual sum of squares."""

    def predictor(self, cells: Cells, covariates: Floats) -> Floats:
        return cells.spread(self.effects) + self.slopes @ covariates


@dataclass(frozen=True)
class Comparison:
    """The saturated model against the one in which some contrasts vanish."""

    full: Fit
    reduced: Fit
    statistic: Floats
    p: Floats
    """NaN where there is no contrast to test."""


class Regression(Protocol):
    """The models of one batch of combinations."""

    contrasts: Floats
    """The highest-order contrasts that these samples can tell from the covariates."""

    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        """Fit with the contrasts `zeroed` held at zero. `start` must already satisfy that."""

    def compare(self, zeroed: Floats, start: Fit | None = None) -> Comparison:
        """Test the contrasts `zeroed`. `start` is a guess at the reduced model."""


def inverse(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), dtype=np.float64)


def estimable(cells: Cells, covariate_means: Floats, scatter: Floats) -> tuple[Floats, Floats]:
    """The contrasts that no covariate repeats, and a matrix that makes `scatter` invertible.

    A covariate can be a function of the cell: the exposure itself, a SNP that is conditioned on, or a
    site with no called sample. Adding the matrix holds its slope still.
    """
    scale = cells.counts.sum(axis=1)[:, None] + 1
    spreads, directions = np.linalg.eigh(scatter)
    aliased = directions * (spreads < ALIASED * scale)[:, None, :]
    contrasts = orthogonal_to(highest_order_contrasts(cells), covariate_means @ aliased)
    return contrasts, aliased @ aliased.mT * scale[:, :, None]
