"""The interaction test: whether the highest-order terms add to the covariates and all lower-order terms.

It is two tests that share the error rate. The product test has one degree of freedom, and is the more
powerful if each allele of one feature scales the effect of the other. The test of all cells finds any
pattern. Both come from the family's regression on the cells, adjusted for `nuisance` terms and relatives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtr, chdtrc, chdtri

from gxgscan.data import Codes, Flags, Floats, Integers
from gxgscan.followup.adjustment import Contrasts, adjusted_contrasts, carried_over
from gxgscan.followup.nuisance import Nuisance
from gxgscan.models import NullModel, single_threaded_algebra
from gxgscan.models.cells import (
    Cells,
    degrees_of_freedom,
    dosages,
    orthogonal_to,
    padding,
    product_term,
    reciprocal,
)
from gxgscan.models.links import Link, misfits
from gxgscan.models.regression import Columns, Fit, NestedFits, Regression

EFFECT_COLUMNS = ("beta", "se", "direction", "n", "joint_carriers")
DOUBLED_UP_TO = 0.1
"""Above this, doubling the smaller of two p-values would be far too cautious, so its exact chance is used."""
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
        related = model.relatedness
        model = related.independent if related else model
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

        `p_best` is `p_interaction` on its most favourable scale, where the scale can matter.
        """
        return self._over_scales(cells, self.by_scale(cells, ordered, links=self.scale in self._links))

    def test_with_effects(self, cells: Cells, ordered: Flags) -> Columns:
        """Return the columns of both `test` and `effects`, from one set of fits."""
        family = self.model.family
        tests = self._tests(cells, ordered, self.scale, with_effects=True)
        own = tests[family.scale] if family.effect_scale == family.scale else tests.pop(family.effect_scale)
        return self._over_scales(cells, self._p_values(tests, self.scale in self._links)) | own.effects()

    def _over_scales(self, cells: Cells, scales: dict[str, Columns]) -> Columns:
        if self.scale:
            scales = {self.scale: scales[self.scale]}
        product, of_cells, shared, df = (
            np.array([each[name] for each in scales.values()])
            for name in ("p_product", "p_cells", "p_interaction", "df")
        )
        matters = np.ones(len(cells), dtype=bool)
        if len(scales) > 1:
            # Where the scales cannot differ in truth, half the evidence will do on the weaker ones.
            matters = self.scale_matters(cells)
            weaker = self._once("weaker", partial(self.model.family.weaker_scales, self.model))
            lenient = np.outer([name in weaker for name in scales], ~matters)
            product[lenient] **= 2
            of_cells[lenient] **= 2
        p = _shared_p(product.max(axis=0), of_cells.max(axis=0), df[0])
        return p | {"p_best": np.where(matters, shared.min(axis=0), p["p_interaction"]), "df": df[0]}

    def test_all_scales(self, cells: Cells, ordered: Flags) -> Columns:
        """Return the largest p-values on any scale, links included; or NaN where the scale cannot matter.

        `p_worst` is that of `p_interaction`. `p_all_scales` is that of `p_product`, or 1 if its sign changes.
        """
        found = {name: np.full(len(cells), np.nan) for name in ("p_worst", "p_all_scales")}
        if len(rows := np.flatnonzero(self.scale_matters(cells))):
            scales = self.by_scale(cells.take(rows), ordered[rows], links=True).values()
            signs = np.sign([each["beta"] for each in scales if "beta" in each])
            largest = np.max([each["p_product"] for each in scales], axis=0)
            found["p_all_scales"][rows] = np.maximum(largest, np.ptp(signs, axis=0) > 0 if len(signs) else 0)
            found["p_worst"][rows] = np.max([each["p_interaction"] for each in scales], axis=0)
        return found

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
        """Return the p-values and `df` on each transformation of the trait, and with `links` on those too."""
        return self._p_values(self._tests(cells, ordered, also or self.scale), links)

    def _tests(
        self, cells: Cells, ordered: Flags, also: str | None, *, with_effects: bool = False
    ) -> dict[str, _Tests]:
        family = self.model.family
        tests = {
            name: _Tests(regression, ordered, self.with_trend)
            for name, regression in self._regressions(cells, also).items()
            if with_effects or name == family.scale or name != family.effect_scale
        }
        adjusted = self._adjusted([(each.regression, each.full) for each in tests.values()], cells)
        for each, contrasts in zip(tests.values(), adjusted or [], strict=False):
            each.adjust(contrasts)
        return tests

    def _p_values(self, tests: dict[str, _Tests], links: bool) -> dict[str, Columns]:
        found, own = {name: each.p() for name, each in tests.items()}, tests[self.model.family.scale]
        if links and len(own.regression.cells.shape) > 1:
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
        return _effects(regression, test.full, regression.product_effect(test), adjustment, ordered)

    def effect_adjustment(self, regression: Regression, test: NestedFits) -> tuple[Floats, Floats]:
        """Return what the nuisance terms and relatives add to `beta`, and the factor by which `se` grows."""
        if not (adjusted := self._adjusted([(regression, test.full)], regression.cells)):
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

    def _adjusted(self, fits: list[tuple[Regression, Fit]], cells: Cells) -> list[Contrasts] | None:
        """Return the contrasts of some full fits of one batch, or None if no row needs adjusting."""
        if self.nuisance is None:
            return None
        terms = self.nuisance.terms(cells)
        wanted = (terms.any | (self.nuisance.relatives is not None)) & fits[0][0].contrasts.any(axis=(1, 2))
        if not wanted.any():
            return None
        models = [self.model] if self.fitted is self.model else [self.model, self.fitted]
        return adjusted_contrasts(fits, terms, [each.design[:, 1:] for each in models], wanted)


