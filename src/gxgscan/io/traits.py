"""Read a trait and its covariates, from a table, a genotype file's own columns, or values in memory."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gxgscan.data import Trait, exclusions
from gxgscan.errors import InputError
from gxgscan.io.genotypes import Genotypes, format_of
from gxgscan.io.genotypes.table import read_genotype_table
from gxgscan.io.sample_matching import respell
from gxgscan.io.sample_tables import (
    SampleTable,
    frame_as_sample_table,
    full_ids,
    read_sample_table,
    sample_ids,
)
from gxgscan.io.tables import MISSING_WORDS, Column, examples, match_name, name_key
from gxgscan.io.trait_coding import Coding, code_column, code_covariate, code_time_to_event, code_trait
from gxgscan.models import BINARY, QUANTITATIVE
from gxgscan.models.survival import SURVIVAL
from gxgscan.settings import FilePath

TableLike: TypeAlias = FilePath | pd.DataFrame | Genotypes
_MANY_COVARIATES = 100
_NAME_RANGE = re.compile(r"(.*)\{(\d{1,3}):(\d{1,3})\}(.*)")


def read_trait(
    source: TableLike,
    trait: str | None = None,
    *,
    event: str | None = None,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    covar: FilePath | pd.DataFrame | Sequence[FilePath | pd.DataFrame] | None = None,
    trait_type: str | None = None,
    case: str | float | None = None,
    id_column: str | None = None,
    not_covariates: Sequence[str] = (),
) -> Trait:
    """Read a trait. Samples that lack it or a covariate are dropped and listed in `excluded`.

    Parameters
    ----------
    source
        A file or DataFrame with one row per sample, or opened genotypes whose file holds the trait.
        A workbook's sheet may be named after its path, as in `people.xlsx#final`.
    trait
        The column's name. By default the genotype file's own trait, or the only other column.
    event
        If the trait is a time to an event, the column that says whether the event happened (1) or the
        sample was censored (0).
    covariates
        Column names; `PC{1:10}` stands for ten of them. Text is categories, and dates are days.
    categorical
        Covariates whose numbers are categories, such as a batch. They need not be in `covariates`.
    covar
        One or several tables that hold covariates. Without `covariates`, all their columns are used.
    trait_type
        `"binary"` or `"quantitative"`, where the values leave it open.
    case
        The value that marks a case, where it is not 1 of 0/1, 2 of 1/2 or a word such as `case`. With
        `event`, the value that marks the event; every other value then counts as censored.
    id_column
        The column of sample IDs, where its name does not show it.
    not_covariates
        Columns of `covar` that serve another purpose, such as folds, and are no covariates unless named.

    Returns
    -------
    Trait
        The values and covariates of the samples that have them all, in the table's order. Its `notes`
        name unused columns, codes that were taken as missing, and values far from all others.
    """
    names, categories = expand_names(covariates), expand_names(categorical)
    own = [name for name in (trait, event) if name]
    wanted = [*own, *names, *categories]
    covar_sources = _several(covar)
    needed = (own or [""]) if covar_sources else wanted
    table = _sample_table(source, wanted, id_column, only=trait is not None, needed=needed)
    column = table.column(trait or _only_trait(table, wanted))
    notes: list[str] = []
    events = None if event is None else table.column(event)
    coding = _code(table, column, events, trait_type, case, notes)
    outcomes = {column.name: "trait"} | ({events.name: "event"} if events else {})
    others = []
    for number, each in enumerate(covar_sources, 1):
        unnamed = "COVAR" if number == 1 else f"COVAR{number}_"
        other = _sample_table(
            each, wanted, id_column, only=bool(names), needed=[*names, *categories], unnamed=unnamed
        )
        others.append(_on_samples_of(table, other))
    if not names:
        taken = set(map(name_key, [*outcomes, *not_covariates]))
        names = [name for other in others for name in other.names if name_key(name) not in taken]
        if len(names) > max(len(table.samples), _MANY_COVARIATES):
            raise InputError(
                f"`covar` has {len(names):,} columns for {len(table.samples):,} samples. Give it one row per "
                "sample, and name the columns to use with `covariates`."
            )
    values = {}
    for name in [*names, *categories]:
        holder = _holder(name, others, table)
        found = holder.column(name)
        if role := outcomes.get(found.name):
            raise InputError(f"{found} is the {role}, so it cannot be a covariate too. Leave it out of them.")
        is_category = name in categories or match_name(found.name, categories) is not None
        values[found.name] = code_covariate(holder, found, notes, categorical=is_category).reindex(
            table.samples
        )
    from_files = others if isinstance(source, Genotypes) else [table, *others]
    notes += _unused_column_notes(from_files, {*outcomes, *values, *not_covariates})
    complete = _complete_samples(column, events, coding, table.samples, values, notes)
    return replace(complete, full_ids=table.full_ids)


def read_column(
    source: TableLike | Sequence[TableLike], name: str, *, id_column: str | None = None
) -> pd.Series[Any]:
    """Read one column of a table, such as an exposure.

    Parameters
    ----------
    source, id_column
        As for `read_trait`. Of several sources, the first that has the column is read.
    name
        The column's name.

    Returns
    -------
    pandas.Series
        Numbers or labels, indexed by sample ID, without the samples that lack a value.
    """
    return _read_column(source, name, id_column)[0]


def column_beside(
    trait: Trait, source: TableLike | Sequence[TableLike], name: str, id_column: str | None
) -> pd.Series[Any]:
    """Return a column as `read_column` does, but on the trait's samples, with NaN where one has no value."""
    column, table = _read_column(source, name, id_column)
    if column.name in (trait.name, trait.event):
        raise InputError(
            f"The column {name} is the trait, so it cannot be the `exposure` or the `fold_column` too. "
            "Name another column."
        )
    ids = respell(column.index, table.full_ids, trait.samples, trait.full_ids)
    return column.set_axis(ids).reindex(trait.samples)


