"""All the tests of one set of variants against one trait."""

from __future__ import annotations

import math
import time
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gxgscan.data import Codes, Integers, SparseCodes
from gxgscan.errors import LimitError
from gxgscan.models import SURVIVAL, NullModel, single_threaded_algebra
from gxgscan.settests.scores import Scores, VariantSet
from gxgscan.settests.skat import Burden, Skat, SkatO, sums
from gxgscan.settests.spa import SPA_COLUMNS, null_residuals, spa_test
from gxgscan.settests.splitting import SimulatedScores
from gxgscan.settings import SMALLEST_P, SetSettings

_SCORE_TESTS: dict[str, type[Burden | Skat | SkatO]] = {"burden": Burden, "skat": Skat, "skato": SkatO}
BALANCED_VARIANCE = 0.22
"""A trait is unbalanced if its mean of risk x (1 - risk) is lower, as with under one case to two controls."""
CHECKED_BELOW = 0.1
"""A larger p-value is not significant, so it cannot be a false positive and needs no check."""
MAX_DRAW_BYTES = 4e9
PROCESS_SECONDS = 3.0
"""Less work than this is not worth starting processes for."""
_MOST_SETS_IN_A_TASK = 200


class SetTester:
    """Burden, SKAT, SKAT-O and SPA against one trait's null model.

    A small large-sample p-value is checked, and the larger of the two is reported. The check is a simulation
    for an unbalanced case-control trait, and the test of the normalised response for a quantitative one.
    """

    def __init__(self, model: NullModel, settings: SetSettings) -> None:
        check_draw_memory(settings, len(model.values))
        model = model.without_prediction()
        self.model, self.settings = model, settings
        self._score_tests = [name for name in _SCORE_TESTS if name in settings.tests]
        self._mixed = model.single_tests if model.relatedness else None
        scales = model.family.score_residuals(model)
        self._residuals, *self._other_scales = map(self._mixed.weighted, scales) if self._mixed else scales
        self._has_cases = model.n_cases is not None
        is_skewed = self._has_cases and model.variances.mean() < BALANCED_VARIANCE
        self._unbalanced = is_skewed or model.family == SURVIVAL
        self._spa_residuals = None
        if "spa" in settings.tests:
            self._spa_residuals = null_residuals(model, settings.n_permutations, settings.seed)

    def test(self, counts: Codes | SparseCodes, name: str = "") -> dict[str, Any]:
        """Test one set.

        Parameters
        ----------
        counts
            Variants x samples: copies of the minor allele, or -1 for a missing call.
        name
            It seeds the set's own simulation, so that no set's result depends on the others.

        Returns
        -------
        dict
            The set's row of `sets.tsv`, without `set` and `p_adj`. What cannot be tested is NaN.
            `upper_bounds` lists the p-values that lie beyond what their method can compute.
        """
        variants = VariantSet.of(counts, self.settings.beta)
        result: dict[str, Any] = {
            "n_variants": len(variants),
            "mac": int(variants.counts.data.sum(dtype=np.int64)),
            "carriers": len(np.unique(variants.counts.indices)),
        }
        checked = [f"p_{test}" for test in self._score_tests]
        spa = () if self._spa_residuals is None else SPA_COLUMNS
        result |= dict.fromkeys([*checked, *spa, "burden_z", *(f"{p}_asymptotic" for p in checked)], math.nan)
        limits = dict.fromkeys(spa, 1 / (self.settings.n_permutations + 1)) if spa else {}
        if len(variants) and self._score_tests:
            found, simulated_limits = self._score_results(variants, name)
            result, limits = result | found, limits | simulated_limits
        if len(variants) and self._spa_residuals is not None:
            result |= spa_test(variants.counts, self._spa_residuals, by_allele=self._has_cases)
        p_values = {column: p for column, p in result.items() if column.startswith("p_")}
        bounds = [column for column, p in p_values.items() if p <= limits.get(column, SMALLEST_P)]
        return result | {"upper_bounds": bounds}

    def _score_results(
        self, variants: VariantSet, set_name: str
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Return the tests' columns, and the bound for each one whose simulation stopped short."""
        scores = unrelated = Scores.of(variants, self.model, self._residuals)
        if self._mixed:
            scores = Scores.among_relatives(variants, self._mixed, self._residuals)
        variance = scores.v.sum()
        result = {"burden_z": scores.u.sum() / math.sqrt(variance) if variance > scores.noise else math.nan}
        simulated, limits = None, {}
        for name in self._score_tests:
            test = _SCORE_TESTS[name](scores)
            result[f"p_{name}_asymptotic"] = p = test.p_value(scores.u)
            if p < CHECKED_BELOW:
                checks = [test.p_value(np.asarray(variants.weighted @ each)) for each in self._other_scales]
                if self._unbalanced:
                    seed = [self.settings.seed, zlib.crc32(set_name.encode())]
                    simulated = simulated or SimulatedScores(variants, unrelated, self.model, seed)
                    statistic = (_SCORE_TESTS[name](unrelated) if self._mixed else test).statistic
                    observed = scores.u * _as_if_unrelated(scores, unrelated, name)
                    tail, is_bound = simulated.tail(statistic, float(statistic(*sums(observed))))
                    checks.append(tail)
                    if is_bound:
                        limits[f"p_{name}"] = tail
                p = max([p, *checks])
            result[f"p_{name}"] = p
        return result, limits


def run_tests(
    model: NullModel, settings: SetSettings, calls: SparseCodes, sets: Mapping[str, Integers], threads: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each set's name and its row. `sets` holds rows of `calls`, which is variants x samples.

    A small set's time goes mostly to Python itself, which threads cannot share. So once the work proves
    long, the rest goes to processes. joblib gives them the draws through one memory map.
    """
    waiting, started = deque(sets), time.perf_counter()
    with single_threaded_algebra():
        tester = SetTester(model, settings)
    while waiting:
        done, seconds = len(sets) - len(waiting), time.perf_counter() - started
        if (
            threads > 1
            and done
            and seconds > PROCESS_SECONDS / 4
            and seconds / done * len(waiting) > PROCESS_SECONDS
        ):
            break
        name = waiting.popleft()
        yield from _test_some(tester, {name: calls[sets[name]]})
    if waiting:
        from joblib import Parallel, delayed

        names, size = list(waiting), min(len(waiting) // (8 * threads) + 1, _MOST_SETS_IN_A_TASK)
        tasks = (
            {name: calls[sets[name]] for name in names[at : at + size]} for at in range(0, len(names), size)
        )
        pool = Parallel(threads, return_as="generator", batch_size=1, mmap_mode="c")
        for rows in pool(delayed(_test_some)(tester, task) for task in tasks):
            yield from rows


def _test_some(tester: SetTester, sets: Mapping[str, SparseCodes]) -> list[tuple[str, dict[str, Any]]]:
    with single_threaded_algebra():
        return [(name, tester.test(counts, name)) for name, counts in sets.items()]


def _as_if_unrelated(scores: Scores, unrelated: Scores, test: str) -> float:
    """Return the factor that gives scores the variance that they have in the simulation, which has no kin."""
    own, simulated = (each.v.sum() if test == "burden" else each.v.trace() for each in (scores, unrelated))
    return math.sqrt(max(simulated, 0) / own)


def check_draw_memory(settings: SetSettings, n_samples: int) -> None:
    """Refuse more draws for SPA than memory is allowed for."""
    if "spa" in settings.tests and 4 * settings.n_permutations * n_samples > MAX_DRAW_BYTES:
        raise LimitError(
            f"SPA keeps its draws in memory, and {MAX_DRAW_BYTES / 1e9:.0f} GB holds at most "
            f"{int(MAX_DRAW_BYTES / 4 / n_samples):,} for {n_samples:,} samples. Ask for fewer permutations."
        )
