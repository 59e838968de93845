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
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers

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
    by_feature = np.moveaxis(codes, -2, 0)
    shape = tuple(max(min_levels, int(levels.max()) + 1) for levels in by_feature)
    cells = np.zeros(by_feature.shape[1:], dtype=np.int32)
    for levels, n_levels in zip(by_feature, shape, strict=True):
        cells *= n_levels
        cells += levels
    cells[(by_feature == MISSING).any(axis=0)] = -1
    return cells.astype(np.int64), shape


@dataclass(frozen=True)
class Cells:
    """The samples of a batch of combinations, sorted into tables of one shape.

    A unit is one sample, or a group of samples that share their cell and their covariates.
    """

    shape: tuple[int, ...]
    """The number of levels of each feature."""
    index: Integers
    """Combinations x units: the unit's cell, numbered through the batch as row x `n_cells` + cell."""
    sizes: Floats
    """Combinations x units: the number of samples in the unit, or 0 if it is left out."""

    @classmethod
    def of(cls, codes: Codes) -> Cells:
        """Sort `codes` (combinations x features x samples) into cells, leaving out missing calls."""
        index, shape = joint_cells(codes, min_levels=2)
        called = index >= 0
        index *= called
        index += math.prod(shape) * np.arange(len(codes))[:, None]
        return cls(shape, index, called.astype(np.float64))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_cells(self) -> int:
        return math.prod(self.shape)

    @property
    def levels(self) -> Integers:
        """Cells x features: the levels that make up each cell."""
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    @cached_property
    def counts(self) -> Floats:
        """Combinations x cells: the number of samples."""
        return self.sums(self.sizes)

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

    def without(self, units: Flags) -> Cells:
        """Leave out the marked units (combinations x units)."""
        return replace(self, sizes=self.sizes * ~units)

    def at_least(self, n_samples: int) -> Cells:
        """Leave out the cells that hold fewer than `n_samples`."""
        return self.without(self.spread(self.counts) < n_samples)

    def carriers(self) -> Cells:
        """Merge each feature's levels above 0, so that the table is of non-carriers against carriers."""
        merged, shape = joint_cells(np.minimum(self.levels.T, 1).astype(np.int8), min_levels=2)
        index = merged + math.prod(shape) * np.arange(len(self))[:, None]
        return Cells(shape, index.ravel().take(self.index), self.sizes)

    def grouped(self, groups: Integers, n_groups: int, values: Floats) -> tuple[Cells, Floats]:
        """Pool the samples into one unit per cell and group, with the group varying fastest.

        `groups` and `values` have an entry per sample. Returns the units, and each one's sum of `values`.
        """
        fine = Cells((*self.shape, n_groups), self.index * n_groups + groups, self.sizes)
        index = np.repeat(np.arange(len(self) * self.n_cells), n_groups).reshape(len(self), -1)
        return Cells(self.shape, index, fine.counts), fine.sums(self.sizes * values)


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
