"""Each adjustment of the interaction test against a regression with the same terms, and its verdict."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from scipy.linalg import block_diag
from scipy.sparse import csr_array
from scipy.special import expit

import gxgscan as gx
from gxgscan.data import Features
from gxgscan.errors import InputError
from gxgscan.followup import interaction_test
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.nuisance import Nuisance
from gxgscan.models.cells import Cells, highest_order_contrasts
from gxgscan.models.latent import latent_residuals
from gxgscan.models.links import PROBIT, RISK, misfits, powers_of_exponential
from gxgscan.models.mixed import Covariance, Kinship
from tests.followup import twin
from tests.followup.studies import plain_test
from tests.models.traits import model_of


def scan(snps, trait, **options):
    return gx.scan(snps, trait, n_permutations=0, folds=0, top=20, **options)


def lead_of(result):
    return result.signals.iloc[0]


def own_scale(model, leads=(), **changes):
    return replace(InteractionModel.of(model, leads), scale=model.family.scale, **changes)


def two_populations(seed, n=4000):
    """Features x samples, of which the first two are commoner in the second population; and who is in it."""
    rng = np.random.default_rng(seed)
    group = rng.random(n) < 0.5
    frequencies = np.where(np.arange(8)[:, None] < 2, 0.2 + 0.4 * group, 0.3)
    return rng.binomial(2, frequencies).astype(np.int8), group.astype(float), rng


def indicators(codes):
    return [codes == level for level in (1, 2)]


@pytest.mark.parametrize("binary", [True, False])
def test_feature_by_covariate_terms_are_those_of_regression(binary):
    codes, group, rng = two_populations(1)
    effect = 0.6 * codes[0] * group - 0.5
    values = 1.0 * (rng.random(4000) < expit(effect)) if binary else effect + rng.uniform(-2, 2, 4000)
    model = model_of(values, group[:, None])
    test = interaction_test(codes[:2], own_scale(model, by_level=False))
    own = [*indicators(codes[0]), *indicators(codes[1])]
    design = np.column_stack([np.ones(4000), group, *own, *(each * group for each in own), codes[:2].prod(0)])
    fit = (
        (sm.Logit(values, design).fit(disp=0) if binary else sm.OLS(values, design).fit())
        .summary2()
        .tables[1]
    )
    beta, se = fit.iloc[-1, :2]
    assert test.beta == pytest.approx(beta, abs=0.05 * se if binary else 1e-6)
    # For a binary trait the adjustment is one step of Newton's method, and not its limit.
    assert test.se == pytest.approx(se, rel=0.03 if binary else 0.002)
    assert stats.norm.isf(test.p_product / 2) == pytest.approx(abs(beta / se), abs=0.06)
    assert plain_test(codes[:2], model).p < 0.01 < test.p


def test_unrelated_features_get_the_plain_test_exactly():
    codes, group, rng = two_populations(2)
    model = model_of(rng.random(4000) < expit(group + codes[2] / 3 - 1), group[:, None])
    assert interaction_test(codes[2:4], model) == plain_test(codes[2:4], model)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_relatives_are_allowed_for_by_generalised_least_squares(is_sparse, missing):
    rng, n = np.random.default_rng(3), 400
    kinship = block_diag(*[0.5 + 0.5 * np.eye(4)] * (n // 4))
    spreads, vectors = np.linalg.eigh(kinship[:4, :4])
    vectors = block_diag(*[vectors] * (n // 4))
    vectors = csr_array(vectors) if is_sparse else vectors
    relatives = Covariance(Kinship(np.tile(spreads, n // 4), vectors, 0.5), 0.8)
    covariance = 0.8 * kinship + 0.2 * np.eye(n)
    codes = (rng.binomial(1, 0.4, (2, n // 4)).repeat(4, axis=1) + rng.binomial(1, 0.4, (2, n))).astype(
        np.int8
    )
    covariate = rng.normal(size=n)
    values = 0.25 * codes.prod(axis=0) + covariate + np.linalg.cholesky(covariance) @ rng.uniform(-2, 2, n)
    codes[rng.random(codes.shape) < missing / 2] = -1
    nothing = np.empty((n, 0))
    tests = own_scale(model_of(values, covariate[:, None]), by_level=False)
    test = interaction_test(codes, replace(tests, nuisance=Nuisance(nothing, nothing, relatives)))
    called, y, reduced, full = twin.designs(codes, values, covariate[:, None])
    product = np.column_stack([reduced, codes[:, called].prod(axis=0)])
    fits = [sm.GLS(y, each, covariance[np.ix_(called, called)]).fit() for each in (reduced, product, full)]
    assert test.beta == pytest.approx(fits[1].params[-1], rel=1e-4)
    assert test.se == pytest.approx(fits[1].bse[-1], rel=0.01)
    assert test.p_cells == pytest.approx(fits[2].compare_f_test(fits[0])[1], rel=1e-3)
    assert abs(np.log(test.p_cells / plain_test(codes, tests.model).p_cells)) > 0.5


def test_a_variance_that_differs_by_level_gives_weighted_least_squares():
    rng = np.random.default_rng(4)
    codes = rng.binomial(2, [[0.15], [0.4]], (2, 20_000)).astype(np.int8)
    spread = 1.6 ** codes[0]
    values = 0.1 * codes.prod(axis=0) + spread * rng.uniform(-1, 1, 20_000)
    test = interaction_test(codes, own_scale(model_of(values)))
    _, _, reduced, _ = twin.designs(codes, values, np.empty((20_000, 0)))
    design = np.column_stack([reduced, codes.prod(axis=0)])
    weighted, plain = sm.WLS(values, design, spread**-2.0).fit(), sm.OLS(values, design).fit()
    assert test.beta == pytest.approx(weighted.params[-1], abs=0.05 * test.se)
    assert test.se == pytest.approx(weighted.bse[-1], rel=0.02)
    assert test.se != pytest.approx(plain.bse[-1], rel=0.04)


@pytest.mark.parametrize("link", [RISK, PROBIT, *powers_of_exponential()[9::10]])
def test_the_misfit_on_another_scale_is_that_of_a_general_optimiser(link):
    rng = np.random.default_rng(5)
    cells = Cells.of(rng.binomial(2, 0.4, (1, 2, 900)).astype(np.int8))
    log_odds = cells.levels @ [0.5, 0.4] - 2 + rng.normal(0, 0.2, 9)
    contrasts, variances = highest_order_contrasts(cells), 8 / cells.counts
    nearest = optimize.minimize(
        lambda table: ((table - log_odds) ** 2 / variances[0]).sum(),
        log_odds,
        constraints={"type": "eq", "fun": lambda table: link(table)[0] @ contrasts[0]},
    )
    assert misfits(log_odds[None], variances, contrasts, [link]).item() == pytest.approx(
        nearest.fun, rel=0.01
    )


def test_a_table_of_risks_near_zero_and_one_has_a_misfit():
    cells = Cells.of(np.random.default_rng(5).binomial(2, 0.4, (1, 2, 900)).astype(np.int8))
    log_odds = np.where(cells.levels.sum(axis=1) == 2, 0.0, 40.0 * np.sign(cells.levels.sum(axis=1) - 2))
    found = misfits(log_odds[None], 8 / cells.counts, highest_order_contrasts(cells), [RISK, PROBIT])
    assert (found >= 0).all()


def test_the_latent_scale_recovers_the_errors_above_a_floor():
    rng = np.random.default_rng(6)
    codes, errors = rng.binomial(2, 0.4, (2, 20_000)).astype(np.int8), rng.normal(size=20_000)
    hidden = 0.8 * codes.sum(axis=0) - 1.5 + errors
    found = latent_residuals(np.maximum(hidden, 0) ** 2, np.zeros(20_000), list(codes))
    limits = errors - hidden
    expected = np.where(hidden > 0, errors, -stats.norm.pdf(limits) / stats.norm.cdf(limits))
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.05


def test_an_effect_that_differs_by_population_is_confounded_and_says_by_what():
    codes, group, rng = two_populations(7)
    covariates = pd.DataFrame({"age": rng.normal(size=4000), "site": np.where(group, "north", "south")})
    result = scan(codes.T, codes[0] * group + rng.normal(size=4000), covariates=covariates)
    lead = lead_of(result)
    assert (lead["feature_1"], lead["feature_2"], lead["verdict"]) == ("0", "1", "confounded")
    assert "differs with site" in lead["reason"]
    assert "interaction" not in set(result.table["verdict"])
    checks = result.checks.query("signal == 1").set_index("check")["passed"]
    assert (checks["plain"], checks["covariate"]) == (True, False)


def test_an_interaction_that_such_an_effect_cancels_is_still_found():
    codes, group, rng = two_populations(8)
    centred = codes[:2] - (0.4 + 0.8 * group)
    values = 0.8 * codes[0] * group - 0.25 * centred.prod(axis=0) + rng.normal(size=4000)
    assert plain_test(codes[:2], model_of(values, group[:, None])).p > 0.01
    lead = lead_of(scan(codes.T, values, covariates=group))
    assert (lead["feature_1"], lead["feature_2"], lead["verdict"]) == ("0", "1", "interaction")
    assert lead["beta"] == pytest.approx(-0.25, abs=3 * lead["se"])


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("binary", [True, False])
def test_a_feature_that_is_conditioned_on_keeps_its_interaction(binary, missing):
    rng = np.random.default_rng(16)
    snps = rng.binomial(2, 0.3, (4000, 6))
    effect = 0.8 * snps[:, :2].prod(axis=1) - 0.5
    values = rng.random(4000) < expit(effect) if binary else effect / 2 + rng.normal(size=4000)
    snps = np.where((rng.random(snps.shape) < missing) & (np.arange(6) != 1), np.nan, snps)
    result = scan(snps, values, condition="1", covariates=pd.DataFrame({"sex": np.arange(4000) % 2}))
    assert [*lead_of(result)[["feature_1", "feature_2", "verdict"]]] == ["0", "1", "interaction"]
    assert result.checks.set_index("check")["passed"]["without sample"]
    assert (result.subgroups.query("covariate == 'sex'")["se"] < 2 * lead_of(result)["se"]).all()


def test_two_tags_of_an_untyped_variant_are_linked_through_a_third():
    rng = np.random.default_rng(17)
    tags = rng.random((2, 2, 8000)) < 0.5
    third = np.where(rng.random((2, 8000)) < 0.5, *tags)
    snps = np.vstack([tags.sum(axis=1), third.sum(axis=0)]).T
    result = scan(snps, tags.all(axis=0).sum(axis=0) + rng.normal(size=8000))
    assert abs(np.corrcoef(snps.T)[0, 1]) < 0.05
    assert lead_of(result)["verdict"] == "linked"
    assert "same main effect" in lead_of(result)["reason"]


def test_a_curved_covariate_is_named():
    rng = np.random.default_rng(9)
    snps = rng.binomial(2, 0.4, (4000, 6))
    weight = stats.zscore(0.8 * snps[:, :2].sum(axis=1) + rng.normal(size=4000))
    result = scan(snps, 0.5 * weight**2 + rng.normal(size=4000), covariates=pd.DataFrame({"weight": weight}))
    assert list(result.signals["verdict"]) == ["confounded"]
    assert "weight" in lead_of(result)["reason"]
    assert result.run["interactions"]["curved_covariates"] == ["weight"]


def test_main_effects_that_add_as_risks_depend_on_the_scale():
    rng = np.random.default_rng(10)
    snps = rng.binomial(2, 0.4, (20_000, 3))
    cases = rng.random(20_000) < 0.02 + 0.1 * snps[:, :2].sum(axis=1)
    result = scan(snps, cases)
    assert list(result.signals["verdict"]) == ["scale-dependent"]
    assert "passes on the log-odds scale" in lead_of(result)["reason"]
    passed = result.checks.query("check == 'scale'").set_index("detail")["passed"]
    assert (passed["odds"], passed["risk"]) == (True, False)
    assert list(scan(snps, cases, scale="odds").signals["verdict"]) == ["interaction"]
    assert scan(snps, cases, scale="risk").signals.empty


def test_main_effects_that_multiply_are_an_interaction_only_on_the_raw_scale():
    rng = np.random.default_rng(11)
    snps = rng.binomial(2, 0.4, (5000, 4))
    values = np.exp(0.4 * snps[:, :2].sum(axis=1) + rng.normal(0, 0.4, 5000))
    verdicts = {
        each: list(scan(snps, values, scale=each).signals["verdict"]) for each in (None, "raw", "log")
    }
    assert verdicts == {None: ["scale-dependent"], "raw": ["interaction"], "log": []}
    with pytest.raises(InputError, match="value of 0 or less"):
        scan(snps, values - 1, scale="log")


def test_a_scale_dependent_pair_is_no_proxy_of_an_interaction_that_shares_a_feature():
    rng = np.random.default_rng(18)
    snps = rng.binomial(2, 0.4, (8000, 4))
    logs = 0.4 * snps[:, :2].sum(axis=1) + 0.3 * (snps[:, [0, 2]] - 0.8).prod(axis=1)
    signals = scan(snps, np.exp(logs + rng.normal(0, 0.4, 8000))).signals.set_index(
        ["feature_1", "feature_2"]
    )
    assert list(signals["verdict"][[("0", "2"), ("0", "1")]]) == ["interaction", "scale-dependent"]


def test_a_signal_has_its_effect_in_each_category():
    rng = np.random.default_rng(12)
    snps, is_male = rng.binomial(2, 0.4, (4000, 4)), rng.random(4000) < 0.5
    values = 0.6 * snps[:, :2].prod(axis=1) * is_male + rng.normal(size=4000)
    result = scan(snps, values, covariates=pd.DataFrame({"sex": np.where(is_male, "M", "F")}))
    groups = result.subgroups.query("signal == 1").set_index("group")
    assert list(groups["n"][["F", "M"]]) == [(~is_male).sum(), is_male.sum()]
    assert (abs(groups["beta"][["F", "M"]] - [0, 0.6]) < 3 * groups["se"][["F", "M"]]).all()


def two_genes(rng):
    """Genes A and B of three variants each, their variants' counts, and their levels."""
    counts = (rng.random((6, 6000)) < 0.08).astype(np.int8)
    variants = pd.DataFrame({"feature": np.repeat(["A", "B"], 3), "variant": list("abcdef")})
    table = pd.DataFrame({"feature": ["A", "B"], "kind": "gene", "chrom": ["1", "2"], "start": 1, "end": 2})
    codes, samples = counts.reshape(2, 3, -1).max(axis=1), pd.Index(np.arange(6000).astype(str))
    return Features(table, samples, codes, variants, minor_counts=csr_array(counts)), counts, codes


