"""The shortcuts that share work between combinations change no result."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

from gxgscan.engine import STATISTICS
from gxgscan.search import packed, space
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace
from gxgscan.search.topk import KeepRule, TopK
from tests.search import twin
from tests.search.cases import assert_equals_twin, combinations_in, make_case


def view_of(case, score="ig", folds=0):
    samples = case.model.residuals(STATISTICS[score], case.folds(folds))
    return PackedFeatures.of(case.codes.__getitem__, SearchSpace.of(np.arange(len(case.codes))), samples)


def g_statistics(codes, y, combinations):
    """A second twin, quick enough for many combinations."""
    chosen, n_cells = codes[combinations].astype(int), 3 ** combinations.shape[1]
    cells = np.einsum("cfs,f->cs", chosen, 3 ** np.arange(combinations.shape[1]))
    places = (np.arange(len(cells))[:, None] * n_cells + cells) * 2 + y.astype(int)
    counts = np.bincount(places[(chosen >= 0).all(axis=1)], minlength=len(cells) * n_cells * 2)
    tables = counts.reshape(-1, n_cells, 2)
    due = tables.sum(axis=2, keepdims=True) * tables.sum(axis=1, keepdims=True)
    return 2 * xlogy(tables, tables * tables.sum(axis=(1, 2), keepdims=True) / np.maximum(due, 1)).sum(
        axis=(1, 2)
    )


@pytest.mark.parametrize(("order", "n_features", "missing"), [(3, 70, 0), (3, 40, 0.05), (4, 36, 0)])
def test_every_score_is_right_with_more_siblings_than_the_cache_holds(order, n_features, missing):
    case = make_case(130, n_features, missing=missing, case_share=0.4)
    table = case.scan(order=order, top=10**6, n_permutations=0).table
    combinations = np.array(combinations_in(table))
    assert sorted(map(tuple, combinations)) == list(itertools.combinations(range(n_features), order))
    assert table["score"].to_numpy() == pytest.approx(
        g_statistics(case.codes, case.y, combinations), abs=1e-8
    )


@pytest.mark.parametrize("order", [4, 5, 6])
@pytest.mark.parametrize(("group_size", "n_anchors"), [(13, 13), (13, 2), (7, 13)])
def test_paired_suffixes_cover_the_same_combinations(order, group_size, n_anchors):
    groups = np.arange(13) // group_size
    single, paired = (
        sorted(map(sorted, family.combinations().tolist()))
        for family in (
            space.exhaustive(order, groups, n_anchors),
            space.with_paired_suffixes(order, groups, n_anchors),
        )
    )
    assert paired == single != []


@pytest.mark.parametrize(
    ("order", "score", "cohort"),
    [
        (4, "ig", {"signal": 2}),
        (4, "ba", {"missing": 0.05, "case_share": 0.2}),
        (4, "ig", {"trait": "adjusted", "missing": 0.05}),
        (5, "ig", {"trait": "quantitative", "levels": 2}),
        (6, "ba", {"trait": "adjusted"}),
    ],
)
def test_paired_suffixes_keep_the_rows_that_single_ones_do(order, score, cohort):
    case = make_case(400, 15, **cohort)
    view, lists = view_of(case, score, folds=2), KeepRule(5, 2, STATISTICS[score])
    kept = []
    for family in [view.space.index(order), *view.space.paired_indexes(order)]:
        found = [view.find_best(block, lists, np.full(4, -np.inf))[0] for block in view.blocks(family)]
        leaders = TopK.join(found).kept(lists)
        rows = pd.DataFrame(leaders.combinations).assign(split=leaders.hits["split"])
        kept.append(rows.assign(score=leaders.hits["score"]).sort_values(list(rows), ignore_index=True))
    pd.testing.assert_frame_equal(*kept, rtol=1e-10)
    *combination, _, best = kept[1].query("split == 0").nlargest(1, "score").iloc[0]
    assert best == pytest.approx(twin.score(score, case.codes, tuple(map(int, combination)), case.y, case.mu))


@pytest.mark.parametrize(("hub_place", "n_scans"), [(None, 2), (0, 3)])
def test_a_guessed_threshold_is_kept_only_if_the_lists_fill_above_it(monkeypatch, hub_place, n_scans):
    """The pilot takes prefix 0, so with a hub there it sees all the best pairs, and guesses too high."""
    case = make_case(600, 250, seed=2)
    case.codes[:] = np.random.default_rng(0).binomial(2, 0.3, case.codes.shape)
    if hub_place is not None:
        case.codes[hub_place] = case.y * (np.arange(600) % 4 == 0)
    view, lists = view_of(case), KeepRule(200, 0, STATISTICS["ig"])
    (block,) = view.blocks(view.space.index(2))
    scanned, fill = [], PackedFeatures._fill
    monkeypatch.setattr(PackedFeatures, "_fill", lambda *arguments: scanned.append(1) or fill(*arguments))
    guessed = view.find_best(block, lists, np.full(2, -np.inf))[0].kept(lists)
    assert len(scanned) == n_scans
    monkeypatch.setattr(packed, "_PILOT_STEP", 10**9)
    plain = view.find_best(block, lists, np.full(2, -np.inf))[0].kept(lists)
    assert sorted(guessed.combinations.tolist()) == sorted(plain.combinations.tolist())


@pytest.mark.parametrize("n_samples", [65_535, 65_536])
def test_counts_that_just_fit_half_a_word_and_just_do_not(n_samples):
    case = make_case(n_samples, 4, case_share=0.9)
    case.codes[:2] = 0
    assert_equals_twin(case, case.scan(order=3, top=2, folds=2, n_permutations=0), 3)


@pytest.mark.parametrize("score", ["ig", "ba"])
def test_quantitative_draws_of_common_features_are_scanned_in_parts(score):
    case = make_case(2500, 4, trait="quantitative", missing=0.01)
    case.codes[case.codes >= 0] = np.random.default_rng(0).binomial(2, 0.5, (case.codes >= 0).sum())
    assert_equals_twin(case, case.scan(score=score, n_permutations=700), 2, checked_draws=7)
