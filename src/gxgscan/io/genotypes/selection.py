"""Choose variants by ID, place, chromosome or region, as PLINK's options do.

An argument called `name` is the function that gives a chromosome its standard name.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Integers
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import Sites, drop, in_use, place_names
from gxgscan.io.genotypes.lists import Listing, NamesOrFiles, read_listings
from gxgscan.io.genotypes.plink_variants import read_variant_file
from gxgscan.io.genotypes.source import Places
from gxgscan.io.regions import Region, overlapping, parse_region, read_regions
from gxgscan.io.text import is_file
from gxgscan.io.variants import parse_site

Chromosomes: TypeAlias = str | int | Iterable[str | int]
_BETWEEN_REGIONS = re.compile(r",(?!\d{3}(?:[-,]|$))")
"""A comma, unless it groups the digits of a position."""
_REASONS = {
    "chr": "not in --chr",
    "not_chr": "in --not-chr",
    "regions": "outside --regions",
    "extract": "not in --extract",
    "exclude": "in --exclude",
}


@dataclass(frozen=True)
class NameList:
    """Variants listed by their IDs or places, or by their chromosomes."""

    listing: Listing
    entries: Mapping[str, str]
    """The entry that each accepted spelling stands for."""
    spellings: Callable[[Sites], Iterable[Sequence[str]]]
    """Gives each site's spellings."""
    kind: str

    def holds(self, sites: Sites) -> Flags:
        listed = self.entries.keys()
        return np.array([not listed.isdisjoint(names) for names in self.spellings(sites)], dtype=bool)

    def describe_matches(self, sites: Sites) -> str:
        met = {self.entries[n] for names in self.spellings(sites) for n in names if n in self.entries}
        firsts = (names[0] for names in self.spellings(sites))
        known = dict.fromkeys(firsts) if not met else ()
        return self.listing.describe_matches(len(met), dict.fromkeys(self.entries.values()), known, self.kind)


@dataclass(frozen=True)
class RegionList:
    """Variants listed by region. As in `bcftools -R`, a variant covers every base of its REF."""

    listing: Listing
    spans: Mapping[str, Integers]
    """For each chromosome, regions x (start, end), in order of start."""

    def holds(self, sites: Sites) -> Flags:
        inside = np.zeros(len(sites), dtype=bool)
        for chrom in self.spans.keys() & sites["chrom"]:
            here = sites["chrom"] == chrom
            inside[here] = overlapping(_covered(sites[here]), self.spans[chrom])
        return inside

    def describe_matches(self, sites: Sites) -> str:
        matched = 0
        for chrom in self.spans.keys() & sites["chrom"]:
            covered = _covered(sites[sites["chrom"] == chrom])
            matched += int(overlapping(self.spans[chrom], covered[covered[:, 0].argsort()]).sum())
        known = (f"{site['chrom']}:{site['pos']}" for site in sites)
        return self.listing.describe_matches(matched, [row[0] for row in self.listing.rows], known, "variant")


