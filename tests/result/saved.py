"""Results for the tests of folders, summaries, figures and reports."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import gxgscan as gx
from gxgscan.simulate import gene_cohort, snp_cohort

FORMAT_1 = Path(__file__).parent / "format_1"
"""A run on simulated data, as the first format saved it. Never regenerate or edit it."""

ODD_NAMES = ["<b>x</b><script>alert(1)</script>", "$a_1$ & $\\b", 'é/../Ω "q"', "=1+1", "NA", "007", "_u\tv"]


def scan(cohort, **options):
    return gx.scan(cohort.features, cohort.trait, **{"n_permutations": 99, "threads": 1, **options})


def genes(n_genes=30, **options):
    return gene_cohort(1500, n_genes, **{"pair": 15, "hub": 4, "carrier_rates": (0.02, 0.2), **options})


def snps(n_snps=8, **options):
    return snp_cohort(600, n_snps, **options)


def with_odd_names():
    """The planted pair has the first two of `ODD_NAMES` and the hub the third."""
    cohort = genes(10)
    planted = [*cohort.truth["causal"], *cohort.truth["main_effects"]]
    names = dict(zip(dict.fromkeys([*planted, *cohort.features.names]), ODD_NAMES, strict=False))
    table, variants = (
        each.replace({"feature": names}) for each in (cohort.features.table, cohort.features.variants)
    )
    features = replace(cohort.features, table=table, variants=variants)
    return scan(
        replace(cohort, features=features, trait=replace(cohort.trait, name="<i>$t$</i>")), order="1-2"
    )


def with_long_names():
    cohort = snps(6, pair=8)
    names = [f"chr12:1234567{number}:ACGTACGTACGTACGTACGTACGT:A_{number}" for number in range(6)]
    frame = pd.DataFrame(cohort.features.dense(slice(None)).T, columns=names)
    return gx.scan(frame, cohort.trait.values, order="2-4", n_permutations=99, threads=1)


def with_exposure():
    cohort = genes(10)
    labels = ["never", "former smoker", "current"] * 500
    return scan(cohort, exposure=pd.Series(labels, cohort.trait.samples, name="smoking"))


def ld_blocks(seed=0):
    """A0 x B0 and C x D interact, and A1 to A3 and B1 to B3 are near copies of A0 and B0."""
    random = np.random.default_rng(seed)

    def draw():
        return random.binomial(2, 0.45, 1200)

    genotypes = pd.DataFrame({name: draw() for name in ["A0", "B0", *"CDEFGH"]})
    for name in [f"{block}{copy}" for block in "AB" for copy in (1, 2, 3)]:
        genotypes[name] = np.where(random.random(1200) < 0.07, draw(), genotypes[f"{name[0]}0"])
    centred = genotypes - 0.9
    trait = random.normal(0.9 * centred["A0"] * centred["B0"] + 0.45 * centred["C"] * centred["D"])
    return genotypes, trait


RECIPES = {
    "proxies": lambda: gx.scan(*ld_blocks(), n_permutations=99, threads=1),
    "no draws": lambda: gx.scan(*ld_blocks(), n_permutations=0, top=1, threads=1),
    "genes": lambda: scan(genes(covariates=2), pointwise=99),
    "hub only": lambda: scan(genes(pair=None)),
    "nothing": lambda: scan(genes(pair=None, hub=())),
    "quantitative": lambda: scan(snps(pair=3, quantitative=True), order="1-3"),
    "odd names": with_odd_names,
    "long names": with_long_names,
    "exposure": with_exposure,
    "scores only": lambda: scan(genes(), n_permutations=0, folds=0, follow_up=False),
    "few draws": lambda: scan(snps(pair=8), n_permutations=1, top=1),
    "order 1": lambda: scan(genes(bins=3), order=1),
    "two SNPs": lambda: scan(snps(2, pair=8), score="ba"),
    "order 6": lambda: scan(snps(9), order=6, screen=7, n_permutations=19, folds=2),
}


@cache
def example(name):
    return RECIPES[name]()
