"""`run.json`: what a run analysed, with which settings, and what it found besides its tables."""

from __future__ import annotations

import platform
from collections import Counter
from functools import cache
from importlib.metadata import version
from typing import Any

import pandas as pd

from gxgscan import followup
from gxgscan.assembly.rows import Rows
from gxgscan.models import QUANTITATIVE
from gxgscan.result.folder import FORMAT_VERSION
from gxgscan.result.overview import notes_of
from gxgscan.search import Ranking, SearchPlan
from gxgscan.search.mdr import by_consistency
from gxgscan.search.topk import MAX_CANDIDATES
from gxgscan.settings import HUB_ROWS, Execution, as_json


def run_record(
    ranking: Ranking, rows: Rows, run: followup.RunTests | None, execution: Execution
) -> dict[str, Any]:
    """Return the entries of `run.json` that describe the search."""
    plan = ranking.plan
    trait, features, n_samples = plan.trait, plan.features, plan.data.n_samples
    exposures = features.table.loc[features.table["kind"] == "exposure", "feature"]
    named = {
        "trait": trait.name,
        "covariates": trait.own_covariates,
        "exposure": next(iter(exposures), None),
        "min_count": execution.min_count,
    }
    counts = {
        "samples": n_samples,
        "cases": trait.n_cases,
        "controls": None if trait.n_cases is None else n_samples - trait.n_cases,
        "events": trait.n_events,
        "features": len(plan.data.space.members),
        "combinations": {str(order): count for order, count in plan.n_combinations.items()},
        "testable_pairs": plan.testable_pairs,
    }
    searched = {name: value for name, value in as_json(plan.settings).items() if name != "given"}
    if plan.settings.between and plan.settings.was_given("anchor"):  # The other set holds their partners.
        searched["anchor"] = searched["between"][0]
    labels = {"case_label": trait.case_label, "control_label": trait.control_label}
    return {
        "format_version": FORMAT_VERSION,
        "versions": dict(_versions()),
        "command": None,
        "inputs": [],
        "settings": features.settings | searched | named,
        "trait": {
            "name": trait.name,
            "family": trait.family.name,
            "binary": trait.n_cases is not None,
            "sd": float(trait.values.std(ddof=1)) if trait.family is QUANTITATIVE else None,
            "event": trait.event,
            **labels,
            "notes": list(trait.notes),
        },
        "structure": trait.structure and trait.structure.record,
        "levels": features.levels,
        "counts": features.counts | counts,
        "notes": notes_of(features, trait),
        "null": ranking.null_record,
        "fold_winners": plan.fold_winners,
        "best_models": _best_models(plan, rows),
        "hubs": _hubs(ranking, rows),
        "interactions": _interaction_record(ranking, run),
    }


def _interaction_record(ranking: Ranking, run: followup.RunTests | None) -> dict[str, Any] | None:
    """Say what the interaction tests adjusted for, and whether every candidate could be tested."""
    search, names = ranking.plan.interactions, ranking.plan.features.table["feature"].to_numpy(object)
    if search is None or run is None:
        return None
    return {
        "main_effects": len(search.main_effects),
        "adjusted_for": names[search.adjusted_for].tolist(),
        "lead_variants": run.lead_variants,
        "curved_covariates": run.curved,
        "candidates": sum(map(len, ranking.found.candidates.values())),
        "complete": all(len(each) < MAX_CANDIDATES for each in ranking.found.candidates.values()),
    }


def _hubs(ranking: Ranking, rows: Rows) -> list[dict[str, Any]]:
    """Return the features that are significant alone, and are in `HUB_ROWS` or more significant rows."""
    alpha = ranking.plan.settings.alpha
    is_associated = (rows.table["p_study"] <= alpha) & (rows.table["order"] > 1)
    counts = Counter(feature for row in rows.table.index[is_associated] for feature in rows.combinations[row])
    p_adj = ranking.null.p_adj(1, ranking.singles.hits["score"])
    names = ranking.plan.features.table["feature"].array
    own_p = dict(zip(ranking.plan.data.space.members.tolist(), p_adj.tolist(), strict=True))
    return [
        {"feature": names[feature], "p_adj": own_p[feature], "rows": count}
        for feature, count in counts.most_common()
        if count >= HUB_ROWS and own_p[feature] <= alpha
    ]


def _best_models(plan: SearchPlan, rows: Rows) -> dict[str, Any]:
    """Return the best models by the entropy paper's rule and by MDR's.

    The entropy paper takes the row with the largest `z`. MDR takes each order's row with the highest `cvc`,
    and of those the one with the highest `ba_test`.
    """
    table, names = rows.table, plan.features.table["feature"].array

    def model(row: int, *columns: str) -> dict[str, Any]:
        figures = {name: table[name].array[row].item() for name in ("order", *columns)}
        figures = {name: None if pd.isna(value) else value for name, value in figures.items()}
        return figures | {"features": [names[feature] for feature in rows.combinations[row]]}

    best: dict[str, Any] = {}
    if table["z"].notna().any():
        best["entropy"] = model(int(table["z"].argmax()), "z", "p_study")
    if plan.rule.n_folds and len(table):
        by_order = table.iloc[by_consistency(table["cvc"], table["ba_test"])].drop_duplicates("order")
        overall = by_order.sort_values(["ba_test", "cvc", "order"], ascending=[False, False, True])
        best["mdr"] = model(overall.index[0], "cvc", "ba_test")
        best["mdr_by_order"] = {
            str(len(rows.combinations[row])): model(row, "cvc", "ba_test") for row in sorted(by_order.index)
        }
    return best


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("gxgscan", "numpy", "numba", "pandas", "scipy")}
    return packages | {"python": platform.python_version()}
