import json

import numpy as np
import pytest

import gxgscan as gx
from gxgscan.result import read_tsv
from gxgscan.simulate import gene_cohort
from tests.cli.running import gxgscan


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    made = gene_cohort(
        1500, 12, hub=3, covariates=2, case_fraction=0.2, missing=0.005, carrier_rates=(0.02, 0.1)
    )
    paths = made.write(tmp_path_factory.mktemp("cohort"))
    arguments = [
        paths["genotypes"],
        "--pheno",
        paths["pheno"],
        "--trait",
        "disease",
        "--covariates",
        "age,sex",
    ]
    return made.truth["main_effects"][0], arguments


def test_the_gene_with_an_effect_comes_first(cohort, tmp_path):
    hub, arguments = cohort
    run = gxgscan("sets", *arguments, "--out", tmp_path)
    assert run.status == 0, run.err
    assert "1 of 12 sets" in run.out
    table = read_tsv(tmp_path / "sets.tsv")
    first = table.iloc[0]
    assert first["set"] == hub
    assert first["burden_z"] > 4
    assert first["p_adj"] == pytest.approx(
        48 * first[["p_burden", "p_skat", "p_skato", "p_spa"]].min(), abs=0
    )
    assert json.loads((tmp_path / "sets.json").read_text())["counts"]["cases"] == 300

    before = (tmp_path / "sets.tsv").read_bytes()
    assert "--force" in gxgscan("sets", *arguments, "--out", tmp_path).err
    assert gxgscan("sets", *arguments, "--out", tmp_path, "--force").status == 0
    assert (tmp_path / "sets.tsv").read_bytes() == before


def test_pairs_pool_their_variants_and_unknown_genes_are_accounted_for(cohort, tmp_path):
    listed = tmp_path / "pairs.csv"
    listed.write_text("gene02,GENE01\nGENE01,GENE02\nGENE03,ABSENT\n")
    gxgscan("sets", *cohort[1], "--tests", "burden", "--out", tmp_path / "genes")
    run = gxgscan("sets", *cohort[1], "--tests", "SKAT-O", "--pairs", listed, "--out", tmp_path / "pairs")
    genes, pairs = (read_tsv(tmp_path / name / "sets.tsv").set_index("set") for name in ("genes", "pairs"))
    assert list(pairs.index) == ["GENE01,GENE02"]
    assert pairs["mac"].iloc[0] == genes["mac"][["GENE01", "GENE02"]].sum()
    assert np.isfinite(pairs["p_skato"]).all()
    assert "GENE03,ABSENT" in set(read_tsv(tmp_path / "pairs" / "excluded.tsv")["id"])
    assert "1 set: ABSENT is not among" in run.err
    assert "2 of the 3 listed matched the genes; 1 repeat dropped" in run.err


def test_lists_of_pairs_add_up_and_one_without_a_match_is_refused(cohort, tmp_path):
    known, unknown = tmp_path / "known.txt", tmp_path / "unknown.txt"
    known.write_text("GENE01 GENE02\n")
    unknown.write_text("".join(f"GENE01 OTHER{number}\n" for number in range(500)))
    inputs = gx.read_genotypes(cohort[1][0]), gx.read_trait(cohort[1][2], "disease")
    result = gx.set_tests(*inputs, pairs=[known, unknown, ("GENE03", "GENE04")], tests="burden")
    assert sorted(result.table["set"]) == ["GENE01,GENE02", "GENE03,GENE04"]
    assert "2 of the 502 listed matched" in result.overview
    assert len(result.overview.splitlines()) < 40
    with pytest.raises(gx.InputError, match="OTHER0 is not among the genes"):
        gx.set_tests(*inputs, pairs=unknown, tests="burden")


