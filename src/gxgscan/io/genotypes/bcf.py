"""The `GT` calls of many BCF records, decoded at once from the file's own bytes.

cyvcf2 converts every call to wider integers one at a time, which takes ten times as long as all its
other work on a record. Here each call is compared with 0/0 as one integer, and only the rest are looked at.
"""

from __future__ import annotations

import os
import struct
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cyvcf2 import VCF
from cyvcf2.cyvcf2 import set_htslib_log_level
from numpy.typing import NDArray

from gxgscan.data import MISSING
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import (
    ABSENT,
    TOO_MANY,
    AllelePairs,
    Calls,
    Dosages,
    Sites,
    block_records,
    dosage_pairs,
    field_dosages,
    wanted_records,
)
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Request, VcfLike, byte_blocks, damaged
from gxgscan.io.genotypes.vcf import call_field, drop_uncalled, record_calls
from gxgscan.io.text import check_bgzf_end

_HEADER_LENGTH = struct.Struct("<5xI")
_RECORD_LENGTHS = struct.Struct("<II20xI")
"""Of the site and of its sample fields, and then the number of samples in the low 24 bits."""
_LENGTHS_BYTES = 8
_INTEGER_BYTES = {1: 1, 2: 2, 3: 4}
"""By the low half of a type byte, whose high half is the number of values."""
_COUNT_FOLLOWS = 15
_NO_SUCH_ALLELE = np.iinfo(np.int16).max


class Layout(NamedTuple):
    allele_bytes: int
    ploidy: int
    """The record's largest; shorter calls are padded."""


def sample_fields(path: Path, n_samples: int, threads: int) -> Generator[tuple[memoryview, float]]:
    """Each record's FORMAT fields as they are stored, and the share of the file that has been read."""
    data, start = b"", None
    for block, share_done in byte_blocks(path, threads):
        if start is None:
            data, start = block, _HEADER_LENGTH.size + _HEADER_LENGTH.unpack_from(block)[0]
        else:
            data, start = data[start:] + block, max(0, start - len(data))
        view = memoryview(data)
        while start + _RECORD_LENGTHS.size <= len(data):
            site_bytes, field_bytes, counts = _RECORD_LENGTHS.unpack_from(data, start)
            end = start + _LENGTHS_BYTES + site_bytes + field_bytes
            if end > len(data):
                break
            if field_bytes and (found := counts & 0xFFFFFF) != n_samples:
                raise damaged(path, f"a record has {found} samples where the header has {n_samples}")
            yield view[end - field_bytes : end], share_done
            start = end
    if start != len(data):
        raise damaged(path, "it ends in the middle of a record")


def decode_genotypes(path: Path, fields: Mapping[int, memoryview], n_samples: int) -> list[AllelePairs]:
    """The calls of numbered records whose first field is `GT`, in one part for each layout."""
    groups: dict[Layout, dict[int, memoryview]] = defaultdict(dict)
    layouts: dict[bytes, tuple[Layout, int, int]] = {}
    for record, stored in fields.items():
        # Nearly all records start alike, with a one-byte key and a short count.
        if (known := layouts.get(opening := bytes(stored[:3]))) is None:
            known = _locate_calls(path, stored, n_samples)
            if known[1] == len(opening):
                layouts[opening] = known
        layout, start, end = known
        groups[layout][record] = stored[start:end]
    return [_pairs(layout, calls, n_samples) for layout, calls in groups.items()]


def _locate_calls(path: Path, stored: memoryview, n_samples: int) -> tuple[Layout, int, int]:
    """The first field's layout, start and end. htslib has checked that it lies within the record."""
    at = _typed_integer(stored, 0)[1]
    (ploidy, kind), at = divmod(stored[at], 16), at + 1
    if ploidy == _COUNT_FOLLOWS:
        ploidy, at = _typed_integer(stored, at)
    if ploidy and kind not in _INTEGER_BYTES:
        raise damaged(path, "a GT field does not hold integers")
    layout = Layout(_INTEGER_BYTES.get(kind, 1), ploidy)
    return layout, at, at + n_samples * ploidy * layout.allele_bytes


def _typed_integer(stored: memoryview, at: int) -> tuple[int, int]:
    """Its value and its end."""
    end = at + 1 + _INTEGER_BYTES[stored[at] % 16]
    return int.from_bytes(stored[at + 1 : end], "little"), end


