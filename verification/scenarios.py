"""What is simulated, what is counted in each run, and how often that may happen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import gxgscan as gx
from gxgscan.settings import SIGNIFICANCE
from gxgscan.simulate import gene_cohort
from verification import cohorts
from verification.cohorts import Study, burdens, effect_burdens, skewed, snps, uneven_variance

ERROR_RATE = 0.05
"""What the manual promises. It is not the product's own threshold, so that a change in that is caught."""
N_PERMUTATIONS = 99
"""With 99 draws a valid p-value is at most 0.05 in exactly 5% of null runs, as it is with 999."""
MAIN_EFFECTS = (3.0, 2.0, 2.0)
Event = Callable[[int], bool]


@dataclass(frozen=True)
class Scenario:
    group: str
    name: str
    happens: Event
    """Runs one replicate from its seed."""
    at_most: float = 1.0
    at_least: float = 0.0
    """The true rate must be within these two."""
    needs_public_data: bool = False
    replicate_share: float = 1.0
    """Of the replicates that were asked for."""


def scanned(study: Study, seed: int, **options: Any) -> pd.DataFrame:
    options = {"folds": 0} | options
    return gx.scan(*study, seed=seed, n_permutations=N_PERMUTATIONS, threads=1, **options).table


def any_hit(study: Callable[[int], Study], **options: Any) -> Event:
    def happens(seed: int) -> bool:
        table = scanned(study(seed), seed, top=1, follow_up=False, **options)
        return bool((table["p_study"] <= SIGNIFICANCE).any())

    return happens


def targeted_hit(target: Callable[[list[str], np.random.Generator], dict[str, Any]]) -> Event:
    """`target` chooses the search from the features' names."""

    def happens(seed: int) -> bool:
        study = snps(seed, confounding=1)
        return any_hit(lambda _: study, **target(study[0].names, np.random.default_rng([seed, 2])))(seed)

    return happens


def any_verdict(verdict: str, study: Callable[[int], Study], **options: Any) -> Event:
    return lambda seed: bool((scanned(study(seed), seed, **options)["verdict"] == verdict).any())


def first_pair_is(verdict: str, study: Callable[[int], Study]) -> Event:
    def happens(seed: int) -> bool:
        features, trait = study(seed)
        table = scanned((features, trait), seed).set_index(["feature_1", "feature_2"])
        return bool(table["verdict"].get(tuple(features.names[:2])) == verdict)

    return happens


def pair_stands_out_from_hub(n_genes: int, seed: int) -> bool:
    """The pair is an `interaction`; of the hub's pairs none is, and all but a few are `lower-order`."""
    cohort = gene_cohort(2000, n_genes, seed=seed, pair=10.0, hub=5.0, covariates=4)
    table = scanned((cohort.features, cohort.trait), seed).set_index(["feature_1", "feature_2"])
    of_hub = table["verdict"][[cohort.truth["main_effects"][0] in pair for pair in table.index]]
    others = of_hub[of_hub != "lower-order"]
    is_found = table["verdict"].get(tuple(cohort.truth["causal"])) == "interaction"
    return bool(is_found and len(others) <= 5 < len(of_hub) and (others == "unresolved").all())


def _uneven(kind: Callable[..., Study], seed: int, **design: Any) -> Study:
    return uneven_variance(kind(seed, quantitative=True, confounding=1, **design), seed)


def _family_wise_error() -> list[Scenario]:
    events = {}
    for name, kind in {"SNPs": snps, "burdens": burdens}.items():
        events |= {
            f"{name}, balanced": any_hit(kind),
            f"{name}, 1:9, confounded": any_hit(
                partial(kind, case_fraction=0.1, covariates=2, confounding=1)
            ),
            f"{name}, 1:100, confounded": any_hit(
                partial(kind, n_samples=3030, case_fraction=1 / 101, covariates=2, confounding=1)
            ),
            f"{name}, skewed trait, variance differs by group": any_hit(partial(_uneven, kind)),
        }
    events |= {
        "SNPs, 20% missing in cases and 2% in controls": any_hit(partial(snps, missing=(0.02, 0.2))),
        "burdens, skewed trait, variance differs, 3 covariates": any_hit(
            partial(_uneven, burdens, covariates=2)
        ),
        "burdens, a batch of poorly called cases": any_hit(cohorts.poorly_called_batch),
        "effect-based collapsing": any_hit(effect_burdens),
        "screen of 10 from 200 SNPs": any_hit(partial(snps, n_features=200), screen=10),
        "screen of 5 from 100 SNPs, with fold winners": any_hit(
            partial(snps, n_features=100), screen=5, folds=10
        ),
        "targeted: 2 anchors": targeted_hit(lambda names, _: {"anchor": names[:2]}),
        "targeted: 5 against 10": targeted_hit(lambda names, _: {"between": (names[:5], names[5:15])}),
        "targeted: a list of 15 pairs": targeted_hit(
            lambda names, _: {"combinations": list(zip(names[:15], names[15:], strict=True))}
        ),
        "targeted: an exposure of 4 levels": targeted_hit(
            lambda _, rng: {"exposure": rng.integers(4, size=cohorts.N_SAMPLES)}
        ),
        "orders 1-3, SNPs in LD, covariates": any_hit(
            partial(cohorts.snps_in_blocks, covariates=2), order="1-3"
        ),
        "balanced accuracy, 1:9, confounded": any_hit(
            partial(snps, case_fraction=0.1, confounding=1), score="ba"
        ),
    }
    real = any_hit(cohorts.thousand_genomes)
    return [
        *(Scenario("any hit", name, event, ERROR_RATE) for name, event in events.items()),
        Scenario(
            "any hit", "1000 Genomes burdens, continent adjusted", real, ERROR_RATE, needs_public_data=True
        ),
    ]


