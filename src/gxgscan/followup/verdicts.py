"""The rules that turn a row's p-values into a verdict, and the check for linked features.

Two linked features can both tag one untyped variant, whose main effect then looks like their interaction.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import isnan

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Combination, Features, Flags, Floats
from gxgscan.models import NullModel
from gxgscan.settings import SIGNIFICANCE

LINKED_DISTANCE = 1_000_000
LINKED_CORRELATION = 0.1
LINKED_Z = 4.0
LINKED_Z_IN_CONTROLS = 2.5
UNPLACED = "0"
"""PLINK's chromosome for a variant whose place is unknown."""


@dataclass(frozen=True)
class MultipleTesting:
    """How many combinations of one order were searched, which sets the correction of their tests."""

    searched: int
    with_lower: int = 0
    """How many of them contain a significant lower-order combination."""

    def correction(self, has_lower: bool = False) -> float:
        """Return the factor that turns a row's `p_interaction` into `p_interaction_adj`.

        Half of the error rate is spread over everything searched, and half over the combinations with a
        significant part. That part alone makes them significant, so they are the ones that get tested.
        """
        if self.with_lower == 0:
            return float(self.searched)
        return 1 / (0.5 / self.searched + has_lower * 0.5 / self.with_lower)

    def chance_level(self, has_lower: bool) -> float:
        """Return the `p_interaction` above which a row is put down to its lower orders."""
        return min(SIGNIFICANCE, 1 / max(self.with_lower, 1)) if has_lower else SIGNIFICANCE


@dataclass(frozen=True)
class Evidence:
    """What a verdict rests on. A p-value is NaN if it could not be computed."""

    order: int
    p_study: float
    p_interaction: float
    p_without_sparse_cells: float
    """`p_interaction` without the cells of a few samples."""
    has_lower: bool = False
    """Whether the combination contains a significant one of a lower order."""
    linked: bool = False


def verdict(evidence: Evidence, testing: MultipleTesting, n_orders: int = 1) -> str | None:
    """Return one row's verdict, or None without `p_study`. `n_orders` orders share the error rate."""
    if isnan(evidence.p_study):
        return None
    if evidence.p_study > SIGNIFICANCE:
        return "not-significant"
    if evidence.order == 1:
        return "associated"
    if isnan(evidence.p_interaction):
        return "lower-order" if evidence.has_lower else "unresolved"
    correction = testing.correction(evidence.has_lower) * n_orders
    if evidence.p_interaction * correction <= SIGNIFICANCE:
        if evidence.linked:
            return "linked"
        return "interaction" if evidence.p_without_sparse_cells * correction <= SIGNIFICANCE else "unresolved"
    return (
        "lower-order" if evidence.p_interaction > testing.chance_level(evidence.has_lower) else "unresolved"
    )


def are_linked(wanted: Sequence[Combination], features: Features, model: NullModel) -> list[bool]:
    """Return, for each combination, whether any two of its features are linked."""
    pairs = {pair for each in wanted for pair in combinations(each, 2)}
    if not pairs:
        return [False] * len(wanted)
    places = _places(features, sorted({row for pair in pairs for row in pair}))
    linked = {pair for pair in pairs if _pair_is_linked(pair, places, features, model)}
    return [not linked.isdisjoint(combinations(each, 2)) for each in wanted]


def _places(features: Features, rows: list[int]) -> dict[int, pd.Series]:
    """Return each feature's kind, position and set of variants. An unknown position is NaN."""
    table = features.table.iloc[rows].reindex(columns=["feature", "kind", "chrom", "start", "end"])
    variants = features.variants.reindex(columns=["feature", "variant"])
    owned = variants[variants["feature"].isin(table["feature"])].groupby("feature")["variant"].agg(set)
    table["variants"] = [owned.get(name, set()) for name in table["feature"]]
    table["chrom"] = table["chrom"].astype(object).fillna(UNPLACED).astype(str)
    table = table.astype({"start": float, "end": float})
    table.loc[table["end"] <= 0, ["start", "end"]] = np.nan
    return {row: place for row, (_, place) in zip(rows, table.iterrows(), strict=True)}


def _pair_is_linked(
    pair: tuple[int, int], places: dict[int, pd.Series], features: Features, model: NullModel
) -> bool:
    first, second = places[pair[0]], places[pair[1]]
    if "exposure" in (first["kind"], second["kind"]):
        return False
    if first["variants"] & second["variants"]:
        return True
    if UNPLACED not in (first["chrom"], second["chrom"]):
        if first["chrom"] != second["chrom"]:
            return False
        gaps = first["start"] - second["end"], second["start"] - first["end"]
        if all(gap <= LINKED_DISTANCE for gap in gaps):
            return True
    return _in_disequilibrium(features.dense(list(pair)).astype(np.float64), model)


def _in_disequilibrium(codes: Floats, model: NullModel) -> bool:
    """Return whether two features (2 x samples) are correlated, as under linkage disequilibrium.

    This finds linkage that is long-range, or in input without positions. An interaction also correlates
    two features in a case-control sample, but not in the same direction in cases and in controls.
    """
    called = (codes != MISSING).all(axis=0)
    overall = _partial_correlation(codes, model.design, called)
    if abs(overall) < max(LINKED_CORRELATION, LINKED_Z / np.sqrt(called.sum())):
        return False
    cases = model.family.cases(model.values)
    if cases is None:
        return True
    z_controls, z_cases = (
        np.sign(overall) * _partial_correlation(codes, model.design, group) * np.sqrt(group.sum())
        for group in (called & ~cases, called & cases)
    )
    return bool(z_controls >= LINKED_Z_IN_CONTROLS and z_cases > 0)


def _partial_correlation(codes: Floats, design: Floats, samples: Flags) -> float:
    """Return the correlation of two features among `samples`, given the covariates."""
    levels, covariates = codes[:, samples].T, design[samples]
    residuals = levels - covariates @ np.linalg.lstsq(covariates, levels)[0]
    products = residuals.T @ residuals
    spreads = np.diag(products)
    return float(products[0, 1] / np.sqrt(spreads.prod())) if spreads.min() > 1e-6 else 0.0
