"""Turn a record's called alleles, dosages or probabilities into copies of each ALT allele."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gxgscan.data import MISSING, Codes, Flags, Integers
from gxgscan.io.genotypes.calls import HALF_CALL, POLYPLOID, UNCERTAIN, Calls, Sites, in_use, pack_flags

HAPLOID = -2
"""The second allele of a haploid call."""
LEAST_PROBABILITY, STRICT_THRESHOLD = 0.9, 0.1
"""Probabilities with a smaller sum give a call only if the dosage is this near a whole number."""
MAX_PROBABILITY = 1.6
"""Probabilities with a larger sum give no call. Phred-scaled ones such as 0,3,30 reach 1.5."""
NO_DOSAGE = 99.0
"""Stands for a dosage that is not missing, but cannot be trusted."""
CACHED_DOSAGES = 100_000
"""Dosages rounded at once: few enough to stay in the processor's cache."""


class AllelePairs(NamedTuple):
    """The calls other than 0/0, one per element of each array, in order of record and then sample.

    `first` and `second` are allele numbers as in VCF, or `MISSING`. `second` may also be `HAPLOID`,
    or the code of the cause that makes the whole call missing, such as `POLYPLOID`.
    """

    record: Integers
    sample: Integers
    first: NDArray[np.int16]
    second: NDArray[np.int16]


class Dosages(NamedTuple):
    """One record's expected copies of each ALT allele."""

    copies: NDArray[np.floating]
    """ALT alleles x samples, NaN where missing."""
    ploidy: NDArray[np.integer]


def join_pairs(parts: Sequence[AllelePairs]) -> AllelePairs:
    """Merge parts that hold different records."""
    if len(parts) == 1:
        return parts[0]
    if not parts:
        nothing = np.zeros(0, dtype=np.int64)
        return AllelePairs(nothing, nothing, nothing.astype(np.int16), nothing.astype(np.int16))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return AllelePairs(*(column[order] for column in columns))


def without_calls(pairs: AllelePairs, causes: Codes) -> AllelePairs:
    """Make calls missing. `causes` is records x samples: 0, or the code of the cause."""
    lost, old = causes.ravel().copy(), pairs.record * causes.shape[1] + pairs.sample
    lost[old[(pairs.first == MISSING) & (pairs.second < 0)]] = 0  # These were never called.
    places, kept = np.flatnonzero(lost), lost[old] == 0
    order = np.argsort(joined := np.concatenate([old[kept], places]), kind="stable")
    first = np.concatenate([pairs.first[kept], np.full(len(places), MISSING, dtype=np.int16)])
    second = np.concatenate([pairs.second[kept], lost[places].astype(np.int16)])
    return AllelePairs(*np.divmod(joined[order], causes.shape[1]), first[order], second[order])


def first_sites(sites: Sites) -> Integers:
    """Return the row of each record's first ALT allele."""
    return np.flatnonzero(sites["allele"] == 1)


def wanted_records(sites: Sites) -> Flags:
    """Flag the records with an allele still in use."""
    return np.asarray(np.logical_or.reduceat(in_use(sites), first_sites(sites)))


def split_alleles(sites: Sites, pairs: AllelePairs, n_samples: int) -> Calls:
    """Count each ALT allele alone, with the others as REF: what splitting the record would give."""
    rows, samples = first_sites(sites)[pairs.record], pairs.sample
    first, second = pairs.first, pairs.second
    if (sites["n_alts"] > 1).any():
        repeats = sites["n_alts"][rows]
        entry = np.repeat(np.arange(len(rows)), repeats)
        rows = rows[entry] + np.arange(len(entry)) - (np.cumsum(repeats) - repeats)[entry]
        order = np.argsort(rows, kind="stable")
        rows, entry = rows[order], entry[order]
        samples, first, second = samples[entry], first[entry], second[entry]
    allele = sites["allele"].astype(np.int16)[rows]
    codes = (first == allele).view(np.int8) + (second == allele).view(np.int8)
    codes[(first == MISSING) | (second == MISSING)] = HALF_CALL
    codes[(first == MISSING) & (second < 0)] = MISSING
    np.copyto(codes, second, where=second <= POLYPLOID, casting="unsafe")

    shape = (len(sites), n_samples)
    haploid = None
    if (single := (second == HAPLOID) & (first >= 0)).any():
        flags = np.zeros(shape, dtype=bool)
        flags[rows[single], samples[single]] = True
        haploid = pack_flags(flags)
    stored = (codes != 0) & in_use(sites)[rows]
    starts = np.searchsorted(rows[stored], np.arange(len(sites) + 1)).astype(np.int32)
    return Calls(
        sites, csr_array((codes[stored], samples[stored].astype(np.int32), starts), shape=shape), haploid
    )


