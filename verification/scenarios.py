"""What is simulated, what is counted in each run, and how often that may happen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import gxgscan as gx
from gxgscan.assembly import judging
from gxgscan.result.rows import combinations_of
from gxgscan.settings import SIGNIFICANCE
from gxgscan.simulate import gene_cohort
from verification import cohorts, planted
from verification.cohorts import Study, burdens, effect_burdens, skewed, snps, uneven_variance

ERROR_RATE = 0.05
"""What the manual promises. It is not the product's own threshold, so that a change in that is caught."""
N_PERMUTATIONS = 99
"""With 99 draws a valid p-value is at most 0.05 in exactly 5% of null runs, as it is with 999."""
MAIN_EFFECTS = (3.0, 2.0, 2.0)
Event = Callable[[int], bool]


@dataclass(frozen=True)
class Scenario:
    """A row of the table: an event that a simulated run may show, and the limits of its rate."""

    group: str
    name: str
    happens: Event
    """Runs one replicate from its seed."""
    at_most: float = 1.0
    at_least: float = 0.0
    """The true rate must be within these two."""
    needs_public_data: bool = False
    replicate_share: float = 1.0
    """The share of the requested replicates that this row runs."""
    needs: Callable[[], str | None] | None = None
    """Says what else is missing, if the scenario cannot run on this machine."""
    reference: Event | None = None
    """Another method on the same data. If it is given, `at_least` is a share of that method's events."""
    same_runs_as: str | None = None
    """Scenarios with one name here get the same seeds and process, so that they can share cached runs."""
    seeds: range | None = None
    """The only seeds to use, where runs are compared with recorded ones."""
    detail: Callable[[int], str] | None = None
    """Gives the figures behind a run's event, which the table shows for the first seed."""


def scanned(study: Study, seed: int, **options: Any) -> gx.Result:
    """Return the result of `gx.scan`, with the settings of `quickly`."""
    result: gx.Result = quickly(gx.scan, *study, seed=seed, **options)
    return result


def quickly(scan: Callable[..., Any], *inputs: Any, statistics: bool = True, **options: Any) -> Any:
    """Call `gx.scan` or `gx.scan_traits` on one thread, without the work that decides no verdict.

    There are no draws unless `options` ask for them: an `interaction` verdict does not depend on them.
    The sample for the QQ plot takes longer than a small search and decides nothing, so it has one row.
    Without `statistics`, a targeted search tests only its candidates, as a genome-wide one does.
    """
    limits = {"CALIBRATION_ROWS": 1} | ({} if statistics else {"MOST_STATISTICS": 0})
    with patch.multiple(judging, **limits):
        return scan(*inputs, threads=1, **{"folds": 0, "n_permutations": 0} | options)


def has_hit(study: Study, seed: int, **options: Any) -> bool:
    """Return whether the draws make any row significant."""
    result = scanned(study, seed, n_permutations=N_PERMUTATIONS, top=1, follow_up=False, **options)
    return bool((result.table["p_study"] <= SIGNIFICANCE).any())


def has_interaction(table: pd.DataFrame) -> bool:
    return bool((table["verdict"] == "interaction").any())


def is_interaction(table: pd.DataFrame, names: Sequence[str]) -> bool:
    return row_of(table, names).get("verdict") == "interaction"


def row_of(table: pd.DataFrame, names: Sequence[str]) -> dict[Any, Any]:
    """Return the row that combines these features, which is empty if the table has none."""
    rows = table[[set(each) == set(names) for each in combinations_of(table)]]
    return rows.iloc[0].to_dict() if len(rows) else {}


def verdict_of(study: Study, seed: int, rows: Sequence[int], **options: Any) -> str | None:
    """Search all combinations of as many features as `rows`, and return the verdict of that one."""
    names = study[0].table["feature"].iloc[list(rows)]
    return row_of(scanned(study, seed, order=len(rows), **options).table, names).get("verdict")


def any_hit(study: Callable[[int], Study], **options: Any) -> Event:
    return lambda seed: has_hit(study(seed), seed, **options)


def targeted_hit(target: Callable[[list[str], np.random.Generator], dict[str, Any]]) -> Event:
    """`target` chooses the search from the features' names."""

    def happens(seed: int) -> bool:
        study = snps(seed, confounding=1)
        return has_hit(study, seed, **target(study[0].names, np.random.default_rng([seed, 2])))

    return happens


