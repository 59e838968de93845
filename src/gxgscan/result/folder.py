"""The run folder: the tables of a `Result`, and `run.json`, which says how they were made."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.result.files import (
    BOOKKEEPING_KEYS,
    REPORT_FILE as REPORT_FILE,
    REPORT_FILES,
    REPORT_RECORD,
    claim_folder,
    finish_saving,
    save_folder,
)
from gxgscan.result.staging import check_not_input
from gxgscan.result.tsv import NOT_AVAILABLE, column_types, names_spelled_na, read_tsv, write_tsv
from gxgscan.result.workbook import write_workbook

FORMAT_VERSION = 2
RUN_FILE = "run.json"
WORKBOOK_FILE = "results.xlsx"
CHECKPOINT_FILE = "search.checkpoint"
FOLLOW_UP_CHECKPOINT_FILE = "follow-up.checkpoint"
BURDENS_FILE, BURDENS_RECORD = "burdens.tsv", "burdens.json"
TRAITS_FILE, TRAITS_RECORD = "traits.tsv", "traits.json"
"""These two lie beside the run folders of several traits."""
TABLE_FILES = {
    "table": "results.tsv",
    "signals": "signals.tsv",
    "features": "features.tsv",
    "null": "null.tsv",
    "cells": "cells.tsv",
    "effects": "effects.tsv",
    "pairs": "pairs.tsv",
    "variants": "variants.tsv",
    "excluded": "excluded.tsv",
}
OPTIONAL_FILES = {
    "checks": "checks.tsv",
    "subgroups": "subgroups.tsv",
    "variant_counts": "variant_counts.tsv",
    "statistics": "statistics.tsv.gz",
    "calibration": "calibration.tsv",
    "gene_pairs": "gene_pairs.tsv",
}
"""The tables that only some runs have. One without columns is not written."""

_EMPTY_HEADERS = {"variants": ["feature", "variant"]}
_USUAL_REPORT_FILES = [name for name in REPORT_FILES if not re.search(r"\.pdf$|_([2-9]|\d\d)\.", name)]
"""What most reports write. A user's file of a rarer name stops the report only if it is really in the way."""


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
    burdens: bool = False,
) -> Iterator[Path]:
    """Check that a run may be saved in `folder`, keep other runs out, and yield its checkpoint's path.

    Wrap the whole run in this, from reading to the report. It removes nothing: a caller that does not
    `resume` deletes the old checkpoint itself, once its search can start. `part` is (I, N) for part I
    of N, and `report` and `burdens` say whether a report and `burdens.tsv` will be written.
    """
    if (folder / TRAITS_RECORD).exists() and (folder / TRAITS_FILE).exists():
        raise InputError(f"{folder} holds the runs of several traits. Choose another folder for this one.")
    checkpoint = folder / ("part-{}-of-{}.checkpoint".format(*part) if part else CHECKPOINT_FILE)
    names, inputs = [*TABLE_FILES.values(), *OPTIONAL_FILES.values(), WORKBOOK_FILE], list(inputs)
    with claim_folder(
        folder / RUN_FILE, names, force=force, inputs=inputs, part=checkpoint.stem if part else None
    ):
        if report and not part:
            with claim_folder(folder / REPORT_RECORD, _USUAL_REPORT_FILES, force=True):
                pass
        if burdens and not part:
            with claim_folder(folder / BURDENS_RECORD, [BURDENS_FILE], force=True):
                pass
        saved = [checkpoint] if part else [checkpoint, folder / FOLLOW_UP_CHECKPOINT_FILE]
        for path in [*saved, checkpoint.with_suffix(".json")] if part else saved:
            check_not_input(path, inputs)
            if os.path.lexists(path) and not _is_saved_search(path):
                raise InputError(
                    f"{path} is damaged, or is not gxgscan's, and would be overwritten. "
                    "Move it away, or choose another folder."
                )
        if any(path.exists() for path in saved) and not (resume or force):
            raise InputError(
                f"{folder} holds the saved blocks of an earlier search. "
                "Add `resume=True` to continue it, or `force=True` to start again."
            )
        yield checkpoint


