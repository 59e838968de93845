"""Each hit's test, direction and accuracy in a second cohort, and the outcome in words and on disk."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import MISSING, Codes, Features, Floats
from gxgscan.followup import describe_combination
from gxgscan.models import NullModel
from gxgscan.result import Result, claim_folder, save_folder, write_tsv
from gxgscan.result.rows import Names, combinations_of, rows_of, signal_numbers
from gxgscan.result.words import (
    ABSENT,
    combination_label,
    counted,
    format_count,
    format_number,
    format_p,
    listed,
)
from gxgscan.search.mdr import risk_maps
from gxgscan.settings import Z_95

SAME_PEOPLE = "the same cell table as in the first cohort"
CAVEATS = ("confounded", "scale-dependent")
"""The verdicts of the second cohort's own run that stand in the place of a replication."""
_COLUMNS = ["n", "joint_carriers", "beta_first", "beta", "se", "direction", "p", "p_adj", "ba_first", "ba"]


def retest_hits(
    first: Result, hits: pd.DataFrame, second: Result, features: Features, model: NullModel
) -> pd.DataFrame:
    """Return the table of a replication.

    `second` is the second cohort's run of just the hits, and `features` and `model` are that run's.
    """
    tests = pd.DataFrame(
        [_retest_hit(first, second, names, features, model) for names in combinations_of(hits)]
    )
    tests = tests.reindex(columns=[*_COLUMNS, "note", "caveat"]).assign(ba_first=hits["ba_test"])
    tests = tests.astype({"n": "Int64", "joint_carriers": "Int64", "direction": "str", "note": "str"})
    tests["p_adj"] = holm(tests["p"].to_numpy(np.float64))
    passes, caveats = tests["p_adj"] <= second.record.alpha, tests.pop("caveat")
    outcomes = {
        "same-cohort": tests["note"] == SAME_PEOPLE,
        "untestable": tests["p"].isna(),
        "opposite": passes & (tests["direction"] == "opposite"),
        **{caveat: (caveats == caveat) & (tests["direction"] != "opposite") for caveat in CAVEATS},
        "replicated": passes & (tests["direction"] == "same"),
        "significant": passes,
    }
    verdict = np.select(list(outcomes.values()), list(outcomes), "not-replicated")
    head = hits.filter(regex=r"^(order|feature_\d+)$").assign(verdict=verdict, verdict_first=hits["verdict"])
    return pd.concat([head, tests, signal_numbers(hits).astype("Int64")], axis=1)


def _retest_hit(
    first: Result, second: Result, names: Names, features: Features, model: NullModel
) -> dict[str, Any]:
    """Return one hit's columns: those of `retest`, improved by what the second cohort's own run found."""
    before = _row_of(first.table, names) | _row_of(first.statistics, names) | _row_of(first.effects, names)
    row: dict[str, Any] = {"beta_first": before.get("beta", np.nan)}
    codes = features.dense([features.names.index(name) for name in names])
    if absent := [name for name, levels in zip(names, codes, strict=True) if (levels == MISSING).all()]:
        return row | {"note": f"no usable variant of {listed(absent, 6)}"}
    if (codes != MISSING).all(axis=0).any():
        is_rounded = first.run["format_version"] == 1 and model.n_cases is None
        exposure, cells = first.record.exposure, rows_of(first.cells, names)
        is_continuous = exposure in names and bool(first.run.get("exposure"))
        # More than two categories of an exposure have no order, so their product has no meaning.
        ordered = exposure not in names or is_continuous or len(first.run["levels"][exposure]) <= 2
        row |= retest(codes, cells, model, is_rounded=is_rounded, ordered=ordered)
        # The run's own test also knows of curved covariates, lead variants and an exposure's exact values.
        if tested := _row_of(second.statistics, names):
            row |= {name: tested[name] for name in ("joint_carriers", "beta", "se")}
            row["p"] = np.maximum(
                tested["p_interaction"], 0 if is_continuous else row["p_without_sparse_cells"]
            )
        # Cell means know nothing of confounders, so an adjusted product term that is clear in both decides.
        is_clear = abs(row["beta"]) > Z_95 * row["se"] and abs(row["beta_first"]) > Z_95 * before.get(
            "se", np.nan
        )
        if (
            is_continuous
            or cells.empty
            or (is_clear and tested.get("p_product", 1) <= tested.get("p_cells", 0))
        ):
            row["direction"] = _direction(row["beta"] * row["beta_first"])
        if row["n"] == before.get("n") and np.isclose(row["beta"], row["beta_first"], rtol=1e-9, atol=0):
            row["note"] = SAME_PEOPLE
    if np.isnan(row.get("p", np.nan)):
        return row | {"note": "too few samples in the joint cells"}
    judged = _row_of(second.table, names)
    if judged.get("verdict") in CAVEATS and not row["note"]:
        reason = second.signals.set_index("signal")["reason"].get(judged["signal"])
        row |= {"caveat": judged["verdict"], "note": reason}
    if cells.empty and not row["direction"]:
        row["note"] = row["note"] or "the first run has no effect to compare with"
    return row


