"""Burden, SKAT (Wu et al. 2011) and SKAT-O (Lee et al. 2012), by their large-sample distributions.

Each test has two methods. `statistic` takes the `sums` of score vectors, and is larger for more
extreme ones. `p_value` takes one score vector, and gives NaN if the set has no variance to test.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import eigvalsh_tridiagonal
from scipy.special import chdtrc, chdtri, erfc

from gxgscan.data import Floats
from gxgscan.settests.scores import Scores
from gxgscan.settings import SMALLEST_P

RHOS = np.array([0, 0.01, 0.04, 0.09, 0.25, 0.5, 0.999])
"""SKAT-O's mixtures, from SKAT to all but the burden test."""

# The path in the complex plane along which `mixture_tail` integrates.
_STEP = 0.15
_NODES = np.arange(0, 6.6, _STEP)
# A hyperbola that bends to the right, where exp(-sq) falls: the trapezoid rule then converges geometrically.
_PATH = (np.cosh(_NODES) - 1) / 2 + 1j * np.sinh(_NODES)
_PATH_STEPS = (np.sinh(_NODES) / 2 + 1j * np.cosh(_NODES)) * np.where(_NODES > 0, _STEP, _STEP / 2)
# Where the path may cross the real axis: between the pole at 0 and the branch point at 1/2, or left of both.
_CROSSINGS = np.concatenate([0.5 / (1 + np.exp(-np.arange(-7, 9, 0.125))), -np.exp(np.arange(-7, 24, 0.25))])
_LOG_CROSSINGS = np.log(np.abs(_CROSSINGS))
_CACHED_VALUES = 2000


class Burden:
    """Tests the sum of the scores."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores

    def statistic(self, total: Floats, squares: Floats) -> Floats:
        return total**2

    def p_value(self, u: Floats) -> float:
        variance = self.scores.v.sum()
        if variance <= self.scores.noise:
            return math.nan
        return max(float(chdtrc(1, self.statistic(*sums(u)) / variance)), SMALLEST_P)


class Skat:
    """Tests the sum of the squared scores."""

    def __init__(self, scores: Scores) -> None:
        self.eigenvalues = _spectrum(scores, 0)

    def statistic(self, total: Floats, squares: Floats) -> Floats:
        return squares

    def p_value(self, u: Floats) -> float:
        if not len(self.eigenvalues):
            return math.nan
        return float(mixture_tail(self.statistic(*sums(u)), self.eigenvalues)[0])


class SkatO:
    """Tests the best of several mixtures of the other two, allowing for the choice."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.spectra = [_spectrum(scores, rho) for rho in RHOS]

    @cached_property
    def _chi_squares(self) -> tuple[Floats, Floats, Floats]:
        """For each rho: the mean, the degrees of freedom and the scale of a chi-square that resembles Q."""
        total, squares, fourths = np.array([[(each**k).sum() for each in self.spectra] for k in (1, 2, 4)])
        freedom = squares**2 / fourths
        return total, freedom, np.sqrt(squares / freedom)

    def statistic(self, total: Floats, squares: Floats) -> Floats:
        """Return the largest normal deviate over rho, by Wilson and Hilferty's cube root."""
        mean, freedom, scale = self._chi_squares
        chi_square = (_mixed_statistics(total, squares) - mean) / scale + freedom
        spread = 2 / (9 * freedom)
        return np.asarray(((np.cbrt(chi_square / freedom) - 1 + spread) / np.sqrt(spread)).max(axis=-1))

    def p_value(self, u: Floats) -> float:
        if not len(self.spectra[0]):
            return math.nan
        statistics = _mixed_statistics(*sums(u))
        if len(self.spectra[0]) == 1 or self.scores.v.sum() <= self.scores.noise:
            return float(mixture_tail(statistics[0], self.spectra[0])[0])
        smallest = min(mixture_tail(*pair)[0] for pair in zip(statistics, self.spectra, strict=True))
        mean, freedom, scale = self._chi_squares
        quantiles = mean + (chdtri(freedom, smallest) - freedom) * scale
        return float(np.clip(self._any_exceeds(quantiles), smallest, min(len(RHOS) * smallest, 1)))

    def _any_exceeds(self, quantiles: Floats) -> float:
        """Return the chance that the statistic Q of any rho exceeds its quantile.

        Each Q is tau times one chi-square(1) variable, plus (1 - rho) times an independent rest. Both parts
        are the same for every rho, so the chance is an integral over the chi-square alone.
        """
        by_row = self.scores.v.sum(axis=1)
        total = by_row.sum()
        # The rest is V less its regression on the burden, which in the tridiagonal form is the first axis.
        diagonal, beside = self.scores.tridiagonal
        rest = np.append(diagonal[1] - beside[0] ** 2 / diagonal[0], diagonal[2:])
        weights = _eigenvalues(rest, beside[1:], self.scores.noise)
        taus = RHOS * total + (1 - RHOS) * (by_row @ by_row) / total
        if not len(weights) or quantiles.min() <= 0:
            return 1.0
        variance = 2 * weights @ weights
        shrink = math.sqrt(variance / (variance + 4 * beside[0] ** 2 * rest[0] / diagonal[0]))

        # The rest's tail is costly and smooth, so it is computed at a few levels and interpolated.
        lowest = weights.sum() * (1 - 1 / shrink)
        levels = lowest + ((quantiles / (1 - RHOS)).min() - lowest) * np.linspace(0, 1, 65) ** 2
        log_tails = np.log(mixture_tail((levels - lowest) * shrink, weights))
        fine = np.interp(np.linspace(0, 64, 2049), np.arange(65), levels)
        chi_squares = np.maximum(((quantiles - np.outer(fine, 1 - RHOS)) / taus).min(axis=1), 0)
        beyond = erfc(np.sqrt(chi_squares / 2))
        tails = np.exp(np.interp((fine[1:] + fine[:-1]) / 2, levels, log_tails))
        return float(beyond[0] + np.diff(beyond) @ tails)


def mixture_tail(thresholds: ArrayLike, weights: Floats) -> Floats:
    """Return P(sum of weights x chi-square(1) > threshold), for positive weights.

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
    """Return the sum over the weights of -log(1 - s x weight) / 2, for `s` on the path.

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


def sums(u: Floats) -> tuple[Floats, Floats]:
    """Return the sum of the scores and that of their squares, on which alone each statistic depends."""
    return np.asarray(u.sum()), np.asarray(np.einsum("i,i", u, u))


def _mixed_statistics(total: Floats, squares: Floats) -> Floats:
    """Return Q = (1 - rho) x SKAT's statistic + rho x the burden's, with a last axis for rho."""
    return np.asarray((1 - RHOS) * squares[..., None] + RHOS * total[..., None] ** 2)


def _spectrum(scores: Scores, rho: float) -> Floats:
    """Return the eigenvalues of R^(1/2) V R^(1/2), where R has ones on its diagonal and rho elsewhere."""
    diagonal, beside = (each * (1 - rho) for each in scores.tridiagonal)
    stretch = 1 + len(diagonal) * rho / (1 - rho)
    diagonal[0] *= stretch
    beside[:1] *= math.sqrt(stretch)
    return _eigenvalues(diagonal, beside, scores.noise * (1 - rho))


def _eigenvalues(diagonal: Floats, beside: Floats, noise: float) -> Floats:
    values = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf", check_finite=False)
    return np.asarray(values[values > noise], np.float64)
