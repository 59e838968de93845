"""The features that are searched for the observed trait, for each training fold and for each null draw.

Usually they are the same for all. Under effect-based collapsing or a screen they are trait-dependent: the
trait itself decides which variants make up a gene, or which SNPs are combined. That choice fits the trait
by construction, so it is made anew for every fold and draw.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gxgscan.caching import RecentCache
from gxgscan.data import Codes, EffectSelection, Features, Floats, Integers, dense_rows
from gxgscan.engine import (
    INFORMATION_GAIN,
    PERMUTED_TILE_WIDTH,
    STATISTICS,
    Array,
    Block,
    Candidates,
    DrawMatrix,
    NullDraws,
    Residuals,
    batch_size,
    choose_variants,
    chosen_burdens,
    draw_matrix,
    scan_permuted,
    stratify_if_cheaper,
)
from gxgscan.errors import InputError
from gxgscan.execution import map_in_order
from gxgscan.models import NullModel
from gxgscan.search.mdr import fold_scores
from gxgscan.search.packed import CodeSource, PackedFeatures, level_counts
from gxgscan.search.space import SearchSpace, search_space
from gxgscan.search.topk import TopK, is_best
from gxgscan.settings import SearchSettings

_CODES_AT_A_TIME = 2**22


FEWEST_FOR_KEPT_WINNERS, _FEWEST_KEPT = 10**9, 1000
"""From this many combinations, and lists of this length, `SearchData.seeks_fold_winners` is false."""


class Resample(NamedTuple):
    """The trait that features are chosen on: a fold's training set, a null draw, or neither."""

    fold: int | None = None
    draw: int | None = None


OBSERVED = Resample()


