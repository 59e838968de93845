"""Genes as stretches of a chromosome: BED, PLINK gene lists, refFlat, GTF and GFF3."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from gxgscan.errors import InputError
from gxgscan.io.genes.fields import chromosome, misfit, position
from gxgscan.io.rows import Row
from gxgscan.io.text import FilePath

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
