"""The observed scan: every combination of a block, on all samples and on each fold's training set.

Each lane of a vector holds one suffix of the block's tile. For each prefix, the scan counts the carriers
(counts.py), completes the tables by subtraction (margins.py, contingency.py), and bounds their scores
(bounds.py). Only the combinations whose bound reaches a threshold are scored exactly, which is done here.

A *split* is a set of samples to score on. Split 0 is all samples, and split f + 1 is the training set of
fold f.

The same tables serve the search for interactions, which reports every combination whose interaction
statistic reaches a fixed critical value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import int64

from gxgscan.engine.interaction import InteractionFit, empty_interaction_fit, interaction_statistics
from gxgscan.engine.jit import Array, inline, kernel, pasted, routine, zeros
from gxgscan.engine.observed.bounds import (
    accuracy_may_reach,
    deviance_above,
    deviance_below,
    deviance_may_reach,
    lower_orders_below,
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
INTERACTION = -1
"""The `split` of a hit that reached a critical value. Its `score` is the statistic over that value."""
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


class CriticalValues(NamedTuple):
    """What a combination's interaction statistics must reach for it to be reported."""

    by_df: Array
    """2 x (df + 1): the chi-square for each df, rising, in a combination without and with a marked feature.

    The product term has 1 df. A table with more df than there are columns takes the last.
    """
    is_marked: Array
    """A 0 or 1 (int64) for each feature of the `Carriers`."""
    levels: Array
    """From `state_levels`."""


