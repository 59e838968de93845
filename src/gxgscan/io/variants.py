"""Match the intervals and variants that one file names with the variants of another."""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gxgscan.data import Integers
from gxgscan.io.chromosomes import normalise_chromosome, shared_spelling
from gxgscan.io.regions import LAST_POSITION, parse_chromosome, parse_position
from gxgscan.settings import FilePath

COMPLEMENT = str.maketrans("ACGT", "TGCA")
"""It turns each base into that of the other strand."""
SITE_COLUMNS: dict[str, tuple[str, ...]] = {
    "variant": (
        *("variant", "variantid", "variantname", "snp", "snpid", "snpname", "snpnames", "rsid"),
        *("marker", "markerid", "markername", "varid", "id"),
    ),
    "chrom": (
        "chrom",
        "chr",
        "chromosome",
        "chromosomename",
        "seqnames",
        "contig",
        "chromosome/scaffoldname",
    ),
    "pos": ("pos", "position", "bp"),
    "ref": ("ref", "reference", "refallele"),
    "alt": ("alt", "alternate", "altallele"),
}
"""The names that a header may have for the columns that identify a variant, spelled as by `name_key`."""
_ALLELE = r"(<[^>]+>|[A-Za-z0-9*]+)"
_AFTER_CHROMOSOME = rf"(\d{{1,12}})[:_-]{_ALLELE}[:_/>-]{_ALLELE}(?:[:;_].*)?"
_WITH_COLON = re.compile(f"([^:]+):{_AFTER_CHROMOSOME}")
_WITHOUT_COLON = re.compile(f"([^:]+?)[_-]{_AFTER_CHROMOSOME}")
_POSITION_ONLY = re.compile(r"([^:]+):(\d{1,12})")
_BASES = ("A", "C", "G", "T", "")
_RSID = re.compile(r"rs\d+", re.IGNORECASE)


def on_one_axis(intervals: pd.DataFrame, variants: pd.DataFrame) -> tuple[Integers, Integers, Integers]:
    """Return the intervals' `start` and `end` and the variants' `pos`, with chromosomes laid end to end."""
    spelling = shared_spelling(variants["chrom"].unique(), intervals["chrom"].unique())
    numbers = {name: number for number, name in enumerate(dict.fromkeys(spelling.values()))}
    offsets = {name: numbers[shared] * 2 * LAST_POSITION for name, shared in spelling.items()}

    def placed(table: pd.DataFrame, column: str) -> Integers:
        return np.asarray(table["chrom"].map(offsets).to_numpy(np.int64) + table[column].to_numpy(np.int64))

    return placed(intervals, "start"), placed(intervals, "end"), placed(variants, "pos")


def last_positions(variants: pd.DataFrame) -> Integers:
    """Return the last base that each variant replaces. For a deletion it lies beyond `pos`.

    Where REF is only provisional, as in a .bed file, the major allele stands in for it.
    """
    alleles = variants[["pos", "ref", "alt"]]
    if "ref_provisional" in variants:
        swap = variants["ref_provisional"] & variants["minor_is_ref"]
        ref, alt = variants["ref"], variants["alt"]
        alleles = alleles.assign(ref=ref.mask(swap, alt), alt=alt.mask(swap, ref))
    short = without_padding(alleles).astype({"ref": "str"})
    lengths = short["ref"].str.len().where(short["ref"].str.isalpha(), 1)
    return np.asarray(short["pos"].to_numpy(np.int64) + lengths.to_numpy(np.int64) - 1)


def variants_in_intervals(intervals: pd.DataFrame, variants: pd.DataFrame) -> tuple[Integers, Integers]:
    """Find every interval (`chrom`, `start`, `end`) and variant that share a base.

    A variant spans from `pos` to its column `last`, if it has one. Intervals may overlap and nest.
    Returns two arrays of one length: the row of the interval, and the row of the variant.
    """
    starts, ends, positions = on_one_axis(intervals, variants)
    holders, rows = _points_within(starts, ends, positions)
    if "last" not in variants:
        return holders, rows
    lasts = positions + (variants["last"] - variants["pos"]).to_numpy(np.int64)
    deletions, entered = _points_within(positions + 1, lasts, starts)
    return np.append(holders, entered), np.append(rows, deletions)


