"""Writing a file out of sight until it is whole, and the locks that tell a live writer from a killed one.

A writer of `folder/name` holds the lock file `folder/.gxgscan-KEY.lock` and works in the folder
`folder/.gxgscan-KEY`, where KEY is a digest of the name. It removes both when it ends. The system frees
the lock of a killed process, so a lock file that nobody holds marks leftovers that may be cleared.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gxgscan.errors import InputError, OutputError

_LOCK_FILE = re.compile(r"\.gxgscan-[0-9a-f]{16}\.lock")
_LEFT_BY_FORMAT_1 = re.compile(r"\.gxgscan-staging-\w{8}|\.[0-9a-f]{32}\.unfinished(\..*)?")
_PATIENCE_SECONDS = 0.5
"""A process that tidies up holds a lock for an instant, which must not be taken for a rival."""


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path of the same name to write, which replaces `path` only if the block finishes."""
    path = Path(path)
    with staging_folder(path) as staging, explain_write_errors(path):
        yield staging / path.name
        flush(staging / path.name)
        (staging / path.name).replace(path)


def check_not_input(path: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse to write `path` if it is one of the `inputs`, under any name or link."""
    if is_input(path, inputs):
        raise InputError(
            f"{path} is an input of this command, and would be overwritten. Write somewhere else, or give "
            "a copy of it as the input."
        )


def is_input(path: Path, inputs: Iterable[str | Path]) -> bool:
    for each in inputs:
        with suppress(OSError, ValueError):
            if path.samefile(each):
                return True
    return False


@contextmanager
def staging_folder(target: Path) -> Iterator[Path]:
    """Yield an empty hidden folder beside `target`, hence on the same disk, and remove it afterwards."""
    with locked(target.parent, target.name, target) as lock:
        staging = lock.with_suffix("")
        try:
            with explain_write_errors(target):
                _clear_leftovers(target.parent, lock)
                staging.mkdir(mode=0o700)
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def locked(
    folder: Path, name: str, subject: str | Path, *, shared: bool = False, wait: float = _PATIENCE_SECONDS
) -> Iterator[Path]:
    """Hold the lock called `name` in `folder`, and yield its file. `subject` is what errors call it.

    Any number of processes may hold a `shared` lock. On a file system that has no locks, all get it.
    """
    path = folder / f".gxgscan-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.lock"
    deadline = time.monotonic() + wait
    while True:
        with ExitStack() as stack:
            with explain_write_errors(subject):
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            stack.callback(os.close, descriptor)
            if _take(descriptor, path, shared=shared) is not False:
                stack.callback(_remove_unless_shared, descriptor, path)
                with suppress(OSError):
                    os.ftruncate(descriptor, os.write(descriptor, _host()))
                yield path
                return
        if time.monotonic() > deadline:
            raise OutputError(
                f"Another gxgscan command is writing {subject}. Wait for it to end, or write somewhere else."
            )
        time.sleep(0.02)


@contextmanager
def explain_write_errors(target: str | Path) -> Iterator[None]:
    """Turn the system's refusal to write `target` into a plain `OutputError`."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error, OutputError) else error
        if not isinstance(cause, OSError):
            raise
        is_full = cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space, or write somewhere else." if is_full else "Choose a place you may write to."
        raise OutputError(
            f"Cannot write {target}: {cause.strerror or cause}. Nothing saved before was changed. {fix}"
        ) from cause


def flush(path: Path) -> None:
    """Force a file onto the disk. Network and quota-bound disks report that they are full only here."""
    with path.open("rb") as written:
        os.fsync(written.fileno())


def _take(descriptor: int, path: Path, *, shared: bool = False) -> bool | None:
    """Try to lock an open lock file. Return whether that worked, or None if its disk has no locks."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        # Its last holder may have removed the file since it was opened.
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError as error:
        return None if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP) else False


def _remove_unless_shared(descriptor: int, path: Path) -> None:
    if _take(descriptor, path) is not False:
        with suppress(OSError):
            path.unlink()


def _host() -> bytes:
    return os.fsencode(os.uname().nodename)


def _clear_leftovers(folder: Path, own_lock: Path) -> None:
    """Remove what killed writers left: of the same target, or of any target if they ran on this machine.

    Some cluster file systems do not show one machine's locks to another, so a writer on another machine
    may be alive although its lock looks free.
    """
    shutil.rmtree(own_lock.with_suffix(""), ignore_errors=True)
    for path in folder.glob(".*"):
        with suppress(OSError):
            if _LEFT_BY_FORMAT_1.fullmatch(path.name):
                remove = shutil.rmtree if path.is_dir() else os.remove
                remove(path)
            elif _LOCK_FILE.fullmatch(path.name) and path != own_lock:
                with path.open("r+b") as lock:
                    if lock.read() == _host() and _take(lock.fileno(), path):
                        shutil.rmtree(path.with_suffix(""), ignore_errors=True)
                        path.unlink()
