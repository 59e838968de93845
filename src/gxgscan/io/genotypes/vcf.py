"""The sample columns of many VCF lines, decoded at once with array operations.

Nearly every call in a sequencing study is 0/0, so the first four bytes of each are compared as one
integer and only the rest are looked at. This is many times faster than parsing every field, frees
other threads while it runs, and reads the leading phase marks of VCF 4.4.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gxgscan.data import MISSING, Flags, Integers
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import (
    ABSENT,
    TOO_MANY,
    AllelePairs,
    Calls,
    Sites,
    dosage_pairs,
    drop,
    field_dosages,
    first_sites,
    join_pairs,
    split_alleles,
    undeclared_allele,
    wanted_records,
)
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Request, VcfLike, damaged, line_blocks, open_bytes
from gxgscan.io.text import check_bgzf_end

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


# VCF text: plain, gzipped or bgzipped.


COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
CALL_FIELDS = ("GT", "DS", "GP")
"""The first of these that a record has gives its calls."""
_CLEARLY_WHOLE_CALL = re.compile(rb"\tGT[\t:](.*\t)?([/|]?[\d.][/|][\d.]|[^\t]*:[^\t]*)$")


class Vcf(VcfLike):
    def __init__(self, path: Path, options: FileOptions) -> None:
        check_bgzf_end(path)
        lines, self.header_bytes = _read_header(path)
        columns = lines[-1].rstrip("\t ").split("\t")
        if len(columns) < 8 or columns[:9] != COLUMNS[: len(columns)]:
            raise InputError(
                f"{path}, line {len(lines)}: expected the tab-separated VCF columns {' '.join(COLUMNS)}, "
                f"found {lines[-1][:60]!r}. Write the file again, or mend that line."
            )
        self.paths, self.samples, self.options = [path], columns[9:], options
        self.header = Header(lines, options.chr_set)
        self.annotated = self.header.annotator is not None
        self.info_numbers = self.header.info_numbers
        # Some stray columns may follow INFO in a file without samples.
        self.site_columns = re.compile(rb"(?:[^\t]*+\t){9}" if self.samples else rb"(?:[^\t]*+\t){7}[^\t]*+")

    def jobs(self, request: Request) -> Iterator[Job]:
        for text, share_done in self._body(request.threads):
            yield Job(partial(self._decode, text, request), share_done)

    def site_blocks(self, request: Request) -> Iterator[Sites]:
        for text, _ in self._body(request.threads):
            yield self.header.sites(self._split(text)[0], request)

    def _body(self, threads: int) -> Iterator[tuple[bytes, float]]:
        to_skip = self.header_bytes
        for block, share_done in line_blocks(self.paths[0], threads):
            text, to_skip = block[to_skip:], max(0, to_skip - len(block))
            if not text or text.isspace():
                continue
            if b"\0" in text:
                raise damaged(self.paths[0], "it holds a zero byte")
            if not text.endswith((b"\n", b"\r")) and not _CLEARLY_WHOLE_CALL.search(text):
                raise InputError(
                    f"{self.paths[0]} ends in the middle of a line, so it looks truncated. Copy it again; "
                    "if it is complete, add a line break at its end."
                )
            yield text, share_done

    def _split(self, text: bytes) -> tuple[Records, list[str], list[memoryview]]:
        """Each line's site columns, its FORMAT, and its sample columns still as text."""
        view, rows, calls = memoryview(text), [], []
        for start, end in _line_spans(text):
            found = self.site_columns.match(text, start, end)
            cells = found[0].decode(errors="replace").split("\t") if found else []
            if not found or not (cells[1].isdecimal() and len(cells[1]) < 19 and cells[0] and cells[3]):
                line = text[start : min(end, start + 50)].decode(errors="replace")
                raise damaged(self.paths[0], f"the line that starts {line!r} is not a whole VCF record")
            rows.append(cells)
            calls.append(view[found.end() : end])
        chrom, pos, ids, ref, alt, _, status, info, *rest = zip(*rows, strict=True)
        records = Records(chrom, [int(each) for each in pos], ids, ref, alt, status, info)
        return records, list(rest[0]) if rest else [], calls

    def _decode(self, text: bytes, request: Request) -> Calls:
        records, formats, lines = self._split(text)
        sites = self.header.sites(records, request)
        chosen = {each: call_field(tuple(each.split(":"))) for each in set(formats)}
        fields = np.array([chosen[each] for each in formats])
        first = first_sites(sites)
        drop_uncalled(sites, fields)
        wanted = wanted_records(sites)

        parts, dosages, n_samples = [], {}, len(self.samples)
        try:
            # A record that is skipped must still be whole, or it could hide the loss of those after it.
            batch = np.flatnonzero(~wanted)
            check_sample_counts([lines[at] for at in batch.tolist()], n_samples)
            if (batch := np.flatnonzero(wanted & (fields == "GT"))).size:
                pairs = decode_genotypes([lines[at] for at in batch.tolist()], n_samples)
                parts.append(pairs._replace(record=batch[pairs.record]))
            for at in np.flatnonzero(wanted & (fields != "GT")).tolist():
                batch = np.array([at])
                values = decode_numbers(lines[at], formats[at].split(":").index(fields[at]), n_samples)
                dosages[at] = field_dosages(fields[at], values, sites["n_alts"][first[at]])
        except BadCall as fault:
            raise bad_record(self.paths[0], sites, first[batch[fault.line]], str(fault)) from None
        parts += dosage_pairs(dosages.items(), self.options.hard_call_threshold)
        return record_calls(self.paths[0], sites, parts, n_samples)


@lru_cache(maxsize=1024)
def call_field(fields: tuple[str, ...]) -> str:
    return next((name for name in CALL_FIELDS if name in (fields[:1] if name == "GT" else fields)), "")


def drop_uncalled(sites: Sites, fields: ArrayLike) -> None:
    """Drop the records that have no `call_field`."""
    repeats = sites["n_alts"][first_sites(sites)]
    drop(sites, np.repeat(np.asarray(fields) == "", repeats), "no GT, DS or GP field")


def record_calls(path: Path, sites: Sites, parts: list[AllelePairs], n_samples: int) -> Calls:
    pairs = join_pairs(parts)
    if (row := undeclared_allele(sites, pairs)) is not None:
        raise bad_record(path, sites, row, "a genotype names an allele that ALT does not list")
    return split_alleles(sites, pairs, n_samples)


def bad_record(path: Path, sites: Sites, row: int, cause: str) -> InputError:
    return InputError(
        f"{path}, record at {sites['chrom'][row]}:{sites['pos'][row]}: {cause}. "
        "The file is truncated, corrupt or not valid VCF; copy or write it again."
    )


def _read_header(path: Path) -> tuple[list[str], int]:
    """The lines up to the one with the column names, and their length in bytes."""
    lines, size = [], 0
    with open_bytes(path) as stream:
        for line in stream:
            size += len(line)
            lines.append(line.decode("utf-8-sig", errors="replace").rstrip("\r\n"))
            if lines[-1].strip() and not lines[-1].startswith("##"):
                return lines, size
    raise damaged(path, "it ends before the #CHROM line")


def _line_spans(text: bytes) -> Iterator[tuple[int, int]]:
    """Where each line that is not blank starts and ends, without trailing white space."""
    start = 0
    while start < len(text):
        end = text.find(b"\n", start)
        end = following = len(text) if end < 0 else end
        while end > start and text[end - 1] in b"\r\t ":
            end -= 1
        if end > start:
            yield start, end
        start = following + 1