def _row_of(table: pd.DataFrame, names: Names) -> dict[Any, Any]:
    """Return a table's row about one combination, or nothing if it has none."""
    rows = rows_of(table, names)
    return rows.iloc[0].to_dict() if len(rows) else {}


def _direction(agreement: float) -> str | None:
    return "same" if agreement > 0 else "opposite" if agreement < 0 else None


def retest(
    codes: Codes,
    first_cells: pd.DataFrame,
    model: NullModel,
    *,
    is_rounded: bool = False,
    ordered: bool = True,
) -> dict[str, Any]:
    """Return one hit's columns. `codes` are features x samples, and `first_cells` its first cell table.

    Format 1 rounded that table's means and withheld those of small cells, and then it `is_rounded`.
    `ordered` is as in `interaction_test`.
    """
    levels = [f"level_{place + 1}" for place in range(len(codes))]
    first = first_cells.reindex(columns=[*levels, "n", "estimate", "predicted", "high_risk"]).astype(
        dict.fromkeys(levels, int)
    )
    test, cells, effects = describe_combination(codes, model, ordered=ordered)
    second = cells[[*levels, "n", "estimate", "predicted"]]
    # As in the search, a few people in one cell must not be able to make a result.
    p = float(np.maximum(test.p, test.p_without_sparse_cells))
    both = first.merge(second, on=levels, suffixes=("_first", ""))
    agreement = _agreement(both)
    same_sizes = len(both) == len(first) == len(second) and (both["n"] == both["n_first"]).all()
    is_unchanged = same_sizes and (is_rounded or np.allclose(both["estimate"], both["estimate_first"]))
    return {
        "n": int(second["n"].sum()),
        "joint_carriers": int(effects["joint_carriers"]),
        "beta": effects["beta"],
        "se": effects["se"],
        "direction": None if np.isnan(test.p) else _direction(agreement),
        "p": p,
        "p_without_sparse_cells": test.p_without_sparse_cells,
        "ba": _accuracy(first, levels, risk_maps([codes], model)[0]),
        "note": SAME_PEOPLE if is_unchanged else None,
    }


def holm(p: Floats) -> Floats:
    """Return Holm's correction over the p-values that are not NaN."""
    rising = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[rising] = np.maximum.accumulate(p[rising] * np.arange(len(rising), 0, -1)).clip(max=1)
    return adjusted


def _agreement(cells: pd.DataFrame) -> float:
    """Return a positive number if the same cells lie above and below their predictions in both cohorts.

    In a 2 x 2 table its sign says whether the product terms agree. In larger tables that term may be
    near zero, and its sign chance, even where the interaction is strong.
    """
    departures = (cells["estimate_first"] - cells["predicted_first"]) * (
        cells["estimate"] - cells["predicted"]
    )
    return float((departures * cells["n_first"] * cells["n"] / (cells["n_first"] + cells["n"])).sum())


def _accuracy(first: pd.DataFrame, levels: list[str], grid: Floats) -> float:
    """Return the balanced accuracy of the first cohort's risk map. Cells without a class are left out."""
    first = first.dropna(subset="high_risk")
    cells = first[(first[levels].to_numpy() < grid.shape[:-1]).all(axis=1)]
    _, positive, negative, _ = grid[tuple(cells[levels].to_numpy().T)].T
    high = cells["high_risk"].to_numpy(bool)
    if not positive.sum() or not negative.sum():
        return np.nan
    return float((positive[high].sum() / positive.sum() + negative[~high].sum() / negative.sum()) / 2)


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
        inputs = [Path(self.run["directory"], path) for path in self.run["inputs"]]
        with save_folder(Path(folder) / RECORD_FILE, self.run, force=force, inputs=inputs) as staging:
            for name, file in TABLE_FILES.items():
                write_tsv(getattr(self, name), staging / file)

    @staticmethod
    def claim(folder: Path, *, force: bool, inputs: Sequence[Path]) -> AbstractContextManager[None]:
        """Check, before any work, that `save` may write here, and hold the folder meanwhile."""
        return claim_folder(folder / RECORD_FILE, TABLE_FILES.values(), force=force, inputs=inputs)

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
            **({"signal": list(map(format_count, table["signal"]))} if table["signal"].count() else {}),
            "verdict": table["verdict"],
            "combination": labels,
            "direction": table["direction"].fillna(ABSENT),
            **{name: table[name].map(format_p) for name in ["p", "p_adj"]},
            **{name: table[name].map(format_number) for name in ["ba_first", "ba"]},
            **({"note": table["note"].fillna("")} if table["note"].notna().any() else {}),
        }
        text = [textwrap.fill(paragraph, 100) for paragraph in paragraphs]
        return "\n\n".join([*text, pd.DataFrame(shown).to_string(index=False)])
