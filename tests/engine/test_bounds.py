"""The inequalities of docs/engine.md and their constants, in the sequence of that page."""

import math

import numba
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import xlogy

from gxgscan.engine import bounds, scores
from gxgscan.engine.bounds import factor_at_end, g_above, quartic_above, quartic_bound
from gxgscan.engine.observed import quantized as quantizing
from gxgscan.engine.observed.quantized import quantize
from gxgscan.engine.permuted import bounds as permuted_bounds
from gxgscan.engine.scores import accuracy_score, add_sample, arrange_residuals
from gxgscan.engine.simd import LANES, load, store
from gxgscan.engine.statistics import INFORMATION_GAIN

RISKS = [1e-4, 0.003, 0.02, 0.1, 0.25, 0.4, 0.5, 0.55, 0.8, 0.99]
FINE_RISKS = np.concatenate([np.geomspace(1e-7, 0.009, 200), np.linspace(0.01, 0.5, 491)])
each_risk = pytest.mark.parametrize("risk", RISKS)


def g_statistics(cases, size, expected):
    controls = size - cases
    return 2 * (xlogy(cases, cases / expected) + xlogy(controls, controls / (size - expected)))


def deviances(cases, risks):
    """Of the cell whose samples have `risks`, for each number of `cases`."""
    size, expected = len(risks), risks.sum()
    scale = expected * (size - expected) / size / (risks * (1 - risks)).sum()
    return g_statistics(cases, size, expected) * scale


def outcomes(risk, sizes=(1, 2, 7, 60, 5000)):
    """O, E, u and the ratio of d to x^2/V, for every outcome with x != 0 of cells of several sizes."""
    size, cases = np.array([(size, cases) for size in sizes for cases in range(size + 1)]).T
    size, cases = (each[np.abs(cases - size * risk) > 1e-6] for each in (size, cases))
    x, variance = cases - size * risk, size * risk * (1 - risk)
    return cases, size * risk, x / variance, g_statistics(cases, size, size * risk) * variance / x**2


def assert_at_most(lower, upper):
    assert np.all(lower <= upper + 1e-7 * np.abs(upper))


def in_lanes(function, *columns):
    """A vector function of four arguments, applied in float32 to arrays of any length."""

    @numba.njit
    def apply(given, found):
        for at in range(0, len(found), LANES):
            a, b = load(given, (0, at)), load(given, (1, at))
            store(found, at, function(a, b, load(given, (2, at)), load(given, (3, at))))

    given = np.ones((4, len(columns[0]) + -len(columns[0]) % LANES), np.float32)
    given[: len(columns), : len(columns[0])] = columns
    found = np.empty(given.shape[1], np.float32)
    apply(given, found)
    return found[: len(columns[0])]


@each_risk
def test_the_ratio_is_the_integral(risk):
    p, q = risk, 1 - risk
    *_, us, ratios = outcomes(risk, [7])
    for u, ratio in zip(us, ratios, strict=True):
        integral = quad(lambda s, u: 2 * (1 - s) * (q / (1 + s * q * u) + p / (1 - s * p * u)), 0, 1, (u,))
        assert ratio == pytest.approx(integral[0], rel=1e-6)


@each_risk
def test_the_cap_is_the_largest_ratio(risk):
    assert outcomes(risk)[3].max() == pytest.approx(quantizing._cap(risk))
    assert quantizing._cap(risk) < 2


@each_risk
@pytest.mark.parametrize("size", [1, 2, 7, 60, 5000])
def test_the_quartic_lies_above_a_cells_deviance_and_touches_it(risk, size):
    cases, variance = np.arange(size + 1), size * risk * (1 - risk)
    residual, (b, c) = cases - size * risk, quartic_bound(risk)
    exact, u = deviances(cases, np.full(size, risk)), residual / variance
    excess = residual * u * (1 + b * u + c * u**2) - exact
    assert (excess > -1e-7 * (exact + 1)).all()
    assert min(excess[0] / exact[0], excess[-1] / exact[-1]) < 1e-6
    assert c <= quartic_above.py_func(abs(b))
    assert exact[-1] <= factor_at_end.py_func(risk) * residual[-1] * u[-1]


