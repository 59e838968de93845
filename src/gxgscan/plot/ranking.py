"""The best scores against what chance gives: scree plots and null maxima."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gxgscan.errors import InputError
from gxgscan.plot.labels import label_points
from gxgscan.plot.privacy import protect
from gxgscan.plot.style import (
    CUT_OFF_LOOK,
    NO_VERDICT,
    PALE,
    PROXY,
    VERMILION,
    axes_or_new,
    key,
    legend_below,
    short_label,
    styled,
    verdict_points,
)
from gxgscan.result import Result
from gxgscan.result.rows import combinations_of, distinct_rows, is_proxy
from gxgscan.result.study import feature_noun
from gxgscan.result.words import counted, listed, order_noun, p_equals

Measure = Literal["rig", "z", "score"]

SCREE_SIZE = (3.0, 2.1)
_NO_ROWS = "Too few people carry the combinations of this run for a figure to show them; see results.tsv."


@styled()
def scree(
    result: Result,
    ax: Axes | None = None,
    *,
    order: int | None = None,
    measure: Measure | None = None,
    top: int = 100,
    within_order: bool = False,
    min_count: int | None = None,
) -> Axes:
    """Draw the best combinations of one order against their rank.

    A point's marker shows its verdict, or that it is a proxy. Above the dashed line, its score is
    significant after correcting for the whole search.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    order
        The order to draw. By default that of the leading row.
    measure
        `z`, `rig` or `score`. By default `z`, or `score` if no permutations were run.
    top
        How many combinations to show.
    within_order
        Draw the line of `p_adj`, which allows for this order alone, as Yee et al. (2013) do.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    if result.table.empty:
        raise InputError(_NO_ROWS)
    order = order or int(distinct_rows(result)["order"].iloc[0])
    measure = measure or ("z" if result.table["z"].notna().any() else "score")
    rows = _ranked(result, order, measure).head(top)
    ax = axes_or_new(ax, SCREE_SIZE)
    points = rows[["rank", measure]].to_numpy(float)
    proxies = is_proxy(result.table, result.signals).loc[rows.index].to_numpy()
    verdicts = np.where(proxies, PROXY, rows["verdict"].fillna(NO_VERDICT))
    ax.plot(*points.T, color=PALE, linewidth=0.7)
    handles, lines = verdict_points(ax, points, verdicts), []
    if (cut := cut_off(result, order, measure, within_order=within_order)) is not None:
        label = cut_off_label(result) + " of this order alone" * within_order
        handles.append(ax.axhline(cut, label=label, **CUT_OFF_LOOK))
        lines.append([(0, cut), (len(rows) + 1, cut)])
    ax.margins(x=0.04, y=0.12)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    searched = counted(result.record.searched[order], order_noun(order, feature_noun(result)))
    ax.set(title=f"Order {order}: {searched}", xlabel="Rank", ylabel=measure_name(result, measure))
    notable = (np.arange(len(rows)) == 0) | (verdicts == "interaction")
    first = np.lexsort([proxies, ~notable])
    named = rows.iloc[first[: np.clip(notable.sum(), 3, 6)]]
    labels = [short_label(names) for names in combinations_of(named)]
    label_points(ax, points[first], labels, radii=2.2, lines=lines)
    legend_below(ax, handles, columns=2 if len(handles) == 4 else 3)
    return ax


def null_size(result: Result) -> tuple[float, float]:
    return 3.2, 0.45 + 0.7 * len(result.record.searched)