class InteractionScreen(NamedTuple):
    """What the search for interactions needs in one block. `by_df` is empty if there is no such search."""

    by_df: Array
    is_marked: Array
    least_in_lane: Array
    """For each suffix, the critical value at 1 df that its own features call for (float32, padded)."""
    room: Array
    """Scratch for `lower_orders_below`."""
    fit: InteractionFit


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
    critical: CriticalValues | None = None,
) -> Iterator[Array]:
    """Yield arrays of `HIT`, for every combination whose score or gain reaches its threshold.

    `thresholds` (float64) has a score for each split, and then a gain. Nothing reaches an infinite one. The
    caller may raise them in place between batches. Only the best combination of a training set is wanted,
    so the scan itself raises that split's threshold with each hit. With `best_only`, it does the same for
    all samples. With `critical`, it also yields the combinations that reach those values.
    """
    layout = cell_layout(block.order, carriers.n_states, carriers.n_levels)
    margins = empty_marginal_tables(block, layout, carriers, residuals, quantized)
    hits = np.empty(_LARGEST_BATCH + len(block.suffixes) * (residuals.n_folds + 2), HIT)
    screen = _interaction_screen(block, layout, residuals, critical)
    n_hits, features = np.zeros(1, np.int64), np.empty(layout.order, np.int64)
    tables, (training, subset) = empty_exact_tables(layout, residuals), empty_tables(2, layout)
    scratch = features, tables, training, subset
    scorer = ExactScorer(block, carriers, residuals, layout, thresholds, best_only, hits, n_hits, *scratch)
    prefix, batch = 0, _FIRST_BATCH
    while prefix < len(block.prefixes):
        n_hits[0] = 0
        prefix = _scan(margins, scorer, screen, prefix, batch)
        batch = min(batch * 3 // 2, _LARGEST_BATCH)
        yield hits.take(np.arange(n_hits[0]))


def _interaction_screen(
    block: Block, layout: CellLayout, residuals: Residuals, critical: CriticalValues | None
) -> InteractionScreen:
    least_in_lane = zeros((len(block.suffixes) + LANES,), np.float32)
    room = zeros((3 * LANES * len(layout.called) * bool(critical),), np.float32)
    if critical:
        least_in_lane[: len(block.suffixes)] = critical.by_df[
            critical.is_marked[block.suffixes].max(axis=1), 1
        ]
    by_df, is_marked, levels = critical or (
        np.empty((0, 0)),
        np.empty(0, np.int64),
        np.empty((0, 0), np.int64),
    )
    return InteractionScreen(
        by_df, is_marked, least_in_lane, room, empty_interaction_fit(layout, levels, residuals)
    )


@routine
def _copy_counts(table: SuffixTable, suffix: int, case_rate: float, cells: Array) -> None:
    """Fill `cells` (cells x measures) from one suffix's lane, for a binary trait without covariates."""
    for cell in range(len(cells)):
        cells[cell, POSITIVES], cells[cell, NEGATIVES] = read_counts(table, cell, suffix % LANES)
        fill_from_counts(cells[cell], case_rate)


@inline
def _list_features(block: Block, prefix: int, suffix: int, features: Array) -> None:
    """Fill `features` with one combination, in the order of its table's digits."""
    last, rest = block.suffixes[suffix], block.prefixes[prefix]
    for digit in range(len(features)):
        features[digit] = last[digit] if digit < len(last) else rest[digit - len(last)]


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
        _list_features(scorer.block, prefix, suffix, features)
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


@routine
def _screen_suffix(
    scorer: ExactScorer, screen: InteractionScreen, whole: SuffixTable, prefix: int, suffix: int
) -> None:
    """Work out one combination's interaction statistics, and append a hit if either is critical."""
    cells, marked = _exact_table(scorer, whole, whole, prefix, suffix, int64(0)), 0
    _list_features(scorer.block, prefix, suffix, scorer.features)
    for feature in scorer.features:
        marked |= screen.is_marked[feature]
    critical = screen.by_df[marked]
    of_cells, df, of_product = interaction_statistics(screen.fit, cells, scorer.features, critical[1])
    ratio = max(of_product / critical[1], of_cells / critical[min(df, len(critical) - 1)])
    if df and not ratio < 1:
        _new_hit(scorer.hits, scorer.n_hits, prefix, suffix, int64(INTERACTION), ratio)


@pasted
def _screen_group(
    margins: MarginalTables,
    scorer: ExactScorer,
    screen: InteractionScreen,
    prefix: int,
    first: int,
    lanes: int,
    above: Vector,
    least: float,
) -> None:
    """Search the `lanes` of the group of suffixes from `first` for interactions.

    `above` bounds their D, and `least` is the critical value that the prefix calls for. The interaction is
    at most D, which rules out nearly all groups of pairs, and at most D less what lower orders explain.
    """
    critical, binary = smaller(load(screen.least_in_lane, first), least), scorer.residuals.binary
    # A quantitative trait's statistic is divided by 1 - D/n, which is the same as lowering its target.
    critical -= critical * above * ((1 - binary) / screen.fit.n_samples)
    if lanes & at_least(above, critical):
        whole = table_of(margins, int64(0))
        explained = lower_orders_below(whole, scorer.layout, margins.quantized, binary, screen.room)
        survivors = lanes & at_least(above - larger(explained, 0), critical)
        while survivors:
            suffix, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
            _screen_suffix(scorer, screen, whole, prefix, suffix)


@pasted
def _survivors(
    margins: MarginalTables,
    scorer: ExactScorer,
    second_margin: int,
    group: int,
    split: int,
    above: Vector,
    threshold: Vector,
) -> int:
    """Return a bit for each lane of a group that no bound rules out.

    `above` bounds D in each lane, and `threshold` is what D must reach. Accuracy must reach the split's own.
    """
    residuals, quantized, called = scorer.residuals, margins.quantized, margins.called
    table, whole, survivors = (
        table_of(margins, split),
        table_of(margins, int64(0)),
        at_least(above, threshold),
    )
    for channel in range(1, quantized.n_channels if survivors or residuals.statistic == ACCURACY else 0):
        complete_channel(margins, second_margin, group, split, channel)
    if survivors and residuals.binary:
        survivors &= deviance_may_reach(table, called, quantized, threshold)
    if residuals.statistic == ACCURACY:
        survivors |= accuracy_may_reach(table, whole, called, quantized, scorer.thresholds[split])
    return survivors


@pasted
def _scan_prefix(
    margins: MarginalTables, scorer: ExactScorer, screen: InteractionScreen, prefix: int
) -> None:
    """Count, complete and bound the tables of one prefix, and score the combinations that survive.

    `first_margin` and `second_margin` are slots of `margins`. For a pair there is no second margin, and
    `of_prefix` is a lower bound on the score of the prefix's one feature.
    """
    start, stop = scorer.block.suffix_ranges[prefix]
    thresholds, whole, lower_bounds = scorer.thresholds, table_of(margins, int64(0)), margins.lower_bounds
    groups = start // LANES, (stop + LANES - 1) // LANES
    first_margin = scorer.block.prefixes.shape[1] - 1
    second_margin = count_prefix(margins, scorer.block, prefix, scorer.carriers, groups)
    of_prefix, least = convert(0, np.float32), np.inf
    if len(screen.by_df):
        for feature in scorer.block.prefixes[prefix]:
            least = min(least, screen.by_df[screen.is_marked[feature], 1])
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
            above = convert(0, np.float32)
            if not (split and scorer.residuals.statistic == ACCURACY):
                above = deviance_above(table_of(margins, split), margins.called, margins.quantized.upper)
            if split == 0 and least < np.inf:
                _screen_group(margins, scorer, screen, prefix, first, lanes, above, least)
            survivors = lanes & _survivors(margins, scorer, second_margin, group, split, above, threshold)
            while survivors:
                suffix, survivors = first + lowest_bit(survivors), survivors & (survivors - 1)
                _score_suffix(scorer, table_of(margins, split), whole, prefix, suffix, split)


@kernel
def _scan(
    margins: MarginalTables, scorer: ExactScorer, screen: InteractionScreen, resume: int, batch: int
) -> int:
    """Scan from the prefix `resume` until there are `batch` hits. Return the prefix to go on from."""
    for prefix in range(resume, len(scorer.block.prefixes)):
        if scorer.n_hits[0] >= batch:
            return prefix
        _scan_prefix(margins, scorer, screen, prefix)
    return len(scorer.block.prefixes)
