"""Which samples and variants to read, under PLINK's names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Integers
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import Sites, drop, place_names
from gxgscan.io.genotypes.source import SEX_CODES
from gxgscan.io.regions import parse_region, read_regions
from gxgscan.io.tables import examples, read_rows
from gxgscan.io.variants import normalise_chromosome, parse_site

Names: TypeAlias = str | Path | Iterable[str]
"""A file that lists names, or the names themselves."""
_BETWEEN_REGIONS = re.compile(r",(?!\d{3}(?:[-,]|$))")
"""A comma, unless it groups the digits of a position."""


@dataclass(frozen=True)
class VariantSelection:
    """The variants to read. None means that an option was not given."""

    extract: frozenset[str] | None = None
    exclude: frozenset[str] = frozenset()
    chromosomes: frozenset[str] | None = None
    not_chromosomes: frozenset[str] = frozenset()
    regions: dict[str, Integers] | None = None
    """Per chromosome: sorted starts, and the furthest end of the regions up to each."""
    snps_only: bool = False

    def __call__(self, sites: Sites) -> None:
        """Mark the sites that are not selected as dropped."""
        if self.chromosomes is not None:
            drop(sites, ~_among(sites["chrom"], self.chromosomes), "not in --chr")
        if self.not_chromosomes:
            drop(sites, _among(sites["chrom"], self.not_chromosomes), "in --not-chr")
        if self.regions is not None:
            drop(sites, ~_in_regions(sites, self.regions), "outside --regions")
        if self.extract is not None:
            drop(sites, ~_named(sites, self.extract), "not in --extract")
        if self.exclude:
            drop(sites, _named(sites, self.exclude), "in --exclude")
        if self.snps_only:
            single = [len(ref) == len(alt) == 1 for ref, alt in sites[["ref", "alt"]].tolist()]
            drop(sites, ~np.array(single, dtype=bool), "not a SNP (--snps-only)")


def variant_names(names: Names) -> frozenset[str]:
    """Variant IDs; a name of the form chrom:pos:ref:alt also stands for that place in any spelling."""
    listed = {cell for row in _rows(names) for cell in row} - {"."}
    places = (site for name in listed if (site := parse_site(name)) and site.ref)
    return frozenset(
        listed | {f"{normalise_chromosome(chrom)}:{pos}:{ref}:{alt}" for chrom, pos, ref, alt in places}
    )


def listed_samples(names: Names, samples: pd.Index[str], option: str) -> Flags:
    """Which samples a list names, by `IID` or by `FID IID` on each line."""
    rows = _rows(names)
    chosen = np.asarray(samples.isin(_sample_ids(rows, samples)))
    if option == "--keep" and not chosen.any():
        raise InputError(
            f"No sample of `keep` is in the genotypes. It lists {examples(' '.join(row) for row in rows)}; "
            f"the genotypes have {examples(samples)}. Give one ID, or FID and IID, on each line."
        )
    return chosen


def listed_sexes(path: str | Path, samples: pd.Index[str]) -> dict[str, int]:
    """Sex by sample ID, from lines of `IID SEX` or `FID IID SEX`, or any table with a column `SEX`."""
    rows = _rows(path)
    header = [cell.upper() for cell in rows[0]] if rows else []
    column = next((header.index(name) for name in ("SEX", "GENDER") if name in header), -1)
    ids = _sample_ids([row[:column] or row[:1] for row in rows], samples)
    cells = {
        name: "".join(row[column:][:1]).lower()
        for name, row in zip(ids, rows, strict=True)
        if name in samples
    }
    if not set(cells.values()) & set(SEX_CODES):
        raise InputError(
            f"{path} gives the sex of no sample in the genotypes, which have {examples(samples)}. "
            "Each line needs an ID and then 1 or M for a male, 2 or F for a female."
        )
    if set(cells.values()) & {"0", "1", "2"} == {"0", "1"}:
        raise InputError(
            f"{path} codes sex as 0 and 1, which is ambiguous. Use 1 or M for a male, 2 or F for a female."
        )
    return {name: SEX_CODES[cell] for name, cell in cells.items() if cell in SEX_CODES}


def chromosome_set(names: str | int | Iterable[str | int], chr_set: int | None) -> frozenset[str]:
    """Chromosomes from a list, or from text such as `1-4,22,X`."""
    text = str(names) if isinstance(names, str | int) else ",".join(map(str, names))
    listed: list[str] = []
    for part in text.replace(",", " ").split():
        span = re.fullmatch(r"(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", part, re.IGNORECASE)
        listed += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [part]
    return frozenset(spelling for name in listed for spelling in _spellings(name, chr_set))


def region_index(regions: Names, chr_set: int | None) -> dict[str, Integers]:
    """Index regions given as `chrom`, `chrom:pos` or `chrom:start-end` (from 1), or as files of them."""
    spans: dict[str, list[tuple[int, int]]] = {}
    for each in [regions] if isinstance(regions, str | Path) else regions:
        is_file = isinstance(each, Path) or Path(each).is_file()
        listed = read_regions(each) if is_file else map(parse_region, _BETWEEN_REGIONS.split(str(each)))
        for _, chrom, start, end in listed:
            for spelling in _spellings(chrom, chr_set):
                spans.setdefault(spelling, []).append((start, end))
    return {chrom: np.maximum.accumulate(np.array(sorted(listed))).T for chrom, listed in spans.items()}


def _spellings(chrom: str, chr_set: int | None) -> set[str]:
    """Without `chr_set`, 23 is X in a human file and 23 in any other."""
    if chr_set:
        return {normalise_chromosome(chrom, chr_set)}
    return {normalise_chromosome(chrom), normalise_chromosome(chrom, None)}


def _rows(names: Names) -> list[list[str]]:
    return read_rows(Path(names)) if isinstance(names, str | Path) else [[str(name)] for name in names]


def _sample_ids(rows: list[list[str]], samples: pd.Index[str]) -> list[str]:
    """Return each row's ID: the second cell, the first, or both joined, whichever matches most samples."""
    readings = [
        [row[min(1, len(row) - 1)] for row in rows],
        [row[0] for row in rows],
        ["_".join(row[:2]) for row in rows],
        [" ".join(row) for row in rows],
    ]
    if rows and rows[0][0].lstrip("#").upper() == "IID":
        return readings[1]
    return max(readings, key=lambda ids: int(samples.isin(ids).sum()))


def _among(values: Iterable[str], names: frozenset[str]) -> Flags:
    return np.array([value in names for value in values], dtype=bool)


def _named(sites: Sites, names: frozenset[str]) -> Flags:
    by_id = np.array([not names.isdisjoint([each, *each.split(";")]) for each in sites["id"]], dtype=bool)
    return np.asarray(by_id | _among(place_names(sites), names))


def _in_regions(sites: Sites, regions: dict[str, Integers]) -> Flags:
    inside = np.zeros(len(sites), dtype=bool)
    for chrom in set(sites["chrom"]) & set(regions):
        here = sites["chrom"] == chrom
        starts, ends = regions[chrom]
        last = np.searchsorted(starts, sites["pos"][here], side="right") - 1
        inside[here] = (last >= 0) & (sites["pos"][here] <= ends[last])
    return inside
