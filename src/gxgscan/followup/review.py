"""The follow-up of a search: which rows are tested, their verdicts, and the leading rows' tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import combinations as subsets
from typing import TypeVar

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Combination, Features, Flags, Floats, Integers, Trait
from gxgscan.followup.batches import map_batches
from gxgscan.followup.cells import Cells
from gxgscan.followup.effects import describe
from gxgscan.followup.interaction import Outcome, interaction_p, outcome_of, solid_p
from gxgscan.followup.linkage import are_linked
from gxgscan.followup.logistic import RISK_GROUPS, BinaryTrait
from gxgscan.followup.tables import cell_table, effect_table
from gxgscan.followup.verdicts import Evidence, Family, verdict
from gxgscan.null_model import NullModel, single_threaded_algebra
from gxgscan.settings import SIGNIFICANCE

T = TypeVar("T")

TESTED_HEAD = 100
"""Rows of each list and order that are tested even if they are not significant."""
LEADING_HEAD = 10
LEADING_BY_VERDICT = {"interaction": 200, "associated": 50, "linked": 20, "unresolved": 10}
"""Rows of each order that get cell tables and effect sizes, beyond the head of each list."""
ALWAYS_EXACT_SAMPLES = 2000
EXACT_MARGIN = 20
"""An approximate p-value stands only if it is this many times too large to change the verdict."""


@dataclass(frozen=True)
class FollowUp:
    columns: pd.DataFrame
    """`p_interaction`, `p_interaction_adj` and `verdict`, on the index of the rows."""
    cells: pd.DataFrame
    effects: pd.DataFrame


def follow_up(
    rows: pd.DataFrame,
    combinations: Sequence[Combination],
    features: Features,
    trait: Trait,
    model: NullModel,
    *,
    families: Mapping[int, Family],
    significant: Set[Combination],
    chosen_on_trait: bool = False,
    threads: int = 1,
) -> FollowUp:
    """Tell interactions from lower-order effects among a search's kept rows.

    Parameters
    ----------
    rows, combinations
        The kept rows' `order`, `score`, `gain`, `p_study` and optionally `cvc`; and their features.
    families
        What was searched at each order.
    significant
        The significant combinations of every order below the highest, single features included.
    chosen_on_trait
        Whether the features were built from the trait, as effect-based collapsing does.
    """
    with single_threaded_algebra():
        tester = _Tester(combinations, features, model, outcome_of(trait.values, model), threads)
        parts = [_significant_part(each, significant) for each in combinations]
        columns = _judge(rows, tester, families, [part is not None for part in parts])
        leading = _leading(rows, columns)
        described = tester.map(lambda codes: describe(codes, tester.outcome), leading)
    chosen = [combinations[row] for row in leading]
    highest_order = max(map(len, combinations), default=max(families, default=1))
    effects = effect_table(chosen, [each[1] for each in described], features, highest_order)
    names = features.names
    explained_by = [",".join(names[each] for each in parts[row] or ()) or None for row in leading]
    effects["explained_by"] = pd.array(explained_by, dtype="str")
    return FollowUp(
        columns, cell_table(chosen, [each[0] for each in described], features, highest_order), effects
    )


@dataclass(frozen=True)
class _Tester:
    """Runs tests on some of the kept rows."""

    combinations: Sequence[Combination]
    features: Features
    model: NullModel
    outcome: Outcome
    threads: int

    def map(self, function: Callable[[Codes], T], rows: Integers, outcome: Outcome | None = None) -> list[T]:
        n_covariates, n_columns = (outcome or self.outcome).covariates.shape
        grouped = n_columns < len(self.features.samples)

        def numbers_per_row(order: int) -> int:
            n_units = n_columns * 3**order if grouped else n_columns
            return int(n_units * (n_covariates + 1) + 6**order)

        chosen = [self.combinations[row] for row in rows]
        return map_batches(
            function, chosen, self.features, numbers_per_row=numbers_per_row, threads=self.threads
        )

    def p_values(self, wanted: Flags, outcome: Outcome) -> Floats:
        found = self.map(
            lambda codes: interaction_p(outcome, Cells.of(codes)), np.flatnonzero(wanted), outcome
        )
        return np.concatenate([np.empty(0), *found])

    def interaction(self, wanted: Flags, orders: Integers, exact_below: Floats) -> Floats:
        """`p_interaction` of the wanted rows. In a large study, rows far from mattering are approximated."""
        p = np.full(len(wanted), np.nan)
        n_samples = len(self.features.samples)
        if self.model.binary and self.model.adjusted and n_samples > ALWAYS_EXACT_SAMPLES:
            rough = wanted & (exact_below < 1) & (RISK_GROUPS * 3**orders < n_samples)
            p[rough] = self.p_values(rough, BinaryTrait.by_risk_group(self.model))
        exact = wanted & ~(p > exact_below)
        p[exact] = self.p_values(exact, self.outcome)
        return p

    def solid(self, wanted: Flags) -> Floats:
        """The wanted rows' p-values without the cells of a few samples."""
        p = np.full(len(wanted), np.nan)
        found = self.map(lambda codes: solid_p(self.outcome, Cells.of(codes)), np.flatnonzero(wanted))
        p[wanted] = np.concatenate([np.empty(0), *found])
        return p


