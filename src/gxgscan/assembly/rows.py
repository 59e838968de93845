"""`results.tsv` and `signals.tsv`: the rows that a search kept, before and after their follow-up."""

from __future__ import annotations

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gxgscan import followup
from gxgscan.data import Combination, Features, Floats, Integers, row_chunks
from gxgscan.result.rows import FEATURE_COLUMNS, by_interest
from gxgscan.search import Ranking, SearchPlan
from gxgscan.search.pointwise import pointwise_p

SEARCH_COLUMNS = "n score gain ig rig z p_adj p_study p_perm ba_train ba_test cvc wcvc".split()  # noqa: SIM905
_FOR_FOLLOW_UP = ["correction", "is_candidate", "is_listed"]
"""Columns that only the follow-up reads. `Ranking.kept_rows` defines the flags."""
FOLLOW_UP_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["p_interaction", "p_interaction_adj"], "float64"),
    "verdict": "str",
    "signal": "Int64",
    **dict.fromkeys(["p_product", "p_cells", "p_plain", "beta", "se"], "float64"),
}
"""The follow-up's columns of `results.tsv`, and their types."""
SIGNAL_COLUMNS = [
    "verdict",
    "reason",
    "p_interaction",
    "p_interaction_adj",
    "p_product",
    "p_cells",
    "beta",
    "se",
    "joint_carriers",
    "n_rows",
]
POINTWISE_ROWS = 10
CODES_AT_A_TIME = 2**24


class Rows(NamedTuple):
    """`results.tsv`, and the rows of `Features` that each of its rows combines."""

    table: pd.DataFrame
    combinations: list[Combination]


def kept_rows(ranking: Ranking) -> Rows:
    """Return the rows of every order with the search's own figures, and what the follow-up needs of each."""
    plan = ranking.plan
    frames = []
    combinations: list[Combination] = []
    for order in plan.settings.orders:
        kept, found = ranking.kept_rows(order)
        columns: dict[str, Any] = found | {"p_perm": np.nan}
        columns |= {name: pd.array(columns[name], dtype="Int64") for name in ("rank", "cvc")}
        if plan.interactions and order > 1:
            correction: Floats | int = plan.interactions.corrections(kept)
        else:
            correction = len(ranking.singles)
        columns["correction"] = np.where(found["was_searched"], correction, np.nan)
        own = list(map(tuple, kept.tolist()))
        frame = followup.named(own, plan.features, max(plan.settings.orders))
        frame.insert(1, "rank", columns["rank"])
        frames.append(frame.assign(**{name: columns[name] for name in [*SEARCH_COLUMNS, *_FOR_FOLLOW_UP]}))
        combinations += own
    return Rows(pd.concat(frames, ignore_index=True), combinations)


def final_rows(
    plan: SearchPlan, features: Features, rows: Rows, judged: pd.DataFrame, reasons: dict[int, str]
) -> tuple[Rows, pd.DataFrame]:
    """Return `results.tsv` and `signals.tsv`. A candidate on no top list stays only if in a signal."""
    stays = (rows.table["is_listed"] | judged["signal"].notna()).to_numpy()
    table = pd.concat([rows.table.drop(columns=_FOR_FOLLOW_UP), judged], axis=1)[stays]
    combinations = list(compress(rows.combinations, stays))
    carriers = count_carriers(plan, combinations)
    joint = followup.joint_carriers(carriers, combinations, features) if plan.settings.follow_up else carriers
    table = table.assign(carriers=carriers, joint_carriers=joint, **_positions(plan, combinations))
    return Rows(table.reset_index(drop=True), combinations), _signal_table(table, reasons)


def _signal_table(table: pd.DataFrame, reasons: dict[int, str]) -> pd.DataFrame:
    """Return `signals.tsv`. `reasons` has each lead's label in `table`, and the reason for its verdict."""
    signals = table.loc[list(reasons)].assign(reason=pd.array(list(reasons.values()), dtype="str"))
    signals["n_rows"] = signals["signal"].map(table["signal"].value_counts()).astype("int64")
    names = signals.filter(regex=FEATURE_COLUMNS).columns
    places = signals.filter(regex=r"^(chrom|pos)_\d$").columns
    signals = signals[["signal", "order", *names, *SIGNAL_COLUMNS, *places]].astype({"signal": "int64"})
    return signals.reset_index(drop=True)


def _positions(plan: SearchPlan, combinations: list[Combination]) -> dict[str, Any]:
    """Return the columns `chrom_1`, `pos_1` and so on. A gene's position is that of its first variant."""
    columns, table = {}, plan.features.table
    places: dict[str, pd.Series[Any]] = {
        "chrom": table["chrom"].astype("str"),
        "pos": table["start"].astype("Int64"),
    }
    for place in range(max(plan.settings.orders)):
        rows = np.array([each[place] if place < len(each) else -1 for each in combinations], np.int64)
        for name, values in places.items():
            columns[f"{name}_{place + 1}"] = values.array.take(rows, allow_fill=True)
    return columns


def count_carriers(plan: SearchPlan, combinations: list[Combination]) -> Integers:
    """Count, for each combination, the samples that are above level 0 in every one of its features."""
    if plan.features.exposure is not None:  # Everyone has a value of it, so only the other features count.
        last = len(plan.features) - 1
        combinations = [each[:-1] if each[-1] == last and len(each) > 1 else each for each in combinations]
    width = max(map(len, combinations), default=1)
    # Naming a feature twice changes no count, so shorter combinations are padded with their first.
    padded = np.array([each + each[:1] * (width - len(each)) for each in combinations], np.int64)
    counts = np.zeros(len(padded), np.int64)
    for chunk in row_chunks(len(padded), width * plan.data.n_samples, CODES_AT_A_TIME):
        features, places = np.unique(padded[chunk], return_inverse=True)
        carried = np.packbits(plan.data.observed_codes(features) > 0, axis=1)
        counts[chunk] = np.bitwise_count(np.bitwise_and.reduce(carried[places], axis=1)).sum(1)
    return counts


def pointwise_column(plan: SearchPlan, rows: Rows, signals: pd.DataFrame) -> pd.Series[float]:
    """Return `p_perm` for each order's best rows by score, and for the strongest interactions."""
    table = rows.table
    interactions = by_interest(table[table["verdict"] == "interaction"], signals).index[:POINTWISE_ROWS]
    chosen = table.index[table["rank"].fillna(POINTWISE_ROWS + 1) <= POINTWISE_ROWS].union(interactions)
    combinations, scores = [rows.combinations[row] for row in chosen], table["score"].to_numpy()[chosen]
    return pd.Series(pointwise_p(plan.data, combinations, scores, plan.settings.pointwise), chosen)