def hard_calls(copies: NDArray[np.floating], threshold: float, unclear: int = MISSING) -> Codes:
    """Round dosages to whole numbers of copies. NaN is `MISSING`.

    A dosage that is further than `threshold` from a whole number, or is not from 0 to 2, is `unclear`.
    """
    nearest = np.rint(copies)
    # The margin keeps a dosage written as 0.9 or 1.1 inside a threshold of 0.1.
    close = (np.abs(copies - nearest) <= threshold + 1e-6) & (nearest >= 0) & (nearest <= 2)
    return np.where(close, nearest, np.where(np.isnan(copies), MISSING, unclear)).astype(np.int8)


def dosage_pairs(
    records: Iterable[tuple[int, Dosages]], threshold: float, *, ref_last: bool = False
) -> Iterator[AllelePairs]:
    """Yield hard calls from numbered records' dosages, a few records at a time.

    With `ref_last`, the dosages are of every allele but the first, and the last one is REF.
    """
    for (n_alts, n_samples), alike in groupby(records, lambda record: record[1].copies.shape):
        while batch := list(islice(alike, CACHED_DOSAGES // (n_alts * n_samples) + 1)):
            copies = np.concatenate([dosages.copies for _, dosages in batch], axis=1)
            ploidy = np.concatenate([dosages.ploidy for _, dosages in batch])
            if ref_last:
                copies = np.vstack([ploidy - copies.sum(axis=0), copies[:-1]])
            places = np.flatnonzero((ploidy != 2) | ~(np.abs(copies) <= threshold).all(axis=0))
            rows, samples = np.divmod(places, n_samples)
            called = _called_alleles(hard_calls(copies[:, places], threshold, UNCERTAIN), ploidy[places])
            yield AllelePairs(np.array([number for number, _ in batch])[rows], samples, *called)


def _called_alleles(
    copies: Codes, ploidy: NDArray[np.integer]
) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """Return each call's two alleles. A call is missing unless all its alleles' dosages are clear."""
    running = np.cumsum(copies, axis=0)
    first, second = (
        np.where(running[-1] >= nth, (running >= nth).argmax(axis=0) + 1, 0).astype(np.int16)
        for nth in (1, 2)
    )
    second[ploidy == 1] = HAPLOID
    unclear = (copies == UNCERTAIN).any(axis=0) | (running[-1] > ploidy)
    missing = (copies == MISSING).any(axis=0) | (ploidy == 0)
    first[unclear | missing] = MISSING
    second[unclear], second[missing], second[ploidy > 2] = UNCERTAIN, MISSING, POLYPLOID
    return first, second


def expected_copies(probabilities: NDArray[np.floating], n_alts: int, ploidy: NDArray[np.integer]) -> Dosages:
    """Return dosages from samples x genotypes probabilities, in the order that VCF and BGEN share.

    As in PLINK 2, each sample's probabilities are scaled to a sum of 1.
    """
    genotypes = np.array([(low, high) for high in range(n_alts + 1) for low in range(high + 1)])
    copies = np.full((n_alts, len(ploidy)), np.nan)
    if probabilities.shape[1] >= len(genotypes):
        held = (genotypes == np.arange(1, n_alts + 1)[:, None, None]).sum(axis=2)
        copies = held @ probabilities[:, : len(genotypes)].T
    if probabilities.shape[1] > n_alts:
        copies[:, ploidy == 1] = probabilities[ploidy == 1, 1 : n_alts + 1].T
    total = np.nansum(probabilities, axis=1)
    copies /= np.where(total == 0, np.nan, total)
    is_vague = (total < LEAST_PROBABILITY) & (np.abs(copies - np.rint(copies)) > STRICT_THRESHOLD).any(axis=0)
    copies[:, is_vague | (total < 0) | (total > MAX_PROBABILITY)] = NO_DOSAGE
    return Dosages(copies, ploidy)


def field_dosages(field: str, values: NDArray[np.floating], n_alts: int) -> Dosages:
    """Return dosages from a record's `DS` or `GP`, given as samples x values padded with NaN."""
    if field == "GP":
        # Up to version 4.2 the standard has GP phred-scaled, though most programs write probabilities.
        if (values > MAX_PROBABILITY).any():
            values = 10 ** (-values.clip(0) / 10)
        n_values = np.isfinite(values).sum(axis=1)
        ploidy = 2 - (n_values == n_alts + 1) + (n_values > (n_alts + 1) * (n_alts + 2) // 2)
        return expected_copies(values, n_alts, ploidy)
    if values.shape[1] != n_alts:
        values = np.full((len(values), n_alts), np.nan)
    return Dosages(values.T, np.full(len(values), 2))
