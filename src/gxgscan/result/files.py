"""Writing a command's output, whole or not at all.

The output of a command is some files in a folder, and a JSON *record* beside them, such as `run.json`,
that lists them. Only files that a record lists are ever replaced. A command calls `claim_folder`
before its long work, and `save_folder` after it.
"""

from __future__ import annotations

import json
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan import __version__
from gxgscan.errors import InputError, OutputError

REPORT_FILE = "report.html"
REPORT_RECORD = "report.json"
FIGURES_FOLDER = "figures"

_FIGURES = ["scree_rig", "scree_z", "null_maxima", "mds", "network", "gain", "manhattan", "qc"]
_FIGURES += [f"{kind}_{card}" for kind in ("grid", "risk") for card in range(1, 11)]
REPORT_FILES = [REPORT_FILE, f"{FIGURES_FOLDER}/network.graphml"]
REPORT_FILES += [f"{FIGURES_FOLDER}/{name}.{kind}" for name in _FIGURES for kind in ("svg", "png", "pdf")]

_STAGING = ".gxgscan-staging-"
_COMPLETE = ".gxgscan-complete"
_OUTDATED = ".outdated"


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block finishes.

    The temporary name keeps the suffix of `path`, for writers that choose a format by it.
    """
    path = Path(path)
    temporary = path.with_name(f".{uuid.uuid4().hex}.unfinished{path.suffix}")
    try:
        with _explain_write_errors(path):
            yield temporary
            _flush(temporary)
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def claim_folder(
    record_path: Path, names: Iterable[str], *, force: bool, inputs: Iterable[str | Path] = ()
) -> Iterator[None]:
    """Check that a command may write its output. Wrap the command's work, and its saving, in this.

    `names` are the files that it will write, relative to the folder of `record_path`. `force` allows
    it to replace its own earlier output. `inputs` are the files that it reads.
    """
    with _staging_folder(record_path.parent) as staging:
        _replaced_files(record_path, names, force, inputs)
        with write_atomically(staging / "probe") as probe:
            probe.write_bytes(bytes(4096))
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
    of `claim_folder`. `outdates` names other records in the folder, whose output is removed too.
    """
    folder = record_path.parent
    with _staging_folder(folder) as staging:
        _replaced_files(record_path, [], force, inputs)
        yield staging
        names = [*_files_in(staging), record_path.name]
        text = json.dumps(_as_json(record | {"gxgscan": __version__, "files": names}), indent=2, default=str)
        (staging / record_path.name).write_text(text + "\n", encoding="utf-8")
        outdated = _replaced_files(record_path, names, force, inputs)
        outdated += [name for other in outdates for name in _own_files(folder / other)]
        (staging / _OUTDATED).write_text(json.dumps(outdated))
        for name in _files_in(staging):
            _flush(staging / name)
        staging.rename(folder / _COMPLETE)  # From here on, the save counts as done.
        finish_saving(folder)
    for left_by_a_kill in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)


def finish_saving(folder: Path) -> None:
    """Move a fully written output into place. After a kill, the folder's next user does the rest."""
    complete = folder / _COMPLETE
    if not complete.is_dir():
        return
    with _explain_write_errors(folder):
        if (complete / _OUTDATED).exists():
            for name in json.loads((complete / _OUTDATED).read_bytes()):
                (folder / name).unlink(missing_ok=True)
            (complete / _OUTDATED).unlink()
        for name in sorted(_files_in(complete), key=lambda name: name.endswith(".json")):
            (folder / name).parent.mkdir(exist_ok=True)
            (complete / name).replace(folder / name)
        shutil.rmtree(complete)


def _replaced_files(
    record_path: Path, names: Iterable[str], force: bool, inputs: Iterable[str | Path]
) -> list[str]:
    """Return the earlier output that writing `names` would replace, or raise if that is not allowed."""
    folder, read = record_path.parent, {Path(path).resolve() for path in inputs}
    finish_saving(folder)
    earlier = [name for name in _own_files(record_path) if (folder / name).resolve() not in read]
    if earlier and not force:
        held = "a finished run" if record_path.name == "run.json" else "this command's output"
        raise InputError(
            f"{folder} already holds {held}. Choose another folder, or add `force=True` to replace it."
        )
    for name in [*names, record_path.name]:
        if (folder / name).exists() and name not in earlier:
            raise InputError(
                f"{folder / name} is not this command's output, and would be overwritten. "
                "Move it away, or choose another folder."
            )
    return earlier


def _own_files(record_path: Path) -> list[str]:
    """Return the files that a record lists, or none if gxgscan did not write the record."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(record_path.read_bytes())
        if "gxgscan" in record:
            return [name for name in record["files"] if name in REPORT_FILES or name == Path(name).name]
        if record["format_version"] == 1:
            return [*(Path(name).name for name in record["tables"]), record_path.name]
    # The first reports had no record.
    beside_a_run = record_path.name == REPORT_RECORD and _own_files(record_path.with_name("run.json"))
    return REPORT_FILES if beside_a_run else []


@contextmanager
def _staging_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, hence on the same disk, and remove it afterwards."""
    with _explain_write_errors(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and the results need a folder. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _explain_write_errors(target: Path) -> Iterator[None]:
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


def _files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _flush(path: Path) -> None:
    """Force a file onto the disk. Network and quota-bound disks report that they are full only here."""
    with path.open("rb") as written:
        os.fsync(written.fileno())


def _as_json(value: Any) -> Any:
    """Return `value` as plain JSON values, which have no NaN, tuple or NumPy number."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value
