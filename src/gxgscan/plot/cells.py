"""One combination, cell by cell: the GMDR grid, and risk beside what lower orders predict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from gxgscan.data import Floats
from gxgscan.plot.privacy import protect
from gxgscan.plot.style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    ORANGE,
    PALE,
    SMALL,
    VERMILION,
    axes_or_new,
    legend_below,
    name_ticks,
    short_name,
    styled,
)
from gxgscan.result import Result
from gxgscan.result.rows import CellTable
from gxgscan.result.words import TIMES

_HIGH_RISK = "#B9C0C8"
_MOST_NUMBERED_CELLS = 36
_MOST_RISK_ROWS = 27
_BLOCK_GAP = 0.25
_LETTERS_PER_INCH = 12
_ROUNDED = "Rounded, to protect individuals"


def grid_size(cells: CellTable, stacked: bool = False) -> tuple[float, float]:
    """Return the width and height of a combination's grid, in inches."""
    columns, rows = (_positions(cells.levels[side])[-1] + 1 for side in _sides(stacked))
    width = min(1.1, max(0.66, 2.5 / columns), 6.4 / columns)
    return columns * width, rows * width * 0.85


@styled()
def grid(
    result: Result,
    ax: Axes | None = None,
    *,
    combination: Sequence[str] | None = None,
    stacked: bool = False,
    min_count: int | None = None,
) -> Axes:
    """Draw the GMDR grid of one combination.

    Each cell has two bars: the sums of its people's positive and negative residuals. If a binary trait was
    adjusted for nothing, they are its cases and controls, as in MDR. High-risk cells are dark.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    combination
        The names of the features of any combination in `result.cells`. By default the leading one.
    stacked
        Put the blocks of three or more features below each other, for a narrow page.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    cells, sides = result.cells_of(combination), _sides(stacked)
    ax = axes_or_new(ax, grid_size(cells, stacked))
    across, down = (_positions(cells.levels[side]) for side in sides)
    x, y = across[_slots(cells, sides[0])], down[_slots(cells, sides[1])]
    every_x, every_y = np.meshgrid(across, down)
    _boxes(ax, every_x.ravel(), every_y.ravel(), 1, 1, facecolor="white", edgecolor=PALE, lw=0.5)
    shades = np.where(cells.rows["high_risk"].to_numpy(bool), _HIGH_RISK, FAINT)
    _boxes(ax, x, y, 1, 1, facecolor=list(shades), edgecolor=GREY, lw=0.5)
    are_counts = shows_counts(result, cells)
    sums = cells.rows[["cases", "controls"] if are_counts else ["positive", "negative"]].abs().to_numpy(float)
    # With rare variants one cell holds nearly everyone, and on its scale the others would be flat.
    own_scales = bool(sums.sum(axis=1).max(initial=0) > 0.5 * sums.sum())
    _bars(ax, x, y, sums, own_scales, numbered=every_x.size <= _MOST_NUMBERED_CELLS, whole=are_counts)
    ax.set(xlim=(0, across[-1] + 1), ylim=(down[-1] + 1, 0))
    ax.set_axis_off()
    _name_levels(ax, cells, across, 0, stacked)
    _name_levels(ax, cells, down, 1, stacked)
    high, low = result.record.family.cell_classes
    handles = [
        Patch(facecolor=BLUE, label="cases" if are_counts else "positive residuals"),
        Patch(facecolor=ORANGE, label="controls" if are_counts else "negative residuals"),
        Patch(facecolor=_HIGH_RISK, edgecolor=GREY, lw=0.5, label=high),
        Patch(facecolor=FAINT, edgecolor=GREY, lw=0.5, label=low),
    ]
    remarks = ["Each cell has its own scale"] * own_scales + [_ROUNDED] * ("rounded" in cells.rows)
    title = "\n".join(remarks) or None
    legend_below(ax, handles, drop=5, columns=2 if len(across) < 6 else 5, title=title)
    return ax


def shows_counts(result: Result, cells: CellTable) -> bool:
    """Return whether a grid's residuals only count cases and controls, as they do without any adjustment."""
    record, rows = result.record, cells.rows
    if not record.cases or "cases" not in rows:
        return False
    share = record.cases / record.samples
    expected = rows[["cases", "controls"]].to_numpy(float) * [1 - share, share]
    return np.allclose(rows[["positive", "negative"]].abs().to_numpy(float), expected, rtol=1e-4, atol=1e-4)


