"""Every version must open format 1 whole. If this fails, mend the reader and never the folder."""

import csv
import io
import json
import re
import tarfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from gxgscan.result import load
from gxgscan.result.folder import TABLE_FILES
from tests.cli.running import refuse, search, succeed
from tests.result.saved import FORMAT_1, example
from tests.result.test_folder import assert_same, contents

OLD_FILES = {name: file for name, file in TABLE_FILES.items() if name != "signals"}


def is_same(value, cell):
    if cell == "NA":
        return pd.isna(value)
    if isinstance(value, str | bool):
        return str(value) == cell.removeprefix("'")
    return value == float(cell)


@pytest.mark.parametrize("name", OLD_FILES)
def test_every_cell_is_read(name):
    with (FORMAT_1 / OLD_FILES[name]).open(newline="", encoding="utf-8") as file:
        saved = list(csv.DictReader(file, delimiter="\t"))
    loaded = getattr(load(FORMAT_1), name).to_dict("records")
    assert len(saved) > 2
    for row, cells in zip(loaded, saved, strict=True):
        assert [column for column, cell in cells.items() if not is_same(row[column], cell)] == []


def test_the_run_record_is_read():
    saved = json.loads((FORMAT_1 / "run.json").read_text())
    del saved["tables"]
    assert load(FORMAT_1).run == saved
    assert saved["format_version"] == 1


def test_names_are_text_and_ranks_are_whole_numbers():
    result = load(FORMAT_1)
    assert result.features["feature"].tolist() == ["=1+1", "NA", "007", "CAFÉ", "SEPT2", "PLAIN"]
    assert result.features["chrom"].iloc[0] == "1"
    assert result.table["rank"].dtype == "Int64"


@pytest.mark.parametrize("name", OLD_FILES)
def test_a_new_run_has_format_1s_columns_and_the_manual_describes_them(name):
    def columns(result):
        return {re.sub(r"_\d$", "_1", column) for column in getattr(result, name)}

    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    assert columns(load(FORMAT_1)) <= columns(example("genes"))
    assert [column for column in columns(example("genes")) if f"`{column}`" not in manual] == []


def test_a_run_of_format_1_is_saved_again_as_format_2_with_the_same_names(tmp_path):
    result = load(FORMAT_1)
    result.save(tmp_path)
    assert_same(load(tmp_path), replace(result, run=result.run | {"format_version": 2}))
    assert "\nSEPT2\t" in (tmp_path / "features.tsv").read_text(encoding="utf-8")


RUN = ["genes", "cohort.gxg", "--pheno", "input/traits.tsv", "--trait", "disease"]
RUN += ["--permutations", 19, "--folds", 0, "--top", 3]


@pytest.fixture
def old(tmp_path, monkeypatch):
    """What version 0.1.0 wrote: a simulation, its `cohort.gxg`, and the run `RUN` with a few figures."""
    with tarfile.open(Path(__file__).with_name("version_0.1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


def test_an_old_decoded_file_gives_the_old_scores(old):
    columns = ["feature_1", "feature_2", "n", "score", "p_study"]
    pd.testing.assert_frame_equal(search(*RUN, out="new").table[columns], load(old).table[columns])


def test_an_old_run_gives_a_report_in_place_of_its_old_one(old):
    (old / "figures/qc.pdf").write_text("mine")
    before = contents(old)
    succeed("report", old)
    after = contents(old)
    assert "report.html" in json.loads(after["report.json"])["files"]
    assert "figures/manhattan.pdf" not in after
    kept = ["figures/qc.pdf", "run.json", *OLD_FILES.values()]
    assert [name for name in kept if after[name] != before[name]] == []


def test_force_replaces_an_old_run_and_an_old_simulation(old):
    assert search(*RUN, "--force", out=old).run["format_version"] == 2
    assert not [*old.glob("report.*"), *old.glob("figures/*")]
    succeed("simulate", "--samples", 50, "--out", "input", "--force")
    assert not Path("input/genotypes.vcf.gz").exists()


def own_version(path):
    """What a user might put in a file's place: a figure of their own from Matplotlib, or edited text."""
    if path.suffix not in (".png", ".pdf"):
        return path.read_bytes().replace(b"<?xml ", b"<?xml  ") + b"mine\n"
    from matplotlib.figure import Figure

    undated = {"CreationDate": None} if path.suffix == ".pdf" else None
    Figure().savefig(file := io.BytesIO(), format=path.suffix[1:], dpi=300, metadata=undated)
    return file.getvalue()


@pytest.mark.parametrize(
    "name",
    ["report.html", "results.tsv", "figures/network.graphml"]
    + [f"figures/manhattan.{kind}" for kind in ["svg", "png", "pdf"]],
)
def test_a_file_that_the_user_replaced_in_an_old_run_is_kept(old, name):
    (old / name).write_bytes(mine := own_version(old / name))
    if name == "results.tsv":
        assert "results.tsv is not this command's output" in refuse(*RUN, "--force", "--out", old)
    else:
        load(old).save(old, force=True)
    assert (old / name).read_bytes() == mine


def test_a_file_that_the_user_replaced_in_an_old_simulation_is_kept(old):
    Path("input/traits.tsv").write_text("mine")
    assert "traits.tsv is not" in refuse("simulate", "--samples", 50, "--out", "input", "--force")
