"""What the reader of each genotype format provides."""

from __future__ import annotations

import gzip
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Integers
from gxgscan.errors import InputError
from gxgscan.execution import stream_in_order
from gxgscan.io.genotypes.calls import BLOCK_CALLS, Calls, Sites, dense_or_sparse, in_use, with_empty_rows
from gxgscan.io.text import check_bgzf_end, first_bytes
from gxgscan.settings import GenotypeSettings

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
SEX_CODES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}


@dataclass(frozen=True)
class FileOptions(GenotypeSettings):
    """The settings, and the columns of a genotype table that hold traits or covariates."""

    not_genotypes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.hard_call_threshold <= 0.5:
            raise InputError(f"`hard_call_threshold` must be from 0 to 0.5; got {self.hard_call_threshold}.")
        for name, least in self.call_limits.items():
            if least < 0:
                raise InputError(f"`min_{name.lower()}` must be a whole number from 0; got {least}.")
        if self.bgen_ref not in (None, "first", "last"):
            raise InputError(f"`bgen_ref` must be first or last; got {self.bgen_ref!r}.")

    @property
    def call_limits(self) -> dict[str, int]:
        """The least value that a call needs in each FORMAT field, where one was asked for."""
        return {name: least for name, least in [("GQ", self.min_gq), ("DP", self.min_dp)] if least}


class Places(NamedTuple):
    """Where the selected variants may lie. A reader with an index can pass over the rest."""

    spans: Mapping[str, Integers]
    """For each chromosome, regions x (start, end), in order of start."""
    standard_name: Callable[[str], str]
    """Gives a chromosome of a file the name that it has in `spans`."""
    names: frozenset[str] = frozenset()
    """The entries of `extract`, if it is these that select. `spans` has those that spell a place."""
    has_plain_ids: bool = False
    """Some of them spell no place."""

    def on(self, chrom: str) -> Integers:
        return self.spans.get(self.standard_name(chrom), np.empty((0, 2), np.int64))


@dataclass(frozen=True)
class Request:
    """What one pass over a file needs."""

    select: Callable[[Sites], None]
    """Marks the unwanted sites as dropped, so that their calls need not be decoded."""
    annotate: bool
    keep_info: bool
    threads: int
    transcript_fields: Sequence[str] = ()
    """The fields of each transcript to keep with its annotation."""
    places: Places | None = None
    """If set, records that lie elsewhere may be left out."""


Job: TypeAlias = tuple[Callable[[], Calls], float]
"""A function that decodes one block on any thread, and the share of the file that ends with that block."""


class Source(ABC):
    """One opened genotype file or file set."""

    paths: list[Path]
    """Every file that is read; the one with the genotypes is first."""
    samples: list[str]
    own_table: pd.DataFrame | None = None
    """The file's other columns as text, by sample ID: those of a .fam, say."""
    own_trait: str | None = None
    """The column of `own_table` that the format sets aside for the trait."""
    plink_coding = False
    annotated = False
    mixes_in_traits = False
    """A column coded 0, 1, 2 may be a trait or covariate that was taken for a variant."""
    half_calls = 0
    """The number of calls such as `A/0` in a table. Other readers mark each one in its block."""
    info_numbers: Mapping[str, str] = {}
    """The declared INFO fields, each with its `Number`."""
    transcript_fields: Sequence[str] = ()
    """The fields that the annotation gives for each transcript."""
    max_maf: float | None = None
    """Set if commoner variants were left out of the file."""
    call_limits: Mapping[str, int] = {}
    """Those of the options' limits on GQ and DP that the file's calls obey."""
    build: str | None = None
    """The genome build, if the file states it."""
    notes: Sequence[str] = ()
    """Sentences for the user about how the file was read."""
    chromosomes: frozenset[str] = frozenset()
    """The chromosomes that are known without reading the calls."""
    autosomes: int | None = None
    """The species' number of autosomes, if the file states it."""
    numbers_only_autosomes = False
    """The header shows that the file does not use PLINK's numbers for X, Y and MT."""
    names_are_final = False
    """The chromosomes were given their standard names when the file was written."""

    centimorgans: Mapping[str, float] = {}
    """Positions on a genetic map, by variant ID."""
    index_path: Path | None = None
    """The index that lies beside the file, if any. It may not fit."""

    def can_seek(self, places: Places) -> bool:
        """Return whether an index can find the records in these places."""
        return False

    @abstractmethod
    def jobs(self, request: Request) -> Iterator[Job]:
        """The file's blocks in order, each on all of its samples."""

    def stated_sexes(self) -> dict[str, int]:
        """Sex by sample ID. 1 and 2 mean male and female only in PLINK's and Oxford's own files."""
        if self.own_table is None or (self.mixes_in_traits and not self.plink_coding):
            return {}
        columns = [column for name, column in self.own_table.items() if str(name).upper() == "SEX"]
        return {
            str(name): SEX_CODES.get(cell.lower(), UNKNOWN_SEX)
            for each in columns
            for name, cell in each.items()
        }


