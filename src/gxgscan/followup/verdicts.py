"""The rules that turn a row's p-values into a verdict, and the check for linked features.

Two linked features can both tag one untyped variant, whose main effect then looks like their interaction.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from gxgscan.data import MISSING, Combination, Features, Flags, Floats, Integers
from gxgscan.models import NullModel
from gxgscan.settings import SIGNIFICANCE

LINKED_DISTANCE = 1_000_000
LINKED_CORRELATION = 0.1
LINKED_Z = 4.0
LINKED_Z_IN_CONTROLS = 2.5
"""The limits of linkage: base pairs, |r|, and |r| times the root of the number of samples or of controls."""
UNPLACED = "0"
"""PLINK's chromosome for a variant whose place is unknown."""


def verdicts(
    orders: Integers, p_study: Floats, passes: Flags, linked: Flags, sparse: Flags, explained: Flags
) -> list[str | None]:
    """Return each row's verdict: the first below that applies.

    `passes` marks the rows whose `p_interaction_adj` is significant, `sparse` those of them that rest on
    sparse cells, and `explained` the rows that lower orders explain.
    """
    rules: list[tuple[Flags, str | None]] = [
        (passes & linked, "linked"),
        (passes & sparse, "unresolved"),
        (passes, "interaction"),
        (np.isnan(p_study), None),
        (p_study > SIGNIFICANCE, "not-significant"),
        (orders == 1, "associated"),
        (explained, "lower-order"),
        (np.ones(len(orders), dtype=bool), "unresolved"),
    ]
    return [rules[first][1] for first in np.argmax([applies for applies, _ in rules], axis=0).tolist()]


def rests_on_sparse_cells(p_without: Floats, corrections: Floats | float) -> Flags:
    """Return whether a significant test, without the cells of a few samples, keeps too little evidence.

    It must keep half of what was needed, on the log scale: 1e-4 if the correction called for 1e-8.
    """
    return np.asarray(~(p_without <= np.sqrt(SIGNIFICANCE / corrections)))


def signal_reason(linked_by: str, is_sparse: bool, p_product: float, p_cells: float, sparse_cell: int) -> str:
    """Return a sentence that gives the reason for the verdict of a signal's lead."""
    if linked_by:
        return f"Two of its features {linked_by}, so one untyped variant could fake it."
    if is_sparse:
        return f"It rests on cells of fewer than {sparse_cell} samples."
    test = "The product test" if p_product <= p_cells else "The test of all cells"
    return f"{test} passes the correction for the whole search."


def linkage(wanted: Sequence[Combination], features: Features, model: NullModel) -> list[str]:
    """Return, for each combination, how two of its features are linked, or "" if none are."""
    pairs = {pair for each in wanted for pair in combinations(each, 2)}
    places = _places(features, sorted({row for pair in pairs for row in pair})) if pairs else {}
    linked = {pair: _pair_linkage(pair, places, features, model) for pair in pairs}
    return [next(filter(None, map(linked.get, combinations(each, 2))), "") for each in wanted]


def _places(features: Features, rows: list[int]) -> dict[int, dict[Any, Any]]:
    """Return each feature's kind, position and set of variants. An unknown position is NaN."""
    table = features.table.iloc[rows].reindex(columns=["feature", "kind", "chrom", "start", "end"])
    variants = features.variants.reindex(columns=["feature", "variant"])
    owned = variants[variants["feature"].isin(table["feature"])].groupby("feature")["variant"].agg(set)
    table["variants"] = [owned.get(name, set()) for name in table["feature"]]
    table["chrom"] = table["chrom"].astype(object).fillna(UNPLACED).astype(str)
    table = table.astype({"start": float, "end": float})
    table.loc[table["end"] <= 0, ["start", "end"]] = np.nan
    return dict(zip(rows, table.to_dict("records"), strict=True))


def _pair_linkage(
    pair: tuple[int, int], places: dict[int, dict[Any, Any]], features: Features, model: NullModel
) -> str:
    """Return how two features are linked, as the end of a sentence, or "" if they are not."""
    first, second = places[pair[0]], places[pair[1]]
    if "exposure" in (first["kind"], second["kind"]):
        return ""
    if first["variants"] & second["variants"]:
        return "share a variant"
    if UNPLACED not in (first["chrom"], second["chrom"]):
        if first["chrom"] != second["chrom"]:
            return ""
        gaps = first["start"] - second["end"], second["start"] - first["end"]
        if all(gap <= LINKED_DISTANCE for gap in gaps):
            return "lie within 1 Mb"
    codes = features.dense(list(pair)).astype(np.float64)
    return "are correlated" if _in_disequilibrium(codes, model) else ""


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
