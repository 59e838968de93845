"""Which of a search's kept rows are tested, and which get cell tables."""

from __future__ import annotations

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats, Integers
from gxgscan.settings import SIGNIFICANCE

TESTED_HEADS = {"score": 50, "gain": 50, "cvc": 3}
"""The best rows of each order by these columns are tested even if they are not significant."""
LEADING_HEADS = {"score": 10, "gain": 10, "cvc": 3}
LEADING_BY_VERDICT = {"interaction": 200, "associated": 50, "linked": 20, "unresolved": 10}


def tested_rows(rows: pd.DataFrame) -> Flags:
    return np.asarray(_heads(rows, TESTED_HEADS) | (column(rows, "p_study") <= SIGNIFICANCE))


def leading_rows(rows: pd.DataFrame, verdicts: list[str | None], p_interaction: Floats) -> Integers:
    """The head of each list, and the strongest rows of each verdict that a reader will ask about."""
    leading, orders = _heads(rows, LEADING_HEADS), column(rows, "order")
    strength = np.where(orders == 1, column(rows, "score"), -np.nan_to_num(p_interaction, nan=1))
    for name, count in LEADING_BY_VERDICT.items():
        leading |= _best(orders, np.where([each == name for each in verdicts], strength, np.nan), count)
    return np.flatnonzero(leading)


def column(rows: pd.DataFrame, name: str) -> Floats:
    return rows[name].to_numpy(dtype=np.float64, na_value=np.nan)


def _heads(rows: pd.DataFrame, counts: dict[str, int]) -> Flags:
    orders = column(rows, "order")
    heads = [_best(orders, column(rows, name), count) for name, count in counts.items() if name in rows]
    return np.asarray(np.any(heads, axis=0))


def _best(orders: Floats, merit: Floats, count: int) -> Flags:
    """The `count` rows of each order with the highest merit; NaN is no merit at all."""
    best = np.zeros(len(orders), dtype=bool)
    ranked = np.argsort(-merit, kind="stable")[: np.count_nonzero(~np.isnan(merit))]
    for order in set(orders.tolist()):
        best[ranked[orders[ranked] == order][:count]] = True
    return best
