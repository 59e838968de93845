"""A finished run's features, made again in a second cohort with nothing learned from its trait."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan.data import MISSING, Codes, Features, SparseCodes, Trait
from gxgscan.errors import InputError
from gxgscan.features import burden_codes, gene_variants
from gxgscan.features.arrays import feature_table, with_exposure_levels
from gxgscan.features.targets import FeatureFinder
from gxgscan.inputs import existing_files
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.tables import examples
from gxgscan.qc import match_samples
from gxgscan.replication.alleles import locate, match_variants
from gxgscan.result import Result
from gxgscan.result.words import listed
from gxgscan.settings import CollapseSettings, FilePath, Progress, QcSettings

_SITE = ["variant", "chrom", "pos", "ref", "alt", "minor_allele"]
_OWN_CHOICE_OF_VARIANTS = {"extract", "exclude", "regions", "snps_only"}


def transfer_variants(
    result: Result,
    names: Sequence[str],
    genotypes: Genotypes,
    qc: QcSettings,
    genes: FilePath | Sequence[FilePath] | None,
    same_variants: bool,
    progress: Progress | None,
    trait: Trait,
) -> Features:
    """Make the run's features `names` from a second cohort's genotype files.

    A feature none of whose variants could be used is missing in every sample. The table `variants` says
    what became of each variant, and includes the second cohort's new ones.
    """
    matched = match_samples(genotypes, trait, qc, progress)
    # Poorly called samples were judged on all variants just now, and must not be again on a few.
    trait, qc = matched.trait, replace(qc, mind=1)
    settings, first = result.run["settings"], _first_variants(result, names)
    # A variant that passed in the first cohort stays, whichever side of a frequency bound it now falls.
    counts, outcomes, notes = locate(first, genotypes, trait, replace(qc, maf=0, mac=0), progress)
    variants = pd.concat([first, outcomes], axis=1)
    if first["in_burden"].any() and not same_variants:
        options = _collapse_options(result, genes)
        if reason := _why_no_new_variants(settings, genotypes, options):
            notes.append(f"Burdens hold only the first cohort's variants, since {reason}.")
        else:
            new, new_counts = _new_variants(first, genotypes, trait, qc, options, progress)
            variants = pd.concat([variants, new], ignore_index=True)
            counts = vstack([counts, new_counts], format="csr")
    bins = settings.get("cut_points") or settings.get("bins", 2)
    codes = np.full((len(names), len(trait.samples)), MISSING, np.int8)
    for name, rows in variants[variants["used"]].groupby("feature"):
        codes[names.index(str(name))] = _levels(rows, counts, bins)
    columns = ["feature", *_SITE, "weight", "maf", "frequency", "used", "status"]
    table = variants[columns].rename(columns={"maf": "maf_first"})
    table = table.sort_values("feature", kind="stable")
    return Features(
        feature_table(names),
        trait.samples,
        codes,
        table.reset_index(drop=True),
        matched.excluded,
        matched.counts | {"notes": notes},
        minor_counts=counts[table.index.to_numpy()],
    )


def transfer_columns(result: Result, names: Sequence[str], given: Features) -> Features:
    """Take the run's features `names` from features in memory. Labels get the levels that they had before."""
    finder, codes = FeatureFinder(given.names), np.full((len(names), len(given.samples)), MISSING, np.int8)
    found = {name: there for name in names if (there := finder.find(name))}
    if not found:
        raise InputError(
            f"The second cohort has none of the hits' features, {examples(names)}. Name its columns alike."
        )
    for name, there in found.items():
        levels, first = given.dense([given.names.index(there)])[0], result.run["levels"].get(name)
        if first and there in given.levels:
            # Letters count each cohort's own minor allele, so only the labels can be compared.
            order = list(dict.fromkeys(_unordered(label) for label in [*first, *given.levels[there]]))
            levels = np.array([*(order.index(_unordered(label)) for label in given.levels[there]), MISSING])[
                levels
            ]
        codes[names.index(name)] = levels
    status = pd.DataFrame(
        {"feature": names, "status": ["as given" if name in found else "absent" for name in names]}
    )
    return Features(feature_table(names), given.samples, codes, status, given.excluded)


def _unordered(label: str) -> str:
    """Spell a genotype of two letters in one way, so that AG, GA and A/G are the same label."""
    letters = re.fullmatch(r"([ACGT])[/| ]?([ACGT])", label.upper())
    return "".join(sorted(letters.groups())) if letters else label


def with_first_exposure(result: Result, features: Features, exposure: pd.Series[Any]) -> Features:
    """Add the second cohort's exposure, with each category at the level that it had in the run."""
    name, values = result.run["settings"]["exposure"], exposure.reindex(features.samples)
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


def _first_variants(result: Result, names: Sequence[str]) -> pd.DataFrame:
    if result.variants.empty:
        raise InputError(
            "This run was made from a bare array, so it does not know its variants' alleles. "
            "Give the second cohort as an array or DataFrame too."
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
    """Return the run's keywords for `collapse`, with its files' paths taken from where it ran."""
    settings, directory = result.run["settings"], Path(result.run.get("directory", ""))

    def as_then(path: str) -> str:
        return str(directory / path) if (directory / path).is_file() else path

    options = {each.name: settings[each.name] for each in fields(CollapseSettings) if each.name in settings}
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
    return new, csr_array(rare.minor_counts)[members["row"].to_numpy()]
