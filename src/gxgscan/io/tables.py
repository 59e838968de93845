"""The one reader of tables and lists (CSV, TSV, spaces, gzip or xlsx), and what a column's text means."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.io.text import LEADING_ROWS, Row, is_comment, is_table, split_rows, usual_width
from gxgscan.result.tsv import unmarked
from gxgscan.settings import FilePath

MISSING_WORDS = frozenset(["", ".", "na", "nan", "n/a", "#n/a", "<na>", "null"])
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_PLAIN_NUMBERS = re.compile(r"[-+.eE0-9]*")
_MEANT_AS_NUMBER = re.compile(r"[-+(]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[-)%]?|[-+]?inf(inity)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_CELLS_JUDGED = 2000
_SHORT_WORDS = frozenset(["m", "f", "y", "n", "no"])
"""Other labels this short may differ by case alone on purpose, as `AA`, `Aa` and `aa` do."""
SAMPLE_ID_NAMES = (
    *("iid", "sampleid", "sample", "samples", "samplename", "indid", "individualid", "individual"),
    *("subjectid", "subject", "participantid", "participant", "personid", "patientid", "eid", "id"),
)
"""Names of a sample ID column, as `name_key` spells them, the most telling first."""
_COLUMNS_JUDGED = 200
_TITLE_ROWS = 20
_REPEATED_NAME = re.compile(r"(.+) \(column \d+\)")
_TRAILING_COMMENT = re.compile(r"(^|\s)#(\s.*)?$")


def plain_digits(text: str) -> str:
    """Return the text with full-width digits and typographic minus signs written in ASCII."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def looks_like_number(text: str) -> bool:
    """Return whether the cell was meant as a number, even in a form that is refused."""
    return _MEANT_AS_NUMBER.fullmatch(plain_digits(text)) is not None


