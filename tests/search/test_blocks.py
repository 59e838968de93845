"""However the work is cut, stopped or shared out, the result is the same."""

import pandas as pd
import pytest

import gxgscan as gx
from gxgscan.search import sampled, schedule
from tests.search.cases import make_case

SEARCHES = {
    "plain": {"order": "1-2", "n_permutations": 1100},
    "triples": {"order": 3, "n_permutations": 10, "score": "ba", "anchor": ["7", "9"]},
    "screen": {"n_permutations": 25, "screen": 40},
    "sampled": {"order": "1-3", "n_permutations": 1100, "null": "sampled"},
}


def scan(settings, cohort_seed=0, **execution):
    case = make_case(150, 80, trait="adjusted", missing=0.01, seed=cohort_seed)
    return gx.scan(case.codes.T, case.trait, top=30, follow_up=False, report=False, **settings, **execution)


def assert_same(result, expected):
    for name in ("table", "null", "features"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name), check_exact=True)


@pytest.mark.parametrize("settings", SEARCHES.values(), ids=SEARCHES)
def test_threads_blocks_parts_and_stops_change_nothing(settings, monkeypatch, tmp_path):
    monkeypatch.setattr(sampled, "SMALLEST_SAMPLE", 500)
    expected = scan(settings, threads=1)
    monkeypatch.setattr(schedule, "LONGEST_BLOCK", 2e6)
    monkeypatch.setattr(schedule, "SHORTEST_BLOCK", 2e5)
    assert_same(scan(settings, threads=3), expected)

    folders = [tmp_path / str(part) for part in (3, 1, 2)]
    for folder in folders:
        assert scan(settings, part=(int(folder.name), 3), out=folder) is None
    assert_same(scan(settings, merge=folders), expected)

    shares = []

    def stop_now_and_then(stage, share):
        shares.append(share)
        if len(shares) in (2, 5):
            raise KeyboardInterrupt

    execution = {"out": tmp_path / "stopped", "resume": True, "progress": stop_now_and_then}
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            scan(settings, **execution)
    assert_same(scan(settings, **execution), expected)
    assert shares == sorted(set(shares))
    assert shares[-1] == pytest.approx(1)
    assert_same(gx.load(tmp_path / "stopped"), scan(settings, **execution))


def test_saved_blocks_are_refused_if_they_were_cut_elsewhere(monkeypatch, tmp_path):
    scan(SEARCHES["plain"], part="1/1", out=tmp_path)
    monkeypatch.setattr(schedule, "PERMUTED_TILE_WIDTH", 63)
    with pytest.raises(gx.InputError, match="different run"):
        scan(SEARCHES["plain"], merge=tmp_path)


def test_merging_names_what_is_wrong_with_the_parts(tmp_path):
    settings, folders = SEARCHES["screen"], [tmp_path / str(part) for part in (1, 2, 3)]
    for part, folder in enumerate(folders, 1):
        scan(settings, part=(part, 3), out=folder)
    with pytest.raises(gx.InputError, match=r"missing: 2/3; repeated: 1/3"):
        scan(settings, merge=[folders[0], folders[0], folders[2]])
    with pytest.raises(gx.InputError, match="different run"):
        scan(settings, cohort_seed=1, merge=folders)
    (path,) = folders[1].glob("*.checkpoint")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(gx.InputError, match="cannot be read"):
        scan(settings, merge=folders)


def test_a_dry_run_counts_the_work_and_writes_nothing(tmp_path):
    estimate = scan({"order": "1-3"}, dry_run=True, out=tmp_path / "run", max_hours=1e-9)
    assert estimate.combinations == {1: 80, 2: 3160, 3: 82160}
    assert estimate.seconds > 0
    assert "`max_hours`" in estimate.refusal
    assert "82,160 triples" in str(estimate)
    assert not (tmp_path / "run").exists()
