"""How a setting is declared, checked and put into one form."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from gxgscan.errors import InputError

FilePath = str | os.PathLike[str]
Progress = Callable[[str, float], None]
"""It is called with the name of a stage and the share of it that is done."""


class Help(NamedTuple):
    """How the command line shows a setting. A flag has no placeholder for a value."""

    placeholder: str
    text: str
    heading: str = ""
    """Where the option is listed, if not with the rest of its class."""
    typed_as: Any = None
    """What is typed on the command line, if the field holds something made from that."""


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Return one value, several values or None as a tuple."""
    if values is None:
        return ()
    return (values,) if isinstance(values, str | os.PathLike | int | float) else tuple(values)


def split_names(lists: str | Iterable[object] | None) -> tuple[str, ...]:
    """Return the names in one or several lists that have commas between their names."""
    return tuple(name.strip() for each in as_tuple(lists) for name in str(each).split(",") if name.strip())


def as_json(settings: Any) -> dict[str, Any]:
    """Return an object of settings as plain values, with lists for tuples and text for paths."""
    record: dict[str, Any] = json.loads(json.dumps(asdict(settings), default=str))
    return record


def set_fields(settings: object, **values: Any) -> None:
    """Put fields of a frozen object, just made, into the one form that its annotations state."""
    for name, value in values.items():
        object.__setattr__(settings, name, value)


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value of the setting `name` that is not among the choices."""
    if value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}; got {value!r}.")


def checked_alpha(alpha: object) -> float:
    """Return an error rate as a number, or refuse it."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) < 1:
        raise InputError(f"`alpha` must be above 0 and below 1; got {alpha!r}. 5% is 0.05.")
    return float(alpha)


def as_paths(paths: Any) -> tuple[Path, ...]:
    return tuple(map(Path, as_tuple(paths)))
