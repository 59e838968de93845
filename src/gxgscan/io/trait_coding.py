"""Turn a column into a trait or a covariate, asking wherever its values could mean two things."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Flags, Floats
from gxgscan.errors import InputError
from gxgscan.io.sample_tables import SampleTable
from gxgscan.io.tables import Column, examples, label_key, looks_like_number, name_key
from gxgscan.io.text import LEADING_ROWS
from gxgscan.models.cox import signed_times

TRAIT_TYPES = ("binary", "quantitative")
_CASE_WORDS = frozenset(
    ["case", "cases", "affected", "yes", "y", "true", "positive", "disease", "diseased", "patient"]
)
_CONTROL_WORDS = frozenset(
    ["control", "controls", "ctrl", "unaffected", "no", "n", "false", "negative", "healthy", "normal"]
)
_EVENT_WORDS = _CASE_WORDS | {"event", "dead", "died", "death", "deceased", "failed", "observed"}
_CENSORED_WORDS = _CONTROL_WORDS | {"censored", "alive", "living", "none", "noevent"}
_MOST_OUTCOMES = 20
"""A column with more values than this is not one of kinds of event."""
_MISSING_CODES = (-9, -99, -999, -9999)
_FEW_VALUES = 4
"""So few whole numbers may be a binary trait with codes for missing."""
_MOST_CATEGORIES = 500
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.] ?)\d\d?\1\d{{1,4}}|\d\d?[-/. ]*{_MONTH}[-/., ]*\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}}",
    re.IGNORECASE,
)
_TIME_OF_DAY = r"[T ]+\d\d?:\d\d.*$"
_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_FEWEST_JUDGED = 20
"""Among fewer values, wide gaps are usual."""
_FEWEST_NAMED = 5
"""A far value that fewer samples share may be one person's own, so a note rounds it."""

Coding: TypeAlias = tuple[Floats, str | None, str | None]
"""A trait's values, with NaN where missing; then its labels of cases and of controls, if it is binary.
For a time to an event, they are the signed times, and the labels of the event and of censoring."""


def code_trait(
    table: SampleTable, column: Column, trait_type: str | None, case: object, notes: list[str]
) -> Coding:
    """Read a column of `table` as measurements, or as 1 for a case and 0 for a control.

    Whatever the user should know of its values is added to `notes`.
    """
    if trait_type not in (None, *TRAIT_TYPES):
        raise InputError(f"`trait_type` must be binary or quantitative; got {trait_type!r}.")
    if trait_type == "quantitative" and case is not None:
        raise InputError("A quantitative trait has no cases: give `case` or `trait_type`, not both.")
    if trait_type is None and case is None:
        trait_type = table.stated_trait_type(column.name)
    wanted = None if case is None else str(case).strip()
    if not column.is_numeric() and trait_type != "quantitative":
        return _code_words(column, wanted)
    values = _numbers(table, column, notes)
    if table.plink_coding and trait_type != "quantitative" and set(_distinct(values)) == {0}:
        values[:] = np.nan
    distinct = _distinct(values)
    _check_varies(column, [f"{value:g}" for value in distinct])
    wants_binary = trait_type == "binary" or wanted is not None
    few_codes = len(distinct) <= _FEW_VALUES and all(value.is_integer() for value in distinct)
    if trait_type == "quantitative" or not (wants_binary or few_codes or len(distinct) == 2):
        notes += _far_value_notes(column.name, values)
        return values, None, None
    if distinct == [0, 1, 2] and (table.plink_coding or wanted == "2" or (wants_binary and not wanted)):
        values[values == 0] = np.nan
    return _code_two_numbers(column, values, wanted)


def code_time_to_event(
    table: SampleTable, times: Column, events: Column, trait_type: str | None, case: object, notes: list[str]
) -> Coding:
    """Read two columns of `table` as a time, and as whether it ended in the event or was censored.

    If `case` names the event's value, all other values count as censored, as competing events do in a model
    of one cause's hazard.
    """
    if trait_type is not None:
        raise InputError("With `event` the trait is a time to an event, so leave out `trait_type`.")
    if events.name == times.name:
        raise InputError(f"{times} is the time, so it cannot be the `event` too. Name another column.")
    if not times.is_numeric() or _holds_dates(times) or times.filled().empty:
        raise InputError(
            f"{times} must hold the time from the start of follow-up as a number, such as days or years. "
            "Subtract the starting date from a date, or name another column with `trait`."
        )
    values = _numbers(table, times, notes)
    if (values < 0).any():
        raise times.refuse(
            times.cells[values < 0].iloc[0],
            "is negative, but a time to an event cannot be. Write NA if the event came before follow-up.",
        )
    if _distinct(values) in ([0, 1], [1, 2]):
        raise InputError(
            f"{times} holds only {' and '.join(f'{each:g}' for each in _distinct(values))}, as a case status "
            "does, but with `event` the `trait` is a time. Leave `event` out, or name the column of times. "
            "If these are times, write them in a smaller unit."
        )
    if events.is_numeric():
        numbers = pd.Series(_numbers(table, events, notes))
        if table.plink_coding and (numbers == 2).any():
            numbers = numbers.mask(numbers == 0)
        outcomes = numbers.map("{:g}".format, na_action="ignore")
    else:
        outcomes = events.categories().mask(events.cells == "-9")
    labels = sorted(outcomes.dropna().unique())
    event = _event_label(events, labels, case)
    censored = ", ".join(label for label in labels if label != event)
    if len(labels) > 2:
        notes.append(f"{events.name} marks the event with {event}. Its values {censored} count as censored.")
    signed = signed_times(values, (outcomes == event).to_numpy())
    return np.where(outcomes.isna(), np.nan, signed), event, censored or None


