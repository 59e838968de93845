"""Cells that every kind of gene file shares."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import nan
from typing import NamedTuple
from urllib.parse import unquote

from gxgscan.errors import InputError
from gxgscan.io.tables import examples, looks_like_number, plain_digits
from gxgscan.io.text import FilePath, Row
from gxgscan.io.variants import looks_like_variant

GENE_NAMES = (
    "gene",
    "genename",
    "genesymbol",
    "symbol",
    "hgncsymbol",
    "set",
    "setid",
    "group",
    "geneid",
    "name",
)
VARIANT_NAMES = ("variant", "variantid", "snp", "snpid", "rsid", "marker", "markerid", "varid", "id")
CHROM_NAMES = (
    "chrom",
    "chr",
    "chromosome",
    "chromosomename",
    "seqnames",
    "contig",
    "chromosome/scaffoldname",
)
POSITION_NAMES = ("pos", "position", "bp")
REF_NAMES = ("ref", "reference", "refallele")
ALT_NAMES = ("alt", "alternate", "altallele")

_POSITION = re.compile(r"\d{1,12}(\.0*)?|\d(\.\d{1,12})?[eE]\+?0?\d", re.ASCII)
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.' ]\d{3}){1,3}")


def is_position(cell: str) -> bool:
    """R writes 100000 as 1e+05, pandas may write 100000.0, and genome browsers 100,000."""
    return _POSITION.fullmatch(_ungrouped(cell)) is not None


def _ungrouped(cell: str) -> str:
    cell = plain_digits(cell)
    return cell if cell.isdecimal() or not _IN_THOUSANDS.fullmatch(cell) else re.sub(r"\D", "", cell)


def chromosome(cell: str) -> str:
    """Without the `.0` that a numeric column may have gained."""
    return (
        str(int(float(_ungrouped(cell)))) if not cell.isalnum() and is_position(cell) else plain_digits(cell)
    )


def position(path: FilePath, line: int, cell: str) -> int:
    if cell.isdecimal() and len(cell) <= 12:
        return int(cell)
    if not is_position(cell):
        raise InputError(f"{path}, line {line}: {cell[:60]!r} is not a position. Write it like 1234567.")
    return int(float(_ungrouped(cell)))


def misfit(path: FilePath, row: Row, layout: str) -> InputError:
    return InputError(
        f"{path}, line {row.line} ({examples(row.cells, 5)}) does not fit the file's other lines: {layout}. "
        "Mend or delete the line, or copy the file again if it may be truncated."
    )


# Genes as stretches of a chromosome: BED, PLINK gene lists, refFlat, GTF and GFF3.


_GTF_ATTRIBUTE = re.compile(r'(gene_id|gene_name|gene|transcript_id) +"?([^";]+)')
_GFF_ATTRIBUTE = re.compile(r"(?:^|;) *(ID|Name|Parent|gene_id|gene_name|gene)=([^;]+)")


class Region(NamedTuple):
    gene: str
    chrom: str
    start: int
    end: int
    """Both ends are inside, and count from 1."""


def region(path: FilePath, line: int, cells: Iterable[str], *, from_zero: bool = False) -> Region:
    """From the gene, chromosome, start and end. A region without a name is called by its place."""
    gene, chrom, first, last = cells
    start, end = position(path, line, first), position(path, line, last)
    if end < start or not chrom:
        raise InputError(
            f"{path}, line {line}: {chrom}:{start}-{end} is no region. "
            "Give a chromosome and the smaller position first, whatever the strand."
        )
    chrom, start = chromosome(chrom), start + from_zero
    return Region(gene if gene not in ("", ".") else f"{chrom}:{start}-{end}", chrom, start, end)


def read_intervals(path: FilePath, rows: Iterable[Row], *, from_zero: bool) -> list[Region]:
    """BED and PLINK: chromosome, start, end and usually a name."""
    regions, named = [], False
    for row in rows:
        if row.cells[0].split(" ")[0] in ("track", "browser"):
            continue
        if len(row.cells) < 3 + named:
            raise misfit(path, row, "chromosome, start, end" + ", name" * named)
        named = len(row.cells) > 3
        regions.append(
            region(path, row.line, [row.cells[3] if named else "", *row.cells[:3]], from_zero=from_zero)
        )
    return regions


def read_locations(path: FilePath, rows: Iterable[Row]) -> list[Region]:
    """MAGMA: gene, chromosome, start and end, and perhaps the strand and a symbol."""
    regions = []
    for row in rows:
        if len(row.cells) < 4:
            raise misfit(path, row, "gene, chromosome, start, end")
        regions.append(region(path, row.line, [(row.cells[5:] or row.cells)[0], *row.cells[1:4]]))
    return regions


def read_refflat(path: FilePath, rows: Iterable[Row]) -> list[Region]:
    """One region per transcript. UCSC's refGene has the same columns, with the gene in the 13th."""
    regions = []
    for row in rows:
        if len(row.cells) < 11:
            raise misfit(path, row, "refFlat's 11 columns")
        gene = row.cells[12 if len(row.cells) > 12 and row.cells[0].isdecimal() else 0]
        regions.append(region(path, row.line, [gene, row.cells[2], *row.cells[4:6]], from_zero=True))
    return regions


