"""What the text in a column means: missing values, numbers and categories."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError

MISSING_WORDS = frozenset(["", ".", "na", "nan", "n/a", "#n/a", "<na>", "null"])
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_MEANT_AS_NUMBER = re.compile(r"[-+(]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[-)%]?|[-+]?inf(inity)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
_CELLS_JUDGED = 2000
_SHORT_WORDS = frozenset(["m", "f", "y", "n", "no"])
"""Other labels this short may differ by case alone on purpose, as `AA`, `Aa` and `aa` do."""


def plain_digits(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def looks_like_number(text: str) -> bool:
    """Whether the cell was meant as a number, even in a form that is refused."""
    return _MEANT_AS_NUMBER.fullmatch(plain_digits(text)) is not None


def label_key(text: str) -> str:
    """The same for spellings of one word: `Case`, `case` and `case.`."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def name_key(name: str) -> str:
    """The same for spellings of one column name: `Sample ID`, `sample_id` and `#SampleID`."""
    return re.sub(r"[\s#_.-]", "", name.casefold())


def is_missing(cells: pd.Series[str]) -> Flags:
    return cells.str.casefold().isin(MISSING_WORDS).to_numpy()


def examples(values: Iterable[object], count: int = 3) -> str:
    """The first few values, for a message."""
    shown = [str(value) for value in islice(values, count + 1)]
    cut = [text if len(text) <= 60 else f"{text[:57]}..." for text in shown[:count]]
    return ", ".join(cut + ["..."] * (len(shown) > count))


@dataclass(frozen=True)
class Column:
    """One column's text, and where it came from."""

    name: str
    cells: pd.Series[str]
    """Indexed by whatever `place` calls a row: a line number or a sample ID."""
    source: str
    place: str = "line"
    decimal_comma: bool = False
    """The table is known to write 1.5 as 1,5."""

    def __str__(self) -> str:
        return f"{self.source}, column {self.name}"

    def refuse(self, cell: str, problem: str) -> InputError:
        """An error that points at the first row holding `cell`."""
        row = self.cells.index[self.cells == cell][0]
        return InputError(f"{self.source}, {self.place} {row}, column {self.name}: {cell[:60]!r} {problem}")

    @cached_property
    def missing(self) -> Flags:
        return is_missing(self.cells)

    def filled(self) -> pd.Series[str]:
        return self.cells[~self.missing]

    def is_numeric(self) -> bool:
        """Whether most cells are numbers. A stray word among them is then a mistake, not a category."""
        cells = self.filled().tolist()
        spread = cells[:: len(cells) // _CELLS_JUDGED + 1]
        return 2 * sum(map(looks_like_number, spread)) >= len(spread)

    def numbers(self) -> Floats:
        """The values, NaN where missing."""
        cells = self.filled().tolist()
        texts = map(self._decimal_rule(cells), map(plain_digits, cells))
        values = np.full(len(self.cells), np.nan)
        values[~self.missing] = [float(text) if _NUMBER.fullmatch(text) else np.inf for text in texts]
        if np.isinf(values).any():
            raise self.refuse(
                self.cells[np.isinf(values)].iloc[0],
                "is not a plain number, though the column holds numbers. Write it like -1234.5, "
                "or NA if it is missing; if the column holds categories, start each with a letter.",
            )
        return values

    def _decimal_rule(self, spellings: list[str]) -> Callable[[str], str]:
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
        """The labels, NaN where missing. Spellings of one word become its commonest."""
        commonest: dict[str, str] = {}
        labels = {}
        for cell in map(str, self.filled().value_counts().index):
            key = label_key(cell)
            labels[cell] = commonest.setdefault(key, cell)
            if labels[cell] != cell and len(key) <= 2 and key not in _SHORT_WORDS:
                raise self.refuse(
                    cell,
                    f"may be {labels[cell]!r} or a category of its own. "
                    "Spell them alike, or make them differ by more than letter case.",
                )
        return self.cells.map(labels).astype("str")
