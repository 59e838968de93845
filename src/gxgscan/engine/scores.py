"""The trait as the kernels see it, and the exact scores of a contingency table.

Every result comes from here. A sample's residual is s = y - mu. It is on the *positive* side if s > 0, as
every case is, and else on the negative side. An exact `table` is a float64 array of cells x `N_MEASURES`,
and a `row` is one cell of it. A cell's number has one digit for each feature, in base `n_states`. Cells
with a missing call stay in the table, so that it also gives the table of each subset of the features. Only
the cells whose numbers are in `called` are scored.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gxgscan.engine.bounds import MANY_ROUNDINGS
from gxgscan.engine.jit import Array, inline, routine, zeros
from gxgscan.engine.simd import TERMS
from gxgscan.engine.statistics import ACCURACY, Statistic

POSITIVES = 0
"""The column of a table that counts each cell's positive samples. The other five measures follow."""
NEGATIVES = 1
RESIDUAL = 2
"""The sum of s = y - mu."""
VARIANCE = 3
"""The sum of mu(1 - mu), or the number of samples if the trait is quantitative."""
SQUARES = 4
"""The sum of s^2."""
MASS = 5
"""The sum of |s|."""
N_MEASURES = 6
TIE = 1e-8
"""A sum of residuals that is nearer to zero than this is zero.

Without covariates the next sum is 1/samples.
"""
_SAME_SPREAD = 1e-9
"""Variances that differ by less than this share are equal but for rounding."""
_EXPECTED_SLACK = 1e-10
"""Times the sum of mu^2/v, this covers expected counts that are rounded to float32.

It exceeds 2 x 1001 x `FEW_ROUNDINGS`^2, where 2 is the largest ratio of a cell and 1001 comes from
`SAFETY`.
"""
_EXACT_BITS = 51
"""Two fewer than float64's 53 bits, so that sums stay exact while the values' mean size is under 4."""


class Strata(NamedTuple):
    """Groups of samples whose residuals are nearly equal, as strata.py makes them."""

    values: Array
    """2 x strata: the rounded y, and the rounded mu. It is empty if nothing is rounded."""
    margin: float
    """How far rounding may lower the root of a chi-square."""
    fold_share: float
    """The largest fold's share f of the variance."""
    fold_margin: float
    """How far the root of D on all samples may lie below that of (1 - f) times a training set's D."""
    rounded_fold_margin: float
    """The same for the rounded trait's D."""
    share_scored: float = 0.0
    """The share of a search's combinations that the cost model expects to be scored exactly."""


class Residuals(NamedTuple):
    """One trait's residuals under the null model, arranged for the kernels by `arrange_residuals`.

    *Fold side* 2f holds the positive samples of fold f, and 2f + 1 the negative ones. Every list of samples
    is sorted by *sublist*, which is the fold side or, if `is_stratified`, the stratum.
    """

    binary: bool
    statistic: int
    """The `code` of the statistic that ranks combinations."""
    counts_only: bool
    """Whether the trait is binary and without covariates, so that cases and controls give all measures."""
    case_rate: float
    """The risk that all samples share, if `counts_only`."""
    slack: float
    """The most that rounding the expected counts to float32 can take off an upper bound on D."""
    response: Array
    """Each sample's y."""
    fitted: Array
    """Each sample's mu, which is zero for a quantitative trait."""
    weights: Array
    """Measures x samples: what each sample adds to each measure of its cell."""
    terms: Array
    """Samples x `TERMS`, flattened: 1, s, the variance and s^2, to be added as one vector."""
    totals: Array
    """Fold sides x `TERMS`: the sums of `terms`."""
    fold: Array
    """Each sample's fold."""
    n_folds: int
    """Zero without cross-validation, when all samples stand in fold 0."""
    fold_side: Array
    """Each sample's fold side (uint8)."""
    by_sublist: Array
    """The numbers of the samples, sorted by sublist."""
    sublist_starts: Array
    """Where each sublist starts in `by_sublist`, and then where the last one ends."""
    is_stratified: bool = False
    strata: Strata = Strata(np.empty((2, 0)), 0.0, 0.0, 0.0, 0.0)

    @property
    def n_splits(self) -> int:
        """The sets of samples that the observed scan counts. With strata it counts no training set."""
        return 1 if self.is_stratified else self.n_folds + 1


