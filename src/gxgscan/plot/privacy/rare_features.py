"""Which features and variants are left out, since their statistics would reveal a few people."""

from __future__ import annotations

from typing import Any

import pandas as pd

from gxgscan.plot.privacy.small_cells import is_small
from gxgscan.qc.filters import CALL_CHECKS
from gxgscan.result import Result
from gxgscan.settings import FEWEST_PEOPLE


def hidden_features(result: Result, fewest: int) -> tuple[set[str], set[str]]:
    """Return the features that are left out, and those that could show an interaction in their place.

    An interaction needs enough carriers, so a feature that is left out has one only if it is nearly the same
    as another, or if nearly everyone carries it. That other feature, or one in LD, then shows it too.
    """
    features = result.features
    is_rare = features["carriers"] < fewest
    in_nearly_all = is_small(features["n"] - features["carriers"], fewest)
    rare = set(features["feature"][is_rare])
    nearly_equal = _nearly_equal_genes(result.variants, fewest) | _nearly_equal_pathways(result, fewest)
    hidden = rare | set(features["feature"][in_nearly_all]) | {name for name, _ in nearly_equal}
    stand_ins = {other for name, other in nearly_equal if name not in rare}
    stand_ins |= set(features["feature"][features["chrom"].isin(features["chrom"][in_nearly_all])])
    return hidden, stand_ins - hidden


def _may_have_few_carriers(minor_alleles: pd.Series[Any], fewest: int) -> pd.Series[bool]:
    """The tables count a variant's alleles and not its carriers, each of whom can have two."""
    return minor_alleles <= 2 * (fewest - 1)


def _nearly_equal_genes(variants: pd.DataFrame, fewest: int) -> set[tuple[str, str]]:
    """Return each two genes, the smaller first, that differ only by variants with too few carriers.

    One gene's cases less the other's would be the cases among those few carriers.
    """
    if "weight" not in variants:
        return set()
    used = variants.loc[variants["weight"] != 0, ["feature", "variant", "mac"]]
    used = used.assign(total=used.groupby("feature")["mac"].transform("sum"))
    shared = used[used["variant"].duplicated(keep=False)]
    both = shared.merge(shared, on="variant").query("total_x <= total_y and feature_x != feature_y")
    both = both[(both["total_x"] < both["total_y"]) | (both["feature_x"] < both["feature_y"])]
    common = both.groupby(["feature_x", "feature_y"])["mac_x"].transform("sum")
    differing = both["total_x"] + both["total_y"] - 2 * common
    both = both[(differing > 0) & _may_have_few_carriers(differing, fewest)]
    return set(zip(both["feature_x"], both["feature_y"], strict=True))


def _nearly_equal_pathways(result: Result, fewest: int) -> set[tuple[str, str]]:
    """Pair a pathway with each gene or earlier pathway from which it differs only by a few carriers."""
    pathways = result.features[result.features["kind"] == "pathway"]
    if pathways.empty:
        return set()
    used = result.variants[result.variants["weight"] != 0]
    alleles = used.groupby("feature")["mac"].sum()
    is_rare = _may_have_few_carriers(alleles, fewest)
    rare = set(alleles.index[is_rare])
    # Only sets with the same commoner genes can be nearly equal. A gene is the set of itself.
    alike = {frozenset([gene]): {gene: frozenset([gene])} for gene in alleles.index[~is_rare]}
    found: set[tuple[str, str]] = set()
    for name, listed in pathways[["feature", "genes"]].to_numpy():
        genes = frozenset(listed.split(","))
        earlier = alike.setdefault(genes - rare, {})
        sums = {other: alleles.reindex(list(genes ^ its)).sum() for other, its in earlier.items()}
        differing = pd.Series(sums, dtype=float)
        if len(near := differing.index[(differing > 0) & _may_have_few_carriers(differing, fewest)]):
            found.update((name, other) for other in near)
        else:
            earlier[name] = genes
    return found


def protected_variants(result: Result, min_count: int | None) -> pd.DataFrame:
    """Return the variants with a column `named`. The others keep only what is needed to count them.

    If six people each carry a private variant of a gene and all are cases, a list of those variants would
    be a list of diagnoses.
    """
    variants, features = result.variants, result.features
    if "mac" not in variants:
        return pd.DataFrame(columns=["feature", "variant"], dtype="str").assign(named=False)
    is_gene = variants["feature"].isin(features.loc[features["kind"] == "gene", "feature"])
    named = ~(is_gene & _may_have_few_carriers(variants["mac"], min_count or FEWEST_PEOPLE))
    # Where the trait chose the variants, a gene's carriers less these counts would tell which it chose.
    counts = ["mac", "maf"] if min_count or result.record.scheme == "effect" else []
    details = variants[named].drop(columns=["feature", "variant", *counts, *CALL_CHECKS], errors="ignore")
    return variants[["feature", "variant"]].assign(named=named).join(details.convert_dtypes())
