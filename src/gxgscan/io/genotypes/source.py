"""What the reader of each genotype format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.genotypes.calls import Calls, Sites

T = TypeVar("T")
R = TypeVar("R")

UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
SEX_CODES = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}


@dataclass(frozen=True)
class FileOptions:
    """What a file cannot say of itself. `read_genotypes` describes each field."""

    chr_set: int | None = None
    hard_call_threshold: float = 0.1
    bgen_ref: Literal["first", "last"] | None = None
    sample: Path | None = None
    not_genotypes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.hard_call_threshold < 0.5:
            raise InputError(
                f"--hard-call-threshold must be from 0 to below 0.5; got {self.hard_call_threshold}."
            )
        if self.chr_set is not None and self.chr_set < 1:
            raise InputError(f"--chr-set is the number of autosomes, from 1; got {self.chr_set}.")
        if self.bgen_ref not in (None, "first", "last"):
            raise InputError(f"--bgen-ref must be first or last; got {self.bgen_ref!r}.")


@dataclass(frozen=True)
class Request:
    """What one pass over a file needs."""

    select: Callable[[Sites], None]
    """Marks the unwanted sites as dropped, so that their calls need not be decoded."""
    annotate: bool
    keep_info: bool
    threads: int


class Job(NamedTuple):
    """The decoding of one block, which may run on any thread."""

    decode: Callable[[], Calls]
    share_done: float


class Source(ABC):
    """One opened genotype file or file set."""

    paths: list[Path]
    """Every file that is read; the one with the genotypes is first."""
    samples: list[str]
    own_table: pd.DataFrame | None = None
    own_trait: str | None = None
    plink_coding = False
    annotated = False
    mixes_in_traits = False
    """A column coded 0, 1, 2 may be a trait or covariate that was taken for a variant."""
    half_calls = 0
    """Those that were counted on opening; other readers mark each in its block."""
    info_numbers: Mapping[str, str] = {}
    """The declared INFO fields, each with its `Number`."""
    max_maf: float | None = None
    """Set if commoner variants were left out of the file."""

    @abstractmethod
    def jobs(self, request: Request) -> Iterator[Job]:
        """The file's blocks in order, each on all of its samples."""

    def stated_sexes(self) -> dict[str, int]:
        """Sex by sample ID. 1 and 2 mean male and female only in PLINK's and Oxford's own files."""
        if self.own_table is None or (self.mixes_in_traits and not self.plink_coding):
            return {}
        columns = [column for name, column in self.own_table.items() if str(name).upper() == "SEX"]
        return {
            str(name): SEX_CODES.get(cell.lower(), UNKNOWN_SEX)
            for each in columns
            for name, cell in each.items()
        }


class VcfLike(Source):
    @abstractmethod
    def site_blocks(self, request: Request) -> Iterator[Sites]:
        """The sites alone, for which the file needs no samples."""


def damaged(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path} is truncated or corrupt: {str(cause).strip().rstrip('.')}. Copy or write the file again."
    )


def ordered_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map` on threads. Unlike an executor's, it reads only a few items ahead, which bounds memory."""
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
