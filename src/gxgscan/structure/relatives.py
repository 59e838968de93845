"""Find relatives by the correlation of their genotypes, once ancestry is taken out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc, gammainccinv

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers
from gxgscan.execution import stream_in_order
from gxgscan.structure.kinship import Pairs, without_ancestry
from gxgscan.structure.markers import Singles, evenly, lengths

MOST_SAMPLES = 50_000
"""Comparing every two samples takes minutes beyond this, and is left to KING or plink2."""
MOST_CALLS = 100_000_000
FEWEST_REGIONS = 5
ANY_RELATIVES = 1e-3
"""The chance that relatives are found in a cohort that has none."""
FALSE_PAIRS = 0.05
"""Once some are found, this share of the pairs may be false, by Benjamini and Hochberg's procedure."""
THIRD_DEGREE = 0.0884
"""The least relationship of first cousins, by KING's cut-offs. More distant pairs are not listed."""
IDENTICAL = 0.707
"""KING's cut-off for twins and duplicates."""
MOST_DISCORDANT = 0.03
"""Two runs of one person's DNA differ in at most this share of their calls."""
_LOOSEST_P = 1e-3
_TILE = 512


@dataclass(frozen=True, eq=False)
class Comparison:
    """The outcome of comparing every two samples."""

    pairs: Pairs
    least_visible: float
    """The relationship at which a single pair would have been found."""
    distant_share: float
    """The share of the variance of all other pairs' correlations that is real, or 0 if none clearly is."""


