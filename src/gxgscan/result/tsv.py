"""Tab-separated tables that keep every name and every digit, in gxgscan and in a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.errors import InputError
from gxgscan.result.files import write_atomically

NOT_AVAILABLE = "NA"
TEXT_MARK = "'"

_DTYPES: dict[str, Any] = {
    "text": "str",
    "number": "float64",
    "integer": "int64",
    "integer or NA": "Int64",
    "flag": "bool",
    "flag or NA": "boolean",
}

# Text that a spreadsheet would run, or turn into something that reads differently.
_NEEDS_MARK = re.compile(
    r"""(?! (0 | [1-9]\d{0,10}) \Z )                    # a plain whole number reads the same
    ( ['\t\r\n] .* | \s* [=+\-@] .+                      # the mark itself, and formulas
    | \s* ( na | nan | inf | true | false | \#n/a
          | [$(]? [.,]? \d [\d.,]* (e[+-]?\d+)? [%)]?    # 007, 1.10, 2E5
          | \d{1,4} ([/:-] \d{1,4}){1,2}                 # dates and times
          | (\d\d?[ -]?)? (jan|feb|mar|march|apr|april|may|june?|july?|aug|sept?|oct|nov|dec) [ -]? \d\d?
          ) \s*                                          # the last is for genes such as SEPT2
    )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def column_types(frame: pd.DataFrame) -> dict[str, str]:
    """Return each column's type, as `read_tsv` takes it."""
    return {str(name): _type_of(column) for name, column in frame.items()}


def write_tsv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` atomically, without its index. Numbers keep every digit."""
    columns = [_cells_of(column) for _, column in frame.items()]
    with (
        write_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.write("\t".join(_text_cell(str(name)) for name in frame.columns) + "\n")
        file.writelines("\t".join(row) + "\n" for row in zip(*columns, strict=True))


def read_tsv(path: str | Path, types: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read what `write_tsv` wrote. A column not in `types` is numeric if all its cells are."""
    types = types or {}
    try:
        frame = pd.read_csv(
            path,
            sep="\t",
            dtype={name: _DTYPES[kind] for name, kind in types.items()},
            na_values=[NOT_AVAILABLE],
            keep_default_na=False,
            skip_blank_lines=False,
            low_memory=False,
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{path} is not as gxgscan wrote it: {str(error).strip()}. Restore it from a copy, or run again."
        ) from error
    for name in frame.columns:
        if isinstance(frame[name].dtype, pd.StringDtype):
            frame[name] = frame[name].str.removeprefix(TEXT_MARK)
    return frame.rename(columns=lambda name: name.removeprefix(TEXT_MARK))


def _type_of(column: pd.Series[Any]) -> str:
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in ("integer", "boolean"):
        kind = "flag" if held == "boolean" else "integer"
        return kind if isinstance(column.dtype, np.dtype) and not column.hasnans else f"{kind} or NA"
    return "number" if held in ("floating", "mixed-integer-float") else "text"


def _cells_of(column: pd.Series[Any]) -> list[str]:
    """Return a column as text. Each distinct value is formatted once, since most columns have few."""
    codes, values = pd.factorize(column)
    if _type_of(column) == "text":
        cells = [_text_cell(str(value)) for value in values.tolist()]
    else:
        cells = [str(value) for value in values.tolist()]
    formatted: list[str] = np.array([*cells, NOT_AVAILABLE], dtype=object)[codes].tolist()
    return formatted


def _text_cell(text: str) -> str:
    if _NEEDS_MARK.fullmatch(text):
        text = TEXT_MARK + text
    if '"' in text or not text.isprintable():
        return '"' + text.replace('"', '""') + '"'
    return text
