"""The table that the set tests give, and how it is printed and saved."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Trait
from gxgscan.result import save_folder, write_tsv
from gxgscan.result.overview import as_text, describe_trait, overview_of_samples, structure_lines
from gxgscan.result.words import counted, format_p
from gxgscan.settings import (
    SET_TESTS,
)

RECORD_FILE = "sets.json"
TABLE_FILES = {"table": "sets.tsv", "excluded": "excluded.tsv"}
_ROWS_SHOWN = 10
_REASONS_SHOWN = 20


@dataclass(frozen=True, repr=False, eq=False)
class SetResult:
    """The results of `set_tests`. Printing it shows the leading sets."""

    table: pd.DataFrame
    """One row per set, sorted by its smallest p-value."""
    excluded: pd.DataFrame
    """Each dropped sample, variant, set or covariate, with its reason."""
    run: dict[str, Any]
    """The contents of `sets.json`: inputs, settings and counts."""
    overview: str
    """A few lines that say which samples were analysed, and what was left out."""

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write `sets.tsv`, `excluded.tsv` and `sets.json`. `force` replaces an earlier result's files."""
        record_path = Path(folder) / RECORD_FILE
        with save_folder(record_path, self.run, force=force, inputs=self.run["inputs"]) as staging:
            for name, file in TABLE_FILES.items():
                write_tsv(getattr(self, name), staging / file)

    def __repr__(self) -> str:
        significant = (self.table["p_adj"] <= self.run["settings"]["alpha"]).sum()
        head = self.table.head(_ROWS_SHOWN)
        shown = head[["set", "n_variants", "carriers"]].copy()
        for name in ["p_adj", *_p_columns(head)]:
            marks = ["<" if name in bounds.split(",") else "" for bounds in head["upper_bounds"].fillna("")]
            shown[name] = [mark + format_p(p) for mark, p in zip(marks, head[name], strict=True)]
        return (
            f"Significant, corrected for all sets and tests: {significant:,} of "
            f"{counted(len(self.table), 'set')}.\n" + shown.to_string(index=False)
        )


def corrected_and_sorted(table: pd.DataFrame) -> pd.DataFrame:
    """Add `p_adj`, Bonferroni's correction of a set's smallest p for every set and test, and sort by it.

    Sets that reach the same upper bound are sorted by their large-sample p-values.
    """
    p_values = table[_p_columns(table)]
    smallest = p_values.min(axis=1)
    table.insert(4, "p_adj", (smallest * p_values.count().sum()).clip(upper=1))
    marks, tie_breaks = [], np.zeros(len(table))
    large_sample = table.filter(like="_asymptotic").min(axis=1)
    for row, bounds in enumerate(table["upper_bounds"]):
        is_bound = any(name in p_values and table[name][row] == smallest[row] for name in bounds)
        marks.append(",".join(["p_adj", *bounds] if is_bound else bounds) or None)
        tie_breaks[row] = large_sample[row] if is_bound else 0
    table["upper_bounds"] = pd.array(marks, dtype="str")
    return table.iloc[np.lexsort([tie_breaks, smallest.to_numpy()])].reset_index(drop=True)


def _p_columns(table: pd.DataFrame) -> list[str]:
    return [f"p_{name}" for name in SET_TESTS if f"p_{name}" in table]


def describe_inputs(counts: dict[str, Any], trait: Trait, excluded: pd.DataFrame) -> str:
    """Return `SetResult.overview`."""
    lines = overview_of_samples(counts, describe_trait(trait))
    lines.append(("Variants", f"{counts['variants_kept']:,} kept, of {counts['variants_read']:,} read"))
    lines += structure_lines(trait)
    if "pairs_listed" in counts:
        matched = f"{counts['pairs_matched']:,} of the {counts['pairs_listed']:,} listed matched the genes"
        repeated = (
            f"; {counted(counts['pairs_repeated'], 'repeat')} dropped" if counts["pairs_repeated"] else ""
        )
        lines.append(("Pairs", matched + repeated))
    left_out = excluded.query("kind != 'sample'").groupby(["kind", "reason"], sort=False)
    for (kind, reason), rows in islice(left_out, _REASONS_SHOWN):
        lines.append(
            ("Left out", f"{counted(len(rows), 'set' if kind == 'feature' else str(kind))}: {reason}")
        )
    if left_out.ngroups > _REASONS_SHOWN:
        lines.append(("Left out", "more, for the reasons in excluded.tsv"))
    return as_text(lines)
