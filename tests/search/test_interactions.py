"""The search by the interaction statistic: its tables' statistics, its bound, and that it misses nothing."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings, strategies as st
from scipy.special import expit

import gxgscan as gx
from gxgscan.analysis import analyse
from gxgscan.engine import INFORMATION_GAIN, INTERACTION, CriticalValues
from gxgscan.followup import RunTests
from gxgscan.inputs.memory import in_memory
from gxgscan.models.cells import Cells
from gxgscan.search import topk
from gxgscan.search.interactions import MultipleTesting
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace
from gxgscan.settings import Execution, SearchSettings
from tests.followup import twin
from tests.models.traits import model_of
from tests.search.cases import combinations_in
from tests.search.twin import dispersion


def cohort(seed, order=2, *, binary=True, n=900, n_snps=14, missing=0.0, n_covariates=0, main=0.0, base=-0.5):
    """Features x samples in two LD blocks, and a trait whose interaction many proxies show just barely."""
    rng = np.random.default_rng(seed)
    covariates = rng.normal(size=(n, n_covariates))
    drift = 0.4 * covariates[:, :1].sum(axis=1)
    codes = rng.binomial(2, expit(rng.uniform(-2.2, 0, (n_snps, 1)) + drift))
    codes[:order] = rng.binomial(2, 0.4, (order, n))
    for row in range(order, n_snps - 4):
        codes[row] = np.where(rng.random(n) < rng.uniform(0.6, 1), codes[row % order], codes[row])
    pattern = codes[:order] - 0.8 if seed % 2 else (codes[:order] == 1) - 0.48
    effect = pattern.prod(axis=0) / pattern.prod(axis=0).std() * rng.uniform(5, 9) / np.sqrt(n)
    predictor = effect + main * (codes[0] + codes[-1] - 1) + 0.4 * covariates.sum(axis=1)
    values = rng.random(n) < expit(2 * predictor + base) if binary else predictor + rng.standard_t(6, n)
    codes[rng.random(codes.shape) < missing * rng.integers(0, 3, (n_snps, 1))] = -1
    return codes.astype(np.int8), values.astype(float), covariates


def as_matrix(codes):
    return np.where(codes < 0, np.nan, codes).T


def packed(codes, model):
    space = SearchSpace.of(np.arange(len(codes)))
    return PackedFeatures.of(codes.__getitem__, space, model.residuals(INFORMATION_GAIN))


def slow_statistics(codes, model):
    """The chi-squares of all cells and of the product, and the df, by regression on dummy variables."""
    called, y, reduced, full = twin.designs(codes, model.response, np.empty((codes.shape[1], 0)))
    designs = reduced, np.column_stack([reduced, codes[:, called].prod(axis=0)]), full
    family = sm.families.Binomial() if model.n_cases else sm.families.Gaussian()
    lower, product, cells = (sm.GLM(y, each, family).fit().deviance for each in designs)
    fitted = model.fitted if model.n_cases else None
    divisor = dispersion(called, np.ones(len(called), bool), model.response, fitted)
    left = divisor if model.n_cases else divisor - (np.var(y) * len(y) - cells) / len(called)
    return (lower - cells) / left, full.shape[1] - reduced.shape[1], (lower - product) / left


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(("order", "missing"), [(2, 0.0), (2, 0.05), (3, 0.03), (4, 0.0)])
def test_table_statistics_are_those_of_regression(binary, order, missing):
    codes, values, _ = cohort(order, order, binary=binary, n_snps=8, missing=missing, main=0.3)
    model, rows = model_of(values), np.array(list(combinations(range(8), order)))[:: order**2 - 2]
    expected = np.array([slow_statistics(codes[row], model) for row in rows]).T
    _, of_cells, df, of_product = packed(codes, model).score_interactions(rows)
    np.testing.assert_array_equal(df, expected[1])
    np.testing.assert_allclose([of_cells, of_product], expected[[0, 2]], atol=0.1, rtol=0.002)


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    order=st.sampled_from([2, 3]),
    binary=st.booleans(),
    missing=st.sampled_from([0, 0.05]),
    n_covariates=st.sampled_from([0, 2]),
    main=st.sampled_from([0, 0.4, 1.5]),
    base=st.sampled_from([0, -3]),
)
def test_the_bound_prunes_no_table_that_reaches_its_critical_value(seed, order, **design):
    codes, values, covariates = cohort(seed, order, n_snps=10, **design)
    view, rows = packed(codes, model_of(values, covariates)), np.array(list(combinations(range(10), order)))
    _, of_cells, df, of_product = view.score_interactions(rows)
    by_df = MultipleTesting(10 ** (seed % 5)).critical_values
    excess = np.maximum(of_cells**0.5 - by_df[0, df.astype(int)] ** 0.5, of_product**0.5 - by_df[0, 1] ** 0.5)
    critical = CriticalValues(by_df, np.zeros(10, np.int64), view.state_levels)
    found = {
        tuple(row)
        for block in view.blocks(view.space.index(order))
        for hits in view.scan(block, np.full(2, np.inf), critical=critical)
        for row in hits.combinations[hits.hits["split"] == INTERACTION].tolist()
    }
    assert found >= set(map(tuple, rows[(df > 0) & (excess > 0.01)].tolist()))
    assert found <= set(map(tuple, rows[excess > -0.01].tolist()))


def significant_by_testing_all(codes, values, covariates, order):
    inputs = in_memory(as_matrix(codes), values, {}, covariates=covariates, trait_type=None, case=None)
    wanted = SearchSettings(orders=order, n_permutations=0, folds=0)
    plan = analyse(inputs, wanted, Execution(), lambda ranking: ranking.plan)
    search = plan.interactions
    run = RunTests.of(
        plan.features, plan.trait, plan.data.model, search, candidates=[], scale=None, alpha=0.05
    )
    rows = np.array(list(combinations(range(len(codes)), order)))
    p = run.tests.exact.test(Cells.of(codes[rows]), np.ones(len(rows), bool))["p_interaction"]
    return set(map(tuple, rows[p * search.corrections(rows) <= 0.05].tolist()))


def assert_complete(seed, order, **design):
    codes, values, covariates = cohort(seed, order, n_snps={2: 12, 3: 8, 4: 9, 5: 10}[order], **design)
    covariates = covariates if covariates.size else None
    expected = significant_by_testing_all(codes, values, covariates, order)
    for top in (1, 1000):
        table = gx.scan(
            as_matrix(codes), values, covariates=covariates, order=order, top=top, n_permutations=0, folds=0
        ).table
        assert set(combinations_in(table[table["p_interaction_adj"] <= 0.05])) == expected
    return expected


@settings(max_examples=16)
@given(
    seed=st.integers(0, 10**6),
    order=st.sampled_from([2, 2, 3, 4]),
    binary=st.booleans(),
    missing=st.sampled_from([0, 0.05]),
    n_covariates=st.sampled_from([0, 2]),
    main=st.sampled_from([0, 0.4]),
    base=st.sampled_from([0, -2.5]),
)
def test_the_significant_interactions_are_those_of_testing_every_combination(seed, order, **design):
    assert_complete(seed, order, **design)


@pytest.mark.parametrize("binary", [True, False])
def test_those_cohorts_have_many_significant_pairs_and_many_that_are_not(binary):
    assert 5 < len(assert_complete(5, 2, binary=binary, n_covariates=2, main=0.4)) < 50


@pytest.mark.parametrize(("order", "binary"), [(4, True), (4, False), (5, False)])
def test_the_estimates_of_high_orders_lose_no_significant_combination(order, binary):
    assert assert_complete(1, order, binary=binary, n=2500)


def test_strong_main_effects_are_adjusted_for_once_and_weak_ones_are_not():
    rng = np.random.default_rng(1)
    snps = rng.binomial(2, 0.3, (6000, 30))
    snps[:, 1] = np.where(rng.random(6000) < 0.8, snps[:, 0], snps[:, 1])
    strong, weak = (
        gx.scan(snps, size * (snps[:, 0] + snps[:, 9]) + rng.normal(size=6000), n_permutations=0).run
        for size in (0.6, 0.13)
    )
    assert strong["interactions"]["main_effects"] == 3
    assert sorted(strong["interactions"]["adjusted_for"]) == ["0", "9"]
    assert weak["interactions"]["main_effects"] >= 2
    assert weak["interactions"]["adjusted_for"] == []


def test_main_effects_change_no_figure_of_the_papers():
    codes, values, _ = cohort(3, main=0.5)
    tested, plain = (gx.scan(codes.T, values, order="1-3", follow_up=each) for each in (True, False))
    assert tested.run["interactions"]["adjusted_for"]
    assert tested.run["best_models"] == plain.run["best_models"]
    columns = ["order", "rank", "feature_1", "feature_2", "score", "z", "p_adj", "p_study", "cvc", "ba_test"]
    pd.testing.assert_frame_equal(*(each.table.dropna(subset="rank")[columns] for each in (tested, plain)))


def test_past_the_limit_of_candidates_the_strongest_are_kept_and_the_run_says_so(monkeypatch):
    codes, values, _ = cohort(5, binary=False)
    whole = gx.scan(codes.T, values, top=1, n_permutations=0, folds=0)
    for module in (topk, gx.search.packed, gx.assembly.record):
        monkeypatch.setattr(module, "MAX_CANDIDATES", 4)
    cut = gx.scan(codes.T, values, top=1, n_permutations=0, folds=0)
    assert (whole.run["interactions"]["complete"], cut.run["interactions"]["complete"]) == (True, False)
    assert len(cut.table) <= 6 < len(whole.table)
    assert combinations_in(cut.signals) == combinations_in(whole.signals)


def signals_and_proxies(result):
    rows = result.table.dropna(subset="signal")
    return dict(
        zip(combinations_in(rows), zip(rows["signal"], rows["p_interaction"], strict=True), strict=True)
    )


@pytest.mark.parametrize("main", [0, 0.5])
@pytest.mark.parametrize("binary", [True, False])
def test_the_signals_do_not_depend_on_how_the_search_is_run(tmp_path, binary, main):
    codes, values, _ = cohort(5, binary=binary, main=main, n=1200)
    scan = partial(gx.scan, codes.T, values, top=1, n_permutations=20, report=False)
    expected = signals_and_proxies(scan())
    assert len(expected) > 2  # The two lists hold one row each.
    for part in (1, 2, 3):
        scan(out=tmp_path, part=(part, 3))
    for options in [{"score": "ba"}, {"threads": 3, "folds": 0}, {"out": tmp_path, "merge": [tmp_path]}]:
        assert signals_and_proxies(scan(**options)) == expected, options


def test_targeted_searches_find_the_interactions_of_their_own_combinations():
    codes, values, _ = cohort(5, main=0.5, n=1200)
    scan = partial(gx.scan, codes.T, values, top=1, n_permutations=0)
    everywhere = set(signals_and_proxies(scan()))
    anchored = set(signals_and_proxies(scan(anchor=["0"])))
    assert anchored >= {pair for pair in everywhere if 0 in pair} != set()
    assert all(0 in pair for pair in anchored)
