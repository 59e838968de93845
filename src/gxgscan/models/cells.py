"""The cells of a combination's table, and the contrasts among them that make up an interaction.

A cell is one joint level of the combination's features: two SNPs have 3 x 3 cells. A contrast is a weighted
sum of the cells' effects, such as e00 - e01 - e10 + e11 in a 2 x 2 table. A table has no highest-order
interaction exactly when all its interaction contrasts are zero, so the model without interaction is fitted
by holding them at zero. At order 6 that takes 64 contrasts, where the lower-order terms would number 665.

An array of contrasts is combinations x cells x contrasts. Each combination's columns are orthonormal, but
for columns of zeros that pad it to the width of the batch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers

LEFT_OUT = -1
NEGLIGIBLE = 1e-11
"""A squared overlap of unit vectors that is below this is rounding error."""


def joint_cells(codes: Codes, min_levels: int = 3) -> tuple[Integers, tuple[int, ...]]:
    """Number each sample's cell in a combination's table, with the last feature varying fastest.

    Parameters
    ----------
    codes
        Features x samples: levels from 0, or `MISSING`. A batch has a further first axis of combinations,
        which then share one table shape.
    min_levels
        The table has at least this many levels for each feature.

    Returns
    -------
    cells
        Each sample's cell, or -1 if it misses a call. Levels (1, 2) in a 3 x 3 table are cell 5.
    shape
        The number of levels of each feature.
    """
    cells, shape = _number_cells(codes, min_levels)
    return cells.astype(np.int64), shape


def _number_cells(codes: Codes, min_levels: int) -> tuple[NDArray[np.signedinteger], tuple[int, ...]]:
    """Do as `joint_cells`, in the narrowest type that holds the numbers."""
    by_feature = np.moveaxis(codes, -2, 0)
    shape = tuple(max(min_levels, int(levels.max()) + 1) for levels in by_feature)
    cells = np.zeros(by_feature.shape[1:], dtype=np.min_scalar_type(-math.prod(shape) - 1))
    for levels, n_levels in zip(by_feature, shape, strict=True):
        cells *= n_levels
        cells += levels
    cells[(by_feature == MISSING).any(axis=0)] = LEFT_OUT
    return cells, shape


@dataclass(frozen=True)
class Cells:
    """The samples of a batch of combinations, sorted into tables of one shape.

    A unit is one sample, or a group of samples that share their cell and their covariates.
    """

    shape: tuple[int, ...]
    """The number of levels of each feature."""
    cell: NDArray[np.signedinteger]
    """Combinations x units: the unit's cell, or `LEFT_OUT`."""
    group_sizes: Floats | None = None
    """Combinations x units: the number of samples in each unit, if the units are groups."""

    @classmethod
    def of(cls, codes: Codes) -> Cells:
        """Sort `codes` (combinations x features x samples) into cells, leaving out missing calls."""
        cell, shape = _number_cells(codes, min_levels=2)
        return cls(shape, cell)

    def __len__(self) -> int:
        return len(self.cell)

    @property
    def n_cells(self) -> int:
        return math.prod(self.shape)

    @property
    def levels(self) -> Integers:
        """Cells x features: the levels that make up each cell."""
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    @cached_property
    def index(self) -> Integers:
        """Combinations x units: the unit's cell, numbered through the batch as row x `n_cells` + cell."""
        return np.asarray(self.cell.clip(min=0) + self.n_cells * np.arange(len(self))[:, None])

    @cached_property
    def sizes(self) -> Floats:
        """Combinations x units: the number of samples in the unit, or 0 if it is left out."""
        return (self.cell != LEFT_OUT).astype(np.float64) if self.group_sizes is None else self.group_sizes

    @cached_property
    def counts(self) -> Floats:
        """Combinations x cells: the number of samples."""
        if self.group_sizes is not None:
            return self.sums(self.group_sizes)
        return self._totals(np.empty((self.cell.shape[1], 0)), np.array([[self.cell.shape[1]]]))[:, :, 0, 0]

    @property
    def joint_carriers(self) -> Floats:
        """Each combination's number of samples that are above level 0 in every feature."""
        return np.asarray(self.counts[:, self.levels.all(axis=1)].sum(axis=1))

    @property
    def reference(self) -> Flags:
        """Combinations x cells: the first occupied cell, against which ratios are given."""
        return np.asarray(np.arange(self.n_cells) == (self.counts > 0).argmax(axis=1, keepdims=True))

    def totals(self, values: Floats, whole: Floats | None = None) -> Floats:
        """Add up `values` (samples x variables) within each cell, as combinations x cells x variables.

        Only the samples outside the first cell are read, which are few where carriers are rare. The first
        cell gets the rest of `whole`: each variable's total over all samples, by default 0.
        """
        of_all = np.append(len(values), np.zeros(values.shape[1]) if whole is None else whole)
        return self._totals(values, of_all[None])[:, :, 0, 1:]

    def _totals(self, values: Floats, whole: Floats, groups: Integers | None = None) -> Floats:
        """Return combinations x cells x groups x (a count, then the sums). `whole` has the last two axes."""
        from gxgscan.engine import totals_outside_first_cell

        groups = np.zeros(len(values), np.int64) if groups is None else groups
        totals: Floats = totals_outside_first_cell(self.cell, self.n_cells, groups, len(whole), values)
        totals[:, 0] = whole - totals.sum(axis=1)
        vars(self).setdefault("counts", totals[:, :-1, :, 0].sum(axis=2))  # It saves `counts` a pass.
        return totals[:, :-1]

    def sums(self, values: Floats) -> Floats:
        """Add up `values` (combinations x units) within each cell, which gives combinations x cells."""
        totals = np.bincount(self.index.ravel(), values.ravel(), len(self) * self.n_cells)
        return np.asarray(totals, dtype=np.float64).reshape(len(self), -1)

    def means(self, values: Floats) -> Floats:
        """Return each cell's mean of a value per sample, or 0 where the cell is empty."""
        return self.sums(self.sizes * values) * reciprocal(self.counts)

    def spread(self, values: Floats) -> Floats:
        """Give each unit its cell's entry of `values` (combinations x cells)."""
        return values.ravel().take(self.index)

    def by_level(self, values: Floats, feature: int) -> Floats:
        """Add up `values` (combinations x cells x anything) within each level of one feature."""
        table = values.reshape(len(self), *self.shape, *values.shape[2:])
        return np.asarray(table.sum(axis=tuple(1 + k for k in range(len(self.shape)) if k != feature)))

    def take(self, rows: Integers | list[int]) -> Cells:
        """Keep some combinations of the batch."""
        return Cells(self.shape, self.cell[rows])

    def without(self, samples: Flags) -> Cells:
        """Leave out the marked samples (combinations x samples)."""
        return Cells(self.shape, np.where(samples, LEFT_OUT, self.cell))

    def at_least(self, n_samples: int) -> Cells:
        """Leave out the cells that hold fewer than `n_samples`."""
        return self.without(np.take_along_axis(self.counts < n_samples, self.cell.clip(min=0), axis=1))

    def carriers(self) -> Cells:
        """Merge each feature's levels above 0, so that the table is of non-carriers against carriers."""
        merged, shape = _number_cells(np.minimum(self.levels.T, 1).astype(np.int8), min_levels=2)
        return Cells(shape, np.append(merged, np.int8(LEFT_OUT))[self.cell])

    def grouped(self, groups: Integers, values: Floats, whole: Floats) -> tuple[Cells, Floats]:
        """Pool the samples into one unit per cell and group, with the group varying fastest.

        `groups` and `values` have an entry per sample, and `whole` has two rows: each group's size and its
        sum of `values`. Returns the units, and each one's sum of `values`.
        """
        sizes, sums = np.moveaxis(self._totals(values[:, None], whole.T, groups), 3, 0).reshape(
            2, len(self), -1
        )
        cell = np.tile(np.arange(self.n_cells).repeat(whole.shape[1]), (len(self), 1))
        return Cells(self.shape, cell, sizes), sums