def _points_within(starts: Integers, ends: Integers, points: Integers) -> tuple[Integers, Integers]:
    """Return the indices (i, j) of every `starts[i] <= points[j] <= ends[i]`."""
    order = np.argsort(points, kind="stable")
    first = points[order].searchsorted(starts)
    sizes = np.maximum(points[order].searchsorted(ends, "right") - first, 0)
    within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.repeat(np.arange(len(starts)), sizes), order[np.repeat(first, sizes) + within]


def _overlap_groups(regions: pd.DataFrame) -> pd.Series[int]:
    """Number the regions, alike where those of one gene overlap. The result is sorted by gene and place."""
    regions = regions.sort_values(["gene", "chrom", "start"])
    place = regions.groupby(["gene", "chrom"], sort=False).ngroup()
    furthest = regions["end"].groupby(place).cummax()
    return ((place != place.shift()) | (regions["start"] > furthest.shift())).astype(int).cumsum()


def merge_overlaps(regions: pd.DataFrame) -> pd.DataFrame:
    """Join each gene's overlapping transcripts, so that a variant meets the gene once."""
    groups = regions.groupby(_overlap_groups(regions))
    merged = groups.agg({"gene": "first", "chrom": "first", "start": "min", "end": "max"})
    return merged.reset_index(drop=True)


def separate_namesakes(parts: pd.DataFrame) -> pd.Series[str]:
    """Return each row's gene name, with a suffix wherever one symbol, such as Y_RNA, means several genes.

    `parts` has `gene`, `gene_id` (perhaps empty), `chrom`, `start` and `end`, for regions or variants.
    Genes differ by their ID, or without one by their chromosome, which gives Y_RNA_ENSG00000200344 or
    Y_RNA_chr7. Two IDs whose rows overlap are one gene under two databases' IDs, and X and Y count as one
    chromosome, because of the genes that they share.
    """
    chroms = {name: normalise_chromosome(name, None) for name in parts["chrom"].unique()}
    parts = parts.assign(chrom=parts["chrom"].map(chroms).astype("str").replace("Y", "X"))
    ids = parts["gene_id"].mask((parts["gene_id"] == "") | (parts["gene_id"] == parts["gene"]))
    ids = ids.fillna(ids.groupby([parts["gene"], parts["chrom"]]).transform("first"))
    parts = parts.assign(suffix=ids.fillna("chr" + parts["chrom"]))
    shared = parts[parts.groupby("gene")["suffix"].transform("nunique") > 1]
    if shared.empty:
        return parts["gene"]
    identities = shared.groupby(["gene", "suffix"]).ngroup().to_numpy()
    places = _overlap_groups(shared)[shared.index].to_numpy()
    found_at = csr_array((np.ones(len(shared)), (identities, places)))
    _, genes = connected_components(found_at @ found_at.T)
    suffixes = shared["suffix"].groupby(genes[identities]).transform("max")
    several = suffixes.groupby(shared["gene"]).transform("nunique") > 1
    return (shared["gene"] + "_" + suffixes)[several].reindex(parts.index).fillna(parts["gene"])


class Site(NamedTuple):
    """A variant's place and alleles. Both alleles are empty where only the position is given."""

    chrom: str
    pos: int
    ref: str = ""
    alt: str = ""


def parse_site(name: str) -> Site | None:
    """Read 1:100:A:G, EPACTS' 1:100_A/G, gnomAD's 1-100-A-G or 1:100. Return None for an ID."""
    if match := _WITH_COLON.fullmatch(name) or _WITHOUT_COLON.fullmatch(name):
        return Site(sys.intern(match[1]), int(match[2]), match[3], match[4])
    match = _POSITION_ONLY.fullmatch(name)
    return Site(match[1], int(match[2])) if match else None


def site_name(path: FilePath, line: int, chrom: str, pos: str, ref: str, alt: str) -> str:
    """Join a table's cells into a name that `parse_site` reads."""
    place = f"{parse_chromosome(chrom)}:{parse_position(path, line, pos)}"
    return f"{place}:{ref}:{alt}" if ref and alt else place


