"""Recognise a gene file by its first lines."""

from __future__ import annotations

import re
from collections import Counter
from enum import Enum, auto

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.genes import formats
from gxgscan.io.genes.formats import SAIGE_ROWS, Member, Region, is_position, names_in, region, variant_column
from gxgscan.io.tables import MISSING_WORDS, examples, find_column, first_known, name_key, read_table
from gxgscan.io.text import FilePath, Row
from gxgscan.io.variants import looks_like_variant

_CHROMOSOME = re.compile(r"(chr)?(\d{1,2}|X|Y|XY|MT?)", re.IGNORECASE)
_STRANDS = ("+", "-")
_MOST_COLUMNS = 5
"""regenie's annotation file: variant, gene, domain, category and a weight."""


class Layout(Enum):
    GFF = auto()
    REFFLAT = auto()
    INTERVALS = auto()
    LOCATIONS = auto()
    SAIGE = auto()
    SET_LIST = auto()
    LISTS = auto()
    COLUMNS = auto()


def layout_of_row(cells: list[str]) -> Layout | None:
    """None for a row that could be a title as well as a gene and IDs."""
    padded = cells[:9] + [""] * (9 - len(cells))
    numeric = [is_position(cell) for cell in padded]
    if padded[1].lower().split(" ")[0] in SAIGE_ROWS:
        return Layout.SAIGE
    if numeric[3] and numeric[4] and not numeric[2] and padded[6] in (*_STRANDS, ".", "?"):
        return Layout.GFF
    if padded[3] in _STRANDS and numeric[4] and numeric[5]:
        return Layout.REFFLAT
    gene_first = _CHROMOSOME.fullmatch(padded[1]) and (
        padded[4] in _STRANDS or not _CHROMOSOME.fullmatch(padded[0])
    )
    if numeric[1] and numeric[2] and not gene_first:
        return Layout.INTERVALS
    if numeric[2] and numeric[3]:
        return Layout.LOCATIONS if padded[4] in ("", *_STRANDS) else Layout.LISTS
    return Layout.SET_LIST if numeric[2] and padded[3] and gene_first else None


def layout_of_file(leading: list[Row]) -> Layout:
    votes = Counter(layout_of_row(row.cells) for row in leading)
    undecided = votes.pop(None, 0)
    if votes and 4 * votes.total() >= undecided:
        return next(layout for layout, _ in votes.most_common() if layout)
    return Layout.COLUMNS if _one_variant_a_line(leading) else Layout.LISTS


def _one_variant_a_line(leading: list[Row]) -> bool:
    """Whether what follows a line's variant and gene describes them, rather than being more variants."""
    width = usual_width(leading)
    if any(sum(map(looks_like_variant, names_in(row.cells[1:]))) > 1 for row in leading):
        return False
    columns = list(zip(*(row.cells for row in leading if len(row.cells) == width), strict=True))
    if width == 2:
        longer = any(len(names_in(row.cells[1:])) > 1 for row in leading)
        return not longer or variant_column(columns) == 0
    repeats = any(len(set(column)) < len(column) for column in columns)
    named = any(looks_like_variant(cell) for column in columns[:2] for cell in column)
    return width <= _MOST_COLUMNS and (not width or repeats or named)


def usual_width(leading: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in leading if len(row.cells) > 1)
    return max(widths, key=lambda width: (widths[width], width == len(leading[-1].cells)), default=0)


# Gene files whose header says what each column holds.


_ROLES = {
    "gene": formats.GENE_NAMES,
    "variant": formats.VARIANT_NAMES,
    "chrom": formats.CHROM_NAMES,
    "pos": formats.POSITION_NAMES,
    "ref": formats.REF_NAMES,
    "alt": formats.ALT_NAMES,
    "start": ("start", "startposition", "genestart", "genestart(bp)", "begin", "chromstart", "txstart"),
    "end": ("end", "endposition", "geneend", "geneend(bp)", "stop", "chromend", "txend"),
    "category": ("consequence", "annotation", "anno", "category", "effect", "class", "impact"),
    "domain": ("domain", "subset", "subgroup"),
    "score": ("score", "weight"),
}
_KNOWN = frozenset(name for names in _ROLES.values() for name in names)
_UCSC_STARTS = ("chromstart", "txstart")


def is_header(cells: list[str]) -> bool:
    roles = {role for role, names in _ROLES.items() if first_known(cells[:100], names)}
    return {"chrom", "start", "end"} <= roles or ("gene" in roles and bool(roles & {"variant", "pos"}))


def read_named_columns(path: FilePath, *, from_zero: bool) -> tuple[list[Region], list[Member]]:
    """Variants if the table gives their alleles, IDs or positions, and regions otherwise."""
    table = read_table(path, known_names=_KNOWN)
    names = {role: name for role, known in _ROLES.items() if (name := first_known(table.columns, known))}
    # UCSC's tables call the transcript `name` and its gene `name2`.
    if symbol := first_known(table.columns, ["name2"]):
        names["gene"] = symbol
    cells = pd.DataFrame({role: table[names[role]] if role in names else "" for role in _ROLES}, table.index)
    if {"chrom", "start", "end"} <= names.keys() and "pos" not in names:
        from_zero = from_zero or name_key(names["start"]) in _UCSC_STARTS
        rows = cells[["gene", "chrom", "start", "end"]].itertuples()
        return [region(path, line, rest, from_zero=from_zero) for line, *rest in rows], []
    if "gene" not in names or not ("variant" in names or {"chrom", "pos"} <= names.keys()):
        raise InputError(
            f"{path} has the columns {examples(table.columns, 8)}. A gene table needs gene and variant, "
            "or gene, chrom and pos, or gene, chrom, start and end."
        )
    if {"chrom", "pos"} <= names.keys() and ("variant" not in names or "alt" in names):
        sites = cells[["chrom", "pos", "ref", "alt"]].itertuples()
        cells["variant"] = [site_name(path, *site) for site in sites]
    cells["score"] = (
        find_column(table, names["score"], str(path)).numbers() if "score" in names else float("nan")
    )
    in_a_gene = cells[~cells["gene"].str.casefold().isin(MISSING_WORDS | {"-"})]
    return [], list(map(Member._make, in_a_gene[list(Member._fields)].itertuples(index=False)))


def site_name(path: FilePath, line: int, chrom: str, pos: str, ref: str, alt: str) -> str:
    place = f"{formats.chromosome(chrom)}:{formats.position(path, line, pos)}"
    return f"{place}:{ref}:{alt}" if ref and alt else place
