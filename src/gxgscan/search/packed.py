"""Features packed for one phenotype, and the scans that run on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gxgscan.data import Codes, Floats, Integers
from gxgscan.engine import (
    GAIN,
    STATISTICS,
    Block,
    Carriers,
    QuantizedResiduals,
    Residuals,
    arrange_residuals,
    carrier_counts,
    count_levels,
    pack,
    quantize,
    scan_observed,
    tile_width,
)
from gxgscan.execution import map_in_order
from gxgscan.models.null import NullModel
from gxgscan.search.space import CombinationIndex, SearchSpace
from gxgscan.search.topk import Lists, TopK

CodeSource = Callable[[Integers | slice], Codes]
"""Gives the codes of some features, as features x samples."""
_PILOT_STEP = 16
"""A pilot takes one prefix in so many. It pays in a block that could fill its lists twice as often."""


def samples_for(
    model: NullModel, by_accuracy: bool, folds: Integers | None = None, response: Floats | None = None
) -> Residuals:
    """The observed trait, or a draw's `response`, in the engine's form."""
    response = model.response if response is None else response
    return arrange_residuals(
        response,
        model.fitted,
        folds,
        binary=model.binary,
        statistic=STATISTICS["ba" if by_accuracy else "ig"],
    )


def read_members(source: CodeSource, members: Integers, chunk: slice) -> Codes:
    rows = members[chunk]
    # A range of a dense array needs no copy.
    return source(slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows)


def levels_of(source: CodeSource, members: Integers, n_samples: int, threads: int = 1) -> Integers:
    read = partial(read_members, source, members)
    return count_levels(read, len(members), n_samples, partial(map_in_order, threads=threads))


@dataclass(frozen=True)
class PackedFeatures:
    scope: SearchSpace
    ranking: Integers
    carriers: Carriers
    samples: Residuals

    @classmethod
    def of(
        cls,
        source: CodeSource,
        scope: SearchSpace,
        samples: Residuals,
        threads: int = 1,
        levels: Integers | None = None,
    ) -> PackedFeatures:
        if levels is None:
            levels = levels_of(source, scope.members, len(samples.response), threads)
        read = partial(read_members, source, scope.members)
        ranking = scope.ranking(carrier_counts(levels))
        carriers = pack(read, levels, ranking, samples, partial(map_in_order, threads=threads))
        return cls(scope, ranking, carriers, samples)

    @cached_property
    def quantized(self) -> QuantizedResiduals:
        return quantize(self.samples)

    def locate(self, features: Integers) -> Integers:
        """Where some features stand in `carriers`."""
        return np.searchsorted(self.scope.members, features)

    def packed(self, block: Block) -> Block:
        """A block of places, as one of packed features."""
        return Block(
            np.ascontiguousarray(self.ranking[block.prefixes]), self.ranking[block.suffixes], block.lanes
        )

    def scan(self, block: Block, thresholds: Floats, *, best_only: bool = False) -> Iterator[TopK]:
        block = self.packed(block)
        for hits in scan_observed(
            block, self.carriers, self.samples, self.quantized, thresholds, best_only=best_only
        ):
            if len(hits):
                found = np.column_stack([block.prefixes[hits["prefix"]], block.suffixes[hits["lane"]]])
                yield TopK(np.sort(self.scope.members[found], axis=1), hits)

    def find_leaders(self, block: Block, lists: Lists, thresholds: Floats) -> TopK:
        """What a block adds to lists that have reached `thresholds`.

        Lists that start empty would be filled many times over. So their thresholds are first guessed from
        a few prefixes, and the guess is kept if the lists then fill above it.
        """
        n_combinations = (block.lanes[:, 1] - block.lanes[:, 0]).sum()
        if (
            thresholds[0] == -np.inf
            and min(len(block.prefixes), n_combinations / lists.top) > 2 * _PILOT_STEP
        ):
            pilot = Block(
                block.prefixes[::_PILOT_STEP].copy(), block.suffixes, block.lanes[::_PILOT_STEP].copy()
            )
            # Longer than its share by enough that chance seldom makes the guess too high.
            short = replace(lists, top=int(1.5 * lists.top / _PILOT_STEP) + 8)
            guess = np.maximum(self._fill(pilot, short, thresholds).kept(short).thresholds(short), thresholds)
            found = self._fill(block, lists, guess).kept(lists)
            if ((found.thresholds(lists) >= guess) | (thresholds == np.inf)).all():
                return found
        return self._fill(block, lists, thresholds)

    def _fill(self, block: Block, lists: Lists, thresholds: Floats) -> TopK:
        thresholds = thresholds.copy()
        parts = [TopK.empty(block.order)]
        for found in self.scan(block, thresholds):
            parts.append(found)
            # Until the new rows outnumber the kept ones, sorting them in would cost more than it spares.
            if sum(map(len, parts[1:])) >= len(parts[0]):
                parts = [TopK.join(parts).kept(lists)]
                np.maximum(thresholds, parts[0].thresholds(lists), out=thresholds)
        return TopK.join(parts)

    def blocks(self, family: CombinationIndex) -> list[Block]:
        """A small family, one block to a tile."""
        tiles = family.tiles(tile_width(family.suffix_size, self.carriers.n_states))
        return [family.block(start, stop, np.arange(first, last)) for start, stop, first, last in tiles]

    def score_all(self, family: CombinationIndex, threads: int = 1) -> TopK:
        """Every combination of a small family, with the contenders for each fold's best."""

        def score(block: Block) -> list[TopK]:
            thresholds = np.full(self.samples.n_folds + 2, -np.inf)
            thresholds[GAIN] = np.inf
            return list(self.scan(block, thresholds))

        scored = map_in_order(score, self.blocks(family), threads)
        return TopK.join([TopK.empty(family.order), *(part for parts in scored for part in parts)])

    def places(self, features: Integers) -> Integers:
        return np.asarray(np.argsort(self.ranking)[self.locate(features)])
