"""The observed scan: every combination of a block, on all samples and on each fold's training set.

Each lane of a vector holds one suffix of the block's tile. For each prefix, the scan counts the carriers
(counts.py), completes the tables by subtraction (margins.py, contingency.py), and bounds their scores
(bounds.py). Only the combinations whose bound reaches a threshold are scored exactly, which is done here.

A *split* is a set of samples to score on. Split 0 is all samples, and split f + 1 is the training set of
fold f.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.jit import Array, inline, kernel, pasted, routine
from gxgscan.engine.observed.bounds import (
    accuracy_may_reach,
    deviance_above,
    deviance_below,
    deviance_may_reach,
)
from gxgscan.engine.observed.contingency import SuffixTable, read_counts
from gxgscan.engine.observed.margins import (
    MarginalTables,
    complete_channel,
    count_prefix,
    empty_marginal_tables,
    table_of,
)
from gxgscan.engine.observed.quantized import MAIN_CHANNEL, QuantizedResiduals
from gxgscan.engine.packing import Block, Carriers
from gxgscan.engine.scores import (
    NEGATIVES,
    POSITIVES,
    CellLayout,
    Residuals,
    accuracy_score,
    cell_layout,
    deviance,
    empty_tables,
    explained_by_subsets,
    fill_from_counts,
    mean_residual,
    pooled,
)
from gxgscan.engine.simd import LANES, Vector, at_least, convert, larger, load, lowest_bit, smaller
from gxgscan.engine.statistics import ACCURACY, DEVIANCE
from gxgscan.engine.tabulation import ExactTables, empty_exact_tables, leave_out, tabulate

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
_FIRST_BATCH, _LARGEST_BATCH = 320, 4096
"""The hits between two chances for the caller to raise the thresholds, which rise fastest at first."""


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


def scan_observed(
    block: Block,
    carriers: Carriers,
    residuals: Residuals,
    quantized: QuantizedResiduals,
    thresholds: Array,
    *,
    best_only: bool = False,
) -> Iterator[Array]:
    """Yield arrays of `HIT`, for every combination whose score or gain reaches its threshold.

    `thresholds` (float64) has a score for each split, and then a gain. Nothing reaches an infinite one. The
    caller may raise them in place between batches. Only the best combination of a training set is wanted,
    so the scan itself raises that split's threshold with each hit. With `best_only`, it does the same for
    all samples.
    """
    layout = cell_layout(block.order, carriers.n_states, carriers.n_levels)
    margins = empty_marginal_tables(block, layout, carriers, residuals, quantized)
    hits = np.empty(_LARGEST_BATCH + len(block.suffixes) * (residuals.n_folds + 1), HIT)
    n_hits, features = np.zeros(1, np.int64), np.empty(layout.order, np.int64)
    tables, (training, subset) = empty_exact_tables(layout, residuals), empty_tables(2, layout)
    scratch = features, tables, training, subset
    scorer = ExactScorer(block, carriers, residuals, layout, thresholds, best_only, hits, n_hits, *scratch)
    prefix, batch = 0, _FIRST_BATCH
    while prefix < len(block.prefixes):
        n_hits[0] = 0
        prefix = _scan(margins, scorer, prefix, batch)
        batch = min(batch * 3 // 2, _LARGEST_BATCH)
        yield hits.take(np.arange(n_hits[0]))


@routine
def _copy_counts(table: SuffixTable, suffix: int, case_rate: float, cells: Array) -> None:
    """Fill `cells` (cells x measures) from one suffix's lane, for a binary trait without covariates."""
    for cell in range(len(cells)):
        cells[cell, POSITIVES], cells[cell, NEGATIVES] = read_counts(table, cell, suffix % LANES)
        fill_from_counts(cells[cell], case_rate)


