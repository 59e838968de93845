"""Burden, SKAT (Wu et al. 2011) and SKAT-O (Lee et al. 2012), by their large-sample distributions."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri, erfc

from gxgscan.data import Floats
from gxgscan.settests.mixture import SMALLEST_P, mixture_tail
from gxgscan.settests.scores import Scores

RHOS = np.array([0, 0.01, 0.04, 0.09, 0.25, 0.5, 0.999])
"""SKAT-O's mixtures, from SKAT to all but the burden test."""


class Burden:
    """Tests the sum of the scores."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores

    def statistic(self, u: Floats) -> Floats:
        """Of each row of score vectors; larger is more extreme."""
        return np.asarray(u.sum(axis=-1) ** 2)

    def p_value(self, u: Floats) -> float:
        variance = self.scores.v.sum()
        if variance <= self.scores.noise:
            return math.nan
        return max(float(chdtrc(1, self.statistic(u) / variance)), SMALLEST_P)


class Skat:
    """Tests the sum of the squared scores."""

    def __init__(self, scores: Scores) -> None:
        self.eigenvalues = _eigenvalues(scores.v, scores.noise)

    def statistic(self, u: Floats) -> Floats:
        return np.asarray(np.einsum("...i,...i", u, u))

    def p_value(self, u: Floats) -> float:
        if not len(self.eigenvalues):
            return math.nan
        return float(mixture_tail(self.statistic(u), self.eigenvalues)[0])


class SkatO:
    """Tests the best of several mixtures of the other two, allowing for the choice."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.spectra = [_eigenvalues(_correlated(scores.v, rho), scores.noise * (1 - rho)) for rho in RHOS]

    @cached_property
    def _chi_squares(self) -> tuple[Floats, Floats, Floats]:
        """Per rho, the mean, the degrees of freedom and the scale of a chi-square that resembles Q."""
        total, squares, fourths = np.array([[(each**k).sum() for each in self.spectra] for k in (1, 2, 4)])
        freedom = squares**2 / fourths
        return total, freedom, np.sqrt(squares / freedom)

    def statistic(self, u: Floats) -> Floats:
        """The largest normal deviate over rho, by Wilson and Hilferty's cube root."""
        mean, freedom, scale = self._chi_squares
        chi_square = (_mixed_statistics(u) - mean) / scale + freedom
        spread = 2 / (9 * freedom)
        return np.asarray(((np.cbrt(chi_square / freedom) - 1 + spread) / np.sqrt(spread)).max(axis=-1))

    def p_value(self, u: Floats) -> float:
        if not len(self.spectra[0]):
            return math.nan
        statistics = _mixed_statistics(u)
        if len(self.spectra[0]) == 1 or self.scores.v.sum() <= self.scores.noise:
            return float(mixture_tail(statistics[0], self.spectra[0])[0])
        smallest = min(mixture_tail(*pair)[0] for pair in zip(statistics, self.spectra, strict=True))
        mean, freedom, scale = self._chi_squares
        quantiles = mean + (chdtri(freedom, smallest) - freedom) * scale
        return float(np.clip(self._any_exceeds(quantiles), smallest, min(len(RHOS) * smallest, 1)))

    def _any_exceeds(self, quantiles: Floats) -> float:
        """P(some Q_rho > its quantile): each is tau x chi-square(1) plus a shared, independent rest."""
        sums = self.scores.v.sum(axis=1)
        total = sums.sum()
        rest = self.scores.v - np.outer(sums, sums) / total
        weights = _eigenvalues(rest, self.scores.noise)
        taus = RHOS * total + (1 - RHOS) * (sums @ sums) / total
        if not len(weights) or quantiles.min() <= 0:
            return 1.0
        variance = 2 * weights @ weights
        shrink = math.sqrt(variance / (variance + 4 * sums @ rest @ sums / total))

        # The rest's tail is costly and smooth, so it is computed at a few levels and interpolated.
        lowest = weights.sum() * (1 - 1 / shrink)
        levels = lowest + ((quantiles / (1 - RHOS)).min() - lowest) * np.linspace(0, 1, 65) ** 2
        log_tails = np.log(mixture_tail((levels - lowest) * shrink, weights))
        fine = np.interp(np.linspace(0, 64, 2049), np.arange(65), levels)
        chi_squares = np.maximum(((quantiles - np.outer(fine, 1 - RHOS)) / taus).min(axis=1), 0)
        beyond = erfc(np.sqrt(chi_squares / 2))
        tails = np.exp(np.interp((fine[1:] + fine[:-1]) / 2, levels, log_tails))
        return float(beyond[0] + np.diff(beyond) @ tails)


def _mixed_statistics(u: Floats) -> Floats:
    squares, total = np.einsum("...i,...i", u, u)[..., None], u.sum(axis=-1)[..., None]
    return np.asarray((1 - RHOS) * squares + RHOS * total**2)


def _correlated(v: Floats, rho: float) -> Floats:
    """R^(1/2) V R^(1/2), where R has ones on its diagonal and rho elsewhere."""
    own = math.sqrt(1 - rho)
    shared = (math.sqrt(1 - rho + len(v) * rho) - own) / len(v)
    sums = v.sum(axis=1)
    return np.asarray(own**2 * v + own * shared * np.add.outer(sums, sums) + shared**2 * sums.sum())


def _eigenvalues(matrix: Floats, noise: float) -> Floats:
    values = np.linalg.eigvalsh(matrix).astype(np.float64)
    return values[values > noise]
