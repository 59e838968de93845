"""Find relatives by the correlation of their genotypes, once ancestry is taken out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc, gammainccinv

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers
from gxgscan.execution import stream_in_order
from gxgscan.structure.ancestry import Components
from gxgscan.structure.kinship import Pairs, without_ancestry
from gxgscan.structure.markers import (
    FEWEST_SAMPLES,
    Float32s,
    at_most,
    evenly,
    is_widespread,
    lengths,
)

MOST_SAMPLES = 50_000
"""Comparing every two samples takes minutes beyond this, and is left to KING or plink2."""
MOST_CALLS = 100_000_000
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
_CHANCE_SAMPLES = 400
_TILE = 512


@dataclass(frozen=True, eq=False)
class SampleComparison:
    """The outcome of comparing every two samples."""

    pairs: Pairs
    least_visible: float
    """The relationship at which a single pair would have been found."""
    distant_share: float
    """The share of the variance of all other pairs' correlations that is real, or 0 if none clearly is."""


def compare_samples(
    codes: Codes, regions: Integers, components: Components, threads: int, report: Callable[[float], None]
) -> SampleComparison | None:
    """Compare every two samples at the pruned markers, after removing the components.

    The regions are split into two halves. Relatives are alike in both, while LD makes people alike in one.
    Returns None if the markers are too few to show even identical twins.
    """
    n_samples, sizes = codes.shape[1], np.bincount(regions)
    if not is_widespread(sizes):
        return None
    scores = components.scores
    rows = evenly(len(codes), MOST_CALLS // n_samples)
    in_first = _halves(sizes)[regions[rows]]
    values = without_ancestry(codes[rows[np.argsort(~in_first, kind="stable")]], scores)
    chance, n_pairs = _NullCorrelation(values), n_samples * (n_samples - 1) / 2
    if (least_visible := chance.reaching(ANY_RELATIVES / n_pairs)) > 1.2:
        return None
    values /= lengths(values.T)
    halves, share = np.split(values, [in_first.sum()]), in_first.mean()
    cutoff, starts, found = max(chance.reaching(_LOOSEST_P), THIRD_DEGREE), range(0, n_samples, _TILE), []
    for some in stream_in_order(lambda start: _compare_rows(halves, start, cutoff), starts, threads):
        found.append(some)
        report(1 - (1 - len(found) / len(starts)) ** 2)
    first, second, one, two = np.hstack([pairs for pairs, _ in found])
    correlations = one + two
    p, groups = chance.of(correlations), components.groups() if len(components) else np.zeros(0, np.int64)
    # Fewer markers may vary within one population, so that its members are more alike by chance.
    for group in np.flatnonzero(np.bincount(groups) >= FEWEST_SAMPLES):
        inside = (groups[first.astype(int)] == group) & (groups[second.astype(int)] == group)
        members = np.flatnonzero(groups == group)
        own = _NullCorrelation(values[:, at_most(members[None], _CHANCE_SAMPLES)[0]])
        p[inside] = np.maximum(p[inside], own.of(correlations[inside]))
    # Each half must show a third of its own part of the resemblance.
    related = (one > correlations * share / 3) & (two > correlations * (1 - share) / 3)
    related &= _discoveries(p, n_pairs)
    pairs = Pairs.of(n_samples, first[related], second[related], correlations[related].clip(max=1))
    of_others = np.sum([sums for _, sums in found], axis=0) - _sums_of_products(one[related], two[related])
    return SampleComparison(pairs, least_visible, _distant_share(of_others / n_pairs, share, *scores.shape))


def are_identical(pairs: Pairs, codes: Codes) -> Flags:
    """Flag the pairs whose calls are the same, but for errors. Inbred lines are no such pairs of people."""
    identical = pairs.relationship > IDENTICAL
    for pair in np.flatnonzero(identical) if len(codes) else ():
        first, second = codes[:, pairs.first[pair]], codes[:, pairs.second[pair]]
        called = (first != MISSING) & (second != MISSING)
        is_outbred = (first == 1).sum() > 0.05 * called.sum()
        identical[pair] = is_outbred and ((first != second) & called).sum() <= MOST_DISCORDANT * called.sum()
    return identical


class _NullCorrelation:
    """The distribution of two unrelated samples' correlation: a gamma with the right spread and skew.

    The spread is taken from the samples, so it allows for LD. The skew comes from the less common alleles.
    """

    def __init__(self, values: Float32s) -> None:
        some = at_most(values, _CHANCE_SAMPLES).copy()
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
    return np.arange(len(sizes)) <= int(np.abs(np.cumsum(sizes) - sizes.sum() / 2).argmin())


def _compare_rows(halves: list[Float32s], start: int, cutoff: float) -> tuple[Floats, Floats]:
    """Compare some consecutive samples with each other and with all later ones.

    Returns four rows for the pairs whose correlation passes `cutoff`: the first sample, the second, and the
    part of the correlation that each half gives. Also returns `_sums_of_products` over all the pairs.
    """
    found, sums = [], np.zeros(3)
    for other in range(start, halves[0].shape[1], _TILE):
        one, two = (half[:, start : start + _TILE].T @ half[:, other : other + _TILE] for half in halves)
        if other == start:
            one, two = np.triu(one, 1), np.triu(two, 1)
        sums += _sums_of_products(one, two)
        rows, columns = np.divmod(np.flatnonzero(one + two > np.float32(cutoff)), one.shape[1])
        found.append([start + rows, other + columns, one[rows, columns], two[rows, columns]])
    return np.hstack(found, dtype=np.float64), sums


def _sums_of_products(one: Float32s | Floats, two: Float32s | Floats) -> Floats:
    return np.array([np.vdot(one, two), np.vdot(one, one), np.vdot(two, two)], np.float64)


def _discoveries(p: Floats, n_pairs: float) -> Flags:
    """Flag the smallest of `n_pairs` p-values that count as pairs of relatives."""
    rising = np.sort(p)
    rates = rising * n_pairs / np.arange(1, len(p) + 1)
    return p <= (rising[rates <= FALSE_PAIRS].max() if (rates <= ANY_RELATIVES).any() else -1)


def _distant_share(means: Floats, share: float, n_samples: int, n_components: int) -> float:
    """Return `SampleComparison.distant_share`, by Mantel's test of the two halves' correlations.

    `means` are `_sums_of_products` per pair, without the close pairs. `share` of the markers are in the
    first half.
    """
    both, first, second = means
    variance = first + second + 2 * both
    # Taking out the mean and the components makes the halves a little alike.
    induced = (1 + n_components) / n_samples**2 + 2 * n_components * variance**2
    real = both / (share * (1 - share)) - induced
    error = np.sqrt(max(2 * first * second, 0)) / n_samples / (share * (1 - share))
    # n times the real variance is about how much it would inflate a wholly heritable trait's chi-squares.
    return float(real / variance) if real > max(6 * error, 0.1 / n_samples) else 0.0
