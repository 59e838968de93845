"""Decides which rows get the exact test, and which a quick one.

One strong gene can make thousands of pairs significant, and a targeted search reports up to a million. The
quick test has no nuisance terms, and takes the covariates and the relatives as one prediction. A row gets the
exact test if that could change its verdict, and whenever it is affordable. The choice follows from the sizes
of the data alone, so it is the same on every machine.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gxgscan.data import Flags, Floats
from gxgscan.followup.batches import Batches
from gxgscan.followup.interaction import InteractionModel
from gxgscan.models import NullModel
from gxgscan.models.cells import Cells
from gxgscan.models.regression import Columns

TESTING, ESTIMATING = "testing interactions", "estimating effects"
P_COLUMNS = ("p_product", "p_cells", "p_interaction", "p_best")
SECONDS_FOR_ALL, SECONDS_FOR_TOUCHED, SECONDS_FOR_STATISTICS = 1.0, 10.0, 240.0
"""The modelled time that may go on exact tests that change no verdict: of any rows, of rows that the nuisance
terms or relatives touch, and of the table of statistics."""
NEAR, NEAR_IF_TOUCHED = 3, 30
"""A quick p within this factor of the one that matters is tested exactly."""
STRONGEST = 200
"""So many of the rows that pass beyond doubt are tested exactly too, since they will lead the signals."""


@dataclass(frozen=True)
class Effort:
    """The same test at two levels of effort."""

    exact: InteractionModel
    quick: InteractionModel

    @classmethod
    def of(cls, test: InteractionModel, model: NullModel) -> Effort:
        """Return `test` on a model that may hold the prediction from relatives."""
        exact = test.on(model.relatedness.independent if model.relatedness else model)
        return cls(exact, replace(exact.on(model).without_nuisance(), approximate=True))

    def seconds(self, order: int, *, is_touched: bool) -> float:
        """Return the modelled time of one exact test."""
        return seconds_per_row(self.exact.fitted, order) + is_touched * adjustment_seconds(self.exact, order)

    def affordable(self, n_rows: int, order: int) -> InteractionModel:
        """Return the exact test, unless it would take too long for so many rows."""
        is_affordable = n_rows * self.seconds(order, is_touched=True) <= SECONDS_FOR_TOUCHED
        return self.exact if is_affordable else self.quick


@dataclass(frozen=True)
class Tested:
    """Some combinations and their results. The columns are NaN in a row that was passed over."""

    batches: Batches
    columns: Columns
    """`P_COLUMNS`, and after `with_sizes` also `beta`, `se`, `n` and `joint_carriers`."""
    is_exact: Flags

    def apply(
        self,
        stage: str,
        method: Callable[[InteractionModel, Cells, Flags], Columns],
        names: Sequence[str],
        effort: Effort,
        wanted: Flags,
    ) -> Columns:
        """Return some columns of a method of the test, in each wanted row with the effort that its p had."""
        columns = self.batches.empty(*names)
        for test, rows in [(effort.exact, self.is_exact), (effort.quick, ~self.is_exact)]:
            columns = self.batches.fill(stage, columns, partial(method, test), test.fitted, wanted & rows)
        return columns

    def with_sizes(self, effort: Effort, wanted: Flags) -> Tested:
        """Add the effect sizes of the wanted rows, unless all rows have theirs."""
        if "beta" in self.columns:
            return self
        names = ["beta", "se", "n", "joint_carriers"]
        sizes = self.apply(ESTIMATING, lambda test, *batch: test.effects(*batch), names, effort, wanted)
        return replace(self, columns=self.columns | sizes)

    def looked_up(self, batches: Batches) -> Tested:
        """Return what is known of other combinations."""
        known = {each: at for at, each in enumerate(self.batches.combinations)}
        places = np.array([known.get(each, -1) for each in batches.combinations], dtype=np.int64)
        columns = {name: np.append(values, np.nan)[places] for name, values in self.columns.items()}
        return Tested(batches, columns, np.append(self.is_exact, False)[places])


def seconds_per_row(model: NullModel, order: int) -> float:
    """Return the modelled time of one combination's regressions, on one core."""
    return 1e-4 + 4e-7 * model.family.numbers_per_fit(model, 3**order) + 1e-8 * len(model.values)


def adjustment_seconds(test: InteractionModel, order: int) -> float:
    """Return the modelled time that nuisance terms and relatives add to one combination's test."""
    n_samples, n_columns = len(test.model.values), test.model.design.shape[1] + 2 * 3**order
    relatives = test.nuisance and test.nuisance.relatives
    per_number = 2e-8 + 1e-10 * n_columns
    if relatives and not relatives.kinship.is_sparse:
        per_number += 1e-10 * n_samples
    return float(5e-4 + n_samples * n_columns * per_number)


def test_rows(
    batches: Batches,
    effort: Effort,
    wanted: Flags,
    *,
    always_exact: Flags,
    thresholds: Floats,
    matters: Floats,
    is_complete: bool,
) -> Tested:
    """Test the wanted rows.

    `thresholds` holds the p at which each row passes, and `matters` the largest that changes its verdict.
    `is_complete` says that the rows are every combination of a targeted search.
    """
    exact, quick, nuisance = effort.exact, effort.quick, effort.exact.nuisance
    touched, order = wanted, int(batches.orders.max(initial=1))
    if nuisance and not nuisance.relatives:
        touched = batches.holding(TESTING, nuisance.touches, quick.fitted, wanted)
    for_touched = touched.sum() * effort.seconds(order, is_touched=True)
    for_all = for_touched + (wanted & ~touched).sum() * effort.seconds(order, is_touched=False)
    is_exact = wanted & always_exact
    if for_all <= (SECONDS_FOR_STATISTICS if is_complete else SECONDS_FOR_ALL):
        is_exact = wanted
    elif for_touched <= (SECONDS_FOR_STATISTICS if is_complete else SECONDS_FOR_TOUCHED):
        is_exact = is_exact | touched
    p = batches.fill(TESTING, batches.empty(*P_COLUMNS), quick.test, quick.fitted, wanted & ~is_exact)

    beyond_doubt = (p["p_interaction"] < thresholds / NEAR) & ~touched
    beyond_doubt[np.argsort(p["p_interaction"], kind="stable")[:STRONGEST]] = False
    is_exact = is_exact | (
        (p["p_best"] <= matters * np.where(touched, NEAR_IF_TOUCHED, NEAR)) & ~beyond_doubt
    )
    return Tested(batches, batches.fill(TESTING, p, exact.test, exact.fitted, is_exact), is_exact)
