"""The input files of the whole-process benchmarks. Each cohort is made once, in a folder of its own."""

import gzip
import shutil
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import zscore

import gxgscan as gx
from gxgscan import simulate
from gxgscan.io.genotypes.calls import Calls, block_records, new_sites
from gxgscan.io.genotypes.files import Genotypes
from gxgscan.simulate.writers import write_bed, write_vcf
from verification.population import population

GEMMA = Path("/usr/share/doc/gemma/example")
TRAITS = "traits.tsv"
"""It is written last, so it marks a finished cohort."""


def write_traits(folder: Path, samples, genetic=0.0, *, case_share=0.5) -> None:
    """Write every kind of trait and covariate. `genetic` is each sample's genetic effect, in log odds."""
    rng, n = np.random.default_rng(2), len(samples)
    table = pd.DataFrame(rng.normal(size=(n, 20)), columns=[f"c{number}" for number in range(1, 21)])
    table["prs"], batches = rng.normal(size=n), rng.integers(100, size=n)
    known = 0.16 * table.iloc[:, :10].sum(axis=1) + 0.2 * table["prs"] + rng.normal(0, 0.1, 100)[batches]
    liability, follow_up = known + genetic + rng.logistic(size=n), rng.exponential(0.2, n)
    onset = rng.exponential(size=n) / np.exp(known + genetic - np.mean(genetic))
    table = table.assign(
        batch=[f"b{each}" for each in batches],
        disease=(liability > np.quantile(liability, 1 - case_share)).astype(int),
        measure=liability,
        time=np.minimum(onset, follow_up) * 100 + 0.01,
        event=(onset < follow_up).astype(int),
        **{f"t{number}": known + rng.logistic(size=n) for number in range(1, 11)},
    )
    table.set_axis(pd.Index(samples, name="IID")).round(3).to_csv(folder / TRAITS, sep="\t")


