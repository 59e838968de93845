"""A job that is too large, or a cluster that cannot do it, is refused in one plain message."""

import os
import re
import resource
import subprocess
import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import gxgscan as gx
from gxgscan import execution
from gxgscan.search import running
from tests.cli.running import refuse, succeed
from tests.cli.test_large_runs import LOOPBACK


def test_too_many_covariate_terms_are_refused_before_they_are_made(tmp_path):
    rng, n = np.random.default_rng(0), 500_000
    codes, trait = rng.integers(3, size=(n, 2), dtype=np.int8), rng.integers(2, size=n)
    batches = pd.DataFrame(
        {"batch": pd.Categorical.from_codes(np.arange(n) % 400, [f"b{i}" for i in range(400)])}
    )
    tracemalloc.start()
    try:
        with pytest.raises(
            gx.LimitError, match=r"399 terms for 500,000 samples .* 4\.8 GB, and the limit is 1\."
        ):
            gx.scan(codes, trait, covariates=batches, max_memory_gb=1, dry_run=True)
        assert tracemalloc.get_traced_memory()[1] < 0.4e9
    finally:
        tracemalloc.stop()


def test_the_command_refuses_them_too(array):
    said = refuse("snps", *array.inputs, "--covariates", "age,sex", "--max-memory", 1e-5, "--dry-run")
    assert "raise --max-memory" in said


