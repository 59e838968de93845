"""Find the samples that `keep`, `remove` and `update_sex` list.

An argument called `samples` maps each sample's ID to its family's, or to "" where the genotypes give none.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from gxgscan.errors import InputError
from gxgscan.io.genotypes.lists import Listing
from gxgscan.io.genotypes.source import SEX_CODES, UNKNOWN_SEX, Source
from gxgscan.io.sample_matching import best_spelling, without_zeros
from gxgscan.io.tables import SAMPLE_ID_NAMES, examples, first_known, name_key
from gxgscan.io.text import text_lines


def listed_samples(listing: Listing, samples: Mapping[str, str]) -> tuple[set[str], str]:
    """Return the samples that a list names, and a sentence on how many entries matched."""
    header, rows = _split_header(listing.rows, samples)
    ids = _listed_ids(header, rows, samples)
    if not header and _lists_several_per_line(listing, ids, samples):
        ids = [cell for row in rows for cell in row if cell]
    entries = dict.fromkeys(ids)
    chosen = entries.keys() & samples.keys()
    if unmatched := [name for name in entries if name not in samples]:
        alike = {_loosely(name): name for name in samples if name not in chosen}
        if near := next((name for name in unmatched if _loosely(name) in alike), None):
            raise InputError(
                f"`{listing.option}` lists {near}, and the genotypes have {alike[_loosely(near)]}. IDs are "
                "matched as text, so letter case and zeros count. Write them alike, or delete the entry."
            )
    return chosen, listing.describe_matches(len(chosen), entries, samples, "sample")


def listed_sexes(listing: Listing, samples: Mapping[str, str]) -> tuple[dict[str, int], str]:
    """Return sex by sample ID, and a sentence on how many entries matched.

    Its lines are `IID SEX` or `FID IID SEX`, or it is a .fam, or a table with a column `SEX`.
    """
    header, rows = _split_header(listing.rows, samples)
    rows = rows if header else [[cell for cell in row if cell] for row in rows]
    is_fam = all(len(row) == 6 for row in rows)
    column = next((header.index(name) for name in ("sex", "gender") if name in header), 4 if is_fam else -1)
    ids = _listed_ids(header, rows if header else [row[:column] or row[:1] for row in rows], samples)
    cells = {name: "".join(row[column:][:1]).lower() for name, row in zip(ids, rows, strict=True)}
    known = {name: cell for name, cell in cells.items() if name in samples}
    if not set(known.values()) & set(SEX_CODES):
        raise InputError(
            f"{listing.path or '`update_sex`'} gives the sex of no sample in the genotypes, which have "
            f"{examples(samples)}. Each line needs an ID and then 1 or M for a male, 2 or F for a female."
        )
    if set(known.values()) & {"0", "1", "2"} == {"0", "1"}:
        raise InputError(
            f"{listing.path} codes sex as 0 and 1, which is ambiguous. Use 1 or M for a male, 2 or F for "
            "a female."
        )
    sexes = {name: SEX_CODES[cell] for name, cell in known.items() if cell in SEX_CODES}
    return sexes, listing.describe_matches(len(sexes), cells, samples, "sample")


def _split_header(rows: list[list[str]], samples: Mapping[str, str]) -> tuple[list[str], list[list[str]]]:
    """Return the column names, as `name_key` spells them, and the other rows. A header names no sample."""
    names = [name_key(cell.lstrip("#")) for cell in rows[0]] if rows else []
    if {*SAMPLE_ID_NAMES, "sex", "gender"}.isdisjoint(names) or not samples.keys().isdisjoint(rows[0]):
        return [], rows
    return names, rows[1:]


def _listed_ids(header: list[str], rows: list[list[str]], samples: Mapping[str, str]) -> list[str]:
    """Return each row's ID: its IID, alone or joined to its FID, whichever matches more samples.

    Without a header the IID is the second cell, or else the first.
    """
    if column := first_known(header, SAMPLE_ID_NAMES):
        places = [header.index(name) for name in ("fid", column) if name in header]
        rows = [["".join(row[at : at + 1]) for at in places] for row in rows]
    else:
        rows = [[cell for cell in row if cell] or [""] for row in rows]
    readings = [
        [row[:2][-1] for row in rows],
        ["_".join(row[:2]) for row in rows],
        [" ".join(row) for row in rows],
    ]
    if not column:
        readings.insert(1, [row[0] for row in rows])
    return best_spelling(readings, samples).tolist()


def _lists_several_per_line(listing: Listing, ids: list[str], samples: Mapping[str, str]) -> bool:
    """Return whether every cell is a sample's ID, as in `S001,S002`.

    If it may be FID and IID instead, ask.
    """
    rows = [[cell for cell in row if cell] for row in listing.rows]
    cells = list(chain.from_iterable(rows))
    if not listing.path or len(samples.keys() & cells) <= len(samples.keys() & ids):
        return False
    if any(samples.get(row[1]) == row[0] for row in rows if len(row) > 1):
        return False  # The genotypes' own FIDs confirm the first column.
    has_columns = len(rows) > 1 and len({len(row) for row in rows}) == 1
    has_repeats = len(set(cells)) < len(cells)
    if _has_commas(listing.path):
        if not has_columns:
            return True
    elif has_columns and has_repeats:
        return False  # PLINK's columns of FID, parents and sex repeat their values.
    elif len(rows) == 1 and len(cells) > 2 and not has_repeats:
        return True
    raise InputError(
        f"{listing.path} has several sample IDs on a line, which may be a family and an individual, or "
        "several individuals. Add a header line such as FID IID, or give one ID on each line."
    )


def _has_commas(path: Path) -> bool:
    return path.suffix != ".xlsx" and any("," in line or ";" in line for _, line in text_lines(path))


def _loosely(name: str) -> str:
    """Spell an ID without what a spreadsheet or a typist may change."""
    return without_zeros(name.casefold())


def choose_samples(
    sources: list[Source], lists: dict[str, list[Listing]]
) -> tuple[dict[str, str], dict[str, int], list[str]]:
    """Return the reason for each sample that is left out, the stated sexes, and a note on each list."""
    families: dict[str, str] = {}
    for source in sources:
        table = source.own_table
        column = None if table is None else first_known(table.columns, ["fid", "id1"])
        fids = table[column].tolist() if table is not None and column else [""] * len(source.samples)
        families |= dict(zip(source.samples, fids, strict=True))
    unselected: dict[str, str] = {}
    notes = []
    for option, is_kept, reason in [("remove", False, "in --remove"), ("keep", True, "not in --keep")]:
        if found := [listed_samples(listing, families) for listing in lists[option]]:
            listed = set().union(*(chosen for chosen, _ in found))
            unselected |= {name: reason for name in families if (name in listed) != is_kept}
            notes += [note for _, note in found]

    sexes: dict[str, int] = {}
    for source in reversed(sources):
        sexes |= {name: sex for name, sex in source.stated_sexes().items() if sex != UNKNOWN_SEX}
    updated: dict[str, int] = {}
    for listing in lists["update_sex"]:
        stated, note = listed_sexes(listing, families)
        if differing := [name for name, sex in stated.items() if updated.setdefault(name, sex) != sex]:
            raise InputError(f"The files of `update_sex` disagree on {examples(differing)}. Make them agree.")
        notes.append(note)
    return unselected, sexes | updated, notes
