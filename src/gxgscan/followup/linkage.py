"""Features so close that one untyped variant could pass for their interaction."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Combination, Features, Flags, Floats
from gxgscan.null_model import NullModel

LINKED_DISTANCE = 1_000_000
LINKED_CORRELATION = 0.1
LINKED_Z = 4.0
LINKED_Z_IN_CONTROLS = 2.5
UNPLACED = "0"
"""PLINK's chromosome for a variant whose place is unknown."""


def are_linked(wanted: Sequence[Combination], features: Features, model: NullModel) -> list[bool]:
    """For each combination, whether any two of its features are linked."""
    pairs = {pair for each in wanted for pair in combinations(each, 2)}
    if not pairs:
        return [False] * len(wanted)
    places = _places(features, sorted({row for pair in pairs for row in pair}))
    linked = {pair for pair in pairs if _pair_is_linked(pair, places, features, model)}
    return [not linked.isdisjoint(combinations(each, 2)) for each in wanted]


def _places(features: Features, rows: list[int]) -> dict[int, pd.Series]:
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
    """Whether the genotypes show a linkage that positions cannot: there are none, or it is long-range.

    An interaction correlates two features too, but not the same way in cases and in controls.
    """
    called = (codes != MISSING).all(axis=0)
    overall = _partial_correlation(codes, model.design, called)
    if abs(overall) < max(LINKED_CORRELATION, LINKED_Z / np.sqrt(called.sum())):
        return False
    if not model.binary:
        return True
    controls, cases = (called & (model.response == status) for status in (0, 1))
    z_controls, z_cases = (
        np.sign(overall) * _partial_correlation(codes, model.design, group) * np.sqrt(group.sum())
        for group in (controls, cases)
    )
    return bool(z_controls >= LINKED_Z_IN_CONTROLS and z_cases > 0)


def _partial_correlation(codes: Floats, design: Floats, samples: Flags) -> float:
    levels, covariates = codes[:, samples].T, design[samples]
    residuals = levels - covariates @ np.linalg.lstsq(covariates, levels)[0]
    products = residuals.T @ residuals
    spreads = np.diag(products)
    return float(products[0, 1] / np.sqrt(spreads.prod())) if spreads.min() > 1e-6 else 0.0
