"""Stream the genotypes through QC, and gather the variants that pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import compress
from typing import Any, cast

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Flags, Integers, SparseCodes, Trait, Variants
from gxgscan.errors import InputError
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.annotations import REFERENCE_ALLELE, info_values
from gxgscan.io.genotypes.calls import Calls, Sites, drop, in_use, place_names, stack
from gxgscan.io.genotypes.cohort import Progress
from gxgscan.io.genotypes.source import ordered_map
from gxgscan.qc.filters import ODD_CALLS, Checked, Filters
from gxgscan.qc.ploidy import Sexes, on_x, on_y, settle_sexes
from gxgscan.qc.samples import match_samples, require_opened
from gxgscan.settings import QcSettings


@dataclass(frozen=True)
class Cleaned:
    """The variants that passed QC. `Variants` describes the fields."""

    sites: Sites
    table: pd.DataFrame
    samples: pd.Index[str]
    codes: SparseCodes | Codes
    excluded: pd.DataFrame
    counts: dict[str, Any]
    haploid: dict[int, Flags]
    """With `keep_ploidy`: the samples that have one allele, for each row in which any has."""


def clean_variants(
    genotypes: Genotypes,
    trait: Trait,
    qc: QcSettings,
    *,
    max_maf: float | None = None,
    info_fields: Sequence[str] = (),
    annotate: bool = True,
    progress: Progress | None = None,
) -> Variants:
    """The variants that pass QC with a MAF below `max_maf`, on the samples that have the trait.

    Each of `info_fields` becomes a numeric column. A dropped variant's row of `excluded` also has its
    `chrom`, `pos`, `ref`, `alt` and `file_id`.
    """
    for name in info_fields:
        if name not in genotypes.info_numbers:
            alike = get_close_matches(name, genotypes.info_numbers, n=5, cutoff=0.3)
            advice = f"Its nearest are {', '.join(alike)}." if alike else "Give a VCF that has it."
            raise InputError(f"{genotypes.paths[0]} declares no INFO field {name}. {advice}")
    cleaned = run_qc(
        genotypes,
        trait,
        qc,
        max_maf=max_maf,
        annotate=annotate,
        keep_info=bool(info_fields),
        progress=progress,
    )
    for name in info_fields:
        cleaned.table[name] = info_values(cleaned.sites, name, genotypes.info_numbers[name])
    codes = cast(SparseCodes, cleaned.codes)
    annotations = _annotations(cleaned.sites)
    return Variants(cleaned.table, cleaned.samples, codes, annotations, cleaned.excluded, cleaned.counts)


def run_qc(
    genotypes: Genotypes,
    trait: Trait,
    qc: QcSettings,
    *,
    max_maf: float | None = None,
    as_snps: bool = False,
    annotate: bool = False,
    keep_info: bool = False,
    keep_ploidy: bool = False,
    progress: Progress | None = None,
) -> Cleaned:
    require_opened(genotypes, trait)
    _check_saved_frequencies(genotypes, max_maf)
    matched = match_samples(genotypes, trait, qc, progress)
    filters = Filters(matched.trait, qc, max_maf, as_snps, keep_ploidy)
    blocks, sexes = _check_blocks(genotypes, filters, annotate, keep_info, progress)
    counts = matched.counts | {name: sum(block.odd_calls[name] for block in blocks) for name in ODD_CALLS}
    counts["half_calls"] += sum(source.half_calls for source in genotypes.sources)
    counts |= {"males_inferred": sexes.inferred_males, "sex_unknown": sexes.unknown}

    sites = np.concatenate([block.sites for block in blocks])
    tallies = np.concatenate([block.tallies for block in blocks])
    parts = [block.codes for block in blocks]
    haploid = [flags for block in blocks for flags in block.haploid]
    del blocks
    codes = _join_codes(parts)
    if (repeats := _repeats(sites[in_use(sites)], codes)).any():
        sites["dropped"][np.flatnonzero(in_use(sites))[repeats]] = "repeats an earlier record"
        codes, tallies = codes[~repeats], tallies[~repeats]
        haploid = list(compress(haploid, ~repeats))

    kept, names = in_use(sites), np.array(unique_names(sites), dtype=object)
    counts |= _variant_counts(genotypes, sites, len(matched.trait.samples), max_maf)
    excluded = pd.concat([matched.excluded, _dropped_table(sites[~kept], names[~kept])], ignore_index=True)
    sites = sites[kept]
    table = _table(sites, names[kept], tallies)
    by_row = {row: flags for row, flags in enumerate(haploid) if flags is not None}
    return Cleaned(sites, table, matched.trait.samples, codes, excluded, counts, by_row)


def _variant_counts(
    genotypes: Genotypes, sites: Sites, n_samples: int, max_maf: float | None
) -> dict[str, Any]:
    reasons = dict(Counter(sites["dropped"]).most_common())
    if not (kept := reasons.pop("", 0)):
        account = "; ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        fix = "Loosen the option named, or give other genotypes."
        if max_maf is not None and (one_allele := 1 / (2 * n_samples)) >= max_maf:
            fix = (
                f"Only {n_samples:,} samples have both genotypes and the trait, so one allele is already a "
                f"MAF of {one_allele:.2g}. Check the sample IDs, or raise --max-maf."
            )
        raise InputError(
            f"None of the {len(sites):,} variants of {genotypes.paths[0]} is left to analyse: "
            f"{account}. {fix}"
        )
    return {"variants_read": len(sites), "variants_kept": kept, "variants_dropped": reasons}


def _check_saved_frequencies(genotypes: Genotypes, max_maf: float | None) -> None:
    for source in genotypes.sources:
        if source.max_maf is not None and (max_maf is None or max_maf > source.max_maf):
            raise InputError(
                f"{source.paths[0]} holds only variants with a MAF below {source.max_maf:g}, and this "
                "analysis needs commoner ones. Give the original genotypes, or save them without --max-maf."
            )


def _check_blocks(
    genotypes: Genotypes, filters: Filters, annotate: bool, keep_info: bool, progress: Progress | None
) -> tuple[list[Checked], Sexes]:
    """QC every block. Those of chrX and chrY wait until all of X has shown who is male."""
    samples = filters.trait.samples
    sexes = Sexes(*np.zeros((2, len(samples)), dtype=bool))
    traits = set()
    if genotypes.mixes_in_traits:
        traits = {str(name).casefold() for name in (filters.trait.name, *filters.trait.covariates.columns)}

    def first_look(calls: Calls) -> Checked | Calls:
        if traits:
            is_trait = np.array([name.casefold() in traits for name in calls.sites["id"]])
            drop(calls.sites, is_trait, "the trait or a covariate")
        calls = calls.counting_minor()
        return calls if (on_x(calls.sites) | on_y(calls.sites)).any() else filters.check(calls, sexes)

    def second_look(block: Checked | Calls) -> Checked:
        return filters.check(block, sexes) if isinstance(block, Calls) else block

    keep_filtered = filters.qc.keep_filtered
    blocks = list(
        genotypes.map_blocks(
            first_look,
            samples,
            keep_filtered=keep_filtered,
            annotate=annotate,
            keep_info=keep_info,
            progress=progress,
        )
    )
    if waiting := [block for block in blocks if isinstance(block, Calls)]:
        sexes = settle_sexes(genotypes.sexes(samples), waiting)
        if not any(on_x(calls.sites).any() for calls in waiting):
            sexes = replace(sexes, unknown=0)  # that count is of samples taken as diploid on X
    return list(ordered_map(second_look, blocks, genotypes.threads if len(waiting) > 1 else 1)), sexes


def _join_codes(parts: list[Any]) -> SparseCodes | Codes:
    """Stack the blocks' codes. Dense ones are let go as they are copied, so that they are not held twice."""
    if not isinstance(parts[0], np.ndarray):
        return stack(parts)
    end = sum(map(len, parts))
    codes = np.empty((end, parts[0].shape[1]), dtype=np.int8)
    while parts:
        codes[end - len(parts[-1]) : end] = parts[-1]
        end -= len(parts.pop())
    return codes


