"""Tables with one row per sample: a user's own, a DataFrame, or a .fam, .psam or Oxford .sample file."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.errors import InputError
from gxgscan.io.tables import (
    SAMPLE_ID_NAMES,
    Column,
    examples,
    find_column,
    first_known,
    label_key,
    match_name,
    name_key,
    read_table,
)
from gxgscan.io.text import FilePath, filled_lines

FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX"]
_PEDIGREE_NAMES = frozenset(["fid", "iid", "sid", "pat", "mat", "patid", "matid", "father", "mother"])
_NOT_TRAITS = {*FAM_COLUMNS, "SID", "ID", "ID_1", "ID_2", "MISSING", "FATHER", "MOTHER"}
_NO_TRAIT_VALUE = {"-9", "0", "NA", "NAN", "NONE", "."}
_SUMMARY_ROWS = frozenset(["total", "totals", "grand total", "sum", "mean", "average"])


@dataclass(frozen=True)
class SampleTable:
    """The columns that describe some samples, with the conventions by which they are to be read."""

    source: str
    samples: pd.Index[str]
    cells: pd.DataFrame
    """Indexed by line number, or else by sample ID. Text, unless they come from a DataFrame."""
    own_trait: str | None = None
    """The column that the file's format marks as the trait."""
    plink_coding: bool = False
    """0 and -9 are missing beside 1 and 2, as in a `.fam`."""
    plink_layout: bool = False
    """Made for PLINK, where -9 usually means missing."""
    id_name: str | None = None

    @property
    def names(self) -> list[str]:
        """The columns that describe a sample, rather than identify it."""
        return [name for name in self.cells.columns if name_key(name) not in _PEDIGREE_NAMES]

    def column(self, name: str) -> Column:
        if self.id_name and not match_name(name, self.cells.columns) and match_name(name, [self.id_name]):
            raise InputError(
                f"{self.source}, column {self.id_name} was taken for the sample IDs, so it cannot be a "
                "trait or a covariate. If another column holds the IDs, name that with `id_column`."
            )
        place = "line" if pd.api.types.is_integer_dtype(self.cells.index) else "sample"
        found = find_column(self.cells, name, self.source, place)
        return replace(found, cells=_text_or_numbers(found.cells))


def read_sample_table(
    path: FilePath, *, id_column: str | None = None, only: Collection[str] = (), unnamed: str = "PHENO"
) -> SampleTable:
    """Read a table of traits or covariates, keeping just the columns in `only` if that is given.

    Without a header the columns are PLINK's: FID, IID, then `unnamed` with a number.
    """
    is_pedigree = Path(str(path).lower().removesuffix(".gz")).suffix in (".fam", ".psam")
    table = (
        read_plink_samples(path)
        if is_pedigree
        else read_table(path, only=only and [*only, "FID", id_column or "IID"])
    )
    if not table.attrs.get("has_header", True):
        ids = ["FID", "IID"] if table.shape[1] > 2 else ["IID"]
        table.columns = pd.Index(ids + [f"{unnamed}{n}" for n in range(1, table.shape[1] - len(ids) + 1)])
    elif list(table.columns[:3]) == ["ID_1", "ID_2", "missing"]:  # Oxford: a row of column types follows.
        table = table.iloc[1:].drop(columns="missing").rename(columns={"ID_1": "FID", "ID_2": "IID"})
    ids_at = find_column(table, id_column or _id_column(table, path), str(path))
    row_numbers = [name for name in table.columns[:1] if name == "column 1"]
    cells = table.drop(columns=[ids_at.name, *row_numbers])
    plink_layout = is_pedigree or first_known(table.columns, ["fid", "iid"]) is not None
    trait = first_known(cells.columns, ["pheno1"]) if is_pedigree else None
    return SampleTable(str(path), sample_ids(ids_at), cells, trait, is_pedigree, plink_layout, ids_at.name)


def read_plink_samples(path: FilePath, *, oxford: bool = False) -> pd.DataFrame:
    """Return a .fam, .psam or Oxford .sample file as text cells, indexed by the individual's ID."""
    lines = [(number, line.split()) for number, line in filled_lines(path) if not line.startswith("##")]
    if not lines:
        raise InputError(f"{path} is truncated or corrupt: it lists no samples. Copy or write it again.")
    first, id_column = lines[0][1], "IID"
    if oxford:
        names, lines = first, lines[2:]
        id_column = first[1] if len(first) > 1 and first[1].upper() in ("ID_2", "IID") else first[0]
    elif first[0].upper() in ("#FID", "#IID", "FID", "IID"):
        names, lines = [first[0].lstrip("#"), *first[1:]], lines[1:]
        names = [name.upper() if name.upper() in _NOT_TRAITS else name for name in names]
    else:
        names = [*FAM_COLUMNS, *(f"PHENO{number}" for number in range(1, len(first) - 4))]
    if id_column not in names or len(set(names)) < len(names):
        raise InputError(f"{path}: the header needs one column {id_column} and no repeated name. Mend it.")
    for number, cells in lines:
        check_width(path, number, cells, len(names))
    return by_sample_id([cells for _, cells in lines], names, id_column)


