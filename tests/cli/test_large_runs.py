"""However a search is spread out or interrupted, it writes the same bytes."""

import errno
import json
import os
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest
from distributed import Client, LocalCluster

from gxgscan.cli import search
from gxgscan.engine import stratify_if_cheaper
from gxgscan.execution import Tasks
from gxgscan.result import load
from gxgscan.search import running, selection
from gxgscan.search.running import Checkpoint
from gxgscan.simulate import gene_cohort, snp_cohort
from tests.cli.running import Written, gxgscan, refuse, succeed

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


class Search(NamedTuple):
    command: list
    tables: dict
    n_blocks: int


def tables_in(folder):
    return {path.name: path.read_bytes() for path in [folder / "results.tsv", *folder.glob("*.tsv*")]}


def on_each_block(monkeypatch, action):
    """Call `action(1)`, `action(2)`, ... as the blocks come in."""
    numbers, after = count(1), Checkpoint.after

    def counted(*arguments):
        action(next(numbers))
        return after(*arguments)

    monkeypatch.setattr(Checkpoint, "after", counted)


def prepared_search(name, folder):
    if name == "effect":
        cohort = gene_cohort(600, 60, seed=5, pair=10, carrier_rates=(0.05, 0.2), covariates=2)
        command, options = "genes", ["--collapse", "effect", "--permutations", 200]
    else:
        cohort = snp_cohort(600, 80, seed=5, pair=5, hub=2, covariates=2, missing=0.01)
        command, options = "snps", ["--order", "1-3", "--permutations", 100, "--top", 50]
        options += ["--screen", 25] if name == "screen" else []
    inputs = Written.of(cohort, folder / "input").inputs
    command = [command, *inputs, "--covariates", "age,sex", "--folds", 3, *options, "--no-report"]
    blocks = []
    with pytest.MonkeyPatch.context() as monkeypatch:
        on_each_block(monkeypatch, blocks.append)
        succeed(*command, "--threads", 1, "--out", folder / "whole")
    assert len(blocks) >= 9, "too small to be split"
    return Search(command, tables_in(folder / "whole"), len(blocks))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return prepared_search("plain", tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module", params=["plain", "effect", "screen"])
def job(request, plain, tmp_path_factory):
    name = request.param
    return plain if name == "plain" else prepared_search(name, tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def stopped_by(name, moment, command):
    program = [sys.executable, "-m", "tests.cli.stopping", name, moment, *command]
    return subprocess.run(
        list(map(str, program)), cwd=Path(__file__).parents[2], capture_output=True, text=True
    )


def test_two_threads(job, tmp_path):
    succeed(*job.command, "--threads", 2, "--out", tmp_path)
    assert tables_in(tmp_path) == job.tables


def test_three_parts_merged_in_any_order(job, tmp_path):
    for part in "123":
        succeed(*job.command, "--part", f"{part}/3", "--out", tmp_path / part)
    for order in ["312", "213"]:
        succeed("merge", *(tmp_path / part for part in order), "--no-report", "--out", tmp_path / order)
        assert tables_in(tmp_path / order) == job.tables


def test_a_stopped_follow_up_repeats_no_task(plain, tmp_path, monkeypatch):
    done, answers, last = [], Tasks._answers, None

    def counted(*arguments):
        for answer in answers(*arguments):
            if len(done) == last:
                raise KeyboardInterrupt
            done.append(arguments[1])
            yield answer

    monkeypatch.setattr(Tasks, "_answers", counted)
    succeed(*plain.command, "--out", tmp_path / "whole")
    whole, last = done.copy(), len(done) // 2
    done.clear()
    command = [*plain.command, "--out", tmp_path / "run"]
    assert gxgscan(*command, "--threads", 1).status == 130
    assert "saved blocks" in refuse(*command)
    last = None
    assert "different run" in refuse(*command, "--resume", "--alpha", 0.01)
    succeed(*command, "--resume", "--threads", 2)
    assert len(whole) > 4
    assert done == whole
    assert tables_in(tmp_path / "run") == plain.tables
    assert not list(tmp_path.glob("run/*.checkpoint"))


def test_dask(job, cluster, tmp_path):
    cluster.wait_for_workers(2)
    executed = lambda: sum(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())  # noqa: E731
    before = executed()
    succeed(*job.command, "--scheduler", cluster.scheduler.address, "--out", tmp_path)
    assert executed() - before >= job.n_blocks
    assert tables_in(tmp_path) == job.tables


def test_dask_with_strata_and_sampled_draws(cluster, tmp_path, monkeypatch):
    choices = []
    monkeypatch.setattr(
        selection,
        "stratify_if_cheaper",
        lambda *given: choices.append(stratify_if_cheaper(*given)) or choices[-1],
    )
    cohort = snp_cohort(1500, 1500, seed=5, pair=5, covariates=2, missing=0.005)
    command = [
        "snps",
        *Written.of(cohort, tmp_path / "input").inputs,
        "--covariates",
        "age,sex",
        "--no-report",
    ]
    command += ["--null", "sampled", "--permutations", 64, "--top", 50]
    succeed(*command, "--threads", 1, "--out", tmp_path / "here")
    succeed(*command, "--scheduler", cluster.scheduler.address, "--out", tmp_path / "there")
    assert choices[0].is_stratified
    assert json.loads((tmp_path / "there/run.json").read_text())["null"]["share"]["2"] < 1
    assert tables_in(tmp_path / "there") == tables_in(tmp_path / "here")


def test_dask_losing_a_worker(job, cluster, tmp_path, monkeypatch):
    cluster.wait_for_workers(2)
    victim = min(cluster.run(os.getpid).values())
    on_each_block(monkeypatch, lambda number: number == 2 and os.kill(victim, signal.SIGKILL))
    succeed(*job.command, "--scheduler", cluster.scheduler.address, "--out", tmp_path)
    assert tables_in(tmp_path) == job.tables
    cluster.wait_for_workers(2)
    assert victim not in cluster.run(os.getpid).values()


def test_dask_losing_the_scheduler(plain, tmp_path, monkeypatch):
    command = [*plain.command, "--resume", "--out", tmp_path]
    in_this_process = {"processes": False, "protocol": "tcp://", "n_workers": 1, "threads_per_worker": 1}
    with LocalCluster(**in_this_process, **LOOPBACK) as doomed, monkeypatch.context() as patch:
        patch.setattr(running, "SAVE_SECONDS", 0)
        patch.setattr(search, "CONNECT_SECONDS", 2)
        on_each_block(patch, lambda number: number == 2 and doomed.close())
        assert "has gone" in refuse(*command, "--scheduler", doomed.scheduler_address)
    assert "Continuing" in succeed(*command).err
    assert tables_in(tmp_path) == plain.tables


def test_killed_at_random_moments_and_resumed(job, tmp_path, monkeypatch):
    command, moments = [*job.command, "--resume", "--out", tmp_path], random.Random(job.n_blocks)
    for _ in range(2):
        moment = moments.randint(9, 9 + job.n_blocks)
        assert stopped_by("SIGKILL", moment, command).returncode == -signal.SIGKILL
    redone = []
    on_each_block(monkeypatch, redone.append)
    assert "Continuing" in succeed(*command).err
    assert len(redone) < job.n_blocks
    assert tables_in(tmp_path) == job.tables
    assert not (tmp_path / "search.checkpoint").exists()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_stopped_run_says_how_to_continue(plain, tmp_path, name):
    stopped = stopped_by(name, 15, [*plain.command, "--out", tmp_path / "my run"])
    assert (stopped.returncode, stopped.stdout) == (130, "")
    assert "Traceback" not in stopped.stderr
    program, *again = shlex.split(stopped.stderr.splitlines()[-1])
    assert (program, again[-1]) == ("gxgscan", "--resume")

    assert "--resume" in refuse(*again[:-1])
    assert "different run" in refuse(*again, "--seed", 2)
    assert "different run" in refuse(*["age" if word == "age,sex" else word for word in again])
    assert "Continuing" in succeed(*again).err
    assert tables_in(tmp_path / "my run") == plain.tables


def test_a_full_disk_damages_nothing_saved(plain, tmp_path, monkeypatch):
    def refuse_to_write(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    command = [*plain.command, "--resume", "--out", tmp_path]
    with monkeypatch.context() as patch:
        patch.setattr(running, "SAVE_SECONDS", 0)
        on_each_block(patch, lambda number: number == 4 and patch.setattr(os, "fsync", refuse_to_write))
        assert "No space left" in refuse(*command)
        assert "No space left" in refuse(*command)
    assert "Continuing" in succeed(*command).err
    assert tables_in(tmp_path) == plain.tables


def test_resuming_a_finished_run_changes_nothing(array, tmp_path):
    command = ["snps", array.genotypes, "--permutations", 20, "--no-report", "--resume", "--out", tmp_path]
    first = succeed(*command)
    record = (tmp_path / "run.json").read_bytes()
    assert succeed(*command).out == first.out
    assert "other inputs or settings" in refuse(*command, "--not-chr", 1)
    assert (tmp_path / "run.json").read_bytes() == record


def test_parts_share_a_folder_and_merge_from_anywhere(array, tmp_path, monkeypatch):
    shutil.copytree(array.genotypes.parent, tmp_path / "study")
    monkeypatch.chdir(tmp_path / "study")
    command = ["snps", "genotypes.bed", "--permutations", "20", "--no-report"]
    succeed(*command, "--out", "whole")
    for part in ["1/2", "2/2"]:
        succeed(*command, "--part", part, "--out", "parts")
    succeed(*command, "--part", "1/1", "--out", "alone")
    assert "--force" in refuse(*command, "--part", "1/2", "--out", "parts")

    monkeypatch.chdir(tmp_path)
    for folder in ["study/parts", "study/alone"]:
        succeed("merge", folder, "--no-report", "--out", folder)
        assert tables_in(tmp_path / folder) == tables_in(tmp_path / "study/whole")
    assert load("study/parts").run["command"] == ["gxgscan", *command, "--out", "study/parts"]

    monkeypatch.chdir((tmp_path / "study").rename(tmp_path / "moved"))
    succeed("merge", "parts", "--no-report", "--out", "again")
    assert tables_in(Path("again")) == tables_in(Path("whole"))


def test_merge_names_what_is_wrong(array, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(array.pheno, "people.tsv")
    command = ["snps", array.genotypes, "--pheno", "people.tsv", "--trait", "disease", "--permutations", 20]
    for part in "123":
        succeed(*command, "--part", f"{part}/3", "--out", part)
    succeed(*command, "--part", "3/3", "--seed", 2, "--out", "other")

    assert "missing: 2/3" in refuse("merge", 1, 3, "--out", "run")
    assert "repeated: 1/3" in refuse("merge", 1, 1, 2, 3, "--out", "run")
    assert "different run" in refuse("merge", 1, 2, "other", "--out", "run")
    assert "holds no part" in refuse("merge", 1, 2, "absent", "--out", "run")
    lines = Path("people.tsv").read_text().splitlines()
    Path("people.tsv").write_text("\n".join(lines[:-1]))
    assert "changed" in refuse("merge", 1, 2, 3, "--out", "run")
    Path("2/part-2-of-3.json").unlink()
    assert "part-2-of-3 in 2 has not finished" in refuse("merge", 1, 2, 3, "--out", "run")
    assert not Path("run").exists()


def test_no_scheduler_at_the_address(array, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert address in refuse("snps", array.genotypes, "--scheduler", address, "--out", tmp_path)


def test_scheduler_without_dask(array, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert '".[cluster]"' in refuse("snps", array.genotypes, "--scheduler", "cluster.json", "--out", tmp_path)
