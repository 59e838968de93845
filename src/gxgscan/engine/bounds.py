"""Bounds on a cell's deviance, most in float32 vectors, that spare nearly every exact score.

The pooled term only lowers D, so the bounds leave it out. Each is safe with rounding included: a
bound is enlarged by `MARGIN`, and absolute errors are covered by a slack. By
(a + b)^2 <= (1 + m)a^2 + (1 + 1/m)b^2, an error b in a residual needs a slack of 1001 b^2.
"""

import math

import numpy as np

from gxgscan.engine.jit import inline
from gxgscan.engine.simd import Vector, convert, reinterpret

MARGIN = 1.002
TINY = 1e-18
"""Stands in for zero as a divisor; its square is still a normal float32."""


@inline
def factor_at_end(risk: float) -> float:
    """At least d over x^2/V for a cell with this mean risk that holds cases alone.

    That ratio is 1 at x = 0 and convex in x. At this end it is -2p ln(p)/(1 - p) <= 2 sqrt(p).
    """
    return 2 * math.sqrt(risk)


def quartic_bound(risk: float) -> tuple[float, float]:
    """b and c with d <= (x^2/V)(1 + bu + cu^2), where u = x/V, for a cell whose risks all equal `risk`.

    b is Taylor's. What it leaves, over u^2, is convex, so c is its value at one end.
    """
    b = (2 * risk - 1) / 3
    ends = [(-1 / (1 - risk), -math.log1p(-risk) / risk), (1 / risk, -math.log(risk) / (1 - risk))]
    return b, max((2 * log / abs(u) - 1 - b * u) / u**2 for u, log in ends)


@inline
def quartic_above(skew: float) -> float:
    """At least that c, for a skew of |b|: a chord from a risk of 1/2 to one of 0."""
    return 0.0966 + 1.7103 * skew


@inline
def magnitude(values: Vector) -> Vector:
    return reinterpret(reinterpret(values, np.int32) & 0x7FFFFFFF, np.float32)


@inline
def _log_above(ratio: Vector) -> Vector:
    """At least ln(ratio), and within 0.001 of it: a series cut at an odd term lies above."""
    root_half = 0x3F3504F3
    shifted = reinterpret(ratio, np.int32) + (0x3F800000 - root_half)
    exponent = convert((shifted >> 23) - 127, np.float32)
    x = reinterpret((shifted & 0x7FFFFF) + root_half, np.float32) - 1
    return exponent * 0.6931472 + x * (x * (x * (x * (x * 0.2 - 0.25) + 1 / 3) - 0.5) + 1)


@inline
def g_above(cases: Vector, controls: Vector, due: Vector, due_controls: Vector) -> Vector:
    """A bound within about 1% of a cell's G statistic, from its observed and expected counts."""
    half_g = cases * _log_above((cases + TINY) / (due + TINY))
    half_g += controls * _log_above((controls + TINY) / (due_controls + TINY))
    return half_g * 2 + (cases + controls) * 2e-6
