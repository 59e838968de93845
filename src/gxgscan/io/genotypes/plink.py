"""PLINK's file sets: .bed and .pgen, read with pgenlib, and the text format .ped."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import pgenlib

from gxgscan.data import MISSING, Codes, SparseCodes, row_chunks
from gxgscan.errors import InputError
from gxgscan.io.genotypes.alleles import hard_calls
from gxgscan.io.genotypes.calls import (
    BLOCK_CALLS,
    MAX_BLOCK_CALLS,
    UNCERTAIN,
    Calls,
    Sites,
    dense_or_sparse,
    from_dense,
    in_use,
    is_mostly_zero,
    new_sites,
    stack,
    upper_case,
    with_empty_rows,
)
from gxgscan.io.genotypes.plink_variants import read_variant_file
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, InMemory, Job, Places, Request, Source
from gxgscan.io.regions import overlapping
from gxgscan.io.sample_tables import FAM_COLUMNS, by_sample_id, check_width, own_trait, read_plink_samples
from gxgscan.io.text import damaged, filled_lines, first_bytes

MAGIC = b"\x6c\x1b"
BED_MODE = b"\x01"
BED_HEADER_BYTES = 3
_MOST_RECORDS_IN_A_BLOCK = 16384
PGENLIB_MISSING = -9
NO_ALLELE = ("0", ".")
PED_COLUMNS = [*FAM_COLUMNS, "PHENO1"]


class Pgen(Source):
    """A .bed or .pgen file, with its lists of variants and samples."""

    plink_coding = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        variants, samples = (".bim", ".pvar"), (".fam", ".psam")
        order = 1 if path.suffix == ".bed" else -1
        self.paths = [path, companion(path, *variants[::order]), companion(path, *samples[::order])]
        self.threshold = options.hard_call_threshold
        self.own_table = read_plink_samples(self.paths[2])
        self.own_trait = own_trait(self.own_table)
        self.samples = self.own_table.index.tolist()
        lines, self.records = read_variant_file(self.paths[1])
        if path.suffix == ".bed":  # it holds two alleles, even if one is named "C,T"
            self.records = self.records._replace(alt=[alt.replace(",", "/") for alt in self.records.alt])
        self._check_size()
        self.has_dosages, is_provisional = _pgen_flags(path)
        is_bim = ".bim" in self.paths[1].suffixes[-2:]
        self.header = Header(lines, ref_provisional=is_provisional or is_bim)
        self.header.describe(self, set(self.records.chrom))

    def jobs(self, request: Request) -> Iterator[Job]:
        total = len(self.records.chrom)
        # A file of rare variants packs many calls in a byte, and its blocks can be longer.
        by_bytes = total * (BLOCK_CALLS // 4) // self.paths[0].stat().st_size
        size = max(1, min(by_bytes, MAX_BLOCK_CALLS // len(self.samples), _MOST_RECORDS_IN_A_BLOCK))
        idle: SimpleQueue[Any] = SimpleQueue()
        for start in range(0, total, size):
            span = slice(start, start + size)
            if start and request.places and not self._may_hold(span, request.places):
                continue
            yield partial(self._decode, span, request, idle), min(1, span.stop / total)

    def _may_hold(self, span: slice, places: Places) -> bool:
        """Return whether a run of records reaches into the places."""
        positions = self.records.pos[span]
        covered = np.array([[min(positions), max(positions) + max(map(len, self.records.ref[span]))]])
        chromosomes = set(self.records.chrom[span])
        return bool(places.names) or any(overlapping(covered, places.on(each)).any() for each in chromosomes)

    def _check_size(self) -> None:
        """Refuse a .bed of the wrong size, which pgenlib would read without complaint."""
        path, n_variants = self.paths[0], len(self.records.chrom)
        start = first_bytes(path, BED_HEADER_BYTES)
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
        """Refuse a .fam that lost up to three lines.

        It fits the size, but leaves calls in the padding bits.
        """
        if used := len(self.samples) % 4:
            rows = np.memmap(self.paths[0], np.uint8, "r", BED_HEADER_BYTES).reshape(n_variants, -1)
            if len(np.unique(rows[:: n_variants // 1000 + 1, -1] >> 2 * used)) > 1:
                raise damaged(
                    self.paths[2], f"{self.paths[0].name} holds calls for more samples than it lists"
                )

    @cached_property
    def _allele_offsets(self) -> Any:
        """Where each record's alleles start. Without these, pgenlib merges the ALT alleles of a record."""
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
            codes = self._read(reader, record_of[wanted], sites[wanted])
        except RuntimeError as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
            raise damaged(self.paths[0], f"it does not fit its variant and sample files ({cause})") from error
        idle.put(reader)
        return Calls(sites, with_empty_rows(codes, wanted))

    def _read(self, reader: Any, records: Any, sites: Sites) -> Codes | SparseCodes:
        """Decode a few records at a time, since a block of rare variants would be large as an array."""
        parts: list[Any] = []
        for chunk in row_chunks(len(records), len(self.samples), BLOCK_CALLS // 4):
            batch, alleles = records[chunk], sites["allele"][chunk]
            codes = np.empty((len(batch), len(self.samples)), np.int8)
            self._fill(codes, reader, batch, alleles)
            if is_mostly_zero(codes):
                parts.append(sparse := from_dense(codes))
                sparse.data[sparse.data == PGENLIB_MISSING] = MISSING
            else:
                if not self.has_dosages:  # With dosages, `_fill` has recoded the missing calls.
                    np.maximum(codes, MISSING, out=codes)
                parts.append(dense_or_sparse(codes))
        if parts and all(isinstance(each, np.ndarray) for each in parts):
            return np.concatenate(parts)
        parts = parts or [np.empty((0, len(self.samples)), np.int8)]
        return stack([from_dense(each) if isinstance(each, np.ndarray) else each for each in parts])

    def _fill(self, buffer: Codes, reader: Any, records: Any, alleles: Any) -> None:
        """Write one row of copies of ALT into `buffer` for each of the records and its allele."""
        reader.read_list(records, buffer)
        for row in np.flatnonzero(alleles > 1).tolist():
            reader.read(records[row], buffer[row], allele_idx=alleles[row])
        if not self.has_dosages:
            return
        # PLINK stores a hard call beside each dosage that is near a whole number. Under the default
        # threshold those stand, and only the missing calls need their dosages.
        dosages = np.empty(len(self.samples), dtype=np.float32)
        for row, (record, allele) in enumerate(zip(records, alleles, strict=True)):
            if self.threshold < 0.5 or buffer[row].min() < 0:
                reader.read_dosages(record, dosages, allele_idx=allele)
                dosages[dosages == PGENLIB_MISSING] = np.nan
                buffer[row] = hard_calls(dosages, self.threshold, UNCERTAIN)


def _pgen_flags(path: Path) -> tuple[bool, bool]:
    """Return whether a .pgen or .bed may hold dosages, and whether all its REF alleles are provisional.

    Byte 2 is the storage mode. In byte 11, bit 2 widens the record types to admit phase and dosages,
    and the top two bits are 2 if every REF is provisional.
    """
    start = first_bytes(path, 12).ljust(12, b"\0")
    mode, flags = start[2], start[11]
    if mode == BED_MODE[0]:
        return False, True
    return mode in (3, 4) or (mode >= 16 and flags & 4 != 0), flags >> 6 == 2


class Ped(InMemory):
    """A .ped file and its .map, held in memory."""

    plink_coding = True

    def __init__(self, path: Path, options: FileOptions) -> None:
        self.paths = [path, companion(path, ".map")]
        _, records = read_variant_file(self.paths[1])
        tally = _AlleleTally(len(records.chrom))
        people, rows = [], []
        for number, line in filled_lines(path):
            if line.startswith("#"):
                continue
            cells = line.split()
            calls = cells[len(PED_COLUMNS) :]
            if len(calls) == len(records.chrom) and all(len(call) == 2 for call in calls):
                calls = list("".join(calls))  # --compound-genotypes: AG for A G
            check_width(
                path, number, cells[: len(PED_COLUMNS)] + calls, len(PED_COLUMNS) + 2 * len(records.chrom)
            )
            people.append(cells[: len(PED_COLUMNS)])
            rows.append(tally.count(calls))
            if tally.third is not None:
                raise InputError(
                    f"{path}, line {number}: variant {records.id[tally.third]} has a third allele. A .ped "
                    "holds two per variant; split such variants, or give them as VCF or pgen."
                )
        if not people:
            raise damaged(path, "it lists no samples")
        self.own_table = by_sample_id(people, PED_COLUMNS)
        self.own_trait = own_trait(self.own_table)
        self.samples = self.own_table.index.tolist()
        self.codes = np.stack(rows, axis=1)
        del rows
        alleles = upper_case(*tally.major_first(self.codes))
        self.sites = new_sites(records.chrom, records.pos, records.id, alleles)


class _AlleleTally:
    """Learns each variant's two alleles as the samples go by."""

    def __init__(self, n_variants: int) -> None:
        self.numbers = dict.fromkeys(NO_ALLELE, 0)
        self.seen = np.zeros((2, n_variants), dtype=np.int32)
        self.third: int | None = None

    def count(self, cells: list[str]) -> Codes:
        """Return one sample's copies of the allele that was seen second."""
        for name in sorted(set(cells).difference(self.numbers)):
            self.numbers[name] = len(self.numbers)
        called = np.fromiter(map(self.numbers.__getitem__, cells), dtype=np.int32).reshape(-1, 2).T
        first, second = self.seen
        for alleles in called:
            np.copyto(first, alleles, where=first == 0)
            np.copyto(second, alleles, where=(second == 0) & (alleles != first))
            if (unknown := (alleles != 0) & (alleles != first) & (alleles != second)).any():
                self.third = int(unknown.argmax())
        return np.where(called.all(axis=0), (called == second).sum(axis=0), MISSING).astype(np.int8)

    def major_first(self, codes: Codes) -> tuple[list[str], list[str]]:
        """Return REF and ALT, and recode `codes` to fit.

        A .ped names no REF, so it is the commoner allele.
        """
        names = {number: name for name, number in self.numbers.items()}
        ref, alt = [], []
        for row, first, second in zip(codes, *self.seen.tolist(), strict=True):
            excess = np.count_nonzero(row == 2) - np.count_nonzero(row == 0)
            if excess > 0 or (excess == 0 and second and names[second] < names[first]):
                np.subtract(2, row, out=row, where=row != MISSING)
                first, second = second, first
            ref.append(names[first])
            alt.append(names[second])
        return ref, alt


def companion(path: Path, *suffixes: str) -> Path:
    """Return the file of the same prefix with the first of these suffixes that exists, perhaps as .zst."""
    for suffix in suffixes:
        for found in (path.with_suffix(suffix), path.with_suffix(f"{suffix}.zst")):
            if found.is_file():
                return found
    raise InputError(f"{path} needs {path.with_suffix(suffixes[0])} beside it, which does not exist.")
