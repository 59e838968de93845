"""The trait as whole numbers that lanes can sum, and the constants that bound D from those sums.

Measures come in pairs, called *sheets*. The first sheet gives the rough bounds. Without covariates
it is a cell's cases and size, and nothing is rounded. Otherwise it is the residual, rounded to the
nearest step, and the variance, cut to its leading digits; sheets with the counts and the mass follow.
"""

import math
from typing import NamedTuple

import numpy as np

from gxgscan.engine.bounds import MARGIN, quartic_bound
from gxgscan.engine.jit import Array
from gxgscan.engine.samples import MASS, POSITIVES, RESIDUAL, VARIANCE, Samples

# As NumPy integers they are no literals to Numba, which would compile a function again for each.
FIRST_SHEET, COUNT_SHEET, MASS_SHEET = np.arange(3)
HALF_WORD = 16
"""Two counts that fit in so many bits share one word."""
STEEPEST = 2.2
"""The root of a rough term grows by at most 2 sqrt(cap) - 1/sqrt(cap) times x/sqrt(V), and cap <= 2."""
_ROOT_ERROR = 0.1
"""About what rounding the residuals may add to the root of D. Halving it costs one more digit."""
_ACCURACY_ROOT_ERROR = 0.025
_ROUNDED_MARGIN = 1.035
_VARIANCE_DIGITS = 4
_LARGEST_SUM = 2.0**30


class Rough(NamedTuple):
    """A cell with sums A and B has x = A - centre B and t = x/B. Its term is x t min(a + bt + ct^2, cap).

    The terms and `slack` add up to at least D.
    """

    centre: float
    a: float
    b: float
    c: float
    cap: float
    slack: float


class Least(NamedTuple):
    """The cells' x^2/(stretch B + skew |x| + lost) add up to no more than their deviances.

    Rounding can add `root_error` to the root of that sum, and `STEEPEST` times that to the rough bound's.
    """

    stretch: float
    skew: float
    lost: float
    root_error: float


class Gauge(NamedTuple):
    n_sheets: int
    weights: Array
    """Measures x samples, without the residual's sign. Empty without covariates."""
    residual_step: float
    variance_step: float
    total_error: float
    """Of the rounded residuals."""
    rough: Rough
    least: Least


def count_sheets(samples: Samples) -> int:
    scoring = samples.scoring
    return 1 if scoring.counted else 3 if scoring.by_accuracy else 2 if scoring.binary else 1


def words_per_sheet(samples: Samples) -> int:
    return 1 if samples.scoring.counted and len(samples.response) < 2**HALF_WORD else 2


def gauge_of(samples: Samples) -> Gauge:
    return _counted(samples) if samples.scoring.counted else _rounded(samples)


def _counted(samples: Samples) -> Gauge:
    risk, slack = samples.scoring.case_rate, samples.scoring.slack
    (b, c), spread = quartic_bound(risk), risk * (1 - risk)
    rough = _in_steps(Rough(risk, 1.0, b, c, _cap(risk), slack), 1.0, spread, MARGIN)
    least = Least(spread * MARGIN, abs(b) * MARGIN, 1e-9, math.sqrt(slack / 1000))
    return Gauge(1, np.empty((0, 0), np.int32), 1.0, spread, 0.0, rough, least)


def _rounded(samples: Samples) -> Gauge:
    scoring, (residual, variance, mass) = samples.scoring, samples.weights[[RESIDUAL, VARIANCE, MASS]]
    aim = _ACCURACY_ROOT_ERROR if scoring.by_accuracy else _ROOT_ERROR
    # A sample's error is about step/sqrt(12), unless all its residual is less, as where v is tiny.
    step = aim * math.sqrt(12 / (1 / np.maximum(variance, 1e-4)).sum())
    step = max(step, mass.sum() / _LARGEST_SUM)
    steps = np.rint(mass / step)
    errors = np.abs(steps * step - mass)
    variance_step = variance.sum() / _LARGEST_SUM if scoring.binary else 1.0
    shares = _leading_digits(variance / variance_step)
    measures = [steps, shares, samples.weights[POSITIVES], np.ones(len(residual)), steps, 0 * steps]

    shape = _shape_over(samples.fitted) if scoring.binary else Rough(0.0, 1.0, 0.0, 0.0, 1.0, 0.0)
    root_error = math.sqrt((errors**2 / variance).sum())
    steepest = STEEPEST if scoring.binary else 1.0
    slack = (steepest * root_error) ** 2 * _ROUNDED_MARGIN / (_ROUNDED_MARGIN - 1) + 1e-6
    margin, stretch = MARGIN * _ROUNDED_MARGIN, 1 + 2.0 ** (1 - _VARIANCE_DIGITS) if scoring.binary else 1.0
    lost = np.maximum(variance - stretch * variance_step * shares, 0).sum() + 1e-9
    least = [stretch * variance_step, step * _skew(samples.fitted) * scoring.binary, lost]
    return Gauge(
        count_sheets(samples),
        np.array(measures[: 2 * count_sheets(samples)], np.int32),
        step,
        float(variance_step),
        float(errors.sum()),
        _in_steps(shape._replace(slack=slack * MARGIN), step, variance_step, margin),
        Least(*(float(each * MARGIN / step**2) for each in least), root_error),
    )


def _cap(risk: float) -> float:
    """The largest d over x^2/V, which a cell reaches that holds the commoner class alone."""
    rarer = min(risk, 1 - risk)
    return -2 * (1 - rarer) * math.log1p(-rarer) / rarer


def _leading_digits(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    return np.asarray(
        np.floor(np.ldexp(np.floor(fraction * 2**_VARIANCE_DIGITS), exponent - _VARIANCE_DIGITS))
    )


def _lowest_risk(fitted: Array) -> float:
    return float(min(fitted.min(), 1 - fitted.max()))


def _skew(fitted: Array) -> float:
    return (1 - 2 * _lowest_risk(fitted)) / 3


def _shape_over(fitted: Array) -> Rough:
    """One quartic for any mix of the risks: |u| <= 1/8 + 2u^2, and c grows as the risk leaves 1/2."""
    risk, skew = _lowest_risk(fitted), _skew(fitted)
    return Rough(0.0, 1 + skew / 8, 0.0, quartic_bound(risk)[1] + 2 * skew, _cap(risk), 0.0)


def _in_steps(shape: Rough, residual_step: float, variance_step: float, margin: float) -> Rough:
    """From a bound in the residual and the variance to one in the sums that stand for them."""
    ratio = residual_step / variance_step
    factors = (1, *(margin * residual_step * ratio**power for power in (1, 2, 3, 1)), 1)
    return Rough(*(np.float32(value * factor) for value, factor in zip(shape, factors, strict=True)))
