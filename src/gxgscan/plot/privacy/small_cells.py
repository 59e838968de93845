"""Pooling, rounding or withholding cell tables, so that subtraction reveals no small group's trait."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from gxgscan.data import Flags, Floats, Integers
from gxgscan.models import wilson_interval
from gxgscan.models.survival import event_rates
from gxgscan.result import Result
from gxgscan.result.rows import CellTable, Names, cell_table, combinations_of, name_levels, places_of
from gxgscan.result.words import listed
from gxgscan.settings import FEWEST_PEOPLE, SMALLEST_P, UPPER_QUANTILE

_CELL_SUMS = ["n", "cases", "controls", "events", "time", "positive", "negative"]


def is_small(counts: ArrayLike, fewest: int) -> Flags:
    """Mark the counts from 1 to `fewest` - 1. A count of zero reveals nobody."""
    return (np.asarray(counts, float) > 0) & (np.asarray(counts, float) < fewest)


def power_of_ten_above(p: ArrayLike) -> Floats:
    """Round p-values up to a power of ten."""
    return np.asarray(10.0 ** np.ceil(np.log10(np.maximum(p, SMALLEST_P))))


def rounded_effect(beta: float, se: float) -> tuple[float, float]:
    """Round `se` to one digit, and `beta` to half of that."""
    if not 0 < se < math.inf:
        return math.nan, math.nan
    se = float(f"{se:.1g}")
    return float(np.rint(2 * beta / se) * se / 2), se


def protected_cells(
    result: Result, combinations: list[Names], min_count: int | None
) -> Iterator[tuple[Names, CellTable | None, str, dict[str, Any]]]:
    """Yield each combination's names, its cells or None, a note on them, and its row of `effects`.

    Of two tables that could differ by a few people, the one that comes first in `combinations` stays exact.
    """
    fewest, samples = min_count or FEWEST_PEOPLE, result.record.samples
    places = places_of(result.cells)
    effects = dict(zip(combinations_of(result.effects), result.effects.to_dict("records"), strict=True))
    features = result.features[result.features["feature"].isin({name for each in places for name in each})]
    alike = _possibly_alike(features, result.pairs, fewest)
    level_names = name_levels(features, result.variants, result.record)
    shown: set[str] = set()
    exact: dict[Names, int] = {}
    for names in filter(places.__contains__, combinations):
        whole = cell_table(result.cells.iloc[places[names]], level_names)
        cells, effect, n = _pooled(whole, min_count), effects[names], int(whole.rows["n"].sum())
        repeats = any((name, other) in alike for name in names for other in shown - set(names))
        if cells is None or repeats:
            why = "by comparison with another combination's " if cells else ""
            note = (
                f"The cells and effect sizes are withheld: {why}they could reveal fewer than {fewest} people."
            )
            yield names, None, note, _protected_effect(effect, [], rounded=False)
            continue
        notes = (
            []
            if cells is whole
            else [f"Levels are pooled, to show no fewer than {fewest} people. cells.tsv has those tested."]
        )
        has_small_level = any(
            is_small(whole.rows.groupby(f"level_{place + 1}")["n"].sum(), fewest).any()
            for place in range(len(names))
        )
        lacks_a_few = n < samples and (min_count is not None or samples - n < fewest)
        nearly_repeats = any(
            min(n, other_n) < samples and (abs(n - other_n) < fewest or not set(names).isdisjoint(other))
            for other, other_n in exact.items()
        )
        if rounded := has_small_level or lacks_a_few or nearly_repeats:
            cells = replace(cells, rows=_rounded(cells.rows, min_count))
            notes.append("Values are rounded, since subtraction could otherwise reveal a few people.")
        else:
            exact[names] = n
        shown.update(names)
        sizes = ["beta", "se"]
        sizes += [] if rounded else ["beta_lower", "beta_upper", "reri", "reri_lower", "reri_upper"]
        sizes += [] if min_count or is_small(effect["joint_carriers"], fewest) else ["joint_carriers"]
        yield names, cells, " ".join(notes), _protected_effect(effect, sizes, rounded=rounded)


def _possibly_alike(features: pd.DataFrame, pairs: pd.DataFrame, fewest: int) -> set[tuple[str, str]]:
    """Return the pairs of features, in both orders, whose carriers may be the same but for a few people.

    If the run did not count the people who carry both, the features' totals and chromosomes decide.
    A feature without a chromosome, such as a pathway, may be like any other.
    """
    joint = dict(zip(map(frozenset, combinations_of(pairs)), pairs["carriers"], strict=True))
    described = list(
        zip(features["feature"], features["carriers"], features["chrom"].fillna(""), strict=True)
    )
    alike = set()
    for (a, n_a, chrom_a), (b, n_b, chrom_b) in product(described, repeat=2):
        both = joint.get(frozenset((a, b)), np.nan)
        if pd.isna(both):
            both = min(n_a, n_b) if chrom_a == chrom_b or not (chrom_a and chrom_b) else 0
        if n_a + n_b - 2 * both < fewest:
            alike.add((a, b))
    return alike


def _protected_effect(effect: dict[Any, Any], sizes: list[str], *, rounded: bool) -> dict[str, Any]:
    """Return one row of `effects`, with only the effect `sizes` that are named."""
    always = ["df", "explained_by", *(name for name in effect if name.startswith("feature_"))]
    shown = {name: effect[name] for name in [*always, *sizes] if name in effect}
    if rounded:
        shown["beta"], shown["se"] = rounded_effect(effect["beta"], effect["se"])
    # This test and the whole one differ by one person, so only its power of ten is given.
    if sizes:
        shown["p_without_influential"] = float(power_of_ten_above(effect["p_without_influential"]))
    return shown | {"rounded": rounded}


def _pooled(cells: CellTable, min_count: int | None) -> CellTable | None:
    """Return the table with features' highest levels merged until no cell is small, or None if one stays so.

    Hiding only the small cells would not do, because the totals less the other cells give them back.
    """
    columns = [f"level_{place + 1}" for place in range(len(cells.names))]
    rows, original = cells.rows, cells.rows[columns].to_numpy(int)
    people = (
        rows.assign(cases=rows["events"], controls=rows["n"] - rows["events"]) if "events" in rows else rows
    )
    counts = people[["n", "cases", "controls"] if min_count else ["n"]].fillna(0).to_numpy(float)

    def small_counts(levels: Integers) -> int:
        sums = pd.DataFrame(counts).groupby(list(levels.T)).sum()
        return int(is_small(sums, min_count or FEWEST_PEOPLE).sum())

    levels = original
    while small_counts(levels):
        merges = []
        for place, codes in enumerate(map(np.unique, levels.T)):
            if len(codes) > 2:
                merges.append(levels.copy())
                merges[-1][:, place] = np.minimum(levels[:, place], codes[-2])
        if not merges:
            return None
        levels = min(merges, key=small_counts)
    if rows["estimate"].isna().any():  # Format 1 did not save the means of small cells.
        return None
    if levels is original:
        return cells
    names = [
        {
            new: listed([old[code] for code in np.unique(was[now == new])], 9, "or")
            for new in np.unique(now).tolist()
        }
        for old, was, now in zip(cells.levels, original.T, levels.T, strict=True)
    ]
    return CellTable(
        cells.names, _summed(rows.assign(**dict(zip(columns, levels.T, strict=True))), columns), names
    )


def _summed(rows: pd.DataFrame, levels: list[str]) -> pd.DataFrame:
    """Merge the cells that have the same `levels`. Adjusted ratios cannot be merged, and are dropped."""
    n, keys = rows["n"].astype(float), [rows[name] for name in levels]
    merged = rows.filter(_CELL_SUMS).groupby(keys).sum(min_count=1)
    weight = "time" if "time" in rows else "n"
    for name in ("estimate", "predicted"):
        merged[name] = (rows[name] * rows[weight]).groupby(keys).sum(min_count=1) / merged[weight]
    if "events" in rows:
        merged = merged.assign(**event_rates(*merged[["events", "time"]].to_numpy(float).T))
    elif merged["cases"].notna().all():
        merged["lower"], merged["upper"] = wilson_interval(merged["cases"], merged["n"])
    else:
        mean = (rows["estimate"] * n).groupby(keys).transform("sum") / n.groupby(keys).transform("sum")
        squares = ((n - 1) * _variances(rows) + n * (rows["estimate"] - mean) ** 2).groupby(keys).sum()
        margin = stdtrit(merged["n"] - 1, UPPER_QUANTILE) * np.sqrt(squares / (merged["n"] - 1) / merged["n"])
        merged["lower"], merged["upper"] = merged["estimate"] - margin, merged["estimate"] + margin
    return merged.assign(high_risk=merged["positive"] >= merged["negative"].abs()).reset_index()


def _variances(rows: pd.DataFrame) -> Floats:
    """Return the trait's variance within each cell, from the cell's t interval. It is 0 for one person."""
    n = rows["n"].to_numpy(float)
    errors = (rows["upper"] - rows["lower"]).to_numpy(float) / 2 / stdtrit(n - 1, UPPER_QUANTILE)
    return np.asarray(np.nan_to_num(n * errors**2))


def _rounded(rows: pd.DataFrame, min_count: int | None) -> pd.DataFrame:
    """Round each cell's values by at least as much as `fewest` people add, and widen its interval to match.

    A person adds about 1 to a sum of cases or residuals, and one standard deviation to a sum of the trait.
    """
    n = rows["n"].to_numpy(float)
    if min_count:
        n = np.rint(n / min_count) * min_count
    people = np.maximum(min_count or FEWEST_PEOPLE, np.rint(np.sqrt(n) / 2))
    sums = {name: np.rint(rows[name] / people) * people for name in ("positive", "negative")}
    values = _rounded_rates(rows, people) if "events" in rows else _rounded_means(rows, n, people)
    return rows.filter(regex=r"^(level_\d+|high_risk)$").assign(
        n=n.astype(int), rounded=True, **values, **sums
    )


def _rounded_means(rows: pd.DataFrame, n: Floats, people: Floats) -> dict[str, Any]:
    has_cases = rows["cases"].notna().all()
    sd = 1.0 if has_cases else float(f"{np.sqrt(np.average(_variances(rows), weights=n)):.1g}") or 1.0
    step = people * sd / n
    values = {name: np.rint(rows[name] / step) * step for name in ("estimate", "predicted")}
    if has_cases:
        values = {name: value.clip(0, 1) for name, value in values.items()}
        values["lower"] = wilson_interval(n * (values["estimate"] - step / 2).clip(0), n)[0]
        values["upper"] = wilson_interval(n * (values["estimate"] + step / 2).clip(0, 1), n)[1]
        return values
    margin = stdtrit(n - 1, UPPER_QUANTILE) * sd / np.sqrt(n) + step / 2
    return values | {"lower": values["estimate"] - margin, "upper": values["estimate"] + margin}


def _rounded_rates(rows: pd.DataFrame, people: Floats) -> dict[str, Any]:
    """Round the events and the times of follow-up, and give the rates of those."""
    step = people * float(f"{rows['time'].sum() / rows['n'].sum():.1g}")
    time = np.maximum(np.rint(rows["time"].to_numpy(float) / step), 1) * step
    events, expected = (
        np.rint(each.to_numpy(float) / people) * people
        for each in (rows["events"], rows["predicted"] * rows["time"])
    )
    return {
        "events": events,
        "estimate": events / time,
        "predicted": expected / time,
        "lower": event_rates((events - people / 2).clip(0), time + step / 2)["lower"],
        "upper": event_rates(events + people / 2, time - step / 2)["upper"],
    }
