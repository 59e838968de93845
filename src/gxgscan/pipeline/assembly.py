"""A finished search, followed up and laid out as the tables of a `Result`."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gxgscan import followup
from gxgscan.data import Combination, Features, Integers, Trait
from gxgscan.engine import choose_variants
from gxgscan.result.rows import by_interest, combinations_of
from gxgscan.search import pointwise, space
from gxgscan.search.mdr import joint_cells, risk_maps
from gxgscan.search.packed import PackedFeatures, samples_for
from gxgscan.search.problem import Problem
from gxgscan.search.ranking import Rows, rank_rows, score_columns, tidy, trait_deviance
from gxgscan.search.selection import Resample
from gxgscan.search.significance import NullMaxima
from gxgscan.search.space import SearchSpace
from gxgscan.search.stages import Findings
from gxgscan.search.topk import TopK, best_first, tie_tolerance
from gxgscan.settings import SIGNIFICANCE

SEARCH_COLUMNS = [
    "n",
    "score",
    "gain",
    "ig",
    "rig",
    "z",
    "p_adj",
    "p_study",
    "p_perm",
    "ba_train",
    "ba_test",
    "cvc",
    "wcvc",
]
POINTWISE_ROWS = 10
MAPPED_FEATURES = 40
HUB_ROWS = 3
"""A feature that is significant alone is a hub if it stands in this many significant rows."""


class Assembly:
    """`features` are as the observed trait makes them. `orders` are those that were asked for."""

    def __init__(
        self, problem: Problem, findings: Findings, features: Features, orders: tuple[int, ...]
    ) -> None:
        self.problem, self.features, self.orders = problem, features, orders
        self.names = features.table["feature"].to_numpy(object)
        self.null = NullMaxima(findings.maxima, orders, tie_tolerance(problem.by_accuracy))
        scored = problem.everything.score_all(space.singles(len(problem.scope.members)), problem.threads)
        self.singles = scored.whole().take(np.argsort(scored.whole().combinations[:, 0]))
        self.rows = {order: rank_rows(problem, order, findings, scored, self.null) for order in orders}
        self.lower = {order: each.whole() for order, each in findings.leaders.items() if order > 1}
        self.combinations = [
            tuple(each) for rows in self.rows.values() for each in rows.combinations.tolist()
        ]
        self.table = pd.concat([self._frame(rows) for rows in self.rows.values()], ignore_index=True)

    def _named(self, combinations: Integers, width: int) -> dict[str, Any]:
        absent = np.full(len(combinations), None)
        named = [*self.names[combinations].T, *[absent] * (width - combinations.shape[1])]
        return {f"feature_{place + 1}": pd.array(names, dtype="str") for place, names in enumerate(named)}

    def _frame(self, rows: Rows) -> pd.DataFrame:
        columns: dict[str, Any] = rows.columns | {"p_perm": np.nan}
        columns |= {name: pd.array(columns[name], dtype="Int64") for name in ("rank", "cvc")}
        head = {"order": rows.combinations.shape[1], "rank": columns["rank"]}
        tail: dict[str, Any] = {
            "p_interaction": np.nan,
            "p_interaction_adj": np.nan,
            "verdict": pd.Series(dtype="str"),
        }
        named = self._named(rows.combinations, max(self.orders))
        frame = pd.DataFrame(head | named | {name: columns[name] for name in SEARCH_COLUMNS})
        return frame.assign(**tail)

    @cached_property
    def significant(self) -> set[Combination]:
        """Each is judged within its own order, whether or not that order was asked for."""
        found: set[Combination] = set()
        for order, leaders in ({1: self.singles} | self.lower).items():
            is_significant = self.null.p_adj(order, leaders.hits["score"]) <= SIGNIFICANCE
            found.update(map(tuple, leaders.combinations[is_significant].tolist()))
        return found

    def scope(self, order: int) -> SearchSpace:
        return self.problem.view(order, Resample()).scope

    def follow_up(self, trait: Trait) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Fills in the verdicts. Returns the cell tables and the effect sizes."""
        searched = {
            order: followup.MultipleTesting(
                scope.family(order).size, scope.count_containing(order, self.significant)
            )
            for order, scope in ((order, self.scope(order)) for order in self.orders)
        }
        found = followup.follow_up(
            self.table[["order", "score", "gain", "p_study", "cvc"]],
            self.combinations,
            self.features,
            trait,
            self.problem.model,
            families=searched,
            significant={each for each in self.significant if len(each) < max(self.orders)},
            threads=self.problem.threads,
        )
        for name, column in found.columns.items():
            self.table[name] = column.array
        return self._with_risk_maps(found.cells), found.effects

    def _with_risk_maps(self, cells: pd.DataFrame) -> pd.DataFrame:
        if cells.empty:
            return cells
        row_of = {name: row for row, name in enumerate(self.names)}
        named = combinations_of(cells)
        distinct = list(dict.fromkeys(named))
        codes = [self.features.dense([row_of[name] for name in each]) for each in distinct]
        maps = dict(zip(distinct, risk_maps(codes, self.problem.model), strict=True))
        levels = cells.filter(regex=r"^level_\d+$").fillna(0).to_numpy(int).tolist()
        grid = np.array(
            [maps[each][tuple(level[: len(each)])] for each, level in zip(named, levels, strict=True)]
        )
        sums, high_risk = tidy(grid[:, 1:3]), pd.array(grid[:, 3] > 0, dtype="boolean")
        if not self.problem.model.binary:
            sums = np.rint(sums)  # Two exact tables that differ by one person would give away that value.
        withheld = cells["estimate"].isna().to_numpy()
        sums[withheld], high_risk[withheld] = np.nan, pd.NA
        return cells.assign(positive=sums[:, 0], negative=sums[:, 1], high_risk=high_risk)

    def add_pointwise(self, n_draws: int) -> None:
        problem, table = self.problem, self.table
        interactions = by_interest(table[table["verdict"] == "interaction"]).index[:POINTWISE_ROWS]
        rows = table.index[table["rank"].fillna(POINTWISE_ROWS + 1) <= POINTWISE_ROWS].union(interactions)
        combinations, scores = [self.combinations[row] for row in rows], table["score"].to_numpy()[rows]
        if effects := problem.effects:
            genes = [tuple(row for row in each if effects.is_gene[row]) for each in combinations]
            others = [[row for row in each if not effects.is_gene[row]] for each in combinations]
            cells = [joint_cells(self.features.dense(each))[0] for each in others]
            count = pointwise.with_rechosen_variants(
                effects.candidates, problem.samples, problem.draws, genes, scores, cells
            )
        else:
            count = pointwise.with_fixed_features(problem.everything, problem.draws, combinations, scores)
        table.loc[rows, "p_perm"] = pointwise.pointwise_p(count, n_draws, problem.threads)

    def feature_table(self) -> pd.DataFrame:
        columns = score_columns(self.singles.hits, self.problem.model.binary)
        del columns["gain"]
        table = self.features.table.iloc[self.problem.scope.members].reset_index(drop=True)
        carriers = self.problem.levels[:, 2:].sum(axis=1)
        table = table.assign(carriers=carriers, **columns, p_adj=self.null.p_adj(1, columns["score"]))
        if self.problem.screen_size:
            table["screened_in"] = np.isin(self.problem.scope.members, self.scope(2).members)
        return table

    def null_table(self) -> pd.DataFrame:
        model, n_draws = self.problem.model, self.problem.settings.n_permutations
        maxima = tidy(
            np.ravel([self.null.maxima.get(order, np.full(n_draws, np.nan)) for order in self.orders])
        )
        has_rig = model.binary and not self.problem.by_accuracy
        scale = trait_deviance(model.response.sum(), (1 - model.response).sum()) if has_rig else np.nan
        draws = {
            "order": np.repeat(self.orders, n_draws),
            "draw": np.tile(np.arange(1, n_draws + 1), len(self.orders)),
        }
        return pd.DataFrame(draws | {"max_score": maxima, "max_rig": maxima / scale})

    def pair_table(self) -> pd.DataFrame:
        """Every pair among the features of the leading rows and the strongest single features."""
        leading = [
            feature
            for row in by_interest(self.table).index[:MAPPED_FEATURES]
            for feature in self.combinations[row]
        ]
        ranked = best_first(self.singles.hits["score"], self.singles.combinations, self.null.tolerance)
        strongest = self.singles.combinations[ranked[:MAPPED_FEATURES], 0].tolist()
        mapped = list(dict.fromkeys([*leading[:30], *strongest[:10], *leading, *strongest]))[:MAPPED_FEATURES]
        pairs = TopK.empty(2)
        if max(self.orders) > 1:
            samples = samples_for(self.problem.model, self.problem.by_accuracy)
            view = PackedFeatures.of(self.problem.source, SearchSpace.of(np.sort(mapped)), samples)
            pairs = view.score_all(view.scope.family(2))
            pairs = pairs.take(np.lexsort(pairs.combinations.T[::-1]))
        columns = score_columns(pairs.hits, self.problem.model.binary)
        return pd.DataFrame(
            self._named(pairs.combinations, 2) | {name: columns[name] for name in ("score", "rig", "gain")}
        )

    def variant_table(self) -> pd.DataFrame:
        variants = self.features.variants
        if self.problem.effects:
            directions = choose_variants(self.problem.effects.candidates, self.problem.samples)
            variants = variants.assign(chosen=directions != 0, direction=directions.astype(np.int64))
        return variants

    def hubs(self) -> list[dict[str, Any]]:
        is_hit = (self.table["p_study"] <= SIGNIFICANCE) & (self.table["order"] > 1)
        rows = Counter(feature for row in self.table.index[is_hit] for feature in self.combinations[row])
        hubs = [
            (feature, n)
            for feature, n in rows.most_common()
            if n >= HUB_ROWS and (feature,) in self.significant
        ]
        p_adj = self.null.p_adj(1, self.singles.hits["score"])
        own_p = [float(p_adj[np.searchsorted(self.problem.scope.members, feature)]) for feature, _ in hubs]
        return [
            {"feature": self.names[f], "p_adj": p, "rows": n} for (f, n), p in zip(hubs, own_p, strict=True)
        ]

    def best_models(self) -> dict[str, Any]:
        """The entropy paper takes the largest z; MDR, the most accurate of each order's most consistent."""

        def model(row: int, *names: str) -> dict[str, Any]:
            figures = {name: self.table[name].array[row].item() for name in ("order", *names)}
            figures = {name: None if pd.isna(value) else value for name, value in figures.items()}
            return figures | {"features": self.names[list(self.combinations[row])].tolist()}

        best: dict[str, Any] = {}
        if self.table["z"].notna().any():
            best["entropy"] = model(int(self.table["z"].argmax()), "z", "p_study")
        if self.problem.samples.n_folds and len(self.table):
            by_order = self.table.sort_values(["cvc", "ba_test"], ascending=False).drop_duplicates("order")
            overall = by_order.sort_values(["ba_test", "cvc", "order"], ascending=[False, False, True]).index[
                0
            ]
            best["mdr"] = model(overall, "cvc", "ba_test")
            best["mdr_by_order"] = {
                str(len(self.combinations[row])): model(row, "cvc", "ba_test")
                for row in sorted(by_order.index)
            }
        return best
