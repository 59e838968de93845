"""Quantitative traits: normalised residuals, the scales that are tested, and the cells' means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from gxgscan.data import Codes, Floats, Integers
from gxgscan.errors import InputError
from gxgscan.models.algebra import minimise, project
from gxgscan.models.cells import Cells, degrees_of_freedom
from gxgscan.models.family import Family
from gxgscan.models.latent import latent_residuals
from gxgscan.models.linear import CLEARLY_UNEQUAL, EQUAL_VARIANCE, LinearRegression, Moments, Variables
from gxgscan.models.links import Link, powers
from gxgscan.models.null import NullModel
from gxgscan.models.regression import Columns, NestedFits, Regression
from gxgscan.settings import UPPER_QUANTILE

SHUFFLE_STRATA = 10
MANY_TIES = 0.1
"""The share of the samples with one value from which a trait's ranks are no longer nearly normal."""
CLIPPED_AT = 5
"""The tests on the trait's own scale clip its residuals at this many robust standard deviations."""
SAMPLES_PER_FIXED_SLOPE = 100
"""With fewer samples for each covariate term, chance alone relates the covariates too much to the cells."""
_TILTS = np.concatenate([-np.geomspace(10, 0.01, 100), np.geomspace(0.01, 10, 100)])
"""The points at which the cumulant generating function of the ranks is evaluated."""
ROUNDING = 1e-10
"""Computed values of about 1 that differ by less than this are ties."""


@dataclass(frozen=True)
class Quantitative(Family):
    """The family of measured traits. An offset is subtracted before the trait is ranked or fitted."""

    name = "quantitative"
    scale = "raw"
    effect_scale = "unclipped"
    sparse_cell = 10

    def fit(self, values: Floats, design: Floats, offset: Floats | None) -> NullModel:
        rest = less_offset(values, offset)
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
        scales = [less_offset(model.values, model.offset), model.response]
        residuals = [scale - project(scale, model.design) for scale in scales]
        residual_df = len(model.design) - model.design.shape[1]
        return [each / np.sqrt(each @ each / residual_df) for each in residuals]

    def effect_response(self, model: NullModel) -> Floats:
        values = less_offset(model.values, model.offset)
        return np.asarray(values - values.mean())

    def prepare_regression(self, model: NullModel) -> Callable[[NullModel, Cells], Regression]:
        variables = Variables.of(model.design, {self.scale: less_offset(model.values, model.offset)})
        return partial(_own_scale, variables, self.scale)

    def scale_names(self, values: Floats) -> list[str]:
        return [self.scale, "rank", *["log"] * bool(values.min() > 0)]

    def prepare_scales(
        self, model: NullModel, main_effects: Sequence[Codes], also: str | None = None
    ) -> Callable[[Cells, bool], dict[str, Regression]]:
        scales = transformations(model, main_effects, also)
        scales[self.effect_scale] = less_offset(model.values, model.offset)
        variables = Variables.of(model.design, scales, {"rank": _tail_factors(scales["rank"])})
        limits = dict.fromkeys(scales, EQUAL_VARIANCE) | {self.effect_scale: CLEARLY_UNEQUAL}
        n_samples, n_terms = model.design.shape
        is_large = (
            model.design.size > self.largest_exact_fit and n_samples >= SAMPLES_PER_FIXED_SLOPE * n_terms
        )

        def regressions(cells: Cells, fixed_slopes: bool) -> dict[str, Regression]:
            moments = Moments(variables.without_covariates if fixed_slopes and is_large else variables, cells)
            return {name: LinearRegression(model, moments, name, limit) for name, limit in limits.items()}

        return regressions

    def main_scale(self, model: NullModel) -> str:
        return "residual rank" if model.design.shape[1] > 1 else "rank"

    def weaker_scales(self, model: NullModel) -> set[str]:
        """The residuals' ranks do better than the trait's, unless many ties leave a tail to be guarded."""
        has_ties = np.unique(model.values, return_counts=True)[1].max() >= MANY_TIES * len(model.values)
        return {self.scale, "rank"} if model.design.shape[1] > 1 and not has_ties else {self.scale}

    def links(self, model: NullModel) -> dict[str, Sequence[Link]]:
        """Effects on a count usually multiply its mean, which no transformation of the counts can undo."""
        return {"mean^k": powers()} if _is_count(model.values) else {}

    def numbers_per_fit(self, model: NullModel, n_cells: int) -> int:
        n_variables: int = model.design.shape[1] + 10
        return n_variables * (n_variables + n_cells)

    def estimates(
        self, model: NullModel, regression: Regression, test: NestedFits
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


def transformations(model: NullModel, main_effects: Sequence[Codes], also: str | None) -> dict[str, Floats]:
    """Return the trait on each scale that is tested, by the scale's name. See `Family.prepare_scales`."""
    rest = less_offset(model.values, model.offset)
    # A count's variance grows with its mean, so its outliers are judged on the scale of its root.
    own = (
        _clipped(np.sqrt(rest + 1), model.design) ** 2 - 1
        if _is_count(rest)
        else _clipped(rest, model.design)
    )
    scales = {Quantitative.scale: own, "rank": inverse_normal(rest)}
    if model.design.shape[1] > 1:
        scales["residual rank"] = model.response
    latent = latent_residuals(rest, project(scales["rank"], model.design), main_effects)
    if latent is not None:
        scales["latent"] = latent
    if also == "log":
        # An offset is in the trait's units, so on this scale it counts as a share of the trait's mean.
        scales["log"] = _clipped(
            np.log(model.values) - (model.values - rest) / model.values.mean(), model.design
        )
    return scales


def _rank_shares(values: Floats, tolerance: float = 0.0) -> Floats:
    """Return (rank - 1/2) / n for each value. Values within `tolerance` share their mean rank."""
    order = np.argsort(values)
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf) > tolerance)
    sizes = np.diff(starts, append=len(values))
    shares = np.empty(len(values))
    shares[order] = np.repeat((starts + sizes / 2) / len(values), sizes)
    return shares


def inverse_normal(values: Floats, tolerance: float = 0.0) -> Floats:
    """Return the rank inverse-normal transform. Values within `tolerance` share their mean rank."""
    return np.asarray(ndtri(_rank_shares(values, tolerance)))


def _is_count(values: Floats) -> bool:
    return bool(values.min() == 0 and (values % 1 == 0).all())


def _own_scale(variables: Variables, scale: str, model: NullModel, cells: Cells) -> Regression:
    return LinearRegression(model, Moments(variables, cells), scale, CLEARLY_UNEQUAL)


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


def less_offset(values: Floats, offset: Floats | None) -> Floats:
    """Return a trait without its known part."""
    return values if offset is None else values - offset


def fit_log_variance(squares: Floats, design: Floats) -> Floats:
    """Return each sample's log variance, from a Gamma regression of its squared residual on `design`."""

    def loss(log_variance: Floats) -> tuple[float, Floats, Floats]:
        ratio = squares * np.exp(-log_variance)
        return (ratio + log_variance).sum(), 1 - ratio, ratio

    return minimise(loss, design, np.full(len(squares), np.log(squares.mean())))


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

    log_variance = fit_log_variance(squares, design)
    renormalised = inverse_normal(residuals * np.exp(-log_variance / 2), ROUNDING)
    deciles = (_rank_shares(means, ROUNDING) * SHUFFLE_STRATA).astype(np.int64)
    return renormalised - project(renormalised, design), np.unique(deciles, return_inverse=True)[1]
