"""Figures along the genome: main effects, an anchor's partners, and the map of signals."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.plot.labels import label_points
from gxgscan.plot.overview import TOO_RARE
from gxgscan.plot.privacy import protect
from gxgscan.plot.ranking import cut_off, cut_off_label, measure_name
from gxgscan.plot.style import (
    CUT_OFF_LOOK,
    FAINT,
    GREEN,
    GREY,
    INK,
    LETTER_WIDTH,
    MINUS_LOG,
    PALE,
    PROXY,
    SMALL,
    axes_or_new,
    legend_below,
    minus_log,
    name_ticks,
    one_per_spot,
    short_label,
    short_name,
    styled,
    verdict_points,
    width_of,
)
from gxgscan.result import Result
from gxgscan.result.rows import by_interest, combinations_of, is_finding, is_proxy, own_p
from gxgscan.result.study import feature_noun
from gxgscan.result.words import capitalised, listed

MANHATTAN_SIZE = (5.8, 2.0)
MAP_SIZE = (3.1, 3.1)
_MOST_VECTOR_POINTS = 1000
_PEAK_WIDTH = 0.04
"""Features within this share of the axis, on one chromosome, belong to one peak."""
_NO_PLACE = "?"
_PATHWAYS = "pathways"


@dataclass(frozen=True)
class Genome:
    """Features laid along one axis, from 0 to 1."""

    places: Floats
    """Each feature's place."""
    numbers: Integers
    """Each feature's chromosome, as an index of `names`."""
    names: list[str]
    """The chromosomes. It is empty if no feature has a position, and they keep the input's order."""
    edges: Floats
    label: str

    @classmethod
    def of(cls, features: pd.DataFrame, inches: float, noun: str) -> Genome:
        """Lay out features on an axis that is so many `inches` long, in bases or else in centimorgans."""
        start, label = _positions(features)
        if start.isna().all():
            places = (np.arange(len(features)) + 0.5) / len(features)
            label = f"{capitalised(noun)}s, in the order of the input"
            return cls(places, np.zeros(len(features), np.int64), [], np.array([0.0, 1.0]), label)
        elsewhere = np.where(features["kind"] == "pathway", _PATHWAYS, _NO_PLACE)
        chrom = features["chrom"].astype(object).where(start.notna(), pd.Series(elsewhere, features.index))
        names = sorted(chrom.unique(), key=lambda name: (name in (_NO_PLACE, _PATHWAYS), _natural_key(name)))
        numbers = pd.Index(names).get_indexer(pd.Index(chrom)).astype(np.int64)
        places_within = start.where(start.notna(), chrom.groupby(numbers).cumcount().astype(float))
        by_chromosome = places_within.groupby(numbers)
        spans = (by_chromosome.max() - by_chromosome.min()).to_numpy()
        offsets = places_within.to_numpy() - (by_chromosome.min().to_numpy() + spans / 2)[numbers]
        # A chromosome's share goes half by its span and half by its features, which may crowd into one locus.
        has_place, shares = ~np.isin(names, [_NO_PLACE, _PATHWAYS]), np.bincount(numbers) / len(numbers)
        if spans[has_place].sum() > 0:
            shares[has_place] += shares[has_place].sum() * spans[has_place] / spans[has_place].sum()
            shares[has_place] /= 2
        # Each chromosome is wide enough for its own label, in one row if they all fit and otherwise in two.
        least = np.maximum(_label_widths(names) / inches, 0.5 / len(names))
        least = least / 1.6 if least.sum() > 0.85 else least
        widths = _at_least(shares, least / max(least.sum(), 1))
        edges = np.append(0, np.cumsum(widths))
        steps = 0.84 * widths / np.maximum(spans, 1e-9)
        return cls(
            (edges[:-1] + widths / 2)[numbers] + offsets * steps[numbers], numbers, names, edges, label
        )

    def mark(self, ax: Axes, axis: Axis, inches: float, first: Integers) -> None:
        """Shade and name the chromosomes. If not all names fit, those of the features in `first` do."""
        is_across = isinstance(axis, XAxis)
        axis.set_label_text(self.label)
        if not self.names:
            axis.set_ticks([])
            return
        stripes = [
            [(a, 0), (b, 0), (b, 1), (a, 1)] for a, b in zip(self.edges[1::2], self.edges[2::2], strict=False)
        ]
        corners = np.array(stripes).reshape(-1, 4, 2)[:, :, :: 1 if is_across else -1]
        where = ax.get_xaxis_transform() if is_across else ax.get_yaxis_transform()
        shading = PolyCollection(list(corners), transform=where, facecolor=(PALE, 0.3), lw=0, zorder=0)
        ax.add_collection(shading, autolim=False)
        # A bar under each chromosome shows its extent, so that a peak near its end is not read as the next's.
        ends = np.column_stack([self.edges[:-1], self.edges[1:]]) + np.array([1, -1]) * 0.012 / inches
        bars = np.stack([ends, np.zeros_like(ends)][:: 1 if is_across else -1], axis=2)
        look: dict[str, Any] = {"color": INK, "lw": 1.4, "capstyle": "butt", "clip_on": False}
        outside = offset_copy(
            where, ax.get_figure(root=True), -2.5 * (not is_across), -2.5 * is_across, "points"
        )
        ax.add_collection(LineCollection(list(bars), transform=outside, **look), autolim=False)
        ax.spines["bottom" if is_across else "left"].set_visible(False)
        axis.set_tick_params("major", length=0, pad=6)
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        halves = (_label_widths(self.names) if is_across else np.full(len(middles), 0.105)) / inches / 2.02
        rows = _label_rows(middles, halves, range(len(middles)))
        if sum(map(len, rows)) < len(middles):
            rows = _label_rows(
                middles, halves, dict.fromkeys([*self.numbers[first].tolist(), *range(len(middles))])
            )
        for row, is_minor in zip(rows, (False, True), strict=True):
            name_ticks(axis, middles[row], [short_name(self.names[each], 12) for each in row], minor=is_minor)
        axis.set_tick_params("minor", length=12.5 if is_across else 15, width=0.4, pad=2, labelsize=SMALL)
        axis.set_tick_params("minor", color=GREY, labelcolor=INK)


