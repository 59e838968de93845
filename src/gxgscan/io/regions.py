"""Positions and regions as files write them, and the one reader of BED and PLINK range files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gxgscan.data import Flags, Integers
from gxgscan.errors import InputError
from gxgscan.io.tables import examples, plain_digits
from gxgscan.io.text import Row, is_comment, split_rows
from gxgscan.settings import FilePath

LAST_POSITION = 10**12
"""No position that the readers accept is larger. A whole chromosome ends here."""
CHROMOSOME = re.compile(r"(chr)?(\d{1,2}|X|Y|XY|MT?)|NC_\d{6}(\.\d+)?", re.IGNORECASE)
_POSITION = re.compile(r"\d{1,12}(\.0*)?|\d(\.\d{1,12})?[eE]\+?0?\d", re.ASCII)
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.' ]\d{3}){1,3}")
_BED_NAME = re.compile(r"\.(bed|bedgraph|bg)\b", re.IGNORECASE)


class Region(NamedTuple):
    """A stretch of one chromosome. Its positions count from 1, and both ends are inside."""

    gene: str
    chrom: str
    start: int
    end: int


def is_position(cell: str) -> bool:
    """Return whether a cell is a position, which R may write 1e+05, pandas 100000.0 and a browser 100,000."""
    return _POSITION.fullmatch(_plain_number(cell)) is not None


def _plain_number(cell: str) -> str:
    cell = plain_digits(cell)
    return cell if cell.isdecimal() or not _IN_THOUSANDS.fullmatch(cell) else re.sub(r"\D", "", cell)


def parse_position(path: FilePath, line: int, cell: str) -> int:
    """Return a cell's position, or refuse its line."""
    if cell.isdecimal() and len(cell) <= 12:
        return int(cell)
    if not is_position(cell):
        raise InputError(f"{path}, line {line}: {cell[:60]!r} is not a position. Write it like 1234567.")
    return int(float(_plain_number(cell)))


def parse_chromosome(cell: str) -> str:
    """Return a chromosome's name without the ".0" that a numeric column may have gained."""
    if not cell.isalnum() and is_position(cell):
        return str(int(float(_plain_number(cell))))
    return plain_digits(cell)


def parse_region(text: str) -> Region:
    """Read a region that is written as chrom, chrom:pos or chrom:start-end."""
    found = re.fullmatch(r"([\w.]+)(?::(\d{1,12})(?:-(\d{1,12}))?)?", text.replace(",", "").strip())
    if not found or (found[3] and int(found[3]) < int(found[2])) or text.endswith((".bed", ".txt", ".gz")):
        raise InputError(
            f"The region {text!r} is neither a file nor of the form 1:10000-20000, with the start first."
        )
    return Region(text, found[1], int(found[2] or 0), int(found[3] or found[2] or LAST_POSITION))


def make_region(path: FilePath, line: int, cells: Iterable[str], *, from_zero: bool = False) -> Region:
    """Read the cells gene, chromosome, start and end. A region without a name is named by its place."""
    gene, chrom, first, last = cells
    start, end = parse_position(path, line, first), parse_position(path, line, last)
    if end < start or not chrom:
        raise InputError(
            f"{path}, line {line}: {chrom}:{start}-{end} is no region. "
            "Give a chromosome and the smaller position first, whatever the strand."
        )
    chrom, start = parse_chromosome(chrom), start + from_zero
    return Region(gene if gene not in ("", ".") else f"{chrom}:{start}-{end}", chrom, start, end)


def overlapping(spans: Integers, others: Integers) -> Flags:
    """Flag the spans (rows of start and end) that overlap any of `others`, which are in order of start."""
    if not len(others):
        return np.zeros(len(spans), dtype=bool)
    last = np.searchsorted(others[:, 0], spans[:, 1], side="right") - 1
    return np.asarray((last >= 0) & (spans[:, 0] <= np.maximum.accumulate(others[:, 1])[last]))


def is_bed(path: FilePath) -> bool:
    """Return whether the file's name says that its starts count from 0, as in BED and bedGraph."""
    return _BED_NAME.search(Path(path).name) is not None


def data_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Drop comments, and the empty cells with which a spreadsheet pads short rows."""
    for row in rows:
        while not row.cells[-1]:
            row.cells.pop()
        if not is_comment(row) and (len(row.cells) > 1 or row.cells[0].strip(",;")):
            yield row


def malformed_line(path: FilePath, row: Row, expected: str) -> InputError:
    """Return the error for a line that lacks the `expected` cells."""
    return InputError(
        f"{path}, line {row.line} ({examples(row.cells, 5)}) does not fit the file's other lines: "
        f"{expected}. Mend or delete the line, or copy the file again if it may be truncated."
    )


def read_regions(path: FilePath) -> list[Region]:
    """Read a file of regions to select: BED, a PLINK range file, or lines such as 1:10000-20000."""
    regions = read_intervals(path, data_rows(split_rows(path, ragged=True)), from_zero=is_bed(path))
    if not regions:
        raise InputError(f"{path} holds no region. Each line needs a chromosome, a start and an end.")
    return regions


def read_intervals(
    path: FilePath, rows: Iterable[Row], *, from_zero: bool, as_genes: bool = False
) -> list[Region]:
    """Read lines of chromosome, start, end and perhaps a name, below any title or UCSC track line.

    A region to select may also be one position, or text such as 1:100-200. With `as_genes` it may not,
    and once a line has had a name, every line needs one.
    """
    regions: list[Region] = []
    least_cells = 3 if as_genes else 2
    for row in rows:
        chrom, start, end, name = [*row.cells, "", "", ""][:4]
        if not as_genes and not start and ":" in chrom:
            regions.append(parse_region(chrom))
            continue
        is_region = CHROMOSOME.fullmatch(chrom) or (is_position(start) and is_position(end or start))
        if chrom.split(" ")[0] in ("track", "browser") or not (regions or is_region):
            continue
        if len(row.cells) < least_cells:
            raise malformed_line(path, row, "chromosome, start, end" + ", name" * (least_cells > 3))
        if as_genes and name:
            least_cells = 4
        regions.append(make_region(path, row.line, [name, chrom, start, end or start], from_zero=from_zero))
    return regions
