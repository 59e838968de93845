"""Do the highest-order terms add anything to the covariates and every lower-order term?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gxgscan.data import Floats
from gxgscan.models.binary import FIRTH, NO_PENALTY, BinaryTrait
from gxgscan.models.cells import Cells, degrees_of_freedom, orthogonal_to, product_term, reciprocal
from gxgscan.models.null import NullModel, single_threaded_algebra
from gxgscan.models.quantitative import QuantitativeTrait
from gxgscan.models.regression import Comparison, Fit, Regression

Outcome: TypeAlias = BinaryTrait | QuantitativeTrait

SOLID_BINARY_CELL = 5
SOLID_QUANTITATIVE_CELL = 10


@dataclass(frozen=True)
class InteractionTest:
    """The test of one combination. Its numbers are NaN where the cells leave nothing to test."""

    p: float
    statistic: float
    """Chi-square for a binary trait; for a quantitative one, F on the scale with the largest p."""
    df: int
    p_solid: float
    """The p-value without the cells of a few samples. A verdict of `interaction` needs it too."""
    beta: float
    """The coefficient of the product of the levels, in log odds or the trait's units."""
    se: float


def interaction_test(
    codes: ArrayLike, values: ArrayLike, model: NullModel, *, penalised: bool = True
) -> InteractionTest:
    """Test the highest-order terms of one combination; for a single feature, its main effect.

    Parameters
    ----------
    codes
        Features x samples: levels from 0, or -1 for a missing call.
    values, model
        The trait's values and its null model.
    penalised
        False gives a binary trait's plain likelihood-ratio test, which is BOOST's without covariates.
    """
    cells = Cells.of(np.asarray(codes, dtype=np.int8)[None])
    with single_threaded_algebra():
        outcome = outcome_of(np.asarray(values, dtype=np.float64), model, FIRTH if penalised else NO_PENALTY)
        regression = outcome.regression(cells)
        test = regression.compare(regression.contrasts)
        beta, se = product_effect(regression, cells, test)
        solid = solid_p(outcome, cells)
    df = int(degrees_of_freedom(regression.contrasts)[0])
    return InteractionTest(test.p.item(), test.statistic.item(), df, solid.item(), beta.item(), se.item())


def outcome_of(values: Floats, model: NullModel, penalty: float = FIRTH) -> Outcome:
    return BinaryTrait.of(model, penalty) if model.binary else QuantitativeTrait.of(values, model)


def interaction_p(outcome: Outcome, cells: Cells, start: Fit | None = None) -> Floats:
    regression = outcome.regression(cells)
    return regression.compare(interaction_contrasts(regression, cells), start).p


def interaction_contrasts(regression: Regression, cells: Cells) -> Floats:
    """Within a single feature, an interaction is a departure from the trend of its levels."""
    if len(cells.shape) > 1:
        return regression.contrasts
    return orthogonal_to(regression.contrasts, product_term(cells))


def solid_p(outcome: Outcome, cells: Cells) -> Floats:
    """The test without the cells that a few people could sway."""
    solid = cells.at_least(SOLID_BINARY_CELL if isinstance(outcome, BinaryTrait) else SOLID_QUANTITATIVE_CELL)
    regression = outcome.regression(solid)
    return regression.compare(regression.contrasts).p


def product_effect(regression: Regression, cells: Cells, test: Comparison) -> tuple[Floats, Floats]:
    """The coefficient of the levels' product beside every lower-order term, and its standard error."""
    contrasts, product = regression.contrasts, product_term(cells)
    others = orthogonal_to(contrasts, product)
    fit = regression.fit(others, test.reduced) if others.any() else test.full
    # Of the product's pattern, this is the part that no lower-order term can make.
    pattern = contrasts @ (contrasts.mT @ product)
    weights = pattern * reciprocal((pattern**2).sum(axis=1, keepdims=True))
    # One unit of the coefficient moves the contrasts by this much, which gives its information.
    shift = (contrasts.mT @ product)[:, :, 0]
    precision = np.vecdot(shift, fit.information.solve(contrasts, shift))
    known = degrees_of_freedom(others) < degrees_of_freedom(contrasts)
    beta = np.where(known, np.vecdot(weights[:, :, 0], fit.effects), np.nan)
    return beta, np.where(known, np.sqrt(reciprocal(precision)), np.nan)
