"""Runs one thing in a process of its own, and reports its time and peak memory."""

import json
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import gxgscan as gx
from benchmarks.workloads import Workload
from gxgscan import simulate

THREADS = 2
YARDSTICK_PAIRS = 5000 * 4999 // 2
_GB_PER_UNIT = 1e-9 if sys.platform == "darwin" else 1024e-9
DRY_RUN_COLUMNS = "Dry run / time", "Dry run / memory"
_SECONDS = {"s": 1, "min": 60, "h": 3600}
_OPTIONS = {"n_permutations": "--permutations"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float
    stages: dict
    """The `seconds` of the run's own record, if it has one."""


def time_process(*command, repeats: int = 1, environment: dict | None = None) -> Timing:
    """The best of some runs. A command that fails stops the benchmark."""
    return min((_run_once(command, environment or {}) for _ in range(repeats)), key=lambda each: each.seconds)


def _run_once(command, environment: dict) -> Timing:
    # A child's peak memory starts from its parent's, so a small process stands between.
    meter = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    arguments = [sys.executable, "-c", meter, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    seconds, peak = map(float, done.stdout.split())
    return Timing(seconds, peak * _GB_PER_UNIT, {})


def time_command(*arguments, repeats: int = 1, environment: dict | None = None) -> Timing:
    """A `gxgscan` command that takes `--out`, as a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "gxgscan", *arguments, "--out", folder, "--force"]
        timing = time_process(*command, repeats=repeats, environment=environment)
        record = Path(folder) / "run.json"
        return Timing(
            timing.seconds,
            timing.peak_gb,
            json.loads(record.read_text())["seconds"] if record.exists() else {},
        )


def input_arguments(cohort: simulate.Cohort, folder: Path) -> list:
    """Writes a cohort as files, and gives the arguments that read them."""
    paths, names = cohort.write(folder, force=True), cohort.truth["covariate_names"]
    covariates = ["--covariates", ",".join(names)] if names else []
    return [paths["genotypes"], "--pheno", paths["pheno"], "--trait", cohort.truth["trait"], *covariates]


def cli_arguments(workload: Workload, folder: Path) -> list:
    """Writes a workload as files, and gives the arguments that search them."""
    options = [
        x for name, value in workload.settings.items() for x in (_OPTIONS.get(name, f"--{name}"), value)
    ]
    inputs = input_arguments(workload.simulate(), folder)
    return [workload.kind, *inputs, *options, "--threads", THREADS, "--no-report"]


def dry_run_ratios(arguments: list, timing: Timing) -> tuple[float, float]:
    """The time and the memory that `--dry-run` prints, each over that of the real process."""
    command = [sys.executable, "-m", "gxgscan", *map(str, arguments), "--dry-run"]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout.replace(",", "")
    count, unit = re.search(r"Time +about ([\d.]+) (\w+)", said).groups()
    gb = re.search(r"Memory +about ([\d.]+) GB", said)[1]
    return float(count) * _SECONDS[unit] / timing.seconds, float(gb) / timing.peak_gb


def time_api(workload: Workload, **options) -> Timing:
    """`seconds.search` of `gx.scan`, the best of the workload's repeats. Memory includes the data."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
        return fresh.submit(_scan, workload, {"threads": THREADS, "follow_up": False} | options).result()


def _scan(workload: Workload, options: dict) -> Timing:
    os.environ.update(options.pop("environment", {}))
    cohort, settings = workload.simulate(), workload.settings | options
    runs = [
        gx.scan(cohort.features, cohort.trait, **settings).run["seconds"] for _ in range(workload.repeats)
    ]
    best = min(runs, key=lambda stages: stages["search"])
    return Timing(best["search"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _GB_PER_UNIT, best)


def stopwatch(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def plink_rate(inputs: Path, repeats: int) -> float:
    """Y: the pairs per second of `plink1.9 --fast-epistasis boost` on 5,000 SNPs x 4,000 samples."""
    prefix = inputs / "yardstick/genotypes"
    if not prefix.with_suffix(".bed").exists():
        simulate.snp_cohort(4000, 5000).write(prefix.parent, force=True)
    command = [
        "plink1.9",
        "--bfile",
        prefix,
        "--fast-epistasis",
        "boost",
        "--threads",
        THREADS,
        "--allow-no-sex",
    ]
    with tempfile.TemporaryDirectory() as out:
        timing = time_process(*command, "--out", Path(out, "boost"), repeats=max(repeats, 2))
    return YARDSTICK_PAIRS / timing.seconds
