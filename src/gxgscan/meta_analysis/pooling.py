"""The statistics of a fixed-effect meta-analysis, for all combinations at once.

The cohorts are pooled twice. Their effects, weighted by inverse variance, give the estimate and Wald's `p`.
But an effect belongs to the trait's own scale, and its standard error misleads if the trait is skewed, its
variance uneven or a cell sparse. Each run's own test allows for those. So the tests are pooled too, by
Stouffer's method, and they alone decide the verdict.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from gxgscan.data import Flags, Floats
from gxgscan.models import QUANTITATIVE
from gxgscan.models.binary import FEW_OUTCOMES

Total = Callable[[Any], Floats]
"""It sums a value for each row over the cohorts of each combination."""


def information(joint_carriers: Floats, case_share: float | None) -> dict[str, Any]:
    """Return the columns that say how much a cohort's rows can tell, without a look at who is a case.

    A rule that looked at the cases would keep the cohorts in which chance gave many, and so make effects.
    `expected` is the number of cases (or of controls, if they are fewer) that chance gives the joint
    carriers, `weight` is its variance, and `bias` is what Firth's penalty adds to the test, in cases.
    """
    if case_share is None:
        expected, weight, bias = joint_carriers, joint_carriers, 0.0
    else:
        rarer = min(case_share, 1 - case_share)
        expected, weight = joint_carriers * rarer, joint_carriers * rarer * (1 - rarer)
        # The penalty adds 1/2 - rarer of a case, and the skew of a likelihood ratio takes a third back.
        bias = (0.5 - rarer) * 2 / 3
    return {"expected": expected, "weight": weight, "bias": bias, "sparse": expected < FEW_OUTCOMES}


def pool(rows: pd.DataFrame, n_combinations: int, n_tests: int, alpha: float) -> pd.DataFrame:
    """Return the numbers of `meta.tsv` from `aligned_rows`, with a row for each combination in turn."""
    rows = rows[rows["z"].notna() & (rows["weight"] > 0)]
    has_effect = (rows[["beta", "se"]].abs() < np.inf).all(axis=1) & (rows["se"] > 0)
    rows = rows.assign(beta=rows["beta"].where(has_effect, 0), se=rows["se"].where(has_effect, 1))
    rows["sparse"] |= ~has_effect
    combination = rows["combination"].to_numpy()

    def total(values: Any) -> Floats:
        return np.bincount(combination, np.broadcast_to(values, len(rows)), n_combinations).astype(np.float64)

    n_cohorts, joint_carriers, is_sparse = total(1), total(rows["joint_carriers"]), total(rows["sparse"]) > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        # In a sparse cell, the standard error falls as the effect rises, so weights of 1/se^2 would bias it.
        weights = np.where(is_sparse[combination], rows["weight"] * has_effect, rows["se"] ** -2)
        beta = total(weights * rows["beta"]) / total(weights)
        se = np.sqrt(total((weights * rows["se"]) ** 2)) / total(weights)
        p_interaction, p_all_scales = (_pooled_tests(rows, z, total) for z in ("z", "z_all_scales"))
        heterogeneity = _heterogeneity(rows, total)
    p = 2 * ndtr(-np.abs(beta / se))
    p = np.where(is_sparse, np.fmax(p, p_interaction), p)
    p_adj = np.minimum(p_interaction * n_tests, 1)
    # Where chance gives a cohort less than one case, an estimate that is not significant is only the penalty.
    # Nor does one mean much that leaves out the cohorts without a case.
    is_empty = ((total(rows["expected"]) < n_cohorts) | (total(~has_effect) > 0)) & ~(p_interaction <= alpha)
    beta[is_empty] = se[is_empty] = np.nan
    counts = {"cohorts": n_cohorts, "n": total(rows["n"]), "joint_carriers": joint_carriers}
    return pd.DataFrame(
        {
            **{name: values.astype(np.int64) for name, values in counts.items()},
            **{"beta": beta, "se": se, "p": p, **heterogeneity},
            **{"p_interaction": p_interaction, "p_interaction_adj": p_adj},
            **{"p_all_scales": p_all_scales, "sparse": is_sparse},
        }
    )


def verdicts(pooled: pd.DataFrame, linked: Flags, n_tests: int, alpha: float) -> pd.Series[str]:
    """Return the verdict of each row of `pool`, which is the first of these that applies."""
    passes = pooled["p_interaction_adj"] <= alpha
    applies = {
        "untestable": pooled["cohorts"] == 0,
        "linked": passes & linked,
        "scale-dependent": passes & (pooled["p_all_scales"] * n_tests > alpha),
        "interaction": passes & (pooled["joint_carriers"] >= QUANTITATIVE.sparse_cell),
        "unresolved": passes,
    }
    return pd.Series(
        np.select(list(applies.values()), list(applies), "not-significant"), name="verdict", dtype="str"
    )


def _pooled_tests(rows: pd.DataFrame, z: str, total: Total) -> Floats:
    """Return the p of the cohorts' signed z scores, each weighted by the root of its information.

    Firth's penalty adds its `bias` in every cohort, where one analysis of all the people would add it once.
    The sum is therefore brought that much nearer to zero.
    """
    score = total(np.sqrt(rows["weight"]) * rows[z])
    surplus = total(rows["bias"]) * (1 - 1 / total(1))
    return np.asarray(2 * ndtr(-(np.abs(score) - surplus).clip(min=0) / np.sqrt(total(rows["weight"]))))


def _heterogeneity(rows: pd.DataFrame, total: Total) -> dict[str, Floats]:
    """Return the p of Cochran's Q, and Higgins and Thompson's I^2, among the cohorts that are not sparse."""
    weights = np.where(rows["sparse"], 0, rows["se"] ** -2)
    means = total(weights * rows["beta"]) / total(weights)
    q = total(weights * (rows["beta"] - means[rows["combination"]]) ** 2)
    df = total(weights > 0) - 1
    df[df < 1] = np.nan
    return {"p_heterogeneity": chdtrc(df, q), "i_squared": (1 - df / q).clip(min=0)}
