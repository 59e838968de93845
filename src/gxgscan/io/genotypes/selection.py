"""The lists that choose samples and variants, under PLINK's names.

Each option takes several lists, which add up. Every list reports how many of its entries matched, and
a list that matches nothing is an error. The exception is `not_chr`, as pipelines pass it to every file.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Integers
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import Sites, drop, in_use
from gxgscan.io.genotypes.source import SEX_CODES, Places
from gxgscan.io.regions import Region, overlapping, parse_region, read_regions
from gxgscan.io.tables import SAMPLE_ID_NAMES, examples, first_known, name_key
from gxgscan.io.text import is_comment, split_rows, text_lines
from gxgscan.io.variants import parse_site
from gxgscan.settings import FilePath

Names: TypeAlias = FilePath | Iterable[FilePath]
"""A file that lists names, several such files, or the names themselves."""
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


class Listing(NamedTuple):
    """One list as it was given: the cells of each line of a file, or one row for each name."""

    option: str
    path: Path | None
    rows: list[list[str]]

    @property
    def name(self) -> str:
        return f"--{self.option.replace('_', '-')}" + (f" ({self.path.name})" if self.path else "")

    def account(self, matched: int, entries: Collection[str], known: Iterable[str], kind: str) -> str:
        """Say how many entries matched, or refuse the list if none did. `known` is what could match."""
        if matched or self.option == "not_chr":
            return f"{self.name}: {matched:,} of {len(entries):,} entries matched {kind}s."
        where = f" ({self.path})" if self.path else ""
        if not entries:
            raise InputError(f"`{self.option}`{where} lists nothing. Give a list, or leave the option out.")
        raise InputError(
            f"No entry of `{self.option}`{where} matches a {kind} of the genotypes. It lists "
            f"{examples(entries)}; the genotypes have {examples(known)}. Write them alike, or leave it out."
        )


def listings(names: Names | None, option: str) -> list[Listing]:
    """Read what an option was given. Several texts are files if one has a dot or slash and is a file."""
    if names is None:
        return []
    if isinstance(names, str | os.PathLike):
        return [_read_listing(Path(names), option)]
    items = list(names)
    if any(isinstance(each, os.PathLike) or _names_a_file(str(each)) for each in items):
        return [_read_listing(Path(each), option) for each in dict.fromkeys(items)]
    if not items and option in ("remove", "exclude", "update_sex"):
        return []
    return [Listing(option, None, [[str(each)] for each in items])]


def _names_a_file(text: str) -> bool:
    return ("." in text or "/" in text) and os.path.isfile(text)  # noqa: PTH113 (Path raises at long names)


def _read_listing(path: Path, option: str) -> Listing:
    """`#` starts a comment, except in PLINK 2's header."""
    rows = split_rows(path, ragged=True)
    cells = [row.cells for row in rows if not is_comment(row) or row.cells[0].upper() in ("#FID", "#IID")]
    return Listing(option, path, cells)


# Samples. `samples` maps each sample's ID to its family's, or to "" where the genotypes give none.


def listed_samples(listing: Listing, samples: Mapping[str, str]) -> tuple[set[str], str]:
    """Return the samples that a list names, and the sentence that accounts for it."""
    header, rows = _split_header(listing.rows, samples)
    ids = _sample_ids(header, rows, samples)
    if not header and _lists_several_per_line(listing, ids, samples):
        ids = [cell for row in rows for cell in row if cell]
    entries = dict.fromkeys(ids)
    chosen = entries.keys() & samples.keys()
    if unmatched := [name for name in entries if name not in samples]:
        alike = {_loosely(name): name for name in samples if name not in chosen}
        if near := next((name for name in unmatched if _loosely(name) in alike), None):
            raise InputError(
                f"`{listing.option}` lists {near}, and the genotypes have {alike[_loosely(near)]}. IDs are "
                "matched as text, so letter case and zeros count. Write them alike, or delete the entry."
            )
    return chosen, listing.account(len(chosen), entries, samples, "sample")


def listed_sexes(listing: Listing, samples: Mapping[str, str]) -> tuple[dict[str, int], str]:
    """Return sex by sample ID, and the sentence that accounts for the list.

    Its lines are `IID SEX` or `FID IID SEX`, or it is a .fam, or a table with a column `SEX`.
    """
    header, rows = _split_header(listing.rows, samples)
    rows = rows if header else [[cell for cell in row if cell] for row in rows]
    is_fam = all(len(row) == 6 for row in rows)
    column = next((header.index(name) for name in ("sex", "gender") if name in header), 4 if is_fam else -1)
    ids = _sample_ids(header, rows if header else [row[:column] or row[:1] for row in rows], samples)
    cells = {name: "".join(row[column:][:1]).lower() for name, row in zip(ids, rows, strict=True)}
    known = {name: cell for name, cell in cells.items() if name in samples}
    if not set(known.values()) & set(SEX_CODES):
        raise InputError(
            f"{listing.path or '`update_sex`'} gives the sex of no sample in the genotypes, which have "
            f"{examples(samples)}. Each line needs an ID and then 1 or M for a male, 2 or F for a female."
        )
    if set(known.values()) & {"0", "1", "2"} == {"0", "1"}:
        raise InputError(
            f"{listing.path} codes sex as 0 and 1, which is ambiguous. Use 1 or M for a male, 2 or F for "
            "a female."
        )
    sexes = {name: SEX_CODES[cell] for name, cell in known.items() if cell in SEX_CODES}
    return sexes, listing.account(len(sexes), cells, samples, "sample")


