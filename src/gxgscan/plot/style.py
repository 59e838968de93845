"""The one look that all figures share. Colours are Okabe and Ito's, and never the only cue."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from gxgscan.data import Floats, Integers
from gxgscan.result.words import combination_label
from gxgscan.settings import SMALLEST_P

INK = "#1F2933"
GREY = "#8A949E"
PALE = "#CDD3D9"
FAINT = "#F4F5F7"
BLUE = "#0072B2"
ORANGE = "#E69F00"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
SKY = "#56B4E9"

MINUS_LOG = "\N{MINUS SIGN}log\N{SUBSCRIPT ONE}\N{SUBSCRIPT ZERO} p"
SMALL = 7.0
"""The size of labels and legends, in points."""


NO_VERDICT = "no verdict"
PROXY = "proxy"
VERDICT_STYLES: dict[str, dict[str, Any]] = {
    "interaction": {"color": VERMILION, "marker": "D", "ms": 4.4, "ls": "-", "lw": 2.6},
    PROXY: {"color": "#E8B48C", "marker": "D", "ms": 3.0, "ls": "-", "lw": 0.8},
    "scale-dependent": {"color": SKY, "marker": "v", "ms": 4.4, "ls": (0, (6, 1.5)), "lw": 1.6},
    "confounded": {"color": INK, "marker": "X", "ms": 4.6, "ls": (0, (1.2, 1.2)), "lw": 1.6},
    "linked": {"color": PURPLE, "marker": "s", "ms": 4, "ls": (0, (4, 1.2, 1, 1.2)), "lw": 1.6},
    "associated": {"color": GREEN, "marker": "s", "ms": 4, "ls": "-", "lw": 1.0},
    "unresolved": {"color": ORANGE, "marker": "^", "ms": 4, "ls": (0, (3, 1.5)), "lw": 1.6},
    "lower-order": {"color": BLUE, "marker": "o", "ms": 4, "ls": "-", "lw": 0.8},
    "not-significant": {"color": GREY, "marker": "o", "ms": 2.6, "ls": (0, (1, 2)), "lw": 1.0},
    NO_VERDICT: {"color": GREY, "marker": "o", "ms": 2.6, "ls": (0, (1, 2)), "lw": 1.0},
}
"""Matplotlib's keywords for the point, and for the network's edge, of each verdict and of a proxy."""

CUT_OFF_LOOK: dict[str, Any] = {"color": INK, "linestyle": (0, (3, 2)), "linewidth": 0.7}
LETTER_WIDTH = 0.062
"""About how wide a digit or letter of size `SMALL` is, in inches."""

_RC: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 8,
    "text.color": INK,
    # A dollar sign in a name is a dollar sign.
    "text.parse_math": False,
    "text.usetex": False,
    # Unhinted text is as wide in PNG as in SVG, so one layout serves both.
    "text.hinting": "no_hinting",
    "axes.labelsize": 8,
    "axes.titlelocation": "left",
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "legend.fontsize": SMALL,
    "legend.title_fontsize": SMALL,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "pdf.fonttype": 42,
    # Text stays text, so that it can be edited, and equal figures give equal files.
    "svg.fonttype": "none",
    "svg.hashsalt": "gxgscan",
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style to what is made inside, and leave the user's own settings alone."""
    with mpl.rc_context(_RC), warnings.catch_warnings():
        # Names in a script that the font lacks are still right in the SVG files and the report.
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        yield


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return `ax` in gxgscan's style, or the axes of a new pyplot figure, about `size` inches large."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(size[0] + 1.4, size[1] + 1.0), layout="constrained").add_subplot()
    # The user's axes were made before the style applied, and ticks may be made after it has ended.
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set(color=INK, linewidth=0.6)
    ax.tick_params(labelsize=SMALL, colors=INK, width=0.6, length=2.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set(size=8, color=INK, parse_math=False)
    return ax


def width_of(ax: Axes) -> float:
    """Return the width of the axes, in inches."""
    return float(ax.bbox.width / ax.figure.dpi)


def verdict_points(ax: Axes, points: Floats, verdicts: ArrayLike) -> list[Line2D]:
    """Draw points in their verdicts' styles, and return the markers, the most newsworthy first."""
    drawn = []
    for verdict, look in reversed(VERDICT_STYLES.items()):
        if (shown := np.asarray(verdicts) == verdict).any():
            style: dict[str, Any] = look | {"ls": "", "mew": 0}
            drawn += ax.plot(*points[shown].T, label=verdict, clip_on=False, **style)
    return drawn[::-1]


def one_per_spot(points: Floats, columns: int, rows: int) -> Integers:
    """Return the index of one point in each occupied square of a grid; the rest would be drawn over it."""
    spots = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12) * [columns, rows]
    return np.unique(spots.astype(int) @ [rows + 1, 1], return_index=True)[1]


def minus_log(p: ArrayLike) -> Floats:
    """Return -log10 of p-values, which may have underflowed to zero."""
    return np.asarray(-np.log10(np.maximum(np.asarray(p, float), SMALLEST_P)))


def name_ticks(axis: Axis, places: ArrayLike, names: Sequence[str], **look: Any) -> None:
    """Label ticks with the user's names, in which a dollar sign must not start a formula."""
    axis.set_ticks(places, names, parse_math=False, **look)


def legend_below(
    ax: Axes,
    handles: Sequence[Artist],
    *,
    drop: float = 28,
    columns: int = 3,
    middle: float = 0.5,
    title: str | None = None,
) -> None:
    """Put a legend `drop` points below the axes, where it hides nothing, in at most `columns` columns."""
    if handles:
        widths = [0.42 + 0.9 * LETTER_WIDTH * len(str(each.get_label())) for each in handles]
        room = max(2 * middle * width_of(ax) + 0.5, 3.2)
        while columns > 1 and sum(each.max(initial=0) for each in np.array_split(widths, columns)) > room:
            columns -= 1
        below = ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
        ax.legend(
            handles=handles,
            loc="upper center",
            bbox_to_anchor=(middle, 0),
            bbox_transform=ax.transAxes + below,
            ncols=columns,
            title=title,
            borderaxespad=0,
        )


def key(label: str, **look: Any) -> Line2D:
    """Return a legend entry that belongs to no drawn line."""
    return Line2D([], [], label=label, **{"linestyle": "", "markersize": 4.5, **look})


def short_name(name: str, longest: int = 26) -> str:
    """Return a name on one line. A long one loses its middle, since names often differ only at the end."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    longest = max(longest, 3)
    if len(name) <= longest:
        return name
    tail = longest // 3
    return f"{name[: longest - tail - 1]}\N{HORIZONTAL ELLIPSIS}{name[-tail:]}"


def short_label(names: Sequence[str], width: int = 34) -> str:
    """Return a combination's name, broken into lines of about `width` letters."""
    lines: list[list[str]] = [[]]
    for name in map(short_name, names):
        if lines[-1] and len(combination_label([*lines[-1], name])) > width:
            lines.append([""])
        lines[-1].append(name)
    return "\n".join(combination_label(line).lstrip() for line in lines)
