"""From the site columns of VCF, BCF and .pvar records to one site per ALT allele."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gxgscan.io.genotypes.annotations import (
    declared_contigs,
    declared_fields,
    find_annotator,
    info_text,
)
from gxgscan.io.genotypes.calls import Sites, drop, in_use, new_sites
from gxgscan.io.genotypes.source import Request
from gxgscan.io.variants import autosome_count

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


def _autosomes(lines: Sequence[str], chromosomes: Sequence[str]) -> int | None:
    """`chromosomes` are those of a PLINK file; a VCF has only its header to go by."""
    text, contigs = "\n".join(lines), declared_contigs(lines)
    if stated := re.search(r"^##chrSet=<.*?autosomePairCt=(\d+)", text, re.MULTILINE):
        return int(stated[1])
    # Only PLINK calls Y 24, so in any other program's VCF it is an autosome, as in many fish.
    if not chromosomes and "##source=PLINK" not in text and not {"24", "chr24"}.isdisjoint(contigs):
        return None
    return autosome_count([*contigs, *chromosomes])


class Header:
    """What the `##` lines say about the records."""

    def __init__(self, lines: Sequence[str], chr_set: int | None, chromosomes: Sequence[str] = ()) -> None:
        fields = declared_fields(lines)
        self.info_numbers = {name: field.number for name, field in fields.items()}
        self.annotator = find_annotator(lines)
        self.autosomes = chr_set or _autosomes(lines, chromosomes)

    def sites(self, records: Records, request: Request) -> Sites:
        """The records' sites, selected and annotated as asked."""
        sites = new_sites(records.chrom, records.pos, records.id, (records.ref, records.alt), self.autosomes)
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
            alts, infos = ([column[at] for at in record_of] for column in (records.alt, records.info))
            self.annotator.annotate(sites, alts, infos)
        if request.keep_info:
            sites["info"][rows] = [self._without_annotation(records.info[at]) for at in record_of[rows]]
        return sites

    def _without_annotation(self, info: str) -> str:
        if self.annotator is None:
            return info
        return info.replace(f"{self.annotator.field}={info_text(info, self.annotator.field)}", "", 1)
