"""The interface of a trait family. docs/development.md lists the steps of adding one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    from gxgscan.data import Codes, Flags, Floats
    from gxgscan.models.cells import Cells
    from gxgscan.models.links import Link
    from gxgscan.models.null import NullModel
    from gxgscan.models.regression import Columns, NestedFits, Regression


class Family(ABC):
    """Everything that differs between kinds of trait. Arrays have one entry per sample.

    Each family is a frozen dataclass, so it can be compared with `==` and sent to another process.
    """

    name: ClassVar[str]
    scale: ClassVar[str]
    """The name of the scale on which its regressions add effects."""
    effect_scale: ClassVar[str]
    """The name of the regression among `prepare_scales` that gives effect sizes. If it is not `scale`, it
    is not tested."""
    sparse_cell: ClassVar[int]
    """A cell with fewer samples than this is sparse: one or two people could sway its test."""
    largest_exact_fit: ClassVar[float] = 200_000
    """A regression with more numbers than this always takes the family's approximation."""

    penalty: float = 0.0
    """The weight of Firth's penalty in its regressions."""

    def cases(self, values: Floats) -> Flags | None:
        """Return who is a case, or None if this family does not divide samples into cases and controls.

        With cases, the search takes the response as 0 or 1 and draws new cases from the fitted risks.
        Without, it takes the response as a continuous residual and shuffles it within strata.
        """
        return None

    def controls(self, values: Floats) -> Flags:
        """Return the samples in which Hardy-Weinberg equilibrium is expected: all but the cases."""
        cases = self.cases(values)
        return np.ones(len(values), dtype=bool) if cases is None else ~cases

    def count_cases(self, values: Floats) -> int | None:
        """Return the number of cases, or None if traits of this family have none."""
        cases = self.cases(values)
        return None if cases is None else int(cases.sum())

    @abstractmethod
    def fit(self, values: Floats, design: Floats, offset: Floats | None) -> NullModel:
        """Fit the trait on `design` and `offset`, which are as in `NullModel`."""

    @abstractmethod
    def score_residuals(self, model: NullModel) -> list[Floats]:
        """Return the residuals for score tests, with `model.variances` as their variances.

        The first are on the trait's own scale. A significant test must also hold on any that follow.
        """

    def working(self, model: NullModel) -> tuple[Floats, Floats]:
        """Return each sample's weight and residual under the null model, as in `Regression.working`."""
        return model.variances, self.score_residuals(model)[0]

    def effect_response(self, model: NullModel) -> Floats:
        """Return the response in the units that make a score over its variance an effect on `scale`."""
        return model.response - model.fitted

    def weight_slope(self, model: NullModel) -> float | None:
        """Return the slope of the log of the total weight in the linear predictor; None for least squares."""
        return None

    @abstractmethod
    def prepare_regression(self, model: NullModel) -> Callable[[NullModel, Cells], Regression]:
        """Do the work that all combinations share, and return a function that sets up their regression."""

    def scale_names(self, values: Floats) -> list[str]:
        """Return the scales that a user may choose for this trait."""
        return [self.scale]

    def prepare_scales(
        self, model: NullModel, main_effects: Sequence[Codes], also: str | None = None
    ) -> Callable[[Cells, bool], dict[str, Regression]]:
        """Return a function that sets up a batch's regression on each transformation of the trait.

        `main_effects` holds the levels of the lead variants, strongest first. `also` names a scale to
        include even if it is not tested by default. The function's second argument says whether the
        covariates' slopes may stay those of the null model, if that saves much time.
        """
        return lambda cells, _: {self.scale: model.regression(cells)}

    def main_scale(self, model: NullModel) -> str:
        """Return the transformation whose test counts in full for every combination."""
        return self.scale

    def weaker_scales(self, model: NullModel) -> set[str]:
        """Return the transformations whose tests have less power than another's, and guard no tail."""
        return set()

    def links(self, model: NullModel) -> dict[str, Sequence[Link]]:
        """Return the other scales on which the cells' means might add up. One name may stand for a range."""
        return {}

    def numbers_per_fit(self, model: NullModel, n_cells: int) -> int:
        """Return roughly the size of the arrays in one combination's regression, which sets its cost."""
        return int(min(model.n_groups * n_cells, len(model.values)) * model.design.shape[1])

    def approximate(self, model: NullModel) -> NullModel | None:
        """Return a stand-in, for regressions only, that is much faster and nearly the same; or None."""
        return None

    @abstractmethod
    def estimates(
        self, model: NullModel, regression: Regression, test: NestedFits
    ) -> tuple[Columns, Columns]:
        """Return the family's columns of the cell table, and those of the table of effect sizes.

        `test` is that of the highest-order terms in `regression`. The first arrays are combinations x
        cells, and the second have one value per combination.
        """
