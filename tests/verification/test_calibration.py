"""A small seeded version of `python -m verification`."""

from dataclasses import replace
from random import Random

import pytest

from verification.__main__ import main
from verification.measure import Measurement, judge_pooled, measure, why_skipped
from verification.registry import SCENARIOS
from verification.scenarios import Scenario

ERROR_RATES = {"any hit": 20, "any interaction": 10, "single pair called interaction": 20}
"""The groups whose limit is 5%, and the runs by which each of their scenarios is judged alone."""


def measure_group(group, replicates):
    chosen = [each for each in SCENARIOS if each.group == group and not why_skipped(each, replicates)]
    return [measure(each, replicates) for each in chosen]


@pytest.mark.parametrize(("group", "replicates"), ERROR_RATES.items())
def test_error_rates_are_kept_alone_and_pooled(group, replicates):
    found = measure_group(group, replicates)
    # A few runs show only a gross fault in one scenario; the pooled runs show a doubled rate.
    is_kept, events, runs = judge_pooled(found)
    assert is_kept, f"{events} of {runs} runs"
    assert [str(each) for each in found if not each.passed] == []


@pytest.mark.parametrize("group", ["decoy called interaction", "must happen"])
def test_other_scenarios_and_their_total_keep_the_mark(group):
    found = measure_group(group, 40 if group == "must happen" else 10)
    events, runs = sum(each.events for each in found), sum(each.replicates for each in found)
    total = Measurement(found[0].scenario, events, runs)
    assert [str(each) for each in [*found, total] if not each.passed] == []


def test_interactions_that_are_hard_to_find_are_found():
    found = measure_group("hard to find", 20)
    events, runs = sum(each.events for each in found), sum(each.replicates for each in found)
    mean_mark = sum(each.scenario.at_least * each.replicates for each in found) / runs
    total = Measurement(replace(found[0].scenario, name="all", at_least=mean_mark), events, runs)
    assert [str(each) for each in [*found, total] if not each.passed] == []


def test_ten_million_sparse_pairs_hold_no_interaction():
    scenario = next(each for each in SCENARIOS if each.group == "false in ten million pairs")
    found = measure(scenario, 20)
    assert found.passed, str(found)


@pytest.mark.parametrize("group", ERROR_RATES)
@pytest.mark.parametrize(("rate", "fewest", "most"), [(0.05, 999, 1000), (0.10, 0, 5)])
def test_the_pooled_rule_passes_the_limit_and_fails_twice_the_limit(group, rate, fewest, most):
    chance = Random(1).random
    coins = [replace(each, happens=lambda _: chance() < rate) for each in SCENARIOS if each.group == group]
    passes = sum(judge_pooled([measure(each, ERROR_RATES[group]) for each in coins])[0] for _ in range(1000))
    assert fewest <= passes <= most


def test_a_missed_mark_fails_the_command(monkeypatch, capsys):
    always, never = (replace(SCENARIOS[0], name=str(x), happens=lambda seed, x=x: x) for x in (True, False))
    for module in ("__main__", "registry"):
        monkeypatch.setattr(f"verification.{module}.SCENARIOS", [always, never])
    assert main(["--replicates", "20", "--only", "false"]) == 0
    assert main(["--replicates", "20"]) == 1
    assert "| True | 20 of 20 | 100.0% (83.2% to 100.0%) | 0 to 5 | FAIL |" in capsys.readouterr().out


@pytest.mark.parametrize(("found", "passes"), [(34, True), (33, False)])
def test_power_is_judged_as_a_share_of_the_references(found, passes):
    twin = Scenario("", "", lambda seed: seed < found, at_least=0.85, reference=lambda seed: seed < 40)
    assert measure(replace(twin, seeds=range(50)), 60).passed == passes


def test_two_processes_give_the_table_of_one(capsys):
    tables = []
    for processes in "12":
        main(
            [
                "--only",
                "single pair called interaction | SNPs",
                "--replicates",
                "10",
                "--processes",
                processes,
            ]
        )
        tables.append([line.rsplit("|", 2)[0] for line in capsys.readouterr().out.splitlines()])
    assert tables[0] == tables[1]
    assert len(tables[0]) == 4