@dataclass(frozen=True)
class VariantSelection:
    """The variants to read."""

    lists: Sequence[NameList | RegionList] = ()
    snps_only: bool = False
    is_partial: bool = False
    """Records that `regions` or `extract` cannot select may go unread, and so unlisted."""

    def __call__(self, sites: Sites) -> None:
        """Mark the sites that are not selected as dropped."""
        for option, reason in _REASONS.items():
            if held := [each.holds(sites) for each in self.lists if each.listing.option == option]:
                drop(sites, np.logical_or.reduce(held) == (option in ("not_chr", "exclude")), reason)
        if self.snps_only:
            single = [len(ref) == len(alt) == 1 for ref, alt in sites[["ref", "alt"]].tolist()]
            drop(sites, ~np.array(single, dtype=bool), "not a SNP (--snps-only)")

    def describe_matches(self, sites: Sites) -> list[str]:
        """Say how many entries of each list matched. `sites` are all that were read."""
        notes = []
        for each in self.lists:
            try:
                notes.append(each.describe_matches(sites))
            except InputError:
                if not self._may_match_nothing(each.listing, sites):
                    raise
                notes.append(f"{each.listing.name}: no entry matched a variant that was read.")
        return notes

    def _may_match_nothing(self, listing: Listing, sites: Sites) -> bool:
        """Return whether the list's variants may be among those that an index passed over."""
        return bool(self.is_partial and listing.rows and in_use(sites).any())

    def places(self, name: Callable[[str], str]) -> Places | None:
        """Return where `regions`, or else `extract`, confines the variants; or None if neither is given."""
        spans, entries = defaultdict[str, list[list[int]]](list), list[str]()
        for each in self.lists:
            if isinstance(each, RegionList):
                for chrom, own in each.spans.items():
                    spans[chrom] += own.tolist()
            elif each.listing.option == "extract":
                entries += each.entries
        if not entries and not any(isinstance(each, RegionList) for each in self.lists):
            return None
        sites = {} if spans else {entry: parse_site(entry) for entry in entries}
        for site in filter(None, sites.values()):
            spans[_standard(name, site.chrom)].append([site.pos, site.pos])
        return Places(
            {chrom: np.array(sorted(own)) for chrom, own in spans.items()},
            partial(_standard, name),
            frozenset(sites),
            has_plain_ids=not all(site and site.ref for site in sites.values()),
        )


def repeated_ids(sites: Sites) -> Flags:
    """Flag the sites whose ID another site has too.

    An index does not read the positions that `regions` or `extract` leave out. So that names are the same
    without one, an ID at such a position does not count against a variant elsewhere.
    """
    ids = pd.Series(sites["id"], dtype=object)
    repeated, reasons = (
        ids.duplicated(keep=False).to_numpy(copy=True),
        pd.Series(sites["dropped"], dtype=object),
    )
    if repeated.any() and reasons.isin([_REASONS["regions"], _REASONS["extract"]]).any():
        is_selected = ~reasons.isin([reason for option, reason in _REASONS.items() if option != "exclude"])
        is_read = is_selected.groupby([sites["chrom"], sites["pos"]]).transform("any").to_numpy()
        repeated[is_read] = ids[is_read].duplicated(keep=False)
    return repeated


def variant_lists(names: NamesOrFiles | None, option: str, name: Callable[[str], str]) -> Iterator[NameList]:
    """Read lists of variant IDs. An entry such as chrom:pos:ref:alt also stands for that place."""
    for listing in read_listings(names, option):
        entries = {cell: cell for cell in _variant_entries(listing) if cell not in ("", ".")}
        for entry in list(entries):
            if place := place_spelling(entry, name):
                entries.setdefault(place, entry)
            elif entry[:2].lower() == "rs":
                entries.setdefault(entry.lower(), entry)
        yield NameList(listing, entries, variant_spellings, "variant")


def _variant_entries(listing: Listing) -> list[str]:
    """Return a list's cells. Of a .bim, .pvar or .map, whose other columns name no variant, return the IDs.

    A variant without an ID is given by its place and alleles.
    """
    if not listing.path or {".bim", ".pvar", ".map"}.isdisjoint(listing.path.suffixes[-2:]):
        return [cell for row in listing.rows for cell in row]
    records = read_variant_file(listing.path)[1]
    columns = zip(records.id, records.chrom, records.pos, records.ref, records.alt, strict=True)
    return [name if name != "." else ":".join(map(str, place)) for name, *place in columns]


def place_spelling(entry: str, name: Callable[[str], str]) -> str | None:
    """Spell an entry such as chr1:100:a:g as `variant_spellings` does. Return None for an ID."""
    if (site := parse_site(entry)) and site.ref:
        return f"{_standard(name, site.chrom)}:{site.pos}:{site.ref.upper()}:{site.alt.upper()}"
    return None


