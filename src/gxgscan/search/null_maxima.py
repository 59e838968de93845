"""The law of a search's largest score under the null hypothesis, and the corrected p-values from it.

With complete draws, that law is the draws' own maxima. With sampled draws it is a fitted tail.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtrc

from gxgscan.data import Floats
from gxgscan.engine import Statistic
from gxgscan.search.mixed_cells import MixedCells
from gxgscan.settings import SMALLEST_P

_TRUSTED_DRAWS = 10
"""Where all combinations were scanned, a p-value is counted from the draws if this many reach the score."""
_LOWEST_POWER = 0.85
"""Real LD gives powers from 0.88. A lower one comes from a few large scores, and would not carry far."""


@dataclass(frozen=True)
class Tail:
    """The chance that no combination exceeds the score t is exp(-`n_tests` Q(t / `scale`)).

    Q is the upper tail of a chi-square with `df` degrees of freedom. So the search behaves like `n_tests`
    independent tests, which is fewer than its combinations if there is LD.
    """

    n_tests: float
    scale: float
    df: int
    is_deviance: bool
    """If not, t is the square of the balanced accuracy's excess over 1/2."""
    ceiling: float | None = None
    """A quantitative trait's score is n R^2, so it cannot pass n. With n here, t is -n ln(1 - R^2)."""
    mixed_cells: MixedCells | None = None
    """What a sample misses, which adds to the exponent."""

    def p(self, scores: Floats) -> Floats:
        """Return the chance that the search's maximum reaches each score."""
        chi_squares = _as_chi_square(scores, self.is_deviance, self.ceiling)
        expected = self.n_tests * chdtrc(self.df, chi_squares / self.scale)
        if self.mixed_cells:
            expected += self.mixed_cells.expected(scores)
        return np.asarray(np.maximum(-np.expm1(-expected), SMALLEST_P))

    def score_at(self, p: Floats) -> Floats:
        """Return the score that the search's maximum reaches with each chance `p`."""
        low, width = np.zeros(len(p)), 2.0**20
        while (width := width / 2) > 1e-12:
            low += width * (self.p(low + width) >= p)
        return low


def _as_chi_square(scores: Floats, is_deviance: bool, ceiling: float | None) -> Floats:
    if ceiling:
        return np.asarray(-ceiling * np.log1p(-(scores / ceiling).clip(0, 1 - 1e-12)))
    return np.asarray(scores.clip(min=0) if is_deviance else (scores - 0.5).clip(min=0) ** 2)


def fit_tail(
    maxima: Floats, share: float, df: int, statistic: Statistic, ceiling: float | None = None
) -> Tail | None:
    """Fit a `Tail` by maximum likelihood to the upper half of each subsample's maxima.

    `maxima` is subsamples x draws, and together the subsamples are `share` of the search. They have one
    scale, and each has its own number of tests. The lower half enters only by its count, since it need not
    follow the tail's law. Returns None if the maxima hardly vary.

    Main effects and long-range LD make the subsamples' maxima alike, so together they act like fewer tests
    than their sum. For example, eight subsamples may act like 8^0.9 times one. The same power then takes
    the sample to the whole search.
    """
    from scipy.optimize import minimize_scalar

    # Rounding drops the last bits, which could differ with the order in which equal tables were summed.
    values = _as_chi_square(
        np.rint(maxima / statistic.tolerance) * statistic.tolerance, statistic.is_deviance, ceiling
    )
    medians = np.median(values, axis=1, keepdims=True)
    is_upper, joined = values > medians, values.max(axis=0, keepdims=True)
    if min(is_upper.sum(), np.sum(joined > np.median(joined))) < _TRUSTED_DRAWS:
        return None
    upper, n_upper = values[is_upper], is_upper.sum(axis=1)

    def loss(log_scale: float) -> float:
        scale = np.exp(log_scale)
        log_density = -upper.sum() / scale / 2 - len(upper) * df / 2 * log_scale
        return float(-log_density - n_upper @ np.log(_count_tests(values / scale, df).clip(min=SMALLEST_P)))

    # Far out, a chi-square that exceeds a threshold does so by 2 on average.
    guess = np.log((values - medians)[is_upper].mean() / 2)
    lowest = max(guess - 2, np.log(np.median(joined) / 1000 + SMALLEST_P))  # Below this, Q would underflow.
    scale = float(np.exp(minimize_scalar(loss, bounds=(lowest, max(guess, lowest) + 1)).x))
    n_tests, n_apart = (_count_tests(each / scale, df).sum() for each in (joined, values))
    power = max(1 - np.log(n_apart / n_tests) / np.log(max(len(values), 2)), _LOWEST_POWER)
    return Tail(float(n_tests / share**power), scale, df, statistic.is_deviance, ceiling)


