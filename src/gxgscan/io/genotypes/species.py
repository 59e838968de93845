"""Decide whether chromosomes 23 to 26 are autosomes, or PLINK's codes for the human X, Y, XY and MT.

The answer is the same for all files, and is the first of these that applies:

1. `chr_set`, or a `##chrSet` line, gives the number of autosomes.
2. The names of the chromosomes show another species, as a chromosome 27 does.
3. The species is human, if the calls on 23, 24 and 26 look like those of X, Y and MT.

If they do not, the user is asked. Steps 2 and 3 may need a pass over the files, so they wait until a
chromosome of one of these numbers is met.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from gxgscan.data import Codes
from gxgscan.errors import InputError
from gxgscan.execution import stream_in_order
from gxgscan.io.chromosomes import HUMAN_AUTOSOMES, autosome_count, plink_chromosome
from gxgscan.io.genotypes.calls import Calls, ChosenSamples, Sites, drop, in_use
from gxgscan.io.genotypes.source import MALE, UNKNOWN_SEX, Request, Source

HUMAN_CODES = {"23": "X", "24": "Y", "25": "XY", "26": "MT"}
MIN_HETS = 5
"""Fewer heterozygous calls than this may be errors, and show nothing."""
LEAST_MISSING_ON_Y = 0.1
"""Females have no calls on Y. This tells it from an autosome of inbred lines, which has no heterozygotes."""
HAPLOID_SHARE, MIXED_SHARE = 0.5, 0.8
"""A chromosome looks diploid at this share of the heterozygous calls that an autosome would have. The
second is for X in samples of unknown sex, where the women alone give about half."""
_DECIDING = threading.Lock()
"""Lets one thread decide while the others wait. On the instance, it would prevent pickling."""


class Species:
    """Gives the chromosomes of a set of files their standard names. Threads may share one."""

    def __init__(
        self, sources: Sequence[Source], chr_set: int | None, sexes: Mapping[str, int], threads: int
    ) -> None:
        self._sources = [source for source in sources if not source.names_are_final]
        self._sexes, self._threads = sexes, threads
        stated = {chr_set} if chr_set else {source.autosomes for source in sources} - {None}
        if len(stated) > 1:
            raise InputError("The genotype files state different numbers of autosomes. Give `chr_set`.")
        self._is_stated = bool(stated)
        declared = {name for source in self._sources for name in source.chromosomes}
        is_other = any(source.numbers_only_autosomes for source in sources) or not autosome_count(declared)
        self.autosomes = stated.pop() if stated else None if is_other else HUMAN_AUTOSOMES
        """The number of autosomes, or None if every number is an autosome's. 22 until shown otherwise."""
        self._is_decided = self._is_stated or is_other
        self._doubt = ""
        self._codes_met = False

    def name(self, chrom: str) -> str:
        """Return a chromosome's standard name, with XY for the pseudo-autosomal regions."""
        if plink_chromosome(chrom, None) in HUMAN_CODES:
            with _DECIDING:
                if not self._is_decided:
                    self._decide()
                self._is_decided = self._codes_met = True
        return plink_chromosome(chrom, self.autosomes)

    def rename(self, sites: Sites) -> None:
        """Give the sites' chromosomes their standard names, in place."""
        for chrom in set(sites["chrom"]):
            if (name := self.name(chrom)) != chrom:
                rows = sites["chrom"] == chrom
                sites["chrom"][rows] = "X" if name == "XY" else name
                sites["pseudoautosomal"][rows] = name == "XY"

    def require_certain(self, sites: Sites) -> None:
        """Ask for `chr_set` if a site that is in use lies on a chromosome whose kind is in doubt."""
        if self._doubt and not HUMAN_CODES.keys().isdisjoint(sites["chrom"][in_use(sites)]):
            raise InputError(
                f"{self._doubt}. Give the species' number of autosomes as `chr_set`; "
                "for humans, `chr_set=22`."
            )

    @property
    def notes(self) -> list[str]:
        if not self._codes_met or self._is_stated or self._doubt:
            return []
        if self.autosomes:
            return ["Chromosomes 23 to 26 were taken for the human X, Y, XY and MT, as PLINK numbers them."]
        return ["The chromosomes are not a human's, so every numbered one was taken for an autosome."]

    def _decide(self) -> None:
        names: set[str] = set()
        tally: Counter[tuple[str, str]] = Counter()

        def select(sites: Sites) -> None:
            drop(sites, ~np.array([chrom in HUMAN_CODES for chrom in sites["chrom"]]), "an autosome")

        request = Request(select, annotate=False, keep_info=False, threads=self._threads)
        # A file that lists its chromosomes need not be read unless it lists one of those in question.
        unsure = [s for s in self._sources if not s.chromosomes or s.chromosomes & HUMAN_CODES.keys()]
        for source in unsure or self._sources:
            sexes = np.array([self._sexes.get(name, UNKNOWN_SEX) for name in source.samples], dtype=np.int8)
            for calls in stream_in_order(lambda job: job[0](), source.jobs(request), self._threads):
                names.update(calls.sites["chrom"])
                tally.update(_tally(calls, sexes))
        self._doubt = _doubt(tally) if autosome_count(names) else ""
        if self._doubt or not autosome_count(names):
            self.autosomes = None


def _tally(calls: Calls, sexes: Codes) -> dict[tuple[str, str], float]:
    """Count what would tell chromosomes 23, 24 and 26 from autosomes, by chromosome and name of count."""
    tally = {}
    for chrom in set(calls.sites["chrom"]) & {"23", "24", "26"}:
        rows = (calls.sites["chrom"] == chrom) & in_use(calls.sites)
        if not rows.any():
            continue
        part = calls.rows(rows)
        # Men have one X. If no one is known to be a man, men are sought among those of unknown sex.
        single = (sexes == (MALE if MALE in sexes else UNKNOWN_SEX)) | (chrom != "23")
        among = part.columns(ChosenSamples(np.flatnonzero(single), len(sexes)))
        copies, alleles = among.allele_counts()
        hets = among.tally(~among.haploid_flags())[1]
        on_autosome = (copies * (1 - copies / alleles.clip(1))).sum()
        share = MIXED_SHARE if chrom == "23" and MALE not in sexes else HAPLOID_SHARE
        tally[chrom, "hets"], tally[chrom, "too many hets"] = hets.sum(), share * on_autosome
        tally[chrom, "calls outside males"] = rows.sum() * (sexes != MALE).sum()
        tally[chrom, "of those, missing"] = part.tally(sexes != MALE)[0].sum()
    return tally


def _doubt(tally: Counter[tuple[str, str]]) -> str:
    """Say how the calls contradict the human codes, or return ""."""
    for chrom, human in HUMAN_CODES.items():
        if tally[chrom, "hets"] >= max(MIN_HETS, tally[chrom, "too many hets"]):
            return f"Chromosome {chrom} is PLINK's code for the human {human}, but it looks diploid"
    if tally["24", "of those, missing"] < LEAST_MISSING_ON_Y * tally["24", "calls outside males"]:
        return (
            "Chromosome 24 is PLINK's code for the human Y, but samples not known to be male are called on it"
        )
    return ""
