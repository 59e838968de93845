"""Sums of any values within the cells of some combinations, which the follow-up's regressions start from."""

import numpy as np

from gxgscan.engine.jit import Array, kernel

_SAMPLES_AT_A_TIME = 512
"""Their values stay in the CPU's cache while every combination of the batch reads them."""


def totals_outside_first_cell(
    cells: Array, n_cells: int, groups: Array, n_groups: int, values: Array
) -> Array:
    """Return combinations x (`n_cells` + 1) x `n_groups` x (1 + variables): a count, then the sums.

    `cells` is combinations x samples, `groups` has each sample's group, and `values` is samples x variables.
    The samples of cell -1 are summed in the last place. Those of cell 0 are skipped, so it stays at zero.
    """
    totals = np.zeros((len(cells), n_cells + 1, n_groups, 1 + values.shape[1]))
    _add_up(
        np.require(cells, np.int32, ["C", "W"]),
        np.require(groups, np.int64, ["C", "W"]),
        np.require(values, np.float64, ["C", "W"]),
        totals,
    )
    return totals


@kernel
def _add_up(cells: Array, groups: Array, values: Array, totals: Array) -> None:
    n_samples = cells.shape[1]
    for first in range(0, n_samples, _SAMPLES_AT_A_TIME):
        for row in range(len(cells)):
            for sample in range(np.uint64(first), np.uint64(min(first + _SAMPLES_AT_A_TIME, n_samples))):
                if cells[row, sample] != 0:
                    sums, own = totals[row, cells[row, sample], groups[sample]], values[sample]
                    sums[0] += 1
                    for variable in range(np.uint64(len(own))):
                        sums[variable + np.uint64(1)] += own[variable]
