"""Bounds may only spare work. With every threshold at minus infinity, nothing is pruned."""

import numpy as np
import pytest

from gxgscan.engine import STATISTICS
from gxgscan.engine.permuted import scan_permuted
from gxgscan.engine.permuted.matrix import draw_matrix
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace
from tests.search.cases import make_case

COHORTS = {
    "plain": {},
    "strong signal": {"signal": 4},
    "extreme imbalance": {"case_share": 0.005},
    "mostly cases": {"case_share": 0.98},
    "many ties": {"n_samples": 40, "levels": 2},
    "missing calls": {"missing": 0.2},
    "covariates": {"trait": "adjusted", "case_share": 0.05, "missing": 0.02, "signal": 1},
    "rare cases with covariates": {"trait": "adjusted", "case_share": 0.01, "levels": 2},
    "mostly cases with covariates": {"trait": "adjusted", "case_share": 0.9, "signal": 4},
    "quantitative": {"trait": "adjusted quantitative", "missing": 0.02, "signal": 1},
}
each_cohort = pytest.mark.parametrize("cohort", COHORTS.values(), ids=COHORTS)
each_search = pytest.mark.parametrize(("order", "score"), [(2, "ig"), (2, "ba"), (3, "ig"), (3, "ba")])


def cohort_of(order, cohort):
    return make_case(**{"n_samples": 1200, "n_features": {2: 70, 3: 18}[order]} | cohort)


@each_cohort
@each_search
def test_kept_rows_are_the_head_of_the_unpruned_lists(cohort, order, score):
    case = cohort_of(order, cohort)
    pruned, everything = (
        case.scan(order=order, score=score, top=top, folds=4, n_permutations=0).table for top in (7, 10**6)
    )
    by_gain = np.argsort(-everything["gain"].round(6).to_numpy(), kind="stable")
    sure = everything[(everything["rank"] <= 7) | (everything["cvc"] > 0)]
    columns = [name for name in everything if name != "rank"]
    assert len(pruned[columns].merge(everything[columns])) == len(pruned)
    assert len(sure[columns].merge(pruned[columns])) == len(sure)
    assert pruned["gain"].nlargest(7).tolist() == pytest.approx(
        everything["gain"][by_gain[:7]].tolist(), abs=2e-6
    )


@each_cohort
@each_search
def test_a_threshold_at_a_scores_own_value_lets_it_through(cohort, order, score):
    """The sharpest test of a bound: for every prefix and draw, the best suffix must still be found."""
    case = cohort_of(order, cohort | {"n_features": 12})
    model = case.model
    view = PackedFeatures.of(
        case.codes.__getitem__, SearchSpace.of(np.arange(12)), model.residuals(STATISTICS[score])
    )
    draws = model.draws(1)
    matrix, family = draw_matrix(draws, 0, 40, view.residuals), view.space.index(order)
    for prefix in range(family.first_prefix[-1]):
        block = family.block(0, 12, np.array([prefix]))
        arguments = view.for_engine(block), view.carriers, view.residuals, matrix
        unpruned = scan_permuted(*arguments, np.full(40, -np.inf), thresholds_rise=False).max(axis=0)
        assert np.array_equal(
            scan_permuted(*arguments, unpruned, thresholds_rise=False).max(axis=0), unpruned
        )
        (everything,) = view.scan(block, np.full(2, -np.inf))
        for place, name in [(0, "score"), (1, "gain")]:
            thresholds = np.where(np.arange(2) == place, everything.hits[name].max() - 1e-9, np.inf)
            (found,) = view.scan(block, thresholds)
            assert found.hits[name].max() == everything.hits[name].max()


@each_cohort
def test_null_maxima_equal_those_of_the_unpruned_scan(cohort):
    case = cohort_of(2, cohort)
    model = case.model
    view = PackedFeatures.of(
        case.codes.__getitem__, SearchSpace.of(np.arange(70)), model.residuals(STATISTICS["ig"])
    )
    draws = model.draws(1)
    matrix, family, thresholds = (
        draw_matrix(draws, 0, 20, view.residuals),
        view.space.index(2),
        np.full(20, -np.inf),
    )
    blocks = [
        view.for_engine(family.block(a, b, np.arange(first, last))) for a, b, first, last in family.tiles(32)
    ]
    scores = [
        scan_permuted(block, view.carriers, view.residuals, matrix, thresholds, thresholds_rise=False)
        for block in blocks
    ]
    found = case.scan(n_permutations=20).null["max_score"]
    assert found.tolist() == pytest.approx(np.vstack(scores).max(axis=0), rel=1e-11)


@pytest.mark.parametrize("case_share", [0.05, 0.2])
def test_the_bound_on_accuracy_holds_when_few_of_many_samples_are_called(case_share):
    """Their mass is then a small difference of two large sums."""
    case = make_case(100_000, 5, missing=0.999, case_share=case_share)
    model = case.model
    view = PackedFeatures.of(
        case.codes.__getitem__, SearchSpace.of(np.arange(5)), model.residuals(STATISTICS["ba"])
    )
    draws = model.draws(1)
    (block,) = view.blocks(view.space.index(1))
    arguments = (
        view.for_engine(block),
        view.carriers,
        view.residuals,
        draw_matrix(draws, 0, 64, view.residuals),
    )
    unpruned = scan_permuted(*arguments, np.full(64, -np.inf), thresholds_rise=False).max(axis=0)
    assert np.array_equal(scan_permuted(*arguments, unpruned, thresholds_rise=False).max(axis=0), unpruned)
