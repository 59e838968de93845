"""The trait as the covariates alone explain it: what every score and null draw starts from."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtri
from threadpoolctl import ThreadpoolController

from gxgscan.data import Floats, Integers, Trait, no_exclusions
from gxgscan.errors import InputError, LimitError
from gxgscan.models.family import BINARY, QUANTITATIVE, Family

if TYPE_CHECKING:
    from gxgscan.engine import NullDraws, Residuals, Statistic

MAX_COVARIATE_TERMS = 500
SHUFFLE_STRATA = 10
SMALLEST_RISK = 1e-7
"""A category without cases has a fitted risk of zero, and the score divides by the risk's variance."""
COLLINEAR = 1e-7
"""A term is dropped if less than this share of its length is not explained by those before it."""
ROUNDING = 1e-10
"""Computed values of order one that differ by less than this are ties."""


@dataclass(frozen=True)
class NullModel:
    """A trait fitted on its covariates. Every array has one row per sample."""

    binary: bool
    response: Floats
    """0 or 1; or a quantitative trait's normalised residuals, with mean 0 and variance 1."""
    fitted: Floats
    """Each risk, strictly between 0 and 1 and summing to the number of cases; zeros if quantitative."""
    strata: Integers
    """The groups, numbered from 0, within which a quantitative response is shuffled."""
    design: Floats
    """The intercept, then orthogonal columns of variance 1 that span the covariates."""
    adjusted: bool
    """Whether any covariate is left."""
    excluded: pd.DataFrame = field(default_factory=no_exclusions)

    @property
    def family(self) -> Family:
        return BINARY if self.binary else QUANTITATIVE

    def draws(self, seed: int) -> NullDraws:
        """Return the traits that this model gives under the null hypothesis, for one seed."""
        from gxgscan.engine import NullDraws

        return NullDraws(self.response, self.fitted, self.strata, binary=self.binary, seed=seed)

    def residuals(
        self, statistic: Statistic, folds: Integers | None = None, response: Floats | None = None
    ) -> Residuals:
        """Return the residuals of the observed trait, or of a draw's `response`, in the engine's form."""
        from gxgscan.engine import arrange_residuals

        response = self.response if response is None else response
        return arrange_residuals(response, self.fitted, folds, binary=self.binary, statistic=statistic)


def fit_null_model(trait: Trait) -> NullModel:
    """Fit the trait on its covariates, leaving out those that are constant or collinear."""
    with single_threaded_algebra():
        design, excluded = covariate_design(trait.covariates, len(trait.values))
        return _fit(np.asarray(trait.values, dtype=np.float64), trait.binary, design, excluded)


def unadjusted_model(values: ArrayLike, binary: bool) -> NullModel:
    """The null model of a trait without covariates."""
    response = np.asarray(values, dtype=np.float64)
    return _fit(response, binary, np.ones((len(response), 1)), _nothing_excluded())


def single_threaded_algebra() -> AbstractContextManager[object]:
    """Hold BLAS to one thread, because the last bits of its sums depend on the thread count."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


def inverse_normal(values: Floats, tolerance: float = 0.0) -> Floats:
    """The rank inverse-normal transform. Values within `tolerance` share their mean rank."""
    return np.asarray(ndtri(rank_shares(values, tolerance)))


def rank_shares(values: Floats, tolerance: float = 0.0) -> Floats:
    """(rank - 1/2) / n, with the mean rank for ties."""
    order = np.argsort(values)
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf) > tolerance)
    sizes = np.diff(starts, append=len(values))
    shares = np.empty(len(values))
    shares[order] = np.repeat((starts + sizes / 2) / len(values), sizes)
    return shares


def covariate_design(covariates: pd.DataFrame, n_samples: int) -> tuple[Floats, pd.DataFrame]:
    """`NullModel.design`, and the covariates that add nothing to it, with the reason."""
    design = np.ones((n_samples, 1 + _count_terms(covariates, n_samples)), order="F")
    width = 1
    dropped = []
    for name, column in covariates.items():
        width_before = width
        for term in _terms(column):
            new = _new_direction(term, design[:, :width])
            if new is not None:
                design[:, width] = new
                width += 1
        if width == width_before:
            reason = "constant" if column.nunique() == 1 else "collinear with the covariates before it"
            dropped.append(("covariate", str(name), reason))
    excluded = pd.DataFrame(dropped, columns=no_exclusions().columns, dtype=str)
    return np.ascontiguousarray(design[:, :width]), excluded


def logistic_predictor(design: Floats, cases: Floats) -> Floats:
    """Each sample's maximum-likelihood log odds; very large or small where the design separates."""

    def loss(log_odds: Floats) -> tuple[float, Floats, Floats]:
        risk = expit(log_odds)
        total = np.logaddexp(0, np.where(cases > 0, -log_odds, log_odds)).sum()
        return total, risk - cases, risk * expit(-log_odds)

    return _minimise(loss, design, np.full(len(cases), logit(cases.mean())))


