"""The linear algebra that all fits share. A design is samples x terms."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from gxgscan.data import Floats

CONVERGED, MAX_STEPS = 1e-9, 200
LONGEST_STEP = 4.0
"""In log odds or log hazard. Far from its peak a likelihood is nearly flat, and Newton's step overshoots."""
_NUMBERS_IN_CACHE = 100_000
_thread_pools = cache(ThreadpoolController)
_limits: list[Any] = []
_limit_lock = threading.Lock()


@contextmanager
def single_threaded_algebra() -> Iterator[None]:
    """Hold BLAS to one thread, because the last bits of its sums depend on the thread count.

    The limit is the whole process's, so it is lifted only when the last thread that asked for it leaves.
    """
    with _limit_lock:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limit_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def project(values: Floats, design: Floats) -> Floats:
    """Return the least-squares fit of `values` on a design whose columns are as in `NullModel.design`."""
    return design @ (design.T @ values / len(values))


def minimise(
    loss: Callable[[Floats], tuple[float, Floats, Floats]], design: Floats, predictor: Floats
) -> Floats:
    """Fit a generalised linear model by Newton's method, and return each sample's linear predictor.

    `loss` takes the predictors and returns the total of a convex loss, and each sample's first and second
    derivatives of it. The starting `predictor` moves only along `design`, so an offset in it stays fixed.
    """
    total, slopes, curvatures = loss(predictor)
    ridge = 1e-15 * len(design) * np.eye(design.shape[1])
    for _ in range(MAX_STEPS):
        gradient = design.T @ slopes
        step = np.linalg.solve(weighted_products([design], curvatures) + ridge, gradient)
        change = design @ step
        if gradient @ step < CONVERGED:
            return np.asarray(predictor - change)
        with np.errstate(over="ignore"):
            while not (trial := loss(predictor - change))[0] <= total + CONVERGED:
                change /= 2
        predictor = predictor - change
        total, slopes, curvatures = trial
    return predictor


def weighted_products(blocks: Sequence[Floats], weights: Floats) -> Floats:
    """Return X'WX, where X is `blocks` of samples x terms side by side.

    A few rows at a time stay in the cache, and a symmetric product takes half the work.
    """
    width, roots = sum(each.shape[1] for each in blocks), np.sqrt(weights)
    products, step = np.zeros((width, width)), max(_NUMBERS_IN_CACHE // width, 1)
    for first in range(0, len(weights), step):
        rows = np.concatenate([each[first : first + step] for each in blocks], axis=1, dtype=np.float64)
        rows *= roots[first : first + step, None]
        products += rows.T @ rows
    return products
