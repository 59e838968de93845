"""A ranked search, followed up and laid out as the tables and the record of a `Result`."""

from __future__ import annotations

import platform
from collections import Counter
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan import followup
from gxgscan.data import Combination, Features, Floats, Integers
from gxgscan.followup.variant_counts import variant_counts
from gxgscan.engine import choose_variants
from gxgscan.execution import Tasks
from gxgscan.models import QUANTITATIVE, single_threaded_algebra
from gxgscan.result import Result
from gxgscan.result.account import notes_of
from gxgscan.result.folder import FORMAT_VERSION
from gxgscan.result.rows import by_interest, combinations_of
from gxgscan.search import Ranking, SearchPlan
from gxgscan.search.mdr import risk_maps
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.pointwise import pointwise_p
from gxgscan.search.ranking import tidy, trait_deviance
from gxgscan.search.topk import MAX_CANDIDATES, TopK, best_first
from gxgscan.settings import HUB_ROWS, MAPPED_FEATURES, Execution, as_json

SEARCH_COLUMNS = "n score gain ig rig z p_adj p_study p_perm ba_train ba_test cvc wcvc".split()  # noqa: SIM905
_FOR_FOLLOW_UP = ["correction", "is_candidate", "is_listed"]
"""Columns that only the follow-up reads. `Ranking.kept_rows` defines the flags."""
_FOLLOW_UP_COLUMNS: dict[str, Any] = {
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
MOST_STATISTICS = 1_000_000
CALIBRATION_ROWS = 1000
_CODES_AT_A_TIME = 2**24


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
        head = {"order": order, "rank": columns["rank"]} | _named(plan, kept, max(plan.settings.orders))
        figures = {name: columns[name] for name in [*SEARCH_COLUMNS, *_FOR_FOLLOW_UP]}
        frames.append(pd.DataFrame(head | figures))
        combinations += map(tuple, kept.tolist())
    return Rows(pd.concat(frames, ignore_index=True), combinations)


def follow_up(ranking: Ranking, rows: Rows, execution: Execution, tasks: Tasks) -> Result:
    """Test the rows for interaction, give the verdicts, and make every table of the result."""
    plan = ranking.plan
    features = observed_features(plan)
    found, pairs, run = followup.FollowUp(), pd.DataFrame(), None
    unranked: dict[str, Any] = {}
    singles = _feature_table(ranking)
    judged = pd.DataFrame(index=rows.table.index, columns=list(_FOLLOW_UP_COLUMNS)).astype(_FOLLOW_UP_COLUMNS)
    if plan.settings.follow_up:
        execution.report_progress("follow-up", 0.0)
        with single_threaded_algebra():
            run = _prepare_tests(ranking, features)
            statistics, unranked = _test_unranked(plan, features, run, tasks)
            singles = singles.assign(**followup.single_effects(plan.data.space.members, features, run, tasks))
        if statistics and (wider := _with_all_that_pass(ranking, statistics)):
            rows = kept_rows(wider)
        found = _judge_rows(ranking, rows, features, run, statistics, tasks)
        judged = found.columns[list(_FOLLOW_UP_COLUMNS)]
        execution.report_progress("follow-up", 1.0)
    rows, signals = _final_rows(plan, features, rows, judged, found.reasons)
    if plan.settings.follow_up:
        pairs = _pair_table(ranking, rows, signals)
    if plan.settings.pointwise:
        execution.report_progress("pointwise", 0.0)
        rows = rows._replace(table=rows.table.assign(p_perm=_pointwise_column(plan, rows, signals)))
        execution.report_progress("pointwise", 1.0)
    excluded = pd.concat([plan.features.excluded, plan.data.model.excluded], ignore_index=True)
    record = _record(ranking, execution) | {
        "best_models": _best_models(plan, rows),
        "hubs": _hubs(ranking, rows),
        "interactions": _interaction_record(ranking, run),
    }
    return Result(
        table=rows.table,
        features=singles,
        null=_null_table(ranking),
        cells=_with_risk_maps(found.cells, features, plan),
        effects=found.effects,
        pairs=pairs,
        variant_counts=variant_counts(combinations_of(signals), features, plan.trait),
        variants=features.variants,
        excluded=excluded,
        run=record,
        signals=signals,
        checks=found.checks,
        subgroups=found.subgroups,
        **unranked,
    )


def _final_rows(
    plan: SearchPlan, features: Features, rows: Rows, judged: pd.DataFrame, reasons: dict[int, str]
) -> tuple[Rows, pd.DataFrame]:
    """Return `results.tsv` and `signals.tsv`. A candidate on no top list stays only if in a signal."""
    stays = (rows.table["is_listed"] | judged["signal"].notna()).to_numpy()
    table = pd.concat([rows.table.drop(columns=_FOR_FOLLOW_UP), judged], axis=1)[stays]
    combinations = list(compress(rows.combinations, stays))
    carriers = _count_carriers(plan, combinations)
    joint = followup.joint_carriers(carriers, combinations, features) if plan.settings.follow_up else carriers
    table = table.assign(carriers=carriers, joint_carriers=joint, **_positions(plan, combinations))
    return Rows(table.reset_index(drop=True), combinations), _signal_table(table, reasons)


def _signal_table(table: pd.DataFrame, reasons: dict[int, str]) -> pd.DataFrame:
    """Return `signals.tsv`. `reasons` has each lead's label in `table`, and the reason for its verdict."""
    signals = table.loc[list(reasons)].assign(reason=pd.array(list(reasons.values()), dtype="str"))
    signals["n_rows"] = signals["signal"].map(table["signal"].value_counts()).astype("int64")
    names = signals.filter(regex=r"^feature_\d$").columns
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


def _named(plan: SearchPlan, combinations: Integers, width: int) -> dict[str, Any]:
    """Return the columns `feature_1` to `feature_<width>` of some combinations of one order."""
    names = plan.features.table["feature"].to_numpy(object)
    absent = np.full(len(combinations), None)
    columns = [*names[combinations].T, *[absent] * (width - combinations.shape[1])]
    return {f"feature_{place}": pd.array(each, dtype="str") for place, each in enumerate(columns, 1)}


def _count_carriers(plan: SearchPlan, combinations: list[Combination]) -> Integers:
    """Count, for each combination, the samples that are above level 0 in every one of its features."""
    width = max(map(len, combinations), default=1)
    # Naming a feature twice changes no count, so shorter combinations are padded with their first.
    padded = np.array([each + each[:1] * (width - len(each)) for each in combinations], np.int64)
    counts = np.zeros(len(padded), np.int64)
    step = max(_CODES_AT_A_TIME // (width * plan.data.n_samples), 1)
    for first in range(0, len(padded), step):
        features, places = np.unique(padded[first : first + step], return_inverse=True)
        carried = np.packbits(plan.data.observed_codes(features) > 0, axis=1)
        counts[first : first + step] = np.bitwise_count(np.bitwise_and.reduce(carried[places], axis=1)).sum(1)
    return counts


def observed_features(plan: SearchPlan) -> Features:
    """Return the features. Under effect-based collapsing, they hold the variants that the trait chose."""
    if not plan.data.candidates:
        return plan.features
    step = max(_CODES_AT_A_TIME // plan.data.n_samples, 1)
    chunks = [
        csr_array(plan.data.observed_codes(slice(at, at + step))) for at in range(0, len(plan.features), step)
    ]
    directions = choose_variants(plan.data.candidates, plan.data.residuals)
    variants = plan.features.variants.assign(chosen=directions != 0, direction=directions.astype(np.int64))
    return replace(plan.features, codes=vstack(chunks, format="csr"), variants=variants)


def _prepare_tests(ranking: Ranking, features: Features) -> followup.RunTests:
    plan, settings = ranking.plan, ranking.plan.settings
    candidates = [
        tuple(row) for each in ranking.found.candidates.values() for row in each.combinations.tolist()
    ]
    return followup.RunTests.of(
        features,
        plan.trait,
        plan.data.model,
        plan.interactions,
        candidates=candidates,
        scale=settings.scale,
        alpha=settings.alpha,
    )


def _judge_rows(
    ranking: Ranking,
    rows: Rows,
    features: Features,
    run: followup.RunTests,
    statistics: followup.Tested | None,
    tasks: Tasks,
) -> followup.FollowUp:
    """Tell `followup.follow_up` what the search found."""
    plan, data, settings = ranking.plan, ranking.plan.data, ranking.plan.settings
    significant = {each for each in ranking.significant if len(each) < max(settings.orders)}
    search = followup.Search(
        rows=rows.table,
        combinations=rows.combinations,
        features=features,
        run=run,
        main_effects=set(plan.interactions.main_effects.tolist() if plan.interactions else ()),
        significant=significant,
        with_significant_part={
            k: data.packed(k).space.count_containing(k, significant) for k in settings.orders
        },
        statistics=statistics,
        alpha=settings.alpha,
    )
    return followup.follow_up(search, tasks)


def _test_unranked(
    plan: SearchPlan, features: Features, run: followup.RunTests, tasks: Tasks
) -> tuple[followup.Tested | None, dict[str, pd.DataFrame]]:
    """Test every combination of a targeted search; or else, if the run has draws, a sample for its QQ plot.

    Returns the tests if they are of every combination, and the table under its name in `Result`.
    """
    settings, search = plan.settings, plan.interactions
    orders = [order for order in settings.orders if order > 1]
    is_targeted = plan.features.pairs is not None or bool(set(settings.restrictions) - {"screen"})
    is_complete = is_targeted and sum(plan.n_combinations[order] for order in orders) <= MOST_STATISTICS
    if search is None or not (is_complete or settings.n_permutations):
        return None, {}
    if is_complete:
        found = [plan.data.packed(order).space.combinations(order) for order in orders]
    else:
        found = [plan.data.packed(orders[0]).space.sample(orders[0], CALIBRATION_ROWS, settings.seed)]
    found = [rows[np.lexsort(rows.T[::-1])] for rows in found]
    thresholds = settings.alpha / np.concatenate([search.corrections(rows) for rows in found])
    combinations = [tuple(each) for rows in found for each in rows.tolist()]
    tested = followup.test_combinations(
        combinations, thresholds, features, run, tasks, is_complete=is_complete
    )
    table = followup.statistics_table(tested, max(orders))
    return (tested, {"statistics": table}) if is_complete else (None, {"calibration": table})


def _with_all_that_pass(ranking: Ranking, statistics: followup.Tested) -> Ranking | None:
    """Return the ranking with more candidates: those that pass their test, yet were missed by their table.

    Returns None if there are none. The tables know neither a chosen scale nor an exposure's exact values.
    """
    plan, batches, added = ranking.plan, statistics.batches, {}
    assert plan.interactions is not None
    for order in plan.interactions.testing:
        rows = np.flatnonzero(
            (batches.orders == order) & (statistics.columns["p_best"] <= plan.settings.alpha)
        )
        combinations = np.array([batches.combinations[row] for row in rows.tolist()], np.int64).reshape(
            -1, order
        )
        p_adj = statistics.columns["p_best"][rows] * plan.interactions.corrections(combinations)
        known = ranking.found.candidates.get(order, TopK.empty(order))
        missed = set(map(tuple, combinations[p_adj <= plan.settings.alpha].tolist()))
        if missed := missed - set(map(tuple, known.combinations.tolist())):
            added[order] = TopK.join([known, plan.data.all_features.score_listed(np.array(sorted(missed)))])
    if not added:
        return None
    return replace(ranking, found=replace(ranking.found, candidates=ranking.found.candidates | added))


def _with_risk_maps(cells: pd.DataFrame, features: Features, plan: SearchPlan) -> pd.DataFrame:
    """Add GMDR's summed residuals and risk class to each cell."""
    if cells.empty:
        return cells
    row_of, named = {name: row for row, name in enumerate(features.names)}, combinations_of(cells)
    distinct = list(dict.fromkeys(named))
    codes = [features.dense([row_of[name] for name in each]) for each in distinct]
    maps = dict(zip(distinct, risk_maps(codes, plan.data.model), strict=True))
    levels = cells.filter(regex=r"^level_\d+$").fillna(0).to_numpy(int).tolist()
    grid = np.array(
        [maps[each][tuple(level[: len(each)])] for each, level in zip(named, levels, strict=True)]
    )
    sums, high_risk = tidy(grid[:, 1:3]), pd.array(grid[:, 3] > 0, dtype="boolean")
    return cells.assign(positive=sums[:, 0], negative=sums[:, 1], high_risk=high_risk)


def _pointwise_column(plan: SearchPlan, rows: Rows, signals: pd.DataFrame) -> pd.Series[float]:
    """Return `p_perm` for each order's best rows by score, and for the strongest interactions."""
    table = rows.table
    interactions = by_interest(table[table["verdict"] == "interaction"], signals).index[:POINTWISE_ROWS]
    chosen = table.index[table["rank"].fillna(POINTWISE_ROWS + 1) <= POINTWISE_ROWS].union(interactions)
    combinations, scores = [rows.combinations[row] for row in chosen], table["score"].to_numpy()[chosen]
    return pd.Series(pointwise_p(plan.data, combinations, scores, plan.settings.pointwise), chosen)


def _feature_table(ranking: Ranking) -> pd.DataFrame:
    """Return `Result.features`: each searched feature with its own score and `p_adj`."""
    data = ranking.plan.data
    columns = ranking.score_columns(ranking.singles.hits)
    del columns["gain"]
    table = ranking.plan.features.table.iloc[data.space.members].reset_index(drop=True)
    carriers = data.observed_levels[:, 2:].sum(axis=1)  # Column 0 counts missing calls, and 1 level 0.
    table = table.assign(carriers=carriers, **columns, p_adj=ranking.null.p_adj(1, columns["score"]))
    if data.screen_size:
        table["screened_in"] = np.isin(data.space.members, data.packed(2).space.members)
    return table


def _null_table(ranking: Ranking) -> pd.DataFrame:
    """Return `Result.null`: the largest score of each order in each draw."""
    plan = ranking.plan
    orders, n_draws, n_cases = plan.settings.orders, plan.settings.n_permutations, plan.trait.n_cases
    maxima = tidy(np.ravel([ranking.null.maxima.get(order, []) for order in orders]))
    scale: Any = np.nan
    if n_cases is not None and plan.rule.statistic.is_deviance:
        scale = trait_deviance(n_cases, plan.data.n_samples - n_cases)
    draws = {"order": np.repeat(orders, n_draws), "draw": np.tile(np.arange(1, n_draws + 1), len(orders))}
    return pd.DataFrame(draws | {"max_score": maxima, "max_rig": maxima / scale})


def _pair_table(ranking: Ranking, rows: Rows, signals: pd.DataFrame) -> pd.DataFrame:
    """Score every pair among the features of the leading rows and the strongest single features."""
    data, singles = ranking.plan.data, ranking.singles
    first = by_interest(rows.table, signals).index[:MAPPED_FEATURES]
    leading = [each for row in first for each in rows.combinations[row]]
    ranked = best_first(singles.hits["score"], singles.combinations, ranking.null.tolerance)
    strongest = singles.combinations[ranked[:MAPPED_FEATURES], 0].tolist()
    mapped = list(dict.fromkeys([*leading[:30], *strongest[:10], *leading, *strongest]))[:MAPPED_FEATURES]
    pairs = TopK.empty(2)
    if max(ranking.plan.settings.orders) > 1:
        space = data.space.among(np.sort(mapped))
        packed = PackedFeatures.of(data.observed_codes, space, data.model.residuals(data.statistic))
        pairs = packed.score_listed(space.combinations(2)) if space.size(2) else pairs
        pairs = pairs.take(np.lexsort(pairs.combinations.T[::-1]))
    columns = ranking.score_columns(pairs.hits)
    return pd.DataFrame(
        _named(ranking.plan, pairs.combinations, 2)
        | {name: columns[name] for name in ("score", "rig", "gain")}
        | {"carriers": _count_carriers(ranking.plan, list(map(tuple, pairs.combinations.tolist())))}
    )


def _hubs(ranking: Ranking, rows: Rows) -> list[dict[str, Any]]:
    """Return the features that are significant alone, and are in `HUB_ROWS` or more significant rows."""
    alpha = ranking.plan.settings.alpha
    is_associated = (rows.table["p_study"] <= alpha) & (rows.table["order"] > 1)
    counts = Counter(feature for row in rows.table.index[is_associated] for feature in rows.combinations[row])
    p_adj = ranking.null.p_adj(1, ranking.singles.hits["score"])
    names = ranking.plan.features.table["feature"].array
    own_p = dict(zip(ranking.plan.data.space.members.tolist(), p_adj.tolist(), strict=True))
    return [
        {"feature": names[feature], "p_adj": own_p[feature], "rows": count}
        for feature, count in counts.most_common()
        if count >= HUB_ROWS and own_p[feature] <= alpha
    ]


def _best_models(plan: SearchPlan, rows: Rows) -> dict[str, Any]:
    """Return the best models by the entropy paper's rule and by MDR's.

    The entropy paper takes the row with the largest `z`. MDR takes each order's row with the highest `cvc`,
    and of those the one with the highest `ba_test`.
    """
    table, names = rows.table, plan.features.table["feature"].array

    def model(row: int, *columns: str) -> dict[str, Any]:
        figures = {name: table[name].array[row].item() for name in ("order", *columns)}
        figures = {name: None if pd.isna(value) else value for name, value in figures.items()}
        return figures | {"features": [names[feature] for feature in rows.combinations[row]]}

    best: dict[str, Any] = {}
    if table["z"].notna().any():
        best["entropy"] = model(int(table["z"].argmax()), "z", "p_study")
    if plan.rule.n_folds and len(table):
        by_order = table.sort_values(["cvc", "ba_test"], ascending=False).drop_duplicates("order")
        overall = by_order.sort_values(["ba_test", "cvc", "order"], ascending=[False, False, True])
        best["mdr"] = model(overall.index[0], "cvc", "ba_test")
        best["mdr_by_order"] = {
            str(len(rows.combinations[row])): model(row, "cvc", "ba_test") for row in sorted(by_order.index)
        }
    return best


def _record(ranking: Ranking, execution: Execution) -> dict[str, Any]:
    """Return the entries of `run.json` that describe the search."""
    plan = ranking.plan
    trait, features, n_samples = plan.trait, plan.features, plan.data.n_samples
    exposures = features.table.loc[features.table["kind"] == "exposure", "feature"]
    named = {
        "trait": trait.name,
        "covariates": trait.own_covariates,
        "exposure": next(iter(exposures), None),
        "min_count": execution.min_count,
    }
    counts = {
        "samples": n_samples,
        "cases": trait.n_cases,
        "controls": None if trait.n_cases is None else n_samples - trait.n_cases,
        "events": trait.n_events,
        "features": len(plan.data.space.members),
        "combinations": {str(order): count for order, count in plan.n_combinations.items()},
        "testable_pairs": plan.testable_pairs,
    }
    searched = {name: value for name, value in as_json(plan.settings).items() if name != "given"}
    if plan.settings.between and plan.settings.was_given("anchor"):  # The other set holds their partners.
        searched["anchor"] = searched["between"][0]
    labels = {"case_label": trait.case_label, "control_label": trait.control_label}
    return {
        "format_version": FORMAT_VERSION,
        "versions": dict(_versions()),
        "command": None,
        "inputs": [],
        "settings": features.settings | searched | named,
        "trait": {
            "name": trait.name,
            "family": trait.family.name,
            "binary": trait.n_cases is not None,
            "sd": float(trait.values.std(ddof=1)) if trait.family is QUANTITATIVE else None,
            "event": trait.event,
            **labels,
            "notes": list(trait.notes),
        },
        "structure": trait.structure and trait.structure.record,
        "levels": features.levels,
        "counts": features.counts | counts,
        "notes": notes_of(features, trait),
        "null": ranking.null_record,
    }


def _interaction_record(ranking: Ranking, run: followup.RunTests | None) -> dict[str, Any] | None:
    """Say what the interaction tests adjusted for, and whether every candidate could be tested."""
    search, names = ranking.plan.interactions, ranking.plan.features.table["feature"].to_numpy(object)
    if search is None or run is None:
        return None
    return {
        "main_effects": len(search.main_effects),
        "adjusted_for": names[search.adjusted_for].tolist(),
        "lead_variants": run.leads,
        "curved_covariates": run.curved,
        "candidates": sum(map(len, ranking.found.candidates.values())),
        "complete": all(len(each) < MAX_CANDIDATES for each in ranking.found.candidates.values()),
    }


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("gxgscan", "numpy", "numba", "pandas", "scipy")}
    return packages | {"python": platform.python_version()}
