"""The expression of `where`, which compares variants' fields with values.

It is parsed here by its own small grammar, and is never run as code:

    either     = both {"or" both}
    both       = condition {"and" condition}
    condition  = "not" condition | "(" either ")" | FIELD operator VALUE
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.io.genotypes.info import as_numbers, listed_values
from gxgscan.io.tables import NUMBER

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[=!<>]=|&&|\|\||[\w./+:-]+|\S""")
_WORD = re.compile(r"[\w./+:-]+")
_SPELLINGS = {"&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "=": "=="}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MISSING = ("missing", ".", "na", "")
_FREQUENCY = re.compile(r"(?<![a-z])([mf]?af|freq|frequency)(?![a-z])", re.IGNORECASE)
_MOST_NESTED = 30


class Comparison(NamedTuple):
    """One comparison in the expression, such as `REVEL > 0.5`."""

    field: str
    operator: str
    value: str
    """For <, <=, > and >=, a number or another field."""

    @property
    def fields(self) -> list[str]:
        compares_two = self.operator in _ORDERINGS and not NUMBER.fullmatch(self.value)
        return [self.field, self.value] if compares_two else [self.field]

    @property
    def tests_missing(self) -> bool:
        return self.value.casefold() in _MISSING

    def holds(self, columns: Mapping[str, pd.Series[str]]) -> Flags:
        """Flag the rows that pass.

        A missing value equals nothing but `missing`, and is neither above nor below any number.
        """
        if self.operator in _ORDERINGS:
            own, *other = (_numbers(columns[name], name) for name in self.fields)
            return np.asarray(_ORDERINGS[self.operator](own, other[0] if other else float(self.value)))
        places, distinct = pd.factorize(columns[self.field].fillna(""))
        equal = np.array([self._equals(text) for text in distinct], dtype=bool)[places]
        return equal if self.operator == "==" else ~equal

    def _equals(self, text: str) -> bool:
        values = listed_values(text)
        if self.tests_missing:
            return not values
        if NUMBER.fullmatch(self.value):
            return float(self.value) in [float(each) for each in values if NUMBER.fullmatch(each)]
        return self.value.casefold() in [each.casefold() for each in [text, *values]]


class Compound(NamedTuple):
    """Several parts of the expression joined by `and` or `or`, or one under `not`."""

    word: str
    """and, or, or not."""
    parts: list[Comparison | Compound]

    def holds(self, columns: Mapping[str, pd.Series[str]]) -> Flags:
        """Flag the rows that pass. `columns` has the text of each field, by its name in the expression."""
        flags = [part.holds(columns) for part in self.parts]
        if self.word == "not":
            return ~flags[0]
        return np.asarray(np.all(flags, axis=0) if self.word == "and" else np.any(flags, axis=0))

    def comparisons(self) -> Iterator[Comparison]:
        for part in self.parts:
            yield from part.comparisons() if isinstance(part, Compound) else [part]


def is_frequency(field: str) -> bool:
    """Return whether a field is named like an allele frequency, as gnomAD_AF and AF_popmax are."""
    return _FREQUENCY.search(field) is not None


def _numbers(texts: pd.Series[str], name: str) -> Floats:
    """Return a field's numbers. A missing frequency is 0, since a variant that a panel lacks is rare."""
    numbers = as_numbers(texts, f"{name}, which `where` compares with a number,")
    return np.nan_to_num(numbers) if is_frequency(name) else numbers


def parse_where(text: str) -> Compound:
    """Parse an expression such as `LoF == HC or (REVEL > 0.5 and gnomAD_AF < 0.001)`."""
    parser = _Parser(text)
    expression = parser.joined("or", 0)
    if parser.tokens:
        raise parser.refusal("'and' or 'or'")
    return expression


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, _TOKEN.findall(text)[::-1]

    def take(self, *accepted: str) -> str:
        """Remove and return the next token if it is one of these, in any spelling. Otherwise return ""."""
        token = self.tokens[-1].lower() if self.tokens else ""
        if (token := _SPELLINGS.get(token, token)) not in accepted:
            return ""
        self.tokens.pop()
        return token

    def joined(self, word: str, depth: int) -> Compound:
        parts: list[Comparison | Compound] = []
        while not parts or self.take(word):
            parts.append(self.joined("and", depth) if word == "or" else self.condition(depth))
        return Compound(word, parts)

    def condition(self, depth: int) -> Comparison | Compound:
        if depth > _MOST_NESTED:
            raise InputError(f"`where` is nested more than {_MOST_NESTED} deep. Simplify it.")
        if self.take("not"):
            return Compound("not", [self.condition(depth + 1)])
        if self.take("("):
            inner = self.joined("or", depth + 1)
            if not self.take(")"):
                raise self.refusal("')'")
            return inner
        field = self.word("a field's name")
        if not (symbol := self.take("==", "!=", *_ORDERINGS)):
            raise self.refusal("one of == != < <= > >=")
        return Comparison(field, symbol, self.word("a value"))

    def word(self, expected: str) -> str:
        token: str = self.tokens[-1] if self.tokens else ""
        is_quoted = len(token) > 1 and token[0] in "'\""
        if not (is_quoted or _WORD.fullmatch(token)):
            raise self.refusal(expected)
        self.tokens.pop()
        return token[1:-1] if is_quoted else token

    def refusal(self, expected: str) -> InputError:
        found = repr(self.tokens[-1][:30]) if self.tokens else "its end"
        return InputError(
            f"`where` can only compare fields, and {self.text[:80]!r} has {found} where {expected} belongs. "
            "Write it like 'LoF == HC or (REVEL > 0.5 and gnomAD_AF < 0.001)'."
        )
