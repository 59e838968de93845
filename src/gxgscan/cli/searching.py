"""What `genes`, `snps` and `merge` do around the search: the folder, the messages and the summary."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from gxgscan.cli.options import RunOptions
from gxgscan.cli.progress import duration, say, show_progress
from gxgscan.engine import announcing_compilation
from gxgscan.errors import GxgscanError, InputError, LimitError
from gxgscan.execution import thread_count
from gxgscan.pipeline.parts import checkpoint_name, parse_part, record_part
from gxgscan.pipeline.recipe import Recipe
from gxgscan.pipeline.run import Prepared, prepare
from gxgscan.result import Result, account, load, summary
from gxgscan.result.folder import CHECKPOINT_FILE, REPORT_FILE, is_finished, prepare_folder
from gxgscan.result.words import counted, listed, order_noun
from gxgscan.settings import Execution

CONNECT_SECONDS = 15
COMPILING = "Compiling for this machine. That takes up to half a minute, and is kept for later runs."


def run_search(recipe: Recipe, run: RunOptions) -> None:
    recipe.check()
    part = parse_part(run.part or "1/1")
    execution = Execution(run.threads, part=part, max_hours=run.max_hours, max_memory_gb=run.max_memory)
    if run.dry_run:
        with _working(execution, run) as execution:
            prepared = _read(recipe, execution)
            estimate = _estimate(prepared, execution)
        print(estimate)
    elif run.out is None:
        raise InputError("Name the folder for the results with --out DIR.")
    else:
        with _saying_how_to_continue(run.context.obj["command"]):
            _search(recipe, run, run.out, execution)


def publish(result: Result, folder: Path, *, force: bool, report: bool) -> None:
    """Save first, so that the tables survive whatever happens to the terminal or the report."""
    result.save(folder, force=force)
    _present(result, folder, report=report)


def _search(recipe: Recipe, run: RunOptions, out: Path, execution: Execution) -> None:
    checkpoint = out / (checkpoint_name(execution.part) if run.part else CHECKPOINT_FILE)
    if run.resume and not run.force and is_finished(out):
        return _revisit(recipe, run, out, execution)
    prepare_folder(out, force=run.force, resume=run.resume, checkpoint=checkpoint.name)
    command = run.context.obj["command"]
    with _working(replace(execution, checkpoint=checkpoint), run) as execution:
        prepared = _read(recipe, execution)
        prepared.study.check_limits(execution)
        say(account.as_text([*_testable_pairs(prepared), ("", "")]))
        if checkpoint.exists():
            say(f"Continuing from {checkpoint}.")
        if run.part:
            prepared.study.run_part(execution)
            record_part(checkpoint, prepared, command)
            return say(f"Part {run.part} is saved in {out}. When all are, join them with gxgscan merge.")
        result = prepared.with_origin(prepared.study.run(execution), command)
    return publish(result, out, force=run.force, report=not run.no_report)


def _revisit(recipe: Recipe, run: RunOptions, out: Path, execution: Execution) -> None:
    """A requeued job may find its run finished, or stopped only while it wrote the report."""
    result = load(out)
    with show_progress() as progress:
        prepared = _read(recipe, replace(execution, progress=progress))
    if prepared.study.fingerprint != result.run.get("fingerprint"):
        raise InputError(
            f"{out} holds a finished run of other inputs or settings, so there is nothing to resume. "
            "Choose another folder, or add --force to replace it."
        )
    say(f"\n{out} is finished already.\n")
    _present(result, out, report=not run.no_report and not (out / REPORT_FILE).exists())


def _present(result: Result, folder: Path, *, report: bool) -> None:
    print(f"{summary.as_text(result)}\n", flush=True)
    say(f"Tables: {folder}")
    if report:
        from gxgscan.report import write_report

        say(f"Report: {write_report(result, folder)}")


def _read(recipe: Recipe, execution: Execution) -> Prepared:
    prepared = prepare(recipe, execution)
    say(account.as_text(account.account_of_features(prepared.features, prepared.trait)))
    return prepared


def _testable_pairs(prepared: Prepared) -> account.Account:
    pairs = prepared.study.combinations().get(2)
    if pairs is None:
        return []
    testable = f"{prepared.study.testable_pairs():,} of {counted(pairs, 'pair')}"
    return [("Testable", f"{testable} with enough double carriers for an interaction test")]


def _estimate(prepared: Prepared, execution: Execution) -> str:
    study = prepared.study
    sizes = [counted(count, order_noun(order, "feature")) for order, count in study.combinations().items()]
    lines = [("Search", listed(sizes, 6)), *_testable_pairs(prepared)]
    try:
        estimate = study.estimate(execution)
        threads = counted(thread_count(execution.threads), "thread")
        each = "" if execution.part[1] == 1 else f", for each of {execution.part[1]:,} parts"
        lines += [
            ("Time", f"about {duration(prepared.seconds + estimate.seconds)} on {threads} here{each}"),
            ("Memory", f"about {max(estimate.memory_gb, 0.1):,.1f} GB"),
        ]
        study.check_limits(execution)
    except LimitError as error:
        lines.append(("Limit", f"This run would be refused. {error}"))
    return account.as_text(lines)


@contextmanager
def _working(execution: Execution, run: RunOptions) -> Iterator[Execution]:
    announcing = announcing_compilation(lambda: say(COMPILING))
    with _connect(run.scheduler) as client, show_progress() as progress, announcing:
        if client and not client.nthreads():
            say(f"{run.scheduler} has no worker yet. The search will wait for one.")
        try:
            yield replace(execution, client=client, progress=progress)
        except Exception as error:
            # Dask reports a lost scheduler in many ways, depending on what was under way.
            if client is None or client.status == "running":
                raise
            raise GxgscanError(
                f"The Dask scheduler at {run.scheduler} has gone. The saved blocks are intact: "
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


@contextmanager
def _saying_how_to_continue(command: list[str]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        again = command if "--resume" in command else [*command, "--resume"]
        say(f"\nStopped. Any finished blocks are saved. Continue with:\n{shlex.join(again)}")
        raise
