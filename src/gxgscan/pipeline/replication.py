"""The outcome of `replicate`, in words and on disk."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.result import write_tsv
from gxgscan.result.outputs import check_outputs, write_outputs
from gxgscan.result.rows import combinations_of
from gxgscan.result.words import ABSENT, combination_label, counted, format_number, format_p, listed

TABLE_FILES = {
    "table": "replication.tsv",
    "variants": "replication_variants.tsv",
    "excluded": "replication_excluded.tsv",
}
RECORD_FILE = "replication.json"


@dataclass(frozen=True, repr=False, eq=False)
class Replication:
    """A run's hits, tested in a second cohort. It holds no individual's genotypes or trait values."""

    table: pd.DataFrame
    """One row per hit. Columns that end in `_first` are the first cohort's."""
    variants: pd.DataFrame
    """What became of each variant behind the hits."""
    excluded: pd.DataFrame
    """Each dropped sample or covariate, with its reason."""
    run: dict[str, Any]
    """Inputs, settings, counts and notes."""

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write `replication.tsv` and its companions. `folder` may be the first run's."""
        with write_outputs(Path(folder) / RECORD_FILE, self.run, force=force) as staging:
            for name, file in TABLE_FILES.items():
                write_tsv(getattr(self, name), staging / file)

    @staticmethod
    def check_folder(folder: Path, *, force: bool) -> None:
        """Refuse, before any work, a folder that `save` would."""
        check_outputs(folder / RECORD_FILE, TABLE_FILES.values(), force=force)

    def __repr__(self) -> str:
        table, labels = self.table, [combination_label(names) for names in combinations_of(self.table)]
        replicated = table["verdict"] == "replicated"
        headline = f"Replicated: {replicated.sum():,} of {len(table):,}"
        if replicated.any():
            headline += f" ({listed([labels[row] for row in table.index[replicated]], 3)})"
        statuses = [f"{count:,} {status}" for status, count in self.variants["status"].value_counts().items()]
        paragraphs = [
            headline,
            f"Tested in {counted(self.run['trait']['samples'], 'sample')}, and corrected for "
            f"{counted(int(table['p'].notna().sum()), 'test')}. Variants: {'; '.join(statuses)}.",
            *self.run["notes"],
        ]
        shown = {
            "verdict": table["verdict"],
            "combination": labels,
            "direction": table["direction"].fillna(ABSENT),
            **{name: table[name].map(format_p) for name in ["p", "p_adj"]},
            **{name: table[name].map(format_number) for name in ["ba_first", "ba"]},
            **({"note": table["note"].fillna("")} if table["note"].notna().any() else {}),
        }
        text = [textwrap.fill(paragraph, 100) for paragraph in paragraphs]
        return "\n\n".join([*text, pd.DataFrame(shown).to_string(index=False)])
