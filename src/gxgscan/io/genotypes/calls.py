"""The block of decoded calls that every reader yields, whatever its format.

A record is one line of a VCF or its like. A site is one ALT allele of a record, and so one variant.
A site that is dropped keeps its row, with the reason, so that the run can list it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, vstack

from gxgscan.data import MISSING, Codes, Flags, Integers, SparseCodes, dense_rows
from gxgscan.io.chromosomes import normalise_chromosome, plink_chromosome

HALF_CALL, POLYPLOID, HAPLOID_HET, FAILED, LOW_QUALITY, UNCERTAIN = -2, -3, -4, -5, -6, -7
"""Calls that are made missing keep a code for the cause, until QC has counted them: one allele missing;
more than two alleles; a heterozygote where the sample has one allele; a failing FORMAT/FT; a low GQ or
DP; a dosage too far from a whole number."""

BLOCK_CALLS = 4_000_000
"""Calls decoded at once: enough to hide Python's overhead, few enough to bound memory."""
MAX_BLOCK_CALLS = 32 * BLOCK_CALLS
"""A block may be this large if nearly all its calls are the major allele's, and so take no memory."""
MAX_BLOCK_RECORDS = 4096
DENSE_SHARE = 1 / 8
"""A block in which more of the calls than this are not 0 is smaller and quicker as an ordinary array."""
_SAMPLES_JUDGED = 256
_LOWER_BASE = re.compile("[acgtn]")
_BASES = re.compile(r"([ACGTNacgtn,*.]|<[A-Z_*:]+>)+")

Sites: TypeAlias = NDArray[Any]
SITE = np.dtype(
    [
        ("chrom", object),
        ("pos", np.int64),
        ("id", object),
        ("ref", object),
        ("alt", object),
        ("pseudoautosomal", bool),  # the file says so
        ("ref_provisional", bool),  # the file does not vouch for which allele is REF
        ("failed_filter", bool),
        ("dropped", object),  # the reason, or ""
        ("counts_ref", bool),  # the calls count REF, not ALT
        ("info", object),  # the record's INFO text
        ("allele", np.int32),  # which of the record's ALT alleles this is, from 1
        ("n_alts", np.int32),
        ("genes", object),  # a tuple of (gene, consequence, impact)
        ("mac", np.int32),  # copies of the minor allele, once QC has counted them
        ("n_alleles", np.int32),  # alleles called, likewise
        ("call_rate", np.float64),  # likewise
    ]
)
"""One row per ALT allele. A record array, as pandas is too slow to build for each block."""


