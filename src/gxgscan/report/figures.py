"""Which figures a result gets, how to read each, and how they become files."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from gxgscan import plot
from gxgscan.plot.cells import grid_size, risk_size
from gxgscan.plot.overview import CARRIERS_SIZE, MANHATTAN_SIZE, qc_size
from gxgscan.plot.pairs import GAIN_SIZE, MDS_SIZE, NETWORK_SIZE
from gxgscan.plot.privacy import ProtectedResult
from gxgscan.plot.ranking import SCREE_SIZE, Measure, null_size
from gxgscan.plot.style import VERDICT_STYLES, legend_below, styled
from gxgscan.result.rows import Names
from gxgscan.result.summary import feature_noun

PNG_DPI = 300
_PANEL_GAP = 0.75
# Without dates, the same result gives the same files.
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_type": zlib.Z_RLE}},
}


@dataclass(frozen=True)
class FigurePlan:
    """One figure of the report, before it is drawn. `name` is its file's, and sizes are in inches."""

    name: str
    title: str
    how_to_read: str
    panels: Sequence[Callable[[Axes], Axes]]
    panel_size: tuple[float, float]
    share_y: bool = False


def plan_figures(result: ProtectedResult, hits: list[Names]) -> list[FigurePlan]:
    """Return every figure that the result has the data for. `hits` are the combinations with a card."""
    cards = (plan for number, names in enumerate(hits, 1) for plan in _card_figures(result, number, names))
    return [*_pair_figures(result), *_ranking_figures(result), *_feature_figures(result), *cards]


@styled()
def save_figure(plan: FigurePlan, folder: Path, formats: Sequence[str]) -> dict[str, Any]:
    """Write a figure in each format, and return what the page needs: its `plan`, `svg` and `width`."""
    figure = draw_figure(plan)
    # Measured once here, the margins cost each format no drawing pass of its own.
    box = figure.get_tightbbox().padded(0.08)
    for suffix in formats:
        figure.savefig(
            folder / f"{plan.name}.{suffix}", dpi=PNG_DPI, bbox_inches=box, **_SAVE_OPTIONS[suffix]
        )
    return {"plan": plan, "svg": (folder / f"{plan.name}.svg").read_bytes(), "width": box.width}


@styled()
def draw_figure(plan: FigurePlan) -> Figure:
    """Draw the panels at their exact size, two to a row. Their labels reach outside the figure's edge."""
    columns, rows = min(len(plan.panels), 2), (len(plan.panels) + 1) // 2
    width, height = plan.panel_size
    size = (columns * (width + _PANEL_GAP) - _PANEL_GAP, rows * (height + _PANEL_GAP) - _PANEL_GAP)
    figure = Figure(figsize=size, dpi=PNG_DPI)
    FigureCanvasAgg(figure)
    places = figure.add_gridspec(
        rows, columns, left=0, right=1, bottom=0, top=1, wspace=_PANEL_GAP / width, hspace=_PANEL_GAP / height
    )
    axes = [draw(figure.add_subplot(places[number])) for number, draw in enumerate(plan.panels)]
    if len(axes) > 1:
        _share_legend(axes)
    if plan.share_y:
        limits = [limit for ax in axes for limit in ax.get_ylim()]
        for ax in axes:
            ax.set_ylim(min(limits), max(limits))
    return figure


