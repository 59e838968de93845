"""R, pandas, awk, a spreadsheet and gxgscan's own list options read the tables with every name unchanged."""

import csv
import re
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gxgscan.result import load, workbook, write_tsv
from gxgscan.result.folder import TABLE_FILES
from gxgscan.result.rows import combinations_of
from gxgscan.simulate import gene_cohort
from tests.cli.running import Written, search, succeed
from tests.result.saved import FORMAT_1
from tests.result.test_tsv import FORMULAS, ORDINARY, QUOTED
from tests.simulate.test_command import run_program

NAMES = ["SEPT2", "MARCH1", "007", "1-2", "HLA-A", "PLAIN"]
QUICK = ["--permutations", 19, "--folds", 2, "--threads", 1]
R_ECHO = """for (f in commandArgs(TRUE)) write.table(
  read.table(f, header = TRUE, sep = "\\t", colClasses = "character"), paste0(f, ".echo"),
  sep = "\\t", row.names = FALSE, qmethod = "double")"""


def cohort_with(names, folder):
    """The arguments that read a cohort whose genes have these names. Two samples lack the trait."""
    cohort = gene_cohort(700, len(names), pair=15, carrier_rates=(0.1, 0.2))
    variants = cohort.variants.replace({"feature": dict(zip(cohort.features.names, names, strict=True))})
    written = Written.of(replace(cohort, variants=variants), folder)
    written.pheno.write_text("".join(written.pheno.read_text().splitlines(keepends=True)[:-2]))
    return written.inputs


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return cohort_with(NAMES, tmp_path_factory.mktemp("input"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, inputs):
    folder = tmp_path_factory.mktemp("outputs")
    search("genes", *inputs, *QUICK, "--order", "1-2", out=folder / "run")
    search("genes", *inputs, *QUICK, "--no-follow-up", out=folder / "bare")
    succeed("sets", *inputs, "--tests", "burden", "--out", folder / "sets")
    succeed("replicate", folder / "run", *inputs, "--out", folder / "again")
    return folder


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t"))


def test_pandas_and_awk_read_every_table_unchanged(folder):
    paths = list(folder.rglob("*.tsv"))
    assert len(paths) >= 2 * len(TABLE_FILES) + 4
    assert [row[0] for row in cells(folder / "run/features.tsv")[1:]] == NAMES
    for path in paths:
        frame = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
        by_awk = run_program("awk", "-F\t", "{for (i = 1; i <= NF; i++) print $i}", path).stdout.splitlines()
        assert [list(frame), *frame.to_numpy().tolist()] == cells(path), path
        assert by_awk == [cell for row in cells(path) for cell in row], path
        assert not [cell for cell in by_awk if cell.startswith("'")], path


def test_r_reads_every_table_unchanged_even_with_awkward_names(folder):
    write_tsv(pd.DataFrame({"name": [*QUOTED, *FORMULAS, *ORDINARY], "n": 1}), folder / "awkward.txt")
    paths = [*folder.rglob("*.tsv"), folder / "awkward.txt"]
    (folder / "echo.R").write_text(R_ECHO)
    assert run_program("Rscript", folder / "echo.R", *paths).stderr == ""
    for path in paths:
        assert cells(path.with_name(f"{path.name}.echo")) == cells(path), path


@pytest.mark.parametrize("names", [NAMES, ["=1+1", "5'UTR", "A#1", "NA", "SEPT2"]])
def test_the_list_options_read_columns_cut_from_the_tables(tmp_path, names):
    command = ["genes", *cohort_with(names, tmp_path / "input"), *QUICK]
    first = search(*command, out=tmp_path / "run")
    assert first.features["feature"].tolist() == names
    for name, table, fields in [("pairs", "results", "$3 FS $4"), ("genes", "features", "$1")]:
        cut = run_program("awk", "-F\t", f"NR > 1 {{print {fields}}}", tmp_path / "run" / f"{table}.tsv")
        (tmp_path / name).write_text(cut.stdout)
    for option, name in [("--combinations", "pairs"), ("--anchor", "genes")]:
        again = search(*command, option, tmp_path / name, out=tmp_path / f"by {name}")
        assert combinations_of(again.table) == combinations_of(first.table)


def test_no_cell_of_any_table_starts_a_formula(tmp_path):
    load(FORMAT_1).save(tmp_path)
    texts = {cell for path in tmp_path.glob("*.tsv") for row in cells(path) for cell in row}
    assert "'=1+1" in texts
    assert not [text for text in texts if re.match(r"[=+@]|-\D", text)]


def test_the_workbook_has_text_as_text_and_numbers_as_numbers(tmp_path):
    result = load(FORMAT_1)
    result.features.loc[5, ["feature", "score"]] = ["#N/A\x01", np.inf]
    result.save(tmp_path)
    sheets = openpyxl.load_workbook(tmp_path / "results.xlsx")
    assert sheets.sheetnames == ["results", "effects", "cells", "features"]
    names = [(cell.value, cell.data_type) for cell in sheets["features"]["A"][1:]]
    assert names == [(name, "s") for name in ["=1+1", "NA", "007", "CAFÉ", "SEPT2", "#N/A\ufffd"]]
    header, *rows = sheets["results"].values
    table = pd.DataFrame(rows, columns=header).astype(result.table.dtypes)
    pd.testing.assert_frame_equal(table, result.table, rtol=1e-15, atol=0)


def test_a_long_sheet_keeps_its_best_rows_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    result = load(FORMAT_1)
    result.save(tmp_path)
    sheet = openpyxl.load_workbook(tmp_path / "results.xlsx")["features (best 2)"]
    assert {cell.value for cell in sheet["A"][1:]} == set(result.features.nlargest(2, "score")["feature"])


def test_the_workbook_takes_no_text_for_markup_and_has_the_same_bytes_each_time(tmp_path):
    names = ["<r>&</r>", "<r><t>x</t></r>", "https://example.org", "{=1+1}", " a "]
    for name in ("first.xlsx", "second.xlsx"):
        workbook.write_workbook({"features": pd.DataFrame({"feature": names})}, tmp_path / name)
    sheets = openpyxl.load_workbook(tmp_path / name)
    assert [cell.value for cell in sheets["features"]["A"][1:]] == names
    assert sheets.properties.modified.year == 1980
    assert (tmp_path / "first.xlsx").read_bytes() == (tmp_path / name).read_bytes()
