"""What is found in genotypes, and what must not be."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import zscore

import gxgscan as gx
from gxgscan.caching import RecentCache
from gxgscan.structure.ancestry import find_components
from gxgscan.structure.markers import prune
from tests.structure.cohorts import estimated, linked, sibships, unrelated


@pytest.fixture
def rng():
    return np.random.default_rng(15)


@pytest.mark.parametrize("known", [True, False])
def test_pruning_finds_ld_between_distant_markers_of_a_chromosome(rng, known):
    codes = rng.binomial(2, 0.3, (900, 400)).astype(np.int8)
    codes[[290, 310, 899]] = codes[[3, 4, 600]]
    chromosomes = np.arange(900) // 300 if known else np.full(900, -1)
    dropped = set(range(900)) - set(prune(codes, chromosomes, 1)[0])
    assert dropped == ({290, 899} if known else {290, 310, 899})


def test_threads_do_not_change_the_components(rng):
    frequencies = rng.uniform(0.2, 0.8, (1100, 2))[:, rng.integers(0, 2, 1200)]
    codes, regions = rng.binomial(2, frequencies).astype(np.int8), np.arange(1100) // 100
    one, two = (find_components(codes, regions, threads).scores for threads in (1, 2))
    assert np.array_equal(one, two)
    expected = np.linalg.svd(zscore(codes, axis=1), full_matrices=False)[2][0]
    assert abs(np.corrcoef(one[:, 0], expected)[0, 1]) > 0.99999


def finds_nothing(genotypes, values=None):
    trait, _ = estimated(genotypes, values)
    return not trait.structure.digest and len(trait.samples) == len(genotypes)


@pytest.mark.parametrize("shape", [(200, 1000), (600, 30), (1000, 100), (800, 300)])
def test_a_plain_cohort_has_no_structure(rng, shape):
    assert all(finds_nothing(unrelated(rng, *shape)) for _ in range(5))


def test_a_plain_cohort_gets_the_same_bytes_as_without_the_estimate(rng):
    genotypes, cases = unrelated(rng, 400, 80), rng.random(400) < 0.4
    options = {"n_permutations": 19, "pointwise": 0, "follow_up": False}
    default, without = (gx.scan(genotypes, cases, structure=each, **options) for each in (None, False))
    pd.testing.assert_frame_equal(default.table, without.table, check_exact=True)
    assert "No difference in ancestry" in default.run["structure"]["sentences"][0]


@pytest.mark.parametrize("correlation", [0.4, 0.8, 0.98])
@pytest.mark.parametrize("shuffled", [False, True])
def test_ld_is_neither_ancestry_nor_kinship(rng, correlation, shuffled):
    genotypes = np.hstack([linked(rng, 1500, 150, correlation), unrelated(rng, 1500, 60)])
    assert finds_nothing(rng.permutation(genotypes, axis=1) if shuffled else genotypes)


def test_causal_snps_of_cases_and_controls_are_no_component(rng):
    people = unrelated(rng, 100_000, 60)
    liability = (people - people.mean(axis=0)).sum(axis=1)
    liability = liability / liability.std() + 0.2 * rng.standard_normal(len(people))
    cases = np.argsort(liability)[-1000:]
    chosen = np.append(cases, np.setdiff1d(np.arange(2000), cases)[:1000])
    assert len(find_components(people[chosen].T, np.arange(60) // 5)) == 1  # The genotypes alone show one.
    assert finds_nothing(people[chosen], np.arange(2000) < 1000)


@pytest.mark.parametrize(("n_snps", "fst"), [(40, 0.15), (100, 0.4), (500, 0.01)])
def test_two_populations_are_one_component_and_two_groups(rng, n_snps, fst):
    origin = np.arange(1000) < 300
    trait, _ = estimated(sibships(rng, 1000, n_snps, 1, origin, fst)[0])
    assert list(trait.structure.terms) == ["PC1"]
    assert np.mean(trait.structure.groups == 1 + origin) > 0.95
    assert trait.structure.relatives is None


def test_cases_and_controls_of_two_populations_are_refused(rng):
    origin = np.arange(400) < 200
    with pytest.raises(gx.InputError, match=r"structure \(PC1\) predicts .* perfectly"):
        gx.scan(sibships(rng, 400, 300, 1, origin)[0], origin)


def test_components_fitted_on_some_samples_serve_all_whatever_their_order(rng, monkeypatch):
    monkeypatch.setattr("gxgscan.structure.ancestry.FITTED_SAMPLES", 200)
    origin = np.arange(1000) % 5 == 0
    scores = find_components(sibships(rng, 1000, 200, 1, origin)[0].T, np.arange(200) // 10).scores
    assert np.corrcoef(scores[:, 0], origin)[0, 1] > 0.9


def test_a_component_is_that_of_a_plain_decomposition(rng):
    genotypes = sibships(rng, 300, 200, 1, rng.random(300), 0.1)[0]
    z = (genotypes - genotypes.mean(axis=0)) / genotypes.std(axis=0)
    found = find_components(genotypes.T, np.arange(200) // 10).scores[:, 0]
    assert abs(np.corrcoef(found, np.linalg.svd(z, full_matrices=False)[0][:, 0])[0, 1]) > 0.99999


def test_families_and_admixture_are_told_apart(rng):
    ancestry = rng.beta(0.6, 1.4, 200)
    genotypes, family = sibships(rng, 200, 600, 4, ancestry, 0.15)
    genotypes[rng.random(genotypes.shape) < 0.02] = -1
    structure = estimated(genotypes)[0].structure
    pairs = structure.relatives
    assert list(structure.terms) == ["PC1"]
    assert abs(np.corrcoef(structure.terms["PC1"], ancestry[family])[0, 1]) > 0.95
    true = family[pairs.first] == family[pairs.second]
    assert true.sum() == 200 * 6
    assert true.mean() > 0.9
    assert pairs.relationship[true].mean() == pytest.approx(0.5, abs=0.04)


def twice(rng, genotypes, count):
    copies = genotypes[:count].copy()
    errors = rng.random(copies.shape) < 0.005
    copies[errors] = (copies[errors] + 1) % 3
    return np.vstack([genotypes, copies])


def test_duplicates_are_dropped_and_twins_are_kept(rng):
    values = rng.standard_normal(320)
    values[300:305] = values[:5]
    trait, features = estimated(twice(rng, unrelated(rng, 300, 300), 20), values)
    assert features.excluded["id"].tolist() == ["300", "301", "302", "303", "304"]
    assert features.counts["samples_dropped"] == {"a duplicate of another sample": 5}
    assert (len(trait.samples), trait.structure.record["identical_pairs"]) == (315, 15)
    assert "Dropped 5 duplicated samples; see excluded.tsv." in trait.structure.record["sentences"]


@pytest.mark.parametrize(("n_discordant", "n_left"), [(0, 300), (4, 320)])
def test_twins_who_share_a_status_are_no_duplicates_if_others_differ(rng, n_discordant, n_left):
    cases = rng.random(320) < 0.5
    cases[300:] = cases[:20] ^ (np.arange(20) < n_discordant)
    assert len(estimated(twice(rng, unrelated(rng, 300, 300), 20), cases)[0].samples) == n_left


def test_inbred_lines_and_few_markers_give_no_duplicates(rng):
    lines = 2 * (rng.random((200, 400)) < 0.4).astype(np.int8)
    resistant = rng.random(200) < 0.5
    trait, _ = estimated(np.vstack([lines, lines[:30]]), np.append(resistant, resistant[:30]))
    assert (len(trait.samples), len(trait.structure.relatives) >= 30) == (230, True)
    few = unrelated(rng, 300, 25)
    assert finds_nothing(np.vstack([few, few[:3]]), np.arange(303) % 300 < 150)


def test_a_cross_has_no_structure(public_data):
    genotypes = gx.read_genotypes(public_data / "other_tools/rqtl_listeria.csv")
    trait = gx.read_trait(genotypes, "T264")
    result = gx.scan(gx.snp_features(genotypes, trait), trait, order=1, n_permutations=0, pointwise=0)
    record = result.run["structure"]
    assert (record["components"], record["related_pairs"], record["duplicates"]) == (0, 0, 0)


def test_the_estimate_is_reused_and_does_not_depend_on_threads(rng, monkeypatch):
    genotypes = sibships(rng, 300, 400, 4, rng.random(300))[0]
    first = estimated(genotypes)[0].structure
    assert estimated(genotypes, rng.standard_normal(1200))[0].structure.relatives is first.relatives
    monkeypatch.setattr("gxgscan.structure.adjusting._ESTIMATES", RecentCache(4))
    again = estimated(genotypes, threads=3)[0].structure
    assert again.relatives is not first.relatives
    assert again.relatives.relationship.tobytes() == first.relatives.relationship.tobytes()
    assert again.terms["PC1"].tobytes() == first.terms["PC1"].tobytes()


def burdens(rng, factors, n_genes=200):
    return (rng.random((len(factors), n_genes)) < 0.03 * factors[:, None]).astype(np.int8)


@pytest.mark.parametrize(("share", "factor"), [(1.0, 1.2), (0.02, 10)])
def test_an_excess_of_rare_variants_in_cases_is_adjusted_for(rng, share, factor):
    cases = np.arange(3000) < 1500
    genes = burdens(rng, np.where(np.arange(3000) < 1500 * share, factor, 1))
    assert list(estimated(genes, cases)[0].structure.terms) == ["load", "load squared"]


def test_the_load_absorbs_no_real_effect(rng):
    genes = burdens(rng, np.ones(3000), 60)
    assert finds_nothing(genes, rng.random(3000) < expit(1.2 * genes[:, :10].sum(axis=1) - 0.3))
    genes = burdens(rng, rng.gamma(2, 0.5, 3000))
    load = estimated(genes, rng.random(3000) < expit(2 * genes[:, 0]))[0].structure.terms["load"]
    assert np.array_equal(load, genes[:, 1:].sum(axis=1))