def _split_header(rows: list[list[str]], samples: Mapping[str, str]) -> tuple[list[str], list[list[str]]]:
    """Return the column names, as `name_key` spells them, and the other rows. A header names no sample."""
    names = [name_key(cell.lstrip("#")) for cell in rows[0]] if rows else []
    if {*SAMPLE_ID_NAMES, "sex", "gender"}.isdisjoint(names) or not samples.keys().isdisjoint(rows[0]):
        return [], rows
    return names, rows[1:]


def _sample_ids(header: list[str], rows: list[list[str]], samples: Mapping[str, str]) -> list[str]:
    """Return each row's ID: its IID, alone or joined to its FID, whichever matches more samples.

    Without a header the IID is the second cell, or else the first.
    """
    if column := first_known(header, SAMPLE_ID_NAMES):
        places = [header.index(name) for name in ("fid", column) if name in header]
        rows = [["".join(row[at : at + 1]) for at in places] for row in rows]
    else:
        rows = [[cell for cell in row if cell] or [""] for row in rows]
    readings = [
        [row[:2][-1] for row in rows],
        ["_".join(row[:2]) for row in rows],
        [" ".join(row) for row in rows],
    ]
    if not column:
        readings.insert(1, [row[0] for row in rows])
    return max(readings, key=lambda ids: len(samples.keys() & ids))


def _lists_several_per_line(listing: Listing, ids: list[str], samples: Mapping[str, str]) -> bool:
    """Whether every cell is a sample's ID, as in `S001,S002`. If it may be FID and IID instead, ask."""
    rows = [[cell for cell in row if cell] for row in listing.rows]
    cells = list(chain.from_iterable(rows))
    if not listing.path or len(samples.keys() & cells) <= len(samples.keys() & ids):
        return False
    if any(samples.get(row[1]) == row[0] for row in rows if len(row) > 1):
        return False  # The genotypes' own FIDs confirm the first column.
    has_columns = len(rows) > 1 and len({len(row) for row in rows}) == 1
    has_repeats = len(set(cells)) < len(cells)
    if _has_commas(listing.path):
        if not has_columns:
            return True
    elif has_columns and has_repeats:
        return False  # PLINK's columns of FID, parents and sex repeat their values.
    elif len(rows) == 1 and len(cells) > 2 and not has_repeats:
        return True
    raise InputError(
        f"{listing.path} has several sample IDs on a line, which may be a family and an individual, or "
        "several individuals. Add a header line such as FID IID, or give one ID on each line."
    )


def _has_commas(path: Path) -> bool:
    return path.suffix != ".xlsx" and any("," in line or ";" in line for _, line in text_lines(path))


def _loosely(name: str) -> str:
    """Spell an ID without what a spreadsheet or a typist may change."""
    return re.sub(r"^0+(?=\d)|\.0+$", "", name.casefold())


# Variants. `name` gives a chromosome its standard name.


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

    def account(self, sites: Sites) -> str:
        met = {self.entries[n] for names in self.spellings(sites) for n in names if n in self.entries}
        firsts = (names[0] for names in self.spellings(sites))
        known = dict.fromkeys(firsts) if not met else ()
        return self.listing.account(len(met), dict.fromkeys(self.entries.values()), known, self.kind)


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

    def account(self, sites: Sites) -> str:
        matched = 0
        for chrom in self.spans.keys() & sites["chrom"]:
            covered = _covered(sites[sites["chrom"] == chrom])
            matched += int(overlapping(self.spans[chrom], covered[covered[:, 0].argsort()]).sum())
        known = (f"{site['chrom']}:{site['pos']}" for site in sites)
        return self.listing.account(matched, [row[0] for row in self.listing.rows], known, "variant")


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

    def account(self, sites: Sites) -> list[str]:
        """Say how many entries of each list matched. `sites` are all that were read."""
        notes = []
        for each in self.lists:
            try:
                notes.append(each.account(sites))
            except InputError:
                # The list's variants may be among those that were not read.
                if not (self.is_partial and each.listing.rows and in_use(sites).any()):
                    raise
                notes.append(f"{each.listing.name}: no entry matched a variant that was read.")
        return notes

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


def variant_lists(names: Names | None, option: str, name: Callable[[str], str]) -> Iterator[NameList]:
    """Read lists of variant IDs. An entry such as chrom:pos:ref:alt also stands for that place."""
    for listing in listings(names, option):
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
    from gxgscan.io.genotypes.plink import read_variant_file  # It is slow to import.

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


def region_lists(regions: Names | None, name: Callable[[str], str]) -> Iterator[RegionList]:
    """Read files of regions, and regions given as `chrom`, `chrom:pos` or `chrom:start-end`."""
    if regions is None:
        return
    given = [regions] if isinstance(regions, str | os.PathLike) else list(regions)
    files = [each for each in given if isinstance(each, os.PathLike) or os.path.isfile(str(each))]  # noqa: PTH113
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
    """The pseudo-autosomal regions count as part of X."""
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
