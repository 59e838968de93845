"""A continuous exposure: its effects against statsmodels, and what must not pass for an interaction."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.sparse import csr_array
from scipy.special import expit
from scipy.stats import norm

import gxgscan as gx
from gxgscan.errors import InputError
from gxgscan.features.arrays import features_from_values
from gxgscan.features.exposures import with_exposure
from gxgscan.followup.exposure_terms import ExposureTerms
from gxgscan.followup.slopes import LinearSlopeTest
from gxgscan.models.mixed import Covariance, Kinship
from tests.models.traits import model_of

FAMILIES = ["linear", "logistic", "cox"]


def people(n, rates, seed=0):
    """Return a generator, some genes, two covariates, and a score that one of them predicts."""
    rng = np.random.default_rng(seed)
    genes = pd.DataFrame({f"G{k}": rng.random(n) < rate for k, rate in enumerate(rates)}, dtype=float)
    covariates = pd.DataFrame({"age": rng.normal(size=n), "sex": rng.integers(2, size=n)})
    return rng, genes, covariates, pd.Series(rng.normal(size=n) + 0.3 * covariates["age"], name="prs")


def outcome(family, predictor, rng):
    """Return the keywords of `scan` for a trait with this linear predictor."""
    predictor = np.asarray(predictor)
    if family == "linear":
        return {"trait": predictor + rng.normal(size=len(predictor))}
    if family == "logistic":
        return {"trait": rng.random(len(predictor)) < expit(predictor - 1)}
    time, end = rng.exponential(np.exp(-predictor)), rng.exponential(0.5, len(predictor))
    return {"trait": np.ceil(50 * np.minimum(time, end)), "event": time < end}


def scan(genes, score, trait, **options):
    return gx.scan(genes, exposure=score, **{"n_permutations": 0, "folds": 0, "threads": 1} | trait | options)


def statsmodels(family, levels, score, covariates, trait):
    terms = pd.get_dummies(levels, drop_first=True, dtype=float)
    design = np.column_stack([covariates, terms, score, levels * score])[levels.notna()]
    values, *event = (np.asarray(each, float)[levels.notna()] for each in trait.values())
    if family == "cox":
        fit = sm.PHReg(values, design, *event, ties="efron").fit()
    else:
        fit = (sm.OLS if family == "linear" else sm.GLM)(
            values,
            sm.add_constant(design),
            **({"family": sm.families.Binomial()} if family == "logistic" else {}),
        ).fit()
    return fit.params[-1], fit.bse[-1]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("n", "tolerance"), [(1500, 1e-3), (8000, 0.02)], ids=["everyone", "carriers"])
def test_effects_equal_statsmodels(family, n, tolerance):
    rng, genes, covariates, score = people(n, [0.2, 0.03, 0.3])
    genes["G2"] = (genes["G2"] + (rng.random(n) < 0.3)).mask(rng.random(n) < 0.05)
    trait = outcome(family, 0.4 * score + genes["G0"] * (0.2 + 0.6 * score) + 0.3 * covariates["sex"], rng)
    score = 50 + 7 * score  # The effect is per unit, wherever the scale starts.
    result = scan(genes, score, trait, covariates=covariates)
    assert result.run["exposure"]["sd"] == pytest.approx(score.std(), rel=1e-5)
    for row in result.statistics.itertuples():
        levels = genes[row.feature_1]
        beta, se = statsmodels(family, levels, score, covariates, trait)
        assert [row.beta, row.se] == pytest.approx([beta, se], abs=tolerance * se)
        assert (row.n, row.joint_carriers) == (levels.count(), (levels > 0).sum())
    shared = ["feature_1", "beta", "se", "joint_carriers"]
    assert len(result.effects.merge(result.statistics, on=shared)) == 3
    assert len(result.signals.merge(result.statistics, on=shared)) == 1
    assert result.signals.loc[0, ["feature_1", "feature_2"]].tolist() == ["G0", "prs"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("fault", ["curve", "exposure x covariate", "feature x covariate"])
def test_a_confounder_that_fools_plain_regression_is_no_interaction(family, fault):
    rng, genes, covariates, score = people(5000, [0.2])
    age = covariates["age"]
    if fault == "curve":
        genes["G0"] = 1.0 * (rng.random(5000) < expit(1.5 * score - 1))
        predictor = score.abs()
    elif fault == "exposure x covariate":
        genes["G0"] = 1.0 * (rng.random(5000) < expit(1.5 * age - 1))
        predictor = 0.6 * score * age
    else:
        score = score + age
        predictor = genes["G0"] * age
    trait = outcome(family, predictor, rng)
    beta, se = statsmodels(family, genes["G0"], score, covariates, trait)
    result = scan(genes, score, trait, covariates=covariates)
    assert abs(beta / se) > 4.5
    assert result.statistics.loc[0, "p_interaction"] > 0.002
    assert result.run["exposure"]["curved"] or fault != "curve"


@pytest.mark.parametrize("spread", ["grows", "carriers", "grows in carriers"])
def test_an_uneven_variance_leaves_the_p_values_calibrated(spread):
    rng, _, _, score = people(1000, [])
    score, found = score.to_numpy(), []
    for _ in range(300):
        gene = (rng.random(1000) < 0.15).astype(np.int8)
        log_sd = {"grows": 0.6 * score, "carriers": gene, "grows in carriers": 0.6 * score * gene}[spread]
        values = score + np.exp(log_sd) * rng.normal(size=1000)
        terms = ExposureTerms.of(model_of(values), score, np.empty((1000, 0)))
        found.append(LinearSlopeTest(terms, values, values)(gene))
    rates = (pd.DataFrame(found)[["p", "p_plain"]] < 0.05).mean()
    assert 0.01 < rates["p"] < 0.085
    assert rates["p_plain"] > 0.12


@pytest.mark.parametrize("is_sparse", [True, False])
def test_counting_everyone_twice_as_twins_adds_no_precision(is_sparse):
    rng, genes, _, score = people(400, [0.3])
    values, gene = score.to_numpy() + rng.normal(size=400), genes["G0"].to_numpy(np.int8)
    vectors = np.kron(np.eye(400), [[1], [1]]) / np.sqrt(2)
    twins = Covariance(Kinship(np.full(400, 2.0), csr_array(vectors) if is_sparse else vectors, 0.0), 1.0)

    def se(copies, relatives):
        y, e = np.repeat(values, copies), np.repeat(score.to_numpy(), copies)
        terms = ExposureTerms.of(model_of(y), e, np.empty((len(y), 0)), relatives)
        return LinearSlopeTest(terms, y, y)(np.repeat(gene, copies)).se

    assert se(2, twins) == pytest.approx(se(1, None), rel=0.01)


def test_an_interaction_that_the_bins_hide_is_found_whatever_top_is():
    """The carriers' slope lies within each third of the score, so the table shows nothing."""
    rng, genes, _, score = people(4000, [0.2] * 30)
    within = score - score.groupby(pd.qcut(score, 3)).transform("mean")
    result = scan(genes, score, outcome("linear", genes["G7"] * within * 1.5, rng), top=1)
    assert result.signals[["feature_1", "verdict"]].to_numpy().tolist() == [["G7", "interaction"]]


