"""The filters that one block of variants must pass.

`filter_by_counts` needs only the calls. `filter_by_trait` comes after it, and is the only step of
variant QC that sees the trait.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxgscan.data import Flags, Floats, Trait
from gxgscan.io.genotypes.calls import Calls, ChosenSamples, drop, entry_rows, in_use
from gxgscan.qc.exact_tests import fisher_p, hardy_weinberg_p
from gxgscan.qc.ploidy import Sexes, always_haploid, on_x, on_y
from gxgscan.settings import QcSettings

CALL_CHECKS = ["call_rate_cases", "call_rate_controls", "p_hwe", "p_hwe_cases"]


def filter_by_counts(
    calls: Calls, sexes: Sexes, qc: QcSettings, *, max_maf: float | None, as_snps: bool
) -> None:
    """Count each variant's alleles, and mark it as dropped if it is poorly called, too rare or too common.

    `calls` count the minor allele. With `as_snps`, a variant at which everyone is heterozygous is
    constant too.
    """
    sites = calls.sites
    copies, alleles = calls.allele_counts()
    maf = copies / alleles.clip(1)
    drop(sites, alleles == 0, "no called genotype")
    missing_share = np.zeros(len(sites))
    for rows, samples in _callable_parts(calls, sexes):
        missing_share[rows] = calls.rows(rows).tally(samples)[0] / max(1, samples.sum())
    drop(sites, missing_share > qc.geno, f"over {100 * qc.geno:g}% of calls missing (--geno)")
    drop(sites, copies == 0, "constant")
    if as_snps:
        missing, heterozygous, _ = calls.tally()
        drop(sites, missing + heterozygous == calls.codes.shape[1], "constant")
    drop(sites, maf < qc.maf, f"MAF below {qc.maf:g} (--maf)")
    drop(sites, copies < qc.mac, f"fewer than {qc.mac} minor alleles (--mac)")
    if max_maf is not None:
        drop(sites, maf >= max_maf, f"MAF of {max_maf:g} or more (--max-maf)")
    sites["mac"], sites["n_alleles"], sites["call_rate"] = copies, alleles, 1 - missing_share


def filter_by_trait(calls: Calls, sexes: Sexes, trait: Trait, qc: QcSettings) -> NDArray[Any]:
    """Apply the Hardy-Weinberg and missingness tests. Return each site's reason for being dropped, or "".

    `trait` is on the samples of `calls`, in their order. `calls` is left as it was, so it can serve
    another trait.
    """
    sites = calls.sites["dropped"].astype([("dropped", object)])  # Copying the other fields would be slow.
    if qc.hwe:
        p, tested = np.ones(len(sites)), in_use(sites)
        controls = trait.family.controls(trait.values)
        p[tested] = _hardy_weinberg_by_row(calls.rows(tested), sexes, controls, qc.hwe_midp)
        drop(sites, p < qc.hwe, f"Hardy-Weinberg p below {qc.hwe:g} (--hwe)")
    if qc.test_missing:
        p = np.ones(len(sites))
        for rows, samples in _callable_parts(calls, sexes):
            part = calls.rows(rows).columns(ChosenSamples(np.flatnonzero(samples), len(samples)))
            p[rows] = _missingness_by_row(part, in_use(sites)[rows], trait, samples)
        drop(sites, p < qc.test_missing, "missing calls depend on the trait (--test-missing)")
    return sites["dropped"]


def _callable_parts(calls: Calls, sexes: Sexes) -> list[tuple[Flags, Flags]]:
    """Split a block into pairs of rows and the samples that can be called there. Women have no chrY."""
    y, everyone = on_y(calls.sites), np.ones(len(sexes.female), dtype=bool)
    if not (y.any() and sexes.female.any()):
        return [(np.ones(len(y), dtype=bool), everyone)]
    return [(~y, everyone), (y, ~sexes.female)]


def call_checks(calls: Calls, sexes: Sexes, trait: Trait) -> dict[str, Floats]:
    """Return the columns of `variants.tsv` that reveal a bad plate or unequal capture, for every site.

    `p_hwe` is of the controls, if the trait has any, and is NaN for a haploid variant.
    """
    is_case = trait.family.cases(trait.values)
    if is_case is None:
        return {"p_hwe": _hardy_weinberg_by_row(calls, sexes, np.ones(len(trait.values), dtype=bool))}
    rates = np.ones((2, len(calls.sites)))
    for rows, samples in _callable_parts(calls, sexes):
        part = calls.rows(rows)
        for rate, group in zip(rates, (samples & is_case, samples & ~is_case), strict=True):
            rate[rows] = 1 - part.tally(group)[0] / (group.sum() or np.nan)
    p = [_hardy_weinberg_by_row(calls, sexes, group) for group in (~is_case, is_case)]
    return dict(zip(CALL_CHECKS, [*rates, *p], strict=True))


def _hardy_weinberg_by_row(calls: Calls, sexes: Sexes, samples: Flags, midp: bool = False) -> Floats:
    """Test each variant in those of the `samples` that are diploid there. Where none is called, p is NaN."""
    if (x := on_x(calls.sites)).any() or calls.haploid is not None:
        samples = samples & ~calls.haploid_flags() & (~x[:, None] | sexes.female)
    missing, ones, twos = calls.tally(samples)
    called = samples.sum(axis=-1) - missing
    p = hardy_weinberg_p(called - ones - twos, ones, twos, midp)
    return np.where((called > 0) & ~always_haploid(calls.sites), p, np.nan)


def _missingness_by_row(calls: Calls, tested: Flags, trait: Trait, samples: Flags) -> Floats:
    """Test whether each variant's missing calls are related to the trait.

    The test is Fisher's between cases and controls, or the rank-sum test for a quantitative trait.
    `calls` holds the flagged `samples` of the trait.
    """
    missing, n_samples = calls.tally()[0], calls.codes.shape[1]
    rows = np.flatnonzero(tested & (missing > 0) & (missing < n_samples))
    p = np.ones(len(missing))
    if not rows.size or np.ptp(values := trait.values[samples]) == 0:
        return p
    if (is_case := trait.family.cases(values)) is not None:
        cases = int(is_case.sum())
        in_cases = calls.tally(is_case)[0, rows]
        pairs = zip(in_cases.tolist(), (missing[rows] - in_cases).tolist(), strict=True)
        p[rows] = [fisher_p(first, cases, second, n_samples - cases) for first, second in pairs]
        return p
    ranks, codes = _standard_ranks(values.tobytes()), calls.sparse
    sums = np.bincount(entry_rows(codes), (codes.data < 0) * ranks[codes.indices], len(missing))
    variance = missing[rows] * (n_samples - missing[rows]) / (n_samples - 1)
    p[rows] = [math.erfc(z) for z in np.abs(sums[rows]) / np.sqrt(2 * variance)]
    return p


@lru_cache(maxsize=2)
def _standard_ranks(values: bytes) -> Floats:
    """Return ranks with mean 0 and variance 1.

    Every block asks for the same, so the values' bytes key a cache.
    """
    ranks = pd.Series(np.frombuffer(values)).rank().to_numpy()
    return np.asarray((ranks - ranks.mean()) / ranks.std())
