"""An experimental cross in R/qtl's formats csv and csvr, or the genotype file of csvs and csvsr.

The first row names the traits and then the markers. The second gives each marker's chromosome and an optional
third its position in cM, and both are empty under the traits. A rotated file has these as columns.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import chain, dropwhile, islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from gxgscan.data import MISSING
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import new_sites
from gxgscan.io.genotypes.source import FEMALE, MALE, FileOptions, InMemory
from gxgscan.io.genotypes.spelling import is_no_call
from gxgscan.io.regions import parse_chromosome
from gxgscan.io.sample_tables import could_be_ids, sample_ids
from gxgscan.io.tables import (
    DECIMAL_COMMA,
    SAMPLE_ID_NAMES,
    Column,
    distinct_names,
    examples,
    first_known,
    looks_like_number,
    refuse_repeated,
)
from gxgscan.io.text import LEADING_ROWS, Row, is_comment, split_rows

NOT_AA, NOT_BB = 3, 4
"""The codes of partly informative calls, beside 0, 1 and 2 copies of the second parent's allele."""
_MOST_CODES = 16
"""A four-way cross has fourteen. Columns with more distinct cells than this are no markers."""


def is_cross(path: Path) -> bool:
    """Return whether a table's first rows are laid out as R/qtl's are."""
    rows = [row.cells for row in _rows(path, LEADING_ROWS)[0]]
    if len(rows) < 3 or not (first := _count_traits(rows[1])):
        return False
    chromosomes, has_map = set(filter(None, rows[1])), _count_traits(rows[2]) == first
    calls = {cell for row in rows[2 + has_map :] for cell in row[first:]}
    # In an ordinary table, the first sample's first cell may be empty too.
    return len(calls) <= _MOST_CODES and bool(chromosomes) and (has_map or not chromosomes <= calls)


def _count_traits(cells: list[str]) -> int:
    """Count the empty cells with which a row starts."""
    return next((at for at, cell in enumerate(cells) if cell), 0)


def _rows(path: Path, limit: int | None = None) -> tuple[list[Row], str]:
    """Return the rows below any title, turned if the file is rotated; and what a row is in the file."""
    rows: Iterable[Row] = (row for row in split_rows(path) if not is_comment(row))
    rows = dropwhile(lambda row: sum(map(bool, row.cells)) < 2, rows)
    first = list(islice(rows, 1))
    if not (first and first[0].cells[0] and not first[0].cells[1]):
        return list(islice(chain(first, rows), limit)), "line"
    columns = zip_longest(*(row.cells[:limit] for row in chain(first, rows)), fillvalue="")
    return [Row(number, list(cells)) for number, cells in enumerate(columns, 1) if any(cells)], "column"


