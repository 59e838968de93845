"""The cell tables and effect sizes of the combinations that a reader will look at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxgscan.data import Codes, Combination, Features, Flags, Integers, SparseCodes
from gxgscan.errors import InputError
from gxgscan.followup.interaction import InteractionModel, InteractionTest, interaction_test
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells, degrees_of_freedom, orthogonal_to, product_term
from gxgscan.models.regression import Columns, NestedFits, Regression

CELL_COUNTS = ["n", "cases", "controls"]
CELL_ESTIMATES = ["estimate", "lower", "upper", "predicted", "odds_ratio", "or_lower", "or_upper"]
EVENT_COLUMNS = ["events", "time", "hazard_ratio", "hr_lower", "hr_upper"]
"""Only the table of a time to an event has these."""
EFFECT_SIZES = ["beta", "se", "beta_lower", "beta_upper", "reri", "reri_lower", "reri_upper"]


def describe_combination(
    codes: Codes, model: NullModel, *, ordered: bool = True
) -> tuple[InteractionTest, pd.DataFrame, dict[str, float]]:
    """Test and describe one combination, given as features x samples of levels, with -1 for a missing call.

    Returns
    -------
    test
        As from `interaction_test`.
    cells
        One row per occupied cell, with `level_1` and so on, `n`, and the family's columns of `cells.tsv`.
    effects
        The numbers of `effects.tsv`, such as `beta`, `se` and `joint_carriers`.
    """
    tests = InteractionModel.of(model)
    with single_threaded_algebra():
        cells, effects = describe_batch(tests, tests, Cells.of(codes[None]), np.array([ordered]))
    numbers = {name: values.item() for name, values in effects.items()}
    return interaction_test(codes, tests, ordered=ordered), pd.DataFrame(_occupied(cells)), numbers


def describe_batch(
    sizes: InteractionModel, tests: InteractionModel, cells: Cells, ordered: Flags
) -> tuple[Columns, Columns]:
    """Return the columns of the cell table (combinations x cells), and those with a value per combination.

    The estimates come from `sizes`. `p_without_influential` comes from `tests`, as `p_interaction` does.
    """
    regression, test = sizes.regression(cells)
    per_cell, effects = sizes.model.family.estimates(sizes.fitted, regression, test)
    shift, factor = sizes.effect_adjustment(regression, test)
    for limit in ("beta_lower", "beta_upper"):
        effects[limit] = effects["beta"] + shift + factor * (effects[limit] - effects["beta"])
    effects |= {"beta": effects["beta"] + shift, "se": effects["se"] * factor}
    effects = {name: np.where(ordered, values, np.nan) for name, values in effects.items()}
    contrasts = regression.contrasts
    if len(cells.shape) == 1:
        contrasts = orthogonal_to(contrasts, product_term(cells))
        tests, test = sizes, regression.compare(contrasts)
    effects |= {
        "df": degrees_of_freedom(contrasts),
        "p_without_influential": _p_without_influential(tests, regression, test, ordered),
        "joint_carriers": cells.joint_carriers,
    }
    levels = {
        f"level_{place}": np.broadcast_to(each, cells.counts.shape)
        for place, each in enumerate(cells.levels.T, 1)
    }
    return levels | {"n": cells.counts} | per_cell, tests.unbinned(effects, cells, ordered)


def count_joint_carriers(codes: Codes, variants: pd.DataFrame, minor_counts: SparseCodes | None) -> int:
    """Count the samples that carry every feature of a combination, each through a variant of its own.

    One allele of a variant that two overlapping genes share makes a carrier of both, but it is one allele and
    not two. So such variants are left out here.

    Parameters
    ----------
    codes
        Features x samples: the combination's levels.
    variants
        `feature` and `variant` for each variant behind these features, indexed by its row of `minor_counts`.
    minor_counts
        Variants x samples: copies of the minor allele. It is read only for features that share a variant.
    """
    carriers, is_shared = (codes > 0).all(axis=0), variants["variant"].duplicated(keep=False)
    for feature in variants["feature"][is_shared].unique():
        own = variants.index[(variants["feature"] == feature) & ~is_shared].to_numpy()
        if not len(own):
            return 0
        if minor_counts is None:
            raise InputError(
                f"{feature} shares a variant with another feature, so `minor_counts` must be given."
            )
        counts = minor_counts[own]
        carriers &= np.bincount(counts.indices[counts.data > 0], minlength=codes.shape[1]) > 0
    return int(carriers.sum())


def join_cells(
    combinations: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """Join the batches' cell columns into `cells.tsv`, with one row per combination and occupied cell."""
    whole_numbers = [*(f"level_{place + 1}" for place in range(highest_order)), *CELL_COUNTS]
    of_events = EVENT_COLUMNS * any("events" in batch for batch in batches)
    table = _stack([_occupied(batch) for batch in batches], [*whole_numbers, *CELL_ESTIMATES, *of_events])
    whole_numbers += of_events[:1]
    table = table.astype(dict.fromkeys(whole_numbers, "Int64") | {"n": "int64"})
    n_rows = [count for batch in batches for count in np.count_nonzero(batch["n"], axis=1)]
    owners = [each for each, count in zip(combinations, n_rows, strict=True) for _ in range(count)]
    return pd.concat([named(owners, features, highest_order), table], axis=1)