def _read_column(
    source: TableLike | Sequence[TableLike], name: str, id_column: str | None
) -> tuple[pd.Series[Any], SampleTable]:
    *earlier, last = _several(source)
    tables = (_sample_table(each, [name], id_column, needed=[name]) for each in earlier)
    table = next((each for each in tables if match_name(name, each.cells.columns)), None)
    table = table or _sample_table(last, [name], id_column, needed=[name])
    column = table.column(name)
    return code_column(table, column, []).dropna().rename(column.name), table


def trait_from_values(
    values: ArrayLike | pd.Series[Any],
    covariates: ArrayLike | pd.DataFrame | None = None,
    *,
    samples: Sequence[object] | pd.Index[Any] | None = None,
    labelled: bool = True,
    event: ArrayLike | pd.Series[Any] | None = None,
    trait_type: str | None = None,
    case: str | float | None = None,
) -> Trait:
    """Make a trait of one value per sample, and of samples x covariates, that are in memory.

    The sample IDs are `samples`, else a Series' index, else "0", "1", and so on. `align` says how values
    are matched to them. Numbers stay numbers, so -9 is a value like any other: only NaN and None are missing.
    If `event` is given, it says for each sample whether the event happened, and `values` are the times.
    """
    if np.ndim(values) != 1:
        raise InputError(f"The trait must be one value per sample; got shape {np.shape(values)}.")
    if samples is None:
        labelled = labelled and isinstance(values, pd.Series)
        samples = values.index if isinstance(values, pd.Series) else range(np.size(values))
    ids = _as_ids(samples, "The samples")
    series = align(values, ids, "The trait", labelled=labelled)
    name = "trait" if series.name is None else str(series.name)
    cells = series.to_frame(name)
    if isinstance(event, str):
        raise InputError(f'Give `event` as a column, such as read_column(table, "{event}").')
    if event is not None:
        happened = align(event, ids, "`event`", labelled=labelled)
        is_named = isinstance(happened.name, str) and name_key(happened.name) != name_key(name)
        cells[happened.name if is_named else f"{name}_event"] = happened
    table = SampleTable("The trait", ids, cells)
    column, events = table.column(name), None if event is None else table.column(cells.columns[-1])
    notes: list[str] = []
    coding = _code(table, column, events, trait_type, case, notes)
    coded: dict[str, pd.Series[Any]] = {}
    labelled = labelled and isinstance(covariates, pd.Series | pd.DataFrame)
    for label, given in pd.DataFrame(covariates).items():  # type: ignore[arg-type]
        name = label if isinstance(label, str) else f"covariate_{len(coded) + 1}"
        if name in coded:
            raise InputError(f"Two covariates are called {name}. Rename one.")
        cells = align(given, ids, "The covariates", labelled=labelled).to_frame(name)
        table = SampleTable("The covariates", ids, cells)
        coded[name] = code_covariate(table, table.column(name), notes)
    return _complete_samples(column, events, coding, ids, coded, notes)


