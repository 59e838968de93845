"""BCF, the binary form of VCF, as section 6 of the VCF specification defines it.

Each call is compared with 0/0 as one integer, and only the rest are looked at. That is several times
faster than through htslib's Python bindings, which widen every call one at a time.
"""

from __future__ import annotations

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxgscan.data import MISSING, Flags
from gxgscan.io.genotypes.alleles import HAPLOID, AllelePairs
from gxgscan.io.genotypes.calls import POLYPLOID
from gxgscan.io.genotypes.records import Records
from gxgscan.io.genotypes.source import Request
from gxgscan.io.genotypes.streams import Chunks, byte_blocks, open_bytes
from gxgscan.io.genotypes.vcf import BadCall, Vcf
from gxgscan.io.text import damaged

_HEADER_LENGTH = struct.Struct("<5xI")
_RECORD_LENGTHS = struct.Struct("<II")
"""The bytes of a record's site columns, and of its sample columns."""
_RECORD_START = struct.Struct("<IIii8xHHI")
"""Those two lengths, CHROM, POS from 0, the numbers of INFO fields and of alleles, and in one
integer the numbers of FORMAT fields (8 bits) and of samples (24 bits)."""
_FLOAT, _TEXT = 5, 7
_SIZES = {0: 0, 1: 1, 2: 2, 3: 4, _FLOAT: 4, _TEXT: 1}
"""The bytes of one value, by its type. Types 1 to 3 are integers."""
_COUNT_FOLLOWS = 15
_NO_SUCH_ALLELE = np.iinfo(np.int16).max


