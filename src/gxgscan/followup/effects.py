"""Cell tables, effect sizes and the check for one influential sample, for a batch of leading rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtri, stdtrit

from gxgscan.data import Codes, Combination, Features, Floats
from gxgscan.followup.interaction import Outcome, interaction_contrasts, interaction_p, product_effect
from gxgscan.models.binary import BinaryTrait
from gxgscan.models.cells import Cells, degrees_of_freedom, reciprocal
from gxgscan.models.quantitative import QuantitativeTrait
from gxgscan.models.regression import Comparison, Fit

Columns: TypeAlias = dict[str, NDArray[Any]]

SMALLEST_SHOWN_CELL = 5
"""The mean of fewer people would give away their values of a quantitative trait."""
BLUR = 4
"""A cell's sum is rounded to at most this many standard deviations of the trait."""
UPPER = 0.975
Z = float(ndtri(UPPER))


def describe(outcome: Outcome, codes: Codes) -> tuple[Columns, Columns]:
    """Columns with a value per combination and cell, and columns with a value per combination."""
    cells = Cells.of(codes)
    regression = outcome.regression(cells)
    test = regression.compare(regression.contrasts)
    tested = interaction_contrasts(regression, cells)
    lower = test if len(cells.shape) > 1 else regression.compare(tested)
    effects: Columns
    if isinstance(outcome, BinaryTrait):
        per_cell = _risks(cells, outcome, test) | _odds_ratios(cells, test.full)
        effects = dict(zip(["beta", "se"], product_effect(regression, cells, test), strict=True))
        if len(cells.shape) == 2:
            effects |= _reri(codes, outcome, test.full)
    else:
        per_cell, effects = _means(cells, outcome)
    effects |= {"p": lower.p, "df": degrees_of_freedom(tested)}
    effects["p_without_influential"] = _p_without_influential(cells, outcome, lower)
    effects["joint_carriers"] = cells.counts[:, cells.levels.all(axis=1)].sum(axis=1)
    levels = np.broadcast_to(cells.levels.T[:, None], (len(cells.shape), *cells.counts.shape))
    per_cell |= {f"level_{position}": each for position, each in enumerate(levels, 1)}
    return per_cell | {"n": cells.counts}, effects


def _risks(cells: Cells, trait: BinaryTrait, test: Comparison) -> Columns:
    """The share of cases with Wilson's interval, and the share that the lower orders predict."""
    n, cases = cells.counts, cells.sums(cells.sizes * trait.values)
    risk = cases * reciprocal(n)
    centre = (cases + Z**2 / 2) / (n + Z**2)
    margin = Z * np.sqrt(cases * (1 - risk) + Z**2 / 4) / (n + Z**2)
    return {
        "cases": cases,
        "controls": n - cases,
        "estimate": risk,
        "lower": np.where(cases == 0, 0, centre - margin),
        "upper": np.where(cases == n, 1, centre + margin),
        "predicted": cells.means(expit(test.reduced.predictor(cells, trait.covariates))),
    }


def _odds_ratios(cells: Cells, full: Fit) -> Columns:
    """Against the first cell that holds anyone, which is that of the non-carriers where there are some."""
    reference = np.arange(cells.n_cells) == (cells.counts > 0).argmax(axis=1, keepdims=True)
    log_ratio = full.effects - full.effects[reference][:, None]
    margin = np.where(reference, np.nan, Z * np.sqrt(full.information.variances_against(1.0 * reference)))
    with np.errstate(over="ignore"):
        bounds = {"or_lower": np.exp(log_ratio - margin), "or_upper": np.exp(log_ratio + margin)}
    return {"odds_ratio": np.exp(log_ratio)} | bounds


def _reri(codes: Codes, trait: BinaryTrait, full: Fit) -> Columns:
    """The relative excess risk due to interaction of being a carrier, with its delta-method interval."""
    if codes.max() > 1:
        full = trait.regression(Cells.of(np.minimum(codes, 1))).fit(None)
    signed_ratios = np.exp(full.effects - full.effects[:, :1]) * [1, -1, -1, 1]
    gradient = signed_ratios.copy()
    gradient[:, 0] = -signed_ratios[:, 1:].sum(axis=1)
    margin = Z * np.sqrt(full.information.covariance(gradient[:, :, None])[:, 0, 0])
    reri = np.where(full.information.cell_variances.all(axis=1), signed_ratios.sum(axis=1), np.nan)
    return {"reri": reri, "reri_lower": reri - margin, "reri_upper": reri + margin}


