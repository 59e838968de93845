"""Small cohorts whose structure is known. Genotypes are samples x SNPs, as `scan` takes them."""

import numpy as np
import pandas as pd

from gxgscan.features.arrays import features_from_values
from gxgscan.io.traits import trait_from_values
from gxgscan.simulate.writers import write_bed
from gxgscan.structure import with_structure
from tests.models.traits import trait_of


def unrelated(rng, n_samples, n_snps):
    return rng.binomial(2, rng.uniform(0.1, 0.5, n_snps), (n_samples, n_snps)).astype(np.int8)


def sibships(rng, n_families, n_snps, size=4, ancestry=None, fst=0.1):
    """Return the genotypes and each sample's family. `ancestry` is each family's share of a second origin."""
    first, concentration = rng.uniform(0.2, 0.5, n_snps), 1 / (2 * fst) - 1
    second = rng.beta(first * concentration, (1 - first) * concentration)
    share = np.zeros(n_families) if ancestry is None else ancestry
    parental = rng.random((4, n_families, n_snps)) < first + share[:, None] * (second - first)
    family = np.repeat(np.arange(n_families), size)
    from_mother, from_father = rng.random((2, len(family), n_snps)) < 0.5
    of = parental[:, family].astype(np.int8)
    return np.where(from_mother, of[0], of[1]) + np.where(from_father, of[2], of[3]), family


def linked(rng, n_samples, n_snps, correlation):
    """One chromosome, on which neighbouring alleles have this correlation."""
    alleles = rng.random((n_snps, 2, n_samples)) < 0.5
    for snp in range(1, n_snps):
        np.copyto(alleles[snp], alleles[snp - 1], where=rng.random((2, n_samples)) < correlation)
    return alleles.sum(axis=1, dtype=np.int8).T


def estimated(genotypes, values=None, **options):
    """Return the trait with its structure, and the features."""
    features = features_from_values(genotypes)
    values = np.random.default_rng(0).standard_normal(len(genotypes)) if values is None else values
    return with_structure(trait_from_values(values, samples=features.samples), features, **options)


def write_plink(path, genotypes, values, chromosomes=None, **columns):
    """Write a PLINK set of samples s0, s1, ... `columns` replace those of the .fam, such as PAT or SEX."""
    numbers, trait = np.arange(genotypes.shape[1]), trait_of(values)
    chromosomes = numbers * 20 // len(numbers) + 1 if chromosomes is None else chromosomes
    variants = pd.DataFrame({"variant": [f"rs{each}" for each in numbers], "chrom": chromosomes})
    write_bed(path, variants.assign(pos=(numbers + 1) * 10**5, ref="A", alt="G"), genotypes.T, trait)
    fam = {"FID": "f" + trait.samples, "IID": trait.samples, "PAT": 0, "MAT": 0, "SEX": 0, "y": values}
    pd.DataFrame(fam | columns).to_csv(path.with_suffix(".fam"), sep="\t", header=False, index=False)
    return path
