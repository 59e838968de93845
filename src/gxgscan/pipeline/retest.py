"""One hit's test, direction and accuracy in a second cohort."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Floats, Trait
from gxgscan.followup import interaction_test
from gxgscan.followup.effects import describe
from gxgscan.followup.interaction import outcome_of
from gxgscan.null_model import NullModel
from gxgscan.search.mdr import risk_maps

SAME_PEOPLE = "the same cell table as in the first cohort"


def retest(codes: Codes, first_cells: pd.DataFrame, trait: Trait, model: NullModel) -> dict[str, Any]:
    """`codes` are features x samples, and `first_cells` the hit's rows of the first run's `cells`."""
    levels = [f"level_{place + 1}" for place in range(len(codes))]
    first = first_cells.astype(dict.fromkeys(levels, int))
    test = interaction_test(codes, trait.values, model)
    cells, effects = describe(outcome_of(trait.values, model), codes[None])
    second = pd.DataFrame({name: cells[name][0] for name in [*levels, "n", "estimate", "predicted"]})
    # As in the search, a few people in one cell must not be able to make a result.
    p = float(np.maximum(test.p, test.p_solid))
    both = first.merge(second, on=levels, suffixes=("_first", ""))
    agreement = _agreement(both)
    is_unchanged = len(both) == len(first) and all(
        np.allclose(both[name], both[f"{name}_first"], equal_nan=True) for name in ["n", "estimate"]
    )
    return {
        "n": int(second["n"].sum()),
        "joint_carriers": int(effects["joint_carriers"][0]),
        "beta": effects["beta"][0],
        "se": effects["se"][0],
        "direction": None if np.isnan(test.p) or not agreement else "same" if agreement > 0 else "opposite",
        "p": p,
        "ba": _accuracy(first, levels, risk_maps([codes], model)[0]),
        "note": SAME_PEOPLE if is_unchanged else None,
    }


def holm(p: Floats) -> Floats:
    """Holm's correction over the p-values that are not NaN."""
    rising = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[rising] = np.maximum.accumulate(p[rising] * np.arange(len(rising), 0, -1)).clip(max=1)
    return adjusted


def _agreement(cells: pd.DataFrame) -> float:
    """Positive if the same cells lie above and below what the lower orders predict in both cohorts.

    In a 2 x 2 table its sign says whether the product terms agree. In larger tables that term may be
    near zero, and its sign chance, even where the interaction is strong.
    """
    departures = (cells["estimate_first"] - cells["predicted_first"]) * (
        cells["estimate"] - cells["predicted"]
    )
    return float((departures * cells["n_first"] * cells["n"] / (cells["n_first"] + cells["n"])).sum())


def _accuracy(first: pd.DataFrame, levels: list[str], grid: Floats) -> float:
    """The first cohort's high/low risk map as a classifier. Cells that it never saw are left out."""
    cells = first[(first[levels].to_numpy() < grid.shape[:-1]).all(axis=1)]
    _, positive, negative, _ = grid[tuple(cells[levels].to_numpy().T)].T
    high = cells["high_risk"].to_numpy(bool)
    if not positive.sum() or not negative.sum():
        return np.nan
    return float((positive[high].sum() / positive.sum() + negative[~high].sum() / negative.sum()) / 2)
