"""Samples sorted into the cells of a batch of combinations."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers


@dataclass(frozen=True)
class Cells:
    """A batch of combinations of one order, on one grid of levels. Arrays have a row per combination.

    A unit is a sample, or a group of samples that share a cell and their covariates.
    """

    shape: tuple[int, ...]
    index: Integers
    """Each unit's cell, numbered on through the whole batch."""
    sizes: Floats
    """The samples in each unit; 0 for a sample that is left out."""

    @classmethod
    def of(cls, codes: Codes) -> Cells:
        """The cells of `codes` (combinations x features x samples), without samples that miss a call."""
        shape = tuple(max(2, int(top) + 1) for top in codes.max(axis=(0, 2)))
        called = (codes != MISSING).all(axis=1)
        index = np.zeros(called.shape, dtype=np.int32)
        for position, n_levels in enumerate(shape):
            index *= n_levels
            index += codes[:, position]
        index *= called
        return cls(
            shape, index + math.prod(shape) * np.arange(len(codes))[:, None], called.astype(np.float64)
        )

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_cells(self) -> int:
        return math.prod(self.shape)

    @property
    def levels(self) -> Integers:
        """Cells x features."""
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    @cached_property
    def counts(self) -> Floats:
        return self.sums(self.sizes)

    def sums(self, values: Floats) -> Floats:
        """Add up a value per unit into one per cell."""
        totals = np.bincount(self.index.ravel(), values.ravel(), len(self) * self.n_cells)
        return np.asarray(totals, dtype=np.float64).reshape(len(self), -1)

    def means(self, values: Floats) -> Floats:
        """Each cell's mean of a value per sample; 0 where the cell is empty."""
        return self.sums(self.sizes * values) * reciprocal(self.counts)

    def spread(self, values: Floats) -> Floats:
        """Give each unit the value of its cell."""
        return values.ravel().take(self.index)

    def without(self, units: Flags) -> Cells:
        return replace(self, sizes=self.sizes * ~units)

    def at_least(self, n_samples: int) -> Cells:
        """Leave out the samples of smaller cells."""
        return self.without(self.spread(self.counts) < n_samples)

    def grouped(self, groups: Integers, n_groups: int, values: Floats) -> tuple[Cells, Floats]:
        """One unit per cell and group of samples (the group varies fastest), and its sum of `values`."""
        fine = Cells((*self.shape, n_groups), self.index * n_groups + groups, self.sizes)
        index = np.repeat(np.arange(len(self) * self.n_cells), n_groups).reshape(len(self), -1)
        return Cells(self.shape, index, fine.counts), fine.sums(self.sizes * values)


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 for 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


# Highest-order terms, as contrasts among cells.
#
# A table has no highest-order interaction exactly when all these contrasts of its cells' effects are zero.
# Fitting under that constraint solves for 64 contrasts at order 6, where the lower-order terms number 665.
#
# Contrasts are combinations x cells x columns. Columns are orthonormal, or zero where a combination has
# fewer than the batch's grid allows.


NEGLIGIBLE = 1e-11


def highest_order_contrasts(cells: Cells) -> Floats:
    """The interaction contrasts that need no empty cell."""
    grid = _grid_contrasts(cells.shape)
    contrasts = np.broadcast_to(grid, (len(cells), *grid.shape))
    empty = cells.counts[:, :, None] == 0
    return np.where(empty, 0.0, _with_no_overlap(contrasts, contrasts * empty))


def orthogonal_to(contrasts: Floats, patterns: Floats) -> Floats:
    """The contrasts that are blind to `patterns` (cells x patterns), which a model is then free to fit."""
    return _with_no_overlap(contrasts, patterns.mT @ contrasts)


def degrees_of_freedom(contrasts: Floats) -> Integers:
    return np.asarray(np.rint((contrasts**2).sum(axis=(1, 2))), dtype=np.int64)


def padding(contrasts: Floats) -> Floats:
    """A diagonal with ones for the zero columns; adding it makes their covariance invertible."""
    return np.asarray(np.eye(contrasts.shape[2]) * ~contrasts.any(axis=1, keepdims=True))


def product_term(cells: Cells) -> Floats:
    """Cells x 1: the product of each cell's levels."""
    return np.asarray(cells.levels.prod(axis=1, keepdims=True), dtype=np.float64)


def _with_no_overlap(contrasts: Floats, overlap: Floats) -> Floats:
    if not overlap.any():
        return contrasts
    overlap = overlap / np.maximum(np.abs(overlap).max(axis=(1, 2), keepdims=True), 1)
    lengths, rotation = np.linalg.eigh(overlap.mT @ overlap + padding(contrasts))
    return np.asarray(contrasts @ (rotation * (lengths < NEGLIGIBLE)[:, None, :]))


@cache
def _grid_contrasts(shape: tuple[int, ...]) -> Floats:
    if not shape:
        return np.ones((1, 1))
    return np.asarray(np.kron(_helmert(shape[0]), _grid_contrasts(shape[1:])), dtype=np.float64)


def _helmert(n_levels: int) -> Floats:
    """Each level against those before it."""
    level, column = np.ogrid[:n_levels, 1:n_levels]
    return np.asarray(((level < column) - column * (level == column)) / np.sqrt(column * (column + 1)))