def test_the_chord_lies_above_the_quartic_coefficient_which_grows_with_the_skew():
    b, c = np.array([quartic_bound(risk) for risk in FINE_RISKS]).T
    chord = quartic_above.py_func(np.abs(b))
    assert (c <= chord).all()
    assert (np.diff(c) < 0).all()
    assert (c[0], c[-1]) == pytest.approx((2 / 3, (2 * math.log(2) - 1) / 4), abs=1e-6)
    assert chord[[0, -1]] == pytest.approx(c[[0, -1]], abs=1e-4)


def test_the_tangent_lies_above_the_factor_at_the_end_and_nearly_touches_it():
    risks = np.linspace(0, 1, 1001)
    excess = permuted_bounds._TANGENT_AT_ZERO + permuted_bounds._TANGENT_SLOPE * risks - 2 * np.sqrt(risks)
    assert 0 <= excess.min() < 1e-3
    assert risks[excess.argmin()] == pytest.approx(0.7, abs=0.002)


@each_risk
def test_the_one_sided_caps_hold_for_an_excess_of_cases(risk):
    _, expected, u, ratio = outcomes(risk)
    assert_at_most(ratio[u > 0], max(factor_at_end.py_func(risk), 1))
    assert_at_most(ratio[u > 0], (2 - 2 * (1 - risk) / (1 + np.sqrt(np.minimum(expected, 1))))[u > 0])


def test_the_two_bounds_on_the_poisson_deviance():
    t = np.concatenate([np.linspace(0, 0.99, 100), np.geomspace(1.01, 1e7, 500)])
    exact = xlogy(t, t) - t + 1
    assert_at_most(exact, (t - 1) ** 2 / (1 + np.minimum(t, 1)))
    assert_at_most(exact[t > 1], ((t - 1) ** 2 / (1 + np.sqrt(t)))[t > 1])


@each_risk
def test_massarts_inequality_lies_below(risk):
    *_, u, ratio = outcomes(risk)
    assert_at_most(1 / (1 + abs(2 * risk - 1) / 3 * np.abs(u)), ratio)


def test_the_logarithm_lies_above_by_at_most_a_thousandth():
    ratios = np.geomspace(1e-6, 1e6, 100_000).astype(np.float32)
    log_above, exact = bounds._log_above, np.log(ratios.astype(np.float64))
    excess = in_lanes(numba.njit(lambda ratio, _b, _c, _d: log_above(ratio)), ratios) - exact
    assert (excess >= -bounds.FEW_ROUNDINGS * np.abs(exact)).all()
    assert excess.max() < 0.001


def test_g_in_float32_lies_above_even_in_large_cells_near_their_expectation():
    rng = np.random.default_rng(0)
    size = np.rint(10 ** rng.uniform(0, 6.5, 100_000))
    risk = 1 / (1 + np.exp(rng.normal(0, 3, len(size))))
    cases = rng.binomial(size.astype(int), np.where(rng.random(len(size)) < 0.9, risk, 0.5))
    found = in_lanes(g_above, cases, size - cases, size * risk, size * (1 - risk))
    assert (g_statistics(cases, size, size * risk) <= found * bounds.SAFETY).all()


def test_the_allowances_for_float32_cover_what_they_claim():
    assert bounds.FEW_ROUNDINGS > (1 + 2**-24) ** 3 - 1
    assert bounds.MANY_ROUNDINGS > (1 + 2**-24) ** 16 - 1
    per_square = 1 + 1 / ((bounds.SAFETY - 1) / 2)
    assert per_square == pytest.approx(1001)
    assert 2 * per_square * bounds.FEW_ROUNDINGS**2 < scores._EXPECTED_SLACK
    assert bounds.FEW_ROUNDINGS**2 < scores._EXPECTED_SLACK / quantizing._SLACK_PER_SQUARE
    assert np.finfo(np.float32).tiny < bounds.TINY**2


