import shutil
import subprocess

import numpy as np
import pytest

from gxgscan.features.snps import snp_features
from gxgscan.io.genotypes import read_genotypes
from gxgscan.io.traits import trait_from_values
from gxgscan.qc import QcSettings, quality_control

HEADER = [
    "##fileformat=VCFv4.2",
    *(f"##contig=<ID={name}>" for name in ("1", "2", "X", "Y", "MT")),
    '##FILTER=<ID=LowQual,Description="Low quality">',
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
    '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">',
    '##FORMAT=<ID=FT,Number=1,Type=String,Description="Filter">',
    '##FORMAT=<ID=GQ,Number=1,Type=Float,Description="Quality">',
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">',
    '##FORMAT=<ID=GP,Number=G,Type=Float,Description="Probabilities">',
]
CALLS = {0: "0/0", 1: "0/1", 2: "1/1", -1: "./."}


def record(calls, pos=100, *, chrom="1", name=".", ref="A", alt="G", status="PASS", info=".", fields="GT"):
    """A VCF line, from calls as text with spaces or as copies of ALT."""
    calls = calls.split() if isinstance(calls, str) else [CALLS.get(call, call) for call in calls]
    return "\t".join([chrom, str(pos), name, ref, alt, ".", status, info, fields, *calls])


def write_vcf(path, records, *, samples=None, header=()):
    samples = samples or [f"s{i}" for i in range(records[0].count("\t") - 8)]
    columns = "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples])
    path.write_text("\n".join([*HEADER, *header, columns, *records, ""]), encoding="utf-8")
    return path


def run(program, *arguments, cwd=None):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    frugal = ["--threads", "1", "--memory", "1000"] if program.startswith("plink") else []
    command = [program, *map(str, arguments), *frugal]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_bcf(vcf):
    run("bcftools", "view", "-Ob", "-o", vcf.with_suffix(".bcf"), vcf)
    return vcf.with_suffix(".bcf")


def trait_for(genotypes, values=None):
    """By default every second sample is a case."""
    values = np.arange(len(genotypes.samples)) % 2 if values is None else values
    return trait_from_values(values, samples=genotypes.samples)


def variants_of(paths, qc=None, *, values=None, max_maf=None, info_fields=(), **options):
    genotypes = read_genotypes(paths, **options)
    trait = trait_for(genotypes, values)
    return quality_control(
        genotypes, trait, qc or QcSettings(), max_maf=max_maf, annotate=True, info_fields=info_fields
    )


def snps_of(paths, qc=None, **options):
    genotypes = read_genotypes(paths, **options)
    return snp_features(genotypes, trait_for(genotypes), qc=qc)


def codes_of(variants):
    return variants.minor_counts.toarray().tolist()


def reasons_of(variants):
    return dict(zip(variants.excluded["id"], variants.excluded["reason"], strict=True))


def decoded(paths, **options):
    """Every site before QC, and its copies of ALT with -1 for any missing call."""
    genotypes = read_genotypes(paths, **options)
    blocks = list(
        genotypes.map_blocks(
            lambda calls: calls.swapped(calls.sites["counts_ref"]), genotypes.samples, keep_filtered=True
        )
    )
    codes = np.vstack([block.sparse.toarray() for block in blocks])
    return np.concatenate([block.sites for block in blocks]), np.maximum(codes, -1)


def slow_copies(call, allele):
    """The twin of the decoders: one GT call's copies of one allele."""
    alleles = [each for each in call.split(":")[0].replace("|", "/").split("/") if each]
    return -1 if "." in alleles or len(alleles) > 2 else alleles.count(str(allele))
