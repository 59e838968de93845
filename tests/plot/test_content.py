"""What the figures draw is what the result holds."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform

import gxgscan as gx
from gxgscan import plot
from gxgscan.errors import InputError
from gxgscan.plot.pairs import classical_scaling
from gxgscan.plot.ranking import cut_off
from gxgscan.result.rows import combinations_of, rows_of, significant_rows
from tests.result.saved import example, genes

PLOTS = [getattr(plot, name) for name in plot.__all__ if name not in ("interaction_graph", "forest")]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def mdr(public_data):
    data = pd.read_csv(public_data / "case_control" / "MDR-SampleData.txt", sep="\t")
    return gx.scan(data.iloc[:, :-1], data.iloc[:, -1], order="1-4", folds=0)


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label))


def texts(ax):
    return [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("draw", PLOTS)
def test_each_plot_returns_the_axes_given_or_makes_its_own(draw, ax):
    mpl.use("agg")
    import matplotlib.pyplot as plt

    assert draw(example("odd names"), ax) is ax
    assert not plt.get_fignums()
    own = draw(example("odd names"))
    own.figure.draw_without_rendering()
    plt.close(own.figure)
    assert own.has_data()


@pytest.mark.parametrize("measure", ["z", "rig", "score"])
@pytest.mark.parametrize("name", ["genes", "nothing", "odd names"])
def test_exactly_the_significant_rows_lie_above_the_cut_off(name, measure):
    result = example(name)
    for order, rows in result.table.groupby("order"):
        above = rows[measure] > cut_off(result, order, measure) + 1e-9
        assert above.equals(rows["p_adj"] <= 0.05)


@pytest.mark.parametrize(
    ("order", "n_above", "leader"), [(1, 0, "X1"), (2, 3, "X1 X8"), (4, 17, "X1 X6 X8 X9")]
)
def test_scree_plots_show_the_entropy_papers_figure_3(mdr, ax, order, n_above, leader):
    plot.scree(mdr, ax, order=order)
    assert (ax.lines[0].get_ydata() > line(ax, "5% cut-off").get_ydata()[0]).sum() == n_above
    assert texts(ax)[0].split()[::2] == leader.split()


def test_the_map_shows_the_entropy_papers_figure_4(mdr, ax):
    plot.mds(mdr, ax)
    at = {text.get_text(): np.hypot(*text.get_position()) for text in ax.texts}
    assert set(sorted(at, key=at.get)[-3:]) == {"X1", "X6", "X8"}
    points = ax.collections[0]
    largest = points.get_offsets()[points.get_sizes().argmax()]
    assert np.hypot(*largest) == pytest.approx(at["X1"])


def test_classical_scaling_recovers_points_in_a_plane():
    distances = pdist(np.random.default_rng(1).normal(size=(12, 2)))
    np.testing.assert_allclose(pdist(classical_scaling(squareform(distances))), distances)


def test_the_grid_puts_each_cell_in_its_place_and_shades_high_risk(ax):
    random = np.random.default_rng(1)
    genotypes = pd.DataFrame(random.integers(3, size=(600, 3)), columns=(names := ("a", "b", "c")))
    result = gx.scan(genotypes, np.arange(600) % 2, order=3, n_permutations=0, threads=1)
    plot.grid(result, ax, combination=names[::-1])
    cells = rows_of(result.cells, names)
    _, shaded, positive, negative = ax.collections
    corners = np.array([path.vertices[0] for path in shaded.get_paths()])
    np.testing.assert_allclose(corners[:, 0], (cells["level_1"] + 3.25 * cells["level_3"]).astype(float))
    np.testing.assert_allclose(corners[:, 1], cells["level_2"].astype(float))
    heights = [[np.ptp(path.vertices[:, 1]) for path in bars.get_paths()] for bars in (positive, negative)]
    sums = cells[["positive", "negative"]].abs().to_numpy().T
    np.testing.assert_allclose(heights / np.max(heights), sums / sums.max(), atol=1e-12)
    assert list(shaded.get_facecolor()[:, 0] < 0.9) == list(cells["cases"] >= cells["controls"])


def test_risk_shows_the_planted_pairs_shares_of_cases(ax):
    cohort = genes(covariates=2)
    first, second = cohort.features.dense(
        [cohort.features.names.index(name) for name in cohort.truth["causal"]]
    )
    plot.risk(example("genes"), ax)
    shares = [cohort.trait.values[(first == a) & (second == b)].mean() for a in (0, 1) for b in (0, 1)]
    np.testing.assert_allclose(line(ax, "observed").get_xdata(), shares)
    assert line(ax, "predicted").get_xdata()[-1] < shares[-1]


def test_the_heat_map_holds_each_pairs_gain(ax):
    result = example("genes")
    plot.gain(result, ax)
    columns, rows = (
        [label.get_text() for label in labels] for labels in (ax.get_xticklabels(), ax.get_yticklabels())
    )
    shown = ax.collections[0].get_array()
    assert shown.count() > 60
    for row, column in np.argwhere(~shown.mask)[::17]:
        exact = rows_of(result.pairs, (rows[row], columns[column]))["gain"].item()
        assert shown[row, column] == float(f"{exact:.3g}")


def test_the_graph_has_every_significant_combination_and_marks_hubs():
    result = example("quantitative")
    graph, rows = plot.interaction_graph(result), significant_rows(result).query("order > 1")
    assert graph.number_of_edges() == (rows["order"] == 2).sum() + 3 * (rows["order"] == 3).sum()
    (pair,) = combinations_of(rows[rows["verdict"] == "interaction"])
    assert graph.edges[pair]["verdict"] == "interaction"
    assert {node for node, hub in graph.nodes(data="hub") if hub} == set(pair)


def test_the_manhattan_plot_orders_chromosomes_by_number_and_names_the_highest(ax):
    result = example("hub only")
    plot.manhattan(result, ax)
    chromosomes = [int(label.get_text()) for label in ax.get_xticklabels()]
    assert chromosomes == sorted(chromosomes)
    assert texts(ax)[0] == result.run["hubs"][0]["feature"]


@pytest.mark.parametrize(
    ("draw", "name", "options", "message"),
    [
        (plot.null_maxima, "scores only", {}, "no permutations"),
        (plot.grid, "scores only", {}, "follow-up"),
        (plot.grid, "genes", {"combination": ["GENE01", "nowhere"]}, "no cell table for GENE01"),
        (plot.scree, "genes", {"order": 3}, "did not search order 3"),
        (plot.scree, "quantitative", {"measure": "rig"}, "no rig"),
        (plot.mds, "order 1", {}, "no pairs"),
        (plot.network, "order 1", {}, "order 2 or above"),
    ],
)
def test_a_plot_without_its_data_says_why(ax, draw, name, options, message):
    with pytest.raises(InputError, match=message):
        draw(example(name), ax, **options)
