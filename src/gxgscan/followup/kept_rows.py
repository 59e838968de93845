"""The follow-up of a search: which of its rows are tested, their verdicts, and which get tables.

A *row* is one combination that the search kept. It *passes* if its `p_interaction_adj` is significant, is
*associated* if its `p_study` is, and is *described* if it gets a cell table and effect sizes. A *part* of a
row is a smaller combination inside it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from itertools import combinations as subsets, compress

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features, Flags, Floats
from gxgscan.followup.batches import Batches
from gxgscan.followup.effects import cell_table, describe_batch, effect_table, product_effects
from gxgscan.followup.interaction import interaction_p
from gxgscan.followup.signals import find_signals
from gxgscan.followup.verdicts import linkage, rests_on_sparse_cells, signal_reason, verdicts
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells
from gxgscan.models.regression import Columns
from gxgscan.settings import SIGNIFICANCE

P_COLUMNS = ("p_product", "p_cells", "p_interaction")
ALWAYS_TESTED = {"score": 50, "gain": 50, "cvc": 3}
"""So many of each order's best rows by each of these columns are tested, even if not significant."""
DESCRIBED_BY_COLUMN = {"score": 10, "gain": 10, "cvc": 3}
DESCRIBED_BY_VERDICT = {"interaction": 200, "associated": 50, "linked": 20, "unresolved": 10}
DESCRIBED_SIGNALS = 200
"""So many of each order's best rows by column and by verdict, and so many leads, get cell tables."""
APPROXIMATE_P_FACTOR = 20
"""An approximate p-value is kept only if it is this many times too large to change the verdict."""


@dataclass(frozen=True)
class FollowUp:
    """The results of `follow_up`."""

    columns: pd.DataFrame
    """The follow-up's columns of `results.tsv`, on the index of the rows."""
    reasons: dict[int, str]
    """The lead row of each signal, in the order of the signals, with the reason for its verdict."""
    cells: pd.DataFrame
    """`cells.tsv`, without the columns of MDR's risk map."""
    effects: pd.DataFrame
    """`effects.tsv`."""


def follow_up(
    rows: pd.DataFrame,
    combinations: Sequence[Combination],
    features: Features,
    base: NullModel,
    model: NullModel,
    *,
    significant: Set[Combination],
    with_significant_part: Mapping[int, int],
    threads: int = 1,
) -> FollowUp:
    """Tell interactions from lower-order effects among a search's rows, and group them into signals.

    Parameters
    ----------
    rows
        Each row's `order`, `score`, `gain`, `p_study` and `cvc`; the `correction` of its interaction test,
        which is NaN if it was not in the search; and whether it `is_candidate` by its table statistics.
    combinations
        Each row's features, as rows of `features`.
    base, model
        The null model with the covariates alone, which gives effect sizes; and that of the interaction
        tests, which may also hold the main effects.
    significant, with_significant_part
        The combinations of every order below the highest that are associated with the trait; and for each
        order, how many searched combinations hold one of those.

    Returns
    -------
    FollowUp
    """
    batches = Batches(combinations, features, threads)
    orders = rows["order"].to_numpy()
    corrections = _column(rows, "correction")
    parts = [_significant_part(each, significant) for each in combinations]
    has_part = np.array([part is not None for part in parts], dtype=bool)
    among = np.array([with_significant_part[order] for order in orders.tolist()], dtype=np.float64)
    # Among m rows with a significant part, chance alone gives one of them a p of about 1/m.
    chance_level = np.where(has_part, np.minimum(SIGNIFICANCE, 1 / among.clip(min=1)), SIGNIFICANCE)
    with single_threaded_algebra():
        # Test, and correct for the whole search.
        p = _test_rows(rows, chance_level, batches, base, model)
        p["p_interaction_adj"] = np.minimum(p["p_interaction"] * corrections, 1)
        passes = (p["p_interaction_adj"] <= SIGNIFICANCE) & (orders > 1)

        # Look for other explanations, and give the verdicts.
        linked = np.full(len(rows), "", dtype=object)
        linked[passes] = linkage(list(compress(combinations, passes)), features, base)
        checked = batches.fill(batches.empty("p_interaction"), _without_sparse_cells, model, passes)
        sparse = passes & rests_on_sparse_cells(checked["p_interaction"], corrections)
        explained = _explained_by_lower_orders(
            rows, p["p_interaction"], chance_level, has_part, passes, batches, base
        )
        judged = verdicts(orders, _column(rows, "p_study"), passes, linked != "", sparse, explained)

        # Group the rows that pass into signals.
        found = pd.DataFrame({"p": p["p_interaction"], "correction": corrections, "sparse": sparse})[passes]
        signals = pd.array(np.full(len(rows), np.nan), dtype="Int64")
        signals[passes], leads = find_signals(batches, base, model, found)

        # Describe the strongest rows. The other rows that pass get only `beta` and `se`.
        described = _described_rows(rows, judged, p["p_interaction"], leads)
        cells, effects = _describe(batches, base, model, described, highest_order=max(with_significant_part))
        sizes = batches.fill(batches.empty("beta", "se"), product_effects, base, passes & ~described)

    effects["explained_by"] = pd.array(_part_names(list(compress(parts, described)), features), dtype="str")
    effects.loc[np.isnan(p["p_interaction"][described]), ["df", "p_without_influential"]] = [0, np.nan]
    for name, values in sizes.items():
        values[described] = effects[name]
    columns = pd.DataFrame(sizes | p, index=rows.index)
    columns = columns.assign(verdict=pd.array(judged, dtype="str"), signal=signals)
    sparse_cell = base.family.sparse_cell
    reasons = {
        row: signal_reason(linked[row], sparse[row], p["p_product"][row], p["p_cells"][row], sparse_cell)
        for row in leads
    }
    return FollowUp(columns, reasons, cells, effects)


