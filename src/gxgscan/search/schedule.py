"""Cuts a family into blocks of about equal cost. A block is made only when it is asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.engine.nulls import PANEL_WIDTH
from gxgscan.engine.panels import Block
from gxgscan.engine.samples import Samples
from gxgscan.search import costs
from gxgscan.search.families import Family

LONGEST_BLOCK = 4e8
"""In cycles: short enough for progress and Ctrl-C, long enough to hide a cluster's overhead."""
SHORTEST_BLOCK = 2e7
_FEWEST_BLOCKS = 48


@dataclass(frozen=True)
class Schedule:
    family: Family
    panels: Integers
    stem_cycles: Floats
    panel_cycles: Floats

    @classmethod
    def of(
        cls, family: Family, sizes: Integers, n_states: int, samples: Samples, n_draws: int = 0
    ) -> Schedule:
        """`sizes` is the carriers at each place. With `n_draws` it is the null scan's schedule."""
        panels = family.panels(PANEL_WIDTH if n_draws else costs.partner_width(family.tip_size, n_states))
        start, stop, first, last = panels.T
        tips = family.tips(0, stop.max(initial=0))
        below, in_tips = (np.concatenate([[0], np.cumsum(each)]) for each in (sizes, sizes[tips].sum(axis=1)))
        n_below = tips[stop - 1, 0] + 1
        mean_tips = (
            family.size / max((last - first).sum(), 1) / max((stop - start).mean(), 1) if len(panels) else 0
        )
        load = costs.Load(
            family.order,
            family.order - family.tip_size,
            n_states,
            len(samples.response),
            (stop - start) * mean_tips,
            stop - start,
            (in_tips[stop] - in_tips[start]) / (stop - start),
            below[n_below] / n_below,
        )
        per_stem = (
            costs.null_cycles(load, samples, n_draws) if n_draws else costs.partner_cycles(load, samples)
        )
        return cls(family, panels, per_stem, costs.panel_cycles(load, n_draws))

    @cached_property
    def n_stems(self) -> Integers:
        return self.panels[:, 3] - self.panels[:, 2]

    @cached_property
    def n_blocks(self) -> Integers:
        """By panel."""
        work = self.stem_cycles * self.n_stems
        target = np.clip(work.sum() / _FEWEST_BLOCKS, SHORTEST_BLOCK, LONGEST_BLOCK)
        blocks = np.ceil(work / np.maximum(target, np.minimum(30 * self.panel_cycles, LONGEST_BLOCK)))
        return np.asarray(np.minimum(blocks, self.n_stems).astype(np.int64))

    @cached_property
    def _first_block(self) -> Integers:
        return np.concatenate([[0], np.cumsum(self.n_blocks)])

    @cached_property
    def cycles(self) -> float:
        return float(self.stem_cycles @ self.n_stems + self.panel_cycles @ self.n_blocks)

    def __len__(self) -> int:
        return int(self._first_block[-1])

    def block(self, number: int) -> tuple[Block, float]:
        """A block and its cycles. The features with most carriers come first: they raise the floors."""
        panel = int(np.searchsorted(self._first_block, number, side="right")) - 1
        tip_start, tip_stop, first, last = self.panels[panel].tolist()
        piece, n_pieces = number - int(self._first_block[panel]), int(self.n_blocks[panel])
        stop, start = (last - (last - first) * each // n_pieces for each in (piece, piece + 1))
        cycles = self.stem_cycles[panel] * (stop - start) + self.panel_cycles[panel]
        return self.family.block(tip_start, tip_stop, np.arange(start, stop)), float(cycles)
