"""Studies in which something other than an interaction can pass for one.

Each takes a random generator and the `size` of a planted pair, which is 0 for the null study. The genotypes
are simulated once, and the trait anew in each run. g counts a feature's alleles, and e is normal noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.stats import zscore

from gxgscan.data import MISSING, Features, Flags, Floats
from verification.oracle import TrueModel, with_families, with_spread
from verification.population import Genome, population
from verification.trial import EXPOSURE, GENE_PAIR, SNP_PAIR, Trial, cases, centred_product, halves, levels

OTHER_SNPS = ("rs2_0", "rs3_0")


def relatives(rng: Generator, size: float, *, twins: bool) -> Trial:
    """Untyped variants explain 80%, in a cohort with 15% identical twins or of sibships of four."""
    people = population(1000, twin_pairs=150) if twins else population(1000, in_sibships=1)
    values = np.sqrt(0.8) * people.polygenic(rng) + rng.normal(0, np.sqrt(0.2), 1000)
    values += size * centred_product(levels(people.snps, SNP_PAIR))
    whiten = with_families(people.family, *((0.8, 0.2) if twins else (0.4, 0.6)))
    return Trial(
        people.snps, SNP_PAIR, TrueModel(values, whiten=whiten), between=halves(people.snps, SNP_PAIR)
    )


def two_populations(rng: Generator, size: float) -> Trial:
    """A fifth of the people are of another population and 0.6 sd higher, and no covariate says so."""
    people = population(2000, ancestry=0.2, n_loci=100)
    values = 0.6 * people.ancestry + size * centred_product(levels(people.snps, SNP_PAIR))
    model = TrueModel(values + rng.standard_normal(2000), covariates=[people.ancestry])
    return Trial(people.snps, SNP_PAIR, model)


def effect_differs_by_population(rng: Generator, size: float) -> Trial:
    """A SNP adds 0.6 sd an allele in one population and nothing in the other. The population is given."""
    people = population(3000, ancestry=0.5, n_loci=40)
    pair = levels(people.snps, SNP_PAIR)
    term = pair[0] * people.ancestry
    values = 0.6 * term + size * centred_product(pair) + rng.standard_normal(3000)
    model = TrueModel(values, covariates=[people.ancestry], genetic_terms=[term])
    return Trial(people.snps, SNP_PAIR, model, covariates={"PC1": people.ancestry})


def effect_differs_by_sex(rng: Generator, size: float) -> Trial:
    """A SNP adds 0.6 sd an allele in men alone. Sex is given, and the planted partner lies on X."""
    people, names = population(3000, n_loci=30, n_on_x=10), ["rs0_0", "rs29_0"]
    pair, sex = levels(people.snps, names), people.is_male.astype(float)
    values = 0.6 * pair[0] * sex + size * centred_product(pair) + rng.standard_normal(3000)
    model = TrueModel(values, covariates=[sex], genetic_terms=[pair[0] * sex])
    return Trial(people.snps, names, model, covariates={"sex": sex})


def founder_allele(rng: Generator, size: float) -> Trial:
    """Of a gene's variants only one acts, by 2 sd. It is confined to a tenth of the people, who are named."""
    people = population(4000, ancestry=0.1, n_loci=60, n_genes=60, founder_allele=True)
    founder = people.counts[(people.variants["variant"] == "founder").argmax()]
    values = (
        2.0 * founder + size * centred_product(levels(people.genes, GENE_PAIR)) + rng.standard_normal(4000)
    )
    model = TrueModel(values, covariates=[people.ancestry], genetic_terms=[founder])
    return Trial(people.genes, GENE_PAIR, model, covariates={"group": np.where(people.ancestry, "B", "A")})


def strong_snp(rng: Generator, size: float, *, typed: bool, placed: bool) -> Trial:
    """One SNP among 150 in real LD explains 10%. The pair is its best proxy and a SNP elsewhere."""
    features, causal, proxy = _strong_locus(int(rng.integers(3)), typed, placed)
    names = [proxy, "rs1_0"]
    values = np.sqrt(0.1) * zscore(causal) + rng.normal(0, np.sqrt(0.9), len(causal))
    values += size * centred_product(levels(features, names))
    return Trial(features, names, TrueModel(values, genetic_terms=[causal]))


@cache
def _strong_locus(seed: int, typed: bool, placed: bool) -> tuple[Features, Floats, str]:
    """Return SNPs that lie 1.5 Mb apart or have no positions, the causal genotype, and its best proxy."""
    people = population(10_000, seed=seed, n_loci=11, n_blocks=1, block_size=150)
    variants, causal = people.variants, 75
    if placed:
        variants = variants.assign(pos=1_500_000 * np.arange(1, len(variants) + 1))
    else:
        variants = variants.assign(chrom="0", pos=0)
    is_other = np.arange(len(variants)) != causal
    proxy = variants["variant"].iloc[np.argmax(abs(np.corrcoef(people.counts)[causal]) * is_other)]
    genome = Genome(variants[is_other | typed], people.counts[is_other | typed], people.is_male)
    return genome.snps, people.counts[causal].astype(float), proxy


