from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from gxgscan.settests import SetTester
from gxgscan.settings import SetSettings
from tests.models.traits import model_of
from verification.set_tests import SCENARIOS, null_p_values

CHECKED = ["p_burden", "p_skat", "p_skato", "p_spa"]


def too_many(p_values, level):
    p_values = p_values.dropna()
    return (p_values <= level).sum() > stats.binom.isf(0.001, len(p_values), level)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_null_genes_are_not_significant_too_often(scenario):
    table = null_p_values(scenario, n_genes=400, seed=1)
    for column in CHECKED:
        assert not too_many(table[column], 0.05), column
        assert not too_many(table[column], 0.005), column
        # Taking the larger p of two scales is conservative for a skewed trait.
        assert (table[column] <= 0.2).mean() > (0.04 if scenario == "skewed" else 0.1), column
    if scenario in ("1:100", "skewed"):
        assert too_many(table["p_skat_asymptotic"], 0.005)


def unbalanced_study(sizes, cases):
    """Variants with separate carriers, of whom the first few are cases, among 20,000 with 1% cases."""
    y, genotypes = np.zeros(20_000), np.zeros((len(sizes), 20_000), dtype=np.int8)
    for row, (size, n_cases) in enumerate(zip(sizes, cases, strict=True)):
        genotypes[row, 100 * row : 100 * row + size] = 1
        y[100 * row : 100 * row + n_cases] = 1
    y[-(200 - sum(cases)) :] = 1
    return SetTester(model_of(y), SetSettings(("burden", "skat", "skato"), beta=(1, 1))).test(
        csr_array(genotypes)
    )


@pytest.mark.parametrize("cases", [(3, 0, 0), (1, 3, 1), (5, 1, 0), (2, 4, 4)])
def test_simulated_tails_equal_the_enumerated_ones(cases):
    sizes = np.array([20, 35, 50])
    result = unbalanced_study(sizes, cases)
    outcomes = np.array(list(product(range(16), repeat=3)))
    chances = stats.binom.pmf(outcomes, sizes, 0.01).prod(axis=1)
    statistics = {"p_burden": lambda u: u.sum(axis=-1) ** 2, "p_skat": lambda u: (u**2).sum(axis=-1)}
    for column, statistic in statistics.items():
        excess = statistic(outcomes - 0.01 * sizes) - statistic(cases - 0.01 * sizes)
        # The non-carriers' small share breaks ties, so the answer lies between counting none and all.
        assert chances[excess > 1].sum() / 2 < result[column] < 2 * chances[excess > -1].sum()
    assert result["p_skat_asymptotic"] < result["p_skat"] / 2


@pytest.mark.parametrize("cases", [(3, 5, 7), (4, 5, 7), (4, 6, 8)])
def test_a_burden_z_of_14_gets_its_own_p_value(cases):
    result = unbalanced_study((20, 35, 50), cases)
    assert result["burden_z"] > 13.5
    exact = stats.hypergeom.sf(sum(cases) - 1, 20_000, 200, 105)
    assert exact / 10 < result["p_burden"] < 10 * exact < 1e-11
    assert "p_burden" not in result["upper_bounds"]


def test_a_tail_beyond_the_simulation_is_a_marked_bound():
    result = unbalanced_study((20, 35, 50), (8, 12, 15))
    assert stats.hypergeom.sf(34, 20_000, 200, 105) < result["p_burden"] == 1e-20
    assert result["upper_bounds"] == ["p_burden", "p_skat", "p_skato"]


def test_a_burden_z_of_13_9_is_not_given_a_p_of_1e_12():
    result = unbalanced_study((20, 35, 48), (3, 5, 7))
    assert round(result["burden_z"], 1) == 13.9
    exact = stats.hypergeom.sf(14, 20_000, 200, 103)
    assert exact / 10 < result["p_burden"] < min(10 * exact, 1e-12)
    assert "p_burden" not in result["upper_bounds"]


def test_a_large_set_is_simulated_as_a_small_one_is(monkeypatch):
    rng = np.random.default_rng(2)
    counts = (rng.random((30, 1000)) < 0.003).astype(np.int8)
    cases = rng.random(1000) < 0.05 + 0.15 * counts.any(axis=0)
    tester = SetTester(model_of(cases, {"age": rng.standard_normal(1000)}), SetSettings(("skato",)))
    dense = tester.test(counts)
    monkeypatch.setattr("gxgscan.settests.splitting._DENSE_VARIANTS", 0)
    assert dense["p_skato"] > dense["p_skato_asymptotic"]
    assert tester.test(counts)["p_skato"] == pytest.approx(dense["p_skato"], rel=1e-6)
