"""Read a conservation or pathogenicity score for each variant, from a bigWig or a table."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.io.regions import is_bed, parse_chromosome, parse_position
from gxgscan.io.tables import Column, Table, examples, first_known, match_name, name_key, open_table
from gxgscan.io.text import FilePath, Row, ends_with, first_bytes
from gxgscan.io.variants import (
    SITE_COLUMNS,
    find_variants,
    positions_in_intervals,
    shared_spelling,
    site_name,
    without_padding,
)

_BIGWIG_MAGIC = bytes.fromhex("26fc8f88")
_WINDOW = 100_000
"""Bases read from a bigWig at a time."""
_COLUMNS = SITE_COLUMNS | {"start": ("chromstart", "start"), "end": ("chromend", "end")}
_UNNAMED = {
    2: ["variant", "score"],
    3: ["chrom", "pos", "score"],
    4: ["chrom", "chromStart", "chromEnd", "score"],
    5: ["chrom", "pos", "ref", "alt", "score"],
}
"""The columns of a table without a header, by their number."""


def read_scores(path: FilePath, variants: pd.DataFrame, *, column: str | None = None) -> Floats:
    """Return one score for each row of `variants` (`id`, `chrom`, `pos`, `ref`, `alt`), or NaN for none.

    A variant with several scores takes the highest. A table is streamed, so it may be genome-wide.
    """
    if first_bytes(path, 4) == _BIGWIG_MAGIC:
        return _bigwig_scores(path, variants)
    table = open_table(path, known_names=frozenset().union(*_COLUMNS.values()))
    names = table.names if table.has_header else _UNNAMED.get(len(table.names), [])
    at = {role: names.index(name) for role, known in _COLUMNS.items() if (name := first_known(names, known))}
    if not ("variant" in at or {"chrom", "pos"} <= at.keys() or {"chrom", "start", "end"} <= at.keys()):
        raise InputError(
            f"{path} does not say which variant each score belongs to. Give it a header with chrom and "
            "pos (and perhaps ref and alt), or with variant, or use the bedGraph or bigWig format."
        )
    score_at = _score_column(path, names, set(at.values()), column)
    # Each reader keeps the rows that may match, and pairs them (entries) with variants (rows).
    if "chrom" not in at or not {"pos", "end"} & at.keys():
        kept, entries, rows = _by_name(table, at["variant"], variants)
    elif "pos" in at:
        kept, entries, rows = _by_site(path, table, at, variants)
    else:
        from_zero = name_key(names[at["start"]]) == "chromstart" or is_bed(path)
        kept, entries, rows = _by_interval(path, table, at, variants, from_zero)
    cells = pd.Series([row.cells[score_at] for row in kept], [row.line for row in kept], dtype="str")
    values = Column(names[score_at], cells, str(path), decimal_comma=table.decimal_comma).numbers()
    scores = np.full(len(variants), np.nan)
    np.fmax.at(scores, rows, values[entries])
    return scores


def _score_column(path: FilePath, names: list[str], taken: set[int], wanted: str | None) -> int:
    free = [name for at, name in enumerate(names) if name and at not in taken]
    only = free[0] if len(free) == 1 else first_known(free, ["score"])
    name = match_name(wanted, free) if wanted else only
    if name is None:
        raise InputError(
            f"Name the score's column in {path} with `score_column`: {examples(free, 12) or 'none'}."
        )
    return names.index(name)


def _matches(
    variants: pd.DataFrame, kept: list[Row], names: list[str]
) -> tuple[list[Row], Integers, Integers]:
    found = find_variants(variants, names)
    return kept, found["entry"].to_numpy(), found["row"].to_numpy()


def _positions(variants: pd.DataFrame) -> set[int]:
    return {*variants["pos"].tolist(), *without_padding(variants)["pos"].tolist()}


def _by_name(table: Table, name_at: int, variants: pd.DataFrame) -> tuple[list[Row], Integers, Integers]:
    ids = {name for ids in variants["id"].dropna() for name in (ids, *ids.split(";"))}
    positions = set(map(str, _positions(variants)))
    kept = [
        row
        for row in table.rows
        if row.cells[name_at] in ids or not positions.isdisjoint(re.split("[:_-]", row.cells[name_at])[1:])
    ]
    return _matches(variants, kept, [row.cells[name_at] for row in kept])


def _by_site(
    path: FilePath, table: Table, at: dict[str, int], variants: pd.DataFrame
) -> tuple[list[Row], Integers, Integers]:
    positions = _positions(variants)
    kept = [row for row in table.rows if parse_position(path, row.line, row.cells[at["pos"]]) in positions]
    roles = ("chrom", "pos", "ref", "alt")
    names = [site_name(path, line, *(cells[at[r]] if r in at else "" for r in roles)) for line, cells in kept]
    return _matches(variants, kept, names)


def _by_interval(
    path: FilePath, table: Table, at: dict[str, int], variants: pd.DataFrame, from_zero: bool
) -> tuple[list[Row], Integers, Integers]:
    positions = np.unique(variants["pos"])
    kept, intervals = [], []
    for row in table.rows:
        start, end = (parse_position(path, row.line, row.cells[at[role]]) for role in ("start", "end"))
        if positions.searchsorted(start + from_zero) < positions.searchsorted(end, "right"):
            kept.append(row)
            intervals.append((parse_chromosome(row.cells[at["chrom"]]), start + from_zero, end))
    return kept, *positions_in_intervals(pd.DataFrame(intervals, columns=["chrom", "start", "end"]), variants)


def _bigwig_scores(path: FilePath, variants: pd.DataFrame) -> Floats:
    import pybigtools

    if not ends_with(path, _BIGWIG_MAGIC):
        raise InputError(f"{path} is truncated: it lacks a bigWig's closing mark. Copy the file again.")
    scores = np.full(len(variants), np.nan)
    try:
        with open(path, "rb") as file, pybigtools.open(file) as bigwig:  # noqa: PTH123
            spelling = shared_spelling(variants["chrom"].unique(), bigwig.chroms())
            theirs = {spelling[name]: name for name in bigwig.chroms()}
            positions = variants["pos"].to_numpy()
            for rows in variants.groupby(["chrom", positions // _WINDOW]).indices.values():
                if name := theirs.get(spelling[variants["chrom"].iloc[rows[0]]]):
                    first, last = int(positions[rows].min()), int(positions[rows].max())
                    values = bigwig.values(name, first - 1, last, fillna=None)
                    scores[rows] = values[positions[rows] - first]
    except BaseException as error:  # A panic in the Rust reader is no Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise InputError(f"{path} is a corrupt bigWig ({error}). Copy the file again.") from None
    return scores
