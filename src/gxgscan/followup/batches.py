"""Runs a regression on many combinations, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TypeVar

import numpy as np

from gxgscan.data import MISSING, Codes, Combination, Features, Flags, Floats, Integers
from gxgscan.engine import INFORMATION_GAIN, InteractionScores
from gxgscan.execution import map_in_order
from gxgscan.models import NullModel
from gxgscan.models.cells import Cells, reciprocal
from gxgscan.models.regression import Columns
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace

T = TypeVar("T")

CODES_PER_BATCH = 2**20
NUMBERS_PER_BATCH = 50_000
"""A batch is large enough to spread NumPy's cost per call, and small enough to stay in the CPU's cache."""


@dataclass(frozen=True)
class Batches:
    """The combinations of a result's rows, which the methods take by row number and work on in batches.

    The batches do not depend on `threads`, so no result does.
    """

    combinations: Sequence[Combination]
    features: Features
    threads: int

    @cached_property
    def ordered(self) -> Flags:
        """Whether a combination's levels have an order. More than two categories of an exposure have none."""
        exposures = np.flatnonzero(self.features.table["kind"] == "exposure").tolist()
        unordered = {row for row in exposures if self.features.dense([row]).max() > 1}
        return np.array([unordered.isdisjoint(each) for each in self.combinations], dtype=bool)

    def cells(self, rows: Sequence[int]) -> Cells:
        """Return the cells of some rows of one order."""
        codes = self.features.dense([feature for row in rows for feature in self.combinations[row]])
        return Cells.of(codes.reshape(len(rows), len(self.combinations[rows[0]]), -1))

    def map(
        self, function: Callable[[NullModel, Cells, Flags], T], model: NullModel, rows: Integers
    ) -> list[T]:
        """Call `function(model, cells, ordered)` on each batch of `rows`, and return its answers in turn."""
        batches = []
        for order, chosen in self._by_order(rows):
            # This is roughly the size of the arrays in one combination's regression.
            numbers = min(model.n_groups * 3**order, len(model.values)) * model.design.shape[1] + 6**order
            size = max(1, min(CODES_PER_BATCH // len(model.values), NUMBERS_PER_BATCH // numbers))
            batches += [chosen[start : start + size] for start in range(0, len(chosen), size)]
        return map_in_order(
            lambda batch: function(model, self.cells(batch), self.ordered[batch]), batches, self.threads
        )

    def fill(
        self,
        columns: Columns,
        function: Callable[[NullModel, Cells, Flags], Columns],
        model: NullModel,
        wanted: Flags,
    ) -> Columns:
        """Return `columns`, which have a value for every row, with `function`'s values in the wanted rows."""
        answers = self.map(function, model, np.flatnonzero(wanted))
        filled = {}
        for name, values in columns.items():
            filled[name] = values.copy()
            filled[name][wanted] = np.concatenate([np.empty(0), *(each[name] for each in answers)])
        return filled

    def empty(self, *names: str) -> dict[str, Floats]:
        """Return columns of these names, with NaN for every row."""
        return {name: np.full(len(self.combinations), np.nan) for name in names}

    def table_statistics(self, model: NullModel, rows: Integers) -> InteractionScores:
        """Return the engine's statistics of some rows on the model's residuals. They take no regression."""
        scores = np.empty((4, len(self.combinations)))
        if len(rows):
            members = np.unique([feature for row in rows.tolist() for feature in self.combinations[row]])
            residuals = model.residuals(INFORMATION_GAIN)
            packed = PackedFeatures.of(self.features.dense, SearchSpace.of(members), residuals, self.threads)
            for _, chosen in self._by_order(np.sort(rows)):
                combinations = np.array([self.combinations[row] for row in chosen])
                scores[:, chosen] = packed.score_interactions(combinations, self.threads)
        return InteractionScores(*scores[:, rows])

    def correlations(self, lead: int, rows: Integers) -> Floats:
        """Return rows x the lead's features: each one's largest absolute correlation with any in the row."""
        sizes = np.array([len(self.combinations[row]) for row in rows.tolist()], dtype=np.int64)
        every = np.array([each for row in rows.tolist() for each in self.combinations[row]], dtype=np.int64)
        members, places = np.unique(every, return_inverse=True)
        of_lead = _standardised(self.features.dense(list(self.combinations[lead])))
        found = np.empty((len(members), len(of_lead)))
        step = max(CODES_PER_BATCH // of_lead.shape[1], 1)
        for start in range(0, len(members), step):
            chunk = slice(start, start + step)
            found[chunk] = np.abs(_standardised(self.features.dense(members[chunk])) @ of_lead.T)
        return np.maximum.reduceat(found[places], np.cumsum(sizes) - sizes) if len(rows) else found

    def _by_order(self, rows: Integers) -> list[tuple[int, list[int]]]:
        """Split `rows` into runs of one order, and return each run with its order."""
        runs = groupby(rows.tolist(), lambda row: len(self.combinations[row]))
        return [(order, list(run)) for order, run in runs]


def _standardised(codes: Codes) -> Floats:
    """Centre each feature's levels and scale them to length 1. A missing call counts as the mean."""
    called = codes != MISSING
    means = codes.sum(axis=1, where=called, keepdims=True) / called.sum(axis=1, keepdims=True).clip(min=1)
    centred = (codes - means) * called
    return np.asarray(centred * reciprocal(np.sqrt(np.vecdot(centred, centred)))[:, None])
