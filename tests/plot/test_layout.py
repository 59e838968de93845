"""No label overlaps another or leaves its figure, whatever the run."""

from itertools import combinations

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from gxgscan import plot
from gxgscan.plot.labels import label_points
from gxgscan.plot.privacy import protect
from gxgscan.report.cards import card_rows
from gxgscan.report.figures import draw_figure, plan_figures
from gxgscan.result.rows import combinations_of
from tests.report.studies import EVERY_NAME, example


def drawn_texts(figure, monkeypatch):
    """The text and the box of everything that a drawing pass writes."""
    drawn, draw = [], Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            drawn.append((text.get_text(), text.get_window_extent(renderer)))

    with monkeypatch.context() as patched:
        patched.setattr(Text, "draw", record)
        figure.draw_without_rendering()
    return drawn


def overlapping(texts):
    return [(a, b) for (a, box), (b, other) in combinations(texts, 2) if box.padded(-1).overlaps(other)]


@pytest.mark.parametrize("name", EVERY_NAME)
def test_the_figures_of_a_report(name, monkeypatch):
    result = protect(example(name))
    plans = plan_figures(result, combinations_of(card_rows(result)))
    if name in ("anchor", "odd names"):
        plans += [plan.for_phone() for plan in plans if plan.panel_size[0] > 4 or len(plan.panels) > 1]
    for plan in plans:
        figure = draw_figure(plan)
        saved = figure.get_tightbbox().padded(0.01).transformed(figure.dpi_scale_trans)
        texts = drawn_texts(figure, monkeypatch)
        assert len(texts) > 2
        assert overlapping(texts) == [], plan.name
        clipped = [text for text, box in texts if not (saved.contains(*box.p0) and saved.contains(*box.p1))]
        assert clipped == [], plan.name


@pytest.mark.parametrize("draw", [plot.scree, plot.null_maxima, plot.risk, plot.gain, plot.mds, plot.network])
def test_on_the_users_own_axes_nothing_overlaps_and_dollars_are_not_mathematics(draw, monkeypatch):
    figure = Figure(figsize=(6, 5), layout="constrained")
    FigureCanvasAgg(figure)
    draw(example("odd names"), figure.add_subplot())
    assert overlapping(drawn_texts(figure, monkeypatch)) == []
    with_dollars = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert with_dollars
    assert not any(text.get_parse_math() for text in with_dollars)


@pytest.mark.parametrize("seed", range(3))
def test_crowded_labels_are_placed_anew_when_the_figure_is_resized(seed, monkeypatch):
    figure = Figure()
    FigureCanvasAgg(figure)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-3, 3), ylim=(-3, 3))
    ax.set_axis_off()
    points = np.random.default_rng(seed).normal(size=(40, 2)).clip(-3, 3)
    label_points(ax, points, [f"GENE{number}" for number in range(40)])
    shown = []
    for size in [(8, 8), (2, 1.5)]:
        figure.set_size_inches(size)
        texts = drawn_texts(figure, monkeypatch)
        assert overlapping(texts) == []
        assert all(ax.bbox.contains(*box.p0) and ax.bbox.contains(*box.p1) for _, box in texts)
        shown.append([text for text, _ in texts])
    assert len(shown[0]) == 40
    assert 5 < len(shown[1]) < 40
    assert "GENE0" in shown[1]


def test_the_users_own_style_is_left_alone():
    before = dict(mpl.rcParams.copy())
    draw_figure(plan_figures(protect(example("genes")), [])[0])
    assert dict(mpl.rcParams.copy()) == before
