"""The follow-up of a search: which of its rows are tested, their verdicts, and which get tables.

A *row* is one combination that the search kept. It *passes* if its `p_interaction_adj` is significant, is
*associated* if its `p_study` is, and is *described* if it gets a cell table and effect sizes. A *part* of a
row is a smaller combination inside it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations as subsets, compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxgscan.data import Combination, Features, Flags, Floats
from gxgscan.execution import Tasks
from gxgscan.followup.batches import Batches
from gxgscan.followup.checks import CHECKING, Check, Checks, confounded_reason, scale_reason
from gxgscan.followup.effects import describe_batch, join_cells, join_effects
from gxgscan.followup.effort import FOR_ROWS, P_COLUMNS, TESTING, Tested, test_rows
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.linkage import linkage
from gxgscan.followup.preparation import RunTests
from gxgscan.followup.signals import find_signals
from gxgscan.followup.verdicts import Evidence, clearly_fails, rests_on_sparse_cells, verdicts
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells
from gxgscan.models.regression import Columns
from gxgscan.settings import SIGNIFICANCE

ALWAYS_TESTED = {"score": 50, "gain": 50, "cvc": 3}
"""So many of each order's best rows by each of these columns are tested, even if not significant."""
DESCRIBED_BY_COLUMN = {"score": 10, "gain": 10, "cvc": 3}
DESCRIBED_BY_VERDICT = {
    "interaction": 200,
    "associated": 50,
    "linked": 20,
    "scale-dependent": 10,
    "confounded": 10,
    "unresolved": 10,
}
DESCRIBED_SIGNALS = 200
"""So many of each order's best rows by column and by verdict, and so many leads, get cell tables."""


@dataclass(frozen=True)
class Search:
    """What the follow-up needs to know of a finished search."""

    rows: pd.DataFrame
    """Each row's `order`, `score`, `gain`, `p_study` and `cvc`; the `correction` of its interaction test,
    which is NaN if it was not in the search; and whether it `is_candidate` by its table statistics."""
    combinations: Sequence[Combination]
    """Each row's features, as rows of `features`."""
    features: Features
    run: RunTests
    significant: Set[Combination]
    """The combinations of every order below the highest that are associated with the trait."""
    with_significant_part: Mapping[int, int]
    """For each order, how many searched combinations hold one of those."""
    statistics: Tested | None = None
    """The tests of every combination, in a targeted search."""
    alpha: float = SIGNIFICANCE


@dataclass(frozen=True)
class FollowUp:
    """The results of `follow_up`."""

    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The follow-up's columns of `results.tsv`, on the index of the rows."""
    reasons: dict[int, str] = field(default_factory=dict)
    """The lead row of each signal, in the order of the signals, with the reason for its verdict."""
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    """`cells.tsv`, without the columns of MDR's risk map."""
    effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    checks: pd.DataFrame = field(default_factory=pd.DataFrame)
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)


class _Judgement(NamedTuple):
    """Each row's tests and verdict."""

    tested: Tested
    p: Columns
    found: Evidence
    linked: NDArray[np.object_]
    """How the features of a `linked` row are linked."""
    verdicts: list[str | None]
    parts: list[Combination | None]
    """Each row's smallest significant part."""


def verdicts_of(search: Search, tasks: Tasks) -> list[str | None]:
    """Return each row's verdict alone, which takes a small part of the time of `follow_up`."""
    return _judge(search, tasks).verdicts


