"""Scores exactly the few combinations that no bound rules out, and records the hits."""

import math
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.jit import Array, inline, pasted, routine
from gxgscan.engine.observed.contingency import SuffixTable, read_counts
from gxgscan.engine.packing import Block, Carriers
from gxgscan.engine.scores import (
    NEGATIVES,
    POSITIVES,
    CellLayout,
    Residuals,
    Strata,
    accuracy_score,
    deviance,
    explained_by_subsets,
    fill_from_counts,
    mean_residual,
    pooled,
)
from gxgscan.engine.simd import LANES
from gxgscan.engine.statistics import ACCURACY, DEVIANCE
from gxgscan.engine.strata import less_margin
from gxgscan.engine.tabulation import ExactTables, leave_out, tabulate

GAIN = -1
"""The index of the gain's threshold in `thresholds`, after those of the splits."""
NEAR_TIE = 2e-6
"""A split's threshold stays this far below its best score, so that rounding hides no tie."""

HIT = np.dtype(
    [
        ("prefix", np.int64),
        ("suffix", np.int64),
        ("split", np.int64),
        ("score", np.float64),
        ("deviance", np.float64),
        ("gain", np.float64),
        ("positives", np.float64),
        ("negatives", np.float64),
    ]
)
"""A combination that reached a threshold on a split. `prefix` and `suffix` are rows of the block's arrays.

`positives` and `negatives` count the called samples. Where only the best is wanted, no field after `score`
is filled in.
"""


class Copies(NamedTuple):
    """Which combinations are too late among their equals to be kept, where features are identical.

    Ties go to the features that come first. If k features have copy numbers whose product is P, then at least
    P/k!^2 - 1 combinations before them have the same table. docs/engine.md counts them.
    """

    of_suffixes: Array
    """The product of each suffix's `Carriers.copy_numbers` (float32, padded)."""
    most: Array
    """For each prefix: a suffix whose product reaches this is not scored with it."""


def copies_in(block: Block, carriers: Carriers, top: float) -> Copies:
    """Return the `Copies` of a block, for lists that keep `top` combinations."""
    products = np.ones(len(block.suffixes) + LANES, np.float32)
    products[: len(block.suffixes)] = carriers.copy_numbers[block.suffixes].prod(axis=1)
    most = (top + 1) * math.factorial(block.order) ** 2
    return Copies(products, most / carriers.copy_numbers[block.prefixes].prod(axis=1))


class ExactScorer(NamedTuple):
    """What is needed to score single combinations exactly. The first fields are from `scan_observed`."""

    block: Block
    carriers: Carriers
    residuals: Residuals
    layout: CellLayout
    thresholds: Array
    best_only: bool
    copies: Copies
    lane_bounds: Array
    """The closest upper bound on D that each suffix of the present group was given (float32)."""
    hits: Array
    """Room for one batch of `HIT`."""
    n_hits: Array
    """One number: how many of `hits` are filled."""
    features: Array
    """Scratch: the combination being scored, its suffix first."""
    tables: ExactTables
    tabulated: Array
    """The prefix and suffix whose sums `tables` holds."""
    training: Array
    """Scratch: cells x measures, for a training set."""
    subset: Array
    """Scratch: cells x measures, for a subset of the features."""


@routine
def _copy_counts(table: SuffixTable, suffix: int, case_rate: float, cells: Array) -> None:
    """Fill `cells` (cells x measures) from one suffix's lane, for a binary trait without covariates."""
    for cell in range(len(cells)):
        cells[cell, POSITIVES], cells[cell, NEGATIVES] = read_counts(table, cell, suffix % LANES)
        fill_from_counts(cells[cell], case_rate)


@inline
def list_features(block: Block, prefix: int, suffix: int, features: Array) -> None:
    """Fill `features` with one combination, in the order of its table's digits."""
    last, rest = block.suffixes[suffix], block.prefixes[prefix]
    for digit in range(len(features)):
        features[digit] = last[digit] if digit < len(last) else rest[digit - len(last)]


@routine
def _tabulate_once(scorer: ExactScorer, prefix: int, suffix: int) -> None:
    """Fill `scorer.tables` for one combination, unless they hold it already."""
    if scorer.tabulated[0] != prefix or scorer.tabulated[1] != suffix:
        list_features(scorer.block, prefix, suffix, scorer.features)
        tabulate(scorer.tables, suffix, scorer.features, scorer.carriers, scorer.residuals)
        scorer.tabulated[0], scorer.tabulated[1] = prefix, suffix


