"""Whatever is typed either takes effect, and is accounted for, or is refused."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from typer.main import get_command

import gxgscan as gx
from gxgscan.cli import COMMANDS, build_app
from gxgscan.features.targets import FeatureFinder
from gxgscan.result.rows import combinations_of
from tests.cli.running import refuse, row_of, search, succeed

QUICK = ["--permutations", 20, "--folds", 0]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def options_of(command):
    parameters = get_command(build_app()).commands[command].params
    return [each for each in parameters if each.param_type_name == "option"]


@pytest.mark.parametrize("command", COMMANDS)
def test_an_option_is_a_list_or_is_refused_when_repeated(command):
    for option in options_of(command):
        name, values = option.opts[0], [] if option.is_flag else ["1"] * option.nargs
        looks_like_a_list = "," in (option.metavar or "") or option.metavar == "NAMES"
        one_for_each_feature = name in ("--carrier-rate", "--maf", "--main-effect")
        assert option.multiple or one_for_each_feature or not looks_like_a_list, name
        if not option.multiple:
            assert f"{name} was given 2 times" in refuse(command, name, *values, name, *values)


def test_only_these_files_are_no_lists():
    files = {
        o.opts[0] for each in COMMANDS for o in options_of(each) if o.metavar == "FILE" and not o.multiple
    }
    assert files == {"--pheno", "--sample", "--map", "--kinship", "--loco", "--out"}


def test_lists_of_samples_add_up_and_are_accounted_for(array):
    ids = list(array.cohort.trait.samples)
    lists = [
        "--remove",
        write("withdrawn.txt", [*ids[:10], "nobody"]),
        "--remove",
        write("kin.txt", ids[8:30]),
    ]
    said = succeed("snps", *array.inputs, *QUICK, *lists, "--no-report", "--out", "run").err
    result = gx.load("run")
    assert list(result.excluded.query("kind == 'sample'")["id"]) == ids[:30]
    assert result.record.samples == 970
    for note in ["(withdrawn.txt): 10 of 11 entries", "(kin.txt): 22 of 22 entries"]:
        assert note in said
        assert note in " ".join(result.record.notes)
    assert {"withdrawn.txt", "kin.txt"} <= set(result.record.inputs)

    assert ids[0] in refuse("snps", *array.inputs, "--remove", write("a.txt", [ids[0].lower()]), "--dry-run")
    one_line = ["--remove", write("b.txt", [",".join(ids[:2])])]
    assert search("snps", *array.inputs, *QUICK, *one_line, out="two").record.samples == 998


def test_leaving_out_a_chromosome_that_is_absent_is_only_noted(array):
    notes = search("snps", *array.inputs, *QUICK, "--not-chr", "X,Y", out="run").record.notes
    assert "--not-chr: 0 of 2 entries matched chromosomes." in notes


def test_lists_of_names_add_up(array):
    typed = ["--covariates", "age", "--covariates", "sex", "--order", 1, "--order", 2]
    typed += ["--anchor", "SNP01", "--anchor", write("more.txt", ["snp02", "absent"])]
    record = search("snps", *array.inputs, *QUICK, *typed, out="run").record
    assert (record.covariates, record.orders, set(record.anchor)) == (
        ["age", "sex"],
        [1, 2],
        {"SNP01", "SNP02"},
    )
    assert "--anchor (more.txt): 1 of 2 entries matched features." in record.notes
    assert "--anchor: 1 of 1 entries matched features." in record.notes
    empty = ["--anchor", "SNP01", "--anchor", write("empty.txt", [])]
    assert "empty.txt" in refuse("snps", *array.inputs, *empty, "--dry-run")


def test_combinations_cut_from_results_are_searched_again(array):
    first = search("snps", *array.inputs, *QUICK, "--order", "2-4", "--top", 2, out="first")
    lines = ["\t".join(line.split("\t")[2:6]) for line in Path("first/results.tsv").read_text().splitlines()]
    lists = ["--combinations", write("a.tsv", lines[:4]), "--combinations", write("b.tsv", lines[4:])]
    again = search("snps", *array.inputs, *QUICK, *lists, out="again")
    assert set(combinations_of(again.table)) == set(combinations_of(first.table))
    assert "--combinations (a.tsv): 3 of 3 entries matched features." in again.record.notes


def test_lists_of_sets_and_of_grids_add_up(exome):
    a, b, c = exome.cohort.features.names[:3]
    typed = ["--pairs", write("1.txt", [f"{a} {b}"]), "--pairs", write("2.txt", [f"{a} {c}"])]
    typed += ["--tests", "burden", "--tests", "skat", "--classes", "HIGH", "--classes", "MODERATE"]
    succeed("sets", *exome.inputs, *typed, "--out", "sets")
    table = pd.read_csv("sets/sets.tsv", sep="\t")
    assert set(table["set"]) == {f"{a},{b}", f"{a},{c}"}
    assert {"p_burden", "p_skat"} <= set(table)

    grid = ["--model", "entropy-1", "--model", "null", "--samples", 100, "--samples", 120, "--snps", 4]
    grid += [
        "--methods",
        "ig",
        "--methods",
        "MDR-BA",
        "--replicates",
        1,
        "--permutations",
        19,
        "--threads",
        1,
    ]
    succeed("power", *grid, "--out", "power")
    table = pd.read_csv("power/power.tsv", sep="\t", keep_default_na=False)
    assert [table[name].nunique() for name in ("model", "samples", "method")] == [2, 2, 2]


def test_a_gene_is_found_by_its_symbol_or_its_id():
    names = ["LDLR(ENSG00000130164)", "LDLRAP1", "Y_RNA_ENSG00000200344", "Y_RNA_chr7", "APOB", "APOB(ENSG1)"]
    find = FeatureFinder(names).find
    assert find("ldlr") == find("ENSG00000130164") == names[0]
    assert (find("apob"), find("ENSG00000200344"), find("LDL"), find("Y")) == ("APOB", names[2], None, None)
    with pytest.raises(gx.InputError, match="Y_RNA fits several features: Y_RNA_ENSG00000200344, Y_RNA_chr7"):
        find("Y_RNA")


@pytest.fixture
def overlapping(exome):
    """Options for three genes, of which the first two share all of one simulated gene's variants."""
    variants = exome.cohort.variants
    places = variants[["chrom", "pos", "ref", "alt"]].astype(str).agg(":".join, axis=1)
    a, b, shared, other = (" ".join(each) for _, each in list(places.groupby(variants["feature"]))[:4])
    lines = [f"LDLR(ENSG1) {a} {shared}", f"APOB(ENSG2) {b} {shared}", f"PCSK9(ENSG3) {other}"]
    return [*exome.inputs, "--genes", write("groups.txt", lines)]


