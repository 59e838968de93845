"""Find records through a tabix, CSI or bgenix index, so that the rest of a file need not be read.

An index only narrows what is read. The records that it finds are selected as any others are, so it may find
too many. It is used only if it is seen to cover the whole file, since files are often rewritten without it.
"""

from __future__ import annotations

import gzip
import sqlite3
import struct
import zlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gxgscan.data import Integers
from gxgscan.errors import InputError
from gxgscan.io.genotypes.source import Places
from gxgscan.io.genotypes.streams import byte_blocks
from gxgscan.io.regions import overlapping

_TABIX_SHIFT, _TABIX_DEPTH = 14, 5
_BEFORE_NAMES = 28
"""The bytes of tabix's seven integers, the last of which is the length of the contigs' names."""
_ALLELE_MARGIN = 1000
"""A bgenix index holds only two alleles of each variant, and any other is taken to be no longer than this."""


def index_beside(path: Path, *suffixes: str) -> Path | None:
    """Return the first file that exists with one of these suffixes added to `path`, or None."""
    return next((found for suffix in suffixes if (found := Path(f"{path}{suffix}")).is_file()), None)


@dataclass(frozen=True)
class BinIndex:
    """A tabix or CSI index. It sorts records into bins, which are stretches of a contig.

    A bin lists chunks of the file, each from one virtual offset to another. Such an offset is that of a
    bgzip block, times 65,536, plus the offset within the block's content.
    """

    contigs: Mapping[str, Integers]
    """For each contig, chunks x 4: the first and last position of the chunk's bin, then its two offsets."""

    @classmethod
    def read(
        cls, index: Path, path: Path, header_bytes: int, bcf_contigs: Mapping[int, str]
    ) -> BinIndex | None:
        """Read the index of the file `path`, or return None if it is damaged or was made for another."""
        try:
            found = cls(_parse_bins(gzip.decompress(index.read_bytes()), bcf_contigs))
            chunks = np.concatenate(list(found.contigs.values()))
            before, after = [0, chunks[:, 2].min()], [chunks[:, 3].max(), path.stat().st_size << 16]
            if after[0] <= after[1] and _holds(path, before, header_bytes) and _holds(path, after, 0):
                return found
        except (OSError, EOFError, zlib.error, struct.error, LookupError, ValueError, InputError):
            pass
        return None

    def chunks(self, places: Places) -> list[list[int]]:
        """Return the start and end of each run of records that may lie in the places, in file order."""
        chosen = [rows[overlapping(rows[:, :2], places.on(name)), 2:] for name, rows in self.contigs.items()]
        merged: list[list[int]] = []
        for start, end in sorted(np.concatenate(chosen).tolist()):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        return merged


def _holds(path: Path, chunk: list[int], n_bytes: int) -> bool:
    """Return whether a chunk has exactly so many bytes. One that is far longer is not read to its end."""
    for text, _ in byte_blocks(path, 1, [chunk]):
        if (n_bytes := n_bytes - len(text)) < 0:
            break
    return n_bytes == 0


def _parse_bins(data: bytes, bcf_contigs: Mapping[int, str]) -> dict[str, Integers]:
    """Return `BinIndex.contigs`.

    The layouts are those of the tabix and CSIv1 specifications. A BCF's index numbers its contigs.
    """
    if is_tabix := data.startswith(b"TBI\1"):
        (n_contigs,), shift, depth = struct.unpack_from("<i", data, 4), _TABIX_SHIFT, _TABIX_DEPTH
        names_at = 8 + _BEFORE_NAMES
        at = names_end = names_at + struct.unpack_from("<I", data, names_at - 4)[0]
    else:
        magic, shift, depth, extra_bytes = struct.unpack_from("<4sIII", data)
        if magic != b"CSI\1" or shift + 3 * depth > 60:
            raise ValueError("not an index")
        names_at, names_end = 16 + _BEFORE_NAMES, 16 + extra_bytes
        (n_contigs,), at = struct.unpack_from("<i", data, names_end), names_end + 4
    names = bcf_contigs or dict(enumerate(data[names_at:names_end].decode().split("\0")))
    bin_header = struct.Struct("<II" if is_tabix else "<I8xI")
    # Level 0 is one bin for the whole contig, and each further level splits every bin into eight.
    firsts = (8 ** np.arange(depth + 2) - 1) // 7
    contigs = {}
    for contig in range(n_contigs):
        (n_bins,), at, rows = struct.unpack_from("<i", data, at), at + 4, []
        for _ in range(n_bins):
            number, n_chunks = bin_header.unpack_from(data, at)
            start, at = at + bin_header.size, at + bin_header.size + 16 * n_chunks
            if number < firsts[-1]:  # A higher number marks the index's own statistics.
                rows += [(number, *chunk) for chunk in struct.iter_unpack("<qq", data[start:at])]
        if is_tabix:
            at += 4 + 8 * struct.unpack_from("<I", data, at)[0]
        if rows:
            numbers, starts, ends = np.array(rows).T
            level = np.searchsorted(firsts, numbers, side="right") - 1
            width = 1 << (shift + 3 * (depth - level))
            first = (numbers - firsts[level]) * width
            contigs[names[contig]] = np.column_stack([first, first + width, starts, ends])
    return contigs


@dataclass(frozen=True)
class BgenIndex:
    """A bgenix index, which is an SQLite table of every variant."""

    path: Path
    longest_alleles: Mapping[str, int]
    """By chromosome."""

    @classmethod
    def read(cls, index: Path, path: Path, n_variants: int) -> BgenIndex | None:
        """Open the index of the file `path`, or return None if it is damaged or was made for another."""
        try:
            with closing(_connect(index)) as database:
                rows = database.execute(
                    "SELECT chromosome, max(max(length(allele1), ifnull(length(allele2), 0))), count(*), "
                    "max(file_start_position + size_in_bytes) FROM Variant GROUP BY chromosome"
                ).fetchall()
        except sqlite3.Error:
            return None
        count, end = sum(row[2] for row in rows), max((row[3] for row in rows), default=0)
        return (
            cls(index, {row[0]: row[1] for row in rows})
            if (count, end) == (n_variants, path.stat().st_size)
            else None
        )

    def variants(self, places: Places) -> list[tuple[int, str, int]]:
        """Return the offset, chromosome and position of each variant that may be wanted, in file order."""
        spans = [
            (chrom, start - max(longest, _ALLELE_MARGIN) * (not places.names), end)
            for chrom, longest in self.longest_alleles.items()
            for start, end in places.on(chrom).tolist()
        ]
        query = (
            "SELECT file_start_position, chromosome, position FROM Variant "
            "WHERE chromosome = ? AND position BETWEEN ? AND ?"
        )
        with closing(_connect(self.path)) as database:
            every = database.execute("SELECT chromosome, position, rsid FROM Variant") if places.names else ()
            # A variant without an rsID goes by its other ID, which the index lacks.
            wanted = places.names | {"", "."}
            spans += [
                (chrom, pos, pos)
                for chrom, pos, name in every
                if not wanted.isdisjoint([name, *name.split(";")])
            ]
            return sorted({row for span in spans for row in database.execute(query, span)})


def _connect(index: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{index.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
