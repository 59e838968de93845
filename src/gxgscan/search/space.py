"""The combinations of one order, numbered so that any stretch of them can be listed at once.

Features are known here by their place in a ranking. Prefixes come in runs that share a *head*, their
highest place, and each head goes with one range of suffixes above it. Those ranges never move back,
so the prefixes that meet a tile of suffixes are one stretch. A suffix is a place, or else a row of `pairs`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations as subsets_of

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features, Integers
from gxgscan.engine import SIBLINGS, Array, Block
from gxgscan.errors import InputError, LimitError
from gxgscan.settings import MAX_ORDER, ScanSettings

MAX_COMBINATIONS = 10**18


@dataclass(frozen=True)
class CombinationIndex:
    order: int
    heads: Integers
    """Heads x places. A listed prefix is all head; otherwise the rest is chosen from below it."""
    n_prefixes: Integers
    suffix_start: Integers
    suffix_stop: Integers
    lowest: Integers
    """By head: the lowest place that the rest of its prefixes may take."""
    subsets: Integers
    """Sizes x n: how many subsets of that size the n lowest places have."""
    pairs: Integers | None = None

    @property
    def suffix_size(self) -> int:
        return 1 if self.pairs is None else 2

    def suffixes(self, start: int, stop: int) -> Integers:
        """Suffixes x places."""
        return np.arange(start, stop)[:, None] if self.pairs is None else self.pairs[start:stop]

    @cached_property
    def first_prefix(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.n_prefixes)])

    @cached_property
    def size(self) -> int:
        return int(self.n_prefixes @ (self.suffix_stop - self.suffix_start))

    def tiles(self, width: int) -> Integers:
        """Tiles x (first suffix, suffix past the last, first prefix, prefix past the last), from the top."""
        if not self.size:
            return np.empty((0, 4), np.int64)
        stops = np.arange(self.suffix_stop[-1], self.suffix_start[0], -width)
        starts = np.maximum(stops - width, self.suffix_start[0])
        first = self.first_prefix[np.searchsorted(self.suffix_stop, starts, side="right")]
        last = self.first_prefix[np.searchsorted(self.suffix_start, stops, side="left")]
        return np.column_stack([starts, stops, first, last]).compress(last > first, axis=0)

    def block(self, suffix_start: int, suffix_stop: int, prefixes: Integers) -> Block:
        """Some prefixes of a tile, by number."""
        head = np.searchsorted(self.first_prefix, prefixes, side="right") - 1
        places, number = [self.heads[head]], prefixes - self.first_prefix[head]
        for size in range(self.order - self.suffix_size - self.heads.shape[1], 0, -1):
            highest = np.searchsorted(self.subsets[size], number, side="right") - 1
            number = number - self.subsets[size, highest]
            places.append((self.lowest[head] + highest)[:, None])
        lanes = np.column_stack([self.suffix_start[head], self.suffix_stop[head]]).clip(
            suffix_start, suffix_stop
        )
        block = Block(np.hstack(places), self.suffixes(suffix_start, suffix_stop), lanes - suffix_start)
        return _by_siblings(block) if len(places) > 1 else block

    def combinations(self) -> Integers:
        """All of them, as places."""
        if not self.size:
            return np.empty((0, self.order), np.int64)
        prefixes, all_suffixes, lanes = self.block(0, self.suffix_stop[-1], np.arange(self.first_prefix[-1]))
        widths = lanes[:, 1] - lanes[:, 0]
        suffixes = np.arange(widths.sum()) + np.repeat(lanes[:, 1] - np.cumsum(widths), widths)
        return np.column_stack([np.repeat(prefixes, widths, axis=0), all_suffixes[suffixes]])


def _by_siblings(block: Block) -> Block:
    """Prefixes that end in the same `SIBLINGS` features come together, since the engine keeps so many."""
    runs = block.prefixes[:, -1] // SIBLINGS
    sequence = np.argsort(runs.astype(np.min_scalar_type(runs.max(initial=0))), kind="stable")
    return Block(block.prefixes.take(sequence, axis=0), block.suffixes, block.lanes.take(sequence, axis=0))


def singles(n_features: int) -> CombinationIndex:
    zero, one = np.zeros(1, np.int64), np.ones(1, np.int64)
    return CombinationIndex(
        1, np.empty((1, 0), np.int64), one, zero, one * n_features, zero, np.empty((0, 0), np.int64)
    )


def listed(combinations: Integers) -> CombinationIndex:
    rising = np.sort(combinations, axis=1)
    rising = rising[np.lexsort(rising.T)]
    suffixes, ones = rising[:, -1], np.ones(len(rising), np.int64)
    return CombinationIndex(
        rising.shape[1], rising[:, -2::-1], ones, suffixes, suffixes + 1, 0 * ones, np.empty((0, 0), np.int64)
    )


def exhaustive(order: int, groups: Integers, n_anchors: int, first_suffix: int = 0) -> CombinationIndex:
    """Every combination within a group that has an anchor, and no suffix below `first_suffix`.

    `groups` is each place's group, rising. The anchors are the lowest places.
    """
    places = np.arange(len(groups))
    lowest = np.searchsorted(groups, groups, side="left")
    suffix_start, suffix_stop = (
        np.maximum(places + 1, first_suffix),
        np.searchsorted(groups, groups, side="right"),
    )
    # A pair's prefix is its head alone, which must then be the anchor itself.
    used = (suffix_stop > suffix_start) & (places < n_anchors if order == 2 else places - lowest >= order - 2)
    heads, lowest, suffix_start, suffix_stop = (
        each[used] for each in (places, lowest, suffix_start, suffix_stop)
    )
    subsets = _count_subsets(order - 2, int((heads - lowest).max(initial=0)), n_anchors)
    n_prefixes = subsets[-1, heads - lowest]
    if (size := (n_prefixes * 1.0) @ (suffix_stop - suffix_start)) > MAX_COMBINATIONS:
        raise LimitError(
            f"Order {order} has {size:.1e} combinations, and the limit is {MAX_COMBINATIONS:.0e}. "
            "Lower the order, or narrow the search with --screen or --anchor."
        )
    counts = n_prefixes.astype(np.int64), suffix_start, suffix_stop, lowest, subsets.astype(np.int64)
    return CombinationIndex(order, heads[:, None], *counts)


def with_paired_suffixes(order: int, groups: Integers, n_anchors: int) -> CombinationIndex:
    """`exhaustive` for an order from 4, with two features to a suffix. Few features then fill the lanes."""
    lower, pairs = exhaustive(order - 1, groups, n_anchors), exhaustive(2, groups, len(groups)).combinations()
    suffix_start, suffix_stop = np.searchsorted(pairs[:, 0], [lower.suffix_start, lower.suffix_stop])
    used = suffix_stop > suffix_start
    heads, n_prefixes, lowest = lower.heads[used], lower.n_prefixes[used], lower.lowest[used]
    return CombinationIndex(
        order, heads, n_prefixes, suffix_start[used], suffix_stop[used], lowest, lower.subsets, pairs
    )


def _count_subsets(largest: int, n_places: int, n_anchors: int) -> Array:
    """`CombinationIndex.subsets`, in Python's integers, which cannot overflow."""
    subsets = np.zeros((largest + 1, n_places + 1), object)
    subsets[0] = 1
    for size in range(1, largest + 1):
        # A subset is its highest place and a smaller subset below; a lone place must be an anchor.
        below = (np.arange(n_places) < n_anchors).astype(int) if size == 1 else subsets[size - 1, :-1]
        subsets[size, 1:] = np.cumsum(below.astype(object))
    return subsets


