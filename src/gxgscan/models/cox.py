"""Cox's partial likelihood, with Efron's rule for tied times, and Newton's method for it.

A time to an event is held as one number, the *signed time*: it is the time of the event, or minus the time
at which the sample was censored. A sample that was censored at time 0 has -0.0, whose sign bit is set.

The *risk set* of a time is everyone who was still followed then. Samples are grouped by the last event time
at which they were at risk, so the sums over all risk sets are one cumulative sum over those groups. The
times are sorted once, and each evaluation then takes time in proportion to the samples.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gxgscan.data import Flags, Floats, Integers
from gxgscan.models.algebra import CONVERGED, LONGEST_STEP, MAX_STEPS


def signed_times(times: Floats, events: Flags) -> Floats:
    """Return each sample's time, with a minus sign if it was censored."""
    return np.copysign(times, np.where(events, 1.0, -1.0))


def had_event(values: Floats) -> Flags:
    """Return, from signed times, who had the event."""
    return np.asarray(~np.signbit(values))


class Evaluation(NamedTuple):
    """A likelihood at one value of its parameters."""

    deviance: float
    """Minus twice the log likelihood."""
    score: Floats
    information: Floats


class RiskSets:
    """The order of a trait's times, which all its models share."""

    def __init__(self, values: Floats) -> None:
        self.events, times = had_event(values), np.abs(values)
        event_times = np.unique(times[self.events])
        self.n_slots = len(event_times) + 1
        self.slots = np.searchsorted(event_times, times, side="right")
        """For each sample, the number of event times at which it was at risk."""
        self.groups = 2 * self.slots + self.events
        self._order = np.argsort(self.groups, kind="stable")
        self._starts = np.searchsorted(self.groups[self._order], np.arange(2 * self.n_slots + 1))

    def sums(self, weights: Floats, columns: Floats) -> Floats:
        """Add up `columns` (samples x terms) times `weights`, within each of `groups`."""
        shape = (2 * self.n_slots, len(weights))
        return np.asarray(csr_array((weights[self._order], self._order, self._starts), shape) @ columns)


