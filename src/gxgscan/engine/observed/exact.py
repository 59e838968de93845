"""Scores exactly the few combinations that no bound rules out, and records the hits."""

from typing import NamedTuple

import numpy as np

from gxgscan.engine.jit import Array, inline, pasted, routine
from gxgscan.engine.observed.contingency import SuffixTable, read_counts
from gxgscan.engine.packing import Block, Carriers
from gxgscan.engine.scores import (
    NEGATIVES,
    POSITIVES,
    CellLayout,
    Residuals,
    accuracy_score,
    deviance,
    explained_by_subsets,
    fill_from_counts,
    mean_residual,
    pooled,
)
from gxgscan.engine.simd import LANES
from gxgscan.engine.statistics import ACCURACY, DEVIANCE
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


class ExactScorer(NamedTuple):
    """What is needed to score single combinations exactly. The first fields are from `scan_observed`."""

    block: Block
    carriers: Carriers
    residuals: Residuals
    layout: CellLayout
    thresholds: Array
    best_only: bool
    hits: Array
    """Room for one batch of `HIT`."""
    n_hits: Array
    """One number: how many of `hits` are filled."""
    features: Array
    """Scratch: the combination being scored, its suffix first."""
    tables: ExactTables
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


@pasted
def exact_table(
    scorer: ExactScorer, table: SuffixTable, whole: SuffixTable, prefix: int, suffix: int, split: int
) -> Array:
    """Return the exact table (cells x measures) of one combination on one split.

    Counts of cases and controls are exact in the lanes, and are copied. Residuals are quantized there, so
    they are summed again.
    """
    residuals, features, tables, training = scorer.residuals, scorer.features, scorer.tables, scorer.training
    if residuals.counts_only:
        if split:
            _copy_counts(table, suffix, residuals.case_rate, training)
        if residuals.statistic == ACCURACY or not split:
            _copy_counts(whole, suffix, residuals.case_rate, tables.whole)
    else:
        list_features(scorer.block, prefix, suffix, features)
        tabulate(tables, features, scorer.carriers, residuals)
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


@routine
def score_suffix(
    scorer: ExactScorer, table: SuffixTable, whole: SuffixTable, prefix: int, suffix: int, split: int
) -> None:
    """Score one combination exactly, and append a hit if it reaches a threshold.

    `table` is that of the split, and `whole` that of all samples.
    """
    residuals, called, thresholds = scorer.residuals, scorer.layout.called, scorer.thresholds
    cells = exact_table(scorer, table, whole, prefix, suffix, split)
    is_listed = not (split or scorer.best_only)
    needs_deviance = is_listed or residuals.statistic == DEVIANCE
    score = total = deviance(cells, called, residuals.binary) if needs_deviance else 0.0
    if residuals.statistic == ACCURACY:
        score = accuracy_score(cells, called, mean_residual(scorer.tables.whole, called))
    if not is_listed:
        if score >= thresholds[split]:
            thresholds[split] = max(thresholds[split], score - NEAR_TIE)
            new_hit(scorer.hits, scorer.n_hits, prefix, suffix, split, score)
        return
    enough = np.inf if score >= thresholds[0] else total - thresholds[GAIN] + NEAR_TIE
    gain = total - explained_by_subsets(cells, scorer.layout, residuals.binary, scorer.subset, enough)
    if score >= thresholds[0] or gain >= thresholds[GAIN]:
        hit = scorer.hits[new_hit(scorer.hits, scorer.n_hits, prefix, suffix, split, score)]
        hit.deviance, hit.gain = total, gain
        hit.positives, hit.negatives = pooled(cells, called, POSITIVES), pooled(cells, called, NEGATIVES)
