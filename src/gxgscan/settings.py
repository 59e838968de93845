"""What to search, and apart from that, where to run it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from gxgscan.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

FilePath = str | os.PathLike[str]
MAX_ORDER = 6
SIGNIFICANCE = 0.05


def parse_orders(order: int | str | range | tuple[int, ...] | list[int]) -> tuple[int, ...]:
    """Orders in rising sequence, from `2`, `"1-4"`, `"1,3"` or a sequence."""
    try:
        if isinstance(order, range | tuple | list):
            orders = {int(each) for each in order}
        else:
            spans = [part.split("-", 1) for part in str(order).split(",")]
            orders = {k for span in spans for k in range(int(span[0]), min(int(span[-1]), MAX_ORDER + 1) + 1)}
    except ValueError:
        orders = set()
    if not orders or min(orders) < 1 or max(orders) > MAX_ORDER:
        raise InputError(f"The order must be from 1 to {MAX_ORDER}, such as 2 or 1-4; got {order!r}.")
    return tuple(sorted(orders))


@dataclass(frozen=True)
class ScanSettings:
    """Everything that decides a scan's results. `gxgscan.scan` describes each field."""

    orders: tuple[int, ...] = (2,)
    score: Literal["ig", "ba"] = "ig"
    n_permutations: int = 1000
    folds: int = 10
    top: int = 1000
    pointwise: int = 0
    seed: int = 1
    screen: int | None = None
    anchor: tuple[str, ...] | None = None
    between: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    combinations: tuple[tuple[str, ...], ...] | None = None
    follow_up: bool = True

    def __post_init__(self) -> None:
        if self.score not in ("ig", "ba"):
            raise InputError(f"The score must be ig or ba; got {self.score!r}.")
        for name, least in [("n_permutations", 0), ("folds", 0), ("top", 1), ("pointwise", 0), ("seed", 0)]:
            if not least <= getattr(self, name) < 2**63:
                raise InputError(f"{name} must be a whole number from {least}; got {getattr(self, name)}.")
        if self.folds == 1:
            raise InputError("Cross-validation needs at least 2 folds; give 0 to turn it off.")
        if self.screen is not None and self.screen < max(self.orders):
            raise InputError(f"Order {max(self.orders)} needs a screen of at least that many SNPs.")
        if len(given := self.restrictions) > 1:
            raise InputError(f"{given[0]} and {given[1]} each restrict the search; give only one of them.")

    @property
    def restrictions(self) -> list[str]:
        names = ["screen", "anchor", "between", "combinations"]
        return [name for name in names if getattr(self, name) is not None]


@dataclass(frozen=True)
class Execution:
    """Where and how a scan runs. None of it changes a result."""

    threads: int | None = None
    """None uses every CPU that this process may use."""
    client: Client | None = None
    part: tuple[int, int] = (1, 1)
    """Part I of N, from 1."""
    checkpoint: Path | None = None
    """A file that holds the finished blocks. A search continues from it if it exists."""
    progress: Callable[[str, float], None] | None = None
    """Called with the stage's name and the share of it that is done."""
    max_hours: float = 24.0
    """A search estimated to take longer is refused."""
    max_memory_gb: float | None = None
    """A search estimated to need more is refused. None is this machine's memory."""


@dataclass(frozen=True)
class QcSettings:
    """Which samples and variants to drop. The defaults here drop only records that failed FILTER."""

    geno: float = 1.0
    """The largest share of missing calls that a variant may have."""
    mind: float = 1.0
    """The largest share of missing calls that a sample may have."""
    maf: float = 0.0
    """The smallest minor allele frequency."""
    mac: int = 0
    """The smallest minor allele count."""
    hwe: float = 0.0
    """The smallest p of the exact Hardy-Weinberg test, taken in the controls of a binary trait."""
    hwe_midp: bool = False
    test_missing: float = 0.0
    """The smallest p of the test that a variant's missing calls are unrelated to the trait."""
    keep_filtered: bool = False
    """Keep records whose FILTER is neither PASS nor empty."""

    def __post_init__(self) -> None:
        for name, most in [("geno", 1), ("mind", 1), ("maf", 0.5), ("hwe", 1), ("test_missing", 1)]:
            if not 0 <= getattr(self, name) <= most:
                raise InputError(
                    f"--{name.replace('_', '-')} must be from 0 to {most}; got {getattr(self, name)}."
                )
        if self.mac < 0:
            raise InputError(f"--mac must be a whole number from 0; got {self.mac}.")

    @classmethod
    def for_genes(cls, **changes: Any) -> QcSettings:
        """GxGrare's QC. A burden takes a missing call for no variant, so missingness is tested too."""
        return replace(cls(geno=0.05, hwe=1e-6, test_missing=1e-5), **_given(changes))

    @classmethod
    def for_snps(cls, **changes: Any) -> QcSettings:
        """No thresholds: the score of a SNP combination allows for missing calls itself."""
        return cls(**_given(changes))


def _given(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if value is not None}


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
class CollapseSettings:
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
