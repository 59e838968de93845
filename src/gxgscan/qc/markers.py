"""What decoding keeps aside to estimate ancestry and kinship: common variants, rare ones' load, and sex."""

from __future__ import annotations

import hashlib
import threading
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers, dense_rows
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.genotypes.calls import Calls, Sites
from gxgscan.io.genotypes.selection import VariantSelection

MARKER_MAF = 0.05
MARKER_CALL_RATE = 0.9
MOST_MARKERS = 5000
MOST_MARKER_CALLS = 1_000_000_000
NOT_AUTOSOMES = ["X", "XY", "Y", "MT"]
UNKNOWN_CHROMOSOMES = ["", "0"]


@dataclass(frozen=True, eq=False)
class Markers:
    """Arrays over samples follow `samples`, which may hold more than are analysed in the end."""

    samples: pd.Index[str]
    codes: Codes
    """Markers x samples: copies of one allele, or `MISSING`. The markers are common, and in map order."""
    chromosomes: Integers
    """A number for each marker's chromosome, or -1 if it is not known."""
    load: Floats | None = None
    """Each sample's number of rare alleles."""
    male: Floats | None = None
    """1 for a male, 0 for a female, and NaN if the sex is not known."""
    sample_table: pd.DataFrame | None = None
    """The genotype file's own table of samples, which may name their parents."""
    whole_files: Genotypes | None = None
    """If lists chose some variants of files that are quick to read again: those files without the lists."""


def whole_files(genotypes: Genotypes) -> Genotypes | None:
    """Return `Markers.whole_files`. The lists that leave variants out still apply."""
    lists = genotypes.selection.lists
    kept = [each for each in lists if each.listing.option in ("exclude", "not_chr")]
    if len(kept) == len(lists) or not all(
        each.paths[0].suffix in (".bed", ".pgen") for each in genotypes.sources
    ):
        return None
    return replace(genotypes, selection=VariantSelection(kept, genotypes.selection.snps_only))


def marker_limit(n_samples: int) -> int:
    """Return the most markers that are kept for so many samples."""
    return min(MOST_MARKERS, MOST_MARKER_CALLS // n_samples)


def chromosome_numbers(names: pd.Series[str]) -> Integers:
    """Return `Markers.chromosomes` for the markers' chromosome names."""
    return np.asarray(pd.factorize(names.mask(names.isin(UNKNOWN_CHROMOSOMES)))[0], np.int64)


class MarkerSample:
    """Keeps a sample of the common variants of the blocks that it is shown, in bounded memory.

    It keeps those whose places have the smallest hashes, so neither the file's format nor the order in which
    threads finish changes the sample.
    """

    def __init__(self, n_samples: int) -> None:
        self._n_samples, self._limit = n_samples, marker_limit(n_samples)
        self._kept: dict[tuple[bytes, str, int, str], bytes] = {}
        self._cutoff, self._lock = b"\xff" * 9, threading.Lock()

    def may_keep(self, sites: Sites) -> Flags:
        """Flag the sites that could still enter, so that a reader need decode no others."""
        below_cutoff = np.array([key[0] <= self._cutoff for key in _keys(sites)], dtype=bool)
        return np.asarray(below_cutoff & ~np.isin(sites["chrom"], NOT_AUTOSOMES))

    def add(self, calls: Calls) -> None:
        """Take the markers of a block that `filter_by_counts` has counted."""
        sites = calls.sites
        is_common = (sites["mac"] >= MARKER_MAF * sites["n_alleles"]) & (sites["mac"] > 0)
        rows = np.flatnonzero(is_common & (sites["call_rate"] >= MARKER_CALL_RATE))
        rows = rows[np.array([not why or "(--max-maf)" in why for why in sites["dropped"][rows]], dtype=bool)]
        if not len(rows := rows[self.may_keep(sites[rows])]):
            return
        codes = dense_rows(calls.codes, rows).clip(min=MISSING)
        with self._lock:
            for key, row in zip(_keys(sites[rows]), codes, strict=True):
                self._kept[key] = max(self._kept.get(key, b""), row.tobytes())  # One for each place.
            if len(self._kept) > 1.2 * self._limit:
                self._trim()

    def finish(self) -> tuple[Codes, Integers]:
        """Return `Markers.codes` and `Markers.chromosomes`."""
        self._trim()
        keys = sorted(self._kept, key=lambda key: key[1:])
        codes = np.empty((len(keys), self._n_samples), np.int8)
        for row, key in enumerate(keys):
            codes[row] = np.frombuffer(self._kept.pop(key), np.int8)
        return codes, chromosome_numbers(pd.Series([key[1] for key in keys], dtype=str))

    def _trim(self) -> None:
        if len(self._kept) > self._limit:
            keys = sorted(self._kept)[: self._limit]
            self._kept, self._cutoff = {key: self._kept[key] for key in keys}, keys[-1][0]


def _keys(sites: Sites) -> list[tuple[bytes, str, int, str]]:
    """Return each site's hash and place. A site without a position is known by its name."""
    places = [
        (chrom, pos, "" if pos else name) for chrom, pos, name in sites[["chrom", "pos", "id"]].tolist()
    ]
    return [(hashlib.blake2b(repr(place).encode(), digest_size=8).digest(), *place) for place in places]
