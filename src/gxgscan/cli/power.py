"""The command `power`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from gxgscan.cli.options import SEED, Force, Out, Seed, Threads, given
from gxgscan.cli.progress import answer, say, show_progress
from gxgscan.cli.simulate import (
    FORM_HELP,
    MODEL_HELP,
    ODDS_RATIO_HELP,
    RATIO_HELP,
    CarrierRate,
    DesignOptions,
    Maf,
    MainEffect,
    numbers,
    per_feature,
)
from gxgscan.errors import InputError
from gxgscan.settings import POWER_DRAWS, POWER_REPLICATES, split_names

if TYPE_CHECKING:
    from gxgscan.simulate import Model

_grid = partial(Option, rich_help_panel="Grid (lists have commas between values)")
_METHODS_HELP = (
    "For SNPs: ig, mdr-ba, mdr-cvc. For genes: maf-ig, maf-ba, functional-ig, functional-ba, "
    "conservation-ig, conservation-ba, effect-ig, effect-ba, spa, skat, skato, burden. "
    "For both: interaction. [default: the papers' methods; interaction for a plan]"
)


@dataclass(frozen=True)
class GridOptions:
    model: Annotated[list[str] | None, _grid("--model", "--models", metavar="NAMES", help=MODEL_HELP)] = None
    samples: Annotated[
        list[str] | None, _grid(metavar="N,N", help="Sample sizes. [default: 500,1000,2000]")
    ] = None
    methods: Annotated[list[str] | None, _grid(metavar="NAMES", help=_METHODS_HELP)] = None
    snps: Annotated[list[str] | None, _grid(metavar="M,M", help="SNPs in the study. [default: 100]")] = None
    form: Annotated[list[str] | None, _grid(metavar="NAMES", help=FORM_HELP)] = None
    odds_ratio: Annotated[list[str] | None, _grid(metavar="X,X", help=ODDS_RATIO_HELP)] = None
    effective_ratio: Annotated[list[str] | None, _grid(metavar="F,F", help=RATIO_HELP)] = None
    carrier_rate: CarrierRate = None
    maf: Maf = None
    main_effect: MainEffect = None
    genes: Annotated[
        int | None,
        Option(metavar="M", help="Plan a study of this many genes, corrected for all their pairs."),
    ] = None
    anchors: Annotated[
        int | None, Option(metavar="N", help="Plan to search only N known genes or SNPs against the rest.")
    ] = None
    tests: Annotated[int | None, Option(metavar="N", help="Plan a study of this many tests.")] = None
    permutations: Annotated[
        int | None, Option(metavar="N", help=f"Draws per test. [default: {POWER_DRAWS}]")
    ] = None


def power(
    out: Out,
    grid: GridOptions,
    design: DesignOptions,
    study: Annotated[
        Literal["entropy", "gxgrare"] | None, Option(help="Run a paper's whole study in place of a grid.")
    ] = None,
    replicates: Annotated[
        int, Option(metavar="N", help="Data sets per point of the grid.")
    ] = POWER_REPLICATES,
    seed: Seed = SEED,
    threads: Threads = None,
    force: Force = False,
) -> None:
    """Measure power and type I error by simulation, or find the sample size that a study needs.

    To plan a study: gxgscan power --model gxgrare-1 --genes 18000 --carrier-rate 0.05 --out plan
    """
    from gxgscan.execution import thread_count
    from gxgscan.io.text import existing_files
    from gxgscan.power import PowerResult, paper_study, power_study
    from gxgscan.power.summary import summarise

    run: Callable[..., PowerResult]
    if study is None:
        run = partial(power_study, **_grid_arguments(grid), **given(design))
    elif grid != GridOptions() or design != DesignOptions():
        raise InputError("--study fixes the models, sizes, methods and design; leave those options out.")
    else:
        run = partial(paper_study, study)
    with PowerResult.claim(out, force=force, inputs=existing_files(split_names(grid.model))):
        with show_progress() as progress:
            result = run(replicates=replicates, seed=seed, workers=thread_count(threads), progress=progress)
        result.save(out, force=force)
    answer(summarise(result))
    say(f"The table is {out / 'power.tsv'}, and the figure {out / 'power.png'}.")


def _grid_arguments(grid: GridOptions) -> dict[str, Any]:
    arguments = {
        "models": _models(grid),
        "samples": numbers(grid.samples or ["500,1000,2000"], int, "--samples"),
        "snps": numbers(grid.snps, int, "--snps"),
        "methods": tuple(name.lower() for name in split_names(grid.methods)),
        "genes": grid.genes,
        "anchors": grid.anchors,
        "tests": grid.tests,
    }
    return arguments if grid.permutations is None else arguments | {"n_permutations": grid.permutations}


def _models(grid: GridOptions) -> "list[Model | None]":
    from gxgscan.simulate import get_model

    names = list(dict.fromkeys(split_names(grid.model)))
    if not names:
        raise InputError(
            "Give the models with --model, such as entropy-1 or gxgrare-1,null; or give --study."
        )
    axes = {
        "form": split_names(grid.form),
        "odds_ratio": numbers(grid.odds_ratio, float, "--odds-ratio"),
        "effective_ratio": numbers(grid.effective_ratio, float, "--effective-ratio"),
    }
    points = product(*(list(dict.fromkeys(values)) or [None] for values in axes.values()))
    options = [per_feature(grid) | dict(zip(axes, point, strict=True)) for point in points]
    # Beside other models, `null` is a baseline to which their options do not apply.
    baseline = [name for name in names if name.lower() == "null" and len(names) > 1]
    models = [get_model(name, **each) for name in names if name not in baseline for each in options]
    return [*models, None] if baseline else models
