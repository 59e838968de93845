"""A targeted search scores what it names as the full search does, and nothing else."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.result.rows import combinations_of
from gxgscan.simulate import Carriers, plant
from tests.cli.running import refuse, row_of, search, succeed

QUICK = ["--permutations", 100, "--folds", 0]


def scores(result):
    return dict(zip(map(frozenset, combinations_of(result.table)), result.table["score"], strict=True))


@pytest.fixture(scope="module")
def full(exome, tmp_path_factory):
    return scores(search("genes", *exome.inputs, *QUICK, out=tmp_path_factory.mktemp("full")))


def test_anchor_between_and_combinations(exome, full, tmp_path):
    names = exome.cohort.features.names
    (tmp_path / "pathway.txt").write_text("\n".join(names[2:6]))
    (tmp_path / "pairs.csv").write_text(f"{names[9]},{names[3]}\r\n\r\n{names[0]},{names[20]}\r\n")
    searches = [
        (
            ["--anchor", ", ".join(names[:2])],
            [pair for pair in combinations(names, 2) if pair[0] in names[:2]],
        ),
        (["--between", tmp_path / "pathway.txt", ",".join(names[7:9])], product(names[2:6], names[7:9])),
        (["--combinations", tmp_path / "pairs.csv"], [(names[3], names[9]), (names[0], names[20])]),
    ]
    for options, pairs in searches:
        result = search("genes", *exome.inputs, *QUICK, *options, out=tmp_path / options[0])
        assert scores(result) == pytest.approx({pair: full[pair] for pair in map(frozenset, pairs)})
        assert result.run["counts"]["combinations"] == {"2": len(result.table)}


def test_a_list_may_name_absent_genes_in_any_case_but_a_typed_name_must_exist(exome, tmp_path):
    names = exome.cohort.features.names
    (tmp_path / "pathway.txt").write_text(f"gene\n{names[0].lower()}\nNO_VARIANTS\n{names[1]}\n")
    (tmp_path / "pairs.txt").write_text(f"{names[0]} NO_VARIANTS\n{names[0]} {names[1].lower()}\n")
    (tmp_path / "others.txt").write_text("BRCA1\nBRCA2\n")
    command = ["genes", *exome.inputs, *QUICK, "--no-report", "--force", "--out", tmp_path / "run"]

    assert (
        "2 listed names not among the features" in succeed(*command, "--anchor", tmp_path / "pathway.txt").err
    )
    result = gx.load(tmp_path / "run")
    assert result.run["settings"]["anchor"] == names[:2]
    assert result.excluded.query("kind == 'feature'")["id"].tolist() == ["gene", "NO_VARIANTS"]
    succeed(*command, "--combinations", tmp_path / "pairs.txt")
    assert combinations_of(gx.load(tmp_path / "run").table) == [tuple(names[:2])]

    assert "'BRCA1'" in refuse(*command, "--anchor", tmp_path / "others.txt")
    assert "'SLIP'" in refuse(*command, "--anchor", ",".join([*names, "SLIP"]))
    succeed(*command, "--anchor", ",".join(names))


def test_exposure_from_the_covariates_table(exome, tmp_path):
    features, gene = exome.cohort.features, exome.pair[0]
    smokes = np.random.default_rng(1).integers(2, size=1200).astype(np.int8)
    ill = plant([(Carriers(10, order=2), [features.dense([features.names.index(gene)])[0], smokes])])
    people = pd.DataFrame({"IID": features.samples, "ill": ill.astype(int)})
    people.to_csv(tmp_path / "trait.csv", index=False)
    habits = people[["IID"]].assign(age=np.arange(1200) % 50, smoking=np.where(smokes, "yes", "no"))
    habits.loc[:9, "smoking"] = None
    habits.iloc[::-1].to_csv(tmp_path / "habits.csv", index=False)

    options = ["--pheno", tmp_path / "trait.csv", "--covar", tmp_path / "habits.csv", "--covariates", "age"]
    result = search("genes", exome.genotypes, *options, "--exposure", "smoking", *QUICK, out=tmp_path / "run")
    assert len(result.table) == 40
    best = row_of(result.table, [gene, "smoking"])
    assert (best["rank"], best["verdict"], best["n"]) == (1, "interaction", 1190)
    assert result.excluded["reason"].eq("smoking is missing").sum() == 10


def test_burdens_against_common_snps_of_another_file(exome, array, tmp_path):
    genes, snps = exome.cohort.features, array.cohort.features
    gene = exome.pair[0]
    chromosome = genes.table.set_index("feature").loc[gene, "chrom"]
    elsewhere = snps.variants[snps.variants["chrom"] != chromosome]
    row = (elsewhere["maf"] - 0.3).abs().idxmin()
    levels = [genes.dense([genes.names.index(gene)])[0, :1000], snps.codes[row]]
    ill = np.append(plant([(Carriers(15, order=2), levels)]), np.arange(200) % 2).astype(int)
    pd.DataFrame({"IID": genes.samples, "ill": ill}).to_csv(tmp_path / "trait.csv", index=False)

    options = ["--pheno", tmp_path / "trait.csv", "--common-snps", array.genotypes, "--common-maf", 0.2]
    result = search("genes", exome.genotypes, *options, *QUICK, out=tmp_path / "run")
    common = snps.variants.loc[np.minimum(snps.variants["maf"], 1 - snps.variants["maf"]) >= 0.2, "feature"]
    assert set(scores(result)) == set(map(frozenset, product(genes.names, common)))
    best = row_of(result.table, [gene, snps.names[row]])
    assert (best["rank"], best["verdict"]) == (1, "interaction")
    assert result.run["counts"]["samples"] == 1000
    assert result.excluded["reason"].str.contains("--common-snps").sum() == 200
    assert str(array.genotypes) in [each["path"] for each in result.run["inputs"]]


def test_one_file_gives_both_burdens_and_snps(exome, tmp_path):
    options = [*exome.inputs, "--max-maf", 0.006, "--common-snps", exome.genotypes, *QUICK]
    result = search("genes", *options, "--common-maf", 0.009, out=tmp_path / "run")
    assert set(result.features["kind"]) == {"gene", "snp"}
    assert not result.excluded["id"].isin(result.variants["variant"]).any()
    assert "--common-maf" in refuse("genes", *options, "--common-maf", 0.005, "--out", tmp_path / "both")