def block_records(n_samples: int) -> int:
    """Return how many records make a block."""
    return min(MAX_BLOCK_RECORDS, BLOCK_CALLS // max(1, n_samples) + 1)


def new_sites(
    chrom: Sequence[str],
    pos: ArrayLike,
    ids: Sequence[str],
    alleles: tuple[Sequence[str], Sequence[str]],
) -> Sites:
    """Return sites with the given REF and ALT alleles. Numbered chromosomes keep their numbers."""
    sites = np.zeros(len(chrom), dtype=SITE)
    names = {name: normalise_chromosome(name, None) for name in set(chrom)}
    sites["chrom"] = [names[name] for name in chrom]
    if "X" in names.values():
        sites["pseudoautosomal"] = [plink_chromosome(name, None) == "XY" for name in chrom]
    sites["pos"], sites["id"] = pos, ids
    sites["ref"], sites["alt"] = alleles
    sites["dropped"] = sites["info"] = ""
    sites["allele"] = sites["n_alts"] = 1
    sites["genes"].fill(())
    return sites


def upper_case(refs: Sequence[str], alts: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Return REF and ALT with their bases in capitals, except where only case tells them apart."""
    if not _LOWER_BASE.search("".join([*refs, *alts])):
        return refs, alts
    pairs = [
        (ref.upper(), alt.upper())
        if _BASES.fullmatch(ref + alt) and ref.upper() != alt.upper()
        else (ref, alt)
        for ref, alt in zip(refs, alts, strict=True)
    ]
    return [ref for ref, _ in pairs], [alt for _, alt in pairs]


def drop(sites: Sites, which: Flags, reason: str) -> None:
    """Give `reason` to those of the sites that have none yet."""
    if which.any():
        sites["dropped"][which & in_use(sites)] = reason


def in_use(sites: Sites) -> Flags:
    """Flag the sites that have not been dropped."""
    return np.asarray(sites["dropped"] == "")


def place_names(sites: Sites) -> list[str]:
    """Return `chrom:pos:ref:alt` for each site."""
    columns = (sites[name].tolist() for name in ("chrom", "pos", "ref", "alt"))
    return [f"{chrom}:{pos}:{ref}:{alt}" for chrom, pos, ref, alt in zip(*columns, strict=True)]


def from_dense(codes: Codes) -> SparseCodes:
    """Convert a matrix of codes to a sparse one, several times faster than SciPy does."""
    flat = codes.ravel()
    places = np.flatnonzero(flat != 0)
    row_starts = np.arange(len(codes) + 1) * codes.shape[1]
    starts = np.searchsorted(places, row_starts).astype(np.int32)
    columns = (places - np.repeat(row_starts[:-1], np.diff(starts))).astype(np.int32)
    return csr_array((flat[places], columns, starts), shape=(len(codes), codes.shape[1]))


def is_mostly_zero(codes: Codes) -> bool:
    """Return whether a matrix of codes is better held as a sparse one."""
    # For rare variants the first samples settle it, and spare a pass over all.
    parts = codes[:, :_SAMPLES_JUDGED], codes
    return any(np.count_nonzero(part) <= DENSE_SHARE * part.size for part in parts)


def dense_or_sparse(codes: Codes) -> Codes | SparseCodes:
    """Return a matrix of codes in the form that suits it. One with causes of lost calls is sparse."""
    return from_dense(codes) if is_mostly_zero(codes) or codes.min() < MISSING else codes


def stack(matrices: Sequence[SparseCodes]) -> SparseCodes:
    """Join sparse matrices, one below the other."""
    return matrices[0] if len(matrices) == 1 else csr_array(vstack(matrices, format="csr"))


def entry_rows(codes: SparseCodes) -> Integers:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(codes.shape[0]), np.diff(codes.indptr))


def count_by_row(codes: SparseCodes, entries: Flags) -> Integers:
    """Return how many of the flagged stored entries each row has."""
    return np.diff(np.searchsorted(np.flatnonzero(entries), codes.indptr))


class ChosenSamples:
    """Some of a file's samples, each once, in the order in which they are wanted."""

    def __init__(self, samples: NDArray[np.intp], n_in_file: int) -> None:
        self.samples, self.are_all = samples, np.array_equal(samples, np.arange(n_in_file))
        self.places = np.full(n_in_file, -1, np.int32)
        """For each sample of the file, its place among the chosen, or -1."""
        self.places[samples] = np.arange(len(samples))


@dataclass(frozen=True)
class Calls:
    """The calls of consecutive variants of one file."""

    sites: Sites
    codes: Codes | SparseCodes
    """Sites x samples: copies of the counted allele, or a negative code. A dropped site may have none."""
    haploid: NDArray[np.uint8] | None = None
    """Sites x samples as packed bits: the call holds one allele. None if no call does."""

    @cached_property
    def sparse(self) -> SparseCodes:
        """The codes as a sparse matrix, which stores only the carriers and the missing calls."""
        return from_dense(self.codes) if isinstance(self.codes, np.ndarray) else self.codes

    def dense(self) -> Codes:
        """Return the codes as an ordinary array, with `MISSING` for a missing call of any cause."""
        return self.codes if isinstance(self.codes, np.ndarray) else self.codes.toarray().clip(min=MISSING)

    @cached_property
    def bits(self) -> NDArray[np.uint64]:
        """3 x sites x words: a bit for each sample whose call is missing, one copy, and two copies."""
        codes = self.dense()
        return np.array([_words(codes == code) for code in (MISSING, 1, 2)])

    def tally(self, among: Flags | None = None) -> Integers:
        """Return 3 x sites: the numbers of missing calls, of calls with one copy, and with two.

        `among` flags the samples to count, for all sites alike or as sites x samples.
        """
        return self._whole_tally if among is None or among.all() else self._tally(among)

    @cached_property
    def _whole_tally(self) -> Integers:
        return self._tally(None)

    def _tally(self, among: Flags | None) -> Integers:
        if isinstance(self.codes, np.ndarray):
            bits = self.bits if among is None else self.bits & _words(among)
            return np.asarray(np.bitwise_count(bits).sum(axis=2, dtype=np.int64))
        codes, samples = self.codes.data, self.codes.indices
        if among is not None:
            codes = codes * (
                among.take(samples) if among.ndim == 1 else among[entry_rows(self.codes), samples]
            )
        return np.array([count_by_row(self.codes, flags) for flags in (codes < 0, codes == 1, codes == 2)])

    def haploid_flags(self) -> Flags:
        if self.haploid is None:
            return np.zeros(self.codes.shape, dtype=bool)
        return np.unpackbits(self.haploid, axis=1, count=self.codes.shape[1]).view(bool)

    def rows(self, which: Flags) -> Calls:
        """Return the calls of the flagged sites."""
        if which.all():
            return self
        return Calls(
            self.sites[which], self.codes[which], None if self.haploid is None else self.haploid[which]
        )

    def columns(self, chosen: ChosenSamples) -> Calls:
        """Return the calls of some samples."""
        if chosen.are_all:
            return self
        haploid = None if self.haploid is None else pack_flags(self.haploid_flags()[:, chosen.samples])
        if isinstance(self.codes, np.ndarray):
            return Calls(self.sites, self.codes.take(chosen.samples, axis=1), haploid)
        # This takes time for each stored call, where SciPy's indexing takes time for each sample.
        places = chosen.places[self.codes.indices]
        kept = places >= 0
        starts = np.append(0, count_by_row(self.codes, kept).cumsum()).astype(np.int32)
        codes = csr_array(
            (self.codes.data[kept], places[kept], starts), shape=(len(self.sites), len(chosen.samples))
        )
        codes.sort_indices()
        return Calls(self.sites, codes, haploid)

    def allele_counts(self) -> tuple[Integers, Integers]:
        """Return, for each site, the copies of the counted allele and the number of alleles called."""
        missing, ones, twos = self.tally()
        called = 2 * (self.codes.shape[1] - missing)
        if self.haploid is not None:
            flags = self.haploid_flags()
            called += self.tally(flags)[0] - flags.sum(axis=1)
        return ones + 2 * twos, called

    def counting_minor(self) -> Calls:
        """Return the same calls as copies of the minor allele, which is ALT if the two are equally common."""
        copies, called = self.allele_counts()
        tied_on_ref = (2 * copies == called) & self.sites["counts_ref"]
        return self.swapped(((2 * copies > called) | tied_on_ref) & in_use(self.sites))

    def swapped(self, which: Flags) -> Calls:
        """Return the same calls, with the flagged sites counting their other allele."""
        if not which.any():
            return self
        chosen, sites = self.rows(which), self.sites.copy()
        sites["counts_ref"] ^= which
        old = dense_rows(chosen.codes, slice(None))
        other = old + (old >= 0) * (2 - chosen.haploid_flags().view(np.int8) - 2 * old)
        if isinstance(self.codes, np.ndarray):
            codes = self.codes.copy()
            codes[which] = other
            return replace(self, sites=sites, codes=dense_or_sparse(codes))
        # Each site takes its row from the swapped ones if it is there, else from the old ones.
        source = np.where(which, len(which) + np.cumsum(which) - 1, np.arange(len(which)))
        return replace(self, sites=sites, codes=stack([self.codes, from_dense(other)])[source])


def _words(flags: Flags) -> NDArray[np.uint64]:
    """Pack the last axis as bits, 64 to a word."""
    packed = np.packbits(flags, axis=-1)
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.uint64)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


def codes_from_bits(bits: NDArray[np.uint64], n_samples: int) -> Codes:
    """Return the codes that `Calls.bits` stand for."""
    missing, codes, twos = np.unpackbits(bits.view(np.uint8), axis=2, count=n_samples).view(np.int8)
    codes += twos
    codes += twos
    codes -= missing
    return np.asarray(codes)


def join_calls(blocks: Sequence[Calls]) -> Calls:
    """Join consecutive blocks of one file."""
    haploid = None
    if any(each.haploid is not None for each in blocks):
        haploid = np.concatenate([np.packbits(each.haploid_flags(), axis=1) for each in blocks])
    sites = np.concatenate([each.sites for each in blocks])
    return Calls(sites, stack([each.sparse for each in blocks]), haploid)


def pack_flags(haploid: Flags) -> NDArray[np.uint8] | None:
    """Return sites x samples flags as `Calls.haploid` holds them."""
    return np.packbits(haploid, axis=1) if haploid.any() else None


def with_empty_rows(codes: Codes | SparseCodes, decoded: Flags) -> Codes | SparseCodes:
    """Spread the rows of the decoded sites over all sites."""
    shape = (len(decoded), codes.shape[1])
    if isinstance(codes, np.ndarray):
        if decoded.all():
            return codes
        if decoded.mean() > 0.5:
            spread = np.zeros(shape, np.int8)
            spread[decoded] = codes
            return spread
        codes = from_dense(codes)
    return csr_array((codes.data, codes.indices, codes.indptr[np.append(0, np.cumsum(decoded))]), shape=shape)
