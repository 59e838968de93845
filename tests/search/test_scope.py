"""Targeted searches cover just what they name, and are corrected for just that."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import gxgscan as gx
from gxgscan.errors import InputError, LimitError
from gxgscan.features.arrays import features_from_values
from gxgscan.search import space
from gxgscan.search.space import SearchSpace
from tests.search.cases import Case, assert_equals_twin, combinations_in, make_case


@given(
    order=st.integers(2, 5),
    sizes=st.lists(st.integers(1, 7), min_size=1, max_size=3),
    n_anchors=st.integers(1, 8),
    width=st.integers(1, 9),
)
def test_tiles_hold_each_combination_once(order, sizes, n_anchors, width):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    n_anchors = n_anchors if len(sizes) == 1 else len(groups)
    family, found = space.exhaustive(order, groups, n_anchors), []
    for start, stop, first, last in family.tiles(width):
        prefixes, suffixes, lanes = family.block(start, stop, np.arange(first, last))
        found += [
            tuple(sorted([*prefix, suffix]))
            for prefix, (a, b) in zip(prefixes, lanes, strict=True)
            for suffix in suffixes[a:b]
        ]
    expected = [
        each
        for each in itertools.combinations(range(len(groups)), order)
        if each[0] < n_anchors and groups[each[0]] == groups[each[-1]]
    ]
    assert sorted(found) == sorted(map(tuple, np.sort(family.combinations()))) == expected
    assert family.size == len(expected)
    assert sorted(map(tuple, np.sort(family.at(np.arange(family.size))))) == expected


def holding(order, n_features, keep):
    return [each for each in itertools.combinations(range(n_features), order) if keep(set(each))]


TARGETS = {
    "anchor": (2, {"anchor": ["3", "8"]}, holding(2, 10, lambda each: each & {3, 8})),
    "anchored triples": (3, {"anchor": "7"}, holding(3, 10, lambda each: 7 in each)),
    "between": (
        2,
        {"between": ([0, 1, 9], [6, 7])},
        sorted(tuple(sorted(x)) for x in itertools.product([0, 1, 9], [6, 7])),
    ),
    "between overlapping sets": (
        2,
        {"between": ([0, 6, 7], [6, 7, 9])},
        [(0, 6), (0, 7), (0, 9), (6, 7), (6, 9), (7, 9)],
    ),
    "list": (
        3,
        {"combinations": [[9, 0, 3], [1, 6, 9], [0, 3, 9], [0, 1, 7]]},
        [(0, 1, 7), (0, 3, 9), (1, 6, 9)],
    ),
}


@pytest.mark.parametrize(("order", "target", "searched"), TARGETS.values(), ids=TARGETS)
def test_targeted_search_equals_its_twin(order, target, searched):
    case = make_case(150, 10, missing=0.02, trait="adjusted")
    result = case.scan(order=order, folds=3, top=5, n_permutations=20, **target)
    assert_equals_twin(case, result, order, searched)
    assert result.run["counts"]["combinations"] == {str(order): len(searched)}
    sizes = [150 - np.bincount(row[row >= 0]).max() for row in case.codes]
    if order == 2:
        assert result.run["counts"]["testable_pairs"] == sum(
            sizes[a] * sizes[b] >= 5 * 150 for a, b in searched
        )


def test_a_list_reports_alone_only_the_features_that_it_names_alone():
    result = make_case(150, 10).scan(order="1-2", folds=3, combinations=[["7"], ["0", "1"], ["3", "7"]])
    assert sorted(combinations_in(result.table)) == [(0, 1), (3, 7), (7,)]
    assert result.run["counts"]["combinations"] == {"1": 1, "2": 2}


def test_search_within_groups():
    case, groups = make_case(150, 10), list("aaaabbbbbc")
    features = features_from_values(case.codes.T)
    features = replace(features, table=features.table.assign(group=groups))
    result = gx.scan(features, case.trait, order="2-3", n_permutations=20, follow_up=False)
    for order in (2, 3):
        assert_equals_twin(
            case, result, order, holding(order, 10, lambda each: len({groups[f] for f in each}) == 1)
        )


def test_exposure_is_combined_with_every_feature():
    case = make_case(200, 6)
    levels = np.random.default_rng(0).integers(-1, 5, 200)
    exposure = pd.Series(np.array([*"abcde", None])[levels], name="6")
    result = case.scan(exposure=exposure, n_permutations=20)
    with_exposure = Case(np.vstack([case.codes, levels])[:, levels >= 0], case.values[levels >= 0])
    assert_equals_twin(with_exposure, result, 2, [(feature, 6) for feature in range(6)])
    assert result.run["levels"] == {"6": list("abcde")}


@pytest.mark.parametrize("enumerable", [0, 10**6])
def test_counting_the_combinations_that_hold_a_significant_part(monkeypatch, enumerable):
    monkeypatch.setattr(space, "_ENUMERABLE", enumerable)
    everything = SearchSpace.of(np.arange(12))
    assert everything.count_containing(2, [(3,), (5,)]) == 11 + 10
    assert everything.count_containing(3, []) == 0
    exact = len(holding(3, 12, lambda each: 3 in each or {0, 1} <= each))
    assert everything.count_containing(3, [(3,), (3, 4), (0, 1)]) == exact


def test_a_sample_of_combinations_is_distinct_and_uniform():
    searched = replace(SearchSpace.of(np.arange(12)), overlap=np.arange(12) // 2)
    samples = [searched.sample(3, 40, seed) for seed in range(200)]
    assert {len(np.unique(each, axis=0)) for each in samples} == {40}
    seen, counts = np.unique(np.vstack(samples), axis=0, return_counts=True)
    assert np.array_equal(seen, np.unique(searched.sample(3, 1000, 0), axis=0))
    assert len(seen) == searched.size(3) == 20 * 8
    assert stats.chisquare(counts).pvalue > 0.001


def test_a_plan_of_a_trillion_combinations_needs_no_list():
    family = space.exhaustive(3, np.zeros(20_000, np.int64), 20_000)
    assert family.size == math.comb(20_000, 3)
    start, stop, _, last = family.tiles(256)[0]
    assert family.block(start, stop, np.array([last - 1])).prefixes.tolist() == [[19_998, 19_997]]


@pytest.mark.parametrize(("order", "message"), [(4, "hours"), (6, "limit is 1e")])
def test_a_search_past_the_limits_is_refused(order, message):
    with pytest.raises(LimitError, match=message) as refusal:
        make_case(64, 20_000).scan(order=order)
    assert "`screen`" in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"anchor": ["nope"]}, "'nope'"),
        ({"between": (["1"], ["2"]), "order": 3}, "searches pairs"),
        ({"combinations": [["1", "1"]]}, "different features"),
        ({"order": 6}, "no combination of order 6"),
        ({"folds": 500}, "got 500 for 80 samples"),
        ({"folds": [0, 1]}, "2 values were given for 80 samples"),
        ({"exposure": [f"c{n}" for n in range(80)]}, "80 categories"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_case(80, 5).scan(**settings)


def test_many_small_groups_do_not_overflow_at_order_6():
    family = space.exhaustive(6, np.arange(260_000) // 10, 260_000)
    start, stop, first, last = family.tiles(64)[0]
    prefixes = family.block(start, stop, np.arange(first, last)).prefixes
    assert family.size == 26_000 * math.comb(10, 6)
    assert (prefixes // 10 == prefixes[:, :1] // 10).all()


@pytest.mark.parametrize(
    ("order", "target"),
    [
        (2, {}),
        (3, {}),
        (4, {}),
        (2, {"anchor": ["3", "8"]}),
        (3, {"anchor": "0"}),
        (2, {"between": ([0, 1, 5, 6], [3, 5, 6, 8])}),
    ],
)
def test_features_that_overlap_are_never_combined(order, target):
    case, overlap = (
        make_case(150, 10, missing=0.02, signal=2),
        ["a", "b", None, "b", None, "c", "a", "a", "c", "a"],
    )
    features = features_from_values(case.codes.T)
    features = replace(features, table=features.table.assign(burden_of=overlap))
    settings = {"order": order, "folds": 3, "n_permutations": 20, "follow_up": False} | target
    searched = [
        each
        for each in sorted(combinations_in(case.scan(**settings).table))
        if len({overlap[feature] or feature for feature in each}) == order
    ]
    result = gx.scan(features, case.trait, top=5, **settings)
    assert_equals_twin(case, result, order, searched, checked_draws=5)
    assert result.run["counts"]["combinations"] == {str(order): len(searched)}
    sizes = [150 - np.bincount(row[row >= 0]).max() for row in case.codes]
    if order == 2:
        assert result.run["counts"]["testable_pairs"] == sum(sizes[a] * sizes[b] >= 750 for a, b in searched)
    with pytest.raises(InputError, match="1 and 3 overlap"):
        gx.scan(features, case.trait, combinations=[["1", "3"]])


def test_a_block_may_hold_nothing_but_overlapping_features():
    case = make_case(100, 70)
    features = features_from_values(case.codes.T)
    features = replace(features, table=features.table.assign(burden_of=np.arange(70) == 2))
    result = gx.scan(features, case.trait, n_permutations=20, folds=0, follow_up=False)
    assert_equals_twin(case, result, 2, holding(2, 70, lambda each: 2 in each))
