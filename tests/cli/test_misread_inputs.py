"""The readers' rules reach the command line, with its defaults and its options' names."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from tests.cli.running import refuse, search, succeed
from tests.genotypes.helpers import record

N = 60
IDS = [f"s{number}" for number in range(N)]
COPIES = np.arange(N) % 3
SINGLES = ["--order", 1, "--permutations", 0, "--folds", 0]


@pytest.fixture(autouse=True)
def in_folder_with_a_trait(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"IID": IDS, "ill": np.arange(N) % 2}).to_csv("people.tsv", sep="\t", index=False)


def snps_in(records, ids=IDS):
    columns = "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *ids])
    Path("calls.vcf").write_text("\n".join(["##fileformat=VCFv4.2", columns, *records, ""]))
    return ["snps", "calls.vcf", "--pheno", "people.tsv", *SINGLES]


def test_the_first_region_may_be_written_as_r_writes_numbers():
    command = snps_in([record(COPIES, pos, name=f"at{pos}") for pos in (50_000, 150_000, 350_000)])
    Path("regions.bed").write_text("1 1e+05 2e+05\n1 300000 400000\n")
    result = search(*command, "--regions", "regions.bed", out="run")
    assert list(result.features["feature"]) == ["at150000", "at350000"]


def test_dosages_keep_their_samples_unless_a_threshold_is_given():
    command = snps_in([record(" ".join(["0.3", "1", "1.95"] * (N // 3)), fields="DS")])
    assert list(search(*command, out="rounded").features["n"]) == [60]
    strict = search(*command, "--hard-call-threshold", 0.1, out="strict")
    assert list(strict.features["n"]) == [40]
    assert any(note.endswith(": 20.") for note in strict.record.notes)


def test_calls_that_failed_their_filter_are_counted():
    calls = " ".join(["0/0:PASS", "0/1:PASS", "0/1:low_quality"] * (N // 3))
    result = search(*snps_in([record(calls, fields="GT:FT")]), out="run")
    assert result.features[["n", "carriers"]].to_numpy().tolist() == [[40, 20]]
    assert any(note.endswith(": 20.") and "FT" in note for note in result.record.notes)


def test_a_heterozygous_chromosome_24_needs_the_species():
    command = snps_in([record(COPIES, pos, chrom=chrom) for chrom in ("1", "24") for pos in range(1, 30)])
    assert "--chr-set" in refuse(*command, "--dry-run")
    variants = search(*command, "--chr-set", 26, out="run").variants
    assert set(variants.loc[variants["chrom"] == "24", "mac"]) == {60}


def test_regenies_predictions_are_no_covariates():
    lines = [
        ["FID_IID", *(f"{name}_{name}" for name in IDS)],
        *([str(chrom), *["0.1"] * N] for chrom in (1, 2)),
    ]
    Path("fit_1.loco").write_text("".join(" ".join(line) + "\n" for line in lines))
    said = refuse(*snps_in([record(COPIES)]), "--covar", "fit_1.loco", "--dry-run")
    assert "(a .loco file)" in said
    assert re.findall(r"--[a-z-]+", said) == ["--loco"]


def test_a_genotype_table_names_its_unused_columns_and_refuses_minus_one():
    table = pd.DataFrame(
        {"N0": COPIES, "N1": COPIES[::-1], "P0": np.linspace(5, 9, N), "Class": np.arange(N) % 2}
    )
    table.to_csv("gametes.txt", sep="\t", index=False)
    said = succeed("snps", "gametes.txt", *SINGLES, "--dry-run").err
    assert any(line.startswith("Note") and "P0" in line for line in said.splitlines())
    table.assign(N0=COPIES - 1, N1=1 - COPIES).to_csv("centred.txt", sep="\t", index=False)
    assert "-1, 0 and 1" in refuse("snps", "centred.txt", *SINGLES, "--dry-run")


def test_null_data_under_a_screen_give_a_plain_answer():
    succeed("simulate", "--snps", 40, "--samples", 300, "--out", "null")
    said = succeed("snps", "null/genotypes.bed", "--screen", 10, "--no-report", "--out", "run").out
    assert said.startswith("No ")
    assert "nan" not in said.split()
    assert "nan%" not in said
    assert "p of –" not in said  # noqa: RUF001


def three_snps(ids=IDS):
    """The command up to its trait, for a search of any order."""
    codes = np.random.default_rng(0).binomial(2, 0.4, (3, N))
    command = snps_in([record(each, 10 + n, name=f"rs{n}") for n, each in enumerate(codes)], ids)
    return [*command[:4], "--trait", "ill", "--permutations", 0]


def write_families(path, columns, stranger=False):
    """A table with FID and IID. A stranger from another family repeats the first IID."""
    rows = np.arange(N)
    table = pd.DataFrame({"FID": "f", "IID": IDS, "ill": rows % 2, "smokes": rows // 30, "fold": rows % 3})
    table = pd.concat([table, table.head(int(stranger)).assign(FID="g")])
    table[["FID", "IID", *columns]].to_csv(path, sep="\t", index=False)


def test_a_list_in_another_letter_case_is_refused_and_one_with_commas_is_read():
    command = three_snps([name.upper() for name in IDS])
    Path("people.tsv").write_text(Path("people.tsv").read_text().replace("s", "S"))
    Path("gone.txt").write_text("s1\n")
    assert "lists s1, and the genotypes have S1" in refuse(*command, "--remove", "gone.txt", "--dry-run")
    Path("gone.txt").write_text("S1,S2\n")
    result = search(*command, "--remove", "gone.txt", out="run")
    assert set(result.excluded["id"]) == {"S1", "S2"}
    assert "--remove (gone.txt): 2 of 2 entries matched samples." in result.record.notes


def test_a_pair_of_imputed_snps_keeps_all_1200_samples():
    rng, ids = np.random.default_rng(0), [f"s{number}" for number in range(1200)]
    truth = rng.binomial(2, 0.3, (2, 1200))
    dosages = (truth + rng.normal(0, 0.325, truth.shape)).clip(0, 2).round(3)
    assert np.corrcoef(truth.ravel(), dosages.ravel())[0, 1] ** 2 == pytest.approx(0.82, abs=0.02)
    pd.DataFrame({"IID": ids, "ill": np.arange(1200) % 2}).to_csv("people.tsv", sep="\t", index=False)
    records = [record(" ".join(map(str, row)), 10 + n, fields="DS") for n, row in enumerate(dosages)]
    result = search(*snps_in(records, ids)[:4], "--permutations", 0, out="run")
    assert list(result.table["n"]) == [1200]


@pytest.mark.parametrize("joined", ["genotypes", "covariates"])
def test_every_column_is_matched_where_one_file_alone_joins_fid_and_iid(joined):
    write_families("people.tsv", ["ill"])
    write_families("more.tsv", ["smokes", "fold"], stranger=joined == "covariates")
    options = ["--covar", "clean.tsv", "--exposure", "smokes", "--fold-column", "fold"]
    write_families("clean.tsv", ["smokes", "fold"])
    clean = search(*three_snps(), *options, out="clean")
    options[1] = "more.tsv"
    ids = [f"f_{name}" for name in IDS] if joined == "genotypes" else IDS
    result = search(*three_snps(ids), *options, out="run")
    assert list(result.table["n"]) == [N] * 3
    pd.testing.assert_frame_equal(result.table, clean.table)


def test_python_matches_a_trait_to_genotypes_that_join_fid_and_iid():
    three_snps([f"f_{name}" for name in IDS])
    write_families("people.tsv", ["ill"])
    trait = gx.read_trait("people.tsv")
    features = gx.snp_features(gx.read_genotypes("calls.vcf"), trait)
    assert list(gx.scan(features, trait, n_permutations=0).table["n"]) == [N] * 3
    Path("genes.bed").write_text("1 0 100 A\n")
    sets = gx.set_tests(gx.read_genotypes("calls.vcf"), trait, genes="genes.bed", max_maf=0.5, tests="burden")
    assert "60 analysed" in sets.overview
    assert "3 kept, of 3 read" in sets.overview


def test_an_iid_in_two_families_is_named_where_the_genotypes_have_no_families():
    write_families("people.tsv", ["ill"], stranger=True)
    assert "An IID is repeated in the trait's table" in refuse(*three_snps(), "--dry-run")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--exposure", "ill"], "ill is the trait"),
        (["--fold-column", "ill"], "ill is the trait"),
        (["--fold-column", "fold", "--folds", 5], "--folds 5 disagrees with --fold-column, which gives 3"),
        (["--fold-column", "fold", "--folds", 0], "--folds 0 disagrees"),
        (["--fold-column", "fold", "--folds", 10], "--folds 10 disagrees"),
        (["--combinations", "pairs.txt", "--order", 3], "some of order 2, which --order leaves out"),
        (["--remove", ""], "--remove was given an empty value"),
        (["--out", ""], "--out was given an empty value"),
    ],
)
def test_options_that_cannot_be_followed_are_refused(options, cause):
    write_families("people.tsv", ["ill", "fold"])
    Path("pairs.txt").write_text("rs0 rs1\n")
    assert cause in refuse(*three_snps(), *options, "--dry-run")


def test_an_order_that_no_listed_combination_has_is_named():
    Path("list.txt").write_text("rs0 rs1\n")
    said = succeed(*three_snps(), "--combinations", "list.txt", "--order", "2-3", "--dry-run").err
    assert "lists none of order 3" in said


def test_a_list_of_common_snps_that_matches_nothing_is_called_by_its_option(exome):
    Path("list.txt").write_text("rs0\n")
    common = ["--common-snps", exome.genotypes, "--common-extract", "list.txt"]
    assert "No entry of --common-extract" in refuse("genes", *exome.inputs, *common, "--dry-run")


def test_a_name_alone_among_combinations_is_all_that_order_1_covers():
    Path("list.txt").write_text("rs0 rs1\nrs2\n")
    result = search(*three_snps(), "--combinations", "list.txt", out="run")
    assert result.table.query("order == 1")["feature_1"].tolist() == ["rs2"]
