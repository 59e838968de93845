"""What the search for interactions needs before it starts: its null model and its critical values.

The papers rank combinations by joint association, which main effects dominate. So the same tables are also
searched by their interaction statistics, and every combination that could pass the correction for the whole
search is handed to the follow-up, which tests it by regression. None of this depends on the null draws.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chdtri

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers
from gxgscan.engine import CriticalValues
from gxgscan.models import NullModel
from gxgscan.models.cells import reciprocal
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.selection import SearchData
from gxgscan.settings import FEWEST_PEOPLE, SIGNIFICANCE

MAIN_EFFECT_SHARE = 0.25
"""The share of the error rate that is set aside for the combinations that hold a main effect."""
WORTH_ADJUSTING = 0.03
"""Main effects that explain less of the trait's variance add as little to a chi-square, and are left in."""
ROOT_MARGIN = 1.0
"""A table's statistic may be this far below the critical value, in square roots, and still be tested.

The regression differs from it by Firth's penalty, and by refitting the covariates.
"""
_MOST_MAIN_EFFECTS_TRIED = 5000
_MOST_DF = 128


@dataclass(frozen=True)
class MultipleTesting:
    """How many combinations of one order were searched, which sets the correction of their tests."""

    searched: int
    with_main_effect: int = 0
    """How many of them hold a feature that is significant alone."""
    n_orders: int = 1
    """The orders above 1 in the run, which share the error rate."""

    def correction(self, has_main_effect: Flags | bool) -> Floats:
        """Return the factor that turns `p_interaction` into `p_interaction_adj`: Bonferroni's, weighted."""
        extra = MAIN_EFFECT_SHARE * (self.with_main_effect > 0)
        share = (1 - extra) / self.searched + np.multiply(has_main_effect, extra) / max(
            self.with_main_effect, 1
        )
        return np.asarray(self.n_orders / share)

    @cached_property
    def critical_values(self) -> Floats:
        """`CriticalValues.by_df`: the table statistics from which a combination is tested."""
        levels = SIGNIFICANCE / self.correction(np.array([[False], [True]]))
        roots = np.sqrt(chdtri(np.arange(_MOST_DF + 1).clip(min=1), levels))
        return np.asarray((roots - ROOT_MARGIN) ** 2)


@dataclass(frozen=True)
class InteractionSearch:
    model: NullModel
    """The null model of the interaction tests, which adjusts for `adjusted_for` too."""
    adjusted_for: Integers
    """The features, as rows of `Features`, whose main effects are adjusted for."""
    main_effects: Integers
    """The features that are significant alone, by Bonferroni's correction for the single features."""
    testing: dict[int, MultipleTesting]
    """For each order above 1 that was asked for."""

    def corrections(self, combinations: Integers) -> Floats:
        """Return the correction of each of some combinations x order rows of `Features`."""
        has_main_effect = np.asarray(np.isin(combinations, self.main_effects).any(axis=1))
        return self.testing[combinations.shape[1]].correction(has_main_effect)

    def critical_values(self, order: int, packed: PackedFeatures) -> CriticalValues:
        """Return the critical values for a scan of `packed`."""
        is_marked = np.isin(packed.space.members, self.main_effects).astype(np.int64)
        return CriticalValues(self.testing[order].critical_values, is_marked, packed.state_levels)


def prepare_interactions(data: SearchData) -> InteractionSearch:
    """Find the main effects, and from them the null model and the correction of the interaction tests."""
    singles, levels = data.singles.on_all_samples(), data.observed_levels
    features = singles.combinations[:, 0]
    counts = levels[data.all_features.locate(features), 1:]
    df = np.count_nonzero(counts, axis=1) - 1
    if data.candidates:  # A burden of variants that were chosen on the trait has used a df for each.
        df = np.maximum(df, np.diff(data.candidates.gene_starts)[features])
    level = SIGNIFICANCE / len(features)
    p = chdtrc(df.clip(min=1), singles.hits["deviance"].clip(min=0))
    # If one or two people made a main effect, every p-value in the report would move with their trait.
    p[counts.sum(axis=1) - counts.max(axis=1) < FEWEST_PEOPLE] = 1
    main_effects = features[np.lexsort([features, -singles.hits["deviance"]])]
    main_effects = main_effects[np.isin(main_effects, features[p <= level])]
    chosen, score = _select_main_effects(data, main_effects[:_MOST_MAIN_EFFECTS_TRIED], level)
    model = data.model.with_covariate(score) if len(chosen) else None
    orders = [order for order in data.settings.orders if order > 1]
    parts = [(feature,) for feature in main_effects.tolist()]
    testing = {}
    for order in orders:
        space = data.packed(order).space
        testing[order] = MultipleTesting(
            space.index(order).size, space.count_containing(order, parts), len(orders)
        )
    return InteractionSearch(
        model or data.model, chosen if model else chosen[:0], np.sort(main_effects), testing
    )


def _select_main_effects(data: SearchData, features: Integers, level: float) -> tuple[Integers, Floats]:
    """Select forwards among `features`, strongest first. Return those chosen, and their summed effects.

    A feature is chosen if it is still significant on what those before it leave, so the LD partners of a
    main effect are not. Nothing is chosen if together they explain too little to matter.
    """
    model, chosen, effects = data.model, [], []
    left = model.response - model.fitted
    total = left @ left
    for feature in features.tolist():
        codes = data.observed_codes(slice(feature, feature + 1))[0]
        sums, variances = (_sum_by_level(codes, each) for each in (left, model.variances))
        chi_square = sums**2 @ reciprocal(variances) * total / max(left @ left, 1e-9 * total)
        if chdtrc(np.count_nonzero(variances) - 1, chi_square) <= level:
            left = left - _level_means(codes, left)
            chosen.append(feature)
            effects.append(codes)
    if 1 - left @ left / total < WORTH_ADJUSTING:
        return np.empty(0, np.int64), np.zeros(0)
    # The effects are those on the trait's own scale. Fitting each in turn, twice, lets them settle.
    left = start = model.family.score_residuals(model)[0]
    for codes in effects * 2:
        left = left - _level_means(codes, left)
    return np.array(chosen), start - left


def _sum_by_level(codes: Codes, values: Floats) -> Floats:
    """Sum a value for each sample by the feature's level, without the missing calls."""
    return np.asarray(np.bincount(codes - MISSING, values, minlength=2)[1:], dtype=np.float64)


def _level_means(codes: Codes, values: Floats) -> Floats:
    """Return, for each sample, the mean of `values` at its level; 0 for a missing call."""
    means = _sum_by_level(codes, values) * reciprocal(_sum_by_level(codes, np.ones(len(values))))
    return np.append(means, 0)[codes]
