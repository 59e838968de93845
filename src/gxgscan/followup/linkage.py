"""The check for linked features.

Two linked features can both tag one untyped variant, whose main effect then looks like their interaction.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxgscan.data import MISSING, Codes, Combination, Features, Flags, Floats, Integers
from gxgscan.models import NullModel
from gxgscan.models.cells import dosages, reciprocal

LINKED_DISTANCE = 1_000_000
LINKED_CORRELATION = 0.1
LINKED_Z = 4.0
LINKED_Z_IN_CONTROLS = 2.5
"""The limits of linkage: base pairs, |r|, and |r| times the root of the number of samples or of controls."""
LINKED_CM = 50
"""In a cross, whose map is in centimorgans, linkage reaches over most of a chromosome."""
UNPLACED = "0"
"""PLINK's chromosome for a variant whose place is unknown."""
_MOST_SAMPLES, _MOST_MAIN_EFFECTS = 10_000, 500
"""Correlations with the main effects are worked out on an even spread of at most so many."""


class Place(NamedTuple):
    """Where a feature lies."""

    kind: str
    variants: set[str]
    spans: dict[str, Floats]
    """For each of its chromosomes, spans x 2: the first and last base pair, which are NaN if unknown. A set
    of variants has a span for each, since it may lie on several chromosomes."""
    cm: float


def linkage(
    wanted: Sequence[Combination], features: Features, model: NullModel, main_effects: Integers
) -> list[str]:
    """Return, for each combination, how two of its features are linked, or "" if none are."""
    pairs = sorted({pair for each in wanted for pair in combinations(each, 2)})
    found = places(features, sorted({row for pair in pairs for row in pair})) if pairs else {}
    linked = {pair: linkage_by_place(found[pair[0]], found[pair[1]]) for pair in pairs}
    undecided = [pair for pair in pairs if linked[pair] is None]
    partners = _main_effects_in_ld(
        sorted({row for pair in undecided for row in pair}), main_effects, features, model
    )
    for pair in undecided:
        if _in_disequilibrium(features.dense(list(pair)), model):
            linked[pair] = "are correlated"
        elif (partners[pair[0]] & partners[pair[1]]).any():
            linked[pair] = "are correlated with the same main effect"
    return [next(filter(None, map(linked.get, combinations(each, 2))), "") for each in wanted]


