"""A small version of `python -m verification.sampled`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from gxgscan.search import sampled
from verification.sampled import Study, measure, null_maxima, planner, real_snps, snps

STUDIES = [
    Study("human LD", partial(real_snps, "HLC", 800, 200)),
    Study("1:9 with covariates", partial(snps, 900, 300), 0.1, 1.0),
    Study("quantitative", partial(snps, 800, 200), None),
]


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampled, "SMALLEST_SAMPLE", 40_000)


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_complete_draws_pass_the_sampled_cut_off_at_about_its_rate(study):
    if not study.is_available:
        pytest.skip("needs Debian's gemma-doc")
    found = measure(replace(study, smallest_sample=sampled.SMALLEST_SAMPLE), n_samples=4)
    assert found.share < 1 / 6
    assert found.meets_mark, found.rates


def test_cells_of_two_people_with_opposite_risks_are_allowed_for():
    """Here they decide the cut-off, which lies far above that of a chi-square."""
    plan = planner(Study("", partial(snps, 1000, 200), 0.5, 2.5))
    complete = null_maxima(plan(null="complete")).maxima[2]
    tail = null_maxima(plan(null="sampled")).tails[2]
    cutoffs = np.quantile(complete, [0.9, 0.95])
    assert cutoffs[0] > 60
    assert tail.mixed_cells.expected(cutoffs) == pytest.approx([0.1, 0.05], rel=0.5)
