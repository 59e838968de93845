"""Genetic effects: how some loci's genotypes move the log-odds of disease."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError

Kind: TypeAlias = Literal["snp", "gene"]

VARIANTS_PER_GENE = 20
RARE_MAF = (0.001, 0.007)
"""The range of a causal variant's frequency: most stay under 1% even in a study enriched for cases."""
FORM_ODDS_RATIOS = {"multiplicative": 5.0, "additive": 2.0, "min-threshold": 5.0, "max-threshold": 2.0}
"""Marchini's forms, with the default 1 + theta: 5 where both genes are needed, 2 where one is enough."""
MARGINAL_ODDS_RATIO = 1.5


@dataclass(frozen=True)
class Locus:
    """A SNP, or the variants of one gene."""

    frequencies: Floats
    weights: Floats
    """What one minor allele of each variant adds to the burden that acts on the trait."""
    conservation: Floats
    """From 0 to 1; above 0.5 is conserved."""
    functional: Flags


def annotate(frequencies: Floats, effective: Flags, accuracy: float, rng: np.random.Generator) -> Locus:
    """A locus whose two annotations each tell effective variants from others with this accuracy."""
    conserved, functional = (rng.random((2, len(effective))) < accuracy) == effective
    conservation = (conserved + rng.random(len(effective))) / 2
    return Locus(frequencies, effective.astype(np.float64), conservation, functional)


def _plain_locus(frequencies: Floats, rng: np.random.Generator) -> Locus:
    return annotate(frequencies, np.ones(len(frequencies), dtype=bool), 1.0, rng)


def _check_odds_ratio(odds_ratio: float) -> None:
    if not 1e-6 <= odds_ratio <= 1e6:
        raise InputError(f"An odds ratio must be from 0.000001 to 1,000,000; got {odds_ratio}.")


@dataclass(frozen=True)
class Carriers:
    """Multiplies the odds of those who carry a minor allele at every one of `order` loci."""

    odds_ratio: float
    order: int = 1
    carrier_rate: float = 0.2
    kind: Kind = "gene"

    def __post_init__(self) -> None:
        _check_odds_ratio(self.odds_ratio)
        if not 0 < self.carrier_rate <= 0.75:
            raise InputError(f"A carrier rate must be above 0 and at most 0.75; got {self.carrier_rate}.")

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        if frequencies is None:
            hits = -math.log1p(-self.carrier_rate) / 2
            count = 1 if self.kind == "snp" else max(VARIANTS_PER_GENE, math.ceil(hits / 0.004))
            frequencies = [np.full(count, -math.expm1(-hits / count))] * self.order
        return [_plain_locus(each, rng) for each in frequencies]

    def log_odds(self, burdens: Floats) -> Floats:
        return np.where((burdens > 0).all(axis=0), math.log(self.odds_ratio), 0.0)

    def describe(self) -> dict[str, Any]:
        return {"odds_ratio": self.odds_ratio, "carrier_rate": self.carrier_rate}


@dataclass(frozen=True)
class Penetrance:
    """The risk of each joint genotype of some SNPs in Hardy-Weinberg and linkage equilibrium.

    `table[a, b, ...]` is the risk with `a` minor alleles of the first SNP, `b` of the second, and so on.
    """

    name: str
    table: Floats
    maf: float
    kind: Kind = "snp"

    def __post_init__(self) -> None:
        if set(self.table.shape) != {3} or not ((self.table >= 0) & (self.table <= 1)).all():
            raise InputError(f"{self.name}: give a risk from 0 to 1 for genotypes 0, 1 and 2 of every SNP.")
        if not 0 < self.maf <= 0.5:
            raise InputError(f"The MAF must be above 0 and at most 0.5; got {self.maf}.")
        if not 1e-4 <= self.prevalence <= 1 - 1e-4:
            raise InputError(
                f"{self.name}: the prevalence is {self.prevalence:.2g}, which leaves too few cases or "
                "controls to sample. It must be from 0.0001 to 0.9999."
            )

    @property
    def order(self) -> int:
        return self.table.ndim

    @property
    def prevalence(self) -> float:
        shares = np.array([(1 - self.maf) ** 2, 2 * self.maf * (1 - self.maf), self.maf**2])
        return float((reduce(np.multiply.outer, [shares] * self.order) * self.table).sum())

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        return [_plain_locus(each, rng) for each in frequencies or [np.array([self.maf])] * self.order]

    def log_odds(self, burdens: Floats) -> Floats:
        """Against the population's odds."""
        # Risks of exactly 0 or 1 would give infinite terms, which cannot be added to others.
        risks = np.clip(self.table, 1e-12, 1 - 1e-12)
        ratios = np.log(risks / (1 - risks) * (1 - self.prevalence) / self.prevalence)
        return np.asarray(ratios[tuple(np.minimum(burdens, 2).astype(np.intp))])

    def describe(self) -> dict[str, Any]:
        return {"maf": self.maf, "penetrance": self.table.tolist()}


