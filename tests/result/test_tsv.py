import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from gxgscan.result import read_tsv, write_tsv
from gxgscan.result.tsv import column_types, unmarked

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1+1", "\t=1+1", "'=1+1"]
ORDINARY = ["SEPT2", "MARCH1", "007", "1.10", "2E5", "5%", "TRUE", "1-2", "3/4", "-9", "+1", "-", "BRCA1"]
ORDINARY += ["rs12", "22", "1:123:A:G", "HLA-A", "é", "a b", "rs1;rs2", "a\\b", "LDLR(ENSG1)"]
QUOTED = ["5'UTR", "'quoted", "#1", "a#b", 'say "hi"', '"', "x,=1+1", "x;=1+1"]
AWKWARD = ["a\tb", "two\nlines", "cr\rlf", "", " padded "]


def round_trip(frame, path):
    write_tsv(frame, path)
    return read_tsv(path, column_types(frame))


def cells_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [row[0] for row in csv.reader(file, delimiter="\t")][1:]


def test_names_come_back_as_typed_and_differ_from_missing(tmp_path):
    frame = pd.DataFrame({"name": [*FORMULAS, *ORDINARY, *QUOTED, *AWKWARD, None], "=x": 1})
    pd.testing.assert_frame_equal(round_trip(frame, tmp_path / "t.tsv"), frame)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_is_marked_as_text(tmp_path, name):
    write_tsv(pd.DataFrame({"name": [name]}), tmp_path / "t.tsv")
    assert cells_in(tmp_path / "t.tsv") == ["'" + name]
    assert unmarked("'" + name) == name


def test_ordinary_names_are_written_as_they_are(tmp_path):
    write_tsv(pd.DataFrame({"name": [*ORDINARY, "NA"]}), tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text(encoding="utf-8").splitlines()[1:] == [*ORDINARY, "NA"]


def test_names_that_would_break_a_reader_are_quoted_and_not_marked(tmp_path):
    write_tsv(pd.DataFrame({"name": QUOTED}), tmp_path / "t.tsv")
    assert cells_in(tmp_path / "t.tsv") == QUOTED
    assert all(line.startswith('"') for line in (tmp_path / "t.tsv").read_text().splitlines()[1:])


def test_negative_numbers_are_not_marked_and_missing_values_are_na(tmp_path):
    write_tsv(pd.DataFrame({"x": [-1 / 3, np.nan], "k": pd.array([None, -2], "Int64")}), tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_bytes() == b"x\tk\n-0.3333333333333333\tNA\nNA\t-2\n"


@given(
    st.lists(
        st.tuples(
            st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0")).filter("NA".__ne__),
            st.floats(),
            st.none() | st.integers(-(2**52), 2**52),
            st.none() | st.booleans(),
        ),
        max_size=6,
    )
)
def test_any_table_survives_exactly(tmp_path, rows):
    types = {"text": "str", "number": "float64", "count": "Int64", "flag": "boolean"}
    frame = pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)
    pd.testing.assert_frame_equal(round_trip(frame, tmp_path / "t.tsv"), frame, check_exact=True)


def test_without_types_numbers_are_numbers_and_marked_names_are_text(tmp_path):
    frame = pd.DataFrame({"name": ["=1", "SEPT2"], "p": [0.5, np.nan], "n": [1, 2]})
    write_tsv(frame, tmp_path / "t.tsv")
    pd.testing.assert_frame_equal(read_tsv(tmp_path / "t.tsv"), frame)
