"""A model of what blocks cost, in CPU cycles and bytes, and the choice of strata by it.

It depends on the data alone, so that every process cuts a search into the same blocks. Its numbers are
fitted to timings. Changing one changes the blocks, and so makes saved checkpoints unusable, but it changes
no score.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri

from gxgscan.data import Floats, Integers
from gxgscan.engine.observed.counts import SUM_ROW, most_passes
from gxgscan.engine.observed.estimates import ESTIMATED_FROM_ORDER
from gxgscan.engine.observed.margins import CACHED_MARGINS, count_cached_margins, count_lists_of
from gxgscan.engine.observed.quantized import count_channels, words_per_channel
from gxgscan.engine.packing import carrier_counts, count_states
from gxgscan.engine.permuted.matrix import DRAWS_PER_BATCH, VALUE_COLUMNS
from gxgscan.engine.scores import VARIANCE, Residuals
from gxgscan.engine.simd import LANES, ROW_BITS
from gxgscan.engine.statistics import DEVIANCE
from gxgscan.engine.strata import stratified

CYCLES_PER_SECOND = 3e9
_BIT_ROW = 4.0
"""The cycles to add one row of a bit matrix."""
_VALUE_ROW = 10.0
"""The cycles to add `VALUE_COLUMNS` int16 values of one sample."""
_LIST = 170.0
"""The cycles to turn one list's bit planes into counts."""
_PARTITIONED_SAMPLE = 3.5
"""The cycles to put one carrier into the list of its cell."""
_CELL = 1.5
"""The cycles to complete and bound one cell in one lane."""
_SET_DIGITS = 7.0
"""How often a sample with quantized weights is counted: once for each binary digit that is set."""
_USED_DIGITS = 14.0
"""How many lists one list then becomes: one for each binary digit that any of its samples has."""
_PASS, _PASS_WORD = 110.0, 15.0
"""The cycles to turn the bit planes of one stratum of a list into bytes, and to weight them for one word."""
_EXACT_CARRIER, _EXACT_CELL = 5.0, 150.0
"""The cycles to add one carrier to an exact table, and to score one of its cells on one split."""
_VERY_MANY_ROWS = 3000
_PACKED_WORD = 4.0
"""The cycles to look for one sublist's carriers among 64 samples."""
_FEWEST_FOR_STRATA = 10**6
"""A smaller search takes a moment anyway, so it keeps to the bounds that need no margin."""
_LEAST_VARIANCE_FOR_STRATA = 25.0
"""With fewer cases or controls than about this, the scores are too unlike chi-squares to foresee the cost."""
_GAPS = (0.07, 0.1, 0.14, 0.2, 0.25, 0.3, 0.4, 0.5)
"""The distances between strata that are tried, in standard deviations."""
_CHANCE_CANDIDATES = 20.0
"""About how many tests of 1 df reach the critical value for an interaction by chance, in any large search."""


