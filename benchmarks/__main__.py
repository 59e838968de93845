"""Prints each chosen benchmark as a Markdown table. Needs plink1.9; `reading` also plink2 and bcftools."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import processes, scaling, searches, workloads

BENCHMARKS = {
    each.__name__.replace("_", "-"): each
    for each in [
        searches.targets,
        searches.follow_up,
        searches.commands,
        searches.cliffs,
        searches.sizes,
        searches.avx2,
        processes.start_up,
        processes.reading,
        processes.features,
        scaling.cluster,
        scaling.targeted,
        scaling.dry_run,
    ]
}


def cell(value) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def main() -> None:
    listing = "\n".join(f"  {name:10} {each.__doc__}" for name, each in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("benchmark", nargs="?", default="targets", choices=[*BENCHMARKS, "all"])
    parser.add_argument(
        "--only", nargs="+", metavar="WORKLOAD", choices=[each.name for each in workloads.WORKLOADS]
    )
    arguments = parser.parse_args()
    for name in BENCHMARKS if arguments.benchmark == "all" else [arguments.benchmark]:
        print(f"\n{BENCHMARKS[name].__doc__}\n")
        with tempfile.TemporaryDirectory() as folder:
            for number, row in enumerate(BENCHMARKS[name](Path(folder), arguments.only)):
                print("| " + " | ".join(map(cell, row)) + " |", flush=True)
                if number == 0:
                    print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
