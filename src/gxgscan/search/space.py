"""Which combinations a search covers, and how they are numbered.

A `SearchSpace` says which features may be combined: all, those with an anchor, set against set, or a list.
It ranks them, the fewest carriers first. A `CombinationIndex` numbers the combinations of one order in
terms of those ranks, so that any stretch of them can be listed without listing the rest.

The engine takes a combination as a prefix and a suffix. The suffix is its highest rank, or its highest
two. The triple (3, 7, 9) has the prefix (7, 3) and the suffix 9, and 7 is called the head of that prefix.
All prefixes with one head go with the same range of suffixes. That range never moves down as the head
rises, so the prefixes that meet one tile of suffixes have consecutive numbers.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations as subsets_of

import numpy as np
import pandas as pd

from gxgscan.data import Combination, Features, Flags, Integers
from gxgscan.engine import CACHED_MARGINS, Array, Block
from gxgscan.errors import InputError, LimitError
from gxgscan.settings import SearchSettings

MAX_COMBINATIONS = 10**18


@dataclass(frozen=True)
class CombinationIndex:
    """The combinations of one order. Every array but `subsets` and `pairs` has one row for each head."""

    order: int
    heads: Integers
    """Heads x 1: each head's rank. In a listed search, a row holds the whole prefix."""
    n_prefixes: Integers
    suffix_start: Integers
    suffix_stop: Integers
    """The range of suffixes that go with the head."""
    lowest: Integers
    """The lowest rank that the rest of the head's prefixes may hold."""
    subsets: Integers
    """Sizes x n: how many subsets of that size the n lowest ranks have."""
    pairs: Integers | None = None
    """Suffixes x 2, if a suffix is two ranks. Otherwise a suffix's number is its rank."""

    @property
    def suffix_size(self) -> int:
        return 1 if self.pairs is None else 2

    def suffixes(self, start: int, stop: int) -> Integers:
        """Return the ranks of a range of suffixes, as suffixes x `suffix_size`."""
        return np.arange(start, stop)[:, None] if self.pairs is None else self.pairs[start:stop]

    @cached_property
    def first_prefix(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.n_prefixes)])

    @cached_property
    def size(self) -> int:
        return int(self.n_prefixes @ (self.suffix_stop - self.suffix_start))

    def tiles(self, width: int) -> Integers:
        """Cut the suffixes into tiles of `width`, the highest first.

        Returns tiles x 4: the start and stop of a tile's suffixes, then of the prefixes that meet them.
        """
        if not self.size:
            return np.empty((0, 4), np.int64)
        stops = np.arange(self.suffix_stop[-1], self.suffix_start[0], -width)
        starts = np.maximum(stops - width, self.suffix_start[0])
        first = self.first_prefix[np.searchsorted(self.suffix_stop, starts, side="right")]
        last = self.first_prefix[np.searchsorted(self.suffix_start, stops, side="left")]
        return np.column_stack([starts, stops, first, last]).compress(last > first, axis=0)

    def block(self, suffix_start: int, suffix_stop: int, prefixes: Integers) -> Block:
        """Return the block that joins these prefixes, given by number, to a range of suffixes."""
        head = np.searchsorted(self.first_prefix, prefixes, side="right") - 1
        ranks = self._prefix_ranks(head, prefixes - self.first_prefix[head])
        lanes = np.column_stack([self.suffix_start[head], self.suffix_stop[head]]).clip(
            suffix_start, suffix_stop
        )
        block = Block(np.hstack(ranks), self.suffixes(suffix_start, suffix_stop), lanes - suffix_start)
        return _grouped_by_last_feature(block) if len(ranks) > 1 else block

    def _prefix_ranks(self, head: Integers, number: Integers) -> list[Integers]:
        """Return the columns of some prefixes, each given by its head and its number among that head's."""
        ranks = [self.heads[head]]
        for size in range(self.order - self.suffix_size - self.heads.shape[1], 0, -1):
            highest = np.searchsorted(self.subsets[size], number, side="right") - 1
            number = number - self.subsets[size, highest]
            ranks.append((self.lowest[head] + highest)[:, None])
        return ranks

    def at(self, numbers: Integers) -> Integers:
        """Return the combinations with these numbers, as combinations x order ranks. A suffix is one rank."""
        widths = self.suffix_stop - self.suffix_start
        firsts = np.concatenate([[0], np.cumsum(self.n_prefixes * widths)])
        head = np.searchsorted(firsts, numbers, side="right") - 1
        prefix, suffix = np.divmod(numbers - firsts[head], widths[head])
        return np.column_stack([*self._prefix_ranks(head, prefix), self.suffix_start[head] + suffix])

    def combinations(self) -> Integers:
        """Return every combination, as combinations x order ranks."""
        if not self.size:
            return np.empty((0, self.order), np.int64)
        prefixes, all_suffixes, lanes = self.block(0, self.suffix_stop[-1], np.arange(self.first_prefix[-1]))
        widths = lanes[:, 1] - lanes[:, 0]
        suffixes = np.arange(widths.sum()) + np.repeat(lanes[:, 1] - np.cumsum(widths), widths)
        return np.column_stack([np.repeat(prefixes, widths, axis=0), all_suffixes[suffixes]])


