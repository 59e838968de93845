"""Which variant is in which gene, and its worst consequence there."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from gxgscan.collapsing.categories import impact_of_category, is_inside
from gxgscan.collapsing.matching import Matcher
from gxgscan.data import Variants
from gxgscan.io.genes import GeneFiles
from gxgscan.io.genotypes.consequences import IMPACTS, REFERENCE_ALLELE, worst
from gxgscan.io.variant_names import Site, parse_site

COLUMNS = ["gene", "row", "consequence", "impact", "domain", "score"]


def assign_genes(
    variants: Variants, files: GeneFiles | None, *, min_match: float, asked_for: Collection[str] = ()
) -> tuple[pd.DataFrame, dict[str, int]]:
    """One row per gene and variant (`COLUMNS`), and how many of a group file's variants were found.

    `asked_for` are the categories that the user named: those outside genes are then kept.
    """
    annotations, parts = variants.annotations, []
    counts: dict[str, int] = {}
    if files is not None:
        matcher = Matcher(variants, files.source, min_match)
        if files.annotations is not None:
            annotations = _from_sites(matcher, files.annotations)
        if len(files.regions):
            parts.append(matcher.in_regions(files.regions, start_in_doubt=files.start_in_doubt))
        if len(files.members):
            listed, counts = _from_groups(matcher, files.members, {name.casefold() for name in asked_for})
            parts.append(listed)
    members = _worst_per_gene(annotations)
    if parts:
        members = _worst_per_gene(pd.concat([_described(part, members) for part in parts]))
    first_row = members.groupby("gene")["row"].transform("min")
    in_order = members.assign(first_row=first_row).sort_values(["first_row", "gene", "row"])
    return in_order[COLUMNS].reset_index(drop=True), counts


def _worst_per_gene(members: pd.DataFrame) -> pd.DataFrame:
    text = {"gene": "str", "consequence": "str", "impact": "str", "domain": "str"}
    members = members.reindex(columns=COLUMNS).astype({**text, "row": np.int64, "score": np.float64})
    members = members.fillna(dict.fromkeys(text, "")).reset_index(drop=True)
    repeated = members[members.duplicated(["gene", "row"], keep=False)]
    ranks = [_rank(*effect) for effect in zip(repeated["consequence"], repeated["impact"], strict=True)]
    worst_first = repeated.iloc[sorted(range(len(ranks)), key=ranks.__getitem__)]
    return members.drop(worst_first.index[worst_first.duplicated(["gene", "row"])])


def _rank(consequence: str, impact: str) -> tuple[int, int]:
    found = worst(consequence, impact)
    return found[0] if found else (len(IMPACTS), 0)


def _described(members: pd.DataFrame, annotations: pd.DataFrame) -> pd.DataFrame:
    """Give regions and bare lists the annotation's consequences.

    A gene that the annotation knows takes only its own. Any other takes the variant's worst.
    """
    if "consequence" in members or annotations.empty:
        return members
    effects = ["row", "consequence", "impact"]
    known = members["gene"].isin(annotations["gene"].unique())
    own = members[known].merge(annotations[["gene", *effects]], on=["gene", "row"], how="left")
    return pd.concat([own, members[~known].merge(annotations[effects], on="row", how="left")])


def _from_groups(
    matcher: Matcher, listed: pd.DataFrame, asked_for: set[str]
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


def _from_sites(matcher: Matcher, annotations: pd.DataFrame) -> pd.DataFrame:
    columns = list(Site._fields)
    distinct = annotations.drop_duplicates(columns)
    sites = list(map(Site._make, zip(*(distinct[name].tolist() for name in columns), strict=True)))
    entries = annotations.groupby(columns, sort=False).ngroup()
    described = annotations[["gene", "consequence", "impact"]].assign(entry=entries)
    found, _ = matcher.by_name([":".join(map(str, site)) for site in sites], sites, described)
    return _only_for_alt(described.merge(found, on="entry"), matcher.variants.table)


def _only_for_alt(members: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """A consequence describes the file's ALT. A minor allele that is its REF stays, without it."""
    minor_is_ref = table["minor_is_ref"].to_numpy(bool)[members["row"]] != members["swapped"]
    return members.assign(
        consequence=members["consequence"].mask(minor_is_ref, REFERENCE_ALLELE),
        impact=members["impact"].mask(minor_is_ref, "MODIFIER"),
    )
