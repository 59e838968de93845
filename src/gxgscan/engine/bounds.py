"""Inequalities for the deviance of one cell, which both scans use to avoid nearly every exact score.

A cell has O cases where E are expected, so its residual is x = O - E. Its variance is V, its mean risk is
p, and u = x/V. Its deviance d is about x^2/V, and each inequality limits the *ratio* of d to x^2/V. The
score D is the sum of d over the cells less a pooled term that is never negative, so upper bounds leave that
term out. docs/engine.md derives the inequalities, and tests/engine/test_bounds.py checks them.
"""

import math

import numpy as np

from gxgscan.engine.jit import inline
from gxgscan.engine.simd import Vector, convert, reinterpret

SAFETY = 1.002
"""Upper bounds are multiplied by this.

Half of its excess over 1 covers relative rounding errors in float32. The other half is the m of (a + b)^2
<= (1 + m)a^2 + (1 + 1/m)b^2, which turns an absolute error b in a residual into an additive *slack* of 1001
b^2.
"""
FEW_ROUNDINGS = 2e-7
"""At least the relative error of three float32 operations, each of which errs by up to 2^-24."""
MANY_ROUNDINGS = 1e-6
"""At least the relative error of sixteen float32 operations."""
TINY = 1e-18
"""Stands in for zero as a divisor; its square is still a normal float32."""
_EVEN_QUARTIC, _QUARTIC_SLOPE = 0.0966, 1.7103
"""The chord of `quartic_above`, rounded up: c is (2 ln 2 - 1)/4 at a skew of 0, and 2/3 at a skew of 1/3."""
_ROOT_HALF_BITS, _ONE_BITS = 0x3F3504F3, 0x3F800000
"""The bit patterns of sqrt(1/2) and of 1 in float32."""
_LN_2 = 0.6931472


@inline
def factor_at_end(risk: float) -> float:
    """Return an upper bound on the ratio of a cell of mean risk p that holds cases alone.

    The ratio there is -2p ln(p)/(1 - p), which is at most 2 sqrt(p). The ratio is 1 at x = 0 and convex in
    x, so for any x > 0 it is at most the larger of 1 and this bound.
    """
    return 2 * math.sqrt(risk)


def quartic_bound(risk: float) -> tuple[float, float]:
    """Return b and c such that d <= (x^2/V)(1 + bu + cu^2) in any cell whose risks all equal `risk`.

    b is the ratio's slope at u = 0. The remainder, divided by u^2, is convex in u. So c is the larger of
    its values at the two ends, where the cell has no cases or no controls.
    """
    b = (2 * risk - 1) / 3
    ends = [(-1 / (1 - risk), -math.log1p(-risk) / risk), (1 / risk, -math.log(risk) / (1 - risk))]
    return b, max((2 * log / abs(u) - 1 - b * u) / u**2 for u, log in ends)


@inline
def quartic_above(skew: float) -> float:
    """Return an upper bound on the c of `quartic_bound`, from the skew |b| and without a logarithm."""
    return _EVEN_QUARTIC + _QUARTIC_SLOPE * skew


@inline
def magnitude(values: Vector) -> Vector:
    """Return the absolute value of each float32 lane, by clearing its sign bit."""
    return reinterpret(reinterpret(values, np.int32) & 0x7FFFFFFF, np.float32)


@inline
def with_sign_of(signed: Vector, sizes: Vector) -> Vector:
    """Return each float32 lane of `sizes`, which are not negative, with the sign bit of `signed`."""
    return reinterpret(reinterpret(signed, np.int32) >> 31 << 31 | reinterpret(sizes, np.int32), np.float32)


@inline
def _log_above(ratio: Vector) -> Vector:
    """Return an upper bound on ln(ratio) that is within 0.001 of it, in each float32 lane.

    The ratio is split into 2^exponent (1 + x), with 1 + x between sqrt(1/2) and sqrt(2). The series of ln(1
    + x), cut after an odd power, lies above the logarithm.
    """
    shifted = reinterpret(ratio, np.int32) + (_ONE_BITS - _ROOT_HALF_BITS)
    exponent = convert((shifted >> 23) - 127, np.float32)
    x = reinterpret((shifted & 0x7FFFFF) + _ROOT_HALF_BITS, np.float32) - 1
    return exponent * _LN_2 + x * (x * (x * (x * (x * 0.2 - 0.25) + 1 / 3) - 0.5) + 1)


@inline
def g_above(cases: Vector, controls: Vector, expected: Vector, expected_controls: Vector) -> Vector:
    """Return a close upper bound on a cell's G statistic, from its observed and expected counts."""
    half_g = cases * _log_above((cases + TINY) / (expected + TINY))
    half_g += controls * _log_above((controls + TINY) / (expected_controls + TINY))
    return half_g * 2 + (cases + controls) * (2 * MANY_ROUNDINGS)