class _Tests:
    """The two tests of a batch on one scale. `adjust` changes their statistics."""

    def __init__(self, regression: Regression, ordered: Flags, with_trend: bool) -> None:
        self.regression, self._contrasts, self._ordered = regression, regression.contrasts, ordered
        self._without_trend = len(regression.cells.shape) == 1 and not with_trend
        if self._without_trend:
            self._contrasts = orthogonal_to(self._contrasts, product_term(regression.cells))
        # The product test holds at zero, in both models, the contrasts that the product cannot make.
        self._others = orthogonal_to(self._contrasts, product_term(regression.cells))
        self._df = degrees_of_freedom(self._contrasts)
        self._has_product = ordered & (degrees_of_freedom(self._others) < self._df)
        of_cells = of_product = regression.compare(self._contrasts)
        if (self._has_product & (self._df > 1)).any():
            of_product = regression.compare(self._contrasts, of_cells.reduced, self._others)
        self._of_cells, self._with_product = of_cells, None if of_product is of_cells else of_product.full
        self.full = of_cells.full
        self._unadjusted = self._adjusted = Contrasts.of(regression, of_cells.full)
        self._statistics = of_product.statistic, of_cells.statistic
        self._p = of_product.p, of_cells.p

    def adjust(self, adjusted: Contrasts) -> None:
        before, after = (self._chi_squares(each) for each in (self._adjusted, adjusted))
        statistics = tuple(map(carried_over, self._statistics, before, after))
        tails = self._tails(*statistics)
        unchanged = after[1] == before[1]
        self._p = np.where(unchanged, self._p[0], tails[0]), np.where(unchanged, self._p[1], tails[1])
        self._statistics, self._adjusted = (statistics[0], statistics[1]), adjusted

    @property
    def beta(self) -> Floats:
        return self._adjusted.wald()[1]

    def effects(self) -> Columns:
        """Return the columns of `InteractionModel.effects`, for combinations of two or more features."""
        estimates = self.regression.product_effect(self._of_cells, self._with_product)
        adjustment = self._unadjusted.change_to(self._adjusted)
        return _effects(self.regression, self.full, estimates, adjustment, self._ordered)

    def p(self) -> Columns:
        return self._columns(*self._p)

    def p_on(self, links: Sequence[Link]) -> Columns:
        """Return the p-values on another scale, or on that one of a range where they are largest."""
        contrasts = self._contrasts
        predictors, variances = self.regression.cell_predictors(self.full)
        # The cells keep their main effects, whatever explains them, and take the adjusted interaction.
        covariance = contrasts.mT @ (contrasts * variances[:, :, None]) + padding(contrasts)
        gaps = self._adjusted.values - np.vecmat(predictors, contrasts)
        pulls = np.linalg.solve(covariance, gaps[:, :, None])[:, :, 0]
        predictors = predictors + variances * np.matvec(contrasts, pulls)
        ratios = np.linalg.solve(covariance, self._adjusted.covariance - padding(contrasts))
        inflation = np.trace(ratios, axis1=1, axis2=2) / self._df.clip(min=1)
        variances = variances * np.where(inflation > 0, inflation, 1)[:, None]

        links = [lambda values: (values, np.ones_like(values)), *links]
        of_cells = misfits(predictors, variances, contrasts, links)
        of_product = (of_cells - misfits(predictors, variances, self._others, links)).clip(min=0)
        statistics = (
            carried_over(own, each[0], each[1:])
            for own, each in zip(self._statistics, (of_product, of_cells), strict=True)
        )
        found = self._columns(*self._tails(*statistics))
        worst = np.nan_to_num(found["p_interaction"]).argmax(axis=0), np.arange(len(predictors))
        return {name: values[worst] if values.ndim > 1 else values for name, values in found.items()}

    def _chi_squares(self, contrasts: Contrasts) -> tuple[Floats, Floats]:
        of_cells, beta, information = contrasts.wald()
        of_product = beta**2 * information
        # A single feature's product term is its trend.
        return of_product, of_cells - of_product * self._without_trend

    def _tails(self, of_product: Floats, of_cells: Floats) -> tuple[Floats, Floats]:
        return self.regression.tail(of_product, np.ones_like(self._df)), self.regression.tail(
            of_cells, self._df
        )

    def _columns(self, p_product: Floats, p_cells: Floats) -> Columns:
        p_product = np.where(self._has_product, np.where(self._df > 1, p_product, p_cells), np.nan)
        return _shared_p(p_product, p_cells, self._df) | {"df": self._df}


