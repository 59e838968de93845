"""Times to an event, a score, a known gene and gene pairs, in an admixed cohort with sibships."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

import gxgscan as gx
from gxgscan.data import Features, Floats, Trait
from gxgscan.io.traits import trait_from_values
from verification.population import Population, population
from verification.scenarios import ERROR_RATE, N_PERMUTATIONS, Scenario, row_of, scanned

FAMILIES = ("quantitative", "binary", "survival")
RARE_EVENTS, COMMON_EVENTS = "2% events", "half have the event"
LOG_HAZARDS = {RARE_EVENTS: -4.45, COMMON_EVENTS: 0.0}
N_BLOCKS = 6
POOLED_RUNS = 12


def people(*, large: bool = False) -> Population:
    """The first two genes have 15% carriers, and the others from 0.5%. Rare events need the large cohort."""
    n_samples = 4000 if large else 1200
    return population(n_samples, ancestry="admixed", in_sibships=0.5, n_genes=16, carrier_rates=(0.005, 0.15))


def level(features: Features, name: str) -> Floats:
    return features.dense([features.names.index(name)])[0].astype(float)


def trait_of(
    cohort: Population,
    family: str,
    effects: Floats | float,
    rng: np.random.Generator,
    events: str = COMMON_EVENTS,
) -> Trait:
    """Add ancestry, relatives and age to `effects`. The old are at more risk, and are followed for longer."""
    n_samples = len(cohort.samples)
    age = rng.standard_normal(n_samples)
    shifts = 0.8 * cohort.ancestry + 0.4 * cohort.polygenic(rng) + 0.4 * age + effects
    shifts -= shifts.mean()
    event = None
    if family == "survival":
        times = rng.exponential(np.exp(-shifts - LOG_HAZARDS[events]))
        ends = rng.uniform(0, 2, n_samples) * np.exp(0.5 * age)
        # Times are recorded in whole weeks, so many are tied.
        values, event = np.ceil(52 * np.minimum(times, ends)), times <= ends
    elif family == "binary":
        values = (shifts - 1 + rng.logistic(size=n_samples) > 0).astype(float)
    else:
        values = shifts + rng.standard_normal(n_samples)
    return trait_from_values(values, age[:, None], samples=cohort.samples, event=event)


def is_hit(features: Features, trait: Trait, seed: int, **options: Any) -> bool:
    result = scanned(
        (features, trait), seed, n_permutations=N_PERMUTATIONS, top=1, follow_up=False, **options
    )
    return bool((result.table["p_study"] <= ERROR_RATE).any())


def has_interaction(table: pd.DataFrame) -> bool:
    return bool((table["verdict"] == "interaction").any())


def survival_study(events: str, seed: int, main: float = 0.0, pair: float = 0.0) -> tuple[Features, Trait]:
    cohort = people(large=events == RARE_EVENTS)
    first, second = (level(cohort.genes, name) for name in ("GENE0", "GENE1"))
    effects = main * (first + second) + pair * first * second
    return cohort.genes, trait_of(cohort, "survival", effects, np.random.default_rng([seed, 17]), events)


def survival_hit(events: str, seed: int) -> bool:
    return is_hit(*survival_study(events, seed), seed)


def survival_interaction(events: str, seed: int) -> bool:
    return has_interaction(scanned(survival_study(events, seed, main=0.7), seed, top=1).table)


def survival_pair_is_found(events: str, seed: int) -> bool:
    study = survival_study(events, seed, pair=3.5 if events == RARE_EVENTS else 2.0)
    return row_of(scanned(study, seed, top=1).table, ["GENE0", "GENE1"]).get("verdict") == "interaction"


def score_of(cohort: Population, rng: np.random.Generator) -> Floats:
    """A polygenic score: siblings' scores are alike, and it differs by ancestry."""
    return cohort.polygenic(rng) + 2 * cohort.ancestry


def score_hit(family: str, seed: int) -> bool:
    cohort, rng = people(), np.random.default_rng([seed, 17])
    return is_hit(cohort.genes, trait_of(cohort, family, 0.0, rng), seed, exposure=score_of(cohort, rng))


def score_scan(family: str, seed: int, product: float = 0.0) -> gx.Result:
    """The score is higher in the first gene's carriers. Its effect is curved, and differs by ancestry."""
    cohort, rng = people(), np.random.default_rng([seed, 17])
    gene = level(cohort.genes, "GENE0")
    score = score_of(cohort, rng) + 0.7 * gene
    effects = score * (0.2 + 0.1 * score + 0.4 * cohort.ancestry) + gene * (0.5 + product * score)
    if family == "quantitative":
        effects += np.exp(0.3 * score + 0.4 * gene) * rng.standard_normal(len(gene)) / 2
    return scanned((cohort.genes, trait_of(cohort, family, effects, rng)), seed, top=1, exposure=score)


def score_interaction(family: str, seed: int) -> bool:
    return has_interaction(score_scan(family, seed).table)


def score_product_is_found(family: str, seed: int) -> bool:
    table = score_scan(family, seed, {"quantitative": 0.9, "binary": 2.0, "survival": 0.9}[family]).table
    return row_of(table, ["GENE0", "exposure"]).get("verdict") == "interaction"


def anchor_scan(family: str, seed: int, product: float = 0.0) -> gx.Result:
    cohort = people()
    first, second = (level(cohort.genes, name) for name in ("GENE0", "GENE1"))
    trait = trait_of(cohort, family, first * (1 + product * second), np.random.default_rng([seed, 17]))
    return scanned((cohort.genes, trait), seed, top=1, anchor="GENE0")