def _judge(search: Search, tasks: Tasks) -> _Judgement:
    """Test the rows, correct for the whole search, and look for other explanations."""
    rows = search.rows
    orders, corrections = rows["order"].to_numpy(), _column(rows, "correction")
    parts = [_significant_part(each, search.significant) for each in search.combinations]
    has_part = np.array([part is not None for part in parts], dtype=bool)
    among = np.array([search.with_significant_part[order] for order in orders.tolist()], dtype=np.float64)
    # Among m rows with a significant part, chance alone gives one of them a p of about 1/m.
    chance_level = np.where(has_part, np.minimum(search.alpha, 1 / among.clip(min=1)), search.alpha)
    with single_threaded_algebra():
        tested = _test(search, search.alpha / corrections, chance_level, tasks)
        p = {name: tested.columns[name] for name in P_COLUMNS}
        p["p_interaction_adj"] = np.minimum(p["p_interaction"] * corrections, 1)
        found, linked, p["p_plain"] = _find_explanations(search, tested, p, has_part, chance_level)
    judged = verdicts(orders, _column(rows, "p_study"), found, search.alpha)
    return _Judgement(tested, p, found, linked, judged, parts)


def follow_up(search: Search, tasks: Tasks) -> FollowUp:
    """Tell interactions from lower-order effects among a search's rows, and group them into signals."""
    rows, run, thresholds = search.rows, search.run, search.alpha / _column(search.rows, "correction")
    tested, p, found, linked, judged, parts = _judge(search, tasks)
    with single_threaded_algebra():
        # Group the rows that pass, or passed until they were explained, into signals.
        flagged = found.passes | found.confounded | found.scale_dependent
        strength = np.where(found.passes, p["p_interaction"], np.fmin(p["p_best"], p["p_plain"]))
        grouped = {"p": strength, "threshold": thresholds, "sparse": found.sparse, "doubted": ~found.passes}
        signals = pd.array(np.full(len(rows), np.nan), dtype="Int64")
        signals[flagged], leads = find_signals(
            tested.batches, run.sizes.quick.model, run.tests.quick, pd.DataFrame(grouped)[flagged]
        )

        # Describe the strongest rows. The other rows of signals get only `beta` and `se`.
        described = _described_rows(rows, judged, p["p_interaction"], leads)
        cells, effects = _describe(search, tested, described, parts)
        sizes = tested.with_sizes(run.sizes, flagged & ~described).columns
        checks, subgroups = _check_leads(search, tested, leads, described, effects)

    del p["p_best"], p["p_one_scale"]
    columns = pd.DataFrame({"beta": sizes["beta"], "se": sizes["se"]} | p, index=rows.index)
    columns.loc[described, ["beta", "se"]] = effects[["beta", "se"]].to_numpy()
    reasons = {
        row: _reason(
            judged[row], linked[row], checks.get(row, []), thresholds[row], columns.iloc[row], run.null_model
        )
        for row in leads
    }
    return FollowUp(
        columns=columns.assign(verdict=pd.array(judged, dtype="str"), signal=signals),
        reasons=reasons,
        cells=cells,
        effects=effects,
        checks=_check_table(checks, thresholds),
        subgroups=subgroups,
    )


def _test(search: Search, thresholds: Floats, chance_level: Floats, tasks: Tasks) -> Tested:
    """Test the candidates, the associated rows and those in `ALWAYS_TESTED`. The other rows get NaN."""
    rows, run = search.rows, search.run
    batches = Batches(search.combinations, search.features, tasks)
    is_associated = _column(rows, "p_study") <= search.alpha
    wanted = is_associated | rows["is_candidate"].to_numpy() | _best_by_columns(rows, ALWAYS_TESTED)
    if search.statistics:
        tested = search.statistics.looked_up(batches)
    else:
        tested = test_rows(
            batches,
            run.tests,
            # The search chose its candidates on the default scale, so on another any row may pass.
            (wanted | bool(run.tests.exact.scale)) & (batches.orders > 1),
            always_exact=_best_by_columns(rows, DESCRIBED_BY_COLUMN),
            thresholds=thresholds,
            matters=np.where(is_associated, chance_level, thresholds),
            allowance=FOR_ROWS,
            sizes=None,
        )
    # At order 1 only a gene is tested, for an interaction among its own variants.
    is_gene = (search.features.table["kind"] == "gene").to_numpy()
    wanted &= np.array([len(each) == 1 and is_gene[each[0]] for each in search.combinations], dtype=bool)
    of_genes = run.sizes.affordable(wanted.sum(), 1)
    return replace(
        tested, columns=batches.fill(TESTING, tested.columns, of_genes.test, of_genes.fitted, wanted)
    )


