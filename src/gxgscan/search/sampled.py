"""Sampled null draws: when they are used, and which combinations they scan.

Complete draws cost over a hundred times as much as the observed scan. Sampled draws scan a small share of the
combinations instead, and `null_maxima.py` scales their maxima up to the whole search. The sample is made of
*boxes*. A box has one run of neighbouring features for each place in a combination, and holds every
combination with one feature from each run. Neighbours are kept together because LD makes their scores
alike, which lowers the maximum. The boxes are dealt into a few *subsamples*, and each subsample gives its
own maximum in each draw.

The sample depends on the data and the seed alone. It does not use the engine's cost model, so retuning that
changes no result. docs/draws.md gives the reasons for the constants.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.engine import (
    PERMUTED_TILE_WIDTH,
    Block,
    TileSizes,
    carrier_counts,
    count_states,
)
from gxgscan.errors import InputError
from gxgscan.search import schedule
from gxgscan.search.mixed_cells import mixed_cells
from gxgscan.search.null_maxima import Tail, fit_tail
from gxgscan.search.selection import SearchData
from gxgscan.search.space import SearchSpace

BINARY_SHARE, QUANTITATIVE_SHARE = 1 / 2000, 1 / 4000
"""The share of a large search that is sampled. Either costs a small part of an observed scan."""
SMALLEST_SAMPLE = 400_000
"""The fewest combinations in a sample. A search of under twice as many is scanned whole."""
N_SUBSAMPLES = 8
N_BOXES = 16
"""A sample has about this many boxes, or more if their runs would be longer than `_LONGEST_RUN`."""
_LONGEST_RUN = 512
_FEWEST_RUNS = 8
"""The features that can fill a place must make this many runs. Fewer would stand in most boxes."""
FEWEST_DRAWS = 50
"""A tail is not fitted to fewer draws than this."""
COSTLY_WORK = 3e13
"""From this `_work` on, `null="auto"` samples. Complete draws then take about a minute of one core."""
_COMMON_CARRIERS = 0.1
"""A feature is common if this share of the samples differ from its commonest level."""
_FEWEST_COMMON = 0.25
_HIGHEST_ORDER = 3
_SHARES, _FACTORS = (1 / 200, 1 / 50), (0.8, 1.15)
"""A fitted number of tests is multiplied by a factor, which moves between these with the sampled share.

A chance main effect lifts many combinations at once, so that they count as one. A small sample holds too few
of them to show that. A large one shows it, and is raised by about the error of one fit.
"""
_NORMAL_KURTOSIS = 3.1
"""Normal scores stay below this, unless many are tied."""
_LARGEST_RESPONSE = 5.5
"""In standard deviations. The normal scores of ten million people stay below it."""


def uses_sampled_draws(data: SearchData) -> bool:
    """Return whether the run's draws are sampled, and refuse `null="sampled"` where it cannot be."""
    settings, order = data.settings, max(data.settings.orders)
    if settings.null == "sampled":
        if settings.n_permutations < FEWEST_DRAWS:
            raise InputError(
                f'`null="sampled"` fits a tail to the draws, so it needs `n_permutations` of at least '
                f"{FEWEST_DRAWS}; got {settings.n_permutations}."
            )
        if data.is_trait_dependent(order):
            raise InputError(
                '`null="sampled"` cannot go with `screen` or `scheme="effect"`, where each draw chooses '
                "features of its own. Leave `null` out."
            )
        return True
    return (
        settings.null == "auto"
        and settings.n_permutations >= FEWEST_DRAWS
        and not data.is_trait_dependent(order)
        and _work(data, order) >= COSTLY_WORK
        and not doubt_about_sampling(data)
        and draw_sample(data, order) is not None
    )


def _work(data: SearchData, order: int) -> float:
    """Return a measure of what complete draws cost: about the samples that they add up, in all draws."""
    carried = carrier_counts(data.given_levels).mean() / data.n_samples
    double_carriers = data.n_samples * carried * (1 - (1 - carried) ** (order - 1))
    per_sample = 1 if data.residuals.binary else 6
    per_combination = per_sample * double_carriers + 50 * count_states(data.given_levels)[0] ** order
    return float(per_combination * data.space.size(order) * data.settings.n_permutations)


