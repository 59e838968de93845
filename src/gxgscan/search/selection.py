"""Features that are built or chosen by the trait, and so anew in every draw and training fold.

A `Builder` answers one question for the observed trait, a fold or a draw: which features, with
which codes? The search does not know whether it screens SNPs or collapses genes by effect.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from gxgscan.data import Codes, Features, Integers, SparseCodes
from gxgscan.engine import (
    DRAWS_PER_BATCH,
    PERMUTED_TILE_WIDTH,
    Array,
    Block,
    Candidates,
    NullDraws,
    Residuals,
    choose_variants,
    chosen_burdens,
    draw_matrix,
    scan_permuted,
)
from gxgscan.execution import map_in_order
from gxgscan.search import space
from gxgscan.search.mdr import fold_scores
from gxgscan.search.packed import CodeSource, PackedFeatures
from gxgscan.search.space import SearchSpace
from gxgscan.search.topk import is_best, score_step


@dataclass(frozen=True)
class Resample:
    """What features may be learnt from: a draw, a fold's training set, or else the observed trait."""

    fold: int | None = None
    draw: int | None = None


class Builder(Protocol):
    def build(self, resample: Resample, samples: Residuals) -> tuple[CodeSource, SearchSpace]: ...


def as_candidates(minor_counts: SparseCodes, gene_starts: Integers, bins: int) -> Candidates:
    """A missing call counts as no variant, as in any burden."""
    carried = minor_counts.data > 0
    starts = np.concatenate([[0], np.cumsum(carried)])[minor_counts.indptr]
    rows, copies = minor_counts.indices[carried].astype(np.uint32), minor_counts.data[carried].astype(np.int8)
    return Candidates(np.array(gene_starts, np.int64), starts, rows, copies, int(bins))


@dataclass(frozen=True)
class EffectCollapsing:
    """Each gene's burden counts only the variants that the phenotype chooses."""

    candidates: Candidates
    is_gene: Array
    fixed: CodeSource
    """Has the codes of what is not a gene, such as an exposure."""
    scope: SearchSpace

    @classmethod
    def of(
        cls, features: Features, minor_counts: SparseCodes, scope: SearchSpace, source: CodeSource
    ) -> EffectCollapsing:
        sizes = features.variants["feature"].value_counts().reindex(features.names, fill_value=0)
        starts = np.concatenate([[0], np.cumsum(sizes)])
        candidates = as_candidates(minor_counts, starts, features.settings.get("bins", 2))
        return cls(candidates, (features.table["kind"] == "gene").to_numpy(), source, scope)

    def build(self, resample: Resample, samples: Residuals) -> tuple[CodeSource, SearchSpace]:
        training = None if resample.fold is None else samples.fold != resample.fold
        directions = choose_variants(self.candidates, samples, training)
        return partial(self._codes, directions, len(samples.response)), self.scope

    def _codes(self, directions: Array, n_samples: int, rows: Integers | slice) -> Codes:
        features = np.arange(len(self.is_gene))[rows]
        codes = chosen_burdens(self.candidates, features, directions, n_samples)
        if (others := ~self.is_gene[features]).any():
            codes[others] = self.fixed(features[others])
        return codes


@dataclass(frozen=True)
class Screen:
    """Only the features with the best scores of their own are combined."""

    source: CodeSource
    chosen: Integers
    """The observed trait, then each fold, x features."""
    chosen_in_draws: Array

    @classmethod
    def of(
        cls, source: CodeSource, view: PackedFeatures, size: int, draws: NullDraws, n_draws: int, threads: int
    ) -> Screen:
        """`view` holds every feature."""
        step = score_step(view.samples.scoring.by_accuracy)
        singles = view.score_all(space.singles(len(view.ranking)), threads).whole()
        scores = [singles.hits["score"], *fold_scores(view, singles.combinations, threads).training_score.T]
        chosen = [singles.combinations[is_best(each, singles.combinations, step, size), 0] for each in scores]
        in_draws = np.empty((n_draws, size), np.uint32)
        for first in range(0, n_draws, DRAWS_PER_BATCH):
            in_draws[first : first + DRAWS_PER_BATCH] = _screen_draws(
                view, size, draws, first, min(DRAWS_PER_BATCH, n_draws - first), threads
            )
        return cls(source, np.sort(chosen, axis=1), np.sort(in_draws, axis=1))

    def build(self, resample: Resample, samples: Residuals) -> tuple[CodeSource, SearchSpace]:
        if resample.draw is not None:
            return self.source, SearchSpace.of(self.chosen_in_draws[resample.draw].astype(np.int64))
        return self.source, SearchSpace.of(self.chosen[0 if resample.fold is None else resample.fold + 1])


def _screen_draws(
    view: PackedFeatures, size: int, draws: NullDraws, first: int, count: int, threads: int
) -> Integers:
    """Draws x `size`: each draw's best features. Only what can still enter is scored exactly."""
    matrix, step = (
        draw_matrix(draws, first, count, view.samples),
        score_step(view.samples.scoring.by_accuracy),
    )
    n_features, thresholds = len(view.ranking), np.full(count, -np.inf)
    keys, features = np.empty((count, 0)), np.empty((count, 0), np.int64)

    def score(start: int) -> Array:
        suffixes = np.arange(start, min(start + PERMUTED_TILE_WIDTH, n_features))
        block = Block(np.empty((1, 0), np.int64), suffixes[:, None], np.array([[0, len(suffixes)]]))
        return scan_permuted(block, view.carriers, view.samples, matrix, thresholds, thresholds_rise=False).T

    stride = PERMUTED_TILE_WIDTH * max(2 * size // PERMUTED_TILE_WIDTH, 32)
    for start in range(0, n_features, stride):
        stop = min(start + stride, n_features)
        scores = np.hstack(map_in_order(score, range(start, stop, PERMUTED_TILE_WIDTH), threads))
        keys = np.hstack([keys, -np.rint(scores / step)])
        features = np.hstack([features, np.broadcast_to(np.arange(start, stop), scores.shape)])
        best = np.argsort(keys, axis=1, kind="stable")[:, :size]
        keys, features = np.take_along_axis(keys, best, 1), np.take_along_axis(features, best, 1)
        thresholds = -(keys[:, -1] + 1) * step
    return features
