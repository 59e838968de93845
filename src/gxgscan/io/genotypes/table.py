"""Genotype tables with one row per sample and one column per SNP: MDR, GAMETES, PLINK .raw, or letters."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxgscan.data import Codes
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import new_sites
from gxgscan.io.genotypes.source import FileOptions, InMemory
from gxgscan.io.genotypes.spelling import (
    PLACEHOLDER_ALLELES,
    ColumnGenotypes,
    check_coding,
    is_no_call,
    read_counts,
    read_letters,
)
from gxgscan.io.sample_tables import FAM_COLUMNS, could_be_ids, sample_ids
from gxgscan.io.tables import (
    SAMPLE_ID_NAMES,
    Column,
    Table,
    examples,
    first_known,
    looks_like_number,
    match_name,
    name_key,
    open_table,
    refuse_repeated,
)
from gxgscan.io.text import Row
from gxgscan.settings import FilePath

_TRAIT_NAMES = (
    *("class", "phenotype", "pheno", "pheno1", "trait", "casecontrol", "status", "case", "affected"),
    *("affection", "outcome", "disease", "y"),
)
_NEVER_SNPS = frozenset(
    [*SAMPLE_ID_NAMES, *_TRAIT_NAMES, *map(name_key, FAM_COLUMNS), "gender", "age", "smoke", "smoker"]
) | {"smoking", "batch", "site", "centre", "center", "group", "cohort", "fold", "country", "bloodgroup"}
_SNP_NAME = re.compile(r"rs\d+|snp|(chr)?(\d+|[xy])[:_]\d+", re.IGNORECASE)
_RS_ID = re.compile(r"rs\d+")
_ALLELE = re.compile(r"[A-Z]+")
_RAW_NAME = re.compile(r"(.+)_([^_()]+)(?:\(/(.+)\))?")
_RAW_COLUMNS = [*FAM_COLUMNS, "PHENOTYPE"]
_PLACE_IN_NAME = re.compile(r"((?:chr)?(?:\d{1,2}|X|Y|MT?)):(\d{1,12})(?!\d)", re.IGNORECASE)


@dataclass(frozen=True)
class GenotypeTable:
    """A table split into its genotypes and its other columns."""

    samples: pd.Index[str]
    """The ID column, or the row numbers from 1 where there is none."""
    names: list[str]
    alleles: list[tuple[str, str]]
    """Each variant's ref and alt."""
    codes: Codes
    """Variants x samples: copies of alt, `MISSING`, or `UNCERTAIN` for a dosage that gives no call."""
    other: pd.DataFrame
    """The remaining columns as text, indexed by sample ID."""
    own_trait: str | None
    plink_coding: bool = False
    half_calls: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Grid:
    """A table held compactly: `columns` (columns x samples) has each cell's place in the list `texts`."""

    source: str
    names: list[str]
    lines: list[int]
    texts: list[str]
    columns: NDArray[np.unsignedinteger]

    def distinct(self, at: int) -> tuple[NDArray[np.unsignedinteger], list[str], list[int]]:
        numbers, counts = np.unique(self.columns[at], return_counts=True)
        return numbers, [self.texts[number] for number in numbers], counts.tolist()

    def column(self, at: int) -> Column:
        cells = [self.texts[number] for number in self.columns[at].tolist()]
        return Column(self.names[at], pd.Series(cells, index=self.lines, dtype="str"), self.source)


