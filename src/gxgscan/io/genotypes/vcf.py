"""VCF text: plain, gzipped or bgzipped.

The sample columns of many lines are decoded at once with array operations. Nearly every call in a
sequencing study is 0/0, so the first four bytes of each are compared as one integer and only the rest
are looked at. This is many times faster than parsing every field, frees other threads while it runs,
and reads the leading phase marks of VCF 4.4.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxgscan.data import MISSING, Codes, Flags
from gxgscan.errors import InputError
from gxgscan.io.genotypes.alleles import (
    HAPLOID,
    AllelePairs,
    Dosages,
    dosage_pairs,
    field_dosages,
    first_sites,
    join_pairs,
    split_alleles,
    wanted_records,
    without_calls,
)
from gxgscan.io.genotypes.annotations import Bcsq
from gxgscan.io.genotypes.calls import FAILED, LOW_QUALITY, POLYPLOID, Calls, Sites, drop
from gxgscan.io.genotypes.index import BinIndex, index_beside
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Places, Request, Source
from gxgscan.io.genotypes.streams import Chunks, line_blocks, open_bytes
from gxgscan.io.text import check_bgzf_end, check_last_line, damaged
from gxgscan.io.variants import parse_site

TAB = ord("\t")
_NOT_AN_ALLELE = -9
_ALLELE = np.full(256, _NOT_AN_ALLELE, dtype=np.int16)
_ALLELE[list(b".0123456789")] = range(MISSING, 10)
_SEPARATES = np.isin(np.arange(256), list(b"/|"))
_ENDS = np.isin(np.arange(256), list(b":\t"))
_GENOTYPE = re.compile(rb"[/|]?(\d{1,4}|\.)([/|](\d{1,4}|\.))*")
_FIRST_FIELD = re.compile(rb"[^:\t]*")
COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
CALL_FIELDS = ("GT", "DS", "GP")
"""The first of these that a record has gives its calls."""
MAX_DOSAGE = 2.5
_NINE_COLUMNS = re.compile(rb"(?:[^\t]*+\t){9}")
_EIGHT_COLUMNS = re.compile(rb"(?:[^\t]*+\t){7}[^\t]*+")
"""A file without samples needs no FORMAT, and may have stray columns after INFO."""


class BadCall(ValueError):
    """A fault in the sample columns of one record. Its arguments are the record's number and the cause."""


