"""The settings that say where a run works and what it writes. None of them changes a result."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gxgscan.errors import InputError
from gxgscan.settings.fields import (
    Help,
    Progress,
    as_paths,
    as_tuple,
    set_fields,
)

if TYPE_CHECKING:
    from distributed import Client


FEWEST_PEOPLE = 5
"""By default, the report and the figures show nothing about the trait of fewer people than this."""
LARGE_RUNS = "Large runs"
MIN_COUNT_HELP = "Show no count of under N people in the report. [default: protect the trait of under 5]"
SAVE_BURDENS_HELP = "Also write burdens.tsv: each sample's burdens or genotypes, trait and covariates."


@dataclass(frozen=True)
class Execution:
    """Where a search runs and is saved. None of it changes a result. `gxgscan.scan` describes each field."""

    out: Annotated[Path | None, Help("DIR", "The folder to write.")] = None
    force: Annotated[bool, Help("", "Replace the finished run in --out.")] = False
    report: Annotated[bool, Help("", "Write the tables alone, with no report or figures.")] = True
    threads: Annotated[int | None, Help("N", "Threads. [default: the CPUs this process may use]")] = None
    min_count: Annotated[int | None, Help("N", MIN_COUNT_HELP)] = None
    save_burdens: Annotated[bool, Help("", SAVE_BURDENS_HELP)] = False
    dry_run: Annotated[bool, Help("", "Print counts, time and memory, then stop.", LARGE_RUNS)] = False
    resume: Annotated[bool, Help("", "Continue the stopped run in --out.", LARGE_RUNS)] = False
    part: Annotated[
        tuple[int, int] | None,
        Help("I/N", "Search part I of N, from 1. Join them with gxgscan merge.", LARGE_RUNS, str),
    ] = None
    max_hours: Annotated[
        float, Help("H", "Refuse a search that is estimated to take longer.", LARGE_RUNS)
    ] = 24.0
    max_memory_gb: Annotated[
        float | None,
        Help("GB", "Refuse a search that needs more. [default: what this job may use]", LARGE_RUNS),
    ] = None
    merge: Sequence[Path] = ()
    """Folders of finished parts, which are joined in place of searching."""
    client: Client | None = None
    progress: Progress | None = None
    messages: Callable[[str], None] | None = None
    """It is called with each message that the command line shows while it works."""

    def __post_init__(self) -> None:
        set_fields(self, out=self.out and Path(self.out), merge=as_paths(self.merge))
        if self.part is not None:
            text = self.part if isinstance(self.part, str) else "/".join(map(str, as_tuple(self.part)))
            found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
            if not found or not 1 <= int(found[1]) <= int(found[2]):
                raise InputError(f"`part` must be I/N with I from 1 to N, such as 3/10; got {self.part!r}.")
            set_fields(self, part=(int(found[1]), int(found[2])))
        if (self.part or self.resume) and not (self.out or self.dry_run):
            raise InputError("`part` and `resume` need the folder that holds the saved work: add `out`.")
        if self.save_burdens and not (self.out or self.dry_run):
            raise InputError(
                "`save_burdens` writes into the run folder: add `out`, or use Features.to_frame."
            )
        if self.part and self.merge:
            raise InputError("`merge` joins finished parts, so it cannot go with `part`.")
        for name in ("max_hours", "max_memory_gb"):
            if not (getattr(self, name) or 0) >= 0:
                raise InputError(f"`{name}` must be a number from 0; got {getattr(self, name)}.")
        if self.min_count is not None:
            if not self.min_count >= FEWEST_PEOPLE or self.min_count % 1:
                raise InputError(
                    f"`min_count` must be a whole number from {FEWEST_PEOPLE}; got {self.min_count}."
                )
            set_fields(self, min_count=int(self.min_count))

    def say(self, message: str) -> None:
        if self.messages:
            self.messages(message)

    def report_progress(self, stage: str, share: float) -> None:
        if self.progress:
            self.progress(stage, share)

    @property
    def n_parts(self) -> int:
        return self.part[1] if self.part else 1