def _find_explanations(
    search: Search, tested: Tested, p: Columns, has_part: Flags, chance_level: Floats
) -> tuple[Evidence, NDArray[np.object_], Floats]:
    """Return what could explain each row, how its features are linked, and its p by the plain test."""
    rows, batches, run, n_rows = search.rows, tested.batches, search.run, len(search.rows)
    corrections, is_several = _column(rows, "correction"), rows["order"].to_numpy() > 1
    thresholds = search.alpha / corrections
    passes = (p["p_interaction_adj"] <= search.alpha) & is_several

    # The search for candidates allowed for these main effects, so their rows may pass the plain test too.
    is_modified = np.array([not run.modified.isdisjoint(each) for each in search.combinations], dtype=bool)
    is_modified &= is_several & ~np.isnan(p["p_interaction"])
    plain, asked = run.plain, np.flatnonzero((rows["is_candidate"].to_numpy() | is_modified) & ~passes)
    p_plain = np.full(n_rows, np.nan)
    p_plain[asked] = batches.columns(CHECKING, plain.test, plain.fitted, asked).get("p_interaction", [])

    scale_dependent = is_several & clearly_fails(p["p_interaction"], p["p_best"], thresholds)
    if run.tests.exact.has_links:
        worst = tested.apply(CHECKING, InteractionModel.test_all_scales, ["p_worst"], run.tests, passes)
        scale_dependent |= worst["p_worst"] > thresholds
    confounded = clearly_fails(p["p_interaction"], p_plain, thresholds)

    names, flagged = ["p_interaction", "p_best"], passes | scale_dependent
    checked = tested.apply(CHECKING, _without_sparse_cells, names, run.tests, flagged)
    without = np.where(passes, *(checked[name] for name in names))
    sparse = flagged & rests_on_sparse_cells(without, corrections, search.alpha)
    linked = np.full(n_rows, "", dtype=object)
    passing = list(compress(search.combinations, passes))
    linked[passes] = linkage(passing, search.features, run.null_model, run.main_effects)
    explained = _explained_by_lower_orders(search, batches, p["p_interaction"] > chance_level, passes)
    explained |= np.isnan(p["p_interaction"]) & has_part
    found = Evidence(passes, confounded, scale_dependent & ~sparse, linked != "", sparse, explained)
    return found, linked, p_plain


def _without_sparse_cells(test: InteractionModel, cells: Cells, ordered: Flags) -> Columns:
    """Repeat the test without the samples in sparse cells. A table that has none keeps all its evidence."""
    fewest = test.model.family.sparse_cell
    rows = np.flatnonzero(((cells.counts > 0) & (cells.counts < fewest)).any(axis=1))
    found = {name: np.zeros(len(cells)) for name in ("p_interaction", "p_best")}
    if len(rows):
        p = test.test(cells.take(rows).at_least(fewest), ordered[rows])
        for name, values in found.items():
            values[rows] = p[name]
    return found


def _explained_by_lower_orders(search: Search, batches: Batches, by_chance: Flags, passes: Flags) -> Flags:
    """Mark the associated rows that show no interaction, and owe most of their score to lower orders.

    A test can also fail for want of power, as under a heavy-tailed trait. Such a row's table still holds a
    large interaction, so it is not marked.
    """
    is_associated = _column(search.rows, "p_study") <= search.alpha
    asked = np.flatnonzero(is_associated & (search.rows["order"] > 1) & ~passes & by_chance)
    scores = batches.table_statistics(search.run.null_model, asked)
    explained = np.zeros(len(passes), dtype=bool)
    explained[asked] = scores.of_cells <= scores.deviance / 2
    return explained


