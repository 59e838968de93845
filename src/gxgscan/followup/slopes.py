"""Whether a continuous exposure's slope differs between the levels of a feature.

The tested term is the product of the feature's level and the exposure. It is zero in non-carriers, so they
bear on it only through the terms that all features share. Their sums over those terms are the sums over
everyone, made once, less the carriers'. The work for a feature therefore grows with its carriers alone.

The plain test and the effect size come from the plain model: `ExposureTerms.model`, an effect for each level,
and the product. The full test also holds the other `ExposureTerms`, and level x the exposure's prediction.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, expit, logit, ndtr, stdtr

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers
from gxgscan.followup.exposure_terms import ExposureTerms
from gxgscan.models.algebra import project
from gxgscan.models.cox import Evaluation, PartialLikelihood, RiskSets, had_event, maximise
from gxgscan.models.design import widened
from gxgscan.models.links import Link, misfits
from gxgscan.models.mixed import LowRank
from gxgscan.models.quantitative import fit_log_variance
from gxgscan.models.survival import RIDGE_PENALTY, SURVIVAL, UNBOUNDED_SE, event_chances

FEWEST_CARRIERS = 4
"""Fewer leave nothing beside their own intercept and slopes by which to judge them."""
MANY_CARRIERS = 100
LARGEST_SHIFT = 0.05
"""If the non-carriers' linear predictors move by more than this, their sums alone no longer serve."""
SMALLEST_ROOT = 0.2
"""Nearer to 0, the saddlepoint correction is a ratio of rounding errors."""
_ADDED_TO_DIAGONAL = 1e-9
_SHRINKAGE = 4
"""A level's variance is drawn towards that of all carriers as if by this many samples."""


class Slope(NamedTuple):
    """The product term of one feature. `beta` and `se` are per standard deviation of the exposure."""

    beta: float = np.nan
    se: float = np.nan
    p_plain: float = np.nan
    """The p of `beta`'s own model."""
    p: float = np.nan
    """The p with every adjustment."""
    direction: float = np.nan
    """The sign of the adjusted term."""
    influential: float = np.nan
    """The sample that does most for `p`."""
    share: float = np.nan
    """The carriers' share of all the weight. The next three are their weighted means."""
    level: float = np.nan
    exposure: float = np.nan
    effect: float = np.nan
    """What the feature adds to their linear predictor."""


class _Carriers(NamedTuple):
    """The samples that a feature's fit looks at one by one, and the feature's own terms on them."""

    samples: Integers
    levels: Integers
    """From 0 for the lowest level that occurs."""
    called: Flags
    own: Floats
    """Samples x terms: an indicator of each level above 0, level x predicted exposure, level x exposure."""


