"""What a search has found so far: the best combinations, and the largest score of each null draw.

Merging is associative and breaks ties in a fixed way, so no way of cutting up the work changes the result.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gxgscan.data import Flags, Floats, Integers
from gxgscan.engine import GAIN, HIT, INFORMATION_GAIN, Array, Statistic

MAX_CANDIDATES = 500_000
"""Of more candidates for an interaction in one order, only the strongest are kept. This bounds memory."""
_RAW_HIT = np.dtype((np.void, HIT.itemsize))
"""NumPy copies these whole, but records field by field, which is slower."""


def best_first(values: Floats, combinations: Integers, step: float) -> Integers:
    """Return the rows by falling value, rounded to `step`. Ties go to the features that come first."""
    return np.lexsort([*combinations.T[::-1], -np.rint(values / step)])


def is_best(values: Floats, combinations: Integers, step: float, top: int) -> Flags:
    """Return whether each row is among the first `top` of `best_first`, sorting only the ties at the cut."""
    keys = np.rint(values / step)
    if top >= len(keys):
        return np.ones(len(keys), bool)
    cut = np.partition(keys, -top)[-top]
    chosen, tied = keys > cut, np.flatnonzero(keys == cut)
    chosen[tied[np.lexsort(combinations[tied].T[::-1])[: top - chosen.sum()]]] = True
    return np.asarray(chosen)


class KeepRule(NamedTuple):
    """What is kept of each order: the `top` best by score, the `top` best by gain, and each fold's best."""

    top: int
    n_folds: int
    statistic: Statistic


def open_thresholds(n_folds: int) -> Floats:
    """Return thresholds that let every score through, and keep no list by gain."""
    thresholds = np.full(n_folds + 2, -np.inf)
    thresholds[GAIN] = np.inf
    return thresholds


@dataclass(frozen=True)
class TopK:
    """Scored combinations of one order. One may have several rows: for all samples, and for some folds."""

    combinations: Integers
    """Rows x order: rows of `Features`, rising."""
    hits: Array
    """The engine's `HIT` record for each row. Its `split` is 0 for all samples and f + 1 for fold f."""

    @classmethod
    def empty(cls, order: int) -> TopK:
        return cls(np.empty((0, order), np.int64), np.empty(0, HIT))

    @classmethod
    def join(cls, parts: list[TopK]) -> TopK:
        combinations = np.concatenate([part.combinations for part in parts])
        return cls(combinations, np.concatenate([part.hits.view(_RAW_HIT) for part in parts]).view(HIT))

    def __len__(self) -> int:
        return len(self.hits)

    def take(self, rows: Array) -> TopK:
        """Return the rows that are given by number or by flags."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return TopK(self.combinations.take(rows, axis=0), self.hits.take(rows))

    def on_all_samples(self) -> TopK:
        return self.take(self.hits["split"] == 0)

    def strongest(self, count: int) -> TopK:
        """Return the `count` rows of the highest score."""
        if len(self) <= count:
            return self
        return self.take(is_best(self.hits["score"], self.combinations, INFORMATION_GAIN.step, count))

    def fold_winners(self, statistic: Statistic) -> TopK:
        """Return the best row of each fold's training set, in the order of the folds."""
        folds = self.take(self.hits["split"] > 0)
        ranked = best_first(folds.hits["score"], folds.combinations, statistic.step)
        return folds.take(ranked[np.unique(folds.hits["split"][ranked], return_index=True)[1]])

    def kept(self, rule: KeepRule) -> TopK:
        """Return the rows that `rule` keeps."""
        whole = self.on_all_samples()
        rows = is_best(whole.hits["score"], whole.combinations, rule.statistic.step, rule.top)
        if self.combinations.shape[1] > 1:
            rows |= is_best(whole.hits["gain"], whole.combinations, INFORMATION_GAIN.step, rule.top)
        return TopK.join([whole.take(rows), self.fold_winners(rule.statistic)])

    def thresholds(self, rule: KeepRule) -> Floats:
        """Return what a new combination must reach to be kept: the score of each split, then the gain."""
        thresholds, step = np.full(rule.n_folds + 2, -np.inf), rule.statistic.step
        scores, splits = self.hits["score"], self.hits["split"]
        whole = splits == 0
        if whole.sum() >= rule.top:
            thresholds[0] = np.partition(scores[whole], -rule.top)[-rule.top] - step
            thresholds[GAIN] = (
                np.partition(self.hits["gain"][whole], -rule.top)[-rule.top] - INFORMATION_GAIN.step
            )
        np.maximum.at(thresholds, splits[~whole], scores[~whole] - step)
        if self.combinations.shape[1] == 1:
            thresholds[GAIN] = np.inf
        return thresholds


@dataclass(frozen=True)
class PartialResult:
    """What some tasks of a search have found. Both dictionaries are by order."""

    top: dict[int, TopK] = field(default_factory=dict)
    maxima: dict[int, Floats] = field(default_factory=dict)
    """The largest score of each null draw, from `first_draw` on."""
    first_draw: int = 0
    candidates: dict[int, TopK] = field(default_factory=dict)
    """The combinations whose interaction statistics are large enough for them to be tested."""

    def top_of(self, order: int) -> TopK:
        return self.top[order] if order in self.top else TopK.empty(order)

    def merged(self, other: PartialResult, rule: KeepRule) -> PartialResult:
        """Return what both have found. `other` covers some of this one's draws.

        The maxima are raised in place and shared with the new value, since a task may raise one of a
        million, and raising them twice does no harm.
        """
        for order, maxima in other.maxima.items():
            known = self.maxima[order][other.first_draw - self.first_draw :][: len(maxima)]
            np.maximum(known, maxima, out=known)
        added = {
            k: TopK.join([self.top_of(k), rows]).kept(rule) for k, rows in other.top.items() if len(rows)
        }
        more = {
            order: TopK.join([self.candidates.get(order, TopK.empty(order)), rows]).strongest(MAX_CANDIDATES)
            for order, rows in other.candidates.items()
            if len(rows)
        }
        return PartialResult(self.top | added, self.maxima, self.first_draw, self.candidates | more)

    def as_arrays(self) -> dict[str, Any]:
        """Return the contents as named arrays, for saving."""
        arrays = {f"maxima_{order}": each for order, each in self.maxima.items()}
        for kind, lists in {"top": self.top, "candidates": self.candidates}.items():
            for order, rows in lists.items():
                arrays |= {
                    f"{kind}_combinations_{order}": rows.combinations,
                    f"{kind}_hits_{order}": rows.hits,
                }
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> PartialResult:
        def by_order(kind: str) -> dict[int, Array]:
            return {int(name[-1]): array for name, array in arrays.items() if name.startswith(kind)}

        def lists(kind: str) -> dict[int, TopK]:
            hits = by_order(f"{kind}_hits")
            return {
                order: TopK(each, hits[order]) for order, each in by_order(f"{kind}_combinations").items()
            }

        return cls(lists("top"), by_order("maxima"), 0, lists("candidates"))
