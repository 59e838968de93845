"""Each interaction is reported once, with its proxies, and no outlier hides it."""

import numpy as np
import pytest
from scipy.special import expit

import gxgscan as gx
from tests.search.cases import combinations_in


def ld_blocks(rng, n_blocks, width=6, n=4000):
    """Samples x SNPs. The first SNP of each block is the one that the others copy."""
    sources = rng.binomial(2, 0.4, (n, n_blocks)).repeat(width, axis=1)
    copied = rng.random(sources.shape) < np.tile(np.linspace(1, 0.7, width), n_blocks)
    return np.where(copied, sources, rng.binomial(2, 0.4, sources.shape))


def scan(snps, trait, **options):
    return gx.scan(snps, trait, n_permutations=0, folds=0, **options)


def blocks_of(table):
    return [tuple(feature // 6 for feature in each) for each in combinations_in(table)]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("pairs", [[(0, 1)], [(0, 1), (2, 3)], [(0, 1), (0, 2), (3, 4)]])
def test_each_pair_of_loci_is_one_signal_that_owns_its_proxies(binary, pairs):
    rng = np.random.default_rng(1)
    snps = ld_blocks(rng, 6)
    centred = snps[:, ::6] - 0.8
    effect = sum((0.55 - 0.1 * at) * centred[:, a] * centred[:, b] for at, (a, b) in enumerate(pairs))
    result = scan(snps, rng.random(4000) < expit(2 * effect) if binary else effect + rng.normal(size=4000))
    signals, rows = result.signals, result.table.dropna(subset="signal")
    assert blocks_of(signals) == pairs
    assert list(signals["signal"]) == list(range(1, len(pairs) + 1))
    assert blocks_of(rows) == [pairs[signal - 1] for signal in rows["signal"]]
    assert list(signals["n_rows"]) == [blocks_of(rows).count(pair) for pair in pairs]
    assert signals["n_rows"].min() > 10
    assert len(rows) == (result.table["p_interaction_adj"] <= 0.05).sum()


def test_two_interactions_between_the_same_two_loci_are_two_signals():
    rng = np.random.default_rng(2)
    snps = ld_blocks(rng, 2, n=20_000)
    centred = snps - 0.8
    trait = (
        0.5 * centred[:, 0] * centred[:, 6] + 0.3 * centred[:, 5] * centred[:, 11] + rng.normal(size=20_000)
    )
    assert combinations_in(scan(snps, trait).signals) == [(0, 6), (5, 11)]


@pytest.mark.parametrize("binary", [True, False])
def test_a_trait_without_noise_has_one_signal(binary):
    snps = ld_blocks(np.random.default_rng(3), 3, n=1500)
    trait = (snps[:, 0] == 1) ^ (snps[:, 6] == 1) if binary else snps[:, 0] * snps[:, 6] + snps[:, 0] / 4
    assert combinations_in(scan(snps, trait).signals) == [(0, 6)]


def test_a_run_without_an_interaction_has_an_empty_table_of_signals():
    rng = np.random.default_rng(4)
    signals = scan(ld_blocks(rng, 3), rng.normal(size=4000)).signals
    assert signals.empty
    assert {"signal", "feature_2", "verdict", "reason", "n_rows"} <= set(signals)


def test_one_value_typed_ten_times_too_large_hides_nothing():
    rng = np.random.default_rng(5)
    snps = rng.binomial(2, 0.4, (2000, 20))
    height = 170 + 7 * (0.4 * (snps[:, 0] - 0.8) * (snps[:, 1] - 0.8) + rng.normal(size=2000))
    clean, slipped = (scan(snps, height * np.where(np.arange(2000) == 0, by, 1)).signals for by in (1, 10))
    assert combinations_in(slipped) == combinations_in(clean) == [(0, 1)]
    assert np.log(slipped["p_interaction"][0]) == pytest.approx(np.log(clean["p_interaction"][0]), rel=0.1)


def test_rows_carry_their_joint_carriers_and_effect_sizes():
    rng = np.random.default_rng(6)
    snps = ld_blocks(rng, 2)
    result = scan(snps, 0.5 * snps[:, 0] * snps[:, 6] + rng.normal(size=4000))
    rows = result.table.dropna(subset="signal")
    assert list(rows["joint_carriers"]) == [snps[:, each].all(axis=1).sum() for each in combinations_in(rows)]
    assert rows[["beta", "se"]].notna().all(axis=None)
    lead = result.signals.iloc[0]
    assert abs(lead["beta"] - 0.5) < 3 * lead["se"] < 0.15