def save_run(
    folder: Path, tables: dict[str, pd.DataFrame], run: dict[str, Any], *, force: bool, inputs: list[Path]
) -> None:
    """Write the tables and the record. An earlier run's other files, and any saved work, are removed."""
    files = TABLE_FILES | OPTIONAL_FILES
    tables = {name: table for name, table in tables.items() if name in TABLE_FILES or table.shape[1]}
    contents = {
        files[name]: {"rows": len(table), "columns": column_types(table)}
        | ({"named_na": rows} if (rows := names_spelled_na(table)) else {})
        for name, table in tables.items()
    }
    record = run | {"format_version": FORMAT_VERSION, "tables": contents}
    with save_folder(
        folder / RUN_FILE, record, force=force, inputs=inputs, outdates=[REPORT_RECORD, BURDENS_RECORD]
    ) as staging:
        for name, table in tables.items():
            # R and pandas refuse a file that has no header, so a table without columns gets some.
            header = _EMPTY_HEADERS.get(name, ["feature_1", "feature_2"])
            write_tsv(table if table.shape[1] else pd.DataFrame(columns=header), staging / files[name])
        write_workbook(tables, staging / WORKBOOK_FILE)
    for name in (CHECKPOINT_FILE, FOLLOW_UP_CHECKPOINT_FILE):
        if _is_saved_search(folder / name):
            (folder / name).unlink(missing_ok=True)


def load_run(folder: Path) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Return the tables and the record that `save_run` wrote."""
    run = _read_run(folder)
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} was saved in format {run['format_version']}, and this gxgscan reads formats up to "
            f"{FORMAT_VERSION}. Upgrade gxgscan to open it."
        )
    tables = {name: _read_table(folder / file, run) for name, file in _table_files(run).items()}
    return {"signals": pd.DataFrame()} | tables, {
        key: value for key, value in run.items() if key not in ("tables", *BOOKKEEPING_KEYS)
    }


def _table_files(run: dict[str, Any]) -> dict[str, str]:
    """Return the tables that a run has. Format 1 did not group its rows into signals."""
    if run["format_version"] == 1:
        return {name: file for name, file in TABLE_FILES.items() if name != "signals"}
    return TABLE_FILES | {name: file for name, file in OPTIONAL_FILES.items() if file in run["tables"]}


def _is_saved_search(path: Path) -> bool:
    """Return whether a file is a checkpoint, even one cut short, or the record of a finished part."""
    if path.is_symlink() or not path.is_file():
        return False
    if path.suffix == ".json":
        return all(key in path.read_bytes() for key in (b'"directory"', b'"command"'))
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return not start or (start.startswith(b"PK") and b"state.npy" in start)


def _read_run(folder: Path) -> dict[str, Any]:
    finish_saving(folder)
    path = folder / RUN_FILE
    if not path.is_file():
        stopped = any(folder.glob("*.checkpoint"))
        fix = "Give the output folder of gxgscan genes or snps."
        if stopped:
            fix = "Finish it with `resume=True` or gxgscan merge."
        elif inner := sorted(folder.glob(f"*/{RUN_FILE}")):
            fix = f"If it holds several traits, give the folder of one, such as {inner[0].parent}."
        raise InputError(f"{folder} holds no finished run: it has no {RUN_FILE}. {fix}")
    try:
        run: dict[str, Any] = json.loads(path.read_bytes())
        if run["format_version"] <= FORMAT_VERSION:
            for file in _table_files(run).values():
                run["tables"][file]["rows"] = int(run["tables"][file]["rows"])
                run["tables"][file]["columns"] = dict(run["tables"][file]["columns"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a gxgscan run record. Restore it from a copy, or run again."
        ) from error
    return run


def _read_table(path: Path, run: dict[str, Any]) -> pd.DataFrame:
    expected, fix = run["tables"][path.name], "Restore it from a copy, or run again."
    if not path.is_file():
        raise InputError(f"{path} is missing from the run. {fix}")
    if not expected["columns"]:
        return pd.DataFrame()
    table = read_tsv(path, expected["columns"], format_version=run["format_version"])
    absent = [name for name in expected["columns"] if name not in table]
    if absent:
        raise InputError(f"{path} has lost its column {absent[0]}. {fix}")
    if len(table) != expected["rows"]:
        raise InputError(f"{path} has {len(table):,} rows, but the run saved {expected['rows']:,}. {fix}")
    with path.open("rb") as file:
        file.seek(-1, 2)
        if file.read() != b"\n" and path.suffix != ".gz":  # Reading a compressed file checks its end.
            raise InputError(f"{path} is cut short in its last row. {fix}")
    for name, rows in expected.get("named_na", {}).items():
        table.loc[table.index.isin(rows) & table[name].isna(), name] = NOT_AVAILABLE
    return table
