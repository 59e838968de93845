import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import gxgscan as gx
from gxgscan.followup.two_tests import shared_p
from gxgscan.models.binary import Binary
from gxgscan.models.quantitative import QUANTITATIVE
from tests.followup import twin
from tests.followup.studies import plain_test, random_study
from tests.models.traits import model_of

UNPENALISED = Binary(penalty=1e-8)  # A trace keeps the effect of a cell without cases finite.
LEVELS = [(3,), (2, 2), (3, 3), (3, 8), (2, 3, 2), (3, 3, 3), (2, 2, 2, 3)]


def statistic_of(test):
    return stats.chi2.isf(test.p_cells, test.df)


def test_unpenalised_statistic_is_boost(reference):
    ped = pd.read_csv(reference / "plink/boost.ped", sep=" ", header=None)
    names = list(pd.read_csv(reference / "plink/boost.map", sep=r"\s+", header=None)[1])
    alleles = ped.iloc[:, 6:].to_numpy().reshape(len(ped), -1, 2)
    codes = np.where((alleles == "0").any(axis=2), -1, (alleles == "C").sum(axis=2)).T
    cases = (ped[5] == 2).to_numpy(float)
    expected = pd.read_csv(reference / "plink/boost.epi.cc", sep=r"\s+")
    assert len(expected) == 21
    for row in expected.itertuples():
        pair = codes[[names.index(row.SNP1), names.index(row.SNP2)]]
        test = plain_test(pair, model_of(cases, family=UNPENALISED))
        assert np.nan_to_num(statistic_of(test)) == pytest.approx(row.STAT, rel=1e-4, abs=2e-3)
        empty_cells = (pd.crosstab(*pair[:, (pair >= 0).all(axis=0)]) == 0).sum().sum()
        assert test.df == row.DF - empty_cells


@pytest.mark.parametrize("levels", [(2, 2), (3, 3), (2, 3, 2)])
@pytest.mark.parametrize("n_covariates", [0, 3])
def test_unpenalised_test_matches_statsmodels(levels, n_covariates):
    codes, cases, covariates = random_study(1, levels, 1500, n_covariates, missing=0.03, rate=0.45)
    called, y, reduced, full = twin.designs(codes, cases, covariates)
    statistic = 2 * (sm.Logit(y, full).fit(disp=0).llf - sm.Logit(y, reduced).fit(disp=0).llf)
    product = sm.Logit(y, np.column_stack([reduced, codes[:, called].prod(axis=0)])).fit(disp=0)
    test = plain_test(codes, model_of(cases, covariates, family=UNPENALISED))
    assert test.df == full.shape[1] - reduced.shape[1]
    assert statistic_of(test) == pytest.approx(statistic, abs=1e-6)
    of_product = 2 * (product.llf - sm.Logit(y, reduced).fit(disp=0).llf)
    assert test.p_product == pytest.approx(stats.chi2.sf(of_product, 1), rel=1e-5)
    assert test.p == pytest.approx(twin.shared_p(test.p_product, test.p_cells, test.df), abs=1e-4)
    assert (test.beta, test.se) == pytest.approx((product.params[-1], product.bse[-1]), abs=2e-5)


@pytest.mark.parametrize("df", [2, 4, 8, 64])
def test_the_p_of_the_two_tests_is_uniform_but_for_a_cautious_tail(df):
    rng = np.random.default_rng(df)
    of_product, of_rest = rng.chisquare([[1], [df - 1]], (2, 200_000))
    p_product, p_cells = stats.chi2.sf(of_product, 1), stats.chi2.sf(of_product + of_rest, df)
    p = shared_p(p_product, p_cells, np.full(len(p_cells), df))["p_interaction"]
    for level in (0.3, 0.5, 0.9):
        assert (p <= level).mean() == pytest.approx(level, abs=0.004)
    for level in (0.01, 0.05, 0.1, 0.12, 0.2):
        assert 0.7 * level < (p <= level).mean() < 1.03 * level
    np.testing.assert_array_equal(p[p <= 0.1], 2 * np.minimum(p_product, p_cells)[p <= 0.1])


@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize(("n_covariates", "missing"), [(0, 0.0), (2, 0.05)])
def test_firth_test_matches_its_twin_on_sparse_cells(levels, n_covariates, missing):
    codes, cases, covariates = random_study(2, levels, 40 * 2 ** len(levels), n_covariates, missing)
    test = plain_test(codes, model_of(cases, covariates))
    statistic, df = twin.firth_test(codes, cases, covariates)
    assert (statistic_of(test), test.df) == (pytest.approx(statistic, abs=1e-6), df)
    of_product = twin.firth_product_test(codes, cases, covariates)
    assert stats.chi2.isf(test.p_product, 1) == pytest.approx(of_product, abs=1e-5)


@pytest.mark.parametrize("order", [5, 6])
def test_high_orders_match_the_twin(order):
    codes, cases, covariates = random_study(3, (2,) * (order - 1) + (3,), 900, 1, rate=0.5)
    test = plain_test(codes, model_of(cases, covariates))
    statistic, df = twin.firth_test(codes, cases, covariates)
    assert df > 0
    assert (statistic_of(test), test.df) == (pytest.approx(statistic, abs=1e-5), df)


