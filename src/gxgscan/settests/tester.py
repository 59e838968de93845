"""All the tests of one set against one trait."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gxgscan.data import Floats, SparseCodes
from gxgscan.engine import NullDraws
from gxgscan.errors import InputError, LimitError
from gxgscan.models.null import NullModel
from gxgscan.settests.partitions import null_residuals, spa_test
from gxgscan.settests.scores import BETA_WEIGHTS, Residuals, Scores, VariantSet
from gxgscan.settests.skat import Burden, Skat, SkatO
from gxgscan.settests.splitting import SimulatedScores

_KERNEL_TESTS: dict[str, type[Burden | Skat | SkatO]] = {"burden": Burden, "skat": Skat, "skato": SkatO}
TESTS = (*_KERNEL_TESTS, "spa")
BALANCED_VARIANCE = 0.22
"""A trait whose mean mu(1 - mu) is lower, about 1:2, is unbalanced."""
CHECKED_BELOW = 0.1
"""A larger p-value is not significant, so it cannot be falsely so."""
MAX_DRAW_BYTES = 4e9


class SetTester:
    """Burden, SKAT, SKAT-O and SPA against one trait.

    A small large-sample p-value is checked, and the larger of the two is reported: against simulation for
    an unbalanced trait, and against the normalised trait for a quantitative one.
    """

    def __init__(
        self,
        model: NullModel,
        trait_values: Floats,
        *,
        tests: Sequence[str] = TESTS,
        beta: tuple[float, float] = BETA_WEIGHTS,
        n_permutations: int = 1000,
        seed: int = 1,
        draws: NullDraws | None = None,
    ) -> None:
        check_options(tests, beta, n_permutations, seed, len(trait_values))
        self.model, self.beta, self.seed = model, beta, seed
        self.kernel_tests = [name for name in _KERNEL_TESTS if name in tests]
        self.residuals = Residuals.of(model, trait_values)
        self.unbalanced = model.binary and self.residuals.variances.mean() < BALANCED_VARIANCE
        self.draws = None
        if "spa" in tests:
            draws = draws or NullDraws(
                model.response, model.fitted, model.strata, binary=model.binary, seed=seed
            )
            self.draws = null_residuals(model, draws, n_permutations)

    @property
    def columns(self) -> list[str]:
        """The keys of a result."""
        spa = [] if self.draws is None else ["p_spa", "spa_i1", "spa_i2", "p_spa_i1", "p_spa_i2"]
        checked = [f"p_{name}" for name in self.kernel_tests]
        large_sample = [f"{name}_asymptotic" for name in checked]
        return ["n_variants", "mac", "carriers", *checked, *spa, "burden_z", *large_sample]

    def test(self, counts: SparseCodes, name: str = "") -> dict[str, float]:
        """Test variants x samples of allele counts. `name` seeds the set's own simulation."""
        variants = VariantSet.of(counts, self.beta)
        result = dict.fromkeys(self.columns, math.nan)
        result["n_variants"], result["mac"] = len(variants), int(variants.counts.data.sum(dtype=np.int64))
        result["carriers"] = len(np.unique(variants.counts.indices))
        if len(variants) and self.kernel_tests:
            result |= self._kernel_results(variants, name)
        if len(variants) and self.draws is not None:
            spa = spa_test(variants.counts, self.draws, binary=self.model.binary)
            result.update(spa_i1=spa.i1, spa_i2=spa.i2, p_spa_i1=spa.p_i1, p_spa_i2=spa.p_i2, p_spa=spa.p)
        return result

    @cached_property
    def _normalised(self) -> Floats:
        return Residuals.of(self.model, self.model.response).values

    def _kernel_results(self, variants: VariantSet, set_name: str) -> dict[str, float]:
        scores = Scores.of(variants, self.residuals)
        variance = scores.v.sum()
        result = {"burden_z": scores.u.sum() / math.sqrt(variance) if variance > scores.noise else math.nan}
        simulated = None
        for name in self.kernel_tests:
            test = _KERNEL_TESTS[name](scores)
            result[f"p_{name}_asymptotic"] = p = test.p_value(scores.u)
            if p < CHECKED_BELOW and self.unbalanced:
                seed = [self.seed, zlib.crc32(set_name.encode())]
                simulated = simulated or SimulatedScores(
                    variants, scores, self.residuals, self.model.fitted, seed
                )
                p = max(p, simulated.tail(test.statistic, float(test.statistic(scores.u))))
            elif p < CHECKED_BELOW and not self.model.binary:
                p = max(p, test.p_value(np.asarray(variants.weighted @ self._normalised)))
            result[f"p_{name}"] = p
        return result


def check_options(
    tests: Sequence[str], beta: tuple[float, float], n_permutations: int, seed: int, n_samples: int
) -> None:
    if not tests or not set(tests) <= set(TESTS):
        raise InputError(f"The tests must be among {', '.join(TESTS)}; got {', '.join(tests) or 'none'}.")
    if not all(0 < each <= 100 for each in beta):
        raise InputError(f"Both parameters of the beta weights must be above 0 and at most 100; got {beta}.")
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed must be a whole number from 0; got {seed}.")
    if "spa" in tests and n_permutations < 1:
        raise InputError("SPA needs at least 1 permutation; to skip it, give --tests burden,skat,skato.")
    if "spa" in tests and 4 * n_permutations * n_samples > MAX_DRAW_BYTES:
        raise LimitError(
            f"SPA keeps its draws in memory, and {MAX_DRAW_BYTES / 1e9:.0f} GB holds at most "
            f"{int(MAX_DRAW_BYTES / 4 / n_samples):,} for {n_samples:,} samples. Ask for fewer permutations."
        )