def label_key(text: str) -> str:
    """Return a key that all spellings of one word share, such as `Case`, `case` and `case.`."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def commonest_spellings(counts: Counter[str]) -> dict[str, str]:
    """Map each label to the commonest of those that share its `label_key`, given how often each occurs."""
    commonest: dict[str, str] = {}
    return {label: commonest.setdefault(label_key(label), label) for label, _ in counts.most_common()}


def name_key(name: str) -> str:
    """Return a key that all spellings of one column name share, such as `Sample ID` and `#sample_id`."""
    return re.sub(r"[\s#_.-]", "", name.casefold())


def examples(values: Iterable[object], count: int = 3) -> str:
    """Join the first few values, for a message."""
    shown = [str(value) for value in islice(values, count + 1)]
    cut = [text if len(text) <= 60 else f"{text[:57]}..." for text in shown[:count]]
    return ", ".join(cut + ["..."] * (len(shown) > count))


@dataclass(frozen=True)
class Column:
    """One column of a table, and where it came from, so that an error can point at a cell."""

    name: str
    cells: pd.Series[Any]
    """Text, or floats for numbers that were given in memory. The index is what `place` calls a row: a
    line number or a sample ID."""
    source: str
    place: str = "line"
    decimal_comma: bool = False
    """The table is known to write 1.5 as 1,5."""

    def __str__(self) -> str:
        return f"{self.source}, column {self.name}"

    def refuse(self, cell: object, problem: str) -> InputError:
        """Return an error that points at the first row holding `cell`."""
        row = self.cells.index[self.cells == cell][0]
        shown = str(cell)[:60]
        return InputError(f"{self.source}, {self.place} {row}, column {self.name}: {shown!r} {problem}")

    @property
    def is_text(self) -> bool:
        return self.cells.dtype != np.float64

    @cached_property
    def missing(self) -> Flags:
        flags = self.cells.str.casefold().isin(MISSING_WORDS) if self.is_text else self.cells.isna()
        return flags.to_numpy()

    def filled(self) -> pd.Series[str]:
        return self.cells[~self.missing]

    def is_numeric(self) -> bool:
        """Return whether most cells are numbers.

        A stray word among them is then a mistake, not a category.
        """
        cells = self.filled().tolist()
        spread = cells[:: len(cells) // _CELLS_JUDGED + 1]
        return not self.is_text or 2 * sum(map(looks_like_number, spread)) >= len(spread)

    def numbers(self) -> Floats:
        """Return the values as numbers, with NaN where they are missing."""
        values = np.full(len(self.cells), np.nan)
        cells = self.filled().tolist()
        values[~self.missing] = self._parsed(cells) if self.is_text else cells
        if np.isinf(values).any():
            raise self.refuse(
                self.cells[np.isinf(values)].iloc[0],
                "is not a plain number, though the column holds numbers. Write it like -1234.5, "
                "or NA if it is missing; if the column holds categories, start each with a letter.",
            )
        return values

    def _parsed(self, cells: list[str]) -> list[float]:
        """Return the number in each cell, or infinity for a cell that holds none."""
        if not self.decimal_comma and _PLAIN_NUMBERS.fullmatch("".join(cells)):
            with suppress(ValueError):  # Most columns need no more than this, which is far quicker.
                return list(map(float, cells))
        texts = map(self._decimal_rule(cells), map(plain_digits, cells))
        return [float(text) if NUMBER.fullmatch(text) else np.inf for text in texts]

    def _decimal_rule(self, spellings: list[str]) -> Callable[[str], str]:
        """Return the function that rewrites this column's numbers with a decimal point."""
        commas = [cell for cell in spellings if "," in cell and looks_like_number(cell)]
        if not commas and not self.decimal_comma:
            return str
        points = [cell for cell in spellings if "." in cell and looks_like_number(cell)]
        may_be_thousands = points if self.decimal_comma else commas
        if may_be_thousands and all(map(_THOUSANDS.fullmatch, may_be_thousands)):
            raise self.refuse(
                may_be_thousands[0],
                "may have a decimal mark or a thousands separator. Write it like 1234 or 1.2340.",
            )
        if commas and points:
            raise self.refuse(
                min(commas, points, key=len)[0],
                "is in a column that mixes points and commas. Write every number like 1234.5.",
            )
        return (lambda text: text.replace(",", ".")) if commas else str

    def categories(self) -> pd.Series[str]:
        """Return the labels, with NaN where missing. All spellings of a word become its commonest one."""
        labels = commonest_spellings(Counter(map(str, self.filled().tolist())))
        for cell, label in labels.items():
            if label != cell and len(key := label_key(cell)) <= 2 and key not in _SHORT_WORDS:
                raise self.refuse(
                    cell,
                    f"may be {label!r} or a category of its own. "
                    "Spell them alike, or make them differ by more than letter case.",
                )
        return self.cells.map(labels).astype("str")


@dataclass(frozen=True)
class Table:
    """A table being read. Each row has one cell for each name."""

    names: list[str]
    """Empty for a column without one."""
    rows: Iterator[Row]
    has_header: bool
    decimal_comma: bool


def open_table(
    path: FilePath, *, known_names: Collection[str] = SAMPLE_ID_NAMES, needed: Collection[str] = ()
) -> Table:
    """Start reading a table below any title. A row that holds one of `known_names` is its header.

    Of a workbook, the sheet is read whose header has the most `needed` names, and one of `known_names`.
    """
    rows = split_rows(path, fit=partial(_sheet_fit, known_names=known_names, needed=needed))
    leading = list(islice(rows, LEADING_ROWS))
    if not leading:
        raise InputError(f"{path} is empty. Check that it was saved or copied in full.")
    width = usual_width(_uncommented(leading))
    header = _find_header(leading, width, known_names)
    body = leading[header + 1 :] if header is not None else _below_title(_uncommented(leading))
    if all(map(_is_remark, body)):
        raise InputError(f"{path} has a header but no rows. Check that it was saved or copied in full.")
    names = [""] * width if header is None else _names(leading[header], body)
    for name in names:
        if (repeated := _REPEATED_NAME.fullmatch(name)) and name_key(repeated[1]) in known_names:
            refuse_repeated(str(path), name)
    least = max((at + 1 for at, name in enumerate(names) if name), default=width)
    cells = (cell for row in body for cell in row.cells[:_COLUMNS_JUDGED])
    decimal_comma = any(DECIMAL_COMMA.fullmatch(cell) and cell[-4:-3] != "," for cell in cells)
    return Table(names, _even(path, chain(body, rows), least, len(names)), header is not None, decimal_comma)


