"""The names that restrict a search, found among the features.

An entry of `anchor` or `between` is a feature's name, a file of names, or names with commas between them.
A pathway's file always has genes without a rare variant, so names in a file that are not among the features
are left out and listed. A name that was typed is more likely a slip, and is refused.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from gxgscan.data import Features, exclusions
from gxgscan.errors import InputError
from gxgscan.io.tables import examples, read_names, read_rows
from gxgscan.io.text import is_file
from gxgscan.result.rows import Names
from gxgscan.settings import MAX_ORDER, SearchSettings, split_names

NOT_A_FEATURE = "listed for the search, but not among the features"
_QUALIFIED_GENE = re.compile(r"(.+)(?:\((.+)\)|_(ENS[A-Z]*G[\d.]+)|_chr\w+)")
"""A gene's symbol with its ID or chromosome: LDLR(ENSG00000130164), Y_RNA_ENSG00000200344 or Y_RNA_chr7."""


def find_targets(features: Features, settings: SearchSettings) -> tuple[Features, SearchSettings]:
    """Return the features, with the absent names among their exclusions, and settings with exact names."""
    if not {"anchor", "between", "combinations"}.intersection(settings.restrictions):
        return features, settings
    finder, exact = FeatureFinder(features.names, masks=masks_by_gene(features)), dict[str, Any]()
    if settings.anchor is not None:
        exact["anchor"] = finder.names(settings.anchor, "anchor")
    if settings.between is not None:
        exact["between"] = tuple(finder.names(side, "between") for side in settings.between)
    if settings.combinations is not None:
        exact["combinations"] = finder.combinations(settings.combinations)
        exact["orders"] = tuple(map(len, exact["combinations"]))
        if settings.was_given("orders") and (other := set(exact["orders"]) - set(settings.orders)):
            raise InputError(
                f"`combinations` lists some of order {min(other)}, which `order` leaves out. "
                "The lengths of the combinations are the orders, so leave `order` out or shorten the list."
            )
        if settings.was_given("orders") and (unused := set(settings.orders) - set(exact["orders"])):
            finder.notes.append(f"--combinations lists none of order {min(unused)}, so that is not searched.")
    features = features.noting(finder.notes, exclusions("feature", list(finder.absent), NOT_A_FEATURE))
    if finder.absent:
        features = features.noting(targets_absent=len(finder.absent))
    return features, replace(settings, **exact)


def masks_by_gene(features: Features) -> dict[str, list[str]]:
    """Return the names of each gene's or pathway's burdens, if they have several."""
    table = features.table
    if "burden_of" not in table:
        return {}
    return {str(gene): list(names) for gene, names in table.groupby("burden_of", sort=False)["feature"]}


def target_entries(settings: SearchSettings) -> list[str]:
    """Return every entry of the settings that could name a file."""
    sides = [settings.anchor, *(settings.between or ()), settings.combinations, settings.condition]
    return [entry for side in sides for entry in side or () if isinstance(entry, str)]


