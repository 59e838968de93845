"""How variants are weighted and burdens binned, checked before any genotype is read."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import isfinite
from pathlib import Path
from typing import Any

from gxgscan.errors import InputError
from gxgscan.io.text import FilePath

SCHEMES = ("maf", "functional", "conservation", "effect")
SUBSETS = ("variants", "domains", "consequences")
_SCHEME_OF_OPTION = {
    "classes": "functional",
    "mask": "functional",
    "conservation": "conservation",
    "score_column": "conservation",
    "threshold": "conservation",
    "cut_points": "conservation",
}


@dataclass(frozen=True)
class CollapseOptions:
    """`gxgscan.collapse` describes each field."""

    genes: tuple[str, ...] = ()
    scheme: str = "maf"
    bins: int = 2
    max_maf: float = 0.01
    within_gene: bool = False
    subsets: str | None = None
    classes: tuple[str, ...] | None = None
    mask: str | None = None
    conservation: str | None = None
    score_column: str | None = None
    threshold: float | None = None
    cut_points: tuple[float, ...] | None = None
    min_match: float = 0.1

    def __post_init__(self) -> None:
        if self.scheme not in SCHEMES:
            raise InputError(f"--collapse must be one of {', '.join(SCHEMES)}; got {self.scheme!r}.")
        if self.bins not in (2, 3):
            raise InputError(f"--bins must be 2 or 3; got {self.bins}.")
        if not 0 < self.max_maf <= 0.5:
            raise InputError(f"--max-maf must be above 0 and at most 0.5; got {self.max_maf}. 1% is 0.01.")
        if not 0 <= self.min_match <= 1:
            raise InputError(f"--min-match must be from 0 to 1; got {self.min_match}.")
        if self.subsets is not None and (self.subsets not in SUBSETS or not self.within_gene):
            raise InputError(f"--subsets goes with --within-gene and is one of {', '.join(SUBSETS)}.")
        for name, scheme in _SCHEME_OF_OPTION.items():
            if getattr(self, name) is not None and self.scheme != scheme:
                raise InputError(f"--{name.replace('_', '-')} has no effect without --collapse {scheme}.")
        if self.classes and self.mask:
            raise InputError("--classes and --mask each say which variants count; give only one of them.")
        if self.scheme == "conservation":
            self._check_conservation()

    def _check_conservation(self) -> None:
        if (self.threshold is None) == (self.cut_points is None):
            raise InputError(
                "Conservation scores differ in scale, so give either --threshold (count the variants "
                "whose score reaches it) or --cut-points (bin each person's summed score)."
            )
        cuts = self.cut_points or ()
        rising = len(cuts) in (1, 2) and cuts[0] > 0 and list(cuts) == sorted(set(cuts))
        if cuts and not (rising and all(map(isfinite, cuts)) and self.bins <= len(cuts) + 1):
            raise InputError(
                f"--cut-points must be one rising positive number for two bins, or two for three; got {cuts}."
            )

    @property
    def info_field(self) -> str | None:
        """`conservation`, if it names an INFO field rather than a file."""
        return None if not self.conservation or Path(self.conservation).is_file() else self.conservation

    def as_json(self) -> dict[str, Any]:
        return {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(self).items()}


def as_paths(paths: FilePath | Sequence[FilePath] | None) -> tuple[str, ...]:
    return (os.fspath(paths),) if isinstance(paths, str | os.PathLike) else tuple(map(str, paths or ()))


def as_names(names: str | Sequence[str] | None) -> tuple[str, ...] | None:
    parts = ",".join([names] if isinstance(names, str) else names or ()).split(",")
    return tuple(part.strip() for part in parts if part.strip()) or None
