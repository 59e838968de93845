"""The inequalities behind the bounds, on every outcome of many cells."""

import numpy as np
import pytest
from scipy.special import xlogy

from gxgscan.engine.bounds import factor_at_end, quartic_above, quartic_bound
from gxgscan.engine.observed.quantized import quantize
from gxgscan.engine.scores import arrange_residuals

RISKS = [1e-4, 0.003, 0.02, 0.1, 0.25, 0.4, 0.5, 0.55, 0.8, 0.99]


def deviances(cases, risks):
    """Of the cell whose samples have `risks`, for each number of `cases`."""
    size, due = len(risks), risks.sum()
    g_statistic = 2 * (xlogy(cases, cases / due) + xlogy(size - cases, (size - cases) / (size - due)))
    return g_statistic * due * (size - due) / size / (risks * (1 - risks)).sum()


@pytest.mark.parametrize("risk", RISKS)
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


@pytest.mark.parametrize(("centre", "spread"), [(0, 0.1), (0, 3), (-2, 1), (-5, 3), (4, 1)])
def test_rounded_weights_bound_any_cell_from_both_sides(centre, spread):
    rng = np.random.default_rng(0)
    risks = 1 / (1 + np.exp(-rng.normal(centre, spread, 500)))
    # Outcomes that ignore the risks give cells far out in the tails.
    outcomes = rng.random(500) < np.where(np.arange(500) % 2, risks, 0.5)
    samples = arrange_residuals(outcomes * 1.0, risks, None, binary=True, by_accuracy=False)
    quantized, signs = quantize(samples), np.where(outcomes, 1, -1)
    rough, least = quantized.rough, quantized.least
    for size in [1, 2, 3, 10, 50, 300] * 50:
        cell = np.argsort(rng.random(500) + rng.normal() * outcomes + rng.normal() * risks)[:size]
        exact = deviances(outcomes[cell].sum(), samples.fitted[cell])
        x, spread = (quantized.weights[0] * signs)[cell].sum() * 1.0, quantized.weights[1, cell].sum() + 1e-18
        t = x / spread
        assert exact <= x * t * min(rough.a + rough.b * t + rough.c * t * t, rough.cap) + rough.slack
        lower = abs(x) / np.sqrt(least.stretch * spread + least.skew * abs(x) + least.lost)
        assert exact >= max(lower - least.root_error, 0) ** 2
