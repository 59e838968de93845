"""One reader for each format of gene file. Each returns regions, or the variants that each gene holds."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from math import nan
from typing import NamedTuple
from urllib.parse import unquote

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.regions import CHROMOSOME, Region, is_bed, is_position, make_region, malformed_line
from gxgscan.io.tables import (
    MISSING_WORDS,
    examples,
    find_column,
    first_known,
    looks_like_number,
    name_key,
    read_table,
)
from gxgscan.io.text import LEADING_ROWS, Row
from gxgscan.io.variants import SITE_COLUMNS, looks_like_variant, separate_namesakes, site_name
from gxgscan.settings import FilePath

SAIGE_ROWS = ("var", "anno", "weight")
_GTF_ATTRIBUTE = re.compile(r'(?:^|;) *(gene_id|gene_name|gene|transcript_id) +"?([^";]+)"?|"[^"]*"')
"""The second alternative steps over the quoted values of other attributes, whatever words they hold."""
_GFF_ATTRIBUTE = re.compile(r"(?:^|;) *(ID|Name|Parent|gene_id|gene_name|gene)=([^;]+)")
_BETWEEN_GENES = re.compile(r"(?<=\S)[&;](?=\S)")
"""A table made from SnpEff's or ANNOVAR's output has A&B or A;B for a variant in two genes."""
_BETWEEN_NAMES = re.compile(r"[\s,]+|;(?![\d.]+(?:\s|$))")
"""A semicolon separates names unless a number follows: older SAIGE files write name;weight."""
_NO_GENE = MISSING_WORDS | {"-"}
_COLUMNS = SITE_COLUMNS | {
    "gene": (
        *("gene", "genename", "genenames", "genesymbol", "symbol", "hgncsymbol"),
        *("set", "setid", "group", "geneid", "name"),
    ),
    "gene_id": ("geneid", "ensemblgeneid", "genestableid", "ensemblid", "entrezid"),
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
    genes = []
    for row in rows:
        if len(row.cells) < 4:
            raise malformed_line(path, row, "gene, chromosome, start, end")
        name = (row.cells[5:] or row.cells)[0]
        genes.append((row.cells[0], make_region(path, row.line, [name, *row.cells[1:4]])))
    return _named_apart(genes)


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
    return _named_apart(genes)


def _named_apart(genes: list[tuple[str, Region]]) -> list[Region]:
    """Return the regions of (gene ID, region) pairs, with the ID added to a symbol that several share.

    A gene's copies on alternative haplotypes and patches have IDs of their own, but are no namesakes.
    """
    if not genes:
        return []
    table = pd.DataFrame([(key, *region) for key, region in genes], columns=["gene_id", *Region._fields])
    is_main = table["chrom"].map(CHROMOSOME.fullmatch).notna()
    counted = is_main | ~is_main.groupby(table["gene"]).transform("any")
    names = separate_namesakes(table[counted]).reindex(table.index).fillna(table["gene"])
    return [region._replace(gene=name) for (_, region), name in zip(genes, names, strict=True)]


def _gene_of(attributes: str, may_stand_alone: bool) -> tuple[str, str, str]:
    """Return a line's gene ID, gene name and transcript ID. Each is empty where the line does not say."""
    found = dict(_GTF_ATTRIBUTE.findall(attributes)) if "gene_id " in attributes else {}
    if "gene_id" not in found:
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


def read_columns(
    path: FilePath, rows: Iterable[Row], width: int, score_column: str | None
) -> tuple[list[Member], list[str]]:
    """Read lines of a variant and its gene, in either order, then regenie's domain, category and weights.

    Returns the members, and the numbers of the weight columns, from 1. The scores are those of
    `score_column`, or of the only weight column.
    """
    lines: list[Row] = []
    for row in rows:
        if len(row.cells) == width and all(row.cells[:2]):
            lines.append(row)
        elif lines or len(row.cells) == width:  # Anything else is a title.
            raise malformed_line(path, row, f"{width} columns, with a variant and its gene first")
    columns = list(zip(*(row.cells for row in lines), strict=True))
    variant_at = variant_column([column[:LEADING_ROWS] for column in columns])
    labels = count_labels(columns)
    weights = [str(at + 1) for at in range(labels, width)]
    chosen = score_column or (weights[0] if len(weights) == 1 else None)
    score_at = int(chosen) - 1 if chosen and chosen in weights else None
    members = []
    for row in lines:
        *_, domain, category = ["", "", *row.cells[2:labels]]
        score = nan if score_at is None else _weight(path, row, score_at)
        members.append(Member(row.cells[1 - variant_at], row.cells[variant_at], category, domain, score))
    return members, weights


