"""Whole simulated studies: features, a trait, and the truth behind them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Features, Floats, Integers, SparseCodes, Trait
from gxgscan.errors import InputError, LimitError
from gxgscan.models import BINARY, QUANTITATIVE
from gxgscan.result import save_folder
from gxgscan.simulate import writers
from gxgscan.simulate.catalogue import get_model
from gxgscan.simulate.genome import SNP_MAF, Genes, causal_rows, chromosomes, fill_genes, fill_snps
from gxgscan.simulate.models import Carriers, Effect, Kind, Model, Product, has_exposure
from gxgscan.simulate.sampling import Design, People, prevalence_of, sample_people

GENE_CARRIER_RATES = (0.003, 0.2)
EXPOSURE = "score"
MAX_BYTES = 8e9
_VARIANT_SPACING = 30


@dataclass(frozen=True)
class Cohort:
    """A simulated study, ready for `gxgscan.scan(cohort.features, cohort.trait)`."""

    features: Features
    trait: Trait
    truth: dict[str, Any]
    """`causal` names the features of the model or the planted pair, and `main_effects` the hubs."""
    variants: pd.DataFrame
    """Every simulated variant, whether or not anyone carries it."""
    minor_counts: Codes | SparseCodes
    """The minor-allele counts of those variants, variants x samples."""
    exposure: pd.Series[float] | None = None
    """Each sample's value of the model's exposure, if it has one. It is the column `score` in the files."""

    def write(self, folder: str | Path, *, force: bool = False) -> dict[str, Path]:
        """Write PLINK files for SNPs or an annotated VCF for genes, a trait table and `truth.json`.

        Parameters
        ----------
        folder
            Made if it does not exist.
        force
            Replace an earlier simulation that is there.

        Returns
        -------
        dict
            The paths of the files, under the keys `genotypes`, `pheno` and `truth`.
        """
        folder, counts = Path(folder), self.minor_counts
        name = "genotypes.bed" if isinstance(counts, np.ndarray) else "genotypes.vcf.gz"
        with save_folder(folder / writers.TRUTH_FILE, self.truth, force=force) as staging:
            writers.write_traits(staging / writers.TRAIT_FILE, self.trait, self.exposure)
            if isinstance(counts, np.ndarray):
                writers.write_bed(staging / name, self.variants, counts, self.trait)
            else:
                writers.write_vcf(staging / name, self.variants, counts, self.trait.samples)
        names = {"genotypes": name, "pheno": writers.TRAIT_FILE, "truth": writers.TRUTH_FILE}
        return {role: folder / file for role, file in names.items()}


def snp_cohort(
    n_samples: int,
    n_snps: int,
    *,
    model: str | Path | Model | None = "null",
    seed: int = 1,
    pair: float | None = None,
    hub: float | Sequence[float] = (),
    causal_carrier_rate: float = 0.5,
    maf: tuple[float, float] = SNP_MAF,
    **design: Any,
) -> Cohort:
    """Simulate a study of independent common SNPs, with MAFs uniform over `maf`.

    Parameters
    ----------
    n_samples, n_snps
        The numbers of people and of SNPs.
    model
        `null`, `entropy-1` to `entropy-8`, a penetrance table's path, or a model from `get_model`.
    seed
        The same seed and options give the same study.
    pair
        Plants two SNPs with this odds ratio for carriers of both, and none for carriers of one.
    hub
        Plants a SNP with this odds ratio for its carriers, or one SNP for each odds ratio.
    causal_carrier_rate
        The population's share of carriers at each feature that `pair` or `hub` plants.
    maf
        The lowest and highest minor allele frequency of the SNPs that have no effect.
    **design
        `case_fraction`, `covariates`, `confounding`, `quantitative` and `missing`; see `Design`.

    Returns
    -------
    Cohort
        The features, the trait, and the truth behind them.
    """
    _check_size(n_samples, n_snps, n_samples * n_snps, seed)
    _check_range("maf", maf, 0.5)
    rng, study = np.random.default_rng(seed), Design(**design)
    effects = planned_effects("snp", get_model(model), pair, hub, causal_carrier_rate)
    rows = causal_rows(sum(effect.order for effect in effects), n_snps, rng)
    people = sample_people(effects, n_samples, study, rng)
    codes = fill_snps(people, rows, n_snps, study, rng, maf)
    table = _feature_table("snp", np.ones(n_snps, dtype=np.int64))
    mac = np.array([np.count_nonzero(row > 0) + np.count_nonzero(row == 2) for row in codes])
    called = np.array([np.count_nonzero(row >= 0) for row in codes])
    variants = _variant_table(table, mac, called).assign(variant=table["feature"])
    trait = trait_of(people, study)
    truth = describe_truth(effects, list(table["feature"].iloc[rows]), trait, seed) | asdict(study)
    return Cohort(
        Features(table, trait.samples, codes, variants),
        trait,
        truth,
        variants,
        codes,
        exposure_of(people, trait),
    )


def gene_cohort(
    n_samples: int,
    n_genes: int,
    *,
    model: str | Model | None = "null",
    seed: int = 1,
    pair: float | None = None,
    hub: float | Sequence[float] = (),
    causal_carrier_rate: float = 0.2,
    carrier_rates: tuple[float, float] = GENE_CARRIER_RATES,
    variants_per_gene: int = 10,
    bins: int = 2,
    **design: Any,
) -> Cohort:
    """Simulate a study of independent genes of rare variants, collapsed by MAF into `bins` levels.

    Parameters
    ----------
    n_samples, n_genes
        The numbers of people and of genes.
    model
        `null`, `gxgrare-1` to `gxgrare-10`, or a model from `get_model`.
    seed, pair, hub, causal_carrier_rate, **design
        As in `snp_cohort`, with genes for SNPs.
    carrier_rates
        The genes that have no effect get carrier rates that are log-uniform over this range.
    variants_per_gene
        A gene has this many variants, or more if they would not otherwise be rare.
    bins
        2 for carrier or not, and 3 for none, one, or more minor alleles.

    Returns
    -------
    Cohort
        The features, the trait, and the truth behind them.
    """
    from gxgscan.features import burden_codes

    study = Design(**design)
    _check_range("carrier_rates", carrier_rates, 0.75)
    stored = n_samples * (np.mean(carrier_rates) / 2 + variants_per_gene * study.missing_rates.max())
    _check_size(n_samples, n_genes, n_genes * (40 * stored + 400 * variants_per_gene), seed)
    rng = np.random.default_rng(seed)
    effects = planned_effects("gene", get_model(model), pair, hub, causal_carrier_rate)
    rows = causal_rows(sum(effect.order for effect in effects), n_genes, rng)
    people = sample_people(effects, n_samples, study, rng)
    rates = np.exp(rng.uniform(np.log(carrier_rates[0]), np.log(carrier_rates[1]), n_genes))
    genes = fill_genes(people, rows, rates, variants_per_gene, study, rng)
    table = _feature_table("gene", np.diff(genes.starts))
    variants = _gene_variants(table, genes)
    carried = variants[variants["mac"] > 0].reset_index(drop=True)
    table["n_variants"] = np.add.reduceat(variants["mac"].to_numpy() > 0, genes.starts[:-1], dtype=np.int64)
    codes = burden_codes(genes.minor_counts, genes.starts, np.ones(len(variants)), bins)
    trait = trait_of(people, study)
    truth = describe_truth(effects, list(table["feature"].iloc[rows]), trait, seed) | asdict(study)
    acting = [
        variants["variant"].iloc[genes.starts[row] + np.flatnonzero(locus.weights)]
        for row, locus in zip(rows, people.loci, strict=True)
    ]
    truth["effective_variants"] = [name for names in acting for name in names]
    counts = genes.minor_counts[np.flatnonzero(variants["mac"])]
    features = Features(table, trait.samples, codes, carried, minor_counts=counts)
    return Cohort(features, trait, truth, variants, genes.minor_counts, exposure_of(people, trait))


def demo_cohort(seed: int = 1) -> Cohort:
    """Simulate a small exome study with one interacting pair of genes, and one gene with a main effect.

    Parameters
    ----------
    seed
        The same seed gives the same study.

    Returns
    -------
    Cohort
        The features, the trait, and the truth behind them.
    """
    return gene_cohort(2000, 200, seed=seed, pair=10.0, hub=2.5, carrier_rates=(0.01, 0.2), covariates=2)


def planned_effects(
    kind: Kind, model: Model | None, pair: float | None, hub: float | Sequence[float], carrier_rate: float
) -> list[Effect]:
    """Return the effects to plant: the model or the pair first, and then the hubs."""
    if isinstance(model, Product) and len(set(model.kinds[: model.order])) > 1:
        raise InputError(
            f"A simulated study has either genes or SNPs, so {model.name} serves only gxgscan power."
        )
    if model is not None and model.kind != kind:
        raise InputError(f"{model.name} is a model of {model.kind}s, and cannot be planted on {kind}s.")
    if model is not None and pair is not None:
        raise InputError(f"{model.name} already plants an interaction; give a model or a pair, not both.")
    effects: list[Effect] = [] if model is None else [model]
    if pair is not None:
        effects.append(Carriers(pair, 2, carrier_rate, kind))
    return effects + [Carriers(float(each), 1, carrier_rate, kind) for each in np.atleast_1d(hub)]


def describe_truth(effects: Sequence[Effect], names: list[str], trait: Trait, seed: int) -> dict[str, Any]:
    """Return the contents of `truth.json`. `names` are the features of each effect in turn."""
    truth: dict[str, Any] = {"model": "null", "causal": [], "main_effects": [], "effects": []}
    remaining = iter(names)
    for effect in effects:
        own = [next(remaining) for _ in range(effect.order)] + [EXPOSURE] * has_exposure(effect)
        truth["effects"].append({"features": own, **effect.describe()})
        if isinstance(effect, Carriers) and effect.order == 1:
            truth["main_effects"] += own
        else:
            truth["model"] = "pair" if isinstance(effect, Carriers) else effect.name
            truth["causal"] = sorted(own)
    return truth | {
        "seed": seed,
        "samples": len(trait.samples),
        "cases": trait.n_cases,
        "prevalence": prevalence_of(effects) if trait.family == BINARY else None,
        "trait": trait.name,
        "covariate_names": list(trait.covariates.columns),
    }


def simulated_trait(
    samples: pd.Index[str], values: Floats, design: Design, covariates: pd.DataFrame
) -> Trait:
    if design.quantitative:
        return Trait("measure", samples, values, QUANTITATIVE, covariates)
    return Trait("disease", samples, values, BINARY, covariates, "1", "0")


def _check_size(n_samples: int, n_features: int, n_bytes: float, seed: int) -> None:
    if n_samples < 2 or n_features < 1 or seed < 0:
        raise InputError("A cohort needs at least 2 samples, at least 1 feature, and a seed from 0.")
    if (needed := n_bytes + 400 * (n_samples + n_features)) > MAX_BYTES:
        raise LimitError(
            f"{n_samples:,} samples x {n_features:,} features would take about {needed / 1e9:,.0f} GB, and "
            f"the simulator's limit is {MAX_BYTES / 1e9:.0f} GB. Ask for fewer."
        )


def _check_range(name: str, bounds: tuple[float, float], highest: float) -> None:
    if not 0 < bounds[0] <= bounds[1] <= highest:
        raise InputError(f"`{name}` must be a rising pair, above 0 and at most {highest}; got {bounds}.")


def _numbered(prefix: str, count: int) -> list[str]:
    width = len(str(count))
    return [f"{prefix}{number:0{width}d}" for number in range(1, count + 1)]


def trait_of(people: People, design: Design) -> Trait:
    """Return the people's trait, with sample IDs and with covariates in their usual units."""
    n_samples = len(people.values)
    names = ["age", "sex", *(f"pc{number}" for number in range(1, design.covariates))][: design.covariates]
    covariates = pd.DataFrame(people.covariates.T.round(4), columns=names, index=range(n_samples))
    if "age" in covariates:
        covariates["age"] = (55 + 8 * covariates["age"]).round(1)
    if "sex" in covariates:
        covariates["sex"] = (covariates["sex"] > 0).astype(np.float64)
    if design.confounding:
        covariates["ancestry"] = np.array(["A", "B"])[people.ancestry]
    return simulated_trait(pd.Index(_numbered("S", n_samples)), people.values, design, covariates)


