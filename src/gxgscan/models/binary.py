"""Case-control traits: the logistic null model, Firth's regression on cells, and risks and odds ratios."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, expit, logit

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.models.algebra import CONVERGED, LONGEST_STEP, MAX_STEPS, minimise
from gxgscan.models.cells import NEGLIGIBLE, Cells, reciprocal
from gxgscan.models.family import Family
from gxgscan.models.links import PROBIT, RISK, Link, powers_of_exponential
from gxgscan.models.null import NullModel
from gxgscan.models.regression import (
    Columns,
    Fit,
    Information,
    NestedFits,
    Regression,
    estimable,
    inverse,
)
from gxgscan.settings import UPPER_QUANTILE, Z_95

FEW_OUTCOMES = 10
"""A cell with fewer cases or controls than this gets exact limits, since its log odds are far from normal."""
FEW_OUTCOMES_SHARE = 0.2
"""The product term's interval uses those limits if such cells supply this share of its variance."""
_IGNORED_CELL = 1e8
"""A cell whose variance is multiplied by this gets no weight, unless no other cell can stand in for it."""
SMALLEST_RISK = 1e-7
"""A category without cases has a fitted risk of zero, but the score divides by the risk's variance."""
RISK_GROUPS = 32
ALWAYS_EXACT_SAMPLES = 500
"""A study of up to this size is fast enough without the approximation by risk groups."""
FURTHEST_LOG_ODDS = 23.0
"""Beyond it a risk is 0 or 1 for every purpose, and its vanishing weight would make matrices singular."""


@dataclass(frozen=True)
class Binary(Family):
    """The family of traits that are 1 for a case and 0 for a control."""

    name = "binary"
    scale = effect_scale = "odds"
    sparse_cell = 5

    penalty: float = 1.0
    """Near 0, the regressions are by maximum likelihood."""

    def cases(self, values: Floats) -> Flags:
        return np.asarray(values == 1)

    def fit(self, values: Floats, design: Floats, offset: Floats | None) -> NullModel:
        one_group = np.zeros(len(values), dtype=np.int64)
        if design.shape[1] == 1 and offset is None:
            risks, groups = np.full(len(values), values.mean()), one_group
        else:
            risks, groups = _fitted_risks(design, values, offset), None
        start = (_bounded_log_odds(risks) - (0 if offset is None else offset)) @ design / len(design)
        variances = risks * (1 - risks)
        return NullModel(self, values, design, offset, values, risks, variances, one_group, groups, start)

    def score_residuals(self, model: NullModel) -> list[Floats]:
        return [model.values - model.fitted]

    def weight_slope(self, model: NullModel) -> float:
        return float(np.average(1 - 2 * model.fitted, weights=model.variances))

    def prepare_regression(self, model: NullModel) -> Callable[[NullModel, Cells], Regression]:
        covariates, totals = np.ascontiguousarray(model.design[:, 1:].T), None
        if model.groups is not None:
            by_group = np.zeros((len(covariates), model.n_groups))
            by_group[:, model.groups] = covariates
            covariates = by_group
            totals = np.array([np.bincount(model.groups), np.bincount(model.groups, model.values)], float)
        return partial(LogisticRegression, covariates=covariates, group_totals=totals, penalty=self.penalty)

    def scale_names(self, values: Floats) -> list[str]:
        return [self.scale, "probit", "risk"]

    def links(self, model: NullModel) -> dict[str, Sequence[Link]]:
        return {"odds^k": powers_of_exponential(), "probit": [PROBIT], "risk": [RISK]}

    def approximate(self, model: NullModel) -> NullModel | None:
        """Replace the covariates and the offset by one covariate: the log odds of groups of like risk.

        The groups are equally wide in the arcsine of the risk's root, on which the noise of a share of cases
        is the same at every risk. So what they lose is as small beside that noise in every group.
        """
        if not model.adjusted or len(model.values) <= ALWAYS_EXACT_SAMPLES:
            return None
        angles = np.arcsin(np.sqrt(model.fitted))
        steps = np.linspace(angles.min(), angles.max(), RISK_GROUPS + 1)[1:-1]
        groups = np.unique(np.searchsorted(steps, angles), return_inverse=True)[1]
        risks = np.bincount(groups, model.fitted) / np.bincount(groups)
        design = np.column_stack([np.ones(len(groups)), _bounded_log_odds(risks[groups])])
        return replace(model, design=design, offset=None, groups=groups, coefficients=np.array([0.0, 1.0]))

    def estimates(
        self, model: NullModel, regression: Regression, test: NestedFits
    ) -> tuple[Columns, Columns]:
        cells = regression.cells
        table = _CaseTable(regression, test.full, model.values)
        per_cell = table.risks() | table.odds_ratios()
        per_cell["predicted"] = cells.means(regression.predict(test.reduced))
        effects = table.product_term(*regression.product_effect(test))
        if len(cells.shape) == 2:
            if cells.shape != (2, 2):
                of_carriers = model.regression(cells.carriers())
                table = _CaseTable(of_carriers, of_carriers.fit(None), model.values)
            effects |= table.reri()
        return per_cell, effects


