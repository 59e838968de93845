import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.sample_tables import read_plink_samples, rename_samples
from gxgscan.io.traits import align, read_column, read_trait, trait_from_values


def column(values, header="sample\ty"):
    return header + "\n" + "".join(f"s{n}\t{value}\n" for n, value in enumerate(values.split("|")))


def by_sample(trait):
    return dict(zip(trait.samples, trait.values, strict=True))


@pytest.mark.parametrize(
    ("values", "options", "case", "control"),
    [
        ("1|0|NA|1", {}, "1", "0"),
        ("1.0|0.0||1", {}, "1", "0"),
        ("2|1|-9|2", {}, "2", "1"),
        ("2|1|0|2", {"case": 2}, "2", "1"),
        ("2|1|0|2", {"trait_type": "binary"}, "2", "1"),
        ("1|2|.|1", {"case": "1"}, "1", "2"),
        ("1|-1|nan|1", {"case": 1}, "1", "-1"),
        ("Case|control|N/A|CASE", {}, "Case", "control"),
        ("T2D|healthy|-9|T2D", {}, "T2D", "healthy"),
        ("TRUE|FALSE|NA|TRUE", {}, "TRUE", "FALSE"),
        ("früh|spät|NA|früh", {"case": "FRÜH"}, "früh", "spät"),
    ],
)
def test_every_coding_of_a_binary_trait(write, values, options, case, control):
    trait = read_trait(write(column(values)), **options)
    assert by_sample(trait) == {"s0": 1, "s1": 0, "s3": 1}
    assert (trait.family.name, trait.case_label, trait.control_label) == ("binary", case, control)
    assert trait.excluded.to_numpy().tolist() == [["sample", "s2", "trait is missing"]]


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ("0|1|2|1", {}, "0, 1 and 2, which is ambiguous"),
        ("0|1|2|1", {"case": 1}, "ambiguous"),
        ("0|1|9|1", {}, "holds 0, 1, 9"),
        ("3|7|3", {}, "which is the case"),
        ("early|late", {}, "which is the case"),
        ("case|control", {"case": "ill"}, "not 'ill'"),
        ("case|control|unsure", {}, r"unsure \(1\)"),
        ("1|1|NA", {}, "is 1 for every sample"),
        ("1.5|2.5|<0.1", {}, "line 4, column y: '<0.1'"),
        ("1.5|2.5|inf", {}, "line 4"),
        ("1,250|980|2,100|55|66", {}, "thousands separator"),
        ("1,5|2.5|3,5", {}, "line 3.*mixes points and commas"),
        ("1.5|2.5|3.5", {"trait_type": "binary"}, "has two values"),
        ("0|1", {"trait_type": "ordinal"}, "binary or quantitative"),
    ],
)
def test_an_ambiguous_trait_is_asked_about(write, values, options, cause):
    with pytest.raises(InputError, match=cause):
        read_trait(write(column(values)), **options)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("1,5|-2,25|3e2", [1.5, -2.25, 300]),
        ("1.5|\N{MINUS SIGN}2.25|-9|-999|3", [1.5, -2.25, 3]),
        ("-8|-9|4|12|-3", [-8, -9, 4, 12, -3]),
    ],
)
def test_measurements(write, values, expected):
    trait = read_trait(write(column(values)))
    assert trait.family.name == "quantitative"
    assert trait.values.tolist() == expected


def test_minus_nine_among_measurements_is_ambiguous_only_in_a_file_made_for_plink(write):
    with pytest.raises(InputError, match=r"line 3.*missing to PLINK"):
        read_trait(write(column("-8|-9|4|12|-3", "IID\ty")))


def test_a_count_can_be_declared_quantitative(write):
    assert read_trait(write(column("0|1|2")), trait_type="quantitative").values.tolist() == [0, 1, 2]


def test_zero_is_missing_in_a_fam_unless_the_trait_is_zero_one(write):
    def fam(values):
        return write("".join(f"f s{n} 0 0 1 {value}\n" for n, value in enumerate(values)), "a.fam")

    assert by_sample(read_trait(fam([2, 1, 0, -9]))) == {"s0": 1, "s1": 0}
    assert by_sample(read_trait(fam([1, 0, -9]))) == {"s0": 1, "s1": 0}


