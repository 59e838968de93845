"""Tables with one row per sample: a user's own, a DataFrame, or a .fam, .psam or Oxford .sample file."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Trait
from gxgscan.errors import InputError
from gxgscan.io.sample_matching import joined_ids, respell
from gxgscan.io.tables import (
    SAMPLE_ID_NAMES,
    Column,
    column_names,
    distinct_names,
    examples,
    find_column,
    first_known,
    label_key,
    match_name,
    name_key,
    read_table,
)
from gxgscan.io.text import damaged, filled_lines, is_workbook, text_lines
from gxgscan.settings import FilePath

FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX"]
_PEDIGREE_NAMES = frozenset(["fid", "iid", "sid", "pat", "mat", "patid", "matid", "father", "mother"])
_NOT_TRAITS = {*FAM_COLUMNS, "SID", "ID", "ID_1", "ID_2", "MISSING", "FATHER", "MOTHER"}
_NO_TRAIT_VALUE = {"-9", "0", "NA", "NAN", "NONE", "."}
_PSAM_HEADERS = ("#FID", "#IID", "FID", "IID")
_OXFORD_TRAIT_TYPES = {"B": "binary", "P": "quantitative"}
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
    full_ids: dict[str, str] = field(default_factory=dict)
    """Each sample's FID_IID, if the table has family IDs."""

    def oxford_type(self, name: str) -> str | None:
        """Return a column's type in an Oxford .sample file: B or P (traits), D or C (covariates), or 0."""
        return self.cells.attrs.get("types", {}).get(name)  # type: ignore[no-any-return]

    def stated_trait_type(self, name: str) -> str | None:
        return _OXFORD_TRAIT_TYPES.get(self.oxford_type(name) or "")

    @property
    def names(self) -> list[str]:
        """The columns in `cells` that describe a sample, rather than identify it."""
        return [name for name in self.all_names if name in self.cells.columns]

    @property
    def all_names(self) -> list[str]:
        """The same, with the columns of the file that were not asked for, and so are not in `cells`."""
        types = self.cells.attrs.get("types", {})
        ids = {self.id_name, "column 1", *(name for name in types if types[name] == "0")}
        names = (name for name in column_names(self.cells) if name not in ids)
        return [name for name in names if name_key(name) not in _PEDIGREE_NAMES]

    def column(self, name: str) -> Column:
        if self.id_name and not match_name(name, self.cells.columns) and match_name(name, [self.id_name]):
            raise InputError(
                f"{self.source}, column {self.id_name} was taken for the sample IDs, so it cannot be a "
                "trait or a covariate. If another column holds the IDs, name that with `id_column`."
            )
        place = "line" if pd.api.types.is_integer_dtype(self.cells.index) else "sample"
        found = find_column(self.cells, name, self.source, place)
        column = replace(found, cells=_text_or_numbers(found.cells))
        if column.is_text and self.plink_coding:  # NONE is PLINK 2's mark of a missing category.
            column = replace(column, cells=column.cells.replace("NONE", ""))
        _check_quotes(column)
        return column


def read_sample_table(
    path: FilePath,
    *,
    id_column: str | None = None,
    only: Collection[str] = (),
    needed: Collection[str] = (),
    unnamed: str = "PHENO",
) -> SampleTable:
    """Read a table of traits or covariates, keeping just the columns in `only` if that is given.

    Without a header the columns are PLINK's: FID, IID, then `unnamed` with a number. Of a workbook, the
    sheet with the `needed` columns is read.
    """
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    start = [] if is_workbook(path) else [line.split() for _, line in islice(text_lines(path), 2)]
    _refuse_regenie_predictions(path, start)
    is_pedigree = suffix in (".fam", ".psam")
    is_oxford = (
        len(start) == 2 and start[1][:1] == ["0"] and (suffix == ".sample" or start[0][:1] == ["ID_1"])
    )
    if is_pedigree or is_oxford:
        table = read_plink_samples(path, oxford=is_oxford)
        trait = own_trait(table) if is_oxford else first_known(table.columns, ["pheno1"])
        samples = sample_ids(
            find_column(table, id_column, str(path), "sample")
            if id_column
            else _index_column(table, str(path))
        )
        return SampleTable(
            str(path), samples, table, trait, is_pedigree, True, full_ids=full_ids(table, samples)
        )
    table = read_table(path, only=[*only, "FID", id_column or "IID"] if only else (), needed=needed)
    if not table.attrs["has_header"]:
        ids = ["FID", "IID"] if table.shape[1] > 2 else ["IID"]
        table.columns = pd.Index(ids + [f"{unnamed}{n}" for n in range(1, table.shape[1] - len(ids) + 1)])
    ids_at = find_column(table, id_column or _id_column(table, path), str(path))
    row_numbers = [name for name in table.columns[:1] if name == "column 1" != ids_at.name]
    return _with_ids(table.drop(columns=row_numbers), ids_at)


