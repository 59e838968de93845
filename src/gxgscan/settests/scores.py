"""A set's weighted variants, their score vector, and its covariance under the null model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse import csr_array

from gxgscan.data import MISSING, Codes, Floats, SparseCodes
from gxgscan.features.burdens import called_copies
from gxgscan.io.genotypes.calls import count_by_row, entry_rows
from gxgscan.models import NullModel
from gxgscan.models.singles import SingleTests

WeightedCounts: TypeAlias = "csr_array[np.float64, tuple[int, int]]"

MAX_MISSING = 0.15
"""A variant with at least this share of missing calls is not tested, as in R's SKAT."""


@dataclass(frozen=True)
class VariantSet:
    """The testable variants of a set."""

    counts: SparseCodes
    """Variants x samples: copies of the minor allele, with a missing call as none."""
    weighted: WeightedCounts
    """The same, times each variant's weight, with a missing call as the variant's mean."""

    @classmethod
    def of(cls, counts: Codes | SparseCodes, beta: tuple[float, float]) -> VariantSet:
        """Drop constant and poorly called variants, and weight the rest by a beta density of the MAF."""
        counts = csr_array(counts)
        n_samples, variant = counts.shape[1], entry_rows(counts)
        lost, single, double = (count_by_row(counts, counts.data == code) for code in (MISSING, 1, 2))
        called = n_samples - lost
        commonest = np.max([called - single - double, single, double], axis=0)
        kept = (lost < MAX_MISSING * n_samples) & (commonest < called)
        if not kept.all():
            return cls.of(counts[np.flatnonzero(kept)], beta)
        maf = (single + 2 * double) / (2 * called)
        if (maf > 0.5).any():
            calls = counts.toarray()
            return cls.of(csr_array(np.where((maf > 0.5)[:, None] & (calls >= 0), 2 - calls, calls)), beta)
        # The density's constant changes no p-value.
        log_weights = (beta[0] - 1) * np.log(maf) + (beta[1] - 1) * np.log1p(-maf)
        weights = np.exp(log_weights - log_weights.max(initial=-np.inf))
        dosages = np.where(counts.data == MISSING, 2 * maf[variant], counts.data) * weights[variant]
        weighted = csr_array((dosages, counts.indices, counts.indptr), shape=counts.shape)
        if lost.any() or not counts.data.all():
            counts = called_copies(counts)
        return cls(counts, weighted)

    def __len__(self) -> int:
        return self.counts.shape[0]


@dataclass(frozen=True)
class Scores:
    """The score statistics of a set's variants."""

    u: Floats
    """For each variant, the sum of its weighted dosages times the residuals."""
    v: Floats
    """Variants x variants: the covariance of `u` under the null hypothesis."""
    explained: Floats
    """Variants x terms: each variant's coefficients on `NullModel.weighted_basis`."""
    noise: float
    """A variance below this is rounding error."""

    @cached_property
    def tridiagonal(self) -> tuple[Floats, Floats]:
        """The diagonal and the subdiagonal of `v` in an orthonormal basis whose first vector is the burden.

        SKAT-O's mixtures only stretch that vector, so this one reduction gives the eigenvalues of them all.
        """
        if (size := len(self.v)) == 1:
            return self.v[0], np.zeros(0)
        # A Householder reflection swaps the burden with the first axis, and LAPACK leaves that axis alone.
        normal = np.full(size, size**-0.5)
        normal[0] += 1
        image = self.v @ normal / normal[0]
        image -= normal * (normal @ image) / (2 * normal[0])
        reflected = blas.dsyr2(-1.0, normal, image, lower=1, a=self.v.T)
        _, diagonal, beside, *_ = lapack.dsytrd(reflected, lower=1, lwork=64 * size, overwrite_a=1)
        return diagonal, beside

    @classmethod
    def of(cls, variants: VariantSet, model: NullModel, residuals: Floats) -> Scores:
        """Score the variants against one residual per sample, with the covariates projected out."""
        z = variants.weighted
        zw = csr_array((z.data * model.variances[z.indices], z.indices, z.indptr), shape=z.shape)
        u, explained = np.asarray(z @ residuals), np.asarray(zw @ model.weighted_basis)
        whole = (zw @ z.T).toarray()
        return cls(u, whole - explained @ explained.T, explained, 1e-10 * whole.trace())

    @classmethod
    def among_relatives(cls, variants: VariantSet, mixed: SingleTests, residuals: Floats) -> Scores:
        """Do the same by generalised least squares, as SMMAT does. `residuals` are from `mixed.weighted`."""
        whole, explained = mixed.products(variants.weighted)
        u = np.asarray(variants.weighted @ residuals)
        return cls(u, whole - explained @ explained.T, explained, 1e-6 * whole.diagonal().max())
