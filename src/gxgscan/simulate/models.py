"""Disease models: how the genotypes at some loci move the log-odds of disease.

An *effect* is a `Carriers`, a `Penetrance`, a `GenePair` or a `Product`. Each acts on `order` loci and has
three methods:

- `loci(rng, frequencies)` gives its loci, with the given allele frequencies or with its own.
- `log_odds(burdens)` takes the weighted minor-allele counts, loci x samples, and gives each sample's term.
  For a `Product` with an exposure, one more row holds the exposure.
- `describe()` gives its entry in `truth.json`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError

Kind: TypeAlias = Literal["snp", "gene"]

VARIANTS_PER_GENE = 20
CAUSAL_MAF_RANGE = (0.001, 0.007)
"""The range of a causal variant's frequency: most stay under 1% even in a study enriched for cases."""
MEAN_RARE_MAF = 0.004
"""A gene with many carriers gets more variants, so that on average each is at most this common."""
FORM_ODDS_RATIOS = {"multiplicative": 5.0, "additive": 2.0, "min-threshold": 5.0, "max-threshold": 2.0}
"""Marchini's forms, with the default 1 + theta: 5 where both genes are needed, 2 where one is enough."""
MARGINAL_ODDS_RATIO = 1.5


@dataclass(frozen=True)
class Locus:
    """A SNP, or the variants of one gene. Each array has one entry per variant."""

    frequencies: Floats
    weights: Floats
    """What one minor allele of each variant adds to the burden that acts on the trait."""
    conservation: Floats
    """From 0 to 1; above 0.5 is conserved."""
    functional: Flags


def annotate(frequencies: Floats, effective: Flags, accuracy: float, rng: np.random.Generator) -> Locus:
    """Return a locus in which only the `effective` variants act on the trait.

    Each variant gets a conservation score and a functional class. Each of the two is right about
    whether the variant is effective with probability `accuracy`.
    """
    conserved, functional = (rng.random((2, len(effective))) < accuracy) == effective
    conservation = (conserved + rng.random(len(effective))) / 2
    return Locus(frequencies, effective.astype(np.float64), conservation, functional)


def _all_effective(frequencies: Floats, rng: np.random.Generator) -> Locus:
    return annotate(frequencies, np.ones(len(frequencies), dtype=bool), 1.0, rng)


def alleles_per_chromosome(carrier_rate: float | Floats) -> Any:
    """Return the Poisson mean of a gene's rare alleles on one chromosome that gives this carrier rate."""
    return -np.log1p(-carrier_rate) / 2


def _even_frequencies(kind: str, carrier_rate: float) -> Floats:
    """Return the frequency of a SNP, or those of enough equal rare variants, to give this carrier rate."""
    mean = alleles_per_chromosome(carrier_rate)
    count = 1 if kind == "snp" else max(VARIANTS_PER_GENE, math.ceil(mean / MEAN_RARE_MAF))
    return np.full(count, -math.expm1(-mean / count))


def _check_carrier_rate(carrier_rate: float) -> None:
    if not 0 < carrier_rate <= 0.75:
        raise InputError(f"`carrier_rate` must be above 0 and at most 0.75; got {carrier_rate}. 5% is 0.05.")


def _check_maf(maf: float) -> None:
    if not 0 < maf <= 0.5:
        raise InputError(f"`maf` must be above 0 and at most 0.5; got {maf}.")


def one_each(keyword: str, values: float | Sequence[float], count: int) -> tuple[float, ...]:
    """Return a value for each of `count` features, given one for all of them or one for each."""
    given = tuple(map(float, np.atleast_1d(values)))
    if len(given) not in (1, count):
        allowed = "one value" if count == 1 else "one or two values"
        raise InputError(f"This model takes {allowed} for `{keyword}`; got {len(given)}.")
    return given if len(given) == count else given * count


def _check_odds_ratio(odds_ratio: float, what: str = "`odds_ratio`") -> None:
    if not 1e-6 <= odds_ratio <= 1e6:
        raise InputError(f"{what} must be from 0.000001 to 1,000,000; got {odds_ratio}.")


