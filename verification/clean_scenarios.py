"""Power in cohorts without faults, beside that of the plain test, which has no guard against them.

`clean_baseline.json` lists the seeds in which the plain test, that of commit 5200089, missed the pair.
This file, as a command, prints that record for the gxgscan that is installed.
"""

import json
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from verification.oracle import TrueModel
from verification.population import population
from verification.scenarios import Scenario
from verification.trial import GENE_PAIR, SNP_PAIR, Trial, cases, centred_product, levels

GROUP = "clean: planted pair"
SHARE_OF_BASELINE = 0.95
SEEDS = range(100)
N_SAMPLES = 2000
SIZES = {
    ("SNPs", "binary", "centred"): 0.23,
    ("SNPs", "binary", "uncentred"): 0.5,
    ("SNPs", "quantitative", "centred"): 0.11,
    ("SNPs", "quantitative", "uncentred"): 0.23,
    ("genes", "binary", "centred"): 0.25,
    ("genes", "binary", "uncentred"): 2.1,
    ("genes", "quantitative", "centred"): 0.11,
    ("genes", "quantitative", "uncentred"): 0.82,
}
"""They give the plain test 66% to 92% power."""


def pair_is_found(design: tuple[str, str, str], covariates: bool, seed: int) -> bool:
    """Search 40 features of unrelated people. The `covariates` are age and sex, which both act."""
    kind, trait_type, form = design
    rng = np.random.default_rng(seed)
    people = population(N_SAMPLES, n_loci=40, n_genes=40 * (kind == "genes"))
    features, names = (people.genes, GENE_PAIR) if kind == "genes" else (people.snps, SNP_PAIR)
    pair = levels(features, names)
    effect = SIZES[design] * (centred_product(pair) if form == "centred" else pair.prod(axis=0))
    given = {"age": rng.normal(55, 8, N_SAMPLES), "sex": people.is_male.astype(float)} if covariates else {}
    if covariates:
        effect += 0.04 * given["age"] + 0.4 * given["sex"]
    effect -= effect.mean()
    values = cases(effect, rng) if trait_type == "binary" else effect + rng.standard_normal(N_SAMPLES)
    return Trial(features, names, TrueModel(values), covariates=given).gxgscan_finds(seed)


@cache
def _baseline() -> dict[str, list[int]]:
    return dict(json.loads(Path(__file__).with_name("clean_baseline.json").read_text()))


def _was_found(name: str, seed: int) -> bool:
    return seed not in _baseline()[name]


def _scenario(design: tuple[str, str, str], covariates: bool) -> Scenario:
    name = ", ".join(design) + ", covariates" * covariates
    return Scenario(
        GROUP,
        name,
        partial(pair_is_found, design, covariates),
        at_least=SHARE_OF_BASELINE,
        replicate_share=1 / 3,
        reference=partial(_was_found, name),
        seeds=SEEDS,
    )


SCENARIOS = [_scenario(*each) for each in product(SIZES, (False, True))]

if __name__ == "__main__":
    lines = [f'  "{each.name}": {[seed for seed in SEEDS if not each.happens(seed)]}' for each in SCENARIOS]
    print("{\n" + ",\n".join(lines) + "\n}")
