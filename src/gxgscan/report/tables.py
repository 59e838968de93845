"""The report's tables as text: the signals of the answer, and the sortable table of all rows."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.plot.privacy import ProtectedResult
from gxgscan.result.findings import Finding, is_biased
from gxgscan.result.rows import (
    VERDICTS,
    Names,
    by_interest,
    combinations_of,
    is_proxy,
    is_significant,
    signal_numbers,
)
from gxgscan.result.words import (
    ABSENT,
    combination_label,
    format_count,
    format_interval,
    format_number,
    format_p,
)

MOST_ROWS = 2000
ROWS_PER_PAGE = 12
MOST_GENE_PAIRS = 20


@dataclass(frozen=True)
class Listing:
    """A small table of text, with a title above it and a note below."""

    title: str
    headings: list[str]
    rows: Sequence[tuple[str, ...]]
    text_columns: int = 1
    """How many columns, from the left, hold words rather than numbers."""
    note: str = ""


def from_columns(
    title: str, words: Iterable[tuple[str, Iterable[str]]], numbers: dict[str, Iterable[str]], note: str = ""
) -> Listing:
    """Return a listing of columns of words, then of numbers. `words` is no dict: its headings can repeat."""
    columns = [*words]
    text_columns = len(columns)
    columns += numbers.items()
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    return Listing(title, [heading for heading, _ in columns], rows, text_columns, note)


@dataclass(frozen=True)
class ColumnStyle:
    """How the sortable table shows one column of `result.table`."""

    name: str
    meaning: str
    format: Callable[[Any], str]
    best_is_high: bool = False
    has_bar: bool = False


COLUMNS = [
    ColumnStyle(
        "signal",
        "The independent signal that the row belongs to. A row marked as a proxy is explained by its "
        "signal's lead, as through linkage disequilibrium, and is no further finding.",
        format_count,
    ),
    ColumnStyle(
        "p_interaction_adj", "The p-value of the interaction, corrected for the whole search.", format_p
    ),
    ColumnStyle("p_study", "The p-value of the score, corrected for the whole search.", format_p),
    ColumnStyle(
        "score", "How strongly the combination is associated with the trait.", format_number, True, True
    ),
    ColumnStyle(
        "gain", "The part of the information score that its parts do not explain.", format_number, True, True
    ),
    ColumnStyle("z", "The score, standardized by the best scores that chance gives.", format_number, True),
    ColumnStyle(
        "rig", "Relative information gain: the share of the trait's entropy explained.", format_number, True
    ),
    ColumnStyle("p_perm", "This row's own permutation p. It is NOT corrected for the search.", format_p),
    ColumnStyle("ba_test", "Balanced accuracy on the held-out folds.", format_number, True),
    ColumnStyle(
        "cvc",
        "The folds in which it was the best of its order. Noise alone averages half.",
        format_count,
        True,
    ),
    ColumnStyle("n", "The samples called at all its features.", format_count, True),
]


def paper_table(found: list[Finding]) -> Listing:
    """Return the signals as a table for a paper, with its caption as the note."""
    if not found:
        return Listing("Table", [], [])
    numbers = _signal_columns(found)
    words = {"combination": [each.label for each in found], "verdict": [each.verdict for each in found]}
    note = (
        f"Signals of interaction on {found[0].record.trait}. {_signal_note(found)} The corrected p "
        "allows for the whole search, and the interval does not."
    )
    return from_columns("Table", words.items(), dict(numbers), note)


def signal_table(found: list[Finding], cards: dict[Names, int]) -> dict[str, Any]:
    """Return the `headings`, `rows` and `note` of the answer's table. `cards` has each card's number."""
    if not found:
        return {"rows": []}
    columns = _signal_columns(found)
    rows = [
        {
            "finding": each,
            "number": format_count(each.row["signal"]).replace(ABSENT, ""),
            "card": cards.get(each.names),
            "cells": [cells[place] for cells in columns.values()],
            "remark": each.remark if each.verdict == "interaction" else each.reason,
        }
        for place, each in enumerate(found)
    ]
    return {"headings": list(columns), "rows": rows, "note": _signal_note(found)}


def _signal_columns(found: list[Finding]) -> dict[str, list[str]]:
    """Return the signals' counts, effects and p-values by heading, without the columns that are empty."""
    record = found[0].record

    def about(finding: Finding, text: str) -> str:
        return "~" * (finding.is_rounded and text != ABSENT) + text

    effect = record.effect_name
    columns = {
        "carriers": [format_count(each.carriers) for each in found],
        "cases" if record.cases else "events": [about(each, format_count(each.cases)) for each in found],
        "controls": [about(each, format_count(each.carriers - each.cases)) for each in found if record.cases],
        f"{'biased' if is_biased(record) else 'interaction'} {effect} (95% CI)": [
            about(each, format_interval(*each.size)) for each in found
        ],
        "corrected p": [each.p for each in found],
        "proxies": [format_count(each.row["proxies"]) for each in found],
    }
    return {
        name: cells for name, cells in columns.items() if set(cells) - {ABSENT, "0" * (name == "proxies")}
    }


