"""Genotypes of a cohort with two ancestries and families, made by dropping haplotypes from parents.

The genome is a set of unlinked loci, dealt in turn to the 22 autosomes. A locus is one common SNP, or a block
of neighbouring SNPs from 1000 Genomes, and may hold a gene of rare variants too. For example:

    people = population(1200, ancestry="admixed", in_sibships=0.5, n_loci=600, n_blocks=4, n_genes=40)
    values = people.ancestry + people.polygenic(rng) + rng.standard_normal(1200)
    gx.scan(people.genes, values)
"""

import atexit
import gzip
import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import pandas as pd

import gxgscan as gx
from gxgscan.data import Codes, Features, Flags, Floats, Integers
from gxgscan.settings import COMMON_MAF
from gxgscan.simulate.writers import write_bed
from verification.cohorts import any_trait, thousand_genomes_continents, thousand_genomes_files

FST = 0.15
"""About that between Europeans and West Africans."""
SIBSHIP = 4
LOCUS_SPACING = 3_000_000
RARE_FREQUENCY = 0.003
"""A gene has as many variants as give each about this frequency."""
RARE_DRIFT = 2.0
"""The standard deviation of the log ratio of a gene's carrier rates in the two ancestries."""
FOUNDER_FREQUENCY = 0.07


@dataclass(frozen=True, eq=False)
class Genome:
    """Genotypes, which reach gxgscan through PLINK files as a user's do."""

    variants: pd.DataFrame
    """`variant`, `chrom`, `pos`, and for a rare variant its `gene`."""
    counts: Codes
    """Variants x samples: copies of the ALT allele."""
    is_male: Flags

    @cached_property
    def samples(self) -> "pd.Index[str]":
        return pd.Index([f"S{number}" for number in range(self.counts.shape[1])])

    @cached_property
    def snps(self) -> Features:
        """Every variant as a feature."""
        return gx.snp_features(
            gx.read_genotypes(self._files["genotypes"], threads=1), any_trait(self.samples)
        )

    @cached_property
    def genes(self) -> Features:
        """The genes' burdens, collapsed from a file that holds the common SNPs too."""
        genotypes = gx.read_genotypes(self._files["genotypes"], threads=1)
        return gx.collapse(genotypes, any_trait(self.samples), genes=self._files["genes"])

    @cached_property
    def genes_and_common_snps(self) -> Features:
        """The features of `gxgscan genes --common-snps`."""
        genotypes = gx.read_genotypes(self._files["genotypes"], threads=1)
        common = gx.snp_features(
            genotypes, any_trait(self.samples), qc=gx.QcSettings.for_snps(maf=COMMON_MAF)
        )
        return gx.join_features(self.genes, common)

    def write(self, folder: Path) -> dict[str, Path]:
        """Write PLINK files without a pedigree, and a group file. Return `genotypes` and `genes`."""
        bed, groups = folder / "cohort.bed", folder / "genes.txt"
        write_bed(bed, self.variants.assign(ref="A", alt="G"), self.counts, any_trait(self.samples))
        sexes = np.where(self.is_male, 1, 2)
        fam = pd.DataFrame({"FID": self.samples, "IID": self.samples, "PAT": 0, "MAT": 0, "SEX": sexes})
        fam.assign(y=-9).to_csv(bed.with_suffix(".fam"), sep="\t", header=False, index=False)
        rare = self.variants.dropna(subset="gene")
        sites = (rare["chrom"] + ":" + rare["pos"].astype(str) + "_A/G").groupby(rare["gene"], sort=False)
        groups.write_text("".join("\t".join([str(gene), *each]) + "\n" for gene, each in sites))
        return {"genotypes": bed, "genes": groups}

    @cached_property
    def _files(self) -> dict[str, Path]:
        return self.write(scratch_folder())


@dataclass(frozen=True, eq=False)
class Population(Genome):
    """Its `variants` also have their `locus`. Locus i holds the gene `GENEi` and starts with `rsi_0`."""

    ancestry: Floats
    """Each person's expected share of the second ancestry."""
    family: Integers
    """Siblings share a number."""
    zygote: Integers
    """Identical twins share a number."""

    def polygenic(self, rng: np.random.Generator) -> Floats:
        """Draw the effect of untyped variants: variance 1, and a correlation of 1/2 between siblings."""
        of_family, own = rng.standard_normal((2, len(self.family)))
        return (of_family[self.family] + own[self.zygote]) / np.sqrt(2)