@styled()
def null_maxima(result: Result, ax: Axes | None = None, *, min_count: int | None = None) -> Axes:
    """Draw the best observed value of each order beside a histogram of each permutation's best.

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
    if result.null.empty:
        raise InputError("This run has no permutations, so it has no null maxima to plot.")
    measure: Measure = "rig" if result.null["max_rig"].notna().any() else "score"
    orders = sorted(set(result.table.dropna(subset="rank")["order"]))
    if not orders:
        raise InputError(_NO_ROWS)
    ax = axes_or_new(ax, null_size(result))
    points, labels, lines = [], [], []
    for place, order in enumerate(orders):
        heights, edges = np.histogram(_maxima(result, order, measure), bins=24)
        ax.axhline(place, color=PALE, linewidth=0.5, zorder=0)
        ax.stairs(place - 0.6 * heights / heights.max(), edges, baseline=place, fill=True, color="#AEB7C0")
        lines += [[(x, place), (x, place - 0.6)] for x in edges[::2]]
        if (cut := cut_off(result, order, measure)) is not None:
            ax.plot([cut, cut], [place, place - 0.6], **CUT_OFF_LOOK)
        best = _ranked(result, order, measure).head(1)
        points.append((best[measure].iloc[0], place - 0.45))
        lines.append([points[-1], (points[-1][0], place)])
        ax.plot(
            *np.transpose(lines[-1]), color=VERMILION, linewidth=1, marker="v", markersize=5, markevery=[0]
        )
        p = p_equals(best["p_study"].iloc[0], result.record.alpha)
        labels.append(f"{short_label(combinations_of(best)[0], 34)}\nscore's corrected {p}")
    ax.use_sticky_edges = False
    ax.margins(x=0.06)
    ax.set_yticks(np.arange(len(orders)) - 0.3, [f"Order {order}" for order in orders])
    ax.set(ylim=(len(orders) - 1, -1.0), xlabel=measure_name(result, measure))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    label_points(ax, points, labels, lines=lines)
    draws = counted(result.record.n_permutations, "draw")
    handles = [
        Patch(color="#AEB7C0", label=f"best in each of {draws}"),
        key(cut_off_label(result), **CUT_OFF_LOOK),
    ]
    legend_below(ax, [*handles, key("best observed", color=VERMILION, marker="v")])
    return ax


def cut_off(result: Result, order: int, measure: Measure, *, within_order: bool = False) -> float | None:
    """Return the value above which `p_study` is significant, or None if there are too few draws.

    With `within_order`, it is that of `p_adj`.
    """
    maxima = _maxima(result, order, measure)
    allowed = int(result.record.alpha * (len(maxima) + 1) + 1e-9)
    if not allowed:
        return None
    cut = float(np.sort(maxima)[-allowed])
    if not within_order and len(result.record.searched) > 1:
        scores = result.null.pivot(index="draw", columns="order", values="max_score")
        largest = ((scores - scores.mean()) / scores.std()).max(axis="columns").fillna(0)
        cut = float(maxima.mean() + np.nan_to_num(maxima.std()) * np.sort(largest)[-allowed])
    # A fitted tail's p-values are not quite those of its saved draws, and the rows have the last word.
    rows = result.table[result.table["order"] == order]
    p = rows["p_adj" if within_order else "p_study"]
    below, above = rows[measure][p > result.record.alpha].max(), rows[measure][p <= result.record.alpha].min()
    return float(np.fmin(np.fmax(cut, below), above - 1e-8))


def cut_off_label(result: Result) -> str:
    return f"{100 * result.record.alpha:g}% cut-off"


def measure_name(result: Result, measure: Measure) -> str:
    if measure == "score":
        return "Balanced accuracy" if result.record.score == "ba" else "Score"
    return {"rig": "Relative information gain", "z": "Standardized score, z"}[measure]


def _maxima(result: Result, order: int, measure: Measure) -> pd.Series[float]:
    """Return each permutation's best value of one order, on the scale of `measure`."""
    maxima = result.null.loc[result.null["order"] == order, "max_rig" if measure == "rig" else "max_score"]
    return ((maxima - maxima.mean()) / maxima.std() if measure == "z" else maxima).dropna()


def _ranked(result: Result, order: int, measure: Measure) -> pd.DataFrame:
    if order not in result.record.searched:
        searched = listed([str(each) for each in result.record.searched], 6)
        raise InputError(f"This run did not search order {order}; it searched {searched}.")
    if measure not in ("rig", "z", "score"):
        raise InputError(f"`measure` must be rig, z or score; got {measure!r}.")
    rows = result.table[result.table["order"] == order].dropna(subset="rank")
    if rows.empty:
        raise InputError(_NO_ROWS)
    if (rows := rows.dropna(subset=measure)).empty:
        raise InputError(f'This run has no {measure} at order {order}; plot `measure="score"` instead.')
    return rows
