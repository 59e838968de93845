"""The trait as the kernels see it: what each sample adds to a cell, and how cells are scored."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, zeros
from gxgscan.engine.vectors import TERMS

# The measures of a cell. A sample is positive if it is a case, or if its residual is above zero.
POSITIVES = 0
NEGATIVES = 1
RESIDUAL = 2
"""The sum of s = y - mu."""
VARIANCE = 3
"""The sum of mu(1 - mu), or the number of samples if the trait is quantitative."""
MASS = 4
"""The sum of |s|."""
N_MEASURES = 5


class Scoring(NamedTuple):
    binary: bool
    by_accuracy: bool
    """Whether the score is balanced accuracy rather than the deviance D."""
    counted: bool
    """Whether the trait is binary and without covariates, so that two counts give all measures."""
    case_rate: float
    slack: float
    """What rounding the expected counts to float32 can take off a quadratic bound."""


class Samples(NamedTuple):
    """Samples fall into strata by fold and side: stratum 2f holds fold f's positives."""

    scoring: Scoring
    response: Array
    fitted: Array
    weights: Array
    """Measures x samples."""
    terms: Array
    """Flat: for each sample 1, its residual, its variance, and padding to `TERMS`."""
    totals: Array
    """The sums of `terms`, by stratum."""
    fold: Array
    n_folds: int
    """Zero without cross-validation, when all samples stand in fold 0."""
    by_stratum: Array
    stratum_starts: Array


def arrange_samples(
    response: Array, fitted: Array, folds: Array | None, *, binary: bool, by_accuracy: bool
) -> Samples:
    n_samples = len(response)
    fold = np.zeros(n_samples, np.int64) if folds is None else np.array(folds, np.int64)
    n_folds = 0 if folds is None else int(fold.max()) + 1
    counted = binary and bool(fitted.min() == fitted.max())
    response = _summable(response)
    fitted = np.array(fitted, np.float64) if counted else _summable(fitted)
    variance = fitted * (1 - fitted) if binary else np.ones(n_samples)
    variance = variance if counted else _summable(variance)
    residual = response - fitted
    positive = residual > 0
    stratum = 2 * fold + ~positive
    scoring = Scoring(
        binary=bool(binary),
        by_accuracy=bool(by_accuracy),
        counted=counted,
        case_rate=float(fitted[0]),
        slack=1e-10 * float((fitted**2 / variance).sum()) + 1e-6,
    )
    terms = zeros((n_samples, TERMS), np.float64)
    terms[:, 0], terms[:, 1], terms[:, 2] = 1, residual, variance
    totals = np.column_stack([np.bincount(stratum, each, 2 * max(n_folds, 1)) for each in terms.T])
    return Samples(
        scoring,
        response,
        fitted,
        np.array([positive, ~positive, residual, variance, np.abs(residual)]),
        terms.ravel(),
        totals,
        fold,
        n_folds,
        np.argsort(stratum.astype(np.uint8), kind="stable").astype(np.uint32),
        np.concatenate([[0], np.cumsum(totals[:, 0], dtype=np.int64)]),
    )


def _summable(values: Array) -> Array:
    """Round to a grid on which every sum is exact in float64.

    Cells are found by subtraction, so this is what leaves an empty cell exactly empty.
    """
    steps = 2.0 ** (51 - len(values).bit_length())
    return np.asarray(np.round(values * steps) / steps)
