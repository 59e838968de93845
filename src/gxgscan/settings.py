"""What to search, and apart from that, where to run it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gxgscan.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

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
