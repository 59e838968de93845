"""PLINK's binary formats, .bed and .pgen, read with pgenlib."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import pgenlib

from gxgscan.data import MISSING, Codes, SparseCodes
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import (
    BLOCK_CALLS,
    Calls,
    Sites,
    from_dense,
    hard_calls,
    in_use,
    stack,
    with_empty_rows,
)
from gxgscan.io.genotypes.plink_text import companion, own_trait, read_sample_table, read_variant_file
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Request, Source, damaged

MAGIC = b"\x6c\x1b"
BED_MODE = b"\x01"
BED_HEADER_BYTES = 3
MAX_BLOCK_CALLS = 32 * BLOCK_CALLS
MAX_BLOCK_RECORDS = 16384


class Pgen(Source):
    plink_coding = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        variants, samples = (".bim", ".pvar"), (".fam", ".psam")
        order = 1 if path.suffix == ".bed" else -1
        self.paths = [path, companion(path, *variants[::order]), companion(path, *samples[::order])]
        self.threshold = options.hard_call_threshold
        self.own_table = read_sample_table(self.paths[2])
        self.own_trait = own_trait(self.own_table)
        self.samples = self.own_table.index.tolist()
        lines, self.records = read_variant_file(self.paths[1])
        if path.suffix == ".bed":  # it holds two alleles, even if one is named "C,T"
            self.records = self.records._replace(alt=[alt.replace(",", "/") for alt in self.records.alt])
        self.header = Header(lines, options.chr_set, self.records.chrom)
        self.annotated = self.header.annotator is not None
        self.info_numbers = self.header.info_numbers
        self._check_size()

    def jobs(self, request: Request) -> Iterator[Job]:
        total = len(self.records.chrom)
        # A file of rare variants packs many calls in a byte, and its blocks can be longer.
        by_bytes = total * (BLOCK_CALLS // 4) // self.paths[0].stat().st_size
        size = max(1, min(by_bytes, MAX_BLOCK_CALLS // len(self.samples), MAX_BLOCK_RECORDS))
        idle: SimpleQueue[Any] = SimpleQueue()
        for start in range(0, total, size):
            yield Job(
                partial(self._decode, slice(start, start + size), request, idle),
                min(1, (start + size) / total),
            )

    def _check_size(self) -> None:
        """pgenlib reads a .bed of the wrong size without complaint."""
        path, n_variants = self.paths[0], len(self.records.chrom)
        with path.open("rb") as stream:
            start = stream.read(BED_HEADER_BYTES)
        if not start.startswith(MAGIC):
            raise damaged(path, "it does not start as PLINK's genotype files do")
        if start == MAGIC + b"\0":
            raise InputError(
                f"{path} is in PLINK's old sample-major layout. Convert it with plink --make-bed."
            )
        expected = BED_HEADER_BYTES + n_variants * -(-len(self.samples) // 4)
        if start == MAGIC + BED_MODE and path.stat().st_size != expected:
            raise InputError(
                f"{path} has {path.stat().st_size:,} bytes, but the {n_variants:,} variants of "
                f"{self.paths[1].name} and {len(self.samples):,} samples of {self.paths[2].name} need "
                f"{expected:,}. One of the three is truncated or from another data set; copy them again."
            )
        if start == MAGIC + BED_MODE:
            self._check_padding(n_variants)

    def _check_padding(self, n_variants: int) -> None:
        """A .fam that lost up to three lines still fits the size, but leaves calls in the padding bits."""
        if used := len(self.samples) % 4:
            rows = np.memmap(self.paths[0], np.uint8, "r", BED_HEADER_BYTES).reshape(n_variants, -1)
            if len(np.unique(rows[:: n_variants // 1000 + 1, -1] >> 2 * used)) > 1:
                raise damaged(
                    self.paths[2], f"{self.paths[0].name} holds calls for more samples than it lists"
                )

    @cached_property
    def _allele_offsets(self) -> Any:
        """Without these, pgenlib merges the ALT alleles of a record."""
        offsets = np.cumsum([0, *(alt.count(",") + 2 for alt in self.records.alt)], dtype=np.uintp)
        return offsets if offsets[-1] > 2 * len(self.records.alt) else None

    def _decode(self, span: slice, request: Request, idle: SimpleQueue[Any]) -> Calls:
        sites = self.header.sites(Records(*(column[span] for column in self.records)), request)  # type: ignore[arg-type]
        record_of = (span.start + np.cumsum(sites["allele"] == 1) - 1).astype(np.uint32)
        wanted = in_use(sites)
        try:
            # A reader serves one thread at a time, and is slow to open.
            try:
                reader = idle.get_nowait()
            except Empty:
                path, shape = os.fsencode(self.paths[0]), (len(self.samples), len(self.records.chrom))
                reader = pgenlib.PgenReader(path, *shape, allele_idx_offsets=self._allele_offsets)
            counts = self._read(reader, record_of[wanted], sites[wanted])
        except RuntimeError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
            raise damaged(self.paths[0], f"it does not fit its variant and sample files ({cause})") from error
        idle.put(reader)
        return Calls(sites, with_empty_rows(counts, wanted))

    def _read(self, reader: Any, records: Any, sites: Sites) -> SparseCodes:
        step = max(1, BLOCK_CALLS // 4 // len(self.samples))
        buffer = np.empty((step, len(self.samples)), dtype=np.int8)
        parts = [from_dense(buffer[:0])]
        for start in range(0, len(records), step):
            batch, alleles = records[start : start + step], sites["allele"][start : start + step]
            self._fill(buffer, reader, batch, alleles)
            parts.append(from_dense(buffer[: len(batch)]))
        counts = stack(parts)
        np.maximum(counts.data, MISSING, out=counts.data)  # pgenlib writes -9
        return counts

    def _fill(self, buffer: Codes, reader: Any, records: Any, alleles: Any) -> None:
        if self.threshold == FileOptions.hard_call_threshold:
            # PLINK stores hard calls beside the dosages, by default with the same threshold.
            reader.read_list(records, buffer)
            for row in np.flatnonzero(alleles > 1).tolist():
                reader.read(records[row], buffer[row], allele_idx=alleles[row])
            return
        dosages = np.empty(len(self.samples), dtype=np.float32)
        for row, (record, allele) in enumerate(zip(records, alleles, strict=True)):
            reader.read_dosages(record, dosages, allele_idx=allele)
            buffer[row] = hard_calls(dosages, self.threshold)
