"""A finished run's features, made again in a second cohort with nothing learned from its trait."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan.data import MISSING, Codes, Features, Integers, SparseCodes, Trait
from gxgscan.engine import MAX_LEVELS
from gxgscan.errors import InputError
from gxgscan.features import burden_codes, gene_variants
from gxgscan.features.arrays import feature_table
from gxgscan.features.burdens import called_copies, feature_spans
from gxgscan.features.composition import cut_points_of, pathway_levels
from gxgscan.features.exposures import with_continuous_exposure, with_exposure_levels
from gxgscan.features.nearby import nearby_variants
from gxgscan.features.targets import FeatureFinder
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.structure_files import StructureFiles
from gxgscan.io.tables import examples
from gxgscan.io.text import existing_files
from gxgscan.qc import NoVariantsError, Variants, match_samples, quality_control
from gxgscan.qc.markers import Markers
from gxgscan.replication.alleles import SITE, counts_ref, genotype_label, locate, match_variants
from gxgscan.result import Result
from gxgscan.result.words import listed
from gxgscan.settings import RARE_MAF, CollapseSettings, FilePath, Progress, QcSettings
from gxgscan.structure.markers import read_markers

_OWN_CHOICE_OF_VARIANTS = {"extract", "exclude", "regions", "snps_only"}


def transfer_variants(
    result: Result,
    names: Sequence[str],
    genotypes: Genotypes,
    trait: Trait,
    *,
    qc: QcSettings,
    genes: FilePath | Sequence[FilePath] | None,
    same_variants: bool,
    structure: StructureFiles,
    progress: Progress | None,
) -> Features:
    """Make the run's features `names` from a second cohort's genotype files.

    A feature none of whose variants could be used is missing in every sample. The table `variants` says
    what became of each variant, and includes the second cohort's new ones.
    """
    matched = match_samples(genotypes, trait, qc, progress)
    # Poorly called samples were judged on all variants just now, and must not be again on a few.
    trait, qc = matched.trait, replace(qc, mind=1)
    pathways = result.features[
        result.features["feature"].isin(names) & (result.features["kind"] == "pathway")
    ]
    members = {row["feature"]: row["genes"].split(",") for row in pathways.to_dict("records")}
    settings, first = result.run["settings"], _first_variants(result, names, list(chain(*members.values())))
    # A variant that passed in the first cohort stays, whichever side of a frequency bound it now falls.
    counts, outcomes, notes, markers = locate(first, genotypes, trait, replace(qc, maf=0, mac=0), progress)
    variants, rare = pd.concat([first, outcomes], axis=1), None
    has_burdens = bool(first["in_burden"].any())
    if has_burdens and not same_variants:
        options = _collapse_options(result, genes)
        if reason := _why_no_new_variants(settings, genotypes, options):
            notes.append(f"Burdens hold only the first cohort's variants, since {reason}.")
        else:
            rare, in_genes = gene_variants(genotypes, trait, qc=qc, progress=progress, **options)
            new, new_counts = _new_variants(first, rare, in_genes)
            variants = pd.concat([variants, new], ignore_index=True)
            counts = vstack([counts, new_counts], format="csr")
    if rare:
        markers = rare.markers
    elif structure.settings.estimate and (has_burdens or not structure.genotypes):
        markers = _markers(genotypes, trait, qc, markers, progress, with_load=has_burdens)

    bins = settings.get("cut_points") or settings.get("bins", 2)
    levels = {
        name: _levels(rows, counts, bins) for name, rows in variants[variants["used"]].groupby("feature")
    }
    for row in pathways.to_dict("records"):
        if carried := [levels[gene] > 0 for gene in members[row["feature"]] if gene in levels]:
            levels[row["feature"]] = pathway_levels(np.sum(carried, axis=0), cut_points_of(row["cut_points"]))
    absent = np.full(len(trait.samples), MISSING, np.int8)
    variants = variants.assign(maf_first=variants["maf"], maf=variants["frequency"])
    variants = variants.sort_values("feature", kind="stable")
    return Features(
        _feature_table(result, names, variants),
        trait.samples,
        np.array([levels.get(name, absent) for name in names], np.int8),
        variants.reset_index(drop=True),
        matched.excluded,
        matched.counts | {"notes": notes},
        {name: settings[name] for name in ("bins", "cut_points") if name in settings},
        minor_counts=called_copies(counts[variants.index.to_numpy()]),
        nearby=partial(nearby_variants, genotypes, replace(qc, maf=RARE_MAF)),
        markers=markers,
    )


def _feature_table(result: Result, names: Sequence[str], variants: pd.DataFrame) -> pd.DataFrame:
    """Return `Features.table`, with the places that the features have in the second cohort's build."""
    placed = variants[variants["used"] & (variants["pos_here"] > 0)]
    spans = feature_spans(placed.assign(chrom=placed["chrom_here"], pos=placed["pos_here"]))
    spans = spans.reindex(list(names)).astype({"chrom": "str", "start": "Int64", "end": "Int64"})
    # A pathway's partner has been taken out of it already, so it is searched like a gene.
    kinds = (
        result.features.set_index("feature")["kind"]
        .reindex(list(names))
        .fillna("snp")
        .replace("pathway", "gene")
    )
    return feature_table(names).assign(
        kind=kinds.array, **{name: spans[name].array for name in ("chrom", "start", "end")}
    )


