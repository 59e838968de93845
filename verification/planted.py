"""Studies with one true interaction, which is between their first and their last SNP.

In the formulas g counts a SNP's minor alleles, and z is g standardised. A quantitative trait has variance 1.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import binom, zscore

import gxgscan as gx
from gxgscan.data import MISSING, Codes, Features, Floats
from gxgscan.io.traits import trait_from_values
from gxgscan.simulate import snp_cohort
from verification.cohorts import Study, any_trait, public_file, thousand_genomes_files

N_SAMPLES = 2000
N_SNPS = 200
COMMON = (0.2, 0.5)
"""The range of minor allele frequencies in the studies of a quantitative trait."""

PAIR_MODELS = {
    "product": (0.3, [0, 1, 2]),
    "XOR": (0.5, [0, 1, 0]),
    "threshold": (0.3, [0, 1, 1]),
    "rare double carriers": (0.05, [0, 1, 1]),
}
"""Each model's minor allele frequency, and the value f(g) of each genotype."""
PAIR = [0, -1]
TRIPLE = [0, 9, -1]
"""The rows of the interacting SNPs."""
HIPSTER_PAIRS = [("rs2218065", "rs1363387"), ("rs4410790", "rs4864809")]


def pair_effects(model: str, size: float, per_allele: float) -> tuple[Floats, Floats]:
    """Return the 3 x 3 tables of a pair's genotype frequencies, and of its effects.

    The effect is size x f(g1) x f(g2) + per_allele x (g1 + g2), with f and g centred in the population.
    So only `per_allele` gives main effects.
    """
    maf, values = PAIR_MODELS[model]
    frequencies = binom.pmf(np.arange(3), 2, maf)
    f, g = values - frequencies @ values, np.arange(3) - 2 * maf
    return np.outer(frequencies, frequencies), size * np.outer(f, f) + per_allele * np.add.outer(g, g)


