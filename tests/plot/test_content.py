"""What the figures draw is what the result holds."""

from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import gxgscan as gx
from gxgscan import plot
from gxgscan.errors import InputError
from gxgscan.plot.pairs import classical_scaling
from gxgscan.plot.quantiles import inflation, inflation_by_chance
from gxgscan.plot.ranking import cut_off
from gxgscan.result.rows import combinations_of, rows_of, significant_rows
from tests.report.studies import example
from tests.result.saved import genes

NOT_OF_EVERY_RUN = {"interaction_graph", "forest", "partners"}
PLOTS = [getattr(plot, name) for name in plot.__all__ if name not in NOT_OF_EVERY_RUN]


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
        # Without its rows, the line comes from the draws alone.
        for known in [result, replace(result, table=result.table.head(0))]:
            for within_order, p in [(True, "p_adj"), (False, "p_study")]:
                above = rows[measure] > cut_off(known, order, measure, within_order=within_order) + 1e-9
                assert above.equals(rows[p] <= 0.05)


@pytest.mark.parametrize(
    ("order", "n_above", "leader"), [(1, 0, "X1"), (2, 3, "X1 X8"), (4, 17, "X1 X6 X8 X9")]
)
def test_scree_plots_show_the_entropy_papers_figure_3(mdr, ax, order, n_above, leader):
    plot.scree(mdr, ax, order=order, within_order=True)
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
    sums = cells[["cases", "controls"]].to_numpy(int).T
    assert texts(ax)[: sums.size] == list(map(str, sums.ravel()))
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


def test_a_peak_of_many_neighbours_takes_one_label(ax):
    result = example("hub only")
    scores = [*range(100, 90, -1), 50, *[1] * 19]
    starts = [*range(1000, 1010), *np.linspace(5e7, 2e8, 20)]
    features = result.features.assign(chrom="1", start=starts, score=scores)
    plot.manhattan(replace(result, features=features), ax, labels=2)
    assert texts(ax) == features["feature"][[0, 10]].tolist()


def test_a_stacked_grid_has_the_same_cells_in_one_column_of_blocks(mdr):
    wide, stacked = (
        plot.grid(mdr, Figure().add_subplot(), combination=["X1", "X6", "X8"], stacked=each)
        for each in (False, True)
    )
    assert stacked.get_xlim()[1] <= 3 < wide.get_xlim()[1]
    corners = {tuple(path.vertices[0]) for path in stacked.collections[1].get_paths()}
    assert len(corners) == len(wide.collections[1].get_paths())


def test_the_inflation_of_null_p_values_leaves_its_range_once_in_twenty():
    found = np.array([inflation(p) for p in np.random.default_rng(0).random((4000, 101))])
    lower, upper = inflation_by_chance(101)
    assert [(found < lower).mean(), (found > upper).mean()] == pytest.approx([0.025, 0.025], abs=0.008)


def chromosome_under(axis, place):
    """The label nearest to a place on an axis, in either row."""
    labels = {
        tick.get_loc(): tick.label1.get_text() for tick in [*axis.get_major_ticks(), *axis.get_minor_ticks()]
    }
    return labels[min(labels, key=lambda at: abs(at - place))]


@pytest.mark.parametrize("inches", [3.3, 5.8])
@pytest.mark.parametrize("position", ["start", "cm"])
def test_every_peak_stands_over_its_own_chromosomes_label_however_short_that_is(inches, position):
    result = example("hub only")
    chrom = [*["1"] * 9, *map(str, range(2, 23))]
    places = {"start": np.nan, position: [*np.linspace(1, 2e8, 9), *[5e6] * 21]}
    features = result.features.assign(chrom=chrom, **places)
    ax = plot.manhattan(replace(result, features=features), Figure((inches, 2)).add_axes((0, 0, 1, 1)))
    points = np.vstack([line.get_xydata() for line in ax.lines[:2]])
    for name, score in features.loc[9:, ["chrom", "score"]].to_numpy():
        assert name in [chromosome_under(ax.xaxis, x) for x, y in points if y == float(f"{score:.3g}")]
    assert ("cM" in ax.get_xlabel()) == (position == "cm")


