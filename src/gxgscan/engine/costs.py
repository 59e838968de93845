"""A model of what blocks cost, in CPU cycles and bytes.

It depends on the data alone, so that every process cuts a search into the same blocks. Its numbers are
fitted to timings. Changing one changes the blocks, and so makes saved checkpoints unusable, but it changes
no result.
"""

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.engine.observed.counts import SUM_ROW
from gxgscan.engine.observed.margins import CACHED_MARGINS, count_cached_margins, count_lists_of
from gxgscan.engine.observed.quantized import count_channels, words_per_channel
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import LANES, ROW_BITS

CYCLES_PER_SECOND = 3e9
_BIT_ROW = 4.0
"""The cycles to add one row of a bit matrix."""
_VALUE_ROW = 40.0
"""The cycles to add `ROW_BITS` int16 values of one sample."""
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


def tile_width(suffix_size: int, n_states: int) -> int:
    """Return the most suffixes in a tile of the observed scan: the whole groups that fit a bit matrix."""
    return int(ROW_BITS // (n_states**suffix_size - 1) // LANES * LANES)


def observed_bytes(order: int, n_states: int, residuals: Residuals) -> float:
    """Return an estimate of the bytes that one thread's observed scan needs for its tables and sums.

    It is made before there is a block, so it supposes a full tile of single suffixes and two words for each
    channel.
    """
    n_measures = 2 * count_channels(residuals) * (residuals.n_folds + 1)
    margin = 4 * n_measures * n_states ** (order - 1) * tile_width(1, n_states)
    n_tables = 2 + count_cached_margins(margin, CACHED_MARGINS) * (order > 2)
    return float(margin * n_tables + 4 * n_measures * SUM_ROW * count_lists_of(order - 1, n_states))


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
        per_carrier = 6 + _BIT_ROW * -(-n_draws // ROW_BITS)
        set_up = 3e5 + 20 * self.n_samples + self.n_suffixes * (self.suffix_carriers * per_carrier + n_draws)
        scan = _permuted_cycles(self, residuals, n_draws) if n_draws else _observed_cycles(self, residuals)
        return scan, set_up


def _counting_cycles(rows: Floats, n_lists: int, residuals: Residuals) -> Floats:
    """Return the cycles to count `rows` samples that stand in `n_lists` lists."""
    n_lists *= 2 * max(residuals.n_folds, 1)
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
    n_cells = tiles.n_states**tiles.order * (residuals.n_folds + 1)
    return np.asarray(
        counting + (tiles.suffixes_per_prefix + LANES / 2) * n_cells * _CELL * words_per_channel(residuals)
    )


def _permuted_cycles(tiles: TileSizes, residuals: Residuals, n_draws: int) -> Floats:
    """Return, for each tile, the cycles that one prefix takes in one batch of `n_draws` draws."""
    n_bit_rows, n_prefix_cells = -(-n_draws // ROW_BITS), tiles.n_states ** (tiles.order - 1)
    per_row = n_bit_rows * (_BIT_ROW if residuals.binary else _VALUE_ROW) + _PARTITIONED_SAMPLE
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
