"""Find the variants that another file names, by ID or by position and alleles."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gxgscan.io.chromosomes import autosome_count, normalise_chromosome

_ALLELE = r"(<[^>]+>|[A-Za-z0-9*]+)"
_WITH_ALLELES = re.compile(rf"([^:]+?)[:_-](\d{{1,12}})[:_-]{_ALLELE}[:_/>-]{_ALLELE}(?:[:;_].*)?")
_POSITION_ONLY = re.compile(r"([^:]+):(\d{1,12})")
_RSID = re.compile(r"rs\d+", re.IGNORECASE)


class Site(NamedTuple):
    chrom: str
    pos: int
    ref: str = ""
    alt: str = ""
    """Both alleles are empty where only the position is given."""


def parse_site(name: str) -> Site | None:
    """`1:100:A:G`, EPACTS' `1:100_A/G`, gnomAD's `1-100-A-G` or `1:100`; None for an ID."""
    if match := _WITH_ALLELES.fullmatch(name):
        return Site(match[1], int(match[2]), match[3], match[4])
    match = _POSITION_ONLY.fullmatch(name)
    return Site(match[1], int(match[2])) if match else None


def looks_like_variant(name: str) -> bool:
    return _RSID.fullmatch(name) is not None or parse_site(name) is not None


def shared_spelling(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """One name for each chromosome of two files. If either is not human, 23 is not X in the other."""
    first, second = set(ours), set(theirs)
    autosomes = autosome_count(first) and autosome_count(second)
    return {name: normalise_chromosome(name, autosomes) for name in first | second}


def trimmed(pos: int, ref: str, alt: str) -> tuple[int, str, str]:
    """The alleles without the padding that other alleles of a multi-allelic record forced on them."""
    ref, alt = ref.upper(), alt.upper()
    while len(ref) > 1 and len(alt) > 1 and ref[-1] == alt[-1]:
        ref, alt = ref[:-1], alt[:-1]
    while len(ref) > 1 and len(alt) > 1 and ref[0] == alt[0]:
        pos, ref, alt = pos + 1, ref[1:], alt[1:]
    return pos, ref, alt


def find_variants(
    variants: pd.DataFrame, names: Sequence[str], sites: Sequence[Site | None] | None = None
) -> pd.DataFrame:
    """Every match of `names` in a table of `id`, `chrom`, `pos`, `ref` and `alt`.

    Returns `entry` (of `names`), `row` (of `variants`), `by_id`, and `swapped` where the name's ALT is
    the table's REF, as happens in PLINK files.
    """
    sites = [parse_site(name) for name in names] if sites is None else sites
    spelling = shared_spelling(variants["chrom"].unique(), (site.chrom for site in sites if site))
    at_position = _by_position(variants, spelling, {trimmed(*site[1:])[0] for site in sites if site})
    matches: list[tuple[int, int, bool, bool]] = []
    unplaced = []
    for entry, site in enumerate(sites):
        before = len(matches)
        if site:
            pos, ref, alt = trimmed(site.pos, site.ref, site.alt)
            here = at_position.get((spelling[site.chrom], pos), ())
            same = [(entry, row, False, False) for row, *pair in here if not ref or pair == [ref, alt]]
            matches += same or [(entry, row, False, True) for row, *pair in here if pair == [alt, ref]]
        if len(matches) == before:
            unplaced.append(entry)
    with_id = _by_id(variants, {names[entry] for entry in unplaced}) if unplaced else {}
    matches += [(entry, row, True, False) for entry in unplaced for row in with_id.get(names[entry], ())]
    found = pd.DataFrame(
        np.array(matches, np.int64).reshape(-1, 4), columns=["entry", "row", "by_id", "swapped"]
    )
    found = found.astype({"by_id": bool, "swapped": bool})
    # A>AT is not AT>A in a file that names both.
    return found[~(found["swapped"] & found["row"].isin(found.loc[~found["swapped"], "row"]))]


def _by_position(
    variants: pd.DataFrame, spelling: dict[str, str], wanted: set[int]
) -> dict[tuple[str, int], list[tuple[int, str, str]]]:
    rows = defaultdict(list)
    columns = [variants[name].tolist() for name in ("chrom", "pos", "ref", "alt")]
    for row, (chrom, *site) in enumerate(zip(*columns, strict=True)):
        pos, ref, alt = trimmed(*site)
        if pos in wanted:
            rows[spelling[chrom], pos].append((row, ref, alt))
    return rows


def _by_id(variants: pd.DataFrame, wanted: set[str]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    wanted = wanted - {".", ""}
    for row, ids in enumerate(variants["id"].fillna(".").tolist()):
        for name in {ids, *ids.split(";")} & wanted:
            rows[name].append(row)
    return rows
