"""Read text files, compressed or not, and workbooks, as lines or as rows of cells."""

from __future__ import annotations

import csv
import gzip
import os
import re
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from gxgscan.errors import InputError
from gxgscan.settings import FilePath as FilePath

_GZIP_MAGIC = b"\x1f\x8b"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_WORKBOOK_MAGIC = b"PK\x03\x04"
_OLD_WORKBOOK_MAGIC = b"\xd0\xcf\x11\xe0"

LEADING_ROWS = 100
"""A file's layout is judged from this many rows."""
_FEW_LINES = 10
"""A file this short may well have been typed, and has too few lines to compare its last with."""
_WHITESPACE = " "
_SEPARATORS = ("\t", ";", ",", _WHITESPACE)
_QUOTED = re.compile(r'"[^"]*"')
_AFTER_FIRST_CELL = re.compile(r" *[^\t;, ]* *?([\t;,]| (?=[^\t;, ]))")


def first_bytes(path: FilePath, count: int) -> bytes:
    """Return the first bytes of a file as it is stored, from which its format is recognised."""
    if Path(path).is_fifo():
        raise InputError(f"{path} is a pipe, which can be read only once. Save it as a file.")
    try:
        with Path(path).open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def ends_with(path: FilePath, ending: bytes) -> bool:
    with Path(path).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(ending)))
        return file.read() == ending


def check_bgzf_end(path: FilePath) -> None:
    """Refuse a bgzip file without its end marker: cut between two blocks, it reads as a shorter one."""
    start = first_bytes(path, 14)
    if start[:4] == _BGZF_END[:4] and start[12:] == b"BC" and not ends_with(path, _BGZF_END):
        raise InputError(f"{path} is truncated: it lacks bgzip's end-of-file marker. Copy the file again.")


