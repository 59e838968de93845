"""The smallest interaction that a study could have found, by calculation.

The table that an effect would give on average is tested as if it had been observed. Its chi-square is the
noncentrality of the real test, from which the power follows. The features are taken to be independent and
to have no effects of their own. `gxgscan.power` simulates instead, and the tests compare the two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gxgscan.data import Floats
from gxgscan.settings import FEWEST_PEOPLE

if TYPE_CHECKING:
    from gxgscan.result import Result

TARGET_POWER = 0.8
LARGEST_LOG_ODDS = math.log(100)
_LARGEST_TABLE = 81


class Levels(NamedTuple):
    """The values that a feature takes, and the share of people at each."""

    values: Floats
    shares: Floats
    is_linear: bool = False
    """Whether its own effect is one slope, as for a continuous exposure, and not a term for each level."""

    @classmethod
    def of_gene(cls, carrier_rate: float) -> Levels:
        return cls(np.arange(2.0), np.array([1 - carrier_rate, carrier_rate]))

    @classmethod
    def of_snp(cls, carrier_rate: float) -> Levels:
        major = math.sqrt(1 - carrier_rate)
        return cls(np.arange(3.0), np.array([major**2, 2 * major * (1 - major), (1 - major) ** 2]))

    @classmethod
    def of_exposure(cls) -> Levels:
        """Return the points and weights with which Gauss and Hermite sum over a standard normal variable."""
        values, weights = np.polynomial.hermite_e.hermegauss(9)
        return cls(values, weights / weights.sum(), is_linear=True)

    @property
    def variance(self) -> float:
        return float(self.shares @ self.values**2 - (self.shares @ self.values) ** 2)

    @property
    def carrier_rate(self) -> float:
        return 1.0 if self.is_linear else float(1 - self.shares[0])


class Detectable(NamedTuple):
    """The smallest `beta` that a run had 80% power to find.

    It is in log odds, in log hazards, or in standard deviations of a quantitative trait; and for each allele
    of a SNP, and each standard deviation of a continuous exposure. It is infinite if fewer than five joint
    carriers are expected, or if an odds ratio of 100 would not do.
    """

    order: int
    best: float
    """For the searched combination whose features are the commonest."""
    typical: float
    """For a combination of features of median frequency."""


def smallest_effect(
    features: Sequence[Levels], n_samples: int, case_share: float | None, alpha: float
) -> float:
    """Return the smallest positive product term that passes `alpha` with 80% power, or infinity.

    `case_share` is None for a quantitative trait, whose effect is in standard deviations.
    """
    if n_samples * math.prod(each.carrier_rate for each in features) < FEWEST_PEOPLE:
        return math.inf
    if not (variance := math.prod(each.variance for each in features)) > 0:
        return math.inf
    # With more than one degree of freedom, the product test shares the error rate with the test of all cells.
    has_two_tests = any(len(each.values) > 2 and not each.is_linear for each in features)
    normal = NormalDist()
    needed = (normal.inv_cdf(TARGET_POWER) - normal.inv_cdf(alpha / (4 if has_two_tests else 2))) ** 2
    if case_share is None:
        return math.sqrt(needed / (n_samples * variance))
    table = _ExpectedTable(features, case_share)
    # The search starts from below, since a huge effect makes nearly all carriers cases and shows less again.
    too_small, enough = 0.0, LARGEST_LOG_ODDS / 64
    while n_samples * table.chi_square(enough) < needed:
        if enough >= LARGEST_LOG_ODDS:
            return math.inf
        too_small, enough = enough, 2 * enough
    while enough - too_small > 0.002 * enough:
        middle = (too_small + enough) / 2
        if n_samples * table.chi_square(middle) < needed:
            too_small = middle
        else:
            enough = middle
    return enough


def detectable_effect(result: Result) -> Detectable | None:
    """Return what a run could have found at its lowest order above 1, or None if it tested no interaction."""
    record = result.record
    orders = [order for order, count in record.searched.items() if order > 1 and count]
    if not orders or not record.follow_up or 3 ** min(orders) > _LARGEST_TABLE:
        return None
    order, n_samples = min(orders), record.samples
    alpha = record.alpha / (record.searched[order] * len(orders))
    cases = record.cases or result.run["counts"].get("events")
    table = result.features.set_index("feature")
    rates = (table["carriers"] / n_samples).fillna(0)

    def levels(name: str) -> Levels:
        kind = table["kind"][name]
        if kind == "exposure" and result.run.get("exposure"):
            return Levels.of_exposure()
        return Levels.of_snp(rates[name]) if kind == "snp" else Levels.of_gene(rates[name])

    spread = (rates * (1 - rates)).where(table["kind"] != "snp", 2 * (1 - rates) ** 0.5 - 2 * (1 - rates))
    variances = {str(name): value for name, value in spread.sort_values(ascending=False).items()}
    best, typical = (
        smallest_effect([levels(name) for name in names], n_samples, cases and cases / n_samples, alpha)
        for names in _best_and_typical(result, order, variances)
    )
    return Detectable(order, min(best, typical), typical)


def _best_and_typical(result: Result, order: int, variances: dict[str, float]) -> list[Sequence[str]]:
    """Return the searched combination of the most variable features, and one of features at the median.

    `variances` has each searched feature, the most variable first.
    """
    record = result.record
    # A pathway may be searched only under the name that it has without its partner gene.
    if listed := [
        each for each in record.combinations or () if len(each) == order and variances.keys() >= set(each)
    ]:
        listed.sort(key=lambda names: -math.prod(variances[name] for name in names))
        return [listed[0], listed[len(listed) // 2]]
    sides = [set(side) for side in record.between or ([record.anchor] if record.anchor else [])]
    chosen: list[Sequence[str]] = []
    for share in (0.0, 0.5):
        names: list[str] = []
        for side in [*sides, *[set(variances)] * (order - len(sides))]:
            others = [name for name in variances if name not in names]
            left = [name for name in others if name in side] or others
            names.append(left[int(share * len(left))])
        chosen.append(names)
    return chosen


def _by_cell(factors: list[Any]) -> Any:
    """Return the products of one entry, or one row, of each feature's array: one for each cell."""
    return reduce(np.kron, factors)


