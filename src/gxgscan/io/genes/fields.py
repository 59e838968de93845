"""Cells that every kind of gene file shares."""

from __future__ import annotations

import re

from gxgscan.errors import InputError
from gxgscan.io.cells import examples, plain_digits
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
