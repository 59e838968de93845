"""Draws of the trait under the null hypothesis. Draw number b depends only on the seed and b."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from gxgscan.engine.jit import Array, Map, inline, kernel

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
"""The increment of the SplitMix64 generator: 2^64 divided by the golden ratio."""
_PICKS_AT_A_TIME = 2**22
_LARGEST_TAIL = 1024
"""The most samples in the tail of a `CaseSampler`, whose table of risks grows with the square of this."""


@inline
def _scramble(state: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@inline
def _stream(key: np.uint64, number: int) -> np.uint64:
    """Return random word `number` of the stream `key`. A word can serve as the key of a further stream."""
    return _scramble(key + np.uint64(number + 1) * _GOLDEN_GAMMA)


@inline
def _uniform(key: np.uint64, number: int) -> float:
    """Return a uniform number in [0, 1), from the top 53 bits of that word."""
    return float(np.int64(_stream(key, number) >> np.uint64(11))) * 2.0**-53


class CaseSampler(NamedTuple):
    """The tables for drawing y ~ Bernoulli(mu), exactly conditional on the number of cases.

    The *tail* is the samples of largest variance, and the *head* is the rest. The head is drawn freely, and
    the tail must then supply the missing cases. The head is accepted in proportion to the chance of that.
    The tail is then drawn one sample at a time, given how many cases are still needed.
    """

    head_risk: Array
    """Every sample's mu, but zero in the tail."""
    tail: Array
    """The numbers of the tail's samples, rising."""
    acceptance: Array
    """The chance of accepting a head, for each number of cases that the tail must supply."""
    tail_risk: Array
    """Tail samples x cases still needed: the chance that this sample is a case."""
    n_cases: int


