"""Whole analyses under default settings, from files to the report, on the command line and in Python."""

import json
import sys
from contextlib import chdir
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory

import gxgscan as gx
from benchmarks import cohorts
from benchmarks.processes import GXGSCAN
from benchmarks.timing import (
    DRY_RUN_COLUMNS,
    THREADS,
    YARDSTICK_PAIRS,
    Timing,
    dry_run_ratios,
    plink_rate,
    stopwatch,
    time_command,
    time_process,
)


@dataclass(frozen=True)
class Study:
    name: str
    cohort: str
    options: dict = field(default_factory=dict)
    """Python's keywords, with names and files as the command line takes them."""
    target: str = ""

    @property
    def command(self) -> str:
        return "genes" if "exomes" in self.cohort else "snps"

    @property
    def genotypes(self) -> str:
        return "x.gxg" if self.command == "genes" else "x.bed"

    @property
    def keywords(self) -> dict:
        return {"trait": "disease", "covariates": "c{1:10}", "threads": THREADS} | self.options

    def arguments(self) -> list[str]:
        words = [self.command, self.genotypes, "--pheno", cohorts.TRAITS]
        for name, value in self.keywords.items():
            option = name.removeprefix("n_").replace("_", "-")
            words += (
                {True: [f"--{option}"], False: [f"--no-{option}"]}[value]
                if isinstance(value, bool)
                else [f"--{option}", str(value)]
            )
        return words

    def run_in_python(self, out: str) -> None:
        keywords, genotypes = dict(self.keywords), gx.read_genotypes(self.genotypes, threads=THREADS)

        def taken_by(function) -> dict:
            return {name: keywords.pop(name) for name in signature(function).parameters if name in keywords}

        names, reading = keywords.pop("trait").split(","), taken_by(gx.read_trait)
        traits = [gx.read_trait(cohorts.TRAITS, name, **reading) for name in names]
        if "maf" in keywords:
            keywords["qc"] = gx.QcSettings.for_snps(maf=keywords.pop("maf"))
        make = gx.collapse if self.command == "genes" else gx.snp_features
        making = taken_by(make)
        if len(traits) > 1:
            gx.scan_traits(lambda trait: make(genotypes, trait, **making), traits, out=out, **keywords)
            return
        features = make(genotypes, traits[0], **making)
        if "exposure" in keywords:
            keywords["exposure"] = gx.read_column(cohorts.TRAITS, keywords["exposure"])
        if "common_snps" in keywords:
            snps = gx.snp_features(gx.read_genotypes(keywords.pop("common_snps")), traits[0])
            keywords["between"] = keywords.pop("anchor"), snps.names
            features = gx.join_features(features, snps)
        gx.scan(features, traits[0], out=out, **keywords)


QUANTITATIVE = {"trait": "measure"}
BATCHES = {"covariates": "c{1:20},batch"}
STRUCTURE_ALONE = {"order": 1, "n_permutations": 0, "folds": 0, "follow_up": False, "report": False}
TARGETS = [
    Study("genome-wide", "array", target="7 Y"),
    Study("genome-wide-quantitative", "array", QUANTITATIVE, "7 Y"),
    Study("genome-wide-quantitative-null", "array", {"trait": "t1"}, "7 Y"),
    Study("hlc", "hlc", {"maf": 0.05}, "1 h"),
    Study("follow-up", "main-effects", BATCHES, "15 scans"),
    Study("follow-up-quantitative", "main-effects", BATCHES | QUANTITATIVE, "15 scans"),
    Study("anchor", "biobank-exomes", {"anchor": "anchor.txt", "covariates": "c{1:12}"}, "5 min, 8 GB"),
    Study("structure-4000", "families", STRUCTURE_ALONE, "10 s"),
    Study("structure-20000", "many-families", STRUCTURE_ALONE, "2 min"),
    Study("structure-500000", "biobank-snps", STRUCTURE_ALONE | {"kinship": "kinship.tsv"}, "10 min, 8 GB"),
    Study("genome-wide-20000", "cut-array"),
    Study("genome-wide-20000-quantitative", "cut-array", QUANTITATIVE),
]
_FOR_SNPS = {
    "relatives": {},
    "relatives-quantitative": QUANTITATIVE,
    "no-structure": {"structure": False},
    "loco": {"loco": "x.loco"},
    "scale": QUANTITATIVE | {"scale": "rank"},
    "gene-pairs": {"genes": "genes.bed"},
}
_FOR_GENES = {
    "genes": {},
    "statistics": {"anchor": "anchors.txt"},
    "exposure": {"exposure": "prs"},
    "common-snps": {"anchor": "anchors.txt", "common_snps": "common.bed"},
    "pathways": {"anchor": "anchor.txt", "pathways": "pathways.gmt"},
    "masks": {"mask": "MODERATE,LOW+MODERATE", "max_maf": "0.01,0.001"},
    "where": {"where": "CONS > 0.5"},
    "ten-traits": {"trait": ",".join(f"t{number}" for number in range(1, 11)), "anchor": "anchor.txt"},
    "survival": {"trait": "time", "event": "event"},
    "structure-file": {"structure": "common.bed"},
    "burdens": {"anchor": "anchor.txt", "save_burdens": True},
}
SMALL, LARGE = (
    [Study(f"{name}-{size}", families, options) for name, options in _FOR_SNPS.items()]
    + [Study(f"{name}-{size}", exomes, options) for name, options in _FOR_GENES.items()]
    for size, families, exomes in [
        ("small", "few-families", "few-exomes"),
        ("large", "families", "many-exomes"),
    ]
)
STUDIES = {each.name: each for each in [*TARGETS, *SMALL, *LARGE]}