@pytest.mark.parametrize(
    "text",
    [
        "FID IID y\nf 007 1\nf 7 0\n",
        "#FID\tIID\ty\nf\t007\t1\nf\t7\t0\n",
        "f 007 2\nf 7 1\n",
        "007 1\n7 0\n",
        "y;Sample ID\n1;007\n0;7\n",
        "patient,y\n007,1\n7,0\n",
        ",patient,y\n0,007,1\n1,7,0\n",
    ],
)
def test_sample_ids_are_text_wherever_their_column_is(write, text):
    assert by_sample(read_trait(write(text))) == {"007": 1, "7": 0}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("FID IID y\nf a 1\nf a 0\n", "line 2.*duplicate sample ID: line 3"),
        ("id,y\na,1\n,0\n", "line 3.*no sample ID"),
        ("id,y\na,1\nb,0\nTotal,1\n", "summary row"),
        ('id,y\n"a,1\nb,0\n', "line 2.*quotation mark"),
        ("y,sex\n1,m\n0,m\n1,f\n", "which column holds the sample IDs"),
        ("id,y,age\na,1,50\nb,0,60\n", "y, age. Name one with `trait`"),
    ],
)
def test_unusable_tables(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_trait(write(text))


def test_covariates_are_matched_by_id_and_incomplete_samples_are_counted(write):
    pheno = write("IID y age\na 1 50\nb 0 NA\nc 0 70\nd 1 40\n", "pheno.txt")
    covar = write("IID;PC1;PC2;Site;batch\nc;0,5;1;north;2\nb;1,5;2;south;1\na;2,5;3;North;1\n", "covar.csv")
    trait = read_trait(pheno, "Y", covariates="age,PC{1:2},site", categorical="batch", covar=covar)
    assert by_sample(trait) == {"a": 1, "c": 0}
    expected = {"age": [50, 70], "PC1": [2.5, 0.5], "PC2": [3, 1], "Site": ["north"] * 2, "batch": ["1", "2"]}
    assert trait.covariates.to_dict("list") == expected
    assert trait.excluded["reason"].tolist() == ["covariate age is missing", "covariate PC1 is missing"]
    assert list(read_trait(pheno, "y", covar=covar).covariates) == ["PC1", "PC2", "Site", "batch"]


@pytest.mark.parametrize(
    ("cells", "name", "cause"),
    [
        ([f"{n} kg" for n in range(30)], "x", "too many to be categories"),
        (["AA", "Aa", "aa"] * 10, "x", "category of its own"),
        (["NA"] * 30, "x", "has no values"),
        (["NA", "1"] * 15, "x", "does not vary among the 15"),
        (["1"] * 30, "y", "cannot be a covariate"),
        (["1"] * 30, "xx", "Did you mean x"),
    ],
)
def test_unusable_covariates(write, cells, name, cause):
    path = write("IID,y,x\n" + "".join(f"s{n},{n % 2},{cell}\n" for n, cell in enumerate(cells)))
    with pytest.raises(InputError, match=cause):
        read_trait(path, "y", covariates=[name])


def test_covariate_ids_that_never_match_show_both_sides(write):
    with pytest.raises(InputError, match=r"\(f_a, f_b\).*\(a, b\)"):
        read_trait(write("IID y\na 1\nb 0\n"), covar=write("IID x\nf_a 1\nf_b 2\n", "covar.txt"))


def test_a_genotype_table_gives_columns_that_pass_for_snps(write):
    genotypes = read_genotypes(write("ill,rs1,rs2,drinks\n1,0,2,1\n0,1,2,0\n0,2,1,2\n"))
    trait = read_trait(genotypes, "ill", covariates=["drinks"])
    assert trait.values.tolist() == [1, 0, 0]
    assert read_column(genotypes, "drinks").to_dict() == {"1": 1, "2": 0, "3": 2}


def test_a_column_is_given_by_id_without_its_missing_values(write):
    assert read_column(write(column("never|NA|daily")), "Y").to_dict() == {"s0": "never", "s2": "daily"}


def test_series_are_matched_by_index_and_arrays_by_order():
    values = pd.Series([1, 0, np.nan], index=["b", "a", "c"], name="ill")
    covariates = pd.DataFrame({"batch": pd.Categorical([1, 2, 3])}, index=["a", "b", "c"])
    trait = trait_from_values(values, covariates, samples=["a", "b", "c"])
    assert (trait.name, by_sample(trait)) == ("ill", {"a": 0, "b": 1})
    assert trait.covariates["batch"].tolist() == ["1", "2"]
    assert by_sample(trait_from_values([True, False, False], samples=[2, 0, 1])) == {"2": 1, "0": 0, "1": 0}


def test_values_that_do_not_fit_the_samples_are_refused():
    with pytest.raises(InputError, match="2 values were given for 3 samples"):
        trait_from_values([0, 1], samples=["a", "b", "c"])
    with pytest.raises(InputError, match="no label of the index"):
        trait_from_values(pd.Series([0, 1], index=["x", "y"]), samples=["a", "b"])
    with pytest.raises(InputError, match="one value per sample"):
        trait_from_values([[0, 1], [1, 0]])


@given(st.lists(st.floats(-4, 1e12), min_size=5, max_size=9, unique=True), st.sampled_from(".,"))
def test_measurements_keep_every_digit(tmp_path, values, mark):
    text = "".join(f"s{n};{value:.17e}\n".replace(".", mark) for n, value in enumerate(values))
    (tmp_path / "t.csv").write_text("IID;y\n" + text)
    assert read_trait(tmp_path / "t.csv").values.tolist() == values


PEOPLE = pd.DataFrame(
    {"y": [1, 0, None, 1, 0], "IID": list("abcde"), "age": [30.5, 41, 52, None, 60], "batch": [1, 2, 1, 2, 1]}
)


@pytest.mark.parametrize(
    "frame", [PEOPLE, PEOPLE.set_index("IID"), PEOPLE.set_index("IID").rename_axis(None), PEOPLE[::-1]]
)
def test_a_data_frame_is_read_like_its_file(frame):
    trait = read_trait(frame, "y", covariates="age")
    assert (by_sample(trait), trait.family.name) == ({"a": 1, "b": 0, "e": 0}, "binary")
    assert dict(zip(trait.samples, trait.covariates["age"], strict=True)) == {"a": 30.5, "b": 41, "e": 60}
    assert sorted(trait.excluded["id"]) == ["c", "d"]
    assert read_column(frame, "age")["e"] == 60


def test_a_data_frame_of_covariates_is_matched_by_id_and_keeps_its_categories():
    covar = PEOPLE[["IID", "batch"]].astype({"batch": "category"})[::-1]
    assert read_trait(PEOPLE, "y", covar=covar).covariates["batch"].tolist() == ["1", "2", "2", "1"]


def test_a_data_frames_row_numbers_are_no_sample_ids():
    frame = PEOPLE.rename(columns={"IID": "who"})
    with pytest.raises(InputError, match="`id_column`"):
        read_trait(frame, "y")
    assert list(read_trait(frame, "y", id_column="who").samples) == list("abde")


@pytest.mark.parametrize("options", [{"trait": "height"}, {"trait": "y", "covariates": "height"}])
def test_asking_for_the_column_taken_for_ids_says_so(tmp_path, options):
    (tmp_path / "t.tsv").write_text("height\tmouse\ty\n170\ta\t0\n181\tb\t1\n165\tc\t1\n")
    with pytest.raises(InputError, match=r"height was taken for the sample IDs.*`id_column`"):
        read_trait(tmp_path / "t.tsv", **options)


def test_a_shuffled_series_is_taken_in_order_beside_samples_without_ids():
    shuffled, rows = pd.Series([1, 0, 0], index=[2, 0, 1]), pd.Index(["0", "1", "2"])
    assert align(shuffled, rows, "y", labelled=False).tolist() == [1, 0, 0]
    assert align(shuffled, rows, "y", labelled=True).tolist() == [0, 0, 1]
    trait = trait_from_values(shuffled, shuffled.to_frame("x") * 5, samples=rows, labelled=False)
    assert (trait.values.tolist(), trait.covariates["x"].tolist()) == ([1, 0, 0], [5, 0, 0])


@pytest.mark.parametrize("dtype", ["float", "Int64", "object", "category"])
def test_numbers_in_memory_are_never_codes_for_missing(dtype):
    x = pd.Series([-9, 0, 9, None, -9], dtype=dtype)
    frame = pd.DataFrame({"IID": list("abcde"), "y": [1.5, -9, 2, 3, -999], "x": x})
    for trait in (read_trait(frame, "y", covariates="x"), trait_from_values(frame["y"], frame[["x"]])):
        assert trait.values.tolist() == [1.5, -9, 2, -999]
        assert trait.covariates["x"].astype(float).tolist() == [-9, 0, 9, -9]


DICTIONARY = [["variable", "meaning"], ["IID", "the sample"], ["y", "diagnosis"], ["age", "in years"]]
OLD, FINAL = [["IID", "y"], ["a", 0], ["b", 1]], [["IID", "y"], ["a", 1], ["b", 0]]


@pytest.mark.parametrize("trait", ["y", None])
def test_the_sheet_with_the_columns_is_read(workbook, trait):
    assert by_sample(read_trait(workbook({"dictionary": DICTIONARY, "data": FINAL}), trait)) == {
        "a": 1,
        "b": 0,
    }


def test_one_workbook_may_hold_the_trait_and_the_covariates(workbook):
    path = workbook({"covariates": [["IID", "age", "PC1"], ["b", 60, 1], ["a", 50, 2]], "trait": FINAL})
    assert read_trait(path, "y", covar=path, covariates="age,PC1").covariates["age"].tolist() == [50, 60]


def test_of_two_sheets_with_the_columns_one_must_be_named(workbook):
    path = workbook({"v1 (old)": OLD, "final": FINAL})
    with pytest.raises(InputError, match=r"v1 \(old\), final.*book.xlsx#final"):
        read_trait(path, "y")
    assert by_sample(read_trait(f"{path}#final", "y")) == {"a": 1, "b": 0}
    with pytest.raises(InputError, match="has no sheet 'last'"):
        read_trait(f"{path}#last", "y")


def test_repeated_names_matter_only_in_columns_that_are_used(write):
    path = write("IID,note,y,note\na,x,1,u\nb,x,0,v\n")
    for source in (path, pd.read_csv(path).set_axis(["IID", "note", "y", "note"], axis=1)):
        assert by_sample(read_trait(source, "y")) == {"a": 1, "b": 0}
        for options in ({"covariates": "note"}, {"covar": source}):
            with pytest.raises(InputError, match="names note more than once"):
                read_trait(source, "y", **options)


def test_several_tables_of_covariates_add_up_and_unused_columns_are_named(write):
    pheno = write("IID y height\na 1 170\nb 0 180\n", "pheno.txt")
    first, second = write("IID age\nb 60\na 50\n", "1.txt"), write("IID PC1 PC2\na 1 3\nb 2 4\n", "2.txt")
    trait = read_trait(pheno, "y", covar=(first, second))
    assert trait.covariates.to_dict("list") == {"age": [50, 60], "PC1": [1, 2], "PC2": [3, 4]}
    notes = read_trait(pheno, "y", covar=(first, second), covariates=("age", "PC1")).notes
    assert [(note.split(":")[0], note.split()[-1]) for note in notes] == [
        ("pheno.txt", "height."),
        ("2.txt", "PC2."),
    ]
    assert read_column([first, second, pheno], "PC2").tolist() == [3, 4]
    with pytest.raises(InputError, match=r"Both .* have a column age"):
        read_trait(pheno, "y", covar=(first, write("IID age\na 5\nb 6\n", "3.txt")))


BMI = np.random.default_rng(0).normal(27, 4, 300).round(1).tolist()


@pytest.mark.parametrize(
    ("far", "named"),
    [
        ([999] * 3, "3 of its values far from all the others: 999 (3)"),
        ([999] * 100, "999 (100)"),
        ([253], "about 250 (1)"),
        ([2.53], "about 2.5 (1)"),
        ([0, 0, 999], "0 (2), 999 (1)"),
        ([-1] * 6, "-1 (6)"),
        ([-999] * 2, "is -999 for 2 of the samples, which counts as missing"),
    ],
)
def test_far_values_are_named_with_their_count(write, far, named):
    path = write("id,y,bmi\n" + "".join(f"s{n},{n % 2},{value}\n" for n, value in enumerate(BMI + far)))
    assert named in read_trait(path, "bmi").notes[0]
    assert named in read_trait(path, "y", covariates="bmi").notes[0]


def test_ordinary_values_are_not_called_far():
    rng = np.random.default_rng(1)
    covariates = {
        "sex": rng.integers(1, 3, 300),
        "rare": 1.0 * (rng.random(300) < 0.02),
        "pc": rng.normal(size=300),
    }
    assert trait_from_values(BMI, pd.DataFrame(covariates)).notes == ()


def with_dates(write, dates, **options):
    path = write(
        "IID;y;seen\n" + "".join(f"s{n};{n % 2};{date}\n" for n, date in enumerate(dates.split("|")))
    )
    return read_trait(path, "y", covariates="seen", **options).covariates["seen"].tolist()


@pytest.mark.parametrize(
    "dates",
    [
        "1970-01-02|1970-02-13|NA",
        "1970-01-02 00:00:00|1970-02-13T09:30|",
        "1970/1/2|1970/2/13|-9",
        "02/01/1970|13/02/1970",
        "1/2/1970|2/13/1970",
        "02.01.1970|13.02.1970",
        "02JAN1970|13-Feb-1970",
        "January 2, 1970|February 13, 1970",
    ],
)
def test_a_date_is_a_number_of_days(write, dates):
    assert with_dates(write, dates) == [1, 43]


def test_dates_in_memory_are_days_and_dates_of_batches_can_be_categories(write):
    seen = pd.DataFrame({"seen": pd.to_datetime(["1970-01-02", "1970-02-13", None])})
    assert trait_from_values([0, 1, 1], seen).covariates["seen"].tolist() == [1, 43]
    assert with_dates(write, "02.01.1970|03.01.1970", categorical="seen") == ["02.01.1970", "03.01.1970"]
    assert with_dates(write, "1PLATE01|2PLATE01") == ["1PLATE01", "2PLATE01"]


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        ("01/02/2020|03/04/2020", "its day or its month"),
        ("2020-01-02|2020-02-30|2020-03-01", "line 3.*cannot be read as a date"),
        ("13/02/20|14/02/20", "cannot be read as a date"),
    ],
)
def test_a_date_in_doubt_is_asked_about(write, dates, cause):
    with pytest.raises(InputError, match=cause):
        with_dates(write, dates)


