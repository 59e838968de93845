from types import SimpleNamespace

import numpy as np
import pytest

from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.genotypes.store import save_variants
from tests.genotypes.helpers import record, run, slow_copies, write_vcf

N_SAMPLES = 61


def simulate_records(rng, male):
    """Multi-allelic sites, missing calls, a common ALT allele now and then, and haploid males on X."""
    for chrom in ("1", "2", "X"):
        for step in range(30):
            alts = "CGT"[: 1 + (step % 5 == 0) + (step % 10 == 0)]
            shares = [0.92] if step == 7 else rng.uniform(0.03, 0.15, len(alts))
            alleles = np.sort(rng.choice(len(alts) + 1, (N_SAMPLES, 2), p=[1 - sum(shares), *shares]))
            calls = []
            for pair, is_male in zip(alleles.astype(str), male, strict=True):
                pair = [".", "."] if rng.random() < 0.03 else pair
                calls.append(pair[rng.integers(2)] if is_male and chrom == "X" else "/".join(pair))
            yield chrom, 5_000_000 + 1000 * step, alts, calls


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """One cohort, written in every format by bcftools and plink2, and its true minor-allele counts."""
    folder, rng = tmp_path_factory.mktemp("cohort"), np.random.default_rng(4)
    male = rng.random(N_SAMPLES) < 0.5
    samples = [f"{i:03}" for i in range(N_SAMPLES)]
    lines, truth = [], {}
    for chrom, pos, alts, calls in simulate_records(rng, male):
        lines.append(record(calls, pos, chrom=chrom, name=f"v{chrom}_{pos}", alt=",".join(alts)))
        ploidy = np.array([call.count("/") + 1 for call in calls])
        for number, alt in enumerate(alts, 1):
            copies = np.array([slow_copies(call, number) for call in calls])
            called = copies >= 0
            minor = alt
            if 2 * copies[called].sum() > ploidy[called].sum():
                copies, minor = np.where(called, ploidy - copies, -1), "A"
            if (copies > 0).any():
                truth[chrom, pos, minor] = (copies.tolist(), copies[called].sum() / ploidy[called].sum())
    write_vcf(folder / "plain.vcf", lines, samples=samples)
    sexes = "".join(f"{name}\t{1 if is_male else 2}\n" for name, is_male in zip(samples, male, strict=True))
    (folder / "sex.txt").write_text(f"#IID\tSEX\n{sexes}")

    for command in [
        "bcftools view -Oz -o packed.vcf.gz plain.vcf",
        "bcftools view -Ob -o binary.bcf plain.vcf",
        "bcftools view -Ou -o unpacked.bcf plain.vcf",
        "bcftools norm -m- -o split.vcf plain.vcf",
        *(f"bcftools view -t {chrom} -Oz -o chr{chrom}.vcf.gz plain.vcf" for chrom in "12X"),
        "plink2 --vcf plain.vcf --update-sex sex.txt --make-pgen --out two",
        "plink2 --vcf split.vcf --update-sex sex.txt --make-bed --output-chr 26 --out one",
        "plink2 --bfile one --export ped --out text",
        "plink2 --bfile one --export bgen-1.2 --out last",
        "plink2 --bfile one --export bgen-1.3 ref-first bits=8 --out first",
        "plink2 --bfile one --export bgen-1.1 --out old",
        "plink1.9 --bfile one --make-bed --out minor_first",
    ]:
        run(*command.split(), cwd=folder)
    save_variants(read_genotypes(folder / "plain.vcf"), folder / "saved.gxg")
    save_variants(read_genotypes(folder / "one"), folder / "saved_bed.gxg")
    return SimpleNamespace(folder=folder, samples=samples, male=male, truth=truth)
