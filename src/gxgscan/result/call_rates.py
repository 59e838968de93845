"""Warnings of features that lack many calls, or lack them unequally in cases and controls."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gxgscan.result.record import Record
from gxgscan.result.rows import combinations_of, leading_tested_rows
from gxgscan.result.words import listed
from gxgscan.settings import FEWEST_PEOPLE

if TYPE_CHECKING:
    from gxgscan.result import Result

RATES = ["call_rate_cases", "call_rate_controls"]
SUSPECT_CHI_SQUARE = 15.1
"""The likelihood-ratio statistic, of one degree of freedom, whose p is 1e-4."""
_LOW_CALL_RATE = 0.945
"""Below this, a call rate reads as less than 95%."""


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


def describe_call_rates(result: Result, names: Collection[str]) -> list[str]:
    """Return a warning if any of these features is called unequally in cases and controls."""
    if RATES[0] in result.features:  # A protected result has them ready.
        rates = result.features[["feature", *RATES]].dropna(subset=RATES).set_index("feature")
    else:
        rates = unequal_call_rates(result.variants, names, result.record, FEWEST_PEOPLE)
    told = [
        f"{name} (about {cases:.0%} and {controls:.0%})"
        for name, cases, controls in rates[rates.index.isin(names)].itertuples()
    ]
    if not told:
        return []
    return [f"Call rates differ between cases and controls for {listed(told)}. That can fake a signal."]


def describe_low_call_rates(result: Result) -> list[str]:
    """Name the features of the leading rows that lack many calls."""
    leading = dict.fromkeys(name for names in combinations_of(leading_tested_rows(result)) for name in names)
    features = result.features[result.features["feature"].isin(leading)].set_index("feature")
    # Format 1 has no call rates, but gives the number of samples behind each feature's own score.
    rates = features["call_rate"] if "call_rate" in features else features["n"] / result.record.samples
    low = [
        f"{name} ({rate:.0%})" for name, rate in rates.reindex(list(leading)).items() if rate < _LOW_CALL_RATE
    ]
    if not low:
        return []
    return [
        f"Call rates are low for {listed(low)}. Results with {'it' if len(low) == 1 else 'them'} rest on "
        "the calls that were made, and can be an artefact of which calls are missing."
    ]
