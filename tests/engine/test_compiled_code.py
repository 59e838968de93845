"""The kernels under other compiler options, and their cache under awkward conditions."""

import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AVX2 = "+avx,+avx2,+bmi,+bmi2,+fma,+lzcnt,+popcnt,+sse4.1,+sse4.2,+ssse3"
DRAW = """
import numpy as np
from gxgscan.engine import draws
cases = np.arange(100) < 30
drawn = draws.NullDraws(cases * 1.0, np.full(100, 0.3), cases * 0, binary=True, seed=1).responses(0, 2)
print(drawn.sum(), len(draws.draw_cases.stats.cache_hits))
"""


def start(*arguments, **environment):
    command, variables = [sys.executable, *arguments], os.environ | environment
    return subprocess.Popen(
        command, env=variables, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output.strip()


def test_the_twin_tests_pass_with_bounds_checks_and_without_avx512():
    options = {"NUMBA_BOUNDSCHECK": "1"}
    if platform.machine() == "x86_64":
        options |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": AVX2}
    tests = [
        "tests/search/test_engine_twin.py",
        "tests/search/test_rebuilding.py",
        "tests/search/test_shared_work.py",
        "tests/search/test_strata.py::test_a_search_with_strata_equals_the_twin",
    ]
    quick = "not 200_000 and not million and not tile_edges and not many_features and not more_siblings"
    assert " passed" in output_of(
        start("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, "-k", quick, **options)
    )


@pytest.mark.parametrize("target", [{}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}])
def test_picking_and_weighing_are_right_with_and_without_their_own_instructions(target):
    program = """
import numba, numpy as np
from gxgscan.engine.counting import empty_list, pick
from gxgscan.engine.simd import load, load_if, spread_bytes, spread_pairs, store, weigh_halves
rows, keys, picked = empty_list(9000), empty_list(9000, np.int16), empty_list(9000)
rows[:], keys[:] = np.arange(len(rows)), np.random.default_rng(0).integers(0, 4, len(rows))
end = numba.njit(lambda rows, keys, picked: pick(rows, keys, 3, 8999, 2, 2, picked, 0))(rows, keys, picked)
print(np.array_equal(picked[:end], rows[3:8999][keys[3:8999] >= 2]))

halves, sums = np.arange(-20, 44, dtype=np.int16), np.zeros(32, np.int32)
weigh = numba.njit(lambda values, weights, sums: store(sums, 0, weigh_halves(load(values, 0), weights[0])))
weigh(halves.view(np.int32), np.array([-30000, 7], np.int16).view(np.int32), sums)
print(np.array_equal(sums, halves.reshape(32, 2) @ [-30000, 7]))

@numba.njit
def spread(words, wanted, single, paired):
    one, other = load(words, 0), load_if(wanted, words, 8)
    store(single, 0, spread_bytes(one, 0)), store(single, 32, spread_bytes(one, 1))
    store(paired, 0, spread_pairs(one, other, 0)), store(paired, 32, spread_pairs(one, other, 1))

counts = np.random.default_rng(1).integers(1, 256, (2, 64), np.uint8)
in_sequence = counts.reshape(2, 16, 4).transpose(0, 2, 1).reshape(2, 64)
single, paired = np.zeros((2, 64), np.int32)
for wanted in (True, False):
    spread(counts.ravel().view(np.uint64), wanted, single, paired)
    both = paired.view(np.int16).reshape(64, 2).T
    print(np.array_equal([single, *both], [in_sequence[0], in_sequence[0], in_sequence[1] * wanted]))
"""
    assert output_of(start("-c", program, **target)).split() == ["True"] * 4


def test_bounds_checks_cover_the_whole_of_a_vector():
    overrun = """
import numba, numpy as np
from gxgscan.engine.simd import store
fill = numba.njit(lambda values, at: store(values, at, 1.0))
fill(np.zeros(40, np.float32), 8)
try:
    fill(np.zeros(40, np.float32), 9)
except IndexError:
    print("caught")
"""
    assert output_of(start("-c", overrun, NUMBA_BOUNDSCHECK="1")) == "caught"


def test_two_first_runs_at_once_leave_a_cache_that_a_third_uses(tmp_path):
    for process in [start("-c", DRAW, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]:
        assert output_of(process).startswith("60.0")
    assert output_of(start("-c", DRAW, NUMBA_CACHE_DIR=str(tmp_path))) == "60.0 1"


def test_compiling_is_announced_once_and_loading_not_at_all(tmp_path):
    announced = "from gxgscan.engine import jit\nwith jit.announcing_compilation(lambda: print('wait')):\n"
    script = announced + textwrap.indent(DRAW, "    ")
    assert output_of(start("-c", script, NUMBA_CACHE_DIR=str(tmp_path))) == "wait\n60.0 0"
    assert output_of(start("-c", script, NUMBA_CACHE_DIR=str(tmp_path))) == "60.0 1"


def test_with_no_writable_folder_kernels_are_compiled_in_memory(tmp_path):
    (tmp_path / "file").touch()
    assert output_of(start("-c", DRAW, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"))) == "60.0 0"
    assert not list((ROOT / "src").rglob("*draw_cases*"))


@pytest.mark.parametrize("edited", ["counting.py", "bounds.py"])
def test_an_edit_to_any_engine_file_gives_a_new_cache(tmp_path, monkeypatch, edited):
    from gxgscan.engine import jit

    for source in Path(jit.__file__).parent.glob("*.py"):
        (tmp_path / source.name).write_bytes(source.read_bytes())
    monkeypatch.setattr(jit, "__file__", str(tmp_path / "jit.py"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    before = jit.cache_folder.__wrapped__()
    assert jit.cache_folder.__wrapped__() == before
    (tmp_path / edited).write_text("")
    assert jit.cache_folder.__wrapped__() != before
