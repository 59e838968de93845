"""The covariates as a design: the intercept, then orthogonal columns of variance 1 that span them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd

from gxgscan.data import Floats, Trait, exclusions, no_exclusions
from gxgscan.errors import InputError, LimitError
from gxgscan.execution import memory_limit_gb
from gxgscan.models.algebra import project, single_threaded_algebra

MAX_COVARIATE_TERMS = 500
COLLINEAR = 1e-7
"""A term is dropped if the terms before it leave less than this share of its length unexplained."""

_TERMS_AT_A_TIME = 16
nothing_excluded = cache(no_exclusions)  # Making a DataFrame takes longer than a fit without covariates.


def covariate_design(trait: Trait, max_memory_gb: float | None = None) -> tuple[Floats, pd.DataFrame]:
    """Return `NullModel.design` for the covariates and the structure's terms, and `NullModel.excluded`."""
    design, excluded = np.ones((len(trait.values), 1)), nothing_excluded()
    with single_threaded_algebra():
        if not trait.covariates.empty:
            design, dropped = _of_covariates(trait.covariates, len(design), max_memory_gb)
            excluded = exclusions("covariate", list(dropped), list(dropped.values()))
        return widened(design, trait.structure.terms.values() if trait.structure else ()), excluded


def widened(design: Floats, terms: Iterable[Floats]) -> Floats:
    """Return the design with a column for each term that adds to it; or the design itself, if none does."""
    kept, columns = _new_columns(design, list(terms))
    return np.hstack([design, np.ascontiguousarray(columns)]) if kept else design


def covariate_bytes(n_samples: int, n_terms: int) -> int:
    """Return the memory that a design takes, with the two copies that the regressions make of it."""
    return 3 * 8 * n_samples * n_terms


def _of_covariates(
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
    design = np.ones((n_samples, n_terms))
    width, used = 1, set()
    terms = (
        (place, term) for place in range(covariates.shape[1]) for term in _terms(covariates.iloc[:, place])
    )
    while block := list(islice(terms, _TERMS_AT_A_TIME)):
        kept, columns = _new_columns(design[:, :width], [term for _, term in block])
        design[:, width : width + len(kept)] = columns
        width += len(kept)
        used |= {block[at][0] for at in kept}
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
    return iter([values])


def _new_columns(design: Floats, terms: list[Floats]) -> tuple[list[int], Floats]:
    """Return the places of the terms that add to the design and to those before them, and a column for each.

    This is Gram and Schmidt's method, in which one matrix product takes the design out of all the terms.
    Each step is made twice, since one pass leaves rounding errors that grow with the columns.
    """
    rests = np.array(terms, dtype=np.float64).reshape(len(terms), len(design))
    rests -= rests[:, :1].copy()  # A constant is then exactly zero.
    own_spreads, kept = rests.std(axis=1), list[int]()
    for _ in range(2):
        rests -= rests @ design / len(design) @ design.T
    for place, rest in enumerate(rests):
        for _ in range(2):
            rest -= project(rest, rests[: len(kept)].T)
        if (spread := rest.std()) > COLLINEAR * own_spreads[place]:
            rests[len(kept)] = rest / spread
            kept.append(place)
    return kept, rests[: len(kept)].T
