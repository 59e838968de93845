"""All pairs among the leading features: the MDS map and the heat map of gain."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.plot.labels import label_points
from gxgscan.plot.ranking import Measure, measure_name
from gxgscan.plot.style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    SMALL,
    VERMILION,
    axes_or_new,
    key,
    legend_below,
    name_ticks,
    short_name,
    styled,
)
from gxgscan.result import Result
from gxgscan.result.rows import by_interest, combinations_of
from gxgscan.result.words import format_number

MDS_SIZE = (4.0, 3.4)
GAIN_SIZE = (3.4, 3.4)
_LARGEST_AREA = 260.0


@styled()
def mds(result: Result, ax: Axes | None = None, *, labels: int = 10) -> Axes:
    """A map on which strong pairs lie far apart, with each point's area from its main effect.

    It is classical scaling of the pairs' `rig` (their score, for a quantitative trait) taken as
    distances. `labels` is the number of points to name.
    """
    measure: Measure = "rig" if result.pairs.get("rig", pd.Series()).notna().any() else "score"
    distances = _pair_matrix(result, measure)
    # A pair that could not be scored shows nothing, as a distance of zero would not.
    filled = distances.fillna(np.nanmedian(distances)).to_numpy()
    points = classical_scaling(filled * (1 - np.eye(len(filled))))
    own = result.features.set_index("feature")[measure].reindex(distances.index).fillna(0).to_numpy()
    areas = np.maximum(_LARGEST_AREA * own / (own.max() or 1), 5)
    ax = axes_or_new(ax, MDS_SIZE)
    ax.scatter(points[:, 0], points[:, 1], s=areas, facecolor=(BLUE, 0.5), edgecolor=BLUE, linewidth=0.5)
    _equal_scales(ax, points)
    ax.set(xlabel="First coordinate", ylabel="Second coordinate")
    reach = np.hypot(*points.T)
    first = np.argsort(-np.maximum(areas / _LARGEST_AREA, reach / (reach.max() or 1)), kind="stable")
    names = [short_name(name) for name in distances.index[first[:labels]]]
    label_points(ax, points[first], names, radii=np.sqrt(areas[first]) / 2)
    look = {"marker": "o", "markerfacecolor": (BLUE, 0.5), "markeredgecolor": BLUE, "markeredgewidth": 0.5}
    sizes = [
        key(format_number(own.max() * share, 2), markersize=np.sqrt(_LARGEST_AREA * share), **look)
        for share in (0.1, 0.5)
    ]
    legend_below(ax, [key(f"Own {measure_name(result, measure).lower()}:"), *sizes], drop=31)
    return ax


@styled()
def gain(result: Result, ax: Axes | None = None, *, top: int = 20) -> Axes:
    """A heat map of `gain`, the part of a pair's score that its two features do not explain.

    It shows the `top` features with the largest gains. A dot marks the verdict `interaction`.
    """
    gains = _pair_matrix(result, "gain")
    pairs = by_interest(result.table[result.table["order"] == 2])
    interactions = combinations_of(pairs[pairs["verdict"] == "interaction"])
    by_gain = gains.max().sort_values(ascending=False, kind="stable").index
    wanted = dict.fromkeys(
        [*(name for pair in [*interactions, *combinations_of(pairs.head(1))] for name in pair), *by_gain]
    )
    names = [name for name in wanted if name in gains.index][: max(top, 2)]
    values = gains.loc[names[1:], names[:-1]].to_numpy()
    triangle = np.ma.masked_where(np.isnan(values) | ~np.tri(len(values), dtype=bool), values)
    limit = float(np.abs(triangle.filled(0)).max()) or 1.0
    ax = axes_or_new(ax, GAIN_SIZE)
    colours = LinearSegmentedColormap.from_list("gain", [BLUE, FAINT, VERMILION], N=101)
    mesh = ax.pcolormesh(triangle, cmap=colours, vmin=-limit, vmax=limit, edgecolors="white", linewidth=0.4)
    marked = [sorted(map(names.index, pair)) for pair in interactions if set(pair) <= set(names)]
    for column, row in marked:
        ax.plot(column + 0.5, row - 0.5, marker="o", markersize=3, color=INK)
    middles = np.arange(len(values)) + 0.5
    name_ticks(ax.xaxis, middles, [short_name(name) for name in names[:-1]], rotation=90)
    name_ticks(ax.yaxis, middles, [short_name(name) for name in names[1:]])
    ax.set(ylim=(len(values), 0), aspect="equal", frame_on=False)
    ax.tick_params(length=0)
    # Two features fill the whole square, so their colour bar has to stand outside it.
    place = ax.inset_axes((0.86 if len(values) > 3 else 1.05, 0.55, 0.035, 0.43))
    ax.figure.colorbar(mesh, cax=place, label="Gain", ticks=MaxNLocator(4, symmetric=True))
    place.tick_params(labelsize=SMALL, colors=INK, width=0.6, length=2.5)
    place.spines[:].set(color=GREY, linewidth=0.4)
    if marked and len(values) > 3:
        ax.legend(handles=[key("interaction", marker="o", markersize=3, color=INK)], loc=(0.5, 0.91))
    return ax


def classical_scaling(distances: Floats) -> Floats:
    """Points in the plane, n x 2, whose distances come closest to an n x n matrix (Torgerson)."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    values, vectors = np.linalg.eigh(-0.5 * centring @ distances**2 @ centring)
    points = vectors[:, [-1, -2]] * np.sqrt(np.maximum(values[[-1, -2]], 0))
    # An eigenvector's sign is arbitrary; fixing it gives the same map on every machine.
    farthest = points[np.abs(points).argmax(axis=0), [0, 1]]
    return np.asarray(np.where(farthest < 0, -points, points), float)


def _equal_scales(ax: Axes, points: Floats) -> None:
    width, height = MDS_SIZE
    middle = (points.max(axis=0) + points.min(axis=0)) / 2
    half = 0.62 * (float((np.ptp(points, axis=0) / MDS_SIZE).max()) or 1.0) * np.array([width, height])
    ax.set(xlim=middle[0] + [-1, 1] * half[:1], ylim=middle[1] + [-1, 1] * half[1:], aspect="equal")
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])


def _pair_matrix(result: Result, measure: str) -> pd.DataFrame:
    if result.pairs.empty:
        raise InputError("This run has no pairs to plot; search order 2 or above.")
    one_way = result.pairs.pivot(index="feature_1", columns="feature_2", values=measure)
    names = one_way.index.union(one_way.columns)
    square = one_way.reindex(index=names, columns=names).astype(float)
    return square.fillna(square.T)