def _event_label(column: Column, labels: list[str], case: object) -> str:
    """Return the one of a column's `labels` that marks the event."""
    held, keys = examples(labels, 6) or "nothing", [label_key(label) for label in labels]
    if not labels or len(labels) > _MOST_OUTCOMES:
        raise InputError(
            f"{column} holds {held}, but `event` must say whether the event happened: 1 if so, 0 if not."
        )
    if case is not None:
        if (key := label_key(str(case).strip().removesuffix(".0"))) not in keys:
            raise InputError(f"{column} holds {held}. Give one as `case`, not {str(case)!r}.")
        return labels[keys.index(key)]
    if all(key == "0" or key in _CENSORED_WORDS for key in keys):
        raise InputError(f"{column} holds only {held}, so nobody had the event and there is nothing to test.")
    # In a column that is called "censored", 1 may well mean that the event did not happen.
    if len(labels) <= 2 and ("cens" not in column.name.casefold() or "censored" in keys):
        if labels in (["1"], ["0", "1"], ["1", "2"]):
            return labels[-1]
        votes = [(key in _EVENT_WORDS) - (key in _CENSORED_WORDS) for key in keys]
        if max(votes) > (min(votes) if len(votes) == 2 else 0):
            return labels[votes.index(max(votes))]
    raise InputError(
        f"{column} holds {held}. Say which marks the event with `case`; any other then counts as censored."
    )


def code_covariate(
    table: SampleTable, column: Column, notes: list[str], *, categorical: bool = False
) -> pd.Series[Any]:
    """Read a column of `table` as a covariate: as `code_column` does, but with dates as numbers of days."""
    categorical = categorical or _holds_categories(table, column)
    if not categorical and (days := _days(column)) is not None:
        notes.append(f"{column.name} holds dates, which count as a number of days.")
        if n_far := _far_values(days).sum():
            notes.append(
                f"{column.name} has {n_far:,} of its dates far from all the others. Check the years."
            )
        return pd.Series(days, table.samples)
    values = code_column(table, column, notes, categorical=categorical)
    if values.dtype == np.float64:
        notes += _far_value_notes(column.name, values.to_numpy())
    return values


def code_column(
    table: SampleTable, column: Column, notes: list[str], *, categorical: bool = False
) -> pd.Series[Any]:
    """Read a column of `table` as numbers or as labels, indexed by sample ID, with NaN where missing."""
    if column.filled().empty:
        raise InputError(f"{column} has no values. Leave it out, or check the column's name.")
    zero_is_missing = name_key(column.name) == "sex" and (table.plink_coding or _is_oxford_sex(table, column))
    if column.is_numeric() and not _holds_dates(column):
        numbers = pd.Series(_numbers(table, column, notes), table.samples)
        numbers = numbers.mask(numbers == 0) if zero_is_missing else numbers
        if not categorical and not _holds_categories(table, column):
            return numbers
        labels = numbers.map("{:.15g}".format, na_action="ignore").astype("str")
    else:
        labels = column.categories().set_axis(table.samples)
        labels = labels.mask(labels == "0") if zero_is_missing else labels
    if labels.nunique() > min(max(10, labels.count() / 3), _MOST_CATEGORIES):
        raise InputError(
            f"{column} has {labels.nunique()} different values ({examples(labels.dropna())}), "
            "too many to be categories. Write measurements as plain numbers, or group the values."
        )
    return labels


def _distinct(values: Floats) -> list[float]:
    return [float(value) for value in np.unique(values[~np.isnan(values)])]


def _holds_categories(table: SampleTable, column: Column) -> bool:
    """Return whether the table itself says that the column holds categories, whatever its values are."""
    return table.oxford_type(column.name) == "D" or isinstance(
        table.cells[column.name].dtype, pd.CategoricalDtype
    )


