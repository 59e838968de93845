"""From what a search found to its kept rows, with their scores, corrected p-values and fold figures."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from gxgscan.data import Combination, Flags, Floats, Integers
from gxgscan.engine import (
    Array,
    FoldScores,
)
from gxgscan.search.mdr import fold_scores, mean_over_folds
from gxgscan.search.null_maxima import NullMaxima, scaled_up
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.plan import SearchPlan
from gxgscan.search.sampled import doubt_about_sampling, fitted_tail
from gxgscan.search.selection import SearchData
from gxgscan.search.space import SearchSpace
from gxgscan.search.topk import PartialResult, TopK, best_first, is_best

_DIGITS = 12


@dataclass(frozen=True)
class Ranking:
    """A finished search. Each part is worked out when it is first asked for."""

    plan: SearchPlan
    found: PartialResult

    @cached_property
    def null(self) -> NullMaxima:
        plan, maxima, tails = self.plan, dict(self.found.maxima), {}
        for order, share in plan.sampled_shares.items():
            by_subsample = maxima[order].reshape(-1, plan.settings.n_permutations)
            if tail := fitted_tail(plan.data, order, by_subsample, share):
                tails[order] = tail
                maxima[order] = scaled_up(by_subsample, tail) if order in plan.samples else maxima[order]
        return NullMaxima(
            maxima, plan.settings.orders, plan.rule.statistic.tolerance, tails, tuple(plan.samples)
        )

    @property
    def null_record(self) -> dict[str, Any] | None:
        """The entry `null` of `run.json`, which says how the draws were made; or None without draws."""
        if not self.plan.settings.n_permutations:
            return None
        shares, tails = self.plan.sampled_shares, self.null.tails
        return {
            "method": self.plan.null_method,
            "doubt": doubt_about_sampling(self.plan.data) if self.plan.samples else None,
            "share": {str(order): shares.get(order, 1.0) for order in self.plan.settings.orders},
            "tails": {
                str(order): {
                    "n_tests": tail.n_tests,
                    "scale": tail.scale,
                    "df": tail.df,
                    "ceiling": tail.ceiling,
                }
                for order, tail in tails.items()
            },
        }

    @cached_property
    def singles(self) -> TopK:
        """Every feature's own score, in the order of the search space's members."""
        scored = self.plan.data.singles.on_all_samples()
        return scored.take(np.argsort(scored.combinations[:, 0]))

    @cached_property
    def significant(self) -> set[Combination]:
        """The combinations that are significant within their own order, asked for or not."""
        scored = {k: rows.on_all_samples() for k, rows in self.found.top.items()} | {1: self.singles}
        alpha = self.plan.settings.alpha
        return {
            tuple(each)
            for order, rows in scored.items()
            for each in rows.combinations[self.null.p_adj(order, rows.hits["score"]) <= alpha].tolist()
        }

    def kept_rows(self, order: int) -> tuple[Integers, dict[str, Array]]:
        """Return one order's kept rows by falling score, as rows x order, and their columns.

        They are the top lists, the fold winners and the candidate interactions. Besides the columns of
        `results.tsv`, `was_searched` is False for a fold's winner that failed the observed screen,
        `is_candidate` marks the candidates, and `is_listed` the other two kinds.
        """
        data, rule, found = self.plan.data, self.plan.rule, self.found.top_of(order)
        if order == 1:
            found = TopK.join([self.singles, found]) if data.is_trait_dependent(1) else data.singles
            is_wanted = data.space.reports_alone(found.combinations[:, 0]) | (found.hits["split"] > 0)
            found = found.take(is_wanted).kept(rule)
        winners, kept, step = found.fold_winners(rule.statistic), found.on_all_samples(), rule.statistic.step
        top_by_score = np.flatnonzero(is_best(kept.hits["score"], kept.combinations, step, rule.top))
        unlisted = np.unique(
            winners.combinations[~_is_winner(kept.combinations, winners).any(axis=0)], axis=0
        )
        if order == 1:
            unlisted = unlisted[data.space.reports_alone(unlisted[:, 0])]
            kept = TopK.join([kept, self.singles.take(data.all_features.locate(unlisted[:, 0]))])
        elif len(unlisted):
            kept = TopK.join([kept, data.all_features.score_listed(unlisted)])
        n_listed, candidates = len(kept), self.found.candidates.get(order, TopK.empty(order)).combinations
        if len(others := candidates[~_is_among(candidates, kept.combinations)]):
            kept = TopK.join([kept, data.all_features.score_listed(others, data.threads)])
        sequence = best_first(kept.hits["score"], kept.combinations, step)
        kept, is_ranked = kept.take(sequence), np.isin(sequence, top_by_score)
        columns = self.score_columns(kept.hits)
        # Ties stand in input order, so one may lie a rounding error above the row before it.
        scores = columns["score"] = np.minimum.accumulate(columns["score"])
        if order == 1:
            columns["gain"] = np.full(len(kept), np.nan)
        columns["rank"] = np.where(is_ranked, np.cumsum(is_ranked), np.nan)
        # A fold's winner that failed the observed screen was not in the search that the draws repeat.
        searched = np.asarray(np.isin(kept.combinations, data.packed(order).space.members).all(axis=1))
        columns["was_searched"], columns["is_listed"] = searched, sequence < n_listed
        columns["is_candidate"] = _is_among(kept.combinations, candidates)
        for name in ("z", "p_adj", "p_study"):
            columns[name] = np.where(searched, getattr(self.null, name)(order, scores), np.nan)
        return kept.combinations, columns | _cross_validate(data, kept.combinations, winners)

    def score_columns(self, hits: Array) -> dict[str, Array]:
        """Return `n`, `score`, `gain`, `ig` and `rig`. Information is defined only for cases and controls."""
        size, deviance = hits["positives"] + hits["negatives"], tidy(hits["deviance"])
        most, unknown = trait_deviance(hits["positives"], hits["negatives"]), np.full(len(hits), np.nan)
        has_cases = self.plan.trait.n_cases is not None
        return {
            "n": size.astype(np.int64),
            "score": tidy(hits["score"]),
            "gain": tidy(hits["gain"]),
            "ig": np.divide(deviance, 2 * np.log(2) * size, out=unknown.copy(), where=has_cases & (size > 0)),
            "rig": np.divide(deviance, most, out=unknown, where=has_cases & (most > 1e-6)),
        }


def tidy(values: Floats) -> Floats:
    """Drop the last bits, which depend on the order in which equal tables were summed."""
    scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-3))))
    return np.asarray(np.where(np.abs(values) < 1e-11, 0.0, np.rint(values * scale) / scale))


def trait_deviance(cases: Array | int, controls: Array | int) -> Floats:
    """Return 2N times the trait's entropy in nats: the D of a perfect predictor, and the scale of `rig`."""
    size = cases + controls
    return np.asarray(2 * (xlogy(size, size) - xlogy(cases, cases) - xlogy(controls, controls)))


