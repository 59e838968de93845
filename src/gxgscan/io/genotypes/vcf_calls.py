"""The sample columns of many VCF lines, decoded at once with array operations.

Nearly every call in a sequencing study is 0/0, so the first four bytes of each are compared as one
integer and only the rest are looked at. This is many times faster than parsing every field, frees
other threads while it runs, and reads the leading phase marks of VCF 4.4.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gxgscan.data import MISSING, Flags, Integers
from gxgscan.io.genotypes.alleles import ABSENT, TOO_MANY, AllelePairs

TAB = ord("\t")
_NOT_AN_ALLELE = -9
_ALLELE = np.full(256, _NOT_AN_ALLELE, dtype=np.int16)
_ALLELE[list(b".0123456789")] = range(MISSING, 10)
_SEPARATES = np.isin(np.arange(256), list(b"/|"))
_ENDS = np.isin(np.arange(256), list(b":\t"))
_GENOTYPE = re.compile(rb"[/|]?(\d{1,4}|\.)([/|](\d{1,4}|\.))*")
_FIRST_FIELD = re.compile(rb"[^:\t]*")


class BadCall(ValueError):
    """A fault in the sample columns of one of the lines given."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def wrong_sample_count(line: int, found: int, n_samples: int) -> BadCall:
    return BadCall(line, f"it has {found} sample columns where the header has {n_samples}")


def check_sample_counts(lines: Sequence[memoryview], n_samples: int) -> None:
    for number, line in enumerate(lines):
        if (found := int(np.count_nonzero(np.frombuffer(line, dtype=np.uint8) == TAB)) + 1) != n_samples:
            raise wrong_sample_count(number, found, n_samples)


def decode_genotypes(lines: Sequence[memoryview], n_samples: int) -> AllelePairs:
    """The `GT` calls of each line's sample columns; `record` is the index in `lines`."""
    text = b"\t".join([*lines, b"\0\0\0"])
    if all(len(line) == 4 * n_samples - 1 for line in lines):
        words = np.frombuffer(text, dtype="<u4", count=len(lines) * n_samples)
        places = np.flatnonzero((words != _word(b"0/0\t")) & (words != _word(b"0|0\t")))
        first, second, plain = _short_calls(words[places])
        if (plain & (second != ABSENT) & (words[places] >> 24 == TAB)).all():
            return AllelePairs(*np.divmod(places, n_samples), first, second)

    starts = _column_starts(text, lines, n_samples)
    words = np.ndarray(len(text) - 3, dtype="<u4", buffer=text, strides=(1,))[starts]
    other = np.ones(len(words), dtype=bool)
    for reference in (b"0/0:", b"0|0:", b"0/0\t", b"0|0\t"):
        other &= words != _word(reference)
    places = np.flatnonzero(other)
    first, second, plain = _short_calls(words[places])
    for at in np.flatnonzero(~plain).tolist():
        found = _FIRST_FIELD.match(text, starts[places[at]])
        call = found[0] if found else b""
        if not _GENOTYPE.fullmatch(call):
            line, sample = divmod(int(places[at]), n_samples)
            raise BadCall(
                line, f"sample {sample + 1} has the genotype {call[:20].decode(errors='replace')!r}"
            )
        first[at], second[at] = _any_call(call)
    return AllelePairs(*np.divmod(places, n_samples), first, second)


def decode_numbers(line: memoryview, field: int, n_samples: int) -> NDArray[np.float64]:
    """One FORMAT field of one line as samples x values, padded with NaN."""
    cells = bytes(line).split(b"\t")
    if len(cells) != n_samples:
        raise wrong_sample_count(0, len(cells), n_samples)
    cells = [b"".join(cell.split(b":")[field : field + 1]) or b"." for cell in cells]
    # Dosages repeat, so each distinct cell is converted once.
    index = {cell: row for row, cell in enumerate(set(cells))}
    values = np.full((len(index), max(cell.count(b",") for cell in index) + 1), np.nan)
    for cell, row in index.items():
        try:
            numbers = [np.nan if number == b"." else float(number) for number in cell.split(b",")]
        except ValueError:
            raise BadCall(0, f"{cell[:20].decode(errors='replace')!r} is not a number") from None
        values[row, : len(numbers)] = numbers
    return values[[index[cell] for cell in cells]]


def _word(text: bytes) -> int:
    return int.from_bytes(text, "little")


def _column_starts(text: bytes, lines: Sequence[memoryview], n_samples: int) -> Integers:
    ends = np.flatnonzero(np.frombuffer(text, dtype=np.uint8) == TAB)
    line_ends = np.cumsum([len(line) + 1 for line in lines])
    columns = np.diff(np.searchsorted(ends, line_ends), prepend=0)
    if (wrong := np.flatnonzero(columns != n_samples)).size:
        raise wrong_sample_count(int(wrong[0]), int(columns[wrong[0]]), n_samples)
    return np.concatenate([[0], ends[:-1] + 1])


def _short_calls(words: NDArray[np.uint32]) -> tuple[NDArray[np.int16], NDArray[np.int16], Flags]:
    """The alleles of calls such as `0/1`, `./.` and `1`, and which calls have that form."""
    characters = words.view(np.uint8).reshape(-1, 4).T
    first, second = _ALLELE[characters[0]], _ALLELE[characters[2]]
    haploid = _ENDS[characters[1]]
    diploid = _SEPARATES[characters[1]] & (second != _NOT_AN_ALLELE) & _ENDS[characters[3]]
    second[haploid] = ABSENT
    return first, second, (first != _NOT_AN_ALLELE) & (haploid | diploid)


@lru_cache(maxsize=4096)
def _any_call(call: bytes) -> tuple[int, int]:
    alleles = [MISSING if each == b"." else int(each) for each in re.split(rb"[/|]", call.lstrip(b"/|"))]
    return alleles[0], {1: ABSENT, 2: alleles[-1]}.get(len(alleles), TOO_MANY)
