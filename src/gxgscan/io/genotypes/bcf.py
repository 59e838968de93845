"""BCF, read with cyvcf2, but for the `GT` calls."""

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

from gxgscan.errors import InputError
from gxgscan.io.genotypes import alleles
from gxgscan.io.genotypes.alleles import Dosages
from gxgscan.io.genotypes.bcf_calls import decode_genotypes, sample_fields
from gxgscan.io.genotypes.calls import Calls, Sites, block_records
from gxgscan.io.genotypes.records import Header, Records
from gxgscan.io.genotypes.source import FileOptions, Job, Request, VcfLike, damaged
from gxgscan.io.genotypes.vcf import call_field, drop_uncalled, record_calls
from gxgscan.io.text import check_bgzf_end


class Bcf(VcfLike):
    def __init__(self, path: Path, options: FileOptions) -> None:
        check_bgzf_end(path)
        self.paths, self.options = [path], options
        with self._open() as reader:
            self.samples = list(reader.samples)
            self.header = Header(reader.raw_header.splitlines(), options.chr_set)
        self.annotated = self.header.annotator is not None
        self.info_numbers = self.header.info_numbers

    def jobs(self, request: Request) -> Iterator[Job]:
        stream = sample_fields(self.paths[0], len(self.samples), request.threads)
        with self._open() as reader, closing(stream):
            for records, sites in self._blocks(reader, request):
                stored, shares_done = zip(*islice(stream, len(records)), strict=True)
                fields = [call_field(tuple(record.FORMAT)) for record in records]
                drop_uncalled(sites, fields)
                genotypes, dosages = {}, {}
                for at in np.flatnonzero(alleles.wanted_records(sites)).tolist():
                    if fields[at] == "GT":
                        genotypes[at] = stored[at]
                    else:
                        dosages[at] = _dosages(records[at], fields[at])
                yield Job(partial(self._decode, sites, genotypes, dosages), shares_done[-1])
            if next(stream, None):
                raise damaged(self.paths[0], "htslib cannot read all its records")

    def site_blocks(self, request: Request) -> Iterator[Sites]:
        with self._open() as reader:
            yield from (sites for _, sites in self._blocks(reader, request))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        set_htslib_log_level(0)
        with self.paths[0].open("rb") as file:
            try:
                # htslib closes the descriptor that it is given.
                with closing(VCF(os.dup(file.fileno()))) as reader:
                    yield reader
            except (InputError, MemoryError):
                raise
            except Exception as error:  # cyvcf2 raises the base class
                raise damaged(self.paths[0], "htslib cannot read it") from error

    def _blocks(self, reader: Any, request: Request) -> Iterator[tuple[list[Any], Sites]]:
        size = block_records(len(self.samples))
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

    def _decode(self, sites: Sites, genotypes: dict[int, memoryview], dosages: dict[int, Dosages]) -> Calls:
        parts = decode_genotypes(self.paths[0], genotypes, len(self.samples))
        parts += alleles.dosage_pairs(dosages.items(), self.options.hard_call_threshold)
        return record_calls(self.paths[0], sites, parts, len(self.samples))


def _dosages(record: Any, field: str) -> Dosages:
    values = record.format(field)
    # BCF's missing value is a signalling NaN, at which NumPy's arithmetic warns.
    return alleles.field_dosages(field, np.where(np.isnan(values), np.nan, values), len(record.ALT))


def _info_text(record: Any) -> str:
    return ";".join([name if value is True else f"{name}={_text(value)}" for name, value in record.INFO])


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.7g}"  # the digits that its 32 bits hold
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return "." if value is None else str(value)
