"""Kinship tables, pedigrees, predictions and other genotypes, mostly through the command line."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite
from scipy.sparse import coo_array

import gxgscan as gx
from gxgscan.errors import InputError
from gxgscan.io.sample_matching import SampleFinder
from gxgscan.structure.files import read_kinship
from gxgscan.structure.pedigree import pedigree_pairs
from tests.cli.running import refuse, search, succeed
from tests.structure.cohorts import sibships, unrelated, write_plink

QUICK = ["--order", 1, "--permutations", 0, "--folds", 0, "--pointwise", 0]
SAMPLES = pd.Index([f"s{number}" for number in range(400)])


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    """100 sibships: all 1,500 SNPs, the first 12 alone, and the true relationship matrix."""
    rng, folder = np.random.default_rng(3), tmp_path_factory.mktemp("families")
    genotypes, family = sibships(rng, 100, 1500)
    values = rng.standard_normal(100)[family] + rng.standard_normal(400)
    whole = write_plink(folder / "whole.bed", genotypes, values)
    few = write_plink(folder / "few.bed", genotypes[:, :12], values)
    return whole, few, (np.eye(400) + (family[:, None] == family)) / 2


def as_matrix(pairs):
    upper = coo_array((pairs.relationship, (pairs.first, pairs.second)), shape=(pairs.n_samples,) * 2)
    return (upper + upper.T).toarray() + np.eye(pairs.n_samples)


def write_kinship(folder, matrix, kind):
    """Write the samples in reverse order, and with one who is not analysed."""
    names, matrix = ["other", *SAMPLES[::-1]], np.pad(matrix[::-1, ::-1], (1, 0))
    matrix[0, 0], matrix[5, 0] = 1, 0.5
    rows, columns = np.nonzero(np.tril(matrix))
    if kind == "gcta":
        (folder / "k.grm.id").write_text("".join(f"f{name}\t{name}\n" for name in names))
        np.savetxt(folder / "k.grm.sp", np.column_stack([rows, columns, matrix[rows, columns]]), "%d\t%d\t%g")
        return folder / "k.grm.sp"
    if kind == "saige":
        (folder / "k.sparseGRM.mtx.sampleIDs.txt").write_text("\n".join(names) + "\n")
        mmwrite(folder / "k.sparseGRM.mtx", coo_array(np.tril(matrix) + np.tril(matrix, -1).T))
        return folder / "k.sparseGRM.mtx"
    table = pd.DataFrame({"ID1": np.array(names)[rows], "ID2": np.array(names)[columns]})
    table = table.assign(HetHet=0.1, Kinship=matrix[rows, columns] / 2)[rows != columns]
    table.rename(columns=str.lower if kind == "csv" else str).to_csv(
        folder / "k.txt", sep="," if kind == "csv" else " ", index=False
    )
    return folder / "k.txt"


@pytest.mark.parametrize("kind", ["king", "csv", "gcta", "saige"])
def test_each_format_gives_the_same_matrix(families, tmp_path, kind):
    pairs = read_kinship(write_kinship(tmp_path, families[2], kind), SampleFinder(SAMPLES, {}))
    assert np.array_equal(as_matrix(pairs), families[2])


@pytest.mark.skipif(not shutil.which("plink2"), reason="install plink2")
def test_plink2_finds_the_same_relatives(families, tmp_path):
    whole, few, _ = families
    command = ["plink2", "--bfile", whole.with_suffix(""), "--make-king-table", "--out", tmp_path / "k"]
    subprocess.run([*command, "--king-table-filter", "0.12"], check=True, capture_output=True)
    given = search("snps", few, "--kinship", tmp_path / "k.kin0", *QUICK, out=tmp_path / "given")
    found = search("snps", few, "--structure", whole, *QUICK, out=tmp_path / "found")
    assert given.run["structure"]["related_pairs"] == 600
    assert 600 <= found.run["structure"]["related_pairs"] < 650
    assert found.features["se"].to_numpy() == pytest.approx(given.features["se"].to_numpy(), rel=0.03)
    subprocess.run([*command, "--king-table-filter", "0.45"], check=True, capture_output=True)
    assert not read_kinship(tmp_path / "k.kin0", SampleFinder(SAMPLES, {}))


def test_the_run_says_what_the_data_could_not_tell(families, tmp_path):
    whole, few, _ = families
    said = " ".join(succeed("snps", few, *QUICK, "--no-report", "--out", tmp_path / "few").err.split())
    assert "cannot tell ancestry or kinship" in said
    (tmp_path / "list").write_text("rs0\nrs1\n")
    chosen = search("snps", whole, "--extract", tmp_path / "list", *QUICK, out=tmp_path / "chosen")
    assert chosen.run["structure"]["related_pairs"] >= 600
    off = search("snps", whole, "--no-structure", *QUICK, out=tmp_path / "off").run["structure"]
    assert off["sentences"] == ["Ancestry and kinship were not estimated (--no-structure)."]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("k.txt", "ID1 ID2 Kinship\na b 0.25\n", "names none of the analysed samples"),
        ("k.txt", "ID1 ID2 PI_HAT\ns0 s1 0.5\n", "needs the columns ID1, ID2 and Kinship"),
        ("k.txt", "ID1 ID2 Kinship\ns0 s1 1\n", "is no kinship coefficient"),
        ("k.txt", "", "is empty"),
        ("lone.grm.sp", "0 0 1\n", "needs its sample IDs"),
        ("k.grm.sp", "0 0 1\n1 0 0.5\n1 1 1\n", "does not fit the 401 IDs"),
        ("k.grm.sp", "0 0 1\n1 0\n", "truncated or corrupt"),
    ],
)
def test_a_bad_kinship_file_is_refused(families, tmp_path, name, text, message):
    write_kinship(tmp_path, families[2], "gcta")
    (tmp_path / name).write_text(text)
    assert message in refuse("snps", families[1], "--kinship", tmp_path / name, "--out", tmp_path / "out")


def pedigree(*lines):
    table = pd.DataFrame([line.split() for line in lines], columns=["FID", "IID", "PAT", "MAT"])
    return table.set_axis(table["FID"] + "_" + table["IID"])


def test_a_pedigree_gives_the_textbook_relationships():
    # a and b are siblings whose parents have no line, c and d their children, and e is c's half-sibling.
    table = pedigree("1 a 8 9", "1 b 8 9", "1 c a x", "1 d b y", "1 e a 0", "2 a 8 9")
    expected = [
        [1, 0.5, 0.5, 0.25, 0.5, 0],
        [0.5, 1, 0.25, 0.5, 0.25, 0],
        [0.5, 0.25, 1, 0.125, 0.25, 0],
        [0.25, 0.5, 0.125, 1, 0.125, 0],
        [0.5, 0.25, 0.25, 0.125, 1, 0],
        [0, 0, 0, 0, 0, 1],
    ]
    assert as_matrix(pedigree_pairs(table, table.index)).tolist() == expected
    circular = pedigree("1 a b 0", "1 b a 0")
    with pytest.raises(InputError, match="own ancestor"):
        pedigree_pairs(circular, circular.index)


def test_the_pedigree_of_a_fam_file_counts(tmp_path):
    rng = np.random.default_rng(4)
    genotypes, family = sibships(rng, 100, 10)
    parents = {"FID": family, "PAT": "father", "MAT": "mother"}
    path = write_plink(tmp_path / "c.bed", genotypes, rng.standard_normal(400), **parents)
    said = search("snps", path, *QUICK, out=tmp_path / "out").run["structure"]["sentences"]
    assert "Allowed for 600 pairs of relatives from the pedigree." in said


@pytest.mark.parametrize("with_pedigree", [False, True])
def test_the_answer_says_when_the_samples_are_too_many_to_compare(tmp_path, monkeypatch, with_pedigree):
    for module in ("estimate", "adjusting", "sentences"):
        monkeypatch.setattr(f"gxgscan.structure.{module}.MOST_SAMPLES", 300)
    rng = np.random.default_rng(41)
    genotypes, family = sibships(rng, 100, 200)
    parents = {"FID": family, "PAT": "father", "MAT": "mother"} if with_pedigree else {}
    path = write_plink(tmp_path / "c.bed", genotypes, rng.standard_normal(400), **parents)
    said = " ".join(succeed("snps", path, *QUICK, "--no-report", "--out", tmp_path / "out").out.split())
    assert "Relatives were not sought in the genotypes, as there are more than 300 samples." in said
    assert ("from the pedigree" in said, "rule out" in said) == (with_pedigree, False)


def test_sex_is_a_covariate_where_a_feature_lies_on_x(tmp_path):
    rng = np.random.default_rng(5)
    genotypes, male = unrelated(rng, 600, 10), rng.random(600) < 0.5
    genotypes[male, 5:] = 2 * (rng.random((male.sum(), 5)) < 0.4)
    values, chromosomes = 2 * male + rng.standard_normal(600), np.repeat(["1", "X"], 5)
    path = write_plink(tmp_path / "c.bed", genotypes, values, chromosomes, SEX=2 - male)
    path.with_suffix(".bim").write_text(path.with_suffix(".bim").read_text().replace("00000\t", "00000000\t"))
    result = search("snps", path, *QUICK, out=tmp_path / "x")
    assert result.run["structure"]["sex"]
    assert result.features["score"].max() < 15
    assert not search("snps", path, "--chr", 1, *QUICK, out=tmp_path / "one").run["structure"]["sex"]


def test_a_single_feature_is_tested_without_its_own_chromosome_of_the_prediction(tmp_path):
    rng = np.random.default_rng(6)
    genotypes = unrelated(rng, 400, 4)
    parts = np.column_stack([0.5 * genotypes, rng.standard_normal(400)])
    values = parts.sum(axis=1) + 0.5 * rng.standard_normal(400)
    path = write_plink(tmp_path / "c.bed", genotypes, values, np.arange(1, 5))
    predictions = (parts.sum(axis=1, keepdims=True) - parts).T
    lines = [["FID_IID", *("f" + SAMPLES + "_" + SAMPLES)[::-1]]]
    lines += [[str(chrom), *map(str, row[:0:-1]), "NA"] for chrom, row in enumerate(predictions, 1)]
    (tmp_path / "fit_1.loco").write_text("".join(" ".join(line) + " \n" for line in lines))
    (tmp_path / "fit_pred.list").write_text("PHENO1 /moved/fit_1.loco\n")
    result = search("snps", path, "--loco", tmp_path / "fit_pred.list", *QUICK, out=tmp_path / "out")
    assert result.excluded[["id", "reason"]].to_numpy().tolist() == [["s0", "--loco has no prediction"]]
    for snp, row in enumerate(result.features.itertuples()):
        design = np.column_stack([genotypes[:, snp], predictions[snp], np.ones(400)])[1:]
        assert abs(row.beta) == pytest.approx(np.linalg.lstsq(design, values[1:])[0][0])
        assert row.score > 30
    assert "neither a .loco file" in refuse(
        "snps", path, "--loco", path.with_suffix(".fam"), "--out", tmp_path / "no"
    )


def test_genes_take_their_structure_from_the_common_variants(families, tmp_path):
    rng = np.random.default_rng(7)
    common = gx.read_genotypes(families[0])
    trait = gx.read_trait(common, "PHENO1")
    genotypes = np.hstack([gx.snp_features(common, trait).codes.T, rng.random((400, 20)) < 0.008])
    path = write_plink(tmp_path / "c.bed", genotypes.astype(np.int8), trait.values)
    (tmp_path / "genes.bed").write_text("20\t150000000\t151000000\tA\n20\t151000000\t152100000\tB\n")
    arguments = [path, "--genes", tmp_path / "genes.bed"]
    result = search("genes", *arguments, *QUICK, out=tmp_path / "genes")
    assert result.run["structure"]["related_pairs"] >= 600
    assert "pairs of relatives" in succeed("sets", *arguments, "--out", tmp_path / "sets").err