class SlopeTest(ABC):
    """The test of any feature against one exposure and trait."""

    def __init__(
        self, terms: ExposureTerms, predictor: Floats, weights: Floats, residuals: Floats, spread: Floats
    ) -> None:
        """Take the null model's linear predictors, working weights and residuals, and the residuals' sds."""
        self._line = np.polyfit(terms.exposure, predictor, 1, w=np.sqrt(weights))
        self.terms, self._weights, self._residuals, self._spread = terms, weights, residuals, spread
        self._basis, self._n_fitted = terms.design, terms.model.design.shape[1]
        self._gram, self._scores = (self._basis.T * weights) @ self._basis, residuals @ self._basis
        self._kinship = terms.relatives.power(1) if terms.relatives else None
        if self._kinship is not None:
            scaled = self._basis * spread[:, None]
            self._kin_basis = np.asarray(self._kinship @ scaled)
            self._kin_gram, self._own_gram = scaled.T @ self._kin_basis, scaled.T @ scaled

    def __call__(self, codes: Codes, *, on_everyone: bool = False) -> Slope:
        """Test one feature, given as a level for each sample. `on_everyone` takes no short cut."""
        carriers = self._carriers(codes, on_everyone)
        if (
            min((carriers.levels > 0).sum(), len(codes) - (~carriers.called).sum() - len(self._gram))
            < FEWEST_CARRIERS
        ):
            return Slope()
        return self._test(carriers) or self(codes, on_everyone=True)

    def p_on(self, slope: Slope, links: Sequence[Link]) -> float:
        """Return the largest p of a slope's test on some other scales.

        The two fitted lines, of non-carriers and of carriers, are read one standard deviation of the exposure
        to either side of the carriers' mean. That makes a 2 x 2 table, whose variances are set so that its
        test on the model's own scale has the slope's p.
        """
        if not 0 < slope.p < 1 or not abs(slope.beta) > 0:
            return slope.p
        sides = np.array([-1.0, 1.0])
        gaps = slope.effect + sides * slope.beta * slope.level
        others = np.polyval(self._line, slope.exposure + sides) - slope.share * gaps
        variances = np.repeat([slope.share, 1 - slope.share], 2) * np.ptp(gaps) ** 2 / 2 / chdtri(1, slope.p)
        contrast = np.kron(sides, sides)[None, :, None] / 2
        found = misfits(np.r_[others, others + gaps][None], variances[None], contrast, links)
        return float(chdtrc(1, found.min()))

    @abstractmethod
    def _test(self, carriers: _Carriers) -> Slope | None:
        """Return the test, or None if it has to be made on everyone."""

    def _carriers(self, codes: Codes, on_everyone: bool) -> _Carriers:
        samples = np.flatnonzero(codes)
        if on_everyone or len(samples) == len(codes):
            samples = np.arange(len(codes))
        levels, called = codes[samples].astype(np.int64), codes[samples] != MISSING
        if len(samples) == len(codes):
            levels -= levels.min(where=called, initial=levels.max())
        levels *= called
        indicators = levels[:, None] == np.flatnonzero(np.bincount(levels, minlength=1)[1:]) + 1
        products = [levels * each[samples] for each in (self.terms.predicted, self.terms.exposure)]
        return _Carriers(samples, levels, called, np.column_stack([indicators, *products]))

    def _of_the_rest(self, samples: Integers, basis: Floats) -> tuple[Floats, Floats]:
        """Return the shared terms' information and scores without these samples, whose rows are `basis`."""
        if len(samples) == len(self._basis):
            return np.zeros_like(self._gram), np.zeros_like(self._scores)
        gram = self._gram - (basis.T * self._weights[samples]) @ basis
        return gram, self._scores - self._residuals[samples] @ basis

    def _plain_columns(self, carriers: _Carriers) -> Integers:
        """Return the plain model's places among the shared terms followed by the feature's own."""
        n_shared, last = len(self._gram), len(self._gram) + carriers.own.shape[1] - 1
        return np.asarray(np.r_[: self._n_fitted, n_shared : last - 1, last], dtype=np.int64)

    def _means(self, carriers: _Carriers, weights: Floats, plain: Floats) -> list[float]:
        """Return `Slope.share` and the fields after it, given the samples' weights and the plain model."""
        is_carrier, own = carriers.levels > 0, plain[self._n_fitted :]
        weights, samples = weights[is_carrier], carriers.samples[is_carrier]
        effects = carriers.own[is_carrier] @ np.insert(own, -1, 0)
        means = np.array([carriers.levels[is_carrier], self.terms.exposure[samples], effects]) @ weights
        of_others = max(self._gram[0, 0] - self._weights[samples].sum(), _ADDED_TO_DIAGONAL)
        return [weights.sum() / (weights.sum() + of_others), *means / weights.sum()]

    def _inflation(self, carriers: _Carriers, weights: Floats) -> float:
        """Return the factor by which relatives raise the variance of a weighted sum of the terms' scores."""
        if (kinship := self._kinship) is None:
            return 1.0
        shared, is_carrier = weights[: len(self._gram)], carriers.levels > 0
        samples = carriers.samples[is_carrier]
        own = carriers.own[is_carrier] @ weights[len(shared) :] * self._spread[samples]
        if isinstance(kinship, LowRank):
            among = kinship.base * own @ own + (own @ kinship.vectors[samples]) ** 2 @ kinship.weights
        else:
            among = own @ (kinship[samples][:, samples] @ own)
        related = among + 2 * own @ self._kin_basis[samples] @ shared + shared @ self._kin_gram @ shared
        cross = (own * self._spread[samples]) @ self._basis[samples] @ shared
        return float(related / (own @ own + 2 * cross + shared @ self._own_gram @ shared))


