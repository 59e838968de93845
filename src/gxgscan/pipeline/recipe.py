"""Everything that decides a run's results, as plain values that can be saved and replayed."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from gxgscan.pipeline.cohort import Cohort
from gxgscan.pipeline.targets import read_targets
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
    """The `files`, `least_maf` and file of `names` of the SNPs that burdens are searched against."""

    def check(self) -> None:
        """Refuse a mistyped option or a missing list before any long work."""
        self.settings(read_targets(self.search)[0])

    def as_json(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(json.dumps(asdict(self), default=str))
        return record

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Recipe:
        fields: dict[str, Any] = record | {"cohort": Cohort(**record["cohort"])}
        return cls(**fields)

    def settings(self, targets: dict[str, Any]) -> ScanSettings:
        """`targets` are from `read_targets`."""
        typed = self.search
        return ScanSettings(
            orders=parse_orders(typed["order"]),
            n_permutations=typed["permutations"],
            **{name: typed[name] for name in ["score", "folds", "top", "pointwise", "seed"]},
            screen=typed.get("screen"),
            follow_up=not typed.get("no_follow_up"),
            **targets,
        )
