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
from gxgscan.engine.choosing import Candidates, choose_variants, chosen_burdens
from gxgscan.engine.draw_matrix import BATCH, draw_matrix
from gxgscan.engine.draws import NullDraws
from gxgscan.engine.jit import Array
from gxgscan.engine.nulls import PANEL_WIDTH, scan_draws
from gxgscan.engine.panels import Block
from gxgscan.engine.samples import Samples
from gxgscan.execution import map_in_order
from gxgscan.search import families
from gxgscan.search.leaders import is_best, score_step
from gxgscan.search.mdr import fold_scores
from gxgscan.search.scope import Scope
from gxgscan.search.views import CodeSource, View


@dataclass(frozen=True)
class Learning:
    """What features may be learnt from: a draw, a fold's training set, or else the observed trait."""

    fold: int | None = None
    draw: int | None = None


class Builder(Protocol):
    def build(self, learning: Learning, samples: Samples) -> tuple[CodeSource, Scope]: ...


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
    scope: Scope

    @classmethod
    def of(
        cls, features: Features, minor_counts: SparseCodes, scope: Scope, source: CodeSource
    ) -> EffectCollapsing:
        sizes = features.variants["feature"].value_counts().reindex(features.names, fill_value=0)
        starts = np.concatenate([[0], np.cumsum(sizes)])
        candidates = as_candidates(minor_counts, starts, features.settings.get("bins", 2))
        return cls(candidates, (features.table["kind"] == "gene").to_numpy(), source, scope)

    def build(self, learning: Learning, samples: Samples) -> tuple[CodeSource, Scope]:
        training = None if learning.fold is None else samples.fold != learning.fold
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
        cls, source: CodeSource, view: View, size: int, draws: NullDraws, n_draws: int, threads: int
    ) -> Screen:
        """`view` holds every feature."""
        step = score_step(view.samples.scoring.by_accuracy)
        singles = view.score_all(families.singles(len(view.ranking)), threads).whole()
        scores = [singles.finds["score"], *fold_scores(view, singles.combinations, threads).training_score.T]
        chosen = [singles.combinations[is_best(each, singles.combinations, step, size), 0] for each in scores]
        in_draws = np.empty((n_draws, size), np.uint32)
        for first in range(0, n_draws, BATCH):
            in_draws[first : first + BATCH] = _screen_draws(
                view, size, draws, first, min(BATCH, n_draws - first), threads
            )
        return cls(source, np.sort(chosen, axis=1), np.sort(in_draws, axis=1))

    def build(self, learning: Learning, samples: Samples) -> tuple[CodeSource, Scope]:
        if learning.draw is not None:
            return self.source, Scope.of(self.chosen_in_draws[learning.draw].astype(np.int64))
        return self.source, Scope.of(self.chosen[0 if learning.fold is None else learning.fold + 1])


def _screen_draws(view: View, size: int, draws: NullDraws, first: int, count: int, threads: int) -> Integers:
    """Draws x `size`: each draw's best features. Only what can still enter is scored exactly."""
    matrix, step = (
        draw_matrix(draws, first, count, view.samples),
        score_step(view.samples.scoring.by_accuracy),
    )
    n_features, floors = len(view.ranking), np.full(count, -np.inf)
    keys, features = np.empty((count, 0)), np.empty((count, 0), np.int64)

    def score(start: int) -> Array:
        tips = np.arange(start, min(start + PANEL_WIDTH, n_features))
        block = Block(np.empty((1, 0), np.int64), tips[:, None], np.array([[0, len(tips)]]))
        return scan_draws(block, view.carriers, view.samples, matrix, floors, floors_rise=False).T

    stride = PANEL_WIDTH * max(2 * size // PANEL_WIDTH, 32)
    for start in range(0, n_features, stride):
        stop = min(start + stride, n_features)
        scores = np.hstack(map_in_order(score, range(start, stop, PANEL_WIDTH), threads))
        keys = np.hstack([keys, -np.rint(scores / step)])
        features = np.hstack([features, np.broadcast_to(np.arange(start, stop), scores.shape)])
        best = np.argsort(keys, axis=1, kind="stable")[:, :size]
        keys, features = np.take_along_axis(keys, best, 1), np.take_along_axis(features, best, 1)
        floors = -(keys[:, -1] + 1) * step
    return features
