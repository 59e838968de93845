"""Read a conservation or pathogenicity score for each variant, from a bigWig or a table."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from gxgscan.data import Floats, Integers
from gxgscan.errors import InputError
from gxgscan.io.builds import build_of_lengths, build_of_names, build_of_text_file, check_build
from gxgscan.io.chromosomes import shared_spelling
from gxgscan.io.regions import is_bed, parse_chromosome, parse_position
from gxgscan.io.tables import Column, Table, examples, first_known, match_name, name_key, open_table
from gxgscan.io.text import Row, ends_with, first_bytes
from gxgscan.io.variants import (
    SITE_COLUMNS,
    find_variants,
    last_positions,
    site_name,
    variants_in_intervals,
    without_padding,
)
from gxgscan.settings import FilePath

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


def read_scores(
    path: FilePath, variants: pd.DataFrame, *, column: str | None = None, build: str | None = None
) -> Floats:
    """Return one score for each row of `variants` (`id`, `chrom`, `pos`, `ref`, `alt`), or NaN for none.

    A variant with several scores takes the highest, and so a deletion takes the highest of its bases in a
    bigWig or in intervals. A table is streamed, so it may be genome-wide. A file of positions is refused
    if it states another build than `build`, the genotypes'.
    """
    if first_bytes(path, 4) == _BIGWIG_MAGIC:
        return _bigwig_scores(path, variants, build)
    table = open_table(path, known_names=frozenset().union(*_COLUMNS.values()))
    names = table.names if table.has_header else _UNNAMED.get(len(table.names), [])
    at = {role: names.index(name) for role, known in _COLUMNS.items() if (name := first_known(names, known))}
    if not ("variant" in at or {"chrom", "pos"} <= at.keys() or {"chrom", "start", "end"} <= at.keys()):
        raise InputError(
            f"{path} does not say which variant each score belongs to. Give it a header with chrom and "
            "pos (and perhaps ref and alt), or with variant, or use the bedGraph or bigWig format."
        )
    score_at = _score_column(path, names, set(at.values()), column)
    if "chrom" in at:
        check_build(path, build_of_text_file(path), build)
    # Each reader keeps the rows that may match, and pairs them (entries) with variants (rows).
    if "chrom" not in at or not {"pos", "end"} & at.keys():
        kept, entries, rows = _by_name(table, at["variant"], variants)
    elif "pos" in at:
        kept, entries, rows = _by_site(path, table, at, variants)
    else:
        from_zero = name_key(names[at["start"]]) == "chromstart" or is_bed(path)
        kept, entries, rows = _by_interval(path, table, at, variants, from_zero)
    if "chrom" in at:
        check_build(path, build_of_names(row.cells[at["chrom"]] for row in kept), build)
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
    spans = variants.assign(last=last_positions(variants))
    firsts, lasts = np.sort(spans["pos"]), np.sort(spans["last"])
    kept, intervals = [], []
    for row in table.rows:
        start, end = (parse_position(path, row.line, row.cells[at[role]]) for role in ("start", "end"))
        # Some variant overlaps the interval if more begin by its end than finish before its start.
        if lasts.searchsorted(start + from_zero) < firsts.searchsorted(end, "right"):
            kept.append(row)
            intervals.append((parse_chromosome(row.cells[at["chrom"]]), start + from_zero, end))
    return kept, *variants_in_intervals(pd.DataFrame(intervals, columns=["chrom", "start", "end"]), spans)


def _bigwig_scores(path: FilePath, variants: pd.DataFrame, build: str | None) -> Floats:
    try:
        import pybigtools
    except ImportError:
        raise InputError(
            f"{path} is a bigWig, which needs the package pybigtools. Install it with "
            "pip install pybigtools, or give the scores as a bedGraph or a table."
        ) from None

    if not ends_with(path, _BIGWIG_MAGIC):
        raise InputError(f"{path} is truncated: it lacks a bigWig's closing mark. Copy the file again.")
    scores = np.full(len(variants), np.nan)
    firsts, lasts = variants["pos"].to_numpy(), last_positions(variants)
    try:
        with open(path, "rb") as file, pybigtools.open(file) as bigwig:  # noqa: PTH123
            lengths = bigwig.chroms()
            spelling = shared_spelling(variants["chrom"].unique(), lengths)
            theirs = {spelling[name]: name for name in lengths}
            for rows in variants.groupby(["chrom", firsts // _WINDOW]).indices.values():
                if name := theirs.get(spelling[variants["chrom"].iloc[rows[0]]]):
                    start = int(firsts[rows].min())
                    values = bigwig.values(name, start - 1, int(lasts[rows].max()), fillna=None)
                    scores[rows] = values[firsts[rows] - start]
                    for row in np.extract(lasts[rows] > firsts[rows], rows):
                        scores[row] = np.fmax.reduce(values[firsts[row] - start : lasts[row] - start + 1])
    except BaseException as error:  # A panic in the Rust reader is no Exception.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise InputError(f"{path} is a corrupt bigWig ({error}). Copy the file again.") from None
    check_build(path, build_of_lengths(lengths), build)
    return scores