def test_a_variant_that_acts_unlike_its_gene_is_adjusted_for():
    rng = np.random.default_rng(14)
    features, counts, codes = two_genes(rng)
    values = 3.0 * counts[1] + codes.prod(axis=0) + rng.uniform(-2, 2, 6000)
    result = scan(features, values)
    fit = sm.OLS(values, np.column_stack([np.ones(6000), *codes, counts[1], codes.prod(axis=0)])).fit()
    assert "b" in result.run["interactions"]["lead_variants"]
    assert lead_of(result)["beta"] == pytest.approx(fit.params[-1], abs=0.1 * fit.bse[-1])
    assert lead_of(result)["se"] == pytest.approx(fit.bse[-1], rel=0.03)


def test_two_genes_on_the_haplotypes_of_a_common_variant_are_confounded_by_it():
    rng = np.random.default_rng(15)
    common = rng.binomial(2, 0.15, 20_000).astype(np.int8)
    codes = (rng.binomial(common, 0.3, (2, 20_000)) > 0).astype(np.int8)
    samples, places = pd.Index(np.arange(20_000).astype(str)), [1_000_000, 2_500_000]
    table = pd.DataFrame(
        {"feature": ["A", "B"], "kind": "gene", "chrom": "1", "start": places, "end": places}
    )
    nearby = Features(pd.DataFrame({"feature": ["rs1"]}), samples, common[None])
    features = Features(table, samples, codes, nearby=lambda regions, samples: nearby)
    values = common + rng.normal(size=20_000)
    lead = lead_of(scan(features, values))
    assert (lead["verdict"], "rs1" in lead["reason"]) == ("confounded", True)
    assert lead_of(scan(replace(features, nearby=None), values))["p_interaction_adj"] < 1e-6


def test_a_signal_that_rests_on_one_variant_says_which():
    rng = np.random.default_rng(13)
    features, counts, codes = two_genes(rng)
    values = 2.0 * counts[1] * codes[1] + rng.normal(size=6000)
    check = scan(features, values).checks.set_index("check").loc["without variant"]
    without = np.array([counts[[0, 2]].max(axis=0), codes[1]])
    assert (check["detail"], check["passed"]) == ("b", False)
    assert check["p"] == pytest.approx(interaction_test(without, model_of(values)).p, abs=0.1)
