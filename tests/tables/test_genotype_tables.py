import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from gxgscan.errors import InputError
from gxgscan.io.genotypes.spelling import code_labels
from gxgscan.io.genotypes.table import read_genotype_table


def one_snp(cells):
    return "id,rs1\n" + "".join(f"s{n},{cell}\n" for n, cell in enumerate(cells.split(",")))


@pytest.mark.parametrize(
    "cells",
    [
        "0,0,1,2,NA",
        "0.0,0.45,0.55,2.0,NA",
        "0,0,1,2,-9",
        "1,1,2,3,",
        "AA,aa,GA,GG,00",
        "A/A,A/A,A/G,G/G,0/0",
        "A A,A A,A G,G G,--",
        "0/0,0|0,1|0,1/1,./.",
        "1/1,1/1,1/2,2/2,0/0",
        "AA,AA,AB,BB,NN",
        "BB,BB,Bb,bb,?",
        "AT/AT,AT/AT,A/AT,A/A,.",
        "A/A,A/A,A/-,-/-,NA",
        "A,A,AG,G,",
        "AA,AA,G,GG,A0",
    ],
)
def test_every_spelling_of_a_genotype(write, cells):
    assert read_genotype_table(write(one_snp(cells))).codes.tolist() == [[0, 0, 1, 2, -1]]


def test_a_third_allele_is_a_variant_of_its_own_and_half_calls_are_counted(write):
    table = read_genotype_table(write(one_snp("AA,AA,AG,GT,A-")))
    assert table.names == ["rs1_G", "rs1_T"]
    assert table.codes.tolist() == [[0, 0, 1, 1, -1], [0, 0, 0, 1, -1]]
    assert table.half_calls == 1


def test_beside_letters_a_column_of_zeros_and_ones_is_no_snp(write):
    table = read_genotype_table(write("who;drinks;status;APOE\nx;0;1;CT\ny;1;0;CC\nz;1;0;CC\n"))
    assert (table.names, table.alleles, table.own_trait) == (["APOE"], [("C", "T")], "status")
    assert table.other["drinks"].to_dict() == {"x": "0", "y": "1", "z": "1"}


@pytest.mark.parametrize(("last", "trait"), [("Class", "Class"), ("asthma", "asthma"), ("X3", None)])
def test_mdr_has_its_trait_last(write, last, trait):
    table = read_genotype_table(write(f"X1\tX2\t{last}\n0\t2\t1\n1\t1\t0\n"))
    assert table.own_trait == trait
    assert table.names == ["X1", "X2"] + [last] * (trait is None)
    assert table.samples.tolist() == ["1", "2"]


def test_an_insertion_deletion_call_is_not_taken_for_the_header(write):
    assert read_genotype_table(write("who,rs1\na,ID\nb,II\nc,ID\n")).codes.tolist() == [[1, 0, 1]]


