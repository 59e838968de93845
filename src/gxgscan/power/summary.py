"""A power study in a few lines of text."""

from __future__ import annotations

import pandas as pd

from gxgscan.power.running import pooled
from gxgscan.power.study import PowerResult
from gxgscan.result.detectable import TARGET_POWER
from gxgscan.result.words import counted

_LABELS = ["model", "form", "odds_ratio", "effective_ratio", "features", "tests", "samples"]


def summarise(result: PowerResult) -> str:
    """Return the power, type I error and sample sizes needed. A paper's study gets one row for each model."""
    table, whole_study = result.table, "study" in result.settings
    null = table["model"] == "null"
    parts = []
    for title, rows in [("Power", table[~null]), ("Type I error", table[null])]:
        if len(rows) and whole_study:
            by = ["model"] if title == "Power" else ["samples"]
            parts.append(f"{title}, %:\n{_side_by_side(pooled(rows, by), by)}")
        elif len(rows):
            shown = (
                rows.filter([*_LABELS, "method"])
                .dropna(axis=1, how="all")
                .assign(percent=_with_interval(rows))
            )
            parts.append(f"{title}, with 95% interval:\n{shown.to_string(index=False)}")
    if len(result.sample_sizes):
        lines = [_size_in_words(row) for _, row in result.sample_sizes.iterrows()]
        parts.append("\n".join([f"For {TARGET_POWER:.0%} power to reach the interaction verdict:", *lines]))
    return "\n\n".join(parts)


def _side_by_side(table: pd.DataFrame, by: list[str]) -> str:
    wide = table.pivot_table("rate", by, "method", sort=False).rename_axis(columns=None)
    return (100 * wide).round(1).reset_index().to_string(index=False)


def _with_interval(table: pd.DataFrame) -> list[str]:
    percents = 100 * table[["rate", "lower", "upper"]].to_numpy()
    return [f"{rate:.1f} ({lower:.1f}-{upper:.1f})" for rate, lower, upper in percents]


def _size_in_words(row: pd.Series) -> str:
    name, noun = row["model"], "SNPs"
    if pd.notna(row["form"]):
        name += (
            f" ({row['form']}, odds ratio {row['odds_ratio']:g}, effective ratio {row['effective_ratio']:g})"
        )
        noun = "genes"
    elif pd.notna(row["odds_ratio"]):
        name += f" (odds ratio {row['odds_ratio']:g})"
    among = counted(row["tests"], "test") if "tests" in row else f"{row['features']:,} {noun}"
    amount = "about" if row["enough"] else "more than"
    return (
        f"  {name} among {among} needs {amount} {row['samples']:,} samples "
        f"({row['hits']} of {row['replicates']} replicates reached it at that size)."
    )
