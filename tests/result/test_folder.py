import errno
import json
import os
import resource
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from gxgscan.errors import InputError, OutputError
from gxgscan.result import load, save_folder, write_atomically
from gxgscan.result.folder import CHECKPOINT_FILE, TABLE_FILES, claim_run_folder, is_finished
from tests.result.saved import FORMAT_1


@pytest.fixture
def folder(tmp_path):
    """A finished run with a report, and two files of the user's own."""
    folder = tmp_path / "run"
    load(FORMAT_1).save(folder)
    with save_folder(folder / "report.json", {}, force=True) as staging:
        (staging / "figures").mkdir()
        for name in ["report.html", "figures/grid_7.png"]:
            (staging / name).write_text(name)
    for name in ["figures/mine.png", "notes.txt"]:
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def newer():
    result = load(FORMAT_1)
    run = result.run | {"format_version": 2}
    return replace(result, table=result.table.head(2), null=result.null.head(3), run=run)


def prepare_folder(folder, **options):
    with claim_run_folder(folder, **options):
        pass


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_same(result, other):
    for name in TABLE_FILES:
        pd.testing.assert_frame_equal(getattr(result, name), getattr(other, name), check_exact=True)
    assert result.run == other.run


def test_a_saved_run_opens_as_it_was(tmp_path, newer):
    newer.save(tmp_path / "new" / "deep")
    assert_same(load(tmp_path / "new" / "deep"), newer)


def test_empty_tables_survive(tmp_path, newer):
    result = replace(newer, variants=pd.DataFrame(), null=newer.null.head(0))
    result.save(tmp_path)
    assert_same(load(tmp_path), result)


def test_a_finished_run_is_not_replaced_without_force(folder, newer):
    before = contents(folder)
    for attempt in [newer.save, prepare_folder, lambda folder: prepare_folder(folder, resume=True)]:
        with pytest.raises(InputError, match=r"finished run.*force"):
            attempt(folder)
    prepare_folder(folder, force=True)
    assert contents(folder) == before


def test_force_removes_the_old_report_and_nothing_of_the_users(folder, newer):
    newer.save(folder, force=True)
    assert_same(load(folder), newer)
    others = set(contents(folder)) - {"run.json", "results.xlsx", *TABLE_FILES.values()}
    assert others == {"figures", "figures/mine.png", "notes.txt"}


@pytest.mark.parametrize("name", ["variants.tsv", "run.json", "results.xlsx"])
def test_a_users_file_with_one_of_our_names_is_never_overwritten(tmp_path, newer, name):
    (tmp_path / name).write_text("{}")
    for attempt in [newer.save, prepare_folder]:
        with pytest.raises(InputError, match=name):
            attempt(tmp_path, force=True)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_checkpoint_outlives_the_checks_and_is_dropped_by_finishing(tmp_path, newer):
    checkpoint = tmp_path / CHECKPOINT_FILE
    checkpoint.touch()
    with pytest.raises(InputError, match="resume"):
        prepare_folder(tmp_path)
    prepare_folder(tmp_path, resume=True)
    prepare_folder(tmp_path, force=True)
    assert checkpoint.exists()
    newer.save(tmp_path)
    assert not checkpoint.exists()


def test_an_impossible_folder_is_found_early(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        prepare_folder(tmp_path / "file")
    with pytest.raises(OutputError, match="Cannot write"):
        prepare_folder(tmp_path / "file" / "run")


@pytest.mark.parametrize("files_that_fit", range(len(TABLE_FILES) + 1))
def test_a_full_disk_damages_nothing(folder, newer, monkeypatch, files_that_fit):
    before, room = contents(folder), iter(range(files_that_fit))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OutputError, match=f"Cannot write {folder}: No space left"):
        newer.save(folder, force=True)
    assert contents(folder) == before


