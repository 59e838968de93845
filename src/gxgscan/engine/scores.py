"""The trait as the kernels see it: what each sample adds to a cell, and how cells are scored."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, inline, routine, zeros
from gxgscan.engine.simd import TERMS
from gxgscan.engine.statistics import BALANCED_ACCURACY, Statistic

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


class Residuals(NamedTuple):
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


def arrange_residuals(
    response: Array, fitted: Array, folds: Array | None, *, binary: bool, statistic: Statistic
) -> Residuals:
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
        by_accuracy=statistic == BALANCED_ACCURACY,
        counted=counted,
        case_rate=float(fitted[0]),
        slack=1e-10 * float((fitted**2 / variance).sum()) + 1e-6,
    )
    terms = zeros((n_samples, TERMS), np.float64)
    terms[:, 0], terms[:, 1], terms[:, 2] = 1, residual, variance
    totals = np.column_stack([np.bincount(stratum, each, 2 * max(n_folds, 1)) for each in terms.T])
    return Residuals(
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


# The exact scores of one table of cells x measures. Every result comes from here.
#
# A cell's number has one digit per feature, in base `n_states`. Cells with a missing call stay in
# the table, so that it also gives the table of each subset, but only the called cells are scored.


TIE = 1e-8
"""A smaller sum of residuals is zero. Without covariates the next possible sum is 1 / samples."""


class Layout(NamedTuple):
    order: int
    n_states: int
    n_levels: int
    """The states that are calls. If there is one state more, it is the missing call."""
    called: Array
    """The cells without a missing call, rising; those of each lower order are a prefix."""


@cache
def cell_layout(order: int, n_states: int, n_levels: int) -> Layout:
    digits = np.indices((n_states,) * order).reshape(order, -1)
    return Layout(order, n_states, n_levels, np.flatnonzero((digits < n_levels).all(axis=0)))


@inline
def _observed_log_ratio(observed: float, expected: float) -> float:
    return observed * math.log(observed / expected) if observed > 0 else 0.0


@routine
def cell_deviance(
    positives: float, negatives: float, residual: float, variance: float, binary: bool
) -> float:
    size = positives + negatives
    if size == 0:
        return 0.0
    if not binary:
        return residual * residual / size
    cases, controls = positives - residual, negatives + residual
    g_statistic = 2 * (_observed_log_ratio(positives, cases) + _observed_log_ratio(negatives, controls))
    return cases * controls / (size * variance) * g_statistic


@routine
def pooled(table: Array, called: Array, measure: int) -> float:
    total = 0.0
    for cell in called:
        total += table[cell, measure]
    return total


@routine
def deviance(table: Array, called: Array, binary: bool) -> float:
    """D: the deviance of the cells, less that of all of them pooled."""
    total = positives = negatives = residual = variance = 0.0
    for cell in called:
        row = table[cell]
        total += cell_deviance(row[POSITIVES], row[NEGATIVES], row[RESIDUAL], row[VARIANCE], binary)
        positives, negatives = positives + row[POSITIVES], negatives + row[NEGATIVES]
        residual, variance = residual + row[RESIDUAL], variance + row[VARIANCE]
    return total - cell_deviance(positives, negatives, residual, variance, binary)


@routine
def deviance_without(table: Array, layout: Layout, digit: int, binary: bool, subset: Array) -> float:
    """D of the combination less one feature, on the samples called at the rest."""
    stride = layout.n_states**digit
    for above in range(layout.n_states ** (layout.order - 1 - digit)):
        for below in range(stride):
            for measure in range(VARIANCE + 1):
                total = 0.0
                for state in range(layout.n_states):
                    total += table[(above * layout.n_states + state) * stride + below, measure]
                subset[above * stride + below, measure] = total
    return deviance(subset, layout.called[: len(layout.called) // layout.n_levels], binary)


@routine
def explained_by_parts(table: Array, layout: Layout, binary: bool, subset: Array, enough: float) -> float:
    """What `gain` takes off D: a pair's two single scores, or the best subset one order lower.

    A subset that explains more than `enough` ends the search for the best.
    """
    total, best = 0.0, -np.inf
    for digit in range(layout.order):
        part = deviance_without(table, layout, digit, binary, subset)
        total, best = total + part, max(best, part)
        if layout.order > 2 and best > enough:
            break
    return total if layout.order == 2 else best


@routine
def mean_residual(table: Array, called: Array) -> float:
    size = pooled(table, called, POSITIVES) + pooled(table, called, NEGATIVES)
    return pooled(table, called, RESIDUAL) / max(size, 1.0)


@inline
def centred_sides(row: Array, centre: float) -> tuple[float, float]:
    """The size of the positive and of the negative residuals in a cell, once `centre` is taken off."""
    positive = (row[MASS] + row[RESIDUAL]) / 2 - centre * row[POSITIVES]
    negative = (row[MASS] - row[RESIDUAL]) / 2 + centre * row[NEGATIVES]
    return positive, negative


@inline
def is_high_risk(row: Array, centre: float) -> bool:
    return bool(row[RESIDUAL] - centre * (row[POSITIVES] + row[NEGATIVES]) >= -TIE)


@routine
def accuracy(training: Array, testing: Array, called: Array, centre: float) -> float:
    """Balanced accuracy on `testing` of the risk map from `training`; NaN if one side is absent."""
    true_positive = true_negative = all_positive = all_negative = 0.0
    for cell in called:
        if training[cell, POSITIVES] + training[cell, NEGATIVES] > 0:
            positive, negative = centred_sides(testing[cell], centre)
            all_positive, all_negative = all_positive + positive, all_negative + negative
            if is_high_risk(training[cell], centre):
                true_positive += positive
            else:
                true_negative += negative
    if min(all_positive, all_negative) <= TIE:
        return np.nan
    return (true_positive / all_positive + true_negative / all_negative) / 2


@routine
def accuracy_score(table: Array, called: Array, centre: float) -> float:
    """Balanced accuracy as a score to rank by: a table with one side only is no better than chance."""
    score = accuracy(table, table, called, centre)
    return 0.5 if math.isnan(score) else score


@routine
def whole_score(table: Array, called: Array, binary: bool, by_accuracy: bool) -> float:
    """The chosen score of a table of all samples."""
    if by_accuracy:
        return accuracy_score(table, called, mean_residual(table, called))
    return deviance(table, called, binary)


@inline
def fill_from_counts(row: Array, case_rate: float) -> None:
    """Complete a cell of a trait without covariates from its two counts."""
    cases, controls = row[POSITIVES], row[NEGATIVES]
    row[RESIDUAL] = cases * (1 - case_rate) - controls * case_rate
    row[VARIANCE] = (cases + controls) * case_rate * (1 - case_rate)
    row[MASS] = cases * (1 - case_rate) + controls * case_rate


@inline
def tally(row: Array, residual: float, variance: float) -> None:
    """Add one sample to a cell."""
    row[POSITIVES] += residual > 0
    row[NEGATIVES] += residual <= 0
    row[RESIDUAL] += residual
    row[VARIANCE] += variance
    row[MASS] += abs(residual)


def empty_tables(count: int, layout: Layout) -> Array:
    return np.zeros((count, layout.n_states**layout.order, N_MEASURES))
