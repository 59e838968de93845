"""MDR and GMDR: folds, the accuracy of kept rows in them, and the high/low risk map."""

import numpy as np

from gxgscan.data import Codes, Floats, Integers
from gxgscan.engine import FoldScores, classify_cells, score_folds
from gxgscan.errors import InputError
from gxgscan.execution import map_in_order
from gxgscan.models.null import NullModel
from gxgscan.search.packed import PackedFeatures, samples_for

MAX_FOLDS = 100
_CHUNK_SAMPLES = 2**19
_CELL_SAMPLES = 10
"""Scoring one cell of one fold takes as long as tabulating so many samples."""


def check_fold_count(n_folds: int, n_samples: int) -> None:
    if not 2 <= n_folds <= min(MAX_FOLDS, n_samples):
        raise InputError(
            f"Cross-validation takes from 2 to {MAX_FOLDS} folds, and no more than there are samples; got "
            f"{n_folds:,} for {n_samples:,} samples. --folds 0 turns it off."
        )


def stratified_folds(response: Floats, n_folds: int, seed: int) -> Integers | None:
    """Each fold gets an equal share of the cases and controls, or of each range of a measurement."""
    if not n_folds:
        return None
    check_fold_count(n_folds, len(response))
    random = np.random.default_rng(seed)
    by_response = np.lexsort([random.random(len(response)), response])
    turns = np.arange(len(response)) % n_folds
    if len(np.unique(response)) > 2:
        # Without this, one fold would get the lowest value of every round.
        turns = turns[np.lexsort([random.random(len(response)), np.arange(len(response)) // n_folds])]
    folds = np.empty(len(response), np.int64)
    folds[by_response] = turns
    return folds


def fold_scores(view: PackedFeatures, combinations: Integers, threads: int = 1) -> FoldScores:
    if not view.samples.n_folds or not len(combinations):
        return FoldScores(*np.empty((3, len(combinations), view.samples.n_folds)))
    n_cells = view.carriers.n_states ** combinations.shape[1] * view.samples.n_folds
    step = max(_CHUNK_SAMPLES // (len(view.samples.response) + _CELL_SAMPLES * n_cells), 1)
    chunks = np.split(view.locate(combinations), range(step, len(combinations), step))
    scored = map_in_order(lambda chunk: score_folds(chunk, view.carriers, view.samples), chunks, threads)
    return FoldScores(*np.concatenate(scored, axis=1))


def mean_over_folds(accuracies: Floats) -> Floats:
    """A test fold that lacks one side has no accuracy, and is left out."""
    known = ~np.isnan(accuracies)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, accuracies, 0).sum(axis=1) / known.sum(axis=1))


def joint_cells(codes: Codes) -> tuple[Integers, tuple[int, ...]]:
    """Each sample's cell in some features (-1 with a missing call), and the shape of their table."""
    shape = tuple(np.maximum(codes.max(axis=1), 2).astype(int) + 1)
    cell_of = np.zeros(codes.shape[1], np.int64)
    for levels, n_levels in zip(codes, shape, strict=True):
        cell_of = cell_of * n_levels + levels
    return np.where((codes >= 0).all(axis=0), cell_of, -1), shape


def risk_maps(combinations: list[Codes], model: NullModel) -> list[Floats]:
    """GMDR's grid for each combination's codes (features x samples).

    A grid has one axis per feature, and a last one that holds the cell's size, its positive and its
    negative residual sum, and 1 if it is high risk.
    """
    samples, maps = samples_for(model, by_accuracy=True), []
    for codes in combinations:
        cell_of, shape = joint_cells(codes)
        maps.append(classify_cells(cell_of, int(np.prod(shape)), samples).reshape(*shape, -1))
    return maps