def _main_effects_in_ld(
    rows: list[int], main_effects: Integers, features: Features, model: NullModel
) -> dict[int, Flags]:
    """Return, for each of some features, which main effects it is correlated with, given the covariates.

    Choosing cases correlates two features that act together, but not in the same direction as in controls.
    So the correlation must show in both.
    """
    if not rows:
        return {}
    main_effects = main_effects[features.table["kind"].isin(["snp", "gene"]).to_numpy()[main_effects]]
    others = main_effects[:: len(main_effects) // _MOST_MAIN_EFFECTS + 1]
    is_control = model.family.controls(model.values)
    correlations, n_samples = _correlations(rows, others, features, model, is_control)
    in_ld = np.abs(correlations) >= max(LINKED_CORRELATION, LINKED_Z / np.sqrt(n_samples))
    if not is_control.all():
        in_cases = _correlations(rows, others, features, model, ~is_control)[0]
        in_ld &= in_cases * np.sign(correlations) >= LINKED_CORRELATION
    return dict(zip(rows, in_ld, strict=True))


def _correlations(
    rows: list[int], others: Integers, features: Features, model: NullModel, among: Flags
) -> tuple[Floats, int]:
    """Return rows x others: the features' partial correlations among some samples; and how many were used."""
    samples = np.flatnonzero(among)[:: -(-among.sum() // _MOST_SAMPLES)]
    design = model.design[samples]

    def residuals(chosen: Integers) -> Floats:
        codes = [features.dense(each)[:, samples] for each in np.array_split(chosen, len(chosen) // 50 + 1)]
        return unit_residuals(np.vstack(codes), design)

    of_others, chunks = residuals(others), np.array_split(np.array(rows), len(rows) // _MOST_MAIN_EFFECTS + 1)
    return np.vstack([residuals(each).T @ of_others for each in chunks]), len(samples)


def unit_residuals(codes: Codes, design: Floats) -> Floats:
    """Return samples x features: the `dosages` less their fit on some rows of a design, with length 1.

    The product of two columns is their features' partial correlation. One that the design explains is 0.
    """
    values = dosages(codes, len(design))
    values -= design @ np.linalg.lstsq(design.T @ design, design.T @ values, rcond=1e-10)[0]
    lengths = np.linalg.norm(values, axis=0)
    return np.asarray(values * reciprocal(lengths * (lengths > 1e-2)))


def places(features: Features, rows: list[int]) -> dict[int, Place]:
    """Return the places of some features."""
    table = features.table.iloc[rows].reindex(columns=["feature", "kind", "chrom", "start", "end", "cm"])
    variants = features.variants.reindex(columns=["feature", "variant", "chrom", "pos"])
    variants = variants[variants["feature"].isin(table["feature"])]
    own_rows = variants.groupby("feature").indices
    whole, parts = _spans(table, "start", "end"), _spans(variants, "pos", "pos")
    ids, kinds, cms = (
        variants["variant"].to_numpy(),
        table["kind"].tolist(),
        table["cm"].astype(float).tolist(),
    )
    found = {}
    for at, (row, name) in enumerate(zip(rows, table["feature"], strict=True)):
        own = np.asarray(own_rows.get(name, []), dtype=np.int64)
        is_placed = len(own) and (parts[0][own] != UNPLACED).any()
        chroms, spans = (each[own] for each in parts) if is_placed else (each[at : at + 1] for each in whole)
        by_chromosome = {chrom: spans[chroms == chrom] for chrom in set(chroms)}
        found[row] = Place(kinds[at], set(ids[own]), by_chromosome, cms[at])
    return found


def _spans(table: pd.DataFrame, start: str, end: str) -> tuple[NDArray[Any], Floats]:
    spans = np.column_stack([table[name].astype(float) for name in (start, end)])
    spans[spans[:, 1] <= 0] = np.nan
    return table["chrom"].astype(object).fillna(UNPLACED).astype(str).to_numpy(), spans


def _are_close(first: Floats, second: Floats) -> bool:
    """Return whether any of the spans in `first` comes within `LINKED_DISTANCE` of any in `second`."""
    first, second = (each[~np.isnan(each).any(axis=1)] for each in (first, second))
    started = np.searchsorted(np.sort(second[:, 0]), first[:, 1] + LINKED_DISTANCE, side="right")
    ended = np.searchsorted(np.sort(second[:, 1]), first[:, 0] - LINKED_DISTANCE, side="left")
    return bool((started > ended).any())


def linkage_by_place(first: Place, second: Place) -> str | None:
    """Return how two features are linked, to end a sentence; "" if they are not; None if in doubt."""
    if "exposure" in (first.kind, second.kind):
        return ""
    if first.variants & second.variants:
        return "share a variant"
    if UNPLACED not in first.spans.keys() | second.spans.keys():
        if not (shared := first.spans.keys() & second.spans.keys()):
            return ""
        if any(_are_close(first.spans[chrom], second.spans[chrom]) for chrom in shared):
            return "lie within 1 Mb"
        if abs(first.cm - second.cm) <= LINKED_CM:
            return f"lie within {LINKED_CM} cM"
    return None


def _in_disequilibrium(codes: Codes, model: NullModel) -> bool:
    """Return whether two features (2 x samples) are correlated, as under linkage disequilibrium.

    This finds linkage that is long-range, or in input without positions. An interaction also correlates
    two features in a case-control sample, but not in the same direction in cases and in controls.
    """

    def correlation(samples: Flags) -> float:
        return (
            float(np.vecdot(*unit_residuals(codes[:, samples], model.design[samples]).T))
            if samples.any()
            else 0.0
        )

    called = (codes != MISSING).all(axis=0)
    overall = correlation(called)
    if abs(overall) < max(LINKED_CORRELATION, LINKED_Z / np.sqrt(called.sum())):
        return False
    cases = model.family.cases(model.values)
    if cases is None:
        return True
    z_controls, z_cases = (
        np.sign(overall) * correlation(group) * np.sqrt(group.sum())
        for group in (called & ~cases, called & cases)
    )
    return bool(z_controls >= LINKED_Z_IN_CONTROLS and z_cases > 0)
