"""Add an exposure, such as smoking or a polygenic score, as the last feature."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from gxgscan.data import Features, Floats
from gxgscan.engine import MAX_LEVELS
from gxgscan.errors import InputError
from gxgscan.features.arrays import feature_table
from gxgscan.result.words import counted

EXPOSURE_BINS = 3


def with_exposure(features: Features, exposure: pd.Series[Any]) -> Features:
    """Return the features and one more, last, for an exposure that is indexed by sample ID.

    Numbers with more than `MAX_LEVELS` different values are a continuous exposure. All else is categories.
    """
    name, values = str(exposure.name), exposure.reindex(features.samples).infer_objects()
    if name in features.names:
        raise InputError(f"The exposure {name!r} has the name of a gene or SNP. Rename its column.")
    levels, labels = pd.factorize(values, sort=True)
    if len(labels) > MAX_LEVELS and pd.api.types.is_numeric_dtype(values):
        return with_continuous_exposure(features, name, values)
    if not 2 <= len(labels) <= MAX_LEVELS:
        raise InputError(
            f"The exposure {name!r} has {counted(len(labels), 'category', 'categories')}, and needs from 2 "
            f"to {MAX_LEVELS}. Group it into a few categories, or write a measurement as plain numbers."
        )
    return with_exposure_levels(
        features, name, levels, [f"{each:.15g}" if isinstance(each, float) else str(each) for each in labels]
    )


def with_continuous_exposure(features: Features, name: str, exposure: pd.Series[Any]) -> Features:
    """Return the features and one more, last, for a measurement that is indexed by sample ID.

    Its levels are its thirds, which the scan's tables show. The tests use `Features.exposure` instead.
    """
    values = pd.to_numeric(exposure.reindex(features.samples), errors="coerce").to_numpy(np.float64)
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        raise InputError(
            f"The exposure {name!r} must be a finite number for each sample, and must vary. "
            "Write NA where it is missing."
        )
    cuts = _cut_points(values)
    shown = [f"{cut:.15g}" for cut in cuts]
    labels = [
        f"up to {shown[0]}",
        *(f"{low} to {high}" for low, high in pairwise(shown)),
        f"over {shown[-1]}",
    ]
    binned = with_exposure_levels(features, name, np.searchsorted(cuts, values), labels)
    return replace(binned, exposure=values)


def _cut_points(values: Floats) -> Floats:
    """Return the upper ends of all bins but the last. Ties can leave two bins in place of three."""
    cuts = np.quantile(values, np.arange(1, EXPOSURE_BINS) / EXPOSURE_BINS, method="lower")
    cuts = np.unique(np.minimum(cuts, values[values < values.max()].max()))
    # The labels show the cuts, so they are rounded and give away nobody's own value.
    spread = np.subtract(*np.quantile(values, [0.75, 0.25])) or values.std()
    rounded = np.array([round(float(cut), 2 - math.floor(math.log10(spread))) for cut in cuts]) + 0.0
    return rounded if np.bincount(np.searchsorted(rounded, values), minlength=len(cuts) + 1).all() else cuts


def with_exposure_levels(features: Features, name: str, levels: NDArray[Any], labels: list[str]) -> Features:
    """Return the features and one more, last, given each sample's level and each level's label."""
    row, codes = levels.astype(np.int8)[None], features.codes
    return replace(
        features,
        table=pd.concat([features.table, feature_table([name], "exposure")], ignore_index=True),
        codes=np.vstack([codes, row])
        if isinstance(codes, np.ndarray)
        else vstack([codes, csr_array(row)], format="csr"),
        levels=features.levels | {name: labels},
    )
