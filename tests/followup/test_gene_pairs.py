"""The p of a pair of genes: its effective number of tests, and which pairs of SNPs count."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import gxgscan as gx
from gxgscan.features.arrays import features_from_values
from gxgscan.followup import gene_pairs
from gxgscan.followup.gene_pairs import effective_tests, neighbour_correlations

SIZES = {"A": 6, "B": 4, "C": 1, "D": 3, "E": 3}
N = 1500


def cohort(seed=0):
    """Each gene has its own chromosome, but E lies beside D. A SNP mostly copies the one before it."""
    rng, columns = np.random.default_rng(seed), {}
    for gene, size in SIZES.items():
        alleles = rng.random((2, N)) < 0.4
        for number in range(size):
            alleles = np.where(rng.random((2, N)) < 0.9, alleles, rng.random((2, N)) < 0.4)
            columns[f"{gene}{number}"] = alleles.sum(axis=0)
    snps = pd.DataFrame(columns)
    features, genes = features_from_values(snps), snps.columns.str[0]
    places = 1000 * np.arange(1, len(genes) + 1)
    table = features.table.assign(
        gene=genes, chrom=genes.map(dict(zip("ABCDE", "12344", strict=True))), start=places, end=places
    )
    return replace(features, table=table), (snps - 0.8).reset_index(drop=True), rng.normal(size=N)


def pairs_of(features, values, **options):
    result = gx.scan(
        features, np.asarray(values), **{"n_permutations": 0, "folds": 0, "threads": 1} | options
    )
    return result, result.gene_pairs.set_index(result.gene_pairs["gene_1"] + result.gene_pairs["gene_2"])


def test_independent_snps_count_in_full_and_copies_once():
    assert effective_tests(1e-8, np.zeros(4), np.zeros(6)) == pytest.approx(35, rel=1e-5)
    assert effective_tests(1e-8, np.array([1.0, 1, 0]), np.ones(6)) == pytest.approx(2, rel=1e-2)


@pytest.mark.parametrize("p", [1e-3, 1e-4])
def test_the_bound_holds_and_is_close_for_normal_statistics(p):
    r, rng = 0.95, np.random.default_rng(0)
    root = np.linalg.cholesky((r**gene_pairs.LD_POWER) ** np.abs(np.subtract.outer(*[np.arange(4)] * 2)))
    largest = np.abs(rng.standard_normal((500_000, 16), np.float32) @ np.kron(root, root).T).max(axis=1)
    true = np.mean(largest > norm.isf(p / 2)) / p
    assert 0.9 * true < effective_tests(p, np.full(3, r), np.full(3, r)) < 1.3 * true < 16


def test_correlations_equal_numpys_across_windows(monkeypatch):
    monkeypatch.setattr(gene_pairs, "LD_WINDOW", 4)
    features, snps, _ = cohort()
    expected = np.tril(np.abs(snps.iloc[:, :6].corr().to_numpy()), -1).max(axis=1)[1:]
    assert neighbour_correlations(features, np.ones((N, 1)), np.arange(6)) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"anchor": ["A2", "A3"]}])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_planted_pair_leads(options, is_large, monkeypatch):
    monkeypatch.setattr(gene_pairs, "MOST_SNP_PAIRS", 0 if is_large else 1000)
    features, snps, noise = cohort()
    result, table = pairs_of(features, 0.5 * snps["A2"] * snps["B1"] + noise, **options)
    best, n_first = table.iloc[0], 2 if options else 6
    assert best[["gene_1", "gene_2", "feature_1", "feature_2"]].tolist() == ["A", "B", "A2", "B1"]
    assert table["verdict"].tolist() == ["interaction"] + ["not-significant"] * (len(table) - 1)
    assert best[["n_snps_1", "n_snps_2", "n_pairs"]].tolist() == [n_first, 4, 4 * n_first]
    assert best["p_interaction"] == result.table["p_interaction"].min()
    # D and E are too close to be tested, which only a listed search takes off the count.
    n_searched = result.run["counts"]["gene_pairs"]
    assert n_searched == (4 if options else 9 + is_large)
    assert "DE" not in table.index
    assert best["p_adj"] == pytest.approx(best["p_interaction"] * best["effective_tests"] * n_searched, abs=0)


def test_every_gene_pair_of_a_small_search_is_listed_whatever_top_is():
    features, _, noise = cohort()
    features.table.loc[10, "gene"], features.table.loc[0, "gene"] = "C,F", None
    _, table = pairs_of(features, noise, top=1)
    assert len(table) == 13
    assert table["p"].is_monotonic_increasing
    assert table.loc["AC", "n_pairs"] == table.loc["AF", "n_pairs"] == 5


def test_a_dry_run_counts_regressions_only_where_all_snp_pairs_are_ranked(monkeypatch):
    features = cohort()[0]
    monkeypatch.setattr(gene_pairs, "MOST_GENE_PAIRS", 10)
    assert gene_pairs.count_regressions(features) == 20
    assert gene_pairs.count_regressions(replace(features, table=features.table.drop(columns="gene"))) == 0
    monkeypatch.setattr(gene_pairs, "MOST_SNP_PAIRS", 10)
    assert gene_pairs.count_regressions(features) == 0


def test_a_pair_that_main_effects_explain_does_not_count():
    features, snps, noise = cohort()
    _, table = pairs_of(features, np.exp(0.5 * (snps["A2"] + snps["B1"] + noise)))
    assert not (table["p_adj"] <= 0.05).any()


def test_correlated_snps_without_positions_do_not_count():
    features, snps, noise = cohort()
    table = features.table.assign(gene=["A"] * 3 + ["X"] * 3 + [None] * 11, chrom=None, start=None, end=None)
    _, table = pairs_of(replace(features, table=table), 0.6 * snps["A0"] * snps["A5"] + noise)
    assert table["verdict"].tolist() == ["linked"]
    assert not table["p_adj"].iloc[0] <= 0.05


@pytest.mark.parametrize(
    ("genes", "n_rows"), [([None] * 17, 0), (["A"] * 17, 0), (["A", *[None] * 9, "C", *[None] * 6], 1)]
)
def test_few_genes_give_few_rows(genes, n_rows):
    features, _, noise = cohort()
    result, table = pairs_of(replace(features, table=features.table.assign(gene=genes)), noise, top=200)
    assert len(table) == result.run["counts"]["gene_pairs"] == n_rows
