"""The card of each leading row: its evidence, effect sizes, checks, cells and variants."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gxgscan.report.tables import Listing, from_columns
from gxgscan.result import Result
from gxgscan.result.rows import Names, by_interest, cell_table, combinations_of, rows_of
from gxgscan.result.words import ABSENT, combination_label, format_count, format_number, format_p
from gxgscan.settings import SIGNIFICANCE

MOST_CARDS = 10
FEWEST_CARDS = 3
MOST_VARIANTS = 50


@dataclass(frozen=True)
class Card:
    label: str
    verdict: str
    facts: dict[str, dict[str, str]]
    listings: list[Listing]


def card_rows(result: Result) -> pd.DataFrame:
    """The rows that get a card: each order's best, and the most notable others.

    Beside real findings a chance row gets none, since its figures would look as convincing.
    """
    with_cells = set(combinations_of(result.cells))
    rows = by_interest(result.table)
    rows = rows.loc[[names in with_cells for names in combinations_of(rows)]]
    if (rows["p_study"] <= SIGNIFICANCE).any():
        rows = rows[rows["p_study"] <= SIGNIFICANCE]
    best = rows["rank"].eq(1).fillna(False).astype(bool)
    notable = ~best & rows["verdict"].isin(["interaction", "linked"])
    chosen = best | (notable & (notable.cumsum() <= MOST_CARDS - best.sum()))
    spare = ~chosen & (rows["verdict"] != "lower-order")
    return rows[chosen | (spare & (spare.cumsum() <= FEWEST_CARDS - chosen.sum()))]


def make_cards(result: Result, rows: pd.DataFrame) -> list[Card]:
    cards = []
    for names, row in zip(combinations_of(rows), rows.to_dict("records"), strict=True):
        effect = next(iter(rows_of(result.effects, names).to_dict("records")), {})
        facts = {
            "Evidence": _evidence(result, row),
            "Effect": _effect(result, row, effect),
            "Checks": _checks(result, names, effect),
        }
        shown = {title: {k: v for k, v in each.items() if v != ABSENT} for title, each in facts.items()}
        listings = [_cells(result, names), _variants(result, names)]
        verdict = "" if pd.isna(row["verdict"]) else row["verdict"]
        cards.append(Card(combination_label(names), verdict, shown, listings))
    return cards


def _evidence(result: Result, row: dict[Any, Any]) -> dict[str, str]:
    folds = result.run["settings"]["folds"]
    return {
        "Score": format_number(row["score"]),
        "z": format_number(row["z"]),
        "p, corrected for the whole search": format_p(row["p_study"]),
        "p of this row alone, not corrected": format_p(row["p_perm"]),
        "Balanced accuracy, training": format_number(row["ba_train"]),
        "Balanced accuracy, held out": format_number(row["ba_test"]),
        "Folds won": ABSENT if pd.isna(row["cvc"]) else f"{row['cvc']:.0f} of {folds}",
    }


def _effect(result: Result, row: dict[Any, Any], effect: dict[Any, Any]) -> dict[str, str]:
    if row["order"] == 1:
        return {"Two or more variants against the trend, corrected p": format_p(row["p_interaction_adj"])}
    beta, se = (float(effect.get(name, "nan")) for name in ("beta", "se"))
    scale = "log odds" if result.run["trait"]["binary"] else "trait units"
    return {
        "Gain over its parts": format_number(row["gain"]),
        "Interaction p, corrected": format_p(row["p_interaction_adj"]),
        "Interaction p, not corrected": format_p(row["p_interaction"]),
        "Degrees of freedom": format_count(effect.get("df")),
        f"Product term, {scale} (SE)": ABSENT
        if pd.isna(beta)
        else f"{format_number(beta)} ({format_number(se)})",
        "RERI (95% interval)": _interval(
            *(effect.get(name) for name in ("reri", "reri_lower", "reri_upper"))
        ),
    }


def _checks(result: Result, names: Names, effect: dict[Any, Any]) -> dict[str, str]:
    if len(names) == 1:
        return {}
    own = result.features[result.features["feature"].isin(names)]
    explained_by = effect.get("explained_by")
    return {
        "Samples that carry all": format_count(effect.get("joint_carriers")),
        "Interaction p, not corrected, without the most influential sample": format_p(
            effect.get("p_without_influential")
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
    return f"{format_number(value)} ({format_number(lower)} to {format_number(upper)})"


def _cells(result: Result, names: Names) -> Listing:
    cells = cell_table(result, names)
    rows = cells.rows.dropna(axis="columns", how="all")
    binary = result.run["trait"]["binary"]
    numbers: dict[str, Iterable[str]] = {
        name: map(format_count, rows[name]) for name in ("n", "cases", "controls") if name in rows
    }
    for heading, parts in [
        ("share of cases" if binary else "mean", ["estimate", "lower", "upper"]),
        ("odds ratio", ["odds_ratio", "or_lower", "or_upper"]),
    ]:
        if parts[0] in rows:
            numbers[f"{heading} (95% interval)"] = map(_interval, *(cells.rows[part] for part in parts))
    if "predicted" in rows:
        numbers["predicted by its parts"] = map(format_number, rows["predicted"])
    classes = cells.rows["high_risk"].map({True: "high", False: "low"})
    numbers["GMDR class"] = classes.where(cells.rows["positive"].notna(), ABSENT)
    levels = zip(cells.names, zip(*cells.labels(), strict=True), strict=True)
    privacy = "Means are rounded, and withheld in very small cells, so as not to reveal anyone's value."
    return from_columns("Cells", levels, numbers, "" if binary else privacy)


def _variants(result: Result, names: Names) -> Listing:
    if "feature" not in result.variants:
        return from_columns("Variants", [], {})
    every = result.variants[result.variants["feature"].isin(names)]
    commonest = every.sort_values("mac", ascending=False, kind="stable") if "mac" in every else every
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
        "weight": "{:g}".format,
    }
    numbers = {name: map(write, rows[name]) for name, write in formats.items() if name in rows}
    note = f"The {len(rows):,} commonest of {len(every):,} variants; variants.tsv has all."
    return from_columns("Variants", words, dict(numbers), note if len(rows) < len(every) else "")