# Which combinations a search covers: all, those with an anchor, set against set, or a list.


_ENUMERABLE = 200_000
_MOST_PAIRED_SUFFIXES = 200_000


@dataclass(frozen=True)
class SearchSpace:
    """Features are known here by their place in `members`."""

    members: Integers
    """The features that take part, rising."""
    sections: Integers
    """By member. A ranking sorts by section first, so each section is one range of places."""
    is_grouped: bool = False
    """Whether only members of one section are combined."""
    anchor_sections: int | None = None
    """Each combination has a member of a section below this one."""
    suffix_section: int = 0
    """Each combination has a member of this section or a higher one."""
    listed: list[Combination] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, members: Integers) -> SearchSpace:
        return cls(members, np.zeros(len(members), np.int64))

    def ranking(self, sizes: Integers) -> Integers:
        """Members by place. The fewest carriers come first, since a prefix's carriers are the work."""
        return np.arange(len(sizes)) if self.listed is not None else np.lexsort([sizes, self.sections])

    def family(self, order: int) -> CombinationIndex:
        if order == 1:
            return singles(len(self.members))
        if self.listed is not None:
            wanted = [each for each in self.listed if len(each) == order]
            return listed(np.searchsorted(self.members, np.reshape(wanted, (-1, order))))
        return exhaustive(
            order, *self._groups_and_anchors(), int((self.sections < self.suffix_section).sum())
        )

    def paired_family(self, order: int) -> list[CombinationIndex]:
        """The same combinations with two features to a suffix, if the pairs are few enough to list."""
        if (
            order < 4
            or self.listed is not None
            or not 0 < replace(self, anchor_sections=None).family(2).size <= _MOST_PAIRED_SUFFIXES
        ):
            return []
        return [with_paired_suffixes(order, *self._groups_and_anchors())]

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
            return int((sizes[family.suffix_start] >= needed).sum())
        keys, count = sections * (n_samples + 2) + sizes, 0
        for step in range(3):  # A range of suffixes spans at most three sections, each sorted by size.
            section = sections[family.suffix_start] + step
            start = np.maximum(np.searchsorted(keys, section * (n_samples + 2) + needed), family.suffix_start)
            stop = np.minimum(np.searchsorted(sections, section, side="right"), family.suffix_stop)
            count += int(np.maximum(stop - start, 0).sum())
        return count