def text_lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, from 1. Every kind of line end is given as a line feed."""
    check_bgzf_end(path)
    opener = gzip.open if first_bytes(path, 2) == _GZIP_MAGIC else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise InputError(
                        f"{path}, line {number} holds a zero byte, so the file is corrupt or is not "
                        "UTF-8 text. Copy it again, or save it as UTF-8."
                    )
                yield number, line
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8' or .xlsx), "
            "or copy it again if it may be corrupt."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or corrupt ({error}). Copy the file again.") from None


def check_last_line(
    path: FilePath, split: Callable[[str], list[str]] = str.split, *, strict: bool = False
) -> None:
    """Refuse a text file that seems to have been cut in its last line.

    Past ten lines, a last line without a line break counts as cut unless it is seen to be as full as the
    others: it has as many values as the line before it, and a last value no shorter than some earlier
    line's. `split` gives a line's values. `strict` is for formats whose lines differ in length, such as
    SAIGE's groups, where that can never be seen.

    The whole file is read again, so a reader calls this only once it has met such a last line.
    """
    previous_count, shortest = 0, None
    for number, line in text_lines(path):
        if line.isspace() or line.startswith(("#", "```")) or not (values := split(line.rstrip("\n"))):
            continue
        is_short = strict or len(values) < previous_count or len(values[-1]) < (shortest or 0)
        if is_short and number > _FEW_LINES and not line.endswith("\n"):
            raise InputError(
                f"{path} may be truncated: its last line, {number}, has no line break. "
                "Copy the file again, or add a line break if it is whole."
            )
        previous_count = len(values)
        if number > 1:  # The first line may be a header, whose last name says nothing of the values.
            shortest = len(values[-1]) if shortest is None else min(shortest, len(values[-1]))


def filled_lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """Yield the numbered, stripped lines that are not blank, of a file whose values are split by spaces."""
    for number, line in text_lines(path):
        if not line.endswith("\n"):
            check_last_line(path)
        if not line.isspace():
            yield number, line.strip()


class Row(NamedTuple):
    """The cells of one row of a file, and the number of the line on which it starts."""

    line: int
    cells: list[str]


def is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#")


def split_rows(path: FilePath, *, ragged: bool = False) -> Iterator[Row]:
    """Yield the rows that hold anything, with their cells stripped. `ragged` rows may differ in length."""
    magic = first_bytes(path, 4)
    if magic == _OLD_WORKBOOK_MAGIC:
        raise InputError(f"{path} is an old or password-protected workbook. Save it as .xlsx or CSV.")
    rows = _workbook_rows(path) if magic == _WORKBOOK_MAGIC else _text_rows(path, ragged)
    return (row for row in rows if any(row.cells))


def _text_rows(path: FilePath, ragged: bool) -> Iterator[Row]:
    leading = (line for _, line in text_lines(path) if line.strip() and not line.startswith("##"))
    sample = [_QUOTED.sub("x", line.rstrip("\n")) for line in islice(leading, LEADING_ROWS)]
    separator = _list_separator(sample) if ragged else _table_separator(sample)
    lines = text_lines(path)
    for number, line in lines:
        if not line.strip() or line.startswith(("##", "```")):
            continue
        try:
            cells = _split(line, separator, (following for _, following in lines))
        except csv.Error:
            if line.startswith("#"):
                continue
            raise InputError(
                f"{path}, line {number}: a quotation mark is not closed where its cell ends. "
                "Mend that cell, or copy the file again if it may be truncated."
            ) from None
        if not line.endswith("\n"):
            check_last_line(path, partial(_plain_cells, separator=separator))
        yield Row(number, cells)


def _split(line: str, separator: str, following: Iterable[str]) -> list[str]:
    if not line.isascii():
        line = unicodedata.normalize("NFC", line)
    if '"' in line:
        if separator == _WHITESPACE:
            line = line.strip().replace("\t", " ")
        reader = csv.reader(chain([line], following), delimiter=separator, skipinitialspace=True, strict=True)
        return [cell.strip() for cell in next(reader)]
    return _plain_cells(line, separator)


def _plain_cells(line: str, separator: str) -> list[str]:
    """Split a line without decoding its quoted cells, each of which is given as an x."""
    line = _QUOTED.sub("x", line) if '"' in line else line
    if separator == _WHITESPACE:
        return line.split()
    cells = line.rstrip("\n").split(separator)
    padded = " " in line or not line.isascii() or (separator != "\t" and "\t" in line)
    return [cell.strip() for cell in cells] if padded else cells


def _table_separator(lines: list[str]) -> str:
    """Return the separator that cuts the most lines into one number of cells."""

    def agreeing_lines(separator: str) -> int:
        if separator == _WHITESPACE:
            widths = Counter(len(line.split()) for line in lines if not re.search(r"[,;] ", line))
        else:
            widths = Counter(line.count(separator) + 1 for line in lines)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        return count if width > 1 else 0

    return max(_SEPARATORS, key=agreeing_lines)


def _list_separator(lines: list[str]) -> str:
    """Return the separator that follows the first cell in most lines."""
    lines = [line for line in lines if not line.startswith("#")]
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        return "\t"
    found = Counter(match[1] for line in lines if (match := _AFTER_FIRST_CELL.match(line)))
    return max(_SEPARATORS, key=found.__getitem__)


def _workbook_rows(path: FilePath) -> Iterator[Row]:
    """The first visible sheet with a table, passing over a cover; else the first that holds anything."""
    import openpyxl

    rows: list[list[str]] = []
    try:
        # openpyxl warns of styles that it skips, and wants a file object unless the name ends in .xlsx.
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file:  # noqa: PTH123
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible" and not _is_table(rows):
                    sheet.reset_dimensions()  # Some programs record a range smaller than the data.
                    found = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
                    rows = found if _is_table(found) or not any(map(any, rows)) else rows
    except Exception as error:  # A damaged archive fails in zipfile, zlib, the XML parser or openpyxl.
        raise InputError(
            f"{path} is not a readable .xlsx workbook ({error}). Copy it again, or save it as CSV."
        ) from None
    width = max(map(len, rows), default=0)
    return (Row(number, row + [""] * (width - len(row))) for number, row in enumerate(rows, 1))


def _is_table(rows: list[list[str]]) -> bool:
    return sum(sum(map(bool, row)) > 1 for row in rows[:LEADING_ROWS]) > 1


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # The ID that the sheet shows as 007.
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