class PartialLikelihood:
    """The likelihood of an effect for each cell, followed by a slope for each covariate.

    Parameters
    ----------
    covariates
        Samples x covariates.
    cell, n_cells
        Each sample's cell, from 0.
    included
        Which samples are analysed. The others are in no risk set.
    """

    def __init__(
        self,
        sets: RiskSets,
        covariates: Floats,
        offset: Floats | None,
        cell: Integers,
        n_cells: int,
        included: Flags,
    ) -> None:
        self._sets, self._covariates, self._offset = sets, covariates, 0.0 if offset is None else offset
        self._cell, self._n_cells, self._included = cell, n_cells, included & (sets.slots > 0)
        self._events = np.flatnonzero(sets.events & included)
        self._event_slots = np.sort(sets.slots[self._events])
        # By Efron's rule, the j-th of d tied events sees each of those d samples with the weight 1 - j/d.
        first_tied = np.searchsorted(self._event_slots, self._event_slots)
        n_tied = np.bincount(self._event_slots)[self._event_slots]
        self._gone = (np.arange(len(first_tied)) - first_tied) / n_tied
        self._observed = np.concatenate(
            [np.bincount(cell[self._events], minlength=n_cells), covariates[self._events].sum(axis=0)]
        )

    def expected(self, parameters: Floats) -> Floats:
        """Return each sample's expected number of events: its cumulative hazard up to its own time."""
        hazards = self._hazards(parameters)
        return self._expected(hazards, self._total_at_risk(hazards))

    def __call__(self, parameters: Floats) -> Evaluation:
        sets, cell, n_cells, covariates = self._sets, self._cell, self._n_cells, self._covariates
        hazards = self._hazards(parameters)
        by_cell = np.bincount(sets.groups * n_cells + cell, hazards, 2 * sets.n_slots * n_cells)
        sums = self._at_risk(np.hstack([by_cell.reshape(-1, n_cells), sets.sums(hazards, covariates)]))
        totals = sums[:, :n_cells].sum(axis=1)
        expected, means = self._expected(hazards, totals), sums / totals[:, None]

        weighted = covariates * expected[:, None]
        in_cells = np.bincount(cell, expected, n_cells)
        cross = np.reshape([np.bincount(cell, each, n_cells) for each in weighted.T], (-1, n_cells))
        information = -(means.T @ means)
        information[:n_cells, :n_cells] += np.diag(in_cells)
        information[n_cells:, :n_cells] += cross
        information[:n_cells, n_cells:] += cross.T
        information[n_cells:, n_cells:] += weighted.T @ covariates
        score = self._observed - np.concatenate([in_cells, cross.sum(axis=1)])
        return Evaluation(-2 * np.log(hazards[self._events] / totals).sum(), score, information)

    def _hazards(self, parameters: Floats) -> Floats:
        """Return each sample's hazard as a share of the highest, so that none overflows."""
        logs = parameters[self._cell] + self._covariates @ parameters[self._n_cells :] + self._offset
        logs = logs - logs.max(where=self._included, initial=-np.inf)
        return np.asarray(np.exp(logs.clip(-300, 0)) * self._included)

    def _total_at_risk(self, hazards: Floats) -> Floats:
        sums = np.bincount(self._sets.groups, hazards, 2 * self._sets.n_slots).astype(np.float64)
        return self._at_risk(sums[:, None])[:, 0]

    def _at_risk(self, sums: Floats) -> Floats:
        """Turn sums over each of `RiskSets.groups` into sums over each event's risk set."""
        censored, events = sums[0::2], sums[1::2]
        followed = np.cumsum((censored + events)[::-1], axis=0)[::-1]
        return np.asarray(followed[self._event_slots] - self._gone[:, None] * events[self._event_slots])

    def _expected(self, hazards: Floats, totals: Floats) -> Floats:
        n_slots = self._sets.n_slots
        baseline = np.repeat(np.cumsum(np.bincount(self._event_slots, 1 / totals, n_slots)), 2)
        baseline[1::2] -= np.bincount(self._event_slots, self._gone / totals, n_slots)
        return np.asarray(hazards * baseline[self._sets.groups])


def poisson_likelihood(observed: Floats, expected: Floats, effects: Floats) -> Evaluation:
    """Return the likelihood of the cells' events, if each has its `expected` number times e to its effect.

    This is Cox's likelihood with the baseline hazard and the slopes held fixed, so it needs no samples.
    """
    fitted = expected * np.exp(effects)
    return Evaluation(2 * (fitted.sum() - observed @ effects), observed - fitted, np.diag(fitted))


def maximise(
    likelihood: Callable[[Floats], Evaluation],
    start: Floats,
    *,
    centre: Floats,
    penalty: Floats,
    zeroed: Floats,
) -> tuple[Floats, Evaluation]:
    """Maximise a likelihood by Newton's method. A step that makes the fit worse is halved.

    The deviance gains the quadratic form `penalty` of the parameters' distance from `centre`. The columns of
    `zeroed` (parameters x contrasts) are orthonormal or zero, and those contrasts are held at zero.
    Returns the parameters, and the penalised likelihood there.
    """
    held = zeroed @ zeroed.T
    free = np.eye(len(start)) - held

    def evaluate(parameters: Floats) -> Evaluation:
        found, pull = likelihood(parameters), penalty @ (parameters - centre)
        deviance = found.deviance + pull @ (parameters - centre)
        return Evaluation(float(deviance), found.score - pull, found.information + penalty)

    parameters = free @ start
    best = evaluate(parameters)
    for _ in range(MAX_STEPS):
        step = free @ np.linalg.solve(free @ best.information @ free + held, free @ best.score)
        if not step @ best.score > CONVERGED:
            break
        step /= max(np.abs(step).max() / LONGEST_STEP, 1)
        while not (trial := evaluate(parameters + step)).deviance <= best.deviance + CONVERGED:
            step /= 2
            if not step @ best.score > CONVERGED:  # What is left to gain is lost in rounding.
                return parameters, best
        parameters, best = parameters + step, trial
    return parameters, best
