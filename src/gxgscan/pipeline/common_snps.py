"""Genes' rare-variant burdens against common SNPs, such as a disease's known risk loci."""

from __future__ import annotations

from dataclasses import replace

from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features import collapse, join_features
from gxgscan.features.snps import snp_features
from gxgscan.io.genotypes import Genotypes, read_genotypes
from gxgscan.io.genotypes.cohort import Progress
from gxgscan.pipeline.cohort import only_samples
from gxgscan.pipeline.recipe import Recipe
from gxgscan.qc import QcSettings
from gxgscan.result.rows import Names

COMMON_MAF = 0.05
_FOR_BOTH_FILES = ["keep", "remove", "exclude", "update_sex", "chr_set", "hard_call_threshold"]
"""The other selection options choose among the genes' variants alone."""


def burdens_and_snps(
    recipe: Recipe, genotypes: Genotypes, trait: Trait, progress: Progress | None
) -> Features:
    """Both kinds of feature, on the samples that have both."""
    common = recipe.common_snps
    selection = {name: value for name, value in recipe.cohort.selection.items() if name in _FOR_BOTH_FILES}
    arrays = read_genotypes(
        common["files"], extract=common.get("names"), threads=genotypes.threads, **selection
    )
    max_maf = (recipe.collapse or {})["max_maf"]
    snp_qc = QcSettings.for_snps(maf=common.get("least_maf", max(COMMON_MAF, max_maf)))
    if snp_qc.maf < max_maf:
        raise InputError(
            f"With --common-maf {snp_qc.maf:g} below --max-maf {max_maf:g}, one variant could be both a SNP "
            "and part of a burden. Raise the first, or lower the second."
        )
    trait = only_samples(
        trait, arrays.samples.union(list(genotypes.unselected)), "--common-snps has no calls"
    )
    qc = QcSettings.for_genes(**recipe.qc)
    burdens = collapse(genotypes, trait, qc=qc, progress=progress, **recipe.collapse or {})
    snps = snp_features(arrays, trait.for_samples(burdens.samples), qc=snp_qc, progress=progress)
    joined = join_features(burdens, replace(snps, excluded=snps.excluded[snps.excluded["kind"] != "sample"]))
    # Where one file gives both kinds, each pass drops the variants that the other uses.
    dropped = joined.excluded
    used = (dropped["kind"] == "variant") & dropped["id"].isin(joined.variants["variant"])
    return replace(joined, excluded=dropped[~used].reset_index(drop=True))


def genes_and_snps(features: Features) -> tuple[Names, Names]:
    names, is_gene = features.table["feature"], features.table["kind"] == "gene"
    return tuple(names[is_gene]), tuple(names[~is_gene])
