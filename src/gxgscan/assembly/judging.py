"""Hands a ranked search to `followup`, for its interaction tests and verdicts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gxgscan import followup
from gxgscan.assembly.rows import FOLLOW_UP_COLUMNS, Rows, count_carriers, kept_rows
from gxgscan.data import Features, Floats
from gxgscan.execution import Tasks
from gxgscan.models import single_threaded_algebra
from gxgscan.search import Ranking, SearchPlan
from gxgscan.search.topk import TopK

MOST_STATISTICS = 1_000_000
"""A targeted search of up to this many combinations tests every one of them by regression."""
CALIBRATION_ROWS = 1000


@dataclass(frozen=True)
class Judged:
    """What the follow-up adds to a search. Without a follow-up, there are only the rows."""

    rows: Rows
    found: followup.FollowUp = field(default_factory=followup.FollowUp)
    run: followup.RunTests | None = None
    unranked: dict[str, pd.DataFrame] = field(default_factory=dict)
    """`statistics` or `calibration`, and `gene_pairs`, under their names in `Result`."""
    single_effects: dict[str, Floats] = field(default_factory=dict)
    """More columns of `features.tsv`."""
    counts: dict[str, int] = field(default_factory=dict)
    """More counts of `run.json`."""

    @property
    def columns(self) -> pd.DataFrame:
        """The follow-up's columns of `results.tsv`."""
        if self.run:
            return self.found.columns[list(FOLLOW_UP_COLUMNS)]
        return pd.DataFrame(index=self.rows.table.index, columns=list(FOLLOW_UP_COLUMNS)).astype(
            FOLLOW_UP_COLUMNS
        )


def judge(ranking: Ranking, features: Features, tasks: Tasks) -> Judged:
    """Test the combinations for interaction, and give the kept rows their verdicts."""
    plan = ranking.plan
    if not plan.settings.follow_up:
        return Judged(kept_rows(ranking))
    with single_threaded_algebra():
        run = _prepare_tests(ranking, features)
        statistics, unranked = _test_unranked(plan, features, run, tasks)
        single_effects = followup.single_effects(plan.data.space.members, features, run, tasks)
        if statistics:
            own_p = pd.Series(single_effects["p"], plan.data.space.members)
            unranked["statistics"]["p_all_scales"] = followup.p_on_all_scales(statistics, run, own_p)
    rows = kept_rows(_with_all_that_pass(ranking, statistics) if statistics else ranking)
    search = _search_found(ranking, rows, features, run, statistics)
    found, counts = followup.follow_up(search, tasks), {}
    if "gene" in features.table and 2 in plan.settings.orders:
        p, space = found.columns["p_interaction"].to_numpy(), plan.data.packed(2).space
        unranked["gene_pairs"], counts["gene_pairs"] = followup.gene_pair_table(search, p, space, tasks)
    return Judged(rows, found, run, unranked, single_effects, counts)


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


def _test_unranked(
    plan: SearchPlan, features: Features, run: followup.RunTests, tasks: Tasks
) -> tuple[followup.Tested | None, dict[str, pd.DataFrame]]:
    """Test every combination of a targeted search; or else, if the run has draws, a sample for its QQ plot.

    Returns the tests if they are of every combination, and the table under its name in `Result`.
    """
    settings, search = plan.settings, plan.interactions
    orders = [order for order in settings.orders if order > 1]
    is_complete = plan.is_targeted and sum(plan.n_combinations[order] for order in orders) <= MOST_STATISTICS
    is_complete |= features.exposure is not None  # Its bins cannot tell which features are worth testing.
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
    table = followup.statistics_table(tested, run, max(orders))
    if is_complete:
        return tested, {"statistics": table}
    joint = followup.joint_carriers(count_carriers(plan, combinations), combinations, features)
    return None, {"calibration": table.assign(joint_carriers=joint)}


def _with_all_that_pass(ranking: Ranking, statistics: followup.Tested) -> Ranking:
    """Return the ranking with more candidates: those that pass their test, yet were missed by their table.

    The tables know neither a chosen scale nor an exposure's exact values.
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
    return replace(ranking, found=replace(ranking.found, candidates=ranking.found.candidates | added))


def _search_found(
    ranking: Ranking,
    rows: Rows,
    features: Features,
    run: followup.RunTests,
    statistics: followup.Tested | None,
) -> followup.Search:
    """Return what the follow-up needs to know of the search."""
    data, settings = ranking.plan.data, ranking.plan.settings
    significant = {each for each in ranking.significant if len(each) < max(settings.orders)}
    return followup.Search(
        rows=rows.table,
        combinations=rows.combinations,
        features=features,
        run=run,
        significant=significant,
        with_significant_part={
            k: data.packed(k).space.count_containing(k, significant) for k in settings.orders
        },
        statistics=statistics,
        alpha=settings.alpha,
    )
