"""The report's numbers as text: the signals, the sortable table of results, and a card for each leading row.

A card holds one combination's evidence, effect sizes, checks, cells and variants.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.plot.privacy import ProtectedResult
from gxgscan.result.rows import (
    VERDICTS,
    Names,
    by_interest,
    combinations_of,
    distinct_rows,
    is_proxy,
    is_significant,
    rows_of,
    signal_numbers,
)
from gxgscan.result.words import ABSENT, combination_label, counted, format_count, format_number, format_p

MOST_ROWS = 2000
ROWS_PER_PAGE = 12
MOST_CARDS = 10
FEWEST_CARDS = 3
MOST_VARIANTS = 50
MOST_SIGNALS = 200
MOST_PROXIES = 50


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
class Column:
    """How the sortable table shows one column of `result.table`."""

    name: str
    meaning: str
    format: Callable[[Any], str]
    best_is_high: bool = False
    has_bar: bool = False


COLUMNS = [
    Column(
        "signal",
        "The independent signal that the row belongs to. A row marked as a proxy is explained by its "
        "signal's lead, as through linkage disequilibrium, and is no further finding.",
        format_count,
    ),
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


def signal_listing(result: ProtectedResult) -> Listing:
    """Return one row for each signal."""
    signals = result.signals.head(MOST_SIGNALS)
    if signals.empty:
        return Listing("Signals", [], [])
    words = {
        "signal": map(format_count, signals["signal"]),
        "lead": map(combination_label, combinations_of(signals)),
        "verdict": signals["verdict"],
    }
    numbers: dict[str, Iterable[str]] = {
        "proxies": map(format_count, signals["n_rows"] - 1),
        **{name: map(format_p, signals[name]) for name in ("p_interaction_adj", "p_product", "p_cells")},
    }
    note = "p_product tests the product of the levels, and p_cells any pattern; neither is corrected."
    if len(signals) < len(result.signals):
        note += f" These are the first {len(signals):,} of {len(result.signals):,} signals."
    if result.is_partial:
        note += " Signals and proxies are counted among the rows shown, so signals.tsv can differ."
    return from_columns("Signals", words.items(), numbers, note)


def results_table(result: ProtectedResult, hits: pd.DataFrame) -> dict[str, Any]:
    """Return what the page needs for the sortable table. `hits` are the rows that have a card."""
    ordered = by_interest(result.table, result.signals)
    ordered = ordered.assign(signal=signal_numbers(ordered), is_proxy=is_proxy(ordered, result.signals))
    orders = sorted(set(ordered["order"]))
    rows = ordered[_within_limit(ordered) | ordered.index.isin(hits.index)]
    columns = [column for column in COLUMNS if rows[column.name].notna().any()]
    cards = {row: number for number, row in enumerate(hits.index, 1)}
    places = {verdict: place for place, verdict in enumerate(VERDICTS)}
    cells = zip(*(_entries(rows[column.name], column) for column in columns), strict=True)
    verdicts = rows["verdict"].fillna("").tolist()
    return {
        "is_whole": len(rows) == len(ordered) and not result.is_partial,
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


def _entries(values: pd.Series[Any], column: Column) -> list[tuple[str, str, int]]:
    """Return each value's text, its sorting key, and the length of its bar in percent."""
    numbers = values.astype(float)
    full_bar = numbers.max() if column.has_bar and numbers.max() > 0 else float("inf")
    bars = (100 * numbers / full_bar).clip(0).fillna(0).astype(int)
    return [
        (column.format(number), "" if pd.isna(number) else f"{number:.6g}", bar)
        for number, bar in zip(numbers.tolist(), bars.tolist(), strict=True)
    ]


