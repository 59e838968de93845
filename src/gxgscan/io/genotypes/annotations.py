"""Read the genes and consequences that SnpEff, VEP, bcftools csq and ANNOVAR write in a record's INFO."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from itertools import chain, zip_longest
from operator import itemgetter
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd

from gxgscan.data import Flags
from gxgscan.io.consequences import REFERENCE_ALLELE, UNRESOLVED, terms_of, worst
from gxgscan.io.genotypes.calls import Sites, in_use
from gxgscan.io.genotypes.info import allele_infos, declared_fields, info_text
from gxgscan.io.variants import COMPLEMENT, separate_namesakes, trimmed

Entry: TypeAlias = tuple[str, str, str, str, str, str, str]
"""One transcript's allele, allele number, gene symbol, gene ID, consequence terms, impact and `values`."""
_ENTRY_FIELDS = [
    ("allele", "genotype", "dna_change"),
    ("allele_num", "genotype_number", "genotypenum"),
    ("symbol", "gene_name", "hgnc"),
    ("gene", "gene_id"),
    ("consequence", "annotation", "effect"),
    ("impact", "annotation_impact", "effect_impact"),
]
"""The names that headers have for the first six cells of an `Entry`."""

_DNA_CHANGE = re.compile(r"(\d+)([^>+]+)>([^+]+)")
"""bcftools csq writes 103T>C, or 103T>C+105T>A for a compound change."""


class Annotation(NamedTuple):
    """An allele's worst consequence in one gene. A site's `genes` is a tuple of these."""

    gene: str
    """The gene's symbol; or bcftools' pointer, such as @103, to the record that describes this one."""
    consequence: str
    impact: str
    gene_id: str = ""
    compound: str = ""
    """If set, this is not the site's own consequence, but that of these DNA changes, for pointers to find."""
    values: str = ""
    """The transcript's fields that were asked for, joined by |. Transcripts that differ here stay apart."""


class Allele(NamedTuple):
    """One ALT allele of a record, with the record's other alleles."""

    pos: int
    ref: str
    alts: list[str]
    number: int
    """Which of `alts`, from 1."""

    @property
    def alt(self) -> str:
        return self.alts[self.number - 1]


def _worst_effects(effects: Iterable[Annotation]) -> tuple[Annotation, ...]:
    """Reduce the annotator's terms for each transcript to one consequence for each gene and `values`."""
    ranked: dict[tuple[str, str, str], tuple[tuple[int, int], str, str]] = {}
    for gene, terms, impact, gene_id, _, values in effects:
        if gene and (found := worst(terms, impact)):
            ranked[gene, gene_id, values] = min(found, ranked.get((gene, gene_id, values), found))
    return tuple(
        Annotation(sys.intern(gene), term, impact, sys.intern(gene_id), "", values)
        for (gene, gene_id, values), (_, term, impact) in ranked.items()
    )


def field_places(wanted: Sequence[str], fields: Sequence[str]) -> list[int]:
    """Return where each wanted field stands among `fields`, or -1 if it does not."""
    return [fields.index(name) if name in fields else -1 for name in wanted]


def with_fewer_values(genes: Iterable[Sequence[str]], places: Sequence[int]) -> tuple[Annotation, ...]:
    """Return a site's `genes` with only the `values` at these `field_places`."""
    own, others = list[Annotation](), list[Annotation]()
    for *effect, values in genes:
        cells = values.split("|") if places else []
        kept = "|".join([cells[at] if 0 <= at < len(cells) else "" for at in places])
        each = Annotation._make([*effect, kept])
        (others if each.compound or each.gene.startswith("@") else own).append(each)
    return (*_worst_effects(own), *dict.fromkeys(others))


def _unresolved(effect: Annotation) -> Annotation:
    """Keep the gene of an effect that may be another allele's, but no consequence that could count."""
    found = worst(effect.consequence, effect.impact)
    if found is None or found[2] == "MODIFIER":
        return effect
    return effect._replace(consequence=UNRESOLVED, impact="MODIFIER")


