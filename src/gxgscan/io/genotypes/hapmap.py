"""HapMap's text format, as TASSEL and GAPIT use it: one row per marker, and one column per sample."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np

from gxgscan.data import MISSING
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import HALF_CALL, new_sites
from gxgscan.io.genotypes.source import FileOptions, InMemory
from gxgscan.io.genotypes.spelling import PLACEHOLDER_ALLELES
from gxgscan.io.regions import parse_chromosome, parse_position
from gxgscan.io.sample_tables import check_width
from gxgscan.io.tables import MISSING_WORDS, name_key
from gxgscan.io.text import Row, damaged, split_rows

_SITE_COLUMNS = 11
_LATER_NAMES = frozenset(
    ["assembly", "genomebuild", "center", "protlsid", "assaylsid", "panellsid", "qccode"]
)
_HETEROZYGOTES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
"""IUPAC's letters for two bases."""
_UNKNOWN = frozenset("N0-.?")
_CALL = re.compile(r"([ACGTDIN+0.?-])[/|:]?([ACGTDIN+0.?-])")
_TITLE_ROWS = 10


def is_hapmap(path: Path) -> bool:
    """Return whether one of a table's first rows is a HapMap header."""
    return any(map(_is_header, islice(split_rows(path), _TITLE_ROWS)))


def _is_header(row: Row) -> bool:
    keys = [name_key(cell) for cell in row.cells[:3]]
    return len(keys) == 3 and keys[1] in ("alleles", "allele", "snpalleles") and keys[2].startswith("chr")


class HapMap(InMemory):
    """A HapMap file, held in memory."""

    numbers_only_autosomes = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        self.paths = [path]
        rows = dropwhile(lambda row: not _is_header(row), split_rows(path))
        names = next(rows).cells
        while not names[-1]:
            names.pop()
        keys = [name_key(name) for name in names[:_SITE_COLUMNS]]
        # Some programs leave out the columns after the position or the strand.
        first = 4 + ("strand" in keys) if _LATER_NAMES.isdisjoint(keys) else _SITE_COLUMNS
        self.samples = names[first:]
        sites, codes = [], []
        for line, cells in rows:
            check_width(path, line, cells if any(cells[len(names) :]) else cells[: len(names)], len(names))
            name, listed, chrom, pos = cells[:4]
            calls = cells[first : len(names)]
            place = (
                ("", 0)
                if chrom.casefold() in MISSING_WORDS
                else (parse_chromosome(chrom), _position(path, line, pos))
            )
            try:
                readings = _readings(listed.upper(), frozenset(calls))
            except ValueError as error:
                raise InputError(
                    f"{path}, line {line}: {str(error)[:20]!r} is not a HapMap call. Write two bases such as "
                    "AG, or one IUPAC letter such as R, and N for a missing call."
                ) from None
            for alleles, copies in readings:
                sites.append((*place, name or ".", *alleles, "QC-" in cells[4:first]))
                codes.append(np.fromiter(map(copies.__getitem__, calls), np.int8, len(calls)))
        if not sites:
            raise damaged(path, "it lists no markers")
        chroms, positions, ids, refs, alts, failed = zip(*sites, strict=True)
        self.sites, self.codes = new_sites(chroms, positions, ids, (refs, alts)), np.stack(codes)
        self.sites["failed_filter"] = failed


def _position(path: Path, line: int, cell: str) -> int:
    return 0 if cell.casefold() in MISSING_WORDS else parse_position(path, line, cell)


@lru_cache(maxsize=4096)
def _readings(listed: str, cells: frozenset[str]) -> list[tuple[tuple[str, str], dict[str, int]]]:
    """Return a marker's REF and each ALT, with the copies of that ALT in each of its distinct cells.

    REF is the first of the `listed` alleles, such as A/G. A stray cell raises `ValueError`.
    """
    alleles = (
        [] if listed.casefold() in MISSING_WORDS else [each for each in listed.split("/") if each != "N"]
    )
    calls = {cell: tuple(_alleles(cell, alleles)) for cell in sorted(cells)}
    seen = {allele for call in calls.values() for allele in call}
    # The listed alleles may be those of the other strand.
    order = alleles if seen <= set(alleles) else sorted(seen)
    ref, *others = order or PLACEHOLDER_ALLELES
    alts = [each for each in others if each in seen] or others[:1] or ["."]
    return [
        ((ref, alt), {cell: (MISSING, HALF_CALL, call.count(alt))[len(call)] for cell, call in calls.items()})
        for alt in alts
    ]


def _alleles(cell: str, listed: list[str]) -> Iterator[str]:
    """Yield a call's known alleles. One letter stands for both.

    TASSEL writes + for an insertion, - for a deletion, and 0 for a heterozygote with one of them. Other
    programs write - or 0 for no call, so the listed alleles decide.
    """
    if cell.casefold() in MISSING_WORDS:
        return
    call = cell.upper()
    if call == "0" and len(listed) == 2 and not {"+", "-"}.isdisjoint(listed):
        yield from listed
    elif match := _CALL.fullmatch(_HETEROZYGOTES.get(call, call * 2) if len(call) == 1 else call):
        yield from (
            each for each in match.groups() if each not in _UNKNOWN or (each == "-" and each in listed)
        )
    else:
        raise ValueError(cell)
