"""Simulate a trait on genotypes that already exist."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gxgscan.data import Codes, Floats
from gxgscan.errors import InputError
from gxgscan.simulate.effects import Effect
from gxgscan.simulate.genotypes import Alleles
from gxgscan.simulate.sampling import Design, diagnose, genetic_log_odds, measure


def plant(
    effects: Sequence[tuple[Effect, Sequence[Codes] | Codes]],
    *,
    seed: int = 1,
    case_fraction: float = 0.5,
    quantitative: bool = False,
    offset: Floats | None = None,
) -> Floats:
    """Each sample's trait value under some effects.

    Parameters
    ----------
    effects
        Each effect with the minor-allele counts of its loci: per locus a vector over the samples, or a
        gene's variants x samples. A missing call counts as no minor allele.
    case_fraction
        The expected share of cases. Everyone is kept, so this takes the place of the model's prevalence.
    offset
        Added to each sample's log-odds, such as the effect of its ancestry. Needed if there is no effect.

    Examples
    --------
    >>> from gxgscan.simulate import Carriers, snp_cohort
    >>> codes = snp_cohort(500, 10).features.dense([2, 7])
    >>> plant([(Carriers(odds_ratio=5, order=2), codes)]).shape
    (500,)
    """
    Design(case_fraction=case_fraction)
    rng = np.random.default_rng(seed)
    terms = [_log_odds(effect, genotypes, rng) for effect, genotypes in effects]
    if offset is not None:
        terms.append(offset)
    if not terms:
        raise InputError("There is nothing to plant: give an effect, or an offset of zeros for a null trait.")
    log_odds = np.asarray(np.sum(terms, axis=0), dtype=np.float64)
    return measure(log_odds, rng) if quantitative else diagnose(log_odds, case_fraction, rng)


def _log_odds(effect: Effect, genotypes: Sequence[Codes] | Codes, rng: np.random.Generator) -> Floats:
    if len(genotypes) != effect.order:
        raise InputError(f"This effect needs {effect.order} causal features; got {len(genotypes)}.")
    blocks = [np.maximum(np.atleast_2d(each), 0) for each in genotypes]
    counts = np.concatenate(blocks)
    n_samples = counts.shape[1]
    loci = effect.loci(rng, [np.maximum(block.sum(axis=1), 1) / (2 * n_samples) for block in blocks])
    variant, sample = np.nonzero(counts)
    copies = counts[variant, sample]
    alleles = Alleles(np.repeat(variant, copies), np.repeat(sample, copies))
    return genetic_log_odds([effect], loci, alleles, n_samples)
