"""One reader for each format of gene file. Each returns regions, or the variants that each gene holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import nan
from typing import NamedTuple
from urllib.parse import unquote

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.regions import Region, is_position, make_region, malformed_line
from gxgscan.io.tables import (
    MISSING_WORDS,
    examples,
    find_column,
    first_known,
    looks_like_number,
    name_key,
    read_table,
)
from gxgscan.io.text import FilePath, Row
from gxgscan.io.variants import SITE_COLUMNS, looks_like_variant, site_name

SAIGE_ROWS = ("var", "anno", "weight")
_GTF_ATTRIBUTE = re.compile(r'(gene_id|gene_name|gene|transcript_id) +"?([^";]+)')
_GFF_ATTRIBUTE = re.compile(r"(?:^|;) *(ID|Name|Parent|gene_id|gene_name|gene)=([^;]+)")
_BETWEEN_NAMES = re.compile(r"[\s,]+|;(?![\d.]+(?:\s|$))")
"""A semicolon separates names unless a number follows: older SAIGE files write name;weight."""
_COLUMNS = SITE_COLUMNS | {
    "gene": (
        *("gene", "genename", "genesymbol", "symbol", "hgncsymbol"),
        *("set", "setid", "group", "geneid", "name"),
    ),
    "start": ("start", "startposition", "genestart", "genestart(bp)", "begin", "chromstart", "txstart"),
    "end": ("end", "endposition", "geneend", "geneend(bp)", "stop", "chromend", "txend"),
    "category": ("consequence", "annotation", "anno", "category", "effect", "class", "impact"),
    "domain": ("domain", "subset", "subgroup"),
    "score": ("score", "weight"),
}
"""The names that a header may have for each column, spelled as by `name_key`, the most telling first."""


class Member(NamedTuple):
    """A variant that a group file puts in a gene. `variant` is an ID, or a position and alleles."""

    gene: str
    variant: str
    category: str = ""
    domain: str = ""
    score: float = nan


def read_magma(path: FilePath, rows: Iterable[Row]) -> list[Region]:
    """Read MAGMA's gene locations: gene, chromosome, start and end, and perhaps the strand and a symbol."""
    regions = []
    for row in rows:
        if len(row.cells) < 4:
            raise malformed_line(path, row, "gene, chromosome, start, end")
        regions.append(make_region(path, row.line, [(row.cells[5:] or row.cells)[0], *row.cells[1:4]]))
    return regions


def read_refflat(path: FilePath, rows: Iterable[Row]) -> list[Region]:
    """Read one region per transcript. UCSC's refGene has the same columns, with the gene in the 13th."""
    regions = []
    for row in rows:
        if len(row.cells) < 11:
            raise malformed_line(path, row, "refFlat's 11 columns")
        gene = row.cells[12 if len(row.cells) > 12 and row.cells[0].isdecimal() else 0]
        regions.append(make_region(path, row.line, [gene, row.cells[2], *row.cells[4:6]], from_zero=True))
    return regions


def read_gff(path: FilePath, rows: Iterable[Row]) -> list[Region]:
    """Read GTF or GFF3. A gene's region is its own line, or else the span of each of its transcripts."""
    genes: list[tuple[str, Region]] = []
    spans: dict[tuple[str, str, str], Region] = {}
    with_own_line = set()
    for row in rows:
        if row.cells[0].startswith(">"):  # GFF3 may end with the sequences.
            break
        if len(row.cells) < 9:
            raise malformed_line(path, row, "the 9 columns of GTF or GFF3")
        chrom, _, kind, start, end = row.cells[:5]
        is_gene = kind.lower().endswith("gene")
        key, name, transcript = _gene_of(row.cells[8], is_gene or kind in ("mRNA", "transcript"))
        if is_gene and not key:
            raise malformed_line(path, row, "a gene_id, ID or Name in the ninth column")
        if is_gene:
            genes.append((key, make_region(path, row.line, [name, chrom, start, end])))
            with_own_line |= {key, name}
        elif key and key not in with_own_line:
            part = make_region(path, row.line, [name, chrom, start, end])
            span = spans.get((key, transcript, chrom), part)
            spans[key, transcript, chrom] = span._replace(
                start=min(span.start, part.start), end=max(span.end, part.end)
            )
    genes += [(key, span) for (key, _, _), span in spans.items() if key not in with_own_line]
    # Hundreds of genes share names such as Y_RNA; their IDs keep them apart.
    namesakes = Counter(name for _, name in {(key, each.gene) for key, each in genes})
    return [
        each._replace(gene=f"{each.gene}_{key}") if namesakes[each.gene] > 1 else each for key, each in genes
    ]


