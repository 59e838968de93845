"""What commands print: answers on stdout, and progress and messages on stderr."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from gxgscan.execution import duration

LOG_EVERY_SECONDS = 30


def say(message: str) -> None:
    """Print a message on stderr."""
    _print(message, sys.stderr)


def answer(text: object) -> None:
    """Print a result on stdout."""
    _print(text, sys.stdout)


def _print(text: object, stream: TextIO) -> None:
    """Print, and carry on if the reader has stopped, as `head` does, so that the work is still saved."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def show_progress() -> Iterator[Callable[[str, float], None]]:
    """Give a callback, `progress(stage, share_done)`, that shows each stage with the time left."""
    if not sys.stderr.isatty():
        yield _ProgressLog()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = [
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}"),
    ]
    clock = _TimeLeft()
    with Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task = bar.add_task("", visible=False, left="")

        def update(stage: str, share: float) -> None:
            left = clock.time_left(stage, share, time.monotonic())
            bar.update(
                task, description=stage.capitalize(), total=1, completed=share, left=left, visible=share < 1
            )

        yield update


class _TimeLeft:
    """Extrapolates from a stage's first report, since a resumed stage does not start at nothing."""

    def __init__(self) -> None:
        self.stage, self.started, self.first_share = "", 0.0, 0.0

    def time_left(self, stage: str, share: float, now: float) -> str:
        if stage != self.stage:
            self.stage, self.started, self.first_share = stage, now, share
        if share <= self.first_share:
            return ""
        seconds = (now - self.started) * (1 - share) / (share - self.first_share)
        return f"{duration(seconds)} left" if seconds >= 1 else ""


class _ProgressLog:
    """A line now and then, where stderr is a job's log and a bar would fill it with redraws."""

    def __init__(self) -> None:
        self.clock, self.last_line = _TimeLeft(), time.monotonic()

    def __call__(self, stage: str, share: float) -> None:
        now = time.monotonic()
        left = self.clock.time_left(stage, share, now)
        if left and now - max(self.last_line, self.clock.started) >= LOG_EVERY_SECONDS:
            self.last_line = now
            say(f"{stage.capitalize()}: {share:.0%}, {left}")