def _count_tests(maxima: Floats, df: int) -> Floats:
    """Return, for each row of maxima, the number of independent chi-squares that best fits its upper half."""
    medians = np.median(maxima, axis=1, keepdims=True)
    return np.asarray((maxima > medians).sum(axis=1) / chdtrc(df, np.maximum(maxima, medians)).sum(axis=1))


@dataclass(frozen=True)
class NullMaxima:
    """The largest score of each null draw, by order, against which observed scores are judged.

    Each method takes an order and some scores of it, and gives NaN if there were no draws.
    """

    maxima: dict[int, Floats]
    """On the scale of the whole search, also for an order that was sampled."""
    orders: tuple[int, ...]
    """The orders that were asked for. `maxima` may hold lower ones too."""
    tolerance: float
    tails: dict[int, Tail] = field(default_factory=dict)
    """In a run with sampled draws, each order's fitted tail."""
    sampled: tuple[int, ...] = ()
    """The orders of which only a sample was scanned."""

    def z(self, order: int, scores: Floats) -> Floats:
        """Return the entropy paper's standardized score. It has no value if the maxima do not vary."""
        if order not in self.maxima or np.ptp(self.maxima[order]) <= self.tolerance:
            return np.full(len(scores), np.nan)
        return self._standardized(order, scores)

    def p_adj(self, order: int, scores: Floats) -> Floats:
        """Return the p-value corrected for every combination of this order."""
        if order not in self.maxima:
            return np.full(len(scores), np.nan)
        if order in self.sampled:
            return self.tails[order].p(scores)
        counted = _share_reaching(self.maxima[order], scores - self.tolerance)
        if order not in self.tails:
            return counted
        few = (_TRUSTED_DRAWS + 1) / (len(self.maxima[order]) + 1)
        return np.where(counted >= few, counted, np.minimum(self.tails[order].p(scores), few))

    def p_study(self, order: int, scores: Floats) -> Floats:
        """Return the p-value corrected for every order that was asked for."""
        if not self.maxima or self.orders == (order,):
            return self.p_adj(order, scores)
        if self.tails:
            # A sample's maximum says little of how the orders vary together. Taking them as independent
            # errs on the safe side, since their scores share main effects.
            z = self._standardized(order, scores)
            each = [self.p_adj(k, self.maxima[k].mean() + z * self._spread(k)) for k in self.orders]
            with np.errstate(divide="ignore"):
                return np.asarray(-np.expm1(np.log1p(-np.array(each)).sum(axis=0)))
        largest = np.max([self._standardized(each, self.maxima[each]) for each in self.orders], axis=0)
        return _share_reaching(largest, self._standardized(order, scores - self.tolerance))

    def _standardized(self, order: int, scores: Floats) -> Floats:
        return np.asarray((scores - self.maxima[order].mean()) / self._spread(order))

    def _spread(self, order: int) -> float:
        maxima = self.maxima[order]
        return float(maxima.std(ddof=1)) if np.ptp(maxima) > self.tolerance else 1.0


def _share_reaching(null: Floats, values: Floats) -> Floats:
    """Return a permutation p-value, which counts the observed value among the draws."""
    return np.asarray((1 + len(null) - np.searchsorted(np.sort(null), values)) / (len(null) + 1))


def scaled_up(maxima: Floats, tail: Tail) -> Floats:
    """Return each draw's maximum on the whole search's scale: the tail's quantile at that draw's rank.

    `maxima` is subsamples x draws.
    """
    n_draws = maxima.shape[1]
    falling = np.argsort(-maxima.max(axis=0).astype(np.float32), kind="stable")
    return tail.score_at((np.argsort(falling) + 1) / (n_draws + 1))
