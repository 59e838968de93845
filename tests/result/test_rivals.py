"""Commands that want one folder at the same time, and commands that were killed."""

import errno
import fcntl
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gxgscan.errors import OutputError
from gxgscan.result import load, write_atomically
from gxgscan.result.folder import claim_run_folder
from tests.result.saved import FORMAT_1
from tests.result.test_folder import assert_same, contents, prepare_folder

KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def elsewhere(function, *arguments, **options):
    """A claim belongs to one thread, so another thread is a rival just as another process is."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


def run_until_killed(code, folder):
    start = "import os, signal; from pathlib import Path; from gxgscan.result import *\n"
    assert subprocess.run([sys.executable, "-c", start + code], cwd=folder).returncode == -signal.SIGKILL


def test_a_second_run_is_refused_until_the_first_ends(tmp_path):
    result = load(FORMAT_1)
    with claim_run_folder(tmp_path):
        for attempt in [prepare_folder, result.save]:
            with pytest.raises(OutputError, match=f"Another gxgscan command is writing {tmp_path}"):
                elsewhere(attempt, tmp_path, force=True)
        result.save(tmp_path)
    elsewhere(result.save, tmp_path, force=True)
    assert not list(tmp_path.glob(".*"))


def test_different_parts_share_a_folder_but_not_with_a_whole_run(tmp_path):
    with claim_run_folder(tmp_path, part=(1, 2)):
        elsewhere(prepare_folder, tmp_path, part=(2, 2))
        for part in [(1, 2), None]:
            with pytest.raises(OutputError, match="Another gxgscan command"):
                elsewhere(prepare_folder, tmp_path, part=part)
    assert contents(tmp_path) == {}


def test_a_live_writers_file_is_not_taken_for_a_leftover(tmp_path):
    with write_atomically(tmp_path / "a") as first:
        first.write_text("1")
        with write_atomically(tmp_path / "b") as second:
            second.write_text("2")
    assert contents(tmp_path) == {"a": b"1", "b": b"2"}


@pytest.mark.parametrize("name", ["cohort.gxg", "other.gxg"])
def test_the_next_writer_clears_what_a_killed_one_left(tmp_path, name):
    run_until_killed(f"with write_atomically('cohort.gxg') as t: t.write_text('calls'); {KILL}", tmp_path)
    assert b"calls" in contents(tmp_path).values()
    (tmp_path / f".{'a1' * 16}.unfinished.gxg").write_text("left by version 0.1")
    (tmp_path / ".gxgscan-notes").write_text("mine")
    with write_atomically(tmp_path / name) as temporary:
        temporary.write_text("whole")
    assert contents(tmp_path) == {name: b"whole", ".gxgscan-notes": b"mine"}


@pytest.mark.parametrize(("step", "rows"), [("os.fsync", 12), ("Path.rename", 12), ("Path.unlink", 2)])
def test_a_killed_save_leaves_one_whole_run_and_no_claim(tmp_path, step, rows):
    load(FORMAT_1).save(tmp_path)
    run_until_killed(
        f"""from dataclasses import replace
result, step = load('.'), {step}
def fatal(target, *arguments, **options):
    return step(target, *arguments, **options) if str(target).endswith('.lock') else {KILL}
{step} = fatal
replace(result, table=result.table.head(2)).save('.', force=True)""",
        tmp_path,
    )
    result = load(tmp_path)
    assert len(result.table) == rows
    result.save(tmp_path, force=True)
    assert_same(load(tmp_path), result)
    assert not list(tmp_path.glob(".*"))


def test_a_disk_without_locks_can_still_be_written(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    load(FORMAT_1).save(tmp_path)
    assert len(load(tmp_path).table) == 12
    assert not list(tmp_path.glob(".*"))