BINARY = Binary()


def logistic_log_odds(design: Floats, cases: Floats, offset: Floats | None = None) -> Floats:
    """Fit a logistic regression of `cases` (0 or 1) on `design` (samples x terms, with an intercept).

    Returns each sample's maximum-likelihood log odds, which are far from 0 where the design separates
    cases from controls.
    """

    def loss(log_odds: Floats) -> tuple[float, Floats, Floats]:
        risk = expit(log_odds)
        total = np.logaddexp(0, np.where(cases > 0, -log_odds, log_odds)).sum()
        return total, risk - cases, risk * expit(-log_odds)

    start = np.full(len(cases), logit(cases.mean()))
    return minimise(loss, design, start if offset is None else start + offset - offset.mean())


def wilson_interval(successes: ArrayLike, trials: ArrayLike) -> tuple[Floats, Floats]:
    """Return the lower and the upper limits of Wilson's 95% interval for each share of successes."""
    k, n = np.asarray(successes, dtype=np.float64), np.asarray(trials, dtype=np.float64)
    centre = (k + Z_95**2 / 2) / (n + Z_95**2)
    margin = Z_95 * np.sqrt(k * (1 - k * reciprocal(n)) + Z_95**2 / 4) / (n + Z_95**2)
    return np.where(k == 0, 0, centre - margin), np.where(k == n, 1, centre + margin)


def exact_interval(successes: Floats, failures: Floats) -> tuple[Floats, Floats]:
    """Return the limits of Clopper and Pearson's 95% interval for each share of successes."""
    lower = np.where(successes > 0, betaincinv(successes, failures + 1, 1 - UPPER_QUANTILE), 0)
    return lower, np.where(failures > 0, betaincinv(successes + 1, failures, UPPER_QUANTILE), 1)


