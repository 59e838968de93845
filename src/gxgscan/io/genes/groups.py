"""Genes as lists of variants: EPACTS, SAIGE, regenie, or columns of gene and variant."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from math import nan
from typing import NamedTuple

from gxgscan.errors import InputError
from gxgscan.io.cells import looks_like_number
from gxgscan.io.genes.fields import is_position, misfit
from gxgscan.io.rows import Row
from gxgscan.io.text import FilePath
from gxgscan.io.variant_names import looks_like_variant

SAIGE_ROWS = ("var", "anno", "weight")
_BETWEEN_NAMES = re.compile(r"[\s,]+|;(?![\d.]+(?:\s|$))")
"""Older SAIGE files end a variant's name with `;` and its weight."""


class Member(NamedTuple):
    gene: str
    variant: str
    category: str = ""
    domain: str = ""
    score: float = nan


def names_in(cells: Iterable[str]) -> list[str]:
    return [name for name in _BETWEEN_NAMES.split(" ".join(cells)) if name]


def read_lists(path: FilePath, rows: Iterable[Row]) -> list[Member]:
    """EPACTS and regenie's set list: a gene, perhaps its chromosome and positions, then its variants."""
    members: list[Member] = []
    for row in rows:
        gene, names = row.cells[0], names_in(row.cells[1:])
        positions = sum(map(is_position, names[1:3])) if names[1:] and is_position(names[1]) else 0
        variants = names[1 + positions :] if positions else names
        if not gene or (not variants and members):
            raise misfit(path, row, "a gene, then its variants")
        members += [Member(gene, variant) for variant in variants]
    return members


def read_saige(path: FilePath, rows: Iterable[Row]) -> list[Member]:
    """For each gene a `var` line, an `anno` line and perhaps a `weight` line."""
    genes: dict[str, dict[str, Row]] = {}
    for row in rows:
        gene, *names = names_in(row.cells)
        if not names or names[0].lower() not in SAIGE_ROWS:
            raise misfit(path, row, "a gene, then var, anno or weight, then one value per variant")
        if genes.setdefault(gene, {}).setdefault(names[0].lower(), Row(row.line, names[1:])).line != row.line:
            raise InputError(f"{path}, line {row.line} is {gene}'s second {names[0]} line. Join the two.")
    kinds = {"var"}.union(*genes.values())
    members = []
    for gene, lines in genes.items():
        if set(lines) != kinds or len({len(row.cells) for row in lines.values()}) > 1:
            sizes = ", ".join(
                f"{len(lines[kind].cells) if kind in lines else 0} {kind}" for kind in sorted(kinds)
            )
            raise InputError(
                f"{path}, line {max(row.line for row in lines.values())}: {gene} has {sizes} values. "
                "Give one of each per variant, or copy the file again if it may be truncated."
            )
        variants = lines["var"].cells
        categories = lines["anno"].cells if "anno" in lines else [""] * len(variants)
        weights = lines.get("weight")
        scores = (
            [_number(path, weights, cell) for cell in weights.cells] if weights else [nan] * len(variants)
        )
        members += [
            Member(gene, *each[:2], score=each[2]) for each in zip(variants, categories, scores, strict=True)
        ]
    return members


def variant_column(columns: Sequence[Sequence[str]]) -> int:
    """Which of the first two columns holds the variants: genes repeat, and are not named like them."""

    def likeness(at: int) -> tuple[int, int, bool]:
        usual_place = at == (1 if len(columns) == 2 else 0)
        return sum(map(looks_like_variant, columns[at])), len(set(columns[at])), usual_place

    return max((0, 1), key=likeness)


def read_columns(path: FilePath, rows: Iterable[Row], leading: list[Row], width: int) -> list[Member]:
    """One variant to a line: it and its gene in either order, then regenie's domain and category."""
    leading = [row for row in leading if len(row.cells) == width]
    variant_at = variant_column(list(zip(*(row.cells for row in leading), strict=True)))
    weighted = width > 2 and all(looks_like_number(row.cells[-1]) for row in leading)
    members: list[Member] = []
    for row in rows:
        if len(row.cells) != width or not all(row.cells[:2]):
            if row.line < leading[0].line:
                continue
            raise misfit(path, row, f"{width} columns, with a variant and its gene first")
        *_, domain, category = ["", "", *row.cells[2 : width - weighted]]
        score = _number(path, row, row.cells[-1]) if weighted else nan
        members.append(Member(row.cells[1 - variant_at], row.cells[variant_at], category, domain, score))
    return members


def read_masks(path: FilePath, rows: Iterable[Row]) -> dict[str, list[str]]:
    """regenie: a mask's name, then the categories that it takes."""
    masks: dict[str, list[str]] = {}
    for row in rows:
        if len(row.cells) < 2 and masks:
            raise misfit(path, row, "a mask, then its categories")
        if len(row.cells) > 1:
            masks[row.cells[0]] = names_in(row.cells[1:])
    return masks


def _number(path: FilePath, row: Row, cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise InputError(f"{path}, line {row.line}: the weight {cell!r} is not a number like 0.5.") from None
