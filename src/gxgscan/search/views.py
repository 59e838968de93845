"""Features packed for one phenotype, and the scans that run on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gxgscan.data import Codes, Floats, Integers
from gxgscan.engine.gauge import Gauge, gauge_of
from gxgscan.engine.packing import Carriers, carrier_counts, count_levels, pack
from gxgscan.engine.panels import Block
from gxgscan.engine.partner_scores import GAIN
from gxgscan.engine.partners import scan_partners
from gxgscan.engine.samples import Samples, arrange_samples
from gxgscan.execution import map_in_order
from gxgscan.null_model import NullModel
from gxgscan.search.costs import partner_width
from gxgscan.search.families import Family
from gxgscan.search.leaders import Leaders, Lists
from gxgscan.search.scope import Scope

CodeSource = Callable[[Integers | slice], Codes]
"""Gives the codes of some features, as features x samples."""
_PILOT_STEP = 16
"""A pilot takes one stem in so many. It pays in a block that could fill its lists twice as often."""


def samples_for(
    model: NullModel, by_accuracy: bool, folds: Integers | None = None, response: Floats | None = None
) -> Samples:
    """The observed trait, or a draw's `response`, in the engine's form."""
    response = model.response if response is None else response
    return arrange_samples(response, model.fitted, folds, binary=model.binary, by_accuracy=by_accuracy)


def read_members(source: CodeSource, members: Integers, chunk: slice) -> Codes:
    rows = members[chunk]
    # A range of a dense array needs no copy.
    return source(slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows)


def levels_of(source: CodeSource, members: Integers, n_samples: int, threads: int = 1) -> Integers:
    read = partial(read_members, source, members)
    return count_levels(read, len(members), n_samples, partial(map_in_order, threads=threads))


@dataclass(frozen=True)
class View:
    scope: Scope
    ranking: Integers
    carriers: Carriers
    samples: Samples

    @classmethod
    def of(
        cls,
        source: CodeSource,
        scope: Scope,
        samples: Samples,
        threads: int = 1,
        levels: Integers | None = None,
    ) -> View:
        if levels is None:
            levels = levels_of(source, scope.members, len(samples.response), threads)
        read = partial(read_members, source, scope.members)
        ranking = scope.ranking(carrier_counts(levels))
        carriers = pack(read, levels, ranking, samples, partial(map_in_order, threads=threads))
        return cls(scope, ranking, carriers, samples)

    @cached_property
    def gauge(self) -> Gauge:
        return gauge_of(self.samples)

    def locate(self, features: Integers) -> Integers:
        """Where some features stand in `carriers`."""
        return np.searchsorted(self.scope.members, features)

    def packed(self, block: Block) -> Block:
        """A block of places, as one of packed features."""
        return Block(np.ascontiguousarray(self.ranking[block.stems]), self.ranking[block.tips], block.lanes)

    def scan(self, block: Block, floors: Floats, *, best_only: bool = False) -> Iterator[Leaders]:
        block = self.packed(block)
        for finds in scan_partners(
            block, self.carriers, self.samples, self.gauge, floors, best_only=best_only
        ):
            if len(finds):
                found = np.column_stack([block.stems[finds["stem"]], block.tips[finds["lane"]]])
                yield Leaders(np.sort(self.scope.members[found], axis=1), finds)

    def find_leaders(self, block: Block, lists: Lists, floors: Floats) -> Leaders:
        """What a block adds to lists that have reached `floors`.

        Lists that start empty would be filled many times over. So their floors are first guessed from
        a few stems, and the guess is kept if the lists then fill above it.
        """
        n_combinations = (block.lanes[:, 1] - block.lanes[:, 0]).sum()
        if floors[0] == -np.inf and min(len(block.stems), n_combinations / lists.top) > 2 * _PILOT_STEP:
            pilot = Block(block.stems[::_PILOT_STEP].copy(), block.tips, block.lanes[::_PILOT_STEP].copy())
            # Longer than its share by enough that chance seldom makes the guess too high.
            short = replace(lists, top=int(1.5 * lists.top / _PILOT_STEP) + 8)
            guess = np.maximum(self._fill(pilot, short, floors).kept(short).floors(short), floors)
            found = self._fill(block, lists, guess).kept(lists)
            if ((found.floors(lists) >= guess) | (floors == np.inf)).all():
                return found
        return self._fill(block, lists, floors)

    def _fill(self, block: Block, lists: Lists, floors: Floats) -> Leaders:
        floors = floors.copy()
        parts = [Leaders.empty(block.order)]
        for found in self.scan(block, floors):
            parts.append(found)
            # Until the new rows outnumber the kept ones, sorting them in would cost more than it spares.
            if sum(map(len, parts[1:])) >= len(parts[0]):
                parts = [Leaders.join(parts).kept(lists)]
                np.maximum(floors, parts[0].floors(lists), out=floors)
        return Leaders.join(parts)

    def blocks(self, family: Family) -> list[Block]:
        """A small family, one block to a panel."""
        panels = family.panels(partner_width(family.tip_size, self.carriers.n_states))
        return [family.block(start, stop, np.arange(first, last)) for start, stop, first, last in panels]

    def score_all(self, family: Family, threads: int = 1) -> Leaders:
        """Every combination of a small family, with the contenders for each fold's best."""

        def score(block: Block) -> list[Leaders]:
            floors = np.full(self.samples.n_folds + 2, -np.inf)
            floors[GAIN] = np.inf
            return list(self.scan(block, floors))

        scored = map_in_order(score, self.blocks(family), threads)
        return Leaders.join([Leaders.empty(family.order), *(part for parts in scored for part in parts)])

    def places(self, features: Integers) -> Integers:
        return np.asarray(np.argsort(self.ranking)[self.locate(features)])
