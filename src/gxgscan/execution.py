"""Maps a function over blocks of work, on threads or on a Dask cluster. It knows no genetics."""

from __future__ import annotations

import os
import pkgutil
import resource
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from gxgscan import __version__
from gxgscan.errors import InputError, LimitError

if TYPE_CHECKING:
    from distributed import Client
    from numpy.typing import NDArray

    from gxgscan.settings import Progress

Task = TypeVar("Task")
Answer = TypeVar("Answer")

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
WATCH_SECONDS = 1.0
"""While no answer comes from a cluster, its workers are looked at this often."""


def available_threads() -> int:
    """Return the number of CPUs that this process may use, which on a cluster node is not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    """Return the number of threads that was asked for, or by default all that are available."""
    if threads is not None and threads < 1:
        raise InputError(f"`threads` must be at least 1; got {threads}.")
    return threads or available_threads()


def memory_limit_gb(given: float | None = None) -> float:
    """Return `given`, or else the memory that this process may use.

    That is the least of the machine's memory and the limits set by a container, `ulimit` or Slurm.
    """
    if given is not None:
        return given
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits()]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    with suppress(ValueError):
        per_cpu, cpus = (int(os.environ.get(f"SLURM_{name}", 0)) for name in ("MEM_PER_CPU", "CPUS_ON_NODE"))
        limits.append(int(os.environ.get("SLURM_MEM_PER_NODE", per_cpu * cpus)) * 2**20)
    return min(limit for limit in limits if limit > 0) / 1e9


def _cgroup_limits() -> Iterator[int]:
    """Yield the memory limits, in bytes, of this process's control group and of the groups above it."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers not in ("", "memory"):  # Version 2 of cgroups names no controller.
                continue
            group, name = Path(path.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            for each in [group, *group.parents]:
                with suppress(OSError, ValueError):  # A group without a limit has no file, or says "max".
                    yield int((CGROUPS / controllers / each / name).read_text())


def duration(seconds: float) -> str:
    """Return a time in a unit that suits it, such as `3.5 h`."""
    for unit, size in [("years", 365 * 86400), ("days", 86400), ("h", 3600), ("min", 60)]:
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def stream_in_order(work: Callable[[Task], Answer], tasks: Iterable[Task], threads: int) -> Iterator[Answer]:
    """Yield `work(task)` for each task in turn. Only a few tasks are taken ahead, which bounds memory."""
    if threads == 1:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(threads, thread_name_prefix="gxgscan") as pool:
        running: deque[Future[Answer]] = deque()
        for task in tasks:
            running.append(pool.submit(work, task))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def map_in_order(work: Callable[[Task], Answer], tasks: Iterable[Task], threads: int) -> list[Answer]:
    """Return `work(task)` for each of a short list of tasks."""
    tasks = list(tasks)
    return list(stream_in_order(work, tasks, threads if len(tasks) > 1 else 1))


def map_on_threads(work: Callable[[Task], Answer], tasks: Iterable[Task], threads: int) -> Generator[Answer]:
    """Yield `work(task)` for each task as it finishes.

    Tasks are taken lazily, so that each can be made with the latest pruning thresholds.
    """
    if threads == 1:
        yield from map(work, tasks)
        return
    waiting, pool = iter(tasks), ThreadPoolExecutor(threads, thread_name_prefix="gxgscan")
    running: set[Future[Answer]] = set()
    in_flight = threads  # Once a first answer has set thresholds, one more task is kept waiting.
    try:
        while running := running | {
            pool.submit(work, task) for task in islice(waiting, in_flight - len(running))
        }:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            in_flight = threads + 1
            for future in done:
                yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass
class Tasks:
    """Runs the slow loops of the follow-up on all threads, and reports their progress.

    Each answer is one array, so that a subclass can save it and continue a stopped run. For that, the
    calls of `map` and their tasks must follow from the data alone, and not from the number of threads.
    """

    threads: int
    progress: Progress | None = None

    def map(
        self, stage: str, work: Callable[[Task], NDArray[Any]], tasks: Sequence[Task]
    ) -> list[NDArray[Any]]:
        """Return `work(task)` for each task, in order. `stage` is what the progress bar shows."""
        return list(self._answers(stage, work, tasks, 0))

    def _answers(
        self, stage: str, work: Callable[[Task], NDArray[Any]], tasks: Sequence[Task], n_done: int
    ) -> Iterator[NDArray[Any]]:
        """Yield the answers of the tasks after the first `n_done`."""
        left = tasks[n_done:]
        if self.progress and len(left):
            self.progress(stage, n_done / len(tasks))
        answers = stream_in_order(work, left, self.threads if len(left) > 1 else 1)
        for done, answer in enumerate(answers, n_done + 1):
            yield answer
            if self.progress:
                self.progress(stage, done / len(tasks))


def _call(work: Callable[[Task], Answer], task: Task) -> Answer:
    return work(task)


def check_cluster(client: Client) -> None:
    """Refuse a Dask cluster whose scheduler or present workers lack this version of gxgscan."""
    cluster: Any = client
    try:
        found = cluster.run_on_scheduler(pkgutil.resolve_name, "gxgscan:__version__")
    except (ImportError, AttributeError) as error:
        found = error
    _check_version(f"scheduler at {cluster.scheduler.address}", found)
    _check_workers(cluster, cluster.nthreads())


def _check_workers(cluster: Any, addresses: Iterable[str]) -> None:
    # The function that is sent is Python's own, so a worker without gxgscan can still answer.
    if workers := list(addresses):
        answers = cluster.run(pkgutil.resolve_name, "gxgscan:__version__", workers=workers, on_error="return")
        for address, found in answers.items():
            if not isinstance(found, OSError):  # That worker has just left.
                _check_version(f"worker at {address}", found)


def _check_version(process: str, found: str | Exception) -> None:
    if found != __version__:
        has = f"has gxgscan {found}" if isinstance(found, str) else "cannot import gxgscan"
        raise InputError(
            f"The Dask {process} {has}. Install gxgscan {__version__} for the scheduler and every worker, "
            "and start them again."
        )


def map_on_cluster(
    work: Callable[[Task], Answer],
    tasks: Iterable[Task],
    client: Client,
    say: Callable[[str], None] | None = None,
) -> Generator[Answer]:
    """Do as `map_on_threads`, on Dask. `work`, with the data that it holds, goes to each worker once.

    If the last worker leaves, that is told to `say`, or else given as a warning, and the map waits.
    """
    from distributed import KilledWorker

    cluster: Any = client
    cluster.wait_for_workers(1)
    workers: dict[str, int] = {}

    def watch_workers() -> None:
        """Workers come and go under dask-jobqueue. Each is checked before any answer of its is used."""
        nonlocal workers
        earlier, workers = workers, cluster.nthreads()
        _check_workers(cluster, workers.keys() - earlier.keys())
        if earlier and not workers:
            (say or warnings.warn)(
                "The Dask cluster has lost its last worker, which may have run out of memory. "
                "The search waits for a new one."
            )

    watch_workers()
    # As a task's result, and unlike scattered data, it is made again if every holder is lost.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = cluster.submit(_call, _identity, work, pure=False)
    waiting, submitted, finished = iter(tasks), set[Any](), SimpleQueue[Any]()
    try:
        while True:
            for task in islice(waiting, max(3 * sum(workers.values()) + 1 - len(submitted), 0)):
                submitted.add(future := cluster.submit(_call, shared, task, pure=False))
                future.add_done_callback(finished.put)
            if not submitted:
                return
            done = []
            with suppress(Empty):
                done = [finished.get(timeout=WATCH_SECONDS)]
                done += [finished.get() for _ in range(finished.qsize())]
            watch_workers()
            submitted.difference_update(done)
            yield from cluster.gather(done)
    except KilledWorker as error:
        raise LimitError(
            "One block of the search has killed several Dask workers in turn. They most likely ran out of "
            "memory: give each more, or fewer threads. Then continue with `resume=True`."
        ) from error
    finally:
        cluster.cancel([shared, *submitted])


def _identity(value: Task) -> Task:
    return value