def read_table(
    path: FilePath,
    *,
    known_names: Collection[str] = SAMPLE_ID_NAMES,
    only: Collection[str] = (),
    needed: Collection[str] = (),
) -> pd.DataFrame:
    """Return a table's cells as text, indexed by line number.

    A column without a name is called `column 1`, `column 2`, ... by its place, and left out if empty.
    If the header has one of `known_names`, just those and `only` are held, where that is given: a
    biobank's table has thousands of columns. `column_names` gives them all. `attrs` also holds
    `has_header` and `decimal_comma`.
    """
    table = open_table(path, known_names=known_names, needed=needed)
    names = [name or f"column {place}" for place, name in enumerate(table.names, 1)]
    held = list(range(len(names)))
    if only and first_known(names, known_names):
        keys = {*known_names, *map(name_key, only)}
        held = [at for at in held if name_key(names[at]) in keys]
    rows = {line: [cells[at] for at in held] for line, cells in table.rows}
    frame = pd.DataFrame(
        list(rows.values()), index=list(rows), columns=[names[at] for at in held], dtype="str"
    )
    unnamed = [names[at] for at in held if not table.names[at]]
    empty = {name for name in unnamed if not any(frame[name])}
    frame, names = frame.drop(columns=list(empty)), [name for name in names if name not in empty]
    # pandas copies `attrs` with every column that is taken, which costs nothing only for one string.
    frame.attrs = {
        "names": "\0".join(names),
        "has_header": table.has_header,
        "decimal_comma": table.decimal_comma,
    }
    return frame


def column_names(table: pd.DataFrame) -> list[str]:
    """Return the names of a table's columns, with those that `read_table` did not hold."""
    return list(table.attrs["names"].split("\0") if table.attrs.get("has_header") else table.columns)


def read_rows(path: FilePath) -> list[list[str]]:
    """Return the filled cells of each line of a list. Lines may differ in length. `#` starts a comment."""
    rows = []
    for row in split_rows(path, ragged=True, fit=bool):
        cells = []
        for cell in () if is_comment(row) else row.cells:
            cells.append(_TRAILING_COMMENT.sub("", cell).strip() if "#" in cell else cell)
            if cells[-1] != cell:
                break
        rows.append([unmarked(cell) for cell in cells if cell])
    return [cells for cells in rows if cells]


def read_names(path: FilePath) -> list[str]:
    """Return the names in a list, which has one or several to a line."""
    return [name for row in read_rows(path) for name in row]


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """Return the name that is `wanted`, or else the only one that differs from it in case or punctuation."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    return alike[0] if len(alike) == 1 else None


def first_known(names: Iterable[str], known: Iterable[str]) -> str | None:
    """Return the one of `names` that comes first in `known`, which is spelled as by `name_key`."""
    by_key = {name_key(name): name for name in reversed(list(names))}
    return next((by_key[key] for key in known if key in by_key), None)


def find_column(table: pd.DataFrame, wanted: str, source: str, place: str = "line") -> Column:
    """Return the column that `wanted` names, in a table from `read_table`."""
    name = match_name(wanted, table.columns)
    if name is None:
        names = column_names(table)
        for other in names:
            if name_key(other).startswith(f"{name_key(wanted)}(column"):
                refuse_repeated(source, other)
        close = difflib.get_close_matches(wanted, names, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"{source} has no column {wanted!r}.{hint} It has: {examples(names, 12) or 'none'}.")
    refuse_repeated(source, name)
    return Column(name, table[name], source, place, table.attrs.get("decimal_comma", False))


def distinct_names(names: list[str]) -> list[str]:
    """Add its place to each name that is repeated, as in `note (column 3)`. Such a column cannot be used."""
    times = Counter(names)
    return [f"{name} (column {at})" if name and times[name] > 1 else name for at, name in enumerate(names, 1)]


def refuse_repeated(source: str, name: str) -> None:
    """Refuse to use a column that `distinct_names` had to rename."""
    if repeated := _REPEATED_NAME.fullmatch(name):
        raise InputError(
            f"{source}: the header names {repeated[1]} more than once. Give each column its own name."
        )


def _sheet_fit(rows: list[Row], known_names: Collection[str], needed: Collection[str]) -> int:
    """Score a sheet: a table beats a cover, and each needed column counts for more than a known one."""
    if not is_table(rows):
        return 0
    # The header is found without `known_names`, since a data dictionary has those in its rows.
    header = _find_header(rows, usual_width(_uncommented(rows)), ())
    keys = set() if header is None else set(map(name_key, rows[header].cells))
    return 1 + (not keys.isdisjoint(known_names)) + 2 * len(keys.intersection(map(name_key, needed)))


def _uncommented(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not is_comment(row)] or rows


def _filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _is_remark(row: Row) -> bool:
    """Return whether a row is a comment, rather than PLINK's `#FID` header or a sample called `#12`."""
    first = row.cells[0]
    is_prose = first == "#" or (first.startswith("# ") and name_key(first) not in ("fid", "iid", "chrom"))
    return is_prose or (is_comment(row) and _filled(row) == 1)


