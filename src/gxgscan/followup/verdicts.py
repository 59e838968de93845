"""From p-values to a verdict."""

from __future__ import annotations

from dataclasses import dataclass
from math import isnan

from gxgscan.settings import SIGNIFICANCE


@dataclass(frozen=True)
class Family:
    """The combinations of one order."""

    searched: int
    with_lower: int = 0
    """Those that contain a significant lower-order combination."""

    def correction(self, has_lower: bool = False) -> float:
        """The factor that turns a row's `p_interaction` into `p_interaction_adj`.

        Half of the error rate is spread over everything searched, and half over the combinations with a
        significant part. That part alone makes them significant, so they are the ones that get tested.
        """
        if self.with_lower == 0:
            return float(self.searched)
        return 1 / (0.5 / self.searched + has_lower * 0.5 / self.with_lower)

    def chance_level(self, has_lower: bool) -> float:
        """The `p_interaction` above which lower orders explain a row."""
        return min(SIGNIFICANCE, 1 / max(self.with_lower, 1)) if has_lower else SIGNIFICANCE


@dataclass(frozen=True)
class Evidence:
    """What a verdict rests on. A p-value is NaN if it could not be computed."""

    order: int
    p_study: float
    p_interaction: float
    p_solid: float
    """`p_interaction` without the cells of a few samples."""
    has_lower: bool = False
    linked: bool = False


def verdict(evidence: Evidence, family: Family, n_orders: int = 1) -> str | None:
    """One row's verdict, where `n_orders` orders above 1 share the error rate. None without `p_study`."""
    if isnan(evidence.p_study):
        return None
    if evidence.p_study > SIGNIFICANCE:
        return "not-significant"
    if evidence.order == 1:
        return "associated"
    if isnan(evidence.p_interaction):
        return "lower-order" if evidence.has_lower else "unresolved"
    correction = family.correction(evidence.has_lower) * n_orders
    if evidence.p_interaction * correction <= SIGNIFICANCE:
        if evidence.linked:
            return "linked"
        return "interaction" if evidence.p_solid * correction <= SIGNIFICANCE else "unresolved"
    return "lower-order" if evidence.p_interaction > family.chance_level(evidence.has_lower) else "unresolved"