def test_the_map_puts_a_signal_at_its_two_chromosomes(ax):
    result = example("genes")
    plot.signal_map(result, ax)
    (point,) = line(ax, "interaction").get_xydata()
    shown = [chromosome_under(axis, at) for axis, at in zip((ax.xaxis, ax.yaxis), point, strict=True)]
    assert shown == sorted(result.signals.loc[0, ["chrom_1", "chrom_2"]], key=int)


def test_an_anchors_partners_stand_at_their_p_values(ax):
    result = example("anchor")
    plot.partners(result, ax)
    heights = np.concatenate([each.get_ydata() for each in ax.lines[:2]])
    exact = -np.log10(result.statistics.query("joint_carriers >= 5")["p_interaction"].dropna())
    np.testing.assert_allclose(np.sort(heights), np.sort(exact), atol=0.003)
    assert line(ax, "interaction").get_ydata() == [heights.max()]
    assert texts(ax)[0] == genes().truth["causal"][1]


@pytest.mark.parametrize(
    ("study", "test", "table", "column"),
    [
        ("confounded", "features", "features", "p"),
        ("confounded", "interactions", "calibration", "p_one_scale"),
        ("survival", "interactions", "calibration", "p_product"),
    ],
)
def test_a_qq_plot_gives_the_inflation_that_was_put_in(study, test, table, column, ax):
    result = example(study)
    rows = getattr(result, table)
    quantiles = (np.arange(len(rows)) + 0.5) / len(rows)
    rows = rows.assign(**{column: stats.chi2.sf(1.5 * stats.chi2.isf(quantiles, 1), 1)})
    plot.qq(replace(result, **{table: rows}), ax, test=test)
    assert float(ax.get_title("left").split()[-1]) == pytest.approx(1.5, abs=0.03)
    x, y = line(ax, "p-values").get_xydata().T
    np.testing.assert_allclose(
        [np.sort(x), np.sort(y)], np.sort(-np.log10([quantiles, rows[column]])), atol=0.003
    )


def test_cells_are_labelled_with_alleles_and_the_minor_one_counts(ax):
    result = example("two SNPs")
    variants = result.variants.assign(ref="C", alt="T", minor_allele=["T", "C"])
    plot.grid(replace(result, variants=variants), ax)
    assert [text for text in texts(ax) if "/" in text] == ["C/C", "C/T", "T/T", "T/T", "T/C", "C/C"]


def test_with_covariates_the_grids_bars_are_called_residuals(ax):
    plot.grid(example("genes"), ax)
    assert ax.get_legend().get_texts()[0].get_text() == "positive residuals"


@pytest.mark.parametrize(
    ("draw", "name", "options", "message"),
    [
        (plot.null_maxima, "scores only", {}, "no permutations"),
        (plot.grid, "scores only", {}, "follow-up"),
        (plot.grid, "genes", {"combination": ["GENE01", "nowhere"]}, "no cell table for GENE01"),
        (plot.scree, "genes", {"order": 3}, "did not search order 3"),
        (plot.scree, "quantitative", {"measure": "rig"}, "no rig"),
        (plot.partners, "genes", {}, "no anchor"),
        (plot.partners, "anchor", {"anchor": "nowhere"}, "`anchor` must be GENE"),
        (plot.signal_map, "proxies", {}, "with positions"),
        (plot.qq, "scores only", {}, "follow-up"),
        (plot.qq, "genes", {"test": "pairs"}, "`test` must be"),
        (plot.mds, "order 1", {}, "no pairs"),
        (plot.network, "order 1", {}, "order 2 or above"),
    ],
)
def test_a_plot_without_its_data_says_why(ax, draw, name, options, message):
    with pytest.raises(InputError, match=message):
        draw(example(name), ax, **options)
