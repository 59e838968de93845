"""The null model: the trait as the covariates alone explain it. Every score and test starts from it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from gxgscan.data import Codes, Floats, Integers, Trait, exclusions, no_exclusions
from gxgscan.errors import InputError, LimitError
from gxgscan.execution import memory_limit_gb
from gxgscan.models.mixed import Relatedness, SingleTests, family_factor, with_relatives

if TYPE_CHECKING:
    from gxgscan.engine import NullDraws, Residuals, Statistic
    from gxgscan.models.cells import Cells
    from gxgscan.models.family import Family
    from gxgscan.models.regression import Regression

MAX_COVARIATE_TERMS = 500
COLLINEAR = 1e-7
"""A term is dropped if the terms before it leave less than this share of its length unexplained."""

_TERMS_AT_A_TIME = 16
_MATCHING_DRAWS = 16
_CALLS_AT_A_TIME = 2_000_000
_thread_pools = cache(ThreadpoolController)
_limits: list[Any] = []
_limit_lock = threading.Lock()
_nothing_excluded = cache(no_exclusions)  # Making a DataFrame takes longer than a fit without covariates.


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
    excluded: pd.DataFrame = field(default_factory=_nothing_excluded)
    """The covariates that were left out, as rows of `excluded.tsv`."""
    relatedness: Relatedness | None = None
    """Set if the samples include relatives whose traits are alike."""
    without_chromosome: Callable[[str], NullModel | None] | None = None
    """Under `loco`: fits the model whose prediction leaves out a chromosome, if there is one."""

    @property
    def adjusted(self) -> bool:
        """Whether the model has more than an intercept."""
        return self.design.shape[1] > 1 or self.offset is not None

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
        # A category whose people were all censored before the first event has no weight.
        ridge = 1e-14 * self.variances.sum() * np.eye(self.design.shape[1])
        root = np.linalg.cholesky(_weighted_products(self.design, self.variances) + ridge)
        return np.ascontiguousarray(np.linalg.solve(root, self.design.T).T)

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
            design = _widened(self.design, values.reshape(len(values), -1).T)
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


def covariate_design(trait: Trait, max_memory_gb: float | None = None) -> tuple[Floats, pd.DataFrame]:
    """Return `NullModel.design` for the covariates and the structure's terms, and `NullModel.excluded`."""
    design, excluded = np.ones((len(trait.values), 1)), _nothing_excluded()
    with single_threaded_algebra():
        if not trait.covariates.empty:
            design, dropped = _covariate_design(trait.covariates, len(design), max_memory_gb)
            excluded = exclusions("covariate", list(dropped), list(dropped.values()))
        return _widened(design, trait.structure.terms.values() if trait.structure else ()), excluded


def _widened(design: Floats, terms: Iterable[Floats]) -> Floats:
    """Return the design with a column for each term that adds to it; or the design itself, if none does."""
    for term in terms:
        if (direction := _new_direction(term - term[0], design, (term - term[0]).std())) is not None:
            design = np.column_stack([design, direction])
    return design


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


def covariate_bytes(n_samples: int, n_terms: int) -> int:
    """Return the memory that a design takes, with the two copies that the regressions make of it."""
    return 3 * 8 * n_samples * n_terms


@contextmanager
def single_threaded_algebra() -> Iterator[None]:
    """Hold BLAS to one thread, because the last bits of its sums depend on the thread count.

    The limit is the whole process's, so it is lifted only when the last thread that asked for it leaves.
    """
    with _limit_lock:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limit_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def rank_shares(values: Floats, tolerance: float = 0.0) -> Floats:
    """Return (rank - 1/2) / n for each value. Values within `tolerance` share their mean rank."""
    order = np.argsort(values)
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf) > tolerance)
    sizes = np.diff(starts, append=len(values))
    shares = np.empty(len(values))
    shares[order] = np.repeat((starts + sizes / 2) / len(values), sizes)
    return shares


def project(values: Floats, design: Floats) -> Floats:
    """Return the least-squares fit of `values` on a design whose columns are as in `NullModel.design`."""
    return design @ (design.T @ values / len(values))