def dosages(features: Sequence[Codes] | Codes, n_samples: int) -> Floats:
    """Return samples x features: the levels at mean 0 and variance 1. A missing call counts as the mean."""
    codes = np.array(features, dtype=np.int8).reshape(-1, n_samples)
    called = codes != MISSING
    means = codes.sum(axis=1, where=called, keepdims=True) / called.sum(axis=1, keepdims=True).clip(min=1)
    centred = (codes - means) * called
    return np.asarray(centred.T * reciprocal(np.sqrt(np.vecdot(centred, centred) / n_samples)))


def reciprocal(values: Floats) -> Floats:
    """Return 1 / values, with 0 where the value is 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def highest_order_contrasts(cells: Cells) -> Floats:
    """Return the interaction contrasts that give no weight to an empty cell."""
    grid = _grid_contrasts(cells.shape)
    contrasts = np.broadcast_to(grid, (len(cells), *grid.shape))
    empty = cells.counts[:, :, None] == 0
    return np.where(empty, 0.0, _with_no_overlap(contrasts, contrasts * empty))


def orthogonal_to(contrasts: Floats, patterns: Floats) -> Floats:
    """Return the part of `contrasts` that is orthogonal to `patterns` (cells x patterns).

    A model that holds only these at zero is free to fit the patterns.
    """
    return _with_no_overlap(contrasts, patterns.mT @ contrasts)


def degrees_of_freedom(contrasts: Floats | None) -> Integers:
    """Count each combination's contrasts, without the padding."""
    return np.asarray(0 if contrasts is None else np.rint((contrasts**2).sum(axis=(1, 2))), dtype=np.int64)


def padding(contrasts: Floats) -> Floats:
    """Return diagonal matrices with a 1 for each column of zeros, which make a covariance invertible."""
    return np.asarray(np.eye(contrasts.shape[2]) * ~contrasts.any(axis=1, keepdims=True))


def product_term(cells: Cells) -> Floats:
    """Return the product of each cell's levels, as cells x 1."""
    return np.asarray(cells.levels.prod(axis=1, keepdims=True), dtype=np.float64)


def _with_no_overlap(contrasts: Floats, overlap: Floats) -> Floats:
    """Keep the mixtures of `contrasts` that lie in the null space of `overlap`, and zero the rest."""
    if not overlap.any():
        return contrasts
    overlap = overlap / np.maximum(np.abs(overlap).max(axis=(1, 2), keepdims=True), 1)
    lengths, rotation = np.linalg.eigh(overlap.mT @ overlap + padding(contrasts))
    return np.asarray(contrasts @ (rotation * (lengths < NEGLIGIBLE)[:, None, :]))


@cache
def _grid_contrasts(shape: tuple[int, ...]) -> Floats:
    """Return a full table's interaction contrasts: the products of one contrast from each feature."""
    if not shape:
        return np.ones((1, 1))
    return np.asarray(np.kron(_helmert(shape[0]), _grid_contrasts(shape[1:])), dtype=np.float64)


def _helmert(n_levels: int) -> Floats:
    """Return Helmert's contrasts (levels x contrasts), which compare each level with those before it."""
    level, column = np.ogrid[:n_levels, 1:n_levels]
    return np.asarray(((level < column) - column * (level == column)) / np.sqrt(column * (column + 1)))
