"""The readers' rules reach the command line, with its defaults and its options' names."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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


def snps_in(records):
    columns = "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *IDS])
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
    assert "(a .loco file)" in refuse(*snps_in([record(COPIES)]), "--covar", "fit_1.loco", "--dry-run")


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
