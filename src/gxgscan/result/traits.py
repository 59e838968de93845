"""The results of several traits, and `traits.tsv`, which sums them up."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gxgscan.result.files import claim_folder, save_folder
from gxgscan.result.findings import signal_findings
from gxgscan.result.folder import RUN_FILE, TRAITS_FILE, TRAITS_RECORD
from gxgscan.result.printing import signal_as_text
from gxgscan.result.rows import FEATURE_COLUMNS, by_interest, combinations_of
from gxgscan.result.summary import PRINTED_SIGNALS
from gxgscan.result.tsv import write_tsv
from gxgscan.result.words import ABSENT, combination_label, counted, format_count, format_p

if TYPE_CHECKING:
    from gxgscan.result import Result

_UNSAFE_IN_A_PATH = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[.\s~-]|[.\s]$')
_LONGEST_FOLDER_NAME = 60
"""Even at four bytes to a character, this is below the 255 bytes that file systems allow."""
_LEADING_COLUMNS = ["verdict", "beta", "se", "p_interaction", "p_interaction_adj", "p_study"]


class TraitResults(Mapping[str, "Result"]):
    """The `Result` of each of several traits, by the trait's name. Printing it shows their summary."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, trait: str) -> Result:
        return self._results[trait]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @cached_property
    def table(self) -> pd.DataFrame:
        """`traits.tsv`: each trait's leading row, with its p-values also corrected across the traits."""
        rows = [
            {"trait": name, "folder": folder} | _summary_row(result, len(self))
            for (name, result), folder in zip(self.items(), folder_names(list(self)), strict=True)
        ]
        return pd.DataFrame(rows).astype({"cases": "Int64"})

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write each trait's run folder inside `folder`, and `traits.tsv` beside them.

        Parameters
        ----------
        folder, force
            As for `Result.save`.
        """
        with claim_folder(Path(folder, TRAITS_RECORD), [TRAITS_FILE], force=force):
            for result, name in zip(self.values(), self.table["folder"], strict=True):
                result.save(Path(folder, name), force=force)
            save_summary(self, Path(folder), force=force)

    def __repr__(self) -> str:
        table, alpha = self.table, next(iter(self.values())).record.alpha
        shown = pd.DataFrame(
            {
                "trait": table["trait"],
                "samples": table["samples"].map(format_count),
                "signals": table["signals"].map(format_count),
                "leading row": [combination_label(names) or ABSENT for names in combinations_of(table)],
                "verdict": table["verdict"].fillna(ABSENT),
                **{name: table[name].map(format_p) for name in ("p_interaction_traits", "p_study_traits")},
            }
        )
        holding = int((table["interactions_across_traits"] > 0).sum())
        headline = (
            f"Corrected for the search and for {counted(len(self), 'trait')}, at {alpha:g}: "
            f"{counted(holding, 'trait')} with an interaction."
        )
        if table["p_interaction"].isna().all():
            headline = f"The leading row of each of {counted(len(self), 'trait')}. No interaction was tested."
        summary = shown.loc[:, (shown != ABSENT).any()].to_string(index=False)
        return "\n\n".join([headline, summary, *self._interactions()])

    def _interactions(self) -> Iterator[str]:
        """Tell the strongest interactions that hold across the traits, each with its carriers and effect."""
        holding = self.table.loc[self.table["interactions_across_traits"] > 0, "trait"]
        found = [
            (name, each)
            for name in holding
            for each in signal_findings(self[name], PRINTED_SIGNALS)[0]
            if each.row["p_interaction_adj"] * len(self) <= each.record.alpha
        ]
        if found:
            yield "These hold across the traits. Each p below is corrected for its own trait's search."
        found.sort(key=lambda each: each[1].row["p_interaction_adj"])
        yield from (f"{name}. {signal_as_text(each)}" for name, each in found[:PRINTED_SIGNALS])
        if (others := self.table["interactions_across_traits"].sum() - PRINTED_SIGNALS) > 0:
            yield f"Each trait's signals.tsv has the rest: {others:,} more in all."


def save_summary(results: TraitResults, folder: Path, *, force: bool) -> None:
    """Write `traits.tsv`, and a record that names each trait's folder."""
    record = {"traits": dict(zip(results, results.table["folder"], strict=True))}
    with save_folder(folder / TRAITS_RECORD, record, force=force) as staging:
        write_tsv(results.table, staging / TRAITS_FILE)


def folder_names(traits: Sequence[str]) -> list[str]:
    """Return a folder's name for each trait: its own, with `_` for any character that a path would act on.

    Names that would then clash, even by letter case alone, are numbered: `HDL/LDL` and `hdl_ldl` give
    `HDL_LDL` and `hdl_ldl_2`.
    """
    taken, names = {TRAITS_FILE, TRAITS_RECORD, RUN_FILE}, []
    for trait in traits:
        name = stem = _UNSAFE_IN_A_PATH.sub("_", trait[:_LONGEST_FOLDER_NAME]) or "_"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}_{number}"
        taken.add(name.casefold())
        names.append(name)
    return names


def _summary_row(result: Result, n_traits: int) -> dict[str, Any]:
    """Return a trait's counts and its leading row. The correction across traits is Bonferroni's."""
    record, signals = result.record, result.signals
    leading = by_interest(result.table, signals).head(1).reset_index(drop=True).reindex([0])
    holds = (signals["verdict"] == "interaction") & (signals["p_interaction_adj"] * n_traits <= record.alpha)
    names = leading.filter(regex=FEATURE_COLUMNS).columns
    return {
        "samples": record.samples,
        "cases": record.cases,
        "signals": len(signals),
        "interactions_across_traits": int(holds.sum()),
        **{name: leading[name].iloc[0] for name in [*names, *_LEADING_COLUMNS]},
        "p_interaction_traits": (leading["p_interaction_adj"] * n_traits).clip(upper=1).iloc[0],
        "p_study_traits": (leading["p_study"] * n_traits).clip(upper=1).iloc[0],
    }