def _grouped_by_last_feature(block: Block) -> Block:
    """Sort the prefixes so that the engine's cache of marginal tables holds each last feature in turn."""
    runs = block.prefixes[:, -1] // CACHED_MARGINS
    sequence = np.argsort(runs.astype(np.min_scalar_type(runs.max(initial=0))), kind="stable")
    return Block(
        block.prefixes.take(sequence, axis=0), block.suffixes, block.suffix_ranges.take(sequence, axis=0)
    )


def singles(n_features: int) -> CombinationIndex:
    """Index each feature alone, as a suffix with an empty prefix."""
    zero, one = np.zeros(1, np.int64), np.ones(1, np.int64)
    return CombinationIndex(
        1, np.empty((1, 0), np.int64), one, zero, one * n_features, zero, np.empty((0, 0), np.int64)
    )


def listed(combinations: Integers) -> CombinationIndex:
    """Index the given combinations x order ranks."""
    rising = np.sort(combinations, axis=1)
    rising = rising[np.lexsort(rising.T)]
    suffixes, ones = rising[:, -1], np.ones(len(rising), np.int64)
    return CombinationIndex(
        rising.shape[1], rising[:, -2::-1], ones, suffixes, suffixes + 1, 0 * ones, np.empty((0, 0), np.int64)
    )


def exhaustive(order: int, groups: Integers, n_anchors: int, first_suffix: int = 0) -> CombinationIndex:
    """Index every combination that lies within a group, has an anchor, and ends at `first_suffix` or above.

    `groups` holds each rank's group, and never falls. The anchors are the `n_anchors` lowest ranks.
    """
    ranks = np.arange(len(groups))
    lowest = np.searchsorted(groups, groups, side="left")
    suffix_start, suffix_stop = (
        np.maximum(ranks + 1, first_suffix),
        np.searchsorted(groups, groups, side="right"),
    )
    # A pair's prefix is its head alone, which must then be the anchor itself.
    used = (suffix_stop > suffix_start) & (ranks < n_anchors if order == 2 else ranks - lowest >= order - 2)
    heads, lowest, suffix_start, suffix_stop = (
        each[used] for each in (ranks, lowest, suffix_start, suffix_stop)
    )
    subsets = _count_subsets(order - 2, int((heads - lowest).max(initial=0)), n_anchors)
    n_prefixes = subsets[-1, heads - lowest]
    if (size := (n_prefixes * 1.0) @ (suffix_stop - suffix_start)) > MAX_COMBINATIONS:
        raise LimitError(
            f"Order {order} has {size:.1e} combinations, and the limit is {MAX_COMBINATIONS:.0e}. "
            "Lower `order`, or narrow the search with `screen` or `anchor`."
        )
    counts = n_prefixes.astype(np.int64), suffix_start, suffix_stop, lowest, subsets.astype(np.int64)
    return CombinationIndex(order, heads[:, None], *counts)


def with_paired_suffixes(order: int, groups: Integers, n_anchors: int) -> CombinationIndex:
    """Do as `exhaustive` for an order from 4, with suffixes of two ranks, which fill the engine's lanes."""
    lower, pairs = exhaustive(order - 1, groups, n_anchors), exhaustive(2, groups, len(groups)).combinations()
    suffix_start, suffix_stop = np.searchsorted(pairs[:, 0], [lower.suffix_start, lower.suffix_stop])
    used = suffix_stop > suffix_start
    heads, n_prefixes, lowest = lower.heads[used], lower.n_prefixes[used], lower.lowest[used]
    return CombinationIndex(
        order, heads, n_prefixes, suffix_start[used], suffix_stop[used], lowest, lower.subsets, pairs
    )