def test_searches_and_sets_take_symbols(overlapping):
    assert search("genes", *overlapping, *QUICK, "--anchor", "LDLR", out="run").record.anchor == [
        "LDLR(ENSG1)"
    ]
    succeed(
        "sets", *overlapping, "--tests", "burden", "--pairs", write("p.txt", ["LDLR APOB"]), "--out", "sets"
    )
    assert list(pd.read_csv("sets/sets.tsv", sep="\t")["set"]) == ["APOB(ENSG2),LDLR(ENSG1)"]


def test_a_shared_variant_makes_carriers_but_no_joint_carriers(exome, overlapping):
    result, pair = search("genes", *overlapping, *QUICK, out="run"), ("LDLR(ENSG1)", "APOB(ENSG2)")
    genes = gx.collapse(gx.read_genotypes(exome.genotypes), gx.read_trait(exome.pheno, "disease"))
    a, b, shared = (
        genes.dense([genes.names.index(name) for name in sorted(exome.cohort.features.names)[:3]]) > 0
    )
    assert row_of(result.table, pair)["carriers"] == row_of(result.pairs, pair)["carriers"]
    assert row_of(result.table, pair)["carriers"] == (a & b | shared).sum()
    assert row_of(result.effects, pair)["joint_carriers"] == (a & b).sum() < shared.sum()
    again = ["replicate", "run", *exome.inputs, "--top", 3, "--not-chr", "Y", "--out", "again"]
    said = succeed(*again).out
    assert "--not-chr: 0 of 1 entries" in said
    assert "--combinations" not in said
    assert row_of(pd.read_csv("again/replication.tsv", sep="\t"), pair)["joint_carriers"] == (a & b).sum()


