"""Sample IDs are matched across files whichever of them joins FID and IID, and never to the wrong person."""

import pandas as pd
import pytest

from gxgscan.io.sample_matching import SampleFinder, respell

FULL = {"a": "f_a", "b": "g_b"}


@pytest.mark.parametrize(
    ("samples", "full", "ids", "families", "rows"),
    [
        ("a b", {}, "b x a", None, [1, -1, 0]),
        ("a b", {}, "b a b", "g f g", [1, 0, 1]),
        ("a b", FULL, "g_b h_a", None, [1, -1]),
        ("a b", FULL, "a a b", "h f g", [-1, 0, 1]),
        ("a b", FULL, "b a", "0 0", [1, 0]),
        ("f_1 g_1", {}, "1 1", "g f", [1, 0]),
        ("f_1 g_1", {}, "1", None, [-1]),
        ("a b", {}, "0_b 0_a", None, [1, 0]),
        ("x_1 x_2", {}, "x_2_x_2 x_1_x_1", None, [1, 0]),
        # Two people share the IID a, and nothing tells which of them was genotyped.
        ("a b", {}, "a a b", "f h g", [-1, -1, 1]),
        ("a b", {}, "f_a h_a g_b", None, [-1, -1, 1]),
    ],
)
def test_a_programs_file_finds_the_right_samples(samples, full, ids, families, rows):
    finder = SampleFinder(pd.Index(samples.split()), full)
    assert finder.rows(ids.split(), families and families.split()).tolist() == rows


@pytest.mark.parametrize(
    ("ids", "own_full", "others", "others_full", "expected"),
    [
        ("a b", FULL, "f_a h_b", {}, "f_a b"),
        ("f_a h_a", {}, "a b", FULL, "a h_a"),
        ("a b", FULL, "a g_b", {}, "a b"),
        ("a b", FULL, "f_a g_b", {"f_a": "0_f_a", "g_b": "0_g_b"}, "f_a g_b"),
        ("f_a g_b", {"f_a": "0_f_a", "g_b": "0_g_b"}, "a b", FULL, "a b"),
        ("f_a g_b", {}, "a b", {}, "f_a g_b"),  # In a user's table, no FID is guessed.
        ("", {}, "a b", FULL, ""),
    ],
)
def test_a_table_takes_the_other_files_spelling(ids, own_full, others, others_full, expected):
    found = respell(pd.Index(ids.split(), dtype=str), own_full, pd.Index(others.split()), others_full)
    assert found.tolist() == expected.split()