def _judge(
    rows: pd.DataFrame, tester: _Tester, families: Mapping[int, Family], has_lower: list[bool]
) -> pd.DataFrame:
    orders = rows["order"].to_numpy(dtype=np.int64)
    p_study = rows["p_study"].to_numpy(dtype=np.float64, na_value=np.nan)
    own = [(families[order], lower) for order, lower in zip(orders.tolist(), has_lower, strict=True)]
    n_orders = len(set(orders.tolist()) - {1})
    correction = np.array([family.correction(lower) for family, lower in own]) * np.where(
        orders > 1, n_orders, 1
    )
    chance_level = np.array([family.chance_level(lower) for family, lower in own])

    is_gene = (tester.features.table["kind"] == "gene").to_numpy()
    testable = np.array([len(each) > 1 or is_gene[each[0]] for each in tester.combinations], dtype=bool)
    significant = p_study <= SIGNIFICANCE
    exact_below = np.where(
        _heads(rows, LEADING_HEAD),
        1,
        EXACT_MARGIN * np.maximum(chance_level * significant, SIGNIFICANCE / correction),
    )
    p = tester.interaction(testable & (significant | _heads(rows, TESTED_HEAD)), orders, exact_below)

    passing = significant & (orders > 1) & (p * correction <= SIGNIFICANCE)
    linked = np.zeros(len(rows), dtype=bool)
    linked[passing] = are_linked(
        (tester.combinations[row] for row in np.flatnonzero(passing)), tester.features, tester.model
    )
    facts = zip(
        *(each.tolist() for each in (orders, p_study, p, tester.solid(passing & ~linked))),
        has_lower,
        linked.tolist(),
        strict=True,
    )
    verdicts = [verdict(Evidence(*each), families[each[0]], n_orders) for each in facts]
    columns = {"p_interaction": p, "p_interaction_adj": np.minimum(p * correction, 1)}
    return pd.DataFrame(columns | {"verdict": pd.array(verdicts, dtype="str")}, index=rows.index)


def _significant_part(combination: Combination, significant: Set[Combination]) -> Combination | None:
    """The smallest significant combination inside this one."""
    sizes = range(1, len(combination) if significant else 0)
    return next((part for size in sizes for part in subsets(combination, size) if part in significant), None)


def _best(rows: pd.DataFrame, merit: Floats, count: int) -> Flags:
    """The `count` rows of each order with the highest merit; NaN is no merit at all."""
    orders, best = rows["order"].to_numpy(), np.zeros(len(rows), dtype=bool)
    ranked = np.argsort(-merit, kind="stable")[: np.count_nonzero(~np.isnan(merit))]
    for order in np.unique(orders):
        best[ranked[orders[ranked] == order][:count]] = True
    return best


def _heads(rows: pd.DataFrame, count: int) -> Flags:
    """The head of each order's list by score and by gain, and its fold winners."""
    merits = rows.reindex(columns=["score", "gain", "cvc"]).to_numpy(dtype=np.float64, na_value=np.nan).T
    score, gain, cvc = merits
    return (
        _best(rows, score, count)
        | _best(rows, gain, count)
        | _best(rows, np.where(cvc > 0, cvc, np.nan), count)
    )


def _leading(rows: pd.DataFrame, columns: pd.DataFrame) -> Integers:
    leading = _heads(rows, LEADING_HEAD)
    evidence = -columns["p_interaction"].fillna(1).to_numpy()
    merit = np.where(rows["order"] == 1, rows["score"], evidence)
    for name, count in LEADING_BY_VERDICT.items():
        leading |= _best(rows, np.where(columns["verdict"] == name, merit, np.nan), count)
    return np.flatnonzero(leading)
