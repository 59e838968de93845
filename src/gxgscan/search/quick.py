"""The search without its tables, for simulation studies that run it many thousands of times."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from gxgscan.data import Codes, Combination
from gxgscan.engine import GAIN
from gxgscan.models.null import NullModel
from gxgscan.search.mdr import fold_scores, mean_over_folds, stratified_folds
from gxgscan.search.packed import PackedFeatures, samples_for
from gxgscan.search.space import SearchSpace
from gxgscan.search.topk import Lists, TopK, best_first, score_step


class Best(NamedTuple):
    overall: Combination
    """The best score on all samples."""
    fold_winners: list[Combination]
    by_cvc: Combination
    """MDR's choice: the most folds won, then the best testing accuracy. Without folds, `overall`."""


def best_combinations(
    codes: Codes, model: NullModel, *, order: int = 2, score: str = "ig", folds: int = 0, seed: int = 1
) -> Best:
    """The best combination of `codes` (features x samples), as `gxgscan.scan` would rank them."""
    samples = samples_for(model, score == "ba", stratified_folds(model.response, folds, seed))
    view = PackedFeatures.of(codes.__getitem__, SearchSpace.of(np.arange(len(codes))), samples)
    thresholds = np.full(folds + 2, -np.inf)
    thresholds[GAIN] = np.inf
    blocks = view.blocks(view.scope.family(order))
    found = TopK.join([each for block in blocks for each in view.scan(block, thresholds, best_only=True)])
    whole, step = found.whole(), score_step(score == "ba")
    overall = tuple(whole.combinations[best_first(whole.hits["score"], whole.combinations, step)[0]].tolist())
    if not folds:
        return Best(overall, [], overall)
    winners = [
        tuple(each) for each in found.fold_winners(Lists(1, folds, score == "ba")).combinations.tolist()
    ]
    wins = Counter(winners)
    tied = np.array([each for each, count in wins.items() if count == max(wins.values())])
    testing = np.nan_to_num(mean_over_folds(fold_scores(view, tied).testing_accuracy))
    return Best(overall, winners, tuple(tied[best_first(testing, tied, score_step(True))[0]].tolist()))