@dataclass(frozen=True)
class Carriers:
    """Multiplies the odds of those who carry a minor allele at every one of `order` loci."""

    odds_ratio: float
    """The odds ratio of those people against all others."""
    order: int = 1
    """1 for a main effect, 2 for a pair, and so on."""
    carrier_rate: float = 0.2
    """The share of the population that carries each locus."""
    kind: Kind = "gene"

    def __post_init__(self) -> None:
        _check_odds_ratio(self.odds_ratio, "The odds ratio of a `hub` or a `pair`")
        _check_carrier_rate(self.carrier_rate)

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        frequencies = frequencies or [_even_frequencies(self.kind, self.carrier_rate)] * self.order
        return [_all_effective(each, rng) for each in frequencies]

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
    """Risks from 0 to 1, with one axis of length 3 for each SNP."""
    maf: float
    """The minor allele frequency of every one of the SNPs."""
    kind: Kind = "snp"

    def __post_init__(self) -> None:
        if set(self.table.shape) != {3} or not ((self.table >= 0) & (self.table <= 1)).all():
            raise InputError(f"{self.name}: give a risk from 0 to 1 for genotypes 0, 1 and 2 of every SNP.")
        _check_maf(self.maf)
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
        return [_all_effective(each, rng) for each in frequencies or [np.array([self.maf])] * self.order]

    def log_odds(self, burdens: Floats) -> Floats:
        """Return each sample's log odds ratio against the odds in the whole population."""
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
    """How the two burdens combine: one of `FORMS`."""
    odds_ratio: float = FORM_ODDS_RATIOS["multiplicative"]
    effective_ratio: float = 1.0
    """The share of each gene's variants that have an effect."""
    weighting: Literal["none", "maf", "conservation"] = "none"
    accuracy: float = 0.5
    """The chance that an annotation is right about whether a variant is effective."""
    marginal: bool = False
    """Each gene also has an effect of its own."""
    bidirectional: bool = False
    """Half of the effective variants protect."""
    carrier_rate: float | tuple[float, ...] | None = None
    """Scales the variants' frequencies so that this share of people carry one: in both genes, or in each."""
    order: int = 2
    kind: Kind = "gene"

    def __post_init__(self) -> None:
        _check_odds_ratio(self.odds_ratio)
        if not 0 < self.effective_ratio <= 1:
            raise InputError(f"`effective_ratio` must be above 0 and at most 1; got {self.effective_ratio}.")
        if outside := [rate for rate in self.carrier_rates if not 0 < rate <= 0.2]:
            raise InputError(
                f"{VARIANTS_PER_GENE} rare variants give a `carrier_rate` above 0 and at most 0.2; "
                f"got {outside[0]}. The model gene-gene goes up to 0.75."
            )

    @property
    def carrier_rates(self) -> tuple[float, ...]:
        return () if self.carrier_rate is None else one_each("carrier_rate", self.carrier_rate, self.order)

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        if frequencies is None:
            frequencies = [rng.uniform(*CAUSAL_MAF_RANGE, VARIANTS_PER_GENE) for _ in range(self.order)]
            for gene, rate in enumerate(self.carrier_rates):
                mean = alleles_per_chromosome(rate)
                frequencies[gene] = -np.expm1(-mean * frequencies[gene] / frequencies[gene].sum())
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


@dataclass(frozen=True)
class Product:
    """Two features whose product acts on the log-odds, so that the log odds ratio is the `beta` of a run.

    A gene counts 1 for a carrier, a SNP counts its minor alleles, and an exposure is standard normal.
    """

    name: str
    """The kinds of the two features: one of `PRODUCT_MODELS`."""
    odds_ratio: float = 2.0
    carrier_rate: float | tuple[float, ...] = 0.05
    """The share of carriers: one for both genes, or one for each."""
    maf: float | tuple[float, ...] = 0.3
    """The minor allele frequency: one for both SNPs, or one for each."""
    main_effect: float | tuple[float, ...] = 1.0
    """The odds ratio of both features, or of each, where the other is 0."""

    def __post_init__(self) -> None:
        _check_odds_ratio(self.odds_ratio)
        for odds_ratio in one_each("main_effect", self.main_effect, 2):
            _check_odds_ratio(odds_ratio, "`main_effect` is an odds ratio, and")
        for rate in self._of_each("gene"):
            _check_carrier_rate(rate)
        for maf in self._of_each("snp"):
            _check_maf(maf)

    @property
    def kinds(self) -> list[str]:
        return self.name.split("-")

    @property
    def kind(self) -> Kind:
        return "gene" if self.kinds[0] == "gene" else "snp"

    @property
    def order(self) -> int:
        """The number of loci, which does not count an exposure."""
        return 2 - self.kinds.count("exposure")

    def _of_each(self, kind: Kind) -> tuple[float, ...]:
        """Return the carrier rate of each gene, or the MAF of each SNP."""
        keyword, count = "carrier_rate" if kind == "gene" else "maf", self.kinds.count(kind)
        return one_each(keyword, getattr(self, keyword), count) if count else ()

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        genes = [_even_frequencies("gene", rate) for rate in self._of_each("gene")]
        snps = [np.array([maf]) for maf in self._of_each("snp")]
        return [_all_effective(each, rng) for each in frequencies or genes + snps]

    def log_odds(self, burdens: Floats) -> Floats:
        a, b = (
            1.0 * (row > 0) if kind == "gene" else row for kind, row in zip(self.kinds, burdens, strict=True)
        )
        first, second = np.log(one_each("main_effect", self.main_effect, 2))
        return np.asarray(first * a + second * b + math.log(self.odds_ratio) * a * b)

    def describe(self) -> dict[str, Any]:
        frequencies = {"carrier_rate": self._of_each("gene"), "maf": self._of_each("snp")}
        sizes = {"odds_ratio": self.odds_ratio, "main_effect": one_each("main_effect", self.main_effect, 2)}
        return sizes | {name: values for name, values in frequencies.items() if values}


def has_exposure(effect: Effect | None) -> bool:
    """Return whether an effect is that of a locus and a continuous exposure."""
    return isinstance(effect, Product) and "exposure" in effect.kinds


Model: TypeAlias = Penetrance | GenePair | Product
Effect: TypeAlias = Model | Carriers
