"""One or several genotype files as one stream of calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Integers
from gxgscan.errors import InputError
from gxgscan.execution import stream_in_order
from gxgscan.io.genotypes.calls import Calls, Sites, drop
from gxgscan.io.genotypes.selection import VariantSelection
from gxgscan.io.genotypes.source import UNKNOWN_SEX, Job, Request, Source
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
    updated_sexes: Mapping[str, int]
    settings: dict[str, Any]
    """The reading options that were given, as JSON values."""
    threads: int

    def __post_init__(self) -> None:
        for source in self.sources[1:]:
            differing = set(source.samples).symmetric_difference(self.samples).difference(self.unselected)
            if differing:
                raise InputError(
                    f"{source.paths[0]} and {self.sources[0].paths[0]} must hold the same samples, but "
                    f"{len(differing):,} are in only one, such as {examples(sorted(differing))}. "
                    "Use `keep` with the samples that they share."
                )

    def __repr__(self) -> str:
        files = ", ".join(source.paths[0].name for source in self.sources)
        return f"<Genotypes of {len(self.samples):,} samples: {files}>"

    @property
    def paths(self) -> list[Path]:
        """Every file that is read."""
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

    def sexes(self, samples: pd.Index[str]) -> Codes:
        """PLINK's sex codes, from `update_sex` or else from the files' own sample tables."""
        tables = [*(source.stated_sexes() for source in reversed(self.sources)), self.updated_sexes]
        known = {name: sex for table in tables for name, sex in table.items() if sex != UNKNOWN_SEX}
        return np.array([known.get(name, UNKNOWN_SEX) for name in samples], dtype=np.int8)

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

        def select(sites: Sites) -> None:
            drop(sites, sites["pos"] < 0, "negative position, PLINK's mark to skip it")
            self.selection(sites)
            if not keep_filtered:
                drop(sites, sites["failed_filter"], FAILED_FILTER)

        def run(task: tuple[Job, Integers]) -> tuple[R, float]:
            (decode, share_done), columns = task
            return function(decode().columns(columns)), share_done

        request = Request(select, annotate, keep_info, self.threads)
        for result, share_done in stream_in_order(run, self._tasks(samples, request), self.threads):
            yield result
            if progress:
                progress("Reading genotypes", share_done)
        if progress:
            progress("Reading genotypes", 1.0)

    def _tasks(self, samples: pd.Index[str], request: Request) -> Iterator[tuple[Job, Integers]]:
        sizes = np.array([source.paths[0].stat().st_size for source in self.sources])
        shares = sizes / sizes.sum()
        for source, before, share in zip(self.sources, np.cumsum(shares) - shares, shares, strict=True):
            columns = pd.Index(source.samples).get_indexer(samples).astype(np.int64)
            empty = True
            for decode, share_done in source.jobs(request):
                empty = False
                yield (decode, float(before + share * share_done)), columns
            if empty:
                raise InputError(
                    f"{source.paths[0]} holds no variants. Leave it out, or copy it again if it is truncated."
                )
