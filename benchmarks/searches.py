"""The engine: the eight workloads, other sizes, and the settings that must not fall off a cliff."""

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

import gxgscan as gx
from benchmarks import workloads
from benchmarks.timing import (
    DRY_RUN_COLUMNS,
    THREADS,
    cli_arguments,
    dry_run_ratios,
    plink_rate,
    time_api,
    time_command,
)
from gxgscan.io.traits import trait_from_values

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt"}


def chosen(names):
    return [each for each in workloads.WORKLOADS if not names or each.name in names]


def targets(options):
    """The workloads through the Python API."""
    rate = plink_rate(options.inputs, options.repeats)
    yield "Workload", "Search, s", f"Rate, in Y = {rate:.3g}/s", "Target", "Peak GB"
    for workload in chosen(options.only):
        timing = time_api(replace(workload, repeats=min(workload.repeats, options.repeats)))
        yield (
            workload.name,
            timing.seconds,
            workload.work / timing.seconds / rate,
            workload.target,
            timing.peak_gb,
        )


def follow_up(options):
    """The plain searches through the Python API, with the search for interactions and the follow-up."""
    yield (
        "Workload",
        "Search alone, s",
        "Search with interactions, s",
        "Follow-up, s",
        "Both / alone",
        "Peak GB",
    )
    for workload in chosen(options.only or ["pairs", "triples"]):
        alone, timing = time_api(workload).seconds, time_api(workload, follow_up=True)
        tests = timing.stages["follow_up"]
        yield workload.name, alone, timing.seconds, tests, (timing.seconds + tests) / alone, timing.peak_gb


def commands(options):
    """The workloads through the command line, from files, with the follow-up."""
    folder = options.scratch
    yield "Workload", "Process, s", "Read", "Load kernels", "Search", "Follow-up", "Peak GB", *DRY_RUN_COLUMNS
    # As a VCF the biobank would be 70 GB of text.
    for workload in (each for each in chosen(options.only) if each is not workloads.BIOBANK):
        arguments = cli_arguments(workload, folder)
        timing = time_command(*arguments)
        stages = [timing.stages[name] for name in ("read", "compile", "search", "follow_up")]
        yield workload.name, timing.seconds, *stages, timing.peak_gb, *dry_run_ratios(arguments, timing)


def cliffs(options):
    """Each setting's search time over that of the workload that it varies."""
    small_exome = replace(
        workloads.EXOME, n_features=4000, repeats=2, cohort=workloads.EXOME.cohort | {"covariates": 0}
    )
    bases = [workloads.PERMUTATIONS, small_exome, replace(workloads.PAIRS, repeats=2)]
    bases = [each for each in bases if not options.only or each.name in options.only]
    yield "Setting", *(f"{each.name}, {each.n_features:,} features" for each in bases)
    latest = {each.name: time_api(each).seconds for each in bases}

    def over_base(base, varied, **keywords):
        """A shared machine's speed drifts, so the base is the better of its runs just before and after."""
        before, seconds = latest[base.name], time_api(varied, **keywords).seconds
        latest[base.name] = time_api(base).seconds
        return f"{seconds / min(before, latest[base.name]):.2f}"

    columns = [
        [
            *(
                over_base(base, varied) + (f" (limit {limit})" if limit else "")
                for varied, limit in workloads.variations(base)
            ),
            over_base(base, base, threads=1) + " (least 1.8)",
        ]
        for base in bases
    ]
    settings = [varied.name for varied, _ in workloads.variations(bases[0])]
    yield from zip([*settings, "one thread"], *columns, strict=True)
    yield "base, s", *latest.values()


def sizes(options):
    """Sizes that are not round, and real genotypes with LD if GXGSCAN_TEST_DATA is set."""
    rate = plink_rate(options.inputs, options.repeats)
    yield "Search", "Features x samples", "Search, s", f"Rate, in Y = {rate:.3g}/s"
    for workload in workloads.ODD_SIZES:
        seconds = time_api(workload).seconds
        yield (
            workload.name,
            f"{workload.n_features:,} x {workload.n_samples:,}",
            seconds,
            workload.work / seconds / rate,
        )
    if data := os.environ.get("GXGSCAN_TEST_DATA"):
        genotypes = gx.read_genotypes(sorted(Path(data).glob("sequencing/1kg_p3_chr22_part*.vcf.gz")))
        cases = np.random.default_rng(1).integers(0, 2, len(genotypes.samples))
        trait = trait_from_values(cases, samples=genotypes.samples)
        snps = gx.snp_features(genotypes, trait, qc=replace(gx.QcSettings.for_snps(), maf=0.05))
        for name, draws in [("pairs", 0), ("permutations", 1000)]:
            settings = {
                "n_permutations": draws,
                "null": "complete",
                "folds": 0,
                "follow_up": False,
                "threads": THREADS,
            }
            seconds = min(gx.scan(snps, trait, **settings).run["seconds"]["search"] for _ in range(3))
            work = math.comb(len(snps), 2) * max(draws, 1)
            yield f"{name}, 1000 Genomes", f"{len(snps):,} x {len(cases):,}", seconds, work / seconds / rate


def avx2(options):
    """The share of its rate that each workload keeps when compiled for AVX2 alone."""
    yield "Workload", "AVX2 rate / native rate"
    for workload in chosen(options.only):
        yield workload.name, time_api(workload).seconds / time_api(workload, environment=AVX2).seconds
