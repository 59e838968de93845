"""A plain table of text, of which the page shows many."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.result import Result
from gxgscan.result.rows import VERDICTS, by_interest, combinations_of
from gxgscan.result.words import combination_label, format_count, format_number, format_p


@dataclass(frozen=True)
class Listing:
    title: str
    headings: list[str]
    rows: Sequence[tuple[str, ...]]
    text_columns: int = 1
    """How many columns, from the left, hold words rather than numbers."""
    note: str = ""


def from_columns(
    title: str, words: Iterable[tuple[str, Iterable[str]]], numbers: dict[str, Iterable[str]], note: str = ""
) -> Listing:
    """A listing from headed columns. Users' names may head `words`, so two headings can be equal."""
    columns = [*words]
    text_columns = len(columns)
    columns += numbers.items()
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    return Listing(title, [heading for heading, _ in columns], rows, text_columns, note)


# The report's sortable table of results.


MOST_ROWS = 2000
ROWS_PER_PAGE = 12


@dataclass(frozen=True)
class Column:
    name: str
    meaning: str
    format: Callable[[Any], str]
    best_is_high: bool = False
    has_bar: bool = False


COLUMNS = [
    Column("p_study", "The p-value of the score, corrected for the whole search and every order.", format_p),
    Column("p_interaction_adj", "The p-value of the interaction beyond its parts, corrected.", format_p),
    Column("score", "How strongly the combination is associated with the trait.", format_number, True, True),
    Column(
        "gain", "The part of the information score that its parts do not explain.", format_number, True, True
    ),
    Column("z", "The score, standardized by the best scores that chance gives.", format_number, True),
    Column(
        "rig", "Relative information gain: the share of the trait's entropy explained.", format_number, True
    ),
    Column("p_perm", "This row's own permutation p. It is NOT corrected for the search.", format_p),
    Column("ba_test", "Balanced accuracy on the held-out folds.", format_number, True),
    Column(
        "cvc",
        "The folds in which it was the best of its order. Noise alone averages half.",
        format_count,
        True,
    ),
    Column("n", "The samples called at all its features.", format_count, True),
]


def results_table(result: Result, hits: pd.DataFrame) -> dict[str, Any]:
    """The leading rows of every order, each cell as its text, its value and the length of its bar."""
    ordered = by_interest(result.table)
    orders = sorted(set(ordered["order"]))
    rows = ordered[_within_limit(ordered) | ordered.index.isin(hits.index)]
    columns = [column for column in COLUMNS if rows[column.name].notna().any()]
    cards = {row: number for number, row in enumerate(hits.index, 1)}
    places = {verdict: place for place, verdict in enumerate(VERDICTS)}
    cells = zip(*(_cells(rows[column.name], column) for column in columns), strict=True)
    verdicts = rows["verdict"].fillna("").tolist()
    return {
        "kept": len(ordered),
        "page": ROWS_PER_PAGE,
        "orders": orders,
        "verdicts": [verdict for verdict in VERDICTS if verdict in verdicts],
        "columns": columns,
        "rows": [
            {
                "label": combination_label(names),
                "order": len(names),
                "verdict": verdict,
                "verdict_place": places.get(verdict, ""),
                "card": cards.get(row),
                "cells": its_cells,
            }
            for row, names, verdict, its_cells in zip(
                rows.index, combinations_of(rows), verdicts, cells, strict=True
            )
        ],
    }


def _within_limit(ordered: pd.DataFrame) -> pd.Series[bool]:
    """`MOST_ROWS` rows, taken in turn from each order, by interest and by gain."""
    by_order = ordered.groupby("order")
    place = np.fmin(by_order.cumcount(), by_order["gain"].rank(method="first", ascending=False))
    return pd.Series(place).rank(method="first") <= MOST_ROWS


def _cells(values: pd.Series[Any], column: Column) -> list[tuple[str, str, int]]:
    numbers = values.astype(float)
    full_bar = numbers.max() if column.has_bar and numbers.max() > 0 else float("inf")
    bars = (100 * numbers / full_bar).clip(0).fillna(0).astype(int)
    return [
        (column.format(number), "" if pd.isna(number) else f"{number:.6g}", bar)
        for number, bar in zip(numbers.tolist(), bars.tolist(), strict=True)
    ]
