"""Compare gxgscan's power with PLINK's on the same data. The exit status is 1 if a mark is missed."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from math import log

import pandas as pd

from verification.cohorts import Study
from verification.measure import first_seed
from verification.planted import PAIR, case_control_pair, quantitative_pair
from verification.plink import TESTS, plink_finds
from verification.scenarios import verdict_of

LARGEST_SHORTFALL = 10
"""In percentage points: how far gxgscan's power may lie below that of the better of PLINK's tests."""
SIZES = {"product": 0.52, "XOR": 1.0, "threshold": 1.0, "rare double carriers": 2.4}
"""In log odds. They were set from PLINK's side alone, so that its better test has 40% to 70% power."""


def _studies() -> dict[str, Callable[[int], Study]]:
    designs = {
        model: (partial(case_control_pair, model=model, size=size), log(1.5)) for model, size in SIZES.items()
    }
    designs["quantitative product"] = partial(quantitative_pair, model="product", size=0.26), 0.2
    studies: dict[str, Callable[[int], Study]] = {}
    for name, (study, per_allele) in designs.items():
        studies |= {name: study, f"{name}, main effects": partial(study, per_allele=per_allele)}
    return studies


STUDIES = _studies()


def measure_power(name: str, replicates: int, seed: int = 1) -> "pd.Series[float]":
    """Return the percentage of runs in which each program finds the pair. BOOST needs a binary trait."""
    found, first = [], first_seed(f"power {name}", seed)
    for each in range(first, first + replicates):
        study = STUDIES[name](each)
        # Keeping one row saves the time of testing the others, and cannot help gxgscan.
        found.append({"gxgscan": verdict_of(study, each, PAIR, top=1) == "interaction"} | plink_finds(study))
    return (100 * pd.DataFrame(found).sum() / replicates).reindex(["gxgscan", *TESTS])


def missed_marks(power: pd.DataFrame) -> list[str]:
    """Judge a table of studies x programs. A mean is over the studies that both programs can analyse."""
    shortfall = (power[list(TESTS)].max(axis=1) - power["gxgscan"]).round(6)
    behind = shortfall[shortfall > LARGEST_SHORTFALL]
    return [
        *(f"{name}: {points:.1f} points below PLINK" for name, points in behind.items()),
        *(f"not above {test} on average" for test in TESTS if (power["gxgscan"] - power[test]).mean() <= 0),
    ]


def _print_row(name: str, power: "pd.Series[float]") -> None:
    print(
        "|", " | ".join([name, *("" if pd.isna(each) else f"{each:.1f}%" for each in power)]), "|", flush=True
    )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m verification.power", description=__doc__)
    parser.add_argument("--replicates", type=int, default=500, help="per row (default: 500)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", metavar="TEXT", help="run the rows that contain this text")
    options = parser.parse_args(arguments)
    names = [name for name in STUDIES if options.only.lower() in name.lower()]
    if not names or options.replicates < 1:
        parser.error("nothing to run: give --only a part of a row's name, and --replicates from 1")

    print("| Model | gxgscan | `--epistasis` | BOOST |\n|---|---|---|---|")
    rows = {}
    for name in names:
        rows[name] = measure_power(name, options.replicates, options.seed)
        _print_row(name, rows[name])
    power = pd.DataFrame(rows).T
    _print_row("mean of the binary traits", power.dropna().mean())
    missed = missed_marks(power)
    print("".join(f"\nFAIL: {each}" for each in missed) or "\nEvery mark is kept.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
