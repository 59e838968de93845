"""The interaction test: whether the highest-order terms add to the covariates and all lower-order terms.

It is two tests that share the error rate. The product test has one degree of freedom, and is the more
powerful if each allele of one feature scales the effect of the other. The test of all cells finds any
pattern. Both come from the family's regression on the cells, adjusted for `nuisance` terms and relatives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from gxgscan.data import Codes, Flags, Floats
from gxgscan.followup.adjustment import Contrasts, adjusted_contrasts
from gxgscan.followup.nuisance import Nuisance
from gxgscan.followup.two_tests import TwoTests, effect_columns, shared_p
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import Cells, dosages, reciprocal
from gxgscan.models.links import Link
from gxgscan.models.regression import Columns, Fit, NestedFits, Regression

OWN_EFFECT_P = 0.01
"""Up to this p, a feature's own effect is large enough for a change of scale to make an interaction."""


@dataclass(frozen=True)
class InteractionModel:
    """All that the test of a combination allows for. Its methods take a batch of combinations of one order.

    `ordered` says of each combination whether all its features' levels have an order. If not, their product
    is not tested.
    """

    model: NullModel
    """The null model of the regressions, which take the samples to be independent."""
    nuisance: Nuisance | None = None
    main_effects: Sequence[Codes] = ()
    """The levels of the lead variants, strongest first, on which the latent scale is fitted."""
    scale: str | None = None
    """The one scale that decides. By default a p-value is the largest over the trait's transformations."""
    residuals: Floats | None = None
    """Samples x 2: the residuals from the covariates alone, which show own effects, and their variances."""
    by_level: bool = True
    """Whether the variance may differ between a feature's levels."""
    with_trend: bool = False
    """Whether a single feature is tested for its whole effect, and not for its departure from a trend."""
    approximate: bool = False
    """Whether to take the family's approximation of the covariates even if the exact fit is affordable."""
    fixed_slopes: bool = False
    """Whether a large study's test may take a quantitative trait's residuals, with no new slopes."""
    _prepared: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """What is costly to make from `model`. Copies that differ only in the other fields share it."""

    @classmethod
    def of(
        cls, model: NullModel, leads: Sequence[Codes] = (), within_genes: Sequence[Codes] = ()
    ) -> InteractionModel:
        """Return the test that allows for all that `model` knows, and for some lead variants."""
        related, model = model.relatedness, model.independent
        covariates = np.ascontiguousarray(model.design[:, 1:])
        columns = np.ascontiguousarray(dosages([*leads, *within_genes], len(model.values)))
        nuisance = Nuisance(covariates, columns, related.covariance if related else None, len(within_genes))
        residuals = np.column_stack([model.response - model.fitted, model.variances])
        return cls(model, nuisance, leads, residuals=residuals)

    def on(self, model: NullModel) -> InteractionModel:
        """Return the same test on another null model."""
        return self if model is self.model else replace(self, model=model, _prepared={})

    def without_nuisance(self) -> InteractionModel:
        return replace(self, nuisance=None)

    def plain(self) -> InteractionModel:
        """Return the test that allows for the null model alone."""
        return replace(self, nuisance=None, by_level=False)

    def given(self, cells: Cells, ordered: Flags) -> InteractionModel:
        """Return the test that also holds whatever of a signal's lead its cells do not show."""
        return self

    def unbinned(self, effects: Columns, cells: Cells, ordered: Flags) -> Columns:
        """Return a batch's effect sizes, with those of a continuous exposure in place of its bins'."""
        return effects

    @cached_property
    def fitted(self) -> NullModel:
        """The model that the regressions are fitted on: `model`, or its approximation."""
        model = self.model
        if not self.approximate and model.family.numbers_per_fit(model, 9) <= model.family.largest_exact_fit:
            return model
        fitted: NullModel = self._once("approximate", lambda: model.family.approximate(model) or model)
        return fitted

    def test(self, cells: Cells, ordered: Flags) -> Columns:
        """Return `p_product`, `p_cells`, `p_interaction` and `df`.

        `p_best` is `p_interaction` on its most favourable scale, where the scale can matter. `p_one_scale`
        is `p_product` on the main scale alone. Unlike a largest p, it is uniform under the null hypothesis.
        """
        return self._over_scales(cells, self.by_scale(cells, ordered, links=self.scale in self._links))

    def test_with_effects(self, cells: Cells, ordered: Flags) -> Columns:
        """Return the columns of both `test` and `effects`, from one set of fits."""
        family, links = self.model.family, self.scale in self._links
        regressions = self._regressions(cells, self.scale)
        names = self._tested(regressions, links)
        tests = self._tests({name: regressions[name] for name in [*names, family.effect_scale]}, ordered)
        scales = self._p_values({name: tests[name] for name in names}, links)
        return self._over_scales(cells, scales) | tests[family.effect_scale].effects()

    def _over_scales(self, cells: Cells, scales: dict[str, Columns]) -> Columns:
        if self.scale:
            scales = {self.scale: scales[self.scale]}
        product, of_cells, shared, df = (
            np.array([each[name] for each in scales.values()])
            for name in ("p_product", "p_cells", "p_interaction", "df")
        )
        family = self.model.family
        main = scales.get(family.main_scale(self.model)) or next(iter(scales.values()))
        matters = np.ones(len(cells), dtype=bool)
        if len(scales) > 1:
            # Where the scales cannot differ in truth, half the evidence will do on the weaker ones.
            matters = self.scale_matters(cells)
            weaker = self._once("weaker", partial(family.weaker_scales, self.model))
            lenient = np.outer([name in weaker for name in scales], ~matters)
            product[lenient] **= 2
            of_cells[lenient] **= 2
        p = shared_p(product.max(axis=0), of_cells.max(axis=0), df[0])
        best = np.where(matters, shared.min(axis=0), p["p_interaction"])
        return p | {"p_best": best, "p_one_scale": main["p_product"], "df": df[0]}

    def test_all_scales(self, cells: Cells, ordered: Flags) -> Columns:
        """Return `p_worst`, the largest `p_interaction` on any scale or link; or NaN if none can matter."""
        worst = np.full(len(cells), np.nan)
        if len(rows := np.flatnonzero(self.scale_matters(cells))):
            scales = self.by_scale(cells.take(rows), ordered[rows], links=True).values()
            worst[rows] = np.max([each["p_interaction"] for each in scales], axis=0)
        return {"p_worst": worst}

    def scale_matters(self, cells: Cells) -> Flags:
        """Return whether a change of scale could make an interaction. In a pair, both features must act."""
        if len(cells.shape) != 2 or self.residuals is None:
            return np.ones(len(cells), dtype=bool)
        totals = cells.totals(self.residuals, self._once("totals", partial(self.residuals.sum, axis=0)))
        p = []
        for feature in range(2):
            sums, variances = np.moveaxis(cells.by_level(totals, feature), 2, 0)
            is_seen = cells.by_level(cells.counts, feature) > 0
            df = is_seen.sum(axis=1) - 1
            p.append(chdtrc(df.clip(min=1), np.vecdot(sums**2, reciprocal(variances * is_seen))))
        return np.asarray(np.max(p, axis=0) <= OWN_EFFECT_P)

    def by_scale(
        self, cells: Cells, ordered: Flags, *, links: bool, also: str | None = None
    ) -> dict[str, Columns]:
        """Return the p-values and `df` on each transformation of the trait, or on `scale` if that is set.

        With `links`, return them on every transformation and every link.
        """
        regressions = self._regressions(cells, also or self.scale)
        tests = self._tests({name: regressions[name] for name in self._tested(regressions, links)}, ordered)
        return self._p_values(tests, links)

    def _tested(self, names: Iterable[str], links: bool) -> list[str]:
        """Return those of the family's regressions whose p-values are needed."""
        family = self.model.family
        if self.scale and not links:
            return [self.scale]
        return [name for name in names if name == family.scale or name != family.effect_scale]

    def _tests(self, regressions: dict[str, Regression], ordered: Flags) -> dict[str, TwoTests]:
        tests = {name: TwoTests(each, ordered, self.with_trend) for name, each in regressions.items()}
        adjusted = self._adjusted([(each.regression, each.full) for each in tests.values()])
        for each, contrasts in zip(tests.values(), adjusted or [], strict=False):
            each.adjust(contrasts)
        return tests

    def _p_values(self, tests: dict[str, TwoTests], links: bool) -> dict[str, Columns]:
        found = {name: each.p() for name, each in tests.items()}
        if links and len((own := tests[self.model.family.scale]).regression.cells.shape) > 1:
            found = {name: found[name] | {"beta": each.beta} for name, each in tests.items()}
            found |= {name: own.p_on(each) for name, each in self._links.items()}
        return found

    def regression(self, cells: Cells) -> tuple[Regression, NestedFits]:
        """Return the regression on the trait's own scale, and its test of the highest-order terms."""
        regression = self.fitted.regression(cells)
        regression = regression if self.by_level else regression.with_one_variance()
        return regression, regression.compare(regression.contrasts)

    def effects(self, cells: Cells, ordered: Flags) -> Columns:
        """Return `beta` and `se` of the product, or of one feature's trend, with its counts."""
        regression, test = self.regression(cells)
        adjustment = self.effect_adjustment(regression, test)
        return effect_columns(regression, test.full, regression.product_effect(test), adjustment, ordered)

    def effect_adjustment(self, regression: Regression, test: NestedFits) -> tuple[Floats, Floats]:
        """Return what the nuisance terms and relatives add to `beta`, and the factor by which `se` grows."""
        if not (adjusted := self._adjusted([(regression, test.full)])):
            return np.zeros(len(regression.cells)), np.ones(len(regression.cells))
        return Contrasts.of(regression, test.full).change_to(adjusted[0])

    @cached_property
    def _links(self) -> dict[str, Sequence[Link]]:
        return self.model.family.links(self.model)

    @property
    def has_links(self) -> bool:
        """Whether a verdict must also hold on scales that `test` leaves out."""
        return self.scale is None and bool(self._links)

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self._prepared:
            self._prepared[name] = make()
        return self._prepared[name]

    def _regressions(self, cells: Cells, also: str | None) -> dict[str, Regression]:
        model = self.fitted
        also = also if also == "log" else None  # Every other scale is made anyway.
        prepared = self._once(
            f"{model is self.model} {also}",
            lambda: model.family.prepare_scales(model, self.main_effects, also),
        )
        regressions: dict[str, Regression] = prepared(cells, self.fixed_slopes)
        return {
            name: each if self.by_level else each.with_one_variance() for name, each in regressions.items()
        }

    def _adjusted(self, fits: list[tuple[Regression, Fit]]) -> list[Contrasts] | None:
        """Return the contrasts of some full fits of one batch, or None if no row needs adjusting."""
        if self.nuisance is None:
            return None
        terms = self.nuisance.terms(fits[0][0].cells)
        wanted = (terms.any | (self.nuisance.relatives is not None)) & fits[0][0].contrasts.any(axis=(1, 2))
        if not wanted.any():
            return None
        models = [self.model] if self.fitted is self.model else [self.model, self.fitted]
        return adjusted_contrasts(fits, terms, [each.design[:, 1:] for each in models], wanted)


