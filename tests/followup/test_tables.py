import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import expit
from statsmodels.stats.proportion import proportion_confint

from gxgscan.followup import count_joint_carriers, interaction_test
from tests.followup import twin
from tests.followup.studies import random_study, run
from tests.models.traits import model_of

Z = stats.norm.ppf(0.975)


def by_cell(values, codes):
    return pd.Series(values).groupby(list(codes))


def test_binary_cells_match_the_twin():
    codes, cases, covariates = random_study(1, (3, 2), 400, 2, missing=0.03)
    cells = run(codes, cases, [(0, 1)], covariates).cells
    called, y, reduced, full = twin.designs(codes, cases, covariates)
    groups = by_cell(y, codes[:, called])
    assert list(zip(cells.level_1, cells.level_2, strict=True)) == list(groups.groups)
    assert (list(cells.n), list(cells.cases)) == (list(groups.size()), list(groups.sum()))
    assert list(cells.controls) == list(groups.size() - groups.sum())
    np.testing.assert_allclose(cells.estimate, groups.mean())
    dense = np.minimum(cells.cases, cells.controls).to_numpy(int) >= 10
    assert list(dense) == [True, True, True, True, False, False]
    wilson, exact = (
        proportion_confint(groups.sum(), groups.size(), method=name) for name in ("wilson", "beta")
    )
    np.testing.assert_allclose([cells.lower, cells.upper], np.where(dense, wilson, exact))
    risks = expit(reduced @ twin.firth(full, y, reduced.shape[1])[0])
    np.testing.assert_allclose(cells.predicted, by_cell(risks, codes[:, called]).mean(), rtol=1e-4)

    design = np.column_stack([np.ones(len(y)), covariates[called], np.eye(6)[groups.ngroup()][:, 1:]])
    coefficients, _, covariance = twin.firth(design, y, design.shape[1])
    margins = Z * np.sqrt(np.diag(covariance))
    expected = np.exp([coefficients, coefficients - margins, coefficients + margins]).T[3:]
    np.testing.assert_allclose(cells.odds_ratio[1:], expected[:, 0], rtol=1e-4)
    np.testing.assert_allclose(cells[["or_lower", "or_upper"]][1:4], expected[:3, 1:], rtol=1e-4)
    assert cells.odds_ratio[0] == 1


@pytest.mark.parametrize("levels", [(2, 2), (3, 3)])
def test_reri_matches_the_textbook_formula(levels):
    codes, cases, covariates = random_study(2, levels, 600, 1)
    effect = run(codes, cases, [(0, 1)], covariates).effects.iloc[0]
    a, b = codes > 0
    coefficients, _, covariance = twin.firth(
        np.column_stack([a, b, a & b, np.ones(600), covariates]), cases, 5
    )
    only_a, only_b, both = np.exp([*coefficients[:2], coefficients[:3].sum()])
    gradient = np.array([both - only_a, both - only_b, both])
    reri, margin = both - only_a - only_b + 1, Z * np.sqrt(gradient @ covariance[:3, :3] @ gradient)
    found = effect[["reri", "reri_lower", "reri_upper"]].to_numpy(float)
    np.testing.assert_allclose(found, [reri, reri - margin, reri + margin], atol=1e-3)
    assert effect.joint_carriers == (a & b).sum()


@pytest.mark.parametrize("binary", [True, False])
def test_the_influential_sample_is_the_one_that_weakens_the_test_most(binary):
    codes, values, covariates = random_study(3, (2, 2), 120, 1, binary=binary)
    model = model_of(values, covariates)
    without = [np.where(np.arange(120) == sample, -1, codes) for sample in range(120)]
    weakest = max(interaction_test(each, model).p for each in without)
    effect = run(codes, values, [(0, 1)], covariates).effects.iloc[0]
    assert effect.p_without_influential == pytest.approx(weakest, rel=1e-5)


def test_quantitative_cells_match_statsmodels():
    codes, values, covariates = random_study(4, (3, 2), 6000, 2, missing=0.03, binary=False)
    # The variance is then the same at every level, and the covariates predict no feature.
    values, covariates = np.log(values), covariates[::-1]
    found = run(codes, values, [(0, 1)], covariates)
    called, y, reduced, _ = twin.designs(codes, values, covariates)
    groups = by_cell(y, codes[:, called])
    interval = stats.t.interval(0.95, groups.size() - 1, groups.mean(), groups.sem())
    predicted = by_cell(sm.OLS(y, reduced).fit().predict(), codes[:, called]).mean()
    shown = found.cells[["estimate", "lower", "upper", "predicted"]].to_numpy().T
    np.testing.assert_allclose(shown, [groups.mean(), *interval, predicted], rtol=1e-10)
    product = sm.OLS(y, np.column_stack([reduced, codes[:, called].prod(axis=0)])).fit()
    expected = [product.params[-1], product.bse[-1], *product.conf_int()[-1]]
    np.testing.assert_allclose(
        found.effects.loc[0, ["beta", "se", "beta_lower", "beta_upper"]].astype(float), expected, rtol=1e-9
    )
    assert found.cells[["cases", "controls", "odds_ratio"]].isna().all(axis=None)


