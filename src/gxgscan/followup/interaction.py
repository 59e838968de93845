"""The interaction test: whether the highest-order terms add to the covariates and all lower-order terms.

It is two tests that share the error rate. The product test has one degree of freedom, and is the more
powerful if each allele of one feature scales the effect of the other. The test of all cells finds any
pattern.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gxgscan.data import Flags, Floats
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells, degrees_of_freedom, orthogonal_to, product_term
from gxgscan.models.regression import Columns, Comparison, Regression


@dataclass(frozen=True)
class InteractionTest:
    """The test of one combination. Its numbers are NaN where the cells leave nothing to test."""

    p: float
    """`p_interaction`: twice the smaller of the next two, or `p_cells` if there is only one test."""
    p_product: float
    p_cells: float
    df: int
    """The degrees of freedom of `p_cells`."""
    p_without_sparse_cells: float
    """`p` without the cells of a few samples."""
    beta: float
    """The coefficient of the product of the levels, in log odds or the trait's units."""
    se: float


def interaction_test(codes: ArrayLike, model: NullModel, *, ordered: bool = True) -> InteractionTest:
    """Test the highest-order terms of one combination; for a single feature, its main effect.

    Parameters
    ----------
    codes
        Features x samples: levels from 0, or -1 for a missing call.
    model
        The trait's null model, on the same samples.
    ordered
        Whether every feature's levels have an order. If not, their product is not tested.

    Returns
    -------
    InteractionTest
    """
    cells, flags = Cells.of(np.asarray(codes, dtype=np.int8)[None]), np.array([ordered])
    with single_threaded_algebra():
        regression = model.regression(cells)
        test = regression.compare(regression.contrasts)
        p = both_tests(regression, test, flags)
        beta, se = regression.product_effect(test)
        checked = highest_order_p(model, cells.at_least(model.family.sparse_cell), flags)["p_interaction"]
    df = int(degrees_of_freedom(regression.contrasts)[0])
    shared, product, of_cells = (p[name].item() for name in ("p_interaction", "p_product", "p_cells"))
    return InteractionTest(shared, product, of_cells, df, checked.item(), beta.item(), se.item())


def highest_order_p(model: NullModel, cells: Cells, ordered: Flags) -> Columns:
    """Return `both_tests` of a batch of combinations."""
    regression = model.regression(cells)
    return both_tests(regression, regression.compare(regression.contrasts), ordered)


def both_tests(regression: Regression, of_cells: Comparison, ordered: Flags) -> Columns:
    """Return `p_product`, `p_cells` and `p_interaction`, given the test of all the highest-order terms.

    `p_interaction` is twice the smaller of the two. It is `p_cells` where the two are one test, as in a
    2 x 2 table, and where there is no product to test.
    """
    # The product test holds at zero, in both models, the contrasts that the product cannot make.
    others = orthogonal_to(regression.contrasts, product_term(regression.cells))
    df, df_left = degrees_of_freedom(regression.contrasts), degrees_of_freedom(others)
    p_product = of_cells.p
    if df_left.any():
        p_product = regression.compare(regression.contrasts, of_cells.reduced, others).p
    p_product = np.where(ordered & (df_left < df), p_product, np.nan)
    shared = np.minimum(2 * np.minimum(p_product, of_cells.p), 1)
    p = np.where((df > 1) & ~np.isnan(p_product), shared, of_cells.p)
    return {"p_product": p_product, "p_cells": of_cells.p, "p_interaction": p}


def interaction_p(model: NullModel, cells: Cells, ordered: Flags) -> Columns:
    """Return `p_product`, `p_cells` and `p_interaction` of a batch of combinations of one order.

    Above order 1 this is `highest_order_p`. A single feature is tested for a departure from its linear trend.
    """
    if len(cells.shape) > 1:
        return highest_order_p(model, cells, ordered)
    regression = model.regression(cells)
    p: Floats = regression.compare(interaction_contrasts(regression)).p
    return {"p_product": np.full(len(p), np.nan), "p_cells": p, "p_interaction": p}


def interaction_contrasts(regression: Regression) -> Floats:
    """Return the contrasts of `p_cells`. Those of a single feature are its departures from a trend."""
    if len(regression.cells.shape) > 1:
        return regression.contrasts
    return orthogonal_to(regression.contrasts, product_term(regression.cells))