def _count_holding(combinations: Integers, parts: list[Combination]) -> int:
    holds = np.zeros(len(combinations), bool)
    for size in {len(part) for part in parts}:
        wanted = pd.MultiIndex.from_tuples([part for part in parts if len(part) == size])
        for columns in subsets_of(range(combinations.shape[1]), size):
            holds |= pd.MultiIndex.from_arrays(list(combinations[:, columns].T)).isin(wanted)
    return int(holds.sum())


def resolve_scope(features: Features, settings: ScanSettings) -> SearchSpace:
    """The scope that the settings name. For a screen it is that of all features."""
    everything, names = np.arange(len(features)), pd.Index(features.table["feature"])
    if "group" in features.table:
        if settings.restrictions:
            raise InputError("A search within genes cannot be narrowed further; select the genes instead.")
        return SearchSpace(
            everything, pd.factorize(features.table["group"])[0].astype(np.int64), is_grouped=True
        )
    if settings.anchor is not None:
        is_anchor = np.isin(everything, _find(names, settings.anchor, "--anchor"))
        return SearchSpace(everything, np.where(is_anchor, 0, 1), anchor_sections=1)
    if settings.between is not None:
        if max(settings.orders) != 2:
            raise InputError("--between searches pairs, one from each set; give --order 2 or --order 1-2.")
        first, second = (_find(names, side, "--between") for side in settings.between)
        members = np.union1d(first, second)
        sections = 1 + np.isin(members, second).astype(np.int64) - np.isin(members, first)
        return SearchSpace(members, sections, anchor_sections=2, suffix_section=1)
    if settings.combinations is not None:
        return _listed_scope(names, settings.combinations)
    return SearchSpace.of(everything)


def _listed_scope(names: pd.Index[str], combinations: Sequence[Sequence[str]]) -> SearchSpace:
    members = np.unique(_find(names, [name for each in combinations for name in each], "--combinations"))
    row_of = dict(zip(names[members], members.tolist(), strict=True))
    for each in combinations:
        if len(set(each)) < len(each) or not 1 <= len(each) <= MAX_ORDER:
            raise InputError(
                f"--combinations lists {', '.join(each)}; a line takes 1 to {MAX_ORDER} different features."
            )
    wanted = sorted({tuple(sorted(row_of[name] for name in each)) for each in combinations})
    return replace(SearchSpace.of(members), listed=wanted)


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
