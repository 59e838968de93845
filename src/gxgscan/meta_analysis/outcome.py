"""A finished meta-analysis, in words and on disk."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.meta_analysis.alignment import LEFT_OUT
from gxgscan.result import claim_folder, save_folder, write_tsv
from gxgscan.result.record import FAMILY_WORDINGS
from gxgscan.result.rows import combinations_of
from gxgscan.result.words import combination_label, counted, format_interval, format_p, listed
from gxgscan.settings import Z_95

TABLE_FILES = {"table": "meta.tsv", "cohorts": "meta_cohorts.tsv", "features": "meta_features.tsv"}
FIGURE_FILES = ["forest.svg", "forest.png"]
RECORD_FILE = "meta.json"
_ROWS_SHOWN = 10
_OTHER_VERDICTS = {
    "linked": "significant, but with features so close that one untyped variant could fake it",
    "scale-dependent": "significant, but on another scale the main effects could explain it",
    "unresolved": "significant only through a few people",
}


@dataclass(frozen=True, repr=False, eq=False)
class MetaAnalysis:
    """The pooled interactions of several cohorts. It holds no individual's genotypes or trait values."""

    table: pd.DataFrame
    """One row per combination, the strongest first."""
    cohorts: pd.DataFrame
    """Each cohort's own effect for each combination, after alignment."""
    features: pd.DataFrame
    """How each feature of each cohort was matched and aligned."""
    run: dict[str, Any]
    """The cohorts, the unit of `beta`, the number of tests, and notes."""

    @property
    def effect_label(self) -> str:
        """What the summary and the forest plot show: a ratio, or else `beta` in its unit."""
        unit: str = self.run["unit"]
        scale = FAMILY_WORDINGS[self.run["trait"]["family"]].effect_scale
        return unit.replace(scale, f"{scale.split()[1]} ratio") if self.is_ratio else f"effect, in {unit}"

    @property
    def is_ratio(self) -> bool:
        """Whether `beta` is the logarithm of a ratio."""
        return bool(self.run["unit"].startswith("log "))

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write `meta.tsv`, its companions and the forest plot.

        Parameters
        ----------
        folder
            Made if it does not exist.
        force
            Replace an earlier meta-analysis that is there.
        """
        from gxgscan.plot.forest_plot import save_forest

        with save_folder(Path(folder) / RECORD_FILE, self.run, force=force) as staging:
            for name, file in TABLE_FILES.items():
                write_tsv(getattr(self, name), staging / file)
            save_forest(self, [staging / file for file in FIGURE_FILES])

    @staticmethod
    def claim(folder: Path, *, force: bool, inputs: Sequence[Path] = ()) -> AbstractContextManager[None]:
        """Check, before any work, that `save` may write here, and hold the folder meanwhile."""
        return claim_folder(
            folder / RECORD_FILE, [*TABLE_FILES.values(), *FIGURE_FILES], force=force, inputs=inputs
        )

    def __repr__(self) -> str:
        paragraphs = [self._headline(), self._pooled(), *self._warnings(), *self.run["notes"]]
        rows = self.table[self.table["verdict"] != "untestable"].head(_ROWS_SHOWN)
        limits = rows["beta"].to_numpy()[:, None] + np.outer(rows["se"], [0, -Z_95, Z_95])
        shown = {
            "verdict": rows["verdict"],
            "combination": [combination_label(names) for names in combinations_of(rows)],
            "cohorts": rows["cohorts"],
            "effect (95% interval)": [
                format_interval(*each) for each in (np.exp(limits) if self.is_ratio else limits)
            ],
            **{name: rows[name].map(format_p) for name in ["p_interaction_adj", "p_heterogeneity"]},
        }
        text = [textwrap.fill(paragraph, 100) for paragraph in paragraphs]
        return "\n\n".join([*text, pd.DataFrame(shown).to_string(index=False)] if len(rows) else text)

    def _headline(self) -> str:
        found = self.table[self.table["verdict"] == "interaction"]
        if found.empty:
            return "No interaction found"
        labels = [combination_label(names) for names in combinations_of(found)]
        return f"{counted(len(found), 'interaction')} found: {listed(labels, 3)}"

    def _pooled(self) -> str:
        cohorts = self.run["cohorts"]
        in_all = int((self.table["cohorts"] == len(cohorts)).sum())
        return (
            f"Pooled {counted(sum(each['samples'] for each in cohorts), 'sample')} from "
            f"{listed([each['name'] for each in cohorts])}, and corrected for "
            f"{counted(self.run['tests'], 'test')}, of which every cohort could make {in_all:,}. "
            f"The table gives the interaction {self.effect_label}."
        )

    def _warnings(self) -> list[str]:
        table, status = self.table, self.features["status"]
        sentences = [
            f"{counted(count, 'row is', 'rows are')} {verdict}: {meaning}."
            for verdict, meaning in _OTHER_VERDICTS.items()
            if (count := int((table["verdict"] == verdict).sum()))
        ]
        by_wald_alone = (table["verdict"] == "not-significant") & (
            table["p"] * self.run["tests"] <= self.run["alpha"]
        )
        if count := int(by_wald_alone.sum()):
            sentences.append(
                f"{counted(count, 'row')} would pass by p, but not by the runs' own tests, which also allow "
                "for a skewed trait and an uneven variance."
            )
        found = table[table["verdict"] == "interaction"]
        differing = found[found["p_heterogeneity"] * len(found) <= self.run["alpha"]]
        if labels := [combination_label(names) for names in combinations_of(differing)]:
            sentences.append(f"The cohorts' effects differ by more than chance for {listed(labels, 3)}.")
        if count := int(status.str.endswith("sign reversed").sum()):
            sentences.append(
                f"The sign was reversed for {counted(count, 'feature')} of which a cohort counted the "
                "other allele or level."
            )
        if len(lost := self.features.loc[status.str.startswith(LEFT_OUT), "name"]):
            sentences.append(
                f"A cohort's results were left out for {counted(len(lost), 'feature')} that could not be "
                f"aligned: {listed(lost.tolist(), 3)}. {TABLE_FILES['features']} says why."
            )
        return [" ".join(sentences)] if sentences else []
