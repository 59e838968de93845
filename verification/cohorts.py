"""The studies that the scenarios scan. Each takes a seed and gives features and a trait."""

import os
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import norm, zscore

import gxgscan as gx
from gxgscan.data import MISSING, EffectSelection, Features, Trait
from gxgscan.features.burdens import called_copies
from gxgscan.io.traits import trait_from_values
from gxgscan.simulate import Carriers, gene_cohort, plant, snp_cohort
from gxgscan.simulate.genome import SNP_MAF

Study = tuple[Features, Trait]

N_SAMPLES = 1000
N_FEATURES = 30
LARGE_SEARCH = 4500
"""Features that make 10,122,750 pairs."""
DATA_VARIABLE = "GXGSCAN_TEST_DATA"


def public_file(name: str) -> Path:
    return Path(os.environ[DATA_VARIABLE], name)


def thousand_genomes_files() -> list[Path]:
    """Return the VCFs of the last Mb of chromosome 22."""
    return sorted(public_file("sequencing").glob("1kg_p3_chr22_part*.vcf.gz"))


def thousand_genomes_continents() -> "pd.Series[str]":
    return pd.read_csv(public_file("sequencing/1kg_p3_panel.tsv"), sep="\t", index_col=0)["super_pop"]


def any_trait(samples: "pd.Index[str]") -> Trait:
    """Return a trait without meaning, since making features needs one for their quality control."""
    return trait_from_values(np.arange(len(samples)) % 2, samples=samples)


def snps(seed: int, n_samples: int = N_SAMPLES, n_features: int = N_FEATURES, **design: Any) -> Study:
    cohort = snp_cohort(n_samples, n_features, seed=seed, **design)
    return cohort.features, cohort.trait


def burdens(seed: int, n_samples: int = N_SAMPLES, n_features: int = N_FEATURES, **design: Any) -> Study:
    cohort = gene_cohort(n_samples, n_features, seed=seed, **design)
    return cohort.features, cohort.trait


def effect_burdens(seed: int, **design: Any) -> Study:
    """Genes whose variants the search chooses by their effect."""
    cohort = gene_cohort(N_SAMPLES, N_FEATURES, seed=seed, carrier_rates=(0.03, 0.3), **design)
    carried = np.flatnonzero(cohort.variants["mac"] > 0)
    features, copies = cohort.features, called_copies(cohort.minor_counts[carried])
    sizes = features.variants["feature"].value_counts().reindex(features.names, fill_value=0)
    selector = EffectSelection(copies, np.append(0, sizes.cumsum()), bins=2)
    return replace(features, selector=selector), cohort.trait


def snps_in_blocks(seed: int, **design: Any) -> Study:
    """Linkage disequilibrium: each SNP has two noisy copies."""
    features, trait = snps(seed, **design)
    rng = np.random.default_rng([seed, 1])
    codes = features.dense(slice(None)).copy()
    for copy in (row for row in range(len(codes)) if row % 3):
        codes[copy] = np.where(rng.random(N_SAMPLES) < 0.8, codes[copy - 1], rng.permutation(codes[copy - 1]))
    return replace(features, codes=codes), trait


def skewed(study: Study) -> Study:
    """The trait's exponential: effects that added now multiply."""
    features, trait = study
    return features, replace(trait, values=np.exp(trait.values))


def uneven_variance(study: Study, seed: int) -> Study:
    """Add skewed noise whose standard deviation is three times as large in one ancestry group."""
    features, trait = study
    spread = np.where(trait.covariates["ancestry"] == "B", 3, 1)
    noise = np.random.default_rng([seed, 1]).exponential(size=len(spread)) * spread
    return features, replace(trait, values=trait.values / 2 + noise)


def additive_with_skewed_noise(seed: int) -> Study:
    """y = 0.8 (g1 + g2) + exp(e). The effects add on the trait's own scale, but not on that of its ranks."""
    features, trait = snps(seed, quantitative=True)
    return features, replace(trait, values=0.8 * features.dense([0, -1]).sum(axis=0) + np.exp(trait.values))


def mostly_zeros(seed: int, zeros: float, pair: float = 0.0) -> Study:
    """A normal trait of which only the excess over a limit is seen, so that a share `zeros` of it is 0.

    The first two SNPs add `pair` times the product of their standardised genotypes before that.
    """
    features, trait = snps(seed, 2000, 300, quantitative=True, maf=(0.2, 0.5) if pair else SNP_MAF)
    hidden = trait.values + pair * zscore(features.dense([0, 1]), axis=1).prod(axis=0)
    return features, replace(trait, values=np.maximum(hidden - norm.ppf(zeros), 0))


def large_search(
    seed: int,
    kind: str,
    *,
    covariates: bool = False,
    main_effects: tuple[float, ...] = (),
    pair: float = 1.0,
    quantitative: bool = False,
) -> Study:
    """Ten million pairs of rare features, with one case in 101 people or a log-normal trait.

    The genotypes are simulated once, and the trait anew in each run. `main_effects` are odds ratios for the
    carriers of random features, and `pair` is that for carriers of both the two most common features.
    Age, sex and ancestry act on the trait if there are `covariates`.
    """
    features, trait = _rare_features(kind, covariates)
    rng = np.random.default_rng([seed, 1])
    carriers = features.dense(rng.choice(len(features), len(main_effects), replace=False)) > 0
    log_odds = np.log(main_effects) @ carriers
    if pair != 1:
        log_odds += np.log(pair) * (features.dense(most_common_pair(features)) > 0).all(axis=0)
    if covariates:
        age, sex, ancestry = (trait.covariates[name].to_numpy() for name in ("age", "sex", "ancestry"))
        log_odds += 0.06 * (age - 55) + 0.5 * sex + (ancestry == "B")
    values = plant([], seed=seed, case_fraction=1 / 101, quantitative=quantitative, offset=log_odds)
    given = trait.covariates if covariates else None
    return features, trait_from_values(
        np.exp(values) if quantitative else values, given, samples=trait.samples
    )


