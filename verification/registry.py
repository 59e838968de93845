"""All scenarios. To add some, list them as `SCENARIOS` in a file here whose name ends in `scenarios.py`."""

from importlib import import_module
from pathlib import Path

from verification.measure import measure, why_skipped
from verification.scenarios import Scenario

SCENARIOS: list[Scenario] = [
    scenario
    for path in sorted(
        Path(__file__).parent.glob("*scenarios.py"), key=lambda path: path.stem[: -len("scenarios")]
    )
    for scenario in import_module(f"verification.{path.stem}").SCENARIOS
]


def run_rows(rows: list[int], replicates: int, seed: int) -> list[tuple[str, bool]]:
    """Return each scenario's line of the table, and whether it passed. Another process can be sent `rows`."""
    results = []
    for scenario in (SCENARIOS[row] for row in rows):
        if reason := why_skipped(scenario, replicates):
            results.append((f"| {scenario.group} | {scenario.name} | | | | skipped: {reason} | |", True))
        else:
            measurement = measure(scenario, replicates, seed)
            results.append((str(measurement), measurement.passed))
    return results
