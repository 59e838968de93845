"""Gene files whose header says what each column holds."""

from __future__ import annotations

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.cells import MISSING_WORDS, examples, name_key
from gxgscan.io.genes import fields
from gxgscan.io.genes.groups import Member
from gxgscan.io.genes.regions import Region, region
from gxgscan.io.tables import find_column, first_known, read_table
from gxgscan.io.text import FilePath

_ROLES = {
    "gene": fields.GENE_NAMES,
    "variant": fields.VARIANT_NAMES,
    "chrom": fields.CHROM_NAMES,
    "pos": fields.POSITION_NAMES,
    "ref": fields.REF_NAMES,
    "alt": fields.ALT_NAMES,
    "start": ("start", "startposition", "genestart", "genestart(bp)", "begin", "chromstart", "txstart"),
    "end": ("end", "endposition", "geneend", "geneend(bp)", "stop", "chromend", "txend"),
    "category": ("consequence", "annotation", "anno", "category", "effect", "class", "impact"),
    "domain": ("domain", "subset", "subgroup"),
    "score": ("score", "weight"),
}
_KNOWN = frozenset(name for names in _ROLES.values() for name in names)
_UCSC_STARTS = ("chromstart", "txstart")


def is_header(cells: list[str]) -> bool:
    roles = {role for role, names in _ROLES.items() if first_known(cells[:100], names)}
    return {"chrom", "start", "end"} <= roles or ("gene" in roles and bool(roles & {"variant", "pos"}))


def read_named_columns(path: FilePath, *, from_zero: bool) -> tuple[list[Region], list[Member]]:
    """Variants if the table gives their alleles, IDs or positions, and regions otherwise."""
    table = read_table(path, known_names=_KNOWN)
    names = {role: name for role, known in _ROLES.items() if (name := first_known(table.columns, known))}
    # UCSC's tables call the transcript `name` and its gene `name2`.
    if symbol := first_known(table.columns, ["name2"]):
        names["gene"] = symbol
    cells = pd.DataFrame({role: table[names[role]] if role in names else "" for role in _ROLES}, table.index)
    if {"chrom", "start", "end"} <= names.keys() and "pos" not in names:
        from_zero = from_zero or name_key(names["start"]) in _UCSC_STARTS
        rows = cells[["gene", "chrom", "start", "end"]].itertuples()
        return [region(path, line, rest, from_zero=from_zero) for line, *rest in rows], []
    if "gene" not in names or not ("variant" in names or {"chrom", "pos"} <= names.keys()):
        raise InputError(
            f"{path} has the columns {examples(table.columns, 8)}. A gene table needs gene and variant, "
            "or gene, chrom and pos, or gene, chrom, start and end."
        )
    if {"chrom", "pos"} <= names.keys() and ("variant" not in names or "alt" in names):
        sites = cells[["chrom", "pos", "ref", "alt"]].itertuples()
        cells["variant"] = [site_name(path, *site) for site in sites]
    cells["score"] = (
        find_column(table, names["score"], str(path)).numbers() if "score" in names else float("nan")
    )
    in_a_gene = cells[~cells["gene"].str.casefold().isin(MISSING_WORDS | {"-"})]
    return [], list(map(Member._make, in_a_gene[list(Member._fields)].itertuples(index=False)))


def site_name(path: FilePath, line: int, chrom: str, pos: str, ref: str, alt: str) -> str:
    place = f"{fields.chromosome(chrom)}:{fields.position(path, line, pos)}"
    return f"{place}:{ref}:{alt}" if ref and alt else place
