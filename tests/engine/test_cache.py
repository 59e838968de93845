"""A kernel whose cache file is damaged in any way is compiled again, and the file is replaced."""

import numpy as np
import pytest

from gxgscan.engine import jit


def double(values):
    for at in range(len(values)):
        values[at] *= 2


def is_loaded(dtype=np.int64):
    """Run the kernel as a new process would, and say whether it came from the cache."""
    compiled, values = jit.kernel(double), np.arange(3, dtype=dtype)
    compiled(values)
    assert values.tolist() == [0, 2, 4]
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "cache_folder", lambda: tmp_path / "kernels")
    assert not is_loaded()
    (path,) = (tmp_path / "kernels").iterdir()
    return path


DAMAGE = {
    "empty": lambda good: b"",
    "cut in the checksum": lambda good: good[:10],
    "cut in half": lambda good: good[: len(good) // 2],
    "one byte short": lambda good: good[:-1],
    "zeros": lambda good: bytes(len(good)),
    "text": lambda good: b"not a kernel\n",
    "longer": lambda good: good + b"\n",
    "a hole of zeros": lambda good: good[:400] + bytes(64) + good[464:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_replaced(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    assert not is_loaded()
    assert is_loaded()
    assert list(saved.parent.iterdir()) == [saved]


def test_a_sound_file_under_the_name_of_another_is_replaced(saved):
    assert not is_loaded(np.float32)
    (other,) = set(saved.parent.iterdir()) - {saved}
    saved.write_bytes(other.read_bytes())
    assert not is_loaded()
    assert is_loaded()
    assert is_loaded(np.float32)


def test_a_folder_in_the_place_of_the_file_only_costs_compiling(saved):
    saved.unlink()
    saved.mkdir()
    assert not is_loaded()
    assert list(saved.parent.iterdir()) == [saved]


def test_a_cache_that_was_deleted_is_made_again(saved):
    saved.unlink()
    saved.parent.rmdir()
    assert not is_loaded()
    assert is_loaded()
