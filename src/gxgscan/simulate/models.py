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
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.settings import MAX_ORDER

Kind: TypeAlias = Literal["snp", "gene"]

VARIANTS_PER_GENE = 20
RARE_MAF = (0.001, 0.007)
"""The range of a causal variant's frequency: most stay under 1% even in a study enriched for cases."""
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


def _plain_locus(frequencies: Floats, rng: np.random.Generator) -> Locus:
    return annotate(frequencies, np.ones(len(frequencies), dtype=bool), 1.0, rng)


def _even_frequencies(kind: str, carrier_rate: float) -> Floats:
    """Return the frequency of a SNP, or those of enough equal rare variants, to give this carrier rate."""
    hits = -math.log1p(-carrier_rate) / 2
    count = 1 if kind == "snp" else max(VARIANTS_PER_GENE, math.ceil(hits / 0.004))
    return np.full(count, -math.expm1(-hits / count))


def _check_carrier_rate(carrier_rate: float) -> None:
    if not 0 < carrier_rate <= 0.75:
        raise InputError(f"A carrier rate must be above 0 and at most 0.75; got {carrier_rate}.")


def _check_maf(maf: float) -> None:
    if not 0 < maf <= 0.5:
        raise InputError(f"`maf` must be above 0 and at most 0.5; got {maf}.")


def _one_each(keyword: str, values: float | Sequence[float], count: int) -> tuple[float, ...]:
    """Return a value for each of `count` features, given one for all of them or one for each."""
    given = tuple(map(float, np.atleast_1d(values)))
    if len(given) not in (1, count):
        allowed = "one value" if count == 1 else "one or two values"
        raise InputError(f"This model takes {allowed} for `{keyword}`; got {len(given)}.")
    return given if len(given) == count else given * count


def _check_odds_ratio(odds_ratio: float) -> None:
    if not 1e-6 <= odds_ratio <= 1e6:
        raise InputError(f"An odds ratio must be from 0.000001 to 1,000,000; got {odds_ratio}.")


@dataclass(frozen=True)
class Carriers:
    """Multiplies the odds of those who carry a minor allele at every one of `order` loci."""

    odds_ratio: float
    """Of those people against all others."""
    order: int = 1
    """1 for a main effect, 2 for a pair, and so on."""
    carrier_rate: float = 0.2
    """The share of the population that carries each locus."""
    kind: Kind = "gene"

    def __post_init__(self) -> None:
        _check_odds_ratio(self.odds_ratio)
        _check_carrier_rate(self.carrier_rate)

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        frequencies = frequencies or [_even_frequencies(self.kind, self.carrier_rate)] * self.order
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
        return [_plain_locus(each, rng) for each in frequencies or [np.array([self.maf])] * self.order]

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
        if strays := [rate for rate in self.carrier_rates if not 0 < rate <= 0.2]:
            raise InputError(
                f"{VARIANTS_PER_GENE} rare variants give a carrier rate above 0 and at most 0.2; "
                f"got {strays[0]}. The model gene-gene goes up to 0.75."
            )

    @property
    def carrier_rates(self) -> tuple[float, ...]:
        return () if self.carrier_rate is None else _one_each("carrier_rate", self.carrier_rate, self.order)

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        if frequencies is None:
            frequencies = [rng.uniform(*RARE_MAF, VARIANTS_PER_GENE) for _ in range(self.order)]
            for gene, rate in enumerate(self.carrier_rates):
                hits = -math.log1p(-rate) / 2
                frequencies[gene] = -np.expm1(-hits * frequencies[gene] / frequencies[gene].sum())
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
    """Of both genes, or of each."""
    maf: float | tuple[float, ...] = 0.3
    """Of both SNPs, or of each."""
    main_effect: float | tuple[float, ...] = 1.0
    """The odds ratio of both features, or of each, where the other is 0."""

    def __post_init__(self) -> None:
        for odds_ratio in (self.odds_ratio, *_one_each("main_effect", self.main_effect, 2)):
            _check_odds_ratio(odds_ratio)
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
        """The number of loci. An exposure is none."""
        return 2 - self.kinds.count("exposure")

    def _of_each(self, kind: Kind) -> tuple[float, ...]:
        """Return the carrier rate of each gene, or the MAF of each SNP."""
        keyword, count = "carrier_rate" if kind == "gene" else "maf", self.kinds.count(kind)
        return _one_each(keyword, getattr(self, keyword), count) if count else ()

    def loci(self, rng: np.random.Generator, frequencies: list[Floats] | None = None) -> list[Locus]:
        genes = [_even_frequencies("gene", rate) for rate in self._of_each("gene")]
        snps = [np.array([maf]) for maf in self._of_each("snp")]
        return [_plain_locus(each, rng) for each in frequencies or genes + snps]

    def log_odds(self, burdens: Floats) -> Floats:
        a, b = (
            1.0 * (row > 0) if kind == "gene" else row for kind, row in zip(self.kinds, burdens, strict=True)
        )
        first, second = np.log(_one_each("main_effect", self.main_effect, 2))
        return np.asarray(first * a + second * b + math.log(self.odds_ratio) * a * b)

    def describe(self) -> dict[str, Any]:
        frequencies = {"carrier_rate": self._of_each("gene"), "maf": self._of_each("snp")}
        sizes = {"odds_ratio": self.odds_ratio, "main_effect": _one_each("main_effect", self.main_effect, 2)}
        return sizes | {name: values for name, values in frequencies.items() if values}


