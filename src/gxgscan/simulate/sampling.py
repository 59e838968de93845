"""Drawing people: their genotypes, and their traits under some effects.

Genotypes are in Hardy-Weinberg equilibrium within each of two ancestry groups. Rare variants are held
as *alleles*: an array of shape (2, copies), with the variant and the sample of every copy of a minor
allele, sorted by variant and then by sample. A homozygote thus has two equal columns.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from gxgscan.data import MISSING, Codes, Floats, Integers, SparseCodes, row_chunks
from gxgscan.errors import InputError
from gxgscan.simulate.models import Effect, Locus, Penetrance, has_exposure

_CHUNK_CALLS = 1 << 21
PREVALENCE = 0.1
"""The share of cases in the population, unless a penetrance table implies another."""
_COVARIATE_SD = 0.5
"""All covariates together move the log-odds by this standard deviation."""
_LARGEST_SHIFT = 5.0
_LARGEST_BATCH = 1_000_000


def count_alleles(alleles: Integers, n_variants: int, n_samples: int) -> SparseCodes:
    """Return the minor-allele counts, variants x samples."""
    variant, sample = alleles
    starts = np.searchsorted(variant, np.arange(n_variants + 1))
    counts = csr_array((np.ones(len(sample), np.int8), sample.copy(), starts), shape=(n_variants, n_samples))
    counts.sum_duplicates()
    return counts


def by_ancestry(frequencies: Floats, shifts: Floats) -> Floats:
    """Return each group's allele frequencies, 2 x variants, whose log-odds differ by `shifts`."""
    odds = frequencies / (1 - frequencies) * np.exp(np.outer([-0.5, 0.5], shifts))
    return np.asarray(odds / (1 + odds))


def draw_alleles(frequencies: Floats, group: Integers, rng: np.random.Generator, copies: int = 2) -> Integers:
    """Return the alleles on `copies` chromosomes per sample, in time proportional to their number.

    `frequencies` is groups x variants, and `group` is each sample's group. For a frequency f, each
    chromosome is drawn a Poisson number of times, with mean -log(1 - f). It is thus drawn at least once,
    and carries the allele, with probability f.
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
    return np.stack([variant, chromosome // copies])


def draw_snps(frequencies: Floats, group: Integers, rng: np.random.Generator) -> Codes:
    """Return minor-allele counts, SNPs x samples, for `frequencies` of groups x SNPs."""
    codes = np.empty((frequencies.shape[1], len(group)), dtype=np.int8)
    # One 16-bit number per call, against two thresholds, is several times faster than a binomial draw.
    limits = np.minimum(np.stack([1 - (1 - frequencies) ** 2, frequencies**2]) * 65536 + 0.5, 65535)
    limits = limits.astype(np.uint16).transpose(0, 2, 1)
    columns = group if (frequencies != frequencies[0]).any() else group[:1]
    for rows in row_chunks(len(codes), codes.shape[1], _CHUNK_CALLS):
        size = codes[rows].size
        uniform = rng.bit_generator.random_raw(-(-size // 4)).view(np.uint16)[:size].reshape(-1, len(group))
        carrier, homozygous = (uniform < limit[rows][:, columns] for limit in limits)
        np.add(carrier.view(np.int8), homozygous.view(np.int8), out=codes[rows])
    return codes


def drop_calls(codes: Codes, rates: Floats, rng: np.random.Generator) -> None:
    """Make calls missing in place, at each sample's rate."""
    for rows in row_chunks(len(codes), codes.shape[1], _CHUNK_CALLS):
        codes[rows][rng.random(codes[rows].shape, dtype=np.float32) < rates] = MISSING


def without_calls(
    counts: SparseCodes, rates: Floats, group: Integers, rng: np.random.Generator
) -> SparseCodes:
    """Return `counts` with calls made missing at each group's rate."""
    chances = np.repeat(rates[:, None], counts.shape[0], axis=1)
    lost = count_alleles(draw_alleles(chances, group, rng, copies=1), *counts.shape)
    kept: SparseCodes = counts - counts.multiply(lost) + lost * np.int8(MISSING)
    return kept


