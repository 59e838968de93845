import csv
import gzip
import io

import openpyxl
import pytest
from hypothesis import given, strategies as st

from gxgscan.errors import InputError
from gxgscan.io.tables import read_names, read_rows, read_table
from gxgscan.io.text import zstd

HEADER = ["IID", "t2d", "site"]
ROWS = [["007", "1", "Zürich"], ["s2", "0", "Oslo"], ["s3", "", "Oslo"]]
CLEAN = "IID,t2d,site\n007,1,Zürich\ns2,0,Oslo\ns3,,Oslo\n"


def cells(path):
    table = read_table(path)
    return [list(table.columns), *table.to_numpy().tolist()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "#" + CLEAN,
        "Cohort A\n\n" + CLEAN,
        "Cohort A,,\nExported,2024,\n" + CLEAN,
        "Who,What,Where\n" + CLEAN,
        "# made by hand, in May, I think\n" + CLEAN + "# the end\n",
        "sep=,\n" + CLEAN,
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-16-le"),
        zstd.compress(CLEAN.encode()),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(CLEAN.encode("cp1252"), mtime=0),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(write, text):
    assert cells(write(text)) == [HEADER, *ROWS]


def test_decimal_commas_do_not_split_a_whitespace_table(write):
    assert cells(write("who  y\na 1,5\nb\t2,5\n")) == [["who", "y"], ["a", "1,5"], ["b", "2,5"]]


def test_row_names_from_r_do_not_shift_the_columns(write):
    table = read_table(write('"id" "y"\n"1" "a b" 5\n"2" "c" 6\n'))
    assert table["id"].tolist() == ["a b", "c"]
    assert table["y"].tolist() == ["5", "6"]


def test_the_first_row_of_a_table_without_a_header_is_data(write):
    assert read_table(write("f a case\nf b control\nf c case\n")).shape == (3, 3)


def test_only_the_columns_asked_for_are_held(write):
    assert list(read_table(write(CLEAN), only=["SITE"]).columns) == ["IID", "site"]


def test_a_workbook_gives_the_text_that_it_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this workbook"])
    sheet = book.create_sheet()
    for row in [["Cohort A"], [], HEADER, [7, 1.0, "Zürich"], ["s2", 0, "Oslo "], ["s3", None, "Oslo"]]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "people.xlsx")
    assert cells(tmp_path / "people.xlsx") == [HEADER, *ROWS]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("IID,y\n# nothing yet\n", "no rows"),
        (CLEAN + "s4,1\n", "line 5 has 2 cells"),
        (CLEAN + "s4,1,Oslo,Norway\n", "line 5 has 4 cells"),
        (CLEAN.replace("site", "IID"), "IID more than once"),
        (CLEAN.encode() + b"\0\0\0\1", "zero byte"),
        (zstd.compress(CLEAN.encode())[:-5], "truncated or corrupt"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
        ("IID,y\n" + "".join(f"s{n},2{n}.25\n" for n in range(20)) + "s20,2", "may be truncated"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write(text))


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=f"Cannot read .*{path.name}"):
            read_table(path)


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";", ", "])
def test_lists_may_be_ragged(write, separator):
    rows = [["A", "B"], ["C"], ["D", "E", "F"]]
    path = write("# pairs\n" + "\n".join(map(separator.join, rows)))
    assert read_rows(path) == rows
    assert read_names(path) == list("ABCDEF")


@given(
    st.lists(
        st.tuples(st.text('aé ,;"\t1', max_size=6).map(str.strip), st.integers()), min_size=1, max_size=8
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path, values, separator, quoting):
    rows = [["IID", "note", "y"], *([f"s{n}", text, str(y)] for n, (text, y) in enumerate(values))]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    (tmp_path / "t.csv").write_bytes(text.getvalue().encode())
    assert cells(tmp_path / "t.csv") == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["José", "Søren", "Ångström", "São Paulo", "Œuvre", "Straße", "5 µg", "€"])
def test_one_western_name_among_plain_rows_comes_out_right(write, encoding, name):
    text = "IID,site\n" + "".join(f"s{n},Oslo\n" for n in range(300)) + f"last,{name}\n"
    assert cells(write(text.encode(encoding)))[-1] == ["last", name]


@pytest.mark.parametrize(
    "notes",
    [
        ['"said hello', "x", "x", "x"],
        ["x", "x", "x", '"said hello'],
        ['"big" person', '5 ft 11"', "x", "x"],
        ['"opens', "x", "x", 'closes"'],
        ["x", '"', '"', "x"],
        ['"two\nlines"', "x", '"three\n\nlines; or, so"', "x"],
        ['"two\nlines"'] * 4,
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("layout", ["{IID} {y} {note}", "{IID} {note} {y}", "{note} {IID} {y}"])
def test_quotes_and_line_breaks_in_an_unused_cell_lose_no_row(write, notes, separator, layout):
    rows = [("IID", "y", "note"), *((f"s{n}", n, note) for n, note in enumerate(notes))]
    line = layout.replace(" ", separator) + "\n"
    table = read_table(write("".join(line.format(IID=iid, y=y, note=note) for iid, y, note in rows)))
    assert table[["IID", "y"]].to_numpy().tolist() == [[f"s{n}", str(n)] for n in range(4)]


@pytest.mark.parametrize(
    "content",
    ["A,B,Cé", "A # first, as agreed\nB\nCé\n", '"A"\r\n"B"\r\n"Cé"', "A\nB\nCé".encode("utf-16")],
)
def test_lists_take_the_ordinary_forms(write, content):
    assert read_names(write(content)) == ["A", "B", "Cé"]


def test_a_list_in_one_of_several_sheets_must_be_named(workbook):
    path = workbook({"withdrawn": [["A"], ["B"]], "everyone": [["A", 1], ["B", 0], ["C", 1]]})
    with pytest.raises(InputError, match=r"several sheets.*withdrawn, everyone"):
        read_names(path)
    assert read_names(f"{path}#withdrawn") == ["A", "B"]


def test_names_cut_from_our_own_tables_read_back(write):
    assert read_names(write('SEPT2\n"\'=1+1"\n"5\'UTR"\n"A#1"\n')) == ["SEPT2", "=1+1", "5'UTR", "A#1"]
