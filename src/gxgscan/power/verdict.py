"""Would a pair get the interaction verdict in a search of many features?"""

from __future__ import annotations

from math import comb

import numpy as np
from scipy.special import chdtrc

from gxgscan.data import Codes, Floats
from gxgscan.followup import Evidence, Family, interaction_test, verdict
from gxgscan.null_model import NullModel
from gxgscan.search.ranking import score_listed
from gxgscan.search.scope import Scope
from gxgscan.search.views import View, samples_for
from gxgscan.settings import SIGNIFICANCE


def reaches_interaction(pair: Codes, values: Floats, model: NullModel, n_features: int) -> bool:
    """Judge 2 x samples of codes as if the other features had no effect, without simulating those.

    Bonferroni's bound on the score's chi-square tail stands in for the search's permutations.
    """
    searched = comb(n_features, 2)
    p_study = _chi_square_p(pair, model) * searched
    if p_study > SIGNIFICANCE:
        return False
    strong = sum(_chi_square_p(feature[None], model) * n_features <= SIGNIFICANCE for feature in pair)
    test = interaction_test(pair, values, model)
    evidence = Evidence(2, p_study, test.p, test.p_solid, has_lower=strong > 0)
    return verdict(evidence, Family(searched, searched - comb(n_features - strong, 2))) == "interaction"


def _chi_square_p(codes: Codes, model: NullModel) -> float:
    called = codes[:, (codes >= 0).all(axis=0)]
    n_cells = np.count_nonzero(np.bincount(3 ** np.arange(len(codes)) @ called))
    if n_cells < 2:
        return 1.0
    rows = np.arange(len(codes))
    view = View.of(codes.__getitem__, Scope.of(rows), samples_for(model, False))
    return float(chdtrc(n_cells - 1, max(score_listed(view, rows[None]).finds["score"][0], 0)))
