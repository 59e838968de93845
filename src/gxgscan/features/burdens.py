"""Sum each gene's weighted variants, bin the sums, and make the features that the search combines."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan.data import (
    Codes,
    EffectSelection,
    Features,
    Flags,
    Floats,
    Integers,
    SparseCodes,
    exclusions,
)
from gxgscan.errors import InputError
from gxgscan.qc import Variants
from gxgscan.qc.filters import CALL_CHECKS
from gxgscan.settings import CollapseSettings

_ROUNDING = 1e-6
"""bigWig and BCF hold single precision, in which 0.9 is a little under 0.9."""
_CALLS_AT_A_TIME = 2_000_000
_VARIANT_COLUMNS = ["variant", "chrom", "pos", "ref", "alt", "minor_allele", "maf", "mac"]


def reaches(values: Floats, bound: float) -> Flags:
    """Return where a value is at least `bound`, allowing for rounding."""
    return values >= bound - _ROUNDING * abs(bound)


def called_copies(minor_counts: SparseCodes) -> SparseCodes:
    """Return a copy of the counts in which a missing call is 0."""
    copies = minor_counts.copy()
    copies.data[copies.data < 0] = 0
    copies.eliminate_zeros()
    return copies


def burden_codes(
    minor_counts: SparseCodes | Codes,
    starts: Integers,
    weights: Floats | None = None,
    bins: int | Sequence[float] = 2,
    *,
    rows: Integers | None = None,
) -> SparseCodes:
    """Bin each person's weighted sum of minor alleles in each gene.

    Parameters
    ----------
    minor_counts
        Variants x samples. A missing call counts as no variant.
    starts
        Gene g has the variants from `starts[g]` up to `starts[g + 1]`. It is one longer than the genes.
    weights
        One per variant; 1 by default.
    bins
        2 for {0, >0}, 3 for {0, 1, >=2}, or rising positive cut points that each raise the bin by one.
    rows
        The row of `minor_counts` for each variant, where genes share them.

    Returns
    -------
    scipy.sparse.csr_array
        Genes x samples, int8: the bin, from 0.
    """
    counts, starts = csr_array(minor_counts), np.asarray(starts, dtype=np.int64)
    rows = np.arange(counts.shape[0]) if rows is None else rows
    if starts[-1] != len(rows):
        raise ValueError(f"starts must end with the number of variants, {len(rows)}")
    weights = np.ones(len(rows)) if weights is None else np.asarray(weights, dtype=np.float64)
    cuts = [np.finfo(float).tiny, 2.0][: bins - 1] if isinstance(bins, int | np.integer) else bins
    # The sums take eight times the codes' memory, so only a few genes' are held at once.
    batch = np.append(0, np.diff(counts.indptr)[rows].cumsum())[starts[:-1]] // _CALLS_AT_A_TIME
    edges = [0, *(np.flatnonzero(np.diff(batch)) + 1), len(batch)]
    parts = []
    for first, last in pairwise(edges):
        span = slice(starts[first], starts[last])
        size = span.stop - span.start
        genes = csr_array(
            (weights[span], np.arange(size), starts[first : last + 1] - span.start),
            shape=(last - first, size),
        )
        parts.append(_binned(genes @ called_copies(counts[rows[span]]), cuts))
    return vstack(parts, format="csr")


def _binned(sums: csr_array[np.float64, tuple[int, int]], cuts: Sequence[float]) -> SparseCodes:
    levels = np.zeros(sums.nnz, dtype=np.int8)
    for cut in cuts:
        levels += reaches(sums.data, cut)
    codes = csr_array((levels, sums.indices.astype(np.int32), sums.indptr.astype(np.int32)), shape=sums.shape)
    codes.eliminate_zeros()
    codes.sort_indices()
    return codes


def build_features(variants: Variants, members: pd.DataFrame, options: CollapseSettings) -> Features:
    """Make one feature of each gene, or of each part of a gene, and drop those that cannot be searched.

    `members` has one row per gene and variant that counts in it, with the variant's `row` and `weight`.
    Under several masks, `gene` is the burden's name, `burden_of` its gene's, and `mask` tells them apart.
    """
    subsets = _subsets(members, options)
    members = _name_features(members, variants.table, subsets)
    numbers, names = pd.factorize(members["feature"])
    members = members.iloc[np.argsort(numbers, kind="stable")]
    sizes = np.bincount(numbers)
    starts = np.append(0, sizes.cumsum())
    rows, weights = members["row"].to_numpy(), members["weight"].to_numpy()
    codes = burden_codes(
        variants.minor_counts, starts, weights, options.cut_points or options.bins, rows=rows
    )
    genes = members["gene"].to_numpy()[starts[:-1]]
    # The search chooses among an effect-based gene's variants, so even a gene that all carry may vary.
    searchable = _varies(codes) | (options.scheme == "effect")
    reasons = np.where(searchable, "", "the same in every sample").astype(object)
    if subsets:
        parts_in_gene = pd.Series(reasons == "").groupby(genes).transform("sum").to_numpy()
        reasons[(reasons == "") & (parts_in_gene < 2)] = "alone in its gene"
    kept = reasons == ""
    if not kept.any():
        causes = " or ".join(sorted(set(reasons)))
        raise InputError(
            f"No feature is left to search: each of the {len(kept):,} is {causes}. "
            "Try a higher `max_maf`" + (" or lower `cut_points`." if options.cut_points else ".")
        )
    members = members[np.repeat(kept, sizes)].reset_index(drop=True)
    listed = _variant_table(members, variants.table)
    table = _feature_table(listed, "snp" if subsets == "variants" else "gene")
    rows = members["row"].to_numpy()
    call_rates = variants.table["call_rate"].iloc[rows].groupby(members["feature"].to_numpy()).mean()
    table["call_rate"] = table["feature"].map(call_rates)
    if "mask" in members:
        table = table.join(members.groupby("feature")[["burden_of", "mask"]].first(), on="feature")
        genes = table["burden_of"].to_numpy()
    else:
        genes = genes[kept]
    dropped = exclusions("feature", names[~kept], reasons[~kept])
    counts = {"genes": len(set(genes)), "features": len(table)}
    selector, copies = None, called_copies(csr_array(variants.minor_counts)[rows])
    if options.scheme == "effect":
        selector = EffectSelection(copies, np.append(0, sizes[kept].cumsum()), options.bins)
    return Features(
        table=table.assign(group=genes) if subsets else table,
        samples=variants.samples,
        codes=codes if kept.all() else codes[np.flatnonzero(kept)],
        variants=listed,
        selector=selector,
        minor_counts=copies,
        markers=variants.markers,
        excluded=pd.concat([variants.excluded[["kind", "id", "reason"]], dropped], ignore_index=True),
        counts=variants.counts | counts | {"features_dropped": dropped["reason"].value_counts().to_dict()},
    )


def _subsets(members: pd.DataFrame, options: CollapseSettings) -> str | None:
    """Return which parts of a gene become features, or None if whole genes do."""
    if not options.within_gene:
        return None
    subsets = options.subsets or ("domains" if (members["domain"] != "").any() else "variants")
    if subsets != "variants" and (members[subsets[:-1]] == "").all():
        raise InputError(
            f'No input gives the variants\' {subsets}. Give a group file that does, or `subsets="variants"`.'
        )
    if subsets == "variants" and options.scheme == "effect":
        raise InputError(
            'Single variants leave effect-based collapsing nothing to choose. Use `scheme="maf"`.'
        )
    return subsets


def _name_features(members: pd.DataFrame, table: pd.DataFrame, subsets: str | None) -> pd.DataFrame:
    if subsets is None:
        return members.assign(feature=members["gene"])
    if subsets == "variants":
        return members.assign(feature=members["gene"] + ":" + table["variant"].to_numpy()[members["row"]])
    return members.assign(feature=members["gene"] + ":" + members[subsets[:-1]].replace("", "other"))


def _varies(codes: SparseCodes) -> Flags:
    carriers = np.diff(codes.indptr)
    varies = carriers > 0
    for feature in np.flatnonzero(carriers == codes.shape[1]):
        varies[feature] = np.ptp(codes.data[codes.indptr[feature] : codes.indptr[feature + 1]]) > 0
    return varies


def _variant_table(members: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    sites = table.filter([*_VARIANT_COLUMNS, *CALL_CHECKS]).iloc[members["row"]].reset_index(drop=True)
    unplaced = sites["pos"] == 0  # A genotype table may give no positions.
    sites = sites.assign(chrom=sites["chrom"].mask(unplaced), pos=sites["pos"].astype("Int64").mask(unplaced))
    effects = members[["consequence", "impact"]]
    return pd.concat([members["feature"], sites, effects.mask(effects == ""), members["weight"]], axis=1)


def _feature_table(listed: pd.DataFrame, kind: str) -> pd.DataFrame:
    table = feature_spans(listed)
    table.insert(0, "kind", kind)
    return table.assign(n_variants=listed.groupby("feature", sort=False).size()).reset_index()


def feature_spans(variants: pd.DataFrame) -> pd.DataFrame:
    """Return each feature's `chrom`, `start` and `end`. It lies on its first variant's chromosome."""
    first = variants.groupby("feature", sort=False)["chrom"].transform("first")
    places = variants[variants["chrom"].eq(first) | variants["chrom"].isna()].groupby("feature", sort=False)
    return places.agg(chrom=("chrom", "first"), start=("pos", "min"), end=("pos", "max"))