def read_gff(path: FilePath, rows: Iterable[Row]) -> list[Region]:
    """Each gene's own line, or else the span of each of its transcripts."""
    genes: list[tuple[str, Region]] = []
    spans: dict[tuple[str, str, str], Region] = {}
    with_own_line = set()
    for row in rows:
        if row.cells[0].startswith(">"):  # GFF3 may end with the sequences.
            break
        if len(row.cells) < 9:
            raise misfit(path, row, "the 9 columns of GTF or GFF3")
        chrom, _, kind, start, end = row.cells[:5]
        is_gene = kind.lower().endswith("gene")
        key, name, transcript = _gene_of(row.cells[8], is_gene or kind in ("mRNA", "transcript"))
        if is_gene and not key:
            raise misfit(path, row, "a gene_id, ID or Name in the ninth column")
        if is_gene:
            genes.append((key, region(path, row.line, [name, chrom, start, end])))
            with_own_line |= {key, name}
        elif key and key not in with_own_line:
            part = region(path, row.line, [name, chrom, start, end])
            span = spans.get((key, transcript, chrom), part)
            spans[key, transcript, chrom] = span._replace(
                start=min(span.start, part.start), end=max(span.end, part.end)
            )
    genes += [(key, span) for (key, _, _), span in spans.items() if key not in with_own_line]
    return _with_distinct_names(genes)


def _gene_of(attributes: str, may_stand_alone: bool) -> tuple[str, str, str]:
    """The line's gene ID, gene name and transcript; empty where it does not say."""
    found = dict(_GTF_ATTRIBUTE.findall(attributes)) if "gene_id " in attributes else {}
    if not found:
        found = {name: unquote(value) for name, value in _GFF_ATTRIBUTE.findall(attributes)}
        if "Parent" in found or not may_stand_alone:
            return "", "", ""
    key = found.get("gene_id") or found.get("ID") or found.get("Name", "")
    name = found.get("gene_name") or found.get("gene") or found.get("Name") or key
    return key, name, found.get("transcript_id", "")


def _with_distinct_names(genes: list[tuple[str, Region]]) -> list[Region]:
    """Hundreds of genes share names such as Y_RNA; their IDs keep them apart."""
    namesakes = Counter(name for _, name in {(key, each.gene) for key, each in genes})
    return [
        each._replace(gene=f"{each.gene}_{key}") if namesakes[each.gene] > 1 else each for key, each in genes
    ]


# Genes as lists of variants: EPACTS, SAIGE, regenie, or columns of gene and variant.


