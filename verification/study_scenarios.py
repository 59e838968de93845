"""Times to an event, a score, a known gene, common SNPs and gene pairs, in admixed sibships."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

import gxgscan as gx
from gxgscan.data import Features, Floats, Trait
from gxgscan.io.traits import trait_from_values
from verification.cohorts import Study
from verification.population import Population, population
from verification.scenarios import ERROR_RATE, Scenario, has_hit, has_interaction, is_interaction, scanned
from verification.trial import EXPOSURE, GENE_PAIR, centred_product, levels

FAMILIES = ("quantitative", "binary", "survival")
RARE_EVENTS, COMMON_EVENTS = "2% events", "half have the event"
LOG_HAZARDS = {RARE_EVENTS: -4.45, COMMON_EVENTS: 0.0}
LOG_ODDS = {RARE_EVENTS: -4.1, COMMON_EVENTS: -1.0}
"""The baselines of a time to an event, and of a binary trait, which then has 2% or 28% cases."""
ANCHOR = GENE_PAIR[0]
KNOWN_SNPS = [f"rs{locus}_0" for locus in range(40)]
N_BLOCKS = 6
POOLED_RUNS = 12
COMMON_PARTNERS = {"A score": "score", "A common anchor": "rs0_0"}
P_COLUMNS = ["p_product", "p_cells", "p_interaction"]

Scan = Callable[..., gx.Result]
"""It takes a cohort, a trait family, a seed, and the size of a planted product, which is 0 by default."""


def people(n_samples: int = 1200, seed: int = 1) -> Population:
    """The first two genes have 15% carriers, and the others from 0.5%."""
    return population(
        n_samples, seed=seed, ancestry="admixed", in_sibships=0.5, n_genes=16, carrier_rates=(0.005, 0.15)
    )


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, 17])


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
        values = (shifts + LOG_ODDS[events] + rng.logistic(size=n_samples) > 0).astype(float)
    else:
        values = shifts + rng.standard_normal(n_samples)
    return trait_from_values(values, age[:, None], samples=cohort.samples, event=event)


def survival_study(events: str, seed: int, main: float = 0.0, pair: float = 0.0) -> Study:
    cohort = people(4000) if events == RARE_EVENTS else people()
    first, second = levels(cohort.genes, GENE_PAIR)
    effects = main * (first + second) + pair * first * second
    return cohort.genes, trait_of(cohort, "survival", effects, generator(seed), events)


def survival_hit(events: str, seed: int) -> bool:
    return has_hit(survival_study(events, seed), seed)


def survival_interaction(events: str, seed: int) -> bool:
    return has_interaction(scanned(survival_study(events, seed, main=0.7), seed, top=1).table)


def survival_pair_is_found(events: str, seed: int) -> bool:
    study = survival_study(events, seed, pair=3.5 if events == RARE_EVENTS else 2.0)
    return is_interaction(scanned(study, seed, top=1).table, GENE_PAIR)


def score_of(cohort: Population, rng: np.random.Generator) -> Floats:
    """A polygenic score: siblings' scores are alike, and it differs by ancestry."""
    return cohort.polygenic(rng) + 2 * cohort.ancestry


def score_hit(family: str, seed: int, **options: Any) -> bool:
    cohort, rng = people(), generator(seed)
    study = cohort.genes, trait_of(cohort, family, 0.0, rng)
    return has_hit(study, seed, exposure=score_of(cohort, rng), **options)


def score_scan(cohort: Population, family: str, seed: int, product: float = 0.0, **options: Any) -> gx.Result:
    """The score is higher in the first gene's carriers. Its effect is curved, and differs by ancestry."""
    rng, (gene,) = generator(seed), levels(cohort.genes, [ANCHOR])
    score = score_of(cohort, rng) + 0.7 * gene
    effects = score * (0.2 + 0.1 * score + 0.4 * cohort.ancestry) + gene * (0.5 + product * score)
    if family == "quantitative":
        effects += np.exp(0.3 * score + 0.4 * gene) * rng.standard_normal(len(gene)) / 2
    study = cohort.genes, trait_of(cohort, family, effects, rng)
    return scanned(study, seed, top=1, exposure=score, **options)


def anchor_hit(family: str, seed: int) -> bool:
    return has_hit((people().genes, trait_of(people(), family, 0.0, generator(seed))), seed, anchor=ANCHOR)


def anchor_scan(cohort: Population, family: str, seed: int, product: float = 0.0) -> gx.Result:
    first, second = levels(cohort.genes, GENE_PAIR)
    trait = trait_of(cohort, family, first * (1 + product * second), generator(seed))
    return scanned((cohort.genes, trait), seed, top=1, anchor=ANCHOR)


