"""Make a run's inputs from the features, arrays and tables that a Python user gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from gxgscan.data import Features, Trait
from gxgscan.errors import InputError
from gxgscan.features.arrays import Matrix, features_from_values
from gxgscan.inputs import Inputs
from gxgscan.io.sample_tables import rename_samples
from gxgscan.io.traits import align, trait_from_values


def in_memory(given: Features | Matrix, values: Any, columns: dict[str, Any], **coding: Any) -> Inputs:
    """Return the inputs that a Python user gave.

    `values` is a `Trait` or a value for each sample, `columns` are as in `Inputs` but not yet matched to
    the samples, and `coding` holds the `covariates`, `event` and so on of a trait given as values.
    """
    features = given if isinstance(given, Features) else features_from_values(given)
    labelled = isinstance(given, Features | pd.DataFrame)
    if isinstance(values, Trait):
        _refuse_coding(coding)
        trait = rename_samples(values, features.samples, None)
    else:
        trait = trait_from_values(values, samples=features.samples, labelled=labelled, **coding)
    if not features.samples.isin(trait.samples).any():
        raise InputError(
            f"The features and the trait share no sample ID. The features have "
            f"{list(features.samples[:3])} and the trait has {list(trait.samples[:3])}."
        )
    aligned = _aligned(columns, features.samples, labelled=labelled)
    features = features.only_samples(trait.samples, "no trait or covariate value")
    return Inputs(trait, partial(_features_for, features, aligned), aligned)


def made_for(
    given: Features | Callable[[Trait], Features], values: Any, columns: dict[str, Any], **coding: Any
) -> Inputs:
    """Do as `in_memory`, but make the features anew on the samples of this trait."""
    make = given.remake if isinstance(given, Features) else given
    assert make
    if isinstance(values, Trait):
        _refuse_coding(coding)
        trait = values
    else:
        is_numbered = not isinstance(values, pd.Series) or isinstance(values.index, pd.RangeIndex)
        samples = given.samples if isinstance(given, Features) and is_numbered else None
        trait = trait_from_values(values, samples=samples, **coding)
    return Inputs(trait, make, _aligned(columns, trait.samples, labelled=True))


def _refuse_coding(coding: dict[str, Any]) -> None:
    if extra := [name for name, value in coding.items() if value is not None]:
        raise InputError(f"This trait has been read already, so give `{extra[0]}` to read_trait instead.")


def _aligned(columns: dict[str, Any], samples: pd.Index[str], *, labelled: bool) -> dict[str, pd.Series[Any]]:
    aligned = {}
    for role, column in columns.items():
        if isinstance(column, str):
            raise InputError(f'Give the {role} as a column, such as read_column(table, "{column}").')
        column = align(column, samples, f"The {role}", labelled=labelled)
        aligned[role] = column.rename(role if column.name is None else str(column.name))
    return aligned


def _features_for(features: Features, columns: dict[str, pd.Series[Any]], trait: Trait) -> Features:
    """Return the features on the samples of `trait`, which are those that have every column."""
    if features.remake and columns and not features.samples.isin(trait.samples).all():
        # Frequencies and QC are those of the analysed samples, as on the command line.
        remade = features.remake(trait)
        if remade.samples.isin(features.samples).all():
            return remade
        return features.remake(trait.only_samples(features.samples, "not among the features' samples"))
    for column in columns.values():
        features = features.only_samples(column.dropna().index, f"{column.name} is missing")
    return features