def exposure_of(people: People, trait: Trait) -> pd.Series[float] | None:
    """Return the people's exposure by sample ID, or None if no effect has one."""
    return (
        pd.Series(people.exposures[0].round(4), trait.samples, name=EXPOSURE)
        if len(people.exposures)
        else None
    )


def _feature_table(kind: Kind, sizes: Integers) -> pd.DataFrame:
    chromosome = chromosomes(len(sizes))
    place = np.arange(len(sizes)) - np.searchsorted(chromosome, chromosome)
    lengths = (sizes - 1) * _VARIANT_SPACING
    spacing = max(min(2_000_000, 200_000_000 // (place.max() + 1)), lengths.max() + _VARIANT_SPACING)
    starts = 1_000_000 + place * spacing
    return pd.DataFrame(
        {
            "feature": _numbered(kind.upper(), len(sizes)),
            "kind": kind,
            "chrom": (chromosome + 1).astype(str),
            "start": starts,
            "end": starts + lengths,
            "n_variants": sizes,
        }
    )


def _variant_table(features: pd.DataFrame, mac: Integers, called: Integers) -> pd.DataFrame:
    owner = np.repeat(np.arange(len(features)), features["n_variants"])
    place = np.arange(len(owner)) - np.searchsorted(owner, owner)
    table = features[["feature", "chrom"]].iloc[owner].reset_index(drop=True)
    table["pos"] = features["start"].to_numpy()[owner] + place * _VARIANT_SPACING
    table.insert(1, "variant", table["feature"] + "_" + pd.Series(place + 1).astype(str))
    return table.assign(ref="A", alt="G", minor_allele="G", maf=mac / np.maximum(2 * called, 1), mac=mac)


def _gene_variants(features: pd.DataFrame, genes: Genes) -> pd.DataFrame:
    counts = genes.minor_counts
    mac, lost = (
        np.diff(np.concatenate([[0], np.cumsum(values, dtype=np.int64)])[counts.indptr])
        for values in (np.maximum(counts.data, 0), counts.data < 0)
    )
    functional = genes.functional.astype(np.intp)
    return _variant_table(features, mac, counts.shape[1] - lost).assign(
        consequence=pd.Index(["synonymous_variant", "missense_variant"])[functional],
        impact=pd.Index(["LOW", "MODERATE"])[functional],
        weight=1.0,
        conservation=genes.conservation.round(3),
    )
