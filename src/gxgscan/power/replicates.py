"""Simulate one data set, and say which methods succeed on it."""

from __future__ import annotations

import numpy as np

from gxgscan.collapsing.options import CollapseOptions
from gxgscan.data import Codes
from gxgscan.null_model import NullModel, fit_null_model, unadjusted_model
from gxgscan.power.pair_tests import SharedDraws, fixed_burdens, significant_pairs
from gxgscan.power.scenario import INTERACTION, Scenario
from gxgscan.power.verdict import reaches_interaction
from gxgscan.search.quick import best_combinations
from gxgscan.settests.tester import TESTS, SetTester
from gxgscan.settings import SIGNIFICANCE
from gxgscan.simulate import Design, GenePair
from gxgscan.simulate.cohort import trait_of
from gxgscan.simulate.genome import Genes, causal_genes, causal_rows, fill_snps
from gxgscan.simulate.sampling import People, sample_people

FOLDS = 10
_NO_EFFECT = GenePair("null", odds_ratio=1)


def run_replicate(scenario: Scenario, seed: int, replicate: int) -> list[bool]:
    """One answer per method of the scenario."""
    run = _snp_replicate if scenario.kind == "snp" else _gene_replicate
    hits = run(scenario, scenario.rng(seed, replicate))
    return [hits[method] for method in scenario.methods]


def _snp_replicate(scenario: Scenario, rng: np.random.Generator) -> dict[str, bool]:
    """Whether the best combination is the causal one; without one, whether anything is significant."""
    effects, design, n_snps = (
        [scenario.model] if scenario.model else [],
        scenario.design,
        scenario.n_features or 0,
    )
    people = sample_people(effects, scenario.n_samples, design, rng)
    model, seed, hits = _null_model(people, design), int(rng.integers(2**62)), {}
    own_rng, search_rng = rng.spawn(2)
    if INTERACTION in scenario.methods:
        pair = fill_snps(people, np.arange(2), 2, design, own_rng)
        hits[INTERACTION] = reaches_interaction(pair, people.values, model, n_snps)
    if not scenario.searches:
        return hits
    rows = causal_rows(len(people.loci), n_snps, search_rng)
    codes = fill_snps(people, rows, n_snps, design, search_rng)
    if not effects:
        return hits | _false_hits(scenario, codes, people, seed)
    causal = tuple(sorted(rows.tolist()))
    if "ig" in scenario.methods:
        hits["ig"] = best_combinations(codes, model, order=len(rows), score="ig").overall == causal
    if {"mdr-ba", "mdr-cvc"} & set(scenario.methods):
        folds = FOLDS if "mdr-cvc" in scenario.methods else 0
        best = best_combinations(codes, model, order=len(rows), score="ba", folds=folds, seed=seed)
        hits |= {"mdr-ba": best.overall == causal, "mdr-cvc": best.by_cvc == causal}
    return hits


def _false_hits(scenario: Scenario, codes: Codes, people: People, seed: int) -> dict[str, bool]:
    from gxgscan.pipeline.scan import scan

    trait, hits = trait_of(people, scenario.design), {}
    for method in {"ig", "mdr-ba"} & set(scenario.methods):
        result = scan(
            codes.T,
            trait.values,
            covariates=trait.covariates,
            score="ig" if method == "ig" else "ba",
            n_permutations=scenario.n_permutations,
            folds=0,
            top=1,
            seed=seed,
            follow_up=False,
            threads=1,
        )
        hits[method] = bool((result.table["p_adj"] <= SIGNIFICANCE).any())
    return hits


def _gene_replicate(scenario: Scenario, rng: np.random.Generator) -> dict[str, bool]:
    """Whether each method's test of the two causal genes is significant."""
    people = sample_people([scenario.model or _NO_EFFECT], scenario.n_samples, scenario.design, rng)
    genes = rare_variants(causal_genes(people, scenario.design, rng))
    model, seed = _null_model(people, scenario.design), int(rng.integers(2**62))
    burdens, draws = fixed_burdens(genes), SharedDraws(model, seed, scenario.n_permutations)
    hits = significant_pairs(genes, burdens, model, draws, scenario.methods)
    if tests := [method for method in scenario.methods if method in TESTS]:
        tester = SetTester(
            model, people.values, tests=tests, n_permutations=draws.n_draws, seed=seed, draws=draws
        )
        result = tester.test(genes.minor_counts)
        hits |= {name: result[f"p_{name}"] <= SIGNIFICANCE for name in tests}
    if INTERACTION in scenario.methods:
        hits[INTERACTION] = reaches_interaction(burdens[:2], people.values, model, scenario.n_features or 0)
    return hits


def rare_variants(genes: Genes) -> Genes:
    """Those that `gxgscan genes` would keep: seen in the sample, and rare there."""
    calls = genes.minor_counts.toarray()
    copies, called = np.maximum(calls, 0).sum(axis=1), (calls >= 0).sum(axis=1)
    kept = np.flatnonzero((copies > 0) & (copies < 2 * called * CollapseOptions.max_maf))
    starts = np.searchsorted(kept, genes.starts)
    return Genes(genes.minor_counts[kept], starts, genes.conservation[kept], genes.functional[kept])


def _null_model(people: People, design: Design) -> NullModel:
    if design.covariates or design.confounding:
        return fit_null_model(trait_of(people, design))
    return unadjusted_model(people.values, not design.quantitative)
