"""BCF, read with cyvcf2."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from cyvcf2 import VCF
from cyvcf2.cyvcf2 import set_htslib_log_level

from gxgscan.data import MISSING
from gxgscan.errors import InputError
from gxgscan.io.genotypes import alleles
from gxgscan.io.genotypes.alleles import ABSENT, TOO_MANY, AllelePairs
from gxgscan.io.genotypes.calls import BLOCK_CALLS, Sites
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Request, VcfLike, damaged
from gxgscan.io.genotypes.vcf import call_field, drop_uncalled, record_calls
from gxgscan.io.text import check_bgzf_end

MAX_BLOCK_RECORDS = 4096


class Bcf(VcfLike):
    def __init__(self, path: Path, options: FileOptions) -> None:
        check_bgzf_end(path)
        self.paths, self.options = [path], options
        with self._open(threads=1) as (reader, _):
            self.samples = list(reader.samples)
            self.header = Header(reader.raw_header.splitlines(), options.chr_set)
        self.annotated = self.header.annotator is not None
        self.info_numbers = self.header.info_numbers

    def jobs(self, request: Request) -> Iterator[Job]:
        size = self.paths[0].stat().st_size
        with self._open(request.threads) as (reader, descriptor):
            for records, sites in self._blocks(reader, request):
                fields = [call_field(record.FORMAT) for record in records]
                drop_uncalled(sites, fields)
                wanted = np.flatnonzero(alleles.wanted_records(sites)).tolist()
                parts = [self._pairs(at, records[at], fields[at]) for at in wanted]
                decode = partial(record_calls, self.paths[0], sites, parts, len(self.samples))
                yield Job(decode, os.lseek(descriptor, 0, os.SEEK_CUR) / size)

    def site_blocks(self, request: Request) -> Iterator[Sites]:
        with self._open(request.threads) as (reader, _):
            yield from (sites for _, sites in self._blocks(reader, request))

    @contextmanager
    def _open(self, threads: int) -> Iterator[tuple[Any, int]]:
        """The reader, and the descriptor whose offset shows how far it has come."""
        set_htslib_log_level(0)
        with self.paths[0].open("rb") as file:
            try:
                # htslib closes the descriptor that it is given.
                with closing(VCF(os.dup(file.fileno()), threads=threads if threads > 1 else None)) as reader:
                    yield reader, file.fileno()
            except (InputError, MemoryError):
                raise
            except Exception as error:  # cyvcf2 raises the base class
                raise damaged(self.paths[0], "htslib cannot read it") from error

    def _blocks(self, reader: Any, request: Request) -> Iterator[tuple[list[Any], Sites]]:
        size = min(MAX_BLOCK_RECORDS, BLOCK_CALLS // max(1, len(self.samples)) + 1)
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

    def _pairs(self, at: int, record: Any, field: str) -> AllelePairs:
        if field != "GT":
            dosages = alleles.field_dosages(field, record.format(field), len(record.ALT))
            return alleles.dosage_pairs(at, dosages, self.options.hard_call_threshold)
        # `gt_types` would merge ALT alleles and misread half-calls. The last column here is the phase.
        called = record.genotype.array()[:, :-1]
        first = called[:, 0]
        second = called[:, 1] if called.shape[1] > 1 else np.full_like(first, ABSENT)
        if called.shape[1] > 2:
            second = np.where(called[:, 2] == ABSENT, second, TOO_MANY)
        samples = np.flatnonzero((first | second) != 0)
        return AllelePairs(
            np.full(len(samples), at), samples, np.maximum(first[samples], MISSING), second[samples]
        )


def _info_text(record: Any) -> str:
    return ";".join([name if value is True else f"{name}={_text(value)}" for name, value in record.INFO])


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.7g}"  # the digits that its 32 bits hold
    return "." if value is None else str(value)
