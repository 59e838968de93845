"""`results.xlsx`: the main tables for a spreadsheet, which would turn a gene such as SEPT2 into a date."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.result.rows import by_interest
from gxgscan.result.tsv import column_types

MAX_ROWS = 10_000
MAX_FEATURES = 1000
"""Writing 10,000 features would take longer than searching their pairs."""
_SHEETS = {
    "signals": "signals",
    "table": "results",
    "effects": "effects",
    "checks": "checks",
    "subgroups": "subgroups",
    "gene_pairs": "gene pairs",
    "cells": "cells",
    "features": "features",
}


def write_workbook(tables: dict[str, pd.DataFrame], path: Path) -> None:
    """Write a sheet for each main table. A longer table keeps its best rows, and says so."""
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    for name, title in _SHEETS.items():
        table = tables.get(name, pd.DataFrame())
        limit = min(MAX_ROWS, MAX_FEATURES) if name == "features" else MAX_ROWS
        if len(table) > limit:
            table = _best_first(name, tables).head(limit).sort_index()
            title = f"{title} (best {limit:,})"
        if table.shape[1]:
            _fill(workbook.create_sheet(title), table)
    workbook.save(path)


def _best_first(name: str, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = tables[name]
    if name == "features":
        return table.sort_values("score", ascending=False, kind="stable")
    return by_interest(table, tables["signals"]) if name == "table" else table


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def text_cell(value: object) -> Any:
        text = str(value).encode(errors="backslashreplace").decode()
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", text))
        cell.data_type = "s"  # Otherwise, text that starts with = is saved as a formula.
        return cell

    sheet.freeze_panes = "A2"
    sheet.append([text_cell(name) for name in table.columns])
    is_text = [kind == "text" for kind in column_types(table).values()]
    # A spreadsheet has no number for infinity, so that is written as text too.
    texts = (np.array(is_text) | table.isin([np.inf, -np.inf]).to_numpy(bool)) & table.notna().to_numpy()
    values = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    for row, as_text in zip(values, texts.tolist(), strict=True):
        sheet.append([text_cell(value) if text else value for value, text in zip(row, as_text, strict=True)])