def _gene_of(attributes: str, may_stand_alone: bool) -> tuple[str, str, str]:
    """Return a line's gene ID, gene name and transcript ID. Each is empty where the line does not say."""
    found = dict(_GTF_ATTRIBUTE.findall(attributes)) if "gene_id " in attributes else {}
    if not found:
        found = {name: unquote(value) for name, value in _GFF_ATTRIBUTE.findall(attributes)}
        if "Parent" in found or not may_stand_alone:
            return "", "", ""
    key = found.get("gene_id") or found.get("ID") or found.get("Name", "")
    name = found.get("gene_name") or found.get("gene") or found.get("Name") or key
    return key, name, found.get("transcript_id", "")


def names_in(cells: Iterable[str]) -> list[str]:
    """Split cells into names at spaces, commas and semicolons."""
    return [name for name in _BETWEEN_NAMES.split(" ".join(cells)) if name]


def read_lists(path: FilePath, rows: Iterable[Row]) -> list[Member]:
    """Read EPACTS' groups or regenie's set list: a gene, perhaps its place, and then its variants."""
    members: list[Member] = []
    for row in rows:
        gene, names = row.cells[0], names_in(row.cells[1:])
        positions = sum(map(is_position, names[1:3])) if names[1:] and is_position(names[1]) else 0
        variants = names[1 + positions :] if positions else names
        if not gene or (not variants and members):
            raise malformed_line(path, row, "a gene, then its variants")
        members += [Member(gene, variant) for variant in variants]
    return members


def read_saige(path: FilePath, rows: Iterable[Row]) -> list[Member]:
    """Read SAIGE's groups: for each gene a var line, an anno line and perhaps a weight line."""
    genes: dict[str, dict[str, Row]] = {}
    for row in rows:
        gene, *names = names_in(row.cells)
        if not names or names[0].lower() not in SAIGE_ROWS:
            raise malformed_line(path, row, "a gene, then var, anno or weight, then one value per variant")
        if genes.setdefault(gene, {}).setdefault(names[0].lower(), Row(row.line, names[1:])).line != row.line:
            raise InputError(f"{path}, line {row.line} is {gene}'s second {names[0]} line. Join the two.")
    kinds = {"var"}.union(*genes.values())
    members = []
    for gene, lines in genes.items():
        if set(lines) != kinds or len({len(row.cells) for row in lines.values()}) > 1:
            sizes = ", ".join(
                f"{len(lines[kind].cells) if kind in lines else 0} {kind}" for kind in sorted(kinds)
            )
            raise InputError(
                f"{path}, line {max(row.line for row in lines.values())}: {gene} has {sizes} values. "
                "Give one of each per variant, or copy the file again if it may be truncated."
            )
        for at, variant in enumerate(lines["var"].cells):
            category = lines["anno"].cells[at] if "anno" in lines else ""
            score = _weight(path, lines["weight"], at) if "weight" in lines else nan
            members.append(Member(gene, variant, category, score=score))
    return members


def variant_column(columns: Sequence[Sequence[str]]) -> int:
    """Return which of the first two columns holds the variants, and not the genes.

    It is the one with more names like rs123 or 1:100:A:G, or else the one with fewer repeats.
    """

    def likeness(at: int) -> tuple[int, int, bool]:
        usual_place = at == (1 if len(columns) == 2 else 0)
        return sum(map(looks_like_variant, columns[at])), len(set(columns[at])), usual_place

    return max((0, 1), key=likeness)


