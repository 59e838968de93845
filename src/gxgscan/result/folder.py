"""The run folder: the tables of a `Result`, and `run.json`, which says how they were made."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.result.files import REPORT_FILE as REPORT_FILE
from gxgscan.result.files import REPORT_FILES, REPORT_RECORD, claim_folder, finish_saving, save_folder
from gxgscan.result.tsv import column_types, read_tsv, write_tsv

FORMAT_VERSION = 1
RUN_FILE = "run.json"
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


def is_finished(folder: str | Path) -> bool:
    """Return whether `folder` holds a finished run."""
    try:
        _read_run(Path(folder))
    except InputError:
        return False
    return True


@contextmanager
def claim_run_folder(
    folder: Path,
    *,
    force: bool = False,
    resume: bool = False,
    inputs: Iterable[str | Path] = (),
    part: tuple[int, int] | None = None,
    report: bool = True,
) -> Iterator[Path]:
    """Check that a run may be saved in `folder`, and yield the path of its checkpoint.

    Wrap the whole run in this, from reading to the report. It removes nothing: a caller that does not
    `resume` deletes the old checkpoint itself, once its search can start. `part` is (I, N) for part I
    of N, and `report` says whether a report will be written.
    """
    checkpoint = folder / ("part-{}-of-{}.checkpoint".format(*part) if part else CHECKPOINT_FILE)
    with claim_folder(folder / RUN_FILE, TABLE_FILES.values(), force=force, inputs=inputs):
        if report:
            with claim_folder(folder / REPORT_RECORD, REPORT_FILES, force=True, inputs=inputs):
                pass
        if checkpoint.exists() and not (resume or force):
            raise InputError(
                f"{folder} holds the saved blocks of an earlier search. "
                "Add `resume=True` to continue it, or `force=True` to start again."
            )
        yield checkpoint


def save_run(folder: Path, tables: dict[str, pd.DataFrame], run: dict[str, Any], *, force: bool) -> None:
    """Write the tables and the record. An earlier run's report and checkpoint go with that run."""
    contents = {
        TABLE_FILES[name]: {"rows": len(table), "columns": column_types(table)}
        for name, table in tables.items()
    }
    record = run | {"format_version": FORMAT_VERSION, "tables": contents}
    with save_folder(folder / RUN_FILE, record, force=force, outdates=[REPORT_RECORD]) as staging:
        for name, table in tables.items():
            write_tsv(table, staging / TABLE_FILES[name])
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)


def load_run(folder: Path) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Return the tables and the record that `save_run` wrote."""
    run = _read_run(folder)
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} was saved in format {run['format_version']}, and this gxgscan reads formats up to "
            f"{FORMAT_VERSION}. Upgrade gxgscan to open it."
        )
    tables = {name: _read_table(folder / file, run["tables"][file]) for name, file in TABLE_FILES.items()}
    return tables, {key: value for key, value in run.items() if key not in ("tables", "gxgscan", "files")}


def _read_run(folder: Path) -> dict[str, Any]:
    finish_saving(folder)
    path = folder / RUN_FILE
    if not path.is_file():
        stopped = any(folder.glob("*.checkpoint"))
        fix = "Give the output folder of gxgscan genes or snps."
        if stopped:
            fix = "Finish it with `resume=True` or gxgscan merge."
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