def anchor_hit(family: str, seed: int) -> bool:
    trait = trait_of(people(), family, 0.0, np.random.default_rng([seed, 17]))
    return is_hit(people().genes, trait, seed, anchor="GENE0")


def anchor_interaction(family: str, seed: int) -> bool:
    return has_interaction(anchor_scan(family, seed).table)


def anchor_pair_is_found(seed: int) -> bool:
    table = anchor_scan("quantitative", seed, 1.5).table
    return row_of(table, ["GENE0", "GENE1"]).get("verdict") == "interaction"


def inflation(partner: str, family: str, seed: int) -> float:
    """Return the genomic inflation of `p_product` in `statistics.tsv.gz`, over several runs of 600 SNPs."""
    cohort, p = people(), []
    snps = [name for name in cohort.snps.names if name.startswith("rs") and name != "rs0_0"]
    for run in range(POOLED_RUNS):
        rng = np.random.default_rng([seed, run])
        options: dict[str, Any] = {"anchor": snps, "exposure": score_of(cohort, rng)}
        values = options["exposure"]
        if partner != "score":
            options, values = {"between": ([partner], snps)}, level(cohort.snps, partner)
        result = scanned((cohort.snps, trait_of(cohort, family, 0.4 * values, rng)), seed, top=1, **options)
        p += result.statistics["p_product"].dropna().tolist()
    return float(chi2.isf(np.median(p), 1) / chi2.isf(0.5, 1))


def inflation_is_within(least: float, partner: str, family: str, seed: int) -> bool:
    return least <= inflation(partner, family, seed) <= 1.1


def in_blocks() -> Population:
    return population(1200, ancestry="admixed", in_sibships=0.5, n_blocks=N_BLOCKS, block_size=12)


@cache
def labelled_snps(n_genes: int) -> tuple[Features, list[tuple[str, str]]]:
    """Make a gene of each first block of SNPs in real LD, ever smaller, and list the pairs between genes."""
    features = in_blocks().snps
    places = features.table["feature"].str.extract(r"rs(\d+)_(\d+)").astype(int)
    in_gene = (places[0] < n_genes) & (places[1] < 12 - 2 * places[0])
    genes = ("GENE" + places[0].astype(str)).where(in_gene)
    members = list(zip(features.table["feature"][in_gene], genes[in_gene], strict=True))
    pairs = [(first, second) for first, a in members for second, b in members if a < b]
    return replace(features, table=features.table.assign(gene=genes)), pairs


def gene_pairs(n_genes: int, family: str, seed: int, product: float = 0.0) -> pd.DataFrame:
    features, pairs = labelled_snps(n_genes)
    first, second = (level(features, name) for name in ("rs0_5", "rs1_5"))
    first, second = ((each - each.mean()) / each.std() for each in (first, second))
    effects = 0.2 * first + product * first * second
    trait = trait_of(in_blocks(), family, effects, np.random.default_rng([seed, 17]))
    return scanned((features, trait), seed, top=1, combinations=pairs, statistics=False).gene_pairs


def gene_pair_interaction(n_genes: int, family: str, seed: int) -> bool:
    return has_interaction(gene_pairs(n_genes, family, seed))


def gene_pair_is_found(seed: int) -> bool:
    best = gene_pairs(3, "quantitative", seed, 0.18).iloc[0]
    return bool(best[["gene_1", "gene_2", "verdict"]].tolist() == ["GENE0", "GENE1", "interaction"])


_hit = partial(Scenario, "Studies: any hit", at_most=ERROR_RATE)
_false = partial(Scenario, "Studies: false interaction", at_most=ERROR_RATE)
_found = partial(Scenario, "Studies: planted effect found", at_least=0.8, replicate_share=0.1)
_within = partial(Scenario, "Studies: inflation within its limits", at_least=1, replicate_share=0.003)
SCENARIOS = [
    *(
        scenario(f"Time to an event, {events}", partial(event, events))
        for scenario, event in [
            (_hit, survival_hit),
            (_false, survival_interaction),
            (_found, survival_pair_is_found),
        ]
        for events in LOG_HAZARDS
    ),
    *(
        scenario(f"Genes against a score, {family}", partial(event, family))
        for scenario, event in [
            (_hit, score_hit),
            (_false, score_interaction),
            (_found, score_product_is_found),
        ]
        for family in FAMILIES
    ),
    *(
        scenario(f"A known gene, {family}", partial(event, family))
        for scenario, event in [(_hit, anchor_hit), (_false, anchor_interaction)]
        for family in FAMILIES[:2]
    ),
    _found("A known gene, quantitative", anchor_pair_is_found),
    *(
        _within(f"{title}, {family}", partial(inflation_is_within, least, partner, family))
        for title, partner, least in [
            ("A score", "score", 0.9),
            ("A common anchor", "rs0_0", 0.9),
            ("A rare anchor", "rare0_0", 0.0),
        ]
        for family in FAMILIES
    ),
    *(
        _false(
            f"Gene pairs, {n_genes} genes in real LD, {family}",
            partial(gene_pair_interaction, n_genes, family),
            needs_public_data=True,
        )
        for n_genes, family in [(2, "quantitative"), (3, "binary")]
    ),
    _found("Gene pairs, 3 genes in real LD", gene_pair_is_found, needs_public_data=True),
]
