"""Figures of which features go together: the MDS map, the heat map of gain, and the network."""

from __future__ import annotations

from collections import Counter
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.plot.labels import label_points
from gxgscan.plot.privacy import ProtectedResult, protect
from gxgscan.plot.ranking import Measure, measure_name
from gxgscan.plot.style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    NO_VERDICT,
    SMALL,
    VERDICT_STYLES,
    VERMILION,
    axes_or_new,
    key,
    legend_below,
    name_ticks,
    short_name,
    styled,
)
from gxgscan.result import Result
from gxgscan.result.rows import (
    combinations_of,
    distinct_rows,
    is_significant,
    significant_alone,
    significant_hubs,
)
from gxgscan.result.words import combination_label, format_number

MDS_SIZE = (3.2, 2.8)
GAIN_SIZE = (2.9, 2.9)
_LARGEST_AREA = 260.0
_NO_PAIRS = "This run has no pairs that a figure may show; search order 2 or above, among commoner features."
NETWORK_SIZE = (5.2, 3.2)
NETWORK_ROWS = 30
_FEWEST_ROWS = 10
_MOST_PER_HUB = 8
_JUNCTION = "combination"
_NODE_LOOKS = {
    "feature": ("o", "white", ""),
    "significant": ("o", INK, "significant on its own"),
    _JUNCTION: ("s", INK, "joins three or more"),
}
_EDGE_VALUES = ["order", "score", "gain", "z", "p_study", "p_interaction_adj", "signal", "proxies"]


@styled()
def mds(result: Result, ax: Axes | None = None, *, labels: int = 10, min_count: int | None = None) -> Axes:
    """Draw a map of the leading features, on which strongly associated pairs lie far apart.

    It is the classical multidimensional scaling of Yee et al. (2013), with each pair's `rig` as its
    distance (its score, for a quantitative trait). A point's area shows the feature's main effect.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    labels
        How many points to name.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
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
def gain(result: Result, ax: Axes | None = None, *, top: int = 20, min_count: int | None = None) -> Axes:
    """Draw a heat map of `gain`, the part of a pair's score that its two features do not explain.

    A dot marks a pair whose verdict is `interaction`, unless it is a proxy.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    top
        How many features to show: those of the interactions, and then those with the largest gains.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    gains = _pair_matrix(result, "gain")
    pairs = distinct_rows(result).query("order == 2")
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
    place = ax.inset_axes((0.8 if len(values) > 3 else 1.05, 0.55, 0.035, 0.43))
    ax.figure.colorbar(mesh, cax=place, label="Gain", ticks=MaxNLocator(4, symmetric=True))
    place.tick_params(labelsize=SMALL, colors=INK, width=0.6, length=2.5)
    place.spines[:].set(color=GREY, linewidth=0.4)
    if marked and len(values) > 3:
        ax.legend(handles=[key("interaction", marker="o", markersize=3, color=INK)], loc=(0.38, 0.91))
    return ax


def classical_scaling(distances: Floats) -> Floats:
    """Return the n x 2 points whose distances come closest to an n x n matrix (Torgerson's method)."""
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
    """Return one column of `result.pairs` as a symmetric matrix of features x features."""
    if result.pairs.empty:
        raise InputError(_NO_PAIRS)
    one_way = result.pairs.pivot(index="feature_1", columns="feature_2", values=measure)
    names = one_way.index.union(one_way.columns)
    square = one_way.reindex(index=names, columns=names).astype(float)
    return square.fillna(square.T)


def interaction_graph(result: Result, *, min_count: int | None = None) -> nx.Graph:
    """Return every significant combination as a graph, or the ten best if none is significant.

    A signal appears once, as its lead.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    networkx.Graph
        A feature is a node, with its `name`, `kind`, `hub`, `carriers`, `score` and `p_adj`. A pair is an
        edge, with its `verdict`, `order`, `score`, `gain`, `z`, `p_study` and `p_interaction_adj`; a lead
        also has its `signal` and its number of `proxies`. A larger combination is a node of kind
        `combination`, with such an edge to each of its features.
    """
    result = protect(result, min_count)
    return _graph_of(result, _network_rows(result))