class Bcf(Vcf):
    """A BCF file. It parses its own bytes, and leaves the rest to `Vcf`."""

    def _read_header(self) -> list[str]:
        with open_bytes(self.paths[0]) as stream:
            length = int.from_bytes(stream.read(_HEADER_LENGTH.size)[5:], "little")
            self.header_bytes = _HEADER_LENGTH.size + length
            # In pieces, so that a corrupt length cannot ask for gigabytes at once.
            text = b"".join(stream.read(min(2**20, length - done)) for done in range(0, length, 2**20))
        if len(text) != length or not text.endswith(b"\0"):
            raise damaged(self.paths[0], "its header does not have its stated length")
        lines = text.rstrip(b"\0\r\n").decode(errors="replace").split("\n")
        self.contigs = _numbered_ids(lines, "contig", {})
        self.keys = _numbered_ids(lines, "FILTER|INFO|FORMAT", {"PASS": 0})
        return [re.sub(r",IDX=\d+>", ">", line) for line in lines]

    def _blocks(self, threads: int, chunks: Chunks | None = None) -> Iterator[tuple[Any, float]]:
        data, start = b"", 0 if chunks else self.header_bytes
        for block, share_done in byte_blocks(self.paths[0], threads, chunks):
            data, start, starts = data[start:] + block, max(0, start - len(data)), []
            while start + _RECORD_START.size <= len(data):
                end = start + _RECORD_LENGTHS.size + sum(_RECORD_LENGTHS.unpack_from(data, start))
                if end > len(data):
                    break
                starts.append(start)
                start = end
            if starts:
                yield (data, starts), share_done
        if start != len(data):
            raise damaged(self.paths[0], "it ends in the middle of a record")

    def _split(self, block: Any, request: Request) -> tuple[Records, Sequence[str], Sequence[Any]]:
        data, starts = block
        view = memoryview(data)
        try:
            rows = [self._record(data, view, start, request) for start in starts]
        except (LookupError, ValueError, struct.error) as error:
            cause = error if type(error) is ValueError else "a record does not fit the header"
            raise damaged(self.paths[0], cause) from None
        *columns, fields = zip(*rows, strict=True)
        return Records(*columns), [":".join(each) for each in fields], fields

    def _record(self, data: bytes, view: memoryview, start: int, request: Request) -> tuple[Any, ...]:
        """Return a record's columns in the order of `Records`, and then its FORMAT fields by name.

        Each field is its type, the number of values for each sample, and their bytes.
        """
        site_bytes, sample_bytes, chrom, pos, n_info, n_alleles, packed = _RECORD_START.unpack_from(
            data, start
        )
        at, texts = start + _RECORD_START.size, []
        for _ in range(1 + n_alleles):  # the ID, then REF and each ALT
            kind, count, at = _type_at(data, at)
            if count and kind != _TEXT:
                raise ValueError("an ID or allele is not text")
            texts.append(data[at : at + count].decode(errors="replace"))
            at += count
        kind, count, at = _type_at(data, at)
        if kind > 3:
            raise ValueError("a FILTER is not a number")
        end = at + count * _SIZES[kind]
        status = "failed" if any(data[at:end]) else "PASS"  # PASS is key 0
        with_info = (
            request.keep_info or (request.annotate and self.annotated) or self.header.flags_provisional
        )
        info = self._info(data, end, n_info, request.keep_info) if with_info else ""

        at, fields = start + _RECORD_LENGTHS.size + site_bytes, {}
        end, (n_fields, n_samples) = at + sample_bytes, divmod(packed, 2**24)
        if sample_bytes and n_samples != len(self.samples):
            raise ValueError(f"a record has {n_samples} samples where the header has {len(self.samples)}")
        for _ in range(n_fields if sample_bytes else 0):
            key, at = _integer_at(data, at)
            kind, count, first = _type_at(data, at)
            at = first + n_samples * count * _SIZES[kind]
            fields[self.keys[key]] = kind, count, view[first:at]
        if at != end:
            raise ValueError("a record does not have its stated length")
        alts = ",".join(texts[2:]) or "."
        return self.contigs[chrom], pos + 1, texts[0] or ".", texts[1], alts, status, info, fields

    def _info(self, data: bytes, at: int, n_fields: int, with_numbers: bool) -> str:
        """Write a record's INFO as VCF does. Gene annotation is text, so it needs no numeric field."""
        fields = []
        for _ in range(n_fields):
            key, at = _integer_at(data, at)
            kind, count, first = _type_at(data, at)
            at = first + count * _SIZES[kind]
            if not count:
                fields.append(self.keys[key])
            elif kind == _TEXT:
                fields.append(self.keys[key] + "=" + data[first:at].rstrip(b"\0").decode(errors="replace"))
            elif with_numbers:
                fields.append(f"{self.keys[key]}={_numbers_as_text(kind, count, data[first:at])}")
        return ";".join(fields)

    def _check_whole(self, records: Mapping[int, Any]) -> None:
        """Do nothing, since `_record` has already checked every record's length."""

    def _genotypes(self, records: Mapping[int, Any]) -> list[AllelePairs]:
        groups: dict[tuple[int, int], dict[int, memoryview]] = defaultdict(dict)
        for at, fields in records.items():
            kind, ploidy, stored = fields["GT"]
            if ploidy and not 1 <= kind <= 3:
                raise BadCall(at, "its GT field does not hold integers")
            groups[_SIZES[kind] or 1, ploidy][at] = stored
        return [_pairs(*layout, calls, len(self.samples)) for layout, calls in groups.items()]

    def _failing(self, records: Mapping[int, Any], fields: str, name: str) -> Flags:
        failing = np.zeros((len(records), len(self.samples)), dtype=bool)
        for row, (at, stored) in enumerate(records.items()):
            if name != "FT":
                failing[row] = self._numbers(at, stored, fields, name)[:, 0] < self.call_limits[name]
            elif stored[name][0] == _TEXT and (width := stored[name][1]):
                status = np.frombuffer(stored[name][2], f"S{width}")
                failing[row] = (status != b"PASS") & (status != b".") & (status != b"")
        return failing

    def _numbers(self, at: int, stored: Any, fields: str, name: str) -> NDArray[np.floating]:
        kind, count, content = stored[name]
        if not count:
            return np.full((len(self.samples), 1), np.nan)
        if kind in (0, _TEXT):
            raise BadCall(at, f"its {name} field does not hold numbers")
        values = np.frombuffer(content, "<f4" if kind == _FLOAT else f"<i{_SIZES[kind]}").reshape(-1, count)
        # The missing float is a signalling NaN, at which NumPy's arithmetic warns, so it is replaced too.
        absent = np.isnan(values) if kind == _FLOAT else values <= np.iinfo(values.dtype).min + 1
        return np.where(absent, np.nan, values)