def _fits_frame(terms: str, allele: Allele) -> bool:
    """Return False if the terms speak of the reading frame, and the allele's length contradicts them."""
    growth, terms = len(allele.alt) - len(allele.ref), "&".join(terms_of(terms))
    if "splice" in terms or not allele.alt.isalpha():  # Only some of its bases may be in the exon.
        return True
    if "frameshift" in terms:
        return growth % 3 != 0
    if "inframe_deletion" in terms:
        return growth < 0 and growth % 3 == 0
    return "inframe_insertion" not in terms or (growth > 0 and growth % 3 == 0)


class Annotator(ABC):
    """The reader of one program's annotation."""

    field: str
    transcript_fields: Sequence[str] = ()
    """The names of the fields that it gives for each transcript, such as LoF or CANONICAL."""
    value_places: Sequence[int] = ()

    def keeping(self, wanted: Sequence[str]) -> Annotator:
        """Return a reader that puts these of each transcript's fields in `Annotation.values`."""
        reader = copy(self)
        reader.value_places = field_places(wanted, self.transcript_fields)
        return reader

    def annotate(self, sites: Sites, alts: Sequence[str], infos: Sequence[str]) -> None:
        """Fill in `genes` for the sites in use. `alts` and `infos` hold the ALT and INFO of each's record."""
        genes, rows = sites["genes"], np.flatnonzero(in_use(sites))
        places = sites[["pos", "ref", "allele"]][rows].tolist()
        for row, (pos, ref, number) in zip(rows.tolist(), places, strict=True):
            allele = Allele(pos, ref.upper(), alts[row].upper().split(","), number)
            genes[row] = self.consequences(infos[row], allele)

    @abstractmethod
    def consequences(self, info: str, allele: Allele) -> tuple[Annotation, ...]:
        """Return the allele's worst consequence in each gene."""