def _find_header(rows: list[Row], width: int, known_names: Collection[str]) -> int | None:
    """Return the header's place among the leading rows, or None if the table starts with its data."""
    usual = sorted(_filled(row) for row in rows if len(row.cells) == width)
    usually_filled = usual[len(usual) // 2]
    # R and pandas leave the first column's name out or empty, so a header may be one name short.
    least = max(usually_filled - 1, min(usually_filled, 2))
    full = [at for at, row in enumerate(rows) if _filled(row) >= least and not _is_remark(row)][:_TITLE_ROWS]

    def is_data(at: int) -> bool:
        return (
            len(rows[at].cells) >= width and not is_comment(rows[at]) and _is_data(rows[at], rows[at + 1 :])
        )

    def fitness(at: int) -> tuple[bool, bool, int]:
        return len(rows[at].cells) == width, not is_comment(rows[at]), _filled(rows[at])

    for at in full:
        first, *others = map(name_key, rows[at].cells[:_COLUMNS_JUDGED])
        known_later = any(key in known_names and key != "id" for key in others)  # ID is also a genotype.
        if len(rows[at].cells) == width and (first in known_names or (known_later and not is_data(at))):
            return at
    return max(takewhile(lambda at: not is_data(at), full), key=fitness, default=None)


def _is_data(row: Row, below: list[Row]) -> bool:
    """Return whether a row is like those below it. One word above a column of numbers makes it a header."""
    alike = False
    for place, cell in enumerate(row.cells[:_COLUMNS_JUDGED]):
        column = [other.cells[place] for other in below if len(other.cells) > place]
        values = [value for value in column if value.casefold() not in MISSING_WORDS]
        if looks_like_number(cell) or (cell and (cell in column or cell.casefold() in MISSING_WORDS)):
            alike = True
        elif cell and 2 * sum(map(looks_like_number, values)) > len(values):
            return False
    return alike


def _below_title(rows: list[Row]) -> list[Row]:
    """Return the rows of a table without a header, from the first that has more than one cell."""
    return rows[next((at for at, row in enumerate(rows) if _filled(row) > 1), 0) :]


def _names(header: Row, body: list[Row]) -> list[str]:
    names = [header.cells[0].lstrip("#"), *header.cells[1:]]
    one_short = all(len(row.cells) == len(names) + 1 for row in body) and any(row.cells[-1] for row in body)
    if one_short and len({row.cells[0] for row in body}) == len(body):  # R's write.table, with row names.
        names = ["", *names]
    return distinct_names(names)


def _even(path: FilePath, rows: Iterable[Row], least: int, width: int) -> Iterator[Row]:
    """Pad or trim each row to `width` cells. A row with fewer than `least`, or with more, is an error."""
    for row in rows:
        if _is_remark(row):
            continue
        if len(row.cells) < least or any(row.cells[width:]):
            raise InputError(
                f"{path}, line {row.line} has {len(row.cells)} cells where the table has {least}: "
                f"{examples(row.cells, 6)}. Write NA for a missing value and quote text that holds the "
                "separator or a line break, or copy the file again if it may be truncated."
            )
        yield row if len(row.cells) == width else Row(row.line, (row.cells + [""] * width)[:width])
