"""Cells that every kind of gene file shares."""

from __future__ import annotations

import re

from gxgscan.errors import InputError
from gxgscan.io.cells import examples
from gxgscan.io.rows import Row
from gxgscan.io.text import FilePath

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


def is_position(cell: str) -> bool:
    """R writes 100000 as 1e+05."""
    return _POSITION.fullmatch(cell) is not None


def position(path: FilePath, line: int, cell: str) -> int:
    if not is_position(cell):
        raise InputError(f"{path}, line {line}: {cell[:60]!r} is not a position. Write it like 1234567.")
    return int(float(cell))


def misfit(path: FilePath, row: Row, layout: str) -> InputError:
    return InputError(
        f"{path}, line {row.line} ({examples(row.cells, 5)}) does not fit the file's other lines: {layout}. "
        "Mend or delete the line, or copy the file again if it may be truncated."
    )
