"""Groups the significant rows into independent signals.

One interaction between two loci makes every pair of their LD partners significant. So the strongest row is
taken as the lead of a signal and added to the null model. The rows that are correlated with it, and are
then no longer significant, are its proxies. The strongest row that remains leads the next signal, and so on.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from gxgscan.data import Flags, Floats, Integers
from gxgscan.engine import InteractionScores
from gxgscan.followup.batches import Batches
from gxgscan.followup.interaction import InteractionModel
from gxgscan.models import NullModel
from gxgscan.search.interactions import ROOT_MARGIN

IN_LD = 0.1
"""The r² from which a feature counts as an LD partner of one of the lead's."""
_FIRST_TESTS = 4
"""The size of the first batch of regressions in looking for the next lead. Each further one is doubled."""


@dataclass(frozen=True)
class _Retest:
    """Tests rows again, each by the test that it first passed. The arrays have an entry for each such row."""

    batches: Batches
    tests: InteractionModel
    rows: Integers
    thresholds: Floats
    is_plain: Flags

    def passes(self, places: Integers) -> Flags:
        p = np.empty(len(places))
        for tests, chosen in [
            (self.tests, ~self.is_plain[places]),
            (self.tests.plain(), self.is_plain[places]),
        ]:
            answers = self.batches.map(tests.test, tests.fitted, self.rows[places[chosen]])
            p[chosen] = np.concatenate([[], *(each["p_interaction"] for each in answers)])
        return np.asarray(p <= self.thresholds[places])

    def first_passing(self, places: Integers) -> int:
        """Return how many of these rows fail before the first that passes."""
        start, size = 0, _FIRST_TESTS
        while start < len(places):
            if (passes := self.passes(places[start : start + size])).any():
                return start + int(passes.argmax())
            start, size = start + size, 2 * size
        return len(places)


def find_signals(
    batches: Batches, base: NullModel, tests: InteractionModel, found: pd.DataFrame
) -> tuple[Integers, list[int]]:
    """Return the signal of each significant row, from 1, and each signal's lead row.

    `found` is indexed by those rows of `batches`. It has their `p`, the `threshold` that this had to reach,
    whether they are `sparse`, and whether they are `doubted`: significant only by the plain test or on some
    scales. `tests` tests them again, and `base` is its model without the main effects.

    After each lead, its neighbours' table statistics are worked out again, which is cheap. A regression is
    not, so it is put off until the row could be the next lead, unless the row lost over half its chi-square.
    """
    rows, model = found.index.to_numpy(), tests.model
    thresholds, sparse, doubted = (found[name].to_numpy() for name in ("threshold", "sparse", "doubted"))
    retest = _Retest(batches, tests, rows, thresholds, doubted)
    # `p` and `strength`, the chi-square of all cells, are updated as leads join the model.
    p = found["p"].to_numpy(copy=True)
    strength = batches.table_statistics(model, rows).of_cells if len(rows) > 1 else np.zeros(len(rows))
    largest_fall = np.full(len(rows), -np.inf)
    needs_test = np.zeros(len(rows), dtype=bool)
    n_reported = np.zeros(len(rows), np.int64)  # The features of leads with which each row is in LD.
    signals = np.ones(len(rows), np.int64)
    leads: list[int] = []
    left = np.arange(len(rows))  # The places in `rows` that are neither leads nor proxies yet.
    while True:
        # Doubted and sparse rows come last. Very small p-values tie at 0, and then the chi-square decides.
        left = left[np.lexsort([-strength[left], p[left], sparse[left], doubted[left]])]
        # The rows at the front that no longer pass their regression are proxies.
        left = left[retest.first_passing(left[np.logical_and.accumulate(needs_test[left])]) :]
        if not len(left):
            return signals, leads
        lead, left = left[0], left[1:]
        leads.append(int(rows[lead]))
        signals[lead] = len(leads)
        r_squared = batches.correlations(leads[-1], rows[left]) ** 2
        n_shared = (r_squared >= IN_LD).sum(axis=1)
        n_reported[left] += n_shared
        # A doubted row may fail its next test for reasons of its own, so all its features must be in signals.
        in_ld = (n_shared > 0) & (~doubted[left] | (n_reported[left] >= batches.orders[rows[left]]))
        # Through LD alone, a row gets about the lead's chi-square times the product of their features' r².
        near = left[in_ld | (r_squared.prod(axis=1) * strength[lead] >= 1)]
        if not len(near) or not (conditioned := _conditioned(batches, base, retest.tests, leads[-1])):
            # A lead that predicts the trait without error leaves nothing to test its proxies on.
            signals[near] = len(leads)
            left = np.setdiff1d(left, near)
            continue
        given = retest.tests.on(conditioned).given(batches.cells(leads[-1:]), batches.ordered[leads[-1:]])
        model, retest = conditioned, replace(retest, tests=given)
        scores = batches.table_statistics(model, rows[near])
        fall = strength[near] - scores.of_cells
        strength[near] = scores.of_cells
        p[near] = table_p(scores)
        needs_test[near] = True
        # A proxy belongs to the signal that took the most from it.
        signals[near[fall > largest_fall[near]]] = len(leads)
        largest_fall[near] = np.maximum(largest_fall[near], fall)
        stays = table_p(scores, ROOT_MARGIN) <= thresholds[near]
        stays |= batches.has_bins  # Bins lose too much of a row's strength to rule it out.
        # The rows that lost most of their strength are settled now. The others can wait for their turn.
        weakened = stays & (fall > scores.of_cells)
        stays[weakened] = retest.passes(near[weakened])
        left = np.setdiff1d(left, near[~stays])


def table_p(scores: InteractionScores, margin: float = 0.0) -> Floats:
    """Return the smaller p of each table's two chi-squares, with `margin` added to their square roots."""
    of_cells, of_product = ((np.sqrt(each) + margin) ** 2 for each in (scores.of_cells, scores.of_product))
    p = np.minimum(chdtrc(np.maximum(scores.df, 1), of_cells), chdtrc(1, of_product))
    return np.where(scores.df > 0, p, 1.0)


def _conditioned(batches: Batches, base: NullModel, tests: InteractionModel, lead: int) -> NullModel | None:
    """Return a model that also holds the cells of `lead`, or None if that leaves no residuals.

    All that has been fitted so far becomes one covariate, so the model does not grow with the signals.
    """
    cells, model = batches.cells([lead]), tests.model
    fit = model.regression(cells).fit(None)
    effects = cells.spread(fit.effects)[0]
    called = cells.sizes[0] > 0
    predictor = np.where(called, effects, effects[called].mean()) + model.design[:, 1:] @ fit.slopes[0]
    return base.with_covariate(predictor)
