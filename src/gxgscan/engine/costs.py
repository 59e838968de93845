"""A model of what blocks cost, in CPU cycles and bytes. It depends on the data alone, so that every
process cuts a search into the same blocks.
"""

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.engine.observed.counts import SUM_ROW
from gxgscan.engine.observed.margins import SIBLINGS, count_lists_of, count_siblings
from gxgscan.engine.observed.quantized import count_sheets, words_per_sheet
from gxgscan.engine.scores import Residuals
from gxgscan.engine.simd import LANES, ROW_BITS

CYCLES_PER_SECOND = 3e9
_BIT_ROW = 4.0
_VALUE_ROW = 40.0
_LIST = 170.0
"""Turning one list's bit planes into counts."""
_DEALT_SAMPLE = 3.5
_CELL = 1.5
"""Completing and bounding one cell in one lane."""
_SET_DIGITS = 7.0
"""How often a sample is counted if it has weights."""
_USED_DIGITS = 14.0
"""How many lists one list then becomes."""


def tile_width(suffix_size: int, n_states: int) -> int:
    """The suffixes to a tile: all the groups of lanes that fit in a tile."""
    return int(ROW_BITS // (n_states**suffix_size - 1) // LANES * LANES)


def observed_bytes(order: int, n_states: int, samples: Residuals) -> float:
    """The tables and sums of one thread."""
    n_measures = 2 * count_sheets(samples) * (samples.n_folds + 1)
    parent = 4 * n_measures * n_states ** (order - 1) * tile_width(1, n_states)
    n_tables = 2 + count_siblings(parent, SIBLINGS) * (order > 2)
    return float(parent * n_tables + 4 * n_measures * SUM_ROW * count_lists_of(order - 1, n_states))


@dataclass(frozen=True)
class Load:
    """What the cost of a tile depends on; each array has one value per tile."""

    order: int
    prefix_size: int
    n_states: int
    n_samples: int
    lanes: Floats
    """The suffixes that a prefix meets, on average."""
    width: Integers
    suffix_carriers: Floats
    prefix_carriers: Floats
    """Of one feature of a prefix, on average."""


def _counting_cycles(rows: Floats, n_lists: int, samples: Residuals) -> Floats:
    n_lists *= 2 * max(samples.n_folds, 1)
    if samples.scoring.counted:
        return rows * _BIT_ROW + n_lists * _LIST
    rows = rows * _SET_DIGITS
    return np.asarray(rows * (_BIT_ROW + 1) + np.minimum(n_lists * _USED_DIGITS, rows) * _LIST)


def observed_cycles(load: Load, samples: Residuals) -> Floats:
    """For one prefix of each tile in the observed scan."""
    rows = load.prefix_carriers if load.prefix_size else np.full(len(load.width), float(load.n_samples))
    n_lists = count_lists_of(load.prefix_size, load.n_states)
    counting = _counting_cycles(rows, n_lists, samples)
    if load.prefix_size > 1:
        # Fitted: making the parents and siblings, spread over the prefixes that share them; then a pass a list.
        shelving = 4 * counting / min(SIBLINGS, load.order * 8)
        dealing = rows * _DEALT_SAMPLE * (0.6 + n_lists / 12)
        counting = shelving + dealing + _counting_cycles(rows * rows / load.n_samples, n_lists, samples)
    n_cells = load.n_states**load.order * (samples.n_folds + 1)
    return np.asarray(counting + (load.lanes + LANES / 2) * n_cells * _CELL * words_per_sheet(samples))


def permuted_cycles(load: Load, samples: Residuals, n_draws: int) -> Floats:
    """For one prefix of each tile in one batch of draws."""
    n_tiles, n_prefix_cells = -(-n_draws // ROW_BITS), load.n_states ** (load.order - 1)
    per_row = n_tiles * (_BIT_ROW if samples.scoring.binary else _VALUE_ROW) + _DEALT_SAMPLE
    prefix_rows = load.n_samples * (1 - (1 - load.prefix_carriers / load.n_samples) ** (load.order - 1))
    inner_rows = prefix_rows * load.suffix_carriers / load.n_samples
    n_inner = (n_prefix_cells - 1) * (load.n_states - 1)
    per_suffix = (
        inner_rows * per_row + n_tiles * n_inner * _LIST + n_prefix_cells * load.n_states * n_draws * 0.15
    )
    return np.asarray(
        prefix_rows * (per_row + 20) + n_prefix_cells * n_tiles * 3 * _LIST + load.lanes * per_suffix
    )


def tile_cycles(load: Load, n_draws: int) -> Floats:
    """For setting up each tile, once a block."""
    per_carrier = 6 + _BIT_ROW * -(-n_draws // ROW_BITS)
    return np.asarray(3e5 + 20 * load.n_samples + load.width * (load.suffix_carriers * per_carrier + n_draws))


def rebuilding_cycles(n_features: int, n_variants: int, n_samples: int) -> float:
    """For drawing a phenotype, choosing among variants by it, and packing the features."""
    return 2e6 + 400 * n_variants + n_samples * (n_features + 200.0)