def arrange_residuals(
    response: Array, fitted: Array, folds: Array | None, *, binary: bool, statistic: Statistic
) -> Residuals:
    """Return the `Residuals` of a trait.

    `response`, `fitted` and `folds` have one value for each sample: its y, its mu, and its fold from 0.
    `folds` is None without cross-validation.
    """
    n_samples = len(response)
    fold = np.zeros(n_samples, np.int64) if folds is None else np.array(folds, np.int64)
    n_folds = 0 if folds is None else int(fold.max()) + 1
    counts_only = binary and bool(fitted.min() == fitted.max())
    response = _summable(response)
    fitted = np.array(fitted, np.float64) if counts_only else _summable(fitted)
    variance = fitted * (1 - fitted) if binary else np.ones(n_samples)
    variance = variance if counts_only else _summable(variance)
    residual = response - fitted
    positive = residual > 0
    fold_side = 2 * fold + ~positive
    terms = zeros((n_samples, TERMS), np.float64)
    squares = _summable(residual**2)
    terms[:, 0], terms[:, 1], terms[:, 2], terms[:, 3] = 1, residual, variance, squares
    totals = np.column_stack([np.bincount(fold_side, each, 2 * max(n_folds, 1)) for each in terms.T])
    by_sublist, sublist_starts = sort_into_sublists(fold_side, len(totals))
    return Residuals(
        binary=bool(binary),
        statistic=statistic.code,
        counts_only=counts_only,
        case_rate=float(fitted[0]),
        slack=_EXPECTED_SLACK * float((fitted**2 / variance).sum()) + MANY_ROUNDINGS,
        response=response,
        fitted=fitted,
        weights=np.array([positive, ~positive, residual, variance, squares, np.abs(residual)]),
        terms=terms.ravel(),
        totals=totals,
        fold=fold,
        n_folds=n_folds,
        fold_side=fold_side.astype(np.uint8),
        by_sublist=by_sublist,
        sublist_starts=sublist_starts,
    )


def sort_into_sublists(sublist_of: Array, n_sublists: int) -> tuple[Array, Array]:
    """Return the `by_sublist` and `sublist_starts` of `Residuals`, given each sample's sublist."""
    by_sublist = np.argsort(sublist_of.astype(np.uint16), kind="stable").astype(np.uint32)
    return by_sublist, np.concatenate([[0], np.cumsum(np.bincount(sublist_of, minlength=n_sublists))])


def _summable(values: Array) -> Array:
    """Return the values rounded to a grid on which every sum of them is exact in float64.

    Cells are found by subtraction, and only exact sums leave an empty cell exactly empty.
    """
    steps = 2.0 ** (_EXACT_BITS - len(values).bit_length())
    return np.asarray(np.round(values * steps) / steps)


class CellLayout(NamedTuple):
    """How the cells of a combination of `order` features are numbered."""

    order: int
    n_states: int
    n_levels: int
    """The states that are calls. If there is one state more, it is the missing call."""
    called: Array
    """The numbers of the cells without a missing call, rising. Its first n_levels^k entries serve order k."""


@cache
def cell_layout(order: int, n_states: int, n_levels: int) -> CellLayout:
    digits = np.indices((n_states,) * order).reshape(order, -1)
    return CellLayout(order, n_states, n_levels, np.flatnonzero((digits < n_levels).all(axis=0)))


@inline
def _observed_log_ratio(observed: float, expected: float) -> float:
    """Return O ln(O/E), which is 0 if O is."""
    return observed * math.log(observed / expected) if observed > 0 else 0.0


@routine
def cell_deviance(
    positives: float, negatives: float, residual: float, variance: float, binary: bool
) -> float:
    """Return the deviance d of one cell, from its first four measures. docs/methods.md has the formula."""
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
    """Return the sum of one measure over the called cells."""
    total = 0.0
    for cell in called:
        total += table[cell, measure]
    return total


@routine
def _spread(table: Array, cells: Array, binary: bool) -> tuple[float, float, float]:
    """Return the samples in `cells`, their variance V, and their residuals' variance over what D assumes.

    With no `cells`, it takes all those of the table.
    """
    positives = size = residual = variance = squares = 0.0
    for at in range(len(cells) or len(table)):
        row = table[cells[at] if len(cells) else at]
        positives, size = positives + row[POSITIVES], size + row[POSITIVES] + row[NEGATIVES]
        residual, variance = residual + row[RESIDUAL], variance + row[VARIANCE]
        squares += row[SQUARES]
    if size == 0:
        return 0.0, 0.0, 1.0
    assumed = variance
    if binary:  # The pooled term already allows for a share of cases other than the expected one.
        expected = positives - residual
        assumed *= positives * (size - positives) / (expected * (size - expected))
    return size, variance, (squares - residual * residual / size + TIE) / (assumed + TIE)


@routine
def dispersion(table: Array, called: Array, binary: bool) -> float:
    """Return how many times more the called samples' residuals vary than those of all samples, at least 1.

    Where only a trait's tails were genotyped, chance alone makes every chi-square this many times larger.
    It is 1 without missing calls, and for a binary trait without covariates. Leaving samples out cannot
    raise a sum of squares, so it is at most V over the called samples' V.
    """
    if len(called) == len(table):
        return 1.0
    n_called, called_variance, of_called = _spread(table, called, binary)
    n_samples, variance, of_all = _spread(table, called[:0], binary)
    if not 0 < n_called < n_samples or of_called < of_all * (1 + _SAME_SPREAD):
        return 1.0
    return min(of_called / of_all, variance / called_variance)