class Vcf(Source):
    """A VCF file. `Bcf` replaces the methods that parse bytes, and shares the rest."""

    contigs: Mapping[int, str] = {}
    """A BCF's contigs, by the numbers that its records and its index use."""

    def __init__(self, path: Path, options: FileOptions) -> None:
        check_bgzf_end(path)
        self.paths, self.options = [path], options
        lines = self._read_header()
        columns = lines[-1].rstrip("\t ").split("\t")
        if len(columns) < 8 or columns[:9] != COLUMNS[: len(columns)]:
            raise InputError(
                f"{path}, line {len(lines)}: expected the tab-separated VCF columns {' '.join(COLUMNS)}, "
                f"found {lines[-1][:60]!r}. Write the file again, or mend that line."
            )
        self.samples = columns[9:]
        self.header = Header(lines)
        self.header.describe(self)
        self.call_limits = {name: least for name, least in options.call_limits.items() if self._has(name)}
        self.index_path = index_beside(path, ".csi", ".tbi")

    def jobs(self, request: Request) -> Iterator[Job]:
        blocks = self._blocks(request.threads)
        if request.places and self.can_seek(request.places) and self._index:
            # Where nothing is wanted, the first records show a message what the file holds instead.
            chunks = self._index.chunks(request.places)
            blocks = self._blocks(request.threads, chunks) if chunks else islice(self._blocks(1), 1)
        for block, share_done in blocks:
            yield partial(self._decode, block, request), share_done

    def can_seek(self, places: Places) -> bool:
        """Return whether the index can find the records in these places.

        The index knows no IDs. And bcftools csq may describe a variant in a record far from it.
        """
        if places.has_plain_ids or isinstance(self.header.annotator, Bcsq) or self._index is None:
            return False
        if not places.names:
            return True
        # After a liftover, an ID such as 1:100:A:G may be that of a variant elsewhere.
        records = self._first_records()[0]
        named = zip(map(parse_site, records.id), records.pos, strict=True)
        return all(site.pos == pos for site, pos in named if site)

    @cached_property
    def _index(self) -> BinIndex | None:
        if self.index_path is None:
            return None
        return BinIndex.read(self.index_path, self.paths[0], self.header_bytes, self.contigs)

    def _first_records(self) -> tuple[Records, Sequence[str]]:
        """Return the first block's site columns and FORMAT."""
        request = Request(lambda _: None, annotate=False, keep_info=False, threads=1)
        blocks = (self._split(block, request)[:2] for block, _ in self._blocks(1))
        return next(blocks, (Records(*[()] * len(Records._fields)), ()))

    def site_blocks(self, request: Request) -> Iterator[Sites]:
        """Yield the sites alone, for which the file needs no samples."""
        for block, _ in self._blocks(request.threads):
            yield self.header.sites(self._split(block, request)[0], request)

    def _has(self, name: str) -> bool:
        """Return whether a FORMAT field is declared, or else is used by the first records."""
        if any(line.startswith(f"##FORMAT=<ID={name},") for line in self.header.lines):
            return True
        return any(name in each.split(":") for each in self._first_records()[1])

    def _decode(self, block: Any, request: Request) -> Calls:
        records, formats, stored = self._split(block, request)
        sites = self.header.sites(records, request)
        first = first_sites(sites)
        n_alts = sites["n_alts"][first]
        fields = np.array([_call_field(each) for each in formats])
        drop(sites, np.repeat(fields == "", n_alts), "no GT, DS or GP field")
        wanted = wanted_records(sites)

        def numbered(which: Flags) -> dict[int, Any]:
            return {at: stored[at] for at in np.flatnonzero(which).tolist()}

        try:
            self._check_whole(numbered(~wanted))
            parts = self._genotypes(numbered(wanted & (fields == "GT")))
            dosages = (
                (at, self._dosages(at, each, formats[at], n_alts[at]))
                for at, each in numbered(wanted & (fields != "GT")).items()
            )
            pairs = join_pairs([*parts, *dosage_pairs(dosages, self.options.hard_call_threshold)])
            beyond = np.maximum(pairs.first, pairs.second) > n_alts[pairs.record]
            if beyond.any():
                raise BadCall(pairs.record[beyond][0], "a genotype names an allele that ALT does not list")
            if (causes := self._rejected(numbered(wanted), formats)) is not None:
                pairs = without_calls(pairs, causes)
        except BadCall as fault:
            site, cause = sites[first[fault.args[0]]], fault.args[1]
            raise InputError(
                f"{self.paths[0]}, record at {site['chrom']}:{site['pos']}: {cause}. "
                "The file is truncated, corrupt or not valid VCF; copy or write it again."
            ) from None
        return split_alleles(sites, pairs, len(self.samples))

    def _dosages(self, at: int, stored: Any, fields: str, n_alts: int) -> Dosages:
        name = _call_field(fields)
        values = self._numbers(at, stored, fields, name)
        if name == "DS" and (values > MAX_DOSAGE).any():
            raise InputError(
                f"{self.paths[0]} has a dosage (DS) of {np.nanmax(values):g}, as in a polyploid. Only "
                "haploid and diploid samples can be analysed, whose dosages are from 0 to 2."
            )
        return field_dosages(name, values, n_alts)

    def _rejected(self, records: Mapping[int, Any], formats: Sequence[str]) -> Codes | None:
        """Find the calls that fail `FT` or a limit. Return records x samples of 0 or the cause, if any do."""
        checks = [*((name, LOW_QUALITY) for name in self.call_limits), ("FT", FAILED)]
        causes = None
        for fields in set(formats):
            for name, cause in checks:
                if name not in fields.split(":"):
                    continue
                if alike := {at: each for at, each in records.items() if formats[at] == fields}:
                    rows, samples = np.nonzero(self._failing(alike, fields, name))
                    causes = (
                        np.zeros((len(formats), len(self.samples)), np.int8) if causes is None else causes
                    )
                    causes[np.array(list(alike))[rows], samples] = cause
        return causes if causes is not None and causes.any() else None

    def _read_header(self) -> list[str]:
        """Return the lines up to the one with the column names, and note their length in bytes."""
        lines, self.header_bytes = [], 0
        with open_bytes(self.paths[0]) as stream:
            for line in stream:
                self.header_bytes += len(line)
                lines.append(line.decode("utf-8-sig", errors="replace").rstrip("\r\n"))
                if lines[-1].strip() and not lines[-1].startswith("##"):
                    return lines
        raise damaged(self.paths[0], "it ends before the #CHROM line")

    def _blocks(self, threads: int, chunks: Chunks | None = None) -> Iterator[tuple[Any, float]]:
        """Yield runs of whole records, each with the share of the file that has been read."""
        to_skip = 0 if chunks else self.header_bytes
        for block, share_done in line_blocks(self.paths[0], threads, chunks):
            text, to_skip = block[to_skip:], max(0, to_skip - len(block))
            if not text or text.isspace():
                continue
            if b"\0" in text:
                raise damaged(self.paths[0], "it holds a zero byte")
            if not text.endswith((b"\n", b"\r")):
                check_last_line(self.paths[0], str.split)
            yield text, share_done

    def _split(self, block: Any, request: Request) -> tuple[Records, Sequence[str], Sequence[Any]]:
        """Return a block's site columns, each record's FORMAT, and its sample columns as they are stored."""
        view, rows, calls = memoryview(block), [], []
        site_columns = _NINE_COLUMNS if self.samples else _EIGHT_COLUMNS
        for start, end in _line_spans(block):
            found = site_columns.match(block, start, end)
            cells = found[0].decode(errors="replace").split("\t") if found else []
            if not found or not (cells[1].isdecimal() and len(cells[1]) < 19 and cells[0] and cells[3]):
                line = block[start : min(end, start + 50)].decode(errors="replace")
                raise damaged(self.paths[0], f"the line that starts {line!r} is not a whole VCF record")
            rows.append(cells)
            calls.append(view[found.end() : end])
        chrom, pos, ids, ref, alt, _, status, info, *rest = zip(*rows, strict=True)
        records = Records(chrom, [int(each) for each in pos], ids, ref, alt, status, info)
        return records, rest[0] if rest else [], calls

    def _check_whole(self, records: Mapping[int, Any]) -> None:
        """Check records that are skipped: one that lost its end could hide the loss of those after it."""
        for at, line in records.items():
            self._check_width(at, int(np.count_nonzero(np.frombuffer(line, dtype=np.uint8) == TAB)) + 1)

    def _check_width(self, at: int, found: int) -> None:
        if found != len(self.samples):
            raise BadCall(at, f"it has {found} sample columns where the header has {len(self.samples)}")

    def _genotypes(self, records: Mapping[int, Any]) -> list[AllelePairs]:
        """Decode the `GT` calls of numbered records, in parts that hold different records."""
        numbers, lines, n_samples = np.array(list(records), np.int64), records.values(), len(self.samples)
        text = b"\t".join([*lines, b"\0\0\0"])
        if all(len(line) == 4 * n_samples - 1 for line in lines):
            words = np.frombuffer(text, dtype="<u4", count=len(lines) * n_samples)
            places = np.flatnonzero((words != _word(b"0/0\t")) & (words != _word(b"0|0\t")))
            first, second, plain = _short_calls(words[places])
            if (plain & (second != HAPLOID) & (words[places] >> 24 == TAB)).all():
                rows, samples = np.divmod(places, n_samples)
                return [AllelePairs(numbers[rows], samples, first, second)]

        ends = np.flatnonzero(np.frombuffer(text, dtype=np.uint8) == TAB)
        widths = np.diff(np.searchsorted(ends, np.cumsum([len(line) + 1 for line in lines])), prepend=0)
        for row in np.flatnonzero(widths != n_samples):
            self._check_width(numbers[row], widths[row])
        starts = np.concatenate([[0], ends[:-1] + 1])
        words = np.ndarray(len(text) - 3, dtype="<u4", buffer=text, strides=(1,))[starts]
        other = np.ones(len(words), dtype=bool)
        for reference in (b"0/0:", b"0|0:", b"0/0\t", b"0|0\t"):
            other &= words != _word(reference)
        places = np.flatnonzero(other)
        rows, samples = np.divmod(places, n_samples)
        first, second, plain = _short_calls(words[places])
        for at in np.flatnonzero(~plain).tolist():
            found = _FIRST_FIELD.match(text, starts[places[at]])
            call = found[0] if found else b""
            if not _GENOTYPE.fullmatch(call):
                shown = call[:20].decode(errors="replace")
                raise BadCall(numbers[rows[at]], f"sample {samples[at] + 1} has the genotype {shown!r}")
            first[at], second[at] = _any_call(call)
        return [AllelePairs(numbers[rows], samples, first, second)]

    def _failing(self, records: Mapping[int, Any], fields: str, name: str) -> Flags:
        """Flag, as records x samples, the calls whose `FT` fails or whose field `name` is below its limit.

        The records share the FORMAT `fields`. A call that gives no value passes.
        """
        text = np.frombuffer(b"\t".join([b"", *records.values(), b"\0" * 4]), dtype=np.uint8)
        marks = np.flatnonzero((text == TAB) | (text == ord(":")))
        tabs = np.flatnonzero(text[marks] == TAB)
        # A call may leave off its last fields. The value is then empty.
        before = np.minimum(tabs[:-1] + fields.split(":").index(name), tabs[1:])
        starts = marks[before] + 1
        lengths = np.maximum(marks[np.minimum(before + 1, tabs[1:])] - starts, 0)
        words = np.ndarray(len(text) - 3, dtype="<u4", buffer=text, strides=(1,))[starts]
        given = (lengths > 1) | ((lengths == 1) & (text[starts] != ord(".")))
        if name == "FT":
            failing = given & ((lengths != 4) | (words != _word(b"PASS")))
            return np.asarray(failing.reshape(len(records), -1))

        values, is_plain = np.zeros(len(starts), dtype=np.int32), lengths <= 4
        for place, byte in enumerate(words.view(np.uint8).reshape(-1, 4).T):
            digit, inside = byte - ord("0"), place < lengths
            is_plain &= (digit <= 9) | ~inside
            values = np.where(inside, 10 * values + digit, values)
        failing = (given & (values < self.call_limits[name])).reshape(len(records), -1)
        is_odd = (given & ~is_plain).reshape(failing.shape).any(axis=1)  # It has a value such as 35.5.
        for row, (at, stored) in compress(enumerate(records.items()), is_odd):
            failing[row] = self._numbers(at, stored, fields, name)[:, 0] < self.call_limits[name]
        return np.asarray(failing)

    def _numbers(self, at: int, stored: Any, fields: str, name: str) -> NDArray[np.floating]:
        """Return one FORMAT field of one record as samples x values, padded with NaN."""
        cells, field = bytes(stored).split(b"\t"), fields.split(":").index(name)
        self._check_width(at, len(cells))
        cells = [b"".join(cell.split(b":")[field : field + 1]) or b"." for cell in cells]
        # Values repeat, so each distinct cell is converted once.
        index = {cell: row for row, cell in enumerate(set(cells))}
        values = np.full((len(index), max(cell.count(b",") for cell in index) + 1), np.nan)
        for cell, row in index.items():
            try:
                numbers = [np.nan if number == b"." else float(number) for number in cell.split(b",")]
            except ValueError:
                raise BadCall(at, f"{cell[:20].decode(errors='replace')!r} is not a number") from None
            values[row, : len(numbers)] = numbers
        return values[[index[cell] for cell in cells]]


