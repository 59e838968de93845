"""Decide which variant is in which gene, and stop if a gene file does not fit the genotypes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Flags
from gxgscan.errors import InputError
from gxgscan.io.chromosomes import shared_spelling
from gxgscan.io.consequences import IMPACTS, REFERENCE_ALLELE, impact_of_category, is_inside, worst
from gxgscan.io.genes import GeneFiles
from gxgscan.io.tables import examples
from gxgscan.io.variants import (
    Site,
    find_variants,
    last_positions,
    merge_overlaps,
    on_one_axis,
    parse_site,
    separate_namesakes,
    variants_in_intervals,
)
from gxgscan.qc import Variants

COLUMNS = ["gene", "row", "consequence", "impact", "domain", "score", "values"]
_SITE = ["chrom", "pos", "ref", "alt", "id"]
_SAME_LOCUS = 1000
"""An ID shared by variants further apart than this names different things."""


@dataclass(frozen=True)
class GeneMatcher:
    """Finds the regions and variants of gene files among the genotypes' variants."""

    variants: Variants
    source: str
    min_match: float
    matched: dict[str, set[str]] = field(default_factory=lambda: {"genes": set(), "variants": set()})
    """The names of the files' genes that hold a variant, and of their variants that were found, so far."""

    @cached_property
    def all_variants(self) -> pd.DataFrame:
        """The variants that passed QC, then the rest. A common variant also shows that the files fit."""
        excluded = self.variants.excluded
        dropped = excluded[excluded["kind"] == "variant"].drop(columns="id").rename(columns={"file_id": "id"})
        both = pd.concat([self.variants.table[_SITE], dropped[_SITE]], ignore_index=True)
        return both.astype({"pos": np.int64})

    def in_regions(self, regions: pd.DataFrame, *, start_in_doubt: bool) -> pd.DataFrame:
        """Return `gene` and `row` for each variant that passed QC and lies in a region."""
        table = self.variants.table
        lasts = last_positions(table)
        starts, _, ends = on_one_axis(regions, table.assign(pos=lasts))
        if start_in_doubt and (on_start := np.isin(ends, starts)).any():
            raise InputError(
                f"{self.source} may be BED or a PLINK gene list, which count from 0 and from 1, and "
                f"{_places(table[on_start], 1)} lies on a gene's start. End its name in .bed or .glist."
            )
        regions = merge_overlaps(regions)
        lasts = np.append(lasts, last_positions(self.all_variants.iloc[len(table) :]))
        entries, rows = variants_in_intervals(regions, self.all_variants.assign(last=lasts))
        genes = regions["gene"].to_numpy()
        self.matched["genes"].update(genes[np.unique(entries)])
        self._check_chromosomes(regions["chrom"].unique().tolist())
        met, inside = len(set(genes[np.unique(entries)])), len(np.unique(rows))
        listed = (
            f"{gene} at {chrom}:{start}-{end}" for gene, chrom, start, end in regions.head(4).to_numpy()
        )
        self._check(met, len(set(genes[self._covered(regions)])), inside, examples(listed))
        kept = rows < len(table)
        names = self._named_by_chromosome(regions)[entries[kept]].to_numpy()
        return pd.DataFrame({"gene": names, "row": rows[kept]})

    def _named_by_chromosome(self, regions: pd.DataFrame) -> pd.Series[str]:
        """Return a name for each region on the genotypes' chromosomes. A gene lies on only one of those."""
        ours = self.all_variants["chrom"].unique()
        spelling = shared_spelling(ours, regions["chrom"].unique())
        regions = regions.assign(chrom=regions["chrom"].map(spelling), gene_id="")
        return separate_namesakes(regions[regions["chrom"].isin([spelling[name] for name in ours])])

    def _check_chromosomes(self, theirs: list[str]) -> None:
        ours = self.all_variants["chrom"].unique().tolist()
        spelling = shared_spelling(ours, theirs)
        if self.all_variants["pos"].any() and not {*map(spelling.get, ours)} & {*map(spelling.get, theirs)}:
            raise InputError(
                f"{self.source} and the genotypes share no chromosome. It has {examples(theirs)}; the "
                f"genotypes have {examples(ours)}. Give the genes of those chromosomes, under the same names."
            )

    def describe(self, listed: dict[tuple[str, str], set[str]], *, each_must_match: bool) -> list[str]:
        """Return a sentence on how many of each file's entries matched."""
        notes = []
        for (path, kind), names in listed.items():
            count = len(names & self.matched[kind])
            outcome = "hold a variant of" if kind == "genes" else "were matched in"
            notes.append(f"{path}: {count:,} of its {len(names):,} {kind} {outcome} the genotypes.")
            if not count and self.min_match and each_must_match:
                raise InputError(
                    f"{notes[-1]} It has {examples(sorted(names))}; the genotypes have "
                    f"{_places(self.all_variants)}. Leave the file out, or allow this with `min_match=0`."
                )
        return notes

    def by_name(
        self, names: Sequence[str], sites: Sequence[Site | None], genes: pd.DataFrame
    ) -> tuple[pd.DataFrame, int]:
        """Return the matches of `find_variants` that passed QC, and how many `names` the genotypes hold.

        `genes` has the `gene` of each `entry` of the names.
        """
        found = find_variants(self.all_variants, names, sites)
        present = np.zeros(len(names), dtype=bool)
        present[found["entry"]] = True
        self.matched["variants"].update(compress(names, present))
        if not present.any() and all(sites):
            self._check_chromosomes(list(dict.fromkeys(site.chrom for site in sites if site)))
        # The file may cover more than the genotypes do, so it is judged only where they could meet.
        absent = np.flatnonzero(~present).tolist()
        places = {at: (site.chrom, site.pos, site.pos) for at in absent if (site := sites[at])}
        expected = present.copy()
        expected[list(places)] = self._covered(
            pd.DataFrame(places.values(), columns=["chrom", "start", "end"])
        )
        in_met_genes = genes["entry"][genes["gene"].isin(genes["gene"][present[genes["entry"]]].unique())]
        expected[[entry for entry in in_met_genes.tolist() if sites[entry] is None]] = True
        self._check(int(present.sum()), int(expected.sum()), found["row"].nunique(), examples(names))
        kept = found[found["row"] < len(self.variants.table)]
        self._check_ids(found[found["by_id"] & found["entry"].isin(kept["entry"])], names)
        return kept, int(present.sum())

    def _covered(self, intervals: pd.DataFrame) -> Flags:
        """Return which intervals touch the stretch of their chromosome that the genotypes cover."""
        covered = self.all_variants.groupby("chrom")["pos"].agg(pos="min", last="max").reset_index()
        starts, ends, first = on_one_axis(intervals, covered)
        order = np.argsort(first)
        last = (first + (covered["last"] - covered["pos"]).to_numpy())[order]
        before = first[order].searchsorted(ends, "right") - 1
        return np.asarray((before >= 0) & (starts <= last[before]))

    def _check(self, met: int, expected: int, matched: int, listed: str) -> None:
        """Stop if the file and the genotypes overlap too little.

        The genotypes hold `met` of the file's `expected` entries, and the file covers `matched` of their
        variants. Either may hold far more than the other, so the larger of the two shares counts.
        """
        if not met or max(met / max(expected, met), matched / len(self.all_variants)) < self.min_match:
            raise InputError(
                f"{self.source} matches {matched:,} of the genotypes' {len(self.all_variants):,} variants. "
                f"It has {listed}; the genotypes have {_places(self.all_variants)}. "
                "A different genome build is the usual cause: use the genotypes' build and names. "
                "If a small overlap is expected, lower `min_match`."
            )

    def _check_ids(self, found: pd.DataFrame, names: Sequence[str]) -> None:
        shared = found[found["entry"].duplicated(keep=False)]
        places = self.all_variants.iloc[shared["row"]].groupby(shared["entry"].to_numpy())
        apart = (places["chrom"].nunique() > 1) | (places["pos"].max() - places["pos"].min() > _SAME_LOCUS)
        if apart.any():
            entry = apart.index[apart][0]
            raise InputError(
                f"{self.source} lists {names[entry]}, but the genotypes give that ID to variants at "
                f"different places: {_places(places.get_group(entry))}. List it as chrom:pos:ref:alt."
            )


