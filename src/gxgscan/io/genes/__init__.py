"""Read the files that say which variants belong to which gene. Each is recognised by its first lines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Literal, TypeAlias
from zipfile import is_zipfile

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.builds import build_of_names, build_of_text_file, check_build
from gxgscan.io.genes import formats
from gxgscan.io.genes.formats import Member, names_in
from gxgscan.io.genotypes import read_annotations
from gxgscan.io.genotypes.opening import format_by_start
from gxgscan.io.regions import CHROMOSOME, Region, data_rows, is_bed, is_position, read_intervals
from gxgscan.io.tables import (
    MISSING_WORDS,
    SAMPLE_ID_NAMES,
    commonest_spellings,
    examples,
    first_known,
    label_key,
    name_key,
)
from gxgscan.io.text import (
    LEADING_ROWS,
    Row,
    check_last_line,
    file_and_sheet,
    first_bytes,
    split_rows,
    usual_width,
)
from gxgscan.io.variants import Site, looks_like_variant, parse_site
from gxgscan.settings import FilePath, as_tuple

__all__ = ["GeneFiles", "is_vcf", "read_gene_files", "refuse_rows_of_samples"]

GeneFormat: TypeAlias = Literal[
    "gff", "refflat", "intervals", "magma", "saige", "set list", "lists", "columns"
]
_SPREADSHEET_DATE = re.compile(r"\d\d?[-. ](Mar|Sep|Oct|Dec)|\d{4}-\d\d-\d\d 00:00:00", re.IGNORECASE)
_PLINK_NAME = re.compile(r"glist|\.ranges?\b|\.set\b")
_STRANDS = ("+", "-")
_MOST_LABELS = 4
"""regenie's annotation file has up to four columns before its weights: variant, gene, domain, category."""


@dataclass
class GeneFiles:
    """What the files given as `genes` hold between them."""

    source: str
    """The files' names, for messages."""
    regions: list[Region] = field(default_factory=list)
    """A gene may have several regions, such as one for each transcript."""
    members: list[Member] = field(default_factory=list)
    annotations: list[pd.DataFrame] = field(default_factory=list)
    """For each annotated VCF: the table of `read_annotations`, with `variant` as chrom:pos:ref:alt."""
    masks: dict[str, list[str]] = field(default_factory=dict)
    """The categories that each of regenie's masks counts."""
    start_in_doubt: bool = False
    """The regions were read as counting from 1, but may be BED's, which count from 0."""
    weight_columns: list[str] = field(default_factory=list)
    """The numbers of the weight columns in regenie's annotation file, from 1."""
    listed: dict[tuple[str, str], set[str]] = field(default_factory=dict)
    """For each file and kind of entry ("genes" or "variants"), the entries' names, to count its matches."""

    @property
    def names_genes(self) -> bool:
        return bool(self.regions or self.members) or any(map(len, self.annotations))

    @property
    def categories(self) -> list[str]:
        return list(dict.fromkeys(member.category for member in self.members))


def read_gene_files(
    paths: FilePath | Sequence[FilePath],
    *,
    build: str | None = None,
    score_column: str | None = None,
    info_fields: Sequence[str] = (),
    transcript_fields: Sequence[str] = (),
) -> GeneFiles:
    """Read one file, or several that belong together, such as regenie's three, in any order.

    A file of positions is refused if it states another build than `build`, the genotypes'.
    `score_column` chooses among several columns of weights. The fields are those to read of annotated VCFs.
    """
    files = GeneFiles(", ".join(map(str, as_tuple(paths))))
    set_list: list[Member] = []
    # A masks file is recognised by the categories of the others. It is far smaller, so it is read last.
    for path in sorted(as_tuple(paths), key=lambda path: Path(path).exists() and -Path(path).stat().st_size):
        if is_vcf(path):
            table = read_annotations(Path(path), info_fields, transcript_fields)
            check_build(path, table.attrs.get("build"), build)
            sites = zip(*(table[name].tolist() for name in Site._fields), strict=True)
            files.annotations.append(table.assign(variant=[":".join(map(str, site)) for site in sites]))
            files.listed[str(path), "variants"] = set(files.annotations[-1]["variant"])
            continue
        regions, members, is_set_list = _read_text(path, files, score_column)
        files.regions += regions
        (set_list if is_set_list else files.members).extend(members)
        if regions:
            files.listed[str(path), "genes"] = {region.gene for region in regions}
        if members:
            files.listed[str(path), "variants"] = {member.variant for member in members}
        # A file that names its variants only by ID fits any build.
        places = regions or filter(None, (parse_site(each.variant) for each in members[:LEADING_ROWS]))
        if build and (chromosomes := {place.chrom for place in places}):
            stated = build_of_names(sorted(chromosomes)) or build_of_text_file(path)
            check_build(path, stated, build)
    files.members = _one_spelling(_within_sets(files.members, set_list) if set_list else files.members)
    if not (files.masks or files.names_genes):
        raise InputError(
            f"{files.source} names no gene. Give regions (BED, GTF, GFF3, refFlat, a PLINK gene list), "
            "groups (regenie, SAIGE, EPACTS, or columns of gene and variant), or an annotated VCF."
        )
    genes = {each.gene for each in files.regions} | {each.gene for each in files.members}
    if dates := sorted(filter(_SPREADSHEET_DATE.fullmatch, genes)):
        raise InputError(
            f"{files.source} has dates for gene names ({examples(dates)}): a spreadsheet does this to MARCH1 "
            "and MARC1 alike, which would merge them. Restore the names, in a column formatted as text."
        )
    return files


