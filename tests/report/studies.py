"""Results of the designs that the report must present, beside those of `tests.result.saved`."""

from functools import cache

import numpy as np
import pandas as pd

import gxgscan as gx
from tests.result import saved


def scan(genotypes, trait, **options):
    return gx.scan(genotypes, trait, **{"n_permutations": 99, "folds": 0, "threads": 1, **options})


def two_populations():
    """E x F interact. A acts in the north alone, where B is common, so A x B only seems to."""
    random = np.random.default_rng(0)
    north = random.random(3000) < 0.5
    genotypes = pd.DataFrame(random.binomial(2, 0.35, (3000, 8)), columns=list("ABCDEFGH"))
    genotypes["B"] = random.binomial(2, np.where(north, 0.7, 0.1))
    centred = genotypes - 0.7
    trait = random.normal(0.7 * genotypes["A"] * north + 0.4 * centred["E"] * centred["F"])
    return genotypes, pd.Series(trait, name="ldl"), pd.DataFrame({"home": np.where(north, "north", "south")})


def confounded():
    genotypes, trait, covariates = two_populations()
    return scan(genotypes, trait, covariates=covariates)


def times(seed=0, maf=0.3):
    """Carriers of both A and B have six times the hazard."""
    random = np.random.default_rng(seed)
    genotypes = pd.DataFrame(random.binomial(2, maf, (900, 5)), columns=list("ABCDE"), dtype=float)
    both = (genotypes["A"] > 0) & (genotypes["B"] > 0)
    time, end = random.exponential(np.where(both, 2, 12)), random.uniform(1, 8, 900)
    return genotypes, pd.Series(np.minimum(time, end), name="years"), pd.Series(time < end, name="died")


def survival():
    genotypes, time, event = times()
    return scan(genotypes, time, event=event)


def anchored():
    cohort = saved.genes()
    return scan(cohort.features, cohort.trait, anchor=cohort.truth["causal"][:1], alpha=0.02)


def with_score():
    random = np.random.default_rng(0)
    genotypes = pd.DataFrame(random.binomial(1, 0.3, (1200, 6)), columns=list("ABCDEF"))
    score = pd.Series(random.normal(size=1200), name="prs")
    return scan(genotypes, random.normal(0.6 * genotypes["A"] * score), exposure=score)


STUDIES = {"confounded": confounded, "survival": survival, "anchor": anchored, "score": with_score}
EVERY_NAME = [*saved.RECIPES, *STUDIES]


@cache
def example(name):
    return STUDIES[name]() if name in STUDIES else saved.example(name)
