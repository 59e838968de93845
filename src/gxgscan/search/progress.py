"""How far one part of a job has come, and the file that keeps that across a stop."""

from __future__ import annotations

import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gxgscan.errors import InputError
from gxgscan.result import write_atomically
from gxgscan.search.job import Answer
from gxgscan.search.stages import Findings
from gxgscan.search.topk import Lists, TopK


@dataclass
class Progress:
    """Part I of N takes every Nth task. Tasks finish nearly in turn, so few numbers say which have."""

    part: tuple[int, int]
    next_task: int
    """Every task of this part below it is done."""
    done_beyond: set[int] = field(default_factory=set)
    cycles: float = 0.0
    seconds: float = 0.0
    findings: Findings = field(default_factory=Findings)

    @classmethod
    def start(cls, part: tuple[int, int], nothing_found: Findings) -> Progress:
        if not 1 <= part[0] <= part[1]:
            raise InputError(f"Part {part[0]}/{part[1]} does not exist; parts are numbered from 1 to N.")
        return cls(part, part[0] - 1, findings=nothing_found)

    def remaining(self, n_tasks: int) -> Iterator[int]:
        done = set(self.done_beyond)
        return (number for number in range(self.next_task, n_tasks, self.part[1]) if number not in done)

    def after(self, answer: Answer, lists: Lists) -> Progress:
        """A new state, so that an interrupt never leaves a task's rows absorbed but the task uncounted.

        The maxima are shared with the old state, since absorbing those twice does no harm.
        """
        findings = Findings(dict(self.findings.leaders), self.findings.maxima)
        findings.absorb(answer.findings, lists)
        next_task, done = self.next_task, self.done_beyond | {answer.number}
        while next_task in done:
            done.remove(next_task)
            next_task += self.part[1]
        return Progress(self.part, next_task, done, self.cycles + answer.cycles, self.seconds, findings)

    def save(self, path: Path, fingerprint: str, seconds: float) -> None:
        state = [fingerprint, self.part, self.next_task, sorted(self.done_beyond), self.cycles, seconds]
        arrays: dict[str, Any] = {f"maxima_{order}": each for order, each in self.findings.maxima.items()}
        for order, leaders in self.findings.leaders.items():
            arrays |= {f"combinations_{order}": leaders.combinations, f"finds_{order}": leaders.hits}
        with write_atomically(path) as temporary, temporary.open("wb") as file:
            np.savez(file, state=json.dumps(state), **arrays)

    @classmethod
    def load(cls, path: Path, fingerprint: str) -> Progress:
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
                "gxgscan changed. Restore them, or start afresh with --force."
            )
        findings = Findings()
        for name, array in arrays.items():
            kind, order = name.split("_")
            if kind == "maxima":
                findings.maxima[int(order)] = array
            elif kind == "hits":
                findings.leaders[int(order)] = TopK(arrays[f"combinations_{order}"], array)
        return cls(tuple(part), next_task, set(done), cycles, seconds, findings)


def merge_parts(paths: list[Path], fingerprint: str, n_tasks: int, lists: Lists) -> Progress:
    parts = [Progress.load(path, fingerprint) for path in paths]
    totals = sorted({each.part[1] for each in parts})
    if len(totals) != 1:
        raise InputError(f"These parts belong to different runs, split in {totals}. Give the parts of one.")
    given = Counter(each.part[0] for each in parts)
    faults = {
        "missing": [number for number in range(1, totals[0] + 1) if number not in given],
        "repeated": [number for number, count in sorted(given.items()) if count > 1],
        "unfinished (continue with --resume)": sorted(
            each.part[0] for each in parts if each.next_task < n_tasks
        ),
    }
    if any(faults.values()):
        named = [
            f"{fault}: {', '.join(f'{n}/{totals[0]}' for n in found)}"
            for fault, found in faults.items()
            if found
        ]
        raise InputError(f"Each of the {totals[0]} parts is needed once. Parts {'; '.join(named)}.")
    findings = parts[0].findings
    for each in parts[1:]:
        findings.absorb(each.findings, lists)
    return Progress((1, 1), n_tasks, seconds=sum(each.seconds for each in parts), findings=findings)