_thread_pools = cache(ThreadpoolController)
_nothing_excluded = cache(no_exclusions)


def _fit(values: Floats, binary: bool, design: Floats, excluded: pd.DataFrame) -> NullModel:
    if len(values) == 0 or values.min() == values.max():
        raise InputError("Every analysed sample has the same trait value, so there is nothing to test.")
    adjusted = design.shape[1] > 1
    strata = np.zeros(len(values), dtype=np.int64)
    if binary:
        risks = _risks(design, values) if adjusted else np.full(len(values), values.mean())
        return NullModel(True, values, risks, strata, design, adjusted, excluded)
    response = inverse_normal(values)
    if adjusted:
        response, strata = _normalise_residuals(response, design)
    response = (response - response.mean()) / response.std()
    return NullModel(False, response, np.zeros(len(values)), strata, design, adjusted, excluded)


def _risks(design: Floats, cases: Floats) -> Floats:
    risks = expit(logistic_predictor(design, cases))
    if np.abs(cases - risks).max() < 1e-4:
        raise InputError(
            "The covariates tell cases from controls perfectly, so nothing is left for genotypes to "
            "explain. Leave out the covariate that repeats the trait."
        )
    risks = np.clip(risks, SMALLEST_RISK, 1 - SMALLEST_RISK)
    variances = risks * (1 - risks)
    # Clipping moved the total a little; this is a small step of the intercept that restores it.
    return np.asarray(risks + variances * (cases.sum() - risks.sum()) / variances.sum())


def _normalise_residuals(normal: Floats, design: Floats) -> tuple[Floats, Integers]:
    """Remove the covariates' effect on the mean and on the variance; also give the shuffle groups."""
    means = _project(normal, design)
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

    log_variance = _minimise(gamma_loss, design, np.full(len(normal), np.log(squares.mean())))
    renormalised = inverse_normal(residuals * np.exp(-log_variance / 2), ROUNDING)
    deciles = (rank_shares(means, ROUNDING) * SHUFFLE_STRATA).astype(np.int64)
    return renormalised - _project(renormalised, design), np.unique(deciles, return_inverse=True)[1]


def _minimise(
    loss: Callable[[Floats], tuple[float, Floats, Floats]], design: Floats, predictor: Floats
) -> Floats:
    """Newton's method on a convex loss, given as its total and each sample's first two derivatives."""
    total, slopes, curvatures = loss(predictor)
    ridge = 1e-15 * len(design) * np.eye(design.shape[1])
    for _ in range(100):
        gradient = design.T @ slopes
        step = np.linalg.solve(design.T @ (design * curvatures[:, None]) + ridge, gradient)
        change = design @ step
        if gradient @ step < 1e-9:
            return np.asarray(predictor - change)
        with np.errstate(over="ignore"):
            while not (trial := loss(predictor - change))[0] <= total + 1e-9:
                change /= 2
        predictor = predictor - change
        total, slopes, curvatures = trial
    return predictor


def _project(values: Floats, design: Floats) -> Floats:
    return design @ (design.T @ values / len(values))


def _count_terms(covariates: pd.DataFrame, n_samples: int) -> int:
    terms = {
        name: 1 if pd.api.types.is_numeric_dtype(column) else column.nunique() - 1
        for name, column in covariates.items()
    }
    total, limit = sum(terms.values()), min(MAX_COVARIATE_TERMS, n_samples // 2)
    if total > limit:
        widest = max(terms, key=lambda name: terms[name])
        advice = (
            f"{widest!r} is text with {terms[widest] + 1:,} categories: make it numeric, merge its "
            "categories or leave it out."
            if terms[widest] > 1
            else "Use fewer covariates."
        )
        raise LimitError(
            f"The covariates need {total:,} terms, and the limit for {n_samples:,} samples is {limit}. "
            + advice
        )
    return total


def _terms(column: pd.Series) -> list[Floats]:
    if not pd.api.types.is_numeric_dtype(column):
        codes, categories = pd.factorize(column.astype(str), sort=True)
        return [(codes == code).astype(np.float64) for code in range(1, len(categories))]
    values = column.to_numpy(dtype=np.float64)
    if not np.isfinite(values).all():
        raise InputError(f"The covariate {column.name!r} has a value that is not a finite number; mend it.")
    return [values - values[0]]


def _new_direction(term: Floats, basis: Floats) -> Floats | None:
    """The part of `term` that is orthogonal to `basis`, at variance 1; None if there is none."""
    rest = term - _project(term, basis)
    rest -= _project(rest, basis)  # One pass leaves rounding errors that grow with the columns.
    spread = rest.std()
    return rest / spread if spread > COLLINEAR * term.std() else None
