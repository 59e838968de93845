"""Point labels that overlap neither each other nor the points, and stay inside the axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from gxgscan.data import Flags, Floats
from gxgscan.plot.style import GREY, SMALL

_ANGLES = np.radians(
    [0, 180, 90, 270, 30, 330, 150, 210, 60, 300, 120, 240, 15, 345, 165, 195, 45, 135, 225, 315]
)
_GAPS = np.array([2.0, 6.0, 12.0, 20.0, 30.0, 44.0, 60.0])
_LEADER_FROM = 5.0
_PAD = 1.2


def label_points(
    ax: Axes,
    points: ArrayLike,
    labels: Sequence[str],
    *,
    radii: ArrayLike = 3.0,
    lines: ArrayLike = (),
    bold: Sequence[str] = (),
) -> None:
    """Name the first `len(labels)` of `points`, most important first.

    `radii` are the points' sizes in typographic points, and `lines` are segments to keep off where
    possible. A label with no free place is left out rather than drawn over something.
    """
    ax.add_artist(_Placer(ax, np.asarray(points, float), labels, radii, np.asarray(lines, float), bold))


class _Placer(Artist):
    """Places labels just before they are drawn, since only then is the size of the axes final."""

    zorder = -1

    def __init__(
        self,
        ax: Axes,
        points: Floats,
        labels: Sequence[str],
        radii: ArrayLike,
        lines: Floats,
        bold: Sequence[str],
    ) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._points = ax, points.reshape(-1, 2)
        self._radii = np.broadcast_to(np.asarray(radii, float), len(self._points))
        self._line_points = _along(lines.reshape(-1, 2, 2), 60).reshape(-1, 2)
        self._texts = [
            ax.text(
                x,
                y,
                label,
                size=SMALL,
                ha="center",
                va="center",
                weight="bold" if label in bold else "normal",
            )
            for (x, y), label in zip(self._points, labels, strict=False)
        ]
        if len(lines):
            for text in self._texts:
                text.set_bbox({"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0.5})
        self._leaders = LineCollection([], colors=GREY, linewidths=0.4)
        ax.add_collection(self._leaders, autolim=False)
        for artist in [*self._texts, self._leaders]:
            artist.set_in_layout(False)
        self._placed_for: tuple[float, ...] = ()

    def draw(self, renderer: RendererBase) -> None:
        pixels_per_point = self._ax.figure.dpi / 72
        view = (*np.round(np.array(self._ax.bbox.size) / pixels_per_point, 1), *self._ax.viewLim.extents)
        if view != self._placed_for:
            self._placed_for = view
            self._place(renderer, pixels_per_point)

    def _place(self, renderer: RendererBase, scale: float) -> None:
        to_pixels = self._ax.transData
        centres = to_pixels.transform(self._points) / scale
        taken = _boxes(centres, self._radii[:, None] * 0.85)
        avoided = to_pixels.transform(self._line_points) / scale
        frame = np.array(self._ax.bbox.extents) / scale
        leaders = np.empty((0, 2, 2))
        for text, centre, radius in zip(self._texts, centres, self._radii, strict=False):
            text.set_visible(True)
            half = np.array(text.get_window_extent(renderer).size) / scale / 2 + _PAD
            place = _best_place(centre, radius, half, frame, taken, avoided)
            if place is None:
                text.set_visible(False)
                continue
            middle, leader = place
            text.set_position(tuple(to_pixels.inverted().transform(middle * scale)))
            taken = np.vstack([taken, _boxes(middle[None], half)])
            if np.hypot(*(leader[1] - leader[0])) > _LEADER_FROM:
                leaders = np.vstack([leaders, leader[None]])
                taken = np.vstack([taken, _boxes(_along(leader[None], 10)[0], np.array(0.1))])
        self._leaders.set_segments([to_pixels.inverted().transform(leader * scale) for leader in leaders])


def _best_place(
    centre: Floats, radius: float, half: Floats, frame: Floats, taken: Floats, avoided: Floats
) -> tuple[Floats, Floats] | None:
    """Return the middle of a label's nearest free place and the line that leads to it, or None.

    `half` is half the label's width and height. `frame` and each row of `taken` are boxes, as left,
    bottom, right and top. `avoided` holds points that the label should not cover. The unit is the point.
    """
    reach = _boxes(centre[None], radius + _GAPS[-1] + 2 * half + 3)
    taken = taken[_overlaps(reach, taken)[0]]  # A Manhattan plot has thousands of points farther off.
    gaps = np.repeat(_GAPS, len(_ANGLES))
    directions = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_GAPS), 1))
    touches = centre + directions * (radius + gaps)[:, None]
    middles = touches + half * np.clip(directions * 2, -1, 1)
    boxes = _boxes(middles, half)
    inside = (boxes[:, :2] >= frame[:2]).all(axis=1) & (boxes[:, 2:] <= frame[2:]).all(axis=1)
    free = np.flatnonzero(inside & ~_overlaps(boxes, taken).any(axis=1))
    if not len(free):
        return None
    leaders = np.stack([centre + directions * (radius + 0.5), touches], axis=1)[free]
    steps = _along(leaders, 12).reshape(-1, 2)
    is_text = taken[:, 2] - taken[:, 0] > 1.2 * (taken[:, 3] - taken[:, 1])
    crossed = _overlaps(np.hstack([steps, steps]), taken).reshape(len(free), -1, len(taken)).max(axis=1)
    on_line = _overlaps(boxes[free], np.hstack([avoided, avoided])).any(axis=1)
    # A label that almost touches another point would be read as that point's.
    others = taken[~is_text & ~_overlaps(np.tile(centre, (1, 2)), taken)[0]]
    misleads = _overlaps(_boxes(middles[free], half + 3), others).any(axis=1)
    costs = gaps[free] + 25 * on_line + 15 * misleads + 2 * crossed.sum(axis=1)
    costs[crossed[:, is_text].any(axis=1)] = np.inf
    best = costs.argmin()
    return (middles[free[best]], leaders[best]) if np.isfinite(costs[best]) else None


def _boxes(middles: Floats, half: Floats) -> Floats:
    return np.hstack([middles - half, middles + half])


def _overlaps(boxes: Floats, others: Floats) -> Flags:
    """Return, as boxes x others, whether each two boxes overlap."""
    left, bottom, right, top = boxes.T[:, :, None]
    overlap: Flags = (
        (left < others[:, 2]) & (right > others[:, 0]) & (bottom < others[:, 3]) & (top > others[:, 1])
    )
    return overlap


def _along(segments: Floats, count: int) -> Floats:
    """Return `count` evenly spaced points on each segment, as segments x count x 2."""
    return np.linspace(segments[:, 0], segments[:, 1], count, axis=1)