def _markers(
    genotypes: Genotypes,
    trait: Trait,
    qc: QcSettings,
    of_hits: Markers | None,
    progress: Progress | None,
    *,
    with_load: bool,
) -> Markers | None:
    """Read what the whole cohort shows of its structure, which the hits' few variants cannot."""
    if with_load:
        with suppress(NoVariantsError):
            return quality_control(genotypes, trait, qc, max_maf=RARE_MAF, progress=progress).markers
    common = read_markers(genotypes, trait.samples, progress)
    return replace(of_hits or common, codes=common.codes, chromosomes=common.chromosomes, load=None)


def transfer_columns(result: Result, names: Sequence[str], given: Features) -> Features:
    """Give the run's features `names` their names and levels among a second cohort's features in memory.

    The other features stay, since they show the cohort's ancestry and kinship. An absent one is added, and
    is missing in every sample.
    """
    finder, row_of = FeatureFinder(given.names), {name: row for row, name in enumerate(given.names)}
    found = {name: there for name in names if (there := finder.find(name))}
    if not found:
        raise InputError(
            f"The second cohort has none of the hits' features, {examples(names)}. Name its columns alike."
        )
    codes = np.full((len(names), len(given.samples)), MISSING, np.int8)
    for name, there in found.items():
        codes[names.index(name)] = _first_levels(result, name, given, there)[given.dense([row_of[there]])[0]]
    others = np.setdiff1d(np.arange(len(given)), [row_of[there] for there in found.values()])
    own = given.table.set_index("feature").reindex([found.get(name, name) for name in names])
    own = own.assign(feature=names, kind=own["kind"].fillna("snp"))
    table = pd.concat([given.table.iloc[others], own], ignore_index=True).drop(
        columns="group", errors="ignore"
    )
    rest = given.codes[others]
    return replace(
        given,
        table=table.replace({"kind": {"pathway": "gene"}}),
        codes=np.vstack([rest, codes])
        if isinstance(rest, np.ndarray)
        else vstack([rest, csr_array(codes)], format="csr"),
        variants=given.variants.replace({"feature": {there: name for name, there in found.items()}}),
        selector=None,
        remake=None,
    )


def _first_levels(result: Result, name: str, given: Features, there: str) -> Integers:
    """Return the first cohort's level for each of the second's, and last for a missing call.

    Each cohort counts its own minor allele, so only labels or alleles can be compared.
    """
    first, labels = result.run["levels"].get(name), given.levels.get(there)
    kind = given.table.loc[given.table["feature"] == there, "kind"].iloc[0]
    if first and labels and kind != "pathway":
        order = list(dict.fromkeys(map(genotype_label, [*first, *labels])))
        return np.array([*(order.index(genotype_label(label)) for label in labels), MISSING])
    if kind == "snp" and not (result.variants.empty or given.variants.empty):
        ours, theirs = (
            each[each["feature"] == key] for each, key in [(result.variants, name), (given.variants, there)]
        )
        if len(ours) == len(theirs) == 1 and (
            match := match_variants(ours, theirs.assign(id=ours["variant"].iloc[0])).get(0)
        ):
            counted = [counts_ref(each.iloc[0].to_dict()) for each in (ours, theirs)]
            if (counted[0] != match.swapped) != counted[1]:
                return np.array([2, 1, 0, MISSING])
    return np.array([*range(MAX_LEVELS), MISSING])


def variant_outcomes(features: Features, names: Sequence[str]) -> pd.DataFrame:
    """Return `Replication.variants`, given what `transfer_variants` or `transfer_columns` made."""
    if "status" in features.variants:
        return features.variants[["feature", *SITE, "weight", "maf_first", "frequency", "used", "status"]]
    called = (features.dense(pd.Index(features.names).get_indexer(pd.Index(names)).tolist()) != MISSING).any(
        axis=1
    )
    return pd.DataFrame({"feature": names, "status": np.where(called, "as given", "absent")})


