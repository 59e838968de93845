"""The genes and consequences that SnpEff, VEP, bcftools csq and ANNOVAR write into INFO."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from gxgscan.io.genotypes.consequences import worst
from gxgscan.io.genotypes.info import InfoField, allele_info, info_text

Genes: TypeAlias = tuple[tuple[str, str, str], ...]
"""Each gene that an allele lies in, with its worst consequence there and that one's impact."""
Effect: TypeAlias = tuple[str, str, str]
"""A gene, the annotator's terms for one transcript, and its impact or ""."""

UNRESOLVED = "allele_not_stated"
"""The consequence of an allele whose record has several, when the annotation does not say which it means."""


class Allele(NamedTuple):
    ref: str
    alts: list[str]
    number: int
    """Which of `alts`, from 1."""


class Annotator(ABC):
    """The reader of one program's annotation."""

    field: str

    def genes(self, info: str, allele: Allele) -> Genes:
        ranked: dict[str, tuple[tuple[int, int], str, str]] = {}
        for gene, terms, impact in self.effects(info, allele):
            if gene and (found := worst(terms, impact)):
                ranked[gene] = min(found, ranked.get(gene, found))
        return tuple([(sys.intern(gene), term, impact) for gene, (_, term, impact) in ranked.items()])

    @abstractmethod
    def effects(self, info: str, allele: Allele) -> Iterable[Effect]: ...


class Transcripts(Annotator):
    """`ANN` and `CSQ`: one entry per allele and transcript, in the field order that the header gives."""

    def __init__(self, field: str, names: list[str]) -> None:
        def place(*choices: str) -> int:
            return next((names.index(name) for name in choices if name in names), -1)

        self.field = field
        self.trims = "consequence" in names
        self.terms = place("consequence", "annotation", "effect")
        self.impact = place("impact", "annotation_impact", "effect_impact")
        self.symbol = place("symbol", "gene_name", "hgnc")
        self.gene_id = place("gene", "gene_id")
        self.allele = place("allele", "genotype")
        self.allele_number = place("allele_num", "genotype_number", "genotypenum")
        self.change = place("dna_change")
        used = (
            self.terms,
            self.impact,
            self.symbol,
            self.gene_id,
            self.allele,
            self.allele_number,
            self.change,
        )
        self.width = max(used) + 1
        # An absent field has place -1, which the padding fills with "".
        self.padding = [""] * (self.width + 1)

    def entries(self, info: str) -> list[list[str]]:
        return [
            entry.split("|", self.width) + self.padding for entry in info_text(info, self.field).split(",")
        ]

    def effects(self, info: str, allele: Allele) -> Iterator[Effect]:
        entries = self.entries(info)
        for cells, own in zip(entries, self.ownership(entries, allele), strict=True):
            gene, terms = cells[self.symbol] or cells[self.gene_id], cells[self.terms]
            if own:
                yield gene, terms, cells[self.impact]
            elif own is None and (found := worst(terms, cells[self.impact])):
                yield gene, (terms if found[2] == "MODIFIER" else UNRESOLVED), "MODIFIER"

    def ownership(self, entries: list[list[str]], allele: Allele) -> Sequence[bool | None]:
        """Whether each entry is about this allele; None where it does not say."""
        names = [cells[self.allele] for cells in entries]
        named, alone = set(names), len(allele.alts) == 1
        if alone and len(named) == 1 and names[0] == allele.alts[0]:
            return [True] * len(entries)
        numbers = [cells[self.allele_number] or cells[self.allele] for cells in entries]
        # Splitting a record copies its annotation whole, and the numbers then no longer fit.
        if not alone and all(number.isdecimal() for number in numbers):
            return [int(number) == allele.number for number in numbers]
        if all(name.isdecimal() or not name for name in named):
            return [(alone and len(set(numbers)) == 1) or None] * len(entries)
        spellings = self.spellings(allele, named)
        own = spellings[allele.number - 1]
        if own in named:
            return [name == own for name in names]
        # The record was normalised after annotation, or the annotator has its own word for the allele.
        is_snv = len(allele.ref) == len(own) == 1
        others = {*spellings, *("ACGT" if is_snv else "")}
        return [False if name in others else (alone and len(named) == 1) or None for name in names]

    def spellings(self, allele: Allele, named: set[str]) -> list[str]:
        """How the annotation writes each ALT. VEP drops a first base that all alleles of an indel share."""
        base, alts = allele.ref[0], allele.alts
        trimmed = [alt[1:] or "-" for alt in alts]
        if not self.trims or any(alt[0] not in (base, "*") for alt in alts) or named.isdisjoint(trimmed):
            return alts
        # In a split record, an allele that starts otherwise shows that nothing was dropped.
        untrimmed = named.issuperset(alts) and "-" not in named and any(name[:1] != base for name in named)
        return alts if untrimmed else trimmed


