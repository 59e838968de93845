"""The trait as whole numbers that lanes can sum, and the constants that bound D from those sums.

Measures come in pairs, called *sheets*. Without covariates there is one, a cell's cases and size,
and nothing is rounded. Otherwise the first has the residual, rounded to the nearest step, and the
variance, cut to its leading digits. Sheets with the counts and the mass follow as the score needs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.bounds import MARGIN, quartic_bound
from gxgscan.engine.jit import Array
from gxgscan.engine.scores import MASS, POSITIVES, VARIANCE, Residuals

FIRST_SHEET, COUNT_SHEET, MASS_SHEET = int64(0), int64(1), int64(2)
HALF_WORD = 16
"""Two counts that fit in so many bits share one word."""
STEEPEST = 2.2
"""The root of a rough term grows by at most 2 sqrt(cap) - 1/sqrt(cap) times x/sqrt(V), and cap <= 2."""
_ROOT_ERROR = 0.1
"""About what rounding the residuals may add to the root of D. Halving it costs one more digit."""
_ACCURACY_ROOT_ERROR = 0.025
_ROUNDED_MARGIN = 1.035
"""Near the margin that, with its slack, adds least to a D of 35."""
_VARIANCE_DIGITS = 4
_LARGEST_SUM = 2.0**30


class Rough(NamedTuple):
    """A cell with sums A and B has x = A - centre B and t = x/B. Its term is x t min(a + bt + ct^2, cap).

    The terms and `slack` add up to at least D. `centre` is the share of cases, or 0 if A is the residual.
    """

    centre: float
    a: float
    b: float
    c: float
    cap: float
    slack: float


class Least(NamedTuple):
    """A cell's deviance is at least x^2/(stretch B + skew |x| + lost), by Massart's inequality.

    Rounding can add `root_error` to the root of their sum.
    """

    stretch: float
    skew: float
    lost: float
    root_error: float


class QuantizedResiduals(NamedTuple):
    is_rounded: bool
    n_sheets: int
    weights: Array
    """Measures x samples, without the residual's sign. Empty if nothing is rounded."""
    residual_step: float
    variance_step: float
    total_error: float
    """Of the rounded residuals."""
    rough: Rough
    least: Least


def count_sheets(samples: Residuals) -> int:
    scoring = samples.scoring
    return 1 if scoring.counted else 3 if scoring.by_accuracy else 2 if scoring.binary else 1


def words_per_sheet(samples: Residuals) -> int:
    return 1 if samples.scoring.counted and len(samples.response) < 2**HALF_WORD else 2


def quantize(samples: Residuals) -> QuantizedResiduals:
    return _counted(samples) if samples.scoring.counted else _rounded(samples)


def _counted(samples: Residuals) -> QuantizedResiduals:
    risk, slack = samples.scoring.case_rate, samples.scoring.slack
    (b, c), variance = quartic_bound(risk), risk * (1 - risk)
    rough = _in_steps(Rough(risk, 1.0, b, c, _cap(risk), slack), 1.0, variance, MARGIN)
    least = Least(variance * MARGIN, abs(b) * MARGIN, 1e-9, math.sqrt(slack / 1000))
    return QuantizedResiduals(False, 1, np.empty((0, 0), np.int32), 1.0, variance, 0.0, rough, least)


def _rounded(samples: Residuals) -> QuantizedResiduals:
    binary, variance, mass = samples.scoring.binary, samples.weights[VARIANCE], samples.weights[MASS]
    step = _residual_step(samples)
    variance_step = float(variance.sum()) / _LARGEST_SUM if binary else 1.0
    steps, shares = np.rint(mass / step), _leading_digits(variance / variance_step)
    measures = [steps, shares, samples.weights[POSITIVES], np.ones_like(steps), steps, np.zeros_like(steps)]
    weights = np.array(measures[: 2 * count_sheets(samples)], np.int32)

    # By Cauchy and Schwarz, no table's cells hold more of the errors than the samples do one by one.
    errors = np.abs(steps * step - mass)
    root_error = math.sqrt((errors**2 / variance).sum())
    if binary:
        risk = float(min(samples.fitted.min(), 1 - samples.fitted.max()))
        skew, stretch, steepest = (1 - 2 * risk) / 3, 1 + 2.0 ** (1 - _VARIANCE_DIGITS), STEEPEST
        # One quartic for any mix of the risks: |u| <= 1/8 + 2u^2, and c grows as the risk leaves 1/2.
        a, c, cap = 1 + skew / 8, quartic_bound(risk)[1] + 2 * skew, _cap(risk)
    else:
        skew, stretch, steepest, a, c, cap = 0.0, 1.0, 1.0, 1.0, 0.0, 1.0
    margin = MARGIN * _ROUNDED_MARGIN
    slack = margin * (steepest * root_error) ** 2 / (_ROUNDED_MARGIN - 1) + 1e-6
    rough = _in_steps(Rough(0.0, a, 0.0, c, cap, slack), step, variance_step, margin)
    lost, scale = float(np.maximum(variance - stretch * variance_step * shares, 0).sum()), MARGIN / step**2
    least = Least(scale * stretch * variance_step, scale * step * skew, scale * (lost + 1e-9), root_error)
    return QuantizedResiduals(
        True, count_sheets(samples), weights, step, variance_step, float(errors.sum()), rough, least
    )


def _residual_step(samples: Residuals) -> float:
    """A sample's error is about step/sqrt(12), unless all its residual is less, as where v is tiny."""
    aim = _ACCURACY_ROOT_ERROR if samples.scoring.by_accuracy else _ROOT_ERROR
    step = aim * math.sqrt(12 / (1 / np.maximum(samples.weights[VARIANCE], 1e-4)).sum())
    return max(step, float(samples.weights[MASS].sum()) / _LARGEST_SUM)


def _leading_digits(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    leading = np.floor(fraction * 2**_VARIANCE_DIGITS)
    return np.asarray(np.floor(np.ldexp(leading, exponent - _VARIANCE_DIGITS)))


def _cap(risk: float) -> float:
    """The largest d over x^2/V, which a cell reaches that holds the commoner class alone."""
    rarer = min(risk, 1 - risk)
    return -2 * (1 - rarer) * math.log1p(-rarer) / rarer


def _in_steps(rough: Rough, residual_step: float, variance_step: float, margin: float) -> Rough:
    """From a bound in the residual and the variance to one in the sums that stand for them."""
    ratio = residual_step / variance_step
    factors = (1, *(margin * residual_step * ratio**power for power in (1, 2, 3, 1)), 1)
    in_float32: Any = np.multiply(rough, factors).astype(np.float32)
    return Rough(*in_float32)