def _code(
    table: SampleTable,
    column: Column,
    events: Column | None,
    trait_type: str | None,
    case: object,
    notes: list[str],
) -> Coding:
    if events is None:
        return code_trait(table, column, trait_type, case, notes)
    return code_time_to_event(table, column, events, trait_type, case, notes)


def align(
    values: ArrayLike | pd.Series[Any], samples: pd.Index[str], what: str, *, labelled: bool
) -> pd.Series[Any]:
    """Return one value per sample as a Series on `samples`, with NaN for a sample that has none.

    If the samples are `labelled`, that is, have IDs of their own, a Series is matched to them by its index.
    Everything else is taken in order: an array, a Series whose index only numbers its rows, and any Series
    beside samples without IDs, such as the rows of a bare array. `what` names the values in an error.
    """
    if np.ndim(values) != 1:
        raise InputError(f"{what} must be one value per sample; got shape {np.shape(values)}.")
    series: pd.Series[Any] = pd.Series(values)
    labels = series.index
    if not labelled or not isinstance(values, pd.Series) or _only_numbers_rows(labels, samples):
        if len(series) != len(samples):
            raise InputError(f"{what}: {len(series):,} values were given for {len(samples):,} samples.")
        return series.set_axis(samples)
    if labels.dtype == samples.dtype and labels.equals(samples):
        return series.set_axis(samples)
    own = _as_ids(labels, what)
    if not own.isin(samples).any():
        raise InputError(
            f"{what}: no label of the index ({examples(own)}) is a sample ID ({examples(samples)}). "
            "Index the values by sample ID, or give an array in the samples' order."
        )
    return series.set_axis(own).reindex(samples)


def _only_numbers_rows(labels: pd.Index[Any], samples: pd.Index[str]) -> bool:
    """Return whether an index is 0, 1, 2 and so on, while the samples have other IDs."""
    if not labels.equals(pd.RangeIndex(len(labels))):
        return False
    return "0" not in samples or set(map(str, range(len(labels)))) != set(samples.tolist())


def _as_ids(labels: Iterable[object], source: str) -> pd.Index[str]:
    labels = labels.tolist() if isinstance(labels, pd.Index) else labels
    return sample_ids(Column("index", pd.Series([str(each) for each in labels], dtype="str"), source, "row"))


def expand_names(covariates: str | Sequence[str]) -> list[str]:
    """Return the names in a list such as `age,PC{1:10}`."""
    names = []
    for name in covariates.split(",") if isinstance(covariates, str) else covariates:
        if match := _NAME_RANGE.fullmatch(name.strip()):
            names += [f"{match[1]}{n}{match[4]}" for n in range(int(match[2]), int(match[3]) + 1)] or [name]
        elif name.strip():
            names.append(name.strip())
    return names


def _several(sources: TableLike | Sequence[TableLike] | None) -> list[TableLike]:
    if sources is None:
        return []
    return [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame | Genotypes) else list(sources)


def _sample_table(
    source: TableLike,
    wanted: list[str],
    id_column: str | None,
    *,
    needed: list[str],
    only: bool = True,
    unnamed: str = "PHENO",
) -> SampleTable:
    if isinstance(source, str | os.PathLike):
        return read_sample_table(
            source, id_column=id_column, only=wanted if only else (), needed=needed, unnamed=unnamed
        )
    if isinstance(source, pd.DataFrame):
        return frame_as_sample_table(source, id_column)
    cells, path = source.own_table, Path(source.paths[0])
    if cells is None:
        raise InputError(f"{path} holds no trait or covariates. Give a table of them with `pheno`.")
    if any(match_name(name, cells.columns) is None for name in wanted) and format_of(path) == "table":
        # In a genotype table, a column of 0, 1 and 2 passes for a SNP until it is asked for.
        cells = read_genotype_table(path, not_genotypes=[*wanted, *cells.columns]).other
    coding = source.plink_coding
    return SampleTable(
        str(path),
        cells.index,
        cells,
        source.own_trait,
        coding,
        plink_layout=coding,
        full_ids=full_ids(cells, cells.index),
    )