class _ExpectedTable:
    """The cells of some features, and the logistic model of everything below their product."""

    def __init__(self, features: Sequence[Levels], case_share: float) -> None:
        self._case_share = case_share
        self._shares = _by_cell([each.shares for each in features])
        self._product = _by_cell([each.values for each in features])
        terms = [
            np.vander(each.values, 2 if each.is_linear else len(each.values), increasing=True)
            for each in features
        ]
        is_highest = _by_cell([np.arange(each.shape[1]) > 0 for each in terms])
        self._lower_orders = _by_cell(terms)[:, ~is_highest]

    def chi_square(self, beta: float) -> float:
        """Return one sample's share of the likelihood-ratio statistic, if the product term is `beta`."""
        effects = (beta * self._product).clip(-20, 20)
        same_risk = np.full(len(effects), self._case_share)
        risks = self._fit(self._lower_orders[:, :1], same_risk, effects)
        reduced = self._fit(self._lower_orders, risks, np.zeros(len(effects)))
        divergence = risks * np.log(risks / reduced) + (1 - risks) * np.log((1 - risks) / (1 - reduced))
        return float(2 * self._shares @ divergence)

    def _fit(self, design: Floats, goal: Floats, offset: Floats) -> Floats:
        """Return the risks of a logistic regression of the risks `goal`, by Newton's method."""
        log_odds = offset + math.log(self._case_share / (1 - self._case_share))
        for _ in range(100):
            risks: Floats = 1 / (1 + np.exp(-log_odds.clip(-30, 30)))
            information = design.T * (self._shares * risks * (1 - risks)) @ design
            step = design @ np.linalg.lstsq(information, design.T @ (self._shares * (goal - risks)))[0]
            if (longest := np.abs(step).max()) < 1e-7:
                break
            log_odds = log_odds + step / max(longest / 2, 1)
        return risks
