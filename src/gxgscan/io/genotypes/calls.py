"""The block of decoded calls that every reader yields, whatever its format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, vstack

from gxgscan.data import Codes, Flags, Integers, SparseCodes
from gxgscan.io.chromosomes import normalise_chromosome, plink_chromosome

HALF_CALL = -2
POLYPLOID = -3
"""Two more kinds of missing call, kept apart until QC has counted them."""

BLOCK_CALLS = 4_000_000
"""Calls decoded at once: enough to hide Python's overhead, few enough to bound memory."""
MAX_BLOCK_RECORDS = 4096

Sites: TypeAlias = NDArray[Any]
SITE = np.dtype(
    [
        ("chrom", object),
        ("pos", np.int64),
        ("id", object),
        ("ref", object),
        ("alt", object),
        ("pseudoautosomal", bool),  # the file says so
        ("failed_filter", bool),
        ("dropped", object),  # the reason, or ""
        ("counts_ref", bool),  # the calls count REF, not ALT
        ("info", object),  # the record's INFO text
        ("allele", np.int32),  # which of the record's ALT alleles this is, from 1
        ("n_alts", np.int32),
        ("genes", object),  # a tuple of (gene, consequence, impact)
    ]
)
"""One row per ALT allele. A record array, as pandas is too slow to build for each block."""


def block_records(n_samples: int) -> int:
    """How many records make a block."""
    return min(MAX_BLOCK_RECORDS, BLOCK_CALLS // max(1, n_samples) + 1)


def new_sites(
    chrom: Sequence[str],
    pos: ArrayLike,
    ids: Sequence[str],
    alleles: tuple[Sequence[str], Sequence[str]],
    autosomes: int | None,
) -> Sites:
    """Sites with the given REF and ALT alleles, and no annotation."""
    sites = np.zeros(len(chrom), dtype=SITE)
    names = {name: normalise_chromosome(name, autosomes) for name in set(chrom)}
    sites["chrom"] = [names[name] for name in chrom]
    if "X" in names.values():
        sites["pseudoautosomal"] = [plink_chromosome(name, autosomes) == "XY" for name in chrom]
    sites["pos"], sites["id"] = pos, ids
    sites["ref"], sites["alt"] = alleles
    sites["dropped"] = sites["info"] = ""
    sites["allele"] = sites["n_alts"] = 1
    sites["genes"].fill(())
    return sites


def drop(sites: Sites, which: Flags, reason: str) -> None:
    """Give `reason` to those of the sites that have none yet."""
    if which.any():
        sites["dropped"][which & in_use(sites)] = reason


def in_use(sites: Sites) -> Flags:
    return np.asarray(sites["dropped"] == "")


def place_names(sites: Sites) -> list[str]:
    """`chrom:pos:ref:alt` for each site."""
    columns = (sites[name].tolist() for name in ("chrom", "pos", "ref", "alt"))
    return [f"{chrom}:{pos}:{ref}:{alt}" for chrom, pos, ref, alt in zip(*columns, strict=True)]


def from_dense(codes: Codes) -> SparseCodes:
    """Several times faster than SciPy's own conversion."""
    flat = codes.ravel()
    places = np.flatnonzero(flat != 0)
    row_starts = np.arange(len(codes) + 1) * codes.shape[1]
    starts = np.searchsorted(places, row_starts).astype(np.int32)
    columns = (places - np.repeat(row_starts[:-1], np.diff(starts))).astype(np.int32)
    return csr_array((flat[places], columns, starts), shape=(len(codes), codes.shape[1]))


def stack(matrices: Sequence[SparseCodes]) -> SparseCodes:
    return matrices[0] if len(matrices) == 1 else csr_array(vstack(matrices, format="csr"))


def entry_rows(codes: SparseCodes) -> Integers:
    """The row of each stored entry."""
    return np.repeat(np.arange(codes.shape[0]), np.diff(codes.indptr))


def count_by_row(codes: SparseCodes, entries: Flags) -> Integers:
    """How many of the flagged stored entries each row has."""
    return np.diff(np.searchsorted(np.flatnonzero(entries), codes.indptr))


@dataclass(frozen=True)
class Calls:
    """Consecutive variants of one file. Memory follows the carriers."""

    sites: Sites
    counts: SparseCodes
    """Sites x samples: copies of the counted allele, or a negative code. Empty for a dropped site."""
    haploid: NDArray[np.uint8] | None = None
    """Sites x samples as packed bits: the call holds one allele. None if no call does."""

    def haploid_flags(self) -> Flags:
        if self.haploid is None:
            return np.zeros(self.counts.shape, dtype=bool)
        return np.unpackbits(self.haploid, axis=1, count=self.counts.shape[1]).view(bool)

    def rows(self, which: Flags | slice) -> Calls:
        haploid = None if self.haploid is None else self.haploid[which]
        return Calls(self.sites[which], self.counts[which], haploid)

    def columns(self, samples: Integers) -> Calls:
        if np.array_equal(samples, np.arange(self.counts.shape[1])):
            return self
        haploid = None if self.haploid is None else pack(self.haploid_flags()[:, samples])
        return Calls(self.sites, self.counts[:, samples].sorted_indices(), haploid)

    def allele_counts(self) -> tuple[Integers, Integers]:
        """Per site, the copies of the counted allele and the alleles called."""
        codes = self.counts.data
        copies = count_by_row(self.counts, codes == 1) + 2 * count_by_row(self.counts, codes == 2)
        called = 2 * (self.counts.shape[1] - count_by_row(self.counts, codes < 0))
        if self.haploid is not None:
            flags = self.haploid_flags()
            uncalled = flags[entry_rows(self.counts), self.counts.indices] & (codes < 0)
            called += count_by_row(self.counts, uncalled) - flags.sum(axis=1)
        return copies, called

    def counting_minor(self) -> Calls:
        """The same calls as copies of the minor allele; ALT where the two are equally common."""
        copies, called = self.allele_counts()
        tied_on_ref = (2 * copies == called) & self.sites["counts_ref"]
        return self.swapped(((2 * copies > called) | tied_on_ref) & in_use(self.sites))

    def swapped(self, which: Flags) -> Calls:
        """The same calls, with the flagged sites counting their other allele."""
        if not which.any():
            return self
        chosen = self.rows(which)
        codes = chosen.counts.toarray()
        other = np.where(codes < 0, codes, 2 - chosen.haploid_flags().view(np.int8) - codes)
        # Each site takes its row from the swapped ones if it is there, else from the old ones.
        source = np.where(which, len(which) + np.cumsum(which) - 1, np.arange(len(which)))
        sites = self.sites.copy()
        sites["counts_ref"] ^= which
        return replace(self, sites=sites, counts=stack([self.counts, from_dense(other)])[source])


def pack(haploid: Flags) -> NDArray[np.uint8] | None:
    return np.packbits(haploid, axis=1) if haploid.any() else None


def with_empty_rows(counts: SparseCodes, decoded: Flags) -> SparseCodes:
    """Spread the rows of the decoded sites over all sites."""
    starts = counts.indptr[np.concatenate([[0], np.cumsum(decoded)])]
    return csr_array((counts.data, counts.indices, starts), shape=(len(decoded), counts.shape[1]))
