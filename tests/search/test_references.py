"""The MDR sample data against the entropy paper, GMDR 1.0, and MDR in plain NumPy."""

import json

import numpy as np
import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.engine import STATISTICS
from gxgscan.result.rows import combinations_of
from gxgscan.search.mdr import fold_scores
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.space import SearchSpace
from tests.search.cases import Case


@pytest.fixture(scope="module")
def sample(public_data):
    table = pd.read_csv(public_data / "case_control/MDR-SampleData.txt", sep="\t")
    return table.drop(columns="Class"), table["Class"]


@pytest.fixture(scope="module")
def folds(reference):
    return pd.read_csv(reference / "mdr/mdr_sample_folds_scores.tsv", sep="\t")


def by_name(table):
    return table.set_axis([",".join(names) for names in combinations_of(table)])


def test_information_gain_and_its_null(sample, reference):
    expected = json.loads((reference / "mdr/rig_mdr_sample.json").read_text())
    result = gx.scan(*sample, order="1-4", n_permutations=5000, folds=0, follow_up=False)
    for order, table in by_name(result.table).groupby("order"):
        known, maxima = expected[str(order)], result.null.loc[result.null["order"] == order, "max_rig"]
        assert table["rig"].head(6).to_dict() == pytest.approx(
            {row["snps"]: row["rig"] for row in known["top"]}, abs=1e-11
        )
        assert maxima.mean() == pytest.approx(known["null_mean"], abs=4 * known["null_sd"] / 63)
        assert maxima.std() == pytest.approx(known["null_sd"], rel=0.06)
        fewest, most = known["range95_at_1000_perms"]["n_significant"]
        assert fewest <= (table["p_adj"] <= 0.05).sum() <= most
    assert result.run["best_models"]["entropy"]["features"] == ["X1", "X6", "X8"]


def test_classic_mdr(sample, folds, reference):
    snps, status = sample
    labels = folds["fold_stratified"].to_numpy()
    result = gx.scan(snps, status, order="1-4", score="ba", folds=labels, n_permutations=0, follow_up=False)
    table, case = by_name(result.table), Case(snps.to_numpy("int8").T, status.to_numpy())
    view = PackedFeatures.of(
        case.codes.__getitem__, SearchSpace.of(np.arange(20)), case.model.residuals(STATISTICS["ba"], labels)
    )
    for known in pd.read_csv(reference / "mdr/mdr_stratified.tsv", sep="\t").itertuples():
        assert table.loc[known.best, ["cvc", "wcvc"]].tolist() == pytest.approx(
            [known.cvc, known.wcvc_of_best]
        )
        best = result.run["best_models"]["mdr_by_order"][str(known.order)]
        assert ",".join(best["features"]) == known.best
        # The reference averages each fold's winner, where `ba_train` is one combination's own mean.
        winners = [snps.columns.get_indexer(each.split(",")) for each in known.fold_winners.split(";")]
        scores = fold_scores(view, np.array(winners))
        assert scores.training_accuracy.diagonal().mean() == pytest.approx(known.train_ba, abs=1e-6)
        if not known.test_unclassified:  # Otherwise it pools the test folds, which GMDR does not.
            assert scores.testing_accuracy.diagonal().mean() == pytest.approx(known.test_ba, abs=1e-6)
    assert result.run["best_models"]["mdr"]["features"] == ["X1", "X6", "X8"]


@pytest.mark.parametrize("scores", ["no_covariate", "covariate"])
def test_gmdr(sample, folds, reference, scores):
    snps, status = sample
    case = Case(
        snps.to_numpy("int8").T, status.to_numpy(), folds[["covariate"]] if scores == "covariate" else None
    )
    settings = {
        "order": "1-4",
        "score": "ba",
        "folds": folds["fold_gmdr"],
        "n_permutations": 0,
        "follow_up": False,
    }
    table = by_name(gx.scan(snps, case.trait, **settings).table)
    summary = pd.read_csv(reference / "mdr/gmdr_engine_summary.tsv", sep="\t")
    for known in summary[summary["scores"] == scores].itertuples():
        assert table.loc[known.best, "score"] == pytest.approx(known.whole_data_ba, abs=1e-9)
    samples = case.model.residuals(STATISTICS["ba"], folds["fold_gmdr"].to_numpy())
    view = PackedFeatures.of(case.codes.__getitem__, SearchSpace.of(np.arange(20)), samples)
    by_fold = pd.read_csv(reference / "mdr/gmdr_engine_folds.tsv", sep="\t")
    for order, known_folds in by_fold[by_fold["scores"] == scores].groupby("order"):
        found = view.score_all(view.space.index(order)).hits
        for known in known_folds.itertuples():
            named = fold_scores(view, snps.columns.get_indexer(known.best.split(","))[None])
            assert named.training_accuracy[0, known.fold] == pytest.approx(known.train_ba, abs=1e-9)
            assert named.testing_accuracy[0, known.fold] == pytest.approx(known.test_ba, abs=1e-9)
            assert found["score"][found["split"] == known.fold + 1].max() == pytest.approx(
                known.train_ba, abs=1e-9
            )
