"""The trait as whole numbers that the lanes can sum, and the constants that bound D from those sums.

A *channel* is a pair of sums, A and B, that is kept for every cell. For a binary trait without covariates,
the main channel has the cases and the samples, and nothing is rounded. Otherwise it has the residual,
rounded to whole steps, and the variance, cut to its leading binary digits. If the score needs them, the
count channel has the positives and the samples, and the mass channel has the sum of the residuals' sizes.
With strata, all of this is done for the strata's values in place of the samples' own. docs/engine.md derives
the constants.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.bounds import MANY_ROUNDINGS, SAFETY, quartic_bound
from gxgscan.engine.jit import Array
from gxgscan.engine.scores import MASS, POSITIVES, VARIANCE, Residuals
from gxgscan.engine.statistics import ACCURACY

MAIN_CHANNEL, COUNT_CHANNEL, MASS_CHANNEL = int64(0), int64(1), int64(2)
HALF_WORD = 16
"""Two counts that each fit in this many bits share one 32-bit word."""
LOW_HALF = (1 << HALF_WORD) - 1
STEEPEST = 2.2
"""The most that the root of a cell's term in `UpperBound` can grow, for each unit of x/sqrt(V).

The slope is at most 2 sqrt(cap) - 1/sqrt(cap), which is 2.13 at the largest cap of 2.
"""
_ROOT_ERROR = 0.1
"""About what rounding the residuals may add to the root of D. Halving it costs one more binary digit."""
_ACCURACY_ROOT_ERROR = 0.025
"""The same under balanced accuracy, whose bound needs finer steps."""
_USUAL_THRESHOLD = 35.0
"""The m of (a + e)^2 <= (1 + m)a^2 + (1 + 1/m)e^2 is chosen so that the bound is lowest at this D."""
_STRATA_STRETCH = 1.002
"""A stratum's variance is at most this times its whole number of steps, if those are 500 or more."""
_VARIANCE_DIGITS = 4
"""The leading binary digits that a variance keeps. The true variance is at most 1 + 2^-3 times that."""
_LARGEST_WEIGHT = 2**15 - 1
"""A stratum's weights fit an int16, which makes multiplying by them cheap."""
_LARGEST_SUM = 2.0**30
"""Steps are chosen so that no sum passes about half the range of an int32."""
_TINY_VARIANCE = 1e-9
"""Keeps the lower bound of an empty cell from dividing by zero."""
_LEAST_STEP_VARIANCE = 1e-4
"""Smaller variances count as this in choosing the step, so that a few samples cannot make it very fine."""
_SLACK_PER_SQUARE = 1000
"""`Residuals.slack` exceeds this times the square of what float32 adds to the root of D. See `SAFETY`."""


class UpperBound(NamedTuple):
    """The coefficients of the coarse upper bound: D is at most `slack` plus one term for each cell.

    A cell with sums A and B has x = A - centre B and t = x/B, and its term is x t min(a + bt + ct^2, cap).
    `centre` is the share of cases, or 0 if A is already the residual.
    """

    centre: float
    a: float
    b: float
    c: float
    cap: float
    slack: float


class LowerBound(NamedTuple):
    """The coefficients of the lower bound: d is at least x^2/(stretch B + skew |x| + lost).

    This is Massart's inequality. `stretch` and `lost` make up for the digits that were cut off the
    variance. Rounding can add up to `root_error` to the root of the sum over the cells.
    """

    stretch: float
    skew: float
    lost: float
    root_error: float


class QuantizedResiduals(NamedTuple):
    """What the observed scan sums for one trait, and how it bounds D from the sums."""

    is_rounded: bool
    n_channels: int
    weights: Array
    """(2 x channels) x samples: what a sample adds to each sum, without its sign. Empty unless rounded.

    With strata, it has a column for each stratum instead, and the residuals have their signs.
    """
    residual_step: float
    """The residual that one unit of A stands for."""
    variance_step: float
    """The variance that one unit of B stands for."""
    total_error: float
    """The sum of the sizes of the residuals' rounding errors."""
    upper: UpperBound
    lower: LowerBound


def count_channels(residuals: Residuals) -> int:
    if residuals.counts_only:
        return 1
    return 3 if residuals.statistic == ACCURACY else 2 if residuals.binary else 1


def words_per_channel(residuals: Residuals) -> int:
    """Return the 32-bit words that a channel's two sums take."""
    return 1 if residuals.counts_only and len(residuals.response) < 2**HALF_WORD else 2


def quantize(residuals: Residuals) -> QuantizedResiduals:
    """Return the `QuantizedResiduals` of a trait."""
    if residuals.counts_only:
        return _from_counts_only(residuals)
    return _from_strata(residuals) if residuals.is_stratified else _from_samples(residuals)


def _from_counts_only(residuals: Residuals) -> QuantizedResiduals:
    """Quantize a binary trait without covariates. All risks are equal, so one quartic fits every cell."""
    risk, slack = residuals.case_rate, residuals.slack
    (b, c), variance = quartic_bound(risk), risk * (1 - risk)
    upper = _in_steps(UpperBound(risk, 1.0, b, c, _cap(risk), slack), 1.0, variance, SAFETY)
    lower = LowerBound(
        variance * SAFETY, abs(b) * SAFETY, _TINY_VARIANCE, math.sqrt(slack / _SLACK_PER_SQUARE)
    )
    return QuantizedResiduals(False, 1, np.empty((0, 0), np.int32), 1.0, variance, 0.0, upper, lower)


