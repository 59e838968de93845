"""The options that `genes` and `snps` share."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from gxgscan.cli.options import Force, NoReport, Seed, Threads
from gxgscan.settings import Execution, ScanSettings

search_option = partial(Option, rich_help_panel="Search")
target_option = partial(Option, rich_help_panel="Targeted searches")
_large = partial(Option, rich_help_panel="Large runs")


@dataclass(frozen=True)
class SearchOptions:
    order: Annotated[
        str, search_option(metavar="K", help="How many features to combine, up to 6: 2, or 1-4.")
    ] = "2"
    score: Annotated[
        Literal["ig", "ba"],
        search_option(metavar="ig|ba", help="Information gain, or MDR's balanced accuracy."),
    ] = ScanSettings.score
    permutations: Annotated[
        int, search_option(metavar="N", min=0, help="Null draws that correct for the search; 0 for none.")
    ] = ScanSettings.n_permutations
    folds: Annotated[int, search_option(metavar="N", min=0, help="Cross-validation folds; 0 for none.")] = (
        ScanSettings.folds
    )
    fold_column: Annotated[
        str | None, search_option(metavar="NAME", help="A column that gives each sample's fold.")
    ] = None
    top: Annotated[int, search_option(metavar="N", min=1, help="Rows kept per order and per list.")] = (
        ScanSettings.top
    )
    pointwise: Annotated[
        int, search_option(metavar="N", min=0, help="Permutations for the leading rows' uncorrected p.")
    ] = ScanSettings.pointwise
    no_follow_up: Annotated[
        bool, search_option("--no-follow-up", help="Skip the interaction tests and cell tables.")
    ] = False
    seed: Seed = ScanSettings.seed
    anchor: Annotated[
        str | None, target_option(metavar="NAMES", help="Search these against all: A,B or a file of names.")
    ] = None
    between: Annotated[
        tuple[str, str] | None,
        target_option(metavar="A B", help="Search one set against another; each is names or a file."),
    ] = None
    combinations: Annotated[
        Path | None, target_option(metavar="FILE", help="Search only these combinations, one on each line.")
    ] = None
    exposure: Annotated[
        str | None, target_option(metavar="NAME", help="Search this categorical column against all.")
    ] = None


@dataclass(frozen=True)
class RunOptions:
    """Where a search runs and is saved. None of it changes a result."""

    context: Context
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder to write.")] = None
    force: Force = False
    no_report: NoReport = False
    threads: Threads = None
    dry_run: Annotated[bool, _large("--dry-run", help="Print counts, time and memory, then stop.")] = False
    resume: Annotated[bool, _large("--resume", help="Continue the stopped run in --out.")] = False
    part: Annotated[
        str | None, _large(metavar="I/N", help="Search part I of N, from 1. Join them with gxgscan merge.")
    ] = None
    scheduler: Annotated[str | None, _large(metavar="ADDRESS", help="Search on this Dask cluster.")] = None
    max_hours: Annotated[
        float, _large(metavar="H", min=0, help="Refuse a search that is estimated to take longer.")
    ] = Execution.max_hours
    max_memory: Annotated[
        float | None,
        _large(metavar="GB", min=0, help="Refuse a search that needs more. [default: this machine's]"),
    ] = None