@lru_cache(maxsize=32)
def population(
    n_samples: int,
    *,
    seed: int = 1,
    ancestry: float | Literal["admixed"] = 0.0,
    in_sibships: float = 0.0,
    twin_pairs: int = 0,
    n_loci: int = 600,
    n_on_x: int = 0,
    n_blocks: int = 0,
    block_size: int = 10,
    n_genes: int = 0,
    carrier_rates: tuple[float, float] = (0.03, 0.15),
    founder_allele: bool = False,
) -> Population:
    """Simulate a cohort's genotypes. The result is cached, so do not change its arrays.

    Parameters
    ----------
    ancestry
        The share of families that are wholly of the second ancestry; or "admixed", in which each family has
        its own share of it, 30% on average.
    in_sibships, twin_pairs
        The share of people in sibships of four, and the number of pairs of identical twins.
    n_loci, n_on_x
        The number of loci, and how many of the last lie on X. A SNP's frequency is about 0.2 to 0.5.
    n_blocks, block_size
        The first loci are blocks of so many SNPs in real LD, on European and African haplotypes of 1000
        Genomes. They need the public test files.
    n_genes, carrier_rates
        The first loci hold a gene each. The first two genes have the highest carrier rate and the others a
        log-uniform one, which differs by ancestry. A gene is in LD with the first SNP of its locus.
    founder_allele
        Give the first gene the variant `founder`, which only the second ancestry has.
    """
    rng = np.random.default_rng([seed, 15])
    family, zygote = _pedigree(n_samples, in_sibships, twin_pairs)
    n_families = family[-1] + 1
    shares = rng.beta(0.6, 1.4, n_families) if ancestry == "admixed" else rng.random(n_families) < ancestry
    is_male = (rng.random(n_samples) < 0.5)[zygote]
    rates = np.exp(rng.uniform(*np.log(carrier_rates), n_genes))
    rates[:2] = carrier_rates[1]

    variants, counts = [], []
    for locus in range(n_loci):
        # Each family has four parental haplotypes, of which a child gets one of each pair.
        origins = (rng.random(4 * n_families) < shares.repeat(4)).astype(np.int64)
        alleles = _real_block(origins, block_size, rng) if locus < n_blocks else _snp(origins, rng)
        named = [(f"rs{locus}_{number}", None) for number in range(len(alleles))]
        if locus < n_genes:
            rare = _rare_variants(origins, alleles[0], rates[locus], rng, differs=locus > 1)
            named += [(f"rare{locus}_{number}", f"GENE{locus}") for number in range(len(rare))]
            alleles = np.vstack([alleles, rare])
        if founder_allele and locus == 0:
            named.append(("founder", "GENE0"))
            alleles = np.vstack([alleles, rng.random(len(origins)) < FOUNDER_FREQUENCY * origins])
        maternal, paternal = 4 * family + [[0], [2]] + rng.integers(2, size=(2, n_samples))[:, zygote]
        is_on_x = locus >= n_loci - n_on_x
        if is_on_x:  # PLINK writes a man's one allele twice.
            paternal = np.where(is_male, maternal, 4 * family + 2)
        counts.append(alleles[:, maternal].astype(np.int8) + alleles[:, paternal])
        chrom, start = ("X", locus) if is_on_x else (str(locus % 22 + 1), locus // 22)
        variants += [
            (name, chrom, (start + 1) * LOCUS_SPACING + 1000 * number, gene, locus)
            for number, (name, gene) in enumerate(named)
        ]
    table = pd.DataFrame(variants, columns=["variant", "chrom", "pos", "gene", "locus"])
    order = np.lexsort([table["pos"], table["chrom"].replace("X", "23").astype(int)])
    table = table.iloc[order].reset_index(drop=True)
    return Population(table, np.vstack(counts)[order], is_male, shares[family].astype(float), family, zygote)


def scratch_folder() -> Path:
    """Return a new folder that lasts as long as the process, since a scan of genes reads their file again."""
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    return Path(folder.name)


def _pedigree(n_samples: int, in_sibships: float, twin_pairs: int) -> tuple[Integers, Integers]:
    """Return each person's family and zygote: first the twins, then the sibships, then the unrelated."""
    sizes = [2] * twin_pairs + [SIBSHIP] * int(in_sibships * n_samples / SIBSHIP)
    sizes += [1] * (n_samples - sum(sizes))
    zygote = np.arange(n_samples)
    zygote[1 : 2 * twin_pairs : 2] -= 1
    return np.repeat(np.arange(len(sizes)), sizes), zygote


def _snp(origins: Integers, rng: np.random.Generator) -> Flags:
    """Return 1 x haplotypes. The second ancestry's frequency drifts as in Balding and Nichols' model."""
    first, concentration = rng.uniform(0.2, 0.5), 1 / (2 * FST) - 1
    second = rng.beta(first * concentration, (1 - first) * concentration)
    return rng.random((1, len(origins))) < np.array([first, second])[origins]


def _real_block(origins: Integers, size: int, rng: np.random.Generator) -> Flags:
    """Return SNPs x haplotypes: every third common SNP from a random place, on random real haplotypes."""
    european, african = _real_haplotypes()
    rows = rng.integers(len(european) - 3 * size) + 3 * np.arange(size)
    first, second = (
        each[rows][:, rng.integers(each.shape[1], size=len(origins))] for each in (european, african)
    )
    return np.where(origins, second, first)


def _rare_variants(
    origins: Integers, marker: Flags, carrier_rate: float, rng: np.random.Generator, *, differs: bool
) -> Flags:
    """Return variants x haplotypes. They are three times as common beside the ALT allele of `marker`."""
    frequency = 1 - np.sqrt(1 - carrier_rate)
    weights = (1 + 2 * marker) * np.exp(differs * RARE_DRIFT * rng.standard_normal() * origins)
    carries = rng.random(len(origins)) < frequency * weights / weights.mean()
    n_variants = int(np.ceil(frequency / RARE_FREQUENCY))
    return carries & (rng.integers(n_variants, size=len(origins)) == np.arange(n_variants)[:, None])


@cache
def _real_haplotypes() -> tuple[Flags, Flags]:
    """Return Europeans' and Africans' SNPs x haplotypes, for SNPs with a European frequency of 10% to 90%."""
    rows = []
    for path in thousand_genomes_files():
        # gxgscan's own reader drops the phase, which haplotypes need.
        with gzip.open(path, "rt") as file:
            samples = next(line for line in file if line.startswith("#CHROM")).split()[9:]
            for line in file:
                *site, calls = line.rstrip().split("\t", 9)
                if "," not in site[4] and 0.1 < float(re.findall("EUR_AF=([^;]+)", site[7])[0]) < 0.9:
                    rows.append(np.frombuffer(calls.encode(), np.uint8)[::2] == ord("1"))
    continents = thousand_genomes_continents().loc[samples].to_numpy().repeat(2)
    return np.array(rows)[:, continents == "EUR"], np.array(rows)[:, continents == "AFR"]
