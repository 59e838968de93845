"""The observed scan: every combination of a block, on all samples and on each fold's training set.

Each lane of a vector holds one suffix of the block's tile. For each prefix, the scan counts the carriers
(counts.py), completes the tables by subtraction (margins.py, contingency.py), and bounds their scores
(bounds.py). Only the combinations whose bound reaches a threshold are scored exactly (exact.py).

A *split* is a set of samples to score on. Split 0 is all samples, and split f + 1 is the training set of
fold f. With strata (strata.py) the lanes hold a rounded trait on split 0 alone, and the thresholds for
its bounds are lowered by margins.

The same tables serve the search for interactions (interactions.py).
"""

from collections.abc import Iterator

import numpy as np
from numba import int64

from gxgscan.engine.counting import NOTHING
from gxgscan.engine.jit import Array, inline, kernel, pasted
from gxgscan.engine.observed.bounds import (
    accuracy_may_reach,
    close_bound,
    deviance_above,
    deviance_below,
)
from gxgscan.engine.observed.exact import GAIN, HIT, ExactScorer, copies_in, score_suffix
from gxgscan.engine.observed.interactions import (
    CriticalValues,
    InteractionFinder,
    critical_in_lanes,
    find_in_group,
    interaction_finder,
)
from gxgscan.engine.observed.margins import (
    MarginalTables,
    complete_main_channel,
    complete_other_channels,
    count_prefix,
    empty_marginal_tables,
    table_of,
)
from gxgscan.engine.observed.quantized import QuantizedResiduals
from gxgscan.engine.packing import Block, Carriers
from gxgscan.engine.scores import Residuals, cell_layout, empty_tables
from gxgscan.engine.simd import (
    LANES,
    Vector,
    at_least,
    convert,
    larger,
    load,
    lowest_bit,
    root,
    smaller,
    store,
)
from gxgscan.engine.statistics import ACCURACY, DEVIANCE
from gxgscan.engine.strata import less_margin
from gxgscan.engine.tabulation import empty_exact_tables

_FIRST_BATCH, _LARGEST_BATCH = 320, 4096
"""How many hits are yielded at a time. The caller raises the thresholds between batches, and they rise
fastest at first, so the first batches are small."""