def read_columns(path: FilePath, rows: Iterable[Row], leading: list[Row], width: int) -> list[Member]:
    """Read lines of a variant and its gene, in either order, then regenie's domain, category and weight."""
    leading = [row for row in leading if len(row.cells) == width]
    variant_at = variant_column(list(zip(*(row.cells for row in leading), strict=True)))
    weighted = width > 2 and all(looks_like_number(row.cells[-1]) for row in leading)
    members: list[Member] = []
    for row in rows:
        if len(row.cells) != width or not all(row.cells[:2]):
            if row.line < leading[0].line:
                continue
            raise malformed_line(path, row, f"{width} columns, with a variant and its gene first")
        *_, domain, category = ["", "", *row.cells[2 : width - weighted]]
        score = _weight(path, row, -1) if weighted else nan
        members.append(Member(row.cells[1 - variant_at], row.cells[variant_at], category, domain, score))
    return members


def read_masks(path: FilePath, rows: Iterable[Row]) -> dict[str, list[str]]:
    """Read regenie's masks: on each line a mask's name, and then the categories that it counts."""
    masks: dict[str, list[str]] = {}
    for row in rows:
        if len(row.cells) > 1:
            masks[row.cells[0]] = names_in(row.cells[1:])
        elif masks:
            raise malformed_line(path, row, "a mask, then its categories")
    return masks


def _weight(path: FilePath, row: Row, at: int) -> float:
    try:
        return float(row.cells[at])
    except ValueError:
        raise InputError(
            f"{path}, line {row.line}: the weight {row.cells[at]!r} is not a number like 0.5."
        ) from None


def is_header(cells: list[str]) -> bool:
    """Return whether a row names enough columns for `read_named_columns`."""
    roles = {role for role, names in _COLUMNS.items() if first_known(cells[:100], names)}
    return {"chrom", "start", "end"} <= roles or ("gene" in roles and bool(roles & {"variant", "pos"}))


def read_named_columns(path: FilePath, *, from_zero: bool) -> tuple[list[Region], list[Member]]:
    """Read a table with a header. It holds regions if it has a start and an end, and otherwise variants."""
    table = read_table(path, known_names=frozenset().union(*_COLUMNS.values()))
    names = {role: name for role, known in _COLUMNS.items() if (name := first_known(table.columns, known))}
    # UCSC's tables call the transcript name, and its gene name2.
    if symbol := first_known(table.columns, ["name2"]):
        names["gene"] = symbol
    cells = pd.DataFrame(
        {role: table[names[role]] if role in names else "" for role in _COLUMNS}, table.index
    )
    if {"chrom", "start", "end"} <= names.keys() and "pos" not in names:
        from_zero = from_zero or name_key(names["start"]) in ("chromstart", "txstart")
        rows = cells[["gene", "chrom", "start", "end"]].itertuples()
        return [make_region(path, line, rest, from_zero=from_zero) for line, *rest in rows], []
    if "gene" not in names or not ("variant" in names or {"chrom", "pos"} <= names.keys()):
        raise InputError(
            f"{path} has the columns {examples(table.columns, 8)}. A gene table needs gene and variant, "
            "or gene, chrom and pos, or gene, chrom, start and end."
        )
    if {"chrom", "pos"} <= names.keys() and ("variant" not in names or "alt" in names):
        sites = cells[["chrom", "pos", "ref", "alt"]].itertuples()
        cells["variant"] = [site_name(path, *site) for site in sites]
    cells["score"] = find_column(table, names["score"], str(path)).numbers() if "score" in names else nan
    in_a_gene = cells[~cells["gene"].str.casefold().isin(MISSING_WORDS | {"-"})]
    return [], list(map(Member._make, in_a_gene[list(Member._fields)].itertuples(index=False)))
