"""Runs a regression on many combinations, a batch at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, groupby
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gxgscan.data import Combination, Features, Flags, Floats, Integers, row_chunks
from gxgscan.engine import INFORMATION_GAIN, InteractionScores
from gxgscan.execution import Tasks, map_in_order
from gxgscan.models import NullModel
from gxgscan.models.cells import Cells, dosages
from gxgscan.models.regression import Columns
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace

T = TypeVar("T")

CODES_PER_BATCH = 2**20
NUMBERS_PER_BATCH = 50_000
"""A batch is large enough to spread NumPy's cost per call, and small enough to stay in the CPU's cache."""
FEWEST_IN_BATCH = 8
"""A biobank's batches hold this many too, or NumPy's overhead would outweigh regressions on cell totals."""
_MANY_SAMPLES, _FEWEST_BATCHES = 50_000, 4
"""Among so many samples, even a few rows are split into so many batches, for the threads to share."""


@dataclass(frozen=True)
class Batches:
    """The combinations of a result's rows, which the methods take by row number and work on in batches.

    The batches do not depend on the number of threads, so no result does.
    """

    combinations: Sequence[Combination]
    features: Features
    tasks: Tasks
    fewest_in_batch: int = FEWEST_IN_BATCH

    @cached_property
    def orders(self) -> Integers:
        return np.array([len(each) for each in self.combinations], dtype=np.int64)

    @cached_property
    def ordered(self) -> Flags:
        """Whether a combination's levels have an order. More than two categories of an exposure have none.

        Nor do the bins of a continuous exposure, since its product is that of its own values.
        """
        exposures = np.flatnonzero(self.features.table["kind"] == "exposure").tolist()
        unordered = {row for row in exposures if self.features.dense([row]).max() > 1 or self.has_bins}
        return np.array([unordered.isdisjoint(each) for each in self.combinations], dtype=bool)

    @property
    def has_bins(self) -> bool:
        """Whether the last feature is a continuous exposure, which the tables hold in bins."""
        return self.features.exposure is not None

    def cells(self, rows: Sequence[int]) -> Cells:
        """Return the cells of some rows of one order."""
        codes = self.features.dense([feature for row in rows for feature in self.combinations[row]])
        return Cells.of(codes.reshape(len(rows), len(self.combinations[rows[0]]), -1))

    def map(self, function: Callable[[Cells, Flags], T], model: NullModel, rows: Integers) -> list[T]:
        """Call `function(cells, ordered)` on each batch of `rows`, and return its answers in turn.

        `model` is the one that `function` fits, which sets the size of a batch.
        """
        return map_in_order(partial(self._call, function), self._batches(model, rows), self.tasks.threads)

    def columns(
        self, stage: str, function: Callable[[Cells, Flags], Columns], model: NullModel, rows: Integers
    ) -> Columns:
        """Join the columns that `function` gives for some rows. This reports progress, and can be resumed."""

        def work(batch: list[int]) -> NDArray[Any]:
            found = self._call(function, batch)
            return np.rec.fromarrays(list(found.values()), [(name, np.float64) for name in found]).view(
                np.ndarray
            )

        if not len(rows):
            return {}
        records = np.concatenate(self.tasks.map(stage, work, self._batches(model, rows)))
        return {name: records[name] for name in records.dtype.names or ()}

    def fill(
        self,
        stage: str,
        columns: Columns,
        function: Callable[[Cells, Flags], Columns],
        model: NullModel,
        wanted: Flags,
    ) -> Columns:
        """Return `columns`, which have a value for every row, with `function`'s values in the wanted rows."""
        found = self.columns(stage, function, model, np.flatnonzero(wanted))
        filled = {name: values.copy() for name, values in columns.items()}
        for name in filled.keys() & found.keys():
            filled[name][wanted] = found[name]
        return filled

    def empty(self, *names: str) -> dict[str, Floats]:
        """Return columns of these names, with NaN for every row."""
        return {name: np.full(len(self.combinations), np.nan) for name in names}

    def holding(self, stage: str, marks: Callable[[Cells], Flags], model: NullModel, wanted: Flags) -> Flags:
        """Mark those wanted rows that hold a feature which `marks` picks out among single features."""
        members = sorted({feature for row in compress(self.combinations, wanted) for feature in row})
        singles = Batches([(each,) for each in members], self.features, self.tasks)
        found = singles.columns(stage, lambda cells, _: {"is": marks(cells)}, model, np.arange(len(members)))
        marked = set(compress(members, found.get("is", ())))
        holds = np.array([not marked.isdisjoint(each) for each in self.combinations], dtype=bool)
        return np.asarray(wanted & holds)

    def _call(self, function: Callable[[Cells, Flags], T], batch: list[int]) -> T:
        return function(self.cells(batch), self.ordered[batch])

    def _batches(self, model: NullModel, rows: Integers) -> list[list[int]]:
        batches = []
        for order, chosen in self._by_order(rows):
            numbers = model.family.numbers_per_fit(model, 3**order) + 6**order
            size = max(1, min(CODES_PER_BATCH // len(model.values), NUMBERS_PER_BATCH // numbers))
            size = max(size, self.fewest_in_batch) if numbers < NUMBERS_PER_BATCH else size
            if len(model.values) >= _MANY_SAMPLES:
                size = min(size, math.ceil(len(chosen) / _FEWEST_BATCHES))
            batches += [chosen[start : start + size] for start in range(0, len(chosen), size)]
        return batches

    def table_statistics(self, model: NullModel, rows: Integers) -> InteractionScores:
        """Return the engine's statistics of some rows on the model's residuals. They take no regression."""
        scores = np.empty((4, len(self.combinations)))
        if len(rows):
            members = np.unique([feature for row in rows.tolist() for feature in self.combinations[row]])
            residuals, threads = model.residuals(INFORMATION_GAIN), self.tasks.threads
            packed = PackedFeatures.of(self.features.dense, SearchSpace.of(members), residuals, threads)
            for _, chosen in self._by_order(np.sort(rows)):
                combinations = np.array([self.combinations[row] for row in chosen])
                scores[:, chosen] = packed.score_interactions(combinations, threads)
        return InteractionScores(*scores[:, rows])

    def correlations(self, lead: int, rows: Integers) -> Floats:
        """Return rows x the lead's features: each one's largest absolute correlation with any in the row."""
        sizes, n_samples = self.orders[rows], len(self.features.samples)
        every = np.array([each for row in rows.tolist() for each in self.combinations[row]], dtype=np.int64)
        members, places = np.unique(every, return_inverse=True)
        of_lead = dosages(self.features.dense(list(self.combinations[lead])), n_samples) / n_samples
        found = np.empty((len(members), of_lead.shape[1]))
        for chunk in row_chunks(len(members), n_samples, CODES_PER_BATCH):
            found[chunk] = np.abs(dosages(self.features.dense(members[chunk]), n_samples).T @ of_lead)
        if self.has_bins:  # Sharing the exposure does not make two rows proxies of each other.
            found[members == len(self.features) - 1] = 0
        return np.maximum.reduceat(found[places], np.cumsum(sizes) - sizes) if len(rows) else found

    def _by_order(self, rows: Integers) -> list[tuple[int, list[int]]]:
        """Split `rows` into runs of one order, and return each run with its order."""
        runs = groupby(rows.tolist(), lambda row: len(self.combinations[row]))
        return [(order, list(run)) for order, run in runs]