def damaged(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path} is truncated or corrupt: {str(cause).strip().rstrip('.')}. Copy or write the file again."
    )


class InMemory(Source):
    """A format with one row per sample, which must be read whole before any variant is complete."""

    sites: Sites
    codes: Codes
    """Sites x samples: copies of ALT."""

    def jobs(self, request: Request) -> Iterator[Job]:
        size = BLOCK_CALLS // len(self.samples) + 1
        for start in range(0, len(self.sites), size):
            share_done = min(1, (start + size) / len(self.sites))
            yield partial(self._decode, slice(start, start + size), request), share_done

    def _decode(self, span: slice, request: Request) -> Calls:
        sites = self.sites[span].copy()
        sites["ref_provisional"] = True
        request.select(sites)
        wanted = in_use(sites)
        return Calls(sites, with_empty_rows(dense_or_sparse(self.codes[span][wanted]), wanted))


# Large files, compressed or not, as blocks of bytes or of whole lines.


BLOCK_BYTES = 4_000_000
GZIP_MAGIC = b"\x1f\x8b"
BGZF_HEADER_BYTES = 18


Block: TypeAlias = tuple[bytes, float]
"""Part of a file's content, and the share of the file that has been read with it."""
Chunks: TypeAlias = Sequence[Sequence[int]]
"""Stretches of a bgzip file, each as the two virtual offsets that an index gives."""


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    """The file's content, with gzip undone and its failures put in plain words."""
    with path.open("rb") as raw, _reporting_damage(path):
        yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw


def line_blocks(path: Path, threads: int, chunks: Chunks | None = None) -> Iterator[Block]:
    """Blocks that end with a line break, but for the last if the file does not."""
    unfinished: list[bytes] = []
    for text, share_done in byte_blocks(path, threads, chunks):
        end = text.rfind(b"\n") + 1
        if end:
            yield b"".join([*unfinished, memoryview(text)[:end]]), share_done
            unfinished = []
        unfinished.append(text[end:])
    if last := b"".join(unfinished):
        yield last, 1.0


def byte_blocks(path: Path, threads: int, chunks: Chunks | None = None) -> Iterator[Block]:
    """The content, or else that of the `chunks`, in blocks that end anywhere."""
    size = path.stat().st_size
    check_bgzf_end(path)
    if chunks or _is_bgzf_header(first_bytes(path, BGZF_HEADER_BYTES)):
        with path.open("rb") as raw, _reporting_damage(path):
            yield from stream_in_order(_inflate, _bgzf_batches(raw, chunks or [(0, size << 16)]), threads)
        return
    with open_bytes(path) as stream:
        while text := stream.read(BLOCK_BYTES):
            yield text, os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size


def _bgzf_batches(raw: BinaryIO, chunks: Chunks) -> Iterator[tuple[list[tuple[bytes, slice]], float]]:
    """Each member of a bgzip file states its sizes, so all cores can inflate the file at once.

    A batch holds members, each with the part of its content that lies in the chunks.
    """
    members: list[tuple[bytes, slice]] = []
    inflated, done, total = 0, 0, sum(end - start for start, end in chunks) >> 16
    for start, end in chunks:
        raw.seek(start >> 16)
        while (offset := raw.tell() << 16) < end:
            header = raw.read(BGZF_HEADER_BYTES)
            length = int.from_bytes(header[-2:], "little") + 1
            if not _is_bgzf_header(header) or length < BGZF_HEADER_BYTES:
                raise gzip.BadGzipFile(f"no bgzip block starts at byte {offset >> 16}")
            member = header + raw.read(length - len(header))
            members.append((member, slice(max(start - offset, 0), end - offset)))
            inflated, done = inflated + int.from_bytes(member[-4:], "little"), done + length
            if inflated >= BLOCK_BYTES:
                yield members, done / max(total, done)
                members, inflated = [], 0
    yield members, 1.0


def _inflate(batch: tuple[list[tuple[bytes, slice]], float]) -> Block:
    members, share_done = batch
    texts = []
    for member, part in members:
        inflater = zlib.decompressobj(wbits=31)
        texts.append(inflater.decompress(member)[part])
        if not inflater.eof or inflater.unused_data:
            raise gzip.BadGzipFile("a bgzip block does not have its stated length")
    return b"".join(texts), share_done


def _is_bgzf_header(header: bytes) -> bool:
    return header.startswith(GZIP_MAGIC + b"\x08\x04") and header[10:16] == b"\x06\0BC\x02\0"


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(path, error) from error
