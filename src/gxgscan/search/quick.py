"""The search without its tables, for simulation studies that run it many thousands of times."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from gxgscan.data import Codes, Combination, Integers, SparseCodes
from gxgscan.engine.choosing import score_rechosen
from gxgscan.engine.draws import NullDraws
from gxgscan.engine.partners import GAIN
from gxgscan.null_model import NullModel
from gxgscan.search import families
from gxgscan.search.leaders import Leaders, Lists, best_first, score_step
from gxgscan.search.mdr import fold_scores, mean_over_folds, stratified_folds
from gxgscan.search.pointwise import pointwise_p, with_fixed_features, with_rechosen_variants
from gxgscan.search.rebuilding import as_candidates
from gxgscan.search.scope import Scope
from gxgscan.search.views import View, samples_for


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
    view = View.of(codes.__getitem__, Scope.of(np.arange(len(codes))), samples)
    floors = np.full(folds + 2, -np.inf)
    floors[GAIN] = np.inf
    blocks = view.blocks(view.scope.family(order))
    found = Leaders.join([each for block in blocks for each in view.scan(block, floors, best_only=True)])
    whole, step = found.whole(), score_step(score == "ba")
    overall = tuple(
        whole.combinations[best_first(whole.finds["score"], whole.combinations, step)[0]].tolist()
    )
    if not folds:
        return Best(overall, [], overall)
    winners = [
        tuple(each) for each in found.fold_winners(Lists(1, folds, score == "ba")).combinations.tolist()
    ]
    wins = Counter(winners)
    tied = np.array([each for each, count in wins.items() if count == max(wins.values())])
    testing = np.nan_to_num(mean_over_folds(fold_scores(view, tied).testing_accuracy))
    return Best(overall, winners, tuple(tied[best_first(testing, tied, score_step(True))[0]].tolist()))


def permutation_p(
    codes: Codes,
    model: NullModel,
    *,
    score: str = "ig",
    n_permutations: int = 1000,
    seed: int = 1,
    candidates: tuple[SparseCodes, Integers] | None = None,
    bins: int = 2,
) -> float:
    """The pointwise p of the one combination of all rows of `codes`.

    `candidates` is the variants' minor-allele counts and where each gene starts among them, with
    the end last. The genes are then collapsed by effect, anew in each draw.
    """
    samples, features = samples_for(model, score == "ba"), np.arange(len(codes))
    draws = NullDraws(model.response, model.fitted, model.strata, binary=model.binary, seed=seed)
    if candidates is None:
        view = View.of(codes.__getitem__, Scope.of(features), samples)
        observed = view.score_all(families.listed(features[None])).finds["score"]
        count = with_fixed_features(view, draws, [tuple(features)], observed)
    else:
        variants = as_candidates(*candidates, bins)
        observed = score_rechosen(variants, features, samples, samples.response[None])
        count = with_rechosen_variants(variants, samples, draws, [tuple(features)], observed)
    return float(pointwise_p(count, n_permutations, len(model.response))[0])
