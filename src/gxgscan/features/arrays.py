"""Features from what a Python user has in memory: an array, a DataFrame, a column of exposures."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gxgscan.data import MISSING, Codes, Features
from gxgscan.engine import MAX_LEVELS
from gxgscan.errors import InputError

_TRANSPOSED_SAMPLES = 256


def features_from_values(values: ArrayLike | pd.DataFrame) -> Features:
    """Features from samples x features levels. NaN and -1 are missing calls."""
    if np.ndim(values) != 2 or 0 in np.shape(values):
        raise InputError(f"The features must be samples x features; got shape {np.shape(values)}.")
    if isinstance(values, pd.DataFrame):
        names, samples = values.columns.astype(str), values.index.astype(str)
        if not all(pd.api.types.is_numeric_dtype(each) for each in set(values.dtypes)):
            text = next(
                name for name, each in values.dtypes.items() if not pd.api.types.is_numeric_dtype(each)
            )
            raise InputError(f"The feature {text!r} is not numeric. Code its levels as 0, 1, 2.")
        plain = all(isinstance(each, np.dtype) and each.kind != "b" for each in set(values.dtypes))
        array = values.to_numpy() if plain else values.to_numpy(np.float32, na_value=np.nan)
    else:
        array = np.asarray(values)
        names, samples = (pd.RangeIndex(size).astype(str) for size in array.shape[::-1])
    for what, index in [("feature", names), ("sample", samples)]:
        if index.has_duplicates:
            raise InputError(f"The {what} name {index[index.duplicated()][0]!r} occurs twice. Rename one.")
    return Features(_table(names, "snp"), samples, _as_codes(array, names))


def _table(names: pd.Index[str], kind: str) -> pd.DataFrame:
    unknown = pd.array([None] * len(names), dtype="Int64")
    chrom = pd.array([None] * len(names), dtype="str")
    return pd.DataFrame(
        {"feature": names, "kind": kind, "chrom": chrom, "start": unknown, "end": unknown, "n_variants": 1}
    )


def _as_codes(array: np.ndarray[Any, Any], names: pd.Index[str]) -> Codes:
    if array.dtype.kind not in "biuf":
        raise InputError(f"The features must be numbers, with levels coded as 0, 1, 2; got {array.dtype}.")
    codes = (
        array.T
        if array.dtype == np.int8 and array.flags.f_contiguous
        else np.empty(array.shape[::-1], np.int8)
    )
    # A few samples at a time, so that the transposition stays in the cache.
    for first in range(0, len(array), _TRANSPOSED_SAMPLES):
        levels = array[first : first + _TRANSPOSED_SAMPLES]
        if is_float := array.dtype.kind == "f":
            levels = np.where(np.isnan(levels), MISSING, levels)
        if (
            levels.min() < MISSING
            or levels.max() >= MAX_LEVELS
            or (is_float and (levels != np.trunc(levels)).any())
        ):
            row, column = np.argwhere(~np.isin(levels, np.arange(MISSING, MAX_LEVELS)))[0]
            raise InputError(
                f"The feature {names[column]!r} is {levels[row, column]} in row {first + row}. Levels must "
                f"be whole numbers from 0 to {MAX_LEVELS - 1}, with NaN or -1 for a missing call."
            )
        if not np.may_share_memory(codes, array):
            codes[:, first : first + _TRANSPOSED_SAMPLES] = levels.T
    return codes


def on_samples(features: Features, samples: pd.Index[str]) -> Features:
    """The features on some of their samples."""
    if len(samples) == len(features.samples):
        return features
    columns = features.samples.get_indexer(samples)
    candidates = None if features.candidates is None else features.candidates[:, columns]
    return replace(features, samples=samples, codes=features.codes[:, columns], candidates=candidates)


def column_for(column: pd.Series[Any], samples: pd.Index[str]) -> pd.Series[Any]:
    """A column that is indexed by sample ID, in the order of `samples`."""
    by_id = column.set_axis(column.index.astype(str))
    if by_id.index.has_duplicates or not by_id.index.isin(samples).any():
        raise InputError(
            f"The column {column.name!r} must have the analysed samples' IDs, each once, as its index."
        )
    return by_id.reindex(samples)


def with_exposure(features: Features, exposure: pd.Series[Any]) -> tuple[Features, list[str]]:
    """The features and one more, last, for a categorical exposure; and the labels of its levels."""
    name = "exposure" if exposure.name is None else str(exposure.name)
    levels, labels = pd.factorize(column_for(exposure, features.samples), sort=True)
    if not 2 <= len(labels) <= MAX_LEVELS:
        raise InputError(
            f"The exposure {name!r} has {len(labels):,} different values, and needs from 2 to {MAX_LEVELS}. "
            "Group it into a few categories."
        )
    if (features.table["feature"] == name).any():
        raise InputError(f"The exposure {name!r} has the name of a gene or SNP. Rename its column.")
    row = levels.astype(np.int8)[None]
    if isinstance(features.codes, np.ndarray):
        codes: Any = np.vstack([features.codes, row])
    else:
        from scipy.sparse import csr_array, vstack

        codes = vstack([features.codes, csr_array(row)], format="csr")
    table = pd.concat(
        [features.table, _table(pd.Index([name]), "exposure").assign(n_variants=0)], ignore_index=True
    )
    return replace(features, table=table, codes=codes), [
        f"{label:.15g}" if isinstance(label, float) else str(label) for label in labels
    ]
