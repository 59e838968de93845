"""The follow-up of a search: which of its rows are tested, their verdicts, and which get tables."""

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
EXACT_MARGIN = 20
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
    batches, orders = Batches(combinations, features, threads), rows["order"].to_numpy()
    corrections = _column(rows, "correction")
    parts = [_significant_part(each, significant) for each in combinations]
    has_part = np.array([part is not None for part in parts], dtype=bool)
    among = np.array([with_significant_part[order] for order in orders.tolist()], dtype=np.float64)
    # Among so many rows with a significant part, chance gives one of them a p this small.
    chance_level = np.where(has_part, np.minimum(SIGNIFICANCE, 1 / among.clip(min=1)), SIGNIFICANCE)
    with single_threaded_algebra():
        p = _test_rows(rows, chance_level, batches, base, model)
        p["p_interaction_adj"] = np.minimum(p["p_interaction"] * corrections, 1)
        passes = (p["p_interaction_adj"] <= SIGNIFICANCE) & (orders > 1)
        linked = np.full(len(rows), "", dtype=object)
        linked[passes] = linkage(list(compress(combinations, passes)), features, base)
        checked = batches.fill(batches.empty("p_interaction"), _without_sparse_cells, model, passes)
        sparse = passes & rests_on_sparse_cells(checked["p_interaction"], corrections)
        explained = _explained_by_lower_orders(
            rows, p["p_interaction"], chance_level, has_part, passes, batches, base
        )
        judged = verdicts(orders, _column(rows, "p_study"), passes, linked != "", sparse, explained)
        found = pd.DataFrame({"p": p["p_interaction"], "correction": corrections, "sparse": sparse})[passes]
        signals = pd.array(np.full(len(rows), np.nan), dtype="Int64")
        signals[passes], leads = find_signals(batches, base, model, found)
        leading = _leading_rows(rows, judged, p["p_interaction"], leads)
        described = batches.map(partial(describe_batch, test_model=model), base, np.flatnonzero(leading))
        sizes = batches.fill(batches.empty("beta", "se"), product_effects, base, passes & ~leading)

    chosen, highest_order = list(compress(combinations, leading)), max(with_significant_part)
    cells = cell_table(chosen, [each[0] for each in described], features, highest_order)
    effects = effect_table(chosen, [each[1] for each in described], features, highest_order)
    names = features.names
    explained_by = [
        ",".join(names[each] for each in parts[row] or ()) or None for row in np.flatnonzero(leading)
    ]
    effects["explained_by"] = pd.array(explained_by, dtype="str")
    effects.loc[np.isnan(p["p_interaction"][leading]), ["df", "p_without_influential"]] = [0, np.nan]
    for name, values in sizes.items():
        values[leading] = effects[name]
    columns = pd.DataFrame(sizes | p, index=rows.index).assign(
        verdict=pd.array(judged, dtype="str"), signal=signals
    )
    reasons = {
        row: signal_reason(
            linked[row], sparse[row], p["p_product"][row], p["p_cells"][row], base.family.sparse_cell
        )
        for row in leads
    }
    return FollowUp(columns, reasons, cells, effects)


def _significant_part(combination: Combination, significant: Set[Combination]) -> Combination | None:
    """Return the smallest significant combination inside this one, if there is any."""
    sizes = range(1, len(combination) if significant else 0)
    return next((part for size in sizes for part in subsets(combination, size) if part in significant), None)


def _test_rows(
    rows: pd.DataFrame, chance_level: Floats, batches: Batches, base: NullModel, model: NullModel
) -> Columns:
    """Test the candidates, the associated rows and the head of each list. The other rows get NaN.

    One strong gene can make a thousand pairs significant, and each exact test takes a dozen passes over
    the samples. So the family's approximate model, if it has one, first settles the clear cases.
    """
    orders, is_associated = _column(rows, "order"), _column(rows, "p_study") <= SIGNIFICANCE
    wanted = is_associated | rows["is_candidate"].to_numpy() | _best_by_columns(rows, ALWAYS_TESTED)
    is_gene = (batches.features.table["kind"] == "gene").to_numpy()
    single_genes = np.array(
        [len(each) == 1 and is_gene[each[0]] for each in batches.combinations], dtype=bool
    )
    p = batches.fill(batches.empty(*P_COLUMNS), interaction_p, base, wanted & single_genes)
    wanted &= orders > 1
    if approximate := model.family.approximate(model):
        decisive = np.where(is_associated, chance_level, SIGNIFICANCE / rows["correction"]) * EXACT_MARGIN
        is_faster = approximate.n_groups * 3**orders < len(model.values)
        tried = wanted & is_faster & (decisive < 1) & ~_best_by_columns(rows, DESCRIBED_BY_COLUMN)
        p = batches.fill(p, interaction_p, approximate, tried)
        wanted &= ~(tried & (p["p_interaction"] > decisive))
    return batches.fill(p, interaction_p, model, wanted)


def _without_sparse_cells(model: NullModel, cells: Cells, ordered: Flags) -> Columns:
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
    large interaction, and nothing explains it.
    """
    asked = np.flatnonzero(
        (_column(rows, "p_study") <= SIGNIFICANCE) & (rows["order"] > 1) & ~passes & (p > chance_level)
    )
    scores, explained = batches.table_statistics(base, asked), np.isnan(p) & has_part
    explained[asked] = scores.of_cells <= scores.deviance / 2
    return explained


def _leading_rows(rows: pd.DataFrame, judged: Sequence[str | None], p: Floats, leads: list[int]) -> Flags:
    """Mark the rows that get tables: the leads, the head of each list, and the strongest of each verdict."""
    leading, orders = _best_by_columns(rows, DESCRIBED_BY_COLUMN), _column(rows, "order")
    leading[leads[:DESCRIBED_SIGNALS]] = True
    strength = np.where(orders == 1, _column(rows, "score"), -np.nan_to_num(p, nan=1))
    for name, count in DESCRIBED_BY_VERDICT.items():
        leading |= _best(orders, np.where([each == name for each in judged], strength, np.nan), count)
    return leading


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
