"""Stream the genotypes through QC, and gather the variants that pass."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxgscan.data import (
    MISSING,
    Codes,
    Flags,
    Floats,
    SparseCodes,
    Trait,
    exclusions,
    no_exclusions,
)
from gxgscan.errors import InputError
from gxgscan.execution import map_in_order
from gxgscan.io.chromosomes import HUMAN_AUTOSOMES
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.annotations import gene_table
from gxgscan.io.genotypes.calls import (
    BLOCK_CALLS,
    FAILED,
    HALF_CALL,
    HAPLOID_HET,
    LOW_QUALITY,
    POLYPLOID,
    UNCERTAIN,
    Calls,
    Sites,
    codes_from_bits,
    drop,
    in_use,
    stack,
)
from gxgscan.io.genotypes.info import info_values
from gxgscan.io.genotypes.selection import unique_names
from gxgscan.qc.filters import call_checks, filter_by_counts, filter_by_trait
from gxgscan.qc.markers import Markers, MarkerSample, whole_files
from gxgscan.qc.ploidy import Sexes, infer_sexes, mark_pseudoautosomal, on_x, on_y, with_true_ploidy
from gxgscan.qc.samples import match_samples, require_opened
from gxgscan.settings import RARE_MAF, Progress, QcSettings

R = TypeVar("R")
LOST_CALLS = {
    "half_calls": HALF_CALL,
    "polyploid_calls": POLYPLOID,
    "male_heterozygous_calls": HAPLOID_HET,
    "failed_calls": FAILED,
    "low_quality_calls": LOW_QUALITY,
    "uncertain_calls": UNCERTAIN,
}
"""The kinds of call that are made missing, by their names in `Variants.counts`."""
_CAUSES = {
    "failed_calls": "for failing their own filter (FORMAT/FT)",
    "low_quality_calls": "for a low GQ or DP (--min-gq, --min-dp)",
    "uncertain_calls": "for unusable probabilities or a dosage far from whole (--hard-call-threshold)",
}


class NoVariantsError(InputError):
    """Selection and QC left no variant."""


@dataclass(frozen=True)
class Variants:
    """The variants that passed QC, one row per ALT allele, on the analysed samples."""

    table: pd.DataFrame
    """`variant` (a unique name), `id` (the file's), `chrom`, `pos`, `ref`, `alt`, `minor_allele`,
    `minor_is_ref`, `maf`, `mac`, `n_called`, `call_rate` (on chrY, among men), `ref_provisional`
    (the file does not vouch for which allele is REF), the `call_checks`, and any INFO field
    that was asked for."""
    samples: pd.Index[str]
    minor_counts: SparseCodes | Codes
    """Variants x samples: copies of the minor allele, or `MISSING`. Dense only under `as_snps`."""
    annotations: pd.DataFrame
    """The genotype file's own gene annotation, as `gene_table` gives it: `row` (of `table`), `gene`, ..."""
    excluded: pd.DataFrame = field(default_factory=no_exclusions)
    """A dropped variant's row also has its `chrom`, `pos`, `ref`, `alt` and `file_id`."""
    counts: dict[str, Any] = field(default_factory=dict)
    """What was read, kept and dropped, as JSON values."""
    haploid: dict[int, Flags] = field(default_factory=dict)
    """Under `keep_ploidy`: the samples that have one allele, for each row in which any has."""
    markers: Markers | None = None
    """Under `as_snps` it holds no genotypes, since the variants themselves serve."""


class _PassedBlock(NamedTuple):
    """What is kept of a block. `sites` are all that were read; the arrays hold those that passed."""

    sites: Sites
    codes: SparseCodes | NDArray[np.uint64]
    """Sparse, or under `as_snps` as `Calls.bits`."""
    columns: dict[str, Any]
    haploid: list[Flags | None]
    lost_calls: dict[str, int]


def quality_control(
    genotypes: Genotypes,
    trait: Trait,
    qc: QcSettings,
    *,
    max_maf: float | None = None,
    as_snps: bool = False,
    annotate: bool = False,
    info_fields: Sequence[str] = (),
    keep_ploidy: bool = False,
    progress: Progress | None = None,
) -> Variants:
    """Decode the genotypes of the samples that have the trait, and keep the variants that pass QC.

    Parameters
    ----------
    max_maf
        Keep only variants whose minor allele frequency is below this.
    as_snps
        Each variant will be a feature: it must differ between samples, and the matrix is dense.
    annotate
        Read the file's own gene annotation.
    info_fields
        INFO fields to add to the table, as text.
    keep_ploidy
        Record which samples have one allele.

    Returns
    -------
    Variants
        With at least one variant; else `NoVariantsError` is raised.
    """
    require_opened(genotypes, trait)
    _check_available(genotypes, max_maf, info_fields)
    matched = match_samples(genotypes, trait, qc, progress)
    trait, sample = matched.trait, MarkerSample(len(matched.trait.samples))

    def finish(calls: Calls, sexes: Sexes) -> _PassedBlock:
        if not (as_snps or keep_ploidy):
            sample.add(calls)
        calls.sites["dropped"] = filter_by_trait(calls, sexes, trait, qc)
        return _passed(calls, sexes, trait, as_snps, keep_ploidy)

    blocks, sexes = decode_variants(
        genotypes,
        trait.samples,
        finish,
        qc=qc,
        max_maf=max_maf,
        as_snps=as_snps,
        not_variants=[trait.name, *trait.covariates],
        annotate=annotate,
        keep_info=bool(info_fields),
        progress=progress,
    )
    counts = matched.counts | {name: sum(block.lost_calls[name] for block in blocks) for name in LOST_CALLS}
    counts["half_calls"] += sum(source.half_calls for source in genotypes.sources)
    counts |= {"males_inferred": sexes.inferred_males, "sex_unknown": sexes.unknown}
    sites, codes, columns, haploid = _join(blocks, len(trait.samples), genotypes.threads)

    kept, names = in_use(sites), np.array(unique_names(sites), dtype=object)
    counts["notes"] = genotypes.notes + genotypes.selection.describe_matches(sites) + _lost_call_notes(counts)
    if not kept.any():
        raise _no_variants(genotypes, sites, counts, len(trait.samples), max_maf)
    n_callable = len(trait.samples) - on_y(sites[kept]) * int(sexes.female.sum())
    counts |= {
        "variants_read": len(sites),
        "variants_kept": int(kept.sum()),
        "variants_dropped": dict(Counter(sites["dropped"][~kept]).most_common()),
        "missing_calls": round((1 - sites["call_rate"][kept]) @ n_callable),
    }
    excluded = pd.concat([matched.excluded, _dropped_table(sites[~kept], names[~kept])], ignore_index=True)
    annotations, sites = gene_table(sites, kept), sites[kept]
    table = variant_table(sites, names[kept], columns)
    for name in info_fields:
        table[name] = info_values(sites, name, genotypes.info_numbers[name])
    load = None if isinstance(codes, np.ndarray) else _load(codes, table["maf"].to_numpy() < RARE_MAF)
    markers = Markers(
        trait.samples, *sample.finish(), load, sexes.male, genotypes.own_table, whole_files(genotypes)
    )
    return Variants(table, trait.samples, codes, annotations, excluded, counts, haploid, markers)


def decode_variants(
    genotypes: Genotypes,
    samples: pd.Index[str],
    finish: Callable[[Calls, Sexes], R],
    *,
    qc: QcSettings,
    max_maf: float | None = None,
    as_snps: bool = False,
    not_variants: Collection[object] = (),
    **reading: Any,
) -> tuple[list[R], Sexes]:
    """Decode every block on `samples`, and apply the part of QC that needs no trait.

    Each block is handed to `finish` on the thread that decoded it, as copies of the minor allele with
    each sample's true ploidy. `not_variants` names those columns of a genotype table that hold something
    else, and `reading` goes to `Genotypes.map_blocks`.

    Returns
    -------
    tuple
        What `finish` returned for each block, in file order, and the samples' sexes.
    """
    sexes = Sexes(*np.zeros((2, len(samples)), dtype=bool))
    stated = genotypes.sexes(samples)
    other_columns = {str(name).casefold() for name in not_variants if genotypes.mixes_in_traits}

    def check(calls: Calls) -> R:
        calls = with_true_ploidy(calls, sexes)
        filter_by_counts(calls, sexes, qc, max_maf=max_maf, as_snps=as_snps)
        return finish(calls, sexes)

    def check_or_hold(calls: Calls) -> tuple[Calls | None, Any]:
        """A block with variants on chrX or chrY is held until all of X has shown who is male."""
        if other_columns:
            is_other = np.array([name.casefold() in other_columns for name in calls.sites["id"]])
            drop(calls.sites, is_other, "the trait or a covariate")
        calls = calls.counting_minor()
        if genotypes.species.autosomes == HUMAN_AUTOSOMES:
            mark_pseudoautosomal(calls, genotypes.build, stated)
        return (calls, None) if (on_x(calls.sites) | on_y(calls.sites)).any() else (None, check(calls))

    blocks = list(genotypes.map_blocks(check_or_hold, samples, keep_filtered=qc.keep_filtered, **reading))
    if held := [calls for calls, _ in blocks if calls]:
        sexes = infer_sexes(stated, held)
    late = iter(map_in_order(check, held, genotypes.threads))
    return [next(late) if calls else finished for calls, finished in blocks], sexes


def _check_available(genotypes: Genotypes, max_maf: float | None, info_fields: Sequence[str]) -> None:
    """Refuse, before decoding, a job that needs variants or INFO fields that the files lack."""
    for name in info_fields:
        if name not in genotypes.info_numbers:
            alike = get_close_matches(name, genotypes.info_numbers, n=5, cutoff=0.3)
            advice = f"Its nearest are {', '.join(alike)}." if alike else "Give a VCF that has it."
            raise InputError(f"{genotypes.paths[0]} declares no INFO field {name}. {advice}")
    for source in genotypes.sources:
        if source.max_maf is not None and (max_maf is None or max_maf > source.max_maf):
            raise InputError(
                f"{source.paths[0]} holds only variants with a MAF below {source.max_maf:g}, and this "
                "analysis needs commoner ones. Give the original genotypes, or save them without `max_maf`."
            )


def _passed(calls: Calls, sexes: Sexes, trait: Trait, dense: bool, keep_ploidy: bool) -> _PassedBlock:
    kept = in_use(calls.sites)
    passed = calls.rows(kept)
    columns = {"n_called": len(trait.samples) - passed.tally()[0], **call_checks(passed, sexes, trait)}
    haploid = [row if row.any() else None for row in passed.haploid_flags()] if keep_ploidy else []
    stored = np.zeros(0) if isinstance(calls.codes, np.ndarray) else calls.codes.data
    causes = stored[stored < MISSING]
    lost_calls = {name: int((causes == code).sum()) for name, code in LOST_CALLS.items()}
    if dense:
        return _PassedBlock(calls.sites, passed.bits, columns, haploid, lost_calls)
    codes = passed.sparse
    codes.data = codes.data.clip(min=MISSING)
    return _PassedBlock(calls.sites, codes, columns, haploid, lost_calls)


def _join(
    blocks: list[_PassedBlock], n_samples: int, threads: int
) -> tuple[Sites, SparseCodes | Codes, pd.DataFrame, dict[int, Flags]]:
    """Join the blocks, emptying their list to free its memory, and drop records that repeat another."""
    sites = np.concatenate([block.sites for block in blocks])
    columns = pd.DataFrame(
        {name: np.concatenate([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    )
    haploid = [flags for block in blocks for flags in block.haploid]
    parts = [block.codes for block in blocks]
    blocks.clear()
    codes = _join_codes(parts, n_samples, threads)
    if (repeats := _repeats(sites[in_use(sites)], codes)).any():
        sites["dropped"][np.flatnonzero(in_use(sites))[repeats]] = "repeats an earlier record"
        codes, columns, haploid = codes[~repeats], columns[~repeats], list(compress(haploid, ~repeats))
    return sites, codes, columns, {row: flags for row, flags in enumerate(haploid) if flags is not None}


def _load(codes: SparseCodes, is_rare: Flags) -> Floats:
    """Return each sample's number of rare alleles."""
    load = np.zeros(codes.shape[1])
    for rows in np.array_split(np.flatnonzero(is_rare), codes.nnz // BLOCK_CALLS + 1):
        some = codes[rows]
        load += np.bincount(some.indices, some.data.clip(min=0), len(load))
    return load


def _lost_call_notes(counts: dict[str, Any]) -> list[str]:
    return [
        f"Calls made missing {cause}: {counts[name]:,}." for name, cause in _CAUSES.items() if counts[name]
    ]


def _no_variants(
    genotypes: Genotypes, sites: Sites, counts: dict[str, Any], n_samples: int, max_maf: float | None
) -> NoVariantsError:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in Counter(sites["dropped"]).most_common())
    causes = " ".join([f"{reasons}.", *_lost_call_notes(counts)])
    # Reasons and notes name options, such as --max-maf, and an error names keywords.
    causes = re.sub(r"--([a-z-]+)", lambda option: f"`{option[1].replace('-', '_')}`", causes)
    fix = "Loosen the option named, or give other genotypes."
    if counts["polyploid_calls"]:
        fix = (
            f"{counts['polyploid_calls']:,} calls have more than two alleles, as in a tetraploid or other "
            "polyploid, and were taken as missing. Only haploid and diploid calls can be analysed."
        )
    elif max_maf is not None and (one_allele := 1 / (2 * n_samples)) >= max_maf:
        fix = (
            f"Only {n_samples:,} samples have both genotypes and the trait, so one allele is already a "
            f"MAF of {one_allele:.2g}. Check the sample IDs, or raise `max_maf`."
        )
    return NoVariantsError(
        f"None of the {len(sites):,} variants of {genotypes.paths[0]} is left to analyse: {causes} {fix}"
    )


def _join_codes(parts: list[Any], n_samples: int, threads: int) -> SparseCodes | Codes:
    """Stack the blocks' sparse codes, or unpack their bits into one array."""
    if not isinstance(parts[0], np.ndarray):
        return stack(parts)
    starts = np.cumsum([0, *(bits.shape[1] for bits in parts)])
    codes = np.empty((starts[-1], n_samples), np.int8)

    def unpack(block: int) -> None:
        codes[starts[block] : starts[block + 1]] = codes_from_bits(parts[block], n_samples)
        parts[block] = None  # Its memory is free for the rest.

    map_in_order(unpack, range(len(parts)), threads)
    return codes


def _repeats(sites: Sites, codes: SparseCodes | Codes) -> Flags:
    """Flag the records with the place, alleles and calls of an earlier one, as where two files overlap."""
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


def variant_table(sites: Sites, names: Any, columns: pd.DataFrame) -> pd.DataFrame:
    """Return `Variants.table` for sites that QC has counted, with their unique `names` and more `columns`."""
    return pd.DataFrame(
        {
            "variant": names,
            **{name: sites[name].copy() for name in ("id", "chrom", "pos", "ref", "alt")},
            "minor_allele": np.where(sites["counts_ref"], sites["ref"], sites["alt"]),
            "minor_is_ref": sites["counts_ref"].copy(),
            "maf": sites["mac"] / sites["n_alleles"],
            "mac": sites["mac"].astype(np.int64),
            **{str(name): column.to_numpy() for name, column in columns.items()},
            **{name: sites[name].copy() for name in ("call_rate", "ref_provisional")},
        }
    )


def _dropped_table(sites: Sites, names: Any) -> pd.DataFrame:
    texts = {"file_id": sites["id"], **{name: sites[name] for name in ("chrom", "ref", "alt")}}
    places = pd.DataFrame(texts, dtype=str).assign(pos=pd.array(sites["pos"], dtype="Int64"))
    return exclusions("variant", names, sites["dropped"]).join(places)