def chromosome_lists(
    names: Chromosomes | None, option: str, name: Callable[[str], str]
) -> Iterator[NameList]:
    """Read chromosomes from text such as `1-4,22,X`, or from several such texts."""
    texts = [] if names is None else [names] if isinstance(names, str | int) else list(names)
    listed: list[str] = []
    for part in ",".join(map(str, texts)).replace(",", " ").split():
        span = re.fullmatch(r"(?:chr)?(\d{1,3})-(?:chr)?(\d{1,3})", part, re.IGNORECASE)
        if span and int(span[2]) < int(span[1]):
            raise InputError(f"`{option}` has the range {part}. Write the smaller number first.")
        listed += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [part]
    if listed or (option == "chr" and names is not None):
        entries = {_standard(name, each): each for each in listed}
        yield NameList(Listing(option, None, []), entries, _chromosome_spellings, "chromosome")


def region_lists(regions: NamesOrFiles | None, name: Callable[[str], str]) -> Iterator[RegionList]:
    """Read files of regions, and regions given as `chrom`, `chrom:pos` or `chrom:start-end`."""
    if regions is None:
        return
    given = [regions] if isinstance(regions, str | os.PathLike) else list(regions)
    files = [each for each in given if isinstance(each, os.PathLike) or is_file(str(each))]
    typed = [text for each in given if each not in files for text in _BETWEEN_REGIONS.split(str(each))]
    lists: dict[Path | None, list[Region]] = {Path(each): read_regions(each) for each in files}
    if typed or not files:
        lists[None] = list(map(parse_region, typed))
    for path, listed in lists.items():
        yield _region_list(
            path, [each._replace(chrom=_standard(name, each.chrom)) for each in listed], listed
        )


def regions_in_table(table: pd.DataFrame) -> RegionList:
    """Return the list of a table's `chrom`, `start` and `end`. The chromosomes have their standard names."""
    places = table[["chrom", "start", "end"]].dropna().itertuples(index=False)
    regions = [Region("", str(chrom), int(start), int(end)) for chrom, start, end in places]
    return _region_list(None, regions, regions)


def _region_list(path: Path | None, regions: list[Region], as_written: list[Region]) -> RegionList:
    spans = defaultdict(list)
    for _, chrom, start, end in regions:
        spans[chrom].append((start, end))
    rows = [[f"{each.chrom}:{each.start}-{each.end}"] for each in as_written]
    return RegionList(Listing("regions", path, rows), {c: np.array(sorted(s)) for c, s in spans.items()})


def _standard(name: Callable[[str], str], chrom: str) -> str:
    """Return a chromosome's standard name, with the pseudo-autosomal regions as part of X."""
    return "X" if name(chrom) == "XY" else name(chrom)


def variant_spellings(sites: Sites) -> Iterator[list[str]]:
    """Yield each site's IDs and place. Where REF is provisional, the alleles may be in either order."""
    columns = ["id", "chrom", "pos", "ref", "alt", "ref_provisional"]
    for ids, chrom, pos, ref, alt, either in sites[columns].tolist():
        names = [] if ids == "." else [ids, *ids.split(";")]
        names.append(f"{chrom}:{pos}:{ref}:{alt}")
        yield [*names, f"{chrom}:{pos}:{alt}:{ref}"] if either else names


def _chromosome_spellings(sites: Sites) -> Iterator[tuple[str]]:
    return zip(sites["chrom"])


def _covered(sites: Sites) -> Integers:
    """Return sites x (first, last): the bases of each REF. A table's unnamed allele counts as one base."""
    lengths = [len(ref) if ref.isupper() else 1 for ref in sites["ref"]]
    return np.column_stack([sites["pos"], sites["pos"] + lengths - 1])


def unique_names(sites: Sites) -> list[str]:
    """Give each variant a name of its own.

    That is the file's ID if no other variant has it, else `chrom:pos:ref:alt`, with `#2` and so on
    where even that repeats. Dropped variants count too, so a name depends on neither trait nor QC.
    """
    names: list[str] = sites["id"].tolist()
    repeated = repeated_ids(sites).tolist()
    unnamed = [
        row
        for row, (name, pos) in enumerate(zip(names, sites["pos"].tolist(), strict=True))
        if name in (".", "") or (repeated[row] and pos > 0)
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
