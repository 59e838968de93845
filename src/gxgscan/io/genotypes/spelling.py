"""What a table's cells mean as genotypes: counts such as 0, 1, 2, or letters such as AG."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Integers
from gxgscan.errors import InputError
from gxgscan.io.genotypes.alleles import hard_calls
from gxgscan.io.genotypes.calls import UNCERTAIN
from gxgscan.io.tables import MISSING_WORDS

PLACEHOLDER_ALLELES = ("ref", "alt")
MINUS_ONE_ADVICE = (
    "In genotypes coded -1, 0, 1, the -1 is a homozygote, but beside 0, 1, 2 it is a missing call. "
    "Add 1 to every value in the first case, or write NA (NaN in Python) for -1 in the second."
)
_NO_CALL = MISSING_WORDS | {"-9", "-1", "?", "-", "nocall", "no call", "undetermined"}
_NO_ALLELE = frozenset("0N-.?")
_PAIR = re.compile(r"([ACGTBDI]+|[N\d.?-])[/|: ]([ACGTBDI]+|[N\d.?-])|([ACGTBDIN0.?-])([ACGTBDIN0.?-])")
_COUNT = re.compile(r"\d([.,]\d+)?([eE][-+]?\d+)?")

Call = tuple[str, ...]
"""A sample's alleles: two, one if haploid, or none if missing."""


@dataclass(frozen=True)
class ColumnGenotypes:
    """A column's distinct cells, understood as genotypes."""

    letters: bool
    codes: dict[tuple[str, str], list[int]]
    """For each (ref, alt), the copies of alt in each cell."""
    strays: list[int]
    """The cells that are no genotype."""
    half_calls: list[int]

    def variants(self, name: str) -> Iterator[tuple[str, tuple[str, str], list[int]]]:
        """Yield the name, alleles and codes of each variant in the column called `name`."""
        for (ref, alt), copies in self.codes.items():
            yield name if len(self.codes) == 1 else f"{name}_{alt}", (ref, alt), copies


def is_no_call(cell: str) -> bool:
    return cell.casefold() in _NO_CALL


def read_counts(
    cells: Sequence[str], *, hard_call_threshold: float | None = None, first: int = 0
) -> ColumnGenotypes:
    """Read allele counts from `first` to `first + 2`, or with a `hard_call_threshold`, dosages."""
    copies = (
        np.array([float(cell.replace(",", ".")) if _COUNT.fullmatch(cell) else -1 for cell in cells]) - first
    )
    valid = (copies >= 0) & (copies <= 2) & ((copies % 1 == 0) | (hard_call_threshold is not None))
    codes = hard_calls(np.where(valid, copies, np.nan), hard_call_threshold or 0.0, UNCERTAIN)
    strays = [at for at in np.flatnonzero(~valid).tolist() if not is_no_call(cells[at])]
    return ColumnGenotypes(False, {PLACEHOLDER_ALLELES: codes.tolist()}, strays, [])


def read_letters(cells: Sequence[str], counts: Sequence[int]) -> ColumnGenotypes | None:
    """Read genotypes such as `AG`, `A/G`, `0/1` or `Aa`, or return None if no cell is one.

    `counts` holds the number of samples with each cell. The commonest allele is ref.
    Each other allele is an alt of its own, as in a split VCF.
    """
    by_case = _differ_by_case(cells)
    spelled = [None if is_no_call(cell) else _alleles(cell, by_case) for cell in cells]
    if not any(call and len(call) == 2 for call in spelled):
        return None
    if not any(call and len(call) == 2 and call[0] == call[1] not in _NO_ALLELE for call in spelled):
        # Beside AG but no AA, a lone A is a homozygote, as MassARRAY writes it, and not a haploid call.
        spelled = [call * 2 if call and len(call) == 1 else call for call in spelled]
    unknown = _unknown_alleles([call for call in spelled if call])
    calls = [() if not call or unknown & set(call) else call for call in spelled]
    copies: Counter[str] = Counter()
    for call, count in zip(calls, counts, strict=True):
        for allele in call:
            copies[allele] += count
    ref, *alts = sorted(copies, key=lambda allele: (-copies[allele], allele)) or PLACEHOLDER_ALLELES
    codes = {
        (ref, alt): [call.count(alt) if call else MISSING for call in calls]
        for alt in alts or PLACEHOLDER_ALLELES[1:]
    }
    strays = [at for at, call in enumerate(spelled) if call == ()]
    halves = [at for at, call in enumerate(spelled) if call and not calls[at] and set(call) - unknown]
    return ColumnGenotypes(True, codes, strays, halves)