@styled()
def network(
    result: Result, ax: Axes | None = None, *, top: int = NETWORK_ROWS, min_count: int | None = None
) -> Axes:
    """Draw the leading combinations as a network of features.

    An edge's style shows the verdict. A feature that is significant on its own is filled, and a hub's name
    is bold. Three or more features meet at a square. A signal is drawn once, as its lead.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    top
        The most combinations to draw.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    if _network_rows(result).empty:
        raise InputError(_NO_PAIRS)
    graph = _graph_of(result, drawn_rows(result, top)[0])
    places = dict(zip(graph, _node_places(graph), strict=True))
    ax = axes_or_new(ax, NETWORK_SIZE)
    handles, lines = [], []
    for layer, (verdict, look) in enumerate(VERDICT_STYLES.items()):
        edges = [(places[a], places[b]) for a, b, held in graph.edges(data="verdict") if held == verdict]
        if edges:
            style = {"color": look["color"], "linestyle": look["ls"], "linewidth": look["lw"]}
            ax.add_collection(LineCollection(edges, zorder=1.9 - layer / 10, **style))
            handles.append(key(verdict, **style))
            lines += edges
    alone = {*significant_alone(result), *significant_hubs(result)}
    kinds = {
        node: _JUNCTION if kind == _JUNCTION else "significant" if node in alone else "feature"
        for node, kind in graph.nodes(data="kind")
    }
    nodes = sorted(graph, key=lambda node: kinds[node] == _JUNCTION)
    sizes = np.array(
        [4.5 if kinds[node] == _JUNCTION else 3 + 3 * graph.degree[node] ** 0.5 for node in nodes]
    )
    points = np.array([places[node] for node in nodes])
    for kind, (marker, fill, meaning) in _NODE_LOOKS.items():
        if (shown := np.array([kinds[node] == kind for node in nodes])).any():
            x, y = points[shown].T
            ax.scatter(x, y, s=sizes[shown] ** 2, marker=marker, c=fill, ec=INK, lw=0.8, zorder=2)
            handles += [key(meaning, marker=marker, mfc=fill, mec=INK, markersize=5.5)] if meaning else []
    labels = [short_name(node) for node in nodes if kinds[node] != _JUNCTION]
    hubs = [short_name(node) for node in nodes if graph.nodes[node]["hub"]]
    label_points(ax, points, labels, radii=sizes / 2, lines=lines, bold=hubs)
    ax.set(xlim=(-1.35, 1.35), ylim=(-1.2, 1.2))
    ax.set_axis_off()
    legend_below(ax, handles, drop=2, columns=4 if len(handles) == 4 else 3)
    return ax


def drawn_rows(result: Result, top: int = NETWORK_ROWS) -> tuple[pd.DataFrame, int]:
    """Return the rows that `network` draws, and the number of those that `interaction_graph` has."""
    rows = _network_rows(result)
    return _thinned(rows, significant_hubs(result)).head(top), len(rows)


def _network_rows(result: Result) -> pd.DataFrame:
    rows = distinct_rows(result).query("order > 1")
    significant = rows[is_significant(rows, result.record.alpha)]
    return significant if len(significant) else rows[rows["order"] == rows["order"].min()].head(_FEWEST_ROWS)


def _thinned(rows: pd.DataFrame, hubs: list[str]) -> pd.DataFrame:
    """Drop the rows that would crowd the network: those of higher orders, and most of a hub's pairs.

    The leads of signals always stay.
    """
    drawn: Counter[str] = Counter()
    keep, lowest = [], rows["order"].min()
    for names, verdict in zip(combinations_of(rows), rows["verdict"].fillna(NO_VERDICT), strict=True):
        most = _MOST_PER_HUB if len(names) == 2 else _MOST_PER_HUB // 2
        # A partner of three hubs would be placed on the lines between them.
        room = [most if name in hubs or not hubs else 2 for name in names]
        has_room = len(names) == lowest and all(drawn[name] < n for name, n in zip(names, room, strict=True))
        keep.append(verdict in ("interaction", "linked", "scale-dependent", "confounded") or has_room)
        drawn.update(names if keep[-1] else ())
    return rows.loc[keep]


def _graph_of(result: ProtectedResult, rows: pd.DataFrame) -> nx.Graph:
    combinations = combinations_of(rows)
    names = list(dict.fromkeys(name for each in combinations for name in each))
    features = result.features.set_index("feature").loc[names, ["kind", "carriers", "score", "p_adj"]]
    features = features.drop(columns="carriers") if result.min_count else features.astype({"carriers": int})
    hubs, graph = set(significant_hubs(result)), nx.Graph()
    for name, values in zip(names, features.to_dict("records"), strict=True):
        graph.add_node(name, name=name, hub=name in hubs, **_known(values))
    rows = rows.astype({"signal": "Int64", "proxies": "Int64"})
    records = rows[_EDGE_VALUES].assign(verdict=rows["verdict"].fillna(NO_VERDICT)).to_dict("records")
    for combination, evidence in zip(combinations, map(_known, records), strict=True):
        if len(combination) == 2:
            graph.add_edge(*combination, **evidence)
        else:
            junction = combination_label(combination)
            graph.add_node(junction, name=junction, kind=_JUNCTION, hub=False)
            graph.add_edges_from((junction, name, evidence) for name in combination)
    return graph


def _known(values: dict[Any, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if not pd.isna(value)}


def _node_places(graph: nx.Graph) -> Floats:
    """Return nodes x 2 places, from -1 to 1, whose distances follow path lengths (stress majorisation).

    Unlike a spring layout, this keeps separate components side by side instead of far apart.
    """
    paths = nx.floyd_warshall_numpy(graph)
    paths[np.isinf(paths)] = paths[np.isfinite(paths)].max() + 0.75
    weights = np.divide(1, paths**2, out=np.zeros_like(paths), where=paths > 0)
    solve = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    # The jitter parts a hub's partners, which scaling alone puts on one spot.
    points = classical_scaling(paths) + np.random.default_rng(0).normal(0, 0.2, (len(paths), 2))
    for _ in range(200):
        apart = np.linalg.norm(points[:, None] - points, axis=2)
        pulls = weights * paths / np.maximum(apart, 1e-9)
        points = solve @ (np.diag(pulls.sum(axis=1)) - pulls) @ points
    points = classical_scaling(np.linalg.norm(points[:, None] - points, axis=2))
    points -= (points.max(axis=0) + points.min(axis=0)) / 2
    placed: Floats = points / np.maximum(np.abs(points).max(axis=0), 1.0)
    return placed
