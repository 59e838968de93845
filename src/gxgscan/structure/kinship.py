"""Who is related to whom: as a list of close pairs, or as the genotypes' whole relationship matrix."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from gxgscan.data import Floats, Integers
from gxgscan.models import single_threaded_algebra
from gxgscan.models.mixed import Kinship

Singles: TypeAlias = NDArray[np.float32]

LARGEST_FAMILY = 2000
"""A larger family is cut apart at its most distant relationships, since its cost grows with the cube."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of relatives among `n_samples`. Everyone else is taken to be unrelated."""

    n_samples: int
    first: Integers
    second: Integers
    """The later sample of each pair."""
    relationship: Floats
    """Twice the kinship coefficient: 1 for identical twins, 1/2 for siblings and for parent and child."""

    @classmethod
    def of(cls, n_samples: int, first: Any = (), second: Any = (), relationship: Any = ()) -> Pairs:
        """Sort the pairs, and keep the first entry for a pair that is listed again."""
        first, second = np.sort(np.array([first, second], np.int64), axis=0)
        rows = np.unique(first * n_samples + second, return_index=True)[1]
        rows = rows[first[rows] != second[rows]]
        return cls(n_samples, first[rows], second[rows], np.asarray(relationship, np.float64)[rows])

    def __len__(self) -> int:
        return len(self.first)

    def __or__(self, other: Pairs) -> Pairs:
        columns = [[each.first, each.second, each.relationship] for each in (self, other)]
        return Pairs.of(self.n_samples, *map(np.concatenate, zip(*columns, strict=True)))

    def where(self, kept: Any) -> Pairs:
        return Pairs(self.n_samples, self.first[kept], self.second[kept], self.relationship[kept])

    def take(self, rows: Integers) -> Pairs:
        """Return the pairs among some samples, which are numbered by their places in `rows`."""
        places = np.full(self.n_samples, -1)
        places[rows] = np.arange(len(rows))
        kept = self.where((places[self.first] >= 0) & (places[self.second] >= 0))
        return Pairs.of(len(rows), places[kept.first], places[kept.second], kept.relationship)

    def families(self) -> Integers:
        """Return each sample's family: a number shared by all whom a chain of pairs joins."""
        from scipy.sparse.csgraph import connected_components

        graph = coo_array((np.ones(len(self)), (self.first, self.second)), shape=(self.n_samples,) * 2)
        return np.asarray(connected_components(graph, directed=False)[1], np.int64)

    @cached_property
    def kinship(self) -> Kinship:
        """Decompose each family's block of K. Families of one size are decomposed together."""
        pairs = self
        while (sizes := np.bincount(family := pairs.families())).max() > LARGEST_FAMILY:
            too_large = sizes[family[pairs.first]] > LARGEST_FAMILY
            pairs = pairs.where(
                ~too_large | (pairs.relationship > np.quantile(pairs.relationship[too_large], 0.25))
            )
        by_family = np.argsort(family, kind="stable")
        place = np.empty(self.n_samples, np.int64)
        place[by_family] = np.arange(self.n_samples) - (np.cumsum(sizes) - sizes)[family[by_family]]
        values, entries, rows, lengths = [np.zeros(0)], [np.zeros(0)], [place[:0]], [np.zeros(1, np.int64)]
        for size in np.unique(sizes[sizes > 1]).tolist():
            members = by_family[sizes[family[by_family]] == size].reshape(-1, size)
            own = pairs.where(sizes[family[pairs.first]] == size)
            blocks = np.tile(np.eye(size), (len(members), 1, 1))
            block = np.searchsorted(family[members[:, 0]], family[own.first])
            blocks[block, place[own.second], place[own.first]] = own.relationship
            with single_threaded_algebra():
                eigenvalues, eigenvectors = np.linalg.eigh(blocks, UPLO="L")
            values.append(eigenvalues.ravel())
            entries.append(eigenvectors.mT.ravel())
            rows.append(np.repeat(members, size, axis=0).ravel())
            lengths.append(np.full(members.size, size))
        starts = np.cumsum(np.concatenate(lengths))
        shape = (len(starts) - 1, self.n_samples)
        vectors = csr_array((np.concatenate(entries), np.concatenate(rows), starts), shape=shape)
        return Kinship(np.concatenate(values), csr_array(vectors.T), rest=1.0)


@dataclass(frozen=True, eq=False)
class Genomic:
    """The relationship of every two samples, for cohorts in which nearly all are related."""

    standardised: Singles
    """Markers x samples, with mean 0 and variance 1 for each marker."""

    def take(self, rows: Integers) -> Genomic:
        return Genomic(self.standardised[:, rows])

    @cached_property
    def kinship(self) -> Kinship:
        from scipy.linalg import eigh

        z = self.standardised
        n_markers, n_samples = z.shape
        with single_threaded_algebra():
            values, vectors = eigh(z.T @ z if n_samples <= n_markers else z @ z.T, driver="evd")
            if n_samples > n_markers:
                real = values > 1e-5 * values[-1]
                values, vectors = values[real], z.T @ (vectors[:, real] / np.sqrt(values[real]))
        return Kinship(values.astype(np.float64).clip(min=0) / n_markers, vectors, rest=0.0)


Relatives: TypeAlias = Pairs | Genomic
