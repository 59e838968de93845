"""What the report may show of `run.json`."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import pandas as pd

from gxgscan.result import Result
from gxgscan.result.rows import (
    combinations_of,
)
from gxgscan.settings import HUB_ROWS


def protected_run(
    result: Result, table: pd.DataFrame, features: pd.DataFrame, hidden: set[str], min_count: int | None
) -> dict[str, Any]:
    """Return the run's record, with only the features, best models, notes and counts that may be shown."""
    record, run = result.record, result.run
    hits = table[(table["p_study"] <= record.alpha) & (table["order"] > 1)]
    rows_with = Counter(name for names in combinations_of(hits) for name in names)
    hubs = features[features["feature"].isin([name for name in record.hubs if rows_with[name] >= HUB_ROWS])]
    won = set(combinations_of(table.dropna(subset="cvc")))
    by_order, overall = record.best_models.get("mdr_by_order", {}), record.best_models.get("mdr")
    models = {
        "mdr": overall if overall and tuple(overall["features"]) in won else None,
        "mdr_by_order": {order: best for order, best in by_order.items() if tuple(best["features"]) in won},
    }
    counts = {name: value for name, value in run["counts"].items() if name != "notes"}
    if min_count and min(record.cases or min_count, record.controls or min_count) < min_count:
        counts |= {"cases": None, "controls": None}
    if min_count and record.events and min(record.events, record.samples - record.events) < min_count:
        counts["events"] = None
    # A note on the trait can quote one person's value, and any note can hold a small count.
    private = record.notes if min_count else record.trait_notes
    return run | {
        "hubs": [{"feature": name} for name in hubs.sort_values("score", ascending=False)["feature"]],
        "interactions": {
            "adjusted_for": [name for name in record.adjusted_for if name not in hidden],
            "lead_variants": [],
            "curved_covariates": record.curved_covariates,
            "complete": record.is_complete,
        },
        "structure": _protected_structure(record.structure, min_count),
        "best_models": models,
        "counts": counts,
        "notes": [note for note in record.notes if note not in private],
    }


def _protected_structure(structure: dict[str, Any], min_count: int | None) -> dict[str, Any]:
    """Return the record of sample structure, with no count of relatives or duplicates below `min_count`."""
    if not min_count or not structure:
        return structure

    def blurred(found: re.Match[str]) -> str:
        is_few = int(found[1].replace(",", "")) < min_count
        return f"fewer than {min_count} {found[2]}{'s' * (found[2] != 'of them')}" if is_few else found[0]

    counts = re.compile(r"(\d[\d,]*) (pair|duplicated sample|of them)s?")
    return structure | {"sentences": [counts.sub(blurred, text) for text in structure["sentences"]]}
