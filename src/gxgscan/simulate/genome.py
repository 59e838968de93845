"""Place the causal loci among SNPs or genes that have no effect.

This works on arrays and builds no tables, because a power study calls it thousands of times.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gxgscan.data import Codes, Flags, Floats, Integers, SparseCodes
from gxgscan.errors import InputError
from gxgscan.io.chromosomes import HUMAN_AUTOSOMES
from gxgscan.simulate.models import MEAN_RARE_MAF, alleles_per_chromosome, annotate
from gxgscan.simulate.sampling import (
    Design,
    People,
    by_ancestry,
    count_alleles,
    draw_alleles,
    draw_snps,
    drop_calls,
    without_calls,
)

SNP_MAF = (0.05, 0.5)


@dataclass(frozen=True)
class Genes:
    """The variants of consecutive genes."""

    minor_counts: SparseCodes
    """Variants x samples."""
    starts: Integers
    """Each gene's first variant, and then the number of variants."""
    conservation: Floats
    functional: Flags


def chromosomes(n_features: int) -> Integers:
    """Return each feature's chromosome, from 0, with the features spread evenly over the autosomes."""
    return np.arange(n_features) * min(n_features, HUMAN_AUTOSOMES) // n_features


def causal_rows(n_causal: int, n_features: int, rng: np.random.Generator) -> Integers:
    """Return the rows of `n_causal` random features, all on different chromosomes."""
    if max(n_causal, 1) > min(n_features, HUMAN_AUTOSOMES):
        raise InputError(
            f"{n_causal} causal features do not fit on separate chromosomes among {n_features} features; "
            f"ask for at least {max(n_causal, 1)} features and at most {HUMAN_AUTOSOMES} causal ones."
        )
    starts = np.flatnonzero(np.diff(chromosomes(n_features), prepend=-1, append=-1))
    chosen = rng.permutation(len(starts) - 1)[:n_causal]
    return rng.integers(starts[chosen], starts[chosen + 1])


def fill_snps(
    people: People,
    rows: Integers,
    n_snps: int,
    design: Design,
    rng: np.random.Generator,
    maf: tuple[float, float] = SNP_MAF,
) -> Codes:
    """Return minor-allele counts, SNPs x samples, with the causal SNPs at `rows`."""
    frequencies = by_ancestry(rng.uniform(*maf, n_snps), design.confounding * rng.standard_normal(n_snps))
    codes = draw_snps(frequencies, people.ancestry, rng)
    codes[rows] = 0
    np.add.at(codes, (rows[people.alleles[0]], people.alleles[1]), 1)
    if design.missing_rates.any():
        drop_calls(codes, design.missing_rates[_calling_group(people)], rng)
    return codes


def causal_genes(people: People, design: Design, rng: np.random.Generator) -> Genes:
    """Return the causal genes, without any others."""
    starts = np.cumsum([0] + [len(locus.weights) for locus in people.loci])
    conservation = np.concatenate([locus.conservation for locus in people.loci])
    functional = np.concatenate([locus.functional for locus in people.loci])
    return Genes(_called(people.alleles, starts[-1], people, design, rng), starts, conservation, functional)


def fill_genes(
    people: People,
    rows: Integers,
    carrier_rates: Floats,
    variants_per_gene: int,
    design: Design,
    rng: np.random.Generator,
) -> Genes:
    """Return one gene per carrier rate, with the causal genes in place of those at `rows`."""
    means = alleles_per_chromosome(carrier_rates)
    sizes = np.maximum(variants_per_gene, np.ceil(means / MEAN_RARE_MAF).astype(np.int64))
    sizes[rows], means[rows] = [len(locus.weights) for locus in people.loci], 0
    starts = np.concatenate([[0], np.cumsum(sizes)])
    shares = rng.uniform(0.25, 1.75, starts[-1])
    shares *= np.repeat(means / np.add.reduceat(shares, starts[:-1]), sizes)
    neutral = annotate(-np.expm1(-shares), np.zeros(starts[-1], dtype=bool), 0.5, rng)
    shifts = np.repeat(design.confounding * rng.standard_normal(len(sizes)), sizes)
    alleles = draw_alleles(by_ancestry(neutral.frequencies, shifts), people.ancestry, rng)

    spans = [np.arange(starts[row], starts[row + 1]) for row in rows]
    for span, locus in zip(spans, people.loci, strict=True):
        neutral.conservation[span], neutral.functional[span] = locus.conservation, locus.functional
    if spans:
        causal = np.stack([np.concatenate(spans)[people.alleles[0]], people.alleles[1]])
        causal = causal[:, np.argsort(causal[0], kind="stable")]
        alleles = np.insert(alleles, np.searchsorted(alleles[0], causal[0]), causal, axis=1)
    counts = _called(alleles, starts[-1], people, design, rng)
    return Genes(counts, starts, neutral.conservation, neutral.functional)


def _called(
    alleles: Integers, n_variants: int, people: People, design: Design, rng: np.random.Generator
) -> SparseCodes:
    """Return the counts, variants x samples, with the design's share of calls missing."""
    counts = count_alleles(alleles, n_variants, len(people.values))
    if not design.missing_rates.any():
        return counts
    return without_calls(counts, design.missing_rates, _calling_group(people), rng)


def _calling_group(people: People) -> Integers:
    """Return which of the two missing rates each person has: 1 for a case, or for a value above zero."""
    return (people.values > 0).astype(np.int64)