def has_positions(features: pd.DataFrame) -> pd.Series[bool]:
    return _positions(features)[0].notna()


def _positions(features: pd.DataFrame) -> tuple[pd.Series[float], str]:
    """Return each feature's position or NaN, and the label of an axis of them."""
    known = features.reindex(columns=["start", "cm"]).astype(float).where(features["chrom"].notna())
    bases = known["start"].where(known["start"] > 0)
    if known["cm"].count() > bases.count():
        return known["cm"], "Chromosome, by position in cM"
    return bases, "Chromosome"


def _natural_key(name: str) -> list[str]:
    """Return a sorting key that puts chromosome 2 before 10, and MT after X and Y."""
    return [
        part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.replace("MT", "Z"))
    ]


def _label_widths(names: list[str]) -> Floats:
    return np.array([LETTER_WIDTH * len(short_name(name, 12)) + 0.04 for name in names])


def _at_least(shares: Floats, least: Floats) -> Floats:
    """Return widths that add up to 1, in proportion to `shares` except that none is below its `least`."""
    widths = shares
    for _ in range(30):
        widths = np.maximum(shares, least)
        shares = shares / widths.sum()
    return np.asarray(widths / widths.sum())


def _label_rows(middles: Floats, halves: Floats, wanted: Iterable[int]) -> list[list[int]]:
    """Put each wanted label in the first of two rows that has room for it."""
    rows: list[list[int]] = [[], []]
    for each in wanted:
        for row in rows:
            if (np.abs(middles[row] - middles[each]) >= halves[row] + halves[each]).all():
                row.append(each)
                break
    return [sorted(row) for row in rows]


