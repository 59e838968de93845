"""The combinations of one order, numbered so that any stretch of them can be listed at once.

Features are known here by their place in a ranking. Stems come in runs that share a *head*, their
highest place, and each head goes with one range of tips above it. Those ranges never move back,
so the stems that meet a panel of tips are one stretch. A tip is a place, or else a row of `pairs`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gxgscan.data import Integers
from gxgscan.engine.jit import Array
from gxgscan.engine.panels import Block
from gxgscan.engine.partner_stems import SIBLINGS
from gxgscan.errors import LimitError

MAX_COMBINATIONS = 10**18


@dataclass(frozen=True)
class Family:
    order: int
    heads: Integers
    """Heads x places. A listed stem is all head; otherwise the rest is chosen from below it."""
    n_stems: Integers
    tip_start: Integers
    tip_stop: Integers
    lowest: Integers
    """By head: the lowest place that the rest of its stems may take."""
    subsets: Integers
    """Sizes x n: how many subsets of that size the n lowest places have."""
    pairs: Integers | None = None

    @property
    def tip_size(self) -> int:
        return 1 if self.pairs is None else 2

    def tips(self, start: int, stop: int) -> Integers:
        """Tips x places."""
        return np.arange(start, stop)[:, None] if self.pairs is None else self.pairs[start:stop]

    @cached_property
    def first_stem(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.n_stems)])

    @cached_property
    def size(self) -> int:
        return int(self.n_stems @ (self.tip_stop - self.tip_start))

    def panels(self, width: int) -> Integers:
        """Panels x (first tip, tip past the last, first stem, stem past the last), from the top."""
        if not self.size:
            return np.empty((0, 4), np.int64)
        stops = np.arange(self.tip_stop[-1], self.tip_start[0], -width)
        starts = np.maximum(stops - width, self.tip_start[0])
        first = self.first_stem[np.searchsorted(self.tip_stop, starts, side="right")]
        last = self.first_stem[np.searchsorted(self.tip_start, stops, side="left")]
        return np.column_stack([starts, stops, first, last]).compress(last > first, axis=0)

    def block(self, tip_start: int, tip_stop: int, stems: Integers) -> Block:
        """Some stems of a panel, by number."""
        head = np.searchsorted(self.first_stem, stems, side="right") - 1
        places, number = [self.heads[head]], stems - self.first_stem[head]
        for size in range(self.order - self.tip_size - self.heads.shape[1], 0, -1):
            highest = np.searchsorted(self.subsets[size], number, side="right") - 1
            number = number - self.subsets[size, highest]
            places.append((self.lowest[head] + highest)[:, None])
        lanes = np.column_stack([self.tip_start[head], self.tip_stop[head]]).clip(tip_start, tip_stop)
        block = Block(np.hstack(places), self.tips(tip_start, tip_stop), lanes - tip_start)
        return _by_siblings(block) if len(places) > 1 else block

    def combinations(self) -> Integers:
        """All of them, as places."""
        if not self.size:
            return np.empty((0, self.order), np.int64)
        stems, all_tips, lanes = self.block(0, self.tip_stop[-1], np.arange(self.first_stem[-1]))
        widths = lanes[:, 1] - lanes[:, 0]
        tips = np.arange(widths.sum()) + np.repeat(lanes[:, 1] - np.cumsum(widths), widths)
        return np.column_stack([np.repeat(stems, widths, axis=0), all_tips[tips]])


def _by_siblings(block: Block) -> Block:
    """Stems that end in the same `SIBLINGS` features come together, since the engine keeps so many."""
    runs = block.stems[:, -1] // SIBLINGS
    sequence = np.argsort(runs.astype(np.min_scalar_type(runs.max(initial=0))), kind="stable")
    return Block(block.stems.take(sequence, axis=0), block.tips, block.lanes.take(sequence, axis=0))


def singles(n_features: int) -> Family:
    zero, one = np.zeros(1, np.int64), np.ones(1, np.int64)
    return Family(
        1, np.empty((1, 0), np.int64), one, zero, one * n_features, zero, np.empty((0, 0), np.int64)
    )


def listed(combinations: Integers) -> Family:
    rising = np.sort(combinations, axis=1)
    rising = rising[np.lexsort(rising.T)]
    tips, ones = rising[:, -1], np.ones(len(rising), np.int64)
    return Family(
        rising.shape[1], rising[:, -2::-1], ones, tips, tips + 1, 0 * ones, np.empty((0, 0), np.int64)
    )


def exhaustive(order: int, groups: Integers, n_anchors: int, first_tip: int = 0) -> Family:
    """Every combination within a group that has an anchor, and no tip below `first_tip`.

    `groups` is each place's group, rising. The anchors are the lowest places.
    """
    places = np.arange(len(groups))
    lowest = np.searchsorted(groups, groups, side="left")
    tip_start, tip_stop = np.maximum(places + 1, first_tip), np.searchsorted(groups, groups, side="right")
    # A pair's stem is its head alone, which must then be the anchor itself.
    used = (tip_stop > tip_start) & (places < n_anchors if order == 2 else places - lowest >= order - 2)
    heads, lowest, tip_start, tip_stop = (each[used] for each in (places, lowest, tip_start, tip_stop))
    subsets = _count_subsets(order - 2, int((heads - lowest).max(initial=0)), n_anchors)
    n_stems = subsets[-1, heads - lowest]
    if (size := (n_stems * 1.0) @ (tip_stop - tip_start)) > MAX_COMBINATIONS:
        raise LimitError(
            f"Order {order} has {size:.1e} combinations, and the limit is {MAX_COMBINATIONS:.0e}. "
            "Lower the order, or narrow the search with --screen or --anchor."
        )
    counts = n_stems.astype(np.int64), tip_start, tip_stop, lowest, subsets.astype(np.int64)
    return Family(order, heads[:, None], *counts)


def with_paired_tips(order: int, groups: Integers, n_anchors: int) -> Family:
    """`exhaustive` for an order from 4, with two features to a tip. Few features then fill the lanes."""
    lower, pairs = exhaustive(order - 1, groups, n_anchors), exhaustive(2, groups, len(groups)).combinations()
    tip_start, tip_stop = np.searchsorted(pairs[:, 0], [lower.tip_start, lower.tip_stop])
    used = tip_stop > tip_start
    heads, n_stems, lowest = lower.heads[used], lower.n_stems[used], lower.lowest[used]
    return Family(order, heads, n_stems, tip_start[used], tip_stop[used], lowest, lower.subsets, pairs)


def _count_subsets(largest: int, n_places: int, n_anchors: int) -> Array:
    """`Family.subsets`, in Python's integers, which cannot overflow."""
    subsets = np.zeros((largest + 1, n_places + 1), object)
    subsets[0] = 1
    for size in range(1, largest + 1):
        # A subset is its highest place and a smaller subset below; a lone place must be an anchor.
        below = (np.arange(n_places) < n_anchors).astype(int) if size == 1 else subsets[size - 1, :-1]
        subsets[size, 1:] = np.cumsum(below.astype(object))
    return subsets