def _count_subsets(largest: int, n_ranks: int, n_anchors: int) -> Array:
    """Return `CombinationIndex.subsets` in Python's integers, which cannot overflow."""
    subsets = np.zeros((largest + 1, n_ranks + 1), object)
    subsets[0] = 1
    for size in range(1, largest + 1):
        # A subset is its highest rank and a smaller subset below; a lone rank must be an anchor.
        below = (np.arange(n_ranks) < n_anchors).astype(int) if size == 1 else subsets[size - 1, :-1]
        subsets[size, 1:] = np.cumsum(below.astype(object))
    return subsets


_ENUMERABLE = 200_000
_MOST_PAIRED_SUFFIXES = 200_000


@dataclass(frozen=True)
class SearchSpace:
    """The features that take part in a search, and which of them may be combined.

    Restrictions are stated with sections. Under an anchor, the anchors are section 0 and the rest section
    1. Set against set has three: only in the first set, in both, and only in the second.
    """

    members: Integers
    """The rows of `Features` that take part, rising."""
    sections: Integers
    """Each member's section. The ranking sorts by section first, so a section is one range of ranks."""
    is_grouped: bool = False
    """Whether only members of one section are combined."""
    anchor_sections: int | None = None
    """Each combination has a member of a section below this one."""
    suffix_section: int = 0
    """Each combination has a member of this section or a higher one."""
    listed: dict[int, Integers] | None = field(default=None, repr=False)
    """The only combinations to search, if a list was given: by order, combinations x order rows."""
    overlap: Integers | None = field(default=None, repr=False)
    """A number for each row of `Features`. Features that share one are never combined.

    An index still numbers their combinations, which `without_overlaps` takes out of each block.
    """

    @classmethod
    def of(cls, members: Integers) -> SearchSpace:
        """Return the space of all combinations of `members`."""
        return cls(members, np.zeros(len(members), np.int64))

    @classmethod
    def of_listed(cls, listed: dict[int, Integers]) -> SearchSpace:
        """Return the space of just these combinations, given as in the field `listed`."""
        members = np.unique(np.concatenate([each.ravel() for each in listed.values()]))
        return replace(cls.of(members), listed=listed)

    def among(self, members: Integers) -> SearchSpace:
        """Return the space of all combinations of `members` that do not overlap."""
        return replace(SearchSpace.of(members), overlap=self.overlap)

    def ranking(self, sizes: Integers) -> Integers:
        """Return the index in `members` of each rank, given each member's number of carriers.

        The fewest carriers come first, because the engine's work follows the carriers of the prefix.
        """
        return np.arange(len(sizes)) if self.listed is not None else np.lexsort([sizes, self.sections])

    def index(self, order: int) -> CombinationIndex:
        if order == 1:
            return singles(len(self.members))
        if self.listed is not None:
            wanted = self.listed.get(order, np.empty((0, order), np.int64))
            return listed(np.searchsorted(self.members, wanted))
        return exhaustive(
            order, *self._groups_and_anchors(), int((self.sections < self.suffix_section).sum())
        )

    def size(self, order: int) -> int:
        """Count the combinations of one order."""
        if self.listed and order in self.listed:
            return len(self.listed[order])
        if self.overlap is None or self.listed is not None or order == 1:
            return self.index(order).size
        overlap, sections = self.overlap[self.members], self.sections
        if self.is_grouped:
            return sum(_count_apart(each, order) for _, each in pd.Series(overlap).groupby(sections))
        without_anchor = sections >= (np.inf if self.anchor_sections is None else self.anchor_sections)
        left_out = [overlap[without_anchor], overlap[sections < self.suffix_section]]
        return _count_apart(overlap, order) - sum(_count_apart(each, order) for each in left_out)

    def reports_alone(self, features: Integers) -> Flags:
        """Return whether each feature is a row of order 1. A list that names some alone wants only those."""
        return np.isin(features, (self.listed or {}).get(1, self.members))

    def combinations(self, order: int) -> Integers:
        """Return every combination of a small search, as combinations x order rows of `Features`, rising."""
        return self._as_rows(self.index(order).combinations())

    def sample(self, order: int, count: int, seed: int) -> Integers:
        """Return `count` of the `combinations`, at random and without repeats; or all, if they are fewer."""
        index = self.index(order)
        if self.size(order) <= count:
            return self.combinations(order)
        n_drawn = min(2 * count * index.size // self.size(order) + 100, index.size)  # Some may overlap.
        rows = self._as_rows(index.at(np.random.default_rng(seed).choice(index.size, n_drawn, replace=False)))
        return np.unique(rows[:count], axis=0)

    def _as_rows(self, ranks: Integers) -> Integers:
        ranking = self.ranking(np.zeros(len(self.members), np.int64))
        rows = np.sort(self.members[ranking[ranks]], axis=1)
        return rows if self.overlap is None else rows[_all_differ(self.overlap[rows])]

    def without_overlaps(self, block: Block, ranking: Integers) -> Block:
        """Return a block of ranks, less the combinations of features that overlap.

        A prefix's range of suffixes is cut at each one that it overlaps. For example, the range 0 to 9
        becomes 0 to 4 and 5 to 9 if the prefix overlaps suffix 4.
        """
        if self.overlap is None or block.order == 1:
            return block
        in_prefix, in_suffix = (self.overlap[self.members[ranking[each]]] for each in block[:2])
        starts, stops = block.suffix_ranges.T
        touched = np.flatnonzero(np.isin(in_prefix, in_suffix).any(axis=1))
        place, cuts = np.nonzero((in_prefix[touched, :, None] == in_suffix[:, 0]).any(axis=1))
        rows = touched[place]
        is_inside = (starts[rows] <= cuts) & (cuts < stops[rows])
        rows, cuts = np.concatenate([np.arange(len(starts)), rows[is_inside]]), cuts[is_inside]
        starts, stops = np.concatenate([starts, cuts + 1]), np.concatenate([stops, cuts])
        ranges = np.column_stack([each[np.lexsort([each, rows])] for each in (starts, stops)])
        rows = np.sort(rows)
        kept = (ranges[:, 0] < ranges[:, 1]) & _all_differ(in_prefix)[rows]
        return Block(block.prefixes[rows[kept]], block.suffixes, ranges[kept])

    def paired_indexes(self, order: int) -> list[CombinationIndex]:
        """Return the same combinations indexed with suffixes of two, if the pairs are few enough to list."""
        if (
            order < 4
            or self.listed is not None
            or self.overlap is not None
            or not 0 < replace(self, anchor_sections=None).index(2).size <= _MOST_PAIRED_SUFFIXES
        ):
            return []
        return [with_paired_suffixes(order, *self._groups_and_anchors())]

    def _groups_and_anchors(self) -> tuple[Integers, int]:
        sections = np.sort(self.sections)
        n_anchors = len(sections) if self.anchor_sections is None else (sections < self.anchor_sections).sum()
        return sections * self.is_grouped, int(n_anchors)

    def count_containing(self, order: int, parts: Iterable[Combination]) -> int:
        """Count the combinations of `order` that hold one of `parts`.

        The count is exact for single features and in small searches. Otherwise a combination that holds
        two of the larger parts counts twice, which errs on the safe side.
        """
        parts, index = [part for part in parts if len(part) < order], self.index(order)
        if parts and (self.listed is not None or index.size <= _ENUMERABLE):
            return _count_holding(self.combinations(order), parts)
        alone = {part[0] for part in parts if len(part) == 1}
        others = ~np.isin(self.members, list(alone))
        without = (
            replace(self, members=self.members[others], sections=self.sections[others]) if alone else self
        )
        rest = without.size(order)
        n_partners = int(np.bincount(without.sections * self.is_grouped, minlength=1).max())
        larger = [part for part in parts if alone.isdisjoint(part) and len(part) <= n_partners]
        with_larger = sum(math.comb(n_partners - len(part), order - len(part)) for part in larger)
        return self.size(order) - rest + min(rest, with_larger)

    def count_pairs_sharing(self, sizes: Integers, n_samples: int, least: float) -> int:
        """Count the pairs that chance would give `least` double carriers. `sizes` are by member."""
        index, ranking = self.index(2), self.ranking(sizes)
        sizes, sections = sizes[ranking], self.sections[ranking]
        needed = np.minimum(
            np.ceil(least * n_samples / np.maximum(sizes[index.heads[:, 0]], 1e-9)), n_samples + 1
        )
        if self.listed is not None:
            return int((sizes[index.suffix_start] >= needed).sum())
        keys, count = sections * (n_samples + 2) + sizes, 0
        for step in range(3):  # A range of suffixes spans at most three sections, each sorted by size.
            section = sections[index.suffix_start] + step
            start = np.maximum(np.searchsorted(keys, section * (n_samples + 2) + needed), index.suffix_start)
            stop = np.minimum(np.searchsorted(sections, section, side="right"), index.suffix_stop)
            count += int(np.maximum(stop - start, 0).sum())
        if self.overlap is not None:
            ranks = pd.DataFrame({"overlap": self.overlap[self.members[ranking]]}).reset_index(names="rank")
            heads = ranks.iloc[index.heads[:, 0]].assign(head=np.arange(len(needed)))
            head, suffix = heads.drop(columns="rank").merge(ranks)[["head", "rank"]].to_numpy().T
            is_indexed = (index.suffix_start[head] <= suffix) & (suffix < index.suffix_stop[head])
            count -= int((is_indexed & (sizes[suffix] >= needed[head])).sum())
        return count


def _all_differ(values: Integers) -> Flags:
    """Return whether each row holds no value twice."""
    return np.asarray((np.diff(np.sort(values, axis=1), axis=1) != 0).all(axis=1))


def _count_apart(overlap: Integers | pd.Series[int], order: int) -> int:
    """Count the ways to choose `order` features whose `overlap` values all differ."""
    ways = [1] + [0] * order
    for size, n_values in Counter(np.unique(overlap, return_counts=True)[1].tolist()).items():
        # Choose j of the values that `size` features have, and then one feature for each.
        ways = [
            sum(ways[k - j] * math.comb(n_values, j) * size**j for j in range(k + 1))
            for k in range(order + 1)
        ]
    return ways[order]


def _count_holding(combinations: Integers, parts: list[Combination]) -> int:
    holds = np.zeros(len(combinations), bool)
    for size in {len(part) for part in parts}:
        wanted = pd.MultiIndex.from_tuples([part for part in parts if len(part) == size])
        for columns in subsets_of(range(combinations.shape[1]), size):
            holds |= pd.MultiIndex.from_arrays(list(combinations[:, columns].T)).isin(wanted)
    return int(holds.sum())


def search_space(features: Features, settings: SearchSettings) -> SearchSpace:
    """Return the space that the settings name. They must spell features exactly. A screen is not applied."""
    space = _restricted_space(features, settings)
    if "burden_of" not in features.table:
        return space
    overlap = pd.factorize(features.table["burden_of"])[0].astype(np.int64)
    overlap = np.where(overlap < 0, len(features) + np.arange(len(features)), overlap)
    for rows in (space.listed or {}).values():
        if len(overlapping := rows[~_all_differ(overlap[rows])]):
            names = " and ".join(features.table["feature"].iloc[overlapping[0]])
            raise InputError(f"{names} overlap, so they cannot be combined. Take them out of `combinations`.")
    return space if pd.Index(overlap).is_unique else replace(space, overlap=overlap)


def _restricted_space(features: Features, settings: SearchSettings) -> SearchSpace:
    everything = np.arange(len(features))
    if features.pairs is not None:
        return SearchSpace.of_listed({2: features.pairs})
    if "group" in features.table:
        if settings.restrictions:
            raise InputError("A search within genes cannot be narrowed further; select the genes instead.")
        return SearchSpace(
            everything, pd.factorize(features.table["group"])[0].astype(np.int64), is_grouped=True
        )
    if not set(settings.restrictions) - {"screen"}:
        return SearchSpace.of(everything)
    row_of = {name: row for row, name in enumerate(features.names)}
    if settings.between is not None:
        if max(settings.orders) != 2:
            raise InputError('`between` searches pairs, one from each set; give `order=2` or `order="1-2"`.')
        first, second = ([row_of[name] for name in side] for side in settings.between)
        members = np.union1d(first, second)
        sections = 1 + np.isin(members, second).astype(np.int64) - np.isin(members, first)
        return SearchSpace(members, sections, anchor_sections=2, suffix_section=1)
    if settings.combinations is not None:
        wanted = sorted({tuple(sorted(row_of[name] for name in each)) for each in settings.combinations})
        orders = sorted({len(each) for each in wanted})
        return SearchSpace.of_listed(
            {k: np.array([each for each in wanted if len(each) == k]) for k in orders}
        )
    anchors = [row_of[name] for name in settings.anchor or ()]
    return SearchSpace(everything, np.where(np.isin(everything, anchors), 0, 1), anchor_sections=1)