def minimise(
    loss: Callable[[Floats], tuple[float, Floats, Floats]], design: Floats, predictor: Floats
) -> Floats:
    """Fit a generalised linear model by Newton's method, and return each sample's linear predictor.

    `loss` takes the predictors and returns the total of a convex loss, and each sample's first and second
    derivatives of it. The starting `predictor` moves only along `design`, so an offset in it stays fixed.
    """
    total, slopes, curvatures = loss(predictor)
    ridge = 1e-15 * len(design) * np.eye(design.shape[1])
    for _ in range(100):
        gradient = design.T @ slopes
        step = np.linalg.solve(_weighted_products(design, curvatures) + ridge, gradient)
        change = design @ step
        if gradient @ step < 1e-9:
            return np.asarray(predictor - change)
        with np.errstate(over="ignore"):
            while not (trial := loss(predictor - change))[0] <= total + 1e-9:
                change /= 2
        predictor = predictor - change
        total, slopes, curvatures = trial
    return predictor


def _weighted_products(design: Floats, weights: Floats) -> Floats:
    """Return X'WX. A few rows at a time stay in the cache, and a symmetric product takes half the work."""
    products, roots, step = np.zeros((design.shape[1],) * 2), np.sqrt(weights), 100_000 // design.shape[1]
    for first in range(0, len(design), step):
        rows = design[first : first + step] * roots[first : first + step, None]
        products += rows.T @ rows
    return products


def _covariate_design(
    covariates: pd.DataFrame, n_samples: int, max_memory_gb: float | None
) -> tuple[Floats, dict[str, str]]:
    """Return `NullModel.design`, and the reason for each covariate that adds nothing to it."""
    n_terms = 1 + _count_terms(covariates, n_samples)
    needed, limit = covariate_bytes(n_samples, n_terms) / 1e9, memory_limit_gb(max_memory_gb)
    if needed > limit:
        more = "run with more memory" if max_memory_gb is None else "raise `max_memory_gb`"
        raise LimitError(
            f"The covariates' {n_terms - 1:,} terms for {n_samples:,} samples would need about {needed:,.3g} "
            f"GB, and the limit is {limit:.3g}. Use fewer covariates, merge their categories, or {more}."
        )
    design = np.ones((n_samples, n_terms), order="F")
    width, used = 1, set()
    terms = (
        (place, term) for place in range(covariates.shape[1]) for term in _terms(covariates.iloc[:, place])
    )
    while block := list(islice(terms, _TERMS_AT_A_TIME)):
        # Gram and Schmidt's method, in blocks: one matrix product takes out all the earlier blocks.
        rests, start = np.array([term for _, term in block]), width if width > 1 else 0
        for _ in range(2 * bool(start)):
            rests -= rests @ design[:, :start] / n_samples @ design[:, :start].T
        for (place, term), rest in zip(block, rests, strict=True):
            if (new := _new_direction(rest, design[:, start:width], term.std())) is not None:
                design[:, width] = new
                width += 1
                used.add(place)
    dropped = {
        str(name): "constant" if column.nunique() == 1 else "collinear with the covariates before it"
        for place, (name, column) in enumerate(covariates.items())
        if place not in used
    }
    return np.ascontiguousarray(design[:, :width]), dropped


def _count_terms(covariates: pd.DataFrame, n_samples: int) -> int:
    """Return the number of columns that the covariates need, and refuse too many."""
    terms = {
        name: 1 if pd.api.types.is_numeric_dtype(column) else column.nunique() - 1
        for name, column in covariates.items()
    }
    total, limit = sum(terms.values()), min(MAX_COVARIATE_TERMS, n_samples // 2)
    if total > limit:
        widest = max(terms, key=lambda name: terms[name])
        advice = (
            f"{widest!r} is text with {terms[widest] + 1:,} categories: make it numeric, merge its "
            "categories or leave it out."
            if terms[widest] > 1
            else "Use fewer covariates."
        )
        raise LimitError(
            f"The covariates need {total:,} terms, and the limit for {n_samples:,} samples is {limit}. "
            + advice
        )
    return total


def _terms(column: pd.Series) -> Iterator[Floats]:
    """Return a numeric covariate as one term, and a text one as an indicator per category but the first."""
    if not pd.api.types.is_numeric_dtype(column):
        codes, categories = pd.factorize(column.astype(str), sort=True)
        return ((codes == code).astype(np.float64) for code in range(1, len(categories)))
    values = column.to_numpy(dtype=np.float64)
    if not np.isfinite(values).all():
        raise InputError(f"The covariate {column.name!r} has a value that is not a finite number; mend it.")
    return iter([values - values[0]])


def _new_direction(term: Floats, basis: Floats, own_spread: float) -> Floats | None:
    """Return the part of `term` that is orthogonal to `basis`, at variance 1, or None if it is negligible."""
    rest = term - project(term, basis)
    rest -= project(rest, basis)  # One pass leaves rounding errors that grow with the columns.
    spread = rest.std()
    return rest / spread if spread > COLLINEAR * own_spread else None
