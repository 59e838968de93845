"""Choose the markers, and find which of them are in LD, so that no one region passes for the genome."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array

from gxgscan.data import MISSING, Codes, Features, Floats, Integers
from gxgscan.execution import map_in_order
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.calls import Sites, drop
from gxgscan.io.genotypes.selection import VariantSelection
from gxgscan.qc.markers import (
    MARKER_CALL_RATE,
    MARKER_MAF,
    NOT_AUTOSOMES,
    Markers,
    MarkerSample,
    chromosome_numbers,
    marker_limit,
)
from gxgscan.qc.variants import decode_variants
from gxgscan.settings import Progress, QcSettings

Float32s: TypeAlias = NDArray[np.float32]
Values = TypeVar("Values", bound=NDArray[Any])

FEWEST_SAMPLES = 50
LINKED = 0.45
"""Two markers are in LD if their correlation passes this, which is the usual r² of 0.2."""
PRUNING_SAMPLES = 2000
INBRED = 0.7
"""An inbreeding coefficient above this comes from selfing or haploidy, and says nothing of ancestry."""
FEWEST_CHROMOSOMES = 3
STRETCHES = 12
"""With fewer known chromosomes, the list of markers is cut into so many stretches instead."""
WIDESPREAD = 5
CALLS_AT_A_TIME = 4_000_000
_MARKERS_AT_A_TIME = 256


def own_markers(features: Features, threads: int, progress: Progress | None) -> tuple[Codes, Integers]:
    """Return the markers' codes and chromosomes: those kept while decoding, or the common SNP features.

    Variants that were chosen from an array may be few or close together, so the whole array serves.
    """
    table, limit = features.table, marker_limit(len(features.samples))
    rows = np.flatnonzero(
        (table["kind"] == "snp").to_numpy() & ~table["chrom"].isin(NOT_AUTOSOMES).to_numpy()
    )
    if not isinstance(features.codes, np.ndarray):
        rows = rows[np.diff(features.codes.indptr)[rows] >= MARKER_MAF * len(features.samples)]
    rows, step = rows[evenly(len(rows), 10 * limit)], CALLS_AT_A_TIME // len(features.samples) + 1
    blocks = np.split(rows, range(step, len(rows), step))
    rows = np.concatenate(map_in_order(lambda some: some[_is_common(features.dense(some))], blocks, threads))
    rows = rows[evenly(len(rows), limit)]
    kept = features.markers
    if kept and kept.whole_files and len(features.samples) >= FEWEST_SAMPLES:
        kept = read_markers(kept.whole_files, features.samples, progress)
    if kept and len(kept.codes) > len(rows):
        return on_samples(kept, features.samples), kept.chromosomes
    return np.ascontiguousarray(features.dense(rows)), chromosome_numbers(table["chrom"].iloc[rows])


def on_samples(markers: Markers, samples: pd.Index[str]) -> Codes:
    """Return the markers' codes on some of their samples, in that order."""
    if markers.samples.equals(samples):
        return markers.codes
    return markers.codes.take(markers.samples.get_indexer(samples), axis=1)


@dataclass(frozen=True)
class _PossibleMarkers(VariantSelection):
    """Leaves undecoded the variants that cannot enter the sample of markers."""

    sample: MarkerSample = field(kw_only=True)

    def __call__(self, sites: Sites) -> None:
        super().__call__(sites)
        drop(sites, ~self.sample.may_keep(sites), "not a marker")


def read_markers(genotypes: Genotypes, samples: pd.Index[str], progress: Progress | None) -> Markers:
    """Decode a sample of the common variants of other genotypes, on `samples` as those spell them."""
    sample = MarkerSample(len(samples))
    selection = _PossibleMarkers(genotypes.selection.lists, genotypes.selection.snps_only, sample=sample)
    decode_variants(
        replace(genotypes, selection=selection),
        samples,
        lambda calls, _: sample.add(calls),
        qc=QcSettings(),
        progress=progress,
    )
    return Markers(samples, *sample.finish())


def evenly(count: int, limit: int) -> Integers:
    """Return at most `limit` evenly spaced numbers below `count`."""
    return np.arange(min(count, limit)) * count // max(min(count, limit), 1)


def at_most(values: Values, limit: int) -> Values:
    """Return at most `limit` samples' columns. They are chosen at random, since an order may repeat."""
    if values.shape[1] <= limit:
        return values
    chosen = np.sort(np.random.default_rng(0).choice(values.shape[1], limit, replace=False))
    return cast(Values, values.take(chosen, axis=1))


def centred(codes: Codes, means: Floats | None = None) -> Float32s:
    """Return the codes less each marker's mean, with 0 for a missing call."""
    values, missing = codes.astype(np.float32), codes == MISSING
    values -= (marker_means(codes) if means is None else means).astype(np.float32)[:, None]
    if missing.any():
        values[missing] = 0
    return values


def marker_means(codes: Codes) -> Floats:
    """Return each marker's mean code among the samples that are called."""
    n_missing = count_flags(codes == MISSING)
    return np.asarray((codes.sum(axis=1, dtype=np.int32) + n_missing) / (codes.shape[1] - n_missing).clip(1))


