"""One hit's test, direction and accuracy in a second cohort."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Codes, Floats, Trait
from gxgscan.followup import interaction_test
from gxgscan.followup.effects import describe
from gxgscan.followup.interaction import outcome_of
from gxgscan.models.null import NullModel
from gxgscan.result import write_tsv
from gxgscan.result.folder import check_outputs, write_outputs
from gxgscan.result.rows import combinations_of
from gxgscan.result.words import ABSENT, combination_label, counted, format_number, format_p, listed
from gxgscan.search.mdr import risk_maps

SAME_PEOPLE = "the same cell table as in the first cohort"


def retest(codes: Codes, first_cells: pd.DataFrame, trait: Trait, model: NullModel) -> dict[str, Any]:
    """`codes` are features x samples, and `first_cells` the hit's rows of the first run's `cells`."""
    levels = [f"level_{place + 1}" for place in range(len(codes))]
    first = first_cells.astype(dict.fromkeys(levels, int))
    test = interaction_test(codes, trait.values, model)
    cells, effects = describe(outcome_of(trait.values, model), codes[None])
    second = pd.DataFrame({name: cells[name][0] for name in [*levels, "n", "estimate", "predicted"]})
    # As in the search, a few people in one cell must not be able to make a result.
    p = float(np.maximum(test.p, test.p_solid))
    both = first.merge(second, on=levels, suffixes=("_first", ""))
    agreement = _agreement(both)
    is_unchanged = len(both) == len(first) and all(
        np.allclose(both[name], both[f"{name}_first"], equal_nan=True) for name in ["n", "estimate"]
    )
    return {
        "n": int(second["n"].sum()),
        "joint_carriers": int(effects["joint_carriers"][0]),
        "beta": effects["beta"][0],
        "se": effects["se"][0],
        "direction": None if np.isnan(test.p) or not agreement else "same" if agreement > 0 else "opposite",
        "p": p,
        "ba": _accuracy(first, levels, risk_maps([codes], model)[0]),
        "note": SAME_PEOPLE if is_unchanged else None,
    }


def holm(p: Floats) -> Floats:
    """Holm's correction over the p-values that are not NaN."""
    rising = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[rising] = np.maximum.accumulate(p[rising] * np.arange(len(rising), 0, -1)).clip(max=1)
    return adjusted


def _agreement(cells: pd.DataFrame) -> float:
    """Positive if the same cells lie above and below what the lower orders predict in both cohorts.

    In a 2 x 2 table its sign says whether the product terms agree. In larger tables that term may be
    near zero, and its sign chance, even where the interaction is strong.
    """
    departures = (cells["estimate_first"] - cells["predicted_first"]) * (
        cells["estimate"] - cells["predicted"]
    )
    return float((departures * cells["n_first"] * cells["n"] / (cells["n_first"] + cells["n"])).sum())


def _accuracy(first: pd.DataFrame, levels: list[str], grid: Floats) -> float:
    """The first cohort's high/low risk map as a classifier. Cells that it never saw are left out."""
    cells = first[(first[levels].to_numpy() < grid.shape[:-1]).all(axis=1)]
    _, positive, negative, _ = grid[tuple(cells[levels].to_numpy().T)].T
    high = cells["high_risk"].to_numpy(bool)
    if not positive.sum() or not negative.sum():
        return np.nan
    return float((positive[high].sum() / positive.sum() + negative[~high].sum() / negative.sum()) / 2)


# The outcome of `replicate`, in words and on disk.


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
