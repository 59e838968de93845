"""Small cohorts with every oddity, and the comparison of a scan with its slow twin."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.io.traits import trait_from_values
from gxgscan.models.null import fit_null_model
from gxgscan.search.mdr import stratified_folds
from tests.search import twin


@dataclass
class Case:
    codes: np.ndarray
    values: np.ndarray
    covariates: np.ndarray | None = None

    def __post_init__(self):
        self.trait = trait_from_values(self.values, self.covariates)
        self.model = fit_null_model(self.trait)
        self.y, self.mu = self.model.response, self.model.fitted if self.model.n_cases else None

    def scan(self, **settings):
        levels = np.where(self.codes < 0, np.nan, self.codes)
        return gx.scan(levels.T, self.trait, **{"follow_up": False, "folds": 0} | settings)

    def draws(self, count, seed=1):
        model = self.model
        draws = model.draws(seed)
        return draws.responses(0, count)

    def folds(self, count, seed=1):
        return stratified_folds(self.y, count, seed)


def make_case(
    n_samples, n_features, *, seed=0, levels=3, missing=0.0, case_share=0.5, trait="binary", signal=0.0
):
    """Rare and common features, some repeated or constant. `trait` may be adjusted, or quantitative."""
    rng = np.random.default_rng(seed)
    frequencies = rng.choice([0.01, 0.05, 0.2, 0.4, 0.5, 0.9], (n_features, 1))
    codes = rng.binomial(levels - 1, frequencies, (n_features, n_samples)).astype(np.int8)
    if n_features > 5:
        codes[2], codes[4], codes[5] = 0, codes[1], levels - 1 - codes[3]
    covariates = rng.normal(size=(n_samples, 2))
    liability = rng.logistic(size=n_samples) + signal * (codes[0] > 0) * (1 + (codes[-1] > 0))
    liability += covariates[:, 0] * ("adjusted" in trait)
    codes[rng.random(codes.shape) < missing] = -1
    n_cases = max(round(case_share * n_samples), 4)
    values = liability if "quantitative" in trait else (liability >= np.sort(liability)[-n_cases]).astype(int)
    return Case(codes, values, covariates if "adjusted" in trait else None)


def combinations_in(table):
    columns = table.filter(regex=r"^feature_\d").itertuples(index=False)
    return [tuple(int(name) for name in row if pd.notna(name)) for row in columns]


def assert_equals_twin(case, result, order, searched=None, checked_draws=3, rebuild=None):
    """`rebuild(y, training)` gives the codes and combinations that a phenotype leads to."""
    settings = result.run["settings"]
    kind, top = settings["score"], settings["top"]
    searched = searched or list(itertools.combinations(range(len(case.codes)), order))
    draws_are_scaled = case.mu is None or rebuild is not None
    rebuild = rebuild or (lambda y, training: (case.codes, searched))

    def all_scores(y, training=None, scaled=True):
        codes, combinations = rebuild(y, training)
        return codes, {
            each: twin.score(kind, codes, each, y, case.mu, training, scaled) for each in combinations
        }

    table = result.table[result.table["order"] == order]
    rows, (codes, scores) = combinations_in(table), all_scores(case.y)
    by_score = twin.ranked(scores)[:top]
    gains = {each: twin.gain(codes, each, case.y, case.mu) for each in scores if order > 1}
    folds = [case.folds(settings["folds"]) != fold for fold in range(settings["folds"])]
    trained = [all_scores(case.y, training) for training in folds]
    winners = [twin.ranked(fold_scores)[0] for _, fold_scores in trained]
    assert sorted(rows) == sorted({*by_score, *twin.ranked(gains)[:top], *winners})
    assert combinations_in(table[table["rank"].notna()]) == by_score
    expected = [twin.score(kind, codes, each, case.y, case.mu) for each in rows]
    assert table["score"].tolist() == pytest.approx(expected, rel=1e-8, abs=1e-6)
    assert table["n"].tolist() == [(codes[list(each)] >= 0).all(axis=0).sum() for each in rows]
    if order > 1:
        expected = [twin.gain(codes, each, case.y, case.mu) for each in rows]
        assert table["gain"].tolist() == pytest.approx(expected, rel=1e-8, abs=1e-6)
    if folds:
        assert table["cvc"].tolist() == [winners.count(each) for each in rows]
        _assert_folds_equal_twin(case, kind, table.head(5), folds, trained)
    if settings["n_permutations"]:
        draws = case.draws(settings["n_permutations"])
        maxima = result.null.loc[result.null["order"] == order, "max_score"].to_numpy()
        checked = np.unique(np.linspace(0, len(draws) - 1, checked_draws).astype(int))
        expected = [max(all_scores(draws[draw], scaled=draws_are_scaled)[1].values()) for draw in checked]
        assert maxima[checked].tolist() == pytest.approx(expected, rel=1e-8, abs=1e-6)


def _assert_folds_equal_twin(case, kind, table, folds, trained):
    for row, each in zip(table.itertuples(), combinations_in(table), strict=True):
        training, testing, shares = [], [], []
        for among, (codes, scores) in zip(folds, trained, strict=True):
            training.append(twin.score("ba", codes, each, case.y, case.mu, among))
            testing.append(twin.accuracy(codes, each, case.y, case.mu, among, ~among))
            best = max(scores.values())
            shares.append(
                np.clip(twin.score(kind, codes, each, case.y, case.mu, among) / best, 0, 1)
                if best > 1e-9
                else 1
            )
        expected = [np.mean(training), pd.Series(testing).mean(), sum(shares)]
        assert [row.ba_train, row.ba_test, row.wcvc] == pytest.approx(expected, abs=1e-6, nan_ok=True)
