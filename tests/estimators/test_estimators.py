import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gxgscan as gx
from gxgscan.estimators import MDRClassifier, MDRRegressor


def exclusive_or(n_samples=600, seed=0):
    rng = np.random.default_rng(seed)
    snps = rng.binomial(2, 0.5, (n_samples, 8)).astype(float)
    return snps, (snps[:, 2] == 1) ^ (snps[:, 5] == 1), rng


@pytest.mark.parametrize("estimator", [MDRClassifier(), MDRRegressor()], ids=repr)
def test_scikit_learns_checks_pass(estimator):
    checks = pd.DataFrame(check_estimator(estimator, on_skip=None))
    assert set(checks.loc[checks["status"] != "passed", "check_name"]) <= {"check_array_api_input"}
    assert len(checks) > 40


def test_the_mdr_sample_data_give_their_known_triple(public_data):
    table = pd.read_csv(public_data / "case_control/MDR-SampleData.txt", sep="\t")
    snps, cases = table.drop(columns="Class"), table["Class"]
    assert cross_val_score(MDRClassifier(order=3), snps, cases, cv=5).mean() > 0.8
    assert MDRClassifier(order="1-4").fit(snps, cases).features_ == ("X1", "X6", "X8")


def test_predictions_are_those_of_counting_the_cells():
    snps, high, rng = exclusive_or()
    status = np.where(rng.random(600) < np.where(high, 0.4, 0.1), "ill", "healthy")
    model = MDRClassifier().fit(snps, status)
    assert model.columns_ == [2, 5]
    is_ill = pd.Series(status == "ill")
    shares = is_ill.groupby([snps[:, 2], snps[:, 5]]).transform("mean")
    assert (model.predict(snps) == np.where(shares >= is_ill.mean(), "ill", "healthy")).all()
    assert (model.transform(snps)[:, 0] == (shares >= is_ill.mean())).all()
    odds = shares / (1 - shares) / (is_ill.sum() / (~is_ill).sum())
    assert model.predict_proba(snps)[:, 1] == pytest.approx((odds / (1 + odds)).to_numpy(), abs=0.05)

    values = high + rng.normal(size=600)
    means = pd.Series(values).groupby([snps[:, 2], snps[:, 5]]).transform("mean")
    assert MDRRegressor().fit(snps, values).predict(snps) == pytest.approx(means.to_numpy())


def test_both_work_in_a_pipeline_and_do_not_learn_noise():
    snps, high, rng = exclusive_or()
    cases, folds = rng.random(600) < np.where(high, 0.85, 0.15), KFold(3)
    reduced = make_pipeline(MDRClassifier(folds=0), LogisticRegression())
    assert cross_val_score(reduced, snps, cases, cv=folds).mean() > 0.8
    assert cross_val_score(reduced, snps, rng.permutation(cases), cv=folds).mean() < 0.58
    values = 2.0 * high + rng.normal(size=600)
    assert cross_val_score(make_pipeline(MDRRegressor()), snps, values, cv=folds).mean() > 0.4


@pytest.mark.parametrize("missing", [np.nan, -1, None])
def test_letters_and_missing_calls(missing):
    snps, high, _ = exclusive_or()
    table = pd.DataFrame(snps, columns=[f"rs{number}" for number in range(8)])
    if missing is None:
        table = table.map({0: "AA", 1: "AG", 2: "GG"}.get).astype(object)
    table.loc[:9, "rs2"] = missing
    model = MDRClassifier().set_output(transform="pandas").fit(table, high)
    assert list(model.transform(table)) == ["rs2_x_rs5"]
    assert (model.predict(table.replace("AG", "G/A"))[10:] == high[10:]).all()
    assert (model.predict_proba(table)[:10] == 0.5).all()
    assert not model.predict(table)[:10].any()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"order": 9}, "`order`"),
        ({"criterion": "gini"}, "criterion"),
        ({"order": "1-2", "folds": 0}, "folds"),
    ],
)
def test_bad_parameters_are_explained(keywords, message):
    with pytest.raises(gx.InputError, match=message):
        MDRClassifier(**keywords).fit(*exclusive_or()[:2])
