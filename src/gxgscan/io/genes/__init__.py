"""Files that say which variants belong to which gene."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from pathlib import Path

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.genes import formats
from gxgscan.io.genes.formats import Member, Region, is_position
from gxgscan.io.genes.layouts import (
    Layout,
    is_header,
    layout_of_file,
    layout_of_row,
    read_named_columns,
    usual_width,
)
from gxgscan.io.genotypes import read_annotations
from gxgscan.io.genotypes.formats import format_of
from gxgscan.io.tables import MISSING_WORDS, examples, label_key
from gxgscan.io.text import (
    FEW_LINES,
    LEADING_ROWS,
    FilePath,
    Row,
    first_bytes,
    is_comment,
    open_last_line,
    split_rows,
)
from gxgscan.io.variants import parse_site

__all__ = ["GeneFiles", "read_gene_files"]

_SPREADSHEET_DATE = re.compile(r"\d\d?[-. ](Mar|Sep|Oct|Dec)|\d{4}-\d\d-\d\d 00:00:00", re.IGNORECASE)
_PLINK_NAME = re.compile(r"glist|\.ranges?\b|\.set\b")
_BED_NAME = re.compile(r"\.bed\b")


@dataclass(frozen=True)
class GeneFiles:
    """What the files given as `genes` hold between them."""

    source: str
    regions: pd.DataFrame
    """`gene`, `chrom`, `start`, `end`: from 1, both ends inside. A gene may have several."""
    members: pd.DataFrame
    """`gene`, `variant` (an ID, or a position and alleles), `category`, `domain`, `score`."""
    annotations: pd.DataFrame | None
    """From a sites-only VCF: `chrom`, `pos`, `ref`, `alt`, `gene`, `consequence`, `impact`."""
    masks: dict[str, list[str]]
    start_in_doubt: bool
    """The regions may be BED's, whose start lies one base before the gene."""

    @property
    def names_genes(self) -> bool:
        return any(
            table is not None and len(table) for table in (self.regions, self.members, self.annotations)
        )


@dataclass
class _Contents:
    regions: list[Region] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    set_list: list[Member] = field(default_factory=list)
    annotations: list[pd.DataFrame] = field(default_factory=list)
    masks: dict[str, list[str]] = field(default_factory=dict)
    start_in_doubt: bool = False


def read_gene_files(paths: FilePath | Sequence[FilePath]) -> GeneFiles:
    """Read one file or several that belong together, such as regenie's three, in any order."""
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    contents = _Contents()
    # A masks file is known by the categories of the others, and is far smaller than they are.
    for path in sorted(files, key=lambda path: -Path(path).stat().st_size if Path(path).exists() else 0):
        if first_bytes(path, 1) and format_of(Path(path)) in ("vcf", "bcf"):
            contents.annotations.append(read_annotations(Path(path)))
        else:
            _read_text(path, contents)
    source = ", ".join(map(str, files))
    found = GeneFiles(
        source,
        pd.DataFrame(contents.regions, columns=list(Region._fields)),
        _within_sets(contents.members, contents.set_list),
        pd.concat(contents.annotations, ignore_index=True) if contents.annotations else None,
        contents.masks,
        contents.start_in_doubt,
    )
    if not (found.masks or found.names_genes):
        raise InputError(
            f"{source} names no gene. Give regions (BED, GTF, GFF3, refFlat, a PLINK gene list), groups "
            "(regenie, SAIGE, EPACTS, or columns of gene and variant), or an annotated VCF."
        )
    _check_gene_names(source, {*found.regions["gene"].unique(), *found.members["gene"].unique()})
    return found


