"""The follow-up of a search: which of its kept rows are tested, their verdicts, and which get tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import combinations as subsets
from itertools import groupby
from typing import TypeVar

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features, Flags, Floats, Integers
from gxgscan.execution import map_in_order
from gxgscan.followup.effects import cell_table, describe_batch, effect_table
from gxgscan.followup.interaction import interaction_p, p_without_sparse_cells
from gxgscan.followup.verdicts import Evidence, MultipleTesting, are_linked, verdict
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells
from gxgscan.settings import SIGNIFICANCE

T = TypeVar("T")

ALWAYS_TESTED = {"score": 50, "gain": 50, "cvc": 3}
"""So many of each order's best rows by each of these columns are tested, even if not significant."""
DESCRIBED_BY_COLUMN = {"score": 10, "gain": 10, "cvc": 3}
DESCRIBED_BY_VERDICT = {"interaction": 200, "associated": 50, "linked": 20, "unresolved": 10}
"""So many of each order's best rows, by column and by verdict, get cell tables and effect sizes."""
EXACT_MARGIN = 20
"""An approximate p-value is kept only if it is this many times too large to change the verdict."""
CODES_PER_BATCH = 2**20
NUMBERS_PER_BATCH = 50_000
"""A batch is large enough to spread NumPy's cost per call, and small enough to stay in the CPU's cache."""


@dataclass(frozen=True)
class FollowUp:
    """The results of `follow_up`."""

    columns: pd.DataFrame
    """`p_interaction`, `p_interaction_adj` and `verdict`, on the index of the rows."""
    cells: pd.DataFrame
    """`cells.tsv`, without the columns of MDR's risk map."""
    effects: pd.DataFrame
    """`effects.tsv`."""


def follow_up(
    rows: pd.DataFrame,
    combinations: Sequence[Combination],
    features: Features,
    model: NullModel,
    *,
    testing: Mapping[int, MultipleTesting],
    significant: Set[Combination],
    threads: int = 1,
) -> FollowUp:
    """Tell interactions from lower-order effects among a search's kept rows.

    Parameters
    ----------
    rows
        The kept rows' `order`, `score`, `gain`, `p_study` and optionally `cvc`.
    combinations
        Each row's features, as rows of `features`.
    testing
        For each order, how many combinations were searched.
    significant
        The significant combinations of every order below the highest, single features included.

    Returns
    -------
    FollowUp
        Every row's test and verdict, and the leading rows' cell tables and effect sizes.
    """
    parts = [_significant_part(each, significant) for each in combinations]
    rows = _with_thresholds(rows, testing, [part is not None for part in parts])
    batches = _Batches(combinations, features, model, threads)
    with single_threaded_algebra():
        p = _interaction_p(rows, batches)
        verdicts = _verdicts(rows, p, batches, testing)
        leading = _leading_rows(rows, verdicts, p)
        described = batches.map(describe_batch, leading)

    chosen = [combinations[row] for row in leading]
    highest_order = max(map(len, combinations), default=max(testing, default=1))
    cells = cell_table(chosen, [each[0] for each in described], features, highest_order)
    effects = effect_table(chosen, [each[1] for each in described], features, highest_order)
    names = features.names
    explained_by = [",".join(names[each] for each in parts[row] or ()) or None for row in leading]
    effects["explained_by"] = pd.array(explained_by, dtype="str")

    untested = np.isnan(p[leading])
    effects.loc[untested, ["df", "p_without_influential"]] = [0, np.nan]
    p[leading] = np.where(untested, np.nan, effects.pop("p"))  # This replaces any approximate p-value.
    columns = {"p_interaction": p, "p_interaction_adj": np.minimum(p * _column(rows, "correction"), 1)}
    judged = pd.DataFrame(columns, index=rows.index).assign(verdict=pd.array(verdicts, dtype="str"))
    return FollowUp(judged, cells, effects)