def some_carriers_shifted(rng: Generator, size: float) -> Trial:
    """A third of a gene's carriers are 2 sd higher, as with LDLR and cholesterol."""
    features = population(20_000, n_loci=300, n_genes=300, carrier_rates=(0.02, 0.04)).genes
    pair = levels(features, GENE_PAIR)
    values = (
        2.0 * pair[0] * (rng.random(20_000) < 1 / 3) + size * pair.prod(axis=0) + rng.standard_normal(20_000)
    )
    return Trial(features, GENE_PAIR, TrueModel(values, whiten=with_spread(np.sqrt(1 + pair[0] * 8 / 9))))


def spread_grows_with_alleles(rng: Generator, size: float) -> Trial:
    """Each allele of a SNP adds 0.3 to the mean, and makes the standard deviation 1.4 times as large."""
    features = population(2000, n_loci=300).snps
    pair = levels(features, SNP_PAIR)
    spread = 1.4 ** pair[0]
    values = 0.3 * pair[0] + size * centred_product(pair) + rng.normal(0, spread)
    return Trial(features, SNP_PAIR, TrueModel(values, whiten=with_spread(spread)))


def few_exposed(rng: Generator, size: float) -> Trial:
    """75 of 6,000 people are exposed, and have twice the standard deviation."""
    features = population(6000, n_loci=40).snps
    exposed = (rng.permutation(6000) < 75).astype(float)
    values = size * exposed * zscore(levels(features, ["rs0_0"])[0]) + rng.normal(0, 1 + exposed)
    model = TrueModel(values, whiten=with_spread(1 + exposed))
    return Trial(features, ["rs0_0", EXPOSURE], model, exposure=exposed.astype(np.int64))


def few_cases_carry_many(rng: Generator, size: float) -> Trial:
    """2% of the cases, and no control, carry ten times the rare variants."""
    features, is_loaded = _loaded_genes(4000, 0.01, 10, (0.01, 0.08))
    log_odds = size * levels(features, GENE_PAIR).prod(axis=0)
    values = np.maximum(cases(log_odds, rng), is_loaded)
    return Trial(features, GENE_PAIR, TrueModel(values, "logit", covariates=[is_loaded]))


def cases_carry_more(rng: Generator, size: float) -> Trial:
    """Cases carry 20% more rare variants. By Bayes' rule, each then multiplies the odds by 1.2."""
    features, _ = _loaded_genes(3000, 0.5, 1.2, (0.05, 0.15))
    load = np.asarray(features.codes.sum(axis=0), dtype=float)
    log_odds = np.log(1.2) * (load - load.mean()) + size * levels(features, GENE_PAIR).prod(axis=0)
    return Trial(features, GENE_PAIR, TrueModel(cases(log_odds, rng), "logit", covariates=[load]))


@cache
def _loaded_genes(n: int, share: float, factor: float, rates: tuple[float, float]) -> tuple[Features, Flags]:
    """Return 150 genes of which a `share` of the people carry `factor` times the variants, and who."""
    people, rng = population(n, n_loci=150, n_genes=150, carrier_rates=rates), np.random.default_rng(1)
    is_loaded, counts = np.arange(n) < share * n, people.counts.copy()
    rare = np.flatnonzero(people.variants["gene"].notna())
    chances = (factor - 1) * counts[rare].mean(axis=1, keepdims=True)
    counts[np.ix_(rare, is_loaded)] |= rng.random((len(rare), is_loaded.sum())) < chances
    return Genome(people.variants, counts, people.is_male).genes, is_loaded


def probit_risk(rng: Generator, size: float, *, pair: Sequence[str] = OTHER_SNPS) -> Trial:
    """The risk is Phi(-3.2 + 0.8 g1 + 0.66 g2), in 20,000 people."""
    features = population(20_000, n_loci=4).snps
    first, second = levels(features, SNP_PAIR)
    liability = -3.2 + 0.8 * first + 0.66 * second + size * levels(features, pair).prod(axis=0)
    values = (liability + rng.standard_normal(20_000) > 0).astype(float)
    return Trial(features, pair, TrueModel(values, "probit", genetic_terms=[first, second]))


