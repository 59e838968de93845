"""Turn a column into a trait or a covariate, asking wherever its values could mean two things."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.io.sample_tables import SampleTable
from gxgscan.io.tables import Column, examples, label_key, looks_like_number, name_key

TRAIT_TYPES = ("binary", "quantitative")
_CASE_WORDS = frozenset(
    ["case", "cases", "affected", "yes", "y", "true", "positive", "disease", "diseased", "patient"]
)
_CONTROL_WORDS = frozenset(
    ["control", "controls", "ctrl", "unaffected", "no", "n", "false", "negative", "healthy", "normal"]
)
_MISSING_CODES = (-9, -99, -999, -9999)
_FEW_VALUES = 4
"""So few whole numbers may be a binary trait with codes for missing."""
_MOST_CATEGORIES = 500

Coding: TypeAlias = tuple[Floats, str | None, str | None]
"""A trait's values, with NaN where missing; then its labels of cases and of controls, if it is binary."""


def code_trait(table: SampleTable, column: Column, trait_type: str | None, case: object) -> Coding:
    """Read a column of `table` as measurements, or as 1 for a case and 0 for a control."""
    if trait_type not in (None, *TRAIT_TYPES):
        raise InputError(f"`trait_type` must be binary or quantitative; got {trait_type!r}.")
    if trait_type == "quantitative" and case is not None:
        raise InputError("A quantitative trait has no cases: give `case` or `trait_type`, not both.")
    wanted = None if case is None else str(case).strip()
    if not column.is_numeric() and trait_type != "quantitative":
        return _code_words(column, wanted)
    values = _numbers(table, column)
    if table.plink_coding and trait_type != "quantitative" and set(_distinct(values)) == {0}:
        values[:] = np.nan
    distinct = _distinct(values)
    _check_varies(column, [f"{value:g}" for value in distinct])
    wants_binary = trait_type == "binary" or wanted is not None
    few_codes = len(distinct) <= _FEW_VALUES and all(value.is_integer() for value in distinct)
    if trait_type == "quantitative" or not (wants_binary or few_codes or len(distinct) == 2):
        return values, None, None
    if distinct == [0, 1, 2] and (table.plink_coding or wanted == "2" or (wants_binary and not wanted)):
        values[values == 0] = np.nan
    return _code_two_numbers(column, values, wanted)


def code_covariate(table: SampleTable, column: Column, *, categorical: bool = False) -> pd.Series[Any]:
    """Read a column of `table` as numbers or as labels, indexed by sample ID, with NaN where missing."""
    if column.filled().empty:
        raise InputError(f"{column} has no values. Leave it out, or check the column's name.")
    if column.is_numeric():
        numbers = pd.Series(_numbers(table, column), table.samples)
        if table.plink_coding and name_key(column.name) == "sex":
            numbers = numbers.mask(numbers == 0)
        if not categorical and not isinstance(table.cells[column.name].dtype, pd.CategoricalDtype):
            return numbers
        labels = numbers.map("{:.15g}".format, na_action="ignore").astype("str")
    else:
        labels = column.categories().set_axis(table.samples)
        if table.plink_coding and name_key(column.name) == "sex":
            labels = labels.mask(labels == "0")
    if labels.nunique() > min(max(10, labels.count() / 3), _MOST_CATEGORIES):
        raise InputError(
            f"{column} has {labels.nunique()} different values ({examples(labels.dropna())}), "
            "too many to be categories. Write measurements as plain numbers, or group the values."
        )
    return labels


def _distinct(values: Floats) -> list[float]:
    return [float(value) for value in np.unique(values[~np.isnan(values)])]


def _numbers(table: SampleTable, column: Column) -> Floats:
    """Return a column's numbers. In text, a code such as -9 is missing unless measurements lie near it."""
    values = column.numbers()
    for code in _MISSING_CODES if column.is_text else ():
        coded = values == code
        among_values = ((np.abs(values - code) < -code / 2) & ~coded).any()
        if not among_values or (code == -9 and table.plink_coding):
            values[coded] = np.nan
        elif code == -9 and table.plink_layout and (column.cells == "-9").any():
            raise column.refuse(
                "-9",
                "means missing to PLINK, but other values lie near it. "
                "Write NA if it is missing, or -9.0 if it is a measurement.",
            )
    return values


def _check_varies(column: Column, labels: list[str]) -> None:
    if len(labels) < 2:
        held = f"is {labels[0]} for every sample that has it" if labels else "is missing for every sample"
        raise InputError(
            f"{column} {held}, so there is nothing to test. Give another with `pheno` or `trait`."
        )


def _code_two_numbers(column: Column, values: Floats, case: str | None) -> Coding:
    distinct = _distinct(values)
    labels = [f"{value:g}" for value in distinct]
    if distinct == [0, 1, 2]:
        raise InputError(
            f"{column} holds 0, 1 and 2, which is ambiguous. Give `case=2` for PLINK's coding "
            '(1 control, 2 case, 0 missing), or `trait_type="quantitative"` if it is a measurement.'
        )
    if len(distinct) > 2:
        raise InputError(
            f"{column} holds {examples(labels, 6)}, but a binary trait has two values. "
            'Write NA for missing ones, or give `trait_type="quantitative"` if it is a measurement.'
        )
    if case is None and distinct not in ([0, 1], [1, 2]):
        raise _which_is_the_case(column, labels)
    if case is not None and looks_like_number(case):
        case = case.removesuffix(".0")
    case_at = 1 if case is None else _place_of_case(column, labels, case)
    coded = np.where(np.isnan(values), np.nan, values == distinct[case_at])
    return coded, labels[case_at], labels[1 - case_at]


def _code_words(column: Column, case: str | None) -> Coding:
    cells = column.categories()
    cells = cells.mask(cells == "-9")
    counts = cells.value_counts()
    labels = [str(label) for label in counts.index]
    _check_varies(column, labels)
    if len(labels) > 2:
        held = examples((f"{label} ({count})" for label, count in counts.items()), 6)
        raise InputError(
            f"{column} holds {held}, but a trait is two-valued or numeric. "
            "Keep two values and write NA for the others, or choose another column with `trait`."
        )
    if case is not None:
        case_at = _place_of_case(column, labels, case)
    else:
        votes = [(key in _CASE_WORDS) - (key in _CONTROL_WORDS) for key in map(label_key, labels)]
        if votes[0] == votes[1]:
            raise _which_is_the_case(column, labels)
        case_at = votes.index(max(votes))
    coded = np.where(cells.isna(), np.nan, cells == labels[case_at])
    return coded, labels[case_at], labels[1 - case_at]


def _place_of_case(column: Column, labels: list[str], case: str) -> int:
    keys = [label_key(label) for label in labels]
    if label_key(case) not in keys:
        raise InputError(f"{column} holds {labels[0]} and {labels[1]}. Give one as `case`, not {case!r}.")
    return keys.index(label_key(case))


def _which_is_the_case(column: Column, labels: list[str]) -> InputError:
    return InputError(f"{column} holds {labels[0]} and {labels[1]}. Say which is the case with `case`.")
