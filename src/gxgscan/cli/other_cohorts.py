"""The commands that take a run to other cohorts: `replicate` and `meta`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gxgscan.cli.groups import Group, Keywords
from gxgscan.cli.options import (
    QC_HEADING,
    CohortOptions,
    Force,
    Out,
    RunFolder,
    StructureOptions,
    Threads,
    structure_keywords,
)
from gxgscan.cli.progress import answer, say, show_progress
from gxgscan.settings import SIGNIFICANCE, QcSettings

_TESTS_HELP = "Correct for N tests, if the combinations came from a larger search. [default: the runs']"


def replicate(
    context: Context,
    folder: RunFolder,
    cohort: CohortOptions,
    qc: Annotated[Keywords, Group(QcSettings, QC_HEADING, show_defaults=False)],
    structure: StructureOptions,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also save the tables in this folder.")] = None,
    force: Force = False,
    top: Annotated[
        int | None, Option(metavar="N", help="Test the N leading rows. [default: the run's hits]")
    ] = None,
    combinations: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Test these combinations, one on each line.")
    ] = None,
    alpha: Annotated[float | None, Option(metavar="F", help="The error rate. [default: the run's]")] = None,
    genes: Annotated[
        list[str] | None, Option(metavar="FILE", help="The second cohort's gene files. [default: the run's]")
    ] = None,
    same_variants: Annotated[
        bool, Option("--same-variants", help="Leave the second cohort's own rare variants out of burdens.")
    ] = False,
    exposure: Annotated[
        str | None, Option(metavar="NAME", help="The exposure's column. [default: the run's]")
    ] = None,
    threads: Threads = None,
) -> None:
    """Test a finished run's hits in a second cohort.

    The trait's and covariates' names and the QC thresholds are the run's, unless given here.
    """
    from contextlib import nullcontext

    from gxgscan import replication
    from gxgscan.inputs.files import files_named, open_cohort
    from gxgscan.io.text import existing_files
    from gxgscan.result import load, overview

    result = load(folder)
    files = cohort.files(
        **replication.trait_keywords(result, with_covariates="covariates" not in cohort.trait)
    )
    exposure = exposure or result.run["settings"].get("exposure")
    genotypes, trait, columns = open_cohort(files, threads, **({"exposure": exposure} if exposure else {}))
    inputs = [*files_named(files, genotypes), *existing_files(genes, combinations)]
    with replication.Replication.claim(out, force=force, inputs=inputs) if out else nullcontext():
        with show_progress() as progress:
            outcome = replication.replicate(
                result,
                genotypes,
                trait,
                top=top,
                combinations=combinations,
                alpha=alpha,
                genes=genes,
                same_variants=same_variants,
                exposure=columns.get("exposure"),
                qc=QcSettings(**result.run["settings"].get("qc", {}) | qc),
                threads=threads,
                progress=progress,
                **structure_keywords(structure),
            )
        outcome.run["command"] = context.obj["command"]
        if out:
            outcome.save(out, force=force)
    say(overview.as_text(overview.overview_of_samples(outcome.run["counts"], outcome.run["trait"])) + "\n")
    answer(f"{outcome}\n")
    say(f"Tables: {out}" if out else "Nothing was saved. Add --out DIR to keep the tables.")


def meta(
    context: Context,
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="The --out folder of each cohort's run.")],
    out: Out,
    tests: Annotated[int | None, Option(metavar="N", help=_TESTS_HELP)] = None,
    alpha: Annotated[float, Option(metavar="F", help="The error rate.")] = SIGNIFICANCE,
    force: Force = False,
) -> None:
    """Pool the targeted searches of several cohorts, by fixed-effect meta-analysis.

    Each run needs --anchor, --between, --combinations or --exposure. The cohorts must share no one.
    """
    from gxgscan import meta_analysis

    with meta_analysis.MetaAnalysis.claim(out, force=force):
        outcome = meta_analysis.meta(folders, tests=tests, alpha=alpha)
        outcome.run["command"] = context.obj["command"]
        outcome.save(out, force=force)
    answer(f"{outcome}\n")
    say(f"The table is {out / 'meta.tsv'}, and the forest plot {out / 'forest.png'}.")
