"""`results.xlsx`: the main tables for a spreadsheet, which would turn a gene such as SEPT2 into a date."""

from __future__ import annotations

import io
import math
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from gxgscan.result.rows import by_interest
from gxgscan.result.tsv import column_types

MAX_ROWS = 10_000
MAX_FEATURES = 1000
"""Writing 10,000 features would take longer than searching their pairs."""
_CREATED = datetime(1980, 1, 1)
"""With a fixed date, the same tables give the same bytes."""
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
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
    from xlsxwriter import Workbook

    # In memory, a full disk can only stop the last line, whose error is the system's own.
    workbook = Workbook(content := io.BytesIO(), {"in_memory": True})
    workbook.set_properties({"created": _CREATED})
    for name, title in _SHEETS.items():
        table = tables.get(name, pd.DataFrame())
        limit = min(MAX_ROWS, MAX_FEATURES) if name == "features" else MAX_ROWS
        if len(table) > limit:
            table = _best_first(name, tables).head(limit).sort_index()
            title = f"{title} (best {limit:,})"
        if table.shape[1]:
            _fill(workbook.add_worksheet(title), table)
    workbook.close()
    path.write_bytes(content.getbuffer())


def _best_first(name: str, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = tables[name]
    if name == "features":
        return table.sort_values("score", ascending=False, kind="stable")
    return by_interest(table, tables["signals"]) if name == "table" else table


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    """Write each cell with its own type, so that no text becomes a formula, a link or a number."""
    sheet.freeze_panes(1, 0)
    for column, (name, kind) in enumerate(column_types(table).items()):
        _write_text(sheet, 0, column, name)
        sheet.set_column(column, column, 20 if kind == "text" else max(len(name) + 2, 12))
        values = table[name].reset_index(drop=True).dropna()
        write = sheet.write_boolean if kind.startswith("flag") else sheet.write_number
        for row, value in zip((values.index + 1).tolist(), values.tolist(), strict=True):
            if kind == "text" or math.isinf(value):  # A spreadsheet has no number for infinity.
                _write_text(sheet, row, column, value)
            else:
                write(row, column, value)


def _write_text(sheet: Any, row: int, column: int, value: object) -> None:
    text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", str(value).encode(errors="backslashreplace").decode())
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup. Given in pieces, it is escaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)