def _differ_by_case(cells: Sequence[str]) -> bool:
    """Return whether the column is written as in a textbook: `AA`, `Aa`, `aa`."""
    letters = {letter for cell in cells if not is_no_call(cell) for letter in cell}
    return len(letters) == 2 and len({letter.casefold() for letter in letters}) == 1


def _alleles(cell: str, by_case: bool) -> Call:
    if by_case:
        return tuple(cell) if len(cell) <= 2 else ()
    cell = cell.upper()
    if match := _PAIR.fullmatch(cell):
        return tuple(allele for allele in match.groups() if allele)
    return (cell,) if cell in ("A", "C", "G", "T", "0", "N") else ()


def _unknown_alleles(calls: list[Call]) -> set[str]:
    """Return the marks that mean "not called" in this column."""
    alleles = {allele for call in calls for allele in call}
    called = alleles - _NO_ALLELE
    unknown = set(_NO_ALLELE)
    if all(allele.isdecimal() for allele in called) and (len(called) < 2 or ("0", "1") in calls):
        unknown.remove("0")  # VCF's 0/1, where 0 is REF.
    if len(called) == 1 and any(set(call) == called | {"-"} for call in calls):
        unknown.remove("-")  # A deletion, as in A/-.
    return unknown


def code_labels(name: str, column: pd.Series[Any]) -> dict[str, Integers]:
    """Code a column of labels in memory as levels, and return them by the name of the feature.

    Genotypes such as `AG` or `A/G` become copies of the minor allele, and a third allele becomes a feature
    of its own, as in a genotype table. Other labels are numbered in sorted order. Missing is `MISSING`.
    """
    levels, labels = pd.factorize(column, sort=True)
    if all(isinstance(label, str) for label in labels):
        cells = [label.strip() for label in labels]
        check_coding(f"The feature {name!r}", [cells])
        reading = read_counts(cells)
        if reading.strays:
            reading = read_letters(cells, np.bincount(levels[levels >= 0]).tolist()) or reading
        if not reading.strays:
            # pandas gives a missing label the level -1, which picks the entry that is added last.
            return {each: np.array([*copies, MISSING])[levels] for each, _, copies in reading.variants(name)}
    return {name: levels.astype(np.int64)}


def check_coding(source: str, columns: Iterable[Sequence[str]]) -> None:
    """Refuse genotypes coded -1, 0, 1 or 0, 0.5, 1, given the distinct cells of each column.

    A -1 means missing only if some SNP has both -1 and 2, or if more SNPs have a 2 than have a -1.
    """
    held = [{_whole(cell) for cell in cells if cell == "-1" or not is_no_call(cell)} for cells in columns]
    held = [values for values in held if values <= {"-1", "0", "0.5", "1", "2"}]
    minus_ones, halves, twos = (sum(code in values for values in held) for code in ("-1", "0.5", "2"))
    if minus_ones > twos and not any({"-1", "2"} <= values for values in held):
        raise InputError(f"{source} holds -1, 0 and 1, which is ambiguous. {MINUS_ONE_ADVICE}")
    if halves > max(twos, len(held) / 2) and not any({"0.5", "2"} <= values for values in held):
        raise InputError(
            f"{source} holds genotypes coded 0, 0.5 and 1. Double every value, to count alleles."
        )


def _whole(cell: str) -> str:
    """Return a number without the zeros that end its decimals."""
    return cell.rstrip("0").rstrip(".") if "." in cell else cell