class LogisticRegression(Regression):
    """Logistic regression with Firth's penalty (Firth 1993), which keeps sparse cells' effects finite.

    Every fit carries the full model's penalty, so that their likelihoods can be compared.
    `covariates` is covariates x samples. If the model has `groups` it is covariates x groups, and
    `group_totals` has two rows: their samples and their cases.
    """

    def __init__(
        self,
        model: NullModel,
        cells: Cells,
        *,
        covariates: Floats,
        group_totals: Floats | None,
        penalty: float,
    ) -> None:
        self.cells, self._model, self._penalty = cells, model, penalty
        if model.groups is None or group_totals is None:
            self._units, self._cases, self._covariates = cells, cells.sizes * model.values, covariates
        else:
            self._units, self._cases = cells.grouped(model.groups, model.values, group_totals)
            self._covariates = np.tile(covariates, cells.n_cells)
        _, means, centred = self._centre(self._units.sizes)
        self.contrasts, self._aliased = estimable(self._units, means, _scatter(centred, self._units.sizes))

    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        """Fit by Newton's method. A step that makes a combination's fit worse is halved."""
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
            moves = self._predictor(next_step[:, :n_cells], next_step[:, n_cells:]) * (self._units.sizes > 0)
            next_step /= np.maximum(np.abs(moves).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
            step = np.where(better[:, None], next_step, step / 2) * ~done[:, None]
        return fit

    def predict(self, fit: Fit) -> Floats:
        return np.asarray(expit(self._sample_log_odds(fit)))

    def loss(self, fit: Fit) -> Floats:
        """Return minus each sample's log likelihood."""
        log_odds = self._sample_log_odds(fit)
        return _logistic(log_odds)[2] - self._model.values * log_odds

    def working(self, fit: Fit) -> tuple[Floats, Floats]:
        risks, variances, _ = _logistic(self._sample_log_odds(fit))
        return self.cells.sizes * variances, self.cells.sizes * (self._model.values - risks)

    def chance_of_no_outcome(self, fit: Fit) -> Floats:
        units, is_joint = self._units, self.cells.levels.all(axis=1)
        cases, chances = units.sums(self._cases) @ is_joint, np.zeros(len(units))
        if (is_empty := (cases == 0) | (cases == self.cells.joint_carriers)).any():
            log_odds = self._with_offset(self._predictor(fit.effects, fit.slopes))
            against = np.where(cases[:, None] == 0, log_odds, -log_odds)
            chances = is_empty * np.exp(-units.sums(units.sizes * np.logaddexp(0, against)) @ is_joint)
        return chances

    def cell_predictors(self, fit: Fit) -> tuple[Floats, Floats]:
        log_odds, variances = super().cell_predictors(fit)
        offset = self._model.offset
        return log_odds + (0 if offset is None else self.cells.means(offset)), variances

    def _sample_log_odds(self, fit: Fit) -> Floats:
        return self._with_offset(fit.predictor(self.cells, self._model.design[:, 1:].T))

    def _with_offset(self, log_odds: Floats) -> Floats:
        return log_odds if self._model.offset is None else log_odds + self._model.offset

    def _covariates_alone(self) -> tuple[Floats, Floats]:
        start = np.asarray(self._model.coefficients)
        return np.full_like(self._units.counts, start[0]), np.tile(start[1:], (len(self._units), 1))

    def _predictor(self, effects: Floats, slopes: Floats) -> Floats:
        return self._units.spread(effects) + slopes @ self._covariates

    def _evaluate(self, effects: Floats, slopes: Floats, zeroed: Floats | None) -> tuple[Fit, Floats, Floats]:
        """Return the model at these parameters, Newton's step from there, and its squared length."""
        units, penalty = self._units, self._penalty
        log_odds = self._with_offset(self._predictor(effects, slopes))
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
        """Return one over each cell's weight, its covariate means, and the covariates less those means."""
        units = self._units
        cell_variances = reciprocal(units.sums(weights))
        means = np.empty((*cell_variances.shape, len(self._covariates)))
        centred = np.empty((len(units), *self._covariates.shape))
        for position, covariate in enumerate(self._covariates):
            means[:, :, position] = units.sums(weights * covariate) * cell_variances
            np.subtract(covariate, units.spread(means[:, :, position]), out=centred[:, position])
        return cell_variances, means, centred


def _scatter(centred: Floats, weights: Floats) -> Floats:
    """Return the weighted cross-products of `centred`, which is combinations x covariates x units."""
    return (centred * weights[:, None, :]) @ centred.mT


def _logistic(log_odds: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the risk, its variance and ln(1 + odds), from one exponential that cannot overflow."""
    smaller_odds = np.exp(-np.minimum(np.abs(log_odds), FURTHEST_LOG_ODDS))
    larger_share = 1 / (1 + smaller_odds)
    smaller_share = smaller_odds * larger_share
    risks = np.where(log_odds > 0, larger_share, smaller_share)
    return risks, smaller_share * larger_share, np.maximum(log_odds, 0) - np.log(larger_share)


def _fitted_risks(design: Floats, cases: Floats, offset: Floats | None) -> Floats:
    """Return the null model's risks, which lie strictly between 0 and 1 and sum to the number of cases."""
    risks = expit(logistic_log_odds(design, cases, offset))
    if np.abs(cases - risks).max() < 1e-4:
        raise InputError(
            "The covariates tell cases from controls perfectly, so nothing is left for genotypes to "
            "explain. Leave out the covariate that repeats the trait."
        )
    risks = np.clip(risks, SMALLEST_RISK, 1 - SMALLEST_RISK)
    variances = risks * (1 - risks)
    # Clipping moved the total a little; this is a small step of the intercept that restores it.
    return np.asarray(risks + variances * (cases.sum() - risks.sum()) / variances.sum())


def _bounded_log_odds(risks: Floats) -> Floats:
    """Return the log odds, but none further out than Firth's fit puts a category without cases."""
    furthest = np.log(2 * len(risks))
    return np.asarray(np.clip(logit(risks), -furthest, furthest))


class _CaseTable:
    """The estimates and 95% intervals of a batch's full model. Arrays are combinations x cells.

    Wald's interval fails in a cell with few cases or controls. Firth's fit adds half a case to six people
    without any. At a risk of 1 in 500 that is an odds ratio of 40, and Wald's interval would exclude 1.
    Such a cell gets exact limits instead. An effect's margins are then rebuilt from those of its cells, by
    adding their squares as one adds variances (the method of variance estimates recovery, MOVER).
    """

    def __init__(self, regression: Regression, full: Fit, values: Floats) -> None:
        self._regression, self._full = regression, full
        self._cases = regression.cells.sums(regression.cells.sizes * values)
        self._controls = regression.cells.counts - self._cases
        self._few = (regression.cells.counts > 0) & (np.minimum(self._cases, self._controls) < FEW_OUTCOMES)

        self._lower, self._upper = wilson_interval(self._cases, regression.cells.counts)
        some, others = self._cases[self._few], self._controls[self._few]
        self._lower[self._few], self._upper[self._few] = exact_interval(some, others)

        # What the exact limits add to the square of Wald's margin, below and above each cell's effect.
        log_odds = np.clip(logit(regression.predict(full)), -FURTHEST_LOG_ODDS, FURTHEST_LOG_ODDS)
        wald = Z_95**2 * full.information.cell_variances
        self._below, self._above = (
            np.where(self._few, self._distance_to(limits, log_odds) ** 2 - wald, 0)
            for limits in (self._lower, self._upper)
        )

    def risks(self) -> Columns:
        """Return each cell's counts and its share of cases, with Wilson's or the exact interval."""
        share = self._cases * reciprocal(self._regression.cells.counts)
        counts = {"cases": self._cases, "controls": self._controls}
        return counts | {"estimate": share, "lower": self._lower, "upper": self._upper}

    def odds_ratios(self) -> Columns:
        """Return each cell's odds ratio against the first occupied cell, usually the non-carriers'."""
        reference, full = self._regression.cells.reference, self._full
        log_ratio = full.effects - full.effects[reference][:, None]
        wald = np.where(reference, np.nan, Z_95**2 * full.information.variances_against(reference))
        down = np.sqrt(wald + self._below + self._above[reference][:, None])
        up = np.sqrt(wald + self._above + self._below[reference][:, None])
        with np.errstate(over="ignore"):
            limits = {"or_lower": np.exp(log_ratio - down), "or_upper": np.exp(log_ratio + up)}
        return {"odds_ratio": np.exp(log_ratio)} | limits

    def product_term(self, beta: Floats, se: Floats) -> Columns:
        """Add an interval to the product term, which is close to a weighted sum of the cells' effects.

        A cell of only cases or only controls has no limit on one side. If the other cells can show the
        product, they give the margin on that side.
        """
        information, is_unbounded = self._full.information, np.isinf(self._below + self._above)
        from_few, margins = self._product_margins(self._full)
        margins = np.where(from_few >= FEW_OUTCOMES_SHARE, margins, Z_95 * se)
        if np.isinf(margins).any():
            ignoring = information.cell_variances * np.where(is_unbounded, _IGNORED_CELL, 1)
            others = replace(self._full, information=replace(information, cell_variances=ignoring))
            margins = np.where(np.isinf(margins), self._product_margins(others)[1], margins)
        return {"beta": beta, "se": se, "beta_lower": beta - margins[0], "beta_upper": beta + margins[1]}

    def _product_margins(self, fit: Fit) -> tuple[Floats, Floats]:
        """Return the share of the product's variance from cells with few outcomes, and its two margins."""
        weights, variance = self._regression.product_weights(fit)
        from_few = np.vecdot(weights**2, fit.information.cell_variances * self._few) * reciprocal(variance)
        added = np.where(weights > 0, [self._below, self._above], [self._above, self._below])
        added = np.where(weights**2 > NEGLIGIBLE, added, 0)
        return from_few, np.sqrt(Z_95**2 * variance + np.vecdot(weights**2, added))

    def reri(self) -> Columns:
        """Return a 2 x 2 table's relative excess risk due to interaction, 1 - OR01 - OR10 + OR11.

        The three odds ratios' margins are combined with their correlations. Margins of 1.96 x OR x the
        standard error of ln OR make that the delta method. If any cell has few outcomes, they reach to
        the ratios' own limits instead.
        """
        signs, against_first = np.array([-1.0, -1.0, 1.0]), np.vstack([-np.ones(3), np.eye(3)])
        ratios, lower, upper = (each[:, 1:] for each in self.odds_ratios().values())
        covariance = self._full.information.covariance(against_first[None])
        errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        correlation = covariance * reciprocal(errors[:, :, None] * errors[:, None, :])
        # Without a case, the ratio comes from Firth's penalty alone, so the margins start from 0.
        centre, few = np.where(self._cases[:, 1:] > 0, ratios, 0), self._few.any(axis=1, keepdims=True)
        down, up = (np.where(few, each, Z_95 * ratios * errors) for each in (centre - lower, upper - centre))

        def margin(of_positive: Floats, of_negative: Floats) -> Floats:
            margins = np.where(signs > 0, of_positive, -of_negative)
            bounded = np.isfinite(margins).all(axis=1)
            margins[~bounded] = 0
            return np.where(bounded, np.sqrt(np.vecdot(margins, np.matvec(correlation, margins))), np.inf)

        columns = {
            "reri": 1 + ratios @ signs,
            "reri_lower": 1 + centre @ signs - margin(down, up),
            "reri_upper": 1 + centre @ signs + margin(up, down),
        }
        complete = self._regression.cells.counts.all(axis=1)
        return {name: np.where(complete, values, np.nan) for name, values in columns.items()}

    def _distance_to(self, risks: Floats, log_odds: Floats) -> Floats:
        """Return how far the effect of each cell with few outcomes must move to give it this mean risk.

        `log_odds` are the samples' own. Without covariates, the first step is the answer.
        """
        cells, goals = self._regression.cells, logit(risks)
        moving = self._few & np.isfinite(goals)
        distances = np.where(moving, 0, goals)
        samples = moving.ravel()[cells.index] & (cells.sizes > 0)
        cell, log_odds = cells.index[samples], log_odds[samples]
        for _ in range(MAX_STEPS):
            totals = np.bincount(cell, expit(log_odds + distances.ravel()[cell]), moving.size)
            steps = goals[moving] - logit(totals[moving.ravel()] / cells.counts[moving])
            distances[moving] += steps
            if (np.abs(steps) < CONVERGED).all():
                break
        return np.asarray(distances)
