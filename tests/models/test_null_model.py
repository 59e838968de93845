import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit
from threadpoolctl import threadpool_info, threadpool_limits

from gxgscan.errors import InputError, LimitError
from gxgscan.followup import interaction_test
from gxgscan.models import BINARY, QUANTITATIVE, single_threaded_algebra
from gxgscan.models.quantitative import inverse_normal
from tests.models.traits import model_of

N = 600


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def covariates(rng):
    return pd.DataFrame({"age": rng.normal(50, 10, N), "site": rng.choice(["a", "b", "c"], N)})


@pytest.fixture
def cases(rng, covariates):
    return rng.random(N) < expit((covariates.age - 55) / 10 + (covariates.site == "b"))


def fit(values, covariates, binary=True):
    return model_of(values, covariates, family=BINARY if binary else QUANTITATIVE)


def plain_design(covariates):
    return sm.add_constant(pd.get_dummies(covariates, drop_first=True).to_numpy(float))


def plain_inverse_normal(values):
    return stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))


def test_risks_match_statsmodels(cases, covariates):
    expected = sm.Logit(cases.to_numpy(float), plain_design(covariates)).fit(disp=0).predict()
    model = fit(cases, covariates)
    np.testing.assert_allclose(model.fitted, expected, rtol=1e-9)
    np.testing.assert_allclose(model.design.T @ model.design / N, np.eye(4), atol=1e-12)
    assert model.adjusted


def test_quantitative_response_matches_statsmodels(rng, covariates):
    values = np.exp(covariates.age / 30 + rng.normal(size=N) * np.where(covariates.site == "a", 2, 1))
    design = plain_design(covariates)
    first = sm.OLS(plain_inverse_normal(values), design).fit()
    gamma = sm.families.Gamma(sm.families.links.Log())
    variances = sm.GLM(first.resid**2, design, gamma).fit(tol=1e-13).predict()
    expected = sm.OLS(plain_inverse_normal(first.resid / np.sqrt(variances)), design).fit().resid
    model = fit(values, covariates, binary=False)
    np.testing.assert_allclose(model.response, expected / expected.std(), atol=1e-9)
    np.testing.assert_array_equal(model.strata, pd.qcut(first.fittedvalues, 10, labels=False))


def test_equal_samples_stay_equal(rng, covariates):
    values = rng.integers(0, 4, N) + (covariates.site == "a")
    model = fit(values, covariates[["site"]], binary=False)
    spread = pd.Series(model.response).groupby([values, covariates.site]).agg(np.ptp)
    assert spread.max() < 1e-12
    assert pd.Series(model.strata).groupby(covariates.site).nunique().eq(1).all()


def test_inverse_normal_averages_tied_ranks(rng):
    values = rng.integers(0, 9, 50).astype(float)
    np.testing.assert_allclose(inverse_normal(values), plain_inverse_normal(values), atol=1e-12)


@pytest.mark.parametrize("binary", [True, False])
def test_a_constant_covariate_is_the_same_as_none(cases, binary):
    model, plain = fit(cases, pd.DataFrame({"one": np.full(N, 0.1)}), binary), fit(cases, None, binary)
    assert not model.adjusted
    np.testing.assert_array_equal(model.response, plain.response)
    np.testing.assert_array_equal(model.fitted, plain.fitted)


def test_useless_covariates_are_named_and_change_nothing(cases, covariates):
    padded = covariates.assign(born=1e9 - 3e7 * covariates.age, centre=covariates.site.str.upper(), kit="x")
    model = fit(cases, padded)
    np.testing.assert_allclose(model.fitted, fit(cases, covariates).fitted, rtol=1e-10)
    assert list(model.excluded.id) == ["born", "centre", "kit"]
    assert [reason.split()[0] for reason in model.excluded.reason] == ["collinear", "collinear", "constant"]


def test_a_category_without_cases_leaves_the_others_alone(cases, covariates):
    others = (covariates.site != "c").to_numpy()
    model = fit(cases & others, covariates)
    np.testing.assert_allclose(model.fitted[others], fit(cases[others], covariates[others]).fitted, rtol=1e-5)
    assert 0 < model.fitted[~others].min() <= model.fitted[~others].max() < 1e-6
    assert model.fitted.sum() == pytest.approx((cases & others).sum(), abs=1e-9)


def test_a_category_of_one_sample_has_a_finite_response(rng, covariates):
    covariates.loc[0, "site"] = "alone"
    model = fit(rng.normal(size=N), covariates, binary=False)
    assert model.response.std() == pytest.approx(1)
    assert model.response[0] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("binary", [True, False])
def test_a_covariate_that_repeats_the_trait_is_refused(cases, covariates, binary):
    with pytest.raises(InputError, match="repeats the trait"):
        fit(cases, covariates.assign(status=cases * 2.0), binary)


def test_an_identifier_as_covariate_is_refused(cases, covariates):
    with pytest.raises(LimitError, match="'person' is text with 600 categories"):
        fit(cases, covariates.assign(person=[f"p{i}" for i in range(N)]))


def test_a_constant_trait_is_refused():
    with pytest.raises(InputError, match="same trait value"):
        fit(np.ones(9), None)


@pytest.mark.parametrize("binary", [True, False])
def test_a_model_that_has_been_used_can_be_sent_to_a_worker(cases, covariates, binary):
    model, codes = fit(cases, covariates, binary), np.array([np.arange(N) % 2, np.arange(N) % 3])
    test = interaction_test(codes, model)
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.family == BINARY, copy.family == QUANTITATIVE) == (binary, not binary)
    assert interaction_test(codes, copy) == test


def test_the_models_load_without_numba():
    script = "import sys, gxgscan.models; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_blas_stays_on_one_thread_until_the_last_caller_leaves():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before, first, second = counts(), single_threaded_algebra(), single_threaded_algebra()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() == {1}
        assert counts() == before


def test_a_wide_design_is_orthogonal_and_drops_what_repeats():
    rng = np.random.default_rng(0)
    columns = {f"c{number}": rng.standard_normal(300) + 50 for number in range(40)}
    model = model_of(rng.standard_normal(300), columns | {"sum": columns["c1"] + columns["c35"]})
    assert model.design.T @ model.design / 300 == pytest.approx(np.eye(41), abs=1e-12)
    assert model.excluded["id"].tolist() == ["sum"]
