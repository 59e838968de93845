"""Adjusts a regression on cells for more terms and for relatives, by generalised least squares.

A family's regression knows only the covariates, and takes the samples to be independent. Its fit gives each
sample a weight and a residual. From those, one step of weighted least squares gives the estimates of a model
with more terms, in which the residuals are correlated as relatives' are. For a quantitative trait that step
is exact, and for any other it is the first step of generalised estimating equations.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from gxgscan.data import Flags, Floats
from gxgscan.followup.nuisance import Terms
from gxgscan.models.algebra import weighted_products
from gxgscan.models.cells import LEFT_OUT, padding, product_term, reciprocal
from gxgscan.models.regression import Fit, Regression

if TYPE_CHECKING:
    from gxgscan.models.mixed import Covariance

_ADDED_TO_DIAGONAL = 1e-9
"""It leaves a term that others repeat with a huge variance, where it would have made a matrix singular."""
MOST_LEFT_OUT = 2500
"""Up to so many related samples are left out exactly. More stay in the covariance, with residuals of 0."""


@dataclass(frozen=True)
class Contrasts:
    """The estimates of a batch's highest-order contrasts."""

    values: Floats
    """Combinations x contrasts."""
    covariance: Floats
    """Combinations x contrasts x contrasts, with 1 on the diagonal where a contrast is padding."""
    of_product: Floats
    """Combinations x contrasts: how far one unit of the levels' product moves each."""

    @classmethod
    def of(cls, regression: Regression, full: Fit) -> Contrasts:
        contrasts = regression.contrasts
        covariance = full.information.covariance(contrasts) + padding(contrasts)
        of_product = (contrasts.mT @ product_term(regression.cells))[:, :, 0]
        return cls(np.vecmat(full.effects, contrasts), covariance, of_product)

    def wald(self) -> tuple[Floats, Floats, Floats]:
        """Return the chi-square of all contrasts, and the product term's coefficient and its information."""
        solved = np.linalg.solve(self.covariance, np.stack([self.values, self.of_product], axis=2))
        information = np.vecdot(self.of_product, solved[:, :, 1])
        beta = np.vecdot(self.of_product, solved[:, :, 0]) * reciprocal(information)
        return np.vecdot(self.values, solved[:, :, 0]), beta, information

    def change_to(self, adjusted: Contrasts) -> tuple[Floats, Floats]:
        """Return what an adjustment adds to the product term, and the factor on its standard error."""
        (_, before, information_before), (_, after, information) = self.wald(), adjusted.wald()
        return after - before, np.sqrt(information_before * reciprocal(information))


class Step(NamedTuple):
    """The answer of `least_squares_step`, for each of its responses."""

    changes: Floats
    """Responses x columns."""
    covariance: Floats
    """Columns x columns, if the weights are one over the variances."""
    dispersions: Floats
    """For each response, the residual variance after the step over that before it."""


def adjusted_contrasts(
    fits: Sequence[tuple[Regression, Fit]], terms: Terms, covariates: Sequence[Floats], wanted: Flags
) -> list[Contrasts]:
    """Return each regression's contrasts, which in the `wanted` rows allow for `terms` and for relatives.

    `fits` are the full models of one batch on each scale. `covariates` are blocks of samples x terms.
    """
    found = [Contrasts.of(*each) for each in fits]
    if not wanted.any():
        return found
    found = [replace(each, values=each.values.copy(), covariance=each.covariance.copy()) for each in found]
    cells, contrasts = terms.cells, fits[0][0].contrasts
    working = [regression.working(full) for regression, full in fits]
    residual_df = fits[0][0].residual_df
    for row in np.flatnonzero(wanted).tolist():
        occupied, own_terms = np.flatnonzero(cells.counts[row]), terms.columns(row)
        in_cells, tested = 1.0 * (cells.cell[row] == occupied[:, None]), contrasts[row, occupied]
        columns = [in_cells.T, *covariates, np.reshape(own_terms, (-1, in_cells.shape[1])).T]
        df = np.inf if residual_df is None else max(residual_df[row] - len(own_terms), 1)
        step = partial(_step, columns, cells.cell[row] == LEFT_OUT, terms.nuisance.relatives, df)
        # Scales whose weights differ only by a factor share the costly products.
        alike = defaultdict(list)
        for scale, (weights, _) in enumerate(working):
            alike[(weights[row] / weights[row].max()).astype(np.float32).tobytes()].append(scale)
        for scales in alike.values():
            weights = working[scales[0]][0][row]
            responses = np.array([working[k][1][row] * reciprocal(working[k][0][row]) for k in scales])
            # Firth's penalty leaves a cell's residuals off centre, and the step must not undo the penalty.
            responses -= (responses * weights) @ in_cells.T * reciprocal(in_cells @ weights) @ in_cells
            for scale, response, (changes, covariance) in zip(
                scales, responses, step(weights, responses), strict=True
            ):
                if own_terms and (regression := fits[scale][0]).has_unequal_variances(row):
                    slopes = np.split(changes, np.cumsum([each.shape[1] for each in columns[:-1]]))
                    again = regression.reweighted(row, response - sum(map(np.matmul, columns, slopes)))
                    [(changes, covariance)] = step(again, response[None])
                found[scale].values[row] += changes[: len(occupied)] @ tested
                of_cells = covariance[: len(occupied), : len(occupied)]
                found[scale].covariance[row] = tested.T @ of_cells @ tested + padding(tested[None])[0]
    return found