def _peaks(genome: Genome, heights: Floats, count: int) -> Integers:
    """Return the highest features, highest first. Neighbours count once, so that each peak gets a name."""
    left = np.ones(len(heights), dtype=bool)
    peaks: list[int] = []
    while left.any() and len(peaks) < count:
        peaks.append(peak := int(np.flatnonzero(left)[heights[left].argmax()]))
        is_near = np.abs(genome.places - genome.places[peak]) < _PEAK_WIDTH
        left &= ~(is_near & (genome.numbers == genome.numbers[peak]) & bool(genome.names))
        left[peak] = False
    return np.array(peaks, np.int64)


def _scatter(ax: Axes, result: Result, features: pd.DataFrame, heights: Floats, labels: int) -> Floats:
    """Draw one point for each feature, name the highest, and return the points."""
    genome = Genome.of(features, width_of(ax), feature_noun(result))
    points, highest = np.column_stack([genome.places, heights]), _peaks(genome, heights, labels)
    visible = one_per_spot(points, 700, 250)
    many = len(visible) > _MOST_VECTOR_POINTS
    for parity, colour in enumerate([GREY, "#52606D"]):
        shown = points[visible[genome.numbers[visible] % 2 == parity]]
        ax.plot(*shown.T, "o", color=colour, ms=2 if many else 3.2, mew=0, rasterized=many, clip_on=False)
    genome.mark(ax, ax.xaxis, width_of(ax), highest)
    ax.margins(y=0.12)
    ax.set_xlim(0, 1)
    ax.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    names = [short_name(name) for name in features["feature"].iloc[highest]]
    label_points(ax, np.vstack([points[highest], points[one_per_spot(points, 120, 45)]]), names, radii=2.2)
    return points


def _legend(ax: Axes, handles: list[Line2D]) -> None:
    legend_below(ax, handles, drop=37 if len(ax.xaxis.get_minorticklocs()) else 28)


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
        How many of the highest peaks to name.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    is_drawn = (result.features["score"].notna() & (result.features["kind"] != "exposure")).to_numpy()
    features = result.features[is_drawn]
    if features.empty:
        raise InputError(TOO_RARE)
    ax = axes_or_new(ax, MANHATTAN_SIZE)
    points = _scatter(ax, result, features, features["score"].to_numpy(float), labels)
    handles = []
    if len(significant := points[own_p(result).to_numpy()[is_drawn] <= result.record.alpha]):
        significant = significant[one_per_spot(significant, 500, 200)]
        handles += ax.plot(*significant.T, "s", color=GREEN, ms=4, mew=0, label="significant on its own")
    if (cut := cut_off(result, 1, "score")) is not None:
        handles.append(ax.axhline(cut, label=cut_off_label(result), **CUT_OFF_LOOK))
    ax.set_ylabel(f"{measure_name(result, 'score')} on its own")
    if result.record.score == "ig":
        ax.set_ylim(bottom=0)
    _legend(ax, handles)
    return ax


def anchors_of(result: Result) -> list[str]:
    """Return the features that a targeted search pairs with several others, the most notable first."""
    record, pairs = result.record, _tested_pairs(result)
    given = [record.exposure] if record.exposure else record.anchor or min(record.between or [[]], key=len)
    ends = pd.concat([pairs.set_index(end)["p_interaction"] for end in ("feature_1", "feature_2")])
    tests = ends[ends.index.isin(given)].groupby(level=0).agg(["size", "min"])
    return list(tests[tests["size"] > 1].sort_values("min", kind="stable").index)


def _tested_pairs(result: Result) -> pd.DataFrame:
    rows = result.statistics.reindex(columns=["feature_1", "feature_2", "feature_3", "p_interaction"])
    return rows[rows["feature_3"].isna() & rows["p_interaction"].notna()]


