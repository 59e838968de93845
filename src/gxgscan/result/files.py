"""Writing a command's output, whole or not at all, without harm to any other file.

The output of a command is some files in a folder, and a JSON *record* beside them, such as `run.json`,
that lists them with their checksums. A file is gxgscan's own only while it has its recorded checksum.
No other file, and no input of the command, is ever replaced or removed.

A command calls `claim_folder` before its long work, and `save_folder` after it.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan import __version__
from gxgscan.errors import InputError
from gxgscan.result import format_1
from gxgscan.result.staging import (
    check_not_input,
    explain_write_errors,
    flush,
    is_input,
    locked,
    staging_folder,
)
from gxgscan.result.words import listed

REPORT_FILE = "report.html"
REPORT_RECORD = "report.json"
FIGURES_FOLDER = "figures"

_FIGURES = ["scree_rig", "scree_z", "null_maxima", "mds", "network", "gain", "manhattan", "qc"]
_FIGURES += ["qq_features", "qq_interactions", "signal_map", "partners"]
_FIGURES += [f"{kind}_{card}" for kind in ("grid", "risk") for card in range(1, 11)]
REPORT_FILES = [REPORT_FILE, f"{FIGURES_FOLDER}/network.graphml"]
REPORT_FILES += [f"{FIGURES_FOLDER}/{name}.{kind}" for name in _FIGURES for kind in ("svg", "png", "pdf")]

BOOKKEEPING_KEYS = ("gxgscan", "files", "sha256")
"""The keys that `save_folder` adds to a record."""

_COMPLETE = ".gxgscan-complete"
"""A fully written output that waits to be moved into place."""
_OUTDATED = ".outdated"
"""The list, inside that, of the files that it replaces."""

_claims: ContextVar[tuple[tuple[Path, list[Path]], ...]] = ContextVar("claims", default=())
"""The folders that this thread has claimed, each with the inputs of its command."""


@contextmanager
def claim_folder(
    record_path: Path,
    names: Iterable[str],
    *,
    force: bool,
    inputs: Iterable[str | Path] = (),
    part: str | None = None,
) -> Iterator[None]:
    """Check that a command may write its output, and keep other commands out of the folder meanwhile.

    Wrap the command's work, and its saving, in this. It removes no output, and claims may be nested.

    Parameters
    ----------
    record_path
        The command's record. Its folder is made if need be, and removed again if it stays empty.
    names
        The other files that the command will write, relative to that folder.
    force
        Allow the command to replace its own earlier output.
    inputs
        The files that the command reads. Every save inside the claim leaves them alone.
    part
        The name of one part of a split run. Different parts may claim one folder at the same time.
    """
    folder = record_path.parent
    with ExitStack() as stack:
        if folder.resolve() not in dict(_claims.get()):
            stack.enter_context(_made_folder(folder))
            stack.enter_context(locked(folder, ".", folder, shared=part is not None))
            if part:
                stack.enter_context(locked(folder, f"./{part}", f"{part} in {folder}"))
            with staging_folder(folder / (part or record_path.name)) as staging, explain_write_errors(folder):
                (staging / "probe").write_bytes(bytes(4096))
                flush(staging / "probe")
        claim = (folder.resolve(), [Path(path).absolute() for path in inputs])
        stack.callback(_claims.reset, _claims.set((*_claims.get(), claim)))
        finish_saving(folder)
        _replaced_files(record_path, names, force)
        yield


@contextmanager
def save_folder(
    record_path: Path,
    record: dict[str, Any],
    *,
    force: bool,
    inputs: Iterable[str | Path] = (),
    outdates: Iterable[str] = (),
) -> Iterator[Path]:
    """Yield an empty folder to fill. Its files and subfolders, with `record`, then replace the old output.

    A full disk or a kill leaves either the old output or the new one. `force` and `inputs` are those
    of `claim_folder`. `outdates` names other records, whose files go if an old output is replaced.
    """
    folder = record_path.parent
    with (
        claim_folder(record_path, [], force=force, inputs=inputs),
        explain_write_errors(folder),
        staging_folder(record_path) as staging,
    ):
        yield staging
        checksums = {name: _checksum(staging / name) for name in _files_in(staging)}
        listing = {"gxgscan": __version__, "files": [*checksums, record_path.name], "sha256": checksums}
        text = json.dumps(_as_json(record | listing), indent=2, default=str)
        (staging / record_path.name).write_text(text + "\n", encoding="utf-8")
        if outdated := _replaced_files(record_path, checksums, force):
            outdated += [name for other in outdates for name in _own_files(folder / other)]
        stamps = {name: _stamp(folder / name) for name in outdated}
        (staging / _OUTDATED).write_text(json.dumps(stamps))
        for name in _files_in(staging):
            flush(staging / name)
        staging.rename(folder / _COMPLETE)  # From here on, the save counts as done.
        finish_saving(folder)


def finish_saving(folder: Path) -> None:
    """Move a fully written output into place. After a kill, the folder's next user does the rest.

    All old files go before any new one comes, and the record comes last, so the folder never holds a mixture.
    """
    complete = folder / _COMPLETE
    if not complete.is_dir():
        return
    with locked(folder, _COMPLETE, folder, wait=60), explain_write_errors(folder):
        has_list = (complete / _OUTDATED).exists()
        for name, stamp in json.loads((complete / _OUTDATED).read_bytes()).items() if has_list else []:
            if stamp and _stamp(folder / name) == stamp:
                (folder / name).unlink()
        names = [name for name in _files_in(complete) if name != _OUTDATED]
        for name in sorted(names, key=lambda name: name.endswith(".json")):
            if has_list and os.path.lexists(folder / name):
                raise InputError(
                    f"{folder / name} is in the way of results that a stopped command left in {complete}. "
                    "Move it away, and they will be put in place."
                )
            (folder / name).parent.mkdir(exist_ok=True)
            (complete / name).replace(folder / name)
        shutil.rmtree(complete, ignore_errors=True)


def _replaced_files(record_path: Path, names: Iterable[str], force: bool) -> list[str]:
    """Return the earlier output that writing `names` would replace, or raise if that is not allowed."""
    folder, earlier = record_path.parent, _own_files(record_path)
    paths = [folder / name for name in [*names, record_path.name]]
    for path in paths:
        check_not_input(path, _claimed_inputs())
    if earlier and not force:
        held = "a finished run" if record_path.name == "run.json" else "this command's output"
        raise InputError(
            f"{folder} already holds {held}. Choose another folder, or add `force=True` to replace it."
        )
    own = {folder / name for name in earlier}
    others = [path for path in paths if os.path.lexists(path) and path not in own]
    for subfolder in {path.parent for path in paths} - {folder}:
        is_usable = subfolder.is_dir() and subfolder.stat().st_dev == folder.stat().st_dev
        others += [subfolder] if os.path.lexists(subfolder) and not is_usable else []
    if others:
        more = f" The same holds for {listed([path.name for path in others[1:]])}." if others[1:] else ""
        raise InputError(
            f"{others[0]} is not this command's output, or has been changed since, and would be overwritten."
            f"{more} Move {'them' if more else 'it'} away, or choose another folder."
        )
    return earlier


def _own_files(record_path: Path) -> list[str]:
    """Return the names of a record and of its files that are unchanged and are no input, the record first."""
    folder = record_path.parent
    try:
        record = json.loads(record_path.read_bytes())
        if "gxgscan" in record:
            names = [record_path.name, *record["files"]]
        else:
            names = [record_path.name, *record["tables"]] if record["format_version"] == 1 else []
    except (OSError, ValueError, KeyError, TypeError):
        record, names = None, REPORT_FILES if record_path.name == REPORT_RECORD else []

    def is_own(name: str) -> bool:
        with suppress(OSError, ValueError, KeyError, TypeError):
            path, leaves_folder = folder / name, Path(name).is_absolute() or ".." in Path(name).parts
            if leaves_folder or path.is_symlink() or not path.is_file() or is_input(path, _claimed_inputs()):
                return False
            if record is None:
                return format_1.is_report_file(path, folder / REPORT_FILE)
            if "sha256" not in record:
                return format_1.is_listed_file(path, record, record_path)
            return path == record_path or _checksum(path) == record["sha256"][name]
        return False

    return list(dict.fromkeys(filter(is_own, names)))


@contextmanager
def _made_folder(folder: Path) -> Iterator[None]:
    """Make a folder if need be, and remove it afterwards if it was new and is still empty."""
    with explain_write_errors(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and the results need a folder. Choose another name.")
        is_new, folder = not folder.exists(), folder.absolute()
        folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _claimed_inputs() -> list[Path]:
    return [path for _, inputs in _claims.get() for path in inputs]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: Path) -> list[int]:
    """Return numbers that change whenever the file does, or none if there is no file."""
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else []


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _as_json(value: Any) -> Any:
    """Return `value` as plain JSON values, which have no NaN, tuple or NumPy number."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value
