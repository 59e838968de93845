"""Everything that decides a run's results, as plain values that can be saved and replayed."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gxgscan.errors import InputError
from gxgscan.io.tables import read_names, read_rows
from gxgscan.pipeline.cohort import Cohort
from gxgscan.settings import ScanSettings, parse_orders


@dataclass(frozen=True)
class Recipe:
    cohort: Cohort
    qc: dict[str, Any]
    """The fields of `QcSettings` that differ from the defaults."""
    search: dict[str, Any]
    """The search options as they were typed."""
    collapse: dict[str, Any] | None = None
    """Keyword arguments of `collapse`. None searches SNPs."""
    common_snps: dict[str, Any] = field(default_factory=dict)
    """The `files`, least `maf` and `extract` list of the SNPs that burdens are searched against."""

    def as_json(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(json.dumps(asdict(self), default=str))
        return record

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Recipe:
        return cls(**record | {"cohort": Cohort(**record["cohort"])})

    def settings(self) -> ScanSettings:
        """The search's settings, with each list of names read."""
        typed = self.search
        return ScanSettings(
            orders=parse_orders(typed["order"]),
            n_permutations=typed["permutations"],
            **{name: typed[name] for name in ["score", "folds", "top", "pointwise", "seed"]},
            screen=typed.get("screen"),
            anchor=_names(typed["anchor"], "--anchor") if "anchor" in typed else None,
            between=_two_sets(*typed["between"]) if "between" in typed else None,
            combinations=_combinations(typed["combinations"]) if "combinations" in typed else None,
            follow_up=not typed.get("no_follow_up"),
        )


def _names(text: str, option: str) -> tuple[str, ...]:
    """The names in a file, or else those between the commas of `text`."""
    names = [name.strip() for name in text.split(",")]
    if len(names) == 1 and Path(text).is_file():
        names = read_names(text)
    if not any(names):
        raise InputError(f"{option} {text} holds no name. Give names with commas between, or a file of them.")
    return tuple(dict.fromkeys(filter(None, names)))


def _two_sets(first: str, second: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return _names(first, "--between"), _names(second, "--between")


def _combinations(path: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(row) for row in read_rows(path))
