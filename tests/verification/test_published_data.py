"""Verdicts on public data sets whose answers are known."""

import pytest

import gxgscan as gx
from gxgscan.features.snps import snp_features
from gxgscan.result.rows import combinations_of
from verification.scenarios import known_pairs_lead


def scan_file(path, *trait, covariates=(), **options):
    genotypes = gx.read_genotypes(path)
    trait = gx.read_trait(genotypes, *trait, covariates=covariates)
    return gx.scan(snp_features(genotypes, trait), trait, **options)


def test_the_mdr_triple_is_an_interaction_and_no_superset_is(public_data):
    table = scan_file(public_data / "case_control/MDR-SampleData.txt", order="1-4").table
    verdicts = dict(zip(map(frozenset, combinations_of(table)), table.verdict, strict=True))
    triple = frozenset(["X1", "X6", "X8"])
    assert verdicts[triple] == "interaction"
    assert [verdict for names, verdict in verdicts.items() if names > triple] == ["lower-order"] * 17


@pytest.mark.parametrize(("name", "causal"), [("binary", ("P1", "P2")), ("continuous", ("M0P0", "M0P1"))])
def test_gametes_causal_pair_comes_first(public_data, name, causal):
    table = scan_file(public_data / f"case_control/gametes_{name}.tsv.gz").table
    assert combinations_of(table)[0] == causal
    assert table.verdict[0] == "interaction"
    assert (table.verdict == "interaction").sum() == 1


def test_the_asthma_study_runs_with_its_covariates(public_data):
    covariates = ["country", "gender", "age", "bmi", "smoke"]
    result = scan_file(public_data / "case_control/snpassoc_asthma.tsv", "casecontrol", covariates=covariates)
    assert result.run["settings"]["covariates"] == covariates
    assert result.table.p_interaction[:10].between(0, 1).all()
    assert "interaction" not in set(result.table.verdict)


@pytest.mark.usefixtures("public_data")
def test_the_hipster_index_leads_with_its_two_pairs():
    assert known_pairs_lead(seed=1)