@dataclass(frozen=True)
class Design:
    """How a simulated study is sampled and measured."""

    case_fraction: float = 0.5
    covariates: int = 0
    """How many of age, sex, pc1, pc2, ... act on the trait."""
    confounding: float = 0.0
    """The log odds ratio between two ancestry groups, and the SD of their difference in each feature's
    log-odds of the minor allele. The group becomes the covariate `ancestry`."""
    quantitative: bool = False
    """The trait is the log-odds plus standard normal noise, and nobody is sampled by it."""
    missing: float | tuple[float, float] = 0.0
    """The share of missing calls, or one share for controls and one for cases."""

    def __post_init__(self) -> None:
        if not 0 < self.case_fraction < 1:
            raise InputError(f"`case_fraction` must be between 0 and 1; got {self.case_fraction}.")
        if not 0 <= self.covariates <= 100:
            raise InputError(f"`covariates` must be from 0 to 100; got {self.covariates}.")
        if not 0 <= self.confounding <= 5:
            raise InputError(f"`confounding` must be from 0 to 5; got {self.confounding}.")
        if not ((self.missing_rates >= 0) & (self.missing_rates < 1)).all():
            raise InputError(
                f"`missing`, the share of missing calls, must be from 0 to below 1; got {self.missing}."
            )

    @property
    def missing_rates(self) -> Floats:
        return np.broadcast_to(np.asarray(self.missing, dtype=np.float64), 2)

    def n_cases(self, n_samples: int) -> int:
        n_cases = round(n_samples * self.case_fraction)
        if not 0 < n_cases < n_samples:
            raise InputError(
                f"{n_samples} samples with a case fraction of {self.case_fraction} leave no cases or no "
                "controls; ask for more samples."
            )
        return n_cases


@dataclass(frozen=True)
class People:
    """Simulated people, with genotypes at the causal loci only. Other loci are drawn afterwards."""

    values: Floats
    """Each person's trait."""
    ancestry: Integers
    """Each person's group, 0 or 1."""
    covariates: Floats
    """Covariates x samples, standardised."""
    loci: list[Locus]
    """The loci of the first effect, then those of the second, and so on."""
    alleles: Integers
    """The alleles at those loci, whose variants are numbered in the same order."""
    exposures: Floats
    """Exposures x samples: one standard normal exposure if an effect has one, and otherwise none."""


def sample_people(
    effects: Sequence[Effect], n_samples: int, design: Design, rng: np.random.Generator
) -> People:
    """Return cases and controls in random order, or a random sample if the trait is quantitative."""
    loci = [locus for effect in effects for locus in effect.loci(rng)]
    sizes = [len(locus.frequencies) for locus in loci]
    shifts = np.repeat(design.confounding * rng.standard_normal(len(loci)), sizes)
    frequencies = by_ancestry(np.concatenate([[], *(locus.frequencies for locus in loci)]), shifts)

    def population(size: int) -> People:
        """Draw people at random. Their `values` are log-odds without an intercept."""
        ancestry = rng.integers(2, size=size) if design.confounding else np.zeros(size, dtype=np.int64)
        alleles = draw_alleles(frequencies, ancestry, rng)
        exposures = rng.standard_normal((int(any(map(has_exposure, effects))), size))
        log_odds = genetic_log_odds(effects, loci, alleles, exposures)
        covariates = rng.standard_normal((design.covariates, size))
        if design.covariates:
            covariates[1:2] = np.sign(covariates[1:2])  # sex
            log_odds += _COVARIATE_SD / math.sqrt(design.covariates) * covariates.sum(axis=0)
        if design.confounding:
            log_odds += design.confounding * (ancestry - 0.5)
        return People(log_odds, ancestry, covariates, loci, alleles, exposures)

    if design.quantitative:
        people = population(n_samples)
        people.values[:] = quantitative_trait(people.values, rng)
        return people
    n_cases = design.n_cases(n_samples)
    wanted = np.array([n_samples - n_cases, n_cases])
    prevalence = prevalence_of(effects)
    size = min(int((1.1 * (wanted + 30) / [1 - prevalence, prevalence]).max()), _LARGEST_BATCH)
    parts: list[People] = []
    intercept = float(logit(prevalence)) if any(isinstance(each, Penetrance) for each in effects) else None
    while wanted.any():
        people = population(size)
        if intercept is None:
            intercept = solve_intercept(people.values, prevalence)
        people.values[:] = rng.random(size) < expit(intercept + people.values)
        chosen = [np.flatnonzero(people.values == status)[:count] for status, count in enumerate(wanted)]
        wanted -= [len(each) for each in chosen]
        parts.append(_subset(people, np.concatenate(chosen)))
    return _subset(_joined(parts), rng.permutation(n_samples))