def _share_legend(axes: list[Axes]) -> None:
    entries: dict[Any, Artist] = {}
    for ax in axes:
        if legend := ax.get_legend():
            entries |= {entry.get_label(): entry for entry in ax.get_legend_handles_labels()[0]}
            legend.remove()
    last_row = axes[(len(axes) - 1) // 2 * 2]
    in_order = sorted(entries, key=lambda label: [*VERDICT_STYLES, label].index(label))
    middle = 0.5 / last_row.get_position().width
    legend_below(last_row, [entries[label] for label in in_order], columns=len(entries), middle=middle)


def _ranking_figures(result: ProtectedResult) -> Iterator[FigurePlan]:
    def screes(measure: Measure) -> list[Callable[[Axes], Axes]]:
        orders = sorted(set(result.table.dropna(subset=["rank", measure])["order"]))
        return [partial(plot.scree, result, order=order, measure=measure) for order in orders]

    if panels := screes("z"):
        how = (
            "The best combinations by rank. z is the distance from the best score that chance gives, so it "
            "can be compared between orders. Points above the dashed line are significant within "
            "their order. An interaction has a test of its own, so it can lie below the line."
        )
        yield FigurePlan("scree_z", "Scree plot of z", how, panels, SCREE_SIZE, share_y=True)
    has_rig = result.table["rig"].notna().any() and result.record.score == "ig"
    if panels := screes("rig" if has_rig else "score"):
        name = "relative information gain" if has_rig else "the score"
        how = (
            "The best combinations by rank, on the raw scale. Those before a sharp drop stand out from the "
            "rest. This scale grows with the order by itself, so compare only within an order."
        )
        yield FigurePlan("scree_rig", f"Scree plot of {name}", how, panels, SCREE_SIZE)
    if len(result.null) and result.table["rank"].notna().any():
        how = (
            "The grey heap is the best value of the whole search on each permuted trait. "
            "A score is significant only if it lies beyond nearly all of that heap. An interaction has a "
            "test of its own."
        )
        panels = [partial(plot.null_maxima, result)]
        yield FigurePlan("null_maxima", "The best result against chance", how, panels, null_size(result))


def _pair_figures(result: ProtectedResult) -> Iterator[FigurePlan]:
    noun = feature_noun(result)
    if (result.table["order"] > 1).any():
        how = (
            f"Each line joins {noun}s that stand out together, and its style is the verdict: only a "
            f"thick, solid line is an interaction. A star of other lines is usually one {noun}'s own "
            "effect. The leading combinations are drawn; network.graphml has more."
        )
        how += " A signal is drawn once, without its proxies." if len(result.signals) else ""
        yield FigurePlan("network", "Interaction network", how, [partial(plot.network, result)], NETWORK_SIZE)
    if len(result.pairs) > 1:
        how = (
            f"Orange pairs score more than their two {noun}s do apart; blue pairs carry overlapping "
            f"information. The {noun}s shown were chosen for their high scores, so some colour is chance. "
            "Pairs that the search left out are drawn too. A pair with too few carriers is blank."
        )
        yield FigurePlan("gain", "Gain of each pair", how, [partial(plot.gain, result)], GAIN_SIZE)
        how = (
            f"The leading {noun}s. The farther apart two points lie, the more strongly that pair is "
            f"associated with the trait; the larger a point, the stronger that {noun} is on its own."
        )
        yield FigurePlan("mds", "MDS map", how, [partial(plot.mds, result)], MDS_SIZE)


def _feature_figures(result: ProtectedResult) -> Iterator[FigurePlan]:
    noun = feature_noun(result)
    how = f"Each {noun} on its own. One that stands far above the rest lifts all its combinations."
    searched = result.features[result.features["kind"] != "exposure"]
    if searched["score"].notna().any():
        yield FigurePlan("manhattan", "Main effects", how, [partial(plot.manhattan, result)], MANHATTAN_SIZE)
    how = (
        f"Left: what was kept (blue), and why the rest was dropped (orange). Right: how many people "
        f"carry each {noun}. A pair can be tested only if enough people carry both."
    )
    panels = [partial(plot.qc, result)]
    if searched["carriers"].notna().any():
        panels.append(partial(plot.carriers, result))
    yield FigurePlan("qc", "What was kept", how, panels, (CARRIERS_SIZE[0], qc_size(result)[1]))


def _card_figures(result: ProtectedResult, number: int, names: Names) -> Iterator[FigurePlan]:
    if names not in result.cell_tables:
        return
    cells, family = result.cell_tables[names], result.record.family
    how = (
        f"The bars sum {family.residuals}. A cell is dark where the blue bar is at least as tall; "
        "a white cell is empty."
    )
    panels = [partial(plot.grid, result, combination=names)]
    yield FigurePlan(f"grid_{number}", "GMDR grid", how, panels, grid_size(cells))
    how = "A diamond far outside its cell's interval marks a cell that the parts alone do not explain."
    panels = [partial(plot.risk, result, combination=names)]
    yield FigurePlan(f"risk_{number}", family.estimate_title, how, panels, risk_size(cells))