def _read_text(path: FilePath, contents: _Contents) -> None:
    name = Path(path).name.lower()
    is_bed = _BED_NAME.search(name) is not None
    every_row = split_rows(path, ragged=True)
    top = list(islice(every_row, LEADING_ROWS))
    if any(is_header(row.cells) for row in top):
        found, members = read_named_columns(path, from_zero=is_bed)
        contents.regions += found
        contents.members += members
        return
    rows = _data_rows(chain(top, every_row))
    leading = list(islice(rows, LEADING_ROWS))
    rows, layout = chain(leading, rows), layout_of_file(leading)
    if layout not in (Layout.LISTS, Layout.COLUMNS):
        rows = dropwhile(_is_title, rows)
    if layout in (Layout.LISTS, Layout.COLUMNS) and _holds_masks(name, leading, contents):
        contents.masks |= formats.read_masks(path, rows)
    elif layout is Layout.INTERVALS:
        is_plink = not is_bed and _PLINK_NAME.search(name) is not None
        is_bed = is_bed or (
            not is_plink and (usual_width(leading) != 4 or leading[0].cells[0][:5] == "track")
        )
        contents.start_in_doubt |= not (is_bed or is_plink)
        contents.regions += formats.read_intervals(path, rows, from_zero=is_bed)
    elif layout is Layout.LOCATIONS:
        contents.regions += formats.read_locations(path, rows)
    elif layout is Layout.COLUMNS:
        width = usual_width(leading)
        contents.members += formats.read_columns(path, rows, leading, width) if width else []
    else:
        _read_written_by_program(path, layout, rows, contents)


def _read_written_by_program(
    path: FilePath, layout: Layout, rows: Iterator[Row], contents: _Contents
) -> None:
    _check_last_line(path, layout)
    if layout is Layout.GFF:
        contents.regions += formats.read_gff(path, rows)
    elif layout is Layout.REFFLAT:
        contents.regions += formats.read_refflat(path, rows)
    elif layout is Layout.SAIGE:
        contents.members += formats.read_saige(path, rows)
    elif layout is Layout.SET_LIST:
        contents.set_list += formats.read_lists(path, rows)
    else:
        contents.members += formats.read_lists(path, rows)


def _check_last_line(path: FilePath, layout: Layout) -> None:
    """These lines still read well when cut, so one without a line break must show that it is whole."""
    last = None if layout is Layout.REFFLAT else open_last_line(path)  # refFlat's last columns are unused.
    if last is None:
        return
    site = parse_site(last.cells[-1])
    typed_variant = last.line <= FEW_LINES and site is not None and site.alt != ""
    repeated_category = last.cells[1:2] == ["anno"] and last.cells[-1] in last.cells[2:-1]
    if not (typed_variant or repeated_category):
        raise InputError(
            f"{path} may be truncated: its last line, {last.line}, has no line break. "
            "Copy the file again, or add a line break if it is whole."
        )


def _data_rows(rows: Iterator[Row]) -> Iterator[Row]:
    """Without comments, or the empty cells that a spreadsheet pads short rows with."""
    for row in rows:
        while not row.cells[-1]:
            row.cells.pop()
        if not is_comment(row) and (len(row.cells) > 1 or row.cells[0].strip(",;")):
            yield row


def _is_title(row: Row) -> bool:
    return layout_of_row(row.cells) is None and sum(map(is_position, row.cells)) < 2


def _holds_masks(name: str, leading: list[Row], contents: _Contents) -> bool:
    categories = {member.category for member in contents.members}
    by_content = any(not categories.isdisjoint(formats.names_in(row.cells[1:2])) for row in leading)
    return name.endswith((".mask", ".masks")) or by_content


def _within_sets(members: list[Member], set_list: list[Member]) -> pd.DataFrame:
    """As in regenie, the set list says what is in a gene and the annotation file describes it."""
    if set_list:
        described: dict[tuple[str, str], list[Member]] = {}
        for member in members:
            described.setdefault((member.gene, member.variant), []).append(member)
        members = [
            each for listed in set_list for each in described.get((listed.gene, listed.variant), [listed])
        ]
    table = pd.DataFrame(members, columns=list(Member._fields))
    return table.assign(category=_one_spelling(table["category"]), domain=_one_spelling(table["domain"]))


def _one_spelling(labels: pd.Series[str]) -> pd.Series[str]:
    """`LoF` and `lof` are one category, and `NA` is none."""
    commonest = dict.fromkeys(map(label_key, MISSING_WORDS), "")
    spellings = map(str, labels.value_counts().index)
    return labels.map({label: commonest.setdefault(label_key(label), label) for label in spellings})


def _check_gene_names(source: str, genes: set[str]) -> None:
    if dates := sorted(filter(_SPREADSHEET_DATE.fullmatch, genes)):
        raise InputError(
            f"{source} has dates for gene names ({examples(dates)}): a spreadsheet does this to MARCH1 and "
            "MARC1 alike, which would merge them. Restore the names, in a column formatted as text."
        )
