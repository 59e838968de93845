"""Exact tests on a variant's counts. Rare variants share their counts, so answers are remembered."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Flags, Floats, Integers, SparseCodes, Trait
from gxgscan.io.genotypes.calls import (
    HALF_CALL,
    POLYPLOID,
    Calls,
    Sites,
    count_by_row,
    drop,
    entry_rows,
    in_use,
)
from gxgscan.qc.ploidy import HAPLOID_HET, Sexes, always_haploid, on_x, on_y, with_true_ploidy
from gxgscan.settings import QcSettings

_TIE = 1e-7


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
    """The chance of an outcome no likelier than the observed, from each outcome's ratio to the one before."""
    logs = np.concatenate([[0.0], np.cumsum(np.log(ratios))])
    weights = np.exp(logs - logs.max())
    tail = weights[logs <= logs[observed] + _TIE].sum()
    if midp:
        tail -= weights[np.abs(logs - logs[observed]) <= _TIE].sum() / 2
    return min(1.0, float(tail / weights.sum()))


# The QC of one block of variants.


ODD_CALLS = {"half_calls": HALF_CALL, "polyploid_calls": POLYPLOID, "male_heterozygous_calls": HAPLOID_HET}


@dataclass(frozen=True)
class Checked:
    """A block after QC. `sites` are all that were read; the other arrays have a row for each kept one."""

    sites: Sites
    codes: SparseCodes | Codes
    tallies: Integers
    """Minor alleles, alleles called and samples called."""
    odd_calls: Counter[str]
    haploid: list[Flags | None]
    """Which samples have one allele, if that was asked for; None where none has."""


@dataclass(frozen=True)
class Filters:
    trait: Trait
    qc: QcSettings
    max_maf: float | None
    as_snps: bool
    """Each variant is a feature: it must vary, and its codes are dense."""
    keep_ploidy: bool = False

    def check(self, calls: Calls, sexes: Sexes) -> Checked:
        """Apply each filter in turn to calls that count the minor allele."""
        calls = with_true_ploidy(calls, sexes)
        sites, counts, qc = calls.sites, calls.counts, self.qc
        n_samples = counts.shape[1]
        copies, alleles = calls.allele_counts()
        called = n_samples - count_by_row(counts, counts.data < 0)
        maf = copies / alleles.clip(1)
        drop(sites, called == 0, "no called genotype")
        callable_parts = self._callable_parts(calls, sexes)
        missing_share = np.zeros(len(sites))
        for rows, part, _ in callable_parts:
            missing_share[rows] = count_by_row(part, part.data < 0) / max(1, part.shape[1])
        drop(sites, missing_share > qc.geno, f"over {100 * qc.geno:g}% of calls missing (--geno)")
        drop(sites, copies == 0, "constant")
        if self.as_snps:
            drop(sites, count_by_row(counts, counts.data == 1) == called, "constant")
        drop(sites, maf < qc.maf, f"MAF below {qc.maf:g} (--maf)")
        drop(sites, copies < qc.mac, f"fewer than {qc.mac} minor alleles (--mac)")
        if self.max_maf is not None:
            drop(sites, maf >= self.max_maf, f"MAF of {self.max_maf:g} or more (--max-maf)")
        if qc.hwe:
            drop(sites, self._hwe_p(calls, sexes) < qc.hwe, f"Hardy-Weinberg p below {qc.hwe:g} (--hwe)")
        if qc.test_missing:
            related = np.zeros(len(sites), dtype=bool)
            for rows, part, filters in callable_parts:
                related[rows] = filters._missingness_p(part, in_use(sites)[rows]) < qc.test_missing
            drop(sites, related, "missing calls depend on the trait (--test-missing)")

        kept = in_use(sites)
        codes = counts[kept]
        np.maximum(codes.data, MISSING, out=codes.data)
        tallies = np.column_stack([copies, alleles, called])[kept]
        haploid = (
            [row if row.any() else None for row in calls.haploid_flags()[kept]] if self.keep_ploidy else []
        )
        return Checked(sites, codes.toarray() if self.as_snps else codes, tallies, _odd_calls(calls), haploid)

    def _callable_parts(self, calls: Calls, sexes: Sexes) -> list[tuple[Flags, SparseCodes, Filters]]:
        """Groups of rows, each on the samples that can have a call there: women have no Y."""
        y = on_y(calls.sites)
        if not (y.any() and sexes.female.any()):
            return [(np.ones(len(y), dtype=bool), calls.counts, self)]
        men = replace(self, trait=self.trait.for_samples(self.trait.samples[~sexes.female]))
        return [(~y, calls.counts[~y], self), (y, calls.counts[y][:, ~sexes.female], men)]

    def _hwe_p(self, calls: Calls, sexes: Sexes) -> Floats:
        testable = in_use(calls.sites) & ~always_haploid(calls.sites)
        calls = calls.rows(testable)
        counts, x = calls.counts, on_x(calls.sites)
        tested = self.trait.values == 0 if self.trait.binary else np.ones(counts.shape[1], dtype=bool)
        if calls.haploid is None and not x.any():
            entries, totals = tested[counts.indices], tested.sum()
        else:
            diploid = tested & ~calls.haploid_flags() & (~x[:, None] | sexes.female)
            entries, totals = diploid[entry_rows(counts), counts.indices], diploid.sum(axis=1)
        major = totals - count_by_row(counts, entries)
        hets, homs = (count_by_row(counts, entries & (counts.data == copies)) for copies in (1, 2))
        p = np.ones(len(testable))
        p[testable] = [
            hardy_weinberg_p(*row, self.qc.hwe_midp) for row in np.column_stack([major, hets, homs]).tolist()
        ]
        return p

    def _missingness_p(self, counts: SparseCodes, tested: Flags) -> Floats:
        """Fisher's test between cases and controls; for a quantitative trait, the rank-sum test."""
        missing, n_samples = count_by_row(counts, counts.data < 0), counts.shape[1]
        rows = np.flatnonzero(tested & (missing > 0) & (missing < n_samples))
        p = np.ones(len(missing))
        if not rows.size or np.ptp(self.trait.values) == 0:
            return p
        if self.trait.binary:
            is_case: Flags = self.trait.values == 1
            cases = int(is_case.sum())
            in_cases = count_by_row(counts, (counts.data < 0) & is_case[counts.indices])[rows]
            pairs = zip(in_cases.tolist(), (missing[rows] - in_cases).tolist(), strict=True)
            p[rows] = [fisher_p(first, cases, second, n_samples - cases) for first, second in pairs]
            return p
        sums = np.bincount(entry_rows(counts), (counts.data < 0) * self._ranks[counts.indices], len(missing))
        variance = missing[rows] * (n_samples - missing[rows]) / (n_samples - 1)
        p[rows] = [math.erfc(z) for z in np.abs(sums[rows]) / np.sqrt(2 * variance)]
        return p

    @cached_property
    def _ranks(self) -> Floats:
        ranks = pd.Series(self.trait.values).rank().to_numpy()
        return np.asarray((ranks - ranks.mean()) / ranks.std())


def _odd_calls(calls: Calls) -> Counter[str]:
    """The calls that were made missing, by kind, once for each ALT allele of their record."""
    codes = calls.counts.data[calls.counts.data < MISSING]
    return Counter({name: int((codes == code).sum()) for name, code in ODD_CALLS.items()})