@pasted
def exact_table(
    scorer: ExactScorer, table: SuffixTable, whole: SuffixTable, prefix: int, suffix: int, split: int
) -> Array:
    """Return the exact table (cells x measures) of one combination on one split.

    Counts of cases and controls are exact in the lanes, and are copied. Residuals are quantized there, so
    they are summed again.
    """
    residuals, tables, training = scorer.residuals, scorer.tables, scorer.training
    if residuals.counts_only:
        if split:
            _copy_counts(table, suffix, residuals.case_rate, training)
        if residuals.statistic == ACCURACY or not split:
            _copy_counts(whole, suffix, residuals.case_rate, tables.whole)
    else:
        _tabulate_once(scorer, prefix, suffix)
        if split:
            leave_out(tables, split - 1, training)
    return training if split else tables.whole


@inline
def new_hit(hits: Array, n_hits: Array, prefix: int, suffix: int, split: int, score: float) -> int:
    """Append a hit, and return its index in `hits`."""
    number: int = n_hits[0]
    hit, n_hits[0] = hits[number], number + 1
    hit.prefix, hit.suffix, hit.split, hit.score = prefix, suffix, split, score
    return number


@inline
def _keep_if_best(scorer: ExactScorer, prefix: int, suffix: int, split: int, score: float) -> None:
    """Append a hit and raise the threshold, on a split of which only the best combination is wanted."""
    if score >= scorer.thresholds[split]:
        scorer.thresholds[split] = max(scorer.thresholds[split], score - NEAR_TIE)
        new_hit(scorer.hits, scorer.n_hits, prefix, suffix, split, score)


@inline
def _keep_if_listed(scorer: ExactScorer, prefix: int, suffix: int, score: float, total: float) -> None:
    """Append a hit if the score or the gain on all samples reaches its threshold. `total` is D."""
    cells, called, thresholds = scorer.tables.whole, scorer.layout.called, scorer.thresholds
    enough = np.inf if score >= thresholds[0] else total - thresholds[GAIN] + NEAR_TIE
    gain = total - explained_by_subsets(cells, scorer.layout, scorer.residuals.binary, scorer.subset, enough)
    if score >= thresholds[0] or gain >= thresholds[GAIN]:
        hit = scorer.hits[new_hit(scorer.hits, scorer.n_hits, prefix, suffix, int64(0), score)]
        hit.deviance, hit.gain = total, gain
        hit.positives, hit.negatives = pooled(cells, called, POSITIVES), pooled(cells, called, NEGATIVES)


@inline
def _is_within_margins(strata: Strata, of_fold: float, total: float, rounded: float) -> bool:
    """Return whether D on all samples, `total`, and the lanes' `rounded` bound are near a fold's score."""
    expected = of_fold * (1 - strata.fold_share)
    is_near = total >= less_margin(expected, strata.fold_margin)
    return is_near and rounded >= less_margin(expected, strata.rounded_fold_margin)


@routine
def _score_training_sets(scorer: ExactScorer, prefix: int, suffix: int, total: float) -> None:
    """Score a combination on each training set whose threshold is near its D on all samples, `total`.

    One that is too far below its own training score is seen only while the threshold is still low, which
    depends on the order of the blocks. So it never counts, and every order gives the same winner.
    """
    residuals, rounded = scorer.residuals, scorer.lane_bounds[suffix % LANES]
    for fold in range(residuals.n_folds):
        if _is_within_margins(residuals.strata, scorer.thresholds[fold + 1], total, rounded):
            _tabulate_once(scorer, prefix, suffix)
            leave_out(scorer.tables, fold, scorer.training)
            score = deviance(scorer.training, scorer.layout.called, residuals.binary)
            if _is_within_margins(residuals.strata, score, total, rounded):
                _keep_if_best(scorer, prefix, suffix, fold + 1, score)


@routine
def score_suffix(
    scorer: ExactScorer, table: SuffixTable, whole: SuffixTable, prefix: int, suffix: int, split: int
) -> None:
    """Score one combination exactly, and append a hit if it reaches a threshold.

    `table` is that of the split, and `whole` that of all samples. With strata the lanes hold no training
    set, so split 0 serves them all.
    """
    residuals, called = scorer.residuals, scorer.layout.called
    cells = exact_table(scorer, table, whole, prefix, suffix, split)
    is_listed = not (split or scorer.best_only)
    needs_deviance = is_listed or residuals.statistic == DEVIANCE
    score = total = deviance(cells, called, residuals.binary) if needs_deviance else 0.0
    if residuals.statistic == ACCURACY:
        score = accuracy_score(cells, called, mean_residual(scorer.tables.whole, called))
    if is_listed:
        _keep_if_listed(scorer, prefix, suffix, score, total)
    else:
        _keep_if_best(scorer, prefix, suffix, split, score)
    if residuals.is_stratified:
        _score_training_sets(scorer, prefix, suffix, total)
