"""Anchors with chosen partners, and the table with which a hit is checked in another program."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import gxgscan as gx
from gxgscan.analysis import burdens
from gxgscan.result.rows import combinations_of
from tests.cli.running import refuse, search

QUICK = ["--permutations", 20, "--folds", 0]


@pytest.fixture(scope="module")
def people(exome, tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("people")
    samples = exome.cohort.trait.samples
    table = pd.DataFrame({"IID": samples, "y": rng.normal(size=1200), "age": rng.normal(size=1200)})
    table = table.assign(smokes=rng.choice(["no", "yes"], 1200), fold=rng.integers(3, size=1200))
    table.to_csv(folder / "all.tsv", sep="\t", index=False)
    table[["IID", "age", "fold"]].to_csv(folder / "covar.tsv", sep="\t", index=False)
    return folder


@pytest.fixture(scope="module")
def command(exome, people):
    return ["genes", exome.genotypes, "--pheno", people / "all.tsv", "--trait", "y"]


def searched(result):
    return set(map(frozenset, combinations_of(result.table)))


def test_anchors_go_only_with_the_partners_that_are_given(exome, array, command, tmp_path):
    anchors, snps = exome.pair, gx.snp_features(gx.read_genotypes(array.genotypes), array.cohort.trait).names
    exposure, common = ["--exposure", "smokes"], ["--common-snps", array.genotypes, "--common-maf", 0.01]
    cases = [(exposure, ["smokes"]), (common, snps), (common + exposure, [*snps, "smokes"])]
    for number, (options, partners) in enumerate(cases):
        result = search(*command, *QUICK, "--anchor", ",".join(anchors), *options, out=tmp_path / str(number))
        assert searched(result) == {frozenset([gene, other]) for gene in anchors for other in partners}
        assert result.record.anchor == list(anchors)
    result = search(*command, *QUICK, "--anchor", snps[0], *common, out=tmp_path / "snp")
    assert set(result.features.set_index("feature").drop(snps[0])["kind"]) == {"gene"}


def test_the_saved_burdens_give_the_effect_in_another_program(command, tmp_path, monkeypatch):
    options = [*command, *QUICK, "--covariates", "age,smokes"]
    result = search(*options, "--save-burdens", out=tmp_path)
    table = pd.read_csv(tmp_path / "burdens.tsv", sep="\t")
    assert list(table) == ["IID", "y", "age", "smokes", *result.features["feature"]]
    first, second, beta = result.table.dropna(subset="beta").iloc[0][["feature_1", "feature_2", "beta"]]
    fit = smf.ols(f"y ~ age + smokes + {first} * {second}", table).fit()
    assert beta == pytest.approx(fit.params.iloc[-1], rel=0.02)

    monkeypatch.setattr(burdens, "MAX_CELLS", 0)
    monkeypatch.setattr(burdens, "MAPPED_FEATURES", 4)
    search(*options, "--save-burdens", "--resume", out=tmp_path)
    assert pd.read_csv(tmp_path / "burdens.tsv", sep="\t").shape == (1200, 8)

    search(*options, "--force", out=tmp_path)
    assert not list(tmp_path.glob("burdens.*"))


def test_the_optional_tables_are_read_back_whole_and_damage_is_named(exome, tmp_path):
    features = gx.collapse(gx.read_genotypes(exome.genotypes), exome.cohort.trait)
    result = gx.scan(features, exome.cohort.trait, anchor=exome.pair[0], n_permutations=0, folds=0)
    result.save(tmp_path)
    loaded = gx.load(tmp_path)
    for name in ["statistics", "checks", "subgroups", "variant_counts"]:
        assert len(getattr(result, name))
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name), check_exact=True)
    assert loaded.gene_pairs.empty
    path = tmp_path / "statistics.tsv.gz"
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(gx.InputError, match=r"statistics\.tsv\.gz is not as gxgscan wrote it"):
        gx.load(tmp_path)


def test_a_table_of_the_users_is_not_overwritten_by_the_burdens(command, tmp_path):
    (tmp_path / "burdens.tsv").write_text("mine")
    assert "would be overwritten" in refuse(*command, "--save-burdens", "--force", "--out", tmp_path)


def test_the_fold_column_is_no_covariate(command, people, tmp_path):
    options = ["--covar", people / "covar.tsv", "--fold-column", "fold", "--permutations", 0]
    assert search(*command, *options, out=tmp_path).record.covariates == ["age"]


def test_a_default_that_was_typed_is_not_overruled(command, tmp_path):
    assert "--folds 10 disagrees" in refuse(*command, "--folds", 10, "--fold-column", "fold", "--dry-run")
    (tmp_path / "triple.txt").write_text("GENE01 GENE02 GENE03\n")
    assert "leaves out" in refuse(
        *command, "--order", 2, "--combinations", tmp_path / "triple.txt", "--dry-run"
    )
    with pytest.raises(gx.InputError, match="leaves out"):
        gx.scan(
            np.eye(3, dtype=int)[np.arange(60) % 3], np.arange(60.0), order=2, combinations=[("0", "1", "2")]
        )
