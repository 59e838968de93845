"""What the reader of each genotype format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Integers
from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import BLOCK_CALLS, Calls, Sites, dense_or_sparse, in_use, with_empty_rows
from gxgscan.settings import GenotypeSettings

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
SEX_CODES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}


@dataclass(frozen=True)
class FileOptions(GenotypeSettings):
    """The settings, and the columns of a genotype table that hold traits or covariates."""

    not_genotypes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.hard_call_threshold <= 0.5:
            raise InputError(f"`hard_call_threshold` must be from 0 to 0.5; got {self.hard_call_threshold}.")
        for name, least in self.call_limits.items():
            if least < 0:
                raise InputError(f"`min_{name.lower()}` must be a whole number from 0; got {least}.")
        if self.bgen_ref not in (None, "first", "last"):
            raise InputError(f"`bgen_ref` must be first or last; got {self.bgen_ref!r}.")

    @property
    def call_limits(self) -> dict[str, int]:
        """The least value that a call needs in each FORMAT field, where one was asked for."""
        return {name: least for name, least in [("GQ", self.min_gq), ("DP", self.min_dp)] if least}


class Places(NamedTuple):
    """Where the selected variants may lie. A reader with an index can pass over the rest."""

    spans: Mapping[str, Integers]
    """For each chromosome, regions x (start, end), in order of start."""
    standard_name: Callable[[str], str]
    """Gives a chromosome of a file the name that it has in `spans`."""
    names: frozenset[str] = frozenset()
    """The entries of `extract`, if it is these that select. `spans` has those that spell a place."""
    has_plain_ids: bool = False
    """Some of them spell no place."""

    def on(self, chrom: str) -> Integers:
        return self.spans.get(self.standard_name(chrom), np.empty((0, 2), np.int64))


@dataclass(frozen=True)
class Request:
    """What one pass over a file needs."""

    select: Callable[[Sites], None]
    """Marks the unwanted sites as dropped, so that their calls need not be decoded."""
    annotate: bool
    keep_info: bool
    threads: int
    transcript_fields: Sequence[str] = ()
    """The fields of each transcript to keep with its annotation."""
    places: Places | None = None
    """If set, records that lie elsewhere may be left out."""


Job: TypeAlias = tuple[Callable[[], Calls], float]
"""A function that decodes one block on any thread, and the share of the file that ends with that block."""


class Source(ABC):
    """One opened genotype file or file set."""

    paths: list[Path]
    """Every file that is read; the one with the genotypes is first."""
    samples: list[str]
    own_table: pd.DataFrame | None = None
    """The file's other columns as text, by sample ID: those of a .fam, say."""
    own_trait: str | None = None
    """The column of `own_table` that the format sets aside for the trait."""
    plink_coding = False
    annotated = False
    mixes_in_traits = False
    """A column coded 0, 1, 2 may be a trait or covariate that was taken for a variant."""
    half_calls = 0
    """The number of calls such as `A/0` in a table. Other readers mark each one in its block."""
    info_numbers: Mapping[str, str] = {}
    """The declared INFO fields, each with its `Number`."""
    transcript_fields: Sequence[str] = ()
    """The fields that the annotation gives for each transcript."""
    max_maf: float | None = None
    """Set if commoner variants were left out of the file."""
    call_limits: Mapping[str, int] = {}
    """Those of the options' limits on GQ and DP that the file's calls obey."""
    build: str | None = None
    """The genome build, if the file states it."""
    notes: Sequence[str] = ()
    """Sentences for the user about how the file was read."""
    chromosomes: frozenset[str] = frozenset()
    """The chromosomes that are known without reading the calls."""
    autosomes: int | None = None
    """The species' number of autosomes, if the file states it."""
    numbers_only_autosomes = False
    """The header shows that the file does not use PLINK's numbers for X, Y and MT."""
    names_are_final = False
    """The chromosomes were given their standard names when the file was written."""

    centimorgans: Mapping[str, float] = {}
    """Positions on a genetic map, by variant ID."""
    index_path: Path | None = None
    """The index that lies beside the file, if any. It may not fit."""

    def can_seek(self, places: Places) -> bool:
        """Return whether an index can find the records in these places."""
        return False

    @abstractmethod
    def jobs(self, request: Request) -> Iterator[Job]:
        """Yield the file's blocks in order, each on all of its samples."""

    def stated_sexes(self) -> dict[str, int]:
        """Return sex by sample ID. 1 and 2 mean male and female only in PLINK's and Oxford's own files."""
        if self.own_table is None or (self.mixes_in_traits and not self.plink_coding):
            return {}
        columns = [column for name, column in self.own_table.items() if str(name).upper() == "SEX"]
        return {
            str(name): SEX_CODES.get(cell.lower(), UNKNOWN_SEX)
            for each in columns
            for name, cell in each.items()
        }


class InMemory(Source):
    """A format with one row per sample, which must be read whole before any variant is complete."""

    sites: Sites
    codes: Codes
    """Sites x samples: copies of ALT."""

    def jobs(self, request: Request) -> Iterator[Job]:
        size = BLOCK_CALLS // len(self.samples) + 1
        for start in range(0, len(self.sites), size):
            share_done = min(1, (start + size) / len(self.sites))
            yield partial(self._decode, slice(start, start + size), request), share_done

    def _decode(self, span: slice, request: Request) -> Calls:
        sites = self.sites[span].copy()
        sites["ref_provisional"] = True
        request.select(sites)
        wanted = in_use(sites)
        return Calls(sites, with_empty_rows(dense_or_sparse(self.codes[span][wanted]), wanted))