def tile_width(suffix_size: int, n_states: int) -> int:
    """Return the most suffixes in a tile of the observed scan: the whole groups that fit a bit matrix."""
    return int(ROW_BITS // (n_states**suffix_size - 1) // LANES * LANES)


def batch_size(residuals: Residuals, level_counts: Integers) -> int:
    """Return how many draws to make and scan together, for features with these `level_counts`.

    Where quantitative draws add very many double carriers, a block of a full batch would hold so few prefixes
    that it spent half its time on its tile's margins. A small batch also stays in the CPU's cache.
    """
    double_carriers = carrier_counts(level_counts).mean() ** 2 / len(residuals.response)
    return DRAWS_PER_BATCH if residuals.binary or double_carriers < _VERY_MANY_ROWS else VALUE_COLUMNS


def observed_bytes(order: int, n_states: int, residuals: Residuals) -> float:
    """Return an estimate of the bytes that one thread's observed scan needs for its tables and sums.

    It is made before there is a block, so it supposes a full tile of single suffixes and two words for each
    channel.
    """
    n_measures = 2 * count_channels(residuals) * residuals.n_splits
    margin = 4 * n_measures * n_states ** (order - 1) * tile_width(1, n_states)
    n_tables = 2 + count_cached_margins(margin, CACHED_MARGINS) * (order > 2)
    n_lists = count_lists_of(order - 1, n_states)
    passes = ROW_BITS * most_passes(n_lists, residuals)
    return float(margin * n_tables + 4 * n_measures * SUM_ROW * n_lists + passes)


@dataclass(frozen=True)
class TileSizes:
    """What the cost of some tiles depends on. Each array has one value for each tile."""

    order: int
    prefix_size: int
    n_states: int
    n_samples: int
    suffixes_per_prefix: Floats
    """How many suffixes a prefix is combined with, on average."""
    n_suffixes: Integers
    suffix_carriers: Floats
    """The carriers of one suffix, on average."""
    prefix_carriers: Floats
    """The carriers of one feature of a prefix, on average."""

    def cycles(self, residuals: Residuals, n_draws: int) -> tuple[Floats, Floats]:
        """Return each tile's cycles for one prefix, and for the set-up that every block does once.

        They are those of the observed scan or, with `n_draws`, of one batch of the permuted scan.
        """
        per_carrier = 6 + _drawn_row_cycles(residuals, n_draws)
        set_up = 3e5 + 20 * self.n_samples + self.n_suffixes * (self.suffix_carriers * per_carrier + n_draws)
        scan = _permuted_cycles(self, residuals, n_draws) if n_draws else _observed_cycles(self, residuals)
        return scan, set_up


def _counting_cycles(rows: Floats, n_lists: int, residuals: Residuals) -> Floats:
    """Return the cycles to count `rows` samples that stand in `n_lists` lists."""
    sizes = np.diff(residuals.sublist_starts)
    if residuals.is_stratified and not residuals.counts_only:
        # A stratum of a list takes a pass unless it is empty.
        n_passes = -n_lists * np.expm1(np.multiply.outer(rows / n_lists, -sizes / sizes.sum())).sum(axis=-1)
        return np.asarray(rows * _BIT_ROW + n_passes * (_PASS + _PASS_WORD * 2 * count_channels(residuals)))
    n_lists *= len(sizes)
    if residuals.counts_only:
        return rows * _BIT_ROW + n_lists * _LIST
    rows = rows * _SET_DIGITS
    return np.asarray(rows * (_BIT_ROW + 1) + np.minimum(n_lists * _USED_DIGITS, rows) * _LIST)


def _observed_cycles(tiles: TileSizes, residuals: Residuals) -> Floats:
    """Return, for each tile, the cycles that one prefix takes in the observed scan."""
    rows = (
        tiles.prefix_carriers if tiles.prefix_size else np.full(len(tiles.n_suffixes), float(tiles.n_samples))
    )
    n_lists = count_lists_of(tiles.prefix_size, tiles.n_states)
    counting = _counting_cycles(rows, n_lists, residuals)
    if tiles.prefix_size > 1:
        # The marginal tables are shared by many prefixes. Partitioning takes one pass for each list.
        margins = 4 * counting / min(CACHED_MARGINS, tiles.order * 8)
        partitioning = rows * _PARTITIONED_SAMPLE * (0.6 + n_lists / 12)
        counting = (
            margins + partitioning + _counting_cycles(rows * rows / tiles.n_samples, n_lists, residuals)
        )
    n_cells = tiles.n_states**tiles.order
    bounding = n_cells * residuals.n_splits * _CELL * words_per_channel(residuals)
    carriers = tiles.prefix_carriers * tiles.prefix_size + tiles.suffix_carriers
    exact = carriers * _EXACT_CARRIER + n_cells * _EXACT_CELL * (1 + residuals.n_folds / 4)
    scoring = tiles.suffixes_per_prefix * residuals.strata.share_scored * exact
    return np.asarray(counting + (tiles.suffixes_per_prefix + LANES / 2) * bounding + scoring)


def stratify_if_cheaper(
    residuals: Residuals, level_counts: Integers, order: int, n_combinations: int, top: int
) -> Residuals:
    """Return the residuals with the strata that make a search's observed scan cheapest, or without any.

    Fewer strata are counted faster, but need a wider margin, within which more is scored exactly.
    `level_counts` are those of the features. `top` is the length of the top lists, and 0 if there are none.
    """
    is_possible = residuals.statistic == DEVIANCE and order > 1 and n_combinations >= _FEWEST_FOR_STRATA
    is_possible &= residuals.weights[VARIANCE].sum() >= _LEAST_VARIANCE_FOR_STRATA
    if not is_possible or (residuals.counts_only and not residuals.n_folds):
        return residuals
    n_states, n_levels = count_states(level_counts)
    n_samples, sizes = len(residuals.response), carrier_counts(level_counts)
    width, carriers = np.array([min(tile_width(1, n_states), len(sizes))]), sizes.mean(keepdims=True)
    tile = TileSizes(order, order - 1, n_states, n_samples, width * 1.0, width, carriers, carriers)
    joint_carriers = n_samples * (float(np.quantile(sizes, 0.25)) / n_samples) ** order
    choices = [residuals]
    for gap in _GAPS:
        rounded = stratified(residuals, gap, joint_carriers)
        share = _share_scored(rounded, n_levels, order, n_combinations, top)
        choices.append(rounded._replace(strata=rounded.strata._replace(share_scored=share)))
    # Packing goes through every feature's bits once for each sublist.
    per_sublist = len(sizes) * (n_states - 1) * n_samples / 64 * _PACKED_WORD
    costs = [
        _observed_cycles(tile, each)[0] * n_combinations / width[0] + per_sublist * len(each.sublist_starts)
        for each in choices
    ]
    return choices[int(np.argmin(costs))]


def _share_scored(residuals: Residuals, n_levels: int, order: int, n_combinations: int, top: int) -> float:
    """Return the share of a search that comes within the strata's margins, if all scores are chance."""
    strata, seen = residuals.strata, np.geomspace(1, n_combinations, 100)
    df, highest_df = n_levels**order - 1, (n_levels - 1) ** order

    def near(df: int, share_above: Floats | float, margin: float, shrinkage: float = 1.0) -> Floats:
        """The chance of coming within `margin` of the threshold that this share of chi-squares reach."""
        root = np.sqrt(shrinkage * chdtri(df, np.minimum(share_above, 1))) - margin
        return np.asarray(chdtrc(df, np.maximum(root, 0) ** 2))

    # The thresholds rise as combinations are seen, but the critical value does not.
    root = np.sqrt(chdtri(1, _CHANCE_CANDIDATES / n_combinations)) - strata.margin
    chance = np.full(len(seen), chdtrc(highest_df if order < ESTIMATED_FROM_ORDER else 1, max(root, 0) ** 2))
    if top:
        gain_df = highest_df if order == 2 else df + 1 - n_levels ** (order - 1)
        chance += near(df, top / seen, strata.margin) + near(gain_df, top / seen, strata.margin)
    if residuals.n_folds:  # The lowest of the folds' thresholds is about the third best score.
        chance += near(df, 3 / seen, strata.rounded_fold_margin, 1 - strata.fold_share)
    return float(np.trapezoid(np.minimum(chance, 1), seen) / n_combinations)


def _drawn_row_cycles(residuals: Residuals, n_draws: int) -> float:
    """Return the cycles to add one sample in all of `n_draws` draws."""
    if residuals.binary:
        return -(-n_draws // ROW_BITS) * _BIT_ROW
    return -(-n_draws // VALUE_COLUMNS) * _VALUE_ROW


def _permuted_cycles(tiles: TileSizes, residuals: Residuals, n_draws: int) -> Floats:
    """Return, for each tile, the cycles that one prefix takes in one batch of `n_draws` draws."""
    n_bit_rows, n_prefix_cells = -(-n_draws // ROW_BITS), tiles.n_states ** (tiles.order - 1)
    per_row = _drawn_row_cycles(residuals, n_draws) + _PARTITIONED_SAMPLE
    prefix_rows = tiles.n_samples * (1 - (1 - tiles.prefix_carriers / tiles.n_samples) ** (tiles.order - 1))
    inner_rows = prefix_rows * tiles.suffix_carriers / tiles.n_samples
    n_inner = (n_prefix_cells - 1) * (tiles.n_states - 1)
    per_suffix = (
        inner_rows * per_row + n_bit_rows * n_inner * _LIST + n_prefix_cells * tiles.n_states * n_draws * 0.15
    )
    return np.asarray(
        prefix_rows * (per_row + 20)
        + n_prefix_cells * n_bit_rows * 3 * _LIST
        + tiles.suffixes_per_prefix * per_suffix
    )


def trait_dependent_cycles(n_features: int, n_variants: int, n_samples: int) -> float:
    """Return the cycles to draw a trait, choose among `n_variants` by it, and pack the features."""
    return 2e6 + 400 * n_variants + n_samples * (n_features + 200.0)
