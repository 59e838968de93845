"""What the report and the figures may show of a result.

A run's tables are exact, so they give away the trait of a person who alone carries a variant. The page
and every figure are therefore made from `protect(result)`, and never from the result itself.
docs/report.md states the rule and its limits. This module leaves out features, variants and rows;
`small_cells` treats the cell tables, and `small_groups` a signal's variants, checks and subgroups.
In all three, `fewest` is 5 or the user's `min_count`.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gxgscan.data import Flags
from gxgscan.errors import InputError
from gxgscan.plot import small_groups
from gxgscan.plot.small_cells import is_small, power_of_ten_above, protected_cells
from gxgscan.qc.filters import CALL_CHECKS
from gxgscan.result import Record, Result
from gxgscan.result.call_rates import unequal_call_rates
from gxgscan.result.rows import (
    WEAK_VERDICTS,
    CellTable,
    Names,
    by_interest,
    combinations_of,
    distinct_rows,
    is_proxy,
    is_significant,
    signal_numbers,
)
from gxgscan.result.words import combination_label
from gxgscan.settings import FEWEST_PEOPLE, HUB_ROWS, MAPPED_FEATURES

_INTERACTION_TESTS = ["p_interaction", "p_interaction_adj", "p_product", "p_cells", "p_plain"]
_STATISTICS = ["score", "gain", "ig", "rig", "z", "ba_train", "ba_test", "p", *_INTERACTION_TESTS]
_EXACT_COLUMNS = r"^(beta.*|se|joint_carriers|carriers|(chrom|pos)_\d+)$"
"""The columns of `table` that are dropped. Effect sizes and counts are shown only as `small_cells` allows,
and a gene's position is that of its first variant, which may be one person's."""
_SAFE_EXPECTATION = 3
"""A group that is expected to hold this many times `fewest` people is small once in 1,000 times, or less."""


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
    hidden = _rare_features(result, fewest) | _nearly_equal_genes(result.variants, fewest)
    hidden |= _nearly_equal_pathways(result, fewest)
    result = _with_joint_carriers(result)
    table, pairs = (rows[_may_show(rows, result, hidden, fewest)] for rows in (result.table, result.pairs))
    features = result.features.assign(carriers=result.features["carriers"].astype(float))
    is_hidden = features["feature"].isin(hidden)
    features.loc[is_hidden, features.columns.intersection(["score", "ig", "rig", "p", "p_adj"])] = np.nan
    features = features.drop(columns=features.filter(regex=r"^(beta.*|se)$").columns)
    if min_count or record.scheme == "effect":
        features.loc[is_hidden, "carriers"] = np.nan
    table = table.assign(rank=table["rank"].groupby(table["order"]).rank().astype("Int64"))
    table, leads = _regrouped(table, result.signals)
    with_cells = table
    if 0 < len(hidden) < fewest:
        table, with_cells, pairs = _close_gaps(
            replace(result, table=table, pairs=pairs, signals=leads), hidden
        )
    if min_count and (table["n"] != record.samples).any():
        table = table.assign(n=np.nan)  # The people who lack a call could be counted by subtraction.
    described = list(protected_cells(result, combinations_of(by_interest(with_cells, leads)), min_count))
    null, excluded = result.null, result.excluded
    run = _protected_run(result, table, features, hidden, min_count)
    if run["counts"].get("cases") != record.cases:  # A score over its rig gives the number of cases.
        table, pairs, features = (each.assign(rig=np.nan) for each in (table, pairs, features))
        null = null.assign(max_rig=np.nan)
    if min_count:
        alike = excluded.groupby(["kind", "reason"])["kind"].transform("size")
        excluded = excluded[(excluded["kind"] != "sample") | (alike >= min_count)]
    table = _three_digits(table.drop(columns=table.filter(regex=_EXACT_COLUMNS).columns))
    cell_tables = {names: cells for names, cells, *_ in described if cells}
    variants = _protected_variants(result, min_count)
    with_cards = {name for names, *_ in described for name in names}
    rates = unequal_call_rates(result.variants, features["feature"][~is_hidden], Record.from_run(run), fewest)
    features = features.join(rates.astype(float), on="feature")
    # A lead variant that is no feature was chosen on the trait of as few as five carriers.
    unnamed = hidden | (set(record.lead_variants) - set(result.features["feature"]) if min_count else set())
    signals = _signal_table(replace(result, table=table, signals=leads), _reasons(result, unnamed))
    return ProtectedResult(
        table=table,
        features=_three_digits(features),
        null=null,
        cells=_joined_cells(cell_tables, min_count),
        effects=pd.DataFrame([effect for *_, effect in described]),
        pairs=_three_digits(pairs),
        variants=variants,
        excluded=excluded,
        run=run,
        signals=signals,
        **_tables_of_signals(result, signals, cell_tables, variants, unnamed, min_count),
        statistics=_protected_tests(result.statistics, result, hidden, fewest),
        calibration=_protected_tests(result.calibration, result, hidden, fewest),
        gene_pairs=_protected_gene_pairs(result, table),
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
    """Return `variant_counts`, `checks` and `subgroups` of the leads in `signals`."""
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
        genes = set(result.features["feature"]) - hidden  # These stand for the variants of a pathway.
        counted = small_groups.protected_variant_counts(counts, tables, holders, fewest)
        is_named = counted["variant"].isin(named | genes) & (counted["carriers"] >= fewest)
        found["variant_counts"] = counted[is_named]
    if len(checks):
        found["checks"] = small_groups.protected_checks(checks, tables, counts, hidden, named, fewest)
    if len(subgroups):
        groups = small_groups.protected_subgroups(subgroups, tables, fewest)
        found["subgroups"] = groups.drop(columns=["n", "joint_carriers"] * bool(min_count), errors="ignore")
    return found


def _protected_tests(rows: pd.DataFrame, result: Result, hidden: set[str], fewest: int) -> pd.DataFrame:
    """Return the names and p-values of those rows of `statistics` or `calibration` that may be shown."""
    if rows.empty:
        return rows
    rows = rows[_may_show(rows.assign(carriers=rows.get("joint_carriers", np.nan)), result, hidden, fewest)]
    return _three_digits(rows.filter(regex=r"^(feature_\d+|p_.*)$"))


def _protected_gene_pairs(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs of genes whose best pair of SNPs is a row that is shown with its test."""
    pairs, shown = (
        result.gene_pairs,
        set(map(frozenset, combinations_of(table.dropna(subset="p_interaction")))),
    )
    stays = np.array([frozenset(names) in shown for names in combinations_of(pairs)], bool)
    return _three_digits(pairs[stays]) if len(pairs) else pairs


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