def test_plink_raw(write):
    text = (
        "FID IID PAT MAT SEX PHENOTYPE v_1_A v_1_HET v2_T(/C)\nf a 0 0 1 2 2 0 0.95\nf b 0 0 2 1 NA NA 0.5\n"
    )
    table = read_genotype_table(write(text))
    assert (table.names, table.alleles) == (["v_1", "v2"], [("ref", "A"), ("C", "T")])
    assert table.codes.tolist() == [[2, -1], [1, 0]]
    assert (table.samples.tolist(), table.own_trait, table.plink_coding) == (["a", "b"], "PHENOTYPE", True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one_snp("0,1,2,7"), "line 5, column rs1: '7' is not a genotype"),
        (one_snp("AA,AG,GG,AGG"), "'AGG' is not a genotype"),
        ("X1,X2,X3,Class\n0,1,2,1\n2,1,2,0\n1,1,2,1\n3,3,6,2\n", "line 5, column X1"),
        ("0,1,2,1\n2,1,0,0\n", "no header"),
        ("id,age\na,50\nb,60\n", "no column of genotypes"),
    ],
)
def test_a_stray_value_never_drops_a_snp_in_silence(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_genotype_table(write(text))


@given(
    arrays(np.int8, st.tuples(st.integers(1, 6), st.integers(2, 9)), elements=st.integers(-1, 2)),
    st.sampled_from([["0", "1", "2", "NA"], ["CC", "TC", "TT", "NA"], ["C/C", "C/T", "T/T", "./."]]),
    st.sampled_from(",;\t "),
)
def test_codes_come_back(tmp_path, codes, spellings, separator):
    rows = [["IID", *(f"rs{n}" for n in range(len(codes)))]]
    rows += [[f"s{n}", *(spellings[code] for code in sample)] for n, sample in enumerate(codes.T)]
    (tmp_path / "t").write_text("".join(separator.join(row) + "\n" for row in rows))
    table = read_genotype_table(tmp_path / "t")
    for written, read, (ref, _) in zip(codes, table.codes, table.alleles, strict=True):
        assert read.tolist() == np.where((ref == "T") & (written >= 0), 2 - written, written).tolist()


@pytest.mark.parametrize("dtype", ["object", "str", "category"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["GG", "GG", "A/G", "GA", "AA", "00", None], {"x": [0, 0, 1, 1, 2, -1, -1]}),
        (["AA", "AA", "AG", "GT"], {"x_G": [0, 0, 1, 1], "x_T": [0, 0, 0, 1]}),
        (["2", "0", "NA"], {"x": [2, 0, -1]}),
        (["never", "daily", None, "rarely"], {"x": [1, 0, -1, 2]}),
    ],
)
def test_labels_in_memory_become_levels(labels, expected, dtype):
    coded = code_labels("x", pd.Series(labels, dtype=dtype))
    assert {name: levels.tolist() for name, levels in coded.items()} == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("X1,X2,Class\n-1,0,1\n0,1,0\n1,-1,0\n", "holds -1, 0 and 1"),
        ("id,rs1,rs2,stage\na,-1.0,0.0,2\nb,1.0,-1.0,1\n", "holds -1, 0 and 1"),
        ("id,rs1,rs2\na,0,0.5\nb,0.5,1\n", "coded 0, 0.5 and 1"),
        ("id,rs1,rs1\na,0,1\nb,2,1\n", "names rs1 more than once"),
        ("rs1, A, T, 0.02, 0.80, 1.50\nrs2, G, C, 0.98, 0.04, 1.00\n", "BIMBAM format"),
        ("3\n2\nIND, a, b, c\nrs1, AT, TT, ??\nrs2, GG, CC, CG\n", "BIMBAM format"),
        ("CHR SNP (C)M POS COUNTED ALT f_a f_b\n1 v1 0 5 A G 0 1\n1 v2 0 6 A G 2 1\n", "one row per SNP"),
        ("SNP,a,b\nrs1,0,1\nrs2,2,1\n", "one row per SNP"),
    ],
)
def test_other_codings_and_formats_are_refused_by_name(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_genotype_table(write(text))


def test_minus_one_is_missing_beside_twos(write):
    table = read_genotype_table(write("id,rs1,rs2\na,-1,-1\nb,2,0\nc,1,1\n"))
    assert table.codes.tolist() == [[-1, 2, 1], [-1, 0, 1]]


def test_columns_that_are_not_genotypes_are_named(write):
    table = read_genotype_table(write("N0\tN1\tN2\tM0P0\tClass\n0\t31.5\t7.25\t2\t1\n1\t12.5\t9.5\t0\t0\n"))
    assert table.names == ["N0", "M0P0"]
    assert table.notes[0].endswith("not searched (2), are N1, N2.")


def test_a_raw_files_iids_need_be_unique_only_within_their_family(write):
    table = read_genotype_table(write("FID IID PAT MAT SEX PHENOTYPE v_A\nf 1 0 0 1 2 2\ng 1 0 0 2 1 0\n"))
    assert (table.samples.tolist(), table.notes) == (["f_1", "g_1"], ())
