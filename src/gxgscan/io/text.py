"""Read text files, compressed or not, and workbooks, as lines or as rows of cells."""

from __future__ import annotations

import csv
import gzip
import os
import re
import sys
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from gxgscan.errors import InputError
from gxgscan.settings import FilePath, as_tuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

GZIP_MAGIC = b"\x1f\x8b"
_OPENERS: dict[bytes, Callable[..., Any]] = {GZIP_MAGIC: gzip.open, b"\x28\xb5": zstd.open}
"""How to open a compressed file, by its first two bytes."""
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_WORKBOOK_MAGIC = b"PK\x03\x04"
_OLD_WORKBOOK_MAGIC = b"\xd0\xcf\x11\xe0"
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_BYTES_JUDGED = 8_000_000
_SHEET_IN_PATH = re.compile(r"(.+?\.xls[xm])#(.+)", re.IGNORECASE)

LEADING_ROWS = 100
"""A file's layout is judged from this many rows."""
_FEW_LINES = 10
"""A file this short may well have been typed, and has too few lines to compare its last with."""
_WHITESPACE = " "
_SEPARATORS = ("\t", ";", ",", _WHITESPACE)
_QUOTED = re.compile(r'(?<![^\s,;])"(?:[^"]|"")*"(?![^\s,;])')
_AFTER_FIRST_CELL = re.compile(r" *[^\t;, ]* *?([\t;,]| (?=[^\t;, ]))")


def file_and_sheet(path: FilePath) -> tuple[Path, str | None]:
    """Split a path such as `people.xlsx#final` into the file and the sheet, which is None if not named."""
    match = None if Path(path).exists() else _SHEET_IN_PATH.fullmatch(str(path))
    return (Path(match[1]), match[2]) if match else (Path(path), None)


def is_workbook(path: FilePath) -> bool:
    magic = first_bytes(path, 4)
    if magic == _OLD_WORKBOOK_MAGIC:
        raise InputError(f"{path} is an old or password-protected workbook. Save it as .xlsx or CSV.")
    return magic == _WORKBOOK_MAGIC


def first_bytes(path: FilePath, count: int) -> bytes:
    """Return the first bytes of a file as it is stored, from which its format is recognised."""
    if Path(path).is_fifo():
        raise InputError(f"{path} is a pipe, which can be read only once. Save it as a file.")
    try:
        with file_and_sheet(path)[0].open("rb") as file:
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
    opener = _OPENERS.get(first_bytes(path, 2), open)
    try:
        with opener(path, "rb") as raw:
            start = raw.read(_BYTES_JUDGED)
        found = chardet.detect(start, include_encodings=_ENCODINGS, max_bytes=_BYTES_JUDGED)["encoding"]
        with opener(path, "rt", encoding="utf-8" if found in (None, "ascii") else found) as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise InputError(
                        f"{path}, line {number} holds a zero byte, so the file is corrupt or is not text. "
                        "Copy it again, or save it as UTF-8."
                    )
                yield number, line
    except UnicodeDecodeError:
        raise InputError(
            f"{path} cannot be read as text. Save it as UTF-8 (in Excel, 'CSV UTF-8' or .xlsx), "
            "or copy it again if it may be corrupt."
        ) from None
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise damaged(path, error) from None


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


def usual_width(rows: Iterable[Row], preferred: int = 0) -> int:
    """Return the commonest number of cells in a row. A tie goes to `preferred`, or else to the widest."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width == preferred, width))


def is_table(rows: list[Row]) -> bool:
    """Return whether several rows have several cells, unlike those of a workbook's cover sheet."""
    return sum(sum(map(bool, row.cells)) > 1 for row in rows) > 1


def split_rows(
    path: FilePath, *, ragged: bool = False, fit: Callable[[list[Row]], int] = is_table
) -> Iterator[Row]:
    """Yield the rows that hold anything, with their cells stripped. `ragged` rows may differ in length.

    Of a workbook, the sheet that `path` names is read, or else the one whose leading rows `fit` best.
    """
    rows = _workbook_rows(path, fit) if is_workbook(path) else _text_rows(path, ragged)
    return (row for row in rows if any(row.cells))


def _text_rows(path: FilePath, ragged: bool) -> Iterator[Row]:
    lines = text_lines(path)
    leading = list(islice((each for each in lines if not _is_skipped(each[1])), LEADING_ROWS))
    sample = _QUOTED.sub("x", "".join(line for _, line in leading)).removesuffix("\n").split("\n")
    separator = _list_separator(sample) if ragged else _table_separator(sample)
    width = Counter(len(_plain_cells(line, separator)) for line in sample).most_common(1)[0][0]
    lines = (each for each in chain(leading, lines) if not _is_skipped(each[1]))
    while numbered := next(lines, None):
        number, line = numbered
        try:
            cells = _split(line, separator)
        except csv.Error:
            lines, ahead = tee(lines)
            cells, n_lines = _row_with_odd_quotes(line, (text for _, text in ahead), separator, width)
            del ahead  # While it lives, `tee` keeps every later line for it.
            list(islice(lines, n_lines - 1))
        if not line.endswith("\n"):
            check_last_line(path, partial(_plain_cells, separator=separator))
        yield Row(number, cells)