def read_genotype_table(
    path: FilePath,
    *,
    not_genotypes: Iterable[str] = (),
    hard_call_threshold: float = FileOptions.hard_call_threshold,
) -> GenotypeTable:
    """Tell a table's genotype columns from its IDs, traits and covariates.

    A trait or covariate coded 0, 1, 2 looks like a SNP; name it in `not_genotypes`.
    """
    table = open_table(path)
    leading = list(itertools.islice(table.rows, 10))
    _refuse_rows_of_snps(path, table.names, leading)
    table = replace(table, rows=itertools.chain(leading, table.rows))
    if not table.has_header:
        raise InputError(f"{path} has no header. Put the names of the SNPs and the trait in its first row.")
    grid = _read_grid(path, table)
    is_raw = [name.upper() for name in grid.names[:6]] == _RAW_COLUMNS
    set_aside = {match_name(name, grid.names) for name in not_genotypes}
    readings = (_raw_readings if is_raw else _readings)(grid, set_aside, hard_call_threshold)
    own_trait = first_known(grid.names, _TRAIT_NAMES) or _last_column_as_trait(grid, readings)
    readings = {at: reading for at, reading in readings.items() if grid.names[at] != own_trait}
    if not readings:
        raise InputError(
            f"{path} has no column of genotypes. Give one row per sample and one column per SNP, coded "
            f"0, 1, 2 or like AG. The columns are: {examples(filter(None, grid.names), 8)}."
        )
    for at in readings:
        refuse_repeated(grid.source, grid.names[at])
    others = {at: grid.column(at) for at in range(len(grid.names)) if at not in readings}
    id_at = _id_place(grid, others, own_trait)
    row_numbers = pd.Index([str(row) for row in range(1, len(grid.lines) + 1)], dtype="str")
    family = first_known(grid.names, ["fid"])
    families = grid.column(grid.names.index(family)).cells if family else None
    samples = row_numbers if id_at is None else sample_ids(others[id_at], families)
    unused = [
        column.name or f"column {at + 1}"
        for at, column in others.items()
        if at != id_at and column.name not in (own_trait, *_RAW_COLUMNS) and not column.filled().empty
    ]
    if id_at is not None and not (family and name_key(grid.names[id_at]) == "iid"):  # Kept for FID_IID.
        del others[id_at]
    named = {column.name: column.cells.to_numpy() for column in others.values() if column.name}
    other = pd.DataFrame(named, index=samples, dtype="str")
    other.attrs["decimal_comma"] = table.decimal_comma
    names, alleles, codes, half_calls = _decode(grid, readings, is_raw)
    notes = []
    if unused:
        notes.append(
            f"{Path(path).name}: the columns that are not read as genotypes, and so are not searched "
            f"({len(unused):,}), are {examples(unused, 20)}."
        )
    return GenotypeTable(samples, names, alleles, codes, other, own_trait, is_raw, half_calls, tuple(notes))


def _refuse_rows_of_snps(path: FilePath, names: list[str], rows: list[Row]) -> None:
    """Name the formats that have a row for each SNP, whose samples would otherwise pass for SNPs."""
    keys = [name_key(name) for name in names[:12]]
    starts = [row.cells[:3] for row in rows]
    lists_snps = all(any(map(_RS_ID.fullmatch, cells)) for cells in starts)
    lists_alleles = all(len(cells) == 3 and all(map(_ALLELE.fullmatch, cells[1:])) for cells in starts)
    convert = "Convert it to VCF or HapMap, or write a table with one row per sample and one column per SNP."
    if (lists_alleles and not any(names)) or (lists_snps and keys[0] == "ind"):
        raise InputError(f"{path} is in BIMBAM format, as GEMMA takes it, which is not read. {convert}")
    has_positions = {"chr", "chrom", "chromosome"} & set(keys) and {"pos", "position", "bp"} & set(keys)
    if has_positions or (lists_snps and not any(map(_SNP_NAME.match, names[3:]))):
        raise InputError(
            f"{path} has one row per SNP, as .traw, .tped, .gen and BIMBAM files do, which is not read. "
            f"{convert}"
        )


def _read_grid(path: FilePath, table: Table) -> _Grid:
    numbers: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    lines, rows = [], []
    for line, cells in table.rows:
        row = np.fromiter(map(numbers.__getitem__, cells), np.uint32, len(cells))
        rows.append(row.astype(np.min_scalar_type(len(numbers))))
        lines.append(line)
    return _Grid(str(path), table.names, lines, list(numbers), np.stack(rows).T)


def _raw_readings(grid: _Grid, set_aside: set[str | None], threshold: float) -> dict[int, ColumnGenotypes]:
    readings = {}
    for at, name in enumerate(grid.names):
        # `--recode AD` follows each count with a heterozygote flag.
        if at >= len(_RAW_COLUMNS) and name and name not in set_aside and not name.endswith("_HET"):
            cells = grid.distinct(at)[1]
            readings[at] = read_counts(cells, hard_call_threshold=threshold)
            if readings[at].strays:
                raise _stray_error(grid, at, cells[readings[at].strays[0]])
    return readings


def _readings(grid: _Grid, set_aside: set[str | None], threshold: float) -> dict[int, ColumnGenotypes]:
    """Return the reading of each column that holds genotypes, by its place in the table."""
    columns = {
        at: grid.distinct(at)[1:]
        for at, name in enumerate(grid.names)
        if name and name not in set_aside and name_key(name) not in _NEVER_SNPS
    }
    coded_from_one = _coded_from_one([cells for cells, _ in columns.values()])
    readings, shares = {}, {}
    for at, (cells, counts) in columns.items():
        for_dosages = threshold if _SNP_NAME.match(grid.names[at]) else None
        as_counts = read_counts(cells, hard_call_threshold=for_dosages, first=int(coded_from_one))
        as_letters = read_letters(cells, counts) if as_counts.strays else None
        readings[at] = min(as_counts, as_letters or as_counts, key=lambda each: _stray_count(each, counts))
        filled = sum(n for cell, n in zip(cells, counts, strict=True) if not is_no_call(cell))
        shares[at] = 1 - _stray_count(readings[at], counts) / max(filled, 1)
    # Beside SNPs written as letters, a column of 0 and 1 is a covariate.
    kinds = Counter(readings[at].letters for at in readings if shares[at] >= 0.5)
    letters = 4 * kinds[True] >= kinds[False] and kinds[True] > 0
    if not letters:
        check_coding(grid.source, (cells for cells, _ in columns.values()))
    stems = Counter(_stem(grid.names[at]) for at in columns)
    snps = {}
    for at, reading in readings.items():
        name = grid.names[at]
        in_series = stems[_stem(name)] > max(1, len(columns) / 2)
        named_as_snp = _SNP_NAME.match(name) is not None or (in_series and shares[at] >= 0.5)
        if named_as_snp or (reading.letters == letters and shares[at] >= 0.95):
            if reading.strays:
                raise _stray_error(grid, at, columns[at][0][reading.strays[0]])
            snps[at] = reading
    return snps