def _is_among(combinations: Integers, others: Integers) -> Flags:
    if not len(combinations) or not len(others):
        return np.zeros(len(combinations), bool)
    return np.asarray(
        pd.MultiIndex.from_arrays(list(combinations.T)).isin(pd.MultiIndex.from_arrays(list(others.T)))
    )


def _is_winner(combinations: Integers, winners: TopK) -> Array:
    """Return combinations x folds: whether the combination is that fold's winner."""
    return np.asarray((combinations[:, None] == winners.combinations).all(axis=2))


def _cross_validate(data: SearchData, combinations: Integers, winners: TopK) -> dict[str, Array]:
    residuals, threads = data.residuals, data.threads
    if not residuals.n_folds:
        return {name: np.full(len(combinations), np.nan) for name in ("ba_train", "ba_test", "cvc", "wcvc")}
    if data.candidates:
        # Each fold has burdens of its own, and only that fold's figures are taken from them.
        space, by_fold = SearchSpace.of(np.unique(combinations)), []
        for fold in range(residuals.n_folds):
            packed = PackedFeatures.of(data.codes(residuals, fold), space, residuals, threads)
            by_fold.append(np.array(fold_scores(packed, combinations, threads))[:, :, fold])
        scores = FoldScores(*np.stack(by_fold, axis=2))
    else:
        scores = fold_scores(data.all_features, combinations, threads)
    if not data.seeks_fold_winners(combinations.shape[1]):
        hits = np.zeros(scores.training_score.size, winners.hits.dtype)
        hits["score"], hits["split"] = (
            scores.training_score.ravel(),
            np.arange(len(hits)) % residuals.n_folds + 1,
        )
        winners = TopK(combinations.repeat(residuals.n_folds, axis=0), hits).fold_winners(data.statistic)
    best = winners.hits["score"]
    # Where no combination scores above zero, all share the fold. Under a screen a row can beat a
    # fold's best without having passed that fold's screen.
    shares = np.divide(
        scores.training_score, best, out=np.ones_like(scores.training_score), where=best > 1e-9
    )
    return {
        "ba_train": tidy(mean_over_folds(scores.training_accuracy)),
        "ba_test": tidy(mean_over_folds(scores.testing_accuracy)),
        "cvc": _is_winner(combinations, winners).sum(axis=1),
        "wcvc": tidy(shares.clip(0, 1).sum(axis=1)),
    }
