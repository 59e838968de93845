"""One search, ready to run: features, trait, folds and draws, in a form that can go to a worker."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from gxgscan.data import Features, Integers, dense_rows
from gxgscan.engine import DRAWS_PER_BATCH, DrawMatrix, NullDraws, draw_matrix
from gxgscan.errors import InputError
from gxgscan.models.null import NullModel
from gxgscan.search.packed import CodeSource, PackedFeatures, levels_of, samples_for
from gxgscan.search.selection import Builder, EffectCollapsing, Resample, Screen
from gxgscan.search.space import SearchSpace, resolve_scope
from gxgscan.search.topk import Lists
from gxgscan.settings import ScanSettings

Value = TypeVar("Value")


class Recent:
    """The last few things made. Threads that want the same one wait for whichever came first."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._entries: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}

    def __reduce__(self) -> tuple[type[Recent], tuple[int]]:
        return Recent, (self._capacity,)  # Cheaper to make again on a worker than to send.

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            lock, made = self._entries.setdefault(key, (threading.Lock(), []))
            if len(self._entries) > self._capacity:
                del self._entries[next(iter(self._entries))]
        with lock:
            if not made:
                made.append(make())
        value: Value = made[0]
        return value


class Problem:
    """Whatever is costly to make is made on first use, by each process for itself."""

    def __init__(
        self,
        features: Features,
        model: NullModel,
        folds: Integers | None,
        settings: ScanSettings,
        threads: int,
    ) -> None:
        self.model, self.settings, self.threads = model, settings, threads
        self.by_accuracy = settings.score == "ba"
        self.samples = samples_for(model, self.by_accuracy, folds)
        self.lists = Lists(settings.top, self.samples.n_folds, self.by_accuracy)
        self.scope = resolve_scope(features, settings)
        self.source: CodeSource = partial(dense_rows, features.codes)
        self.effects = None
        if features.candidates is not None:
            if settings.screen:
                raise InputError("A screen cannot follow effect-based collapsing; give one or the other.")
            self.effects = EffectCollapsing.of(features, features.candidates, self.scope, self.source)
        self.stored_levels = levels_of(self.source, self.scope.members, len(model.response), threads)
        """The level counts of the features as they were given."""
        self.screen_size = settings.screen if (settings.screen or np.inf) < len(features) else None
        self._screen: Screen | None = None
        self._lasting, self._passing = Recent(4), Recent(2)
        if self.effects:
            self.source = self.effects.build(Resample(), self.samples)[0]

    @property
    def draws(self) -> NullDraws:
        model, seed = self.model, self.settings.seed
        return self._lasting.get(
            "draws",
            lambda: NullDraws(model.response, model.fitted, model.strata, binary=model.binary, seed=seed),
        )

    @cached_property
    def levels(self) -> Integers:
        """The level counts of the features as the observed trait makes them."""
        if not self.effects:
            return self.stored_levels
        return levels_of(self.source, self.scope.members, len(self.model.response), self.threads)

    @property
    def everything(self) -> PackedFeatures:
        """Every feature, as the observed trait makes it."""
        return self._lasting.get(
            "view",
            lambda: PackedFeatures.of(self.source, self.scope, self.samples, self.threads, self.levels),
        )

    def is_rebuilt(self, order: int) -> bool:
        """A screen keeps the best single features, so it changes nothing at order 1."""
        return self.effects is not None or (self.screen_size is not None and order > 1)

    def prepare_screen(self) -> None:
        """Choose for every draw and fold at once. Do this before the problem goes to workers."""
        if self.screen_size and not self._screen:
            n_draws = self.settings.n_permutations
            self._screen = Screen.of(
                self.source, self.everything, self.screen_size, self.draws, n_draws, self.threads
            )

    def view(self, order: int, resample: Resample) -> PackedFeatures:
        if not self.is_rebuilt(order) or (self.effects and resample == Resample()):
            return self.everything
        cache = self._lasting if resample == Resample() else self._passing
        return cache.get(resample, lambda: self._rebuild(resample))

    def _rebuild(self, resample: Resample) -> PackedFeatures:
        samples = self.samples
        if resample.draw is not None:
            samples = samples_for(
                self.model, self.by_accuracy, response=self.draws.responses(resample.draw, 1)[0]
            )
        builder: Builder | None = self.effects or self._screen
        assert builder is not None
        return PackedFeatures.of(*builder.build(resample, samples), samples)

    def scope_shape(self, order: int) -> SearchSpace:
        """A scope with the same families as that of any draw or fold, known before any is built."""
        return SearchSpace.of(np.arange(self.screen_size)) if self.screen_size and order > 1 else self.scope

    def draw_batch(self, batch: int) -> DrawMatrix:
        count = min(DRAWS_PER_BATCH, self.settings.n_permutations - batch * DRAWS_PER_BATCH)
        return self._passing.get(
            batch, lambda: draw_matrix(self.draws, batch * DRAWS_PER_BATCH, count, self.samples)
        )
