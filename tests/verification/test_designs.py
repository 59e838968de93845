"""One run of each design's scenarios, judged together."""

from dataclasses import replace

import pytest

from verification.measure import Measurement, measure, why_skipped
from verification.registry import SCENARIOS


@pytest.mark.parametrize("counted", ["any hit", "false interaction", "planted"])
def test_the_designs_together_keep_their_mark(counted):
    groups = (f"Designs: {counted}", f"Studies: {counted}")
    chosen = [replace(each, replicate_share=1) for each in SCENARIOS if each.group.startswith(groups)]
    found = [measure(each, 1) for each in chosen if not why_skipped(each, 1)]
    total = Measurement(found[0].scenario, sum(each.events for each in found), len(found))
    assert total.passed, str(total)
