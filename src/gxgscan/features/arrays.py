"""Features from what a Python user has in memory: an array, a sparse matrix or a DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse, sparray, spmatrix

from gxgscan.data import MISSING, Codes, Features, SparseCodes
from gxgscan.engine import MAX_LEVELS
from gxgscan.errors import InputError
from gxgscan.io.genotypes.spelling import MINUS_ONE_ADVICE, code_labels

Matrix: TypeAlias = "ArrayLike | pd.DataFrame | sparray[Any, Any] | spmatrix[Any]"
"""Samples x features."""

_TRANSPOSED_SAMPLES = 256


def features_from_values(values: Matrix) -> Features:
    """Return the features of a samples x features matrix of levels, in which NaN and -1 are missing calls.

    A DataFrame's columns may also hold genotypes as letters, or other labels. A matrix that holds -1 but
    nothing above 1 is refused, since its -1 may be a homozygote.
    """
    shape = values.shape if issparse(values) else np.shape(values)  # type: ignore[arg-type]
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"The features must be samples x features; got shape {shape}.")
    names, samples = (pd.RangeIndex(size).astype(str) for size in shape[::-1])
    if issparse(values):
        return Features(feature_table(names), samples, _sparse_codes(values, names))
    if not isinstance(values, pd.DataFrame):
        array = np.asarray(values)
        if array.dtype.kind in "biuf":
            return Features(feature_table(names), samples, _dense_codes(array, names))
        values = pd.DataFrame(array).infer_objects()
    for what, index in [("feature", values.columns.astype(str)), ("sample", values.index.astype(str))]:
        if index.has_duplicates:
            raise InputError(f"The {what} name {index[index.duplicated()][0]!r} occurs twice. Rename one.")
    numbers, labels = _as_numbers(values)
    plain = all(isinstance(each, np.dtype) and each.kind != "b" for each in set(numbers.dtypes))
    array = numbers.to_numpy() if plain else numbers.to_numpy(np.float32, na_value=np.nan)
    names = numbers.columns.astype(str)
    return Features(feature_table(names), values.index.astype(str), _dense_codes(array, names), levels=labels)


def feature_table(names: Sequence[str] | pd.Index[str], kind: str = "snp") -> pd.DataFrame:
    """Return `Features.table` for features without positions."""
    unknown, chrom = (pd.array([None] * len(names), dtype=dtype) for dtype in ("Int64", "str"))
    n_variants = int(kind != "exposure")
    return pd.DataFrame(
        {
            "feature": names,
            "kind": kind,
            "chrom": chrom,
            "start": unknown,
            "end": unknown,
            "n_variants": n_variants,
        }
    )


def _as_numbers(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return the frame with levels in place of labels, and the label of each level of those columns."""
    if all(map(pd.api.types.is_numeric_dtype, set(frame.dtypes))):
        return frame, {}
    columns: dict[str, Any] = {}
    labels = {}
    for label, given in frame.items():
        column = given.astype(object).where(given.notna(), np.nan).infer_objects()
        coded = {str(label): column.to_numpy()}
        if not pd.api.types.is_numeric_dtype(column):
            coded = code_labels(str(label), column)
            for name, levels in coded.items():
                first_seen = column.astype(str).groupby(levels).first()
                coded[name] = np.where(levels == MISSING, np.nan, levels).astype(np.float32)
                labels[name] = [first_seen.get(level, str(level)) for level in range(levels.max() + 1)]
        if repeated := columns.keys() & coded.keys():
            raise InputError(f"The feature name {min(repeated)!r} occurs twice. Rename one.")
        columns |= coded
    return pd.DataFrame(columns), labels


def _first_non_level(levels: NDArray[Any]) -> NDArray[np.intp] | None:
    """Return the index of the first value that is neither a level nor `MISSING`, if there is one."""
    in_range = (
        levels.min(initial=0) >= (MISSING if levels.dtype.kind in "if" else 0)
        and levels.max(initial=0) < MAX_LEVELS
    )
    if in_range and (levels.dtype.kind != "f" or (levels == np.trunc(levels)).all()):
        return None
    return np.asarray(np.argwhere(~np.isin(levels, np.arange(MISSING, MAX_LEVELS)))[0])


def _not_a_level(name: str, value: Any, row: int) -> InputError:
    return InputError(
        f"The feature {name!r} is {value} in row {row}. Levels must be whole numbers from 0 to "
        f"{MAX_LEVELS - 1}, with NaN or -1 for a missing call."
    )


def _ambiguous_minus_one() -> InputError:
    return InputError(f"The features hold -1, 0 and 1, which is ambiguous. {MINUS_ONE_ADVICE}")


def _dense_codes(array: NDArray[Any], names: pd.Index[str]) -> Codes:
    is_ready = array.dtype == np.int8 and array.flags.f_contiguous
    codes = array.T if is_ready else np.empty(array.shape[::-1], np.int8)
    has_minus_one = has_two = False
    # A few samples at a time, so that the transposition stays in the cache.
    for first in range(0, len(array), _TRANSPOSED_SAMPLES):
        levels = array[first : first + _TRANSPOSED_SAMPLES]
        if array.dtype.kind == "f":
            has_minus_one = has_minus_one or (levels == -1).any()
            levels = np.where(np.isnan(levels), MISSING, levels)
        else:
            has_minus_one = has_minus_one or levels.min() == -1
        has_two = has_two or levels.max() > 1
        if (bad := _first_non_level(levels)) is not None:
            raise _not_a_level(names[bad[1]], levels[*bad], first + bad[0])
        if not is_ready:
            codes[:, first : first + _TRANSPOSED_SAMPLES] = levels.T
    if has_minus_one and not has_two:
        raise _ambiguous_minus_one()
    return codes


def _sparse_codes(matrix: Any, names: pd.Index[str]) -> SparseCodes:
    codes: Any = csr_array(matrix.T, copy=True)
    codes.sum_duplicates()
    if (codes.data == -1).any() and not (codes.data > 1).any():
        raise _ambiguous_minus_one()
    codes.data = np.nan_to_num(codes.data, nan=MISSING)
    if (bad := _first_non_level(codes.data)) is not None:
        feature = int(np.searchsorted(codes.indptr, bad[0], side="right")) - 1
        raise _not_a_level(names[feature], codes.data[bad[0]], codes.indices[bad[0]])
    return csr_array(codes, dtype=np.int8)
