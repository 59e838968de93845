"""How often complete null draws pass the 5% cut-off that sampled draws give. The mark is 2% to 6%.

Each study is scanned once with complete draws, and then with sampled draws under several seeds. The studies
are small, so that complete draws are affordable. The exit status is 1 if `null="auto"` would sample a study
that misses the mark.
"""

import argparse
import gzip
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import gxgscan as gx
from gxgscan.data import MISSING, Features, Trait
from gxgscan.execution import thread_count
from gxgscan.features.arrays import features_from_values
from gxgscan.io.traits import trait_from_values
from gxgscan.models import fit_null_model
from gxgscan.search import Ranking, SearchPlan, plan_search, run_search
from gxgscan.search.null_maxima import NullMaxima
from gxgscan.search.sampled import SMALLEST_SAMPLE, doubt_about_sampling
from gxgscan.settings import Execution, SearchSettings
from gxgscan.simulate import gene_cohort, snp_cohort

GEMMA = Path("/usr/share/doc/gemma/example")
LOWEST, HIGHEST = 0.02, 0.06


@cache
def real_snps(name: str, count: int, n_samples: int, maf: float = 0.05) -> Features:
    """The first SNPs of one of GEMMA's examples, with their LD and their missing calls."""
    with TemporaryDirectory() as folder:
        for suffix in ("bed", "bim", "fam"):
            with (
                gzip.open(GEMMA / f"{name}.{suffix}.gz") as packed,
                Path(folder, f"x.{suffix}").open("wb") as file,
            ):
                shutil.copyfileobj(packed, file)
        genotypes = gx.read_genotypes(f"{folder}/x.bed", chr="1-5" if name == "HLC" else None)
        samples = genotypes.samples[:n_samples]
        trait = trait_from_values(np.arange(len(samples)) % 2, samples=samples)
        features = gx.snp_features(genotypes, trait, qc=gx.QcSettings.for_snps(maf=maf))
    codes = features.dense(slice(count))
    return Features(features.table.iloc[:count], features.samples, codes)


def snps(count: int, n_samples: int, **design) -> Features:
    return snp_cohort(n_samples, count, **design).features


def genes(count: int, n_samples: int, carrier_rates: tuple[float, float]) -> Features:
    return gene_cohort(n_samples, count, carrier_rates=carrier_rates).features


def unevenly_missing(count: int, n_samples: int) -> Features:
    """SNPs that lack 2% of their calls on average, and a few of them 10% or more."""
    features, rng = snps(count, n_samples), np.random.default_rng(1)
    is_missing = rng.random((count, n_samples)) < rng.exponential(0.02, (count, 1))
    return replace(features, codes=np.where(is_missing, MISSING, features.dense(slice(None))).astype(np.int8))


@dataclass(frozen=True)
class Study:
    name: str
    features: Callable[[], Features]
    case_share: float | None = 0.5
    """None for a quantitative trait."""
    covariate_sd: float = 0.0
    """The standard deviation of the covariates' summed effect, in log odds."""
    zeros: float = 0.0
    """The share of a quantitative trait's values that are tied at its lowest."""
    search: dict = field(default_factory=dict)
    smallest_sample: int = SMALLEST_SAMPLE
    """Lowering this gives an affordable search the share that is sampled of a whole genome."""

    @property
    def is_available(self) -> bool:
        return GEMMA.is_dir() or self.features.func is not real_snps

    def trait(self, features: Features) -> Trait:
        rng, n_samples = np.random.default_rng(1), len(features.samples)
        covariates = rng.normal(size=(n_samples, 4)) if self.covariate_sd else None
        values = rng.logistic(size=n_samples) + (
            0 if covariates is None else self.covariate_sd * covariates[:, 0]
        )
        if self.case_share:
            values = (values > np.quantile(values, 1 - self.case_share)).astype(int)
        else:
            values = values.clip(min=np.quantile(values, self.zeros))
        return trait_from_values(values, covariates, samples=features.samples)


def genes_and_snps(count: int, n_samples: int) -> Features:
    """As many rare genes as SNPs, and the genes first."""
    parts = genes(count, n_samples, (0.005, 0.1)), snps(count, n_samples)
    return features_from_values(np.vstack([each.dense(slice(None)) for each in parts]).T)