def any_interaction(study: Callable[[int], Study], **options: Any) -> Event:
    return lambda seed: has_interaction(scanned(study(seed), seed, **options).table)


def is_called(verdict: str, study: Callable[[int], Study], rows: Sequence[int] = (0, 1)) -> Event:
    return lambda seed: verdict_of(study(seed), seed, rows) == verdict


def rare_pair_is_found(kind: str, odds_ratio: float, seed: int) -> bool:
    study = cohorts.large_search(seed, kind, pair=odds_ratio)
    return verdict_of(study, seed, cohorts.most_common_pair(study[0])) == "interaction"


def pair_is_the_only_signal(seed: int) -> bool:
    features, trait = planted.pair_between_two_loci(seed)
    result = scanned((features, trait), seed)
    names = features.table["feature"].iloc[planted.PAIR].tolist()
    return len(result.signals) == 1 and is_interaction(result.table, names)


def known_pairs_lead(seed: int) -> bool:
    """The two true pairs belong to the first two signals, and there are at most two others."""
    result = scanned(planted.hipster_index("score"), seed)
    signals = pd.Series([row_of(result.table, pair).get("signal") for pair in planted.HIPSTER_PAIRS])
    return set(signals.dropna()) == {1, 2} and len(result.signals) <= 4


def known_pairs_are_signals(seed: int) -> bool:
    """For the score cut into cases and controls, each true pair is an interaction in a signal of its own."""
    table = scanned(planted.hipster_index("label"), seed).table
    first, second = (row_of(table, pair) for pair in planted.HIPSTER_PAIRS)
    return (
        first.get("verdict") == second.get("verdict") == "interaction" and first["signal"] != second["signal"]
    )


def pair_stands_out_from_hub(n_genes: int, seed: int) -> bool:
    """The pair is an `interaction`; of the hub's pairs none is, and all but a few are `lower-order`."""
    cohort = gene_cohort(2000, n_genes, seed=seed, pair=10.0, hub=5.0, covariates=4)
    result = scanned((cohort.features, cohort.trait), seed, n_permutations=N_PERMUTATIONS)
    table = result.table.set_index(["feature_1", "feature_2"])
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
    events = {}
    for name, kind in {"SNPs": snps, "burdens": burdens}.items():
        for trait, quantitative in {"binary": False, "quantitative": True}.items():
            for order, n_features in [(2, 30), (3, 12)]:
                study = partial(kind, n_features=n_features, hub=MAIN_EFFECTS, quantitative=quantitative)
                events[f"{name}, {trait}, order {order}"] = any_interaction(study, order=order)
    rare = partial(burdens, n_samples=3030, case_fraction=1 / 101, hub=(8.0, 3.0))
    events |= {
        "burdens, 1:100": any_interaction(rare),
        "burdens, 1:9, confounded": any_interaction(
            partial(burdens, hub=MAIN_EFFECTS, case_fraction=0.1, confounding=1)
        ),
        "SNPs, effects multiply a skewed trait": any_interaction(
            lambda seed: skewed(snps(seed, hub=MAIN_EFFECTS, quantitative=True))
        ),
        "SNPs, effects add to skewed noise": any_interaction(cohorts.additive_with_skewed_noise),
        "burdens, skewed trait, variance differs by group": any_interaction(
            partial(_uneven, burdens, hub=(20.0, 5.0))
        ),
        "SNPs, a trait that is 90% zeros": any_interaction(partial(cohorts.mostly_zeros, zeros=0.9)),
        "SNPs, a trait that is 98% zeros": any_interaction(partial(cohorts.mostly_zeros, zeros=0.98)),
        "effect-based collapsing": any_interaction(partial(effect_burdens, hub=MAIN_EFFECTS)),
        "screen of 10 from 200 SNPs": any_interaction(
            partial(snps, n_features=200, hub=MAIN_EFFECTS), screen=10
        ),
        "SNPs, order 3, around a real pair": any_interaction(partial(snps, n_features=12, pair=6.0), order=3),
    }
    return [Scenario("any interaction", name, event, ERROR_RATE) for name, event in events.items()]


