"""Whatever uses the trait to build or choose features is redone in every draw and fold."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gxgscan as gx
from gxgscan.data import EffectSelection, Features
from tests.search import twin
from tests.search.cases import assert_equals_twin, combinations_in, make_case


def gene_features(case, sizes, bins):
    """Genes made of the case's features, which stand for rare variants here."""
    genes = np.split(case.codes, np.cumsum(sizes)[:-1])
    names = [str(gene) for gene in range(len(sizes))]
    table = pd.DataFrame(
        {"feature": names, "kind": "gene", "chrom": names, "start": 1, "end": 2, "n_variants": sizes}
    )
    burdens = np.array([gene.clip(0).sum(axis=0).clip(max=bins - 1) for gene in genes], np.int8)
    variants = pd.DataFrame(
        {"feature": np.repeat(names, sizes), "variant": np.arange(sum(sizes)).astype(str)}
    )
    features = Features(
        table,
        case.trait.samples,
        csr_array(burdens),
        variants,
        selector=EffectSelection(csr_array(case.codes), np.cumsum([0, *sizes]), bins),
    )
    return genes, features


def rare_case(n_variants, trait):
    case = make_case(160, n_variants, trait=trait)
    rng = np.random.default_rng(1)
    case.codes = rng.choice([0, 1, 2, -1], case.codes.shape, p=[0.94, 0.045, 0.005, 0.01]).astype(np.int8)
    return case


@pytest.mark.parametrize(
    ("trait", "score", "bins"),
    [("binary", "ig", 2), ("adjusted", "ba", 3), ("adjusted quantitative", "ig", 2)],
)
def test_effect_collapsing_equals_its_twin(trait, score, bins):
    case = rare_case(22, trait)
    genes, features = gene_features(case, [5, 1, 7, 4, 5], bins)
    result = gx.scan(
        features, case.trait, order="1-2", score=score, folds=3, top=4, n_permutations=30, follow_up=False
    )
    for order in (1, 2):
        searched = list(itertools.combinations(range(5), order))

        def rebuild(y, training, searched=searched):
            return twin.collapse_by_effect(genes, y, case.mu, bins, training), searched

        assert_equals_twin(case, result, order, rebuild=rebuild)
    chosen = np.split(result.variants["chosen"].to_numpy(), [5, 6, 13, 17])
    burdens = [
        gene.clip(0)[rows].sum(axis=0).clip(max=bins - 1) for gene, rows in zip(genes, chosen, strict=True)
    ]
    assert np.array_equal(burdens, twin.collapse_by_effect(genes, case.y, case.mu, bins))


@pytest.mark.parametrize(
    ("trait", "score"), [("binary", "ig"), ("binary", "ba"), ("adjusted", "ig"), ("quantitative", "ig")]
)
@pytest.mark.parametrize("order", [2, 3])
def test_screen_equals_its_twin(trait, score, order):
    case = make_case(120, 70, trait=trait, missing=0.02)

    def rebuild(y, training):
        return case.codes, list(
            itertools.combinations(twin.screened(score, case.codes, 5, y, case.mu, training), order)
        )

    result = case.scan(order=order, score=score, screen=5, folds=3, top=4, n_permutations=40)
    assert_equals_twin(case, result, order, rebuild=rebuild)
    assert result.features.index[result.features["screened_in"]].tolist() == twin.screened(
        score, case.codes, 5, case.y, case.mu
    )


def test_screen_of_many_features_prunes_without_changing_its_choice():
    case = make_case(60, 4500, seed=2)

    def rebuild(y, training):
        return case.codes, list(itertools.combinations(twin.screened("ig", case.codes, 4, y, case.mu), 2))

    assert_equals_twin(case, case.scan(screen=4, n_permutations=9), 2, rebuild=rebuild, checked_draws=2)


def test_pointwise_p_rechooses_the_variants():
    case = rare_case(9, "binary")
    genes, features = gene_features(case, [5, 4], 2)
    scores = [
        twin.deviance(twin.collapse_by_effect(genes, y, case.mu, 2), (0, 1), y, case.mu)
        for y in [case.y, *case.draws(49)]
    ]
    expected = np.mean(np.array(scores) >= scores[0] - 1e-6)
    result = gx.scan(features, case.trait, pointwise=49, n_permutations=0, follow_up=False)
    assert result.table["p_perm"][0] == pytest.approx(expected)


def test_a_fold_winner_that_failed_the_observed_screen_gets_no_p_value():
    result = make_case(200, 100, seed=1).scan(screen=4, n_permutations=19, folds=10, follow_up=True)
    passed = set(result.features.index[result.features["screened_in"]])
    searched = [passed.issuperset(each) for each in combinations_in(result.table)]
    assert not all(searched)
    for name in ("rank", "z", "p_adj", "p_study", "verdict"):
        assert result.table[name].notna().tolist() == searched


def test_a_screen_cannot_follow_effect_collapsing():
    case = rare_case(9, "binary")
    with pytest.raises(gx.InputError, match="one or the other"):
        gx.scan(gene_features(case, [3, 3, 3], 2)[1], case.trait, screen=2)


def test_for_one_combination_with_an_exposure_the_pointwise_p_is_the_adjusted_p():
    case = rare_case(9, "binary")
    exposure = np.random.default_rng(0).choice([0, 1, 2, 3, 4, np.nan], 160)
    features = gene_features(case, [9], 2)[1]
    table = gx.scan(features, case.trait, exposure=exposure, n_permutations=199, pointwise=199).table
    assert 0.05 < table["p_perm"][0] == table["p_adj"][0] < 1