def _describe(
    batches: Batches, base: NullModel, model: NullModel, wanted: Flags, highest_order: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cell table and the table of effect sizes of the wanted rows."""
    answers = batches.map(partial(describe_batch, model=base), model, np.flatnonzero(wanted))
    chosen = list(compress(batches.combinations, wanted))
    cells = cell_table(chosen, [per_cell for per_cell, _ in answers], batches.features, highest_order)
    effects = effect_table(chosen, [per_row for _, per_row in answers], batches.features, highest_order)
    return cells, effects


def _part_names(parts: list[Combination | None], features: Features) -> list[str | None]:
    """Return each part as its features' names with commas between them, or None where there is no part."""
    names = features.names
    return [",".join(names[feature] for feature in part or ()) or None for part in parts]


def _significant_part(combination: Combination, significant: Set[Combination]) -> Combination | None:
    """Return the smallest significant combination inside this one, if there is any."""
    sizes = range(1, len(combination) if significant else 0)
    return next((part for size in sizes for part in subsets(combination, size) if part in significant), None)


def _test_rows(
    rows: pd.DataFrame, chance_level: Floats, batches: Batches, base: NullModel, model: NullModel
) -> Columns:
    """Test the candidates, the associated rows and those in `ALWAYS_TESTED`. The other rows get NaN.

    One strong gene can make a thousand pairs significant, and each exact test takes a dozen passes over
    the samples. So the family's approximate model, if it has one, first settles the clear cases.
    """
    orders = _column(rows, "order")
    is_associated = _column(rows, "p_study") <= SIGNIFICANCE
    wanted = is_associated | rows["is_candidate"].to_numpy() | _best_by_columns(rows, ALWAYS_TESTED)
    is_gene = (batches.features.table["kind"] == "gene").to_numpy()
    # At order 1 only a gene is tested, for an interaction among its own variants.
    single_genes = np.array([len(each) == 1 and is_gene[each[0]] for each in batches.combinations], bool)
    p = batches.fill(batches.empty(*P_COLUMNS), interaction_p, base, wanted & single_genes)
    wanted &= orders > 1
    if approximate := model.family.approximate(model):
        # The verdict can change only if a row's p is below `matters`.
        matters = np.where(is_associated, chance_level, SIGNIFICANCE / rows["correction"])
        decisive = matters * APPROXIMATE_P_FACTOR
        is_faster = approximate.n_groups * 3**orders < len(model.values)
        tried = wanted & is_faster & (decisive < 1) & ~_best_by_columns(rows, DESCRIBED_BY_COLUMN)
        p = batches.fill(p, interaction_p, approximate, tried)
        wanted &= ~(tried & (p["p_interaction"] > decisive))
    return batches.fill(p, interaction_p, model, wanted)


def _without_sparse_cells(model: NullModel, cells: Cells, ordered: Flags) -> Columns:
    """Repeat the interaction test without the samples in sparse cells."""
    return interaction_p(model, cells.at_least(model.family.sparse_cell), ordered)


def _explained_by_lower_orders(
    rows: pd.DataFrame,
    p: Floats,
    chance_level: Floats,
    has_part: Flags,
    passes: Flags,
    batches: Batches,
    base: NullModel,
) -> Flags:
    """Mark the associated rows that show no interaction, and owe most of their score to lower orders.

    A test can also fail for want of power, as under a heavy-tailed trait. Such a row's table still holds a
    large interaction, so it is not marked. A row with nothing to test is marked if it has a significant part.
    """
    is_associated = _column(rows, "p_study") <= SIGNIFICANCE
    asked = np.flatnonzero(is_associated & (rows["order"] > 1) & ~passes & (p > chance_level))
    scores = batches.table_statistics(base, asked)
    explained = np.isnan(p) & has_part
    explained[asked] = scores.of_cells <= scores.deviance / 2
    return explained


def _described_rows(rows: pd.DataFrame, judged: Sequence[str | None], p: Floats, leads: list[int]) -> Flags:
    """Mark the rows that get tables: the leads, the head of each list, and the strongest of each verdict."""
    orders = _column(rows, "order")
    described = _best_by_columns(rows, DESCRIBED_BY_COLUMN)
    described[leads[:DESCRIBED_SIGNALS]] = True
    strength = np.where(orders == 1, _column(rows, "score"), -np.nan_to_num(p, nan=1))
    for name, count in DESCRIBED_BY_VERDICT.items():
        described |= _best(orders, np.where([each == name for each in judged], strength, np.nan), count)
    return described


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