def common_snps_hit(family: str, seed: int) -> bool:
    study = people().genes_and_common_snps, trait_of(people(), family, 0.0, generator(seed))
    return has_hit(study, seed, between=(ANCHOR, KNOWN_SNPS))


def common_snps_scan(cohort: Population, family: str, seed: int, product: float = 0.0) -> gx.Result:
    """The gene's effect differs by ancestry, as the SNPs' frequencies do. Four SNPs act, one near it."""
    features = cohort.genes_and_common_snps
    gene, *snps = levels(features, [ANCHOR, *KNOWN_SNPS[:5]])
    effects = gene * (0.5 + cohort.ancestry + product * snps[4]) + 0.3 * np.sum(snps[:4], axis=0)
    study = features, trait_of(cohort, family, effects, generator(seed))
    return scanned(study, seed, top=1, between=(ANCHOR, KNOWN_SNPS))


def false_interaction(scan: Scan, family: str, seed: int) -> bool:
    return has_interaction(scan(people(), family, seed).table)


def product_is_found(scan: Scan, family: str, partner: str, size: float, seed: int) -> bool:
    return is_interaction(scan(people(), family, seed, size).table, [ANCHOR, partner])


def null_snps(partner: str, family: str, rng: np.random.Generator) -> tuple[Study, dict[str, Any]]:
    """Return a study and its search: 600 SNPs against a score or a variant, which alone has an effect."""
    cohort = people()
    snps = [name for name in cohort.snps.names if name.startswith("rs") and name != "rs0_0"]
    options: dict[str, Any] = {"anchor": snps, "exposure": score_of(cohort, rng)}
    values = options["exposure"]
    if partner != "score":
        options, values = {"between": ([partner], snps)}, levels(cohort.snps, [partner])[0]
    return (cohort.snps, trait_of(cohort, family, 0.4 * values, rng)), options


def null_skewed(partner: str, rng: np.random.Generator) -> tuple[Study, dict[str, Any]]:
    """Return the study and search of `null_snps`, with a log-normal trait."""
    (snps, trait), options = null_snps(partner, "quantitative", rng)
    return (snps, replace(trait, values=np.exp(0.8 * trait.values))), options


def null_rare_variants(family: str, rng: np.random.Generator) -> tuple[Study, dict[str, Any]]:
    """Return a study and its search: 12 SNPs against each variant with 5 to 12 carriers, which all act.

    All the p-values of one such anchor rest on its few carriers' residuals. Their inflation therefore varies
    from about 0.5 to 2.5 between traits even for an exact test, so many anchors are pooled.
    """
    snps = people().snps
    codes = snps.dense(slice(None))
    is_rare = pd.Series(np.count_nonzero(codes, axis=1)).between(5, 12).to_numpy()
    trait = trait_of(people(), family, 0.4 * codes[is_rare].sum(axis=0), rng)
    partners = [f"rs{locus}_0" for locus in 100 + rng.choice(500, 12, replace=False)]
    return (snps, trait), {"between": (snps.table["feature"][is_rare].tolist(), partners)}


def null_genes(
    carrier_rate: float, family: str, events: str, rng: np.random.Generator
) -> tuple[Study, dict[str, Any]]:
    """Return a study and its search: 400 genes against the one with about this carrier rate, which acts."""
    cohort = population(3000, ancestry="admixed", in_sibships=0.5, n_genes=400, carrier_rates=(0.01, 0.2))
    genes = cohort.genes.dense(slice(None))
    row = np.abs(genes.mean(axis=1) - carrier_rate).argmin()
    trait = trait_of(cohort, family, 0.4 * genes[row], rng, events)
    return (cohort.genes, trait), {"anchor": cohort.genes.names[row]}


def _inflation(
    name: str,
    least: float,
    null_study: Callable[[np.random.Generator], tuple[Study, dict[str, Any]]],
    columns: list[str] = P_COLUMNS,
) -> Scenario:
    """Return the row that holds the genomic inflation of each p in `statistics.tsv.gz` within its limits."""

    @cache
    def inflation(seed: int) -> "pd.Series[float]":
        studies = (null_study(np.random.default_rng([seed, run])) for run in range(POOLED_RUNS))
        p = pd.concat([scanned(study, seed, top=1, **options).statistics for study, options in studies])
        return pd.Series(chi2.isf(p[columns].median(), 1) / chi2.isf(0.5, 1), columns)

    return Scenario(
        "Studies: inflation within its limits",
        name,
        lambda seed: bool(inflation(seed).between(least, 1.1).all()),
        at_least=1,
        replicate_share=0.003,
        detail=lambda seed: ", ".join(f"{column} {each:.2f}" for column, each in inflation(seed).items()),
    )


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
    snps = levels(features, ["rs0_5", "rs1_5"])
    effects = 0.2 * snps[0] / snps[0].std() + product * centred_product(snps)
    trait = trait_of(in_blocks(), family, effects, generator(seed))
    return scanned((features, trait), seed, top=1, combinations=pairs, statistics=False).gene_pairs


