"""However the work is cut, stopped or shared out, the result is the same."""

import pandas as pd
import pytest

from gxgscan.errors import InputError
from gxgscan.features.arrays import features_from_values
from gxgscan.pipeline.study import Study
from gxgscan.search import schedule
from gxgscan.settings import Execution, ScanSettings
from tests.search.cases import make_case

SEARCHES = {
    "plain": ScanSettings(orders=(1, 2), top=30, n_permutations=1100, follow_up=False),
    "triples": ScanSettings(
        orders=(3,), top=30, n_permutations=10, score="ba", anchor=("7", "9"), follow_up=False
    ),
    "screen": ScanSettings(top=30, n_permutations=25, screen=40, follow_up=False),
}


def study(settings, seed=0):
    case = make_case(150, 80, trait="adjusted", missing=0.01, seed=seed)
    return Study(features_from_values(case.codes.T), case.trait, settings)


def assert_same(result, expected):
    for name in ("table", "null", "features"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name), check_exact=True)


@pytest.fixture
def tiny_blocks(monkeypatch):
    def shrink():
        monkeypatch.setattr(schedule, "LONGEST_BLOCK", 2e6)
        monkeypatch.setattr(schedule, "SHORTEST_BLOCK", 2e5)

    return shrink


@pytest.mark.parametrize("settings", SEARCHES.values(), ids=SEARCHES)
def test_threads_blocks_parts_and_stops_change_nothing(settings, tiny_blocks, tmp_path):
    expected = study(settings).run(Execution(threads=1))
    tiny_blocks()
    assert_same(study(settings).run(Execution(threads=3)), expected)

    paths = [tmp_path / f"{part}.checkpoint" for part in (3, 1, 2)]
    for path in paths:
        study(settings).run_part(Execution(part=(int(path.stem), 3), checkpoint=path))
    assert_same(study(settings).merge(paths, Execution()), expected)

    shares = []

    def stop_now_and_then(stage, share):
        shares.append(share)
        if len(shares) in (2, 5):
            raise KeyboardInterrupt

    execution = Execution(checkpoint=tmp_path / "stopped", progress=stop_now_and_then)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            study(settings).run(execution)
    assert_same(study(settings).run(execution), expected)
    assert shares == sorted(set(shares))
    assert shares[-1] == pytest.approx(1)


def test_saved_blocks_are_refused_if_the_same_number_are_cut_elsewhere(monkeypatch, tmp_path):
    settings, path = SEARCHES["plain"], tmp_path / "part"
    before = study(settings)
    before.run_part(Execution(checkpoint=path))
    monkeypatch.setattr(schedule, "PERMUTED_TILE_WIDTH", 63)
    after = study(settings)
    assert after._job(None).n_tasks == before._job(None).n_tasks
    with pytest.raises(InputError, match="different run"):
        after.merge([path], Execution())


def test_merging_names_what_is_wrong_with_the_parts(tmp_path):
    settings, paths = SEARCHES["screen"], [tmp_path / str(part) for part in (1, 2, 3)]
    for part, path in enumerate(paths, 1):
        study(settings).run_part(Execution(part=(part, 3), checkpoint=path))
    with pytest.raises(InputError, match=r"missing: 2/3; repeated: 1/3"):
        study(settings).merge([paths[0], paths[0], paths[2]], Execution())
    with pytest.raises(InputError, match="different run"):
        study(settings, seed=1).merge(paths, Execution())
    paths[1].write_bytes(paths[1].read_bytes()[:-50])
    with pytest.raises(InputError, match="cannot be read"):
        study(settings).merge(paths, Execution())