def case_control_pair(
    seed: int, model: str, size: float, per_allele: float = 0.0, risk: float = 0.1
) -> Study:
    """As many cases as controls, from a population in which `pair_effects` add to the log odds of `risk`."""
    rng = np.random.default_rng([seed, 1])
    frequencies, effects = pair_effects(model, size, per_allele)
    risks = expit(logit(risk) + effects)
    cells = [
        rng.choice(9, N_SAMPLES // 2, p=(shares / shares.sum()).ravel())
        for shares in (frequencies * (1 - risks), frequencies * risks)
    ]
    return _among_null_snps(np.concatenate(cells), np.repeat([0, 1], N_SAMPLES // 2), seed)


def quantitative_pair(seed: int, model: str, size: float, per_allele: float = 0.0) -> Study:
    """The trait is `pair_effects` plus standard normal noise."""
    rng = np.random.default_rng([seed, 1])
    frequencies, effects = pair_effects(model, size, per_allele)
    cells = rng.choice(9, N_SAMPLES, p=frequencies.ravel())
    return _among_null_snps(cells, effects.ravel()[cells] + rng.standard_normal(N_SAMPLES), seed)


def beside_a_strong_locus(seed: int) -> Study:
    """One of 250 SNPs in real LD explains 20%. Among 50 SNPs elsewhere, the pair adds 0.08 z z."""
    rng = np.random.default_rng([seed, 1])
    features = _snps(seed, 10_000, 300)
    features = _with_locus(features, slice(25, 275), "11", rng)
    first, lead, last = _z(features.dense([0, rng.integers(25, 275), -1]))
    return _measured(features, 0.2**0.5 * lead + 0.08 * first * last, rng)


def partner_with_missing_calls(seed: int) -> Study:
    """Of 1,200 SNPs, two explain 20% and 15%. The second adds 0.08 z z with one that lacks 5% of calls."""
    rng = np.random.default_rng([seed, 1])
    features = _snps(seed, 10_000, 1200)
    second, strongest, partner = _z(features.dense([0, 600, -1]))
    features.codes[-1, rng.random(10_000) < 0.05] = MISSING
    return _measured(features, 0.2**0.5 * strongest + 0.15**0.5 * second + 0.08 * second * partner, rng)


def triple_beside_main_effects(seed: int) -> Study:
    """Of 60 SNPs, 30 explain 1.2% each. The first, the tenth and the last add only 0.095 z z z."""
    features = _snps(seed, 10_000, 60)
    z = _z(features.codes)
    genetic = 0.012**0.5 * z[20:50].sum(axis=0) + 0.095 * z[TRIPLE].prod(axis=0)
    return _measured(features, genetic, np.random.default_rng([seed, 1]))


def pair_beside_main_effects(seed: int) -> Study:
    """60 SNPs explain 30% together, and two more add 0.043 z z."""
    features = _snps(seed, 10_000, 62)
    z = _z(features.codes)
    genetic = (0.3 / 60) ** 0.5 * z[1:-1].sum(axis=0) + 0.043 * z[0] * z[-1]
    return _measured(features, genetic, np.random.default_rng([seed, 1]))


def mistyped_height(seed: int) -> Study:
    """Heights of 170 +- 10 cm hold 0.135 z z, among 100 SNPs. One is typed ten times too large."""
    rng = np.random.default_rng([seed, 1])
    features = _snps(seed, N_SAMPLES, 100)
    _, trait = _measured(features, 0.135 * _z(features.dense(PAIR)).prod(axis=0), rng)
    heights = 170 + 10 * trait.values
    heights[rng.integers(N_SAMPLES)] *= 10
    return features, replace(trait, values=heights)


def pair_between_two_loci(seed: int) -> Study:
    """Two loci of 100 SNPs in real LD. One SNP of each adds 0.15 z z."""
    rng = np.random.default_rng([seed, 1])
    features = _snps(seed, 5000, 200)
    features = _with_locus(features, slice(0, 100), "1", rng)
    features = _with_locus(features, slice(100, 200), "22", rng)
    return _measured(features, 0.15 * _z(features.dense(PAIR)).prod(axis=0), rng)


def hipster_index(trait: str) -> Study:
    """VariantSpark's data set: real SNPs, and a `score` and `label` that two known pairs decide."""
    folder = public_file("known_epistasis")
    genotypes = gx.read_genotypes(folder / "hipster.vcf.gz", threads=1)
    values = trait_from_values(pd.read_csv(folder / "hipster_labels.txt", index_col=0)[trait])
    return gx.snp_features(genotypes, values, qc=gx.QcSettings.for_snps(maf=0.05)), values


def _snps(seed: int, n_samples: int, n_snps: int) -> Features:
    return snp_cohort(n_samples, n_snps, seed=seed, maf=COMMON).features


def _z(codes: Codes) -> Floats:
    return np.asarray(zscore(codes, axis=1))


def _measured(features: Features, genetic: Floats, rng: np.random.Generator) -> Study:
    values = genetic + rng.normal(0, np.sqrt(1 - genetic.var()), len(genetic))
    return features, trait_from_values(values, samples=features.samples)


def _among_null_snps(cells: Codes, values: Floats, seed: int) -> Study:
    features = snp_cohort(N_SAMPLES, N_SNPS, seed=seed).features
    features.codes[PAIR] = np.divmod(cells, 3)
    return features, trait_from_values(values, samples=features.samples)


def _with_locus(features: Features, rows: slice, chrom: str, rng: np.random.Generator) -> Features:
    """Put neighbouring SNPs of 1000 Genomes in `rows`, from a random place and in a random order.

    People are drawn with replacement and anew for each locus, so that loci are independent.
    """
    real, size = _thousand_genomes_snps(), rows.stop - rows.start
    chosen = rng.integers(len(real) - size) + rng.permutation(size)
    features.codes[rows] = real.dense(chosen)[:, rng.integers(len(real.samples), size=len(features.samples))]
    table, positions = features.table.copy(), real.table["start"].to_numpy(np.int64)[chosen]
    table.loc[table.index[rows], ["start", "end"]] = positions[:, None].repeat(2, axis=1)
    table.loc[table.index[rows], "chrom"] = chrom
    return Features(table, features.samples, features.codes)


@cache
def _thousand_genomes_snps() -> Features:
    """Return the 3,082 SNPs with a minor allele frequency of at least 5% in the last Mb of chromosome 22."""
    genotypes = gx.read_genotypes(thousand_genomes_files(), threads=1)
    return gx.snp_features(genotypes, any_trait(genotypes.samples), qc=gx.QcSettings.for_snps(maf=0.05))