def looks_like_variant(name: str) -> bool:
    """Return whether a name is an rsID, or a place such as 1:100:A:G."""
    return _RSID.fullmatch(name) is not None or parse_site(name) is not None


def without_padding(sites: pd.DataFrame) -> pd.DataFrame:
    """Apply `trimmed` to a table's `pos`, `ref` and `alt`."""
    pos, ref, alt = (sites[name].tolist() for name in ("pos", "ref", "alt"))
    for at in np.flatnonzero(~(sites["ref"].isin(_BASES) & sites["alt"].isin(_BASES))).tolist():
        pos[at], ref[at], alt[at] = trimmed(pos[at], ref[at], alt[at])
    return sites.assign(pos=pos, ref=ref, alt=alt)


def trimmed(pos: int, ref: str, alt: str) -> tuple[int, str, str]:
    """Drop the bases with which a multi-allelic record pads both alleles: CAAA>CAA becomes CA>C."""
    ref, alt = ref.upper(), alt.upper()
    while len(ref) > 1 and len(alt) > 1 and ref[-1] == alt[-1]:
        ref, alt = ref[:-1], alt[:-1]
    while len(ref) > 1 and len(alt) > 1 and ref[0] == alt[0]:
        pos, ref, alt = pos + 1, ref[1:], alt[1:]
    return pos, ref, alt


def find_variants(
    variants: pd.DataFrame, names: Sequence[str], sites: Sequence[Site | None] | None = None
) -> pd.DataFrame:
    """Find each of `names` in a table of `id`, `chrom`, `pos`, `ref` and `alt`, by place or else by ID.

    Returns one row per match: `entry` (an index into `names`), `row` (of `variants`), `by_id`,
    `by_alleles`, and `swapped`, which is true where the name's ALT is the table's REF, as in PLINK files.
    """
    sites = [parse_site(name) for name in names] if sites is None else sites
    placed = _by_place(variants, sites)
    unplaced = np.setdiff1d(np.arange(len(names)), placed["entry"]).tolist()
    named = _by_id(variants, {names[entry] for entry in unplaced} - {".", ""})
    pairs = [(entry, row) for entry in unplaced for row in named.get(names[entry], ())]
    by_id = pd.DataFrame(pairs, columns=["entry", "row"], dtype=np.int64)
    by_id = by_id.assign(swapped=False, by_alleles=False, by_id=True)
    return pd.concat([placed.assign(by_id=False), by_id], ignore_index=True)


def _by_place(variants: pd.DataFrame, sites: Sequence[Site | None]) -> pd.DataFrame:
    theirs = without_padding(pd.DataFrame([site for site in sites if site], columns=list(Site._fields)))
    ours = without_padding(variants[list(Site._fields)])
    at, rows = variants_in_intervals(theirs.assign(start=theirs["pos"], end=theirs["pos"]), ours)
    ref, alt = (theirs[name].to_numpy(object)[at] for name in ("ref", "alt"))
    our_ref, our_alt = (ours[name].to_numpy(object)[rows] for name in ("ref", "alt"))
    unnamed = np.isin(ref, ["", "1", "2"])  # PLINK's allele codes 1 and 2 name no base.
    same = unnamed | ((ref == our_ref) & (alt == our_alt))
    # A>AT is not AT>A if either file has both.
    swapped = (ref == our_alt) & (alt == our_ref) & ~np.isin(at, at[same]) & ~np.isin(rows, rows[same])
    entries = np.flatnonzero([site is not None for site in sites])[at]
    met = same | swapped
    return pd.DataFrame(
        {"entry": entries[met], "row": rows[met], "swapped": swapped[met], "by_alleles": ~unnamed[met]}
    )


def _by_id(variants: pd.DataFrame, wanted: set[str]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, ids in enumerate(variants["id"].fillna(".").tolist() if wanted else ()):
        for name in {ids, *ids.split(";")} & wanted:
            rows[name].append(row)
    return rows
