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

from gxgscan.data import Flags, Floats, SparseCodes, Trait
from gxgscan.io.genotypes.calls import Calls, count_by_row, drop, entry_rows, in_use
from gxgscan.qc.ploidy import Sexes, always_haploid, on_x, on_y
from gxgscan.settings import QcSettings

_TIE = 1e-7
"""Two outcomes whose log probabilities differ by less than this are equally likely."""


def filter_by_counts(
    calls: Calls, sexes: Sexes, qc: QcSettings, *, max_maf: float | None, as_snps: bool
) -> None:
    """Count each variant's alleles, and mark it as dropped if it is poorly called, too rare or too common.

    `calls` count the minor allele. With `as_snps`, a variant at which everyone is heterozygous is
    constant too.
    """
    sites, counts = calls.sites, calls.counts
    copies, alleles = calls.allele_counts()
    maf = copies / alleles.clip(1)
    drop(sites, alleles == 0, "no called genotype")
    missing_share = np.zeros(len(sites))
    for rows, _, part in _callable_parts(calls, sexes):
        missing_share[rows] = count_by_row(part, part.data < 0) / max(1, part.shape[1])
    drop(sites, missing_share > qc.geno, f"over {100 * qc.geno:g}% of calls missing (--geno)")
    drop(sites, copies == 0, "constant")
    if as_snps:
        drop(
            sites, count_by_row(counts, (counts.data == 1) | (counts.data < 0)) == counts.shape[1], "constant"
        )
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
        p = _hardy_weinberg_by_row(calls, sexes, trait, qc.hwe_midp)
        drop(sites, p < qc.hwe, f"Hardy-Weinberg p below {qc.hwe:g} (--hwe)")
    if qc.test_missing:
        p = np.ones(len(sites))
        for rows, samples, part in _callable_parts(calls, sexes):
            p[rows] = _missingness_by_row(part, in_use(sites)[rows], trait, samples)
        drop(sites, p < qc.test_missing, "missing calls depend on the trait (--test-missing)")
    return sites["dropped"]


def _callable_parts(calls: Calls, sexes: Sexes) -> list[tuple[Flags, Flags, SparseCodes]]:
    """Split a block into (rows, samples, their calls), leaving women out of the rows of chrY."""
    y, everyone = on_y(calls.sites), np.ones(len(sexes.female), dtype=bool)
    if not (y.any() and sexes.female.any()):
        return [(np.ones(len(y), dtype=bool), everyone, calls.counts)]
    return [(~y, everyone, calls.counts[~y]), (y, ~sexes.female, calls.counts[y][:, ~sexes.female])]


def _hardy_weinberg_by_row(calls: Calls, sexes: Sexes, trait: Trait, midp: bool) -> Floats:
    """Test each variant in the diploid samples; for a binary trait, in the controls among them."""
    testable = in_use(calls.sites) & ~always_haploid(calls.sites)
    calls = calls.rows(testable)
    counts, x = calls.counts, on_x(calls.sites)
    tested = trait.family.controls(trait.values)
    if calls.haploid is None and not x.any():
        entries, totals = tested[counts.indices], tested.sum()
    else:
        diploid = tested & ~calls.haploid_flags() & (~x[:, None] | sexes.female)
        entries, totals = diploid[entry_rows(counts), counts.indices], diploid.sum(axis=1)
    major = totals - count_by_row(counts, entries)
    hets, homs = (count_by_row(counts, entries & (counts.data == copies)) for copies in (1, 2))
    p = np.ones(len(testable))
    p[testable] = [hardy_weinberg_p(*row, midp) for row in np.column_stack([major, hets, homs]).tolist()]
    return p


def _missingness_by_row(counts: SparseCodes, tested: Flags, trait: Trait, samples: Flags) -> Floats:
    """Test whether each variant's missing calls are related to the trait.

    The test is Fisher's between cases and controls, or the rank-sum test for a quantitative trait.
    `counts` holds the flagged `samples` of the trait.
    """
    missing, n_samples = count_by_row(counts, counts.data < 0), counts.shape[1]
    rows = np.flatnonzero(tested & (missing > 0) & (missing < n_samples))
    p = np.ones(len(missing))
    if not rows.size or np.ptp(values := trait.values[samples]) == 0:
        return p
    if (is_case := trait.family.cases(values)) is not None:
        cases = int(is_case.sum())
        in_cases = count_by_row(counts, (counts.data < 0) & is_case[counts.indices])[rows]
        pairs = zip(in_cases.tolist(), (missing[rows] - in_cases).tolist(), strict=True)
        p[rows] = [fisher_p(first, cases, second, n_samples - cases) for first, second in pairs]
        return p
    ranks = _standard_ranks(values.tobytes())
    sums = np.bincount(entry_rows(counts), (counts.data < 0) * ranks[counts.indices], len(missing))
    variance = missing[rows] * (n_samples - missing[rows]) / (n_samples - 1)
    p[rows] = [math.erfc(z) for z in np.abs(sums[rows]) / np.sqrt(2 * variance)]
    return p


@lru_cache(maxsize=2)
def _standard_ranks(values: bytes) -> Floats:
    """Ranks with mean 0 and variance 1. Every block asks for the same, so the values' bytes key a cache."""
    ranks = pd.Series(np.frombuffer(values)).rank().to_numpy()
    return np.asarray((ranks - ranks.mean()) / ranks.std())


# Rare variants share their counts, so the answers of the exact tests are cached.


@lru_cache(maxsize=65536)
def hardy_weinberg_p(hom1: int, het: int, hom2: int, midp: bool = False) -> float:
    """The two-sided exact test of Hardy-Weinberg equilibrium, given the allele counts."""
    rare = 2 * min(hom1, hom2) + het
    hets = np.arange(rare % 2, rare - 1, 2, dtype=np.float64)
    rare_homs = (rare - hets) / 2
    common_homs = hom1 + het + hom2 - hets - rare_homs
    return _two_sided(4 * rare_homs * common_homs / ((hets + 1) * (hets + 2)), het // 2, midp)


@lru_cache(maxsize=65536)
def fisher_p(hits1: int, size1: int, hits2: int, size2: int) -> float:
    """Fisher's two-sided exact test that two groups have the same rate."""
    hits = hits1 + hits2
    least = max(0, hits - size2)
    first = np.arange(least, min(hits, size1), dtype=np.float64)
    ratios = (size1 - first) * (hits - first) / ((first + 1) * (size2 - hits + first + 1))
    return _two_sided(ratios, hits1 - least, midp=False)


def _two_sided(ratios: Floats, observed: int, midp: bool) -> float:
    """Return the chance of an outcome no likelier than the observed one.

    `ratios[i]` is the probability of outcome i + 1 over that of outcome i.
    """
    logs = np.concatenate([[0.0], np.cumsum(np.log(ratios))])
    weights = np.exp(logs - logs.max())
    tail = weights[logs <= logs[observed] + _TIE].sum()
    if midp:
        tail -= weights[np.abs(logs - logs[observed]) <= _TIE].sum() / 2
    return min(1.0, float(tail / weights.sum()))
