"""Times to an event: the null Cox model, Cox regression on cells, and rates and hazard ratios.

The search scores the null model's martingale residuals, as Cox-MDR does. A sample's residual is its number
of events, 0 or 1, less the number that the model expects in the time for which it was followed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import gammaincinv, log_expit, logit

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.models.binary import ALWAYS_EXACT_SAMPLES, FEW_OUTCOMES, exact_interval, logistic_log_odds
from gxgscan.models.cells import Cells, degrees_of_freedom, padding, reciprocal
from gxgscan.models.cox import PartialLikelihood, RiskSets, had_event, maximise, poisson_likelihood
from gxgscan.models.family import Family
from gxgscan.models.links import Link, powers_of_exponential
from gxgscan.models.null import NullModel
from gxgscan.models.regression import (
    Columns,
    Fit,
    Information,
    NestedFits,
    Regression,
    estimable,
)
from gxgscan.settings import UPPER_QUANTILE, Z_95

RIDGE_PENALTY = 1e-6
"""A cell without events has a log hazard of minus infinity. This stops it near -12, and moves no other."""
FEWEST_EVENTS = 0.5
"""Bartlett's correction takes a cell to have at least so many events, which keeps it finite."""
UNBOUNDED_SE = 20.0
"""Only `RIDGE_PENALTY` keeps a larger standard error finite, so such an effect has no estimate."""
WIDEST_LOG_HAZARDS = 50.0
"""Log hazards spread further than this only if a covariate puts the events in their exact order."""
STRATUM_WIDTH = np.log(1.25)
"""The chances of an event within one stratum of the draws differ by at most a quarter."""
LOWEST_STRATUM = np.log(1e-4)
LARGEST_CHANCE = 0.1
"""Bernoulli trials with at most this chance each add up to nearly a Poisson count."""


@dataclass(frozen=True)
class Survival(Family):
    """The family of times to an event. Its values are the signed times of `cox`."""

    name = "survival"
    scale = effect_scale = "hazard"
    sparse_cell = 10
    largest_exact_fit = np.inf  # The approximation shrinks a large effect if events are common.

    def fit(self, values: Floats, design: Floats, offset: Floats | None) -> NullModel:
        sets, covariates = RiskSets(values), np.ascontiguousarray(design[:, 1:])
        if not sets.events.any():
            raise InputError("No analysed sample had the event, so there is nothing to test.")
        everyone, start = np.ones(len(values), dtype=bool), np.zeros(design.shape[1])
        likelihood = PartialLikelihood(sets, covariates, offset, np.zeros(len(values), np.int64), 1, everyone)
        penalty = np.diag([1.0, *[RIDGE_PENALTY] * covariates.shape[1]])
        coefficients, _ = maximise(likelihood, start, centre=start, penalty=penalty, zeroed=start[:, None])
        expected = likelihood.expected(coefficients)
        of_censored = expected[~sets.events & (sets.slots > 0)]
        is_ordered = np.ptp(design[sets.events] @ coefficients) > WIDEST_LOG_HAZARDS
        if is_ordered or (len(of_censored) >= FEW_OUTCOMES and of_censored.sum() < 1e-2):
            raise InputError(
                "The covariates predict the events perfectly, so nothing is left for genotypes to explain. "
                "Leave out the covariate that repeats the time or the event."
            )
        residuals = sets.events - expected
        response, variances = residuals / residuals.std(), expected / residuals.var()
        fitted, strata = np.zeros(len(values)), _strata(design, sets.events.astype(np.float64))
        return NullModel(
            self, values, design, offset, response, fitted, variances, strata, coefficients=coefficients
        )

    def score_residuals(self, model: NullModel) -> list[Floats]:
        return [model.response]

    def working(self, model: NullModel) -> tuple[Floats, Floats]:
        expected = expected_events(model)
        return expected, had_event(model.values) - expected

    def effect_response(self, model: NullModel) -> Floats:
        """The martingale residuals were divided by about the root of the events' share."""
        return np.asarray(model.response / np.sqrt(had_event(model.values).mean()))

    def weight_slope(self, model: NullModel) -> float:
        return 1.0

    def prepare_regression(self, model: NullModel) -> Callable[[NullModel, Cells], Regression]:
        events = np.column_stack([had_event(model.values), expected_events(model), event_chances(model)])
        if model.groups is not None:
            return partial(PoissonRegression, events=events)
        covariates = np.ascontiguousarray(model.design[:, 1:])
        return partial(CoxRegression, events=events, sets=RiskSets(model.values), covariates=covariates)

    def links(self, model: NullModel) -> dict[str, Sequence[Link]]:
        return {"hazard^k": powers_of_exponential()}

    def approximate(self, model: NullModel) -> NullModel | None:
        """Hold the slopes and the baseline hazard fixed, which leaves one group of samples in each cell."""
        if len(model.values) <= ALWAYS_EXACT_SAMPLES:
            return None
        one_group = np.zeros(len(model.values), dtype=np.int64)
        return replace(model, design=model.design[:, :1], groups=one_group, coefficients=np.zeros(1))

    def estimates(
        self, model: NullModel, regression: Regression, test: NestedFits
    ) -> tuple[Columns, Columns]:
        """Return the cells' events per unit of time and their hazard ratios, and the product term."""
        cells = regression.cells
        events = cells.sums(cells.sizes * had_event(model.values))
        time = cells.sums(cells.sizes * np.abs(model.values))
        rates = event_rates(events, time)
        rates["predicted"] = cells.sums(regression.predict(test.reduced)) * reciprocal(time)
        ratios = _hazard_ratios(cells, test.full, events, cells.sums(regression.predict(test.full)))
        return {"events": events, "time": time} | rates | ratios, _product_term(regression, test, events)


