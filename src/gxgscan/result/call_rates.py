"""Features that are called less often in cases than in controls, or the other way round."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from gxgscan.result.record import Record

RATES = ["call_rate_cases", "call_rate_controls"]
SUSPECT_CHI_SQUARE = 15.1
"""The likelihood-ratio statistic, of one degree of freedom, whose p is 1e-4."""


def unequal_call_rates(
    variants: pd.DataFrame, features: Collection[str], record: Record, fewest: int
) -> pd.DataFrame:
    """Return the `RATES` of those features that have a variant whose calls depend on the status, by name.

    They are those of its worst variant, rounded by at least `fewest` people. The cell tables count the
    missing calls of several features together, so an exact rate would count the few in the difference.
    """
    rates = variants.reindex(columns=["feature", *RATES]).dropna().set_index("feature")
    rates, sizes = rates[rates.index.isin(features)], np.array([record.cases or 0, record.controls or 0])
    if rates.empty or not sizes.all():
        return rates.head(0)
    missing = np.rint((1 - rates.to_numpy(float)) * sizes)
    table = np.stack([missing, sizes - missing], axis=1)
    expected = table.sum(axis=2, keepdims=True) * sizes / sizes.sum()
    chi_square = 2 * (table * np.log(table.clip(min=1) / expected.clip(min=1e-12))).sum(axis=(1, 2))
    step = np.ceil(100 * fewest / sizes) / 100
    rounded = pd.DataFrame((1 - np.rint(missing / sizes / step) * step).clip(0), rates.index, RATES)
    suspects = np.flatnonzero((chi_square > SUSPECT_CHI_SQUARE) & (missing.sum(axis=1) >= fewest))
    worst_first = rounded.iloc[suspects[np.argsort(-chi_square[suspects], kind="stable")]]
    return worst_first[~worst_first.index.duplicated()]
