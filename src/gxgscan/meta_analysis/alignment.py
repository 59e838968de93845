"""Find each feature in every cohort, and give each cohort's effects the same alleles and order.

The first cohort that has a feature gives it its name, and says which allele is counted. Counting the other
allele of one feature changes the sign of a product term, and nothing else.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gxgscan.data import Features, Integers
from gxgscan.errors import InputError
from gxgscan.features.targets import FeatureFinder
from gxgscan.followup.linkage import linkage_by_place, places
from gxgscan.meta_analysis.cohorts import CohortRun, Units, exposure_sd
from gxgscan.meta_analysis.pooling import information
from gxgscan.replication.alleles import (
    SITE,
    Match,
    counted_frequency,
    counts_ref,
    genotype_label,
    is_palindromic,
    match_variants,
    may_be_other_allele,
    minor_allele_changed,
)
from gxgscan.result.rows import FEATURE_COLUMNS, combinations_of
from gxgscan.result.words import listed
from gxgscan.settings import SMALLEST_P

FIRST = "first in this cohort"
LEFT_OUT = "left out"
AMBIGUOUS_MAF = 0.4
"""Above this, the frequency of an A/T or C/G SNP cannot tell its strand."""
_OTHER_ALLELE = f"{LEFT_OUT}: the counted allele is the common one in only one cohort"

FeatureRow = dict[Any, Any]
"""A row of `_own_features`."""


class Orientation(NamedTuple):
    """Whether a cohort codes a feature as an earlier cohort does, and how that was decided."""

    sign: int
    """1 if their levels run the same way, -1 if they are reversed, and 0 if they cannot be aligned."""
    status: str


def align_features(cohorts: Sequence[CohortRun]) -> pd.DataFrame:
    """Return a row for each feature of each cohort, with the columns of `_own_features` and these:

    `number` and `feature` are the same in every cohort that has it, and are missing if it is left out.
    `sign` and `status` are those of its `Orientation`.
    """
    tables: list[pd.DataFrame] = []
    known = _own_features(cohorts[0]).head(0)
    for place, cohort in enumerate(cohorts):
        own = _own_features(cohort)
        numbers, orientations = np.full(len(own), -1), [Orientation(1, FIRST)] * len(own)
        for row, (number, orientation) in _match(own, known, cohort.name).items():
            numbers[row], orientations[row] = number, orientation
        is_new = numbers < 0
        numbers[is_new] = len(known) + np.arange(is_new.sum())
        known = pd.concat([known, own[is_new]], ignore_index=True)
        own = own.join(pd.DataFrame(orientations)).assign(
            cohort=place, number=pd.array(numbers, dtype="Int64")
        )
        own["feature"] = known["name"].array.take(numbers)
        own.loc[own["sign"] == 0, "number"] = pd.NA
        tables.append(own)
    return pd.concat(tables, ignore_index=True)


def _own_features(cohort: CohortRun) -> pd.DataFrame:
    """Return each feature's `name`, `kind`, `carriers` and `labels`, and a SNP's site and `allele`."""
    result, record = cohort.result, cohort.record
    table = result.features[["feature", "kind", "carriers"]].rename(columns={"feature": "name"})
    sites = result.variants.reindex(columns=["feature", *SITE, "maf"])
    sites = sites[sites["feature"].isin(table.loc[table["kind"] == "snp", "name"])].drop_duplicates("feature")
    sites["allele"] = [each["ref" if counts_ref(each) else "alt"] for each in sites.to_dict("records")]
    table = table.join(sites.set_index("feature"), on="name").astype({"allele": "str"})
    labels = record.levels | ({record.exposure: None} if exposure_sd(cohort) else {})
    return table.assign(
        labels=pd.Series([labels.get(name) for name in table["name"]], table.index, dtype=object),
        carrier_rate=table["carriers"] / record.samples,
    ).reset_index(drop=True)


def _match(own: pd.DataFrame, known: pd.DataFrame, cohort: str) -> dict[int, tuple[int, Orientation]]:
    """Return, for the rows of `own` that an earlier cohort has, the row of `known` and the orientation."""
    if known.empty:
        return {}
    ours, theirs = own.to_dict("records"), known.to_dict("records")
    our_sites, their_sites = (each[each["allele"].notna()] for each in (own, known))
    matches = (
        match_variants(our_sites, their_sites.assign(id=their_sites["variant"]))
        if len(our_sites) and len(their_sites)
        else {}
    )
    strands_differ = any("strand" in match.how for match in matches.values())
    found = {}
    for entry, match in matches.items():
        row, number = int(our_sites.index[entry]), int(their_sites.index[match.row])
        found[row] = number, _by_alleles(ours[row], theirs[number], match, strands_differ)
    finder, number_of = (
        FeatureFinder(known["name"].tolist()),
        {each["name"]: at for at, each in enumerate(theirs)},
    )
    exposure = next((each["name"] for each in theirs if each["kind"] == "exposure"), None)
    for row, feature in enumerate(ours):
        if row not in found and (
            name := exposure if feature["kind"] == "exposure" else finder.find(feature["name"])
        ):
            found[row] = number_of[name], _by_name(feature, theirs[number_of[name]], cohort)
    taken = set()
    for row, (number, orientation) in found.items():
        if orientation.sign and number in taken:
            found[row] = number, Orientation(0, f"{LEFT_OUT}: this cohort has it twice")
        elif orientation.sign:
            taken.add(number)
    return found


def _by_alleles(ours: FeatureRow, first: FeatureRow, match: Match, strands_differ: bool) -> Orientation:
    """Align a SNP by its letters. Those of an A/T or C/G SNP say nothing if the strands differ."""
    is_reversed = (counts_ref(first) != match.swapped) != counts_ref(ours)
    frequency = 1 - counted_frequency(ours) if is_reversed else counted_frequency(ours)
    how = match.how
    if strands_differ and is_palindromic(ours):
        if max(ours["maf"], first["maf"]) > AMBIGUOUS_MAF:
            return Orientation(0, f"{LEFT_OUT}: neither its letters nor its frequency tell its strand")
        is_reversed = (counted_frequency(ours) > 0.5) != (counted_frequency(first) > 0.5)
        how = "strand told by frequency"
    elif may_be_other_allele(first, frequency):
        return Orientation(0, _OTHER_ALLELE)
    return Orientation(-1, f"{how}; sign reversed") if is_reversed else Orientation(1, how)


def _by_name(ours: FeatureRow, first: FeatureRow, cohort: str) -> Orientation:
    """Align a burden, an exposure, or a SNP whose alleles one of the cohorts does not know."""
    if pd.notna(ours["allele"]) and pd.notna(first["allele"]):
        return Orientation(0, f"{LEFT_OUT}: its alleles are not those of the earlier cohort")
    if ours["kind"] == "pathway":
        return Orientation(
            1, "same name" if ours["labels"] == first["labels"] else "same name, in other bins"
        )
    if ours["labels"] and first["labels"]:
        sign = _direction(ours["labels"], first["labels"])
        if not sign and ours["kind"] == "exposure":
            raise InputError(
                f"The exposure of {cohort} holds {listed(ours['labels'], 8)}, and that of an earlier cohort "
                f"{listed(first['labels'], 8)}. Give its categories the same names in every cohort."
            )
        told = {1: "same levels", -1: "same levels; sign reversed", 0: f"{LEFT_OUT}: its levels differ"}
        return Orientation(sign, told[sign])
    frequencies = (1 - (1 - each["carrier_rate"]) ** 0.5 for each in (first, ours))
    if ours["kind"] == "snp" and minor_allele_changed(*frequencies):
        return Orientation(0, _OTHER_ALLELE)
    return Orientation(1, "same name")


def _direction(ours: list[Any], first: list[Any]) -> int:
    """Return 1 or -1 if the labels that two features share stand in the same or in reverse order, else 0."""
    our_levels, levels = (
        {genotype_label(str(label)).casefold(): at for at, label in enumerate(each)} for each in (ours, first)
    )
    shared = np.array([(level, our_levels[label]) for label, level in levels.items() if label in our_levels])
    if len(shared) < 2:
        return 0
    steps = np.diff(shared, axis=0)
    return next((sign for sign in (1, -1) if (steps[:, 0] == sign * steps[:, 1]).all()), 0)


def aligned_rows(
    cohorts: Sequence[CohortRun], features: pd.DataFrame, units: Units
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return every cohort's rows, aligned; and the names of each distinct combination's features.

    A row's `combination` is its place in the second table. Its `z` is the signed normal score of the
    cohort's own product test, and `z_all_scales` that on the least favourable scale. `number_1`, `number_2`
    and so on are its features' numbers.
    """
    width = max(each.statistics.filter(regex=FEATURE_COLUMNS).shape[1] for each in cohorts)
    tables, numbers = [], []
    for place, cohort in enumerate(cohorts):
        own = cohort.statistics
        members, signs = _numbered(own, features[features["cohort"] == place], width)
        # A cell without events leaves a test but no estimate. For an exposure, that is the carriers' cell.
        direction = own.get("direction", np.sign(own["beta"])).fillna(-1) * signs
        # Halving the smallest p that a float holds would give 0, and an infinite z.
        z, z_all_scales = (
            -ndtri(p.clip(lower=SMALLEST_P) / 2) * direction
            for p in (own["p_product"], own.get("p_all_scales", own["p_product"]))
        )
        factors = units.trait_factors[place] * np.where(
            cohort.holds_exposure, units.exposure_factors[place], 1
        )
        table = own[["n", "joint_carriers", "p_product"]].assign(
            cohort=place,
            beta=own["beta"] * signs * factors,
            se=own["se"] * factors,
            z=z,
            z_all_scales=z_all_scales,
            **information(own["joint_carriers"].to_numpy(np.float64), cohort.case_share),
        )
        tables.append(table[signs != 0])
        numbers.append(members[signs != 0])
    rows, members = pd.concat(tables, ignore_index=True), np.concatenate(numbers)
    rows["combination"] = pd.DataFrame(np.sort(members)).groupby(list(range(width)), sort=False).ngroup()
    rows[[f"number_{place + 1}" for place in range(width)]] = members
    firsts = members[~rows["combination"].duplicated()]
    names = features.loc[features["status"] == FIRST, "name"].array
    columns = {
        f"feature_{place}": names.take(each, allow_fill=True) for place, each in enumerate(firsts.T, 1)
    }
    return rows.drop_duplicates(["combination", "cohort"], ignore_index=True), pd.DataFrame(columns)