def _step(
    columns: Sequence[Floats],
    left_out: Flags,
    relatives: Covariance | None,
    df: float,
    weights: Floats,
    responses: Floats,
) -> list[tuple[Floats, Floats]]:
    """Return each response's changes and their covariance. `df` is infinite if the variance is known."""
    is_estimated = bool(np.isfinite(df))
    step = least_squares_step(columns, weights, responses, left_out, relatives, is_estimated=is_estimated)
    variances = step.dispersions * (
        responses**2 @ weights / df + np.finfo(float).eps ** 2 if is_estimated else 1
    )
    return [(changes, each * step.covariance) for changes, each in zip(step.changes, variances, strict=True)]


def least_squares_step(
    columns: Sequence[Floats],
    weights: Floats,
    responses: Floats,
    left_out: Flags,
    relatives: Covariance | None,
    *,
    is_estimated: bool,
) -> Step:
    """Regress working residuals on more columns, with weights and with the covariance of relatives.

    Parameters
    ----------
    columns
        Blocks of samples x terms.
    responses
        Responses x samples. A response is a fit's residual over its weight.
    weights, left_out
        For each sample. One that is left out has no weight.
    is_estimated
        Whether the residual variance is estimated, as for a quantitative trait, and so falls with the fit.
    """
    blocks, before = [*columns, responses.T], responses**2 @ weights
    if relatives is None:
        products = weighted_products(blocks, weights)
    else:
        products = _generalised_products(np.hstack(blocks) * np.sqrt(weights)[:, None], left_out, relatives)
    n_columns = len(products) - len(responses)
    gram, scores = products[:n_columns, :n_columns], products[n_columns:, :n_columns]
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    scales = np.outer(lengths, lengths)
    covariance = np.linalg.inv(gram / scales + _ADDED_TO_DIAGONAL * np.eye(n_columns)) / scales
    changes = scores @ covariance
    after = np.diag(products)[n_columns:] - is_estimated * np.vecdot(changes, scores)
    dispersions = np.where(before > 0, np.maximum(after * reciprocal(before), _ADDED_TO_DIAGONAL), 1)
    return Step(changes, covariance, dispersions)


def _generalised_products(variables: Floats, left_out: Flags, relatives: Covariance) -> Floats:
    """Return the cross-products of samples x variables, weighted by the inverse covariance.

    For the samples that stay, that is the Schur complement of the others' block in the inverse for all.
    """
    weighted = relatives.precision @ variables
    products: Floats = variables.T @ weighted
    others = np.flatnonzero(left_out)
    if not len(others) or (len(others) > MOST_LEFT_OUT and not relatives.kinship.is_sparse):
        return products
    block, theirs = relatives.block(others), weighted[others]
    solved = (
        splu(csc_array(block)).solve(theirs)
        if relatives.kinship.is_sparse
        else np.linalg.solve(block, theirs)
    )
    return np.asarray(products - theirs.T @ solved)


def carried_over(statistic: Floats, before: Floats, after: Floats) -> Floats:
    """Change a test's `statistic` as an adjustment changed Wald's chi-square, from `before` to `after`.

    Wald's test fails in sparse cells, but the ratio of two of them does not. Adding 1 to each keeps that
    ratio stable near 0.
    """
    return np.asarray(
        np.where(after == before, statistic, (statistic + 1) * (after + 1) / (before + 1) - 1).clip(min=0)
    )
