"""Random genotypes in Hardy-Weinberg equilibrium within each of two ancestry groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gxgscan.data import MISSING, Codes, Floats, Integers, SparseCodes

_CHUNK_CALLS = 1 << 21


@dataclass(frozen=True)
class Alleles:
    """Every copy of a minor allele, sorted by variant and then by sample."""

    variant: Integers
    sample: Integers

    def of_samples(self, kept: Integers, n_samples: int) -> Alleles:
        """The copies in the `kept` samples, which are renumbered by their place in that list."""
        place = np.full(n_samples, -1)
        place[kept] = np.arange(len(kept))
        sample = place[self.sample]
        keys = np.sort((self.variant * len(kept) + sample)[sample >= 0])
        return Alleles(*np.divmod(keys, len(kept)))

    def counts(self, n_variants: int, n_samples: int) -> SparseCodes:
        """Variants x samples."""
        from scipy.sparse import csr_array

        starts = np.searchsorted(self.variant, np.arange(n_variants + 1))
        ones = np.ones(len(self.sample), dtype=np.int8)
        counts = csr_array((ones, self.sample.copy(), starts), shape=(n_variants, n_samples))
        counts.sum_duplicates()
        return counts


def by_ancestry(frequencies: Floats, shifts: Floats) -> Floats:
    """2 x variants: frequencies whose log-odds differ between the groups by `shifts`."""
    odds = frequencies / (1 - frequencies) * np.exp(np.outer([-0.5, 0.5], shifts))
    return np.asarray(odds / (1 + odds))


def draw_alleles(frequencies: Floats, group: Integers, rng: np.random.Generator, copies: int = 2) -> Alleles:
    """Draw `copies` chromosomes per sample, in time that follows the carriers.

    `frequencies` is groups x variants. A Poisson number of hits lands on random chromosomes, and each
    chromosome that is hit carries the allele, which makes them independent with exactly these chances.
    """
    n_chromosomes = copies * len(group)
    rates = -np.log1p(-frequencies)
    highest = rates.max(axis=0)
    variant = np.repeat(np.arange(len(highest)), rng.poisson(highest * n_chromosomes))
    chromosome = rng.integers(n_chromosomes, size=len(variant))
    keys = variant * n_chromosomes + chromosome
    if (rates != highest).any():
        keys = keys[rng.random(len(keys)) * highest[variant] < rates[group[chromosome // copies], variant]]
    keys.sort()
    variant, chromosome = np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_chromosomes)
    return Alleles(variant, chromosome // copies)


def draw_snps(frequencies: Floats, group: Integers, rng: np.random.Generator) -> Codes:
    """SNPs x samples, for `frequencies` of groups x SNPs."""
    codes = np.empty((frequencies.shape[1], len(group)), dtype=np.int8)
    # One 16-bit number per call, against two thresholds, is several times faster than a binomial draw.
    limits = np.minimum(np.stack([1 - (1 - frequencies) ** 2, frequencies**2]) * 65536 + 0.5, 65535)
    limits = limits.astype(np.uint16).transpose(0, 2, 1)
    columns = group if (frequencies != frequencies[0]).any() else group[:1]
    for rows in _chunks(codes):
        size = codes[rows].size
        uniform = rng.bit_generator.random_raw(-(-size // 4)).view(np.uint16)[:size].reshape(-1, len(group))
        carrier, homozygous = (uniform < limit[rows][:, columns] for limit in limits)
        np.add(carrier.view(np.int8), homozygous.view(np.int8), out=codes[rows])
    return codes


def drop_calls(codes: Codes, rates: Floats, rng: np.random.Generator) -> None:
    """Make calls missing in place, at each sample's rate."""
    for rows in _chunks(codes):
        codes[rows][rng.random(codes[rows].shape, dtype=np.float32) < rates] = MISSING


def without_calls(
    counts: SparseCodes, rates: Floats, group: Integers, rng: np.random.Generator
) -> SparseCodes:
    """Sparse counts with calls missing at each group's rate."""
    chances = np.repeat(rates[:, None], counts.shape[0], axis=1)
    lost = draw_alleles(chances, group, rng, copies=1).counts(*counts.shape)
    kept: SparseCodes = counts - counts.multiply(lost) + lost * np.int8(MISSING)
    return kept


def _chunks(codes: Codes) -> list[slice]:
    step = max(1, _CHUNK_CALLS // codes.shape[1])
    return [slice(first, first + step) for first in range(0, len(codes), step)]
