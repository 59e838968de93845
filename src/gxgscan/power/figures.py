"""Power curves: a panel per scenario, and a line per method."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gxgscan.plot.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PURPLE,
    VERMILION,
    axes_or_new,
    key,
    short_name,
    styled,
)
from gxgscan.power.running import pooled
from gxgscan.power.scenario import INTERACTION
from gxgscan.result.detectable import TARGET_POWER
from gxgscan.settings import SIGNIFICANCE

MAX_PANELS = 40
_MOST_BANDS = 3
"""More intervals than this are whiskers, since overlapping bands hide the lines."""
_LOOKS = {
    "ig": (VERMILION, "o"),
    "mdr-ba": (BLUE, "s"),
    "mdr-cvc": (GREEN, "^"),
    "maf": (VERMILION, "o"),
    "functional": (BLUE, "s"),
    "conservation": (PURPLE, "v"),
    "effect": (GREEN, "^"),
    "spa": (ORANGE, "D"),
    "skat": (INK, "x"),
    "skato": (GREY, "+"),
    "burden": (GREY, "*"),
    INTERACTION: (INK, "D"),
}
_TITLES = {
    "model": "{}",
    "form": "{}",
    "odds_ratio": "odds ratio {:g}",
    "effective_ratio": "ratio {:g}",
    "features": "{:,.0f} features",
    "tests": "{:,} tests",
    "samples": "{:,} samples",
}
_AXES = {"samples": "Samples", "effective_ratio": "Effective ratio", "group": "Group"}


def save_figures(table: pd.DataFrame, study: str | None, folder: Path) -> None:
    with styled():
        for name, figure in _figures(table, study).items():
            figure.savefig(folder / f"{name}.png", dpi=150)
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})


def _figures(table: pd.DataFrame, study: str | None) -> dict[str, Figure]:
    if study == "entropy":
        groups = table.assign(group=table.groupby(["features", "samples"]).ngroup() + 1)
        figure = _panels(groups, ["model"], "group", columns=4, joined_by="features")
        figure.supxlabel(
            "Group: 400, 1,000 and 2,000 samples at each of 10, 50, 100, 500 and 1,000 SNPs", size=8
        )
        for ax in figure.axes:
            ax.set(xticks=range(1, 16, 3), xlabel="")
        return {"power": figure}
    if study == "gxgrare":
        first = pooled(table[table["model"] == "gxgrare-1"], ["model", "samples", "effective_ratio"])
        every = pooled(table[table["model"] != "null"], ["model", "effective_ratio"])
        return {
            "power": _panels(first, ["samples"], "effective_ratio", columns=5, bands=False),
            "settings": _panels(every, ["model"], "effective_ratio", columns=5, bands=False),
        }
    varying = [name for name in list(_TITLES)[1:-1] if name in table and table[name].nunique() > 1]
    return {"power": _panels(table, ["model", *varying], "samples", columns=3)}


def _panels(
    table: pd.DataFrame, by: list[str], x: str, *, columns: int, joined_by: str = "model", bands: bool = True
) -> Figure:
    groups = list(table.groupby(by, sort=False, dropna=False))
    shown = groups[:MAX_PANELS]
    columns = min(columns, len(shown))
    rows = math.ceil(len(shown) / columns)
    width = max(4.8, min(2.8 * columns, 9.0))
    figure = Figure(figsize=(width, (2.0 if rows > 1 else 2.6) * rows + 0.6), layout="constrained")
    for place, (values, own) in enumerate(shown):
        ax = axes_or_new(figure.add_subplot(rows, columns, place + 1), (0, 0))
        parts = [
            _TITLES[name].format(value) for name, value in zip(by, values, strict=True) if pd.notna(value)
        ]
        ax.set_title(
            "\n".join(filter(None, [short_name(parts[0]), ", ".join(parts[1:3]), ", ".join(parts[3:])]))
        )
        _curves(ax, own, x, joined_by, bands)
    methods = list(table["method"].unique())
    figure.legend(
        handles=[key(method, **_look(method)) for method in methods],
        loc="outside upper center",
        ncols=min(len(methods), 5 if columns > 1 else 4),
        handlelength=3,
        title=f"The first {len(shown)} of {len(groups)} scenarios" if len(groups) > len(shown) else None,
    )
    return figure


def _curves(ax: Axes, table: pd.DataFrame, x: str, joined_by: str, bands: bool) -> None:
    for (method, _), own in table.groupby(["method", joined_by], sort=False):
        look = _look(str(method))
        ax.plot(own[x], own["rate"], clip_on=False, **look)
        if bands and len(own) > 1 and table["method"].nunique() <= _MOST_BANDS:
            ax.fill_between(own[x], own["lower"], own["upper"], color=look["color"], alpha=0.1, linewidth=0)
        elif bands:
            ax.vlines(own[x], own["lower"], own["upper"], color=look["color"], alpha=0.4, linewidth=0.7)
    null = table["model"].iloc[0] == "null"
    if null or (table["method"] == INTERACTION).any():
        ax.axhline(SIGNIFICANCE if null else TARGET_POWER, color=PALE, linewidth=1, zorder=0)
    top = max(3 * SIGNIFICANCE, table["upper"].max()) if null else 1
    ax.set(xlabel=_AXES[x], ylabel="Type I error" if null else "Power", ylim=(0, top))
    if x == "samples":
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _look(method: str) -> dict[str, Any]:
    """A scheme keeps its colour under both scores; balanced accuracy is dashed and hollow."""
    colour, marker = _LOOKS.get(method) or _LOOKS[method.partition("-")[0]]
    dashed = method.endswith("-ba")
    look = {"color": colour, "marker": marker, "markersize": 2.8, "linewidth": 0.9, "markeredgewidth": 0.7}
    return look | {"linestyle": "--" if dashed else "-", "markerfacecolor": "white" if dashed else colour}