class Cross(InMemory):
    """A cross, held in memory with its traits and its genetic map."""

    numbers_only_autosomes = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        self.paths = [path]
        (header, chromosomes, *rows), place = _rows(path)
        first, width = _count_traits(chromosomes.cells), len(header.cells) - _count_traits(header.cells[::-1])
        for line, cells in [chromosomes, *rows]:
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"{path}, {place} {line} has {len(cells):,} cells where the cross has {width:,}. Write - "
                    "for a missing value, or copy the file again if it may be truncated."
                )
        names = distinct_names(header.cells[:width])
        markers, chrom = names[first:], chromosomes.cells[first:width]
        for name, own in zip(markers, chrom, strict=True):
            refuse_repeated(str(path), name)
            if not (name and own):
                raise InputError(
                    f"{path}: the marker {name or 'without a name'} lacks a name or a chromosome. In R/qtl's "
                    "format, the traits come first, and every column after them has both."
                )
        if _count_traits(rows[0].cells) >= first and _is_map(rows[0].cells[first:width], rows[1:], first):
            texts = pd.Series(rows.pop(0).cells[first:width], index=markers, dtype="str")
            column = Column(
                "of positions", texts.replace("-", ""), str(path), "marker", "," in "".join(texts)
            )
            self.centimorgans = {
                name: cm for name, cm in zip(markers, column.numbers().tolist(), strict=True) if cm == cm
            }
        self._read_traits(names[:first], rows, place)
        alleles = self._read_calls(markers, [row.cells[first:width] for row in rows])
        chrom = [parse_chromosome(each) for each in chrom]
        self.sites = new_sites(chrom, 0, markers, ([alleles[0]] * len(chrom), [alleles[1]] * len(chrom)))
        direction = first_known(names[:first], ["pgm"])
        if (
            direction
            and "X" in self.sites["chrom"]
            and len({row.cells[names.index(direction)] for row in rows}) > 1
        ):
            note = f"Genotypes on X depend on the direction of the cross, so make {direction} a covariate."
            self.notes = [*self.notes, note]

    def stated_sexes(self) -> dict[str, int]:
        """Return sex by sample ID. R/qtl writes 0 for a female and 1 for a male."""
        assert self.own_table is not None
        column = first_known(self.own_table.columns, ["sex"])
        if column is None or (self.own_table[column] == "2").any():
            return super().stated_sexes()
        numbered = self.own_table[column].map({"0": FEMALE, "1": MALE}).dropna()
        return super().stated_sexes() | {str(name): int(sex) for name, sex in numbered.items()}

    def _read_traits(self, names: list[str], rows: list[Row], place: str) -> None:
        """Set `samples` and `own_table`. Without a column of IDs, the samples are numbered from 1."""
        cells, lines = [row.cells[: len(names)] for row in rows], [row.line for row in rows]
        table = pd.DataFrame(cells, index=lines, columns=[name or "column 1" for name in names], dtype="str")
        columns = {str(name): Column(str(name), table[name], str(self.paths[0]), place) for name in table}
        worded = (
            name for name, each in columns.items() if could_be_ids(each.cells) and not each.is_numeric()
        )
        if id_name := first_known(columns, SAMPLE_ID_NAMES) or next(worded, None):
            self.samples = sample_ids(columns[id_name]).tolist()
            del table[id_name]
        elif table.iloc[:, 0].is_unique and table.iloc[:, 0].str.isdecimal().all():
            self.samples = table.iloc[:, 0].tolist()  # The column stays, since it may as well be a trait.
        else:
            self.samples = [str(number) for number in range(1, len(rows) + 1)]
        self.own_table = table.replace("-", "NA").set_axis(pd.Index(self.samples, dtype="str"))
        self.own_table.attrs["decimal_comma"] = any(
            DECIMAL_COMMA.fullmatch(cell) for row in cells for cell in row
        )

    def _read_calls(self, markers: list[str], rows: list[list[str]]) -> tuple[str, str]:
        """Set `codes`, and return the names of the two parents' alleles."""
        distinct = set(chain.from_iterable(rows))
        if not (coding := _coding({cell.upper() for cell in distinct if not _is_missing(cell)})):
            raise InputError(
                f"{self.paths[0]} is laid out as an R/qtl cross, with the calls "
                f"{examples(sorted(distinct), 12)}. Code a cross of two lines as A, H, B (and C, D) or as "
                "AA, AB, BB, with - for a missing call."
            )
        alleles, meanings = coding
        code_of = {cell: meanings.get(cell.upper(), MISSING) for cell in distinct}
        codes = np.array([np.fromiter(map(code_of.__getitem__, row), np.int8) for row in rows]).T
        # A dominant marker tells one homozygote from everything else, and that is then its second level.
        is_dominant = np.zeros(len(codes), dtype=bool)
        for partial, homozygote in [(NOT_AA, 0), (NOT_BB, 2)]:
            is_dominant |= np.isin(codes, [MISSING, partial, homozygote]).all(axis=1) & (
                codes == partial
            ).any(axis=1)
        is_partial = codes >= NOT_AA
        self.codes = np.where(is_partial, np.where(is_dominant, 1, MISSING)[:, None], codes).astype(np.int8)
        self.notes = []
        if is_dominant.any():
            self.notes.append(
                "Dominant markers, whose partly informative calls count as heterozygous: "
                f"{examples(np.array(markers)[is_dominant])}."
            )
        if lost := is_partial[~is_dominant].sum():
            self.notes.append(
                f"Partly informative calls (not AA, or not BB) that were taken as missing: {lost:,}."
            )
        return alleles


def _is_missing(cell: str) -> bool:
    return (is_no_call(cell) and cell != "-1") or cell.upper() in ("U", "--")


def _is_map(cells: list[str], rows: list[Row], first: int) -> bool:
    """Tell a row of positions from a first sample that has no trait."""
    calls = {cell.upper() for row in rows for cell in row.cells[first:] if not _is_missing(cell)}
    numbers = set(filter(looks_like_number, cells))
    return bool(numbers) and not _coding(calls | numbers)


def _coding(cells: Collection[str]) -> tuple[tuple[str, str], dict[str, int]] | None:
    """Return the two alleles and the code of each call, or None if the calls follow no known scheme."""
    held = set(cells)
    schemes = [
        {"A": 0, "H": 1, "B": 2, "C": NOT_AA, "D": NOT_BB} if "A" in held else {"H": 1, "B": 2},
        {"1": 0, "2": 1, "3": 2},
        {"0": 0, "1": 1, "2": 2},
    ]
    if scheme := next((each for each in schemes if held <= each.keys()), None):
        return ("A", "B"), scheme
    # Otherwise the parents have their own letters, as in B, H, D or SS, SB, BB. Y marks a male's X.
    letters = {letter for cell in held - {"H"} for letter in cell.removeprefix("NOT ")}
    letters -= {"Y"} if len(letters) > 2 else set()
    if len(letters) != 2 or not "".join(letters).isalpha():
        return None
    a, b = sorted(letters)
    scheme = {"H": 1, a + b: 1, b + a: 1, f"NOT {a}{a}": NOT_AA, f"NOT {b}{b}": NOT_BB}
    scheme = {
        each: copies for one, copies in [(a, 0), (b, 2)] for each in (one, one + one, one + "Y")
    } | scheme
    return ((a, b), scheme) if held <= scheme.keys() else None