def _means(cells: Cells, trait: QuantitativeTrait) -> tuple[Columns, Columns]:
    """Means with t intervals, and the product term; people in small cells enter none of them."""
    shown = cells.at_least(SMALLEST_SHOWN_CELL)
    n = np.where(shown.counts > 0, shown.counts, np.nan)
    regression = trait.regression(shown)
    test = regression.compare(regression.contrasts)
    mean = shown.means(trait.values)
    variance = shown.means((trait.values - shown.spread(mean)) ** 2) * n / (n - 1)
    margin = stdtrit(n - 1, UPPER) * np.sqrt(variance / n)
    predicted = shown.means(test.reduced.predictor(shown, trait.covariates)) + trait.values.mean()
    columns = {"estimate": mean, "lower": mean - margin, "upper": mean + margin, "predicted": predicted}
    beta, se = product_effect(regression, shown, test)

    # Two tables can differ by one person: a hidden cell, a missing call, a SNP in near-perfect linkage.
    # Rounding away as much as one person adds keeps their value from being found by subtraction.
    spread = trait.values.std()
    columns = {name: _rounded(values, BLUR * spread / n) for name, values in columns.items()}
    beta_step = np.minimum(BLUR * se**2 / spread, se / 2)
    return columns, {"beta": _rounded(beta, beta_step), "se": _rounded(se, se / 64)}


def _rounded(values: Floats, step: Floats) -> Floats:
    """To the power of two at or below `step`; NaN where that is."""
    grid = np.exp2(np.floor(np.log2(step)))
    return np.asarray(np.rint(values / grid) * grid)


def _p_without_influential(cells: Cells, outcome: Outcome, test: Comparison) -> Floats:
    """The p-value without the sample whose fit the tested terms improve most."""
    if np.isnan(test.p).all():
        return test.p
    full, reduced = (fit.predictor(cells, outcome.covariates) for fit in (test.full, test.reduced))
    improvement = np.where(cells.sizes > 0, outcome.misfit(reduced) - outcome.misfit(full), -np.inf)
    most = np.arange(improvement.shape[1]) == improvement.argmax(axis=1, keepdims=True)
    return interaction_p(outcome, cells.without(most), test.reduced)


# The `cells` and `effects` tables of a result.


CELL_COUNTS = ["n", "cases", "controls"]
CELL_ESTIMATES = ["estimate", "lower", "upper", "predicted", "odds_ratio", "or_lower", "or_upper"]
EFFECT_SIZES = ["beta", "se", "reri", "reri_lower", "reri_upper"]


def cell_table(
    leading: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """One row per leading combination and occupied cell."""
    occupied = [batch["n"] > 0 for batch in batches]
    kept = [{name: each[used] for name, each in b.items()} for b, used in zip(batches, occupied, strict=True)]
    whole_numbers = [*(f"level_{position + 1}" for position in range(highest_order)), *CELL_COUNTS]
    table = _stack(kept, "n", [*whole_numbers, *CELL_ESTIMATES])
    owners = np.repeat(
        np.arange(len(leading)), [count for used in occupied for count in used.sum(axis=1)] or 0
    )
    names = _names(leading, features, highest_order).iloc[owners].reset_index(drop=True)
    return pd.concat([names, table.astype(dict.fromkeys(whole_numbers, "Int64") | {"n": "int64"})], axis=1)


def effect_table(
    leading: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """One row per leading combination."""
    table = _stack(batches, "df", ["p", "df", *EFFECT_SIZES, "p_without_influential", "joint_carriers"])
    table.loc[[_has_unordered_levels(each, features) for each in leading], EFFECT_SIZES] = np.nan
    table = table.astype({"df": "int64", "joint_carriers": "int64"})
    return pd.concat([_names(leading, features, highest_order), table], axis=1)


def _has_unordered_levels(combination: Combination, features: Features) -> bool:
    """An exposure's categories have no order, so beyond two they have no product and no carriers."""
    kinds = features.table["kind"].array
    return any(kinds[row] == "exposure" and features.dense([row]).max() > 1 for row in combination)


def _stack(batches: list[Columns], always_present: str, names: list[str]) -> pd.DataFrame:
    absent = [np.full(len(batch[always_present]), np.nan) for batch in batches]
    return pd.DataFrame(
        {
            name: np.concatenate(
                [np.empty(0), *(b.get(name, a) for b, a in zip(batches, absent, strict=True))]
            )
            for name in names
        }
    )


def _names(leading: Sequence[Combination], features: Features, highest_order: int) -> pd.DataFrame:
    names = features.names
    columns = {
        f"feature_{place + 1}": [names[each[place]] if place < len(each) else None for each in leading]
        for place in range(highest_order)
    }
    table = pd.DataFrame(columns, dtype="str")
    table.insert(0, "order", np.array([len(each) for each in leading], dtype=np.int64))
    return table
