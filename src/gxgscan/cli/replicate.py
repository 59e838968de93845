"""`gxgscan replicate`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from gxgscan.cli.options import CohortOptions, QcOptions, Threads, given
from gxgscan.cli.progress import say, show_progress


def replicate(
    context: Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out folder of a finished run.")],
    cohort: CohortOptions,
    qc: QcOptions,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also save the tables in this folder.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the replication in --out.")] = False,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Test the N leading rows. [default: the run's hits]")
    ] = None,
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
    from gxgscan.qc import QcSettings
    from gxgscan.replication import replicate as test_hits
    from gxgscan.replication.outcome import Replication
    from gxgscan.result import account, load

    result = load(folder)
    if out:
        Replication.check_folder(out, force=force)
    settings, second = result.run["settings"], cohort.cohort()
    second = replace(second, trait=_trait_as_in(result.run, second.trait))
    exposure = exposure or settings.get("exposure")
    genotypes, trait = second.open(threads, columns=[exposure] if exposure else [])
    with show_progress() as progress:
        outcome = test_hits(
            result,
            genotypes,
            trait,
            top=top,
            genes=genes,
            same_variants=same_variants,
            exposure=second.column(exposure, genotypes) if exposure else None,
            qc=QcSettings(**settings.get("qc", {}) | given(qc)),
            progress=progress,
        )
    outcome.run["command"] = context.obj["command"]
    say(account.as_text(account.account_of_samples(outcome.run["counts"], outcome.run["trait"])) + "\n")
    if out:
        outcome.save(out, force=force)
    print(f"{outcome}\n", flush=True)
    say(f"Tables: {out}" if out else "Nothing was saved. Add --out DIR to keep the tables.")


def _trait_as_in(run: dict[str, Any], given_now: dict[str, Any]) -> dict[str, Any]:
    """The run's options for `read_trait`, but for those that belong to its own files or are given anew."""
    typed = run["recipe"]["cohort"]["trait"] if "recipe" in run else {"trait": run["trait"]["name"]}
    kept = ["trait", "trait_type", "case"] + ["categorical"] * ("covariates" not in given_now)
    options = {name: typed[name] for name in kept if name in typed}
    return options | {"covariates": run["settings"]["covariates"]} | given_now
