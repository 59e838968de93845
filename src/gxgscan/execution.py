"""Maps a function over blocks of work, on threads or on a Dask cluster. It knows no genetics."""

from __future__ import annotations

import os
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from gxgscan.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


Task = TypeVar("Task")
Answer = TypeVar("Answer")


def available_threads() -> int:
    """Return the number of CPUs that this process may use, which on a cluster node is not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise InputError(f"`threads` must be at least 1; got {threads}.")
    return threads or available_threads()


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


def _call(work: Callable[[Task], Answer], task: Task) -> Answer:
    return work(task)


def map_on_cluster(
    work: Callable[[Task], Answer], tasks: Iterable[Task], client: Client
) -> Generator[Answer]:
    """Do as `map_on_threads`, on Dask. `work`, with the data that it holds, goes to each worker once."""
    import distributed

    cluster: Any = client
    cluster.wait_for_workers(1)
    # As a task's result, and unlike scattered data, it is made again if every holder is lost.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = cluster.submit(_call, _identity, work, pure=False)
    waiting = iter(tasks)
    running: Any = distributed.as_completed(with_results=True, loop=cluster.loop)  # type: ignore[no-untyped-call]
    submitted: set[Any] = set()
    try:
        while True:
            # Workers come and go under dask-jobqueue, so the number in flight follows them.
            slots = sum(cluster.nthreads().values())
            for task in islice(waiting, max(3 * slots + 1 - len(submitted), 0)):
                submitted.add(future := cluster.submit(_call, shared, task, pure=False))
                running.add(future)
            if not submitted:
                return
            for future, answer in running.next_batch():
                if future.cancelled():  # Dask gives the error as the answer.
                    raise answer
                submitted.remove(future)
                yield answer
    finally:
        cluster.cancel([shared, *submitted])


def _identity(value: Task) -> Task:
    return value
