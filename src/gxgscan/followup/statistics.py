"""Tests of combinations whatever their rank: all of a targeted search, a random sample, and single features.

A meta-analysis needs the effect of every combination, and a QQ plot needs p-values that nobody selected.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gxgscan.data import Combination, Features, Flags, Floats, Integers
from gxgscan.execution import Tasks
from gxgscan.followup.batches import CODES_PER_BATCH, FEWEST_IN_BATCH, Batches
from gxgscan.followup.effects import joint_carriers, named
from gxgscan.followup.effort import (
    ESTIMATING,
    FOR_CALIBRATION,
    FOR_STATISTICS,
    NOTABLE_P,
    TESTING,
    Tested,
    test_rows,
)
from gxgscan.followup.interaction import InteractionModel
from gxgscan.followup.preparation import RunTests
from gxgscan.models import QUANTITATIVE
from gxgscan.models.cells import Cells
from gxgscan.models.regression import Columns
from gxgscan.settings import Z_95

OWN_EFFECT_P_FOR_POOLING = 0.05
"""It is laxer than a verdict's `OWN_EFFECT_P`, since main effects that are weak in each cohort add up too."""


def test_combinations(
    combinations: list[Combination],
    thresholds: Floats,
    features: Features,
    run: RunTests,
    tasks: Tasks,
    *,
    is_complete: bool,
) -> Tested:
    """Test some combinations. If they are all of a targeted search, estimate their effects too.

    `thresholds` holds the p at which each passes.
    """
    everything = np.ones(len(combinations), dtype=bool)
    return test_rows(
        Batches(combinations, features, tasks),
        run.tests,
        everything,
        always_exact=~everything,
        thresholds=thresholds,
        matters=np.maximum(thresholds, NOTABLE_P),
        allowance=FOR_STATISTICS if is_complete else FOR_CALIBRATION,
        sizes=run.sizes if is_complete else None,
    )


def statistics_table(tested: Tested, run: RunTests, highest_order: int) -> pd.DataFrame:
    """Return `statistics.tsv.gz`; or, if no effects were estimated, `calibration.tsv`."""
    combinations, features, found = tested.batches.combinations, tested.batches.features, tested.columns
    table = named(combinations, features, highest_order)
    if "beta" in found:
        carriers = joint_carriers(found["joint_carriers"].astype(np.int64), combinations, features)
        table = table.assign(n=found["n"].astype(np.int64), joint_carriers=carriers)
        table = table.assign(beta=found["beta"], se=found["se"])
        if (is_unbounded := np.isnan(found["beta"]) & ~np.isnan(found["p_product"])).any():
            table["direction"] = np.where(is_unbounded, found["direction"], np.sign(found["beta"]))
    table = table.assign(**{name: found[name] for name in ("p_product", "p_cells", "p_interaction")})
    has_several_scales = run.null_model.family == QUANTITATIVE
    return table.assign(p_one_scale=found["p_one_scale"]) if has_several_scales else table


def p_on_all_scales(tested: Tested, run: RunTests, own_p: pd.Series[float]) -> Floats:
    """Return each row's `p_product` on its least favourable scale, which a meta-analysis pools.

    It differs from `p_product` only if two of the features have effects of their own. `own_p` has the p of
    each feature, by its row.
    """
    associated = set(own_p.index[own_p <= OWN_EFFECT_P_FOR_POOLING])
    wanted = np.array([len(associated.intersection(each)) > 1 for each in tested.batches.combinations], bool)
    wanted &= run.tests.exact.scale is None
    found = tested.apply(TESTING, _least_favourable, ["p_all_scales"], run.tests, wanted)
    return np.asarray(np.fmax(found["p_all_scales"], tested.columns["p_product"]))


def _least_favourable(test: InteractionModel, cells: Cells, ordered: Flags) -> Columns:
    """Return the largest `p_product` on any scale or link, or 1 if the product's sign changes."""
    scales = test.by_scale(cells, ordered, links=True).values()
    signs = np.sign([each["beta"] for each in scales if "beta" in each])
    largest = np.max([each["p_product"] for each in scales], axis=0)
    return {"p_all_scales": np.maximum(largest, np.ptp(signs, axis=0) > 0 if len(signs) else 0)}


def single_effects(members: Integers, features: Features, run: RunTests, tasks: Tasks) -> dict[str, Floats]:
    """Return `beta`, `se`, `beta_lower`, `beta_upper` and `p` for one level more of each of some features."""
    model, chroms = run.null_model, features.table["chrom"].to_numpy()
    test = run.sizes.affordable(len(members), 1).without_nuisance()

    def by_score_test(method: Callable[[Integers], Floats], calls_per_task: int) -> Floats:
        step = max(calls_per_task // len(model.values), FEWEST_IN_BATCH)
        return np.hstack(tasks.map(ESTIMATING, method, np.split(members, range(step, len(members), step))))

    if model.relatedness or model.without_chromosome:
        beta, se = by_score_test(
            lambda rows: np.array(model.single_effects(features.dense(rows), chroms[rows].tolist())),
            8 * CODES_PER_BATCH,
        )
    else:
        beta, se = np.full((2, len(members)), np.nan)
        # A score test seldom does for rare carriers, and setting it up costs a fit for each covariate term.
        is_common = isinstance(features.codes, np.ndarray)
        if test.approximate and is_common and len(features) > test.model.design.shape[1]:
            scores = test.model.single_tests
            beta, se = by_score_test(
                lambda rows: scores.approximate_fits(features.dense(rows)).T, 2 * CODES_PER_BATCH
            )
        batches = Batches([(each,) for each in members.tolist()], features, tasks)
        wanted = ~(np.abs(beta) < -ndtri(NOTABLE_P / 2) * se)
        beta, se = batches.fill(
            ESTIMATING, {"beta": beta, "se": se}, test.effects, test.fitted, wanted
        ).values()
    limits = {"beta_lower": beta - Z_95 * se, "beta_upper": beta + Z_95 * se}
    return {"beta": beta, "se": se} | limits | {"p": 2 * ndtr(-np.abs(beta / se))}