def _false_interactions() -> list[Scenario]:
    falsely = partial(any_verdict, "interaction")
    events = {}
    for name, kind in {"SNPs": snps, "burdens": burdens}.items():
        for trait, quantitative in {"binary": False, "quantitative": True}.items():
            for order, n_features in [(2, 30), (3, 12)]:
                study = partial(kind, n_features=n_features, hub=MAIN_EFFECTS, quantitative=quantitative)
                events[f"{name}, {trait}, order {order}"] = falsely(study, order=order)
    rare = partial(burdens, n_samples=3030, case_fraction=1 / 101, hub=(8.0, 3.0))
    events |= {
        "burdens, 1:100": falsely(rare),
        "burdens, 1:9, confounded": falsely(
            partial(burdens, hub=MAIN_EFFECTS, case_fraction=0.1, confounding=1)
        ),
        "SNPs, effects multiply a skewed trait": falsely(
            lambda seed: skewed(snps(seed, hub=MAIN_EFFECTS, quantitative=True))
        ),
        "burdens, skewed trait, variance differs by group": falsely(
            partial(_uneven, burdens, hub=(20.0, 5.0))
        ),
        "effect-based collapsing": falsely(partial(effect_burdens, hub=MAIN_EFFECTS)),
        "screen of 10 from 200 SNPs": falsely(partial(snps, n_features=200, hub=MAIN_EFFECTS), screen=10),
        "SNPs, order 3, around a real pair": falsely(partial(snps, n_features=12, pair=6.0), order=3),
    }
    return [Scenario("any interaction", name, event, ERROR_RATE) for name, event in events.items()]


def _single_pairs() -> list[Scenario]:
    """The hardest case for the `interaction` verdict, where its error rate reaches the limit.

    Main effects make the one pair significant, and there is no correction for a search. In a larger search
    the verdict is so conservative that twice its error rate would still be under the limit.
    """
    design = {"n_features": 2, "hub": (2.0, 2.0)}
    return [
        Scenario(
            "single pair called interaction",
            f"{name}, {trait}",
            any_verdict("interaction", partial(kind, quantitative=quantitative, **design)),
            ERROR_RATE,
        )
        for name, kind in {"SNPs": snps, "burdens": burdens}.items()
        for trait, quantitative in {"binary": False, "quantitative": True}.items()
    ]


def _decoys() -> list[Scenario]:
    studies: dict[str, Callable[[int], Study]] = {
        "two genes share the causal variant": cohorts.genes_sharing_a_variant,
        "two SNPs tag an untyped one, r = 0.27": partial(cohorts.snps_tagging_one, placed=True),
        "the same without positions, r = 0.5": partial(cohorts.snps_tagging_one, placed=False, r=0.5),
        "three extreme double carriers": cohorts.extreme_double_carriers,
    }
    return [
        Scenario(
            "decoy called interaction", name, first_pair_is("interaction", study), 0, replicate_share=0.2
        )
        for name, study in studies.items()
    ]


def _detections() -> list[Scenario]:
    """These must happen, so a scan that never finds anything cannot pass."""
    found = partial(Scenario, "must happen", at_least=0.8, replicate_share=0.1)
    return [
        found("planted pair is an interaction", any_verdict("interaction", partial(snps, pair=8.0))),
        found("shared variant is called linked", first_pair_is("linked", cohorts.genes_sharing_a_variant)),
        found(
            "1000 Genomes, false hit if continent is ignored",
            any_hit(partial(cohorts.thousand_genomes, adjusted=False)),
            at_least=0.5,
            needs_public_data=True,
        ),
        found("pair and hub told apart, 100 genes", partial(pair_stands_out_from_hub, 100)),
        found(
            "pair and hub told apart, 18,000 genes",
            partial(pair_stands_out_from_hub, 18_000),
            at_least=0.98,
            replicate_share=0.006,
        ),
    ]


SCENARIOS = [*_family_wise_error(), *_false_interactions(), *_single_pairs(), *_decoys(), *_detections()]
