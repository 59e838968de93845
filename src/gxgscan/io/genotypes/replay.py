"""Decoding genotypes once for several traits.

QC and frequencies depend on each trait's samples, so what is kept is the decoded blocks, before either.
They lie in a temporary file without a name, which the system removes however the process ends.
"""

from __future__ import annotations

import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from weakref import WeakKeyDictionary, finalize

from gxgscan.io.genotypes.calls import Calls
from gxgscan.io.genotypes.source import Job

_SHARE_OF_FREE_SPACE = 0.5
"""Blocks that would fill more of the temporary folder than this are not kept, and are decoded again."""

_recordings: ContextVar[WeakKeyDictionary[object, dict[Hashable, _Recording]] | None] = ContextVar(
    "recordings", default=None
)


@contextmanager
def decoding_once() -> Iterator[None]:
    """Within this block, a pass over opened genotypes is decoded only the first time that it is made."""
    token = _recordings.set(WeakKeyDictionary())
    try:
        yield
    finally:
        _recordings.reset(token)


def replayed(genotypes: object, kind_of_pass: Hashable, jobs: Callable[[], Iterator[Job]]) -> Iterator[Job]:
    """Return `jobs()`; or, under `decoding_once`, jobs that load the blocks of an earlier, equal pass."""
    if (recordings := _recordings.get()) is None:
        return jobs()
    passes = recordings.setdefault(genotypes, {})
    if kind_of_pass not in passes:
        try:
            passes[kind_of_pass] = _Recording()
        except OSError:  # There is no temporary folder to write in.
            return jobs()
        return passes[kind_of_pass].record(jobs())
    return passes[kind_of_pass].replay() if passes[kind_of_pass].is_whole else jobs()


class _Recording:
    """The blocks of one pass over one file. Threads write and read them in any order."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(buffering=0), threading.Lock()  # noqa: SIM115
        finalize(self, self._file.close)
        self._room = shutil.disk_usage(tempfile.gettempdir()).free * _SHARE_OF_FREE_SPACE
        self._end, self._has_every_job = 0, False
        self._shares_done: list[float] = []
        self._places: dict[int, tuple[int, int]] = {}
        """The start and the length of each block in the file."""

    @property
    def is_whole(self) -> bool:
        return self._has_every_job and len(self._places) == len(self._shares_done)

    def record(self, jobs: Iterator[Job]) -> Iterator[Job]:
        for number, (decode, share_done) in enumerate(jobs):
            self._shares_done.append(share_done)
            yield partial(self._decode_and_keep, number, decode), share_done
        self._has_every_job = True

    def replay(self) -> Iterator[Job]:
        for number, share_done in enumerate(self._shares_done):
            yield partial(self._load, number), share_done

    def _decode_and_keep(self, number: int, decode: Callable[[], Calls]) -> Calls:
        calls = decode()
        if self._end < self._room:
            content = pickle.dumps(calls, pickle.HIGHEST_PROTOCOL)
            with self._lock, suppress(OSError):
                start, self._end = self._end, self._end + len(content)
                self._file.seek(start)
                if self._file.write(content) == len(content):
                    self._places[number] = start, len(content)
        return calls

    def _load(self, number: int) -> Calls:
        start, length = self._places[number]
        with self._lock:
            self._file.seek(start)
            content = self._file.read(length)
        calls: Calls = pickle.loads(content)
        return calls
