"""The follow-up of a search: its rows' tests and verdicts, and the leading rows' tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import combinations as subsets

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features, Flags, Floats, Trait
from gxgscan.followup.batches import Batches
from gxgscan.followup.effects import describe
from gxgscan.followup.interaction import interaction_p, outcome_of, solid_p
from gxgscan.followup.linkage import are_linked
from gxgscan.followup.logistic import RISK_GROUPS, BinaryTrait
from gxgscan.followup.selection import column, leading_rows, tested_rows
from gxgscan.followup.tables import cell_table, effect_table
from gxgscan.followup.verdicts import Evidence, Family, verdict
from gxgscan.null_model import NullModel, single_threaded_algebra
from gxgscan.settings import SIGNIFICANCE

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
        families: Mapping[int, Family],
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
        self.corrections = sharing * np.fromiter(map(Family.correction, self._families, has_lower), float)

    def interaction_p(self) -> Floats:
        batches = self._batches
        is_gene = (batches.features.table["kind"] == "gene").to_numpy()
        testable = np.array([len(each) > 1 or is_gene[each[0]] for each in batches.combinations], dtype=bool)
        wanted = self._tested & testable
        chance_levels = np.fromiter(map(Family.chance_level, self._families, self._has_lower), float)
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