class LinearSlopeTest(SlopeTest):
    """Least squares, with a variance that may change with the exposure, the covariates and the level.

    The variance of the product term is the largest of three estimates. Two rest on a model of the variance,
    with and without a factor for each level. The third is the sandwich estimate, which needs no model but is
    too noisy to stand alone in a rare gene.

    The effect size is that of `values`, and the test is that of `tested`, which may be clipped or ranked.
    """

    def __init__(self, terms: ExposureTerms, values: Floats, tested: Floats) -> None:
        design = terms.design
        residuals = tested - project(tested, design)
        squares = np.maximum(residuals**2, 1e-8 * residuals.var() + 1e-300)
        squares *= len(design) / max(len(design) - design.shape[1], 1)

        # The exposure's square lets the variance rise at both ends, and clipping keeps it from exploding.
        with_square = widened(terms.model.design, [terms.exposure.clip(-3, 3) ** 2])
        self._variances, self._squares = np.exp(fit_log_variance(squares, with_square)), squares
        fitted = project(values, terms.model.design)
        super().__init__(terms, fitted, np.ones(len(design)), residuals, np.sqrt(self._variances))
        self._modelled, self._observed = ((design.T * each) @ design for each in (self._variances, squares))
        self._plain = values - fitted
        self._total_squares = self._plain @ self._plain

    def _test(self, carriers: _Carriers) -> Slope:
        samples, levels, called, own = carriers
        basis, n_shared = self._basis[samples], len(self._gram)
        absent = basis[~called]
        cross = basis.T @ own
        gram = np.block([[self._gram - absent.T @ absent, cross], [cross.T, own.T @ own]])

        def scores(residuals: Floats) -> Floats:
            return np.concatenate([-residuals[~called] @ absent, residuals @ own])

        n_called, residuals = len(self._basis) - len(absent), self._residuals[samples]
        plain, of_plain = self._plain_columns(carriers), self._plain[samples]
        if (fit := _solve(gram[np.ix_(plain, plain)], scores(of_plain)[plain])) is None:
            return Slope()
        left = self._total_squares - of_plain[~called] @ of_plain[~called] - fit[0] @ scores(of_plain)[plain]
        plain_df = n_called - len(plain)
        beta, se = fit[0][-1], np.sqrt(max(left, 1e-12 * self._total_squares) / plain_df * fit[1][-1])
        p_plain, means = (
            2 * stdtr(plain_df, -abs(beta / se)),
            self._means(carriers, called.astype(float), fit[0]),
        )
        if (fit := _solve(gram, scores(residuals))) is None:
            return Slope(beta, se, p_plain)

        # The estimate is a sum of the samples' residuals, each times its `influence`.
        coefficients, weights = fit
        shared, variances = weights[:n_shared], self._variances[samples]
        through_shared = basis @ shared
        influence = (through_shared + own @ weights[n_shared:]) * called
        errors = (residuals - basis @ coefficients[:n_shared] - own @ coefficients[n_shared:]) * called
        sizes = np.bincount(levels, called, 2)
        dfs = np.array([n_called - sizes[1:].sum(), max(sizes[1:].sum() - own.shape[1], 1)])
        squares = errors**2 * np.where(levels > 0, sizes[1:].sum() / dfs[1], n_called / (n_called - n_shared))
        by_level = np.bincount(levels, influence**2 * variances, 2)
        by_level[0] += shared @ self._modelled @ shared - through_shared**2 @ variances
        # A carrier with an extreme exposure pulls the line close, so we take the error of a fit without them.
        leverages = (levels > 0) * (influence**2 / weights[-1] + 1 / sizes[1:].sum()).clip(max=0.99)
        sandwich = influence**2 @ np.maximum(squares, (errors / (1 - leverages)) ** 2)
        sandwich += shared @ self._observed @ shared - through_shared**2 @ self._squares[samples]
        ratios = np.bincount(levels, squares / variances, 2)
        factors = (ratios + _SHRINKAGE * ratios[1:].sum() / sizes[1:].sum()) / (sizes + _SHRINKAGE)
        # The variance model was fitted on everyone, so the ratios of all samples add up to their number.
        factors[0] = (ratios[0] + len(self._basis) - self._squares[samples] @ (1 / variances)) / max(
            dfs[0], 1
        )
        parts = np.array([by_level[0] * factors[0], by_level[1:] @ factors[1:]]).clip(min=0)
        df = parts.sum() ** 2 / (parts**2 @ (1 / dfs) + 1e-300) or 1
        inflation = self._inflation(carriers, weights)
        z = coefficients[-1] / np.sqrt(max(parts.sum(), by_level.sum(), sandwich) * inflation)
        most = samples[np.argmax(np.sign(z) * influence * residuals)]
        return Slope(beta, se * np.sqrt(inflation), p_plain, 2 * stdtr(df, -abs(z)), np.sign(z), most, *means)


