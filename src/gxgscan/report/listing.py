"""A plain table of text, of which the page shows many."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    title: str
    headings: list[str]
    rows: Sequence[tuple[str, ...]]
    text_columns: int = 1
    """How many columns, from the left, hold words rather than numbers."""
    note: str = ""


def from_columns(
    title: str, words: Iterable[tuple[str, Iterable[str]]], numbers: dict[str, Iterable[str]], note: str = ""
) -> Listing:
    """A listing from headed columns. Users' names may head `words`, so two headings can be equal."""
    columns = [*words]
    text_columns = len(columns)
    columns += numbers.items()
    rows = list(zip(*(cells for _, cells in columns), strict=True))
    return Listing(title, [heading for heading, _ in columns], rows, text_columns, note)
