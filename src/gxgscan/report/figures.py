"""Which figures a result gets, how to read each, and how they become files."""

from __future__ import annotations

import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from gxgscan import plot
from gxgscan.plot.cells import grid_size, risk_size, shows_counts
from gxgscan.plot.genome import MANHATTAN_SIZE, MAP_SIZE, anchors_of, mapped_pairs
from gxgscan.plot.overview import CARRIERS_SIZE, qc_size
from gxgscan.plot.pairs import GAIN_SIZE, MDS_SIZE, NETWORK_SIZE, drawn_rows
from gxgscan.plot.privacy import ProtectedResult
from gxgscan.plot.quantiles import QQ_SIZE, describe_tested, tested_p
from gxgscan.plot.ranking import SCREE_SIZE, Measure, null_size
from gxgscan.plot.style import VERDICT_STYLES, legend_below, styled
from gxgscan.result.rows import Names, is_significant
from gxgscan.result.study import feature_noun
from gxgscan.result.words import counted

PNG_DPI = 300
_PANEL_GAP = 0.85
_MOST_ANCHORS = 4
_PHONE_WIDTH = 4.25
"""A wider figure, in inches, is drawn again for a phone, whose screen would shrink its labels too much."""
_NARROW_PANEL = 3.3
_PHONE_DPI = 200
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
    columns: int = 2
    can_narrow: bool = True
    """Whether the panels can be drawn less wide."""
    on_phone: FigurePlan | None = None
    """What a phone shows instead, if narrowing will not do."""

    def for_phone(self) -> FigurePlan | None:
        width, height = self.panel_size
        narrowed = replace(self, panel_size=(min(width, _NARROW_PANEL), height), columns=1)
        return narrowed if self.can_narrow else self.on_phone


def plan_figures(result: ProtectedResult, leading: list[Names]) -> list[FigurePlan]:
    """Return every figure that the result has the data for. `leading` are the combinations with a card."""
    cards = (plan for number, names in enumerate(leading, 1) for plan in _card_figures(result, number, names))
    kinds = (_test_figures, _pair_figures, _ranking_figures, _feature_figures)
    return [*(plan for kind in kinds for plan in kind(result)), *cards]


@styled()
def save_figure(plan: FigurePlan, folder: Path, formats: Sequence[str]) -> dict[str, Any]:
    """Write a figure in each format, and return what the page needs: its `plan`, `svg` and `width`.

    The page's `narrow_svg`, if there is one, and its `narrow_width` are for phones.
    """
    figure = draw_figure(plan)
    # Measured once here, the margins cost each format no drawing pass of its own.
    box = figure.get_tightbbox().padded(0.08)
    for suffix in formats:
        figure.savefig(
            folder / f"{plan.name}.{suffix}", dpi=PNG_DPI, bbox_inches=box, **_SAVE_OPTIONS[suffix]
        )
    saved = {"plan": plan, "svg": (folder / f"{plan.name}.svg").read_bytes(), "width": box.width}
    narrow = io.BytesIO()
    if box.width > _PHONE_WIDTH and (for_phone := plan.for_phone()):
        figure = draw_figure(for_phone)
        box = figure.get_tightbbox().padded(0.04)
        figure.savefig(narrow, format="svg", dpi=_PHONE_DPI, bbox_inches=box, **_SAVE_OPTIONS["svg"])
    return saved | {"narrow_svg": narrow.getvalue(), "narrow_width": box.width}


