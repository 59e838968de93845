"""The best combinations so far. Merging is associative, so no way of cutting the work changes them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Flags, Floats, Integers
from gxgscan.engine import GAIN, HIT, Array

DEVIANCE_STEP = 2.0**-30
"""Scores are ranked on a grid, so that rounding cannot order two equal ones."""
ACCURACY_STEP = 2.0**-36
_RAW_HIT = np.dtype((np.void, HIT.itemsize))
"""NumPy copies these whole, and records field by field."""


def score_step(by_accuracy: bool) -> float:
    return ACCURACY_STEP if by_accuracy else DEVIANCE_STEP


def tie_tolerance(by_accuracy: bool) -> float:
    """A null score this near the observed one reaches it. The two are summed in different ways."""
    return 1e-10 if by_accuracy else 1e-6


def best_first(values: Floats, combinations: Integers, step: float) -> Integers:
    """The rows by falling value; among equals, by the input order of their features."""
    return np.lexsort([*combinations.T[::-1], -np.rint(values / step)])


def is_best(values: Floats, combinations: Integers, step: float, top: int) -> Flags:
    """Whether each row is among the first `top` of `best_first`. Only the ties at the cut are sorted."""
    keys = np.rint(values / step)
    if top >= len(keys):
        return np.ones(len(keys), bool)
    cut = np.partition(keys, -top)[-top]
    chosen, tied = keys > cut, np.flatnonzero(keys == cut)
    chosen[tied[np.lexsort(combinations[tied].T[::-1])[: top - chosen.sum()]]] = True
    return np.asarray(chosen)


@dataclass(frozen=True)
class Lists:
    """What is kept of one order: `top` by score, `top` by gain, and each fold's best."""

    top: int
    n_folds: int
    by_accuracy: bool


@dataclass(frozen=True)
class TopK:
    combinations: Integers
    """Rows x order: features, rising."""
    hits: Array
    """A `HIT` for each row."""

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
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return TopK(self.combinations.take(rows, axis=0), self.hits.take(rows))

    def whole(self) -> TopK:
        """The rows that were scored on all samples."""
        return self.take(self.hits["split"] == 0)

    def fold_winners(self, lists: Lists) -> TopK:
        folds = self.take(self.hits["split"] > 0)
        ranked = best_first(folds.hits["score"], folds.combinations, score_step(lists.by_accuracy))
        return folds.take(ranked[np.unique(folds.hits["split"][ranked], return_index=True)[1]])

    def kept(self, lists: Lists) -> TopK:
        whole = self.whole()
        rows = is_best(whole.hits["score"], whole.combinations, score_step(lists.by_accuracy), lists.top)
        if self.combinations.shape[1] > 1:
            rows |= is_best(whole.hits["gain"], whole.combinations, DEVIANCE_STEP, lists.top)
        return TopK.join([whole.take(rows), self.fold_winners(lists)])

    def thresholds(self, lists: Lists) -> Floats:
        """What a combination must reach to change the lists, as `scan_observed` takes it."""
        thresholds, step = np.full(lists.n_folds + 2, -np.inf), score_step(lists.by_accuracy)
        is_whole = self.hits["split"] == 0
        if is_whole.sum() >= lists.top:
            thresholds[0] = np.partition(self.hits["score"][is_whole], -lists.top)[-lists.top] - step
            thresholds[GAIN] = (
                np.partition(self.hits["gain"][is_whole], -lists.top)[-lists.top] - DEVIANCE_STEP
            )
        np.maximum.at(thresholds, self.hits["split"][~is_whole], self.hits["score"][~is_whole] - step)
        if self.combinations.shape[1] == 1:
            thresholds[GAIN] = np.inf
        return thresholds
