"""Whole processes: start-up, readers, and each further feature of the command line."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gxgscan as gx
from benchmarks import workloads
from benchmarks.timing import THREADS, input_arguments, stopwatch, time_command, time_process
from gxgscan import simulate

GXGSCAN = [sys.executable, "-m", "gxgscan"]
_READ = """
import sys, numpy as np, gxgscan as gx
from gxgscan.io.traits import trait_from_values
from gxgscan.qc import quality_control
genotypes = gx.read_genotypes(sys.argv[1])
trait = trait_from_values(np.arange(len(genotypes.samples)) % 2, samples=genotypes.samples)
quality_control(genotypes, trait, gx.QcSettings.for_genes(), max_maf=0.01, annotate=True)
"""


def start_up(options):
    """Small runs, where starting is most of the time."""
    folder = options.scratch
    yield "Process", "Seconds", "Limit", "Peak GB"
    small = input_arguments(simulate.snp_cohort(400, 20, model="entropy-1"), folder)
    if data := os.environ.get("GXGSCAN_TEST_DATA"):
        small = [Path(data) / "case_control/MDR-SampleData.txt"]
    first = time_command("demo", environment={"NUMBA_CACHE_DIR": str(folder / "kernels")})
    # An installed package has its bytecode, which a checkout may have been told not to write.
    warm = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    orders = ["snps", *small, "--order", "1-4", "--no-report"]
    for name, timing, limit in [
        ("--help", time_process(*GXGSCAN, "--help", repeats=5, environment=warm), 0.3),
        ("20 SNPs x 400, orders 1-4", time_command(*orders, repeats=4, environment=warm), 2),
        ("demo, with its report", time_command("demo", repeats=3, environment=warm), 10),
        ("compiling, in a first demo", replace(first, seconds=first.stages["compile"]), 30),
    ]:
        yield name, timing.seconds, limit, timing.peak_gb


def reading(options):
    """Reading and QC of rare variants, as a whole process, over `bcftools view -Ou` where it applies."""
    folder = options.scratch
    yield "File", "Samples x variants", "Seconds", "Over bcftools", "Peak GB"

    def row(name, path, shape):
        ours = time_process(sys.executable, "-c", _READ, path)
        is_vcf = name in ("VCF", "BCF")
        ratio = ours.seconds / time_process("bcftools", "view", "-Ou", path).seconds if is_vcf else None
        return name, f"{shape[0]:,} x {shape[1]:,}", ours.seconds, ratio, ours.peak_gb

    for n_samples, n_genes in [(1072, 1800), (10_720, 1800), (1072, 18_000)]:
        cohort = simulate.gene_cohort(n_samples, n_genes, variants_per_gene=27)
        vcf, shape = cohort.write(folder, force=True)["genotypes"], cohort.minor_counts.shape[::-1]
        yield row("VCF", vcf, shape)
    _quietly("bcftools", "view", "-Ob", "-o", folder / "x.bcf", vcf)
    _quietly("plink2", "--vcf", vcf, "--make-pgen", "--out", folder / "x")
    _quietly(
        "plink2",
        "--pfile",
        folder / "x",
        "--make-bed",
        "--export",
        "bgen-1.2",
        "bits=8",
        "--out",
        folder / "y",
    )
    gx.save_variants(gx.read_genotypes(vcf), folder / "x.gxg")
    for name, file in [
        ("BCF", "x.bcf"),
        ("pgen", "x.pgen"),
        ("bed", "y.bed"),
        ("BGEN", "y.bgen"),
        ("decoded", "x.gxg"),
    ]:
        yield row(name, folder / file, shape)
    prefix = simulate.gene_cohort(1072, 500).write(folder, force=True)["genotypes"]
    _quietly("plink1.9", "--vcf", prefix, "--recode", "--out", folder / "z")
    _quietly("plink1.9", "--vcf", prefix, "--recode", "A", "--out", folder / "z")
    n_variants = len((folder / "z.map").read_text().splitlines())
    yield row("ped", folder / "z.ped", (1072, n_variants))
    yield row("table", folder / "z.raw", (1072, n_variants))


def _quietly(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def features(options):
    """The other commands and options, as whole processes and through the API."""
    folder = options.scratch
    yield "Job", "Size", "Process, s", "API, s", "Peak GB"
    settings = {"threads": THREADS}

    def row(name, size, arguments, through_api):
        through_api()  # The first call loads kernels and libraries.
        timing = time_command(*arguments, "--threads", THREADS)
        return name, size, timing.seconds, stopwatch(through_api), timing.peak_gb

    genes = simulate.gene_cohort(1072, 1000, covariates=4, pair=10)
    inputs, size = input_arguments(genes, folder), "1,000 genes x 1,072"
    genotypes, trait, quiet = gx.read_genotypes(inputs[0]), genes.trait, "--no-report"

    def scan_genes(scheme="maf", **keywords):
        return gx.scan(gx.collapse(genotypes, trait, scheme=scheme), trait, **settings, **keywords)

    yield row("genes", size, ["genes", *inputs, quiet], scan_genes)
    yield row(
        "--collapse effect",
        size,
        ["genes", *inputs, quiet, "--collapse", "effect"],
        lambda: scan_genes("effect"),
    )
    yield row(
        "--pointwise 1000000",
        size,
        ["genes", *inputs, quiet, "--pointwise", 10**6],
        lambda: scan_genes(pointwise=10**6),
    )
    snps = simulate.snp_cohort(2000, 100_000)
    arguments = ["snps", *input_arguments(snps, folder), quiet, "--screen", 1000]
    yield row(
        "--screen 1000",
        "100,000 SNPs x 2,000",
        arguments,
        lambda: gx.scan(snps.features, snps.trait, screen=1000, **settings),
    )
    exome = workloads.EXOME.varied("exome", pair=10, hub=5).simulate()
    result = gx.scan(exome.features, exome.trait, **settings)
    result.save(folder / "run")
    timing = time_process(*GXGSCAN, "report", folder / "run")
    yield (
        "report",
        "18,000 genes",
        timing.seconds,
        stopwatch(lambda: gx.write_report(result, folder / "run")),
        timing.peak_gb,
    )
    yield "follow-up, with a hub", "18,000 genes", None, result.run["seconds"]["follow_up"], None
