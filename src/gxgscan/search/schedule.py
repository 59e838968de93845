"""Cuts the combinations of one order into blocks of about equal cost. Each is made only when needed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.engine import PERMUTED_TILE_WIDTH, Block, Residuals, TileSizes, tile_width
from gxgscan.search.space import CombinationIndex

LONGEST_BLOCK = 8e8
"""In cycles: short enough for progress and Ctrl-C, long enough to hide a cluster's overhead."""
SHORTEST_BLOCK = 2e7
_FEWEST_BLOCKS = 48


@dataclass(frozen=True)
class Schedule:
    """The blocks of one order. Each array has a row for each tile of suffixes."""

    index: CombinationIndex
    tiles: Integers
    """As `CombinationIndex.tiles` gives them."""
    prefix_cycles: Floats
    """The modelled cost of scanning one prefix against the tile."""
    tile_cycles: Floats
    """The modelled cost of setting up the tile, which each block pays."""

    @classmethod
    def of(
        cls, index: CombinationIndex, sizes: Integers, n_states: int, residuals: Residuals, n_draws: int = 0
    ) -> Schedule:
        """Schedule the observed scan or, with `n_draws`, the permuted one. `sizes` are carriers by rank."""
        tiles = index.tiles(PERMUTED_TILE_WIDTH if n_draws else tile_width(index.suffix_size, n_states))
        start, stop, first, last = tiles.T
        suffixes = index.suffixes(0, stop.max(initial=0))
        below, in_suffixes = (
            np.concatenate([[0], np.cumsum(each)]) for each in (sizes, sizes[suffixes].sum(axis=1))
        )
        n_below = suffixes[stop - 1, 0] + 1
        mean_suffixes = (
            index.size / max((last - first).sum(), 1) / max((stop - start).mean(), 1) if len(tiles) else 0
        )
        load = TileSizes(
            index.order,
            index.order - index.suffix_size,
            n_states,
            len(residuals.response),
            (stop - start) * mean_suffixes,
            stop - start,
            (in_suffixes[stop] - in_suffixes[start]) / (stop - start),
            below[n_below] / n_below,
        )
        return cls(index, tiles, *load.cycles(residuals, n_draws))

    @property
    def order(self) -> int:
        return self.index.order

    @property
    def layout(self) -> list[Integers]:
        """The arrays that decide how the blocks are cut."""
        return [self.tiles, self.n_blocks]

    @cached_property
    def n_prefixes(self) -> Integers:
        return self.tiles[:, 3] - self.tiles[:, 2]

    @cached_property
    def n_blocks(self) -> Integers:
        """The number of blocks of each tile."""
        work = self.prefix_cycles * self.n_prefixes
        target = np.clip(work.sum() / _FEWEST_BLOCKS, SHORTEST_BLOCK, LONGEST_BLOCK)
        blocks = np.ceil(work / np.maximum(target, np.minimum(30 * self.tile_cycles, LONGEST_BLOCK)))
        return np.asarray(np.minimum(blocks, self.n_prefixes).astype(np.int64))

    @cached_property
    def _first_block(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.n_blocks)])

    @cached_property
    def cycles(self) -> float:
        return float(self.prefix_cycles @ self.n_prefixes + self.tile_cycles @ self.n_blocks)

    def __len__(self) -> int:
        return int(self._first_block[-1])

    def block(self, number: int) -> tuple[Block, float]:
        """Return a block and its cost. Common features come first, as their scores raise thresholds most."""
        tile = int(np.searchsorted(self._first_block, number, side="right")) - 1
        suffix_start, suffix_stop, first, last = self.tiles[tile].tolist()
        piece, n_pieces = number - int(self._first_block[tile]), int(self.n_blocks[tile])
        stop, start = (last - (last - first) * each // n_pieces for each in (piece, piece + 1))
        cycles = self.prefix_cycles[tile] * (stop - start) + self.tile_cycles[tile]
        return self.index.block(suffix_start, suffix_stop, np.arange(start, stop)), float(cycles)
