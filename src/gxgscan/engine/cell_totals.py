"""Sums of any values within the cells of some combinations, which the follow-up's regressions start from."""

import numpy as np

from gxgscan.engine.jit import Array, inline, kernel

_SAMPLES_AT_A_TIME = 512
"""Their values stay in the CPU's cache while every combination of the batch reads them."""
_SKIPPED_AT_A_TIME = 64


def totals_outside_first_cell(
    cells: Array, n_cells: int, groups: Array, n_groups: int, values: Array
) -> Array:
    """Return combinations x (`n_cells` + 1) x `n_groups` x (1 + variables): a count, then the sums.

    `cells` is combinations x samples, `groups` has each sample's group, and `values` is samples x variables.
    The samples of cell -1 are summed in the last place. Those of cell 0 are skipped, so it stays at zero.
    """
    totals = np.zeros((len(cells), n_cells + 1, n_groups, 1 + values.shape[1]))
    _add_up(
        np.require(cells, np.int8 if cells.dtype == np.int8 else np.int32, ["C", "W"]),
        np.require(groups, np.int64, ["C", "W"]),
        np.require(values, np.float64, ["C", "W"]),
        np.empty(_SAMPLES_AT_A_TIME + 1, np.uint64),
        totals,
    )
    return totals


@kernel
def _add_up(cells: Array, groups: Array, values: Array, listed: Array, totals: Array) -> None:
    n_samples = cells.shape[1]
    for first in range(0, n_samples, _SAMPLES_AT_A_TIME):
        for row in range(len(cells)):
            n_listed = _list_samples(cells[row], first, min(first + _SAMPLES_AT_A_TIME, n_samples), listed)
            for place in range(n_listed):
                sample = listed[place]
                sums, own = totals[row, cells[row, sample], np.uint64(groups[sample])], values[sample]
                sums[0] += 1
                for variable in range(np.uint64(len(own))):
                    sums[variable + np.uint64(1)] += own[variable]


@inline
def _list_samples(cells: Array, first: int, stop: int, listed: Array) -> np.uint64:
    """List the samples of a range that lie outside cell 0, and return their number.

    A branch for each sample would be mispredicted half the time. Only runs without any are skipped.
    """
    n_listed = np.uint64(0)
    for start in range(first, stop, _SKIPPED_AT_A_TIME):
        run, seen = range(np.uint64(start), np.uint64(min(start + _SKIPPED_AT_A_TIME, stop))), False
        for sample in run:
            seen |= cells[sample] != 0
        if seen:
            for sample in run:
                listed[n_listed] = sample
                n_listed += np.uint64(cells[sample] != 0)
    return n_listed
