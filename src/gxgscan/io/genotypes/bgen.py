"""BGEN, read with the bgen library."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from bgen import BgenReader

from gxgscan.errors import InputError
from gxgscan.io.genotypes.alleles import (
    AllelePairs,
    Dosages,
    dosage_pairs,
    expected_copies,
    join_pairs,
    split_alleles,
    wanted_records,
)
from gxgscan.io.genotypes.calls import block_records
from gxgscan.io.genotypes.index import BgenIndex, index_beside
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Places, Request, Source
from gxgscan.io.sample_tables import own_trait, read_plink_samples
from gxgscan.io.text import damaged, first_bytes

VARIANTS_TO_FIND_REF = 200


class Bgen(Source):
    """A BGEN file, with any sample file and index that lie beside it."""

    def __init__(self, path: Path, options: FileOptions) -> None:
        self.paths, self.options = [path], options
        with self._open() as reader:
            self.is_old, self.n_variants = reader.header.layout == 1, reader.header.nvariants
            self.samples = self._sample_ids(reader)
            self.ref_last = (
                options.bgen_ref == "last" if options.bgen_ref else _ref_looks_last(reader, self.is_old)
            )
        self.header = Header([], ref_provisional=not options.bgen_ref)
        self.index_path = index_beside(path, ".bgi")

    def can_seek(self, places: Places) -> bool:
        return self._index is not None

    @cached_property
    def _index(self) -> BgenIndex | None:
        if self.index_path is None:
            return None
        return BgenIndex.read(self.index_path, self.paths[0], self.n_variants)

    def _variants(self, reader: Any, places: Places | None) -> Iterator[Any]:
        """Yield every variant, or those that the index finds; and then at least one, for messages."""
        if not (places and self._index):
            count = 0
            for count, variant in enumerate(reader, 1):  # noqa: B007
                yield variant
            if count != self.n_variants:
                raise ValueError(f"it holds {count} variants where its header states {self.n_variants}")
        elif found := self._index.variants(places):
            for offset, chrom, pos in found:
                yield from (each for each in reader.fetch(chrom, pos, pos) if each.fileoffset == offset)
        else:
            yield from islice(reader, 1)

    def jobs(self, request: Request) -> Iterator[Job]:
        size = block_records(len(self.samples))
        file_size = self.paths[0].stat().st_size
        with self._open() as reader:
            stream = self._variants(reader, request.places)
            while variants := list(islice(stream, size)):
                end = variants[-1].next_variant_offset
                sites = self.header.sites(Records(*zip(*map(self._record, variants), strict=True)), request)
                wanted = np.flatnonzero(wanted_records(sites)).tolist()
                pairs = self._pairs(variants, wanted)
                yield partial(split_alleles, sites, pairs, len(self.samples)), end / file_size

    @contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            _check_header_sizes(self.paths[0])
            with BgenReader(str(self.paths[0]), delay_parsing=True) as reader:
                yield reader
        except InputError:
            raise
        except (ValueError, IndexError, RuntimeError, OverflowError, MemoryError) as error:
            raise damaged(self.paths[0], error) from error

    def _sample_ids(self, reader: Any) -> list[str]:
        sample_file = self.options.sample or self.paths[0].with_suffix(".sample")
        if not self.options.sample and not sample_file.is_file():
            if not reader.header.has_sample_ids:
                raise InputError(f"{self.paths[0]} holds no sample IDs. Name its sample file with `sample`.")
            return list(reader.samples)
        self.paths.append(sample_file)
        self.own_table = table = read_plink_samples(sample_file, oxford=True)
        self.own_trait = own_trait(table)
        if len(table) != reader.header.nsamples:
            raise InputError(
                f"{sample_file} lists {len(table):,} samples, but {self.paths[0].name} holds "
                f"{reader.header.nsamples:,}. One is truncated or from another data set; copy them again."
            )
        samples: list[str] = table.index.tolist()
        own = list(reader.samples) if reader.header.has_sample_ids else samples
        if own != samples and set(own) == set(samples):
            raise InputError(
                f"{sample_file} lists the samples in another order than {self.paths[0].name} holds them. "
                "Use the sample file that was written with it."
            )
        return samples

    def _record(self, variant: Any) -> tuple[Any, ...]:
        alts = variant.alleles
        ref = alts.pop(-1 if self.ref_last else 0)
        name = variant.rsid if variant.rsid not in ("", ".") else variant.varid
        return variant.chrom, variant.pos, name or ".", ref, ",".join(alts) or ".", ".", ""

    def _pairs(self, variants: list[Any], wanted: list[int]) -> AllelePairs:
        def take(at: int) -> tuple[int, Dosages]:
            # A variant keeps its inflated data for as long as it lives, and fresh memory is slow.
            variant, variants[at] = variants[at], None
            return at, _dosages(variant, self.is_old)

        threshold = self.options.hard_call_threshold
        parts = dosage_pairs(map(take, wanted), threshold, ref_last=self.ref_last)
        return join_pairs(list(parts))


def _dosages(variant: Any, is_old: bool) -> Dosages:
    """Return the expected copies of each allele but the first. BGEN 1.1 has sums other than 1."""
    n_others, ploidy = len(variant.alleles) - 1, variant.ploidy
    if not is_old and n_others == 1 and ploidy.tobytes() == b"\2" * len(ploidy):
        return Dosages(variant.alt_dosage[None], ploidy)
    if not variant.is_phased:
        return expected_copies(variant.probabilities, n_others, ploidy)
    haplotypes = variant.probabilities.reshape(len(ploidy), -1, n_others + 1)
    held = np.arange(haplotypes.shape[1]) < ploidy[:, None]
    return Dosages(np.where(held[:, :, None], haplotypes, 0).sum(axis=1).T[1:], ploidy)


def _ref_looks_last(reader: Any, is_old: bool) -> bool:
    """Return whether the last allele is usually the commoner, and so is likely to be REF.

    BGEN does not say which allele is REF. PLINK 2 writes it last by default, and most others first.
    """
    votes = 0.0
    for variant in islice(reader, VARIANTS_TO_FIND_REF):
        if len(variant.alleles) == 2:
            copies, ploidy = _dosages(variant, is_old)
            votes += np.sign(np.sum(2 * copies[0] - ploidy, where=copies[0] <= ploidy))
    return bool(votes > 0)


def _check_header_sizes(path: Path) -> None:
    """Refuse a header with impossible sizes, for which the library would try to allocate memory."""
    data_start, header_bytes, n_variants, n_samples = struct.unpack(
        "<4I", first_bytes(path, 16).ljust(16, b"\0")
    )
    size = path.stat().st_size
    if not 20 <= header_bytes <= data_start <= size or n_variants > size or n_samples > 100 * size + 10**6:
        raise damaged(path, "its header does not fit its size")
