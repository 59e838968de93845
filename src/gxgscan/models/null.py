"""The null model: the trait as the covariates alone explain it. Every score and test starts from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Floats, Integers, Trait
from gxgscan.errors import InputError
from gxgscan.models.algebra import single_threaded_algebra, weighted_products
from gxgscan.models.design import covariate_design, nothing_excluded, widened
from gxgscan.models.mixed import Relatedness, family_factor, with_relatives
from gxgscan.models.singles import SingleTests

if TYPE_CHECKING:
    from gxgscan.engine import NullDraws, Residuals, Statistic
    from gxgscan.models.cells import Cells
    from gxgscan.models.family import Family
    from gxgscan.models.regression import Regression

_MATCHING_DRAWS = 16
_CALLS_AT_A_TIME = 2_000_000


@dataclass(frozen=True)
class NullModel:
    """A trait fitted on its covariates and offset. Every array has one row per sample."""

    family: Family
    values: Floats
    """The trait as it was given."""
    design: Floats
    """Samples x terms: the intercept, then orthogonal columns of variance 1 that span the covariates."""
    offset: Floats | None
    """A known part of each sample's log odds, or of its value of a quantitative trait."""
    response: Floats
    """What the search scores: 0 or 1, or a quantitative trait's normalised residuals with variance 1."""
    fitted: Floats
    """The expected response: risks that sum to the number of cases, or zeros for a quantitative trait."""
    variances: Floats
    """The variance of the response: risk x (1 - risk), or ones."""
    strata: Integers
    """The groups, numbered from 0, within which a continuous response is shuffled."""
    groups: Integers | None = None
    """If set, samples with the same number share a row of `design`, and regressions use their totals."""
    coefficients: Floats | None = None
    """The fitted coefficient of each column of `design`, for regressions that need a starting point."""
    excluded: pd.DataFrame = field(default_factory=nothing_excluded)
    """The covariates that were left out, as rows of `excluded.tsv`."""
    relatedness: Relatedness | None = None
    """Set if the samples include relatives whose traits are alike."""
    without_chromosome: Callable[[str], NullModel | None] | None = None
    """Under `loco`: fits the model whose prediction leaves out a chromosome, if there is one."""

    @property
    def adjusted(self) -> bool:
        """Whether the model has more than an intercept."""
        return self.design.shape[1] > 1 or self.offset is not None

    @property
    def independent(self) -> NullModel:
        """The model without any prediction from relatives, which takes the samples to be independent."""
        return self.relatedness.independent if self.relatedness else self

    @cached_property
    def n_cases(self) -> int | None:
        """The number of cases, or None if the trait's family has none."""
        return self.family.count_cases(self.values)

    @cached_property
    def n_groups(self) -> int:
        """The number of `groups`, which without any is the number of samples."""
        return len(self.values) if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def weighted_basis(self) -> Floats:
        """Samples x terms: columns that span `design`, and are orthonormal with `variances` as weights."""
        return self.design @ self.whitening.T

    @cached_property
    def whitening(self) -> Floats:
        """Terms x terms: the matrix that turns a row of `design` into one of `weighted_basis`."""
        # A category whose people were all censored before the first event has no weight.
        ridge = 1e-14 * self.variances.sum() * np.eye(self.design.shape[1])
        root = np.linalg.cholesky(weighted_products([self.design], self.variances) + ridge)
        return np.asarray(np.linalg.inv(root), dtype=np.float64)

    def regression(self, cells: Cells) -> Regression:
        """Return the regressions that add an effect for each cell to this model."""
        return self._prepared_regression(self, cells)

    @cached_property
    def _prepared_regression(self) -> Callable[[NullModel, Cells], Regression]:
        return self.family.prepare_regression(self)

    def with_covariate(self, values: Floats) -> NullModel | None:
        """Fit again with one more covariate, or samples x more terms.

        Return None if they add nothing, or leave no residuals.
        """
        with single_threaded_algebra():
            design = widened(self.design, values.reshape(len(values), -1).T)
            if design is self.design:
                return None
            try:
                model = self.family.fit(self.values, design, self.offset)
            except InputError:
                return None
        if not (related := self.relatedness):
            return model
        independent = related.independent.with_covariate(values) if related.is_predicted else model
        return replace(model, relatedness=replace(related, independent=independent or related.independent))

    def for_chromosome(self, chrom: object) -> NullModel:
        """Return the model against which to test one feature alone. Only under `loco` is it another."""
        return (self.without_chromosome(str(chrom)) if self.without_chromosome else None) or self

    def without_prediction(self) -> NullModel:
        """Return the model in which relatives change only the draws, so that main effects stay whole."""
        if not (related := self.relatedness) or not related.is_predicted:
            return self
        model = related.independent
        return replace(model, relatedness=Relatedness(related.covariance, model, is_predicted=False))

    @property
    def absorbs_main_effects(self) -> bool:
        """Whether a prediction in `design` holds part of each feature's own effect."""
        return bool(self.without_chromosome or (self.relatedness and self.relatedness.is_predicted))

    def single_deviances(self, codes: Codes, chroms: Sequence[object]) -> Floats:
        """Return each feature's own deviance, which replaces the engine's if `absorbs_main_effects`.

        `codes` is features x samples, and `chroms` has each feature's chromosome.
        """
        return self._test_singles(SingleTests.deviances, codes, chroms, np.zeros(len(codes)))

    def single_effects(self, codes: Codes, chroms: Sequence[object]) -> tuple[Floats, Floats]:
        """Return each feature's effect for one level more, and its standard error, allowing for relatives."""
        beta, se = self._test_singles(SingleTests.effects, codes, chroms, np.zeros((len(codes), 2))).T
        return beta, se

    def _test_singles(
        self,
        test: Callable[[SingleTests, Codes], Floats],
        codes: Codes,
        chroms: Sequence[object],
        out: Floats,
    ) -> Floats:
        names, step = np.array(list(map(str, chroms))), _CALLS_AT_A_TIME // len(self.values) + 1
        with single_threaded_algebra():
            for chrom in np.unique(names) if self.without_chromosome else [None]:
                rows = np.arange(len(codes)) if chrom is None else np.flatnonzero(names == chrom)
                for first in range(0, len(rows), step):
                    some = rows[first : first + step]
                    out[some] = test(self.for_chromosome(chrom).single_tests, codes[some])
        return out

    @cached_property
    def single_tests(self) -> SingleTests:
        return SingleTests(self)

    def draws(self, seed: int) -> NullDraws:
        """Return the traits that this model gives under the null hypothesis, for one seed."""
        from gxgscan.engine import NullDraws

        make = partial(NullDraws, self.response, self.fitted, self.strata, binary=self.n_cases is not None)
        if not self.relatedness or self.relatedness.is_predicted:
            return make(seed=seed)
        with single_threaded_algebra():
            root = family_factor(self, lambda each: make(seed=0, families=each).responses(0, _MATCHING_DRAWS))
        return make(seed=seed, families=root)

    def residuals(
        self, statistic: Statistic, folds: Integers | None = None, response: Floats | None = None
    ) -> Residuals:
        """Return the residuals of the observed trait, or of a draw's `response`, in the engine's form."""
        from gxgscan.engine import arrange_residuals

        response, has_cases = self.response if response is None else response, self.n_cases is not None
        return arrange_residuals(response, self.fitted, folds, binary=has_cases, statistic=statistic)


