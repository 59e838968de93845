"""Features in the engine's form for one trait, and the observed scans that run on them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gxgscan.data import Codes, Floats, Integers
from gxgscan.engine import (
    INTERACTION,
    Block,
    Carriers,
    CriticalValues,
    QuantizedResiduals,
    Residuals,
    carrier_counts,
    count_levels,
    pack,
    quantize,
    scan_observed,
    score_interactions,
    state_levels,
    tile_width,
)
from gxgscan.execution import map_in_order
from gxgscan.search.space import CombinationIndex, SearchSpace, listed
from gxgscan.search.topk import MAX_CANDIDATES, KeepRule, TopK, open_thresholds

CodeSource = Callable[[Integers | slice], Codes]
"""It gives the codes of some rows of `Features`, as features x samples."""

_SAMPLES_AT_A_TIME = 2**22
_PILOT_STEP = 16
"""A pilot scan takes one prefix in so many. It pays in a block that could fill the lists twice as often."""


def level_counts(source: CodeSource, members: Integers, n_samples: int, threads: int = 1) -> Integers:
    """Return members x (missing, then each level): the number of samples."""
    read = partial(_read_members, source, members)
    return count_levels(read, len(members), n_samples, partial(map_in_order, threads=threads))


def _read_members(source: CodeSource, members: Integers, chunk: slice) -> Codes:
    rows = members[chunk]
    # A range of a dense array needs no copy.
    return source(slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows)


def _kinds(space: SearchSpace) -> Integers:
    """Return a number for each member. Those that share one may be combined with the same features."""
    if space.listed is not None:
        return space.members
    if space.overlap is None:
        return space.sections
    overlap = space.overlap[space.members]
    is_shared = np.bincount(overlap)[overlap] > 1
    return np.asarray(space.sections + (space.sections.max() + 1) * (overlap + 1) * is_shared)


@dataclass(frozen=True)
class PackedFeatures:
    """The members of a search space as lists of carriers, with the residuals that they are scored on."""

    space: SearchSpace
    ranking: Integers
    """The index in `carriers`, which is that in `space.members`, of each rank."""
    carriers: Carriers
    residuals: Residuals
    levels: Integers
    """The `level_counts` of the members."""

    @classmethod
    def of(
        cls,
        source: CodeSource,
        space: SearchSpace,
        residuals: Residuals,
        threads: int = 1,
        levels: Integers | None = None,
    ) -> PackedFeatures:
        """Pack the members of `space`. `levels` spares counting again, if `level_counts` are at hand."""
        if levels is None:
            levels = level_counts(source, space.members, len(residuals.response), threads)
        ranking, read = space.ranking(carrier_counts(levels)), partial(_read_members, source, space.members)
        carriers = pack(
            read, levels, ranking, residuals, partial(map_in_order, threads=threads), _kinds(space)
        )
        return cls(space, ranking, carriers, residuals, levels)

    @cached_property
    def quantized(self) -> QuantizedResiduals:
        return quantize(self.residuals)

    @cached_property
    def state_levels(self) -> Integers:
        return state_levels(self.levels)

    def locate(self, features: Integers) -> Integers:
        """Return the index in `carriers` of some rows of `Features`."""
        return np.searchsorted(self.space.members, features)

    def for_engine(self, block: Block) -> Block:
        """Return a block of ranks as one of indices in `carriers`."""
        return Block(
            np.ascontiguousarray(self.ranking[block.prefixes]),
            self.ranking[block.suffixes],
            block.suffix_ranges,
        )

    def scan(
        self,
        block: Block,
        thresholds: Floats,
        *,
        best_only: bool = False,
        top: float = np.inf,
        critical: CriticalValues | None = None,
    ) -> Iterator[TopK]:
        """Yield, in batches, the combinations of a block that reach a threshold or a critical value."""
        block, data = self.for_engine(block), (self.carriers, self.residuals, self.quantized)
        for hits in scan_observed(block, *data, thresholds, best_only=best_only, top=top, critical=critical):
            if len(hits):
                found = np.column_stack([block.prefixes[hits["prefix"]], block.suffixes[hits["suffix"]]])
                yield TopK(np.sort(self.space.members[found], axis=1), hits)

    def find_best(
        self, block: Block, rule: KeepRule, thresholds: Floats, critical: CriticalValues | None = None
    ) -> tuple[TopK, TopK]:
        """Return what a block adds to lists that have reached `thresholds`, and its candidate interactions.

        Lists that start empty would be filled many times over. So their thresholds are first guessed from
        a pilot scan of a few prefixes, and the guess stands if the lists then fill above it.
        """
        n_combinations = (block.suffix_ranges[:, 1] - block.suffix_ranges[:, 0]).sum()
        if thresholds[0] == -np.inf and min(len(block.prefixes), n_combinations / rule.top) > 2 * _PILOT_STEP:
            pilot = Block(
                block.prefixes[::_PILOT_STEP].copy(),
                block.suffixes,
                block.suffix_ranges[::_PILOT_STEP].copy(),
            )
            # The pilot's lists are longer than its share, so that chance seldom makes the guess too high.
            short = rule._replace(top=int(1.5 * rule.top / _PILOT_STEP) + 8)
            guess = np.maximum(
                self._fill(pilot, short, thresholds)[0].kept(short).thresholds(short), thresholds
            )
            found, candidates = self._fill(block, rule, guess, critical)
            if ((found.kept(rule).thresholds(rule) >= guess) | (thresholds == np.inf)).all():
                return found, candidates
        return self._fill(block, rule, thresholds, critical)

    def _fill(
        self, block: Block, rule: KeepRule, thresholds: Floats, critical: CriticalValues | None = None
    ) -> tuple[TopK, TopK]:
        """Scan a block, raising the thresholds as the lists fill."""
        thresholds = thresholds.copy()
        parts, candidates = [TopK.empty(block.order)], [TopK.empty(block.order)]
        for found in self.scan(block, thresholds, top=rule.top, critical=critical):
            if (is_candidate := found.hits["split"] == INTERACTION).any():
                candidates.append(found.take(is_candidate))
                found = found.take(~is_candidate)
            if sum(map(len, candidates)) > 2 * MAX_CANDIDATES:
                candidates = [TopK.join(candidates).strongest(MAX_CANDIDATES)]
            parts.append(found)
            # Until the new rows outnumber the kept ones, sorting them in would cost more than it spares.
            if sum(map(len, parts[1:])) >= len(parts[0]):
                parts = [TopK.join(parts).kept(rule)]
                np.maximum(thresholds, parts[0].thresholds(rule), out=thresholds)
        return TopK.join(parts), TopK.join(candidates)

    def blocks(self, index: CombinationIndex) -> list[Block]:
        """Return the combinations of a small index, as one block for each tile."""
        tiles = index.tiles(tile_width(index.suffix_size, self.carriers.n_states))
        return [index.block(start, stop, np.arange(first, last)) for start, stop, first, last in tiles]

    def score_all(self, index: CombinationIndex, threads: int = 1) -> TopK:
        """Score every combination of a small index. The contenders for each fold's best are included."""

        def score(block: Block) -> list[TopK]:
            return list(self.scan(block, open_thresholds(self.residuals.n_folds)))

        scored = map_in_order(score, self.blocks(index), threads)
        return TopK.join([TopK.empty(index.order), *(part for parts in scored for part in parts)])

    def score_interactions(self, combinations: Integers, threads: int = 1) -> Floats:
        """Return the fields of `InteractionScores` x combinations, which are given as rows of `Features`."""
        levels, step = self.state_levels, max(_SAMPLES_AT_A_TIME // len(self.residuals.response), 1)
        chunks = np.split(self.locate(combinations), range(step, len(combinations), step))
        scored = map_in_order(
            lambda rows: score_interactions(rows, self.carriers, levels, self.residuals), chunks, threads
        )
        return np.asarray(np.concatenate(scored, axis=1))

    def score_listed(self, combinations: Integers, threads: int = 1) -> TopK:
        """Score some combinations x order rows of `Features` on all samples. Their order is not kept."""
        ranks = np.argsort(self.ranking)[self.locate(combinations)]
        return self.score_all(listed(ranks), threads).on_all_samples()