def with_first_exposure(result: Result, features: Features, exposure: pd.Series[Any]) -> Features:
    """Add the second cohort's exposure. Each category gets the level that it had in the run."""
    name, values = result.run["settings"]["exposure"], exposure.reindex(features.samples)
    if result.run.get("exposure"):
        if values.infer_objects().dtype.kind not in "iuf" or values.nunique() <= 2:
            raise InputError(
                f"The run's exposure {name} was continuous, but {exposure.name} holds "
                f"{examples(values.astype(str).unique())}. Give the same measurement as `exposure`."
            )
        return with_continuous_exposure(features, name, values)
    known = pd.Index(result.run["levels"][name], dtype="str")
    if values.dtype.kind in "iuf":
        levels = pd.Index(pd.to_numeric(known, errors="coerce")).dropna().get_indexer(values)
    else:
        levels = known.get_indexer(values.astype(str))
    if (levels < 0).any():
        raise InputError(
            f"The exposure {exposure.name} holds {examples(values[levels < 0].astype(str).unique())}, but in "
            f"the run it held {listed(known.tolist(), 8)}. Code it alike, or leave those cells empty."
        )
    return with_exposure_levels(features, name, levels, known.tolist())


def _first_variants(result: Result, names: Sequence[str], in_pathways: Sequence[str]) -> pd.DataFrame:
    """Return the run's variants behind some features and their pathways' genes, with a column `in_burden`."""
    if result.variants.empty:
        raise InputError(
            "This run was made from a bare array, so it does not know its variants' alleles. "
            "Give the second cohort as an array or DataFrame too."
        )
    variants = result.variants[result.variants["feature"].isin([*names, *in_pathways])]
    if "chosen" in variants:
        variants = variants[variants["chosen"]]
    genes = result.features.loc[result.features["kind"] == "gene", "feature"]
    in_burden = variants["feature"].isin([*genes, *in_pathways]) | bool(
        result.run["settings"].get("within_gene")
    )
    return variants.assign(in_burden=in_burden, weight=variants.get("weight", np.nan)).reset_index(drop=True)


def _levels(rows: pd.DataFrame, counts: SparseCodes, bins: int | Sequence[float]) -> Codes:
    own = counts[rows.index.to_numpy()]
    if rows["in_burden"].iloc[0]:
        own = burden_codes(own, np.array([0, len(rows)]), rows["weight"].to_numpy(np.float64), bins)
    levels: Codes = own.toarray()[0]
    return levels


def _collapse_options(result: Result, genes: FilePath | Sequence[FilePath] | None) -> dict[str, Any]:
    """Return the run's keywords for `collapse`, with its files' paths taken from where it ran."""
    settings, directory = result.run["settings"], Path(result.run.get("directory", ""))

    def as_then(path: str) -> str:
        return str(directory / path) if (directory / path).is_file() else path

    options = {each.name: settings[each.name] for each in fields(CollapseSettings) if each.name in settings}
    options.pop("pathways", None)  # The run's table of features names each pathway's genes.
    options["genes"] = genes or [as_then(path) for path in options.get("genes", [])]
    if options.get("conservation"):
        options["conservation"] = as_then(options["conservation"])
    return options


def gene_files(result: Result, genes: FilePath | Sequence[FilePath] | None) -> list[Path]:
    """Return the gene and conservation files that `transfer_variants` may read."""
    options = _collapse_options(result, genes)
    return existing_files(options["genes"], options.get("conservation"))


def _why_no_new_variants(settings: dict[str, Any], genotypes: Genotypes, options: dict[str, Any]) -> str:
    if options.get("scheme") == "effect":
        return "effect-based collapsing chose them on the first cohort's trait"
    if options.get("within_gene"):
        return "they are the parts of a gene that were searched"
    if chosen := _OWN_CHOICE_OF_VARIANTS.intersection(settings.get("selection", {})):
        return f"the run chose its variants with --{min(chosen).replace('_', '-')}"
    if not options["genes"] and not genotypes.annotated:
        return f"{genotypes.paths[0]} does not say which gene a variant is in (--genes FILE would)"
    return ""


def _new_variants(
    first: pd.DataFrame, rare: Variants, members: pd.DataFrame
) -> tuple[pd.DataFrame, SparseCodes]:
    """Return the second cohort's own variants in the hits' genes, and their minor-allele counts.

    Most rare variants are private to one cohort, so a burden without them would have few carriers.
    """
    members = members[members["gene"].isin(first.loc[first["in_burden"], "feature"])]
    sites = rare.table.iloc[members["row"]].reset_index(drop=True)
    names = sites["variant"].to_numpy()
    seen = {(first["feature"][at], names[match.row]) for at, match in match_variants(first, sites).items()}
    is_new = np.array([each not in seen for each in zip(members["gene"], names, strict=True)], dtype=bool)
    members, sites = members[is_new].reset_index(drop=True), sites[is_new].reset_index(drop=True)
    new = sites[SITE].assign(
        feature=members["gene"],
        weight=members["weight"],
        frequency=sites["maf"],
        chrom_here=sites["chrom"],
        pos_here=sites["pos"],
        in_burden=True,
        used=True,
        status="new in this cohort",
    )
    return new, csr_array(rare.minor_counts)[members["row"].to_numpy()]