def _describe(
    search: Search, tested: Tested, wanted: Flags, parts: list[Combination | None]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cell table and the table of effect sizes of the wanted rows."""
    sizes, rows = search.run.sizes.exact, np.flatnonzero(wanted)
    answers = tested.batches.map(partial(describe_batch, sizes, search.run.tests.exact), sizes.fitted, rows)
    chosen, highest_order = list(compress(search.combinations, wanted)), max(search.with_significant_part)
    cells = join_cells(chosen, [per_cell for per_cell, _ in answers], search.features, highest_order)
    effects = join_effects(chosen, [per_row for _, per_row in answers], search.features, highest_order)
    effects["explained_by"] = pd.array(
        _part_names(list(compress(parts, wanted)), search.features), dtype="str"
    )
    effects.loc[np.isnan(tested.columns["p_interaction"][rows]), ["df", "p_without_influential"]] = [
        0,
        np.nan,
    ]
    return cells, effects


def _check_leads(
    search: Search, tested: Tested, leads: list[int], described: Flags, effects: pd.DataFrame
) -> tuple[dict[int, list[Check]], pd.DataFrame]:
    """Return the checks of each of the first leads, and `subgroups.tsv`."""
    found: dict[int, list[Check]] = {row: [] for row in leads[:DESCRIBED_SIGNALS]}
    checks = Checks(tested.batches, search.run, np.array(list(found), dtype=np.int64))
    if found:
        without_one = dict(
            zip(np.flatnonzero(described).tolist(), effects["p_without_influential"], strict=True)
        )
        samples = [Check(row, "without sample", "", without_one[row]) for row in found]
        for each in [*checks.scales(), *checks.adjustments(), *checks.influential_variants(), *samples]:
            found[each.row].append(each)
    subgroups = checks.subgroups()
    subgroups.insert(0, "signal", pd.Index(list(found)).get_indexer(pd.Index(subgroups.pop("row"))) + 1)
    return found, subgroups.sort_values("signal", kind="stable", ignore_index=True)


def _check_table(checks: dict[int, list[Check]], thresholds: Floats) -> pd.DataFrame:
    """Return `checks.tsv`. A check is passed if its p reaches what the correction asks of the lead."""
    types = {"signal": "int64", "check": "str", "detail": "str", "p": "float64", "passed": "bool"}
    rows = [
        (signal, each.check, each.detail or None, each.p, each.p <= thresholds[row])
        for signal, (row, of_lead) in enumerate(checks.items(), 1)
        for each in of_lead
    ]
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _reason(
    verdict: str | None,
    linked_by: str,
    checks: list[Check],
    threshold: float,
    p: pd.Series[float],
    model: NullModel,
) -> str:
    """Return a sentence that gives the reason for the verdict of a signal's lead."""
    match verdict:
        case "linked":
            return f"Two of its features {linked_by}, so one untyped variant could fake it."
        case "unresolved":
            return f"It rests on cells of fewer than {model.family.sparse_cell} samples."
        case "confounded":
            return confounded_reason(checks)
        case "scale-dependent":
            return scale_reason(checks, threshold)
    test = "The product test" if p["p_product"] <= p["p_cells"] else "The test of all cells"
    return f"{test} passes the correction for the whole search."


def _part_names(parts: list[Combination | None], features: Features) -> list[str | None]:
    """Return each part as its features' names with commas between them, or None where there is no part."""
    names = features.names
    return [",".join(names[feature] for feature in part or ()) or None for part in parts]


def _significant_part(combination: Combination, significant: Set[Combination]) -> Combination | None:
    """Return the smallest significant combination inside this one, if there is any."""
    sizes = range(1, len(combination) if significant else 0)
    return next((part for size in sizes for part in subsets(combination, size) if part in significant), None)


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
