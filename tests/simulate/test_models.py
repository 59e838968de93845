"""Simulated data have the stated frequencies, prevalences and odds ratios."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from gxgscan.errors import InputError, LimitError
from gxgscan.simulate import (
    ENTROPY_MODELS,
    FORMS,
    Carriers,
    Design,
    Penetrance,
    gene_cohort,
    get_model,
    plant,
    snp_cohort,
)
from gxgscan.simulate.sampling import PREVALENCE, count_alleles, sample_people, solve_intercept


def assert_effects(y, terms, expected, family=sm.Logit):
    fit = family(y, sm.add_constant(np.column_stack(terms).astype(float))).fit(disp=0)
    assert (np.abs(fit.params[1:] - expected) < 3.5 * fit.bse[1:]).all(), (fit.params, fit.bse)
    assert (fit.bse < 0.15).all()


def rows_of(cohort, names):
    return cohort.features.dense([cohort.features.names.index(name) for name in names])


def burdens(people):
    """Each causal gene's weighted burden."""
    weights = np.concatenate([locus.weights for locus in people.loci])
    counts = count_alleles(people.alleles, 40, len(people.values)).toarray()
    return weights[:20] @ counts[:20], weights[20:] @ counts[20:]


@pytest.mark.parametrize("name", ENTROPY_MODELS)
def test_entropy_models_give_their_penetrances(reference, name):
    model = get_model(name)
    tables = pd.read_csv(reference / "penetrance_models.tsv", sep="\t")
    row = tables[(tables["model"] == int(name[-1])) & (tables["reading"] == "OR")].iloc[-1]
    risks = np.array(row.iloc[-1].split(","), dtype=float).reshape(3, 3).T
    assert model.maf == row["maf"]
    assert model.table == pytest.approx(risks, abs=1e-4)
    assert model.prevalence == pytest.approx(row["stated_K"], rel=0.01)

    cohort = snp_cohort(20_000, 4, model=name)
    a, b = rows_of(cohort, cohort.truth["effects"][0]["features"])
    shares = stats.binom.pmf([0, 1, 2], 2, row["maf"])
    for status, chances in enumerate([1 - risks, risks]):
        expected = (np.outer(shares, shares) * chances).ravel()
        seen = np.bincount((3 * a + b)[cohort.trait.values == status], minlength=9)
        assert seen.sum() == 10_000
        low, high = stats.binom.interval(0.9999, 10_000, expected / expected.sum())
        assert ((low <= seen) & (seen <= high)).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["gxgrare-1", "gxgrare-2"])
def test_each_form_has_its_odds_ratios(name, form):
    model = get_model(name, form=form, odds_ratio=3)
    people = sample_people([model], 30_000, Design(), np.random.default_rng(1))
    a, b = np.minimum(burdens(people), 2)
    dose = {
        "additive": a + b,
        "multiplicative": a * b,
        "min-threshold": np.minimum(a, b) >= 1,
        "max-threshold": np.maximum(a, b) >= 1,
    }[form]
    main = np.log(1.5) if name == "gxgrare-2" else 0
    if form == "additive":
        assert_effects(people.values, [dose], [np.log(3) + main])
    else:
        assert_effects(people.values, [dose, a + b], [np.log(3), main])


def test_a_gene_model_has_the_stated_prevalence():
    people = sample_people([get_model("gxgrare-2")], 200_000, Design(PREVALENCE), np.random.default_rng(2))
    # With cases sampled at the prevalence, the study is the population, and has its allele frequencies.
    stated = sum(locus.frequencies.sum() for locus in people.loci)
    assert len(people.alleles[1]) / 400_000 == pytest.approx(stated, rel=0.015)
    log_odds = np.array([0.0] * 90 + [9.0] * 10)
    assert stats.logistic.cdf(solve_intercept(log_odds, 0.03) + log_odds).mean() == pytest.approx(0.03, 1e-4)


def test_settings_weight_and_mark_their_variants():
    rng = np.random.default_rng(1)

    def variants(name):
        loci = [locus for _ in range(100) for locus in get_model(name, effective_ratio=0.3).loci(rng)]
        assert all(np.count_nonzero(locus.weights) == 6 for locus in loci)
        return pd.concat([pd.DataFrame(vars(locus)) for locus in loci])

    assert variants("gxgrare-3")["weights"].value_counts().to_dict() == {0: 2800, 1: 600, -1: 600}
    by_maf = variants("gxgrare-4").query("weights > 0").sort_values("frequencies")
    assert by_maf["weights"].is_monotonic_decreasing
    assert by_maf["weights"].iloc[0] > 1.4
    for name, accuracy in [("gxgrare-5", 0.5), ("gxgrare-6", 0.8), ("gxgrare-9", 0.75), ("gxgrare-7", 1)]:
        table = variants(name)
        effective = table["weights"] > 0
        assert ((table["conservation"] > 0.5) == effective).mean() == pytest.approx(accuracy, abs=0.025)
        assert (table["functional"] == effective).mean() == pytest.approx(accuracy, abs=0.025)
        assert table["weights"][effective].to_numpy() == pytest.approx(2 * table["conservation"][effective])