def lengths(rows: Float32s) -> Float32s:
    """Return each row's Euclidean length, kept above 0 so that it can divide."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(min=1e-6))


def prune(codes: Codes, chromosomes: Integers, threads: int) -> tuple[Integers, Integers]:
    """Return the rows of markers of which no two are in LD, and the number of each one's region.

    A region is a chromosome. Where those are unknown or few, it is a stretch of the list of markers, with
    every marker that a chain of LD joins to it, wherever that stands in the list.
    """
    first, second = _linked_pairs(at_most(codes, PRUNING_SAMPLES), chromosomes, threads)
    kept, starts = np.ones(len(codes), dtype=bool), np.searchsorted(first, np.arange(len(codes) + 1))
    for marker in np.unique(first).tolist():
        if kept[marker]:
            kept[second[starts[marker] : starts[marker + 1]]] = False
    rows = np.flatnonzero(kept)
    if spans_chromosomes(chromosomes):
        return rows, np.unique(chromosomes[rows], return_inverse=True)[1]
    stretch = (np.cumsum(kept) - 1) * STRETCHES // len(rows)
    # Inbred lines share whole genomes, so their chains would join every stretch to every other.
    if len(first) and np.median(_inbreeding(at_most(codes, PRUNING_SAMPLES))) < INBRED:
        from scipy.sparse.csgraph import connected_components

        graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(codes),) * 2)
        chains = connected_components(graph, directed=False)[1]
        stretch = stretch[np.unique(chains, return_index=True)[1]][chains]
    return rows, np.unique(stretch[rows], return_inverse=True)[1]


def is_widespread(sizes: Integers) -> bool:
    """Return whether regions of these sizes carry as much information as `WIDESPREAD` equal ones."""
    return bool(sizes.sum() ** 2 >= WIDESPREAD * (sizes @ sizes) > 0)


def spans_chromosomes(chromosomes: Integers) -> bool:
    """Return whether every marker's chromosome is known, and they are enough to serve as regions."""
    return bool((chromosomes >= 0).all() and len(np.unique(chromosomes)) >= FEWEST_CHROMOSOMES)


def _linked_pairs(codes: Codes, chromosomes: Integers, threads: int) -> tuple[Integers, Integers]:
    """Return the earlier and the later marker of each pair in LD, sorted by the first.

    Ancestry correlates markers too, but it also leaves each short of heterozygotes (Wahlund's effect), and LD
    does not. With an inbreeding coefficient F, it can explain a share 2F / (1 + F) of a marker's variance.
    """
    values, inbreeding = centred(codes), _inbreeding(codes)
    values /= lengths(values)[:, None]
    shares = 2 * inbreeding / (1 + inbreeding) * (np.median(inbreeding) < INBRED)

    def with_later_markers(start: int) -> Integers:
        own = slice(start, start + _MARKERS_AT_A_TIME)
        may_link = np.isin(chromosomes, [-1, *np.unique(chromosomes[own])]) | (chromosomes[own] < 0).any()
        correlations = np.abs(values[own] @ values[start : np.flatnonzero(may_link)[-1] + 1].T)
        places = np.flatnonzero(correlations > LINKED)
        first, second = pairs = start + np.array(np.divmod(places, correlations.shape[1]))
        linked = correlations.ravel()[places] > 1.2 * np.sqrt(shares[first] * shares[second])
        apart = (chromosomes[first] != chromosomes[second]) & (chromosomes[pairs] >= 0).all(axis=0)
        return np.asarray(pairs[:, linked & ~apart & (first < second)])

    starts = range(0, len(codes), _MARKERS_AT_A_TIME)
    first, second = np.hstack(map_in_order(with_later_markers, starts, threads))
    return first, second


def _inbreeding(codes: Codes) -> Floats:
    """Return the share of each marker's expected heterozygotes that it lacks."""
    frequency = marker_means(codes) / 2
    expected = 2 * frequency * (1 - frequency) * count_flags(codes != MISSING)
    return np.asarray((1 - count_flags(codes == 1) / expected.clip(min=1e-9)).clip(min=0))


def _is_common(codes: Codes) -> NDArray[np.bool_]:
    """Flag the rows that look like a well-called SNP, with a common minor allele."""
    missing, ones, twos = (count_flags(codes == code) for code in (MISSING, 1, 2))
    called = codes.shape[1] - missing
    frequency, is_called = (ones + 2 * twos) / called.clip(1) / 2, called >= MARKER_CALL_RATE * codes.shape[1]
    is_genotype = (codes.max(axis=1, initial=0) <= 2) & (ones < 0.95 * codes.shape[1])
    return np.asarray(is_called & is_genotype & (np.minimum(frequency, 1 - frequency) >= MARKER_MAF))


def count_flags(flags: NDArray[np.bool_]) -> Integers:
    """Count the flags in each row, several times faster than `sum` does."""
    return np.asarray(np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=np.int64))
