"""The upper tail of a weighted sum of chi-squares, with the same relative accuracy however far out."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gxgscan.data import Floats

SMALLEST_P = 1e-300

_STEP = 0.15
_NODES = np.arange(0, 6.6, _STEP)
# A hyperbola that bends to the right, where exp(-sq) falls: the trapezoid rule then converges geometrically.
_PATH = (np.cosh(_NODES) - 1) / 2 + 1j * np.sinh(_NODES)
_PATH_STEPS = (np.sinh(_NODES) / 2 + 1j * np.cosh(_NODES)) * np.where(_NODES > 0, _STEP, _STEP / 2)
# Where the path may cross the real axis: between the pole at 0 and the branch point at 1/2, or left of both.
_CROSSINGS = np.concatenate([0.5 / (1 + np.exp(-np.arange(-7, 9, 0.125))), -np.exp(np.arange(-7, 24, 0.25))])
_LOG_CROSSINGS = np.log(np.abs(_CROSSINGS))
_CACHED_VALUES = 2000


def mixture_tail(thresholds: ArrayLike, weights: Floats) -> Floats:
    """P(sum of weights x chi-square(1) > threshold), for each threshold. The weights are positive.

    The moment generating function is inverted along a path through its saddlepoint. Nothing cancels
    there, so a p of 1e-100 has as many right digits as a p of 0.5: about six.
    """
    q = np.maximum(np.atleast_1d(thresholds) / weights.max(), 1e-10)[:, None]
    scaled = 2 * weights / weights.max()
    heights = -np.log1p(-scaled[:, None] * _CROSSINGS).sum(axis=0) / 2 - _LOG_CROSSINGS
    # Below the mean the left path is the stable one; it passes the pole, and gives the tail minus one.
    above_mean = q > scaled.sum() / 2
    usable = above_mean == (_CROSSINGS > 0)
    saddle = _CROSSINGS[np.where(usable, heights - q * _CROSSINGS, np.inf).argmin(axis=1)][:, None]
    width = (((scaled / (1 - saddle * scaled)) ** 2).sum(axis=1, keepdims=True) / 2 + saddle**-2) ** -0.5
    s = saddle + width * _PATH
    integral = (np.exp(_cumulant(s, scaled) - s * q) / s * width * _PATH_STEPS).imag.sum(axis=1) / np.pi
    return np.asarray(np.clip(integral + ~above_mean[:, 0], SMALLEST_P, 1))


def _cumulant(s: NDArray[np.complex128], scaled: Floats) -> NDArray[np.complex128]:
    """The sum over the weights of -log(1 - s x weight) / 2, for `s` on the path.

    Angles are the costly part, so each is taken of three factors at once. The path is steep enough that no
    factor turns by more than 117 degrees, so their product never comes full circle.
    """
    triples = np.concatenate([-scaled, np.zeros(-len(scaled) % 3)]).reshape(3, -1, 1, 1)
    logs, angles = np.zeros((2, *s.shape))
    step = _CACHED_VALUES // s.size + 1
    for start in range(0, triples.shape[1], step):
        first, second, third = 1 + triples[:, start : start + step] * s
        product = first * second * third
        # Real logarithms and angles are vectorised; complex logarithms are not.
        logs += np.log(product.real**2 + product.imag**2).sum(axis=0)
        angles += (np.angle(product) - 2 * np.pi * (product.imag > 0)).sum(axis=0)
    return np.asarray(-logs / 4 - 0.5j * angles)