@styled()
def draw_figure(plan: FigurePlan) -> Figure:
    """Draw the panels at their exact size. Their labels reach outside the figure's edge."""
    columns = min(len(plan.panels), plan.columns)
    rows = -(-len(plan.panels) // columns)
    width, height = plan.panel_size
    size = (columns * (width + _PANEL_GAP) - _PANEL_GAP, rows * (height + _PANEL_GAP) - _PANEL_GAP)
    figure = Figure(figsize=size, dpi=PNG_DPI)
    FigureCanvasAgg(figure)
    places = figure.add_gridspec(
        rows, columns, left=0, right=1, bottom=0, top=1, wspace=_PANEL_GAP / width, hspace=_PANEL_GAP / height
    )
    axes = [draw(figure.add_subplot(places[number])) for number, draw in enumerate(plan.panels)]
    if len(axes) > 1:
        _share_legend(axes, columns)
    if plan.share_y:
        limits = [limit for ax in axes for limit in ax.get_ylim()]
        for ax in axes:
            ax.set_ylim(min(limits), max(limits))
    return figure


def _share_legend(axes: list[Axes], columns: int) -> None:
    entries: dict[Any, Artist] = {}
    for ax in axes:
        if legend := ax.get_legend():
            entries |= {entry.get_label(): entry for entry in ax.get_legend_handles_labels()[0]}
            legend.remove()
    last_row = axes[(len(axes) - 1) // columns * columns]
    in_order = sorted(entries, key=lambda label: [*VERDICT_STYLES, label].index(label))
    middle = 0.5 / last_row.get_position().width
    legend_below(last_row, [entries[label] for label in in_order], columns=len(entries), middle=middle)


def _test_figures(result: ProtectedResult) -> Iterator[FigurePlan]:
    noun = feature_noun(result)
    if len(p := tested_p(result, "interactions")):
        has_product = (result.statistics if len(result.statistics) else result.calibration)[
            "p_product"
        ].count()
        how = (
            f"The {'product test' if has_product else 'test of all cells'}, not corrected. If the test is "
            "calibrated, the points follow the line, and \N{GREEK SMALL LETTER LAMDA} is near 1. Below 1, "
            "it is cautious."
        )
        if "random" in describe_tested(result, "interactions", len(p)):
            how += " A random sample need not hold the signals."
        panels = [partial(plot.qq, result, test="interactions")]
        yield FigurePlan("qq_interactions", "QQ plot of the interaction test", how, panels, QQ_SIZE)
    if len(tested_p(result, "features")) > 1:
        how = (
            f"Each {noun} on its own. A few points far above the line are main effects. If most lie above "
            "it, look for ancestry, batches or linkage disequilibrium."
        )
        panels = [partial(plot.qq, result, test="features")]
        yield FigurePlan("qq_features", "QQ plot of main effects", how, panels, QQ_SIZE)
    if anchors := anchors_of(result):
        how = "The interaction test with each partner, not corrected. Coloured markers belong to signals."
        if len(anchors) > _MOST_ANCHORS:
            how += f" These are the {_MOST_ANCHORS} strongest of {len(anchors):,} anchors."
        panels = [partial(plot.partners, result, anchor=name) for name in anchors[:_MOST_ANCHORS]]
        yield FigurePlan("partners", "Partners along the genome", how, panels, MANHATTAN_SIZE, columns=1)
    if len(mapped_pairs(result)):
        how = f"Each point joins two {noun}s of a signal. Those near the diagonal are neighbours."
        yield FigurePlan("signal_map", "Map of signals", how, [partial(plot.signal_map, result)], MAP_SIZE)


def _ranking_figures(result: ProtectedResult) -> Iterator[FigurePlan]:
    def screes(measure: Measure) -> list[Callable[[Axes], Axes]]:
        orders = sorted(set(result.table.dropna(subset=["rank", measure])["order"]))
        return [partial(plot.scree, result, order=order, measure=measure) for order in orders]

    if panels := screes("z"):
        how = (
            "The best combinations by rank. z is the distance from the best score that chance gives, so it "
            "can be compared between orders. Points above the dashed line are significant after correcting "
            "for the whole search. An interaction has a test of its own, so it can lie below the line."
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
            "The grey heap is the best value of the whole search in each null draw. "
            "A score is significant only if it lies beyond nearly all of that heap. An interaction has a "
            "test of its own."
        )
        panels = [partial(plot.null_maxima, result)]
        yield FigurePlan("null_maxima", "The best result against chance", how, panels, null_size(result))


def _pair_figures(result: ProtectedResult) -> Iterator[FigurePlan]:
    noun = feature_noun(result)
    if (result.table["order"] > 1).any():
        drawn, n_rows = drawn_rows(result)
        which = f"{len(drawn):,} of the {counted(n_rows, 'significant combination')}; network.graphml has all"
        if not is_significant(drawn, result.record.alpha).any():
            state = "significant" if drawn[["p_study", "p_interaction_adj"]].count().any() else "tested"
            which = f"{counted(len(drawn), 'leading combination')}, none of them {state}"
        elif len(drawn) == n_rows:
            which = f"the {counted(n_rows, 'significant combination')}".replace("the 1 ", "the one ")
        how = (
            f"It shows {which}. A line's style is the verdict: only a thick, solid one is an interaction. "
            f"A star of other lines is usually one {noun}'s own effect."
        )
        how += " Proxies are left out." if (drawn["proxies"] > 0).any() else ""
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
        f"What was kept (blue), why the rest was dropped (orange), and how many people "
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
        f"The bars are not counts: they sum {family.residuals}. A cell is dark if its blue bar is at "
        "least as tall."
    )
    if shows_counts(result, cells):
        how = (
            "The bars count cases and controls. A cell is dark if its share of cases is at least the study's."
        )
    panels = [partial(plot.grid, result, combination=names)]
    grid = FigurePlan(f"grid_{number}", "GMDR grid", how, panels, grid_size(cells), can_narrow=False)
    stacked = replace(grid, panels=[partial(panels[0], stacked=True)], panel_size=grid_size(cells, True))
    yield replace(grid, on_phone=stacked if len(names) in (3, 4) else None)
    how = (
        "Dots are observed, with 95% intervals. Diamonds are what the model without the interaction predicts "
        "for the same people, so one far from its dot marks a cell that the parts do not explain."
    )
    panels = [partial(plot.risk, result, combination=names)]
    yield FigurePlan(f"risk_{number}", family.estimate_title, how, panels, risk_size(cells), can_narrow=False)
