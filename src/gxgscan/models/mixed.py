"""Relatives: a mixed model of the standardised residuals, whose covariance is R = h K + (1 - h) I.

K is the relationship matrix, with 1 for a sample and itself and 1/2 for siblings. Small families change only
the null draws. Where relatives are many, the search also adjusts for each sample's prediction from all the
others. Either way, the tests that decide a verdict use generalised least squares with the inverse of R.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from gxgscan.data import Floats, Integers
from gxgscan.models.algebra import single_threaded_algebra

if TYPE_CHECKING:
    from gxgscan.models.null import NullModel

Matrix: TypeAlias = Any
"""Samples x samples: an array, a sparse array or a `LowRank`. All have `matrix @ x` and `.diagonal()`."""
Root: TypeAlias = tuple[Matrix, Floats]
"""A square root of a covariance matrix, and each sample's standard deviation."""

DENSE_SAMPLES = 5000
"""Beyond this, a samples x samples matrix is never written out."""
LEAST_VARIANCE = 0.02
"""The floor of R's eigenvalues. Without it, twins with one trait value would get infinite weight."""
LEAST_HERITABILITY = 0.01
MOST_INFLATION = 2.1
"""Families that inflate a product term's chi-square by less than this need no prediction. Twins reach 2."""
_PROBES = 16
_MOST_SPARSE_PRODUCTS = 200_000_000


@dataclass(frozen=True)
class LowRank:
    """The matrix `base` x I + `vectors` diag(`weights`) `vectors`', without writing it out."""

    base: float
    vectors: Any
    weights: Floats
    __array_ufunc__ = None  # So that NumPy leaves `array @ self` to `__rmatmul__`.

    def __matmul__(self, values: Floats) -> Floats:
        rotated = self.vectors.T @ np.asarray(values, self.vectors.dtype)
        weighted = (rotated.T * self.weights).T.astype(self.vectors.dtype)
        return np.asarray(self.base * values + self.vectors @ weighted, np.float64)

    def __rmatmul__(self, values: Floats) -> Floats:
        return (self @ values.T).T

    def diagonal(self) -> Floats:
        if not isinstance(self.vectors, np.ndarray):
            return np.asarray(self.base + (self.vectors * self.vectors) @ self.weights)
        weights = self.weights.astype(self.vectors.dtype)
        return np.asarray(
            self.base + np.einsum("ij,ij,j->i", self.vectors, self.vectors, weights), np.float64
        )


@dataclass(frozen=True, eq=False)
class Kinship:
    """A relationship matrix K, by its eigenvalues and eigenvectors."""

    values: Floats
    vectors: Any
    """Samples x values, with orthonormal columns. It is sparse if the samples form separate families."""
    rest: float
    """The eigenvalue of every other direction: 1 for people without relatives."""

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.vectors, np.ndarray)

    def function(self, of_eigenvalues: Callable[[Floats], Floats]) -> LowRank:
        """Return a function of K, such as an inverse or a square root."""
        base = float(of_eigenvalues(np.array([self.rest]))[0])
        return LowRank(base, self.vectors, of_eigenvalues(self.values) - base)


@dataclass(frozen=True, eq=False)
class Covariance:
    """R for one heritability h. Among close relatives h may pass 1, as it does for affected sibling pairs."""

    kinship: Kinship
    heritability: float

    def power(self, exponent: float) -> LowRank:
        return self.kinship.function(lambda values: _variances(values, self.heritability) ** exponent)

    @cached_property
    def precision(self) -> Matrix:
        inverse = self.power(-1)
        if self.kinship.is_sparse:
            vectors = inverse.vectors
            if (np.diff(vectors.indptr).astype(np.int64) ** 2).sum() > _MOST_SPARSE_PRODUCTS:
                return inverse
            identity = eye_array(vectors.shape[0])
            return csr_array(inverse.base * identity + vectors @ diags_array(inverse.weights) @ vectors.T)
        if len(inverse.vectors) > DENSE_SAMPLES:
            return inverse
        # No eigenvalue of K is below `rest`, so no weight is positive.
        scaled = inverse.vectors * np.sqrt((-inverse.weights).clip(min=0)).astype(np.float32)
        with single_threaded_algebra():
            whole = np.negative(scaled @ scaled.T, dtype=np.float64)
        whole[np.diag_indices_from(whole)] += inverse.base
        return whole

    def block(self, rows: Integers) -> Matrix:
        """Return the part of `precision` in some rows and the same columns."""
        whole = self.precision
        if isinstance(whole, np.ndarray):
            return whole[np.ix_(rows, rows)]
        if not isinstance(whole, LowRank):
            return whole[rows][:, rows]
        vectors = whole.vectors[rows]
        part = (vectors * whole.weights) @ vectors.T
        return part + whole.base * (eye_array if self.kinship.is_sparse else np.eye)(len(rows))

    def __getstate__(self) -> dict[str, Any]:
        return {"kinship": self.kinship, "heritability": self.heritability}  # A worker needs no precision.