HUMAN, SNPS = partial(real_snps, "HLC", 3000, 427), partial(snps, 3000, 600)
HALVES = [[str(each) for each in range(start, start + 2500)] for start in (0, 2500)]
LARGE_HUMAN, TINY = partial(real_snps, "HLC", 10_000, 427), {"smallest_sample": 1}
STUDIES = [
    Study("human LD", HUMAN),
    Study("human LD, 1:9, covariates", HUMAN, 0.1, 1.0),
    Study("human LD, quantitative, covariates", HUMAN, None, 1.0),
    Study("human LD, with rare SNPs, covariates", partial(real_snps, "HLC", 3000, 427, 0.002), 0.5, 1.0),
    Study("human LD, order 3", partial(real_snps, "HLC", 220, 427), search={"orders": 3}),
    Study("human LD, covariates, a large search", partial(real_snps, "HLC", 26_000, 427), 0.5, 0.5),
    Study("human LD, quantitative, a large search", LARGE_HUMAN, None),
    Study("mouse LD, whole genome", partial(real_snps, "mouse_hs1940", 10_000, 400)),
    Study("mouse LD, quantitative", partial(real_snps, "mouse_hs1940", 3000, 400), None),
    Study("SNPs, 1:1", SNPS),
    Study("SNPs, 1:9", partial(snps, 3000, 1000), 0.1),
    Study("SNPs, 1:100", partial(snps, 2500, 2000), 0.01),
    Study("SNPs, 1:100, covariates", partial(snps, 2500, 2000), 0.01, 1.0),
    Study("SNPs, covariates, a large search", partial(snps, 14_000, 300), 0.5, 1.0),
    Study("SNPs, strong covariates", SNPS, 0.5, 1.5),
    Study("SNPs, very strong covariates", SNPS, 0.5, 2.5),
    Study("SNPs, covariates, missing calls", partial(unevenly_missing, 2500, 600), 0.5, 0.5),
    Study("SNPs, quantitative", SNPS, None),
    Study("SNPs, quantitative, 90% zeros", SNPS, None, zeros=0.9),
    Study("SNPs, order 3", partial(snps, 300, 600), search={"orders": 3}),
    Study("SNPs, balanced accuracy", SNPS, search={"score": "ba"}),
    Study("rare genes against SNPs", partial(genes_and_snps, 2500, 1000), search={"between": HALVES}),
    Study("rare genes, covariates", partial(genes, 8000, 1000, (0.003, 0.2)), 0.5, 1.0),
    Study("rare genes, 1:100", partial(genes, 5000, 10_000, (0.0005, 0.03)), 0.01),
    Study("rare genes, quantitative", partial(genes, 5000, 2000, (0.003, 0.05)), None),
    Study("tiny sample: human LD, quantitative", LARGE_HUMAN, None, **TINY),
    Study("tiny sample: mouse LD", partial(real_snps, "mouse_hs1940", 10_000, 400), **TINY),
    Study("tiny sample: SNPs, 1:100", partial(snps, 8000, 2000), 0.01, **TINY),
    Study("tiny sample: SNPs, quantitative", partial(snps, 10_000, 400), None, **TINY),
    Study("tiny sample: SNPs, 90% zeros", partial(snps, 10_000, 400), None, zeros=0.9, **TINY),
]


def planner(study: Study) -> Callable[..., SearchPlan]:
    """Make the study's data, and return a function that plans their search under further settings."""
    features = study.features()
    trait = study.trait(features)
    model, settings = fit_null_model(trait), SearchSettings(**study.search)
    return lambda **changes: plan_search(
        features, trait, model, None, replace(settings, **changes), thread_count(None)
    )


def null_maxima(plan: SearchPlan) -> NullMaxima:
    """Run only the plan's draws."""
    draws = replace(plan, stages=tuple(each for each in plan.stages if each.draws_per_repeat))
    return Ranking(draws, run_search(draws, Execution(), None).found).null


class Measurement(NamedTuple):
    share: float
    """The share of the combinations that a sample holds."""
    rates: np.ndarray
    """For each sample, the share of the complete draws that pass its cut-off."""
    is_default: bool
    """Whether `null="auto"` samples a costly search of this kind."""

    @property
    def meets_mark(self) -> bool:
        return LOWEST <= self.rates.mean() <= HIGHEST


def measure(study: Study, n_samples: int) -> Measurement:
    plan = planner(study)
    complete, rates = null_maxima(plan(null="complete", follow_up=False)), []
    (order,) = complete.orders
    for seed in range(2, 2 + n_samples):
        with patch("gxgscan.search.sampled.SMALLEST_SAMPLE", study.smallest_sample):
            sampled = plan(null="sampled", follow_up=False, seed=seed)
        rates.append(np.mean(null_maxima(sampled).p_adj(order, complete.maxima[order]) <= 0.05))
    is_default = study.smallest_sample == SMALLEST_SAMPLE and not doubt_about_sampling(sampled.data)
    return Measurement(sampled.samples[order].share, np.array(rates), is_default)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m verification.sampled", description=__doc__)
    parser.add_argument("--samples", type=int, default=4, help="for each study (default: 4)")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the rows that contain this text")
    options = parser.parse_args(arguments)
    chosen = [each for each in STUDIES if options.only.lower() in each.name.lower()]
    if not chosen or options.samples < 1:
        parser.error("nothing to run: give --only a part of a study's name, and --samples from 1")
    print("| Study | Sampled | Passed: mean (range) | Default | Mark |\n|---|---|---|---|---|")
    failures = 0
    for study in chosen:
        if not study.is_available:
            print(f"| {study.name} | | | | skipped: needs Debian's gemma-doc |")
            continue
        share, rates, is_default = found = measure(study, options.samples)
        failures += is_default and not found.meets_mark
        passed = f"{rates.mean():.1%} ({rates.min():.1%} to {rates.max():.1%})"
        default, mark = "yes" if is_default else "no", "met" if found.meets_mark else "missed"
        print(f"| {study.name} | 1/{1 / share:.0f} | {passed} | {default} | {mark} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