def _time_run(command: list, folder: Path, repeats: int) -> tuple[Timing, dict]:
    """Time a command whose last argument is the run folder. Return its first trait's record too, if any."""
    runs = []
    for _ in range(repeats):
        with chdir(folder), TemporaryDirectory() as out:
            timing = time_process(*command, out)
            records = sorted(Path(out).rglob("run.json"))
            runs.append((timing, json.loads(records[0].read_text()) if records else {}))
    return min(runs, key=lambda each: each[0].seconds)


def _table(studies: list[Study], options):
    scan_seconds = YARDSTICK_PAIRS / plink_rate(options.inputs, options.repeats)
    yield (
        "Study",
        "Features x samples",
        "Process, s",
        f"Yardstick scans of {scan_seconds:.2f} s",
        "Rate, Y",
        "Peak GB",
        "Target",
        "Read, search, follow-up, s",
        *["Python, s"] * options.python,
        *DRY_RUN_COLUMNS * options.dry_run,
    )
    for study in (each for each in studies if not options.only or each.name in options.only):
        folder = cohorts.made(study.cohort, options.inputs)
        timing, record = _time_run([*GXGSCAN, *study.arguments(), "--out"], folder, options.repeats)
        scans, size, rate, stages = timing.seconds / scan_seconds, None, None, None
        if record:
            counts = record["counts"]
            size = f"{counts['features']:,} x {counts['samples']:,}"
            n_pairs = counts["combinations"].get("2", 0)
            rate = n_pairs / YARDSTICK_PAIRS / scans if n_pairs >= YARDSTICK_PAIRS else None
            stages = ", ".join(f"{record['seconds'][name]:.1f}" for name in ("read", "search", "follow_up"))
        row = [study.name, size, timing.seconds, scans, rate, timing.peak_gb, study.target, stages]
        if options.python:
            checkout = str(Path(__file__).resolve().parent.parent)
            program = f"import sys; sys.path.append({checkout!r}); from {__name__} import STUDIES; "
            program += f"STUDIES[{study.name!r}].run_in_python(sys.argv[1])"
            row.append(_time_run([sys.executable, "-c", program], folder, options.repeats)[0].seconds)
        if options.dry_run:
            with chdir(folder):
                row += dry_run_ratios(study.arguments(), timing)
        yield row


def studies(options):
    """The large analyses that have targets, as whole processes under default settings."""
    yield from _table(TARGETS, options)


def small_designs(options):
    """Each study design and each source of sample structure, on a small cohort."""
    yield from _table(SMALL, options)


def large_designs(options):
    """The same on a larger cohort."""
    yield from _table(LARGE, options)


def other_commands(options):
    """`sets`, `replicate`, `meta` and `power`, each at two sizes."""
    yield "Command", "Size", "Process, s", "Peak GB", "Python, s"

    def row(size, arguments, in_python):
        timing = time_command(*arguments, repeats=options.repeats)
        return arguments[0], size, timing.seconds, timing.peak_gb, stopwatch(in_python)

    for cohort, size in [("few-exomes", "300 genes x 2,000"), ("many-exomes", "3,000 genes x 50,000")]:
        study, run = Study("", cohort, {"anchor": "anchors.txt", "report": False}), options.scratch / cohort
        with chdir(cohorts.made(cohort, options.inputs)):
            time_process(*GXGSCAN, *study.arguments(), "--out", run)
            trait = gx.read_trait(cohorts.TRAITS, "disease", covariates="c{1:10}")
            genotypes, inputs = gx.read_genotypes("x.gxg"), Study("", cohort).arguments()[1:]
            yield row(size, ["sets", *inputs], partial(gx.set_tests, genotypes, trait))
            replicating = partial(gx.replicate, gx.load(run), genotypes, trait, top=20)
            yield row(size, ["replicate", run, *inputs, "--top", 20], replicating)
            # A second cohort of this size would cost the same. `meta` refuses the very same samples twice.
            other, fewer = run.with_name(f"{cohort}-other"), options.scratch / "fewer.txt"
            fewer.write_text("\n".join(trait.samples[10:]) + "\n")
            second = Study("", cohort, study.options | {"trait": "event", "keep": fewer})
            time_process(*GXGSCAN, *second.arguments(), "--out", other)
            yield row(f"{size}, 20 anchors", ["meta", run, other], partial(gx.meta, [run, other]))
    for n_samples in (2000, 100_000):
        arguments = ["power", "--model", "gene-exposure", "--samples", n_samples, "--tests", 1000]
        planning = partial(gx.power.power_study, ["gene-exposure"], [n_samples], tests=1000, workers=THREADS)
        yield row(f"100 replicates x {n_samples:,}", [*arguments, "--threads", THREADS], planning)


def make_inputs(options):
    """Only make the files of those four, in --inputs."""
    yield "Cohort", "MB"
    for name in dict.fromkeys(
        each.cohort for each in STUDIES.values() if not options.only or each.name in options.only
    ):
        yield name, sum(each.stat().st_size for each in cohorts.made(name, options.inputs).iterdir()) / 1e6
