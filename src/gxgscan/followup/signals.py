"""Groups the significant rows into independent signals.

One interaction between two loci makes every pair of their LD partners significant. So the strongest row is
taken as the lead of a signal and added to the null model. The rows that are correlated with it, and are
then no longer significant, are its proxies. The strongest row that remains leads the next signal, and so on.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from gxgscan.data import Flags, Floats, Integers
from gxgscan.engine import InteractionScores
from gxgscan.followup.batches import Batches
from gxgscan.followup.interaction import interaction_p
from gxgscan.models import NullModel
from gxgscan.search.interactions import ROOT_MARGIN
from gxgscan.settings import SIGNIFICANCE

IN_LD = 0.1
"""The r² from which a feature counts as an LD partner of one of the lead's."""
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
    strength = _strength(batches.table_statistics(model, rows)) if len(rows) > 1 else np.zeros(len(rows))
    largest_fall, needs_test = np.full(len(rows), -np.inf), np.zeros(len(rows), dtype=bool)
    left = np.arange(len(rows))
    while len(left):
        lead, left = left[0], left[1:]
        leads.append(int(rows[lead]))
        signals[lead] = len(leads)
        near = left[_could_be_proxies(batches, leads[-1], strength[lead], rows[left])]
        if not len(near):
            explained = near
        elif conditioned := _conditioned(batches, base, model, leads[-1]):
            model, scores = conditioned, batches.table_statistics(conditioned, rows[near])
            # A proxy belongs to the signal that took the most from it.
            fall, strength[near] = strength[near] - _strength(scores), _strength(scores)
            signals[near[fall > largest_fall[near]]] = len(leads)
            largest_fall[near], needs_test[near] = np.maximum(largest_fall[near], fall), True
            explained = near[~_could_pass(scores, corrections[near])]
        else:  # With this lead the trait is predicted without error, so nothing is left to test.
            signals[near], explained = len(leads), near
        left = np.setdiff1d(left, explained, assume_unique=True)
        doubtful = left[np.logical_and.accumulate(needs_test[left])]
        left = left[_first_passing(batches, model, rows[doubtful], corrections[doubtful]) :]
    return signals, leads


def _could_be_proxies(batches: Batches, lead: int, chi_square: float, rows: Integers) -> Flags:
    """Mark the rows that are correlated enough with a lead to owe it anything.

    A row's interaction takes from the lead's chi-square about the product of their features' r².
    """
    r_squared = batches.correlations(lead, rows) ** 2
    return np.asarray((r_squared.max(axis=1) >= IN_LD) | (r_squared.prod(axis=1) * chi_square >= 1))


def _strength(scores: InteractionScores) -> Floats:
    return np.asarray(np.nan_to_num(scores.of_cells), dtype=np.float64)


def _could_pass(scores: InteractionScores, corrections: Floats) -> Flags:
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


def _conditioned(batches: Batches, base: NullModel, model: NullModel, lead: int) -> NullModel | None:
    """Return a model that also holds the cells of `lead`, or None if that leaves no residuals.

    All that has been fitted so far becomes one covariate, so the model does not grow with the signals.
    """
    cells = batches.cells([lead])
    fit = model.regression(cells).fit(None)
    effects = cells.spread(fit.effects)[0]
    called = cells.sizes[0] > 0
    predictor = np.where(called, effects, effects[called].mean()) + model.design[:, 1:] @ fit.slopes[0]
    return base.with_covariate(predictor)
