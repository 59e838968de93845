"""Find a first cohort's variants in a second one, and count the same allele of each."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan.data import MISSING, Integers, SparseCodes, Trait
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.calls import Sites, drop
from gxgscan.io.genotypes.selection import VariantSelection
from gxgscan.io.genotypes.spelling import PLACEHOLDER_ALLELES
from gxgscan.io.variants import COMPLEMENT, Site, find_variants, trimmed
from gxgscan.qc import NoVariantsError, Variants, quality_control
from gxgscan.qc.markers import Markers
from gxgscan.settings import Progress, QcSettings

ELSEWHERE = "not at a site of the hits in the first cohort"
FREQUENCY_GAP = 0.2
"""If the counted allele has become the major one by a larger step, it is probably the other allele."""
SITE = ["variant", "chrom", "pos", "ref", "alt", "minor_allele"]
"""The columns of a run's `variants` that identify a variant and its counted allele."""
_OUTCOMES = ["used", "status", "frequency", "chrom_here", "pos_here"]


class Match(NamedTuple):
    """A variant's row in another table, whether REF and ALT are swapped there, and the same in words."""

    row: int
    swapped: bool
    how: str


class Located(NamedTuple):
    """The first cohort's variants in the second."""

    counts: SparseCodes
    """Variants x samples: copies of the first cohort's allele. An unused variant has an empty row."""
    outcomes: pd.DataFrame
    """Each variant's `used`, `status`, that allele's `frequency`, and its `chrom_here` and `pos_here`."""
    notes: list[str]
    markers: Markers | None
    """The samples' sex and pedigree, if any variant was found."""


def locate(
    wanted: pd.DataFrame, genotypes: Genotypes, trait: Trait, qc: QcSettings, progress: Progress | None
) -> Located:
    """Decode the first cohort's variants `wanted` in a second cohort, on the samples of `trait`.

    `wanted` has the columns of a run's `variants`, and `in_burden`.
    """
    narrowed = replace(genotypes, selection=_Wanted.of(wanted, genotypes.selection))
    try:
        decoded = quality_control(narrowed, trait, qc, keep_ploidy=True, progress=progress)
    except NoVariantsError:
        # That ends a search, but here a gene may still have variants of the second cohort's own.
        nothing = {"used": False, "status": "absent, or failed QC"}
        counts = cast(SparseCodes, csr_array((len(wanted), len(trait.samples)), dtype=np.int8))
        return Located(counts, pd.DataFrame(nothing, wanted.index, _OUTCOMES), genotypes.notes, None)
    return Located(*_recount(wanted, decoded), decoded.counts["notes"], decoded.markers)


def _recount(wanted: pd.DataFrame, decoded: Variants) -> tuple[SparseCodes, pd.DataFrame]:
    """Return the `counts` and the `outcomes` of `Located`."""
    dropped = decoded.excluded.query("kind == 'variant' and reason != @ELSEWHERE")
    dropped = dropped.assign(id=dropped["file_id"]).reset_index(drop=True)
    found, lost = match_variants(wanted, decoded.table), match_variants(wanted, dropped)
    codes, rows, outcomes = csr_array(decoded.minor_counts), [], []
    for entry, variant in enumerate(wanted.to_dict("records")):
        row = csr_array((1, codes.shape[1]), dtype=np.int8)
        if match := found.get(entry):
            there = decoded.table.iloc[match.row]
            recount = (counts_ref(variant) != match.swapped) != there["minor_is_ref"]
            frequency = 1 - there["maf"] if recount else there["maf"]
            used = not may_be_other_allele(variant, frequency)
            if used:
                row = _other_allele(decoded, codes, match.row) if recount else codes[[match.row]]
            status = match.how if used else "the counted allele is the common one here"
            outcomes.append((used, status, frequency, there["chrom"], there["pos"]))
        else:
            status = dropped["reason"][lost[entry].row] if entry in lost else "absent"
            outcomes.append((False, status, np.nan, None, np.nan))
        rows.append(row)
    table = pd.DataFrame(outcomes, columns=_OUTCOMES, index=wanted.index)
    return vstack(rows, format="csr"), table


def match_variants(wanted: pd.DataFrame, table: pd.DataFrame) -> dict[int, Match]:
    """Match `wanted` to `table` by position or, as across genome builds, by ID. Alleles must agree."""
    ours, theirs = _trimmed_sites(wanted), _trimmed_sites(table)
    names = wanted["variant"].tolist()
    places = [Site(site.chrom, site.pos) if site.pos else None for site in ours]
    searched = table.fillna({"chrom": "", "pos": 0})
    candidates = defaultdict(list)
    for sites in (places, [None] * len(names)):
        found = find_variants(searched, names, sites)
        for entry, row in zip(found["entry"].tolist(), found["row"].tolist(), strict=True):
            candidates[entry].append(row)
    matches = {
        entry: _best_match(ours[entry], {r: theirs[r] for r in rs}) for entry, rs in candidates.items()
    }
    return {entry: match for entry, match in matches.items() if match}


