"""Type I error of `gxgscan sets` on genes without any effect: python -m verification.set_tests [GENES]"""

import sys
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from gxgscan.models import fit_null_model
from gxgscan.settests.tester import SetSettings, SetTester
from gxgscan.simulate import gene_cohort

SCENARIOS: dict[str, dict[str, Any]] = {
    "balanced": {"n_samples": 2000},
    "1:9": {"n_samples": 2000, "case_fraction": 0.1},
    "1:100": {"n_samples": 5050, "case_fraction": 1 / 101},
    "skewed": {"n_samples": 2000, "quantitative": True},
}
LEVELS = [0.05, 0.01, 0.001]
GENES_PER_COHORT = 200


def null_p_values(scenario: str, n_genes: int, seed: int) -> pd.DataFrame:
    """Each gene's p-values. Age, sex and a confounding ancestry act on the trait and are adjusted for."""
    results = []
    for number in range(n_genes // GENES_PER_COHORT):
        cohort = gene_cohort(
            n_genes=GENES_PER_COHORT,
            seed=1000 * seed + number,
            carrier_rates=(0.003, 0.1),
            variants_per_gene=15,
            covariates=2,
            confounding=1,
            **SCENARIOS[scenario],
        )
        trait = cohort.trait
        if scenario == "skewed":
            trait = replace(trait, values=np.exp(trait.values))
        tester = SetTester(fit_null_model(trait), SetSettings(n_permutations=999, seed=number))
        genes = cohort.variants["feature"]
        starts = [*np.flatnonzero(genes != genes.shift()), len(genes)]
        results += [tester.test(cohort.minor_counts[a:b], genes[a]) for a, b in pairwise(starts)]
    return pd.DataFrame(results).filter(regex=r"^p_(?!spa_)")


def main(n_genes: int) -> bool:
    """Print each test's rejections over the level; fail if a reported test exceeds it beyond chance."""
    passed = True
    for scenario in SCENARIOS:
        table = null_p_values(scenario, n_genes, seed=2)
        counts = pd.DataFrame({level: (table <= level).sum() for level in LEVELS})
        limits = np.array([binom.isf(0.0005, table.count(), level) for level in LEVELS]).T
        held = (counts <= limits).all(axis=1)
        ratios = (counts / np.outer(table.count(), LEVELS)).round(2)
        print(f"\n{scenario}: {len(table):,} genes\n{ratios.assign(holds=held)}", flush=True)
        passed &= bool(held[~held.index.str.endswith("asymptotic")].all())
    return passed


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000) else 1)
