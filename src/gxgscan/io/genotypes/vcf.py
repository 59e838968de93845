"""VCF text: plain, gzipped or bgzipped."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gxgscan.errors import InputError
from gxgscan.io.genotypes import alleles
from gxgscan.io.genotypes.alleles import AllelePairs
from gxgscan.io.genotypes.calls import Calls, Sites, drop
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Request, VcfLike, damaged
from gxgscan.io.genotypes.text import line_blocks, open_bytes
from gxgscan.io.genotypes.vcf_calls import BadCall, check_sample_counts, decode_genotypes, decode_numbers
from gxgscan.io.text import check_bgzf_end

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
        first = alleles.first_sites(sites)
        drop_uncalled(sites, fields)
        wanted = alleles.wanted_records(sites)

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
                dosages[at] = alleles.field_dosages(fields[at], values, sites["n_alts"][first[at]])
        except BadCall as fault:
            raise bad_record(self.paths[0], sites, first[batch[fault.line]], str(fault)) from None
        parts += alleles.dosage_pairs(dosages.items(), self.options.hard_call_threshold)
        return record_calls(self.paths[0], sites, parts, n_samples)


@lru_cache(maxsize=1024)
def call_field(fields: tuple[str, ...]) -> str:
    return next((name for name in CALL_FIELDS if name in (fields[:1] if name == "GT" else fields)), "")


def drop_uncalled(sites: Sites, fields: ArrayLike) -> None:
    """Drop the records that have no `call_field`."""
    repeats = sites["n_alts"][alleles.first_sites(sites)]
    drop(sites, np.repeat(np.asarray(fields) == "", repeats), "no GT, DS or GP field")


def record_calls(path: Path, sites: Sites, parts: list[AllelePairs], n_samples: int) -> Calls:
    pairs = alleles.join_pairs(parts)
    if (row := alleles.undeclared_allele(sites, pairs)) is not None:
        raise bad_record(path, sites, row, "a genotype names an allele that ALT does not list")
    return alleles.split_alleles(sites, pairs, n_samples)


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