def has_exposure(effect: Effect | None) -> bool:
    """Return whether an effect is that of a locus and a continuous exposure."""
    return isinstance(effect, Product) and "exposure" in effect.kinds


Model: TypeAlias = Penetrance | GenePair | Product
Effect: TypeAlias = Model | Carriers

# Yee et al. 2013, Table 2: MAF, prevalence, and odds ratios with rows BB, Bb, bb and columns AA, Aa, aa.
# Model 4's MAF is printed there as 0.1, but only 0.25 gives its stated prevalence.
_ENTROPY_TABLES = {
    "entropy-1": (0.1, 0.050, [[1.21, 0.2, 0.2], [0.2, 5, 5], [0.2, 5, 5]]),
    "entropy-2": (0.1, 0.050, [[1.23, 0.33, 0.33], [0.33, 3, 3], [0.33, 3, 3]]),
    "entropy-3": (0.1, 0.050, [[1.22, 0.4, 0.4], [0.4, 2.5, 2.5], [0.4, 2.5, 2.5]]),
    "entropy-4": (0.25, 0.046, [[0.55, 1.75, 1.33], [1.54, 0.18, 0.74], [1.75, 0.18, 0]]),
    "entropy-5": (0.1, 0.026, [[1.16, 0.38, 0.76], [0.38, 3.70, 1.97], [0.76, 1.97, 2.82]]),
    "entropy-6": (0.1, 0.017, [[1.15, 0.40, 0.17], [0.28, 4.23, 4.89], [1.15, 0.06, 5.56]]),
    "entropy-7": (0.2, 0.052, [[0.84, 1.35, 0.80], [1.30, 0.39, 1.45], [1.45, 0.13, 1.04]]),
    "entropy-8": (0.4, 0.048, [[0.52, 1.07, 1.89], [1.30, 0.92, 0.59], [1.21, 1.08, 0.33]]),
}
_GXGRARE_SETTINGS = {
    setting.name: setting
    for setting in [
        GenePair("gxgrare-1"),
        GenePair("gxgrare-2", marginal=True),
        GenePair("gxgrare-3", bidirectional=True),
        GenePair("gxgrare-4", weighting="maf"),
        GenePair("gxgrare-5", weighting="conservation", accuracy=0.5),
        GenePair("gxgrare-6", weighting="conservation", accuracy=0.8),
        GenePair("gxgrare-7", weighting="conservation", accuracy=1.0),
        GenePair("gxgrare-8", weighting="conservation", accuracy=0.5, marginal=True),
        GenePair("gxgrare-9", weighting="conservation", accuracy=0.75, marginal=True),
        GenePair("gxgrare-10", weighting="conservation", accuracy=1.0, marginal=True),
    ]
}
ENTROPY_MODELS = tuple(_ENTROPY_TABLES)
GXGRARE_MODELS = tuple(_GXGRARE_SETTINGS)
PRODUCT_MODELS = ("gene-gene", "gene-snp", "snp-snp", "gene-exposure", "snp-exposure")
FORMS = tuple(FORM_ODDS_RATIOS)