SURVIVAL = Survival()


def event_rates(events: Floats, time: Floats) -> Columns:
    """Return the `estimate` of events per unit of time, with the `lower` and `upper` exact Poisson limits."""
    per_time = np.where(time > 0, reciprocal(time), np.nan)
    lower, upper = _poisson_limits(events)
    return {"estimate": events * per_time, "lower": lower * per_time, "upper": upper * per_time}


def expected_events(model: NullModel) -> Floats:
    """Return the number of events that the null model expects of each sample."""
    return np.asarray(model.variances * (had_event(model.values).sum() / model.variances.sum()))


def event_chances(model: NullModel) -> Floats:
    """Return each sample's chance of an event, given its covariates but not its own time."""
    expected = expected_events(model)
    # One average sample is added to each stratum, which keeps a small one from having a chance near 0.
    means = (np.bincount(model.strata, expected) + expected.mean()) / (np.bincount(model.strata) + 1)
    return np.asarray(means[model.strata])


def bernoulli_trials(model: NullModel, samples: Integers) -> tuple[Integers, Floats, float]:
    """Return Bernoulli trials whose sums are distributed as some samples' residuals are under the null model.

    A group's events are a Poisson count, with its expected events as the mean. Returns each trial's place in
    `samples`, its chance, and what it adds to `model.response` if it succeeds.
    """
    expected = expected_events(model)
    n_trials = np.ceil(expected[samples] / LARGEST_CHANCE).astype(np.int64)
    owners = np.repeat(np.arange(len(samples)), n_trials)
    return (
        owners,
        expected[samples][owners] / n_trials[owners],
        np.sqrt(model.variances.sum() / expected.sum()),
    )


