"""The commands that search: `genes`, `snps`, `merge` and `demo`."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from gxgscan.cli.groups import Group, Keywords, with_options
from gxgscan.cli.options import (
    QC_HEADING,
    SEED,
    CohortOptions,
    Force,
    GeneQc,
    MinCount,
    NoReport,
    Out,
    Seed,
    StructureOptions,
    Threads,
)
from gxgscan.cli.progress import answer, say, show_progress
from gxgscan.errors import GxgscanError, InputError
from gxgscan.settings import (
    LARGE_RUNS,
    SAVE_BURDENS_HELP,
    TARGETED,
    CollapseSettings,
    CommonSnpSettings,
    Execution,
    QcSettings,
    RunConfig,
    SearchSettings,
    SnpSettings,
    StructureSettings,
)

if TYPE_CHECKING:
    from gxgscan.result import Result
    from gxgscan.result.traits import TraitResults

CONNECT_SECONDS = 15
COMPILING = "Compiling for this machine. That takes up to half a minute, and is kept for later runs."


@dataclass(frozen=True)
class RunOptions:
    context: Context
    execution: Annotated[Keywords, Group(Execution)]
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Search on this Dask cluster.", rich_help_panel=LARGE_RUNS)
    ] = None


def genes(
    cohort: CohortOptions,
    structure: StructureOptions,
    burdens: Annotated[Keywords, Group(CollapseSettings, "Genes")],
    qc: GeneQc,
    search: Annotated[Keywords, Group(SearchSettings, "Search", without=["screen"])],
    common: Annotated[Keywords, Group(CommonSnpSettings, TARGETED)],
    run: RunOptions,
) -> None:
    """Search combinations of genes, each collapsed from its rare variants."""
    features = CollapseSettings(**burdens), CommonSnpSettings(**common), StructureSettings(**structure)
    _search(RunConfig(cohort.files(), QcSettings.for_genes(**qc), _search_settings(search), *features), run)


def snps(
    cohort: CohortOptions,
    structure: StructureOptions,
    labels: Annotated[Keywords, Group(SnpSettings, "Genes")],
    qc: Annotated[Keywords, Group(QcSettings.for_snps(), QC_HEADING)],
    search: Annotated[Keywords, Group(SearchSettings, "Search")],
    run: RunOptions,
) -> None:
    """Search combinations of SNPs, by information gain, MDR or GMDR."""
    config = RunConfig(cohort.files(), QcSettings.for_snps(**qc), _search_settings(search))
    _search(replace(config, structure=StructureSettings(**structure), snps=SnpSettings(**labels)), run)


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The --out folders of the parts.")],
    out: Out,
    force: Force = False,
    no_report: NoReport = False,
    min_count: MinCount = None,
    save_burdens: Annotated[bool, Option("--save-burdens", help=SAVE_BURDENS_HELP)] = False,
    resume: Annotated[bool, Option("--resume", help="Continue the stopped merge in --out.")] = False,
    threads: Threads = None,
) -> None:
    """Join the parts of a run that was split with --part.

    It reads the parts' inputs again to follow up the leading rows, so they must still be there.
    """
    from gxgscan.analysis.merging import merge_files

    execution = Execution(
        out, force, not no_report, threads, min_count, save_burdens, resume=resume, merge=folders
    )
    with _working(execution) as working:
        result = merge_files(replace(working, messages=None))
    _present(result, out, execution)


def demo(
    out: Out, seed: Seed = SEED, force: Force = False, no_report: NoReport = False, threads: Threads = None
) -> None:
    """Simulate a small exome cohort as ordinary files, and search it."""
    from gxgscan.cli import main
    from gxgscan.result.folder import claim_run_folder
    from gxgscan.result.words import combination_label, listed
    from gxgscan.simulate import demo_cohort

    with claim_run_folder(out, force=force, report=not no_report):
        cohort = demo_cohort(seed)
        files, truth = cohort.write(out / "input", force=force), cohort.truth
        arguments = ["genes", str(files["genotypes"]), "--pheno", str(files["pheno"])]
        arguments += ["--trait", truth["trait"], "--covariates", ",".join(truth["covariate_names"])]
        arguments += ["--out", str(out)] + ["--force"] * force + ["--no-report"] * no_report
        arguments += ["--threads", str(threads)] if threads else []
        say(
            f"Simulated a cohort in {out / 'input'}. Planted: the pair {combination_label(truth['causal'])}, "
            f"and {listed(truth['main_effects'])} with only a main effect."
        )
        answer(f"{shlex.join(['gxgscan', *arguments])}\n")
        main(arguments)


def _search_settings(typed: Keywords) -> SearchSettings:
    return SearchSettings(**typed, given=tuple(typed))


def _search(config: RunConfig, run: RunOptions) -> None:
    from gxgscan.analysis.several_traits import analyse_files
    from gxgscan.search import Estimate

    execution, command = Execution(**run.execution), run.context.obj["command"]
    if not execution.out and not execution.dry_run:
        raise InputError("Name the folder for the results with --out DIR.")
    try:
        with _working(execution, run.scheduler) as working:
            outcome = analyse_files(config, working, command)
    except KeyboardInterrupt:
        if not execution.dry_run:
            again = command if execution.resume else [*command, "--resume"]
            say(f"\nStopped. Any finished blocks are saved. Continue with:\n{shlex.join(again)}")
        raise
    if isinstance(outcome, Estimate):
        answer(with_options(str(outcome)))
    elif outcome is not None and execution.out:
        _present(outcome, execution.out, execution)
    elif execution.part:
        part = "{}/{}".format(*execution.part)
        say(f"Part {part} is saved in {execution.out}. When all are, join them with gxgscan merge.")


def _present(result: "Result | TraitResults", out: Path, execution: Execution) -> None:
    from gxgscan.result.folder import REPORT_FILE, TRAITS_FILE

    answer(f"{result}\n")
    if isinstance(result, Mapping):
        say(f"Summary: {out / TRAITS_FILE}\nEach trait has its own run folder in {out}.")
        return
    say(f"Tables: {out}")
    if execution.report:
        say(f"Report: {out / REPORT_FILE}")


@contextmanager
def _working(execution: Execution, scheduler: str | None = None) -> Iterator[Execution]:
    """Give the execution a cluster, a progress bar and messages, for as long as the work lasts."""
    from gxgscan.engine import announcing_compilation

    announcing = announcing_compilation(lambda: say(COMPILING))
    with _connect(scheduler) as client, show_progress() as progress, announcing:
        if client and not client.nthreads():
            say(f"{scheduler} has no worker yet. The search will wait for one.")
        try:
            yield replace(
                execution, client=client, progress=progress, messages=lambda text: say(with_options(text))
            )
        except Exception as error:
            # Dask reports a lost scheduler in many ways, depending on what was under way.
            if client is None or client.status == "running":
                raise
            raise GxgscanError(
                f"The Dask scheduler at {scheduler} has gone. The saved blocks are intact: "
                "continue with --resume, on a new cluster or without one."
            ) from error


def _connect(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. In the gxgscan clone, run: pip install ".[cluster]"'
        ) from None
    # Its tracebacks would bury the one message that says what went wrong.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        # Dask would take an empty address as a request for a cluster of its own.
        if address.strip():
            return Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
        cause = "the address is empty"
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error)
    raise InputError(f"No Dask scheduler answers at {address!r}: {cause}. Give the address that it printed.")
