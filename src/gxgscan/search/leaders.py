"""The best combinations so far. Merging is associative, so no way of cutting the work changes them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Flags, Floats, Integers
from gxgscan.engine.jit import Array
from gxgscan.engine.partner_scores import FIND, GAIN

DEVIANCE_STEP = 2.0**-30
"""Scores are ranked on a grid, so that rounding cannot order two equal ones."""
ACCURACY_STEP = 2.0**-36
_RAW_FIND = np.dtype((np.void, FIND.itemsize))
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
class Leaders:
    combinations: Integers
    """Rows x order: features, rising."""
    finds: Array
    """A `FIND` for each row."""

    @classmethod
    def empty(cls, order: int) -> Leaders:
        return cls(np.empty((0, order), np.int64), np.empty(0, FIND))

    @classmethod
    def join(cls, parts: list[Leaders]) -> Leaders:
        combinations = np.concatenate([part.combinations for part in parts])
        return cls(combinations, np.concatenate([part.finds.view(_RAW_FIND) for part in parts]).view(FIND))

    def __len__(self) -> int:
        return len(self.finds)

    def take(self, rows: Array) -> Leaders:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Leaders(self.combinations.take(rows, axis=0), self.finds.take(rows))

    def whole(self) -> Leaders:
        """The rows that were scored on all samples."""
        return self.take(self.finds["split"] == 0)

    def fold_winners(self, lists: Lists) -> Leaders:
        folds = self.take(self.finds["split"] > 0)
        ranked = best_first(folds.finds["score"], folds.combinations, score_step(lists.by_accuracy))
        return folds.take(ranked[np.unique(folds.finds["split"][ranked], return_index=True)[1]])

    def kept(self, lists: Lists) -> Leaders:
        whole = self.whole()
        rows = is_best(whole.finds["score"], whole.combinations, score_step(lists.by_accuracy), lists.top)
        if self.combinations.shape[1] > 1:
            rows |= is_best(whole.finds["gain"], whole.combinations, DEVIANCE_STEP, lists.top)
        return Leaders.join([whole.take(rows), self.fold_winners(lists)])

    def floors(self, lists: Lists) -> Floats:
        """What a combination must reach to change the lists, as `scan_partners` takes it."""
        floors, step = np.full(lists.n_folds + 2, -np.inf), score_step(lists.by_accuracy)
        is_whole = self.finds["split"] == 0
        if is_whole.sum() >= lists.top:
            floors[0] = np.partition(self.finds["score"][is_whole], -lists.top)[-lists.top] - step
            floors[GAIN] = np.partition(self.finds["gain"][is_whole], -lists.top)[-lists.top] - DEVIANCE_STEP
        np.maximum.at(floors, self.finds["split"][~is_whole], self.finds["score"][~is_whole] - step)
        if self.combinations.shape[1] == 1:
            floors[GAIN] = np.inf
        return floors
