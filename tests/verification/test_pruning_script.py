"""A small version of `python -m verification.pruning`, with a search that prunes nothing as the reference."""

import pandas as pd
import pytest

from gxgscan.engine.strata import stratified
from verification import pruning

SETTINGS = {"top": 30, "n_permutations": 0, "null": "auto", "structure": False}


@pytest.mark.parametrize("seed", [1, 2])
def test_strata_and_proved_bounds_both_give_the_unpruned_table(seed):
    study = pruning.planted_study(seed, 120, 2000)
    reference = pruning.scanned(study, pruning.unpruned, **SETTINGS)
    assert 0 < (reference["verdict"] == "interaction").sum() < pruning.N_PLANTED
    for choice in (lambda residuals, *_: stratified(residuals, 0.3), pruning.with_proved_bounds):
        assert pruning.differing_rows(pruning.scanned(study, choice, **SETTINGS), reference) == 0


def test_the_comparison_counts_a_lost_row_and_a_changed_one():
    table = pd.DataFrame({"score": [3.0, 2.0, 1.0], "verdict": ["interaction", None, None]})
    assert pruning.differing_rows(table, table) == 0
    assert pruning.differing_rows(table, table[:2]) == 1
    assert pruning.differing_rows(table, table.assign(score=[3.0, 2.0, 1.0 + 1e-11])) == 2
