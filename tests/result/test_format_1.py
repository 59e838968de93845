"""Every version must open format 1 whole. If this fails, mend the reader and never the folder."""

import csv
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from gxgscan.result import load
from gxgscan.result.folder import TABLE_FILES
from tests.result.saved import FORMAT_1, example


def is_same(value, cell):
    if cell == "NA":
        return pd.isna(value)
    if isinstance(value, str | bool):
        return str(value) == cell.removeprefix("'")
    return value == float(cell)


@pytest.mark.parametrize("name", TABLE_FILES)
def test_every_cell_is_read(name):
    with (FORMAT_1 / TABLE_FILES[name]).open(newline="", encoding="utf-8") as file:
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


@pytest.mark.parametrize("name", TABLE_FILES)
def test_a_new_run_has_format_1s_columns_and_the_manual_describes_them(name):
    def columns(result):
        return {re.sub(r"_\d$", "_1", column) for column in getattr(result, name)}

    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    assert columns(load(FORMAT_1)) <= columns(example("genes"))
    assert [column for column in columns(load(FORMAT_1)) if f"`{column}`" not in manual] == []