def _is_skipped(line: str) -> bool:
    return line.isspace() or line.startswith(("##", "```"))


def _split(line: str, separator: str) -> list[str]:
    """Split one line into cells. Quotation marks that break the rules of CSV raise `csv.Error`."""
    if not line.isascii():
        line = unicodedata.normalize("NFC", line)
    if '"' not in line:
        return _plain_cells(line, separator)
    return [cell.strip() for cell in next(_csv_reader([line], separator))]


def _csv_reader(lines: Iterable[str], separator: str) -> Any:
    if separator == _WHITESPACE:
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _row_with_odd_quotes(
    line: str, following: Iterator[str], separator: str, width: int
) -> tuple[list[str], int]:
    """Return the cells of a row whose first line is no valid CSV by itself, and the number of its lines.

    A quotation mark starts a cell with line breaks only if that makes one row of the table's `width`, and
    the first two lines are not such rows already. Any other is ordinary text, so that a stray mark cannot
    swallow the samples below it.
    """
    pattern = rf'(?:^|{separator}) *(?:"((?:[^"]|"")*)"(?= *(?:{separator}|$))|([^{separator}]*))'

    def split_alone(text: str) -> list[str]:
        text = " ".join(text.split()) if separator == _WHITESPACE else text.rstrip("\n")
        return [quoted.replace('""', '"') or plain for quoted, plain in re.findall(pattern, text)]

    cells, n_lines, second = split_alone(line), 1, next(following, "")
    if not line.startswith("#") and not len(cells) == len(split_alone(second)) == width:
        reader = _csv_reader(chain([line, second], following), separator)
        with suppress(csv.Error):
            if len(joined := next(reader)) == width:
                cells, n_lines = joined, reader.line_num
    return [unicodedata.normalize("NFC", cell).strip() for cell in cells], n_lines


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


def _workbook_rows(path: FilePath, fit: Callable[[list[Row]], int]) -> list[Row]:
    import openpyxl

    file, named = file_and_sheet(path)
    try:
        # openpyxl warns of styles that it skips, and wants a file object unless the name ends in .xlsx.
        with warnings.catch_warnings(action="ignore"), file.open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            if named is None:
                visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
                leading = {sheet.title: _sheet_rows(sheet, LEADING_ROWS) for sheet in visible}
                named = _best_sheet(file, {title: fit(rows) for title, rows in leading.items() if rows})
            for sheet in book.worksheets:
                if sheet.title.strip().casefold() == named.strip().casefold():
                    return _sheet_rows(sheet)
            raise InputError(f"{file} has no sheet {named!r}. It has: {', '.join(book.sheetnames)}.")
    except InputError:
        raise
    except Exception as error:  # A damaged archive fails in zipfile, zlib, the XML parser or openpyxl.
        raise InputError(
            f"{file} is not a readable .xlsx workbook ({error}). Copy it again, or save it as CSV."
        ) from None


def _best_sheet(file: Path, fits: dict[str, int]) -> str:
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if not best:
        raise InputError(f"{file} is empty. Check that it was saved or copied in full.")
    if len(best) > 1:
        raise InputError(
            f"{file} has several sheets that could be meant: {', '.join(best)}. "
            f"Name one after the file, as in '{file}#{best[-1]}'."
        )
    return best[0]


def _sheet_rows(sheet: Any, count: int | None = None) -> list[Row]:
    """Return a sheet's rows that hold anything, or the first `count` of them, padded to one length."""
    sheet.reset_dimensions()  # Some programs record a range smaller than the data.
    every = (Row(number, list(map(_cell_text, row))) for number, row in enumerate(sheet.iter_rows(), 1))
    rows = list(islice((row for row in every if any(row.cells)), count))
    width = max((len(row.cells) for row in rows), default=0)
    return [Row(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # The ID that the sheet shows as 007.
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()


def damaged(path: FilePath, cause: object) -> InputError:
    """Return the error for a file whose content breaks the rules of its format."""
    return InputError(
        f"{path} is truncated or corrupt: {str(cause).strip().rstrip('.')}. Copy or write the file again."
    )


def is_file(entry: str | os.PathLike[str]) -> bool:
    """Return whether an entry names a file or a workbook's sheet. It may be too long to be a path."""
    return os.path.isfile(entry) or os.path.isfile(str(entry).rpartition("#")[0])  # noqa: PTH113


def existing_files(*settings: Any) -> list[Path]:
    """Return the files that the values of some settings name. Each value is None, one entry or several."""
    return [file_and_sheet(entry)[0] for entries in settings for entry in as_tuple(entries) if is_file(entry)]
