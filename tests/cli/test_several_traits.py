"""Several traits in one run: each gets its own run's tables, from one decoding."""

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.io.genotypes import replay
from gxgscan.io.genotypes.vcf import Vcf
from gxgscan.result import read_tsv
from gxgscan.result.traits import folder_names
from tests.cli.running import refuse, succeed

QUICK = ["--permutations", 20, "--folds", 2, "--top", 10, "--no-report"]
TRAITS = ["ill", "height", "rare"]


@pytest.fixture(scope="module")
def pheno(exome, tmp_path_factory):
    """Three traits that differ in kind and in who lacks them, and so in frequencies and QC."""
    rng, trait = np.random.default_rng(0), exome.cohort.trait
    n = len(trait.samples)
    table = pd.DataFrame({"IID": trait.samples, "ill": trait.values.astype(int), "age": rng.normal(size=n)})
    table["height"] = pd.Series(rng.normal(size=n)).mask(rng.random(n) < 0.3)
    table["rare"] = pd.Series(rng.random(n) < 0.2, dtype="Int64").mask(rng.random(n) < 0.5)
    table["../up"] = table["a,b"] = table["height"]
    path = tmp_path_factory.mktemp("traits") / "pheno.tsv"
    table.to_csv(path, sep="\t", index=False)
    return path


@pytest.fixture(scope="module")
def command(exome, pheno):
    return ["genes", exome.genotypes, "--pheno", pheno, "--covariates", "age", "--hwe", 0.3, *QUICK]


