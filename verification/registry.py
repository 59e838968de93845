"""All scenarios. To add some, list them as `SCENARIOS` in a file here whose name ends in `scenarios.py`."""

from importlib import import_module
from pathlib import Path

from verification.scenarios import Scenario

SCENARIOS: list[Scenario] = [
    scenario
    for path in sorted(
        Path(__file__).parent.glob("*scenarios.py"), key=lambda path: path.stem[: -len("scenarios")]
    )
    for scenario in import_module(f"verification.{path.stem}").SCENARIOS
]