class _Rounding(NamedTuple):
    """How residuals and variances become whole numbers. Arrays have a value for each sample or stratum."""

    sizes: Array
    """The number of samples that each stands for."""
    residual: Array
    fitted: Array
    variance: Array
    residual_step: float
    variance_step: float
    stretch: float
    """A variance is at most this many times its whole number of steps, unless it is only a few steps."""


def _from_samples(residuals: Residuals) -> QuantizedResiduals:
    """Quantize a trait that has covariates or is quantitative, with few binary digits for each sample."""
    binary, variance, mass = residuals.binary, residuals.weights[VARIANCE], residuals.weights[MASS]
    step, ones = _residual_step(residuals), np.ones_like(mass)
    variance_step = float(variance.sum()) / _LARGEST_SUM if binary else 1.0
    stretch = 1 + binary * 2.0 ** (1 - _VARIANCE_DIGITS)
    steps, shares = np.rint(mass / step), _leading_digits(variance / variance_step)
    measures = [steps, shares, residuals.weights[POSITIVES], ones, steps, 0 * ones]
    rounding = _Rounding(ones, mass, residuals.fitted, variance, step, variance_step, stretch)
    return _with_bounds(np.array(measures[: 2 * count_channels(residuals)], np.int32), rounding, binary)


def _from_strata(residuals: Residuals) -> QuantizedResiduals:
    """Quantize the values of a trait's strata, as finely as the sums allow."""
    (response, fitted), sizes = residuals.strata.values, np.diff(residuals.sublist_starts)
    residual, ones = response - fitted, np.ones_like(fitted)
    variance = fitted * (1 - fitted) if residuals.binary else ones
    step, variance_step = (
        float(max(each.max() / _LARGEST_WEIGHT, each @ sizes / _LARGEST_SUM))
        for each in (np.abs(residual), variance)
    )
    variance_step = variance_step if residuals.binary else 1.0
    measures = [np.rint(residual / step), np.floor(variance / variance_step), residual > 0, ones]
    rounding = _Rounding(sizes, residual, fitted, variance, step, variance_step, _STRATA_STRETCH)
    weights = np.array(measures[: 2 * count_channels(residuals)], np.int32)
    return _with_bounds(weights, rounding, residuals.binary)


def _with_bounds(weights: Array, rounding: _Rounding, binary: bool) -> QuantizedResiduals:
    """Return the `QuantizedResiduals` that have these `weights`."""
    sizes, residual, fitted, variance, step, variance_step, stretch = rounding
    # By the Cauchy-Schwarz inequality, the sum of error^2/V over any cells is at most that over the samples.
    errors = np.abs(weights[0] * step - residual)
    root_error = math.sqrt((sizes * errors**2 / variance).sum())
    if binary:
        risk = float(min(fitted.min(), 1 - fitted.max()))
        skew, steepest = (1 - 2 * risk) / 3, STEEPEST
        # One quartic for any mix of the risks: |u| <= 1/8 + 2u^2, and c grows as the risk leaves 1/2.
        a, c, cap = 1 + skew / 8, quartic_bound(risk)[1] + 2 * skew, _cap(risk)
    else:
        skew, steepest, a, c, cap = 0.0, 1.0, 1.0, 0.0, 1.0
    error = steepest * root_error
    safety = SAFETY * (1 + error / math.sqrt(_USUAL_THRESHOLD))
    slack = safety * error * math.sqrt(_USUAL_THRESHOLD) + MANY_ROUNDINGS
    upper = _in_steps(UpperBound(0.0, a, 0.0, c, cap, slack), step, variance_step, safety)
    cut_off = np.maximum(variance - stretch * variance_step * weights[1], 0)
    lost, scale = float((sizes * cut_off).sum()) + _TINY_VARIANCE, SAFETY / step**2
    lower = LowerBound(scale * stretch * variance_step, scale * step * skew, scale * lost, root_error)
    total_error = float((sizes * errors).sum())
    return QuantizedResiduals(
        True, len(weights) // 2, weights, step, variance_step, total_error, upper, lower
    )


def _residual_step(residuals: Residuals) -> float:
    """Return the step whose errors, each about step/sqrt(12), add up to the root error aimed at."""
    aim = _ACCURACY_ROOT_ERROR if residuals.statistic == ACCURACY else _ROOT_ERROR
    step = aim * math.sqrt(12 / (1 / np.maximum(residuals.weights[VARIANCE], _LEAST_STEP_VARIANCE)).sum())
    return max(step, float(residuals.weights[MASS].sum()) / _LARGEST_SUM)


def _leading_digits(values: Array) -> Array:
    """Return the values rounded down to whole numbers with `_VARIANCE_DIGITS` leading binary digits."""
    fraction, exponent = np.frexp(values)
    leading = np.floor(fraction * 2**_VARIANCE_DIGITS)
    return np.asarray(np.floor(np.ldexp(leading, exponent - _VARIANCE_DIGITS)))


def _cap(risk: float) -> float:
    """Return the largest ratio of d to x^2/V, which is that of a cell that holds only the commoner class."""
    rarer = min(risk, 1 - risk)
    return -2 * (1 - rarer) * math.log1p(-rarer) / rarer


def _in_steps(upper: UpperBound, residual_step: float, variance_step: float, safety: float) -> UpperBound:
    """Turn a bound in the residual and the variance into one in the sums A and B, multiplied by `safety`."""
    ratio = residual_step / variance_step
    factors = (1, *(safety * residual_step * ratio**power for power in (1, 2, 3, 1)), 1)
    in_float32: Any = np.multiply(upper, factors).astype(np.float32)
    return UpperBound(*in_float32)
