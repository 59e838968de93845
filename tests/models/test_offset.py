"""An offset is a known term of the linear predictor, and everything that the null model gives honours it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import expit

from gxgscan.errors import InputError
from gxgscan.followup import describe_combination, interaction_test
from gxgscan.models.binary import Binary
from gxgscan.settests import SetTester
from gxgscan.settings import SetSettings
from tests.followup import twin
from tests.followup.studies import run
from tests.models.traits import model_of

N = 2500
with_and_without_covariates = pytest.mark.parametrize("n_covariates", [0, 2])


def study(n_covariates, binary=True):
    """The offset goes with the double carriers, so a test that ignores it finds a false interaction."""
    rng = np.random.default_rng(1)
    codes, covariates = rng.binomial(2, 0.35, (2, N)).astype(np.int8), rng.normal(size=(N, n_covariates))
    offset = rng.normal(3, 1, N) + 1.5 * codes.all(axis=0)
    predictor = offset + 0.4 * covariates.sum(axis=1) - 4
    values = rng.random(N) < expit(predictor) if binary else predictor + rng.normal(size=N)
    codes[rng.random(codes.shape) < 0.02] = -1
    return codes, values.astype(float), covariates, offset


def logistic(cases, design, offset):
    return sm.GLM(cases, design, sm.families.Binomial(), offset=offset).fit(tol=1e-12)


@with_and_without_covariates
def test_risks_and_draws_follow_the_offset(n_covariates):
    _, cases, covariates, offset = study(n_covariates)
    model = model_of(cases, covariates, offset=offset)
    risks = logistic(cases, sm.add_constant(covariates) if n_covariates else np.ones(N), offset).mu
    np.testing.assert_allclose(model.fitted, risks, rtol=1e-8)
    shares = model.draws(1).responses(0, 400).mean(axis=0)
    z = (shares - risks) / np.sqrt(risks * (1 - risks) / 400)
    assert z.std() == pytest.approx(1, abs=0.1)


@with_and_without_covariates
def test_logistic_interaction_matches_statsmodels(n_covariates):
    codes, cases, covariates, offset = study(n_covariates)
    called, y, reduced, full = twin.designs(codes, cases, covariates)
    designs = reduced, full, np.column_stack([reduced, codes[:, called].prod(axis=0)])
    lower, saturated, product = (logistic(y, design, offset[called]) for design in designs)
    model = model_of(cases, covariates, offset=offset, family=Binary(penalty=1e-8))
    test, cells, _ = describe_combination(codes, model)
    assert stats.chi2.isf(test.p_cells, test.df) == pytest.approx(
        lower.deviance - saturated.deviance, abs=1e-6
    )
    assert (test.beta, test.se) == pytest.approx((product.params[-1], product.bse[-1]), abs=2e-5)
    predicted = pd.Series(lower.mu).groupby(list(codes[:, called])).mean()
    np.testing.assert_allclose(cells["predicted"], predicted, rtol=1e-4)
    assert interaction_test(codes, model_of(cases, covariates)).p < 1e-4 < 0.05 < test.p


def test_a_large_search_is_followed_up_with_the_offset():
    codes, cases, covariates, offset = study(2)
    found = run(codes, cases, [(0, 1)] * 12, covariates, offset=offset).columns
    expected = interaction_test(codes, model_of(cases, covariates, offset=offset)).p
    np.testing.assert_allclose(found["p_interaction"], expected, rtol=1e-6)


@with_and_without_covariates
def test_a_quantitative_offset_is_subtracted_from_the_trait(n_covariates):
    codes, values, covariates, offset = study(n_covariates, binary=False)
    model, subtracted = model_of(values, covariates, offset=offset), model_of(values - offset, covariates)
    np.testing.assert_array_equal(model.draws(1).responses(0, 3), subtracted.draws(1).responses(0, 3))
    test, cells, _ = describe_combination(codes, model)
    assert test == interaction_test(codes, subtracted)

    called, y, reduced, _ = twin.designs(codes, values, covariates)
    product = sm.GLM(
        y, np.column_stack([reduced, codes[:, called].prod(axis=0)]), offset=offset[called]
    ).fit()
    assert (test.beta, test.se) == pytest.approx((product.params[-1], product.bse[-1]))
    table = pd.DataFrame({"estimate": y, "predicted": sm.GLM(y, reduced, offset=offset[called]).fit().mu})
    expected = table.groupby(list(codes[:, called])).mean()
    np.testing.assert_allclose(cells[["estimate", "predicted"]], expected, rtol=1e-9)


@with_and_without_covariates
@pytest.mark.parametrize("binary", [True, False])
def test_the_burden_test_is_statsmodels_score_test(n_covariates, binary):
    codes, values, covariates, offset = study(n_covariates, binary)
    counts = (codes == 2).astype(np.int8)
    family = sm.families.Binomial() if binary else sm.families.Gaussian()
    null = sm.GLM(values, np.column_stack([np.ones(N), covariates]), family, offset=offset).fit(tol=1e-12)
    statistic = null.score_test(exog_extra=counts.sum(axis=0)[:, None])[0].item()
    tester = SetTester(model_of(values, covariates, offset=offset), SetSettings(("burden",), beta=(1, 1)))
    found = tester.test(csr_array(counts))["p_burden_asymptotic"]
    assert found == pytest.approx(stats.chi2.sf(statistic, 1), rel=1e-6)


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        ([0, 1, np.nan, 3], "one finite number"),
        ([0, 1], "one finite number"),
        ([1, 2, 3, 6], "repeats the trait"),
    ],
)
def test_a_useless_offset_is_refused(offset, message):
    with pytest.raises(InputError, match=message):
        model_of([0, 1, 2, 5], offset=np.array(offset, dtype=float))
