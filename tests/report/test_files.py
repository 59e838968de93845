import errno
import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest

from gxgscan.errors import InputError, OutputError
from gxgscan.plot.privacy import protect
from gxgscan.report import write_report
from gxgscan.report.cards import card_rows
from gxgscan.report.methods import methods_paragraph
from gxgscan.report.page import render_page
from gxgscan.report.tables import MOST_ROWS, sortable_table
from gxgscan.result import load
from gxgscan.result.files import REPORT_FILES
from tests.cli.running import gxgscan
from tests.report.studies import EVERY_NAME, example
from tests.result.saved import FORMAT_1, ODD_NAMES

OVERVIEW = {"scree_z", "scree_rig", "null_maxima", "mds", "gain", "network", "manhattan", "qc"}
OVERVIEW |= {"qq_features", "qq_interactions", "signal_map"}


def test_every_figure_is_written_under_a_name_that_force_knows(odd_report):
    figures = odd_report / "figures"
    for suffix in ["svg", "png"]:
        assert {path.stem for path in figures.glob(f"*.{suffix}")} > OVERVIEW | {"grid_1", "risk_1"}
    assert {f"figures/{path.name}" for path in figures.iterdir()} < set(REPORT_FILES)


def test_figures_and_the_graph_hold_names_as_typed(odd_report):
    drawn = set(ElementTree.parse(odd_report / "figures" / "network.svg").getroot().itertext())
    assert set(ODD_NAMES[1:3]) <= drawn
    graph = nx.read_graphml(odd_report / "figures" / "network.graphml")
    assert graph.edges[ODD_NAMES[:2]]["verdict"] == "interaction"
    assert set(ODD_NAMES) <= set(graph)


def test_a_report_rebuilt_from_the_folder_is_the_same(odd_report, tmp_path):
    example("odd names").save(tmp_path)
    assert write_report(load(tmp_path), tmp_path).read_bytes() == (odd_report / "report.html").read_bytes()


def test_the_command_rebuilds_a_format_1_run_with_pdf_and_keeps_the_users_files(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    (folder / "figures").mkdir()
    mine = [folder / "figures" / name for name in ["mine.png", "grid_10.png"]]
    for path in mine:
        path.write_text("mine")
    assert gxgscan("report", folder, "--pdf").status == 0
    assert (folder / "figures" / "network.pdf").read_bytes().startswith(b"%PDF")
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "gxgscan genes " in page
    dropped = load(folder).excluded.query("kind == 'sample'")
    assert dropped["reason"].iloc[0].split("'")[0] in page
    assert not any(f">{sample}<" in page or f" {sample}" in page for sample in dropped["id"])


def test_a_new_report_removes_its_own_old_figures_and_keeps_the_users(odd_report, tmp_path):
    figures = shutil.copytree(odd_report, tmp_path / "run") / "figures"
    mine = [figures / "manhattan.pdf", figures / "network.svg"]  # One is added, and one is edited.
    for path in mine:
        path.write_text("mine")
    write_report(example("order 1"), figures.parent)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert not (figures / "network.png").exists()


@pytest.mark.parametrize("name", ["report.html", "report.json", "figures/manhattan.pdf", "figures"])
def test_a_users_file_in_the_way_stops_the_report_and_nothing_is_written(name, tmp_path):
    (mine := tmp_path / name).parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match=f"{name} is not this command's output"):
        write_report(example("scores only"), tmp_path, pdf=name.endswith("pdf"))
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {mine: "mine"}


def test_the_command_names_a_folder_that_is_no_run(tmp_path):
    outcome = gxgscan("report", tmp_path)
    assert outcome.status == 2
    assert "no finished run" in outcome.err


def test_a_full_disk_leaves_the_earlier_report(odd_report, tmp_path, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    folder = shutil.copytree(odd_report, tmp_path / "run")
    before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OutputError, match="No space left"):
        write_report(example("nothing"), folder)
    assert {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")} == before


@pytest.mark.parametrize("name", EVERY_NAME)
def test_no_page_shows_a_raw_missing_value(name):
    result = protect(example(name))
    page = render_page(result, card_rows(result), {})
    assert "<h1>" in page
    assert not [raw for raw in [">nan", " nan", "&lt;NA&gt;", ">None<", " None "] if raw in page]


def test_a_long_table_keeps_the_best_by_gain_as_well_as_by_score():
    result = protect(example("nothing"))
    many = pd.concat([result.table] * 30, ignore_index=True)
    many.loc[many["z"].idxmin(), ["gain", "feature_1"]] = 99.0, "HIGH_GAIN"
    rows = sortable_table(replace(result, table=many), many.head(0))["rows"]
    assert len(rows) == MOST_ROWS
    assert any(row["label"].startswith("HIGH_GAIN") for row in rows)


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({}, "more than 5% of calls", "conservation"),
        ({"bins": 3, "max_maf": 0.02}, "below 0.02 were collapsed per gene, as 0, 1, or 2", "non-carrier"),
        ({"max_maf": [0.01, 0.001, "singleton"]}, "0.01 or 0.001, and singletons, were", "mask M"),
        ({"scheme": "functional", "mask": "M1,M3"}, "in the masks M1 and M3", "annotated"),
        ({"where": "LoF == HC"}, "met the condition LoF == HC", "mask"),
        ({"scheme": "functional"}, "annotated as HIGH or MODERATE", "conservation"),
        ({"scheme": "conservation", "threshold": 2.5}, "score of at least 2.5", "annotated"),
        ({"scheme": "effect"}, "anew in every permutation", "annotated"),
        ({"score": "ba", "folds": 0}, "balanced accuracy of generalized", "cross-validation"),
        ({"n_permutations": 0}, "No permutations were run", "Family-wise"),
        ({"covariates": [], "seed": 7}, "shuffled at random; seed 7", "adjusted for"),
    ],
)
def test_the_methods_follow_the_settings(changes, said, unsaid):
    result = load(FORMAT_1)
    text = methods_paragraph(replace(result, run=result.run | {"settings": result.run["settings"] | changes}))
    assert said in text
    assert unsaid not in text
