"""The run folder: checking it early, saving it whole, and opening it again."""

from __future__ import annotations

import json
import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan import __version__
from gxgscan.errors import InputError
from gxgscan.result.files import explain_write_errors, write_atomically
from gxgscan.result.tsv import column_types, read_tsv, write_tsv

FORMAT_VERSION = 1
RUN_FILE = "run.json"
REPORT_FILE = "report.html"
FIGURES_FOLDER = "figures"
CHECKPOINT_FILE = "search.checkpoint"
TABLE_FILES = {
    "table": "results.tsv",
    "features": "features.tsv",
    "null": "null.tsv",
    "cells": "cells.tsv",
    "effects": "effects.tsv",
    "pairs": "pairs.tsv",
    "variants": "variants.tsv",
    "excluded": "excluded.tsv",
}

_OUR_FIGURE = re.compile(
    r"(scree_rig|scree_z|null_maxima|mds|network|gain|manhattan|qc|grid_\d+|risk_\d+)\.(svg|png|pdf|graphml)"
)
_STAGING_PREFIX = ".gxgscan-staging-"
_COMPLETE = ".gxgscan-complete"


def is_finished(folder: str | Path) -> bool:
    """Whether `folder` holds a finished run."""
    try:
        _read_run(Path(folder))
    except InputError:
        return False
    return True


def prepare_folder(
    folder: str | Path, *, force: bool = False, resume: bool = False, checkpoint: str = CHECKPOINT_FILE
) -> Path:
    """Make `folder` and check, before any long work, that a run may be saved in it.

    A finished run stays as it is until the new one is saved. A stopped run's `checkpoint` file is
    kept under `resume`, and otherwise dropped under `force`.
    """
    folder = Path(folder)
    with staging_folder(folder) as staging:
        _check_may_save(folder, force=force)
        with write_atomically(staging / "probe") as probe:
            probe.write_bytes(bytes(4096))
        if (folder / checkpoint).exists() and not resume:
            if not force:
                raise InputError(
                    f"{folder} holds the saved blocks of an earlier search. "
                    "Add --resume to continue it, or --force to start again."
                )
            (folder / checkpoint).unlink()
    return folder


def save_run(folder: Path, tables: dict[str, pd.DataFrame], run: dict[str, Any], *, force: bool) -> None:
    """Write every file aside first, so that a failure leaves the folder as it was."""
    contents = {
        TABLE_FILES[name]: {"rows": len(table), "columns": column_types(table)}
        for name, table in tables.items()
    }
    record = _as_json({**run, "format_version": FORMAT_VERSION, "tables": contents})
    with staging_folder(folder) as staging:
        for name, table in tables.items():
            write_tsv(table, staging / TABLE_FILES[name])
        with write_atomically(staging / RUN_FILE) as temporary:
            temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        _check_may_save(folder, force=force)
        staging.rename(folder / _COMPLETE)
        _move_into_place(folder)
    for left_by_a_kill in folder.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)


def load_run(folder: Path) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """The tables and the run record that `save_run` wrote."""
    run = _read_run(folder)
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} was saved in format {run['format_version']}, and this gxgscan reads formats up to "
            f"{FORMAT_VERSION}. Upgrade gxgscan to open it."
        )
    contents = run.pop("tables")
    return {name: _read_table(folder / file, contents[file]) for name, file in TABLE_FILES.items()}, run


