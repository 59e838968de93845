"""Firth's logistic regression on the cells of a batch of combinations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, logit

from gxgscan.data import Floats, Integers
from gxgscan.models.cells import Cells, degrees_of_freedom, reciprocal
from gxgscan.models.null import NullModel, rank_shares
from gxgscan.models.regression import Comparison, Fit, Information, estimable, inverse

FIRTH = 1.0
NO_PENALTY = 1e-8
"""A trace of the penalty keeps the effect of a cell without cases finite."""
RISK_GROUPS = 32
CONVERGED = 1e-9
LONGEST_STEP = 4.0
"""In log odds. Far from the optimum the likelihood is nearly flat, and Newton's step overshoots."""
MAX_STEPS = 200
FURTHEST_LOG_ODDS = 23.0
"""Beyond it a risk is 0 or 1 for every purpose, and its vanishing weight would make matrices singular."""


@dataclass(frozen=True)
class BinaryTrait:
    """A binary trait, laid out for many regressions."""

    values: Floats
    covariates: Floats
    """Covariates x samples, or x groups."""
    start: Floats
    """The intercept and slopes of the covariates alone."""
    groups: Integers | None
    """Each sample's column of `covariates`, if samples share columns."""
    penalty: float = FIRTH

    @classmethod
    def of(cls, model: NullModel, penalty: float = FIRTH) -> BinaryTrait:
        start = _null_log_odds(model) @ model.design / len(model.design)
        if model.adjusted:
            return cls(model.response, np.ascontiguousarray(model.design[:, 1:].T), start, None, penalty)
        return cls(model.response, np.empty((0, 1)), start, np.zeros_like(model.strata), penalty)

    @classmethod
    def by_risk_group(cls, model: NullModel) -> BinaryTrait:
        """A fast approximation: one covariate, the null model's log odds in a few equal groups."""
        log_odds = _null_log_odds(model)
        groups = (rank_shares(log_odds) * RISK_GROUPS).astype(np.int64)
        sizes = np.bincount(groups).astype(np.float64)
        means = np.bincount(groups, log_odds) * reciprocal(sizes)
        return cls(model.response, means[None], np.array([0.0, 1.0]), groups)

    def misfit(self, log_odds: Floats) -> Floats:
        """Minus each sample's log likelihood."""
        return _logistic(log_odds)[2] - self.values * log_odds

    def regression(self, cells: Cells) -> LogisticRegression:
        if self.groups is None:
            return LogisticRegression(cells, cells.sizes * self.values, self.covariates, self)
        units, cases = cells.grouped(self.groups, self.covariates.shape[1], self.values)
        return LogisticRegression(units, cases, np.tile(self.covariates, cells.n_cells), self)


