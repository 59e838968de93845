"""Measure error rates and power by simulation. The exit status is 1 if a mark is missed."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from multiprocessing import get_context

from verification.measure import runs_of
from verification.registry import SCENARIOS, run_rows

COLUMNS = ["Counted", "Scenario", "Runs", "Rate (95% interval)", "Allowed", "Result", "CPU seconds a run"]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m verification", description=__doc__)
    parser.add_argument("--replicates", type=int, default=500, help="per error rate (default: 500)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--only", action="append", metavar="TEXT", help="run the rows that contain this text; may be repeated"
    )
    parser.add_argument("--processes", type=int, default=1, help="rows to run side by side (default: 1)")
    parser.add_argument("--list", action="store_true", help="name the rows, and run none")
    options = parser.parse_args(arguments)
    titles, texts = [f"{each.group} | {each.name}" for each in SCENARIOS], options.only or [""]
    chosen = [row for row, title in enumerate(titles) if any(text.lower() in title.lower() for text in texts)]
    if not chosen or min(options.replicates, options.processes) < 1:
        parser.error(
            "nothing to run: give --only a part of a row's name, and --replicates and --processes from 1"
        )
    if options.list:
        print("\n".join(titles[row] for row in chosen))
        return 0

    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    tasks = [list(rows) for _, rows in groupby(chosen, lambda row: runs_of(SCENARIOS[row]))]
    run = partial(run_rows, replicates=options.replicates, seed=options.seed)
    failures = 0
    workers = ProcessPoolExecutor(options.processes, get_context("spawn")) if options.processes > 1 else None
    with workers or nullcontext():
        for results in workers.map(run, tasks) if workers else map(run, tasks):
            for line, passed in results:
                failures += not passed
                print(line, flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
