"""From merged findings to the kept rows of each order, with every figure that the search gives."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from gxgscan.data import Floats, Integers
from gxgscan.engine import Array, FoldScores
from gxgscan.search import space
from gxgscan.search.mdr import fold_scores, mean_over_folds
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.problem import Problem
from gxgscan.search.selection import Resample
from gxgscan.search.significance import NullMaxima
from gxgscan.search.space import SearchSpace
from gxgscan.search.stages import Findings
from gxgscan.search.topk import TopK, best_first, is_best, score_step

_DIGITS = 12


@dataclass(frozen=True)
class Rows:
    combinations: Integers
    columns: dict[str, Array]


def tidy(values: Floats) -> Floats:
    """Drop the last bits, which depend on the sequence in which equal tables were summed."""
    scale = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-3))))
    return np.asarray(np.where(np.abs(values) < 1e-11, 0.0, np.rint(values * scale) / scale))


def trait_deviance(cases: Array, controls: Array) -> Floats:
    """2N times the trait's entropy in nats: the D of a perfect predictor, and the scale of `rig`."""
    size = cases + controls
    return np.asarray(2 * (xlogy(size, size) - xlogy(cases, cases) - xlogy(controls, controls)))


def score_columns(hits: Array, binary: bool) -> dict[str, Array]:
    """`n`, `score`, `gain`, `ig` and `rig`. Information is defined for a binary trait only."""
    size, deviance = hits["positives"] + hits["negatives"], tidy(hits["deviance"])
    most = trait_deviance(hits["positives"], hits["negatives"])
    unknown = np.full(len(hits), np.nan)
    return {
        "n": size.astype(np.int64),
        "score": tidy(hits["score"]),
        "gain": tidy(hits["gain"]),
        "ig": np.divide(deviance, 2 * np.log(2) * size, out=unknown.copy(), where=binary & (size > 0)),
        "rig": np.divide(deviance, most, out=unknown, where=binary & (most > 1e-6)),
    }


def score_listed(view: PackedFeatures, combinations: Integers) -> TopK:
    return view.score_all(space.listed(view.places(combinations))).whole()


def rank_rows(problem: Problem, order: int, findings: Findings, singles: TopK, null: NullMaxima) -> Rows:
    """The two kept lists and the fold winners, by falling score."""
    leaders, step = findings.leaders_of(order), score_step(problem.by_accuracy)
    if order == 1:
        leaders = TopK.join([singles.whole(), leaders]) if problem.is_rebuilt(1) else singles
        leaders = leaders.kept(problem.lists)
    winners, kept = leaders.fold_winners(problem.lists), leaders.whole()
    listed = np.flatnonzero(is_best(kept.hits["score"], kept.combinations, step, problem.lists.top))
    unlisted = winners.combinations[~_matches(kept.combinations, winners).any(axis=0)]
    if len(unlisted):
        kept = TopK.join([kept, score_listed(problem.everything, np.unique(unlisted, axis=0))])
    sequence = best_first(kept.hits["score"], kept.combinations, step)
    kept, is_ranked = kept.take(sequence), np.isin(sequence, listed)
    columns = score_columns(kept.hits, problem.model.binary)
    scores = columns["score"] = _never_rising(columns["score"])
    if order == 1:
        columns["gain"] = np.full(len(kept), np.nan)
    columns["rank"] = np.where(is_ranked, np.cumsum(is_ranked), np.nan)
    # A fold's winner that failed the observed screen was not in the search that the draws repeat.
    searched = np.isin(kept.combinations, problem.view(order, Resample()).scope.members).all(axis=1)
    for name, judge in [("z", null.z), ("p_adj", null.p_adj), ("p_study", null.p_study)]:
        columns[name] = np.where(searched, judge(order, scores), np.nan)
    return Rows(kept.combinations, columns | _cross_validate(problem, kept.combinations, winners))


def _matches(combinations: Integers, winners: TopK) -> Array:
    """Combinations x folds: whether it is that fold's winner."""
    return np.asarray((combinations[:, None] == winners.combinations).all(axis=2))


def _never_rising(scores: Floats) -> Floats:
    """Ties stand in input order, so one may lie a rounding error above the row before it."""
    return np.minimum.accumulate(scores)


def _cross_validate(problem: Problem, combinations: Integers, winners: TopK) -> dict[str, Array]:
    if not problem.samples.n_folds:
        return {name: np.full(len(combinations), np.nan) for name in ("ba_train", "ba_test", "cvc", "wcvc")}
    if problem.effects:
        # Each fold has burdens of its own, and only that fold's figures are taken from them.
        scope, by_fold = SearchSpace.of(np.unique(combinations)), []
        for fold in range(problem.samples.n_folds):
            source = problem.effects.build(Resample(fold=fold), problem.samples)[0]
            view = PackedFeatures.of(source, scope, problem.samples, problem.threads)
            by_fold.append(np.array(fold_scores(view, combinations, problem.threads))[:, :, fold])
        scores = FoldScores(*np.stack(by_fold, axis=2))
    else:
        scores = fold_scores(problem.everything, combinations, problem.threads)
    best = winners.hits["score"]
    # Where no combination scores above zero, all share the fold. Under a screen a row can beat a
    # fold's best without having passed that fold's screen.
    shares = np.divide(
        scores.training_score, best, out=np.ones_like(scores.training_score), where=best > 1e-9
    )
    return {
        "ba_train": tidy(mean_over_folds(scores.training_accuracy)),
        "ba_test": tidy(mean_over_folds(scores.testing_accuracy)),
        "cvc": _matches(combinations, winners).sum(axis=1),
        "wcvc": tidy(shares.clip(0, 1).sum(axis=1)),
    }
