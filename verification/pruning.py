"""Check that the margins of large searches lose no row. The exit status is 1 if a table differs.

Each seed simulates SNPs with 0.5% missing calls, ten covariates, and pairs planted around the thresholds.
It is analysed under default settings but for a few sampled draws, and again by a reference search. Odd seeds
have a binary trait, and even ones a quantitative trait.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from math import comb
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from scipy.stats import zscore

import gxgscan as gx
from gxgscan import simulate
from gxgscan.assembly import judging
from gxgscan.engine import Residuals, stratify_if_cheaper
from gxgscan.engine.strata import stratified

N_PLANTED = 24
N_DRAWS = 128
"""The draws use no strata, and are the same in both searches, so a few serve."""
Choice = Callable[..., Residuals]
"""It takes the place of `stratify_if_cheaper`."""


def with_proved_bounds(residuals: Residuals, *_: object) -> Residuals:
    """Use no strata, so that only the bounds that hold without a margin prune."""
    return residuals


def unpruned(residuals: Residuals, *_: object) -> Residuals:
    """Use margins so wide that every combination is scored exactly, in every fold."""
    residuals = stratified(residuals, 0.5)
    return residuals._replace(
        strata=residuals.strata._replace(margin=1e3, fold_margin=1e3, rounded_fold_margin=1e3)
    )


def planted_study(seed: int, n_snps: int, n_samples: int) -> tuple[gx.Features, gx.Trait]:
    """Return a study whose planted pairs' z lie within 1 of what the correction asks for, on average."""
    binary, rng = seed % 2 == 1, np.random.default_rng([seed, 1])
    cohort = simulate.snp_cohort(
        n_samples, n_snps, seed=seed, covariates=10, missing=0.005, quantitative=not binary
    )
    codes = cohort.features.dense(rng.choice(n_snps, 2 * N_PLANTED, replace=False)).clip(min=0)
    # Half of the pairs multiply their alleles, and half are an XOR of heterozygotes.
    patterns = np.where(np.arange(len(codes))[:, None] < N_PLANTED, codes, codes == 1)
    patterns = (patterns - patterns.mean(axis=1, keepdims=True)) / patterns.std(axis=1, keepdims=True)
    z = -ndtri(0.025 / comb(n_snps, 2)) + rng.uniform(-1, 1, N_PLANTED)
    effects = z @ (patterns[::2] * patterns[1::2]) / np.sqrt(n_samples)
    covariates = zscore(cohort.trait.covariates.to_numpy(float)).sum(axis=1) * 0.5 / np.sqrt(10)
    # The other pairs add noise, for which the effects are made a little larger.
    if binary:
        values = rng.random(n_samples) < expit(covariates + 2.4 * effects)
    else:
        values = covariates + 1.15 * effects + rng.normal(size=n_samples)
    return cohort.features, replace(cohort.trait, values=values.astype(float))


def scanned(study: tuple[gx.Features, gx.Trait], choice: Choice, **settings: object) -> pd.DataFrame:
    """The QQ plot's sample and `statistics.tsv.gz` are left out, since they change no row."""
    with (
        patch("gxgscan.search.selection.stratify_if_cheaper", choice),
        patch.multiple(judging, CALIBRATION_ROWS=1, MOST_STATISTICS=0),
    ):
        return gx.scan(*study, **{"n_permutations": N_DRAWS, "null": "sampled"} | settings).table


def differing_rows(table: pd.DataFrame, reference: pd.DataFrame) -> int:
    """Count the rows, with all their columns, that only one of the two tables has."""
    return int((table.merge(reference, how="outer", indicator=True)["_merge"] != "both").sum())


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m verification.pruning", description=__doc__)
    parser.add_argument("--snps", type=int, default=10_000, help="(default: 10000)")
    parser.add_argument("--samples", type=int, default=4000, help="(default: 4000)")
    parser.add_argument("--seeds", type=int, default=20, help="(default: 20)")
    parser.add_argument(
        "--unpruned",
        action="store_true",
        help="score every pair in the reference, which is far slower than pruning it by proved bounds",
    )
    options = parser.parse_args(arguments)
    print("| Seed | Trait | Rows | Interactions | Rows that differ |\n" + "|---" * 5 + "|")
    failures = 0
    for seed in range(1, options.seeds + 1):
        study = planted_study(seed, options.snps, options.samples)
        table = scanned(study, stratify_if_cheaper)
        differing = differing_rows(
            table, scanned(study, unpruned if options.unpruned else with_proved_bounds)
        )
        found = (table["verdict"] == "interaction").sum()
        print(f"| {seed} | {study[1].family.name} | {len(table)} | {found} | {differing} |", flush=True)
        failures += differing > 0
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
