"""Tables with one row per sample: which column is the ID, and which may be a trait."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
from gxgscan.io.text import FilePath

FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX"]
_PEDIGREE_NAMES = frozenset(["fid", "iid", "sid", "pat", "mat", "patid", "matid", "father", "mother"])
_SUMMARY_ROWS = frozenset(["total", "totals", "grand total", "sum", "mean", "average"])


@dataclass(frozen=True)
class SampleTable:
    """Text cells beside each row's sample ID."""

    source: str
    samples: pd.Index[str]
    cells: pd.DataFrame
    """Indexed by line number, or by sample ID where the table is a genotype file's own."""
    own_trait: str | None = None
    plink_coding: bool = False
    """0 and -9 are missing beside 1 and 2, as in a `.fam`."""
    plink_layout: bool = False
    """Made for PLINK, where -9 usually means missing."""
    categories: Collection[str] = ()
    """Columns that are categories even if they hold numbers."""
    id_name: str | None = None

    @property
    def names(self) -> list[str]:
        """The columns that describe a sample, rather than identify it."""
        return [name for name in self.cells.columns if name_key(name) not in _PEDIGREE_NAMES]

    def column(self, name: str) -> Column:
        if self.id_name and not match_name(name, self.cells.columns) and match_name(name, [self.id_name]):
            raise InputError(
                f"{self.source}, column {self.id_name} was taken for the sample IDs, so it cannot be a "
                "trait or a covariate. If another column holds the IDs, name that with --id-column."
            )
        place = "line" if pd.api.types.is_integer_dtype(self.cells.index) else "sample"
        return find_column(self.cells, name, self.source, place)


def read_sample_table(
    path: FilePath, *, id_column: str | None = None, only: Collection[str] = (), unnamed: str = "PHENO"
) -> SampleTable:
    """Without a header the columns are PLINK's: FID, IID, then `unnamed` with a number."""
    table = read_table(path, only=[*only, "FID", id_column or "IID"] if only else ())
    suffixes = {suffix.lower() for suffix in Path(path).suffixes[-2:]}
    is_pedigree = bool(suffixes & {".fam", ".psam"})
    has_header = table.attrs["has_header"]
    if not has_header:
        width = table.shape[1]
        ids = FAM_COLUMNS if is_pedigree and width > 5 else ["FID", "IID"] if width > 2 else ["IID"]
        table.columns = pd.Index(ids + [f"{unnamed}{n}" for n in range(1, width - len(ids) + 1)])
    elif list(table.columns[:3]) == ["ID_1", "ID_2", "missing"]:  # Oxford: a row of column types follows.
        table = table.iloc[1:].drop(columns="missing").rename(columns={"ID_1": "FID", "ID_2": "IID"})
    ids_at = find_column(table, id_column or _id_column(table, path), str(path))
    row_numbers = [name for name in table.columns[:1] if name == "column 1"]
    cells = table.drop(columns=[ids_at.name, *row_numbers])
    plink_layout = is_pedigree or first_known(table.columns, ["fid", "iid"]) is not None
    own_trait = first_known(cells.columns, ["pheno1"]) if is_pedigree else None
    return SampleTable(
        str(path), sample_ids(ids_at), cells, own_trait, is_pedigree, plink_layout, id_name=ids_at.name
    )


def frame_as_sample_table(frame: pd.DataFrame, id_column: str | None) -> SampleTable:
    """The IDs are `id_column`, else a column named like IDs, else the index. Row numbers are no IDs."""
    source = "The DataFrame"
    cells = pd.DataFrame(
        {str(name): as_cells(values) for name, values in frame.reset_index(drop=True).items()}
    )
    if name := id_column or first_known(cells.columns, SAMPLE_ID_NAMES):
        ids = find_column(cells, name, source, "row")
        cells = cells.drop(columns=ids.name)
    elif frame.index.name is not None or pd.api.types.is_string_dtype(frame.index):
        ids = Column("index", as_cells(pd.Series(frame.index)), source, "row")
    else:
        raise InputError(
            f"{source} does not show which column holds the sample IDs. Name it with id_column=, or make it "
            f"the index. The columns are: {examples(cells.columns, 12)}."
        )
    samples = sample_ids(ids)
    categories = [str(name) for name in frame.select_dtypes("category").columns]
    for_plink = first_known(frame.columns.map(str), ["fid", "iid"]) is not None
    return SampleTable(
        source,
        samples,
        cells.set_axis(samples),
        plink_layout=for_plink,
        categories=categories,
        id_name=ids.name,
    )


def as_cells(values: pd.Series[Any]) -> pd.Series[str]:
    """Values in memory as the text that a file would hold."""
    cells = ["" if pd.isna(value) else str(value).strip() for value in values.tolist()]
    return pd.Series(cells, index=values.index, dtype="str")


def _id_column(table: pd.DataFrame, path: FilePath) -> str:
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
    """The IDs as text, once every row is seen to be one sample of its own."""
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
