import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri

from gxgscan.followup import interaction_test, kept_rows
from gxgscan.followup.effort import Allowance
from gxgscan.followup.verdicts import Evidence, rests_on_sparse_cells, verdicts
from gxgscan.search.interactions import MultipleTesting
from tests.followup import twin
from tests.followup.studies import random_study, run
from tests.models.traits import model_of

NAN = float("nan")


@pytest.mark.parametrize(
    ("order", "p_study", "facts", "expected"),
    [
        (2, NAN, "", None),
        (2, NAN, "passes", "interaction"),
        (2, 0.9, "passes", "interaction"),
        (2, 0.051, "", "not-significant"),
        (1, 0.05, "", "associated"),
        (2, 0.05, "passes linked sparse", "linked"),
        (2, 0.05, "passes sparse", "unresolved"),
        (2, 0.05, "passes scale_dependent", "scale-dependent"),
        (2, 0.05, "passes scale_dependent linked", "linked"),
        (2, 0.9, "scale_dependent confounded", "scale-dependent"),
        (2, NAN, "confounded explained", "confounded"),
        (2, 0.05, "", "unresolved"),
        (2, 0.05, "explained", "lower-order"),
        (2, 0.05, "explained linked", "lower-order"),
    ],
)
def test_each_rule(order, p_study, facts, expected):
    found = Evidence(**{name: np.array([name in facts]) for name in Evidence.__dataclass_fields__})
    assert verdicts(np.array([order]), np.array([p_study]), found, 0.05) == [expected]


def test_half_the_evidence_must_lie_outside_sparse_cells():
    without = np.array([0.9e-4, 1.1e-4, NAN])
    assert list(rests_on_sparse_cells(without, 0.05 / 1e-8)) == [False, True, True]


@pytest.mark.parametrize("n_orders", [1, 3])
@pytest.mark.parametrize("with_main_effect", [0, 1, 100, 10_000])
def test_the_correction_spends_the_error_rate_once(with_main_effect, n_orders):
    testing = MultipleTesting(10_000, with_main_effect, n_orders)
    has_main_effect = np.arange(10_000) < with_main_effect
    assert (1 / testing.correction(has_main_effect)).sum() == pytest.approx(1 / n_orders)


@pytest.mark.parametrize("binary", [True, False])
def test_batches_give_each_row_its_own_test_on_any_threads(binary):
    codes, values, covariates = random_study(2, (2, 3, 3, 2, 3, 2, 3, 3), 900, 3, 0.02, binary, rate=0.15)
    rows = [(a, b) for a in range(8) for b in range(a + 1, 8)] + [(0, 1, c) for c in range(2, 8)]
    one, three = (run(codes, values, rows, covariates, threads=threads) for threads in (1, 3))
    for name in ("columns", "cells", "effects"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(three, name), check_exact=True)
    model = model_of(values, covariates)
    expected = [interaction_test(codes[list(row)], model).p for row in rows]
    np.testing.assert_allclose(one.columns.p_interaction, expected, rtol=1e-6)


def test_a_large_study_approximates_only_what_cannot_matter(monkeypatch):
    monkeypatch.setattr(kept_rows, "FOR_ROWS", Allowance(0, 0))
    rng = np.random.default_rng(3)
    covariates = rng.normal(size=(5000, 3))
    codes = (rng.random((61, 5000)) < 0.12).astype(np.int8)
    cases = rng.random(5000) < expit(covariates.sum(axis=1) / 2 + codes[0] * (1.5 + 2 * codes[60]) - 2)
    rows = [(0, other) for other in range(1, 61)]
    found = run(
        codes, cases, rows, covariates, testing=MultipleTesting(10**6, 2000), significant={(0,)}
    ).columns
    model = model_of(cases, covariates)
    exact = np.array([interaction_test(codes[list(row)], model).p for row in rows])
    is_exact = np.isclose(found.p_interaction, exact, rtol=1e-6, atol=0)
    assert is_exact[:10].all()
    assert is_exact[exact < 0.0005].all()
    assert not is_exact.all()
    np.testing.assert_allclose(ndtri(found.p_interaction / 2), ndtri(exact / 2), atol=0.15)
    assert list(found.verdict) == ["lower-order"] * 59 + ["interaction"]


