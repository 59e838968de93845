"""`scan` on what a Python user has in memory."""

import doctest
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array, csr_matrix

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
    assert outcome.attempted > outcome.failed == 0


def test_beside_a_bare_array_a_shuffled_series_is_taken_in_order():
    shuffled = np.random.default_rng(0).permutation(300)
    frame, y = pd.DataFrame(CASE.codes.T).iloc[shuffled], pd.Series(CASE.values).iloc[shuffled]
    expected = pytest.approx(scores(CASE.codes.T, CASE.values))
    assert scores(frame.to_numpy(), y) == expected
    assert scores(frame, y) == expected
    assert scores(frame, y.sort_index()) == expected


def test_a_covariate_of_minus_nine_is_a_number():
    covariate = np.resize([-9, 0, 9], 300)
    assert (
        gx.scan(CASE.codes.T, CASE.values, covariates=covariate, **SETTINGS).run["counts"]["samples"] == 300
    )


def test_sparse_matrices_letters_and_categories_give_the_same_scores():
    codes, expected = CASE.codes.T, pytest.approx(scores(CASE.codes.T, CASE.values))
    letters = np.array(["AA", "AG", "GG", None])[codes]
    assert scores(csr_matrix(codes), CASE.values) == expected
    assert scores(coo_array(np.where(codes < 0, np.nan, codes)), CASE.values) == expected
    assert scores(letters, CASE.values) == expected
    assert scores(pd.DataFrame(letters).astype("category"), CASE.values) == expected
    assert (
        scores(pd.DataFrame(np.where(codes < 0, np.nan, codes)).astype("category"), CASE.values) == expected
    )
    assert scores(pd.DataFrame(np.array(["low", "mid", "high", None])[codes]), CASE.values) == expected


def test_case_and_trait_type_say_how_values_are_coded():
    labels = np.where(CASE.values, "ill", "well")
    assert gx.scan(CASE.codes.T, labels, case="well", **SETTINGS).run["trait"]["case_label"] == "well"
    assert (
        gx.scan(CASE.codes.T, CASE.values, trait_type="quantitative", **SETTINGS).run["counts"]["cases"]
        is None
    )


def test_a_run_on_a_dataframe_replicates_in_one_whose_minor_allele_differs():
    def cohort(seed, frequency):
        rng = np.random.default_rng(seed)
        counts = rng.binomial(2, frequency, (1500, 4))
        ill = rng.random(1500) < np.where((counts[:, 0] > 0) & (counts[:, 1] == 0), 0.8, 0.3)
        return pd.DataFrame(np.array(["AA", "AG", "GG"])[counts], columns=list("abcd")), ill

    result = gx.scan(*cohort(1, 0.4), n_permutations=99)
    first = gx.replicate(result, *cohort(2, 0.6), top=1).table.iloc[0]
    assert first[["feature_1", "feature_2", "verdict"]].tolist() == ["a", "b", "replicated"]
    assert first["beta"] * first["beta_first"] > 0
    assert first["ba"] > 0.55