class Transcripts(Annotator):
    """`ANN` and `CSQ`: one entry per allele and transcript, in the field order that the header gives."""

    def __init__(self, field: str, fields: list[str], *, only_split: bool) -> None:
        self.transcript_fields, names = fields, [re.sub(r"\W", "", name).lower() for name in fields]
        places = [next((names.index(name) for name in known if name in names), -1) for known in _ENTRY_FIELDS]
        self.field, self.is_vep, self.only_split = field, "consequence" in names, only_split
        self.usable = places[4] >= 0 and max(places[2:4]) >= 0
        self.pick, self.width = itemgetter(*places, -1), max(places) + 1
        # An absent field has place -1, which the padding fills with "".
        self.padding = [""] * (len(fields) + 1)

    def texts(self, info: str) -> list[str]:
        return info_text(info, self.field).split(",")

    def entries(self, info: str) -> list[Entry]:
        """Return the record's distinct entries. Most transcripts of a gene say the same."""
        pick, width, places = self.pick, self.width, self.value_places
        if not places:
            padding = self.padding[: width + 1]
            return list({pick(text.split("|", width) + padding): None for text in self.texts(info)})
        rows = (text.split("|") + self.padding for text in self.texts(info))
        entries = {(*pick(cells)[:6], "|".join([cells[at] for at in places])): None for cells in rows}
        return cast(list[Entry], list(entries))

    def consequences(self, info: str, allele: Allele) -> tuple[Annotation, ...]:
        entries = self.entries(info)
        return _worst_owned(tuple(entries), tuple(self.ownership(entries, allele)))

    def ownership(self, entries: list[Entry], allele: Allele) -> Sequence[bool | None]:
        """Return whether each entry is about this allele, or None where the entry does not say."""
        names = [entry[0].upper() for entry in entries]
        alone = len(allele.alts) == 1
        if alone and names.count(allele.alt) == len(names):
            return [True] * len(names)
        named, numbers = set(names), [number or name for name, number, *_ in entries]
        # Splitting a record copies its annotation whole, and the numbers then no longer fit.
        if not alone and all(number.isdecimal() for number in numbers):
            return [int(number) == allele.number for number in numbers]
        if all(name.isdecimal() or not name for name in named):
            is_own = alone and len(set(numbers)) == 1
            return [(is_own and _fits_frame(entry[4], allele)) or None for entry in entries]
        spellings = self.spellings(allele, named)
        own = spellings[allele.number - 1]
        if alone and len(named) > 1 and (possible := self.names_before_trimming(entries, allele, own)):
            effects = {frozenset(e[2:6] for e in entries if e[0].upper() == name) for name in possible}
            return [name in possible and (len(effects) == 1 or None) for name in names]
        if own in named and not (alone and len(named) > 1):
            return [name == own for name in names]
        # The record was normalised after annotation, or the annotator has its own word for the allele.
        is_snv = len(allele.ref) == len(own) == 1
        others = {*spellings, *("ACGT" if is_snv else "")} - {own}
        is_own = alone and len(named) == 1
        return [
            name not in others and ((is_own and _fits_frame(entry[4], allele)) or None)
            for name, entry in zip(names, entries, strict=True)
        ]

    def names_before_trimming(self, entries: list[Entry], allele: Allele, own: str) -> set[str]:
        """Return the names that the annotation may have for the allele of a record that was split.

        `own` is the name that it would have now. Normalising turns CAAA>CAA,C into CA>C and CAAA>C, so
        the C of the first record is what the annotation calls CAA. Trimming only shortens a name from its
        end, and the consequence must fit the allele's length.
        """
        named = {entry[0].upper() for entry in entries}
        is_padded = trimmed(allele.pos, allele.ref, allele.alt)[1] != allele.ref
        if own in named and (self.only_split or is_padded):
            return {own}
        fitting = named - {entry[0].upper() for entry in entries if not _fits_frame(entry[4], allele)}
        longer = {name for name in fitting if name.startswith(own.strip("-"))}
        is_indel = len(allele.ref) != len(allele.alt)
        # An indel that was also shifted to the left has other bases, but only one name may fit its length.
        return longer or (fitting if is_indel and len(fitting) < len(named) else set())

    def spellings(self, allele: Allele, named: set[str]) -> list[str]:
        """Return how the annotation writes each ALT. VEP drops a first base that an indel's alleles share."""
        base, alts = allele.ref[0], allele.alts
        short = [alt[1:] or "-" for alt in alts]
        if not self.is_vep or any(alt[0] not in (base, "*") for alt in alts):
            return alts
        if named.isdisjoint(short) and "-" not in named:
            return alts
        # In a split record, an allele that starts otherwise shows that nothing was dropped.
        whole = named.issuperset(alts) and "-" not in named and any(name[:1] != base for name in named)
        return alts if whole else short


@lru_cache(maxsize=256)
def _worst_owned(entries: tuple[Entry, ...], ownership: tuple[bool | None, ...]) -> tuple[Annotation, ...]:
    """Return the worst effects of an allele's own entries.

    Neighbouring variants often have the same entries, so the latest answers are kept.
    """
    effects = []
    for (_, _, symbols, ids, terms, impact, values), own in zip(entries, ownership, strict=True):
        if own is not False:
            # SnpEff writes A&B for one effect on two genes, such as a deletion that spans both.
            for symbol, gene_id in zip_longest(symbols.split("&"), ids.split("&"), fillvalue=""):
                effect = Annotation(symbol or gene_id, terms, impact, gene_id, "", values)
                effects.append(effect if own else _unresolved(effect))
    return _worst_effects(effects)


