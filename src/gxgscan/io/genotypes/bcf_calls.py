"""The `GT` calls of many BCF records, decoded at once from the file's own bytes.

cyvcf2 converts every call to wider integers one at a time, which takes ten times as long as all its
other work on a record. Here each call is compared with 0/0 as one integer, and only the rest are looked at.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxgscan.data import MISSING
from gxgscan.io.genotypes.alleles import ABSENT, TOO_MANY, AllelePairs
from gxgscan.io.genotypes.source import damaged
from gxgscan.io.genotypes.text import byte_blocks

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
