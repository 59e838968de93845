"""Fitting many combinations, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import combinations as subsets
from itertools import groupby
from typing import TypeVar

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Combination, Features, Flags, Floats, Integers, Trait
from gxgscan.execution import map_in_order
from gxgscan.followup.effects import cell_table, describe, effect_table
from gxgscan.followup.interaction import Outcome, interaction_p, outcome_of, solid_p
from gxgscan.followup.verdicts import Evidence, MultipleTesting, are_linked, verdict
from gxgscan.models.binary import RISK_GROUPS, BinaryTrait
from gxgscan.models.cells import Cells
from gxgscan.models.null import NullModel, single_threaded_algebra
from gxgscan.settings import SIGNIFICANCE

T = TypeVar("T")

CODES_PER_BATCH = 2**20
NUMBERS_PER_BATCH = 50_000
"""Enough to spread NumPy's cost per call, and few enough to stay in the cache."""


@dataclass(frozen=True)
class Batches:
    """The batches do not depend on `threads`, so neither does any bit of a result."""

    combinations: Sequence[Combination]
    features: Features
    outcome: Outcome
    threads: int

    def map(self, function: Callable[[Outcome, Codes], T], rows: Integers) -> list[T]:
        """Call `function` on the codes (combinations x features x samples) of each batch of `rows`."""
        batches = []
        for order, run in groupby((self.combinations[row] for row in rows), len):
            chosen, size = list(run), self._size(order)
            batches += [chosen[start : start + size] for start in range(0, len(chosen), size)]

        def call(batch: list[Combination]) -> T:
            codes = self.features.dense([feature for combination in batch for feature in combination])
            return function(self.outcome, codes.reshape(len(batch), len(batch[0]), -1))

        return map_in_order(call, batches, self.threads)

    def p_values(self, test: Callable[[Outcome, Cells], Floats], wanted: Flags) -> Floats:
        """One p-value per combination; NaN for those that are not wanted."""
        found = self.map(lambda outcome, codes: test(outcome, Cells.of(codes)), np.flatnonzero(wanted))
        p = np.full(len(wanted), np.nan)
        p[wanted] = np.concatenate([np.empty(0), *found])
        return p

    def _size(self, order: int) -> int:
        n_samples = len(self.features.samples)
        n_covariates, n_groups = self.outcome.covariates.shape
        n_cells, n_contrasts = 3**order, 2**order
        numbers = min(n_groups * n_cells, n_samples) * (n_covariates + 1) + n_cells * n_contrasts
        return int(max(1, min(CODES_PER_BATCH // n_samples, NUMBERS_PER_BATCH // numbers)))


# Which of a search's kept rows are tested, and which get cell tables.


TESTED_HEADS = {"score": 50, "gain": 50, "cvc": 3}
"""The best rows of each order by these columns are tested even if they are not significant."""
LEADING_HEADS = {"score": 10, "gain": 10, "cvc": 3}
LEADING_BY_VERDICT = {"interaction": 200, "associated": 50, "linked": 20, "unresolved": 10}


def tested_rows(rows: pd.DataFrame) -> Flags:
    return np.asarray(_heads(rows, TESTED_HEADS) | (column(rows, "p_study") <= SIGNIFICANCE))


def leading_rows(rows: pd.DataFrame, verdicts: list[str | None], p_interaction: Floats) -> Integers:
    """The head of each list, and the strongest rows of each verdict that a reader will ask about."""
    leading, orders = _heads(rows, LEADING_HEADS), column(rows, "order")
    strength = np.where(orders == 1, column(rows, "score"), -np.nan_to_num(p_interaction, nan=1))
    for name, count in LEADING_BY_VERDICT.items():
        leading |= _best(orders, np.where([each == name for each in verdicts], strength, np.nan), count)
    return np.flatnonzero(leading)


def column(rows: pd.DataFrame, name: str) -> Floats:
    return rows[name].to_numpy(dtype=np.float64, na_value=np.nan)


def _heads(rows: pd.DataFrame, counts: dict[str, int]) -> Flags:
    orders = column(rows, "order")
    heads = [_best(orders, column(rows, name), count) for name, count in counts.items() if name in rows]
    return np.asarray(np.any(heads, axis=0))


def _best(orders: Floats, merit: Floats, count: int) -> Flags:
    """The `count` rows of each order with the highest merit; NaN is no merit at all."""
    best = np.zeros(len(orders), dtype=bool)
    ranked = np.argsort(-merit, kind="stable")[: np.count_nonzero(~np.isnan(merit))]
    for order in set(orders.tolist()):
        best[ranked[orders[ranked] == order][:count]] = True
    return best


# The follow-up of a search: its rows' tests and verdicts, and the leading rows' tables.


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
    families: Mapping[int, MultipleTesting],
    significant: Set[Combination],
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
    """
    parts = [_significant_part(each, significant) for each in combinations]
    with single_threaded_algebra():
        batches = Batches(combinations, features, outcome_of(trait.values, model), threads)
        judge = _Judge(rows, families, [part is not None for part in parts], batches, model)
        p = judge.interaction_p()
        verdicts = judge.verdicts(p)
        leading = leading_rows(rows, verdicts, p)
        described = batches.map(describe, leading)

    chosen = [combinations[row] for row in leading]
    highest_order = max(map(len, combinations), default=max(families, default=1))
    cells = cell_table(chosen, [each[0] for each in described], features, highest_order)
    effects = effect_table(chosen, [each[1] for each in described], features, highest_order)
    names = features.names
    explained_by = [",".join(names[each] for each in parts[row] or ()) or None for row in leading]
    effects["explained_by"] = pd.array(explained_by, dtype="str")

    untested = np.isnan(p[leading])
    effects.loc[untested, ["df", "p_without_influential"]] = [0, np.nan]
    p[leading] = np.where(untested, np.nan, effects.pop("p"))  # In place of any approximation.
    columns = {"p_interaction": p, "p_interaction_adj": np.minimum(p * judge.corrections, 1)}
    judged = pd.DataFrame(columns, index=rows.index).assign(verdict=pd.array(verdicts, dtype="str"))
    return FollowUp(judged, cells, effects)


class _Judge:
    """Gathers only the evidence that can change a row's verdict."""

    def __init__(
        self,
        rows: pd.DataFrame,
        families: Mapping[int, MultipleTesting],
        has_lower: list[bool],
        batches: Batches,
        model: NullModel,
    ) -> None:
        self._has_lower, self._batches, self._model = has_lower, batches, model
        self._orders = rows["order"].to_numpy(dtype=np.int64)
        self._p_study = column(rows, "p_study")
        self._tested = tested_rows(rows)
        self._families = [families[order] for order in self._orders.tolist()]
        self._n_orders = len(set(self._orders.tolist()) - {1})
        sharing = np.where(self._orders > 1, self._n_orders, 1)
        self.corrections = sharing * np.fromiter(
            map(MultipleTesting.correction, self._families, has_lower), float
        )

    def interaction_p(self) -> Floats:
        batches = self._batches
        is_gene = (batches.features.table["kind"] == "gene").to_numpy()
        testable = np.array([len(each) > 1 or is_gene[each[0]] for each in batches.combinations], dtype=bool)
        wanted = self._tested & testable
        chance_levels = np.fromiter(map(MultipleTesting.chance_level, self._families, self._has_lower), float)
        decisive = np.where(self._p_study <= SIGNIFICANCE, chance_levels, SIGNIFICANCE / self.corrections)
        rough = self._approximate_p(wanted & (decisive * EXACT_MARGIN < 1))
        stands = rough > decisive * EXACT_MARGIN
        return np.where(stands, rough, batches.p_values(interaction_p, wanted & ~stands))

    def verdicts(self, p: Floats) -> list[str | None]:
        batches = self._batches
        passing = (
            (self._p_study <= SIGNIFICANCE) & (self._orders > 1) & (p * self.corrections <= SIGNIFICANCE)
        )
        linked = np.zeros(len(p), dtype=bool)
        candidates = [batches.combinations[row] for row in np.flatnonzero(passing).tolist()]
        linked[passing] = are_linked(candidates, batches.features, self._model)
        solid = batches.p_values(solid_p, passing & ~linked)
        numbers = (each.tolist() for each in (self._orders, self._p_study, p, solid))
        evidence = map(Evidence, *numbers, self._has_lower, linked.tolist())
        return [verdict(*each, self._n_orders) for each in zip(evidence, self._families, strict=True)]

    def _approximate_p(self, wanted: Flags) -> Floats:
        """A hub's thousand pairs would each take a dozen passes over a biobank. NaN where it does not pay."""
        model, n_samples = self._model, len(self._model.response)
        if not (model.binary and model.adjusted and n_samples > ALWAYS_EXACT_SAMPLES):
            return np.full(len(wanted), np.nan)
        grouped = replace(self._batches, outcome=BinaryTrait.by_risk_group(model))
        return grouped.p_values(interaction_p, wanted & (RISK_GROUPS * 3**self._orders < n_samples))


def _significant_part(combination: Combination, significant: Set[Combination]) -> Combination | None:
    """The smallest significant combination inside this one."""
    sizes = range(1, len(combination) if significant else 0)
    return next((part for size in sizes for part in subsets(combination, size) if part in significant), None)