def _with_ids(table: pd.DataFrame, ids: Column) -> SampleTable:
    """Return a user's table, whose samples are named by the column `ids`."""
    family = first_known(table.columns, ["fid"])
    families = _as_text(table[family]) if family and family != ids.name else None
    samples = sample_ids(ids, families)
    return SampleTable(
        ids.source,
        samples,
        table.drop(columns=ids.name, errors="ignore"),
        plink_layout=first_known(table.columns, ["fid", "iid"]) is not None,
        id_name=ids.name,
        full_ids={} if families is None else dict(zip(samples, joined_ids(families, ids.cells), strict=True)),
    )


def _refuse_regenie_predictions(path: FilePath, start: list[list[str]]) -> None:
    """Refuse a .loco file, whose first line is FID_IID and then every sample's ID."""
    header, second = [*start, [], []][:2]
    lists_samples = len(header) > 2 and header[0] == "FID_IID" and all("_" in name for name in header)
    if lists_samples and second and second[0].isdecimal():
        raise InputError(
            f"{path} holds regenie's step 1 predictions (a .loco file), with a row for each chromosome "
            "and a column for each sample, so it is not a table of traits or covariates. To adjust for "
            "them, give the file as `loco`."
        )


def read_plink_samples(path: FilePath, *, oxford: bool = False) -> pd.DataFrame:
    """Return a .fam, .psam or Oxford .sample file as text cells, indexed by sample ID.

    Of an Oxford file, `attrs["types"]` holds each column's type, from the file's second line.
    """
    lines = list(dropwhile(lambda each: _is_plink_comment(each[1]), filled_lines(path)))
    if len(lines) < 1 + oxford:
        raise damaged(path, "it lists no samples")
    first = lines[0][1].split()
    if not oxford and first[0].upper() not in _PSAM_HEADERS:
        names = [*FAM_COLUMNS, *(f"PHENO{number}" for number in range(1, len(first) - 4))]
        return by_sample_id([_cells(path, *line, len(names)) for line in lines], names)
    names = distinct_names([first[0].lstrip("#"), *first[1:]])
    if not oxford:
        names = [name.upper() if name.upper() in _NOT_TRAITS else name for name in names]
        if "IID" not in names or len(set(names)) < len(names):
            raise InputError(f"{path}: the header needs one column IID. Mend it, or write the file again.")
        return by_sample_id([_cells(path, *line, len(names), extra=True) for line in lines[1:]], names)
    types, *rows = (_cells(path, *line, len(names)) for line in lines[1:])
    if types[0] != "0":
        raise InputError(
            f"{path}, line {lines[1][0]} must give the columns' types, as in '0 0 0 D B'. Add that line."
        )
    has_two_ids = len(names) > 1 and names[1].upper() in ("ID_2", "IID")
    table = by_sample_id(rows, names, names[1] if has_two_ids else names[0])
    table.attrs["types"] = dict(zip(names, map(str.upper, types), strict=True))
    return table


def _is_plink_comment(line: str) -> bool:
    return line.startswith("#") and line.split(None, 1)[0].upper() not in _PSAM_HEADERS


def _cells(path: FilePath, number: int, line: str, width: int, *, extra: bool = False) -> list[str]:
    """Split a line into `width` cells. With `extra`, further ones are ignored, as PLINK 2 ignores them."""
    cells = line.split()
    if extra:
        between_tabs = [cell.strip() for cell in line.split("\t")]
        cells = (between_tabs if len(between_tabs) >= width and len(cells) != width else cells)[:width]
    check_width(path, number, cells, width)
    return cells


def by_sample_id(rows: list[list[str]], names: list[str], id_column: str = "IID") -> pd.DataFrame:
    """Return the rows of one of PLINK's sample files as a table that is indexed by sample ID."""
    table = pd.DataFrame(rows, columns=names, dtype=str)
    families = table[names[0]] if names[0] != id_column else None
    return table.set_axis(pd.Index(_unique_in_file(table[id_column], families).tolist(), dtype=str))


def _unique_in_file(ids: pd.Series[str], families: pd.Series[str] | None) -> pd.Series[str]:
    """Return the IIDs, or FID_IID for every sample if the IIDs are unique only within their families."""
    if families is None or ids.is_unique:
        return ids
    joined = pd.Series(joined_ids(families, ids), ids.index)
    return joined if joined.is_unique else ids