def _pairs(layout: Layout, calls: Mapping[int, memoryview], n_samples: int) -> AllelePairs:
    size, ploidy = layout
    stored = np.frombuffer(b"".join(calls.values()), f"<i{size}").reshape(len(calls) * n_samples, ploidy)
    if ploidy == 2:
        # An allele is stored as 2 x (its number + 1), plus 1 if it is phased.
        words, both = stored.view(f"<u{2 * size}"), 1 + 256**size
        places = np.flatnonzero((words | both) != 3 * both)
        stored = stored[places]
    else:
        places = np.arange(len(stored))
    called = np.full((3, len(places)), ABSENT, dtype=np.int16)
    called[:ploidy] = _alleles(stored[:, :3]).T
    first, second, third = called
    second[third != ABSENT] = TOO_MANY
    rows, samples = np.divmod(places, n_samples)
    return AllelePairs(np.array(list(calls))[rows], samples, np.maximum(first, MISSING), second)


def _alleles(stored: NDArray[np.signedinteger]) -> NDArray[np.int16]:
    """The lowest integer means missing and the next one padding. No other may be negative."""
    lowest = np.iinfo(stored.dtype).min
    numbers = np.minimum((stored.astype(np.int32) >> 1) - 1, _NO_SUCH_ALLELE).astype(np.int16)
    numbers[stored < 0] = _NO_SUCH_ALLELE
    numbers[stored == lowest] = MISSING
    numbers[stored == lowest + 1] = ABSENT
    return numbers


# BCF, read with cyvcf2, but for the `GT` calls.


class Bcf(VcfLike):
    def __init__(self, path: Path, options: FileOptions) -> None:
        check_bgzf_end(path)
        self.paths, self.options = [path], options
        with self._open() as reader:
            self.samples = list(reader.samples)
            self.header = Header(reader.raw_header.splitlines(), options.chr_set)
        self.annotated = self.header.annotator is not None
        self.info_numbers = self.header.info_numbers

    def jobs(self, request: Request) -> Iterator[Job]:
        stream = sample_fields(self.paths[0], len(self.samples), request.threads)
        with self._open() as reader, closing(stream):
            for records, sites in self._blocks(reader, request):
                stored, shares_done = zip(*islice(stream, len(records)), strict=True)
                fields = [call_field(tuple(record.FORMAT)) for record in records]
                drop_uncalled(sites, fields)
                genotypes, dosages = {}, {}
                for at in np.flatnonzero(wanted_records(sites)).tolist():
                    if fields[at] == "GT":
                        genotypes[at] = stored[at]
                    else:
                        dosages[at] = _dosages(records[at], fields[at])
                yield Job(partial(self._decode, sites, genotypes, dosages), shares_done[-1])
            if next(stream, None):
                raise damaged(self.paths[0], "htslib cannot read all its records")

    def site_blocks(self, request: Request) -> Iterator[Sites]:
        with self._open() as reader:
            yield from (sites for _, sites in self._blocks(reader, request))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        set_htslib_log_level(0)
        with self.paths[0].open("rb") as file:
            try:
                # htslib closes the descriptor that it is given.
                with closing(VCF(os.dup(file.fileno()))) as reader:
                    yield reader
            except (InputError, MemoryError):
                raise
            except Exception as error:  # cyvcf2 raises the base class
                raise damaged(self.paths[0], "htslib cannot read it") from error

    def _blocks(self, reader: Any, request: Request) -> Iterator[tuple[list[Any], Sites]]:
        size = block_records(len(self.samples))
        with_info = request.keep_info or (request.annotate and self.annotated)
        while records := list(islice(reader, size)):
            rows = [
                (
                    *(each.CHROM, each.POS, each.ID or ".", each.REF, ",".join(each.ALT) or "."),
                    *(each.FILTER or "PASS", _info_text(each) if with_info else ""),
                )
                for each in records
            ]
            yield records, self.header.sites(Records(*zip(*rows, strict=True)), request)

    def _decode(self, sites: Sites, genotypes: dict[int, memoryview], dosages: dict[int, Dosages]) -> Calls:
        parts = decode_genotypes(self.paths[0], genotypes, len(self.samples))
        parts += dosage_pairs(dosages.items(), self.options.hard_call_threshold)
        return record_calls(self.paths[0], sites, parts, len(self.samples))


def _dosages(record: Any, field: str) -> Dosages:
    values = record.format(field)
    # BCF's missing value is a signalling NaN, at which NumPy's arithmetic warns.
    return field_dosages(field, np.where(np.isnan(values), np.nan, values), len(record.ALT))


def _info_text(record: Any) -> str:
    return ";".join([name if value is True else f"{name}={_text(value)}" for name, value in record.INFO])


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.7g}"  # the digits that its 32 bits hold
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return "." if value is None else str(value)
