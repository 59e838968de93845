"""One allele for males on chrX, and for everyone on Y and MT, however the file writes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gxgscan.data import Codes, Flags, Floats, dense_rows
from gxgscan.io.genotypes.calls import HAPLOID_HET, Calls, Sites, entry_rows, in_use, pack_flags
from gxgscan.io.genotypes.source import FEMALE, MALE, UNKNOWN_SEX

PSEUDOAUTOSOMAL = {
    "GRCh37": [(60_001, 2_699_520), (154_931_044, 155_260_560)],
    "GRCh38": [(10_001, 2_781_479), (155_701_383, 156_030_895)],
    None: [(10_001, 2_699_520), (155_701_383, 156_030_895)],
}
"""PAR1 and PAR2 on the human chrX. Without a build, the stretches that are no other part of X in either."""
X_ENDS = (2_781_479, 154_931_044)
"""The pseudo-autosomal regions of both builds lie before the first and after the second."""
MIN_HOMOZYGOUS_MALES = 3
"""So many homozygous males and no heterozygous one show that a site is haploid, whatever its position."""

# Sex is inferred from one common variant per window, so that a run of linked homozygotes cannot fake a male.
WINDOW = 250_000
COMMON = 0.05
MIN_EXPECTED_HETS = 10
MALE_HET_RATIO, FEMALE_HET_RATIO = 0.2, 0.5


@dataclass(frozen=True)
class Sexes:
    """What is known of the samples' sexes. Each array has one flag per sample."""

    female: Flags
    """Known to have two X chromosomes: only these samples take part in its Hardy-Weinberg test."""
    doubled: Flags
    """Males whose one X allele the file writes twice."""
    inferred_males: int = 0
    unknown: int = 0
    """How many samples are taken as diploid on X because their sex is unknown."""
    haploid: Flags | bool = False
    """Males whose one X allele the file writes once."""

    @property
    def male(self) -> Floats:
        """1 for a male, 0 for a female, and NaN if the sex is not known."""
        return np.select([self.doubled | self.haploid, self.female], [1.0, 0.0], np.nan)


def on_x(sites: Sites) -> Flags:
    """Flag the sites in use on chrX, outside the pseudo-autosomal regions."""
    return np.asarray((sites["chrom"] == "X") & ~sites["pseudoautosomal"] & in_use(sites))


def on_y(sites: Sites) -> Flags:
    """Flag the sites in use on chrY."""
    return np.asarray((sites["chrom"] == "Y") & in_use(sites))


def always_haploid(sites: Sites) -> Flags:
    """Flag the sites on Y and MT, of which nobody has two copies."""
    return np.asarray((sites["chrom"] == "Y") | (sites["chrom"] == "MT"))


def mark_pseudoautosomal(calls: Calls, build: str | None, stated: Codes) -> None:
    """Mark the sites in the human pseudo-autosomal regions, in place. `calls` count the minor allele."""
    pos, inside = calls.sites["pos"], np.zeros(len(calls.sites), dtype=bool)
    for start, end in PSEUDOAUTOSOMAL.get(build, []):
        inside |= (start <= pos) & (pos <= end)
    inside &= on_x(calls.sites)
    if inside.any():
        _, hets, homs = calls.tally(stated == MALE)
        inside &= (hets > 0) | (homs < MIN_HOMOZYGOUS_MALES)
        calls.sites["pseudoautosomal"] |= inside & ~calls.haploid_flags().any(axis=1)


def infer_sexes(stated: Codes, blocks: Sequence[Calls]) -> Sexes:
    """Complete the stated sexes from the calls of chrX, which count the minor allele."""
    haploid = np.zeros(len(stated), dtype=bool)
    for calls in blocks:
        if calls.haploid is not None:
            haploid |= calls.haploid_flags()[on_x(calls.sites)].any(axis=0)
    unstated = stated == UNKNOWN_SEX
    if haploid.any():
        return Sexes(female=(stated != MALE) & ~haploid, doubled=(stated == MALE) & ~haploid, haploid=haploid)
    sexes = np.where(unstated, _by_heterozygosity(blocks, len(stated)), stated) if unstated.any() else stated
    inferred = int((unstated & (sexes == MALE)).sum())
    has_x = any(on_x(calls.sites).any() for calls in blocks)
    return Sexes(sexes == FEMALE, sexes == MALE, inferred, int((sexes == UNKNOWN_SEX).sum()) if has_x else 0)


def with_true_ploidy(calls: Calls, sexes: Sexes) -> Calls:
    """Halve the homozygous calls of samples that have one allele. `calls` count the minor allele."""
    x, single = on_x(calls.sites), always_haploid(calls.sites)
    if not single.any() and not (x.any() and sexes.doubled.any()):
        return calls
    haploid = calls.haploid_flags()
    doubled = (single[:, None] | np.outer(x, sexes.doubled)) & ~haploid
    _, hets, homs = calls.tally(doubled)
    # Mostly heterozygous carriers mark a pseudo-autosomal site, or a file that writes one allele as one copy.
    at_end = x & ((calls.sites["pos"] <= X_ENDS[0]) | (calls.sites["pos"] >= X_ENDS[1]))
    as_written = (hets > homs) & (at_end | (homs == 0))
    doubled[as_written] = False
    old = calls.sparse
    codes, affected = old.data, doubled[entry_rows(old), old.indices]
    halved = np.where(affected & (codes > 0), np.where(codes == 2, 1, HAPLOID_HET), codes).astype(np.int8)
    new = csr_array((halved, old.indices, old.indptr), shape=old.shape)
    return Calls(calls.sites, new, pack_flags(haploid | doubled)).counting_minor()


def _by_heterozygosity(blocks: Sequence[Calls], n_samples: int) -> Codes:
    """Infer each sample's sex code from its heterozygous calls on X, against the number expected."""
    best: dict[int, tuple[float, Calls, int]] = {}
    for calls in blocks:
        copies, called = calls.allele_counts()
        maf = copies / called.clip(1)
        for row in np.flatnonzero(on_x(calls.sites) & (maf >= COMMON)).tolist():
            window = int(calls.sites["pos"][row]) // WINDOW
            if window not in best or maf[row] > best[window][0]:
                best[window] = (maf[row], calls, row)
    observed, expected = np.zeros((2, n_samples))
    for frequency, calls, row in best.values():
        codes = dense_rows(calls.codes, [row])[0]
        observed += codes == 1
        expected += (codes >= 0) * 2 * frequency * (1 - frequency)
    sexes = np.full(n_samples, UNKNOWN_SEX, dtype=np.int8)
    sexes[observed < MALE_HET_RATIO * expected] = MALE
    sexes[observed > FEMALE_HET_RATIO * expected] = FEMALE
    sexes[expected < MIN_EXPECTED_HETS] = UNKNOWN_SEX
    return sexes
