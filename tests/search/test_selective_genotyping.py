"""SNPs that were genotyped only in samples chosen by their trait must not win by that alone."""

import numpy as np
import pytest
from scipy.special import expit

from gxgscan.engine import INFORMATION_GAIN
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace
from tests.search import twin
from tests.search.cases import Case, assert_equals_twin

DESIGNS = ["tails", "tails in common", "few controls", "surprising cases and controls"]


def selective_case(design, seed, n_samples=1500, n_snps=12, effect=0.0):
    """The first half of the SNPs lack calls. Under "tails in common", only a pair's samples are extreme."""
    rng = np.random.default_rng(seed)
    codes = rng.binomial(2, 0.4, (n_snps, n_samples)).astype(np.int8)
    covariate, product = rng.normal(size=n_samples), effect * (codes[0] - 0.8) * (codes[1] - 0.8)
    if design.startswith("tails"):
        noise = rng.normal(size=n_samples) + product
        values, called = covariate + noise, np.abs(noise) > 1.2
    else:
        risk = expit(1.5 * covariate)
        values = (rng.random(n_samples) < expit(1.5 * covariate + product)).astype(int)
        few_controls = (values == 1) | (rng.random(n_samples) < 0.2)
        called = few_controls if design == "few controls" else np.abs(values - risk) > 0.5
    for snp in range(n_snps // 2):
        also = (np.arange(n_samples) % 2 == snp % 2) & (design == "tails in common")
        codes[snp, ~(called | also)] = -1
    return Case(codes, values, covariate[:, None])


@pytest.mark.parametrize("design", DESIGNS)
def test_scores_gains_and_fold_winners_equal_the_twin(design):
    case = selective_case(design, 0, n_samples=400, n_snps=8)
    assert_equals_twin(case, case.scan(top=3, folds=3, n_permutations=3), 2, checked_draws=1)


@pytest.mark.parametrize("design", DESIGNS)
def test_null_scores_and_interaction_statistics_are_not_inflated(design):
    case = selective_case(design, 1, n_samples=4000, n_snps=400)
    view = PackedFeatures.of(
        case.codes.__getitem__, SearchSpace.of(np.arange(400)), case.model.residuals(INFORMATION_GAIN)
    )
    pairs = np.arange(200).reshape(-1, 2)
    score, of_cells, *_ = view.score_interactions(pairs)
    # Over 100 independent pairs, the standard errors of these two means are 0.05 and 0.07.
    assert 0.6 < score.mean() / 8 < 1.15
    assert 0.6 < of_cells.mean() / 4 < 1.21
    if design != "few controls":
        unscaled = [twin.deviance(case.codes, pair, case.y, case.mu, scaled=False) for pair in pairs]
        assert np.mean(unscaled) / 8 > 1.8


@pytest.mark.parametrize("design", DESIGNS)
def test_the_corrected_p_holds_and_a_planted_pair_is_found(design):
    hits = [
        selective_case(design, seed).scan(n_permutations=39, top=1).table["p_adj"].min() <= 0.05
        for seed in range(30)
    ]
    assert sum(hits) <= 5  # At a rate of 5%, more has a chance of 0.003.
    best = selective_case(design, 0, n_samples=4000, effect=1.0).scan(n_permutations=39).table.iloc[0]
    assert (best["feature_1"], best["feature_2"], best["p_adj"]) == ("0", "1", 1 / 40)