def trait_with_a_floor(rng: Generator, size: float, *, pair: Sequence[str] = OTHER_SNPS) -> Trial:
    """y = max(0, -1.3 + 0.7 g1 + 0.7 g2 + e), so that about 60% of it is 0."""
    features = population(3000, n_loci=20).snps
    first, second = levels(features, SNP_PAIR)
    hidden = -1.3 + 0.7 * (first + second) + size * levels(features, pair).prod(axis=0)
    values = np.maximum(hidden + rng.standard_normal(3000), 0)
    return Trial(features, pair, TrueModel(values, "floor", genetic_terms=[first, second]))


def counts_that_multiply(rng: Generator, size: float) -> Trial:
    """A Poisson count with a mean of 0.3, which doubles with each allele of two SNPs."""
    features = population(2000, n_loci=20).snps
    first, second = levels(features, SNP_PAIR)
    values = rng.poisson(0.3 * 2 ** (first + second) * np.exp(size * first * second))
    return Trial(features, SNP_PAIR, TrueModel(values.astype(float), "poisson"))


def curved_covariate(rng: Generator, size: float, *, share: float = 0.05, n: int = 25_000) -> Trial:
    """y = 0.5 c + 0.2 c^2 + e. Two SNPs each explain a `share` of the covariate c."""
    features = population(n, n_loci=20).snps
    pair = levels(features, SNP_PAIR)
    covariate = np.sqrt(share) * zscore(pair, axis=1).sum(axis=0) + rng.normal(0, np.sqrt(1 - 2 * share), n)
    values = 0.5 * covariate + 0.2 * covariate**2 + size * centred_product(pair) + rng.standard_normal(n)
    model = TrueModel(values, covariates=[covariate, covariate**2])
    return Trial(features, SNP_PAIR, model, covariates={"c": covariate})


def only_tails_genotyped(rng: Generator, size: float) -> Trial:
    """Ten of 30 SNPs, among them the pair, were typed only in the lowest and highest fifth of the trait."""
    features = population(1500, n_loci=30).snps
    values = size * centred_product(levels(features, SNP_PAIR)) + rng.standard_normal(1500)
    low, high = np.quantile(values, [0.2, 0.8])
    is_selective = features.table["feature"].isin([f"rs{locus}_0" for locus in range(10)]).to_numpy()
    codes = features.dense(slice(None)).copy()
    codes[np.ix_(is_selective, (low < values) & (values < high))] = MISSING
    return Trial(Features(features.table, features.samples, codes), SNP_PAIR, TrueModel(values))


def all_at_once(
    rng: Generator, size: float, *, genes: bool, binary: bool, features_act: bool = True
) -> Trial:
    """An admixed cohort, 60% of it in sibships, with real LD and a trait that is log-normal or cut in two.

    Ancestry adds 1 to the hidden trait, and untyped variants explain half of the rest. If `features_act`, a
    third of the carriers of the pair's first feature are 2 sd higher, that feature's effect also
    grows with ancestry, and a SNP in another block adds 0.3 for each of its standard deviations.
    """
    people = population(
        2000,
        ancestry="admixed",
        in_sibships=0.6,
        n_blocks=120 if genes else 4,
        n_genes=120 * genes,
        carrier_rates=(0.08, 0.25),
    )
    features, names = (people.genes, GENE_PAIR) if genes else (people.snps, SNP_PAIR)
    pair = levels(features, names)
    carriers = features_act * (pair[0] > 0)
    lead = zscore(people.counts[(people.variants["variant"] == "rs2_0").argmax()])
    hidden = people.ancestry + np.sqrt(0.5) * (people.polygenic(rng) + rng.standard_normal(2000))
    hidden += 2.0 * carriers * (rng.random(2000) < 1 / 3) + features_act * 0.3 * lead
    differing = features_act * zscore(pair[0]) * (people.ancestry - 0.3)
    hidden += 1.2 * differing + size * centred_product(pair)

    whiten = with_families(people.family, 0.25, 0.75 + carriers * 8 / 9)
    model = TrueModel(hidden, covariates=[people.ancestry], genetic_terms=[lead, differing], whiten=whiten)
    observed = np.exp(hidden / 2)
    if binary:  # A correlation of 0.25 between siblings' hidden values is one of 0.16 between their states.
        observed = (hidden > np.median(hidden)).astype(float)
        model = replace(model, values=observed, whiten=with_families(people.family, 0.16, 0.84))
    if genes:
        return Trial(features, names, model, observed)
    # The blocks of the variance SNP and of the strong SNP are searched against the other two blocks.
    sides = [[f"rs{locus}_{number}" for locus in loci for number in range(10)] for loci in [(0, 2), (1, 3)]]
    singles = [[f"rs{locus}_0" for locus in range(start, 44, 2)] for start in (4, 5)]
    return Trial(features, names, model, observed, between=(sides[0] + singles[0], sides[1] + singles[1]))