def test_proxies_share_a_signal_and_other_genes_do_not():
    rng, genes, covariates, score = people(4000, [0.3] * 4)
    genes["G1"] = genes["G0"].where(rng.random(4000) < 0.9, genes["G1"])
    trait = outcome("linear", score * (0.3 + genes["G0"] + 0.25 * genes["G2"]), rng)
    result = scan(genes, score, trait, covariates=covariates.assign(prs=score), condition="G2")
    assert result.table.set_index("feature_1")["signal"].dropna().to_dict() == {"G0": 1, "G1": 1, "G2": 2}
    by_sex = result.subgroups.query("covariate == 'sex'")
    assert by_sex["beta"].tolist() == pytest.approx([1, 1, 0.25, 0.25], abs=0.15)


@pytest.mark.parametrize("scale", ["log", "probit"])
def test_main_effects_that_add_on_another_scale_are_scale_dependent(scale):
    rng, genes, _, score = people(60_000 if scale == "probit" else 3000, [0.3])
    liability = genes["G0"] * 1.2 + 0.5 * score + rng.normal(size=len(score))
    trait = {"trait": np.exp(liability / 2) if scale == "log" else liability > norm.ppf(0.99)}
    assert scan(genes, score, trait).signals["verdict"].tolist() == ["scale-dependent"]
    assert scan(genes, score, trait, scale=scale).statistics.loc[0, "p_interaction"] > 0.01


@pytest.mark.parametrize(
    "values", [np.arange(90.0), np.arange(90.0).clip(min=75), np.arange(90.0).clip(max=12)]
)
def test_every_bin_holds_samples(values):
    features = features_from_values(np.arange(90)[:, None] % 2)
    binned = with_exposure(features, pd.Series(values, features.samples, name="prs"))
    assert len(binned.levels["prs"]) == len(np.unique(binned.dense([1]))) >= 2
    assert binned.to_frame()["prs"].tolist() == values.tolist()


def test_bad_exposures_are_refused():
    rng, genes, _, score = people(300, [0.3] * 3)
    trait = outcome("linear", score, rng)
    for values, options, message in [
        (score, {"order": 3}, "`order` can be at most 2"),
        (score.mask(score > 2, np.inf), {}, "must be a finite number"),
        (trait["trait"] * 2, {}, "predict the trait perfectly"),
    ]:
        with pytest.raises(InputError, match=message):
            scan(genes, values, trait, **options)


def test_null_p_values_are_not_too_small_for_a_quantitative_trait_with_covariates():
    rng = np.random.default_rng(41)
    snps, (score, age, noise) = rng.binomial(2, 0.3, (1000, 150)), rng.normal(size=(3, 1000))
    options = {"covariates": age, "exposure": score, "n_permutations": 0, "folds": 0}
    p = gx.scan(snps, 0.3 * score + 0.3 * age + noise, **options).statistics["p_product"]
    assert 0.4 < p.mean() < 0.6


@pytest.mark.parametrize("has_covariates", [True, False])
def test_p_one_scale_of_a_skewed_trait_is_the_test_on_its_ranks(has_covariates):
    rng, genes, covariates, score = people(600, [0.3] * 20)
    trait = {"trait": np.exp(0.5 * score.to_numpy() + rng.normal(size=600))}
    options = {"covariates": covariates} if has_covariates else {}
    default, on_ranks = (
        scan(genes, score, trait, scale=each, **options).statistics for each in (None, "rank")
    )
    assert default["p_one_scale"].tolist() == pytest.approx(on_ranks["p_product"].tolist(), rel=1e-3)
    assert on_ranks["p_one_scale"].equals(on_ranks["p_product"])