class LogisticRegression:
    """Every fit carries the saturated model's penalty, so that their likelihoods can be compared."""

    def __init__(self, units: Cells, cases: Floats, covariates: Floats, trait: BinaryTrait) -> None:
        self._units, self._cases, self._covariates, self._trait = units, cases, covariates, trait
        _, means, centred = self._centre(units.sizes)
        self.contrasts, self._aliased = estimable(units, means, _scatter(centred, units.sizes))

    def compare(self, zeroed: Floats, start: Fit | None = None) -> Comparison:
        reduced = self.fit(zeroed, start)
        full = self.fit(None, reduced)
        df = degrees_of_freedom(zeroed)
        statistic = np.where(df > 0, np.maximum(reduced.deviance - full.deviance, 0), np.nan)
        return Comparison(full, reduced, statistic, chdtrc(np.maximum(df, 1), statistic))

    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        effects, slopes = (start.effects, start.slopes) if start else self._covariates_alone()
        n_cells = self._units.n_cells
        best = np.hstack([effects, slopes])
        step = np.zeros_like(best)
        deviance = np.full(len(best), np.inf)
        for _ in range(MAX_STEPS):
            trial = best + step
            fit, next_step, length = self._evaluate(trial[:, :n_cells], trial[:, n_cells:], zeroed)
            better = fit.deviance <= deviance + CONVERGED
            done = better & (length < CONVERGED)
            if done.all():
                break
            best[better], deviance[better] = trial[better], fit.deviance[better]
            moves = self._log_odds(next_step[:, :n_cells], next_step[:, n_cells:]) * (self._units.sizes > 0)
            next_step /= np.maximum(np.abs(moves).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
            step = np.where(better[:, None], next_step, step / 2) * ~done[:, None]
        return fit

    def _covariates_alone(self) -> tuple[Floats, Floats]:
        start = self._trait.start
        return np.full_like(self._units.counts, start[0]), np.tile(start[1:], (len(self._units), 1))

    def _log_odds(self, effects: Floats, slopes: Floats) -> Floats:
        return self._units.spread(effects) + slopes @ self._covariates

    def _evaluate(self, effects: Floats, slopes: Floats, zeroed: Floats | None) -> tuple[Fit, Floats, Floats]:
        """The model at these parameters, the step from there, and the step's squared length."""
        units, penalty = self._units, self._trait.penalty
        log_odds = self._log_odds(effects, slopes)
        risks, variances, log_normaliser = _logistic(log_odds)
        weights = units.sizes * variances
        cell_variances, means, centred = self._centre(weights)
        scatter = _scatter(centred, weights) + self._aliased
        information = Information(cell_variances, means, inverse(scatter))

        log_cell_variances = np.log(np.where(cell_variances > 0, cell_variances, 1))
        log_determinant = np.linalg.slogdet(scatter)[1] - log_cell_variances.sum(axis=1)
        log_likelihood = np.vecdot(self._cases, log_odds) - np.vecdot(units.sizes, log_normaliser)
        fit = Fit(effects, slopes, information, -2 * log_likelihood - penalty * log_determinant)

        # The penalty acts like adding each unit's leverage as samples, half of them cases.
        distances = np.einsum("rqu,rqu->ru", information.slope_covariance @ centred, centred)
        added = penalty * weights * (units.spread(cell_variances) + distances)
        residuals = self._cases + added / 2 - (units.sizes + added) * risks
        weights += added * variances
        curvature = Information(
            reciprocal(units.sums(weights)), means, inverse(_scatter(centred, weights) + self._aliased)
        )
        *steps, length = curvature.step(effects, units.sums(residuals), np.matvec(centred, residuals), zeroed)
        return fit, np.hstack(steps), length

    def _centre(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """One over each cell's weight, its covariate means, and the covariates less those means."""
        units = self._units
        cell_variances = reciprocal(units.sums(weights))
        means = np.empty((*cell_variances.shape, len(self._covariates)))
        centred = np.empty((len(units), *self._covariates.shape))
        for position, covariate in enumerate(self._covariates):
            means[:, :, position] = units.sums(weights * covariate) * cell_variances
            np.subtract(covariate, units.spread(means[:, :, position]), out=centred[:, position])
        return cell_variances, means, centred


def _scatter(centred: Floats, weights: Floats) -> Floats:
    return (centred * weights[:, None, :]) @ centred.mT


def _logistic(log_odds: Floats) -> tuple[Floats, Floats, Floats]:
    """The risk, its variance and ln(1 + odds), from one exponential that cannot overflow."""
    smaller_odds = np.exp(-np.minimum(np.abs(log_odds), FURTHEST_LOG_ODDS))
    larger_share = 1 / (1 + smaller_odds)
    smaller_share = smaller_odds * larger_share
    risks = np.where(log_odds > 0, larger_share, smaller_share)
    return risks, smaller_share * larger_share, np.maximum(log_odds, 0) - np.log(larger_share)


def _null_log_odds(model: NullModel) -> Floats:
    """The null model's, but no further out than Firth's fit would put a category without cases."""
    furthest = np.log(2 * len(model.fitted))
    return np.asarray(np.clip(logit(model.fitted), -furthest, furthest))