@dataclass(frozen=True)
class _Batches:
    """Fits the kept rows a batch at a time. The batches do not depend on `threads`, so no result does."""

    combinations: Sequence[Combination]
    features: Features
    model: NullModel
    threads: int

    def map(self, function: Callable[[NullModel, Cells], T], rows: Integers) -> list[T]:
        """Call `function` on the cells of each batch of `rows`, and return its answers in sequence."""
        batches = []
        for order, run in groupby((self.combinations[row] for row in rows), len):
            chosen, size = list(run), self._size(order)
            batches += [chosen[start : start + size] for start in range(0, len(chosen), size)]

        def call(batch: list[Combination]) -> T:
            codes = self.features.dense([feature for combination in batch for feature in combination])
            return function(self.model, Cells.of(codes.reshape(len(batch), len(batch[0]), -1)))

        return map_in_order(call, batches, self.threads)

    def p_values(self, test: Callable[[NullModel, Cells], Floats], wanted: Flags) -> Floats:
        """Return one p-value per kept row, with NaN for those that are not wanted."""
        p = np.full(len(wanted), np.nan)
        p[wanted] = np.concatenate([np.empty(0), *self.map(test, np.flatnonzero(wanted))])
        return p

    def _size(self, order: int) -> int:
        n_samples, n_terms = self.model.design.shape
        n_cells, n_contrasts = 3**order, 2**order
        numbers = min(self.model.n_groups * n_cells, n_samples) * n_terms + n_cells * n_contrasts
        return max(1, min(CODES_PER_BATCH // n_samples, NUMBERS_PER_BATCH // numbers))


def _significant_part(combination: Combination, significant: Set[Combination]) -> Combination | None:
    """Return the smallest significant combination inside this one, if there is any."""
    sizes = range(1, len(combination) if significant else 0)
    return next((part for size in sizes for part in subsets(combination, size) if part in significant), None)


def _with_thresholds(
    rows: pd.DataFrame, testing: Mapping[int, MultipleTesting], has_lower: list[bool]
) -> pd.DataFrame:
    """Add each row's `has_lower`, and its `correction` and `chance_level` as in `MultipleTesting`."""
    of_row = [testing[order] for order in rows["order"].tolist()]
    corrections = np.fromiter(map(MultipleTesting.correction, of_row, has_lower), float)
    return rows.assign(
        has_lower=has_lower,
        correction=np.where(_column(rows, "order") > 1, _count_orders(rows), 1) * corrections,
        chance_level=np.fromiter(map(MultipleTesting.chance_level, of_row, has_lower), float),
    )


def _count_orders(rows: pd.DataFrame) -> int:
    """Count the orders above 1, which share the error rate."""
    return len(set(rows["order"].tolist()) - {1})


def _interaction_p(rows: pd.DataFrame, batches: _Batches) -> Floats:
    """Test the significant rows and the head of each list. The other rows get NaN.

    One strong gene can make a thousand pairs significant, and each exact test takes a dozen passes over
    the samples. So the family's approximate model, if it has one, first settles the clear cases.
    """
    is_gene = (batches.features.table["kind"] == "gene").to_numpy()
    testable = np.array([len(each) > 1 or is_gene[each[0]] for each in batches.combinations], dtype=bool)
    is_significant = _column(rows, "p_study") <= SIGNIFICANCE
    wanted = testable & (is_significant | _best_by_columns(rows, ALWAYS_TESTED))
    model = batches.model.family.approximate(batches.model)
    if model is None:
        return batches.p_values(interaction_p, wanted)
    decisive = np.where(is_significant, rows["chance_level"], SIGNIFICANCE / rows["correction"])
    is_faster = model.n_groups * 3 ** _column(rows, "order") < len(model.values)
    tried = wanted & is_faster & (decisive * EXACT_MARGIN < 1)
    approximate = replace(batches, model=model).p_values(interaction_p, tried)
    is_clear = approximate > decisive * EXACT_MARGIN
    return np.where(is_clear, approximate, batches.p_values(interaction_p, wanted & ~is_clear))


def _verdicts(
    rows: pd.DataFrame, p: Floats, batches: _Batches, testing: Mapping[int, MultipleTesting]
) -> list[str | None]:
    """Give each row its verdict. Only the rows that pass are checked for linkage and sparse cells."""
    orders, p_study = rows["order"].to_numpy(dtype=np.int64), _column(rows, "p_study")
    passing = (p_study <= SIGNIFICANCE) & (orders > 1) & (p * _column(rows, "correction") <= SIGNIFICANCE)
    linked = np.zeros(len(p), dtype=bool)
    candidates = [batches.combinations[row] for row in np.flatnonzero(passing).tolist()]
    linked[passing] = are_linked(candidates, batches.features, batches.model)
    checked = batches.p_values(p_without_sparse_cells, passing & ~linked)
    fields = (each.tolist() for each in (orders, p_study, p, checked, rows["has_lower"].to_numpy(), linked))
    n_orders = _count_orders(rows)
    return [verdict(evidence, testing[evidence.order], n_orders) for evidence in map(Evidence, *fields)]


def _leading_rows(rows: pd.DataFrame, verdicts: list[str | None], p_interaction: Floats) -> Integers:
    """Choose the rows that get tables: the head of each list, and the strongest rows of each verdict."""
    leading, orders = _best_by_columns(rows, DESCRIBED_BY_COLUMN), _column(rows, "order")
    strength = np.where(orders == 1, _column(rows, "score"), -np.nan_to_num(p_interaction, nan=1))
    for name, count in DESCRIBED_BY_VERDICT.items():
        leading |= _best(orders, np.where([each == name for each in verdicts], strength, np.nan), count)
    return np.flatnonzero(leading)


def _best_by_columns(rows: pd.DataFrame, counts: dict[str, int]) -> Flags:
    """Mark each order's best rows by any of the columns in `counts`."""
    orders = _column(rows, "order")
    best = [_best(orders, _column(rows, name), count) for name, count in counts.items() if name in rows]
    return np.asarray(np.any(best, axis=0))


def _best(orders: Floats, merit: Floats, count: int) -> Flags:
    """Mark the `count` rows of each order with the highest merit. A row with NaN is never marked."""
    best = np.zeros(len(orders), dtype=bool)
    ranked = np.argsort(-merit, kind="stable")[: np.count_nonzero(~np.isnan(merit))]
    for order in set(orders.tolist()):
        best[ranked[orders[ranked] == order][:count]] = True
    return best


def _column(rows: pd.DataFrame, name: str) -> Floats:
    return rows[name].to_numpy(dtype=np.float64, na_value=np.nan)