def count_labels(columns: Sequence[Sequence[str]]) -> int:
    """Return how many columns stand before the weights, which are the columns of numbers at the end."""
    count = len(columns)
    while count > 2:
        values = [cell for cell in set(columns[count - 1]) if cell.casefold() not in MISSING_WORDS]
        is_numeric = 2 * sum(map(looks_like_number, values)) >= len(values)
        # The third column is a category if it has no value, or is whole numbers before other weights.
        is_category = count == 3 and all(map(str.isdecimal, values)) and (len(columns) > 3 or not values)
        if is_category or not is_numeric:
            break
        count -= 1
    return count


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
        return nan if row.cells[at].casefold() in MISSING_WORDS else float(row.cells[at])
    except ValueError:
        raise InputError(
            f"{path}, line {row.line}: the weight {row.cells[at]!r} is not a number like 0.5."
        ) from None


def is_header(cells: list[str]) -> bool:
    """Return whether a row names enough columns for `read_named_columns`."""
    roles = {role for role, names in _COLUMNS.items() if first_known(cells[:100], names)}
    return {"chrom", "start", "end"} <= roles or ("gene" in roles and bool(roles & {"variant", "pos"}))


def read_named_columns(path: FilePath, score_column: str | None) -> tuple[list[Region], list[Member]]:
    """Read a table with a header. It holds regions if it has a start and an end, and otherwise variants."""
    table = read_table(path, known_names=frozenset().union(*_COLUMNS.values()))
    names = {role: name for role, known in _COLUMNS.items() if (name := first_known(table.columns, known))}
    # UCSC's tables call the transcript name, and its gene name2.
    if symbol := first_known(table.columns, ["name2"]):
        names["gene"] = symbol
    cells = pd.DataFrame(
        {role: table[names[role]] if role in names else "" for role in _COLUMNS}, table.index
    )
    cells["gene_id"] = cells["gene_id"].mask(cells["gene_id"].str.casefold().isin(_NO_GENE), "")
    if {"chrom", "start", "end"} <= names.keys() and "pos" not in names:
        from_zero = is_bed(path) or name_key(names["start"]) in ("chromstart", "txstart")
        cells["gene"] = cells["gene"].mask(cells["gene"] == "", cells["gene_id"])
        rows = cells[["gene_id", "gene", "chrom", "start", "end"]].itertuples()
        genes = [(key, make_region(path, line, rest, from_zero=from_zero)) for line, key, *rest in rows]
        return _named_apart(genes), []
    if "gene" not in names or not ("variant" in names or {"chrom", "pos"} <= names.keys()):
        raise InputError(
            f"{path} has the columns {examples(table.columns, 8)}. A gene table needs gene and variant, "
            "or gene, chrom and pos, or gene, chrom, start and end."
        )
    if {"chrom", "pos"} <= names.keys() and ("variant" not in names or "alt" in names):
        sites = cells[["chrom", "pos", "ref", "alt"]].itertuples()
        cells["variant"] = [site_name(path, *site) for site in sites]
    score_name = score_column or names.get("score")
    cells["score"] = find_column(table, score_name, str(path)).numbers() if score_name else nan
    cells = cells[~cells["gene"].str.casefold().isin(_NO_GENE)]
    numbers = pd.factorize(cells["variant"])[0]
    cells = cells.assign(gene=separate_namesakes(cells.assign(chrom="", start=numbers, end=numbers)))
    members = map(Member._make, cells[list(Member._fields)].itertuples(index=False))
    return [], [each._replace(gene=gene) for each in members for gene in _BETWEEN_GENES.split(each.gene)]
