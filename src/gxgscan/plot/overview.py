"""The features one at a time: main effects along the genome, and what QC kept."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.plot.labels import label_points
from gxgscan.plot.privacy import protect
from gxgscan.plot.ranking import CUT_OFF_LOOK, cut_off, measure_name
from gxgscan.plot.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    SMALL,
    axes_or_new,
    legend_below,
    name_ticks,
    short_name,
    styled,
)
from gxgscan.result import Result
from gxgscan.result.summary import feature_noun, qc_summary
from gxgscan.settings import SIGNIFICANCE

MANHATTAN_SIZE = (5.8, 2.1)
CARRIERS_SIZE = (2.2, 1.7)
_MOST_VECTOR_POINTS = 1000
_TOO_RARE = "Every feature of this run has too few carriers for a figure; see features.tsv."


@styled()
def manhattan(
    result: Result, ax: Axes | None = None, *, labels: int = 5, min_count: int | None = None
) -> Axes:
    """Draw each feature's own score along the genome.

    Features without positions are drawn in the order of the input.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    labels
        How many of the highest features to name.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    features = result.features.dropna(subset="score")
    features = features[features["kind"] != "exposure"]
    if features.empty:
        raise InputError(_TOO_RARE)
    ax = axes_or_new(ax, MANHATTAN_SIZE)
    x, chromosome = _lay_out_genome(ax, features, feature_noun(result))
    points = np.column_stack([x, features["score"]])
    significant = (features["p_adj"] <= SIGNIFICANCE).to_numpy()
    visible = _one_per_spot(points, 700, 250)
    many = len(visible) > _MOST_VECTOR_POINTS
    for parity, colour in enumerate([GREY, "#52606D"]):
        shown = points[visible[chromosome[visible] % 2 == parity]]
        ax.plot(*shown.T, "o", color=colour, ms=2 if many else 3.5, mew=0, rasterized=many, clip_on=False)
    handles, lines = [], []
    if significant.any():
        handles += ax.plot(
            *points[significant].T, "s", color=GREEN, ms=4.5, mew=0, label="significant on its own"
        )
    if (cut := cut_off(result, 1, "score")) is not None:
        handles.append(ax.axhline(cut, label="5% cut-off", **CUT_OFF_LOOK))
        lines.append([(0, cut), (1, cut)])
    ax.margins(y=0.1)
    ax.set(xlim=(-0.02, 1.02), ylabel=f"{measure_name(result, 'score')} on its own")
    if result.record.score == "ig":
        ax.set_ylim(bottom=0)
    ax.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    highest = np.argsort(-points[:, 1], kind="stable")[:labels]
    others = points[_one_per_spot(points, 120, 45)]
    names = [short_name(name) for name in features["feature"].iloc[highest]]
    label_points(ax, np.vstack([points[highest], others]), names, radii=2.2, lines=lines)
    legend_below(ax, handles)
    return ax


def qc_size(result: Result) -> tuple[float, float]:
    return 2.0, max(CARRIERS_SIZE[1], 0.24 * len(qc_summary(result)))


@styled()
def qc(result: Result, ax: Axes | None = None, *, min_count: int | None = None) -> Axes:
    """Draw the share of the samples, variants and features that was kept, or dropped for each reason.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    counts = qc_summary(result)
    ax = axes_or_new(ax, qc_size(result))
    shares = 100 * counts["count"] / counts.groupby("kind")["count"].transform("sum")
    places = np.arange(len(counts)) + 0.5 * pd.factorize(counts["kind"])[0]
    bars = ax.barh(places, shares, height=0.7, color=np.where(counts["kept"], BLUE, ORANGE))
    ax.bar_label(bars, [f"{count:,}" for count in counts["count"]], padding=2, size=SMALL)
    names = [
        f"{kind[0].upper()}{kind[1:]}s kept" if kept else short_name(reason, 44)
        for kind, reason, kept in zip(counts["kind"], counts["reason"], counts["kept"], strict=True)
    ]
    name_ticks(ax.yaxis, places, names)
    for label, kept in zip(ax.get_yticklabels(), counts["kept"], strict=True):
        label.set_fontweight("bold" if kept else "normal")
    ax.set(xlim=(0, 135), xticks=[0, 50, 100], ylim=(places[-1] + 0.8, -0.8), xlabel="Share of those read, %")
    ax.spines["bottom"].set_bounds(0, 100)
    ax.tick_params(axis="y", length=0)
    return ax


@styled()
def carriers(result: Result, ax: Axes | None = None, *, min_count: int | None = None) -> Axes:
    """Draw a histogram of the number of carriers of each feature.

    A pair can be tested only if enough people carry both of its features.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    counts = (
        result.features.loc[result.features["kind"] != "exposure", "carriers"].dropna().to_numpy().clip(1)
    )
    if not len(counts):
        raise InputError(_TOO_RARE)
    ax = axes_or_new(ax, CARRIERS_SIZE)
    wide = counts.max() > 30 * counts.min()
    spacing = np.geomspace if wide else np.linspace
    edges = np.unique(np.round(spacing(counts.min(), counts.max() + 1, 21))) - 0.5
    ax.stairs(np.histogram(counts, edges)[0], edges, fill=True, color=BLUE)
    if wide:
        ax.set_xscale("log")
        decades = np.log10(edges[-1] / edges[0])
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if decades < 2.5 else (1,), numticks=6))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    noun = feature_noun(result)
    ax.set(xlabel=f"Carriers per {noun}", ylabel=f"{noun[0].upper()}{noun[1:]}s")
    return ax


def _lay_out_genome(ax: Axes, features: pd.DataFrame, noun: str) -> tuple[Floats, Integers]:
    """Label the x axis, and give each feature's place on it, from 0 to 1, and its chromosome's number."""
    placed = features["chrom"].notna() & features["start"].gt(0).fillna(False)
    if not placed.any():
        ax.set(xticks=[], xlabel=f"{noun[0].upper()}{noun[1:]}s, in the order of the input")
        return (np.arange(len(features)) + 0.5) / len(features), np.zeros(len(features), int)
    chrom = features["chrom"].astype(str).where(placed, "?")
    names = sorted(chrom.unique(), key=lambda name: (name == "?", _natural_key(name)))
    number = pd.Index(names).get_indexer(pd.Index(chrom))
    start = features["start"].astype(float).where(placed, features.index.to_series()).groupby(number)
    spans = (start.max() - start.min()).to_numpy()
    widths = spans + max(0.008 * spans.sum(), 1.0)
    middles = (np.cumsum(widths) - widths / 2) / widths.sum()
    offsets = start.transform(lambda each: each - (each.min() + each.max()) / 2).to_numpy()
    ticks, free_from = {}, -1.0
    for middle, name in zip(middles, (short_name(name, 12) for name in names), strict=True):
        half = 0.0062 * len(name) + 0.002
        if middle - half >= free_from:
            ticks[middle], free_from = name, middle + half
    name_ticks(ax.xaxis, list(ticks), list(ticks.values()))
    ax.set_xlabel("Chromosome")
    return middles[number] + offsets / widths.sum(), number.astype(np.int64)


def _natural_key(name: str) -> list[str]:
    """Return a sorting key that puts chromosome 2 before 10, and MT after X and Y."""
    return [
        part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.replace("MT", "Z"))
    ]


def _one_per_spot(points: Floats, columns: int, rows: int) -> Integers:
    """Return the index of one point in each occupied square of a grid; the rest would be drawn over it."""
    spots = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12) * [columns, rows]
    return np.unique(spots.astype(int) @ [rows + 1, 1], return_index=True)[1]