SAIGE_ROWS = ("var", "anno", "weight")
_BETWEEN_NAMES = re.compile(r"[\s,]+|;(?![\d.]+(?:\s|$))")
"""Older SAIGE files end a variant's name with `;` and its weight."""


class Member(NamedTuple):
    gene: str
    variant: str
    category: str = ""
    domain: str = ""
    score: float = nan


def names_in(cells: Iterable[str]) -> list[str]:
    return [name for name in _BETWEEN_NAMES.split(" ".join(cells)) if name]


def read_lists(path: FilePath, rows: Iterable[Row]) -> list[Member]:
    """EPACTS and regenie's set list: a gene, perhaps its chromosome and positions, then its variants."""
    members: list[Member] = []
    for row in rows:
        gene, names = row.cells[0], names_in(row.cells[1:])
        positions = sum(map(is_position, names[1:3])) if names[1:] and is_position(names[1]) else 0
        variants = names[1 + positions :] if positions else names
        if not gene or (not variants and members):
            raise misfit(path, row, "a gene, then its variants")
        members += [Member(gene, variant) for variant in variants]
    return members


def read_saige(path: FilePath, rows: Iterable[Row]) -> list[Member]:
    """For each gene a `var` line, an `anno` line and perhaps a `weight` line."""
    genes: dict[str, dict[str, Row]] = {}
    for row in rows:
        gene, *names = names_in(row.cells)
        if not names or names[0].lower() not in SAIGE_ROWS:
            raise misfit(path, row, "a gene, then var, anno or weight, then one value per variant")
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
        variants = lines["var"].cells
        categories = lines["anno"].cells if "anno" in lines else [""] * len(variants)
        weights = lines.get("weight")
        scores = (
            [_number(path, weights, cell) for cell in weights.cells] if weights else [nan] * len(variants)
        )
        members += [
            Member(gene, *each[:2], score=each[2]) for each in zip(variants, categories, scores, strict=True)
        ]
    return members


def variant_column(columns: Sequence[Sequence[str]]) -> int:
    """Which of the first two columns holds the variants: genes repeat, and are not named like them."""

    def likeness(at: int) -> tuple[int, int, bool]:
        usual_place = at == (1 if len(columns) == 2 else 0)
        return sum(map(looks_like_variant, columns[at])), len(set(columns[at])), usual_place

    return max((0, 1), key=likeness)


def read_columns(path: FilePath, rows: Iterable[Row], leading: list[Row], width: int) -> list[Member]:
    """One variant to a line: it and its gene in either order, then regenie's domain and category."""
    leading = [row for row in leading if len(row.cells) == width]
    variant_at = variant_column(list(zip(*(row.cells for row in leading), strict=True)))
    weighted = width > 2 and all(looks_like_number(row.cells[-1]) for row in leading)
    members: list[Member] = []
    for row in rows:
        if len(row.cells) != width or not all(row.cells[:2]):
            if row.line < leading[0].line:
                continue
            raise misfit(path, row, f"{width} columns, with a variant and its gene first")
        *_, domain, category = ["", "", *row.cells[2 : width - weighted]]
        score = _number(path, row, row.cells[-1]) if weighted else nan
        members.append(Member(row.cells[1 - variant_at], row.cells[variant_at], category, domain, score))
    return members


def read_masks(path: FilePath, rows: Iterable[Row]) -> dict[str, list[str]]:
    """regenie: a mask's name, then the categories that it takes."""
    masks: dict[str, list[str]] = {}
    for row in rows:
        if len(row.cells) < 2 and masks:
            raise misfit(path, row, "a mask, then its categories")
        if len(row.cells) > 1:
            masks[row.cells[0]] = names_in(row.cells[1:])
    return masks


def _number(path: FilePath, row: Row, cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise InputError(f"{path}, line {row.line}: the weight {cell!r} is not a number like 0.5.") from None
