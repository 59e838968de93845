"""The worked example of docs/engine.md shows what the kernels really compute."""

from pathlib import Path

import numba
import numpy as np
import pytest
from scipy.stats import chi2_contingency

from gxgscan.engine import observed
from gxgscan.engine.bounds import quartic_bound
from gxgscan.engine.observed.bounds import close_bound, deviance_above
from gxgscan.engine.observed.contingency import read_counts
from gxgscan.engine.observed.counts import SUM_ROW, TOTAL
from gxgscan.engine.observed.margins import empty_marginal_tables, table_of
from gxgscan.engine.observed.quantized import _cap, quantize
from gxgscan.engine.packing import Block, count_levels, pack
from gxgscan.engine.scores import arrange_residuals, cell_layout
from gxgscan.engine.simd import LANES, store
from gxgscan.engine.statistics import INFORMATION_GAIN

PAGE = " ".join((Path(__file__).parents[2] / "docs/engine.md").read_text(encoding="utf-8").split())
CASES = np.array([[34, 13, 3], [16, 17, 4], [5, 6, 2]])
SIZES = np.array([[80, 32, 8], [36, 20, 4], [12, 6, 2]])


@pytest.fixture(scope="module")
def scanned():
    """The scan's working arrays after the one pair, and its hit."""
    people = np.repeat(np.arange(18), np.ravel([SIZES - CASES, CASES]))
    is_case, *codes = np.unravel_index(people, (2, 3, 3))
    read = np.array(codes, np.int8).__getitem__
    residuals = arrange_residuals(
        is_case * 1.0, np.full(200, 0.5), None, binary=True, statistic=INFORMATION_GAIN
    )
    carriers = pack(read, count_levels(read, 2, 200), np.arange(2), residuals)
    block, quantized = Block(np.array([[0]]), np.array([[1]]), np.array([[0, 1]])), quantize(residuals)
    margins = empty_marginal_tables(block, cell_layout(2, 3, 3), carriers, residuals, quantized)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(observed, "empty_marginal_tables", lambda *_: margins)
        ((hit,),) = observed.scan_observed(block, carriers, residuals, quantized, np.full(2, -np.inf))
    return margins, hit


def row(*cells):
    return "| " + " | ".join(cells) + " |"


def test_counted(scanned):
    margins, _ = scanned
    for state in (1, 2):
        words = margins.buffer[(state - 1) * SUM_ROW + np.array([0, LANES, TOTAL])]
        assert row(f"List A = {state}", *(f"{word & 0xFFFF}/{word >> 16}" for word in words)) in PAGE


def test_completed(scanned):
    table = table_of.py_func(scanned[0], 0)
    counts = np.array([numba.njit(read_counts.py_func)(table, cell, 0) for cell in range(9)])
    assert np.array_equal(counts, np.column_stack([CASES.ravel(), (SIZES - CASES).ravel()]))
    for state in range(3):
        assert row(f"A = {state}", *map("{}/{}".format, CASES[state], SIZES[state])) in PAGE


def test_bounded(scanned):
    @numba.njit
    def bounds(table, called, quantized, coarse, close):
        store(coarse, 0, deviance_above(table, called, quantized.upper))
        store(close, 0, close_bound(table, called, quantized))

    margins, (coarse, close) = scanned[0], np.zeros((2, LANES), np.float32)
    bounds(table_of.py_func(margins, 0), margins.called, margins.quantized, coarse, close)
    assert 31.7 < close[0] < 31.8
    assert f"coarse bound is {coarse[0]:.2f}" in PAGE
    assert "close bound lies between 31.7 and 31.8" in PAGE
    assert f"lower bound on D(B) is {margins.lower_bounds[0, 0]:.2f}" in PAGE


def test_the_middle_cells_term():
    (_, c), exact = quartic_bound(0.5), 2 * (17 * np.log(17 / 10) + 3 * np.log(3 / 10))
    term = 7**2 / 5 * min(1 + c * 1.4**2, _cap(0.5))
    assert f"min(1 + {c:.4f}u², {_cap(0.5):.3f}) = {term:.2f}, while its true deviance is {exact:.2f}" in PAGE


def test_scored(scanned):
    def g_statistic(cases, sizes):
        return chi2_contingency([cases.ravel(), (sizes - cases).ravel()], lambda_="log-likelihood").statistic

    _, hit = scanned
    both = g_statistic(CASES, SIZES)
    of_a, of_b = (g_statistic(CASES.sum(axis), SIZES.sum(axis)) for axis in (1, 0))
    assert (hit["score"], hit["gain"]) == pytest.approx((both, both - of_a - of_b), rel=1e-12)
    assert f"D = {both:.2f}" in PAGE
    assert f"{both:.2f} - {of_a:.2f} - {of_b:.2f} = {hit['gain']:.2f}" in PAGE.replace("\N{MINUS SIGN}", "-")
