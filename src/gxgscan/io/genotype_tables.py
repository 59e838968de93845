"""Genotype tables with one row per sample: MDR, GAMETES, PLINK `.raw`, or letters."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxgscan.data import Codes
from gxgscan.errors import InputError
from gxgscan.io.cells import Column, examples, looks_like_number, name_key
from gxgscan.io.genotype_calls import UNNAMED_ALLELES, Reading, is_no_call, read_counts, read_letters
from gxgscan.io.sample_tables import FAM_COLUMNS, could_be_ids, sample_ids
from gxgscan.io.tables import SAMPLE_ID_NAMES, Table, first_known, match_name, open_table
from gxgscan.io.text import FilePath

_TRAIT_NAMES = (
    *("class", "phenotype", "pheno", "pheno1", "trait", "casecontrol", "status", "case", "affected"),
    *("affection", "outcome", "disease", "y"),
)
_NEVER_SNPS = frozenset(
    [*SAMPLE_ID_NAMES, *_TRAIT_NAMES, *map(name_key, FAM_COLUMNS), "gender", "age", "smoke", "smoker"]
) | {"smoking", "batch", "site", "centre", "center", "group", "cohort", "fold", "country", "bloodgroup"}
_SNP_NAME = re.compile(r"rs\d+|snp|(chr)?(\d+|[xy])[:_]\d+", re.IGNORECASE)
_RAW_NAME = re.compile(r"(.+)_([^_()]+)(?:\(/(.+)\))?")
_RAW_COLUMNS = [*FAM_COLUMNS, "PHENOTYPE"]


@dataclass(frozen=True)
class GenotypeTable:
    samples: pd.Index[str]
    """The ID column, or the row numbers from 1 where there is none."""
    names: list[str]
    alleles: list[tuple[str, str]]
    """Each variant's ref and alt."""
    codes: Codes
    """Variants x samples: copies of alt, or `MISSING`."""
    other: pd.DataFrame
    """The remaining columns as text, indexed by sample ID."""
    own_trait: str | None
    plink_coding: bool = False
    half_calls: int = 0


@dataclass(frozen=True)
class _Grid:
    """A table's cells as numbers into a list of its distinct texts, a byte or two for each."""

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
    path: FilePath, *, not_genotypes: Iterable[str] = (), hard_call_threshold: float = 0.1
) -> GenotypeTable:
    """Tell a table's genotype columns from its IDs, traits and covariates.

    A trait or covariate coded 0, 1, 2 looks like a SNP; name it in `not_genotypes`.
    """
    table = open_table(path)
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
    others = {at: grid.column(at) for at in range(len(grid.names)) if at not in readings}
    id_at = _id_place(grid, others, own_trait)
    row_numbers = pd.Index([str(row) for row in range(1, len(grid.lines) + 1)], dtype="str")
    samples = row_numbers if id_at is None else sample_ids(others.pop(id_at))
    named = {column.name: column.cells.to_numpy() for column in others.values() if column.name}
    other = pd.DataFrame(named, index=samples, dtype="str")
    other.attrs["decimal_comma"] = table.decimal_comma
    names, alleles, codes, half_calls = _decode(grid, readings, is_raw)
    return GenotypeTable(samples, names, alleles, codes, other, own_trait, is_raw, half_calls)


def _read_grid(path: FilePath, table: Table) -> _Grid:
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    lines, rows = [], []
    for line, cells in table.rows:
        row = np.fromiter(map(numbers.__getitem__, cells), np.uint32, len(cells))
        rows.append(row.astype(np.min_scalar_type(len(numbers))))
        lines.append(line)
    return _Grid(str(path), table.names, lines, list(numbers), np.stack(rows).T)


def _raw_readings(grid: _Grid, set_aside: set[str | None], threshold: float) -> dict[int, Reading]:
    readings = {}
    for at, name in enumerate(grid.names):
        # `--recode AD` follows each count with a heterozygote flag.
        if at >= len(_RAW_COLUMNS) and name and name not in set_aside and not name.endswith("_HET"):
            cells = grid.distinct(at)[1]
            readings[at] = read_counts(cells, hard_call_threshold=threshold)
            if readings[at].strays:
                raise _stray_error(grid, at, cells[readings[at].strays[0]])
    return readings


def _readings(grid: _Grid, set_aside: set[str | None], threshold: float) -> dict[int, Reading]:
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


def _stray_count(reading: Reading, counts: list[int]) -> int:
    return sum(counts[at] for at in reading.strays)


def _coded_from_one(columns: list[list[str]]) -> bool:
    """Whether genotypes are written 1, 2, 3, as R's factors and some MDR files have them."""
    codes = [{cell for cell in cells if not is_no_call(cell)} for cells in columns]
    from_one = sum("3" in held and held <= {"1", "2", "3"} for held in codes)
    return from_one > sum("0" in held and held <= {"0", "1", "2", "3"} for held in codes)


def _stem(name: str) -> str:
    return re.sub(r"\d+", "0", name.casefold())


def _stray_error(grid: _Grid, at: int, cell: str) -> InputError:
    return grid.column(at).refuse(
        cell,
        "is not a genotype. Write 0, 1 or 2, or two alleles such as AG, and NA for a missing call. "
        "Delete the row if it is not a sample, or the column if it is not a SNP.",
    )


def _last_column_as_trait(grid: _Grid, readings: dict[int, Reading]) -> str | None:
    """MDR's layout: nothing but SNPs, then the trait under any name."""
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
    grid: _Grid, readings: dict[int, Reading], is_raw: bool
) -> tuple[list[str], list[tuple[str, str]], Codes, int]:
    names: list[str] = []
    alleles, half_calls = [], 0
    codes = np.empty((sum(len(reading.codes) for reading in readings.values()), len(grid.lines)), np.int8)
    code_of = np.empty(len(grid.texts), np.int8)
    for at, reading in readings.items():
        numbers, _, counts = grid.distinct(at)
        half_calls += sum(counts[half] for half in reading.half_calls)
        for (ref, alt), copies in reading.codes.items():
            code_of[numbers] = copies
            codes[len(names)] = code_of[grid.columns[at]]
            name = grid.names[at] if len(reading.codes) == 1 else f"{grid.names[at]}_{alt}"
            if is_raw and (match := _RAW_NAME.fullmatch(name)):
                name, alt, ref = match[1], match[2], match[3] or UNNAMED_ALLELES[0]
            names.append(name)
            alleles.append((ref, alt))
    return names, alleles, codes, half_calls
