"""All compiled code. The rest of gxgscan uses only the names exported here.

`arrange_residuals` prepares a trait, and `pack` the features. `scan_observed` then scores a `Block` of
combinations on the trait, and `scan_permuted` scores it on a batch of `NullDraws`. docs/engine.md has a
glossary, a worked example and the proofs of the bounds.
"""

from gxgscan.engine.cell_totals import totals_outside_first_cell
from gxgscan.engine.collapsing import Candidates, choose_variants, chosen_burdens, score_rechosen
from gxgscan.engine.costs import (
    CYCLES_PER_SECOND,
    TileSizes,
    batch_size,
    observed_bytes,
    stratify_if_cheaper,
    tile_width,
    trait_dependent_cycles,
)
from gxgscan.engine.draws import NullDraws
from gxgscan.engine.interaction import InteractionScores, score_interactions
from gxgscan.engine.jit import Array, announcing_compilation, compile_clock
from gxgscan.engine.observed import scan_observed
from gxgscan.engine.observed.exact import GAIN, HIT
from gxgscan.engine.observed.interactions import INTERACTION, CriticalValues
from gxgscan.engine.observed.margins import CACHED_MARGINS
from gxgscan.engine.observed.quantized import QuantizedResiduals, quantize
from gxgscan.engine.packing import (
    MAX_LEVELS,
    Block,
    Carriers,
    carrier_counts,
    count_levels,
    count_states,
    pack,
    state_levels,
)
from gxgscan.engine.permuted import PERMUTED_TILE_WIDTH, scan_permuted
from gxgscan.engine.permuted.matrix import DRAWS_PER_BATCH, DrawMatrix, draw_matrix
from gxgscan.engine.scores import N_MEASURES, Residuals, arrange_residuals
from gxgscan.engine.statistics import BALANCED_ACCURACY, INFORMATION_GAIN, STATISTICS, Statistic
from gxgscan.engine.tabulation import FoldScores, classify_cells, score_folds

__all__ = [
    "BALANCED_ACCURACY",
    "CACHED_MARGINS",
    "CYCLES_PER_SECOND",
    "DRAWS_PER_BATCH",
    "GAIN",
    "HIT",
    "INFORMATION_GAIN",
    "INTERACTION",
    "MAX_LEVELS",
    "N_MEASURES",
    "PERMUTED_TILE_WIDTH",
    "STATISTICS",
    "Array",
    "Block",
    "Candidates",
    "Carriers",
    "CriticalValues",
    "DrawMatrix",
    "FoldScores",
    "InteractionScores",
    "NullDraws",
    "QuantizedResiduals",
    "Residuals",
    "Statistic",
    "TileSizes",
    "announcing_compilation",
    "arrange_residuals",
    "batch_size",
    "carrier_counts",
    "choose_variants",
    "chosen_burdens",
    "classify_cells",
    "compile_clock",
    "count_levels",
    "count_states",
    "draw_matrix",
    "observed_bytes",
    "pack",
    "quantize",
    "scan_observed",
    "scan_permuted",
    "score_folds",
    "score_interactions",
    "score_rechosen",
    "state_levels",
    "stratify_if_cheaper",
    "tile_width",
    "totals_outside_first_cell",
    "trait_dependent_cycles",
]
