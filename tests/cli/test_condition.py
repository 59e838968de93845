"""`--condition` adjusts for variants or genes, as the same columns would as covariates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from tests.cli.running import refuse, row_of, search, succeed

N = 1500
QUICK = ["--permutations", 40, "--folds", 0]
CALLS = np.array(["0/0", "0/1", "1/1", "./."])


def make_cohort(folder, seed=0):
    """rs1 has a dominant effect and interacts with rs3, and rs2 is its proxy. GENEA has a main effect."""
    rng = np.random.default_rng(seed)
    rates = {f"rs{n}": 0.35 if n <= 6 else 0.004 for n in range(1, 25)}
    calls = pd.DataFrame({name: rng.binomial(2, rate, N) for name, rate in rates.items()})
    calls["rs2"] = calls["rs1"].where(rng.random(N) < 0.9, calls["rs2"])
    calls["rs6"] = 0
    burden = calls.iloc[:, 6:12].any(axis=1)
    effect = 1.5 * (calls["rs1"] > 0) + 1.2 * (calls["rs1"] - 0.7) * (calls["rs3"] - 0.7) + 2 * burden - 1
    people = pd.DataFrame({"IID": [f"P{seed}_{n}" for n in range(N)], "age": rng.normal(size=N)})
    people["ill"], people["level"] = (effect > rng.logistic(size=N)).astype(int), effect + rng.normal(size=N)
    calls.loc[rng.random(N) < 0.03, "rs1"] = -1
    for level in (1, 2):
        is_level = (calls["rs1"] == level).astype(float).mask(calls["rs1"] < 0)
        people[f"is{level}"] = is_level.fillna(is_level.mean())
    people.assign(burden=burden.astype(int)).to_csv(folder / "people.tsv", sep="\t", index=False)
    write_vcf(folder / "calls.vcf", calls, people["IID"])
    genes = [f"GENE{'ABC'[n // 6]}\trs{n + 7}\n" for n in range(18)]
    (folder / "genes.tsv").write_text("gene\tvariant\n" + "".join(genes))
    return calls, people


def write_vcf(path, calls, samples):
    lines = ["##fileformat=VCFv4.2", "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + " ".join(samples)]
    for name, column in calls.items():
        number = int(name[2:])
        lines.append(f"{min(number, 22)} {number}00 {name} A G . . . GT " + " ".join(CALLS[column]))
    path.write_text("\n".join(lines).replace(" ", "\t") + "\n")


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_cohort(tmp_path)


def snps(trait="ill"):
    return ["snps", "calls.vcf", "--pheno", "people.tsv", "--trait", trait, "--maf", 0.05, *QUICK]


GENES = ["genes", "calls.vcf", "--genes", "genes.tsv", "--pheno", "people.tsv", "--trait", "ill", *QUICK]


@pytest.mark.parametrize(
    ("command", "names", "columns", "exact"),
    [
        (snps(), "RS1", "is1,is2", ["rs1"]),
        (snps("level"), "rs1", "is1,is2", ["rs1"]),
        ([*snps(), "--chr", "2-5"], "chr1:100:A:G", "is1,is2", ["rs1"]),
        ([*snps(), "--geno", 0.01], "Rs1", "is1,is2", ["rs1"]),
        (GENES, "rs1,genea", "is1,is2,burden", ["rs1", "GENEA"]),
        ([*GENES, "--collapse", "effect"], "rs1", "is1,is2", ["rs1"]),
    ],
)
def test_it_equals_the_same_columns_as_covariates(command, names, columns, exact):
    result = search(*command, "--covariates", "age", "--condition", names, out="conditioned")
    by_hand = search(*command, "--covariates", f"age,{columns}", out="by_hand")
    for table in ("table", "features", "null", "cells"):
        pd.testing.assert_frame_equal(getattr(result, table), getattr(by_hand, table), atol=1e-6)
    assert (result.run["settings"]["condition"], result.run["settings"]["covariates"]) == (exact, ["age"])
    assert result.record.samples == N


@pytest.mark.parametrize("trait", ["ill", "level"])
def test_main_effects_vanish_and_the_interaction_stays(trait):
    plain = search(*snps(trait), "--order", "1-2", out="plain").table
    result = search(*snps(trait), "--order", "1-2", "--condition", "rs1", out="conditioned").table
    for name in ("rs1", "rs2"):
        assert row_of(plain, [name])["verdict"] == "associated"
        assert row_of(result, [name])["verdict"] == "not-significant"
    assert row_of(result, ["rs1"])["score"] < 0.01 * row_of(plain, ["rs1"])["score"]
    before, after = (row_of(table, ["rs1", "rs3"]) for table in (plain, result))
    assert after["verdict"] == "interaction"
    assert after["beta"] == pytest.approx(before["beta"], rel=1e-3)


def test_a_file_may_list_absent_and_constant_variants():
    Path("known.txt").write_text("rs1\nrs6\nrs999\n")
    result = search(*snps(), "--condition", "known.txt", out="run")
    assert result.run["settings"]["condition"] == ["rs1", "rs6"]
    assert "--condition (known.txt): 2 of 3 entries matched features." in result.run["notes"]
    left_out = result.excluded.query("kind in ['feature', 'covariate']")
    assert dict(left_out[["id", "reason"]].to_numpy()) == {
        "rs999": "listed for conditioning, but not found",
        "rs6": "constant",
    }
    assert "known.txt" in result.record.inputs


def test_bad_names_are_refused(cohort):
    Path("none.txt").write_text("rs998\nrs999\n")
    bad = {"rs1,rs999": "'rs999'", "none.txt": "'rs998'", ",": "names no feature", "": "an empty value"}
    for names, words in bad.items():
        message = refuse(*snps(), "--condition", names, "--dry-run")
        assert "--condition" in message
        assert words in message
    assert "no fixed burden" in refuse(*GENES, "--collapse", "effect", "--condition", "GENEA", "--dry-run")
    with pytest.raises(gx.InputError, match="`condition` names 1 that are not among the features, such"):
        gx.scan(cohort[0].iloc[:, 1:5], cohort[1]["ill"], condition="rs1")
    Path("calls.vcf").write_text(Path("calls.vcf").read_text().replace("rs8\t", "rs7\t"))
    assert "fits several features: 7:700:A:G" in refuse(*snps(), "--condition", "rs7", "--dry-run")


def test_a_variant_on_x_is_coded_as_in_a_search_of_it():
    """Without stated sexes, it takes the rest of chrX to show that 1/1 is one copy in a man."""
    rng, samples = np.random.default_rng(1), pd.read_csv("people.tsv", sep="\t")["IID"]
    calls = rng.binomial(2, 0.3, (150, N))
    calls[:, : N // 2] = 2 * rng.binomial(1, 0.3, (150, N // 2))
    with Path("calls.vcf").open("a") as vcf:
        for number, row in enumerate(calls):
            site = f"X {10_000_000 + 300_000 * number} x{number} A G . . . GT "
            vcf.write((site + " ".join(CALLS[row]) + "\n").replace(" ", "\t"))
    # A search of X adjusts for sex by itself, so the other search is given it.
    people = pd.read_csv("people.tsv", sep="\t")
    people.assign(man=(np.arange(N) < N // 2).astype(int)).to_csv("people.tsv", sep="\t", index=False)
    options = [*snps(), "--order", 1, "--condition", "x0", "--covariates", "man"]
    inside, outside = search(*options, out="inside"), search(*options, "--not-chr", "X", out="outside")
    assert inside.run["counts"]["males_inferred"] == len(samples) // 2
    assert row_of(outside.table, ["rs1"])["score"] == pytest.approx(row_of(inside.table, ["rs1"])["score"])


def test_parts_and_resuming_respect_it(cohort):
    command = [*snps(), "--chr", "2-5", "--no-report"]
    whole = search(*command[:-1], "--condition", "rs1", out="whole")
    for part in (1, 2):
        succeed(*command, "--condition", "rs1", "--part", f"{part}/2", "--out", "parts")
    merged = search("merge", "parts", out="merged")
    pd.testing.assert_frame_equal(merged.table, whole.table)
    assert merged.run["settings"]["condition"] == ["rs1"]
    resume = [*command, "--resume", "--out", "whole"]
    assert "finished already" in succeed(*resume, "--condition", "rs1").err
    assert "other inputs or settings" in refuse(*resume)
    calls, people = cohort
    write_vcf(Path("calls.vcf"), calls.assign(rs1=calls["rs5"]), people["IID"])
    assert "other inputs or settings" in refuse(*resume, "--condition", "rs1")


@pytest.mark.parametrize(
    ("command", "names", "columns"),
    [(snps(), "rs1", "is1,is2"), (GENES, "rs1,GENEA", "is1,is2,burden")],
)
def test_replication_adjusts_for_the_same_names(command, names, columns):
    search(*command, "--condition", names, out="conditioned")
    search(*command, "--covariates", columns, out="by_hand")
    Path("second").mkdir()
    calls, people = make_cohort(Path("second"), seed=1)
    second = ["second/calls.vcf", "--pheno", "second/people.tsv", "--top", 3]
    tables = []
    for run in ("conditioned", "by_hand"):
        succeed("replicate", run, *second, "--out", run)
        tables.append(pd.read_csv(f"{run}/replication.tsv", sep="\t"))
    assert tables[0]["p"].notna().any()
    pd.testing.assert_frame_equal(*tables, rtol=1e-4)
    write_vcf(Path("second/calls.vcf"), calls.drop(columns="rs1"), people["IID"])
    assert "adjusted for rs1, for which no analysed sample" in refuse("replicate", "conditioned", *second)
