import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats
from scipy.sparse import csr_array

from gxgscan.settests import SetTester, spa
from gxgscan.settests.scores import Scores
from gxgscan.settests.skat import SkatO, mixture_tail
from gxgscan.settests.spa import null_residuals, spa_statistics, spa_test
from gxgscan.settings import SetSettings
from tests.models.traits import model_of
from tests.settests import twins

SCORE_TESTS = ("burden", "skat", "skato")


@pytest.fixture(scope="module")
def answers(reference):
    return {path.stem: pd.read_csv(path, sep="\t") for path in (reference / "skat").glob("*.tsv")}


def counts_of(answers, gene):
    names = answers["sets"].query("gene == @gene")["variant"]
    return csr_array(answers["genotypes"][names].fillna(-1).to_numpy().T.astype(np.int8))


@pytest.mark.parametrize("row", range(42))
def test_burden_skat_and_skato_match_r(answers, row):
    expected = answers["expected"].merge(answers["expected_exact_tail"]).iloc[row]
    people = answers["phenotypes"]
    covariates = people[[] if expected["covariates"] == "none" else ["age", "sex"]]
    values = people[expected["trait"]].to_numpy(dtype=float)
    beta = (1, int(expected["weights"].split("_")[-1]))
    tester = SetTester(model_of(values, covariates), SetSettings(SCORE_TESTS, beta))
    result = tester.test(counts_of(answers, expected["gene"]))

    assert result["n_variants"] == expected["n_tested"]
    assert result["p_burden_asymptotic"] == pytest.approx(expected["p_burden"], rel=1e-7, abs=0)
    assert result["p_skat_asymptotic"] == pytest.approx(expected["p_skat_exact"], rel=1e-6, abs=0)
    if expected["p_skato"] > 1e-4:
        assert result["p_skato_asymptotic"] == pytest.approx(expected["p_skato"], rel=0.01)
    else:  # R's own tails are inexact out here.
        assert result["p_skato_asymptotic"] <= 7.1 * min(expected["p_burden"], expected["p_skat_exact"])
    if expected["trait"] == "y_bin":
        assert result["p_skat"] == result["p_skat_asymptotic"]


@pytest.mark.parametrize(("column", "kind"), [("y_bin", "bin"), ("y_cont", "cont")])
def test_spa_statistics_match_r(answers, column, kind):
    y = answers["phenotypes"][column].to_numpy()
    residuals = (y - y.mean()).astype(np.float32)[:, None]
    for _, expected in answers["expected_spa"].iterrows():
        found = spa_statistics(counts_of(answers, expected["gene"]), residuals, by_allele=kind == "bin")
        assert found[:, 0] == pytest.approx([expected[f"I1_{kind}"], expected[f"I2_{kind}"]], rel=1e-5)


@pytest.mark.parametrize("freedom", [1, 2, 7, 100, 3000])
def test_equal_weights_give_the_chi_square_tail(freedom):
    chances = np.array([1 - 1e-9, 0.999, 0.9, 0.5, 0.3, 0.05, 1e-8, 1e-50, 1e-250])
    found = mixture_tail(3 * stats.chi2.isf(chances, freedom), np.full(freedom, 3.0))
    assert found == pytest.approx(chances, rel=1e-5, abs=0)


@settings(max_examples=40)
@given(st.lists(st.floats(1, 20), min_size=1, max_size=25), st.floats(0, 12))
def test_mixture_tail_equals_the_series(weights, multiple):
    weights = np.array(weights)
    q = multiple * weights.sum()
    assert mixture_tail(q, weights)[0] == pytest.approx(twins.mixture_tail(q, weights), rel=1e-5, abs=0)


@pytest.mark.parametrize("shift", [0.0, 1.0, 2.0])
def test_skato_equals_its_twin(shift):
    rng = np.random.default_rng(3)
    root = np.diag(rng.uniform(1, 2, 8)) + rng.uniform(0, 0.1, (8, 8))
    u, v = root @ (rng.standard_normal(8) + shift), root @ root.T
    expected = twins.skato(u, v, lambda q, weights: mixture_tail(q, weights)[0])
    found = SkatO(Scores(u, v, np.zeros((8, 1)), 1e-9)).p_value(u)
    assert found == pytest.approx(expected, rel=0.01, abs=0)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 8), st.booleans(), st.sampled_from([0.02, 0.3]))
def test_spa_equals_its_twin(seed, n_variants, binary, maf):
    rng = np.random.default_rng(seed)
    genotypes = rng.binomial(2, maf, (n_variants, 60)).astype(np.int8)
    genotypes[np.arange(n_variants), rng.integers(60, size=n_variants)] = 1
    y = rng.permutation(60) % 3 == 0 if binary else rng.standard_normal(60)
    found = spa_statistics(csr_array(genotypes), (y - y.mean()).astype(np.float32)[:, None], by_allele=binary)
    assert found[:, 0] == pytest.approx(twins.spa(genotypes, y, binary), rel=1e-4, abs=1e-7)


def test_spa_p_values_equal_the_twins_ranks(monkeypatch):
    monkeypatch.setattr(spa, "_CHUNK_VALUES", 200)
    rng = np.random.default_rng(5)
    genotypes = rng.binomial(2, 0.08, (5, 80)).astype(np.int8)
    y = np.arange(80) % 2
    residuals = null_residuals(model_of(y), 99, seed=1)
    statistics = np.array([twins.spa(genotypes, each.astype(float), True) for each in residuals.T])
    p = (statistics[None] >= statistics[:, None] - 1e-9).mean(axis=1)
    found = spa_test(csr_array(genotypes), residuals, by_allele=True)
    assert (found["p_spa_i1"], found["p_spa_i2"]) == pytest.approx(p[0])
    assert found["p_spa"] == pytest.approx((p.min(axis=1) <= p[0].min()).mean())


def test_sets_with_nothing_to_test_give_no_p_value():
    y = (np.arange(40) % 2).astype(float)
    carrier = np.isin(np.arange(40), [0, 1, 2, 5]).astype(np.int8)
    tester = SetTester(model_of(y, carrier), SetSettings(SCORE_TESTS))
    for genotypes in [np.zeros(40), np.ones(40), np.where(np.arange(40) < 6, -1, carrier), carrier]:
        result = tester.test(csr_array(genotypes[None].astype(np.int8)))
        assert np.isnan([result["p_burden"], result["p_skat"], result["p_skato"]]).all()
