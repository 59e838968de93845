"""Read the cells of one column of a genotype table as calls."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gxgscan.data import MISSING
from gxgscan.io.cells import MISSING_WORDS
from gxgscan.io.genotypes.alleles import hard_calls

UNNAMED_ALLELES = ("ref", "alt")
_NO_CALL = MISSING_WORDS | {"-9", "-1", "?", "-", "nocall", "no call", "undetermined"}
_NO_ALLELE = frozenset("0N-.?")
_PAIR = re.compile(r"([ACGTBDI]+|[N\d.?-])[/|: ]([ACGTBDI]+|[N\d.?-])|([ACGTBDIN0.?-])([ACGTBDIN0.?-])")
_COUNT = re.compile(r"\d([.,]\d+)?([eE][-+]?\d+)?")

Call = tuple[str, ...]
"""A sample's alleles: two, one if haploid, or none if missing."""


@dataclass(frozen=True)
class Reading:
    """A column's distinct cells, understood as genotypes."""

    letters: bool
    codes: dict[tuple[str, str], list[int]]
    """For each (ref, alt), the copies of alt in each cell."""
    strays: list[int]
    """The cells that are no genotype."""
    half_calls: list[int]


def is_no_call(cell: str) -> bool:
    return cell.casefold() in _NO_CALL


def read_counts(cells: Sequence[str], *, hard_call_threshold: float | None = None, first: int = 0) -> Reading:
    """Allele counts from `first` to `first + 2`, or with a `hard_call_threshold`, dosages."""
    copies = (
        np.array([float(cell.replace(",", ".")) if _COUNT.fullmatch(cell) else -1 for cell in cells]) - first
    )
    valid = (copies >= 0) & (copies <= 2) & ((copies % 1 == 0) | (hard_call_threshold is not None))
    codes = hard_calls(np.where(valid, copies, np.nan), hard_call_threshold or 0.0)
    strays = [at for at in np.flatnonzero(~valid).tolist() if not is_no_call(cells[at])]
    return Reading(False, {UNNAMED_ALLELES: codes.tolist()}, strays, [])


def read_letters(cells: Sequence[str], counts: Sequence[int]) -> Reading | None:
    """Genotypes such as `AG`, `A/G`, `0/1` or `Aa`; None if no cell is one.

    The commonest allele is ref. Each other allele is an alt of its own, as in a split VCF.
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
    ref, *alts = sorted(copies, key=lambda allele: (-copies[allele], allele)) or UNNAMED_ALLELES
    codes = {
        (ref, alt): [call.count(alt) if call else MISSING for call in calls]
        for alt in alts or UNNAMED_ALLELES[1:]
    }
    strays = [at for at, call in enumerate(spelled) if call == ()]
    halves = [at for at, call in enumerate(spelled) if call and not calls[at] and set(call) - unknown]
    return Reading(True, codes, strays, halves)


def _differ_by_case(cells: Sequence[str]) -> bool:
    """Whether the column is written as in a textbook: `AA`, `Aa`, `aa`."""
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
    """The marks that mean "not called" in this column."""
    alleles = {allele for call in calls for allele in call}
    called = alleles - _NO_ALLELE
    unknown = set(_NO_ALLELE)
    if all(allele.isdecimal() for allele in called) and (len(called) < 2 or ("0", "1") in calls):
        unknown.remove("0")  # VCF's 0/1, where 0 is REF.
    if len(called) == 1 and any(set(call) == called | {"-"} for call in calls):
        unknown.remove("-")  # A deletion, as in A/-.
    return unknown