@routine
def deviance(table: Array, called: Array, binary: bool) -> float:
    """Return the score D: the called cells' deviances less that of them pooled, over their `dispersion`."""
    total = positives = negatives = residual = variance = 0.0
    for cell in called:
        row = table[cell]
        total += cell_deviance(row[POSITIVES], row[NEGATIVES], row[RESIDUAL], row[VARIANCE], binary)
        positives, negatives = positives + row[POSITIVES], negatives + row[NEGATIVES]
        residual, variance = residual + row[RESIDUAL], variance + row[VARIANCE]
    total -= cell_deviance(positives, negatives, residual, variance, binary)
    return total / dispersion(table, called, binary)


@routine
def deviance_without(table: Array, layout: CellLayout, digit: int, binary: bool, subset: Array) -> float:
    """Return D of the combination without the feature at `digit`, on the samples called at the rest.

    `subset` is a scratch table, which receives the sums over that feature's states.
    """
    stride = layout.n_states**digit
    for above in range(layout.n_states ** (layout.order - 1 - digit)):
        for below in range(stride):
            for measure in range(SQUARES + 1):
                total = 0.0
                for state in range(layout.n_states):
                    total += table[(above * layout.n_states + state) * stride + below, measure]
                subset[above * stride + below, measure] = total
    called = layout.called[: len(layout.called) // layout.n_levels]
    return deviance(subset[: len(table) // layout.n_states], called, binary)


@routine
def explained_by_subsets(
    table: Array, layout: CellLayout, binary: bool, subset: Array, enough: float
) -> float:
    """Return what the gain takes off D: a pair's two single scores, or the best subset one order lower.

    The search for the best subset stops at one that explains more than `enough`. `subset` is a scratch
    table.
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
    """Return the mean residual of the called samples, on which balanced accuracy centres the residuals."""
    size = pooled(table, called, POSITIVES) + pooled(table, called, NEGATIVES)
    return pooled(table, called, RESIDUAL) / max(size, 1.0)


@inline
def centred_sides(row: Array, centre: float) -> tuple[float, float]:
    """Return the total size of a cell's positive and of its negative residuals, each less `centre`."""
    positive = (row[MASS] + row[RESIDUAL]) / 2 - centre * row[POSITIVES]
    negative = (row[MASS] - row[RESIDUAL]) / 2 + centre * row[NEGATIVES]
    return positive, negative


@inline
def is_high_risk(row: Array, centre: float) -> bool:
    """Return whether a cell's centred residuals sum to at least zero."""
    return bool(row[RESIDUAL] - centre * (row[POSITIVES] + row[NEGATIVES]) >= -TIE)


@routine
def accuracy(training: Array, testing: Array, called: Array, centre: float) -> float:
    """Return the balanced accuracy on the table `testing` of the high-risk cells of the table `training`.

    Cells that are empty in training are left out. The result is NaN if testing then lacks one of the two
    sides.
    """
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
    """Return a table's balanced accuracy on itself. A table with one side only scores 1/2, as chance does."""
    score = accuracy(table, table, called, centre)
    return 0.5 if math.isnan(score) else score


@routine
def whole_score(table: Array, called: Array, binary: bool, statistic: int) -> float:
    """Return the score of a table of all samples, by the statistic with this code."""
    if statistic == ACCURACY:
        return accuracy_score(table, called, mean_residual(table, called))
    return deviance(table, called, binary)


@inline
def fill_from_counts(row: Array, case_rate: float) -> None:
    """Fill in a cell's other measures from its cases and controls, for a binary trait without covariates."""
    cases, controls = row[POSITIVES], row[NEGATIVES]
    row[RESIDUAL] = cases * (1 - case_rate) - controls * case_rate
    row[VARIANCE] = (cases + controls) * case_rate * (1 - case_rate)
    row[SQUARES] = cases * (1 - case_rate) ** 2 + controls * case_rate**2
    row[MASS] = cases * (1 - case_rate) + controls * case_rate


@inline
def add_sample(row: Array, residual: float, variance: float) -> None:
    """Add one sample to a cell."""
    row[POSITIVES] += residual > 0
    row[NEGATIVES] += residual <= 0
    row[RESIDUAL] += residual
    row[VARIANCE] += variance
    row[SQUARES] += residual * residual
    row[MASS] += abs(residual)


def empty_tables(count: int, layout: CellLayout) -> Array:
    """Return zeros of `count` x cells x measures."""
    return np.zeros((count, layout.n_states**layout.order, N_MEASURES))
