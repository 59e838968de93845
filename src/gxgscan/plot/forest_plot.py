"""The forest plot of a meta-analysis."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from gxgscan.errors import InputError
from gxgscan.plot.style import (
    FAINT,
    GREY,
    INK,
    SMALL,
    VERDICT_STYLES,
    axes_or_new,
    key,
    legend_below,
    name_ticks,
    short_name,
    styled,
)
from gxgscan.result.rows import FEATURE_COLUMNS, combinations_of, rows_of
from gxgscan.result.words import combination_label, format_number, p_equals
from gxgscan.settings import FEWEST_PEOPLE, Z_95

if TYPE_CHECKING:
    from gxgscan.meta_analysis import MetaAnalysis

FOREST_ROWS = 5
_WIDTH, _LINE_HEIGHT = 3.4, 0.17
_NOTHING = "No combination has enough joint carriers for a figure to show it; see meta.tsv."

Group = tuple[pd.DataFrame, pd.DataFrame]
"""A combination's one row of the pooled table, and its rows of the cohorts' table."""


@styled()
def forest(result: MetaAnalysis, ax: Axes | None = None, *, top: int = FOREST_ROWS) -> Axes:
    """Draw the strongest combinations of a meta-analysis: each cohort's effect, and the pooled one.

    Lines and diamonds span 95% intervals, and a square's area is its cohort's weight. A sparse cohort's
    standard error gives no valid interval, so it has only a hollow square. A combination is left out if
    a cohort has fewer than five joint carriers of it, or fewer than its run's `min_count`.

    Parameters
    ----------
    result
        From `meta`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    top
        How many combinations to show.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if not (groups := _groups(result, top)):
        raise InputError(_NOTHING)
    ax = axes_or_new(ax, (_WIDTH + 1.5, _height(groups)))
    scaled: Any = np.exp if result.is_ratio else np.asarray
    places, labels, place = [], [], 0.0
    for pooled, own in groups:
        row = pooled.iloc[0]
        _heading(ax, place, pooled)
        lines = place + 1 + np.arange(len(own) + 1)
        weights = (own["joint_carriers"] if row["sparse"] else own["se"] ** -2).to_numpy(np.float64)
        for y, cohort, share in zip(lines, own.to_dict("records"), weights / weights.sum(), strict=False):
            points = scaled(cohort["beta"] + Z_95 * cohort["se"] * np.array([0, -1, 1]))
            fill = "white" if cohort["sparse"] else INK
            ax.plot(points[0], y, "s", color=INK, mfc=fill, mew=0.7, ms=max(7 * share**0.5, 2), zorder=3)
            if not cohort["sparse"]:
                ax.plot(points[1:], [y, y], color=INK, linewidth=0.8)
            _write_estimate(ax, y, points[:1] if cohort["sparse"] else points)
        points, y = scaled(row["beta"] + Z_95 * row["se"] * np.array([0, -1, 1])), lines[-1]
        colour = VERDICT_STYLES[row["verdict"]]["color"]
        ax.fill(points[[1, 0, 2, 0]], [y, y - 0.36, y, y + 0.36], color=colour, linewidth=0.3, zorder=3)
        _write_estimate(ax, y, points, weight="bold")
        places += lines.tolist()
        labels += [*map(short_name, own["cohort"]), "pooled"]
        place = y + 1.4
    ax.axvline(float(scaled(0.0)), color=GREY, linewidth=0.7, zorder=1)
    name_ticks(ax.yaxis, places, labels)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(ylim=(place - 0.6, -0.6), xlabel=f"Interaction {result.effect_label}")
    _effect_axis(ax, result.is_ratio)
    verdicts = dict.fromkeys(pooled["verdict"].iloc[0] for pooled, _ in groups)
    handles = [key(each, marker="D", color=VERDICT_STYLES[each]["color"]) for each in verdicts]
    if any(own["sparse"].any() for _, own in groups):
        handles.append(key("sparse cohort", marker="s", color=INK, mfc="white", mew=0.7))
    legend_below(ax, handles, drop=30)
    return ax


@styled()
def save_forest(result: MetaAnalysis, paths: Sequence[Path]) -> None:
    """Write the forest plot to each path, in the format of its suffix."""
    groups = _groups(result, FOREST_ROWS)
    figure = Figure(figsize=(_WIDTH, _height(groups) or _LINE_HEIGHT))
    if groups:
        forest(result, figure.add_axes((0, 0, 1, 1)))
    else:
        figure.text(0, 0, _NOTHING)
    for path in paths:
        figure.savefig(path, dpi=300, bbox_inches="tight", metadata={"Date": None})


def _groups(result: MetaAnalysis, top: int) -> list[Group]:
    """Return the strongest combinations that reveal the trait of no small group of people."""
    cohorts = result.cohorts.dropna(subset=["beta", "se"])
    cohorts = cohorts[cohorts["joint_carriers"] > 0]
    fewest = {each["name"]: each["min_count"] or FEWEST_PEOPLE for each in result.run["cohorts"]}
    names = list(cohorts.filter(regex=FEATURE_COLUMNS))
    small = cohorts.loc[cohorts["joint_carriers"] < cohorts["cohort"].map(fewest), names].drop_duplicates()
    table = result.table.dropna(subset="beta").merge(small, how="left", indicator="shown")
    table = table[table["shown"] == "left_only"].head(max(top, 0))
    return [(table.iloc[[at]], rows_of(cohorts, each)) for at, each in enumerate(combinations_of(table))]


def _height(groups: list[Group]) -> float:
    return _LINE_HEIGHT * sum(len(own) + 2.4 for _, own in groups)


def _heading(ax: Axes, y: float, pooled: pd.DataFrame) -> None:
    row, names = pooled.iloc[0], combinations_of(pooled)[0]
    ax.axhspan(y - 0.5, y + 0.5, color=FAINT, linewidth=0, zorder=2)
    look: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center", "size": SMALL}
    ax.text(
        0.01,
        y,
        combination_label([short_name(name, 52 // len(names)) for name in names]),
        weight="bold",
        **look,
    )
    tests = f"corrected {p_equals(row['p_interaction_adj'])}"
    ax.text(1.03, y, tests, **look)
    if pd.notna(row["p_heterogeneity"]) and not row["sparse"]:  # It would leave out some of those shown.
        ax.text(1.42, y, f"heterogeneity {p_equals(row['p_heterogeneity'])}", **look)


def _write_estimate(ax: Axes, y: float, points: Sequence[float], weight: str = "normal") -> None:
    """Write an estimate, and its interval if it has one, to the right of the axes."""
    estimate, *limits = map(format_number, points)
    text = f"{estimate} ({' to '.join(limits)})" if limits else estimate
    ax.text(1.03, y, text, transform=ax.get_yaxis_transform(), va="center", size=SMALL, weight=weight)


def _effect_axis(ax: Axes, is_ratio: bool) -> None:
    if not is_ratio:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    ax.set_xscale("log")
    lowest, highest = ax.get_xlim()
    steps = (1,) if highest > 500 * lowest else (1, 2, 5)
    narrow = highest < 6 * lowest
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if narrow else LogLocator(subs=steps))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