def _repeats(sites: Sites, codes: SparseCodes | Codes) -> Flags:
    """Records with the place, alleles and calls of an earlier one, as where two files overlap."""
    places = pd.DataFrame({name: sites[name] for name in ("chrom", "pos", "ref", "alt")})
    repeats = np.zeros(len(sites), dtype=bool)
    seen = set()
    for row in np.flatnonzero(places.duplicated(keep=False) & (sites["pos"] > 0)).tolist():
        if isinstance(codes, np.ndarray):
            calls = codes[row].tobytes()
        else:
            span = slice(*codes.indptr[row : row + 2])
            calls = codes.indices[span].tobytes() + codes.data[span].tobytes()
        key = (*sites[["chrom", "pos", "ref", "alt"]][row].tolist(), calls)
        repeats[row] = key in seen
        seen.add(key)
    return repeats


def _table(sites: Sites, names: Any, tallies: Integers) -> pd.DataFrame:
    copies, alleles, called = tallies.T
    return pd.DataFrame(
        {
            "variant": names,
            **{name: sites[name].copy() for name in ("id", "chrom", "pos", "ref", "alt")},
            "minor_allele": np.where(sites["counts_ref"], sites["ref"], sites["alt"]),
            "minor_is_ref": sites["counts_ref"].copy(),
            "maf": copies / alleles,
            "mac": copies,
            "n_called": called,
        }
    )


def _dropped_table(sites: Sites, names: Any) -> pd.DataFrame:
    texts = {"id": names, "reason": sites["dropped"], "file_id": sites["id"]}
    texts |= {name: sites[name] for name in ("chrom", "ref", "alt")}
    return pd.DataFrame({"kind": "variant", **texts}, dtype=str).assign(
        pos=pd.array(sites["pos"], dtype="Int64")
    )


def _annotations(sites: Sites) -> pd.DataFrame:
    genes = [gene for listed in sites["genes"] for gene in listed]
    table = pd.DataFrame(genes, columns=["gene", "consequence", "impact"], dtype=str)
    rows = np.repeat(np.arange(len(sites)), [len(listed) for listed in sites["genes"]])
    table.insert(0, "row", rows)
    table.loc[sites["counts_ref"][rows], ["consequence", "impact"]] = [REFERENCE_ALLELE, "MODIFIER"]
    return table


# A name of its own for every variant.


def unique_names(sites: Sites) -> list[str]:
    """The file's ID where no other variant has it, else `chrom:pos:ref:alt`; `#2` and so on part the rest.

    Dropped variants count too, so that a name depends on neither the trait nor QC.
    """
    names: list[str] = sites["id"].tolist()
    uses = Counter(names)
    unnamed = [
        row
        for row, (name, pos) in enumerate(zip(names, sites["pos"].tolist(), strict=True))
        if name in (".", "") or (uses[name] > 1 and pos > 0)
    ]
    for row, name in zip(unnamed, place_names(sites[unnamed]), strict=True):
        names[row] = name
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen: Counter[str] = Counter()
    for row, name in enumerate(names):
        seen[name] += 1
        if seen[name] > 1:
            while f"{name}#{seen[name]}" in taken:
                seen[name] += 1
            names[row] = f"{name}#{seen[name]}"
    return names