def card_rows(result: ProtectedResult) -> pd.DataFrame:
    """Return the rows that get a card: the leads, each order's best, and the most notable others.

    If any row is significant, the others get none, since their figures would look just as convincing.
    A proxy gets none, and is listed on its lead's.
    """
    rows = distinct_rows(result)
    rows = rows.loc[[names in result.cell_notes for names in combinations_of(rows)]]
    if is_significant(rows).any():
        rows = rows[is_significant(rows)]
    chosen = pd.Series(False, rows.index)
    for wanted, most in [
        (rows["verdict"] == "interaction", MOST_CARDS),
        (rows["signal"].notna() | (rows["verdict"] == "linked"), MOST_CARDS),
        (rows["rank"].eq(1).fillna(False).astype(bool), MOST_CARDS),
        (rows["verdict"] != "lower-order", FEWEST_CARDS),
    ]:
        chosen |= wanted & ((wanted & ~chosen).cumsum() <= most - chosen.sum())
    return rows[chosen]


def make_cards(result: ProtectedResult, rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row's card: its `label`, `verdict`, `signal`, groups of `facts`, and `listings`."""
    cards = []
    for names, row in zip(combinations_of(rows), rows.to_dict("records"), strict=True):
        effect = next(iter(rows_of(result.effects, names).to_dict("records")), {})
        facts = {
            "Evidence": _evidence(result, row, effect),
            "Effect": _effect(result, row, effect),
            "Checks": _checks(result, names, effect),
        }
        shown = {title: {k: v for k, v in each.items() if v != ABSENT} for title, each in facts.items()}
        listings = [_cell_listing(result, names), _variant_listing(result, names)]
        signal = ""
        if not pd.isna(row["signal"]):
            signal = f"signal {row['signal']:.0f}, {counted(int(row['proxies']), 'proxy', 'proxies')}"
            listings.append(_proxy_listing(result, row["signal"]))
        verdict = "" if pd.isna(row["verdict"]) else row["verdict"]
        cards.append(
            {
                "label": combination_label(names),
                "verdict": verdict,
                "signal": signal,
                "facts": shown,
                "listings": listings,
            }
        )
    return cards


def _evidence(result: ProtectedResult, row: dict[Any, Any], effect: dict[Any, Any]) -> dict[str, str]:
    tests = {
        "Interaction p, corrected": format_p(row["p_interaction_adj"]),
        "Interaction p, not corrected": format_p(row["p_interaction"]),
        "Product test p, not corrected": format_p(row.get("p_product")),
        "All cells' p, not corrected": format_p(row.get("p_cells")),
        "All cells' degrees of freedom": format_count(effect.get("df")),
    }
    return (tests if row["order"] > 1 else {}) | {
        "Score": format_number(row["score"]),
        "z": format_number(row["z"]),
        "p of the score, corrected for the search": format_p(row["p_study"]),
        "p of this row alone, not corrected": format_p(row["p_perm"]),
        "Balanced accuracy, training": format_number(row["ba_train"]),
        "Balanced accuracy, held out": format_number(row["ba_test"]),
        "Folds won": ABSENT if pd.isna(row["cvc"]) else f"{row['cvc']:.0f} of {result.record.folds}",
    }


def _effect(result: ProtectedResult, row: dict[Any, Any], effect: dict[Any, Any]) -> dict[str, str]:
    if row["order"] == 1:
        return {"Two or more variants against the trend, corrected p": format_p(row["p_interaction_adj"])}
    term, beta = f"Product term, {result.record.family.effect_scale}", effect.get("beta")
    if pd.isna(beta) or not pd.isna(effect.get("beta_lower")):
        product = {
            f"{term} (95% interval)": _interval(beta, effect.get("beta_lower"), effect.get("beta_upper"))
        }
    else:  # A rounded effect has no interval, and neither has one of format 1.
        product = {f"{term} (SE)": f"{format_number(beta)} ({format_number(effect['se'])})"}
    return {
        "Gain over its parts": format_number(row["gain"]),
        **product,
        "RERI (95% interval)": _interval(
            *(effect.get(name) for name in ("reri", "reri_lower", "reri_upper"))
        ),
    }


def _checks(result: ProtectedResult, names: Names, effect: dict[Any, Any]) -> dict[str, str]:
    if len(names) == 1:
        return {}
    own = result.features[result.features["feature"].isin(names)]
    explained_by = effect.get("explained_by")
    return {
        "Samples that carry all": format_count(effect.get("joint_carriers")),
        "Interaction p, not corrected, without the most influential sample: at most": format_p(
            effect.get("p_without_influential")
        ),
        "Main effects that the tests, but not the effect sizes, are adjusted for": format_count(
            len(result.record.adjusted_for) or None
        ),
        "Significant part": ABSENT if pd.isna(explained_by) else str(explained_by),
        **{
            f"{name} alone, corrected p": format_p(p)
            for name, p in zip(own["feature"], own["p_adj"], strict=True)
        },
    }


def _interval(value: Any, lower: Any, upper: Any) -> str:
    if pd.isna(value) or pd.isna(lower):
        return format_number(value)
    limits = f"{format_number(lower)} to {format_number(upper)}".replace("inf", "\N{INFINITY}")
    return f"{format_number(value)} ({limits})"


def _cell_listing(result: ProtectedResult, names: Names) -> Listing:
    if names not in result.cell_tables:
        return Listing("Cells", [], [], note=result.cell_notes[names])
    cells = result.cell_tables[names]
    rows = cells.rows.dropna(axis="columns", how="all")
    numbers: dict[str, Iterable[str]] = {
        name: map(format_count, rows[name]) for name in ("n", "cases", "controls") if name in rows
    }
    for heading, parts in [
        (result.record.family.estimate, ["estimate", "lower", "upper"]),
        ("odds ratio", ["odds_ratio", "or_lower", "or_upper"]),
    ]:
        if parts[0] in rows:
            numbers[f"{heading} (95% interval)"] = map(_interval, *(cells.rows[part] for part in parts))
    if "predicted" in rows:
        numbers["predicted by its parts"] = map(format_number, rows["predicted"])
    numbers["GMDR class"] = cells.rows["high_risk"].map({True: "high", False: "low"})
    levels = zip(cells.names, zip(*cells.labels(), strict=True), strict=True)
    return from_columns("Cells", levels, numbers, result.cell_notes[names])


def _proxy_listing(result: ProtectedResult, signal: float) -> Listing:
    rows = result.table[signal_numbers(result.table) == signal]
    every = rows[is_proxy(rows, result.signals)].sort_values("p_interaction", kind="stable")
    rows = every.head(MOST_PROXIES)
    words = {"combination": map(combination_label, combinations_of(rows)), "verdict": rows["verdict"]}
    note = f"These are the strongest {len(rows):,} of {len(every):,} proxies; results.tsv has all."
    numbers: dict[str, Iterable[str]] = {"p_interaction_adj": map(format_p, rows["p_interaction_adj"])}
    return from_columns("Proxies", words.items(), numbers, note if len(rows) < len(every) else "")


def _variant_listing(result: ProtectedResult, names: Names) -> Listing:
    if "feature" not in result.variants:
        return from_columns("Variants", [], {})
    every = result.variants[result.variants["feature"].isin(names)]
    named = every[every["named"]]
    commonest = named.sort_values("mac", ascending=False, kind="stable") if "mac" in named else named
    rows = commonest.groupby("feature").head(MOST_VARIANTS).sort_index().dropna(axis="columns", how="all")
    described = ["feature", "variant", "chrom", "pos", "ref", "alt", "minor_allele", "consequence", "impact"]
    words = [
        (name.replace("_", " "), rows[name].astype("str").fillna(ABSENT))
        for name in [*described, "chosen", "direction"]
        if name in rows
    ]
    formats: dict[str, Callable[[Any], str]] = {
        "maf": format_number,
        "mac": format_count,
        "weight": lambda weight: ABSENT if pd.isna(weight) else f"{weight:g}",
    }
    numbers = {name: map(write, rows[name]) for name, write in formats.items() if name in rows}
    note = f"{len(rows):,} of {len(every):,} variants are listed, and never the rarest; variants.tsv has all."
    return from_columns("Variants", words, dict(numbers), note if len(rows) < len(every) else "")
