"""What a run writes in its folder, and when: saved work on the way, then the tables, then the report."""

from __future__ import annotations

import json
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxgscan.analysis.burdens import save_burdens
from gxgscan.errors import InputError
from gxgscan.execution import Task, Tasks
from gxgscan.inputs import Inputs
from gxgscan.result import Result, load, write_atomically
from gxgscan.result.folder import FOLLOW_UP_CHECKPOINT_FILE, REPORT_FILE, claim_run_folder, is_finished
from gxgscan.search import SearchPlan, running
from gxgscan.settings import Execution


def claim_for_run(inputs: Inputs, execution: Execution) -> AbstractContextManager[Path | None]:
    """Give the checkpoint's file; or None if nothing is to be saved, or a finished run is resumed."""
    out, force, resume = execution.out, execution.force, execution.resume
    if not out or execution.dry_run or (resume and not force and is_finished(out)):
        return nullcontext()
    return claim_run_folder(
        out,
        force=force,
        resume=resume,
        inputs=inputs.paths,
        part=execution.part,
        report=execution.report,
        burdens=execution.save_burdens,
    )


def record_part(checkpoint_file: Path, inputs: Inputs, execution: Execution) -> None:
    """Mark a part as finished, with what `merge_files` needs to read its inputs again."""
    for_merging = {"min_count": execution.min_count, "save_burdens": execution.save_burdens}
    record = {"directory": None, "command": None} | for_merging | inputs.origin
    with write_atomically(checkpoint_file.with_suffix(".json")) as temporary:
        temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


@contextmanager
def follow_up_tasks(plan: SearchPlan, checkpoint_file: Path | None, execution: Execution) -> Iterator[Tasks]:
    """Give the runner of the follow-up's tasks. In a run folder, it saves their answers on the way."""
    if not checkpoint_file:
        yield Tasks(plan.data.threads, execution.progress)
        return
    tasks = _SavedTasks(plan, checkpoint_file.with_name(FOLLOW_UP_CHECKPOINT_FILE), execution)
    try:
        yield tasks
    except KeyboardInterrupt:
        tasks.save()
        raise


class _SavedTasks(Tasks):
    """Saves the answers every few seconds, and under `resume` works out only those that are not saved."""

    def __init__(self, plan: SearchPlan, path: Path, execution: Execution) -> None:
        super().__init__(plan.data.threads, execution.progress)
        self._plan, self._path, self._n_calls = plan, path, 0
        self._answers_of: dict[str, list[NDArray[Any]]] = {}
        """For each call of `map`, the answers of its first tasks."""
        self._next_save = time.monotonic() + running.SAVE_SECONDS
        if not execution.resume:
            path.unlink(missing_ok=True)
        elif path.exists():
            self._load()
            execution.say(f"Continuing from {path}.")

    def map(
        self, stage: str, work: Callable[[Task], NDArray[Any]], tasks: Sequence[Task]
    ) -> list[NDArray[Any]]:
        self._n_calls += 1
        answers = self._answers_of.setdefault(f"{self._n_calls}: {stage}, {len(tasks)} tasks", [])
        for answer in self._answers(stage, work, tasks, len(answers)):
            answers.append(answer)
            if time.monotonic() >= self._next_save:
                self.save()
        return [each.copy() for each in answers]  # What the caller does to them must not be saved.

    def save(self) -> None:
        started = time.monotonic()
        counts = {call: len(answers) for call, answers in self._answers_of.items()}
        arrays = [each for answers in self._answers_of.values() for each in answers]
        with write_atomically(self._path) as temporary, temporary.open("wb") as file:
            named: dict[str, Any] = {str(number): each for number, each in enumerate(arrays)}
            np.savez(file, state=json.dumps([self._plan.fingerprint, counts]), **named)
        self._next_save = running.next_save(started)

    def _load(self) -> None:
        afresh = "Delete it, and `resume=True` will repeat only the follow-up."
        try:
            with self._path.open("rb") as file, np.load(file) as saved:
                written_for, counts = json.loads(str(saved["state"]))
                arrays = (saved[name] for name in saved.files if name != "state")
                self._answers_of = {call: [next(arrays) for _ in range(n)] for call, n in counts.items()}
        except (OSError, ValueError, KeyError, EOFError, StopIteration, zipfile.BadZipFile) as error:
            raise InputError(f"{self._path} cannot be read ({error}). {afresh}") from error
        if written_for != self._plan.fingerprint:
            raise InputError(
                f"{self._path} belongs to a different run: the inputs, the settings or the version of "
                f"gxgscan changed. {afresh}"
            )


def save(result: Result, plan: SearchPlan, execution: Execution) -> Result:
    """Write the tables first, so that they survive whatever happens to the rest."""
    if execution.out:
        result = replace(result, run=result.run | {"fingerprint": plan.fingerprint})
        result.save(execution.out, force=execution.force)
        _write_the_rest(result, plan, execution.out, execution)
    return result


def reopen(plan: SearchPlan, out: Path, execution: Execution) -> Result:
    """Return the finished run in `out`, as a requeued job may find it. Write whatever is still due."""
    result = load(out)
    if plan.fingerprint != result.run.get("fingerprint"):
        raise InputError(
            f"{out} holds a finished run of other inputs or settings, so there is nothing to resume. "
            "Choose another folder, or add `force=True` to replace it."
        )
    execution.say(f"\n{out} is finished already.\n")
    is_due = bool(execution.min_count) or not (out / REPORT_FILE).exists()
    _write_the_rest(result, plan, out, replace(execution, report=execution.report and is_due))
    return result


def _write_the_rest(result: Result, plan: SearchPlan, out: Path, execution: Execution) -> None:
    if execution.save_burdens:
        execution.say(save_burdens(result, plan, out))
    if execution.report:
        from gxgscan.report import write_and_tell

        write_and_tell(result, out, execution.say, min_count=execution.min_count)
