"""Prints each chosen benchmark as a Markdown table. Needs plink1.9; `reading` also plink2 and bcftools."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import processes, scaling, searches, studies, workloads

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
        studies.studies,
        studies.small_designs,
        studies.large_designs,
        studies.other_commands,
        studies.make_inputs,
    ]
}


def cell(value) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def main() -> None:
    listing = "\n".join(f"  {name:14} {each.__doc__}" for name, each in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("benchmark", nargs="?", default="targets", choices=[*BENCHMARKS, "all"])
    names = [*(each.name for each in workloads.WORKLOADS), *studies.STUDIES]
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD", choices=names)
    parser.add_argument(
        "--inputs", type=Path, metavar="DIR", help="keep the input files here, and reuse them"
    )
    parser.add_argument(
        "--once",
        dest="repeats",
        action="store_const",
        const=1,
        default=3,
        help="do not take the best of three",
    )
    parser.add_argument("--python", action="store_true", help="also run each study through the Python API")
    parser.add_argument("--dry-run", action="store_true", help="also compare each study with its estimate")
    arguments = parser.parse_args()
    for name in BENCHMARKS if arguments.benchmark == "all" else [arguments.benchmark]:
        print(f"\n{BENCHMARKS[name].__doc__}\n")
        with tempfile.TemporaryDirectory() as folder:
            folders = {"scratch": Path(folder), "inputs": (arguments.inputs or Path(folder)).absolute()}
            for number, row in enumerate(BENCHMARKS[name](argparse.Namespace(**vars(arguments) | folders))):
                print("| " + " | ".join(map(cell, row)) + " |", flush=True)
                if number == 0:
                    print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