@each_risk
def test_one_quartic_serves_all_milder_risks_and_its_root_is_not_too_steep(risk):
    residuals = arrange_residuals(
        np.array([0.0, 1.0]), np.array([risk, 0.499]), None, binary=True, statistic=INFORMATION_GAIN
    )
    quantized = quantize(residuals)
    upper, per_u = quantized.upper, quantized.variance_step / quantized.residual_step
    scale = upper.cap / quantizing._cap(min(risk, 1 - risk, 0.499))

    def factor(u):
        return np.minimum(upper.a + upper.c * (u * per_u) ** 2, upper.cap) / scale

    for milder in np.linspace(risk, 1 - risk, 9):
        *_, u, ratio = outcomes(milder)
        assert (ratio <= factor(u) * (1 + bounds.MANY_ROUNDINGS)).all()
    u = np.linspace(0, 5, 5001)
    assert np.gradient(u * np.sqrt(factor(u)), u).max() < quantizing.STEEPEST


def test_the_allowance_for_rounding_is_exact_at_the_usual_threshold_and_ample_elsewhere():
    response = np.random.default_rng(0).normal(size=5000)
    residuals = arrange_residuals(response, np.zeros(5000), None, binary=False, statistic=INFORMATION_GAIN)
    quantized, scores = quantize(residuals), np.array([0, 1, 10, quantizing._USUAL_THRESHOLD, 100, 1e4])
    bound = quantized.upper.a / quantized.residual_step**2 * scores + quantized.upper.slack
    needed = bounds.SAFETY * (np.sqrt(scores) + quantized.lower.root_error) ** 2
    assert_at_most(needed, bound * (1 + bounds.MANY_ROUNDINGS))
    assert bound[3] == pytest.approx(needed[3])


@pytest.mark.parametrize(("centre", "spread"), [(0, 0.1), (0, 3), (-2, 1), (-5, 3), (4, 1)])
def test_rounded_weights_bound_any_cell_from_both_sides(centre, spread):
    rng = np.random.default_rng(0)
    risks = 1 / (1 + np.exp(-rng.normal(centre, spread, 500)))
    # Outcomes that ignore the risks give cells far out in the tails.
    is_case = rng.random(500) < np.where(np.arange(500) % 2, risks, 0.5)
    residuals = arrange_residuals(is_case * 1.0, risks, None, binary=True, statistic=INFORMATION_GAIN)
    quantized, signs = quantize(residuals), np.where(is_case, 1, -1)
    upper, lower = quantized.upper, quantized.lower
    for size in [1, 2, 3, 10, 50, 300] * 50:
        cell = np.argsort(rng.random(500) + rng.normal() * is_case + rng.normal() * risks)[:size]
        exact = deviances(is_case[cell].sum(), residuals.fitted[cell])
        x = (quantized.weights[0] * signs)[cell].sum() * 1.0
        variance = quantized.weights[1, cell].sum() + 1e-18
        t = x / variance
        assert exact <= x * t * min(upper.a + upper.b * t + upper.c * t * t, upper.cap) + upper.slack
        root = abs(x) / np.sqrt(lower.stretch * variance + lower.skew * abs(x) + lower.lost)
        assert exact >= max(root - lower.root_error, 0) ** 2


def test_the_step_gives_about_the_root_error_that_is_aimed_at():
    response = np.random.default_rng(0).normal(size=5000)
    residuals = arrange_residuals(response, np.zeros(5000), None, binary=False, statistic=INFORMATION_GAIN)
    assert quantize(residuals).lower.root_error == pytest.approx(quantizing._ROOT_ERROR, rel=0.05)


@pytest.mark.parametrize("shift", [0, 0.3, -0.5])
def test_both_formulas_for_balanced_accuracy(shift):
    rng = np.random.default_rng(0)
    residual, cell_of = rng.normal(shift, 1, 300), rng.integers(0, 9, 300)
    table = np.zeros((9, scores.N_MEASURES))
    for cell, each in zip(cell_of, residual, strict=True):
        add_sample.py_func(table[cell], each, 1.0)
    exact = numba.njit(lambda *given: accuracy_score(*given))(table, np.arange(9), residual.mean())
    centred = residual - residual.mean()
    positive, negative = (
        np.bincount(cell_of, centred * side) for side in (residual > 0, -1 * (residual <= 0))
    )
    shares = positive / positive.sum() - negative / negative.sum()
    assert exact == pytest.approx(0.5 + np.maximum(shares, 0).sum() / 2)
    mass = positive.sum() + negative.sum()
    assert exact == pytest.approx(0.5 + np.abs(np.bincount(cell_of, centred)).sum() / (2 * mass))
    assert mass >= np.abs(residual).sum() - abs(residual.sum())