def _numbered_ids(lines: Sequence[str], kinds: str, numbers: dict[str, int]) -> dict[int, str]:
    """Return the header's IDs by the numbers that records use for them: `IDX`, or else their order."""
    for line in lines:
        if found := re.match(f"##(?:{kinds})=<(?:.*?,)??ID=([^,>]+)", line):
            stated = re.search(r",IDX=(\d+)>", line)
            numbers.setdefault(found[1], int(stated[1]) if stated else len(numbers))
    return {number: name for name, number in numbers.items()}


def _type_at(data: bytes, at: int) -> tuple[int, int, int]:
    """Read the byte that describes a vector. Return its type, its length, and where its values start."""
    count, kind = data[at] >> 4, data[at] & 15
    return (kind, count, at + 1) if count != _COUNT_FOLLOWS else (kind, *_integer_at(data, at + 1))


def _integer_at(data: bytes, at: int) -> tuple[int, int]:
    """Read one integer with its type byte. Return its value, and where it ends."""
    end = at + 1 + _SIZES[data[at] & 15]
    return int.from_bytes(data[at + 1 : end], "little"), end


def _numbers_as_text(kind: int, count: int, content: bytes) -> str:
    """Write an INFO field's numbers as VCF does.

    Seven digits are all that a 32-bit float holds. The lowest integers mean missing and padding.
    """
    if kind == _FLOAT:
        return ",".join(
            [f"{x:.7g}" if not math.isnan(x) else "." for x in struct.unpack(f"<{count}f", content)]
        )
    padding = 1 - 2 ** (8 * _SIZES[kind] - 1)
    return ",".join(
        [str(x) if x > padding else "." for x in struct.unpack(f"<{count}{' bhi'[kind]}", content)]
    )


def _pairs(size: int, ploidy: int, calls: Mapping[int, memoryview], n_samples: int) -> AllelePairs:
    """Decode records whose calls have `ploidy` alleles of `size` bytes each; shorter calls are padded."""
    stored = np.frombuffer(b"".join(calls.values()), f"<i{size}").reshape(len(calls) * n_samples, ploidy)
    if ploidy == 2:
        # An allele is stored as 2 x (its number + 1), plus 1 if it is phased.
        words, both = stored.view(f"<u{2 * size}"), 1 + 256**size
        places = np.flatnonzero((words | both) != 3 * both)
        stored = stored[places]
    else:
        places = np.arange(len(stored))
    called = np.full((3, len(places)), HAPLOID, dtype=np.int16)
    called[:ploidy] = _alleles(stored[:, :3]).T
    first, second, third = called
    second[third != HAPLOID] = POLYPLOID
    rows, samples = np.divmod(places, n_samples)
    return AllelePairs(np.array(list(calls))[rows], samples, np.maximum(first, MISSING), second)


def _alleles(stored: NDArray[np.signedinteger]) -> NDArray[np.int16]:
    """Return the allele numbers that BCF's integers stand for.

    The lowest integer means missing and the next one padding. No other may be negative.
    """
    lowest = np.iinfo(stored.dtype).min
    numbers = np.minimum((stored.astype(np.int32) >> 1) - 1, _NO_SUCH_ALLELE).astype(np.int16)
    numbers[stored < 0] = _NO_SUCH_ALLELE
    numbers[stored == lowest] = MISSING
    numbers[stored == lowest + 1] = HAPLOID
    return numbers