@pytest.mark.parametrize(
    ("header", "types", "ids"), [("ID_1 ID_2 missing", "0 0 0", "f {} 0"), ("ID", "0", "{}")]
)
def test_an_oxford_files_type_row_decides(write, header, types, ids):
    rows = {"a": "50.5 1 1 0", "b": "61 2 0 1", "c": "47 3 0 2"}
    text = f"{header} age centre disease count\n{types} C D B P\n"
    path = write(text + "".join(f"{ids.format(name)} {row}\n" for name, row in rows.items()), "a.sample")
    trait = read_trait(path, covariates="age,centre")
    assert (trait.name, by_sample(trait)) == ("disease", {"a": 1, "b": 0, "c": 0})
    assert trait.covariates.to_dict("list") == {"age": [50.5, 61, 47], "centre": ["1", "2", "3"]}
    assert read_trait(path, "count").family.name == "quantitative"


def test_an_oxford_file_of_covariates_has_no_trait(write):
    with pytest.raises(InputError, match="no column of trait values"):
        read_trait(write("ID_1 ID_2 missing sex\n0 0 0 D\na a 0 1\nb b 0 2\n", "a.sample"))


def test_a_psam_is_read_as_plink_2_reads_it(write):
    text = "# by hand\n##more\n#IID\tPHENO1\tsite\na\t2\tnorth\textra\nb\t1\tNONE\nc\t1\tNew York\n"
    trait = read_trait(write(text, "a.psam"), covariates="site")
    assert (by_sample(trait), trait.covariates["site"].tolist()) == ({"a": 1, "c": 0}, ["north", "New York"])


