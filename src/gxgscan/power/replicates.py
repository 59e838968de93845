"""Simulate one data set, analyse it, and say which methods succeed on it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from gxgscan.data import Codes, Combination, EffectSelection, Trait
from gxgscan.features import burden_codes
from gxgscan.models import fit_null_model
from gxgscan.power.scenario import INTERACTION, Scenario
from gxgscan.power.verdict import reaches_interaction, search_codes
from gxgscan.search import Ranking
from gxgscan.search.mdr import by_consistency
from gxgscan.search.pointwise import count_reaching
from gxgscan.settests import SetTester
from gxgscan.settings import RARE_MAF, SET_TESTS, SIGNIFICANCE, SearchSettings, SetSettings
from gxgscan.simulate import GenePair, Product
from gxgscan.simulate.cohort import exposure_of, trait_of
from gxgscan.simulate.genome import Genes, causal_genes, causal_rows, fill_snps
from gxgscan.simulate.sampling import sample_people

FIXED_SCHEMES = ("maf", "functional", "conservation")
_NO_EFFECT = GenePair("null", odds_ratio=1)
_DRAWS_AT_A_TIME = {"fixed": 1000, "effect": 50}
"""Choosing variants anew in each draw is slow, so it is worth asking often whether to go on."""


def run_replicate(scenario: Scenario, seed: int, replicate: int) -> list[bool]:
    """Return whether each method of the scenario succeeds in one replicate."""
    run = _snp_replicate if scenario.kind == "snp" else _gene_replicate
    run = _product_replicate if isinstance(scenario.model, Product) else run
    hits = run(scenario, scenario.rng(seed, replicate))
    return [hits[method] for method in scenario.methods]


def _snp_replicate(scenario: Scenario, rng: np.random.Generator) -> dict[str, bool]:
    """Ask whether the best combination is the causal one or, without one, whether anything is significant."""
    design, n_snps = scenario.design, scenario.n_features or 0
    people = sample_people([scenario.model] if scenario.model else [], scenario.n_samples, design, rng)
    trait, seed, hits = trait_of(people, design), int(rng.integers(2**62)), {}
    own_rng, search_rng = rng.spawn(2)
    if INTERACTION in scenario.methods:
        pair = fill_snps(people, np.arange(2), 2, design, own_rng)
        hits[INTERACTION] = reaches_interaction(pair, trait, scenario.planned_search)
    if not scenario.searches:
        return hits
    rows = causal_rows(len(people.loci), n_snps, search_rng)
    codes = fill_snps(people, rows, n_snps, design, search_rng)
    search = partial(search_codes, codes, trait, orders=scenario.order, top=1, seed=seed)
    for score, methods in {"ig": {"ig"}, "ba": {"mdr-ba", "mdr-cvc"}}.items():
        if not (wanted := methods.intersection(scenario.methods)):
            continue
        if scenario.model:
            folds = SearchSettings.folds if "mdr-cvc" in wanted else 0
            by_score, by_folds = search(best_combinations, score=score, folds=folds)
            causal = tuple(sorted(rows.tolist()))
            hits |= {method: (by_folds if method == "mdr-cvc" else by_score) == causal for method in wanted}
        else:
            hits |= dict.fromkeys(
                wanted, search(_any_pair_is_significant, score=score, n_permutations=scenario.n_permutations)
            )
    return hits


def best_combinations(ranking: Ranking) -> tuple[Combination, Combination]:
    """Return the best combination by score, and MDR's: the most folds won, then the best testing accuracy."""
    combinations, columns = ranking.kept_rows(ranking.plan.settings.orders[0])
    by_folds = by_consistency(columns["cvc"], columns["ba_test"])[0]
    return tuple(combinations[0].tolist()), tuple(combinations[by_folds].tolist())


def _any_pair_is_significant(ranking: Ranking) -> bool:
    return any(len(each) == 2 for each in ranking.significant)


