"""The mixed model against plain matrix algebra, simulation and GEMMA."""

import gzip
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.stats import binom, chi2

import gxgscan as gx
from gxgscan.models import Structure, fit_null_model, mixed
from gxgscan.settests import SetTester
from gxgscan.settings import SetSettings
from gxgscan.structure import kinship
from gxgscan.structure.kinship import Genomic, Pairs
from tests.models.traits import trait_of
from tests.structure.cohorts import sibships

MICE = Path("/usr/share/doc/gemma/example/mouse_hs1940")


def sibling_pairs(family):
    first, second = np.nonzero(np.triu(family[:, None] == family, 1))
    return Pairs.of(len(family), first, second, np.full(len(first), 0.5))


def fitted(values, relatives, covariates=None):
    structure = Structure(relatives=relatives, digest="given")
    return fit_null_model(replace(trait_of(values, covariates), structure=structure))


def familial(rng, family):
    return 0.6 * rng.standard_normal(family.max() + 1)[family] + 0.8 * rng.standard_normal(len(family))


@pytest.fixture(scope="module", params=["small families", "large families", "all related", "low rank"])
def study(request):
    rng, size = np.random.default_rng(8), 4 if request.param == "small families" else 20
    genotypes, family = sibships(rng, 240 // size, 200, size)
    relatives = sibling_pairs(family)
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "low rank":
            patch.setattr(kinship, "DENSE_SAMPLES", 100)
            patch.setattr(mixed, "DENSE_SAMPLES", 100)
        if "families" not in request.param:
            relatives = Genomic(genotypes.T, np.zeros((240, 0)), relatives)
        age = rng.standard_normal(240)
        model = fitted(familial(rng, family) + age, relatives, {"age": age})
    matrix = relatives.kinship.function(lambda values: values) @ np.eye(240)
    if "families" in request.param:
        assert matrix == pytest.approx((np.eye(240) + (family[:, None] == family)) / 2)
    h = model.relatedness.heritability
    return model, genotypes, matrix, np.linalg.inv(h * matrix + (1 - h) * np.eye(240))


def projection(precision, design):
    return precision - precision @ design @ np.linalg.solve(
        design.T @ precision @ design, design.T @ precision
    )


def test_the_heritability_maximises_the_restricted_likelihood(study):
    model, _, matrix, precision = study
    y, design = model.relatedness.independent.response, model.relatedness.independent.design

    def loss(h):
        inverse = np.linalg.inv(h * matrix + (1 - h) * np.eye(240))
        logs = np.linalg.slogdet(design.T @ inverse @ design)[1] - np.linalg.slogdet(inverse)[1]
        return logs + 238 * np.log(y @ projection(inverse, design) @ y)

    highest = 1.9 if model.relatedness.covariance.kinship.is_sparse else 0.98
    assert model.relatedness.heritability == pytest.approx(
        minimize_scalar(loss, bounds=(0, highest)).x, abs=0.002
    )
    assert model.relatedness.precision @ np.eye(240) == pytest.approx(precision, abs=1e-4)
    rows = np.array([3, 4, 100])
    assert model.relatedness.covariance.block(rows) @ np.eye(3) == pytest.approx(
        precision[rows][:, rows], abs=1e-4
    )


def test_single_features_are_tested_by_generalised_least_squares(study):
    model, genotypes, _, precision = study
    base, codes = model.relatedness.independent, genotypes.T[:5]
    rest = projection(precision, base.design)
    deviances, (betas, errors) = model.single_deviances(codes, [1] * 5), model.single_effects(codes, [1] * 5)
    for snp, deviance, beta, se in zip(codes, deviances, betas, errors, strict=True):
        terms = np.column_stack([snp == 1, snp == 2])
        u, scale = terms.T @ rest @ base.response, base.response @ rest @ base.response / 238
        assert deviance == pytest.approx(u @ np.linalg.pinv(terms.T @ rest @ terms) @ u / scale, rel=1e-3)
        design = np.column_stack([snp, base.design])
        inverse = np.linalg.inv(design.T @ precision @ design)
        variance = base.values @ projection(precision, design) @ base.values / 237
        assert beta == pytest.approx((inverse @ design.T @ precision @ base.values)[0], abs=1e-4)
        assert se == pytest.approx(np.sqrt(variance * inverse[0, 0]), rel=1e-3)


def test_the_burden_test_is_generalised_least_squares_too(study):
    model, genotypes, _, precision = study
    minor = genotypes[:, genotypes.mean(axis=0) < 1][:, :6]
    base, burden = model.relatedness.independent, minor.sum(axis=1)
    rest = projection(precision, base.design)
    variance = (burden @ rest @ burden) * (base.values @ rest @ base.values / 238)
    expected = (burden @ rest @ base.values) ** 2 / variance
    found = SetTester(model, SetSettings(beta=(1, 1), n_permutations=19)).test(csr_array(minor.T))
    assert found["p_burden_asymptotic"] == pytest.approx(chi2.sf(expected, 1), rel=1e-3)


@pytest.mark.parametrize("kind", ["quantitative", "binary", "affected sibships"])
def test_draws_are_permutations_that_run_in_families(kind):
    family = np.arange(1200) // 4
    pairs, values = sibling_pairs(family), familial(np.random.default_rng(9), family)
    values = {"quantitative": values, "binary": values > 0.7, "affected sibships": family < 100}[kind]
    model = fitted(values, pairs)
    draws = model.draws(1).responses(0, 40)
    assert (np.sort(draws, axis=1) == np.sort(model.response)).all()
    assert np.array_equal(model.draws(1).responses(7, 2), draws[7:9])
    drawn, observed = (
        np.corrcoef(each[..., pairs.first].ravel(), each[..., pairs.second].ravel())[0, 1]
        for each in (draws, model.response)
    )
    assert drawn == pytest.approx(observed, abs=0.04 if observed < 0.9 else 0.1)


def test_set_tests_hold_their_level_among_siblings():
    rng = np.random.default_rng(10)
    genotypes, family = sibships(rng, 100, 1200, 8)
    values = familial(rng, family) + rng.standard_normal(100)[family]
    genes, settings = np.split(genotypes.T, 300), SetSettings(("skat",), beta=(1, 1))
    rates = [
        sum(tester.test(gene)["p_skat_asymptotic"] < 0.05 for gene in genes)
        for tester in (SetTester(fitted(values, each), settings) for each in (sibling_pairs(family), None))
    ]
    assert binom.ppf(0.001, 300, 0.05) <= rates[0] <= binom.ppf(0.999, 300, 0.05) < rates[1]


def test_a_family_that_is_too_large_is_cut_where_it_loses_little(monkeypatch):
    monkeypatch.setattr(kinship, "LARGEST_FAMILY", 50)
    chain = np.random.default_rng(11).permutation(200)
    matrix = Pairs.of(200, chain[1:], chain[:-1], np.full(199, 0.5)).kinship.function(lambda each: each)
    assert (np.triu(matrix @ np.eye(200), 1) > 0.4).sum() == 196


@pytest.mark.skipif(
    not (shutil.which("gemma") and MICE.with_suffix(".bed.gz").exists()), reason="install gemma and gemma-doc"
)
def test_single_snps_of_the_mice_agree_with_gemma(tmp_path):
    bim = gzip.decompress(MICE.with_suffix(".bim.gz").read_bytes()).splitlines(keepends=True)
    bed = np.frombuffer(gzip.decompress(MICE.with_suffix(".bed.gz").read_bytes()), np.uint8)
    (tmp_path / "m.bed").write_bytes(bed[:3].tobytes() + bed[3:].reshape(len(bim), -1)[::5].tobytes())
    (tmp_path / "m.bim").write_bytes(b"".join(bim[::5]))
    (tmp_path / "m.fam").write_bytes(gzip.decompress(MICE.with_suffix(".fam.gz").read_bytes()))
    for options in (["-gk", "1"], ["-k", "output/result.cXX.txt", "-lmm", "1"]):
        subprocess.run(["gemma", "-bfile", "m", *options], cwd=tmp_path, check=True, capture_output=True)
    genotypes = gx.read_genotypes(tmp_path / "m.bed")
    trait = gx.read_trait(genotypes, "PHENO1")
    result = gx.scan(gx.snp_features(genotypes, trait), trait, order=1, n_permutations=99, pointwise=0)
    both = result.features.merge(
        pd.read_csv(tmp_path / "output/result.assoc.txt", sep="\t"), left_on="feature", right_on="rs"
    )
    ours, theirs = -np.log10(both["p"]), -np.log10(both["p_wald"])
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98
    assert np.median(both["se_x"] / both["se_y"]) == pytest.approx(1, abs=0.05)
    # The score has a second degree of freedom, for dominance, which GEMMA does not test.
    dominance = both["score"] - chi2.isf(both["p_wald"], 1)
    assert dominance.mean() == pytest.approx(1, abs=0.4)
    assert both["score"].median() == pytest.approx(chi2.median(2), rel=0.3)
    lead = result.table.iloc[0]
    assert (lead["chrom_1"], 30e6 < lead["pos_1"] < 40e6, lead["p_adj"]) == ("17", True, 0.01)
