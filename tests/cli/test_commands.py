import io
import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.cli import COMMANDS, progress
from tests.cli.running import gxgscan, refuse, row_of, search, succeed

QUICK = ["--permutations", 40, "--folds", 0]


def loaded_by(*arguments):
    """The modules that a whole process has loaded after one command."""
    program = (
        "import sys\nfrom gxgscan.cli import main\n"
        "try:\n    main(sys.argv[1:])\nexcept SystemExit as stop:\n    assert stop.code == 0\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_help_loads_no_heavy_library():
    for arguments in (["--help"], ["genes", "--help"]):
        loaded = loaded_by(*arguments)
        assert "typer" in loaded
        assert not loaded & {"numpy", "pandas", "numba", "scipy", "matplotlib", "dask", "rich"}


def test_a_search_loads_only_what_it_needs(array, tmp_path):
    loaded = loaded_by("snps", array.genotypes, *QUICK, "--no-report", "--out", tmp_path)
    assert {"numba", "pgenlib"} <= loaded
    assert not loaded & {"scipy.stats", "scipy.optimize", "matplotlib", "dask", "bgen"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    assert succeed(command, "--help").out.startswith(f"Usage: gxgscan {command} ")


def test_version():
    assert succeed("--version").out == f"gxgscan {gx.__version__}\n"


def test_each_public_name_loads():
    assert [getattr(gx, name).__name__.rpartition(".")[2] for name in gx.__all__] == gx.__all__
    assert not hasattr(gx, "no_such_name")


def test_demo_finds_its_pair_and_prints_the_command_that_does(tmp_path):
    outcome = succeed("demo", "--out", tmp_path / "a demo", "--no-report")
    truth = json.loads((tmp_path / "a demo/input/truth.json").read_text())
    result = gx.load(tmp_path / "a demo")
    assert result.table["verdict"].eq("interaction").sum() == 1
    assert row_of(result.table, truth["causal"])["verdict"] == "interaction"

    command, summary = outcome.out.split("\n\n", 1)
    assert summary.startswith("1 interaction found: " + " \N{MULTIPLICATION SIGN} ".join(truth["causal"]))
    assert summary.count(truth["main_effects"][0]) == 1
    assert shlex.split(command) == result.run["command"]
    assert "--force" in refuse("demo", "--out", tmp_path / "a demo")


def test_command_gives_what_the_library_gives(exome, tmp_path):
    options = ["--covariates", "age,sex", "--bins", 3, "--collapse", "functional", "--max-maf", 0.008]
    options += ["--not-chr", 1, "--mac", 2, "--order", "1-2", "--score", "ba", "--seed", 7, "--top", 20]
    options += ["--permutations", 50, "--folds", 4, "--pointwise", 100]
    typed = search("genes", *exome.inputs, *options, out=tmp_path)

    genotypes = gx.read_genotypes(exome.genotypes, not_chr="1")
    trait = gx.read_trait(exome.pheno, "disease", covariates=["age", "sex"])
    qc = gx.QcSettings.for_genes(mac=2)
    features = gx.collapse(genotypes, trait, scheme="functional", bins=3, max_maf=0.008, qc=qc)
    called = gx.scan(
        features, trait, order="1-2", score="ba", seed=7, top=20, n_permutations=50, folds=4, pointwise=100
    )
    pd.testing.assert_frame_equal(typed.table, called.table)
    assert [each["path"] for each in typed.run["inputs"]] == [str(exome.genotypes), str(exome.pheno)]
    seconds = typed.run["seconds"]
    assert seconds["total"] >= seconds["read"] + seconds["search"] > seconds["search"]


def test_overview_of_samples_variants_and_pairs(exome, tmp_path):
    people = pd.read_csv(exome.pheno, sep="\t").iloc[5:]
    people.loc[people.index[:3], "age"] = None
    people["disease"] = people["disease"].map({1: "yes", 0: "no"})
    people.to_csv(tmp_path / "people.csv", index=False)
    options = ["--pheno", tmp_path / "people.csv", "--trait", "disease", "--covariates", "age", *QUICK]
    outcome = succeed("genes", exome.genotypes, *options, "--no-report", "--out", tmp_path / "run")

    cases, result = (people["disease"].iloc[3:] == "yes").sum(), gx.load(tmp_path / "run")
    for line in [
        "1,192 analysed",
        "5 dropped: not in the trait table",
        "3 dropped: covariate age is missing",
        f"{cases} cases (value yes), {1192 - cases} controls (value no)",
        f"of {len(exome.cohort.variants):,} read",
        "40 formed",
        f"{result.run['counts']['testable_pairs']} of 780 pairs with enough double carriers",
    ]:
        assert line in outcome.err
        assert line not in outcome.out
    assert (result.excluded["kind"] == "sample").sum() == 8
    naming_samples = [
        path.name
        for path in (tmp_path / "run").iterdir()
        if "S0001" in path.read_bytes().decode(errors="replace")
    ]
    assert naming_samples == ["excluded.tsv"]


def test_a_finished_run_is_replaced_only_by_force_and_only_by_a_good_run(array, tmp_path):
    search("snps", array.genotypes, *QUICK, out=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = (tmp_path / "results.tsv").read_bytes()
    assert "--force" in refuse("snps", array.genotypes, "--out", tmp_path)
    assert "nothing" in refuse("snps", array.genotypes, "--anchor", "nothing", "--force", "--out", tmp_path)
    assert (tmp_path / "results.tsv").read_bytes() == before

    assert len(search("snps", array.genotypes, *QUICK, "--order", 1, "--force", out=tmp_path).table) == 30
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--order", "7"], "from 1 to 6"),
        (["--folds", 1], "at least 2 folds"),
        (["--part", "0/3"], "--part must be I/N"),
        (["--part", "3"], "--part must be I/N"),
        (["--pheno", "absent.tsv"], "absent.tsv"),
        (["--keep", "absent.txt"], "absent.txt"),
        (["--combinations", "absent.txt"], "absent.txt"),
        (["--anchor", ","], "names no feature"),
        (["--anchor", "SNP01", "--screen", 5], "only one"),
        (["--exposure", "diet"], "diet"),
        (["--geno", 5], "--geno"),
        (["--order", 6, "--max-hours", 1e-9], "--max-hours"),
        (["--scheduler", ""], "empty"),
    ],
)
def test_bad_input_gives_one_plain_line(array, tmp_path, options, named):
    message = refuse("snps", array.genotypes, *options, "--out", tmp_path / "run")
    assert named in message
    assert message.count("\n") == 1
    assert not list(tmp_path.glob("run/*"))


def test_bad_places_and_gene_options(exome, tmp_path):
    assert "--out DIR" in refuse("genes", *exome.inputs)
    assert "is a file" in refuse("genes", *exome.inputs, "--out", exome.pheno)
    assert "Cannot write" in refuse("genes", *exome.inputs, "--out", exome.pheno / "run")
    assert "--cut-points" in refuse("genes", *exome.inputs, "--cut-points", "low", "--out", tmp_path)
    assert "--common-snps" in refuse("genes", *exome.inputs, "--common-maf", 0.1, "--out", tmp_path)
    assert gxgscan("genes", *exome.inputs, "--no-such-option").status == 2


def test_dry_run_counts_and_writes_nothing(array, tmp_path):
    out = succeed("snps", array.genotypes, "--order", "2-3", "--dry-run", "--out", tmp_path / "run").out
    assert "435 pairs and 4,060 triples" in out
    assert [line.split()[0] for line in out.splitlines()] == ["Search", "Testable", "Time", "Memory"]
    assert not (tmp_path / "run").exists()


def test_dry_run_sizes_a_search_that_would_be_refused(array):
    outcome = succeed("snps", array.genotypes, "--dry-run", "--max-hours", 1e-12, "--max-memory", 1e-6)
    assert "435 pairs" in outcome.out
    assert "would be refused" in outcome.out


def test_decoded_variants_give_the_same_run(exome, tmp_path):
    saved = tmp_path / "rare.gxg"
    succeed("decode", exome.genotypes, "--out", saved)
    first = search("genes", *exome.inputs, *QUICK, out=tmp_path / "first")
    again = search("genes", saved, *exome.inputs[1:], *QUICK, out=tmp_path / "again")
    pd.testing.assert_frame_equal(first.table, again.table)
    assert "--force" in refuse("decode", exome.genotypes, "--out", saved)


def test_folds_from_a_column(array, tmp_path):
    people = pd.read_csv(array.pheno, sep="\t", index_col="IID").assign(centre=list("ABCD") * 250)
    people.iloc[::-1].to_csv(tmp_path / "people.csv")
    options = ["--pheno", tmp_path / "people.csv", "--trait", "disease", "--fold-column", "centre"]
    options += ["--covariates", "age,sex"]
    typed = search("snps", array.genotypes, *options, "--permutations", 0, out=tmp_path / "run")
    called = gx.scan(array.cohort.features, array.cohort.trait, folds=people["centre"], n_permutations=0)
    assert typed.run["settings"]["folds"] == 4
    assert row_of(typed.table, array.pair)["ba_test"] == row_of(called.table, array.pair)["ba_test"]


def test_time_left_allows_for_a_resumed_start(monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 0, 10, 40]).__next__))
    with progress.show_progress() as report:
        for share in (0.5, 0.55, 0.7):
            report("search", share)
    assert capsys.readouterr().err == "Search: 70%, 60 s left\n"


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 10]).__next__))
    with progress.show_progress() as report:
        report("search", 0.1)
        report("search", 0.4)
    assert all(text in terminal.getvalue() for text in ["Search", "40%", "20 s left"])
