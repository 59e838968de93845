"""Principal components of the markers, of which only those that reflect the whole genome are kept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Codes, Flags, Floats, Integers
from gxgscan.execution import map_in_order
from gxgscan.structure.markers import CALLS_AT_A_TIME, Float32s, at_most, centred, lengths, marker_means

MOST_COMPONENTS = 20
FITTED_SAMPLES = 25_000
"""The components are fitted on at most so many samples, and the others are projected on them."""
FEWEST_REGIONS = 3
ABOVE_NEIGHBOURS = 1.3
"""An eigenvalue must be so many times the first that is too late to be kept. Families lift them all alike."""
ACROSS_REGIONS = 1.5
"""A component's variance must be so many times what it would be if the regions were independent."""
STRONGEST_MARKERS = 8
"""A component must stand above noise without so many of its strongest markers."""
PARTNERS = 4
BEYOND_SELECTION = 3.0
"""Choosing samples by their trait correlates its causal SNPs, but never to this strength."""
MOST_GROUPS = 6
_WHOLE_DECOMPOSITION = 1000
_ROWS_AT_A_TIME = 512


@dataclass(frozen=True, eq=False)
class Components:
    """The principal components that reflect ancestry. There may be none."""

    scores: Floats
    """Samples x components, each with mean 0 and variance 1."""
    strengths: Floats
    """Each component's eigenvalue, over the largest that independent markers would give."""

    def __len__(self) -> int:
        return len(self.strengths)

    def where(self, kept: Flags | slice) -> Components:
        return Components(self.scores[:, kept], self.strengths[kept])

    def beyond_selection(self, response: Floats) -> Components:
        """Leave out the weak components that the trait alone explains, as between cases and controls."""
        explained = (self.scores.T @ (response - response.mean()) / (len(response) * response.std())) ** 2
        return self.where((self.strengths > BEYOND_SELECTION) | (self.strengths * (1 - explained) > 1.1))

    def groups(self) -> Integers:
        """Cluster the samples into one more group than there are components. The largest is group 1."""
        from scipy.cluster.vq import kmeans, vq

        points = (self.scores * np.sqrt(self.strengths))[:, : MOST_GROUPS - 1]
        centres = kmeans(at_most(points.T, 2000).T, points.shape[1] + 1, iter=10, rng=0)[0]
        nearest = vq(points, centres)[0]
        by_size = np.argsort(-np.bincount(nearest), kind="stable")
        return np.asarray(np.argsort(by_size)[nearest] + 1, np.int64)