@styled()
def partners(
    result: Result,
    ax: Axes | None = None,
    *,
    anchor: str | None = None,
    labels: int = 3,
    min_count: int | None = None,
) -> Axes:
    """Draw the interaction p-value, not corrected, of an anchor with each of its partners along the genome.

    A partner that is part of a signal has the marker of its verdict.

    Parameters
    ----------
    result
        A finished scan with `anchor`, `between` or `exposure`, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    anchor
        The anchor or exposure to draw. By default the one with the smallest p-value.
    labels
        How many of the highest peaks to name.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    if not (anchors := anchors_of(result)):
        raise InputError("This run has no anchor whose partners a figure may show; search with `anchor`.")
    if (anchor := anchors[0] if anchor is None else anchor) not in anchors:
        raise InputError(f"`anchor` must be {listed(anchors, 5, 'or')}; got {anchor!r}.")

    def by_partner(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[(rows["feature_1"] == anchor) | (rows["feature_2"] == anchor)]
        return rows.set_index(rows["feature_1"].where(rows["feature_1"] != anchor, rows["feature_2"]))

    p = by_partner(_tested_pairs(result))["p_interaction"]
    features = result.features[result.features["feature"].isin(p.index)]
    ax = axes_or_new(ax, MANHATTAN_SIZE)
    points = _scatter(ax, result, features, minus_log(features["feature"].map(p)), labels)
    signals = by_partner(_signal_rows(result).query("order == 2"))
    handles = verdict_points(ax, points, features["feature"].map(signals["style"]))
    ax.set(ylabel=f"Interaction {MINUS_LOG}", title=f"Partners of {short_name(anchor)}")
    ax.set_ylim(bottom=0)
    _legend(ax, handles)
    return ax


def _signal_rows(result: Result) -> pd.DataFrame:
    """Return the rows of signals, leads first, each with a `style`: its verdict, or that of a proxy."""
    table = result.table
    rows = by_interest(table[is_finding(table)], result.signals)
    return rows.assign(style=rows["verdict"].mask(is_proxy(rows, result.signals), PROXY))


def mapped_pairs(result: Result) -> pd.DataFrame:
    """Return each two features of a signal's row that have positions: `first`, `second`, `style`, `names`."""
    rows = _signal_rows(result)
    features = result.features[result.features["feature"].isin(set[str]().union(*combinations_of(rows)))]
    placed = set(features["feature"][has_positions(result.features)[features.index]])
    pairs = [
        (*pair, style, names)
        for names, style in zip(combinations_of(rows), rows["style"], strict=True)
        for pair in combinations([name for name in names if name in placed], 2)
    ]
    return pd.DataFrame(pairs, columns=["first", "second", "style", "names"])


@styled()
def signal_map(
    result: Result, ax: Axes | None = None, *, labels: int = 6, min_count: int | None = None
) -> Axes:
    """Draw each signal at the positions of its two features, on a map of the genome against itself.

    A point near the diagonal joins neighbours. A larger combination has a point for each two of its features.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    labels
        How many of the strongest signals to name.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    if (pairs := mapped_pairs(result)).empty:
        raise InputError("This run has no signal between features with positions that a figure may show.")
    ax = axes_or_new(ax, MAP_SIZE)
    features, inches = result.features[has_positions(result.features)], min(ax.bbox.size) / ax.figure.dpi
    genome = Genome.of(features, inches, feature_noun(result))
    rows = pd.Index(features["feature"]).get_indexer(pd.Index(pairs[["first", "second"]].to_numpy().ravel()))
    points = np.sort(genome.places[rows].reshape(-1, 2), axis=1)
    for axis in (ax.xaxis, ax.yaxis):
        genome.mark(ax, axis, inches, rows.astype(np.int64))
    ax.fill([0, 1, 1], [0, 0, 1], facecolor=FAINT, edgecolor=PALE, linewidth=0.5, zorder=0.5)
    leads = pairs[pairs["style"] != PROXY].drop_duplicates("names").head(labels)
    for x, y in points[leads.index]:
        ax.plot([x, x, 0], [0, y, y], color=GREY, linewidth=0.3, zorder=1)
    is_drawn = (pairs["style"] != PROXY).to_numpy(copy=True)
    is_drawn[one_per_spot(np.vstack([points, [[0, 0], [1, 1]]]), 200, 200).clip(max=len(points) - 1)] = True
    handles = verdict_points(ax, points[is_drawn], pairs["style"][is_drawn])
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    names = [short_label(each, 26) for each in leads["names"]]
    label_points(ax, np.vstack([points[leads.index], points[is_drawn]]), names, radii=2.6)
    _legend(ax, handles)
    return ax
