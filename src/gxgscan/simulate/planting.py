"""Simulate a trait on genotypes that already exist."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Floats, Trait
from gxgscan.errors import InputError
from gxgscan.features import gene_variants
from gxgscan.features.snps import snp_features
from gxgscan.io.genotypes import Genotypes
from gxgscan.io.tables import examples
from gxgscan.result import save_folder
from gxgscan.simulate.cohort import describe_truth, planned_effects, simulated_trait
from gxgscan.simulate.models import Effect, Kind, Model, has_exposure
from gxgscan.simulate.sampling import Design, binary_trait, genetic_log_odds, quantitative_trait
from gxgscan.simulate.writers import TRAIT_FILE, TRUTH_FILE, write_traits


def plant(
    effects: Sequence[tuple[Effect, Sequence[Codes] | Codes]],
    *,
    seed: int = 1,
    case_fraction: float = 0.5,
    quantitative: bool = False,
    offset: Floats | None = None,
) -> Floats:
    """Simulate a trait under some effects, on genotypes that you give.

    Parameters
    ----------
    effects
        Each effect with the minor-allele counts of its loci: per locus a vector over the samples, or a
        gene's variants x samples. A missing call counts as no minor allele.
    seed
        The same seed gives the same trait.
    case_fraction
        The expected share of cases. Everyone is kept, so this takes the place of the model's prevalence.
    quantitative
        Give the log-odds plus standard normal noise, in place of cases and controls.
    offset
        Added to each sample's log-odds, such as the effect of its ancestry. Needed if there is no effect.

    Returns
    -------
    numpy.ndarray
        One value per sample: 1 for a case and 0 for a control, or the measurement.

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
    return quantitative_trait(log_odds, rng) if quantitative else binary_trait(log_odds, case_fraction, rng)


def _log_odds(effect: Effect, genotypes: Sequence[Codes] | Codes, rng: np.random.Generator) -> Floats:
    if has_exposure(effect):
        raise InputError("A model with an exposure cannot be planted on your own genotypes. Choose another.")
    if len(genotypes) != effect.order:
        raise InputError(f"This effect needs {effect.order} causal features; got {len(genotypes)}.")
    blocks = [np.maximum(np.atleast_2d(each), 0) for each in genotypes]
    counts = np.concatenate(blocks)
    n_samples = counts.shape[1]
    loci = effect.loci(rng, [np.maximum(block.sum(axis=1), 1) / (2 * n_samples) for block in blocks])
    alleles = np.repeat(np.nonzero(counts), counts[counts > 0], axis=1)
    return genetic_log_odds([effect], loci, alleles, np.empty((0, n_samples)))


def write_planted_trait(
    genotypes: Genotypes,
    causal: Sequence[str],
    out: Path,
    *,
    force: bool = False,
    kind: Kind,
    model: Model | None = None,
    pair: float | None = None,
    hub: Sequence[float] = (),
    genes: Sequence[Path] | None = None,
    case_fraction: float = 0.5,
    quantitative: bool = False,
    seed: int = 1,
) -> dict[str, Any]:
    """Simulate a trait on genotype files, write it into the folder `out`, and return the truth.

    `causal` names the features of the model or the pair, and then the hubs. A gene's variants are
    those that `gxgscan genes` would collapse.
    """
    design = Design(case_fraction=case_fraction, quantitative=quantitative)
    effects = planned_effects(kind, model, pair, hub, carrier_rate=0.5)
    needed = sum(effect.order for effect in effects)
    if len(set(causal)) != len(causal) or len(causal) != needed:
        raise InputError(
            f"`causal` must name {needed} different {kind}s here; got {examples(causal) or 'none'}."
        )
    n_samples = len(genotypes.samples)
    # Quality control needs a trait. It does not look at the values of a quantitative one, so any will do.
    values, no_covariates = np.arange(n_samples, dtype=np.float64), pd.DataFrame(index=range(n_samples))
    blank = simulated_trait(genotypes.samples, values, Design(quantitative=True), no_covariates)
    counts = iter(_causal_counts(genotypes, blank, causal, kind, genes) if causal else [])
    values = plant(
        [(effect, [next(counts) for _ in range(effect.order)]) for effect in effects],
        seed=seed,
        case_fraction=case_fraction,
        quantitative=quantitative,
        offset=np.zeros(n_samples),
    )
    trait = simulated_trait(genotypes.samples, values, design, no_covariates)
    truth = describe_truth(effects, list(causal), trait, seed)
    for effect in truth["effects"]:  # The frequencies are the files' own.
        effect.pop("maf", None)
        effect.pop("carrier_rate", None)
    truth["prevalence"] = None if quantitative else case_fraction
    with save_folder(
        out / TRUTH_FILE, truth, force=force, inputs=[*genotypes.paths, *(genes or [])]
    ) as staging:
        write_traits(staging / TRAIT_FILE, trait)
    return truth


def _causal_counts(
    genotypes: Genotypes, blank: Trait, causal: Sequence[str], kind: Kind, genes: Sequence[Path] | None
) -> list[Codes]:
    """Return the minor-allele counts, variants x samples, of each causal feature."""
    if kind == "snp":
        snps = snp_features(genotypes, blank)
        owners, rows, counts = snps.table["feature"], np.arange(len(snps)), snps.codes
    else:
        variants, members = gene_variants(genotypes, blank, genes=genes)
        owners, rows, counts = members["gene"], members["row"].to_numpy(), variants.minor_counts
    if absent := [name for name in causal if not (owners == name).any()]:
        raise InputError(
            f"{genotypes.paths[0]} has no usable {kind} named {absent[0]!r}. "
            f"Give `causal` names such as {examples(owners.unique())}."
        )
    blocks = [counts[rows[owners == name]] for name in causal]
    return [block if isinstance(block, np.ndarray) else block.toarray() for block in blocks]
