"""Recognising the files of gxgscan 0.1, which recorded no checksums, and no figures at all.

Each test looks for marks that a user's own file of the same name would not bear. A file that fails is
taken to be the user's, so a mistake costs a refusal and never a file.
"""

from __future__ import annotations

import re
from base64 import b64encode
from pathlib import Path
from typing import Any

_PAGE_MARKS = ["\N{MIDDLE DOT} gxgscan report</title>".encode(), b"so it can be sent on as it is."]
_PNG_DPI = 300
_RUN_LENGTH_PIXELS = b"IDAT\x78\x01"
"""How the pixels of a report's PNG file start. With Matplotlib's own settings they start otherwise."""
_COPYING_SECONDS = 60
"""A copy of a folder may give its tables later times than its record."""


def is_listed_file(path: Path, record: dict[str, Any], record_path: Path) -> bool:
    """Return whether a file that the record lists is still as it was saved.

    The record was written last, so the file must be no newer. A run's table must also have the
    recorded header and number of rows.
    """
    later_by = path.stat().st_mtime - record_path.stat().st_mtime
    if path.name not in record.get("tables", {}):
        return later_by <= 0
    table = record["tables"][path.name]
    with path.open("rb") as file:
        has_header = file.readline().rstrip(b"\n") == "\t".join(table["columns"]).encode()
        return has_header and sum(1 for _ in file) == table["rows"] and later_by <= _COPYING_SECONDS


def is_report_file(path: Path, page: Path) -> bool:
    """Return whether a file is a report's `page`, or one of the figures that were saved with it."""
    content = path.read_bytes()
    if path == page:
        return all(mark in content for mark in _PAGE_MARKS) and content.rstrip().endswith(b"</html>")
    # The page holds a copy of each SVG. Matplotlib dates a file unless it is told not to, as it was here.
    svg = path.with_suffix(".svg").read_bytes()
    is_undated = b"Matplotlib" in svg and b"<dc:date>" not in svg and page.with_name("run.json").exists()
    if not (
        is_report_file(page, page) and b64encode(svg) in page.read_bytes() if page.exists() else is_undated
    ):
        return False
    if path.suffix == ".graphml":
        return content.startswith(b"<?xml version='1.0'") and b'<key id="p_study"' in content
    # A figure's other formats have the width of its SVG.
    points = _number(rb'<svg[^>]* width="([\d.]+)pt"', svg)
    if path.suffix == ".pdf":
        width = _number(rb"/MediaBox\s+\[\s+0\s+0\s+([\d.]+)", content)
        return abs(width - points) < 0.01 and b"/CreationDate" not in content
    if path.suffix == ".png":
        width = int.from_bytes(content[16:20]) * 72 / _PNG_DPI
        return abs(width - points) < 0.5 and _RUN_LENGTH_PIXELS in content[:200]
    return True


def _number(pattern: bytes, content: bytes) -> float:
    return float(found[1]) if (found := re.search(pattern, content)) else float("nan")
