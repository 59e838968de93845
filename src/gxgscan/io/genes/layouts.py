"""Recognise a gene file by its first lines."""

from __future__ import annotations

import re
from collections import Counter
from enum import Enum, auto

from gxgscan.io.genes.fields import is_position
from gxgscan.io.genes.groups import SAIGE_ROWS, names_in, variant_column
from gxgscan.io.rows import Row
from gxgscan.io.variant_names import looks_like_variant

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
