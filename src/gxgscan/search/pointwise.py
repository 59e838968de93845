"""The permutation p of single combinations, not corrected for the search that found them."""

from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from gxgscan.data import Combination, Floats, Integers
from gxgscan.engine.choosing import Candidates, score_rechosen
from gxgscan.engine.draw_matrix import BATCH, draw_matrix
from gxgscan.engine.draws import NullDraws
from gxgscan.engine.nulls import scan_draws
from gxgscan.engine.panels import Block
from gxgscan.engine.samples import Samples
from gxgscan.execution import map_in_order
from gxgscan.search.leaders import tie_tolerance
from gxgscan.search.views import View

CountReaching = Callable[[int, int], Integers]
"""For the draws from a first one on, how many reach each combination's score."""


def pointwise_p(count: CountReaching, n_draws: int, threads: int = 1) -> Floats:
    reached = map_in_order(
        lambda first: count(first, min(BATCH, n_draws - first)), range(0, n_draws, BATCH), threads
    )
    return np.asarray((1 + np.sum(reached, axis=0)) / (1 + n_draws))


def with_fixed_features(
    view: View, draws: NullDraws, combinations: list[Combination], scores: Floats
) -> CountReaching:
    floors = scores - tie_tolerance(view.samples.scoring.by_accuracy)
    located = [view.locate(np.array(each)) for each in combinations]
    blocks = [Block(each[None, :-1].copy(), each[None, -1:].copy(), np.array([[0, 1]])) for each in located]

    def count(first: int, n_draws: int) -> Integers:
        matrix, reached = draw_matrix(draws, first, n_draws, view.samples), []
        for block, floor in zip(blocks, floors, strict=True):
            null = scan_draws(
                block, view.carriers, view.samples, matrix, np.full(n_draws, floor), floors_rise=False
            )
            reached.append((null >= floor).sum())
        return np.array(reached)

    return count


def with_rechosen_variants(
    candidates: Candidates,
    samples: Samples,
    draws: NullDraws,
    genes: list[Combination],
    scores: Floats,
    fixed_cells: list[Integers] | None = None,
) -> CountReaching:
    """Each combination is its genes, and each sample's cell in its other features."""
    floors = scores - tie_tolerance(samples.scoring.by_accuracy)

    def count(first: int, n_draws: int) -> Integers:
        responses = draws.responses(first, n_draws)
        null = [
            score_rechosen(candidates, np.array(each), samples, responses, fixed)
            for each, fixed in zip_longest(genes, fixed_cells or [])
        ]
        return np.asarray((np.array(null) >= floors[:, None]).sum(axis=1))

    return count