def test_at_order_one_the_anchors_alone_are_tested_and_corrected_for(array):
    names = list(array.cohort.features.names[:2])
    anchor = [*array.inputs, *QUICK, "--anchor", ",".join(names)]
    alone = search("snps", *anchor, "--order", 1, out="alone")
    listed = search("snps", *array.inputs, *QUICK, "--combinations", write("a", names), out="listed")
    assert sorted(alone.table["feature_1"]) == sorted(names)
    pd.testing.assert_frame_equal(alone.table, listed.table)
    with_pairs = search("snps", *anchor, "--order", "1-2", out="with_pairs")
    assert (with_pairs.table["order"] == 1).sum() == len(with_pairs.features) > 2


def test_carriers_are_counted_at_every_order():
    rng = np.random.default_rng(0)
    codes = rng.choice([-1, 0, 1, 2], (203, 5), p=[0.1, 0.4, 0.3, 0.2])
    table = gx.scan(codes, rng.integers(2, size=203), order="1-3", n_permutations=0, follow_up=False).table
    expected = [(codes[:, list(map(int, names))] > 0).all(axis=1).sum() for names in combinations_of(table)]
    assert list(table["carriers"]) == expected


@pytest.mark.parametrize("form", [np.asarray, np.float32, pd.DataFrame, csr_array])
def test_codes_from_minus_one_to_one_are_refused(form):
    rng = np.random.default_rng(0)
    codes, trait = rng.integers(-1, 2, (300, 3)), rng.integers(2, size=300)
    with pytest.raises(gx.InputError, match="-1, 0 and 1, which is ambiguous"):
        gx.scan(form(codes), trait)
    as_advised = gx.scan(form(np.where(codes < 0, np.nan, codes)), trait, n_permutations=0)
    assert list(as_advised.features["n"]) == list((codes >= 0).sum(axis=0))


def test_a_sheet_is_named_in_any_path(array):
    with pd.ExcelWriter("book.xlsx") as book:
        people = pd.read_csv(array.pheno, sep="\t")
        people[:500].to_excel(book, sheet_name="v1 (old)", index=False)
        people.to_excel(book, sheet_name="final", index=False)
        pd.DataFrame(["SNP03"]).to_excel(book, sheet_name="targets", index=False, header=False)
    command = ["snps", array.genotypes, "--trait", "disease", *QUICK]
    assert "book.xlsx#" in refuse(*command, "--pheno", "book.xlsx", "--dry-run")
    record = search(*command, "--pheno", "book.xlsx#final", "--anchor", "book.xlsx#targets", out="run").record
    assert (record.samples, record.anchor, record.inputs.count("book.xlsx")) == (1000, ["SNP03"], 1)


def test_a_list_to_exclude_need_match_only_the_genes_or_the_common_snps(exome, array):
    command = ["genes", *exome.inputs, *QUICK, "--common-snps", array.genotypes]
    gone = [
        "--exclude",
        write("snp.txt", ["SNP01"]),
        "--remove",
        write("last.txt", exome.cohort.trait.samples[-1:]),
    ]
    result = search(*command, *gone, out="run")
    assert {"SNP01", "SNP02"} & set(result.features["feature"]) == {"SNP02"}
    assert "Common SNPs: --exclude (snp.txt): 1 of 1 entries matched variants." in result.record.notes
    assert "No entry of --exclude" in refuse(*command, "--exclude", write("no.txt", ["rs0"]), "--dry-run")


def test_common_snps_on_another_build_are_refused(exome):
    header = ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *exome.cohort.trait.samples]
    for build in ["GRCh37", "GRCh38"]:
        write(f"{build}.vcf", ["##fileformat=VCFv4.2", f"##reference={build}", "\t".join(header)])
    said = refuse("genes", "GRCh38.vcf", *exome.inputs[1:], "--common-snps", "GRCh37.vcf", "--dry-run")
    assert "GRCh37.vcf is on the genome build GRCh37" in said