def _only_trait(table: SampleTable, covariates: list[str]) -> str:
    """Return the name of the trait's column, where the user gave none."""
    taken = {match_name(name, table.names) for name in [*covariates, *["sex"] * table.plink_coding]}
    if table.own_trait:
        return table.own_trait
    # An Oxford file says which of its columns are covariates.
    free = [name for name in table.names if name not in taken and table.oxford_type(name) not in ("C", "D")]
    free = [
        name
        for name in free
        if not table.cells[name].astype("str").fillna("").str.casefold().isin(MISSING_WORDS).all()
    ]
    if len(free) == 1:
        return free[0]
    if not free:
        raise InputError(f"{table.source} has no column of trait values. Give a table of them with `pheno`.")
    raise InputError(f"{table.source} has several columns: {examples(free, 12)}. Name one with `trait`.")


def _on_samples_of(first: SampleTable, second: SampleTable) -> SampleTable:
    """Return the second table with its IDs as the first spells them. They must share a sample."""
    samples = respell(second.samples, second.full_ids, first.samples, first.full_ids)
    if not first.samples.isin(samples).any():
        raise InputError(
            f"No sample ID of {second.source} ({examples(second.samples)}) is in {first.source} "
            f"({examples(first.samples)}). IDs are matched as text: spell them alike in both files."
        )
    return replace(second, samples=samples)


def _holder(name: str, covar_tables: list[SampleTable], trait_table: SampleTable) -> SampleTable:
    """Return the table to read a covariate from: the one of `covar_tables` that has it, else the trait's."""
    holders = [each for each in covar_tables if match_name(name, each.cells.columns)]
    if len(holders) > 1:
        raise InputError(
            f"Both {holders[0].source} and {holders[1].source} have a column {name}. Rename or delete one."
        )
    if holders or match_name(name, trait_table.cells.columns) or not covar_tables:
        return holders[0] if holders else trait_table
    if len(covar_tables) > 1:
        raise InputError(f"None of {', '.join(each.source for each in covar_tables)} has a column {name!r}.")
    return covar_tables[0]


def _unused_column_notes(tables: list[SampleTable], used: set[str]) -> list[str]:
    notes = []
    for table in tables:
        if unused := [name for name in table.all_names if name not in used]:
            notes.append(
                f"{Path(table.source).name}: the columns that are neither the trait nor a covariate "
                f"({len(unused):,}) are {examples(unused, 20)}."
            )
    return notes


def _complete_samples(
    column: Column,
    events: Column | None,
    coding: Coding,
    samples: pd.Index[str],
    covariates: dict[str, pd.Series[Any]],
    notes: list[str],
) -> Trait:
    """Return the trait on the samples that have it and every covariate."""
    coded, case_label, control_label = coding
    reasons = np.where(np.isnan(coded), "trait is missing", "").astype(object)
    for name, values in covariates.items():
        reasons[(reasons == "") & values.isna().to_numpy()] = f"covariate {name} is missing"
    kept = reasons == ""
    if events and (np.isnan(coded) | np.signbit(coded))[kept].all():
        raise InputError(
            f"None of the {kept.sum():,} samples that have {column.name}, {events.name} and every covariate "
            "had the event, so there is nothing to test."
        )
    if len(np.unique(coded[kept])) < 2 and not events:
        raise InputError(
            f"{column} does not vary among the {kept.sum()} samples that have every covariate "
            f"(most often, {pd.Series(reasons[~kept]).mode()[0]}). Leave that covariate out, or fill it in."
        )
    frame = pd.DataFrame(
        {name: values[kept].reset_index(drop=True) for name, values in covariates.items()},
        index=pd.RangeIndex(int(kept.sum())),
    )
    family = SURVIVAL if events else QUANTITATIVE if case_label is None else BINARY
    excluded = exclusions("sample", samples[~kept], reasons[~kept])
    return Trait(
        column.name,
        samples[kept],
        coded[kept],
        family,
        frame,
        case_label,
        control_label,
        excluded,
        notes=tuple(dict.fromkeys(notes)),
        event=events.name if events else None,
    )