class PoissonRegression(Regression):
    """Regression of the cells' events on their expected numbers under the null model.

    It is a fast stand-in for `CoxRegression`, and gives that its starting point. `events` has three columns:
    whether each sample had the event, its expected events, and its `event_chances`.
    """

    def __init__(self, model: NullModel, cells: Cells, *, events: Floats) -> None:
        self.cells, (self._had_event, self._null_expected, self._chances) = cells, events.T
        totals = (
            cells.totals(events[:, :2], np.full(2, self._had_event.sum())) * (cells.counts > 0)[:, :, None]
        )
        self._events, self._expected = totals[:, :, 0], totals[:, :, 1].clip(min=0)
        no_covariates = np.zeros((len(cells), cells.n_cells, 0))
        self.contrasts, _ = estimable(cells, no_covariates, np.zeros((len(cells), 0, 0)))

    def compare(self, zeroed: Floats, start: Fit | None = None, assumed: Floats | None = None) -> NestedFits:
        """Test as any regression does, with Bartlett's correction for the cells that have few events.

        The likelihood ratio of a cell with m events has a mean of about 1 + (1/m + 1/m^2)/6, not 1. Each
        cell's excess counts by its share of the contrasts' variance.
        """
        test = super().compare(zeroed, start, assumed)
        events = np.maximum(self._events, self._expected).clip(min=FEWEST_EVENTS)
        scaled = zeroed / np.sqrt(events)[:, :, None]
        shares = np.vecdot(scaled @ np.linalg.inv(scaled.mT @ scaled + padding(zeroed)), scaled)
        df = degrees_of_freedom(zeroed)
        excess = np.vecdot(shares, (events < FEW_OUTCOMES) * (1 / events + 1 / events**2) / 6) / df.clip(
            min=1
        )
        statistic = test.statistic / (1 + excess)
        return replace(test, statistic=statistic, p=self.tail(statistic, df - degrees_of_freedom(assumed)))

    def fit(self, zeroed: Floats | None, start: Fit | None = None) -> Fit:
        n_rows, n_cells = self._events.shape
        held = np.zeros((n_rows, n_cells, 1)) if zeroed is None else zeroed
        fits = [self._fit_row(row, held[row]) for row in range(n_rows)]
        parameters, deviance, information = map(np.array, zip(*fits, strict=True))
        # The effects are correlated through the baseline hazard, so all their covariance goes in the block.
        each_cell = np.tile(np.eye(n_cells, parameters.shape[1]), (n_rows, 1, 1))
        inverse = Information(np.zeros((n_rows, n_cells)), each_cell, np.linalg.inv(information))
        return Fit(parameters[:, :n_cells], parameters[:, n_cells:], inverse, deviance)

    def product_effect(self, test: NestedFits, fit: Fit | None = None) -> tuple[Floats, Floats]:
        """As for any regression, but NaN too where a cell without events makes the coefficient infinite."""
        beta, se = super().product_effect(test, fit)
        return np.where(se < UNBOUNDED_SE, beta, np.nan), np.where(se < UNBOUNDED_SE, se, np.nan)

    def predict(self, fit: Fit) -> Floats:
        """Return each sample's expected number of events, as combinations x samples."""
        return np.asarray(self.cells.sizes * self._null_expected * np.exp(self.cells.spread(fit.effects)))

    def loss(self, fit: Fit) -> Floats:
        """Return minus each sample's log likelihood, up to a constant."""
        expected = self.predict(fit)
        return np.asarray(expected - np.log(np.where(self._had_event * expected > 0, expected, 1)))

    def working(self, fit: Fit) -> tuple[Floats, Floats]:
        """Return each sample's weight and its martingale residual.

        An early event has next to no expected events, and its residual over their root would swamp those of
        its relatives. So a cell's expected events are shared out by its samples' chances of an event.
        """
        cells, expected = self.cells, self.predict(fit)
        chances = cells.sizes * self._chances
        weights = chances * cells.spread(cells.sums(expected) * reciprocal(cells.sums(chances)))
        return weights, self.cells.sizes * self._had_event - expected

    def chance_of_no_outcome(self, fit: Fit) -> Floats:
        is_joint, expected = self.cells.levels.all(axis=1), self._expected * np.exp(fit.effects)
        # Cox's effects leave the baseline open, so the expected events are scaled to the observed total.
        of_joint = expected @ is_joint * self._events.sum(axis=1) * reciprocal(expected.sum(axis=1))
        return np.where(self._events @ is_joint < 0.5, np.exp(-of_joint), 0)

    def cell_predictors(self, fit: Fit) -> tuple[Floats, Floats]:
        """Return each cell's log hazard at equal covariates, and one over its events."""
        return fit.effects, (self.cells.counts > 0) / (self.cells.sums(self.predict(fit)) + RIDGE_PENALTY)

    def _fit_row(self, row: int, zeroed: Floats) -> tuple[Floats, float, Floats]:
        """Return one combination's parameters, its deviance and its information matrix."""
        zeros = np.zeros(len(zeroed))
        own_ratios = (self._events[row] + 10 * RIDGE_PENALTY) / (self._expected[row] + 10 * RIDGE_PENALTY)
        effects, found = maximise(
            partial(poisson_likelihood, self._events[row], self._expected[row]),
            zeros if zeroed.any() else np.log(own_ratios),
            centre=zeros,
            penalty=RIDGE_PENALTY * np.eye(len(zeros)),
            zeroed=zeroed,
        )
        return effects, found.deviance, found.information


