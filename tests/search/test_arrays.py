"""`scan` on what a Python user has in memory."""

import doctest
import sys

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.errors import InputError
from tests.search.cases import make_case

CASE = make_case(300, 6, missing=0.05)
SETTINGS = {"n_permutations": 0, "folds": 0, "follow_up": False}


def scores(features, trait):
    return gx.scan(features, trait, **SETTINGS).table["score"].tolist()


def test_every_form_of_the_same_data_gives_the_same_scores():
    codes, ids = CASE.codes.T, [f"s{number}" for number in range(300)]
    expected, with_nan = scores(codes, CASE.values), np.where(codes < 0, np.nan, codes)
    assert scores(np.ascontiguousarray(codes, np.int64), CASE.values.astype(bool)) == expected
    assert scores(with_nan, CASE.values + 1) == expected
    assert scores(pd.DataFrame(with_nan).astype("Int64"), list(CASE.values)) == expected
    assert scores(pd.DataFrame(with_nan, index=ids), pd.Series(CASE.values, ids)[::-1]) == expected


def test_samples_without_a_trait_are_dropped_and_listed():
    result = gx.scan(CASE.codes.T, np.where(np.arange(300) < 10, np.nan, CASE.values), **SETTINGS)
    assert result.table["score"].tolist() == scores(CASE.codes.T[10:], CASE.values[10:])
    assert result.excluded["id"].tolist() == [str(number) for number in range(10)]


@pytest.mark.parametrize("value", [0.5, -9, 8, 258, np.inf])
def test_a_value_that_is_no_level_is_named(value):
    values = CASE.codes.T.astype(float)
    values[270, 4] = value
    with pytest.raises(InputError, match=r"'4' is .* in row 270"):
        scores(values, CASE.values)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (CASE.codes[0], "samples x features"),
        (CASE.codes, "6"),
        (pd.DataFrame({"a": [f"kind {number}" for number in range(300)]}), "'a' is .* Levels must be"),
    ],
)
def test_the_wrong_shape_or_type_is_refused(features, message):
    with pytest.raises(InputError, match=message):
        scores(features, CASE.values)


def test_the_example_in_the_docstring_runs():
    outcome = doctest.testmod(sys.modules[gx.scan.__module__])
    assert (outcome.failed, outcome.attempted) == (0, 4)
