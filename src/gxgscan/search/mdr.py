"""MDR and GMDR: folds, the accuracy of kept rows in them, and the high/low risk map."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gxgscan.data import Codes, Floats, Integers
from gxgscan.engine import BALANCED_ACCURACY, FoldScores, classify_cells, score_folds
from gxgscan.errors import InputError
from gxgscan.execution import map_in_order
from gxgscan.models import NullModel, joint_cells
from gxgscan.search.packed import PackedFeatures

MAX_FOLDS = 100
_CHUNK_SAMPLES = 2**19
_CELL_SAMPLES = 10
"""Scoring one cell of one fold takes as long as tabulating so many samples."""


def _check_fold_count(n_folds: int, n_samples: int) -> None:
    if not 2 <= n_folds <= min(MAX_FOLDS, n_samples):
        raise InputError(
            f"Cross-validation takes from 2 to {MAX_FOLDS} folds, and no more than there are samples; got "
            f"{n_folds:,} for {n_samples:,} samples. `folds=0` turns it off."
        )


def stratified_folds(response: Floats, n_folds: int, seed: int) -> Integers | None:
    """Return each sample's fold. Folds get equal shares of the cases, or of each range of a measurement."""
    if not n_folds:
        return None
    _check_fold_count(n_folds, len(response))
    random = np.random.default_rng(seed)
    by_response = np.lexsort([random.random(len(response)), response])
    turns = np.arange(len(response)) % n_folds
    if len(np.unique(response)) > 2:
        # Without this, one fold would get the lowest value of every round.
        turns = turns[np.lexsort([random.random(len(response)), np.arange(len(response)) // n_folds])]
    folds = np.empty(len(response), np.int64)
    folds[by_response] = turns
    return folds


def labelled_folds(labels: pd.Series[Any]) -> Integers:
    """Return each sample's fold, from 0, given its label."""
    folds, names = pd.factorize(labels, sort=True)
    _check_fold_count(len(names), len(folds))
    return folds.astype(np.int64)


def fold_scores(packed: PackedFeatures, combinations: Integers, threads: int = 1) -> FoldScores:
    """Score combinations x order rows of `Features` in every fold."""
    if not packed.residuals.n_folds or not len(combinations):
        return FoldScores(*np.empty((3, len(combinations), packed.residuals.n_folds)))
    n_cells = packed.carriers.n_states ** combinations.shape[1] * packed.residuals.n_folds
    step = max(_CHUNK_SAMPLES // (len(packed.residuals.response) + _CELL_SAMPLES * n_cells), 1)
    chunks = np.split(packed.locate(combinations), range(step, len(combinations), step))
    scored = map_in_order(
        lambda chunk: score_folds(chunk, packed.carriers, packed.residuals), chunks, threads
    )
    return FoldScores(*np.concatenate(scored, axis=1))


def mean_over_folds(accuracies: Floats) -> Floats:
    """Average combinations x folds. A test fold that lacks one side has no accuracy, and is left out."""
    known = ~np.isnan(accuracies)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, accuracies, 0).sum(axis=1) / known.sum(axis=1))


def by_consistency(cvc: ArrayLike, ba_test: ArrayLike) -> Integers:
    """Return the rows as MDR ranks them: by the folds won, then by testing accuracy, then as they stand."""
    return np.lexsort(-np.array([ba_test, cvc], dtype=np.float64))


def risk_maps(combinations: list[Codes], model: NullModel) -> list[Floats]:
    """Return GMDR's grid for each combination's codes (features x samples).

    A grid has one axis per feature, and a last one that holds the cell's size, its positive and its
    negative residual sum, and 1 if it is high risk.
    """
    residuals, maps = model.residuals(BALANCED_ACCURACY), []
    for codes in combinations:
        cell_of, shape = joint_cells(codes)
        maps.append(classify_cells(cell_of, int(np.prod(shape)), residuals).reshape(*shape, -1))
    return maps
