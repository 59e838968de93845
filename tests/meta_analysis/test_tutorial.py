import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from gxgscan.result import read_tsv
from tests.manual.test_manual import ROOT, follow


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def test_the_biobank_tutorial_finds_its_gene(capsys):
    follow(ROOT / "docs/tutorial-biobank.md", capsys)
    gene, score = pd.read_json("study/truth.json", typ="series")["causal"]
    table = read_tsv("pooled/meta.tsv")
    found = table.query("verdict == 'interaction'")
    assert {name.split(".")[0] for name in found["feature_1"]} == {gene}
    assert (found["feature_1"][0], found["feature_2"][0]) == (f"{gene}.M2", score)
    assert found["beta"][0] == pytest.approx(np.log(2.5), abs=3 * found["se"][0])
    pd.testing.assert_frame_equal(read_tsv("from_python/meta.tsv"), table)


def test_the_estimators_page_runs(capsys):
    follow(ROOT / "docs/estimators.md", capsys)
