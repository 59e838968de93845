"""Sampled null draws: what they scan, the tail that is fitted to them, and when they are chosen."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import gxgscan as gx
from gxgscan.engine import INFORMATION_GAIN
from gxgscan.features.arrays import features_from_values
from gxgscan.search import plan_search, run_search, sampled
from gxgscan.search.null_maxima import fit_tail
from gxgscan.settings import Execution, SearchSettings
from tests.search import twin
from tests.search.cases import make_case


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(sampled, "SMALLEST_SAMPLE", 150)


def plan_of(case, **settings):
    features = features_from_values(np.where(case.codes < 0, np.nan, case.codes).T)
    return plan_search(features, case.trait, case.model, None, SearchSettings(**settings), 1)


@pytest.mark.parametrize(
    ("order", "trait", "n_draws"), [(2, "adjusted", 1100), (2, "quantitative", 60), (3, "binary", 60)]
)
def test_each_subsample_s_maximum_equals_its_twin(order, trait, n_draws, small_samples):
    case = make_case(90, 40, trait=trait, missing=0.02 * (trait != "adjusted"))
    plan = plan_of(case, orders=order, null="sampled", n_permutations=n_draws, follow_up=False)
    maxima = run_search(plan, Execution(), None).found.maxima[order].reshape(-1, n_draws)
    draws = case.draws(n_draws)
    for boxes, found in zip(plan.samples[order].subsamples, maxima, strict=True):
        combinations = [each for runs in boxes for each in itertools.product(*runs)]
        assert all(len(set(each)) == order for each in combinations)
        for draw in (0, n_draws - 1):
            scores = [twin.score("ig", case.codes, each, draws[draw], case.mu) for each in combinations]
            assert found[draw] == pytest.approx(max(scores))


@pytest.mark.parametrize(("df", "scale"), [(8, 1.0), (3, 1.3), (26, 0.9)])
def test_the_fit_recovers_a_known_tail(df, scale):
    """Each subsample's maximum is that of 50,000 chi-squares, and the search has 800 times the sample's."""
    uniform = np.random.default_rng(df).random((20, 8, 1000))
    tails = [
        fit_tail(each, 1 / 800, df, INFORMATION_GAIN)
        for each in scale * stats.chi2.isf(-np.log(uniform) / 50_000, df)
    ]
    for p in (0.05, 1e-5):
        cutoff = np.array([scale * stats.chi2.isf(-np.log1p(-p) / (50_000 * 8 * 800), df)])
        errors = np.log([tail.p(cutoff)[0] / p for tail in tails])
        assert abs(errors.mean()) < 0.15
        assert errors.std() < 0.4


def test_the_fit_recovers_the_thinner_tail_of_a_normal_trait_only_with_its_ceiling():
    """In 400 people, a pair's R^2 has a beta distribution."""
    law, uniform = stats.beta(4, 195.5, scale=400), np.random.default_rng(0).random((10, 8, 1000))
    cutoff = np.array([law.isf(-np.log1p(-0.05) / (50_000 * 8 * 4000))])
    samples = law.isf(-np.log(uniform) / 50_000)
    with_ceiling, without = (
        np.mean([fit_tail(each, 1 / 4000, 8, INFORMATION_GAIN, ceiling).p(cutoff) for each in samples])
        for ceiling in (400, None)
    )
    assert with_ceiling == pytest.approx(0.05, rel=0.2)
    assert without > 0.07


def test_p_values_go_below_the_draws_and_agree_with_the_null_table(small_samples):
    case = make_case(400, 40, signal=3)
    case.codes[0] = case.y * (np.arange(400) % 3 > 0)
    result = case.scan(order="1-2", null="sampled")
    record = result.run["null"]
    assert (record["method"], record["share"]["1"]) == ("sampled", 1)
    assert record["share"]["2"] < 0.5
    for order, rows in result.table.groupby("order"):
        maxima = result.null.loc[result.null["order"] == order, "max_score"].to_numpy()
        assert len(maxima) == 1000
        assert 0 < rows["p_adj"].iloc[0] < 1e-6
        assert rows["p_adj"].is_monotonic_increasing
        assert (rows["p_study"] >= rows["p_adj"] * (1 - 1e-9)).all()
        counted = (maxima >= rows[["score"]].to_numpy()).mean(axis=1)
        assert rows["p_adj"].to_numpy() == pytest.approx(counted, abs=0.011)


@pytest.mark.parametrize("target", [{}, {"anchor": "0"}, {"combinations": [["0", "1"]]}, {"order": 1}])
def test_a_search_that_is_too_small_to_sample_keeps_its_maxima_and_gains_a_tail(target):
    case = make_case(400, 12)
    case.codes[0] = case.y * (np.arange(400) % 3 > 0)
    complete, fitted = (case.scan(null=null, **target) for null in ("complete", "sampled"))
    assert fitted.null.equals(complete.null)
    assert complete.run["null"]["method"] == "complete"
    assert fitted.table["p_adj"][0] < 1e-6 < complete.table["p_adj"][0]
    is_counted = complete.table["p_adj"] > 0.02
    assert fitted.table["p_adj"][is_counted].equals(complete.table["p_adj"][is_counted])


def common_snps(covariate_sd=0.0, maf=(0.05, 0.5)):
    rng = np.random.default_rng(0)
    case = make_case(600, 1)
    covariate = rng.normal(size=(600, 1))
    values = (rng.logistic(size=600) + covariate_sd * covariate[:, 0] > 0).astype(int)
    codes = rng.binomial(2, rng.uniform(*maf, (3000, 1)), (3000, 600)).astype(np.int8)
    return replace(case, codes=codes, values=values, covariates=covariate)


@pytest.mark.parametrize(
    ("study", "settings", "is_sampled"),
    [
        ({}, {"orders": 3}, True),
        ({"covariate_sd": 0.7}, {"n_permutations": 20_000}, True),
        ({}, {}, False),
        ({}, {"orders": 3, "null": "complete"}, False),
        ({}, {"orders": 3, "score": "ba"}, False),
        ({}, {"orders": 3, "anchor": ["1"], "n_permutations": 20_000}, False),
        ({"maf": (0.001, 0.05)}, {"orders": 3}, False),
    ],
)
def test_the_default_samples_only_costly_searches_of_a_verified_kind(study, settings, is_sampled):
    assert plan_of(common_snps(**study), **settings).is_sampled == is_sampled


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"n_permutations": 9}, "at least 50; got 9"), ({"screen": 4}, "cannot go with `screen`")],
)
def test_what_cannot_be_sampled_is_refused(settings, message):
    with pytest.raises(gx.InputError, match=message):
        make_case(80, 8).scan(null="sampled", **settings)
