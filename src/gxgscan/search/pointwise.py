"""The permutation p-value of single combinations, not corrected for the search that found them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gxgscan.data import Combination, Floats, Integers
from gxgscan.engine import DRAWS_PER_BATCH, Block, draw_matrix, scan_permuted, score_rechosen
from gxgscan.execution import map_in_order
from gxgscan.models import joint_cells
from gxgscan.search.selection import SearchData


def pointwise_p(
    data: SearchData, combinations: Sequence[Combination], scores: Floats, n_draws: int
) -> Floats:
    """Return each combination's p-value against its own score in `n_draws` draws."""
    batches = [range(n_draws)[first:][:DRAWS_PER_BATCH] for first in range(0, n_draws, DRAWS_PER_BATCH)]
    reached = map_in_order(partial(count_reaching, data, combinations, scores), batches, data.threads)
    return np.asarray((1 + np.sum(reached, axis=0)) / (1 + n_draws))


def count_reaching(
    data: SearchData, combinations: Sequence[Combination], scores: Floats, draws: range
) -> Integers:
    """Count, for each combination, the draws of one batch in which it reaches its observed score."""
    thresholds = scores - data.statistic.tolerance
    if data.candidates:
        responses, null = data.draws.responses(draws.start, len(draws)), []
        for rows in map(np.array, combinations):
            is_gene = rows < data.n_genes
            others = joint_cells(data.observed_codes(rows[~is_gene]))[0] if not is_gene.all() else None
            null.append(score_rechosen(data.candidates, rows[is_gene], data.residuals, responses, others))
    else:
        packed, null = data.all_features, []
        matrix = draw_matrix(data.draws, draws.start, len(draws), data.residuals)
        for combination, threshold in zip(combinations, thresholds, strict=True):
            located = packed.locate(np.array([combination]))
            block = Block(located[:, :-1].copy(), located[:, -1:].copy(), np.array([[0, 1]]))
            least = np.full(len(draws), threshold)
            null.append(
                scan_permuted(block, packed.carriers, data.residuals, matrix, least, thresholds_rise=False)[0]
            )
    return np.asarray((np.array(null) >= thresholds[:, None]).sum(axis=1))