class Bcsq(Transcripts):
    """bcftools csq names an allele only in the DNA change of a coding consequence."""

    def entries(self, info: str) -> list[list[str]]:
        entries = super().entries(info)
        for cells in entries:
            cells[self.terms] = cells[self.terms].lstrip("*")
        return entries

    def ownership(self, entries: list[list[str]], allele: Allele) -> Sequence[bool | None]:
        own, alone = (allele.ref, allele.alts[allele.number - 1]), len(allele.alts) == 1
        changes = [re.findall(r"\d+([^>+]+)>([^+]+)", cells[self.change]) for cells in entries]
        if alone and len(set(map(tuple, changes)) - {()}) == 1 and len(own[0]) != len(own[1]):
            return [True] * len(entries)  # the indel may have been normalised since
        return [own in listed if listed else alone or None for listed in changes]


class Eff(Transcripts):
    """Classic SnpEff: `EFFECT(impact|...|gene|...)`."""

    def entries(self, info: str) -> list[list[str]]:
        entries = info_text(info, self.field).split(",")
        return [entry.rstrip(")").replace("(", "|", 1).split("|") + self.padding for entry in entries]


class Annovar(Annotator):
    def __init__(self, database: str) -> None:
        self.database = database
        self.field = f"AAChange.{database}"

    def effects(self, info: str, allele: Allele) -> Iterator[Effect]:
        info = allele_info(info, allele.number)
        regions, genes, coding = (
            re.split(r"\\x3b|,", info_text(info, f"{name}.{self.database}"))
            for name in ("Func", "Gene", "ExonicFunc")
        )
        changed = {entry.partition(":")[0] for entry in re.split(r"\\x3b|,", info_text(info, self.field))}
        for index, gene in enumerate(genes):
            own_regions = [regions[index]] if len(regions) == len(genes) else regions
            terms = own_regions.copy()
            if "exonic" in own_regions and (gene in changed or changed.isdisjoint(genes)):
                terms += [term for term in coding if term != "."]
            if gene not in (".", "NONE"):
                yield gene, "&".join(terms), ""


_ANN_FIELDS = ["allele", "annotation", "annotation_impact", "gene_name", "gene_id"]
_BCSQ_FIELDS = ["consequence", "gene", "transcript", "biotype", "strand", "amino_acid_change", "dna_change"]


def find_annotator(fields: Mapping[str, InfoField]) -> Annotator | None:
    """The reader for the first of `ANN`, `CSQ`, `BCSQ`, `EFF` and ANNOVAR that the header declares."""
    for name, kind in [
        ("ANN", Transcripts),
        ("CSQ", Transcripts),
        ("vep", Transcripts),
        ("BCSQ", Bcsq),
        ("EFF", Eff),
    ]:
        if name not in fields:
            continue
        listed = re.split("Format:|annotations:", fields[name].description)[-1].replace("(", "|")
        names = [re.sub(r"\W", "", cell).lower() for cell in listed.split("|")]
        reader = kind(name, {"BCSQ": _BCSQ_FIELDS}.get(name, names))
        if reader.terms >= 0 and max(reader.symbol, reader.gene_id) >= 0:
            return reader
        if name == "ANN":
            return Transcripts(name, _ANN_FIELDS)
    databases = [name[5:] for name in fields if name.startswith("Func.") and f"Gene.{name[5:]}" in fields]
    return Annovar(min(databases, key=lambda name: not name.startswith("refGene"))) if databases else None
