"""The names that restrict a search, from the command line or from files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.data import Features
from gxgscan.errors import InputError
from gxgscan.io.tables import read_names, read_rows
from gxgscan.result.rows import Names

NOT_A_FEATURE = "listed for the search, but not among the features"


def read_targets(
    search: dict[str, Any], features: Features | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The fields of `ScanSettings` that the options name, and the names in files that `features` lack.

    A pathway's list always has genes without a rare variant, so a file's absent names are left out. One
    that was typed is more likely a slip, and stays for the search to refuse, as does a file of only those.
    """
    finder, targets = _Finder([] if features is None else features.names), dict[str, Any]()
    if "anchor" in search:
        targets["anchor"] = finder.names(search["anchor"], "--anchor")
    if "between" in search:
        targets["between"] = tuple(finder.names(side, "--between") for side in search["between"])
    if "combinations" in search:
        targets["combinations"] = finder.present(read_rows(search["combinations"]))
    return targets, list(finder.absent)


def with_absent(features: Features, names: list[str]) -> Features:
    """`features`, with the listed names that they lack in their account."""
    if not names:
        return features
    absent = pd.DataFrame({"kind": "feature", "id": names, "reason": NOT_A_FEATURE}, dtype="str")
    excluded = pd.concat([features.excluded, absent], ignore_index=True)
    return replace(features, excluded=excluded, counts=features.counts | {"targets_absent": len(names)})


class _Finder:
    """Finds features by name, in any letter case that fits only one."""

    def __init__(self, names: list[str]) -> None:
        alike = Counter(name.casefold() for name in names)
        self.known = set(names)
        self.by_case = {name.casefold(): name for name in names if alike[name.casefold()] == 1}
        self.absent: dict[str, None] = {}

    def names(self, text: str, option: str) -> Names:
        """The names in a file, or else those between the commas of `text`."""
        if "," not in text and Path(text).is_file():
            names = [name for (name,) in self.present([name] for name in read_names(text))]
        else:
            names = [self._spelled(name.strip()) for name in text.split(",") if name.strip()]
        if not names:
            raise InputError(
                f"{option} {text} holds no name. Give names with commas between, or a file of them."
            )
        return tuple(dict.fromkeys(names))

    def present(self, rows: Iterable[list[str]]) -> tuple[Names, ...]:
        listed = tuple(tuple(map(self._spelled, row)) for row in rows)
        self.absent |= dict.fromkeys(name for row in listed for name in row if name not in self.known)
        return tuple(row for row in listed if self.known.issuperset(row)) or listed

    def _spelled(self, name: str) -> str:
        return name if name in self.known else self.by_case.get(name.casefold(), name)
