"""Runs a job's tasks to the end, saving them on the way."""

import time
from collections.abc import Callable
from contextlib import closing

from gxgscan.errors import InputError
from gxgscan.execution import map_on_cluster, map_on_threads
from gxgscan.search.job import Job
from gxgscan.search.progress import Progress
from gxgscan.settings import Execution

SAVE_SECONDS = 2.0
_SAVING_SHARE = 0.005
"""On a slow disk, saves are spaced so that they take no more of the time than this."""


def run_job(job: Job, execution: Execution, fingerprint: Callable[[], str], *, always_save: bool) -> Progress:
    """A search too short to have been saved on the way is saved at its end only with `always_save`."""
    path, progress = execution.checkpoint, Progress.start(execution.part, job.nothing_found())
    if path and path.exists():
        progress = Progress.load(path, fingerprint())
        if progress.part != execution.part:
            raise InputError(
                f"{path}: this holds part {progress.part[0]}/{progress.part[1]}; give that as --part."
            )
    job.problem.prepare_screen()
    started = time.monotonic()
    next_save = started + SAVE_SECONDS

    def save() -> float:
        """Returns when to save next."""
        identity, now = fingerprint(), time.monotonic()
        if path:
            progress.save(path, identity, progress.seconds + now - started)
        return now + max(SAVE_SECONDS, (time.monotonic() - now) / _SAVING_SHARE)

    tasks = (job.task(number, progress.findings) for number in progress.remaining(job.n_tasks))
    if execution.client:
        answers = map_on_cluster(job, tasks, execution.client)
    else:
        answers = map_on_threads(job, tasks, job.problem.threads)
    try:
        with closing(answers):
            for answer in answers:
                progress = progress.after(answer, job.problem.lists)
                if execution.progress:
                    execution.progress("search", min(progress.cycles * progress.part[1] / job.cycles, 1.0))
                if path and time.monotonic() >= next_save:
                    next_save = save()
    except KeyboardInterrupt:
        if path:
            save()
        raise
    if path and (always_save or path.exists()):
        save()
    return progress
