"""A small version of `python -m verification.power`, and the rule that judges its table."""

import shutil

import numpy as np
import pandas as pd
import pytest

from verification import power
from verification.planted import PAIR_MODELS, pair_effects


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="plink1.9 is not installed")
def test_power_is_that_of_the_better_of_plinks_tests():
    # Four runs say little about one row, so the rows are pooled.
    table = pd.DataFrame({name: power.measure_power(name, 4) for name in power.STUDIES}).T
    better = table[["--epistasis", "BOOST"]].max(axis=1).mean()
    assert 30 < better < 80
    assert table["gxgscan"].mean() >= better - power.LARGEST_SHORTFALL


@pytest.mark.parametrize(
    ("product", "xor", "missed"),
    [
        (50, 50, []),
        (49.8, 60, ["product: 10.2 points below PLINK"]),
        (50, 49, ["XOR: 11.0 points below PLINK", "not above BOOST on average"]),
    ],
)
def test_a_missed_mark_fails_the_command(monkeypatch, capsys, product, xor, missed):
    rows = {"product": [product, 60, 39], "XOR": [xor, 0, 60], "quantitative": [55, 60, np.nan]}
    columns = ["gxgscan", "--epistasis", "BOOST"]
    monkeypatch.setattr(power, "STUDIES", rows)
    monkeypatch.setattr(power, "measure_power", lambda name, *_: pd.Series(rows[name], columns))
    assert power.main([]) == bool(missed)
    assert capsys.readouterr().out.rstrip().split("\nFAIL: ")[1:] == missed


@pytest.mark.parametrize("model", PAIR_MODELS)
def test_a_model_has_only_the_main_effects_that_are_asked_for(model):
    frequencies, effects = pair_effects(model, size=2.0, per_allele=0.3)
    marginal = (frequencies * effects).sum(axis=1) / frequencies.sum(axis=1)
    assert np.diff(marginal) == pytest.approx([0.3, 0.3])
