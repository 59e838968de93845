"""Runs a plan's tasks on threads or a cluster, saves them on the way, and joins the parts of a split run."""

from __future__ import annotations

import json
import re
import time
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from pathlib import Path

import numpy as np

from gxgscan.errors import InputError
from gxgscan.execution import map_on_cluster, map_on_threads
from gxgscan.result import write_atomically
from gxgscan.search.plan import SearchPlan
from gxgscan.search.tasks import make_task, run_task
from gxgscan.search.topk import KeepRule, PartialResult
from gxgscan.settings import Execution

_PART_FILE = re.compile(r"part-(\d+)-of-(\d+)\.checkpoint")
_PARTS_NAMED = 10
SAVE_SECONDS = 2.0
_SAVING_SHARE = 0.005
"""On a slow disk, saves are spaced so that they take no more of the time than this."""


@dataclass(frozen=True)
class Checkpoint:
    """How far one part of a search has come. Part I of N takes every Nth task, from task I - 1 on."""

    part: tuple[int, int]
    found: PartialResult
    next_task: int
    """Every task of this part below it is done."""
    done_beyond: frozenset[int] = frozenset()
    """The few later tasks that are done too."""
    cycles: float = 0.0
    earlier_seconds: float = 0.0
    """The time that other processes spent on what has been found."""

    def remaining(self, n_tasks: int) -> Iterator[int]:
        return (each for each in range(self.next_task, n_tasks, self.part[1]) if each not in self.done_beyond)

    def after(self, number: int, found: PartialResult, cycles: float, rule: KeepRule) -> Checkpoint:
        """Return the state after a task. It is a new value, so an interrupt never leaves half of it."""
        next_task, done = self.next_task, self.done_beyond | {number}
        while next_task in done:
            next_task, done = next_task + self.part[1], done - {next_task}
        found = self.found.merged(found, rule)
        return Checkpoint(self.part, found, next_task, done, self.cycles + cycles, self.earlier_seconds)

    def save(self, path: Path, fingerprint: str, seconds: float) -> None:
        """Write the checkpoint. `seconds` is the time that this process has spent."""
        done, spent = sorted(self.done_beyond), self.earlier_seconds + seconds
        state = json.dumps([fingerprint, self.part, self.next_task, done, self.cycles, spent])
        with write_atomically(path) as temporary, temporary.open("wb") as file:
            np.savez(file, state=state, **self.found.as_arrays())

    @classmethod
    def load(cls, path: Path, fingerprint: str) -> Checkpoint:
        try:
            with path.open("rb") as file, np.load(file) as saved:
                arrays = dict(saved)
            written_for, part, next_task, done, cycles, seconds = json.loads(str(arrays.pop("state")))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path}: the saved blocks cannot be read ({error}). Run this part afresh."
            ) from error
        if written_for != fingerprint:
            raise InputError(
                f"{path}: these blocks belong to a different run: the inputs, the settings or the version of "
                "gxgscan changed. Restore them, or start afresh with `force=True`."
            )
        return cls(
            tuple(part), PartialResult.from_arrays(arrays), next_task, frozenset(done), cycles, seconds
        )


def part_files(folders: Sequence[Path]) -> list[Path]:
    """Return the checkpoint files in `folders`. By their names, they must be every part of one run."""
    paths, parts = list[Path](), list[tuple[int, int]]()
    for folder in folders:
        named = {path: _PART_FILE.fullmatch(path.name) for path in sorted(folder.glob("part-*"))}
        if not (found := {path: (int(name[1]), int(name[2])) for path, name in named.items() if name}):
            raise InputError(f"{folder} holds no part of a run. Give the `out` folders of runs with `part`.")
        paths += found
        parts += found.values()
    _check_parts(parts)
    return paths


def _check_parts(parts: Sequence[tuple[int, int]], unfinished: Sequence[int] = ()) -> None:
    """Refuse parts (I, N) unless they are each of N once, and all finished."""
    totals, given = sorted({total for _, total in parts}), Counter(number for number, _ in parts)
    if len(totals) != 1:
        raise InputError(f"These parts belong to different runs, split in {totals}. Give the parts of one.")
    total, repeated = totals[0], sorted(number for number, count in given.items() if count > 1)
    faults = {
        "missing": ((n for n in range(1, total + 1) if n not in given), total - len(given)),
        "repeated": (repeated, len(repeated)),
        "unfinished (continue with `resume=True`)": (sorted(unfinished), len(unfinished)),
    }
    named = []
    for fault, (numbers, count) in faults.items():
        if first := [f"{number}/{total}" for number in islice(numbers, _PARTS_NAMED)]:
            more = f" and {count - len(first):,} more" if count > len(first) else ""
            named.append(f"{fault}: {', '.join(first)}{more}")
    if named:
        raise InputError(f"Each of the {total:,} parts is needed once. Parts {'; '.join(named)}.")


def run_search(plan: SearchPlan, execution: Execution, path: Path | None) -> Checkpoint:
    """Run the plan's tasks, or those of one part; or join the finished parts in `execution.merge`.

    `path` is the checkpoint's file, if the work is to be saved on the way.
    """
    if execution.merge:
        return _merge_parts(plan, part_files(execution.merge))
    part = execution.part or (1, 1)
    state = Checkpoint(part, plan.nothing_found(), part[0] - 1)
    if path and not execution.resume:
        if execution.part:
            path.with_suffix(".json").unlink(missing_ok=True)
        path.unlink(missing_ok=True)
    elif path and path.exists():
        state = Checkpoint.load(path, plan.fingerprint)
        execution.say(f"Continuing from {path}.")
    if plan.data.screen_size:
        plan.data.screened  # noqa: B018
    started = time.monotonic()
    save_at = started + SAVE_SECONDS

    def save(path: Path) -> float:
        """Save the state, and return when to do so next."""
        fingerprint, now = plan.fingerprint, time.monotonic()
        state.save(path, fingerprint, now - started)
        return next_save(now)

    tasks = (make_task(plan.stages, number, state.found) for number in state.remaining(plan.n_tasks))
    work, client = partial(run_task, plan.stages), execution.client
    answers = (
        map_on_cluster(work, tasks, client, execution.messages)
        if client
        else map_on_threads(work, tasks, plan.data.threads)
    )
    try:
        with closing(answers):
            for answer in answers:
                state = state.after(*answer, plan.rule)
                execution.report_progress("search", min(state.cycles * part[1] / plan.cycles, 1.0))
                if path and time.monotonic() >= save_at:
                    save_at = save(path)
    except (KeyboardInterrupt, InputError):
        if path:
            save(path)
        raise
    # A whole search that was too short to be saved on the way is as quickly run again.
    if path and (execution.part or path.exists()):
        save(path)
    return state


def next_save(began_saving: float) -> float:
    """Return the time at which to save again, when a save has just ended."""
    return began_saving + max(SAVE_SECONDS, (time.monotonic() - began_saving) / _SAVING_SHARE)


def _merge_parts(plan: SearchPlan, paths: list[Path]) -> Checkpoint:
    parts = [Checkpoint.load(path, plan.fingerprint) for path in paths]
    unfinished = [each.part[0] for each in parts if each.next_task < plan.n_tasks]
    _check_parts([each.part for each in parts], unfinished)
    found = reduce(lambda known, each: known.merged(each.found, plan.rule), parts[1:], parts[0].found)
    return replace(parts[0], found=found, earlier_seconds=sum(each.earlier_seconds for each in parts))
