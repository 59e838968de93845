"""The permutation p of single combinations, not corrected for the search that found them."""

from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from gxgscan.data import Combination, Floats, Integers
from gxgscan.engine import (
    DRAWS_PER_BATCH,
    Block,
    Candidates,
    NullDraws,
    Residuals,
    draw_matrix,
    scan_permuted,
    score_rechosen,
)
from gxgscan.execution import map_in_order
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.topk import tie_tolerance

CountReaching = Callable[[int, int], Integers]
"""For the draws from a first one on, how many reach each combination's score."""


def pointwise_p(count: CountReaching, n_draws: int, threads: int = 1) -> Floats:
    reached = map_in_order(
        lambda first: count(first, min(DRAWS_PER_BATCH, n_draws - first)),
        range(0, n_draws, DRAWS_PER_BATCH),
        threads,
    )
    return np.asarray((1 + np.sum(reached, axis=0)) / (1 + n_draws))


def with_fixed_features(
    view: PackedFeatures, draws: NullDraws, combinations: list[Combination], scores: Floats
) -> CountReaching:
    thresholds = scores - tie_tolerance(view.samples.scoring.by_accuracy)
    located = [view.locate(np.array(each)) for each in combinations]
    blocks = [Block(each[None, :-1].copy(), each[None, -1:].copy(), np.array([[0, 1]])) for each in located]

    def count(first: int, n_draws: int) -> Integers:
        matrix, reached = draw_matrix(draws, first, n_draws, view.samples), []
        for block, threshold in zip(blocks, thresholds, strict=True):
            null = scan_permuted(
                block, view.carriers, view.samples, matrix, np.full(n_draws, threshold), thresholds_rise=False
            )
            reached.append((null >= threshold).sum())
        return np.array(reached)

    return count


def with_rechosen_variants(
    candidates: Candidates,
    samples: Residuals,
    draws: NullDraws,
    genes: list[Combination],
    scores: Floats,
    fixed_cells: list[Integers] | None = None,
) -> CountReaching:
    """Each combination is its genes, and each sample's cell in its other features."""
    thresholds = scores - tie_tolerance(samples.scoring.by_accuracy)

    def count(first: int, n_draws: int) -> Integers:
        responses = draws.responses(first, n_draws)
        null = [
            score_rechosen(candidates, np.array(each), samples, responses, fixed)
            for each, fixed in zip_longest(genes, fixed_cells or [])
        ]
        return np.asarray((np.array(null) >= thresholds[:, None]).sum(axis=1))

    return count