def doubt_about_sampling(data: SearchData) -> str | None:
    """Return why the fitted tail may be inaccurate for this search, or None if its kind has been verified."""
    order = max(data.settings.orders)
    is_common = carrier_counts(data.given_levels) >= _COMMON_CARRIERS * data.n_samples
    if not data.statistic.is_deviance:
        return "the score is balanced accuracy"
    if order > _HIGHEST_ORDER:
        return f"the order is above {_HIGHEST_ORDER}"
    if np.abs(data.model.response).max() > _LARGEST_RESPONSE:
        return "some residuals are so large that a cell of one or two people can give the top score"
    return None if is_common.mean() >= _FEWEST_COMMON else "most features are rare"


def fitted_tail(data: SearchData, order: int, maxima: Floats, share: float) -> Tail | None:
    """Return the tail of one order, from its `maxima` (subsamples x draws) in a `share` of the search."""
    levels, is_deviance = data.given_levels[:, 1:], data.statistic.is_deviance
    n_levels = max(int(np.quantile(np.count_nonzero(levels, axis=1), 0.75, method="higher")), 2)
    df = n_levels**order - 1 if is_deviance else 1  # An accuracy is one sum, which is about normal.
    tail = fit_tail(maxima, share, df, data.statistic, _ceiling(data))
    if share == 1:
        return tail
    if not tail:
        raise InputError('The sampled draws hardly vary, so no tail can be fitted. Give `null="complete"`.')
    tail = replace(tail, n_tests=tail.n_tests * float(np.interp(share, _SHARES, _FACTORS)))
    if not (data.residuals.binary and is_deviance):
        return tail
    return replace(
        tail, mixed_cells=mixed_cells(data.residuals.fitted, levels, order, data.space.size(order), df)
    )


def _ceiling(data: SearchData) -> float | None:
    """Return `Tail.ceiling`. It thins the tail, which is right only if the responses are about normal."""
    if data.residuals.binary or not data.statistic.is_deviance:
        return None
    squares = data.model.response**2
    return float(squares.sum()) if np.mean(squares**2) <= _NORMAL_KURTOSIS * squares.mean() ** 2 else None


@dataclass(frozen=True)
class Sample:
    """The boxes of one order."""

    runs: Integers
    """Boxes x order x run length: features, as indices in the search space's members."""
    n_combinations: int
    """The size of the whole search."""

    @property
    def subsamples(self) -> list[Integers]:
        """The `runs` of each subsample. All have the same number of boxes."""
        return np.split(self.runs, N_SUBSAMPLES)

    @property
    def size(self) -> int:
        n_boxes, order, length = self.runs.shape
        return int(n_boxes * length**order)

    @property
    def share(self) -> float:
        return self.size / self.n_combinations