def prevalence_of(effects: Sequence[Effect]) -> float:
    return next((each.prevalence for each in effects if isinstance(each, Penetrance)), PREVALENCE)


def genetic_log_odds(
    effects: Sequence[Effect], loci: list[Locus], alleles: Integers, exposures: Floats
) -> Floats:
    """Return the sum of the effects on each sample's log-odds. `exposures` is as in `People`."""
    n_samples = exposures.shape[1]
    log_odds = np.zeros(n_samples)
    if not loci:
        return log_odds
    locus_of = np.repeat(np.arange(len(loci)), [len(locus.weights) for locus in loci])
    weights = np.concatenate([locus.weights for locus in loci])
    variant, sample = alleles
    places = locus_of[variant] * n_samples + sample
    burdens = np.bincount(places, weights[variant], len(loci) * n_samples).reshape(len(loci), -1)
    for effect, end in zip(effects, np.cumsum([effect.order for effect in effects]), strict=True):
        own = burdens[end - effect.order : end].astype(np.float64, copy=False)
        log_odds += effect.log_odds(np.vstack([own, exposures]) if has_exposure(effect) else own)
    return log_odds


def quantitative_trait(log_odds: Floats, rng: np.random.Generator) -> Floats:
    """Return a quantitative trait, in which a log odds ratio of 1 is a shift of one standard deviation."""
    return np.clip(log_odds, -_LARGEST_SHIFT, _LARGEST_SHIFT) + rng.standard_normal(len(log_odds))


def binary_trait(log_odds: Floats, case_fraction: float, rng: np.random.Generator) -> Floats:
    """Return a binary trait for these people, of whom `case_fraction` are expected to be cases."""
    risks = expit(solve_intercept(log_odds, case_fraction) + log_odds)
    return (rng.random(len(risks)) < risks).astype(np.float64)


def solve_intercept(log_odds: Floats, prevalence: float) -> float:
    """Return the intercept at which these people's mean risk is `prevalence`, by Newton's method."""
    intercept = float(logit(prevalence) - log_odds.mean())
    odds_against = np.exp(-log_odds)
    for _ in range(200):
        risks = 1 / (1 + odds_against * math.exp(-intercept))
        mean = float(risks.mean())
        step = (prevalence - mean) / max(mean - float(risks @ risks) / len(risks), 1e-12)
        intercept += max(-1.0, min(step, 1.0))
        if abs(step) < 1e-3:
            break
    return intercept


def _subset(people: People, kept: Integers) -> People:
    """Return the people at the places `kept`, in that order."""
    place = np.full(len(people.values), -1)
    place[kept] = np.arange(len(kept))
    variant, sample = people.alleles[0], place[people.alleles[1]]
    alleles = np.stack(np.divmod(np.sort((variant * len(kept) + sample)[sample >= 0]), len(kept)))
    values, ancestry, covariates = people.values[kept], people.ancestry[kept], people.covariates[:, kept]
    return People(values, ancestry, covariates, people.loci, alleles, people.exposures[:, kept])


def _joined(parts: list[People]) -> People:
    """Return the people of all parts. Their alleles are left unsorted, for `_subset` to sort."""
    firsts = np.cumsum([0] + [len(part.values) for part in parts])
    return People(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.ancestry for part in parts]),
        np.hstack([part.covariates for part in parts]),
        parts[0].loci,
        np.hstack([np.add(part.alleles, [[0], [firsts[i]]]) for i, part in enumerate(parts)]),
        np.hstack([part.exposures for part in parts]),
    )
