"""GxGrare's permutation test of one gene pair, under every collapsing scheme and score at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from gxgscan.collapsing import burden_codes
from gxgscan.data import Codes
from gxgscan.engine.choosing import score_rechosen
from gxgscan.engine.draws import NullDraws
from gxgscan.engine.jit import Array
from gxgscan.engine.samples import Samples
from gxgscan.null_model import NullModel
from gxgscan.search.pointwise import pointwise_p, with_fixed_features, with_rechosen_variants
from gxgscan.search.ranking import score_listed
from gxgscan.search.rebuilding import as_candidates
from gxgscan.search.scope import Scope
from gxgscan.search.views import View, samples_for
from gxgscan.settings import SIGNIFICANCE
from gxgscan.simulate.genome import Genes

FIXED_SCHEMES = ("maf", "functional", "conservation")
_PAIRS = np.arange(2 * len(FIXED_SCHEMES)).reshape(-1, 2)
_STEP = 50


class SharedDraws(NullDraws):
    """Keeps the first draws, which every test of a replicate asks for."""

    def __init__(self, model: NullModel, seed: int, n_draws: int) -> None:
        super().__init__(model.response, model.fitted, model.strata, binary=model.binary, seed=seed)
        self.n_draws = n_draws
        self._first = cache(lambda: NullDraws.picks(self, 0, min(n_draws, 2**24 // self.n_samples)))

    def picks(self, first: int, count: int) -> Array:
        kept = self._first()[first : first + count]
        return kept if len(kept) == count else super().picks(first, count)


def fixed_burdens(genes: Genes) -> Codes:
    """Two rows for each of `FIXED_SCHEMES`."""
    n_variants, n_schemes = len(genes.functional), len(FIXED_SCHEMES)
    weights = np.concatenate([np.ones(n_variants), genes.functional, genes.conservation > 0.5], dtype=float)
    starts = np.append(np.add.outer(n_variants * np.arange(n_schemes), genes.starts[:-1]), len(weights))
    rows = np.tile(np.arange(n_variants), n_schemes)
    return burden_codes(genes.minor_counts, starts, weights, rows=rows).toarray()


def significant_pairs(
    genes: Genes, burdens: Codes, model: NullModel, draws: SharedDraws, methods: Sequence[str]
) -> dict[str, bool]:
    """For `maf-ig` and the like, whether the pair's `p_perm` is at most 0.05."""
    hits = {}
    for score in ("ig", "ba"):
        wanted = {method.removesuffix(f"-{score}") for method in methods if method.endswith(f"-{score}")}
        if not wanted:
            continue
        samples = samples_for(model, score == "ba")
        if "effect" in wanted:
            hits[f"effect-{score}"] = _significant_by_effect(genes, samples, draws)
        if wanted - {"effect"}:
            view = View.of(burdens.__getitem__, Scope.of(_PAIRS.ravel()), samples)
            found = score_listed(view, _PAIRS)
            count = with_fixed_features(
                view, draws, list(map(tuple, found.combinations)), found.finds["score"]
            )
            p_values = pointwise_p(count, draws.n_draws)
            for row, p in zip(found.combinations[:, 0], p_values, strict=True):
                hits[f"{FIXED_SCHEMES[row // 2]}-{score}"] = bool(p <= SIGNIFICANCE)
    return hits


def _significant_by_effect(genes: Genes, samples: Samples, draws: SharedDraws) -> bool:
    """Choosing variants anew in each draw is slow, so stop once no further draw can change the answer."""
    candidates = as_candidates(genes.minor_counts, genes.starts, bins=2)
    observed = score_rechosen(candidates, _PAIRS[0], samples, samples.response[None])
    count, reached = with_rechosen_variants(candidates, samples, draws, [(0, 1)], observed), 0
    for first in range(0, draws.n_draws, _STEP):
        reached += count(first, min(_STEP, draws.n_draws - first))[0]
        if (1 + reached) / (1 + draws.n_draws) > SIGNIFICANCE:
            return False
    return True