def gene_pair_hit(n_genes: int, family: str, seed: int) -> bool:
    features, pairs = labelled_snps(n_genes)
    return has_hit((features, trait_of(in_blocks(), family, 0.0, generator(seed))), seed, combinations=pairs)


def gene_pair_interaction(n_genes: int, family: str, seed: int) -> bool:
    return has_interaction(gene_pairs(n_genes, family, seed))


def gene_pair_is_found(seed: int) -> bool:
    best = gene_pairs(3, "quantitative", seed, 0.18).iloc[0]
    return bool(best[["gene_1", "gene_2", "verdict"]].tolist() == [*GENE_PAIR, "interaction"])


hit_row = partial(Scenario, "Studies: any hit", at_most=ERROR_RATE)
false_row = partial(Scenario, "Studies: false interaction", at_most=ERROR_RATE)
found_row = partial(Scenario, "Studies: planted effect found", at_least=0.8, replicate_share=0.1)


def _targeted(
    title: str, hit: Callable[[str, int], bool], scan: Scan, partner: str, sizes: list[float]
) -> list[Scenario]:
    """Return a design's three rows for each trait family. `sizes` are those of its planted product."""
    rows = []
    for family, size in zip(FAMILIES, sizes, strict=True):
        name = f"{title}, {family}"
        rows += [
            hit_row(name, partial(hit, family)),
            false_row(name, partial(false_interaction, scan, family)),
            found_row(name, partial(product_is_found, scan, family, partner, size)),
        ]
    return rows


SCENARIOS = [
    *(
        row(f"Time to an event, {events}", partial(event, events))
        for events in LOG_HAZARDS
        for row, event in [
            (hit_row, survival_hit),
            (false_row, survival_interaction),
            (found_row, survival_pair_is_found),
        ]
    ),
    *_targeted("Genes against a score", score_hit, score_scan, EXPOSURE, [0.9, 2.0, 0.9]),
    *_targeted(
        "A known gene against a score",
        partial(score_hit, anchor=ANCHOR),
        partial(score_scan, anchor=ANCHOR),
        EXPOSURE,
        [0.6, 1.4, 0.6],
    ),
    *_targeted("A known gene", anchor_hit, anchor_scan, GENE_PAIR[1], [1.5, -3.5, 1.5]),
    *_targeted(
        "A known gene against common SNPs", common_snps_hit, common_snps_scan, KNOWN_SNPS[4], [0.9, -1.8, 0.9]
    ),
    *(
        row(
            f"Gene pairs, {n_genes} genes in real LD, {family}",
            partial(event, n_genes, family),
            needs_public_data=True,
        )
        for n_genes, family in [(2, "quantitative"), (3, "binary")]
        for row, event in [(hit_row, gene_pair_hit), (false_row, gene_pair_interaction)]
    ),
    found_row("Gene pairs, 3 genes in real LD", gene_pair_is_found, needs_public_data=True),
    *(
        _inflation(f"{title}, {family}", 0.9, partial(null_snps, partner, family))
        for title, partner in COMMON_PARTNERS.items()
        for family in FAMILIES
    ),
    *(
        _inflation(f"{title}, log-normal", 0.9, partial(null_skewed, partner), ["p_one_scale"])
        for title, partner in COMMON_PARTNERS.items()
    ),
    *(
        _inflation(f"A rare anchor, {family}", 0.0, partial(null_rare_variants, family))
        for family in FAMILIES
    ),
    *(
        _inflation(f"{title}, {family}", least, partial(null_genes, carrier_rate, family, COMMON_EVENTS))
        for title, carrier_rate, least in [("A common gene", 0.2, 0.9), ("A rare gene", 0.015, 0.0)]
        for family in FAMILIES
    ),
    *(
        _inflation(
            f"A rare gene, {family}, {RARE_EVENTS}", 0.0, partial(null_genes, 0.015, family, RARE_EVENTS)
        )
        for family in FAMILIES[1:]
    ),
]
