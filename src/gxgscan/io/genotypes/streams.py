"""Read a large file, compressed or not, as blocks of bytes or of whole lines."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, TypeAlias

from gxgscan.execution import stream_in_order
from gxgscan.io.text import GZIP_MAGIC, check_bgzf_end, damaged, first_bytes

BLOCK_BYTES = 4_000_000
BGZF_HEADER_BYTES = 18
_READ_BYTES = 1 << 18
ByteBlock: TypeAlias = tuple[bytes, float]
"""Part of a file's content, and the share of the file that has been read with it."""
Chunks: TypeAlias = Sequence[Sequence[int]]
"""Stretches of a bgzip file, each as the two virtual offsets that an index gives."""


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """Open the file's content, with gzip undone and its failures put in plain words."""
    with path.open("rb") as raw, _reporting_damage(path):
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw


def line_blocks(path: Path, threads: int, chunks: Chunks | None = None) -> Iterator[ByteBlock]:
    """Yield blocks that end with a line break, but for the last if the file does not."""
    unfinished: list[bytes] = []
    for pieces, share_done in _pieces(path, threads, chunks):
        at = next((at for at in reversed(range(len(pieces))) if b"\n" in pieces[at]), None)
        if at is None:
            unfinished += pieces
            continue
        lines, line_break, rest = pieces[at].rpartition(b"\n")
        yield b"".join([*unfinished, *pieces[:at], lines, line_break]), share_done
        unfinished = [rest, *pieces[at + 1 :]]
    if last := b"".join(unfinished):
        yield last, 1.0


def byte_blocks(path: Path, threads: int, chunks: Chunks | None = None) -> Iterator[ByteBlock]:
    """Yield the content, or else that of the `chunks`, in blocks that end anywhere."""
    for pieces, share_done in _pieces(path, threads, chunks):
        yield b"".join(pieces), share_done


def _pieces(path: Path, threads: int, chunks: Chunks | None) -> Iterator[tuple[list[bytes], float]]:
    """Yield each block as pieces that are not yet joined, since copying them takes as long as inflating."""
    size = path.stat().st_size
    check_bgzf_end(path)
    if chunks or _is_bgzf_header(first_bytes(path, BGZF_HEADER_BYTES)):
        # Each call to the system lets the other threads take Python's lock, so the reads are few and large.
        with path.open("rb", buffering=_READ_BYTES) as raw, _reporting_damage(path):
            yield from stream_in_order(_inflate, _bgzf_batches(raw, chunks or [(0, size << 16)]), threads)
        return
    with open_bytes(path) as stream:
        while text := stream.read(BLOCK_BYTES):
            yield [text], os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size


def _bgzf_batches(raw: BinaryIO, chunks: Chunks) -> Iterator[tuple[list[tuple[bytes, slice]], float]]:
    """Yield the compressed blocks (members) of a bgzip file in batches, for any thread to inflate.

    A batch holds members, each with the part of its content that lies in the chunks.
    """
    members: list[tuple[bytes, slice]] = []
    inflated, done, total = 0, 0, sum(end - start for start, end in chunks) >> 16
    for start, end in chunks:
        offset = raw.seek(start >> 16) << 16
        while offset < end:
            header = raw.read(BGZF_HEADER_BYTES)
            length = int.from_bytes(header[-2:], "little") + 1
            if not _is_bgzf_header(header) or length < BGZF_HEADER_BYTES:
                raise gzip.BadGzipFile(f"no bgzip block starts at byte {offset >> 16}")
            member = header + raw.read(length - len(header))
            members.append((member, slice(max(start - offset, 0), end - offset)))
            inflated, done = inflated + int.from_bytes(member[-4:], "little"), done + length
            offset += len(member) << 16
            if inflated >= BLOCK_BYTES:
                yield members, done / max(total, done)
                members, inflated = [], 0
    yield members, 1.0


def _inflate(batch: tuple[list[tuple[bytes, slice]], float]) -> tuple[list[bytes], float]:
    members, share_done = batch
    texts = []
    for member, part in members:
        # `zlib.decompress` is faster, but ignores what follows a member and so could skip the next one.
        inflater = zlib.decompressobj(wbits=31)
        texts.append(inflater.decompress(member)[part])
        if not inflater.eof or inflater.unused_data:
            raise gzip.BadGzipFile("a bgzip block does not have its stated length")
    return texts, share_done


def _is_bgzf_header(header: bytes) -> bool:
    return header.startswith(GZIP_MAGIC + b"\x08\x04") and header[10:16] == b"\x06\0BC\x02\0"


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(path, error) from error
