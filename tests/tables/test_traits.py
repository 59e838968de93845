import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gxgscan.errors import InputError
from gxgscan.io.genotypes import read_genotypes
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
        ("FID IID y\nf a 1\ng a 0\n", "line 2.*duplicate sample ID: line 3"),
        ("id,y\na,1\n,0\n", "line 3.*no sample ID"),
        ("id,y\na,1\nb,0\nTotal,1\n", "summary row"),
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
