"""The product test and the test of all cells on one scale, and the p-value that they share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import chdtr, chdtri

from gxgscan.data import Flags, Floats, Integers
from gxgscan.followup.adjustment import Contrasts, carried_over
from gxgscan.models.cells import degrees_of_freedom, orthogonal_to, padding, product_term
from gxgscan.models.links import Link, misfits
from gxgscan.models.regression import Columns, Fit, Regression

EFFECT_COLUMNS = ("beta", "se", "direction", "n", "joint_carriers")
LIKELY_OUTCOME = 0.05
"""If no joint carrier is a case, and that has a larger chance than this, the p is at least that chance.

The chi-square would give two carriers without a case a p of about 0.3, though little else can happen.
"""
DOUBLED_UP_TO = 0.1
"""Above this, doubling the smaller of two p-values would be far too cautious, so its exact chance is used."""


class TwoTests:
    """The two tests of a batch on one scale. `adjust` changes their statistics."""

    def __init__(self, regression: Regression, ordered: Flags, with_trend: bool) -> None:
        self.regression, self._contrasts, self._ordered = regression, regression.contrasts, ordered
        self._without_trend = len(regression.cells.shape) == 1 and not with_trend
        if self._without_trend:
            self._contrasts = orthogonal_to(self._contrasts, product_term(regression.cells))
        # The product test holds at zero, in both models, the contrasts that the product cannot make.
        self._others = orthogonal_to(self._contrasts, product_term(regression.cells))
        self._df = degrees_of_freedom(self._contrasts)
        self._has_product = ordered & (degrees_of_freedom(self._others) < self._df)
        of_cells = of_product = regression.compare(self._contrasts)
        if (self._has_product & (self._df > 1)).any():
            of_product = regression.compare(self._contrasts, of_cells.reduced, self._others)
        self._of_cells, self._with_product = of_cells, None if of_product is of_cells else of_product.full
        self.full = of_cells.full
        self._unadjusted = self._adjusted = Contrasts.of(regression, of_cells.full)
        self._statistics = of_product.statistic, of_cells.statistic
        self._p = of_product.p, of_cells.p
        chances = regression.chance_of_no_outcome(of_cells.reduced)
        self._least_p = np.where(chances > LIKELY_OUTCOME, chances, 0)

    def adjust(self, adjusted: Contrasts) -> None:
        before, after = (self._chi_squares(each) for each in (self._adjusted, adjusted))
        statistics = tuple(map(carried_over, self._statistics, before, after))
        tails = self._tails(*statistics)
        unchanged = after[1] == before[1]
        self._p = np.where(unchanged, self._p[0], tails[0]), np.where(unchanged, self._p[1], tails[1])
        self._statistics, self._adjusted = (statistics[0], statistics[1]), adjusted

    @property
    def beta(self) -> Floats:
        return self._adjusted.wald()[1]

    def effects(self) -> Columns:
        """Return the columns of `InteractionModel.effects`, for combinations of two or more features."""
        estimates = self.regression.product_effect(self._of_cells, self._with_product)
        adjustment = self._unadjusted.change_to(self._adjusted)
        return effect_columns(self.regression, self.full, estimates, adjustment, self._ordered)

    def p(self) -> Columns:
        return self._columns(*self._p)

    def p_on(self, links: Sequence[Link]) -> Columns:
        """Return the p-values on another scale, or on that one of a range where they are largest."""
        contrasts = self._contrasts
        predictors, variances = self.regression.cell_predictors(self.full)
        # The cells keep their main effects, whatever explains them, and take the adjusted interaction.
        covariance = contrasts.mT @ (contrasts * variances[:, :, None]) + padding(contrasts)
        gaps = self._adjusted.values - np.vecmat(predictors, contrasts)
        pulls = np.linalg.solve(covariance, gaps[:, :, None])[:, :, 0]
        predictors = predictors + variances * np.matvec(contrasts, pulls)
        ratios = np.linalg.solve(covariance, self._adjusted.covariance - padding(contrasts))
        inflation = np.trace(ratios, axis1=1, axis2=2) / self._df.clip(min=1)
        variances = variances * np.where(inflation > 0, inflation, 1)[:, None]

        links = [lambda values: (values, np.ones_like(values)), *links]
        of_cells = misfits(predictors, variances, contrasts, links)
        of_product = (of_cells - misfits(predictors, variances, self._others, links)).clip(min=0)
        statistics = (
            carried_over(own, each[0], each[1:])
            for own, each in zip(self._statistics, (of_product, of_cells), strict=True)
        )
        found = self._columns(*self._tails(*statistics))
        worst = np.nan_to_num(found["p_interaction"]).argmax(axis=0), np.arange(len(predictors))
        return {name: values[worst] if values.ndim > 1 else values for name, values in found.items()}

    def _chi_squares(self, contrasts: Contrasts) -> tuple[Floats, Floats]:
        of_cells, beta, information = contrasts.wald()
        of_product = beta**2 * information
        # A single feature's product term is its trend.
        return of_product, of_cells - of_product * self._without_trend

    def _tails(self, of_product: Floats, of_cells: Floats) -> tuple[Floats, Floats]:
        return self.regression.tail(of_product, np.ones_like(self._df)), self.regression.tail(
            of_cells, self._df
        )

    def _columns(self, p_product: Floats, p_cells: Floats) -> Columns:
        p_product, p_cells = np.maximum(p_product, self._least_p), np.maximum(p_cells, self._least_p)
        p_product = np.where(self._has_product, np.where(self._df > 1, p_product, p_cells), np.nan)
        return shared_p(p_product, p_cells, self._df) | {"df": self._df}


def effect_columns(
    regression: Regression,
    full: Fit,
    estimates: tuple[Floats, Floats],
    adjustment: tuple[Floats, Floats],
    ordered: Flags,
) -> Columns:
    """Return `EFFECT_COLUMNS`, given the product term's `beta` and `se`, and their `effect_adjustment`."""
    beta, se = np.where(ordered, [estimates[0] + adjustment[0], estimates[1] * adjustment[1]], np.nan)
    direction = np.sign(Contrasts.of(regression, full).wald()[1])  # An infinite beta has one too.
    counts = regression.cells.counts.sum(axis=1), regression.cells.joint_carriers
    return dict(zip(EFFECT_COLUMNS, (beta, se, direction, *counts), strict=True))