@pasted
def _exact_table(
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
        last, rest = scorer.block.suffixes[suffix], scorer.block.prefixes[prefix]
        for digit in range(len(features)):
            features[digit] = last[digit] if digit < len(last) else rest[digit - len(last)]
        tabulate(tables, features, scorer.carriers, residuals)
        if split:
            leave_out(tables, split - 1, training)
    return training if split else tables.whole


@inline
def _new_hit(hits: Array, n_hits: Array, prefix: int, suffix: int, split: int, score: float) -> int:
    """Append a hit, and return its index in `hits`."""
    number: int = n_hits[0]
    hit, n_hits[0] = hits[number], number + 1
    hit.prefix, hit.suffix, hit.split, hit.score = prefix, suffix, split, score
    return number


@routine
def _score_suffix(
    scorer: ExactScorer, table: SuffixTable, whole: SuffixTable, prefix: int, suffix: int, split: int
) -> None:
    """Score one combination exactly, and append a hit if it reaches a threshold.

    `table` is that of the split, and `whole` that of all samples.
    """
    residuals, called, thresholds = scorer.residuals, scorer.layout.called, scorer.thresholds
    cells = _exact_table(scorer, table, whole, prefix, suffix, split)
    is_listed = not (split or scorer.best_only)
    needs_deviance = is_listed or residuals.statistic == DEVIANCE
    score = total = deviance(cells, called, residuals.binary) if needs_deviance else 0.0
    if residuals.statistic == ACCURACY:
        score = accuracy_score(cells, called, mean_residual(scorer.tables.whole, called))
    if not is_listed:
        if score >= thresholds[split]:
            thresholds[split] = max(thresholds[split], score - NEAR_TIE)
            _new_hit(scorer.hits, scorer.n_hits, prefix, suffix, split, score)
        return
    enough = np.inf if score >= thresholds[0] else total - thresholds[GAIN] + NEAR_TIE
    gain = total - explained_by_subsets(cells, scorer.layout, residuals.binary, scorer.subset, enough)
    if score >= thresholds[0] or gain >= thresholds[GAIN]:
        hit = scorer.hits[_new_hit(scorer.hits, scorer.n_hits, prefix, suffix, split, score)]
        hit.deviance, hit.gain = total, gain
        hit.positives, hit.negatives = pooled(cells, called, POSITIVES), pooled(cells, called, NEGATIVES)


@pasted
def _survivors(
    margins: MarginalTables,
    scorer: ExactScorer,
    second_margin: int,
    group: int,
    split: int,
    threshold: Vector,
) -> int:
    """Return a bit for each lane of a group that no bound rules out.

    `threshold` is what D must reach in each lane. Accuracy must reach the split's own threshold.
    """
    residuals, quantized, called = scorer.residuals, margins.quantized, margins.called
    table, whole, survivors = table_of(margins, split), table_of(margins, int64(0)), 0
    if not (split and residuals.statistic == ACCURACY):
        survivors = at_least(deviance_above(table, called, quantized.upper), threshold)
    for channel in range(1, quantized.n_channels if survivors or residuals.statistic == ACCURACY else 0):
        complete_channel(margins, second_margin, group, split, channel)
    if survivors and residuals.binary:
        survivors &= deviance_may_reach(table, called, quantized, threshold)
    if residuals.statistic == ACCURACY:
        survivors |= accuracy_may_reach(table, whole, called, quantized, scorer.thresholds[split])
    return survivors


@pasted
def _scan_prefix(margins: MarginalTables, scorer: ExactScorer, prefix: int) -> None:
    """Count, complete and bound the tables of one prefix, and score the combinations that survive.

    `first_margin` and `second_margin` are slots of `margins`. For a pair there is no second margin, and
    `of_prefix` is a lower bound on the score of the prefix's one feature.
    """
    start, stop = scorer.block.suffix_ranges[prefix]
    thresholds, whole, lower_bounds = scorer.thresholds, table_of(margins, int64(0)), margins.lower_bounds
    groups = start // LANES, (stop + LANES - 1) // LANES
    first_margin = scorer.block.prefixes.shape[1] - 1
    second_margin = count_prefix(margins, scorer.block, prefix, scorer.carriers, groups)
    of_prefix = convert(0, np.float32)
    for group in range(groups[0], groups[1]):
        first = group * LANES
        lanes = (1 << min(stop - first, LANES)) - (1 << max(start - first, 0))
        for split in range(scorer.residuals.n_folds + 1):
            if split and thresholds[split] == np.inf:
                continue
            complete_channel(margins, second_margin, group, split, MAIN_CHANNEL)
            least_deviance = thresholds[split] if scorer.residuals.statistic == DEVIANCE else np.inf
            threshold = convert(least_deviance, np.float32)
            if split == 0 and thresholds[GAIN] < np.inf and first_margin >= 0:
                # The gain is at most D less what the subsets are known to explain.
                if first_margin == 0 and group == groups[0]:
                    levels = margins.called[: scorer.layout.n_levels]
                    of_prefix = deviance_below(whole, levels, scorer.layout.n_states, margins.quantized)
                known = load(lower_bounds, (first_margin, first))
                if first_margin:
                    known = larger(known, load(lower_bounds, (second_margin, first)))
                else:
                    known = known + of_prefix
                threshold = smaller(threshold, known + thresholds[GAIN])
            survivors = lanes & _survivors(margins, scorer, second_margin, group, split, threshold)
            while survivors:
                suffix, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
                _score_suffix(scorer, table_of(margins, split), whole, prefix, suffix, split)


@kernel
def _scan(margins: MarginalTables, scorer: ExactScorer, resume: int, batch: int) -> int:
    """Scan from the prefix `resume` until there are `batch` hits. Return the prefix to go on from."""
    for prefix in range(resume, len(scorer.block.prefixes)):
        if scorer.n_hits[0] >= batch:
            return prefix
        _scan_prefix(margins, scorer, prefix)
    return len(scorer.block.prefixes)
