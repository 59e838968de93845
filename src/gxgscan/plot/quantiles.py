"""QQ plots: whether the p-values of a run are those that chance would give, but for a few."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.special import betaincinv, chdtri

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.plot.privacy import protect
from gxgscan.plot.style import (
    BLUE,
    GREY,
    MINUS_LOG,
    PALE,
    axes_or_new,
    legend_below,
    minus_log,
    one_per_spot,
    styled,
)
from gxgscan.result import Result
from gxgscan.result.study import feature_noun
from gxgscan.result.words import counted, order_noun
from gxgscan.settings import SMALLEST_P

Test = Literal["interactions", "features"]

QQ_SIZE = (2.6, 2.3)
_FEWEST_FOR_TITLE = 8
"""The median of fewer p-values says nothing of the test."""
_HIGHEST_SHOWN = 3
"""The axis ends at this many times the largest expected value, so that a huge signal hides no inflation."""


@styled()
def qq(
    result: Result, ax: Axes | None = None, *, test: Test = "interactions", min_count: int | None = None
) -> Axes:
    """Draw p-values, not corrected, against those that chance would give, with their inflation.

    The inflation is the median chi-square over that under the null hypothesis, so 1 is ideal.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    test
        `interactions` draws the product test of every combination of a targeted search, and otherwise of a
        random sample. `features` draws each feature's own effect.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    if test not in ("interactions", "features"):
        raise InputError(f"`test` must be interactions or features; got {test!r}.")
    if not len(p := tested_p(result, test)):
        raise InputError(
            f"This run has no p-values of {test} that a figure may show. They come from a run with the "
            "follow-up and permutations, among features that enough people carry."
        )
    ax = axes_or_new(ax, QQ_SIZE)
    points = minus_log(np.column_stack([(np.arange(len(p)) + 0.5) / len(p), p]))
    ranks = np.unique(np.geomspace(1, len(p), 80).round())
    lower, upper = (minus_log(betaincinv(ranks, len(p) + 1 - ranks, each)) for each in (0.025, 0.975))
    band = ax.fill_between(minus_log((ranks - 0.5) / len(p)), lower, upper, color=PALE, alpha=0.6, lw=0)
    band.set_label("95% range of chance")
    ax.plot([0, points[0, 0]], [0, points[0, 0]], color=GREY, linewidth=0.7)
    ceiling = max(_HIGHEST_SHOWN * points[0, 0], 8)
    is_beyond, points = points[:, 1] > ceiling, np.minimum(points, ceiling)
    shown = one_per_spot(points, 300, 260)
    ax.plot(*points[shown[~is_beyond[shown]]].T, "o", color=BLUE, ms=2.6, mew=0, label="p-values")
    handles: list[Artist] = [band]
    if is_beyond.any():
        label = f"{is_beyond.sum():,} off the scale"
        handles += ax.plot(*points[shown[is_beyond[shown]]].T, "^", color=BLUE, ms=4, mew=0, label=label)
    text = f"\N{GREEK SMALL LETTER LAMDA} = {inflation(p):.2f}"
    ax.set_title(describe_tested(result, test, len(p)) + f": {text}" * (len(p) >= _FEWEST_FOR_TITLE))
    ax.set(xlabel=f"Expected {MINUS_LOG}", ylabel=f"Observed {MINUS_LOG}")
    ax.set_xlim(left=0)
    ax.set_ylim(bottom=0)
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    chance = "By chance, \N{GREEK SMALL LETTER LAMDA} is {:.2f} to {:.2f}".format(
        *inflation_by_chance(len(p))
    )
    legend_below(ax, handles, title=chance if len(p) >= _FEWEST_FOR_TITLE else None)
    return ax


def tested_p(result: Result, test: Test) -> Floats:
    """Return the p-values of a QQ plot, smallest first.

    They are those of the product test, whose one degree of freedom the inflation assumes. The test of all
    cells stands in where there is no product.
    """
    if test == "features":
        p = result.features[result.features["kind"] != "exposure"].reindex(columns=["p"])["p"]
    else:
        rows = result.statistics if len(result.statistics) else result.calibration
        rows = rows.reindex(columns=["p_one_scale", "p_product", "p_interaction"])
        p = rows["p_one_scale"].fillna(rows["p_product"]).fillna(rows["p_interaction"])
    return np.sort(pd.Series(p).dropna().to_numpy(float))


def inflation(p: Floats) -> float:
    """Return the genomic inflation factor: the median chi-square of one degree of freedom, over its null."""
    return float(chdtri(1, max(float(np.median(p)), SMALLEST_P)) / chdtri(1, 0.5))


def inflation_by_chance(count: int) -> tuple[float, float]:
    """Return the range that holds the inflation of `count` independent null p-values 95 times in 100."""
    half = (count + 1) / 2
    lower, upper = (inflation(np.array([betaincinv(half, half, each)])) for each in (0.975, 0.025))
    return lower, upper


def describe_tested(result: Result, test: Test, count: int) -> str:
    """Return a phrase such as `1,000 random pairs`."""
    if test == "features":
        return counted(count, order_noun(1, feature_noun(result)))
    orders = [order for order in result.record.searched if order > 1]
    if len(result.statistics):
        return counted(count, order_noun(orders[0], "") if len(orders) == 1 else "combination")
    is_sample = result.record.searched[orders[0]] > max(count, 1000)
    return counted(count, "random " * is_sample + order_noun(orders[0], ""))