def shared_p(p_product: Floats, p_cells: Floats, df: Integers) -> Columns:
    """Return the two p-values and `p_interaction`, which is twice the smaller up to `DOUBLED_UP_TO`.

    It is `p_cells` where the two are one test, as in a 2 x 2 table, and where there is no product to test.
    """
    smaller = np.minimum(p_product, p_cells)
    shared = 2 * smaller
    for each in np.unique(df[df > 1]).tolist():
        rows = (df == each) & (shared > DOUBLED_UP_TO)
        shared[rows] = np.interp(smaller[rows], *_chance_of_smaller_p(each))
    p = np.where((df > 1) & ~np.isnan(p_product), shared, p_cells)
    return {"p_product": p_product, "p_cells": p_cells, "p_interaction": p}


@cache
def _chance_of_smaller_p(df: int) -> tuple[Floats, Floats]:
    """Return a grid of p, and for each the null chance that `p_product` or `p_cells` is at most that.

    The cells' chi-square is the product's plus an independent one, so this is an integral over the product's
    z. Just above `DOUBLED_UP_TO`, a straight line lies over it and joins it to the doubled p-values.
    """
    grid, (nodes, weights) = np.linspace(DOUBLED_UP_TO / 2, 1, 191), np.polynomial.legendre.leggauss(24)
    limits = np.sqrt(chdtri(1, grid))
    z = limits[:, None] * (nodes + 1) / 2
    neither = np.exp(-(z**2) / 2) * chdtr(df - 1, chdtri(df, grid)[:, None] - z**2) @ weights
    chances = 1 - neither * limits / np.sqrt(2 * np.pi)
    return grid, np.maximum(chances, np.linspace(DOUBLED_UP_TO, 1, len(grid)))