class Bcsq(Transcripts):
    """bcftools csq names an allele only in the DNA change of a coding consequence."""

    def texts(self, info: str) -> list[str]:
        return [text.lstrip("*") for text in super().texts(info)]

    def ownership(self, entries: list[Entry], allele: Allele) -> Sequence[bool | None]:
        return _owned_changes([entry[0] for entry in entries], allele)

    def annotate(self, sites: Sites, alts: Sequence[str], infos: Sequence[str]) -> None:
        """Also keep pointers and compound changes for `gene_table`, as the two may be in different blocks."""
        super().annotate(sites, alts, infos)
        for row, info in enumerate(infos):
            if "@" in info or info.count(">") > 1:
                kept = [Annotation(text, "", "") for text in self.texts(info) if text.startswith("@")]
                kept += [
                    Annotation(symbol or gene_id, terms, "", gene_id, change, values)
                    for change, _, symbol, gene_id, terms, _, values in self.entries(info)
                    if "+" in change
                ]
                sites["genes"][row] += tuple(kept)


def _owned_changes(texts: list[str], allele: Allele) -> list[bool | None]:
    """Return whether each of bcftools' DNA changes involves the allele, or None where that is not clear."""
    own = trimmed(allele.pos, allele.ref, allele.alt)
    listed = [{trimmed(int(pos), *bases) for pos, *bases in _DNA_CHANGE.findall(text)} for text in texts]
    alike = {own} & set().union(*listed)
    if not alike:
        # Normalising may have moved an indel, and a liftover any variant, but neither changes what it does.
        may_move = [changes for changes in listed if len(changes) == 1 or len(own[1]) != len(own[2])]
        alike = {each for changes in may_move for each in changes if _edit(*each[1:]) == _edit(*own[1:])}
    return [
        bool(changes & alike) and (len(alike) == 1 or None) if changes else len(allele.alts) == 1 or None
        for changes in listed
    ]


def _edit(ref: str, alt: str) -> tuple[Counter[str], Counter[str]]:
    """Return the bases that an allele removes, and those that it adds."""
    return Counter(ref) - Counter(alt), Counter(alt) - Counter(ref)


class Eff(Transcripts):
    """Classic SnpEff: `EFFECT(impact|...|gene|...)`."""

    def texts(self, info: str) -> list[str]:
        return [text.rstrip(")").replace("(", "|", 1) for text in super().texts(info)]


class Annovar(Annotator):
    """ANNOVAR's fields Func, Gene, ExonicFunc and AAChange, for one database such as refGene."""

    def __init__(self, database: str) -> None:
        self.database = database
        self.field = f"AAChange.{database}"

    def consequences(self, info: str, allele: Allele) -> tuple[Annotation, ...]:
        infos = allele_infos(info, f"Func.{self.database}", allele.number, len(allele.alts))
        shares = [list(self._read(each)) for each in infos]
        # bcftools norm gives each allele of a record that it splits the first one's fields. The base change
        # in AAChange, such as c.C2104T, shows that; it is on the gene's strand.
        changes = {"".join(each) for each in re.findall(r":c\.(\w)\d+(\w):", info_text(infos[0], self.field))}
        own = "".join(trimmed(allele.pos, allele.ref, allele.alt)[1:])
        fits_bases = not changes or bool(changes & {own, own.translate(COMPLEMENT)})

        def is_own(effect: Annotation) -> bool:
            in_every_share = all(effect in share for share in shares)
            return in_every_share and fits_bases and _fits_frame(effect.consequence, allele)

        return _worst_effects(effect if is_own(effect) else _unresolved(effect) for effect in chain(*shares))

    def _read(self, info: str) -> Iterator[Annotation]:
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
                yield Annotation(gene, "&".join(terms), "")


_READERS = {"ANN": Transcripts, "CSQ": Transcripts, "vep": Transcripts, "BCSQ": Bcsq, "EFF": Eff}
_STANDARD_FIELDS = {
    "ANN": ["allele", "annotation", "annotation_impact", "gene_name", "gene_id"],
    "BCSQ": ["consequence", "gene", "transcript", "biotype", "strand", "amino_acid_change", "dna_change"],
}
"""The order of an entry's cells, for a header that does not list them."""