def by_sample_id(rows: list[list[str]], names: list[str], id_column: str = "IID") -> pd.DataFrame:
    """Return the rows of one of PLINK's sample files as a table that is indexed by sample ID."""
    table = pd.DataFrame(rows, columns=names, dtype=str)
    return table.set_axis(pd.Index(table[id_column].tolist(), dtype=str))


def own_trait(table: pd.DataFrame) -> str | None:
    """Return the first trait column that holds any value, in a table from `read_plink_samples`."""
    traits = (name for name in table.columns if name.upper() not in _NOT_TRAITS)
    return next((name for name in traits if not set(table[name].str.upper()) <= _NO_TRAIT_VALUE), None)


def check_width(path: FilePath, number: int, cells: Collection[str], width: int) -> None:
    """Refuse line `number` of one of PLINK's files unless it has `width` cells."""
    if len(cells) != width:
        raise InputError(
            f"{path}, line {number}: {len(cells)} columns where {width} are expected. The file is truncated "
            "or corrupt, or a name holds a space; mend that line or write the file again."
        )


def frame_as_sample_table(frame: pd.DataFrame, id_column: str | None) -> SampleTable:
    """Take the IDs from `id_column`, else from a column named like IDs, else from an index of labels."""
    source = "The DataFrame"
    cells = frame.rename(columns=str).reset_index(drop=True)
    if name := id_column or first_known(cells.columns, SAMPLE_ID_NAMES):
        ids = find_column(cells, name, source, "row")
        cells = cells.drop(columns=ids.name)
    elif frame.index.name is not None or pd.api.types.is_string_dtype(frame.index):
        ids = Column("index", pd.Series(frame.index), source, "row")
    else:
        raise InputError(
            f"{source} does not show which column holds the sample IDs. Name it with `id_column`, or make it "
            f"the index. The columns are: {examples(cells.columns, 12)}."
        )
    samples = sample_ids(replace(ids, cells=_as_text(ids.cells)))
    for_plink = first_known(frame.columns.map(str), ["fid", "iid"]) is not None
    return SampleTable(source, samples, cells.set_axis(samples), plink_layout=for_plink, id_name=ids.name)


def _text_or_numbers(values: pd.Series[Any]) -> pd.Series[Any]:
    """Return numbers as floats, and anything else as text."""
    kind = pd.api.types.infer_dtype(values.dropna().to_numpy())
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.Series(values.astype(object).to_numpy(np.float64, na_value=np.nan), values.index)
    return _as_text(values)


def _as_text(values: pd.Series[Any]) -> pd.Series[str]:
    return values.astype(object).astype("str").fillna("").str.strip()


def _id_column(table: pd.DataFrame, path: FilePath) -> str:
    """Return the column with a name like IID, else the first if its values are all different."""
    if known := first_known(table.columns, SAMPLE_ID_NAMES):
        return known
    unique = [name for name in table.columns if could_be_ids(table[name])]
    # Row numbers would match numeric sample IDs by row order, so they are the last resort.
    named = [name for name in unique if name != "column 1" or not _counts_rows(table[name])] or unique
    first = [name for name in table.columns if name != "column 1" or name in named][:1]
    worded = [name for name in named if not table[name].str.isdecimal().all()]
    if first and first[0] in named:
        return str(first[0])
    if len(worded) == 1:
        return str(worded[0])
    raise InputError(
        f"{path}: cannot tell which column holds the sample IDs, or some are repeated. Call that column "
        f"IID, and give each sample one row. The columns are: {examples(table.columns, 12)}."
    )


def could_be_ids(cells: pd.Series[str]) -> bool:
    return cells.is_unique and not cells.str.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?").all()


def _counts_rows(cells: pd.Series[str]) -> bool:
    return any(cells.tolist() == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def sample_ids(column: Column) -> pd.Index[str]:
    """Return a column of sample IDs as an index. An empty or repeated ID is an error."""
    ids = column.cells
    if (ids == "").any():
        raise column.refuse("", "is no sample ID. Fill it in, or delete the row if it is not a sample.")
    if len(ids) > 1 and label_key(ids.iloc[-1]).rstrip(":") in _SUMMARY_ROWS:
        raise column.refuse(ids.iloc[-1], "looks like a summary row, not a sample. Delete the row.")
    repeated = ids[ids.duplicated()]
    if len(repeated):
        raise column.refuse(
            repeated.iloc[0],
            f"is a duplicate sample ID: {column.place} {repeated.index[0]} has it too. "
            "Give each sample one row and an ID of its own.",
        )
    return pd.Index(ids.to_numpy(), dtype="str")