def case_sampler(fitted: Array, n_cases: int) -> CaseSampler:
    """Return the sampler for the risks `fitted`. The tail is an eighth of the samples, and at least 64."""
    size = min(len(fitted), max(len(fitted) // 8, 64), _LARGEST_TAIL)
    # In float32, so that the last bits of another machine's fit choose no other tail.
    tail = np.sort(np.argsort(-(fitted * (1 - fitted)).astype(np.float32), kind="stable")[:size])
    tail_risk, chances = np.zeros((size, size + 1)), np.zeros(size + 1)
    _fill_tail(fitted[tail], tail_risk, chances)
    head_risk = np.array(fitted)
    head_risk[tail] = 0
    acceptance = chances / chances.max() if size < len(fitted) else np.ones(size + 1)
    return CaseSampler(head_risk, tail, acceptance, tail_risk, n_cases)


@kernel
def _fill_tail(risks: Array, tail_risk: Array, chances: Array) -> None:
    """Fill `tail_risk` as in `CaseSampler`, from the `risks` of the tail's samples.

    `chances` starts as zeros, and ends as the distribution of the tail's number of cases.
    """
    chances[0] = 1
    for position in range(len(risks) - 1, -1, -1):
        for needed in range(len(risks) - position, 0, -1):
            as_case = risks[position] * chances[needed - 1]
            chances[needed] = as_case + (1 - risks[position]) * chances[needed]
            tail_risk[position, needed] = as_case / chances[needed] if chances[needed] > 0 else 1
        chances[0] *= 1 - risks[position]


@kernel
def draw_cases(sampler: CaseSampler, seed: int, first: int, cases: Array) -> None:
    """Fill `cases` (draws x samples, uint8) with the draws from number `first` on. A case is 1."""
    n_samples = cases.shape[1]
    for draw in range(len(cases)):
        attempts, attempt = _stream(_scramble(np.uint64(seed)), first + draw), 0
        while True:
            key, needed = _stream(attempts, attempt), sampler.n_cases
            for sample in range(n_samples):
                is_case = _uniform(key, sample) < sampler.head_risk[sample]
                cases[draw, sample] = is_case
                needed -= is_case
            if 0 <= needed <= len(sampler.tail) and _uniform(key, n_samples) < sampler.acceptance[needed]:
                break
            attempt += 1
        for position in range(len(sampler.tail)):
            is_case = _uniform(key, n_samples + 1 + position) < sampler.tail_risk[position, needed]
            cases[draw, sampler.tail[position]] = is_case
            needed -= is_case


class Shuffler(NamedTuple):
    """The tables for permuting a quantitative trait within strata."""

    members: Array
    """The numbers of the samples, sorted by stratum."""
    stratum_start: Array
    """For each place in `members`, where its stratum starts."""


def shuffler(strata: Array) -> Shuffler:
    members = np.argsort(strata, kind="stable")
    return Shuffler(members, np.searchsorted(strata[members], strata[members]))


@kernel
def draw_donors(shuffle: Shuffler, seed: int, first: int, donors: Array) -> None:
    """Fill `donors` (draws x samples, int32) with the sample whose value each sample takes.

    Each row is a Fisher-Yates shuffle within the strata, for the draws from number `first` on.
    """
    for draw in range(len(donors)):
        key = _stream(_scramble(np.uint64(seed)), first + draw)
        for place in range(len(shuffle.members)):
            start = shuffle.stratum_start[place]
            sample = shuffle.members[place]
            other = shuffle.members[start + int(_uniform(key, place) * (place + 1 - start))]
            donors[draw, sample] = donors[draw, other]
            donors[draw, other] = sample


class FamilySampler:
    """Draws normal values that are correlated within families, and hands out the trait by their ranks.

    For a binary trait, `shift` is the normal quantile of each sample's risk, and the highest sums are the
    cases. Otherwise it is each sample's stratum, within which the observed values are handed out.
    """

    _STRATA_APART = 100.0

    def __init__(self, families: Any, response: Array, shift: Array, binary: bool) -> None:
        self._root, self._spread = families
        self._n_cases = int(response.sum()) if binary else None
        self._shift = shift if binary else shift * self._STRATA_APART
        self._rising = np.lexsort([response, shift]).astype(np.int32)

    def picks(self, seed: int, draw: int) -> Array:
        """Return one draw, as `NullDraws.picks` does."""
        values = self._root @ np.random.default_rng([seed, draw]).standard_normal(len(self._shift))
        values = values / self._spread + self._shift
        if self._n_cases is not None:
            return np.asarray(values >= np.partition(values, -self._n_cases)[-self._n_cases], np.uint8)
        donors = np.empty(len(values), np.int32)
        donors[np.argsort(values)] = self._rising
        return donors


class NullDraws:
    """The draws of one trait and seed.

    `response`, `fitted` and `strata` have one value for each sample. A binary trait is drawn from the risks
    `fitted`, with the observed number of cases. A quantitative `response` is permuted within `strata`.
    Among relatives, `families` is a square root of their covariance and each one's standard deviation.
    """

    def __init__(
        self, response: Array, fitted: Array, strata: Array, *, binary: bool, seed: int, families: Any = None
    ) -> None:
        self.n_samples, self.seed, self.binary = len(response), int(seed), binary
        self.sampler: CaseSampler | Shuffler | FamilySampler
        if families is not None:
            self.sampler = FamilySampler(families, response, ndtri(fitted) if binary else strata, binary)
        else:
            self.sampler = case_sampler(fitted, int(response.sum())) if binary else shuffler(strata)
        self.values = np.array([0.0, 1.0]) if binary else np.array(response)

    def picks(self, first: int, count: int, map_parts: Map = map) -> Array:
        """Return `count` draws from number `first` on, as draws x samples of indices into `values`."""
        picks, sampler = (
            np.empty((count, self.n_samples), np.uint8 if self.binary else np.int32),
            self.sampler,
        )
        step = max(_PICKS_AT_A_TIME // self.n_samples, 1)

        def fill(start: int) -> None:
            part = picks[start : start + step]
            if isinstance(sampler, FamilySampler):
                part[:] = [sampler.picks(self.seed, first + start + draw) for draw in range(len(part))]
            elif isinstance(sampler, CaseSampler):
                draw_cases(sampler, self.seed, first + start, part)
            else:
                draw_donors(sampler, self.seed, first + start, part)

        list(map_parts(fill, range(0, count, step)))
        return picks

    def responses(self, first: int, count: int) -> Array:
        """Return `count` draws from number `first` on, as draws x samples of responses."""
        return self.values[self.picks(first, count)]