@dataclass(frozen=True)
class InteractionTest:
    """The test of one combination. Its numbers are NaN where the cells leave nothing to test."""

    p: float
    """`p_interaction`: the smaller of the next two, corrected for that choice."""
    p_product: float
    p_cells: float
    df: int
    """The degrees of freedom of `p_cells`."""
    p_without_sparse_cells: float
    """`p` without the cells of a few samples."""
    beta: float
    """The coefficient of the product of the levels, in log odds or the trait's units."""
    se: float


def interaction_test(
    codes: ArrayLike, model: NullModel | InteractionModel, *, ordered: bool = True
) -> InteractionTest:
    """Test the highest-order terms of one combination; for a single feature, its main effect.

    Parameters
    ----------
    codes
        Features x samples: levels from 0, or -1 for a missing call.
    model
        The trait's null model on the same samples, or a test that was made from it.
    ordered
        Whether every feature's levels have an order. If not, their product is not tested.

    Returns
    -------
    InteractionTest
    """
    cells, flags = Cells.of(np.asarray(codes, dtype=np.int8)[None]), np.array([ordered])
    tests = model if isinstance(model, InteractionModel) else InteractionModel.of(model)
    tests = replace(tests, with_trend=True)
    with single_threaded_algebra():
        p, effects = tests.test(cells, flags), tests.effects(cells, np.array([True]))
        checked = tests.test(cells.at_least(tests.model.family.sparse_cell), flags)["p_interaction"]
    shared, product, of_cells = (p[name].item() for name in ("p_interaction", "p_product", "p_cells"))
    beta, se = effects["beta"].item(), effects["se"].item()
    return InteractionTest(shared, product, of_cells, int(p["df"].item()), checked.item(), beta, se)
