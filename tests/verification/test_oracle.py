"""The oracle against statsmodels, and the simulated families against their pedigree."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import chi2

from verification.oracle import TrueModel, interaction_p, with_families
from verification.population import population

FAMILIES = {
    "normal": sm.families.Gaussian(),
    "logit": sm.families.Binomial(),
    "probit": sm.families.Binomial(sm.families.links.Probit()),
    "poisson": sm.families.Poisson(),
}


@pytest.mark.parametrize("likelihood", FAMILIES)
def test_the_oracle_gives_the_likelihood_ratio_of_statsmodels(likelihood):
    rng = np.random.default_rng(1)
    first, second = rng.integers(2, size=(2, 500))
    values = rng.poisson(0.5 + 0.4 * first * second).astype(float)
    if likelihood in ("logit", "probit"):
        values = values.clip(max=1)
    design = np.column_stack([np.ones(500), first, second, first * second])
    null, full = (sm.GLM(values, design[:, :k], FAMILIES[likelihood]).fit().llf for k in (3, 4))
    expected = chi2.sf(2 * (full - null), 1)
    assert interaction_p(TrueModel(values, likelihood), first, second) == pytest.approx(expected, rel=1e-3)


def test_whitening_undoes_the_covariance_of_families():
    family, own = np.array([0, 0, 0, 1, 2, 2]), np.array([0.5, 1, 2, 1, 3, 1])
    whitening = with_families(family, 0.4, own)(np.eye(6))
    covariance = 0.4 * (family[:, None] == family) + np.diag(own)
    assert whitening @ covariance @ whitening.T == pytest.approx(np.eye(6))


def test_simulated_relatives_share_what_their_pedigree_says():
    people = population(400, twin_pairs=20, in_sibships=0.5)
    found = np.corrcoef((people.counts - people.counts.mean(axis=1, keepdims=True)).T)
    expected = sum(each[:, None] == each for each in (people.family, people.zygote)) / 2
    assert [found[expected == each].mean() for each in (0, 0.5, 1)] == pytest.approx([0, 0.5, 1], abs=0.02)
