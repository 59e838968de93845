"""Who is related to whom: as a list of close pairs, or as the genotypes' whole relationship matrix."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from gxgscan.data import Codes, Flags, Floats, Integers
from gxgscan.models import single_threaded_algebra
from gxgscan.models.mixed import DENSE_SAMPLES, Kinship
from gxgscan.structure.markers import Float32s, centred, lengths

LARGEST_FAMILY = 2000
"""A larger family is cut into parts, since its cost grows with the cube of its size."""
SECOND_DEGREE = 0.177
"""The least relationship of half-siblings, by KING's cut-offs."""
LEAST_RELATIONSHIP = 0.05
"""GCTA's usual cut-off. A table of all pairs is mostly noise below it."""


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

        return np.asarray(connected_components(self._graph(), directed=False)[1], np.int64)

    def _graph(self) -> Any:
        return csr_array((np.ones(len(self)), (self.first, self.second)), shape=(self.n_samples,) * 2)

    def _in_large_families(self) -> Flags:
        family = self.families()
        return np.asarray(np.bincount(family)[family[self.first]] > LARGEST_FAMILY)

    def _cut_to_size(self) -> Pairs:
        """Cut large families: first at their distant relationships, then in an order that keeps kin near."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        pairs = self.where(~self._in_large_families() | (self.relationship > SECOND_DEGREE))
        if not (large := pairs._in_large_families()).any():
            return pairs
        part = np.argsort(reverse_cuthill_mckee(pairs._graph())) // LARGEST_FAMILY
        return pairs.where(~large | (part[pairs.first] == part[pairs.second]))

    @cached_property
    def kinship(self) -> Kinship:
        """Decompose each family's block of K. Families of one size are decomposed together."""
        pairs = self._cut_to_size()
        sizes = np.bincount(family := pairs.families())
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

    codes: Codes
    """Markers x samples, not pruned."""
    scores: Floats
    """Samples x ancestry components, which are taken out."""
    pairs: Pairs

    @property
    def n_samples(self) -> int:
        return self.pairs.n_samples

    def take(self, rows: Integers) -> Genomic:
        return Genomic(self.codes[:, rows], self.scores[rows], self.pairs.take(rows))

    @cached_property
    def kinship(self) -> Kinship | None:
        """Decompose the genomic relationship matrix. Return None if the close pairs alone describe it better.

        From M markers, each entry has a sampling variance of about 1 / M. So the matrix is shrunk, by the
        share of its entries' variance that this noise makes up. The close pairs keep their values, and the
        others move towards their squares, which is how alike two samples are in products of genotypes.
        """
        from scipy.linalg import eigh

        with single_threaded_algebra():
            values = without_ancestry(self.codes, self.scores)
            n_samples, variances = values.shape[1], lengths(values).astype(np.float64) ** 2
            values *= np.float32(np.sqrt(n_samples / variances.sum()))
            is_whole = n_samples <= DENSE_SAMPLES
            matrix = values.T @ values if is_whole else values @ values.T
            squares = (lengths(matrix).astype(np.float64) ** 2).sum() - (lengths(values.T) ** 4).sum()
            noise = min(variances @ variances / variances.sum() ** 2 / (squares / n_samples**2), 1)
            if is_whole:
                pairs = self.pairs
                scale = matrix.diagonal() ** -0.5
                close = (matrix * scale * scale[:, None]) ** 2
                close[pairs.second, pairs.first] = pairs.relationship
                matrix *= np.float32(1 - noise)
                matrix += np.float32(noise) * close
            elif noise > 0.5:
                return None
            eigenvalues, vectors = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
            if not is_whole:
                real = eigenvalues > 1e-5 * eigenvalues[-1]
                eigenvalues, vectors = (
                    eigenvalues[real],
                    values.T @ (vectors[:, real] / np.sqrt(eigenvalues[real])),
                )
        return Kinship(eigenvalues.astype(np.float64).clip(min=0), vectors, rest=0.0)


Relatives: TypeAlias = Pairs | Genomic


def without_ancestry(codes: Codes, scores: Floats) -> Float32s:
    """Return the centred markers x samples, less their regression on the components' scores."""
    values = centred(codes)
    if scores.shape[1]:
        basis = np.linalg.qr(scores - scores.mean(axis=0))[0].astype(np.float32)
        for rows in np.array_split(values, 16):
            rows -= rows @ basis @ basis.T
    return values
