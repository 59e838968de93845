"""Mapping a function over many combinations, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import TypeVar

from gxgscan.data import Codes, Combination, Features

T = TypeVar("T")

CODES_PER_BATCH = 2**20
NUMBERS_PER_BATCH = 2**17
"""Enough to spread NumPy's cost per call, and few enough to stay in the cache."""


def map_batches(
    function: Callable[[Codes], T],
    combinations: Sequence[Combination],
    features: Features,
    *,
    numbers_per_row: Callable[[int], int],
    threads: int,
) -> list[T]:
    """Call `function` on the codes (combinations x features x samples) of each batch, in sequence.

    `numbers_per_row` gives the size of one combination's working arrays from its order. The batches do
    not depend on `threads`, so neither does any bit of a result.
    """
    batches = []
    for order, run in groupby(combinations, len):
        rows = list(run)
        size = max(
            1, min(CODES_PER_BATCH // len(features.samples), NUMBERS_PER_BATCH // numbers_per_row(order))
        )
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]

    def call(batch: list[Combination]) -> T:
        codes = features.dense([row for combination in batch for row in combination])
        return function(codes.reshape(len(batch), len(batch[0]), -1))

    if threads == 1 or len(batches) < 2:
        return [call(batch) for batch in batches]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(call, batches))