def test_iids_need_be_unique_only_within_their_family(write):
    fam = read_plink_samples(write("f 1 0 0 1 2\ng 1 0 0 1 1\ng 2 0 0 1 1\n", "a.fam"))
    everyone, some = (
        write("FID IID y\ng 1 0\nf 1 1\ng 2 0\n", "all"),
        write("FID IID x\nf 1 5\ng 2 6\n", "some"),
    )
    assert fam.index.tolist() == ["f_1", "g_1", "g_2"]
    assert by_sample(read_trait(everyone)) == {"g_1": 0, "f_1": 1, "g_2": 0}
    assert by_sample(read_trait(everyone, covar=some)) == {"f_1": 1, "g_2": 0}
    assert by_sample(rename_samples(read_trait(some, case=5), fam.index, fam)) == {"f_1": 1, "g_2": 0}
    fewer = read_plink_samples(write("f 1 0 0 1 2\ng 2 0 0 1 1\n", "b.fam"))
    assert by_sample(rename_samples(read_trait(everyone), fewer.index, fewer)) == {"g_1": 0, "1": 1, "2": 0}


def test_regenies_predictions_are_named(write):
    ids = " ".join(f"{n}_{n}" for n in range(50_000))
    loco = write(f"FID_IID {ids} \n" + "".join(f"{n}{' 0.1' * 50_000} \n" for n in range(1, 4)), "fit_1.loco")
    with pytest.raises(InputError, match="regenie's step 1 predictions"):
        read_trait(write("IID y\n1 1\n2 0\n"), covar=loco)
