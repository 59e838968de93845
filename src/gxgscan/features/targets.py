"""The names that restrict a search, found among the features.

An entry of `anchor` or `between` is a feature's name, a file of names, or names with commas between them.
A pathway's file always has genes without a rare variant, so names in a file that are not among the features
are left out and listed. A name that was typed is more likely a slip, and is refused.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from gxgscan.data import Features, exclusions
from gxgscan.errors import InputError
from gxgscan.io.tables import read_names, read_rows
from gxgscan.result.rows import Names
from gxgscan.settings import MAX_ORDER, SearchSettings, split_names

NOT_A_FEATURE = "listed for the search, but not among the features"


def find_targets(features: Features, settings: SearchSettings) -> tuple[Features, SearchSettings]:
    """Return the features, with the absent names among their exclusions, and settings with exact names."""
    if not {"anchor", "between", "combinations"}.intersection(settings.restrictions):
        return features, settings
    finder, exact = FeatureFinder(features.names), dict[str, Any]()
    if settings.anchor is not None:
        exact["anchor"] = finder.names(settings.anchor, "anchor")
    if settings.between is not None:
        exact["between"] = tuple(finder.names(side, "between") for side in settings.between)
    if settings.combinations is not None:
        exact["combinations"] = finder.combinations(settings.combinations)
        exact["orders"] = tuple(map(len, exact["combinations"]))
    if finder.absent:
        excluded = [features.excluded, exclusions("feature", list(finder.absent), NOT_A_FEATURE)]
        counts = features.counts | {"targets_absent": len(finder.absent)}
        features = replace(features, excluded=pd.concat(excluded, ignore_index=True), counts=counts)
    return features, replace(settings, **exact)


def target_entries(settings: SearchSettings) -> list[str]:
    """Return every entry of the settings that could name a file."""
    sides = [settings.anchor, *(settings.between or ()), settings.combinations]
    return [entry for side in sides for entry in side or () if isinstance(entry, str)]


def is_file(entry: str | os.PathLike[str]) -> bool:
    """Unlike `Path.is_file`, this does not fail on a list of names that is too long to be a path."""
    return os.path.isfile(entry)  # noqa: PTH113


class FeatureFinder:
    """Finds features by name, in any letter case that fits only one, and notes the absent names of files."""

    def __init__(self, names: Sequence[str]) -> None:
        alike = Counter(name.casefold() for name in names)
        self._examples = ", ".join(map(repr, names[:3]))
        self._known = set(names)
        self._by_case = {name.casefold(): name for name in names if alike[name.casefold()] == 1}
        self.absent: dict[str, None] = {}

    def find(self, name: str) -> str | None:
        return name if name in self._known else self._by_case.get(name.casefold())

    def names(self, entries: Iterable[str], keyword: str) -> Names:
        """Return the features that the entries of the setting `keyword` name, each once."""
        rows: list[Names] = []
        for entry in entries:
            if entry not in self._known and is_file(entry):
                rows += self._present([[name] for name in read_names(entry)], keyword)
            else:
                rows += self._typed([[entry] if entry in self._known else split_names(entry)], keyword)
        if not any(rows):
            raise InputError(
                f"`{keyword}` names no feature. Give names with commas between, or a file of them."
            )
        return tuple(dict.fromkeys(name for row in rows for name in row))

    def combinations(self, entries: Iterable[str | Names]) -> tuple[Names, ...]:
        """Return the listed combinations. An entry is one combination, or a file with one on each line."""
        rows: list[Names] = []
        for entry in entries:
            if isinstance(entry, str) and not self.find(entry):
                rows += self._present(read_rows(entry), "combinations")
            else:
                rows += self._typed([[entry] if isinstance(entry, str) else entry], "combinations")
        if not rows:
            raise InputError("`combinations` names no feature.")
        for row in rows:
            if len(set(row)) < len(row) or not 1 <= len(row) <= MAX_ORDER:
                raise InputError(
                    f"`combinations` lists {', '.join(row)}; each takes 1 to {MAX_ORDER} different features."
                )
        return tuple(rows)

    def _present(self, rows: Sequence[Sequence[str]], keyword: str) -> list[Names]:
        """Return a file's rows without those that have an absent name. A file of only those is refused."""
        self.absent |= dict.fromkeys(name for row in rows for name in row if not self.find(name))
        return self._typed([row for row in rows if all(map(self.find, row))] or rows, keyword)

    def _typed(self, rows: Sequence[Sequence[str]], keyword: str) -> list[Names]:
        if unknown := list(dict.fromkeys(name for row in rows for name in row if not self.find(name))):
            raise InputError(
                f"`{keyword}` names {len(unknown):,} that are not among the features, such as "
                f"{', '.join(map(repr, unknown[:3]))}. The features are named like {self._examples}; "
                "QC may have dropped some. Mend or remove those names."
            )
        return [tuple(self.find(name) or name for name in row) for row in rows]
