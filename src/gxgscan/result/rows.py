"""Selecting and ordering the rows of a result's tables, and one combination's table of cells."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from gxgscan.result import Record, Result


Names = tuple[str, ...]
UNNAMED_ALLELES = {"", ".", "0", "ref", "alt"}
"""What stands for an allele that the file does not name."""

VERDICTS = {
    "interaction": "Its parts do not explain it: the interaction test passes its correction for the search.",
    "scale-dependent": "It passes the interaction test on some scales of the trait but not on others, so "
    "its main effects could explain it.",
    "confounded": "It passes an unadjusted interaction test, but not one that allows for covariates, "
    "relatives, nearby variants and unequal variances.",
    "linked": "It looks like an interaction, but its features share a variant, lie within 1 Mb or are "
    "correlated, so one untyped variant can fake that.",
    "associated": "Significant on its own.",
    "unresolved": "The data cannot tell an interaction from the effects of its parts: it is associated "
    "with the trait, or its interaction test passes only thanks to a few people.",
    "lower-order": "Associated with the trait, but main effects or a smaller combination explain it.",
    "not-significant": "No better than the best that chance gives in a search of this size.",
}
"""What each verdict means, from the most to the least newsworthy."""
WEAK_VERDICTS = ["unresolved", "scale-dependent", "confounded"]
"""Those of a signal's rows that do not pass the interaction test soundly."""
FEATURE_COLUMNS = r"^feature_\d+$"
"""Matches the names of the columns that hold a combination's features."""


def combinations_of(table: pd.DataFrame) -> list[Names]:
    """Return the feature names of each row of a table with `feature_1`, `feature_2`, ... columns."""
    columns = [table[name].tolist() for name in table.columns if re.fullmatch(FEATURE_COLUMNS, name)]
    return [tuple(name for name in row if isinstance(name, str)) for row in zip(*columns, strict=True)]


def places_of(table: pd.DataFrame) -> dict[Names, list[int]]:
    """Return the positions of each combination's rows in a long table, such as `cells`."""
    places = defaultdict(list)
    for place, names in enumerate(combinations_of(table)):
        places[names].append(place)
    return dict(places)