def get_model(
    name: str | Path | Model | None,
    *,
    form: str | None = None,
    odds_ratio: float | None = None,
    effective_ratio: float | None = None,
    carrier_rate: float | Sequence[float] | None = None,
    maf: float | Sequence[float] | None = None,
    main_effect: float | Sequence[float] | None = None,
) -> Model | None:
    """Look up a disease model by name, or read one from a penetrance table.

    Parameters
    ----------
    name
        `null`, `entropy-1` to `entropy-8`, `gxgrare-1` to `gxgrare-10`, a penetrance table's path, or a
        product of two features: `gene-gene`, `gene-snp`, `snp-snp`, `gene-exposure` or `snp-exposure`.
    form, effective_ratio
        Changes to a `gxgrare` model; see `GenePair`.
    odds_ratio
        That of the interaction, in a `gxgrare` model or a product.
    carrier_rate, maf
        The share of carriers of the causal genes, and the minor allele frequency of the causal SNPs. In a
        `gxgrare` model or a product, each of two features may have its own.
    main_effect
        In a product, the features' own odds ratios: one for both, or one for each.

    Returns
    -------
    Penetrance, GenePair, Product or None
        The model, or None for `null`.
    """
    model = _look_up(name) if isinstance(name, str | Path) else name
    options: dict[str, Any] = {"form": form, "odds_ratio": odds_ratio, "effective_ratio": effective_ratio}
    options |= {"carrier_rate": carrier_rate, "maf": maf, "main_effect": main_effect}
    changes = {option: _number_or_tuple(value) for option, value in options.items() if value is not None}
    if strays := [option for option in changes if option not in _options_of(model)]:
        raise InputError(f"The model {model.name if model else 'null'} has no `{strays[0]}`; leave it out.")
    if isinstance(model, Penetrance) and maf is not None:
        changes["maf"] = _one_each("maf", maf, 1)[0]
    if form is not None:
        if form not in FORMS:
            raise InputError(f"`form` must be one of {', '.join(FORMS)}; got {form!r}.")
        changes = {"odds_ratio": FORM_ODDS_RATIOS[form]} | changes
    return model and replace(model, **changes)


def _number_or_tuple(value: Any) -> Any:
    return value if not np.ndim(value) else value[0] if len(value) == 1 else tuple(value)


def _options_of(model: Model | None) -> set[str]:
    """Return the keywords of `get_model` that apply to a model."""
    if isinstance(model, Product):
        frequencies = {"gene": "carrier_rate", "snp": "maf"}
        return {"odds_ratio", "main_effect", *(frequencies[kind] for kind in model.kinds[: model.order])}
    if isinstance(model, GenePair):
        return {"form", "odds_ratio", "effective_ratio", "carrier_rate"}
    return {"maf"} if model else set()


def _look_up(name: str | Path) -> Model | None:
    key = str(name).lower()
    if key == "null":
        return None
    if key in PRODUCT_MODELS:
        return Product(key)
    if key in _GXGRARE_SETTINGS:
        return _GXGRARE_SETTINGS[key]
    if key in _ENTROPY_TABLES:
        maf, prevalence, odds_ratios = _ENTROPY_TABLES[key]
        odds = np.array(odds_ratios).T * prevalence / (1 - prevalence)
        return Penetrance(key, odds / (1 + odds), maf)
    if Path(name).is_file():
        return read_penetrance(Path(name))
    raise InputError(
        f"There is no model or file named {str(name)!r}. Give null, entropy-1 to entropy-8, "
        f"gxgrare-1 to gxgrare-10, {', '.join(PRODUCT_MODELS)}, or the path of a penetrance table."
    )


def read_penetrance(path: Path, maf: float = 0.3) -> Penetrance:
    """Read a table with one column of minor-allele counts per SNP, and a column `penetrance`."""
    from gxgscan.io.tables import read_table

    text = read_table(path).rename(columns=str.lower)
    snps = [column for column in text.columns if column != "penetrance"]
    if "penetrance" not in text or not 1 <= len(snps) <= MAX_ORDER:
        raise InputError(
            f"{path}: a penetrance table needs a column for each of 1 to {MAX_ORDER} SNPs and a column "
            f"named penetrance; found {', '.join(text.columns)}."
        )
    table = np.full((3,) * len(snps), np.nan)
    risks = pd.to_numeric(text["penetrance"].str.replace(",", "."), errors="coerce")
    for genotypes, risk in zip(text[snps].to_numpy(), risks, strict=True):
        place = f"{path}, genotype {' '.join(map(str, genotypes))}"
        if not set(genotypes) <= {"0", "1", "2"} or not 0 <= risk <= 1:
            raise InputError(f"{place}: genotypes must be 0, 1 or 2, and the penetrance from 0 to 1.")
        cell = tuple(int(each) for each in genotypes)
        if not np.isnan(table[cell]):
            raise InputError(f"{place}: this genotype has two rows; remove one.")
        table[cell] = risk
    if np.isnan(table).any():
        absent = " ".join(map(str, np.argwhere(np.isnan(table))[0]))
        raise InputError(f"{path}: genotype {absent} has no row; give all {table.size} genotypes.")
    return Penetrance(path.name, table, maf)
