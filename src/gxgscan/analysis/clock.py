"""The time that each stage of a run takes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gxgscan.engine import compile_clock


class StageClock:
    """Times the stages of a run, with the compiling and loading of kernels counted apart."""

    def __init__(self, opening_seconds: float) -> None:
        self._started = time.perf_counter() - opening_seconds
        self._seconds = {"read": opening_seconds, "compile": 0.0, "search": 0.0, "follow_up": 0.0}
        self._compiling: Callable[[], float] | None = None
        """Gives the time that the present stage has spent on compiling."""

    def elapsed(self) -> float:
        """Return the time so far without compiling, which a later run will not repeat."""
        compiling = self._seconds["compile"] + (self._compiling() if self._compiling else 0)
        return time.perf_counter() - self._started - compiling

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        with compile_clock() as compiling:
            self._compiling = compiling
            yield
        self._compiling = None
        self._seconds["compile"] += compiling()
        self._seconds[name] += time.perf_counter() - started - compiling()

    def record(self, earlier_search: float) -> dict[str, float]:
        """Return the `seconds` of `run.json`. `earlier_search` was spent by stopped runs or by parts."""
        seconds = self._seconds | {"search": self._seconds["search"] + earlier_search}
        return seconds | {"total": sum(seconds.values())}