def test_null_snps_are_in_equilibrium_at_their_frequency():
    codes = snp_cohort(1001, 300, maf=(0.3, 0.3)).features.codes
    assert np.bincount(codes.ravel()) / codes.size == pytest.approx([0.49, 0.42, 0.09], abs=0.003)
    assert np.abs(np.corrcoef(codes)[np.triu_indices(300, 1)]).max() < 5.2 / np.sqrt(1001)


def test_genes_have_their_carrier_rate_and_rare_variants():
    cohort = gene_cohort(20_000, 30, carrier_rates=(0.15, 0.15), bins=3)
    codes = cohort.features.dense(slice(None))
    assert (codes > 0).mean() == pytest.approx(0.15, abs=0.002)
    assert codes.max() == 2
    assert cohort.variants["maf"].max() < 0.01


@pytest.mark.parametrize("make", [snp_cohort, gene_cohort])
@pytest.mark.parametrize("quantitative", [False, True])
def test_pair_hub_covariates_and_ancestry_act_as_stated(make, quantitative):
    cohort = make(30_000, 5, pair=3, hub=2, covariates=2, confounding=0.7, quantitative=quantitative)
    a, b, hub = rows_of(cohort, cohort.truth["causal"] + cohort.truth["main_effects"]) > 0
    people = cohort.trait.covariates
    terms = [a, b, a & b, hub, (people["age"] - 55) / 8, 2 * people["sex"], people["ancestry"] == "B"]
    expected = [0, 0, np.log(3), np.log(2), 0.5 / np.sqrt(2), 0.5 / np.sqrt(2), 0.7]
    assert_effects(cohort.trait.values, terms, expected, sm.OLS if quantitative else sm.Logit)
    planted = cohort.features.table["feature"].isin(cohort.truth["causal"] + cohort.truth["main_effects"])
    assert cohort.features.table["chrom"][planted].nunique() == 3


@pytest.mark.parametrize("make", [snp_cohort, gene_cohort])
def test_confounding_imbalance_and_missing_calls(make):
    cohort = make(4000, 60, confounding=1, case_fraction=0.1, missing=(0.02, 0.2))
    counts = cohort.minor_counts if make is snp_cohort else cohort.minor_counts.toarray()
    case = cohort.trait.values == 1
    assert case.sum() == 400
    assert [(counts[:, ~case] < 0).mean(), (counts[:, case] < 0).mean()] == pytest.approx([0.02, 0.2], 0.05)
    assert (cohort.variants["mac"] == np.maximum(counts, 0).sum(axis=1)).all()
    carrier = cohort.features.dense(slice(None))[:, ~case] > 0
    second = (cohort.trait.covariates["ancestry"] == "B").to_numpy()[~case]
    assert (np.corrcoef(second, carrier)[0, 1:] ** 2).mean() * len(second) > 10


def test_planting_on_given_genotypes():
    codes = snp_cohort(20_000, 3).features.codes
    y = plant([(Carriers(4, order=2), codes[:2]), (Carriers(2), codes[2:])], case_fraction=0.2)
    assert y.mean() == pytest.approx(0.2, abs=0.01)
    assert_effects(y, [(codes[:2] > 0).all(axis=0), codes[2] > 0, codes[0] > 0], np.log([4, 2, 1]))


def test_a_users_table_of_three_snps(tmp_path):
    rows = [f"{a};{b};{c};0,{3 if a and not b and c else 1}" for a, b, c in np.ndindex(3, 3, 3)]
    path = tmp_path / "risks.csv"
    path.write_text("\n".join(["A;B;C;Penetrance", *rows[::-1]]))
    cohort = snp_cohort(10_000, 8, model=get_model(path, maf=0.4))
    a, b, c = rows_of(cohort, cohort.truth["effects"][0]["features"]) > 0
    assert_effects(cohort.trait.values, [a & ~b & c, a], [np.log(27 / 7), 0])

    for lines, message in [
        (rows[1:], "0 0 0 has no row"),
        (rows + rows[:1], "two rows"),
        (["0;0;3;1"], "1 or 2"),
    ]:
        path.write_text("\n".join(["A;B;C;penetrance", *lines]))
        with pytest.raises(InputError, match=message):
            get_model(path)


def test_the_seed_alone_decides():
    first, again, other = (gene_cohort(300, 20, model="gxgrare-1", seed=seed) for seed in (4, 4, 5))
    assert (first.minor_counts != again.minor_counts).nnz == 0
    assert (first.trait.values == again.trait.values).all()
    assert (first.trait.values != other.trait.values).any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: snp_cohort(100, 10, model="entropy-9"), "no model or file"),
        (lambda: snp_cohort(100, 10, model="gxgrare-1"), "model of genes"),
        (lambda: snp_cohort(100, 1, model="entropy-1"), "at least 2 features"),
        (lambda: snp_cohort(20, 5, case_fraction=0.001), "no cases"),
        (lambda: gene_cohort(100, 5, missing=1.5), "missing calls"),
        (lambda: gene_cohort(100, 5, hub=0), "odds ratio"),
        (lambda: get_model("entropy-1", form="additive"), "has no `form`"),
        (lambda: Penetrance("flat", np.zeros((3, 3)), 0.2), "prevalence"),
    ],
)
def test_bad_requests_are_explained(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_cohort_past_the_limit_is_refused_at_once():
    with pytest.raises(LimitError, match="limit"):
        snp_cohort(10**6, 10**6)