def is_vcf(path: FilePath) -> bool:
    return bool(first_bytes(path, 1)) and format_by_start(Path(file_and_sheet(path)[0])) in ("vcf", "bcf")


def _read_text(
    path: FilePath, files: GeneFiles, score_column: str | None
) -> tuple[list[Region], list[Member], bool]:
    """Return a text file's or workbook's regions and members, and whether it is regenie's set list.

    Masks, and whatever else the file says, go straight into `files`.
    """
    every_row = split_rows(path, ragged=True)
    top = list(islice(every_row, LEADING_ROWS))
    if any(formats.is_header(row.cells) for row in top):
        return *formats.read_named_columns(path, score_column), False
    if header := next((row.cells for row in top[:5] if _heads_samples(row.cells)), None):
        raise _table_of_samples(path, f"has the columns {examples(header, 6)}")
    regions: list[Region] = []
    members: list[Member] = []
    rows: Iterator[Row] = data_rows(chain(top, every_row))
    leading = list(islice(rows, LEADING_ROWS))
    rows, kind, width = chain(leading, rows), _format_of_file(leading), _width_below_title(leading)
    if kind not in ("lists", "columns"):
        rows = dropwhile(_is_title, rows)
    elif _holds_masks(path, leading, files):
        files.masks |= formats.read_masks(path, rows)
        return [], [], False
    if kind in ("gff", "saige", "set list", "lists") and not is_zipfile(file_and_sheet(path)[0]):
        # These lines hold several words in one cell, and still read well when cut.
        check_last_line(path, strict=True)
    match kind:
        case "intervals":
            is_plink = not is_bed(path) and _PLINK_NAME.search(Path(path).name.lower()) is not None
            only_bed_fits = width != 4 or leading[0].cells[0].startswith("track")
            from_zero = is_bed(path) or (only_bed_fits and not is_plink)
            files.start_in_doubt |= not (from_zero or is_plink)
            regions = read_intervals(path, rows, from_zero=from_zero, as_genes=True)
        case "magma":
            regions = formats.read_magma(path, rows)
        case "refflat":
            regions = formats.read_refflat(path, rows)
        case "gff":
            regions = formats.read_gff(path, rows)
        case "saige":
            members = formats.read_saige(path, rows)
        case "set list" | "lists":
            members = formats.read_lists(path, rows)
        case "columns" if width:
            members, weights = formats.read_columns(path, rows, width, score_column)
            files.weight_columns = weights or files.weight_columns
    return regions, members, kind == "set list"


def refuse_rows_of_samples(path: FilePath, samples: pd.Index[str]) -> None:
    """Refuse a file whose rows each start with another of these sample IDs, as a table of traits does."""
    try:
        firsts = {row.cells[0] for row in islice(split_rows(path, ragged=True), LEADING_ROWS)}
    except InputError:
        return
    named = sorted(name for name in firsts if name in samples and not CHROMOSOME.fullmatch(name))
    if 2 * len(named) > len(firsts):
        raise _table_of_samples(path, f"has rows for {examples(named)}") from None


def _table_of_samples(path: FilePath, evidence: str) -> InputError:
    return InputError(
        f"{path} {evidence}, so it is a table of samples and names no genes. "
        "Give a trait's table as `pheno`, and regions, groups or an annotated VCF as `genes`."
    )