def scan_observed(
    block: Block,
    carriers: Carriers,
    residuals: Residuals,
    quantized: QuantizedResiduals,
    thresholds: Array,
    *,
    best_only: bool = False,
    top: float = np.inf,
    critical: CriticalValues | None = None,
) -> Iterator[Array]:
    """Yield arrays of `HIT`, for every combination whose score or gain reaches its threshold.

    `thresholds` (float64) has a score for each split, and then a gain. Nothing reaches an infinite one. The
    caller may raise them in place between batches. Only the best combination of a training set is wanted,
    so the scan itself raises that split's threshold with each hit. With `best_only`, it does the same for
    all samples. With `critical`, it also yields the combinations that reach those values. If only the
    `top` best are wanted, it may leave out combinations that tie with that many before them.
    """
    layout = cell_layout(block.order, carriers.n_states, carriers.n_levels)
    margins = empty_marginal_tables(block, layout, carriers, residuals, quantized)
    hits = np.empty(_LARGEST_BATCH + len(block.suffixes) * (residuals.n_folds + 2), HIT)
    finder = interaction_finder(block, layout, residuals, critical)
    n_hits = np.zeros(1, np.int64)
    training, subset = empty_tables(2, layout)
    scorer = ExactScorer(
        block=block,
        carriers=carriers,
        residuals=residuals,
        layout=layout,
        thresholds=thresholds,
        best_only=best_only,
        copies=copies_in(block, carriers, top),
        lane_bounds=np.zeros(LANES, np.float32),
        hits=hits,
        n_hits=n_hits,
        features=np.empty(layout.order, np.int64),
        tables=empty_exact_tables(layout, residuals, len(block.suffixes)),
        tabulated=np.full(2, NOTHING),
        training=training,
        subset=subset,
    )
    prefix, batch = 0, _FIRST_BATCH
    while prefix < len(block.prefixes):
        n_hits[0] = 0
        prefix = _scan(margins, scorer, finder, prefix, batch)
        batch = min(batch * 3 // 2, _LARGEST_BATCH)
        yield hits.take(np.arange(n_hits[0]))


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

    `above` bounds D in each lane, and `threshold` is what D must reach. Under `ACCURACY`, a lane also
    survives if its accuracy may reach the split's threshold.
    """
    residuals, quantized, called = scorer.residuals, margins.quantized, margins.called
    table = table_of(margins, split)
    whole = table_of(margins, int64(0))
    survivors = at_least(above, threshold)
    if not survivors and residuals.statistic != ACCURACY:
        return survivors
    complete_other_channels(margins, second_margin, group, split)
    if survivors and residuals.binary:
        above = smaller(above, close_bound(table, called, quantized))
        survivors &= at_least(above, threshold)
    store(scorer.lane_bounds, 0, above)
    if residuals.statistic == ACCURACY:
        survivors |= accuracy_may_reach(table, whole, called, quantized, scorer.thresholds[split])
    return survivors


@inline
def _least_with_strata(scorer: ExactScorer) -> float:
    """Return what the rounded trait's D on all samples must reach, for the sake of any split's threshold."""
    strata, of_folds = scorer.residuals.strata, np.inf
    for fold in range(scorer.residuals.n_folds):
        of_folds = min(of_folds, scorer.thresholds[fold + 1])
    of_whole = less_margin(scorer.thresholds[0], strata.margin)
    return min(of_whole, less_margin(of_folds * (1 - strata.fold_share), strata.rounded_fold_margin))


@inline
def _less_margin(threshold: Vector, residuals: Residuals) -> Vector:
    """Lower the root of each lane's threshold by the margin of the strata, if there is one."""
    if not residuals.strata.margin:
        return threshold
    lowered = larger(root(larger(threshold, 0)) - residuals.strata.margin, 0)
    return lowered * lowered


@pasted
def _scan_prefix(
    margins: MarginalTables, scorer: ExactScorer, finder: InteractionFinder, prefix: int, with_strata: float
) -> None:
    """Count, complete and bound the tables of one prefix, and score the combinations that survive.

    `first_margin` and `second_margin` are slots of `margins`. For a pair there is no second margin, and
    `of_prefix` is a lower bound on the score of the prefix's one feature. `with_strata` is from
    `_least_with_strata`.
    """
    start, stop = scorer.block.suffix_ranges[prefix]
    thresholds, lower_bounds = scorer.thresholds, margins.lower_bounds
    whole = table_of(margins, int64(0))
    groups = start // LANES, (stop + LANES - 1) // LANES
    first_margin = scorer.block.prefixes.shape[1] - 1
    second_margin = count_prefix(margins, scorer.block, prefix, scorer.carriers, groups)
    of_prefix = convert(0, np.float32)
    most_copies, prefix_critical = scorer.copies.most[prefix], finder.prefix_critical[prefix]
    for group in range(groups[0], groups[1]):
        first = group * LANES
        # One bit for each of the group's suffixes from `start` to `stop`.
        lanes = (1 << min(stop - first, LANES)) - (1 << max(start - first, 0))
        complete_main_channel(margins, second_margin, group)
        for split in range(margins.lists.n_splits):
            if split and thresholds[split] == np.inf:
                continue
            least_deviance = thresholds[split] if scorer.residuals.statistic == DEVIANCE else np.inf
            threshold = convert(with_strata if scorer.residuals.is_stratified else least_deviance, np.float32)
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
                threshold = smaller(threshold, _less_margin(known + thresholds[GAIN], scorer.residuals))
            above = convert(0, np.float32)
            if not (split and scorer.residuals.statistic == ACCURACY):
                above = deviance_above(table_of(margins, split), margins.called, margins.quantized.upper)
            if split == 0 and prefix_critical < np.inf:
                # An interaction is at most D, which rules out nearly all groups of pairs.
                critical = critical_in_lanes(finder, group, above, prefix_critical)
                near = lanes & at_least(above, critical)
                if near:
                    find_in_group(
                        margins, scorer, finder, prefix, second_margin, group, near, above, critical
                    )
            survivors = lanes & _survivors(margins, scorer, second_margin, group, split, above, threshold)
            if survivors:
                survivors &= ~at_least(load(scorer.copies.of_suffixes, first), most_copies)
            while survivors:
                suffix = first + lowest_bit(survivors)
                survivors &= survivors - 1
                score_suffix(scorer, table_of(margins, split), whole, prefix, suffix, split)


@kernel
def _scan(
    margins: MarginalTables, scorer: ExactScorer, finder: InteractionFinder, resume: int, batch: int
) -> int:
    """Scan from the prefix `resume` until there are `batch` hits. Return the prefix to go on from."""
    n_hits, with_strata = -1, np.inf
    for prefix in range(resume, len(scorer.block.prefixes)):
        if scorer.n_hits[0] >= batch:
            return prefix
        if scorer.n_hits[0] > n_hits:  # Only a hit can have raised a threshold.
            n_hits, with_strata = scorer.n_hits[0], _least_with_strata(scorer)
        _scan_prefix(margins, scorer, finder, prefix, with_strata)
    return len(scorer.block.prefixes)
