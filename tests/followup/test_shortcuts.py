"""Each way in which a large run saves work, against the full fit."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, ndtri

from gxgscan.followup.interaction import InteractionModel
from gxgscan.models import SURVIVAL
from gxgscan.models.cells import Cells
from gxgscan.models.cox import signed_times
from tests.followup import twin
from tests.models.traits import model_of

KINDS = ["balanced", "1:9", "quantitative", "survival"]


def cohort(kind, n_samples, n_snps, n_covariates=3, seed=0):
    """SNPs with missing calls, of which a third go with the first covariate; and a null model."""
    rng = np.random.default_rng(seed)
    covariates = rng.normal(size=(n_samples, n_covariates))
    drift = 0.4 * np.outer(np.arange(n_snps) % 3 == 2, covariates[:, 0])
    codes = rng.binomial(2, expit(rng.uniform(-4, 0, (n_snps, 1)) + drift)).astype(np.int8)
    known = 0.3 * covariates[:, :3].sum(axis=1) + 0.3 * codes[:2].sum(axis=0)
    codes[rng.random(codes.shape) < 0.01] = -1
    if kind == "survival":
        onset, end = rng.exponential(np.exp(-known)), rng.exponential(0.4, n_samples)
        return codes, model_of(signed_times(np.minimum(onset, end), onset < end), covariates, family=SURVIVAL)
    values = known + rng.logistic(size=n_samples)
    if kind != "quantitative":
        values = values > np.quantile(values, 0.5 if kind == "balanced" else 0.9)
    return codes, model_of(values, covariates)


def pairs_of(codes):
    return Cells.of(codes.reshape(-1, 2, codes.shape[1])), np.ones(len(codes) // 2, bool)


@pytest.mark.parametrize("kind", KINDS)
def test_a_score_test_stands_in_only_where_it_is_close_to_the_fit(kind):
    codes, model = cohort(kind, 4000, 90)
    beta, se = model.single_tests.approximate_fits(codes).T
    fit = InteractionModel(model).effects(Cells.of(codes[:, None]), np.ones(len(codes), bool))
    given = ~np.isnan(beta)
    assert given.mean() > 0.6
    np.testing.assert_allclose((beta / se)[given], (fit["beta"] / fit["se"])[given], atol=0.1)
    np.testing.assert_allclose(se[given], fit["se"][given], rtol=0.05)


def test_a_score_test_gives_no_answer_for_few_carriers_or_a_snp_typed_in_the_tails():
    codes, model = cohort("1:9", 4000, 3)
    codes[0] = np.arange(4000) < 10
    assert np.isnan(model.single_tests.approximate_fits(codes)[0]).all()
    codes, model = cohort("quantitative", 4000, 3)
    codes[1, np.abs(model.response) < 1] = -1
    assert np.isnan(model.single_tests.approximate_fits(codes)[1]).all()


def test_fixed_slopes_move_a_quantitative_test_very_little():
    codes, model = cohort("quantitative", 10_000, 90, n_covariates=25)
    batch, test = pairs_of(codes[np.arange(90) % 3 < 2]), InteractionModel.of(model).without_nuisance()
    exact, quick = (each.test(*batch)["p_product"] for each in (test, replace(test, fixed_slopes=True)))
    assert not np.allclose(quick, exact, rtol=1e-6)
    np.testing.assert_allclose(ndtri(quick / 2), ndtri(exact / 2), atol=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_one_set_of_fits_gives_the_test_and_the_effect(kind):
    codes, model = cohort(kind, 800, 12)
    codes[6:8] = codes[6:8].clip(max=1)
    batch, test = pairs_of(codes), InteractionModel.of(model)
    assert test.nuisance.terms(batch[0]).any.any()
    together, apart = test.test_with_effects(*batch), test.test(*batch) | test.effects(*batch)
    assert together.keys() == apart.keys()
    for name, values in apart.items():
        np.testing.assert_allclose(together[name], values, rtol=1e-5, atol=1e-8, err_msg=name)


def test_effect_sizes_are_ordinary_least_squares_unless_the_variances_clearly_differ():
    rng = np.random.default_rng(1)
    codes, values = rng.binomial(2, 0.3, (40, 1000)).astype(np.int8), rng.normal(size=1000)
    values *= 1 + codes[0]
    found = InteractionModel(model_of(values)).effects(*pairs_of(codes))
    is_ordinary = []
    for pair, beta, se in zip(codes.reshape(20, 2, -1), found["beta"], found["se"], strict=True):
        reduced = twin.designs(pair, values, np.empty((1000, 0)))[2]
        fit = sm.OLS(values, np.column_stack([reduced, pair.prod(axis=0)])).fit()
        is_ordinary.append(np.allclose([beta, se], [fit.params[-1], fit.bse[-1]]))
    assert not is_ordinary[0]
    assert sum(is_ordinary) >= 17  # Each of the others has four levels that may differ by chance.
