"""Null draws, and the p-values that come from them."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from gxgscan.engine.draws import NullDraws
from tests.search import twin
from tests.search.cases import combinations_in, make_case


def binary_draws(risks, n_cases, count, first=0, seed=1):
    cases = (np.arange(len(risks)) < n_cases) * 1.0
    return NullDraws(cases, risks, np.zeros(len(risks), int), binary=True, seed=seed).responses(first, count)


def test_draws_follow_the_conditional_bernoulli_law():
    risks = np.array([0.1, 0.8, 0.3, 0.5, 0.9, 0.4])
    subsets = list(itertools.combinations(range(6), 3))
    chances = np.array([np.prod((risks / (1 - risks))[list(each)]) for each in subsets])
    seen = Counter(tuple(np.flatnonzero(draw)) for draw in binary_draws(risks, 3, 40_000))
    assert stats.chisquare([seen[each] for each in subsets], 40_000 * chances / chances.sum()).pvalue > 0.001


def test_draws_of_many_samples_follow_fishers_noncentral_law():
    """Here most samples are drawn freely and accepted or not, so this tests the rejection step."""
    risks = np.repeat([0.1, 0.5], [500, 100])
    draws = binary_draws(risks, 100, 20_000)
    assert set(draws.sum(axis=1)) == {100}
    law = stats.nchypergeom_fisher(600, 100, 100, 9)
    edges = [-1, *range(43, 58), 100]
    seen = np.histogram(draws[:, 500:].sum(axis=1), np.array(edges) + 0.5)[0]
    assert stats.chisquare(seen, 20_000 * np.diff(law.cdf(edges))).pvalue > 0.001


def test_a_draw_depends_only_on_the_seed_and_its_number():
    risks = np.full(200, 0.25)
    assert np.array_equal(binary_draws(risks, 50, 30)[20:], binary_draws(risks, 50, 10, first=20))
    assert not np.array_equal(binary_draws(risks, 50, 3), binary_draws(risks, 50, 3, seed=2))


def test_quantitative_draws_are_uniform_shuffles_within_strata():
    strata = np.array([0, 1, 0, 1, 0])
    draws = NullDraws(np.arange(5.0), np.zeros(5), strata, binary=False, seed=1).responses(0, 12_000)
    assert (strata[draws.astype(int)] == strata).all()
    seen = Counter(map(tuple, draws))
    assert len(seen) == 6 * 2
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize("n_samples", [24, 300])
def test_z_and_adjusted_p_follow_from_the_null_maxima(n_samples):
    result = make_case(n_samples, 8, signal=1).scan(order="1-3", n_permutations=199)
    maxima = result.null.pivot(index="draw", columns="order", values="max_score")
    largest_z = ((maxima - maxima.mean()) / maxima.std()).max(axis=1)
    for row in result.table.itertuples():
        own = maxima[row.order]
        assert row.z == pytest.approx((row.score - own.mean()) / own.std())
        assert row.p_adj == (1 + (own >= row.score - 1e-7).sum()) / 200
        assert row.p_study == (1 + (largest_z >= row.z - 1e-7).sum()) / 200


def test_with_one_order_p_study_is_p_adj():
    table = make_case(200, 8).scan(n_permutations=99).table
    assert table["p_study"].equals(table["p_adj"])


@pytest.mark.parametrize(("trait", "score"), [("binary", "ig"), ("adjusted", "ba"), ("quantitative", "ig")])
def test_pointwise_p_equals_its_twin(trait, score):
    case = make_case(80, 7, trait=trait, missing=0.03)
    table = case.scan(score=score, pointwise=60, n_permutations=0).table
    assert table["p_perm"].notna().tolist() == [True] * 10 + [False] * 11
    for row, each in list(zip(table.itertuples(), combinations_in(table), strict=True))[:10:3]:
        null = np.array([twin.score(score, case.codes, each, y, case.mu) for y in case.draws(60)])
        assert row.p_perm == (1 + (null >= row.score - 1e-9).sum()) / 61


def test_pointwise_p_is_calibrated():
    cases = (make_case(150, 2, seed=seed, trait="adjusted") for seed in range(300))
    results = (case.scan(pointwise=99, n_permutations=0, seed=seed) for seed, case in enumerate(cases))
    p = np.array([result.table["p_perm"][0] for result in results])
    assert stats.binomtest(int((p <= 0.1).sum()), len(p), 0.1).pvalue > 0.001
