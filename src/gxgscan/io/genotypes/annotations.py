"""Read a VCF record's INFO: numbers, and the genes and consequences that annotators write there.

The annotators are SnpEff, VEP, bcftools csq and ANNOVAR. Their words become Sequence Ontology terms.
"""

from __future__ import annotations

import math
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import Sites


class InfoField(NamedTuple):
    number: str
    description: str


def declared_fields(header: Iterable[str]) -> dict[str, InfoField]:
    fields = {}
    for line in header:
        if line.startswith("##INFO=") and (name := re.search("[<,]ID=([^,>]+)", line)):
            number = re.search("[<,]Number=([^,>]+)", line)
            fields[name[1]] = InfoField(number[1] if number else ".", line.partition("Description=")[2])
    return fields


def declared_contigs(header: Iterable[str]) -> list[str]:
    return [found[1] for line in header if (found := re.match("##contig=<ID=([^,>]+)", line))]


def info_text(info: str, name: str) -> str:
    """Return a field's value, or "" if the record lacks it."""
    return f";{info}".partition(f";{name}=")[2].partition(";")[0]


def allele_info(info: str, allele: int) -> str:
    """ANNOVAR repeats its fields for each ALT allele; keep the record's own and this allele's."""
    if "ALLELE_END" not in info:
        return info
    own, _, added = info.partition("ANNOVAR_DATE=")
    blocks = added.split("ALLELE_END")
    return f"{own};{blocks[allele - 1] if allele <= len(blocks) else ''}"


def info_values(sites: Sites, name: str, number: str) -> list[float]:
    """Return a numeric field for each site: its allele's value, the largest of a list, or NaN."""
    values = []
    for row, (info, allele, n_alts) in enumerate(sites[["info", "allele", "n_alts"]].tolist()):
        cells = re.split(r"[,&]|\\x3b", info_text(allele_info(info, allele), name))
        if number == "R":
            cells = cells[allele : allele + 1]
        elif number == "A" or len(cells) == n_alts:
            cells = cells[allele - 1 : allele]
        try:
            values.append(
                max((float(cell) for cell in cells if cell not in ("", ".", "NA")), default=math.nan)
            )
        except ValueError:
            raise InputError(
                f"The INFO field {name} holds {','.join(cells)!r} at {sites['chrom'][row]}:"
                f"{sites['pos'][row]}, which is not a number. Name a numeric field."
            ) from None
    return values


REFERENCE_ALLELE = "reference_allele"
"""The consequence of a minor allele that is REF: annotators describe only ALT."""

TERMS = {
    "HIGH": """transcript_ablation exon_loss_variant splice_acceptor_variant splice_donor_variant
        splice_site_variant stop_gained frameshift_variant stop_lost start_lost transcript_amplification
        feature_elongation feature_truncation rare_amino_acid_variant""",
    "MODERATE": """inframe_insertion inframe_deletion disruptive_inframe_insertion disruptive_inframe_deletion
        conservative_inframe_insertion conservative_inframe_deletion missense_variant
        protein_altering_variant""",
    "LOW": """splice_donor_5th_base_variant splice_region_variant splice_donor_region_variant
        splice_polypyrimidine_tract_variant incomplete_terminal_codon_variant initiator_codon_variant
        start_retained_variant stop_retained_variant synonymous_variant
        5_prime_UTR_premature_start_codon_gain_variant""",
    "MODIFIER": """coding_sequence_variant mature_miRNA_variant 5_prime_UTR_variant 3_prime_UTR_variant
        non_coding_transcript_exon_variant exon_variant intron_variant NMD_transcript_variant
        non_coding_transcript_variant""",
}
"""The Sequence Ontology terms of each impact, from the worst to the mildest."""
IMPACTS = tuple(TERMS)
_IMPACT = {term: impact for impact, terms in TERMS.items() for term in terms.split()}
_RANK = {term: rank for rank, term in enumerate(_IMPACT)}

