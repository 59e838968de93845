"""From features and a trait in memory to a result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features.arrays import features_from_values
from gxgscan.io.traits import trait_from_values
from gxgscan.pipeline.study import Study
from gxgscan.result import Result
from gxgscan.settings import Execution, ScanSettings, parse_orders

if TYPE_CHECKING:
    from distributed import Client

Names = str | Sequence[str]


def scan(
    features: Features | ArrayLike | pd.DataFrame,
    trait: Trait | ArrayLike | pd.Series[Any],
    *,
    order: int | str | range | tuple[int, ...] | list[int] = 2,
    score: Literal["ig", "ba"] = "ig",
    n_permutations: int = 1000,
    folds: int | ArrayLike | pd.Series[Any] = 10,
    top: int = 1000,
    pointwise: int = 0,
    seed: int = 1,
    screen: int | None = None,
    anchor: Names | None = None,
    between: tuple[Names, Names] | None = None,
    combinations: Sequence[Sequence[str]] | None = None,
    exposure: ArrayLike | pd.Series[Any] | None = None,
    covariates: ArrayLike | pd.DataFrame | None = None,
    follow_up: bool = True,
    threads: int | None = None,
    client: Client | None = None,
    max_hours: float = Execution.max_hours,
    max_memory_gb: float | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Result:
    """Search combinations of features, correct for the whole search, and judge each hit.

    Parameters
    ----------
    features
        From `collapse` or `snp_features`; or samples x features levels (0, 1, 2; NaN or -1 if missing).
    trait
        From `read_trait`; or one value per sample. A Series is matched by its index.
    order
        The features in a combination, up to 6: `2`, `"1-4"` or a sequence.
    score
        `"ig"` for information gain, as the deviance D, or `"ba"` for balanced accuracy.
    n_permutations
        Null draws behind `z`, `p_adj` and `p_study`. 0 gives scores alone.
    folds
        The number of stratified folds (0 for none), or each sample's fold.
    top
        Rows kept for each order, by score and again by gain.
    pointwise
        Draws behind `p_perm`, the uncorrected p of each order's ten leading rows.
    seed
        Decides the draws and the folds.
    screen
        Combine only this many features, the best alone, chosen anew in every draw and fold.
    anchor, between, combinations
        Search only combinations with one of these features; pairs across two sets; or a list.
    exposure
        A category for each sample. Each feature is combined with it.
    covariates
        Samples x covariates, if `trait` is a vector.
    follow_up
        Whether to test hits for interaction and give verdicts.
    threads, client
        Where to run: on this many threads, or on a Dask cluster. Neither changes a result.
    max_hours, max_memory_gb
        A search estimated to take more is refused.
    progress
        Called with a stage's name and the share of it that is done.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> snps = rng.binomial(2, 0.5, (600, 12))
    >>> cases = rng.random(600) < np.where((snps[:, 3] == 1) ^ (snps[:, 7] == 1), 0.7, 0.3)
    >>> scan(snps, cases).table.loc[0, ["feature_1", "feature_2", "verdict"]].tolist()
    ['3', '7', 'interaction']
    """
    features = features if isinstance(features, Features) else features_from_values(features)
    if not isinstance(trait, Trait):
        trait = trait_from_values(trait, covariates, samples=features.samples)
    elif covariates is not None:
        raise InputError("This trait already has its covariates; name them in read_trait instead.")
    has_labels = not isinstance(folds, int | np.integer)
    settings = ScanSettings(
        orders=parse_orders(order),
        score=score,
        n_permutations=int(n_permutations),
        folds=int(folds) if isinstance(folds, int | np.integer) else 0,
        top=int(top),
        pointwise=int(pointwise),
        seed=int(seed),
        screen=None if screen is None else int(screen),
        anchor=None if anchor is None else _names(anchor),
        between=None if between is None else (_names(between[0]), _names(between[1])),
        combinations=None if combinations is None else tuple(map(_names, combinations)),
        follow_up=follow_up,
    )
    fold_labels = _by_sample(folds, features, "folds") if has_labels else None
    study = Study(
        features,
        trait,
        settings,
        fold_labels,
        None if exposure is None else _by_sample(exposure, features, "exposure"),
    )
    return study.run(
        Execution(threads, client, progress=progress, max_hours=max_hours, max_memory_gb=max_memory_gb)
    )


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _by_sample(values: Any, features: Features, name: str) -> pd.Series[Any]:
    """A Series keeps its index, unless that only numbers the rows; anything else is taken in order."""
    column = values if isinstance(values, pd.Series) else pd.Series(np.atleast_1d(values), name=name)
    if not isinstance(column.index, pd.RangeIndex) or set(column.index.astype(str)) == set(features.samples):
        return column
    if len(column) != len(features.samples):
        raise InputError(f"{name} has {len(column):,} values for {len(features.samples):,} samples.")
    return column.set_axis(features.samples)
