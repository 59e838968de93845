"""Draw a population under some effects, and sample a study from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.simulate.effects import Effect, Locus, Penetrance
from gxgscan.simulate.genotypes import Alleles, by_ancestry, draw_alleles

PREVALENCE = 0.1
"""Of every model but a penetrance table, which implies its own."""
_COVARIATE_SD = 0.5
"""All covariates together move the log-odds by this standard deviation."""
_LARGEST_SHIFT = 5.0
_LARGEST_BATCH = 1_000_000


@dataclass(frozen=True)
class Design:
    """Everything about a simulated study but its genes."""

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
            raise InputError(f"The case fraction must be between 0 and 1; got {self.case_fraction}.")
        if not 0 <= self.covariates <= 100:
            raise InputError(f"The number of covariates must be from 0 to 100; got {self.covariates}.")
        if not 0 <= self.confounding <= 5:
            raise InputError(f"The confounding must be from 0 to 5; got {self.confounding}.")
        if not ((self.missing_rates >= 0) & (self.missing_rates < 1)).all():
            raise InputError(f"The share of missing calls must be from 0 to below 1; got {self.missing}.")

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
    """A sample, with the genotypes of the causal loci alone: the rest do not depend on the trait."""

    values: Floats
    ancestry: Integers
    covariates: Floats
    """Covariates x samples, standardised."""
    loci: list[Locus]
    """Those of each effect in turn."""
    alleles: Alleles
    """Of the loci's variants, numbered in turn."""


def sample_people(
    effects: Sequence[Effect], n_samples: int, design: Design, rng: np.random.Generator
) -> People:
    """Cases and controls in random order, or a random sample if the trait is quantitative."""
    loci = [locus for effect in effects for locus in effect.loci(rng)]
    sizes = [len(locus.frequencies) for locus in loci]
    shifts = np.repeat(design.confounding * rng.standard_normal(len(loci)), sizes)
    frequencies = by_ancestry(np.concatenate([[], *(locus.frequencies for locus in loci)]), shifts)

    def population(size: int) -> People:
        return _population(effects, loci, frequencies, size, design, rng)

    if design.quantitative:
        people = population(n_samples)
        people.values[:] = measure(people.values, rng)
        return people
    n_cases = design.n_cases(n_samples)
    wanted = np.array([n_samples - n_cases, n_cases])
    prevalence = prevalence_of(effects)
    size = min(int((1.1 * (wanted + 30) / [1 - prevalence, prevalence]).max()), _LARGEST_BATCH)
    parts: list[People] = []
    intercept = _logit(prevalence) if any(isinstance(each, Penetrance) for each in effects) else None
    while wanted.any():
        people = population(size)
        if intercept is None:
            intercept = solve_intercept(people.values, prevalence)
        people.values[:] = rng.random(size) < _expit(intercept + people.values)
        chosen = [np.flatnonzero(people.values == status)[:count] for status, count in enumerate(wanted)]
        wanted -= [len(each) for each in chosen]
        parts.append(_subset(people, np.concatenate(chosen)))
    return _subset(_joined(parts), rng.permutation(n_samples))


def prevalence_of(effects: Sequence[Effect]) -> float:
    return next((each.prevalence for each in effects if isinstance(each, Penetrance)), PREVALENCE)


def genetic_log_odds(
    effects: Sequence[Effect], loci: list[Locus], alleles: Alleles, n_samples: int
) -> Floats:
    """The sum of the effects in each sample."""
    log_odds = np.zeros(n_samples)
    if not loci:
        return log_odds
    locus_of = np.repeat(np.arange(len(loci)), [len(locus.weights) for locus in loci])
    weights = np.concatenate([locus.weights for locus in loci])
    places = locus_of[alleles.variant] * n_samples + alleles.sample
    burdens = np.bincount(places, weights[alleles.variant], len(loci) * n_samples).reshape(len(loci), -1)
    for effect, end in zip(effects, np.cumsum([effect.order for effect in effects]), strict=True):
        log_odds += effect.log_odds(burdens[end - effect.order : end].astype(np.float64, copy=False))
    return log_odds


def measure(log_odds: Floats, rng: np.random.Generator) -> Floats:
    """A quantitative trait: a log odds ratio becomes a shift in residual standard deviations."""
    return np.clip(log_odds, -_LARGEST_SHIFT, _LARGEST_SHIFT) + rng.standard_normal(len(log_odds))


def diagnose(log_odds: Floats, case_fraction: float, rng: np.random.Generator) -> Floats:
    """A binary trait for given people, of whom `case_fraction` are expected to be cases."""
    risks = _expit(solve_intercept(log_odds, case_fraction) + log_odds)
    return (rng.random(len(risks)) < risks).astype(np.float64)


def solve_intercept(log_odds: Floats, prevalence: float) -> float:
    """The intercept that gives these people this mean risk, by Newton's method with limited steps."""
    intercept = _logit(prevalence) - float(log_odds.mean())
    odds_against = np.exp(-log_odds)
    for _ in range(200):
        risks = 1 / (1 + odds_against * math.exp(-intercept))
        mean = float(risks.mean())
        step = (prevalence - mean) / max(mean - float(risks @ risks) / len(risks), 1e-12)
        intercept += max(-1.0, min(step, 1.0))
        if abs(step) < 1e-3:
            break
    return intercept


def _logit(chance: float) -> float:
    return math.log(chance / (1 - chance))


def _expit(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def _population(
    effects: Sequence[Effect],
    loci: list[Locus],
    frequencies: Floats,
    size: int,
    design: Design,
    rng: np.random.Generator,
) -> People:
    """Unselected people, whose `values` are log-odds without an intercept."""
    ancestry = rng.integers(2, size=size) if design.confounding else np.zeros(size, dtype=np.int64)
    alleles = draw_alleles(frequencies, ancestry, rng)
    log_odds = genetic_log_odds(effects, loci, alleles, size)
    covariates = rng.standard_normal((design.covariates, size))
    if design.covariates:
        covariates[1:2] = np.sign(covariates[1:2])  # sex
        log_odds += _COVARIATE_SD / math.sqrt(design.covariates) * covariates.sum(axis=0)
    if design.confounding:
        log_odds += design.confounding * (ancestry - 0.5)
    return People(log_odds, ancestry, covariates, loci, alleles)


def _subset(people: People, kept: Integers) -> People:
    alleles = people.alleles.of_samples(kept, len(people.values))
    return People(
        people.values[kept], people.ancestry[kept], people.covariates[:, kept], people.loci, alleles
    )


def _joined(parts: list[People]) -> People:
    """The parts' alleles are left unsorted: `_subset` sorts them."""
    firsts = np.cumsum([0] + [len(part.values) for part in parts])
    return People(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.ancestry for part in parts]),
        np.concatenate([part.covariates for part in parts], axis=1),
        parts[0].loci,
        Alleles(
            np.concatenate([part.alleles.variant for part in parts]),
            np.concatenate([part.alleles.sample + firsts[i] for i, part in enumerate(parts)]),
        ),
    )
