"""Read a cohort's rare variants and collapse them per gene."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Features, Trait, exclusions
from gxgscan.errors import InputError
from gxgscan.features.burdens import build_features
from gxgscan.features.fields import FAILS_WHERE, OWN_INFO, TRANSCRIPT, FieldChoice, choose_fields
from gxgscan.features.membership import assign_genes, worst_per_gene
from gxgscan.features.nearby import nearby_variants
from gxgscan.features.pathways import with_pathways
from gxgscan.features.weights import mask_categories, weigh
from gxgscan.io.genes import GeneFiles
from gxgscan.io.genes.pathways import read_pathways
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.tables import examples
from gxgscan.qc import QcSettings, Variants, quality_control, require_opened
from gxgscan.settings import (
    RARE_MAF,
    SINGLETON,
    CollapseSettings,
    FilePath,
    Progress,
    Scheme,
    Subsets,
    as_json,
    as_tuple,
    split_names,
)


def collapse(
    genotypes: Genotypes,
    trait: Trait,
    *,
    genes: FilePath | Sequence[FilePath] | None = None,
    scheme: Scheme | None = None,
    bins: int = CollapseSettings.bins,
    max_maf: float | str | Sequence[float | str] = RARE_MAF,
    within_gene: bool = False,
    subsets: Subsets | None = None,
    classes: str | Sequence[str] | None = None,
    mask: str | Sequence[str] | None = None,
    conservation: FilePath | None = None,
    score_column: str | None = None,
    threshold: float | None = None,
    cut_points: Sequence[float] | None = None,
    min_match: float = CollapseSettings.min_match,
    where: str | None = None,
    pathways: FilePath | Sequence[FilePath] | None = None,
    qc: QcSettings | None = None,
    progress: Progress | None = None,
) -> Features:
    """Collapse each gene's rare variants into one categorical feature, as GxGrare does.

    A person's burden is the weighted sum of their minor alleles; a missing call counts as no variant.

    Parameters
    ----------
    genotypes, trait
        What `read_genotypes` and `read_trait` return. Frequencies and QC use the samples that are in both.
    genes
        Regions, groups or an annotated sites-only VCF; one file or several. By default the genotype
        file's own annotation.
    scheme
        `"maf"` counts every rare variant, `"functional"` those of HIGH or MODERATE impact, and
        `"conservation"` goes by a score. With `"effect"` the search chooses each gene's variants by
        their effect on the trait, anew in every draw and fold. By default `"maf"`, or `"functional"` if
        `classes` or `mask` is given.
    bins
        2 for {0, >0} or 3 for {0, 1, >=2}.
    max_maf
        A variant is rare if its minor allele frequency in the analysed samples is below this. Several
        limits, such as `[0.01, 0.001, "singleton"]`, give each gene a burden for each.
    within_gene, subsets
        Make features of the parts of each gene, to be combined only with each other: its
        `"variants"`, its `"domains"` (the default where the group file has them) or its `"consequences"`.
    classes, mask
        For `"functional"`: the impacts, consequences or categories to count, or a regenie mask's name.
        Several lists of classes add up. Several masks give each gene a burden for each.
    conservation, score_column
        An INFO field, a bigWig, or a table and its column. By default the group file's weights, among
        which `score_column` chooses by name, or by number in a file without a header.
    threshold, cut_points
        Count the variants whose score reaches `threshold`, or bin the summed scores at `cut_points`.
    min_match
        Stop if a smaller share of a gene or score file matches the genotypes.
    where
        Count only variants whose INFO or annotation fields pass, such as `"LoF == HC or REVEL > 0.5"`.
    pathways
        One or more GMT files. Each gene set becomes a feature too: the binned number of its genes that a
        person carries. `scan` pairs it with a gene after taking that gene out of it.
    qc
        By default `QcSettings.for_genes()`.
    progress
        A function that is called with the name of a stage and the share of it that is done.

    Returns
    -------
    Features
        `codes` is a sparse genes x samples array of bins from 0. `variants` lists the variants in each
        gene, and `excluded` whatever was left out, with the reason.
    """
    given = locals()
    keywords = {field.name: given[field.name] for field in fields(CollapseSettings)}
    options, qc = CollapseSettings(**keywords), qc or QcSettings.for_genes()
    gene_sets = {path: read_pathways(path) for path in options.pathways}
    variants, members = _weighted_members(genotypes, trait, options, qc, progress)
    return replace(
        with_pathways(build_features(variants, members, options), gene_sets),
        settings=as_json(options) | {"qc": asdict(qc), "selection": genotypes.settings},
        remake=partial(collapse, genotypes, qc=qc, **asdict(options)),
        nearby=partial(nearby_variants, genotypes, replace(qc, maf=options.largest_maf)),
    )


def gene_variants(
    genotypes: Genotypes,
    trait: Trait,
    *,
    qc: QcSettings | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> tuple[Variants, pd.DataFrame]:
    """Return the rare variants, and those that `collapse` would sum for each gene under the same `options`.

    The table has one row per gene and variant, gene by gene: `gene`, `row` (of the variants' table),
    `consequence`, `impact` and `weight`. Under several masks or limits, `gene` is a name such as LDLR.M1.
    """
    variants, members = _weighted_members(
        genotypes, trait, CollapseSettings(**options), qc or QcSettings.for_genes(), progress
    )
    return variants, members[["gene", "row", "consequence", "impact", "weight"]]


def _weighted_members(
    genotypes: Genotypes, trait: Trait, options: CollapseSettings, qc: QcSettings, progress: Progress | None
) -> tuple[Variants, pd.DataFrame]:
    require_opened(genotypes, trait)
    choice = choose_fields(
        options.where, genotypes, options.genes, with_loftee=options.scheme == "functional"
    )
    files = choice.read_gene_files(
        options.genes, genotypes, None if options.conservation else options.score_column
    )
    _check_inputs(genotypes, files, options)
    masks: Sequence[str | None] = split_names(options.mask) or [None]
    asked_for = options.classes or [name for mask in masks for name in mask_categories(files, mask) or ()]
    variants = quality_control(
        genotypes.keeping(choice.names(TRANSCRIPT)),
        trait,
        qc,
        max_maf=options.largest_maf,
        info_fields=[*as_tuple(options.info_field), *choice.names(OWN_INFO)],
        annotate=_needs_own_annotation(files, options, choice),
        progress=progress,
    )
    members, counts = assign_genes(
        variants,
        files,
        min_match=options.min_match,
        asked_for=asked_for,
        is_partial=genotypes.selection.is_partial,
    )
    if members.empty:
        raise InputError(
            f"None of the {len(variants.table):,} rare variants that passed QC is in a gene. "
            "Raise `max_maf`, or give other `genes`."
        )
    members, loftee_notes = choice.with_confident_impacts(members, variants.table)
    passes, where_notes = choice.passing(members, variants.table)
    members = worst_per_gene(members.assign(passes=passes))
    counts["notes"] = [*variants.counts.get("notes", ()), *counts["notes"], *loftee_notes, *where_notes]
    burdens: list[pd.DataFrame] = []
    for mask in masks:
        members, notes = weigh(members, variants.table, files, replace(options, mask=mask), genotypes.build)
        members.loc[~members["passes"], "weight"] = 0.0
        members.loc[~members["passes"], "reason"] = FAILS_WHERE
        members.loc[members["weight"] != 0, "reason"] = "not a singleton (--max-maf)"
        burdens += _within_each_limit(
            members[members["weight"] != 0], variants.table, options, mask if len(masks) > 1 else None
        )
        counts["notes"] += notes
    counted = _gene_by_gene(burdens, members) if len(burdens) > 1 else burdens[0].drop(columns="mask")
    if counted.empty:
        raise InputError(
            f"None of the genes' {members['row'].nunique():,} rare variants counts under "
            f'`scheme="{options.scheme}"` ({members["reason"].mode()[0]}). '
            "Widen the choice, or raise `max_maf`."
        )
    return _with_exclusions(variants, members, counted, counts), counted.reset_index(drop=True)


def _within_each_limit(
    members: pd.DataFrame, table: pd.DataFrame, options: CollapseSettings, mask: str | None
) -> Iterator[pd.DataFrame]:
    """Yield the members of the burdens for each frequency limit, with a label in `mask` as regenie has it."""
    limits = as_tuple(options.max_maf)
    for limit in limits:
        is_rare = table["mac"] == 1 if limit == SINGLETON else table["maf"] < limit
        label = ".".join(map(str, [*as_tuple(mask), *[limit] * (len(limits) > 1)]))
        yield members[is_rare.to_numpy()[members["row"]]].assign(mask=label)


def _gene_by_gene(burdens: list[pd.DataFrame], members: pd.DataFrame) -> pd.DataFrame:
    """Join several burdens' members, and name each burden by its gene and its label."""
    joined = pd.concat(burdens, ignore_index=True)
    joined = joined.iloc[
        np.argsort(pd.Index(members["gene"].unique()).get_indexer(pd.Index(joined["gene"])), kind="stable")
    ]
    return joined.assign(gene=joined["gene"] + "." + joined["mask"], burden_of=joined["gene"])


def _check_inputs(genotypes: Genotypes, files: GeneFiles | None, options: CollapseSettings) -> None:
    """Refuse what can be refused before the genotypes are decoded, which may take long."""
    if not genotypes.annotated and not (files and files.names_genes):
        raise InputError(
            f"{genotypes.paths[0]} does not say which gene each variant is in. Give regions or a group "
            "file as `genes`, or annotate a VCF with SnpEff, VEP, bcftools csq or ANNOVAR."
        )
    if files and files.masks and options.scheme != "functional":
        choice = (
            f" and a `mask` ({examples(files.masks, 12)})"
            if len(files.masks) > 1 and not options.mask
            else ""
        )
        raise InputError(
            f'A masks file has no effect without `scheme="functional"`. Add that{choice}, or leave it out.'
        )
    if options.info_field and options.info_field not in genotypes.info_numbers:
        raise InputError(
            f"{options.info_field}, given as `conservation`, is neither a file nor an INFO field of "
            f"{genotypes.paths[0]}, which has {examples(genotypes.info_numbers, 12) or 'none'}."
        )


def _needs_own_annotation(files: GeneFiles | None, options: CollapseSettings, choice: FieldChoice) -> bool:
    wants_consequences = (
        options.scheme == "functional" or options.subsets == "consequences" or choice.reads_annotation
    )
    return files is None or (not files.annotations and (wants_consequences or not files.names_genes))


def _with_exclusions(
    variants: Variants, members: pd.DataFrame, counted: pd.DataFrame, counts: dict[str, Any]
) -> Variants:
    """Add the variants and genes that collapsing left out to those that QC did."""
    reasons = np.full(len(variants.table), "in no gene", dtype=object)
    reasons[members["row"]] = members["reason"]
    unused = np.ones(len(reasons), dtype=bool)
    unused[counted["row"]] = False
    names = variants.table["variant"].to_numpy()
    left_out = exclusions("variant", names[unused], reasons[unused])
    empty = members["gene"][
        ~members["gene"].isin(counted.get("burden_of", counted["gene"]).unique())
    ].unique()
    genes = exclusions("feature", empty, "no variant counts")
    tally = {
        "variants_in_genes": int((~unused).sum()),
        "variants_not_collapsed": left_out["reason"].value_counts().to_dict(),
        "genes_dropped": genes["reason"].value_counts().to_dict(),
    }
    excluded = pd.concat([variants.excluded[["kind", "id", "reason"]], left_out, genes], ignore_index=True)
    return replace(variants, excluded=excluded, counts=variants.counts | counts | tally)
