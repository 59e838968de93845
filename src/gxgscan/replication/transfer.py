"""A finished run's features, made again in a second cohort with nothing learned from its trait."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import vstack

from gxgscan.data import Codes, SparseCodes, Trait
from gxgscan.errors import InputError
from gxgscan.features import burden_codes, gene_variants
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.cohort import Progress
from gxgscan.io.text import FilePath
from gxgscan.qc import QcSettings
from gxgscan.replication.alleles import locate, match_variants
from gxgscan.result import Result
from gxgscan.settings import CollapseSettings

_SITE = ["variant", "chrom", "pos", "ref", "alt", "minor_allele"]
_OWN_CHOICE_OF_VARIANTS = {"extract", "exclude", "regions", "snps_only"}


@dataclass(frozen=True)
class Frozen:
    codes: dict[str, Codes]
    """Each feature's level for each sample. A feature none of whose variants could be used is not here."""
    variants: pd.DataFrame
    """What became of each variant, with the second cohort's new ones."""
    notes: list[str]


def frozen_features(
    result: Result,
    names: Sequence[str],
    genotypes: Genotypes,
    trait: Trait,
    qc: QcSettings,
    *,
    genes: FilePath | Sequence[FilePath] | None,
    same_variants: bool,
    progress: Progress | None,
) -> Frozen:
    """`trait` is on the analysed samples, in the genotypes' order."""
    settings, first = result.run["settings"], _first_variants(result, names)
    # A variant that passed in the first cohort stays, whichever side of a frequency bound it now falls.
    located = locate(first, genotypes, trait, replace(qc, maf=0, mac=0), progress)
    variants = pd.concat([first, located.table], axis=1)
    counts, notes = located.counts, []
    if first["in_burden"].any() and not same_variants:
        options = _collapse_options(result, genes)
        if reason := _why_no_new_variants(settings, genotypes, options):
            notes.append(f"Burdens hold only the first cohort's variants, since {reason}.")
        else:
            new, new_counts = _new_variants(first, genotypes, trait, qc, options, progress)
            variants = pd.concat([variants, new], ignore_index=True)
            counts = vstack([counts, new_counts], format="csr")
    bins = settings.get("cut_points") or settings.get("bins", 2)
    codes = {
        str(name): _levels(rows, counts, bins) for name, rows in variants[variants["used"]].groupby("feature")
    }
    columns = ["feature", *_SITE, "weight", "maf", "frequency", "used", "status"]
    listed = variants[columns].rename(columns={"maf": "maf_first"})
    return Frozen(codes, listed.sort_values("feature", kind="stable", ignore_index=True), notes)


def _first_variants(result: Result, names: Sequence[str]) -> pd.DataFrame:
    if result.variants.empty:
        raise InputError(
            "This run was made from a bare array, so it does not know its variants' alleles. "
            "Search the same combinations in the second cohort with scan(..., combinations=) instead."
        )
    variants = result.variants[result.variants["feature"].isin(names)]
    if "chosen" in variants:
        variants = variants[variants["chosen"]]
    genes = result.features.loc[result.features["kind"] == "gene", "feature"]
    in_burden = variants["feature"].isin(genes) | bool(result.run["settings"].get("within_gene"))
    return variants.assign(in_burden=in_burden, weight=variants.get("weight", np.nan)).reset_index(drop=True)


def _levels(rows: pd.DataFrame, counts: SparseCodes, bins: int | Sequence[float]) -> Codes:
    own = counts[rows.index.to_numpy()]
    if rows["in_burden"].iloc[0]:
        own = burden_codes(own, np.array([0, len(rows)]), rows["weight"].to_numpy(np.float64), bins)
    levels: Codes = own.toarray()[0]
    return levels


def _collapse_options(result: Result, genes: FilePath | Sequence[FilePath] | None) -> dict[str, Any]:
    """The run's own, with its files' paths taken from where it ran."""
    settings, directory = result.run["settings"], Path(result.run.get("directory", ""))

    def as_then(path: str) -> str:
        return str(directory / path) if (directory / path).is_file() else path

    options = {each.name: settings[each.name] for each in fields(CollapseSettings) if each.name in settings}
    options["genes"] = genes or [as_then(path) for path in options.get("genes", [])]
    if options.get("conservation"):
        options["conservation"] = as_then(options["conservation"])
    return options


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
    first: pd.DataFrame,
    genotypes: Genotypes,
    trait: Trait,
    qc: QcSettings,
    options: dict[str, Any],
    progress: Progress | None,
) -> tuple[pd.DataFrame, SparseCodes]:
    """Most rare variants are private to one cohort, so the run's settings also apply to the second's own."""
    rare, members = gene_variants(genotypes, trait, qc=qc, progress=progress, **options)
    members = members[members["gene"].isin(first.loc[first["in_burden"], "feature"])]
    sites = rare.table.iloc[members["row"]].reset_index(drop=True)
    names = sites["variant"].to_numpy()
    seen = {(first["feature"][at], names[match.row]) for at, match in match_variants(first, sites).items()}
    is_new = np.array([each not in seen for each in zip(members["gene"], names, strict=True)], dtype=bool)
    members, sites = members[is_new].reset_index(drop=True), sites[is_new].reset_index(drop=True)
    new = sites[_SITE].assign(
        feature=members["gene"],
        weight=members["weight"],
        frequency=sites["maf"],
        in_burden=True,
        used=True,
        status="new in this cohort",
    )
    return new, rare.minor_counts[members["row"].to_numpy()]
