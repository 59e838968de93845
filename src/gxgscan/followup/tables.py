"""The `cells` and `effects` tables of a result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features
from gxgscan.followup.effects import Columns

CELL_COUNTS = ["n", "cases", "controls"]
CELL_ESTIMATES = ["estimate", "lower", "upper", "predicted", "odds_ratio", "or_lower", "or_upper"]
EFFECT_SIZES = ["beta", "se", "reri", "reri_lower", "reri_upper"]


def cell_table(
    leading: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """One row per leading combination and occupied cell."""
    occupied = [batch["n"] > 0 for batch in batches]
    kept = [{name: each[used] for name, each in b.items()} for b, used in zip(batches, occupied, strict=True)]
    whole_numbers = [*(f"level_{position + 1}" for position in range(highest_order)), *CELL_COUNTS]
    table = _stack(kept, "n", [*whole_numbers, *CELL_ESTIMATES])
    owners = np.repeat(
        np.arange(len(leading)), [count for used in occupied for count in used.sum(axis=1)] or 0
    )
    names = _names(leading, features, highest_order).iloc[owners].reset_index(drop=True)
    return pd.concat([names, table.astype(dict.fromkeys(whole_numbers, "Int64") | {"n": "int64"})], axis=1)


def effect_table(
    leading: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """One row per leading combination."""
    table = _stack(batches, "df", ["p", "df", *EFFECT_SIZES, "p_without_influential", "joint_carriers"])
    table.loc[[_has_unordered_levels(each, features) for each in leading], EFFECT_SIZES] = np.nan
    table = table.astype({"df": "int64", "joint_carriers": "int64"})
    return pd.concat([_names(leading, features, highest_order), table], axis=1)


def _has_unordered_levels(combination: Combination, features: Features) -> bool:
    """An exposure's categories have no order, so beyond two they have no product and no carriers."""
    kinds = features.table["kind"].array
    return any(kinds[row] == "exposure" and features.dense([row]).max() > 1 for row in combination)


def _stack(batches: list[Columns], always_present: str, names: list[str]) -> pd.DataFrame:
    absent = [np.full(len(batch[always_present]), np.nan) for batch in batches]
    return pd.DataFrame(
        {
            name: np.concatenate(
                [np.empty(0), *(b.get(name, a) for b, a in zip(batches, absent, strict=True))]
            )
            for name in names
        }
    )


def _names(leading: Sequence[Combination], features: Features, highest_order: int) -> pd.DataFrame:
    names = features.names
    columns = {
        f"feature_{place + 1}": [names[each[place]] if place < len(each) else None for each in leading]
        for place in range(highest_order)
    }
    table = pd.DataFrame(columns, dtype="str")
    table.insert(0, "order", np.array([len(each) for each in leading], dtype=np.int64))
    return table
