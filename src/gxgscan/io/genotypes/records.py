"""From the site columns of VCF, BCF and .pvar records to one site per ALT allele."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gxgscan.io.builds import stated_build
from gxgscan.io.chromosomes import plink_chromosome
from gxgscan.io.genotypes.annotations import find_annotator
from gxgscan.io.genotypes.calls import Sites, drop, in_use, new_sites, upper_case
from gxgscan.io.genotypes.info import declared_contigs, declared_fields, info_text
from gxgscan.io.genotypes.source import Request, Source

NO_VARIANT = ["*", ".", "", "<*>", "<NON_REF>", "<X>"]


class Records(NamedTuple):
    """Columns of consecutive records, as the file writes them."""

    chrom: Sequence[str]
    pos: Sequence[int]
    id: Sequence[str]
    ref: Sequence[str]
    alt: Sequence[str]
    filter: Sequence[str]
    info: Sequence[str]


class Header:
    """What the `##` lines say about the records."""

    def __init__(self, lines: Sequence[str], *, ref_provisional: bool = False) -> None:
        self.lines, fields = lines, declared_fields(lines)
        self.info_numbers = {name: field.number for name, field in fields.items()}
        self.annotator = find_annotator(lines)
        self.ref_provisional = ref_provisional
        self.flags_provisional = self.info_numbers.get("PR") == "0"
        """PLINK marks a record whose REF is provisional with the INFO flag PR."""

    def describe(self, source: Source, chromosomes: Iterable[str] = ()) -> None:
        """Give a source what its header states. `chromosomes` are those of all its records, if known."""
        text, used = "\n".join(self.lines), frozenset(plink_chromosome(name, None) for name in chromosomes)
        source.annotated, source.info_numbers = self.annotator is not None, self.info_numbers
        source.transcript_fields = self.annotator.transcript_fields if self.annotator else ()
        source.chromosomes = used.union(plink_chromosome(name, None) for name in declared_contigs(self.lines))
        if stated := re.search(r"^##chrSet=<.*?autosomePairCt=(\d+)", text, re.MULTILINE):
            source.autosomes = int(stated[1])
        # Only PLINK calls Y 24, so in any other program's VCF it is an autosome, as in many fish.
        source.numbers_only_autosomes = (
            "24" in source.chromosomes and not used and "##source=PLINK" not in text
        )
        source.build = stated_build(self.lines)

    def sites(self, records: Records, request: Request) -> Sites:
        """Return the records' sites, selected and annotated as asked."""
        ref, alt = upper_case(records.ref, records.alt)
        records = records._replace(ref=ref, alt=alt)
        sites = new_sites(records.chrom, records.pos, records.id, (ref, alt))
        sites["ref_provisional"] = self.ref_provisional
        if self.flags_provisional:
            sites["ref_provisional"] |= [";PR;" in f";{info};" for info in records.info]
        sites["failed_filter"] = [status not in ("PASS", ".", "") for status in records.filter]
        sites["n_alts"] = [alt.count(",") + 1 for alt in records.alt]
        record_of = np.repeat(np.arange(len(sites)), sites["n_alts"])
        if len(record_of) > len(sites):
            sites = sites[record_of]
            sites["alt"] = ",".join(records.alt).split(",")
            sites["allele"] = np.arange(len(sites)) - np.searchsorted(record_of, record_of) + 1
        drop(sites, np.isin(sites["alt"], np.array(NO_VARIANT, dtype=object)), "no ALT allele")
        request.select(sites)
        rows = np.flatnonzero(in_use(sites))
        if request.annotate and self.annotator:
            alts, infos = (
                [column[at] for at in record_of.tolist()] for column in (records.alt, records.info)
            )
            self.annotator.keeping(request.transcript_fields).annotate(sites, alts, infos)
        if request.keep_info:
            sites["info"][rows] = [
                self._without_annotation(records.info[at]) for at in record_of[rows].tolist()
            ]
        return sites

    def _without_annotation(self, info: str) -> str:
        if self.annotator is None:
            return info
        return info.replace(f"{self.annotator.field}={info_text(info, self.annotator.field)}", "", 1)
