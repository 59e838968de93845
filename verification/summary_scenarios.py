"""Answers that sum up several runs: those of several traits, and of a meta-analysis.

The cohorts are those of `study_scenarios`, each admixed and with sibships.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd

import gxgscan as gx
from verification.scenarios import ERROR_RATE, Scenario, has_interaction, is_interaction, quickly
from verification.study_scenarios import (
    ANCHOR,
    FAMILIES,
    Scan,
    anchor_scan,
    false_row,
    found_row,
    generator,
    hit_row,
    people,
    score_scan,
    trait_of,
)
from verification.trial import EXPOSURE, GENE_PAIR, SNP_PAIR, centred_product, halves, levels

DRAWS_FOR_TRAITS = 100 * len(FAMILIES) - 1
"""With so many draws, a trait's p can be exactly its share of the error rate."""
COHORT_SIZES = (1200, 800, 600)


def several_traits(seed: int, main: float = 0.0, product: float = 0.0, **options: Any) -> pd.DataFrame:
    """Return `traits.tsv` for 25 pairs of SNPs and a trait of each family. Only the first has the product.

    The traits share nothing but their genetic effects, so Bonferroni's correction has little to spare.
    """
    cohort, rng = people(), generator(seed)
    pair = levels(cohort.snps, SNP_PAIR)
    effects = [main * pair.sum(axis=0) + size * centred_product(pair) for size in (product, 0, 0)]
    traits = [
        replace(trait_of(cohort, family, each, rng), name=family)
        for family, each in zip(FAMILIES, effects, strict=True)
    ]
    # The traits have the same samples, so the features need not be decoded again for each.
    features, sets = replace(cohort.snps, remake=None), halves(cohort.snps, SNP_PAIR, 5)
    table: pd.DataFrame = quickly(
        gx.scan_traits, features, traits, seed=seed, top=1, between=sets, **options
    ).table
    return table


def hit_in_any_trait(seed: int) -> bool:
    table = several_traits(seed, n_permutations=DRAWS_FOR_TRAITS, follow_up=False)
    return bool((table["p_study_traits"].round(12) <= ERROR_RATE).any())


def interaction_in_any_trait(seed: int) -> bool:
    return bool(several_traits(seed, main=0.3, statistics=False)["interactions_across_traits"].any())


def pair_leads_its_trait(seed: int) -> bool:
    table = several_traits(seed, main=0.3, product=0.18, statistics=False).head(1)
    return is_interaction(table, SNP_PAIR) and bool(table["p_interaction_traits"][0] <= ERROR_RATE)


def pooled(scan: Scan, family: str, seed: int, product: float = 0.0) -> pd.DataFrame:
    """Return `meta.tsv` for three cohorts, each with its own variants, carrier rates and relatives."""
    runs = [
        scan(people(size, seed=number + 1), family, len(COHORT_SIZES) * seed + number, product)
        for number, size in enumerate(COHORT_SIZES)
    ]
    return gx.meta(runs).table


def _meta_analysis(title: str, scan: Scan, family: str, partner: str, size: float) -> list[Scenario]:
    """A meta-analysis has no draws, so its hit is any verdict that calls a row significant in some way."""
    name, null = f"Meta-analysis of {title}, {family}", cache(partial(pooled, scan, family))

    def has_hit(seed: int) -> bool:
        return not null(seed)["verdict"].isin(["not-significant", "untestable"]).all()

    return [
        hit_row(name, has_hit, same_runs_as=name),
        false_row(name, lambda seed: has_interaction(null(seed)), same_runs_as=name),
        found_row(name, lambda seed: is_interaction(pooled(scan, family, seed, size), [ANCHOR, partner])),
    ]


SCENARIOS = [
    hit_row("Three traits", hit_in_any_trait),
    false_row("Three traits", interaction_in_any_trait),
    found_row("Three traits", pair_leads_its_trait),
    *_meta_analysis("a known gene", anchor_scan, "binary", GENE_PAIR[1], -2.0),
    *_meta_analysis("a known gene", anchor_scan, "survival", GENE_PAIR[1], 1.0),
    *_meta_analysis("genes against a score", score_scan, "quantitative", EXPOSURE, 0.5),
]
