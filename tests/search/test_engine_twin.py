"""The engine against its slow twin: kept rows, ties, fold winners and each draw's maximum."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from tests.search.cases import assert_equals_twin, combinations_in, make_case

TRAITS = ["binary", "adjusted", "quantitative", "adjusted quantitative"]
SAMPLE_EDGES = [15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 513, 1023, 1025]


@settings(max_examples=80)
@given(
    order=st.integers(1, 4),
    n_samples=st.sampled_from(SAMPLE_EDGES),
    levels=st.sampled_from([2, 3]),
    missing=st.sampled_from([0, 0, 0.02, 0.3]),
    case_share=st.sampled_from([0.5, 0.1, 0.01, 0.7]),
    trait=st.sampled_from(TRAITS),
    score=st.sampled_from(["ig", "ba"]),
    signal=st.sampled_from([0, 2]),
    folds=st.sampled_from([0, 3]),
    top=st.sampled_from([1, 4, 1000]),
    seed=st.integers(0, 1000),
)
def test_any_small_cohort(order, n_samples, score, folds, top, trait, **cohort):
    # Two covariates would separate the cases of a tiny cohort.
    trait = trait if n_samples > 60 else trait.replace("adjusted", "")
    case = make_case(n_samples, [12, 9, 7, 6][order - 1], trait=trait, **cohort)
    result = case.scan(order=order, score=score, folds=folds, top=top, n_permutations=35)
    assert_equals_twin(case, result, order)


@pytest.mark.parametrize(
    ("n_features", "levels", "missing"),
    [(31, 3, 0), (32, 3, 0), (33, 3, 0), (64, 2, 0), (65, 3, 0), (66, 3, 0.05)],
)
def test_pairs_around_lane_group_edges(n_features, levels, missing):
    case = make_case(70, n_features, levels=levels, missing=missing)
    assert_equals_twin(case, case.scan(top=20, n_permutations=3), 2, checked_draws=1)


def pair_deviances(codes, y):
    """Every pair's G statistic from matrix products: a second twin, for many features."""
    levels = [codes == level for level in range(3)]
    tables = np.array(
        [[(a * side) @ b.T.astype(float) for side in (y, 1 - y)] for a in levels for b in levels]
    )

    def entropy(counts):
        return np.where(counts > 0, counts * np.log(np.maximum(counts, 1)), 0)

    within = entropy(tables).sum(axis=(0, 1)) - entropy(tables.sum(axis=1)).sum(axis=0)
    return 2 * (within - entropy(tables.sum(axis=0)).sum(axis=0) + entropy(tables.sum(axis=(0, 1))))


@pytest.mark.parametrize(
    ("n_features", "levels", "missing"),
    [(n, 3, 0) for n in (256, 257, 258, 515)]
    + [(n, 2, 0) for n in (512, 513, 514)]
    + [(n, 3, 0.03) for n in (160, 161, 162, 330)],
)
def test_pairs_around_tile_edges(n_features, levels, missing):
    case = make_case(300, n_features, levels=levels, missing=missing, case_share=0.3)
    result = case.scan(top=3000, n_permutations=5)
    expected = pair_deviances(case.codes, case.y)
    pairs = list(zip(*np.triu_indices(n_features, 1), strict=True))
    best = sorted(pairs, key=lambda pair: (-round(expected[pair], 9), pair))[:3000]
    assert combinations_in(result.table[result.table["rank"].notna()]) == best
    maxima = [np.triu(pair_deviances(case.codes, draw), 1).max() for draw in case.draws(5)]
    assert result.null["max_score"].tolist() == pytest.approx(maxima)


@pytest.mark.parametrize(("order", "n_features"), [(3, 35), (3, 270), (4, 67)])
def test_higher_orders_reach_across_lanes_and_tiles(order, n_features):
    """All but a few features are constant, so the twin needs only those few and some constants."""
    case = make_case(150, 7, seed=order)
    rows = np.linspace(0, n_features - 1, 7).astype(int)
    codes = np.zeros((n_features, 150), np.int8)
    codes[rows] = case.codes
    case.codes = codes
    relevant = sorted({*rows, *range(order + 2)})
    searched = list(itertools.combinations(relevant, order))
    assert_equals_twin(
        case, case.scan(order=order, top=1, n_permutations=2), order, searched, checked_draws=1
    )


@pytest.mark.parametrize("n_draws", [1, 32, 33, 511, 512, 513, 1024, 1025, 2100])
@pytest.mark.parametrize("trait", ["adjusted", "quantitative"])
def test_draws_around_tile_and_batch_edges(n_draws, trait):
    case = make_case(90, 4, trait=trait)
    assert_equals_twin(case, case.scan(n_permutations=n_draws), 2, checked_draws=12)


def test_single_features_fill_a_tile_of_draws():
    case = make_case(90, 70)
    assert_equals_twin(case, case.scan(order=1, n_permutations=3), 1)


@pytest.mark.parametrize("order", [5, 6])
def test_the_highest_orders(order):
    case = make_case(300, 7, missing=0.02, trait="adjusted")
    assert_equals_twin(case, case.scan(order=order, top=3, folds=2, n_permutations=4), order, checked_draws=2)


@pytest.mark.parametrize(("trait", "score"), [("binary", "ig"), ("adjusted", "ig"), ("quantitative", "ba")])
def test_200_000_samples(trait, score):
    case = make_case(200_000, 4, trait=trait, missing=0.01, case_share=0.3, seed=3)
    assert_equals_twin(case, case.scan(top=2, score=score, n_permutations=4), 2, checked_draws=2)


def test_counts_do_not_overflow_at_a_million_samples():
    case = make_case(1_000_000, 2, seed=5)
    case.codes[:] = np.random.default_rng(0).binomial(2, 0.5, case.codes.shape)
    assert_equals_twin(case, case.scan(n_permutations=1), 2)
