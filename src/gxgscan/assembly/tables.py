"""The tables beside the rows: single features, null draws, mapped pairs, and GMDR's part of the cells."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from gxgscan import followup
from gxgscan.assembly.rows import CODES_AT_A_TIME, Rows, count_carriers
from gxgscan.data import Features, row_chunks
from gxgscan.engine import choose_variants
from gxgscan.result.rows import by_interest, combinations_of
from gxgscan.search import Ranking, SearchPlan
from gxgscan.search.mdr import risk_maps
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.ranking import tidy, trait_deviance
from gxgscan.search.topk import TopK, best_first
from gxgscan.settings import MAPPED_FEATURES


def observed_features(plan: SearchPlan) -> Features:
    """Return the features. Under effect-based collapsing, they hold the variants that the trait chose."""
    if not plan.data.candidates:
        return plan.features
    chunks = [
        csr_array(plan.data.observed_codes(rows))
        for rows in row_chunks(len(plan.features), plan.data.n_samples, CODES_AT_A_TIME)
    ]
    directions = choose_variants(plan.data.candidates, plan.data.residuals)
    variants = plan.features.variants.assign(chosen=directions != 0, direction=directions.astype(np.int64))
    return replace(plan.features, codes=vstack(chunks, format="csr"), variants=variants)


def feature_table(ranking: Ranking) -> pd.DataFrame:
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


def null_table(ranking: Ranking) -> pd.DataFrame:
    """Return `Result.null`: the largest score of each order in each draw."""
    plan = ranking.plan
    orders, n_draws, n_cases = plan.settings.orders, plan.settings.n_permutations, plan.trait.n_cases
    maxima = tidy(np.ravel([ranking.null.maxima.get(order, []) for order in orders]))
    scale: Any = np.nan
    if n_cases is not None and plan.rule.statistic.is_deviance:
        scale = trait_deviance(n_cases, plan.data.n_samples - n_cases)
    draws = {"order": np.repeat(orders, n_draws), "draw": np.tile(np.arange(1, n_draws + 1), len(orders))}
    return pd.DataFrame(draws | {"max_score": maxima, "max_rig": maxima / scale})


def pair_table(ranking: Ranking, rows: Rows, signals: pd.DataFrame) -> pd.DataFrame:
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
        pairs = packed.score_listed(space.combinations(2), data.threads) if space.size(2) else pairs
        pairs = pairs.take(np.lexsort(pairs.combinations.T[::-1]))
    columns = ranking.score_columns(pairs.hits)
    combinations = list(map(tuple, pairs.combinations.tolist()))
    table = followup.named(combinations, ranking.plan.features, 2).drop(columns="order")
    figures = {name: columns[name] for name in ("score", "rig", "gain")}
    return table.assign(**figures, carriers=count_carriers(ranking.plan, combinations))


def with_risk_maps(cells: pd.DataFrame, features: Features, plan: SearchPlan) -> pd.DataFrame:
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