@dataclass(frozen=True)
class GenePair:
    """Two genes whose weighted burdens of effective variants interact, as in GxGrare's simulations."""

    name: str
    form: str = "multiplicative"
    odds_ratio: float = FORM_ODDS_RATIOS["multiplicative"]
    effective_ratio: float = 1.0
    """The share of each gene's variants that have an effect."""
    weighting: Literal["none", "maf", "conservation"] = "none"
    accuracy: float = 0.5
    """The chance that an annotation is right about whether a variant is effective."""
    marginal: bool = False
    bidirectional: bool = False
    carrier_rate: float | None = None
    """Scales the variants' frequencies so that this share of people carry one in each gene."""
    order: int = 2
    kind: Kind = "gene"

    def __post_init__(self) -> None:
        _check_odds_ratio(self.odds_ratio)
        if not 0 < self.effective_ratio <= 1:
            raise InputError(
                f"The effective ratio must be above 0 and at most 1; got {self.effective_ratio}."
            )
        if self.carrier_rate is not None and not 0 < self.carrier_rate <= 0.2:
            raise InputError(
                f"{VARIANTS_PER_GENE} rare variants give a carrier rate above 0 and at most 0.2; "
                f"got {self.carrier_rate}."
            )

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        if frequencies is None:
            frequencies = [rng.uniform(*RARE_MAF, VARIANTS_PER_GENE) for _ in range(self.order)]
            if self.carrier_rate is not None:
                hits = -math.log1p(-self.carrier_rate) / 2
                frequencies = [-np.expm1(-hits * each / each.sum()) for each in frequencies]
        return [self._gene(each, rng) for each in frequencies]

    def _gene(self, frequencies: Floats, rng: np.random.Generator) -> Locus:
        place = rng.permutation(len(frequencies))
        n_effective = max(1, round(self.effective_ratio * len(frequencies)))
        locus = annotate(frequencies, place < n_effective, self.accuracy, rng)
        if self.weighting == "maf":
            locus.weights[:] *= np.log10(frequencies) / -2
        if self.weighting == "conservation":
            locus.weights[:] *= 2 * locus.conservation
        if self.bidirectional:
            locus.weights[place < n_effective // 2] *= -1
        return locus

    def log_odds(self, burdens: Floats) -> Floats:
        a, b = np.clip(burdens, -2, 2)
        if self.form == "additive":
            dose = a + b
        elif self.form == "multiplicative":
            dose = a * b
        else:
            # A burden of -1 or less passes the threshold too, in the protective direction.
            over_a, over_b = np.sign(np.trunc(a)), np.sign(np.trunc(b))
            dose = over_a * over_b if self.form == "min-threshold" else np.sign(over_a + over_b)
        main = math.log(MARGINAL_ODDS_RATIO) * (a + b) if self.marginal else 0.0
        return np.asarray(math.log(self.odds_ratio) * dose + main)

    def describe(self) -> dict[str, Any]:
        return {
            "form": self.form,
            "odds_ratio": self.odds_ratio,
            "marginal_odds_ratio": MARGINAL_ODDS_RATIO if self.marginal else 1.0,
            "effective_ratio": self.effective_ratio,
        }


Model: TypeAlias = Penetrance | GenePair
Effect: TypeAlias = Model | Carriers
