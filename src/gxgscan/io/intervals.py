"""Join variants to the intervals that hold them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gxgscan.data import Integers
from gxgscan.io.chromosomes import autosome_count, normalise_chromosome

_CHROMOSOME_LENGTH = 10**13
"""Longer than any position that the readers accept, so chromosomes can lie end to end on one axis."""


def shared_spelling(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """One name for each chromosome of two files. If either is not human, 23 is not X in the other."""
    first, second = set(ours), set(theirs)
    autosomes = autosome_count(first) and autosome_count(second)
    return {name: normalise_chromosome(name, autosomes) for name in first | second}


def on_one_axis(intervals: pd.DataFrame, variants: pd.DataFrame) -> tuple[Integers, Integers, Integers]:
    """The intervals' `start` and `end` and the variants' `pos`, comparable across chromosomes."""
    spelling = shared_spelling(variants["chrom"].unique(), intervals["chrom"].unique())
    numbers = {name: number for number, name in enumerate(dict.fromkeys(spelling.values()))}
    offsets = {name: numbers[shared] * _CHROMOSOME_LENGTH for name, shared in spelling.items()}

    def placed(table: pd.DataFrame, column: str) -> Integers:
        return np.asarray(table["chrom"].map(offsets).to_numpy(np.int64) + table[column].to_numpy(np.int64))

    return placed(intervals, "start"), placed(intervals, "end"), placed(variants, "pos")


def positions_in_intervals(intervals: pd.DataFrame, variants: pd.DataFrame) -> tuple[Integers, Integers]:
    """Every (interval, variant) with `start` <= `pos` <= `end`. Intervals may overlap and nest."""
    starts, ends, positions = on_one_axis(intervals, variants)
    order = np.argsort(positions, kind="stable")
    first = positions[order].searchsorted(starts)
    sizes = np.maximum(positions[order].searchsorted(ends, "right") - first, 0)
    within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.repeat(np.arange(len(intervals)), sizes), order[np.repeat(first, sizes) + within]


def merge_overlaps(regions: pd.DataFrame) -> pd.DataFrame:
    """Join each gene's overlapping transcripts, so that a variant meets the gene once."""
    regions = regions.sort_values(["gene", "chrom", "start"], ignore_index=True)
    place = regions.groupby(["gene", "chrom"], sort=False).ngroup()
    reach = regions["end"].groupby(place).cummax()
    run = ((place != place.shift()) | (regions["start"] > reach.shift())).cumsum()
    merged = regions.groupby(run).agg({"gene": "first", "chrom": "first", "start": "min", "end": "max"})
    return merged.reset_index(drop=True)