@lru_cache(maxsize=1024)
def _call_field(fields: str) -> str:
    """Name the field of a FORMAT column that gives the calls, or return "". `GT` must come first."""
    names = fields.split(":")
    return next((name for name in CALL_FIELDS if name in (names[:1] if name == "GT" else names)), "")


def _word(text: bytes) -> int:
    return int.from_bytes(text, "little")


def _short_calls(words: NDArray[np.uint32]) -> tuple[NDArray[np.int16], NDArray[np.int16], Flags]:
    """Return the alleles of calls such as `0/1`, `./.` and `1`, and which calls have that form."""
    characters = words.view(np.uint8).reshape(-1, 4).T
    first, second = _ALLELE[characters[0]], _ALLELE[characters[2]]
    haploid = _ENDS[characters[1]]
    diploid = _SEPARATES[characters[1]] & (second != _NOT_AN_ALLELE) & _ENDS[characters[3]]
    second[haploid] = HAPLOID
    return first, second, (first != _NOT_AN_ALLELE) & (haploid | diploid)


@lru_cache(maxsize=4096)
def _any_call(call: bytes) -> tuple[int, int]:
    alleles = [MISSING if each == b"." else int(each) for each in re.split(rb"[/|]", call.lstrip(b"/|"))]
    return alleles[0], {1: HAPLOID, 2: alleles[-1]}.get(len(alleles), POLYPLOID)


def _line_spans(text: bytes) -> Iterator[tuple[int, int]]:
    """Yield where each line that is not blank starts and ends, without trailing white space."""
    start = 0
    while start < len(text):
        end = text.find(b"\n", start)
        end = following = len(text) if end < 0 else end
        while end > start and text[end - 1] in b"\r\t ":
            end -= 1
        if end > start:
            yield start, end
        start = following + 1