def _bars(
    ax: Axes, x: Floats, y: Floats, sums: Floats, own_scales: bool, *, numbered: bool, whole: bool
) -> None:
    """Draw two bars in each cell. `x` and `y` are its top left corner, and `sums` is cells x 2."""
    tallest = sums.max(axis=1 if own_scales else None, keepdims=True, initial=1e-12)
    heights = sums / tallest * (0.68 if numbered else 0.9)
    for side, colour in enumerate([BLUE, ORANGE]):
        left, tops = x + 0.11 + 0.45 * side, y + 1 - heights[:, side]
        _boxes(ax, left, tops, 0.33, heights[:, side], facecolor=colour, lw=0)
        for middle, top, value in zip(left + 0.165, tops, sums[:, side], strict=True) if numbered else ():
            text = f"{value:.1f}" if value < 99.95 and not whole else f"{value:.0f}"
            ax.text(middle, top - 0.02, text, size=SMALL - 0.5, ha="center", va="bottom", in_layout=False)


def risk_size(cells: CellTable) -> tuple[float, float]:
    """Return the width and height of a combination's risk plot, in inches."""
    rows = min(len(cells.rows), _MOST_RISK_ROWS)
    return 2.1, max(1.7, 0.2 + 0.135 * rows)


@styled()
def risk(
    result: Result,
    ax: Axes | None = None,
    *,
    combination: Sequence[str] | None = None,
    min_count: int | None = None,
) -> Axes:
    """Draw the share of cases, or the trait's mean, in each cell of one combination.

    A dot with its 95% interval is what was observed. A diamond is what the model without the
    interaction predicts for the same people. The 27 largest cells are drawn.

    Parameters
    ----------
    result
        A finished scan, from `scan` or `load`.
    ax
        The axes to draw on. By default a new pyplot figure is made.
    combination
        The names of the features of any combination in `result.cells`. By default the leading one.
    min_count
        Show no count of fewer than this many people, as in `write_report`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    result = protect(result, min_count)
    cells = result.cells_of(combination)
    rows = cells.rows.nlargest(_MOST_RISK_ROWS, "n").sort_index()
    ax = axes_or_new(ax, risk_size(cells))
    places = np.arange(len(rows))
    ax.hlines(places, rows["lower"], rows["upper"], color=BLUE, linewidth=1)
    parts = {1: "the covariates", 2: "main effects"}.get(len(cells.names), "lower orders")
    if len(cells.names) == 1 and np.ptp(rows["predicted"]) < 1e-9:
        parts = "the overall mean"
    hollow: dict[str, Any] = {"mfc": "none", "mec": VERMILION, "ms": 5, "mew": 0.9}
    handles = [
        *ax.plot(rows["estimate"], places, "o", color=BLUE, ms=3.5, label="observed, with 95% interval"),
        *ax.plot(rows["predicted"], places, "D", label=f"predicted by {parts} alone", **hollow),
    ]
    labels = [[f"({text})" if " or " in text else text for text in row] for row in cells.labels()]
    ticks = [
        f"{_joined(labels[row], TIMES)}  (n = {n:,})" for row, n in zip(rows.index, rows["n"], strict=True)
    ]
    name_ticks(ax.yaxis, places, ticks)
    ax.set_xlabel(result.record.family.estimate_label.format(trait=short_name(result.record.trait)))
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    ax.tick_params(axis="y", length=0)
    heading = _joined(cells.names, f"{TIMES.rstrip()}\n" if sum(map(len, cells.names)) > 24 else TIMES)
    _beside(ax, heading, (0, 1), (-3.5, 2), ha="right", va="bottom", weight="bold")
    if len(rows) < len(cells.rows):
        note = f"The {len(rows)} largest of {len(cells.rows)} cells"
        _beside(ax, note, (1, 1), (0, 2), ha="right", va="bottom")
    legend_below(ax, handles, columns=1, title=_ROUNDED if "rounded" in cells.rows else None)
    return ax


def _joined(texts: Sequence[str], separator: str) -> str:
    return separator.join(map(short_name, texts))


def _beside(ax: Axes, text: str, at: tuple[float, float], offset: tuple[float, float], **look: Any) -> None:
    """Write text at an offset, in points, from a place given as fractions of the axes."""
    ax.annotate(text, at, offset, "axes fraction", "offset points", size=SMALL, color=INK, **look)


def _sides(stacked: bool) -> tuple[slice, slice]:
    """Return which features make a grid's columns, and which its rows."""
    return (slice(0, 1), slice(1, None)) if stacked else (slice(0, None, 2), slice(1, None, 2))