@dataclass(frozen=True)
class Relatedness:
    """What a null model knows about relatives."""

    covariance: Covariance
    independent: NullModel
    """The same model without the prediction from relatives. R describes this model's residuals."""
    is_predicted: bool
    """Whether the searched model holds that prediction. If not, its draws have the families' covariance."""
    deflation: float = 1.0
    """A product term's chi-square in the searched model's table, over that by generalised least squares."""

    @property
    def heritability(self) -> float:
        return self.covariance.heritability

    @property
    def precision(self) -> Matrix:
        """The inverse of R."""
        return self.covariance.precision


def with_relatives(model: NullModel, kinship: Kinship) -> NullModel:
    """Return the model to search among relatives; or `model` itself, if their traits are not alike."""
    residuals, design = standardised(model)
    covariance = Covariance(kinship, _heritability(kinship, residuals, design))
    if covariance.heritability < LEAST_HERITABILITY:
        return model
    # The product of two genotypes is simulated by that of two normal variables with the covariance K.
    normal = np.random.default_rng(0).standard_normal((len(residuals), 2 * _PROBES))
    genotypes = kinship.function(lambda values: np.sqrt(values.clip(min=0))) @ normal
    products = genotypes[:, :_PROBES] * genotypes[:, _PROBES:]
    products -= design @ np.linalg.lstsq(design, products)[0]
    inflation = np.vdot(products, covariance.power(1) @ products) / np.vdot(products, products)
    if kinship.is_sparse and inflation < MOST_INFLATION:
        return replace(model, relatedness=Relatedness(covariance, model, is_predicted=False))
    precision = covariance.precision
    weighted, diagonal = precision @ design, precision.diagonal()
    residuals = residuals - design @ np.linalg.solve(design.T @ weighted, weighted.T @ residuals)
    searched = model.with_covariate(residuals - precision @ residuals / diagonal) or model
    deflation = np.vdot(products, precision @ products) / (diagonal @ products**2).sum()
    relatedness = Relatedness(
        covariance, model, is_predicted=True, deflation=min(round(float(deflation), 3), 1)
    )
    return replace(searched, relatedness=relatedness, excluded=model.excluded)


def family_factor(model: NullModel, draw: Callable[[Root], Floats]) -> Root:
    """Return the covariance of the normal values whose ranks make a null draw.

    Relatives' case statuses are less alike than the normal values behind them. So the normal values' own
    heritability is raised until draws resemble each other within families as the model says that they
    should. `draw` gives a few draws x samples of responses for one such root.
    """
    assert model.relatedness
    covariance = model.relatedness.covariance
    kinship = covariance.kinship
    between = kinship.function(lambda values: values - 1)
    eigenvalues = np.append(kinship.values, np.full(len(model.values) - len(kinship.values), kinship.rest))
    target = (eigenvalues - 1) @ (_variances(eigenvalues, covariance.heritability) - 1)

    def factor(heritability: float) -> Root:
        latent = Covariance(kinship, heritability)
        return latent.power(0.5), latent.power(1).diagonal() ** 0.5

    low, high = covariance.heritability, 4 * covariance.heritability + 0.5
    for _ in range(7):
        middle = (low + high) / 2
        residuals = ((draw(factor(middle)) - model.fitted) / response_sd(model)).T
        resemblance = np.vdot(residuals, between @ residuals) / residuals.shape[1]
        low, high = (middle, high) if resemblance < target else (low, middle)
    return factor(high)


def response_sd(model: NullModel) -> Floats:
    """Return the standard deviations of the response, which is already standardised if it is continuous."""
    return np.ones(len(model.values)) if model.n_cases is None else np.sqrt(model.variances)


def standardised(model: NullModel) -> tuple[Floats, Floats]:
    """Return the residuals over their standard deviations, and the design on that scale."""
    spread = response_sd(model)
    return (model.response - model.fitted) / spread, model.design * spread[:, None]


def _variances(eigenvalues: Floats, heritability: float) -> Floats:
    """Return the eigenvalues of R, given those of K."""
    return np.maximum(heritability * eigenvalues + 1 - heritability, LEAST_VARIANCE)


def _heritability(kinship: Kinship, residuals: Floats, design: Floats) -> float:
    """Estimate h by restricted maximum likelihood, to three decimals."""
    columns = np.column_stack([design, residuals])
    rotated = np.asarray(kinship.vectors.T @ columns.astype(kinship.vectors.dtype), np.float64)
    n_others = len(columns) - len(rotated)
    others = (columns.T @ columns - rotated.T @ rotated) * (n_others > 0)

    def loss(heritability: float) -> float:
        variances = _variances(np.append(kinship.values, kinship.rest), heritability)
        products = rotated.T @ (rotated / variances[:-1, None]) + others / variances[-1]
        whole, fixed = np.linalg.slogdet(products)[1], np.linalg.slogdet(products[:-1, :-1])[1]
        determinant = np.log(variances[:-1]).sum() + n_others * np.log(variances[-1])
        return float(determinant + fixed + (len(columns) - design.shape[1]) * (whole - fixed))

    best, highest = 0.0, 2.0 if kinship.is_sparse else 1 - LEAST_VARIANCE
    for step, reach in [(0.1, 20), (0.02, 4), (0.004, 4), (0.001, 3)]:
        best = min(np.unique((best + step * np.arange(-reach, reach + 1)).clip(0, highest)), key=loss)
    return round(float(best), 3)