def join_effects(
    combinations: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """Join the batches' effect sizes into `effects.tsv`, with one row per combination."""
    table = _stack(batches, ["df", *EFFECT_SIZES, "p_without_influential", "joint_carriers"])
    table = table.astype({"df": "int64", "joint_carriers": "int64"})
    table["joint_carriers"] = joint_carriers(table["joint_carriers"].to_numpy(), combinations, features)
    return pd.concat([named(combinations, features, highest_order), table], axis=1)


def _p_without_influential(
    tests: InteractionModel, regression: Regression, test: NestedFits, ordered: Flags
) -> NDArray[Any]:
    """Repeat the test without the sample whose fit the tested terms improve most."""
    if np.isnan(test.p).all():
        return test.p
    cells = regression.cells
    improvement = regression.loss(test.reduced) - regression.loss(test.full)
    improvement = np.where(cells.sizes > 0, improvement, -np.inf)
    most = np.arange(improvement.shape[1]) == improvement.argmax(axis=1, keepdims=True)
    return tests.test(cells.without(most), ordered)["p_interaction"]


def joint_carriers(carriers: Integers, combinations: Sequence[Combination], features: Features) -> Integers:
    """Return each combination's `carriers`, counted again where its features share a variant."""
    joint = carriers.copy()
    for place, variants in _with_shared_variants(combinations, features):
        codes = features.dense(list(combinations[place]))
        joint[place] = count_joint_carriers(codes, variants, features.minor_counts)
    return joint


def _with_shared_variants(
    combinations: Sequence[Combination], features: Features
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Yield the place of each combination whose features share a variant, and its rows of `variants`."""
    if features.variants.empty:
        return
    names, variants = features.names, features.variants.reset_index(drop=True)
    wanted = variants["feature"].isin([names[row] for each in combinations for row in each])
    variants = variants[wanted & variants.get("chosen", True)]
    if not variants["variant"].duplicated().any():
        return
    for place, combination in enumerate(combinations):
        own = variants[variants["feature"].isin([names[row] for row in combination])]
        if own["variant"].duplicated().any():
            yield place, own


def _occupied(batch: Columns) -> Columns:
    """Flatten a batch's cell columns, and leave out the empty cells."""
    return {name: values[batch["n"] > 0] for name, values in batch.items()}


def _stack(batches: list[Columns], names: list[str]) -> pd.DataFrame:
    """Put the batches one below the other, with NaN in the columns that a batch lacks."""
    parts: dict[str, list[NDArray[Any]]] = {name: [np.empty(0)] for name in names}
    for batch in batches:
        absent = np.full(len(next(iter(batch.values()))), np.nan)
        for name in names:
            parts[name].append(batch.get(name, absent))
    return pd.DataFrame({name: np.concatenate(parts[name]) for name in names})


def named(combinations: Sequence[Combination], features: Features, highest_order: int) -> pd.DataFrame:
    """Return the columns `order`, `feature_1` and so on."""
    names = features.names
    columns = {
        f"feature_{place + 1}": [names[each[place]] if place < len(each) else None for each in combinations]
        for place in range(highest_order)
    }
    table = pd.DataFrame(columns, dtype="str")
    table.insert(0, "order", np.array([len(each) for each in combinations], dtype=np.int64))
    return table