def _best_match(ours: Site, theirs: dict[int, Site]) -> Match | None:
    alleles = ours.ref, ours.alt
    spellings = [(alleles, False, "same alleles"), (alleles[::-1], True, "REF and ALT swapped")]
    if len(ours.ref) == len(ours.alt) == 1:
        other = ours.ref.translate(COMPLEMENT), ours.alt.translate(COMPLEMENT)
        spellings += [
            (other, False, "other strand"),
            (other[::-1], True, "other strand, REF and ALT swapped"),
        ]
    for (ref, alt), swapped, how in spellings:
        for row, site in theirs.items():
            if _may_be_same(ref, site.ref) and _may_be_same(alt, site.alt):
                return Match(row, swapped, how)
    return None


def _may_be_same(first: str, second: str) -> bool:
    return first == second or not {first.lower(), second.lower()}.isdisjoint(PLACEHOLDER_ALLELES)


def _trimmed_sites(table: pd.DataFrame) -> list[Site]:
    """Return each variant without its alleles' padding. The position is 0 where a file gives none."""
    known = table[["chrom", "pos", "ref", "alt"]].fillna({"chrom": "", "pos": 0})
    return [Site(chrom, *trimmed(int(pos), ref, alt)) for chrom, pos, ref, alt in known.to_numpy().tolist()]


def counts_ref(variant: dict[Any, Any]) -> bool:
    """Return whether a variant's levels count REF. A table that names no alleles keeps its own codes."""
    return bool(variant["minor_allele"] == variant["ref"] and variant["alt"] != PLACEHOLDER_ALLELES[1])


def may_be_other_allele(variant: dict[Any, Any], frequency: float) -> bool:
    """Return whether the counted allele's `frequency` in another cohort says that it is the other allele.

    Letters cannot orient A/T and C/G SNPs, indels or unnamed alleles; nor is a common allele a burden.
    """
    ambiguous = is_palindromic(variant) or len(variant["ref"]) > 1 or len(variant["alt"]) > 1
    return bool(ambiguous or variant.get("in_burden")) and minor_allele_changed(
        counted_frequency(variant), frequency
    )


def minor_allele_changed(first: float, second: float) -> bool:
    """Return whether an allele is the minor one at one frequency, and clearly the major one at the other."""
    return bool((first <= 0.5) != (second <= 0.5) and abs(first - second) > FREQUENCY_GAP)


def is_palindromic(variant: dict[Any, Any]) -> bool:
    """Return whether a SNP has the same two letters on both strands, as A/T and C/G have."""
    return bool(variant["ref"].upper().translate(COMPLEMENT) == variant["alt"].upper())


def counted_frequency(variant: dict[Any, Any]) -> float:
    """Return the frequency of the allele that a variant's levels count."""
    is_minor = counts_ref(variant) == (variant["minor_allele"] == variant["ref"])
    return float(variant["maf"] if is_minor else 1 - variant["maf"])


def genotype_label(label: str) -> str:
    """Spell a genotype of two letters in one way, so that AG, GA and A/G are the same label."""
    letters = re.fullmatch(r"([ACGT])[/| ]?([ACGT])", label.upper())
    return "".join(sorted(letters.groups())) if letters else label


def _other_allele(decoded: Variants, codes: SparseCodes, row: int) -> SparseCodes:
    counts = codes[[row]].toarray()
    ploidy = 2 - np.asarray(decoded.haploid.get(row, 0), dtype=np.int8)
    return csr_array(np.where(counts == MISSING, counts, ploidy - counts).astype(np.int8))


@dataclass(frozen=True)
class _Wanted(VariantSelection):
    """The user's selection, narrowed to the sites that could match, so that no others are decoded."""

    positions: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    names: frozenset[str] = frozenset()
    with_x: bool = False
    """All of chrX is needed to tell who is male."""

    @classmethod
    def of(cls, wanted: pd.DataFrame, selection: VariantSelection) -> _Wanted:
        return cls(
            **vars(selection),
            positions=np.unique([site.pos for site in _trimmed_sites(wanted) if site.pos]).astype(np.int64),
            names=frozenset(wanted["variant"]),
            with_x=bool((wanted["chrom"] == "X").any()),
        )

    def __call__(self, sites: Sites) -> None:
        ends = sites["pos"] + np.array([len(ref) for ref in sites["ref"]], dtype=np.int64)
        covers = np.searchsorted(self.positions, ends) > np.searchsorted(self.positions, sites["pos"])
        named = np.array([not self.names.isdisjoint([each, *each.split(";")]) for each in sites["id"]], bool)
        drop(sites, ~(covers | named | (self.with_x & (sites["chrom"] == "X"))), ELSEWHERE)
        super().__call__(sites)