def fit_null_model(trait: Trait, max_memory_gb: float | None = None) -> NullModel:
    """Fit a trait on its covariates, its offset and the structure of its samples.

    Covariates that would need more than `max_memory_gb`, or than this process may use, are refused.

    Returns
    -------
    NullModel
        The fit. Its `excluded` names the covariates that were left out as constant or collinear.
    """
    values, offset = np.asarray(trait.values, dtype=np.float64), trait.offset
    if len(values) == 0 or values.min() == values.max():
        raise InputError("Every analysed sample has the same trait value, so there is nothing to test.")
    if offset is not None and (offset.shape != values.shape or not np.isfinite(offset).all()):
        raise InputError(f"The offset must be one finite number for each of the {len(values):,} samples.")
    structure, (design, excluded) = trait.structure, covariate_design(trait, max_memory_gb)
    with single_threaded_algebra():
        try:
            model = base = replace(trait.family.fit(values, design, offset), excluded=excluded)
        except InputError as error:
            if not (structure and structure.terms):
                raise
            fit_null_model(replace(trait, structure=None), max_memory_gb)  # The covariates may be at fault.
            raise InputError(
                f"The samples' structure ({', '.join(structure.terms)}) predicts {trait.name} perfectly, as "
                "when cases and controls differ in ancestry or batch, so no effect could be told from it. "
                "Analyse samples that are alike; or `structure=False` searches without adjusting."
            ) from error
        if structure and structure.predictions:
            model = replace(base.with_covariate(structure.whole_prediction) or base, excluded=excluded)
        if structure and structure.kinship:
            model = with_relatives(model, structure.kinship)
    if structure and structure.predictions:
        return replace(model, without_chromosome=_LeftOut(base, structure.predictions, model.relatedness))
    return model


class _LeftOut:
    """Fits `base` with the prediction that leaves out a chromosome. Features come sorted, so it keeps one."""

    def __init__(
        self, base: NullModel, predictions: Mapping[str, Floats], related: Relatedness | None
    ) -> None:
        self._base, self._predictions, self._related = base, predictions, related
        self._last: tuple[str, NullModel] | None = None

    def __call__(self, chrom: str) -> NullModel | None:
        if chrom not in self._predictions:
            return None
        if not (last := self._last) or last[0] != chrom:
            model = self._base.with_covariate(self._predictions[chrom]) or self._base
            related = self._related and Relatedness(self._related.covariance, model, is_predicted=False)
            self._last = last = chrom, replace(model, relatedness=related)
        return last[1]
