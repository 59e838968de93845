"""GxGrare's permutation test of one gene pair, under every collapsing scheme and score at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import comb

import numpy as np
from scipy.special import chdtrc

from gxgscan.data import Codes, Floats
from gxgscan.engine import Array, NullDraws, Residuals, score_rechosen
from gxgscan.features import burden_codes
from gxgscan.followup import Evidence, MultipleTesting, interaction_test, verdict
from gxgscan.models.null import NullModel, fit_null_model, unadjusted_model
from gxgscan.power.scenario import INTERACTION, Scenario
from gxgscan.search.packed import PackedFeatures, samples_for
from gxgscan.search.pointwise import pointwise_p, with_fixed_features, with_rechosen_variants
from gxgscan.search.quick import best_combinations
from gxgscan.search.ranking import score_listed
from gxgscan.search.selection import as_candidates
from gxgscan.search.space import SearchSpace
from gxgscan.settests.tester import TESTS, SetTester
from gxgscan.settings import SIGNIFICANCE, CollapseSettings
from gxgscan.simulate import Design, GenePair
from gxgscan.simulate.cohort import trait_of
from gxgscan.simulate.genome import Genes, causal_genes, causal_rows, fill_snps
from gxgscan.simulate.sampling import People, sample_people

FIXED_SCHEMES = ("maf", "functional", "conservation")
_PAIRS = np.arange(2 * len(FIXED_SCHEMES)).reshape(-1, 2)
_STEP = 50


class SharedDraws(NullDraws):
    """Keeps the first draws, which every test of a replicate asks for."""

    def __init__(self, model: NullModel, seed: int, n_draws: int) -> None:
        super().__init__(model.response, model.fitted, model.strata, binary=model.binary, seed=seed)
        self.n_draws = n_draws
        self._first = cache(lambda: NullDraws.picks(self, 0, min(n_draws, 2**24 // self.n_samples)))

    def picks(self, first: int, count: int) -> Array:
        kept = self._first()[first : first + count]
        return kept if len(kept) == count else super().picks(first, count)


def fixed_burdens(genes: Genes) -> Codes:
    """Two rows for each of `FIXED_SCHEMES`."""
    n_variants, n_schemes = len(genes.functional), len(FIXED_SCHEMES)
    weights = np.concatenate([np.ones(n_variants), genes.functional, genes.conservation > 0.5], dtype=float)
    starts = np.append(np.add.outer(n_variants * np.arange(n_schemes), genes.starts[:-1]), len(weights))
    rows = np.tile(np.arange(n_variants), n_schemes)
    return burden_codes(genes.minor_counts, starts, weights, rows=rows).toarray()


def significant_pairs(
    genes: Genes, burdens: Codes, model: NullModel, draws: SharedDraws, methods: Sequence[str]
) -> dict[str, bool]:
    """For `maf-ig` and the like, whether the pair's `p_perm` is at most 0.05."""
    hits = {}
    for score in ("ig", "ba"):
        wanted = {method.removesuffix(f"-{score}") for method in methods if method.endswith(f"-{score}")}
        if not wanted:
            continue
        samples = samples_for(model, score == "ba")
        if "effect" in wanted:
            hits[f"effect-{score}"] = _significant_by_effect(genes, samples, draws)
        if wanted - {"effect"}:
            view = PackedFeatures.of(burdens.__getitem__, SearchSpace.of(_PAIRS.ravel()), samples)
            found = score_listed(view, _PAIRS)
            count = with_fixed_features(
                view, draws, list(map(tuple, found.combinations)), found.hits["score"]
            )
            p_values = pointwise_p(count, draws.n_draws)
            for row, p in zip(found.combinations[:, 0], p_values, strict=True):
                hits[f"{FIXED_SCHEMES[row // 2]}-{score}"] = bool(p <= SIGNIFICANCE)
    return hits


def _significant_by_effect(genes: Genes, samples: Residuals, draws: SharedDraws) -> bool:
    """Choosing variants anew in each draw is slow, so stop once no further draw can change the answer."""
    candidates = as_candidates(genes.minor_counts, genes.starts, bins=2)
    observed = score_rechosen(candidates, _PAIRS[0], samples, samples.response[None])
    count, reached = with_rechosen_variants(candidates, samples, draws, [(0, 1)], observed), 0
    for first in range(0, draws.n_draws, _STEP):
        reached += count(first, min(_STEP, draws.n_draws - first))[0]
        if (1 + reached) / (1 + draws.n_draws) > SIGNIFICANCE:
            return False
    return True


# Would a pair get the interaction verdict in a search of many features?


def reaches_interaction(pair: Codes, values: Floats, model: NullModel, n_features: int) -> bool:
    """Judge 2 x samples of codes as if the other features had no effect, without simulating those.

    Bonferroni's bound on the score's chi-square tail stands in for the search's permutations.
    """
    searched = comb(n_features, 2)
    p_study = _chi_square_p(pair, model) * searched
    if p_study > SIGNIFICANCE:
        return False
    strong = sum(_chi_square_p(feature[None], model) * n_features <= SIGNIFICANCE for feature in pair)
    test = interaction_test(pair, values, model)
    evidence = Evidence(2, p_study, test.p, test.p_solid, has_lower=strong > 0)
    return (
        verdict(evidence, MultipleTesting(searched, searched - comb(n_features - strong, 2))) == "interaction"
    )


def _chi_square_p(codes: Codes, model: NullModel) -> float:
    called = codes[:, (codes >= 0).all(axis=0)]
    n_cells = np.count_nonzero(np.bincount(3 ** np.arange(len(codes)) @ called))
    if n_cells < 2:
        return 1.0
    rows = np.arange(len(codes))
    view = PackedFeatures.of(codes.__getitem__, SearchSpace.of(rows), samples_for(model, False))
    return float(chdtrc(n_cells - 1, max(score_listed(view, rows[None]).hits["score"][0], 0)))


# Simulate one data set, and say which methods succeed on it.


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
    kept = np.flatnonzero((copies > 0) & (copies < 2 * called * CollapseSettings.max_maf))
    starts = np.searchsorted(kept, genes.starts)
    return Genes(genes.minor_counts[kept], starts, genes.conservation[kept], genes.functional[kept])


def _null_model(people: People, design: Design) -> NullModel:
    if design.covariates or design.confounding:
        return fit_null_model(trait_of(people, design))
    return unadjusted_model(people.values, not design.quantitative)
