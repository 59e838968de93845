"""Which combinations a search covers: all, those with an anchor, set against set, or a list."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations as subsets_of

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features, Integers
from gxgscan.errors import InputError
from gxgscan.search import families
from gxgscan.search.families import Family
from gxgscan.settings import MAX_ORDER, ScanSettings

_ENUMERABLE = 200_000
_MOST_PAIRED_TIPS = 200_000


@dataclass(frozen=True)
class Scope:
    """Features are known here by their place in `members`."""

    members: Integers
    """The features that take part, rising."""
    sections: Integers
    """By member. A ranking sorts by section first, so each section is one range of places."""
    is_grouped: bool = False
    """Whether only members of one section are combined."""
    anchor_sections: int | None = None
    """Each combination has a member of a section below this one."""
    tip_section: int = 0
    """Each combination has a member of this section or a higher one."""
    listed: list[Combination] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, members: Integers) -> Scope:
        return cls(members, np.zeros(len(members), np.int64))

    def ranking(self, sizes: Integers) -> Integers:
        """Members by place. The fewest carriers come first, since a stem's carriers are the work."""
        return np.arange(len(sizes)) if self.listed is not None else np.lexsort([sizes, self.sections])

    def family(self, order: int) -> Family:
        if order == 1:
            return families.singles(len(self.members))
        if self.listed is not None:
            wanted = [each for each in self.listed if len(each) == order]
            return families.listed(np.searchsorted(self.members, np.reshape(wanted, (-1, order))))
        return families.exhaustive(
            order, *self._groups_and_anchors(), int((self.sections < self.tip_section).sum())
        )

    def paired_family(self, order: int) -> list[Family]:
        """The same combinations with two features to a tip, if the pairs are few enough to list."""
        if (
            order < 4
            or self.listed is not None
            or not 0 < replace(self, anchor_sections=None).family(2).size <= _MOST_PAIRED_TIPS
        ):
            return []
        return [families.with_paired_tips(order, *self._groups_and_anchors())]

    def _groups_and_anchors(self) -> tuple[Integers, int]:
        sections = np.sort(self.sections)
        n_anchors = len(sections) if self.anchor_sections is None else (sections < self.anchor_sections).sum()
        return sections * self.is_grouped, int(n_anchors)

    def count_containing(self, order: int, parts: Iterable[Combination]) -> int:
        """How many combinations of `order` hold one of `parts`.

        Exact for single features and in small searches. Otherwise a combination that holds two of
        the larger parts counts twice, which errs on the safe side.
        """
        parts, family = [part for part in parts if len(part) < order], self.family(order)
        if parts and (self.listed is not None or family.size <= _ENUMERABLE):
            ranking = self.ranking(np.zeros(len(self.members), np.int64))
            return _count_holding(np.sort(self.members[ranking[family.combinations()]], axis=1), parts)
        alone = {part[0] for part in parts if len(part) == 1}
        others = ~np.isin(self.members, list(alone))
        without = (
            replace(self, members=self.members[others], sections=self.sections[others]) if alone else self
        )
        rest = without.family(order).size
        reach = int(np.bincount(without.sections * self.is_grouped, minlength=1).max())
        larger = [part for part in parts if alone.isdisjoint(part) and len(part) <= reach]
        return family.size - rest + min(rest, sum(math.comb(reach - len(p), order - len(p)) for p in larger))

    def count_pairs_sharing(self, sizes: Integers, n_samples: int, least: float) -> int:
        """How many pairs would have `least` double carriers, were the features independent."""
        family, ranking = self.family(2), self.ranking(sizes)
        sizes, sections = sizes[ranking], self.sections[ranking]
        needed = np.minimum(
            np.ceil(least * n_samples / np.maximum(sizes[family.heads[:, 0]], 1e-9)), n_samples + 1
        )
        if self.listed is not None:
            return int((sizes[family.tip_start] >= needed).sum())
        keys, count = sections * (n_samples + 2) + sizes, 0
        for step in range(3):  # A range of tips spans at most three sections, each sorted by size.
            section = sections[family.tip_start] + step
            start = np.maximum(np.searchsorted(keys, section * (n_samples + 2) + needed), family.tip_start)
            stop = np.minimum(np.searchsorted(sections, section, side="right"), family.tip_stop)
            count += int(np.maximum(stop - start, 0).sum())
        return count


def _count_holding(combinations: Integers, parts: list[Combination]) -> int:
    holds = np.zeros(len(combinations), bool)
    for size in {len(part) for part in parts}:
        wanted = pd.MultiIndex.from_tuples([part for part in parts if len(part) == size])
        for columns in subsets_of(range(combinations.shape[1]), size):
            holds |= pd.MultiIndex.from_arrays(list(combinations[:, columns].T)).isin(wanted)
    return int(holds.sum())


def resolve_scope(features: Features, settings: ScanSettings) -> Scope:
    """The scope that the settings name. For a screen it is that of all features."""
    everything, names = np.arange(len(features)), pd.Index(features.table["feature"])
    if "group" in features.table:
        if settings.restrictions:
            raise InputError("A search within genes cannot be narrowed further; select the genes instead.")
        return Scope(everything, pd.factorize(features.table["group"])[0].astype(np.int64), is_grouped=True)
    if settings.anchor is not None:
        is_anchor = np.isin(everything, _find(names, settings.anchor, "--anchor"))
        return Scope(everything, np.where(is_anchor, 0, 1), anchor_sections=1)
    if settings.between is not None:
        if max(settings.orders) != 2:
            raise InputError("--between searches pairs, one from each set; give --order 2 or --order 1-2.")
        first, second = (_find(names, side, "--between") for side in settings.between)
        members = np.union1d(first, second)
        sections = 1 + np.isin(members, second).astype(np.int64) - np.isin(members, first)
        return Scope(members, sections, anchor_sections=2, tip_section=1)
    if settings.combinations is not None:
        return _listed_scope(names, settings.combinations)
    return Scope.of(everything)


def _listed_scope(names: pd.Index[str], combinations: Sequence[Sequence[str]]) -> Scope:
    members = np.unique(_find(names, [name for each in combinations for name in each], "--combinations"))
    row_of = dict(zip(names[members], members.tolist(), strict=True))
    for each in combinations:
        if len(set(each)) < len(each) or not 1 <= len(each) <= MAX_ORDER:
            raise InputError(
                f"--combinations lists {', '.join(each)}; a line takes 1 to {MAX_ORDER} different features."
            )
    wanted = sorted({tuple(sorted(row_of[name] for name in each)) for each in combinations})
    return replace(Scope.of(members), listed=wanted)


def _find(names: pd.Index[str], wanted: Sequence[str], option: str) -> Integers:
    if not len(wanted):
        raise InputError(f"{option} names no feature.")
    rows = names.get_indexer(pd.Index(wanted, dtype=str))
    if (rows < 0).any():
        unknown = list(dict.fromkeys(name for name, row in zip(wanted, rows, strict=True) if row < 0))
        raise InputError(
            f"{option} names {len(unknown):,} that are not among the features, such as "
            f"{', '.join(map(repr, unknown[:3]))}. The features are named like "
            f"{', '.join(map(repr, names[:3]))}; QC may have dropped some. Mend or remove those names."
        )
    return rows.astype(np.int64)