def _positions(levels: Sequence[dict[int, str]]) -> Floats:
    """Return where each column (or row) starts. The first feature varies fastest; others form blocks."""
    slots = np.arange(math.prod(map(len, levels)))
    blocks = np.cumprod([len(each) for each in levels], dtype=int)
    return np.asarray(slots + _BLOCK_GAP * (slots[:, None] // blocks).sum(axis=1), float)


def _slots(cells: CellTable, features: slice) -> pd.Series[int]:
    """Return the number of each cell's column or row, which these `features` make."""
    slots, step = pd.Series(0, index=cells.rows.index), 1
    for place in range(len(cells.names))[features]:
        slots += step * cells.rows[f"level_{place + 1}"].map(list(cells.levels[place]).index)
        step *= len(cells.levels[place])
    return slots


def _name_levels(ax: Axes, cells: CellTable, starts: Floats, side: int, stacked: bool) -> None:
    """Name the columns (side 0) or rows (side 1): the first feature's levels, then the others' blocks."""

    def write(text: str, at: float, away: float, weight: str) -> None:
        if side == 0:
            _beside(ax, text, (at, 1), (0, away), ha="center", va="bottom", weight=weight)
        else:
            turn = 90 if len(text) > 3 or away > 3 else 0
            _beside(ax, text, (0, 1 - at), (-away, 0), ha="right", va="center", weight=weight, rotation=turn)

    step, extent = 1, starts[-1] + 1
    # Short names of rows, such as A/G, stay level, and need more room than turned ones.
    extra = 8 * (side == 1 and any(len(text) == 3 for each in cells.levels[1:2] for text in each.values()))
    letters_per_cell = grid_size(cells, stacked)[side] / extent * _LETTERS_PER_INCH
    features = _sides(stacked)[side]
    for band, (name, levels) in enumerate(zip(cells.names[features], cells.levels[features], strict=True)):
        middles = (starts.reshape(-1, step).mean(axis=1) + 0.5) / extent
        room = int(step * letters_per_cell)
        for at, level in zip(middles, cycle(levels.values())):
            if band == 0:
                write(short_name(level, int(1.25 * room)), at, 3, "normal")
            else:
                level = short_name(level, room // 2)
                write(
                    f"{short_name(name, room - len(level) - 2)}: {level}", at, 14 + extra + 13 * band, "bold"
                )
        step *= len(levels)
        for at in middles.reshape(-1, step).mean(axis=1) if band == 0 else ():
            alone = step == len(starts)
            write(
                short_name(name, int(step * letters_per_cell)), at, 14 + extra, "bold" if alone else "normal"
            )


def _boxes(ax: Axes, x: ArrayLike, y: ArrayLike, width: float, height: ArrayLike, **look: Any) -> None:
    """Draw many rectangles as one artist, which is far faster than one patch each."""
    left, top = np.asarray(x), np.asarray(y)
    right, bottom = left + width, top + np.asarray(height)
    corners = np.transpose([(left, top), (right, top), (right, bottom), (left, bottom)], (2, 0, 1))
    ax.add_collection(PolyCollection(list(corners), clip_on=False, **look), autolim=False)
