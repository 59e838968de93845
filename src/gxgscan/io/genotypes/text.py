"""Large files, compressed or not, as blocks of bytes or of whole lines."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gxgscan.io.genotypes.source import damaged, ordered_map
from gxgscan.io.text import check_bgzf_end, first_bytes

BLOCK_BYTES = 4_000_000
GZIP_MAGIC = b"\x1f\x8b"
BGZF_HEADER_BYTES = 18


class Block(NamedTuple):
    text: bytes
    share_done: float


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """The file's content, with gzip undone and its failures put in plain words."""
    with path.open("rb") as raw, _reporting_damage(path):
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw


def line_blocks(path: Path, threads: int) -> Iterator[Block]:
    """Blocks that end with a line break, but for the last if the file does not."""
    unfinished: list[bytes] = []
    for text, share_done in byte_blocks(path, threads):
        end = text.rfind(b"\n") + 1
        if end:
            yield Block(b"".join([*unfinished, memoryview(text)[:end]]), share_done)
            unfinished = []
        unfinished.append(text[end:])
    if last := b"".join(unfinished):
        yield Block(last, 1.0)


def byte_blocks(path: Path, threads: int) -> Iterator[Block]:
    """The content in blocks that end anywhere."""
    size = path.stat().st_size
    check_bgzf_end(path)
    if _is_bgzf_header(first_bytes(path, BGZF_HEADER_BYTES)):
        with path.open("rb") as raw, _reporting_damage(path):
            yield from ordered_map(_inflate, _bgzf_batches(raw, size), threads)
        return
    with open_bytes(path) as stream:
        while text := stream.read(BLOCK_BYTES):
            yield Block(text, os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size)


def _bgzf_batches(raw: BinaryIO, size: int) -> Iterator[tuple[list[bytes], float]]:
    """Each member of a bgzip file states its sizes, so all cores can inflate the file at once."""
    members: list[bytes] = []
    inflated = 0
    while header := raw.read(BGZF_HEADER_BYTES):
        length = int.from_bytes(header[-2:], "little") + 1
        if not _is_bgzf_header(header) or length < BGZF_HEADER_BYTES:
            raise gzip.BadGzipFile(f"no bgzip block starts at byte {raw.tell() - len(header)}")
        members.append(header + raw.read(length - len(header)))
        inflated += int.from_bytes(members[-1][-4:], "little")
        if inflated >= BLOCK_BYTES:
            yield members, raw.tell() / size
            members, inflated = [], 0
    yield members, 1.0


def _inflate(batch: tuple[list[bytes], float]) -> Block:
    members, share_done = batch
    texts = []
    for member in members:
        inflater = zlib.decompressobj(wbits=31)
        texts.append(inflater.decompress(member))
        if not inflater.eof or inflater.unused_data:
            raise gzip.BadGzipFile("a bgzip block does not have its stated length")
    return Block(b"".join(texts), share_done)


def _is_bgzf_header(header: bytes) -> bool:
    return header.startswith(GZIP_MAGIC + b"\x08\x04") and header[10:16] == b"\x06\0BC\x02\0"


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(path, error) from error
