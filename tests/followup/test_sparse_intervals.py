"""Intervals from cells with few cases or few controls."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit
from scipy.stats.contingency import odds_ratio

from gxgscan.followup import describe_combination
from tests.followup import twin
from tests.followup.studies import run
from tests.models.traits import model_of

Z = stats.norm.ppf(0.975)


def pair_study(sizes, cases):
    """Codes and a trait from each cell's size and cases, in the order 00, 01, 10, 11."""
    codes = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], sizes, axis=1).astype(np.int8)
    return codes, np.concatenate([np.arange(n) < k for n, k in zip(sizes, cases, strict=True)])


def describe(sizes, cases):
    codes, values = pair_study(sizes, cases)
    _, cells, effects = describe_combination(codes, model_of(values))
    return cells.iloc[-1], effects


@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize(("double_carriers", "ratio"), [(6, 500), (1, 500), (6, 2000)])
def test_double_carriers_without_a_case_are_no_evidence_of_harm(double_carriers, ratio, n_covariates):
    codes, values = pair_study(
        [20_000, 2000, 2000, double_carriers], [20_000 // ratio, 2000 // ratio, 2000 // ratio, 0]
    )
    found = run(codes, values, [(0, 1)], np.random.default_rng(1).normal(size=(len(values), n_covariates)))
    cell, effect = found.cells.iloc[-1], found.effects.iloc[0]
    assert cell.or_lower == 0
    assert 1 < cell.odds_ratio < cell.or_upper < np.inf
    assert effect.beta_lower == -np.inf
    assert 0 < effect.beta < effect.beta_upper < np.inf
    assert effect.reri_lower < 0 < effect.reri < effect.reri_upper < np.inf


@pytest.mark.parametrize(("size", "cases"), [(6, 0), (6, 1), (50, 1), (40, 5), (300, 9), (6, 5), (6, 6)])
def test_limits_are_close_to_fishers_exact_ones(size, cases):
    cell, _ = describe([50_000, 500, 500, size], [500, 20, 20, cases])
    exact = odds_ratio([[cases, size - cases], [500, 49_500]]).confidence_interval()
    assert (cell.or_lower, cell.or_upper) == pytest.approx(exact, rel=0.02)
    assert (cell.lower, cell.upper) == pytest.approx(stats.binomtest(cases, size).proportion_ci())


def test_a_reference_without_a_case_leaves_no_upper_limit():
    cell, effects = describe([40, 200, 200, 200], [0, 50, 50, 50])
    assert cell.or_upper == effects["reri_upper"] == np.inf
    assert cell.or_lower == pytest.approx(odds_ratio([[50, 150], [0, 40]]).confidence_interval().low, rel=0.1)


def test_adjusted_limits_match_their_twin():
    rng = np.random.default_rng(2)
    codes, _ = pair_study([600, 200, 200, 15], [0] * 4)
    both, covariate = codes.all(axis=0), rng.normal(size=1015) + codes[0]
    values = rng.random(1015) < expit(1.5 * covariate - 2)
    design = np.column_stack([np.ones(1015), covariate, np.eye(4)[2 * codes[0] + codes[1]][:, 1:]])
    coefficients, _, covariance = twin.firth(design, values, 5)
    log_odds = design[both] @ coefficients
    others = covariance[4, 4] - 1 / (expit(log_odds) * expit(-log_odds)).sum()
    expected = []
    for risk in stats.binomtest(int(values[both].sum()), 15).proportion_ci():
        shift = optimize.brentq(lambda shift, risk=risk: expit(log_odds + shift).mean() - risk, -20, 20)
        expected.append(np.exp(coefficients[4] + np.sign(shift) * np.sqrt(shift**2 + Z**2 * others)))
    cell = describe_combination(codes, model_of(values, covariate))[1].iloc[-1]
    assert (cell.or_lower, cell.or_upper) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("size", [6, 50])
def test_every_interval_covers_the_truth_at_any_risk(size):
    """The other cells are so large that the double carriers' number of cases decides, so it is enumerated."""
    found = [describe([10_000, 10_000, 10_000, size], [100, 200, 200, k]) for k in range(min(size, 9) + 1)]
    single = np.exp(logit(0.02) - logit(0.01))
    for risk in np.geomspace(1e-4, 0.999 if size == 6 else 0.06, 300):
        ratio = np.exp(logit(risk) - logit(0.01))
        covered = [
            [
                cell.lower <= risk <= cell.upper,
                cell.or_lower <= ratio <= cell.or_upper,
                effects["beta_lower"] <= np.log(ratio / single**2) <= effects["beta_upper"],
                effects["reri_lower"] <= ratio - 2 * single + 1 <= effects["reri_upper"],
            ]
            for cell, effects in found
        ]
        assert (stats.binom.pmf(range(len(found)), size, risk) @ covered >= 0.95).all(), risk


def test_a_sparse_corner_does_not_widen_a_well_measured_product_term():
    rng = np.random.default_rng(3)
    codes = rng.binomial(2, 0.15, (2, 8000)).astype(np.int8)
    values = (rng.random(8000) < 0.3) & (codes.sum(axis=0) < 4)
    _, cells, effects = describe_combination(codes, model_of(values))
    assert (cells.cases.iloc[-1], cells.or_lower.iloc[-1]) == (0, 0)
    limits = effects["beta"] + np.array([-Z, Z]) * effects["se"]
    assert (effects["beta_lower"], effects["beta_upper"]) == pytest.approx(limits)


@pytest.mark.parametrize(("order", "n", "log_odds"), [(2, 300, 1.2), (3, 1000, 1.0), (3, 400, -0.7)])
def test_snps_with_a_cell_of_one_status_get_a_finite_interval_that_covers(order, n, log_odds):
    rng, covered, is_finite = np.random.default_rng(order), [], []
    for _ in range(120):
        codes = rng.binomial(2, 0.3, (order, n)).astype(np.int8)
        values = (rng.logistic(size=n) < log_odds * codes.prod(axis=0) - 0.3) * 1.0
        _, cells, effect = describe_combination(codes, model_of(values))
        if (cells[["cases", "controls"]] == 0).any(axis=None):
            covered.append(effect["beta_lower"] <= log_odds <= effect["beta_upper"])
            is_finite.append(np.isfinite(effect["beta_upper"] - effect["beta_lower"]))
    assert len(covered) > 60
    assert np.mean(is_finite) > 0.8
    assert np.mean(covered) >= 0.93