def _stray_count(reading: ColumnGenotypes, counts: list[int]) -> int:
    return sum(counts[at] for at in reading.strays)


def _coded_from_one(columns: list[list[str]]) -> bool:
    """Return whether genotypes are written 1, 2, 3, as R's factors and some MDR files have them."""
    codes = [{cell for cell in cells if not is_no_call(cell)} for cells in columns]
    from_one = sum("3" in held and held <= {"1", "2", "3"} for held in codes)
    return from_one > sum("0" in held and held <= {"0", "1", "2", "3"} for held in codes)


def _stem(name: str) -> str:
    return re.sub(r"\d+", "0", name.casefold())


def _stray_error(grid: _Grid, at: int, cell: str) -> InputError:
    return grid.column(at).refuse(
        cell,
        "is not a genotype of one or two alleles. Write 0, 1 or 2, or like AG, and NA for a missing call. "
        "Delete the row if it is not a sample, or the column if it is not a SNP.",
    )


def _last_column_as_trait(grid: _Grid, readings: dict[int, ColumnGenotypes]) -> str | None:
    """Return the last column's name if the table has MDR's layout: nothing but SNPs, then the trait."""
    *before, last = (at for at, name in enumerate(grid.names) if name)
    name = grid.names[last]
    if not before or any(at not in readings for at in before) or name_key(name) in _NEVER_SNPS:
        return None
    values = [cell for cell in grid.distinct(last)[1] if not is_no_call(cell)]
    if last not in readings:
        return name if len(values) == 2 or all(map(looks_like_number, values)) else None
    like_a_snp = _SNP_NAME.match(name) or _stem(name) in {_stem(grid.names[at]) for at in before}
    return name if len(values) == 2 and not readings[last].letters and not like_a_snp else None


def _id_place(grid: _Grid, others: dict[int, Column], own_trait: str | None) -> int | None:
    if known := first_known(grid.names, SAMPLE_ID_NAMES):
        return grid.names.index(known)
    unique = [at for at, column in others.items() if column.name != own_trait and could_be_ids(column.cells)]
    worded = [at for at in unique if not others[at].is_numeric()]
    return next(iter(worded), 0 if 0 in unique else None)


def _decode(
    grid: _Grid, readings: dict[int, ColumnGenotypes], is_raw: bool
) -> tuple[list[str], list[tuple[str, str]], Codes, int]:
    names: list[str] = []
    alleles, half_calls = [], 0
    codes = np.empty((sum(len(reading.codes) for reading in readings.values()), len(grid.lines)), np.int8)
    code_of = np.empty(len(grid.texts), np.int8)
    for at, reading in readings.items():
        numbers, _, counts = grid.distinct(at)
        half_calls += sum(counts[half] for half in reading.half_calls)
        for name, (ref, alt), copies in reading.variants(grid.names[at]):
            code_of[numbers] = copies
            codes[len(names)] = code_of[grid.columns[at]]
            if is_raw and (match := _RAW_NAME.fullmatch(name)):
                name, alt, ref = match[1], match[2], match[3] or PLACEHOLDER_ALLELES[0]
            names.append(name)
            alleles.append((ref, alt))
    return names, alleles, codes, half_calls


class TableSource(InMemory):
    """A genotype table, behind the interface of the other formats."""

    mixes_in_traits = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        table = read_genotype_table(
            path, not_genotypes=options.not_genotypes, hard_call_threshold=options.hard_call_threshold
        )
        self.paths, self.samples, self.codes = [path], table.samples.tolist(), table.codes
        self.own_table, self.own_trait, self.plink_coding = table.other, table.own_trait, table.plink_coding
        self.half_calls, self.notes = table.half_calls, table.notes
        places = [_PLACE_IN_NAME.match(name) for name in table.names]
        chrom = [place[1] if place else "" for place in places]
        pos = [int(place[2]) if place else 0 for place in places]
        ref, alt = zip(*table.alleles, strict=True)
        self.sites = new_sites(chrom, pos, table.names, (ref, alt))