def _places(table: pd.DataFrame, count: int = 3) -> str:
    rows = table[_SITE].head(count).to_numpy()
    if not table["pos"].any():
        return f"{examples(table['id'])} and no positions"
    return ", ".join(
        ":".join(map(str, site)) + f" ({name})" * (name not in (".", "")) for *site, name in rows
    )


def assign_genes(
    variants: Variants,
    files: GeneFiles | None,
    *,
    min_match: float,
    asked_for: Collection[str] = (),
    is_partial: bool = False,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the rows that put a variant in a gene, and counts and notes of what matched.

    They have `COLUMNS` and any INFO fields of an annotated VCF, and a variant may have several in one gene.
    A variant that a group file calls upstream or the like is left out, unless that category is `asked_for`.
    `is_partial` says that an index passed over some variants, so one of several files may match none.
    """
    annotations, parts = variants.annotations, []
    counts: dict[str, Any] = {}
    notes = []
    if files is not None:
        matcher = GeneMatcher(variants, files.source, min_match)
        if files.annotations:
            annotations = _from_sites(matcher, pd.concat(files.annotations, ignore_index=True))
        if files.regions:
            parts.append(matcher.in_regions(pd.DataFrame(files.regions), start_in_doubt=files.start_in_doubt))
        if files.members:
            listed, counts = _from_groups(
                matcher, pd.DataFrame(files.members), {name.casefold() for name in asked_for}
            )
            parts.append(listed)
            notes += _sets_across_chromosomes(listed, variants.table)
        notes = matcher.describe(files.listed, each_must_match=not is_partial) + notes
    members = pd.concat([_with_consequences(part, annotations) for part in parts]) if parts else annotations
    text = dict.fromkeys(["gene", "consequence", "impact", "domain", "values"], "str")
    members = members.reindex(columns=[*COLUMNS, *_info_columns(members)])
    members = members.astype({**text, "row": np.int64, "score": np.float64}).fillna(dict.fromkeys(text, ""))
    return members.reset_index(drop=True), counts | {"notes": notes}


def _info_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name.startswith("INFO/")]


def _sets_across_chromosomes(members: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    spread = table["chrom"].iloc[members["row"]].groupby(members["gene"].to_numpy()).nunique()
    names = spread.index[spread > 1]
    note = (
        f"The group file lists variants of several chromosomes under one name for {examples(names)} "
        f"({len(names):,} in all). Each such name is one feature."
    )
    return [note] if len(names) else []


def worst_per_gene(members: pd.DataFrame) -> pd.DataFrame:
    """Keep one row for each gene and variant: the worst consequence among those whose `passes` is set.

    The genes come in the order of their first variants.
    """
    repeated = members[members.duplicated(["gene", "row"], keep=False)]
    effects = zip(~repeated["passes"], repeated["consequence"], repeated["impact"], strict=True)
    ranks = [(fails, _rank(consequence, impact)) for fails, consequence, impact in effects]
    worst_first = repeated.iloc[sorted(range(len(ranks)), key=ranks.__getitem__)]
    members = members.drop(worst_first.index[worst_first.duplicated(["gene", "row"])])
    first_row = members.groupby("gene")["row"].transform("min")
    in_order = members.assign(first_row=first_row).sort_values(["first_row", "gene", "row"])
    return in_order[[*COLUMNS[:-1], "passes"]].reset_index(drop=True)


def _rank(consequence: str, impact: str) -> tuple[int, int]:
    found = worst(consequence, impact)
    return found[0] if found else (len(IMPACTS), 0)


def _with_consequences(members: pd.DataFrame, annotations: pd.DataFrame) -> pd.DataFrame:
    """Give regions and bare lists the annotation's consequences, and every gene file its fields.

    A gene that the annotation knows, by symbol or by ID, takes only its own consequences: so do
    LDLR(ENSG00000130164) and Y_RNA_chr7. Any other takes each variant's worst in any gene.
    """
    if annotations.empty:
        return members
    wanted = [name for name in ("consequence", "impact") if name not in members]
    effects = annotations[["row", *wanted, "values", *_info_columns(annotations)]]
    symbols, ids = annotations["symbol"], annotations["gene_id"].str.partition(".")[0]
    keyed = pd.concat([effects.assign(key=key) for key in (annotations["gene"], symbols, ids)])
    known = set(keyed["key"].unique()) - {""}

    def key_of(name: str) -> str | None:
        readings = [name, name.partition("(")[0], name.rpartition("_")[0], name.partition(".")[0]]
        return next(filter(known.__contains__, readings), None)

    keys = members["gene"].map({name: key_of(name) for name in members["gene"].unique()}).astype("str")
    own = members.assign(key=keys)[keys.notna()].merge(keyed.drop_duplicates(), on=["key", "row"], how="left")
    return pd.concat([own, members[keys.isna()].merge(effects, on="row", how="left")])


def _from_groups(
    matcher: GeneMatcher, listed: pd.DataFrame, asked_for: set[str]
) -> tuple[pd.DataFrame, dict[str, int]]:
    entries, distinct = pd.factorize(listed["variant"])
    names, listed = distinct.tolist(), listed.assign(entry=entries)
    found, present = matcher.by_name(names, [parse_site(name) for name in names], listed)
    members = listed.merge(found, on="entry")
    if any(categories := listed["category"].unique()):
        impacts = {name: impact_of_category(name) for name in categories}
        inside = [name for name in categories if is_inside(name) or name.casefold() in asked_for]
        members = members.assign(consequence=members["category"], impact=members["category"].map(impacts))
        members = _only_for_alt(members[members["category"].isin(inside)], matcher.variants.table)
    return members, {"gene_file_variants": len(names), "gene_file_variants_found": present}


def _from_sites(matcher: GeneMatcher, annotations: pd.DataFrame) -> pd.DataFrame:
    entries, names = pd.factorize(annotations["variant"])
    distinct = annotations.drop_duplicates("variant")
    sites = list(map(Site._make, zip(*(distinct[name].tolist() for name in Site._fields), strict=True)))
    described = annotations.drop(columns=[*Site._fields, "variant"]).assign(entry=entries)
    found, _ = matcher.by_name(names.tolist(), sites, described)
    return _only_for_alt(described.merge(found, on="entry"), matcher.variants.table)


def _only_for_alt(members: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Keep a consequence only where the minor allele is the gene file's ALT, which it describes.

    If the gene file gives no alleles and the genotypes' REF is only provisional, as in a .bed file, nothing
    says which allele is ALT, and the consequence is taken to be the minor allele's.
    """
    sites = table[["minor_is_ref", "ref_provisional"]].iloc[members["row"]].set_axis(members.index)
    ref_is_known = members["by_alleles"] | ~sites["ref_provisional"]
    minor_is_ref = (sites["minor_is_ref"] != members["swapped"]) & ref_is_known
    return members.assign(
        consequence=members["consequence"].mask(minor_is_ref, REFERENCE_ALLELE),
        impact=members["impact"].mask(minor_is_ref, "MODIFIER"),
    )