def test_only_candidates_significant_rows_and_the_heads_are_tested():
    codes, cases, _ = random_study(4, (2,) * 14)
    rows = [(a, b) for a in range(14) for b in range(a + 1, 14)]
    found = run(
        codes, cases, rows, p_study=np.where(np.arange(91) == 80, 0.01, 0.5), is_candidate=np.arange(91) == 85
    ).columns
    assert list(np.flatnonzero(found.p_interaction.notna())) == [*range(50), 80, 85]


def test_no_rows_and_no_permutations():
    codes, cases = interacting_pair()
    assert run(codes, cases, []).cells.empty
    found = run(np.vstack([codes, codes[0, ::-1]]), cases, [(0, 1), (0, 2)], p_study=NAN).columns
    assert list(found.verdict.fillna("none")) == ["interaction", "none"]
    assert found.p_interaction.notna().all()


def test_a_single_gene_is_tested_against_its_trend():
    codes, cases, covariates = random_study(5, (3, 3, 2), n_covariates=1)
    found = run(codes, cases, [(0,), (1,), (2,)], covariates, table={"kind": ["gene", "snp", "gene"]})
    design = np.column_stack([np.ones(300), covariates, codes[0], codes[0] == 2])
    statistic = 2 * (twin.firth(design, cases, 4)[1] - twin.firth(design, cases, 3)[1])
    assert found.columns.p_interaction[0] == pytest.approx(twin.stats.chi2.sf(statistic, 1), rel=1e-5)
    assert found.columns.p_interaction[1:].isna().all()
    assert list(found.effects.df) == [1, 0, 0]
    assert set(found.columns.verdict) == {"associated"}


def interacting_pair(correlation=0.0):
    rng = np.random.default_rng(6)
    codes = (rng.random((2, 3000)) < 0.3).astype(np.int8)
    codes[1] = np.where(rng.random(3000) < correlation, codes[0], codes[1])
    return codes, rng.random(3000) < expit(2.5 * codes[0] * codes[1] - 2)


@pytest.mark.parametrize(
    ("table", "correlation", "expected"),
    [
        ({"chrom": "1", "start": [1, 1_050_000], "end": [50_000, 1_060_000]}, 0, "linked"),
        ({"chrom": "1", "start": [1_050_000, 1], "end": [1_060_000, 50_000]}, 0, "linked"),
        ({"chrom": "1", "start": [1, 1_050_001], "end": [50_000, 1_060_000]}, 0, "interaction"),
        ({"chrom": "1", "start": [1, 3_000_000], "end": [1, 3_000_000]}, 0.5, "linked"),
        ({"chrom": ["1", "2"]}, 0.5, "interaction"),
        ({"chrom": None, "start": None, "end": None}, 0, "interaction"),
        ({"chrom": None, "start": None, "end": None}, 0.5, "linked"),
        ({"chrom": "0", "start": [1, 2], "end": [1, 2]}, 0, "interaction"),
        ({"chrom": "1", "start": 0, "end": 0}, 0, "interaction"),
        ({"kind": ["snp", "exposure"], "chrom": ["1", None]}, 0.5, "interaction"),
    ],
)
def test_linkage(table, correlation, expected):
    assert run(*interacting_pair(correlation), [(0, 1)], table=table).columns.verdict[0] == expected


def test_a_shared_variant_links_features_anywhere():
    variants = pd.DataFrame({"feature": ["f0", "f1", "f1"], "variant": ["b", "b", "c"]})
    assert run(*interacting_pair(), [(0, 1)], variants=variants).columns.verdict[0] == "linked"


@pytest.mark.parametrize("n_extreme", [1, 3, 6])
def test_a_few_extreme_double_carriers_make_no_hit(n_extreme):
    rng = np.random.default_rng(7)
    codes, values = np.zeros((2, 5000), dtype=np.int8), rng.normal(size=5000)
    codes[0, 100:200] = codes[1, 200:300] = codes[:, :n_extreme] = 1
    values[:n_extreme] += 12
    found = run(codes, values, [(0, 1)], testing=MultipleTesting(10)).columns
    assert found.p_interaction_adj[0] <= 0.05
    assert found.verdict[0] == "unresolved"
