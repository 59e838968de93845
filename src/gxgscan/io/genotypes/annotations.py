"""The genes and consequences that SnpEff, VEP, bcftools csq and ANNOVAR write into INFO."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from gxgscan.io.genotypes.consequences import worst
from gxgscan.io.genotypes.info import InfoField, allele_info, info_text

Genes: TypeAlias = tuple[tuple[str, str, str], ...]
"""Each gene that an allele lies in, with its worst consequence there and that one's impact."""
Effect: TypeAlias = tuple[str, str, str]
"""A gene, the annotator's terms for one transcript, and its impact or ""."""

Entry: TypeAlias = tuple[str, str, str, str, str, str]
_ENTRY_FIELDS = [
    ("allele", "genotype", "dna_change"),
    ("allele_num", "genotype_number", "genotypenum"),
    ("symbol", "gene_name", "hgnc"),
    ("gene", "gene_id"),
    ("consequence", "annotation", "effect"),
    ("impact", "annotation_impact", "effect_impact"),
]
"""The names that headers have for each cell of an `Entry`."""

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
        places = [next((names.index(name) for name in known if name in names), -1) for known in _ENTRY_FIELDS]
        self.field, self.trims = field, "consequence" in names
        self.usable = places[4] >= 0 and max(places[2:4]) >= 0
        self.pick, self.width = itemgetter(*places), max(places) + 1
        # An absent field has place -1, which the padding fills with "".
        self.padding = [""] * (self.width + 1)

    def texts(self, info: str) -> list[str]:
        return info_text(info, self.field).split(",")

    def effects(self, info: str, allele: Allele) -> Iterator[Effect]:
        pick, width, padding = self.pick, self.width, self.padding
        # Most transcripts of a gene say the same.
        entries = list({pick(text.split("|", width) + padding): None for text in self.texts(info)})
        for (_, _, symbol, gene_id, terms, impact), own in zip(
            entries, self.ownership(entries, allele), strict=True
        ):
            if own:
                yield symbol or gene_id, terms, impact
            elif own is None and (found := worst(terms, impact)):
                yield symbol or gene_id, (terms if found[2] == "MODIFIER" else UNRESOLVED), "MODIFIER"

    def ownership(self, entries: list[Entry], allele: Allele) -> Sequence[bool | None]:
        """Whether each entry is about this allele; None where it does not say."""
        names = [entry[0] for entry in entries]
        alone = len(allele.alts) == 1
        if alone and names.count(allele.alts[0]) == len(names):
            return [True] * len(names)
        named, numbers = set(names), [number or name for name, number, *_ in entries]
        # Splitting a record copies its annotation whole, and the numbers then no longer fit.
        if not alone and all(number.isdecimal() for number in numbers):
            return [int(number) == allele.number for number in numbers]
        if all(name.isdecimal() or not name for name in named):
            return [(alone and len(set(numbers)) == 1) or None] * len(names)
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

    def texts(self, info: str) -> list[str]:
        return [text.lstrip("*") for text in super().texts(info)]

    def ownership(self, entries: list[Entry], allele: Allele) -> Sequence[bool | None]:
        own, alone = (allele.ref, allele.alts[allele.number - 1]), len(allele.alts) == 1
        changes = [re.findall(r"\d+([^>+]+)>([^+]+)", entry[0]) for entry in entries]
        return [own in listed if listed else alone or None for listed in changes]


class Eff(Transcripts):
    """Classic SnpEff: `EFFECT(impact|...|gene|...)`."""

    def texts(self, info: str) -> list[str]:
        return [text.rstrip(")").replace("(", "|", 1) for text in super().texts(info)]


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


_READERS = {"ANN": Transcripts, "CSQ": Transcripts, "vep": Transcripts, "BCSQ": Bcsq, "EFF": Eff}
_STANDARD_FIELDS = {
    "ANN": ["allele", "annotation", "annotation_impact", "gene_name", "gene_id"],
    "BCSQ": ["consequence", "gene", "transcript", "biotype", "strand", "amino_acid_change", "dna_change"],
}
"""For a header that does not list them."""


def find_annotator(fields: Mapping[str, InfoField]) -> Annotator | None:
    """The reader for the first of `ANN`, `CSQ`, `BCSQ`, `EFF` and ANNOVAR that the header declares."""
    for name in (name for name in _READERS if name in fields):
        listed = re.split("Format:|annotations:", fields[name].description)[-1].replace("(", "|")
        stated = [re.sub(r"\W", "", cell).lower() for cell in listed.split("|")]
        for names in (stated, _STANDARD_FIELDS.get(name, [])):
            if (reader := _READERS[name](name, names)).usable:
                return reader
    databases = [name[5:] for name in fields if name.startswith("Func.") and f"Gene.{name[5:]}" in fields]
    return Annovar(min(databases, key=lambda name: not name.startswith("refGene"))) if databases else None