def test_far_values_are_named_in_the_overview_but_not_in_the_report(array):
    people = pd.read_csv(array.pheno, sep="\t").assign(bmi=np.random.default_rng(0).normal(26, 4, 1000))
    people.loc[:19, "bmi"] = 999
    people.to_csv("people.tsv", sep="\t", index=False)
    command = ["snps", array.genotypes, "--pheno", "people.tsv", "--trait", "bmi", *QUICK, "--order", 1]
    said = succeed(*command, "--min-count", 21, "--out", "run").err
    result = gx.load("run")
    (note,) = [each for each in result.record.trait_notes if "999" in each]
    assert note in said
    assert note in result.record.notes
    assert note not in Path("run/report.html").read_text()
    assert result.run["settings"]["min_count"] == 21
    assert "fewer than 21" in Path("run/report.html").read_text()


def test_min_count_is_checked_first_and_outlives_a_merge(array):
    command = ["snps", *array.inputs, *QUICK, "--out", "run"]
    assert "--min-count must be a whole number from 5" in refuse(*command, "--min-count", 4)
    assert "more than the 1,000 samples" in refuse(*command, "--min-count", 1001)
    assert not Path("run").exists()
    succeed(*command, "--min-count", 21, "--part", "1/1")
    assert search("merge", "run", out="whole").run["settings"]["min_count"] == 21
    assert "--min-count must be" in refuse("report", "whole", "--min-count", 4)


def test_resuming_after_the_positions_changed_is_refused(array):
    shutil.copytree(array.genotypes.parent, "study")
    command = ["snps", "study/genotypes.bed", *QUICK, "--no-report", "--resume", "--out", "run"]
    succeed(*command)
    sites = pd.read_csv("study/genotypes.bim", sep="\t", header=None)
    sites[3] += 1
    sites.to_csv("study/genotypes.bim", sep="\t", header=False, index=False)
    assert "other inputs or settings" in refuse(*command)


@pytest.mark.parametrize("slip", [["--trait", "diseaze"], ["--anchor", "absent"], ["--max-memory", 0]])
def test_force_removes_nothing_until_the_new_run_can_start(array, slip):
    command = ["snps", array.genotypes, *QUICK, "--part", "1/2", "--out", "run"]
    succeed(*command)
    saved = {path: path.read_bytes() for path in Path("run").iterdir()}
    refuse(*command, *slip, "--force")
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == saved


def test_a_reader_that_stops_early_loses_nothing(array):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "gxgscan", "snps", *array.inputs, *QUICK, "--order", 1, "--out", "run"]
    status = subprocess.run(list(map(str, command)), stdout=writer, stderr=writer).returncode
    os.close(writer)
    assert (status, len(gx.load("run").table)) == (0, 30)
    assert Path("run/report.html").is_file()


def test_quantitative_cells_of_few_people_are_exact_and_replicate():
    simulate = ["simulate", "--genes", 30, "--samples", 1000, "--quantitative"]
    cohorts = [[f"{seed}/genotypes.vcf.gz", "--pheno", f"{seed}/traits.tsv"] for seed in "12"]
    for seed in "12":
        succeed(*simulate, "--seed", seed, "--out", seed)
    result = search("genes", *cohorts[0], *QUICK, out="run")
    small = result.cells["n"] < 5
    assert small.any()
    assert result.cells[["estimate", "positive", "negative", "high_risk"]].notna().all(axis=None)
    assert (result.cells["positive"] % 1 != 0).mean() > 0.5
    assert "Replicated: 0 of 10" in succeed("replicate", "run", *cohorts[1]).out

    # Format 1 withheld those cells.
    result.cells.loc[small, ["estimate", "predicted", "positive", "negative", "high_risk"]] = np.nan
    result.cells["estimate"] = result.cells["estimate"].round(1)
    result.save("withheld")
    record = Path("withheld/run.json")
    record.write_text(record.read_text().replace('"format_version": 2', '"format_version": 1'))
    assert "Replicated: 0 of 10" in succeed("replicate", "withheld", *cohorts[1]).out
    exact, rounded = (succeed("replicate", run, *cohorts[0]).out for run in ["run", "withheld"])
    assert exact.count("same-cohort") == rounded.count("same-cohort") > 0
