"""A few runs of each cohort with a fault and of each clean cohort, judged together."""

from dataclasses import replace

import pytest

from tests.verification.test_calibration import measure_group
from verification.clean_scenarios import GROUP as CLEAN
from verification.fault_scenarios import FALSE_HIT, FALSE_INTERACTION, PLANTED_PAIR
from verification.measure import Measurement


@pytest.mark.parametrize("group", [FALSE_INTERACTION, FALSE_HIT])
def test_faults_give_no_false_findings_alone_or_pooled(group):
    found = measure_group(group, 4)
    total = Measurement(
        replace(found[0].scenario, name="all"), sum(each.events for each in found), 4 * len(found)
    )
    assert [str(each) for each in [*found, total] if not each.passed] == []


@pytest.mark.parametrize(("group", "replicates"), [(PLANTED_PAIR, 6), (CLEAN, 9)])
def test_pooled_power_is_within_sampling_error_of_its_share_of_the_references(group, replicates):
    found = measure_group(group, replicates)
    events, of_reference = sum(each.events for each in found), sum(each.reference_events for each in found)
    assert events >= Measurement(found[0].scenario, events, of_reference).allowed[0], (
        f"{events} of {of_reference}"
    )