def report_files(folder: Path) -> list[Path]:
    """The files in `folder` that bear the name of gxgscan's report or of one of its figures."""
    figures = [path for path in (folder / FIGURES_FOLDER).glob("*") if _OUR_FIGURE.fullmatch(path.name)]
    return [path for path in [folder / REPORT_FILE, *sorted(figures)] if path.exists()]


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, hence on the same disk, that is removed afterwards."""
    with explain_write_errors(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and the results need a folder. Choose another name.")
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=_STAGING_PREFIX, dir=folder))
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _check_may_save(folder: Path, *, force: bool) -> None:
    if is_finished(folder):
        if not force:
            raise InputError(
                f"{folder} already holds a finished run. Choose another folder, or add --force to replace it."
            )
        return
    wanted = [folder / name for name in [RUN_FILE, *TABLE_FILES.values()]]
    for path in [*wanted, *report_files(folder)]:
        if path.exists():
            raise InputError(
                f"{path} is not part of a finished gxgscan run, and saving would overwrite it. "
                "Move it away, or choose another folder."
            )


def _move_into_place(folder: Path) -> None:
    """Finish a save whose files are all written. After a kill, the next reader does the rest."""
    complete = folder / _COMPLETE
    if not complete.is_dir():
        return
    with explain_write_errors(folder):
        for outdated in [*report_files(folder), folder / CHECKPOINT_FILE]:
            outdated.unlink(missing_ok=True)
        for name in [*TABLE_FILES.values(), RUN_FILE]:
            if (complete / name).exists():
                (complete / name).replace(folder / name)
        complete.rmdir()


def _read_run(folder: Path) -> dict[str, Any]:
    _move_into_place(folder)
    path = folder / RUN_FILE
    if not path.is_file():
        stopped = any(folder.glob("*.checkpoint"))
        fix = "Give the --out folder of gxgscan genes or snps."
        if stopped:
            fix = "Finish it with --resume or gxgscan merge."
        raise InputError(f"{folder} holds no finished run: it has no {RUN_FILE}. {fix}")
    try:
        run: dict[str, Any] = json.loads(path.read_bytes())
        if run["format_version"] <= FORMAT_VERSION:
            for file in TABLE_FILES.values():
                run["tables"][file]["rows"] = int(run["tables"][file]["rows"])
                run["tables"][file]["columns"] = dict(run["tables"][file]["columns"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a gxgscan run record. Restore it from a copy, or run again."
        ) from error
    return run


def _read_table(path: Path, expected: dict[str, Any]) -> pd.DataFrame:
    fix = "Restore it from a copy, or run again."
    if not path.is_file():
        raise InputError(f"{path} is missing from the run. {fix}")
    if not expected["columns"]:
        return pd.DataFrame()
    table = read_tsv(path, expected["columns"])
    absent = [name for name in expected["columns"] if name not in table]
    if absent:
        raise InputError(f"{path} has lost its column {absent[0]}. {fix}")
    if len(table) != expected["rows"]:
        raise InputError(f"{path} has {len(table):,} rows, but the run saved {expected['rows']:,}. {fix}")
    with path.open("rb") as file:
        file.seek(-1, 2)
        if file.read() != b"\n":
            raise InputError(f"{path} is cut short in its last row. {fix}")
    return table


def _as_json(value: Any) -> Any:
    """Plain JSON values, which have no NaN, tuple, path or NumPy number."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return str(value) if isinstance(value, Path) else value


# The folder of a command other than a scan: some files, and a JSON record that lists them.


def check_outputs(record_path: Path, names: Iterable[str], *, force: bool) -> set[str]:
    """Check that files of these names may be written beside `record_path`, and give those they replace.

    `force` replaces only the files that an earlier record lists.
    """
    folder, earlier = record_path.parent, _listed_files(record_path)
    with staging_folder(folder):
        if earlier and not force:
            raise InputError(
                f"{folder} already holds this command's output. Choose another folder, or add --force."
            )
        for name in [*names, record_path.name]:
            if (folder / name).exists() and name not in earlier:
                raise InputError(
                    f"{folder / name} is not this command's output, and would be overwritten. "
                    "Move it away, or choose another folder."
                )
    return earlier


@contextmanager
def write_outputs(record_path: Path, record: dict[str, Any], *, force: bool) -> Iterator[Path]:
    """Give a staging folder, whose files move beside the record only once all are written."""
    folder = record_path.parent
    check_outputs(record_path, [], force=force)
    with staging_folder(folder) as staging:
        yield staging
        names = [*sorted(path.name for path in staging.iterdir()), record_path.name]
        text = json.dumps(record | {"gxgscan": __version__, "files": names}, indent=2, default=str)
        (staging / record_path.name).write_text(text + "\n", encoding="utf-8")
        earlier = check_outputs(record_path, names, force=force)
        for name in names:
            (staging / name).replace(folder / name)
        for name in earlier - set(names):
            (folder / name).unlink(missing_ok=True)


def _listed_files(record_path: Path) -> set[str]:
    try:
        record = json.loads(record_path.read_bytes())
        return {Path(name).name for name in record["files"]} if "gxgscan" in record else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
