"""Highest-order terms, as contrasts among cells.

A table has no highest-order interaction exactly when all these contrasts of its cells' effects are zero.
Fitting under that constraint solves for 64 contrasts at order 6, where the lower-order terms number 665.

Contrasts are combinations x cells x columns. Columns are orthonormal, or zero where a combination has
fewer than the batch's grid allows.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.followup.cells import Cells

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
