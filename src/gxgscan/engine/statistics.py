"""The statistics that a search can rank combinations by."""

from dataclasses import dataclass

DEVIANCE, ACCURACY = 0, 1
"""The codes by which kernels, which cannot hold a `Statistic`, tell the statistics apart."""


@dataclass(frozen=True)
class Statistic:
    """A score of a contingency table, with what is needed to rank by it."""

    name: str
    """Its name in the settings."""
    code: int
    """What `Residuals.statistic` holds for it."""
    step: float
    """Scores are ranked on a grid of this step, so that rounding errors cannot order two equal ones."""
    tolerance: float
    """A null score this near the observed one reaches it, since the two are summed in different ways."""
    is_deviance: bool
    """Whether it is on the scale of a chi-square, as information is."""


INFORMATION_GAIN = Statistic("ig", DEVIANCE, step=2.0**-30, tolerance=1e-6, is_deviance=True)
BALANCED_ACCURACY = Statistic("ba", ACCURACY, step=2.0**-36, tolerance=1e-10, is_deviance=False)
STATISTICS = {each.name: each for each in (INFORMATION_GAIN, BALANCED_ACCURACY)}