def _signal_note(found: list[Finding]) -> str:
    """Say who counts as a carrier, and what step the effect belongs to, if that is the same in every row."""
    carried, steps = {each.carried for each in found}, {each.per for each in found}
    notes = [
        f"Carriers are the samples that {carried.pop()}."
        if len(carried) == 1
        else "Each card says who the carriers are."
    ]
    if steps != {""} and not all(pd.isna(each.size[0]) for each in found):
        notes.append(f"The effect is {steps.pop() if len(steps) == 1 else 'per level of each feature'}.")
    if any(each.is_rounded for each in found):
        notes.append("A value with ~ is rounded, to protect individuals; signals.tsv has it exactly.")
    if any(pd.isna(each.carriers) for each in found):
        notes.append("Counts and effects that could reveal a few people are withheld; signals.tsv has them.")
    return " ".join(notes)


def gene_pair_listing(result: ProtectedResult) -> Listing:
    """Return the strongest pairs of genes, if SNPs were labelled by gene."""
    if (rows := result.gene_pairs.head(MOST_GENE_PAIRS)).empty:
        return Listing("Pairs of genes", [], [])
    words = {
        "genes": map(combination_label, rows[["gene_1", "gene_2"]].to_numpy().tolist()),
        "best SNPs": map(combination_label, combinations_of(rows)),
        "verdict": rows["verdict"].fillna(ABSENT),
    }
    numbers: dict[str, Iterable[str]] = {
        "pairs of SNPs": map(format_count, rows["n_pairs"]),
        "p": map(format_p, rows["p"]),
        "p among all pairs of genes": [format_p(p, result.record.alpha) for p in rows["p_adj"]],
    }
    note = "Each p allows for the genes' sizes and LD. These are the strongest; gene_pairs.tsv has all."
    return from_columns("Pairs of genes", words.items(), numbers, note)


def sortable_table(result: ProtectedResult, leading: pd.DataFrame) -> dict[str, Any]:
    """Return what the page needs for the sortable table. `leading` are the rows that have a card."""
    ordered = by_interest(result.table, result.signals)
    ordered = ordered.assign(signal=signal_numbers(ordered), is_proxy=is_proxy(ordered, result.signals))
    orders = sorted(set(ordered["order"]))
    rows = ordered[_within_limit(ordered) | ordered.index.isin(leading.index)]
    rows = rows.iloc[np.argsort(~is_significant(rows, result.record.alpha).to_numpy(), kind="stable")]
    columns = [column for column in COLUMNS if rows[column.name].notna().any()]
    cards = {row: number for number, row in enumerate(leading.index, 1)}
    places = {verdict: place for place, verdict in enumerate(VERDICTS)}
    cells = zip(
        *(_entries(rows[column.name], column, result.record.alpha) for column in columns), strict=True
    )
    verdicts = rows["verdict"].fillna("").tolist()
    # The filter also finds a burden or a SNP by its gene.
    genes = (
        result.features.set_index("feature")
        .filter(["burden_of", "gene"])
        .stack()
        .dropna()
        .droplevel(1)
        .to_dict()
    )
    return {
        "is_whole": len(rows) == len(ordered) and not result.is_partial,
        "page": ROWS_PER_PAGE,
        "orders": orders,
        "verdicts": [verdict for verdict in VERDICTS if verdict in verdicts],
        "columns": columns,
        "rows": [
            {
                "label": combination_label(names),
                "names": json.dumps(
                    [*names, *(genes[name] for name in names if name in genes)], ensure_ascii=False
                ),
                "order": len(names),
                "verdict": verdict,
                "verdict_place": places.get(verdict, ""),
                "is_proxy": proxy,
                "card": cards.get(row),
                "cells": its_cells,
            }
            for row, names, verdict, proxy, its_cells in zip(
                rows.index, combinations_of(rows), verdicts, rows["is_proxy"], cells, strict=True
            )
        ],
    }


def _within_limit(ordered: pd.DataFrame) -> pd.Series[bool]:
    """Mark at most `MOST_ROWS` rows: the most notable, and the best gains.

    They are shared evenly among the orders, and between proxies and other rows.
    """
    by_order = ordered.groupby(["order", "is_proxy"])
    place = np.fmin(by_order.cumcount(), by_order["gain"].rank(method="first", ascending=False))
    return pd.Series(place).rank(method="first") <= MOST_ROWS


def _entries(values: pd.Series[Any], column: ColumnStyle, alpha: float) -> list[tuple[str, str, int]]:
    """Return each value's text, its sorting key, and the length of its bar in percent."""
    numbers = values.astype(float)
    full_bar = numbers.max() if column.has_bar and numbers.max() > 0 else float("inf")
    bars = (100 * numbers / full_bar).clip(0).fillna(0).astype(int)
    write = partial(format_p, alpha=alpha) if column.format is format_p else column.format
    return [
        (write(number), "" if pd.isna(number) else f"{number:.6g}", bar)
        for number, bar in zip(numbers.tolist(), bars.tolist(), strict=True)
    ]