def compare_samples(
    codes: Codes, regions: Integers, scores: Floats, threads: int, report: Callable[[float], None]
) -> Comparison | None:
    """Compare every two samples at the pruned markers, after removing the components' `scores`.

    The regions are dealt into two halves. Relatives are alike in both, while LD makes people alike in one.
    Returns None if the markers are too few to show even identical twins.
    """
    n_samples, sizes = codes.shape[1], np.bincount(regions)
    if sizes.sum() ** 2 < FEWEST_REGIONS * (sizes @ sizes):
        return None
    rows = evenly(len(codes), MOST_CALLS // n_samples)
    in_first = _halves(sizes)[regions[rows]]
    values = without_ancestry(codes[rows[np.argsort(~in_first, kind="stable")]], scores)
    chance, n_pairs = _Chance(values), n_samples * (n_samples - 1) / 2
    if (least_visible := chance.reaching(ANY_RELATIVES / n_pairs)) > 1.2:
        return None
    values /= lengths(values.T)
    halves, cutoff = np.split(values, [in_first.sum()]), max(chance.reaching(_LOOSEST_P), THIRD_DEGREE)
    found, sums = [], np.zeros(5)
    starts = range(0, n_samples, _TILE)
    for pairs, totals in stream_in_order(lambda at: _compare_rows(halves, at, cutoff), starts, threads):
        found.append(pairs)
        sums += totals
        report(1 - (1 - len(found) / len(starts)) ** 2)
    first, second, in_one, in_other = np.hstack(found)
    related = _discoveries(chance.of(in_one + in_other), n_pairs)
    # Each half must show a third of its own part of the resemblance.
    parts = in_one / (in_one + in_other)
    related &= (parts > in_first.mean() / 3) & (1 - parts > (1 - in_first.mean()) / 3)
    sums -= _moments(in_one[related], in_other[related])
    pairs = Pairs.of(n_samples, first[related], second[related], (in_one + in_other)[related].clip(max=1))
    distant = _distant_share(sums / (n_pairs - len(pairs)), n_samples, in_first.mean(), 1 + scores.shape[1])
    return Comparison(pairs, least_visible, distant)


def are_identical(pairs: Pairs, codes: Codes) -> Flags:
    """Flag the pairs whose calls are the same, but for errors. Inbred lines are no such pairs of people."""
    identical = pairs.relationship > IDENTICAL
    for pair in np.flatnonzero(identical) if len(codes) else ():
        first, second = codes[:, pairs.first[pair]], codes[:, pairs.second[pair]]
        called = (first != MISSING) & (second != MISSING)
        is_outbred = (first == 1).sum() > 0.05 * called.sum()
        identical[pair] = is_outbred and ((first != second) & called).sum() <= MOST_DISCORDANT * called.sum()
    return identical


class _Chance:
    """The distribution of two unrelated samples' correlation: a gamma with the right spread and skew.

    The spread is taken from the samples, so it allows for LD. The skew comes from the less common alleles.
    """

    def __init__(self, values: Singles) -> None:
        some = values[:, evenly(values.shape[1], 400)]
        squares = some * some
        second, third = (
            squares.mean(axis=1, dtype=np.float64),
            (squares * some).mean(axis=1, dtype=np.float64),
        )
        some /= lengths(some.T)
        low, high = np.quantile(some[:, ::2].T @ some[:, 1::2], [0.1587, 0.8413])
        self._spread = max(float(high - low) / 2, 1e-3)
        independent = np.sqrt(second @ second) / second.sum()
        skew = third @ third / (second @ second) ** 1.5 * max(self._spread / independent, 1)
        self._shape = 4 / max(skew, 1e-3) ** 2

    def of(self, correlations: Floats) -> Floats:
        return np.asarray(
            gammaincc(self._shape, self._shape + correlations / self._spread * self._shape**0.5)
        )

    def reaching(self, p: float) -> float:
        return float((gammainccinv(self._shape, p) - self._shape) * self._spread / self._shape**0.5)


def _halves(sizes: Integers) -> Flags:
    """Flag the earlier regions that hold about half of the markers."""
    return np.arange(len(sizes)) <= np.abs(np.cumsum(sizes) - sizes.sum() / 2).argmin()


def _compare_rows(halves: list[Singles], start: int, cutoff: float) -> tuple[Floats, Floats]:
    """Compare one tile of samples with the later ones.

    Returns the rows first sample, second sample and each half's part of the correlation, for the pairs above
    `cutoff`; and the `_moments` of all pairs.
    """
    found, sums = [], np.zeros(5)
    for other in range(start, halves[0].shape[1], _TILE):
        one, two = (each[:, start : start + _TILE].T @ each[:, other : other + _TILE] for each in halves)
        if other == start:
            one, two = np.triu(one, 1), np.triu(two, 1)
        sums += _moments(one.ravel(), two.ravel())
        rows, columns = np.divmod(np.flatnonzero(one + two > cutoff), one.shape[1])
        found.append([start + rows, other + columns, one[rows, columns], two[rows, columns]])
    return np.hstack(found, dtype=np.float64), sums


def _moments(one: Singles | Floats, two: Singles | Floats) -> Floats:
    return np.array([one.sum(), two.sum(), one @ one, two @ two, one @ two], np.float64)


def _discoveries(p: Floats, n_pairs: float) -> Flags:
    rising = np.sort(p)
    rates = rising * n_pairs / np.arange(1, len(p) + 1)
    if not (rates <= ANY_RELATIVES).any():
        return np.zeros(len(p), dtype=bool)
    return np.asarray(p <= rising[rates <= FALSE_PAIRS].max())


def _distant_share(means: Floats, n_samples: int, first_share: float, n_removed: int) -> float:
    """Return `Comparison.distant_share`, from the covariance of the halves over all pairs (Mantel's test)."""
    one, two, one_squared, two_squared, product = means
    # Removing the mean and the components from both halves makes them a little alike.
    covariance = product - first_share * (1 - first_share) * n_removed / n_samples**2
    z = covariance * n_samples / np.sqrt(2 * one_squared * two_squared)
    real = covariance / (first_share * (1 - first_share))
    # n times the real variance is about how much it would inflate a wholly heritable trait's chi-squares.
    if z < 6 or n_samples * real < 0.1:
        return 0.0
    return float(real / (one_squared + two_squared + 2 * product - (one + two) ** 2))
