"""The variants behind a feature, and what the feature would be without some of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Features, Integers
from gxgscan.features.burdens import burden_codes


class FeatureVariants:
    """Looks up the variants of features. Make one and keep it, since making it reads the whole table.

    A variant is given as its row of `Features.variants`, which is also its row of `Features.minor_counts`.
    """

    def __init__(self, features: Features) -> None:
        self._features = features
        owners = features.variants.get("feature", pd.Series(dtype="str"))
        self._rows = owners.groupby(owners.to_numpy(), sort=False).indices

    def variants(self, feature: int) -> Integers:
        """Return the variants of one feature. A pathway has those of its genes, and an exposure none."""
        own = [self._rows.get(name, ()) for name in self._burdens(feature)]
        return np.concatenate(own).astype(np.int64)

    def codes(self, feature: int, variants: Integers) -> Codes:
        """Return a gene's or pathway's level in each sample if it held only these of its variants.

        The weights and bins stay as they were. Under effect-based collapsing, give chosen variants only.
        """
        features = self._features
        assert features.minor_counts is not None
        variants = np.sort(variants)
        listed = features.variants.iloc[variants]
        weights = listed["weight"].to_numpy(np.float64) if "weight" in listed else None
        starts = np.append(0, np.bincount(pd.factorize(listed["feature"])[0], minlength=1).cumsum())
        bins = features.selector.bins if features.selector else features.settings.get("bins", 2)
        burdens = burden_codes(
            features.minor_counts, starts, weights, features.settings.get("cut_points") or bins, rows=variants
        )
        if features.table["kind"].iloc[feature] != "pathway":
            return np.asarray(burdens.toarray()[0])
        n_genes = np.bincount(burdens.indices, minlength=burdens.shape[1])
        return pathway_levels(n_genes, cut_points_of(features.table["cut_points"].iloc[feature]))

    def _burdens(self, feature: int) -> Sequence[str]:
        table = self._features.table
        if table["kind"].iloc[feature] == "pathway":
            return str(table["genes"].iloc[feature]).split(",")
        return [table["feature"].iloc[feature]]


def cut_points_of(cell: object) -> list[int]:
    """Read a pathway's `cut_points` in the table of features, such as "1" or "9,12"."""
    return [int(float(each)) for each in str(cell).split(",")]


def pathway_levels(n_genes: Integers, cut_points: Sequence[int]) -> Codes:
    """Bin the number of a pathway's genes that each sample carries. Each cut point reached adds a level."""
    return np.searchsorted(cut_points, n_genes, side="right").astype(np.int8)
