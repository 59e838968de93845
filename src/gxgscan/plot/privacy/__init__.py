"""What the report and the figures may show of a result.

A run's tables are exact, so they give away the trait of a person who alone carries a variant. The page
and every figure are therefore made from `protect(result)`, and never from the result itself.
docs/report.md states the rule and its limits. `rare_features` and `shown_rows` leave out features and rows,
`small_cells` treats the cell tables, and `small_groups` a signal's variants, checks and subgroups.
Throughout, `fewest` is 5 or the user's `min_count`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.errors import InputError
from gxgscan.plot.privacy import small_groups
from gxgscan.plot.privacy.rare_features import hidden_features, protected_variants
from gxgscan.plot.privacy.run_record import protected_run
from gxgscan.plot.privacy.shown_rows import (
    EXACT_COLUMNS,
    RowFilter,
    close_gaps,
    regrouped,
    signal_table,
    three_digits,
    with_joint_carriers,
)
from gxgscan.plot.privacy.small_cells import protected_cells
from gxgscan.result import Record, Result
from gxgscan.result.call_rates import unequal_call_rates
from gxgscan.result.rows import (
    CellTable,
    Names,
    by_interest,
    combinations_of,
)
from gxgscan.result.words import combination_label
from gxgscan.settings import FEWEST_PEOPLE


@dataclass(frozen=True, repr=False, eq=False)
class ProtectedResult(Result):
    """A result without what must not be sent on."""

    min_count: int | None
    left_out: int
    """The number of features of which no statistic is shown."""
    is_partial: bool
    """Whether any feature or row is left out."""
    cell_tables: dict[Names, CellTable]
    """The tables that may be shown, from the most notable combination to the least."""
    cell_notes: dict[Names, str]
    """For each combination that may have a card, how its table was changed, or why it is withheld."""
    hardy_weinberg: pd.DataFrame
    """The features that depart from equilibrium, as `small_groups.hardy_weinberg_departures` gives them."""

    def cells_of(self, combination: Sequence[str] | None) -> CellTable:
        """Return the cells of `combination`, by default the leading one, or raise if none may be shown."""
        if not self.record.follow_up:
            raise InputError("This run has no cell tables; run it with the follow-up.")
        wanted = [combination] if isinstance(combination, str) else combination
        for names, cells in self.cell_tables.items():
            if wanted is None or set(wanted) == set(names):
                return cells
        subject = "any combination" if wanted is None else combination_label(wanted)
        raise InputError(
            f"This run has no cell table for {subject} that a figure may show. Only the leading rows have "
            f"one, and none is drawn that would reveal fewer than {self.min_count or FEWEST_PEOPLE} people. "
            "See cells.tsv, or search the combination alone with `combinations`."
        )


def protect(result: Result, min_count: int | None = None) -> ProtectedResult:
    """Return what may be shown of `result`. `min_count` is by default the one that the run was given."""
    if isinstance(result, ProtectedResult):
        return result
    min_count = _checked(result.run["settings"].get("min_count") if min_count is None else min_count, result)
    fewest, record = min_count or FEWEST_PEOPLE, result.record
    hidden, stand_ins = hidden_features(result, fewest)
    result = with_joint_carriers(result)
    shown = RowFilter(result, hidden, stand_ins, fewest)
    table, pairs = (rows[shown.may_show(rows)] for rows in (result.table, result.pairs))
    features = result.features.assign(carriers=result.features["carriers"].astype(float))
    is_hidden = features["feature"].isin(hidden)
    features.loc[is_hidden, features.columns.intersection(["score", "ig", "rig", "p", "p_adj"])] = np.nan
    features = features.drop(columns=features.filter(regex=r"^(beta.*|se)$").columns)
    if min_count or record.scheme == "effect":
        features.loc[is_hidden, "carriers"] = np.nan
    table = table.assign(rank=table["rank"].groupby(table["order"]).rank().astype("Int64"))
    table, leads = regrouped(table, result.signals)
    with_cells = table
    if gaps_would_tell := 0 < len(hidden) < fewest:
        table, with_cells, pairs = close_gaps(
            replace(result, table=table, pairs=pairs, signals=leads), hidden
        )
    if min_count and (table["n"] != record.samples).any():
        table = table.assign(n=np.nan)  # The people who lack a call could be counted by subtraction.
    described = list(protected_cells(result, combinations_of(by_interest(with_cells, leads)), min_count))
    null, excluded = result.null, result.excluded
    run = protected_run(result, table, features, hidden, min_count)
    if run["counts"].get("cases") != record.cases:  # A score over its rig gives the number of cases.
        table, pairs, features = (each.assign(rig=np.nan) for each in (table, pairs, features))
        null = null.assign(max_rig=np.nan)
    if min_count:
        alike = excluded.groupby(["kind", "reason"])["kind"].transform("size")
        excluded = excluded[(excluded["kind"] != "sample") | (alike >= min_count)]
    table = three_digits(table.drop(columns=table.filter(regex=EXACT_COLUMNS).columns))
    cell_tables = {names: cells for names, cells, *_ in described if cells}
    variants = protected_variants(result, min_count)
    with_cards = {name for names, *_ in described for name in names}
    rates = unequal_call_rates(result.variants, features["feature"][~is_hidden], Record.from_run(run), fewest)
    features = features.join(rates.astype(float), on="feature")
    # A lead variant that is no feature was chosen on the trait of as few as five carriers.
    unnamed = hidden | (set(record.lead_variants) - set(result.features["feature"]) if min_count else set())
    if shown.unchecked:
        result = replace(result, signals=result.signals[~result.signals["signal"].isin(shown.unchecked)])
    signals = signal_table(replace(result, table=table, signals=leads), _reasons(result, unnamed))
    return ProtectedResult(
        table=table,
        features=three_digits(features),
        null=null,
        cells=_joined_cells(cell_tables, min_count),
        effects=pd.DataFrame([effect for *_, effect in described]),
        pairs=three_digits(pairs),
        variants=variants,
        excluded=excluded,
        run=run,
        signals=signals,
        **_tables_of_signals(result, signals, cell_tables, variants, unnamed, min_count),
        statistics=shown.tests(result.statistics),
        calibration=shown.tests(result.calibration),
        gene_pairs=shown.gene_pairs(result, only_significant=gaps_would_tell),
        hardy_weinberg=small_groups.hardy_weinberg_departures(result.variants, with_cards, record, fewest),
        min_count=min_count,
        left_out=len(hidden),
        is_partial=bool(hidden) or len(table) < len(result.table),
        cell_tables=cell_tables,
        cell_notes={names: note for names, _, note, _ in described},
    )


def _joined_cells(tables: dict[Names, CellTable], min_count: int | None) -> pd.DataFrame:
    """Return `cells`, from which the answer counts carriers. `min_count` rounds some too roughly."""
    parts = [
        cells.rows.assign(**{f"feature_{place}": name for place, name in enumerate(names, 1)})
        for names, cells in tables.items()
        if not min_count or small_groups.is_exact(cells)
    ]
    joined = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return joined.reindex(columns=sorted({*joined.columns, "cases"}))


def _tables_of_signals(
    result: Result,
    signals: pd.DataFrame,
    cell_tables: dict[Names, CellTable],
    variants: pd.DataFrame,
    hidden: set[str],
    min_count: int | None,
) -> dict[str, pd.DataFrame]:
    """Return `variant_counts`, `checks` and `subgroups` of the leads of both `result` and `signals`."""
    fewest, record = min_count or FEWEST_PEOPLE, result.record
    shown = dict(zip(combinations_of(signals), signals.get("signal", []), strict=True))
    tables = {number: cell_tables.get(names) for names, number in shown.items()}
    leads = zip(result.signals.get("signal", []), combinations_of(result.signals), strict=True)
    numbers = {old: shown[names] for old, names in leads if names in shown}

    def renumbered(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[rows["signal"].isin(numbers)] if len(rows) else rows
        return rows.assign(signal=rows["signal"].map(numbers)) if len(rows) else pd.DataFrame()

    counts, checks, subgroups = map(renumbered, (result.variant_counts, result.checks, result.subgroups))
    found = dict.fromkeys(["variant_counts", "checks", "subgroups"], pd.DataFrame())
    listed = variants[variants["feature"].isin({name for each in cell_tables for name in each})]
    named = set(variants.loc[variants["named"], "variant"])
    # As with allele counts, these would tell which variants the trait chose.
    if len(counts) and not min_count and record.scheme != "effect":
        holders = {str(name): "\t".join(each) for name, each in listed.groupby("variant")["feature"]}
        # Its genes stand for the variants of a pathway. Beside an anchor, they are no features themselves.
        pathways = result.features.loc[result.features["kind"] == "pathway", "feature"]
        genes = {*result.features["feature"], *counts["variant"][counts["feature"].isin(pathways)]} - hidden
        counted = small_groups.protected_variant_counts(counts, tables, holders, fewest)
        is_named = counted["variant"].isin(named | genes) & (counted["carriers"] >= fewest)
        found["variant_counts"] = counted[is_named]
    if len(checks):
        found["checks"] = small_groups.protected_checks(checks, tables, counts, hidden, named, fewest)
    if len(subgroups):
        groups = small_groups.protected_subgroups(subgroups, tables, fewest)
        found["subgroups"] = groups.drop(columns=["n", "joint_carriers"] * bool(min_count), errors="ignore")
    return found


def _checked(min_count: Any, result: Result) -> int | None:
    if min_count is None:
        return None
    if not isinstance(min_count, int | np.integer) or min_count < FEWEST_PEOPLE:
        raise InputError(f"`min_count` must be a whole number from {FEWEST_PEOPLE}; got {min_count!r}.")
    if min_count > result.record.samples:
        raise InputError(
            f"`min_count` is {min_count}, and the run has fewer samples, so nothing may be shown."
        )
    return int(min_count)


def _reasons(result: Result, hidden: set[str]) -> dict[Names, str]:
    """Return the reason for each lead's verdict, unless it may name a hidden feature."""
    signals, checks = result.signals, result.checks.reindex(columns=["signal", "detail"]).dropna()
    telling = {signal for signal, detail in checks.to_numpy() if not hidden.isdisjoint(detail.split(", "))}
    signals = signals[~signals["signal"].isin(telling)] if telling else signals
    return dict(zip(combinations_of(signals), signals.get("reason", []), strict=True))