def test_a_write_that_the_system_cuts_short_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OutputError, match=r"kept\.txt"), write_atomically(path) as temporary:
            temporary.write_text("new" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == {"kept.txt": b"old"}


@pytest.mark.parametrize("stop_at", ["results.tsv", "cells.tsv", "run.json"])
def test_a_save_stopped_between_renames_never_shows_a_mixture(folder, newer, monkeypatch, stop_at):
    rename = Path.replace

    def rename_until_stopped(source, target):
        if target == folder / stop_at:
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", rename_until_stopped)
        with pytest.raises(KeyboardInterrupt):
            newer.save(folder, force=True)
    assert not (folder / "run.json").exists()
    assert_same(load(folder), newer)
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("results.tsv", lambda data: data[: data.rindex(b"\n", 0, -1) + 1], "rows, but the run saved"),
        ("null.tsv", lambda data: data[:-4], "cut short"),
        ("features.tsv", lambda data: data.replace(b"carriers", b"other"), "lost its column carriers"),
        ("null.tsv", lambda data: data.replace(b"\t0.", b"\t0,"), "not as gxgscan wrote it"),
        ("cells.tsv", lambda data: b"", "not as gxgscan wrote it"),
        ("run.json", lambda data: data[:200], "damaged"),
        ("run.json", lambda data: b"[]", "damaged"),
    ],
)
def test_a_damaged_file_is_named(folder, name, damage, message):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(folder)


def test_a_missing_file_is_named(folder):
    (folder / "pairs.tsv").unlink()
    with pytest.raises(InputError, match=r"pairs\.tsv is missing"):
        load(folder)
    assert not is_finished(folder / "nowhere")


def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / "run.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="Upgrade"):
        load(folder)


@pytest.mark.parametrize("name", ["results.tsv", "results.xlsx"])
def test_a_recorded_file_that_the_user_changed_is_never_overwritten(folder, newer, name):
    (folder / name).write_bytes((folder / name).read_bytes()[::-1])
    before = contents(folder)
    for attempt in [newer.save, prepare_folder]:
        with pytest.raises(InputError, match=f"{name} .*changed since"):
            attempt(folder, force=True)
    assert contents(folder) == before


def test_a_figure_that_the_user_changed_outlives_its_run(folder, newer):
    (folder / "figures/grid_7.png").write_text("retouched")
    newer.save(folder, force=True)
    assert (folder / "figures/grid_7.png").read_text() == "retouched"
    assert not (folder / "report.html").exists()


def test_saving_keeps_a_report_that_was_written_first(tmp_path, newer):
    with save_folder(tmp_path / "report.json", {}, force=True) as staging:
        (staging / "report.html").write_text("page")
    newer.save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "page"


@pytest.mark.parametrize("name", [CHECKPOINT_FILE, "report.html", "report.json", "figures/qc.svg", "figures"])
def test_a_users_file_in_the_way_of_the_search_or_the_report_is_found_early(tmp_path, newer, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} .*overwritten"):
        prepare_folder(tmp_path, force=True)
    newer.save(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_link_with_one_of_our_names_is_the_users(tmp_path, newer):
    (tmp_path / "results.tsv").symlink_to("not made yet")
    with pytest.raises(InputError, match=r"results\.tsv"):
        newer.save(tmp_path, force=True)


def test_an_input_is_known_under_another_name(folder, newer, tmp_path):
    (tmp_path / "list").symlink_to(folder / "excluded.tsv")
    with pytest.raises(InputError, match=r"excluded\.tsv is an input"):
        prepare_folder(folder, force=True, inputs=["no such file", "x" * 999, tmp_path / "list"])
    run = newer.run | {"directory": str(tmp_path), "inputs": [{"path": "list"}]}
    with pytest.raises(InputError, match=r"excluded\.tsv is an input"):
        replace(newer, run=run).save(folder, force=True)


def test_a_run_that_cannot_start_leaves_no_folder(tmp_path):
    with pytest.raises(FileNotFoundError), claim_run_folder(tmp_path / "run"):
        (tmp_path / "absent input").read_text()
    assert contents(tmp_path) == {}


def test_the_folder_of_another_command_is_told_from_a_run(tmp_path):
    (tmp_path / "sets.tsv").write_text("set\n")
    with pytest.raises(InputError, match="folder of gxgscan genes or snps"):
        load(tmp_path)
