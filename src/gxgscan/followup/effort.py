"""Decides how much effort each row's test gets.

One strong gene can make thousands of pairs significant, and a targeted search reports up to a million. So the
test comes at three levels. A row gets the highest if that could change its verdict, and otherwise the highest
that is affordable. The choice follows from the sizes of the data alone, so it is the same on every machine.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gxgscan.data import Flags, Floats, Integers
from gxgscan.followup.batches import Batches
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.two_tests import EFFECT_COLUMNS
from gxgscan.models import NullModel
from gxgscan.models.cells import Cells
from gxgscan.models.regression import Columns

TESTING, ESTIMATING = "testing interactions", "estimating effects"
P_COLUMNS = ("p_product", "p_cells", "p_interaction", "p_best", "p_one_scale")
QUICK, ADJUSTED, EXACT = range(3)
NEAR, NEAR_IF_UNADJUSTED = 3, 30
"""A p within this factor of the one that matters is worked out exactly. The second factor is for a quick test
of a row that needs nuisance terms or has relatives."""
NOTABLE_P = 0.001
"""Below this p a test takes no shortcut, even if it is far from passing."""
STRONGEST = 200
"""So many of the rows that pass beyond doubt are tested exactly too, since they will lead the signals."""
_FEWEST_IN_QUICK_BATCH = 32
"""A quick test needs only the cells' totals, so a larger batch takes little memory."""


class Allowance(NamedTuple):
    """The modelled seconds that may go on testing all rows exactly, and on adjusting those that need it."""

    exact: float
    adjusted: float


FOR_ROWS, FOR_CALIBRATION, FOR_STATISTICS = Allowance(2, 10), Allowance(0, 10), Allowance(15, 240)


class Effort(NamedTuple):
    """The same test at three levels of effort."""

    quick: InteractionModel
    """It takes the covariates, and any relatives, as one prediction, and has no nuisance terms."""
    adjusted: InteractionModel
    """It starts from that fit, and adjusts it for the covariates, the nuisance terms and relatives."""
    exact: InteractionModel
    """It fits the covariates in full first, unless the study is too large for that to matter."""

    @classmethod
    def of(cls, test: InteractionModel, model: NullModel) -> Effort:
        """Return `test` on a model that may hold the prediction from relatives."""
        exact = test.on(model.independent)
        adjusted = replace(exact, approximate=True)
        return cls(adjusted.on(model).without_nuisance(), adjusted, exact)

    def affordable(self, n_rows: int, order: int) -> InteractionModel:
        """Return the most careful test that does not take too long for so many rows."""
        adjusting = adjustment_seconds(self.exact, order)
        if n_rows * (seconds_per_row(self.exact.fitted, order) + adjusting) <= FOR_ROWS.exact:
            return self.exact
        return self.adjusted if n_rows * adjusting <= FOR_ROWS.adjusted else self.quick


@dataclass(frozen=True)
class Tested:
    """Some combinations and their results. The columns are NaN in a row that was passed over."""

    batches: Batches
    columns: Columns
    """`P_COLUMNS`, and after `with_sizes` also the columns of `InteractionModel.effects`."""
    levels: Integers
    """Each row's place in `Effort`."""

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
        for level, test in enumerate(effort):
            rows = self.levels == level
            columns = self.batches.fill(stage, columns, partial(method, test), test.fitted, wanted & rows)
        return columns

    def with_sizes(self, effort: Effort, wanted: Flags) -> Tested:
        """Add the effect sizes of the wanted rows, unless all rows have theirs."""
        if "beta" in self.columns:
            return self
        sizes = self.apply(
            ESTIMATING, lambda test, *batch: test.effects(*batch), EFFECT_COLUMNS, effort, wanted
        )
        return replace(self, columns=self.columns | sizes)

    def looked_up(self, batches: Batches) -> Tested:
        """Return what is known of other combinations."""
        known = {each: at for at, each in enumerate(self.batches.combinations)}
        places = np.array([known.get(each, -1) for each in batches.combinations], dtype=np.int64)
        columns = {name: np.append(values, np.nan)[places] for name, values in self.columns.items()}
        return Tested(batches, columns, np.append(self.levels, QUICK)[places])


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
    allowance: Allowance,
    sizes: Effort | None,
) -> Tested:
    """Test the wanted rows.

    `thresholds` holds the p at which each row passes, and `matters` the largest that changes its verdict.
    With `sizes`, the rows get their effect sizes too, from the same fits if it is `effort` itself.
    """
    exact, order = effort.exact, int(batches.orders.max(initial=1))
    needs_adjusting = wanted
    if exact.nuisance and not exact.nuisance.relatives:
        needs_adjusting = batches.holding(TESTING, exact.nuisance.is_related_to, effort.quick.fitted, wanted)
    adjusting = needs_adjusting.sum() * adjustment_seconds(exact, order)
    levels = np.where(needs_adjusting & (adjusting <= allowance.adjusted), ADJUSTED, QUICK)
    fitting = wanted.sum() * seconds_per_row(exact.fitted, order)
    levels[always_exact | (fitting + adjusting <= allowance.exact)] = EXACT

    def tested_by(test: InteractionModel, level: int, columns: Columns) -> Columns:
        method = test.test_with_effects if sizes is effort else test.test
        sized = replace(batches, fewest_in_batch=_FEWEST_IN_QUICK_BATCH) if level == QUICK else batches
        return sized.fill(TESTING, columns, method, test.fitted, wanted & (levels == level))

    p = batches.empty(*P_COLUMNS, *(EFFECT_COLUMNS if sizes is effort else ()))
    p = tested_by(replace(effort.quick, fixed_slopes=sizes is None), QUICK, p)
    p = tested_by(effort.adjusted, ADJUSTED, p)

    is_unadjusted = needs_adjusting & (levels == QUICK)
    beyond_doubt = (p["p_interaction"] < thresholds / NEAR) & ~is_unadjusted
    beyond_doubt[np.argsort(p["p_interaction"], kind="stable")[:STRONGEST]] = False
    could_matter = p["p_best"] <= matters * np.where(is_unadjusted, NEAR_IF_UNADJUSTED, NEAR)
    levels[could_matter & ~beyond_doubt] = EXACT
    tested = Tested(batches, tested_by(exact, EXACT, p), levels)
    return tested.with_sizes(sizes, wanted) if sizes else tested