@pytest.mark.parametrize("of_double_carriers", [[0.3], [0.1, 0.1, 0.1], [1.0, 2.5]])
def test_a_small_cell_has_its_exact_mean_and_counts_towards_beta(of_double_carriers):
    n = len(of_double_carriers)
    codes, values = np.zeros((2, 1000), dtype=np.int8), np.random.default_rng(1).normal(size=1000)
    codes[0, :80] = codes[1, 80:160] = codes[:, :n] = 1
    values[:n] = of_double_carriers
    found = run(codes, values, [(0, 1)])
    means = by_cell(values, codes).mean().to_numpy()
    np.testing.assert_allclose(found.cells.estimate, means, rtol=1e-12)
    assert found.effects.beta[0] == pytest.approx(means @ [1, -1, -1, 1], rel=1e-10)
    # Equal values say nothing about the spread, so they must not give an interval of no width.
    expected = stats.ttest_1samp(values[:n], 0).confidence_interval() if n == 2 else [np.nan, np.nan]
    np.testing.assert_allclose(found.cells[["lower", "upper"]].iloc[-1], expected)


def overlapping_genes():
    """Genes f0 and f1 share a variant. Only samples 3 and 4 also carry one of each gene's own."""
    shared, of_first, of_second = (
        [1, 1, 2, 1, 0, 0, 0, 1],
        [0, 1, 0, 1, 1, 1, 0, 1],
        [0, 0, 0, 1, 1, 0, 1, -1],
    )
    counts = np.array([of_first, shared, shared, of_second], dtype=np.int8)
    variants = pd.DataFrame({"feature": ["f0", "f0", "f1", "f1"], "variant": ["a", "b", "b", "c"]})
    codes = (counts.reshape(2, 2, -1) > 0).any(axis=1).astype(np.int8)
    return codes, variants, csr_array(counts)


def test_a_shared_variant_makes_no_joint_carrier():
    codes, variants, counts = overlapping_genes()
    assert count_joint_carriers(codes, variants, counts) == 2
    assert count_joint_carriers(codes, variants.drop(index=3), counts) == 0
    assert count_joint_carriers(codes, variants.assign(variant=list("abcd")), None) == 6


def test_the_effect_table_counts_joint_carriers_without_shared_or_unchosen_variants():
    codes, variants, counts = overlapping_genes()
    found = run(codes, np.arange(8) % 2, [(0,), (0, 1)], variants=variants, minor_counts=counts)
    assert list(found.effects.joint_carriers) == [7, 2]
    assert found.cells.n.iloc[-1] == 6
    chosen = variants.assign(chosen=[False, True, True, True])
    found = run(codes, np.arange(8) % 2, [(0, 1)], variants=chosen, minor_counts=counts)
    assert list(found.effects.joint_carriers) == [0]


def test_an_exposure_of_many_categories_has_no_product_term():
    codes, cases, _ = random_study(5, (2, 8, 2), 900)
    found = run(codes, cases, [(0, 1), (0, 2)], table={"kind": ["snp", "exposure", "exposure"]})
    assert list(found.effects.beta.isna()) == list(found.effects.reri.isna()) == [True, False]
    assert found.columns.p_interaction.notna().all()


def test_the_significant_part_is_named():
    codes, cases, _ = random_study(6, (2, 2, 2, 2))
    effects = run(codes, cases, [(0, 1), (0, 1, 2), (0, 1, 3)], significant={(0, 1), (3,)}).effects
    assert list(effects.explained_by.fillna("")) == ["", "f0,f1", "f3"]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_degenerate_tables_give_no_warning_and_no_impossible_number(binary, seed):
    n = 12 + 6 * seed
    codes, values, covariates = random_study(seed, (3, 2, 3, 3, 2, 3), n, seed % 3, 0.1, binary, rate=0.25)
    codes[1], codes[4, : n - seed], values[:2] = seed % 2, -1, (0, 1)
    rows = [(0,), (4,), (0, 1), (0, 2), (3, 4), (0, 2, 3), (0, 2, 3, 5), (0, 1, 2, 3, 4, 5)]
    found = run(codes, values, rows, covariates, table={"kind": "gene"})
    assert found.columns.p_interaction.dropna().between(0, 1).all()
    assert found.columns.verdict.notna().all()
    assert found.cells.estimate.notna().all()
    shown = found.cells if binary else found.cells.query("n > 1")
    assert ((shown.lower <= shown.estimate) & (shown.estimate <= shown.upper)).all()
    assert found.cells.n.sum() == sum((codes[list(row)] >= 0).all(axis=0).sum() for row in rows)