class SearchData:
    """The genotypes and the trait of one search, in a form that can be sent to a worker.

    Whatever is costly, such as packed features and batches of draws, is made on first use by each process.
    """

    def __init__(
        self,
        features: Features,
        model: NullModel,
        folds: Integers | None,
        settings: SearchSettings,
        threads: int,
    ) -> None:
        if features.selector and settings.screen:
            raise InputError("A screen cannot follow effect-based collapsing; give one or the other.")
        self.model, self.settings, self.threads = model, settings, threads
        self.statistic = STATISTICS[settings.score]
        self.space = search_space(features, settings)
        self.n_samples = len(model.response)
        self.candidates = _candidates(features.selector, len(features)) if features.selector else None
        """The variants that effect-based collapsing chooses among."""
        self.n_genes = len(features.selector.starts) - 1 if features.selector else 0
        """How many of the first features it collapses."""
        self.screen_size = settings.screen if (settings.screen or np.inf) < len(features) else None
        self._chroms = features.table["chrom"].to_numpy(object)
        self._given: CodeSource = partial(dense_rows, features.codes)
        self.given_levels = level_counts(self._given, self.space.members, self.n_samples, threads)
        """The level counts of the features as they were given, from which the work is planned."""
        self.residuals = self._for_search(model.residuals(self.statistic, folds), settings.top)
        self.batch_size = min(settings.n_permutations, batch_size(self.residuals, self.given_levels))
        """The draws that are made and scanned together."""
        self._lasting, self._passing = RecentCache(6), RecentCache(2)

    def _for_search(self, residuals: Residuals, top: int) -> Residuals:
        """Give the residuals strata, if those make the scan of the highest order cheaper."""
        order = max(self.settings.orders)
        n_combinations = self.planned_space(order).index(order).size
        return stratify_if_cheaper(residuals, self.given_levels, order, n_combinations, top)

    def residuals_of(self, model: NullModel) -> Residuals:
        """Return the residuals of another model, for a scan that looks only for interactions."""
        return self._for_search(model.residuals(INFORMATION_GAIN), 0)

    @property
    def draws(self) -> NullDraws:
        return self._lasting.get("draws", lambda: self.model.draws(self.settings.seed))

    def draw_batch(self, batch: int) -> DrawMatrix:
        first = batch * self.batch_size
        count = min(self.batch_size, self.settings.n_permutations - first)
        on_threads = partial(map_in_order, threads=self.threads)
        return self._passing.get(
            batch, lambda: draw_matrix(self.draws, first, count, self.residuals, on_threads)
        )

    def is_trait_dependent(self, order: int) -> bool:
        """A screen keeps the best single features, so it changes nothing at order 1."""
        return self.candidates is not None or (self.screen_size is not None and order > 1)

    def seeks_fold_winners(self, order: int) -> bool:
        """Return whether the scan seeks each fold's best among all combinations, or only the kept rows count.

        A fold's winner nearly always scores high on all samples too. In a very large search, looking for the
        exceptions would take a tenth of the time.
        """
        is_large = self.planned_space(order).index(order).size >= FEWEST_FOR_KEPT_WINNERS
        is_safe = self.residuals.is_stratified and self.settings.top >= _FEWEST_KEPT
        return not (is_large and is_safe) or self.is_trait_dependent(order)

    def planned_space(self, order: int) -> SearchSpace:
        """Return a space with as many combinations as that of any fold or draw, before any is chosen."""
        return SearchSpace.of(np.arange(self.screen_size)) if self.screen_size and order > 1 else self.space

    @cached_property
    def observed_codes(self) -> CodeSource:
        return self.codes(self.residuals)

    @cached_property
    def observed_levels(self) -> Integers:
        if self.candidates is None:
            return self.given_levels
        return level_counts(self.observed_codes, self.space.members, self.n_samples, self.threads)

    @property
    def all_features(self) -> PackedFeatures:
        """Every feature, unscreened, as the observed trait makes it."""

        def make() -> PackedFeatures:
            return PackedFeatures.of(
                self.observed_codes, self.space, self.residuals, self.threads, self.observed_levels
            )

        return self._lasting.get("all", make)

    @property
    def singles(self) -> TopK:
        """Every feature's own score, with the contenders for each fold's best."""
        return self._lasting.get("singles", self._score_singles)

    def _score_singles(self) -> TopK:
        scored = self.all_features.score_all(self.space.index(1), self.threads)
        if not self.model.absorbs_main_effects:
            return scored
        # The prediction from relatives holds part of each feature's effect, so the mixed model scores it.
        rows = np.flatnonzero(scored.hits["split"] == 0)
        rows = rows[np.argsort(scored.combinations[rows, 0])]

        def score(some: Integers) -> Floats:
            features = scored.combinations[some, 0]
            return self.model.single_deviances(self.observed_codes(features), self._chroms[features].tolist())

        step = max(_CODES_AT_A_TIME // self.n_samples, 1)
        deviances = map_in_order(score, np.split(rows, range(step, len(rows), step)), self.threads)
        for field in ["deviance", "score"] if self.statistic.is_deviance else ["deviance"]:
            scored.hits[field][rows] = np.concatenate(deviances)
        return scored

    def packed_for(self, model: NullModel) -> PackedFeatures:
        """Return the observed trait's features above order 1, packed with the residuals of another model."""

        def make() -> PackedFeatures:
            space, residuals = self.packed(2).space, self.residuals_of(model)
            return PackedFeatures.of(
                self.observed_codes, space, residuals, self.threads, self.packed(2).levels
            )

        return self._lasting.get("adjusted", make)

    def packed(self, order: int, resample: Resample = OBSERVED) -> PackedFeatures:
        """Return the features that are combined at `order` for one resample."""
        if not self.is_trait_dependent(order) or (self.candidates and resample == OBSERVED):
            return self.all_features
        cache = self._lasting if resample == OBSERVED else self._passing
        return cache.get(resample, lambda: self._pack_anew(resample))

    def _pack_anew(self, resample: Resample) -> PackedFeatures:
        residuals, space = self.residuals, self.space
        if resample.draw is not None:
            residuals = self.model.residuals(
                self.statistic, response=self.draws.responses(resample.draw, 1)[0]
            )
        if self.screen_size:
            by_split, by_draw = self.screened
            split = 0 if resample.fold is None else resample.fold + 1
            space = space.among(
                (by_split[split] if resample.draw is None else by_draw[resample.draw]).astype(np.int64)
            )
        return PackedFeatures.of(self.codes(residuals, resample.fold), space, residuals)

    def codes(self, residuals: Residuals, fold: int | None = None) -> CodeSource:
        """Return the features' codes, with variants chosen on these residuals outside `fold`."""
        if self.candidates is None:
            return self._given
        training = None if fold is None else residuals.fold != fold
        return partial(
            self._chosen_burdens, self.candidates, choose_variants(self.candidates, residuals, training)
        )

    def _chosen_burdens(self, candidates: Candidates, directions: Array, rows: Integers | slice) -> Codes:
        features = np.arange(len(candidates.gene_starts) - 1)[rows]
        codes = chosen_burdens(candidates, features, directions, self.n_samples)
        if (others := features >= self.n_genes).any():
            codes[others] = self._given(features[others])
        return codes

    @cached_property
    def screened(self) -> tuple[Array, Array]:
        """The features that pass the screen, rising: splits x `screen_size`, and draws x `screen_size`.

        Ask for this before the data go to workers, so that they need not each screen every draw.
        """
        packed, size, n_draws = self.all_features, self.screen_size or 0, self.settings.n_permutations
        singles = self.singles.on_all_samples()
        scores = [
            singles.hits["score"],
            *fold_scores(packed, singles.combinations, self.threads).training_score.T,
        ]
        by_split = [
            singles.combinations[is_best(each, singles.combinations, self.statistic.step, size), 0]
            for each in scores
        ]
        by_draw = np.empty((n_draws, size), np.uint32)
        for batch, first in enumerate(range(0, n_draws, self.batch_size or 1)):
            by_draw[first : first + self.batch_size] = self._screen_draws(self.draw_batch(batch), size)
        return np.sort(by_split, axis=1), np.sort(by_draw, axis=1)

    def _screen_draws(self, matrix: DrawMatrix, size: int) -> Integers:
        """Return draws x `size`: each draw's best features. Only what can still enter is scored exactly."""
        packed, step, count = self.all_features, self.statistic.step, matrix.n_draws
        n_features, thresholds = len(packed.ranking), np.full(count, -np.inf)
        keys, features = np.empty((count, 0)), np.empty((count, 0), np.int64)

        def score(start: int) -> Array:
            singles = np.arange(start, min(start + PERMUTED_TILE_WIDTH, n_features))
            block = Block(np.empty((1, 0), np.int64), singles[:, None], np.array([[0, len(singles)]]))
            return scan_permuted(
                block, packed.carriers, packed.residuals, matrix, thresholds, thresholds_rise=False
            ).T

        stride = PERMUTED_TILE_WIDTH * max(2 * size // PERMUTED_TILE_WIDTH, 32)
        for start in range(0, n_features, stride):
            stop = min(start + stride, n_features)
            scores = np.hstack(map_in_order(score, range(start, stop, PERMUTED_TILE_WIDTH), self.threads))
            keys = np.hstack([keys, -np.rint(scores / step)])
            features = np.hstack([features, np.broadcast_to(np.arange(start, stop), scores.shape)])
            best = np.argsort(keys, axis=1, kind="stable")[:, :size]
            keys, features = np.take_along_axis(keys, best, 1), np.take_along_axis(features, best, 1)
            thresholds = -(keys[:, -1] + 1) * step
        return features


def _candidates(selector: EffectSelection, n_features: int) -> Candidates:
    """A missing call counts as no variant, as in any burden. Features after the genes get no variants."""
    counts, carried = selector.minor_counts, selector.minor_counts.data > 0
    return Candidates(
        np.pad(selector.starts.astype(np.int64), (0, n_features + 1 - len(selector.starts)), "edge"),
        np.concatenate([[0], np.cumsum(carried)])[counts.indptr],
        counts.indices[carried].astype(np.uint32),
        counts.data[carried].astype(np.int8),
        int(selector.bins),
    )