@pytest.mark.parametrize(
    ("own", "files", "variables", "ulimit", "expected"),
    [
        ("0::/", {"memory.max": 10**6}, {}, -1, 10**6),
        ("0::/job/step", {"job/memory.max": 2 * 10**6, "job/step/memory.max": "max"}, {}, -1, 2 * 10**6),
        ("5:cpu:/\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": 3 * 10**6}, {}, -1, 3 * 10**6),
        ("", {}, {"SLURM_MEM_PER_NODE": "4"}, -1, 4 * 2**20),
        ("", {}, {"SLURM_MEM_PER_CPU": "2", "SLURM_CPUS_ON_NODE": "3"}, -1, 6 * 2**20),
        ("0::/", {"memory.max": 10**7}, {"SLURM_MEM_PER_NODE": "0"}, 5 * 10**6, 5 * 10**6),
    ],
)
def test_the_default_memory_is_the_job_s(own, files, variables, ulimit, expected, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    monkeypatch.setattr(execution, "CGROUPS", tmp_path)
    monkeypatch.setattr(execution, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(
        resource, "getrlimit", lambda kind: (ulimit if kind == resource.RLIMIT_AS else -1, -1)
    )
    assert execution.memory_limit_gb() == expected / 1e9


@pytest.fixture
def timed_by_cpu(monkeypatch):
    """Other work on the machine then changes no time."""
    monkeypatch.setattr(time, "perf_counter", time.process_time)


def test_the_limits_use_the_dry_run_s_estimate(array, timed_by_cpu):
    scan = partial(gx.scan, array.cohort.features, array.cohort.trait, threads=1, pointwise=10**9)
    estimate = scan(dry_run=True)
    with pytest.raises(gx.LimitError, match="hours") as refusal:
        scan(max_hours=0.99 * estimate.seconds / 3600)
    assert float(re.search(r"about (\S+) hours", str(refusal.value))[1]) == pytest.approx(
        estimate.seconds / 3600, rel=0.01
    )
    with pytest.raises(gx.LimitError, match="GB"):
        scan(max_memory_gb=0.99 * estimate.memory_gb)
    within = {"max_hours": 1.01 * estimate.seconds / 3600, "max_memory_gb": 1.01 * estimate.memory_gb}
    assert scan(dry_run=True, **within).refusal is None


@pytest.mark.parametrize(
    ("n_samples", "n_snps", "settings"),
    [(1000, 1000, {"follow_up": False}), (3000, 120, {"anchor": "SNP001", "n_permutations": 0})],
    ids=["mostly search", "mostly follow-up"],
)
def test_the_estimate_is_within_a_factor_of_two(n_samples, n_snps, settings, timed_by_cpu):
    cohort = gx.simulate.snp_cohort(n_samples, n_snps, covariates=4)
    scan = partial(gx.scan, cohort.features, cohort.trait, threads=1, **settings)
    scan()  # This loads the kernels and the libraries.
    assert 0.5 < scan(dry_run=True).seconds / scan().run["seconds"]["total"] < 2


def test_the_estimate_counts_only_the_burdens_that_are_saved(array, monkeypatch):
    monkeypatch.setattr("gxgscan.analysis.estimate._SECONDS_PER_CALL", 1.0)
    monkeypatch.setattr("gxgscan.analysis.burdens.MAX_CELLS", 0)
    monkeypatch.setattr("gxgscan.analysis.burdens.MAPPED_FEATURES", 4)
    features, trait = array.cohort.features, array.cohort.trait
    estimate = gx.scan(features, trait, dry_run=True, out="unused", save_burdens=True)
    assert estimate.seconds == pytest.approx(4 * len(trait.samples), rel=0.05)


def test_a_merge_of_one_part_in_a_billion_is_refused_at_once(array, tmp_path):
    succeed("snps", array.genotypes, "--part", "999999999/999999999", "--out", tmp_path)
    said = refuse("merge", tmp_path, "--out", tmp_path / "whole")
    assert "missing: 1/999999999, " in said
    assert "and 999,999,988 more" in said
    assert len(said) < 300


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def scan(array, client):
    return partial(gx.scan, array.cohort.features, array.cohort.trait, client=client)


OTHER_INSTALLATIONS = [
    ("import gxgscan; gxgscan.__version__ = '0.0.9'", "has gxgscan 0.0.9"),
    ("import sys; sys.modules['gxgscan'] = None", "cannot import gxgscan"),
]
RESTORED = (
    "import sys; sys.modules['gxgscan'] or sys.modules.pop('gxgscan'); "
    f"import gxgscan; gxgscan.__version__ = '{gx.__version__}'"
)


@pytest.mark.parametrize(("change", "expected"), OTHER_INSTALLATIONS)
def test_a_worker_without_this_version(change, expected, array, client, scan, tmp_path):
    client.run(exec, change, {})
    try:
        said = refuse("snps", array.genotypes, "--scheduler", client.scheduler.address, "--out", tmp_path)
        assert "The Dask worker at tcp://127.0.0.1" in said
        assert expected in said
        with pytest.raises(gx.InputError, match=expected):
            scan()
        # One that joins after the start is found by the map itself.
        with pytest.raises(gx.InputError, match=expected):
            list(execution.map_on_cluster(abs, [1], client))
    finally:
        client.run(exec, RESTORED, {})


@pytest.mark.parametrize(("change", "expected"), OTHER_INSTALLATIONS)
def test_a_scheduler_without_this_version(change, expected, array, tmp_path):
    address_file = tmp_path / "scheduler.json"
    options = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    program = f"{change}; from distributed.cli.dask_scheduler import main; main()"
    command = [sys.executable, "-c", program, *options, "--scheduler-file", address_file]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        try:
            with Client(scheduler_file=str(address_file), set_as_default=False, timeout=60) as client:
                said = refuse("snps", array.genotypes, "--scheduler", client.scheduler.address, "--dry-run")
                assert f"The Dask scheduler at {client.scheduler.address} {expected}" in said
        finally:
            scheduler.kill()


def test_a_block_that_keeps_killing_workers(client, scan, monkeypatch):
    monkeypatch.setattr(running, "run_task", lambda *_: os._exit(1))
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 1))
    monkeypatch.setattr(execution, "WATCH_SECONDS", 0.05)
    with (
        pytest.warns(UserWarning, match="lost its last worker"),
        pytest.raises(gx.LimitError, match="has killed several Dask workers"),
    ):
        scan()
    client.wait_for_workers(1)
