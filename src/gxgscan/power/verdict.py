"""One replicate's run, and whether its causal pair would be called an interaction in a larger search."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from gxgscan.analysis import analyse
from gxgscan.data import Codes, EffectSelection, Features, Trait, no_exclusions
from gxgscan.execution import Tasks, memory_limit_gb
from gxgscan.features.arrays import feature_table
from gxgscan.followup import RunTests, Search, verdicts_of
from gxgscan.inputs import Inputs
from gxgscan.io.structure_files import StructureFiles
from gxgscan.power.scenario import PlannedSearch
from gxgscan.search import Ranking
from gxgscan.search.interactions import MultipleTesting
from gxgscan.settings import SIGNIFICANCE, Execution, SearchSettings, StructureSettings

Answer = TypeVar("Answer")

_UNRELATED = StructureFiles(StructureSettings(estimate=False))
"""Simulated people are unrelated, and any ancestry is among their covariates."""
# A study makes thousands of runs, so what they all share is made once.
_no_table, _memory_limit_gb = cache(no_exclusions), cache(memory_limit_gb)


def search_codes(
    codes: Codes,
    trait: Trait,
    conclude: Callable[[Ranking], Answer],
    selector: EffectSelection | None = None,
    exposure: pd.Series[float] | None = None,
    **settings: Any,
) -> Answer:
    """Analyse features x samples codes, which are named by their numbers, without draws, folds or tables."""
    features = Features(
        _numbered_features(len(codes)), trait.samples, codes, _no_variants(), _no_table(), selector=selector
    )
    columns = {} if exposure is None else {"exposure": exposure}
    settings = {
        "n_permutations": 0,
        "folds": 0,
        "follow_up": False,
        "exposure": next(iter(columns), None),
    } | settings
    inputs = Inputs(trait, lambda _: features, columns, structure=_UNRELATED)
    execution = Execution(threads=1, max_memory_gb=_memory_limit_gb())
    return cast(Answer, analyse(inputs, SearchSettings(**settings), execution, conclude))


_numbered_features = cache(lambda count: feature_table(list(map(str, range(count)))))
_no_variants = cache(pd.DataFrame)


def reaches_interaction(
    codes: Codes, trait: Trait, search: PlannedSearch, exposure: pd.Series[float] | None = None
) -> bool:
    """Return whether two features (2 x samples), or one and an exposure, would get the interaction verdict.

    The pair gets a run's tests, with the correction of the whole search. The search's other features are
    taken to have no effect. The run's tables are not made, since they take ten times as long.
    """
    return search_codes(codes, trait, partial(_judge, search=search), exposure=exposure, follow_up=True)


def _judge(ranking: Ranking, search: PlannedSearch) -> bool:
    """Give a run's one pair its verdict, with the correction of the planned search."""
    plan = ranking.plan
    df = np.count_nonzero(plan.data.observed_levels[:, 1:], axis=1) - 1
    is_main_effect = (
        chdtrc(df.clip(min=1), ranking.singles.hits["score"].clip(min=0)) * search.features <= SIGNIFICANCE
    )
    with_main_effect = min(int(is_main_effect @ search.with_each) - int(is_main_effect.all()), search.tests)
    correction = MultipleTesting(search.tests, with_main_effect).correction(bool(is_main_effect.any()))

    run = RunTests.of(
        plan.features,
        plan.trait,
        plan.data.model,
        plan.interactions,
        candidates=[],
        scale=None,
        alpha=SIGNIFICANCE,
    )
    row = {"order": 2, "score": 0.0, "p_study": np.nan, "correction": correction.item(), "is_candidate": True}
    found = Search(pd.DataFrame([row]), [(0, 1)], plan.features, run, set(), {2: 0})
    return verdicts_of(found, Tasks(1)) == ["interaction"]
