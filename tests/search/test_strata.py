"""Strata, their margins, and the skipping of identical features may only spare work."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from gxgscan.engine import INFORMATION_GAIN, arrange_residuals, stratify_if_cheaper
from gxgscan.engine.observed.quantized import quantize
from gxgscan.engine.strata import MARGIN_PER_GAP, stratified
from gxgscan.search import selection
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace
from gxgscan.search.topk import KeepRule, TopK
from tests.search import twin
from tests.search.cases import Case, assert_equals_twin, make_case

COHORTS = {
    "plain": {},
    "covariates": {"trait": "adjusted", "missing": 0.01},
    "rare cases": {"trait": "adjusted", "case_share": 0.02, "levels": 2},
    "mostly cases, strong signal": {"trait": "adjusted", "case_share": 0.9, "signal": 4, "missing": 0.2},
    "quantitative": {"trait": "quantitative"},
    "quantitative with covariates": {"trait": "adjusted quantitative", "missing": 0.02, "signal": 1},
}
each_cohort = pytest.mark.parametrize("cohort", COHORTS.values(), ids=COHORTS)


def use_strata(monkeypatch, gap=0.3):
    """Make even a small search take strata."""
    monkeypatch.setattr(selection, "stratify_if_cheaper", lambda residuals, *_: stratified(residuals, gap))


def rounded_trait(residuals):
    """Each sample's y and mu, as its stratum has them."""
    stratum_of = np.empty(len(residuals.response), int)
    sizes = np.diff(residuals.sublist_starts)
    stratum_of[residuals.by_sublist] = np.repeat(np.arange(len(sizes)), sizes)
    return residuals.strata.values[:, stratum_of]


@each_cohort
@pytest.mark.parametrize("order", [2, 3])
def test_a_search_with_strata_equals_the_twin(monkeypatch, cohort, order):
    use_strata(monkeypatch)
    case = make_case(700, 12 - order, **cohort)
    assert_equals_twin(case, case.scan(order=order, top=3, folds=4, n_permutations=2), order, checked_draws=1)


@each_cohort
@pytest.mark.parametrize(("order", "n_features"), [(2, 330), (3, 45)])
def test_strata_change_no_row_of_a_search_that_prunes_most(monkeypatch, cohort, order, n_features):
    case = make_case(1500, n_features, **cohort)
    settings = {"order": order, "top": 20, "folds": 10, "n_permutations": 0}
    expected = case.scan(**settings).table
    use_strata(monkeypatch)
    pd.testing.assert_frame_equal(case.scan(**settings).table, expected, rtol=1e-9)


@each_cohort
def test_a_very_large_search_finds_the_same_fold_winners_among_its_kept_rows(monkeypatch, cohort):
    use_strata(monkeypatch)
    case = make_case(1500, 200, **cohort)
    among_all = case.scan(n_permutations=0, folds=10)
    monkeypatch.setattr(selection, "FEWEST_FOR_KEPT_WINNERS", 1000)
    among_kept = case.scan(n_permutations=0, folds=10)
    assert (among_all.run["fold_winners"], among_kept.run["fold_winners"]) == ("all", "kept")
    assert case.scan(n_permutations=0, folds=10, top=10).run["fold_winners"] == "all"
    pd.testing.assert_frame_equal(among_kept.table, among_all.table, rtol=1e-9)


@pytest.mark.parametrize("trait", ["adjusted", "adjusted quantitative"])
def test_a_threshold_at_a_scores_own_value_lets_it_through_but_not_without_the_margin(trait):
    case = make_case(1200, 40, trait=trait, missing=0.01, signal=1)
    residuals = stratified(case.model.residuals(INFORMATION_GAIN), 0.5)
    without_margin = residuals._replace(strata=residuals.strata._replace(margin=0.0))
    lost = []
    for each in (residuals, without_margin):
        view = PackedFeatures.of(case.codes.__getitem__, SearchSpace.of(np.arange(40)), each)
        lost.append(0)
        for prefix in range(39):
            block = view.space.index(2).block(0, 40, np.array([prefix]))
            (everything,) = view.scan(block, np.full(2, -np.inf))
            for place, name in enumerate(["score", "gain"]):
                thresholds = np.where(np.arange(2) == place, everything.hits[name].max() - 1e-9, np.inf)
                lost[-1] += not list(view.scan(block, thresholds))
    assert lost[0] == 0 < lost[1]


@pytest.mark.parametrize("trait", ["adjusted", "adjusted quantitative"])
@pytest.mark.parametrize("narrowed", ["fold_margin", "rounded_fold_margin"])
def test_a_margin_that_fails_gives_the_same_fold_winners_in_any_order(trait, narrowed):
    case, rule = make_case(600, 60, trait=trait), KeepRule(1, 10, INFORMATION_GAIN)
    usual = stratified(case.model.residuals(INFORMATION_GAIN, case.folds(10)), 0.3)

    def winners(residuals, prefixes):
        view = PackedFeatures.of(case.codes.__getitem__, SearchSpace.of(np.arange(60)), residuals)
        thresholds = np.array([np.inf, *[-np.inf] * 10, np.inf])
        blocks = (view.space.index(2).block(0, 60, np.array([prefix])) for prefix in prefixes)
        found = TopK.join([part for block in blocks for part in view.scan(block, thresholds)])
        return found.fold_winners(rule.statistic).combinations.tolist()

    failing = usual._replace(strata=usual.strata._replace(**{narrowed: -0.5}))
    forwards = winners(failing, range(59))
    assert forwards == winners(failing, range(58, -1, -1))
    assert forwards != winners(usual, range(59))