def _gene_replicate(scenario: Scenario, rng: np.random.Generator) -> dict[str, bool]:
    """Ask whether each method's test of the two causal genes is significant."""
    people = sample_people([scenario.model or _NO_EFFECT], scenario.n_samples, scenario.design, rng)
    genes = rare_variants(causal_genes(people, scenario.design, rng))
    trait, seed, burdens = trait_of(people, scenario.design), int(rng.integers(2**62)), fixed_burdens(genes)
    hits = significant_pairs(genes, burdens, trait, scenario.methods, scenario.n_permutations, seed)
    if tests := tuple(method for method in scenario.methods if method in SET_TESTS):
        settings = SetSettings(tests, n_permutations=scenario.n_permutations, seed=seed)
        result = SetTester(fit_null_model(trait), settings).test(genes.minor_counts)
        hits |= {name: result[f"p_{name}"] <= SIGNIFICANCE for name in tests}
    if INTERACTION in scenario.methods:
        hits[INTERACTION] = reaches_interaction(burdens[:2], trait, scenario.planned_search)
    return hits


def _product_replicate(scenario: Scenario, rng: np.random.Generator) -> dict[str, bool]:
    """Ask whether a product of two features gets the interaction verdict."""
    model, design = cast(Product, scenario.model), scenario.design
    people = sample_people([model], scenario.n_samples, design, rng)
    loci, trait = causal_genes(people, design, rng), trait_of(people, design)
    codes = burden_codes(loci.minor_counts, loci.starts, np.ones(loci.starts[-1])).toarray()
    for row in np.flatnonzero(np.array(model.kinds) == "snp"):
        codes[row] = loci.minor_counts[[loci.starts[row]]].toarray()
    return {
        INTERACTION: reaches_interaction(codes, trait, scenario.planned_search, exposure_of(people, trait))
    }


def rare_variants(genes: Genes) -> Genes:
    """Return the variants that `gxgscan genes` would keep: those seen in the sample, and rare there."""
    calls = genes.minor_counts.toarray()
    copies, called = np.maximum(calls, 0).sum(axis=1), (calls >= 0).sum(axis=1)
    kept = np.flatnonzero((copies > 0) & (copies < 2 * called * RARE_MAF))
    starts = np.searchsorted(kept, genes.starts)
    return Genes(genes.minor_counts[kept], starts, genes.conservation[kept], genes.functional[kept])


def fixed_burdens(genes: Genes) -> Codes:
    """Return burdens x samples: the two genes under each of `FIXED_SCHEMES` in turn."""
    n_variants, n_schemes = len(genes.functional), len(FIXED_SCHEMES)
    weights = np.concatenate([np.ones(n_variants), genes.functional, genes.conservation > 0.5], dtype=float)
    starts = np.append(np.add.outer(n_variants * np.arange(n_schemes), genes.starts[:-1]), len(weights))
    rows = np.tile(np.arange(n_variants), n_schemes)
    return burden_codes(genes.minor_counts, starts, weights, rows=rows).toarray()


def significant_pairs(
    genes: Genes, burdens: Codes, trait: Trait, methods: Sequence[str], n_draws: int, seed: int
) -> dict[str, bool]:
    """Return, for methods such as `maf-ig`, whether the pair's own permutation p is at most 0.05."""
    hits, conclude = {}, partial(_passes_pointwise, n_draws=n_draws)
    pairs = [(2 * number, 2 * number + 1) for number in range(len(FIXED_SCHEMES))]
    for score in ("ig", "ba"):
        if f"effect-{score}" in methods:
            selector = EffectSelection(genes.minor_counts, genes.starts, bins=2)
            hits[f"effect-{score}"] = search_codes(
                burdens[:2], trait, conclude, selector, score=score, seed=seed
            )[0, 1]
        if any(f"{scheme}-{score}" in methods for scheme in FIXED_SCHEMES):
            passes = search_codes(burdens, trait, conclude, combinations=pairs, score=score, seed=seed)
            hits |= {
                f"{scheme}-{score}": passes[pair] for scheme, pair in zip(FIXED_SCHEMES, pairs, strict=True)
            }
    return hits


def _passes_pointwise(ranking: Ranking, n_draws: int) -> dict[Combination, bool]:
    """Return whether each pair's own p is significant, drawing only while a pair may still be."""
    data, found = ranking.plan.data, ranking.found.top[2]
    pairs, step = (
        list(map(tuple, found.combinations.tolist())),
        _DRAWS_AT_A_TIME["effect" if data.candidates else "fixed"],
    )
    reached = np.zeros(len(pairs))
    for first in range(0, n_draws, step):
        reached += count_reaching(data, pairs, found.hits["score"], range(n_draws)[first : first + step])
        if not (passes := (1 + reached) / (1 + n_draws) <= SIGNIFICANCE).any():
            break
    return dict(zip(pairs, passes.tolist(), strict=True))