def test_a_p_value_beyond_its_method_is_marked_as_a_bound(tmp_path):
    made = gene_cohort(3000, 6, hub=200, case_fraction=0.05, carrier_rates=(0.02, 0.03))
    paths = made.write(tmp_path / "cohort")
    arguments = paths["genotypes"], "--pheno", paths["pheno"], "--trait", "disease", "--permutations", 99
    run = gxgscan("sets", *arguments, "--tests", "burden,spa", "--max-maf", 0.05, "--out", tmp_path / "sets")
    table = read_tsv(tmp_path / "sets/sets.tsv")
    assert table["set"][0] == made.truth["main_effects"][0]
    assert (table["p_burden"][0], table["p_spa"][0]) == (1e-20, 0.01)
    assert {"p_adj", "p_burden", "p_spa"} <= set(table["upper_bounds"][0].split(","))
    assert not table["upper_bounds"][1:].str.contains("p_adj|p_burden").any()
    assert run.out.splitlines()[2].split()[-3:] == ["<1.2e-19", "<1.0e-20", "<0.01"]


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_SET_VARIANTS", 15), ("MAX_CARRIER_CALLS", 4000), ("MAX_SHARED_CARRIERS", 22)]
)
def test_a_set_past_a_limit_is_named_and_the_rest_are_tested(cohort, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(f"gxgscan.settests.sets.{limit}", value)
    gxgscan("sets", *cohort[1], "--tests", "spa", "--permutations", 19, "--out", tmp_path)
    assert cohort[0] in set(read_tsv(tmp_path / "excluded.tsv").query("kind == 'feature'")["id"])
    assert len(read_tsv(tmp_path / "sets.tsv")) == 11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tests", "acat"], "among burden"),
        (["--beta", "0", "1"], "beta weights"),
        (["--permutations", "0"], "at least 1 permutation"),
        (["--permutations", "1000000000"], "fewer permutations"),
    ],
)
def test_bad_options_are_explained(cohort, tmp_path, options, message):
    run = gxgscan("sets", *cohort[1], *options, "--out", tmp_path)
    assert run.status == 2
    assert message in run.err


def test_another_commands_file_is_never_overwritten(cohort, tmp_path):
    (tmp_path / "excluded.tsv").write_text("mine")
    assert gxgscan("sets", *cohort[1], "--out", tmp_path, "--force").status == 2
    assert (tmp_path / "excluded.tsv").read_text() == "mine"


@pytest.mark.parametrize(
    "options",
    [{"classes": "MODERATE"}, {"conservation": "CONS", "threshold": 0.5}],
    ids=["classes", "conservation"],
)
def test_python_gives_the_commands_table(cohort, tmp_path, options):
    arguments, listed = cohort[1], tmp_path / "pairs.txt"
    listed.write_text("GENE01 GENE02\nGENE03 GENE04\n")
    options = options | {"pairs": listed, "tests": "Burden, SKAT-O"}
    typed = [each for name, value in options.items() for each in (f"--{name}", value)]
    run = gxgscan("sets", *arguments, *typed, "--out", tmp_path / "command")
    assert run.status == 0, run.err
    genotypes, trait = (
        gx.read_genotypes(arguments[0]),
        gx.read_trait(arguments[2], "disease", covariates="age,sex"),
    )
    result = gx.set_tests(genotypes, trait, **options)
    result.save(tmp_path / "python")
    assert (tmp_path / "python/sets.tsv").read_text() == (tmp_path / "command/sets.tsv").read_text()
    assert repr(result) in run.out
    assert result.overview in run.err
    every_variant = gx.set_tests(genotypes, trait, pairs=listed, tests=["burden"])
    assert 0 < result.table["n_variants"].sum() < every_variant.table["n_variants"].sum()


def test_processes_change_no_byte(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("gxgscan.settests.tester.PROCESS_SECONDS", 0)
    for threads in (1, 2):
        assert gxgscan("sets", *cohort[1], "--threads", threads, "--out", tmp_path / str(threads)).status == 0
    assert (tmp_path / "1/sets.tsv").read_bytes() == (tmp_path / "2/sets.tsv").read_bytes()


def test_conditioning_on_a_gene_removes_its_signal(cohort, tmp_path):
    hub, arguments = cohort
    run = gxgscan("sets", *arguments, "--condition", hub, "--tests", "burden", "--out", tmp_path)
    assert "0 of 12 sets" in run.out