def find_components(codes: Codes, regions: Integers, threads: int = 1) -> Components:
    """Return the components of pruned markers (markers x samples) that stand above noise and span regions."""
    fitted = at_most(codes, FITTED_SAMPLES)
    means = marker_means(fitted)
    values = centred(fitted, means)
    spreads = lengths(values)
    values /= spreads[:, None]
    eigenvalues, loadings = _leading(values, min(MOST_COMPONENTS + 1, min(values.shape) // 2), threads)
    noise = _noise_edge(*values.shape)
    stands_out = eigenvalues > max(noise, ABOVE_NEIGHBOURS * eigenvalues[-1])
    kept = [
        k for k in np.flatnonzero(stands_out) if _is_spread(values, eigenvalues[k], loadings[:, k], regions)
    ]
    weights = np.ascontiguousarray((loadings[:, kept] / spreads[:, None]).T)
    scores, step = np.zeros((codes.shape[1], len(kept))), CALLS_AT_A_TIME // len(codes)
    if kept:
        for first in range(0, len(scores), step):
            scores[first : first + step] = (weights @ centred(codes[:, first : first + step], means)).T
        scores -= scores.mean(axis=0)
        # A component's sign is arbitrary, and would follow the choice of the counted alleles.
        scores /= scores.std(axis=0) * np.where((scores**3).sum(axis=0) < 0, -1, 1)
    return Components(scores, eigenvalues[kept] / noise)


def _leading(values: Float32s, count: int, threads: int) -> tuple[Floats, Float32s]:
    """Return the largest eigenvalues of the markers' correlation matrix, and markers x `count` loadings."""
    from scipy.linalg import eigh
    from scipy.linalg.blas import ssymv
    from scipy.sparse.linalg import LinearOperator, eigsh

    is_wide = len(values) <= values.shape[1]
    products = _lower_products(values if is_wide else values.T, threads)
    if (size := len(products)) <= _WHOLE_DECOMPOSITION:
        eigenvalues, vectors = eigh(products, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        start = np.random.default_rng(0).standard_normal(size, dtype=np.float32)
        matrix = LinearOperator(products.shape, lambda vector: ssymv(1, products.T, vector), dtype=np.float32)
        eigenvalues, vectors = eigsh(matrix, count, which="LA", v0=start, tol=1e-2, ncv=3 * count)
    eigenvalues, vectors = eigenvalues[::-1].clip(min=1e-6), vectors[:, ::-1]
    loadings = vectors if is_wide else values @ vectors / np.sqrt(eigenvalues)
    return eigenvalues.astype(np.float64), np.asarray(loadings, np.float32)


def _lower_products(rows: Float32s, threads: int) -> Float32s:
    """Return the lower triangle of `rows @ rows.T`. What lies above it is not to be read."""
    products = np.zeros((len(rows), len(rows)), np.float32)

    def fill(start: int) -> None:
        own = slice(start, start + _ROWS_AT_A_TIME)
        products[own, :start], products[own, own] = rows[own] @ rows[:start].T, rows[own] @ rows[own].T

    map_in_order(fill, reversed(range(0, len(rows), _ROWS_AT_A_TIME)), threads)
    return products


def _noise_edge(n_markers: int, n_samples: int) -> float:
    """Return the eigenvalue that independent markers pass about once in 5,000 cohorts (Johnstone 2001)."""
    roots = np.sqrt([n_markers, n_samples])
    return float((roots.sum() ** 2 + 4 * roots.sum() * np.cbrt((1 / roots).sum())) / n_samples)


def _is_spread(values: Float32s, eigenvalue: float, loadings: Float32s, regions: Integers) -> bool:
    """Return whether a component is more than LD: the regions agree on it, and no few of them carry it.

    The eigenvalue, times the share of the squared loadings in some markers, is at most the largest eigenvalue
    of those markers alone. So if that product is above their noise, they have the component too.
    """
    n_markers, n_samples = values.shape
    shares, sizes = np.bincount(regions, loadings**2), np.bincount(regions)
    if len(sizes) < FEWEST_REGIONS:
        return False
    others = np.argsort(shares)[: -2 if len(sizes) >= 2 * FEWEST_REGIONS else -1]
    weaker = np.sort(loadings**2)[:-STRONGEST_MARKERS]
    by_region = ((regions == np.arange(len(sizes))[:, None]) * loadings) @ values
    return bool(
        eigenvalue * shares[others].sum() > _noise_edge(sizes[others].sum(), n_samples)
        and eigenvalue * weaker.sum() > _noise_edge(n_markers - STRONGEST_MARKERS, n_samples)
        and eigenvalue > ACROSS_REGIONS * np.vdot(by_region, by_region)
        and eigenvalue > ACROSS_REGIONS * _among_partners(values, loadings)
    )


def _among_partners(values: Float32s, loadings: Float32s) -> float:
    """Return a component's variance if each marker were correlated with only its `PARTNERS` closest.

    Weak LD among markers that stand in no order passes the test of regions, but it has no more than that.
    """
    strongest = np.argsort(-np.abs(loadings))[: _WHOLE_DECOMPOSITION // 2]
    parts = values[strongest] * loadings[strongest, None]
    covariances = parts @ parts.T
    np.fill_diagonal(covariances, 0)
    return 1 + float(np.sort(covariances, axis=1)[:, -PARTNERS:].sum())