def _numbered(table: pd.DataFrame, features: pd.DataFrame, width: int) -> tuple[Integers, Integers]:
    """Return the numbers of each row's features, padded with -1; and the product of their signs."""
    index = pd.Index(features["name"])
    named = table.reindex(columns=[f"feature_{place + 1}" for place in range(width)])
    rows = np.column_stack([index.get_indexer(column) for _, column in named.items()])
    numbers = np.append(features["number"].fillna(-1).to_numpy(np.int64), -1)
    return numbers[rows], np.append(features["sign"].to_numpy(), 1)[rows].prod(axis=1)


def linked_combinations(cohorts: Sequence[CohortRun], features: pd.DataFrame, rows: pd.DataFrame) -> set[int]:
    """Return the combinations of `rows` that a run calls linked, or whose places link them in some cohort."""
    linked = set()
    for place, cohort in enumerate(cohorts):
        result, own_rows = cohort.result, rows[rows["cohort"] == place]
        row_of = {
            number: row for row, number in enumerate(features.loc[features["cohort"] == place, "number"])
        }
        members = [
            [row_of[number] for number in each if number >= 0]
            for each in own_rows.filter(regex=r"^number_\d$").to_numpy().tolist()
        ]
        without_calls = Features(
            result.features, pd.Index([], dtype=str), np.empty((0, 0), np.int8), result.variants
        )
        found, names = places(without_calls, sorted(set(chain(*members)))), without_calls.names
        judged = set(map(frozenset, combinations_of(result.table[result.table["verdict"] == "linked"])))
        for combination, each in zip(own_rows["combination"], members, strict=True):
            is_close = any(linkage_by_place(found[one], found[other]) for one, other in combinations(each, 2))
            if is_close or frozenset(names[row] for row in each) in judged:
                linked.add(combination)
    return linked
