"""Combine the targeted searches of several cohorts by fixed-effect meta-analysis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.meta_analysis.alignment import align_features, aligned_rows, linked_combinations
from gxgscan.meta_analysis.cohorts import check_comparable, check_independent, common_units, open_cohorts
from gxgscan.meta_analysis.outcome import MetaAnalysis
from gxgscan.meta_analysis.pooling import pool, verdicts
from gxgscan.result import Result
from gxgscan.settings import SIGNIFICANCE, FilePath, checked_alpha

__all__ = ["MetaAnalysis", "meta"]


def meta(
    runs: Sequence[Result | FilePath] | Mapping[str, Result | FilePath],
    *,
    tests: int | None = None,
    alpha: float = SIGNIFICANCE,
) -> MetaAnalysis:
    """Pool each combination's interaction over cohorts, and correct for every combination that was tested.

    Alleles, the order of features and units are aligned first. Effects count the first cohort's alleles.

    Parameters
    ----------
    runs
        Two or more targeted searches of one trait, in cohorts that share no one: results of `scan`, or run
        folders. A dictionary also gives the cohorts their names.
    tests
        Correct for this many tests. Give the size of the earlier search if the combinations were chosen
        for their results in one of these cohorts. By default, the combinations in the runs.
    alpha
        The error rate at which a corrected p is significant.

    Returns
    -------
    MetaAnalysis
        `.table` has a row for each combination, and `.save(folder)` writes the tables and the forest plot.
    """
    alpha = checked_alpha(alpha)
    cohorts = open_cohorts(runs)
    notes = check_comparable(cohorts)
    units = common_units(cohorts)
    features = align_features(cohorts)
    rows, names = aligned_rows(cohorts, features, units)
    notes += units.notes + check_independent(cohorts, rows, features)
    if tests is not None and not (len(names) <= tests < 2**63 and tests == int(tests)):
        raise InputError(
            f"`tests` must be a whole number, and at least the runs' {len(names):,} combinations."
        )
    n_tests = int(tests or max(len(names), *(len(each.statistics) for each in cohorts)))
    first = cohorts[0].record
    pooled = pool(rows, len(names), n_tests, alpha)
    passing = rows[rows["combination"].isin(pooled.index[pooled["p_interaction_adj"] <= alpha])]
    linked = pooled.index.isin(linked_combinations(cohorts, features, passing))
    table = pd.concat([names, verdicts(pooled, linked, n_tests, alpha), pooled], axis=1)
    table = table.sort_values(["p_interaction", "p"], kind="stable", ignore_index=True)
    labels = pd.Series([each.name for each in cohorts], dtype="str")
    by_cohort = names.take(rows["combination"].to_numpy()).reset_index(drop=True)
    by_cohort = by_cohort.assign(cohort=labels.array.take(rows["cohort"].to_numpy()))
    by_cohort = by_cohort.join(rows[["n", "joint_carriers", "beta", "se", "p_product", "sparse"]])
    features = features.assign(cohort=labels.array.take(features["cohort"].to_numpy()))
    record = {
        "cohorts": [each.describe() for each in cohorts],
        "trait": {"name": first.trait, "family": first.family.name},
        "unit": units.name,
        "tests": n_tests,
        "alpha": alpha,
        "notes": notes,
    }
    return MetaAnalysis(table, by_cohort, features[["feature", "cohort", "name", "allele", "status"]], record)