def _large_searches() -> list[Scenario]:
    """Ten million pairs try the test far into its tail, at p = 5e-9, and most have sparse cells."""
    main_effects = (8.0, 5.0, 3.0, 3.0, 3.0)
    rare_genes, rare_snps = (partial(cohorts.large_search, kind=kind) for kind in ("burdens", "snps"))
    # The slower a search is, the smaller is its share of the runs.
    studies = {
        "burdens, 1:100": (rare_genes, 0.2),
        "burdens, 1:100, main effects": (partial(rare_genes, main_effects=main_effects), 0.2),
        "burdens, skewed trait": (partial(rare_genes, quantitative=True), 0.2),
        "burdens, 1:100, covariates": (partial(rare_genes, covariates=True), 0.08),
        "SNPs, 1:100": (rare_snps, 0.12),
        "SNPs, 1:100, covariates": (partial(rare_snps, covariates=True), 0.04),
    }
    return [
        Scenario(
            "false in ten million pairs",
            name,
            any_interaction(study),
            ERROR_RATE,
            replicate_share=share,
        )
        for name, (study, share) in studies.items()
    ]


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
            any_interaction(partial(kind, quantitative=quantitative, **design)),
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
        Scenario("decoy called interaction", name, is_called("interaction", study), 0, replicate_share=0.2)
        for name, study in studies.items()
    ]


def _detections() -> list[Scenario]:
    """These must happen, so a scan that never finds anything cannot pass."""
    found = partial(Scenario, "must happen", at_least=0.8, replicate_share=0.1)
    return [
        found("planted pair is an interaction", any_interaction(partial(snps, pair=8.0))),
        found(
            "planted pair in a trait that is 90% zeros",
            is_called("interaction", partial(cohorts.mostly_zeros, zeros=0.9, pair=0.35)),
        ),
        found("shared variant is called linked", is_called("linked", cohorts.genes_sharing_a_variant)),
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
        # These show that the searches of ten million pairs have enough cases for a hit.
        found(
            "one in ten million pairs of burdens",
            partial(rare_pair_is_found, "burdens", 40),
            replicate_share=0.01,
        ),
        found(
            "one in ten million pairs of SNPs", partial(rare_pair_is_found, "snps", 80), replicate_share=0.01
        ),
    ]


def _hard_to_find() -> list[Scenario]:
    """True interactions that a search by joint association loses.

    Each mark is the rate that a prototype of the method reached. The sizes that its description left open
    were set from PLINK's rate alone, which each comment gives.
    """

    def found(
        name: str,
        study: Callable[[int], Study],
        mark: float,
        share: float,
        rows: Sequence[int] = planted.PAIR,
        **options: Any,
    ) -> Scenario:
        happens = is_called("interaction", study, rows)
        return Scenario("hard to find", name, happens, at_least=mark, replicate_share=share, **options)

    real = partial(Scenario, "hard to find", needs_public_data=True)
    product = partial(planted.case_control_pair, model="product", size=0.55, risk=0.5)
    xor = partial(planted.case_control_pair, model="XOR", size=1.08)
    return [
        real("two known pairs, quantitative", known_pairs_lead, at_least=1, replicate_share=0.002),
        real("two known pairs, binary", known_pairs_are_signals, at_least=1, replicate_share=0.002),
        # --epistasis: 30 of 30.
        found("beside a strong locus", planted.beside_a_strong_locus, 1, 0.1, needs_public_data=True),
        # --epistasis: 20 of 20.
        found("partner with missing calls", planted.partner_with_missing_calls, 1, 0.06),
        found("triple beside 30 main effects", planted.triple_beside_main_effects, 1, 0.06, planted.TRIPLE),
        # --epistasis: 61% by calculation.
        found("product, binary", product, 32 / 60, 0.4),
        # BOOST: 221 of 300.
        found("XOR of heterozygotes", xor, 41 / 60, 0.4),
        # --epistasis: 78 of 150.
        found("beside 60 main effects", planted.pair_beside_main_effects, 24 / 30, 0.2),
        # --epistasis: 190 of 200 without the mistake, and 0 of 40 with it.
        found("one value ten times too large", planted.mistyped_height, 37 / 40, 0.4),
        # The error rate allows a second, false signal in 5% of runs.
        real(
            "one signal between two loci",
            pair_is_the_only_signal,
            at_least=1 - ERROR_RATE,
            replicate_share=0.1,
        ),
    ]


SCENARIOS = [
    *_family_wise_error(),
    *_false_interactions(),
    *_large_searches(),
    *_single_pairs(),
    *_decoys(),
    *_detections(),
    *_hard_to_find(),
]
