"""Pathways, several masks and `where`, in an admixed cohort of which half are in sibships."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import gxgscan as gx
from gxgscan.data import Features, Floats, Trait
from gxgscan.io.traits import trait_from_values
from verification.cohorts import any_trait
from verification.population import Population, population, scratch_folder
from verification.scenarios import ERROR_RATE, Scenario, has_hit, has_interaction, is_interaction, scanned
from verification.trial import levels

N_SAMPLES = 1200
BROAD = "lof+missense"
PATHWAYS = [range(7), range(10), range(4, 14), range(14, 20), range(0, 30, 3), range(20, 30), range(0, 30)]
"""The numbers of each set's genes. Four hold the first gene, and most share genes with others."""
MAIN_EFFECTS = {0: 1.0, 4: 0.7, 5: 0.7, 21: 0.7}
"""By gene: the shift of its carriers, in standard deviations of the noise, or in half log odds."""
SITES_HEADER = """##fileformat=VCFv4.2
##INFO=<ID=ANN,Number=.,Type=String,Description="'Allele | Annotation | Annotation_Impact | Gene_Name'">
##INFO=<ID=REVEL,Number=1,Type=Float,Description="A score of damage">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO
"""


def people() -> Population:
    return population(N_SAMPLES, ancestry="admixed", in_sibships=0.5, n_genes=30)


@cache
def features(design: str) -> Features:
    """Collapse the cohort's files. Every second variant of a gene is a loss of function."""
    folder, rare = scratch_folder(), people().variants.dropna(subset="gene")
    classes = np.where(rare.groupby("gene").cumcount() % 2, "missense", "lof")
    rare[["variant", "gene"]].assign(category=classes).to_csv(folder / "genes.csv", index=False)
    lines = (f"SET{at}\tna\t" + "\t".join(f"GENE{gene}" for gene in each) for at, each in enumerate(PATHWAYS))
    (folder / "sets.gmt").write_text("\n".join(lines) + "\n")
    genotypes = gx.read_genotypes(people().write(folder)["genotypes"], threads=1)
    collapse = partial(gx.collapse, genotypes, any_trait(people().samples), genes=folder / "genes.csv")
    if design == "where":
        return collapse(genes=_write_sites(folder / "sites.vcf", rare), where="REVEL > 0.5")
    if design == "pathways":
        return collapse(pathways=folder / "sets.gmt")
    return collapse(mask=["lof", BROAD], max_maf=[0.01, 0.003])


def is_damaging(variants: pd.DataFrame) -> "pd.Series[bool]":
    """Three in four of each gene's variants are damaging, and only those act in the design of `where`."""
    return variants.groupby("gene").cumcount() % 4 < 3


def _write_sites(path: Path, rare: pd.DataFrame) -> Path:
    """Write an annotated VCF without genotypes, in which the damaging variants have a high score."""
    scores = is_damaging(rare).map({True: "0.9", False: "0.1"})
    info = "ANN=G|missense_variant|MODERATE|" + rare["gene"] + ";REVEL=" + scores
    sites = rare[["chrom", "pos", "variant"]].assign(ref="A", alt="G", qual=".", filter="PASS", info=info)
    path.write_text(SITES_HEADER + sites.to_csv(sep="\t", header=False, index=False))
    return path


def carriers(design: str, gene: int, mask: str = "lof") -> Floats:
    """Under several masks, a main effect is that of a gene's losses of function."""
    if design == "where":  # The truth comes from the simulation, so a wrong choice of variants would show.
        variants = people().variants
        acts = (variants["gene"] == f"GENE{gene}") & is_damaging(variants)
        return np.asarray(people().counts[acts.to_numpy()].any(axis=0), dtype=float)
    name = f"GENE{gene}" if design == "pathways" else f"GENE{gene}.{mask}.0.01"
    return np.asarray(levels(features(design), [name])[0])


def study(design: str, family: str, seed: int, effects: Floats | float = 0.0) -> tuple[Features, Trait]:
    rng = np.random.default_rng([seed, 17])
    shifts = 0.8 * people().ancestry + 0.6 * people().polygenic(rng) + effects
    if family == "binary":
        values = (2 * shifts - 1.5 + rng.logistic(size=N_SAMPLES) > 0).astype(float)
    else:
        values = shifts + rng.standard_normal(N_SAMPLES)
    return features(design), trait_from_values(values, samples=people().samples)


def main_effects(design: str) -> Floats:
    return np.sum([size * carriers(design, gene) for gene, size in MAIN_EFFECTS.items()], axis=0)


def false_hit(design: str, family: str, seed: int) -> bool:
    return has_hit(study(design, family, seed), seed)


def false_interaction(design: str, family: str, seed: int) -> bool:
    result = scanned(study(design, family, seed, main_effects(design)), seed, top=1, statistics=False)
    return has_interaction(result.table)


def planted_pair_is_found(design: str, seed: int) -> bool:
    """The first gene acts with the other genes of a pathway that holds it, or with the second gene."""
    if design == "pathways":
        partner, size = sum(carriers(design, gene) for gene in PATHWAYS[0][1:]), 1.0
        wanted, options = ["GENE0", "SET0"], {"anchor": "GENE0"}
    else:
        partner, size = carriers(design, 1, BROAD), 2.5
        wanted, options = [f"GENE{gene}" + f".{BROAD}.0.01" * (design == "masks") for gene in (0, 1)], {}
    effects = main_effects(design) + size * carriers(design, 0, BROAD) * partner
    table = scanned(
        study(design, "quantitative", seed, effects), seed, top=1, statistics=False, **options
    ).table
    return is_interaction(table, wanted)


DESIGNS = {
    "pathways": "Genes and overlapping pathways",
    "masks": "Two masks and two frequency limits",
    "where": "Variants chosen by a score",
}
SCENARIOS = [
    *(
        Scenario(f"Designs: {counted}", f"{title}, {family}", partial(event, design, family), ERROR_RATE)
        for counted, event in [("any hit", false_hit), ("false interaction", false_interaction)]
        for design, title in DESIGNS.items()
        for family in ("quantitative", "binary")
    ),
    *(
        Scenario(
            "Designs: planted pair found",
            title,
            partial(planted_pair_is_found, design),
            at_least=0.8,
            replicate_share=0.2,
        )
        for design, title in DESIGNS.items()
    ),
]