class FeatureFinder:
    """Finds features by name, and counts the matches of the lists that it reads.

    A name that no feature has exactly may differ in letter case. Failing that, it may be the symbol or the
    ID alone of a gene that is named by both. A name that fits several features is refused.
    `aliases` gives the features that some other names stand for, and `among` says what `names` are.
    A gene of `masks` stands for all its burdens.
    """

    def __init__(
        self,
        names: Sequence[str],
        aliases: Mapping[str, list[str]] | None = None,
        among: str = "the features",
        masks: Mapping[str, list[str]] | None = None,
    ) -> None:
        self._masks, self._aliases, self._among = masks or {}, aliases or {}, among
        self._names = list(dict.fromkeys([*names, *self._masks]))
        self._known = set(self._names)
        self.absent: dict[str, None] = {}
        """The names in files that are no feature's."""
        self.notes: list[str] = []
        """For each list, how many of its entries matched."""

    @cached_property
    def _loose_names(self) -> dict[str, list[str]]:
        by_case, by_part = defaultdict(list), defaultdict(list)
        for name in self._names:
            by_case[name.casefold()].append(name)
            if qualified := _QUALIFIED_GENE.fullmatch(name):
                for part in {each.casefold() for each in qualified.groups() if each}:
                    by_part[part].append(name)
        return by_part | by_case

    def matches(self, name: str) -> list[str]:
        """Return everything that `name` may stand for."""
        if name in self._known:
            return [name]
        return self._aliases.get(name) or self._loose_names.get(name.casefold(), [])

    def burdens(self, name: str) -> list[str]:
        """Return the features of an exact name: each of a gene's masks, or else the feature itself."""
        return self._masks.get(name, [name])

    def find(self, name: str) -> str | None:
        """Return the feature, or the gene of `masks`, that `name` stands for; or None."""
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(f"The name {name} fits several features: {examples(found, 6)}. Give it in full.")
        return found[0] if found else None

    def without_padding(self, rows: Iterable[Sequence[str]]) -> list[Sequence[str]]:
        """Return rows that may be cut from `results.tsv`, without its header or the NA of a shorter row."""
        named = [row for row in rows if not all(self._is_heading(name) for name in row)]
        return [[name for name in row if name != "NA" or name in self._known] or row for row in named]

    def _is_heading(self, name: str) -> bool:
        return name not in self._known and bool(re.fullmatch(r"feature(_\d)?", name))

    def names(self, entries: Iterable[str], keyword: str) -> Names:
        """Return the features that the entries of the setting `keyword` name, each once."""
        rows: list[Names] = []
        typed: list[Sequence[str]] = []
        for entry in entries:
            if entry not in self._known and is_file(entry):
                rows += self._present([[name] for name in read_names(entry)], keyword, entry)
            else:
                typed += [[name] for name in ([entry] if entry in self._known else split_names(entry))]
        rows += self._typed(typed, keyword)
        if not any(rows):
            raise InputError(
                f"`{keyword}` names no feature. Give names with commas between, or a file of them."
            )
        return tuple(dict.fromkeys(each for row in rows for name in row for each in self.burdens(name)))

    def combinations(self, entries: Iterable[str | Names]) -> tuple[Names, ...]:
        """Return the listed combinations. An entry is one combination, or a file with one on each line."""
        rows: list[Names] = []
        typed: list[Sequence[str]] = []
        for entry in entries:
            if isinstance(entry, str) and not self.find(entry):
                rows += self._present(read_rows(entry), "combinations", entry)
            else:
                typed.append([entry] if isinstance(entry, str) else entry)
        rows += self._typed(typed, "combinations")
        if not rows:
            raise InputError("`combinations` names no feature.")
        for row in rows:
            if len(set(row)) < len(row) or not 1 <= len(row) <= MAX_ORDER:
                raise InputError(
                    f"`combinations` lists {', '.join(row)}; each takes 1 to {MAX_ORDER} different features."
                )
        return tuple(each for row in rows for each in product(*map(self.burdens, row)))

    def _present(self, rows: Sequence[Sequence[str]], keyword: str, path: str) -> list[Names]:
        """Return a file's rows without those that have an absent name. A file of only those is refused."""
        if not (rows := self.without_padding(rows)):
            raise InputError(f"`{keyword}` ({path}) names no feature. Give a list, or leave that file out.")
        self.absent |= dict.fromkeys(name for row in rows for name in row if not self.find(name))
        present = self._exact([row for row in rows if all(map(self.find, row))] or rows, keyword)
        self.notes.append(
            f"--{keyword} ({Path(path).name}): {len(present):,} of {len(rows):,} entries matched features."
        )
        return present

    def _typed(self, rows: Sequence[Sequence[str]], keyword: str) -> list[Names]:
        if rows:
            self.notes.append(f"--{keyword}: {len(rows):,} of {len(rows):,} entries matched features.")
        return self._exact(rows, keyword)

    def _exact(self, rows: Sequence[Sequence[str]], keyword: str) -> list[Names]:
        if unknown := list(dict.fromkeys(name for row in rows for name in row if not self.find(name))):
            raise InputError(
                f"`{keyword}` names {len(unknown):,} that are not among {self._among}, such as "
                f"{', '.join(map(repr, unknown[:3]))}. The features are named like "
                f"{', '.join(map(repr, self._names[:3]))}; QC may have dropped some. "
                "Mend or remove those names."
            )
        return [tuple(self.find(name) or name for name in row) for row in rows]
