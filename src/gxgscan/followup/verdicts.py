"""The rules that turn a row's p-values into a verdict."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Flags, Floats, Integers
from gxgscan.settings import SIGNIFICANCE

MATERIAL_FACTOR = 10
"""A row that misses by less than this factor from its best p is a near miss, and not explained away."""


@dataclass(frozen=True)
class Evidence:
    """What the tests and checks found of each row."""

    passes: Flags
    """Its `p_interaction_adj` is significant."""
    confounded: Flags
    """It passes the plain test, and clearly fails the full one."""
    scale_dependent: Flags
    """Its features have effects of their own, and it passes on some scales but not on all."""
    linked: Flags
    sparse: Flags
    """It rests on cells of a few samples."""
    explained: Flags
    """Its association is explained by lower orders."""


def verdicts(orders: Integers, p_study: Floats, found: Evidence, alpha: float) -> list[str | None]:
    """Return each row's verdict: the first below that applies."""
    rules: list[tuple[Flags, str | None]] = [
        (found.passes & found.linked, "linked"),
        (found.passes & found.sparse, "unresolved"),
        (found.scale_dependent, "scale-dependent"),
        (found.confounded, "confounded"),
        (found.passes, "interaction"),
        (np.isnan(p_study), None),
        (p_study > alpha, "not-significant"),
        (orders == 1, "associated"),
        (found.explained, "lower-order"),
        (np.ones(len(orders), dtype=bool), "unresolved"),
    ]
    return [rules[first][1] for first in np.argmax([applies for applies, _ in rules], axis=0).tolist()]


def clearly_fails(p: Floats, p_otherwise: Floats, thresholds: Floats) -> Flags:
    """Return whether `p` misses its threshold, and by far, although another p-value of the row reaches it."""
    return np.asarray(
        (p_otherwise <= thresholds) & ~(p <= np.maximum(thresholds, MATERIAL_FACTOR * p_otherwise))
    )


def rests_on_sparse_cells(
    p_without: Floats, corrections: Floats | float, alpha: float = SIGNIFICANCE
) -> Flags:
    """Return whether a significant test, without the cells of a few samples, keeps too little evidence.

    It must keep half of what was needed, on the log scale: 1e-4 if the correction called for 1e-8.
    """
    return np.asarray(~(p_without <= np.sqrt(alpha / corrections)))