def most_common_pair(features: Features) -> list[int]:
    return sorted(np.argsort((features.codes > 0).sum(axis=1), kind="stable")[-2:].tolist())


@lru_cache(maxsize=1)
def _rare_features(kind: str, covariates: bool) -> Study:
    design: dict[str, Any] = {"covariates": 2, "confounding": 1} if covariates else {}
    if kind == "burdens":
        return burdens(1, 20_200, LARGE_SEARCH, carrier_rates=(0.003, 0.1), **design)
    return snps(1, 10_100, LARGE_SEARCH, maf=(0.01, 0.05), **design)


def poorly_called_batch(seed: int) -> Study:
    """A fifth of the cases miss up to half of the calls in each gene. The VCF goes through the default QC."""
    cohort = gene_cohort(N_SAMPLES, N_FEATURES, seed=seed, carrier_rates=(0.02, 0.2), missing=0.005)
    rng = np.random.default_rng([seed, 1])
    in_batch = (cohort.trait.values == 1) & (rng.random(N_SAMPLES) < 0.2)
    failure = rng.uniform(0, 0.5, N_FEATURES)[pd.factorize(cohort.variants["feature"])[0]]
    counts = csr_array(cohort.minor_counts).toarray()
    counts[in_batch & (rng.random(counts.shape) < failure[:, None])] = MISSING
    with TemporaryDirectory() as folder:
        files = replace(cohort, minor_counts=csr_array(counts)).write(Path(folder) / "cohort")
        return gx.collapse(gx.read_genotypes(files["genotypes"], threads=1), cohort.trait), cohort.trait


def thousand_genomes(seed: int, *, adjusted: bool = True) -> Study:
    """Real burdens, and a trait that depends on the continent alone."""
    features, continents = _thousand_genomes_burdens()
    rng = np.random.default_rng([seed, 1])
    rows = np.sort(rng.choice(len(features), min(N_FEATURES, len(features)), replace=False))
    table = features.table.iloc[rows].reset_index(drop=True)
    offset = rng.permutation(np.linspace(-1, 1, continents.nunique()))[pd.factorize(continents)[0]]
    values = plant([], seed=seed, case_fraction=0.3, offset=offset)
    covariates = continents.to_frame() if adjusted else None
    trait = trait_from_values(values, covariates, samples=features.samples)
    return Features(table, features.samples, features.codes[rows]), trait


@cache
def _thousand_genomes_burdens() -> tuple[Features, "pd.Series[str]"]:
    genotypes, continents = gx.read_genotypes(thousand_genomes_files()), thousand_genomes_continents()
    groups = public_file("sequencing/1kg_p3_chr22.groups.epacts.tab.gz")
    features = gx.collapse(genotypes, any_trait(continents.index), genes=groups)
    return features, continents.loc[features.samples]


def genes_sharing_a_variant(seed: int) -> Study:
    """The first two genes overlap, and the one variant that acts is in both."""
    features, trait = burdens(seed, 2000, carrier_rates=(0.05, 0.2))
    variant = (np.random.default_rng([seed, 1]).random(2000) < 0.03).astype(np.int8)
    codes, table = features.dense(slice(None)), features.table.copy()
    codes[:2] |= variant
    table.loc[:1, ["chrom", "start", "end"]] = table.loc[0, ["chrom", "start", "end"]].tolist()
    shared = pd.DataFrame({"feature": table["feature"][:2], "variant": "shared"})
    values = plant([(Carriers(20), [variant])], seed=seed, case_fraction=0.3)
    return Features(table, features.samples, codes, shared), replace(trait, values=values)


def snps_tagging_one(seed: int, *, placed: bool, r: float = 0.27) -> Study:
    """An untyped allele acts. It lies on the haplotype with both of the first two SNPs' minor alleles.

    `r` is the correlation between those two.
    """
    features, trait = snps(seed, 2000)
    maf = 0.26
    both = maf**2 + r * maf * (1 - maf)
    haplotypes = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1]], dtype=np.int8)
    drawn = np.random.default_rng([seed, 1]).choice(
        4, (2, 2000), p=[1 - 2 * maf + both, maf - both, maf - both, both]
    )
    *tags, untyped = haplotypes[drawn].sum(axis=0, dtype=np.int8).T
    codes, table = features.dense(slice(None)).copy(), features.table.copy()
    codes[:2] = tags
    table.loc[1, ["chrom", "start", "end"]] = [table["chrom"][0], *[table["start"][0] + 20_000] * 2]
    if not placed:
        table = table.assign(chrom=pd.NA, start=np.nan, end=np.nan)
    values = plant([(Carriers(6, kind="snp"), [untyped])], seed=seed, case_fraction=0.4)
    return Features(table, features.samples, codes), replace(trait, values=values)


def extreme_double_carriers(seed: int) -> Study:
    """Three carriers of both the first two genes have by far the highest values of a null trait."""
    features, trait = burdens(seed, quantitative=True, carrier_rates=(0.02, 0.1))
    codes, values = features.dense(slice(None)), trait.values.copy()
    codes[:2, :3] = 1
    values[:3] = [10, 11, 12]
    return replace(features, codes=codes), replace(trait, values=values)
