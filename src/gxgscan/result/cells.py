"""One combination's cell table, with its levels named."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from gxgscan.errors import InputError
from gxgscan.result.rows import Names, combinations_of, leading_rows, rows_of
from gxgscan.result.words import combination_label

if TYPE_CHECKING:
    from gxgscan.result import Result


@dataclass(frozen=True)
class CellTable:
    names: Names
    rows: pd.DataFrame
    """The occupied cells, in order of their levels."""
    levels: list[dict[int, str]]
    """For each feature, the name of each level that occurs."""

    def labels(self) -> list[list[str]]:
        """The level names of each row."""
        codes = self.rows[[f"level_{place + 1}" for place in range(len(self.names))]].to_numpy(int)
        return [[names[code] for names, code in zip(self.levels, row, strict=True)] for row in codes]


def cell_table(result: Result, combination: Sequence[str] | None = None) -> CellTable:
    """The cells of `combination`, or of the leading row that has them."""
    if result.cells.empty:
        raise InputError("This run has no cell tables; run it with the follow-up.")
    if combination is None:
        known = dict.fromkeys(combinations_of(result.cells))
        leading = combinations_of(leading_rows(result, len(result.table)))
        combination = next(names for names in [*leading, *known] if names in known)
    wanted = (combination,) if isinstance(combination, str) else tuple(combination)
    rows = rows_of(result.cells, wanted)
    if rows.empty:
        raise InputError(
            f"This run has no cell table for {combination_label(wanted)}. Only the leading rows have one; "
            "search this combination alone (combinations=, or --combinations) to get it."
        )
    names = combinations_of(rows)[0]
    columns = [f"level_{place + 1}" for place in range(len(names))]
    rows = rows[rows["n"] > 0].astype(dict.fromkeys(columns, int)).sort_values(columns, ignore_index=True)
    levels = [
        {code: _level_name(result, name, code) for code in sorted(set(rows[column]))}
        for name, column in zip(names, columns, strict=True)
    ]
    return CellTable(names, rows, levels)


def _level_name(result: Result, feature: str, code: int) -> str:
    if labels := result.run.get("levels", {}).get(feature):
        return str(labels[code])
    is_gene = result.features.loc[result.features["feature"] == feature, "kind"].iloc[0] == "gene"
    bins = result.run["settings"].get("bins")
    if is_gene and bins and not result.run["settings"].get("cut_points"):
        return (["none", "carrier"] if bins == 2 else ["0", "1", "2+"])[code]
    return str(code)
