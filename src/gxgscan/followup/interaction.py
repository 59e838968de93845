"""The interaction test: whether the highest-order terms add to the covariates and all lower-order terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gxgscan.data import Floats
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells, degrees_of_freedom, orthogonal_to, product_term
from gxgscan.models.regression import Fit, Regression


@dataclass(frozen=True)
class InteractionTest:
    """The test of one combination. Its numbers are NaN where the cells leave nothing to test."""

    p: float
    statistic: float
    """Chi-square for a binary trait; for a quantitative one, F on the scale with the largest p."""
    df: int
    p_without_sparse_cells: float
    """The p-value without the cells of a few samples. A verdict of `interaction` needs it to pass too."""
    beta: float
    """The coefficient of the product of the levels, in log odds or the trait's units."""
    se: float


def interaction_test(codes: ArrayLike, model: NullModel) -> InteractionTest:
    """Test the highest-order terms of one combination; for a single feature, its main effect.

    Parameters
    ----------
    codes
        Features x samples: levels from 0, or -1 for a missing call.
    model
        The trait's null model, on the same samples.

    Returns
    -------
    InteractionTest
        The test of all the highest-order terms together, and the size of the product term.
    """
    cells = Cells.of(np.asarray(codes, dtype=np.int8)[None])
    with single_threaded_algebra():
        regression = model.regression(cells)
        test = regression.compare(regression.contrasts)
        beta, se = regression.product_effect(test)
        checked = p_without_sparse_cells(model, cells)
    df = int(degrees_of_freedom(regression.contrasts)[0])
    return InteractionTest(test.p.item(), test.statistic.item(), df, checked.item(), beta.item(), se.item())


def interaction_p(model: NullModel, cells: Cells, start: Fit | None = None) -> Floats:
    """Return `p_interaction` for each combination of a batch. `start` is a guess at the reduced model."""
    regression = model.regression(cells)
    return regression.compare(interaction_contrasts(regression), start).p


def interaction_contrasts(regression: Regression) -> Floats:
    """Return the contrasts to test. For a single feature, they are its departures from a linear trend."""
    if len(regression.cells.shape) > 1:
        return regression.contrasts
    return orthogonal_to(regression.contrasts, product_term(regression.cells))


def p_without_sparse_cells(model: NullModel, cells: Cells) -> Floats:
    """Test the highest-order terms without the cells that one or two people could sway."""
    regression = model.regression(cells.at_least(model.family.sparse_cell))
    return regression.compare(regression.contrasts).p
