"""What the search for interactions needs before it starts: its null model and its critical values.

The papers rank combinations by joint association, which main effects dominate. So the same tables are also
searched by their interaction statistics, and every combination that could pass the correction for the whole
search is handed to the follow-up, which tests it by regression. None of this depends on the null draws.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from gxgscan.data import Features, Flags, Floats, Integers
from gxgscan.engine import CriticalValues
from gxgscan.errors import InputError
from gxgscan.models import Family, NullModel
from gxgscan.search.main_effects import find_main_effects, modified_effects, select_forwards, summed_effects
from gxgscan.search.packed import PackedFeatures
from gxgscan.search.selection import SearchData
from gxgscan.settings import SIGNIFICANCE

MAIN_EFFECT_SHARE = 0.25
"""The share of the error rate that is set aside for the combinations that hold a main effect."""
WORTH_ADJUSTING = 0.03
"""The tests adjust for the main effects only if those explain this share of the residual variance."""
ROOT_MARGIN = 1.0
"""A combination is tested if the square root of its table's chi-square is within this of significance.

For example, if the correction calls for a chi-square of 36, the critical value is (6 - 1)^2 = 25. The gap
allows for the regression, which differs from the table by Firth's penalty and by refitting the covariates.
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
    alpha: float = SIGNIFICANCE

    def correction(self, has_main_effect: Flags | bool) -> Floats:
        """Return the factor that turns `p_interaction` into `p_interaction_adj`: Bonferroni's, weighted."""
        set_aside = MAIN_EFFECT_SHARE * (self.with_main_effect > 0)
        extra = np.multiply(has_main_effect, set_aside) / max(self.with_main_effect, 1)
        share = (1 - set_aside) / self.searched + extra
        return np.asarray(self.n_orders / share)

    @cached_property
    def critical_values(self) -> Floats:
        """`CriticalValues.by_df`: the table statistics from which a combination is tested."""
        alphas = self.alpha / self.correction(np.array([[False], [True]]))
        roots = np.sqrt(chdtri(np.arange(_MOST_DF + 1).clip(min=1), alphas))
        return np.asarray((roots - ROOT_MARGIN) ** 2)


@dataclass(frozen=True)
class InteractionSearch:
    """The main effects of a run, and the null model and corrections that follow from them."""

    model: NullModel
    """The null model of the search for candidates, which adjusts for `adjusted_for` too."""
    adjusted_for: Integers
    """The features, as rows of `Features`, whose main effects are adjusted for."""
    main_effects: Integers
    """The features that are significant alone, by Bonferroni's correction for the single features."""
    testing: dict[int, MultipleTesting]
    """For each order above 1 that was asked for."""
    leads: Integers
    """The main effects that are no proxies of stronger ones, strongest first."""
    summed_effects: Floats
    """Each sample's sum of the leads' effects."""
    modified: Integers
    """The leads whose effects differ with the covariates. `model` holds those differences too."""
    tested_model: NullModel
    """`model` without them, on which the candidates are tested."""

    def corrections(self, combinations: Integers) -> Floats:
        """Return each combination's correction. `combinations` is n x order, and holds rows of `Features`."""
        has_main_effect = np.asarray(np.isin(combinations, self.main_effects).any(axis=1))
        return self.testing[combinations.shape[1]].correction(has_main_effect)

    def critical_values(self, order: int, packed: PackedFeatures) -> CriticalValues:
        """Return the critical values for a scan of `packed`."""
        is_main_effect = np.isin(packed.space.members, self.main_effects).astype(np.int64)
        # A prediction from relatives takes part of every interaction out of the tables.
        deflation = self.model.relatedness.deflation if self.model.relatedness else 1
        return CriticalValues(
            self.testing[order].critical_values * deflation, is_main_effect, packed.state_levels
        )


def prepare_interactions(data: SearchData, features: Features) -> InteractionSearch:
    """Find the main effects, and from them the null model and the correction of the interaction tests."""
    check_scale(data.model.family, data.model.values, data.settings.scale)
    main_effects, alpha = find_main_effects(data)
    # A pathway holds its product with any of its genes, so adjusting for it could fake an interaction.
    kinds = features.table["kind"].to_numpy()[main_effects]
    tried = main_effects[kinds != "pathway"][:_MOST_MAIN_EFFECTS_TRIED].tolist()
    model = data.model.independent
    leads, explained = select_forwards(
        ((each, data.observed_codes(slice(each, each + 1))[0]) for each in tried), model, alpha
    )
    summed = summed_effects(list(leads.values()), model)
    adjusted = with_leads = data.model.with_covariate(summed) if explained >= WORTH_ADJUSTING else None
    if modified := modified_effects(leads, data, with_leads or data.model):
        adjusted = data.model.with_covariate(np.column_stack([summed, sum(modified.values())]))
    chosen = np.array(list(leads), dtype=np.int64)
    orders = [order for order in data.settings.orders if order > 1]
    parts = [(feature,) for feature in main_effects.tolist()]
    testing = {}
    for order in orders:
        space = data.packed(order).space
        testing[order] = MultipleTesting(
            searched=space.size(order),
            with_main_effect=space.count_containing(order, parts),
            n_orders=len(orders),
            alpha=data.settings.alpha,
        )
    return InteractionSearch(
        model=adjusted or data.model,
        adjusted_for=chosen if adjusted else chosen[:0],
        main_effects=np.sort(main_effects),
        testing=testing,
        leads=chosen,
        summed_effects=summed,
        modified=np.array(list(modified), dtype=np.int64),
        tested_model=with_leads or data.model,
    )


def check_scale(family: Family, values: Floats, scale: str | None) -> None:
    """Refuse a scale that a trait of this family, with these values, does not have."""
    names = family.scale_names(values)
    if scale is not None and scale not in names:
        cause = " with a value of 0 or less" if (scale, family.scale) == ("log", "raw") else ""
        raise InputError(
            f'A {family.name} trait{cause} has no `scale="{scale}"`. Choose from: {", ".join(names)}.'
        )
