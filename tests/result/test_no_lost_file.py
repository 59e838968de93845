"""No command that writes changes its inputs, or a user's files that look like its outputs."""

import shlex
import shutil
from pathlib import Path

import pytest

from gxgscan.result import load
from gxgscan.result.folder import claim_run_folder
from gxgscan.simulate import gene_cohort, snp_cohort
from tests.cli.running import gxgscan, refuse, succeed
from tests.result.test_folder import contents
from tests.result.test_rivals import elsewhere

TRAIT = "--pheno traits.tsv --trait disease"
SEARCH = f"{TRAIT} --permutations 19 --folds 0 --top 2 --threads 1"
RUN = ["run.json", "results.tsv", "excluded.tsv", "results.xlsx"]
REPORT = ["report.html", "report.json", "figures/manhattan.svg"]

# Each command, and some of the names that it would write.
COMMANDS = {
    "genes": (f"genes genotypes.vcf.gz {SEARCH} --no-report --out .", [*RUN, "search.checkpoint"]),
    "snps": (f"snps genotypes.bed {SEARCH} --out .", [*RUN, *REPORT]),
    "part": (
        f"snps genotypes.bed {SEARCH} --part 1/2 --out .",
        ["part-1-of-2.checkpoint", "part-1-of-2.json"],
    ),
    "merge": ("merge parts --no-report --out .", RUN),
    "sets": (f"sets genotypes.vcf.gz {TRAIT} --tests burden --out .", ["sets.tsv", "sets.json"]),
    "replicate": (f"replicate run genotypes.bed {TRAIT} --out .", ["replication.tsv", "replication.json"]),
    "decode": ("decode genotypes.vcf.gz --keep keep.txt --out cohort.gxg", ["cohort.gxg"]),
    "simulate": ("simulate --samples 50 --out input", ["input/genotypes.bim", "input/truth.json"]),
    "plant": (
        "simulate --genotypes genotypes.bed --hub 2 --causal SNP1 --out input",
        ["input/traits.tsv", "input/truth.json"],
    ),
    "power": (
        "power --model entropy-1 --samples 100 --snps 4 --methods ig --replicates 2 --threads 1 --out .",
        ["power.tsv", "power.png", "power.json"],
    ),
    "demo": ("demo --no-report --threads 1 --out .", [*RUN, "input/traits.tsv"]),
}
BYSTANDERS = [
    "figures/manhattan.pdf",
    "figures/grid_9.svg",
    "results.csv",
    "input/notes.txt",
    ".gxgscan-mine",
]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    snp_cohort(400, 4, pair=15).write(folder)
    shutil.move(gene_cohort(400, 4, carrier_rates=(0.1, 0.2)).write(folder / "genes")["genotypes"], folder)
    (folder / "keep.txt").write_text("S001\nS002\nS003\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for out in ["run --no-report", "parts --part 1/1"]:
            succeed(*shlex.split(f"snps genotypes.bed {SEARCH} --out {out}"))
    put_own_files(folder, BYSTANDERS)
    return folder


@pytest.fixture
def here(template, tmp_path, monkeypatch):
    """The working folder, with every input and some files of the user's."""
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "here"))
    return Path.cwd()


def put_own_files(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"my own {name}")


def assert_kept(folder, before):
    after = contents(folder)
    assert [name for name in before if after.get(name) != before[name]] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_leaves_inputs_and_bystanders_alone(here, name):
    command, before = shlex.split(COMMANDS[name][0]), contents(here)
    succeed(*command)
    assert "--force" in refuse(*command)
    succeed(*command, "--force")
    assert_kept(here, before)
    assert [path.name for path in here.rglob(".*")] == [".gxgscan-mine"]


@pytest.mark.parametrize(("name", "file"), [(name, file) for name in COMMANDS for file in COMMANDS[name][1]])
def test_a_users_file_with_the_name_of_an_output_stops_the_command(here, name, file):
    put_own_files(here, [file])
    before = contents(here)
    for force in [[], ["--force"]]:
        outcome = gxgscan(*shlex.split(COMMANDS[name][0]), *force)
        assert (outcome.status, file in outcome.err) == (2, True), outcome
        assert contents(here) == before


def test_report_replaces_only_what_it_wrote(here):
    put_own_files(here / "run", ["figures/manhattan.pdf", "figures/grid_9.svg"])
    before = contents(here)
    succeed("report", "run")
    assert_kept(here, before)
    put_own_files(here / "run", ["report.html"])
    before = contents(here)
    message = refuse("report", "run", "--pdf")
    assert ("manhattan.pdf" in message, "report.html" in message) == (True, True)
    assert contents(here) == before


def test_planting_on_an_earlier_simulation_keeps_its_genotypes(here):
    before = {name: data for name, data in contents(here).items() if name.startswith("genotypes")}
    succeed(*shlex.split("simulate --genotypes genotypes.bed --hub 2 --causal SNP1 --out . --force"))
    assert_kept(here, before)
    assert len(before) == 4


@pytest.mark.parametrize(
    "command",
    [
        "decode genotypes.vcf.gz --keep keep.txt --out keep.txt",
        "decode genotypes.bed --out genotypes.fam",
        f"snps genotypes.bed {SEARCH} --exclude run/excluded.tsv --out run",
        f"snps genotypes.bed {SEARCH} --combinations run/pairs.tsv --out run",
    ],
)
def test_force_never_overwrites_an_input(here, command):
    before = contents(here)
    assert "is an input" in refuse(*shlex.split(command), "--force")
    assert contents(here) == before


@pytest.mark.parametrize("out", ["run", "parts --part 1/1"])
@pytest.mark.parametrize("slip", ["--covariates agee", "--max-memory 0.000001"])
def test_force_removes_nothing_until_the_new_run_can_start(here, out, slip):
    shutil.copy("parts/part-1-of-1.checkpoint", "run/search.checkpoint")
    before = contents(here)
    refuse(*shlex.split(f"snps genotypes.bed {SEARCH} {slip} --force --out {out}"))
    assert contents(here) == before
    assert len(load("run").table) > 0


@pytest.mark.parametrize("name", ["genes", "part", "merge", "sets", "replicate", "power", "demo"])
def test_a_command_is_refused_before_any_work_while_another_has_the_folder(here, name):
    with claim_run_folder(here):
        outcome = elsewhere(gxgscan, *shlex.split(COMMANDS[name][0]), "--force")
    assert outcome.status == 2
    assert outcome.err.startswith("Error: Another gxgscan command is writing")