def _three_digits(rows: pd.DataFrame) -> pd.DataFrame:
    """Round the statistics as the page prints them, so that coordinates and sorting keys hold no more."""
    rounded = {}
    for name in rows.columns.intersection(_STATISTICS):
        values, places = np.unique(rows[name].to_numpy(float), return_inverse=True)
        rounded[name] = np.array([float(f"{value:.3g}") for value in values.tolist()])[places]
    return rows.assign(**rounded)


def _regrouped(table: pd.DataFrame, signals: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows that may be shown, with their signals numbered anew, and the lead rows.

    A gap in the numbers, or a proxy without its lead, would tell that a withheld row is significant. So
    a withheld lead gives way to its strongest proxy, and the signal takes the place of that row's strength.
    """
    leads = table[signal_numbers(table).notna() & ~is_proxy(table, signals)]
    if set(combinations_of(leads)) == set(combinations_of(signals)):
        return table, leads
    leads = leads.assign(is_weak=leads["verdict"].isin(WEAK_VERDICTS))
    leads = leads.sort_values(["is_weak", "p_interaction"], kind="stable")
    numbers = {old: new for new, old in enumerate(leads["signal"], 1)}
    return table.assign(signal=table["signal"].map(numbers).astype("Int64")), leads


def _reasons(result: Result, hidden: set[str]) -> dict[Names, str]:
    """Return the reason for each lead's verdict, unless it may name a hidden feature."""
    signals, checks = result.signals, result.checks.reindex(columns=["signal", "detail"]).dropna()
    telling = {signal for signal, detail in checks.to_numpy() if not hidden.isdisjoint(detail.split(", "))}
    signals = signals[~signals["signal"].isin(telling)] if telling else signals
    return dict(zip(combinations_of(signals), signals.get("reason", []), strict=True))


def _signal_table(shown: Result, reasons: dict[Names, str]) -> pd.DataFrame:
    """Return `signals`, made from the rows shown. A proxy that stands in for its lead has no reason."""
    if "signal" not in shown.table:
        return pd.DataFrame()
    leads = distinct_rows(shown).dropna(subset="signal")
    columns = ["signal", "order", *leads.filter(regex=r"^feature_\d+$"), "verdict", *_INTERACTION_TESTS]
    signals = leads.filter(columns).assign(
        n_rows=leads["proxies"] + 1,
        reason=np.array([reasons.get(names) for names in combinations_of(leads)], object),
    )
    return signals.astype({"signal": "int64", "n_rows": "int64"}).reset_index(drop=True)


def _protected_run(
    result: Result, table: pd.DataFrame, features: pd.DataFrame, hidden: set[str], min_count: int | None
) -> dict[str, Any]:
    """Return the run's record, with only the features, best models, notes and counts that may be shown."""
    record, run = result.record, result.run
    hits = table[(table["p_study"] <= record.alpha) & (table["order"] > 1)]
    rows_with = Counter(name for names in combinations_of(hits) for name in names)
    hubs = features[features["feature"].isin([name for name in record.hubs if rows_with[name] >= HUB_ROWS])]
    won = set(combinations_of(table.dropna(subset="cvc")))
    by_order, overall = record.best_models.get("mdr_by_order", {}), record.best_models.get("mdr")
    models = {
        "mdr": overall if overall and tuple(overall["features"]) in won else None,
        "mdr_by_order": {order: best for order, best in by_order.items() if tuple(best["features"]) in won},
    }
    counts = {name: value for name, value in run["counts"].items() if name != "notes"}
    if min_count and min(record.cases or min_count, record.controls or min_count) < min_count:
        counts |= {"cases": None, "controls": None}
    if min_count and record.events and min(record.events, record.samples - record.events) < min_count:
        counts["events"] = None
    # A note on the trait can quote one person's value, and any note can hold a small count.
    private = record.notes if min_count else record.trait_notes
    return run | {
        "hubs": [{"feature": name} for name in hubs.sort_values("score", ascending=False)["feature"]],
        "interactions": {
            "adjusted_for": [name for name in record.adjusted_for if name not in hidden],
            "lead_variants": [],
            "curved_covariates": record.curved_covariates,
            "complete": record.is_complete,
        },
        "structure": _protected_structure(record.structure, min_count),
        "best_models": models,
        "counts": counts,
        "notes": [note for note in record.notes if note not in private],
    }


def _protected_structure(structure: dict[str, Any], min_count: int | None) -> dict[str, Any]:
    """Return the record of sample structure, with no count of relatives or duplicates below `min_count`."""
    if not min_count or not structure:
        return structure

    def blurred(found: re.Match[str]) -> str:
        is_few = int(found[1].replace(",", "")) < min_count
        return f"fewer than {min_count} {found[2]}{'s' * (found[2] != 'of them')}" if is_few else found[0]

    counts = re.compile(r"(\d[\d,]*) (pair|duplicated sample|of them)s?")
    return structure | {"sentences": [counts.sub(blurred, text) for text in structure["sentences"]]}


# Which features, variants and rows are left out.


def _rare_features(result: Result, fewest: int) -> set[str]:
    """Return the features that too few people carry, or that too few do not."""
    features = result.features
    others = features["n"] - features["carriers"]
    return set(features["feature"][(features["carriers"] < fewest) | is_small(others, fewest)])


def _may_have_few_carriers(minor_alleles: pd.Series[Any], fewest: int) -> pd.Series[bool]:
    """The tables count a variant's alleles and not its carriers, each of whom can have two."""
    return minor_alleles <= 2 * (fewest - 1)


def _nearly_equal_genes(variants: pd.DataFrame, fewest: int) -> set[str]:
    """Return the smaller of each two genes that differ only by variants with too few carriers.

    One gene's cases less the other's would be the cases among those few carriers.
    """
    if "weight" not in variants:
        return set()
    used = variants.loc[variants["weight"] != 0, ["feature", "variant", "mac"]]
    used = used.assign(total=used.groupby("feature")["mac"].transform("sum"))
    shared = used[used["variant"].duplicated(keep=False)]
    both = shared.merge(shared, on="variant").query("total_x <= total_y and feature_x != feature_y")
    both = both[(both["total_x"] < both["total_y"]) | (both["feature_x"] < both["feature_y"])]
    common = both.groupby(["feature_x", "feature_y"])["mac_x"].transform("sum")
    differing = both["total_x"] + both["total_y"] - 2 * common
    return set(both.loc[(differing > 0) & _may_have_few_carriers(differing, fewest), "feature_x"])


def _nearly_equal_pathways(result: Result, fewest: int) -> set[str]:
    """Return the pathways that differ from a gene, or from another pathway, only by genes of few carriers."""
    pathways = result.features[result.features["kind"] == "pathway"]
    if pathways.empty:
        return set()
    used = result.variants[result.variants["weight"] != 0]
    alleles = used.groupby("feature")["mac"].sum()
    is_rare = _may_have_few_carriers(alleles, fewest)
    rare = set(alleles.index[is_rare])
    # Only sets with the same commoner genes can be nearly equal. A gene is the set of itself.
    alike = {frozenset([gene]): [frozenset([gene])] for gene in alleles.index[~is_rare]}
    hidden = set()
    for name, listed in pathways[["feature", "genes"]].to_numpy():
        genes = frozenset(listed.split(","))
        earlier = alike.setdefault(genes - rare, [])
        differing = pd.Series([alleles.reindex(list(genes ^ other)).sum() for other in earlier], dtype=float)
        if ((differing > 0) & _may_have_few_carriers(differing, fewest)).any():
            hidden.add(name)
        else:
            earlier.append(genes)
    return hidden


def _protected_variants(result: Result, min_count: int | None) -> pd.DataFrame:
    """Return the variants with a column `named`. The others keep only what is needed to count them.

    If six people each carry a private variant of a gene and all are cases, a list of those variants would
    be a list of diagnoses.
    """
    variants, features = result.variants, result.features
    if "mac" not in variants:
        return pd.DataFrame(columns=["feature", "variant"], dtype="str").assign(named=False)
    is_gene = variants["feature"].isin(features.loc[features["kind"] == "gene", "feature"])
    named = ~(is_gene & _may_have_few_carriers(variants["mac"], min_count or FEWEST_PEOPLE))
    # Where the trait chose the variants, a gene's carriers less these counts would tell which it chose.
    counts = ["mac", "maf"] if min_count or result.record.scheme == "effect" else []
    details = variants[named].drop(columns=["feature", "variant", *counts, *CALL_CHECKS], errors="ignore")
    return variants[["feature", "variant"]].assign(named=named).join(details.convert_dtypes())


def _with_joint_carriers(result: Result) -> Result:
    """Fill in `carriers` of `table` and `pairs` for a format 1 run: from the cells, or else as NaN."""
    if result.pairs.empty:  # Without the follow-up, it has no columns either.
        result = replace(result, pairs=pd.DataFrame(columns=["feature_1", "feature_2", "carriers"]))
    if "carriers" in result.table:
        return result
    counts: dict[frozenset[str], int] = defaultdict(int)
    carry_all = (result.cells.filter(regex=r"^level_\d+$").fillna(1) > 0).all(axis="columns")
    for names, n, carries in zip(
        combinations_of(result.cells), result.cells.get("n", []), carry_all, strict=True
    ):
        counts[frozenset(names)] += n * carries
    table, pairs = (
        rows.assign(carriers=[counts.get(frozenset(names), np.nan) for names in combinations_of(rows)])
        for rows in (result.table, result.pairs)
    )
    return replace(result, table=table, pairs=pairs)


def _may_show(rows: pd.DataFrame, result: Result, hidden: set[str], fewest: int) -> Flags:
    """Mark the rows of `table` or `pairs` that hold no hidden feature, and that rest on no small group.

    A pair's gain is all about its few double carriers, if there are few. An `interaction` always stays,
    since that verdict is given only if the test holds without the smallest cells.
    """
    names = rows.filter(regex=r"^feature_\d+$")
    carriers = result.features.set_index("feature")["carriers"]
    own = names.apply(lambda column: column.map(carriers)).astype(float)
    joint, orders, samples = (
        rows["carriers"].to_numpy(float),
        names.count(axis="columns"),
        result.record.samples,
    )
    small_in_pair = is_small(joint, fewest) | is_small(own.sub(joint, axis="index"), fewest).any(axis=1)
    small = np.where(orders == 2, small_in_pair, joint < fewest)
    expected = samples * (own / samples).prod(axis="columns")
    small |= np.isnan(joint) & (expected < _SAFE_EXPECTATION * fewest)
    interactions = set(
        map(frozenset, combinations_of(result.table[result.table["verdict"] == "interaction"]))
    )
    stays, asked = (orders == 1).to_numpy(copy=True), np.flatnonzero(small & bool(interactions))
    stays[asked] |= np.array(
        [frozenset(each) in interactions for each in combinations_of(rows.iloc[asked])], bool
    )
    return np.asarray(~names.isin(hidden).any(axis="columns") & (stays | ~small), bool)


def _close_gaps(result: Result, hidden: set[str]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the rows to show, those of them that may have cells, and the pairs, if few features are hidden.

    A run keeps a fixed number of rows, and follows up the first of them. The places that are missing
    from those lists would tell how high the hidden features scored, and so the trait of their few
    carriers. Each list is therefore cut to a length that does not depend on the trait, and whatever
    only the first rows get is dropped. With many hidden features, the gaps point to none of them.
    """
    record, table = result.record, result.table
    n_features, lengths = record.screen or len(result.features), {}
    for order, searched in record.searched.items():
        kept = min(record.top, searched)
        lost = math.comb(n_features, order) - math.comb(max(n_features - len(hidden), 0), order)
        is_whole = searched <= record.top and not record.screen
        lengths[order] = kept if is_whole else max(kept - lost, math.ceil(kept / 10))
    length = table["order"].map(lengths)
    by_score = (table["rank"] <= length).fillna(False).astype(bool)
    by_gain = table.groupby("order")["gain"].rank(method="first", ascending=False) <= length
    significant = is_significant(table, record.alpha)
    notable = significant & (table["verdict"] != "lower-order")
    table = table.assign(rank=table["rank"].where(by_score), cvc=np.nan, wcvc=np.nan, p_perm=np.nan)
    table.loc[~significant, table.columns.intersection(_INTERACTION_TESTS)] = np.nan
    # The correction grows if a hidden feature is significant, so the corrected p is only bounded.
    corrected = table["p_interaction_adj"]
    bound = power_of_ten_above(corrected)
    table["p_interaction_adj"] = np.where(corrected <= record.alpha, np.minimum(bound, record.alpha), bound)
    table["p_is_bound"] = corrected.notna()
    with_cells = table[notable | (significant & table["rank"].eq(1).fillna(False))]
    table = table[by_score | by_gain | notable]

    mapped = set(result.pairs["feature_1"]) | set(result.pairs["feature_2"])
    strongest = result.features.sort_values("score", ascending=False)["feature"]
    leading = [name for names in combinations_of(by_interest(table, result.signals)) for name in names]
    ordered = [name for name in dict.fromkeys([*leading, *strongest]) if name in mapped]
    names = ordered[: max(min(len(result.features), MAPPED_FEATURES) - len(hidden), MAPPED_FEATURES // 2)]
    return (
        table,
        with_cells,
        result.pairs[result.pairs[["feature_1", "feature_2"]].isin(names).all(axis="columns")],
    )
