"""Read the lists that options such as `keep` and `extract` are given.

Each option takes several lists, which add up. Every list reports how many of its entries matched, and
a list that matches nothing is an error. The exception is `not_chr`, as pipelines pass it to every file.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gxgscan.errors import InputError
from gxgscan.io.tables import examples
from gxgscan.io.text import is_comment, is_file, split_rows
from gxgscan.settings import FilePath

NamesOrFiles: TypeAlias = FilePath | Iterable[FilePath]
"""A file that lists names, several such files, or the names themselves."""


class Listing(NamedTuple):
    """One list as it was given: the cells of each line of a file, or one row for each name."""

    option: str
    path: Path | None
    rows: list[list[str]]

    @property
    def name(self) -> str:
        return f"--{self.option.replace('_', '-')}" + (f" ({self.path.name})" if self.path else "")

    def describe_matches(
        self, matched: int, entries: Collection[str], known: Iterable[str], kind: str
    ) -> str:
        """Say how many entries matched, or refuse the list if none did. `known` is what could match."""
        if matched or self.option == "not_chr":
            return f"{self.name}: {matched:,} of {len(entries):,} entries matched {kind}s."
        where = f" ({self.path})" if self.path else ""
        if not entries:
            raise InputError(f"`{self.option}`{where} lists nothing. Give a list, or leave the option out.")
        raise InputError(
            f"No entry of `{self.option}`{where} matches a {kind} of the genotypes. It lists "
            f"{examples(entries)}; the genotypes have {examples(known)}. Write them alike, or leave it out."
        )


def read_listings(names: NamesOrFiles | None, option: str) -> list[Listing]:
    """Read what an option was given. Several texts are files if one has a dot or slash and is a file."""
    if names is None:
        return []
    if isinstance(names, str | os.PathLike):
        return [_read_listing(Path(names), option)]
    items = list(names)
    if any(isinstance(each, os.PathLike) or _names_a_file(str(each)) for each in items):
        return [_read_listing(Path(each), option) for each in dict.fromkeys(items)]
    if not items and option in ("remove", "exclude", "update_sex"):
        return []
    return [Listing(option, None, [[str(each)] for each in items])]


def _names_a_file(text: str) -> bool:
    return ("." in text or "/" in text) and is_file(text)


def _read_listing(path: Path, option: str) -> Listing:
    """Read one list from a file. `#` starts a comment, except in PLINK 2's header."""
    rows = split_rows(path, ragged=True)
    cells = [row.cells for row in rows if not is_comment(row) or row.cells[0].upper() in ("#FID", "#IID")]
    return Listing(option, path, cells)
