"""The network of significant combinations."""

from __future__ import annotations

from collections import Counter
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gxgscan.data import Floats
from gxgscan.errors import InputError
from gxgscan.plot.labels import label_points
from gxgscan.plot.pairs import classical_scaling
from gxgscan.plot.style import (
    INK,
    NO_VERDICT,
    VERDICT_STYLES,
    axes_or_new,
    key,
    legend_below,
    short_name,
    styled,
)
from gxgscan.result import Result
from gxgscan.result.rows import by_interest, combinations_of, hub_names
from gxgscan.result.words import combination_label
from gxgscan.settings import SIGNIFICANCE

NETWORK_SIZE = (5.2, 3.2)
_FEWEST_ROWS = 10
_MOST_PER_HUB = 8
_JUNCTION = "combination"
_NODE_LOOKS = {
    "feature": ("o", "white", ""),
    "hub": ("o", INK, "hub: significant on its own"),
    _JUNCTION: ("s", INK, "joins three or more"),
}
_EDGE_VALUES = ["order", "score", "gain", "z", "p_study", "p_interaction_adj"]


def interaction_graph(result: Result) -> nx.Graph:
    """Every significant combination as a NetworkX graph, or the ten best if none is significant.

    A pair is an edge. A larger combination is a node of kind `combination`, joined to its features.
    """
    return _graph_of(result, _network_rows(result))


@styled()
def network(result: Result, ax: Axes | None = None, *, top: int = 30) -> Axes:
    """The `top` leading combinations as a network, with hubs filled and edges styled by verdict."""
    rows = _network_rows(result)
    if rows.empty:
        raise InputError("This run has no combinations to join in a network; search order 2 or above.")
    graph = _graph_of(result, _thinned(rows, hub_names(result)).head(top))
    places = dict(zip(graph, _layout(graph), strict=True))
    ax = axes_or_new(ax, NETWORK_SIZE)
    handles, lines = [], []
    for layer, (verdict, look) in enumerate(VERDICT_STYLES.items()):
        edges = [(places[a], places[b]) for a, b, held in graph.edges(data="verdict") if held == verdict]
        if edges:
            style = {"color": look.colour, "linestyle": look.line, "linewidth": look.width}
            ax.add_collection(LineCollection(edges, zorder=1.9 - layer / 10, **style))
            handles.append(key(verdict, **style))
            lines += edges
    kinds = {node: _node_kind(values) for node, values in graph.nodes(data=True)}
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
    hubs = [short_name(node) for node in nodes if kinds[node] == "hub"]
    label_points(ax, points, labels, radii=sizes / 2, lines=lines, bold=hubs)
    ax.set(xlim=(-1.35, 1.35), ylim=(-1.2, 1.2))
    ax.set_axis_off()
    legend_below(ax, handles, drop=2, columns=4 if len(handles) == 4 else 3)
    return ax


def _node_kind(values: dict[str, Any]) -> str:
    return _JUNCTION if values["kind"] == _JUNCTION else "hub" if values["hub"] else "feature"


def _network_rows(result: Result) -> pd.DataFrame:
    rows = by_interest(result.table[result.table["order"] > 1])
    significant = rows[rows["p_study"] <= SIGNIFICANCE]
    return significant if len(significant) else rows[rows["order"] == rows["order"].min()].head(_FEWEST_ROWS)


def _thinned(rows: pd.DataFrame, hubs: list[str]) -> pd.DataFrame:
    """Without the explained rows that would bury the rest: supersets, and a hub's many pairs."""
    drawn: Counter[str] = Counter()
    keep, lowest = [], rows["order"].min()
    for names, verdict in zip(combinations_of(rows), rows["verdict"].fillna(NO_VERDICT), strict=True):
        most = _MOST_PER_HUB if len(names) == 2 else _MOST_PER_HUB // 2
        # A partner of three hubs would be placed on the lines between them.
        room = [most if name in hubs or not hubs else 2 for name in names]
        has_room = len(names) == lowest and all(drawn[name] < n for name, n in zip(names, room, strict=True))
        keep.append(verdict in ("interaction", "linked") or has_room)
        drawn.update(names if keep[-1] else ())
    return rows.loc[keep]


def _graph_of(result: Result, rows: pd.DataFrame) -> nx.Graph:
    combinations = combinations_of(rows)
    names = list(dict.fromkeys(name for each in combinations for name in each))
    features = result.features.set_index("feature").loc[names, ["kind", "carriers", "score", "p_adj"]]
    hubs, graph = set(hub_names(result)), nx.Graph()
    for name, values in zip(names, features.to_dict("records"), strict=True):
        graph.add_node(name, name=name, hub=name in hubs, **_known(values))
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


def _layout(graph: nx.Graph) -> Floats:
    """Places within a square of side 2 whose distances follow path lengths (stress majorisation).

    Unlike a spring layout, it keeps separate components side by side instead of far apart.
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
