"""Groups the significant rows into independent signals.

One interaction between two loci makes every pair of their LD partners significant. So the strongest row is
taken as the lead of a signal and added to the null model. The rows that are then no longer significant are
its proxies. The strongest row that is still significant leads the next signal, and so on.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from gxgscan.data import Floats, Integers
from gxgscan.engine import InteractionScores
from gxgscan.followup.batches import Batches
from gxgscan.followup.interaction import interaction_p
from gxgscan.models import NullModel
from gxgscan.search.interactions import ROOT_MARGIN
from gxgscan.settings import SIGNIFICANCE

_FIRST_TESTS = 4
"""The rows that are tested at first in looking for the next lead. Each further batch is twice as large."""


def find_signals(
    batches: Batches, base: NullModel, model: NullModel, rows: Integers, corrections: Floats
) -> tuple[Integers, list[int]]:
    """Return the signal of each of `rows`, from 1, and each signal's lead row.

    `rows` are the significant rows, the strongest first, and `corrections` are theirs. `model` is the one
    that they were tested on, and `base` is that with the covariates alone.
    """
    signals, leads = np.ones(len(rows), np.int64), list[int]()
    left, largest_fall = np.arange(len(rows)), np.full(len(rows), -np.inf)
    before = _strength(batches.table_statistics(model, rows)) if len(rows) > 1 else np.zeros(len(rows))
    while len(left):
        leads.append(int(rows[left[0]]))
        signals[left[0]], left = len(leads), left[1:]
        if not len(left):
            break
        model = _conditioned(batches, base, model, leads[-1])
        # A proxy belongs to the signal that took the most from it.
        scores = batches.table_statistics(model, rows[left])
        fall, before[left] = before[left] - _strength(scores), _strength(scores)
        signals[left[fall > largest_fall[left]]] = len(leads)
        largest_fall[left] = np.maximum(largest_fall[left], fall)
        left = left[_could_pass(scores, corrections[left])]
        left = left[_first_passing(batches, model, rows[left], corrections[left]) :]
    return signals, leads


def _strength(scores: InteractionScores) -> Floats:
    return np.asarray(np.nan_to_num(scores.of_cells), dtype=np.float64)


def _could_pass(scores: InteractionScores, corrections: Floats) -> Floats:
    """Apply the search's own rule for which tables are worth a regression."""
    of_cells, of_product = (
        (np.sqrt(each) + ROOT_MARGIN) ** 2 for each in (scores.of_cells, scores.of_product)
    )
    p = np.minimum(chdtrc(np.maximum(scores.df, 1), of_cells), chdtrc(1, of_product))
    return np.asarray((scores.df > 0) & (p * corrections <= SIGNIFICANCE))


def _first_passing(batches: Batches, model: NullModel, rows: Integers, corrections: Floats) -> int:
    """Return the place of the first row that passes its correction under `model`, or the number of rows."""
    start, size = 0, _FIRST_TESTS
    while start < len(rows):
        answers = batches.map(interaction_p, model, rows[start : start + size])
        p = np.concatenate([each["p_interaction"] for each in answers])
        if (passes := p * corrections[start : start + size] <= SIGNIFICANCE).any():
            return start + int(passes.argmax())
        start, size = start + size, 2 * size
    return len(rows)


def _conditioned(batches: Batches, base: NullModel, model: NullModel, lead: int) -> NullModel:
    """Return a model that also holds the cells of `lead`.

    All that has been fitted so far becomes one covariate, so the model does not grow with the signals.
    """
    cells = batches.cells([lead])
    fit = model.regression(cells).fit(None)
    effects = cells.spread(fit.effects)[0]
    called = cells.sizes[0] > 0
    predictor = np.where(called, effects, effects[called].mean()) + model.design[:, 1:] @ fit.slopes[0]
    return base.with_covariate(predictor) or model