def _effects(
    regression: Regression,
    full: Fit,
    estimates: tuple[Floats, Floats],
    adjustment: tuple[Floats, Floats],
    ordered: Flags,
) -> Columns:
    """Return `EFFECT_COLUMNS`, given the product term's `beta` and `se`, and their `effect_adjustment`."""
    beta, se = np.where(ordered, [estimates[0] + adjustment[0], estimates[1] * adjustment[1]], np.nan)
    direction = np.sign(Contrasts.of(regression, full).wald()[1])  # An infinite beta has one too.
    counts = regression.cells.counts.sum(axis=1), regression.cells.joint_carriers
    return dict(zip(EFFECT_COLUMNS, (beta, se, direction, *counts), strict=True))


def _shared_p(p_product: Floats, p_cells: Floats, df: Integers) -> Columns:
    """Return the two p-values and `p_interaction`, which is twice the smaller up to `DOUBLED_UP_TO`.

    It is `p_cells` where the two are one test, as in a 2 x 2 table, and where there is no product to test.
    """
    smaller = np.minimum(p_product, p_cells)
    shared = 2 * smaller
    for each in np.unique(df[df > 1]).tolist():
        rows = (df == each) & (shared > DOUBLED_UP_TO)
        shared[rows] = np.interp(smaller[rows], *_chance_of_smaller_p(each))
    p = np.where((df > 1) & ~np.isnan(p_product), shared, p_cells)
    return {"p_product": p_product, "p_cells": p_cells, "p_interaction": p}


@cache
def _chance_of_smaller_p(df: int) -> tuple[Floats, Floats]:
    """Return a grid of p, and for each the null chance that `p_product` or `p_cells` is at most that.

    The cells' chi-square is the product's plus an independent one, so this is an integral over the product's
    z. Just above `DOUBLED_UP_TO`, a straight line lies over it and joins it to the doubled p-values.
    """
    grid, (nodes, weights) = np.linspace(DOUBLED_UP_TO / 2, 1, 191), np.polynomial.legendre.leggauss(24)
    limits = np.sqrt(chdtri(1, grid))
    z = limits[:, None] * (nodes + 1) / 2
    neither = np.exp(-(z**2) / 2) * chdtr(df - 1, chdtri(df, grid)[:, None] - z**2) @ weights
    chances = 1 - neither * limits / np.sqrt(2 * np.pi)
    return grid, np.maximum(chances, np.linspace(DOUBLED_UP_TO, 1, len(grid)))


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
