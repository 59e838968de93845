import json
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.simulate import demo_cohort, gene_cohort, snp_cohort
from tests.cli.running import gxgscan


def run_program(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, check=True, capture_output=True, text=True)


def truth_in(folder):
    return json.loads((folder / "truth.json").read_text())


def test_plink_reads_the_written_snps_and_trait(tmp_path):
    cohort = snp_cohort(101, 30, model="entropy-8", missing=0.05)
    cohort.write(tmp_path)
    prefix = tmp_path / "genotypes"
    run_program("plink1.9", "--bfile", prefix, "--keep-allele-order", "--recode", "A", "--out", prefix)
    raw = pd.read_csv(prefix.with_suffix(".raw"), sep=" ")
    assert (cohort.features.codes == raw.iloc[:, 6:].fillna(-1).to_numpy().T).all()
    assert (raw["PHENOTYPE"] == cohort.trait.values + 1).all()


def test_bcftools_indexes_and_reads_the_written_genes(tmp_path):
    cohort = gene_cohort(301, 40, model="gxgrare-1", missing=0.01)
    path = cohort.write(tmp_path)["genotypes"]
    run_program("bcftools", "index", "--tbi", path)
    query = run_program("bcftools", "query", "-f", "[%GT ]\n", path)
    counts = [
        [-1 if "." in call else call.count("1") for call in line.split()]
        for line in query.stdout.splitlines()
    ]
    assert (np.array(counts) == cohort.minor_counts.toarray()).all()
    assert query.stderr == ""


def test_collapsing_the_written_files_gives_the_cohorts_features(tmp_path):
    cohort = gene_cohort(
        3000, 15, carrier_rates=(0.01, 0.05), covariates=3, confounding=0.3, quantitative=True
    )
    paths = cohort.write(tmp_path)
    trait = gx.read_trait(paths["pheno"], "measure", covariates=cohort.truth["covariate_names"])
    features = gx.collapse(gx.read_genotypes(paths["genotypes"]), trait)
    assert trait.values == pytest.approx(cohort.trait.values, rel=1e-12)
    assert features.names == cohort.features.names
    assert (features.dense(slice(None)) == cohort.features.dense(slice(None))).all()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_demo_has_one_interaction_and_one_main_effect(seed):
    cohort = demo_cohort(seed)
    result = gx.scan(cohort.features, cohort.trait, n_permutations=200, folds=0, top=50)
    found = result.table.query("verdict == 'interaction'")
    assert found[["feature_1", "feature_2"]].to_numpy().tolist() == [cohort.truth["causal"]]
    assert result.features.set_index("feature")["p_adj"][cohort.truth["main_effects"][0]] <= 0.05


@pytest.mark.parametrize("model", ["entropy-1", "gxgrare-1"])
def test_the_printed_command_finds_the_causal_pair(tmp_path, model):
    run = gxgscan(
        "simulate", "--model", model, "--samples", 3000, "--covariates", 1, "--out", tmp_path / "a b"
    )
    command = shlex.split(run.err.split("Analyse them with: ")[1])
    assert gxgscan(*command[1:], "--permutations", 0, "--folds", 0, "--no-report").status == 0
    best = gx.load(tmp_path / "a b" / "results").table.iloc[0]
    assert [best["feature_1"], best["feature_2"]] == truth_in(tmp_path / "a b")["causal"]


def test_force_replaces_only_an_earlier_simulation(tmp_path):
    (tmp_path / "genotypes.bim").write_text("mine")
    assert "would be overwritten" in gxgscan("simulate", "--samples", 50, "--out", tmp_path, "--force").err
    assert [path.name for path in tmp_path.iterdir()] == ["genotypes.bim"]
    (tmp_path / "genotypes.bim").rename(tmp_path / "notes.txt")
    assert gxgscan("simulate", "--samples", 50, "--out", tmp_path).status == 0
    assert "--force" in gxgscan("simulate", "--genes", 5, "--out", tmp_path).err
    assert gxgscan("simulate", "--genes", 5, "--out", tmp_path, "--force").status == 0
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["genotypes.vcf.gz", "notes.txt", "traits.tsv", "truth.json"]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: snp_cohort(4000, 10, maf=(0.2, 0.3)), ["--model", "entropy-1", "--causal", "SNP02,SNP09"]),
        (
            lambda: gene_cohort(4000, 10, carrier_rates=(0.2, 0.2)),
            ["--pair", 20, "--causal", "GENE02,GENE09"],
        ),
    ],
)
def test_planting_on_a_users_files(tmp_path, make, options):
    cohort = make()
    genotypes = cohort.write(tmp_path / "own")["genotypes"]
    run = gxgscan("simulate", "--genotypes", genotypes, *options, "--case-fraction", 0.2, "--out", tmp_path)
    assert run.status == 0, run.err
    y = pd.read_csv(tmp_path / "traits.tsv", sep="\t")["disease"]
    both = (cohort.features.dense([1, 8]) > 0).all(axis=0)
    assert truth_in(tmp_path)["causal"] == options[-1].split(",")
    assert y.mean() == pytest.approx(0.2, abs=0.02)
    assert y[both].mean() > 3 * y[~both].mean()
    absent = gxgscan("simulate", "--genotypes", genotypes, *options[:-1], "X,Y", "--out", tmp_path / "other")
    assert "named 'X'" in absent.err