def independent_snps(folder: Path, n_samples: int, n_snps: int, n_main_effects=0, missing=0.0) -> None:
    """`x.bed`, with one interacting pair; and `kinship.tsv`, which calls a fifth of the samples siblings."""
    cohort = simulate.snp_cohort(n_samples, n_snps, missing=missing)
    codes, samples = cohort.minor_counts, cohort.trait.samples
    write_bed(folder / "x.bed", cohort.variants, codes, cohort.trait)
    pair = zscore(codes[[0, -1]].clip(min=0), axis=1).prod(axis=0)
    main_effects = zscore(codes[1 : 1 + n_main_effects].clip(min=0), axis=1).sum(axis=0)
    first, second = samples[: 2 * (n_samples // 5)].to_numpy().reshape(2, -1)
    siblings = pd.DataFrame({"ID1": first, "ID2": second, "Kinship": 0.25})
    siblings.to_csv(folder / "kinship.tsv", sep="\t", index=False)
    write_traits(folder, samples, 20 / np.sqrt(n_samples) * pair + 0.15 * main_effects)


def human_array(folder: Path) -> None:
    """GEMMA's HLC example, with simulated traits."""
    for suffix in ("bed", "bim", "fam"):
        with gzip.open(GEMMA / f"HLC.{suffix}.gz") as packed, (folder / f"x.{suffix}").open("wb") as file:
            shutil.copyfileobj(packed, file)
    write_traits(folder, gx.read_genotypes(folder / "x.bed").samples)


def admixed_families(folder: Path, n_samples: int, n_snps: int) -> None:
    """`x.bed`; `genes.bed`, with a gene for each five SNPs; and regenie's predictions in `x.loco`."""
    people, rng = (
        population(n_samples, ancestry="admixed", in_sibships=0.5, n_loci=n_snps),
        np.random.default_rng(1),
    )
    written = people.write(folder)["genotypes"]
    for suffix in (".bed", ".bim", ".fam"):
        written.with_suffix(suffix).rename(folder / f"x{suffix}")
    genes = people.variants.groupby(["chrom", people.variants.groupby("chrom").cumcount() // 5])["pos"]
    spans = pd.DataFrame({"start": genes.min() - 1, "end": genes.max()}).droplevel(1)
    spans.assign(gene=[f"G{each}" for each in range(len(spans))]).to_csv(
        folder / "genes.bed", sep="\t", header=False
    )
    polygenic = people.polygenic(rng)
    predictions = 0.2 * (polygenic + rng.normal(size=n_samples)) + rng.normal(0, 0.03, (23, n_samples))
    loco = pd.DataFrame(
        predictions, pd.RangeIndex(1, 24, name="FID_IID"), people.samples + "_" + people.samples
    )
    loco.round(4).to_csv(folder / "x.loco", sep=" ")
    write_traits(folder, people.samples, polygenic + people.ancestry)


def exomes(folder: Path, n_samples: int, n_genes: int, carrier_rates: tuple[float, float]) -> None:
    """`x.gxg`, whose two commonest genes interact; lists of anchors; `pathways.gmt`; and `common.bed`."""
    cohort = simulate.gene_cohort(n_samples, n_genes, carrier_rates=carrier_rates)
    _write_decoded(folder / "x.gxg", cohort)
    common, names = simulate.snp_cohort(n_samples, 200), cohort.features.names
    write_bed(folder / "common.bed", common.variants, common.minor_counts, common.trait)
    rng = np.random.default_rng(1)
    sets = [
        "\t".join([f"SET{each}", "-", *rng.choice(names, 20, replace=False)]) for each in range(n_genes // 10)
    ]
    (folder / "pathways.gmt").write_text("\n".join(sets) + "\n")
    commonest = np.argsort(-np.diff(cohort.features.codes.indptr))
    (folder / "anchor.txt").write_text(names[commonest[0]] + "\n")
    (folder / "anchors.txt").write_text("".join(names[each] + "\n" for each in commonest[:20]))
    anchor, partner = cohort.features.dense(commonest[:2])
    write_traits(folder, cohort.trait.samples, anchor * (0.7 + 1.5 * partner), case_share=0.1)


def _write_decoded(path: Path, cohort: simulate.Cohort) -> None:
    """Do as `gxgscan decode`, but without a VCF, which for 500,000 exomes would be 360 GB of text."""
    variants, counts, samples = cohort.variants, cohort.minor_counts, cohort.trait.samples
    header = path.with_name("header.vcf.gz")
    write_vcf(header, variants[:1], counts[:1], samples)
    sites = new_sites(*(variants[name].tolist() for name in ("chrom", "pos", "variant")), ("A", "G"))
    notes = zip(variants["feature"], variants["consequence"], variants["impact"], strict=True)
    sites["genes"] = np.fromiter(((each,) for each in notes), object)
    sites["info"] = "CONS=" + variants["conservation"].astype(str)
    step = block_records(len(samples))
    blocks = (Calls(sites[at : at + step], counts[at : at + step], None) for at in range(0, len(sites), step))
    with patch.object(Genotypes, "map_blocks", lambda _, encode, *__, **___: map(encode, blocks)):
        gx.save_variants(gx.read_genotypes(header), path, force=True)
    header.unlink()


COHORTS = {
    "array": partial(independent_snps, n_samples=4000, n_snps=60_000, missing=0.005),
    "cut-array": partial(independent_snps, n_samples=4000, n_snps=20_000, missing=0.005),
    "hlc": human_array,
    "main-effects": partial(independent_snps, n_samples=100_000, n_snps=100, n_main_effects=40),
    "biobank-snps": partial(independent_snps, n_samples=500_000, n_snps=2000),
    "biobank-exomes": partial(exomes, n_samples=500_000, n_genes=18_000, carrier_rates=(0.0003, 0.03)),
    "few-families": partial(admixed_families, n_samples=1500, n_snps=600),
    "families": partial(admixed_families, n_samples=4000, n_snps=5000),
    "many-families": partial(admixed_families, n_samples=20_000, n_snps=5000),
    "few-exomes": partial(exomes, n_samples=2000, n_genes=300, carrier_rates=(0.003, 0.2)),
    "many-exomes": partial(exomes, n_samples=50_000, n_genes=3000, carrier_rates=(0.001, 0.05)),
}


def made(name: str, inputs: Path) -> Path:
    """Return the cohort's folder within `inputs`, and make it if it is not there."""
    folder = inputs / name
    if not (folder / TRAITS).exists():
        folder.mkdir(parents=True, exist_ok=True)
        COHORTS[name](folder)
    return folder
