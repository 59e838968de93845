"""Scores against the largest score of each null draw."""

import numpy as np

from gxgscan.data import Floats


class NullMaxima:
    """`orders` are those that the study asked for; `maxima` may hold lower ones too."""

    def __init__(self, maxima: dict[int, Floats], orders: tuple[int, ...], tolerance: float) -> None:
        self.maxima, self.orders, self.tolerance = maxima, orders, tolerance

    def z(self, order: int, scores: Floats) -> Floats:
        """The entropy paper's standardized score. It has no value if the maxima do not vary."""
        if order not in self.maxima or np.ptp(self.maxima[order]) <= self.tolerance:
            return np.full(len(scores), np.nan)
        return self._standardized(order, scores)

    def p_adj(self, order: int, scores: Floats) -> Floats:
        if order not in self.maxima:
            return np.full(len(scores), np.nan)
        return share_reaching(self.maxima[order], scores - self.tolerance)

    def p_study(self, order: int, scores: Floats) -> Floats:
        if not self.maxima:
            return np.full(len(scores), np.nan)
        largest = np.max([self._standardized(each, self.maxima[each]) for each in self.orders], axis=0)
        return share_reaching(largest, self._standardized(order, scores - self.tolerance))

    def _standardized(self, order: int, scores: Floats) -> Floats:
        maxima = self.maxima[order]
        spread = maxima.std(ddof=1) if np.ptp(maxima) > self.tolerance else 1.0
        return np.asarray((scores - maxima.mean()) / spread)


def share_reaching(null: Floats, values: Floats) -> Floats:
    """A permutation p-value, which counts the observed value among the draws."""
    return np.asarray((1 + len(null) - np.searchsorted(np.sort(null), values)) / (len(null) + 1))