class _SlopeFits(NamedTuple):
    """Two fits, without a last term and with it. Their parameters are changes from the null model."""

    reduced: Floats
    full: Floats
    se: float
    root: float
    """The size of r*: the root of the likelihood ratio's chi-square, with the saddlepoint correction."""
    weights: Floats
    residuals: Floats
    """Those of the samples in the reduced fit."""


class LikelihoodSlopeTest(SlopeTest):
    """Logistic or Cox regression, by maximum likelihood.

    The test is the score test with every adjustment. With few cases among the carriers, its normal tail is
    too thin. So it is scaled down by what the saddlepoint approximation r* (Barndorff-Nielsen 1986) takes
    from the score test without the unfitted terms.

    The carriers' likelihood is exact, and that of the others is its quadratic expansion at the null model.
    Under Cox's model the baseline hazard then keeps its shape, so the carriers' events are Poisson counts.
    """

    def __init__(self, terms: ExposureTerms) -> None:
        model = terms.model
        weights, residuals = model.family.working(model)
        self._risk_sets = RiskSets(model.values) if model.family == SURVIVAL else None
        if self._risk_sets:
            self._outcomes, self._null = had_event(model.values) * 1.0, np.log(weights.clip(min=1e-100))
            variances = event_chances(model)
            offset = 0 if model.offset is None else model.offset
            self._predictor = model.design @ np.asarray(model.coefficients) + offset
        else:
            self._outcomes, self._null, variances = model.values, logit(model.fitted), weights
            self._predictor = self._null
        super().__init__(terms, self._predictor, weights, residuals, np.sqrt(variances))

    def _test(self, carriers: _Carriers) -> Slope | None:
        samples, levels, called, own = carriers
        outcomes, basis = self._outcomes[samples], self._basis[samples]
        n_cases = outcomes[levels > 0].sum()
        if n_cases == 0 or (n_cases == (levels > 0).sum() and not self._risk_sets):
            return Slope(p_plain=1.0, p=1.0)
        columns, plain, k = np.hstack([basis, own]), self._plain_columns(carriers), self._n_fitted
        rest_gram, rest_scores = self._of_the_rest(samples, basis)
        observed, expected = (
            np.bincount(levels, each * called) for each in (outcomes, self._weights[samples])
        )
        start = np.log((observed + 0.5) / (expected + 0.5))[1:][np.bincount(levels)[1:] > 0]

        rest, start = (rest_gram[:k, :k], rest_scores[:k]), np.r_[np.zeros(k), start]
        of_plain = found = self._compare(carriers, columns[:, plain], rest, start)
        if of_plain.reduced[:k] @ rest[0] @ of_plain.reduced[:k] > LARGEST_SHIFT**2 * self._gram[0, 0]:
            return None
        # A few carriers' likelihood is far from quadratic, so all their own terms are fitted.
        fitted = plain
        if own[:, -2].any() and (len(samples) < MANY_CARRIERS or len(samples) == len(self._basis)):
            fitted = np.r_[:k, len(rest_gram) : columns.shape[1]]
            found = self._compare(carriers, columns[:, fitted], rest, np.append(of_plain.reduced, 0))
        beta, se = (of_plain.full[-1], of_plain.se) if of_plain.se < UNBOUNDED_SE else (np.nan, np.nan)
        p_plain = 2 * ndtr(-of_plain.root)

        gram, scores = (columns.T * found.weights) @ columns, found.residuals @ columns
        gram[: len(rest_gram), : len(rest_gram)] += rest_gram
        scores[: len(rest_gram)] += rest_scores - rest_gram[:, :k] @ found.reduced[:k]
        before, adjusted = _solve(gram[np.ix_(fitted, fitted)], scores[fitted]), _solve(gram, scores)
        if before is None or adjusted is None:
            return Slope(beta, se, p_plain)
        z_before, z = (each[0][-1] / np.sqrt(each[1][-1]) for each in (before, adjusted))
        inflation = self._inflation(carriers, adjusted[1])
        z *= found.root / max(abs(z_before), found.root, 1e-9)
        if self._risk_sets:  # Times vary as counts do not, which in simulations costs half a carrier a term.
            z *= np.sqrt(max(1 - own.shape[1] / (2 * (levels > 0).sum()), 0))
        p = 2 * ndtr(-abs(z) / np.sqrt(inflation))
        most = samples[np.argmax(np.sign(z) * (columns @ adjusted[1]) * found.residuals)]
        means = self._means(carriers, of_plain.weights, of_plain.full)
        return Slope(beta, se * np.sqrt(inflation), p_plain, p, np.sign(z), most, *means)

    def _compare(
        self, carriers: _Carriers, columns: Floats, rest: tuple[Floats, Floats], start: Floats
    ) -> _SlopeFits:
        """Fit without the last of `columns`, and then with it. `rest` is from `_of_the_rest`."""
        reduced, at_reduced, working = self._fit(carriers, columns[:, :-1], rest, start)
        full, at_full, _ = self._fit(carriers, columns, rest, np.append(reduced, 0))
        root = np.sqrt(max(at_reduced.deviance - at_full.deviance, 0))
        if root > SMALLEST_ROOT:
            volumes = [np.linalg.slogdet(each.information)[1] for each in (at_full, at_reduced)]
            log_wald = np.log(abs(full[-1])) + (volumes[0] - volumes[1]) / 2
            # Where the estimate is infinite, r* has no value, so its correction is bounded.
            root = max(root + np.clip((log_wald - np.log(root)) / root, -1, 1), 0)
        return _SlopeFits(reduced, full, np.sqrt(np.linalg.inv(at_full.information)[-1, -1]), root, *working)

    def _fit(
        self, carriers: _Carriers, columns: Floats, rest: tuple[Floats, Floats], start: Floats
    ) -> tuple[Floats, Evaluation, tuple[Floats, Floats]]:
        """Return the changes from the null model, the likelihood, and the samples' weights and residuals."""
        samples, called = carriers.samples, carriers.called
        zeros = np.zeros(len(start))
        fit = partial(
            maximise, centre=zeros, penalty=RIDGE_PENALTY * np.eye(len(start)), zeroed=zeros[:, None]
        )
        if self._risk_sets and len(samples) == len(self._basis):
            covariates, one_cell = np.ascontiguousarray(columns[:, 1:]), np.zeros(len(samples), np.int64)
            cox = PartialLikelihood(self._risk_sets, covariates, self._predictor, one_cell, 1, called)
            parameters, found = fit(cox, start)
            expected = cox.expected(parameters)
            return parameters, found, (expected, self._outcomes * called - expected)
        outcomes, null, k = self._outcomes[samples], self._null[samples], self._n_fitted

        def working(parameters: Floats) -> tuple[float, Floats, Floats]:
            predictor = null + columns @ parameters
            if self._risk_sets:
                means = weights = totals = np.exp(predictor.clip(max=100))
            else:
                means, totals = expit(predictor), np.logaddexp(0, predictor)
                weights = means * (1 - means)
            return 2 * (totals - outcomes * predictor) @ called, weights * called, (outcomes - means) * called

        def likelihood(parameters: Floats) -> Evaluation:
            deviance, weights, residuals = working(parameters)
            score, information, pull = (
                residuals @ columns,
                (columns.T * weights) @ columns,
                rest[0] @ parameters[:k],
            )
            score[:k] += rest[1] - pull
            information[:k, :k] += rest[0]
            return Evaluation(deviance + float(parameters[:k] @ (pull - 2 * rest[1])), score, information)

        parameters, found = fit(likelihood, start)
        return parameters, found, working(parameters)[1:]


def _solve(gram: Floats, scores: Floats) -> tuple[Floats, Floats] | None:
    """Return the coefficients and the inverse's last column, or None if the last term repeats the others."""
    ridge = np.diag(_ADDED_TO_DIAGONAL * gram.diagonal() + _ADDED_TO_DIAGONAL)
    solved = np.linalg.solve(gram + ridge, np.column_stack([scores, np.arange(len(gram)) == len(gram) - 1]))
    solved = np.asarray(solved, dtype=np.float64)
    is_repeated = not 0 < solved[-1, 1] * max(gram[-1, -1], 1e-6) < 1e-3 / _ADDED_TO_DIAGONAL
    return None if is_repeated else (solved[:, 0], solved[:, 1])
