"""A small seeded version of `python -m verification`."""

from dataclasses import replace

import pytest

from verification.__main__ import main
from verification.measure import Measurement, measure, why_skipped
from verification.scenarios import SCENARIOS


@pytest.mark.parametrize("group", dict.fromkeys(each.group for each in SCENARIOS))
def test_each_scenario_and_their_total_keep_the_mark(group):
    replicates = 40 if group == "must happen" else 10
    chosen = [each for each in SCENARIOS if each.group == group and not why_skipped(each, replicates)]
    found = [measure(each, replicates) for each in chosen]
    # Ten runs show only a gross fault; together the runs of a group show a modest one.
    total = Measurement(chosen[0], sum(each.events for each in found), sum(each.replicates for each in found))
    assert [str(each) for each in [*found, total] if not each.passed] == []


def test_a_missed_mark_fails_the_command(monkeypatch, capsys):
    always, never = (replace(SCENARIOS[0], name=str(x), happens=lambda seed, x=x: x) for x in (True, False))
    monkeypatch.setattr("verification.__main__.SCENARIOS", [always, never])
    assert main(["--replicates", "20", "--only", "false"]) == 0
    assert main(["--replicates", "20"]) == 1
    assert "| True | 20 of 20 | 100.0% (83.2% to 100.0%) | 0 to 5 | FAIL |" in capsys.readouterr().out