@pytest.mark.parametrize(("centre", "spread"), [(0, 0.5), (0, 2), (-3, 1), (-5, 2), (None, None)])
def test_rounding_moves_the_root_of_a_score_by_no_more_than_its_stated_deviation(centre, spread):
    """The cells are of every size, and chosen by the trait and the risk, as the worst genotypes would be."""
    rng, n, gap = np.random.default_rng(0), 3000, 0.4
    errors = []
    for _ in range(150):
        mu = np.zeros(n) if centre is None else expit(rng.normal(centre, spread, n))
        y = rng.normal(size=n).round(1) if centre is None else (rng.random(n) < mu) * 1.0
        residuals = arrange_residuals(y, mu, None, binary=centre is not None, statistic=INFORMATION_GAIN)
        y_rounded, mu_rounded = rounded_trait(stratified(residuals, gap))
        size = int(10 ** rng.uniform(0.5, 3))
        enrichment = (y - mu) / (y - mu).std() * rng.uniform(0.3, 1.2) / size**0.5
        cell = np.argsort(rng.random(n) - enrichment + mu * rng.normal())[:size]
        exact, rounded = (
            twin.cell_term(a[cell], None if centre is None else b[cell]) ** 0.5
            for a, b in [(y, mu), (y_rounded, mu_rounded)]
        )
        if exact < 9:  # Beyond any threshold that chance sets.
            errors.append((exact - rounded) / (gap / 6**0.5))
    assert len(errors) > 50
    assert np.mean(errors) < 0.3
    assert np.std(errors) < 1.2
    assert max(errors) < 4 < MARGIN_PER_GAP * 6**0.5


def test_the_weights_of_strata_fit_their_types_in_a_million_samples():
    mu = expit(np.random.default_rng(0).normal(-2, 3, 10**6))
    residuals = arrange_residuals((mu > 0.4) * 1.0, mu, None, binary=True, statistic=INFORMATION_GAIN)
    residuals = stratified(residuals, 0.2)
    weights = np.abs(quantize(residuals).weights)
    assert weights.max() < 2**15
    assert (weights @ np.diff(residuals.sublist_starts)).max() < 2**31


@pytest.mark.parametrize(
    ("n_combinations", "n_folds", "expected"),
    [(10**9, 10, True), (10**9, 0, True), (10**5, 10, False), (10**9, 2, False)],
)
def test_strata_are_for_large_searches_whose_folds_are_small(n_combinations, n_folds, expected):
    case = make_case(4000, 3, trait="adjusted")
    residuals = case.model.residuals(INFORMATION_GAIN, case.folds(n_folds))
    counts = np.tile([20, 2200, 1500, 280], (200, 1))
    assert stratify_if_cheaper(residuals, counts, 2, n_combinations, 1000).is_stratified == expected


def test_rare_genes_keep_to_proved_bounds_for_their_folds():
    case = make_case(1000, 3, trait="quantitative")
    carriers = np.geomspace(3, 200, 500).astype(int)
    counts = np.column_stack([0 * carriers, 1000 - carriers, carriers])
    for n_folds in (0, 10):
        residuals = case.model.residuals(INFORMATION_GAIN, case.folds(n_folds))
        assert stratify_if_cheaper(residuals, counts, 2, 10**8, 1000).is_stratified == (n_folds == 0)


def repeated_case(n_distinct, n_features):
    case = make_case(120, n_distinct, signal=1, seed=4)
    return Case(case.codes[np.random.default_rng(0).integers(0, n_distinct, n_features)], case.values)


@pytest.mark.parametrize(("order", "n_distinct", "n_features"), [(2, 1, 30), (2, 3, 30), (3, 1, 14)])
def test_identical_features_keep_their_tie_order(order, n_distinct, n_features):
    case = repeated_case(n_distinct, n_features)
    assert_equals_twin(case, case.scan(order=order, top=2, folds=2, n_permutations=0), order)


def test_a_copy_of_an_anchor_does_not_stand_in_for_it():
    case = repeated_case(1, 40)
    pairs = [(other, 39) for other in range(39)]
    assert_equals_twin(case, case.scan(anchor=["39"], top=2, n_permutations=0), 2, pairs)


def test_few_pairs_of_identical_features_are_scored():
    case = repeated_case(1, 500)
    residuals = case.model.residuals(INFORMATION_GAIN)
    view = PackedFeatures.of(case.codes.__getitem__, SearchSpace.of(np.arange(500)), residuals)
    blocks, rule = view.blocks(view.space.index(2)), KeepRule(10, 0, INFORMATION_GAIN)
    found = TopK.join([part for each in blocks for part in view.scan(each, np.full(2, -np.inf), top=10)])
    assert len(found) < 100
    assert sorted(found.kept(rule).combinations.tolist()) == [[0, other] for other in range(1, 11)]
