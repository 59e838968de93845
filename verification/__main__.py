"""Measure family-wise error and false verdicts by simulation. The exit status is 1 if a mark is missed."""

import argparse
import sys

from verification.measure import measure, why_skipped
from verification.registry import SCENARIOS


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m verification", description=__doc__)
    parser.add_argument("--replicates", type=int, default=500, help="per error rate (default: 500)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the rows that contain this text")
    options = parser.parse_args(arguments)
    chosen = [each for each in SCENARIOS if options.only.lower() in f"{each.group} | {each.name}".lower()]
    if not chosen or options.replicates < 1:
        parser.error("nothing to run: give --only a part of a scenario's name, and --replicates from 1")

    print("| Counted | Scenario | Runs | Rate (95% interval) | Allowed | Result |\n|---|---|---|---|---|---|")
    failures = 0
    for scenario in chosen:
        if reason := why_skipped(scenario, options.replicates):
            print(f"| {scenario.group} | {scenario.name} | | | | skipped: {reason} |", flush=True)
            continue
        measurement = measure(scenario, options.replicates, options.seed)
        failures += not measurement.passed
        print(measurement, flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
