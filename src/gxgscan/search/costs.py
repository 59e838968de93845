"""A model of what blocks cost, in CPU cycles and bytes. It depends on the data alone, so that every
process cuts a search into the same blocks.
"""

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.engine.partner_tables import count_slots, slot_type
from gxgscan.engine.samples import RESIDUAL, Samples
from gxgscan.engine.vectors import LANES, ROW_BITS

CYCLES_PER_SECOND = 3e9
_TABLE_BYTES = 320_000
"""Tables of this size stay in the second-level cache."""
_BIT_ROW = 4.5
_VALUE_ROW = 40.0
_LIST = 190.0
"""Turning one list's bit planes into counts."""
_DEALT_SAMPLE = 7.0


def lane_bytes(order: int, n_states: int, samples: Samples) -> int:
    return count_slots(order, n_states, samples) * np.dtype(slot_type(samples)).itemsize


def partner_width(order: int, n_states: int, samples: Samples) -> int:
    """The tips to a panel: all that fit in a tile, or fewer if their tables would leave the cache."""
    lanes = min(
        ROW_BITS // (n_states - 1), max(_TABLE_BYTES // lane_bytes(order, n_states, samples), 2 * LANES)
    )
    return lanes // LANES * LANES


@dataclass(frozen=True)
class Load:
    """What the cost of a panel depends on; each array has one value per panel."""

    order: int
    n_states: int
    n_samples: int
    lanes: Floats
    """The tips that a stem meets, on average."""
    width: Integers
    tip_carriers: Floats
    stem_carriers: Floats
    """Of one feature of a stem, on average."""


def partner_cycles(load: Load, samples: Samples) -> Floats:
    """For one stem of each panel in the observed scan."""
    n_splits, n_measures = samples.n_folds + 1, samples.scoring.n_measures
    n_cells, n_weights = load.n_states**load.order, n_measures - RESIDUAL
    n_lists = (load.n_states - 1) * load.n_states ** max(load.order - 2, 0) * 2 * max(samples.n_folds, 1)
    neighbours = load.width * load.tip_carriers / load.n_samples
    per_row = _BIT_ROW + _DEALT_SAMPLE * (load.order > 2) + n_weights * (15 + 1.3 * neighbours)
    per_lane = n_cells * n_splits * (0.6 + n_measures * (0.6 if n_weights else 0.25))
    return np.asarray(load.stem_carriers * per_row + n_lists * _LIST + (load.lanes + LANES) * per_lane)


def null_cycles(load: Load, samples: Samples, n_draws: int) -> Floats:
    """For one stem of each panel in one batch of draws."""
    n_tiles, n_stem_cells = -(-n_draws // ROW_BITS), load.n_states ** (load.order - 1)
    per_row = n_tiles * (_BIT_ROW if samples.scoring.binary else _VALUE_ROW) + _DEALT_SAMPLE
    stem_rows = load.n_samples * (1 - (1 - load.stem_carriers / load.n_samples) ** (load.order - 1))
    inner_rows = stem_rows * load.tip_carriers / load.n_samples
    n_inner = (n_stem_cells - 1) * (load.n_states - 1)
    per_tip = inner_rows * per_row + n_tiles * n_inner * _LIST + n_stem_cells * load.n_states * n_draws * 0.15
    return np.asarray(stem_rows * (per_row + 20) + n_stem_cells * n_tiles * 3 * _LIST + load.lanes * per_tip)


def panel_cycles(load: Load, n_draws: int) -> Floats:
    """For setting up each panel, once a block."""
    per_carrier = 6 + _BIT_ROW * -(-n_draws // ROW_BITS)
    return np.asarray(3e5 + 20 * load.n_samples + load.width * (load.tip_carriers * per_carrier + n_draws))


def rebuilding_cycles(n_features: int, n_variants: int, n_samples: int) -> float:
    """For drawing a phenotype, choosing among variants by it, and packing the features."""
    return 2e6 + 400 * n_variants + n_samples * (n_features + 200.0)
