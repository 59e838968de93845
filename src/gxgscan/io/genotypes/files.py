"""One or several genotype files as one stream of calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gxgscan.data import Codes
from gxgscan.errors import InputError
from gxgscan.execution import stream_in_order
from gxgscan.io.genotypes.calls import Calls, ChosenSamples, Sites, drop
from gxgscan.io.genotypes.replay import replayed
from gxgscan.io.genotypes.selection import VariantSelection
from gxgscan.io.genotypes.source import UNKNOWN_SEX, Job, Request, Source
from gxgscan.io.genotypes.species import Species
from gxgscan.io.tables import examples
from gxgscan.settings import Progress

R = TypeVar("R")
FAILED_FILTER = "failed FILTER"


@dataclass(frozen=True, repr=False, eq=False)
class Genotypes:
    """Opened genotype files. No calls are held: each use streams them. `read_genotypes` makes one."""

    sources: Sequence[Source]
    samples: pd.Index[str]
    """The selected samples, in the order of the first file."""
    unselected: Mapping[str, str]
    """The reason for each of the other samples."""
    selection: VariantSelection
    species: Species
    stated_sexes: Mapping[str, int]
    """PLINK's sex code by sample ID, from `update_sex` or else from the files' own sample tables."""
    inputs: Sequence[Path]
    """Every file that is read: `paths`, and the lists of samples, variants, regions and sexes."""
    opening_notes: Sequence[str]
    settings: dict[str, Any]
    """The reading options that were given, as JSON values."""
    threads: int
    kept_fields: Sequence[str] = ()
    """Those of `transcript_fields` that are kept when the annotation is read."""

    def __post_init__(self) -> None:
        for source in self.sources[1:]:
            differing = set(source.samples).symmetric_difference(self.samples).difference(self.unselected)
            if differing:
                raise InputError(
                    f"{source.paths[0]} and {self.sources[0].paths[0]} must hold the same samples, but "
                    f"{len(differing):,} are in only one, such as {examples(sorted(differing))}. "
                    "Use `keep` with the samples that they share."
                )
        if other := next((each for each in self.sources if each.build not in (None, self.build)), None):
            raise InputError(
                f"{other.paths[0]} is on {other.build}, and an earlier genotype file is on {self.build}. "
                "Give files of one genome build."
            )

    def __repr__(self) -> str:
        files = ", ".join(source.paths[0].name for source in self.sources)
        return f"<Genotypes of {len(self.samples):,} samples: {files}>"

    @property
    def paths(self) -> list[Path]:
        """The genotype files and their companions. The first holds calls."""
        return [path for source in self.sources for path in source.paths]

    @property
    def own_table(self) -> pd.DataFrame | None:
        """The first file's other columns as text, by sample ID: a .fam's, say, or a genotype table's."""
        return self.sources[0].own_table

    @property
    def own_trait(self) -> str | None:
        return self.sources[0].own_trait

    @property
    def plink_coding(self) -> bool:
        """Whether a binary trait in `own_table` is 1/2, with 0 and -9 missing."""
        return self.sources[0].plink_coding

    @property
    def annotated(self) -> bool:
        """Whether the files themselves assign variants to genes."""
        return any(source.annotated for source in self.sources)

    @property
    def mixes_in_traits(self) -> bool:
        """Whether the genotypes came from a table, in which a 0/1/2 covariate looks like a SNP."""
        return any(source.mixes_in_traits for source in self.sources)

    @cached_property
    def info_numbers(self) -> dict[str, str]:
        return {name: number for source in self.sources for name, number in source.info_numbers.items()}

    @property
    def transcript_fields(self) -> list[str]:
        """The fields that the files' annotation gives for each transcript, such as LoF."""
        return list(dict.fromkeys(name for source in self.sources for name in source.transcript_fields))

    @cached_property
    def centimorgans(self) -> dict[str, float]:
        """Positions on a genetic map by variant ID, where a cross or a `map` gives them."""
        return {name: place for source in self.sources for name, place in source.centimorgans.items()}

    @property
    def build(self) -> str | None:
        """The genome build, such as GRCh38, if a file states it."""
        return next((source.build for source in self.sources if source.build), None)

    @property
    def notes(self) -> list[str]:
        """Sentences for the user about how the files and the lists of samples were read."""
        return [*self.opening_notes, *self.species.notes]

    def keeping(self, fields: Sequence[str]) -> Genotypes:
        """Return these genotypes with other `kept_fields`. Equal fields give the same object each time."""
        if tuple(fields) == tuple(self.kept_fields):
            return self
        return self._by_kept_fields.setdefault(tuple(fields), replace(self, kept_fields=fields))

    @cached_property
    def _by_kept_fields(self) -> dict[tuple[str, ...], Genotypes]:
        """Several traits share a decoding only if they read the same object."""
        return {}

    def sexes(self, samples: pd.Index[str]) -> Codes:
        """Return each sample's stated sex code."""
        return np.array(
            [self.stated_sexes.get(name, UNKNOWN_SEX) for name in samples.tolist()], dtype=np.int8
        )

    def map_blocks(
        self,
        function: Callable[[Calls], R],
        samples: pd.Index[str],
        *,
        keep_filtered: bool = False,
        annotate: bool = False,
        keep_info: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[R]:
        """Decode each block on `samples` and apply `function`, on all threads; results are in file order."""

        def select(source: Source, sites: Sites) -> None:
            if not source.names_are_final:
                self.species.rename(sites)
            drop(sites, sites["pos"] < 0, "negative position, PLINK's mark to skip it")
            self.selection(sites)
            if not keep_filtered:
                drop(sites, sites["failed_filter"], FAILED_FILTER)
            self.species.require_certain(sites)

        def run(task: tuple[Job, ChosenSamples]) -> tuple[R, float]:
            (decode, share_done), columns = task
            return function(decode().columns(columns)), share_done

        places = self.selection.places(self.species.name) if self.selection.is_partial else None
        requests = [
            Request(partial(select, each), annotate, keep_info, self.threads, self.kept_fields, places)
            for each in self.sources
        ]
        jobs = [
            replayed(
                self, (number, keep_filtered, annotate, keep_info), partial(source.jobs, requests[number])
            )
            for number, source in enumerate(self.sources)
        ]
        for result, share_done in stream_in_order(run, self._tasks(samples, jobs), self.threads):
            yield result
            if progress:
                progress("Reading genotypes", share_done)
        if progress:
            progress("Reading genotypes", 1.0)

    def _tasks(
        self, samples: pd.Index[str], jobs: list[Iterator[Job]]
    ) -> Iterator[tuple[Job, ChosenSamples]]:
        sizes = np.array([source.paths[0].stat().st_size for source in self.sources])
        shares = sizes / sizes.sum()
        befores = np.cumsum(shares) - shares
        for source, own, before, share in zip(self.sources, jobs, befores, shares, strict=True):
            columns = ChosenSamples(pd.Index(source.samples).get_indexer(samples), len(source.samples))
            empty = True
            for decode, share_done in own:
                empty = False
                yield (decode, float(before + share * share_done)), columns
            if empty:
                raise InputError(
                    f"{source.paths[0]} holds no variants. Leave it out, or copy it again if it is truncated."
                )
