"""Which combinations are shown, and how their lists avoid hinting at those that are not."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from gxgscan.data import Flags
from gxgscan.plot.privacy.small_cells import is_small, power_of_ten_above
from gxgscan.result import Result
from gxgscan.result.rows import (
    FEATURE_COLUMNS,
    WEAK_VERDICTS,
    Names,
    by_interest,
    carry_all,
    combinations_of,
    distinct_rows,
    is_proxy,
    is_significant,
    signal_numbers,
)
from gxgscan.settings import MAPPED_FEATURES

_INTERACTION_TESTS = ["p_interaction", "p_interaction_adj", "p_product", "p_cells", "p_plain"]
_STATISTICS = [
    "score",
    "gain",
    "ig",
    "rig",
    "z",
    "ba_train",
    "ba_test",
    "p",
    "p_one_scale",
    *_INTERACTION_TESTS,
]
EXACT_COLUMNS = r"^(beta.*|se|joint_carriers|carriers|(chrom|pos)_\d+)$"
"""The columns of `table` that are dropped. Effect sizes and counts are shown only as `small_cells` allows,
and a gene's position is that of its first variant, which may be one person's."""
_SAFE_EXPECTATION = 3
"""A group that is expected to hold this many times `fewest` people is small once in 1,000 times, or less."""


class RowFilter:
    """Decides which combinations may be shown. `hidden` and `stand_ins` are from `hidden_features`.

    Only a signal's lead has checks, so a proxy that stood in for a withheld lead would give that away. A
    signal that holds one of `stand_ins` is therefore `unchecked`: it shows no checks, whichever row leads
    it. Any other signal whose lead is withheld rests on the lead's few people, and is left out whole.
    """

    def __init__(self, result: Result, hidden: set[str], stand_ins: set[str], fewest: int) -> None:
        self._hidden, self._fewest, self._samples = hidden, fewest, result.record.samples
        self._carriers = result.features.set_index("feature")["carriers"]
        self._interactions = _sets(result.table[result.table["verdict"] == "interaction"])
        self._without_lead: set[frozenset[str]] = set()
        rows = result.table[signal_numbers(result.table).notna()]
        numbers, is_shown = signal_numbers(rows), self.may_show(rows)
        has_stand_in = rows.filter(regex=FEATURE_COLUMNS).isin(stand_ins).any(axis="columns")
        self.unchecked = set(numbers[is_shown & has_stand_in].astype(int))
        led = set(numbers[is_shown & ~is_proxy(rows, result.signals)])
        self._without_lead = _sets(rows[~numbers.isin(led | self.unchecked)])

    def may_show(self, rows: pd.DataFrame) -> Flags:
        """Mark the rows that hold no hidden feature, and that rest on no small group of `carriers`.

        A pair's gain is all about its few double carriers, if there are few. An `interaction` stays, since
        that verdict is given only if the test holds without the smallest cells.
        """
        names, fewest = rows.filter(regex=FEATURE_COLUMNS), self._fewest
        own = names.apply(lambda column: column.map(self._carriers)).astype(float)
        joint, orders = rows["carriers"].to_numpy(float), names.count(axis="columns").to_numpy()
        small_in_pair = is_small(joint, fewest) | is_small(own.sub(joint, axis="index"), fewest).any(axis=1)
        small = np.where(orders == 2, small_in_pair, joint < fewest)
        expected = self._samples * (own / self._samples).prod(axis="columns")
        small |= np.isnan(joint) & (expected < _SAFE_EXPECTATION * fewest)
        small &= (orders > 1) & ~_is_among(rows, self._interactions)
        if "verdict" in rows:
            small &= (rows["verdict"] != "interaction").to_numpy()
        has_hidden = names.isin(self._hidden).any(axis="columns").to_numpy()
        return np.asarray(~(small | has_hidden | _is_among(rows, self._without_lead)), bool)

    def tests(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the names and p-values of those rows of `statistics` or `calibration` that may be shown."""
        if rows.empty:
            return rows
        rows = rows[self.may_show(rows.assign(carriers=rows.get("joint_carriers", np.nan)))]
        return three_digits(rows.filter(regex=r"^(feature_\d+|p_.*)$"))

    def gene_pairs(self, result: Result, *, only_significant: bool) -> pd.DataFrame:
        """Return the pairs of genes whose best pair of SNPs may be shown. It need not be a row of `table`."""
        if (rows := result.gene_pairs).empty:
            return rows
        pairs = result.table[result.table["order"] == 2]
        joint = dict(zip(map(frozenset, combinations_of(pairs)), pairs["carriers"], strict=True))
        counts = [joint.get(frozenset(names), np.nan) for names in combinations_of(rows)]
        rows = rows[self.may_show(rows.assign(carriers=counts))]
        return three_digits(rows[rows["p_adj"] <= result.record.alpha] if only_significant else rows)


def _sets(rows: pd.DataFrame) -> set[frozenset[str]]:
    return set(map(frozenset, combinations_of(rows)))


def _is_among(rows: pd.DataFrame, combinations: set[frozenset[str]]) -> Flags:
    found = (
        rows.filter(regex=FEATURE_COLUMNS)
        .iloc[:, 0]
        .isin(set[str]().union(*combinations))
        .to_numpy(copy=True)
    )
    found[found] = [frozenset(names) in combinations for names in combinations_of(rows[found])]
    return np.asarray(found, bool)


def with_joint_carriers(result: Result) -> Result:
    """Fill in `carriers` of `table` and `pairs` for a format 1 run: from the cells, or else as NaN."""
    if result.pairs.empty:  # Without the follow-up, it has no columns either.
        result = replace(result, pairs=pd.DataFrame(columns=["feature_1", "feature_2", "carriers"]))
    if "carriers" in result.table:
        return result
    counts: dict[frozenset[str], int] = defaultdict(int)
    for names, n, carries in zip(
        combinations_of(result.cells), result.cells.get("n", []), carry_all(result.cells), strict=True
    ):
        counts[frozenset(names)] += n * carries
    table, pairs = (
        rows.assign(carriers=[counts.get(frozenset(names), np.nan) for names in combinations_of(rows)])
        for rows in (result.table, result.pairs)
    )
    return replace(result, table=table, pairs=pairs)


def regrouped(table: pd.DataFrame, signals: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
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


def close_gaps(result: Result, hidden: set[str]) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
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


def signal_table(shown: Result, reasons: dict[Names, str]) -> pd.DataFrame:
    """Return `signals`, made from the rows shown. A lead that is not in `reasons` has none."""
    if "signal" not in shown.table:
        return pd.DataFrame()
    leads = distinct_rows(shown).dropna(subset="signal")
    columns = ["signal", "order", *leads.filter(regex=FEATURE_COLUMNS), "verdict", *_INTERACTION_TESTS]
    signals = leads.filter(columns).assign(
        n_rows=leads["proxies"] + 1,
        reason=np.array([reasons.get(names) for names in combinations_of(leads)], object),
    )
    return signals.astype({"signal": "int64", "n_rows": "int64"}).reset_index(drop=True)


def three_digits(rows: pd.DataFrame) -> pd.DataFrame:
    """Round the statistics as the page prints them, so that coordinates and sorting keys hold no more."""
    rounded = {}
    for name in rows.columns.intersection(_STATISTICS):
        values, places = np.unique(rows[name].to_numpy(float), return_inverse=True)
        rounded[name] = np.array([float(f"{value:.3g}") for value in values.tolist()])[places]
    return rows.assign(**rounded)
