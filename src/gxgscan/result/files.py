"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gxgscan.errors import OutputError


@contextmanager
def explain_write_errors(target: Path) -> Iterator[None]:
    """Turn the system's refusal to write `target` into a plain `OutputError`."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error, OutputError) else error
        if not isinstance(cause, OSError):
            raise
        raise OutputError(
            f"Cannot write {target}: {cause.strerror or cause}. Nothing saved before was changed. "
            "Free some space, or choose a place that you may write to."
        ) from cause


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Give a temporary path to write, which replaces `path` only if the block finishes.

    The temporary name keeps the suffix of `path`, for writers that choose a format by it.
    """
    path = Path(path)
    temporary = path.with_name(f".{uuid.uuid4().hex}.unfinished{path.suffix}")
    try:
        with explain_write_errors(path):
            yield temporary
            # Network and quota-bound disks report that they are full only here.
            with temporary.open("rb") as written:
                os.fsync(written.fileno())
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()