def find_annotator(header: Sequence[str]) -> Annotator | None:
    """Return the reader for the first of ANN, CSQ, BCSQ, EFF and ANNOVAR that the header declares.

    One that holds LOFTEE's calls comes before the others, which would count its doubtful calls as sure.
    """
    fields = declared_fields(header)
    # Without a reference genome, bcftools norm splits records but leaves their alleles as they are.
    norms = [line for line in header if line.startswith("##bcftools_normCommand")]
    only_split = bool(norms) and not any(
        re.search(r" (-[a-zA-Z]*f|--f|-a\b|--atomize)", line) for line in norms
    )
    declared = [name for name in _READERS if name in fields]
    for name in sorted(declared, key=lambda name: "|LoF" not in fields[name].description):
        listed = re.split("Format:|annotations:", fields[name].description)[-1].replace("(", "|")
        stated = [cell.strip(" '\">)[]") for cell in listed.split("|")]
        for names in (stated, _STANDARD_FIELDS.get(name, [])):
            if (reader := _READERS[name](name, names, only_split=only_split)).usable:
                return reader
    databases = [name[5:] for name in fields if name.startswith("Func.") and f"Gene.{name[5:]}" in fields]
    return Annovar(min(databases, key=lambda name: not name.startswith("refGene"))) if databases else None


def gene_table(sites: Sites, kept: Flags) -> pd.DataFrame:
    """Return one row for each kept site and gene that it lies in.

    The columns are `row` (among the kept sites), `gene`, `consequence`, `impact`, `symbol`, `gene_id` and
    `values`. `gene` is the symbol, made distinct where several genes share it. That is decided on all
    the `sites`, so that a gene's name does not depend on QC.
    """
    rows = np.repeat(np.arange(len(sites)), [len(listed) for listed in sites["genes"]])
    # Files saved by gxgscan 0.1 hold only the first three fields.
    cells = [(*each, "", "", "")[:6] for listed in sites["genes"] for each in listed]
    table = pd.DataFrame(cells, columns=list(Annotation._fields), dtype="str").assign(row=rows)
    table = _follow_pointers(table, sites)
    rows = table["row"].to_numpy()
    names = separate_namesakes(table.assign(chrom=sites["chrom"][rows], start=rows, end=rows))
    table = table.assign(row=kept.cumsum()[rows] - 1, gene=names, symbol=table["gene"])
    table.loc[sites["counts_ref"][rows], ["consequence", "impact"]] = [REFERENCE_ALLELE, "MODIFIER"]
    columns = ["row", "gene", "consequence", "impact", "symbol", "gene_id", "values"]
    return table.loc[kept[rows], columns].reset_index(drop=True)


def _follow_pointers(table: pd.DataFrame, sites: Sites) -> pd.DataFrame:
    """Replace each of bcftools' pointers by the consequence of the compound change that it points to."""
    is_pointer, is_compound = table["gene"].str.startswith("@"), table["compound"] != ""
    own = table[~is_pointer & ~is_compound].reset_index(drop=True)
    compounds = defaultdict(set)
    for *effect, row in table[is_compound].itertuples(index=False):
        for pos, _, _ in _DNA_CHANGE.findall(Annotation(*effect).compound):
            compounds[sites["chrom"][row], f"@{pos}"].add(Annotation(*effect))
    found = []
    for row, pointer in table.loc[is_pointer, ["row", "gene"]].itertuples(index=False):
        chrom, pos, ref, alt = sites[["chrom", "pos", "ref", "alt"]][row].tolist()
        effects = sorted(compounds[chrom, pointer])
        owned = _owned_changes([effect.compound for effect in effects], Allele(pos, ref, [alt], 1))
        effects = [
            effect if is_own else _unresolved(effect) for effect, is_own in zip(effects, owned, strict=True)
        ]
        found += [(*each, row) for each in _worst_effects(effects)]
    if not found:
        return own
    both = pd.concat([own, pd.DataFrame(found, columns=own.columns)], ignore_index=True)
    return both.sort_values("row", kind="stable", ignore_index=True)
