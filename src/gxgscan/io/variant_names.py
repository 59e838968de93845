"""Find the variants that another file names, by ID or by position and alleles."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gxgscan.io.intervals import positions_in_intervals

_ALLELE = r"(<[^>]+>|[A-Za-z0-9*]+)"
_WITH_ALLELES = re.compile(rf"([^:]+?)[:_-](\d{{1,12}})[:_-]{_ALLELE}[:_/>-]{_ALLELE}(?:[:;_].*)?")
_POSITION_ONLY = re.compile(r"([^:]+):(\d{1,12})")
_BASES = ("A", "C", "G", "T", "")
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
        return Site(sys.intern(match[1]), int(match[2]), match[3], match[4])
    match = _POSITION_ONLY.fullmatch(name)
    return Site(match[1], int(match[2])) if match else None


def looks_like_variant(name: str) -> bool:
    return _RSID.fullmatch(name) is not None or parse_site(name) is not None


def without_padding(sites: pd.DataFrame) -> pd.DataFrame:
    """`pos`, `ref` and `alt` without the bases that a multi-allelic record pads its alleles with."""
    pos, ref, alt = (sites[name].tolist() for name in ("pos", "ref", "alt"))
    for at in np.flatnonzero(~(sites["ref"].isin(_BASES) & sites["alt"].isin(_BASES))).tolist():
        pos[at], ref[at], alt[at] = trimmed(pos[at], ref[at], alt[at])
    return sites.assign(pos=pos, ref=ref, alt=alt)


def trimmed(pos: int, ref: str, alt: str) -> tuple[int, str, str]:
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
    placed = _by_place(variants, sites)
    unplaced = np.setdiff1d(np.arange(len(names)), placed["entry"]).tolist()
    named = _by_id(variants, {names[entry] for entry in unplaced} - {".", ""})
    pairs = [(entry, row) for entry in unplaced for row in named.get(names[entry], ())]
    by_id = pd.DataFrame(pairs, columns=["entry", "row"], dtype=np.int64).assign(swapped=False, by_id=True)
    return pd.concat([placed.assign(by_id=False), by_id], ignore_index=True)


def _by_place(variants: pd.DataFrame, sites: Sequence[Site | None]) -> pd.DataFrame:
    theirs = without_padding(pd.DataFrame([site for site in sites if site], columns=list(Site._fields)))
    ours = without_padding(variants[list(Site._fields)])
    at, rows = positions_in_intervals(theirs.assign(start=theirs["pos"], end=theirs["pos"]), ours)
    ref, alt = (theirs[name].to_numpy(object)[at] for name in ("ref", "alt"))
    our_ref, our_alt = (ours[name].to_numpy(object)[rows] for name in ("ref", "alt"))
    unnamed = np.isin(ref, ["", "1", "2"])  # PLINK's allele codes 1 and 2 name no base.
    same = unnamed | ((ref == our_ref) & (alt == our_alt))
    # A>AT is not AT>A if either file has both.
    swapped = (ref == our_alt) & (alt == our_ref) & ~np.isin(at, at[same]) & ~np.isin(rows, rows[same])
    entries = np.flatnonzero([site is not None for site in sites])[at]
    met = same | swapped
    return pd.DataFrame({"entry": entries[met], "row": rows[met], "swapped": swapped[met]})


def _by_id(variants: pd.DataFrame, wanted: set[str]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, ids in enumerate(variants["id"].fillna(".").tolist() if wanted else ()):
        for name in {ids, *ids.split(";")} & wanted:
            rows[name].append(row)
    return rows