def draw_sample(data: SearchData, order: int) -> Sample | None:
    """Return the sample of one order; or None if the search is too small or too narrow to be sampled."""
    places, n_combinations = _places(data.space, order), data.space.size(order)
    share = BINARY_SHARE if data.residuals.binary else QUANTITATIVE_SHARE
    size = max(share * n_combinations, SMALLEST_SAMPLE)
    if not places or size > n_combinations / 2:
        return None
    longest = min(_LONGEST_RUN, min(map(len, places)) // max(_FEWEST_RUNS, 2 * order))
    if (length := min(int((size / N_BOXES) ** (1 / order)), longest)) < 2:
        return None
    n_boxes = N_SUBSAMPLES * round(size / length**order / N_SUBSAMPLES)
    generator = np.random.default_rng([data.settings.seed, order])

    def boxes(count: int) -> Integers:
        """Spread each place's runs evenly over its features, and match those of the places at random."""
        starts = [(generator.permutation(count) + generator.random()) / count * len(each) for each in places]
        runs = [
            each.take(start.astype(np.int64)[:, None] + np.arange(length), mode="wrap")
            for each, start in zip(places, starts, strict=True)
        ]
        return np.stack(runs, axis=1)

    runs = np.empty((0, order, length), np.int64)
    while len(runs) < n_boxes:
        drawn = boxes(n_boxes - len(runs))
        # A box whose runs meet would combine a feature with itself.
        features = np.sort(drawn.reshape(len(drawn), -1), axis=1)
        runs = np.concatenate([runs, drawn[(np.diff(features, axis=1) > 0).all(axis=1)]])
    return Sample(runs, n_combinations)


def _places(space: SearchSpace, order: int) -> list[Integers]:
    """Return the members that can fill each place of a combination; or none if there are no such places.

    The few anchors of an anchored search stand in every combination, so their own scores would be counted
    many times over.
    """
    is_anchored = space.anchor_sections is not None and not space.suffix_section
    if order == 1 or space.listed is not None or space.is_grouped or is_anchored:
        return []
    if space.anchor_sections is None:
        return [np.arange(len(space.members))] * order
    sets = [space.sections < space.anchor_sections, space.sections >= space.suffix_section]
    return [np.flatnonzero(each) for each in sets] if min(map(np.sum, sets)) >= _LONGEST_RUN else []


@dataclass(frozen=True)
class SampleSchedule:
    """The blocks of one subsample. It stands in for a `Schedule`."""

    runs: Integers
    """Boxes x order x run length, as ranks."""
    prefix_cycles: float
    tile_cycles: float

    @classmethod
    def of(cls, runs: Integers, data: SearchData) -> SampleSchedule:
        sizes, (_, order, length) = carrier_counts(data.given_levels), runs.shape
        width = np.array([length // -(-length // PERMUTED_TILE_WIDTH)])
        carriers, n_states = np.array([sizes[runs].mean()]), count_states(data.given_levels)[0]
        load = TileSizes(order, order - 1, n_states, data.n_samples, width * 1.0, width, carriers, carriers)
        cycles = load.cycles(data.residuals, data.batch_size)
        return cls(np.argsort(data.space.ranking(sizes))[runs], *(float(each[0]) for each in cycles))

    @property
    def order(self) -> int:
        return int(self.runs.shape[1])

    @cached_property
    def _shape(self) -> tuple[int, int, int]:
        """The number of boxes, of tiles in a box, and of blocks in a tile."""
        n_boxes, order, length = self.runs.shape
        n_prefixes = length ** (order - 1)
        n_blocks = min(math.ceil(n_prefixes * self.prefix_cycles / schedule.LONGEST_BLOCK), n_prefixes)
        return n_boxes, -(-length // PERMUTED_TILE_WIDTH), n_blocks

    @property
    def layout(self) -> list[Integers]:
        return [self.runs, np.array(self._shape)]

    @property
    def cycles(self) -> float:
        n_prefixes = int(self.runs.shape[2] ** (self.order - 1))
        return len(self) * (self.prefix_cycles * n_prefixes / self._shape[2] + self.tile_cycles)

    def __len__(self) -> int:
        return math.prod(self._shape)

    def block(self, number: int) -> tuple[Block, float]:
        """Return a block and its cost."""
        box, tile, piece = np.unravel_index(number, self._shape)
        *prefix_runs, suffix_run = self.runs[box]
        suffixes = np.array_split(suffix_run, self._shape[1])[tile]
        n_prefixes = len(suffix_run) ** len(prefix_runs)
        numbers = np.arange(*(n_prefixes * each // self._shape[2] for each in (piece, piece + 1)))
        places = np.unravel_index(numbers, [len(suffix_run)] * len(prefix_runs))
        prefixes = np.column_stack([run[place] for run, place in zip(prefix_runs, places, strict=True)])
        ranges = np.tile([0, len(suffixes)], (len(prefixes), 1))
        return Block(prefixes, suffixes[:, None], ranges), self.cycles / len(self)