def _is_oxford_sex(table: SampleTable, column: Column) -> bool:
    """Return whether an Oxford file codes sex as PLINK does, 1 and 2 with 0 for unknown, not as 0 and 1."""
    return table.oxford_type(column.name) is not None and bool((column.cells == "2").any())


def _numbers(table: SampleTable, column: Column, notes: list[str]) -> Floats:
    """Return a column's numbers, with NaN for the codes that mean missing.

    In text, -9, -99, -999 and -9999 mean missing if they are at least twice as far below zero as every
    other value. So -9 is missing among z-scores down to -4, but is a measurement beside -7.
    """
    values = column.numbers()
    is_code = np.isin(values, _MISSING_CODES)
    lowest = np.nanmin(values[~is_code], initial=0)
    for code in map(int, np.unique(values[is_code]) if column.is_text else ()):
        coded, always_missing = values == code, code == -9 and table.plink_coding
        if is_missing := always_missing or code <= 2 * lowest:
            values[coded] = np.nan
        elif code == -9 and table.plink_layout and (column.cells == "-9").any():
            raise column.refuse(
                "-9",
                "means missing to PLINK, but other values are nearly as low. "
                "Write NA if it is missing, or -9.0 if it is a measurement.",
            )
        if not always_missing:
            taken = "missing" if is_missing else "a measurement, since other values are nearly as low"
            notes.append(
                f"{column.name} is {code} for {coded.sum():,} of the samples, which counts as {taken}."
            )
    return values


def _holds_dates(column: Column) -> bool:
    if not column.is_text:
        return False
    cells = column.filled()
    dates = cells[cells != "-9"].iloc[:LEADING_ROWS].str.replace(_TIME_OF_DAY, "", regex=True)
    return 2 * sum(_DATE.fullmatch(date) is not None for date in dates) > len(dates)


def _days(column: Column) -> Floats | None:
    """Return dates as days since 1 January 1970, with NaN where missing; None if the column has no dates."""
    if not _holds_dates(column):
        return None
    filled = ~column.missing & (column.cells != "-9").to_numpy()
    cells = column.cells[filled]
    spaced = cells.str.replace(_TIME_OF_DAY, "", regex=True).str.findall(r"\d+|[A-Za-z]+").str.join(" ")
    # Points never stand in a date that starts with its month.
    day_first = cells.str.contains(r"^\d+\.").all()
    forms = [form for form in _DATE_FORMATS if not (day_first and form == "%m %d %Y")]
    readings = [pd.to_datetime(spaced, format=form, errors="coerce") for form in forms]
    dates = max(readings, key=lambda reading: reading.count())
    if dates.isna().any():
        raise column.refuse(
            cells[dates.isna()].iloc[0],
            "cannot be read as a date. Write every date like 2021-03-25, or NA; "
            "or name the column in `categorical` if it holds labels.",
        )
    for other in readings:
        if other.notna().all() and (other != dates).any():
            raise column.refuse(
                cells[other != dates].iloc[0],
                "may start with its day or its month. Write every date like 2021-03-25.",
            )
    days = np.full(len(filled), np.nan)
    days[filled] = (dates - pd.Timestamp("1970-01-01")).dt.days
    return days


def _far_values(values: Floats) -> Flags:
    """Mark the values that lie over twice as far from the median as all the rest, if those are most."""
    present = values[~np.isnan(values)]
    if len(present) < _FEWEST_JUDGED:
        return np.zeros(len(values), bool)
    distances = np.abs(values - np.median(present))
    outer = np.sort(distances)[2 * len(present) // 3 : len(present)]
    before_gaps = outer[:-1][(outer[1:] > 2 * outer[:-1]) & (outer[:-1] > 0)]
    return np.asarray(distances > before_gaps.min(initial=np.inf))


def _far_value_notes(name: str, values: Floats) -> list[str]:
    """Return a sentence on the values that may be a code for "no answer", or a slipped decimal point."""
    far, median = _far_values(values), np.nanmedian(values) if not np.isnan(values).all() else 0
    if median > 0 and len(_distinct(values)) > _FEWEST_JUDGED:
        # A body-mass index of 2.7 is far from the rest only as a ratio. Zero counts as a tenth of the median.
        far |= _far_values(np.log(np.maximum(values, median / 10)))
    if not far.any():
        return []
    shown: Counter[str] = Counter()
    for value, count in Counter(values[far].tolist()).items():
        is_code = count >= _FEWEST_NAMED or re.fullmatch(r"-?(0|9+|7{3,}|8{3,})(\.9+)?", f"{value:g}")
        shown[f"{value:g}" if is_code else f"about {float(f'{value:.2g}'):g}"] += count
    listed = examples((f"{value} ({count:,})" for value, count in shown.most_common()), 5)
    return [
        f"{name} has {far.sum():,} of its values far from all the others: {listed}. They are analysed as "
        "they are: write NA for a code that means no answer, and check the decimal points."
    ]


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
