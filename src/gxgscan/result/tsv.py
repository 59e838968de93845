"""Tab-separated tables that keep every name and every digit, for R, pandas and awk alike.

A name is written as it is, with two exceptions. One that a spreadsheet would run as a formula gets a
leading apostrophe. One that R's `read.table` would cut up or lose stands in double quotes.
"""

from __future__ import annotations

import gzip
import io
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import row_chunks
from gxgscan.errors import InputError
from gxgscan.result.staging import write_atomically

NOT_AVAILABLE = "NA"
TEXT_MARK = "'"
_CELLS_AT_A_TIME = 2**20

_DTYPES: dict[str, Any] = {
    "text": "str",
    "number": object,
    "integer": "int64",
    "integer or NA": "Int64",
    "flag": "bool",
    "flag or NA": "boolean",
}

# A sign alone, such as the allele of a deletion, and a plain signed number are no formulas. A name that
# already looks marked is marked again, so that taking one mark off always gives the name back.
_FORMULA = re.compile(r"'*\s*(?![+-]\d*\.?\d*\Z)[=+\-@].", re.DOTALL)
# The second half is for spreadsheets that also split a line at commas and semicolons.
_NEEDS_QUOTES = re.compile(r"""["'#]|[,;]\s*[=+\-@].""")
_MAY_NEED_CARE = re.compile(r"[^\w.:/ ]")
"""A column without any such character, as most are, needs no look at each of its cells."""


def unmarked(text: str) -> str:
    """Return the name that a cell stands for: `=1+1` for `'=1+1`, and the text itself for any other."""
    return text[1:] if text.startswith(TEXT_MARK) and _FORMULA.match(text) else text


def column_types(frame: pd.DataFrame) -> dict[str, str]:
    """Return each column's type, as `read_tsv` takes it."""
    return {str(name): _type_of(column) for name, column in frame.items()}


def names_spelled_na(frame: pd.DataFrame) -> dict[str, list[int]]:
    """Return, by column, the rows whose text is `NA`, which in the file looks like a missing value."""
    texts = [name for name, kind in column_types(frame).items() if kind == "text"]
    rows = {name: np.flatnonzero(frame[name].isin([NOT_AVAILABLE])).tolist() for name in texts}
    return {name: each for name, each in rows.items() if each}


def write_tsv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` atomically, without its index. Numbers keep every digit. A `.gz` name compresses it."""
    with write_atomically(path) as temporary, _open_to_write(temporary) as file:
        file.write("\t".join(_text_cell(str(name)) for name in frame.columns) + "\n")
        is_text = [_type_of(column) == "text" for _, column in frame.items()]
        for chunk in row_chunks(*frame.shape, _CELLS_AT_A_TIME):
            rows = frame.iloc[chunk]
            columns = [
                _cells_of(column, text) for (_, column), text in zip(rows.items(), is_text, strict=True)
            ]
            file.write("\n".join([*map("\t".join, zip(*columns, strict=True)), ""]))


def _open_to_write(path: Path) -> io.TextIOWrapper:
    # With no date in it, a compressed file has the same bytes in every run.
    raw: Any = (
        gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) if path.suffix == ".gz" else path.open("wb")
    )
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", newline="")


def read_tsv(
    path: str | Path, types: Mapping[str, str] | None = None, *, format_version: int = 2
) -> pd.DataFrame:
    """Read what `write_tsv` wrote. A column not in `types` is numeric if all its cells are.

    Every `NA` is read as missing. In format 1, any leading apostrophe is a mark.
    """
    types, unmark = types or {}, unmarked if format_version > 1 else lambda text: text.removeprefix(TEXT_MARK)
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
        # Before version 3.1, pandas' own parser can be wrong in a number's last digit.
        frame = frame.astype({name: np.float64 for name in frame if types.get(str(name)) == "number"})
    except (ValueError, TypeError, OverflowError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not as gxgscan wrote it: {str(error).strip()}. Restore it from a copy, or run again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    for name in frame.columns:
        if isinstance(frame[name].dtype, pd.StringDtype):
            marked = frame[name].str.startswith(TEXT_MARK)
            frame.loc[marked, name] = [unmark(text) for text in frame.loc[marked, name]]
    return frame.rename(columns=unmark)


def _type_of(column: pd.Series[Any]) -> str:
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in ("integer", "boolean"):
        kind = "flag" if held == "boolean" else "integer"
        return kind if isinstance(column.dtype, np.dtype) and not column.hasnans else f"{kind} or NA"
    return "number" if held in ("floating", "mixed-integer-float") else "text"


def _cells_of(column: pd.Series[Any], is_text: bool) -> list[str]:
    """Return a column as text. Each distinct value is formatted once, since most columns have few."""
    codes, values = pd.factorize(column)
    cells = list(map(str, values.tolist()))
    if is_text and _MAY_NEED_CARE.search("".join(cells)):
        cells = list(map(_text_cell, cells))
    formatted: list[str] = np.array([*cells, NOT_AVAILABLE], dtype=object)[codes].tolist()
    return formatted


def _text_cell(text: str) -> str:
    if _FORMULA.match(text):
        text = TEXT_MARK + text
    if _NEEDS_QUOTES.search(text) or not text.isprintable():
        return '"' + text.replace('"', '""') + '"'
    return text
