"""Selecting and ordering the rows of a result's tables, and one combination's table of cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.result.words import combination_label
from gxgscan.settings import SIGNIFICANCE

if TYPE_CHECKING:
    from gxgscan.result import Result


Names = tuple[str, ...]

VERDICTS = {
    "interaction": "Its parts do not explain it: the interaction test passes its correction for the search.",
    "scale-dependent": "It passes the interaction test on some scales of the trait but not on others, so "
    "its main effects could explain it.",
    "confounded": "It passes a plain interaction test, but not one that allows for covariates, relatives, "
    "nearby variants and unequal variances.",
    "linked": "It looks like an interaction, but its features share a variant, lie within 1 Mb or are "
    "correlated, so one untyped variant can fake that.",
    "associated": "Significant on its own.",
    "unresolved": "The data cannot tell an interaction from the effects of its parts: it is associated "
    "with the trait, or its interaction test passes only thanks to a few people.",
    "lower-order": "Associated with the trait, but main effects or a smaller combination explain it.",
    "not-significant": "No better than the best that chance gives in a search of this size.",
}
"""What each verdict means, from the most to the least newsworthy."""


def combinations_of(table: pd.DataFrame) -> list[Names]:
    """Return the feature names of each row of a table with `feature_1`, `feature_2`, ... columns."""
    columns = [table[name].tolist() for name in table.columns if re.fullmatch(r"feature_\d+", name)]
    return [tuple(name for name in row if isinstance(name, str)) for row in zip(*columns, strict=True)]


def rows_of(table: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Return the rows of `table` about one combination, whatever the order of `names`."""
    if "feature_1" not in table:
        return table
    near = table[table["feature_1"].isin(names)]
    return near.loc[[set(each) == set(names) for each in combinations_of(near)]]


def signal_numbers(table: pd.DataFrame) -> pd.Series[float]:
    """Return each row's signal, or NaN. Format 1 did not group its rows, so there all are NaN."""
    return table.reindex(columns=["signal"])["signal"].astype(float)


def is_significant(table: pd.DataFrame) -> pd.Series[bool]:
    """Mark the rows that pass either test: that of their score, or that of their interaction."""
    return (table["p_study"] <= SIGNIFICANCE) | signal_numbers(table).notna()


def is_proxy(table: pd.DataFrame, signals: pd.DataFrame | None = None) -> pd.Series[bool]:
    """Mark the rows that belong to a signal and do not lead it.

    `signals` names the leads. A signal whose lead is not named there, or is not in `table`, is led by its
    strongest row, and by an `unresolved` one only if it has no other.
    """
    numbers = signal_numbers(table)
    rows, leads = table[numbers.notna()], set() if signals is None else set(combinations_of(signals))
    keys = pd.DataFrame(
        {
            "unnamed": [names not in leads for names in combinations_of(rows)],
            "unresolved": rows["verdict"] == "unresolved",
            "p": rows["p_interaction"],
        },
        index=rows.index,
    )
    ranked = numbers.loc[keys.sort_values(list(keys.columns), kind="stable").index]
    return ranked.duplicated().reindex(table.index, fill_value=False)


def by_interest(table: pd.DataFrame, signals: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the rows from the most to the least newsworthy. `signals` is as in `is_proxy`.

    The leads come first, in the order of their signals. The rows without a signal follow, in the order of
    `VERDICTS` and then by strength of evidence. Proxies come last, since they only repeat their leads.
    """
    places = {verdict: place for place, verdict in enumerate(VERDICTS)}
    tested = table["verdict"].isin(["interaction", "linked", "unresolved"])
    # A row may lack a verdict because there was no follow-up, or because it was never tested at all.
    without_verdict = table["p_study"].le(SIGNIFICANCE).map({True: "unresolved", False: "not-significant"})
    verdicts = table["verdict"].astype(object).where(table["verdict"].notna(), without_verdict)
    keys = pd.DataFrame(
        {
            "proxy": is_proxy(table, signals),
            "signal": signal_numbers(table),
            "verdict": verdicts.map(places),
            "interaction": table["p_interaction_adj"].where(tested),
            "p": table["p_study"],
            "z": -table["z"],
            # Without permutations nothing makes two orders comparable, so they take turns.
            "rank": table["rank"].astype(float),
        }
    )
    return table.loc[keys.sort_values(list(keys.columns), kind="stable").index]


def distinct_rows(result: Result) -> pd.DataFrame:
    """Return the rows `by_interest`, with each signal once: as its lead, with the number of its `proxies`.

    `signal` and `proxies` are NaN in the other rows.
    """
    table, numbers = result.table, signal_numbers(result.table)
    table = table.assign(signal=numbers, proxies=numbers.map(numbers.value_counts()) - 1)
    return by_interest(table[~is_proxy(table, result.signals)])


def significant_rows(result: Result) -> pd.DataFrame:
    """Return the significant ones of the `distinct_rows`."""
    rows = distinct_rows(result)
    return rows[is_significant(rows)]


def leading_rows(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the first of the `distinct_rows`, without those that a hub explains."""
    table = distinct_rows(result)
    hubs = set(result.record.hubs)
    has_hub = [len(names) > 1 and not hubs.isdisjoint(names) for names in combinations_of(table)]
    explained = table["verdict"].isin(["lower-order", "not-significant"]) & pd.Series(has_hub, table.index)
    return (table if explained.all() else table[~explained]).head(limit)


@dataclass(frozen=True)
class CellTable:
    """The cells of one combination: one for each joint level of its features."""

    names: Names
    rows: pd.DataFrame
    """The occupied cells, in order of their levels."""
    levels: list[dict[int, str]]
    """For each feature, the name of each level that occurs."""

    def labels(self) -> list[list[str]]:
        """Return the level names of each row."""
        codes = self.rows[[f"level_{place + 1}" for place in range(len(self.names))]].to_numpy(int)
        return [[names[code] for names, code in zip(self.levels, row, strict=True)] for row in codes]


def cell_table(result: Result, combination: Sequence[str] | None = None) -> CellTable:
    """Return the cells of `combination`, or of the leading row that has them."""
    if result.cells.empty:
        raise InputError("This run has no cell tables; run it with the follow-up.")
    if combination is None:
        known = dict.fromkeys(combinations_of(result.cells))
        leading = combinations_of(leading_rows(result, len(result.table)))
        combination = next(names for names in [*leading, *known] if names in known)
    wanted = (combination,) if isinstance(combination, str) else tuple(combination)
    rows = rows_of(result.cells, wanted)
    if rows.empty:
        raise InputError(
            f"This run has no cell table for {combination_label(wanted)}. Only the leading rows have one; "
            "search this combination alone (with `combinations`) to get it."
        )
    names = combinations_of(rows)[0]
    columns = [f"level_{place + 1}" for place in range(len(names))]
    rows = rows[rows["n"] > 0].astype(dict.fromkeys(columns, int)).sort_values(columns, ignore_index=True)
    levels = [
        {code: _level_name(result, name, code) for code in sorted(set(rows[column]))}
        for name, column in zip(names, columns, strict=True)
    ]
    return CellTable(names, rows, levels)


def _level_name(result: Result, feature: str, code: int) -> str:
    record = result.record
    if labels := record.levels.get(feature):
        return str(labels[code])
    is_gene = result.features.loc[result.features["feature"] == feature, "kind"].iloc[0] == "gene"
    if is_gene and record.bins and not record.cut_points:
        return (["none", "carrier"] if record.bins == 2 else ["0", "1", "2+"])[code]
    return str(code)