_OTHER_NAMES = {
    "exon_loss_variant": "exon_deleted",
    "splice_acceptor_variant": "splice_site_acceptor",
    "splice_donor_variant": "splice_site_donor",
    "splice_site_variant": "splicing",
    "stop_gained": "stopgain stopgain_snv",
    "frameshift_variant": "frame_shift frameshift_insertion frameshift_deletion frameshift_substitution "
    "frameshift_block_substitution",
    "stop_lost": "stoploss stoploss_snv",
    "start_lost": "startloss",
    "inframe_insertion": "codon_insertion codon_change_plus_codon_insertion nonframeshift_insertion",
    "inframe_deletion": "codon_deletion codon_change_plus_codon_deletion nonframeshift_deletion",
    "missense_variant": "non_synonymous_coding nonsynonymous_snv",
    "protein_altering_variant": "inframe_altering codon_change nonframeshift_substitution "
    "nonframeshift_block_substitution",
    "splice_region_variant": "splice_site_region",
    "stop_retained_variant": "synonymous_stop",
    "synonymous_variant": "synonymous_coding synonymous_snv",
    "5_prime_UTR_premature_start_codon_gain_variant": "start_gained",
    "coding_sequence_variant": "exonic cds unknown",
    "5_prime_UTR_variant": "utr_5_prime utr5",
    "3_prime_UTR_variant": "utr_3_prime utr3",
    "non_coding_transcript_exon_variant": "ncrna_exonic non_coding_exon_variant",
    "intron_variant": "intronic ncrna_intronic",
    "non_coding_transcript_variant": "non_coding nc_transcript_variant ncrna_splicing",
}
"""The words of classic SnpEff, ANNOVAR and bcftools. bcftools mostly just leaves off `_variant`."""
_STANDARD = {
    **{
        spelling: term
        for term in _IMPACT
        for spelling in (term.lower(), term.lower().removesuffix("_variant"))
    },
    **{name: term for term, names in _OTHER_NAMES.items() for name in names.split()},
}
_OUTSIDE_GENES = re.compile("upstream|downstream|intergenic|regulat|tf_?b", re.IGNORECASE)


def in_gene(term: str) -> bool:
    """Return False for a consequence that only names a gene nearby."""
    return not _OUTSIDE_GENES.search(term)


def impact_of(term: str) -> str:
    return _IMPACT.get(_STANDARD.get(term.lower(), term), "MODIFIER")


@lru_cache(maxsize=65536)
def worst(terms: str, impact: str = "") -> tuple[tuple[int, int], str, str] | None:
    """Return the rank, name and impact of the worst of the terms that & joins, or None outside genes.

    A lower rank is worse. The annotator's own `impact` stands where it gives one.
    """
    inside = [_STANDARD.get(term.lower(), term) for term in re.split("[&+]", terms) if term and in_gene(term)]
    if not inside:
        return None
    rank, term = min((_RANK.get(term, len(_RANK)), term) for term in inside)
    impact = impact if impact in IMPACTS else impact_of(term)
    return (IMPACTS.index(impact), rank), term, impact


Genes: TypeAlias = tuple[tuple[str, str, str], ...]
"""Each gene that an allele lies in, with its worst consequence there and that one's impact."""
Effect: TypeAlias = tuple[str, str, str]
"""A gene, the annotator's terms for one transcript, and its impact or ""."""

Entry: TypeAlias = tuple[str, str, str, str, str, str]
"""One transcript's allele, allele number, gene symbol, gene ID, consequence terms and impact."""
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
    """One ALT allele of a record, with the record's other alleles."""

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
        """Return whether each entry is about this allele, or None where the entry does not say."""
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
        """Return how the annotation writes each ALT. VEP drops a first base that an indel's alleles share."""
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
    """ANNOVAR's fields Func, Gene, ExonicFunc and AAChange, for one database such as refGene."""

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
"""The order of an entry's cells, for a header that does not list them."""


def find_annotator(fields: Mapping[str, InfoField]) -> Annotator | None:
    """Return the reader for the first of ANN, CSQ, BCSQ, EFF and ANNOVAR that the header declares."""
    for name in (name for name in _READERS if name in fields):
        listed = re.split("Format:|annotations:", fields[name].description)[-1].replace("(", "|")
        stated = [re.sub(r"\W", "", cell).lower() for cell in listed.split("|")]
        for names in (stated, _STANDARD_FIELDS.get(name, [])):
            if (reader := _READERS[name](name, names)).usable:
                return reader
    databases = [name[5:] for name in fields if name.startswith("Func.") and f"Gene.{name[5:]}" in fields]
    return Annovar(min(databases, key=lambda name: not name.startswith("refGene"))) if databases else None