class CoxRegression(PoissonRegression):
    """Cox's proportional hazards regression. `covariates` is samples x covariates."""

    def __init__(
        self, model: NullModel, cells: Cells, *, events: Floats, sets: RiskSets, covariates: Floats
    ) -> None:
        super().__init__(model, cells, events=events)
        means = cells.totals(covariates) * reciprocal(cells.counts)[:, :, None]
        products = np.array([(covariates.T * sizes) @ covariates for sizes in cells.sizes])
        scatter = products - means.mT @ (means * cells.counts[:, :, None])
        self.contrasts, self._aliased = estimable(cells, means, scatter)
        self._null_slopes = np.asarray(model.coefficients)[1:]
        self._likelihoods = [
            PartialLikelihood(sets, covariates, model.offset, index % cells.n_cells, cells.n_cells, sizes > 0)
            for index, sizes in zip(cells.index, cells.sizes, strict=True)
        ]

    def predict(self, fit: Fit) -> Floats:
        rows = zip(self._likelihoods, np.hstack([fit.effects, fit.slopes]), strict=True)
        return np.array([likelihood.expected(parameters) for likelihood, parameters in rows])

    def _fit_row(self, row: int, zeroed: Floats) -> tuple[Floats, float, Floats]:
        n_cells, n_slopes = len(zeroed), len(self._null_slopes)
        effects = super()._fit_row(row, zeroed)[0]
        # The baseline hazard absorbs a shift of all effects, so the cell with most events is held at zero.
        pinned = self._events[row].argmax()
        penalty = RIDGE_PENALTY * np.eye(n_cells + n_slopes)
        penalty[pinned, pinned] = 1
        penalty[n_cells:, n_cells:] += self._aliased[row]
        parameters, found = maximise(
            self._likelihoods[row],
            np.concatenate([(effects - effects[pinned]) * (self.cells.counts[row] > 0), self._null_slopes]),
            centre=np.concatenate([np.zeros(n_cells), self._null_slopes]),
            penalty=penalty,
            zeroed=np.vstack([zeroed, np.zeros((n_slopes, zeroed.shape[1]))]),
        )
        return parameters, found.deviance, found.information


def _strata(design: Floats, events: Floats) -> Integers:
    """Group the samples by their chance of an event during follow-up, which is their residual's variance.

    The covariates decide that chance through the hazard and through the censoring, and this fit sees both.
    """
    if design.shape[1] == 1 or events.all():
        return np.zeros(len(events), dtype=np.int64)
    log_chances = log_expit(logistic_log_odds(design, events)).clip(min=LOWEST_STRATUM)
    return np.unique(np.floor(log_chances / STRATUM_WIDTH), return_inverse=True)[1]


def _poisson_limits(counts: Floats) -> tuple[Floats, Floats]:
    lower = np.where(counts > 0, gammaincinv(counts, 1 - UPPER_QUANTILE), 0)
    return lower, np.asarray(gammaincinv(counts + 1, UPPER_QUANTILE), dtype=np.float64)


def _hazard_ratios(cells: Cells, full: Fit, events: Floats, fitted: Floats) -> Columns:
    """Return each cell's hazard ratio against the first occupied cell, usually the non-carriers'.

    The interval is Wald's, unless one of the two cells has few events. Then it is the exact one for the
    share of their events that fell in this cell. `fitted` holds the cells' expected events under `full`.
    """
    reference = cells.reference
    log_ratio = full.effects - full.effects[reference][:, None]
    margin = Z_95 * np.sqrt(full.information.variances_against(reference).clip(min=0))
    theirs = np.broadcast_to(events[reference][:, None], events.shape)
    few = np.minimum(events, theirs) < FEW_OUTCOMES
    # If the two cells had the same hazard, this would be the log of the ratio of their expected events.
    log_fitted = np.log(np.where(fitted > 0, fitted, np.nan))
    balance = log_fitted - log_fitted[reference][:, None] - log_ratio
    lower, upper = logit(exact_interval(events, theirs))
    without_events = [(events == 0) & (theirs == 0), events == 0, theirs == 0]
    logs = {
        "hazard_ratio": np.select([reference, *without_events], [0, np.nan, -np.inf, np.inf], log_ratio),
        "hr_lower": np.where(reference, np.nan, np.where(few, lower - balance, log_ratio - margin)),
        "hr_upper": np.where(reference, np.nan, np.where(few, upper - balance, log_ratio + margin)),
    }
    with np.errstate(over="ignore"):
        return {name: np.exp(values) for name, values in logs.items()}


def _product_term(regression: Regression, test: NestedFits, events: Floats) -> Columns:
    """Return the product term with its interval, which cells with few events widen by their exact limits.

    The term is close to a weighted sum of the cells' effects, so their squared margins add as variances do.
    """
    beta, se = regression.product_effect(test)
    weights, _ = regression.product_weights(test.full)
    few, counts = (events > 0) & (events < FEW_OUTCOMES), events.clip(min=1)
    below, above = (few * (np.log(each / counts) ** 2 - Z_95**2 / counts) for each in _poisson_limits(counts))

    def margin(of_positive: Floats, of_negative: Floats) -> Floats:
        added = np.vecdot(weights**2, np.where(weights > 0, of_positive, of_negative))
        return np.asarray(np.sqrt((Z_95 * se) ** 2 + added.clip(min=0)))

    lower, upper = beta - margin(below, above), beta + margin(above, below)
    return {"beta": beta, "se": se, "beta_lower": lower, "beta_upper": upper}
