"""The cell tables and effect sizes of the combinations that a reader will look at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Combination, Features, Flags, Floats, Integers, SparseCodes
from gxgscan.errors import InputError
from gxgscan.followup.interaction import (
    InteractionTest,
    interaction_contrasts,
    interaction_p,
    interaction_test,
)
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells, degrees_of_freedom
from gxgscan.models.regression import Columns, Comparison, Regression

CELL_COUNTS = ["n", "cases", "controls"]
CELL_ESTIMATES = ["estimate", "lower", "upper", "predicted", "odds_ratio", "or_lower", "or_upper"]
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
    with single_threaded_algebra():
        cells, effects = describe_batch(model, Cells.of(codes[None]), np.array([ordered]), model)
    numbers = {name: values.item() for name, values in effects.items()}
    return interaction_test(codes, model, ordered=ordered), pd.DataFrame(_occupied(cells)), numbers


def describe_batch(
    test_model: NullModel, cells: Cells, ordered: Flags, model: NullModel
) -> tuple[Columns, Columns]:
    """Return the columns of the cell table (combinations x cells), and those with a value per combination.

    The estimates come from `model`. `p_without_influential` comes from `test_model`, as `p_interaction` does.
    """
    regression = model.regression(cells)
    test = regression.compare(regression.contrasts)
    per_cell, effects = model.family.estimates(model, regression, test)
    effects = {name: np.where(ordered, values, np.nan) for name, values in effects.items()}
    if len(cells.shape) == 1:
        test_model, test = model, regression.compare(interaction_contrasts(regression))
    effects |= {
        "df": degrees_of_freedom(interaction_contrasts(regression)),
        "p_without_influential": _p_without_influential(test_model, regression, test, ordered),
        "joint_carriers": cells.counts[:, cells.levels.all(axis=1)].sum(axis=1),
    }
    levels = {
        f"level_{place}": np.broadcast_to(each, cells.counts.shape)
        for place, each in enumerate(cells.levels.T, 1)
    }
    return levels | {"n": cells.counts} | per_cell, effects


def product_effects(model: NullModel, cells: Cells, ordered: Flags) -> Columns:
    """Return `beta` and `se` of a batch of combinations."""
    regression = model.regression(cells)
    beta, se = np.where(ordered, regression.product_effect(regression.compare(regression.contrasts)), np.nan)
    return {"beta": beta, "se": se}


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


def cell_table(
    combinations: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """Join the batches' cell columns into `cells.tsv`, with one row per combination and occupied cell."""
    whole_numbers = [*(f"level_{place + 1}" for place in range(highest_order)), *CELL_COUNTS]
    table = _stack([_occupied(batch) for batch in batches], [*whole_numbers, *CELL_ESTIMATES])
    table = table.astype(dict.fromkeys(whole_numbers, "Int64") | {"n": "int64"})
    n_rows = [count for batch in batches for count in np.count_nonzero(batch["n"], axis=1)]
    owners = [each for each, count in zip(combinations, n_rows, strict=True) for _ in range(count)]
    return pd.concat([_names(owners, features, highest_order), table], axis=1)


def effect_table(
    combinations: Sequence[Combination], batches: list[Columns], features: Features, highest_order: int
) -> pd.DataFrame:
    """Join the batches' effect sizes into `effects.tsv`, with one row per combination."""
    table = _stack(batches, ["df", *EFFECT_SIZES, "p_without_influential", "joint_carriers"])
    table = table.astype({"df": "int64", "joint_carriers": "int64"})
    table["joint_carriers"] = joint_carriers(table["joint_carriers"].to_numpy(), combinations, features)
    return pd.concat([_names(combinations, features, highest_order), table], axis=1)


def _p_without_influential(
    model: NullModel, regression: Regression, test: Comparison, ordered: Flags
) -> Floats:
    """Repeat the test without the sample whose fit the tested terms improve most."""
    if np.isnan(test.p).all():
        return test.p
    cells = regression.cells
    improvement = regression.loss(test.reduced) - regression.loss(test.full)
    improvement = np.where(cells.sizes > 0, improvement, -np.inf)
    most = np.arange(improvement.shape[1]) == improvement.argmax(axis=1, keepdims=True)
    return interaction_p(model, cells.without(most), ordered)["p_interaction"]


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
    parts: dict[str, list[Floats]] = {name: [np.empty(0)] for name in names}
    for batch in batches:
        absent = np.full(len(next(iter(batch.values()))), np.nan)
        for name in names:
            parts[name].append(batch.get(name, absent))
    return pd.DataFrame({name: np.concatenate(parts[name]) for name in names})


def _names(combinations: Sequence[Combination], features: Features, highest_order: int) -> pd.DataFrame:
    """Return the columns `order`, `feature_1` and so on."""
    names = features.names
    columns = {
        f"feature_{place + 1}": [names[each[place]] if place < len(each) else None for each in combinations]
        for place in range(highest_order)
    }
    table = pd.DataFrame(columns, dtype="str")
    table.insert(0, "order", np.array([len(each) for each in combinations], dtype=np.int64))
    return table