def full_ids(table: pd.DataFrame | None, samples: Iterable[str]) -> dict[str, str]:
    """Return each sample's FID_IID, from the table that comes with genotypes; nothing if it has no FID."""
    if table is not None:
        family, individual = (first_known(table.columns, names) for names in (["fid", "id1"], ["iid", "id2"]))
        if family and individual:
            return dict(zip(samples, joined_ids(table[family], table[individual]), strict=True))
    return {}


def rename_samples(trait: Trait, samples: pd.Index[str], table: pd.DataFrame | None) -> Trait:
    """Return the trait with its IDs as the genotypes spell them. `samples` and `table` are the genotypes'."""
    if trait.samples.isin(samples).any():
        return trait
    spellings = trait.full_ids, samples, {} if table is None else full_ids(table, table.index)
    excluded = trait.excluded.assign(id=respell(pd.Index(trait.excluded["id"]), *spellings))
    return replace(trait, samples=respell(trait.samples, *spellings), excluded=excluded)


def own_trait(table: pd.DataFrame) -> str | None:
    """Return the first trait column that holds any value, in a table from `read_plink_samples`."""
    traits = [name for name in table.columns if name.upper() not in _NOT_TRAITS]
    if types := table.attrs.get("types"):
        traits = [name for name in traits if types[name] in _OXFORD_TRAIT_TYPES]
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
    cells = frame.set_axis(distinct_names(list(map(str, frame.columns))), axis=1).reset_index(drop=True)
    cells.attrs = {}  # The user's own attributes must not pass for a file's.
    if name := id_column or first_known(cells.columns, SAMPLE_ID_NAMES):
        ids = find_column(cells, name, source, "row")
    elif frame.index.name is not None or pd.api.types.is_string_dtype(frame.index):
        ids = _index_column(frame, source)
    else:
        raise InputError(
            f"{source} does not show which column holds the sample IDs. Name it with `id_column`, or make it "
            f"the index. The columns are: {examples(cells.columns, 12)}."
        )
    table = _with_ids(cells, replace(ids, cells=_as_text(ids.cells)))
    return replace(table, cells=table.cells.set_axis(table.samples))


def _index_column(table: pd.DataFrame, source: str) -> Column:
    return Column("ID", pd.Series(table.index), source, "row")


def _text_or_numbers(values: pd.Series[Any]) -> pd.Series[Any]:
    """Return numbers as floats, durations as days, and anything else as text."""
    if values.dtype.kind == "m":
        return pd.Series(values.to_numpy() / np.timedelta64(1, "D"), values.index)
    if isinstance(values.dtype, pd.StringDtype):
        return _as_text(values)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return values.astype(np.float64)
    kind = pd.api.types.infer_dtype(values.dropna().to_numpy())
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.Series(values.astype(object).to_numpy(np.float64, na_value=np.nan), values.index)
    return _as_text(values)


def _as_text(values: pd.Series[Any]) -> pd.Series[str]:
    if values.dtype == "str":
        with suppress(TypeError):  # A missing value cannot be joined.
            if (
                len((joined := "".join(np.asarray(values.array))).split(maxsplit=1)) == 1
                and joined == joined.strip()
            ):
                return values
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
    """Return whether a column's cells are all different, and not all decimal fractions."""
    return cells.is_unique and not cells.str.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?").all()


def _counts_rows(cells: pd.Series[str]) -> bool:
    return any(cells.tolist() == [str(n) for n in range(first, first + len(cells))] for first in (0, 1))


def _check_quotes(column: Column) -> None:
    """Refuse a stray quotation mark in a column that is used, where it would make a value of its own."""
    cells = np.asarray(column.cells.array).tolist() if column.is_text else []
    for cell in cells if '"' in "".join(cells) else ():
        if cell.startswith('"') and cell.count('"') % 2:
            raise column.refuse(cell, "starts with a quotation mark that is not closed. Mend that cell.")


def sample_ids(column: Column, families: pd.Series[str] | None = None) -> pd.Index[str]:
    """Return a column of sample IDs as an index. An empty one is an error, and so is one that is repeated.

    IDs that are unique only within their `families` are each joined to the family's, as FID_IID.
    """
    _check_quotes(column)
    ids = column.cells
    if (ids == "").any():
        raise column.refuse("", "is no sample ID. Fill it in, or delete the row if it is not a sample.")
    if len(ids) > 1 and label_key(ids.iloc[-1]).rstrip(":") in _SUMMARY_ROWS:
        raise column.refuse(ids.iloc[-1], "looks like a summary row, not a sample. Delete the row.")
    ids = _unique_in_file(ids, families)
    repeated = ids[ids.duplicated()]
    if len(repeated):
        raise column.refuse(
            repeated.iloc[0],
            f"is a duplicate sample ID: {column.place} {repeated.index[0]} has it too. "
            "Give each sample one row and an ID of its own.",
        )
    return pd.Index(ids.to_numpy(), dtype="str")