@pytest.mark.parametrize("seed", range(12))
def test_degrees_of_freedom_are_the_rank_gained(seed):
    codes, cases, covariates = random_study(seed, (3, 3, 3, 3), 60 + 40 * seed)
    _, _, reduced, full = twin.designs(codes, cases, covariates)
    assert plain_test(codes, model_of(cases)).df == full.shape[1] - reduced.shape[1]


AWKWARD_COVARIATES = {
    "a feature itself": lambda codes, cases: codes[0],
    "the product": lambda codes, cases: codes[0] * codes[1],
    "a site with no call": lambda codes, cases: (codes < 0).any(axis=0),
    "a site with no case": lambda codes, cases: (cases == 0) & (np.arange(len(cases)) < 40),
    "a site of one sample": lambda codes, cases: np.arange(len(cases)) == 7,
}


@pytest.mark.parametrize("name", AWKWARD_COVARIATES)
def test_awkward_covariates_match_the_twin(name):
    codes, cases, covariates = random_study(4, (3, 3), 300, 1, missing=0.03)
    covariates = np.column_stack([covariates, AWKWARD_COVARIATES[name](codes, cases)])
    test = plain_test(codes, model_of(cases, covariates))
    statistic, df = twin.firth_test(codes, cases, covariates)
    assert (statistic_of(test), test.df) == (pytest.approx(statistic, abs=1e-6), df)


@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize("n_covariates", [0, 2])
def test_quantitative_test_takes_the_largest_p_of_its_scales(levels, n_covariates):
    codes, values, covariates = random_study(5, levels, 400, n_covariates, missing=0.03, binary=False)
    model = model_of(values, covariates)
    scales = [twin.clipped(values, covariates), twin.inverse_normal(values), model.response]
    test = plain_test(codes, model)
    for p, product in [(test.p_cells, False), (test.p_product, True)]:
        expected = max(twin.f_test(codes, each, covariates, product=product) for each in scales)
        assert p == pytest.approx(expected, rel=1e-8)
    called, y, reduced, _ = twin.designs(codes, values, covariates)
    product = sm.OLS(y, np.column_stack([reduced, codes[:, called].prod(axis=0)])).fit()
    assert (test.beta, test.se) == pytest.approx((product.params[-1], product.bse[-1]))


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize("second", ["never with the first", "the first", "constant", "uncalled"])
def test_nothing_to_test_gives_no_p_value(binary, n_covariates, second):
    codes, values, covariates = random_study(6, (2, 2), 200, n_covariates, binary=binary)
    options = {"never with the first": codes[1] > codes[0], "the first": codes[0], "constant": 0}
    codes[1] = options.get(second, -1)
    test = plain_test(codes, model_of(values, covariates))
    assert test.df == 0
    assert np.isnan([test.p, test.p_without_sparse_cells, test.beta, test.se]).all()


@pytest.mark.parametrize("n_raised", [3, 6, 12])
def test_a_trait_of_mostly_zeros_is_tested_by_its_binomial_tail(n_raised):
    """Thirty double carriers among so many others are nearly a test of one share against a known one."""
    codes = np.repeat(np.array([[0, 0, 1, 1], [0, 1, 0, 1]]), [30_000, 30_000, 30_000, 30], axis=1)
    values = np.where(
        np.arange(90_030) < 90_000, np.arange(90_030) % 50 == 0, np.arange(90_030) < 90_000 + n_raised
    )
    test = plain_test(codes, model_of(values * 1.0, family=QUANTITATIVE))
    g_statistic = 2 * 30 * stats.entropy([n_raised, 30 - n_raised], [0.02, 0.98])
    assert stats.chi2.isf(test.p, 1) == pytest.approx(g_statistic, rel=0.02)


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_few_joint_carriers_with_the_usual_outcome_are_no_evidence(outcome):
    codes, values = np.zeros((2, 4000), np.int8), np.where(np.arange(4000) % 40 == 20, 1 - outcome, outcome)
    codes[0, :402], codes[1, 400:802] = 1, 1
    test = plain_test(codes, model_of(values))
    assert stats.chi2.sf(*twin.firth_test(codes, values, np.empty((4000, 0)))) < 0.4
    assert test.p == pytest.approx(0.975**2, abs=0.01)


def test_the_p_on_one_scale_is_uniform_where_the_largest_over_scales_is_not():
    rng = np.random.default_rng(0)
    snps, covariates = rng.binomial(2, 0.3, (1000, 80)), rng.normal(size=(1000, 3))
    values = np.exp(0.3 * covariates.sum(axis=1) + rng.normal(size=1000))
    rows = gx.scan(
        snps, values, covariates=covariates, n_permutations=1, folds=0, structure=False
    ).calibration
    assert rows["p_one_scale"].median() == pytest.approx(0.5, abs=0.05)
    assert rows["p_product"].median() > rows["p_one_scale"].median() + 0.05
    assert (rows["p_one_scale"] <= rows["p_product"]).all()