@pytest.fixture(scope="module")
def together(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("together") / "run"
    succeed(*command, "--trait", ",".join(TRAITS), "--out", out)
    return out


@pytest.fixture
def decodings(monkeypatch):
    passes, jobs = [], Vcf.jobs
    monkeypatch.setattr(Vcf, "jobs", lambda *given: passes.append(1) or jobs(*given))
    return passes


def tables(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.tsv")}


def test_each_trait_has_the_tables_of_its_own_run(command, together, tmp_path):
    for name in TRAITS:
        succeed(*command, "--trait", name, "--out", tmp_path / name)
        assert tables(together / name) == tables(tmp_path / name) != {}
    assert len({len(gx.load(together / name).variants) for name in TRAITS}) == 3


def test_the_summary_corrects_for_the_number_of_traits(exome, together):
    summary = read_tsv(together / "traits.tsv").set_index("trait")
    assert list(summary.index) == TRAITS
    assert list(summary["interactions_across_traits"]) == [1, 0, 0]
    lead = gx.load(together / "ill").signals.iloc[0]
    assert tuple(summary.loc["ill", ["feature_1", "feature_2"]]) == exome.pair
    assert summary.loc["ill", "p_interaction_traits"] == pytest.approx(3 * lead["p_interaction_adj"], abs=0)
    assert list(summary["p_study_traits"]) == pytest.approx((3 * summary["p_study"]).clip(upper=1))
    with pytest.raises(gx.InputError, match="several traits"):
        gx.load(together)


@pytest.mark.parametrize(("room", "passes"), [(0.5, 1), (0, 3)])
def test_python_gives_the_same_from_one_decoding_if_there_is_room(
    room, passes, exome, pheno, together, decodings, tmp_path, monkeypatch
):
    monkeypatch.setattr(replay, "_SHARE_OF_FREE_SPACE", room)
    genotypes, qc = gx.read_genotypes(exome.genotypes), gx.QcSettings.for_genes(hwe=0.3)
    traits = [gx.read_trait(pheno, name, covariates="age") for name in TRAITS]
    results = gx.scan_traits(
        lambda trait: gx.collapse(genotypes, trait, qc=qc), traits, n_permutations=20, folds=2, top=10
    )
    results.save(tmp_path)
    assert tables(tmp_path) == tables(together)
    assert len(decodings) == passes


def test_features_that_were_made_for_one_trait_are_made_anew(exome, pheno, together):
    traits = [gx.read_trait(pheno, name, covariates="age") for name in ["rare", "height"]]
    features = gx.collapse(gx.read_genotypes(exome.genotypes), traits[0], qc=gx.QcSettings.for_genes(hwe=0.3))
    results = gx.scan_traits(features, traits, n_permutations=20, folds=2, top=10)
    assert list(results["height"].table["score"]) == list(gx.load(together / "height").table["score"])


def test_parts_merge_to_the_whole(command, together, tmp_path):
    for part in "12":
        succeed(*command, "--trait", ",".join(TRAITS), "--part", f"{part}/2", "--out", tmp_path / part)
    assert "missing: 2/2" in refuse("merge", tmp_path / "1", "--out", tmp_path / "all")
    succeed("merge", tmp_path / "1", tmp_path / "2", "--no-report", "--out", tmp_path / "all")
    assert tables(tmp_path / "all") == tables(together)


def test_a_finished_trait_is_kept_unless_forced(command, together, tmp_path, decodings):
    succeed(*command, "--trait", "rare", "--out", tmp_path / "rare")
    whole = [*command, "--trait", ",".join(TRAITS), "--out", tmp_path]
    assert "rare already holds a finished run" in refuse(*whole)
    assert (len(decodings), sorted(path.name for path in tmp_path.iterdir())) == (1, ["rare"])
    assert succeed(*whole, "--resume").err.count("finished already") == 1
    assert "finished already" not in succeed(*whole, "--force").err
    assert tables(tmp_path) == tables(together)


def test_one_trait_and_several_do_not_share_a_folder(command, together):
    assert "several traits" in refuse(*command, "--trait", "ill", "--force", "--out", together)
    assert "single trait" in refuse(*command, "--trait", "ill,rare", "--force", "--out", together / "ill")


def test_a_dry_run_writes_nothing(command, tmp_path):
    told = succeed(*command, "--trait", "ill,height", "--dry-run", "--out", tmp_path / "run")
    assert "Trait 2 of 2: height" in told.err
    assert told.out.count("Time") == 1
    assert not list(tmp_path.iterdir())


def test_a_dry_run_counts_the_start_once_and_each_trait_s_tables(command, monkeypatch):
    monkeypatch.setattr("gxgscan.analysis.estimate.START_SECONDS", 5 * 3600)
    monkeypatch.setattr("gxgscan.analysis.estimate.WRITING_SECONDS", 3600)
    assert "about 8.0 h" in succeed(*command, "--trait", ",".join(TRAITS), "--dry-run").out


def test_a_scale_that_a_later_trait_lacks_is_refused_at_once(command, decodings, tmp_path):
    assert "the trait height" in refuse(
        *command, "--trait", "ill,height", "--scale", "risk", "--out", tmp_path
    )
    assert not decodings


def test_a_name_stays_text_in_a_path(command, tmp_path):
    succeed(*command, "--trait", "../up,ill", "--out", tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert gx.load(tmp_path / "run/_._up").record.trait == "../up"
    names = folder_names(["LDL (mg)", "a/b", "A_B", "..", "traits.tsv", "x" * 300])
    assert names == ["LDL (mg)", "a_b", "A_B_2", "__", "traits.tsv_2", "x" * 60]


def test_a_column_whose_name_has_a_comma_is_one_trait(command, tmp_path):
    succeed(*command, "--trait", "a,b", "--out", tmp_path)
    assert gx.load(tmp_path).record.trait == "a,b"


@pytest.mark.parametrize(
    ("traits", "told"), [("ill,ILL", "Two of the traits"), ("ill,weight", "weight"), ("ill,age", "covariate")]
)
def test_bad_traits_are_refused_before_any_decoding(traits, told, command, decodings, tmp_path):
    assert told in refuse(*command, "--trait", traits, "--out", tmp_path)
    assert not decodings