def rows_of(table: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Return the rows of `table` about one combination, whatever the order of `names`."""
    if "feature_1" not in table:
        return table
    near = table[table["feature_1"].isin(names)]
    return near.loc[[set(each) == set(names) for each in combinations_of(near)]]


def signal_numbers(table: pd.DataFrame) -> pd.Series[float]:
    """Return each row's signal, or NaN. Format 1 did not group its rows, so there all are NaN."""
    return table.reindex(columns=["signal"])["signal"].astype(float)


def is_significant(table: pd.DataFrame, alpha: float) -> pd.Series[bool]:
    """Mark the rows that pass either test: that of their score, or that of their interaction."""
    return (table["p_study"] <= alpha) | signal_numbers(table).notna()


def is_finding(table: pd.DataFrame) -> pd.Series[bool]:
    """Mark the rows that passed an interaction test: those of signals, or in format 1 by their verdict."""
    return signal_numbers(table).notna() | table["verdict"].isin(["interaction", "linked"])


def is_proxy(table: pd.DataFrame, signals: pd.DataFrame | None = None) -> pd.Series[bool]:
    """Mark the rows that belong to a signal and do not lead it.

    `signals` names the leads. A signal whose lead is not named there, or is not in `table`, is led by its
    strongest row, and by one of `WEAK_VERDICTS` only if it has no other.
    """
    numbers = signal_numbers(table)
    rows, leads = table[numbers.notna()], set() if signals is None else set(combinations_of(signals))
    keys = pd.DataFrame(
        {
            "unnamed": [names not in leads for names in combinations_of(rows)],
            "weak": rows["verdict"].isin(WEAK_VERDICTS),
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
    tested = table["verdict"].isin(["interaction", "linked", *WEAK_VERDICTS])
    verdicts = table["verdict"].astype(object).where(table["verdict"].notna(), "not-significant")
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
    return rows[is_significant(rows, result.record.alpha)]


def leading_rows(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return the first of the `distinct_rows`: only significant ones, if there are any.

    The rows that a hub explains are left out, unless there are no others.
    """
    rows = distinct_rows(result)
    if (significant := is_significant(rows, result.record.alpha)).any():
        rows = rows[significant]
    hubs = set(result.record.hubs)
    has_hub = [len(names) > 1 and not hubs.isdisjoint(names) for names in combinations_of(rows)]
    explained = rows["verdict"].eq("lower-order") & pd.Series(has_hub, rows.index, dtype=bool)
    return (rows if explained.all() else rows[~explained]).head(limit)


def leading_tested_rows(result: Result, limit: int = 10) -> pd.DataFrame:
    """Return those of the `leading_rows` that were tested, if any were."""
    rows = leading_rows(result, limit)
    return rows[rows["p_study"].notna() | rows["signal"].notna()] if rows["p_study"].notna().any() else rows


def own_p(result: Result) -> pd.Series[float]:
    """Return the corrected p-value of each feature's own score, by name.

    If single features were part of the search, that is their rows' `p_study`, so that a feature has one
    corrected p-value wherever it appears. One without a row scored lower than all that have one.
    """
    features = result.features[["feature", "p_adj"]].set_index("feature")
    if 1 not in result.record.searched or len(result.record.searched) == 1:
        return features["p_adj"]
    singles = result.table[result.table["order"] == 1].set_index("feature_1")["p_study"]
    others = features["p_adj"].clip(lower=singles.max() if singles.count() else None)
    return singles.reindex(features.index).fillna(others)


def significant_alone(result: Result) -> list[str]:
    """Return the features that are significant on their own, the strongest first."""
    is_alone = own_p(result).to_numpy() <= result.record.alpha
    return result.features[is_alone].sort_values("score", ascending=False, kind="stable")["feature"].tolist()


def significant_hubs(result: Result) -> list[str]:
    """Return the hubs that are significant by `own_p`."""
    p, record = own_p(result), result.record
    return [name for name in record.hubs if not p[name] > record.alpha]


def carry_all(cells: pd.DataFrame) -> pd.Series[bool]:
    """Mark the rows of `cells` that are above level 0 in every feature whose column is given."""
    return (cells.filter(regex=r"^level_\d+$").fillna(1) > 0).all(axis="columns")


@dataclass(frozen=True)
class CellTable:
    """The cells of one combination: one for each joint level of its features."""

    names: Names
    rows: pd.DataFrame
    """The occupied cells, in order of their levels."""
    levels: list[dict[int, str]]
    """For each feature, the name of each level that occurs."""

    @property
    def joint_carriers(self) -> int:
        """The number of samples above level 0 in every feature."""
        return int(self.rows["n"][carry_all(self.rows)].sum())

    def labels(self) -> list[list[str]]:
        """Return the level names of each row."""
        codes = self.rows[[f"level_{place + 1}" for place in range(len(self.names))]].to_numpy(int)
        return [[names[code] for names, code in zip(self.levels, row, strict=True)] for row in codes]


def cell_table(rows: pd.DataFrame, level_names: dict[str, list[str]]) -> CellTable:
    """Return one combination's rows of `cells` as a table. `level_names` is from `name_levels`."""
    names = combinations_of(rows)[0]
    columns = [f"level_{place + 1}" for place in range(len(names))]
    rows = rows[rows["n"] > 0].astype(dict.fromkeys(columns, int)).sort_values(columns, ignore_index=True)
    levels = [
        {code: dict(enumerate(level_names[name])).get(code, str(code)) for code in sorted(set(rows[column]))}
        for name, column in zip(names, columns, strict=True)
    ]
    return CellTable(names, rows, levels)


def name_levels(features: pd.DataFrame, variants: pd.DataFrame, record: Record) -> dict[str, list[str]]:
    """Return the names of each feature's levels, such as A/A, A/G and G/G. Unknown ones are left out."""
    alleles = variants.reindex(columns=["feature", "ref", "alt", "minor_allele"])
    alleles = alleles[alleles["feature"].isin(features.loc[features["kind"] == "snp", "feature"])].dropna()
    names: dict[str, list[str]] = {name: [] for name in features["feature"]}
    for name, ref, alt, minor in alleles.itertuples(index=False):
        major = ref if minor == alt else alt
        if major != minor and not {major, minor} & UNNAMED_ALLELES:
            names[name] = [f"{major}/{major}", f"{major}/{minor}", f"{minor}/{minor}"]
    if record.bins and not record.cut_points:
        burdens = ["none", "carrier"] if record.bins == 2 else ["0", "1", "2+"]
        names |= dict.fromkeys(features.loc[features["kind"] == "gene", "feature"], burdens)
    return names | {name: list(map(str, labels)) for name, labels in record.levels.items() if name in names}