def _heads_samples(cells: list[str]) -> bool:
    """Return whether a row is the header of a table of samples. A bare ID may as well head variants."""
    named = first_known(cells[:100], SAMPLE_ID_NAMES)
    return named is not None and (name_key(named) != "id" or not any("gene" in name_key(c) for c in cells))


def _format_of_file(leading: list[Row]) -> GeneFormat:
    """Return the format that most of a file's first rows have."""
    votes = Counter(_format_of_row(row.cells) for row in leading)
    undecided = votes.pop(None, 0)
    if votes and 4 * votes.total() >= undecided:
        return next(kind for kind, _ in votes.most_common() if kind)
    return "columns" if _one_variant_a_line(leading) else "lists"


def _format_of_row(cells: list[str]) -> GeneFormat | None:
    """Judge a row by where its positions and strand stand. A title, or a gene and IDs, gives None."""
    padded = cells[:9] + [""] * (9 - len(cells))
    numeric = [is_position(cell) for cell in padded]
    if padded[1].lower().split(" ")[0] in formats.SAIGE_ROWS:
        return "saige"
    if numeric[3] and numeric[4] and not numeric[2] and padded[6] in (*_STRANDS, ".", "?"):
        return "gff"
    if padded[3] in _STRANDS and numeric[4] and numeric[5]:
        return "refflat"
    gene_first = CHROMOSOME.fullmatch(padded[1]) and (
        padded[4] in _STRANDS or not CHROMOSOME.fullmatch(padded[0])
    )
    if numeric[1] and numeric[2] and not gene_first:
        return "intervals"
    if numeric[2] and numeric[3]:
        return "magma" if padded[4] in ("", *_STRANDS) else "lists"
    return "set list" if numeric[2] and padded[3] and gene_first else None


def _one_variant_a_line(leading: list[Row]) -> bool:
    """Return whether the cells after a line's variant and gene describe them, or are more variants."""
    width = _width_below_title(leading)
    if any(sum(map(looks_like_variant, names_in(row.cells[1:]))) > 1 for row in leading):
        return False
    columns = list(zip(*(row.cells for row in leading if len(row.cells) == width), strict=True))
    if width == 2:
        longer = any(len(names_in(row.cells[1:])) > 1 for row in leading)
        return not longer or formats.variant_column(columns) == 0
    repeats = any(len(set(column)) < len(column) for column in columns)
    named = any(looks_like_variant(cell) for column in columns[:2] for cell in column)
    fits = width <= _MOST_LABELS + 1 or formats.count_labels(columns) <= _MOST_LABELS
    return fits and (not width or repeats or named)


def _width_below_title(leading: list[Row]) -> int:
    """A title may have more words than a row has cells, so the last row decides a tie."""
    rows = [row for row in leading if len(row.cells) > 1]
    return usual_width(rows, preferred=len(leading[-1].cells)) if rows else 0


def _is_title(row: Row) -> bool:
    return _format_of_row(row.cells) is None and sum(map(is_position, row.cells)) < 2


def _holds_masks(path: FilePath, leading: list[Row], files: GeneFiles) -> bool:
    """Recognise regenie's masks by the file's name, or by categories that the other files use."""
    listed = {name for row in leading for name in names_in(row.cells[1:2])}
    known = [*files.categories, "NULL"] if files.members else []
    return Path(path).suffix.lower() in (".mask", ".masks") or not listed.isdisjoint(known)


def _within_sets(members: list[Member], set_list: list[Member]) -> list[Member]:
    """Follow regenie: the set list says which variants a gene holds, and the annotations describe them."""
    described: dict[tuple[str, str], list[Member]] = {}
    for member in members:
        described.setdefault((member.gene, member.variant), []).append(member)
    return [each for listed in set_list for each in described.get((listed.gene, listed.variant), [listed])]


def _one_spelling(members: list[Member]) -> list[Member]:
    """Give each category and domain its commonest spelling, so that LoF and lof are one. NA means none."""

    categories = commonest_spellings(Counter(member.category for member in members))
    domains = commonest_spellings(Counter(member.domain for member in members))
    for labels in (categories, domains):
        labels |= {label: "" for label in labels if label_key(label) in MISSING_WORDS}
    return [
        Member(gene, variant, categories[category], domains[domain], score)
        for gene, variant, category, domain, score in members
    ]
